/*
** Reads calendar time from text, in one of two ways.
**
** With no format, any spelling that is unambiguous will do: ISO 8601, and what mail, web servers,
** Go, JavaScript and people write. docs/spellings.md lists them. The form of the date is told from
** its first digits, and a time of day and a zone may follow. What could be misread is refused.
**
** The option time_format describes a spelling in the manner of strptime(). A format is checked
** once, to see that it gives each field of one moment exactly once, and is then walked item by item
** for each text.
*/
#include "time/internal.h"

/* What has been read of one text. A function that returns false has found it unreadable. */
typedef struct {
    Scanner in;
    CivilTime time;
    Text zone_name; /* what stands where the zone should, if that gives no offset */
    bool rfc_2822;  /* the date reads like 5 Mar 2024 */
    bool is_span;   /* what stands where the offset should is a second time of day */

    /* Only for a format. */
    const char *start;
    bool has_offset, has_day_of_year, has_epoch, before_epoch;
    int64_t epoch; /* its size, without the sign */
} TimestampReading;

static TimeFault instant_of_fields(const TimestampReading *r, Instant *out) {
    if (r->zone_name.size == 0 || r->has_offset)
        return calendar_instant(&r->time, out);
    Instant instant;
    TimeFault fault = calendar_instant(&r->time, &instant);
    if (fault != TIME_OK)
        return fault;
    *out = (Instant){instant.seconds, instant.nanos, .local = true, .zone_name = r->zone_name};
    return TIME_UNKNOWN_ZONE;
}

static size_t count_digits_at(Scanner in) {
    return scan_all_digits(&in).size;
}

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
    /* RFC 2822 fixes the meaning of these; elsewhere CST may as well be China's or Cuba's. */
    static const char *const FROM_EAST_TO_WEST[] = {"edt", "est cdt", "cst mdt", "mst pdt", "pst"};
    for (int i = 0; r->rfc_2822 && r->time.meridiem == MERIDIEM_NONE && i < 5; i++) {
        if (scan_word(&r->in, FROM_EAST_TO_WEST[i])) {
            r->time.offset = -(4 + i) * 3600;
            return true;
        }
    }
    return scan_zone_name(&r->in, &r->zone_name);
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
    scan_all_digits(&ahead);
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
    size_t end_digits = count_digits_at(end);
    bool has_seconds = r->in.at - start.at > 5 && (start.at[4] == ':' || start.at[5] == ':');
    if (has_seconds || end_digits > 2)
        return false;
    bool in_use = offset >= -12 * 3600 && offset % 3600 == 0;
    bool end_has_minutes = end.at + end_digits < end.end;
    bool by_hand =
        count_digits_at(start) == 1 || r->time.meridiem != MERIDIEM_NONE || end_digits == 1;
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
    return count_digits_at(r->in) == 4 && scan_digits(&r->in, 4, 4, &r->time.year);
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

static TimeFault parse_any_spelling(Text text, Instant *out) {
    TimestampReading r = {.in = scanner_of(text)};
    skip_decoration(&r.in);
    if (is_numeric_date(r.in))
        return TIME_AMBIGUOUS;
    size_t digits = count_digits_at(r.in);
    bool readable = digits == 0   ? read_month_first(&r)
                    : digits == 4 ? read_year_first(&r)
                    : digits == 8 ? read_packed_date(&r)
                                  : read_day_first(&r);
    if (!readable)
        return TIME_UNREADABLE;
    return r.is_span ? TIME_BAD_OFFSET : instant_of_fields(&r, out);
}

/* ---- A format, item by item ------------------------------------------------------------------ */

typedef struct {
    const char *at;
    const char *resume; /* where to go on after a shorthand such as %T, or NULL */
    char recent[2];     /* the letters of the last two items, the later one last */
} FormatCursor;

typedef struct {
    char letter; /* the directive's, which is 0 after a final %; or the literal character */
    bool is_directive;
    bool follows_minutes; /* after %M: a %f includes the seconds, as in SQLite's strftime() */
} FormatItem;

static const char *shorthand(char letter) {
    return letter == 'D'   ? "%m/%d/%y"
           : letter == 'F' ? "%Y-%m-%d"
           : letter == 'R' ? "%H:%M"
           : letter == 'T' ? "%H:%M:%S"
                           : NULL;
}

static bool next_item(FormatCursor *format, FormatItem *item) {
    if (!*format->at && format->resume) {
        format->at = format->resume;
        format->resume = NULL;
    }
    if (!*format->at)
        return false;
    *item = (FormatItem){.letter = *format->at++,
                         .follows_minutes = format->recent[0] == 'M' && format->recent[1] == ':'};
    if (item->letter == '%') {
        format->at += *format->at == '-'; /* as in %-d: padding is optional, which it always is */
        item->letter = *format->at;
        format->at += item->letter != '\0';
        item->is_directive = item->letter != '%';
    }
    const char *expansion = item->is_directive ? shorthand(item->letter) : NULL;
    if (expansion) {
        format->resume = format->at;
        format->at = expansion;
        return next_item(format, item);
    }
    format->recent[0] = format->recent[1];
    format->recent[1] = item->letter;
    return true;
}

