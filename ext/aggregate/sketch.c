/*
** Sketches: blobs that carry a distinct count or the percentiles of some values, and can be merged.
** docs/internals/format-sketches.md gives their layout.
**
** A distinct sketch lists the hashes of up to EXACT_HASHES values, and beyond that has the
** registers of a HyperLogLog. A quantile sketch counts its numbers, each rounded to seven bits.
** Either is a function of the values alone, and is made with integers only. So the same values give
** the same bytes, on any machine and in any order of merging.
**
** One kind of bag serves all three aggregates. It counts whatever it is given, so that a value or a
** sketch can leave a range as cheaply as it came.
*/
#include "aggregate/internal.h"

#include <stdlib.h>

/* A sketch starts with the signature, whose last byte is the version, and then its form. */
static const Slice SIGNATURE = {(const uint8_t *)"rsk\1", 4};

typedef enum { FORM_NONE, FORM_HASHES, FORM_REGISTERS, FORM_NUMBERS, FORM_COUNT } SketchForm;

enum {
    EXACT_HASHES = 128,
    REGISTERS = 16000, /* with a byte each they fit in 16 KiB, and the standard error is 0.82% */
    TOP_RANK = 33,
    RUN_BASE = 63, /* a greater byte stands for that many more registers that are 0 */
    LONGEST_RUN = UINT8_MAX - RUN_BASE,
};

/* A number's code is its double without the last 46 bits, negated if the number is negative. */
enum { DROPPED_BITS = 46, OCTAVE_CODES = 64, INFINITE_CODE = 0x7ff * OCTAVE_CODES };

static const char NO_SKETCH[] = "the value is not a sketch, or is damaged";

/* ---- Reading a sketch ------------------------------------------------------------------------ */

/* Steps through its items: hashes; registers with their ranks; or codes with their counts. */
typedef struct {
    SketchForm form;
    Reader rest;
    int64_t left; /* items, or registers */
    int64_t place, amount;
} SketchItems;

static bool next_register(SketchItems *items) {
    while (items->left > 0 && !items->rest.bad) {
        items->place = REGISTERS - items->left;
        items->amount = read_byte(&items->rest);
        items->left -= items->amount > RUN_BASE ? items->amount - RUN_BASE : 1;
        if (items->amount >= 1 && items->amount <= TOP_RANK)
            return true;
        if (items->amount <= RUN_BASE)
            reader_fail(&items->rest);
    }
    return false;
}

/* False at the end, or at damage, which leaves the reader bad. */
static bool sketch_next(SketchItems *items) {
    if (items->form == FORM_REGISTERS)
        return next_register(items);
    if (items->left == 0)
        return false;
    items->left--;
    if (items->form == FORM_HASHES) {
        uint64_t hash = read_fixed(&items->rest);
        if (items->amount && hash <= (uint64_t)items->place)
            reader_fail(&items->rest);
        items->place = (int64_t)hash;
        items->amount = 1;
    } else {
        int64_t step = read_count(&items->rest);
        items->place += step;
        items->amount = read_count(&items->rest);
        if (step == 0 || items->place > INFINITE_CODE || items->amount == 0)
            reader_fail(&items->rest);
    }
    return !items->rest.bad;
}

/* Checks all of it first. The form is FORM_NONE unless it is sound. */
static SketchItems sketch_open(const Value *sketch, int64_t *total) {
    *total = 0;
    if (sketch->type != VALUE_BLOB)
        return (SketchItems){.form = FORM_NONE};
    SketchItems items = {.rest = reader_of((Slice){sketch->bytes, sketch->size}),
                         .place = -INFINITE_CODE - 1};
    bool known = slice_equal(read_slice(&items.rest, SIGNATURE.size), SIGNATURE);
    uint8_t form = read_byte(&items.rest);
    if (!known || form == FORM_NONE || form >= FORM_COUNT)
        return (SketchItems){.form = FORM_NONE};
    items.form = form;
    items.left = form == FORM_REGISTERS ? REGISTERS : read_count(&items.rest);
    SketchItems end = items;
    while (*total < (int64_t)COUNT_LIMIT && sketch_next(&end))
        *total += end.amount;
    bool sound = end.left == 0 && reader_done(&end.rest) && *total > 0 &&
                 *total <= (form == FORM_HASHES ? EXACT_HASHES : (int64_t)COUNT_LIMIT - 1);
    return sound ? items : (SketchItems){.form = FORM_NONE};
}

/* ---- Estimates ------------------------------------------------------------------------------- */

