/*
** Entries of a stream's log as packed columns: one for each field of the header, and one for each
** place in the records. The log's blocks and the buffer's runs both hold them.
**
** The fields are stored so that they are usually zero, and one that is zero throughout is left out.
** Nothing here depends on the stream's definition. A row's *shape* is how many values its record
** has, and how many of those are the key.
*/
#include "pack/pack.h"

/* The flags have a bit for each field that is stored, and above those, how the clocks are. */
typedef enum {
    CLOCK_BEHIND_OWN,  /* as the distance back from the row's time, which suits one key's rows */
    CLOCK_BEHIND_LAST, /* from the time of the row before, which is what it is for rows in order */
    CLOCK_ITSELF,      /* which suits a clock that rarely moves */
} ClockForm;

enum { SHAPE_BITS = 10, SHAPE_MASK = (1 << SHAPE_BITS) - 1 };
_Static_assert(MAX_COLUMNS < 1 << SHAPE_BITS, "a shape can count any record's values");

/* The clock is this, less what is stored. The first row stands in for the one before it. */
static uint64_t clock_origin(ClockForm form, int64_t time, int64_t last_time) {
    return form == CLOCK_BEHIND_OWN ? (uint64_t)time
           : form == CLOCK_ITSELF   ? 0
                                    : (uint64_t)last_time;
}

/* ---- Packing --------------------------------------------------------------------------------- */

typedef struct {
    const Sortable *rows;
    size_t count, width;
    int64_t *fields[ROW_FIELDS];
    Value *columns[MAX_COLUMNS];
    Arena *scratch;
} RowPacking;

/* Judges by a few rows from all over. */
static ClockForm choose_clock_form(const Sortable *rows, size_t count) {
    unsigned bits[CLOCK_ITSELF + 1] = {0};
    for (size_t i = 1; i < count; i += 1 + count / 16) {
        const Row *row = sorted_row(&rows[i]), *last = sorted_row(&rows[i - 1]);
        int64_t origins[] = {row->at.time, last->at.time, last->stamp.clock};
        for (size_t form = 0; form < COUNT_OF(bits); form++)
            bits[form] +=
                bits_in(zigzag((int64_t)((uint64_t)origins[form] - (uint64_t)row->stamp.clock)));
    }
    ClockForm best = bits[CLOCK_BEHIND_LAST] < bits[CLOCK_BEHIND_OWN];
    return bits[CLOCK_ITSELF] < bits[best] ? CLOCK_ITSELF : best;
}

OUT_OF_LINE static int add_packed_column(RowPacking *job) {
    if (job->width == MAX_COLUMNS)
        return SQLITE_CORRUPT_VTAB;
    job->columns[job->width] = arena_object(job->scratch, job->count * sizeof(Value));
    return job->columns[job->width++] ? SQLITE_OK : SQLITE_NOMEM;
}

static int split_record(RowPacking *job, size_t index, int64_t *shape) {
    const Row *row = sorted_row(&job->rows[index]);
    Reader reader = reader_of(row_record(row));
    const uint8_t *key_end = reader.at + row->key_size;
    size_t values = 0, keys = 0;
    for (; !reader_done(&reader); values++) {
        if (values == job->width)
            TRY(add_packed_column(job));
        keys += reader.at < key_end;
        job->columns[values][index] = read_value(&reader);
    }
    *shape = (int64_t)(values << SHAPE_BITS | keys);
    return reader.bad ? SQLITE_CORRUPT_VTAB : SQLITE_OK;
}

/* Fills in the columns, and sets the first row's shape and the flags. */
FLATTEN static int split_rows(RowPacking *job, int64_t *first_shape, uint64_t *flags) {
    ClockForm form = choose_clock_form(job->rows, job->count);
    int64_t last_time = sorted_row(job->rows)->at.time, any[ROW_FIELDS] = {0};
    for (size_t i = 0; i < job->count; i++) {
        const Row *row = sorted_row(&job->rows[i]);
        int64_t shape;
        TRY(split_record(job, i, &shape));
        if (i == 0)
            *first_shape = shape;
        int64_t fields[ROW_FIELDS] = {
            [ROW_ID] = row->at.id,
            [ROW_TIME] = row->at.time,
            [ROW_CLOCK] =
                (int64_t)(clock_origin(form, row->at.time, last_time) - (uint64_t)row->stamp.clock),
            [ROW_BATCH] = row->at.id - 1 - row->stamp.sealed,
            [ROW_FLUSHED] = row->stamp.flushed,
            [ROW_TARGET] = (row->at.id - row_target(row)) << 2 | row->kind,
            [ROW_SHAPE] = shape ^ *first_shape};
        for (RowField field = 0; field < ROW_FIELDS; field++)
            any[field] |= job->fields[field][i] = fields[field];
        last_time = row->at.time;
    }
    *flags = (uint64_t)form << ROW_FIELDS;
    for (RowField field = 0; field < ROW_FIELDS; field++)
        *flags |= (uint64_t)(any[field] != 0) << field;
    return SQLITE_OK;
}

