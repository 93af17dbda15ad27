/*
** Finds streams, views and other tables in sqlite_schema, which holds the only copy of their names.
** So a rename, a rollback or a restored dump leaves no list of ours out of date.
**
** A table's kind and arguments are read from the text of its CREATE statement, without connecting
** to it. What ties a view to its stream is the id in their config tables. What that text cannot
** say of a definition, a later change to it or the rules of its zone, is stored there too.
*/
#include "store/internal.h"

#define SELECT_TABLES                                                                              \
    "SELECT name, sql, type = 'table', rootpage = 0 FROM \"%w\".sqlite_master "                    \
    "WHERE type IN ('table', 'view') AND "

/* ---- Reading sqlite_schema ------------------------------------------------------------------- */

static bool names_module(Text token, TokenKind kind, const char *module) {
    if (kind == TOKEN_QUOTED || kind == TOKEN_STRING)
        token = (Text){token.data + 1, token.size - 2};
    return text_is(token, module);
}

/* Joins the arguments as SQLite hands them to a module: without what lies between them. */
static void join_arguments(Text rest, sqlite3_str *out) {
    const char *start = NULL, *end = NULL;
    TokenKind kind;
    Text token;
    for (int depth = 0; token_scan(&rest, &kind, &token);) {
        depth += text_is(token, "(") - text_is(token, ")");
        if (depth == 0 || (depth == 1 && text_is(token, ","))) {
            if (start)
                sqlite3_str_appendf(out, "%s%.*s", sqlite3_str_length(out) ? "," : "",
                                    (int)(end - start), start);
            start = NULL;
        } else if (depth > 1 || !text_is(token, "(")) {
            start = start ? start : token.data;
            end = token.data + token.size;
        }
    }
}

/* Reads a CREATE VIRTUAL TABLE statement as far as the module's name. */
static TableKind read_kind(Text *rest) {
    Text token;
    TokenKind kind;
    while (token_scan(rest, &kind, &token) && !text_is(token, "USING"))
        continue;
    return !token_scan(rest, &kind, &token)            ? TABLE_FOREIGN
           : names_module(token, kind, "range_stream") ? TABLE_STREAM
           : names_module(token, kind, "range_view")   ? TABLE_VIEW
           : names_module(token, kind, "range_over")   ? TABLE_QUERY
                                                       : TABLE_FOREIGN;
}

static int read_module(const char *sql, Arena *arena, CatalogEntry *out) {
    Text rest = text_of(sql);
    out->kind = read_kind(&rest);
    out->has_rowid = out->kind != TABLE_QUERY; /* those of windows are in no order */
    if (out->kind == TABLE_FOREIGN || out->kind == TABLE_QUERY)
        return SQLITE_OK;
    sqlite3_str *arguments = sqlite3_str_new(NULL);
    join_arguments(rest, arguments);
    return arena_finish_text(arena, arguments, &out->arguments);
}

/* The table's options follow the last parenthesis. */
static bool is_without_rowid(const char *sql) {
    Text rest = text_of(sql), token;
    bool without = false;
    for (TokenKind kind; token_scan(&rest, &kind, &token);)
        without = text_is(token, "WITHOUT") || (without && !text_is(token, ")"));
    return without;
}

static int read_entry_row(sqlite3_stmt *row, const char *schema, Arena *arena, CatalogEntry *out) {
    const char *name, *sql;
    TRY(sql_text(row, 0, &name));
    TRY(sql_text(row, 1, &sql));
    *out = (CatalogEntry){.kind = TABLE_ORDINARY,
                          .schema = arena_text(arena, schema, strlen(schema)),
                          .name = arena_text(arena, name, strlen(name))};
    if (!out->schema || !out->name)
        return SQLITE_NOMEM;
    bool is_table = sqlite3_column_int(row, 2);
    out->is_sql_view = !is_table;
    if (is_table && sqlite3_column_int(row, 3))
        return read_module(sql, arena, out);
    out->has_rowid = is_table && !is_without_rowid(sql);
    return SQLITE_OK;
}

static int find_in(sqlite3 *db, const char *schema, const char *name, Arena *arena,
                   CatalogEntry *out, char **error) {
    sqlite3_stmt *statement = NULL;
    bool row = false;
    int rc = sql_prepare(db, &statement, error, SELECT_TABLES "name = ? COLLATE NOCASE", schema);
    if (rc == SQLITE_OK)
        rc = sqlite3_bind_text(statement, 1, name, -1, SQLITE_STATIC);
    if (rc == SQLITE_OK)
        rc = sql_step(statement, &row, error);
    if (row)
        rc = read_entry_row(statement, schema, arena, out);
    sqlite3_finalize(statement);
    return rc;
}

