/*
** The shadow tables, which are the only truth about a stream or a view. docs/internals/format.md
** and format-blocks.md give their bytes.
**
** A stream has a log of its entries in arrival order, a head with its counters and clocks, its
** dropped rows, and an index of its corrections. A view has its results. Both have a config table
** of small named records. The entries of logs and the results of views are packed into blocks.
**
** Caveats:
**
** - Everything runs as SQL on the host's connection, so SQLite commits it or rolls it back. A table
**   keeps a copy of its last block, and the caller must say when that may be out of date.
** - Every block and record has a checksum. Damage, which includes a missing table, column or
**   record, is SQLITE_CORRUPT_VTAB. No other failure is.
** - Formats 1 and 2 are read as if they were the present one, but cannot be written. While a head
**   is `outdated`, its stream and the views must go through database/upgrade.c first.
** - A stream keeps no list of its views. They are found in the catalog, by the stream's id.
*/
#pragma once

#include "define/define.h"
#include "pack/pack.h"

/* ---- Shadow tables --------------------------------------------------------------------------- */

enum { FORMAT_VERSION = 3 };

typedef enum { SHADOW_STREAM, SHADOW_VIEW } ShadowKind;

typedef struct {
    sqlite3 *db;
    char *schema, *name;
} Shadow;

/* Call shadow_free() even if this fails. */
int shadow_init(Shadow *shadow, sqlite3 *db, const char *schema, const char *name);
int shadow_set_name(Shadow *shadow, const char *name);
void shadow_free(Shadow *shadow);

/* True if a table whose name ends in _suffix is a shadow table of this kind. */
bool shadow_has_suffix(ShadowKind kind, const char *suffix);

/* `indexes` is the rest of the definition of a view's results, such as ", UNIQUE(due, id)". */
int shadow_create(const Shadow *shadow, ShadowKind kind, const char *indexes, char **error);

/* An upgrade moves the results of format 1, and windows, to a table with this suffix. */
#define MOVED_RESULTS_SUFFIX "rangeresults"

/* Create the tables that an upgrade adds. */
int shadow_create_results(const Shadow *shadow, const char *suffix, const char *indexes,
                          char **error);
int shadow_create_corrections(const Shadow *shadow, char **error);

/*
** Makes every connection, this one too, connect to a stream again, and so read its columns afresh.
** Of the changes to a schema, only ALTER TABLE does that to the connection that makes it.
*/
int shadow_force_reconnect(const Shadow *shadow, char **error);

int shadow_drop(const Shadow *shadow, ShadowKind kind, char **error);
int shadow_rename(Shadow *shadow, ShadowKind kind, const char *name, char **error);

/*
** Empties each table and fills it again. PRAGMA secure_delete wipes the pages that this frees,
** and with them the stray copies of deleted rows that SQLite leaves in the gaps of live pages.
*/
int shadow_scrub(const Shadow *shadow, ShadowKind kind, char **error);

/* Says whether that PRAGMA is on. */
int shadow_deletes_securely(const Shadow *shadow, bool *out, char **error);

/* Fails with SQLITE_CORRUPT_VTAB. */
int shadow_damaged(const Shadow *shadow, const char *what, char **error);

/* For work that can do without what is damaged. Any other result is passed on. */
static inline int ignore_damage(int rc, char **error) {
    if (rc != SQLITE_CORRUPT_VTAB)
        return rc;
    error_clear(error);
    return SQLITE_OK;
}

/* Reads the number of the format, and refuses a newer one with a message that says to upgrade. */
int config_check_format(const Shadow *shadow, int *out, char **error);
int config_put_format(const Shadow *shadow, char **error);

/* The named records of the config table. To get one that is missing is to find damage. */
int config_get(const Shadow *shadow, const char *item, Bytes *out, char **error);
int config_get_text(const Shadow *shadow, const char *item, Arena *arena, const char **out,
                    char **error);
int config_has(const Shadow *shadow, const char *item, bool *out, char **error);
int config_put(const Shadow *shadow, const char *item, Slice value, char **error);

/* Records whose names start so hold a view's kept rows, and have a checksum of their own. */
#define KEPT_RECORD_PREFIX "kept "
#define KEPT_RECORDS_END "kept!" /* the least name that sorts after them all */

/* Verifies the checksums of the records, some of which nothing reads until they are needed. */
int config_check(const Shadow *shadow, char **error);

/* A record that is missing reads as empty. */
int config_get_if_any(const Shadow *shadow, const char *item, Bytes *out, char **error);

/* The number that tells a stream from all others, whatever it is called. Its views have it too. */
int config_get_id(const Shadow *shadow, uint64_t *id, char **error);

/* Shares the definition of the stream with this id, in the database that `shadow` is in. */
int catalog_share_definition(SharedDefs *defs, const Shadow *shadow, uint64_t id, Text arguments,
                             const StreamDef **out, char **error);

