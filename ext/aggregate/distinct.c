/* A hash table with linear probing. It owns its values, which outlive the rows they came in. */
#include "aggregate/distinct.h"

typedef struct {
    Value value;
    uint32_t hash;
    uint32_t count; /* 0 in a free slot */
} Tally;

typedef struct {
    Tally *slots;
    size_t size, used;
} Distinct;

static uint32_t hash_of(const Term *term, const Value *value) {
    return (uint32_t)value_hash(value, term->collation, 0);
}

/* The value's slot, or the free one where it belongs. */
static Tally *find(const Distinct *bag, const Term *term, const Value *value, uint32_t hash) {
    for (size_t i = hash;; i++) {
        Tally *slot = &bag->slots[i & (bag->size - 1)];
        if (slot->count == 0 ||
            (slot->hash == hash && value_compare(&slot->value, value, term->collation) == 0))
            return slot;
    }
}

static int grow(Distinct *bag, const Term *term) {
    Distinct grown = {.size = bag->size ? bag->size * 2 : 8, .used = bag->used};
    grown.slots = allocate_zeroed(grown.size * sizeof(Tally));
    if (!grown.slots)
        return SQLITE_NOMEM;
    for (size_t i = 0; i < bag->size; i++)
        if (bag->slots[i].count)
            *find(&grown, term, &bag->slots[i].value, bag->slots[i].hash) = bag->slots[i];
    sqlite3_free(bag->slots);
    *bag = grown;
    return SQLITE_OK;
}

static int distinct_add(const Term *term, void *state, const Value *value) {
    Distinct *bag = state;
    if (bag->used * 2 >= bag->size)
        TRY(grow(bag, term));
    uint32_t hash = hash_of(term, value);
    Tally *slot = find(bag, term, value, hash);
    if (slot->count == 0) {
        *slot = (Tally){*value, hash, 0};
        TRY(value_own(&slot->value));
        bag->used++;
    }
    slot->count++;
    return SQLITE_OK;
}

/* Moves back the values that probed past the hole, so that no search stops short at it. */
static void close_hole(Distinct *bag, size_t hole) {
    size_t mask = bag->size - 1;
    for (size_t i = (hole + 1) & mask; bag->slots[i].count; i = (i + 1) & mask) {
        if (((i - bag->slots[i].hash) & mask) >= ((i - hole) & mask)) {
            bag->slots[hole] = bag->slots[i];
            hole = i;
        }
    }
    bag->slots[hole].count = 0;
}

static void distinct_remove(const Term *term, void *state, const Value *value) {
    Distinct *bag = state;
    Tally *slot = find(bag, term, value, hash_of(term, value));
    if (--slot->count > 0)
        return;
    value_release(&slot->value);
    close_hole(bag, (size_t)(slot - bag->slots));
    bag->used--;
}

static void distinct_clear(void *state) {
    Distinct *bag = state;
    for (size_t i = 0; i < bag->size; i++)
        if (bag->slots[i].count)
            value_release(&bag->slots[i].value);
    sqlite3_free(bag->slots);
    *bag = (Distinct){0};
}

const BagType DISTINCT_BAG = {sizeof(Distinct), distinct_add, distinct_remove, distinct_clear};

Value finish_distinct(void *bag, double parameter) {
    (void)parameter;
    return value_integer((int64_t)((const Distinct *)bag)->used);
}
