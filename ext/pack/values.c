/*
** Packed columns of values, in the form that suits them.
**
** A REAL is its decimal digits, and how many floats away it lies from what those give, which is
** mostly none. Strings are a common prefix and the rest of each. Values that repeat are codes into
** a dictionary, and a column of several types is a column for each.
*/
#include "pack/pack.h"

/* ---- Packing --------------------------------------------------------------------------------- */

/* A column's first byte. Those up to FORM_JSON also stand for the types in a mixed column. */
typedef enum {
    FORM_NULL,
    FORM_INTEGER,
    FORM_REAL,
    FORM_TEXT,
    FORM_BLOB,
    FORM_JSON,
    FORM_DECIMAL,
    FORM_MEAN,
    FORM_DICTIONARY,
    FORM_MIXED,
} Form;

static const double TENS[] = {1,   1e1, 1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                              1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};

/* Each string is put together as it is read, so this limits what a damaged column can ask for. */
enum { LONGEST_PREFIX = 255 };

static Form form_of(const Value *value) {
    _Static_assert((int)FORM_BLOB == (int)VALUE_BLOB, "the first forms are numbered as the types");
    return value->type == VALUE_TEXT && value->json ? FORM_JSON
           : value_present(value)                   ? (Form)value->type
                                                    : FORM_NULL;
}

void *arena_items(Arena *arena, size_t count, size_t size) {
    uint8_t *bytes = arena_bytes(arena, count * size + 7);
    return bytes ? bytes + (-(uintptr_t)bytes & 7) : NULL;
}

static uint64_t decimal_bits(int64_t digits, size_t scale, int64_t divisor) {
    double real = (double)digits / TENS[scale];
    return real_bits(divisor > 1 ? real / (double)divisor : real);
}

static bool fits_in_bits(int64_t number, unsigned bits) {
    return ((uint64_t)number + ((uint64_t)1 << (bits - 1))) >> bits == 0;
}

/* True if the real is a few digits at this scale, or as near to that as a sum of such ones is. */
static inline bool find_digits(double real, size_t scale, int64_t divisor, int64_t *digits,
                               int64_t *error) {
    enum { MOST_ERROR_BITS = 9, MOST_BITS = 45 };
    const double ROUNDER = 0x1.8p52; /* adding it leaves no fraction */
    double rounded = real * TENS[scale] * (double)(divisor > 1 ? divisor : 1) + ROUNDER;
    int64_t whole = *digits = (int64_t)(real_bits(rounded) - real_bits(ROUNDER));
    int64_t off = *error = (int64_t)(real_bits(real) - decimal_bits(whole, scale, divisor));
    /* Whether a sum has any error is random, so the usual case does not ask. */
    return fits_in_bits(off, MOST_ERROR_BITS) &&
           (fits_in_bits(whole, MOST_BITS - MOST_ERROR_BITS) ||
            bits_in(zigzag(off)) + bits_in(zigzag(whole)) <= MOST_BITS);
}

/* A column of reals as decimals. */
typedef struct {
    const int64_t *divisors;
    size_t scale;
    int64_t *digits, *errors;
} Decimals;

/*
** Goes on from this value while they are decimals at the present scale, and says where it
** stopped.
*/
static size_t take_decimals(const Value *values, size_t i, size_t count, Decimals at) {
    if (at.divisors)
        while (i < count &&
               find_digits(values[i].real, at.scale, at.divisors[i], at.digits + i, at.errors + i))
            i++;
    else
        while (i < count && find_digits(values[i].real, at.scale, 1, at.digits + i, at.errors + i))
            i++;
    return i;
}

/*
** Finds the least scale that serves, or says that too many are no decimals. Each of those repeats
** the digits before it, and has an error so big that it becomes an exception.
*/
static bool find_decimals(const Value *values, size_t count, Decimals *out) {
    out->scale = 0;
    for (size_t i = 0, misses = 0; (i = take_decimals(values, i, count, *out)) < count;) {
        int64_t divisor = out->divisors ? out->divisors[i] : 1;
        size_t scale = out->scale + 1;
        while (scale < COUNT_OF(TENS) &&
               !find_digits(values[i].real, scale, divisor, &out->digits[i], &out->errors[i]))
            scale++;
        if (scale < COUNT_OF(TENS)) {
            out->scale = scale;
            i = misses = 0;
            continue;
        }
        if (++misses > 2 + i / 4 || 2 * misses > count)
            return false;
        out->digits[i] = i ? out->digits[i - 1] : 0;
        out->errors[i] = (int64_t)(real_bits(values[i].real) -
                                   decimal_bits(out->digits[i], out->scale, divisor));
        i++;
    }
    return true;
}

