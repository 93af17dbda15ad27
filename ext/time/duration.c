/*
** Reads lengths of time, such as 10 minutes, 1h30m, 1.5 hours, PT10M, 250 or unbounded, as steps of
** a time column, and writes them for messages. A length is a sum of terms, each a decimal number
** and a unit. The arithmetic is exact, so a length that is not a whole number of nanoseconds is
** refused instead of rounded.
*/
#include "time/internal.h"

#define NANOS_IN_MINUTE (60 * NANOS_IN_SECOND)
#define NANOS_IN_HOUR (60 * NANOS_IN_MINUTE)
#define NANOS_IN_WEEK (7 * NANOS_IN_DAY)

/* Months have no one length. These sort above the other units, and say how many months they are. */
#define UNIT_OF_MONTHS(count) (NANOS_IN_WEEK + (count))

static const char NOT_A_DURATION[] = "is not a duration such as 10 minutes, '1h30m' or unbounded";
static const char NEGATIVE_DURATION[] = "must not be negative";
static const char MONTHS_OR_MINUTES[] =
    "an upper-case M or MS is ambiguous; write months, minutes or milliseconds";

/* ---- Units ----------------------------------------------------------------------------------- */

/* From the shortest. The first word is the one that is written. */
static const struct {
    const char *words;
    int64_t nanos;
} DURATION_UNITS[] = {
    {"nanosecond nanoseconds ns nsec nsecs nano nanos", 1},
    /* The micro sign and the Greek mu look the same. */
    {"microsecond microseconds us \xc2\xb5s \xce\xbcs usec usecs micro micros", 1000},
    {"millisecond milliseconds ms msec msecs milli millis", 1000000},
    {"second seconds s sec secs", NANOS_IN_SECOND},
    {"minute minutes m min mins", NANOS_IN_MINUTE},
    {"hour hours h hr hrs", NANOS_IN_HOUR},
    {"day days d", NANOS_IN_DAY},
    {"week weeks w wk wks", NANOS_IN_WEEK},
    {"month months mo mos mon mons", UNIT_OF_MONTHS(1)},
    {"quarter quarters", UNIT_OF_MONTHS(3)},
    {"year years y yr yrs", UNIT_OF_MONTHS(12)},
};

/* These give a unit's length in nanoseconds, or 0 if none comes next. */
static int64_t scan_worded_unit(Scanner *in) {
    for (size_t i = 0; i < COUNT_OF(DURATION_UNITS); i++)
        if (scan_word(in, DURATION_UNITS[i].words))
            return DURATION_UNITS[i].nanos;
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
    Scanner in;
    Duration sum;
    int64_t last_unit;
    bool takes_months;
} DurationReading;

/* Order matters because case does not: it keeps 1M2d from being read as a minute and two days. */
static const char *add_term(DurationReading *r, const Decimal *number, int64_t unit) {
    bool is_months = unit > NANOS_IN_WEEK;
    if (is_months && !r->takes_months)
        return "cannot be in months or years, whose length varies; use days";
    if (unit >= r->last_unit)
        return "must give each unit once, from the longest to the shortest";
    r->last_unit = unit;
    Wide term, *total = is_months ? &r->sum.months : &r->sum.amount;
    if (!decimal_scale(number, is_months ? unit - NANOS_IN_WEEK : unit, &term))
        return is_months ? "must be a whole number of months" : "is finer than a nanosecond";
    *total = wide_min(UNBOUNDED, *total + term);
    if (unit >= NANOS_IN_DAY)
        r->sum.day_amount = r->sum.amount;
    return NULL;
}

/*
** What follows the P of P1DT2H. Some writers give every unit, so 0Y and 0M pass. Only here is a
** comma a decimal mark: elsewhere 1,500 could mean two things.
*/
static const char *read_iso(DurationReading *r) {
    Scanner *in = &r->in;
    bool after_t = false;
    do {
        after_t = after_t || scan_char(in, 't');
        Decimal number;
        Wide count;
        if (scan_char(in, '-'))
            return NEGATIVE_DURATION;
        int64_t unit = scan_decimal(in, true, &number) ? scan_iso_unit(in, after_t) : 0;
        if (unit == 0)
            return NOT_A_DURATION;
        bool no_months = unit > NANOS_IN_WEEK && decimal_scale(&number, 1, &count) && count == 0;
        const char *fault = no_months ? NULL : add_term(r, &number, unit);
        if (fault)
            return fault;
    } while (!scan_done(in));
    return NULL;
}

static const char *read_worded_term(DurationReading *r) {
    Scanner *in = &r->in;
    Decimal number;
    if (scan_char(in, '-'))
        return NEGATIVE_DURATION;
    if (!scan_decimal(in, false, &number))
        return NOT_A_DURATION;
    scan_blanks(in);
    const char *word = in->at;
    int64_t unit = scan_worded_unit(in);
    if (unit == 0)
        return scan_done(in) || scan_at_letter(in)
                   ? "needs a unit after each number: ns, us, ms, s, m, h, d or w"
                   : NOT_A_DURATION;
    /* In pandas, M and MS are months. */
    size_t size = (size_t)(in->at - word);
    bool may_mean_months = size <= 2 && memcmp(word, "MS", size) == 0;
    return r->takes_months && may_mean_months ? MONTHS_OR_MINUTES : add_term(r, &number, unit);
}

