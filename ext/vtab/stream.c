/*
** The range_stream module: a stream as a virtual table.
**
** The table holds the definition from the start, and the Stream from its first use. A cursor reads
** through a Lookup, and sees the rows that there were when it was first used. Every write comes
** through xUpdate: a user's row, a notice from a source's trigger, or a function's Command.
*/
#include "schema/schema.h"
#include "source/source.h"
#include "vtab/vtab.h"

typedef struct {
    Table table;
    Shadow shadow;
    const StreamDef *def;
    LookupTable lookups;
    Stream *stream; /* opened on first use, so that a damaged stream can still be dropped */
} StreamTable;

static int open_table_stream(StreamTable *table, char **error) {
    CatalogEntry entry = {.kind = TABLE_STREAM,
                          .schema = table->shadow.schema,
                          .name = table->shadow.name,
                          .arguments = stream_def_text(table->def).data};
    TRY(stream_open(table->table.connection, &entry, &table->stream, error));
    if (table->stream->def == table->def)
        return SQLITE_OK;
    stream_release(table->stream);
    table->stream = NULL;
    return fail(error, SQLITE_ERROR, "the columns of %s changed while it was in use", entry.name);
}

/* Opens the stream if need be. */
static int stream_table_open(StreamTable *table) {
    return table->stream ? SQLITE_OK : open_table_stream(table, table_error(table));
}

/* Has the events of the transaction passed on to the open stream's database. */
static int enlist_database(StreamTable *table) {
    table->table.databases.count = 0;
    return array_push(&table->table.databases, database_of(table->stream));
}

/* ---- Reading --------------------------------------------------------------------------------- */

typedef struct {
    sqlite3_vtab_cursor base;
    Lookup lookup;
    bool pinned; /* it sees the rows that there were when it was first used */
    int64_t last_id, line;
    Row row;
    Value values[];
} StreamCursor;

static int stream_best_index(sqlite3_vtab *table, sqlite3_index_info *info) {
    return plan_choose(&((StreamTable *)table)->lookups, info);
}

static int stream_cursor_open(sqlite3_vtab *base, sqlite3_vtab_cursor **out) {
    StreamTable *table = (StreamTable *)base;
    TRY(stream_table_open(table));
    Stream *stream = table->stream;
    TRY(source_require_sound(stream, table_error(table)));
    StreamCursor *cursor =
        allocate_zeroed(sizeof *cursor + sizeof(Value) * (size_t)stream->def->column_count);
    if (!cursor)
        return SQLITE_NOMEM;
    cursor->lookup = (Lookup){
        .stream = stream, .table = &table->lookups, .blocks = block_cursor(&stream->log.rows)};
    cursor->lookup.blocks.lazy = true;
    member_of(stream)->row_cursors++;
    *out = &cursor->base;
    return SQLITE_OK;
}

static int stream_cursor_close(sqlite3_vtab_cursor *cursor) {
    member_of(((StreamCursor *)cursor)->lookup.stream)->row_cursors--;
    lookup_free(&((StreamCursor *)cursor)->lookup);
    sqlite3_free(cursor);
    return SQLITE_OK;
}

static int pin_stream_cursor(Stream *stream, void *context, char **error) {
    (void)error;
    StreamCursor *cursor = context;
    cursor->last_id = stream->head.last_id;
    cursor->line = stream->head.line;
    cursor->lookup.versions = versions_saved(stream, cursor->last_id);
    cursor->pinned = true;
    return SQLITE_OK;
}

static int stream_cursor_next(sqlite3_vtab_cursor *base) {
    StreamCursor *cursor = (StreamCursor *)base;
    const StreamDef *def = cursor->lookup.table->def;
    const Row *row = &cursor->row;
    TRY(lookup_next_row(&cursor->lookup, &cursor->row, cursor_error(cursor)));
    if (row->at.id == 0 || !row->body ||
        record_decode(def, row_record(row), row->at.time, cursor->values, def->column_count))
        return SQLITE_OK;
    return blocks_damaged(cursor->lookup.blocks.table, cursor->row.at.id, cursor_error(cursor));
}