static int pack_numbers(Bytes *out, const Value *values, size_t count, const int64_t *divisors,
                        Arena *scratch) {
    int64_t *numbers = arena_items(scratch, 2 * count, sizeof *numbers);
    if (!numbers)
        return SQLITE_NOMEM;
    Decimals decimals = {NULL, 0, numbers, numbers + count};
    bool found = values->type == VALUE_REAL && find_decimals(values, count, &decimals);
    if (!found && values->type == VALUE_REAL && divisors) {
        decimals.divisors = divisors;
        found = find_decimals(values, count, &decimals);
    }
    if (!found) {
        for (size_t i = 0; i < count; i++)
            numbers[i] = values[i].integer; /* or the bits of a real */
        TRY(array_push(out, (uint8_t)form_of(values)));
        return pack_integers(out, numbers, count);
    }
    TRY(array_push(out, decimals.divisors ? FORM_MEAN : FORM_DECIMAL));
    TRY(array_push(out, (uint8_t)decimals.scale));
    TRY(pack_integers(out, decimals.digits, count));
    TRY(pack_integers(out, decimals.errors, count));
    return decimals.divisors ? pack_integers(out, divisors, count) : SQLITE_OK;
}

/* The two are of one form. */
static bool is_repeat(const Value *a, const Value *b) {
    return value_is_number(a) ? a->integer == b->integer
                              : slice_equal((Slice){a->bytes, a->size}, (Slice){b->bytes, b->size});
}

static bool all_repeat(const Value *values, size_t count) {
    for (size_t i = 1; i < count; i++)
        if (!is_repeat(values, &values[i]))
            return false;
    return true;
}

static size_t common_prefix(const Value *values, size_t count) {
    size_t size = values->size;
    for (const Value *value = values + 1; size && value < values + count; value++) {
        size = value->size < size ? value->size : size;
        if (slice_equal((Slice){values->bytes, size}, (Slice){value->bytes, size}))
            continue;
        size = 0;
        while (values->bytes[size] == value->bytes[size])
            size++;
    }
    return size < LONGEST_PREFIX ? size : LONGEST_PREFIX;
}

/* `repeats` says that they are all the same, and then the prefix is the whole of each. */
static int pack_strings(Bytes *out, const Value *values, size_t count, bool repeats,
                        Arena *scratch) {
    size_t prefix = repeats ? values->size : common_prefix(values, count), size = 0;
    int64_t *ends = arena_items(scratch, count, sizeof *ends);
    uint8_t *at = bytes_room(out, 1 + MAX_VARINT + prefix);
    if (!ends || !at)
        return SQLITE_NOMEM;
    *at++ = (uint8_t)form_of(values);
    bytes_end(out, put_slice(put_varint(at, prefix), (Slice){values->bytes, prefix}));
    if (repeats) /* one frame with no fields stands for any number */
        return pack_integers(out, &(int64_t){0}, 1);
    for (size_t i = 0; i < count; i++)
        ends[i] = (int64_t)(size += values[i].size - prefix);
    TRY(pack_integers(out, ends, count));
    if (!(at = bytes_room(out, size)))
        return SQLITE_NOMEM;
    for (size_t i = 0; size && i < count; i++)
        if (values[i].size > prefix)
            at = put_slice(at, (Slice){values[i].bytes + prefix, values[i].size - prefix});
    bytes_end(out, at);
    return SQLITE_OK;
}

enum { EXACT_PRINT_BYTES = 7 };

/* Equal values of one form have equal prints. That of a number or a short string is all of it. */
static uint64_t print_of(const Value *value, bool is_number) {
    const uint8_t *bytes = value->bytes;
    uint64_t size = value->size;
    if (is_number)
        return (uint64_t)value->integer;
    if (size > EXACT_PRINT_BYTES)
        return hash_bytes((Slice){bytes, size}, 0) | (uint64_t)1 << 63;
    if (size >= 4)
        return size << 56 | get_four(bytes) | get_four(bytes + size - 4) << 8 * (size - 4);
    return size ? size << 56 | bytes[0] | bytes[size / 2] << 8 | bytes[size - 1] << 16 : 0;
}

