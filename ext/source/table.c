/*
** A stream's hold on its source: which table it is, what that calls the stream's columns, whether
** every write to it has been seen, and how to read its rows.
**
** Whenever the schema changes, all of this is found again from sqlite_schema and three records of
** the stream's. `source` has the table's last name, and whether a write has been missed.
** `source_columns` has the columns' last names, for when a migration has lost the triggers.
** `source_indexes` has a hash of the unique indexes that the triggers probe.
*/
#include "query/query.h"
#include "source/internal.h"

/* ---- The triggers in the schema -------------------------------------------------------------- */

typedef struct {
    int own_count;       /* of the stream's own */
    const char *table;   /* that those are on, or NULL */
    const char *update;  /* the text of its AFTER UPDATE trigger, or NULL */
    bool others, before; /* there are other triggers; and some run before a write to `watched` */
    const char *watched;
} TriggerSurvey;

static Trigger own_trigger(const Stream *stream, const char *name) {
    size_t size = strlen(stream_name(stream));
    Trigger trigger = 0;
    if (sqlite3_strnicmp(name, stream_name(stream), (int)size) != 0 ||
        sqlite3_strnicmp(name + size, "_range_", 7) != 0)
        return TRIGGER_COUNT;
    while (trigger < TRIGGER_COUNT && sqlite3_stricmp(name + size + 7, TRIGGER_NAMES[trigger]) != 0)
        trigger++;
    return trigger;
}

/* SQLite stores the statement as CREATE TRIGGER, the name, and the rest as it was written. */
static bool runs_after(const char *sql) {
    Text rest = text_of(sql), token = {0};
    TokenKind kind;
    for (int i = 0; i < 4 && token_scan(&rest, &kind, &token); i++)
        continue;
    return text_is(token, "AFTER");
}

static int survey_trigger(const Stream *stream, sqlite3_stmt *row, bool may_be_own, Arena *arena,
                          TriggerSurvey *survey) {
    const char *name, *table, *sql;
    TRY(sql_text(row, 0, &name));
    TRY(sql_text(row, 1, &table));
    TRY(sql_text(row, 2, &sql));
    Trigger trigger = may_be_own ? own_trigger(stream, name) : TRIGGER_COUNT;
    if (trigger == TRIGGER_COUNT) {
        survey->others = true;
        survey->before |= sqlite3_stricmp(table, survey->watched) == 0 && !runs_after(sql);
        return SQLITE_OK;
    }
    survey->own_count += sqlite3_stricmp(table, survey->watched) == 0;
    if (trigger == TRIGGER_UPDATE && !(survey->update = arena_text(arena, sql, strlen(sql))))
        return SQLITE_NOMEM;
    return (survey->table = arena_text(arena, table, strlen(table))) ? SQLITE_OK : SQLITE_NOMEM;
}

static int survey_schema(const Stream *stream, const char *schema, Arena *arena,
                         TriggerSurvey *survey, char **error) {
    sqlite3_stmt *rows = NULL;
    bool row;
    int rc = sql_prepare(
        stream_db(stream), &rows, error,
        "SELECT name, tbl_name, sql FROM \"%w\".sqlite_master WHERE type = 'trigger'", schema);
    while (rc == SQLITE_OK && (rc = sql_step(rows, &row, error)) == SQLITE_OK && row)
        rc = survey_trigger(stream, rows, schema == stream->log.shadow.schema, arena, survey);
    sqlite3_finalize(rows);
    return rc;
}

/* A TEMP trigger may be on any database's table. Reading that database would open it. */
static int survey_triggers(const Stream *stream, const char *table, Arena *arena,
                           TriggerSurvey *out, char **error) {
    const char *schema = stream->log.shadow.schema;
    *out = (TriggerSurvey){.watched = table};
    TRY(survey_schema(stream, schema, arena, out, error));
    if (sqlite3_stricmp(schema, "temp") == 0 || sqlite3_db_readonly(stream_db(stream), "temp") < 0)
        return SQLITE_OK;
    return survey_schema(stream, "temp", arena, out, error);
}

/* ---- The stream's records -------------------------------------------------------------------- */

/* Stores the text, and frees it. NULL stands for a lack of memory. */
static int put_record(const Stream *stream, const char *item, char *text, char **error) {
    int rc = text ? config_put(&stream->log.shadow, item, string_bytes(text), error) : SQLITE_NOMEM;
    sqlite3_free(text);
    return rc;
}

