/*
** Packed columns of text that spells out a time which is stored anyway.
**
** The date and the time of day are worked out from the integer and an offset from UTC, and each of
** their digits is XORed into the place where the text should have it. That leaves a pattern such as
** `0000-00-00T00:00:00.000Z`, which row after row shares. To do it again gives the text back,
** whatever that was, so a text of another form only packs less well.
*/
#include "pack/pack.h"
#include "time/time.h"

/* This first byte follows the forms of values.c. */
enum { FORM_SPELLED = 10 };

enum { DATE_SIZE = 10, HOUR_PLACE = 11, FRACTION_PLACE = 20, LONGEST_SPELLING = 48, DAY = 86400 };

/* Where the year, the month and the day stand. */
static const uint8_t DATE_PLACES[][3] = {{0, 5, 8}, {6, 3, 0}, {6, 0, 3}};

static const int64_t STEPS_IN_SECOND[] = {1, 1000, 1000000, 1000000000};

typedef struct {
    size_t order, scale; /* indexes into the two tables */
    int64_t day;         /* the last that was spelled */
    uint8_t digits[LONGEST_SPELLING];
} Speller;

static bool is_spelling(const Value *value) {
    return value->type == VALUE_TEXT && value->size >= DATE_SIZE && value->size <= LONGEST_SPELLING;
}

static void put_digits(uint8_t *out, size_t count, uint32_t number) {
    for (; count > 0; number /= 10)
        out[--count] = (uint8_t)(number % 10);
}

/* Sets the digits of a time. Its arithmetic wraps, as the offset may be anything. */
static void spell(Speller *speller, int64_t time, int64_t offset) {
    int64_t steps = STEPS_IN_SECOND[speller->scale], fraction = time % steps;
    int64_t local = (int64_t)((uint64_t)(time / steps - (fraction < 0)) + (uint64_t)offset);
    int64_t day = local / DAY - (local % DAY < 0);
    uint32_t second = (uint32_t)(local % DAY + (local % DAY < 0 ? DAY : 0));
    uint8_t *digits = speller->digits;
    if (day != speller->day) {
        const uint8_t *places = DATE_PLACES[speller->order];
        Date date = date_of_days(speller->day = day);
        put_digits(digits + places[0], 4, (uint32_t)date.year);
        put_digits(digits + places[1], 2, (uint32_t)date.month);
        put_digits(digits + places[2], 2, (uint32_t)date.day);
    }
    put_digits(digits + HOUR_PLACE, 2, second / 3600);
    put_digits(digits + HOUR_PLACE + 3, 2, second / 60 % 60);
    put_digits(digits + HOUR_PLACE + 6, 2, second % 60);
    put_digits(digits + FRACTION_PLACE, 3 * speller->scale,
               (uint32_t)(fraction < 0 ? fraction + steps : fraction));
}

/* Turns a text into its pattern, or back. Only bytes from 0x30 to 0x3f change, and stay so. */
static int respell(const Speller *speller, Value *value, Arena *arena) {
    const uint64_t ONES = 0x0101010101010101;
    uint8_t *out = arena_room(arena, LONGEST_SPELLING);
    if (!out)
        return SQLITE_NOMEM;
    put_slice(out, (Slice){value->bytes, value->size});
    for (size_t i = 0; i < value->size; i += 8) {
        uint64_t word = get_fixed(out + i), high = (word >> 4 & 0x0f * ONES) ^ 0x03 * ONES;
        uint64_t others = (high + 0x0f * ONES) >> 4 & ONES;
        put_fixed(out + i, word ^ (get_fixed(speller->digits + i) & ~(others * 0x0f)));
    }
    value->bytes = out;
    arena_end(arena, out + value->size);
    return SQLITE_OK;
}

/* The number at this place, or 0 if the text has none there. */
static int digits_at(const Value *text, size_t place, size_t count) {
    int number = 0;
    for (size_t i = place; i < place + count; i++) {
        if (i >= text->size || !is_digit((char)text->bytes[i]))
            return 0;
        number = 10 * number + text->bytes[i] - '0';
    }
    return number;
}

