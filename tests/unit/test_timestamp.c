#include "unit.h"

#include "time/internal.h"

#include <stdio.h>
#include <time.h>

#define MIDNIGHT INT64_C(1709596800) /* 2024-03-05 */
#define HOUR INT64_C(3600)
#define NOON (MIDNIGHT + 12 * HOUR)

static TimeFault parse(const char *text, size_t size, Instant *out) {
    char *copy = unterminated(text, size);
    TimeFault fault = timestamp_parse(NULL, (Text){copy, size}, out);
    free(copy);
    return fault;
}

static void expect_nanos(const char *text, int64_t seconds, int32_t nanos) {
    Instant got = {0};
    TimeFault fault = parse(text, strlen(text), &got);
    if (fault != TIME_OK || got.seconds != seconds || got.nanos != nanos)
        fail_msg("'%s': fault %d, %lld.%09d", text, fault, (long long)got.seconds, got.nanos);

    /* No part of a spelling may lead the parser past the end. */
    for (size_t size = 0; size < strlen(text); size++)
        assert_in_range(parse(text, size, &got), TIME_OK, TIME_BAD_OFFSET);
}

static void expect(const char *text, int64_t seconds) {
    expect_nanos(text, seconds, 0);
}

static void refuse(const char *text, TimeFault expected) {
    Instant got;
    TimeFault fault = parse(text, strlen(text), &got);
    if (fault != expected)
        fail_msg("'%s': fault %d, expected %d", text, fault, expected);
}

TEST(iso_8601) {
    expect("2024-03-05", MIDNIGHT);
    expect("2024-03-05Z", MIDNIGHT);
    expect("2024-03-05 12:00:00", NOON);
    expect("2024-03-05T12:00:00Z", NOON);
    expect("2024-03-05t12:00:00z", NOON);
    expect("2024-03-05   12:30", NOON + 1800);
    expect("2024-03-05T12:30Z", NOON + 1800);
    expect("2024-03-05T12", NOON);
    expect("20240305T120000Z", NOON);
    expect("20240305T1230", NOON + 1800);
    expect("20240305T130000+0100", NOON);
    expect("20240305 12:00:00", NOON);
    expect("0000-01-01", INT64_C(-62167219200));
    expect("9999-12-31 23:59:59", INT64_C(253402300799));
}

TEST(fractions_are_cut) {
    expect_nanos("2024-03-05 12:00:00.5", NOON, 500000000);
    expect_nanos("2024-03-05 12:00:00,025", NOON, 25000000);
    expect_nanos("2024-03-05T12:00:00.123456789Z", NOON, 123456789);
    expect_nanos("2024-03-05T12:00:00.99999999999999999999Z", NOON, 999999999);
    expect_nanos("20240305T120000.25Z", NOON, 250000000);
    expect_nanos("1969-12-31 23:59:59.75", -1, 750000000);
}

TEST(ends_of_days) {
    expect("2024-03-04 24:00:00", MIDNIGHT);
    expect("2024-03-04T24:00", MIDNIGHT);
    expect("2016-12-31T23:59:60Z", 1483228800);
    expect("2017-01-01T05:29:60+05:30", 1483228800);
    refuse("2024-03-04 24:00:01", TIME_NO_SUCH_DATE);
    refuse("2024-03-04 24:00:00.5", TIME_NO_SUCH_DATE);
    refuse("2024-03-04 12:30:60", TIME_NO_SUCH_DATE);
    refuse("2024-03-04 23:59:61", TIME_NO_SUCH_DATE);
}

TEST(zones) {
    expect("2024-03-05 12:00:00 UTC", NOON);
    expect("2024-03-05 12:00:00GMT", NOON);
    expect("2024-03-05 12:00 UT", NOON);
    expect("2024-03-05 13:00:00+01", NOON);
    expect("2024-03-05 13:00:00 +0100", NOON);
    expect("2024-03-05 17:30:00+05:30", NOON);
    expect("2024-03-05 08:30-03:30", NOON);
    expect("2024-03-05 12:19:32+00:19:32", NOON);
    expect("2024-03-05 12:00:00 +0000 UTC", NOON);
    expect("2024-03-05 13:00:00 +0100 CET", NOON);
    expect("2024-03-05 13:00:00 UTC+1", NOON);
    expect("2024-03-05 12:00:00 (UTC)", NOON);
    expect("2024-03-05T13:00:00+01:00[Europe/Paris]", NOON);
}

