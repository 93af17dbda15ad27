/*
** Packed columns of integers, to which every other packed column comes down.
**
** They are cut into frames of 128. A frame holds its integers, or the steps between them, as
** distances from the least, divided by any common factor, in as many bits as the greatest needs.
** The few that would widen all the others are listed apart, as exceptions.
**
** All arithmetic is modulo 2^64, so no input and no damage can overflow.
*/
#include "pack/pack.h"

int sized_begin(Bytes *out, size_t *start) {
    *start = out->count;
    return array_push(out, 0);
}

int sized_end(Bytes *out, size_t start) {
    size_t size = out->count - start - 1, width = varint_size(size);
    if (width > 1) {
        TRY(array_reserve(out, out->count + width));
        memmove(out->items + start + width, out->items + start + 1, size);
    }
    bytes_end(out, put_varint(out->items + start, size) + size);
    return SQLITE_OK;
}

/* ---- Packing --------------------------------------------------------------------------------- */

enum { FRAME = 128, FRAME_ROOM = 6 * MAX_VARINT + FRAME * (8 + 1 + MAX_VARINT) };

/* A frame's header is its width in bits, above these flags. */
enum { FRAME_STEPS = 1, FRAME_FACTOR = 2, FRAME_EXCEPTIONS = 4, FRAME_FLAG_BITS = 3 };

/* Any narrower field lies within the eight bytes from its first. A wider one takes all 64 bits. */
enum { WIDEST_FIELD = 56 };

static int64_t minus(int64_t a, int64_t b) {
    return (int64_t)((uint64_t)a - (uint64_t)b);
}

/* One way to store a frame: its integers or its steps, of which those in an interval get fields. */
typedef struct {
    const int64_t *items;
    size_t count;
    int64_t least, greatest;
    size_t exception_bits;
} Fields;

static unsigned fields_width(const Fields *fields) {
    return bits_in((uint64_t)minus(fields->greatest, fields->least));
}

static size_t fields_cost(const Fields *fields) {
    return fields->count * fields_width(fields) + fields->exception_bits;
}

static void fields_include(Fields *fields, int64_t item) {
    fields->least = item < fields->least ? item : fields->least;
    fields->greatest = item > fields->greatest ? item : fields->greatest;
}

/* The median of five items from all over, and the width of the middle three. */
static int64_t sample_middle(const Fields *fields, unsigned *width) {
    int64_t sample[5];
    for (size_t i = 0; i < 5; i++) {
        int64_t item = fields->items[(2 * i + 1) * fields->count / 10];
        sample[i] = item;
        for (size_t j = i; j > 0; j--) {
            int64_t before = sample[j - 1];
            sample[j] = before > item ? before : item;
            sample[j - 1] = item = before > item ? item : before;
        }
    }
    *width = bits_in((uint64_t)minus(sample[3], sample[1]));
    return sample[2];
}

/* Puts a form with exceptions in the place of `best`, if a sample hints at one and it is less. */
static void try_exceptions(const Fields *all, Fields *best) {
    enum { LEAST_COUNT = 16, LEAST_GAIN = 5, EXCEPTION_BITS = 20 };
    if (all->count < LEAST_COUNT || fields_width(best) == 0)
        return;
    unsigned usual;
    int64_t middle = sample_middle(all, &usual);
    if (usual && usual + LEAST_GAIN > fields_width(best))
        return;
    int64_t others[FRAME]; /* often few, as most are the middle one */
    size_t count = 0;
    for (const int64_t *item = all->items, *end = item + all->count; item < end; item++)
        count += (others[count] = *item) != middle;
    uint8_t lengths[FRAME], tally[65] = {0};
    for (size_t i = 0; i < count; i++)
        tally[lengths[i] = (uint8_t)bits_in(zigzag(minus(others[i], middle)))]++;
    Fields some = {all->items, all->count, middle, middle, 0};
    unsigned limit = 64, top = fields_width(all) < 64 ? fields_width(all) + 1 : 64;
    for (size_t width = top, apart = 0, cost = SIZE_MAX; width <= top; width--) {
        if (all->count * width + apart < cost) {
            cost = all->count * width + apart;
            limit = (unsigned)width;
            some.exception_bits = apart;
        }
        apart += tally[width] * (EXCEPTION_BITS + width);
    }
    for (size_t i = 0; limit && i < count; i++)
        fields_include(&some, lengths[i] <= limit ? others[i] : middle);
    if (fields_cost(&some) < fields_cost(best))
        *best = some;
}

