/*
** The block store: where the buffer keeps a stream's blocks, under keys that sort as bytes. That is
** an LMDB file beside the database if there can be one, and otherwise the heap.
**
** - It is a cache. Any block may be missing at any time, and a damaged one counts as missing. Reads
**   and writes then return SQLITE_NOTFOUND, and the caller rebuilds the block from the log.
** - Nothing here knows of SQLite's transactions. A part's name must depend on all that it holds, so
**   that a block which a rollback, a restore or a power cut left behind is right or is never asked
**   for.
** - Reading takes a shared lock on the file and keeps it. Call block_store_pause() before running
**   SQL.
**
** With RANGEOVER_OMIT_LMDB defined, all blocks are on the heap and no store is writable.
**
** docs/internals/format-buffer.md describes the keys and the file.
*/
#pragma once

#include "base/base.h"

/* ---- Keys ------------------------------------------------------------------------------------ */

/* A place in a part's order. */
typedef struct {
    uint64_t hash;
    Position at;
} Spot;

#define FIRST_SPOT ((Spot){0, {INT64_MIN, INT64_MIN}})
#define LAST_SPOT ((Spot){UINT64_MAX, {INT64_MAX, INT64_MAX}})

static inline bool spot_less(Spot a, Spot b) {
    return a.hash < b.hash || (a.hash == b.hash && position_less(a.at, b.at));
}

/*
** A part is a sorted list of blocks. A run's rows and its unique values are two parts under the
** run's own name. Anything else has a name of its own, and an owner that says when it is garbage.
*/
typedef struct {
    uint64_t name;
    uint32_t owner;  /* 0 under a run's own name */
    uint8_t section; /* Parts that differ only in this are kept and deleted together. */
} PartName;

/* The low bits of an owner. The others are the top bits of the name of what the part came from. */
typedef enum { PART_INDEX = 1, PART_TREE, PART_KIND_MASK = 3 } PartKind;

static inline uint32_t part_owner(uint64_t source, PartKind kind) {
    return ((uint32_t)(source >> 32) & ~(uint32_t)PART_KIND_MASK) | kind;
}

/* Where each field of a key ends. */
enum { KEY_STREAM = 8, KEY_NAME = 16, KEY_OWNER = 20, KEY_SECTION = 21, KEY_BYTES = 45 };
enum { SPOT_BYTES = KEY_BYTES - KEY_SECTION };

typedef struct {
    uint8_t bytes[KEY_BYTES];
} BlockKey;

static inline uint8_t *put_big_endian(uint8_t *out, uint64_t value) {
    return put_fixed(out, __builtin_bswap64(value));
}

static inline uint64_t get_big_endian(const uint8_t *in) {
    return __builtin_bswap64(get_fixed(in));
}

static inline uint8_t *put_spot(uint8_t *out, Spot spot) {
    out = put_big_endian(put_big_endian(out, spot.hash), signed_key(spot.at.time));
    return put_big_endian(out, signed_key(spot.at.id));
}

static inline Spot get_spot(const uint8_t *in) {
    return (Spot){get_big_endian(in),
                  {(int64_t)signed_key((int64_t)get_big_endian(in + 8)),
                   (int64_t)signed_key((int64_t)get_big_endian(in + 16))}};
}

/* A block's key ends with the last spot that it covers. */
static inline BlockKey block_key(uint64_t stream, PartName part, Spot last) {
    BlockKey key;
    put_big_endian(put_big_endian(key.bytes, stream), part.name);
    put_big_endian(key.bytes + KEY_NAME, (uint64_t)part.owner << 32);
    key.bytes[KEY_OWNER] = part.section;
    put_spot(key.bytes + KEY_SECTION, last);
    return key;
}

/* Says whether a part, in any section, is still of use. */
typedef struct {
    bool (*keeps)(void *context, uint64_t stream, PartName part);
    void *context;
    bool all_streams; /* otherwise it is asked only about the writing stream's parts */
} Collector;

/* ---- Blocks in memory ------------------------------------------------------------------------ */

/* For databases with no file, and for parts that the file cannot take. All zero is empty. */
typedef ARRAY(struct MemoryPart) MemoryStore;

/* Drops the parts that the collector does not keep, or all if it is NULL. */
void memory_store_collect(MemoryStore *store, const Collector *collector);

/* ---- The store ------------------------------------------------------------------------------- */

/*
** The streams of one database share the file within a connection. That saves descriptors, and lets
** one stream write while another reads, which would otherwise wait for its own lock.
*/
typedef struct SharedFile SharedFile;

typedef struct {
    uint64_t stream;
    SharedFile *shared; /* or NULL */
    MemoryStore memory;
    bool avoid_file; /* Write to memory for now. */
    bool unsynced;   /* The database does not guard against loss of power, so the file need not. */

    /*
    ** The file notes how many erasures each stream has had. A reader whose snapshot has fewer may
    ** not write, or it would bring erased rows back. A writer's count is the true one.
    */
    int64_t erasures;
    bool is_writer;
} BlockStore;

/*
** `database` is a path, or NULL to use no file. `files` is the connection's list, which must
** outlive the store. Call block_store_free() even if this fails.
*/
int block_store_init(BlockStore *store, SharedFile **files, uint64_t stream, const char *database,
                     bool read_only);
void block_store_free(BlockStore *store);

/* The path that it was given. */
const char *block_store_database(const BlockStore *store);

/* True if it has a file and may write to it. */
bool block_store_is_writable(const BlockStore *store);

/* Copies out the first block from this key on in the same part, less its checksum. */
int block_store_get(BlockStore *store, const BlockKey *from, BlockKey *key, Bytes *block);

/* The same for a look-up, which is likely to be repeated, and then need not lock the file. */
int block_store_get_recent(BlockStore *store, const BlockKey *from, BlockKey *key, Bytes *block);

/* Copies out the file's block with exactly this key. With no `block`, it only finds it. */
int block_store_get_exact(BlockStore *store, const BlockKey *key, Bytes *block);

/* True if there is a block with exactly this key, in memory or in the file. */
bool block_store_has(BlockStore *store, const BlockKey *key);

/* Releases the file's lock, which reading takes and keeps. */
void block_store_pause(BlockStore *store);

/*
** Blocks are written in batches, in which each is its key, its size as 8 bytes, and its bytes. This
** ends the one that starts at this offset: it fills in the size, and adds a checksum.
*/
int batch_end_block(Bytes *batch, size_t start);

/* Deletes what the collector, if there is one, does not keep, and stores the batch. */
int block_store_write(BlockStore *store, Slice batch, const Collector *collector);

/*
** The same for blocks that can be done without. They go only to a file that is there already, and
** not if rows were erased since the stream had had this many erasures. False if they did not.
*/
bool block_store_offer(BlockStore *store, Slice batch, const Collector *collector,
                       int64_t erasures);

/*
** Deletes from the file what the collector does not keep, and overwrites all that was ever deleted
** there. If it cannot, it removes the file.
*/
void block_store_scrub(BlockStore *store, const Collector *collector, int64_t erasures);

/* Drops the blocks in memory and closes the file. True if there is a file to be found. */
bool block_store_close(BlockStore *store);

/* Drops the blocks in memory and removes the file. */
int block_store_remove(BlockStore *store, char **error);

/* Removes the files that belong to the database with this path. */
void block_store_remove_files(const char *database);

/* Looks for a stream's blocks in the file of the database with this path. */
typedef enum { FILE_IS_MISSING, FILE_LACKS_STREAM, FILE_MAY_HOLD_STREAM } FileHolding;
FileHolding block_store_probe_file(const char *database, uint64_t stream);
