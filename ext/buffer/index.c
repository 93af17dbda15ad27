/*
** Indexes: the log's entries under the stream's own key, under a view's, or by time alone.
**
** For each run an index has stored parts, which this file names. For the tail it has a hash table
** in memory, with a bucket of row numbers for each hash. That is filled, and a bucket is sorted,
** only when it is read, so an insert pays nothing for it.
**
** Under a view's key the entries are encoded anew, so that the key is first in the record.
*/
#include "buffer/internal.h"

/* ---- The tail by hash ------------------------------------------------------------------------ */

/* Buckets that truncation has emptied may outnumber the rows by this many. */
enum { SPARE_BUCKETS = 1024 };

typedef struct {
    MapNode node;
    uint32_t *items;
    uint32_t count, capacity;
    uint32_t sorted;  /* how many at the front are in order */
    uint32_t leaving; /* how many a truncation has yet to take out */
    uint32_t only;    /* the room for a single item */
} TailBucket;

inline bool section_hash(const StreamDef *def, Section section, const Row *row, uint64_t *out) {
    *out = section == SECTION_TIMES ? 0 : row->hash;
    if ((row->kind != KIND_ROW) != (section == SECTION_CORRECTIONS))
        return false;
    return section != SECTION_UNIQUE || record_unique_hash(def, row_record(row), row->at.time, out);
}

int section_sort(Section section, Sortable *rows, size_t count) {
    if (section == SECTION_CORRECTIONS) {
        for (size_t i = 0; i < count; i++)
            rows[i].key = (uint64_t)row_target(sorted_row(&rows[i]));
        TRY(sort_stable(rows, count));
    }
    return rows_sort_by_time(rows, count);
}

static int add_to_bucket(TailIndex *tail, uint64_t hash) {
    TailBucket *bucket = map_first(&tail->buckets, hash);
    if (!bucket) {
        if (!(bucket = arena_object(&tail->arena, sizeof *bucket)))
            return SQLITE_NOMEM;
        *bucket = (TailBucket){.node.hash = hash, .items = &bucket->only, .capacity = 1};
        TRY(map_add(&tail->buckets, &bucket->node));
    }
    if (bucket->count == bucket->capacity) {
        uint32_t *items = arena_object(&tail->arena, 2 * sizeof *items * bucket->count);
        if (!items)
            return SQLITE_NOMEM;
        bucket->items = memcpy(items, bucket->items, sizeof *items * bucket->count);
        bucket->capacity *= 2;
    }
    bucket->items[bucket->count++] = (uint32_t)tail->indexed;
    return SQLITE_OK;
}

static bool stands_before(const Row *a, const Row *b) {
    return position_less(row_place(a), row_place(b));
}

/* Sorts the new items, and merges them in from the back: cheap when few are late. */
static int sort_bucket(const Row *rows, Section section, TailBucket *bucket, Sortables *fresh) {
    uint32_t *items = bucket->items;
    for (uint32_t i = bucket->sorted; i < bucket->count; i++)
        TRY(array_push(fresh, (Sortable){0, &rows[items[i]]}));
    TRY(section_sort(section, fresh->items, fresh->count));
    for (size_t old = bucket->sorted, left = fresh->count; left > 0; left--) {
        const Row *row = sorted_row(&fresh->items[left - 1]);
        size_t staying = 0;
        SKIP_WHILE(staying, old, !stands_before(row, &rows[items[staying]]));
        memmove(items + staying + left, items + staying, (old - staying) * sizeof *items);
        items[staying + left - 1] = (uint32_t)(row - rows);
        old = staying;
    }
    bucket->sorted = bucket->count;
    return SQLITE_OK;
}

int index_search_tail(Index *index, Section section, uint64_t hash, TailMatches *out) {
    TRY(index_catch_up(index));
    TailIndex *tail = &index->tail_indexes[section];
    const Row *rows = index->tail->items;
    for (uint64_t filed; tail->indexed < index->tail->count; tail->indexed++)
        if (section_hash(index->def, section, &rows[tail->indexed], &filed))
            TRY(add_to_bucket(tail, filed));
    TailBucket *bucket = map_first(&tail->buckets, hash);
    *out = bucket ? (TailMatches){bucket->items, bucket->count} : (TailMatches){0};
    if (!bucket)
        return SQLITE_OK;
    const uint32_t *items = bucket->items;
    while (bucket->sorted < bucket->count &&
           (bucket->sorted == 0 ||
            !stands_before(&rows[items[bucket->sorted]], &rows[items[bucket->sorted - 1]])))
        bucket->sorted++;
    if (bucket->sorted == bucket->count)
        return SQLITE_OK;
    Sortables fresh = {0};
    int rc = sort_bucket(rows, section, bucket, &fresh);
    array_free(&fresh);
    return rc;
}

