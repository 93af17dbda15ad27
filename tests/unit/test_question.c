#include "asked.h"

#define NUMERIC "k, g, t INTEGER, x, key = k, time = t"
#define CALENDAR "k, g, t TEXT, x, key = k, time = t"
#define QUOTES "ticker, at INTEGER, bid, key = ticker, time = at"

static void refuse_with(const char *stream, const char *other, const char *view,
                        const char *phrase) {
    Asked a;
    if (try_ask(&a, stream, other, view, NULL) == SQLITE_OK || !strstr(a.error, phrase))
        fail_msg("%s: %s", view, a.error ? a.error : "passed");
    asked_free(&a);
}

static void refuse(const char *view, const char *phrase) {
    refuse_with(NUMERIC, NULL, view, phrase);
}

/* Equal ranges are shared, so two spellings of one leave the question with just that. */
static void same_range(const char *stream, const char *call, const char *options) {
    char view[256];
    sqlite3_snprintf(sizeof view, view, "s, %s, %s", call, options);
    Asked a;
    if (ask(&a, stream, NULL, view)->range_count != 1)
        fail_msg("%s: the ranges differ", view);
    asked_free(&a);
}

static void expect_retention(const char *stream, const char *view, Wide steps) {
    Asked a;
    Wide needed = question_retention(ask(&a, stream, NULL, view));
    if (needed != steps)
        fail_msg("%s: %.0f", view, (double)needed);
    asked_free(&a);
}

TEST(sqls_frames_mean_what_the_options_do) {
    same_range(NUMERIC, "sum(x) OVER (RANGE 5 PRECEDING)", "before = 5");
    same_range(NUMERIC, "sum(x) OVER (RANGE UNBOUNDED PRECEDING)", "before = unbounded");
    same_range(NUMERIC, "sum(x) over (range between 14 preceding and 7 preceding)",
               "before = 14, after = -7");
    same_range(NUMERIC, "sum(x) OVER (ROWS BETWEEN 2 FOLLOWING AND UNBOUNDED FOLLOWING)",
               "rows_before = -2, rows_after = unbounded");
    same_range(NUMERIC, "sum(x) OVER (ROWS 19 PRECEDING EXCLUDE CURRENT ROW)",
               "rows_before = 19, exclude_anchor = true");
    same_range(NUMERIC,
               "sum(x) FILTER (WHERE g) OVER (PARTITION BY \"k\" ORDER BY t ASC ROWS CURRENT ROW "
               "EXCLUDE NO OTHERS)",
               "rows_before = 0");
    same_range(NUMERIC, "sum(x) OVER (PARTITION BY x, g ORDER BY _time ROWS 1 PRECEDING)",
               "key = (g, x), rows_before = 1");
    same_range(CALENDAR, "sum(x) OVER (RANGE BETWEEN 1 hour PRECEDING AND CURRENT ROW)",
               "before = 60m");
    same_range(CALENDAR, "sum(x) OVER (RANGE INTERVAL '1' HOUR PRECEDING)", "before = 60m");
    same_range(CALENDAR, "sum(x) OVER (RANGE INTERVAL '1 hour' PRECEDING)", "before = 60m");
    same_range(NUMERIC, "sum(x) OVER (before = 3, bounds = '(]', oldest_rows = 2)",
               "oldest_rows = 2, bounds = '(]', before = 3");
}

TEST(lag_and_lead_are_shifted_count_ranges) {
    same_range(NUMERIC, "lag(x)", "rows_before = 1, rows_after = -1");
    same_range(NUMERIC, "lag(x, 0)", "rows_before = 0");
    same_range(NUMERIC, "lag(x) OVER (PARTITION BY k ORDER BY t)",
               "rows_before = 1, rows_after = -1");
    same_range(NUMERIC, "lead(x, 3) OVER (after = 9)",
               "rows_before = -3, rows_after = 3, after = 9");
    refuse("s, lag(x, -1)", "use lead()");
    refuse("s, lag(x, g)", "whole number");
    refuse("s, lag(x, 1, 0)", "coalesce");
    refuse("s, lag()", "wrong number of arguments");
    refuse("s, lag(x) FILTER (WHERE g)", "FILTER");
    refuse("s, lag(x) OVER (after = 1)", "OVER (before = duration)");
    refuse("s, lead(x) OVER (ROWS 1 PRECEDING)", "OVER (after = duration)");
    refuse("s, lead(x), cutoff = 1", "OVER (after = ");
}

TEST(the_applications_lag_adds_no_range) {
    Asked a;
    Meanings own = {"LEAD "};
    assert_int_equal(try_ask(&a, NUMERIC, NULL, "s, lag(x, g, 1), lead(x), before = 1", &own),
                     SQLITE_OK);
    assert_int_equal(a.view.question.range_count, 2);
    asked_free(&a);
}

