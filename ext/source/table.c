/*
** A stream's hold on its source: the triggers, which table it is, and how to read its rows.
**
** Each of the three triggers only tells the stream which key to look at, by an INSERT of the key.
** For a key that a row has now, _time is the row's rowid, or 0 if the table has none. For a key
** that a row used to have, _time is text.
**
** Whenever the schema changes, the table is found again and its triggers are compared with what
** they should be. The stream's `source` record keeps the table's last name, and whether a write to
** it has been missed.
*/
#include "query/query.h"
#include "source/internal.h"

/* ---- The triggers ---------------------------------------------------------------------------- */

/* An UPDATE that names no followed column is passed over, unless one of them is generated. */
typedef enum { ON_INSERT, ON_DELETE, ON_UPDATE_OF, ON_ANY_UPDATE } TriggerEvent;

static const char *const TRIGGER_EVENTS[] = {"insert", "delete", "update", "update"};

typedef struct {
    const Shadow *stream;
    const char *target; /* the stream's name in their bodies */
    const StreamDef *def;
    const CatalogEntry *table;
} Triggers;

static const char *key_name(const StreamDef *def, int index) {
    return def->columns[def->unique[index]].name;
}

static void append_insert(sqlite3_str *sql, const Triggers *triggers, const char *row,
                          const char *mark) {
    const StreamDef *def = triggers->def;
    sqlite3_str_appendf(sql, " INSERT INTO \"%w\"(_time", triggers->target);
    for (int i = 0; i < def->unique_count; i++)
        sqlite3_str_appendf(sql, ", \"%w\"", key_name(def, i));
    sqlite3_str_appendf(sql, ") SELECT %s", mark);
    for (int i = 0; i < def->unique_count; i++)
        sqlite3_str_appendf(sql, ", %s.\"%w\"", row, key_name(def, i));
}

static void append_body(sqlite3_str *sql, const Triggers *triggers, TriggerEvent event) {
    const StreamDef *def = triggers->def;
    if (event != ON_INSERT) {
        append_insert(sql, triggers, "old", "'old'");
        for (int i = 0; event != ON_DELETE && i < def->unique_count; i++)
            sqlite3_str_appendf(sql, " %s old.\"%w\" IS NOT new.\"%w\" COLLATE BINARY",
                                i ? "OR" : "WHERE", key_name(def, i), key_name(def, i));
        sqlite3_str_appendchar(sql, 1, ';');
    }
    if (event != ON_DELETE) {
        append_insert(sql, triggers, "new", triggers->table->has_rowid ? "new._rowid_" : "0");
        sqlite3_str_appendchar(sql, 1, ';');
    }
}

/* What follows CREATE TRIGGER. Setting the rowid by any of its names may change the primary key. */
static int trigger_text(const Triggers *triggers, TriggerEvent event, Arena *arena,
                        const char **out) {
    const StreamDef *def = triggers->def;
    sqlite3_str *sql = sqlite3_str_new(NULL);
    sqlite3_str_appendf(sql, "\"%w_range_%s\" AFTER %s", triggers->stream->name,
                        TRIGGER_EVENTS[event], TRIGGER_EVENTS[event]);
    if (event == ON_UPDATE_OF) {
        sqlite3_str_appendall(sql, " OF rowid, oid, _rowid_");
        for (int position = 0; position < def->column_count; position++)
            sqlite3_str_appendf(sql, ", \"%w\"", def->columns[def->declared[position]].name);
    }
    sqlite3_str_appendf(sql, " ON \"%w\" BEGIN", triggers->table->name);
    append_body(sql, triggers, event);
    sqlite3_str_appendall(sql, " END");
    return arena_finish_text(arena, sql, out);
}

static int create_trigger(const Triggers *triggers, TriggerEvent event, char **error) {
    const Shadow *stream = triggers->stream;
    Arena arena = {0};
    const char *text;
    int rc = trigger_text(triggers, event, &arena, &text);
    if (rc == SQLITE_OK)
        rc = sql_exec(stream->db, error, "CREATE TRIGGER \"%w\".%s", stream->schema, text);
    arena_free(&arena);
    return rc;
}

int triggers_create(const Shadow *stream, const StreamDef *def, const CatalogEntry *table,
                    bool has_generated, char **error) {
    Triggers triggers = {stream, stream->name, def, table};
    TRY(triggers_drop(stream, error));
    TRY(create_trigger(&triggers, ON_INSERT, error));
    TRY(create_trigger(&triggers, ON_DELETE, error));
    return create_trigger(&triggers, has_generated ? ON_ANY_UPDATE : ON_UPDATE_OF, error);
}

int triggers_drop(const Shadow *stream, char **error) {
    for (TriggerEvent event = ON_INSERT; event <= ON_UPDATE_OF; event++)
        TRY(sql_exec(stream->db, error, "DROP TRIGGER IF EXISTS \"%w\".\"%w_range_%s\"",
                     stream->schema, stream->name, TRIGGER_EVENTS[event]));
    return SQLITE_OK;
}

