/*
** The shadow tables of a stream or a view, as tables: their names and columns, and creating,
** renaming, scrubbing and dropping them. The second half reads and writes the config table, which
** has the format's number and a named record, with a checksum, for each other item.
*/
#include "store/internal.h"

/* ---- The tables ------------------------------------------------------------------------------ */

#define CONFIG_COLUMNS "(name TEXT PRIMARY KEY, value) WITHOUT ROWID"
#define BLOCK_COLUMNS "(id INTEGER PRIMARY KEY, data BLOB)"
#define CORRECTION_COLUMNS                                                                         \
    "(id INTEGER, entry INTEGER, link BLOB, PRIMARY KEY(id, entry)) WITHOUT ROWID"
/* Indexes are written as UNIQUE constraints, because those are renamed along with the table. */
#define RESULT_COLUMNS                                                                             \
    "(id INTEGER PRIMARY KEY, least INTEGER, due INTEGER, data BLOB, ripe INTEGER, "               \
    "closing INTEGER%s)"

static const char *const SHADOW_SUFFIXES[][5] = {
    [SHADOW_STREAM] = {"config", "log", "dropped", CORRECTIONS_SUFFIX, NULL},
    [SHADOW_VIEW] = {"config", "results", MOVED_RESULTS_SUFFIX, NULL},
};

int shadow_init(Shadow *shadow, sqlite3 *db, const char *schema, const char *name) {
    *shadow = (Shadow){db, copy_text(schema, strlen(schema)), copy_text(name, strlen(name))};
    return shadow->schema && shadow->name ? SQLITE_OK : SQLITE_NOMEM;
}

int shadow_set_name(Shadow *shadow, const char *name) {
    char *copy = copy_text(name, strlen(name));
    if (!copy)
        return SQLITE_NOMEM;
    sqlite3_free(shadow->name);
    shadow->name = copy;
    return SQLITE_OK;
}

void shadow_free(Shadow *shadow) {
    sqlite3_free(shadow->schema);
    sqlite3_free(shadow->name);
    *shadow = (Shadow){0};
}

bool shadow_has_suffix(ShadowKind kind, const char *suffix) {
    for (const char *const *known = SHADOW_SUFFIXES[kind]; *known; known++)
        if (sqlite3_stricmp(*known, suffix) == 0)
            return true;
    return false;
}

int shadow_has_table(const Shadow *shadow, const char *suffix, bool *out, char **error) {
    int64_t count;
    TRY(sql_integer(shadow->db, &count, error,
                    "SELECT count(*) FROM \"%w\".sqlite_master WHERE name = '%q_%s' COLLATE NOCASE",
                    shadow->schema, shadow->name, suffix));
    *out = count > 0;
    return SQLITE_OK;
}

static int create_table(const Shadow *shadow, const char *suffix, const char *columns,
                        char **error) {
    bool taken;
    int rc = sql_exec(shadow->db, error, "CREATE TABLE \"%w\".\"%w_%s\"%s", shadow->schema,
                      shadow->name, suffix, columns);
    if (rc != SQLITE_ERROR)
        return rc;
    TRY(shadow_has_table(shadow, suffix, &taken, error));
    if (!taken)
        return rc;
    return fail(error, rc, "%s: the name %s_%s is reserved for its storage, but is in use already",
                shadow->name, shadow->name, suffix);
}

int shadow_create_corrections(const Shadow *shadow, char **error) {
    return create_table(shadow, CORRECTIONS_SUFFIX, CORRECTION_COLUMNS, error);
}

int shadow_create_results(const Shadow *shadow, const char *suffix, const char *indexes,
                          char **error) {
    char columns[512];
    sqlite3_snprintf(sizeof columns, columns, RESULT_COLUMNS, indexes);
    return create_table(shadow, suffix, columns, error);
}

static int rename_there_and_back(const Shadow *shadow, char **error) {
    static const char RENAME_TABLE[] = "ALTER TABLE \"%w\".\"%w_%s\" RENAME TO \"%w_%s\"";
    const char *schema = shadow->schema, *name = shadow->name;
    TRY(sql_exec(shadow->db, error, RENAME_TABLE, schema, name, CORRECTIONS_SUFFIX, name,
                 CORRECTIONS_SUFFIX "_moved"));
    return sql_exec(shadow->db, error, RENAME_TABLE, schema, name, CORRECTIONS_SUFFIX "_moved",
                    name, CORRECTIONS_SUFFIX);
}

