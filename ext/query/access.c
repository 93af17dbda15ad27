/*
** Asks the host's authorizer whether a column may be read.
**
** SQLite consults the authorizer only when it prepares a statement that names the column. A
** stream's rows come from its log and its buffer, with no such statement, so whatever would show
** their values or compute from them asks here first. Nothing is remembered, since the authorizer
** may change its mind between any two statements.
**
** SQLITE_DENY makes the statement fail to prepare. SQLITE_IGNORE silently turns the column into
** NULL, so it has to be detected from what becomes of the statement.
*/
#include "query/query.h"

/*
** An aggregate in a subquery belongs to the outer query if it reads that query's column, and an
** aggregate query gives a row even if it has none to read. With NULL for the column there is
** no row.
*/
static int check_not_ignored(sqlite3 *db, const char *schema, const char *table, const char *column,
                             char **error) {
    int64_t readable;
    TRY(sql_integer(db, &readable, error,
                    "SELECT (SELECT count(t.\"%w\")) IS NOT NULL FROM \"%w\".\"%w\" AS t WHERE 0",
                    column, schema, table));
    return readable ? SQLITE_OK
                    : fail(error, SQLITE_AUTH, "access to %s.%s is prohibited", table, column);
}

/* A result is named after its column only if it still is that column, which settles most cases. */
int columns_check_access(sqlite3 *db, const char *schema, const char *table,
                         const char *const *columns, int count, char **error) {
    sqlite3_stmt *select = NULL;
    sqlite3_str *sql = sqlite3_str_new(db);
    ASSERT(count > 0);
    for (int i = 0; i < count; i++)
        sqlite3_str_appendf(sql, "%s t.\"%w\"", i ? "," : "SELECT", columns[i]);
    sqlite3_str_appendf(sql, " FROM \"%w\".\"%w\" AS t", schema, table);
    int rc = sql_prepare_built(db, &select, sql, error);
    for (int i = 0; i < count && rc == SQLITE_OK; i++)
        if (sqlite3_stricmp(sqlite3_column_name(select, i), columns[i]) != 0)
            rc = check_not_ignored(db, schema, table, columns[i], error);
    sqlite3_finalize(select);
    return rc;
}

int column_is_readable(sqlite3 *db, const char *schema, const char *table, const char *column,
                       bool *out, char **error) {
    int rc = columns_check_access(db, schema, table, &column, 1, error);
    *out = rc == SQLITE_OK;
    if (rc != SQLITE_AUTH)
        return rc;
    error_clear(error);
    return SQLITE_OK;
}

int stream_column_is_readable(const Stream *stream, int column, bool *out, char **error) {
    return column_is_readable(stream_db(stream), stream->log.shadow.schema, stream_name(stream),
                              stream->def->columns[column].name, out, error);
}

/* A program sees a record only through its cells, so those are all that any output can read. */
static bool has_cell_of(const CellList *cells, const StreamDef *def, int column) {
    for (size_t i = 0; cells->def == def && i < cells->count; i++)
        if (cells->items[i].column == column)
            return true;
    return false;
}

bool program_reads(const Program *program, const StreamDef *def, int column) {
    return has_cell_of(&program->plan.members, def, column) ||
           has_cell_of(&program->plan.anchors, def, column) ||
           has_cell_of(&program->plan.tested, def, column);
}

/* Checks the first `shown` columns of the definition, its time, and those that the outputs read. */
static int check_rows_access(const Program *program, const Shadow *table, const StreamDef *def,
                             int shown, char **error) {
    const char *columns[MAX_COLUMNS];
    int count = 0;
    for (int i = 0; i < def->column_count; i++)
        if (i < shown || i == def->time || (def->split_time && i == def->clock) ||
            program_reads(program, def, i))
            columns[count++] = def->columns[i].name;
    return columns_check_access(table->db, table->schema, table->name, columns, count, error);
}

static int count_shown(const Question *question, bool for_view) {
    return for_view && !question_has_windows(question) ? question->rows->shown_count
                                                       : question->rows->key_count;
}

int program_check_source(const Program *program, const View *source, bool for_view, char **error) {
    const Question *question = program->question;
    return check_rows_access(program, &source->shadow, question->rows,
                             count_shown(question, for_view), error);
}

int program_check_access(const Program *program, const Stream *own, const Stream *other,
                         bool for_view, char **error) {
    const Question *question = program->question;
    const StreamDef *rows = question->rows, *members = question->members;

    ASSERT(program->plan.members.def == members);
    if (own)
        TRY(check_rows_access(program, &own->log.shadow, rows, count_shown(question, for_view),
                              error));
    return other
               ? check_rows_access(program, &other->log.shadow, members, members->key_count, error)
               : SQLITE_OK;
}