int triggers_find_table(const Shadow *stream, Arena *arena, CatalogEntry *out, char **error) {
    sqlite3_stmt *statement = NULL;
    const char *name = NULL;
    bool row = false;
    *out = (CatalogEntry){.kind = TABLE_NONE};
    int rc = sql_prepare(stream->db, &statement, error,
                         "SELECT tbl_name FROM \"%w\".sqlite_master WHERE type = 'trigger' AND "
                         "name COLLATE NOCASE IN "
                         "('%q_range_insert', '%q_range_update', '%q_range_delete')",
                         stream->schema, stream->name, stream->name, stream->name);
    if (rc == SQLITE_OK)
        rc = sql_step(statement, &row, error);
    if (row)
        rc = sql_text(statement, 0, &name);
    if (row && rc == SQLITE_OK)
        rc = catalog_find(stream->db, stream->schema, name, arena, out, error);
    sqlite3_finalize(statement);
    return rc;
}

static int count_whole(const Triggers *triggers, Arena *arena, int64_t *out, char **error) {
    const char *texts[ON_ANY_UPDATE + 1];
    for (TriggerEvent event = ON_INSERT; event <= ON_ANY_UPDATE; event++)
        TRY(trigger_text(triggers, event, arena, &texts[event]));
    return sql_integer(triggers->stream->db, out, error,
                       "SELECT count(*) FROM \"%w\".sqlite_master WHERE type = 'trigger' AND "
                       "sql COLLATE NOCASE IN ('CREATE TRIGGER %q', 'CREATE TRIGGER %q', "
                       "'CREATE TRIGGER %q', 'CREATE TRIGGER %q')",
                       triggers->stream->schema, texts[0], texts[1], texts[2], texts[3]);
}

/* Renaming a column rewrites the triggers, which then watch another column than the stream's. */
int triggers_are_whole(const Shadow *stream, const char *target, const StreamDef *def,
                       const CatalogEntry *table, bool *out, char **error) {
    Arena arena = {0};
    int64_t count = 0;
    int rc = count_whole(&(Triggers){stream, target, def, table}, &arena, &count, error);
    arena_free(&arena);
    *out = count == 3;
    return rc;
}

/* ---- Finding and reading the table ----------------------------------------------------------- */

/* The record is text: a digit, which is 1 if a write was missed, and then the name. */
int source_mark(const Stream *stream, const CatalogEntry *table, bool missed, char **error) {
    char *record = sqlite3_mprintf("%d%s", missed, table->name ? table->name : "");
    if (!record)
        return SQLITE_NOMEM;
    int rc = config_put(&stream->log.shadow, "source",
                        (Slice){(const uint8_t *)record, strlen(record)}, error);
    sqlite3_free(record);
    return rc;
}

static int read_mark(const Stream *stream, Arena *arena, const char **name, bool *missed,
                     char **error) {
    const char *record;
    TRY(config_get_text(&stream->log.shadow, "source", arena, &record, error));
    *missed = record[0] != '0';
    *name = record + (record[0] != '\0');
    return SQLITE_OK;
}

int source_locate(const Stream *stream, Arena *arena, CatalogEntry *out, char **error) {
    const Shadow *shadow = &stream->log.shadow;
    CatalogEntry named;
    const char *last;
    TRY(catalog_find(shadow->db, shadow->schema, stream->def->source, arena, &named, error));
    *out = named;
    /* A migration may leave an SQL view under the old name of a table that it has renamed. */
    if (named.kind == TABLE_ORDINARY && !named.is_sql_view)
        return SQLITE_OK;
    TRY(triggers_find_table(shadow, arena, out, error));
    if (out->kind != TABLE_NONE)
        return SQLITE_OK;
    TRY(read_mark(stream, arena, &last, &(bool){false}, error));
    return catalog_find(shadow->db, shadow->schema, last, arena, out, error);
}

/* The columns are qualified, or SQLite would take one that is missing for a string. */
static sqlite3_str *start_select(const SourceTable *source, const Stream *stream) {
    const StreamDef *def = stream->def;
    sqlite3_str *sql = sqlite3_str_new(stream_db(stream));
    sqlite3_str_appendall(sql, "SELECT ");
    for (int position = 0; position < def->column_count; position++)
        sqlite3_str_appendf(sql, "source.\"%w\", ", def->columns[def->declared[position]].name);
    sqlite3_str_appendf(sql, "%s FROM \"%w\".\"%w\" AS source",
                        source->entry.has_rowid ? "_rowid_" : "0", source->entry.schema,
                        source->entry.name);
    return sql;
}

/* A column that the authorizer ignores would be copied as NULL, and stay so for every reader. */
static int check_source_access(const SourceTable *source, const Stream *stream, char **error) {
    const char *columns[MAX_COLUMNS];
    for (int i = 0; i < stream->def->column_count; i++)
        columns[i] = stream->def->columns[i].name;
    return columns_check_access(stream_db(stream), source->entry.schema, source->entry.name,
                                columns, stream->def->column_count, error);
}

