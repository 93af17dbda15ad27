/*
** Records, which are rows' values in stored order, and the hashing and equality of their keys.
**
** A record is its values, encoded one after another, key first. An INTEGER time is left out, since
** the entry around the record has it. Keys that SQL calls equal may differ in their bytes, as 1 and
** 1.0 do, so they are hashed by value, and compared by value when the bytes differ.
*/
#include "define/define.h"

OUT_OF_LINE static uint64_t hash_possible_number(Text text, Collation collation, uint64_t seed) {
    Value number;
    int64_t whole;
    bool is_whole = number_parse(text_trim(text), &number) &&
                    (number.type == VALUE_INTEGER || real_is_integer(number.real, &whole));
    return is_whole ? value_hash(&number, collation, seed)
                    : text_hash_loosely(text, collation, seed);
}

uint64_t column_hash(const Column *column, const Value *value, uint64_t seed) {
    if (value->type != VALUE_TEXT)
        return value_hash(value, column->collation, seed);
    /* Digits, signs, the point and white space all sort no later than '9'. */
    return value->size && value->bytes[0] <= '9'
               ? hash_possible_number(value_text(value), column->collation, seed)
               : text_hash_loosely(value_text(value), column->collation, seed);
}

uint64_t key_hash(const StreamDef *def, const Value *values) {
    uint64_t hash = 0;
    for (int i = 0; i < def->key_count; i++)
        hash = column_hash(&def->columns[i], &values[i], hash);
    return hash;
}

uint64_t unique_hash(const StreamDef *def, const Value *values) {
    uint64_t hash = 0;
    for (int i = 0; i < def->unique_count; i++)
        hash = column_hash(&def->columns[def->unique[i]], &values[def->unique[i]], hash);
    return hash;
}

OUT_OF_LINE bool key_equal_by_value(const StreamDef *def, Slice a, Slice b) {
    Reader left = reader_of(a), right = reader_of(b);
    for (int i = 0; i < def->key_count; i++) {
        Value x = read_value(&left), y = read_value(&right);
        if (value_compare(&x, &y, def->columns[i].collation) != 0)
            return false;
    }
    return true;
}

uint64_t key_exact_hash(const StreamDef *def, Slice key) {
    Reader reader = reader_of(key);
    uint64_t hash = 0;
    for (int i = 0; i < def->key_count; i++) {
        Value value = read_value(&reader);
        hash = value_hash(&value, def->columns[i].collation, hash);
    }
    return hash;
}

/* ---- Encoding and decoding ------------------------------------------------------------------- */

static size_t payload_size(const Value *values, int count) {
    size_t size = 0;
    for (int i = 0; i < count; i++)
        size += values[i].size;
    return size;
}

FLATTEN int record_encode(const StreamDef *def, const Value *values, Packing packing, Bytes *out,
                          size_t *key_size, char **error) {
    size_t size = payload_size(values, def->column_count);
    if (size > MAX_ROW_BYTES)
        return fail(error, SQLITE_TOOBIG, ROW_TOO_BIG);
    if (size > MAX_KEY_BYTES && payload_size(values, def->key_count) > MAX_KEY_BYTES)
        return fail(error, SQLITE_TOOBIG, "the key is too big: the limit is 64 KiB");
    out->count = 0;
    uint8_t *at = bytes_room(out, size + (size_t)def->column_count * (1 + MAX_VARINT));
    if (!at)
        return SQLITE_NOMEM;
    at = put_values(at, values, (size_t)def->key_count);
    *key_size = (size_t)(at - out->items);
    int next = record_first_after_key(def);
    at = put_packed_values(at, values + next, (size_t)(def->column_count - next), packing);
    bytes_end(out, at);
    return SQLITE_OK;
}

static Reader skip_columns(const StreamDef *def, Slice record, int count) {
    Reader reader = reader_of(record);
    count -= def->implied != NO_COLUMN && def->implied < count;
    for (; count > 0 && !reader_done(&reader); count--)
        skip_value(&reader);
    return reader;
}

FLATTEN bool record_decode_from(const StreamDef *def, Slice record, int64_t time, Value *values,
                                int first, int end) {
    Reader reader = skip_columns(def, record, first);
    for (int i = first, implied = def->implied; i < end; i++)
        *values++ = i == implied           ? value_integer(time)
                    : reader_done(&reader) ? (Value){0}
                                           : read_value(&reader);
    return !reader.bad;
}

bool record_same(Slice older, Slice newer) {
    if (older.size > newer.size || !slice_equal(older, (Slice){newer.data, older.size}))
        return false;
    for (Reader rest = reader_of((Slice){newer.data + older.size, newer.size - older.size});
         !reader_done(&rest);)
        if (read_value(&rest).type != VALUE_NULL)
            return false;
    return true;
}

