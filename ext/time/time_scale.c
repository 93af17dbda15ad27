/*
** Converts between a time column's values and steps of _time, and between durations and steps.
**
** An INTEGER column steps by 1, a REAL one with no unit by a millionth, and any other by a
** microsecond, or by a nanosecond with unit = ns. Every refusal names the value and its remedy.
*/
#include "time/internal.h"

#include <math.h>

/* Longer than the distance between any two times, yet finite. */
#define LONGEST_DURATION ((Wide)1 << 66)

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

int time_scale_decimals(const TimeScale *scale) {
    int digits = 0;
    for (int64_t steps = time_scale_steps_per_number(scale); steps > 1; steps /= 10)
        digits++;
    return digits;
}

/* ---- Numbers of days ------------------------------------------------------------------------- */

#define MILLIS_IN_DAY INT64_C(86400000)

/* Where each unit's day 0 starts, in milliseconds since 1970. */
static int64_t day_zero(const TimeScale *scale) {
    return scale->days == DAYS_JULIAN ? INT64_C(-210866760000000) : -25569 * MILLIS_IN_DAY;
}

bool time_scale_day_instant(const TimeScale *scale, const Value *days, Instant *out) {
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
    if (fault == TIME_AMBIGUOUS)
        return refuse_time("cannot tell day from month in %s; set time_format", value, error);
    if (fault == TIME_NO_SUCH_DATE)
        return refuse_time("there is no such date or time as %s", value, error);
    if (fault == TIME_BAD_OFFSET)
        return refuse_time(
            "%s ends in a span of hours, or an offset that no zone has; give one time", value,
            error);
    if (fault == TIME_UNKNOWN_ZONE && scale->zone)
        return fail(error, SQLITE_CONSTRAINT,
                    "%s does not name the offset that %s had then; write one such as +01:00",
                    value_quote(value).text, scale->zone->name);
    if (fault == TIME_UNKNOWN_ZONE)
        return refuse_time(
            "cannot tell the time zone in %s; write an offset such as +01:00, or set time_zone",
            value, error);
    if (scale->format)
        return fail(error, SQLITE_CONSTRAINT, "%s does not match time_format %Q",
                    value_quote(value).text, scale->format);
    return refuse_time(
        "cannot read %s as a time; write it like 2026-03-01 12:00:00 or set time_format", value,
        error);
}

TimeHint time_hint_of(double number) {
    enum { DAY_NUMBER_OF_1990 = 32874, DAY_NUMBER_OF_2050 = 54789 };
    int64_t digits;
    if (number >= DAY_NUMBER_OF_1990 && number < DAY_NUMBER_OF_2050)
        return HINT_DAY_NUMBERS;
    return real_is_integer(number, &digits) && digits_look_like_date(digits) ? HINT_DATE_DIGITS
                                                                             : HINT_NONE;
}

/* Setting unit is the usual remedy, but on these numbers it would silently give times in 1970. */
static int refuse_unitless(const TimeScale *scale, const Value *value, Wide steps, char **error) {
    static const char *const OTHER_REMEDIES[] = {
        [HINT_NONE] = "", [HINT_DATE_DIGITS] = IF_DATE_DIGITS, [HINT_DAY_NUMBERS] = IF_DAY_NUMBERS};
    TimeHint hint = time_hint_of((double)steps / (double)time_scale_steps_per_number(scale));
    return fail(error, SQLITE_CONSTRAINT,
                "%s is a number; %sset unit to s, ms, us or ns to say what it counts",
                value_quote(value).text, OTHER_REMEDIES[hint]);
}

static int read_epoch_count(const TimeScale *scale, const Value *value, Wide steps, int64_t *out,
                            char **error) {
    if (!scale->unit)
        return refuse_unitless(scale, value, steps, error);
    return fit_time(scale->hint == HINT_NO_TIMES ? saturate(steps) : steps, value, out, error);
}

