/*
** The index of a stream's corrections. It lists each entry that deleted or revised a row, in order
** of that row's rowid and then the entry's. A read by rowid uses it to find the row's latest
** version without searching the log.
**
** The list is cut into blocks. A block holds the corrections between two places, and is stored
** under the upper one. A lost block would bring an earlier version back, and no checksum of its own
** could show that. So each also has its lower bound, under its checksum, and the last one has no
** end. The block that a search lands on then proves that none was passed over.
**
** One block is kept in memory, so a statement that changes many rows writes each block once.
*/
#include "store/internal.h"

#define INDEX_TABLE "\"%w\".\"%w_" CORRECTIONS_SUFFIX "\""
#define INDEX_NAME_OF(index) (index)->shadow->schema, (index)->shadow->name

/* The upper bound of the last block. */
static const Correction LAST_PLACE = {.id = INT64_MAX};

enum { BLOCK_CORRECTIONS = TUNE(48, 2) };

static bool comes_before(Correction a, Correction b) {
    return a.id < b.id || (a.id == b.id && a.entry < b.entry);
}

/* ---- Reading and writing blocks -------------------------------------------------------------- */

static uint64_t bound_seed(Correction upper) {
    return (uint64_t)upper.id * 0x9e3779b97f4a7c15 + (uint64_t)upper.entry;
}

static int index_damaged(const Corrections *index, char **error) {
    return shadow_damaged(index->shadow, "its index of corrections is damaged", error);
}

static uint8_t *put_difference(uint8_t *out, int64_t value, int64_t base) {
    return put_signed(out, (int64_t)((uint64_t)value - (uint64_t)base));
}

static int64_t read_difference(Reader *reader, int64_t base) {
    return (int64_t)((uint64_t)base + (uint64_t)read_signed(reader));
}

static int decode_corrections(Corrections *index, Slice bytes, char **error) {
    if (!checksum_strip(&bytes, bound_seed(index->upper)))
        return index_damaged(index, error);
    Reader reader = reader_of(bytes);
    index->lower.id = read_count(&reader);
    index->lower.entry = read_count(&reader);
    for (Correction last = index->lower; !reader_done(&reader);) {
        int64_t step = read_count(&reader);
        last.id = (int64_t)((uint64_t)last.id + (uint64_t)step / 2);
        last.entry = read_difference(&reader, last.entry);
        last.time = read_difference(&reader, last.time);
        last.erased = step % 2;
        last.clock = last.erased ? read_difference(&reader, last.time) : 0;
        last.hash = last.erased ? read_fixed(&reader) : 0;
        last.exact_hash = last.erased ? read_varint(&reader) : 0;
        TRY(array_push(&index->block, last));
    }
    return reader.bad ? index_damaged(index, error) : SQLITE_OK;
}

/* A row of format 2 is one correction, and is read as a block with no lower bound. */
static int decode_index_row(Corrections *index, sqlite3_stmt *row, char **error) {
    Slice bytes;
    index->upper =
        (Correction){sqlite3_column_int64(row, 0), .entry = sqlite3_column_int64(row, 1)};
    if (index->unlinked && sqlite3_column_type(row, 2) == SQLITE_INTEGER) {
        index->upper.time = sqlite3_column_int64(row, 2);
        return array_push(&index->block, index->upper);
    }
    TRY(sql_blob(row, 2, &bytes));
    return decode_corrections(index, bytes, error);
}

/* Stores the first `count` corrections in memory as a block with this upper bound. */
static int put_corrections(Corrections *index, size_t count, Correction upper, char **error) {
    Bytes *bytes = &index->bytes;
    Correction last = {index->lower.id, .entry = index->lower.entry};
    bytes->count = 0;
    uint8_t *at = bytes_room(bytes, (2 + 6 * count) * MAX_VARINT);
    if (!at)
        return SQLITE_NOMEM;
    at = put_varint(put_varint(at, (uint64_t)last.id), (uint64_t)last.entry);
    for (size_t i = 0; i < count; last = index->block.items[i++]) {
        const Correction *next = &index->block.items[i];
        at = put_varint(at, ((uint64_t)next->id - (uint64_t)last.id) * 2 + next->erased);
        at = put_difference(put_difference(at, next->entry, last.entry), next->time, last.time);
        if (next->erased) {
            at = put_fixed(put_difference(at, next->clock, next->time), next->hash);
            at = put_varint(at, next->exact_hash);
        }
    }
    bytes_end(bytes, at);
    TRY(checksum_append(bytes, 0, bound_seed(upper)));
    TRY(shadow_prepare(index->shadow, &index->put, error,
                       "REPLACE INTO " INDEX_TABLE " VALUES (?, ?, ?)", INDEX_NAME_OF(index)));
    sqlite3_bind_int64(index->put, 1, upper.id);
    sqlite3_bind_int64(index->put, 2, upper.entry);
    TRY(sqlite3_bind_blob64(index->put, 3, bytes->items, bytes->count, SQLITE_STATIC));
    return sql_run(index->put, error);
}

