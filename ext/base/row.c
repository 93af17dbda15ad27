/* base/row: sort, row. */
#include "base/base.h"

/* A size, and flags that take a byte only if any is set. */
static inline uint8_t *put_flagged_size(uint8_t *out, size_t size, uint8_t flags) {
    out = put_varint(out, (uint64_t)size << 1 | (flags != 0));
    if (flags)
        *out++ = flags;
    return out;
}

static inline uint64_t read_flagged_size(Reader *reader, uint8_t *flags) {
    uint64_t value = read_varint(reader);
    *flags = value & 1 ? read_byte(reader) : 0;
    return value >> 1;
}

/* ---- Sort ------------------------------------------------------------------------------------ */

/*
** Items are dealt into buckets by where their key lies between the least and the greatest, and
** each bucket is sorted in turn. Every level narrows the keys by at least four bits.
*/

enum { FEW = 24, MOST_BUCKET_BITS = 11 };

/*
** Sorts items that are few or nearly in order, as rows that are a little late leave them. Otherwise
** it soon gives up, and returns false. Equal items stay in their order either way.
*/
static bool insertion_sort(Sortable *items, size_t count) {
    size_t moves = 0, allowance = count <= FEW ? FEW * FEW : 2 * FEW;
    for (size_t i = 1; i < count; i++) {
        if (items[i - 1].key <= items[i].key)
            continue;
        if (moves > allowance + 2 * i)
            return false;
        Sortable item = items[i];
        size_t j = i;
        for (; j > 0 && items[j - 1].key > item.key; j--)
            items[j] = items[j - 1];
        items[j] = item;
        moves += i - j;
    }
    return true;
}

static int bit_length(uint64_t value) {
    return value ? 64 - __builtin_clzll(value) : 0;
}

typedef struct {
    uint64_t least;
    int shift;
    size_t count;
} Buckets;

static Buckets plan_buckets(const Sortable *items, size_t count) {
    uint64_t least = UINT64_MAX, greatest = 0;
    for (size_t i = 0; i < count; i++) {
        least = items[i].key < least ? items[i].key : least;
        greatest = items[i].key > greatest ? items[i].key : greatest;
    }
    int bits = bit_length(count) < MOST_BUCKET_BITS ? bit_length(count) : MOST_BUCKET_BITS;
    int spread = bit_length(greatest - least);
    int shift = spread > bits ? spread - bits : 0;
    return (Buckets){least, shift, (size_t)((greatest - least) >> shift) + 1};
}

static size_t bucket_of(const Buckets *buckets, const Sortable *item) {
    return (size_t)((item->key - buckets->least) >> buckets->shift);
}

/* Not inlined, so that the recursion does not hold a table of counts at every level. */
OUT_OF_LINE static void deal(const Buckets *buckets, Sortable *items, size_t count,
                             Sortable *scratch) {
    enum { AHEAD = 4 };
    uint32_t starts[(1 << MOST_BUCKET_BITS) + 1];
    memset(starts, 0, (buckets->count + 1) * sizeof starts[0]);
    for (size_t i = 0; i < count; i++)
        starts[bucket_of(buckets, &items[i]) + 1]++;
    for (size_t b = 1; b < buckets->count; b++)
        starts[b] += starts[b - 1];
    for (size_t i = 0; i < count; i++) {
        size_t place = starts[bucket_of(buckets, &items[i])]++;
        scratch[place] = items[i];
        if (place + AHEAD < count) /* the processor cannot follow so many buckets by itself */
            prefetch(&scratch[place + AHEAD], 1);
    }
    memcpy(items, scratch, count * sizeof *items);
}

void sort_with_room(Sortable *items, size_t count, Sortable *scratch) {
    if (insertion_sort(items, count))
        return;
    Buckets buckets = plan_buckets(items, count);
    deal(&buckets, items, count, scratch);
    for (size_t start = 0, end = 0; buckets.shift > 0 && start < count; start = end) {
        size_t bucket = bucket_of(&buckets, &items[start]);
        for (end = start + 1; end < count && bucket_of(&buckets, &items[end]) == bucket;)
            end++;
        sort_with_room(items + start, end - start, scratch);
    }
}