int pack_rows(Bytes *out, const Sortable *rows, size_t count, Arena *scratch) {
    ASSERT(count > 0 && count <= MAX_PACKED);
    RowPacking job; /* not zeroed, as it is big and a key's rows may be few */
    job.rows = rows;
    job.count = count;
    job.width = 0;
    job.scratch = scratch;
    arena_clear(scratch);
    int64_t *fields = arena_items(scratch, ROW_FIELDS * count, sizeof *fields), shape = 0;
    uint8_t *at = bytes_room(out, 4 * (size_t)MAX_VARINT);
    if (!fields || !at)
        return SQLITE_NOMEM;
    for (RowField field = 0; field < ROW_FIELDS; field++)
        job.fields[field] = fields + field * count;
    uint64_t flags;
    TRY(split_rows(&job, &shape, &flags));
    at = put_varint(put_varint(at, count), job.width);
    bytes_end(out, put_varint(put_varint(at, flags), (uint64_t)shape));
    for (RowField field = 0; field < ROW_FIELDS; field++)
        if (flags >> field & 1)
            TRY(pack_integers(out, job.fields[field], count));
    for (size_t place = 0; place < job.width; place++)
        TRY(pack_timed(out, job.columns[place], count, job.fields[ROW_TIME], scratch));
    return SQLITE_OK;
}

/* ---- Unpacking ------------------------------------------------------------------------------- */

int packed_rows_open(PackedRows *rows, Slice bytes) {
    Reader reader = reader_of(bytes);
    uint64_t total = read_varint(&reader), width = read_varint(&reader);
    rows->flags = read_varint(&reader);
    rows->shape = read_varint(&reader);
    for (RowField field = 0; field < ROW_FIELDS; field++)
        rows->packed[field] = rows->flags >> field & 1 ? read_sized(&reader) : (Slice){0};
    rows->records = read_rest(&reader);
    bool sound = !reader.bad && total > 0 && total <= MAX_PACKED && width <= MAX_COLUMNS;
    rows->total = sound ? (size_t)total : 0;
    rows->width = (size_t)width;
    rows->first = rows->count = 0;
    return sound ? SQLITE_OK : SQLITE_CORRUPT_VTAB;
}

static int unpack_field(const PackedRows *rows, RowField field, size_t first, size_t count,
                        int64_t *out) {
    if (!(rows->flags >> field & 1))
        memset(out, 0, count * sizeof *out);
    else if (!unpack_integers((Packed){rows->packed[field], rows->total}, first, count, out))
        return SQLITE_CORRUPT_VTAB;
    return SQLITE_OK;
}

/* Rowids rise by at least one, which bounds the search. Usually that leaves no choice. */
int packed_rows_find(const PackedRows *rows, int64_t id, size_t *out) {
    return unpack_find((Packed){rows->packed[ROW_ID], rows->total}, id, out);
}

static int load_field(PackedRows *rows, RowField field) {
    int64_t *items = arena_items(&rows->arena, rows->count, sizeof *items);
    TRY(items ? unpack_field(rows, field, rows->first, rows->count, items) : SQLITE_NOMEM);
    rows->fields[field] = items;
    return SQLITE_OK;
}

static int load_span(PackedRows *rows) {
    arena_clear(&rows->arena);
    memset(rows->fields, 0, sizeof rows->fields);
    if (!(rows->values = arena_object(&rows->arena, rows->width * sizeof(Value *))))
        return SQLITE_NOMEM;
    TRY(load_field(rows, ROW_ID));
    TRY(load_field(rows, ROW_TIME));
    TRY(load_field(rows, ROW_TARGET));
    const int64_t *ids = rows->fields[ROW_ID], *targets = rows->fields[ROW_TARGET];
    bool damaged = false;
    for (size_t i = 0; i < rows->count; i++)
        damaged |=
            ((uint64_t)ids[i] >= COUNT_LIMIT) | ((uint64_t)targets[i] >> 2 >= (uint64_t)ids[i]);
    return damaged ? SQLITE_CORRUPT_VTAB : SQLITE_OK;
}

int packed_rows_seek(PackedRows *rows, size_t first, size_t count) {
    ASSERT(count > 0 && first + count <= rows->total);
    rows->first = first;
    rows->count = count;
    int rc = load_span(rows);
    if (rc != SQLITE_OK)
        rows->count = 0;
    return rc;
}

OUT_OF_LINE static int load_values(PackedRows *rows, size_t place) {
    Reader reader = reader_of(rows->records);
    for (size_t i = 0; i < place; i++)
        read_sized(&reader);
    Value *values = arena_items(&rows->arena, rows->count, sizeof *values);
    if (!values)
        return SQLITE_NOMEM;
    TRY(unpack_timed(read_packed(&reader, rows->total), rows->first, rows->count,
                     rows->fields[ROW_TIME], values, &rows->arena));
    rows->values[place] = values;
    return SQLITE_OK;
}

inline int packed_row_value(PackedRows *rows, size_t index, size_t place, Value *out) {
    ASSERT(index < rows->count);
    if (place < rows->width && !rows->values[place])
        TRY(load_values(rows, place));
    *out = place < rows->width ? rows->values[place][index] : (Value){0};
    return SQLITE_OK;
}

