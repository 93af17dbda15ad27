#include "logged_stream.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#ifdef __APPLE__
#define st_mtim st_mtimespec
#endif

/* A polynomial hash of the rows' values, so it changes with their order as well. */
typedef struct {
    uint64_t sum, power;
} Polynomial;

typedef struct {
    Aggregator aggregator;
    const StreamDef *def;
    Polynomial made;
    int64_t rows_added;
    int64_t bad_x; /* it fails on a row that has this */
} Hasher;

static const Polynomial EMPTY = {0, 1};

static Polynomial join(Polynomial a, Polynomial b) {
    return (Polynomial){a.sum * b.power + b.sum, a.power * b.power};
}

static Polynomial single(const Aggregator *aggregator, int64_t id, int64_t x) {
    return (Polynomial){hash_integer((uint64_t)x, (uint64_t)id), 1000003 + 2 * aggregator->name};
}

static int add_row(Aggregator *aggregator, const Row *row, char **error) {
    Hasher *hasher = (Hasher *)aggregator;
    int64_t x = x_of(hasher->def, row);
    hasher->rows_added++;
    hasher->made = join(hasher->made, single(aggregator, row->at.id, x));
    return x == hasher->bad_x ? fail(error, SQLITE_ERROR, "a bad row") : SQLITE_OK;
}

static int add_partial(Aggregator *aggregator, Slice partial, char **error) {
    (void)error;
    Hasher *hasher = (Hasher *)aggregator;
    assert_int_equal(partial.size, 16);
    hasher->made =
        join(hasher->made, (Polynomial){get_fixed(partial.data), get_fixed(partial.data + 8)});
    return SQLITE_OK;
}

static int finish(Aggregator *aggregator, Bytes *out) {
    Hasher *hasher = (Hasher *)aggregator;
    uint8_t bytes[16];
    put_fixed(put_fixed(bytes, hasher->made.sum), hasher->made.power);
    hasher->made = EMPTY;
    return out ? bytes_append(out, (Slice){bytes, sizeof bytes}) : SQLITE_OK;
}

static Hasher hasher_of(const StreamDef *def, uint64_t name) {
    return (Hasher){{name, add_row, add_partial, finish}, def, EMPTY, 0, -1};
}

static void assert_skipped(const Scan *scan, const Skip *skip, const Expected *rows) {
    Polynomial want = EMPTY;
    for (int64_t i = 0; i < skip->rows; i++) {
        const Expected *row = &rows[scan->backward ? skip->rows - 1 - i : i];
        want = join(want, single(skip->aggregator, row->at.id, row->x));
    }
    assert_int_equal(skip->partial.size, 16);
    assert_int_equal(get_fixed(skip->partial.data), want.sum);
    assert_int_equal(get_fixed(skip->partial.data + 8), want.power);
    assert_int_equal(skip->last.id, rows[skip->rows - 1].at.id);
    assert_int_equal(skip->last.time, rows[skip->rows - 1].at.time);
    assert_in_range(skip->rows, 1, skip->most_rows);
    assert_false(scan->backward ? position_less(skip->last, skip->bound)
                                : position_less(skip->bound, skip->last));
}

/*
** Skips wherever it can, within random limits if there is a seed. Returns how many steps it took.
*/
static int check_scan(LoggedStream *s, Hasher *hasher, int text, const Scan *scan, uint64_t *seed) {
    static Expected expected[MOST_ENTRIES];
    uint8_t room[16];
    BufferCursor cursor = buffer_cursor(&s->buffer, hasher->def, key_with(hasher->def, text, room));
    Source *source = &cursor.source;
    size_t count = logged_expect(s, (int)(hasher->def - s->defs), 1U << text, scan, expected);
    CHECK(source->seek(source, scan, &message));
    int steps = 0;
    for (size_t done = 0;; steps++) {
        Skip skip = {.aggregator = &hasher->aggregator, .most_rows = INT64_MAX};
        skip.bound = scan->backward ? start_of(INT64_MIN) : end_of(INT64_MAX);
        if (seed && count && random_below(seed, 4) == 0)
            skip.bound = expected[random_below(seed, (int)count)].at;
        if (seed && random_below(seed, 4) == 0)
            skip.most_rows = random_below(seed, 30);
        if (!seed || random_below(seed, 8))
            CHECK((source->skip)(source, &skip, &message));
        assert_true(hasher->made.power == 1 && (size_t)skip.rows <= count - done);
        if (skip.rows) {
            assert_skipped(scan, &skip, expected + done);
            done += (size_t)skip.rows;
            continue;
        }
        const Row *row;
        CHECK(source->next(source, &row, &message));
        if (done == count) {
            assert_null(row);
            break;
        }
        assert_row(hasher->def, row, &expected[done++]);
    }
    source->pause(source);
    return steps;
}

