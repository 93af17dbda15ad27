/*
** Times, durations, time zones and the grids of windows.
**
** Every time is an integer, the hidden column _time, which counts *steps*. A TimeScale says how
** long a step is for one time column, and turns that column's values, and the durations in a
** definition, into steps. Arithmetic on steps is done in Wide, so that it cannot wrap.
**
** Caveats:
**   - Nothing here depends on the locale or on the machine's own zone. Only zone_load() and
**     zone_record() read the system's zone database; a stream has its own copy of the rules.
**   - The rules of a StoredZone can change, but only for times after all its stream's rows and
**     windows. Keep a pointer to the Zone, never to anything inside it.
**   - A function that returns a `const char *` gives NULL on success, or else a constant phrase
**     that can follow an option's name and value in a message, such as "must not be negative".
*/
#pragma once

#include "base/base.h"

/* The years 0 to 9999, which are those that a time can be written in, as seconds since 1970. */
#define FIRST_WRITTEN_SECOND INT64_C(-62167219200)
#define LAST_WRITTEN_SECOND INT64_C(253402300799)

typedef struct {
    int64_t year;
    int month, day; /* both count from 1 */
} Date;

/* Days since 1970-01-01, and back. */
int64_t date_to_days(Date date);
Date date_of_days(int64_t days);

/* ---- Time zones ------------------------------------------------------------------------------ */

/* Which offset from UTC holds when. A NULL zone, or one with no eras, is UTC. */
typedef struct {
    const char *name;
    const struct ZoneEra *eras; /* in order of time; one for each version of the rules in use */
    size_t era_count;
    Slice record;   /* what the rest was decoded from; empty until the rules are known */
    uint64_t owner; /* identifies the stream of a StoredZone, and is otherwise 0 */
} Zone;

/* Finds a zone by its IANA name, in any letter case, in the system's zone database. */
int zone_load(Text name, Arena *arena, const Zone **out, char **error);

/* The zone of one stream, which all its definitions, views and collations in a connection share. */
typedef struct StoredZone {
    Zone zone;
    struct StoredZone *next;
    Arena rules;
    int replacements;    /* how often rules that were known have changed */
    int64_t check_after; /* when to look again for later rules, by os_steady_micros() */
    char name[];
} StoredZone;

/* Finds the owner's zone in the list, or adds one whose rules are not known yet. */
int stored_zone_open(StoredZone **list, uint64_t owner, const char *name, StoredZone **out);
void stored_zones_free(StoredZone *list);

/* Replaces the rules. Fails with SQLITE_ERROR, and changes nothing, if the record is unsound. */
int stored_zone_set(StoredZone *stored, Slice record);

/*
** Makes the record that a stream stores: the zone's own rules, if they are known, before the second
** `from`, and the system's from then on.
*/
int zone_record(const Zone *zone, int64_t from, Bytes *out, char **error);

/* Says whether the system's zone database is of a later version than the zone's newest rules. */
int zone_is_outdated(const Zone *zone, bool *out);

/* ---- Time scales ----------------------------------------------------------------------------- */

typedef enum { SCALE_CALENDAR, SCALE_INTEGER, SCALE_REAL } ScaleKind;

/* What a local time means when the clocks show it twice. To infer, it is first read as earlier. */
typedef enum { REPEATED_ERROR, REPEATED_EARLIER, REPEATED_LATER, REPEATED_INFER } RepeatedHour;

/* Units whose numbers are days: SQLite's Julian ones, and a spreadsheet's by the local clock. */
typedef enum { DAYS_NONE, DAYS_JULIAN, DAYS_EXCEL } DayUnit;

/* What inference found in a table's time column, beyond its type. */
typedef enum {
    HINT_NONE,
    HINT_NO_TIMES,    /* it is empty, so durations and times of every kind are accepted */
    HINT_DATE_DIGITS, /* its numbers look like 20240131 */
    HINT_DAY_NUMBERS, /* its numbers look like a spreadsheet's dates, such as 45352.5 */
} TimeHint;

