/*
** A program with rangeover linked in, and one aggregate of each kind that the C API offers.
**
**     cc embed.c $(pkg-config --cflags --libs rangeover)
*/
#include <rangeover.h>
#include <stdio.h>

/* ---- A range aggregate gets the anchor, and a cursor over its range ------------------------- */

/* The average of a value that holds from each row until the next, and at last until the anchor. */
static void time_weighted(void *user_data, const rangeover_row *anchor, rangeover_cursor *cursor,
                          rangeover_result *result) {
    (void)user_data;
    double area = 0;
    double span = 0;
    double held = 0;
    sqlite3_int64 since = 0;
    int has_value = 0;
    const rangeover_row *row;
    while (rangeover_next(cursor, &row) == SQLITE_ROW && row->time <= anchor->time) {
        if (row->args[0].type == SQLITE_NULL)
            continue;
        if (row->args[0].type != SQLITE_INTEGER && row->args[0].type != SQLITE_FLOAT) {
            rangeover_result_error(result, "time_weighted() takes numbers");
            return;
        }
        double step = has_value ? (double)(row->time - since) : 0;
        area += held * step;
        span += step;
        held = row->args[0].real;
        since = row->time;
        has_value = 1;
    }
    if (!has_value)
        return;
    double rest = (double)(anchor->time - since);
    rangeover_result_double(result, span + rest > 0 ? (area + held * rest) / (span + rest) : held);
}

static const rangeover_range_aggregate TIME_WEIGHTED = {
    .version = RANGEOVER_STRUCT_VERSION,
    .name = "time_weighted",
    .arg_count = 1,
    .flags = SQLITE_INNOCUOUS,
    .compute = time_weighted,
};

/* ---- A mergeable aggregate costs the same however wide its range is ------------------------- */

static void bit_or_add(void *user_data, void *state, int arg_count, const rangeover_value *args) {
    (void)user_data;
    (void)arg_count;
    if (args[0].type == SQLITE_INTEGER)
        *(sqlite3_int64 *)state |= args[0].integer;
}

static void bit_or_merge(void *user_data, void *state, const void *later) {
    (void)user_data;
    *(sqlite3_int64 *)state |= *(const sqlite3_int64 *)later;
}

static void bit_or_result(void *user_data, const void *state, rangeover_result *result) {
    (void)user_data;
    rangeover_result_int64(result, *(const sqlite3_int64 *)state);
}

static const rangeover_mergeable_aggregate BIT_OR = {
    .version = RANGEOVER_STRUCT_VERSION,
    .name = "bit_or",
    .arg_count = 1,
    .flags = SQLITE_INNOCUOUS,
    .state_size = sizeof(sqlite3_int64),
    .add = bit_or_add,
    .merge = bit_or_merge,
    .result = bit_or_result,
};

/* ---- Both are then called like any other ---------------------------------------------------- */

static const char SCRIPT[] =
    "CREATE VIRTUAL TABLE readings USING range_stream("
    "  pump TEXT, at TEXT, pressure REAL, alarms INTEGER, key = pump, time = at);"
    "CREATE VIRTUAL TABLE health USING range_view(readings,"
    "  time_weighted(pressure) AS pressure, bit_or(alarms) AS alarms, before = 10 minutes);"
    "INSERT INTO readings VALUES"
    "  ('north', '2024-03-01 12:00', 4.0, 1),"
    "  ('north', '2024-03-01 12:08', 9.0, 0),"
    "  ('north', '2024-03-01 12:10', 5.0, 4),"
    "  ('north', '2024-03-01 12:16', 5.0, 0),"
    "  ('north', '2024-03-01 12:04', 6.0, 2);" /* late: it revises the next two results */
    "SELECT at, printf('%.2f', pressure) AS pressure, alarms FROM health ORDER BY _time;";

static int print_row(void *unused, int count, char **values, char **names) {
    (void)unused;
    for (int i = 0; i < count; i++)
        printf("%s=%s%s", names[i], values[i] ? values[i] : "NULL", i + 1 < count ? "  " : "\n");
    return 0;
}

int main(void) {
    sqlite3 *db;
    char *error = NULL;
    int rc = sqlite3_open(":memory:", &db);
    if (rc == SQLITE_OK)
        rc = sqlite3_rangeover_init(db, &error, NULL);
    if (rc == SQLITE_OK)
        rc = rangeover_create_range_aggregate(db, &TIME_WEIGHTED);
    if (rc == SQLITE_OK)
        rc = rangeover_create_mergeable_aggregate(db, &BIT_OR);
    if (rc == SQLITE_OK)
        rc = sqlite3_exec(db, SCRIPT, print_row, NULL, &error);
    if (rc != SQLITE_OK)
        fprintf(stderr, "%s\n", error ? error : sqlite3_errstr(rc));
    sqlite3_free(error);
    sqlite3_close(db);
    return rc != SQLITE_OK;
}
