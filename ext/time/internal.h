/* What the files of time/ share with each other, and with no other folder. */
#pragma once

#include "time/time.h"

#define NANOS_IN_SECOND INT64_C(1000000000)
#define NANOS_IN_DAY (SECONDS_IN_DAY * NANOS_IN_SECOND)

/* ---- Dates, and the fields of a written time ------------------------------------------------- */

enum {
    SECONDS_IN_DAY = 86400,
    DAYS_IN_400_YEARS = 146097, /* after which the dates and the weekdays repeat */
};

int days_in_month(int64_t year, int month);

/* No place has been further from UTC since the 1860s, in seconds. */
enum { MAX_WRITTEN_OFFSET = 14 * 3600 };

/* A moment in UTC. */
typedef struct {
    int64_t seconds; /* since 1970, rounded down */
    int32_t nanos;   /* 0 to 999,999,999; finer digits are cut */
    bool local;      /* the text named no zone, and was read as if it named UTC */
    bool lacks_day; /* with TIME_NO_SUCH_DATE: only the day is wrong, and this is the month's end */
    Text zone_name; /* with TIME_UNKNOWN_ZONE: the name, and this is the local time */
} Instant;

typedef enum {
    TIME_OK,
    TIME_UNREADABLE,   /* no known spelling, or not the one that the format asks for */
    TIME_AMBIGUOUS,    /* such as 03/04/2024, which needs a format */
    TIME_NO_SUCH_DATE, /* such as February 30 or 25:00 */
    TIME_UNKNOWN_ZONE, /* a zone name that gives no single offset */
    TIME_BAD_OFFSET,   /* beyond 14 hours, or the end of a span such as 9:00-12:00 */
} TimeFault;

typedef enum { MERIDIEM_NONE, MERIDIEM_AM, MERIDIEM_PM } Meridiem;

/* Fields as they were written: none is negative but the offset, and any may be too large. */
typedef struct {
    int year, month, day;
    int hour, minute, second;
    int32_t nanos;
    Meridiem meridiem;
    bool has_zone;
    int offset; /* seconds east of UTC */
} CivilTime;

/* Gives the moment that the fields name. A leap second is the second after it, as in POSIX. */
TimeFault calendar_instant(const CivilTime *time, Instant *out);

/* ---- Scanning text --------------------------------------------------------------------------- */

static inline bool scan_at_letter(const Scanner *in) {
    int c = scan_peek(in);
    return c >= 'a' && c <= 'z';
}

/* Takes up to `most` digits, which is 9 or less, if there are at least `least`. */
bool scan_digits(Scanner *in, int least, int most, int *value);

/* Takes a run of blanks, and says whether there was one. */
bool scan_blanks(Scanner *in);

/* Takes a run of letters, and says how long it was. */
size_t scan_letters(Scanner *in);

/* Takes `text`, given in lower case, whatever follows it. */
bool scan_text(Scanner *in, const char *text);

/* Takes one of the space-separated `words`, given in lower case, if no letter follows it. */
bool scan_word(Scanner *in, const char *words);

/* An English name, in full or shortened. */
bool scan_month_name(Scanner *in, int *month);
bool scan_weekday_name(Scanner *in);

/* AM or PM, with or without dots. */
bool scan_meridiem(Scanner *in, Meridiem *meridiem);

/* The digits that follow a decimal mark. Those past the ninth are cut. */
bool scan_nanos(Scanner *in, int32_t *nanos);

/* A point or a comma, and digits. */
bool scan_fraction(Scanner *in, int32_t *nanos);

/* +01, +0100, +01:00 or +01:00:00, as seconds east of UTC. */
bool scan_offset(Scanner *in, int *offset);

/* Z, UT, UTC or GMT. */
bool scan_utc_name(Scanner *in);

/* Takes anything shaped like a zone's name, such as CET or Europe/Paris. */
bool scan_zone_name(Scanner *in, Text *name);