/*
** A definition's zone has no rules until it is loaded: from its stream, or for a view from the
** stream with this id or else from the view's own copy. These do nothing if `zone` is NULL.
*/
int config_load_zone(const Shadow *shadow, StoredZone *zone, char **error);
int config_load_view_zone(const Shadow *view, uint64_t id, StoredZone *zone, char **error);
int config_save_zone(const Shadow *shadow, const StoredZone *zone, char **error);

/* Takes the system's rules, in memory, from this second on. */
int stored_zone_take_system(StoredZone *zone, int64_t from, char **error);

/* ---- The catalog ----------------------------------------------------------------------------- */

/* Finds streams, views and other tables in sqlite_schema, the only place that has their names. */

typedef enum {
    TABLE_NONE,
    TABLE_ORDINARY, /* a table or an SQL view */
    TABLE_STREAM,
    TABLE_VIEW,
    TABLE_QUERY,   /* a named range_over */
    TABLE_FOREIGN, /* another module's virtual table */
} TableKind;

/* The strings are in the arena that was given. */
typedef struct CatalogEntry {
    TableKind kind;
    const char *schema, *name;
    const char *arguments; /* of a stream or a view */
    bool redefined;        /* they are a stream's stored definition, not those in sqlite_schema */
    bool has_rowid, is_sql_view;
    uint64_t id; /* set by catalog_list() */
} CatalogEntry;

/* The entry's shadow tables, under names that are borrowed from it. */
static inline Shadow catalog_shadow(sqlite3 *db, const CatalogEntry *entry) {
    return (Shadow){db, (char *)entry->schema, (char *)entry->name};
}

typedef ARRAY(CatalogEntry) CatalogEntries;

/* Looks in one schema, or if that is NULL, in each as SQL does. The kind may be TABLE_NONE. */
int catalog_find(sqlite3 *db, const char *schema, const char *name, Arena *arena, CatalogEntry *out,
                 char **error);

/* The streams or the views of a schema, apart from those whose id cannot be read. */
int catalog_list(sqlite3 *db, const char *schema, TableKind kind, Arena *arena, CatalogEntries *out,
                 char **error);

/* The stream with this id. The kind may be TABLE_NONE. */
int catalog_find_stream(sqlite3 *db, const char *schema, uint64_t id, Arena *arena,
                        CatalogEntry *out, char **error);

/*
** A stream that has a source or added columns stores its whole definition. This puts that in place
** of the entry's arguments, if there is one.
*/
int catalog_load_definition(sqlite3 *db, CatalogEntry *stream, Arena *arena, char **error);
int catalog_store_definition(const Shadow *stream, const char *definition, char **error);

/* True if a stream's arguments have the option `source`. */
bool catalog_has_source(const CatalogEntry *stream);

/* Says whether the name is that of a shadow table, of ours or of another module. */
int catalog_is_shadow(sqlite3 *db, const char *schema, const char *name, bool *out, char **error);

/*
** A stray is a parked block to which no view points, as one that is dropped leaves behind. These
** count those in a stream's log, and delete those of a whole schema. While the results of any view
** in the schema cannot be read, they find none.
*/
int catalog_count_strays(const Shadow *stream, int64_t *out, char **error);
int catalog_erase_strays(sqlite3 *db, const char *schema, char **error);

/* ---- Tables of blocks ------------------------------------------------------------------------ */

/*
** A shadow table of packed blocks. Each row holds entries in rowid order and a checksum, under an
** id that is no greater than its first entry's and greater than any in the block before.
**
** A view's last block may be *parked*: its entries are in a row of the stream's log, and its own
** row has that row's id for its data. A small commit then writes one page, and not another for
** each view.
*/

/* After the log's own blocks come those that are parked there, and last its head. */
#define LAST_BLOCK_ID (((int64_t)1 << 62) - 1)
#define HEAD_ID INT64_MAX

/* A block of results has the least of each of these among its results, or NEVER. */
typedef enum {
    MARK_DUE,     /* the clock at which one is to be sent or removed */
    MARK_READY,   /* the clock at which one that was deferred is to be computed */
    MARK_CLOSING, /* the time of one that waits for the other stream of a join to close it */
    MARK_COUNT
} Mark;

typedef struct {
    Wide at[MARK_COUNT];
} Marks;

#define NO_MARKS ((Marks){{NEVER, NEVER, NEVER}})
#define AT_ONCE ((Wide)INT64_MIN)

/* Lowers each of a block's marks to a result's, as near as a column can hold that. */
static inline void marks_include(Marks *least, const Marks *marks) {
    for (int mark = 0; mark < MARK_COUNT; mark++)
        if (marks->at[mark] < least->at[mark])
            least->at[mark] = saturate(marks->at[mark]);
}

