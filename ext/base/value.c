/*
** SQL values in memory: how they compare and hash, who owns their bytes, how they pass to and from
** SQLite, and how they are written as JSON. Their stored form is in codec.c.
**
** Comparison agrees with SQLite's for its three collations. Hashes are stored, so none may ever
** change.
*/
#include "base/base.h"

#include <math.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

/* ---- Hashes and checksums -------------------------------------------------------------------- */

OUT_OF_LINE static uint64_t hash_many_bytes(Slice bytes, uint64_t seed) {
    return XXH3_64bits_withSeed(bytes.data, bytes.size, seed);
}

/* Most keys and rows are short, and for those the compiler can leave out most of the function. */
FLATTEN uint64_t hash_bytes(Slice bytes, uint64_t seed) {
    if (bytes.size > 16)
        return hash_many_bytes(bytes, seed);
    return XXH3_64bits_withSeed(bytes.size ? (const void *)bytes.data : "", bytes.size, seed);
}

uint64_t hash_string(const char *string, uint64_t seed) {
    return hash_bytes(string_bytes(string), seed);
}

uint64_t hash_integer(uint64_t value, uint64_t seed) {
    uint8_t bytes[8];
    put_fixed(bytes, value);
    return XXH3_64bits_withSeed(bytes, sizeof bytes, seed);
}

int checksum_append(Bytes *bytes, size_t start, uint64_t seed) {
    uint8_t *out = bytes_room(bytes, CHECKSUM_BYTES);
    if (!out)
        return SQLITE_NOMEM;
    Slice covered = {bytes->items + start, bytes->count - start};
    bytes_end(bytes, put_fixed(out, hash_bytes(covered, seed)));
    return SQLITE_OK;
}

bool checksum_strip(Slice *bytes, uint64_t seed) {
    if (bytes->size < CHECKSUM_BYTES)
        return false;
    bytes->size -= CHECKSUM_BYTES;
    return get_fixed(bytes->data + bytes->size) == hash_bytes(*bytes, seed);
}

/* ---- Values ---------------------------------------------------------------------------------- */

Value value_string(ValueType type, Text text) {
    return value_of_bytes(type, text_bytes(text), false);
}

Text value_text(const Value *value) {
    return (Text){(const char *)value->bytes, value->size};
}

static const char *const COLLATION_NAMES[] = {"BINARY", "NOCASE", "RTRIM"};

const char *collation_name(Collation collation) {
    return COLLATION_NAMES[collation];
}

bool collation_find(Text name, Collation *out) {
    for (size_t i = 0; i < COUNT_OF(COLLATION_NAMES); i++) {
        if (text_is(name, COLLATION_NAMES[i])) {
            *out = (Collation)i;
            return true;
        }
    }
    return false;
}