/* *out is NULL if there is no such record. */
static int get_record(const Stream *stream, const char *item, Arena *arena, const char **out,
                      char **error) {
    bool has;
    *out = NULL;
    TRY(config_has(&stream->log.shadow, item, &has, error));
    return has ? config_get_text(&stream->log.shadow, item, arena, out, error) : SQLITE_OK;
}

/* Says whether a record is other than this number, and with `stores` makes it that. */
static int compare_record(const Stream *stream, const char *item, int64_t number, bool stores,
                          bool *differs, char **error) {
    Arena arena = {0};
    const char *stored;
    char text[24];
    sqlite3_snprintf(sizeof text, text, "%lld", (sqlite3_int64)number);
    int rc = get_record(stream, item, &arena, &stored, error);
    *differs = !stored || strcmp(stored, text) != 0;
    arena_free(&arena);
    if (rc != SQLITE_OK || !stores || !*differs)
        return rc;
    return config_put(&stream->log.shadow, item, string_bytes(text), error);
}

static int put_table_name(const Stream *stream, const char *table, bool missed, char **error) {
    return put_record(stream, "source", sqlite3_mprintf("%d%s", missed, table ? table : ""), error);
}

static int put_names(const Stream *stream, const char *const *names, char **error) {
    const StreamDef *def = stream->def;
    sqlite3_str *text = sqlite3_str_new(NULL);
    for (int position = 0; position < def->column_count; position++)
        sqlite3_str_appendf(text, "\"%w\" \"%w\" ", def->columns[def->declared[position]].name,
                            names[position]);
    return put_record(stream, "source_columns", sqlite3_str_finish(text), error);
}

int source_mark(const Stream *stream, bool missed, char **error) {
    const SourceTable *source = source_table(stream);
    TRY(put_table_name(stream, source->entry.name, missed, error));
    return source->sound && source->has_before ? put_names(stream, source->names, error)
                                               : SQLITE_OK;
}

static int read_mark(const Stream *stream, Arena *arena, const char **name, bool *missed,
                     char **error) {
    const char *record;
    TRY(config_get_text(&stream->log.shadow, "source", arena, &record, error));
    *missed = record[0] != '0';
    *name = record + (record[0] != '\0');
    return SQLITE_OK;
}

int source_schema_changed(const Stream *stream, bool stores, bool *out, char **error) {
    int64_t version;
    TRY(sql_integer(stream_db(stream), &version, error, "PRAGMA \"%w\".schema_version",
                    stream->log.shadow.schema));
    return compare_record(stream, "source_schema", version, stores, out, error);
}

/* Says whether the table's unique indexes are other than those that were stored. */
static int compare_indexes(const Stream *stream, const CatalogEntry *table, bool stores, bool *out,
                           char **error) {
    sqlite3_stmt *rows = NULL;
    uint64_t hash = 0;
    Slice sql;
    bool row;
    int rc = sql_prepare(stream_db(stream), &rows, error,
                         "SELECT sql FROM \"%w\".sqlite_master WHERE type = 'index' AND tbl_name = "
                         "%Q COLLATE NOCASE AND substr(sql, 1, 13) = 'CREATE UNIQUE'",
                         table->schema, table->name);
    while (rc == SQLITE_OK && (rc = sql_step(rows, &row, error)) == SQLITE_OK && row &&
           (rc = sql_blob(rows, 0, &sql)) == SQLITE_OK)
        hash += hash_bytes(sql, 0);
    sqlite3_finalize(rows);
    TRY(rc);
    return compare_record(stream, "source_indexes", (int64_t)hash, stores, out, error);
}

int source_make_triggers(Stream *stream, const CatalogEntry *table, const char *const *names,
                         char **error) {
    bool used[MAX_COLUMNS];
    TRY(source_find_used(stream, used, error));
    TRY(triggers_create(stream, table, names, used, error));
    TRY(put_names(stream, names, error));
    TRY(compare_indexes(stream, table, true, &(bool){0}, error));
    return put_table_name(stream, table->name, false, error);
}

/* ---- Finding the table and its columns ------------------------------------------------------- */

int source_locate(const Stream *stream, Arena *arena, CatalogEntry *out, char **error) {
    const Shadow *shadow = &stream->log.shadow;
    TriggerSurvey survey;
    TRY(catalog_find(shadow->db, shadow->schema, stream->def->source, arena, out, error));
    /* A migration may leave an SQL view under the old name of a table that it has renamed. */
    if (out->kind == TABLE_ORDINARY && !out->is_sql_view)
        return SQLITE_OK;
    TRY(survey_triggers(stream, "", arena, &survey, error));
    if (!survey.table)
        TRY(read_mark(stream, arena, &survey.table, &(bool){false}, error));
    return catalog_find(shadow->db, shadow->schema, survey.table, arena, out, error);
}

