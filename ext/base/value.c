#include "base/value.h"

#include "base/hash.h"

#include <math.h>

enum { TAG_NULL, TAG_INTEGER, TAG_REAL, TAG_TEXT, TAG_BLOB, TAG_JSON };
enum { TAG_DECIMAL = 8, DECIMAL_SCALES = 4, TAG_SHORT_TEXT = 128 };
enum { JSON_SUBTYPE = 'J' };

static const char *const COLLATIONS[] = {"BINARY", "NOCASE", "RTRIM"};

const char *collation_name(Collation collation) {
    return COLLATIONS[collation];
}

bool collation_find(Text name, Collation *out) {
    for (size_t i = 0; i < COUNT_OF(COLLATIONS); i++) {
        if (text_is(name, COLLATIONS[i])) {
            *out = (Collation)i;
            return true;
        }
    }
    return false;
}

bool real_is_integer(double real, int64_t *out) {
    if (!(real >= -0x1p63 && real < 0x1p63) || (double)(int64_t)real != real)
        return false;
    *out = (int64_t)real;
    return true;
}

/* Exact, though not every integer is a double. */
static int compare_integer_to_real(int64_t integer, double real) {
    if (real < -0x1p63 || real >= 0x1p63)
        return real < 0 ? 1 : -1;
    int64_t whole = (int64_t)real;
    if (integer != whole)
        return integer < whole ? -1 : 1;
    return ((double)whole > real) - ((double)whole < real);
}

static int compare_numbers(const Value *a, const Value *b) {
    if (a->type == VALUE_INTEGER && b->type == VALUE_INTEGER)
        return (a->integer > b->integer) - (a->integer < b->integer);
    if (a->type == VALUE_INTEGER)
        return compare_integer_to_real(a->integer, b->real);
    if (b->type == VALUE_INTEGER)
        return -compare_integer_to_real(b->integer, a->real);
    return (a->real > b->real) - (a->real < b->real);
}

static Text collated(const Value *value, Collation collation) {
    Text text = value_text(value);
    while (collation == COLLATE_RTRIM && text.size && text.data[text.size - 1] == ' ')
        text.size--;
    return text;
}

static int compare_strings(Text a, Text b, Collation collation) {
    size_t shared = a.size < b.size ? a.size : b.size;
    int order = 0;
    if (shared && collation == COLLATE_NOCASE)
        order = sqlite3_strnicmp(a.data, b.data, (int)shared);
    else if (shared)
        order = memcmp(a.data, b.data, shared);
    return order ? order : (a.size > b.size) - (a.size < b.size);
}

/* Not inlined, so that the loops around its callers' quick cases stay small. */
__attribute__((noinline)) int value_compare_any(const Value *a, const Value *b,
                                                Collation collation) {
    if (value_is_number(a) && value_is_number(b))
        return compare_numbers(a, b);
    if (a->type != b->type || !value_present(a))
        return a->type - b->type;
    if (a->type == VALUE_BLOB)
        collation = COLLATE_BINARY;
    return compare_strings(collated(a, collation), collated(b, collation), collation);
}

/* NOCASE stops comparing at a NUL byte, so the hash stops there too. */
static uint64_t hash_folded(Text text, uint64_t seed) {
    uint8_t folded[64];
    size_t filled = 0;
    for (size_t i = 0; i < text.size && text.data[i]; i++) {
        folded[filled++] = (uint8_t)lower(text.data[i]);
        if (filled == sizeof folded) {
            seed = hash_bytes((Slice){folded, filled}, seed);
            filled = 0;
        }
    }
    return hash_bytes((Slice){folded, filled}, seed);
}

static uint64_t real_bits(double real) {
    uint64_t bits;
    memcpy(&bits, &real, sizeof bits);
    return bits;
}

uint64_t value_hash(const Value *value, Collation collation, uint64_t seed) {
    int64_t whole;
    switch (value->type) {
    case VALUE_INTEGER:
        return hash_integer((uint64_t)value->integer, seed);
    case VALUE_REAL:
        if (real_is_integer(value->real, &whole))
            return hash_integer((uint64_t)whole, seed);
        return hash_integer(real_bits(value->real), ~seed);
    case VALUE_TEXT:
        if (collation == COLLATE_NOCASE)
            return hash_folded(value_text(value), seed);
        return hash_bytes((Slice){value->bytes, collated(value, collation).size}, seed);
    case VALUE_BLOB:
        return hash_bytes((Slice){value->bytes, value->size}, ~seed);
    default:
        return seed;
    }
}

int value_keep(Value *value, Arena *arena) {
    if (!value_has_bytes(value))
        return SQLITE_OK;
    value->bytes = arena_copy(arena, value->bytes, value->size);
    return value->bytes ? SQLITE_OK : SQLITE_NOMEM;
}

int value_own(Value *value) {
    if (!value_has_bytes(value))
        return SQLITE_OK;
    value->bytes = (const uint8_t *)copy_text((const char *)value->bytes, value->size);
    return value->bytes ? SQLITE_OK : SQLITE_NOMEM;
}

void value_release(Value *value) {
    if (value_has_bytes(value))
        sqlite3_free((void *)value->bytes);
    *value = (Value){0};
}

static uint8_t *put_string(uint8_t *out, const Value *value) {
    if (value->type == VALUE_TEXT && !value->json && value->size < 128) {
        *out++ = (uint8_t)(TAG_SHORT_TEXT + value->size);
    } else {
        *out++ = value->type == VALUE_BLOB ? TAG_BLOB : value->json ? TAG_JSON : TAG_TEXT;
        out = put_varint(out, value->size);
    }
    return put_slice(out, (Slice){value->bytes, value->size});
}

