/* The engine on one key's rows in memory, against sums that are worked out from the stamps. */
#include "asked.h"

#include "define/define.h"
#include "engine/internal.h"

enum { MOST_ROWS = 3000, NO_RESULT = -1 };

typedef struct {
    Input input;
    ArraySource source;
    sqlite3 *db;
    Host host;
    Asked asked;
    Program program;
    Engine engine;
    Pass pass;
    Windows windows;
    Arena outputs;

    Rows rows; /* the rowid of each is its index plus one */
    Bytes record;
    Sortable in_order[MOST_ROWS];
    size_t applied;
    Stamp now;
    int64_t batch_clock; /* the clock once the current batch ends */

    int64_t sums[MOST_ROWS + 1]; /* the latest result of each rowid */
    int given;                   /* how many results the engine has handed over */
    char *error;
} Bench;

static void ok(const Bench *b, int rc) {
    if (rc != SQLITE_OK)
        fail_msg("%d: %s", rc, b->error ? b->error : "");
}

static Source *open_rows(Input *input, Key key) {
    (void)key;
    Bench *b = (Bench *)input;
    for (size_t i = 0; i < b->rows.count; i++)
        b->in_order[i] = (Sortable){0, &b->rows.items[i]};
    ok(b, rows_sort_by_time(b->in_order, b->rows.count));
    b->source = array_source(b->in_order, b->rows.count);
    return &b->source.source;
}

static int take_results(void *context, const ResultBatch *batch, char **error) {
    (void)error;
    Bench *b = context;
    assert_int_equal(batch->flags, 0);
    for (size_t i = 0; i < batch->count; i++, b->given++)
        b->sums[batch_anchor(batch, i).id] = batch->values[i * batch->width].integer;
    return SQLITE_OK;
}

static int lend_windows(void *context, Key key, const Sortable *rows, size_t count, Windows **out) {
    (void)key, (void)rows, (void)count;
    *out = &((Bench *)context)->windows;
    return SQLITE_OK;
}

static void forget_results(Bench *b) {
    for (size_t i = 0; i < LENGTH(b->sums); i++)
        b->sums[i] = NO_RESULT;
}

static Bench *bench_of(const char *view) {
    Bench *b = calloc(1, sizeof *b);
    if (!b || sqlite3_open(":memory:", &b->db) != SQLITE_OK)
        abort();
    host_open(&b->host, b->db);
    const Question *question = ask(&b->asked, "t INTEGER, x INTEGER, time = t", NULL, view);
    ok(b, program_compile(&b->program, &b->host, question, &b->error));
    b->engine = engine_of(&b->program);
    b->input = (Input){.open = open_rows, .least = INT64_MIN, .greatest = INT64_MAX};
    Target target = {b, take_results, .load = question_has_windows(question) ? lend_windows : NULL};
    b->pass = pass_start(&b->engine, &b->input, target, NULL, &b->error);
    b->windows.arena = &b->outputs;
    b->now.clock = b->batch_clock = NO_CLOCK;
    forget_results(b);
    return b;
}

static void bench_free(Bench *b) {
    windows_free(&b->windows);
    arena_free(&b->outputs);
    pass_end(&b->pass, SQLITE_OK);
    engine_free(&b->engine);
    program_free(&b->program);
    asked_free(&b->asked);
    rows_free(&b->rows);
    array_free(&b->record);
    host_close(&b->host);
    assert_int_equal(sqlite3_close(b->db), SQLITE_OK);
    free(b);
}

/* Each row's value follows from its rowid, so a sum shows which rows it holds. */
static int64_t value_of(int64_t id) {
    return id * id * 7919 % 1000003 + 1;
}

static void add(Bench *b, int64_t time) {
    int64_t id = (int64_t)b->rows.count + 1;
    Value values[] = {value_integer(time), value_integer(value_of(id))};
    size_t key_size;
    ok(b, record_encode(&b->asked.stream, values, PACK_DECIMALS, &b->record, &key_size, &b->error));
    Row fields = {.at = {time, id}, .stamp = b->now, .key_size = (uint32_t)key_size};
    ok(b, rows_encode(&b->rows, &fields, bytes_slice(&b->record)));
    if (time > b->batch_clock)
        b->batch_clock = time;
}

static void end_batch(Bench *b) {
    b->now.clock = b->batch_clock;
    b->now.sealed = (int64_t)b->rows.count;
}

