/*
** Works out how to read an ordinary table or an SQL view as a stream.
**
** Only the columns that the query names are read. Each gets its type from the query's own
** declaration, or else from the schema, or else from its cells (inference.c). The result is a
** StreamDef, and a statement that gives those columns in rowid order. Tables often come from the
** shell's .import, so the usual ways in which a CSV file goes wrong get messages of their own.
*/
#include "query/query.h"

/* ---- What the schema says about a column ----------------------------------------------------- */

static Affinity affinity_of_declared(const char *type) {
    return type && sqlite3_stricmp(type, "ANY") != 0 ? affinity_of(type) : AFFINITY_BLOB;
}

/*
** NUM is what SQLite reports for a view's CAST to a type such as DATE, and says nothing of use. If
** the host's authorizer denies the pragma, the column counts as having no type.
*/
static int find_view_affinity(sqlite3 *db, const CatalogEntry *view, const char *name,
                              Affinity *out, char **error) {
    enum { NAME = 1, TYPE = 2 };
    sqlite3_stmt *listing = NULL;
    bool row;
    *out = AFFINITY_BLOB;
    int rc =
        sql_prepare(db, &listing, error, "PRAGMA \"%w\".table_info(%Q)", view->schema, view->name);
    while (rc == SQLITE_OK && listing && (rc = sql_step(listing, &row, error)) == SQLITE_OK &&
           row) {
        const char *listed, *type;
        rc = sql_text(listing, NAME, &listed);
        if (rc == SQLITE_OK && strcmp(listed, name) == 0 &&
            (rc = sql_text(listing, TYPE, &type)) == SQLITE_OK && strcmp(type, "NUM") != 0)
            *out = affinity_of_declared(type);
    }
    sqlite3_finalize(listing);
    if (rc != SQLITE_AUTH)
        return rc;
    error_clear(error);
    return SQLITE_OK;
}

/* sqlite3_column_decltype() would serve for both, but SQLite recommends building without it. */
static int find_affinity(sqlite3 *db, const CatalogEntry *table, const char *name, Affinity *out,
                         char **error) {
    const char *type = NULL;
    int rc = sqlite3_table_column_metadata(db, table->schema, table->name, name, &type, NULL, NULL,
                                           NULL, NULL);
    if (rc == SQLITE_ERROR)
        return find_view_affinity(db, table, name, out, error);
    *out = affinity_of_declared(type);
    return rc;
}

/* A compound's column takes its collation from the first part, which here gives no rows. */
static int find_column_collation(sqlite3 *db, const CatalogEntry *table, const char *name,
                                 Collation *out, char **error) {
    int64_t found;
    TRY(sql_integer(db, &found, error,
                    "SELECT CASE WHEN x = 'A' THEN %d WHEN x = 'a ' THEN %d END FROM "
                    "(SELECT \"%w\" AS x FROM \"%w\".\"%w\" WHERE 0 UNION SELECT 'a')",
                    COLLATE_NOCASE, COLLATE_RTRIM, name, table->schema, table->name));
    *out = (Collation)found;
    return SQLITE_OK;
}

int table_column_describe(sqlite3 *db, const CatalogEntry *table, const char *name, Column *out,
                          char **error) {
    /* Only the affinity matters, and a declared type can say anything, even HIDDEN. */
    static const char *const AFFINITY_TYPES[] = {"", "TEXT", "NUMERIC", "INTEGER", "REAL"};
    TRY(find_affinity(db, table, name, &out->affinity, error));
    out->type = AFFINITY_TYPES[out->affinity];
    return find_column_collation(db, table, name, &out->collation, error);
}

/* ---- The columns that a query uses ----------------------------------------------------------- */

static const char *const ROWID_NAMES[] = {"rowid", "oid", "_rowid_"};

/* A column of the table that the query uses. */
typedef struct {
    const char *source_name; /* the table's own, if it is one of the table's columns */
    int source;
    bool typed, collated; /* by the query itself */
    bool is_converted;    /* it may hold text that is read as numbers */
} UsedColumn;