static int stream_cursor_filter(sqlite3_vtab_cursor *base, int number, const char *roles, int argc,
                                sqlite3_value **argv) {
    (void)argc;
    StreamCursor *cursor = (StreamCursor *)base;
    if (!cursor->pinned)
        TRY(stream_read(cursor->lookup.stream, pin_stream_cursor, cursor, cursor_error(cursor)));
    TRY(plan_read(number, roles, argv, &cursor->lookup, cursor_error(cursor)));
    lookup_start(&cursor->lookup, cursor->last_id, cursor->line);
    return stream_cursor_next(base);
}

static int stream_cursor_eof(sqlite3_vtab_cursor *cursor) {
    return ((StreamCursor *)cursor)->row.at.id == 0;
}

static int stream_cursor_column(sqlite3_vtab_cursor *base, sqlite3_context *context, int column) {
    StreamCursor *cursor = (StreamCursor *)base;
    const StreamDef *def = cursor->lookup.table->def;
    if (column < def->column_count) {
        if (def->source && source_lacks_column(cursor->lookup.stream, column))
            return SQLITE_OK;
        int stored = def->declared[column];
        Value *value = &cursor->values[stored];
        if (!cursor->row.body)
            TRY(lookup_packed_value(&cursor->lookup, stored, value, cursor_error(cursor)));
        return lookup_give(&cursor->lookup, stored, value, context, cursor_error(cursor));
    }
    if (sqlite3_vtab_nochange(context)) /* so an UPDATE sees NULL, unless it sets the column */
        return SQLITE_OK;
    char text[TIME_TEXT_BYTES];
    Value time = column == def->column_count
                     ? value_integer(cursor->row.at.time)
                     : time_scale_local(&def->scale, cursor->row.at.time, text);
    value_result(context, &time);
    return SQLITE_OK;
}

static int stream_cursor_rowid(sqlite3_vtab_cursor *cursor, sqlite3_int64 *out) {
    *out = ((StreamCursor *)cursor)->row.at.id;
    return SQLITE_OK;
}

/* ---- Creating, connecting and dropping ------------------------------------------------------- */

static int stream_disconnect(sqlite3_vtab *base) {
    StreamTable *table = (StreamTable *)base;
    stream_release(table->stream);
    stream_def_release(table->def);
    shadow_free(&table->shadow);
    return table_free(base);
}

static int declare_stream(StreamTable *table, const CatalogEntry *entry, char **error) {
    Connection *connection = table->table.connection;
    sqlite3 *db = connection->host.db;
    TRY(shadow_init(&table->shadow, db, entry->schema, entry->name));
    int rc = catalog_share_definition(&connection->definitions, &table->shadow, entry->id,
                                      text_of(entry->arguments), &table->def, error);
    TRY(error_prefix(error, rc, entry->name));
    table->lookups = (LookupTable){.shadow = &table->shadow, .def = table->def};
    TRY(table_open_collation(&table->lookups, &connection->host, &table->def->scale));

    sqlite3_str *sql = sqlite3_str_new(db);
    sqlite3_str_appendall(sql, "CREATE TABLE x(");
    for (int position = 0; position < table->def->column_count; position++) {
        plan_declare(&table->lookups, table->def->declared[position], sql);
        sqlite3_str_appendall(sql, ", ");
    }
    sqlite3_str_appendall(sql, "_time INTEGER HIDDEN, _local TEXT HIDDEN)");
    TRY(table_declare(db, sql, error));
    return sqlite3_vtab_config(db, SQLITE_VTAB_CONSTRAINT_SUPPORT, 1);
}

