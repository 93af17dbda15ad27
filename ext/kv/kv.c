/*
** The block store: looks for a block in memory and then in the buffer file, and writes it to the
** file if it can. It also makes and checks the blocks' checksums.
*/
#include "kv/internal.h"

/* ---- Blocks in memory ------------------------------------------------------------------------ */

/* Each block is its key and then its bytes. */
typedef struct MemoryPart {
    ARRAY(Slice) blocks;
    Arena bytes;
    uint8_t prefix[KEY_OWNER];
} MemoryPart;

static MemoryPart *find_memory_part(const MemoryStore *store, const uint8_t *key) {
    for (size_t i = store->count; i-- > 0;)
        if (memcmp(store->items[i].prefix, key, KEY_OWNER) == 0)
            return &store->items[i];
    return NULL;
}

static size_t find_memory_block(const MemoryPart *part, const uint8_t *key) {
    size_t low = 0;
    SKIP_WHILE(low, part->blocks.count, memcmp(part->blocks.items[low].data, key, KEY_BYTES) < 0);
    return low;
}

/* The first block from this key on in the same part, or NULL. It lasts until the store changes. */
static const Slice *memory_store_seek(const MemoryStore *store, const BlockKey *from) {
    const MemoryPart *part = find_memory_part(store, from->bytes);
    size_t index = part ? find_memory_block(part, from->bytes) : 0;
    return part && index < part->blocks.count ? &part->blocks.items[index] : NULL;
}

static void empty_memory_part(MemoryPart *part) {
    array_free(&part->blocks);
    arena_free(&part->bytes);
}

/* The blocks of a part come in order. One that does not starts the part afresh. */
static int memory_store_add(MemoryStore *store, Slice key, Slice block) {
    MemoryPart *part = find_memory_part(store, key.data);
    if (!part) {
        TRY(array_push(store, (MemoryPart){0}));
        part = &store->items[store->count - 1];
        memcpy(part->prefix, key.data, KEY_OWNER);
    }
    if (find_memory_block(part, key.data) < part->blocks.count)
        empty_memory_part(part);
    uint8_t *copy = arena_bytes(&part->bytes, key.size + block.size);
    if (!copy)
        return SQLITE_NOMEM;
    put_slice(put_slice(copy, key), block);
    return array_push(&part->blocks, (Slice){copy, key.size + block.size});
}

void memory_store_collect(MemoryStore *store, const Collector *collector) {
    size_t kept = 0;
    for (size_t i = 0; i < store->count; i++) {
        if (collector && collector_keeps(collector, store->items[i].prefix))
            store->items[kept++] = store->items[i];
        else
            empty_memory_part(&store->items[i]);
    }
    store->count = kept;
    if (kept == 0)
        array_free(store);
}

/* ---- Opening and closing --------------------------------------------------------------------- */

static void forget_recent(SharedFile *file) {
    for (size_t i = 0; file->recent && i < RECENT_BLOCKS; i++)
        array_free(&file->recent[i].block);
    sqlite3_free(file->recent);
    file->recent = NULL;
}

int block_store_init(BlockStore *store, SharedFile **files, uint64_t stream, const char *database,
                     bool read_only) {
    *store = (BlockStore){.stream = stream};
    if (!database)
        return SQLITE_OK;
    SharedFile **link = files;
    while (*link && ((*link)->read_only != read_only || strcmp((*link)->database, database) != 0))
        link = &(*link)->next;
    if (!*link && !(*link = shared_file_new(database, read_only)))
        return SQLITE_NOMEM;
    store->shared = *link;
    store->shared->list = files;
    store->shared->references++;
    return SQLITE_OK;
}

void block_store_free(BlockStore *store) {
    SharedFile *file = store->shared;
    if (file && --file->references == 0) {
        SharedFile **link = file->list;
        while (*link != file)
            link = &(*link)->next;
        *link = file->next;
        forget_recent(file);
        shared_file_free(file);
    }
    memory_store_collect(&store->memory, NULL);
    *store = (BlockStore){0};
}