static TailBucket *bucket_of_row(const Index *index, Section section, size_t row) {
    uint64_t hash;
    bool filed = section_hash(index->def, section, &index->tail->items[row], &hash);
    return filed ? map_first(&index->tail_indexes[section].buckets, hash) : NULL;
}

/* The newest rows are usually last in order too, so the search starts from the back. */
static void cut_bucket(TailBucket *bucket, size_t count) {
    uint32_t from = bucket->count, sorted = bucket->sorted;
    while (bucket->leaving)
        bucket->leaving -= bucket->items[--from] >= count;
    uint32_t to = from;
    for (; from < bucket->count; from++) {
        if (bucket->items[from] < count)
            bucket->items[to++] = bucket->items[from];
        else
            bucket->sorted -= from < sorted;
    }
    bucket->count = to;
}

/* Forgets all but the first `count` rows. Call it while the others are still there. */
static void truncate_section(Index *index, Section section, size_t count) {
    TailIndex *tail = &index->tail_indexes[section];
    if (count > 0 && count >= tail->indexed)
        return;
    if (count == 0 || count < tail->indexed / 2 ||
        tail->buckets.count > 2 * count + SPARE_BUCKETS ||
        tail->arena.used > 4 * sizeof(TailBucket) * (count + SPARE_BUCKETS)) {
        map_free(&tail->buckets, NULL);
        arena_free(&tail->arena);
        tail->indexed = 0;
        return;
    }
    TailBucket *bucket;
    for (size_t row = count; row < tail->indexed; row++)
        if ((bucket = bucket_of_row(index, section, row)))
            bucket->leaving++;
    for (size_t row = count; row < tail->indexed; row++)
        if ((bucket = bucket_of_row(index, section, row)))
            cut_bucket(bucket, count);
    tail->indexed = count;
}

/* ---- Indexes --------------------------------------------------------------------------------- */

int index_rekey(const Index *index, const Rows *rows, size_t *taken, Rows *out) {
    for (bool added; *taken < rows->count; ++*taken)
        TRY(rows_add_rekeyed(out, index->runs->log->def, index->def, &rows->items[*taken], &added));
    return SQLITE_OK;
}

int index_catch_up(Index *index) {
    return index_is_rekeyed(index)
               ? index_rekey(index, index->runs->tail, &index->taken, &index->rekeyed_tail)
               : SQLITE_OK;
}

void index_truncate(Index *index, size_t count) {
    const Rows *tail = index->tail;
    size_t kept = count;
    if (index_is_rekeyed(index) && count > 0 && count >= index->taken)
        return;
    if (index_is_rekeyed(index) && count > 0)
        kept = rows_find(tail->items, tail->count, index->runs->tail->items[count].at.id);
    for (Section section = 0; section < SECTION_COUNT; section++)
        truncate_section(index, section, kept);
    if (kept)
        rows_truncate(&index->rekeyed_tail, kept);
    else
        rows_clear(&index->rekeyed_tail);
    index->taken = count;
}

bool index_has_part(const Index *index, const Run *run, Section section) {
    return index->sections >> section & 1 && (section != SECTION_CORRECTIONS || run->corrections);
}

PartName index_part(const Index *index, const Run *run, Section section, size_t piece) {
    if (!index->name && section <= SECTION_UNIQUE && piece == 0)
        return (PartName){run->name, 0, (uint8_t)section};
    uint64_t name = hash_integer(piece << 8 | section, index->name);
    return (PartName){hash_integer(run->name, name), part_owner(run->name, PART_INDEX), 0};
}

PartName index_last_part(const void *index, const Run *run) {
    Section last = SECTION_COUNT - 1;
    while (!index_has_part(index, run, last))
        last--;
    return index_part(index, run, last, 0);
}
