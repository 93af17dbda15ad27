#include "unit.h"

#include "base/base.h"

enum { MOST = 20000 };

typedef uint64_t KeyOf(uint64_t *seed, size_t index);

/* Each item points at its original place, so that pointers order the ties. */
static int compare(const void *left, const void *right) {
    const Sortable *a = left;
    const Sortable *b = right;
    if (a->key != b->key)
        return a->key < b->key ? -1 : 1;
    return (a->item > b->item) - (a->item < b->item);
}

static void compare_with_qsort(KeyOf *key_of) {
    static const size_t counts[] = {0, 1, 2, 24, 25, 100, 2047, 2048, MOST};
    static Sortable items[MOST];
    static Sortable expected[MOST];
    uint64_t seed = 1;
    for (size_t c = 0; c < LENGTH(counts); c++) {
        for (size_t i = 0; i < counts[c]; i++)
            items[i] = expected[i] = (Sortable){key_of(&seed, i), &items[i]};
        qsort(expected, counts[c], sizeof *expected, compare);
        assert_int_equal(sort_stable(items, counts[c]), SQLITE_OK);
        for (size_t i = 0; i < counts[c]; i++)
            assert_int_equal(compare(&items[i], &expected[i]), 0);
    }
}

static uint64_t any_key(uint64_t *seed, size_t index) {
    return random_next(seed) + index;
}

static uint64_t few_keys(uint64_t *seed, size_t index) {
    return any_key(seed, index) % 3 * (UINT64_MAX / 2);
}

static uint64_t keys_of_every_size(uint64_t *seed, size_t index) {
    return random_next(seed) >> index % 64;
}

static uint64_t slightly_late_keys(uint64_t *seed, size_t index) {
    return signed_key((int64_t)index - 1000 - random_below(seed, 5));
}

static uint64_t falling_keys(uint64_t *seed, size_t index) {
    return ~slightly_late_keys(seed, index);
}

TEST(sorts_stably_whatever_the_spread) {
    compare_with_qsort(any_key);
    compare_with_qsort(few_keys);
    compare_with_qsort(keys_of_every_size);
    compare_with_qsort(slightly_late_keys);
    compare_with_qsort(falling_keys);
}

TEST(signed_keys_keep_their_order) {
    static const int64_t rising[] = {INT64_MIN, -1, 0, 1, INT64_MAX};
    for (size_t i = 1; i < LENGTH(rising); i++)
        assert_true(signed_key(rising[i - 1]) < signed_key(rising[i]));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sorts_stably_whatever_the_spread),
        cmocka_unit_test(signed_keys_keep_their_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