int source_scan(const SourceTable *source, const Stream *stream, sqlite3_stmt **out, char **error) {
    ASSERT(source->sound);
    TRY(check_source_access(source, stream, error));
    return sql_prepare_built(stream_db(stream), out, start_select(source, stream), error);
}

static int prepare_by_key(SourceTable *source, const Stream *stream, char **error) {
    const StreamDef *def = stream->def;
    TRY(check_source_access(source, stream, error));
    sqlite3_str *sql = start_select(source, stream);
    for (int i = 0; i < def->unique_count; i++) {
        const Column *column = &def->columns[def->unique[i]];
        sqlite3_str_appendf(sql, " %s source.\"%w\" = ? COLLATE %s", i ? "AND" : "WHERE",
                            column->name, collation_name(column->collation));
    }
    return sql_prepare_built(stream_db(stream), &source->by_key, sql, error);
}

static int bind_rowid(SourceTable *source, const Stream *stream, int64_t rowid, char **error) {
    if (!source->by_rowid) {
        sqlite3_str *sql = start_select(source, stream);
        sqlite3_str_appendall(sql, source->entry.has_rowid ? " WHERE _rowid_ = ?" : " WHERE ? < 0");
        TRY(sql_prepare_built(stream_db(stream), &source->by_rowid, sql, error));
    }
    return sqlite3_bind_int64(source->by_rowid, 1, source->entry.has_rowid ? rowid : 0);
}

int source_find(SourceTable *source, const Stream *stream, const Value *key, int64_t rowid,
                sqlite3_stmt **out, char **error) {
    bool whole = true, row;
    *out = NULL;
    if (!source->by_key)
        TRY(prepare_by_key(source, stream, error));
    for (int i = 0; i < stream->def->unique_count; i++) {
        whole &= value_present(&key[i]);
        TRY(value_bind(source->by_key, i + 1, &key[i]));
    }
    if (!whole)
        TRY(bind_rowid(source, stream, rowid, error));
    sqlite3_stmt *statement = whole ? source->by_key : source->by_rowid;
    TRY(sql_step(statement, &row, error));
    *out = row ? statement : NULL;
    return SQLITE_OK;
}

/* Sets the message but succeeds, since only a reader fails on a stream that is not sound. */
static int explain_unsound(const Stream *stream, const char *table, const char *problem,
                           const char *first_step, char **error) {
    error_set(error, "%s no longer follows its source: %s %s; %srun range_resync(%Q)",
              stream_name(stream), table, problem, first_step, stream_name(stream));
    return *error ? SQLITE_OK : SQLITE_NOMEM;
}

/* Gives the first of the stream's columns that the table lacks, or NULL. */
static int find_missing_column(const CatalogEntry *table, const Stream *stream, const char **out) {
    for (int i = 0; i < stream->def->column_count; i++) {
        *out = stream->def->columns[i].name;
        int rc = sqlite3_table_column_metadata(stream_db(stream), table->schema, table->name, *out,
                                               NULL, NULL, NULL, NULL, NULL);
        if (rc != SQLITE_OK)
            return rc == SQLITE_ERROR ? SQLITE_OK : rc;
    }
    *out = NULL;
    return SQLITE_OK;
}

static int inspect_source(SourceTable *source, const Stream *stream, char **error) {
    const CatalogEntry *table = &source->entry;
    const char *marked, *missing;
    bool whole, missed;
    TRY(source_locate(stream, &source->arena, &source->entry, error));
    if (table->kind != TABLE_ORDINARY)
        return explain_unsound(stream, stream->def->source, "is gone", "make it again and ", error);
    TRY(find_missing_column(table, stream, &missing));
    if (missing) {
        error_set(error, "lacks the column %s", missing);
        return *error ? explain_unsound(stream, table->name, *error, "add it again and ", error)
                      : SQLITE_NOMEM;
    }
    TRY(triggers_are_whole(&stream->log.shadow, stream_name(stream), stream->def, table, &whole,
                           error));
    if (!whole)
        return explain_unsound(stream, table->name, "lacks the stream's triggers", "", error);
    TRY(read_mark(stream, &source->arena, &marked, &missed, error));
    if (missed)
        return explain_unsound(stream, table->name, "was written to during a migration", "", error);
    source->marked = strcmp(marked, table->name) == 0;
    source->sound = true;
    return SQLITE_OK;
}

static void reset_source(SourceTable *source) {
    source->sound = false;
    sql_finalize(&source->by_key);
    sql_finalize(&source->by_rowid);
    arena_clear(&source->arena);
    source->entry = (CatalogEntry){.kind = TABLE_NONE};
}

int source_refresh(SourceTable *source, const Stream *stream, char **error) {
    TRY(sql_prepare(stream_db(stream), &source->watch, error,
                    "SELECT 1 FROM \"%w\".sqlite_master WHERE 0", stream->log.shadow.schema));
    TRY(sql_run(source->watch, error));
    if (source->sound && sql_generation(source->watch) == source->generation)
        return SQLITE_OK;
    source->generation = sql_generation(source->watch);
    reset_source(source);
    return inspect_source(source, stream, error);
}
