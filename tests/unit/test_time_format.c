#include "unit.h"

#include "time/internal.h"

#define MIDNIGHT INT64_C(1709596800) /* 2024-03-05 */
#define HOUR INT64_C(3600)
#define NOON (MIDNIGHT + 12 * HOUR)

static TimeFault parse(const char *format, const char *text, size_t size, Instant *out) {
    const char *fault = time_format_check(format);
    if (fault)
        fail_msg("'%s' %s", format, fault);
    char *copy = unterminated(text, size);
    TimeFault result = timestamp_parse(format, (Text){copy, size}, out);
    free(copy);
    return result;
}

static void expect_nanos(const char *format, const char *text, int64_t seconds, int32_t nanos) {
    Instant got = {0};
    TimeFault fault = parse(format, text, strlen(text), &got);
    if (fault != TIME_OK || got.seconds != seconds || got.nanos != nanos)
        fail_msg("'%s': fault %d, %lld.%09d", text, fault, (long long)got.seconds, got.nanos);

    /* No part of a spelling may lead the parser past the end. */
    for (size_t size = 0; size < strlen(text); size++)
        assert_in_range(parse(format, text, size, &got), TIME_OK, TIME_UNKNOWN_ZONE);
}

static void expect(const char *format, const char *text, int64_t seconds) {
    expect_nanos(format, text, seconds, 0);
}

static void refuse(const char *format, const char *text, TimeFault expected) {
    Instant got;
    TimeFault fault = parse(format, text, strlen(text), &got);
    if (fault != expected)
        fail_msg("'%s' by '%s': fault %d, expected %d", text, format, fault, expected);
}

static void refuse_format(const char *format, const char *phrase) {
    const char *fault = time_format_check(format);
    if (!fault || !strstr(fault, phrase))
        fail_msg("'%s' %s", format, fault ? fault : "passed");
}

TEST(the_format_tells_day_from_month) {
    expect("%d/%m/%Y %H:%M", "05/03/2024 12:00", NOON);
    expect("%m/%d/%Y %H:%M", "3/5/2024 9:00", MIDNIGHT + 9 * HOUR);
    expect("%-d.%-m.%Y", "5.3.2024", MIDNIGHT);
    refuse("%m/%d/%Y", "13/03/2024", TIME_NO_SUCH_DATE);
    refuse("%d/%m/%Y", "30/02/2024", TIME_NO_SUCH_DATE);
}

TEST(years) {
    expect("%d.%m.%y", "05.03.24", MIDNIGHT);
    expect("%d.%m.%y", "31.12.69", -86400);
    expect("%d.%m.%y", "01.01.68", INT64_C(3092601600));
    refuse("%d.%m.%Y", "05.03.24", TIME_UNREADABLE);
    refuse("%d.%m.%y", "05.03.2024", TIME_UNREADABLE);
}

TEST(names_and_shorthands) {
    expect("%a %b %e %T %Y", "Tue Mar  5 12:00:00 2024", NOON);
    expect("%A, %d %B %Y", "TUESDAY, 05 march 2024", MIDNIGHT);
    expect("%e-%h-%y", "5-Mar-24", MIDNIGHT);
    expect("%FT%R", "2024-03-05t12:00", NOON);
    expect("%D %I:%M %p", "03/05/24 12:00 AM", MIDNIGHT);
    expect("%D %I:%M %p", "03/05/24 1:00pm", NOON + HOUR);
    expect("%%%F%%", "%2024-03-05%", MIDNIGHT);
    expect("%Y年%m月%d日", "2024年3月5日", MIDNIGHT);
}

TEST(days_of_the_year) {
    expect("%Y-%j", "2024-065", MIDNIGHT);
    expect("%j %Y", "366 2024", 1735603200);
    refuse("%Y-%j", "2023-366", TIME_NO_SUCH_DATE);
    refuse("%Y-%j", "2024-000", TIME_NO_SUCH_DATE);
}

TEST(fractions) {
    expect_nanos("%F %T.%f", "2024-03-05 12:00:01.25", NOON + 1, 250000000);
    expect_nanos("%F %T:%f", "2024-03-05 12:00:01:025", NOON + 1, 25000000);
    expect_nanos("%F %H:%M:%f", "2024-03-05 12:00:01.25", NOON + 1, 250000000);
    expect("%F %R:%f", "2024-03-05 12:00:01", NOON + 1);
}

TEST(zones) {
    expect("%F %R%z", "2024-03-05 13:00+01:00", NOON);
    expect("%F %R%z", "2024-03-05 12:00Z", NOON);
    expect("%F %R %Z", "2024-03-05 12:00 GMT", NOON);
    expect("%F %R %z %Z", "2024-03-05 13:00 +0100 CET", NOON);
    refuse("%F %R %Z", "2024-03-05 13:00 CET", TIME_UNKNOWN_ZONE);
    refuse("%F %R", "2024-03-05 13:00 +0100", TIME_UNREADABLE);
}

TEST(epoch_seconds) {
    expect("@%s", "@1709640000", NOON);
    expect_nanos("%s.%f", "1.25", 1, 250000000);
    expect_nanos("%s.%f", "-0.25", -1, 750000000);
    refuse("%s", "99999999999999999999999", TIME_NO_SUCH_DATE);
    refuse("%s", "-", TIME_UNREADABLE);
}

TEST(numbers_that_touch_need_their_padding) {
    expect("%Y%m%d%H%M", "202403051200", NOON);
    refuse("%Y%m%d", "2024111", TIME_UNREADABLE);
    refuse("%F %H%M", "2024-03-05 130", TIME_UNREADABLE);
}

TEST(a_blank_matches_any_run) {
    expect("%F %R", "2024-03-05 \t 12:00", NOON);
    expect(" %F  %R ", "2024-03-05 12:00", NOON);
    refuse("%F %R", "2024-03-0512:00", TIME_UNREADABLE);
    refuse("%F %R", "2024-03-05", TIME_UNREADABLE);
}

TEST(formats_that_cannot_work) {
    refuse_format("%F %Q", "unknown directive");
    refuse_format("%F %", "unknown directive");
    refuse_format("%F %-", "unknown directive");
    refuse_format("", "the year, the month and the day");
    refuse_format("dd/MM/yyyy", "the year, the month and the day");
    refuse_format("%d/%m %T", "the year, the month and the day");
    refuse_format("%F %I:%M", "%I without %p");
    refuse_format("%F %H:%M %p", "needs %I");
    refuse_format("%F %H:%m", "twice");
    refuse_format("%s %z", "twice");
    refuse_format("%F %M:%S", "without an hour");
    refuse_format("%F %H:%S", "without minutes");
    refuse_format("%F %R.%f", "without seconds");
}

TEST(only_a_format_of_digits_takes_integers) {
    assert_true(time_format_takes_integers("%Y%m%d"));
    assert_false(time_format_takes_integers("%F"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_format_tells_day_from_month),
        cmocka_unit_test(years),
        cmocka_unit_test(names_and_shorthands),
        cmocka_unit_test(days_of_the_year),
        cmocka_unit_test(fractions),
        cmocka_unit_test(zones),
        cmocka_unit_test(epoch_seconds),
        cmocka_unit_test(numbers_that_touch_need_their_padding),
        cmocka_unit_test(a_blank_matches_any_run),
        cmocka_unit_test(formats_that_cannot_work),
        cmocka_unit_test(only_a_format_of_digits_takes_integers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
