/*
** Sends a view's changes to its sink, which is a table, an SQL view or a stream.
**
** The sink's columns are matched to the view's by name, once. Rows then wait in memory, so that
** they can be sent in order of time where that is asked for, and many to a statement.
*/
#include "view/internal.h"

/* ---- Matching columns ------------------------------------------------------------------------ */

/* What a sink's column may get, other than a column of the view. */
enum { SINK_OP = -1, SINK_ANCHOR = -2, SINK_NULL = -3 };

/* The columns of PRAGMA table_info. */
enum { INFO_ID, INFO_NAME, INFO_TYPE, INFO_NOT_NULL, INFO_DEFAULT, INFO_KEY };

typedef struct {
    SinkPlan *sink;
    const View *view;
    char **error;
    Arena arena;
    CatalogEntry table;
    sqlite3_stmt *columns;
    sqlite3_str *sql;
    int key_columns;
    char *unmatched_key; /* fine only if it proves to be the table's rowid */

} SinkPlanner;

static int check_sink_kind(SinkPlanner *plan) {
    const Shadow *shadow = &plan->view->shadow;
    const char *name = plan->view->def.sink.name;
    bool is_shadow;
    TRY(catalog_find(shadow->db, shadow->schema, name, &plan->arena, &plan->table, plan->error));
    if (plan->table.kind == TABLE_NONE)
        return fail(plan->error, SQLITE_ERROR, "sink: no such table: %s.%s%s", shadow->schema, name,
                    view_question(plan->view)->stored
                        ? "; make it again, or give the view another sink with range_alter"
                        : "");
    TRY(catalog_is_shadow(shadow->db, shadow->schema, name, &is_shadow, plan->error));
    const char *kind = plan->table.kind != TABLE_ORDINARY          ? "virtual"
                       : sqlite3_strnicmp(name, "sqlite_", 7) == 0 ? "system"
                       : is_shadow                                 ? "shadow"
                                                                   : NULL;
    if (kind)
        return fail(plan->error, SQLITE_ERROR,
                    "sink: %s is a %s table, not an ordinary table or view", name, kind);
    return SQLITE_OK;
}

static int match_column(const SinkPlanner *plan, const char *name) {
    if (sqlite3_stricmp(name, "op") == 0)
        return SINK_OP;
    if (sqlite3_stricmp(name, "anchor") == 0)
        return SINK_ANCHOR;
    for (int i = 0; i < view_column_count(plan->view); i++)
        if (sqlite3_stricmp(name, view_column_name(plan->view, i)) == 0)
            return i;
    return SINK_NULL;
}

static int add_sink_column(SinkPlanner *plan, int match) {
    SinkPlan *sink = plan->sink;
    int output = match - view_anchor_columns(plan->view);
    if (output >= sink->output_count && output < plan->view->def.outputs.count)
        sink->output_count = output + 1;
    sink->takes_status |= match == view_hidden_column(plan->view, VIEW_STATUS);
    return array_push(&sink->columns, match);
}

static int refuse_unmatched(const SinkPlanner *plan, const char *column) {
    return fail(plan->error, SQLITE_ERROR,
                "sink: %s.%s matches no column of the view, nor op or anchor, and has no default",
                plan->view->def.sink.name, column);
}

static int plan_column(SinkPlanner *plan) {
    const char *name, *type;
    TRY(sql_text(plan->columns, INFO_NAME, &name));
    TRY(sql_text(plan->columns, INFO_TYPE, &type));
    bool is_key = sqlite3_column_int(plan->columns, INFO_KEY) > 0;
    int match = match_column(plan, name);
    plan->key_columns += is_key;
    if (match != SINK_NULL) {
        plan->sink->takes_changes |= match < 0;
        plan->sink->takes_deletes |= match == SINK_OP;
        sqlite3_str_appendf(plan->sql, "%s\"%w\"", plan->sink->columns.count ? ", " : "", name);
        return add_sink_column(plan, match);
    }
    if (sqlite3_column_type(plan->columns, INFO_DEFAULT) != SQLITE_NULL)
        return SQLITE_OK;
    if (!is_key || plan->unmatched_key || sqlite3_stricmp(type, "INTEGER") != 0 ||
        !plan->table.has_rowid)
        return refuse_unmatched(plan, name);
    plan->unmatched_key = arena_text(&plan->arena, name, strlen(name));
    return plan->unmatched_key ? SQLITE_OK : SQLITE_NOMEM;
}

