/*
** A time column's values: reading them as steps of _time, writing them, and comparing them.
**
** An INTEGER column steps by 1, a REAL one with no unit by a millionth, and any other by a
** microsecond, or by a nanosecond with unit = ns. Every refusal names the value and its remedy.
*/
#include "time/internal.h"

#include <math.h>

#define IF_DATE_DIGITS "for dates in digits, set time_format, as in '%Y%m%d'; else "
#define IF_DAY_NUMBERS "for a spreadsheet's day numbers, set unit = excel; else "

int64_t time_scale_step(const TimeScale *scale) {
    if (scale->kind == SCALE_INTEGER || scale->unit == 1)
        return scale->unit;
    return scale->kind == SCALE_CALENDAR || scale->unit ? 1000 : 0;
}

int64_t time_scale_second(const TimeScale *scale) {
    int64_t step = time_scale_step(scale);
    return step ? NANOS_IN_SECOND / step : 0;
}

int64_t time_scale_steps_per_number(const TimeScale *scale) {
    if (scale->kind == SCALE_INTEGER)
        return 1;
    return scale->unit ? scale->unit / time_scale_step(scale) : 1000000;
}

/* ---- Numbers of days ------------------------------------------------------------------------- */

#define MILLIS_IN_DAY INT64_C(86400000)

/* Where each unit's day 0 starts, in milliseconds since 1970. */
static int64_t day_zero(const TimeScale *scale) {
    return scale->days == DAYS_JULIAN ? INT64_C(-210866760000000) : -25569 * MILLIS_IN_DAY;
}

/* To the nearest millisecond. False if it is far out of range. */
static bool instant_of_days(const TimeScale *scale, const Value *days, Instant *out) {
    double number = value_double(days);
    if (!(fabs(number) < 1e8))
        return false;
    int64_t millis = llround(number * (double)MILLIS_IN_DAY) + day_zero(scale);
    int64_t seconds = (int64_t)floor_divide(millis, 1000);
    *out = (Instant){seconds, (int32_t)(millis - seconds * 1000) * 1000000,
                     .local = scale->days == DAYS_EXCEL};
    return true;
}

static double write_day_number(const TimeScale *scale, int64_t time) {
    int64_t second = time_scale_second(scale);
    int offset =
        scale->days == DAYS_EXCEL ? zone_offset(scale->zone, floor_divide(time, second)) : 0;
    Wide since_zero = time + (Wide)offset * second - (Wide)day_zero(scale) * (second / 1000);
    return (double)since_zero / (double)(second * SECONDS_IN_DAY);
}

/* ---- Reading times --------------------------------------------------------------------------- */

static int refuse_time(const char *format, const Value *value, char **error) {
    return fail(error, SQLITE_CONSTRAINT, format, value_quote(value).text);
}

static int refuse_local(const TimeScale *scale, const char *format, const Value *value,
                        char **error) {
    return fail(error, SQLITE_CONSTRAINT, format, value_quote(value).text, scale->zone->name);
}

static int fit_time(Wide steps, const Value *value, int64_t *out, char **error) {
    *out = saturate(steps);
    return *out == steps ? SQLITE_OK : refuse_time("%s is out of range for a time", value, error);
}

static Wide number_steps(const TimeScale *scale, const Value *number) {
    int64_t factor = time_scale_steps_per_number(scale);
    if (number->type == VALUE_INTEGER)
        return (Wide)number->integer * factor;
    if (!(fabs(number->real) < 0x1p63))
        return UNBOUNDED;
    /* In two parts, because the product of the whole could round. */
    double whole = trunc(number->real);
    return (Wide)(int64_t)whole * factor + llround((number->real - whole) * (double)factor);
}

static int read_numeric_time(const TimeScale *scale, const Value *value, int64_t *out,
                             char **error) {
    if (!value_is_number(value))
        return refuse_time("%s is not a number", value, error);
    if (scale->kind == SCALE_INTEGER && value->type == VALUE_REAL &&
        value->real != trunc(value->real))
        return refuse_time("%s is not a whole number; declare the column REAL", value, error);
    return fit_time(number_steps(scale, value), value, out, error);
}

