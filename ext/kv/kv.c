/* kv/kv: memory_store, block_store. */
#include "kv/internal.h"

/* ---- Memory store ---------------------------------------------------------------------------- */

/* Blocks in the heap: for databases with no file, and for parts that the file cannot take. */

/* Each block is its key and then its bytes. */
typedef struct MemoryPart {
    ARRAY(Slice) blocks;
    Arena bytes;
    uint8_t prefix[KEY_OWNER];
} MemoryPart;

static MemoryPart *find_part(const MemoryStore *store, const uint8_t *key) {
    for (size_t i = store->count; i-- > 0;)
        if (memcmp(store->items[i].prefix, key, KEY_OWNER) == 0)
            return &store->items[i];
    return NULL;
}

static size_t find_block(const MemoryPart *part, const uint8_t *key) {
    size_t low = 0;
    SKIP_WHILE(low, part->blocks.count, memcmp(part->blocks.items[low].data, key, KEY_BYTES) < 0);
    return low;
}

/* The first block from this key on, in the same part. It lasts until the store changes. */
static bool memory_store_get(const MemoryStore *store, const BlockKey *from, BlockKey *key,
                             Slice *block) {
    const MemoryPart *part = find_part(store, from->bytes);
    size_t index = part ? find_block(part, from->bytes) : 0;
    if (!part || index == part->blocks.count)
        return false;
    Slice stored = part->blocks.items[index];
    memcpy(key->bytes, stored.data, KEY_BYTES);
    *block = (Slice){stored.data + KEY_BYTES, stored.size - KEY_BYTES};
    return true;
}

static void empty_part(MemoryPart *part) {
    array_free(&part->blocks);
    arena_free(&part->bytes);
}

static int kv_add_block(MemoryStore *store, Slice key, Slice block) {
    MemoryPart *part = find_part(store, key.data);
    if (!part) {
        TRY(array_push(store, (MemoryPart){0}));
        part = &store->items[store->count - 1];
        memcpy(part->prefix, key.data, KEY_OWNER);
    }
    if (find_block(part, key.data) < part->blocks.count)
        empty_part(part);
    uint8_t *copy = arena_bytes(&part->bytes, key.size + block.size);
    if (!copy)
        return SQLITE_NOMEM;
    put_slice(put_slice(copy, key), block);
    return array_push(&part->blocks, (Slice){copy, key.size + block.size});
}

/* The blocks of a part come in order. One that does not starts the part afresh. */
static int memory_store_write(MemoryStore *store, Slice batch) {
    Reader reader = reader_of(batch);
    for (Slice key, block; read_keyed_block(&reader, &key, &block);)
        TRY(kv_add_block(store, key, block));
    return SQLITE_OK;
}

void memory_store_collect(MemoryStore *store, const Collector *collector) {
    size_t kept = 0;
    for (size_t i = 0; i < store->count; i++) {
        if (collector && collector_keeps(collector, store->items[i].prefix))
            store->items[kept++] = store->items[i];
        else
            empty_part(&store->items[i]);
    }
    store->count = kept;
    if (kept == 0)
        array_free(store);
}

/* ---- Block store ----------------------------------------------------------------------------- */

/*
** Where one stream's blocks are kept: in the LMDB file if there can be one, and else in memory.
**
** Any block may be missing, at any time. The functions that read and write them then return
** SQLITE_NOTFOUND, which never leaves the buffer: what is missing is rebuilt from the log.
*/

/* A copy of a block that was read from the file. */
typedef struct {
    BlockKey key;
    Bytes block;
} RecentBlock;

struct SharedFile {
    SharedFile *next, **list;
    int references;
    FileStore file;
    RecentBlock *recent; /* RECENT_BLOCKS of them, or NULL */
};

static void forget_recent(SharedFile *shared) {
    for (size_t i = 0; shared->recent && i < RECENT_BLOCKS; i++)
        array_free(&shared->recent[i].block);
    sqlite3_free(shared->recent);
    shared->recent = NULL;
}

static void release_file(SharedFile *shared) {
    if (!shared || --shared->references > 0)
        return;
    SharedFile **link = shared->list;
    while (*link != shared)
        link = &(*link)->next;
    *link = shared->next;
    file_store_free(&shared->file);
    forget_recent(shared);
    sqlite3_free(shared);
}

static int add_file(SharedFile **files, const char *database, bool read_only, SharedFile **out) {
    SharedFile *shared = sqlite3_malloc64(sizeof *shared);
    if (!shared)
        return SQLITE_NOMEM;
    *shared = (SharedFile){.next = *files, .list = files, .references = 1};
    *files = shared;
    int rc = file_store_init(&shared->file, database, read_only);
    if (rc == SQLITE_OK)
        *out = shared;
    else
        release_file(shared);
    return rc;
}

int block_store_init(BlockStore *store, SharedFile **files, uint64_t stream, const char *database,
                     bool read_only) {
    *store = (BlockStore){.stream = stream};
    if (!database)
        return SQLITE_OK;
    for (SharedFile *shared = *files; shared; shared = shared->next) {
        if (shared->file.read_only == read_only &&
            strcmp(shared->file.guard.database, database) == 0) {
            shared->references++;
            store->shared = shared;
            return SQLITE_OK;
        }
    }
    return add_file(files, database, read_only, &store->shared);
}

void block_store_free(BlockStore *store) {
    release_file(store->shared);
    memory_store_collect(&store->memory, NULL);
    *store = (BlockStore){0};
}