inline Wide floor_divide(Wide value, Wide divisor) {
    if (value == (int64_t)value && divisor == (int64_t)divisor)
        return (int64_t)value / (int64_t)divisor - ((int64_t)value % (int64_t)divisor < 0);
    return value / divisor - (value % divisor < 0);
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

static Text without_trailing_spaces(Text text) {
    while (text.size && text.data[text.size - 1] == ' ')
        text.size--;
    return text;
}

static Slice collated(const Value *value, Collation collation) {
    Text text = value_text(value);
    return text_bytes(collation == COLLATE_RTRIM ? without_trailing_spaces(text) : text);
}

/* For all but two reals. Not inlined, so that the loops around that quick case stay small. */
OUT_OF_LINE static int value_compare_any(const Value *a, const Value *b, Collation collation) {
    if (a->type == VALUE_INTEGER && b->type == VALUE_INTEGER)
        return (a->integer > b->integer) - (a->integer < b->integer);
    if (value_is_number(a) && value_is_number(b))
        return a->type == VALUE_INTEGER ? compare_integer_to_real(a->integer, b->real)
                                        : -compare_integer_to_real(b->integer, a->real);
    if (a->type != b->type || !value_present(a))
        return a->type - b->type;
    if (a->type == VALUE_BLOB)
        collation = COLLATE_BINARY;
    if (collation != COLLATE_NOCASE)
        return slice_compare(collated(a, collation), collated(b, collation));
    int shared = (int)(a->size < b->size ? a->size : b->size);
    int order = shared ? sqlite3_strnicmp(value_text(a).data, value_text(b).data, shared) : 0;
    return order ? order : (a->size > b->size) - (a->size < b->size);
}

inline int value_compare(const Value *a, const Value *b, Collation collation) {
    if (a->type == VALUE_REAL && b->type == VALUE_REAL)
        return (a->real > b->real) - (a->real < b->real);
    return value_compare_any(a, b, collation);
}

enum { LOWER_CASE_PIECE = 64 };

OUT_OF_LINE static uint64_t hash_in_lower_case(Text text, uint64_t seed) {
    uint8_t piece[LOWER_CASE_PIECE];
    size_t filled = 0;
    for (size_t i = 0; i < text.size; i++) {
        piece[filled++] = (uint8_t)lower(text.data[i]);
        if (filled == sizeof piece) {
            seed = hash_bytes((Slice){piece, filled}, seed);
            filled = 0;
        }
    }
    return hash_bytes((Slice){piece, filled}, seed);
}

/* Adding to seven bits of each byte carries into its top one, which makes eight tests at once. */
static bool word_has_capital(uint64_t word) {
    const uint64_t ONES = UINT64_MAX / 0xff, low = word & ONES * 0x7f;
    return (low + ONES * (0x80 - 'A')) & ~(low + ONES * (0x7f - 'Z')) & ~word & ONES * 0x80;
}

/* By words that may overlap, as a loop over the bytes of keys would mispredict its end. */
static bool has_capital(Slice text) {
    const uint8_t *bytes = text.data;
    size_t size = text.size;
    if (size < 4)
        return size && word_has_capital(bytes[0] | bytes[size / 2] << 8 | bytes[size - 1] << 16);
    if (size <= 8)
        return word_has_capital(get_four(bytes) | get_four(bytes + size - 4) << 32);
    bool found = word_has_capital(get_fixed(bytes + size - 8));
    for (size_t i = 0; i + 8 < size; i += 8)
        found |= word_has_capital(get_fixed(bytes + i));
    return found;
}

uint64_t text_hash_loosely(Text text, Collation collation, uint64_t seed) {
    if (collation == COLLATE_NOCASE) /* which stops comparing at a NUL byte */
        text.size = strnlen(text.data, text.size);
    text = without_trailing_spaces(text);
    Slice bytes = text_bytes(text);
    return bytes.size < LOWER_CASE_PIECE && !has_capital(bytes) ? hash_bytes(bytes, seed)
                                                                : hash_in_lower_case(text, seed);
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
            return text_hash_loosely(value_text(value), collation, seed);
        return hash_bytes(collated(value, collation), seed);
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

Quoted value_quote(const Value *value) {
    Quoted out = {"NULL"};
    if (value->type == VALUE_INTEGER) {
        sqlite3_snprintf(sizeof out.text, out.text, "%lld", (sqlite3_int64)value->integer);
    } else if (value->type == VALUE_REAL) {
        sqlite3_snprintf(sizeof out.text, out.text, "%!.15g", value->real);
    } else if (value->type == VALUE_BLOB) {
        sqlite3_snprintf(sizeof out.text, out.text, "a blob of %u bytes", value->size);
    } else if (value->type == VALUE_TEXT) {
        uint32_t shown = value->size < 100 ? value->size : 100;
        while (shown && shown < value->size && (value->bytes[shown] & 0xc0) == 0x80)
            shown--; /* stop between characters */
        sqlite3_snprintf(sizeof out.text, out.text, "'%.*q%s'", (int)shown, value->bytes,
                         shown < value->size ? "..." : "");
    }
    return out;
}

/* ---- To and from SQLite ---------------------------------------------------------------------- */

enum { JSON_SUBTYPE = 'J' };

int value_from_sqlite_string(sqlite3_value *source, ValueType type, Value *out) {
    const void *bytes =
        type == VALUE_TEXT ? (const void *)sqlite3_value_text(source) : sqlite3_value_blob(source);
    size_t size = (size_t)sqlite3_value_bytes(source);
    /* Only an empty blob has no address. A failed conversion may also have made the value NULL. */
    if (!bytes && (type == VALUE_TEXT || size || sqlite3_value_type(source) != SQLITE_BLOB))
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

/* ---- JSON ------------------------------------------------------------------------------------ */

static void append_string(sqlite3_str *out, Text text) {
    static const char SPECIAL[] = "\"\\\b\f\n\r\t", ESCAPE[] = "\"\\bfnrt";
    sqlite3_str_appendchar(out, 1, '"');
    for (size_t i = 0; i < text.size; i++) {
        char c = text.data[i];
        const char *special = c ? strchr(SPECIAL, c) : NULL;
        if (special)
            sqlite3_str_appendf(out, "\\%c", ESCAPE[special - SPECIAL]);
        else if ((unsigned char)c < 0x20)
            sqlite3_str_appendf(out, "\\u%04x", c);
        else
            sqlite3_str_appendchar(out, 1, c);
    }
    sqlite3_str_appendchar(out, 1, '"');
}

/* With the fewest digits that read back as the same number. */
static void append_real(sqlite3_str *out, double real) {
    if (isinf(real)) {
        sqlite3_str_appendall(out, real < 0 ? "-9.0e+999" : "9.0e+999");
        return;
    }
    char digits[48];
    for (int precision = 15; precision <= 20; precision++) {
        Value back;
        sqlite3_snprintf(sizeof digits, digits, "%!.*g", precision, real);
        if (number_parse(text_of(digits), &back) && value_double(&back) == real)
            break;
    }
    sqlite3_str_appendall(out, digits);
}

static void append_blob(sqlite3_str *out, const Value *value) {
    sqlite3_str_appendall(out, "\"x'");
    for (uint32_t i = 0; i < value->size; i++)
        sqlite3_str_appendf(out, "%02x", value->bytes[i]);
    sqlite3_str_appendall(out, "'\"");
}

void json_append(sqlite3_str *out, const Value *value) {
    if (value->type == VALUE_INTEGER)
        sqlite3_str_appendf(out, "%lld", (sqlite3_int64)value->integer);
    else if (value->type == VALUE_REAL)
        append_real(out, value->real);
    else if (value->type == VALUE_TEXT && value->json)
        sqlite3_str_append(out, (const char *)value->bytes, (int)value->size);
    else if (value->type == VALUE_TEXT)
        append_string(out, value_text(value));
    else if (value->type == VALUE_BLOB)
        append_blob(out, value);
    else
        sqlite3_str_appendall(out, "null");
}

void json_append_member(sqlite3_str *out, size_t index, const char *name, const Value *value) {
    if (index > 0)
        sqlite3_str_appendchar(out, 1, ',');
    append_string(out, text_of(name));
    sqlite3_str_appendchar(out, 1, ':');
    json_append(out, value);
}

int json_result(sqlite3_context *context, sqlite3_str *json) {
    int rc = sqlite3_str_errcode(json);
    if (rc == SQLITE_OK) {
        sqlite3_result_text(context, sqlite3_str_value(json), sqlite3_str_length(json),
                            SQLITE_TRANSIENT);
        sqlite3_result_subtype(context, JSON_SUBTYPE);
    }
    sqlite3_free(sqlite3_str_finish(json));
    return rc;
}