static int refuse_spelling(const TimeScale *scale, TimeFault fault, const Value *value,
                           char **error) {
    static const char *const MESSAGES[] = {
        [TIME_UNREADABLE] =
            "cannot read %s as a time; write it like 2026-03-01 12:00:00 or set time_format",
        [TIME_AMBIGUOUS] = "cannot tell day from month in %s; set time_format",
        [TIME_NO_SUCH_DATE] = "there is no such date or time as %s",
        [TIME_UNKNOWN_ZONE] =
            "cannot tell the time zone in %s; write an offset such as +01:00, or set time_zone",
        [TIME_BAD_OFFSET] =
            "%s ends in a span of hours, or an offset that no zone has; give one time"};
    if (fault == TIME_UNKNOWN_ZONE && scale->zone)
        return refuse_local(
            scale, "%s does not name the offset that %s had then; write one such as +01:00", value,
            error);
    if (fault == TIME_UNREADABLE && scale->format)
        return fail(error, SQLITE_CONSTRAINT, "%s does not match time_format %Q",
                    value_quote(value).text, scale->format);
    return refuse_time(MESSAGES[fault], value, error);
}

TimeHint time_hint_of(double number) {
    enum { DAY_NUMBER_OF_1990 = 32874, DAY_NUMBER_OF_2050 = 54789 };
    int64_t digits;
    if (number >= DAY_NUMBER_OF_1990 && number < DAY_NUMBER_OF_2050)
        return HINT_DAY_NUMBERS;
    return real_is_integer(number, &digits) && digits_look_like_date(digits) ? HINT_DATE_DIGITS
                                                                             : HINT_NONE;
}

static int read_epoch_count(const TimeScale *scale, const Value *value, Wide steps, int64_t *out,
                            char **error) {
    /* Setting unit is the usual remedy, but on some numbers it would silently give 1970. */
    static const char *const OTHER_REMEDIES[] = {
        [HINT_NONE] = "", [HINT_DATE_DIGITS] = IF_DATE_DIGITS, [HINT_DAY_NUMBERS] = IF_DAY_NUMBERS};
    if (scale->unit)
        return fit_time(scale->hint == HINT_NO_TIMES ? saturate(steps) : steps, value, out, error);
    TimeHint hint = time_hint_of((double)steps / (double)time_scale_steps_per_number(scale));
    return fail(error, SQLITE_CONSTRAINT,
                "%s is a number; %sset unit to s, ms, us or ns to say what it counts",
                value_quote(value).text, OTHER_REMEDIES[hint]);
}

/* Moves a time that named no zone into the scale's. */
static int place_in_zone(const TimeScale *scale, Instant *instant, const Value *value,
                         char **error) {
    Occurrences found = zone_occurrences(scale->zone, instant->seconds);
    if (found.count == 0)
        return refuse_local(scale, "%s never occurs in %s, whose clocks skip it", value, error);
    if (found.count > 1 && scale->repeated_hour == REPEATED_ERROR)
        return refuse_local(scale,
                            "%s occurs twice in %s; write its offset, or set repeated_hour to "
                            "earlier or later, or to infer",
                            value, error);
    instant->seconds = (int64_t)(scale->repeated_hour == REPEATED_LATER ? found.last : found.first);
    return SQLITE_OK;
}

static bool is_named_then(const Zone *zone, Wide time, Text name) {
    return zone_has_offset(zone, zone_offset(zone, time), name);
}

/*
** Gives an instant with a `zone_name` its offset, if the zone used that name then. A name that it
** used on both sides of a change leaves the time local, and so repeated.
*/
static bool resolve_zone_name(const TimeScale *scale, Instant *instant) {
    if (!scale->zone)
        return false;
    Occurrences found = zone_occurrences(scale->zone, instant->seconds);
    bool first = found.count && is_named_then(scale->zone, found.first, instant->zone_name);
    bool last = found.count > 1 && is_named_then(scale->zone, found.last, instant->zone_name);
    if (first != last) {
        instant->seconds = (int64_t)(first ? found.first : found.last);
        instant->local = false;
    }
    return first || last;
}

static Wide instant_steps(const TimeScale *scale, Instant instant) {
    int64_t step = time_scale_step(scale);
    if (step == 1000) /* the usual step, in a division that compiles well */
        return (Wide)instant.seconds * 1000000 + instant.nanos / 1000;
    ASSERT(step > 0);
    return (Wide)instant.seconds * time_scale_second(scale) + instant.nanos / step;
}