/* Only a legacy ALTER TABLE leaves unchecked the SQL views and triggers, which may be stale. */
int shadow_force_reconnect(const Shadow *shadow, char **error) {
    int was_on = 0;
    sqlite3_db_config(shadow->db, SQLITE_DBCONFIG_LEGACY_ALTER_TABLE, -1, &was_on);
    sqlite3_db_config(shadow->db, SQLITE_DBCONFIG_LEGACY_ALTER_TABLE, 1, NULL);
    int rc = rename_there_and_back(shadow, error);
    sqlite3_db_config(shadow->db, SQLITE_DBCONFIG_LEGACY_ALTER_TABLE, was_on, NULL);
    return rc;
}

int shadow_create(const Shadow *shadow, ShadowKind kind, const char *indexes, char **error) {
    TRY(create_table(shadow, "config", CONFIG_COLUMNS, error));
    TRY(config_put_format(shadow, error));
    if (kind == SHADOW_VIEW)
        return shadow_create_results(shadow, "results", indexes, error);
    TRY(create_table(shadow, "log", BLOCK_COLUMNS, error));
    TRY(create_table(shadow, "dropped", BLOCK_COLUMNS, error));
    return shadow_create_corrections(shadow, error);
}

/* Only the tables that an upgrade adds may be absent without damage. */
static int is_absent(const Shadow *shadow, const char *suffix, bool *out, char **error) {
    bool present = true;
    if (strcmp(suffix, CORRECTIONS_SUFFIX) == 0 || strcmp(suffix, MOVED_RESULTS_SUFFIX) == 0)
        TRY(shadow_has_table(shadow, suffix, &present, error));
    *out = !present;
    return SQLITE_OK;
}

int shadow_drop(const Shadow *shadow, ShadowKind kind, char **error) {
    for (const char *const *suffix = SHADOW_SUFFIXES[kind]; *suffix; suffix++)
        TRY(sql_exec(shadow->db, error, "DROP TABLE IF EXISTS \"%w\".\"%w_%s\"", shadow->schema,
                     shadow->name, *suffix));
    return SQLITE_OK;
}

int shadow_rename(Shadow *shadow, ShadowKind kind, const char *name, char **error) {
    for (const char *const *suffix = SHADOW_SUFFIXES[kind]; *suffix; suffix++) {
        bool absent;
        TRY(is_absent(shadow, *suffix, &absent, error));
        if (!absent)
            TRY(sql_exec(shadow->db, error, "ALTER TABLE \"%w\".\"%w_%s\" RENAME TO \"%w_%s\"",
                         shadow->schema, shadow->name, *suffix, name, *suffix));
    }
    return shadow_set_name(shadow, name);
}

static int refill_table(const Shadow *shadow, const char *suffix, sqlite3_stmt **rows,
                        sqlite3_stmt **insert, char **error) {
    const char *schema = shadow->schema, *name = shadow->name;
    bool row, absent;
    TRY(is_absent(shadow, suffix, &absent, error));
    if (absent)
        return SQLITE_OK;
    /* The + forces a sort, so the first step has copied every row out, to disk if need be. */
    TRY(shadow_prepare(shadow, rows, error, "SELECT * FROM \"%w\".\"%w_%s\" ORDER BY +%s", schema,
                       name, suffix, strcmp(suffix, "config") == 0 ? "name" : "id"));
    int columns = sqlite3_column_count(*rows);
    TRY(shadow_prepare(shadow, insert, error, "INSERT INTO \"%w\".\"%w_%s\" VALUES (%.*s)", schema,
                       name, suffix, 2 * columns - 1, "?,?,?,?,?,?,?"));
    TRY(sql_step(*rows, &row, error));
    TRY(sql_exec(shadow->db, error, "DELETE FROM \"%w\".\"%w_%s\"", schema, name, suffix));
    while (row) {
        for (int i = 0; i < columns; i++)
            TRY(sqlite3_bind_value(*insert, i + 1, sqlite3_column_value(*rows, i)));
        TRY(sql_run(*insert, error));
        TRY(sql_step(*rows, &row, error));
    }
    return SQLITE_OK;
}

