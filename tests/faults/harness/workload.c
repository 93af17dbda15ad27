#include "workload.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "must.h"

/* A row's time is at most LATENESS behind its id, which bounds the search for its neighbours. */
enum { BEFORE = 20, AFTER = 3, RETENTION = 45, LATENESS = 8, NO_KEY = -1, LINE_SIZE = 200 };

typedef struct Row {
    int id, key, time, value;
    bool forgotten;
} Row;

typedef struct Truth {
    Row *rows;
    int count;
    int expiry_line;
} Truth;

/* Writes what a query must yield for `row`, or returns false if it must yield nothing. */
typedef bool Oracle(const Truth *truth, const Row *row, char *line);

static const char SCHEMA[] =
    "CREATE TABLE source(id INTEGER PRIMARY KEY, k, t, v);"
    "CREATE TABLE truth(id INTEGER PRIMARY KEY, k, t, v, mirrored, forgotten);"
    "CREATE TABLE changes(op, anchor, n, total);"
    "CREATE VIRTUAL TABLE events USING range_stream(k TEXT, t INTEGER, v INTEGER, tag TEXT,"
    "  key = k, time = t, unique = tag, grace = 10, retention = 45);"
    "CREATE VIRTUAL TABLE sums USING range_view(events, " SUMS_OUTPUTS ", " SUMS_RANGE ","
    "  sink = changes);"
    "CREATE VIRTUAL TABLE mixed USING range_view(events, count(DISTINCT v % 4) AS kinds,"
    "  count(*) FILTER (WHERE v < anchor.v) AS smaller, percentile(v, 100) AS high,"
    "  length(group_concat('x', '')) AS n, " SUMS_RANGE ");"
    "CREATE TRIGGER mirror AFTER INSERT ON truth WHEN new.mirrored BEGIN"
    "  INSERT INTO events VALUES (new.k, new.t, new.v, 'tag' || new.id);"
    "END;";

void workload_create(sqlite3 *db, int source_rows) {
    must_run(db, SCHEMA);
    sqlite3_stmt *fill = must_prepare(
        db, "WITH RECURSIVE ids(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM ids LIMIT ?)"
            "INSERT INTO source SELECT id, iif(id % 13, id * id / 7 % 3, NULL),"
            "  id - iif(id % 4, 0, id * 5 % 9), id * 7919 % 1000 FROM ids");
    sqlite3_bind_int(fill, 1, source_rows);
    must_step(fill);
    sqlite3_finalize(fill);
}

static Truth read_truth(sqlite3 *db) {
    Truth truth = {.count = (int)must_integer(db, "SELECT count(*) FROM truth")};
    truth.expiry_line = (int)must_integer(db, "SELECT max(t) FROM truth WHERE k NOTNULL");
    truth.expiry_line -= RETENTION;
    truth.rows = calloc((size_t)truth.count + 1, sizeof(Row));
    if (!truth.rows)
        die("out of memory");
    sqlite3_stmt *select = must_prepare(db, "SELECT id, ifnull(k, -1), t, v, forgotten FROM truth");
    for (Row *row = truth.rows; must_step(select); row++)
        *row = (Row){sqlite3_column_int(select, 0), sqlite3_column_int(select, 1),
                     sqlite3_column_int(select, 2), sqlite3_column_int(select, 3),
                     sqlite3_column_int(select, 4)};
    sqlite3_finalize(select);
    return truth;
}

static bool present(const Row *row) {
    return row->key != NO_KEY && !row->forgotten;
}

typedef struct Summary {
    int count, total, high, smaller;
    unsigned kinds;
} Summary;

