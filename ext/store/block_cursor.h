/* Reads a block table's entries by rowid. It holds no statement open, so the table may change. */
#pragma once

#include "store/blocks.h"

typedef struct {
    BlockTable *table;
    Block block;         /* only its id and its entries */
    EntryReader entries; /* of the block */
    int64_t passed;      /* the rowid last given, or the one before where the cursor was put */
    bool placed;
} BlockCursor;

static inline BlockCursor block_cursor(BlockTable *table) {
    return (BlockCursor){.table = table};
}

/* Forgets the block in hand, and stands before this rowid. */
void cursor_start(BlockCursor *cursor, int64_t id);

/*
** These give an entry that lasts until the cursor next moves. Its rowid is 0 if there is none.
*/

/* The next entry, unless it is past `last`. */
int cursor_next(BlockCursor *cursor, int64_t last, Entry *out, char **error);

/* The entry with this rowid. */
int cursor_get(BlockCursor *cursor, int64_t id, Entry *out, char **error);

/* The last entry with at most this rowid. */
int cursor_last(BlockCursor *cursor, int64_t id, Entry *out, char **error);

void cursor_free(BlockCursor *cursor);