static int read_instant(const TimeScale *scale, Instant instant, const Value *value, int64_t *out,
                        char **error) {
    if (instant.local && scale->zone)
        TRY(place_in_zone(scale, &instant, value, error));
    return fit_time(instant_steps(scale, instant), value, out, error);
}

static int read_day_number(const TimeScale *scale, const Value *days, int64_t *out, char **error) {
    Instant instant;
    if (!instant_of_days(scale, days, &instant) || instant.seconds < FIRST_WRITTEN_SECOND ||
        instant.seconds > LAST_WRITTEN_SECOND)
        return refuse_time("%s days is outside the years 0 to 9999; check unit", days, error);
    return read_instant(scale, instant, days, out, error);
}

static TimeFault parse_in_zone(const TimeScale *scale, const char *format, Text text,
                               Instant *out) {
    TimeFault fault = timestamp_parse(format, text, out);
    return fault == TIME_UNKNOWN_ZONE && resolve_zone_name(scale, out) ? TIME_OK : fault;
}

static int read_text_time(const TimeScale *scale, Text text, const Value *value, int64_t *out,
                          char **error) {
    Instant instant;
    TimeFault fault = parse_in_zone(scale, scale->format, text, &instant);
    if (fault == TIME_OK)
        return read_instant(scale, instant, value, out, error);
    Wide steps;
    bool takes_numbers = !scale->format || (scale->unit && fault == TIME_UNREADABLE);
    Value days;
    if (takes_numbers && scale->days && number_parse(text, &days))
        return read_day_number(scale, &days, out, error);
    if (takes_numbers && number_parse_scaled(text, time_scale_steps_per_number(scale), &steps))
        return read_epoch_count(scale, value, steps, out, error);
    return refuse_spelling(scale, fault, value, error);
}

/* A row's time of 09:00-10:00 is a span of hours, unless its own zone can have that offset. */
static int read_row_text(const TimeScale *scale, const Value *value, int64_t *out, char **error) {
    Text text = text_trim_cell(value_text(value));
    HourSpan span;
    if (scale->zone && !scale->format && time_may_be_span(text, &span) &&
        (span.end == 0 || !zone_has_offset(scale->zone, -span.end * 60, (Text){0})))
        return refuse_local(scale,
                            "%s ends in a span of hours, or an offset that %s never has; give one "
                            "time, and write its seconds before any offset",
                            value, error);
    return read_text_time(scale, text, value, out, error);
}

OUT_OF_LINE static int convert_time(const TimeScale *scale, const Value *value, int64_t *out,
                                    char **error) {
    if (!value_present(value))
        return refuse_time("the time is %s", value, error);
    if (scale->days && value_is_number(value))
        return read_day_number(scale, value, out, error);
    if (scale->kind != SCALE_CALENDAR)
        return read_numeric_time(scale, value, out, error);
    if (value->type == VALUE_TEXT)
        return read_row_text(scale, value, out, error);
    if (value->type == VALUE_BLOB)
        return refuse_time("%s is not a time", value, error);
    if (scale->format && value->type == VALUE_INTEGER) { /* such as 20240305 in a DATE column */
        Quoted digits = value_quote(value);
        return read_text_time(scale, text_of(digits.text), value, out, error);
    }
    return read_epoch_count(scale, value, number_steps(scale, value), out, error);
}

int time_scale_read(const TimeScale *scale, const Value *value, int64_t *out, char **error) {
    if (scale->kind != SCALE_INTEGER || value->type != VALUE_INTEGER)
        return convert_time(scale, value, out, error);
    *out = value->integer;
    return SQLITE_OK;
}

int time_scale_read_given(const TimeScale *scale, const Value *value, int64_t *out, char **error) {
    if (value->type != VALUE_TEXT)
        return time_scale_read(scale, value, out, error);
    Text text = text_trim_cell(value_text(value));
    Value number;
    if (scale->kind != SCALE_CALENDAR && number_parse(text, &number))
        return time_scale_read(scale, &number, out, error);
    if (!time_scale_step(scale))
        return refuse_time("%s is not a number, and the time column has no unit", value, error);
    Instant instant;
    if (scale->format && timestamp_parse(scale->format, text, &instant) == TIME_UNREADABLE &&
        timestamp_parse(NULL, text, &instant) == TIME_OK)
        return read_instant(scale, instant, value, out, error);
    return read_text_time(scale, text, value, out, error);
}

