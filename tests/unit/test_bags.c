#include "moving_range.h"

#include "aggregate/aggregate.h"

/* Compares a bag with the numbers that it should hold, which are in order. */
typedef void Check(void *bag, const int64_t *numbers, int count);

static const Builtin *builtin(const char *name) {
    return builtin_named(text_of(name));
}

static const Builtin *distinct_count(void) {
    return builtin_find(text_of("count"), 1, true);
}

static int compare_numbers(const void *a, const void *b) {
    return (int)(*(const int64_t *)a - *(const int64_t *)b);
}

static void check_range(Tracker *tracker, const Term *term, const MovingRange *m, Check *check) {
    int64_t numbers[MOST_ROWS];
    int count = 0;
    for (int i = m->low; i < m->high; i++) {
        if (m->rows[i][VALUE_CELL].type != VALUE_NULL && m->rows[i][FILTER_CELL].type != VALUE_NULL)
            numbers[count++] = m->rows[i][VALUE_CELL].integer;
    }
    qsort(numbers, (size_t)count, sizeof *numbers, compare_numbers);
    do {
        assert_int_equal(tracker_move(tracker, term, moving_cells(m), m->low, m->high), SQLITE_OK);
    } while (!tracker_is_at(tracker, m->low, m->high));
    check(tracker->bag, numbers, count);
}

static void compare_with_brute_force(const BagType *bag, Check *check) {
    const Term term = {.bag = bag, .filter = FILTER_CELL, .arg_count = 1, .args = {VALUE_CELL}};
    for (int variety = 1; variety < 10000; variety *= 3) {
        MovingRange m = {.variety = variety, .seed = (uint64_t)variety};
        Tracker tracker = {0};
        for (int step = 0; step < 2000; step++) {
            Change change = moving_step(&m);
            if (change.inserted < 0)
                tracker_spliced(&tracker, &term, 0, change.shifted < 0 ? -change.shifted : 0,
                                change.shifted > 0 ? change.shifted : 0);
            else if (tracker_inserted(&tracker, &term, moving_cells(&m), change.inserted))
                fail_msg("out of memory");
            if (step == 0 || random_below(&m.seed, 3))
                check_range(&tracker, &term, &m, check);
        }
        tracker_free(&tracker, &term);
    }
}

static void check_distinct(void *bag, const int64_t *numbers, int count) {
    int distinct = 0;
    for (int i = 0; i < count; i++)
        distinct += i == 0 || numbers[i] != numbers[i - 1];
    assert_int_equal(distinct_count()->finish(bag, 0).integer, distinct);
}

/* Quartiles of small integers are exact in floating point. */
static void check_quartiles(void *bag, const int64_t *numbers, int count) {
    if (count == 0) {
        assert_int_equal(builtin("median")->finish(bag, 0).type, VALUE_NULL);
        return;
    }
    for (int quartile = 0; quartile <= 4; quartile++) {
        int rank = quartile * (count - 1) / 4;
        int part = quartile * (count - 1) % 4;
        int64_t quarters = numbers[rank] * (4 - part) + (part ? numbers[rank + 1] * part : 0);
        Value got = quartile == 2 ? builtin("median")->finish(bag, 0)
                                  : builtin("percentile")->finish(bag, 25 * quartile);
        assert_true(got.type == VALUE_REAL && got.real * 4 == (double)quarters);
    }
}

/* Takes the longest run of equal numbers that is not yet taken, and the first of those. */
static int take_commonest(const int64_t *numbers, int count, bool *taken, int *length) {
    int best = -1;
    *length = 0;
    for (int start = 0, end = 0; start < count; start = end) {
        while (end < count && numbers[end] == numbers[start])
            end++;
        if (!taken[start] && end - start > *length) {
            best = start;
            *length = end - start;
        }
    }
    if (best >= 0)
        taken[best] = true;
    return best;
}

static void check_commonest(void *bag, const int64_t *numbers, int count) {
    enum { K = 5 };
    bool taken[MOST_ROWS] = {false};
    Arena arena = {0};
    Value mode, top;
    assert_int_equal(builtin("top_k")->write(bag, K, &arena, &top), SQLITE_OK);
    assert_int_equal(builtin("mode")->write(bag, 0, &arena, &mode), SQLITE_OK);
    assert_int_equal(mode.type, count ? VALUE_INTEGER : VALUE_NULL);
    sqlite3_str *want = sqlite3_str_new(NULL);
    sqlite3_str_appendall(want, "[");
    for (int i = 0, at, length; i < K && (at = take_commonest(numbers, count, taken, &length)) >= 0;
         i++) {
        sqlite3_str_appendf(want, "%s[%d,%d]", i ? "," : "", (int)numbers[at], length);
        assert_true(i > 0 || mode.integer == numbers[at]);
    }
    sqlite3_str_appendall(want, "]");
    assert_string_equal((const char *)top.bytes, sqlite3_str_value(want));
    sqlite3_free(sqlite3_str_finish(want));
    arena_free(&arena);
}

TEST(the_commonest_values_agree_with_brute_force) {
    compare_with_brute_force(builtin("mode")->bag, check_commonest);
}

TEST(distinct_counts_agree_with_brute_force) {
    compare_with_brute_force(distinct_count()->bag, check_distinct);
}

TEST(percentiles_agree_with_brute_force) {
    compare_with_brute_force(builtin("median")->bag, check_quartiles);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_commonest_values_agree_with_brute_force),
        cmocka_unit_test(distinct_counts_agree_with_brute_force),
        cmocka_unit_test(percentiles_agree_with_brute_force),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
