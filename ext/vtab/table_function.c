/*
** What the table-valued functions share, and the two simple ones.
**
** The shared part claims a function's arguments from the planner, and keeps a cursor's work for as
** long as the arguments that define it stay the same. range_dropped(stream) reads the stream's log
** of dropped rows a block at a time, and range_stats(name) lists the figures that inspect/
** collects.
*/
#include "inspect/inspect.h"
#include "source/source.h"
#include "vtab/vtab.h"

/* ---- Arguments and cursors ------------------------------------------------------------------- */

int function_connect(sqlite3 *db, void *connection, const Signature *signature, sqlite3_vtab **out,
                     char **error) {
    sqlite3_str *sql = sqlite3_str_new(db);
    sqlite3_str_appendf(sql, "CREATE TABLE x(%s)", signature->declaration);
    TRY(table_declare(db, sql, error));
    FunctionTable *table = table_new(connection, sizeof *table, out);
    if (!table)
        return SQLITE_NOMEM;
    table->signature = *signature;
    return SQLITE_OK;
}

int function_disconnect(sqlite3_vtab *base) {
    FunctionTable *table = (FunctionTable *)base;
    if (table->named)
        arena_free(&table->named->arena);
    sqlite3_free(table->named);
    stream_release(table->stream);
    return table_free(base);
}

/* SQLITE_CONSTRAINT tells the planner to try an order of tables that can supply the argument. */
static int claim_argument(sqlite3_index_info *info, int column, int argument) {
    int rc = SQLITE_NOTFOUND;
    for (int i = 0; i < info->nConstraint; i++) {
        const struct sqlite3_index_constraint *constraint = &info->aConstraint[i];
        if (constraint->iColumn != column || constraint->op != SQLITE_INDEX_CONSTRAINT_EQ)
            continue;
        rc = SQLITE_CONSTRAINT;
        if (constraint->usable) {
            info->aConstraintUsage[i] = (struct sqlite3_index_constraint_usage){argument + 1, 1};
            return SQLITE_OK;
        }
    }
    return rc;
}

int function_best_index(sqlite3_vtab *table, sqlite3_index_info *info) {
    const Signature *signature = &((FunctionTable *)table)->signature;
    for (int i = 0; i < signature->arguments; i++) {
        int rc = claim_argument(info, signature->first_argument + i, i);
        if (rc == SQLITE_CONSTRAINT)
            return rc;
        /* The planner also asks about single terms of an OR, so this cannot be an error yet. */
        info->idxNum |= rc == SQLITE_NOTFOUND ? LACKS_ARGUMENTS : 0;
    }
    if (info->idxNum & LACKS_ARGUMENTS)
        memset(info->aConstraintUsage, 0,
               sizeof *info->aConstraintUsage * (size_t)info->nConstraint);
    info->estimatedCost = info->idxNum & LACKS_ARGUMENTS ? 1e99 : 100;
    return SQLITE_OK;
}

int function_open(sqlite3_vtab *base, sqlite3_vtab_cursor **out) {
    FunctionTable *table = (FunctionTable *)base;
    FunctionCursor *cursor = allocate_zeroed(sizeof *cursor);
    if (!cursor)
        return SQLITE_NOMEM;
    cursor->free_work = table->signature.free_work;
    cursor->callers = callers_mark(table->table.connection->host.db);
    table->newest = cursor;
    *out = &cursor->base;
    return SQLITE_OK;
}

void function_drop_work(FunctionCursor *cursor) {
    if (cursor->work)
        cursor->free_work(cursor->work);
    sqlite3_free(cursor->work);
    cursor->work = NULL;
}

int function_renew_work(FunctionCursor *cursor) {
    function_drop_work(cursor);
    cursor->work = allocate_zeroed(function_table(cursor)->signature.work_size);
    return cursor->work ? SQLITE_OK : SQLITE_NOMEM;
}

static Spares *usable_spares(const Connection *connection) {
    Spares *spares = connection->spares;
    return spares && spares->changes == sqlite3_total_changes(connection->host.db) ? spares : NULL;
}

static void free_function_cursor(FunctionCursor *cursor) {
    function_drop_work(cursor);
    for (int i = 0; i < MAX_ARGUMENTS; i++)
        sqlite3_value_free(cursor->arguments[i]);
    sqlite3_free(cursor);
}

void spares_free(Spares *spares) {
    while (spares->count)
        free_function_cursor(spares->items[--spares->count]);
}

/* The heir has neither arguments nor work yet. The other cursor is freed. */
static void hand_over_work(FunctionCursor *cursor, FunctionCursor *heir) {
    memcpy(heir->arguments, cursor->arguments, sizeof cursor->arguments);
    heir->work = cursor->work;
    sqlite3_free(cursor);
}

