/* A number for each distinct value. It owns its values, which outlive the rows they came in. */
#pragma once

#include "base/value.h"

typedef struct {
    Value value;
    uint32_t hash;
    uint32_t number; /* 0 in a free slot */
} Tally;

/* All zero is empty. Every call must give the same collation. */
typedef struct {
    Tally *slots;
    size_t size, used;
} Tallies;

/* Finds or adds the value's tally. A new one has the number 0, which the caller must replace. */
int tallies_add(Tallies *tallies, const Value *value, Collation collation, Tally **out);

/* The tally of a value that has one. It stays in its place until the next is added or removed. */
Tally *tallies_find(const Tallies *tallies, const Value *value, Collation collation);

void tallies_prefetch(const Tallies *tallies, const Value *value, Collation collation);
void tallies_remove(Tallies *tallies, Tally *tally);
void tallies_clear(Tallies *tallies);