/* The series that corrects for registers that are still 0, of which there is this fraction. */
static double empty_correction(double fraction) {
    double sum = fraction, weight = 1;
    for (double last = -1; sum != last; weight *= 2) {
        last = sum;
        fraction *= fraction;
        sum += fraction * weight;
    }
    return sum;
}

/* Otmar Ertl's improved estimator, which needs no table of biases. */
static int64_t estimate_distinct(SketchItems items) {
    int64_t empty = REGISTERS;
    double sum = 0;
    for (; sketch_next(&items); empty--)
        sum += ldexp(1, -(int)items.amount);
    sum += REGISTERS * empty_correction((double)empty / REGISTERS);
    return (int64_t)fmax(EXACT_HASHES + 1, round(REGISTERS / (2 * log(2)) * REGISTERS / sum));
}

static double estimate_percentile(SketchItems items, int64_t total, double percent) {
    int64_t rank = (int64_t)(percent * (double)(total - 1) / 100);
    while (sketch_next(&items) && rank >= items.amount)
        rank -= items.amount;
    uint64_t bits = (uint64_t)llabs(items.place) << DROPPED_BITS;
    double number;
    memcpy(&number, &bits, sizeof number);
    return items.place < 0 ? -number : number;
}

const char *sketch_estimate(const Value *sketch, const double *percent, Value *out) {
    int64_t total;
    SketchItems items = sketch_open(sketch, &total);
    if (items.form == FORM_NONE)
        return NO_SKETCH;
    if (percent && items.form != FORM_NUMBERS)
        return "a distinct sketch has no percentiles; leave out the percentage";
    if (!percent && items.form == FORM_NUMBERS)
        return "a quantile sketch has no distinct count; give a percentage from 0 to 100";
    *out = percent ? value_real(estimate_percentile(items, total, *percent))
                   : value_integer(items.form == FORM_HASHES ? total : estimate_distinct(items));
    return NULL;
}

/* ---- The bag --------------------------------------------------------------------------------- */

/* The counts of consecutive codes. */
typedef struct {
    int64_t first;
    uint64_t counts[OCTAVE_CODES];
} Octave;

typedef struct {
    int64_t merged[FORM_COUNT]; /* how many sketches of each form it holds */
    Tallies hashes;
    uint8_t *registers;    /* NULL until they are first needed */
    Tallies ranks;         /* all that each register was offered, so that it can fall back */
    ARRAY(Octave) octaves; /* in order */
    Wide numbers;          /* the sum of their counts */
} SketchBag;

/* Whether something comes into the bag, or leaves it, which cannot fail. */
typedef enum { SKETCH_LEAVES = -1, SKETCH_COMES = 1 } SketchChange;

static int change_tally(Tallies *tallies, int64_t integer, SketchChange change) {
    static const Term BINARY_TERM = {.collation = COLLATE_BINARY};
    Value value = value_integer(integer);
    if (change == SKETCH_COMES)
        return DISTINCT_BAG.add(&BINARY_TERM, tallies, &value);
    DISTINCT_BAG.remove(&BINARY_TERM, tallies, &value);
    return SQLITE_OK;
}

static int64_t rank_key(int64_t index, int64_t rank) {
    return index * (TOP_RANK + 1) + rank;
}

static int change_rank(SketchBag *bag, int64_t index, int64_t rank, SketchChange change) {
    uint8_t *greatest = &bag->registers[index];
    TRY(change_tally(&bag->ranks, rank_key(index, rank), change));
    if (change == SKETCH_COMES && rank > *greatest)
        *greatest = (uint8_t)rank;
    while (change == SKETCH_LEAVES && *greatest &&
           !tallies_have_integer(&bag->ranks, rank_key(index, *greatest)))
        --*greatest;
    return SQLITE_OK;
}

/* The high half of a hash picks a register, and the leading zeros of the low half are its rank. */
static int change_register(SketchBag *bag, uint64_t hash, SketchChange change) {
    uint32_t low = (uint32_t)hash;
    return change_rank(bag, (int64_t)((hash >> 32) * REGISTERS >> 32),
                       low ? __builtin_clz(low) + 1 : TOP_RANK, change);
}

static int need_registers(SketchBag *bag) {
    if (bag->registers)
        return SQLITE_OK;
    if (!(bag->registers = allocate_zeroed(REGISTERS)))
        return SQLITE_NOMEM;
    for (size_t i = 0; i < bag->hashes.size; i++)
        if (bag->hashes.slots[i].number)
            TRY(change_register(bag, (uint64_t)bag->hashes.slots[i].value.integer, SKETCH_COMES));
    return SQLITE_OK;
}