/*
** A correlated subquery opens a new cursor for each outer row, just before it closes the last one.
** The work is handed over then, so that it is done once for the statement. Older versions of SQLite
** do the same for each term of an OR.
*/
int function_close(sqlite3_vtab_cursor *base) {
    FunctionCursor *cursor = (FunctionCursor *)base;
    FunctionTable *table = function_table(cursor);
    FunctionCursor *heir = table->newest == cursor ? NULL : table->newest;
    Spares *spares = usable_spares(table->table.connection);
    table->newest = NULL;
    if (heir)
        heir->first_call = cursor->first_call;
    if (heir && heir->callers == cursor->callers)
        hand_over_work(cursor, heir);
    else if (spares && cursor->work && spares->count < COUNT_OF(spares->items))
        spares->items[spares->count++] = cursor;
    else
        free_function_cursor(cursor);
    return SQLITE_OK;
}

static int compare_argument(sqlite3_value *old, sqlite3_value *given, bool *same) {
    Value a = {0}, b;
    if (old)
        TRY(value_from_sqlite(old, &a));
    TRY(value_from_sqlite(given, &b));
    *same = old && a.type == b.type && value_compare(&a, &b, COLLATE_BINARY) == 0;
    return SQLITE_OK;
}

static int take_spare_work(FunctionCursor *cursor, sqlite3_value **argv) {
    Spares *spares = usable_spares(function_table(cursor)->table.connection);
    for (size_t i = 0; spares && i < spares->count; i++) {
        FunctionCursor *spare = spares->items[i];
        bool same = spare->base.pVtab == cursor->base.pVtab && spare->callers == cursor->callers;
        for (int j = 0; same && j < function_table(cursor)->signature.defining; j++)
            TRY(compare_argument(spare->arguments[j], argv[j], &same));
        if (same) {
            spares->items[i] = spares->items[--spares->count];
            hand_over_work(spare, cursor);
            break;
        }
    }
    return SQLITE_OK;
}

int function_filter(FunctionCursor *cursor, int plan, sqlite3_value **argv) {
    FunctionTable *table = function_table(cursor);
    if (table->newest == cursor)
        table->newest = NULL;
    if (plan & LACKS_ARGUMENTS)
        return fail(cursor_error(cursor), SQLITE_ERROR, "too few arguments: expected %s",
                    table->signature.usage);
    if (!cursor->work && !cursor->arguments[0])
        TRY(take_spare_work(cursor, argv));
    for (int i = 0; i < table->signature.arguments; i++) {
        bool same;
        TRY(compare_argument(cursor->arguments[i], argv[i], &same));
        if (same)
            continue;
        if (i < table->signature.defining)
            function_drop_work(cursor);
        cursor->this_call = 0;
        sqlite3_value_free(cursor->arguments[i]);
        cursor->arguments[i] = sqlite3_value_dup(argv[i]);
        if (!cursor->arguments[i])
            return SQLITE_NOMEM;
    }
    return SQLITE_OK;
}

int function_eof(sqlite3_vtab_cursor *base) {
    return ((FunctionCursor *)base)->index == PAST_LAST_ROW;
}

bool function_argument(const FunctionCursor *cursor, sqlite3_context *context, int column) {
    const Signature *signature = &function_table(cursor)->signature;
    int index = column - signature->first_argument;
    if (index < 0 || index >= signature->arguments)
        return false;
    sqlite3_result_value(context, cursor->arguments[index]);
    return true;
}

static int hash_call(FunctionCursor *cursor) {
    uint64_t hash = 0;
    for (int i = 0; i < function_table(cursor)->signature.arguments; i++) {
        Value value;
        TRY(value_from_sqlite(cursor->arguments[i], &value));
        hash = hash_integer(value_hash(&value, COLLATE_BINARY, hash), hash);
    }
    cursor->this_call = hash | 1;
    if (!cursor->first_call)
        cursor->first_call = cursor->this_call;
    return SQLITE_OK;
}

int function_rowid(sqlite3_vtab_cursor *base, int64_t number, sqlite3_int64 *out) {
    FunctionCursor *cursor = (FunctionCursor *)base;
    if (!cursor->this_call)
        TRY(hash_call(cursor));
    *out = (sqlite3_int64)((uint64_t)number + cursor->this_call - cursor->first_call);
    return SQLITE_OK;
}

/* ---- range_dropped --------------------------------------------------------------------------- */

enum { DROPPED_ANCHOR, DROPPED_REASON, DROPPED_CLOCK, DROPPED_ROW, DROPPED_ARGUMENTS };

typedef struct {
    Stream *stream;
    BlockCursor blocks;
    int64_t last_id;
    bool readable[MAX_COLUMNS]; /* a column that the authorizer withholds is shown as NULL */
    Dropped dropped;
    Value values[MAX_COLUMNS];
} DroppedListing;

static void free_listing(void *work) {
    DroppedListing *listing = work;
    cursor_free(&listing->blocks);
    stream_release(listing->stream);
}