const char *block_store_database(const BlockStore *store) {
    return store->shared ? store->shared->database : NULL;
}

bool block_store_is_writable(const BlockStore *store) {
    return HAS_LMDB && store->shared && !store->shared->read_only;
}

/* ---- Reading --------------------------------------------------------------------------------- */

/* The checksum depends on the key, so a block is of no use under another. */
static uint64_t checksum_seed(const uint8_t *key) {
    return hash_bytes((Slice){key, KEY_BYTES}, 0);
}

/*
** Finds the file's first block from this key on, if its key starts with so many of the same bytes.
** It is the copy in `block`, if that is wanted, that gets checked: the file could change under us.
*/
static int get_from_file(SharedFile *file, const BlockKey *from, size_t same_bytes, BlockKey *key,
                         Bytes *block) {
    FileItem item = {.key = {from->bytes, KEY_BYTES}};
    if (!file || !shared_file_seek(file, &item) || item.key.size != KEY_BYTES)
        return SQLITE_NOTFOUND;
    memcpy(key->bytes, item.key.data, KEY_BYTES);
    if (memcmp(key->bytes, from->bytes, same_bytes) != 0)
        return SQLITE_NOTFOUND;
    if (!block)
        return SQLITE_OK;
    TRY(bytes_assign(block, item.value));
    Slice copy = bytes_slice(block);
    if (!checksum_strip(&copy, checksum_seed(key->bytes))) {
        file->damaged = true;
        return SQLITE_NOTFOUND;
    }
    block->count = copy.size;
    return SQLITE_OK;
}

int block_store_get(BlockStore *store, const BlockKey *from, BlockKey *key, Bytes *block) {
    const Slice *held = memory_store_seek(&store->memory, from);
    if (!held)
        return get_from_file(store->shared, from, KEY_SECTION, key, block);
    memcpy(key->bytes, held->data, KEY_BYTES);
    if (memcmp(key->bytes, from->bytes, KEY_SECTION) != 0)
        return SQLITE_NOTFOUND;
    return bytes_assign(block,
                        (Slice){held->data + KEY_BYTES, held->size - KEY_BYTES - CHECKSUM_BYTES});
}

int block_store_get_exact(BlockStore *store, const BlockKey *key, Bytes *block) {
    return get_from_file(store->shared, key, KEY_BYTES, &(BlockKey){0}, block);
}

bool block_store_has(BlockStore *store, const BlockKey *key) {
    const Slice *held = memory_store_seek(&store->memory, key);
    return held ? memcmp(held->data, key->bytes, KEY_BYTES) == 0
                : block_store_get_exact(store, key, NULL) == SQLITE_OK;
}

/* A block starts with the first spot that it covers, and its key ends with the last. */
static bool recent_block_covers(const RecentBlock *recent, const BlockKey *from) {
    const uint8_t *spot = from->bytes + KEY_SECTION;
    return recent->block.count >= SPOT_BYTES &&
           memcmp(recent->key.bytes, from->bytes, KEY_SECTION) == 0 &&
           memcmp(recent->block.items, spot, SPOT_BYTES) <= 0 &&
           memcmp(spot, recent->key.bytes + KEY_SECTION, SPOT_BYTES) <= 0;
}

int block_store_get_recent(BlockStore *store, const BlockKey *from, BlockKey *key, Bytes *block) {
    SharedFile *file = store->shared;
    if (!file)
        return block_store_get(store, from, key, block);
    if (!file->recent)
        file->recent = allocate_zeroed(RECENT_BLOCKS * sizeof *file->recent);
    if (!file->recent)
        return SQLITE_NOMEM;
    Slice part_and_hash = {from->bytes, KEY_SECTION + sizeof(uint64_t)};
    size_t place = hash_bytes(part_and_hash, 0) % RECENT_BLOCKS;
    RecentBlock *recent = &file->recent[place];
    /* Places go in pairs, as a search may cross an edge between two blocks. */
    if (!recent_block_covers(recent, from)) {
        RecentBlock other = file->recent[place ^ 1];
        file->recent[place ^ 1] = *recent;
        *recent = other;
    }
    if (recent_block_covers(recent, from)) {
        *key = recent->key;
        return bytes_assign(block, bytes_slice(&recent->block));
    }
    TRY(block_store_get(store, from, key, block));
    if (block->count > RUN_BLOCK_BYTES)
        return SQLITE_OK;
    recent->key = *key;
    return bytes_assign(&recent->block, bytes_slice(block));
}

