/* Packs entries into blocks: new ones, or in place of one that was read. */
#pragma once

#include "store/blocks.h"

typedef struct {
    BlockTable *table;
    Block old;   /* fill it before writer_start() */
    Block block; /* being packed */
} BlockWriter;

static inline BlockWriter block_writer(BlockTable *table) {
    return (BlockWriter){.table = table};
}

/* Starts to replace `old`, or if its id is 0, to write new blocks. */
void writer_start(BlockWriter *writer);

/*
** Moves a reader of the old entries on to this rowid, and keeps those that it passes as they are.
** They must have no marks. Once anything has been added, ask writer_can_keep() first.
*/
int writer_keep_before(BlockWriter *writer, int64_t id, EntryReader *rest);
bool writer_can_keep(const BlockWriter *writer, const EntryReader *rest);

/* Adds an entry, which may have marks. It first stores a block that would pass `limit` bytes. */
int writer_add(BlockWriter *writer, Entry entry, const Marks *marks, size_t limit, char **error);

/* The same, but the caller then writes the body, of this size, at *body. */
int writer_reserve(BlockWriter *writer, Position at, size_t size, const Marks *marks, size_t limit,
                   uint8_t **body, char **error);

/* Has writer_finish() park the block, if it is small. It must be the last of its table. */
void writer_park(BlockWriter *writer);

/* Stores the last block, unless it is unchanged. An old block with no entries left is deleted. */
int writer_finish(BlockWriter *writer, char **error);

/* The limit for new entries, when there are about this many bytes to write. */
size_t writer_limit(size_t bytes);

/* The limit for entries that replace others, which leaves them some room to grow. */
size_t writer_rewrite_limit(void);

void writer_free(BlockWriter *writer);

/*
** Says whether to keep an entry, and may give it another body, which must last until the next call.
** It is SQLITE_CORRUPT_VTAB if the entry is damaged.
*/
typedef int (*EntryFilter)(void *context, Entry *entry, bool *keep);

/* Takes entries out of the blocks with ids in this interval. The blocks keep their marks. */
int blocks_filter(BlockTable *table, int64_t first, int64_t last, EntryFilter filter, void *context,
                  char **error);
