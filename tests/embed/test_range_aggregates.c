#include "database.h"

#include <lmdb.h>
#include <sys/wait.h>

typedef void Compute(void *user_data, const rangeover_row *anchor, rangeover_cursor *cursor,
                     rangeover_result *result);

#define ROWS "INSERT INTO s VALUES ('a', 10, 1), ('a', 30, 3), ('b', 20, 9), ('a', 20, 2);"
#define VIEW(outputs) "CREATE VIRTUAL TABLE v USING range_view(s, " outputs ", before = 10);"
#define OVER(outputs) "SELECT value FROM range_over('s', '" outputs "', 'before = 10')"

static void add_hook(sqlite3 *db, const char *name, Compute *compute, void *user_data) {
    rangeover_range_aggregate hook = {
        .version = RANGEOVER_STRUCT_VERSION,
        .name = name,
        .arg_count = -1,
        .user_data = user_data,
        .compute = compute,
    };
    assert_int_equal(rangeover_create_range_aggregate(db, &hook), SQLITE_OK);
}

static sqlite3 *open_with_hook(Compute *compute, void *user_data) {
    sqlite3 *db = open_database(":memory:");
    add_hook(db, "hook", compute, user_data);
    run(db, STREAM);
    return db;
}

static void append_hook_row(sqlite3_str *text, const rangeover_row *row) {
    sqlite3_str_appendf(text, "%lld@%lld", row->rowid, row->time);
    for (int i = 0; i < row->arg_count; i++) {
        if (row->args[i].type == SQLITE_NULL)
            sqlite3_str_appendall(text, "=null");
        else
            sqlite3_str_appendf(text, "=%g", row->args[i].real);
    }
}

/* Writes what it is shown: anchor:row,row, each as rowid@time=argument. The anchor is read last,
** as it must outlive the cursor's moves. */
static void describe(void *unused, const rangeover_row *anchor, rangeover_cursor *cursor,
                     rangeover_result *result) {
    (void)unused;
    sqlite3_str *rows = sqlite3_str_new(NULL);
    const rangeover_row *row;
    while (rangeover_next(cursor, &row) == SQLITE_ROW) {
        sqlite3_str_appendall(rows, sqlite3_str_length(rows) ? "," : "");
        append_hook_row(rows, row);
    }
    sqlite3_str *text = sqlite3_str_new(NULL);
    append_hook_row(text, anchor);
    sqlite3_str_appendf(text, ":%z", sqlite3_str_finish(rows));
    rangeover_value value = {
        .type = SQLITE_TEXT, .size = sqlite3_str_length(text), .bytes = sqlite3_str_value(text)};
    rangeover_result_value(result, &value);
    sqlite3_free(sqlite3_str_finish(text));
}

/* Stops after one row. */
static void first_argument(void *unused, const rangeover_row *anchor, rangeover_cursor *cursor,
                           rangeover_result *result) {
    (void)unused;
    (void)anchor;
    const rangeover_row *row;
    if (rangeover_next(cursor, &row) == SQLITE_ROW)
        rangeover_result_value(result, &row->args[0]);
}

static void raise_on_even(void *unused, const rangeover_row *anchor, rangeover_cursor *cursor,
                          rangeover_result *result) {
    first_argument(unused, anchor, cursor, result);
    if (anchor->args[0].integer % 2 == 0) {
        char message[] = "an even number";
        rangeover_result_error(result, message);
        message[0] = '?';
    }
    rangeover_result_int64(result, anchor->args[0].integer);
}

static void second_pass(void *code, const rangeover_row *anchor, rangeover_cursor *cursor,
                        rangeover_result *result) {
    (void)anchor;
    const rangeover_row *row;
    while (rangeover_next(cursor, &row) == SQLITE_ROW)
        rangeover_result_int64(result, 1);
    *(int *)code = rangeover_next(cursor, &row);
    rangeover_result_int64(result, 2);
}

static void out_of_memory_on_2(void *unused, const rangeover_row *anchor, rangeover_cursor *cursor,
                               rangeover_result *result) {
    first_argument(unused, anchor, cursor, result);
    if (anchor->args[0].integer == 2)
        rangeover_result_nomem(result);
}

typedef struct {
    sqlite3 *db;
    const char *sql;
    int successes, failures;
} Meddler;

static void run_sql(void *user_data, const rangeover_row *anchor, rangeover_cursor *cursor,
                    rangeover_result *result) {
    Meddler *meddler = user_data;
    if (sqlite3_exec(meddler->db, meddler->sql, NULL, NULL, NULL) == SQLITE_OK)
        meddler->successes++;
    else
        meddler->failures++;
    first_argument(NULL, anchor, cursor, result);
}

