/*
** The grid of tumbling and hopping windows: from a window's number to its start and end, and back.
**
** In elapsed time that is a multiplication or a division. On the calendar, an edge is worked out on
** the zone's clocks and then placed at the first moment that reaches it, and a window is found by
** guessing from the mean length and stepping.
*/
#include "time/internal.h"

enum { MAX_OVERLAPPING_WINDOWS = 10000 };

/* Beyond any 64-bit time with a few of the longest durations added. The calendar stops here. */
#define CALENDAR_LIMIT ((Wide)1 << 70)

static Wide clamp(Wide value, Wide limit) {
    return wide_max(-limit, wide_min(limit, value));
}

/*
** Multiplies, and saturates. A length has at most 67 bits, so only an index far from any row needs
** the slow division.
*/
static Wide grid_distance(Wide index, Wide length) {
    if (index != clamp(index, (Wide)1 << 58))
        index = clamp(index, 2 * UNBOUNDED / length + 1);
    return index * length;
}

/* ---- On the calendar ------------------------------------------------------------------------- */

/* A day that the month lacks becomes its last. */
static Wide add_months(const Grid *grid, Wide local, Wide months) {
    Wide day = (Wide)grid->steps_per_second * SECONDS_IN_DAY;
    int64_t days = (int64_t)floor_divide(local, day);
    Date date = date_of_days(days);
    months += date.month - 1;
    Wide years = floor_divide(months, 12);
    date.year += (int64_t)years;
    date.month = (int)(months - years * 12) + 1;
    date.day = (int)wide_min(date.day, days_in_month(date.year, date.month));
    return local + (date_to_days(date) - days) * day;
}

static Wide local_start(const Grid *grid, Wide index) {
    return grid->every.months ? add_months(grid, grid->origin, index * grid->every.months)
                              : grid->origin + index * grid->every.steps;
}

/* Months count from the origin where they can, so that January 31 leads to March 31. */
static Wide local_end(const Grid *grid, Wide index) {
    if (!grid->size.months)
        return local_start(grid, index) + grid->size.steps;
    if (!grid->every.months)
        return add_months(grid, local_start(grid, index), grid->size.months);
    return add_months(grid, grid->origin, index * grid->every.months + grid->size.months);
}

/* The first moment at which the zone's clocks show this time, or jump past it. */
static Wide moment_reaching(const Grid *grid, Wide local) {
    Wide second = floor_divide(local, grid->steps_per_second);
    Occurrences found = zone_occurrences(grid->zone, second);
    Wide fraction = found.count ? local - second * grid->steps_per_second : 0;
    return found.first * grid->steps_per_second + fraction;
}

static Wide calendar_edge(const Grid *grid, Wide index, bool end) {
    Wide distance = grid_distance(index, grid->every.steps);
    if (distance != clamp(distance, 2 * CALENDAR_LIMIT))
        return distance < 0 ? -UNBOUNDED : UNBOUNDED;
    return moment_reaching(grid, end ? local_end(grid, index) : local_start(grid, index));
}

/*
** The greatest index whose start, or end, is no later than the time. The first guess is at most
** days off.
*/
static Wide calendar_search(const Grid *grid, Wide time, bool end) {
    time = clamp(time, CALENDAR_LIMIT);
    Wide index =
        floor_divide(time - grid->origin - (end ? grid->size.steps : 0), grid->every.steps);
    while (calendar_edge(grid, index + 1, end) <= time)
        index++;
    while (calendar_edge(grid, index, end) > time)
        index--;
    return index;
}

/* ---- Either kind ----------------------------------------------------------------------------- */

Wide grid_start(const Grid *grid, Wide index) {
    if (grid->calendar)
        return calendar_edge(grid, index, false);
    return clamp(grid->origin + grid_distance(index, grid->every.steps), UNBOUNDED);
}

Wide grid_end(const Grid *grid, Wide index) {
    if (grid->calendar)
        return calendar_edge(grid, index, true);
    return clamp(grid->origin + grid_distance(index, grid->every.steps) + grid->size.steps,
                 UNBOUNDED);
}

Wide grid_last_starting_by(const Grid *grid, Wide time) {
    if (grid->calendar)
        return calendar_search(grid, time, false);
    return floor_divide(time - grid->origin, grid->every.steps);
}

Wide grid_first_ending_after(const Grid *grid, Wide time) {
    if (grid->calendar)
        return calendar_search(grid, time, true) + 1;
    return floor_divide(time - grid->origin - grid->size.steps, grid->every.steps) + 1;
}

/* The most days that some months in a row can have, or a little more. */
static Wide most_days(Wide months) {
    static const int UP_TO_A_YEAR[] = {0, 31, 62, 92, 123, 153, 184, 215, 245, 276, 306, 337};
    return months / 12 * 366 + UP_TO_A_YEAR[months % 12];
}

