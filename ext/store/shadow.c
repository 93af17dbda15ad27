/* store/shadow: shadow, view_config. */
#include "store/internal.h"

/* ---- Shadow ---------------------------------------------------------------------------------- */

/* The shadow tables of one stream or view. docs/format.md describes what they hold. */

#define CONFIG_COLUMNS "(name TEXT PRIMARY KEY, value) WITHOUT ROWID"
#define BLOCK_COLUMNS "(id INTEGER PRIMARY KEY, data BLOB)"
#define FIX_COLUMNS                                                                                \
    "(id INTEGER, entry INTEGER, time INTEGER, PRIMARY KEY(id, entry)) WITHOUT ROWID"
/* UNIQUE, because the indexes that it makes are renamed along with the table. */
#define RESULT_COLUMNS                                                                             \
    "(id INTEGER PRIMARY KEY, least INTEGER, due INTEGER, data BLOB, ripe INTEGER, "               \
    "closing INTEGER, hash INTEGER, UNIQUE(least, id)%s)"

/* A stream of format 1 lacks this table. The name is one that no program is likely to have used. */
#define CORRECTIONS_TABLE "rangefix"

static const char *const SUFFIXES[][5] = {
    [SHADOW_STREAM] = {"config", "log", "dropped", CORRECTIONS_TABLE, NULL},
    [SHADOW_VIEW] = {"config", "results", NULL},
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
    for (const char *const *known = SUFFIXES[kind]; *known; known++)
        if (sqlite3_stricmp(*known, suffix) == 0)
            return true;
    return false;
}

static int has_table(const Shadow *shadow, const char *suffix, bool *out, char **error) {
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
    TRY(has_table(shadow, suffix, &taken, error));
    if (!taken)
        return rc;
    return fail(error, rc, "%s: the name %s_%s is reserved for its storage, but is in use already",
                shadow->name, shadow->name, suffix);
}

static int put_format(const Shadow *shadow, char **error) {
    return sql_exec(shadow->db, error, "REPLACE INTO \"%w\".\"%w_config\" VALUES ('format', %d)",
                    shadow->schema, shadow->name, FORMAT_VERSION);
}

int shadow_raise_format(const Shadow *shadow, char **error) {
    TRY(create_table(shadow, CORRECTIONS_TABLE, FIX_COLUMNS, error));
    return put_format(shadow, error);
}

int shadow_force_reconnect(const Shadow *shadow, char **error) {
    static const char RENAME[] = "ALTER TABLE \"%w\".\"%w_%s\" RENAME TO \"%w_%s\"";
    const char *schema = shadow->schema, *name = shadow->name;
    TRY(sql_exec(shadow->db, error, RENAME, schema, name, CORRECTIONS_TABLE, name,
                 CORRECTIONS_TABLE "_moved"));
    return sql_exec(shadow->db, error, RENAME, schema, name, CORRECTIONS_TABLE "_moved", name,
                    CORRECTIONS_TABLE);
}

int shadow_create(const Shadow *shadow, ShadowKind kind, const char *indexes, char **error) {
    TRY(create_table(shadow, "config", CONFIG_COLUMNS, error));
    if (kind == SHADOW_STREAM) {
        TRY(create_table(shadow, "log", BLOCK_COLUMNS, error));
        TRY(create_table(shadow, "dropped", BLOCK_COLUMNS, error));
        return shadow_raise_format(shadow, error);
    }
    char columns[512];
    sqlite3_snprintf(sizeof columns, columns, RESULT_COLUMNS, indexes);
    TRY(create_table(shadow, "results", columns, error));
    return put_format(shadow, error);
}

/* Only the table that came with format 2 may be absent without damage. */
static int is_absent(const Shadow *shadow, const char *suffix, bool *out, char **error) {
    bool present = true;
    if (strcmp(suffix, CORRECTIONS_TABLE) == 0)
        TRY(has_table(shadow, suffix, &present, error));
    *out = !present;
    return SQLITE_OK;
}

int shadow_drop(const Shadow *shadow, ShadowKind kind, char **error) {
    for (const char *const *suffix = SUFFIXES[kind]; *suffix; suffix++)
        TRY(sql_exec(shadow->db, error, "DROP TABLE IF EXISTS \"%w\".\"%w_%s\"", shadow->schema,
                     shadow->name, *suffix));
    return SQLITE_OK;
}

int shadow_rename(Shadow *shadow, ShadowKind kind, const char *name, char **error) {
    for (const char *const *suffix = SUFFIXES[kind]; *suffix; suffix++) {
        bool absent;
        TRY(is_absent(shadow, *suffix, &absent, error));
        if (!absent)
            TRY(sql_exec(shadow->db, error, "ALTER TABLE \"%w\".\"%w_%s\" RENAME TO \"%w_%s\"",
                         shadow->schema, shadow->name, *suffix, name, *suffix));
    }
    return shadow_set_name(shadow, name);
}

static int shadow_refill(const Shadow *shadow, const char *suffix, sqlite3_stmt **rows,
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
    for (const char *const *suffix = SUFFIXES[kind]; *suffix && rc == SQLITE_OK; suffix++) {
        sqlite3_stmt *rows = NULL, *insert = NULL;
        rc = shadow_refill(shadow, *suffix, &rows, &insert, error);
        sqlite3_finalize(rows);
        sqlite3_finalize(insert);
    }
    return rc;
}

int shadow_damaged(const Shadow *shadow, const char *what, char **error) {
    return fail(error, SQLITE_CORRUPT_VTAB, "%s is corrupt: %s", shadow->name, what);
}

int shadow_prepared(const Shadow *shadow, int rc, char **error) {
    if (rc != SQLITE_ERROR)
        return rc;
    return *error ? shadow_damaged(shadow, *error, error) : SQLITE_NOMEM;
}

