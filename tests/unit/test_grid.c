#include "unit.h"

#include "time/internal.h"

static Arena arena;

static const TimeScale UTC = {.kind = SCALE_CALENDAR}, PLAIN = {.kind = SCALE_INTEGER};

static TimeScale in_zone(const char *name) {
    TimeScale scale = UTC;
    char *error = NULL;
    if (zone_load(text_of(name), &arena, &scale.zone, &error) != SQLITE_OK)
        fail_msg("%s: %s", name, error);
    return scale;
}

static GridOptions options_of(const char *every, const char *size, const char *origin) {
    return (GridOptions){text_of(every), text_of(size), text_of(origin), false};
}

static Grid grid_of(const TimeScale *scale, const char *every, const char *size,
                    const char *origin) {
    Grid grid;
    char *error = NULL;
    if (grid_parse(scale, options_of(every, size, origin), &grid, &error) != SQLITE_OK)
        fail_msg("%s", error);
    return grid;
}

static void refuse(TimeScale scale, const char *every, const char *size, const char *origin,
                   const char *complaint) {
    char *error = NULL;
    int rc = grid_parse(&scale, options_of(every, size, origin), &(Grid){0}, &error);
    if (rc != SQLITE_ERROR || !strstr(error, complaint))
        fail_msg("%s, %s: %s", every, size, error ? error : "accepted");
    sqlite3_free(error);
}

static int64_t time_of(const TimeScale *scale, Value value) {
    int64_t time = 0;
    char *error = NULL;
    if (time_scale_read_given(scale, &value, &time, &error) != SQLITE_OK)
        fail_msg("%s", error);
    return time;
}

static void expect_text(const TimeScale *scale, Wide time, const char *expected) {
    char buffer[TIME_TEXT_BYTES];
    Value value = time_scale_write(scale, (int64_t)time, buffer);
    assert_int_equal(value.type, VALUE_TEXT);
    assert_string_equal(buffer, expected);
}

/* The last window that starts by the time. */
static void expect(TimeScale scale, const char *every, const char *size, const char *origin,
                   const char *time, const char *start, const char *end) {
    Grid grid = grid_of(&scale, every, size, origin);
    Wide found = grid_start_by(&grid, time_of(&scale, value_string(VALUE_TEXT, text_of(time))));
    expect_text(&scale, found, start);
    expect_text(&scale, grid_end(&grid, found), end);
}

TEST(default_origins) {
    expect(UTC, "1 week", "", "", "2024-03-07", "2024-03-04 00:00:00", "2024-03-11 00:00:00");
    expect(UTC, "1 quarter", "", "", "1969-12-31", "1969-10-01 00:00:00", "1970-01-01 00:00:00");
    expect(UTC, "P10Y", "", "", "1895-06-01", "1890-01-01 00:00:00", "1900-01-01 00:00:00");
    expect(UTC, "250ms", "", "", "1969-12-31 23:59:59.9", "1969-12-31 23:59:59.75",
           "1970-01-01 00:00:00");
    expect(in_zone("Asia/Kathmandu"), "1 hour", "", "", "2024-03-07 10:10",
           "2024-03-07 10:00:00+05:45", "2024-03-07 11:00:00+05:45");
    Grid grid = grid_of(&PLAIN, "10", "3", "");
    assert_true(grid_start_by(&grid, -1) == -10);
    assert_true(grid_first_ending_after(&grid, -1) == 0 && grid_longest(&grid) == 3);
}

TEST(an_origin_in_the_format_follows_the_clock_unless_it_has_an_offset) {
    TimeScale paris = in_zone("Europe/Paris");
    paris.format = "%d/%m/%Y %R";
    assert_int_equal(grid_of(&paris, "6 hours", "", "02/01/2024 03:00").kind, GRID_CLOCK);
    paris.format = "%d/%m/%Y %R %z";
    assert_int_equal(grid_of(&paris, "6 hours", "", "02/01/2024 03:00 +01").kind, GRID_ELAPSED);
}

TEST(given_origins) {
    expect(UTC, "1 month", "", "2024-01-31 06:00", "2024-03-01", "2024-02-29 06:00:00",
           "2024-03-31 06:00:00");
    expect(UTC, "1 year", "18 months", "2030-04-06", "2024-03-01", "2023-04-06 00:00:00",
           "2024-10-06 00:00:00");
    expect(in_zone("Europe/Paris"), "1 day", "", "2020-07-01 06:00", "2024-01-10 05:00",
           "2024-01-09 06:00:00+01:00", "2024-01-10 06:00:00+01:00");
    TimeScale millis = {.kind = SCALE_INTEGER, .unit = 1000000};
    Grid by_text = grid_of(&millis, "1 hour", "", "1970-01-01 00:00:07"),
         by_number = grid_of(&millis, "500", "", "-7");
    assert_true(grid_start_after(&by_text, 0) == 7000 && grid_start_after(&by_number, 0) == 493);
}