typedef struct {
    TableShape *shape;
    sqlite3 *db;
    const CatalogEntry *table;
    const Definition *options;
    const Outputs *outputs;
    char **error;
    sqlite3_stmt *all; /* SELECT * */
    ARRAY(Column) columns;
    ARRAY(UsedColumn) used;
    InferenceDepth depth;
    Inference inference;
} ShapeFinder;

static bool tokens_have_name(Tokens tokens, Text name) {
    for (int i = 0; i < tokens.count; i++)
        if (token_is_name(tokens, i) && text_same(tokens.items[i].value, name))
            return true;
    return false;
}

static bool option_names_column(const ShapeFinder *finder, Option option, const char *name) {
    return tokens_have_name(finder->options->options[option], text_of(name));
}

static bool is_used(const ShapeFinder *finder, Text name) {
    const Definition *options = finder->options;
    bool used = tokens_have_name(options->options[OPTION_TIME], name) ||
                tokens_have_name(options->options[OPTION_KEY], name) ||
                tokens_have_name(options->options[OPTION_REQUIRE], name);
    for (int i = 0; i < options->item_count && !used; i++)
        used = tokens_have_name(tokens_slice(options->items[i], 0, 1), name);
    return used || outputs_read(finder->outputs, name);
}

static int add_column(ShapeFinder *finder, Text name, Column column, UsedColumn used) {
    if (columns_find(finder->columns.items, (int)finder->columns.count, name) != NO_COLUMN)
        return SQLITE_OK;
    column.name = arena_text(&finder->shape->def.arena, name.data, name.size);
    if (!column.name)
        return SQLITE_NOMEM;
    if (used.source_name)
        TRY(table_column_describe(finder->db, finder->table, used.source_name, &column,
                                  finder->error));
    TRY(array_push(&finder->columns, column));
    return array_push(&finder->used, used);
}

/* A name from a CSV header may be used without the blanks or the byte-order mark around it. */
static int list_columns(ShapeFinder *finder) {
    for (int trimmed = 0; trimmed < 2; trimmed++) {
        for (int i = 0; i < sqlite3_column_count(finder->all); i++) {
            const char *source = sqlite3_column_name(finder->all, i);
            if (!source)
                return SQLITE_NOMEM;
            Text name = trimmed ? text_trim_cell(text_of(source)) : text_of(source);
            if (is_used(finder, name))
                TRY(add_column(finder, name, (Column){0},
                               (UsedColumn){.source_name = source, .source = i}));
        }
    }
    for (size_t i = 0; i < COUNT_OF(ROWID_NAMES); i++)
        if (is_used(finder, text_of(ROWID_NAMES[i])))
            TRY(add_column(finder, text_of(ROWID_NAMES[i]),
                           (Column){.type = "INTEGER", .affinity = AFFINITY_INTEGER},
                           (UsedColumn){.source = SOURCE_ANCHOR, .typed = true}));
    return SQLITE_OK;
}

static int apply_type(ShapeFinder *finder, Tokens item) {
    Column typed;
    TRY(column_parse(item, &finder->shape->def.arena, &typed, finder->error));
    int index =
        columns_find(finder->columns.items, (int)finder->columns.count, text_of(typed.name));
    if (index == NO_COLUMN)
        return fail(finder->error, SQLITE_ERROR, "%.*s: %s has no such column, and it is no option",
                    TEXT_ARGS(tokens_text(item)), finder->table->name);
    UsedColumn *used = &finder->used.items[index];
    if (used->typed || typed.fallback.count)
        return fail(finder->error, SQLITE_ERROR, "%s: %s", typed.name,
                    typed.fallback.count ? "DEFAULT is not supported here"
                                         : "its type is repeated");
    used->typed = true;
    used->collated = tokens_find(item, "COLLATE") < item.count;
    if (!used->collated)
        typed.collation = finder->columns.items[index].collation;
    finder->columns.items[index] = typed;
    return SQLITE_OK;
}

/* ---- An application's collations ------------------------------------------------------------- */