TEST(sees_the_anchor_and_its_range_in_order) {
    sqlite3 *db = open_with_hook(describe, NULL);
    const char *expected = "1@10=1:1@10=1 2@30=3:4@20=2,2@30=3 3@20=9:3@20=9 4@20=2:1@10=1,4@20=2";
    run(db, VIEW("hook(x) AS h") ROWS);
    expect_rows(db, "SELECT h FROM v", expected);
    expect_rows(db, OVER("HOOK(x)"), expected);
    close_database(db);
}

TEST(takes_any_arguments) {
    sqlite3 *db = open_with_hook(describe, NULL);
    run(db, ROWS);
    expect_rows(db, OVER("hook()") " WHERE anchor = 2", "2@30:4@20,2@30");
    expect_rows(db, OVER("hook(x / 2.0, x - anchor.x)") " WHERE anchor = 2",
                "2@30=1.5=0:4@20=1=-1,2@30=1.5=0");
    expect_error(db, OVER("hook(1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17)"), "hook");
    close_database(db);
}

TEST(filter_hides_rows) {
    sqlite3 *db = open_with_hook(describe, NULL);
    run(db, ROWS);
    expect_rows(db, OVER("hook() FILTER (WHERE x <> 2)"),
                "1@10:1@10 2@30:2@30 3@20:3@20 4@20:1@10");
    expect_rows(db, OVER("hook() FILTER (WHERE x < anchor.x)"), "1@10: 2@30:4@20 3@20: 4@20:1@10");
    close_database(db);
}

TEST(the_anchor_of_range_at_is_no_row) {
    sqlite3 *db = open_with_hook(describe, NULL);
    run(db, ROWS);
    expect_rows(db, "SELECT value FROM range_at('s', 'hook(x)', 'before = 10', 'a', 25)",
                "0@25=null:4@20=2");
    close_database(db);
}

TEST(values_of_every_type_pass_through) {
    sqlite3 *db = open_with_hook(first_argument, NULL);
    run(db, VIEW("hook(x) AS h") "INSERT INTO s VALUES ('a', 0, NULL), ('b', 0, 2.5), ('c', 0, ''),"
                                 "('d', 0, 9223372036854775807), ('e', 0, 'é'), ('f', 0, x'00ff'),"
                                 "('g', 0, x'')");
    expect_rows(db, "SELECT quote(h) FROM v", "NULL 2.5 '' 9223372036854775807 'é' X'00FF' X''");
    close_database(db);
}

TEST(may_stop_early_inside_an_expression) {
    sqlite3 *db = open_with_hook(first_argument, NULL);
    run(db, VIEW("hook(x) * 100 + sum(x) AS h, hook(t) AS first_t") ROWS);
    expect_rows(db, "SELECT h, first_t FROM v", "101|10 205|20 909|20 103|10");
    close_database(db);
}

TEST(an_error_marks_one_result_and_fails_a_query) {
    sqlite3 *db = open_with_hook(raise_on_even, NULL);
    run(db, VIEW("hook(x) AS h, count(*) AS n") ROWS);
    expect_rows(db, "SELECT h, n, _status FROM v", "1|1|open 3|2|open 9|1|open NULL|NULL|error");
    expect_rows(db,
                "SELECT value LIKE '%an even number%' FROM range_stats('v') "
                "WHERE name = 'last_error'",
                "1");
    expect_error(db, OVER("hook(x)"), "an even number");
    close_database(db);
}

TEST(a_row_that_raises_fails_the_result) {
    sqlite3 *db = open_with_hook(describe, NULL);
    run(db, VIEW("hook(abs(x)) AS h") "INSERT INTO s VALUES "
                                      "('a', 0, -9223372036854775808), ('a', 5, 1), ('a', 15, 1)");
    expect_rows(db, "SELECT _status FROM v", "error error open");
    expect_error(db, OVER("hook(abs(x))"), "overflow");
    close_database(db);
}

TEST(a_second_pass_is_an_error) {
    int code = SQLITE_OK;
    sqlite3 *db = open_with_hook(second_pass, &code);
    run(db, VIEW("hook(x) AS h") ROWS);
    assert_int_equal(code, SQLITE_MISUSE);
    expect_rows(db, "SELECT DISTINCT h, _status FROM v", "NULL|error");
    expect_error(db, OVER("hook(x)"), "no second pass");
    close_database(db);
}

TEST(out_of_memory_fails_the_statement) {
    sqlite3 *db = open_with_hook(out_of_memory_on_2, NULL);
    run(db, VIEW("hook(x) AS h"));
    assert_int_equal(sqlite3_exec(db, ROWS, NULL, NULL, NULL), SQLITE_NOMEM);
    run(db, "INSERT INTO s VALUES ('a', 20, 5)");
    expect_rows(db, "SELECT rowid, h FROM v", "1|5");
    close_database(db);
}

