/*
** Reads calendar time in any spelling that is unambiguous: ISO 8601, and what mail, web servers,
** Go, JavaScript and people write. docs/spellings.md lists them. The form of the date is told from
** its first digits, and a time of day and a zone may follow. What could be misread is refused.
*/
#include "time/internal.h"

/* What has been read of one text. A function that returns false has found it unreadable. */
typedef struct {
    Scanner in;
    CivilTime time;
    bool rfc_2822;  /* the date reads like 5 Mar 2024 */
    Text zone_name; /* what stands where the zone should, if that gives no offset */
    bool is_span;   /* what stands where the offset should is a second time of day */
} TimestampReading;

/* ---- Zones ----------------------------------------------------------------------------------- */

/*
** After an offset a name only repeats it, as in +0100 CET. +0100 UTC contradicts itself. Where a
** zone has no name, Go writes the offset again: -0300 -03.
*/
static bool read_name_after_offset(TimestampReading *r) {
    Scanner ahead = r->in;
    if (!scan_blanks(&ahead))
        return true;
    int again;
    if (scan_offset(&ahead, &again)) {
        r->in = ahead;
        return again == r->time.offset;
    }
    bool is_utc = scan_utc_name(&ahead);
    if (is_utc || scan_letters(&ahead) >= 3)
        r->in = ahead;
    return !is_utc || r->time.offset == 0;
}

static bool read_named_zone(TimestampReading *r) {
    if (scan_utc_name(&r->in)) {
        bool is_z = (r->in.at[-1] | 0x20) == 'z';
        if (!is_z)
            scan_offset(&r->in, &r->time.offset); /* GMT+0100, from JavaScript */
        return true;
    }
    bool may_be_us = r->rfc_2822 && r->time.meridiem == MERIDIEM_NONE;
    if (may_be_us && scan_us_zone_name(&r->in, &r->time.offset))
        return true;
    const char *start = r->in.at;
    bool found = scan_any_zone_name(&r->in);
    r->zone_name = (Text){start, (size_t)(r->in.at - start)};
    return found;
}

static bool read_optional_zone(TimestampReading *r) {
    if (r->time.has_zone || scan_done(&r->in))
        return true;
    Scanner start = r->in;
    scan_blanks(&r->in);
    if (scan_offset(&r->in, &r->time.offset)) {
        r->time.has_zone = true;
        return read_name_after_offset(r);
    }
    r->time.has_zone = read_named_zone(r);
    if (!r->time.has_zone)
        r->in = start;
    return true;
}

/* (CET) or [Europe/Paris] adds nothing to an offset. Alone, it is the name of a zone. */
static bool read_optional_comment(TimestampReading *r) {
    scan_blanks(&r->in);
    int open = scan_peek(&r->in);
    if (open != '(' && open != '[')
        return true;
    if (r->in.end[-1] != (open == '(' ? ')' : ']'))
        return false;
    Text comment = {r->in.at + 1, (size_t)(r->in.end - r->in.at - 2)};
    r->in.at++;
    if (!r->time.has_zone && !(scan_utc_name(&r->in) && r->in.at + 1 == r->in.end))
        r->zone_name = comment.size ? comment : text_of("?");
    r->time.has_zone = true;
    r->in.at = r->in.end;
    return true;
}

/* Go ends a time with its process's own clock, as in m=+0.004200001. */
static void skip_monotonic_clock(Scanner *in) {
    Scanner ahead = *in;
    if (!scan_blanks(&ahead) || !(scan_text(&ahead, "m=+") || scan_text(&ahead, "m=-")) ||
        !scan_at_digit(&ahead))
        return;
    ahead.at += scan_count_digits(&ahead);
    scan_fraction(&ahead, &(int32_t){0});
    *in = ahead;
}

