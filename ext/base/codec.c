/*
** The stored form of integers, of the entries that blocks are made of, and of values. None depends
** on the machine's byte order. docs/internals/format.md has the layouts.
**
** A varint has seven bits in each byte, the lowest first, and a fixed is eight bytes,
** little-endian. Most of these functions run several times for each row, and are meant to be
** inlined when the library is linked.
*/
#include "base/base.h"

/* ---- Writing bytes --------------------------------------------------------------------------- */

static uint64_t little_endian(uint64_t value) {
#if __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
    return __builtin_bswap64(value);
#else
    return value;
#endif
}

uint64_t zigzag(int64_t value) {
    return ((uint64_t)value << 1) ^ -((uint64_t)value >> 63);
}

inline uint8_t *put_varint(uint8_t *out, uint64_t value) {
    for (; value >= 0x80; value >>= 7)
        *out++ = (uint8_t)(value | 0x80);
    *out++ = (uint8_t)value;
    return out;
}

uint8_t *put_signed(uint8_t *out, int64_t value) {
    return put_varint(out, zigzag(value));
}

size_t varint_size(uint64_t value) {
    return value < 0x80 ? 1 : (size_t)(70 - __builtin_clzll(value)) / 7;
}

uint8_t *put_fixed(uint8_t *out, uint64_t value) {
    value = little_endian(value);
    memcpy(out, &value, 8);
    return out + 8;
}

inline uint8_t *put_slice(uint8_t *out, Slice slice) {
    size_t size = slice.size;
    /* Most are a few bytes, for which two moves that overlap are much cheaper than a call. */
    if (size > 32) {
        memcpy(out, slice.data, size);
    } else if (size >= 16) {
        memcpy(out, slice.data, 16);
        memcpy(out + size - 16, slice.data + size - 16, 16);
    } else if (size >= 8) {
        memcpy(out, slice.data, 8);
        memcpy(out + size - 8, slice.data + size - 8, 8);
    } else if (size >= 4) {
        memcpy(out, slice.data, 4);
        memcpy(out + size - 4, slice.data + size - 4, 4);
    } else if (size > 0) {
        out[0] = slice.data[0];
        out[size / 2] = slice.data[size / 2];
        out[size - 1] = slice.data[size - 1];
    }
    return out + size;
}

inline uint8_t *bytes_room(Bytes *bytes, size_t size) {
    if (array_reserve(bytes, bytes->count + size + 1) != SQLITE_OK)
        return NULL;
    return bytes->items + bytes->count;
}

void bytes_end(Bytes *bytes, const uint8_t *end) {
    bytes->count = (size_t)(end - bytes->items);
}

inline int bytes_append(Bytes *bytes, Slice slice) {
    uint8_t *out = bytes_room(bytes, slice.size);
    if (!out)
        return SQLITE_NOMEM;
    bytes_end(bytes, put_slice(out, slice));
    return SQLITE_OK;
}

int bytes_assign(Bytes *bytes, Slice slice) {
    bytes->count = 0;
    return bytes_append(bytes, slice);
}

/* ---- Reading bytes --------------------------------------------------------------------------- */

int64_t unzigzag(uint64_t value) {
    return (int64_t)((value >> 1) ^ -(value & 1));
}

uint64_t get_fixed(const uint8_t *in) {
    uint64_t value;
    memcpy(&value, in, 8);
    return little_endian(value);
}

uint64_t get_four(const uint8_t *in) {
    return in[0] | (uint64_t)in[1] << 8 | (uint64_t)in[2] << 16 | (uint64_t)in[3] << 24;
}

inline bool slice_equal(Slice a, Slice b) {
    if (a.size != b.size || a.size > 32)
        return a.size == b.size && memcmp(a.data, b.data, a.size) == 0;
    /* Most keys are this short, and comparing them here is cheaper than a call. */
    if (a.size > 16)
        return !memcmp(a.data, b.data, 16) &&
               !memcmp(a.data + a.size - 16, b.data + a.size - 16, 16);
    if (a.size > 8)
        return !memcmp(a.data, b.data, 8) && !memcmp(a.data + a.size - 8, b.data + a.size - 8, 8);
    if (a.size >= 4)
        return !memcmp(a.data, b.data, 4) && !memcmp(a.data + a.size - 4, b.data + a.size - 4, 4);
    return a.size == 0 || (a.data[0] == b.data[0] && a.data[a.size / 2] == b.data[a.size / 2] &&
                           a.data[a.size - 1] == b.data[a.size - 1]);
}

