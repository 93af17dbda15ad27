#include "unit.h"

#include "define/define.h"

#define NUMERIC "k, t INTEGER, x, key = k, time = t"
#define CALENDAR "k, t TEXT, x, key = k, time = t"
#define SECOND ((Wide)1000000)

typedef struct {
    StreamDef stream;
    ViewDef view;
    char *error;
} Parsed;

/* `view` may be NULL. */
static int try_parse(Parsed *p, const char *stream, const char *view) {
    *p = (Parsed){0};
    TRY(stream_def_parse(text_of(stream), &p->stream, &p->error));
    if (!view)
        return SQLITE_OK;
    TRY(view_def_parse(text_of(view), &p->view, &p->error));
    return view_def_resolve(&p->view, &p->stream, NULL, NULL, &p->error);
}

static void release(Parsed *p) {
    stream_def_free(&p->stream);
    view_def_free(&p->view);
    sqlite3_free(p->error);
}

static Parsed parse(const char *stream, const char *view) {
    Parsed p;
    if (try_parse(&p, stream, view) != SQLITE_OK)
        fail_msg("%s", p.error);
    return p;
}

static void refuse(const char *stream, const char *view, const char *phrase) {
    Parsed p;
    if (try_parse(&p, stream, view) == SQLITE_OK || !strstr(p.error, phrase))
        fail_msg("%s: %s", view ? view : stream, p.error ? p.error : "passed");
    release(&p);
}

static void expect_before(const char *stream, const char *view, Wide steps) {
    Parsed p = parse(stream, view);
    if (p.view.question.ranges->before != steps)
        fail_msg("%s: %.0f", view, (double)p.view.question.ranges->before);
    release(&p);
}

static void expect_retention(const char *stream, const char *view, Wide steps) {
    Parsed p = parse(stream, view);
    Wide needed = question_retention(&p.view.question);
    if (needed != steps)
        fail_msg("%s: %.0f", view, (double)needed);
    release(&p);
}

TEST(stored_columns_start_with_key_time_and_unique) {
    Parsed p = parse("TIME = At, x REAL NOT NULL, id, at TEXT, b, \"a b\" TEXT COLLATE nocase, "
                     "key = ([a b], b), unique = 'id', require = x",
                     NULL);
    static const char *const stored[] = {"a b", "b", "at", "id", "x"};
    assert_int_equal(p.stream.column_count, LENGTH(stored));
    for (int i = 0; i < p.stream.column_count; i++) {
        assert_string_equal(p.stream.columns[i].name, stored[i]);
        assert_int_equal(p.stream.declared[4 - i], i);
    }
    assert_true(p.stream.key_count == 2 && p.stream.time == 2 && p.stream.unique[0] == 3);
    assert_int_equal(p.stream.columns[0].collation, COLLATE_NOCASE);
    assert_true(p.stream.columns[4].not_null && p.stream.columns[4].required);
    release(&p);
}

TEST(affinities_follow_sqlites_rules) {
    assert_int_equal(affinity_of("FLOATING POINT"), AFFINITY_INTEGER);
    assert_int_equal(affinity_of("varchar(20)"), AFFINITY_TEXT);
    assert_int_equal(affinity_of("DOUBLE PRECISION"), AFFINITY_REAL);
    assert_int_equal(affinity_of("DATETIME"), AFFINITY_NUMERIC);
    assert_int_equal(affinity_of(""), AFFINITY_BLOB);
}

TEST(defaults) {
    Parsed p = parse(CALENDAR, "s, count(*), after = 1s");
    const Settings *settings = &p.stream.settings;
    const RangeDef *range = p.view.question.ranges;
    const LifeDef *life = &p.view.question.life;
    assert_true(is_unbounded(p.stream.grace) && p.stream.key_lag == 0 && !p.stream.batched);
    assert_true(is_unbounded(settings->retention) && settings->max_future == 86400 * SECOND);
    assert_true(settings->keep_dropped == 10000 && !settings->refuse_drops);
    assert_true(range->before == 0 && range->after == SECOND && life->delay == 0);
    assert_true(is_unbounded(life->cutoff) && is_unbounded(life->keep));
    assert_true(life->emit == EMIT_UPDATES && !range->open_start && !range->open_end);
    release(&p);
}