typedef struct {
    int64_t id; /* 0 if there was no such block */
    Bytes entries;
    Position last;           /* of its last entry, if a writer packed it; else the rowid is 0 */
    int64_t least, greatest; /* times; the second is only for windows, which may have neither */
    Marks marks;
    int64_t parked;  /* the id of the log's row that has its entries, or 0 */
    bool was_packed; /* it is stored as packed results, which were expanded as it was read */
} Block;

/* Which columns a table has beside `id` and `data`. */
typedef enum {
    BLOCKS_PLAIN,
    BLOCKS_MARKED,  /* least and the marks */
    BLOCKS_WINDOWS, /* also greatest */
} BlockColumns;

/*
** Packed blocks of results that searches by key have read and checked. A block has a few results of
** each key, so the next key needs the same blocks again. It serves one table at a time, and only as
** that stands between two commits. All zero, apart from the limit, is empty.
*/
typedef struct {
    size_t limit; /* on its bytes */
    const struct BlockTable *table;
    int64_t version; /* from sql_data_version() */
    int cursors;     /* that point into it */
    size_t searches, refused;
    ARRAY(struct CachedBlock *) blocks; /* in order of id */
    Arena bytes;
} BlockCache;

/* Empties it, unless a cursor is using it. */
void block_cache_clear(BlockCache *cache);

enum { BLOCK_STATEMENTS = 22 };

typedef struct BlockTable {
    const Shadow *shadow;
    const char *suffix;
    BlockColumns columns;
    struct BlockTable *log; /* where it may park a block, or NULL */
    bool packs_rows;        /* it is a log, and so a block may hold its entries as packed rows */
    int old_format;         /* 1 or 2 while it has results that the upgrade is to move; else 0 */
    sqlite3_stmt *statements[BLOCK_STATEMENTS], *is_upgraded;
    Block last; /* a copy, as each small commit adds to it */
    bool knows_last;
    int64_t usual_span; /* the rowids in a full block, or 0; only a hint for cursors */
    BlockCache *cache;  /* the connection's, or NULL */
} BlockTable;

static inline BlockTable block_table(const Shadow *shadow, const char *suffix,
                                     BlockColumns columns) {
    return (BlockTable){.shadow = shadow, .suffix = suffix, .columns = columns};
}

/* Finalizes its statements. It can be used again. */
void blocks_close(BlockTable *table);

/* Says whether it has an old format still. An upgrade may come between any two calls. */
int blocks_are_outdated(BlockTable *table, bool *out, char **error);

/* The block with this id, and the block where this rowid belongs. */
int blocks_get(BlockTable *table, int64_t id, Block *out, char **error);
int blocks_find(BlockTable *table, int64_t id, Block *out, char **error);

/* The last block. Clear `knows_last` first if another may have changed the table. */
int blocks_last(BlockTable *table, Block *out, char **error);

/* The first block with a greater id. */
int blocks_after(BlockTable *table, int64_t id, Block *out, char **error);

/* Only the next block's id, or HEAD_ID; and only the last one's, or 0. */
int blocks_next_id(BlockTable *table, int64_t id, int64_t *out, char **error);
int blocks_last_id(BlockTable *table, int64_t *out, char **error);

/* Stores a block. `old` is what it replaces, if that is known. The checksum is added in place. */
int blocks_put(BlockTable *table, Block *block, const Block *old, char **error);

/* Deletes the blocks with ids in this interval, none of which may be parked. */
int blocks_erase(BlockTable *table, int64_t first, int64_t last, char **error);

/*
** The next block after a place in the order of `least` and id, or before it. The windows of format
** 2 may also be asked for by their key's hash.
*/
int blocks_by_time(BlockTable *table, const uint64_t *old_hash, Position from, bool backward,
                   Block *out, char **error);

/* The same in the order of `greatest` and id, among those whose times overlap an interval. */
int blocks_overlapping(BlockTable *table, int64_t least, int64_t greatest, Position from,
                       bool backward, Block *out, char **error);

/* These add to `out` the ids of the blocks whose mark is reached, or that reach back to a time. */
int blocks_marked(BlockTable *table, Mark mark, int64_t reached, Sortables *out, char **error);
int blocks_reaching_back(BlockTable *table, int64_t time, Sortables *out, char **error);

/* Each of these brings the marks of some blocks forward to AT_ONCE, unless they are NEVER. */

/* The block where this rowid belongs. */
int blocks_mark_due(BlockTable *table, int64_t id, char **error);
/* Every block. MARK_CLOSING stays as it is. */
int blocks_mark_all_due(BlockTable *table, char **error);

/* Fails with SQLITE_CORRUPT_VTAB. */
int blocks_damaged(const BlockTable *table, int64_t id, char **error);

