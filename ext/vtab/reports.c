/*
** range_dropped(stream) and range_stats(name).
**
** The first reads the stream's log of dropped rows a block at a time. The second lists the figures
** that inspect/ collects when the function is called.
*/
#include "inspect/inspect.h"
#include "source/source.h"
#include "vtab/internal.h"

/* ---- range_dropped --------------------------------------------------------------------------- */

enum { DROPPED_ANCHOR, DROPPED_REASON, DROPPED_CLOCK, DROPPED_ROW, DROPPED_ARGUMENTS };

static const Signature DROPPED_SIGNATURE = {
    "range_dropped(stream)", "anchor INTEGER, reason TEXT, clock INTEGER, row, _stream HIDDEN",
    DROPPED_ARGUMENTS, 1};

typedef struct {
    Stream *stream;
    BlockCursor blocks;
    int64_t last_id;
    bool readable[MAX_COLUMNS]; /* a column that the authorizer withholds is shown as NULL */
    Dropped dropped;
    Value values[];
} DroppedListing;

static DroppedListing *listing_of(const sqlite3_vtab_cursor *cursor) {
    return ((const FunctionCursor *)cursor)->work;
}

static void listing_free(void *pointer) {
    DroppedListing *listing = pointer;
    cursor_free(&listing->blocks);
    stream_release(listing->stream);
    sqlite3_free(listing);
}

static int open_listing(FunctionCursor *cursor, sqlite3_value *name, char **error) {
    Stream *stream;
    TRY(name_open_stream(function_table(cursor)->table.connection, name, &stream, error));
    DroppedListing *listing =
        allocate_zeroed(sizeof *listing + sizeof(Value) * (size_t)stream->def->column_count);
    if (!listing) {
        stream_release(stream);
        return SQLITE_NOMEM;
    }
    listing->stream = stream;
    listing->blocks = block_cursor(&stream->log.dropped);
    cursor->work = listing;
    cursor->free_work = listing_free;
    for (int i = 0; i < stream->def->column_count; i++)
        TRY(stream_column_is_readable(stream, i, &listing->readable[i], error));
    Use outer;
    TRY(source_follow_notes(stream, error));
    TRY(stream_enter_saved(stream, &outer, error));
    listing->last_id = stream->head.last_id;
    return stream_leave(stream, outer, SQLITE_OK, error);
}

static int dropped_connect(sqlite3 *db, void *connection, int argc, const char *const *argv,
                           sqlite3_vtab **out, char **error) {
    (void)argc, (void)argv;
    return function_connect(db, connection, &DROPPED_SIGNATURE, out, error);
}

static int dropped_open(sqlite3_vtab *table, sqlite3_vtab_cursor **out) {
    return function_open(table, sizeof(FunctionCursor), out);
}

static int dropped_next(sqlite3_vtab_cursor *cursor) {
    DroppedListing *listing = listing_of(cursor);
    Entry entry;
    listing->dropped.id = 0;
    TRY(cursor_next(&listing->blocks, listing->last_id, &entry, cursor_error(cursor)));
    if (entry.at.id == 0 ||
        (dropped_decode(&entry, &listing->dropped) &&
         values_decode(listing->dropped.values, listing->values,
                       (size_t)listing->stream->def->column_count, PACK_DECIMALS)))
        return SQLITE_OK;
    return blocks_damaged(listing->blocks.table, entry.at.id, cursor_error(cursor));
}

static int dropped_filter(sqlite3_vtab_cursor *base, int plan, const char *unused, int argc,
                          sqlite3_value **argv) {
    (void)unused, (void)argc;
    FunctionCursor *cursor = (FunctionCursor *)base;
    TRY(function_filter(cursor, plan, argv, 1));
    if (!cursor->work)
        TRY(open_listing(cursor, argv[0], cursor_error(cursor)));
    cursor_start(&listing_of(base)->blocks, 1);
    return dropped_next(base);
}

static int dropped_eof(sqlite3_vtab_cursor *cursor) {
    return listing_of(cursor)->dropped.id == 0;
}

static int result_row(const DroppedListing *listing, sqlite3_context *context) {
    const StreamDef *def = listing->stream->def;
    sqlite3_str *json = sqlite3_str_new(stream_db(listing->stream));
    sqlite3_str_appendchar(json, 1, '{');
    for (int position = 0; position < def->column_count; position++) {
        int column = def->declared[position];
        json_append_member(json, (size_t)position, def->columns[column].name,
                           listing->readable[column] ? &listing->values[column] : &(Value){0});
    }
    sqlite3_str_appendchar(json, 1, '}');
    return json_result(context, json);
}