TEST(durations_become_steps_of_the_time_column) {
    expect_before(CALENDAR, "s, count(*), before = 10 minutes", 600 * SECOND);
    expect_before(CALENDAR ", unit = ns", "s, count(*), before = '1us'", 1000);
    expect_before(NUMERIC ", unit = ms", "s, count(*), before = PT2S", 2000);
    expect_before(NUMERIC, "s, count(*), before = 18446744073709551615", UINT64_MAX);
    expect_before("t REAL, time = t", "s, count(*), before = 1.5", 1500000);
    expect_before("t REAL, time = t, unit = ms", "s, count(*), before = 1.5", 1500);
    refuse(CALENDAR, "s, count(*), before = 10", "before");
    refuse(CALENDAR, "s, count(*), before = 1 ns", "whole");
    refuse(NUMERIC, "s, count(*), before = 1.5", "whole");
    refuse(NUMERIC, "s, count(*), before = 1 minute", "unit");
    refuse(NUMERIC, "s, count(*), before = -1", "negative");
}

TEST(a_count_range_is_capped_only_where_it_has_rows) {
    Parsed p = parse(NUMERIC ", grace = 4", "s, count(*), rows_before = 3, cutoff = 9");
    const RangeDef *range = p.view.question.ranges;
    const LifeDef *life = &p.view.question.life;
    assert_true(range->rows_before == 3 && is_unbounded(range->before));
    assert_true(range->rows_after == 0 && range->after == 0 && life->cutoff == 4);
    release(&p);
    refuse(NUMERIC, "s, count(*), rows_before = 3, after = 1", "rows_after");
    refuse(NUMERIC, "s, count(*), rows_before = 3, bounds = '(]'", "bounds");
}

TEST(the_retention_that_a_view_needs) {
    const char *stream = NUMERIC ", key_lag = 1000, grace = 5";
    expect_retention(stream, "s, count(*), before = 100, after = 20, cutoff = 3", 1123);
    expect_retention(stream, "s, count(*), before = 100, after = 20, delay = 50", 1150);
    expect_retention(stream, "s, count(*), before = 100, after = 20, emit = once", 1105);
    expect_retention(NUMERIC, "s, count(*), before = 100", UNBOUNDED);
}

TEST(outputs_are_told_from_options) {
    Parsed p = parse(NUMERIC, "aux.s, sum( x ), x = max(x) AS \"is top\", before = 1, sink = log");
    assert_string_equal(p.view.stream.schema, "aux");
    assert_string_equal(p.view.sink.name, "log");
    assert_int_equal(p.view.outputs.count, 2);
    assert_string_equal(p.view.outputs.items[0].name, "sum( x )");
    assert_string_equal(p.view.outputs.items[1].name, "is top");
    assert_true(text_is(tokens_text(p.view.outputs.items[1].expression), "x = max(x)"));
    release(&p);
}

TEST(mistakes_in_a_stream_are_named) {
    refuse("t", NULL, "time");
    refuse("t, time = at", NULL, "no such column: at");
    refuse(NUMERIC ", garce = 1", NULL, "did you mean grace");
    refuse(NUMERIC ", KEY = x", NULL, "key is repeated");
    refuse(NUMERIC ", before = 1", NULL, "set it on a view");
    refuse(NUMERIC ", X", NULL, "duplicate column name: X");
    refuse(NUMERIC ", _y", NULL, "_y");
    refuse(NUMERIC ", anchor", NULL, "anchor");
    refuse(NUMERIC ", y PRIMARY KEY", NULL, "PRIMARY");
    refuse(NUMERIC ", y DEFAULT 1", NULL, "DEFAULT");
    refuse(CALENDAR ", time_format = '%H:%M'", NULL, "time_format");
}

TEST(mistakes_in_a_view_are_named) {
    refuse(NUMERIC, "s, count(*)", "needs a bound");
    refuse(NUMERIC, "s, before = 1", "at least one output");
    refuse(NUMERIC, "s, count(*) AS k, before = 1", "duplicate column name: k");
    refuse(NUMERIC, "s, count(*), before = 1, oldest_rows = 0", "oldest_rows");
    refuse(NUMERIC, "s, count(*), before = 1, emit = final", "cutoff");
    refuse(NUMERIC, "s, count(*), before = 1, cutoff = 1, keep_results = 1", "ambiguous");
    refuse(NUMERIC, "s, count(*), after = unbounded, cutoff = 1", "finite after");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stored_columns_start_with_key_time_and_unique),
        cmocka_unit_test(affinities_follow_sqlites_rules),
        cmocka_unit_test(defaults),
        cmocka_unit_test(durations_become_steps_of_the_time_column),
        cmocka_unit_test(a_count_range_is_capped_only_where_it_has_rows),
        cmocka_unit_test(the_retention_that_a_view_needs),
        cmocka_unit_test(outputs_are_told_from_options),
        cmocka_unit_test(mistakes_in_a_stream_are_named),
        cmocka_unit_test(mistakes_in_a_view_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
