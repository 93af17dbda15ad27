#include "buffer/store.h"

#include "base/hash.h"
#include "base/tuning.h"

int store_init(Store *store, uint64_t stream, const char *database, bool read_only) {
    *store = (Store){.stream = stream};
    if (!database)
        return SQLITE_OK;
    store->file = sqlite3_malloc64(sizeof *store->file);
    return store->file ? file_store_init(store->file, database, read_only) : SQLITE_NOMEM;
}

void store_free(Store *store) {
    if (store->file)
        file_store_free(store->file);
    sqlite3_free(store->file);
    for (size_t i = 0; store->recent && i < RECENT_BLOCKS; i++)
        array_free(&store->recent[i].block);
    sqlite3_free(store->recent);
    memory_store_collect(&store->memory, NULL);
    *store = (Store){0};
}

static uint64_t seed_of(const uint8_t *key) {
    return hash_bytes((Slice){key, KEY_BYTES}, 0);
}

int store_get(Store *store, const BlockKey *from, BlockKey *key, Bytes *block) {
    Slice stored;
    bool in_memory = memory_store_get(&store->memory, from, key, &stored);
    if (!in_memory && !(store->file && file_store_get(store->file, from, key, &stored)))
        return SQLITE_NOTFOUND;
    if (memcmp(key->bytes, from->bytes, KEY_SECTION) != 0)
        return SQLITE_NOTFOUND;
    /* The copy is what gets checked, as the mapped file could change under us. */
    TRY(bytes_assign(block, stored));
    Slice copy = bytes_slice(block);
    bool sound = in_memory || checksum_strip(&copy, seed_of(key->bytes));
    block->count -= sound ? CHECKSUM_BYTES : 0;
    if (!sound)
        store->file->damaged = true;
    return sound ? SQLITE_OK : SQLITE_NOTFOUND;
}

/* A block starts with the first spot that it covers, and its key ends with the last. */
static bool covers(const RecentBlock *recent, const BlockKey *from) {
    const uint8_t *spot = from->bytes + KEY_SECTION;
    return recent->block.count >= SPOT_BYTES &&
           memcmp(recent->key.bytes, from->bytes, KEY_SECTION) == 0 &&
           memcmp(recent->block.items, spot, SPOT_BYTES) <= 0 &&
           memcmp(spot, recent->key.bytes + KEY_SECTION, SPOT_BYTES) <= 0;
}

int store_get_recent(Store *store, const BlockKey *from, BlockKey *key, Bytes *block) {
    if (!store->file)
        return store_get(store, from, key, block);
    if (!store->recent)
        store->recent = allocate_zeroed(RECENT_BLOCKS * sizeof *store->recent);
    if (!store->recent)
        return SQLITE_NOMEM;
    Slice run_and_hash = {from->bytes, KEY_SECTION + sizeof(uint64_t)};
    RecentBlock *recent = &store->recent[hash_bytes(run_and_hash, 0) % RECENT_BLOCKS];
    if (covers(recent, from)) {
        *key = recent->key;
        return bytes_assign(block, bytes_slice(&recent->block));
    }
    TRY(store_get(store, from, key, block));
    if (block->count > RUN_BLOCK_BYTES)
        return SQLITE_OK;
    recent->key = *key;
    return bytes_assign(&recent->block, bytes_slice(block));
}

void store_pause(Store *store) {
    if (store->file)
        file_store_pause(store->file);
}

int store_seal_block(Bytes *batch, size_t start) {
    size_t body = start + KEY_BYTES + 8;
    TRY(checksum_append(batch, body, seed_of(batch->items + start)));
    put_fixed(batch->items + start + KEY_BYTES, batch->count - body);
    return SQLITE_OK;
}

int store_write(Store *store, Slice batch, const Collector *collector) {
    if (collector)
        memory_store_collect(&store->memory, collector);
    if (!store->file || store->avoid_file)
        return memory_store_write(&store->memory, batch);
    FileWrite write = {batch,         collector,       store->unsynced,
                       store->stream, store->erasures, store->is_writer};
    if (file_store_write(store->file, &write))
        return SQLITE_OK;
    store->avoid_file = true;
    return SQLITE_NOTFOUND;
}
