/* Programs over slots that are filled by hand: many ranges, anchors of their own, and folds. */
#include "asked.h"

#include "define/define.h"
#include "output/internal.h"

#define ROWS "t INTEGER, x, s TEXT, time = t"

enum { MOST_SLOTS = 120, MOST_ROWS = 4000 };

typedef struct {
    int x;
    char s[12];
} Datum;

/* Slot i stands for the data from starts[i] up to starts[i + 1]. */
typedef struct {
    sqlite3 *db;
    Host host;
    Asked asked;
    Program program;
    Summaries summaries;
    Bytes record;
    Row row;
    uint8_t *slots;
    int count, starts[MOST_SLOTS + 1];
    Datum data[MOST_ROWS];
    char *error;
} Bench;

static void ok(const Bench *b, int rc) {
    if (rc != SQLITE_OK)
        fail_msg("%d: %s", rc, b->error ? b->error : "");
}

static Bench *bench_open(void) {
    Bench *b = calloc(1, sizeof *b);
    if (!b || sqlite3_open(":memory:", &b->db) != SQLITE_OK)
        abort();
    host_open(&b->host, b->db);
    return b;
}

static int try_compile(Bench *b, const char *stream, const char *other, const char *view) {
    TRY(program_compile(&b->program, &b->host, ask(&b->asked, stream, other, view), &b->error));
    b->slots = calloc(MOST_SLOTS, slot_size(&b->program));
    return b->slots ? SQLITE_OK : SQLITE_NOMEM;
}

static Bench *bench_of(const char *stream, const char *other, const char *view) {
    Bench *b = bench_open();
    ok(b, try_compile(b, stream, other, view));
    return b;
}

static Slot *slot_at(const Bench *b, int index) {
    return (Slot *)(b->slots + (size_t)index * slot_size(&b->program));
}

static Cells cells_of(const Bench *b) {
    return (Cells){slot_at(b, 0)->cells, slot_size(&b->program) / sizeof(Value)};
}

static void release_slots(Bench *b, int low, int high) {
    for (int i = low; i < high; i++) {
        if (slot_is_gap(slot_at(b, i)))
            partial_free((Partial *)slot_partial(slot_at(b, i)));
        slot_release(&b->program, slot_at(b, i), &b->summaries.totals);
    }
}

static void bench_free(Bench *b) {
    if (b->slots)
        release_slots(b, 0, b->count);
    summaries_free(&b->summaries, &b->program);
    program_free(&b->program);
    asked_free(&b->asked);
    array_free(&b->record);
    host_close(&b->host);
    assert_int_equal(sqlite3_close(b->db), SQLITE_OK);
    sqlite3_free(b->error);
    free(b->slots);
    free(b);
}

static Value text(const char *string) {
    return value_string(VALUE_TEXT, text_of(string));
}

static Slice encode(Bench *b, const StreamDef *def, const Value *values) {
    size_t key_size;
    ok(b, record_encode(def, values, PACK_DECIMALS, &b->record, &key_size, &b->error));
    return bytes_slice(&b->record);
}

/* It lasts until the next is made. The stream has no key. */
static const Row *row_of(Bench *b, int index, Value x, const char *s) {
    Slice record = encode(b, b->program.question->members, (Value[]){value_integer(0), x, text(s)});
    b->row = (Row){.at = {index, index + 1}, .body = record.data, .size = (uint32_t)record.size};
    return &b->row;
}

static void fill(Bench *b, int index, Value x, const char *s) {
    ok(b, slot_fill(&b->program, slot_at(b, index), row_of(b, index, x, s), &b->summaries.totals,
                    &b->error));
}

/* The outputs of one anchor of the batch, or NULL if one raised. */
static const Value *finish(Bench *b, int index, const Slot *anchor) {
    bool raises;
    ok(b, program_finish(&b->program, &b->summaries, (size_t)index, anchor, &raises, &b->error));
    return raises ? NULL : b->program.values;
}

static const Value *evaluate(Bench *b, const Span *spans, const Slot *anchor) {
    ok(b, program_start(&b->program, &b->summaries, cells_of(b), spans, 1));
    return finish(b, 0, anchor);
}