static bool read_ending(TimestampReading *r) {
    if (scan_done(&r->in))
        return true;
    if (!read_optional_zone(r))
        return false;
    if (r->time.has_zone)
        skip_monotonic_clock(&r->in);
    return read_optional_comment(r) && scan_done(&r->in);
}

/* ---- Times of day ---------------------------------------------------------------------------- */

static bool read_optional_meridiem(TimestampReading *r) {
    Scanner ahead = r->in;
    scan_blanks(&ahead);
    if (!scan_at_letter(&ahead) || !scan_meridiem(&ahead, &r->time.meridiem))
        return false;
    r->in = ahead;
    return true;
}

/* 9:30, 09:30:15.25, 9:30 PM or 9 PM. */
static bool read_clock(TimestampReading *r) {
    Scanner *in = &r->in;
    if (!scan_digits(in, 1, 2, &r->time.hour))
        return false;
    if (!scan_char(in, ':'))
        return read_optional_meridiem(r);
    if (!scan_digits(in, 1, 2, &r->time.minute))
        return false;
    if (scan_char(in, ':')) {
        if (!scan_digits(in, 1, 2, &r->time.second))
            return false;
        scan_fraction(in, &r->time.nanos);
    }
    read_optional_meridiem(r);
    return true;
}

/* What ISO 8601 allows after a T besides: 09, 0930 or 093015.25. */
static bool read_clock_after_t(TimestampReading *r) {
    Scanner start = r->in;
    if (read_clock(r))
        return true;
    r->in = start;
    if (!scan_digits(&r->in, 2, 2, &r->time.hour))
        return false;
    if (scan_digits(&r->in, 2, 2, &r->time.minute) && scan_digits(&r->in, 2, 2, &r->time.second))
        scan_fraction(&r->in, &r->time.nanos);
    return true;
}

/*
** True if the clock that was just read, from `start`, opens a span such as 9:00-12:00. Programs
** write that only as 09:00-12:00, with an offset that some place has; people seldom write offsets.
*/
static bool opens_span(const TimestampReading *r, Scanner start) {
    Scanner ahead = r->in;
    bool spaced = scan_blanks(&ahead);
    Scanner end = ahead;
    int offset;
    if (!scan_char(&end, '-') || !scan_offset(&ahead, &offset) || !scan_done(&ahead) ||
        scan_peek(&end) == '0')
        return false;
    size_t end_digits = scan_count_digits(&end);
    bool has_seconds = r->in.at - start.at > 5 && (start.at[4] == ':' || start.at[5] == ':');
    if (has_seconds || end_digits > 2)
        return false;
    bool in_use = offset >= -12 * 3600 && offset % 3600 == 0;
    bool end_has_minutes = end.at + end_digits < end.end;
    bool by_hand =
        scan_count_digits(&start) == 1 || r->time.meridiem != MERIDIEM_NONE || end_digits == 1;
    return (by_hand && !spaced && end_has_minutes) || (!in_use && end_digits == 2);
}

/* An offset needs a time of day before it: in 2024-03-05-12:00 the end may well be that time. */
static bool read_after_date(TimestampReading *r) {
    Scanner *in = &r->in;
    if (scan_char(in, 't'))
        return read_clock_after_t(r) && read_ending(r);
    bool comma = scan_char(in, ',');
    bool separated = scan_blanks(in) || comma;
    r->time.has_zone = !comma && scan_utc_name(in);
    if (!comma && (scan_done(in) || r->time.has_zone))
        return scan_done(in);
    if (scan_word(in, "at"))
        scan_blanks(in);
    Scanner clock = *in;
    if (!separated || !read_clock(r))
        return false;
    r->is_span = opens_span(r, clock);
    return read_ending(r);
}

/* ---- Dates ----------------------------------------------------------------------------------- */

static bool is_date_mark(int c) {
    return c == '-' || c == '/' || c == '.';
}

/* What may stand beside a month's name: a mark or a comma, blanks, both, or nothing. */
static void skip_gap(Scanner *in) {
    if (scan_peek(in) == ',' || is_date_mark(scan_peek(in)))
        in->at++;
    scan_blanks(in);
}