static int dropped_column(sqlite3_vtab_cursor *cursor, sqlite3_context *context, int column) {
    const DroppedListing *listing = listing_of(cursor);
    const Dropped *dropped = &listing->dropped;
    if (column == DROPPED_ROW)
        return result_row(listing, context);
    if (column == DROPPED_ANCHOR)
        sqlite3_result_int64(context, dropped->id);
    else if (column == DROPPED_REASON)
        sqlite3_result_text(context, drop_name(dropped->reason), -1, SQLITE_STATIC);
    else if (!function_argument((FunctionCursor *)cursor, context, column) && dropped->has_clock &&
             listing->readable[listing->stream->def->time])
        sqlite3_result_int64(context, dropped->clock);
    return SQLITE_OK;
}

static int dropped_rowid(sqlite3_vtab_cursor *cursor, sqlite3_int64 *out) {
    return function_rowid(cursor, listing_of(cursor)->dropped.id, out);
}

const sqlite3_module DROPPED_MODULE = {
    .xConnect = dropped_connect,
    .xBestIndex = function_best_index,
    .xDisconnect = function_disconnect,
    .xOpen = dropped_open,
    .xClose = function_close,
    .xFilter = dropped_filter,
    .xNext = dropped_next,
    .xEof = dropped_eof,
    .xColumn = dropped_column,
    .xRowid = dropped_rowid,
};

/* ---- range_stats ----------------------------------------------------------------------------- */

enum { STATS_NAME, STATS_VALUE, STATS_ARGUMENTS };

static const Signature STATS_SIGNATURE = {"range_stats(name)", "name TEXT, value, _table HIDDEN",
                                          STATS_ARGUMENTS, 1};

typedef struct {
    FunctionCursor function;
    size_t index;
} StatsCursor;

static const Stats *stats_of(const sqlite3_vtab_cursor *cursor) {
    return ((const FunctionCursor *)cursor)->work;
}

static void free_stats(void *stats) {
    stats_free(stats);
    sqlite3_free(stats);
}

static int stats_connect(sqlite3 *db, void *connection, int argc, const char *const *argv,
                         sqlite3_vtab **out, char **error) {
    (void)argc, (void)argv;
    return function_connect(db, connection, &STATS_SIGNATURE, out, error);
}

static int stats_open(sqlite3_vtab *table, sqlite3_vtab_cursor **out) {
    return function_open(table, sizeof(StatsCursor), out);
}

static int stats_filter(sqlite3_vtab_cursor *base, int plan, const char *unused, int argc,
                        sqlite3_value **argv) {
    (void)unused, (void)argc;
    FunctionCursor *cursor = (FunctionCursor *)base;
    Connection *connection = function_table(cursor)->table.connection;
    CatalogEntry entry;
    TRY(function_filter(cursor, plan, argv, 1));
    function_drop_work(cursor);
    Stats *stats = allocate_zeroed(sizeof *stats);
    if (!stats)
        return SQLITE_NOMEM;
    cursor->work = stats;
    cursor->free_work = free_stats;
    ((StatsCursor *)cursor)->index = 0;
    TRY(name_find_ours(connection->host.db, argv[0], &stats->arena, &entry, cursor_error(cursor)));
    return stats_collect(connection, &entry, stats, cursor_error(cursor));
}

static int stats_next(sqlite3_vtab_cursor *cursor) {
    ((StatsCursor *)cursor)->index++;
    return SQLITE_OK;
}

static int stats_eof(sqlite3_vtab_cursor *cursor) {
    return ((StatsCursor *)cursor)->index >= stats_of(cursor)->count;
}

static int stats_column(sqlite3_vtab_cursor *cursor, sqlite3_context *context, int column) {
    const Stat *stat = &stats_of(cursor)->items[((StatsCursor *)cursor)->index];
    if (column == STATS_NAME)
        sqlite3_result_text(context, stat->name, -1, SQLITE_TRANSIENT);
    else if (!function_argument((FunctionCursor *)cursor, context, column))
        value_result(context, &stat->value);
    return SQLITE_OK;
}

static int stats_rowid(sqlite3_vtab_cursor *cursor, sqlite3_int64 *out) {
    return function_rowid(cursor, (sqlite3_int64)((StatsCursor *)cursor)->index + 1, out);
}

const sqlite3_module STATS_MODULE = {
    .xConnect = stats_connect,
    .xBestIndex = function_best_index,
    .xDisconnect = function_disconnect,
    .xOpen = stats_open,
    .xClose = function_close,
    .xFilter = stats_filter,
    .xNext = stats_next,
    .xEof = stats_eof,
    .xColumn = stats_column,
    .xRowid = stats_rowid,
};
