/* The interface of time/. */
#pragma once

#include "base/base.h"

/* ---- Zone rule ------------------------------------------------------------------------------- */

/* The yearly rule that ends a zone's file, such as CET-1CEST,M3.5.0,M10.5.0/3 (RFC 8536, 3.3). */

typedef enum {
    RULE_WEEKDAY_OF_MONTH, /* `day` counts from Sunday as 0, and week 5 is the last */
    RULE_DAY_OF_YEAR,      /* `day` counts from 0 */
    RULE_COMMON_DAY,       /* `day` counts from 1, and passes over February 29 */
} RuleDayKind;

/* When in each year the clocks change. */
typedef struct {
    RuleDayKind kind;
    int month, week, day;
    int32_t second; /* after that day's midnight, on the clocks as they were before the change */
} RuleChange;

typedef struct {
    int32_t standard_offset, summer_offset;
    bool has_summer;
    RuleChange summer_start, summer_end;
} ZoneRule;

/* ---- Zone ------------------------------------------------------------------------------------ */

/*
** A time zone: which offset from UTC holds when. All times are in seconds since 1970; a local one
** counts as if the zone's clocks showed UTC. A NULL zone is UTC.
*/

typedef struct {
    int64_t at;
    int32_t offset; /* seconds east of UTC, from then on */
} ZoneChange;

typedef struct {
    const char *name;
    int32_t first_offset;
    const ZoneChange *changes; /* in order of time */
    size_t change_count;
    bool has_rule;
    ZoneRule rule; /* holds from the last change on */
} Zone;

/* ---- Time scale ------------------------------------------------------------------------------ */

/* How a time column's values and a definition's durations become steps of _time. */

typedef enum { SCALE_CALENDAR, SCALE_INTEGER, SCALE_REAL } ScaleKind;

/* What a local time means when the clocks show it twice. */
typedef enum { REPEATED_ERROR, REPEATED_EARLIER, REPEATED_LATER } RepeatedHour;

/* What inference found in a table's time column, beyond its type. */
typedef enum {
    HINT_NONE,
    HINT_NO_TIMES,    /* it is empty, so durations and times of every kind are accepted */
    HINT_DATE_DIGITS, /* its numbers look like 20240131 */
    HINT_DAY_NUMBERS, /* its numbers look like a spreadsheet's dates, such as 45352.5 */
} TimeHint;

typedef struct {
    ScaleKind kind;
    int64_t unit;       /* nanoseconds in a number that the column holds; 0 if not said */
    const char *format; /* for calendar time, or NULL */
    const Zone *zone;   /* of times that name none, and of calendar windows; or NULL */
    RepeatedHour repeated_hour;
    TimeHint hint;
} TimeScale;

/* Nanoseconds in one step; 0 for numbers with no unit. */
int64_t time_scale_step(const TimeScale *scale);

/* Steps in one second; 0 for numbers with no unit. */
int64_t time_scale_second(const TimeScale *scale);

/* Steps in the number 1 in the column, which is a power of ten; and which power. */
int64_t time_scale_steps_per_number(const TimeScale *scale);
int time_scale_decimals(const TimeScale *scale);

/* The _time of a value that has had the column's affinity. Fails with SQLITE_CONSTRAINT. */
int time_scale_read(const TimeScale *scale, const Value *value, int64_t *out, char **error);

/*
** The same for a time that is given in an option or an argument. It may also be in any of the usual
** spellings, whatever the column's type or format, unless the column holds numbers with no unit.
*/
int time_scale_read_given(const TimeScale *scale, const Value *value, int64_t *out, char **error);

enum { TIME_TEXT_BYTES = 48 };

/*
** A _time as a window's start or end: a number on a numeric column, else text in the buffer. A
** scale with no format reads that text back exactly, in the years 0 to 9999.
*/
Value time_scale_write(const TimeScale *scale, int64_t time, char buffer[TIME_TEXT_BYTES]);

/* NULL, or a constant phrase that says why the text is no duration on this scale. */
const char *time_scale_duration(const TimeScale *scale, Text text, Wide *out);

/* The same, but a minus may come first. */
const char *time_scale_signed_duration(const TimeScale *scale, Text text, Wide *out);

/* What a number with no unit may have been meant as. */
TimeHint time_hint_of(double number);

/* Writes a duration as a definition could. */
Quoted time_scale_describe(const TimeScale *scale, Wide steps);

/* ---- Grid ------------------------------------------------------------------------------------ */

/*
** Where tumbling and hopping windows start and end, in steps of _time. Windows are numbered from
** the one at the origin. Neither starts nor ends ever decrease, and a window on a day that its zone
** skipped is empty. Times may be as far out as UNBOUNDED either way, where answers saturate.
*/

typedef struct {
    Wide months; /* 0 unless the length is in months */
    Wide steps;  /* for months, as many as they have on average */
} GridLength;

/* A plain value, which may point at its scale's zone. */
typedef struct {
    GridLength every, size;
    Wide origin;      /* on the zone's clocks if `calendar` is set */
    bool calendar;    /* windows differ in length, because of months or clock changes */
    const Zone *zone; /* this and the next are only for the calendar */
    int64_t steps_per_second;
} Grid;

/* Takes the options' values without quotes. An empty `size` or `origin` was not given. */
int grid_parse(const TimeScale *scale, Text every, Text size, Text origin, Grid *out, char **error);

/* A window holds the times from its start up to, but without, its end. */
Wide grid_start(const Grid *grid, Wide index);
Wide grid_end(const Grid *grid, Wide index);

/* The greatest index with start <= time. */
Wide grid_last_starting_by(const Grid *grid, Wide time);

/* The least index with end > time. If it exceeds the one above, no window holds the time. */
Wide grid_first_ending_after(const Grid *grid, Wide time);

/* No window is longer. Unless `calendar` is set, all are this long. */
Wide grid_longest(const Grid *grid);

/* ---- Date ------------------------------------------------------------------------------------ */

/* Dates of the Gregorian calendar as counts of days, for years of any size. */

/* The years 0 to 9999, which are those that a time can be written in, as seconds since 1970. */
#define FIRST_WRITTEN_SECOND INT64_C(-62167219200)
#define LAST_WRITTEN_SECOND INT64_C(253402300799)

/* ---- Time format ----------------------------------------------------------------------------- */

/* Calendar time in a spelling that the user describes, in the manner of strptime(). */

/* NULL if the format can be used, else a constant phrase that says what is wrong with it. */
const char *time_format_check(const char *format);

/* ---- Zone file ------------------------------------------------------------------------------- */

/* Zones from the system's database, whose files are in the TZif format (RFC 8536). */

/* Finds a zone by its IANA name, in any letter case, in $TZDIR or else /usr/share/zoneinfo. */
int zone_load(Text name, Arena *arena, const Zone **out, char **error);
