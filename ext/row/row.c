/*
** Rows in memory: the header of an entry of the log, lists of rows that own their bytes, and a
** Source over a sorted list.
**
** A row's body is a header and then its record. The header has the key's size, and the stamp as
** distances from the row's own time and rowid, which are mostly zero. The bytes are given in
** docs/internals/format-blocks.md.
*/
#include "row/row.h"

/* ---- Headers --------------------------------------------------------------------------------- */

/*
** A row's flags: the kind of entry, and which parts of the stamp follow. They take a byte only if
** any is set, as the low bit of the key's size says.
*/
enum { ROW_KIND_MASK = 0x0f, ROW_HAS_SEALED = 0x10, ROW_HAS_FLUSHED = 0x20 };
enum { ROW_HEADER_ROOM = 1 + 4 * MAX_VARINT + 8 };

Slice row_record(const Row *row) {
    return (Slice){row->body + row->record_start, row->size - row->record_start};
}

Slice row_key(const Row *row) {
    return (Slice){row->body + row->record_start, row->key_size};
}

Slice row_after_key(const Row *row) {
    size_t start = (size_t)row->record_start + row->key_size;
    return (Slice){row->body + start, row->size - start};
}

int64_t row_target(const Row *row) {
    return row->kind == KIND_ROW ? row->at.id
                                 : (int64_t)get_fixed(row->body + row->record_start - 8);
}

Position row_place(const Row *row) {
    return (Position){row->at.time, row_target(row)};
}

bool row_removes(const Row *row) {
    return row->kind == KIND_DELETE || row->kind == KIND_RETRACT;
}

Entry row_entry(const Row *row) {
    return (Entry){row->at, {row->body, row->size}};
}

bool row_decode(const Entry *entry, Row *out) {
    Reader reader = reader_of(entry->body);
    uint64_t first = read_varint(&reader), key_size = first >> 1;
    uint8_t flags = first & 1 ? read_byte(&reader) : 0;
    out->at = entry->at;
    out->stamp.clock = (int64_t)((uint64_t)entry->at.time - (uint64_t)read_signed(&reader));
    out->stamp.sealed = entry->at.id - 1 - (flags & ROW_HAS_SEALED ? read_count(&reader) : 0);
    out->stamp.flushed = flags & ROW_HAS_FLUSHED ? read_count(&reader) : 0;
    out->kind = flags & 3;
    uint64_t target = out->kind == KIND_ROW ? 0 : read_fixed(&reader);
    if (out->kind != KIND_ROW && (target == 0 || target >= (uint64_t)entry->at.id))
        reader_fail(&reader);
    out->body = entry->body.data;
    out->size = (uint32_t)entry->body.size;
    out->key_size = key_size & 0x3fffffff;
    out->record_start = (uint8_t)(reader.at - entry->body.data);
    return !reader.bad && (flags & ROW_KIND_MASK) == out->kind && out->size == entry->body.size &&
           key_size <= read_rest(&reader).size;
}

static uint8_t *put_row_header(uint8_t *out, const Row *row, int64_t target) {
    int64_t in_batch = row->at.id - 1 - row->stamp.sealed;
    uint8_t flags =
        row->kind | (in_batch ? ROW_HAS_SEALED : 0) | (row->stamp.flushed ? ROW_HAS_FLUSHED : 0);
    out = put_varint(out, (uint64_t)row->key_size << 1 | (flags != 0));
    if (flags)
        *out++ = flags;
    out = put_signed(out, (int64_t)((uint64_t)row->at.time - (uint64_t)row->stamp.clock));
    if (in_batch)
        out = put_varint(out, (uint64_t)in_batch);
    if (row->stamp.flushed)
        out = put_varint(out, (uint64_t)row->stamp.flushed);
    return row->kind == KIND_ROW ? out : put_fixed(out, (uint64_t)target);
}

/* ---- Lists of rows --------------------------------------------------------------------------- */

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
    ASSERT(end <= row->body + row->size);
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

inline void rows_prefetch(const Sortable *rows, size_t index, size_t count) {
    if (index + 32 >= count)
        return;
    prefetch(rows[index + 32].item, offsetof(Row, stamp));
    prefetch(sorted_row(&rows[index + 16])->body, 16);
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

/* ---- A source over an array ------------------------------------------------------------------ */

bool lies_before_start(const Scan *scan, Position at) {
    return scan->backward ? !position_less(scan->from, at) : position_less(at, scan->from);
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
        if (lies_past_end(scan, row->at))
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
