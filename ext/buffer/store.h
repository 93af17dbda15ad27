/*
** Where one stream's runs are kept: in the LMDB file if there can be one, and else in memory.
**
** Any run may be missing, at any time. The functions that read and write runs then return
** SQLITE_NOTFOUND, which never leaves the buffer: the run is rebuilt from the log.
*/
#pragma once

#include "buffer/file_store.h"
#include "buffer/memory_store.h"

/* A copy of a block that was read from the file. A key always stands for the same bytes. */
typedef struct {
    BlockKey key;
    Bytes block;
} RecentBlock;

typedef struct {
    uint64_t stream;
    FileStore *file; /* or NULL */
    MemoryStore memory;
    RecentBlock *recent; /* RECENT_BLOCKS of them, or NULL */
    bool avoid_file;     /* write to memory for now */

    /* See FileWrite. */
    int64_t erasures;
    bool is_writer, unsynced;
} Store;

/* `database` is a path, or NULL to use no file. Call store_free() even if this fails. */
int store_init(Store *store, uint64_t stream, const char *database, bool read_only);
void store_free(Store *store);

/* Copies out the first block from this key on in the same section, less its checksum. */
int store_get(Store *store, const BlockKey *from, BlockKey *key, Bytes *block);

/* The same for a look-up, which is likely to be repeated, and then need not lock the file. */
int store_get_recent(Store *store, const BlockKey *from, BlockKey *key, Bytes *block);

/* Releases the file's lock, which reading takes and keeps. */
void store_pause(Store *store);

/* Ends the block that starts at this offset of a batch, after its key and room for its size. */
int store_seal_block(Bytes *batch, size_t start);

/* Deletes what the collector, if there is one, does not keep, and stores the batch. */
int store_write(Store *store, Slice batch, const Collector *collector);