static int has_column(const Stream *stream, const CatalogEntry *table, const char *name,
                      bool *out) {
    int rc = sqlite3_table_column_metadata(stream_db(stream), table->schema, table->name, name,
                                           NULL, NULL, NULL, NULL, NULL);
    *out = rc == SQLITE_OK;
    return rc == SQLITE_ERROR ? SQLITE_OK : rc;
}

/* The names and commas that follow the rowid's in the list of the AFTER UPDATE trigger. */
static int read_watched(const char *trigger, Arena *arena, Tokens *out, char **error) {
    enum { ROWID_TOKENS = 6 };
    Tokens all = {0};
    if (trigger)
        TRY(tokenize(text_of(trigger), arena, &all, error));
    int first = tokens_find(all, "OF") + 1 + ROWID_TOKENS, end = tokens_find(all, "ON");
    *out = first < end ? tokens_slice(all, first, end) : (Tokens){0};
    return SQLITE_OK;
}

/* The record has pairs of the stream's name and the table's, in the order of the trigger's list. */
static void take_names(const StreamDef *def, Tokens stored, Tokens watched, const char **names) {
    for (int i = 0; i + 1 < stored.count; i += 2) {
        int index = columns_find(def->columns, def->column_count, stored.items[i].value);
        const Token *name = i < watched.count ? &watched.items[i] : &stored.items[i + 1];
        if (index != NO_COLUMN)
            names[def->columns[index].position] = name->value.data;
    }
    /* Release 0.2 kept no record, and listed the columns in the order declared. */
    for (int i = 0; !stored.count && watched.count < 2 * def->column_count && i < watched.count;
         i += 2)
        names[i / 2] = watched.items[i].value.data;
}

static bool is_listed_name(const char *const *names, int count, const char *name) {
    while (count > 0 && sqlite3_stricmp(names[count - 1], name) != 0)
        count--;
    return count > 0;
}

/* A column that the table lacks by its last name may be back under the stream's own. */
int source_find_names(const Stream *stream, const CatalogEntry *table, Arena *arena,
                      const char ***out, char **error) {
    const StreamDef *def = stream->def;
    const char *record, **names = arena_object(arena, sizeof *names * (size_t)def->column_count);
    Tokens stored = {0}, watched;
    TriggerSurvey survey;
    if (!(*out = names))
        return SQLITE_NOMEM;
    TRY(survey_triggers(stream, table->name, arena, &survey, error));
    TRY(read_watched(survey.own_count ? survey.update : NULL, arena, &watched, error));
    TRY(get_record(stream, "source_columns", arena, &record, error));
    if (record)
        TRY(tokenize(text_of(record), arena, &stored, error));
    for (int i = 0; i < def->column_count; i++)
        names[def->columns[i].position] = def->columns[i].name;
    take_names(def, stored, watched, names);
    for (const Column *own = def->columns;
         survey.own_count < TRIGGER_COUNT && own < def->columns + def->column_count; own++) {
        bool has, has_own;
        TRY(has_column(stream, table, names[own->position], &has));
        TRY(has_column(stream, table, own->name, &has_own));
        if (!has && has_own && !is_listed_name(names, def->column_count, own->name))
            names[own->position] = own->name;
    }
    return SQLITE_OK;
}

static void note_used(const Stream *stream, const StreamDef *def, const Outputs *outputs,
                      bool *used) {
    for (int i = 0; i < def->column_count; i++) {
        const Column *column = &def->columns[i];
        int index =
            columns_find(stream->def->columns, stream->def->column_count, text_of(column->name));
        if (index != NO_COLUMN)
            used[stream->def->columns[index].position] |=
                i < def->shown_count || column->not_null || column->required ||
                (outputs && outputs_read(outputs, text_of(column->name)));
    }
}

static int note_used_by_views(Stream *stream, void *used, char **error) {
    (void)error;
    const ViewWriters *writers = &member_of(stream)->writers;
    for (size_t i = 0; i < writers->count; i++) {
        const View *view = &writers->items[i]->view;
        const Question *question = view_question(view);
        if (!view->source)
            note_used(stream, view->stream == stream ? question->rows : question->members,
                      &question->outputs, used);
    }
    return SQLITE_OK;
}