static int refuse_local(const TimeScale *scale, const char *format, const Value *value,
                        char **error) {
    return fail(error, SQLITE_CONSTRAINT, format, value_quote(value).text, scale->zone->name);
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

/* A name that the zone used on both sides of a change leaves the time local, and so repeated. */
bool time_scale_resolve_name(const TimeScale *scale, Instant *instant) {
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

Wide time_scale_steps(const TimeScale *scale, Instant instant) {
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
    return fit_time(time_scale_steps(scale, instant), value, out, error);
}

static int read_day_number(const TimeScale *scale, const Value *days, int64_t *out, char **error) {
    Instant instant;
    if (!time_scale_day_instant(scale, days, &instant) || instant.seconds < FIRST_WRITTEN_SECOND ||
        instant.seconds > LAST_WRITTEN_SECOND)
        return refuse_time("%s days is outside the years 0 to 9999; check unit", days, error);
    return read_instant(scale, instant, days, out, error);
}

static TimeFault parse_by_scale(const TimeScale *scale, Text text, Instant *out) {
    TimeFault fault = scale->format ? time_format_parse(scale->format, text.data, text.size, out)
                                    : timestamp_parse(text.data, text.size, out);
    return fault == TIME_UNKNOWN_ZONE && time_scale_resolve_name(scale, out) ? TIME_OK : fault;
}

static int read_text_time(const TimeScale *scale, Text text, const Value *value, int64_t *out,
                          char **error) {
    Instant instant;
    TimeFault fault = parse_by_scale(scale, text, &instant);
    if (fault == TIME_OK)
        return read_instant(scale, instant, value, out, error);
    Wide steps;
    bool takes_numbers = !scale->format || (scale->unit && fault == TIME_UNREADABLE);
    Value days;
    if (takes_numbers && scale->days && number_parse(text, &days))
        return read_day_number(scale, &days, out, error);
    if (takes_numbers && number_parse_scaled(text, time_scale_decimals(scale), &steps))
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
    if (scale->format &&
        time_format_parse(scale->format, text.data, text.size, &instant) == TIME_UNREADABLE &&
        timestamp_parse(text.data, text.size, &instant) == TIME_OK)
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
    return parse_by_scale(scale, text_trim_cell(text), &instant) == TIME_OK && instant.local;
}

bool time_scale_takes_numbers(const TimeScale *scale) {
    return scale->kind != SCALE_CALENDAR || scale->unit ||
           (scale->format && time_format_takes_integers(scale->format));
}

/* ---- Reading durations ----------------------------------------------------------------------- */

const char *time_scale_lacks_unit(const TimeScale *scale) {
#define LACKS_UNIT(other)                                                                          \
    "the time column holds plain numbers; " other "set unit, or give a bare number"
    return scale->hint == HINT_DATE_DIGITS   ? LACKS_UNIT(IF_DATE_DIGITS)
           : scale->hint == HINT_DAY_NUMBERS ? LACKS_UNIT(IF_DAY_NUMBERS)
                                             : LACKS_UNIT("");
}

const char *time_scale_duration(const TimeScale *scale, Text text, Wide *out) {
    Duration duration;
    text = text_trim(text);
    const char *problem = duration_parse(text.data, text.size, &duration);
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

/* ---- Writing times and durations ------------------------------------------------------------- */

/* Cuts the zeros that end a fraction, and then the point if nothing follows it. */
static char *trim_fraction(char *text) {
    char *end = text + strlen(text);
    while (end[-1] == '0')
        end--;
    end -= end[-1] == '.';
    *end = '\0';
    return end;
}

static void write_offset(char *out, int room, int offset) {
    int size = offset < 0 ? -offset : offset;
    sqlite3_snprintf(room, out, size % 60 ? "%c%02d:%02d:%02d" : "%c%02d:%02d",
                     offset < 0 ? '-' : '+', size / 3600, size / 60 % 60, size % 60);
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
    if (with_offset)
        write_offset(end, (int)(buffer + TIME_TEXT_BYTES - end), offset);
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

static Quoted describe_number(const TimeScale *scale, uint64_t steps) {
    Quoted out;
    uint64_t factor = (uint64_t)time_scale_steps_per_number(scale);
    sqlite3_snprintf(sizeof out.text, out.text, "%llu.%0*llu", (sqlite3_uint64)(steps / factor),
                     time_scale_decimals(scale), (sqlite3_uint64)(steps % factor));
    trim_fraction(out.text);
    return out;
}

static Quoted describe_words(Wide nanos) {
    static const struct {
        const char *name;
        int64_t nanos;
    } UNITS[] = {{"day", 86400 * NANOS_IN_SECOND},
                 {"hour", 3600 * NANOS_IN_SECOND},
                 {"minute", 60 * NANOS_IN_SECOND},
                 {"second", NANOS_IN_SECOND},
                 {"millisecond", 1000000},
                 {"microsecond", 1000},
                 {"nanosecond", 1}};
    size_t i = nanos ? 0 : 3;
    while (nanos % UNITS[i].nanos != 0)
        i++;
    Quoted out;
    sqlite3_uint64 count = (sqlite3_uint64)(nanos / UNITS[i].nanos);
    sqlite3_snprintf(sizeof out.text, out.text, "%llu %s%s", count, UNITS[i].name,
                     count == 1 ? "" : "s");
    return out;
}

Quoted time_scale_describe(const TimeScale *scale, Wide steps) {
    if (steps > UINT64_MAX)
        return (Quoted){"unbounded"};
    int64_t step = time_scale_step(scale);
    if (scale->kind == SCALE_CALENDAR || scale->days)
        return describe_words(steps * step);
    Quoted out = describe_number(scale, (uint64_t)steps);
    size_t size = strlen(out.text);
    if (step)
        sqlite3_snprintf((int)(sizeof out.text - size), out.text + size, " (%s)",
                         describe_words(steps * step).text);
    return out;
}
