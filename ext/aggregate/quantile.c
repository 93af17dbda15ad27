/*
** median and percentile, from a bag that keeps its numbers in order.
**
** The numbers lie in short sorted chunks, so adding or removing one takes two binary searches and a
** short move. A finger stays on the chunk last read, near where the next answer will be.
*/
#include "aggregate/internal.h"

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

const BagType SORTED_BAG = {sizeof(SortedBag), sorted_add, sorted_remove, .clear = sorted_clear};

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

Value finish_percentile(void *state, double percent) {
    SortedBag *bag = state;
    if (bag->count == 0)
        return (Value){0};
    double hundredths = percent * (double)(bag->count - 1);
    size_t rank = (size_t)(hundredths / 100);
    double low = number_at(bag, rank), fraction = (hundredths - 100 * (double)rank) / 100;
    return value_real(fraction > 0 ? interpolate(low, number_at(bag, rank + 1), fraction) : low);
}

Value finish_median(void *bag, double parameter) {
    (void)parameter;
    return finish_percentile(bag, 50);
}
