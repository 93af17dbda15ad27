/*
** The first line gives a range and the rest its outputs. A view that is accepted must never block
** the stream, whatever its outputs make of the rows.
*/
#include "fuzz.h"

static const char STREAM[] =
    "CREATE VIRTUAL TABLE s USING range_stream(k TEXT, t INTEGER, x REAL, n INTEGER, y,"
    "  key = k, time = t);"
    "INSERT INTO s VALUES ('a', 1, 1.5, 1, 'text'), ('a', 2, NULL, 9223372036854775807, 2)";

static const char MORE_ROWS[] =
    "INSERT INTO s VALUES ('a', 2, 1e300, 9223372036854775807, x'00ff'), ('b', 9, -0.0, 0, ''),"
    "  ('a', 0, 9e999, -9223372036854775808, NULL), ('a', 8, -9e999, NULL, '[1]'),"
    "  ('a', 20, 3, 3, 2.5), ('a', 21, 3, 4, 2.5)";

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const char *outputs;
    char *range = fuzz_split(data, size, &outputs);
    sqlite3 *db = fuzz_open();
    must_run(db, STREAM);
    bool has_view = fuzz_accepted(
        db, fuzz_try(db, "CREATE VIRTUAL TABLE v USING range_view(s, %s, %s)", range, outputs));
    /* A result may be too big for the length limit that fuzz_open() sets. */
    int rc = fuzz_try(db, MORE_ROWS);
    if (rc != SQLITE_OK && rc != SQLITE_TOOBIG)
        die("the view blocks the stream: %s", sqlite3_errmsg(db));
    if (has_view)
        must_run(db, "SELECT *, _status FROM v; SELECT * FROM range_stats('v')");
    fuzz_accepted(db, fuzz_try(db, "SELECT * FROM range_over('s', %Q, %Q)", outputs, range));
    fuzz_accepted(db, fuzz_try(db, "SELECT * FROM range_at('s', %Q, %Q, 'a', 2)", outputs, range));
    must_close(db);
    sqlite3_free(range);
    return 0;
}
