/* time/zone: zone_rule, zone, zone_decode, zone_file. */
#include "time/internal.h"

/* ---- Zone rule ------------------------------------------------------------------------------- */

/* The yearly rule that ends a zone's file, such as CET-1CEST,M3.5.0,M10.5.0/3 (RFC 8536, 3.3). */

/* No zone is further from UTC, in seconds. */
enum { MAX_ZONE_OFFSET = 26 * 3600 };

#define FOR_EVER (4 * UNBOUNDED)

/* An offset in seconds east of UTC, and the time at which it may next change. */
typedef struct {
    int32_t offset;
    Wide until;
} ZoneSpan;

/* ---- Reading -------------------------------------------------------------------------------- */

/* CET, or <+0545>. */
static bool skip_name(Scanner *in) {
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

static bool zone_read_day(Scanner *in, RuleChange *out) {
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

static bool read_change(Scanner *in, RuleChange *out) {
    out->second = 2 * 3600;
    return scan_char(in, ',') && zone_read_day(in, out) &&
           (!scan_char(in, '/') || read_seconds(in, 167, &out->second));
}

bool zone_rule_parse(const char *text, size_t size, ZoneRule *out) {
    Scanner in = {text, text + size};
    *out = (ZoneRule){0};
    if (!skip_name(&in) || !read_rule_offset(&in, &out->standard_offset))
        return false;
    if (scan_done(&in))
        return true;
    out->has_summer = true;
    out->summer_offset = out->standard_offset + 3600;
    return skip_name(&in) &&
           (scan_peek(&in) == ',' || read_rule_offset(&in, &out->summer_offset)) &&
           read_change(&in, &out->summer_start) && read_change(&in, &out->summer_end) &&
           scan_done(&in);
}

/* ---- Applying ------------------------------------------------------------------------------- */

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
} Neighbours;

static int64_t time_of_change(const RuleChange *change, int32_t offset, int64_t year) {
    return day_of_change(change, year) * SECONDS_IN_DAY + change->second - offset;
}

/* When this change last came, by `time`, and when it comes next. It may fall in another year. */
static Neighbours changes_around(const RuleChange *change, int32_t offset, int64_t time) {
    int64_t year = date_of_days(time / SECONDS_IN_DAY).year;
    Neighbours around = {time_of_change(change, offset, year),
                         time_of_change(change, offset, year + 1)};
    for (int64_t earlier = year - 1; around.last > time; earlier--)
        around = (Neighbours){time_of_change(change, offset, earlier), around.last};
    for (int64_t later = year + 2; around.next <= time; later++)
        around = (Neighbours){around.next, time_of_change(change, offset, later)};
    return around;
}

static ZoneSpan zone_rule_span(const ZoneRule *rule, Wide time) {
    if (!rule->has_summer)
        return (ZoneSpan){rule->standard_offset, FOR_EVER};
    Wide cycle = (Wide)DAYS_IN_400_YEARS * SECONDS_IN_DAY;
    Wide base = floor_divide(time, cycle) * cycle;
    int64_t rest = (int64_t)(time - base);
    Neighbours start = changes_around(&rule->summer_start, rule->standard_offset, rest);
    Neighbours end = changes_around(&rule->summer_end, rule->summer_offset, rest);

    /* A summer that starts just as the last one ends is how a rule says "all year". */
    return (ZoneSpan){start.last >= end.last ? rule->summer_offset : rule->standard_offset,
                      base + wide_min(start.next, end.next)};
}

/* ---- Zone ------------------------------------------------------------------------------------ */

/*
** A time zone: which offset from UTC holds when. All times are in seconds since 1970; a local one
** counts as if the zone's clocks showed UTC. A NULL zone is UTC.
*/

bool zone_varies(const Zone *zone) {
    return zone && (zone->change_count || (zone->has_rule && zone->rule.has_summer));
}

static size_t changes_by(const Zone *zone, Wide time) {
    size_t low = 0;
    SKIP_WHILE(low, zone->change_count, zone->changes[low].at <= time);
    return low;
}

static ZoneSpan span_at(const Zone *zone, Wide time) {
    if (!zone)
        return (ZoneSpan){.until = FOR_EVER};
    size_t past = changes_by(zone, time);
    bool is_last = past == zone->change_count;
    if (is_last && zone->has_rule)
        return zone_rule_span(&zone->rule, time);
    return (ZoneSpan){.offset = past ? zone->changes[past - 1].offset : zone->first_offset,
                      .until = is_last ? FOR_EVER : zone->changes[past].at};
}

int32_t zone_offset(const Zone *zone, Wide time) {
    return span_at(zone, time).offset;
}

typedef struct {
    int32_t highest, fall;
} Falls;

static void note_offset(Falls *falls, int32_t offset) {
    falls->highest = (int32_t)wide_max(falls->highest, offset);
    falls->fall = (int32_t)wide_max(falls->fall, falls->highest - offset);
}

int32_t zone_greatest_fall(const Zone *zone) {
    if (!zone_varies(zone))
        return 0;
    Falls falls = {zone->first_offset, 0};
    for (size_t i = 0; i < zone->change_count; i++)
        note_offset(&falls, zone->changes[i].offset);
    if (zone->has_rule)
        note_offset(&falls, zone->rule.standard_offset);
    if (zone->has_rule && zone->rule.has_summer) {
        note_offset(&falls, zone->rule.summer_offset);
        note_offset(&falls, zone->rule.standard_offset);
    }
    return falls.fall;
}

/* Visits each span of one offset that is near enough to hold the local time. */
Occurrences zone_occurrences(const Zone *zone, Wide local) {
    Occurrences found = {0};
    bool reached = false;
    for (Wide from = local - MAX_ZONE_OFFSET; from <= local + MAX_ZONE_OFFSET;) {
        ZoneSpan span = span_at(zone, from);
        Wide time = local - span.offset;
        if (time < span.until && !reached) {
            found.first = found.last = wide_max(from, time);
            reached = true;
        }
        if (time >= from && time < span.until) {
            if (found.count++ == 0)
                found.first = time;
            found.last = time;
        }
        from = span.until;
    }
    return found;
}

/* ---- Zone decode ----------------------------------------------------------------------------- */

/* The TZif format. Only offsets are kept: names and daylight saving flags decide nothing here. */

enum { HEADER_BYTES = 44, COUNTS_START = 20, TYPE_BYTES = 6 };

/* A header, and the parts of the data after it that are needed. */
typedef struct {
    bool has_second_block;
    size_t time_bytes, change_count, type_count, leap_count;
    const uint8_t *times, *type_of_change, *types;
} ZoneBlock;

static uint64_t big_endian(const uint8_t *bytes, size_t size) {
    uint64_t value = 0;
    for (size_t i = 0; i < size; i++)
        value = value << 8 | bytes[i];
    return value;
}

static int64_t signed_number(const uint8_t *bytes, size_t size) {
    return size == 4 ? (int32_t)big_endian(bytes, 4) : (int64_t)big_endian(bytes, 8);
}

static bool take_block(Slice *file, size_t time_bytes, ZoneBlock *out) {
    enum { UTC_FLAGS, STANDARD_FLAGS, LEAPS, CHANGES, TYPES, NAME_BYTES, COUNTS };
    if (file->size < HEADER_BYTES || memcmp(file->data, "TZif", 4) != 0)
        return false;
    uint64_t counts[COUNTS];
    for (size_t i = 0; i < COUNTS; i++)
        counts[i] = big_endian(file->data + COUNTS_START + 4 * i, 4);
    uint64_t size = HEADER_BYTES + counts[CHANGES] * (time_bytes + 1) + counts[TYPES] * TYPE_BYTES +
                    counts[NAME_BYTES] + counts[LEAPS] * (time_bytes + 4) + counts[STANDARD_FLAGS] +
                    counts[UTC_FLAGS];
    if (size > file->size)
        return false;
    *out = (ZoneBlock){.has_second_block = file->data[4] != 0,
                       .time_bytes = time_bytes,
                       .change_count = counts[CHANGES],
                       .type_count = counts[TYPES],
                       .leap_count = counts[LEAPS],
                       .times = file->data + HEADER_BYTES};
    out->type_of_change = out->times + out->change_count * time_bytes;
    out->types = out->type_of_change + out->change_count;
    *file = (Slice){file->data + size, file->size - size};
    return true;
}

static bool read_offset(const ZoneBlock *block, size_t type, int32_t *out) {
    if (type >= block->type_count)
        return false;
    *out = (int32_t)signed_number(block->types + type * TYPE_BYTES, 4);
    return *out >= -MAX_ZONE_OFFSET && *out <= MAX_ZONE_OFFSET;
}

/* A change that leaves the offset as it was is dropped, unless the rule starts from it. */
static bool read_changes(const ZoneBlock *block, ZoneChange *changes, Zone *zone) {
    if (!read_offset(block, 0, &zone->first_offset))
        return false;
    bool rule_varies = zone->has_rule && zone->rule.has_summer;
    ZoneChange last = {0, zone->first_offset};
    for (size_t i = 0; i < block->change_count; i++) {
        ZoneChange change = {signed_number(block->times + i * block->time_bytes, block->time_bytes),
                             0};
        if (!read_offset(block, block->type_of_change[i], &change.offset) ||
            (i > 0 && change.at <= last.at))
            return false;
        if (change.offset != last.offset || (rule_varies && i + 1 == block->change_count))
            changes[zone->change_count++] = change;
        last = change;
    }
    zone->changes = changes;
    return true;
}

/* The rule stands between two newlines, and may be empty. */
static bool read_footer(Slice rest, Zone *zone) {
    if (rest.size < 2 || rest.data[0] != '\n')
        return false;
    const char *start = (const char *)rest.data + 1, *end = memchr(start, '\n', rest.size - 1);
    zone->has_rule = end && end > start;
    return end && (!zone->has_rule || zone_rule_parse(start, (size_t)(end - start), &zone->rule));
}

int zone_decode(Slice file, Arena *arena, Zone *out) {
    ZoneBlock block;
    *out = (Zone){0};
    if (!take_block(&file, 4, &block))
        return SQLITE_ERROR;
    if (block.has_second_block && !(take_block(&file, 8, &block) && read_footer(file, out)))
        return SQLITE_ERROR;

    /* Such a file counts leap seconds in its times, which _time does not. */
    if (block.leap_count)
        return SQLITE_ERROR;
    ZoneChange *changes = arena_object(arena, sizeof(ZoneChange) * (block.change_count + 1));
    if (!changes)
        return SQLITE_NOMEM;
    return read_changes(&block, changes, out) ? SQLITE_OK : SQLITE_ERROR;
}

/* ---- Zone file ------------------------------------------------------------------------------- */

/* Zones from the system's database, whose files are in the TZif format (RFC 8536). */

/* The longest name has 32 bytes, and the largest file under 4 KiB. */
enum { MAX_NAME_BYTES = 100, MAX_FILE_BYTES = 64 << 10 };

static bool is_letter(char c) {
    return lower(c) >= 'a' && lower(c) <= 'z';
}

/* These are in the folder too, but depend on the machine or are copies of the other zones. */
static bool is_no_zone(Text part) {
    return text_is(part, "localtime") || text_is(part, "posixrules") || text_is(part, "posix") ||
           text_is(part, "right");
}

/* Each part starts with a letter and has no dot, so a name cannot lead out of the folder. */
static bool is_zone_name(Text name) {
    size_t start = 0;
    for (size_t i = 0; i <= name.size; i++) {
        char c = (char)(i < name.size ? name.data[i] : '/');
        if (c == '/' && i > start && !is_no_zone((Text){name.data + start, i - start}))
            start = i + 1;
        else if (!is_letter(c) && !(i > start && (is_digit(c) || c == '_' || c == '-' || c == '+')))
            return false;
    }
    return name.size <= MAX_NAME_BYTES;
}

static int read_zone(const char *path, Arena *arena, Zone *zone, char **error) {
    Bytes bytes = {0};
    int rc = os_read_file(path, MAX_FILE_BYTES, &bytes, error);
    if (rc == SQLITE_OK && (rc = zone_decode(bytes_slice(&bytes), arena, zone)) == SQLITE_ERROR)
        error_set(error, "%s cannot be read as a time zone", path);
    array_free(&bytes);
    return rc;
}

static int refuse_missing_zone(const char *folder, char **error) {
    if (os_kind(folder) == OS_NOTHING)
        return fail(error, SQLITE_ERROR, "there is no %s; install tzdata, or set TZDIR", folder);
    return fail(error, SQLITE_ERROR, "no such zone in %s; give an IANA name such as Europe/Paris",
                folder);
}

static int load_file(Text name, Arena *arena, Zone *zone, char **error) {
    const char *folder = os_zone_folder();
    char *path = sqlite3_mprintf("%s/%.*s", folder, TEXT_ARGS(name));
    if (!path)
        return SQLITE_NOMEM;
    os_match_case(path, strlen(folder) + 1);
    OsKind kind = os_kind(path);
    int rc;
    if (kind == OS_NOTHING)
        rc = refuse_missing_zone(folder, error);
    else if (kind == OS_FOLDER)
        rc = fail(error, SQLITE_ERROR, "that is a region; name a zone in it, as in Europe/Paris");
    else
        rc = read_zone(path, arena, zone, error);
    sqlite3_free(path);
    return rc;
}

int zone_load(Text name, Arena *arena, const Zone **out, char **error) {
    if (!is_zone_name(name))
        return fail(error, SQLITE_ERROR, "expected an IANA name such as Europe/Paris");
    Zone *zone = arena_object(arena, sizeof *zone);
    if (!zone)
        return SQLITE_NOMEM;
    if (!text_is(name, "UTC")) /* which needs no database */
        TRY(load_file(name, arena, zone, error));
    zone->name = arena_text(arena, name.data, name.size);
    *out = zone;
    return zone->name ? SQLITE_OK : SQLITE_NOMEM;
}