/* Gives each value a code, in order of first use, and counts the words. It gives up at `most`. */
FLATTEN static int find_words(const Value *values, size_t count, size_t most, Value *words,
                              int64_t *codes, size_t *found, Arena *scratch) {
    unsigned bits = 1 + bits_in(most);
    size_t mask = ((size_t)1 << bits) - 1, distinct = 0;
    uint16_t *slots = arena_object(scratch, (mask + 1) * sizeof *slots); /* a code, plus 1 */
    uint64_t *prints = arena_items(scratch, most, sizeof *prints);
    if (!slots || !prints)
        return SQLITE_NOMEM;
    bool is_number = value_is_number(values);
    for (const Value *value = values; value < values + count && distinct < most; value++) {
        uint64_t print = print_of(value, is_number);
        size_t slot = (size_t)((print ^ print >> 32) * 0x9e3779b97f4a7c15 >> (64 - bits)), code;
        while ((code = slots[slot]) &&
               (prints[code - 1] != print ||
                (value->size > EXACT_PRINT_BYTES && !is_repeat(&words[code - 1], value))))
            slot = (slot + 1) & mask;
        if (!code) {
            prints[distinct] = print;
            words[distinct] = *value;
            slots[slot] = (uint16_t)(code = ++distinct);
        }
        *codes++ = (int64_t)code - 1;
    }
    *found = distinct;
    return SQLITE_OK;
}

/* Appends nothing if too few values repeat. */
static int pack_dictionary(Bytes *out, const Value *values, size_t count, Arena *scratch) {
    size_t most = count - count / 4, distinct;
    Value *words = arena_items(scratch, most, sizeof *words);
    int64_t *codes = arena_items(scratch, count, sizeof *codes);
    if (!words || !codes)
        return SQLITE_NOMEM;
    TRY(find_words(values, count, most, words, codes, &distinct, scratch));
    if (distinct == most)
        return SQLITE_OK;
    uint8_t *at = bytes_room(out, 1 + MAX_VARINT);
    if (!at)
        return SQLITE_NOMEM;
    *at = FORM_DICTIONARY;
    bytes_end(out, put_varint(at + 1, distinct));
    TRY(pack_integers(out, codes, count));
    return value_is_number(words) ? pack_numbers(out, words, distinct, NULL, scratch)
                                  : pack_strings(out, words, distinct, false, scratch);
}

/* Values of one form. Numbers get a dictionary only if they are wide, and it proves smaller. */
static int pack_alike(Bytes *out, const Value *values, size_t count, const int64_t *divisors,
                      Arena *scratch) {
    enum { LEAST_NUMBERS = 64, WIDE_BYTES = 3 };
    size_t start = out->count;
    if (!value_present(values))
        return array_push(out, FORM_NULL);
    if (!value_is_number(values)) {
        bool repeats = all_repeat(values, count);
        if (!repeats)
            TRY(pack_dictionary(out, values, count, scratch));
        return out->count > start ? SQLITE_OK : pack_strings(out, values, count, repeats, scratch);
    }
    TRY(pack_numbers(out, values, count, divisors, scratch));
    size_t end = out->count;
    if (count >= LEAST_NUMBERS && end - start > WIDE_BYTES * count)
        TRY(pack_dictionary(out, values, count, scratch));
    size_t size = out->count - end;
    bool is_smaller = size > 0 && size < end - start;
    if (is_smaller)
        memcpy(out->items + start, out->items + end, size);
    out->count = is_smaller ? start + size : end;
    return SQLITE_OK;
}

/* Each value's form, and then for each form but NULL, a column of those values, perhaps empty. */
static int pack_mixed(Bytes *out, const Value *values, size_t count, const int64_t *divisors,
                      Arena *scratch) {
    int64_t *numbers = arena_items(scratch, count, sizeof *numbers);
    Value *alike = arena_items(scratch, count, sizeof *alike);
    if (!numbers || !alike)
        return SQLITE_NOMEM;
    unsigned forms = 0;
    for (size_t i = 0; i < count; i++)
        forms |= 1u << (numbers[i] = form_of(&values[i]));
    TRY(array_push(out, FORM_MIXED));
    TRY(pack_integers(out, numbers, count));
    for (Form form = FORM_INTEGER; form <= FORM_JSON; form++) {
        size_t found = 0, start;
        for (size_t i = 0; forms >> form & 1 && i < count; i++) {
            alike[found] = values[i];
            numbers[found] = divisors ? divisors[i] : 1;
            found += form_of(&values[i]) == form;
        }
        TRY(sized_begin(out, &start));
        if (found)
            TRY(pack_alike(out, alike, found, divisors ? numbers : NULL, scratch));
        TRY(sized_end(out, start));
    }
    return SQLITE_OK;
}

