/* What the files of kv/ share: kv.c uses the buffer file of lmdb.c, which uses pages.c's checks. */
#pragma once

#include "kv/kv.h"

#ifdef RANGEOVER_OMIT_LMDB
#define HAS_LMDB false
#else
#define HAS_LMDB true
#include <lmdb.h>
#include <setjmp.h>
#endif

/* Takes the next block from a batch. False at the end. */
static inline bool read_keyed_block(Reader *batch, Slice *key, Slice *block) {
    *key = read_slice(batch, KEY_BYTES);
    *block = read_slice(batch, read_fixed(batch));
    return !batch->bad;
}

/* The key needs only its first KEY_OWNER bytes. */
static inline bool collector_keeps(const Collector *collector, const uint8_t *key) {
    PartName part = {get_big_endian(key + KEY_STREAM),
                     (uint32_t)get_big_endian(key + KEY_OWNER - 8), 0};
    return collector->keeps(collector->context, get_big_endian(key), part);
}

/* ---- Checks of LMDB's pages ------------------------------------------------------------------ */

enum { MAX_TREE_DEPTH = 16 };

/* The mapped file, for as long as one transaction holds its lock. */
typedef struct {
    const uint8_t *file;
    const struct LmdbMeta *meta;
    size_t page_size, count;
    size_t readable[MAX_TREE_DEPTH]; /* the page that was last found readable, at each height */
} Pages;

/* False if LMDB cannot safely open this file, or begin a transaction on it. */
bool pages_open(Pages *pages, Slice file);

/* How many bytes LMDB must map. */
size_t pages_extent(const Pages *pages);

/* False if LMDB cannot safely seek this key. */
bool pages_check_read(Pages *pages, Slice key);

/* What has been checked for one write transaction. */
typedef struct {
    const Pages *pages;
    Arena arena;
    uint8_t *claimed;                         /* a bit for each page that has a known use */
    struct VisitedPage *root;                 /* of the main tree */
    struct VisitedPage *run_left, *run_right; /* the changed leaves around the last deletion */
} WriteCheck;

typedef enum { WRITE_SEEK, WRITE_PUT, WRITE_DELETE } WriteStep;

/*
** Call write_check_start() before the transaction, write_check_step() before each use of its
** cursor, and write_check_free() in any case. Deletions go in order of key, and before puts. The
** result is 0, MDB_CORRUPTED or SQLITE_NOMEM.
*/
int write_check_start(WriteCheck *check, const Pages *pages);
int write_check_step(WriteCheck *check, Slice key, WriteStep step);
void write_check_free(WriteCheck *check);

/* Overwrites every byte of the file that neither tree uses. False if it cannot. */
bool pages_scrub(const Pages *pages, OsFile file, size_t file_size);

/* ---- The buffer file ------------------------------------------------------------------------- */

/* A copy of a block that was read from the file. */
typedef struct {
    BlockKey key;
    Bytes block;
} RecentBlock;

/* Blocks in the LMDB file. It is a cache: any call may fail, and then says so and no more. */
struct SharedFile {
    /* These belong to kv.c. */
    SharedFile *next, **list;
    int references;
    RecentBlock *recent; /* RECENT_BLOCKS of them, or NULL */

    char *database, *path, *lock_path;
    bool read_only;
    OsFile lock, data;
    bool damaged; /* `data` is read no more, and the next write replaces it. */
    bool writing; /* The lock is held, and is the exclusive one. */
    Slice map;    /* of `data`, for the checks */
    uint64_t checked_lock, checked_data; /* for os_open() */
    Pages pages;
    WriteCheck check;
    struct MDB_env *env;
    size_t env_page_size, env_map_size;
    struct MDB_txn *txn; /* The lock is held while there is one. */
    struct MDB_cursor *cursor;
#if HAS_LMDB
    jmp_buf escape;
#endif
};

/* Opens nothing yet. NULL if memory ran out. */
SharedFile *shared_file_new(const char *database, bool read_only);
void shared_file_free(SharedFile *file);

typedef struct {
    Slice key, value;
} FileItem;

/* Replaces the item with the first from its key on. That lasts until a pause releases the lock. */
bool shared_file_seek(SharedFile *file, FileItem *item);
void shared_file_pause(SharedFile *file);

typedef struct {
    Slice batch;
    const Collector *collector; /* or NULL to delete nothing */
    uint64_t stream;            /* this and the next three are as in BlockStore */
    int64_t erasures;
    bool unsynced, is_writer;
    bool may_create; /* a file, in the place of one that is missing or damaged */
} FileWrite;

bool shared_file_write(SharedFile *file, const FileWrite *write);

/* Overwrites what earlier writes have deleted. False if it cannot. */
bool shared_file_scrub(SharedFile *file, bool unsynced);

/* Closes the files until they are next needed. */
void shared_file_close(SharedFile *file);

/* Removes the files. False if the buffer file is still there. */
bool shared_file_remove(SharedFile *file);