static void play(uint64_t seed) {
    bool in_file = seed % 2;
    int rare = seed % 3 ? 150 : 12, per_time = seed % 5 ? 1 : 100, run_every = seed % 7 ? 25 : 300;
    LoggedStream *s = logged_new(in_file);
    for (int step = 1; step < 1500; step++) {
        int time = random_below(&seed, rare) ? step : random_below(&seed, step);
        Logged entry = {.time = time / per_time, .unique = step, .x = random_below(&seed, 1000)};
        entry.keys[BY_KEY] = 1 + random_below(&seed, 3);
        entry.keys[BY_GROUP] = random_below(&seed, 3);
        logged_add(s, entry);
        if (random_below(&seed, rare) == 0)
            logged_correct(s, random_below(&seed, step), &seed);
        if (random_below(&seed, run_every) == 0)
            logged_make_run(s, false);
        if (in_file && random_below(&seed, 100) == 0)
            logged_reconnect(s, SQLITE_OPEN_READWRITE);
        if (random_below(&seed, 400) == 0)
            buffer_remove_files(&s->log.shadow);
        if (random_below(&seed, 12))
            continue;
        Hasher hasher = hasher_of(&s->defs[random_below(&seed, 2)], random_next(&seed) % 2);
        Scan scan = random_scan(s, &seed, step / per_time + 1);
        check_scan(s, &hasher, 1 + random_below(&seed, 2), &scan, &seed);
    }
    logged_free(s);
}

TEST(trees_agree_with_the_rows) {
    for (uint64_t seed = 0; seed < 30; seed++)
        play(seed);
}

enum { RUN_ROWS = 1000, RUNS = 2, FEW_STEPS = 60 };

static LoggedStream *long_stream(void) {
    LoggedStream *s = logged_new(true);
    for (int i = 1; i <= RUNS * RUN_ROWS; i++) {
        logged_add(s, (Logged){.time = i, .unique = i, .x = i, .keys = {1, 1}});
        if (i % RUN_ROWS == 0)
            logged_make_run(s, false);
    }
    return s;
}

static const Scan FORWARD = {{17, 0}, RUNS *RUN_ROWS - 29, false, 1, INT64_MAX, false};
static const Scan BACKWARD = {{RUNS * RUN_ROWS - 5, 0}, 41, true, 1, INT64_MAX, false};

TEST(a_new_connection_reads_a_wide_range_in_few_steps) {
    LoggedStream *s = long_stream();
    Hasher hasher = hasher_of(s->defs, 1);
    assert_in_range(check_scan(s, &hasher, 1, &FORWARD, NULL), 1, FEW_STEPS);
    logged_reconnect(s, SQLITE_OPEN_READONLY);
    assert_in_range(check_scan(s, &hasher, 1, &BACKWARD, NULL), 1, FEW_STEPS);
    assert_int_equal(hasher.rows_added, RUNS * RUN_ROWS);
    logged_free(s);
}

TEST(a_late_row_and_a_correction_cost_only_the_rows_around_them) {
    LoggedStream *s = long_stream();
    Hasher hasher = hasher_of(s->defs, 1);
    logged_add(s, (Logged){.time = 700, .keys = {1, 1}});
    logged_add(s, (Logged){.time = 3, .keys = {3, 1}});
    logged_correct(s, 1500, &(uint64_t){0});
    logged_make_run(s, false);
    assert_in_range(check_scan(s, &hasher, 1, &FORWARD, NULL), 1, 2 * FEW_STEPS);
    assert_in_range(check_scan(s, &hasher, 1, &BACKWARD, NULL), 1, 2 * FEW_STEPS);
    logged_free(s);
}

