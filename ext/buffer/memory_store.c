#include "buffer/memory_store.h"

/* Each block is its key and then its bytes. */
typedef struct MemoryRun {
    ARRAY(Slice) blocks;
    Arena bytes;
    uint8_t prefix[KEY_PIECE];
} MemoryRun;

static MemoryRun *find_run(const MemoryStore *store, const uint8_t *key) {
    for (size_t i = store->count; i-- > 0;)
        if (memcmp(store->items[i].prefix, key, KEY_PIECE) == 0)
            return &store->items[i];
    return NULL;
}

static size_t find_block(const MemoryRun *run, const uint8_t *key) {
    size_t low = 0;
    SKIP_WHILE(low, run->blocks.count, memcmp(run->blocks.items[low].data, key, KEY_BYTES) < 0);
    return low;
}

bool memory_store_get(const MemoryStore *store, const BlockKey *from, BlockKey *key, Slice *block) {
    const MemoryRun *run = find_run(store, from->bytes);
    size_t index = run ? find_block(run, from->bytes) : 0;
    if (!run || index == run->blocks.count)
        return false;
    Slice stored = run->blocks.items[index];
    memcpy(key->bytes, stored.data, KEY_BYTES);
    *block = (Slice){stored.data + KEY_BYTES, stored.size - KEY_BYTES};
    return true;
}

static void empty_run(MemoryRun *run) {
    array_free(&run->blocks);
    arena_free(&run->bytes);
}

static int add_block(MemoryStore *store, Slice key, Slice block) {
    MemoryRun *run = find_run(store, key.data);
    if (!run) {
        TRY(array_push(store, (MemoryRun){0}));
        run = &store->items[store->count - 1];
        memcpy(run->prefix, key.data, KEY_PIECE);
    }
    if (find_block(run, key.data) < run->blocks.count)
        empty_run(run);
    uint8_t *copy = arena_bytes(&run->bytes, key.size + block.size);
    if (!copy)
        return SQLITE_NOMEM;
    put_slice(put_slice(copy, key), block);
    return array_push(&run->blocks, (Slice){copy, key.size + block.size});
}

int memory_store_write(MemoryStore *store, Slice batch) {
    Reader reader = reader_of(batch);
    for (Slice key, block; read_keyed_block(&reader, &key, &block);)
        TRY(add_block(store, key, block));
    return SQLITE_OK;
}

void memory_store_collect(MemoryStore *store, const Collector *collector) {
    size_t kept = 0;
    for (size_t i = 0; i < store->count; i++) {
        if (collector && collector->keeps(collector->context, store->items[i].prefix))
            store->items[kept++] = store->items[i];
        else
            empty_run(&store->items[i]);
    }
    store->count = kept;
    if (kept == 0)
        array_free(store);
}
