/*
** The two lists that name what the buffer may hold for a stream: the manifest of its runs, and its
** segments of expired time. Each is a config record, so it changes with the rows that it describes.
*/
#include "store/internal.h"

/* ---- The manifest ---------------------------------------------------------------------------- */

/* In the place of a run's count of rows, this says that a count of corrections comes first. */
enum { HAS_CORRECTIONS = 0 };

/* In the place of a run's first rowid, this says that the item is a leftover. */
enum { IS_LEFTOVER = 0 };

static int decode_leftover(Manifest *manifest, uint64_t name, Reader *reader) {
    Leftover leftover = {.run = read_count(reader), .name = name};
    leftover.at.id = read_count(reader);
    leftover.at.time = read_signed(reader);
    return array_push(&manifest->leftovers, leftover);
}

static int decode_manifest(Manifest *manifest, Reader *reader) {
    manifest->count = manifest->leftovers.count = 0;
    manifest->covered = read_count(reader);
    manifest->accepted = read_count(reader);
    for (int64_t last = 0; !reader_done(reader);) {
        Run run = {.name = read_fixed(reader)};
        run.first_id = read_count(reader);
        if (run.first_id == IS_LEFTOVER) {
            TRY(decode_leftover(manifest, run.name, reader));
            continue;
        }
        run.last_id = read_count(reader);
        run.rows = read_count(reader);
        if (run.rows == HAS_CORRECTIONS) {
            run.corrections = read_count(reader);
            run.rows = read_count(reader);
        }
        run.least = read_signed(reader);
        run.greatest = read_signed(reader);
        if (run.first_id <= last || run.last_id > manifest->covered || run.rows == 0 ||
            run.rows > run.last_id - run.first_id + 1 || run.least > run.greatest ||
            run.corrections > run.rows)
            reader_fail(reader);
        last = run.last_id;
        TRY(array_push(manifest, run));
    }
    return SQLITE_OK;
}

/* The sizes only guide merging, so they may be missing or out of date. */
static int load_sizes(Manifest *manifest, const Shadow *shadow, Bytes *bytes, char **error) {
    int rc = config_get(shadow, RUN_SIZES_RECORD, bytes, error);
    if (rc != SQLITE_OK)
        return ignore_damage(rc, error);
    size_t next = 0;
    for (Reader reader = reader_of(bytes_slice(bytes)); !reader_done(&reader);) {
        int64_t first_id = read_count(&reader), size = read_count(&reader);
        while (next < manifest->count && manifest->items[next].first_id < first_id)
            next++;
        if (next < manifest->count && manifest->items[next].first_id == first_id)
            manifest->items[next].bytes = size;
    }
    return SQLITE_OK;
}

static int save_sizes(const Manifest *manifest, const Shadow *shadow, Bytes *room, char **error) {
    uint8_t *at = room->items;
    for (size_t i = 0; i < manifest->count; i++) {
        const Run *run = &manifest->items[i];
        if (run->bytes > run->rows * SMALL_ENTRY_BYTES)
            at = put_varint(put_varint(at, (uint64_t)run->first_id), (uint64_t)run->bytes);
    }
    bytes_end(room, at);
    return room->count ? config_put(shadow, RUN_SIZES_RECORD, bytes_slice(room), error) : SQLITE_OK;
}

int manifest_load(Manifest *manifest, const Shadow *shadow, char **error) {
    Bytes bytes = {0};
    int rc = config_get(shadow, "runs", &bytes, error);
    Reader reader = reader_of(bytes_slice(&bytes));
    if (rc == SQLITE_OK)
        rc = decode_manifest(manifest, &reader);
    if (rc == SQLITE_OK && reader.bad)
        rc = shadow_damaged(shadow, "its list of runs is damaged", error);
    if (rc == SQLITE_OK && manifest->count)
        rc = load_sizes(manifest, shadow, &bytes, error);
    array_free(&bytes);
    return rc;
}

int manifest_save(const Manifest *manifest, const Shadow *shadow, char **error) {
    Bytes bytes = {0};
    uint8_t *at =
        bytes_room(&bytes, (manifest->count + manifest->leftovers.count + 1) * 8 * MAX_VARINT);
    if (!at)
        return SQLITE_NOMEM;
    at = put_varint(put_varint(at, (uint64_t)manifest->covered), (uint64_t)manifest->accepted);
    for (size_t i = 0; i < manifest->count; i++) {
        const Run *run = &manifest->items[i];
        ASSERT(run->rows > 0 && run->last_id <= manifest->covered);
        ASSERT(i == 0 || run[-1].last_id < run->first_id);
        at = put_fixed(at, run->name);
        at = put_varint(put_varint(at, (uint64_t)run->first_id), (uint64_t)run->last_id);
        if (run->corrections)
            at = put_varint(put_varint(at, HAS_CORRECTIONS), (uint64_t)run->corrections);
        at = put_varint(at, (uint64_t)run->rows);
        at = put_signed(put_signed(at, run->least), run->greatest);
    }
    for (size_t i = 0; i < manifest->leftovers.count; i++) {
        const Leftover *leftover = &manifest->leftovers.items[i];
        at = put_varint(put_fixed(at, leftover->name), IS_LEFTOVER);
        at = put_varint(put_varint(at, (uint64_t)leftover->run), (uint64_t)leftover->at.id);
        at = put_signed(at, leftover->at.time);
    }
    bytes_end(&bytes, at);
    int rc = config_put(shadow, "runs", bytes_slice(&bytes), error);
    if (rc == SQLITE_OK)
        rc = save_sizes(manifest, shadow, &bytes, error);
    array_free(&bytes);
    return rc;
}