Wide grid_longest(const Grid *grid) {
    if (!grid->calendar)
        return grid->size.steps;
    Wide second = grid->steps_per_second;
    Wide length = grid->size.months ? most_days(grid->size.months) * SECONDS_IN_DAY * second
                                    : grid->size.steps;
    return length + zone_greatest_fall(grid->zone) * second;
}

/* ---- The options every, size and origin ------------------------------------------------------ */

enum { SECONDS_IN_MEAN_MONTH = 2629746, MAX_MONTHS = 12 * 10000 };

typedef struct {
    const char *option;
    Text text;
    GridLength length;
    bool on_calendar; /* written in days, weeks or months */
} LengthOption;

static int refuse_length(const LengthOption *written, const char *problem, char **error) {
    return fail(error, SQLITE_ERROR, "%s = %.*s: %s", written->option, TEXT_ARGS(written->text),
                problem);
}

static const char *read_months(const TimeScale *scale, Wide months, GridLength *out) {
    if (!time_scale_step(scale))
        return time_scale_lacks_unit(scale);
    if (months > MAX_MONTHS)
        return "must be at most 10000 years";
    *out = (GridLength){months, months * SECONDS_IN_MEAN_MONTH * time_scale_second(scale)};
    return NULL;
}

static const char *read_length(const TimeScale *scale, LengthOption *written) {
    Period period;
    const char *problem = period_parse(written->text.data, written->text.size, &period);
    if (problem)
        return problem;
    written->on_calendar = period.kind == PERIOD_DAYS || period.kind == PERIOD_MONTHS;
    if (period.kind == PERIOD_MONTHS)
        return read_months(scale, period.months, &written->length);
    if (period.kind == PERIOD_MIXED && zone_varies(scale->zone))
        return "days differ in length in this time_zone; give whole days, or hours";
    Wide *steps = &written->length.steps;
    problem = time_scale_duration(scale, written->text, steps);
    if (problem)
        return problem;
    if (is_unbounded(*steps))
        return "cannot be unbounded";
    return *steps ? NULL : "must be more than 0";
}

static int parse_length(const TimeScale *scale, LengthOption *written, char **error) {
    const char *problem = read_length(scale, written);
    return problem ? refuse_length(written, problem, error) : SQLITE_OK;
}

/* Months added to every hour of January 30 and 31 would give ends that go backwards. */
static bool kinds_clash(const TimeScale *scale, const LengthOption *every,
                        const LengthOption *size) {
    if (every->on_calendar == size->on_calendar)
        return false;
    Wide day = (Wide)SECONDS_IN_DAY * time_scale_second(scale);
    return zone_varies(scale->zone) || (size->length.months && every->length.steps % day != 0);
}

static int check_together(const TimeScale *scale, const LengthOption *every,
                          const LengthOption *size, char **error) {
    if (kinds_clash(scale, every, size))
        return fail(error, SQLITE_ERROR,
                    "every = %.*s and size = %.*s must be of one kind: days, weeks and months "
                    "follow the calendar, while hours and shorter units are elapsed time",
                    TEXT_ARGS(every->text), TEXT_ARGS(size->text));
    if (size->length.steps > every->length.steps * MAX_OVERLAPPING_WINDOWS)
        return refuse_length(size, "at most 10,000 windows may overlap; raise every or lower size",
                             error);
    return SQLITE_OK;
}

static void set_default_origin(const TimeScale *scale, Grid *grid) {
    Date day = {2000, 1, grid->every.months ? 1 : 3};
    Wide second = (Wide)date_to_days(day) * SECONDS_IN_DAY;
    if (!grid->calendar)
        second = zone_occurrences(scale->zone, second).first;
    grid->origin = second * grid->steps_per_second;
}

static int parse_origin(const TimeScale *scale, Text text, Grid *grid, char **error) {
    Value value = value_string(VALUE_TEXT, text);
    int64_t time = 0;
    int rc = time_scale_read_given(scale, &value, &time, error);
    if (rc != SQLITE_OK)
        return error_prefix(error, SQLITE_ERROR, "origin");
    grid->origin = time;
    if (grid->calendar) {
        Wide second = grid->steps_per_second;
        grid->origin += zone_offset(scale->zone, floor_divide(time, second)) * second;
    }
    return SQLITE_OK;
}

int grid_parse(const TimeScale *scale, Text every, Text size, Text origin, Grid *out,
               char **error) {
    LengthOption apart = {.option = "every", .text = every};
    LengthOption length = {.option = "size", .text = size.size ? size : every};
    TRY(parse_length(scale, &apart, error));
    TRY(parse_length(scale, &length, error));
    TRY(check_together(scale, &apart, &length, error));
    *out = (Grid){.every = apart.length,
                  .size = length.length,
                  .calendar = apart.length.months || length.length.months ||
                              (apart.on_calendar && zone_varies(scale->zone)),
                  .zone = scale->zone,
                  .steps_per_second = time_scale_second(scale)};
    if (origin.size)
        return parse_origin(scale, origin, out, error);
    set_default_origin(scale, out);
    return SQLITE_OK;
}