int slice_compare(Slice a, Slice b) {
    size_t shared = a.size < b.size ? a.size : b.size;
    int order = shared ? memcmp(a.data, b.data, shared) : 0;
    return order ? order : (a.size > b.size) - (a.size < b.size);
}

Reader reader_of(Slice slice) {
    return (Reader){slice.data, slice.size ? slice.data + slice.size : slice.data, false};
}

void reader_fail(Reader *reader) {
    reader->bad = true;
    reader->at = reader->end;
}

uint8_t read_byte(Reader *reader) {
    if (!reader_done(reader))
        return *reader->at++;
    reader_fail(reader);
    return 0;
}

inline uint64_t read_varint(Reader *reader) {
    if (!reader_done(reader) && *reader->at < 0x80)
        return *reader->at++;
    uint64_t value = 0;
    for (int shift = 0; shift < 64 && !reader_done(reader); shift += 7) {
        uint8_t byte = *reader->at++;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    reader_fail(reader);
    return 0;
}

int64_t read_signed(Reader *reader) {
    return unzigzag(read_varint(reader));
}

inline int64_t read_count(Reader *reader) {
    uint64_t value = read_varint(reader);
    if (value < COUNT_LIMIT)
        return (int64_t)value;
    reader_fail(reader);
    return 0;
}

inline Slice read_slice(Reader *reader, uint64_t size) {
    if (size > (uint64_t)(reader->end - reader->at)) {
        reader_fail(reader);
        size = 0;
    }
    Slice slice = {reader->at, size};
    if (size)
        reader->at += size;
    return slice;
}

Slice read_sized(Reader *reader) {
    return read_slice(reader, read_varint(reader));
}

Slice read_rest(Reader *reader) {
    return read_slice(reader, (uint64_t)(reader->end - reader->at));
}

uint64_t read_fixed(Reader *reader) {
    Slice slice = read_slice(reader, 8);
    return slice.size ? get_fixed(slice.data) : 0;
}

/* ---- Entries --------------------------------------------------------------------------------- */

/*
** An entry's header gives its position as a step from the entry before, or for the first, from
** zero. The low bit of the body's size says that the rowid is not simply the next.
*/
inline uint8_t *put_entry_header(uint8_t *out, Position last, Position at, size_t size) {
    bool jumps = at.id != last.id + 1;
    out = put_varint(out, (uint64_t)size << 1 | jumps);
    if (jumps)
        out = put_signed(out, at.id - last.id);
    return put_signed(out, (int64_t)((uint64_t)at.time - (uint64_t)last.time));
}

EntryReader entries_of(Slice bytes) {
    return (EntryReader){.rest = reader_of(bytes)};
}

inline bool read_entry(EntryReader *entries, Entry *out) {
    Reader *rest = &entries->rest;
    if (reader_done(rest))
        return false;
    uint64_t header = read_varint(rest);
    uint64_t id = (uint64_t)entries->last.id + (header & 1 ? (uint64_t)read_signed(rest) : 1);
    uint64_t time = (uint64_t)entries->last.time + (uint64_t)read_signed(rest);
    out->at = entries->last = (Position){(int64_t)time, (int64_t)id};
    out->body = read_slice(rest, header >> 1);
    if (id == 0 || id >= COUNT_LIMIT)
        reader_fail(rest);
    return !rest->bad;
}

void skip_entries(EntryReader *entries, int64_t id) {
    EntryReader here = *entries, ahead = here;
    for (Entry entry; read_entry(&ahead, &entry) && entry.at.id < id;)
        here = ahead;
    *entries = here;
}

/* ---- Writing values -------------------------------------------------------------------------- */

/*
** A value is a tag byte and whatever that calls for, and comes back exactly. Small integers and the
** sizes of short texts fit in the tag, and a real that is a short decimal is stored as its digits.
** Among a result's outputs, a real may also be stored as the quotient of two earlier ones.
*/

/* A tag from TAG_QUOTIENT on also holds two places, a size, or a small integer itself. */
enum { TAG_NULL, TAG_REAL, TAG_TEXT, TAG_BLOB, TAG_JSON };
enum { TAG_QUOTIENT = 8, TAG_INTEGER = 24, TAG_DECIMAL = 32 };
enum { TAG_SMALL_INTEGER = 64, TAG_SHORT_TEXT = 128 };
/* Among outputs, the tags of the longer short texts are those of short numbers instead. */
enum { TAG_SHORT_INTEGER = 160, TAG_SHORT_DECIMAL = 208, SHORT_NUMBER_LIMIT = 1 << 28 };
enum { DECIMAL_SCALES = 4, NUMBER_SIZES = 8, QUOTIENT_REACH = 4 };

size_t value_room(const Value *value) {
    return 1 + MAX_VARINT + (size_t)value->size;
}

size_t values_room(const Value *values, size_t count) {
    size_t room = 0;
    for (size_t i = 0; i < count; i++)
        room += value_room(&values[i]);
    return room;
}

/* The tag plus a size, and a number in that many bytes. It may overwrite up to 8. */
static uint8_t *put_number(uint8_t *out, unsigned tag, int64_t number) {
    uint64_t bits = zigzag(number);
    unsigned size = (71 - (unsigned)__builtin_clzll(bits | 1)) / 8;
    *out = (uint8_t)(tag + size - 1);
    put_fixed(out + 1, bits);
    return out + 1 + size;
}

static bool is_short_number(int64_t number, Packing packing) {
    return packing == PACK_OUTPUTS && number >= 0 && number < SHORT_NUMBER_LIMIT;
}

/* With no sign, and its low four bits in the tag, a number mostly takes a byte less. */
static uint8_t *put_short(uint8_t *out, unsigned tag, int64_t number) {
    uint64_t high = (uint64_t)number / 16;
    unsigned size = 1 + (high > UINT8_MAX) + (high > UINT16_MAX);
    *out = (uint8_t)(tag + 16 * (size - 1) + (uint64_t)number % 16);
    put_fixed(out + 1, high);
    return out + 1 + size;
}

static uint8_t *put_integer(uint8_t *out, int64_t integer, Packing packing) {
    if (integer < 0 || integer >= TAG_SHORT_TEXT - TAG_SMALL_INTEGER)
        return is_short_number(integer, packing) ? put_short(out, TAG_SHORT_INTEGER, integer)
                                                 : put_number(out, TAG_INTEGER, integer);
    *out = (uint8_t)(TAG_SMALL_INTEGER + integer);
    return out + 1;
}

static uint8_t *put_string(uint8_t *out, const Value *value, Packing packing) {
    size_t limit = (packing == PACK_OUTPUTS ? TAG_SHORT_INTEGER : 256) - TAG_SHORT_TEXT;
    if (value->type == VALUE_TEXT && !value->json && value->size < limit) {
        *out++ = (uint8_t)(TAG_SHORT_TEXT + value->size);
    } else {
        *out++ = value->type == VALUE_BLOB ? TAG_BLOB : value->json ? TAG_JSON : TAG_TEXT;
        out = put_varint(out, value->size);
    }
    return put_slice(out, (Slice){value->bytes, value->size});
}

static const double DECIMAL_DIVISORS[DECIMAL_SCALES] = {1, 1e2, 1e4, 1e6};

/* True if the real is exactly some digits over the divisor. Adding ROUNDER leaves no fraction. */
static bool is_decimal(double real, double divisor, int64_t *digits) {
    const double ROUNDER = 0x1.8p52;
    double rounded = real * divisor + ROUNDER;
    *digits = (int64_t)(real_bits(rounded) - real_bits(ROUNDER));
    return real_bits(rounded) >> 52 == real_bits(ROUNDER) >> 52 &&
           real_bits((rounded - ROUNDER) / divisor) == real_bits(real);
}

/* Most reals began as short decimals, such as prices and readings. NULL if this one is not so. */
static uint8_t *put_decimal(uint8_t *out, double real, int scale, Packing packing) {
    int64_t digits;
    if (!is_decimal(real, DECIMAL_DIVISORS[scale], &digits))
        return NULL;
    if (scale == 1 && is_short_number(digits, packing))
        return put_short(out, TAG_SHORT_DECIMAL, digits);
    if (digits % 100 == 0)
        return put_number(out, TAG_DECIMAL + (scale - 1) * NUMBER_SIZES, digits / 100);
    return put_number(out, TAG_DECIMAL + scale * NUMBER_SIZES, digits);
}

static bool can_divide(const Value *dividend, const Value *divisor) {
    return value_is_number(dividend) && divisor->type == VALUE_INTEGER && divisor->integer > 0;
}

static double quotient_of(const Value *dividend, const Value *divisor) {
    return value_double(dividend) / (double)divisor->integer;
}

/* An average has all its digits, but often follows its sum and its count. NULL if this does not. */
static uint8_t *put_quotient(uint8_t *out, const Value *value, size_t earlier) {
    int reach = earlier < QUOTIENT_REACH ? (int)earlier : QUOTIENT_REACH;
    for (int below = 0; below < reach; below++) {
        const Value *divisor = value - 1 - below;
        for (int above = 0; divisor->type == VALUE_INTEGER && above < reach; above++) {
            const Value *dividend = value - 1 - above;
            if (can_divide(dividend, divisor) &&
                real_bits(quotient_of(dividend, divisor)) == real_bits(value->real)) {
                *out = (uint8_t)(TAG_QUOTIENT + above * QUOTIENT_REACH + below);
                return out + 1;
            }
        }
    }
    return NULL;
}

/* `earlier` values come before it in its list. */
static uint8_t *put_real(uint8_t *out, const Value *value, size_t earlier, Packing packing) {
    uint8_t *end = packing >= PACK_DECIMALS ? put_decimal(out, value->real, 1, packing) : NULL;
    if (!end && packing == PACK_OUTPUTS)
        end = put_quotient(out, value, earlier);
    if (!end && packing >= PACK_DECIMALS)
        end = put_decimal(out, value->real, 3, packing);
    if (end)
        return end;
    *out = TAG_REAL;
    return put_fixed(out + 1, real_bits(value->real));
}

static inline uint8_t *put_each(uint8_t *out, const Value *values, size_t count, Packing packing) {
    for (size_t i = 0; i < count; i++) {
        const Value *value = &values[i];
        if (value->type == VALUE_REAL)
            out = put_real(out, value, i, packing);
        else if (value->type >= VALUE_TEXT)
            out = put_string(out, value, packing);
        else if (value->type == VALUE_INTEGER)
            out = put_integer(out, value->integer, packing);
        else
            *out++ = TAG_NULL;
    }
    return out;
}

/* The compiler makes a loop for each kind of list, without the tests for the other's forms. */
uint8_t *put_packed_values(uint8_t *out, const Value *values, size_t count, Packing packing) {
    return packing == PACK_OUTPUTS ? put_each(out, values, count, PACK_OUTPUTS)
                                   : put_each(out, values, count, packing);
}

uint8_t *put_outputs(uint8_t *out, const Value *values, size_t count) {
    while (count && !value_present(&values[count - 1]))
        count--;
    return put_packed_values(out, values, count, PACK_OUTPUTS);
}

uint8_t *put_values(uint8_t *out, const Value *values, size_t count) {
    return put_packed_values(out, values, count, PACK_DECIMALS);
}

uint8_t *put_value(uint8_t *out, const Value *value) {
    return put_values(out, value, 1);
}

Slice values_encode(const Value *values, size_t count, Arena *arena) {
    uint8_t *start = arena_room(arena, values_room(values, count));
    if (!start)
        return (Slice){0};
    uint8_t *end = put_values(start, values, count);
    arena_end(arena, end);
    return (Slice){start, (size_t)(end - start)};
}

/* ---- Reading values -------------------------------------------------------------------------- */

/* Loads that overlap take any size with no loop, and never read past the number. */
static uint64_t read_bits(Reader *reader, size_t size) {
    Slice number = read_slice(reader, size);
    const uint8_t *bytes = number.data;
    if (number.size >= 4)
        return get_four(bytes) | get_four(bytes + size - 4) << 8 * (size - 4);
    if (number.size == 0)
        return 0;
    return bytes[0] | (uint64_t)bytes[size / 2] << 8 * (size / 2) |
           (uint64_t)bytes[size - 1] << 8 * (size - 1);
}

static Value read_real(Reader *reader) {
    uint64_t bits = read_fixed(reader);
    double real;
    memcpy(&real, &bits, sizeof real);
    return value_real(real);
}

static bool is_number_tag(uint8_t tag) {
    return tag == TAG_REAL || (tag >= TAG_INTEGER && tag < TAG_SHORT_TEXT);
}

static Value read_tagged_number(Reader *reader, uint8_t tag) {
    if (tag == TAG_REAL)
        return read_real(reader);
    if (tag >= TAG_SMALL_INTEGER)
        return value_integer(tag - TAG_SMALL_INTEGER);
    int64_t number = unzigzag(read_bits(reader, tag % NUMBER_SIZES + 1));
    if (tag < TAG_DECIMAL)
        return value_integer(number);
    double divisor = DECIMAL_DIVISORS[(unsigned)(tag - TAG_DECIMAL) / NUMBER_SIZES];
    return (Value){.type = VALUE_REAL, .real = (double)number / divisor};
}

bool read_if_number(Reader *reader, Value *out) {
    uint8_t tag = read_byte(reader);
    if (!is_number_tag(tag))
        return false;
    *out = read_tagged_number(reader, tag);
    return !reader->bad;
}

Value read_value(Reader *reader) {
    uint8_t tag = read_byte(reader);
    if (is_number_tag(tag))
        return read_tagged_number(reader, tag);
    if (tag >= TAG_SHORT_TEXT)
        return value_of_bytes(VALUE_TEXT, read_slice(reader, tag - TAG_SHORT_TEXT), false);
    switch (tag) {
    case TAG_NULL:
        return (Value){0};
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

static Value read_quotient(Reader *reader, const Value *values, size_t earlier) {
    size_t places = (size_t)read_byte(reader) - TAG_QUOTIENT;
    size_t above = 1 + places / QUOTIENT_REACH, below = 1 + places % QUOTIENT_REACH;
    if (above <= earlier && below <= earlier &&
        can_divide(&values[earlier - above], &values[earlier - below]))
        return value_real(quotient_of(&values[earlier - above], &values[earlier - below]));
    reader_fail(reader);
    return (Value){0};
}

static Value read_short(Reader *reader) {
    unsigned tag = read_byte(reader);
    bool is_decimal = tag >= TAG_SHORT_DECIMAL;
    size_t size = 1 + (tag - (is_decimal ? TAG_SHORT_DECIMAL : TAG_SHORT_INTEGER)) / 16;
    int64_t number = (int64_t)(16 * read_bits(reader, size) + tag % 16);
    return is_decimal ? value_real((double)number / DECIMAL_DIVISORS[1]) : value_integer(number);
}

static inline bool decode_each(Slice bytes, Value *values, size_t *count, bool outputs) {
    Reader reader = reader_of(bytes);
    size_t i = 0;
    for (size_t most = *count; i < most && !reader_done(&reader); i++) {
        if (outputs && *reader.at >= TAG_SHORT_INTEGER)
            values[i] = read_short(&reader);
        else if (outputs && *reader.at >= TAG_QUOTIENT && *reader.at < TAG_INTEGER)
            values[i] = read_quotient(&reader, values, i);
        else
            values[i] = read_value(&reader);
    }
    *count = i;
    return !reader.bad;
}

FLATTEN bool outputs_decode(Slice bytes, Value *values, size_t *count) {
    return decode_each(bytes, values, count, true);
}

FLATTEN bool values_decode(Slice bytes, Value *values, size_t count, Packing packing) {
    size_t found = count;
    bool sound = decode_each(bytes, values, &found, packing == PACK_OUTPUTS);
    for (; found < count; found++)
        values[found] = (Value){0};
    return sound;
}