static Summary summarise(const Truth *truth, const Row *anchor) {
    Summary summary = {0};
    int first = anchor->time - BEFORE - 1;
    for (int i = first < 0 ? 0 : first; i < truth->count && i < anchor->id + AFTER + LATENESS;
         i++) {
        const Row *row = &truth->rows[i];
        if (!present(row) || row->key != anchor->key || row->time < anchor->time - BEFORE ||
            row->time > anchor->time + AFTER)
            continue;
        summary.count++;
        summary.total += row->value;
        summary.high = row->value > summary.high ? row->value : summary.high;
        summary.smaller += row->value < anchor->value;
        summary.kinds |= 1U << row->value % 4;
    }
    return summary;
}

static bool stream_row(const Truth *truth, const Row *row, char *line) {
    snprintf(line, LINE_SIZE, "%d %d %d %d tag%d", row->id, row->key, row->time, row->value,
             row->id);
    return present(row) && row->time >= truth->expiry_line;
}

static bool dropped_row(const Truth *truth, const Row *row, char *line) {
    (void)truth;
    snprintf(line, LINE_SIZE, "%d null_key", row->id);
    return row->key == NO_KEY;
}

static bool sums_row(const Truth *truth, const Row *row, char *line) {
    Summary summary = summarise(truth, row);
    snprintf(line, LINE_SIZE, "%d %d %d %d", row->id, summary.count, summary.total, summary.high);
    return present(row);
}

static bool mixed_row(const Truth *truth, const Row *row, char *line) {
    Summary summary = summarise(truth, row);
    snprintf(line, LINE_SIZE, "%d %d %d %d %d", row->id, __builtin_popcount(summary.kinds),
             summary.smaller, summary.high, summary.count);
    return present(row);
}

static bool sink_row(const Truth *truth, const Row *row, char *line) {
    Summary summary = summarise(truth, row);
    snprintf(line, LINE_SIZE, "%d 1 %d %d", row->id, summary.count, summary.total);
    return present(row);
}

static void format_row(sqlite3_stmt *select, int columns, char *line) {
    line[0] = 0;
    for (int i = 0; i < columns; i++) {
        const char *text = (const char *)sqlite3_column_text(select, i);
        size_t used = strlen(line);
        snprintf(line + used, LINE_SIZE - used, "%s%s", i ? " " : "", text ? text : "NULL");
    }
}

/* Compares the first `columns` columns of a query with the oracle. */
static void compare(sqlite3 *db, const Truth *truth, Oracle *oracle, int columns, const char *sql) {
    sqlite3_stmt *select = must_prepare(db, sql);
    char expected[LINE_SIZE];
    char found[LINE_SIZE];
    for (int i = 0; i < truth->count; i++) {
        if (!oracle(truth, &truth->rows[i], expected))
            continue;
        if (!must_step(select))
            die("(%s) is missing from %s", expected, sql);
        format_row(select, columns, found);
        if (strcmp(found, expected) != 0)
            die("(%s) instead of (%s) from %s", found, expected, sql);
    }
    if (must_step(select))
        die("an extra row %d from %s", sqlite3_column_int(select, 0), sql);
    sqlite3_finalize(select);
}

int workload_verify(sqlite3 *db) {
    must_run(db, "BEGIN");
    Truth truth = read_truth(db);
    compare(db, &truth, stream_row, 5, "SELECT rowid, * FROM events");
    compare(db, &truth, stream_row, 5,
            "SELECT rowid, * FROM events WHERE k IN ('0', '1', '2') ORDER BY +rowid");
    compare(db, &truth, dropped_row, 2, "SELECT anchor, reason FROM range_dropped('events')");
    compare(db, &truth, sums_row, 4, "SELECT rowid, n, total, high FROM sums");
    compare(db, &truth, mixed_row, 5, "SELECT rowid, kinds, smaller, high | 0, n FROM mixed");
    compare(db, &truth, sink_row, 4,
            "SELECT anchor, sum(op = 'insert'), n, total, max(rowid) FROM changes"
            " WHERE anchor NOT IN (SELECT id FROM truth WHERE forgotten) GROUP BY anchor");
    must_run(db, "COMMIT");
    free(truth.rows);
    return truth.count;
}