static bool read_year(TimestampReading *r) {
    return scan_count_digits(&r->in) == 4 && scan_digits(&r->in, 4, 4, &r->time.year);
}

/* 5 or 5th. */
static bool read_day(TimestampReading *r) {
    if (!scan_digits(&r->in, 1, 2, &r->time.day) || scan_at_digit(&r->in))
        return false;
    if (scan_at_letter(&r->in))
        scan_word(&r->in, "st nd rd th");
    return true;
}

/* 2024-03-05, 2024/3/5, 2024.03.05 or 2024-Mar-05. */
static bool read_year_first(TimestampReading *r) {
    Scanner *in = &r->in;
    if (!read_year(r))
        return false;
    int mark = scan_peek(in);
    Scanner ahead = *in;
    skip_gap(&ahead);
    if (scan_at_letter(&ahead) && scan_month_name(&ahead, &r->time.month)) {
        *in = ahead;
        skip_gap(in);
        return read_day(r) && read_after_date(r);
    }
    return is_date_mark(mark) && scan_char(in, mark) && scan_digits(in, 1, 2, &r->time.month) &&
           scan_char(in, mark) && scan_digits(in, 1, 2, &r->time.day) && read_after_date(r);
}

/* 20240305T120000Z. With no time of day it would be a number. */
static bool read_packed_date(TimestampReading *r) {
    Scanner *in = &r->in;
    return scan_digits(in, 4, 4, &r->time.year) && scan_digits(in, 2, 2, &r->time.month) &&
           scan_digits(in, 2, 2, &r->time.day) && !scan_done(in) && read_after_date(r);
}

/* 5 Mar 2024, 05-Mar-2024, 5th of March, 2024 or 10/Oct/2000:13:55:36. */
static bool read_day_first(TimestampReading *r) {
    Scanner *in = &r->in;
    if (!read_day(r))
        return false;
    r->rfc_2822 = scan_blanks(in);
    skip_gap(in);
    if (scan_word(in, "of"))
        scan_blanks(in);
    if (!scan_month_name(in, &r->time.month))
        return false;
    skip_gap(in);
    if (!read_year(r))
        return false;
    return scan_char(in, ':') ? read_clock(r) && read_ending(r) : read_after_date(r);
}

/* March 5, 2024; or as asctime() and `date` write it, with the year after the time of day. */
static bool read_month_first(TimestampReading *r) {
    Scanner *in = &r->in;
    if (!scan_month_name(in, &r->time.month))
        return false;
    skip_gap(in);
    if (!read_day(r))
        return false;
    skip_gap(in);
    if (read_year(r))
        return read_after_date(r);
    return read_clock(r) && read_optional_zone(r) && scan_blanks(in) && read_year(r) &&
           read_ending(r);
}

/* 03/04/2024 or 13.04.24. The second has one reading, but its column's other rows would not. */
static bool is_numeric_date(Scanner in) {
    int number;
    if (!scan_digits(&in, 1, 2, &number))
        return false;
    int mark = scan_peek(&in);
    return (is_date_mark(mark) || mark == ' ') && scan_char(&in, mark) &&
           scan_digits(&in, 1, 2, &number) && scan_char(&in, mark) && scan_at_digit(&in);
}

/* Drops a web server log's brackets, and the weekday, which the date makes redundant. */
static void skip_decoration(Scanner *in) {
    if (scan_peek(in) == '[' && in->end[-1] == ']') {
        in->at++;
        in->end--;
    }
    if (scan_weekday_name(in)) {
        scan_char(in, '.');
        scan_char(in, ',');
        scan_blanks(in);
    }
}

static bool read_any_spelling(TimestampReading *r) {
    switch (scan_count_digits(&r->in)) {
    case 0:
        return read_month_first(r);
    case 4:
        return read_year_first(r);
    case 8:
        return read_packed_date(r);
    default:
        return read_day_first(r);
    }
}

