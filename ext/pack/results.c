/*
** Packed blocks of a view's results: a column for each field, and for each output. They are packed
** from results that have been taken apart, and a reader takes only the results and the columns that
** it needs.
*/
#include "pack/pack.h"

void parts_clear(PartsList *list) {
    list->sorted.count = 0;
    arena_clear(&list->arena);
}

void parts_free(PartsList *list) {
    array_free(&list->sorted);
    arena_free(&list->arena);
}

size_t parts_size(const ResultParts *parts) {
    size_t size = sizeof *parts + parts->key.size + parts->count * sizeof(Value);
    for (size_t i = 0; i < parts->count; i++)
        size += parts->outputs[i].size;
    for (size_t i = 0; parts->extras && i < EXTRA_COUNT; i++)
        size += sizeof(Value) + parts->extras[i].size;
    return size;
}

/* ---- Packing --------------------------------------------------------------------------------- */

enum { FIELD_ID, FIELD_TIME, FIELD_FLAGS, FIELD_LENGTH, FIELD_TOUCHED, FIELD_COUNT };

/* True if they may be counts, by which later outputs were divided. */
static bool take_divisors(const Value *values, size_t count, int64_t *out) {
    for (size_t i = 0; i < count; i++) {
        if (values[i].type > VALUE_INTEGER)
            return false;
        out[i] = values[i].type == VALUE_INTEGER ? values[i].integer : 1;
    }
    return true;
}

static int pack_extras(Bytes *out, const Sortable *parts, size_t count, unsigned extras,
                       Value *column, const int64_t *times, Arena *scratch) {
    for (size_t extra = 0; extra < EXTRA_COUNT; extra++) {
        if (!(extras >> extra & 1))
            continue;
        for (size_t i = 0; i < count; i++) {
            const ResultParts *result = sorted_parts(&parts[i]);
            column[i] = result->extras ? result->extras[extra] : (Value){0};
        }
        TRY(pack_timed(out, column, count, times, scratch));
    }
    return SQLITE_OK;
}

static int pack_outputs(Bytes *out, const Sortable *parts, size_t count, size_t width,
                        Value *column, int64_t *divisors, Arena *scratch) {
    bool has_divisors = false;
    for (size_t output = 0; output < width; output++) {
        for (size_t i = 0; i < count; i++) {
            const ResultParts *result = sorted_parts(&parts[i]);
            column[i] = output < result->count ? result->outputs[output] : (Value){0};
        }
        TRY(pack_values(out, column, count, has_divisors ? divisors : NULL, scratch));
        has_divisors = has_divisors || take_divisors(column, count, divisors);
    }
    return SQLITE_OK;
}

int pack_results(Bytes *out, const Sortable *parts, size_t count, Arena *scratch) {
    arena_clear(scratch);
    out->count = 0;
    int64_t *fields = arena_items(scratch, FIELD_COUNT * count, sizeof *fields);
    Value *column = arena_items(scratch, count, sizeof *column);
    uint8_t *header = bytes_room(out, 2 + 2 * MAX_VARINT);
    if (!fields || !column || !header)
        return SQLITE_NOMEM;
    size_t width = 0;
    unsigned extras = 0;
    for (size_t i = 0; i < count; i++) {
        const ResultParts *result = sorted_parts(&parts[i]);
        fields[FIELD_ID * count + i] = result->at.id;
        fields[FIELD_TIME * count + i] = result->at.time;
        fields[FIELD_FLAGS * count + i] = result->flags;
        fields[FIELD_LENGTH * count + i] =
            (int64_t)((uint64_t)result->end - (uint64_t)result->at.time);
        fields[FIELD_TOUCHED * count + i] = result->touched;
        column[i] = value_of_bytes(VALUE_BLOB, result->key, false);
        width = result->count > width ? result->count : width;
        for (size_t extra = 0; result->extras && extra < EXTRA_COUNT; extra++)
            extras |= (unsigned)value_present(&result->extras[extra]) << extra;
    }
    *header = 0;
    bytes_end(out, put_varint(put_varint(put_varint(header + 1, count), width), extras));
    for (size_t field = 0; field < FIELD_COUNT; field++)
        TRY(pack_integers(out, fields + field * count, count));
    TRY(pack_values(out, column, count, NULL, scratch));
    TRY(pack_extras(out, parts, count, extras, column, fields + FIELD_TIME * count, scratch));
    return pack_outputs(out, parts, count, width, column, fields, scratch);
}

/* ---- Unpacking ------------------------------------------------------------------------------- */

bool packed_results_open(Slice block, PackedResults *out) {
    Reader reader = reader_of(block);
    bool is_packed = read_byte(&reader) == 0;
    uint64_t count = read_varint(&reader), width = read_varint(&reader);
    out->count = (size_t)count;
    out->width = (size_t)width;
    out->extras = read_byte(&reader);
    out->ids = read_packed(&reader, out->count);
    out->times = read_packed(&reader, out->count);
    out->flags = read_packed(&reader, out->count);
    out->lengths = read_packed(&reader, out->count);
    out->touched = read_packed(&reader, out->count);
    out->keys = read_packed(&reader, out->count);
    out->values = reader;
    return is_packed && !reader.bad && count > 0 && count <= MAX_PACKED && width <= MAX_PARTS;
}

/* Results on their way out of a block. */
typedef struct {
    PartsChoice choice;
    Sortable *taken; /* the key of each is its place among those from `choice.first` on */
    size_t count;
    Value *column;
    const int64_t *times;
    Arena *arena, *scratch;
} PartsReading;