TEST(zones_that_give_no_offset) {
    refuse("2024-03-05 12:00:00 CET", TIME_UNKNOWN_ZONE);
    refuse("2024-03-05 12:00:00 EST", TIME_UNKNOWN_ZONE);
    refuse("2024-03-05 12:00:00 America/New_York", TIME_UNKNOWN_ZONE);
    refuse("2024-03-05T12:00:00[Europe/Paris]", TIME_UNKNOWN_ZONE);
    refuse("Tue Mar  5 12:00:00 CST 2024", TIME_UNKNOWN_ZONE);
    refuse("Tue 05 Mar 2024 12:00:00 PM CST", TIME_UNKNOWN_ZONE);
    refuse("Tue, 5 Mar 2024 12:00:00 IST", TIME_UNKNOWN_ZONE);
    refuse("Tue, 5 Mar 2024 12:00:00 (CET)", TIME_UNKNOWN_ZONE);
    refuse("2024-03-05 12:00:00 +0100 UTC", TIME_UNREADABLE);
    refuse("2024-03-05 12:00:00Z+01", TIME_UNREADABLE);
    refuse("2024-03-05 12:00:00+530", TIME_UNREADABLE);
    refuse("2024-03-05 12:00:00+24:00", TIME_UNREADABLE);
    refuse("2024-03-05 12:00:00+01:60", TIME_UNREADABLE);
    refuse("2024-03-05 03:00:00 +0000 PM", TIME_UNREADABLE);
}

TEST(go_strings) {
    expect("2024-03-05 13:00:00 +0100 CET m=+0.004200001", NOON);
    expect("2024-03-05 12:00:00 +0000 UTC m=-12.5", NOON);
    expect("2024-03-05 17:45:00 +0545 +0545", NOON);
    expect("2024-03-05 09:00:00 -0300 -03 m=+1.000000001", NOON);
    refuse("2024-03-05 09:00:00 -0300 -04", TIME_UNREADABLE);
    refuse("2024-03-05 09:00:00 -0300 -03 m=+", TIME_UNREADABLE);
}

TEST(spans_of_hours_are_no_offsets) {
    static const char *const spans[] = {"2024-03-05 9:00-17:00",     "2024-03-05 09:00-17:00",
                                        "2024-03-05 09:00:00-17:00", "2024-03-05 9:00-12:00",
                                        "2024-03-05 9:00-5:00",      "2024-03-05 10:00-11:30",
                                        "2024-03-05 10:00-13:00",    "5 Mar 2024 10 AM-11:00",
                                        "2024-03-05T12:00:00+14:01", "2024-03-05 12:00:00 +2300"};
    for (size_t i = 0; i < LENGTH(spans); i++)
        refuse(spans[i], TIME_BAD_OFFSET);
    expect("2024-03-06 02:00+14:00", NOON);
    expect("2024-03-04 22:00:00-14:00", NOON);
    expect("2024-03-05 02:00-10:00", NOON);
    expect("2024-03-05 7:00-05:00", NOON);
    expect("2024-03-05 7:00 -5:00", NOON);
}

static bool is_local(const char *text) {
    Instant got = {0};
    assert_int_equal(parse(text, strlen(text), &got), TIME_OK);
    return got.local;
}

TEST(a_time_says_whether_it_named_a_zone) {
    static const char *const local[] = {"2024-03-05", "2024-03-05 12:00:00.5",
                                        "Tue Mar 5 12:00:00 2024"};
    static const char *const placed[] = {"2024-03-05Z",
                                         "2024-03-05 12:00:00Z",
                                         "2024-03-05 12:00:00+00:00",
                                         "2024-03-05 12:00 (UTC)",
                                         "5 Mar 2024 12:00 EST",
                                         "Tue Mar 5 12:00:00 UTC 2024"};
    for (size_t i = 0; i < LENGTH(local); i++)
        assert_true(is_local(local[i]));
    for (size_t i = 0; i < LENGTH(placed); i++)
        assert_false(is_local(placed[i]));
}

