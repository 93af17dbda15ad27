/*
** Time zones: which offset from UTC holds at a given time, when the clocks show a local time, and
** where the rules for that come from.
**
** A zone is a list of eras, one for each version of its rules that a stream has used. An era lists
** the past changes of offset, and may end in a yearly rule that gives all the later ones.
**
** The system has a file for each zone, in the TZif format (RFC 8536). The record that a stream
** stores holds such files whole, each with the second from which it applies, after the version of
** the database that gave the last one. So a stream takes later rules by appending a file, and its
** past stays as it was. docs/internals/format.md has the layout.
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
    bool negative = scan_minus(in);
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

bool zone_rule_parse(Text text, ZoneRule *out) {
    Scanner in = scanner_of(text);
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
            found.reached = found.first = found.last = wide_max(from, time);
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

/* ---- The TZif format ------------------------------------------------------------------------- */

enum { TZIF_HEADER_BYTES = 44, TZIF_COUNTS_START = 20, TZIF_TYPE_BYTES = 6 };

/* The parts of a block of data that are needed. */
typedef struct {
    size_t time_bytes;
    Slice times, type_of_change, types, leaps;
    Slice names; /* the abbreviations, each terminated */
} TzifBlock;

static uint64_t big_endian(const uint8_t *bytes, size_t size) {
    uint64_t value = 0;
    for (size_t i = 0; i < size; i++)
        value = value << 8 | bytes[i];
    return value;
}

static int64_t signed_number(const uint8_t *bytes, size_t size) {
    return size == 4 ? (int32_t)big_endian(bytes, 4) : (int64_t)big_endian(bytes, 8);
}

static bool read_tzif_block(Reader *file, size_t time_bytes, TzifBlock *out) {
    enum { UTC_FLAGS, STANDARD_FLAGS, LEAPS, CHANGES, TYPES, NAME_BYTES, COUNTS };
    Slice header = read_slice(file, TZIF_HEADER_BYTES);
    if (file->bad || memcmp(header.data, "TZif", 4) != 0)
        return false;
    uint64_t counts[COUNTS];
    for (size_t i = 0; i < COUNTS; i++)
        counts[i] = big_endian(header.data + TZIF_COUNTS_START + 4 * i, 4);
    out->time_bytes = time_bytes;
    out->times = read_slice(file, counts[CHANGES] * time_bytes);
    out->type_of_change = read_slice(file, counts[CHANGES]);
    out->types = read_slice(file, counts[TYPES] * TZIF_TYPE_BYTES);
    out->names = read_slice(file, counts[NAME_BYTES]);
    out->leaps = read_slice(file, counts[LEAPS] * (time_bytes + 4));
    read_slice(file, counts[STANDARD_FLAGS] + counts[UTC_FLAGS]);
    return !file->bad;
}

static bool read_type_offset(const ZoneEra *era, size_t type, int32_t *out) {
    if (type >= era->types.size / TZIF_TYPE_BYTES)
        return false;
    *out = (int32_t)signed_number(era->types.data + type * TZIF_TYPE_BYTES, 4);
    return *out >= -MAX_ZONE_OFFSET && *out <= MAX_ZONE_OFFSET;
}

/* A change that leaves the offset as it was is dropped, unless the rule starts from it. */
static bool read_changes(const TzifBlock *block, ZoneChange *changes, ZoneEra *era) {
    if (!read_type_offset(era, 0, &era->first_offset))
        return false;
    bool rule_varies = era->has_rule && era->rule.has_summer;
    ZoneChange last = {0, era->first_offset};
    for (size_t i = 0, count = block->type_of_change.size, size = block->time_bytes; i < count;
         i++) {
        ZoneChange change = {.at = signed_number(block->times.data + i * size, size)};
        if (!read_type_offset(era, block->type_of_change.data[i], &change.offset) ||
            (i > 0 && change.at <= last.at))
            return false;
        if (change.offset != last.offset || (rule_varies && i + 1 == count))
            changes[era->change_count++] = change;
        last = change;
    }
    era->changes = changes;
    return true;
}

/* The rule stands between two newlines, and may be empty. */
static bool read_footer(Slice rest, ZoneEra *era) {
    if (rest.size < 2 || rest.data[0] != '\n')
        return false;
    const char *start = (const char *)rest.data + 1, *end = memchr(start, '\n', rest.size - 1);
    era->has_rule = end && end > start;
    return end &&
           (!era->has_rule || zone_rule_parse((Text){start, (size_t)(end - start)}, &era->rule));
}

int zone_era_decode(Slice file, Arena *arena, ZoneEra *out) {
    Reader reader = reader_of(file);
    TzifBlock block;
    *out = (ZoneEra){.from = INT64_MIN, .file = file};
    if (!read_tzif_block(&reader, 4, &block))
        return SQLITE_ERROR;
    /* Every version but the first has a second block, with longer times. */
    if (file.data[4] &&
        !(read_tzif_block(&reader, 8, &block) && read_footer(read_rest(&reader), out)))
        return SQLITE_ERROR;

    /* Such a file counts leap seconds in its times, which _time does not. */
    if (block.leaps.size)
        return SQLITE_ERROR;
    out->types = block.types;
    out->names = block.names;
    ZoneChange *changes = arena_object(arena, sizeof *changes * (block.type_of_change.size + 1));
    if (!changes)
        return SQLITE_NOMEM;
    return read_changes(&block, changes, out) ? SQLITE_OK : SQLITE_ERROR;
}

