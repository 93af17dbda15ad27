/*
** range_at(stream, outputs, options, key, time): one result, around a key and a time.
**
** It is usually joined to a table, and so is called for many points. The first three arguments are
** compiled once and kept as the cursor's work. Each xFilter then computes one point. A named query
** has a definition in their place.
*/
#include "vtab/vtab.h"

enum { ARGUMENT_COUNT = DEFINING_ARGUMENTS + POINT_ARGUMENTS };
enum { AT_VALUE, AT_STATUS, AT_JSON, AT_ARGUMENTS, AT_VALUE2 = AT_ARGUMENTS + ARGUMENT_COUNT };

typedef struct {
    Query query;
    Points points;
    ViewInput view;
    sqlite3_value *key, *time; /* of the point in hand */
} At;

static void at_free(void *work) {
    At *at = work;
    strips_clear(&at->points.strips);
    view_input_free(&at->view);
    query_free(&at->query);
}

static const Signature AT_SIGNATURE = {
    "range_at(stream, outputs, options, key, time)",
    "value, status TEXT, json, _stream HIDDEN, _outputs HIDDEN, _options HIDDEN, _key HIDDEN, "
    "_at HIDDEN, " MORE_VALUES,
    AT_ARGUMENTS,
    ARGUMENT_COUNT,
    DEFINING_ARGUMENTS,
    sizeof(At),
    at_free,
    .is_point = true};

static int at_take_result(void *context, const ResultBatch *batch, char **error) {
    Query *query = context;
    if (batch->flags & RESULT_ERROR)
        return fail(error, SQLITE_ERROR, "%.*s", TEXT_ARGS(value_text(batch->values)));
    findings_clear(&query->findings, query->outputs.count);
    TRY(findings_add(&query->findings, 1));
    return findings_put(&query->findings, 0, (Entry){.at = *batch->anchors}, STATUS_FINAL, batch,
                        0);
}

static int at_open_view(View *view, void *context, char **error) {
    (void)error;
    At *at = context;
    at->points.view = &at->view;
    return view_input_open(&at->view, view, &at->query.question, result_finder_new(view));
}

/* A named query on a table reads only the rows near the point, if the table's index finds them. */
static int at_start(FunctionCursor *cursor, sqlite3_value **point, char **error) {
    const Named *named = function_table(cursor)->named;
    Narrowing wanted = {
        named && named->key_count == 1 ? point : NULL, true, {INT64_MIN, INT64_MAX}};
    if (sqlite3_value_type(point[1]) == SQLITE_INTEGER)
        wanted.times = (Bounds){sqlite3_value_int64(point[1]), sqlite3_value_int64(point[1])};
    TRY(query_start(cursor, &wanted, error));
    At *at = cursor->work;
    Query *query = &at->query;
    at->points = (Points){&query->engine,
                          {query, .take = at_take_result},
                          .table = &query->table,
                          .strips.cache = &query->connection->cache};
    if (query->view.stream)
        return view_read(&query->view, at_open_view, at, error);
    return pinned_open(&at->points.pinned, query->stream, error);
}

/* `view` is the source, or NULL if that is a stream or a table. */
static int at_compute(View *view, void *context, char **error) {
    At *at = context;
    const Query *query = &at->query;
    GivenKey *given = &at->query.key;
    const StreamDef *def = query->question.rows;
    const char *source = query->stream ? stream_name(query->stream)
                         : view        ? view->shadow.name
                                       : query->shape.name;
    bool possible, timed = sqlite3_value_type(at->time) != SQLITE_NULL;
    Value value = {0};
    int64_t time = 0;
    Key key;
    TRY(given_key_read(given, at->key, &possible, error));
    if (timed)
        TRY(admit_time(def, source, at->time, &value, &time, error));
    if (def->time >= def->key_count)
        given->values[def->time] = value;
    TRY(given_key_encode(given, &key, error));
    Row anchor = {.at = start_of(time),
                  .hash = key.hash,
                  .body = given->record.items,
                  .size = (uint32_t)given->record.count,
                  .key_size = (uint32_t)key.bytes.size};
    return points_compute(&at->points, &anchor, timed, possible && timed, error);
}

static int at_answer(FunctionCursor *cursor, sqlite3_value **point, char **error) {
    if (!cursor->work || ((At *)cursor->work)->query.narrowed)
        TRY(at_start(cursor, point, error));
    At *at = cursor->work;
    at->key = point[0];
    at->time = point[1];
    TRY(at->query.view.stream ? view_read_again(&at->query.view, at_compute, at, error)
                              : at_compute(NULL, at, error));
    cursor->finding = findings_at(&at->query.findings, 0);
    cursor->index = finding_is_listed(cursor->finding) ? 0 : PAST_LAST_ROW;
    return SQLITE_OK;
}

static int at_connect(sqlite3 *db, void *connection, int argc, const char *const *argv,
                      sqlite3_vtab **out, char **error) {
    return query_connect(db, connection, &AT_SIGNATURE, argc, argv, out, error);
}

static int at_best_index(sqlite3_vtab *table, sqlite3_index_info *info) {
    info->estimatedRows = 1;
    return function_best_index(table, info);
}

static int at_filter(sqlite3_vtab_cursor *base, int plan, const char *unused, int argc,
                     sqlite3_value **argv) {
    (void)unused, (void)argc;
    FunctionCursor *cursor = (FunctionCursor *)base;
    const FunctionTable *table = function_table(cursor);
    TRY(function_filter(cursor, plan, argv));
    TRY(connection_descend(table->table.connection, cursor_error(cursor)));
    int rc = at_answer(cursor, argv + table->signature.defining, cursor_error(cursor));
    connection_ascend(table->table.connection);
    if (rc != SQLITE_OK)
        function_drop_work(cursor);
    return rc;
}

static int at_next(sqlite3_vtab_cursor *cursor) {
    ((FunctionCursor *)cursor)->index = PAST_LAST_ROW;
    return SQLITE_OK;
}

static int at_column(sqlite3_vtab_cursor *base, sqlite3_context *context, int column) {
    const FunctionCursor *cursor = (FunctionCursor *)base;
    const Finding *finding = cursor->finding;
    const Named *named = function_table(cursor)->named;
    if (!named && column == AT_JSON)
        return query_result_json(cursor->work, finding, context);
    if (column == (named ? named->output_count + POINT_ARGUMENTS : AT_STATUS))
        sqlite3_result_text(context, finding->flags & RESULT_EXPIRED ? "expired" : "ok", -1,
                            SQLITE_STATIC);
    else if (!function_argument(cursor, context, column))
        query_result(finding, context,
                     named || column == AT_VALUE ? column : column - AT_VALUE2 + 1);
    return SQLITE_OK;
}

static int at_rowid(sqlite3_vtab_cursor *cursor, sqlite3_int64 *out) {
    return function_rowid(cursor, 1, out);
}

const sqlite3_module AT_MODULE = {
    FUNCTION_METHODS,
    .xCreate = at_connect,
    .xConnect = at_connect,
    .xBestIndex = at_best_index,
    .xDestroy = function_disconnect,
    .xFilter = at_filter,
    .xNext = at_next,
    .xColumn = at_column,
    .xRowid = at_rowid,
};
