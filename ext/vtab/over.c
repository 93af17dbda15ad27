/* range_over(source, outputs, options). */
#include "base/json.h"
#include "vtab/over_source.h"

enum { ANCHOR, KEY, TIME, VALUE, STATUS, JSON, ARGUMENTS, VALUE2 = ARGUMENTS + DEFINING_ARGUMENTS };
enum { END = VALUE2 + MORE_VALUE_COUNT };
enum { BY_ANCHOR = 2, BY_KEY_VALUE = 4, BY_KEY_LIST = 8, BARE = 16 };

static const Signature SIGNATURE = {"range_over(source, outputs, options)",
                                    "anchor INTEGER, key, time, value, status TEXT, json, "
                                    "_source HIDDEN, _outputs HIDDEN, _options HIDDEN, " MORE_VALUES
                                    ", _end INTEGER HIDDEN",
                                    ARGUMENTS, DEFINING_ARGUMENTS};

typedef struct {
    FunctionCursor function;
    size_t index; /* among the rows that the source has in hand */
    const Finding *finding;
} OverCursor;

static OverSource *source_of(const sqlite3_vtab_cursor *cursor) {
    return ((const FunctionCursor *)cursor)->work;
}

static int over_connect(sqlite3 *db, void *connection, int argc, const char *const *argv,
                        sqlite3_vtab **out, char **error) {
    (void)argc, (void)argv;
    return function_connect(db, connection, &SIGNATURE, out, error);
}

/* Passes the value of an equality on this column to xFilter. Returns its index, or -1. */
static int use_equality(sqlite3_index_info *info, int column) {
    for (int i = 0; i < info->nConstraint; i++) {
        const struct sqlite3_index_constraint *constraint = &info->aConstraint[i];
        if (constraint->usable && constraint->iColumn == column &&
            constraint->op == SQLITE_INDEX_CONSTRAINT_EQ &&
            sqlite3_stricmp(sqlite3_vtab_collation(info, i), "BINARY") == 0) {
            info->aConstraintUsage[i].argvIndex = DEFINING_ARGUMENTS + 1;
            return i;
        }
    }
    return -1;
}

static int choose_plan(sqlite3_index_info *info) {
    if (use_equality(info, ANCHOR) >= 0)
        return BY_ANCHOR;
    int key = use_equality(info, KEY);
    return key < 0 ? 0 : sqlite3_vtab_in(info, key, 1) ? BY_KEY_LIST : BY_KEY_VALUE;
}

static int over_best_index(sqlite3_vtab *table, sqlite3_index_info *info) {
    TRY(function_best_index(table, info));
    if (info->idxNum & LACKS_ARGUMENTS)
        return SQLITE_OK;
    info->idxNum = choose_plan(info);
    info->estimatedRows = info->idxNum == BY_ANCHOR ? 1 : info->idxNum ? 1000 : 1000000;
    info->estimatedCost = 1000 + 2 * (double)info->estimatedRows;
    if (info->idxNum <= BY_ANCHOR && !(info->colUsed & (1 << KEY | 1 << TIME | 1 << END)))
        info->idxNum |= BARE;
    info->orderByConsumed =
        info->nOrderBy == 1 && info->aOrderBy[0].iColumn == ANCHOR && !info->aOrderBy[0].desc;
    return SQLITE_OK;
}

static int over_open(sqlite3_vtab *table, sqlite3_vtab_cursor **out) {
    return function_open(table, sizeof(OverCursor), out);
}

OUT_OF_LINE static int raise_error(OverCursor *cursor) {
    const Findings *findings = &source_of(&cursor->function.base)->query.findings;
    Value message = finding_value(cursor->finding, 0);
    return fail(cursor_error(cursor), SQLITE_ERROR, "anchor %lld: %.*s",
                (sqlite3_int64)rowids_get(&findings->rowids, cursor->index),
                TEXT_ARGS(value_text(&message)));
}

FLATTEN static int over_next(sqlite3_vtab_cursor *base) {
    OverCursor *cursor = (OverCursor *)base;
    OverSource *source = source_of(base);
    do {
        TRY(over_source_next(source, &cursor->index, cursor_error(cursor)));
        if (cursor->index == SIZE_MAX)
            return SQLITE_OK;
        cursor->finding = findings_at(&source->query.findings, cursor->index);
    } while (cursor->finding->status == STATUS_REMOVED);
    return cursor->finding->status == STATUS_ERROR ? raise_error(cursor) : SQLITE_OK;
}

static int open_source(FunctionCursor *cursor, bool bare, sqlite3_value **argv, char **error) {
    OverSource *source = cursor->work = allocate_zeroed(sizeof *source);
    cursor->free_work = over_source_free;
    if (!source)
        return SQLITE_NOMEM;
    source->query.findings.bare = bare;
    return over_source_open(source, function_table(cursor), argv, error);
}

