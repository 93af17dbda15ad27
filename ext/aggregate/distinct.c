#include "aggregate/distinct.h"

#include "aggregate/tally.h"

static int distinct_add(const Term *term, void *bag, const Value *value) {
    Tally *tally;
    TRY(tallies_add(bag, value, term->collation, &tally));
    tally->number++;
    return SQLITE_OK;
}

static void distinct_remove(const Term *term, void *bag, const Value *value) {
    Tally *tally = tallies_find(bag, value, term->collation);
    if (--tally->number == 0)
        tallies_remove(bag, tally);
}

static void distinct_clear(void *bag) {
    tallies_clear(bag);
}

static void distinct_prefetch(const Term *term, const void *bag, const Value *value) {
    tallies_prefetch(bag, value, term->collation);
}

const BagType DISTINCT_BAG = {sizeof(Tallies), distinct_add, distinct_remove, distinct_clear,
                              distinct_prefetch};

Value finish_distinct(void *bag, double parameter) {
    (void)parameter;
    return value_integer((int64_t)((const Tallies *)bag)->used);
}