static bool is_exception(const Fields *fields, int64_t item) {
    return (uint64_t)minus(item, fields->least) > (uint64_t)minus(fields->greatest, fields->least);
}

/* Times in whole seconds, and prices in steps of five, share one. Most columns soon show none. */
static uint64_t common_factor(const Fields *fields) {
    enum { LEAST_BITS = 256 };
    uint64_t factor = (uint64_t)minus(fields->greatest, fields->least);
    if (fields->count * fields_width(fields) < LEAST_BITS)
        return 1;
    for (size_t i = 0; factor > 1 && i < fields->count; i++) {
        if (is_exception(fields, fields->items[i]))
            continue;
        for (uint64_t rest = (uint64_t)minus(fields->items[i], fields->least) % factor; rest;) {
            uint64_t next = factor % rest;
            factor = rest;
            rest = next;
        }
    }
    return factor;
}

/* Lists the exceptions, and leaves the least in their place. No branch could predict them. */
static uint8_t *put_exceptions(uint8_t *out, const Fields *fields, int64_t *restrict rest) {
    uint8_t places[FRAME];
    size_t count = 0;
    for (size_t i = 0; i < fields->count; i++) {
        places[count] = (uint8_t)i;
        count += is_exception(fields, rest[i] = fields->items[i]);
    }
    *out++ = (uint8_t)count;
    for (size_t i = 0; i < count; i++) {
        *out++ = places[i];
        out = put_signed(out, minus(rest[places[i]], fields->least));
        rest[places[i]] = fields->least;
    }
    return out;
}

typedef struct {
    uint8_t *at;
    uint64_t waiting;
    unsigned used;
} BitWriter;

static inline void put_bits(BitWriter *writer, uint64_t bits, unsigned width) {
    writer->waiting |= bits << writer->used;
    put_fixed(writer->at, writer->waiting);
    writer->used += width;
    writer->at += writer->used / 8;
    writer->waiting = writer->used < 64 ? writer->waiting >> (writer->used & ~7u) : 0;
    writer->used %= 8;
}

static inline uint64_t two_fields(const int64_t *items, int64_t least, unsigned width) {
    return (uint64_t)minus(items[0], least) | (uint64_t)minus(items[1], least) << width;
}

/* Narrow fields go several at a time. It may overwrite eight bytes past the end. */
static uint8_t *put_fields(uint8_t *out, const int64_t *items, size_t count, int64_t least,
                           unsigned width) {
    BitWriter writer = {out, 0, 0};
    size_t i = width ? 0 : count;
    for (; 4 * width <= WIDEST_FIELD && i + 4 <= count; i += 4)
        put_bits(&writer,
                 two_fields(items + i, least, width) | two_fields(items + i + 2, least, width)
                                                           << 2 * width,
                 4 * width);
    for (; 2 * width <= WIDEST_FIELD && i + 2 <= count; i += 2)
        put_bits(&writer, two_fields(items + i, least, width), 2 * width);
    for (; i < count; i++)
        put_bits(&writer, (uint64_t)minus(items[i], least), width);
    return writer.at + (writer.used > 0);
}

static Fields choose_fields(const int64_t *items, size_t count, int64_t *steps) {
    Fields plain = {items, count, items[0], items[0], 0};
    Fields stepped = {steps, count - 1, INT64_MAX, INT64_MIN, 0};
    for (size_t i = 1; i < count; i++) {
        fields_include(&plain, items[i]);
        fields_include(&stepped, steps[i - 1] = minus(items[i], items[i - 1]));
    }
    bool by_steps = count > 1 && fields_cost(&stepped) + 8 < fields_cost(&plain);
    Fields best = by_steps ? stepped : plain;
    try_exceptions(&stepped, &best);
    try_exceptions(&plain, &best);
    return best;
}

