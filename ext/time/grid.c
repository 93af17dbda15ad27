/*
** The grid of tumbling and hopping windows: from a time to the starts around it, and from a start
** to its end. Ranges that look back by the calendar use the same arithmetic.
**
** In elapsed time that is a division. On the calendar, windows are numbered from the origin: an
** edge is worked out on the zone's clocks and then placed at the first moment that reaches it, and
** a window is found by guessing from the mean length and stepping. On the local clock, where an
** hour may come twice, starts are counted off through each stretch that has one offset.
*/
#include "time/internal.h"

enum { MAX_OVERLAPPING_WINDOWS = 10000 };

/* Beyond any 64-bit time with a few of the longest durations added. The calendar stops here. */
#define CALENDAR_LIMIT ((Wide)1 << 70)

static Wide clamp(Wide value, Wide limit) {
    return wide_max(-limit, wide_min(limit, value));
}

/* The greatest multiple of `every` from the origin that is no more than the time. */
static Wide last_multiple(const Grid *grid, Wide time) {
    return grid->origin + floor_divide(time - grid->origin, grid->every.steps) * grid->every.steps;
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
    bool is_shown = found.count && found.first == found.reached;
    Wide fraction = is_shown ? local - second * grid->steps_per_second : 0;
    return found.reached * grid->steps_per_second + fraction;
}

static Wide calendar_edge(const Grid *grid, Wide index, bool end) {
    return moment_reaching(grid, end ? local_end(grid, index) : local_start(grid, index));
}

/* The last index whose start, or end, is no later than the time. The guess is at most days off. */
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

/* ---- On the local clock ---------------------------------------------------------------------- */

/* The zone's offset at a time, and when it may next change, both in steps. */
typedef struct {
    Wide offset, until;
} ClockSpan;

static ClockSpan clock_span(const Grid *grid, Wide time) {
    Wide second = grid->steps_per_second;
    ZoneSpan span = zone_span(grid->zone, floor_divide(time, second));
    return (ClockSpan){span.offset * second, wide_min(span.until, 2 * CALENDAR_LIMIT) * second};
}

/* The last start by this time, had the offset always been the same. */
static Wide start_under(const Grid *grid, Wide offset, Wide time) {
    return last_multiple(grid, time + offset) - offset;
}

/* True if the clocks land on a start when they change, or jump past one. */
static bool change_is_start(const Grid *grid, Wide change) {
    Wide before = clock_span(grid, change - 1).offset, after = clock_span(grid, change).offset;
    return last_multiple(grid, change + after) >= change + wide_min(before, after);
}

/* The start that is the count-th after the time. */
static Wide clock_count_on(const Grid *grid, Wide time, Wide count) {
    for (time = clamp(time, CALENDAR_LIMIT);;) {
        ClockSpan span = clock_span(grid, time);
        Wide start = start_under(grid, span.offset, time), every = grid->every.steps;
        if (start + count * every < span.until)
            return start + count * every;
        time = span.until;
        count -= (time - 1 - start) / every + change_is_start(grid, time);
        if (count == 0)
            return time;
    }
}

/* The same going back, where a start at the time itself is the first. */
static Wide clock_count_back(const Grid *grid, Wide time, Wide count) {
    for (time = clamp(time, CALENDAR_LIMIT);; time--) {
        Wide last = start_under(grid, clock_span(grid, time).offset, time);
        Wide start = last - (count - 1) * grid->every.steps, change = start;
        for (Wide next; (next = clock_span(grid, change).until) <= time;)
            change = next;
        if (change == start)
            return start;
        time = change;
        count -= floor_divide(last - time - 1, grid->every.steps) + 1 + change_is_start(grid, time);
        if (count == 0)
            return time;
    }
}

/* ---- Any kind -------------------------------------------------------------------------------- */

Wide grid_start_by(const Grid *grid, Wide time) {
    if (grid->kind == GRID_CALENDAR)
        return calendar_edge(grid, calendar_search(grid, time, false), false);
    return grid->kind == GRID_CLOCK ? clock_count_back(grid, time, 1) : last_multiple(grid, time);
}

Wide grid_start_after(const Grid *grid, Wide time) {
    if (grid->kind == GRID_CALENDAR)
        return calendar_edge(grid, calendar_search(grid, time, false) + 1, false);
    return grid->kind == GRID_CLOCK ? clock_count_on(grid, time, 1)
                                    : last_multiple(grid, time) + grid->every.steps;
}

