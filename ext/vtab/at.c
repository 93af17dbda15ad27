/*
** range_at(stream, outputs, options, key, time): one result, around a key and a time.
**
** It is usually joined to a table, and so is called for many points. The first three arguments are
** compiled once and kept as the cursor's work. Each xFilter then computes one point. A named query
** has a definition in their place.
*/
#include "vtab/internal.h"

enum { ARGUMENT_COUNT = DEFINING_ARGUMENTS + POINT_ARGUMENTS };
enum { AT_VALUE, AT_STATUS, AT_JSON, AT_ARGUMENTS, AT_VALUE2 = AT_ARGUMENTS + ARGUMENT_COUNT };

static const Signature AT_SIGNATURE = {
    "range_at(stream, outputs, options, key, time)",
    "value, status TEXT, json, _stream HIDDEN, _outputs HIDDEN, _options HIDDEN, _key HIDDEN, "
    "_at HIDDEN, " MORE_VALUES,
    AT_ARGUMENTS, ARGUMENT_COUNT};

typedef struct {
    Query query;
    Points points;
    GivenKey key;
    ViewInput view;
} At;

typedef struct {
    FunctionCursor function;
    bool done;
} AtCursor;

static void at_free(void *pointer) {
    At *at = pointer;
    points_free(&at->points);
    view_input_free(&at->view);
    query_free(&at->query);
    given_key_free(&at->key);
    sqlite3_free(at);
}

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

static int at_prepare(At *at, FunctionTable *table, sqlite3_value **argv, char **error) {
    Connection *connection = table->table.connection;
    Query *query = &at->query;
    at->points = (Points){
        .engine = &query->engine, .table = &query->table, .strips.cache = &connection->cache};
    TRY(query_open(query, table, argv, IN_AT, IN_AT_TABLE, error));
    at->key = given_key(connection->host.db, query->question.rows);
    at->points.target = (Target){query, .take = at_take_result};
    if (query->view.stream)
        return view_read(&query->view, at_open_view, at, error);
    return pinned_open(&at->points.pinned, query->stream, error);
}

static int at_compute(At *at, sqlite3_value *given_key, sqlite3_value *given_time, char **error) {
    const Query *query = &at->query;
    const StreamDef *def = query->question.rows;
    bool possible, timed = sqlite3_value_type(given_time) != SQLITE_NULL;
    Value value = {0};
    int64_t time = 0;
    Key key;
    TRY(given_key_read(&at->key, given_key, &possible, error));
    if (timed)
        TRY(admit_time(def,
                       query->stream        ? stream_name(query->stream)
                       : query->view.stream ? query->view.shadow.name
                                            : query->shape.name,
                       given_time, &value, &time, error));
    if (def->time >= def->key_count)
        at->key.values[def->time] = value;
    TRY(given_key_encode(&at->key, &key, error));
    Row anchor = {.at = start_of(time),
                  .hash = key.hash,
                  .body = at->key.record.items,
                  .size = (uint32_t)at->key.record.count,
                  .key_size = (uint32_t)key.bytes.size};
    return points_compute(&at->points, &anchor, timed, possible && timed, error);
}

typedef struct {
    At *at;
    sqlite3_value **point; /* the key and the time */
} AtCall;

static int at_compute_on_view(View *view, void *context, char **error) {
    (void)view;
    const AtCall *call = context;
    return at_compute(call->at, call->point[0], call->point[1], error);
}

/* A named query on a table reads only the rows near the point, if the table's index finds them. */
static int open_at(FunctionCursor *cursor, sqlite3_value **argv, sqlite3_value **point,
                   char **error) {
    const Named *named = function_table(cursor)->named;
    Narrowing wanted = {
        named && named->key_count == 1 ? point : NULL, true, {INT64_MIN, INT64_MAX}};
    if (sqlite3_value_type(point[1]) == SQLITE_INTEGER)
        wanted.times = (Bounds){sqlite3_value_int64(point[1]), sqlite3_value_int64(point[1])};
    int narrowings = cursor->work ? ((At *)cursor->work)->query.narrowings : 0;
    function_drop_work(cursor);
    At *at = cursor->work = allocate_zeroed(sizeof *at);
    cursor->free_work = at_free;
    if (!at)
        return SQLITE_NOMEM;
    at->query = (Query){.wanted = named ? &wanted : NULL, .narrowings = narrowings};
    TRY(at_prepare(at, function_table(cursor), argv, error));
    return named_check(named, &at->query, error);
}

static int count_defining(const FunctionCursor *cursor) {
    return function_table(cursor)->named ? 0 : DEFINING_ARGUMENTS;
}

static int at_answer(FunctionCursor *cursor, sqlite3_value **argv, char **error) {
    sqlite3_value **point = argv + count_defining(cursor);
    if (!cursor->work || ((At *)cursor->work)->query.narrowed)
        TRY(open_at(cursor, argv, point, error));
    At *at = cursor->work;
    if (at->query.view.stream)
        return view_read_again(&at->query.view, at_compute_on_view, &(AtCall){at, point}, error);
    return at_compute(at, point[0], point[1], error);
}

static int at_connect(sqlite3 *db, void *connection, int argc, const char *const *argv,
                      sqlite3_vtab **out, char **error) {
    return named_or_function_connect(db, connection, &AT_SIGNATURE, true, argc, argv, out, error);
}

static int at_best_index(sqlite3_vtab *table, sqlite3_index_info *info) {
    info->estimatedRows = 1;
    return function_best_index(table, info);
}

static int at_open(sqlite3_vtab *table, sqlite3_vtab_cursor **out) {
    return function_open(table, sizeof(AtCursor), out);
}

static int at_filter(sqlite3_vtab_cursor *base, int plan, const char *unused, int argc,
                     sqlite3_value **argv) {
    (void)unused, (void)argc;
    FunctionCursor *cursor = (FunctionCursor *)base;
    Connection *connection = function_table(cursor)->table.connection;
    TRY(function_filter(cursor, plan, argv, count_defining(cursor)));
    TRY(connection_descend(connection, cursor_error(cursor)));
    int rc = at_answer(cursor, argv, cursor_error(cursor));
    connection_ascend(connection);
    if (rc != SQLITE_OK)
        function_drop_work(cursor);
    const At *at = cursor->work;
    ((AtCursor *)cursor)->done =
        rc != SQLITE_OK || !finding_is_listed(findings_at(&at->query.findings, 0));
    return rc;
}

static int at_next(sqlite3_vtab_cursor *cursor) {
    ((AtCursor *)cursor)->done = true;
    return SQLITE_OK;
}

static int at_eof(sqlite3_vtab_cursor *cursor) {
    return ((AtCursor *)cursor)->done;
}

static int at_column(sqlite3_vtab_cursor *base, sqlite3_context *context, int column) {
    const FunctionCursor *cursor = (FunctionCursor *)base;
    const Query *query = &((const At *)cursor->work)->query;
    const Finding *finding = findings_at(&query->findings, 0);
    const Named *named = function_table(cursor)->named;
    if (!named && column == AT_JSON)
        return query_result_json(query, finding, context);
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
    .xCreate = at_connect,
    .xConnect = at_connect,
    .xBestIndex = at_best_index,
    .xDisconnect = function_disconnect,
    .xDestroy = function_disconnect,
    .xOpen = at_open,
    .xClose = function_close,
    .xFilter = at_filter,
    .xNext = at_next,
    .xEof = at_eof,
    .xColumn = at_column,
    .xRowid = at_rowid,
};
