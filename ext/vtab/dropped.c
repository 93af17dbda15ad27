/* range_dropped(stream). */
#include "base/json.h"
#include "database/names.h"
#include "stream/use.h"
#include "vtab/table_function.h"

enum { ANCHOR, REASON, CLOCK, ROW, ARGUMENTS };

static const Signature SIGNATURE = {
    "range_dropped(stream)", "anchor INTEGER, reason TEXT, clock INTEGER, row, _stream HIDDEN",
    ARGUMENTS, 1};

typedef struct {
    Stream *stream;
    BlockCursor blocks;
    int64_t last_id;
    Dropped dropped;
    Value values[];
} Listing;

static Listing *listing_of(const sqlite3_vtab_cursor *cursor) {
    return ((const FunctionCursor *)cursor)->work;
}

static void listing_free(void *pointer) {
    Listing *listing = pointer;
    cursor_free(&listing->blocks);
    stream_release(listing->stream);
    sqlite3_free(listing);
}

static int open_listing(FunctionCursor *cursor, sqlite3_value *name, char **error) {
    Stream *stream;
    TRY(name_open_stream(function_table(cursor)->table.connection, name, &stream, error));
    Listing *listing =
        allocate_zeroed(sizeof *listing + sizeof(Value) * (size_t)stream->def->column_count);
    if (!listing) {
        stream_release(stream);
        return SQLITE_NOMEM;
    }
    listing->stream = stream;
    listing->blocks = block_cursor(&stream->log.dropped);
    cursor->work = listing;
    cursor->free_work = listing_free;
    Use outer;
    TRY(stream_enter_saved(stream, &outer, error));
    listing->last_id = stream->head.last_id;
    return stream_leave(stream, outer, SQLITE_OK, error);
}

static int dropped_connect(sqlite3 *db, void *connection, int argc, const char *const *argv,
                           sqlite3_vtab **out, char **error) {
    (void)argc, (void)argv;
    return function_connect(db, connection, &SIGNATURE, out, error);
}

static int dropped_open(sqlite3_vtab *table, sqlite3_vtab_cursor **out) {
    return function_open(table, sizeof(FunctionCursor), out);
}

static int dropped_next(sqlite3_vtab_cursor *cursor) {
    Listing *listing = listing_of(cursor);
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

static int result_row(const Listing *listing, sqlite3_context *context) {
    const StreamDef *def = listing->stream->def;
    sqlite3_str *json = sqlite3_str_new(stream_db(listing->stream));
    sqlite3_str_appendchar(json, 1, '{');
    for (int position = 0; position < def->column_count; position++) {
        int column = def->declared[position];
        json_append_member(json, (size_t)position, def->columns[column].name,
                           &listing->values[column]);
    }
    sqlite3_str_appendchar(json, 1, '}');
    return json_result(context, json);
}

static int dropped_column(sqlite3_vtab_cursor *cursor, sqlite3_context *context, int column) {
    const Dropped *dropped = &listing_of(cursor)->dropped;
    if (column == ROW)
        return result_row(listing_of(cursor), context);
    if (column == ANCHOR)
        sqlite3_result_int64(context, dropped->id);
    else if (column == REASON)
        sqlite3_result_text(context, drop_name(dropped->reason), -1, SQLITE_STATIC);
    else if (!function_argument((FunctionCursor *)cursor, context, column) && dropped->has_clock)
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