static void expect_same(Value got, Value wanted) {
    if (value_compare(&got, &wanted, COLLATE_BINARY) != 0)
        fail_msg("%s, not %s", value_quote(&got).text, value_quote(&wanted).text);
}

/* ---- Random changes to the slots, against brute force ---- */

/* Makes room for `added` slots in place of `removed`, and for `grown` more data. */
static void move_rest(Bench *b, int index, int removed, int added, int grown) {
    int end = index + removed, from = b->starts[end];
    memmove(b->data + from + grown, b->data + from,
            sizeof(Datum) * (size_t)(b->starts[b->count] - from));
    memmove(slot_at(b, index + added), slot_at(b, end),
            slot_size(&b->program) * (size_t)(b->count - end));
    int first = b->starts[index];
    memmove(b->starts + index + added, b->starts + end, sizeof(int) * (size_t)(b->count - end + 1));
    b->count += added - removed;
    for (int i = index + added; i <= b->count; i++)
        b->starts[i] += grown;
    for (int i = 0; i < added; i++)
        b->starts[index + i] = first + i;
}

static void replace_with_rows(Bench *b, int index, int removed, int added, uint64_t *seed) {
    release_slots(b, index, index + removed);
    move_rest(b, index, removed, added, added - (b->starts[index + removed] - b->starts[index]));
    for (int i = index; i < index + added; i++) {
        Datum *datum = &b->data[b->starts[i]];
        datum->x = random_below(seed, 50);
        sqlite3_snprintf(sizeof datum->s, datum->s, "%.*c", random_below(seed, 9),
                         'a' + random_below(seed, 26));
        fill(b, i, value_integer(datum->x), datum->s);
    }
}

/* The same fold, by way of its encoding. */
static Partial *recoded(Bench *b, Partial *fold) {
    Bytes bytes = {0};
    ok(b, partial_encode(&b->program, fold, &bytes));
    partial_clear(&b->program, fold);
    ok(b, partial_add_encoded(&b->program, fold, bytes_slice(&bytes), &b->error));
    array_free(&bytes);
    return fold;
}

static void replace_with_fold(Bench *b, int low, int high, uint64_t *seed) {
    Partial *fold;
    ok(b, partial_new(&b->program, &fold));
    int split = low + random_below(seed, high - low + 1);
    ok(b, partial_add_slots(&b->program, fold, cells_of(b), low, split));
    for (const Datum *d = b->data + b->starts[split]; d < b->data + b->starts[high]; d++)
        ok(b,
           partial_add_row(&b->program, fold, row_of(b, 0, value_integer(d->x), d->s), &b->error));
    assert_int_equal(partial_rows(fold), b->starts[high] - b->starts[low]);
    release_slots(b, low, high);
    move_rest(b, low, high - low, 1, 0);
    slot_make_gap(&b->program, slot_at(b, low), (Position){0},
                  random_below(seed, 2) ? recoded(b, fold) : fold);
    summaries_spliced(&b->summaries, &b->program, low, high - low, 1);
}

static void change_slots(Bench *b, uint64_t *seed) {
    int index = random_below(seed, b->count + 1), choice = random_below(seed, 20);
    int removed = random_below(seed, (b->count - index < 6 ? b->count - index : 6) + 1);
    bool has_room = b->count < MOST_SLOTS - 8;
    if (choice < 11 && has_room) {
        replace_with_rows(b, index, 0, 1, seed);
        ok(b, summaries_inserted(&b->summaries, &b->program, cells_of(b), index));
    } else if (choice < 14 && index < b->count && !slot_is_gap(slot_at(b, index))) {
        summaries_removing(&b->summaries, &b->program, cells_of(b), index);
        replace_with_rows(b, index, 1, 0, seed);
    } else if (choice < 17 && removed && program_uses_partials(&b->program, 0)) {
        replace_with_fold(b, index, index + removed, seed);
    } else {
        int added = has_room ? random_below(seed, 6) : 0;
        replace_with_rows(b, index, removed, added, seed);
        summaries_spliced(&b->summaries, &b->program, index, removed, added);
    }
}