/* Where a zone skipped a day, two windows have one start. The later is the one that counts. */
Wide grid_end(const Grid *grid, Wide start) {
    if (grid->kind == GRID_CALENDAR)
        return calendar_edge(grid, calendar_search(grid, start, false), true);
    return grid->kind == GRID_CLOCK
               ? clock_count_on(grid, start, grid->size.steps / grid->every.steps)
               : start + grid->size.steps;
}

Wide grid_first_ending_after(const Grid *grid, Wide time) {
    if (grid->kind == GRID_CALENDAR)
        return calendar_edge(grid, calendar_search(grid, time, true) + 1, false);
    return grid->kind == GRID_CLOCK
               ? clock_count_back(grid, time, grid->size.steps / grid->every.steps)
               : grid_start_after(grid, time - grid->size.steps);
}

static bool nests_from(const Grid *inner, const Grid *outer, Wide time, int windows) {
    for (Wide start = grid_start_by(outer, time); windows-- > 0;
         start = grid_start_after(outer, start)) {
        Wide end = grid_end(outer, start);
        if (grid_start_by(inner, start) != start || grid_start_by(inner, end) != end)
            return false;
    }
    return true;
}

/* Edges fall out of step within one cycle of leap years, or else at a change of the clocks. */
bool grid_nests(const Grid *inner, const Grid *outer) {
    enum { MONTHS_IN_CYCLE = 48, YEAR_2000 = 946684800, YEAR_2038 = 2145916800 };
    Wide second = outer->steps_per_second;
    bool nests = nests_from(inner, outer, (YEAR_2000 + SECONDS_IN_DAY) * second, MONTHS_IN_CYCLE);
    for (Wide at = YEAR_2000; nests && (at = zone_span(outer->zone, at).until) < YEAR_2038;)
        nests = nests_from(inner, outer, at * second - 1, 3);
    return nests;
}

/* The most days that some months in a row can have, or a little more. */
static Wide most_days(Wide months) {
    static const int UP_TO_A_YEAR[] = {0, 31, 62, 92, 123, 153, 184, 215, 245, 276, 306, 337};
    return months / 12 * 366 + UP_TO_A_YEAR[months % 12];
}

