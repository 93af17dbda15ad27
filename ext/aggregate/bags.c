/*
** The bags that hold a range's values themselves.
**
** count(DISTINCT x), mode and top_k rest on a hash table with linear probing, which owns a copy of
** each value and keeps a number beside it. For count(DISTINCT x) that number is the count itself.
** For the others it leads to a place in a heap. median and percentile keep their numbers in order.
*/
#include "aggregate/internal.h"

/* ---- The hash table -------------------------------------------------------------------------- */

static uint32_t tally_hash(const Value *value, Collation collation) {
    return (uint32_t)value_hash(value, collation, 0);
}

/* The value's slot, or the free one where it belongs. */
static ValueTally *tallies_probe(const Tallies *tallies, const Value *value, Collation collation,
                                 uint32_t hash) {
    for (size_t i = hash;; i++) {
        ValueTally *slot = &tallies->slots[i & (tallies->size - 1)];
        if (slot->number == 0 ||
            (slot->hash == hash && value_compare(&slot->value, value, collation) == 0))
            return slot;
    }
}

static int tallies_grow(Tallies *tallies, Collation collation) {
    Tallies grown = {.size = tallies->size ? tallies->size * 2 : 8, .used = tallies->used};
    grown.slots = allocate_zeroed(grown.size * sizeof(ValueTally));
    if (!grown.slots)
        return SQLITE_NOMEM;
    for (size_t i = 0; i < tallies->size; i++) {
        const ValueTally *slot = &tallies->slots[i];
        if (slot->number)
            *tallies_probe(&grown, &slot->value, collation, slot->hash) = *slot;
    }
    sqlite3_free(tallies->slots);
    *tallies = grown;
    return SQLITE_OK;
}

/* Finds or adds the value's tally. A new one has the number 0, which the caller must replace. */
static int tallies_add(Tallies *tallies, const Value *value, Collation collation,
                       ValueTally **out) {
    if (tallies->used * 2 >= tallies->size)
        TRY(tallies_grow(tallies, collation));
    uint32_t hash = tally_hash(value, collation);
    ValueTally *slot = *out = tallies_probe(tallies, value, collation, hash);
    if (slot->number)
        return SQLITE_OK;
    *slot = (ValueTally){*value, hash, 0};
    TRY(value_own(&slot->value));
    tallies->used++;
    return SQLITE_OK;
}

/* The tally of a value that has one. It stays in its place until the next is added or removed. */
static ValueTally *tallies_find(const Tallies *tallies, const Value *value, Collation collation) {
    ValueTally *tally = tallies_probe(tallies, value, collation, tally_hash(value, collation));
    ASSERT(tally->number != 0);
    return tally;
}

bool tallies_have_integer(const Tallies *tallies, int64_t integer) {
    Value value = value_integer(integer);
    return tallies_probe(tallies, &value, COLLATE_BINARY, tally_hash(&value, COLLATE_BINARY))
        ->number;
}

/* Moves back the values that probed past the hole, so that no search stops short at it. */
static void tallies_remove(Tallies *tallies, ValueTally *tally) {
    size_t mask = tallies->size - 1, hole = (size_t)(tally - tallies->slots);
    value_release(&tally->value);
    for (size_t i = (hole + 1) & mask; tallies->slots[i].number; i = (i + 1) & mask) {
        if (((i - tallies->slots[i].hash) & mask) >= ((i - hole) & mask)) {
            tallies->slots[hole] = tallies->slots[i];
            hole = i;
        }
    }
    tallies->slots[hole].number = 0;
    tallies->used--;
}

static void tallies_clear(void *bag) {
    Tallies *tallies = bag;
    for (size_t i = 0; i < tallies->size; i++)
        if (tallies->slots[i].number)
            value_release(&tallies->slots[i].value);
    sqlite3_free(tallies->slots);
    *tallies = (Tallies){0};
}

/* ---- count(DISTINCT x) ----------------------------------------------------------------------- */

static int distinct_add(const Term *term, void *bag, const Value *value) {
    ValueTally *tally;
    TRY(tallies_add(bag, value, term->collation, &tally));
    tally->number++;
    return SQLITE_OK;
}

static void distinct_remove(const Term *term, void *bag, const Value *value) {
    ValueTally *tally = tallies_find(bag, value, term->collation);
    if (--tally->number == 0)
        tallies_remove(bag, tally);
}