static int within(int value, int least, int most) {
    return value < least ? least : value > most ? most : value;
}

static void move_span(const Bench *b, Span *span, bool skips, uint64_t *seed) {
    int low = (int)span->low + random_below(seed, 5) - 2,
        high = (int)span->high + random_below(seed, 5) - 2;
    if (random_below(seed, 40) == 0) {
        low = random_below(seed, b->count + 1);
        high = low + random_below(seed, 80);
    }
    low = within(low, 0, b->count);
    high = within(high, low, b->count);
    *span = (Span){low, high, NO_ROW, b->starts[high] - b->starts[low]};
    int middle = (low + high) / 2;
    if (skips && low < high && !slot_is_gap(slot_at(b, middle))) {
        span->skipped = middle;
        span->rows--;
    }
}

typedef struct {
    Value count, sum, distinct, greatest, last, at_least;
} Expected;

static Expected brute_force(const Bench *b, Span span) {
    Expected e = {.count = value_integer(0)};
    uint64_t seen = 0;
    for (int i = b->starts[span.low], least = 0; i < b->starts[span.high]; i++) {
        const Datum *d = &b->data[i];
        if (span.skipped != NO_ROW && i == b->starts[span.skipped])
            continue;
        e.last = text(d->s);
        if (!seen || value_compare(&e.last, &e.greatest, COLLATE_BINARY) > 0)
            e.greatest = e.last;
        if (!seen || d->x < least) {
            e.at_least = e.last;
            least = d->x;
        }
        e.count.integer++;
        e.sum = value_integer(e.sum.integer + d->x + 1);
        seen |= (uint64_t)1 << d->x;
    }
    e.distinct = value_integer(__builtin_popcountll(seen));
    return e;
}

#define WIDE " OVER (before = 9)"
#define AROUND " OVER (before = 9, exclude_anchor = true)"
#define MONOIDS                                                                                    \
    "s, count(*)" WIDE ", sum(x + 1)" WIDE ", max(s)" WIDE ", count(*)" AROUND ", last(s)" AROUND  \
    ", arg_min(s, x)" AROUND ", sum(x + 1)" AROUND

static void check_outputs(Bench *b, const Span *spans) {
    const Value *got = evaluate(b, spans, slot_at(b, 0));
    Expected wide = brute_force(b, spans[0]), around = brute_force(b, spans[1]);
    Value wanted[] = {wide.count,      wide.sum,   wide.greatest, around.count,   around.last,
                      around.at_least, around.sum, wide.distinct, around.distinct};
    for (size_t i = 0; i < LENGTH(wanted) && i < (size_t)b->program.output_count; i++)
        expect_same(got[i], wanted[i]);
}

static void compare_with_brute_force(const char *view) {
    for (uint64_t start = 0; start < 8; start++) {
        Bench *b = bench_of(ROWS, NULL, view);
        Span spans[2] = {{0}};
        uint64_t seed = start;
        for (int step = 0; step < 1500; step++) {
            change_slots(b, &seed);
            move_span(b, &spans[0], false, &seed);
            move_span(b, &spans[1], true, &seed);
            if (random_below(&seed, 3))
                check_outputs(b, spans);
        }
        bench_free(b);
    }
}

TEST(folds_stand_for_their_rows_as_slots_are_spliced) {
    compare_with_brute_force(MONOIDS);
}

TEST(bags_follow_slots_that_are_spliced) {
    compare_with_brute_force(MONOIDS ", count(DISTINCT x)" WIDE ", count(DISTINCT x)" AROUND);
}

/* ---- Small cases ---- */

TEST(a_batch_has_each_ranges_spans_together) {
    Bench *b = bench_of(ROWS, NULL, "s, sum(x), count(*), lag(x), before = 9");
    for (; b->count < 3; b->count++)
        fill(b, b->count, value_integer(1 << b->count), "");
    Span spans[] = {span_between(0, 2), span_between(0, 3), span_between(0, 1), span_between(1, 2)};
    ok(b, program_start(&b->program, &b->summaries, cells_of(b), spans, 2));
    for (int i = 0; i < 2; i++) {
        const Value *outputs = finish(b, i, slot_at(b, i + 1));
        expect_same(outputs[0], value_integer(i ? 7 : 3));
        expect_same(outputs[1], value_integer(i + 2));
        expect_same(outputs[2], value_integer(i + 1));
    }
    bench_free(b);
}