/* On the local clock, a fall of a whole `every` or more makes another start instead. */
Wide grid_longest(const Grid *grid) {
    if (grid->kind == GRID_ELAPSED)
        return grid->size.steps;
    Wide second = grid->steps_per_second, fall = zone_greatest_fall(grid->zone) * second;
    Wide length = grid->size.months ? most_days(grid->size.months) * SECONDS_IN_DAY * second
                                    : grid->size.steps;
    return length + (grid->kind == GRID_CLOCK ? wide_min(fall, length) : fall);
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

static const char *read_length(const TimeScale *scale, LengthOption *written) {
    Duration duration;
    const char *problem = duration_parse(written->text, true, &duration);
    if (problem)
        return problem;
    Wide months = duration.months, days = duration.day_amount;
    written->on_calendar = months || (days && days == duration.amount && days % NANOS_IN_DAY == 0);
    if (months) {
        if (duration.amount)
            return "cannot mix months or years with shorter units";
        if (!time_scale_step(scale))
            return time_scale_lacks_unit(scale);
        if (months > MAX_MONTHS)
            return "must be at most 10000 years";
        written->length =
            (GridLength){months, months * SECONDS_IN_MEAN_MONTH * time_scale_second(scale)};
        return NULL;
    }
    if (days && !written->on_calendar && zone_varies(scale->zone))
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

static int parse_origin(const TimeScale *scale, Text text, Grid *grid, char **error) {
    Value value = value_string(VALUE_TEXT, text);
    int64_t time = 0;
    int rc = time_scale_read_given(scale, &value, &time, error);
    if (rc != SQLITE_OK)
        return error_prefix(error, SQLITE_ERROR, "origin");
    grid->origin = time;
    if (grid->kind != GRID_ELAPSED) {
        Wide second = grid->steps_per_second;
        grid->origin += zone_offset(scale->zone, floor_divide(time, second)) * second;
    }
    return SQLITE_OK;
}

static bool names_offset(const TimeScale *scale, Text origin) {
    Instant instant;
    TimeFault fault =
        scale->format ? timestamp_parse(scale->format, origin, &instant) : TIME_UNREADABLE;
    if (fault == TIME_UNREADABLE && !number_parse(origin, &(Value){0}))
        fault = timestamp_parse(NULL, origin, &instant);
    return fault == TIME_OK ? !instant.local : fault == TIME_UNKNOWN_ZONE;
}

static GridKind choose_kind(const TimeScale *scale, GridOptions options, const LengthOption *apart,
                            GridLength size) {
    Wide day = (Wide)SECONDS_IN_DAY * time_scale_second(scale), every = apart->length.steps;
    if (apart->length.months || size.months || (apart->on_calendar && zone_varies(scale->zone)))
        return GRID_CALENDAR;
    ASSERT(every > 0);
    bool follows_clock = zone_varies(scale->zone) && every < day && day % every == 0 &&
                         size.steps % every == 0 && !options.hours_elapse &&
                         !(options.origin.size && names_offset(scale, text_trim(options.origin)));
    return follows_clock ? GRID_CLOCK : GRID_ELAPSED;
}

/* With the default origin. */
static Grid grid_of(const TimeScale *scale, GridOptions options, const LengthOption *apart,
                    GridLength size) {
    GridKind kind = choose_kind(scale, options, apart, size);
    Wide origin =
        (Wide)date_to_days((Date){2000, 1, apart->length.months ? 1 : 3}) * SECONDS_IN_DAY;
    if (kind == GRID_ELAPSED)
        origin = zone_occurrences(scale->zone, origin).first;
    return (Grid){.kind = kind,
                  .every = apart->length,
                  .size = size,
                  .origin = origin * time_scale_second(scale),
                  .zone = scale->zone,
                  .steps_per_second = time_scale_second(scale)};
}

int grid_parse(const TimeScale *scale, GridOptions options, Grid *out, char **error) {
    LengthOption apart = {.option = "every", .text = options.every};
    LengthOption length = {.option = "size",
                           .text = options.size.size ? options.size : options.every};
    TRY(parse_length(scale, &apart, error));
    TRY(parse_length(scale, &length, error));
    if (kinds_clash(scale, &apart, &length))
        return fail(error, SQLITE_ERROR,
                    "every = %.*s and size = %.*s must be of one kind: days, weeks and months "
                    "follow the calendar, while hours and shorter units do not",
                    TEXT_ARGS(apart.text), TEXT_ARGS(length.text));
    if (length.length.steps > apart.length.steps * MAX_OVERLAPPING_WINDOWS)
        return refuse_length(
            &length, "at most 10,000 windows may overlap; raise every or lower size", error);
    *out = grid_of(scale, options, &apart, length.length);
    return options.origin.size ? parse_origin(scale, options.origin, out, error) : SQLITE_OK;
}

/* ---- Looking back by the calendar ------------------------------------------------------------ */

static bool scan_start_of(Scanner *in) {
    scan_blanks(in);
    return scan_word(in, "start") && scan_blanks(in) && scan_word(in, "of");
}

bool lookback_is_written(Text text) {
    Scanner in = scanner_of(text);
    Duration duration;
    return (!duration_parse(text, true, &duration) && duration.months) || scan_start_of(&in);
}

const char *lookback_parse(const TimeScale *scale, Text text, Lookback *out) {
    static const char *const LENGTHS[] = {"1 hour",  "1 day",     "1 week",
                                          "1 month", "1 quarter", "1 year"};
    Scanner in = scanner_of(text);
    LengthOption written = {.text = text};
    out->to_date = scan_start_of(&in);
    if (out->to_date) {
        Text unit = text_trim((Text){in.at, (size_t)(in.end - in.at)});
        size_t index = 0;
        while (index < COUNT_OF(LENGTHS) && !text_is(unit, LENGTHS[index] + strlen("1 ")))
            index++;
        if (index == COUNT_OF(LENGTHS))
            return "must be the start of hour, day, week, month, quarter or year";
        written.text = text_of(LENGTHS[index]);
    }
    const char *problem = read_length(scale, &written);
    if (!problem)
        out->grid = grid_of(scale, (GridOptions){0}, &written, written.length);
    return problem;
}

/* A piece of months ends at midnight, or where the clocks change at either end of the range. */
LookbackPiece lookback_piece(const Lookback *lookback, Wide time) {
    const Grid *grid = &lookback->grid;
    if (lookback->to_date) {
        Wide start = grid_start_by(grid, time);
        return (LookbackPiece){start, grid_start_after(grid, time), start, .slides = false};
    }
    ClockSpan now = clock_span(grid, time);
    Wide day = (Wide)SECONDS_IN_DAY * grid->steps_per_second;
    Wide local = add_months(grid, time + now.offset, -grid->size.months);
    Wide start = moment_reaching(grid, local);
    ClockSpan then = clock_span(grid, start);
    Wide skipped = start + then.offset - local;
    Wide lasts = wide_min((floor_divide(local, day) + 1) * day - local,
                          skipped ? skipped : then.until - start);
    return (LookbackPiece){time, wide_min(now.until, time + lasts), start, .slides = !skipped};
}