int sort_stable(Sortable *items, size_t count) {
    if (insertion_sort(items, count))
        return SQLITE_OK;
    Sortable *scratch = sqlite3_malloc64(count * sizeof *items);
    if (!scratch)
        return SQLITE_NOMEM;
    sort_with_room(items, count, scratch);
    sqlite3_free(scratch);
    return SQLITE_OK;
}

int sort_distinct(Sortables *list) {
    TRY(sort_stable(list->items, list->count));
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++)
        if (kept == 0 || list->items[i].key != list->items[kept - 1].key)
            list->items[kept++] = list->items[i];
    list->count = kept;
    return SQLITE_OK;
}

/* ---- Row ------------------------------------------------------------------------------------- */

/* An accepted row, and the cursor through which the engine reads one key's rows. */

/* A row's flags: the kind of entry, and which parts of the stamp follow. */
enum { KIND_MASK = 0x0f, HAS_SEALED = 0x10, HAS_FLUSHED = 0x20 };
enum { ROW_HEADER_ROOM = 1 + 4 * MAX_VARINT + 8 };

bool row_decode(const Entry *entry, Row *out) {
    Reader reader = reader_of(entry->body);
    uint8_t flags;
    uint64_t key_size = read_flagged_size(&reader, &flags);
    out->at = entry->at;
    out->stamp.clock = (int64_t)((uint64_t)entry->at.time - (uint64_t)read_signed(&reader));
    out->stamp.sealed = entry->at.id - 1 - (flags & HAS_SEALED ? read_count(&reader) : 0);
    out->stamp.flushed = flags & HAS_FLUSHED ? read_count(&reader) : 0;
    out->kind = flags & 3;
    uint64_t target = out->kind == KIND_ROW ? 0 : read_fixed(&reader);
    if (out->kind != KIND_ROW && (target == 0 || target >= (uint64_t)entry->at.id))
        reader_fail(&reader);
    out->body = entry->body.data;
    out->size = (uint32_t)entry->body.size;
    out->key_size = key_size & 0x3fffffff;
    out->record_start = (uint8_t)(reader.at - entry->body.data);
    return !reader.bad && (flags & KIND_MASK) == out->kind && out->size == entry->body.size &&
           key_size <= read_rest(&reader).size;
}

static uint8_t *put_row_header(uint8_t *out, const Row *row, int64_t target) {
    int64_t in_batch = row->at.id - 1 - row->stamp.sealed;
    uint8_t flags =
        row->kind | (in_batch ? HAS_SEALED : 0) | (row->stamp.flushed ? HAS_FLUSHED : 0);
    out = put_flagged_size(out, row->key_size, flags);
    out = put_signed(out, (int64_t)((uint64_t)row->at.time - (uint64_t)row->stamp.clock));
    if (in_batch)
        out = put_varint(out, (uint64_t)in_batch);
    if (row->stamp.flushed)
        out = put_varint(out, (uint64_t)row->stamp.flushed);
    return row->kind == KIND_ROW ? out : put_fixed(out, (uint64_t)target);
}

int rows_encode(Rows *rows, const Row *fields, Slice record) {
    return rows_encode_entry(rows, fields, 0, record);
}

uint8_t *rows_start_entry(Rows *rows, const Row *fields, int64_t target, size_t room) {
    if (array_reserve(rows, rows->count + 1) != SQLITE_OK)
        return NULL;
    uint8_t *start = arena_room(&rows->bytes, ROW_HEADER_ROOM + room);
    if (!start)
        return NULL;
    uint8_t *record = put_row_header(start, fields, target);
    Row *row = &rows->items[rows->count];
    if (rows->count + 8 < rows->capacity) /* a long tail does not stay in the processor's cache */
        prefetch(row + 8, 1);
    /* Field by field, as a wide load of what was just stored in pieces would stall. */
    *row = (Row){.at = {fields->at.time, fields->at.id},
                 .hash = fields->hash,
                 .body = start,
                 .size = (uint32_t)(record - start + room),
                 .record_start = (uint8_t)(record - start),
                 .key_size = fields->key_size,
                 .kind = fields->kind,
                 .stamp = {fields->stamp.clock, fields->stamp.sealed, fields->stamp.flushed}};
    return record;
}