static int start(FunctionCursor *cursor, int plan, sqlite3_value **argv, char **error) {
    bool bare = plan & BARE;
    plan &= ~BARE;
    if (cursor->work && !bare && source_of(&cursor->base)->query.findings.bare)
        function_drop_work(cursor); /* it was handed over by a cursor that read fewer columns */
    if (!cursor->work)
        TRY(open_source(cursor, bare, argv, error));
    if (plan == BY_ANCHOR)
        return over_source_anchor(cursor->work, argv[DEFINING_ARGUMENTS], error);
    if (plan == BY_KEY_VALUE || plan == BY_KEY_LIST)
        return over_source_key(cursor->work, argv[DEFINING_ARGUMENTS], plan == BY_KEY_LIST, error);
    over_source_all(cursor->work);
    return SQLITE_OK;
}

static int over_filter(sqlite3_vtab_cursor *base, int plan, const char *unused, int argc,
                       sqlite3_value **argv) {
    (void)unused, (void)argc;
    FunctionCursor *cursor = (FunctionCursor *)base;
    Connection *connection = function_table(cursor)->table.connection;
    TRY(function_filter(cursor, plan, argv, DEFINING_ARGUMENTS));
    TRY(connection_descend(connection, cursor_error(cursor)));
    int rc = start(cursor, plan, argv, cursor_error(cursor));
    connection_ascend(connection);
    if (rc != SQLITE_OK)
        function_drop_work(cursor);
    return rc == SQLITE_OK ? over_next(base) : rc;
}

static int over_eof(sqlite3_vtab_cursor *cursor) {
    return ((OverCursor *)cursor)->index == SIZE_MAX;
}

OUT_OF_LINE static int result_shown(OverSource *source, size_t index, sqlite3_context *context,
                                    int column) {
    const StreamDef *def = source->def;
    over_source_show(source, index);
    if (column == END) {
        if (question_has_windows(&source->query.question))
            value_result(context, &source->record[def->key_count + WINDOW_END_TIME]);
        return SQLITE_OK;
    }
    if (column == TIME || def->key_count == 1)
        value_result(context, &source->record[column == TIME ? def->time : 0]);
    if (column == TIME || def->key_count <= 1)
        return SQLITE_OK;
    sqlite3_str *json = sqlite3_str_new(sqlite3_context_db_handle(context));
    for (int i = 0; i < def->key_count; i++) {
        sqlite3_str_appendchar(json, 1, i ? ',' : '[');
        json_append(json, &source->record[i]);
    }
    sqlite3_str_appendchar(json, 1, ']');
    return json_result(context, json);
}

static int64_t anchor_of(const OverCursor *cursor) {
    return rowids_get(&source_of(&cursor->function.base)->query.findings.rowids, cursor->index);
}

OUT_OF_LINE static int result_other(const OverCursor *cursor, sqlite3_context *context,
                                    int column) {
    OverSource *source = source_of(&cursor->function.base);
    const Finding *finding = cursor->finding;
    if (column == JSON)
        return query_result_json(&source->query, finding, context);
    if (column == KEY || column == TIME || column == END)
        return result_shown(source, cursor->index, context, column);
    if (column == ANCHOR)
        sqlite3_result_int64(context, anchor_of(cursor));
    else if (!function_argument(&cursor->function, context, column))
        sqlite3_result_text(context,
                            finding->drop == DROP_NONE ? status_name(finding->status)
                                                       : drop_name(finding->drop),
                            -1, SQLITE_STATIC);
    return SQLITE_OK;
}

FLATTEN static int over_column(sqlite3_vtab_cursor *base, sqlite3_context *context, int column) {
    const OverCursor *cursor = (OverCursor *)base;
    if (column != VALUE && (column < VALUE2 || column >= END))
        return result_other(cursor, context, column);
    query_result(cursor->finding, context, column == VALUE ? 0 : column - VALUE2 + 1);
    return SQLITE_OK;
}

static int over_rowid(sqlite3_vtab_cursor *cursor, sqlite3_int64 *out) {
    return function_rowid(cursor, anchor_of((OverCursor *)cursor), out);
}

const sqlite3_module OVER_MODULE = {
    .xConnect = over_connect,
    .xBestIndex = over_best_index,
    .xDisconnect = function_disconnect,
    .xOpen = over_open,
    .xClose = function_close,
    .xFilter = over_filter,
    .xNext = over_next,
    .xEof = over_eof,
    .xColumn = over_column,
    .xRowid = over_rowid,
};