/* ---- The usual spelling ---------------------------------------------------------------------- */

/* Negative unless both bytes are digits. */
static int two_digits(const char *text) {
    unsigned tens = (unsigned char)text[0] - (unsigned)'0';
    unsigned ones = (unsigned char)text[1] - (unsigned)'0';
    return tens > 9 || ones > 9 ? -1 : (int)(tens * 10 + ones);
}

/* A short cut for 2024-03-05 12:00:00[.25][Z|+01:00], which nearly every insert takes. */
static bool read_usual_spelling(const char *text, size_t size, CivilTime *time) {
    if (size < 19 || text[4] != '-' || text[7] != '-' || (text[10] != ' ' && text[10] != 'T') ||
        text[13] != ':' || text[16] != ':')
        return false;
    int century = two_digits(text);
    int year = two_digits(text + 2);
    *time = (CivilTime){
        .year = century * 100 + year,
        .month = two_digits(text + 5),
        .day = two_digits(text + 8),
        .hour = two_digits(text + 11),
        .minute = two_digits(text + 14),
        .second = two_digits(text + 17),
    };
    if ((century | year | time->month | time->day | time->hour | time->minute | time->second) < 0)
        return false;
    Scanner rest = {text + 19, text + size};
    if (!scan_done(&rest))
        scan_fraction(&rest, &time->nanos);
    if (!scan_done(&rest))
        time->has_zone = scan_char(&rest, 'z') || scan_offset(&rest, &time->offset);
    return scan_done(&rest);
}

TimeFault timestamp_parse(const char *text, size_t size, Instant *out) {
    CivilTime usual;
    if (read_usual_spelling(text, size, &usual))
        return calendar_instant(&usual, out);
    if (size == 0)
        return TIME_UNREADABLE;

    TimestampReading r = {.in = {text, text + size}};
    skip_decoration(&r.in);
    if (is_numeric_date(r.in))
        return TIME_AMBIGUOUS;
    if (!read_any_spelling(&r))
        return TIME_UNREADABLE;
    if (r.is_span)
        return TIME_BAD_OFFSET;
    return r.zone_name.size ? calendar_named_instant(&r.time, r.zone_name, out)
                            : calendar_instant(&r.time, out);
}

/* Negative unless the text starts like 09:30. */
static int minute_of_day(const char *text) {
    int hour = two_digits(text), minute = two_digits(text + 3);
    return text[2] != ':' || hour < 0 || minute < 0 ? -1 : hour * 60 + minute;
}

bool time_may_be_span(Text text, HourSpan *out) {
    enum { CLOCK_BYTES = 5 };
    if (text.size < sizeof "1/1 00:00-00:00" || text.data[text.size - CLOCK_BYTES - 1] != '-')
        return false;
    const char *end = text.data + text.size - CLOCK_BYTES;
    const char *start = end - 1 - (end[-2] == ' ') - CLOCK_BYTES;
    *out = (HourSpan){minute_of_day(start), minute_of_day(end)};
    return start[-1] == ' ' && out->start >= 0 && (out->end > out->start || out->end == 0);
}

bool digits_look_like_date(int64_t digits) {
    int clock[3] = {0}, fields = 0;
    for (; digits > 99999999 && fields < 3; digits /= 100, fields++) {
        clock[2] = clock[1];
        clock[1] = clock[0];
        clock[0] = (int)(digits % 100);
    }
    if (digits < 19000101 || digits > 20991231)
        return false;
    CivilTime time = {.year = (int)(digits / 10000),
                      .month = (int)(digits / 100 % 100),
                      .day = (int)(digits % 100),
                      .hour = clock[0],
                      .minute = clock[1],
                      .second = clock[2]};
    return calendar_instant(&time, &(Instant){0}) == TIME_OK;
}