/* Decodes all that is left of the span. The clocks come last, so they show that this was done. */
OUT_OF_LINE static int load_rest(PackedRows *rows) {
    for (size_t place = 0; place < rows->width; place++)
        if (!rows->values[place])
            TRY(load_values(rows, place));
    TRY(load_field(rows, ROW_BATCH));
    TRY(load_field(rows, ROW_FLUSHED));
    TRY(load_field(rows, ROW_SHAPE));
    ClockForm form = (ClockForm)(rows->flags >> ROW_FIELDS & 3);
    const int64_t *times = rows->fields[ROW_TIME];
    int64_t last_time = times[0];
    if (form == CLOCK_BEHIND_LAST && rows->first)
        TRY(unpack_field(rows, ROW_TIME, rows->first - 1, 1, &last_time));
    TRY(load_field(rows, ROW_CLOCK));
    int64_t *clocks = rows->fields[ROW_CLOCK];
    for (size_t i = 0; i < rows->count; last_time = times[i++])
        clocks[i] = (int64_t)(clock_origin(form, times[i], last_time) - (uint64_t)clocks[i]);
    return SQLITE_OK;
}

/* A row's header, and what its record has. */
typedef struct {
    Row fields;
    size_t values, keys, room;
} RowOutline;

static bool outline_row(const PackedRows *rows, size_t index, RowOutline *out) {
    int64_t *const *fields = rows->fields;
    Position at = packed_row_at(rows, index);
    int64_t batch = fields[ROW_BATCH][index], flushed = fields[ROW_FLUSHED][index];
    uint64_t shape = rows->shape ^ (uint64_t)fields[ROW_SHAPE][index];
    uint64_t values = shape >> SHAPE_BITS, keys = shape & SHAPE_MASK, room = 0;
    if ((uint64_t)(batch | flushed) >= COUNT_LIMIT || values > rows->width || keys > values)
        return false;
    for (size_t place = 0; place < values; place++)
        room += value_room(&rows->values[place][index]);
    *out = (RowOutline){{.at = at,
                         .kind = packed_row_kind(rows, index),
                         .stamp = {fields[ROW_CLOCK][index], at.id - 1 - batch, flushed}},
                        (size_t)values,
                        (size_t)keys,
                        (size_t)room};
    return room <= 2 * (uint64_t)MAX_ROW_BYTES;
}

/* Writes a row's record, sets the size of its key, and returns its end. */
static uint8_t *join_record(uint8_t *start, const PackedRows *rows, size_t index, RowOutline *row,
                            Packing packing) {
    uint8_t *at = start;
    for (size_t place = 0; place < row->keys; place++)
        at = put_value(at, &rows->values[place][index]);
    row->fields.key_size = (uint32_t)(at - start);
    for (size_t place = row->keys; place < row->values; place++)
        at = put_packed_values(at, &rows->values[place][index], 1, packing);
    return at;
}

FLATTEN OUT_OF_LINE int packed_rows_copy(PackedRows *rows, size_t index, size_t count, Rows *out) {
    ASSERT(index + count <= rows->count);
    if (!rows->fields[ROW_CLOCK])
        TRY(load_rest(rows));
    for (RowOutline row; count > 0; count--, index++) {
        if (!outline_row(rows, index, &row))
            return SQLITE_CORRUPT_VTAB;
        uint8_t *start = arena_room(&rows->arena, row.room);
        if (!start)
            return SQLITE_NOMEM;
        uint8_t *end = join_record(start, rows, index, &row, PACK_DECIMALS);
        int64_t target = row.fields.at.id - (rows->fields[ROW_TARGET][index] >> 2);
        TRY(rows_encode_entry(out, &row.fields, target, (Slice){start, (size_t)(end - start)}));
    }
    return SQLITE_OK;
}

FLATTEN int packed_rows_copy_quickly(PackedRows *rows, size_t index, size_t count, Rows *out) {
    ASSERT(index + count <= rows->count);
    if (!rows->fields[ROW_CLOCK])
        TRY(load_rest(rows));
    TRY(array_reserve(out, out->count + count));
    for (RowOutline row; count > 0; count--, index++) {
        if (!outline_row(rows, index, &row))
            return SQLITE_CORRUPT_VTAB;
        if (row.fields.kind != KIND_ROW) {
            TRY(packed_rows_copy(rows, index, 1, out));
            continue;
        }
        uint8_t *start = arena_room(&out->bytes, row.room);
        if (!start)
            return SQLITE_NOMEM;
        uint8_t *end = join_record(start, rows, index, &row, PACK_QUICKLY);
        arena_end(&out->bytes, end);
        out->items[out->count++] = (Row){.at = row.fields.at,
                                         .body = start,
                                         .size = (uint32_t)(end - start),
                                         .key_size = row.fields.key_size,
                                         .stamp = row.fields.stamp};
    }
    return SQLITE_OK;
}

void packed_rows_free(PackedRows *rows) {
    arena_free(&rows->arena);
    *rows = (PackedRows){0};
}
