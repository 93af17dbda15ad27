/*
** One stored result of a view, in its two forms: the body of an entry, and the parts that a packed
** block is made of. Either gives the other back byte for byte.
*/
#include "store/internal.h"

/* ---- As an entry ----------------------------------------------------------------------------- */

enum { HAS_TOUCHED = RESULT_WINDOW | RESULT_REOPENED };

bool result_decode(const Entry *entry, Result *out) {
    Reader reader = reader_of(entry->body);
    uint64_t size = read_varint(&reader);
    out->at = entry->at;
    out->parts = NULL;
    out->flags = size & 1 ? (unsigned)read_varint(&reader) : 0;
    out->shown = read_slice(&reader, size >> 1);
    out->touched = out->flags & HAS_TOUCHED ? read_count(&reader) : 0;
    out->sent = out->flags & RESULT_REVISED ? read_sized(&reader) : (Slice){0};
    out->sent_shown = out->flags & RESULT_MOVED ? read_sized(&reader) : (Slice){0};
    out->outputs = read_rest(&reader);
    return !reader.bad;
}

static size_t sized_size(Slice slice) {
    return varint_size(slice.size) + slice.size;
}

static uint8_t *put_sized(uint8_t *out, Slice slice) {
    return put_slice(put_varint(out, slice.size), slice);
}

static size_t flagged_fields_size(const Result *result) {
    return varint_size(result->flags) +
           (result->flags & HAS_TOUCHED ? varint_size((uint64_t)result->touched) : 0) +
           (result->flags & RESULT_REVISED ? sized_size(result->sent) : 0) +
           (result->flags & RESULT_MOVED ? sized_size(result->sent_shown) : 0);
}

size_t result_size(const Result *result) {
    return varint_size(result->shown.size << 1) + result->shown.size + result->outputs.size +
           (result->flags ? flagged_fields_size(result) : 0);
}

uint8_t *result_put(uint8_t *at, const Result *result) {
    unsigned flags = result->flags;
    at = put_varint(at, result->shown.size << 1 | (flags != 0));
    at = put_slice(flags ? put_varint(at, flags) : at, result->shown);
    if (flags & HAS_TOUCHED)
        at = put_varint(at, (uint64_t)result->touched);
    if (flags & RESULT_REVISED)
        at = put_sized(at, result->sent);
    if (flags & RESULT_MOVED)
        at = put_sized(at, result->sent_shown);
    return put_slice(at, result->outputs);
}

Result result_as_sent(const Result *result) {
    Result sent = *result;
    sent.outputs = result->flags & RESULT_REVISED ? result->sent : result->outputs;
    sent.shown = result->flags & RESULT_MOVED ? result->sent_shown : result->shown;
    return sent;
}

void result_revise(Result *result, bool has_sink, Slice shown, Slice outputs, unsigned outcome) {
    unsigned changes = 0;
    if (has_sink && !(result->flags & RESULT_UNSENT)) {
        Result sent = result_as_sent(result);
        result->sent = sent.outputs;
        result->sent_shown = sent.shown;
        if (!slice_equal(sent.shown, shown))
            changes = RESULT_MOVED | RESULT_REVISED;
        else if (!slice_equal(sent.outputs, outputs) || (outcome & ~(unsigned)RESULT_ERROR))
            changes = RESULT_REVISED;
    }
    result->flags =
        (result->flags & (RESULT_UNSENT | HAS_TOUCHED | RESULT_HIDDEN)) | outcome | changes;
    result->shown = shown;
    result->outputs = outputs;
}

/* ---- As parts -------------------------------------------------------------------------------- */

static Value blob_if(bool present, Slice bytes) {
    return present ? value_of_bytes(VALUE_BLOB, bytes, false) : (Value){0};
}

/* Takes the next value, unless it is NULL or long, or was not stored as put_value() would. */
static Value take_plain_value(Reader *rest) {
    uint8_t stored[256];
    Reader after = *rest;
    Value value = read_value(&after);
    if (after.bad || !value_present(&value) || value_room(&value) > sizeof stored ||
        !slice_equal((Slice){stored, (size_t)(put_value(stored, &value) - stored)},
                     (Slice){rest->at, (size_t)(after.at - rest->at)}))
        return (Value){0};
    *rest = after;
    return value;
}

OUT_OF_LINE static int take_extras(const Result *result, Arena *arena, ResultParts *parts) {
    Reader rest = reader_of(result->shown);
    Value *extras = parts->extras = arena_items(arena, EXTRA_COUNT, sizeof *extras);
    if (!extras)
        return SQLITE_NOMEM;
    read_slice(&rest, parts->key.size);
    extras[EXTRA_FIRST] = take_plain_value(&rest);
    extras[EXTRA_SECOND] = take_plain_value(&rest);
    Slice others = read_rest(&rest);
    extras[EXTRA_REST] = blob_if(others.size, others);
    extras[EXTRA_SENT] = blob_if(result->flags & RESULT_REVISED, result->sent);
    extras[EXTRA_SENT_SHOWN] = blob_if(result->flags & RESULT_MOVED, result->sent_shown);
    for (size_t i = 0; i < EXTRA_COUNT; i++)
        TRY(value_keep(&extras[i], arena));
    return SQLITE_OK;
}