int pack_values(Bytes *out, const Value *values, size_t count, const int64_t *divisors,
                Arena *scratch) {
    ASSERT(count > 0 && count <= MAX_PACKED);
    size_t alike = 1, start;
    while (alike < count && values[alike].type == values->type &&
           values[alike].json == values->json)
        alike++;
    TRY(sized_begin(out, &start));
    TRY((alike == count ? pack_alike : pack_mixed)(out, values, count, divisors, scratch));
    return sized_end(out, start);
}

/* ---- Unpacking ------------------------------------------------------------------------------- */

/* The values that are wanted of a column, and room for an integer for each. */
typedef struct {
    size_t total, first, count;
    Value *out;
    int64_t *numbers;
    Arena *arena;
} Unpacking;

static int unpack_form(Packed column, Form last_form, size_t first, size_t count, Value *out,
                       Arena *arena);

static int unpack_next(Reader *reader, const Unpacking *job, int64_t *out) {
    bool sound = unpack_integers(read_packed(reader, job->total), job->first, job->count, out);
    return sound ? SQLITE_OK : SQLITE_CORRUPT_VTAB;
}

static Value real_of_bits(uint64_t bits) {
    double real;
    memcpy(&real, &bits, sizeof real);
    return value_real(real);
}

static int unpack_numbers(Reader *reader, Form form, const Unpacking *job) {
    TRY(unpack_next(reader, job, job->numbers));
    for (size_t i = 0; i < job->count; i++)
        job->out[i] = form == FORM_INTEGER ? value_integer(job->numbers[i])
                                           : real_of_bits((uint64_t)job->numbers[i]);
    return SQLITE_OK;
}

static int unpack_decimals(Reader *reader, Form form, const Unpacking *job) {
    size_t scale = read_byte(reader), count = job->count;
    int64_t *digits = job->numbers, *errors = arena_items(job->arena, 2 * count, sizeof *errors);
    if (!errors)
        return SQLITE_NOMEM;
    if (scale >= COUNT_OF(TENS))
        return SQLITE_CORRUPT_VTAB;
    TRY(unpack_next(reader, job, digits));
    TRY(unpack_next(reader, job, errors));
    if (form == FORM_MEAN)
        TRY(unpack_next(reader, job, errors + count));
    for (size_t i = 0; i < count; i++) {
        int64_t divisor = form == FORM_MEAN ? errors[count + i] : 1;
        job->out[i] = real_of_bits(decimal_bits(digits[i], scale, divisor) + (uint64_t)errors[i]);
    }
    return SQLITE_OK;
}

static int unpack_strings(Reader *reader, Form form, const Unpacking *job) {
    Slice prefix = read_sized(reader);
    Packed ends = read_packed(reader, job->total);
    Slice all = read_rest(reader);
    int64_t start = 0;
    if (!unpack_integers(ends, job->first, job->count, job->numbers) ||
        (job->first && !unpack_integers(ends, job->first - 1, 1, &start)) ||
        (all.size && (start < 0 || prefix.size > LONGEST_PREFIX)))
        return SQLITE_CORRUPT_VTAB;
    ValueType type = form == FORM_BLOB ? VALUE_BLOB : VALUE_TEXT;
    for (size_t i = 0; all.size == 0 && i < job->count; i++)
        job->out[i] = value_of_bytes(type, prefix, form == FORM_JSON);
    for (size_t i = 0; all.size && i < job->count; start = job->numbers[i++]) {
        if (job->numbers[i] < start || (uint64_t)job->numbers[i] > all.size)
            return SQLITE_CORRUPT_VTAB;
        Slice rest = {all.data + start, (size_t)(job->numbers[i] - start)};
        Slice whole = rest.size ? rest : prefix;
        if (rest.size && prefix.size) {
            uint8_t *room = arena_bytes(job->arena, prefix.size + rest.size);
            if (!room)
                return SQLITE_NOMEM;
            put_slice(put_slice(room, prefix), rest);
            whole = (Slice){room, prefix.size + rest.size};
        }
        job->out[i] = value_of_bytes(type, whole, form == FORM_JSON);
    }
    return SQLITE_OK;
}