TEST(digits_that_look_like_dates) {
    assert_true(digits_look_like_date(20240131) && digits_look_like_date(20240131235959));
    assert_false(digits_look_like_date(20240230) || digits_look_like_date(1709649000) ||
                 digits_look_like_date(202401312500) || digits_look_like_date(-20240131));
}

TEST(year_first) {
    expect("2024/03/05", MIDNIGHT);
    expect("2024.03.05 12:00", NOON);
    expect("2024-3-5 9:5:7", MIDNIGHT + 9 * HOUR + 307);
    expect("2024/3/5, 12:00", NOON);
    expect("2024-Mar-05 12:00", NOON);
    expect("2024 March 5", MIDNIGHT);
}

TEST(month_names) {
    expect("5 Mar 2024", MIDNIGHT);
    expect("05-MAR-2024", MIDNIGHT);
    expect("05Mar2024:12:00:00", NOON);
    expect("5th of March, 2024", MIDNIGHT);
    expect("March 5, 2024", MIDNIGHT);
    expect("Mar. 5 2024 12:00", NOON);
    expect("Tuesday, March 5th, 2024 at 12:00", NOON);
    expect("Sept 1, 2024", 1725148800);
}

TEST(mail_logs_and_unix_tools) {
    expect("Tue, 05 Mar 2024 12:00:00 GMT", NOON);
    expect("5 Mar 2024 13:00 +0100", NOON);
    expect("Tue, 5 Mar 2024 04:00:00 -0800 (PST)", NOON);
    expect("Tue, 5 Mar 2024 07:00:00 EST", NOON);
    expect("Tue, 5 Mar 2024 05:00:00 PDT", NOON);
    expect("[10/Oct/2000:13:55:36 -0700]", 971211336);
    expect("10/Oct/2000:13:55:36 -0700", 971211336);
    expect("Tue Mar  5 12:00:00 2024", NOON);
    expect("Tue Mar  5 12:00:00 UTC 2024", NOON);
    expect("Tue Mar  5 01:00:00 PM UTC 2024", NOON + HOUR);
    expect("Tue Mar 05 13:00:00 +0100 2024", NOON);
    expect("Tue Mar 5 13:00:00 2024 +0100", NOON);
    expect("Tue Mar 05 2024 13:00:00 GMT+0100 (Central European Standard Time)", NOON);
    expect_nanos("[Tue Mar 05 12:00:00.5 2024]", NOON, 500000000);
}

TEST(twelve_hour_clocks) {
    expect("2024-03-05 12:00 AM", MIDNIGHT);
    expect("2024-03-05 12:00:00 PM", NOON);
    expect("2024-03-05 01:00:00pm", NOON + HOUR);
    expect("March 5, 2024 1 p.m. +01:00", NOON);
    expect("March 5, 2024, 1:00\xe2\x80\xafPM", NOON + HOUR);
    refuse("2024-03-05 13:00 PM", TIME_NO_SUCH_DATE);
    refuse("2024-03-05 0:30 AM", TIME_NO_SUCH_DATE);
}

TEST(day_and_month_are_never_guessed) {
    refuse("03/04/2024", TIME_AMBIGUOUS);
    refuse("3/4/2024 1:00 PM", TIME_AMBIGUOUS);
    refuse("13.04.24", TIME_AMBIGUOUS);
    refuse("04-13-2024", TIME_AMBIGUOUS);
    refuse("24-03-05", TIME_AMBIGUOUS);
    refuse("Tue 05/03/2024", TIME_AMBIGUOUS);
}

TEST(dates_that_do_not_exist) {
    refuse("2024-02-30", TIME_NO_SUCH_DATE);
    refuse("2023-02-29 00:00:00", TIME_NO_SUCH_DATE);
    refuse("1900-02-29", TIME_NO_SUCH_DATE);
    refuse("2024-13-01", TIME_NO_SUCH_DATE);
    refuse("2024-02-30 12:00 CET", TIME_NO_SUCH_DATE);
    refuse("0000-00-00 00:00:00", TIME_NO_SUCH_DATE);
    refuse("April 31, 2024", TIME_NO_SUCH_DATE);
    refuse("2024-03-05 25:00", TIME_NO_SUCH_DATE);
    refuse("2024-03-05 12:60", TIME_NO_SUCH_DATE);
}