/* Passes on the result of decoding a block, and if that found damage, says where. */
static inline int unless_damaged(const BlockTable *table, int64_t id, int rc, char **error) {
    return rc == SQLITE_CORRUPT_VTAB ? blocks_damaged(table, id, error) : rc;
}

/* ---- Reading entries ------------------------------------------------------------------------- */

/* Reads a block table's entries by rowid. It holds no statement open, so the table may change. */

typedef struct {
    BlockTable *table;
    Block block;         /* only its id and its entries */
    EntryReader entries; /* of the block */
    int64_t passed;      /* the rowid last given, or the one before where the cursor was put */
    bool placed;

    /* In a packed block. A `lazy` cursor gives no body, but NULL: read `rows` or cursor_parts(). */
    bool packed, lazy, scans;
    size_t next_row, span_first; /* of the block's rows */
    PackedRows rows;
    Rows given;
    PackedResults results;
    Bounds rowids;   /* of those results */
    bool caches;     /* it is one of the cursors of the table's cache */
    PartMask wanted; /* if it is lazy */
    PartsList span;
    Arena scratch;
    Bytes room, entry;
} BlockCursor;

static inline const ResultParts *cursor_parts(const BlockCursor *cursor) {
    return sorted_parts(&cursor->span.sorted.items[cursor->next_row - 1 - cursor->span_first]);
}

/* Where the entry that was last given stands in the span of `rows`. */
static inline size_t cursor_row_index(const BlockCursor *cursor) {
    return cursor->next_row - 1 - cursor->rows.first;
}

static inline BlockCursor block_cursor(BlockTable *table) {
    return (BlockCursor){.table = table};
}

/* Forgets the block in hand, and stands before this rowid. */
void cursor_start(BlockCursor *cursor, int64_t id);

/* The same for a search by key, whose rowids are scattered. It may go through the table's cache. */
void cursor_start_search(BlockCursor *cursor);

/* These give an entry that lasts until the cursor next moves. Its rowid is 0 if there is none. */

/* The next entry, unless it is past `last`. */
int cursor_next(BlockCursor *cursor, int64_t last, Entry *out, char **error);

/* The entry with this rowid. */
int cursor_get(BlockCursor *cursor, int64_t id, Entry *out, char **error);

/* The last entry with at most this rowid. */
int cursor_last(BlockCursor *cursor, int64_t id, Entry *out, char **error);

/* The next in an interval at whose start the cursor was put. Going backward shortens it. */
int cursor_step(BlockCursor *cursor, Bounds *rowids, bool backward, Entry *out, char **error);

void cursor_free(BlockCursor *cursor);

/* ---- Writing entries ------------------------------------------------------------------------- */

/* Packs entries into blocks: new ones, or in place of one that was read. */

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

/* Has writer_finish() park the block, if it is small. It must be the last of its table. */
void writer_park(BlockWriter *writer);

/* Stores the last block, unless it is unchanged. An old block with no entries left is deleted. */
int writer_finish(BlockWriter *writer, char **error);

/* The `limit` for new entries, when there are about this many bytes to write. */
size_t writer_limit(size_t bytes);

/* The `limit` for entries that replace others, which leaves them some room to grow. */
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

/* The same for the block where a rowid belongs, unless that block's id is below `first`. */
int blocks_filter_one(BlockTable *table, int64_t id, int64_t first, EntryFilter filter,
                      void *context, char **error);

/* ---- A stream's head ------------------------------------------------------------------------- */

/* A stream's state apart from its rows. It is written with every commit that changes the stream. */

/* Stored by number, so new ones go at the end. */
typedef enum {
    DROP_NONE = -1,
    DROP_INVALID,
    DROP_NULL_KEY,
    DROP_NULL_VALUE,
    DROP_DUPLICATE,
    DROP_LATE,
    DROP_EXPIRED,
    DROP_REWOUND,
    DROP_COUNT
} Drop;

const char *drop_name(Drop drop);

typedef struct {
    bool outdated;   /* the stream has format 1 or 2, and must be upgraded before it is written */
    int64_t last_id; /* the last rowid used */
    int64_t sealed;  /* the last of the last finished batch */
    int64_t flushed; /* the last at the last flush */
    int64_t applied; /* the last that the views have taken in */

    bool has_clock;
    int64_t clock;
    int64_t line;            /* rows before this time have expired */
    int64_t least, greatest; /* of all the times ever accepted */
    int64_t ceiling;         /* no applied row has a greater time */

    int64_t revision; /* drawn anew whenever the manifest or the settings change */
    int64_t erasures; /* changes when rows are erased, forgotten, rewound or refreshed */

    uint64_t history;     /* the sum of its saved entries' hashes, from a random start */
    int64_t accepted;     /* rows */
    int64_t corrections;  /* entries of the other kinds */
    int64_t kept_drops;   /* rows in the table of dropped rows */
    int64_t erased_drops; /* those that have left it by being erased, and not for lack of room */
    int64_t dropped[DROP_COUNT];

    /* No other version of SQLite has written the stream or its views since this rowid was used. */
    int64_t same_sqlite_from;
    int64_t flush_clock; /* the stream's clock at the last flush */

    int64_t restamped;    /* the last rowid whose stamp a refresh has put back, or 0 */
    int64_t deleted_from; /* no DELETE before this rowid is still in the log; 0 if none is at all */
    int64_t erased_clock; /* the greatest that erased rows have left to keys, or NO_CLOCK */
} Head;