int corrections_save(Corrections *index, char **error) {
    if (index->changed)
        TRY(put_corrections(index, index->block.count, index->upper, error));
    index->changed = false;
    return SQLITE_OK;
}

void corrections_forget(Corrections *index) {
    index->lower = index->upper = (Correction){0};
    index->block.count = 0;
    index->changed = false;
}

static int search_index(Corrections *index, Correction place, char **error) {
    bool found;
    TRY(shadow_prepare(index->shadow, &index->after, error,
                       "SELECT * FROM " INDEX_TABLE " WHERE (id, entry) >= (?, ?) ORDER BY 1, 2",
                       INDEX_NAME_OF(index)));
    sqlite3_bind_int64(index->after, 1, place.id);
    sqlite3_bind_int64(index->after, 2, place.entry);
    TRY(shadow_error(index->shadow, sql_step(index->after, &found, error), error));
    index->upper = LAST_PLACE;
    int rc = found ? decode_index_row(index, index->after, error) : SQLITE_OK;
    sqlite3_reset(index->after);
    return rc == SQLITE_OK && !found && !index->unlinked ? index_damaged(index, error) : rc;
}

static bool covers_place(const Corrections *index, Correction place) {
    return comes_before(index->lower, place) && !comes_before(index->upper, place);
}

/* Brings the block for a place into memory. *at is its first correction from that place on. */
static int seek_place(Corrections *index, Correction place, size_t *at, char **error) {
    if (index->unlinked || !covers_place(index, place)) {
        TRY(corrections_save(index, error));
        corrections_forget(index);
        int rc = search_index(index, place, error);
        if (rc == SQLITE_OK && !covers_place(index, place))
            rc = index_damaged(index, error);
        if (rc != SQLITE_OK)
            corrections_forget(index);
        TRY(rc);
    }
    size_t i = 0;
    SKIP_WHILE(i, index->block.count, comes_before(index->block.items[i], place));
    *at = i;
    return SQLITE_OK;
}

static Correction first_place_of(int64_t id) {
    return (Correction){.id = id, .entry = 1};
}

static Correction place_after(Correction place) {
    return (Correction){.id = place.id, .entry = (int64_t)((uint64_t)place.entry + 1)};
}

/* ---- Changing the index ---------------------------------------------------------------------- */

/* Stores the start of a block that has grown long as a block of its own. */
static int split_if_long(Corrections *index, char **error) {
    Correction *items = index->block.items;
    if (index->block.count < 2 * (size_t)BLOCK_CORRECTIONS)
        return SQLITE_OK;
    TRY(put_corrections(index, BLOCK_CORRECTIONS, items[BLOCK_CORRECTIONS - 1], error));
    index->lower = items[BLOCK_CORRECTIONS - 1];
    index->block.count -= BLOCK_CORRECTIONS;
    memmove(items, items + BLOCK_CORRECTIONS, index->block.count * sizeof *items);
    index->changed = true;
    return SQLITE_OK;
}

int corrections_add(Corrections *index, Correction added, char **error) {
    size_t at;
    ASSERT(!index->unlinked);
    TRY(split_if_long(index, error));
    TRY(seek_place(index, added, &at, error));
    TRY(array_push(&index->block, added));
    Correction *items = index->block.items;
    memmove(items + at + 1, items + at, (index->block.count - 1 - at) * sizeof *items);
    items[at] = added;
    index->changed = true;
    return SQLITE_OK;
}

int corrections_replace(Corrections *index, const Correction *sorted, size_t count, char **error) {
    int rc = sql_exec(index->shadow->db, error, "DELETE FROM " INDEX_TABLE, INDEX_NAME_OF(index));
    TRY(shadow_error(index->shadow, rc, error));
    corrections_forget(index);
    index->upper = LAST_PLACE;
    index->unlinked = false;
    index->changed = true;
    for (size_t i = 0; i < count; i++)
        TRY(corrections_add(index, sorted[i], error));
    return corrections_save(index, error);
}

/* The next block takes over the bounds of the one in memory, which is empty. */
static int merge_with_next(Corrections *index, char **error) {
    Correction lower = index->lower, upper = index->upper;
    TRY(seek_place(index, place_after(upper), &(size_t){0}, error));
    TRY(shadow_prepare(index->shadow, &index->remove, error,
                       "DELETE FROM " INDEX_TABLE " WHERE id = ? AND entry = ?",
                       INDEX_NAME_OF(index)));
    sqlite3_bind_int64(index->remove, 1, upper.id);
    sqlite3_bind_int64(index->remove, 2, upper.entry);
    TRY(sql_run(index->remove, error));
    index->lower = lower;
    index->changed = true;
    return SQLITE_OK;
}