bool time_scale_repeats(const TimeScale *scale, const Value *value, int64_t time, Repeat *out) {
    int64_t second = time_scale_second(scale);
    Wide seconds = floor_divide(time, second);
    Occurrences found = zone_occurrences(scale->zone, seconds + zone_offset(scale->zone, seconds));
    if (found.count < 2)
        return false;
    TimeScale later = *scale;
    char *ignored = NULL;
    later.repeated_hour = REPEATED_LATER;
    *out = (Repeat){time, time, saturate(found.change * second)};
    int rc = time_scale_read(&later, value, &out->later, &ignored);
    sqlite3_free(ignored);
    return rc == SQLITE_OK && out->later != time; /* they are equal if the value has an offset */
}

bool time_scale_guesses_zone(const TimeScale *scale, const Value *value) {
    if (scale->zone)
        return false;
    if (scale->days == DAYS_EXCEL &&
        (value->type != VALUE_TEXT || number_parse(text_trim_cell(value_text(value)), &(Value){0})))
        return true;
    if (scale->kind != SCALE_CALENDAR)
        return false;
    Quoted digits = value_quote(value);
    Text text = value->type == VALUE_TEXT ? value_text(value) : text_of(digits.text);
    Instant instant;
    return parse_in_zone(scale, scale->format, text_trim_cell(text), &instant) == TIME_OK &&
           instant.local;
}

bool time_scale_takes_numbers(const TimeScale *scale) {
    return scale->kind != SCALE_CALENDAR || scale->unit ||
           (scale->format && time_format_takes_integers(scale->format));
}

const char *time_scale_lacks_unit(const TimeScale *scale) {
#define LACKS_UNIT(other)                                                                          \
    "the time column holds plain numbers; " other "set unit, or give a bare number"
    return scale->hint == HINT_DATE_DIGITS   ? LACKS_UNIT(IF_DATE_DIGITS)
           : scale->hint == HINT_DAY_NUMBERS ? LACKS_UNIT(IF_DAY_NUMBERS)
                                             : LACKS_UNIT("");
}

/* ---- Writing times --------------------------------------------------------------------------- */

char *trim_fraction(char *text) {
    char *end = text + strlen(text);
    while (end[-1] == '0')
        end--;
    end -= end[-1] == '.';
    *end = '\0';
    return end;
}

static Value write_text_time(const TimeScale *scale, int64_t time, bool with_offset,
                             char buffer[TIME_TEXT_BYTES]) {
    int64_t per_second = time_scale_second(scale);
    int64_t seconds = (int64_t)floor_divide(time, per_second);
    int nanos = (int)((time - (Wide)seconds * per_second) * time_scale_step(scale));

    /* A few places kept such an offset until the 1860s. It would not be read back. */
    int offset = zone_offset(scale->zone, seconds);
    if (with_offset && (offset > MAX_WRITTEN_OFFSET || offset < -MAX_WRITTEN_OFFSET))
        offset = 0;
    int64_t days = (int64_t)floor_divide((Wide)seconds + offset, SECONDS_IN_DAY);
    int second = (int)((Wide)seconds + offset - (Wide)days * SECONDS_IN_DAY);
    Date date = date_of_days(days);
    sqlite3_snprintf(TIME_TEXT_BYTES, buffer, "%s%04lld-%02d-%02d %02d:%02d:%02d.%09d",
                     date.year < 0 ? "-" : "",
                     (sqlite3_int64)(date.year < 0 ? -date.year : date.year), date.month, date.day,
                     second / 3600, second / 60 % 60, second % 60, nanos);
    char *end = trim_fraction(buffer);
    int size = offset < 0 ? -offset : offset;
    if (with_offset)
        sqlite3_snprintf((int)(buffer + TIME_TEXT_BYTES - end), end,
                         size % 60 ? "%c%02d:%02d:%02d" : "%c%02d:%02d", offset < 0 ? '-' : '+',
                         size / 3600, size / 60 % 60, size % 60);
    return value_string(VALUE_TEXT, text_of(buffer));
}