Head head_empty(void);

/* The expiry line if some row lies behind it, or else INT64_MIN. */
static inline int64_t head_least_time(const Head *head) {
    return head->least < head->line ? head->line : INT64_MIN;
}

/* How many entries have ever been logged. */
static inline int64_t head_entries(const Head *head) {
    return head->accepted + head->corrections;
}

/* ---- A stream's corrections ------------------------------------------------------------------ */

/*
** The index of a stream's corrections: for each row that was updated or deleted, the rowids of the
** entries that did it. It lets a read by rowid find a row's latest record without a search. Once a
** deleted row has left the log, its one item here is a *tombstone*, and is all that remains of it.
*/

typedef struct {
    int64_t id;    /* of the row */
    int64_t entry; /* the rowid of the KIND_DELETE or KIND_REVISE that corrects it */
    int64_t time;

    bool erased;         /* it is a tombstone, and has these: */
    uint64_t hash;       /* of the row's key */
    int64_t clock;       /* the key's, when the row was deleted */
    uint64_t exact_hash; /* of the key, if it has a clock of its own; otherwise 0 */
} Correction;

/* All zero, apart from `shadow`, is ready for use. */
typedef struct {
    const Shadow *shadow;
    bool unlinked; /* it is of format 2, and has no checksums */
    sqlite3_stmt *after, *before, *put, *remove;

    /* The block in memory has the corrections after one place, up to another. */
    ARRAY(Correction) block;
    Correction lower, upper;
    bool changed;
    Bytes bytes;
} Corrections;

/* Makes the index afresh, from corrections in order of `id` and `entry`. */
int corrections_replace(Corrections *index, const Correction *sorted, size_t count, char **error);

/* It may stay in memory until log_write_head(), and log_read_head() forgets it if it has. */
int corrections_add(Corrections *index, Correction added, char **error);

/* The same, but it takes the place of the row's other items. */
int corrections_bury(Corrections *index, Correction tombstone, char **error);

/* Forgets those of the rows in this interval whose times are at most `time`. */
int corrections_erase(Corrections *index, int64_t first, int64_t last, int64_t time, char **error);

/* The first rowid from this one on that has been corrected, or INT64_MAX. */
int corrections_next(Corrections *index, int64_t id, int64_t *out, char **error);

/* Moves an item on to the next, whose `id` is INT64_MAX at the end. Start with an `entry` of 0. */
int corrections_step(Corrections *index, Correction *item, char **error);

/* The last entry up to `last_entry` that corrects the row, or 0; or -1 if it has been erased. */
int corrections_latest(Corrections *index, int64_t id, int64_t last_entry, int64_t *out,
                       char **error);

/* How many there are with at least this time, tombstones apart, and their correction_hash()es. */
int corrections_count(Corrections *index, int64_t time, int64_t *out, char **error);
int corrections_sum(Corrections *index, int64_t time, uint64_t *out, char **error);
uint64_t correction_hash(Correction correction);

/* ---- A stream's log -------------------------------------------------------------------------- */

/* It points into itself, so it must not move. */
typedef struct {
    Shadow shadow;
    const StreamDef *def;
    BlockTable rows, dropped;
    Corrections corrections;
    BlockWriter writer;
    Block head; /* as last read or written */
    sqlite3_stmt *find_clock;
} Log;

/* Call log_free() even if this fails. */
int log_init(Log *log, sqlite3 *db, const char *schema, const char *name, const StreamDef *def);

/* Finalizes its statements, as a change of name requires. */
void log_close(Log *log);
void log_free(Log *log);

/* Makes the shadow tables of an empty stream. */
int log_create(Log *log, uint64_t id, char **error);

/* *generation changes whenever the database's schema has. */
int log_read_head(Log *log, Head *out, int *generation, char **error);
int log_write_head(Log *log, const Head *head, char **error);

int log_read_settings(const Log *log, Settings *out, char **error);
/*
** Stamps do not say what the clock was at a flush, which decides the empty windows that it closed.
** So the head has that for the last flush, and the log keeps a record of each earlier one.
*/
typedef struct {
    int64_t id; /* the last rowid at the time */
    int64_t clock;
} Flush;

