#include "view/sink_plan.h"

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
    bool identifies;     /* it has op or anchor */
} Planner;

static int check_kind(Planner *plan) {
    const Shadow *shadow = &plan->view->shadow;
    const char *name = plan->view->def.sink.name;
    bool is_shadow;
    TRY(catalog_find(shadow->db, shadow->schema, name, &plan->arena, &plan->table, plan->error));
    if (plan->table.kind == TABLE_NONE)
        return fail(plan->error, SQLITE_ERROR, "sink: no such table: %s.%s", shadow->schema, name);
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

static int match_column(const Planner *plan, const char *name) {
    if (sqlite3_stricmp(name, "op") == 0)
        return SINK_OP;
    if (sqlite3_stricmp(name, "anchor") == 0)
        return SINK_ANCHOR;
    for (int i = 0; i < view_column_count(plan->view); i++)
        if (sqlite3_stricmp(name, view_column_name(plan->view, i)) == 0)
            return i;
    return SINK_NULL;
}

static int take_column(Planner *plan, int match) {
    SinkPlan *sink = plan->sink;
    int output = match - view_anchor_columns(plan->view);
    if (output >= sink->output_count && output < plan->view->def.outputs.count)
        sink->output_count = output + 1;
    sink->takes_status |= match == view_hidden_column(plan->view, VIEW_STATUS);
    return array_push(&sink->columns, match);
}

static int refuse_unmatched(const Planner *plan, const char *column) {
    return fail(plan->error, SQLITE_ERROR,
                "sink: %s.%s matches no column of the view, nor op or anchor, and has no default",
                plan->view->def.sink.name, column);
}

static int plan_column(Planner *plan) {
    const char *name, *type;
    TRY(sql_text(plan->columns, INFO_NAME, &name));
    TRY(sql_text(plan->columns, INFO_TYPE, &type));
    bool is_key = sqlite3_column_int(plan->columns, INFO_KEY) > 0;
    int match = match_column(plan, name);
    plan->key_columns += is_key;
    if (match != SINK_NULL) {
        plan->identifies |= match < 0;
        plan->sink->takes_deletes |= match == SINK_OP;
        sqlite3_str_appendf(plan->sql, "%s\"%w\"", plan->sink->columns.count ? ", " : "", name);
        return take_column(plan, match);
    }
    if (sqlite3_column_type(plan->columns, INFO_DEFAULT) != SQLITE_NULL)
        return SQLITE_OK;
    if (!is_key || plan->unmatched_key || sqlite3_stricmp(type, "INTEGER") != 0 ||
        !plan->table.has_rowid)
        return refuse_unmatched(plan, name);
    plan->unmatched_key = arena_text(&plan->arena, name, strlen(name));
    return plan->unmatched_key ? SQLITE_OK : SQLITE_NOMEM;
}

static int plan_insert(Planner *plan) {
    const Shadow *shadow = &plan->view->shadow;
    const char *name = plan->view->def.sink.name;
    TRY(check_kind(plan));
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
    if (plan->view->def.question.life.emit == EMIT_UPDATES && !plan->identifies)
        return fail(plan->error, SQLITE_ERROR,
                    "sink: %s needs a column op or anchor, as emit = updates revises results",
                    name);
    sqlite3_str_appendall(plan->sql, ") VALUES ");
    return sqlite3_str_errcode(plan->sql);
}

/* A stream's columns that match nothing are NULL, which a row must be able to have there. */
static int plan_stream(Planner *plan, const StreamDef *stream) {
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
        TRY(take_column(plan, match));
    }
    sqlite3_str_appendall(plan->sql, "VALUES ");
    return sqlite3_str_errcode(plan->sql);
}

int sink_plan_make(SinkPlan *sink, const View *view, const StreamDef *stream, char **error) {
    sink_plan_free(sink);
    Planner plan = {sink, view, error, .sql = sqlite3_str_new(view->shadow.db)};
    int rc = stream ? plan_stream(&plan, stream) : plan_insert(&plan);
    sink->statement = sqlite3_str_finish(plan.sql);
    sqlite3_finalize(plan.columns);
    arena_free(&plan.arena);
    return rc == SQLITE_OK && !sink->statement ? SQLITE_NOMEM : rc;
}

void sink_plan_free(SinkPlan *sink) {
    sqlite3_free(sink->statement);
    array_free(&sink->columns);
    *sink = (SinkPlan){0};
}