TEST(an_error_counts_only_in_the_range_of_a_call_that_reads_it) {
    Bench *b = bench_of(ROWS, NULL, "s, max(json(s)), max(s || '!') OVER (before = 9), before = 1");
    fill(b, b->count++, (Value){0}, "{");
    fill(b, b->count++, (Value){0}, "1");
    const Value *outputs =
        evaluate(b, (Span[]){span_between(1, 2), span_between(0, 2)}, slot_at(b, 1));
    assert_non_null(outputs);
    expect_same(outputs[1], text("{!"));
    assert_null(evaluate(b, (Span[]){span_between(0, 2), span_between(1, 2)}, slot_at(b, 1)));
    bench_free(b);
}

TEST(a_fold_keeps_an_error_and_an_empty_placeholder_adds_nothing) {
    Bench *b = bench_of(ROWS, NULL, "s, sum(x), before = 9");
    Partial *fold;
    ok(b, partial_new(&b->program, &fold));
    ok(b, partial_add_row(&b->program, fold, row_of(b, 0, text("oops"), ""), &b->error));
    slot_make_gap(&b->program, slot_at(b, b->count++), (Position){0}, recoded(b, fold));
    slot_make_gap(&b->program, slot_at(b, b->count++), (Position){0}, NULL);
    fill(b, b->count++, value_integer(5), "");
    const Value *outputs = evaluate(b, &(Span){0, 3, NO_ROW, 2}, slot_at(b, 2));
    assert_true(!outputs &&
                text_is(value_text(b->program.values), "sum(x): 'oops' is not a number"));
    expect_same(evaluate(b, &(Span){1, 3, NO_ROW, 1}, slot_at(b, 2))[0], value_integer(5));
    bench_free(b);
}

TEST(a_damaged_or_foreign_encoding_is_refused) {
    Bench *b = bench_of(ROWS, NULL, "s, max(s), before = 9"),
          *other = bench_of(ROWS, NULL, "s, min(s), before = 9");
    Partial *fold;
    Bytes bytes = {0};
    ok(b, partial_new(&b->program, &fold));
    ok(b, partial_add_row(&b->program, fold, row_of(b, 0, (Value){0}, "text"), &b->error));
    ok(b, partial_encode(&b->program, fold, &bytes));
    for (size_t i = 0; i < bytes.count; i++) {
        assert_int_equal(partial_add_encoded(&b->program, fold, (Slice){bytes.items, i}, &b->error),
                         SQLITE_CORRUPT_VTAB);
        bytes.items[i] ^= 1;
        assert_int_equal(partial_add_encoded(&b->program, fold, bytes_slice(&bytes), &b->error),
                         SQLITE_CORRUPT_VTAB);
        bytes.items[i] ^= 1;
    }
    assert_int_equal(partial_rows(fold), 1);
    partial_free(fold);
    ok(other, partial_new(&other->program, &fold));
    assert_int_equal(partial_add_encoded(&other->program, fold, bytes_slice(&bytes), &other->error),
                     SQLITE_CORRUPT_VTAB);
    partial_free(fold);
    array_free(&bytes);
    bench_free(other);
    bench_free(b);
}

static uint64_t partial_name(const char *stream, const char *view) {
    Bench *b = bench_of(stream, NULL, view);
    uint64_t name = program_partial_name(&b->program);
    bench_free(b);
    return name;
}

TEST(a_folds_name_follows_its_meaning) {
    uint64_t name = partial_name(ROWS, "s, sum(x + 1) AS a, max(s), before = 9");
    assert_true(name ==
                partial_name(ROWS, "s, sum(x + 1) AS b, max(s), count(*), rows_before = 2"));
    assert_true(name != partial_name(ROWS, "s, sum(x + 2) AS a, max(s), before = 9"));
    assert_true(name != partial_name(ROWS, "s, sum(x + 1) AS a, min(s), before = 9"));
    assert_true(name !=
                partial_name(ROWS, "s, sum(x + 1) AS a, max(s) FILTER (WHERE x), before = 9"));
    assert_true(name != partial_name("t INTEGER, x, s TEXT COLLATE nocase, time = t",
                                     "s, sum(x + 1) AS a, max(s), before = 9"));
}