/* `base` is that of the frame before, and becomes this one's. */
static uint8_t *put_frame(uint8_t *out, const int64_t *items, size_t count, int64_t *base) {
    int64_t steps[FRAME], rest[FRAME];
    Fields fields = choose_fields(items, count, steps);
    bool by_steps = fields.items == steps;
    uint64_t factor = common_factor(&fields);
    uint64_t range = (uint64_t)minus(fields.greatest, fields.least);
    unsigned width = bits_in(factor > 1 ? range / factor : range);
    width = width > WIDEST_FIELD ? 64 : width;
    out = put_varint(out, width << FRAME_FLAG_BITS | (by_steps ? FRAME_STEPS : 0) |
                              (factor > 1 ? FRAME_FACTOR : 0) |
                              (fields.exception_bits ? FRAME_EXCEPTIONS : 0));
    out = put_signed(out, minus(by_steps ? items[0] : fields.least, *base));
    *base = by_steps ? items[0] : fields.least;
    if (by_steps)
        out = put_signed(out, fields.least);
    if (factor > 1)
        out = put_varint(out, factor);
    if (fields.exception_bits) {
        out = put_exceptions(out, &fields, rest);
        fields.items = rest;
    }
    if (factor == 1)
        return put_fields(out, fields.items, fields.count, fields.least, width);
    for (size_t i = 0; i < fields.count; i++)
        rest[i] = (int64_t)((uint64_t)minus(fields.items[i], fields.least) / factor);
    return put_fields(out, rest, fields.count, 0, width);
}

static bool is_progression(const int64_t *items, size_t count, int64_t step) {
    if (step == 0)
        return memcmp(items, items + 1, (count - 1) * sizeof *items) == 0;
    for (size_t i = 2; i < count; i++)
        if (minus(items[i], items[i - 1]) != step)
            return false;
    return true;
}

/* A column that is one frame with no fields may be of any length. Many are so. */
int pack_integers(Bytes *out, const int64_t *integers, size_t count) {
    ASSERT(count > 0 && count <= MAX_PACKED);
    size_t start = out->count;
    uint8_t *at = bytes_room(out, 1 + (count + FRAME - 1) / FRAME * FRAME_ROOM);
    if (!at)
        return SQLITE_NOMEM;
    at++;
    int64_t base = 0, step = count > 1 ? minus(integers[1], integers[0]) : 0;
    if (is_progression(integers, count, step)) {
        *at++ = step ? FRAME_STEPS : 0;
        at = put_signed(at, integers[0]);
        at = step ? put_signed(at, step) : at;
    } else {
        for (size_t i = 0; i < count; i += FRAME)
            at = put_frame(at, integers + i, count - i < FRAME ? count - i : FRAME, &base);
    }
    bytes_end(out, at);
    return sized_end(out, start);
}

/* ---- Unpacking ------------------------------------------------------------------------------- */

typedef struct {
    bool by_steps;
    unsigned width;
    uint64_t base, least, factor;
    Slice exceptions, fields;
} PackedFrame;

/* `frame` holds the one before. */
static inline void read_frame(Reader *reader, size_t count, PackedFrame *frame) {
    uint64_t header = read_varint(reader), width = header >> FRAME_FLAG_BITS;
    if (width > WIDEST_FIELD && width != 64)
        reader_fail(reader);
    frame->width = (unsigned)width;
    frame->by_steps = header & FRAME_STEPS;
    frame->base += (uint64_t)read_signed(reader);
    frame->least = frame->by_steps ? (uint64_t)read_signed(reader) : frame->base;
    frame->factor = header & FRAME_FACTOR ? read_varint(reader) : 1;
    size_t exceptions = header & FRAME_EXCEPTIONS ? read_byte(reader) : 0;
    const uint8_t *start = reader->at;
    for (; exceptions > 0; exceptions--) {
        read_byte(reader);
        read_varint(reader);
    }
    frame->exceptions = (Slice){start, (size_t)(reader->at - start)};
    frame->fields = read_slice(reader, ((count - frame->by_steps) * width + 7) / 8);
}

/* Most columns are progressions for the most part, so this loop is unrolled. */
static void get_progression(uint64_t *out, size_t count, uint64_t item, uint64_t step) {
    for (; count >= 4; count -= 4)
        for (int i = 0; i < 4; i++, item += step)
            *out++ = item;
    for (; count > 0; count--, item += step)
        *out++ = item;
}