TEST(only_listed_and_reserved_names_mean_builtins) {
    assert_false(meaning_is_own(&(Meanings){"lag Rate "}, text_of("rate")));
    assert_true(meaning_is_own(&(Meanings){"lag rate "}, text_of("rat")));
    assert_true(meaning_is_own(&(Meanings){"lag rate "}, text_of("top_k")));
    assert_false(meaning_is_own(&(Meanings){""}, text_of("sum")));
}

TEST(a_life_spans_all_the_ranges) {
    Asked a;
    const Question *q = ask(&a, NUMERIC, NULL,
                            "s, sum(x) OVER (before = 8, after = -1), max(x) OVER (before = 30, "
                            "after = -7), min(x) OVER (before = 8, after = -1)");
    assert_true(q->range_count == 2 && !q->has_default_range);
    assert_true(q->life.before == 30 && q->life.after == 0);
    asked_free(&a);
    q = ask(&a, NUMERIC, NULL,
            "s, sum(x), max(x) OVER (after = 2), before = -3, after = 5, exclude_anchor = true");
    assert_true(q->has_default_range && q->ranges[0].before == -3 && !q->ranges[1].exclude_anchor);
    assert_true(q->life.before == 0 && q->life.after == 5);
    asked_free(&a);
}

TEST(ranges_that_make_no_sense_say_what_to_write) {
    refuse("s, sum(x), before = 3, after = -4", "needs before = 4 or more");
    refuse("s, sum(x), rows_before = -3, rows_after = 2", "needs rows_after = 3 or more");
    refuse("s, sum(x), rows_before = 3, before = -1", "cap must not be negative");
    refuse("s, sum(x), rows_before = 3, rows_after = -1, after = 1", "side with rows");
    refuse("s, sum(x) OVER (ORDER BY t)", "OVER needs a range");
    refuse("s, sum(x) OVER w", "named window");
    refuse("s, sum(x) OVER (GROUPS 1 PRECEDING)", "write RANGE");
    refuse("s, sum(x) OVER (PARTITION BY g ROWS 1 PRECEDING)", "key = (g)");
    refuse("s, sum(x) OVER (PARTITION BY k, g ROWS 1 PRECEDING)", "key = (k, g)");
    refuse("s, sum(x) OVER (ORDER BY t DESC ROWS 1 PRECEDING)", "write ORDER BY t,");
    refuse("s, sum(x) OVER (ROWS 1 FOLLOWING)", "empty");
    refuse("s, sum(x) OVER (ROWS BETWEEN UNBOUNDED FOLLOWING AND UNBOUNDED FOLLOWING)", "empty");
    refuse("s, sum(x) OVER (ROWS 1.5 PRECEDING)", "whole numbers");
    refuse("s, sum(x) OVER (ROWS BETWEEN 1 PRECEDING)", "a frame reads like");
    refuse("s, sum(x) OVER (ROWS 1 PRECEDING EXCLUDE TIES)", "only CURRENT ROW");
    refuse("s, sum(x) OVER (before = 1, delay = 1)", "outside OVER");
    refuse("s, sum(x) OVER (before = 1) FILTER (WHERE g)", "FILTER goes before");
    refuse("s, max(x) top, before = 1", "max(x) AS top");
    refuse("s, x + g total, before = 1", "x + g AS total");
}

TEST(a_view_can_have_another_key) {
    Asked a;
    const Question *q = ask(&a, NUMERIC, NULL, "s, max(x) AS k, key = g, before = 1");
    assert_true(q->rekeyed && q->members == q->rows && q->anchors == q->rows);
    assert_string_equal(q->rows->columns[0].name, "g");
    asked_free(&a);
    q = ask(&a, NUMERIC, NULL, "s, count(*), key = (), before = 1");
    assert_true(q->rekeyed && q->rows->key_count == 0);
    asked_free(&a);
    q = ask(&a, NUMERIC ", key_lag = 5", NULL, "s, count(*), key = k, before = 1");
    assert_true(!q->rekeyed && q->rows == &a.stream);
    asked_free(&a);
    refuse_with(NUMERIC ", key_lag = 5", NULL, "s, count(*), key = g, before = 1", "key_lag");
    refuse("s, max(x) AS g, key = g, before = 1", "duplicate column name: g");
}

