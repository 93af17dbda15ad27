/*
** Has SQLite evaluate expressions, and answers the calls that must read every row of their range.
**
** A feed shows cells to SQLite as the rows of an eponymous virtual table, so that expressions see
** each column's affinity and collation, and any aggregate can run over a range. A table's columns
** are fixed by its module, so one module is registered for each set of columns, and a statement is
** given its feed as a bound pointer.
**
** An expression that raises spoils only the results that depend on it. So its error is not
** returned, but passed on as a VALUE_ERROR.
*/
#include "output/internal.h"

#include <stdarg.h>

/* ---- The virtual table ----------------------------------------------------------------------- */

typedef struct {
    sqlite3_vtab_cursor base;
    Feed *feed;
    bool single, done;
} FeedCursor;

static int feed_connect(sqlite3 *db, void *declaration, int argc, const char *const *argv,
                        sqlite3_vtab **out, char **error) {
    (void)argc, (void)argv, (void)error;
    TRY(sqlite3_declare_vtab(db, declaration));
    TRY(sqlite3_vtab_config(db, SQLITE_VTAB_DIRECTONLY));
    *out = allocate_zeroed(sizeof **out);
    return *out ? SQLITE_OK : SQLITE_NOMEM;
}

static int feed_disconnect(sqlite3_vtab *table) {
    sqlite3_free(table);
    return SQLITE_OK;
}

static int feed_best_index(sqlite3_vtab *table, sqlite3_index_info *info) {
    (void)table;
    for (int i = 0; i < info->nConstraint; i++) {
        const struct sqlite3_index_constraint *constraint = &info->aConstraint[i];
        if (constraint->iColumn == 0 && constraint->usable &&
            constraint->op == SQLITE_INDEX_CONSTRAINT_EQ) {
            info->aConstraintUsage[i] = (struct sqlite3_index_constraint_usage){1, 1};
            info->estimatedCost = 1000;
            return SQLITE_OK;
        }
    }
    return SQLITE_CONSTRAINT;
}

static int feed_open(sqlite3_vtab *table, sqlite3_vtab_cursor **out) {
    (void)table;
    *out = allocate_zeroed(sizeof(FeedCursor));
    return *out ? SQLITE_OK : SQLITE_NOMEM;
}

static int feed_close(sqlite3_vtab_cursor *cursor) {
    sqlite3_free(cursor);
    return SQLITE_OK;
}

static int feed_next(sqlite3_vtab_cursor *base) {
    FeedCursor *cursor = (FeedCursor *)base;
    Feed *feed = cursor->feed;
    if (cursor->single) {
        cursor->done = !feed->ready;
        feed->ready = false;
    } else {
        feed->at += feed->at + 1 == feed->span.skipped ? 2 : 1;
        cursor->done = feed->at >= feed->span.high;
    }
    return SQLITE_OK;
}

static int feed_filter(sqlite3_vtab_cursor *base, int plan, const char *detail, int argc,
                       sqlite3_value **argv) {
    (void)plan, (void)detail;
    FeedCursor *cursor = (FeedCursor *)base;
    cursor->feed = argc == 1 ? sqlite3_value_pointer(argv[0], FEED_POINTER_TYPE) : NULL;
    cursor->done = true;
    if (!cursor->feed)
        return SQLITE_OK;
    cursor->single = cursor->feed->single != NULL;
    cursor->feed->at = cursor->feed->span.low - 1;
    return feed_next(base);
}

static int feed_eof(sqlite3_vtab_cursor *cursor) {
    return ((FeedCursor *)cursor)->done;
}

static int feed_column(sqlite3_vtab_cursor *base, sqlite3_context *context, int index) {
    const FeedCursor *cursor = (FeedCursor *)base;
    const Feed *feed = cursor->feed;
    if (index == 0)
        return SQLITE_OK;
    const FeedColumn *column = &feed->columns.items[index - 1];
    const Value *values = column->from == FROM_CALL     ? feed->calls
                          : column->from == FROM_OUTPUT ? feed->outputs
                          : column->from == FROM_ANCHOR ? feed->anchor
                          : cursor->single              ? feed->single
                                                        : cells_row(feed->cells, feed->at);
    value_result(context, &values[column->index]);
    return SQLITE_OK;
}