TEST(a_read_only_connection_keeps_trees_in_memory) {
    LoggedStream *s = long_stream();
    Hasher hasher = hasher_of(s->defs, 1);
    Scan one_run = {start_of(0), RUN_ROWS, false, 1, INT64_MAX, false};
    logged_reconnect(s, SQLITE_OPEN_READONLY);
    for (int i = 0; i < 3; i++)
        assert_int_equal(check_scan(s, &hasher, 1, &one_run, NULL), 1);
    assert_int_equal(hasher.rows_added, RUN_ROWS);
    logged_free(s);
}

TEST(a_narrow_range_makes_no_trees) {
    LoggedStream *s = long_stream();
    Hasher hasher = hasher_of(s->defs, 1);
    check_scan(s, &hasher, 1, &(Scan){start_of(500), 503, false, 1, INT64_MAX, false}, NULL);
    assert_int_equal(hasher.rows_added, 0);
    logged_free(s);
}

TEST(a_row_that_cannot_be_aggregated_fails_no_scan) {
    LoggedStream *s = long_stream();
    Hasher hasher = hasher_of(s->defs, 1);
    hasher.bad_x = 5;
    for (int i = 0; i < 2; i++)
        assert_in_range(check_scan(s, &hasher, 1, &FORWARD, NULL), 900, RUN_ROWS + FEW_STEPS);
    assert_int_equal(hasher.rows_added, 5 + RUN_ROWS);
    assert_null(message);
    logged_free(s);
}

TEST(a_wipe_erases_trees) {
    LoggedStream *s = long_stream();
    Hasher hasher = hasher_of(s->defs, 1);
    check_scan(s, &hasher, 1, &FORWARD, NULL);
    CHECK(buffer_wipe(&s->buffer, &message));
    check_scan(s, &hasher, 1, &FORWARD, NULL);
    assert_int_equal(hasher.rows_added, 2 * RUNS * RUN_ROWS);
    logged_free(s);
}

/* Flips a bit wherever the file has these bytes, and keeps its size and times. */
static void rot(const LoggedStream *s, uint64_t bytes) {
    char path[80];
    struct stat file;
    snprintf(path, sizeof path, "%s-rangeover", s->path);
    int descriptor = open(path, O_RDWR), found = 0;
    assert_int_equal(fstat(descriptor, &file), 0);
    uint8_t *content = mmap(NULL, (size_t)file.st_size, PROT_READ, MAP_SHARED, descriptor, 0);
    for (off_t at = 0; at + 8 <= file.st_size; at++)
        if (get_fixed(content + at) == bytes)
            found += (int)pwrite(descriptor, &(uint8_t){content[at] ^ 1}, 1, at);
    assert_true(found > 0);
    munmap(content, (size_t)file.st_size);
    futimens(descriptor, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, file.st_mtim});
    close(descriptor);
}

TEST(rot_in_a_tree_is_caught_by_its_checksum) {
    LoggedStream *s = long_stream();
    Hasher hasher = hasher_of(s->defs, 1);
    Scan all = {start_of(0), INT64_MAX, false, 1, INT64_MAX, false};
    Polynomial root = EMPTY;
    for (int i = 1; i <= RUN_ROWS; i++)
        root = join(root, single(&hasher.aggregator, i, i));
    check_scan(s, &hasher, 1, &all, NULL);
    logged_reconnect(s, SQLITE_OPEN_READWRITE);
    rot(s, root.sum);
    check_scan(s, &hasher, 1, &all, NULL);
    assert_true(hasher.rows_added > (int64_t)RUNS * RUN_ROWS);
    logged_free(s);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(trees_agree_with_the_rows),
        cmocka_unit_test(a_new_connection_reads_a_wide_range_in_few_steps),
        cmocka_unit_test(a_late_row_and_a_correction_cost_only_the_rows_around_them),
        cmocka_unit_test(a_read_only_connection_keeps_trees_in_memory),
        cmocka_unit_test(a_narrow_range_makes_no_trees),
        cmocka_unit_test(a_row_that_cannot_be_aggregated_fails_no_scan),
        cmocka_unit_test(a_wipe_erases_trees),
        cmocka_unit_test(rot_in_a_tree_is_caught_by_its_checksum),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
