/*
** Which offset from UTC holds in a zone at a given time, and when its clocks show a local time.
**
** A zone is a list of eras, one for each version of its rules that a stream has used. An era lists
** the past changes of offset, and may end in a yearly rule that gives all the later ones.
*/
#include "time/internal.h"

#define END_OF_TIME (4 * UNBOUNDED)

/* ---- Reading a yearly rule ------------------------------------------------------------------- */

/* CET, or <+0545>. */
static bool skip_abbreviation(Scanner *in) {
    if (!scan_char(in, '<'))
        return scan_letters(in) > 0;
    while (!scan_done(in) && scan_peek(in) != '>')
        in->at++;
    return scan_char(in, '>');
}

static bool read_within(Scanner *in, int least, int most, int *out) {
    return scan_digits(in, 1, 3, out) && *out >= least && *out <= most;
}

/* [+-]hours[:minutes[:seconds]] */
static bool read_seconds(Scanner *in, int most_hours, int32_t *out) {
    bool negative = !scan_char(in, '+') && scan_char(in, '-');
    int hours = 0, minutes = 0, seconds = 0;
    if (!read_within(in, 0, most_hours, &hours) ||
        (scan_char(in, ':') && !read_within(in, 0, 59, &minutes)) ||
        (scan_char(in, ':') && !read_within(in, 0, 59, &seconds)))
        return false;
    *out = (negative ? -1 : 1) * (hours * 3600 + minutes * 60 + seconds);
    return true;
}

/* The rule counts west of UTC. */
static bool read_rule_offset(Scanner *in, int32_t *out) {
    if (!read_seconds(in, 24, out))
        return false;
    *out = -*out;
    return true;
}

static bool read_rule_day(Scanner *in, RuleChange *out) {
    if (scan_char(in, 'j')) {
        out->kind = RULE_COMMON_DAY;
        return read_within(in, 1, 365, &out->day);
    }
    if (!scan_char(in, 'm')) {
        out->kind = RULE_DAY_OF_YEAR;
        return read_within(in, 0, 365, &out->day);
    }
    out->kind = RULE_WEEKDAY_OF_MONTH;
    return read_within(in, 1, 12, &out->month) && scan_char(in, '.') &&
           read_within(in, 1, 5, &out->week) && scan_char(in, '.') &&
           read_within(in, 0, 6, &out->day);
}

static bool read_rule_change(Scanner *in, RuleChange *out) {
    out->second = 2 * 3600;
    return scan_char(in, ',') && read_rule_day(in, out) &&
           (!scan_char(in, '/') || read_seconds(in, 167, &out->second));
}

bool zone_rule_parse(const char *text, size_t size, ZoneRule *out) {
    Scanner in = {text, text + size};
    *out = (ZoneRule){0};
    if (!skip_abbreviation(&in) || !read_rule_offset(&in, &out->standard_offset))
        return false;
    if (scan_done(&in))
        return true;
    out->has_summer = true;
    out->summer_offset = out->standard_offset + 3600;
    return skip_abbreviation(&in) &&
           (scan_peek(&in) == ',' || read_rule_offset(&in, &out->summer_offset)) &&
           read_rule_change(&in, &out->summer_start) && read_rule_change(&in, &out->summer_end) &&
           scan_done(&in);
}

/* ---- Applying a yearly rule ------------------------------------------------------------------ */

static int64_t day_of_change(const RuleChange *change, int64_t year) {
    enum { WEEKDAY_OF_DAY_0 = 4, FIRST_OF_MARCH = 60 };
    if (change->kind == RULE_DAY_OF_YEAR)
        return date_to_days((Date){year, 1, 1}) + change->day;
    if (change->kind == RULE_COMMON_DAY)
        return change->day < FIRST_OF_MARCH
                   ? date_to_days((Date){year, 1, 1}) + change->day - 1
                   : date_to_days((Date){year, 3, 1}) + change->day - FIRST_OF_MARCH;
    int64_t first = date_to_days((Date){year, change->month, 1});
    int64_t later =
        ((change->day - WEEKDAY_OF_DAY_0 - first) % 7 + 7) % 7 + (change->week - 1) * 7L;
    return first + (later < days_in_month(year, change->month) ? later : later - 7);
}

typedef struct {
    int64_t last, next;
} ChangesAround;

static int64_t time_of_change(const RuleChange *change, int32_t offset, int64_t year) {
    return day_of_change(change, year) * SECONDS_IN_DAY + change->second - offset;
}

