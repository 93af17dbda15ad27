#include "stream/given_key.h"

#include "base/sql.h"

/* Text that a numeric column would refuse is a key that no row has. */
static int read_part(GivenKey *key, int index, sqlite3_value *source, char **error) {
    Value *value = &key->values[index];
    sqlite3_value *copy = sqlite3_value_dup(source); /* as converting may change it */
    int rc = copy ? column_convert(&key->def->columns[index], copy, value, error) : SQLITE_NOMEM;
    if (rc == SQLITE_CONSTRAINT) {
        error_clear(error);
        rc = SQLITE_OK;
    }
    if (rc == SQLITE_OK)
        rc = value_keep(value, &key->arena);
    sqlite3_value_free(copy);
    return rc;
}

static int prepare_split(GivenKey *key, char **error) {
    sqlite3_str *sql = sqlite3_str_new(key->db);
    sqlite3_str_appendall(sql, "SELECT ");
    for (int i = 0; i < key->def->key_count; i++)
        sqlite3_str_appendf(sql, "%sjson_extract(?1, '$[%d]')", i ? ", " : "", i);
    sqlite3_str_appendf(sql, " WHERE CASE WHEN json_valid(?1) THEN json_array_length(?1) = %d END",
                        key->def->key_count);
    return sql_prepare_built(key->db, &key->split, sql, error);
}

static int read_parts(GivenKey *key, sqlite3_value *source, bool *fits, char **error) {
    if (!key->split)
        TRY(prepare_split(key, error));
    TRY(sqlite3_bind_value(key->split, 1, source));
    TRY(sql_step(key->split, fits, error));
    int rc = SQLITE_OK;
    for (int i = 0; *fits && i < key->def->key_count && rc == SQLITE_OK; i++)
        rc = read_part(key, i, sqlite3_column_value(key->split, i), error);
    sqlite3_reset(key->split);
    return rc;
}

int given_key_try(GivenKey *key, sqlite3_value *source, bool *fits, char **error) {
    const StreamDef *def = key->def;
    *fits = true;
    arena_clear(&key->arena);
    key->values = arena_object(&key->arena, sizeof(Value) * (size_t)def->column_count);
    if (!key->values)
        return SQLITE_NOMEM;
    if (def->key_count == 1)
        return read_part(key, 0, source, error);
    bool has_parts = def->key_count > 1 && sqlite3_value_type(source) != SQLITE_NULL;
    return has_parts ? read_parts(key, source, fits, error) : SQLITE_OK;
}

int given_key_read(GivenKey *key, sqlite3_value *source, bool *possible, char **error) {
    const StreamDef *def = key->def;
    bool fits;
    TRY(given_key_try(key, source, &fits, error));
    if (!fits) {
        Value given;
        TRY(value_from_sqlite(source, &given));
        return fail(error, SQLITE_ERROR, "the key %s is not a JSON array of %d values",
                    value_quote(&given).text, def->key_count);
    }
    *possible = true;
    for (int i = 0; i < def->key_count; i++)
        *possible &= value_present(&key->values[i]);
    return SQLITE_OK;
}

int given_key_encode(GivenKey *key, Key *out, char **error) {
    size_t size;
    TRY(record_encode(key->def, key->values, PACK_DECIMALS, &key->record, &size, error));
    *out = (Key){key_hash(key->def, key->values), {key->record.items, size}};
    return SQLITE_OK;
}

void given_key_free(GivenKey *key) {
    sql_finalize(&key->split);
    arena_free(&key->arena);
    array_free(&key->record);
}
