/*
** Gives a stream one row of its source, by an insert, an update or a delete of its own row with
** that primary key. A row that the stream cannot take is dropped, and so is any earlier version of
** it.
*/
#include "source/internal.h"

/* A key that a column changes, as it does the text 'NA' to NULL, could be taken for another. */
static int convert_key(const Stream *stream, sqlite3_value **declared, Value *values, bool *usable,
                       char **error) {
    const StreamDef *def = stream->def;
    *usable = true;
    for (int i = 0; *usable && i < def->unique_count; i++) {
        const Column *column = &def->columns[def->unique[i]];
        sqlite3_value *given = declared[column->position];
        Value *value = &values[def->unique[i]];
        bool was_text = sqlite3_value_type(given) == SQLITE_TEXT;
        int rc = column_convert(column, given, value, error);
        if (!is_bad_row(rc))
            TRY(rc);
        error_clear(error);
        bool kept = rc == SQLITE_CONSTRAINT && source_table(stream)->keeps_text[column->position];
        *usable = (rc == SQLITE_OK || kept) && value_present(value) &&
                  was_text == (value->type == VALUE_TEXT);
    }
    return SQLITE_OK;
}

int match_primary_key(Stream *stream, sqlite3_value **declared, int64_t *id, bool *usable,
                      char **error) {
    Value values[MAX_COLUMNS];
    *id = 0;
    TRY(convert_key(stream, declared, values, usable, error));
    return *usable ? stream_find_unique(stream, values, id, error) : SQLITE_OK;
}

int match_key(Stream *stream, const Value *key, int64_t *id, char **error) {
    Value values[MAX_COLUMNS];
    for (int i = 0; i < stream->def->unique_count; i++)
        values[stream->def->unique[i]] = key[i];
    return stream_find_unique(stream, values, id, error);
}

static int refuse_key(Stream *stream, sqlite3_value **values, bool strict, char **error) {
    if (!strict)
        return stream_drop_invalid(stream, values, error);
    return fail(error, SQLITE_CONSTRAINT,
                "%s: the row's primary key is NULL, or not of its column's type",
                stream_name(stream));
}

static int copy_values(Stream *stream, sqlite3_value **values, int flags, char **error) {
    int64_t id;
    bool usable, strict = flags & COPY_STRICT;
    TRY(match_primary_key(stream, values, &id, &usable, error));
    if (!usable)
        return refuse_key(stream, values, strict, error);
    stream->candidate.never_late = id || (flags & COPY_MOVED);
    if (id) {
        int rc = stream_update(stream, id, values, CONFLICT_FAIL, error);
        if (strict || !is_bad_row(rc))
            return rc;
        error_clear(error);
        TRY(stream_delete(stream, id, error));
    }
    return stream_insert_new(stream, values, strict ? CONFLICT_FAIL : CONFLICT_IGNORE, error);
}

int copy_table_row(Stream *stream, const Value *key, sqlite3_stmt *row, int flags, char **error) {
    sqlite3_value *values[MAX_COLUMNS];
    int64_t id;
    source_table(stream)->notes.last_copied = 0;
    if (!row) {
        TRY(match_key(stream, key, &id, error));
        return id ? stream_delete(stream, id, error) : SQLITE_OK;
    }
    for (int i = 0; i < stream->def->column_count; i++)
        values[i] = sqlite3_column_value(row, i);
    int rc = copy_values(stream, values, flags, error);
    stream->candidate.never_late = false;
    sqlite3_reset(row);
    return rc;
}