static void give_one(sqlite3_context *context, int count, sqlite3_value **args) {
    (void)count, (void)args;
    sqlite3_result_int(context, 1);
}

static void register_function(const Bench *b, const char *name) {
    ok(b, sqlite3_create_function(b->db, name, 1,
                                  SQLITE_UTF8 | SQLITE_DETERMINISTIC | SQLITE_INNOCUOUS, NULL,
                                  give_one, NULL, NULL));
}

TEST(only_built_in_monoids_over_sqlites_own_functions_fold) {
    static const struct {
        const char *call;
        bool folds, varies;
    } CASES[] = {
        {"count(*)", true, false},
        {"sum(abs(x)) FILTER (WHERE s LIKE 'utc' OR s = 'utc')", true, false},
        {"median(x)", false, false},
        {"group_concat(s)", false, false},
        {"sum(x - anchor.x)", false, false},
        {"sum(mine(x))", false, false},
        {"sum(x) FILTER (WHERE random())", false, true},
        {"max(date(s, 'localtime'))", false, true},
    };
    for (size_t i = 0; i < LENGTH(CASES); i++) {
        char view[128];
        sqlite3_snprintf(sizeof view, view, "s, %s, mine(max(x) OVER (before = 2)), before = 1",
                         CASES[i].call);
        Bench *b = bench_open();
        register_function(b, "mine");
        ok(b, try_compile(b, ROWS, NULL, view));
        if (program_uses_partials(&b->program, 0) != CASES[i].folds ||
            !program_uses_partials(&b->program, 1) ||
            program_output_is_unstable(&b->program, 0) != CASES[i].varies)
            fail_msg("%s", view);
        bench_free(b);
    }
}

TEST(an_expression_around_a_float_aggregate_is_unstable) {
    Bench *b = bench_of(ROWS, NULL, "s, avg(x), round(avg(x)), max(x) + count(*), before = 1");
    for (int i = 0; i < 3; i++)
        assert_int_equal(program_output_is_unstable(&b->program, i), i == 1);
    bench_free(b);
}

TEST(a_call_that_varies_does_so_wherever_it_is_repeated) {
    Bench *b = bench_of(ROWS, NULL,
                        "s, max(random()) AS a, max(random()) AS b, max(random()) / 2 + max(x), "
                        "max(x), before = 1, HAVING max(random()) > 0");
    for (int i = 0; i < 4; i++)
        assert_int_equal(program_output_is_unstable(&b->program, i), i < 3);
    assert_true(b->program.plan.having.unstable);
    bench_free(b);
}

TEST(the_applications_names_are_found) {
    Bench *b = bench_open();
    Meanings meanings;
    register_function(b, "rate");
    register_function(b, "mode");
    ask(&b->asked, ROWS, NULL, "s, 1 + rate(x), lag(x), before = 1");
    ok(b,
       meanings_find(&b->host, &b->asked.view.outputs, &b->asked.view.arena, &meanings, &b->error));
    assert_string_equal(meanings.builtins, "lag ");
    bench_free(b);
}

/* Gives the anchor's first argument, and adds 100 if its second is NULL. */
static void show_anchor(void *data, const rangeover_row *anchor, rangeover_cursor *rows,
                        rangeover_result *result) {
    (void)data, (void)rows;
    rangeover_result_int64(result, anchor->args[0].integer +
                                       (anchor->args[1].type == SQLITE_NULL ? 100 : 0));
}

#define TRADES "t INTEGER, id, x, time = t"