static int create_stored_stream(StreamTable *table, CatalogEntry *entry, Arena *arena,
                                char **error) {
    Connection *connection = table->table.connection;
    sqlite3_randomness(sizeof entry->id, &entry->id);
    /* A definition that is shared counts as stored, so the stricter rules for a new one come first.
     */
    StreamDef trial = {0};
    int rc = source_define(connection->host.db, entry, arena, error);
    if (rc == SQLITE_OK)
        rc = stream_def_parse(text_of(entry->arguments), &trial, error);
    stream_def_free(&trial);
    TRY(error_prefix(error, rc, entry->name));

    TRY(declare_stream(table, entry, error));
    TRY(schema_create_stream(connection, entry->schema, entry->name, entry->id, table->def, error));
    TRY(open_table_stream(table, error));
    TRY(enlist_database(table)); /* SQLite sends no xBegin to a table that it has just created */
    return schema_start_stream(table->stream, error);
}

/* A damaged stream fails when it is used. It still needs some columns, to be dropped. */
static int connect_stored_stream(StreamTable *table, CatalogEntry *entry, Arena *arena,
                                 char **error) {
    Shadow shadow = catalog_shadow(table->table.connection->host.db, entry);
    int rc = config_get_id(&shadow, &entry->id, error);
    if (rc == SQLITE_OK || rc == SQLITE_CORRUPT_VTAB) {
        error_clear(error);
        rc = catalog_load_definition(shadow.db, entry, arena, error);
    }
    if (rc != SQLITE_CORRUPT_VTAB)
        TRY(rc);
    else if (catalog_has_source(entry))
        entry->arguments = "damaged, time = damaged, source = damaged";
    error_clear(error);
    TRY(declare_stream(table, entry, error));

    /* The planner compares zones. Any fault here is met again when the stream is first used. */
    rc = config_load_zone(&shadow, table->def->zone, error);
    if (error_is_fatal(rc) && rc != SQLITE_CORRUPT_VTAB)
        return rc;
    error_clear(error);
    return SQLITE_OK;
}

static int construct_stream(void *connection, int argc, const char *const *argv, bool is_new,
                            sqlite3_vtab **out, char **error) {
    StreamTable *table = table_new(connection, sizeof *table, out);
    if (!table)
        return SQLITE_NOMEM;
    Arena arena = {0};
    CatalogEntry entry;
    int rc = table_entry(TABLE_STREAM, argc, argv, &arena, &entry);
    if (rc == SQLITE_OK)
        rc = (is_new ? create_stored_stream : connect_stored_stream)(table, &entry, &arena, error);
    arena_free(&arena);
    if (rc != SQLITE_OK)
        stream_disconnect(*out);
    return rc;
}

static int stream_create(sqlite3 *db, void *connection, int argc, const char *const *argv,
                         sqlite3_vtab **out, char **error) {
    (void)db;
    return construct_stream(connection, argc, argv, true, out, error);
}

static int stream_connect(sqlite3 *db, void *connection, int argc, const char *const *argv,
                          sqlite3_vtab **out, char **error) {
    (void)db;
    return construct_stream(connection, argc, argv, false, out, error);
}

static int stream_destroy(sqlite3_vtab *base) {
    StreamTable *table = (StreamTable *)base;
    int rc = stream_table_open(table);
    if (rc != SQLITE_CORRUPT_VTAB)
        TRY(rc);
    TRY(source_follow_notes(table->stream, table_error(table)));
    if (table->stream)
        TRY(keeper_adopt(table->stream, table_error(table)));
    if (table->def->source)
        TRY(source_detach(&table->shadow, table_error(table)));
    TRY(schema_drop_stream(&table->shadow, table->stream, table_error(table)));
    return stream_disconnect(base);
}

static int stream_rename(sqlite3_vtab *base, const char *name) {
    StreamTable *table = (StreamTable *)base;
    TRY(stream_table_open(table));
    TRY(stream_set_name(table->stream, table->shadow.name));
    TRY(source_follow_notes(table->stream, table_error(table)));
    TRY(schema_rename_stream(table->stream, name, table_error(table)));
    return shadow_set_name(&table->shadow, name);
}