/* A frame of steps with no fields is a progression from each exception to the next. */
static void get_progressions(const PackedFrame *frame, size_t first, size_t end, uint64_t *out) {
    Reader rest = reader_of(frame->exceptions);
    uint64_t item = frame->base, step = frame->least;
    for (size_t start = 0, stop; start < end; start = stop) {
        stop = reader_done(&rest) ? end : (size_t)read_byte(&rest) + 1;
        stop = stop > start && stop < end ? stop : end;
        size_t from = start > first ? start : first;
        if (from < stop)
            get_progression(out + from - first, stop - from, item + (from - start) * step, step);
        item += (stop - start) * step + (uint64_t)read_signed(&rest);
    }
}

/* Gives the fields from `first` up to `end`. They are copied so that none is read past its end. */
static void get_fields(const PackedFrame *frame, size_t first, size_t end, uint64_t *restrict out) {
    uint8_t padded[8 * FRAME + 8];
    size_t width = frame->width, from = first * width / 8, size = (end * width + 7) / 8 - from;
    uint64_t mask = width < 64 ? ((uint64_t)1 << width) - 1 : UINT64_MAX;
    uint64_t least = frame->least, factor = frame->factor;
    memcpy(padded, frame->fields.data + from, size);
    put_fixed(padded + size, 0);
    size_t i = 0, bit = first * width % 8;
    for (; 4 * width <= WIDEST_FIELD && i + 4 <= end - first; bit += 4 * width) {
        uint64_t bits = get_fixed(padded + bit / 8) >> bit % 8;
        for (int field = 0; field < 4; field++, bits >>= width)
            out[i++] = least + (bits & mask) * factor;
    }
    for (; i < end - first; i++, bit += width)
        out[i] = least + (get_fixed(padded + bit / 8) >> bit % 8 & mask) * factor;
    for (Reader rest = reader_of(frame->exceptions); !reader_done(&rest);) {
        size_t index = read_byte(&rest);
        uint64_t item = least + (uint64_t)read_signed(&rest);
        if (index >= first && index < end)
            out[index - first] = item;
    }
}

static void get_frame(const PackedFrame *frame, size_t first, size_t end, uint64_t *restrict out) {
    if (!frame->by_steps) {
        get_fields(frame, first, end, out);
        return;
    }
    if (frame->width == 0) {
        get_progressions(frame, first, end, out);
        return;
    }
    uint64_t steps[FRAME], item = frame->base;
    get_fields(frame, 0, end - 1, steps);
    for (size_t i = 0; i < first; i++)
        item += steps[i];
    *out++ = item;
    for (size_t i = first; i + 1 < end; i++)
        *out++ = item += steps[i];
}

FLATTEN bool unpack_integers(Packed column, size_t first, size_t count, int64_t *out) {
    ASSERT(first + count <= column.count);
    Reader reader = reader_of(column.bytes);
    PackedFrame frame = {0};
    for (size_t start = 0, end = first + count; first < end; start += FRAME) {
        read_frame(&reader, column.count - start < FRAME ? column.count - start : FRAME, &frame);
        if (reader.bad)
            return false;
        if (start == 0 && reader_done(&reader) && !frame.width && !frame.exceptions.size) {
            uint64_t step = frame.by_steps ? frame.least : 0;
            get_progression((uint64_t *)out, count, frame.base + first * step, step);
            break;
        }
        size_t stop = end < start + FRAME ? end : start + FRAME;
        if (first >= stop)
            continue;
        get_frame(&frame, first - start, stop - start, (uint64_t *)out);
        out += stop - first;
        first = stop;
    }
    return true;
}

/* They are mostly consecutive, so the first probe is where that would put it. */
int unpack_find(Packed column, int64_t integer, size_t *out) {
    int64_t found;
    if (!unpack_integers(column, 0, 1, &found))
        return SQLITE_CORRUPT_VTAB;
    uint64_t distance = integer <= found ? 0 : (uint64_t)integer - (uint64_t)found;
    size_t low = 0, high = distance < column.count ? (size_t)distance : column.count;
    for (size_t probe = high - 1; low < high; probe = low + (high - low) / 2) {
        if (!unpack_integers(column, probe, 1, &found))
            return SQLITE_CORRUPT_VTAB;
        if (found < integer)
            low = probe + 1;
        else
            high = probe;
    }
    *out = low;
    return SQLITE_OK;
}