TEST(clock_changes) {
    TimeScale paris = in_zone("Europe/Paris");
    expect(paris, "1 day", "", "", "2024-10-27 23:30", "2024-10-27 00:00:00+02:00",
           "2024-10-28 00:00:00+01:00");
    expect(paris, "24 hours", "", "", "2024-07-01 12:00", "2024-07-01 01:00:00+02:00",
           "2024-07-02 01:00:00+02:00");
    expect(paris, "1 day", "", "2024-01-01 02:30", "2024-03-31 12:00", "2024-03-31 03:00:00+02:00",
           "2024-04-01 02:30:00+02:00");
    expect(in_zone("America/Sao_Paulo"), "1 day", "", "", "2018-11-04 12:00",
           "2018-11-04 01:00:00-02:00", "2018-11-05 00:00:00-02:00");
    expect(in_zone("America/Havana"), "1 day", "", "", "2023-11-05 00:30-05:00",
           "2023-11-05 00:00:00-04:00", "2023-11-06 00:00:00-05:00");
    TimeScale apia = in_zone("Pacific/Apia");
    expect(apia, "1 day", "", "", "2011-12-29 23:59", "2011-12-29 00:00:00-10:00",
           "2011-12-31 00:00:00+14:00");
    expect(apia, "1 day", "", "", "2011-12-31", "2011-12-31 00:00:00+14:00",
           "2012-01-01 00:00:00+14:00");
}

TEST(refusals) {
    TimeScale paris = in_zone("Europe/Paris");
    refuse(UTC, "2M", "", "", "every = 2M: an upper-case M or MS is ambiguous");
    refuse(UTC, "1m", "1MS", "", "size = 1MS: an upper-case");
    refuse(UTC, "0", "", "", "more than 0");
    refuse(UTC, "-1 day", "", "", "negative");
    refuse(UTC, "1 day", "unbounded", "", "unbounded");
    refuse(UTC, "1.5 months", "", "", "whole number of months");
    refuse(UTC, "1 month 2 days", "", "", "cannot mix");
    refuse(UTC, "10001 years", "", "", "at most");
    refuse(UTC, "1 hour", "1 month", "", "one kind");
    refuse(UTC, "1 day", "", "noon", "origin: cannot read 'noon'");
    refuse(paris, "1 hour", "1 day", "", "one kind");
    refuse(paris, "1 week", "24 hours", "", "one kind");
    refuse(paris, "1.5 days", "", "", "whole days");
    refuse(PLAIN, "1 month", "", "", "set unit");
    refuse(PLAIN, "1", "", "2024-01-01", "no unit");
    refuse(PLAIN, "2", "20001", "", "10,000");
    grid_of(&PLAIN, "2", "20000", "");
    grid_of(&UTC, "1 hour", "1 day", "");
    grid_of(&UTC, "PT5M", "1 MIN", "");
}

static void check_around(const Grid *grid, Wide time) {
    Wide start = grid_start_by(grid, time), next = grid_start_after(grid, time);
    Wide first = grid_first_ending_after(grid, time), end = grid_end(grid, start);
    assert_true(start <= time && next > time);
    assert_true(grid_start_after(grid, start) == next && grid_start_by(grid, next - 1) == start);
    assert_true(grid_end(grid, first) > time);
    assert_true(grid_end(grid, grid_start_by(grid, first - 1)) <= time);
    assert_true(start < end && end - start <= grid_longest(grid) && end <= grid_end(grid, next));
}

static void check_grid(const TimeScale *scale, const Grid *grid, uint64_t *seed) {
    Wide second = time_scale_second(scale);
    for (int i = 0; i < 40; i++) {
        Wide time = (int64_t)random_next(seed) >> random_below(seed, 40);
        check_around(grid, time);
        check_around(grid, grid_start_by(grid, time));
    }
    for (size_t i = 0;
         scale->zone && scale->zone->era_count && i < scale->zone->eras->change_count && i < 20;
         i++)
        check_around(grid, scale->zone->eras->changes[i].at * second - random_below(seed, 2));
    check_around(grid, INT64_MIN);
    check_around(grid, INT64_MAX);
    assert_true(grid_start_by(grid, UNBOUNDED) > INT64_MAX);
    assert_true(grid_end(grid, grid_first_ending_after(grid, -UNBOUNDED)) < INT64_MIN);
}