/* ---- Reading times --------------------------------------------------------------------------- */

/*
** Reads a time by a format that passed time_format_check(), or with none in any spelling that is
** unambiguous. The text is trimmed already.
*/
TimeFault timestamp_parse(const char *format, Text text, Instant *out);

/* False if no text that is an integer can match the format. */
bool time_format_takes_integers(const char *format);

/* True for 20240131, with any hour, minute and second after it, in the years 1900 to 2099. */
bool digits_look_like_date(int64_t digits);

/* Cuts the zeros that end a fraction, and the point if nothing follows it. Returns the end. */
char *trim_fraction(char *text);

/* Why a duration with units does not suit a column of numbers with no unit. */
const char *time_scale_lacks_unit(const TimeScale *scale);

/* ---- Reading durations ----------------------------------------------------------------------- */

typedef enum {
    DURATION_WORDED,    /* `amount` is in nanoseconds */
    DURATION_BARE,      /* a number alone: `amount` is in billionths of it */
    DURATION_UNBOUNDED, /* `amount` is 0 */
} DurationKind;

typedef struct {
    DurationKind kind;
    Wide amount;     /* exact, and at most UNBOUNDED: a greater one saturates */
    Wide day_amount; /* the part of that which was written in days or weeks */
    Wide months;
} Duration;

/*
** The text has no quotes around it. A window's length `takes_months`, and may then not have an
** upper-case M.
*/
const char *duration_parse(Text text, bool takes_months, Duration *out);

/* ---- Zones ----------------------------------------------------------------------------------- */

/* Times here are in seconds since 1970. A local one counts as if the zone's clocks showed UTC. */

/* No zone is further from UTC. */
enum { MAX_ZONE_OFFSET = 26 * 3600 };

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

/* The yearly rule that ends a zone's file, such as CET-1CEST,M3.5.0,M10.5.0/3 (RFC 8536, 3.3). */
typedef struct {
    int32_t standard_offset, summer_offset;
    bool has_summer;
    RuleChange summer_start, summer_end;
} ZoneRule;

typedef struct {
    int64_t at;
    int32_t offset; /* seconds east of UTC, from then on */
} ZoneChange;

/* What one file says about a zone. It holds from `from` until the next era starts. */
typedef struct ZoneEra {
    int64_t from;       /* INT64_MIN in the first era, which has no start */
    Slice file;         /* in the TZif format */
    Slice types, names; /* the parts of that with the offsets, and with their abbreviations */
    int32_t first_offset;
    const ZoneChange *changes; /* in order of time */
    size_t change_count;
    bool has_rule;
    ZoneRule rule; /* holds from the last change on */
} ZoneEra;

bool zone_rule_parse(Text text, ZoneRule *out);

/* Fails with SQLITE_ERROR if the bytes are not a whole, sound file. */
int zone_era_decode(Slice file, Arena *arena, ZoneEra *out);

/* True if the offset is not the same at all times. */
bool zone_varies(const Zone *zone);

/* An offset in seconds east of UTC, and the time at which it may next change. */
typedef struct {
    int32_t offset;
    Wide until;
} ZoneSpan;

ZoneSpan zone_span(const Zone *zone, Wide time);
int32_t zone_offset(const Zone *zone, Wide time);

/* True if the zone ever has this offset, and under this abbreviation unless that is empty. */
bool zone_has_offset(const Zone *zone, int32_t offset, Text abbreviation);

/* The most by which the offset at one time exceeds that at a later one. */
int32_t zone_greatest_fall(const Zone *zone);

/* When the clocks show a local time. If they skip it, both times are the moment that they do. */
typedef struct {
    int count; /* 0 if it is skipped, 2 or more if it is repeated */
    Wide first, last;
    Wide change;  /* when the clocks went back, if it is repeated */
    Wide reached; /* `first`; or sooner, if they jumped past it and then went back to show it */
} Occurrences;

Occurrences zone_occurrences(const Zone *zone, Wide local);
