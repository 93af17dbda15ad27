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

static int make_bucket(TailIndex *index, uint64_t hash, TailBucket **out) {
    TailBucket *bucket = arena_object(&index->arena, sizeof *bucket);
    if (!bucket)
        return SQLITE_NOMEM;
    bucket->node.hash = hash;
    bucket->items = &bucket->only;
    bucket->capacity = 1;
    *out = bucket;
    return map_add(&index->buckets, &bucket->node);
}

static int add_to_bucket(TailIndex *index, uint64_t hash) {
    TailBucket *bucket = map_first(&index->buckets, hash);
    if (!bucket)
        TRY(make_bucket(index, hash, &bucket));
    if (bucket->count == bucket->capacity) {
        uint32_t *items = arena_object(&index->arena, 2 * sizeof *items * bucket->count);
        if (!items)
            return SQLITE_NOMEM;
        bucket->items = memcpy(items, bucket->items, sizeof *items * bucket->count);
        bucket->capacity *= 2;
    }
    bucket->items[bucket->count++] = (uint32_t)index->indexed;
    return SQLITE_OK;
}

static bool stands_before(const Row *a, const Row *b) {
    return position_less(row_place(a), row_place(b));
}

/* Sorts the new items, and merges them in from the back: cheap when few are late. */
static int sort_bucket(const TailIndex *index, TailBucket *bucket, Sortables *fresh) {
    const Row *rows = index->rows->items;
    uint32_t *items = bucket->items;
    for (uint32_t i = bucket->sorted; i < bucket->count; i++)
        TRY(array_push(fresh, (Sortable){0, &rows[items[i]]}));
    TRY(section_sort(index->section, fresh->items, fresh->count));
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

int tail_index_find(TailIndex *index, uint64_t hash, TailMatches *out) {
    const Row *rows = index->rows->items;
    for (uint64_t filed; index->indexed < index->rows->count; index->indexed++)
        if (section_hash(index->def, index->section, &rows[index->indexed], &filed))
            TRY(add_to_bucket(index, filed));
    TailBucket *bucket = map_first(&index->buckets, hash);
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
    int rc = sort_bucket(index, bucket, &fresh);
    array_free(&fresh);
    return rc;
}

static TailBucket *bucket_of_row(const TailIndex *index, size_t row) {
    uint64_t hash;
    bool filed = section_hash(index->def, index->section, &index->rows->items[row], &hash);
    return filed ? map_first(&index->buckets, hash) : NULL;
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

/* It can be used again. */
static void tail_index_free(TailIndex *index) {
    map_free(&index->buckets, NULL);
    arena_free(&index->arena);
    index->indexed = 0;
}

/* Forgets all but the first `count` rows. Call it while the others are still there. */
static void tail_index_truncate(TailIndex *index, size_t count) {
    if (count >= index->indexed)
        return;
    if (count < index->indexed / 2 || index->buckets.count > 2 * count + SPARE_BUCKETS ||
        index->arena.used > 4 * sizeof(TailBucket) * (count + SPARE_BUCKETS)) {
        tail_index_free(index);
        return;
    }
    TailBucket *bucket;
    for (size_t row = count; row < index->indexed; row++)
        if ((bucket = bucket_of_row(index, row)))
            bucket->leaving++;
    for (size_t row = count; row < index->indexed; row++)
        if ((bucket = bucket_of_row(index, row)))
            cut_bucket(bucket, count);
    index->indexed = count;
}

/* ---- Indexes --------------------------------------------------------------------------------- */

/* The name of the index that has only SECTION_TIMES. */
enum { INDEX_OF_TIMES = 2 };

uint64_t index_name(const StreamDef *stream, const StreamDef *keyed) {
    if (!keyed)
        return INDEX_OF_TIMES;
    if (stream_def_same_key(stream, keyed))
        return 0;
    uint64_t name = 1;
    for (const Column *column = keyed->columns; column < keyed->columns + keyed->key_count;
         column++)
        name = hash_integer((uint64_t)column->position << 8 | column->collation, name);
    return name | 1;
}

int index_init(Index *index, const StreamDef *stream, const StreamDef *keyed, const Rows *tail) {
    *index = (Index){.stream = stream, .name = index_name(stream, keyed), .stream_tail = tail};
    bool rekeyed = keyed && index->name;
    index->def = rekeyed ? &index->rekeyed : stream;
    index->tail = rekeyed ? &index->rekeyed_tail : tail;
    index->sections = keyed ? 1 << SECTION_ROWS | 1 << SECTION_CORRECTIONS : 1 << SECTION_TIMES;
    if (!index->name && stream->unique_count)
        index->sections |= 1 << SECTION_UNIQUE;
    for (int section = 0; section < SECTION_COUNT; section++)
        index->tail_indexes[section] =
            (TailIndex){.def = index->def, .section = (Section)section, .rows = index->tail};
    if (!rekeyed)
        return SQLITE_OK;
    Arena arena = {0};
    int rc = stream_def_rekey_like(stream, keyed, &arena, &index->rekeyed);
    index->rekeyed.arena = arena;
    return rc;
}

void index_free(Index *index) {
    for (int section = 0; section < SECTION_COUNT; section++)
        tail_index_free(&index->tail_indexes[section]);
    rows_free(&index->rekeyed_tail);
    arena_free(&index->rekeyed.arena);
}

int index_rekey(const Index *index, const Rows *rows, size_t *taken, Rows *out) {
    for (bool added; *taken < rows->count; ++*taken)
        TRY(rows_add_rekeyed(out, index->stream, index->def, &rows->items[*taken], &added));
    return SQLITE_OK;
}

int index_catch_up(Index *index) {
    return index_is_rekeyed(index)
               ? index_rekey(index, index->stream_tail, &index->taken, &index->rekeyed_tail)
               : SQLITE_OK;
}

void index_truncate(Index *index, size_t count) {
    const Rows *tail = index->tail;
    size_t kept = count;
    if (index_is_rekeyed(index) && count >= index->taken)
        return;
    if (index_is_rekeyed(index) && count > 0)
        kept = rows_find(tail->items, tail->count, index->stream_tail->items[count].at.id);
    for (int section = 0; section < SECTION_COUNT; section++) {
        if (kept)
            tail_index_truncate(&index->tail_indexes[section], kept);
        else
            tail_index_free(&index->tail_indexes[section]);
    }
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

/* A correction stands at its target's position, so its own rowid goes before its body. */
int section_encode(Section section, const Row *row, Bytes *room, Entry *out) {
    if (section != SECTION_CORRECTIONS) {
        *out = section == SECTION_ROWS ? row_entry(row) : (Entry){.at = row->at};
        return SQLITE_OK;
    }
    room->count = 0;
    uint8_t *at = bytes_room(room, MAX_VARINT + (size_t)row->size);
    if (!at)
        return SQLITE_NOMEM;
    bytes_end(room, put_slice(put_varint(at, (uint64_t)row->at.id), row_entry(row).body));
    *out = (Entry){row_place(row), bytes_slice(room)};
    return SQLITE_OK;
}