const char *block_store_database(const BlockStore *store) {
    return store->shared ? store->shared->file.guard.database : NULL;
}

bool block_store_is_writable(const BlockStore *store) {
    return store->shared && !store->shared->file.read_only;
}

static uint64_t seed_of(const uint8_t *key) {
    return hash_bytes((Slice){key, KEY_BYTES}, 0);
}

/* The copy is what gets checked, as the mapped file could change under us. */
static int copy_from_file(BlockStore *store, const BlockKey *key, Slice stored, Bytes *block) {
    TRY(bytes_assign(block, stored));
    Slice copy = bytes_slice(block);
    if (!checksum_strip(&copy, seed_of(key->bytes))) {
        store->shared->file.damaged = true;
        return SQLITE_NOTFOUND;
    }
    block->count = copy.size;
    return SQLITE_OK;
}

int block_store_get(BlockStore *store, const BlockKey *from, BlockKey *key, Bytes *block) {
    Slice stored;
    bool in_memory = memory_store_get(&store->memory, from, key, &stored);
    if (!in_memory && !(store->shared && file_store_get(&store->shared->file, from, key, &stored)))
        return SQLITE_NOTFOUND;
    if (memcmp(key->bytes, from->bytes, KEY_SECTION) != 0)
        return SQLITE_NOTFOUND;
    return in_memory ? bytes_assign(block, (Slice){stored.data, stored.size - CHECKSUM_BYTES})
                     : copy_from_file(store, key, stored, block);
}

int block_store_get_exact(BlockStore *store, const BlockKey *key, Bytes *block) {
    BlockKey found;
    Slice stored;
    if (!store->shared || !file_store_get(&store->shared->file, key, &found, &stored) ||
        memcmp(found.bytes, key->bytes, KEY_BYTES) != 0)
        return SQLITE_NOTFOUND;
    return block ? copy_from_file(store, key, stored, block) : SQLITE_OK;
}

/* A block starts with the first spot that it covers, and its key ends with the last. */
static bool kv_covers(const RecentBlock *recent, const BlockKey *from) {
    const uint8_t *spot = from->bytes + KEY_SECTION;
    return recent->block.count >= SPOT_BYTES &&
           memcmp(recent->key.bytes, from->bytes, KEY_SECTION) == 0 &&
           memcmp(recent->block.items, spot, SPOT_BYTES) <= 0 &&
           memcmp(spot, recent->key.bytes + KEY_SECTION, SPOT_BYTES) <= 0;
}

int block_store_get_recent(BlockStore *store, const BlockKey *from, BlockKey *key, Bytes *block) {
    SharedFile *shared = store->shared;
    if (!shared)
        return block_store_get(store, from, key, block);
    if (!shared->recent)
        shared->recent = allocate_zeroed(RECENT_BLOCKS * sizeof *shared->recent);
    if (!shared->recent)
        return SQLITE_NOMEM;
    Slice part_and_hash = {from->bytes, KEY_SECTION + sizeof(uint64_t)};
    RecentBlock *recent = &shared->recent[hash_bytes(part_and_hash, 0) % RECENT_BLOCKS];
    if (kv_covers(recent, from)) {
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
        file_store_pause(&store->shared->file);
}

int batch_end_block(Bytes *batch, size_t start) {
    size_t body = start + KEY_BYTES + 8;
    TRY(checksum_append(batch, body, seed_of(batch->items + start)));
    put_fixed(batch->items + start + KEY_BYTES, batch->count - body);
    return SQLITE_OK;
}

static FileWrite file_write(const BlockStore *store, Slice batch, const Collector *collector) {
    return (FileWrite){.batch = batch,
                       .collector = collector,
                       .unsynced = store->unsynced,
                       .stream = store->stream};
}

int block_store_write(BlockStore *store, Slice batch, const Collector *collector) {
    if (collector)
        memory_store_collect(&store->memory, collector);
    if (!store->shared || store->avoid_file)
        return memory_store_write(&store->memory, batch);
    FileWrite write = file_write(store, batch, collector);
    write.may_create = true;
    write.erasures = store->erasures;
    write.is_writer = store->is_writer;
    if (file_store_write(&store->shared->file, &write))
        return SQLITE_OK;
    store->avoid_file = true;
    return SQLITE_NOTFOUND;
}

bool block_store_offer(BlockStore *store, Slice batch, const Collector *collector,
                       int64_t erasures) {
    FileWrite write = file_write(store, batch, collector);
    write.erasures = erasures;
    return store->shared && file_store_write(&store->shared->file, &write);
}

bool block_store_close(BlockStore *store) {
    struct stat file;
    memory_store_collect(&store->memory, NULL);
    if (!store->shared)
        return false;
    file_store_close(&store->shared->file);
    return lstat(store->shared->file.guard.path, &file) == 0;
}

int block_store_remove(BlockStore *store, char **error) {
    SharedFile *shared = store->shared;
    memory_store_collect(&store->memory, NULL);
    if (!shared)
        return SQLITE_OK;
    forget_recent(shared);
    if (!file_store_remove(&shared->file))
        return fail(error, SQLITE_PERM, "cannot erase the buffer file %s", shared->file.guard.path);
    return SQLITE_OK;
}

void block_store_remove_files(const char *database) {
    Guard guard;
    if (guard_init(&guard, database) == SQLITE_OK)
        guard_remove(&guard);
    guard_free(&guard);
}