static Text type_abbreviation(const ZoneEra *era, size_t type) {
    size_t start = era->types.data[(type + 1) * TZIF_TYPE_BYTES - 1];
    if (start >= era->names.size)
        return (Text){0};
    const char *name = (const char *)era->names.data + start;
    return (Text){name, strnlen(name, era->names.size - start)};
}

bool zone_has_offset(const Zone *zone, int32_t offset, Text abbreviation) {
    for (size_t i = 0; i < zone->era_count; i++) {
        const ZoneEra *era = &zone->eras[i];
        int32_t own;
        for (size_t type = 0; type < era->types.size / TZIF_TYPE_BYTES; type++)
            if (read_type_offset(era, type, &own) && own == offset &&
                (abbreviation.size == 0 || text_same(type_abbreviation(era, type), abbreviation)))
                return true;
    }
    return zone->era_count == 0 && offset == 0 && abbreviation.size == 0;
}

/* ---- The system's database ------------------------------------------------------------------- */

/* The longest name has 32 bytes, and the largest file under 4 KiB. */
enum { MAX_ZONE_NAME_BYTES = 100, MAX_ZONE_FILE_BYTES = 64 << 10 };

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
    return name.size <= MAX_ZONE_NAME_BYTES;
}

static int refuse_missing_zone(const char *folder, char **error) {
#ifdef _WIN32
    const char *advice = "pip install tzdata, or put its zoneinfo folder there";
#else
    const char *advice = "install tzdata";
#endif
    if (os_kind(folder) == OS_NOTHING)
        return fail(error, SQLITE_ERROR, "there is no %s; %s, or set TZDIR", folder, advice);
    return fail(error, SQLITE_ERROR, "no such zone in %s; give an IANA name such as Europe/Paris",
                folder);
}

/* Reads a zone's file, and decodes it in the arena. UTC needs none, and leaves `out` alone. */
static int read_system_zone(const char *name, Arena *arena, Bytes *file, ZoneEra *out,
                            char **error) {
    if (!is_zone_name(text_of(name)))
        return fail(error, SQLITE_ERROR, "expected an IANA name such as Europe/Paris");
    if (text_is(text_of(name), "UTC"))
        return SQLITE_OK;
    const char *folder = os_zone_folder();
    size_t size = strlen(folder) + 1 + strlen(name) + 1;
    char *path = (char *)arena_bytes(arena, size);
    if (!path)
        return SQLITE_NOMEM;
    sqlite3_snprintf((int)size, path, "%s/%s", folder, name);
    os_match_case(path, strlen(folder) + 1);
    OsKind kind = os_kind(path);
    if (kind == OS_NOTHING)
        return refuse_missing_zone(folder, error);
    if (kind == OS_FOLDER)
        return fail(error, SQLITE_ERROR, "that is a region; name a zone in it, as in Europe/Paris");
    TRY(os_read_file(path, MAX_ZONE_FILE_BYTES, file, error));
    int rc = zone_era_decode(bytes_slice(file), arena, out);
    return rc == SQLITE_ERROR ? fail(error, rc, "%s cannot be read as a time zone", path) : rc;
}

/* Such as 2025b, or empty if it is not known. Later versions sort later. */
typedef struct {
    char text[8];
} ZoneVersion;

/* Leaves `out` alone unless the file starts with the prefix and a version. */
static int read_version_file(const char *name, const char *prefix, ZoneVersion *out) {
    char *path = sqlite3_mprintf("%s/%s", os_zone_folder(), name), *ignored = NULL;
    Bytes start = {0};
    int rc = path ? os_read_file(path, 32, &start, &ignored) : SQLITE_NOMEM;
    Scanner in = scanner_of((Text){(const char *)start.items, start.count});
    const char *version = scan_text(&in, prefix) ? in.at : NULL;
    if (version && scan_all_digits(&in).size == 4 && scan_letters(&in))
        sqlite3_snprintf(sizeof out->text, out->text, "%.*s", (int)(in.at - version), version);
    array_free(&start);
    sqlite3_free(path);
    sqlite3_free(ignored);
    return rc == SQLITE_NOMEM ? rc : SQLITE_OK;
}

/* Linux has the first of these files, and macOS and the BSDs the second. */
static int read_system_version(ZoneVersion *out) {
    *out = (ZoneVersion){0};
    TRY(read_version_file("tzdata.zi", "# version ", out));
    return out->text[0] ? SQLITE_OK : read_version_file("+VERSION", "", out);
}

/* ---- Records --------------------------------------------------------------------------------- */

static int append_era(Bytes *record, int64_t from, Slice file) {
    uint8_t *at = bytes_room(record, 2 * MAX_VARINT + file.size);
    if (!at)
        return SQLITE_NOMEM;
    bytes_end(record, put_slice(put_varint(put_signed(at, from), file.size), file));
    return SQLITE_OK;
}