OUT_OF_LINE Slice record_shown(const StreamDef *def, Slice record) {
    Reader rest = skip_columns(def, record, def->shown_count);
    return (Slice){record.data, (size_t)(rest.at - record.data)};
}

int values_remove(Slice values, int index, Bytes *out) {
    Reader rest = reader_of(values);
    for (; index > 0 && !reader_done(&rest); index--)
        skip_value(&rest);
    TRY(bytes_assign(out, (Slice){values.data, (size_t)(rest.at - values.data)}));
    if (!reader_done(&rest))
        skip_value(&rest);
    return rest.bad ? SQLITE_CORRUPT_VTAB : bytes_append(out, read_rest(&rest));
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

bool record_unique_hash(const StreamDef *def, Slice record, int64_t time, uint64_t *out) {
    Value values[MAX_COLUMNS];
    record_decode(def, record, time, values, def->shown_count);
    *out = unique_hash(def, values);
    return unique_present(def, values);
}

bool record_has_unique(const StreamDef *def, Slice record, int64_t time, const Value *values) {
    Value stored[MAX_COLUMNS];
    record_decode(def, record, time, stored, def->shown_count);
    for (int i = 0; i < def->unique_count; i++) {
        int column = def->unique[i];
        if (value_compare(&stored[column], &values[column], def->columns[column].collation) != 0)
            return false;
    }
    return true;
}

/* ---- Regrouping rows by key ------------------------------------------------------------------ */

/* The stored bytes of each value of a record, so that values can be moved without decoding them. */
typedef struct {
    Slice values[MAX_COLUMNS]; /* by declared position; empty where the record has ended */
    uint8_t time[2 + MAX_VARINT];
} Pieces;

static void cut_record(const StreamDef *def, const Row *row, Pieces *out) {
    Reader reader = reader_of(row_record(row));
    for (int i = 0; i < def->column_count; i++) {
        const uint8_t *start = reader.at;
        if (i != def->implied && !reader_done(&reader))
            skip_value(&reader);
        out->values[def->columns[i].position] = (Slice){start, (size_t)(reader.at - start)};
    }
}

static Slice piece_of(const Pieces *pieces, const StreamDef *from, const Column *column) {
    static const uint8_t STORED_NULL[2] = {0};
    bool stored = column->position < from->column_count && pieces->values[column->position].size;
    return stored ? pieces->values[column->position] : (Slice){STORED_NULL, 1};
}

/* Sets the hash and the size of the key. False if it has a NULL. */
static bool measure_key(Pieces *pieces, const StreamDef *from, const StreamDef *to, Row *fields) {
    size_t size = 0;
    fields->hash = 0;
    for (int i = 0; i < to->key_count; i++) {
        if (i == to->time && from->implied != NO_COLUMN) {
            Value time = value_integer(fields->at.time);
            pieces->values[to->columns[i].position] =
                (Slice){pieces->time, (size_t)(put_value(pieces->time, &time) - pieces->time)};
        }
        Slice piece = piece_of(pieces, from, &to->columns[i]);
        Reader reader = reader_of(piece);
        Value value = read_value(&reader);
        if (!value_present(&value))
            return false;
        fields->hash = column_hash(&to->columns[i], &value, fields->hash);
        size += piece.size;
    }
    fields->key_size = (uint32_t)size;
    return true;
}

FLATTEN int rows_add_rekeyed(Rows *out, const StreamDef *from, const StreamDef *to, const Row *row,
                             bool *added) {
    Pieces pieces;
    Row fields = *row;
    cut_record(from, row, &pieces);
    *added = measure_key(&pieces, from, to, &fields);
    if (!*added)
        return SQLITE_OK;
    size_t room = row->size + sizeof pieces.time + (size_t)to->column_count;
    uint8_t *at = rows_start_entry(out, &fields, row_target(row), room);
    if (!at)
        return SQLITE_NOMEM;
    for (int i = 0; i < to->column_count; i++)
        if (i != to->implied)
            at = put_slice(at, piece_of(&pieces, from, &to->columns[i]));
    rows_end_entry(out, at);
    return SQLITE_OK;
}

int rows_take_key(const StreamDef *def, Sortable *rows, size_t count, size_t *taken) {
    Key first = key_of(sorted_row(rows));
    size_t end = 0, others = 0;
    for (; end < count && sorted_row(&rows[end])->hash == first.hash; end++) {
        rows_prefetch(rows, end, count);
        rows[end].key = !key_equal(def, first.bytes, row_key(sorted_row(&rows[end])));
        others += rows[end].key;
    }
    *taken = end - others;
    return others == 0 ? SQLITE_OK : sort_stable(rows, end);
}