/* What a number with no unit may have been meant as. */
TimeHint time_hint_of(double number);

/* Checks a time_format, which describes a spelling in the manner of strptime(). */
const char *time_format_check(const char *format);

typedef struct {
    ScaleKind kind;
    RepeatedHour repeated_hour;
    int64_t unit;       /* nanoseconds in a number that the column holds; 0 if not said */
    const char *format; /* for calendar time, or NULL */
    const Zone *zone;   /* of times that name none, and of calendar windows; or NULL */
    TimeHint hint;
    DayUnit days; /* if set, the kind is not SCALE_INTEGER, and `unit` is the millisecond */
} TimeScale;

/* Nanoseconds in one step, and steps in one second. Both are 0 for numbers with no unit. */
int64_t time_scale_step(const TimeScale *scale);
int64_t time_scale_second(const TimeScale *scale);

/* Steps in the number 1 in the column, which is a power of ten. */
int64_t time_scale_steps_per_number(const TimeScale *scale);

/* The _time of a value that has had the column's affinity. Fails with SQLITE_CONSTRAINT. */
int time_scale_read(const TimeScale *scale, const Value *value, int64_t *out, char **error);

/*
** The same for a time that is given in an option or an argument. It may also be in any of the usual
** spellings, whatever the column's type or format, unless the column holds numbers with no unit.
*/
int time_scale_read_given(const TimeScale *scale, const Value *value, int64_t *out, char **error);

/* A local time that occurs twice. The clocks go back at `change`, by `later` less `earlier`. */
typedef struct {
    int64_t earlier, later, change;
} Repeat;

/* `time` is what the value was read as, under REPEATED_INFER. False if it occurs only once. */
bool time_scale_repeats(const TimeScale *scale, const Value *value, int64_t time, Repeat *out);

/* In minutes after midnight. */
typedef struct {
    int start, end;
} HourSpan;

/* True if a time ends like 09:00-10:00: a well-formed offset that may be meant as a span. */
bool time_may_be_span(Text text, HourSpan *out);

/* True if a time names no zone and the scale has none either, so that UTC is only a guess. */
bool time_scale_guesses_zone(const TimeScale *scale, const Value *value);

/* True if a time on this scale may be a number, or text that SQL would take for one. */
bool time_scale_takes_numbers(const TimeScale *scale);

enum { TIME_TEXT_BYTES = 48 };

/*
** A _time as a window's start or end: a number on a numeric column, else text in the buffer. A
** scale with no format reads that text back exactly, in the years 0 to 9999.
*/
Value time_scale_write(const TimeScale *scale, int64_t time, char buffer[TIME_TEXT_BYTES]);

/* The value of _local: what the scale's clocks showed, with no offset. NULL if it has no unit. */
Value time_scale_local(const TimeScale *scale, int64_t time, char buffer[TIME_TEXT_BYTES]);

/* ---- Durations ------------------------------------------------------------------------------- */

/* Reads a duration as steps, or as UNBOUNDED. The second also takes a minus. */
const char *time_scale_duration(const TimeScale *scale, Text text, Wide *out);
const char *time_scale_signed_duration(const TimeScale *scale, Text text, Wide *out);

/*
** Refuses 6M, which is minutes to the functions above and months to pandas. Every duration must
** pass this too, unless it is part of a definition that is stored already.
*/
const char *duration_check_new(Text text);

/* Writes a duration as a definition could. */
Quoted time_scale_describe(const TimeScale *scale, Wide steps);

/* ---- Comparing text as times ----------------------------------------------------------------- */

/* The collation of a text time column. It lasts as long as its connection. */
typedef struct TimeCollation {
    struct TimeCollation *next, *const *list;
    TimeScale scale;
    bool of_windows; /* the column holds what time_scale_write() gives, whatever the format */
    Arena zone_copy; /* of a zone that is no stream's */
    char name[32];
    char format[];
} TimeCollation;