/* When this change last came, by `time`, and when it comes next. It may fall in another year. */
static ChangesAround changes_around(const RuleChange *change, int32_t offset, int64_t time) {
    int64_t year = date_of_days(time / SECONDS_IN_DAY).year;
    ChangesAround around = {time_of_change(change, offset, year),
                            time_of_change(change, offset, year + 1)};
    for (int64_t earlier = year - 1; around.last > time; earlier--)
        around = (ChangesAround){time_of_change(change, offset, earlier), around.last};
    for (int64_t later = year + 2; around.next <= time; later++)
        around = (ChangesAround){around.next, time_of_change(change, offset, later)};
    return around;
}

static ZoneSpan zone_rule_span(const ZoneRule *rule, Wide time) {
    if (!rule->has_summer)
        return (ZoneSpan){rule->standard_offset, END_OF_TIME};
    Wide cycle = (Wide)DAYS_IN_400_YEARS * SECONDS_IN_DAY;
    Wide base = floor_divide(time, cycle) * cycle;
    int64_t rest = (int64_t)(time - base);
    ChangesAround start = changes_around(&rule->summer_start, rule->standard_offset, rest);
    ChangesAround end = changes_around(&rule->summer_end, rule->summer_offset, rest);

    /* A summer that starts just as the last one ends is how a rule says "all year". */
    return (ZoneSpan){start.last >= end.last ? rule->summer_offset : rule->standard_offset,
                      base + wide_min(start.next, end.next)};
}

/* ---- Whole zones ----------------------------------------------------------------------------- */

static ZoneSpan era_span(const ZoneEra *era, Wide time) {
    size_t past = 0;
    SKIP_WHILE(past, era->change_count, era->changes[past].at <= time);
    bool is_last = past == era->change_count;
    if (is_last && era->has_rule)
        return zone_rule_span(&era->rule, time);
    return (ZoneSpan){.offset = past ? era->changes[past - 1].offset : era->first_offset,
                      .until = is_last ? END_OF_TIME : era->changes[past].at};
}

ZoneSpan zone_span(const Zone *zone, Wide time) {
    if (!zone || zone->era_count == 0)
        return (ZoneSpan){.until = END_OF_TIME};
    const ZoneEra *era = &zone->eras[zone->era_count - 1];
    Wide end = END_OF_TIME;
    for (; era > zone->eras && time < era->from; era--)
        end = era->from;
    ZoneSpan span = era_span(era, time);
    return (ZoneSpan){span.offset, wide_min(span.until, end)};
}

int32_t zone_offset(const Zone *zone, Wide time) {
    return zone_span(zone, time).offset;
}

bool zone_varies(const Zone *zone) {
    if (!zone || zone->era_count != 1)
        return zone && zone->era_count > 1;
    return zone->eras->change_count || (zone->eras->has_rule && zone->eras->rule.has_summer);
}

typedef struct {
    int32_t highest, fall;
} OffsetFalls;

static void note_offset(OffsetFalls *falls, int32_t offset) {
    falls->highest = (int32_t)wide_max(falls->highest, offset);
    falls->fall = (int32_t)wide_max(falls->fall, falls->highest - offset);
}

static void note_era(OffsetFalls *falls, const ZoneEra *era, bool is_first) {
    note_offset(falls, is_first ? era->first_offset : era_span(era, era->from).offset);
    for (size_t i = 0; i < era->change_count; i++)
        if (era->changes[i].at >= era->from)
            note_offset(falls, era->changes[i].offset);
    if (era->has_rule)
        note_offset(falls, era->rule.standard_offset);
    if (era->has_rule && era->rule.has_summer) {
        note_offset(falls, era->rule.summer_offset);
        note_offset(falls, era->rule.standard_offset);
    }
}

int32_t zone_greatest_fall(const Zone *zone) {
    OffsetFalls falls = {-MAX_ZONE_OFFSET, 0};
    for (size_t i = 0; zone_varies(zone) && i < zone->era_count; i++)
        note_era(&falls, &zone->eras[i], i == 0);
    return falls.fall;
}

/* Visits each span of one offset that is near enough to hold the local time. */
Occurrences zone_occurrences(const Zone *zone, Wide local) {
    Occurrences found = {0};
    bool reached = false;
    for (Wide from = local - MAX_ZONE_OFFSET; from <= local + MAX_ZONE_OFFSET;) {
        ZoneSpan span = zone_span(zone, from);
        Wide time = local - span.offset;
        if (time < span.until && !reached) {
            found.first = found.last = wide_max(from, time);
            reached = true;
        }
        if (time >= from && time < span.until) {
            if (found.count++ == 0)
                found.first = time;
            found.last = time;
            found.change = from;
        }
        from = span.until;
    }
    return found;
}