TEST(searches_agree_with_the_edges_at_any_time) {
    static const char *const zones[] = {"UTC", "Europe/Dublin", "Pacific/Apia", "America/Juneau",
                                        "Australia/Lord_Howe"};
    static const char *const lengths[][3] = {{"1 day", "", ""},
                                             {"7 minutes", "1 hour", ""},
                                             {"1 hour", "", ""},
                                             {"45 minutes", "9 hours", "2001-01-01 00:10"},
                                             {"12 hours", "9600 hours", ""},
                                             {"2 weeks", "3 days", "1999-05-05 02:30"},
                                             {"1 month", "", "2001-01-31"},
                                             {"1 day", "1 month", "2001-01-01 23:00"},
                                             {"1 year", "40 days", ""},
                                             {"10000 years", "", ""},
                                             {"1e17 s", "", ""}};
    static const TimeScale scales[] = {{.kind = SCALE_CALENDAR},
                                       {.kind = SCALE_CALENDAR, .unit = 1},
                                       {.kind = SCALE_INTEGER, .unit = 1000000000}};
    uint64_t seed = 1;
    for (size_t i = 0; i < LENGTH(zones) * LENGTH(scales); i++) {
        TimeScale scale = scales[i % LENGTH(scales)];
        scale.zone = in_zone(zones[i / LENGTH(scales)]).zone;
        for (size_t j = 0; j < LENGTH(lengths); j++) {
            Grid grid = grid_of(&scale, lengths[j][0], lengths[j][1], lengths[j][2]);
            check_grid(&scale, &grid, &seed);
        }
    }
}

static bool nests(const char *zone, const char *inner, const char *origin, const char *outer) {
    TimeScale scale = in_zone(zone);
    Grid small = grid_of(&scale, inner, "", origin), large = grid_of(&scale, outer, "", "");
    return grid_nests(&small, &large);
}

TEST(nesting) {
    assert_true(nests("UTC", "1 day", "", "1 month") && nests("UTC", "1 quarter", "", "1 year"));
    assert_false(nests("UTC", "1 week", "", "1 month") || nests("UTC", "2 hours", "", "3 hours"));
    assert_false(nests("UTC", "1 hour", "2000-01-01 00:30", "1 day"));
    assert_true(nests("Europe/Paris", "6 hours", "", "1 day"));
    assert_true(nests("Europe/Paris", "1 hour", "2000-01-01 00:00Z", "6 hours"));
    assert_false(nests("Europe/Paris", "6 hours", "2000-01-01 00:00+01:00", "1 day"));
    assert_false(nests("Europe/Paris", "1 day", "", "24 hours"));
    assert_true(nests("Australia/Lord_Howe", "1 hour", "", "1 day"));
    assert_false(nests("Australia/Lord_Howe", "1 hour", "2000-01-01 00:00Z", "1 day"));
}

TEST(written_times_read_back) {
    TimeScale scales[] = {UTC,
                          in_zone("Europe/Amsterdam"),
                          in_zone("Asia/Manila"),
                          PLAIN,
                          {.kind = SCALE_CALENDAR, .unit = 1},
                          {.kind = SCALE_REAL},
                          {.kind = SCALE_REAL, .unit = 1000000}};
    uint64_t seed = 2;
    for (size_t i = 0; i < 20000; i++) {
        const TimeScale *scale = &scales[i % LENGTH(scales)];
        int least_shift = scale->kind == SCALE_REAL ? 11 : scale->unit == 1 ? 0 : 8;
        int64_t time = (int64_t)random_next(&seed) >> (least_shift + random_below(&seed, 16));
        char buffer[TIME_TEXT_BYTES];
        assert_true(time_of(scale, time_scale_write(scale, time, buffer)) == time);
    }
    expect_text(&UTC, INT64_MIN, "-290308-12-21 19:59:05.224192");
}

TEST(signed_durations) {
    Wide steps = 0;
    assert_null(time_scale_signed_duration(&UTC, text_of("- 2 s"), &steps));
    assert_true(steps == -2000000);
    assert_null(time_scale_signed_duration(&PLAIN, text_of("7"), &steps));
    assert_true(steps == 7);
    assert_non_null(time_scale_signed_duration(&UTC, text_of("-unbounded"), &steps));
    assert_non_null(time_scale_signed_duration(&UTC, text_of("--1 s"), &steps));
    assert_non_null(time_scale_signed_duration(&UTC, text_of("-"), &steps));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(default_origins),
        cmocka_unit_test(an_origin_in_the_format_follows_the_clock_unless_it_has_an_offset),
        cmocka_unit_test(given_origins),
        cmocka_unit_test(clock_changes),
        cmocka_unit_test(refusals),
        cmocka_unit_test(searches_agree_with_the_edges_at_any_time),
        cmocka_unit_test(nesting),
        cmocka_unit_test(written_times_read_back),
        cmocka_unit_test(signed_durations),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    arena_free(&arena);
    return failures;
}