#define TIME_COLLATION_PREFIX "range_time_"

/*
** Finds the scale's collation in the list, or else adds it and registers it with SQLite. A scale
** of numbers has no collation, and gives NULL.
*/
int time_collation_open(TimeCollation **list, sqlite3 *db, const TimeScale *scale, bool of_windows,
                        const TimeCollation **out);
void time_collations_free(TimeCollation *list);

/* True if the collation with this name orders all text as this one does. */
bool time_collation_agrees(const TimeCollation *collation, const char *name);

/* The most by which the _time of a value in the column can exceed the time that it compares as. */
Wide time_collation_slack(const TimeCollation *collation);

/*
** Gives the nearest steps at or below the text, and at or above it. They differ for a day that its
** month lacks. False if the text is no time.
*/
bool time_collation_place(const TimeCollation *collation, Text text, Wide *below, Wide *above);

/* ---- Grids ----------------------------------------------------------------------------------- */

/*
** Where tumbling and hopping windows start and end, in steps. A window is known by its start. Ends
** never decrease from one to the next. A time may be as far out as UNBOUNDED either way, but
** answers are exact only for those that are near 64 bits or less.
*/

typedef enum {
    GRID_ELAPSED,  /* all windows have one length */
    GRID_CALENDAR, /* days and months, whose lengths vary */
    GRID_CLOCK,    /* parts of a day, by the clocks of a zone whose offset changes */
} GridKind;

typedef struct {
    Wide months; /* 0 unless the length is in months */
    Wide steps;  /* for months, as many as they have on average */
} GridLength;

/* A plain value, which may point at its scale's zone. */
typedef struct {
    GridKind kind;
    GridLength every, size;
    Wide origin;       /* on the zone's clocks, unless the kind is GRID_ELAPSED */
    bool includes_end; /* a window holds its end and not its start; the functions here ignore it */
    const Zone *zone;
    int64_t steps_per_second;
} Grid;

/* The options' values, without quotes. An empty `size` or `origin` was not given. */
typedef struct {
    Text every, size, origin;
    bool hours_elapse; /* hours and shorter units never follow the local clock */
} GridOptions;

int grid_parse(const TimeScale *scale, GridOptions options, Grid *out, char **error);

/* The last start that is no later than the time, and the first that is later. */
Wide grid_start_by(const Grid *grid, Wide time);
Wide grid_start_after(const Grid *grid, Wide time);

Wide grid_end(const Grid *grid, Wide start);

/* The start of the first window whose end is later than the time. */
Wide grid_first_ending_after(const Grid *grid, Wide time);

/*
** True if every window of `outer` starts and ends where one of `inner` starts. A zone's changes
** count from the year 2000 on, as the mean times of long ago would let nothing nest.
*/
bool grid_nests(const Grid *inner, const Grid *outer);

/* No window is longer. In elapsed time, all are this long. */
Wide grid_longest(const Grid *grid);

/* ---- Looking back by the calendar ------------------------------------------------------------ */

/* Where a range starts, given `before = 3 months` or `before = 'start of day'`. */
typedef struct {
    Grid grid;    /* of windows that long */
    bool to_date; /* it goes back to the start of the anchor's window, and not by a whole one */
} Lookback;

/* True if the text is meant as one, and not as a duration. */
bool lookback_is_written(Text text);
const char *lookback_parse(const TimeScale *scale, Text text, Lookback *out);

/*
** The starts of the ranges of some times. From one piece to the next the start may go back: a month
** before both March 30 and March 31 lies the last day of February.
*/
typedef struct {
    Wide from, until;
    Wide start;  /* for the time `from` */
    bool slides; /* it keeps its distance from the time; otherwise it stands still */
} LookbackPiece;

/* A piece that has this time. */
LookbackPiece lookback_piece(const Lookback *lookback, Wide time);

static inline Wide piece_start(const LookbackPiece *piece, Wide time) {
    return piece->start + (piece->slides ? time - piece->from : 0);
}
