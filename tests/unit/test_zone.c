#include "unit.h"

#include "time/internal.h"

#include <stdio.h>
#include <time.h>

#define HOUR INT64_C(3600)

static int64_t utc(int64_t year, int month, int day, int hour) {
    return date_to_days((Date){year, month, day}) * SECONDS_IN_DAY + hour * HOUR;
}

TEST(dates_agree_with_the_c_library) {
    for (int64_t days = -900000; days<3000000; days += days> - 800 && days < 12000 ? 1 : 97) {
        time_t moment = (time_t)(days * SECONDS_IN_DAY);
        struct tm fields;
        assert_non_null(gmtime_r(&moment, &fields));
        Date date = date_of_days(days);
        assert_true(date.year == fields.tm_year + 1900 && date.month == fields.tm_mon + 1 &&
                    date.day == fields.tm_mday);
        assert_true(date_to_days(date) == days);
    }
}

static Zone ruled(const char *rule) {
    static ZoneEra era = {.has_rule = true};
    char *copy = unterminated(rule, strlen(rule));
    if (!zone_rule_parse((Text){copy, strlen(rule)}, &era.rule))
        fail_msg("%s", rule);
    free(copy);
    return (Zone){.eras = &era, .era_count = 1};
}

static void expect_change(const char *rule, int64_t at, int64_t before, int64_t after) {
    Zone zone = ruled(rule);
    if (zone_offset(&zone, at - 1) != before || zone_offset(&zone, at) != after)
        fail_msg("%s at %lld", rule, (long long)at);
}

TEST(rules_of_every_form) {
    const char *paris = "CET-1CEST,M3.5.0,M10.5.0/3";
    expect_change(paris, utc(2024, 3, 31, 1), HOUR, 2 * HOUR);
    expect_change(paris, utc(2024, 10, 27, 1), 2 * HOUR, HOUR);
    expect_change(paris, utc(2024 - 4000, 3, 31, 1), HOUR, 2 * HOUR);
    expect_change(paris, utc(2024 + 200000000000, 3, 31, 1), HOUR, 2 * HOUR);
    expect_change("AEST-10AEDT,M10.1.0,M4.1.0/3", utc(2024, 4, 6, 16), 11 * HOUR, 10 * HOUR);
    expect_change("IST-1GMT0,M10.5.0,M3.5.0/1", utc(2024, 3, 31, 1), 0, HOUR);
    expect_change("<-02>2<-01>,M3.5.0/-1,M10.5.0/0", utc(2024, 3, 31, 1), -2 * HOUR, -HOUR);
    expect_change("IST-2IDT,M3.4.4/26,M10.5.0", utc(2024, 3, 29, 0), 2 * HOUR, 3 * HOUR);
    expect_change("AAA0BBB,J60/0,J300", utc(2024, 3, 1, 0), 0, HOUR);
    expect_change("AAA0BBB,J59/0,J300", utc(2024, 2, 28, 0), 0, HOUR);
    expect_change("AAA0BBB,59/0,300", utc(2024, 2, 29, 0), 0, HOUR);
    expect_change("EST5EDT,0/0,J365/25", utc(2024, 1, 1, 5), -4 * HOUR, -4 * HOUR);
    expect_change("<+0545>-5:45", 0, 20700, 20700);
}

TEST(bad_rules_are_refused) {
    static const char *const rules[] = {"",
                                        "CET",
                                        "CET-25",
                                        "<CET-1",
                                        "CET-1CEST",
                                        "CET-1CEST,M3.5.0",
                                        "A0B,M13.1.0,M1.1.0",
                                        "A0B,M1.6.0,M2.1.0",
                                        "A0B,J0,J5",
                                        "A0B,1/168,5",
                                        "A0B,1,5,"};
    for (size_t i = 0; i < LENGTH(rules); i++)
        assert_false(zone_rule_parse(text_of(rules[i]), &(ZoneRule){0}));
}

TEST(local_times_occur_once_twice_or_never) {
    Zone zone = ruled("CET-1CEST,M3.5.0,M10.5.0/3");
    Occurrences once = zone_occurrences(&zone, utc(2024, 10, 27, 3));
    assert_true(once.count == 1 && once.first == utc(2024, 10, 27, 2) && once.last == once.first);
    Occurrences twice = zone_occurrences(&zone, utc(2024, 10, 27, 2));
    assert_true(twice.count == 2 && twice.first == utc(2024, 10, 27, 0) &&
                twice.last == utc(2024, 10, 27, 1));
    Occurrences never = zone_occurrences(&zone, utc(2024, 3, 31, 2) + 1800);
    assert_true(never.count == 0 && never.first == utc(2024, 3, 31, 1));
}