/* ---- Writing --------------------------------------------------------------------------------- */

/* The arguments of xUpdate. A DELETE has only the first, and an INSERT has NULL there. */
enum { OLD_ROWID, NEW_ROWID, FIRST_COLUMN };

/* The hidden columns, counted from the end of those. */
enum { HIDDEN_LOCAL = 1, HIDDEN_TIME };

static bool sets_hidden(int argc, sqlite3_value **argv, int hidden) {
    return sqlite3_value_type(argv[argc - hidden]) != SQLITE_NULL;
}

static int refuse_hidden(const char *stream, int hidden, char **error) {
    return fail(error, SQLITE_ERROR, "%s: %s follows from the time column, and cannot be set",
                stream, hidden == HIDDEN_TIME ? "_time" : "_local");
}

/*
** An UPDATE gives NULL for a hidden column unless it sets it. But UPDATE ... FROM in older releases
** of SQLite gives the row's present value, so that is let through.
*/
static int check_hidden(Stream *stream, int64_t id, int hidden, sqlite3_value *source,
                        char **error) {
    char text[TIME_TEXT_BYTES];
    Value given;
    TRY(value_from_sqlite(source, &given));
    if (!value_present(&given))
        return SQLITE_OK;
    Versions versions = versions_entered(stream, stream->head.last_id);
    Row row;
    int rc = versions_row(&versions, id, &row, error);
    versions_free(&versions);
    TRY(rc);
    Value present = hidden == HIDDEN_TIME
                        ? value_integer(row.at.time)
                        : time_scale_local(&stream->def->scale, row.at.time, text);
    bool unchanged = row.at.id == 0 || (given.type == present.type &&
                                        value_compare(&given, &present, COLLATE_BINARY) == 0);
    return unchanged ? SQLITE_OK : refuse_hidden(stream_name(stream), hidden, error);
}

/* These refusals are not SQLITE_CONSTRAINT, which OR IGNORE would swallow. */
static int check_write(StreamTable *table, bool inserts, int argc, sqlite3_value **argv) {
    const char *name = table->shadow.name;
    if (argc == 1)
        return SQLITE_OK;
    if (sqlite3_value_type(argv[NEW_ROWID]) != (inserts ? SQLITE_NULL : SQLITE_INTEGER) ||
        (!inserts && sqlite3_value_int64(argv[NEW_ROWID]) != sqlite3_value_int64(argv[OLD_ROWID])))
        return fail(table_error(table), SQLITE_ERROR,
                    "%s: the rowid is the arrival number, and cannot be set", name);
    for (int hidden = HIDDEN_LOCAL; inserts && hidden <= HIDDEN_TIME; hidden++)
        if (sets_hidden(argc, argv, hidden))
            return refuse_hidden(name, hidden, table_error(table));
    return SQLITE_OK;
}

/* Only a function's command, or one of the triggers, may write to a stream that has a source. */
static int check_sourced_write(StreamTable *table, bool inserts, int argc, sqlite3_value **argv) {
    if (inserts && (member_of(table->stream)->command || sets_hidden(argc, argv, HIDDEN_TIME)))
        return SQLITE_OK;
    return fail(table_error(table), SQLITE_ERROR,
                "%s has a source, so write to that table, %s, instead", table->shadow.name,
                table->def->source);
}

static Conflict conflict_of(sqlite3 *db) {
    int clause = sqlite3_vtab_on_conflict(db);
    return clause == SQLITE_IGNORE    ? CONFLICT_IGNORE
           : clause == SQLITE_REPLACE ? CONFLICT_REPLACE
                                      : CONFLICT_FAIL;
}

/* SQLite leaves a row out of changes() only if it is told that the row broke a constraint. */
static int insert_user_row(Stream *stream, sqlite3_value **values, Conflict conflict,
                           sqlite3_int64 *rowid, char **error) {
    Inserted inserted;
    TRY(stream_insert(stream, values, conflict, &inserted, error));
    *rowid = inserted.rowid;
    if (!inserted.ignored)
        return SQLITE_OK;
    sqlite3_set_last_insert_rowid(stream_db(stream), inserted.rowid);
    return SQLITE_CONSTRAINT;
}