/* Sets the offset that the text has from the time, if it reads as a date within a day of it. */
static bool find_offset(const Speller *speller, const Value *text, int64_t time, int64_t *out) {
    const uint8_t *places = DATE_PLACES[speller->order];
    Date date = {digits_at(text, places[0], 4), digits_at(text, places[1], 2),
                 digits_at(text, places[2], 2)};
    if (date.month < 1 || date.month > 12 || date.day < 1)
        return false;
    int second = 3600 * digits_at(text, HOUR_PLACE, 2) + 60 * digits_at(text, HOUR_PLACE + 3, 2) +
                 digits_at(text, HOUR_PLACE + 6, 2);
    Wide offset =
        date_to_days(date) * DAY + second - floor_divide(time, STEPS_IN_SECOND[speller->scale]);
    if (offset < -DAY || offset > DAY)
        return false;
    *out = (int64_t)offset;
    return true;
}

static bool choose_speller(const Value *text, int64_t time, Speller *out, int64_t *offset) {
    *out = (Speller){.day = INT64_MIN};
    for (out->order = 0; out->order < COUNT_OF(DATE_PLACES); out->order++)
        for (out->scale = 0; out->scale < COUNT_OF(STEPS_IN_SECOND); out->scale++)
            if (find_offset(out, text, time, offset))
                return true;
    return false;
}

/* A text is read only if the last offset does not give the last pattern. */
static int find_pattern(Speller *speller, int64_t time, const Value *last, Value *value,
                        int64_t *offset, Arena *scratch) {
    Value text = *value;
    spell(speller, time, *offset);
    TRY(respell(speller, value, scratch));
    if (!last || value_compare(last, value, COLLATE_BINARY) == 0 ||
        !find_offset(speller, &text, time, offset))
        return SQLITE_OK;
    *value = text;
    spell(speller, time, *offset);
    return respell(speller, value, scratch);
}

int pack_timed(Bytes *out, const Value *values, size_t count, const int64_t *times,
               Arena *scratch) {
    Speller speller;
    int64_t offset;
    if (!is_spelling(values) || !is_digit((char)values->bytes[0]) ||
        !choose_speller(values, times[0], &speller, &offset))
        return pack_values(out, values, count, NULL, scratch);
    Value *patterns = arena_items(scratch, count, sizeof *patterns);
    int64_t *offsets = arena_items(scratch, count, sizeof *offsets);
    if (!patterns || !offsets)
        return SQLITE_NOMEM;
    for (size_t i = 0; i < count; i++) {
        patterns[i] = values[i];
        if (is_spelling(&values[i]))
            TRY(find_pattern(&speller, times[i], i ? &patterns[i - 1] : NULL, &patterns[i], &offset,
                             scratch));
        offsets[i] = offset;
    }
    size_t start;
    uint8_t header[] = {FORM_SPELLED, (uint8_t)speller.order, (uint8_t)speller.scale};
    TRY(sized_begin(out, &start));
    TRY(bytes_append(out, (Slice){header, sizeof header}));
    TRY(pack_integers(out, offsets, count));
    TRY(pack_values(out, patterns, count, NULL, scratch));
    return sized_end(out, start);
}

int unpack_timed(Packed column, size_t first, size_t count, const int64_t *times, Value *out,
                 Arena *arena) {
    Reader reader = reader_of(column.bytes);
    if (read_byte(&reader) != FORM_SPELLED)
        return unpack_values(column, first, count, out, arena);
    Speller speller = {.day = INT64_MIN};
    speller.order = read_byte(&reader);
    speller.scale = read_byte(&reader);
    int64_t *offsets = arena_items(arena, count, sizeof *offsets);
    if (!offsets)
        return SQLITE_NOMEM;
    if (speller.order >= COUNT_OF(DATE_PLACES) || speller.scale >= COUNT_OF(STEPS_IN_SECOND) ||
        !unpack_integers(read_packed(&reader, column.count), first, count, offsets))
        return SQLITE_CORRUPT_VTAB;
    TRY(unpack_values(read_packed(&reader, column.count), first, count, out, arena));
    for (size_t i = 0; i < count; i++) {
        if (!is_spelling(&out[i]))
            continue;
        spell(&speller, times[i], offsets[i]);
        TRY(respell(&speller, &out[i], arena));
    }
    return SQLITE_OK;
}