/* Version 1: +01:00 until second 1000, and then +02:00. */
static const uint8_t OLD_FILE[] = {
    'T', 'Z', 'i',  'f',  [35] = 1, [39] = 2, [43] = 1, /* one change, two types and an empty name
                                                         */
    0,   0,   0x03, 0xe8, 1,                            /* the change */
    0,   0,   0x0e, 0x10, 0,        0,        0,        0, 0x1c, 0x20, 1, 0, 0};

static int decode(const uint8_t *bytes, size_t size, Arena *arena, Zone *zone) {
    char *copy = unterminated((const char *)bytes, size);
    static ZoneEra era;
    int rc = zone_era_decode((Slice){(const uint8_t *)copy, size}, arena, &era);
    *zone = (Zone){.eras = &era, .era_count = 1};
    free(copy);
    return rc;
}

TEST(a_file_of_the_first_version) {
    Arena arena = {0};
    Zone zone;
    assert_int_equal(decode(OLD_FILE, sizeof OLD_FILE, &arena, &zone), SQLITE_OK);
    assert_true(zone_offset(&zone, 999) == HOUR && zone_offset(&zone, 1000) == 2 * HOUR);
    uint8_t damaged[sizeof OLD_FILE];
    memcpy(damaged, OLD_FILE, sizeof damaged);
    damaged[48] = 2; /* a type that the file lacks */
    assert_int_equal(decode(damaged, sizeof damaged, &arena, &zone), SQLITE_ERROR);
    arena_free(&arena);
}

TEST(a_file_that_is_cut_short_is_refused) {
    static uint8_t bytes[8192];
    FILE *file = fopen("/usr/share/zoneinfo/Europe/Paris", "rb");
    if (!file)
        fail_msg("install tzdata");
    size_t size = fread(bytes, 1, sizeof bytes, file);
    fclose(file);
    Arena arena = {0};
    Zone zone;
    for (size_t cut = 0; cut < size; cut++)
        assert_int_equal(decode(bytes, cut, &arena, &zone), SQLITE_ERROR);
    assert_int_equal(decode(bytes, size, &arena, &zone), SQLITE_OK);
    arena_free(&arena);
}

static void expect_load(const char *name, const char *complaint) {
    Arena arena = {0};
    const Zone *zone;
    char *error = NULL;
    int rc = zone_load(text_of(name), &arena, &zone, &error);
    if (complaint ? rc != SQLITE_ERROR || !strstr(error, complaint) : rc != SQLITE_OK)
        fail_msg("%s: %s", name, error ? error : "loaded");
    sqlite3_free(error);
    arena_free(&arena);
}

TEST(a_name_is_never_a_path) {
    static const char *const paths[] = {"",
                                        "/usr/share/zoneinfo/UTC",
                                        "../zoneinfo/UTC",
                                        "Europe/../UTC",
                                        "Europe//Paris",
                                        "Europe/Paris/",
                                        "localtime",
                                        "right/UTC",
                                        "tzdata.zi",
                                        "+01:00"};
    for (size_t i = 0; i < LENGTH(paths); i++)
        expect_load(paths[i], "expected an IANA name");
    expect_load("Europe", "region");
    expect_load("Europe/Pariss", "no such zone");
    expect_load("Etc/GMT+5", NULL);
    expect_load("america/argentina/BUENOS_AIRES", NULL);
}

TEST(only_utc_needs_no_database) {
    setenv("TZDIR", "tests/unit/no-such-folder", 1);
    expect_load("utc", NULL);
    expect_load("Europe/Paris", "install tzdata");
    unsetenv("TZDIR");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(dates_agree_with_the_c_library),
        cmocka_unit_test(rules_of_every_form),
        cmocka_unit_test(bad_rules_are_refused),
        cmocka_unit_test(local_times_occur_once_twice_or_never),
        cmocka_unit_test(a_file_of_the_first_version),
        cmocka_unit_test(a_file_that_is_cut_short_is_refused),
        cmocka_unit_test(a_name_is_never_a_path),
        cmocka_unit_test(only_utc_needs_no_database),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