int catalog_find(sqlite3 *db, const char *schema, const char *name, Arena *arena, CatalogEntry *out,
                 char **error) {
    enum { TEMP_SCHEMA = 1 }; /* which SQL searches before main, at 0 */
    *out = (CatalogEntry){.kind = TABLE_NONE};
    for (int i = 0; out->kind == TABLE_NONE; i++) {
        int index = i > TEMP_SCHEMA ? i : TEMP_SCHEMA - i;
        const char *candidate = sqlite3_db_name(db, index);
        if (!candidate)
            break;
        /* Reading a temp database that is not open yet would open it. */
        bool wanted = !schema || sqlite3_stricmp(schema, candidate) == 0;
        if (wanted && sqlite3_db_readonly(db, candidate) >= 0)
            TRY(find_in(db, candidate, name, arena, out, error));
    }
    return SQLITE_OK;
}

static int list_if_of_kind(sqlite3_stmt *row, const char *schema, TableKind kind, Arena *arena,
                           CatalogEntries *out) {
    const char *sql;
    CatalogEntry entry;
    TRY(sql_text(row, 1, &sql));
    Text rest = text_of(sql);
    if (read_kind(&rest) != kind)
        return SQLITE_OK;
    TRY(read_entry_row(row, schema, arena, &entry));
    return array_push(out, entry);
}

static int list_tables(sqlite3 *db, const char *schema, TableKind kind, Arena *arena,
                       CatalogEntries *out, char **error) {
    sqlite3_stmt *statement = NULL;
    bool row;
    int rc =
        sql_prepare(db, &statement, error, SELECT_TABLES "type = 'table' AND rootpage = 0", schema);
    while (rc == SQLITE_OK && (rc = sql_step(statement, &row, error)) == SQLITE_OK && row)
        rc = list_if_of_kind(statement, schema, kind, arena, out);
    sqlite3_finalize(statement);
    return rc;
}

int catalog_list(sqlite3 *db, const char *schema, TableKind kind, Arena *arena, CatalogEntries *out,
                 char **error) {
    size_t kept = out->count;
    TRY(list_tables(db, schema, kind, arena, out, error));
    for (size_t i = kept; i < out->count; i++) {
        Shadow shadow = catalog_shadow(db, &out->items[i]);
        int rc = config_get_id(&shadow, &out->items[i].id, error);
        if (rc == SQLITE_OK)
            out->items[kept++] = out->items[i];
        TRY(ignore_damage(rc, error));
    }
    out->count = kept;
    return SQLITE_OK;
}

int catalog_find_stream(sqlite3 *db, const char *schema, uint64_t id, Arena *arena,
                        CatalogEntry *out, char **error) {
    CatalogEntries streams = {0};
    int rc = catalog_list(db, schema, TABLE_STREAM, arena, &streams, error);
    *out = (CatalogEntry){.kind = TABLE_NONE};
    for (size_t i = 0; rc == SQLITE_OK && i < streams.count; i++)
        if (streams.items[i].id == id)
            *out = streams.items[i];
    array_free(&streams);
    return rc;
}

/* ---- Stored definitions ---------------------------------------------------------------------- */

bool catalog_has_source(const CatalogEntry *stream) {
    Text rest = text_of(stream->arguments), token;
    bool after_name = false;
    for (TokenKind kind; token_scan(&rest, &kind, &token);) {
        if (after_name && text_is(token, "="))
            return true;
        after_name = names_module(token, kind, "source");
    }
    return false;
}

int catalog_load_definition(sqlite3 *db, CatalogEntry *stream, Arena *arena, char **error) {
    Shadow shadow = catalog_shadow(db, stream);
    TRY(config_has(&shadow, "definition", &stream->redefined, error));
    if (!stream->redefined && (stream->kind == TABLE_VIEW || !catalog_has_source(stream)))
        return SQLITE_OK;
    return config_get_text(&shadow, "definition", arena, &stream->arguments, error);
}

int catalog_store_definition(const Shadow *stream, const char *definition, char **error) {
    return config_put(stream, "definition", string_bytes(definition), error);
}

