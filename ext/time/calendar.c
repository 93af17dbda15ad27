/*
** What every spelling of a time is made of: dates of the Gregorian calendar as counts of days, the
** moment that a set of written fields names, and a scanner for digits, names and offsets.
*/
#include "time/internal.h"

/* ---- Dates, for years of any size ------------------------------------------------------------ */

/* Years start in March here, so that a leap day comes last. They repeat in a cycle of 400. */
enum { DAYS_FROM_MARCH_OF_YEAR_0_TO_1970 = 719468 };

int days_in_month(int64_t year, int month) {
    static const int days[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    if (month == 2 && year % 4 == 0 && (year % 100 != 0 || year % 400 == 0))
        return 29;
    return days[month - 1];
}

static int days_before_year(int year_of_cycle) {
    return year_of_cycle * 365 + year_of_cycle / 4 - year_of_cycle / 100 + year_of_cycle / 400;
}

static int days_before_month(int months_since_march) {
    return (months_since_march * 153 + 2) / 5;
}

int64_t date_to_days(Date date) {
    int64_t years = date.year - (date.month <= 2);
    int64_t cycle = (int64_t)floor_divide(years, 400);
    int day_of_cycle = days_before_year((int)(years - cycle * 400)) +
                       days_before_month((date.month + 9) % 12) + date.day - 1;
    return cycle * DAYS_IN_400_YEARS + day_of_cycle - DAYS_FROM_MARCH_OF_YEAR_0_TO_1970;
}

Date date_of_days(int64_t days) {
    days += DAYS_FROM_MARCH_OF_YEAR_0_TO_1970;
    int64_t cycle = (int64_t)floor_divide(days, DAYS_IN_400_YEARS);
    int day = (int)(days - cycle * DAYS_IN_400_YEARS);
    int year = day / 365;
    if (days_before_year(year) > day)
        year--;
    day -= days_before_year(year);
    int months = (day * 5 + 2) / 153;
    return (Date){.year = cycle * 400 + year + (months >= 10),
                  .month = (months + 2) % 12 + 1,
                  .day = day - days_before_month(months) + 1};
}

/* ---- From fields to a moment ----------------------------------------------------------------- */

static bool hour_exists(const CivilTime *time) {
    if (time->meridiem != MERIDIEM_NONE)
        return time->hour >= 1 && time->hour <= 12;
    if (time->hour == 24)
        return time->minute == 0 && time->second == 0 && time->nanos == 0;
    return time->hour < 24;
}

/* Day 0 comes after the month before, as day 32 comes after its own. */
static Instant end_of_month(const CivilTime *time) {
    int days = time->day ? days_in_month(time->year, time->month) : 0;
    int64_t next = date_to_days((Date){time->year, time->month, 1}) + days;
    return (Instant){next * SECONDS_IN_DAY - time->offset, 0, !time->has_zone, .lacks_day = true};
}

TimeFault calendar_instant(const CivilTime *time, Instant *out) {
    if (time->month < 1 || time->month > 12)
        return TIME_NO_SUCH_DATE;
    if (time->day < 1 || time->day > days_in_month(time->year, time->month)) {
        *out = end_of_month(time);
        return TIME_NO_SUCH_DATE;
    }
    if (!hour_exists(time) || time->minute > 59 || time->second > 60)
        return TIME_NO_SUCH_DATE;
    if (time->offset > MAX_WRITTEN_OFFSET || time->offset < -MAX_WRITTEN_OFFSET)
        return TIME_BAD_OFFSET;
    int hour = time->hour;
    if (time->meridiem != MERIDIEM_NONE)
        hour = hour % 12 + (time->meridiem == MERIDIEM_PM ? 12 : 0);
    int second_of_day = hour * 3600 + time->minute * 60 + time->second;
    int64_t days = date_to_days((Date){time->year, time->month, time->day});
    int64_t seconds = days * SECONDS_IN_DAY + second_of_day - time->offset;

    /* A leap second ends an hour of UTC. Which hour is unknown, as a local time may lack a zone. */
    if (time->second == 60 && seconds % 3600 != 0)
        return TIME_NO_SUCH_DATE;
    *out = (Instant){seconds, time->nanos, .local = !time->has_zone};
    return TIME_OK;
}

/* ---- Scanning characters --------------------------------------------------------------------- */

#define NO_BREAK_SPACE "\xc2\xa0"
#define NARROW_NO_BREAK_SPACE "\xe2\x80\xaf" /* browsers and Java put it before AM and PM */

bool scan_digits(Scanner *in, int least, int most, int *value) {
    Scanner ahead = *in;
    int number = 0, count = 0;
    for (; count < most && scan_at_digit(&ahead); count++)
        number = number * 10 + (*ahead.at++ - '0');
    if (count < least)
        return false;
    *in = ahead;
    *value = number;
    return true;
}

static bool scan_blank(Scanner *in) {
    int c = scan_peek(in);
    if (is_space((char)c))
        return scan_char(in, c);
    return c >= 0x80 && (scan_text(in, NO_BREAK_SPACE) || scan_text(in, NARROW_NO_BREAK_SPACE));
}

bool scan_blanks(Scanner *in) {
    bool found = false;
    while (scan_blank(in))
        found = true;
    return found;
}

size_t scan_letters(Scanner *in) {
    const char *start = in->at;
    while (scan_at_letter(in))
        in->at++;
    return (size_t)(in->at - start);
}

static bool scan_bytes(Scanner *in, const char *text, size_t size) {
    Scanner ahead = *in;
    for (size_t i = 0; i < size; i++) {
        if (!scan_char(&ahead, (unsigned char)text[i]))
            return false;
    }
    *in = ahead;
    return true;
}

bool scan_text(Scanner *in, const char *text) {
    return scan_bytes(in, text, strlen(text));
}

bool scan_word(Scanner *in, const char *words) {
    while (*words) {
        size_t size = strcspn(words, " ");
        Scanner ahead = *in;
        if (scan_bytes(&ahead, words, size) && !scan_at_letter(&ahead)) {
            *in = ahead;
            return true;
        }
        words += size + (words[size] == ' ');
    }
    return false;
}

/* ---- Scanning the parts of a time ------------------------------------------------------------ */

bool scan_month_name(Scanner *in, int *month) {
    static const char *const names[] = {
        "jan january",  "feb february", "mar march",  "apr april",          "may",
        "jun june",     "jul july",     "aug august", "sep sept september", "oct october",
        "nov november", "dec december",
    };
    for (int i = 0; i < 12; i++) {
        if (scan_word(in, names[i])) {
            *month = i + 1;
            return true;
        }
    }
    return false;
}

bool scan_weekday_name(Scanner *in) {
    return scan_at_letter(in) &&
           scan_word(in, "mon tue wed thu fri sat sun tues thur thurs "
                         "monday tuesday wednesday thursday friday saturday sunday");
}

bool scan_meridiem(Scanner *in, Meridiem *meridiem) {
    if (scan_word(in, "am a.m."))
        *meridiem = MERIDIEM_AM;
    else if (scan_word(in, "pm p.m."))
        *meridiem = MERIDIEM_PM;
    else
        return false;
    return true;
}

bool scan_nanos(Scanner *in, int32_t *nanos) {
    static const int32_t scale[] = {100000000, 10000000, 1000000, 100000, 10000, 1000, 100, 10, 1};
    const char *start = in->at;
    int digits;
    if (!scan_digits(in, 1, 9, &digits))
        return false;
    *nanos = digits * scale[in->at - start - 1];
    scan_all_digits(in);
    return true;
}

bool scan_fraction(Scanner *in, int32_t *nanos) {
    Scanner ahead = *in;
    if (!(scan_char(&ahead, '.') || scan_char(&ahead, ',')) || !scan_nanos(&ahead, nanos))
        return false;
    *in = ahead;
    return true;
}

bool scan_offset(Scanner *in, int *offset) {
    Scanner ahead = *in;
    bool west = scan_char(&ahead, '-');
    int hours = 0, minutes = 0, seconds = 0;
    if (!(west || scan_char(&ahead, '+')) || !scan_digits(&ahead, 1, 2, &hours))
        return false;
    bool packed = scan_at_digit(&ahead);
    if (((packed || scan_char(&ahead, ':')) && !scan_digits(&ahead, 2, 2, &minutes)) ||
        (!packed && scan_char(&ahead, ':') && !scan_digits(&ahead, 2, 2, &seconds)) || hours > 23 ||
        minutes > 59 || seconds > 59 || scan_at_digit(&ahead))
        return false;
    *in = ahead;
    *offset = (west ? -1 : 1) * (hours * 3600 + minutes * 60 + seconds);
    return true;
}

bool scan_utc_name(Scanner *in) {
    return scan_at_letter(in) && scan_word(in, "z utc gmt ut");
}

bool scan_zone_name(Scanner *in, Text *name) {
    const char *start = in->at;
    bool found = scan_letters(in);
    while (found && (scan_char(in, '/') || scan_char(in, '_')))
        scan_letters(in);
    *name = (Text){start, (size_t)(in->at - start)};
    return found;
}
