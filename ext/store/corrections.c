/*
** The index of a stream's corrections. It has a row for each entry that deleted or revised a row,
** in order of that row's rowid and then the entry's. A read by rowid uses it to find the row's
** latest version without searching the log.
**
** A lost row of the index would bring an earlier version back, and no checksum of its own could
** show that. So the rows form a linked list: each names the one before it, under its checksum, and
** a sentinel ends the list. The row that a search lands on then proves that none was passed over.
*/
#include "store/internal.h"

#define INDEX_TABLE "\"%w\".\"%w_" CORRECTIONS_SUFFIX "\""
#define INDEX_NAME_OF(index) (index)->shadow->schema, (index)->shadow->name

static const Correction SENTINEL = {.id = INT64_MAX};

/* A row of the index. It has only the two rowids of `previous`, which are 0 in the first row. */
typedef struct {
    Correction own, previous;
} Link;

static bool comes_before(Correction a, Correction b) {
    return a.id < b.id || (a.id == b.id && a.entry < b.entry);
}

static uint64_t link_seed(Correction own) {
    return (uint64_t)own.id * 0x9e3779b97f4a7c15 + (uint64_t)own.entry;
}

static int index_damaged(const Corrections *index, char **error) {
    return shadow_damaged(index->shadow, "its index of corrections is damaged", error);
}

static int decode_link(const Corrections *index, sqlite3_stmt *row, Link *out, char **error) {
    *out =
        (Link){.own = {.id = sqlite3_column_int64(row, 0), .entry = sqlite3_column_int64(row, 1)}};
    if (index->unlinked && sqlite3_column_type(row, 2) == SQLITE_INTEGER) {
        out->own.time = sqlite3_column_int64(row, 2);
        return SQLITE_OK;
    }
    Slice bytes;
    TRY(sql_blob(row, 2, &bytes));
    if (!checksum_strip(&bytes, link_seed(out->own)))
        return index_damaged(index, error);
    Reader reader = reader_of(bytes);
    out->own.time = read_signed(&reader);
    out->previous.id = read_count(&reader);
    out->previous.entry = read_count(&reader);
    return reader.bad ? index_damaged(index, error) : SQLITE_OK;
}

/* Runs a search from a place. *out is left as it is if there is no row. */
static int search_index(const Corrections *index, sqlite3_stmt *search, Correction place, Link *out,
                        bool *found, char **error) {
    sqlite3_bind_int64(search, 1, place.id);
    sqlite3_bind_int64(search, 2, place.entry);
    TRY(shadow_error(index->shadow, sql_step(search, found, error), error));
    int rc = *found ? decode_link(index, search, out, error) : SQLITE_OK;
    sqlite3_reset(search);
    return rc;
}

/* The first row after a place, which may be the sentinel. */
static int link_after(Corrections *index, Correction place, Link *out, char **error) {
    bool found;
    TRY(shadow_prepare(index->shadow, &index->after, error,
                       "SELECT * FROM " INDEX_TABLE " WHERE (id, entry) > (?, ?) ORDER BY 1, 2",
                       INDEX_NAME_OF(index)));
    *out = (Link){.own = SENTINEL};
    TRY(search_index(index, index->after, place, out, &found, error));
    bool sound = (found || index->unlinked) && comes_before(place, out->own) &&
                 !comes_before(place, out->previous);
    return sound ? SQLITE_OK : index_damaged(index, error);
}

static int put_link(Corrections *index, Correction own, Correction previous, char **error) {
    uint8_t bytes[3 * MAX_VARINT + CHECKSUM_BYTES];
    uint8_t *at = put_signed(bytes, own.time);
    at = put_varint(put_varint(at, (uint64_t)previous.id), (uint64_t)previous.entry);
    at = put_fixed(at, hash_bytes((Slice){bytes, (size_t)(at - bytes)}, link_seed(own)));
    TRY(shadow_prepare(index->shadow, &index->put, error,
                       "REPLACE INTO " INDEX_TABLE " VALUES (?, ?, ?)", INDEX_NAME_OF(index)));
    sqlite3_bind_int64(index->put, 1, own.id);
    sqlite3_bind_int64(index->put, 2, own.entry);
    TRY(sqlite3_bind_blob(index->put, 3, bytes, (int)(at - bytes), SQLITE_TRANSIENT));
    return sql_run(index->put, error);
}