static int add_parts(const PackedResults *block, PartsReading *reading, PartsList *out) {
    PartsChoice choice = reading->choice;
    size_t width = block->width;
    while (width > 0 && !(choice.wanted & output_bit(width - 1)))
        width--;
    TRY(array_reserve(&out->sorted, out->sorted.count + choice.count));
    reading->taken = out->sorted.items + out->sorted.count;
    for (size_t i = 0; i < choice.count; i++) {
        reading->taken[reading->count].key = i;
        reading->count += !choice.chosen || choice.chosen[choice.first + i];
    }
    size_t size = sizeof(ResultParts) + width * sizeof(Value);
    uint8_t *room = arena_object(&out->arena, reading->count * size);
    if (!room)
        return SQLITE_NOMEM;
    for (size_t i = 0; i < reading->count; i++) {
        reading->taken[i].item = room + i * size;
        ResultParts *parts = sorted_parts(&reading->taken[i]);
        parts->count = (uint32_t)width;
        parts->outputs = (Value *)(parts + 1);
    }
    out->sorted.count += reading->count;
    return SQLITE_OK;
}

static int unpack_fields(const PackedResults *block, PartsReading *reading) {
    const Packed columns[] = {block->ids, block->times, block->flags, block->lengths,
                              block->touched};
    size_t count = reading->choice.count;
    int64_t *fields = arena_items(reading->scratch, FIELD_COUNT * count, sizeof *fields);
    if (!fields)
        return SQLITE_NOMEM;
    for (size_t field = 0; field < FIELD_COUNT; field++)
        if (!unpack_integers(columns[field], reading->choice.first, count, fields + field * count))
            return SQLITE_CORRUPT_VTAB;
    reading->times = fields + FIELD_TIME * count;
    for (size_t i = 0; i < reading->count; i++) {
        ResultParts *result = sorted_parts(&reading->taken[i]);
        const int64_t *own = fields + reading->taken[i].key;
        result->at = (Position){own[FIELD_TIME * count], own[FIELD_ID * count]};
        result->flags = (uint32_t)own[FIELD_FLAGS * count];
        result->end = (int64_t)((uint64_t)result->at.time + (uint64_t)own[FIELD_LENGTH * count]);
        result->touched = own[FIELD_TOUCHED * count];
        if ((uint64_t)result->at.id - 1 >= COUNT_LIMIT || (uint64_t)result->touched >= COUNT_LIMIT)
            return SQLITE_CORRUPT_VTAB;
    }
    return SQLITE_OK;
}

/* Equal keys that follow each other share their bytes. */
static int unpack_keys(Packed keys, const PartsReading *reading) {
    TRY(unpack_values(keys, reading->choice.first, reading->choice.count, reading->column,
                      reading->scratch));
    Value last = {0}, kept = {0};
    for (size_t i = 0; i < reading->count; i++) {
        const Value *key = &reading->column[reading->taken[i].key];
        if (key->type != VALUE_BLOB)
            return SQLITE_CORRUPT_VTAB;
        if (i == 0 || key->bytes != last.bytes || key->size != last.size) {
            last = kept = *key;
            TRY(value_keep(&kept, reading->arena));
        }
        sorted_parts(&reading->taken[i])->key = (Slice){kept.bytes, kept.size};
    }
    return SQLITE_OK;
}

static int unpack_extra(Packed column, size_t extra, const PartsReading *reading) {
    TRY(unpack_timed(column, reading->choice.first, reading->choice.count, reading->times,
                     reading->column, reading->scratch));
    for (size_t i = 0; i < reading->count; i++) {
        ResultParts *result = sorted_parts(&reading->taken[i]);
        const Value *value = &reading->column[reading->taken[i].key];
        if (!value_present(value))
            continue;
        if (extra >= EXTRA_REST && value->type != VALUE_BLOB)
            return SQLITE_CORRUPT_VTAB;
        if (!result->extras &&
            !(result->extras = arena_object(reading->arena, EXTRA_COUNT * sizeof(Value))))
            return SQLITE_NOMEM;
        result->extras[extra] = *value;
        TRY(value_keep(&result->extras[extra], reading->arena));
    }
    return SQLITE_OK;
}

static int unpack_output(Packed column, size_t output, const PartsReading *reading) {
    TRY(unpack_values(column, reading->choice.first, reading->choice.count, reading->column,
                      reading->scratch));
    for (size_t i = 0; i < reading->count; i++) {
        Value *out = &sorted_parts(&reading->taken[i])->outputs[output];
        *out = reading->column[reading->taken[i].key];
        if (value_has_bytes(out))
            TRY(value_keep(out, reading->arena));
    }
    return SQLITE_OK;
}

int unpack_results(const PackedResults *block, PartsChoice choice, PartsList *out, Arena *scratch) {
    PartsReading reading = {choice, .column = arena_items(scratch, choice.count, sizeof(Value)),
                            .arena = &out->arena, .scratch = scratch};
    if (!reading.column)
        return SQLITE_NOMEM;
    TRY(add_parts(block, &reading, out));
    TRY(unpack_fields(block, &reading));
    if (choice.wanted & PART_KEY_BIT)
        TRY(unpack_keys(block->keys, &reading));
    Reader columns = block->values;
    for (size_t extra = 0; block->extras >> extra && extra < EXTRA_COUNT; extra++) {
        Packed column =
            block->extras >> extra & 1 ? read_packed(&columns, block->count) : (Packed){0};
        if (column.count && (choice.wanted & PART_EXTRAS_BIT))
            TRY(unpack_extra(column, extra, &reading));
    }
    for (size_t output = 0; output < block->width && choice.wanted >= output_bit(output);
         output++) {
        Packed column = read_packed(&columns, block->count);
        if (choice.wanted & output_bit(output))
            TRY(unpack_output(column, output, &reading));
    }
    return SQLITE_OK;
}
