/* The passage of values to and from SQLite. */
#include "base/value.h"

enum { JSON_SUBTYPE = 'J' };

int value_from_sqlite_string(sqlite3_value *source, ValueType type, Value *out) {
    const void *bytes =
        type == VALUE_TEXT ? (const void *)sqlite3_value_text(source) : sqlite3_value_blob(source);
    size_t size = (size_t)sqlite3_value_bytes(source);
    /* Only an empty blob has no address. A failed conversion may also have made the value NULL. */
    if (RARELY(!bytes) && (type == VALUE_TEXT || size || sqlite3_value_type(source) != SQLITE_BLOB))
        return SQLITE_NOMEM;
    *out = value_of_bytes(type, (Slice){bytes ? bytes : "", size}, false);
    return SQLITE_OK;
}

int value_from_sqlite(sqlite3_value *source, Value *out) {
    *out = (Value){0};
    switch (sqlite3_value_type(source)) {
    case SQLITE_INTEGER:
        *out = value_integer(sqlite3_value_int64(source));
        return SQLITE_OK;
    case SQLITE_FLOAT:
        *out = value_real(sqlite3_value_double(source));
        return SQLITE_OK;
    case SQLITE_TEXT:
        TRY(value_from_sqlite_string(source, VALUE_TEXT, out));
        out->json = sqlite3_value_subtype(source) == JSON_SUBTYPE;
        return SQLITE_OK;
    case SQLITE_BLOB:
        return value_from_sqlite_string(source, VALUE_BLOB, out);
    default:
        return SQLITE_OK;
    }
}

int value_bind(sqlite3_stmt *statement, int index, const Value *value) {
    switch (value->type) {
    case VALUE_INTEGER:
        return sqlite3_bind_int64(statement, index, value->integer);
    case VALUE_REAL:
        return sqlite3_bind_double(statement, index, value->real);
    case VALUE_TEXT:
        return sqlite3_bind_text(statement, index, (const char *)value->bytes, (int)value->size,
                                 SQLITE_TRANSIENT);
    case VALUE_BLOB:
        return sqlite3_bind_blob(statement, index, value->bytes, (int)value->size,
                                 SQLITE_TRANSIENT);
    default:
        return sqlite3_bind_null(statement, index);
    }
}

void value_result(sqlite3_context *context, const Value *value) {
    switch (value->type) {
    case VALUE_INTEGER:
        sqlite3_result_int64(context, value->integer);
        break;
    case VALUE_REAL:
        sqlite3_result_double(context, value->real);
        break;
    case VALUE_TEXT:
        sqlite3_result_text(context, (const char *)value->bytes, (int)value->size,
                            SQLITE_TRANSIENT);
        if (value->json)
            sqlite3_result_subtype(context, JSON_SUBTYPE);
        break;
    case VALUE_BLOB:
        sqlite3_result_blob(context, value->bytes, (int)value->size, SQLITE_TRANSIENT);
        break;
    default:
        sqlite3_result_null(context);
    }
}