int source_find_used(Stream *stream, bool *used, char **error) {
    memset(used, 0, sizeof *used * MAX_COLUMNS);
    note_used(stream, stream->def, NULL, used);
    return view_writers_with(stream, note_used_by_views, used, error);
}

bool source_lacks_column(const Stream *stream, int position) {
    return source_table(stream)->lacks_any && source_table(stream)->lacks[position];
}

/* The first column that the table lacks although it is used, or NULL. */
static const char *find_missing(const Stream *stream, const bool *used) {
    for (int position = 0; position < stream->def->column_count; position++)
        if (source_lacks_column(stream, position) && used[position])
            return source_table(stream)->names[position];
    return NULL;
}

int source_check_outputs(const Stream *stream, const Question *question, char **error) {
    if (!stream || !stream->def->source || !source_table(stream)->lacks_any)
        return SQLITE_OK;
    bool used[MAX_COLUMNS] = {0};
    note_used(stream, question->members, &question->outputs, used);
    note_used(stream, question->rows, &question->outputs, used);
    const char *missing = find_missing(stream, used);
    return missing ? fail(error, SQLITE_ERROR, "%s: its source %s no longer has the column %s",
                          stream_name(stream), source_table(stream)->entry.name, missing)
                   : SQLITE_OK;
}

/* ---- Reading the table ----------------------------------------------------------------------- */

/*
** A column that the authorizer ignores would be copied as NULL, and stay so for every reader. The
** columns are qualified, or SQLite would take one that is missing for a string.
*/
int source_select(const Stream *stream, SourceRows which, sqlite3_stmt **out, char **error) {
    const SourceTable *source = source_table(stream);
    const CatalogEntry *table = &source->entry;
    const StreamDef *def = stream->def;
    const char *columns[MAX_COLUMNS];
    int count = 0;
    ASSERT(source->sound);
    if (*out)
        return SQLITE_OK;
    for (int position = 0; position < def->column_count; position++)
        if (!source->lacks[position])
            columns[count++] = source->names[position];
    TRY(columns_check_access(stream_db(stream), table->schema, table->name, columns, count, error));

    sqlite3_str *sql = sqlite3_str_new(stream_db(stream));
    sqlite3_str_appendall(sql, "SELECT ");
    for (int position = 0; position < def->column_count; position++)
        sqlite3_str_appendf(sql, source->lacks[position] ? "NULL, " : "source.\"%w\", ",
                            source->names[position]);
    sqlite3_str_appendf(sql, "%s FROM \"%w\".\"%w\" AS source", table->has_rowid ? "_rowid_" : "0",
                        table->schema, table->name);
    for (int i = 0; which == SOURCE_BY_KEY && i < def->unique_count; i++) {
        const Column *column = &def->columns[def->unique[i]];
        sqlite3_str_appendf(sql, " %s source.\"%w\" = ? COLLATE %s", i ? "AND" : "WHERE",
                            source->names[column->position], collation_name(column->collation));
    }
    if (which == SOURCE_BY_ROWID)
        sqlite3_str_appendall(sql, " WHERE _rowid_ = ?");
    if (which == SOURCE_APPENDED)
        sqlite3_str_appendf(sql,
                            " WHERE _rowid_ >= min(?, (SELECT max(_rowid_) FROM \"%w\".\"%w\"))",
                            table->schema, table->name);
    return sql_prepare_built(stream_db(stream), out, sql, error);
}

int source_find(const Stream *stream, const Value *key, int64_t rowid, sqlite3_stmt **out,
                char **error) {
    SourceTable *source = source_table(stream);
    bool whole = is_whole_key(stream, key), row;
    sqlite3_stmt **statement = whole ? &source->by_key : &source->by_rowid;
    *out = NULL;
    if (!whole && !source->entry.has_rowid)
        return SQLITE_OK;
    TRY(source_select(stream, whole ? SOURCE_BY_KEY : SOURCE_BY_ROWID, statement, error));
    for (int i = 0; whole && i < stream->def->unique_count; i++)
        TRY(value_bind(*statement, i + 1, &key[i]));
    if (!whole)
        sqlite3_bind_int64(*statement, 1, rowid);
    TRY(sql_step(*statement, &row, error));
    *out = row ? *statement : NULL;
    return SQLITE_OK;
}

int source_row_key(const Stream *stream, sqlite3_stmt *row, Value *key) {
    const StreamDef *def = stream->def;
    for (int i = 0; i < def->unique_count; i++)
        TRY(value_from_sqlite(sqlite3_column_value(row, def->columns[def->unique[i]].position),
                              &key[i]));
    return SQLITE_OK;
}