static int write_user_row(Stream *stream, bool inserts, int argc, sqlite3_value **argv,
                          sqlite3_int64 *rowid, char **error) {
    if (stream->def->source)
        return source_on_trigger(stream, argv + FIRST_COLUMN, rowid, error);
    /* Read this first, as any statement that we run changes it. */
    Conflict conflict = conflict_of(stream_db(stream));
    TRY(stream_before_write(stream, error));
    if (inserts)
        return insert_user_row(stream, argv + FIRST_COLUMN, conflict, rowid, error);
    int64_t id = sqlite3_value_int64(argv[OLD_ROWID]);
    if (argc == 1)
        return stream_delete(stream, id, error);
    for (int hidden = HIDDEN_LOCAL; hidden <= HIDDEN_TIME; hidden++)
        TRY(check_hidden(stream, id, hidden, argv[argc - hidden], error));
    int rc = stream_update(stream, id, argv + FIRST_COLUMN, conflict, error);
    if (rc == SQLITE_CONSTRAINT && conflict == CONFLICT_IGNORE)
        error_clear(error);
    return rc;
}

static int stream_write(sqlite3_vtab *base, int argc, sqlite3_value **argv, sqlite3_int64 *rowid) {
    StreamTable *table = (StreamTable *)base;
    char **error = table_error(table);
    TRY(stream_table_open(table));
    bool inserts = sqlite3_value_type(argv[OLD_ROWID]) == SQLITE_NULL;
    TRY(table->def->source ? check_sourced_write(table, inserts, argc, argv)
                           : check_write(table, inserts, argc, argv));
    Stream *stream = table->stream;
    const Command *command = member_of(stream)->command;
    member_of(stream)->command = NULL;
    if (!stream_is_writable(stream) || (stream->def->zone && !member_of(stream)->zone_checked))
        TRY(transaction_join(stream, error));
    if (command) {
        TRY(source_follow_notes(stream, error));
        return command_run(command, stream, error);
    }
    Use outer;
    TRY(stream_enter(stream, USE_WRITE, &outer, error));
    return stream_leave(stream, outer, write_user_row(stream, inserts, argc, argv, rowid, error),
                        error);
}

static int stream_begin(sqlite3_vtab *base) {
    StreamTable *table = (StreamTable *)base;
    TRY(stream_table_open(table));
    TRY(enlist_database(table));
    return transaction_begin(table->stream, table_error(table));
}

static int stream_is_shadow_name(const char *suffix) {
    return shadow_has_suffix(SHADOW_STREAM, suffix);
}

const CheckedModule STREAM_MODULE = {
    .methods.iVersion = 4,
    .methods.xCreate = stream_create,
    .methods.xConnect = stream_connect,
    .methods.xBestIndex = stream_best_index,
    .methods.xDisconnect = stream_disconnect,
    .methods.xDestroy = stream_destroy,
    .methods.xOpen = stream_cursor_open,
    .methods.xClose = stream_cursor_close,
    .methods.xFilter = stream_cursor_filter,
    .methods.xNext = stream_cursor_next,
    .methods.xEof = stream_cursor_eof,
    .methods.xColumn = stream_cursor_column,
    .methods.xRowid = stream_cursor_rowid,
    .methods.xUpdate = stream_write,
    .methods.xBegin = stream_begin,
    .methods.xSync = table_sync,
    .methods.xCommit = table_commit,
    .methods.xRollback = table_rollback,
    .methods.xRename = stream_rename,
    .methods.xSavepoint = table_savepoint,
    .methods.xRelease = table_release,
    .methods.xRollbackTo = table_rollback_to,
    .methods.xShadowName = stream_is_shadow_name,
    INTEGRITY_METHOD = table_integrity,
};