static int change_hash(SketchBag *bag, uint64_t hash, SketchChange change) {
    size_t before = bag->hashes.used;
    TRY(change_tally(&bag->hashes, (int64_t)hash, change));
    if (bag->registers)
        return bag->hashes.used == before ? SQLITE_OK : change_register(bag, hash, change);
    return bag->hashes.used > EXACT_HASHES ? need_registers(bag) : SQLITE_OK;
}

static int change_count(SketchBag *bag, int64_t code, int64_t amount) {
    int64_t first = code - (code + INFINITE_CODE) % OCTAVE_CODES;
    size_t index = 0;
    SKIP_WHILE(index, bag->octaves.count, bag->octaves.items[index].first < first);
    if (index == bag->octaves.count || bag->octaves.items[index].first != first) {
        TRY(array_reserve(&bag->octaves, bag->octaves.count + 1));
        Octave *octave = &bag->octaves.items[index];
        memmove(octave + 1, octave, (bag->octaves.count++ - index) * sizeof *octave);
        *octave = (Octave){.first = first};
    }
    bag->octaves.items[index].counts[code - first] += (uint64_t)amount;
    bag->numbers += amount;
    return SQLITE_OK;
}

/* The seeds keep apart a number, a text and a blob with the same bytes. */
static int change_distinct(const Term *term, void *bag, const Value *value, SketchChange change) {
    uint64_t seed = value->type == VALUE_BLOB ? 2 : value->type == VALUE_TEXT;
    if (value->type == VALUE_TEXT && term->collation == COLLATE_NOCASE)
        for (size_t end = value->size; end && value->bytes[end - 1] == ' '; end--)
            seed++; /* they count, but that collation's hash passes over them */
    return change_hash(bag, value_hash(value, term->collation, seed), change);
}

static int change_number(const Term *term, void *bag, const Value *value, SketchChange change) {
    (void)term;
    double number = value_double(value);
    int64_t code =
        (int64_t)((real_bits(fabs(number)) + ((uint64_t)1 << (DROPPED_BITS - 1))) >> DROPPED_BITS);
    code -= code == INFINITE_CODE && isfinite(number);
    return change_count(bag, number < 0 ? -code : code, change);
}

/* A value that is no sketch is only counted, so that it raises for as long as it is in the bag. */
static int change_sketch(const Term *term, void *state, const Value *value, SketchChange change) {
    (void)term;
    SketchBag *bag = state;
    SketchItems items = sketch_open(value, &(int64_t){0});
    bag->merged[items.form] += change;
    if (items.form == FORM_REGISTERS)
        TRY(need_registers(bag));
    while (sketch_next(&items))
        TRY(items.form == FORM_HASHES      ? change_hash(bag, (uint64_t)items.place, change)
            : items.form == FORM_REGISTERS ? change_rank(bag, items.place, items.amount, change)
                                           : change_count(bag, items.place, change * items.amount));
    return SQLITE_OK;
}

static void sketch_bag_clear(void *state) {
    SketchBag *bag = state;
    DISTINCT_BAG.clear(&bag->hashes);
    DISTINCT_BAG.clear(&bag->ranks);
    sqlite3_free(bag->registers);
    array_free(&bag->octaves);
    *bag = (SketchBag){0};
}

static size_t sketch_bag_bytes(const void *state) {
    const SketchBag *bag = state;
    return (bag->hashes.size + bag->ranks.size) * sizeof(ValueTally) +
           (bag->registers ? REGISTERS : 0) + bag->octaves.capacity * sizeof(Octave);
}

#define DEFINE_SKETCH_BAG(name, change)                                                            \
    static int name##_add(const Term *term, void *bag, const Value *value) {                       \
        return change(term, bag, value, SKETCH_COMES);                                             \
    }                                                                                              \
    static void name##_remove(const Term *term, void *bag, const Value *value) {                   \
        change(term, bag, value, SKETCH_LEAVES);                                                   \
    }                                                                                              \
    static const BagType name = {sizeof(SketchBag), name##_add, name##_remove, sketch_bag_clear,   \
                                 .bytes = sketch_bag_bytes}

DEFINE_SKETCH_BAG(DISTINCT_SKETCH_BAG, change_distinct);
DEFINE_SKETCH_BAG(QUANTILE_SKETCH_BAG, change_number);
DEFINE_SKETCH_BAG(MERGED_SKETCH_BAG, change_sketch);