/*
** Keys are hashed, so a column is compared by whichever of SQLite's own collations its collation
** resembles. For an application's, the table's values are checked to see that this gives the same.
*/

/*
** Gives the collation's name, or "" if it is not the application's. SQLite names the collation of
** an SQL view's column nowhere but in EXPLAIN, as in "NOCASE-8". If that ever changes, this gives
** "?".
*/
static int name_own_collation(const ShapeFinder *finder, const char *column, Quoted *out) {
    enum { EXPLAIN_OPCODE = 1, EXPLAIN_P4 = 5 };
    sqlite3_stmt *program = NULL;
    bool row;
    *out = (Quoted){"?"};
    int rc = sql_prepare(finder->db, &program, finder->error,
                         "EXPLAIN SELECT max(x, ?) FROM "
                         "(SELECT \"%w\" AS x FROM \"%w\".\"%w\" WHERE 0 UNION SELECT 'a')",
                         column, finder->table->schema, finder->table->name);
    while (rc == SQLITE_OK && (rc = sql_step(program, &row, finder->error)) == SQLITE_OK && row) {
        const char *opcode, *name = "";
        rc = sql_text(program, EXPLAIN_OPCODE, &opcode);
        if (rc == SQLITE_OK && strcmp(opcode, "CollSeq") == 0)
            rc = sql_text(program, EXPLAIN_P4, &name);
        const char *end = strrchr(name, '-');
        if (end)
            sqlite3_snprintf(sizeof out->text, out->text, "%.*s", (int)(end - name), name);
    }
    sqlite3_finalize(program);
    if (collation_find(text_of(out->text), &(Collation){0}) ||
        strncmp(out->text, TIME_COLLATION_PREFIX, strlen(TIME_COLLATION_PREFIX)) == 0)
        *out = (Quoted){""};
    return rc;
}

/* Two collations agree on all the values if they agree on neighbours, in the order of each. */
static int compare_collations(const ShapeFinder *finder, const Column *column, const char *source,
                              const char *own, const char *op) {
    const char *builtin = collation_name(column->collation), *pair = NULL;
    sqlite3_stmt *search = NULL;
    bool row = false;
    int rc = sql_prepare(
        finder->db, &search, finder->error,
        "SELECT quote(x) || ' and ' || quote(iif(side, p, q)) FROM ("
        "SELECT x, lag(x) OVER (ORDER BY x) AS p, lag(x) OVER (ORDER BY x COLLATE %s) AS q "
        "FROM (SELECT \"%w\" AS x FROM \"%w\".\"%w\")), (SELECT 0 AS side UNION SELECT 1) "
        "WHERE (x %s iif(side, p, q)) <> (x COLLATE %s %s iif(side, p, q))",
        builtin, source, finder->table->schema, finder->table->name, op, builtin, op);
    if (rc == SQLITE_OK)
        rc = sql_step(search, &row, finder->error);
    if (row && (rc = sql_text(search, 0, &pair)) == SQLITE_OK)
        rc = fail(finder->error, SQLITE_ERROR,
                  "%s.%s has the collation %s, which cannot be followed for %.200s; give it one "
                  "spelling in an SQL view, or declare it as %s TEXT COLLATE BINARY",
                  finder->table->name, source, own, pair, column->name);
    sqlite3_finalize(search);
    return rc;
}

static bool outputs_count_values(const Outputs *outputs) {
    bool counts = false;
    for (int i = 0; i < outputs->expression_count; i++) {
        Tokens tokens = outputs->items[i].expression;
        counts |= tokens_have_name(tokens, text_of("DISTINCT")) ||
                  tokens_have_name(tokens, text_of("mode")) ||
                  tokens_have_name(tokens, text_of("top_k"));
    }
    return counts;
}