static int remove_link(Corrections *index, Correction own, char **error) {
    TRY(shadow_prepare(index->shadow, &index->remove, error,
                       "DELETE FROM " INDEX_TABLE " WHERE id = ? AND entry = ?",
                       INDEX_NAME_OF(index)));
    sqlite3_bind_int64(index->remove, 1, own.id);
    sqlite3_bind_int64(index->remove, 2, own.entry);
    return sql_run(index->remove, error);
}

int corrections_replace(Corrections *index, const Correction *sorted, size_t count, char **error) {
    Correction previous = {0};
    int rc = sql_exec(index->shadow->db, error, "DELETE FROM " INDEX_TABLE, INDEX_NAME_OF(index));
    TRY(shadow_error(index->shadow, rc, error));
    index->unlinked = false;
    for (size_t i = 0; i < count; previous = sorted[i++])
        TRY(put_link(index, sorted[i], previous, error));
    return put_link(index, SENTINEL, previous, error);
}

int corrections_add(Corrections *index, int64_t id, int64_t entry, int64_t time, char **error) {
    Correction added = {id, entry, time};
    Link next;
    ASSERT(!index->unlinked);
    TRY(link_after(index, added, &next, error));
    TRY(put_link(index, added, next.previous, error));
    return put_link(index, next.own, added, error);
}

int corrections_erase(Corrections *index, int64_t first, int64_t last, int64_t time, char **error) {
    Link link = {.own.id = first};
    Correction kept = {0}; /* the last row that stays, while those after it are being removed */
    ASSERT(!index->unlinked);
    for (bool removing = false;;) {
        TRY(link_after(index, link.own, &link, error));
        bool past = link.own.id > last || link.own.id == SENTINEL.id;
        bool goes = !past && link.own.time <= time;
        if (goes && !removing)
            kept = link.previous;
        if (goes)
            TRY(remove_link(index, link.own, error));
        else if (removing)
            TRY(put_link(index, link.own, kept, error));
        if (past)
            return SQLITE_OK;
        removing = goes;
    }
}

int corrections_next(Corrections *index, int64_t id, int64_t *out, char **error) {
    Link link;
    TRY(link_after(index, (Correction){.id = id}, &link, error));
    *out = link.own.id;
    return SQLITE_OK;
}

/* Without links, the row at or before a place takes a search of its own. */
static int search_back(Corrections *index, Correction place, Correction *out, char **error) {
    Link link = {0};
    TRY(shadow_prepare(index->shadow, &index->before, error,
                       "SELECT * FROM " INDEX_TABLE " WHERE id = ? AND entry <= ? ORDER BY 2 DESC",
                       INDEX_NAME_OF(index)));
    TRY(search_index(index, index->before, place, &link, &(bool){0}, error));
    *out = link.own;
    return SQLITE_OK;
}

int corrections_latest(Corrections *index, int64_t id, int64_t last_entry, int64_t *out,
                       char **error) {
    Correction place = {.id = id, .entry = last_entry};
    Link link;
    TRY(index->unlinked ? search_back(index, place, &link.previous, error)
                        : link_after(index, place, &link, error));
    *out = link.previous.id == id ? link.previous.entry : 0;
    return SQLITE_OK;
}

uint64_t correction_hash(Correction correction) {
    return hash_integer((uint64_t)correction.id,
                        hash_integer((uint64_t)correction.entry, (uint64_t)correction.time));
}

/* Counts the corrections with at least this time, and sums their hashes. */
static int sum_up_index(Corrections *index, int64_t time, int64_t *count, uint64_t *sum,
                        char **error) {
    *count = 0;
    *sum = 0;
    for (Link link = {0};;) {
        TRY(link_after(index, link.own, &link, error));
        if (link.own.id == SENTINEL.id)
            return SQLITE_OK;
        if (link.own.time < time)
            continue;
        ++*count;
        *sum += correction_hash(link.own);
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