static void update(Bench *b) {
    static Sortable entries[MOST_ROWS];
    size_t count = b->rows.count - b->applied;
    end_batch(b);
    for (size_t i = 0; i < count; i++)
        entries[i] = (Sortable){0, &b->rows.items[b->applied + i]};
    ok(b, pass_update(&b->pass, (Key){0}, entries, count));
    b->applied = b->rows.count;
    b->input.as_of = b->pass.strip.as_of = (int64_t)b->applied;
    b->pass.resumes = true;
}

static void update_one(Bench *b, int64_t time) {
    add(b, time);
    update(b);
}

typedef struct {
    const char *view;
    int before, after, cutoff;
} Case;

/* The rule itself: a row counts if the anchor was not closed, or flushed, when the row came. */
static int64_t sum_by_rule(const Bench *b, const Case *c, const Row *anchor) {
    int64_t sum = 0, time = anchor->at.time, closes = time + c->after + c->cutoff + 1;
    if (anchor->stamp.clock >= closes)
        return NO_RESULT;
    for (const Row *row = b->rows.items; row < b->rows.items + b->rows.count; row++)
        if (row->at.time >= time - c->before && row->at.time <= time + c->after &&
            row->stamp.clock < closes && row->stamp.flushed < anchor->at.id)
            sum += value_of(row->at.id);
    return sum;
}

static void check_sums(const Bench *b, const Case *c) {
    for (const Row *row = b->rows.items; row < b->rows.items + b->rows.count; row++)
        if (b->sums[row->at.id] != sum_by_rule(b, c, row))
            fail_msg("%s: rowid %d has %lld", c->view, (int)row->at.id,
                     (long long)b->sums[row->at.id]);
}

/* Rows out of order, in batches, with flushes, and with a strip that is folded or lost at times. */
static void play_history(Bench *b, uint64_t seed) {
    for (int64_t step = 0; step < 150; step++) {
        add(b, step / 2 - (random_below(&seed, 4) ? 0 : random_below(&seed, 25)));
        int dice = random_below(&seed, 40);
        if (dice < 20)
            end_batch(b);
        if (dice < 8)
            update(b);
        if (dice == 0)
            b->pass.resumes = false;
        if (dice == 1 || dice == 2)
            ok(b, trim_by_folding(&b->pass.strip));
        if (dice == 3 && step % 4 == 0)
            b->now.flushed = b->now.sealed;
    }
    if (b->applied < b->rows.count)
        update(b);
}

static const Case CASES[] = {
    {"s, sum(x), before = 5", 5, 0, 1000},
    {"s, sum(x), before = 30, after = 3, cutoff = 4", 30, 3, 4},
    {"s, sum(x), before = 0, after = 12, cutoff = 0", 0, 12, 0},
    {"s, sum(x), before = unbounded, cutoff = 10", 1000, 0, 10},
};

TEST(updates_follow_the_stamps_whatever_the_strip_holds) {
    for (uint64_t seed = 0; seed < 60; seed++) {
        const Case *c = &CASES[seed % LENGTH(CASES)];
        Bench *b = bench_of(c->view);
        play_history(b, seed);
        check_sums(b, c);
        bench_free(b);
    }
}

TEST(a_replay_gives_the_same_with_nothing_stored) {
    for (uint64_t seed = 100; seed < 140; seed++) {
        const Case *c = &CASES[seed % LENGTH(CASES)];
        Bench *b = bench_of(c->view);
        play_history(b, seed);
        forget_results(b);
        Sortable anchors[MOST_ROWS];
        size_t count = 0;
        for (size_t i = 0; i < b->rows.count; i++)
            if (!is_past_cutoff(b->engine.question, &b->rows.items[i]))
                anchors[count++] = (Sortable){0, &b->rows.items[i]};
        b->input.now = b->now;
        b->pass.resumes = false;
        ok(b, pass_replay(&b->pass, (Key){0}, anchors, count));
        check_sums(b, c);
        bench_free(b);
    }
}

TEST(late_rows_revise_each_result_that_they_touch_once) {
    Bench *b = bench_of("s, sum(x), before = 25");
    for (int time = 0; time < 200; time += 10)
        update_one(b, time);
    assert_int_equal(b->given, 20);
    b->given = 0;
    add(b, 51);
    add(b, 52);
    update(b);
    assert_int_equal(b->given, 4); /* the two new rows, and those at 60 and 70 */
    assert_int_equal(b->sums[7],
                     value_of(5) + value_of(6) + value_of(7) + value_of(21) + value_of(22));
    bench_free(b);
}