void rows_end_entry(Rows *rows, uint8_t *end) {
    Row *row = &rows->items[rows->count++];
    row->size = (uint32_t)(end - row->body);
    arena_end(&rows->bytes, end);
}

FLATTEN int rows_encode_entry(Rows *rows, const Row *fields, int64_t target, Slice record) {
    uint8_t *at = rows_start_entry(rows, fields, target, record.size);
    if (!at)
        return SQLITE_NOMEM;
    /* Its size is right already, and to set a bit-field again would stall in the same way. */
    rows->count++;
    arena_end(&rows->bytes, put_slice(at, record));
    return SQLITE_OK;
}

int rows_add(Rows *rows, const Row *row) {
    Row copy = *row;
    copy.body = arena_copy(&rows->bytes, row->body, row->size);
    return copy.body ? array_push(rows, copy) : SQLITE_NOMEM;
}

size_t rows_find(const Row *rows, size_t count, int64_t id) {
    size_t low = 0;
    SKIP_WHILE(low, count, rows[low].at.id < id);
    return low;
}

size_t rows_index(const Row *rows, size_t count, int64_t id) {
    if (count == 0 || id < rows[0].at.id || id > rows[count - 1].at.id)
        return count;
    /* Rowids are usually consecutive, and then no other row needs to be read. */
    if (rows[count - 1].at.id - rows[0].at.id == (int64_t)count - 1)
        return (size_t)(id - rows[0].at.id);
    size_t index = rows_find(rows, count, id);
    return rows[index].at.id == id ? index : count;
}

void rows_truncate(Rows *rows, size_t count) {
    if (count >= rows->count)
        return;
    size_t size = 0;
    for (size_t i = count; i < rows->count; i++)
        size += rows->items[i].size;
    arena_rewind(&rows->bytes, rows->items[count].body, size);
    rows->count = count;
}

void rows_clear(Rows *rows) {
    rows->count = 0;
    arena_clear(&rows->bytes);
}

void rows_free(Rows *rows) {
    arena_free(&rows->bytes);
    array_free(rows);
}

int rows_sort_by_time(Sortable *rows, size_t count) {
    for (size_t i = 0; i < count; i++) {
        rows_prefetch(rows, i, count);
        rows[i].key = signed_key(sorted_row(&rows[i])->at.time);
    }
    return sort_stable(rows, count);
}

int rows_sort_by_hash(const Row *rows, size_t count, Sortables *out) {
    TRY(array_reserve(out, count));
    for (size_t i = 0; i < count; i++)
        out->items[i] = (Sortable){rows[i].hash, &rows[i]};
    out->count = count;
    return sort_stable(out->items, count);
}

static int array_seek(Source *source, const Scan *scan, char **error) {
    (void)error;
    ArraySource *array = (ArraySource *)source;
    size_t low = 0;
    SKIP_WHILE(low, array->count, lies_before_start(scan, sorted_row(&array->rows[low])->at));
    array->at = low;
    array->scan = *scan;
    return SQLITE_OK;
}

static int array_next(Source *source, const Row **out, char **error) {
    (void)error;
    ArraySource *array = (ArraySource *)source;
    const Scan *scan = &array->scan;
    *out = NULL;
    while (!*out && array->at != (scan->backward ? 0 : array->count)) {
        const Row *row = sorted_row(&array->rows[scan->backward ? --array->at : array->at++]);
        if (scan->backward ? row->at.time < scan->until : row->at.time > scan->until)
            break;
        if (row->at.id >= scan->first_id && row->at.id <= scan->last_id)
            *out = row;
    }
    return SQLITE_OK;
}

static void array_pause(Source *source) {
    (void)source;
}

ArraySource array_source(const Sortable *rows, size_t count) {
    return (ArraySource){
        .source = {array_seek, array_next, array_pause, NULL}, .rows = rows, .count = count};
}