/* Leaves the statement on the item's row. */
static int find_item(const Shadow *shadow, const char *item, sqlite3_stmt **statement,
                     char **error) {
    bool row;
    TRY(shadow_prepare(shadow, statement, error,
                       "SELECT value FROM \"%w\".\"%w_config\" WHERE name = %Q", shadow->schema,
                       shadow->name, item));
    TRY(shadow_prepared(shadow, sql_step(*statement, &row, error), error));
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

static uint64_t item_seed(const char *item) {
    return hash_bytes((Slice){(const uint8_t *)item, strlen(item)}, 0);
}

int config_get(const Shadow *shadow, const char *item, Bytes *out, char **error) {
    sqlite3_stmt *statement = NULL;
    Slice value;
    int rc = find_item(shadow, item, &statement, error);
    if (rc == SQLITE_OK)
        rc = sql_blob(statement, 0, &value);
    if (rc == SQLITE_OK && !checksum_strip(&value, item_seed(item)))
        rc = fail(error, SQLITE_CORRUPT_VTAB, "%s is corrupt: its %s record is damaged",
                  shadow->name, item);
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
    return shadow_prepared(shadow, rc, error);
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

/* ---- View config ----------------------------------------------------------------------------- */

/* What a view stores beside its results. */

static int damaged(const Shadow *shadow, char **error) {
    return shadow_damaged(shadow, "its configuration is damaged", error);
}

/* Each record is some numbers, and then text. */
static int load_item(const Shadow *shadow, const char *item, int64_t *numbers, size_t count,
                     Bytes *text, char **error) {
    TRY(config_get(shadow, item, text, error));
    Reader reader = reader_of(bytes_slice(text));
    for (size_t i = 0; i < count; i++)
        numbers[i] = read_signed(&reader);
    Slice rest = read_rest(&reader);
    if (reader.bad)
        return damaged(shadow, error);
    memmove(text->items, rest.data, rest.size);
    text->count = rest.size;
    return SQLITE_OK;
}

static int save_item(const Shadow *shadow, const char *item, const int64_t *numbers, size_t count,
                     const Bytes *text, char **error) {
    Bytes bytes = {0};
    uint8_t *at = bytes_room(&bytes, count * MAX_VARINT + text->count);
    if (!at)
        return SQLITE_NOMEM;
    for (size_t i = 0; i < count; i++)
        at = put_signed(at, numbers[i]);
    bytes_end(&bytes, put_slice(at, bytes_slice(text)));
    int rc = config_put(shadow, item, bytes_slice(&bytes), error);
    array_free(&bytes);
    return rc;
}

int origin_load(Origin *origin, const Shadow *shadow, char **error) {
    int64_t numbers[3];
    TRY(config_check_format(shadow, &origin->format, error));
    TRY(load_item(shadow, "stream", numbers, 2, &origin->stream.definition, error));
    origin->stream.id = (uint64_t)numbers[0];
    origin->stream.least_time = numbers[1];
    if (origin->format == 1)
        return SQLITE_OK;
    TRY(load_item(shadow, "traits", numbers, 3, &origin->other.definition, error));
    origin->own_names = (uint32_t)numbers[0];
    origin->other.id = (uint64_t)numbers[1];
    origin->other.least_time = numbers[2];
    return SQLITE_OK;
}

int origin_save(const Origin *origin, const Shadow *shadow, char **error) {
    const Parent *stream = &origin->stream, *other = &origin->other;
    TRY(config_put_id(shadow, stream->id, error));
    TRY(save_item(shadow, "stream", (int64_t[]){(int64_t)stream->id, stream->least_time}, 2,
                  &stream->definition, error));
    return save_item(shadow, "traits",
                     (int64_t[]){origin->own_names, (int64_t)other->id, other->least_time}, 3,
                     &other->definition, error);
}

void origin_free(Origin *origin) {
    array_free(&origin->stream.definition);
    array_free(&origin->other.definition);
}

int view_mark_orphaned(const Shadow *shadow, char **error) {
    return config_put(shadow, "orphaned", (Slice){0}, error);
}

int view_is_orphaned(const Shadow *shadow, bool *out, char **error) {
    return config_has(shadow, "orphaned", out, error);
}

int tally_load(Tally *tally, const Shadow *shadow, char **error) {
    int64_t numbers[2];
    TRY(load_item(shadow, "tally", numbers, 2, &tally->last_error, error));
    if ((uint64_t)(numbers[0] | numbers[1]) >= COUNT_LIMIT)
        return shadow_damaged(shadow, "its counts are damaged", error);
    tally->past_cutoff = numbers[0];
    tally->counted = numbers[1];
    return SQLITE_OK;
}

int tally_save(const Tally *tally, const Shadow *shadow, char **error) {
    int64_t numbers[] = {tally->past_cutoff, tally->counted};
    return save_item(shadow, "tally", numbers, 2, &tally->last_error, error);
}

int progress_load(Progress *progress, const Shadow *shadow, char **error) {
    int64_t numbers[3];
    Bytes rest = {0};
    int rc = load_item(shadow, "progress", numbers, 3, &rest, error);
    array_free(&rest);
    TRY(rc);
    *progress = (Progress){numbers[0], numbers[1], numbers[2]};
    return (uint64_t)(numbers[0] | numbers[1]) < COUNT_LIMIT ? SQLITE_OK : damaged(shadow, error);
}

int progress_save(const Progress *progress, const Shadow *shadow, char **error) {
    int64_t numbers[] = {progress->last_window, progress->applied, progress->late_clock};
    return save_item(shadow, "progress", numbers, 3, &(Bytes){0}, error);
}