static int plan_insert(SinkPlanner *plan) {
    const Shadow *shadow = &plan->view->shadow;
    const char *name = plan->view->def.sink.name;
    TRY(check_sink_kind(plan));
    sqlite3_str_appendf(plan->sql, "INSERT INTO \"%w\".\"%w\"(", shadow->schema, name);
    TRY(sql_prepare(shadow->db, &plan->columns, plan->error, "PRAGMA \"%w\".table_info(%Q)",
                    shadow->schema, name));
    for (bool row = true; row;) {
        TRY(sql_step(plan->columns, &row, plan->error));
        if (row)
            TRY(plan_column(plan));
    }
    if (plan->unmatched_key && plan->key_columns > 1)
        return refuse_unmatched(plan, plan->unmatched_key);
    if (plan->sink->columns.count == 0)
        return fail(plan->error, SQLITE_ERROR, "sink: no column of %s matches the view", name);
    if (plan->view->def.question.life.emit == EMIT_UPDATES && !plan->sink->takes_changes)
        return fail(plan->error, SQLITE_ERROR,
                    "sink: %s needs a column op or anchor, as emit = updates revises results",
                    name);
    sqlite3_str_appendall(plan->sql, ") VALUES ");
    return sqlite3_str_errcode(plan->sql);
}

/* A stream's columns that match nothing are NULL, which a row must be able to have there. */
static int plan_stream(SinkPlanner *plan, const StreamDef *stream) {
    const char *name = plan->view->def.sink.name;
    if (stream->source)
        return fail(plan->error, SQLITE_ERROR, "sink: %s has a source, so it cannot be a sink",
                    name);
    if (view_question(plan->view)->life.emit == EMIT_UPDATES)
        return fail(plan->error, SQLITE_ERROR,
                    "sink: the stream %s takes each result once, so set emit = once or final",
                    name);
    for (int position = 0; position < stream->column_count; position++) {
        int index = stream->declared[position];
        const Column *column = &stream->columns[index];
        int match = match_column(plan, column->name);
        bool needed = index == stream->time
                          ? column->fallback.count == 0
                          : index < stream->key_count || column->not_null || column->required;
        if (match == SINK_NULL && needed)
            return fail(plan->error, SQLITE_ERROR,
                        "sink: %s.%s matches no column of the view, and cannot be NULL", name,
                        column->name);
        TRY(add_sink_column(plan, match));
    }
    sqlite3_str_appendall(plan->sql, "VALUES ");
    return sqlite3_str_errcode(plan->sql);
}

static void sink_plan_free(SinkPlan *sink) {
    sqlite3_free(sink->statement);
    array_free(&sink->columns);
    *sink = (SinkPlan){0};
}

/* `stream` is the definition of a sink that is a stream, or NULL. */
static int sink_plan_make(SinkPlan *sink, const View *view, const StreamDef *stream, char **error) {
    sink_plan_free(sink);
    SinkPlanner plan = {sink, view, error, .sql = sqlite3_str_new(view->shadow.db)};
    int rc = stream ? plan_stream(&plan, stream) : plan_insert(&plan);
    sink->statement = sqlite3_str_finish(plan.sql);
    sqlite3_finalize(plan.columns);
    arena_free(&plan.arena);
    return rc == SQLITE_OK && !sink->statement ? SQLITE_NOMEM : rc;
}

/* ---- Sending --------------------------------------------------------------------------------- */

static int sink_prepare(const Sink *sink, sqlite3 *db, size_t rows, sqlite3_stmt **out,
                        char **error) {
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
        rc = sink_prepare(sink, view->shadow.db, 1, &sink->one, error);
    if (rc != SQLITE_OK)
        sink_plan_free(&sink->plan);
    return rc;
}

bool sink_takes(const Sink *sink, int column) {
    for (size_t i = 0; i < sink->plan.columns.count; i++)
        if (sink->plan.columns.items[i] == column)
            return true;
    return false;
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

static int insert_rows(Sink *sink, const View *view, size_t first, size_t rows, char **error) {
    size_t width = sink->plan.columns.count;
    sqlite3_stmt **statement = rows == 1 ? &sink->one : &sink->many;
    TRY(sink_prepare(sink, view->shadow.db, rows, statement, error));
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
        TRY(insert_rows(sink, view, sent, rows, error));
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

static Value sink_column_value(const Sink *sink, int column, SinkOp op, const Result *result) {
    static const char *const OP_NAMES[] = {"insert", "update", "delete"};
    if (column == SINK_OP)
        return value_string(VALUE_TEXT, text_of(OP_NAMES[op]));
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
        char local[TIME_TEXT_BYTES];
        Value value =
            plan->columns.items[i] == view_hidden_column(view, VIEW_LOCAL)
                ? time_scale_local(&view_question(view)->rows->scale, result->at.time, local)
                : sink_column_value(sink, plan->columns.items[i], op, result);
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