/* A copy of a database has the same ids, yet may go on to take other rules. */
int catalog_share_definition(SharedDefs *defs, const Shadow *shadow, uint64_t id, Text arguments,
                             const StreamDef **out, char **error) {
    const char *place = sqlite3_db_filename(shadow->db, shadow->schema);
    if (!place || !*place || sql_is_image(shadow->db, shadow->schema))
        place = shadow->schema;
    uint64_t owner = hash_string(place, id);
    return stream_def_share(defs, arguments, owner, out, error);
}

/* ---- Stored zones ---------------------------------------------------------------------------- */

/*
** A stream has a copy of its zone's rules, which it reads again with its settings. A view gets one
** when it is orphaned. Formats 1 and 2 have none, so until its first write such a stream goes by
** the system's rules.
*/
#define ZONE_RECORD "zone"

int stored_zone_take_system(StoredZone *zone, int64_t from, char **error) {
    Bytes record = {0};
    int rc = zone_record(&zone->zone, from, &record, error);
    if (rc == SQLITE_OK)
        rc = stored_zone_set(zone, bytes_slice(&record));
    array_free(&record);
    if (rc != SQLITE_ERROR)
        return rc;
    return *error ? fail(error, rc, "time_zone = %s: %s", zone->name, *error) : SQLITE_NOMEM;
}

/*
** A missing file counts as damage, which is what lets the table be opened in order to be dropped.
*/
static int load_system_zone(const Shadow *shadow, StoredZone *zone, char **error) {
    int rc = zone->zone.record.size ? SQLITE_OK : stored_zone_take_system(zone, INT64_MIN, error);
    return rc == SQLITE_ERROR ? error_prefix(error, SQLITE_CORRUPT_VTAB, shadow->name) : rc;
}

int config_load_zone(const Shadow *shadow, StoredZone *zone, char **error) {
    enum { FIRST_FORMAT_WITH_ZONES = 3 };
    int format;
    if (!zone)
        return SQLITE_OK;
    TRY(config_check_format(shadow, &format, error));
    if (format < FIRST_FORMAT_WITH_ZONES)
        return load_system_zone(shadow, zone, error);
    Bytes record = {0};
    int rc = config_get(shadow, ZONE_RECORD, &record, error);
    if (rc == SQLITE_OK && (rc = stored_zone_set(zone, bytes_slice(&record))) == SQLITE_ERROR)
        rc = shadow_damaged(shadow, "its zone record is damaged", error);
    array_free(&record);
    return rc;
}

int config_load_view_zone(const Shadow *view, uint64_t id, StoredZone *zone, char **error) {
    if (!zone || zone->zone.record.size)
        return SQLITE_OK;
    Arena arena = {0};
    CatalogEntry stream;
    int rc = catalog_find_stream(view->db, view->schema, id, &arena, &stream, error);
    Shadow holder = stream.kind == TABLE_STREAM ? catalog_shadow(view->db, &stream) : *view;
    if (rc == SQLITE_OK)
        rc = config_load_zone(&holder, zone, error);
    arena_free(&arena);
    return rc;
}

int config_save_zone(const Shadow *shadow, const StoredZone *zone, char **error) {
    ASSERT(!zone || zone->zone.record.size);
    return zone ? config_put(shadow, ZONE_RECORD, zone->zone.record, error) : SQLITE_OK;
}

/* ---- Shadow tables --------------------------------------------------------------------------- */

/* This pragma connects every table and ignores their errors, even one that has rolled back. */
static int ask_if_shadow(sqlite3 *db, const char *schema, const char *name, bool *out,
                         char **error) {
    enum { TYPE_COLUMN = 2 };
    int state = sqlite3_txn_state(db, schema);
    sqlite3_stmt *listing = NULL;
    const char *type = "";
    bool row = false;
    int rc = sql_prepare(db, &listing, error, "PRAGMA \"%w\".table_list(%Q)", schema, name);
    if (rc == SQLITE_OK)
        rc = sql_step(listing, &row, error);
    if (row)
        rc = sql_text(listing, TYPE_COLUMN, &type);
    *out = strcmp(type, "shadow") == 0;
    sqlite3_finalize(listing);
    return rc == SQLITE_OK && sqlite3_txn_state(db, schema) < state ? SQLITE_ABORT_ROLLBACK : rc;
}