int log_add_flush(const Log *log, Flush flush, char **error);

/* The first record that has at least this rowid and this clock, or all zero. */
int log_find_flush(const Log *log, Flush least, Flush *out, char **error);

/* Removes the records from `first` to `last`. */
int log_erase_flushes(const Log *log, Flush first, Flush last, char **error);

/*
** With a key_lag, a key's clock is found from its rows. If the latest is erased, its time is kept
** under a hash that tells the key from all others. To get one that is missing gives NO_CLOCK.
*/
int log_put_clock(const Log *log, uint64_t key, int64_t clock, char **error);
int log_get_clock(Log *log, uint64_t key, int64_t *out, char **error);

/* Removes those that are later than a time: one key's, or with NULL any's. */
int log_erase_clocks(const Log *log, const uint64_t *key, int64_t time, char **error);

int log_write_settings(const Log *log, const Settings *settings, char **error);

/*
** Adds entries. No block gets rowids from both sides of `boundary`, which is where the last run
** ends, so that a run can be deleted as whole blocks. It is safe to repeat after a failure.
*/
int log_append(Log *log, const Row *rows, size_t count, int64_t boundary, char **error);

/*
** Writes the log's last entries afresh, in packed blocks. No block has entries on both sides of the
** rowid `boundary`, which they follow. A failure may leave the log without some of them.
*/
int log_pack(Log *log, const Row *rows, size_t count, int64_t boundary, char **error);

/* An interval of the log, to read in pieces. */
typedef struct {
    int64_t after, last; /* rowids. Reading moves `after` on, to `last` at the end. */
    int64_t least_time;  /* earlier rows are passed over */
    size_t max_rows, max_bytes;
} LogRange;

/* Adds the next piece to `out`. It does not end between the halves of an UPDATE. */
int log_read(Log *log, LogRange *range, Rows *out, char **error);

/* The same, but the rows may be as packed_rows_copy_quickly() gives them. */
int log_read_quickly(Log *log, LogRange *range, Rows *out, char **error);

/* The next entry of a cursor on the log, without its hash. Its rowid is 0 at the end. */
int log_next(BlockCursor *cursor, Row *out, char **error);

/* The next correction whose row is not before `line`. Its `id` is 0 at the end. */
int log_next_correction(BlockCursor *cursor, int64_t line, Correction *out, char **error);

/* A dropped row. Its values are in the order of the definition's `columns`. */
typedef struct {
    int64_t id;
    Drop reason;
    bool has_clock;
    int64_t clock;
    Slice values;
} Dropped;

int log_add_dropped(Log *log, const Dropped *dropped, char **error);
int log_trim_dropped(Log *log, int64_t oldest, char **error);

/* False if the entry is damaged. */
bool dropped_decode(const Entry *entry, Dropped *out);

/* ---- A stream's runs ------------------------------------------------------------------------- */

/*
** The list of a stream's runs. A run is the log's rows in an interval of rowids, sorted. The buffer
** holds it under a name that depends on those rows, and it is used only if the manifest lists it.
*/

typedef struct {
    uint64_t name;
    int64_t first_id, last_id;
    int64_t rows;            /* all its entries, corrections too */
    int64_t least, greatest; /* bound the rows' times */
    int64_t corrections;
    int64_t bytes; /* of the entries' bodies; after loading, 0 unless they are big */
} Run;

/* Entries up to this size on average cost about the same to merge, so their size is not stored. */
enum { SMALL_ENTRY_BYTES = 48 };

/* A run with no rows yet. */
static inline Run run_of(int64_t first_id, int64_t last_id) {
    return (Run){
        .first_id = first_id, .last_id = last_id, .least = INT64_MAX, .greatest = INT64_MIN};
}

static inline void run_count_row(Run *run, const Row *row) {
    int64_t time = row->at.time;
    run->rows++;
    run->corrections += row->kind != KIND_ROW;
    run->bytes += row->size;
    run->least = time < run->least ? time : run->least;
    run->greatest = time > run->greatest ? time : run->greatest;
}

/*
** A run gets a new name when a row is erased from it. To save building it again, what the buffer
** has under the old name may still be read, by passing over the row, which is a *leftover* there.
*/
typedef struct {
    int64_t run; /* its `first_id` */
    uint64_t name;
    Position at;
} Leftover;

typedef struct {
    Run *items; /* in rowid order */
    size_t count, capacity;
    ARRAY(Leftover) leftovers; /* in the order erased */
    int64_t covered;           /* the rows after this rowid are in no run: they are the tail */
    int64_t accepted;          /* how many entries the stream had logged by then */
} Manifest;

int manifest_load(Manifest *manifest, const Shadow *shadow, char **error);
int manifest_save(const Manifest *manifest, const Shadow *shadow, char **error);