int shadow_scrub(const Shadow *shadow, ShadowKind kind, char **error) {
    int rc = SQLITE_OK;
    for (const char *const *suffix = SHADOW_SUFFIXES[kind]; *suffix && rc == SQLITE_OK; suffix++) {
        sqlite3_stmt *rows = NULL, *insert = NULL;
        rc = refill_table(shadow, *suffix, &rows, &insert, error);
        sqlite3_finalize(rows);
        sqlite3_finalize(insert);
    }
    return rc;
}

int shadow_deletes_securely(const Shadow *shadow, bool *out, char **error) {
    int64_t setting = 0;
    int rc =
        sql_integer(shadow->db, &setting, error, "PRAGMA \"%w\".secure_delete", shadow->schema);
    *out = setting != 0 || rc == SQLITE_AUTH; /* an authorizer may keep that from us */
    if (rc == SQLITE_AUTH)
        error_clear(error);
    return rc == SQLITE_AUTH ? SQLITE_OK : rc;
}

/* ---- Damage ---------------------------------------------------------------------------------- */

int shadow_damaged(const Shadow *shadow, const char *what, char **error) {
    return fail(error, SQLITE_CORRUPT_VTAB, "%s is corrupt: %s", shadow->name, what);
}

/*
** SQLite gives one code for a missing table or column and for much that is no damage, such as a
** limit that the application has lowered. Only the message tells them apart.
*/
int shadow_error(const Shadow *shadow, int rc, char **error) {
    static const char *const WRONG_SHAPE[] = {"no such table*", "no such column*",
                                              "table * has *column*", "cannot modify *"};
    if (rc != SQLITE_ERROR)
        return rc;
    if (!*error)
        return SQLITE_NOMEM;
    for (size_t i = 0; i < COUNT_OF(WRONG_SHAPE); i++)
        if (sqlite3_strglob(WRONG_SHAPE[i], *error) == 0)
            return shadow_damaged(shadow, *error, error);
    return rc;
}

/* ---- Config records -------------------------------------------------------------------------- */

/* Leaves the statement on the item's row. */
static int find_item(const Shadow *shadow, const char *item, sqlite3_stmt **statement,
                     char **error) {
    bool row;
    TRY(shadow_prepare(shadow, statement, error,
                       "SELECT value FROM \"%w\".\"%w_config\" WHERE name = %Q", shadow->schema,
                       shadow->name, item));
    TRY(shadow_error(shadow, sql_step(*statement, &row, error), error));
    return row ? SQLITE_OK
               : fail(error, SQLITE_CORRUPT_VTAB, "%s is corrupt: its %s record is missing",
                      shadow->name, item);
}

int config_check_format(const Shadow *shadow, int *out, char **error) {
    sqlite3_stmt *statement = NULL;
    int rc = find_item(shadow, "format", &statement, error);
    bool numeric = rc == SQLITE_OK && sqlite3_column_type(statement, 0) == SQLITE_INTEGER;
    sqlite3_int64 format = numeric ? sqlite3_column_int64(statement, 0) : 0;
    sqlite3_finalize(statement);
    TRY(rc);
    if (format > FORMAT_VERSION)
        return fail(error, SQLITE_ERROR,
                    "%s has storage format %lld, which is newer than this rangeover's format %d; "
                    "upgrade rangeover",
                    shadow->name, format, FORMAT_VERSION);
    *out = (int)format;
    return format < 1 ? shadow_damaged(shadow, "its format number is damaged", error) : SQLITE_OK;
}

int config_put_format(const Shadow *shadow, char **error) {
    return sql_exec(shadow->db, error, "REPLACE INTO \"%w\".\"%w_config\" VALUES ('format', %d)",
                    shadow->schema, shadow->name, FORMAT_VERSION);
}

static uint64_t item_seed(const char *item) {
    return hash_string(item, 0);
}

/* The record that is in the statement's first column, less its checksum. */
static int read_item(const Shadow *shadow, const char *item, sqlite3_stmt *statement, Slice *out,
                     char **error) {
    TRY(sql_blob(statement, 0, out));
    if (checksum_strip(out, item_seed(item)))
        return SQLITE_OK;
    return fail(error, SQLITE_CORRUPT_VTAB, "%s is corrupt: its %s record is damaged", shadow->name,
                item);
}

