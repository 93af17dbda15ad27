#include "unit.h"

#include "time/internal.h"

#define SECOND ((Wide)1000000000)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)

static const char *parse(const char *text, Duration *out) {
    char *copy = unterminated(text, strlen(text));
    const char *fault = duration_parse((Text){copy, strlen(text)}, false, out);
    free(copy);
    return fault;
}

static void expect(const char *text, DurationKind kind, Wide amount) {
    Duration got = {0};
    const char *fault = parse(text, &got);
    if (fault || got.kind != kind || got.amount != amount)
        fail_msg("'%s' %s: kind %d, %.0f", text, fault ? fault : "", got.kind, (double)got.amount);
}

static void worded(const char *text, Wide nanos) {
    expect(text, DURATION_WORDED, nanos);
}

static void refuse(const char *text, const char *phrase) {
    Duration got;
    const char *fault = parse(text, &got);
    if (!fault || !strstr(fault, phrase))
        fail_msg("'%s' %s", text, fault ? fault : "passed");
}

TEST(units) {
    worded("7ns", 7);
    worded("7 us", 7000);
    worded("7\xc2\xb5s", 7000);
    worded("7 \xce\xbcs", 7000);
    worded("7 Milliseconds", 7000000);
    worded("1 second", SECOND);
    worded("10m", 10 * MINUTE);
    worded(" 10 MINUTES ", 10 * MINUTE);
    worded("+2 hrs", 2 * HOUR);
    worded("1 day", DAY);
    worded("2w", 14 * DAY);
    worded("0s", 0);
    expect("Unbounded", DURATION_UNBOUNDED, 0);
}

TEST(compounds) {
    worded("1h30m", 90 * MINUTE);
    worded("1 hour 30 minutes", 90 * MINUTE);
    worded("1 day, 2 hours and 3 seconds", DAY + 2 * HOUR + 3 * SECOND);
    worded("1m1ms", MINUTE + 1000000);
    refuse("1h30", "needs a unit");
    refuse("1M2d", "longest to the shortest");
    refuse("1h 1h", "each unit once");
}

TEST(fractions_are_exact) {
    worded("1.5 hours", 90 * MINUTE);
    worded(".1s", SECOND / 10);
    worded("0.000000001s", 1);
    worded("0.00000000005m", 3);
    worded("1.5000000000000000000000000000000000000000000000h", 90 * MINUTE);
    worded("25e-1 ms", 2500000);
    refuse("0.5ns", "finer than a nanosecond");
    refuse("1.0000000000000000000000000000000000000000000001h", "finer than a nanosecond");
}

TEST(iso_8601) {
    worded("PT10M", 10 * MINUTE);
    worded("p1dt2h", DAY + 2 * HOUR);
    worded("P2W", 14 * DAY);
    worded("PT0,5S", SECOND / 2);
    worded("P0Y0M1DT0H0M1.5S", DAY + 3 * SECOND / 2);
}

TEST(bare_numbers) {
    expect("0", DURATION_BARE, 0);
    expect("250", DURATION_BARE, 250 * SECOND);
    expect("1.5", DURATION_BARE, 3 * SECOND / 2);
    expect("1e3", DURATION_BARE, 1000 * SECOND);
    expect("1E-9", DURATION_BARE, 1);
    expect("18446744073709551617", DURATION_BARE, (((Wide)1 << 64) + 1) * SECOND);
    expect("0e99999999999999999999", DURATION_BARE, 0);
    expect("0e-99999999999999999999", DURATION_BARE, 0);
    refuse("1e-10", "decimal places");
    refuse("1e-99999999999999999999", "decimal places");
}

TEST(huge_amounts_saturate) {
    expect("1e99999999999999999999", DURATION_BARE, UNBOUNDED);
    worded("99999999999999999999999999999999999999999999 weeks 1e40 days", UNBOUNDED);
}

TEST(months_and_years_are_refused) {
    static const char *const texts[] = {"1 month", "2 Years", "1mo", "1y", "P1M", "P1Y2D"};
    for (size_t i = 0; i < LENGTH(texts); i++)
        refuse(texts[i], "months or years");
}

TEST(negative_amounts_are_refused) {
    static const char *const texts[] = {"-1", "-5 minutes", "- 5m", "1h -30m", "-PT1H", "PT-1H"};
    for (size_t i = 0; i < LENGTH(texts); i++)
        refuse(texts[i], "must not be negative");
}

TEST(everything_else_is_refused) {
    static const char *const texts[] = {
        "",      " ",    ".",      "minutes",     "e5",  "1,5 hours", "1 000",
        "1.2.3", "1h,",  "1h and", "00:10:00",    "P",   "PT",        "P1DT",
        "P1H",   "PT1D", "PT1",    "unbounded 1", "inf",
    };
    for (size_t i = 0; i < LENGTH(texts); i++)
        refuse(texts[i], "is not a duration");
    refuse("10 minuets", "needs a unit");
    refuse("0x10", "needs a unit");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(units),
        cmocka_unit_test(compounds),
        cmocka_unit_test(fractions_are_exact),
        cmocka_unit_test(iso_8601),
        cmocka_unit_test(bare_numbers),
        cmocka_unit_test(huge_amounts_saturate),
        cmocka_unit_test(months_and_years_are_refused),
        cmocka_unit_test(negative_amounts_are_refused),
        cmocka_unit_test(everything_else_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