TEST(windows_have_anchors_of_their_own) {
    Asked a;
    const Question *q = ask(&a, NUMERIC, NULL, "s, max(t) AS t, every = 10, size = 30");
    const StreamDef *def = q->anchors;
    assert_true(q->shape == SHAPE_GRID && q->life.before == 0 && q->life.after == 29);
    assert_true(def->column_count == 5 && def->shown_count == 5 && a.view.sink_by_time);
    assert_string_equal(def->columns[def->time].name, "window_start");
    assert_string_equal(def->columns[4].name, "_end");
    asked_free(&a);
    expect_retention(NUMERIC ", key_lag = 100", "s, count(*), every = 10, cutoff = 3", 113);
    expect_retention(NUMERIC ", grace = 2", "s, count(*), gap = 4, size = 25", 27);
    expect_retention(NUMERIC, "s, count(*), gap = 4, cutoff = 1, emit = final", UNBOUNDED);
}

TEST(what_windows_refuse) {
    refuse("s, count(*), every = 5, before = 1", "before is for a range");
    refuse("s, count(*) OVER (before = 1), gap = 5", "OVER, lag and lead");
    refuse("s, lag(x), every = 5", "OVER, lag and lead");
    refuse("s, sum(x - anchor.x), every = 5", "no anchor");
    refuse("s, count(*), every = 5, emit = once", "emit = final");
    refuse("s, count(*), every = 5, gap = 1", "either every");
    refuse("s, count(*), size = 5", "set every");
    refuse("s, count(*), gap = 5, origin = 1", "origin goes with every");
    refuse("s, count(*), gap = 5, size = 5, cutoff = 0", "must exceed gap");
    refuse("s, count(*), gap = 5, size = 6", "finite cutoff");
    refuse("s, count(*) AS window_end, every = 5", "duplicate column name");
    refuse_with(NUMERIC, QUOTES, "s, count(*), every = 5, from = q", "from cannot");
}

TEST(a_join_is_closed_by_the_other_stream) {
    Asked a;
    const Question *q =
        ask(&a, NUMERIC ", grace = 1, key_lag = 1000", QUOTES ", grace = 5, key_lag = 100",
            "s, last(bid), from = q, before = 20, after = 2, delay = 7");
    assert_true(q->shape == SHAPE_JOIN && q->members == &a.other && q->anchors == &a.stream);
    assert_true(q->life.cutoff == 5 && question_retention(q) == 1007);
    assert_true(question_other_retention(q) == 127);
    asked_free(&a);
}

TEST(what_joins_refuse) {
    const char *view = "s, count(*), from = q, before = 1";
    refuse_with(NUMERIC, "a, b, t INTEGER, key = (a, b), time = t", view,
                "(a, b) does not match the anchors' key (k)");
    refuse_with("k TEXT, t INTEGER, key = k, time = t", "k INT, t INTEGER, key = k, time = t", view,
                "(k INT) does not match");
    refuse_with(NUMERIC, "k COLLATE nocase, t INTEGER, key = k, time = t", view, "COLLATE");
    refuse_with(NUMERIC ", unit = s", QUOTES ", unit = ms", view, "step");
    refuse_with(NUMERIC, "k, t REAL, key = k, time = t", view, "step");
    refuse_with(NUMERIC, QUOTES, "s, lag(bid), from = q", "negative numbers of rows");
    refuse_with(NUMERIC, QUOTES, "s, count(*), from = q, before = 1, exclude_anchor = true",
                "exclude_anchor");
    refuse_with(NUMERIC, QUOTES, "s, count(*), from = q, before = 1, emit = once", "emit = final");
    refuse_with(NUMERIC, QUOTES, "s, count(*), from = S, before = 1", "another stream");
}

TEST(sink_order_needs_a_sink) {
    Asked a;
    ask(&a, NUMERIC, NULL, "s, count(*), before = 1, sink = out, sink_order = time");
    assert_true(a.view.sink_by_time);
    asked_free(&a);
    refuse("s, count(*), before = 1, sink_order = time", "no sink");
    refuse("s, count(*), before = 1, sink = out, sink_order = key", "must be time");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sqls_frames_mean_what_the_options_do),
        cmocka_unit_test(lag_and_lead_are_shifted_count_ranges),
        cmocka_unit_test(the_applications_lag_adds_no_range),
        cmocka_unit_test(only_listed_and_reserved_names_mean_builtins),
        cmocka_unit_test(a_life_spans_all_the_ranges),
        cmocka_unit_test(ranges_that_make_no_sense_say_what_to_write),
        cmocka_unit_test(a_view_can_have_another_key),
        cmocka_unit_test(windows_have_anchors_of_their_own),
        cmocka_unit_test(what_windows_refuse),
        cmocka_unit_test(a_join_is_closed_by_the_other_stream),
        cmocka_unit_test(what_joins_refuse),
        cmocka_unit_test(sink_order_needs_a_sink),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
