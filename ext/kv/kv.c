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

/* The first block from this key on, in the same part. It lasts until the store changes. */
static bool memory_store_get(const MemoryStore *store, const BlockKey *from, BlockKey *key,
                             Slice *block) {
    const MemoryPart *part = find_memory_part(store, from->bytes);
    size_t index = part ? find_memory_block(part, from->bytes) : 0;
    if (!part || index == part->blocks.count)
        return false;
    Slice stored = part->blocks.items[index];
    memcpy(key->bytes, stored.data, KEY_BYTES);
    *block = (Slice){stored.data + KEY_BYTES, stored.size - KEY_BYTES};
    return true;
}

static void empty_memory_part(MemoryPart *part) {
    array_free(&part->blocks);
    arena_free(&part->bytes);
}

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

/* The blocks of a part come in order. One that does not starts the part afresh. */
static int memory_store_write(MemoryStore *store, Slice batch) {
    Reader reader = reader_of(batch);
    for (Slice key, block; read_keyed_block(&reader, &key, &block);)
        TRY(memory_store_add(store, key, block));
    return SQLITE_OK;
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

static void release_shared_file(SharedFile *shared) {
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

static int add_shared_file(SharedFile **files, const char *database, bool read_only,
                           SharedFile **out) {
    SharedFile *shared = sqlite3_malloc64(sizeof *shared);
    if (!shared)
        return SQLITE_NOMEM;
    *shared = (SharedFile){.next = *files, .list = files, .references = 1};
    *files = shared;
    int rc = file_store_init(&shared->file, database, read_only);
    if (rc == SQLITE_OK)
        *out = shared;
    else
        release_shared_file(shared);
    return rc;
}

int block_store_init(BlockStore *store, SharedFile **files, uint64_t stream, const char *database,
                     bool read_only) {
    *store = (BlockStore){.stream = stream};
    if (!database)
        return SQLITE_OK;
    for (SharedFile *shared = *files; shared; shared = shared->next) {
        if (shared->file.read_only == read_only && strcmp(shared->file.database, database) == 0) {
            shared->references++;
            store->shared = shared;
            return SQLITE_OK;
        }
    }
    return add_shared_file(files, database, read_only, &store->shared);
}

void block_store_free(BlockStore *store) {
    release_shared_file(store->shared);
    memory_store_collect(&store->memory, NULL);
    *store = (BlockStore){0};
}

const char *block_store_database(const BlockStore *store) {
    return store->shared ? store->shared->file.database : NULL;
}

bool block_store_is_writable(const BlockStore *store) {
    return HAS_LMDB && store->shared && !store->shared->file.read_only;
}

/* ---- Reading --------------------------------------------------------------------------------- */

/* The checksum depends on the key, so a block is of no use under another. */
static uint64_t checksum_seed(const uint8_t *key) {
    return hash_bytes((Slice){key, KEY_BYTES}, 0);
}

/* The copy is what gets checked, as the mapped file could change under us. */
static int copy_from_file(BlockStore *store, const BlockKey *key, Slice stored, Bytes *block) {
    TRY(bytes_assign(block, stored));
    Slice copy = bytes_slice(block);
    if (!checksum_strip(&copy, checksum_seed(key->bytes))) {
        store->shared->file.damaged = true;
        return SQLITE_NOTFOUND;
    }
    block->count = copy.size;
    return SQLITE_OK;
}

/* The file's first block from this key on, if its key starts with so many of the same bytes. */
static bool find_in_file(BlockStore *store, const BlockKey *from, size_t same_bytes, BlockKey *key,
                         Slice *stored) {
    Slice found;
    if (!store->shared ||
        !file_store_seek(&store->shared->file, (Slice){from->bytes, KEY_BYTES}, &found, stored) ||
        found.size != KEY_BYTES)
        return false;
    memcpy(key->bytes, found.data, KEY_BYTES);
    return memcmp(key->bytes, from->bytes, same_bytes) == 0;
}

int block_store_get(BlockStore *store, const BlockKey *from, BlockKey *key, Bytes *block) {
    Slice stored;
    if (!memory_store_get(&store->memory, from, key, &stored))
        return find_in_file(store, from, KEY_SECTION, key, &stored)
                   ? copy_from_file(store, key, stored, block)
                   : SQLITE_NOTFOUND;
    if (memcmp(key->bytes, from->bytes, KEY_SECTION) != 0)
        return SQLITE_NOTFOUND;
    return bytes_assign(block, (Slice){stored.data, stored.size - CHECKSUM_BYTES});
}

int block_store_get_exact(BlockStore *store, const BlockKey *key, Bytes *block) {
    BlockKey found;
    Slice stored;
    if (!find_in_file(store, key, KEY_BYTES, &found, &stored))
        return SQLITE_NOTFOUND;
    return block ? copy_from_file(store, key, stored, block) : SQLITE_OK;
}

bool block_store_has(BlockStore *store, const BlockKey *key) {
    BlockKey found;
    if (memory_store_get(&store->memory, key, &found, &(Slice){0}))
        return memcmp(found.bytes, key->bytes, KEY_BYTES) == 0;
    return block_store_get_exact(store, key, NULL) == SQLITE_OK;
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
    SharedFile *shared = store->shared;
    if (!shared)
        return block_store_get(store, from, key, block);
    if (!shared->recent)
        shared->recent = allocate_zeroed(RECENT_BLOCKS * sizeof *shared->recent);
    if (!shared->recent)
        return SQLITE_NOMEM;
    Slice part_and_hash = {from->bytes, KEY_SECTION + sizeof(uint64_t)};
    size_t place = hash_bytes(part_and_hash, 0) % RECENT_BLOCKS;
    RecentBlock *recent = &shared->recent[place];
    /* Places go in pairs, as a search may cross an edge between two blocks. */
    if (!recent_block_covers(recent, from)) {
        RecentBlock other = shared->recent[place ^ 1];
        shared->recent[place ^ 1] = *recent;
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
        file_store_pause(&store->shared->file);
}

/* ---- Writing --------------------------------------------------------------------------------- */

int batch_end_block(Bytes *batch, size_t start) {
    size_t body = start + KEY_BYTES + 8;
    TRY(checksum_append(batch, body, checksum_seed(batch->items + start)));
    put_fixed(batch->items + start + KEY_BYTES, batch->count - body);
    return SQLITE_OK;
}

static FileWrite file_write_of(const BlockStore *store, Slice batch, const Collector *collector) {
    return (FileWrite){.batch = batch,
                       .collector = collector,
                       .unsynced = store->unsynced,
                       .stream = store->stream};
}

int block_store_write(BlockStore *store, Slice batch, const Collector *collector) {
    if (collector)
        memory_store_collect(&store->memory, collector);
    if (!HAS_LMDB || !store->shared || store->avoid_file)
        return memory_store_write(&store->memory, batch);
    FileWrite write = file_write_of(store, batch, collector);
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
    FileWrite write = file_write_of(store, batch, collector);
    write.erasures = erasures;
    return store->shared && file_store_write(&store->shared->file, &write);
}

/* ---- Removing -------------------------------------------------------------------------------- */

void block_store_scrub(BlockStore *store, const Collector *collector, int64_t erasures) {
    if (store->shared && !store->shared->file.read_only &&
        os_kind(store->shared->file.path) != OS_NOTHING &&
        !(block_store_offer(store, (Slice){0}, collector, erasures) &&
          file_store_scrub(&store->shared->file, store->unsynced)))
        file_store_remove(&store->shared->file);
}

bool block_store_close(BlockStore *store) {
    memory_store_collect(&store->memory, NULL);
    if (!store->shared)
        return false;
    file_store_close(&store->shared->file);
    return os_kind(store->shared->file.path) != OS_NOTHING;
}

int block_store_remove(BlockStore *store, char **error) {
    SharedFile *shared = store->shared;
    memory_store_collect(&store->memory, NULL);
    if (!shared)
        return SQLITE_OK;
    forget_recent(shared);
    if (!file_store_remove(&shared->file))
        return fail(error, SQLITE_PERM, "cannot erase the buffer file %s", shared->file.path);
    return SQLITE_OK;
}

void block_store_remove_files(const char *database) {
    FileStore file;
    if (file_store_init(&file, database, false) == SQLITE_OK)
        file_store_remove(&file);
    file_store_free(&file);
}

static FileHolding probe_file(FileStore *file, uint64_t stream) {
    if (os_kind(file->path) == OS_NOTHING)
        return FILE_IS_MISSING;
    uint8_t id[KEY_STREAM];
    put_big_endian(id, stream);
    Slice key, value;
    /* A seek that fails but leaves its transaction open has only passed the last key. */
    if (!file_store_seek(file, (Slice){id, sizeof id}, &key, &value))
        return file->txn ? FILE_LACKS_STREAM : FILE_MAY_HOLD_STREAM;
    bool is_own = key.size >= sizeof id && memcmp(key.data, id, sizeof id) == 0;
    return is_own ? FILE_MAY_HOLD_STREAM : FILE_LACKS_STREAM;
}

FileHolding block_store_probe_file(const char *database, uint64_t stream) {
    FileStore file;
    int rc = file_store_init(&file, database, true);
    FileHolding holding = rc == SQLITE_OK ? probe_file(&file, stream) : FILE_MAY_HOLD_STREAM;
    file_store_close(&file);
    file_store_free(&file);
    return holding;
}