TEST(everything_else_is_unreadable) {
    static const char *const texts[] = {
        "",
        "now",
        "[",
        "[]",
        "2024",
        "20240305",
        "1709640000",
        "2024.5",
        "-5",
        "12:00:00",
        "2024-03",
        "2024-03/05",
        "2024-03-05T",
        "2024-03-05,",
        "2024-03-05 12",
        "2024-03-051",
        "2024-03-0512:00",
        "2024-03-05-12:00",
        "2024-03-05 12:30.5",
        "2024-03-05 12:00:00.",
        "2024-03-05 12:00:001",
        "2024-03-05 12:00:00:123",
        "2024-03-05T123",
        "12024-03-05",
        "05-Mar-24",
        "March 5, 24",
        "March 2024",
        "Mar  5 12:00:00",
        "Marc 5 2024",
        "5 Mar 2024 12:00 +0100 (open",
    };
    for (size_t i = 0; i < LENGTH(texts); i++)
        refuse(texts[i], TIME_UNREADABLE);
}

TEST(agrees_with_the_c_library) {
    static const char *const formats[] = {
        "%Y-%m-%d %H:%M:%S",         "%Y%m%dT%H%M%SZ",       "%Y/%m/%d %I:%M:%S %p",
        "%a, %d %b %Y %H:%M:%S GMT", "%a %b %e %H:%M:%S %Y", "%A, %B %e, %Y %H:%M:%S",
        "[%d/%b/%Y:%H:%M:%S +0000]",
    };
    const int64_t year_1000 = INT64_C(-30610224000);
    const uint64_t span = UINT64_C(253402300800) - (uint64_t)year_1000;
    uint64_t seed = 1;
    for (size_t i = 0; i < 7000; i++) {
        time_t moment = (time_t)(year_1000 + (int64_t)(random_next(&seed) % span));
        struct tm fields;
        char text[64];
        assert_non_null(gmtime_r(&moment, &fields));
        assert_true(strftime(text, sizeof text, formats[i % LENGTH(formats)], &fields) > 0);
        expect(text, moment);
    }
}

/* A lower-case t keeps a text off the short cut, so damaged texts compare the two paths. */
TEST(the_short_cut_changes_no_answer) {
    static const char alphabet[] = "0123456789:-+.,Z ";
    uint64_t seed = 2;
    for (int i = 0; i < 50000; i++) {
        char text[] = "2024-03-05T12:00:00.250+01:00";
        size_t size = 19 + (size_t)random_below(&seed, 11);
        text[11 + random_below(&seed, 18)] = alphabet[random_below(&seed, sizeof alphabet - 1)];
        text[random_below(&seed, 10)] = alphabet[random_below(&seed, sizeof alphabet - 1)];
        Instant fast = {0};
        Instant slow = {0};
        TimeFault fault = parse(text, size, &fast);
        text[10] = 't';
        assert_int_equal(parse(text, size, &slow), fault);
        assert_true(fast.seconds == slow.seconds && fast.nanos == slow.nanos);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(iso_8601),
        cmocka_unit_test(fractions_are_cut),
        cmocka_unit_test(ends_of_days),
        cmocka_unit_test(zones),
        cmocka_unit_test(zones_that_give_no_offset),
        cmocka_unit_test(go_strings),
        cmocka_unit_test(spans_of_hours_are_no_offsets),
        cmocka_unit_test(a_time_says_whether_it_named_a_zone),
        cmocka_unit_test(digits_that_look_like_dates),
        cmocka_unit_test(year_first),
        cmocka_unit_test(month_names),
        cmocka_unit_test(mail_logs_and_unix_tools),
        cmocka_unit_test(twelve_hour_clocks),
        cmocka_unit_test(day_and_month_are_never_guessed),
        cmocka_unit_test(dates_that_do_not_exist),
        cmocka_unit_test(everything_else_is_unreadable),
        cmocka_unit_test(agrees_with_the_c_library),
        cmocka_unit_test(the_short_cut_changes_no_answer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
