/*
** The option time_format: calendar time in a spelling that the user describes, in the manner of
** strptime(). A format is checked once, to see that it gives each field of one moment exactly once,
** and is then walked item by item for each text.
*/
#include "time/internal.h"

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
    switch (letter) {
    case 'D':
        return "%m/%d/%y";
    case 'F':
        return "%Y-%m-%d";
    case 'R':
        return "%H:%M";
    case 'T':
        return "%H:%M:%S";
    default:
        return NULL;
    }
}

/* The letter after a %. The - of %-d says that padding is optional, which it always is. */
static char take_letter(FormatCursor *format) {
    if (*format->at == '-')
        format->at++;
    if (!*format->at)
        return '\0';
    return *format->at++;
}

static FormatItem take_item(FormatCursor *format) {
    char first = *format->at++;
    if (first != '%')
        return (FormatItem){.letter = first};
    char letter = take_letter(format);
    const char *expansion = shorthand(letter);
    if (expansion) {
        format->resume = format->at;
        format->at = expansion + 2;
        letter = expansion[1];
    }
    return (FormatItem){.letter = letter, .is_directive = letter != '%'};
}

static bool next_item(FormatCursor *format, FormatItem *item) {
    if (!*format->at && format->resume) {
        format->at = format->resume;
        format->resume = NULL;
    }
    if (!*format->at)
        return false;
    *item = take_item(format);
    item->follows_minutes = format->recent[0] == 'M' && format->recent[1] == ':';
    format->recent[0] = format->recent[1];
    format->recent[1] = item->letter;
    return true;
}

/* ---- Checking -------------------------------------------------------------------------------- */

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
    for (size_t i = 0; letter && i < sizeof directives / sizeof *directives; i++) {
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
    FormatItem item;
    int seen = 0;
    bool twelve_hours = false;
    while (next_item(&rest, &item)) {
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

/* ---- Reading --------------------------------------------------------------------------------- */

typedef struct {
    Scanner in;
    const char *start;
    CivilTime time;
    int day_of_year; /* or -1 */
    Text zone_name;  /* what %Z met, if that gives no offset */
    bool has_offset;
    bool has_epoch;
    bool before_epoch;
    int64_t epoch; /* its size, without the sign */
} FormatReading;

static bool follows_digit(const FormatReading *r) {
    return r->in.at > r->start && r->in.at[-1] >= '0' && r->in.at[-1] <= '9';
}

/* Padding is optional unless numbers touch: by %Y%m%d, 2024111 could be January or November. */
static bool read_field(FormatReading *r, int width, int *value) {
    return scan_digits(&r->in, follows_digit(r) ? width : 1, width, value);
}

/* As POSIX has it, 69 to 99 are in the 1900s and the rest in the 2000s. */
static bool read_short_year(FormatReading *r) {
    if (!scan_digits(&r->in, 2, 2, &r->time.year))
        return false;
    r->time.year += r->time.year >= 69 ? 1900 : 2000;
    return true;
}

static bool read_seconds_and_fraction(FormatReading *r) {
    if (!read_field(r, 2, &r->time.second))
        return false;
    scan_fraction(&r->in, &r->time.nanos);
    return true;
}

static bool read_zone_name(FormatReading *r) {
    if (scan_utc_name(&r->in))
        return true;
    const char *start = r->in.at;
    bool found = scan_any_zone_name(&r->in);
    r->zone_name = (Text){start, (size_t)(r->in.at - start)};
    return found;
}

static bool read_epoch(FormatReading *r) {
    r->before_epoch = scan_char(&r->in, '-');
    int digit;
    while (scan_digits(&r->in, 1, 1, &digit)) {
        r->has_epoch = true;
        if (r->epoch <= LAST_WRITTEN_SECOND)
            r->epoch = r->epoch * 10 + digit;
    }
    return r->has_epoch;
}

static bool read_directive(FormatReading *r, FormatItem item) {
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
        return read_field(r, 3, &r->day_of_year);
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
        return read_zone_name(r);
    case 's':
        return read_epoch(r);
    default:
        return false;
    }
}

static bool read_literal(FormatReading *r, char literal) {
    Scanner expected = {&literal, &literal + 1};
    if (!scan_blanks(&expected))
        return scan_char(&r->in, scan_peek(&expected));
    /* The blanks may be missing, as in 3:00PM, but not from between two numbers. */
    return scan_blanks(&r->in) || !follows_digit(r) || !scan_at_digit(&r->in);
}

static TimeFault epoch_instant(const FormatReading *r, Instant *out) {
    Instant instant = {r->before_epoch ? -r->epoch : r->epoch, .nanos = r->time.nanos};
    if (r->before_epoch && instant.nanos > 0)
        instant =
            (Instant){instant.seconds - 1, .nanos = (int32_t)(NANOS_IN_SECOND - instant.nanos)};
    if (instant.seconds < FIRST_WRITTEN_SECOND || instant.seconds > LAST_WRITTEN_SECOND)
        return TIME_NO_SUCH_DATE;
    *out = instant;
    return TIME_OK;
}

TimeFault time_format_parse(const char *format, const char *text, size_t size, Instant *out) {
    if (size == 0)
        return TIME_UNREADABLE;
    FormatReading r = {.in = {text, text + size}, .start = text, .day_of_year = -1};
    FormatCursor rest = {.at = format};
    FormatItem item;
    while (next_item(&rest, &item)) {
        if (!(item.is_directive ? read_directive(&r, item) : read_literal(&r, item.letter)))
            return TIME_UNREADABLE;
    }
    if (!scan_done(&r.in))
        return TIME_UNREADABLE;
    if (r.has_epoch)
        return epoch_instant(&r, out);
    if (r.day_of_year >= 0)
        calendar_set_day_of_year(&r.time, r.day_of_year);
    return r.zone_name.size && !r.has_offset ? calendar_named_instant(&r.time, r.zone_name, out)
                                             : calendar_instant(&r.time, out);
}