/* ---- Checking a format ----------------------------------------------------------------------- */

enum {
    FIELD_YEAR = 1 << 0,
    FIELD_MONTH = 1 << 1,
    FIELD_DAY = 1 << 2,
    FIELD_HOUR = 1 << 3,
    FIELD_MINUTE = 1 << 4,
    FIELD_SECOND = 1 << 5,
    FIELD_FRACTION = 1 << 6,
    FIELD_HALF_DAY = 1 << 7,
    FIELD_WEEKDAY = 1 << 8,
    FIELD_OFFSET = 1 << 9,
    FIELD_ZONE_NAME = 1 << 10,
    FIELD_DATE = FIELD_YEAR | FIELD_MONTH | FIELD_DAY,
};

/* The fields that a directive sets, or 0 if there is no such directive. */
static int fields_of(char letter) {
    static const struct {
        const char *letters;
        int fields;
    } directives[] = {
        {"Yy", FIELD_YEAR},
        {"mbBh", FIELD_MONTH},
        {"de", FIELD_DAY},
        {"j", FIELD_MONTH | FIELD_DAY},
        {"HI", FIELD_HOUR},
        {"M", FIELD_MINUTE},
        {"S", FIELD_SECOND},
        {"f", FIELD_FRACTION},
        {"p", FIELD_HALF_DAY},
        {"aA", FIELD_WEEKDAY},
        {"z", FIELD_OFFSET},
        {"Z", FIELD_ZONE_NAME},
        {"s",
         FIELD_DATE | FIELD_HOUR | FIELD_MINUTE | FIELD_SECOND | FIELD_OFFSET | FIELD_ZONE_NAME},
    };
    for (size_t i = 0; letter && i < COUNT_OF(directives); i++) {
        if (strchr(directives[i].letters, letter))
            return directives[i].fields;
    }
    return 0;
}

static const char *check_fields(int fields, bool twelve_hours) {
    if ((fields & FIELD_DATE) != FIELD_DATE)
        return "must give the year, the month and the day";
    if (twelve_hours && !(fields & FIELD_HALF_DAY))
        return "has %I without %p, so morning and afternoon look the same";
    if (!twelve_hours && (fields & FIELD_HALF_DAY))
        return "has %p, which needs %I for the hour";
    if ((fields & FIELD_MINUTE) && !(fields & FIELD_HOUR))
        return "has minutes without an hour";
    if ((fields & FIELD_SECOND) && !(fields & FIELD_MINUTE))
        return "has seconds without minutes";
    if ((fields & FIELD_FRACTION) && !(fields & FIELD_SECOND))
        return "has %f without seconds";
    return NULL;
}

const char *time_format_check(const char *format) {
    FormatCursor rest = {.at = format};
    int seen = 0;
    bool twelve_hours = false;
    for (FormatItem item; next_item(&rest, &item);) {
        if (!item.is_directive)
            continue;
        int fields = fields_of(item.letter);
        if (!fields)
            return "has an unknown directive; the known ones are "
                   "%Y %y %m %b %B %h %d %e %j %a %A %H %I %p %M %S %f %z %Z %s %F %T %R %D %%";
        if (fields == FIELD_FRACTION && item.follows_minutes)
            fields |= FIELD_SECOND;
        if (seen & fields)
            return "gives a field twice (%m is the month, %M the minute)";
        seen |= fields;
        twelve_hours |= item.letter == 'I';
    }
    return check_fields(seen, twelve_hours);
}

bool time_format_takes_integers(const char *format) {
    FormatCursor rest = {.at = format + (*format == '-')};
    for (FormatItem item; next_item(&rest, &item);)
        if (!item.is_directive && item.letter > ' ' && !is_digit(item.letter))
            return false;
    return true;
}

/* ---- Reading by a format --------------------------------------------------------------------- */

static bool follows_digit(const TimestampReading *r) {
    return r->in.at > r->start && is_digit(r->in.at[-1]);
}

/* Padding is optional unless numbers touch: by %Y%m%d, 2024111 could be January or November. */
static bool read_field(TimestampReading *r, int width, int *value) {
    return scan_digits(&r->in, follows_digit(r) ? width : 1, width, value);
}

/* As POSIX has it, 69 to 99 are in the 1900s and the rest in the 2000s. */
static bool read_short_year(TimestampReading *r) {
    if (!scan_digits(&r->in, 2, 2, &r->time.year))
        return false;
    r->time.year += r->time.year >= 69 ? 1900 : 2000;
    return true;
}

