/* A stream's stored truth: its rows in arrival order, its head, settings and dropped rows. */
#pragma once

#include "define/record.h"
#include "store/block_cursor.h"
#include "store/block_writer.h"
#include "store/fixes.h"
#include "store/head.h"

/* It must not move. */
typedef struct {
    Shadow shadow;
    const StreamDef *def;
    BlockTable rows, dropped;
    Fixes fixes;
    BlockWriter writer;
    Block head; /* as last read or written */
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
int log_write_settings(const Log *log, const Settings *settings, char **error);

/* No block holds rows from both sides of `boundary`. It is safe to repeat after a failure. */
int log_append(Log *log, const Row *rows, size_t count, int64_t boundary, char **error);

/* Deletes the block that this view of the stream has parked in its log, if there is one. */
int log_erase_parked(const Shadow *stream, const Shadow *view, char **error);

/* A stretch of the log, to read in pieces. */
typedef struct {
    int64_t after, last; /* rowids. Reading moves `after` on, to `last` at the end. */
    int64_t least_time;  /* earlier rows are passed over */
    size_t max_rows, max_bytes;
} Stretch;

/* Adds the next piece to `out`. It does not end between the halves of an UPDATE. */
int log_read(Log *log, Stretch *stretch, Rows *out, char **error);

/* The next entry of a cursor on the log, without its hash. Its rowid is 0 at the end. */
int log_next(BlockCursor *cursor, Row *out, char **error);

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