static int check_collation(const ShapeFinder *finder, const Column *column,
                           const UsedColumn *used) {
    bool ordered = outputs_order(finder->outputs, text_of(column->name));
    bool grouped = option_names_column(finder, OPTION_KEY, column->name) ||
                   outputs_count_values(finder->outputs);
    if (!used->source_name || used->collated || column->affinity >= AFFINITY_INTEGER ||
        !(ordered || grouped))
        return SQLITE_OK;
    Quoted own;
    TRY(name_own_collation(finder, used->source_name, &own));
    return own.text[0] ? compare_collations(finder, column, used->source_name, own.text,
                                            ordered ? ">" : "=")
                       : SQLITE_OK;
}

/* ---- The statement and the definition -------------------------------------------------------- */

/* A name for the rowid that no column has taken, or NULL. */
static const char *rowid_name(const ShapeFinder *finder) {
    for (size_t i = 0; finder->table->has_rowid && i < COUNT_OF(ROWID_NAMES); i++) {
        int column = 0, count = sqlite3_column_count(finder->all);
        while (column < count &&
               sqlite3_stricmp(sqlite3_column_name(finder->all, column), ROWID_NAMES[i]) != 0)
            column++;
        if (column == count)
            return ROWID_NAMES[i];
    }
    return NULL;
}

/* With no rowid to order by, every column is selected, so that no index changes the order. */
static int list_cells(ShapeFinder *finder, const char **out) {
    const char *rowid = finder->shape->rowid;
    sqlite3_str *sql = sqlite3_str_new(finder->db);
    sqlite3_str_appendall(sql, rowid ? "" : finder->shape->star);
    for (size_t i = 0; i < finder->used.count; i++) {
        UsedColumn *used = &finder->used.items[i];
        if (rowid)
            sqlite3_str_appendf(sql, used->source_name ? "\"%w\", " : "%s, ",
                                used->source_name ? used->source_name : rowid);
        if (rowid && used->source != SOURCE_ANCHOR)
            used->source = (int)i;
    }
    sqlite3_str_appendall(sql, rowid ? rowid : "");
    return arena_finish_text(&finder->shape->def.arena, sql, out);
}

/* The host may limit a function's arguments, forbid the function, or have it replaced by NULL. */
static int can_take(const ShapeFinder *finder, int64_t *out) {
    int most = sqlite3_limit(finder->db, SQLITE_LIMIT_FUNCTION_ARG, -1);
    if (!finder->shape->rowid || finder->used.count + 2 > (size_t)most)
        return SQLITE_OK;
    int rc = sql_integer(finder->db, out, finder->error, "SELECT " TAKE_FUNCTION "()");
    if (rc != SQLITE_ERROR && rc != SQLITE_AUTH)
        return rc;
    error_clear(finder->error);
    return SQLITE_OK;
}

static int prepare_rows(ShapeFinder *finder) {
    TableShape *shape = finder->shape;
    const char *rowid = shape->rowid = rowid_name(finder);
    int64_t takes = false;
    TRY(list_cells(finder, &shape->cells));
    TRY(can_take(finder, &takes));
    shape->takes = takes;
    sqlite3_str *sql = sqlite3_str_new(finder->db);
    sqlite3_str_appendf(sql, "SELECT %s FROM \"%w\".\"%w\"", shape->cells, shape->schema,
                        shape->name);
    if (takes) /* it must meet the rows in order, and not before they are sorted */
        sqlite3_str_appendf(sql, " NOT INDEXED WHERE " TAKE_FUNCTION "(?, %s)", shape->cells);
    if (rowid)
        sqlite3_str_appendf(sql, " ORDER BY %s", rowid);
    return sql_prepare_built(finder->db, &shape->rows, sql, finder->error);
}

static bool has_split_time(const ShapeFinder *finder) {
    Tokens time = finder->options->options[OPTION_TIME];
    return time.count > 3 && token_is(time, 2, ",");
}

/* A key keeps its text, and so does a time that has a format or is in two columns. */
static bool is_inferred(const ShapeFinder *finder, const Column *column, const UsedColumn *used) {
    if (used->typed || column->affinity > AFFINITY_TEXT)
        return false;
    bool in_time = option_names_column(finder, OPTION_TIME, column->name);
    if (in_time && !has_split_time(finder))
        return !option_given(finder->options, OPTION_TIME_FORMAT);
    return !option_names_column(finder, OPTION_KEY, column->name) &&
           (!in_time || outputs_read(finder->outputs, text_of(column->name)));
}