/* Puts one run, or if it has no rows none, in the place of `count` runs and their leftovers. */
void manifest_replace(Manifest *manifest, size_t index, size_t count, Run run);

void manifest_free(Manifest *manifest);

/* ---- A stream's segments --------------------------------------------------------------------- */

/*
** The list of a stream's segments. A segment is an interval of time that has expired, so the
** results of its rows never gain a member or change their key. The buffer indexes them under the
** segment's name. That is drawn at random, so two databases share it only if they share the past up
** to the segment.
*/

/*
** Each segment is given as a Run, with its times, rowids that cover all its rows, and roughly how
** many there were. Together they cover all time up to the last. All zero is empty.
*/
typedef struct {
    Run *items; /* in order of time */
    size_t count, capacity;
    /* The list holds only while these are current. */
    int64_t removed; /* how many entries had left the runs */
    int64_t erasures;
} Segments;

int segments_load(Segments *segments, const Shadow *shadow, char **error);
int segments_save(const Segments *segments, const Shadow *shadow, char **error);

bool segments_are_current(const Segments *segments, const Manifest *manifest, const Head *head);

/* The first time after the segments. The log still has every row from then on. */
static inline int64_t segments_line(const Segments *segments) {
    return segments->count ? segments->items[segments->count - 1].greatest + 1 : INT64_MIN;
}

/*
** Extends the segments to the expiry line, or with `afresh`, replaces them with one. Call it while
** the manifest still lists the rows that are to go, and call segments_count() once it does not.
*/
int segments_extend(Segments *segments, bool afresh, const Manifest *manifest, const Rows *tail,
                    const Head *head);
void segments_count(Segments *segments, const Manifest *manifest, const Head *head);

/* ---- A view's results ------------------------------------------------------------------------ */

/* One stored result: an entry in a view's blocks. */

enum {
    RESULT_ERROR = 1,   /* an output raised */
    RESULT_EXPIRED = 2, /* there is no result, as its range had expired; late rows may give one */
    RESULT_UNSENT = 4,  /* the sink has not had it; clearing this never makes a block grow */
    RESULT_REVISED = 8, /* the sink has had something else, whose outputs are kept in `sent` */
    /* The status that it had when a stream was dropped. With neither, it was not shown. */
    RESULT_LEFT_OPEN = 16,
    RESULT_LEFT_FINAL = 32,
    RESULT_DEFERRED = 64,  /* its outputs have not been computed yet */
    RESULT_WINDOW = 128,   /* it is a window's, and has `touched` */
    RESULT_MOVED = 256,    /* the sink has had other columns too, which are kept in `sent_shown` */
    RESULT_GONE = 512,     /* it is kept only until the sink has had its delete */
    RESULT_RETIRED = 1024, /* a window that was removed, kept so that no row makes it again */
    RESULT_HIDDEN = 2048,  /* a rewind has hidden it since the sink had it, and until the sweep */
    RESULT_UNMET = 4096,   /* HAVING is not true of it, so it has no outputs and does not show */
    RESULT_UNFLUSHED = 1 << 16, /* a flush closes it only once the clock has reached its start */
    RESULT_AHEAD = 1 << 17,     /* the placeholder for a key's next empty window */

    RESULT_REOPENED = 1 << 15, /* a layer's result of a row, changed since a flush; has `touched` */

    RESULT_FILL = RESULT_UNFLUSHED | RESULT_AHEAD,
    RESULT_UNFINISHED = 16384, /* a window whose span will grow when the clock reaches its end */

    RESULT_OUTCOME = RESULT_ERROR | RESULT_UNMET | RESULT_EXPIRED | RESULT_DEFERRED | RESULT_GONE,
};

typedef struct {
    Position at; /* the anchor's; for a window, its start and its own rowid */
    unsigned flags;
    Slice shown;   /* the start of the anchor's record: its key, time and unique value */
    Slice outputs; /* without any NULLs at the end */
    Slice sent, sent_shown;
    int64_t touched; /* the rowid of an entry that came while the window was open */

    /*
    ** Set in one that is not *whole*: its `shown` may have only the key, and it has no other
    ** bytes.
    */
    const ResultParts *parts;
} Result;

/* False if the entry is damaged. */
bool result_decode(const Entry *entry, Result *out);

/* Adds its entry, as writer_add() does. */
int result_write(const Result *result, BlockWriter *writer, const Marks *marks, size_t limit,
                 char **error);

/* The result as its sink last had it. */
Result result_as_sent(const Result *result);

/*
** Gives it new contents, with flags from RESULT_OUTCOME. A result that the sink has had keeps what
** was sent, so that a change can be told from none.
*/
void result_revise(Result *result, bool has_sink, Slice shown, Slice outputs, unsigned outcome);

