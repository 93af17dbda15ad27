/* The stored form of values. */
#include "base/value.h"

#include <math.h>

enum { TAG_NULL, TAG_INTEGER, TAG_REAL, TAG_TEXT, TAG_BLOB, TAG_JSON };
enum { TAG_DECIMAL = 8, DECIMAL_SCALES = 4, TAG_SHORT_TEXT = 128 };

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
    int scale = millionths % 10000 == 0 ? 1 : DECIMAL_SCALES - 1;
    int64_t digits = scale == 1 ? millionths / 10000 : millionths;
    if (digits % 100 == 0) {
        digits /= 100;
        scale--;
    }
    *out = (uint8_t)(TAG_DECIMAL + scale);
    return put_signed(out + 1, digits);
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

Value read_value(Reader *reader) {
    static const double DIVISORS[DECIMAL_SCALES] = {1, 1e2, 1e4, 1e6};
    uint8_t tag = read_byte(reader);
    if (tag >= TAG_SHORT_TEXT)
        return value_of_bytes(VALUE_TEXT, read_slice(reader, tag - TAG_SHORT_TEXT), false);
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
        return value_of_bytes(VALUE_TEXT, read_sized(reader), tag == TAG_JSON);
    case TAG_BLOB:
        return value_of_bytes(VALUE_BLOB, read_sized(reader), false);
    default:
        reader_fail(reader);
        return (Value){0};
    }
}

void skip_value(Reader *reader) {
    uint8_t tag = reader_done(reader) ? TAG_BLOB : *reader->at;
    if (tag == TAG_NULL || tag >= TAG_SHORT_TEXT)
        read_slice(reader, 1 + (tag & ~TAG_SHORT_TEXT));
    else
        read_value(reader);
}

__attribute__((flatten)) Slice values_encode(const Value *values, size_t count, size_t header,
                                             Arena *arena) {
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

__attribute__((flatten)) bool values_decode(Slice bytes, Value *values, size_t count) {
    Reader reader = reader_of(bytes);
    for (size_t i = 0; i < count; i++)
        values[i] = reader_done(&reader) ? (Value){0} : read_value(&reader);
    return !reader.bad;
}