int config_get(const Shadow *shadow, const char *item, Bytes *out, char **error) {
    sqlite3_stmt *statement = NULL;
    Slice value;
    int rc = find_item(shadow, item, &statement, error);
    if (rc == SQLITE_OK)
        rc = read_item(shadow, item, statement, &value, error);
    if (rc == SQLITE_OK)
        rc = bytes_assign(out, value);
    sqlite3_finalize(statement);
    return rc;
}

int config_get_text(const Shadow *shadow, const char *item, Arena *arena, const char **out,
                    char **error) {
    Bytes bytes = {0};
    int rc = config_get(shadow, item, &bytes, error);
    const char *text =
        rc == SQLITE_OK
            ? arena_text(arena, bytes.count ? (const char *)bytes.items : "", bytes.count)
            : NULL;
    array_free(&bytes);
    TRY(rc);
    if (!text)
        return SQLITE_NOMEM;
    *out = text;
    return SQLITE_OK;
}

int config_has(const Shadow *shadow, const char *item, bool *out, char **error) {
    int64_t count = 0;
    int rc = sql_integer(shadow->db, &count, error,
                         "SELECT count(*) FROM \"%w\".\"%w_config\" WHERE name = %Q",
                         shadow->schema, shadow->name, item);
    *out = count > 0;
    return shadow_error(shadow, rc, error);
}

int config_get_if_any(const Shadow *shadow, const char *item, Bytes *out, char **error) {
    bool stored;
    out->count = 0;
    TRY(config_has(shadow, item, &stored, error));
    return stored ? config_get(shadow, item, out, error) : SQLITE_OK;
}

static int check_items(const Shadow *shadow, sqlite3_stmt *statement, char **error) {
    for (bool row;;) {
        TRY(shadow_error(shadow, sql_step(statement, &row, error), error));
        if (!row)
            return SQLITE_OK;
        const char *item = (const char *)sqlite3_column_text(statement, 1);
        TRY(item ? read_item(shadow, item, statement, &(Slice){0}, error) : SQLITE_NOMEM);
    }
}

/*
** The format has no checksum, and kept rows have one of another kind. The bands and the sizes of
** runs are only hints, which are made again if they are damaged.
*/
int config_check(const Shadow *shadow, char **error) {
    sqlite3_stmt *statement = NULL;
    int rc = shadow_prepare(shadow, &statement, error,
                            "SELECT value, name FROM \"%w\".\"%w_config\" WHERE name NOT IN "
                            "('format', %Q, %Q) AND instr(name, %Q) <> 1",
                            shadow->schema, shadow->name, SEGMENTS_RECORD, RUN_SIZES_RECORD,
                            KEPT_RECORD_PREFIX);
    if (rc == SQLITE_OK)
        rc = check_items(shadow, statement, error);
    sqlite3_finalize(statement);
    return rc;
}

static int put_item(const Shadow *shadow, const char *item, Bytes *bytes, sqlite3_stmt **statement,
                    char **error) {
    TRY(checksum_append(bytes, 0, item_seed(item)));
    TRY(shadow_prepare(shadow, statement, error, "REPLACE INTO \"%w\".\"%w_config\" VALUES (%Q, ?)",
                       shadow->schema, shadow->name, item));
    TRY(sqlite3_bind_blob64(*statement, 1, bytes->items, bytes->count, SQLITE_STATIC));
    return sql_run(*statement, error);
}

int config_put(const Shadow *shadow, const char *item, Slice value, char **error) {
    sqlite3_stmt *statement = NULL;
    Bytes bytes = {0};
    int rc = bytes_assign(&bytes, value);
    if (rc == SQLITE_OK)
        rc = put_item(shadow, item, &bytes, &statement, error);
    sqlite3_finalize(statement);
    array_free(&bytes);
    return rc;
}

int config_get_id(const Shadow *shadow, uint64_t *id, char **error) {
    Bytes bytes = {0};
    int rc = config_get(shadow, "id", &bytes, error);
    Reader reader = reader_of(bytes_slice(&bytes));
    *id = read_fixed(&reader);
    array_free(&bytes);
    return rc == SQLITE_OK && reader.bad ? shadow_damaged(shadow, "its id is damaged", error) : rc;
}

int config_put_id(const Shadow *shadow, uint64_t id, char **error) {
    uint8_t bytes[8];
    put_fixed(bytes, id);
    return config_put(shadow, "id", (Slice){bytes, sizeof bytes}, error);
}
