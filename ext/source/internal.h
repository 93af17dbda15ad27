/* What the files of source/ share with each other, and with no other folder. */
#pragma once

#include "source/source.h"

static inline SourceTable *source_table(const Stream *stream) {
    return &member_of(stream)->source;
}

/*
** Throughout, `names` has the table's name for each of the stream's columns, and `used` says which
** of them the stream or a view cannot do without. Both are in the order declared. A `key` has the
** values of a primary key, in the order of `unique`.
*/

static inline bool is_whole_key(const Stream *stream, const Value *key) {
    bool whole = true;
    for (int i = 0; i < stream->def->unique_count; i++)
        whole &= value_present(&key[i]);
    return whole;
}

/* ---- columns.c ------------------------------------------------------------------------------- */

typedef struct {
    Column column;
    const char *null_becomes; /* under REPLACE, as SQL */
    int key_place;            /* in the primary key, from 1; or 0 */
    bool generated, taken;
} TableColumn;

/* A table's columns. Give it the first three fields. */
typedef struct {
    sqlite3 *db;
    const CatalogEntry *table;
    char **error;
    Arena arena;
    ARRAY(TableColumn) columns;
    int key_count;
    bool has_key_index; /* the primary key is not the rowid */
} SourceListing;

/* Fills it. Fails unless the table has the used columns, and `unique` as its primary key. */
int listing_check(SourceListing *listing, const StreamDef *def, const char *const *names,
                  const bool *used);

/* Visits the rows of a pragma that takes a name, in the table's database. */
typedef int (*PragmaVisitor)(void *context, sqlite3_stmt *row);
int each_pragma_row(SourceListing *listing, const char *pragma, const char *name,
                    PragmaVisitor visit, void *context);

TableColumn *listing_find(const SourceListing *listing, const char *name);

/* Frees it, and returns `rc`. */
int listing_finish(SourceListing *listing, int rc);

/* Says of each column whether it took its type from the table. */
int source_find_untyped(const Stream *stream, Arena *arena, bool *out, char **error);

/* ---- triggers.c ------------------------------------------------------------------------------ */

/* Release 0.2 made only the first three. Each is named after the stream, _range_ and its name. */
typedef enum {
    TRIGGER_INSERT,
    TRIGGER_DELETE,
    TRIGGER_UPDATE,
    TRIGGER_BEFORE_INSERT,
    TRIGGER_BEFORE_DELETE,
    TRIGGER_BEFORE_UPDATE,
    TRIGGER_IN_USE,
    TRIGGER_COUNT
} Trigger;

extern const char *const TRIGGER_NAMES[TRIGGER_COUNT];

/* What a trigger says of a key. The stream gets its name as _time, or for the last a rowid. */
typedef enum {
    NOTICE_BEFORE,   /* a write to the row begins */
    NOTICE_APPEND,   /* the same, for an INSERT whose rowid is not known yet */
    NOTICE_MOVING,   /* that write is to give the row this key */
    NOTICE_REPLACED, /* it may delete the row with this key */
    NOTICE_OLD,      /* an UPDATE has taken this key from its row */
    NOTICE_DELETED,  /* the write has ended, and was a DELETE */
    NOTICE_COUNT,
    NOTICE_NEW = NOTICE_COUNT, /* it has ended, and the row has this key */
} Notice;

extern const char *const NOTICE_NAMES[NOTICE_COUNT];

/* The queue has a `kind`, a `place`, which is a rowid, and the columns of a key. */
#define QUEUE_SUFFIX "_range_waiting"
#define QUEUE "\"%w\".\"%w" QUEUE_SUFFIX "\""
#define QUEUE_OF(stream) (stream)->log.shadow.schema, stream_name(stream)

typedef enum {
    QUEUED_APPEND = -1, /* this is no key: rows may have been added after `place` */
    QUEUED_MAYBE,       /* the row may have changed */
    QUEUED_WRITTEN,
    QUEUED_MOVED, /* an UPDATE gave a row this key */
} QueueKind;

/* Replaces any triggers that the stream has. */
int triggers_create(const Stream *stream, const CatalogEntry *table, const char *const *names,
                    const bool *used, char **error);

/* Replaces only the one that keeps the used columns from being dropped. */
int triggers_guard(const Stream *stream, const CatalogEntry *table, const char *const *names,
                   const bool *used, char **error);

/* Makes the queue, unless it is there. */
int triggers_make_queue(const Stream *stream, char **error);

int triggers_drop(const Shadow *stream, char **error);

/* ---- table.c --------------------------------------------------------------------------------- */

/*
** The table that has the name in the definition; or else the one that the triggers are on; or else
** the one that they were last known to be on. The kind may be TABLE_NONE.
*/
int source_locate(const Stream *stream, Arena *arena, CatalogEntry *out, char **error);

/* What the table calls the columns, by the triggers or else by what was last stored. */
int source_find_names(const Stream *stream, const CatalogEntry *table, Arena *arena,
                      const char ***out, char **error);

int source_find_used(Stream *stream, bool *used, char **error);

/* Brings the SourceTable up to date. If it is not sound, *error says why, and what to do. */
int source_refresh(Stream *stream, char **error);

/* Stores the names of the table and its columns, and whether a write has been missed. */
int source_mark(const Stream *stream, bool missed, char **error);

/* Makes the triggers afresh, and stores that nothing has been missed. */
int source_make_triggers(Stream *stream, const CatalogEntry *table, const char *const *names,
                         char **error);

/* Says whether the database's schema has changed since the last call with `stores`. */
int source_schema_changed(const Stream *stream, bool stores, bool *out, char **error);

/* Which rows to read. The last three have parameters: the key, the rowid, or a rowid to start at.
 */
typedef enum { SOURCE_ALL, SOURCE_BY_KEY, SOURCE_BY_ROWID, SOURCE_APPENDED } SourceRows;

/*
** Prepares to read rows, unless *out is prepared already: the stream's columns in the order
** declared, then the rowid or 0.
*/
int source_select(const Stream *stream, SourceRows which, sqlite3_stmt **out, char **error);

/*
** Gives a statement like that which stands on the row with this key, or NULL. Reset it after use.
** A key that has a NULL names no row, so then the rowid is used.
*/
int source_find(const Stream *stream, const Value *key, int64_t rowid, sqlite3_stmt **out,
                char **error);

/* The key of the row that such a statement stands on. */
int source_row_key(const Stream *stream, sqlite3_stmt *row, Value *key);

/* ---- compare.c ------------------------------------------------------------------------------- */

/* Flags for copying a row. */
enum {
    COPY_STRICT = 1, /* a bad row fails with SQLITE_CONSTRAINT and changes nothing */
    COPY_MOVED = 2,  /* an UPDATE gave it its key, so it is not late */
};

/*
** Gives the stream the row that source_find() has found for a key, and resets the statement. If
** there was none, the stream's row is deleted. The stream is entered for writing.
*/
int copy_table_row(Stream *stream, const Value *key, sqlite3_stmt *row, int flags, char **error);

/* Flags for comparing. */
enum {
    COMPARE_QUEUED = 1,  /* only the rows whose keys are in the queue, which is then emptied */
    COMPARE_RETRIES = 2, /* a dropped row that would be taken now is a difference */
    COMPARE_STRICT = 4,  /* on_drop = error holds */
    COMPARE_KEEPS = 8,   /* it fails if a row that the stream has would be dropped */
};

/* Applies the differences from the table in order of time, and adds their number to *count. */
int source_reconcile(Stream *stream, int flags, int64_t *count, char **error);
