/* The stored form of values. */
#include "base/value.h"

/* A tag from TAG_INTEGER on also holds a size, or for a small integer, the integer itself. */
enum { TAG_NULL, TAG_REAL, TAG_TEXT, TAG_BLOB, TAG_JSON };
enum { TAG_INTEGER = 24, TAG_DECIMAL = 32, TAG_SMALL_INTEGER = 64, TAG_SHORT_TEXT = 128 };
enum { DECIMAL_SCALES = 4, NUMBER_SIZES = 8 };

/* The tag plus a size, and a number in that many bytes. It may overwrite up to 8. */
static uint8_t *put_number(uint8_t *out, int tag, int64_t number) {
    uint64_t bits = zigzag(number);
    int size = (71 - __builtin_clzll(bits | 1)) / 8;
    *out = (uint8_t)(tag + size - 1);
    put_fixed(out + 1, bits);
    return out + 1 + size;
}

static int64_t read_number(Reader *reader, size_t size) {
    bool ample = reader->end - reader->at >= 8;
    Slice bytes = read_slice(reader, size);
    if (ample)
        return unzigzag(get_fixed(bytes.data) & UINT64_MAX >> (64 - 8 * size));
    uint64_t bits = 0;
    for (size_t i = 0; i < bytes.size; i++)
        bits |= (uint64_t)bytes.data[i] << 8 * i;
    return unzigzag(bits);
}

static uint8_t *put_integer(uint8_t *out, int64_t integer) {
    if (integer < 0 || integer >= TAG_SHORT_TEXT - TAG_SMALL_INTEGER)
        return put_number(out, TAG_INTEGER, integer);
    *out = (uint8_t)(TAG_SMALL_INTEGER + integer);
    return out + 1;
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

static const double DIVISORS[DECIMAL_SCALES] = {1, 1e2, 1e4, 1e6};

/* True if the real is exactly some digits over the divisor. Adding ROUNDER leaves no fraction. */
static bool is_decimal(double real, double divisor, int64_t *digits) {
    const double ROUNDER = 0x1.8p52;
    double rounded = real * divisor + ROUNDER;
    *digits = (int64_t)(real_bits(rounded) - real_bits(ROUNDER));
    return real_bits(rounded) >> 52 == real_bits(ROUNDER) >> 52 &&
           real_bits((rounded - ROUNDER) / divisor) == real_bits(real);
}

/* Most reals began as short decimals, such as prices and readings, and are stored as those. */
static uint8_t *put_real(uint8_t *out, double real) {
    for (int scale = 1; scale < DECIMAL_SCALES; scale += 2) {
        int64_t digits;
        if (!is_decimal(real, DIVISORS[scale], &digits))
            continue;
        if (digits % 100 == 0)
            return put_number(out, TAG_DECIMAL + (scale - 1) * NUMBER_SIZES, digits / 100);
        return put_number(out, TAG_DECIMAL + scale * NUMBER_SIZES, digits);
    }
    *out = TAG_REAL;
    return put_fixed(out + 1, real_bits(real));
}

uint8_t *put_value(uint8_t *out, const Value *value) {
    if (value->type == VALUE_REAL)
        return put_real(out, value->real);
    if (value->type >= VALUE_TEXT)
        return put_string(out, value);
    if (value->type == VALUE_INTEGER)
        return put_integer(out, value->integer);
    *out = TAG_NULL;
    return out + 1;
}

uint8_t *put_values(uint8_t *out, const Value *values, size_t count) {
    for (const Value *value = values; count--; value++)
        out = put_value(out, value);
    return out;
}

Value read_value(Reader *reader) {
    uint8_t tag = read_byte(reader);
    if (tag >= TAG_SHORT_TEXT)
        return value_of_bytes(VALUE_TEXT, read_slice(reader, tag - TAG_SHORT_TEXT), false);
    if (tag >= TAG_SMALL_INTEGER)
        return value_integer(tag - TAG_SMALL_INTEGER);
    if (tag >= TAG_INTEGER) {
        int64_t number = read_number(reader, tag % NUMBER_SIZES + 1);
        if (tag < TAG_DECIMAL)
            return value_integer(number);
        return value_real((double)number / DIVISORS[(tag - TAG_DECIMAL) / NUMBER_SIZES]);
    }
    switch (tag) {
    case TAG_NULL:
        return (Value){0};
    case TAG_REAL: {
        uint64_t bits = read_fixed(reader);
        double real;
        memcpy(&real, &bits, sizeof real);
        return value_real(real);
    }
    case TAG_TEXT:
    case TAG_JSON:
        return value_of_bytes(VALUE_TEXT, read_sized(reader), tag == TAG_JSON);
    case TAG_BLOB:
        return value_of_bytes(VALUE_BLOB, read_sized(reader), false);
    default:
        reader_fail(reader);
        return (Value){0};
    }
}

void skip_value(Reader *reader) {
    if (!reader_done(reader) && *reader->at >= TAG_SHORT_TEXT)
        read_slice(reader, 1 + *reader->at - TAG_SHORT_TEXT);
    else
        read_value(reader);
}

FLATTEN Slice values_encode(const Value *values, size_t count, size_t header, Arena *arena) {
    size_t room = header;
    for (size_t i = 0; i < count; i++)
        room += value_room(&values[i]);
    uint8_t *start = arena_bytes(arena, room);
    if (!start)
        return (Slice){0};
    size_t size = (size_t)(put_values(start + header, values, count) - start);
    arena_unwind(arena, room - size);
    return (Slice){start, size};
}

FLATTEN bool values_decode(Slice bytes, Value *values, size_t count) {
    Reader reader = reader_of(bytes);
    for (size_t i = 0; i < count; i++)
        values[i] = reader_done(&reader) ? (Value){0} : read_value(&reader);
    return !reader.bad;
}