/* 1h30m, 1 hour 30 minutes, or 1 day, 2 hours and 3 minutes. */
static const char *read_worded(DurationReading *r) {
    for (;;) {
        const char *fault = read_worded_term(r);
        if (fault || scan_done(&r->in))
            return fault;
        scan_char(&r->in, ',');
        scan_blanks(&r->in);
        if (scan_word(&r->in, "and"))
            scan_blanks(&r->in);
    }
}

const char *duration_parse(Text text, bool takes_months, Duration *out) {
    DurationReading r = {
        .in = scanner_of(text_trim(text)), .last_unit = INT64_MAX, .takes_months = takes_months};
    scan_blanks(&r.in);
    if (scan_word(&r.in, "unbounded")) {
        *out = (Duration){.kind = DURATION_UNBOUNDED};
        return scan_done(&r.in) ? NULL : NOT_A_DURATION;
    }
    if (scan_char(&r.in, '+'))
        scan_blanks(&r.in);

    Scanner ahead = r.in;
    Decimal number;
    if (scan_decimal(&ahead, false, &number) && scan_done(&ahead)) {
        *out = (Duration){.kind = DURATION_BARE};
        bool exact = decimal_scale(&number, NANOS_IN_SECOND, &out->amount);
        return exact ? NULL : "has more than 9 decimal places";
    }
    const char *fault = scan_char(&r.in, 'p') ? read_iso(&r) : read_worded(&r);
    *out = r.sum;
    return fault;
}

const char *duration_check_new(Text text) {
    text = text_trim(text);
    if (text.size && text.data[0] == '-')
        text = (Text){text.data + 1, text.size - 1};
    const char *problem = duration_parse(text, true, &(Duration){0});
    return problem == MONTHS_OR_MINUTES ? problem : NULL;
}

/* ---- As steps -------------------------------------------------------------------------------- */

/* Longer than the distance between any two times, yet finite. */
#define LONGEST_DURATION ((Wide)1 << 66)

const char *time_scale_duration(const TimeScale *scale, Text text, Wide *out) {
    Duration duration;
    const char *problem = duration_parse(text, false, &duration);
    if (problem)
        return problem;
    if (duration.kind == DURATION_UNBOUNDED || duration.amount == 0) {
        *out = duration.kind == DURATION_UNBOUNDED ? UNBOUNDED : 0;
        return NULL;
    }
    bool bare = duration.kind == DURATION_BARE;
    if (bare && scale->days && scale->kind != SCALE_CALENDAR) {
        duration.amount = wide_min(duration.amount * SECONDS_IN_DAY, UNBOUNDED);
        bare = false;
    }
    if (bare && scale->kind == SCALE_CALENDAR && scale->hint != HINT_NO_TIMES)
        return "a duration on calendar time needs a unit, as in 10 minutes";
    int64_t step =
        bare ? NANOS_IN_SECOND / time_scale_steps_per_number(scale) : time_scale_step(scale);
    if (step == 0)
        return time_scale_lacks_unit(scale);
    if (duration.amount < UNBOUNDED && duration.amount % step != 0)
        return "is not a whole number of _time steps";
    *out = wide_min(duration.amount / step, LONGEST_DURATION);
    return NULL;
}

const char *time_scale_signed_duration(const TimeScale *scale, Text text, Wide *out) {
    text = text_trim(text);
    if (text.size == 0 || text.data[0] != '-')
        return time_scale_duration(scale, text, out);
    Wide size = 0;
    const char *problem = time_scale_duration(scale, (Text){text.data + 1, text.size - 1}, &size);
    if (problem)
        return problem;
    if (is_unbounded(size))
        return "cannot be both negative and unbounded";
    *out = -size;
    return NULL;
}

static Quoted describe_words(Wide nanos) {
    enum { SECONDS = 3, DAYS = 6 }; /* among DURATION_UNITS */
    size_t unit = nanos ? DAYS : SECONDS;
    while (nanos % DURATION_UNITS[unit].nanos != 0)
        unit--;
    const char *words = DURATION_UNITS[unit].words;
    sqlite3_uint64 count = (sqlite3_uint64)(nanos / DURATION_UNITS[unit].nanos);
    Quoted out;
    sqlite3_snprintf(sizeof out.text, out.text, "%llu %.*s%s", count, (int)strcspn(words, " "),
                     words, count == 1 ? "" : "s");
    return out;
}

Quoted time_scale_describe(const TimeScale *scale, Wide steps) {
    if (steps > UINT64_MAX)
        return (Quoted){"unbounded"};
    int64_t step = time_scale_step(scale);
    if (scale->kind == SCALE_CALENDAR || scale->days)
        return describe_words(steps * step);
    sqlite3_uint64 count = (uint64_t)steps, factor = (uint64_t)time_scale_steps_per_number(scale);
    Quoted out;
    sqlite3_snprintf(sizeof out.text, out.text, "%llu.%09llu", count / factor,
                     count % factor * (NANOS_IN_SECOND / factor));
    char *end = trim_fraction(out.text);
    if (step)
        sqlite3_snprintf((int)(out.text + sizeof out.text - end), end, " (%s)",
                         describe_words(steps * step).text);
    return out;
}
