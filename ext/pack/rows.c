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

static int split_record(RowPacking *job, size_t index, const Row *row, int64_t *shape) {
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

/* Fills in the columns of values, and sets the first row's shape. */
FLATTEN OUT_OF_LINE static int split_records(RowPacking *job, int64_t *first_shape) {
    const Sortable *rows = job->rows;
    int64_t *shapes = job->fields[ROW_SHAPE], first = 0;
    for (size_t i = 0, count = job->count; i < count; i++) {
        int64_t shape;
        TRY(split_record(job, i, sorted_row(&rows[i]), &shape));
        first = i ? first : shape;
        shapes[i] = shape ^ first;
    }
    *first_shape = first;
    return SQLITE_OK;
}

static bool is_all_zero(const int64_t *items, size_t count) {
    return items[0] == 0 && memcmp(items, items + 1, (count - 1) * sizeof *items) == 0;
}

/* Fills in the other fields, and gives the flags that say how the clocks are. */
FLATTEN OUT_OF_LINE static uint64_t split_headers(const RowPacking *job) {
    const Sortable *rows = job->rows;
    size_t count = job->count;
    ClockForm form = choose_clock_form(rows, count);
    int64_t last_time = sorted_row(rows)->at.time, *restrict fields = job->fields[0];
    for (size_t i = 0; i < count; i++) {
        const Row *row = sorted_row(&rows[i]);
        fields[ROW_ID * count + i] = row->at.id;
        fields[ROW_TIME * count + i] = row->at.time;
        fields[ROW_CLOCK * count + i] =
            (int64_t)(clock_origin(form, row->at.time, last_time) - (uint64_t)row->stamp.clock);
        fields[ROW_BATCH * count + i] = row->at.id - 1 - row->stamp.sealed;
        fields[ROW_FLUSHED * count + i] = row->stamp.flushed;
        fields[ROW_TARGET * count + i] = (row->at.id - row_target(row)) << 2 | row->kind;
        last_time = row->at.time;
        prefetch(row->body, 1);
    }
    return (uint64_t)form << ROW_FIELDS;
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
    uint64_t flags = split_headers(&job); /* first, as it fetches many scattered rows at once */
    TRY(split_records(&job, &shape));
    for (RowField field = 0; field < ROW_FIELDS; field++)
        flags |= (uint64_t)!is_all_zero(job.fields[field], count) << field;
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

static uint64_t shape_at(const PackedRows *rows, size_t index) {
    return rows->shape ^ (uint64_t)rows->fields[ROW_SHAPE][index];
}

/* Where none of these fields is stored, the first row stands for all. */
static bool has_sound_fields(const PackedRows *rows) {
    bool vary = rows->flags & (1 << ROW_BATCH | 1 << ROW_FLUSHED | 1 << ROW_SHAPE);
    for (size_t i = 0; i < (vary ? rows->count : 1); i++) {
        uint64_t values = shape_at(rows, i) >> SHAPE_BITS, keys = shape_at(rows, i) & SHAPE_MASK;
        if ((uint64_t)(rows->fields[ROW_BATCH][i] | rows->fields[ROW_FLUSHED][i]) >= COUNT_LIMIT ||
            values > rows->width || keys > values)
            return false;
    }
    return true;
}

/* Decodes all that is left of the span. The clocks come last, so they show that this was done. */
OUT_OF_LINE static int load_rest(PackedRows *rows) {
    for (size_t place = 0; place < rows->width; place++)
        if (!rows->values[place])
            TRY(load_values(rows, place));
    TRY(load_field(rows, ROW_BATCH));
    TRY(load_field(rows, ROW_FLUSHED));
    TRY(load_field(rows, ROW_SHAPE));
    if (!has_sound_fields(rows))
        return SQLITE_CORRUPT_VTAB;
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

static uint64_t records_room(const PackedRows *rows, size_t index, size_t count) {
    uint64_t room = 0;
    for (size_t place = 0; place < rows->width; place++)
        for (size_t i = index; i < index + count; i++)
            room += value_room(&rows->values[place][i]);
    return room;
}

/*
** Writes a row's record, and gives the row with that for its body. The fields are stored one by
** one, as copying a struct that has just been built makes the processor wait.
*/
static void join_row(uint8_t *start, const PackedRows *rows, size_t index, Packing packing,
                     Row *out) {
    int64_t *const *fields = rows->fields;
    Value *const *column = rows->values;
    Value *const *keys_end = column + (shape_at(rows, index) & SHAPE_MASK);
    Value *const *end = column + (shape_at(rows, index) >> SHAPE_BITS);
    uint8_t *at = start;
    for (; column < keys_end; column++)
        at = put_value(at, *column + index);
    uint32_t key_size = (uint32_t)(at - start);
    for (; column < end; column++)
        at = put_packed_values(at, *column + index, 1, packing);
    int64_t id = out->at.id = fields[ROW_ID][index];
    out->at.time = fields[ROW_TIME][index];
    out->hash = 0;
    out->body = start;
    out->size = (uint32_t)(at - start);
    out->record_start = 0;
    out->key_size = key_size;
    out->kind = KIND_ROW;
    out->stamp.clock = fields[ROW_CLOCK][index];
    out->stamp.sealed = id - 1 - fields[ROW_BATCH][index];
    out->stamp.flushed = fields[ROW_FLUSHED][index];
}

FLATTEN OUT_OF_LINE int packed_rows_copy(PackedRows *rows, size_t index, size_t count, Rows *out) {
    ASSERT(index + count <= rows->count);
    if (!rows->fields[ROW_CLOCK])
        TRY(load_rest(rows));
    for (; count > 0; count--, index++) {
        uint64_t room = records_room(rows, index, 1);
        if (room > 2 * (uint64_t)MAX_ROW_BYTES)
            return SQLITE_CORRUPT_VTAB;
        uint8_t *start = arena_room(&rows->arena, (size_t)room);
        if (!start)
            return SQLITE_NOMEM;
        Row row;
        join_row(start, rows, index, PACK_DECIMALS, &row);
        row.kind = packed_row_kind(rows, index);
        TRY(rows_encode_entry(out, &row, row.at.id - (rows->fields[ROW_TARGET][index] >> 2),
                              row_record(&row)));
    }
    return SQLITE_OK;
}

/* A correction needs its header, and big rows would leave too much of their room unused. */
FLATTEN int packed_rows_copy_quickly(PackedRows *rows, size_t index, size_t count, Rows *out) {
    ASSERT(index + count <= rows->count);
    if (!rows->fields[ROW_CLOCK])
        TRY(load_rest(rows));
    uint64_t room = records_room(rows, index, count);
    if ((rows->flags & 1 << ROW_TARGET) || room > TAIL_BYTES)
        return packed_rows_copy(rows, index, count, out);
    TRY(array_reserve(out, out->count + count));
    uint8_t *at = arena_room(&out->bytes, (size_t)room);
    if (!at)
        return SQLITE_NOMEM;
    const PackedRows from = *rows; /* which no store of a byte can change */
    for (Row *row = out->items + out->count, *end = row + count; row < end; at += row++->size)
        join_row(at, &from, index++, PACK_QUICKLY, row);
    out->count += count;
    arena_end(&out->bytes, at);
    return SQLITE_OK;
}

void packed_rows_free(PackedRows *rows) {
    arena_free(&rows->arena);
    *rows = (PackedRows){0};
}