static bool read_seconds_and_fraction(TimestampReading *r) {
    if (!read_field(r, 2, &r->time.second))
        return false;
    scan_fraction(&r->in, &r->time.nanos);
    return true;
}

static bool read_epoch(TimestampReading *r) {
    r->before_epoch = scan_char(&r->in, '-');
    int digit;
    while (scan_digits(&r->in, 1, 1, &digit)) {
        r->has_epoch = true;
        if (r->epoch <= LAST_WRITTEN_SECOND)
            r->epoch = r->epoch * 10 + digit;
    }
    return r->has_epoch;
}

static bool read_directive(TimestampReading *r, FormatItem item) {
    CivilTime *time = &r->time;
    switch (item.letter) {
    case 'Y':
        return scan_digits(&r->in, 4, 4, &time->year);
    case 'y':
        return read_short_year(r);
    case 'm':
        return read_field(r, 2, &time->month);
    case 'b':
    case 'B':
    case 'h':
        return scan_month_name(&r->in, &time->month);
    case 'd':
    case 'e':
        scan_blanks(&r->in);
        return read_field(r, 2, &time->day);
    case 'j':
        r->has_day_of_year = true;
        return read_field(r, 3, &time->day);
    case 'a':
    case 'A':
        return scan_weekday_name(&r->in);
    case 'H':
    case 'I':
        return read_field(r, 2, &time->hour);
    case 'p':
        return scan_meridiem(&r->in, &time->meridiem);
    case 'M':
        return read_field(r, 2, &time->minute);
    case 'S':
        return read_field(r, 2, &time->second);
    case 'f':
        return item.follows_minutes ? read_seconds_and_fraction(r)
                                    : scan_nanos(&r->in, &time->nanos);
    case 'z':
        r->has_offset = time->has_zone = true;
        return scan_offset(&r->in, &time->offset) || scan_utc_name(&r->in);
    case 'Z':
        time->has_zone = true;
        return scan_utc_name(&r->in) || scan_zone_name(&r->in, &r->zone_name);
    case 's':
        return read_epoch(r);
    default:
        return false;
    }
}

static bool read_literal(TimestampReading *r, char literal) {
    Scanner expected = {&literal, &literal + 1};
    if (!scan_blanks(&expected))
        return scan_char(&r->in, scan_peek(&expected));
    /* The blanks may be missing, as in 3:00PM, but not from between two numbers. */
    return scan_blanks(&r->in) || !follows_digit(r) || !scan_at_digit(&r->in);
}

static TimeFault epoch_instant(const TimestampReading *r, Instant *out) {
    Instant instant = {r->before_epoch ? -r->epoch : r->epoch, .nanos = r->time.nanos};
    if (r->before_epoch && instant.nanos > 0)
        instant =
            (Instant){instant.seconds - 1, .nanos = (int32_t)(NANOS_IN_SECOND - instant.nanos)};
    if (instant.seconds < FIRST_WRITTEN_SECOND || instant.seconds > LAST_WRITTEN_SECOND)
        return TIME_NO_SUCH_DATE;
    *out = instant;
    return TIME_OK;
}

static TimeFault parse_by_format(const char *format, Text text, Instant *out) {
    TimestampReading r = {.in = scanner_of(text)};
    FormatCursor rest = {.at = format};
    r.start = r.in.at;
    for (FormatItem item; next_item(&rest, &item);)
        if (!(item.is_directive ? read_directive(&r, item) : read_literal(&r, item.letter)))
            return TIME_UNREADABLE;
    if (!scan_done(&r.in))
        return TIME_UNREADABLE;
    if (r.has_day_of_year) { /* one that is out of range gives a date that is refused */
        CivilTime *time = &r.time;
        for (time->month = 1;
             time->month < 12 && time->day > days_in_month(time->year, time->month); time->month++)
            time->day -= days_in_month(time->year, time->month);
    }
    return r.has_epoch ? epoch_instant(&r, out) : instant_of_fields(&r, out);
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
    int century = two_digits(text), year = two_digits(text + 2);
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

TimeFault timestamp_parse(const char *format, Text text, Instant *out) {
    CivilTime usual;
    if (format)
        return parse_by_format(format, text, out);
    return read_usual_spelling(text.data, text.size, &usual) ? calendar_instant(&usual, out)
                                                             : parse_any_spelling(text, out);
}

/* ---- What may be meant otherwise ------------------------------------------------------------- */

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
    if (digits < 19000101)
        return false;
    while (digits < 10000000000000) /* up to the 14 digits of a time with seconds */
        digits *= 100;
    int64_t date = digits / 1000000;
    int clock = (int)(digits % 1000000);
    if (date < 19000101 || date > 20991231)
        return false;
    CivilTime time = {(int)date / 10000,     (int)date / 100 % 100,       (int)date % 100,
                      .hour = clock / 10000, .minute = clock / 100 % 100, .second = clock % 100};
    return calendar_instant(&time, &(Instant){0}) == TIME_OK;
}
