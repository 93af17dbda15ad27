/*
** Compares text as times. A stream's text time column, and a window's start and end, are declared
** with one of these collations, so SQLite's own comparisons agree with a look-up by _time.
**
** Each text has a rank. A time's is twice its steps, which leaves the odd ranks for days that their
** month lacks. Other text ranks before or after all times, and among itself goes by its bytes.
**
** There is a collation for each format and unit and, as two streams may hold different rules for
** one zone, for each stream that has a zone. Its name is a hash of those. No name is ever stored.
*/
#include "time/internal.h"

/* ---- Ranks ----------------------------------------------------------------------------------- */

/* 2024-03, or 2024, as its first instant. */
static bool read_month_or_year(Text text, Instant *out) {
    Scanner in = {text.data, text.data + text.size};
    CivilTime time = {.month = 1, .day = 1};
    return scan_digits(&in, 4, 4, &time.year) &&
           (!scan_char(&in, '-') || scan_digits(&in, 2, 2, &time.month)) && scan_done(&in) &&
           calendar_instant(&time, out) == TIME_OK;
}

static bool read_comparable(const TimeScale *scale, const char *format, Text text, Instant *out) {
    *out = (Instant){0};
    TimeFault fault = format ? time_format_parse(format, text.data, text.size, out)
                             : timestamp_parse(text.data, text.size, out);
    return fault == TIME_OK || out->lacks_day ||
           (fault == TIME_UNKNOWN_ZONE && time_scale_resolve_name(scale, out));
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

/* A repeated local time is the earlier, and a skipped one is the instant of the jump. */
static Wide rank_of_instant(const TimeScale *scale, Instant instant) {
    if (instant.local && scale->zone) {
        Occurrences found = zone_occurrences(scale->zone, instant.seconds);
        instant.seconds = (int64_t)found.first;
        instant.nanos = found.count ? instant.nanos : 0;
    }
    return 2 * time_scale_steps(scale, instant) - instant.lacks_day;
}

static bool read_comparable_days(const TimeScale *scale, Text text, Instant *out) {
    Value days;
    return scale->days && number_parse(text, &days) && time_scale_day_instant(scale, &days, out);
}

static bool rank_as_time(const TimeCollation *collation, Text text, Wide *out) {
    const TimeScale *scale = &collation->scale;
    Instant instant;
    text = text_trim_cell(text);
    if (!read_any_time(collation, text, &instant) && !read_comparable_days(scale, text, &instant)) {
        if (scale->unit && number_parse_scaled(text, time_scale_decimals(scale), out)) {
            *out *= 2;
            return true;
        }
        if (!read_month_or_year(text, &instant))
            return false;
    }
    *out = rank_of_instant(scale, instant);
    return true;
}

static Wide rank_of_text(const TimeCollation *collation, Text text) {
    Wide rank;
    if (text.size && rank_as_time(collation, text, &rank))
        return rank;
    return text.size == 0 || (unsigned char)text.data[0] < '1' ? -NEVER : NEVER;
}

static int compare_as_times(void *collation, int a_size, const void *a, int b_size, const void *b) {
    size_t common = (size_t)(a_size < b_size ? a_size : b_size);
    int by_bytes = common ? memcmp(a, b, common) : 0;
    if (by_bytes == 0 && a_size == b_size)
        return 0;
    Wide x = rank_of_text(collation, (Text){a, (size_t)a_size});
    Wide y = rank_of_text(collation, (Text){b, (size_t)b_size});
    if (x != y || (x != NEVER && x != -NEVER))
        return (x > y) - (x < y);
    return by_bytes ? by_bytes : a_size - b_size;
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

static uint64_t hash_string(const char *string, uint64_t seed) {
    return hash_bytes((Slice){(const uint8_t *)string, strlen(string)}, seed);
}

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