static void distinct_prefetch(const Term *term, const void *bag, const Value *value) {
    const Tallies *tallies = bag;
    if (tallies->size >= PREFETCHED_TALLIES)
        prefetch(&tallies->slots[tally_hash(value, term->collation) & (tallies->size - 1)],
                 2 * sizeof(ValueTally));
}

const BagType DISTINCT_BAG = {sizeof(Tallies), distinct_add, distinct_remove, tallies_clear,
                              .prefetch = distinct_prefetch};

static Value finish_distinct(void *bag, double parameter) {
    (void)parameter;
    return value_integer((int64_t)((const Tallies *)bag)->used);
}

/* ---- count(DISTINCT x) from several starts to one end ---------------------------------------- */

typedef struct {
    int64_t start;
    size_t values; /* those that are in no later pane */
} Pane;

typedef struct {
    Tallies tallies; /* each has the index of the value's last pane, plus 1 */
    ARRAY(Pane) panes;
    size_t finger, before_finger; /* a pane, and how many values the earlier ones have */
} PanedBag;

static size_t find_pane(const PanedBag *bag, int64_t start) {
    size_t index = 0;
    SKIP_WHILE(index, bag->panes.count, bag->panes.items[index].start < start);
    return index;
}

int panes_add(Tracker *tracker, const Term *term, const Value *row, int64_t pane, bool *added) {
    const Value *value = term_arg(term, row, 0);
    *added = true;
    if (!term_takes(term, row) || !value_present(value))
        return SQLITE_OK;
    PanedBag *bag = tracker->bag = tracker->bag ? tracker->bag : allocate_zeroed(sizeof *bag);
    if (!bag)
        return SQLITE_NOMEM;
    size_t index = find_pane(bag, pane);
    if (index == bag->panes.count)
        TRY(array_push(&bag->panes, (Pane){.start = pane}));
    *added = bag->panes.items[index].start == pane;
    if (!*added)
        return SQLITE_OK;
    ValueTally *tally;
    TRY(tallies_add(&bag->tallies, value, term->collation, &tally));
    if (tally->number > index)
        return SQLITE_OK;
    if (tally->number)
        bag->panes.items[tally->number - 1].values--;
    bag->panes.items[index].values++;
    tally->number = (uint32_t)index + 1;
    bag->finger = bag->before_finger = 0;
    return SQLITE_OK;
}

int64_t panes_count(Tracker *tracker, int64_t pane) {
    PanedBag *bag = tracker->bag;
    if (!bag)
        return 0;
    size_t index = find_pane(bag, pane);
    if (index < bag->finger)
        bag->finger = bag->before_finger = 0;
    while (bag->finger < index)
        bag->before_finger += bag->panes.items[bag->finger++].values;
    return (int64_t)(bag->tallies.used - bag->before_finger);
}

static void panes_clear(void *state) {
    PanedBag *bag = state;
    tallies_clear(&bag->tallies);
    array_free(&bag->panes);
    *bag = (PanedBag){0};
}

static const BagType PANED_BAG = {sizeof(PanedBag), .clear = panes_clear};
const Term PANED_TERM = {.bag = &PANED_BAG};

/* ---- mode and top_k -------------------------------------------------------------------------- */

/*
** Equal values make a group. A binary heap keeps the groups commonest first, so adding or removing
** a value costs the logarithm of their number.
*/

/*
** Values can be equal and yet differ, as 1 and 1.0 do, or 'a' and 'A' under NOCASE. Each spelling
** is counted, so that the answer is one that the range still holds, whichever came first.
*/
typedef struct Spelling {
    Value value;
    uint32_t count;
    struct Spelling *next;
} Spelling;

typedef struct {
    Spelling spellings; /* the first has its tally's bytes, and stays when its count is 0 */
    uint32_t count;
    uint32_t place; /* in the heap */
} ValueGroup;

typedef struct {
    Tallies tallies; /* each has the index of its group, plus 1 */
    ARRAY(ValueGroup) groups;
    ARRAY(uint32_t) heap; /* indexes: the `size` groups in use, and then the spare ones */
    size_t size;
    Collation collation;
} Ranking;

static ValueGroup *group_at(const Ranking *bag, size_t place) {
    return &bag->groups.items[bag->heap.items[place]];
}

static bool outranks(const Ranking *bag, size_t place, size_t other) {
    const ValueGroup *a = group_at(bag, place), *b = group_at(bag, other);
    if (a->count != b->count)
        return a->count > b->count;
    return value_compare(&a->spellings.value, &b->spellings.value, bag->collation) < 0;
}