/* Only the words between the least code and the greatest are decoded. */
static int unpack_dictionary(Reader *reader, const Unpacking *job) {
    uint64_t distinct = read_varint(reader), least = UINT64_MAX, greatest = 0;
    TRY(unpack_next(reader, job, job->numbers));
    const uint64_t *codes = (const uint64_t *)job->numbers;
    for (size_t i = 0; i < job->count; i++) {
        least = codes[i] < least ? codes[i] : least;
        greatest = codes[i] > greatest ? codes[i] : greatest;
    }
    if (distinct > job->total || greatest >= distinct)
        return SQLITE_CORRUPT_VTAB;
    size_t count = (size_t)(greatest - least + 1);
    Value *words = arena_items(job->arena, count, sizeof *words);
    if (!words)
        return SQLITE_NOMEM;
    TRY(unpack_form((Packed){read_rest(reader), (size_t)distinct}, FORM_MEAN, (size_t)least, count,
                    words, job->arena));
    for (size_t i = 0; i < job->count; i++)
        job->out[i] = words[codes[i] - least];
    return SQLITE_OK;
}

/* A value's place in its own form's column is found by counting the forms of all the others. */
static int unpack_mixed(Reader *reader, const Unpacking *job) {
    int64_t *forms = arena_items(job->arena, job->total, sizeof *forms);
    Value *alike = arena_items(job->arena, job->count, sizeof *alike);
    if (!forms || !alike)
        return SQLITE_NOMEM;
    if (!unpack_integers(read_packed(reader, job->total), 0, job->total, forms))
        return SQLITE_CORRUPT_VTAB;
    size_t counts[3][FORM_JSON + 1] = {{0}}; /* before those wanted, among them, and after */
    for (size_t i = 0; i < job->total; i++) {
        if (forms[i] < 0 || forms[i] > FORM_JSON)
            return SQLITE_CORRUPT_VTAB;
        counts[(i >= job->first) + (i >= job->first + job->count)][forms[i]]++;
    }
    memset(job->out, 0, job->count * sizeof *job->out);
    for (Form form = FORM_INTEGER; form <= FORM_JSON; form++) {
        size_t before = counts[0][form], wanted = counts[1][form];
        Packed column = read_packed(reader, before + wanted + counts[2][form]);
        if (wanted)
            TRY(unpack_form(column, FORM_DICTIONARY, before, wanted, alike, job->arena));
        for (size_t i = 0, taken = 0; taken < wanted; i++)
            if (forms[job->first + i] == form)
                job->out[i] = alike[taken++];
    }
    return SQLITE_OK;
}

/* A column within another may only have an earlier form, which limits the depth. */
static int unpack_form(Packed column, Form last_form, size_t first, size_t count, Value *out,
                       Arena *arena) {
    Reader reader = reader_of(column.bytes);
    Form form = (Form)read_byte(&reader);
    if (reader.bad || form > last_form)
        return SQLITE_CORRUPT_VTAB;
    Unpacking job = {column.count, first, count, out, arena_items(arena, count, sizeof(int64_t)),
                     arena};
    if (!job.numbers)
        return SQLITE_NOMEM;
    switch (form) {
    case FORM_NULL:
        memset(out, 0, count * sizeof *out);
        return SQLITE_OK;
    case FORM_INTEGER:
    case FORM_REAL:
        return unpack_numbers(&reader, form, &job);
    case FORM_DECIMAL:
    case FORM_MEAN:
        return unpack_decimals(&reader, form, &job);
    case FORM_DICTIONARY:
        return unpack_dictionary(&reader, &job);
    case FORM_MIXED:
        return unpack_mixed(&reader, &job);
    default:
        return unpack_strings(&reader, form, &job);
    }
}

int unpack_values(Packed column, size_t first, size_t count, Value *out, Arena *arena) {
    ASSERT(count > 0 && first + count <= column.count);
    return unpack_form(column, FORM_MIXED, first, count, out, arena);
}