TEST(a_folded_strip_stays_short_and_reads_only_its_edge) {
    Bench *b = bench_of("s, sum(x), before = 2000");
    int64_t want = 0;
    for (int time = 0; time < 2500; time++)
        add(b, time);
    update(b);
    ok(b, trim_by_folding(&b->pass.strip));
    assert_in_range(b->pass.strip.count, 1, 100);
    b->engine.rows_read = 0;
    update_one(b, 2500);
    for (int id = 501; id <= 2501; id++)
        want += value_of(id);
    assert_int_equal(b->sums[2501], want);
    assert_in_range(b->engine.rows_read, 0, 100);
    bench_free(b);
}

static void assert_window(const Bench *b, size_t index, int64_t start, int64_t end) {
    assert_true(index < b->windows.list.count);
    assert_int_equal(b->windows.list.items[index].start, start);
    assert_int_equal(b->windows.list.items[index].end, end);
    assert_true(b->windows.list.items[index].outputs.size > 0);
}

TEST(a_row_opens_every_hopping_window_that_holds_it) {
    Bench *b = bench_of("s, sum(x), every = 10, size = 30");
    update_one(b, -1);
    assert_int_equal(b->windows.list.count, 3);
    assert_window(b, 0, -30, 0);
    assert_window(b, 2, -10, 20);
    bench_free(b);
}

TEST(a_late_row_joins_two_sessions) {
    Bench *b = bench_of("s, sum(x), gap = 5");
    update_one(b, 0);
    update_one(b, 10);
    update_one(b, 16);
    assert_int_equal(b->windows.list.count, 3);
    update_one(b, 5);
    assert_int_equal(b->windows.list.count, 2);
    assert_window(b, 0, 0, 10);
    assert_window(b, 1, 16, 16);
    bench_free(b);
}

static Status status_of(const Question *question, int64_t clock, int64_t flushed) {
    Moment now = {.own = {clock, 1, flushed}};
    return status_at(question, row_life(&question->life, (Position){100, 1}), &now);
}

TEST(a_status_changes_at_the_exact_clock) {
    Asked a;
    const Question *question =
        ask(&a, "t INTEGER, time = t", NULL,
            "s, count(*), after = 5, delay = 2, cutoff = 3, keep_results = 20");
    assert_int_equal(status_of(question, 101, 0), STATUS_PENDING);
    assert_int_equal(status_of(question, 102, 0), STATUS_OPEN);
    assert_int_equal(status_of(question, 108, 0), STATUS_OPEN);
    assert_int_equal(status_of(question, 109, 0), STATUS_FINAL);
    assert_int_equal(status_of(question, 120, 0), STATUS_FINAL);
    assert_int_equal(status_of(question, 121, 0), STATUS_REMOVED);
    assert_int_equal(status_of(question, 100, 1), STATUS_FINAL);
    asked_free(&a);
}

static Interval times(int64_t from, int64_t to) {
    return (Interval){start_of(from), start_of(to)};
}

static void assert_takes(Intervals *stale, Position before, int64_t from, int64_t to) {
    Interval got;
    assert_true(intervals_take(stale, before, &got));
    assert_int_equal(got.from.time, from);
    assert_int_equal(got.to.time, to);
}

TEST(stale_intervals_merge_and_come_out_in_order) {
    Intervals stale = {0};
    Interval added[] = {times(50, 60), times(10, 20), times(30, 40), times(5, 5), times(20, 35)};
    Interval none;
    for (size_t i = 0; i < LENGTH(added); i++)
        assert_int_equal(intervals_add(&stale, added[i]), SQLITE_OK);
    assert_false(intervals_take(&stale, start_of(10), &none));
    assert_takes(&stale, start_of(15), 10, 15);
    assert_takes(&stale, TOP, 15, 40);
    assert_takes(&stale, TOP, 50, 60);
    assert_false(intervals_take(&stale, TOP, &none));
    array_free(&stale);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(updates_follow_the_stamps_whatever_the_strip_holds),
        cmocka_unit_test(a_replay_gives_the_same_with_nothing_stored),
        cmocka_unit_test(late_rows_revise_each_result_that_they_touch_once),
        cmocka_unit_test(a_folded_strip_stays_short_and_reads_only_its_edge),
        cmocka_unit_test(a_row_opens_every_hopping_window_that_holds_it),
        cmocka_unit_test(a_late_row_joins_two_sessions),
        cmocka_unit_test(a_status_changes_at_the_exact_clock),
        cmocka_unit_test(stale_intervals_merge_and_come_out_in_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