TEST(in_a_join_a_name_is_the_members_only_inside_an_aggregate) {
    Bench *b = bench_open();
    rangeover_range_aggregate hook = {.version = RANGEOVER_STRUCT_VERSION,
                                      .name = "shown",
                                      .arg_count = 2,
                                      .flags = SQLITE_INNOCUOUS,
                                      .compute = show_anchor};
    ok(b, rangeover_create_range_aggregate(b->db, &hook));
    ok(b, try_compile(
              b, TRADES, ROWS,
              "s, x - last(x), sum(x * anchor.x), id + rowid, shown(x, s), from = q, before = 9"));
    fill(b, b->count++, value_integer(2), "a");
    fill(b, b->count++, value_integer(3), "b");
    const Slot *anchor;
    Slice record = encode(b, &b->asked.stream,
                          (Value[]){value_integer(5), value_integer(70), value_integer(10)});
    ok(b, program_anchor(&b->program, (Position){5, 7}, record, true, &anchor, &b->error));
    const Value *got = evaluate(b, (Span[]){span_between(0, 2)}, anchor);
    static const int WANTED[] = {7, 50, 77, 110};
    for (size_t i = 0; i < LENGTH(WANTED); i++)
        expect_same(got[i], value_integer(WANTED[i]));
    bench_free(b);
}

TEST(a_window_shows_its_own_columns) {
    Bench *b = bench_of(
        ROWS, NULL, "s, window_start + sum(x) AS a, window_end + _end - _time AS b, every = 10");
    fill(b, b->count++, value_integer(2), "");
    const Slot *anchor;
    Value window[] = {value_integer(20), value_integer(30), value_integer(20), value_integer(30)};
    ok(b,
       program_anchor(&b->program, (Position){0}, encode(b, b->program.question->anchors, window),
                      true, &anchor, &b->error));
    const Value *got = evaluate(b, (Span[]){span_between(0, 1)}, anchor);
    expect_same(got[0], value_integer(22));
    expect_same(got[1], value_integer(40));
    bench_free(b);
}

static void refuse(const char *stream, const char *other, const char *view, const char *phrase) {
    Bench *b = bench_open();
    if (try_compile(b, stream, other, view) == SQLITE_OK || !strstr(b->error, phrase))
        fail_msg("%s: %s", view, b->error ? b->error : "passed");
    bench_free(b);
}

TEST(mistakes_in_outputs_are_named) {
    refuse(ROWS, NULL, "s, lag(x), sum(x)", "sum(x) has no range");
    refuse(ROWS, NULL, "s, abs(x) OVER (before = 1)", "abs(x) is no aggregate");
    refuse(ROWS, NULL, "s, sum(x - lag(x)), before = 1", "do not nest");
    refuse(ROWS, NULL, "s, count(DISTINCT x, s), before = 1", "one argument");
    refuse(ROWS, NULL, "s, x + count(*), every = 5", "write last(x)");
    refuse(ROWS, NULL, "s, rowid + count(*), every = 5", "no such column: rowid");
    refuse(ROWS, NULL, "s, sum(t - window_start), every = 5", "only outside an aggregate");
    refuse(TRADES, ROWS, "s, max(id), from = q, before = 1", "write anchor.id");
    refuse(TRADES, ROWS, "s, s || count(*), from = q, before = 1", "write last(s)");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(folds_stand_for_their_rows_as_slots_are_spliced),
        cmocka_unit_test(bags_follow_slots_that_are_spliced),
        cmocka_unit_test(a_batch_has_each_ranges_spans_together),
        cmocka_unit_test(an_error_counts_only_in_the_range_of_a_call_that_reads_it),
        cmocka_unit_test(a_fold_keeps_an_error_and_an_empty_placeholder_adds_nothing),
        cmocka_unit_test(a_damaged_or_foreign_encoding_is_refused),
        cmocka_unit_test(a_folds_name_follows_its_meaning),
        cmocka_unit_test(only_built_in_monoids_over_sqlites_own_functions_fold),
        cmocka_unit_test(an_expression_around_a_float_aggregate_is_unstable),
        cmocka_unit_test(a_call_that_varies_does_so_wherever_it_is_repeated),
        cmocka_unit_test(the_applications_names_are_found),
        cmocka_unit_test(in_a_join_a_name_is_the_members_only_inside_an_aggregate),
        cmocka_unit_test(a_window_shows_its_own_columns),
        cmocka_unit_test(mistakes_in_outputs_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
