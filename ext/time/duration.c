/*
** Reads lengths of time: 10 minutes, 1h30m, 1.5 hours, PT10M, 250 or unbounded. A length is a sum
** of terms, each a decimal number and a unit. The arithmetic is exact, so a length that is not a
** whole number of nanoseconds is refused instead of rounded.
*/
#include "time/internal.h"

#define NANOS_IN_MINUTE (60 * NANOS_IN_SECOND)
#define NANOS_IN_HOUR (60 * NANOS_IN_MINUTE)
#define NANOS_IN_DAY (24 * NANOS_IN_HOUR)
#define NANOS_IN_WEEK (7 * NANOS_IN_DAY)

/* Months have no one length. These sort above the other units, and say how many months they are. */
#define UNIT_OF_MONTHS(count) (NANOS_IN_WEEK + (count))

static const char NOT_A_DURATION[] = "is not a duration such as 10 minutes, '1h30m' or unbounded";
static const char NEGATIVE_DURATION[] = "must not be negative";
static const char NO_UNIT[] = "needs a unit after each number: ns, us, ms, s, m, h, d or w";
static const char UNITS_OUT_OF_ORDER[] =
    "must give each unit once, from the longest to the shortest";
static const char NO_FIXED_LENGTH[] = "cannot be in months or years, whose length varies; use days";
static const char PART_OF_MONTH[] = "must be a whole number of months";
static const char MONTHS_AND_MORE[] = "cannot mix months or years with shorter units";
static const char MONTHS_OR_MINUTES[] =
    "an upper-case M or MS is ambiguous; write months, minutes or milliseconds";
static const char TOO_FINE[] = "is finer than a nanosecond";
static const char TOO_MANY_DECIMALS[] = "has more than 9 decimal places";

/* ---- Exact decimals -------------------------------------------------------------------------- */

typedef struct {
    const char *whole, *fraction;
    int64_t whole_size, size; /* in digits: before the mark, and in all */
    int64_t point;            /* how many digits stand before the point, after the exponent */
} Decimal;

static int64_t scan_exponent(Scanner *in) {
    Scanner ahead = *in;
    if (!scan_char(&ahead, 'e'))
        return 0;
    bool negative = !scan_char(&ahead, '+') && scan_char(&ahead, '-');
    int64_t exponent = 0;
    int digit;
    while (scan_digits(&ahead, 1, 1, &digit)) {
        *in = ahead;
        if (exponent < INT32_MAX)
            exponent = exponent * 10 + digit;
    }
    return negative ? -exponent : exponent;
}

/* A comma is a decimal mark only in ISO 8601: elsewhere 1,500 could mean two things. */
static bool scan_decimal(Scanner *in, bool iso, Decimal *number) {
    number->whole = in->at;
    number->whole_size = (int64_t)scan_count_digits(in);
    in->at += number->whole_size;
    bool has_mark = scan_char(in, '.') || (iso && scan_char(in, ','));
    int64_t fraction_size = has_mark ? (int64_t)scan_count_digits(in) : 0;
    number->fraction = in->at;
    in->at += fraction_size;
    number->size = number->whole_size + fraction_size;
    number->point = number->whole_size + scan_exponent(in);
    return number->size > 0;
}

/* The digits go on as zeros on both sides. */
static int decimal_digit(const Decimal *number, int64_t i) {
    if (i < 0 || i >= number->size)
        return 0;
    return (i < number->whole_size ? number->whole[i] : number->fraction[i - number->whole_size]) -
           '0';
}

static Wide scale_whole_part(const Decimal *number, int64_t unit) {
    Wide amount = 0;
    for (int64_t i = 0; i < number->point && amount < UNBOUNDED; i++) {
        if (i >= number->size && amount == 0)
            break;
        amount = amount * 10 + (Wide)decimal_digit(number, i) * unit;
    }
    return amount;
}

/* Works from the last digit up. If the product is whole then so is every step, else it is -1. */
static int64_t scale_fraction(const Decimal *number, int64_t unit) {
    int64_t amount = 0;
    for (int64_t i = number->size - 1; i >= number->point && (i >= 0 || amount != 0); i--) {
        amount += decimal_digit(number, i) * unit;
        if (amount % 10 != 0)
            return -1;
        amount /= 10;
    }
    return amount;
}

