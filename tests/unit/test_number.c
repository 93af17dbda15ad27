#include "unit.h"

#include "base/base.h"

#include <math.h>
#include <stdio.h>

static bool parse(const char *text, Value *out) {
    char *copy = unterminated(text, strlen(text));
    bool ok = number_parse((Text){copy, strlen(text)}, out);
    free(copy);
    return ok;
}

static void expect_integer(const char *text, int64_t expected) {
    Value got = {0};
    if (!parse(text, &got) || got.type != VALUE_INTEGER || got.integer != expected)
        fail_msg("%s", text);
}

static void expect_real(const char *text, double expected) {
    Value got = {0};
    if (!parse(text, &got) || got.type != VALUE_REAL || got.real != expected)
        fail_msg("%s gave %.17g", text, got.real);
}

static void expect_scaled(const char *text, int64_t factor, Wide expected) {
    Wide got = 0;
    if (!number_parse_scaled(text_of(text), factor, &got) || got != expected)
        fail_msg("%s gave %.0f", text, (double)got);
}

TEST(whole_numbers_are_exact_while_they_fit) {
    expect_integer("007", 7);
    expect_integer("+5", 5);
    expect_integer("9223372036854775807", INT64_MAX);
    expect_integer("-9223372036854775808", INT64_MIN);
    expect_real("9223372036854775808", 0x1p63);
    expect_real("1000000000000000000000000000000000000000000", 1e42);
}

TEST(a_point_or_an_exponent_makes_a_real) {
    expect_real("5.", 5);
    expect_real("-.5", -0.5);
    expect_real("1E3", 1000);
    expect_real("4.9e-324", 0x1p-1074);
    expect_real("1e99999999999999999999", INFINITY);
    expect_real("1e-99999999999999999999", 0);
}

TEST(every_double_comes_back_from_its_digits) {
    uint64_t seed = 1;
    for (int i = 0; i < 20000; i++) {
        union {
            uint64_t bits;
            double real;
        } random = {random_next(&seed)};
        char text[40];
        snprintf(text, sizeof text, "%.16e", random.real);
        if (isfinite(random.real))
            expect_real(text, random.real);
    }
}

TEST(a_far_digit_breaks_a_tie) {
    char text[2000];
    snprintf(text, sizeof text, "9007199254740993.%01900d", 0);
    expect_real(text, 0x1p53);
    snprintf(text, sizeof text, "9007199254740993.%01900d", 1);
    expect_real(text, 0x1p53 + 2);
}

TEST(other_text_is_no_number) {
    static const char *const texts[] = {"",    "-",   ".",    "e5",  "1e",  "1e+", "1.2.3",
                                        "--1", "1,5", "0x10", "1 2", "12a", "inf", "nan"};
    Value value;
    for (size_t i = 0; i < LENGTH(texts); i++) {
        if (parse(texts[i], &value))
            fail_msg("%s", texts[i]);
    }
}

TEST(scaling_rounds_down_and_saturates) {
    expect_scaled("1709640000.1234567", 1000000, 1709640000123456);
    expect_scaled("-0.0000001", 1000000, -1);
    expect_scaled("-1.5000000", 1000000, -1500000);
    expect_scaled("17e-1", 1000, 1700);
    expect_scaled("0e999999999", 1, 0);
    expect_scaled("1e999999999", 1, UNBOUNDED);
    expect_scaled("-1e40", 1, -UNBOUNDED);
}

TEST(missing_values_and_commas_are_recognised) {
    static const char *const missing[] = {"", "na", "N/a", "NULL", "nan", "\\N"};
    static const char *const commas[] = {"1,5", "-1.234,50", "1,234,567", "1 234,5"};
    static const char *const neither[] = {"0", "1.5", "none", "a,b", "1,", "1.2.3"};
    for (size_t i = 0; i < LENGTH(missing); i++)
        assert_true(number_is_missing(text_of(missing[i])));
    for (size_t i = 0; i < LENGTH(commas); i++)
        assert_true(number_has_comma(text_of(commas[i])));
    for (size_t i = 0; i < LENGTH(neither); i++)
        assert_false(number_is_missing(text_of(neither[i])) ||
                     number_has_comma(text_of(neither[i])));
}

TEST(long_and_decorated_numbers_are_recognised) {
    static const char *const decorated[] = {"1.48%", "-$1,200.50", "73.4K", "21.5 °C",
                                            "€5",    "(5.00)",     "<0.5",  "12 kg"};
    static const char *const others[] = {
        "", "%", "p1", "12A", "2024-03-05", "10.0.0.1", "12 Main Street", "9:30"};
    for (size_t i = 0; i < LENGTH(decorated); i++)
        assert_true(number_is_decorated(text_of(decorated[i])));
    for (size_t i = 0; i < LENGTH(others); i++)
        assert_false(number_is_decorated(text_of(others[i])));
    assert_true(number_is_too_long(text_of("9223372036854775808")));
    assert_false(number_is_too_long(text_of("-9223372036854775808")) ||
                 number_is_too_long(text_of("1e30")));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(whole_numbers_are_exact_while_they_fit),
        cmocka_unit_test(a_point_or_an_exponent_makes_a_real),
        cmocka_unit_test(every_double_comes_back_from_its_digits),
        cmocka_unit_test(a_far_digit_breaks_a_tie),
        cmocka_unit_test(other_text_is_no_number),
        cmocka_unit_test(scaling_rounds_down_and_saturates),
        cmocka_unit_test(missing_values_and_commas_are_recognised),
        cmocka_unit_test(long_and_decorated_numbers_are_recognised),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
