#include "database.h"

/* The values as the digits of a number in base 31, modulo a prime: any change of order shows. */
typedef struct {
    sqlite3_int64 number;
    sqlite3_int64 scale; /* 31 to the number of rows, or 0 for none */
    int saw_text;
} Digits;

#define PRIME 1000000007

static void append(Digits *digits, const Digits *later) {
    if (later->scale == 0)
        return;
    digits->number = (digits->number * later->scale + later->number) % PRIME;
    digits->scale = (digits->scale ? digits->scale : 1) * later->scale % PRIME;
    digits->saw_text |= later->saw_text;
}

static void digits_add(void *calls, void *digits, int arg_count, const rangeover_value *args) {
    ++*(long *)calls;
    const rangeover_value *last = &args[arg_count - 1];
    sqlite3_int64 digit = last->type == SQLITE_INTEGER ? last->integer : 0;
    append(digits, &(Digits){digit, 31, last->type == SQLITE_TEXT});
}

static void digits_merge(void *calls, void *digits, const void *later) {
    ++*(long *)calls;
    append(digits, later);
}

static void digits_result(void *calls, const void *digits, rangeover_result *result) {
    (void)calls;
    if (((const Digits *)digits)->saw_text)
        rangeover_result_error(result, "text is no digit");
    rangeover_result_int64(result, ((const Digits *)digits)->number);
}

/* The same, row by row, as an SQL aggregate for the brute-force answer. */
static void plain_step(sqlite3_context *context, int count, sqlite3_value **args) {
    sqlite3_int64 *number = sqlite3_aggregate_context(context, sizeof *number);
    *number = (*number * 31 + sqlite3_value_int64(args[count - 1])) % PRIME;
}

static void plain_final(sqlite3_context *context) {
    sqlite3_int64 *number = sqlite3_aggregate_context(context, sizeof *number);
    sqlite3_result_int64(context, *number);
}

static sqlite3 *open_with_digits(size_t state_size, void *calls) {
    sqlite3 *db = open_database(":memory:");
    rangeover_mergeable_aggregate hook = {
        .version = RANGEOVER_STRUCT_VERSION,
        .name = "digits",
        .arg_count = -1,
        .user_data = calls,
        .state_size = state_size,
        .add = digits_add,
        .merge = digits_merge,
        .result = digits_result,
    };
    assert_int_equal(rangeover_create_mergeable_aggregate(db, &hook), SQLITE_OK);
    assert_int_equal(
        sqlite3_create_function(db, "plain", 1, SQLITE_UTF8, NULL, NULL, plain_step, plain_final),
        SQLITE_OK);
    run(db, STREAM);
    return db;
}

static void run_formatted(sqlite3 *db, const char *format, ...) {
    va_list args;
    va_start(args, format);
    char *sql = sqlite3_vmprintf(format, args);
    va_end(args);
    run(db, sql);
    sqlite3_free(sql);
}

/* A third of the rows are late, times repeat, and commits hold one row or many. */
static void insert_disorderly_rows(sqlite3 *db, int count, uint64_t seed) {
    run(db, "CREATE TABLE copy(k, t, x); CREATE INDEX by_time ON copy(k, t); BEGIN");
    for (int i = 0; i < count; i++) {
        int key = random_below(&seed, 2);
        int time = i / 2 - (random_below(&seed, 3) == 0 ? random_below(&seed, 150) : 0);
        int x = random_below(&seed, 31);
        run_formatted(db, "INSERT INTO s VALUES (%d, %d, %d)", key, time, x);
        run_formatted(db, "INSERT INTO copy VALUES (%d, %d, %d)", key, time, x);
        if (random_below(&seed, 8) == 0)
            run(db, "COMMIT; BEGIN");
    }
    run(db, "COMMIT");
}

static void compare_with_brute_force(const char *filter, size_t state_size, uint64_t seed) {
    long calls = 0;
    sqlite3 *db = open_with_digits(state_size, &calls);
    run_formatted(db,
                  "CREATE VIRTUAL TABLE v USING range_view(s,"
                  "  digits(k, x) FILTER (WHERE %s) AS d, before = 90, after = 7)",
                  filter);
    insert_disorderly_rows(db, 600, seed);
    run_formatted(db,
                  "CREATE TABLE expected AS SELECT rowid AS id, (SELECT plain(x) FROM ("
                  "  SELECT x FROM copy WHERE k = anchor.k AND (%s)"
                  "  AND t BETWEEN anchor.t - 90 AND anchor.t + 7 ORDER BY t, rowid)) AS d "
                  "FROM copy AS anchor",
                  filter);
    expect_rows(db, "SELECT count(*) FROM expected e JOIN v ON v.rowid = e.id AND v.d = e.d",
                "600");
    close_database(db);
}

TEST(merges_in_range_order_when_rows_are_late) {
    for (uint64_t seed = 0; seed < 4; seed++)
        compare_with_brute_force("true", sizeof(Digits), seed);
}

TEST(takes_a_filter) {
    compare_with_brute_force("x % 3 = 0", sizeof(Digits), 10);
    compare_with_brute_force("x < anchor.x", sizeof(Digits), 11);
}

TEST(states_of_any_size_are_aligned) {
    compare_with_brute_force("true", sizeof(Digits) + 1, 20);
    compare_with_brute_force("x = 0", 65536, 21);
}

TEST(an_empty_range_has_the_zero_state) {
    long calls = 0;
    sqlite3 *db = open_with_digits(sizeof(Digits), &calls);
    run(db, "INSERT INTO s VALUES ('a', 1, 5), ('a', 2, 6), ('a', 3, 7)");
    expect_rows(db,
                "SELECT value FROM range_over('s', 'digits(x)', "
                "'before = 2, exclude_anchor = true')",
                "0 5 161");
    close_database(db);
}

TEST(a_rejected_row_fails_only_the_ranges_that_hold_it) {
    long calls = 0;
    sqlite3 *db = open_with_digits(sizeof(Digits), &calls);
    run(db, "CREATE VIRTUAL TABLE v USING range_view(s, digits(x) AS d, before = 1);"
            "INSERT INTO s VALUES ('a', 1, 5), ('a', 2, 'six'), ('a', 3, 1), ('a', 4, 2)");
    expect_rows(db, "SELECT d, _status FROM v", "5|open NULL|error NULL|error 33|open");
    expect_error(db, "SELECT * FROM range_over('s', 'digits(x)', 'before = 1')",
                 "text is no digit");
    close_database(db);
}

/* Adding up each range afresh would take 2,000 calls a row. */
TEST(a_wide_range_takes_few_calls_a_row) {
    long calls = 0;
    sqlite3 *db = open_with_digits(sizeof(Digits), &calls);
    run(db, "CREATE VIRTUAL TABLE v USING range_view(s, digits(x) + 1 AS d, before = 2000);"
            "WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 10000)"
            "INSERT INTO s SELECT 'a', i, i % 31 FROM n");
    assert_in_range(calls, 10000, 10000 * 12);
    close_database(db);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(merges_in_range_order_when_rows_are_late),
        cmocka_unit_test(takes_a_filter),
        cmocka_unit_test(states_of_any_size_are_aligned),
        cmocka_unit_test(an_empty_range_has_the_zero_state),
        cmocka_unit_test(a_rejected_row_fails_only_the_ranges_that_hold_it),
        cmocka_unit_test(a_wide_range_takes_few_calls_a_row),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