/* Adds number × unit, unless that is not whole. */
static bool add_scaled(Wide *total, const Decimal *number, int64_t unit) {
    int64_t fraction = scale_fraction(number, unit);
    if (fraction < 0)
        return false;
    *total = wide_min(UNBOUNDED, *total + scale_whole_part(number, unit) + fraction);
    return true;
}

/* ---- Units ----------------------------------------------------------------------------------- */

/* A unit's length in nanoseconds, or 0 if none comes next. */
static int64_t scan_worded_unit(Scanner *in) {
    static const struct {
        const char *words;
        int64_t nanos;
    } units[] = {
        {"ns nsec nsecs nano nanos nanosecond nanoseconds", 1},
        /* The micro sign and the Greek mu look the same. */
        {"us \xc2\xb5s \xce\xbcs usec usecs micro micros microsecond microseconds", 1000},
        {"ms msec msecs milli millis millisecond milliseconds", 1000000},
        {"s sec secs second seconds", NANOS_IN_SECOND},
        {"m min mins minute minutes", NANOS_IN_MINUTE},
        {"h hr hrs hour hours", NANOS_IN_HOUR},
        {"d day days", NANOS_IN_DAY},
        {"w wk wks week weeks", NANOS_IN_WEEK},
        {"mo mos mon mons month months", UNIT_OF_MONTHS(1)},
        {"quarter quarters", UNIT_OF_MONTHS(3)},
        {"y yr yrs year years", UNIT_OF_MONTHS(12)},
    };
    for (size_t i = 0; i < sizeof units / sizeof *units; i++) {
        if (scan_word(in, units[i].words))
            return units[i].nanos;
    }
    return 0;
}

static int64_t scan_iso_unit(Scanner *in, bool after_t) {
    if (scan_char(in, 'm'))
        return after_t ? NANOS_IN_MINUTE : UNIT_OF_MONTHS(1);
    if (scan_char(in, after_t ? 'h' : 'd'))
        return after_t ? NANOS_IN_HOUR : NANOS_IN_DAY;
    if (scan_char(in, after_t ? 's' : 'w'))
        return after_t ? NANOS_IN_SECOND : NANOS_IN_WEEK;
    return !after_t && scan_char(in, 'y') ? UNIT_OF_MONTHS(12) : 0;
}

/* ---- Spellings ------------------------------------------------------------------------------- */

typedef struct {
    Wide nanos, months;
    Wide day_nanos; /* the part of `nanos` that was written in days or weeks */
    int64_t last_unit;
    bool takes_months; /* as a window does; an upper-case M is then refused too */
} DurationSum;

/* Order matters because case does not: it keeps 1M2d from being read as a minute and two days. */
static const char *add_term(DurationSum *sum, const Decimal *number, int64_t unit) {
    if (unit > NANOS_IN_WEEK && !sum->takes_months)
        return NO_FIXED_LENGTH;
    if (unit >= sum->last_unit)
        return UNITS_OUT_OF_ORDER;
    sum->last_unit = unit;
    if (unit > NANOS_IN_WEEK)
        return add_scaled(&sum->months, number, unit - NANOS_IN_WEEK) ? NULL : PART_OF_MONTH;
    if (!add_scaled(&sum->nanos, number, unit))
        return TOO_FINE;
    if (unit >= NANOS_IN_DAY)
        sum->day_nanos = sum->nanos;
    return NULL;
}

static bool is_zero(const Decimal *number) {
    Wide amount = 0;
    return add_scaled(&amount, number, 1) && amount == 0;
}

/* What follows the P of P1DT2H. Some writers give every unit, so 0Y and 0M pass. */
static const char *read_iso(Scanner *in, DurationSum *sum) {
    bool after_t = false;
    do {
        after_t = after_t || scan_char(in, 't');
        Decimal number;
        if (scan_char(in, '-'))
            return NEGATIVE_DURATION;
        int64_t unit = scan_decimal(in, true, &number) ? scan_iso_unit(in, after_t) : 0;
        if (unit == 0)
            return NOT_A_DURATION;
        const char *fault =
            unit > NANOS_IN_WEEK && is_zero(&number) ? NULL : add_term(sum, &number, unit);
        if (fault)
            return fault;
    } while (!scan_done(in));
    return NULL;
}