static int feed_rowid(sqlite3_vtab_cursor *cursor, sqlite3_int64 *out) {
    *out = ((FeedCursor *)cursor)->feed->at;
    return SQLITE_OK;
}

static const sqlite3_module FEED_MODULE = {
    .xConnect = feed_connect,
    .xBestIndex = feed_best_index,
    .xDisconnect = feed_disconnect,
    .xOpen = feed_open,
    .xClose = feed_close,
    .xFilter = feed_filter,
    .xNext = feed_next,
    .xEof = feed_eof,
    .xColumn = feed_column,
    .xRowid = feed_rowid,
};

/* Text to free, or NULL if memory ran out. */
static char *feed_declaration(const Feed *feed) {
    sqlite3_str *sql = sqlite3_str_new(NULL);
    sqlite3_str_appendall(sql, "CREATE TABLE x(_feed HIDDEN");
    for (size_t i = 0; i < feed->columns.count; i++) {
        const FeedColumn *column = &feed->columns.items[i];
        sqlite3_str_appendall(sql, ", ");
        column_declare(sql, column->name, column->like);
        if (column->collation)
            sqlite3_str_appendf(sql, " COLLATE %s", column->collation->name);
    }
    sqlite3_str_appendchar(sql, 1, ')');
    return sqlite3_str_finish(sql);
}

int feed_register(Feed *feed, Host *host) {
    TRY(array_reserve(&host->feeds, host->feeds.count + 1));
    char *declaration = feed_declaration(feed);
    if (!declaration)
        return SQLITE_NOMEM;
    Slice bytes = {(const uint8_t *)declaration, strlen(declaration)};
    uint64_t shape = hash_bytes(bytes, host->feed_series);
    sqlite3_snprintf(sizeof feed->table, feed->table, "range_rows_%016llx", (sqlite3_uint64)shape);
    for (size_t i = 0; i < host->feeds.count; i++)
        if (host->feeds.items[i] == shape) {
            sqlite3_free(declaration);
            return SQLITE_OK;
        }
    TRY(sqlite3_create_module_v2(host->db, feed->table, &FEED_MODULE, declaration, sqlite3_free));
    return array_push(&host->feeds, shape);
}

/* ---- Running statements ---------------------------------------------------------------------- */

int raise_value(Program *program, Value *out, const char *format, ...) {
    va_list args;
    va_start(args, format);
    char *message = sqlite3_vmprintf(format, args);
    va_end(args);
    Value raised = value_string(VALUE_ERROR, text_of(message ? message : ""));
    int rc = message ? value_keep(&raised, &program->scratch) : SQLITE_NOMEM;
    sqlite3_free(message);
    *out = rc == SQLITE_OK ? raised : (Value){0};
    return rc;
}

/* Steps a statement. If it gives no row it is reset, and *raised is set if it raised. */
static int run_step(Program *program, sqlite3_stmt *statement, bool *row, Value *raised,
                    char **error) {
    int rc = sql_step(statement, row, error);
    if (rc == SQLITE_OK || error_is_fatal(rc))
        return rc;
    rc = *error ? raise_value(program, raised, "%s", *error) : SQLITE_NOMEM;
    error_clear(error);
    return rc;
}

int run_single(Program *program, Feed *feed, sqlite3_stmt *statement, const Value *row,
               Value *raised, char **error) {
    bool found;
    feed->single = row;
    feed->ready = true;
    *raised = (Value){0};
    TRY(run_step(program, statement, &found, raised, error));
    if (found || raised->type == VALUE_ERROR)
        return SQLITE_OK;
    return fail(error, SQLITE_ERROR, "a table hides %s, which outputs need", feed->table);
}