void block_store_pause(BlockStore *store) {
    if (store->shared)
        shared_file_pause(store->shared);
}

/* ---- Writing --------------------------------------------------------------------------------- */

int batch_end_block(Bytes *batch, size_t start) {
    size_t body = start + KEY_BYTES + 8;
    TRY(checksum_append(batch, body, checksum_seed(batch->items + start)));
    put_fixed(batch->items + start + KEY_BYTES, batch->count - body);
    return SQLITE_OK;
}

int block_store_write(BlockStore *store, Slice batch, const Collector *collector) {
    if (collector)
        memory_store_collect(&store->memory, collector);
    if (HAS_LMDB && store->shared && !store->avoid_file) {
        FileWrite write = {.batch = batch,
                           .collector = collector,
                           .stream = store->stream,
                           .erasures = store->erasures,
                           .unsynced = store->unsynced,
                           .is_writer = store->is_writer,
                           .may_create = true};
        store->avoid_file = !shared_file_write(store->shared, &write);
        return store->avoid_file ? SQLITE_NOTFOUND : SQLITE_OK;
    }
    Reader reader = reader_of(batch);
    for (Slice key, block; read_keyed_block(&reader, &key, &block);)
        TRY(memory_store_add(&store->memory, key, block));
    return SQLITE_OK;
}

bool block_store_offer(BlockStore *store, Slice batch, const Collector *collector,
                       int64_t erasures) {
    FileWrite write = {batch, collector, store->stream, erasures, .unsynced = store->unsynced};
    return store->shared && shared_file_write(store->shared, &write);
}

/* ---- Removing -------------------------------------------------------------------------------- */

void block_store_scrub(BlockStore *store, const Collector *collector, int64_t erasures) {
    if (store->shared && !store->shared->read_only && os_kind(store->shared->path) != OS_NOTHING &&
        !(block_store_offer(store, (Slice){0}, collector, erasures) &&
          shared_file_scrub(store->shared, store->unsynced)))
        shared_file_remove(store->shared);
}

bool block_store_close(BlockStore *store) {
    memory_store_collect(&store->memory, NULL);
    if (!store->shared)
        return false;
    shared_file_close(store->shared);
    return os_kind(store->shared->path) != OS_NOTHING;
}

int block_store_remove(BlockStore *store, char **error) {
    SharedFile *file = store->shared;
    memory_store_collect(&store->memory, NULL);
    if (!file)
        return SQLITE_OK;
    forget_recent(file);
    if (!shared_file_remove(file))
        return fail(error, SQLITE_PERM, "cannot erase the buffer file %s", file->path);
    return SQLITE_OK;
}

void block_store_remove_files(const char *database) {
    SharedFile *file = shared_file_new(database, false);
    if (!file)
        return;
    shared_file_remove(file);
    shared_file_free(file);
}

FileHolding block_store_probe_file(const char *database, uint64_t stream) {
    SharedFile *file = shared_file_new(database, true);
    if (!file)
        return FILE_MAY_HOLD_STREAM;
    uint8_t id[KEY_STREAM];
    put_big_endian(id, stream);
    FileItem item = {.key = {id, sizeof id}};
    FileHolding holding = FILE_LACKS_STREAM;
    /* A seek that fails but leaves its transaction open has only passed the last key. */
    if (os_kind(file->path) == OS_NOTHING)
        holding = FILE_IS_MISSING;
    else if (shared_file_seek(file, &item)
                 ? item.key.size >= sizeof id && memcmp(item.key.data, id, sizeof id) == 0
                 : !file->txn)
        holding = FILE_MAY_HOLD_STREAM;
    shared_file_close(file);
    shared_file_free(file);
    return holding;
}