int catalog_is_shadow(sqlite3 *db, const char *schema, const char *name, bool *out, char **error) {
    const char *mark = strrchr(name, '_');
    *out = false;
    if (!mark)
        return SQLITE_OK;
    Arena arena = {0};
    CatalogEntry owner = {.kind = TABLE_NONE};
    const char *prefix = arena_text(&arena, name, (size_t)(mark - name));
    int rc = prefix ? find_in(db, schema, prefix, &arena, &owner, error) : SQLITE_NOMEM;
    *out = (owner.kind == TABLE_STREAM && shadow_has_suffix(SHADOW_STREAM, mark + 1)) ||
           (owner.kind == TABLE_VIEW && shadow_has_suffix(SHADOW_VIEW, mark + 1));
    arena_free(&arena);
    return rc == SQLITE_OK && owner.kind == TABLE_FOREIGN
               ? ask_if_shadow(db, schema, name, out, error)
               : rc;
}

/* ---- Stray parked blocks --------------------------------------------------------------------- */

/* Only a view's last block can be parked. Gives 0 if it is not. */
static int find_parked(const Shadow *view, int64_t *out, char **error) {
    bool moved;
    *out = 0;
    TRY(shadow_has_table(view, MOVED_RESULTS_SUFFIX, &moved, error));
    int rc = sql_integer(view->db, out, error,
                         "SELECT CASE typeof(data) WHEN 'integer' THEN data ELSE 0 END "
                         "FROM \"%w\".\"%w_%s\" ORDER BY id DESC LIMIT 1",
                         view->schema, view->name, moved ? MOVED_RESULTS_SUFFIX : "results");
    return shadow_error(view, rc, error);
}

/*
** Gives the SQL condition for the strays in any log of a schema. A damaged view may own any parked
** block, so while there is one, the condition holds for none.
*/
static int describe_strays(sqlite3 *db, const char *schema, Arena *arena, const char **out,
                           char **error) {
    CatalogEntries views = {0};
    sqlite3_str *sql = sqlite3_str_new(NULL);
    sqlite3_str_appendf(sql, "id > %lld AND id NOT IN (%lld", (sqlite3_int64)LAST_BLOCK_ID,
                        (sqlite3_int64)HEAD_ID);
    int rc = list_tables(db, schema, TABLE_VIEW, arena, &views, error);
    for (size_t i = 0; i < views.count && rc == SQLITE_OK; i++) {
        Shadow view = catalog_shadow(db, &views.items[i]);
        int64_t parked;
        rc = find_parked(&view, &parked, error);
        sqlite3_str_appendf(sql, ", %lld", (sqlite3_int64)parked);
    }
    sqlite3_str_appendall(sql, ")");
    array_free(&views);
    TRY(arena_finish_text(arena, sql, out));
    if (rc != SQLITE_OK)
        *out = "0";
    return ignore_damage(rc, error);
}

int catalog_count_strays(const Shadow *stream, int64_t *out, char **error) {
    Arena arena = {0};
    const char *strays;
    int rc = describe_strays(stream->db, stream->schema, &arena, &strays, error);
    if (rc == SQLITE_OK)
        rc = sql_integer(stream->db, out, error, "SELECT count(*) FROM \"%w\".\"%w_log\" WHERE %s",
                         stream->schema, stream->name, strays);
    arena_free(&arena);
    return shadow_error(stream, rc, error);
}

/* A stream of a newer format is left alone, as its views may point to blocks in another way. */
static int erase_strays(const Shadow *stream, const char *strays, char **error) {
    int rc = sql_exec(stream->db, error,
                      "DELETE FROM \"%w\".\"%w_log\" WHERE %s AND "
                      "(SELECT value FROM \"%w\".\"%w_config\" WHERE name = 'format') <= %d",
                      stream->schema, stream->name, strays, stream->schema, stream->name,
                      FORMAT_VERSION);
    return shadow_error(stream, rc, error);
}

int catalog_erase_strays(sqlite3 *db, const char *schema, char **error) {
    Arena arena = {0};
    CatalogEntries streams = {0};
    const char *strays;
    int rc = describe_strays(db, schema, &arena, &strays, error);
    if (rc == SQLITE_OK)
        rc = list_tables(db, schema, TABLE_STREAM, &arena, &streams, error);
    for (size_t i = 0; i < streams.count && rc == SQLITE_OK; i++) {
        Shadow stream = catalog_shadow(db, &streams.items[i]);
        rc = ignore_damage(erase_strays(&stream, strays, error), error);
    }
    array_free(&streams);
    arena_free(&arena);
    return rc;
}