static int infer_types(ShapeFinder *finder) {
    Inference *inference = &finder->inference;
    *inference = (Inference){
        finder->table,       finder->outputs,       finder->depth == INFER_IN_FULL,
        finder->shape->rows, finder->columns.items, .column_count = (int)finder->columns.count};
    TRY(nulls_parse(finder->options, &finder->shape->def.arena, &inference->nulls, finder->error));
    TRY(decimal_parse(finder->options, &inference->decimal, finder->error));
    for (size_t i = 0; i < finder->used.count; i++) {
        Column *column = &finder->columns.items[i];
        UsedColumn *used = &finder->used.items[i];
        used->is_converted = is_inferred(finder, column, used);
        bool is_time =
            option_names_column(finder, OPTION_TIME, column->name) && !has_split_time(finder);
        bool is_declared = is_time && used->source_name && column->affinity >= AFFINITY_INTEGER;
        if (is_declared || (used->is_converted && (is_time || finder->depth != INFER_TIME_ONLY)))
            TRY(inference_add(inference, column, used->source, is_time));
    }
    return inference_run(inference, &finder->shape->guesses, finder->error);
}

static int define_shape(ShapeFinder *finder) {
    TableShape *shape = finder->shape;
    shape->sources = arena_object(&shape->def.arena, sizeof(int) * finder->used.count);
    shape->searchable = arena_object(&shape->def.arena, sizeof(char *) * finder->used.count);
    if (!shape->sources || !shape->searchable)
        return SQLITE_NOMEM;
    for (size_t i = 0; i < finder->used.count; i++) {
        const UsedColumn *used = &finder->used.items[i];
        const char *name = used->typed || used->is_converted ? NULL : used->source_name;
        shape->sources[i] = used->source;
        if (name && !(shape->searchable[i] = arena_text(&shape->def.arena, name, strlen(name))))
            return SQLITE_NOMEM;
    }
    return stream_def_build(&shape->def, finder->options, finder->columns.items,
                            (int)finder->columns.count, finder->error);
}

/* The shell takes a file whose lines end in a bare carriage return for one long header. */
static int check_line_ends(const ShapeFinder *finder) {
    bool suspect = false;
    for (int i = 0; i < sqlite3_column_count(finder->all); i++) {
        const char *name = sqlite3_column_name(finder->all, i);
        const char *end = name ? strchr(name, '\r') : NULL;
        suspect |= end && end[1] && end[1] != '\n';
    }
    int64_t has_rows = !suspect;
    if (suspect)
        TRY(sql_integer(finder->db, &has_rows, finder->error, "SELECT 1 FROM \"%w\".\"%w\"",
                        finder->shape->schema, finder->shape->name));
    if (has_rows)
        return SQLITE_OK;
    return fail(finder->error, SQLITE_ERROR,
                "%s has no rows, and carriage returns in its column names, so its line ends were "
                "missed: save it with line feeds, or if no cell is quoted, import it after "
                ".mode ascii and .separator , \"\\r\"",
                finder->shape->name);
}

/* A CSV file lacks every column if it has a title above its header, or another separator. */
static int explain_missing(const ShapeFinder *finder, int rc) {
    if (rc != SQLITE_ERROR || !*finder->error || finder->columns.count ||
        !strstr(*finder->error, "no such column"))
        return rc;
    const char *first = sqlite3_column_name(finder->all, 0);
    bool only = sqlite3_column_count(finder->all) == 1;
    const char *separator = first && only ? separator_hint(text_of(first)) : NULL;
    return fail(finder->error, rc, "%s; %s %s is %.60Q%s", *finder->error,
                only ? "the one column of" : "the first column of", finder->table->name, first,
                separator ? separator
                          : " (if that is a title, import with --skip 1, or as many lines as "
                            "precede the header)");
}