static void swap_places(Ranking *bag, size_t a, size_t b) {
    uint32_t index = bag->heap.items[a];
    bag->heap.items[a] = bag->heap.items[b];
    bag->heap.items[b] = index;
    group_at(bag, a)->place = (uint32_t)a;
    group_at(bag, b)->place = (uint32_t)b;
}

static void sift_up(Ranking *bag, size_t place) {
    for (; place > 0 && outranks(bag, place, (place - 1) / 2); place = (place - 1) / 2)
        swap_places(bag, place, (place - 1) / 2);
}

static void sift_down(Ranking *bag, size_t place) {
    for (size_t child = 2 * place + 1; child < bag->size; place = child, child = 2 * place + 1) {
        child += child + 1 < bag->size && outranks(bag, child + 1, child);
        if (!outranks(bag, child, place))
            return;
        swap_places(bag, place, child);
    }
}

/* The group becomes the first of the spare ones. */
static void take_out(Ranking *bag, size_t place) {
    swap_places(bag, place, --bag->size);
    if (place < bag->size) {
        sift_up(bag, place);
        sift_down(bag, place);
    }
}

/* Orders two values that are equal: an INTEGER before a REAL, and text by its bytes. */
static int compare_spellings(const Value *a, const Value *b) {
    if (a->type != b->type)
        return a->type - b->type;
    if (a->type == VALUE_REAL) /* a zero has a sign */
        return (real_bits(a->real) > real_bits(b->real)) -
               (real_bits(a->real) < real_bits(b->real));
    int order = a->type == VALUE_TEXT ? value_compare(a, b, COLLATE_BINARY) : 0;
    return order ? order : a->json - b->json;
}

/* The link that leads to a spelling other than the first, or else the NULL that ends the list. */
static Spelling **find_spelling(ValueGroup *group, const Value *value) {
    Spelling **link = &group->spellings.next;
    while (*link && compare_spellings(&(*link)->value, value) != 0)
        link = &(*link)->next;
    return link;
}

static void drop_spelling(Spelling **link) {
    Spelling *spelling = *link;
    *link = spelling->next;
    value_release(&spelling->value);
    sqlite3_free(spelling);
}

static int add_spelling(ValueGroup *group, const Value *value) {
    if (compare_spellings(&group->spellings.value, value) == 0) {
        group->spellings.count++;
        return SQLITE_OK;
    }
    Spelling **link = find_spelling(group, value);
    if (*link) {
        (*link)->count++;
        return SQLITE_OK;
    }
    *link = sqlite3_malloc64(sizeof **link);
    if (!*link)
        return SQLITE_NOMEM;
    **link = (Spelling){*value, 1, NULL};
    return value_own(&(*link)->value);
}

static const Value *least_spelling(const ValueGroup *group) {
    const Spelling *least = &group->spellings;
    for (const Spelling *other = least->next; other; other = other->next)
        if (least->count == 0 || compare_spellings(&other->value, &least->value) < 0)
            least = other;
    return &least->value;
}

static int ranking_add(const Term *term, void *state, const Value *value) {
    Ranking *bag = state;
    ValueTally *tally;
    bag->collation = term->collation;
    if (bag->size == bag->heap.count) { /* there is no spare group */
        TRY(array_push(&bag->groups, (ValueGroup){0}));
        TRY(array_push(&bag->heap, (uint32_t)bag->size));
    }
    TRY(tallies_add(&bag->tallies, value, bag->collation, &tally));
    if (tally->number == 0) {
        size_t place = bag->size++;
        tally->number = bag->heap.items[place] + 1;
        *group_at(bag, place) = (ValueGroup){{.value = tally->value}, .place = (uint32_t)place};
    }
    ValueGroup *group = &bag->groups.items[tally->number - 1];
    TRY(add_spelling(group, value));
    group->count++;
    sift_up(bag, group->place);
    return SQLITE_OK;
}

static void ranking_remove(const Term *term, void *state, const Value *value) {
    Ranking *bag = state;
    ValueTally *tally = tallies_find(&bag->tallies, value, term->collation);
    ValueGroup *group = &bag->groups.items[tally->number - 1];
    Spelling **link = find_spelling(group, value);
    if (!*link)
        group->spellings.count--;
    else if (--(*link)->count == 0)
        drop_spelling(link);
    if (--group->count > 0) {
        sift_down(bag, group->place);
    } else {
        take_out(bag, group->place);
        tallies_remove(&bag->tallies, tally);
    }
}