/* ---- Looking the table over ------------------------------------------------------------------ */

/* Sets the message but succeeds, since only a reader fails on a stream that is not sound. */
static int explain_unsound(const Stream *stream, const char *table, const char *problem,
                           const char *first_step, char **error) {
    error_set(error, "%s no longer follows its source: %s %s; %srun range_resync(%Q)",
              stream_name(stream), table, problem, first_step, stream_name(stream));
    return *error ? SQLITE_OK : SQLITE_NOMEM;
}

/* Finds what else may happen around a write, and whether the stream has all that it made. */
static int inspect_triggers(const Stream *stream, bool *whole, char **error) {
    SourceTable *source = source_table(stream);
    const CatalogEntry *table = &source->entry;
    TriggerSurvey survey;
    int64_t replaces, has_queue = true;
    TRY(survey_triggers(stream, table->name, &source->arena, &survey, error));
    TRY(config_has(&stream->log.shadow, "source_columns", &source->has_before, error));
    TRY(sql_integer(stream_db(stream), &replaces, error,
                    "SELECT instr(upper(sql), 'REPLACE') FROM \"%w\".sqlite_master WHERE name = %Q "
                    "AND type = 'table'",
                    table->schema, table->name));
    if (stream->def->deferred)
        TRY(sql_integer(stream_db(stream), &has_queue, error,
                        "SELECT 1 FROM \"%w\".sqlite_master WHERE name = '%q" QUEUE_SUFFIX
                        "' COLLATE NOCASE",
                        QUEUE_OF(stream)));
    source->other_triggers = survey.others;
    source->other_before = survey.before;
    source->replaces = replaces;
    *whole = has_queue &&
             survey.own_count == (source->has_before ? TRIGGER_COUNT : TRIGGER_BEFORE_INSERT);
    return compare_indexes(stream, table, false, &source->new_indexes, error);
}

static int inspect_source(Stream *stream, char **error) {
    SourceTable *source = source_table(stream);
    const CatalogEntry *table = &source->entry;
    const char *marked;
    bool whole, missed, used[MAX_COLUMNS] = {0};
    TRY(source_locate(stream, &source->arena, &source->entry, error));
    if (table->kind != TABLE_ORDINARY)
        return explain_unsound(stream, stream->def->source, "is gone", "make it again and ", error);
    TRY(source_find_names(stream, table, &source->arena, &source->names, error));
    for (int position = 0; position < stream->def->column_count; position++) {
        bool has;
        TRY(has_column(stream, table, source->names[position], &has));
        source->lacks[position] = !has;
        source->lacks_any |= !has;
    }
    if (source->lacks_any)
        TRY(source_find_used(stream, used, error));
    const char *missing = find_missing(stream, used);
    if (missing) {
        error_set(error, "lacks the column %s", missing);
        return *error ? explain_unsound(stream, table->name, *error, "add it again and ", error)
                      : SQLITE_NOMEM;
    }
    TRY(inspect_triggers(stream, &whole, error));
    if (!whole)
        return explain_unsound(stream, table->name, "lacks the stream's triggers", "", error);
    TRY(read_mark(stream, &source->arena, &marked, &missed, error));
    if (missed)
        return explain_unsound(stream, table->name, "was written to during a migration", "", error);
    TRY(source_find_untyped(stream, &source->arena, source->keeps_text, error));
    stream->candidate.keeps_text = source->keeps_text;
    source->marked = strcmp(marked, table->name) == 0;
    for (const Column *own = stream->def->columns;
         own < stream->def->columns + stream->def->column_count; own++)
        source->marked &= strcmp(own->name, source->names[own->position]) == 0;
    source->sound = true;
    return SQLITE_OK;
}

int source_refresh(Stream *stream, char **error) {
    SourceTable *source = source_table(stream);
    TRY(sql_prepare(stream_db(stream), &source->watch, error,
                    "SELECT 1 FROM \"%w\".sqlite_master WHERE 0", stream->log.shadow.schema));
    TRY(sql_run(source->watch, error));
    if (source->sound && sql_generation(source->watch) == source->generation)
        return SQLITE_OK;
    source->generation = sql_generation(source->watch);
    source->sound = source->lacks_any = false;
    sql_finalize(&source->by_key);
    sql_finalize(&source->by_rowid);
    sql_finalize(&source->appended);
    arena_clear(&source->arena);
    source->entry = (CatalogEntry){.kind = TABLE_NONE};
    return inspect_source(stream, error);
}