int run_expression(Program *program, Expression *expression, const Value *cells, Value *raised,
                   char **error) {
    Feed *feed = &expression->feed;
    feed->anchor = cells;
    feed->calls = program->feed.calls;
    feed->outputs = program->values;
    return run_single(program, feed, expression->statement, cells, raised, error);
}

int run_column(sqlite3_stmt *statement, int column, Value *out) {
    return value_from_sqlite(sqlite3_column_value(statement, column), out);
}

int run_to_number(Program *program, const char *call, Value *value) {
    if (value->type < VALUE_TEXT)
        return SQLITE_OK;
    Text text = value->type == VALUE_TEXT ? text_trim(value_text(value)) : text_of("");
    if (number_parse(text, value))
        return SQLITE_OK;
    return raise_value(program, value, "%s: %s is not a number%s", call, value_quote(value).text,
                       number_hint(text));
}

int run_finish(Program *program, const Call *call, void *state, double parameter, Value *out) {
    if (call->builtin && call->builtin->write)
        return call->builtin->write(state, parameter, &program->scratch, out);
    if (call->builtin) {
        *out = call->builtin->finish(state, parameter);
        return SQLITE_OK;
    }
    rangeover_result result = {.arena = &program->scratch};
    call->hook->mergeable.result(call->hook->user_data, state, &result);
    *out = result.value;
    return result.rc;
}

/* ---- Calls that scan ------------------------------------------------------------------------- */

static int read_call_args(Program *program, const Call *call, sqlite3_stmt *statement, Value *args,
                          Value *raised) {
    for (int i = 0; i < sqlite3_column_count(statement) - 1; i++) {
        TRY(run_column(statement, i, &args[i]));
        if (call_numeric_for(call, i))
            TRY(run_to_number(program, call_numeric_for(call, i), &args[i]));
        if (args[i].type == VALUE_ERROR)
            *raised = args[i];
    }
    return SQLITE_OK;
}

static int keep_in_scratch(Program *program, Value *values, int count) {
    for (int i = 0; i < count; i++)
        TRY(value_keep(&values[i], &program->scratch));
    return SQLITE_OK;
}

/* Steps to the next row of the call's range, and reads its arguments. */
static int next_call_args(Program *program, const Call *call, bool *row, Value *args, Value *raised,
                          char **error) {
    TRY(run_step(program, call->rows, row, raised, error));
    return *row ? read_call_args(program, call, call->rows, args, raised) : SQLITE_OK;
}

int scan_row(Program *program, const Call *call, sqlite3_stmt *statement, const Value *row,
             Value *args, Value *raised, char **error) {
    int rc = run_single(program, &program->feed, statement, row, raised, error);
    if (rc == SQLITE_OK && raised->type != VALUE_ERROR)
        rc = read_call_args(program, call, statement, args, raised);
    if (rc == SQLITE_OK)
        rc = keep_in_scratch(program, args, call->term.arg_count);
    sqlite3_reset(statement);
    return rc;
}

static int accumulate_row(Program *program, const Call *call, void *state, Value *args) {
    if (call->term.bag)
        return tracker_add(&(Tracker){.bag = state}, &call->term, args);
    TRY(keep_in_scratch(program, args, call->term.arg_count)); /* the state may point at them */
    call->term.monoid->add(&call->term, state, (Cells){args, 0}, 0, 1);
    return SQLITE_OK;
}

static int accumulate_rows(Program *program, const Call *call, size_t index, void *state,
                           Value *out, char **error) {
    double parameter = call->parameter;
    for (;;) {
        Value args[MAX_ARGS] = {{0}};
        bool row;
        TRY(next_call_args(program, call, &row, args, out, error));
        if (out->type == VALUE_ERROR)
            return SQLITE_OK;
        if (!row && call_holds_values(call)) {
            *out = run_finish_held(program, call, state, index);
            return SQLITE_OK;
        }
        if (!row)
            return run_finish(program, call, state, parameter, out);
        if (call_takes_percent(call)) {
            parameter = value_is_number(&args[1]) ? value_double(&args[1]) : -1;
            if (!is_percent(parameter))
                return raise_value(program, out, "%s, not %s", PERCENT_RULE,
                                   value_quote(&args[1]).text);
        }
        TRY(accumulate_row(program, call, state, args));
    }
}

