#include "moving_range.h"

#include "aggregate/aggregate.h"

/* A polynomial hash of the values: a row that is missing, repeated or out of order changes it. */
typedef struct {
    uint64_t hash;
    uint64_t scale; /* the base to the number of rows, less one so that zero means none */
} Trace;

static long operations;

static void trace_merge(const Term *term, void *summary, const void *later_summary) {
    (void)term;
    Trace *trace = summary;
    const Trace *later = later_summary;
    trace->hash = trace->hash * (later->scale + 1) + later->hash;
    trace->scale = (trace->scale + 1) * (later->scale + 1) - 1;
    operations++;
}

static void trace_add(const Term *term, void *summary, const Value *row) {
    trace_merge(term, summary, &(Trace){(uint64_t)term_arg(term, row, 0)->integer + 1, 1000002});
}

DEFINE_MONOID(TRACE, sizeof(Trace), trace_add, trace_merge);

static Layout plain_and_filtered(void) {
    Layout layout = {0};
    Term term = {.monoid = &TRACE, .filter = NO_CELL, .arg_count = 1, .args = {VALUE_CELL}};
    assert_int_equal(layout_add(&layout, term, sizeof(Trace)), SQLITE_OK);
    term.filter = FILTER_CELL;
    assert_int_equal(layout_add(&layout, term, sizeof(Trace)), SQLITE_OK);
    return layout;
}

enum { MOST_SPANS = 12 };

/* Checks the range, together with some that follow it. Most of them advance, as in real use. */
static void check_ranges(Slider *slider, const Layout *layout, MovingRange *m) {
    Span spans[MOST_SPANS] = {span_between(m->low, m->high)};
    Trace got[MOST_SPANS][2], expected[MOST_SPANS][2] = {{{0}}};
    int count = random_below(&m->seed, 2) ? 1 : 1 + (int)random_below(&m->seed, MOST_SPANS);
    for (int n = 1; n < count; n++) {
        int back = random_below(&m->seed, 6) == 0 ? 2 : 0;
        int high = (int)spans[n - 1].high + (int)random_below(&m->seed, 3) - back;
        int low = (int)spans[n - 1].low + (int)random_below(&m->seed, 3) - back;
        high = clamp(high, 0, m->count);
        spans[n] = span_between(clamp(low, 0, high), high);
    }
    for (int n = 0; n < count; n++) {
        for (int64_t i = spans[n].low; i < spans[n].high; i++) {
            trace_add(&layout->items[0], &expected[n][0], m->rows[i]);
            if (m->rows[i][FILTER_CELL].type != VALUE_NULL)
                trace_add(&layout->items[1], &expected[n][1], m->rows[i]);
        }
    }
    int rc =
        slider_summarise(slider, layout, moving_cells(m), spans, (size_t)count, (uint8_t *)got);
    assert_int_equal(rc, SQLITE_OK);
    assert_memory_equal(got, expected, (size_t)count * sizeof got[0]);
}

TEST(agrees_with_brute_force_as_rows_come_and_go) {
    Layout layout = plain_and_filtered();
    for (uint64_t seed = 0; seed < 20; seed++) {
        MovingRange m = {.variety = 1000, .seed = seed};
        Slider slider = {0};
        for (int step = 0; step < 2000; step++) {
            Change change = moving_step(&m);
            if (change.inserted >= 0)
                slider_spliced(&slider, change.inserted, 0, 1);
            else
                slider_spliced(&slider, 0, change.shifted < 0 ? -change.shifted : 0,
                               change.shifted > 0 ? change.shifted : 0);
            if (random_below(&m.seed, 3))
                check_ranges(&slider, &layout, &m);
        }
        slider_free(&slider);
    }
    array_free(&layout);
}

TEST(an_advancing_range_costs_the_same_at_any_width) {
    enum { ROWS = 50000 };
    static Value rows[ROWS][2];
    Layout layout = plain_and_filtered();
    for (int width = 10; width < ROWS; width *= 10) {
        Slider slider = {0};
        Trace got[2];
        operations = 0;
        for (int high = 1; high <= ROWS; high++) {
            Span span = span_between(clamp(high - width, 0, ROWS), high);
            Cells cells = {rows[0], 2};
            assert_int_equal(slider_summarise(&slider, &layout, cells, &span, 1, (uint8_t *)got),
                             SQLITE_OK);
        }
        assert_in_range(operations, ROWS, 12 * ROWS);
        slider_free(&slider);
    }
    array_free(&layout);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(agrees_with_brute_force_as_rows_come_and_go),
        cmocka_unit_test(an_advancing_range_costs_the_same_at_any_width),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