/* In pandas, M and MS are months. */
static bool may_mean_months(const char *word, size_t size) {
    return word[0] == 'M' && (size == 1 || (size == 2 && word[1] == 'S'));
}

static const char *read_worded_term(Scanner *in, DurationSum *sum) {
    Decimal number;
    if (scan_char(in, '-'))
        return NEGATIVE_DURATION;
    if (!scan_decimal(in, false, &number))
        return NOT_A_DURATION;
    scan_blanks(in);
    const char *word = in->at;
    int64_t unit = scan_worded_unit(in);
    if (unit == 0)
        return scan_done(in) || scan_at_letter(in) ? NO_UNIT : NOT_A_DURATION;
    if (sum->takes_months && may_mean_months(word, (size_t)(in->at - word)))
        return MONTHS_OR_MINUTES;
    return add_term(sum, &number, unit);
}

/* 1h30m, 1 hour 30 minutes, or 1 day, 2 hours and 3 minutes. */
static const char *read_worded(Scanner *in, DurationSum *sum) {
    for (;;) {
        const char *fault = read_worded_term(in, sum);
        if (fault || scan_done(in))
            return fault;
        scan_char(in, ',');
        scan_blanks(in);
        if (scan_word(in, "and"))
            scan_blanks(in);
    }
}

static Scanner trimmed(const char *text, size_t size) {
    Scanner in = {text, text + size};
    scan_blanks(&in);
    while (!scan_done(&in) && (in.end[-1] == ' ' || (in.end[-1] >= '\t' && in.end[-1] <= '\r')))
        in.end--;
    return in;
}

static const char *read_terms(const char *text, size_t size, DurationSum *sum, Duration *out) {
    if (size == 0)
        return NOT_A_DURATION;
    Scanner in = trimmed(text, size);
    if (scan_word(&in, "unbounded")) {
        *out = (Duration){DURATION_UNBOUNDED, 0};
        return scan_done(&in) ? NULL : NOT_A_DURATION;
    }
    if (scan_char(&in, '+'))
        scan_blanks(&in);

    Scanner ahead = in;
    Decimal number;
    if (scan_decimal(&ahead, false, &number) && scan_done(&ahead)) {
        *out = (Duration){DURATION_BARE, 0};
        return add_scaled(&out->amount, &number, NANOS_IN_SECOND) ? NULL : TOO_MANY_DECIMALS;
    }
    sum->last_unit = INT64_MAX;
    const char *fault = scan_char(&in, 'p') ? read_iso(&in, sum) : read_worded(&in, sum);
    *out = (Duration){DURATION_WORDED, sum->nanos};
    return fault;
}

const char *duration_parse(const char *text, size_t size, Duration *out) {
    return read_terms(text, size, &(DurationSum){0}, out);
}

const char *duration_check_new(Text text) {
    text = text_trim(text);
    bool negative = text.size && text.data[0] == '-';
    const char *problem = period_parse(text.data + negative, text.size - negative, &(Period){0});
    return problem == MONTHS_OR_MINUTES ? problem : NULL;
}

const char *period_parse(const char *text, size_t size, Period *out) {
    DurationSum sum = {.takes_months = true};
    Duration duration;
    const char *fault = read_terms(text, size, &sum, &duration);
    if (fault)
        return fault;
    *out = (Period){PERIOD_ELAPSED, sum.months};
    if (sum.months)
        out->kind = PERIOD_MONTHS;
    else if (sum.day_nanos)
        out->kind = sum.day_nanos == sum.nanos && sum.nanos % NANOS_IN_DAY == 0 ? PERIOD_DAYS
                                                                                : PERIOD_MIXED;
    return sum.months && sum.nanos ? MONTHS_AND_MORE : NULL;
}