static int remove_items(Corrections *index, int64_t first, int64_t last, int64_t time,
                        char **error) {
    ASSERT(!index->unlinked);
    for (Correction place = first_place_of(first);;) {
        size_t kept;
        TRY(seek_place(index, place, &kept, error));
        Correction *items = index->block.items, upper = index->upper;
        for (size_t i = kept; i < index->block.count; i++)
            if (items[i].id > last || items[i].time > time)
                items[kept++] = items[i];
        index->changed |= kept < index->block.count;
        index->block.count = kept;
        if (kept == 0 && upper.id != LAST_PLACE.id)
            TRY(merge_with_next(index, error));
        if (upper.id > last || upper.id == LAST_PLACE.id)
            return SQLITE_OK;
        place = place_after(upper);
    }
}

int corrections_erase(Corrections *index, int64_t first, int64_t last, int64_t time, char **error) {
    TRY(remove_items(index, first, last, time, error));
    return corrections_save(index, error);
}

int corrections_bury(Corrections *index, Correction tombstone, char **error) {
    TRY(remove_items(index, tombstone.id, tombstone.id, INT64_MAX, error));
    return corrections_add(index, tombstone, error);
}

/* ---- Searching it ---------------------------------------------------------------------------- */

/* The first correction from a place on, or LAST_PLACE. */
static int find_from(Corrections *index, Correction place, Correction *out, char **error) {
    for (size_t at;; place = place_after(index->upper)) {
        TRY(seek_place(index, place, &at, error));
        *out = at < index->block.count ? index->block.items[at] : LAST_PLACE;
        if (at < index->block.count || index->upper.id == LAST_PLACE.id)
            return SQLITE_OK;
    }
}

int corrections_step(Corrections *index, Correction *item, char **error) {
    return find_from(index, place_after(*item), item, error);
}

int corrections_next(Corrections *index, int64_t id, int64_t *out, char **error) {
    Correction found;
    TRY(find_from(index, first_place_of(id), &found, error));
    *out = found.id;
    return SQLITE_OK;
}

/* Without lower bounds, the row at or before a place takes a search of its own. */
static int search_back(Corrections *index, Correction place, int64_t *out, char **error) {
    bool found;
    TRY(shadow_prepare(index->shadow, &index->before, error,
                       "SELECT max(entry) FROM " INDEX_TABLE " WHERE id = ? AND entry <= ?",
                       INDEX_NAME_OF(index)));
    sqlite3_bind_int64(index->before, 1, place.id);
    sqlite3_bind_int64(index->before, 2, place.entry);
    TRY(shadow_error(index->shadow, sql_step(index->before, &found, error), error));
    *out = sqlite3_column_int64(index->before, 0);
    return sqlite3_reset(index->before);
}

int corrections_latest(Corrections *index, int64_t id, int64_t last_entry, int64_t *out,
                       char **error) {
    Correction place = {.id = id, .entry = last_entry};
    if (index->unlinked)
        return search_back(index, place, out, error);
    Correction first;
    TRY(find_from(index, first_place_of(id), &first, error));
    if (first.id == id && first.erased) {
        *out = -1;
        return SQLITE_OK;
    }
    for (size_t at;; place = index->lower) {
        TRY(seek_place(index, place, &at, error));
        const Correction *items = index->block.items;
        at += at < index->block.count && !comes_before(place, items[at]);
        *out = at && items[at - 1].id == id ? items[at - 1].entry : 0;
        if (at || index->lower.id != id)
            return SQLITE_OK;
    }
}

uint64_t correction_hash(Correction correction) {
    return hash_integer((uint64_t)correction.id,
                        hash_integer((uint64_t)correction.entry, (uint64_t)correction.time));
}

/* Counts the stored corrections with at least this time, and sums their hashes. */
static int sum_up_index(Corrections *index, int64_t time, int64_t *count, uint64_t *sum,
                        char **error) {
    *count = 0;
    *sum = 0;
    TRY(corrections_save(index, error));
    corrections_forget(index);
    for (Correction found = {0};;) {
        TRY(corrections_step(index, &found, error));
        if (found.id == LAST_PLACE.id)
            return SQLITE_OK;
        if (found.time < time || found.erased)
            continue;
        ++*count;
        *sum += correction_hash(found);
    }
}

int corrections_count(Corrections *index, int64_t time, int64_t *out, char **error) {
    return sum_up_index(index, time, out, &(uint64_t){0}, error);
}

int corrections_sum(Corrections *index, int64_t time, uint64_t *out, char **error) {
    return sum_up_index(index, time, &(int64_t){0}, out, error);
}

void corrections_close(Corrections *index) {
    sql_finalize(&index->after);
    sql_finalize(&index->before);
    sql_finalize(&index->put);
    sql_finalize(&index->remove);
}