Value time_scale_local(const TimeScale *scale, int64_t time, char buffer[TIME_TEXT_BYTES]) {
    return time_scale_second(scale) ? write_text_time(scale, time, false, buffer) : (Value){0};
}

Value time_scale_write(const TimeScale *scale, int64_t time, char buffer[TIME_TEXT_BYTES]) {
    if (scale->kind == SCALE_CALENDAR)
        return write_text_time(scale, time, scale->zone != NULL, buffer);
    if (scale->kind == SCALE_INTEGER)
        return value_integer(time);
    if (scale->days)
        return value_real(write_day_number(scale, time));
    /* A time that no double holds is divided in two parts, so that it is rounded only once. */
    int64_t factor = time_scale_steps_per_number(scale);
    int64_t whole = time > (1LL << 53) || time < -(1LL << 53) ? time / factor : 0;
    return value_real((double)whole + (double)(time - whole * factor) / (double)factor);
}

/* ---- Comparing text as times ----------------------------------------------------------------- */

/*
** A stream's text time column, and a window's start and end, are declared with a collation, so that
** SQLite's own comparisons agree with a look-up by _time.
**
** Each text has a rank. A time's is twice its steps, which leaves the odd ranks for days that their
** month lacks. Other text ranks before or after all times, and among itself goes by its bytes.
*/

/* 2024-03, or 2024, as its first instant. */
static bool read_month_or_year(Text text, Instant *out) {
    Scanner in = scanner_of(text);
    CivilTime time = {.month = 1, .day = 1};
    return scan_digits(&in, 4, 4, &time.year) &&
           (!scan_char(&in, '-') || scan_digits(&in, 2, 2, &time.month)) && scan_done(&in) &&
           calendar_instant(&time, out) == TIME_OK;
}

static bool read_comparable(const TimeScale *scale, const char *format, Text text, Instant *out) {
    *out = (Instant){0};
    return parse_in_zone(scale, format, text, out) == TIME_OK || out->lacks_day;
}

/* A format such as %Y-%d-%m %T must not get to misread the text that a window is written in. */
static bool read_any_time(const TimeCollation *collation, Text text, Instant *out) {
    const TimeScale *scale = &collation->scale;
    const char *format = scale->format;
    bool may_be_window = collation->of_windows && text.size >= sizeof "2024-03-01 00:00:00" - 1;
    if (!format || may_be_window)
        return read_comparable(scale, NULL, text, out) ||
               (format && read_comparable(scale, format, text, out));
    return read_comparable(scale, format, text, out) || read_comparable(scale, NULL, text, out);
}

static Wide rank_of_text(const TimeCollation *collation, Text text) {
    const TimeScale *scale = &collation->scale;
    Text cell = text_trim_cell(text);
    Instant instant;
    Value days;
    Wide steps;
    bool is_instant =
        read_any_time(collation, cell, &instant) ||
        (scale->days && number_parse(cell, &days) && instant_of_days(scale, &days, &instant));
    if (!is_instant && scale->unit &&
        number_parse_scaled(cell, time_scale_steps_per_number(scale), &steps))
        return 2 * steps;
    if (!is_instant && !read_month_or_year(cell, &instant))
        return text.size == 0 || (unsigned char)text.data[0] < '1' ? -NEVER : NEVER;
    /* A repeated local time is the earlier, and a skipped one is the instant of the jump. */
    if (instant.local && scale->zone) {
        Occurrences found = zone_occurrences(scale->zone, instant.seconds);
        instant.seconds = (int64_t)found.first;
        instant.nanos = found.count ? instant.nanos : 0;
    }
    return 2 * instant_steps(scale, instant) - instant.lacks_day;
}

static int compare_as_times(void *collation, int a_size, const void *a, int b_size, const void *b) {
    int by_bytes = slice_compare((Slice){a, (size_t)a_size}, (Slice){b, (size_t)b_size});
    if (by_bytes == 0)
        return 0;
    Wide x = rank_of_text(collation, (Text){a, (size_t)a_size});
    Wide y = rank_of_text(collation, (Text){b, (size_t)b_size});
    return x == y && (x == NEVER || x == -NEVER) ? by_bytes : (x > y) - (x < y);
}

