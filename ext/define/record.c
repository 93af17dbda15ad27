#include "define/record.h"

#include "base/limits.h"
#include "base/number.h"

uint64_t column_hash(const Column *column, const Value *value, uint64_t seed) {
    Value number;
    int64_t whole;
    bool may_be_number = value->type == VALUE_TEXT && value->size && value->bytes[0] <= '9';
    if (may_be_number && number_parse(text_trim(value_text(value)), &number) &&
        (number.type == VALUE_INTEGER || real_is_integer(number.real, &whole)))
        value = &number;
    return value->type == VALUE_TEXT ? text_hash_loosely(value_text(value), column->collation, seed)
                                     : value_hash(value, column->collation, seed);
}

uint64_t key_hash(const StreamDef *def, const Value *values) {
    uint64_t hash = 0;
    for (int i = 0; i < def->key_count; i++)
        hash = column_hash(&def->columns[i], &values[i], hash);
    return hash;
}

bool key_equal_by_value(const StreamDef *def, Slice a, Slice b) {
    Reader left = reader_of(a), right = reader_of(b);
    for (int i = 0; i < def->key_count; i++) {
        Value x = read_value(&left), y = read_value(&right);
        if (value_compare(&x, &y, def->columns[i].collation) != 0)
            return false;
    }
    return true;
}

/* An INTEGER time is the entry's own time, so the record leaves it out. */
static int implied_column(const StreamDef *def) {
    return def->scale.kind == SCALE_INTEGER && def->time >= def->key_count ? def->time : NO_COLUMN;
}

static size_t payload(const Value *values, int count) {
    size_t size = 0;
    for (int i = 0; i < count; i++)
        size += values[i].size;
    return size;
}

FLATTEN int record_encode(const StreamDef *def, const Value *values, Bytes *out, size_t *key_size,
                          char **error) {
    size_t size = payload(values, def->column_count);
    if (size > MAX_ROW_BYTES)
        return fail(error, SQLITE_TOOBIG, ROW_TOO_BIG);
    if (size > MAX_KEY_BYTES && payload(values, def->key_count) > MAX_KEY_BYTES)
        return fail(error, SQLITE_TOOBIG, "the key is too big: the limit is 64 KiB");
    out->count = 0;
    uint8_t *at = bytes_room(out, size + (size_t)def->column_count * (1 + MAX_VARINT));
    if (!at)
        return SQLITE_NOMEM;
    at = put_values(at, values, (size_t)def->key_count);
    *key_size = (size_t)(at - out->items);
    int next = def->key_count + (implied_column(def) != NO_COLUMN);
    at = put_values(at, values + next, (size_t)(def->column_count - next));
    bytes_end(out, at);
    return SQLITE_OK;
}

FLATTEN bool record_decode(const StreamDef *def, Slice record, int64_t time, Value *values,
                           int count) {
    Reader reader = reader_of(record);
    int implied = implied_column(def);
    for (int i = 0; i < count; i++)
        values[i] = i == implied           ? value_integer(time)
                    : reader_done(&reader) ? (Value){0}
                                           : read_value(&reader);
    return !reader.bad;
}

static Reader skip_columns(const StreamDef *def, Slice record, int count) {
    Reader reader = reader_of(record);
    int implied = implied_column(def);
    for (int i = 0; i < count; i++)
        if (i != implied)
            skip_value(&reader);
    return reader;
}

Slice record_shown(const StreamDef *def, Slice record) {
    Reader rest = skip_columns(def, record, def->shown_count);
    return (Slice){record.data, (size_t)(rest.at - record.data)};
}

Key record_key(const StreamDef *def, Slice record) {
    Reader reader = reader_of(record);
    uint64_t hash = 0;
    for (int i = 0; i < def->key_count; i++) {
        Value value = read_value(&reader);
        hash = column_hash(&def->columns[i], &value, hash);
    }
    return (Key){hash, {record.data, (size_t)(reader.at - record.data)}};
}

bool record_load(const StreamDef *def, const Entry *entry, Row *out) {
    if (!row_decode(entry, out))
        return false;
    Key key = record_key(def, row_record(out));
    out->hash = key.hash;
    return key.bytes.size == out->key_size;
}

Value record_unique(const StreamDef *def, Slice record, int64_t time) {
    if (def->unique == implied_column(def))
        return value_integer(time);
    Reader rest = skip_columns(def, record, def->unique);
    return read_value(&rest);
}

int rows_take_key(const StreamDef *def, Sortable *rows, size_t count, size_t *taken) {
    const Row *first = sorted_row(&rows[0]);
    size_t end = 0;
    *taken = 0;
    for (; end < count && sorted_row(&rows[end])->hash == first->hash; end++) {
        rows_prefetch(rows, end, count);
        bool same = key_equal(def, row_key(first), row_key(sorted_row(&rows[end])));
        rows[end].key = !same;
        *taken += same;
    }
    return *taken == end ? SQLITE_OK : sort_stable(rows, end);
}