void manifest_replace(Manifest *manifest, size_t index, size_t count, Run run) {
    ASSERT(count > 0 && index + count <= manifest->count);
    size_t kept = run.rows > 0, others = 0;
    Run *at = &manifest->items[index];
    Leftover *leftovers = manifest->leftovers.items;
    for (size_t i = 0; i < manifest->leftovers.count; i++)
        if (leftovers[i].run < at->first_id || leftovers[i].run > at[count - 1].first_id)
            leftovers[others++] = leftovers[i];
    manifest->leftovers.count = others;
    *at = run;
    memmove(at + kept, at + count, (manifest->count - index - count) * sizeof *at);
    manifest->count -= count - kept;
}

void manifest_free(Manifest *manifest) {
    array_free(&manifest->leftovers);
    array_free(manifest);
}

/* ---- Segments -------------------------------------------------------------------------------- */

static int decode_segments(Segments *segments, Reader *reader) {
    segments->removed = read_count(reader);
    segments->erasures = read_count(reader);
    while (!reader_done(reader)) {
        Run segment = {.name = read_fixed(reader), .least = segments_line(segments)};
        segment.first_id = read_count(reader);
        segment.last_id = read_count(reader);
        segment.rows = read_count(reader);
        segment.greatest = read_signed(reader);
        if (segment.first_id == 0 || segment.greatest < segment.least ||
            segment.greatest == INT64_MAX)
            reader_fail(reader);
        else
            TRY(array_push(segments, segment));
    }
    return SQLITE_OK;
}

/* A record that is missing or damaged reads as the list from before any row had expired. */
int segments_load(Segments *segments, const Shadow *shadow, char **error) {
    Bytes bytes = {0};
    array_free(segments);
    int rc = config_get(shadow, SEGMENTS_RECORD, &bytes, error);
    Reader reader = reader_of(bytes_slice(&bytes));
    if (rc == SQLITE_OK)
        rc = decode_segments(segments, &reader);
    array_free(&bytes);
    if (rc != SQLITE_OK || reader.bad)
        array_free(segments);
    return ignore_damage(rc, error);
}

int segments_save(const Segments *segments, const Shadow *shadow, char **error) {
    Bytes bytes = {0};
    uint8_t *at = bytes_room(&bytes, (segments->count + 1) * 5 * MAX_VARINT);
    if (!at)
        return SQLITE_NOMEM;
    at = put_varint(put_varint(at, (uint64_t)segments->removed), (uint64_t)segments->erasures);
    for (size_t i = 0; i < segments->count; i++) {
        const Run *segment = &segments->items[i];
        at = put_varint(put_fixed(at, segment->name), (uint64_t)segment->first_id);
        at = put_varint(put_varint(at, (uint64_t)segment->last_id), (uint64_t)segment->rows);
        at = put_signed(at, segment->greatest);
    }
    bytes_end(&bytes, at);
    int rc = config_put(shadow, SEGMENTS_RECORD, bytes_slice(&bytes), error);
    array_free(&bytes);
    return rc;
}

static int64_t count_removed(const Manifest *manifest) {
    int64_t removed = manifest->accepted;
    for (size_t i = 0; i < manifest->count; i++)
        removed -= manifest->items[i].rows;
    return removed;
}

bool segments_are_current(const Segments *segments, const Manifest *manifest, const Head *head) {
    return segments->removed == count_removed(manifest) && segments->erasures == head->erasures &&
           segments_line(segments) <= head->line;
}

static void cover_rowids(Run *segment, int64_t first_id, int64_t last_id) {
    segment->first_id = first_id < segment->first_id ? first_id : segment->first_id;
    segment->last_id = last_id > segment->last_id ? last_id : segment->last_id;
}

/* Joins the newest segments while they are of like size, so that a look-up has few to search. */
static void join_newest(Segments *segments) {
    for (; segments->count > 1; segments->count--) {
        Run *newer = &segments->items[segments->count - 1], *older = newer - 1;
        if (older->rows > 2 * newer->rows || older->rows + newer->rows > MAX_RUN_ROWS)
            break;
        sqlite3_randomness(sizeof older->name, &older->name);
        cover_rowids(older, newer->first_id, newer->last_id);
        older->rows += newer->rows;
        older->greatest = newer->greatest;
    }
}

int segments_extend(Segments *segments, bool afresh, const Manifest *manifest, const Rows *tail,
                    const Head *head) {
    if (afresh)
        array_free(segments);
    if (segments_line(segments) == head->line)
        return SQLITE_OK;
    join_newest(segments);
    Run segment = {.first_id = head->last_id + 1,
                   .least = segments_line(segments),
                   .greatest = head->line - 1};
    sqlite3_randomness(sizeof segment.name, &segment.name);
    if (afresh)
        cover_rowids(&segment, 1, head->last_id);
    for (size_t i = 0; i < manifest->count; i++) {
        const Run *run = &manifest->items[i];
        if (run->least <= segment.greatest && run->greatest >= segment.least)
            cover_rowids(&segment, run->first_id, run->last_id);
    }
    for (size_t i = 0; i < tail->count; i++)
        if (tail->items[i].at.time <= segment.greatest)
            cover_rowids(&segment, tail->items[i].at.id, tail->items[i].at.id);
    return array_push(segments, segment);
}

void segments_count(Segments *segments, const Manifest *manifest, const Head *head) {
    int64_t removed = count_removed(manifest);
    if (segments->count && removed > segments->removed)
        segments->items[segments->count - 1].rows += removed - segments->removed;
    segments->removed = removed;
    segments->erasures = head->erasures;
}
