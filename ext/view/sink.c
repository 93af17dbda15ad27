#include "view/sink.h"

#include "base/limits.h"
#include "base/tuning.h"
#include "stream/use.h"
#include "stream/write.h"

static int prepare(const Sink *sink, sqlite3 *db, size_t rows, sqlite3_stmt **out, char **error) {
    size_t width = sink->plan.columns.count;
    if (*out)
        return SQLITE_OK;
    sqlite3_str *sql = sqlite3_str_new(db);
    sqlite3_str_appendall(sql, sink->plan.statement);
    for (size_t i = 0; i < rows * width; i++)
        sqlite3_str_appendall(sql, i == 0 ? "(?" : i % width ? ", ?" : "), (?");
    sqlite3_str_appendchar(sql, 1, ')');
    return sql_prepare_built(db, out, sql, error);
}

OUT_OF_LINE int sink_open(Sink *sink, const View *view, char **error) {
    if (!sink->values)
        sink->values = allocate_zeroed(sizeof(Value) * (size_t)view_column_count(view));
    if (!sink->values)
        return SQLITE_NOMEM;
    int rc = sink_plan_make(&sink->plan, view, sink->stream ? sink->stream->def : NULL, error);
    if (rc == SQLITE_OK) /* finds an SQL view with no trigger to take the rows, for one */
        rc = prepare(sink, view->shadow.db, 1, &sink->one, error);
    if (rc != SQLITE_OK)
        sink_plan_free(&sink->plan);
    return rc;
}

/* SQLite refuses to write to a virtual table during a commit, so this goes round it. */
static int insert_into_stream(Stream *stream, void *statement, char **error) {
    sqlite3_value *values[MAX_COLUMNS];
    bool row;
    TRY(sql_step(statement, &row, error));
    for (int i = 0; i < stream->def->column_count; i++)
        values[i] = sqlite3_column_value(statement, i);
    int rc = stream_insert(stream, values, CONFLICT_IGNORE, &(Inserted){0}, error);
    sqlite3_reset(statement);
    return rc;
}

static int explain_failure(const View *view, int rc, char **error) {
    if ((rc & 0xff) != SQLITE_LOCKED || !*error)
        return rc;
    return fail(error, rc,
                "%s: a trigger on its sink %s cannot write to a virtual table (%s); to feed a "
                "stream, name the stream as the sink",
                view->shadow.name, view->def.sink.name, *error);
}

static int run(Sink *sink, const View *view, size_t first, size_t rows, char **error) {
    size_t width = sink->plan.columns.count;
    sqlite3_stmt **statement = rows == 1 ? &sink->one : &sink->many;
    TRY(prepare(sink, view->shadow.db, rows, statement, error));
    for (size_t row = 0; row < rows; row++) {
        const Value *values = sink->order.count ? sink->order.items[first + row].item
                                                : sink->waiting.items + (first + row) * width;
        for (size_t i = 0; i < width; i++)
            TRY(value_bind(*statement, (int)(row * width + i + 1), &values[i]));
    }
    if (sink->stream)
        return stream_with(sink->stream, USE_WRITE, insert_into_stream, *statement, error);
    return explain_failure(view, sql_run(*statement, error), error);
}

/* Preparing the long statement pays only when it is run several times. */
static int send_waiting(Sink *sink, const View *view, char **error) {
    size_t width = sink->plan.columns.count, count = sink->waiting.count / width;
    size_t most = (size_t)sqlite3_limit(view->shadow.db, SQLITE_LIMIT_VARIABLE_NUMBER, -1);
    bool batches = !sink->stream && (sink->many || count >= SINK_WAITING_ROWS) &&
                   SINK_BATCH_ROWS * width <= most;
    for (size_t i = 0; i < sink->order.count; i++)
        sink->order.items[i].item = sink->waiting.items + i * width;
    TRY(sort_stable(sink->order.items, sink->order.count));
    for (size_t sent = 0, rows; sent < count; sent += rows) {
        rows = batches && count - sent >= SINK_BATCH_ROWS ? SINK_BATCH_ROWS : 1;
        TRY(run(sink, view, sent, rows, error));
    }
    return SQLITE_OK;
}

static void forget_waiting(Sink *sink) {
    sink->waiting.count = sink->order.count = 0;
    arena_clear(&sink->bytes);
}

/* Triggers on the sink may read the streams and their views. */
OUT_OF_LINE int sink_flush(Sink *sink, const View *view, char **error) {
    if (sink->waiting.count == 0 || sink->plan.columns.count == 0)
        return SQLITE_OK;
    Stream *other = view_members(view);
    Use own_use = view->stream->use, other_use = other->use;
    view->stream->use = other->use = USE_READ;
    int rc = send_waiting(sink, view, error);
    other->use = other_use;
    view->stream->use = own_use;
    forget_waiting(sink);
    return rc;
}

static Value column_value(const Sink *sink, int column, SinkOp op, const Result *result) {
    static const char *const OPS[] = {"insert", "update", "delete"};
    if (column == SINK_OP)
        return value_string(VALUE_TEXT, text_of(OPS[op]));
    if (column == SINK_ANCHOR)
        return value_integer(result->at.id);
    return column == SINK_NULL ? (Value){0} : sink->values[column];
}

OUT_OF_LINE FLATTEN int sink_send(Sink *sink, const View *view, SinkOp op, const Result *result,
                                  Status status, char **error) {
    const SinkPlan *plan = &sink->plan;
    if (!plan->statement)
        TRY(sink_open(sink, view, error));
    if (op == SINK_DELETE && !plan->takes_deletes)
        return SQLITE_OK;
    if (!view_values(view, result, status, plan->output_count, sink->values))
        return blocks_damaged(&view->results, result->at.id, error);
    for (size_t i = 0; i < plan->columns.count; i++) {
        Value value = column_value(sink, plan->columns.items[i], op, result);
        TRY(value_keep(&value, &sink->bytes));
        TRY(array_push(&sink->waiting, value));
    }
    int64_t time = sink->values[view_hidden_column(view, VIEW_TIME)].integer;
    if (view->def.sink_by_time || sink->stream)
        return array_push(&sink->order, (Sortable){signed_key(time), NULL});
    bool full = sink->waiting.count >= SINK_WAITING_ROWS * plan->columns.count ||
                sink->bytes.used > TAIL_BYTES;
    return full ? sink_flush(sink, view, error) : SQLITE_OK;
}

void sink_pause(Sink *sink) {
    sql_finalize(&sink->one);
    sql_finalize(&sink->many);
    forget_waiting(sink);
    if (sink->order.capacity > SINK_WAITING_ROWS) {
        array_free(&sink->waiting);
        array_free(&sink->order);
    }
}

void sink_free(Sink *sink) {
    sink_pause(sink);
    sink_plan_free(&sink->plan);
    sqlite3_free(sink->values);
    array_free(&sink->waiting);
    array_free(&sink->order);
    arena_free(&sink->bytes);
    *sink = (Sink){0};
}
