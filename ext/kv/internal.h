/* What the files of kv/ share with each other, and with no other folder. */
#pragma once

#include "kv/kv.h"

#include <lmdb.h>
#include <setjmp.h>
#include <sys/stat.h>

/* ---- Block key ------------------------------------------------------------------------------- */

static inline PartName part_of_key(const uint8_t *key) {
    uint32_t owner = (uint32_t)get_big_endian(key + KEY_OWNER - 8);
    return (PartName){get_big_endian(key + KEY_STREAM), owner, 0};
}

/* Blocks to store together: each is its key, its size as 8 bytes, and its bytes. */
static inline bool read_keyed_block(Reader *batch, Slice *key, Slice *block) {
    *key = read_slice(batch, KEY_BYTES);
    *block = read_slice(batch, read_fixed(batch));
    return !batch->bad;
}

/* The key needs only its first KEY_OWNER bytes. */
static inline bool collector_keeps(const Collector *collector, const uint8_t *key) {
    return collector->keeps(collector->context, get_big_endian(key), part_of_key(key));
}

/* ---- Guard ----------------------------------------------------------------------------------- */

/*
** Guards the buffer file, which LMDB maps and trusts.
**
** The lock file beside it serves two ends. It is locked with flock() around each short LMDB
** transaction, which lets every connection have an LMDB environment of its own. And it holds the
** buffer file's fingerprint as of the last write, so a file that was truncated, overwritten,
** swapped or left half written is known for what it is before LMDB reads a byte of it.
*/

typedef struct {
    uint64_t inode, size, seconds, nanos;
} Fingerprint;

typedef struct {
    char *database, *path, *lock_path;
    int lock;         /* a descriptor, or -1 */
    Fingerprint seen; /* the last that was found good */
} Guard;

/* Call guard_free() even if this fails. */
int guard_init(Guard *guard, const char *database);
void guard_free(Guard *guard);

/* Removes both files. False if the buffer file is still there. */
bool guard_remove(Guard *guard);

/* ---- File store ------------------------------------------------------------------------------ */

/* Blocks in the LMDB file. It is a cache: any call may fail, and then says so and no more. */

/* It must not move. */
typedef struct {
    Guard guard;
    bool read_only;
    bool damaged; /* the next write starts a new file */
    MDB_env *env;
    int descriptor;
    size_t map_size;
    MDB_txn *txn; /* the lock is held while there is one */
    MDB_cursor *cursor;
    jmp_buf escape;
} FileStore;

/* Opens nothing yet. Call file_store_free() even if this fails. */
int file_store_init(FileStore *store, const char *database, bool read_only);
void file_store_free(FileStore *store);

/* The first block from this key on. It lasts until file_store_pause(), which releases the lock. */
bool file_store_get(FileStore *store, const BlockKey *from, BlockKey *key, Slice *block);
void file_store_pause(FileStore *store);

typedef struct {
    Slice batch;
    const Collector *collector; /* or NULL to delete nothing */
    bool may_create;            /* a file, in the place of one that is missing or damaged */
    bool unsynced;              /* the database does not guard against power loss either */

    /*
    ** The file notes how many erasures each stream has had. A reader whose snapshot has fewer is
    ** turned away, lest it bring forgotten rows back. A writer's count is the true one.
    */
    uint64_t stream;
    int64_t erasures;
    bool is_writer;
} FileWrite;

bool file_store_write(FileStore *store, const FileWrite *write);

/* Closes the files until they are next needed. */
void file_store_close(FileStore *store);

/* Removes the files. False if the buffer file is still there. */
bool file_store_remove(FileStore *store);
