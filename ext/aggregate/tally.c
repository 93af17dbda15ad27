/* A hash table with linear probing. */
#include "aggregate/tally.h"

#include "base/tuning.h"

static uint32_t hash_of(const Value *value, Collation collation) {
    return (uint32_t)value_hash(value, collation, 0);
}

/* The value's slot, or the free one where it belongs. */
static Tally *find(const Tallies *tallies, const Value *value, Collation collation, uint32_t hash) {
    for (size_t i = hash;; i++) {
        Tally *slot = &tallies->slots[i & (tallies->size - 1)];
        if (slot->number == 0 ||
            (slot->hash == hash && value_compare(&slot->value, value, collation) == 0))
            return slot;
    }
}

static int grow(Tallies *tallies, Collation collation) {
    Tallies grown = {.size = tallies->size ? tallies->size * 2 : 8, .used = tallies->used};
    grown.slots = allocate_zeroed(grown.size * sizeof(Tally));
    if (!grown.slots)
        return SQLITE_NOMEM;
    for (size_t i = 0; i < tallies->size; i++) {
        const Tally *slot = &tallies->slots[i];
        if (slot->number)
            *find(&grown, &slot->value, collation, slot->hash) = *slot;
    }
    sqlite3_free(tallies->slots);
    *tallies = grown;
    return SQLITE_OK;
}

int tallies_add(Tallies *tallies, const Value *value, Collation collation, Tally **out) {
    if (tallies->used * 2 >= tallies->size)
        TRY(grow(tallies, collation));
    uint32_t hash = hash_of(value, collation);
    Tally *slot = *out = find(tallies, value, collation, hash);
    if (slot->number)
        return SQLITE_OK;
    *slot = (Tally){*value, hash, 0};
    TRY(value_own(&slot->value));
    tallies->used++;
    return SQLITE_OK;
}

Tally *tallies_find(const Tallies *tallies, const Value *value, Collation collation) {
    return find(tallies, value, collation, hash_of(value, collation));
}

void tallies_prefetch(const Tallies *tallies, const Value *value, Collation collation) {
    if (tallies->size >= PREFETCHED_TALLIES)
        prefetch(&tallies->slots[hash_of(value, collation) & (tallies->size - 1)],
                 2 * sizeof(Tally));
}

/* Moves back the values that probed past the hole, so that no search stops short at it. */
static void close_hole(Tallies *tallies, size_t hole) {
    size_t mask = tallies->size - 1;
    for (size_t i = (hole + 1) & mask; tallies->slots[i].number; i = (i + 1) & mask) {
        if (((i - tallies->slots[i].hash) & mask) >= ((i - hole) & mask)) {
            tallies->slots[hole] = tallies->slots[i];
            hole = i;
        }
    }
    tallies->slots[hole].number = 0;
}

void tallies_remove(Tallies *tallies, Tally *tally) {
    value_release(&tally->value);
    close_hole(tallies, (size_t)(tally - tallies->slots));
    tallies->used--;
}

void tallies_clear(Tallies *tallies) {
    for (size_t i = 0; i < tallies->size; i++)
        if (tallies->slots[i].number)
            value_release(&tallies->slots[i].value);
    sqlite3_free(tallies->slots);
    *tallies = (Tallies){0};
}