static int append_if_readable(const ShapeFinder *finder, sqlite3_stmt *listing, sqlite3_str *sql,
                              bool *any) {
    enum { NAME = 1 };
    const char *name;
    bool readable;
    TRY(sql_text(listing, NAME, &name));
    TRY(column_is_readable(finder->db, finder->table->schema, finder->table->name, name, &readable,
                           finder->error));
    *any |= readable;
    sqlite3_str_appendall(sql, sqlite3_str_length(sql) ? ", " : "");
    sqlite3_str_appendf(sql, readable ? "\"%w\"" : "NULL", name);
    sqlite3_str_appendf(sql, " AS \"%w\"", name);
    return SQLITE_OK;
}

/* A denied column that the query does use is refused later, when its collation is looked up. */
static int spell_out_star(ShapeFinder *finder) {
    TableShape *shape = finder->shape;
    sqlite3_stmt *listing = NULL;
    bool row, any = false;
    const char *list;
    sqlite3_str *sql = sqlite3_str_new(finder->db);
    int rc = sql_prepare(finder->db, &listing, finder->error, "PRAGMA \"%w\".table_xinfo(%Q)",
                         shape->schema, shape->name);
    while (rc == SQLITE_OK && (rc = sql_step(listing, &row, finder->error)) == SQLITE_OK && row)
        rc = append_if_readable(finder, listing, sql, &any);
    sqlite3_finalize(listing);
    int finished = arena_finish_text(&shape->def.arena, sql, &list);
    TRY(rc == SQLITE_OK || rc == SQLITE_AUTH ? finished : rc);
    error_clear(finder->error);
    shape->star = any ? list : "*"; /* which fails again, and names a column */
    return SQLITE_OK;
}

/* The host's authorizer may deny some columns, which must not stop a query on the others. */
static int prepare_star(ShapeFinder *finder) {
    static const char SELECT_STAR[] = "SELECT %s FROM \"%w\".\"%w\"";
    TableShape *shape = finder->shape;
    shape->star = "*";
    int rc = sql_prepare(finder->db, &finder->all, finder->error, SELECT_STAR, shape->star,
                         shape->schema, shape->name);
    if (rc != SQLITE_AUTH)
        return rc;
    error_clear(finder->error);
    TRY(spell_out_star(finder));
    return sql_prepare(finder->db, &finder->all, finder->error, SELECT_STAR, shape->star,
                       shape->schema, shape->name);
}

static int find_shape(ShapeFinder *finder) {
    TableShape *shape = finder->shape;
    const CatalogEntry *table = finder->table;
    shape->schema = arena_text(&shape->def.arena, table->schema, strlen(table->schema));
    shape->name = arena_text(&shape->def.arena, table->name, strlen(table->name));
    if (!shape->schema || !shape->name)
        return SQLITE_NOMEM;
    TRY(prepare_star(finder));
    TRY(check_line_ends(finder));
    TRY(list_columns(finder));
    for (int i = 0; i < finder->options->item_count; i++)
        TRY(apply_type(finder, finder->options->items[i]));
    TRY(prepare_rows(finder));
    TRY(infer_types(finder));
    for (size_t i = 0; finder->depth != INFER_TIME_ONLY && i < finder->used.count; i++)
        TRY(check_collation(finder, &finder->columns.items[i], &finder->used.items[i]));
    return define_shape(finder);
}

int table_shape_find(TableShape *shape, sqlite3 *db, const CatalogEntry *table,
                     const Definition *options, const Outputs *outputs, InferenceDepth depth,
                     char **error) {
    *shape = (TableShape){0};
    ShapeFinder finder = {shape, db, table, options, outputs, error, .depth = depth};
    int rc = explain_missing(&finder, find_shape(&finder));
    sqlite3_finalize(finder.all);
    array_free(&finder.columns);
    array_free(&finder.used);
    array_free(&finder.inference.samples);
    return rc;
}

void table_shape_free(TableShape *shape) {
    sql_finalize(&shape->rows);
    stream_def_free(&shape->def);
}