static void expect_refusal(const char *sql) {
    Meddler meddler = {.sql = sql};
    sqlite3 *db = meddler.db = open_with_hook(run_sql, &meddler);
    run(db, VIEW("hook(x) AS h") ROWS);
    run(db, "BEGIN; INSERT INTO s VALUES ('a', 35, 4); SELECT * FROM v; COMMIT");
    if (meddler.successes > 0 || meddler.failures == 0)
        fail_msg("%s: %d successes, %d failures", sql, meddler.successes, meddler.failures);
    expect_rows(db, "SELECT h FROM v", "1 2 9 1 3");
    expect_rows(db, "SELECT count(*) FROM s", "5");
    close_database(db);
}

TEST(cannot_touch_its_own_stream) {
    expect_refusal("INSERT INTO s VALUES ('a', 25, 7)");
    expect_refusal("SELECT range_advance('s', 1000)");
    expect_refusal("SELECT range_flush('s')");
    expect_refusal("SELECT range_forget('s', 'a')");
    expect_refusal("SELECT * FROM s");
    expect_refusal("SELECT * FROM v");
    expect_refusal("DROP TABLE v");
    expect_refusal("DROP TABLE s");
}

TEST(cannot_write_to_the_stream_that_a_query_is_reading) {
    Meddler meddler = {.sql = "INSERT INTO s VALUES ('a', 25, 7)"};
    sqlite3 *db = meddler.db = open_with_hook(run_sql, &meddler);
    run(db, ROWS);
    expect_rows(db, OVER("hook(x)"), "1 2 9 1");
    expect_rows(db, "SELECT value FROM range_at('s', 'hook(x)', 'before = 10', 'a', 25)", "2");
    assert_int_equal(meddler.successes, 0);
    expect_rows(db, "SELECT count(*) FROM s", "4");
    close_database(db);
}

TEST(may_read_other_tables) {
    Meddler meddler = {.sql = "SELECT * FROM rates"};
    sqlite3 *db = meddler.db = open_with_hook(run_sql, &meddler);
    run(db, "CREATE TABLE rates(rate);" VIEW("hook(x) AS h") ROWS);
    assert_true(meddler.successes >= 4 && meddler.failures == 0);
    close_database(db);
}

/* A slot's line ends in the transaction that it reads, or in a dash if it is idle. */
static int count_reader(const char *line, void *count) {
    size_t size = strlen(line);
    *(int *)count += size > 1 && line[size - 2] >= '0' && line[size - 2] <= '9';
    return 0;
}

/* LMDB allows a process one handle on a file, so a child does the counting. */
static int count_lmdb_readers(const TempFile *file) {
    char path[300];
    snprintf(path, sizeof path, "%s-rangeover", file->path);
    pid_t child = fork();
    if (child == 0) {
        MDB_env *env;
        int count = 0;
        if (mdb_env_create(&env) || mdb_env_open(env, path, MDB_NOSUBDIR | MDB_RDONLY, 0600) ||
            mdb_reader_list(env, count_reader, &count) < 0)
            _exit(255);
        _exit(count);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status));
    return WEXITSTATUS(status);
}

TEST(no_path_leaves_an_lmdb_reader) {
    TempFile file = temp_file();
    sqlite3 *db = open_database(file.path);
    int code;
    add_hook(db, "stops", first_argument, NULL);
    add_hook(db, "raises", raise_on_even, NULL);
    add_hook(db, "again", second_pass, &code);
    add_hook(db, "starves", out_of_memory_on_2, NULL);
    run(db,
        STREAM VIEW(
            "stops(x) AS a, raises(x) AS b, again(x) AS c") "WITH n(i) AS (SELECT 1 UNION ALL "
                                                            "SELECT i + 1 FROM n WHERE i < 10000)"
                                                            "INSERT INTO s SELECT 'a', i, i FROM n;"
                                                            "INSERT INTO s VALUES ('a', 50, 1)");
    expect_rows(db, OVER("stops(x)") " WHERE anchor = 100", "90");
    expect_error(db, OVER("raises(x)"), "an even number");
    expect_error(db, OVER("again(x)"), "no second pass");
    expect_error(db, OVER("starves(x)"), "out of memory");
    assert_int_equal(count_lmdb_readers(&file), 0);
    close_database(db);
    temp_file_remove(&file);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sees_the_anchor_and_its_range_in_order),
        cmocka_unit_test(takes_any_arguments),
        cmocka_unit_test(filter_hides_rows),
        cmocka_unit_test(the_anchor_of_range_at_is_no_row),
        cmocka_unit_test(values_of_every_type_pass_through),
        cmocka_unit_test(may_stop_early_inside_an_expression),
        cmocka_unit_test(an_error_marks_one_result_and_fails_a_query),
        cmocka_unit_test(a_row_that_raises_fails_the_result),
        cmocka_unit_test(a_second_pass_is_an_error),
        cmocka_unit_test(out_of_memory_fails_the_statement),
        cmocka_unit_test(cannot_touch_its_own_stream),
        cmocka_unit_test(cannot_write_to_the_stream_that_a_query_is_reading),
        cmocka_unit_test(may_read_other_tables),
        cmocka_unit_test(no_path_leaves_an_lmdb_reader),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