/* Most reals began as short decimals, such as prices and readings, and are stored as those. */
static uint8_t *put_real(uint8_t *out, double real) {
    int64_t millionths = fabs(real) < 0x1p33 ? (int64_t)(real * 1e6 + copysign(0.5, real)) : 0;
    if (real_bits((double)millionths / 1e6) != real_bits(real)) {
        *out = TAG_REAL;
        return put_fixed(out + 1, real_bits(real));
    }
    int scale = DECIMAL_SCALES - 1;
    for (; scale > 0 && millionths % 100 == 0; scale--)
        millionths /= 100;
    *out = (uint8_t)(TAG_DECIMAL + scale);
    return put_signed(out + 1, millionths);
}

uint8_t *put_value(uint8_t *out, const Value *value) {
    switch (value->type) {
    case VALUE_INTEGER:
        *out = TAG_INTEGER;
        return put_signed(out + 1, value->integer);
    case VALUE_REAL:
        return put_real(out, value->real);
    case VALUE_TEXT:
    case VALUE_BLOB:
        return put_string(out, value);
    default:
        *out = TAG_NULL;
        return out + 1;
    }
}

static Value string_of(ValueType type, Slice bytes, bool json) {
    return (Value){
        .type = (int16_t)type, .json = json, .size = (uint32_t)bytes.size, .bytes = bytes.data};
}

Value read_value(Reader *reader) {
    static const double DIVISORS[DECIMAL_SCALES] = {1, 1e2, 1e4, 1e6};
    uint8_t tag = read_byte(reader);
    if (tag >= TAG_SHORT_TEXT)
        return string_of(VALUE_TEXT, read_slice(reader, tag - TAG_SHORT_TEXT), false);
    if (tag >= TAG_DECIMAL && tag < TAG_DECIMAL + DECIMAL_SCALES)
        return value_real((double)read_signed(reader) / DIVISORS[tag - TAG_DECIMAL]);
    switch (tag) {
    case TAG_NULL:
        return (Value){0};
    case TAG_INTEGER:
        return value_integer(read_signed(reader));
    case TAG_REAL: {
        uint64_t bits = read_fixed(reader);
        double real;
        memcpy(&real, &bits, sizeof real);
        return value_real(real);
    }
    case TAG_TEXT:
    case TAG_JSON:
        return string_of(VALUE_TEXT, read_sized(reader), tag == TAG_JSON);
    case TAG_BLOB:
        return string_of(VALUE_BLOB, read_sized(reader), false);
    default:
        reader_fail(reader);
        return (Value){0};
    }
}

Slice values_encode(const Value *values, size_t count, size_t header, Arena *arena) {
    size_t room = header;
    for (size_t i = 0; i < count; i++)
        room += value_room(&values[i]);
    uint8_t *start = arena_bytes(arena, room);
    if (!start)
        return (Slice){0};
    uint8_t *out = start + header;
    for (size_t i = 0; i < count; i++)
        out = put_value(out, &values[i]);
    size_t size = (size_t)(out - start);
    arena_unwind(arena, room - size);
    return (Slice){start, size};
}

bool values_decode(Slice bytes, Value *values, size_t count) {
    Reader reader = reader_of(bytes);
    for (size_t i = 0; i < count; i++)
        values[i] = reader_done(&reader) ? (Value){0} : read_value(&reader);
    return !reader.bad;
}

static int string_from_sqlite(sqlite3_value *source, ValueType type, Value *out) {
    const void *bytes =
        type == VALUE_TEXT ? (const void *)sqlite3_value_text(source) : sqlite3_value_blob(source);
    size_t size = (size_t)sqlite3_value_bytes(source);
    /* Only an empty blob has no address. A failed conversion may also have made the value NULL. */
    if (!bytes && (type == VALUE_TEXT || size || sqlite3_value_type(source) != SQLITE_BLOB))
        return SQLITE_NOMEM;
    bool json = type == VALUE_TEXT && sqlite3_value_subtype(source) == JSON_SUBTYPE;
    *out = string_of(type, (Slice){bytes ? bytes : "", size}, json);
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
        return string_from_sqlite(source, VALUE_TEXT, out);
    case SQLITE_BLOB:
        return string_from_sqlite(source, VALUE_BLOB, out);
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

static void quote_text(Quoted *out, Text text) {
    size_t shown = text.size < 100 ? text.size : 100;
    while (shown && shown < text.size && (text.data[shown] & 0xc0) == 0x80)
        shown--; /* stop between characters */
    sqlite3_snprintf(sizeof out->text, out->text, "'%.*q%s'", (int)shown, text.data,
                     shown < text.size ? "..." : "");
}

Quoted value_quote(const Value *value) {
    Quoted out = {"NULL"};
    if (value->type == VALUE_INTEGER)
        sqlite3_snprintf(sizeof out.text, out.text, "%lld", (sqlite3_int64)value->integer);
    else if (value->type == VALUE_REAL)
        sqlite3_snprintf(sizeof out.text, out.text, "%!.15g", value->real);
    else if (value->type == VALUE_TEXT)
        quote_text(&out, value_text(value));
    else if (value->type == VALUE_BLOB)
        sqlite3_snprintf(sizeof out.text, out.text, "a blob of %u bytes", value->size);
    return out;
}