static const Signature DROPPED_SIGNATURE = {
    "range_dropped(stream)",
    "anchor INTEGER, reason TEXT, clock INTEGER, row, _stream HIDDEN",
    DROPPED_ARGUMENTS,
    .arguments = 1,
    .defining = 1,
    sizeof(DroppedListing),
    .free_work = free_listing};

static int open_listing(FunctionCursor *cursor, char **error) {
    TRY(function_renew_work(cursor));
    DroppedListing *listing = cursor->work;
    TRY(name_open_stream(function_table(cursor)->table.connection, cursor->arguments[0],
                         &listing->stream, error));
    Stream *stream = listing->stream;
    Pinned pinned;
    listing->blocks = block_cursor(&stream->log.dropped);
    for (int i = 0; i < stream->def->column_count; i++)
        TRY(stream_column_is_readable(stream, i, &listing->readable[i], error));
    TRY(source_follow_notes(stream, error));
    TRY(pinned_open(&pinned, stream, error));
    listing->last_id = pinned.head.last_id;
    return SQLITE_OK;
}

static int dropped_connect(sqlite3 *db, void *connection, int argc, const char *const *argv,
                           sqlite3_vtab **out, char **error) {
    (void)argc, (void)argv;
    return function_connect(db, connection, &DROPPED_SIGNATURE, out, error);
}

static int dropped_next(sqlite3_vtab_cursor *cursor) {
    DroppedListing *listing = function_work(cursor);
    Entry entry;
    TRY(cursor_next(&listing->blocks, listing->last_id, &entry, cursor_error(cursor)));
    ((FunctionCursor *)cursor)->index = entry.at.id ? 0 : PAST_LAST_ROW;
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
    TRY(function_filter(cursor, plan, argv));
    int rc = cursor->work ? SQLITE_OK : open_listing(cursor, cursor_error(cursor));
    if (rc != SQLITE_OK) {
        function_drop_work(cursor);
        return rc;
    }
    cursor_start(&((DroppedListing *)cursor->work)->blocks, 1);
    return dropped_next(base);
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
    const DroppedListing *listing = function_work(cursor);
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
    return function_rowid(cursor, ((DroppedListing *)function_work(cursor))->dropped.id, out);
}

const sqlite3_module DROPPED_MODULE = {
    FUNCTION_METHODS,          .xConnect = dropped_connect, .xBestIndex = function_best_index,
    .xFilter = dropped_filter, .xNext = dropped_next,       .xColumn = dropped_column,
    .xRowid = dropped_rowid,
};

/* ---- range_stats ----------------------------------------------------------------------------- */

enum { STATS_NAME, STATS_VALUE, STATS_ARGUMENTS };

static const Signature STATS_SIGNATURE = {"range_stats(name)",    "name TEXT, value, _table HIDDEN",
                                          STATS_ARGUMENTS,        .arguments = 1,
                                          .defining = 1,          sizeof(Stats),
                                          .free_work = stats_free};

static int stats_connect(sqlite3 *db, void *connection, int argc, const char *const *argv,
                         sqlite3_vtab **out, char **error) {
    (void)argc, (void)argv;
    return function_connect(db, connection, &STATS_SIGNATURE, out, error);
}

static int stats_filter(sqlite3_vtab_cursor *base, int plan, const char *unused, int argc,
                        sqlite3_value **argv) {
    (void)unused, (void)argc;
    FunctionCursor *cursor = (FunctionCursor *)base;
    TRY(function_filter(cursor, plan, argv));
    TRY(function_renew_work(cursor));
    cursor->index = 0;
    return stats_collect(function_table(cursor)->table.connection, argv[0], cursor->work,
                         cursor_error(cursor));
}

static int stats_next(sqlite3_vtab_cursor *base) {
    FunctionCursor *cursor = (FunctionCursor *)base;
    if (++cursor->index == ((Stats *)cursor->work)->count)
        cursor->index = PAST_LAST_ROW;
    return SQLITE_OK;
}

static int stats_column(sqlite3_vtab_cursor *base, sqlite3_context *context, int column) {
    const FunctionCursor *cursor = (FunctionCursor *)base;
    const Stat *stat = &((Stats *)cursor->work)->items[cursor->index];
    if (column == STATS_NAME)
        sqlite3_result_text(context, stat->name, -1, SQLITE_TRANSIENT);
    else if (!function_argument(cursor, context, column))
        value_result(context, &stat->value);
    return SQLITE_OK;
}

static int stats_rowid(sqlite3_vtab_cursor *cursor, sqlite3_int64 *out) {
    return function_rowid(cursor, (sqlite3_int64)((FunctionCursor *)cursor)->index + 1, out);
}

const sqlite3_module STATS_MODULE = {
    FUNCTION_METHODS,        .xConnect = stats_connect, .xBestIndex = function_best_index,
    .xFilter = stats_filter, .xNext = stats_next,       .xColumn = stats_column,
    .xRowid = stats_rowid,
};