bool time_collation_place(const TimeCollation *collation, Text text, Wide *below, Wide *above) {
    Wide rank = rank_of_text(collation, text);
    *below = floor_divide(rank, 2);
    *above = rank - *below;
    return rank != NEVER && rank != -NEVER;
}

Wide time_collation_slack(const TimeCollation *collation) {
    const TimeScale *scale = &collation->scale;
    if (collation->of_windows || scale->repeated_hour <= REPEATED_EARLIER)
        return 0;
    return (Wide)zone_greatest_fall(scale->zone) * time_scale_second(scale);
}

/* ---- A connection's collations --------------------------------------------------------------- */

/*
** There is a collation for each format and unit and, as two streams may hold different rules for
** one zone, for each stream that has a zone. Its name is a hash of those. No name is ever stored.
*/

/* A hash of all that decides the order, apart from the zone's rules. */
static uint64_t hash_spelling(const TimeScale *scale, bool of_windows) {
    uint64_t hash = hash_integer((uint64_t)scale->unit, scale->days);
    return scale->format ? hash_string(scale->format, hash + of_windows) : hash;
}

static const TimeCollation *find_time_collation(const TimeCollation *list, const char *name) {
    while (list && strcmp(list->name, name) != 0)
        list = list->next;
    return list;
}

/* The zone of a query on a table ends with the query, so it is loaded again. */
static int keep_zone(TimeCollation *collation) {
    const Zone *zone = collation->scale.zone;
    if (!zone || zone->owner)
        return SQLITE_OK;
    char *unused = NULL;
    int rc = zone_load(text_of(zone->name), &collation->zone_copy, &collation->scale.zone, &unused);
    sqlite3_free(unused);
    return rc;
}

static void free_collation(TimeCollation *collation) {
    arena_free(&collation->zone_copy);
    sqlite3_free(collation);
}

/* A name is registered only once: replacing a collation would fail while a statement is running. */
int time_collation_open(TimeCollation **list, sqlite3 *db, const TimeScale *scale, bool of_windows,
                        const TimeCollation **out) {
    *out = NULL;
    if (scale->kind != SCALE_CALENDAR)
        return SQLITE_OK;
    uint64_t hash = hash_spelling(scale, of_windows);
    if (scale->zone)
        hash = hash_string(scale->zone->name, hash_integer(scale->zone->owner, hash + of_windows));
    char name[sizeof(*list)->name];
    sqlite3_snprintf(sizeof name, name, TIME_COLLATION_PREFIX "%016llx", (sqlite3_uint64)hash);
    if ((*out = find_time_collation(*list, name)))
        return SQLITE_OK;

    size_t format_size = scale->format ? strlen(scale->format) + 1 : 0;
    TimeCollation *collation = allocate_zeroed(sizeof *collation + format_size);
    if (!collation)
        return SQLITE_NOMEM;
    *collation = (TimeCollation){*list, list, *scale, .of_windows = of_windows};
    memcpy(collation->name, name, sizeof name);
    if (scale->format)
        collation->scale.format = memcpy(collation->format, scale->format, format_size);
    int rc = keep_zone(collation);
    if (rc == SQLITE_OK)
        rc = sqlite3_create_collation(db, name, SQLITE_UTF8, collation, compare_as_times);
    if (rc == SQLITE_OK)
        *out = *list = collation;
    else
        free_collation(collation);
    return rc;
}

void time_collations_free(TimeCollation *list) {
    for (TimeCollation *next; list; list = next) {
        next = list->next;
        free_collation(list);
    }
}

static bool have_same_rules(const Zone *a, const Zone *b) {
    size_t count = a ? a->era_count : 0;
    bool same = count == (b ? b->era_count : 0);
    for (size_t i = 0; same && i < count; i++)
        same = a->eras[i].from == b->eras[i].from && slice_equal(a->eras[i].file, b->eras[i].file);
    return same;
}

bool time_collation_agrees(const TimeCollation *collation, const char *name) {
    const TimeCollation *other = find_time_collation(*collation->list, name);
    return other && have_same_rules(other->scale.zone, collation->scale.zone) &&
           hash_spelling(&other->scale, other->of_windows) ==
               hash_spelling(&collation->scale, collation->of_windows);
}