int result_parts(const Result *result, size_t key_size, Value *outputs, size_t count, Arena *arena,
                 ResultParts **out) {
    ResultParts *parts = *out = arena_items(arena, 1, sizeof *parts);
    if (!parts)
        return SQLITE_NOMEM;
    *parts = (ResultParts){result->at,
                           result->at.time,
                           result->touched,
                           .key = {result->shown.data, key_size},
                           .flags = result->flags,
                           (uint32_t)count,
                           outputs};
    bool has_extras = result->shown.size > key_size || (result->flags & RESULT_REVISED);
    return has_extras ? take_extras(result, arena, parts) : SQLITE_OK;
}

int result_take_apart(const Result *result, size_t key_size, Arena *arena, ResultParts **out) {
    Value decoded[MAX_PARTS];
    size_t count = MAX_PARTS;
    if (!outputs_decode(result->outputs, decoded, &count))
        return SQLITE_CORRUPT_VTAB;
    Value *outputs = arena_items(arena, 1, count * sizeof(Value) + key_size);
    if (!outputs)
        return SQLITE_NOMEM;
    for (size_t i = 0; i < count; i++) {
        outputs[i] = decoded[i];
        TRY(value_keep(&outputs[i], arena));
    }
    TRY(result_parts(result, key_size, outputs, count, arena, out));
    put_slice((uint8_t *)(outputs + count), (*out)->key);
    (*out)->key.data = (const uint8_t *)(outputs + count);
    return SQLITE_OK;
}

static Slice extra_bytes(const ResultParts *parts, size_t extra) {
    const Value *value = parts->extras ? &parts->extras[extra] : &(Value){0};
    return (Slice){value->bytes, value->size};
}

int result_show_all(Result *result, Bytes *room) {
    const ResultParts *parts = result->parts;
    const Value *extras = parts->extras;
    room->count = 0;
    if (!extras)
        return SQLITE_OK;
    uint8_t *at = bytes_room(room, parts->key.size + values_room(extras, EXTRA_SENT));
    if (!at)
        return SQLITE_NOMEM;
    at = put_slice(at, parts->key);
    for (size_t i = 0; i < EXTRA_REST && value_present(&extras[i]); i++)
        at = put_value(at, &extras[i]);
    bytes_end(room, put_slice(at, extra_bytes(parts, EXTRA_REST)));
    result->shown = bytes_slice(room);
    return SQLITE_OK;
}

int result_put_together(Result *result, Bytes *room) {
    const ResultParts *parts = result->parts;
    size_t shown = room->count;
    uint8_t *at = bytes_room(room, values_room(parts->outputs, parts->count));
    if (!at)
        return SQLITE_NOMEM;
    bytes_end(room, put_outputs(at, parts->outputs, parts->count));
    if (shown)
        result->shown = (Slice){room->items, shown};
    result->outputs = (Slice){at, room->count - shown};
    result->sent = extra_bytes(parts, EXTRA_SENT);
    result->sent_shown = extra_bytes(parts, EXTRA_SENT_SHOWN);
    result->parts = NULL;
    return SQLITE_OK;
}

OUT_OF_LINE int parts_append_entry(const ResultParts *parts, Position last, Bytes *room,
                                   Bytes *out) {
    Result result = result_of_parts(parts);
    TRY(result_show_all(&result, room));
    TRY(result_put_together(&result, room));
    size_t size = result_size(&result);
    uint8_t *at = bytes_room(out, ENTRY_HEADER_ROOM + size);
    if (!at)
        return SQLITE_NOMEM;
    bytes_end(out, result_put(put_entry_header(at, last, result.at, size), &result));
    return SQLITE_OK;
}

OUT_OF_LINE int results_expand(Slice packed, Block *out) {
    PackedResults results;
    PartsList list = {0};
    Arena scratch = {0};
    Bytes room = {0};
    int rc = packed_results_open(packed, &results)
                 ? unpack_results(&results, (PartsChoice){0, results.count, NULL, ALL_PARTS}, &list,
                                  &scratch)
                 : SQLITE_CORRUPT_VTAB;
    for (size_t i = 0; rc == SQLITE_OK && i < list.sorted.count; i++) {
        const ResultParts *parts = sorted_parts(&list.sorted.items[i]);
        rc = parts->at.id > out->last.id
                 ? parts_append_entry(parts, out->last, &room, &out->entries)
                 : SQLITE_CORRUPT_VTAB;
        out->last = parts->at;
    }
    parts_free(&list);
    arena_free(&scratch);
    array_free(&room);
    return rc;
}