static void ranking_clear(void *state) {
    Ranking *bag = state;
    for (size_t i = 0; i < bag->groups.count; i++)
        while (bag->groups.items[i].spellings.next)
            drop_spelling(&bag->groups.items[i].spellings.next);
    tallies_clear(&bag->tallies);
    array_free(&bag->groups);
    array_free(&bag->heap);
    bag->size = 0;
}

static const BagType RANKED_BAG = {sizeof(Ranking), ranking_add, ranking_remove,
                                   .clear = ranking_clear};

static int write_mode(void *state, double parameter, Arena *arena, Value *out) {
    (void)parameter;
    const Ranking *bag = state;
    *out = bag->size ? *least_spelling(group_at(bag, 0)) : (Value){0};
    return value_keep(out, arena);
}

/* The commonest are taken off the heap one by one, and then put back. */
static int write_top_k(void *state, double k, Arena *arena, Value *out) {
    Ranking *bag = state;
    size_t size = bag->size;
    sqlite3_str *json = sqlite3_str_new(NULL);
    sqlite3_str_appendchar(json, 1, '[');
    while (bag->size > 0 && (double)(size - bag->size) < k) {
        sqlite3_str_appendall(json, bag->size == size ? "[" : ",[");
        json_append(json, least_spelling(group_at(bag, 0)));
        sqlite3_str_appendf(json, ",%u]", group_at(bag, 0)->count);
        take_out(bag, 0);
    }
    while (bag->size < size)
        sift_up(bag, bag->size++);
    sqlite3_str_appendchar(json, 1, ']');
    const char *text;
    TRY(arena_finish_text(arena, json, &text));
    *out = value_string(VALUE_TEXT, text_of(text));
    out->json = true;
    return SQLITE_OK;
}

/* ---- median and percentile ------------------------------------------------------------------- */

/*
** The numbers lie in short sorted chunks, so adding or removing one takes two binary searches and a
** short move. A finger stays on the chunk last read, near where the next answer will be.
*/

typedef struct {
    double greatest;
    double *numbers; /* room for BAG_CHUNK */
    size_t count;
} NumberChunk;

typedef struct {
    ARRAY(NumberChunk) chunks;
    size_t count;
    size_t finger, before_finger; /* a chunk, and how many numbers come before it */
} SortedBag;

/* The first chunk that reaches the number, or else the last. */
static size_t find_chunk(const SortedBag *bag, double number) {
    size_t low = 0;
    for (size_t left = bag->chunks.count; left > 1; left -= left / 2)
        low += bag->chunks.items[low + left / 2 - 1].greatest < number ? left / 2 : 0;
    return low;
}

/* The first number that is not less, or else the count. */
static size_t find_number(const NumberChunk *chunk, double number) {
    size_t low = 0;
    for (size_t left = chunk->count + 1; left > 1; left -= left / 2)
        low += chunk->numbers[low + left / 2 - 1] < number ? left / 2 : 0;
    return low;
}

static int insert_chunk(SortedBag *bag, size_t index) {
    TRY(array_reserve(&bag->chunks, bag->chunks.count + 1));
    double *numbers = sqlite3_malloc64(BAG_CHUNK * sizeof(double));
    if (!numbers)
        return SQLITE_NOMEM;
    NumberChunk *chunk = &bag->chunks.items[index];
    memmove(chunk + 1, chunk, (bag->chunks.count++ - index) * sizeof *chunk);
    *chunk = (NumberChunk){.numbers = numbers};
    return SQLITE_OK;
}

static int split_chunk(SortedBag *bag, size_t index) {
    TRY(insert_chunk(bag, index + 1));
    NumberChunk *left = &bag->chunks.items[index], *right = left + 1;
    right->count = left->count / 2;
    right->greatest = left->greatest;
    left->count -= right->count;
    left->greatest = left->numbers[left->count - 1];
    memcpy(right->numbers, left->numbers + left->count, right->count * sizeof(double));
    bag->finger += bag->finger > index;
    return SQLITE_OK;
}

/* Moves the next chunk's numbers into this one. One of the two may be empty. */
static void join_chunks(SortedBag *bag, size_t index) {
    NumberChunk *left = &bag->chunks.items[index], *right = left + 1;
    if (bag->finger == index + 1)
        bag->before_finger -= left->count;
    bag->finger -= bag->finger > index;
    memcpy(left->numbers + left->count, right->numbers, right->count * sizeof(double));
    left->count += right->count;
    left->greatest = left->numbers[left->count - 1];
    sqlite3_free(right->numbers);
    memmove(right, right + 1, (--bag->chunks.count - index - 1) * sizeof *right);
}

