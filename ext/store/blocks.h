/*
** A shadow table of packed blocks. Each row holds entries in rowid order and a checksum, under an
** id that is no greater than its first entry's and greater than any in the block before.
**
** A view's last block may be *parked*: its entries are in a row of the stream's log, and its own
** row has that row's id for its data. A small commit then writes one page, and not another for
** each view.
*/
#pragma once

#include "base/entry.h"
#include "base/sort.h"
#include "base/wide.h"
#include "store/shadow.h"

/* After the log's own blocks come those that are parked there, and last its head. */
#define LAST_BLOCK_ID (((int64_t)1 << 62) - 1)
#define HEAD_ID INT64_MAX

/* A block of results is marked with when the first of them next needs attention, or with NEVER. */
typedef enum {
    MARK_DUE,     /* the clock at which one is to be sent or removed */
    MARK_RIPE,    /* the clock at which one that was deferred is to be computed */
    MARK_CLOSING, /* the time of one that waits for the other stream of a join to close it */
    MARK_COUNT
} Mark;

typedef struct {
    Wide at[MARK_COUNT];
} Marks;

#define NO_MARKS ((Marks){{NEVER, NEVER, NEVER}})
#define AT_ONCE ((Wide)INT64_MIN)

typedef struct {
    int64_t id; /* 0 if there was no such block */
    Bytes entries;
    Position last; /* of its last entry, if a writer packed it; else the rowid is 0 */
    int64_t least; /* of its entries' times */
    Marks marks;
    uint64_t hash;  /* of the key, in a block that holds a window */
    int64_t parked; /* the id of the log's row that has its entries, or 0 */
} Block;

/* Which columns a table has beside `id` and `data`. */
typedef enum {
    BLOCKS_PLAIN,
    BLOCKS_DUE,    /* least and due: results of format 1 */
    BLOCKS_MARKED, /* also ripe, closing and hash */
} BlockColumns;

enum { BLOCK_STATEMENTS = 18 };

typedef struct BlockTable {
    const Shadow *shadow;
    const char *suffix;
    BlockColumns columns;
    struct BlockTable *log; /* where it may park a block, or NULL */
    sqlite3_stmt *statements[BLOCK_STATEMENTS];
    Block last; /* a copy, as each small commit adds to it */
    bool knows_last;
    int64_t usual_span; /* the rowids in a full block, or 0; only a hint for cursors */
} BlockTable;

static inline BlockTable block_table(const Shadow *shadow, const char *suffix,
                                     BlockColumns columns) {
    return (BlockTable){.shadow = shadow, .suffix = suffix, .columns = columns};
}

/* How often SQLite has prepared blocks_find() again, as it does after any change of schema. */
int blocks_generation(const BlockTable *table);

/* Finalizes its statements. It can be used again. */
void blocks_close(BlockTable *table);

/* The block where this rowid belongs. */
int blocks_find(BlockTable *table, int64_t id, Block *out, char **error);

/* The last block. Clear `knows_last` first if another may have changed the table. */
int blocks_last(BlockTable *table, Block *out, char **error);

/* The first block with a greater id. */
int blocks_after(BlockTable *table, int64_t id, Block *out, char **error);

/* As blocks_find() and blocks_after(), but quicker, as they read only the id and the entries. */
int blocks_find_entries(BlockTable *table, int64_t id, Block *out, char **error);
int blocks_entries_after(BlockTable *table, int64_t id, Block *out, char **error);

/* Only the next block's id: HEAD_ID if there is none. */
int blocks_next_id(BlockTable *table, int64_t id, int64_t *out, char **error);

/* Stores a block. `old` is what it replaces, if that is known. The checksum is added in place. */
int blocks_put(BlockTable *table, Block *block, const Block *old, char **error);

/* Deletes a block that was read. */
int blocks_remove(BlockTable *table, const Block *old, char **error);

/* Deletes the blocks with ids in this interval, none of which may be parked. */
int blocks_erase(BlockTable *table, int64_t first, int64_t last, char **error);

/*
** The next block after a place in the order of `least` and id, or before it; of one hash, if given.
*/
int blocks_by_time(BlockTable *table, const uint64_t *hash, Position from, bool backward,
                   Block *out, char **error);

/*
** These add to `out` the ids of the blocks whose mark is reached, or that hold a time up to this.
*/
int blocks_marked(BlockTable *table, Mark mark, int64_t reached, Sortables *out, char **error);
int blocks_reaching_back(BlockTable *table, int64_t time, Sortables *out, char **error);

/* Each of these brings marks forward to AT_ONCE, apart from those that are NEVER. */

/* Of the block where this rowid belongs. */
int blocks_expedite(BlockTable *table, int64_t id, char **error);
/* Of the blocks with this hash, as far as this clock has reached them. */
int blocks_expedite_hash(BlockTable *table, uint64_t hash, int64_t clock, char **error);
/* Of every block, apart from MARK_CLOSING. */
int blocks_expedite_all(BlockTable *table, char **error);

/* Fails with SQLITE_CORRUPT_VTAB. */
int blocks_damaged(const BlockTable *table, int64_t id, char **error);