static int scan_incremental(Program *program, const Call *call, size_t index, Value *out,
                            char **error) {
    void *state = arena_object(&program->scratch, call_state_size(call));
    if (!state)
        return SQLITE_NOMEM;
    int rc = accumulate_rows(program, call, index, state, out, error);
    if (call->term.bag)
        call->term.bag->clear(state);
    return rc;
}

static int scan_sql(Program *program, const Call *call, Value *out, char **error) {
    bool row;
    TRY(run_step(program, call->rows, &row, out, error));
    if (!row)
        return SQLITE_OK;
    TRY(run_column(call->rows, 0, out));
    return value_keep(out, &program->scratch);
}

struct rangeover_cursor {
    Program *program;
    const Call *call;
    char **error;
    rangeover_result result;
    bool done;
    rangeover_row row;
    rangeover_value args[MAX_ARGS];
};

int rangeover_next(rangeover_cursor *cursor, const rangeover_row **row) {
    if (!cursor || !row)
        return SQLITE_MISUSE;
    *row = NULL;
    rangeover_result *result = &cursor->result;
    if (cursor->done) {
        rangeover_result_error(result, "a range can be read only once: there is no second pass");
        return SQLITE_MISUSE;
    }
    Value args[MAX_ARGS];
    bool found = false;
    if (!hook_has_failed(result))
        result->rc = next_call_args(cursor->program, cursor->call, &found, args, &result->value,
                                    cursor->error);
    cursor->done = !found || result->rc != SQLITE_OK;
    if (result->rc != SQLITE_OK)
        return result->rc;
    if (!found)
        return hook_has_failed(result) ? SQLITE_ERROR : SQLITE_DONE;
    const Feed *feed = &cursor->program->feed;
    Position at = slot_of(cells_row(feed->cells, feed->at))->at;
    cursor->row = (rangeover_row){at.id, at.time, cursor->call->term.arg_count, cursor->args};
    hook_export(args, cursor->row.arg_count, cursor->args);
    *row = &cursor->row;
    return SQLITE_ROW;
}

/* The anchor's cells where a member's would be. A column that only members have is NULL. */
static const Value *anchor_as_member(Program *program) {
    const int *sources = program->plan.anchor_cells;
    if (!sources)
        return program->feed.anchor;
    Value *cells = program->member->cells;
    for (size_t i = 0; i < program->plan.members.count; i++)
        cells[i] = sources[i] == NO_CELL ? (Value){0} : program->feed.anchor[sources[i]];
    return cells;
}

static int scan_range(Program *program, const Call *call, Value *out, char **error) {
    Value values[MAX_ARGS] = {{0}};
    TRY(scan_row(program, call, call->anchor, anchor_as_member(program), values, out, error));
    if (out->type == VALUE_ERROR)
        return SQLITE_OK;
    int count = call->term.arg_count;
    rangeover_value args[MAX_ARGS];
    hook_export(values, count, args);
    Position at = slot_of(program->feed.anchor)->at;
    rangeover_row anchor = {at.id, at.time, count, args};
    rangeover_cursor cursor = {program, call, error, .result = {.arena = &program->scratch}};
    program->feed.single = NULL;
    call->hook->range.compute(call->hook->user_data, &anchor, &cursor, &cursor.result);
    *out = cursor.result.value;
    return cursor.result.rc;
}

int scan_call(Program *program, const Call *call, size_t index, Value *out, char **error) {
    ASSERT(!call_is_batched(call) && call->rows);
    program->feed.span = spans_of(program, call->range)[index];
    *out = (Value){0};
    program->feed.single = NULL;
    int rc = call->kind == CALL_SQL     ? scan_sql(program, call, out, error)
             : call->kind == CALL_RANGE ? scan_range(program, call, out, error)
                                        : scan_incremental(program, call, index, out, error);
    sqlite3_reset(call->rows);
    return rc;
}