static int sorted_add(const Term *term, void *state, const Value *value) {
    (void)term;
    SortedBag *bag = state;
    double number = value_double(value);
    if (bag->chunks.count == 0)
        TRY(insert_chunk(bag, 0));
    size_t index = find_chunk(bag, number);
    if (bag->chunks.items[index].count == BAG_CHUNK) {
        TRY(split_chunk(bag, index));
        index += bag->chunks.items[index].greatest < number;
    }
    NumberChunk *chunk = &bag->chunks.items[index];
    size_t at = find_number(chunk, number);
    memmove(chunk->numbers + at + 1, chunk->numbers + at, (chunk->count - at) * sizeof(double));
    chunk->numbers[at] = number;
    chunk->greatest = chunk->numbers[chunk->count++];
    bag->count++;
    bag->before_finger += index < bag->finger;
    return SQLITE_OK;
}

static void sorted_remove(const Term *term, void *state, const Value *value) {
    (void)term;
    SortedBag *bag = state;
    double number = value_double(value);
    size_t index = find_chunk(bag, number);
    NumberChunk *chunk = &bag->chunks.items[index];
    size_t at = find_number(chunk, number);
    ASSERT(at < chunk->count && chunk->numbers[at] == number);
    memmove(chunk->numbers + at, chunk->numbers + at + 1, (--chunk->count - at) * sizeof(double));
    if (chunk->count)
        chunk->greatest = chunk->numbers[chunk->count - 1];
    bag->count--;
    bag->before_finger -= index < bag->finger;
    if (bag->chunks.count == 1)
        return;
    size_t pair = index ? index - 1 : 0;
    const NumberChunk *left = &bag->chunks.items[pair];
    if (chunk->count == 0 || left[0].count + left[1].count <= BAG_CHUNK / 2)
        join_chunks(bag, pair);
}

static void sorted_clear(void *state) {
    SortedBag *bag = state;
    for (size_t i = 0; i < bag->chunks.count; i++)
        sqlite3_free(bag->chunks.items[i].numbers);
    array_free(&bag->chunks);
    *bag = (SortedBag){0};
}

static const BagType SORTED_BAG = {sizeof(SortedBag), sorted_add, sorted_remove,
                                   .clear = sorted_clear};

static double number_at(SortedBag *bag, size_t rank) {
    const NumberChunk *chunks = bag->chunks.items;
    ASSERT(rank < bag->count);
    while (rank < bag->before_finger)
        bag->before_finger -= chunks[--bag->finger].count;
    while (rank >= bag->before_finger + chunks[bag->finger].count)
        bag->before_finger += chunks[bag->finger++].count;
    return chunks[bag->finger].numbers[rank - bag->before_finger];
}

static double interpolate(double low, double high, double fraction) {
    if (low == high)
        return low;
    /* The weighted form cannot overflow, takes infinities, and gives the exact midpoint. */
    if (fraction == 0.5 || !isfinite(high - low))
        return low * (1 - fraction) + high * fraction;
    return low + (high - low) * fraction;
}

static Value finish_percentile(void *state, double percent) {
    SortedBag *bag = state;
    if (bag->count == 0)
        return (Value){0};
    double hundredths = percent * (double)(bag->count - 1);
    size_t rank = (size_t)(hundredths / 100);
    double low = number_at(bag, rank), fraction = (hundredths - 100 * (double)rank) / 100;
    return value_real(fraction > 0 ? interpolate(low, number_at(bag, rank + 1), fraction) : low);
}

static Value finish_median(void *bag, double parameter) {
    (void)parameter;
    return finish_percentile(bag, 50);
}

const Builtin BAG_BUILTINS[] = {
    {"count", 1, COMPARES | IS_DISTINCT, .bag = &DISTINCT_BAG, .finish = finish_distinct},
    {"mode", 1, COMPARES, .bag = &RANKED_BAG, .write = write_mode},
    {"top_k", 2, COMPARES, PARAMETER_K, .bag = &RANKED_BAG, .write = write_top_k},
    {"median", 1, TAKES_NUMBERS, .bag = &SORTED_BAG, .finish = finish_median},
    {"percentile", 2, TAKES_NUMBERS, PARAMETER_PERCENT, .bag = &SORTED_BAG,
     .finish = finish_percentile},
    {0},
};