/* ---- Writing a sketch ------------------------------------------------------------------------ */

static uint8_t *put_hashes(const SketchBag *bag, uint8_t *at) {
    Sortable sorted[EXACT_HASHES], scratch[EXACT_HASHES];
    size_t count = 0;
    for (const ValueTally *slot = bag->hashes.slots; count < bag->hashes.used; slot++)
        if (slot->number)
            sorted[count++] = (Sortable){(uint64_t)slot->value.integer, NULL};
    sort_with_room(sorted, count, scratch);
    at = put_varint(at, count);
    for (size_t i = 0; i < count; i++)
        at = put_fixed(at, sorted[i].key);
    return at;
}

static uint8_t *put_registers(const SketchBag *bag, uint8_t *at) {
    for (size_t i = 0, run; i < REGISTERS; i += run ? run : 1) {
        run = 0;
        while (run < LONGEST_RUN && i + run < REGISTERS && bag->registers[i + run] == 0)
            run++;
        *at++ = (uint8_t)(run ? RUN_BASE + run : bag->registers[i]);
    }
    return at;
}

static uint8_t *put_numbers(const SketchBag *bag, uint8_t *at) {
    const Octave *octaves = bag->octaves.items;
    size_t codes = bag->octaves.count * OCTAVE_CODES, used = 0;
    for (size_t i = 0; i < codes; i++)
        used += octaves[i / OCTAVE_CODES].counts[i % OCTAVE_CODES] != 0;
    at = put_varint(at, used);
    int64_t last = -INFINITE_CODE - 1;
    for (size_t i = 0; i < codes; i++) {
        int64_t code = octaves[i / OCTAVE_CODES].first + (int64_t)(i % OCTAVE_CODES);
        uint64_t count = octaves[i / OCTAVE_CODES].counts[i % OCTAVE_CODES];
        if (count == 0)
            continue;
        at = put_varint(put_varint(at, (uint64_t)(code - last)), count);
        last = code;
    }
    return at;
}

static const char *find_merge_fault(const SketchBag *bag) {
    if (bag->merged[FORM_NONE])
        return "range_merge(): a value is not a sketch, or is damaged";
    if (bag->merged[FORM_NUMBERS] && (bag->merged[FORM_HASHES] || bag->merged[FORM_REGISTERS]))
        return "range_merge(): a distinct sketch cannot be merged with a quantile sketch";
    return bag->numbers < COUNT_LIMIT ? NULL : "range_merge(): too many numbers for a sketch";
}

/* Gives a VALUE_ERROR for sketches that cannot be merged. */
static int write_sketch(void *state, double parameter, Arena *arena, Value *out) {
    (void)parameter;
    const SketchBag *bag = state;
    const char *fault = find_merge_fault(bag);
    SketchForm form = bag->numbers ? FORM_NUMBERS
                      : bag->merged[FORM_REGISTERS] || bag->hashes.used > EXACT_HASHES
                          ? FORM_REGISTERS
                      : bag->hashes.used ? FORM_HASHES
                                         : FORM_NONE;
    *out = fault ? value_string(VALUE_ERROR, text_of(fault)) : (Value){0};
    if (fault || form == FORM_NONE)
        return SQLITE_OK;
    size_t room = form == FORM_HASHES      ? bag->hashes.used * sizeof(uint64_t)
                  : form == FORM_REGISTERS ? REGISTERS
                                           : bag->octaves.count * OCTAVE_CODES * 2 * MAX_VARINT;
    uint8_t *start = arena_room(arena, SIGNATURE.size + 1 + MAX_VARINT + room);
    if (!start)
        return SQLITE_NOMEM;
    uint8_t *at = put_slice(start, SIGNATURE);
    *at++ = (uint8_t)form;
    at = form == FORM_HASHES      ? put_hashes(bag, at)
         : form == FORM_REGISTERS ? put_registers(bag, at)
                                  : put_numbers(bag, at);
    arena_end(arena, at);
    *out = value_of_bytes(VALUE_BLOB, (Slice){start, (size_t)(at - start)}, false);
    return SQLITE_OK;
}

const Builtin SKETCH_BUILTINS[] = {
    {"distinct_sketch", 1, COMPARES, .bag = &DISTINCT_SKETCH_BAG, .write = write_sketch},
    {"quantile_sketch", 1, TAKES_NUMBERS, .bag = &QUANTILE_SKETCH_BAG, .write = write_sketch},
    {"range_merge", 1, 0, .bag = &MERGED_SKETCH_BAG, .write = write_sketch},
    {0},
};