static int encode_zone(const Zone *zone, int64_t from, Slice file, Bytes *out) {
    ZoneVersion version = {0};
    if (file.size)
        TRY(read_system_version(&version));
    TRY(bytes_assign(out, (Slice){(const uint8_t *)version.text, strlen(version.text) + 1}));
    size_t kept = 0;
    for (; kept < zone->era_count && zone->eras[kept].from < from; kept++)
        TRY(append_era(out, zone->eras[kept].from, zone->eras[kept].file));
    if (file.size == 0 || (kept && slice_equal(zone->eras[kept - 1].file, file)))
        return SQLITE_OK;
    return append_era(out, kept ? from : INT64_MIN, file);
}

/*
** Where the new rules have the clocks further back than the old, the join shows some local times
** twice. It is put off by as much, so that none of those is a time that is already in use.
*/
int zone_record(const Zone *zone, int64_t from, Bytes *out, char **error) {
    Arena arena = {0};
    Bytes file = {0};
    ZoneEra era = {0};
    int rc = read_system_zone(zone->name, &arena, &file, &era, error);
    if (rc == SQLITE_OK && file.count && from > INT64_MIN)
        from = saturate(from + wide_max(0, zone_offset(zone, from) - era_span(&era, from).offset));
    if (rc == SQLITE_OK)
        rc = encode_zone(zone, from, bytes_slice(&file), out);
    array_free(&file);
    arena_free(&arena);
    return rc;
}

/* Replaces the zone's rules, which then live in the arena, unless the record is unsound. */
static int decode_zone(Slice record, Arena *arena, Zone *zone) {
    const uint8_t *version_end = record.size ? memchr(record.data, '\0', record.size) : NULL;
    if (!version_end)
        return SQLITE_ERROR;
    Slice copy = {arena_copy(arena, record.data, record.size), record.size};
    if (!copy.data)
        return SQLITE_NOMEM;
    Reader reader = reader_of(copy);
    read_slice(&reader, (uint64_t)(version_end + 1 - record.data));
    size_t count = 0;
    for (Reader ahead = reader; !reader_done(&ahead); count++) {
        read_signed(&ahead);
        read_sized(&ahead);
    }
    ZoneEra *eras = arena_object(arena, sizeof *eras * (count + 1));
    if (!eras)
        return SQLITE_NOMEM;
    for (size_t i = 0; i < count; i++) {
        int64_t from = read_signed(&reader);
        TRY(zone_era_decode(read_sized(&reader), arena, &eras[i]));
        if (i == 0 ? from != INT64_MIN : from <= eras[i - 1].from)
            return SQLITE_ERROR;
        eras[i].from = from;
    }
    *zone = (Zone){zone->name, eras, count, copy, zone->owner};
    return SQLITE_OK;
}

int zone_load(Text name, Arena *arena, const Zone **out, char **error) {
    Zone *zone = arena_object(arena, sizeof *zone);
    if (!zone || !(zone->name = arena_text(arena, name.data, name.size)))
        return SQLITE_NOMEM;
    Bytes record = {0};
    int rc = zone_record(zone, INT64_MIN, &record, error);
    if (rc == SQLITE_OK)
        rc = decode_zone(bytes_slice(&record), arena, zone);
    array_free(&record);
    *out = zone;
    return rc;
}

int zone_is_outdated(const Zone *zone, bool *out) {
    ASSERT(zone->record.size);
    const char *own = (const char *)zone->record.data;
    ZoneVersion system = {0};
    if (*own)
        TRY(read_system_version(&system));
    *out = strcmp(system.text, own) > 0;
    return SQLITE_OK;
}

/* ---- A connection's stored zones ------------------------------------------------------------- */

int stored_zone_open(StoredZone **list, uint64_t owner, const char *name, StoredZone **out) {
    for (*out = *list; *out; *out = (*out)->next)
        if ((*out)->zone.owner == owner && strcmp((*out)->name, name) == 0)
            return SQLITE_OK;
    size_t size = strlen(name) + 1;
    StoredZone *stored = allocate_zeroed(sizeof *stored + size);
    if (!stored)
        return SQLITE_NOMEM;
    stored->zone = (Zone){.name = memcpy(stored->name, name, size), .owner = owner};
    stored->next = *list;
    *out = *list = stored;
    return SQLITE_OK;
}

void stored_zones_free(StoredZone *list) {
    for (StoredZone *next; list; list = next) {
        next = list->next;
        arena_free(&list->rules);
        sqlite3_free(list);
    }
}

int stored_zone_set(StoredZone *stored, Slice record) {
    if (record.size && slice_equal(record, stored->zone.record))
        return SQLITE_OK;
    Arena rules = {0};
    bool was_known = stored->zone.record.size;
    int rc = decode_zone(record, &rules, &stored->zone);
    arena_free(rc == SQLITE_OK ? &stored->rules : &rules);
    TRY(rc);
    stored->rules = rules;
    stored->replacements += was_known;
    stored->check_after = INT64_MIN; /* a rollback may have brought older rules back */
    return SQLITE_OK;
}
