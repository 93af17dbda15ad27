/*
** Where a zone's rules come from: the system's database, or the record that a stream stores.
**
** The system has a file for each zone, in the TZif format (RFC 8536). A record holds such files
** whole, each with the second from which it applies, after the version of the database that gave
** the last one. So a stream takes later rules by appending a file, and its past stays as it was.
** docs/format.md has the layout.
*/
#include "time/internal.h"

/* ---- The TZif format ------------------------------------------------------------------------- */

enum { TZIF_HEADER_BYTES = 44, TZIF_COUNTS_START = 20, TZIF_TYPE_BYTES = 6 };

/* A header, and the parts of the data after it that are needed. */
typedef struct {
    bool has_second_block;
    size_t time_bytes, change_count, type_count, leap_count;
    const uint8_t *times, *type_of_change, *types;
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

static bool take_tzif_block(Slice *file, size_t time_bytes, TzifBlock *out) {
    enum { UTC_FLAGS, STANDARD_FLAGS, LEAPS, CHANGES, TYPES, NAME_BYTES, COUNTS };
    if (file->size < TZIF_HEADER_BYTES || memcmp(file->data, "TZif", 4) != 0)
        return false;
    uint64_t counts[COUNTS];
    for (size_t i = 0; i < COUNTS; i++)
        counts[i] = big_endian(file->data + TZIF_COUNTS_START + 4 * i, 4);
    uint64_t size = TZIF_HEADER_BYTES + counts[CHANGES] * (time_bytes + 1) +
                    counts[TYPES] * TZIF_TYPE_BYTES + counts[NAME_BYTES] +
                    counts[LEAPS] * (time_bytes + 4) + counts[STANDARD_FLAGS] + counts[UTC_FLAGS];
    if (size > file->size)
        return false;
    *out = (TzifBlock){.has_second_block = file->data[4] != 0,
                       .time_bytes = time_bytes,
                       .change_count = counts[CHANGES],
                       .type_count = counts[TYPES],
                       .leap_count = counts[LEAPS],
                       .times = file->data + TZIF_HEADER_BYTES};
    out->type_of_change = out->times + out->change_count * time_bytes;
    out->types = out->type_of_change + out->change_count;
    out->names = (Slice){out->types + out->type_count * TZIF_TYPE_BYTES, counts[NAME_BYTES]};
    *file = (Slice){file->data + size, file->size - size};
    return true;
}

static bool read_type_offset(const TzifBlock *block, size_t type, int32_t *out) {
    if (type >= block->type_count)
        return false;
    *out = (int32_t)signed_number(block->types + type * TZIF_TYPE_BYTES, 4);
    return *out >= -MAX_ZONE_OFFSET && *out <= MAX_ZONE_OFFSET;
}

/* A change that leaves the offset as it was is dropped, unless the rule starts from it. */
static bool read_changes(const TzifBlock *block, ZoneChange *changes, ZoneEra *era) {
    if (!read_type_offset(block, 0, &era->first_offset))
        return false;
    bool rule_varies = era->has_rule && era->rule.has_summer;
    ZoneChange last = {0, era->first_offset};
    for (size_t i = 0; i < block->change_count; i++) {
        ZoneChange change = {signed_number(block->times + i * block->time_bytes, block->time_bytes),
                             0};
        if (!read_type_offset(block, block->type_of_change[i], &change.offset) ||
            (i > 0 && change.at <= last.at))
            return false;
        if (change.offset != last.offset || (rule_varies && i + 1 == block->change_count))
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
    return end && (!era->has_rule || zone_rule_parse(start, (size_t)(end - start), &era->rule));
}

int zone_era_decode(Slice file, Arena *arena, ZoneEra *out) {
    TzifBlock block;
    *out = (ZoneEra){.from = INT64_MIN, .file = file};
    if (!take_tzif_block(&file, 4, &block))
        return SQLITE_ERROR;
    if (block.has_second_block && !(take_tzif_block(&file, 8, &block) && read_footer(file, out)))
        return SQLITE_ERROR;

    /* Such a file counts leap seconds in its times, which _time does not. */
    if (block.leap_count)
        return SQLITE_ERROR;
    ZoneChange *changes = arena_object(arena, sizeof(ZoneChange) * (block.change_count + 1));
    if (!changes)
        return SQLITE_NOMEM;
    return read_changes(&block, changes, out) ? SQLITE_OK : SQLITE_ERROR;
}

static Text type_abbreviation(const TzifBlock *block, size_t type) {
    size_t start = block->types[(type + 1) * TZIF_TYPE_BYTES - 1], end = start;
    while (end < block->names.size && block->names.data[end])
        end++;
    return (Text){(const char *)block->names.data + (end > start ? start : 0), end - start};
}

static bool file_has_offset(Slice file, int32_t offset, Text abbreviation) {
    TzifBlock block;
    bool sound = take_tzif_block(&file, 4, &block) &&
                 (!block.has_second_block || take_tzif_block(&file, 8, &block));
    for (size_t type = 0; sound && type < block.type_count; type++) {
        int32_t own;
        if (read_type_offset(&block, type, &own) && own == offset &&
            (abbreviation.size == 0 || text_same(type_abbreviation(&block, type), abbreviation)))
            return true;
    }
    return false;
}

bool zone_has_offset(const Zone *zone, int32_t offset, Text abbreviation) {
    for (size_t i = 0; i < zone->era_count; i++)
        if (file_has_offset(zone->eras[i].file, offset, abbreviation))
            return true;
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

static int read_zone_at(const char *path, Bytes *out, char **error) {
    OsKind kind = os_kind(path);
    if (kind == OS_NOTHING)
        return refuse_missing_zone(os_zone_folder(), error);
    if (kind == OS_FOLDER)
        return fail(error, SQLITE_ERROR, "that is a region; name a zone in it, as in Europe/Paris");
    TRY(os_read_file(path, MAX_ZONE_FILE_BYTES, out, error));
    Arena arena = {0};
    int rc = zone_era_decode(bytes_slice(out), &arena, &(ZoneEra){0});
    arena_free(&arena);
    return rc == SQLITE_ERROR ? fail(error, rc, "%s cannot be read as a time zone", path) : rc;
}

/* Gives a sound file, or nothing for UTC, which needs no database. */
static int read_system_zone(const char *name, Bytes *out, char **error) {
    if (!is_zone_name(text_of(name)))
        return fail(error, SQLITE_ERROR, "expected an IANA name such as Europe/Paris");
    if (text_is(text_of(name), "UTC"))
        return SQLITE_OK;
    const char *folder = os_zone_folder();
    char *path = sqlite3_mprintf("%s/%s", folder, name);
    if (!path)
        return SQLITE_NOMEM;
    os_match_case(path, strlen(folder) + 1);
    int rc = read_zone_at(path, out, error);
    sqlite3_free(path);
    return rc;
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
    if (rc == SQLITE_OK && start.count) {
        Scanner in = {(const char *)start.items, (const char *)start.items + start.count};
        const char *version = scan_text(&in, prefix) ? in.at : NULL;
        if (version && scan_digits(&in, 4, 4, &(int){0}) && scan_letters(&in))
            sqlite3_snprintf(sizeof out->text, out->text, "%.*s", (int)(in.at - version), version);
    }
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
static int delay_join(const Zone *zone, Slice file, int64_t *from) {
    Arena arena = {0};
    ZoneEra era;
    int rc = zone_era_decode(file, &arena, &era);
    if (rc == SQLITE_OK) {
        Wide fall =
            zone_offset(zone, *from) - zone_offset(&(Zone){.eras = &era, .era_count = 1}, *from);
        *from = saturate(*from + wide_max(fall, 0));
    }
    arena_free(&arena);
    return rc;
}

int zone_record(const Zone *zone, int64_t from, Bytes *out, char **error) {
    Bytes file = {0};
    int rc = read_system_zone(zone->name, &file, error);
    if (rc == SQLITE_OK && file.count && from > INT64_MIN)
        rc = delay_join(zone, bytes_slice(&file), &from);
    if (rc == SQLITE_OK)
        rc = encode_zone(zone, from, bytes_slice(&file), out);
    array_free(&file);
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
