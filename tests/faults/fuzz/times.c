/*
** The first line is a time or a duration, and the rest a time_format. A time that is read must
** come back the same from the C library's spelling of it, and every kind of time column must take
** it or refuse it cleanly.
*/
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "fuzz.h"
#include "time/internal.h"

static const char *const COLUMNS[] = {
    "t TEXT", "t TEXT, unit = ns", "t, unit = s", "t INTEGER, unit = ms", "t REAL, unit = s",
    "t REAL",
};

enum { COLUMN_COUNT = sizeof COLUMNS / sizeof *COLUMNS };

static void check_round_trip(Instant instant) {
    time_t seconds = (time_t)instant.seconds;
    struct tm parts;
    if (instant.nanos < 0 || instant.nanos > 999999999 || !gmtime_r(&seconds, &parts))
        die("an impossible instant");
    /* A zone can carry a time out of the years that have four digits. */
    int year = parts.tm_year + 1900;
    if (year < 1 || year > 9999)
        return;
    char text[100];
    snprintf(text, sizeof text, "%04d-%02d-%02dT%02d:%02d:%02d.%09dZ", year, parts.tm_mon + 1,
             parts.tm_mday, parts.tm_hour, parts.tm_min, parts.tm_sec, instant.nanos);
    Instant again;
    if (timestamp_parse(NULL, text_of(text), &again) != TIME_OK ||
        again.seconds != instant.seconds || again.nanos != instant.nanos)
        die("%s does not read back", text);
}

/* The copy has no terminator, so that reading one byte too many is caught. */
static void parse(const char *terminated, const char *format) {
    size_t size = strlen(terminated);
    char *text = malloc(size ? size : 1);
    if (!text)
        die("out of memory");
    memcpy(text, terminated, size); /* NOLINT(bugprone-not-null-terminated-result) */
    Instant instant;
    if (timestamp_parse(NULL, (Text){text, size}, &instant) == TIME_OK)
        check_round_trip(instant);
    if (!time_format_check(format) &&
        timestamp_parse(format, (Text){text, size}, &instant) == TIME_OK)
        check_round_trip(instant);
    Duration duration;
    if (!duration_parse((Text){text, size}, false, &duration) &&
        (duration.amount < 0 || duration.amount > UNBOUNDED))
        die("a duration out of range");
    free(text);
}

/* One connection serves every input: making six streams each time would be all of the cost. */
static sqlite3 *streams(void) {
    static sqlite3 *db;
    if (db)
        return db;
    db = fuzz_open();
    for (int i = 0; i < COLUMN_COUNT; i++)
        if (fuzz_try(db, "CREATE VIRTUAL TABLE s%d USING range_stream(%s, time = t)", i,
                     COLUMNS[i]) != SQLITE_OK)
            die("%s", sqlite3_errmsg(db));
    return db;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const char *format;
    char *text = fuzz_split(data, size, &format);
    parse(text, format);
    sqlite3 *db = streams();
    must_run(db, "BEGIN");
    fuzz_accepted(db, fuzz_try(db, "SELECT range_time(%Q)", text));
    for (int i = 0; i < COLUMN_COUNT; i++)
        fuzz_accepted(db, fuzz_try(db, "INSERT INTO s%d VALUES (%Q)", i, text));
    must_run(db, "ROLLBACK");
    sqlite3_free(text);
    return 0;
}