/* A result that is not whole, and points into the parts. */
static inline Result result_of_parts(const ResultParts *parts) {
    Result result; /* Each field is set once, or it would be built on the stack and then copied. */
    result.at = parts->at;
    result.flags = parts->flags;
    result.shown = parts->key;
    result.outputs = result.sent = result.sent_shown = (Slice){NULL, 0};
    result.touched = parts->touched;
    result.parts = parts;
    return result;
}

/* Gives such a result of a row all that it shows. That fills `room`, unless it is only the key. */
int result_show_all(Result *result, Bytes *room);

/* Then makes it whole. If `room` has any bytes, they are what it shows. */
int result_put_together(Result *result, Bytes *room);

/* Copies a whole result, with no hash, and its time for its end. Damage has no message. */
int result_take_apart(const Result *result, size_t key_size, Arena *arena, ResultParts **out);

/* The same, given its outputs. It borrows those and the key. */
int result_parts(const Result *result, size_t key_size, Value *outputs, size_t count, Arena *arena,
                 ResultParts **out);

/*
** Stores the results of rows as new packed blocks, where their table has no others. Whoever
** rewrites such a block leaves it as entries. All zero, apart from the first three, is ready for
** use.
*/
typedef struct {
    BlockTable *table;
    int key_count;
    size_t limit; /* on a block's bytes */

    size_t usual;      /* how many results fill one, or 0 */
    PartsList waiting; /* its arena is for the parts that are added */
    ARRAY(Marks) marks;
    BlockWriter writer;
    Arena scratch;
} ResultPacker;

/* They are added in order of rowid, and all with marks or all without. */
int packer_add(ResultPacker *packer, const Result *result, const Marks *marks, char **error);
int packer_add_parts(ResultPacker *packer, const ResultParts *parts, const Marks *marks,
                     char **error);
int packer_finish(ResultPacker *packer, char **error);

/* Packs the blocks with ids in this interval, apart from those that are soon to be rewritten. */
int packer_pack_blocks(ResultPacker *packer, int64_t first, int64_t last, char **error);

/* Ends a rewrite as writer_finish() does, but packs the block again if it was so. */
int packer_finish_rewrite(ResultPacker *packer, BlockWriter *writer, char **error);

void packer_free(ResultPacker *packer);

/* ---- A view's records ------------------------------------------------------------------------ */

/* What a view knows of one of its streams, so that it can be read when the stream is gone. */
typedef struct {
    uint64_t id;
    int64_t least_time; /* rows before this had expired when the view was made */
    Bytes definition;
} Parent;

/* What was fixed when a view was made. All zero is empty. */
typedef struct {
    int format;  /* as it was when this was loaded */
    int made_in; /* the format in which the view was made */
    Parent stream;
    Parent other;   /* of a join; else its definition is empty */
    Bytes builtins; /* which of its calls meant a built-in; see builtin_list_add() */

    /* For a layer, whose streams are those of the view at the bottom. */
    uint64_t source; /* the identity of the view that it stands on */
    Bytes below;     /* from that view down, each one's arguments and builtins, all terminated */
} Origin;

int origin_load(Origin *origin, const Shadow *shadow, char **error);
int origin_save(const Origin *origin, const Shadow *shadow, char **error);
void origin_free(Origin *origin);

/* The table that has the view's results. */
BlockTable origin_results(const Origin *origin, const Shadow *shadow, bool has_windows);

/* A view gets a random identity when it is first built on. Until then it has 0. */
int view_load_identity(const Shadow *shadow, uint64_t *out, char **error);
int view_give_identity(const Shadow *shadow, uint64_t *out, char **error);

/* True if the view stands on another. */
int view_is_layer(const Shadow *shadow, bool *out, char **error);

/* Notes that a stream of the view was dropped. Without the note, a missing stream is damage. */
int view_mark_orphaned(const Shadow *shadow, char **error);
int view_is_orphaned(const Shadow *shadow, bool *out, char **error);

/* What a view counts that its results do not show. */
typedef struct {
    int64_t past_cutoff;
    int64_t counted; /* the last rowid counted, so that entries can be applied again */
    Bytes last_error;
} Tally;

int tally_load(Tally *tally, const Shadow *shadow, char **error);
int tally_save(const Tally *tally, const Shadow *shadow, char **error);

/* What a view of windows, or a join, carries from one commit to the next. */
typedef struct {
    int64_t last_window; /* the last rowid given to a window */
    int64_t applied;     /* the windows have taken in at least the entries up to this rowid */
    /* The greatest clock under which the other stream had an entry later than a join's cutoff. */
    int64_t late_clock;
} Progress;

int progress_load(Progress *progress, const Shadow *shadow, char **error);
int progress_save(const Progress *progress, const Shadow *shadow, char **error);
