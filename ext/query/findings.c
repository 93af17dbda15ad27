#include "query/findings.h"

#include "base/limits.h"
#include "view/view.h"

_Static_assert(MAX_OUTPUTS <= UINT8_MAX, "a finding counts its values in one byte");

void findings_clear(Findings *findings, int output_count) {
    findings->count = findings->rowids.count = findings->rowids.list.count = 0;
    findings->output_count = output_count;
    arena_clear(&findings->arena);
}

int findings_add(Findings *findings, int64_t rowid) {
    TRY(rowids_add(&findings->rowids, rowid));
    return array_push(findings, NULL);
}

int findings_add_all(Findings *findings, Rowids *rowids) {
    TRY(array_reserve(findings, rowids->count + 1));
    memset((void *)findings->items, 0, rowids->count * sizeof(Finding *));
    findings->count = rowids->count;
    array_free(&findings->rowids.list);
    findings->rowids = *rowids;
    *rowids = (Rowids){0};
    return SQLITE_OK;
}

/* NULL if memory ran out. The caller fills in the values. */
static Finding *place_finding(Findings *findings, size_t index, Entry anchor,
                              const Finding *fields) {
    size_t size = sizeof *fields + fields->count * sizeof(FoundValue);
    size_t room = findings->bare ? size : size + 2 * (size_t)MAX_VARINT + anchor.body.size;
    uint8_t *start = arena_bytes(&findings->arena, room);
    if (!start)
        return NULL;
    if (!findings->bare) {
        uint8_t *body = put_varint(put_signed(start + size, anchor.at.time), anchor.body.size);
        arena_unwind(&findings->arena, room - (size_t)(put_slice(body, anchor.body) - start));
    }
    memcpy(start, fields, sizeof *fields);
    return findings->items[index] = (Finding *)start;
}

OUT_OF_LINE static int keep_bytes(Arena *arena, const Value *value, FoundValue *out) {
    uint8_t *copy = arena_bytes(arena, sizeof value->size + value->size);
    if (!copy)
        return SQLITE_NOMEM;
    memcpy(copy, &value->size, sizeof value->size);
    put_slice(copy + sizeof value->size, (Slice){value->bytes, value->size});
    out->type = (int8_t)(value->json ? FOUND_JSON : value->type);
    memcpy(out->inner, (const void *)&copy, sizeof copy);
    return SQLITE_OK;
}

static int keep_value(Arena *arena, const Value *value, FoundValue *out) {
    if (value->type >= VALUE_TEXT)
        return keep_bytes(arena, value, out);
    out->type = (int8_t)value->type;
    memcpy(out->inner, &value->integer, sizeof out->inner);
    return SQLITE_OK;
}

int findings_put(Findings *findings, size_t index, Entry anchor, Status status,
                 const Outcome *outcome) {
    uint8_t flags = outcome_flags(outcome);
    uint8_t count = flags ? flags == RESULT_ERROR : (uint8_t)findings->output_count;
    Finding fields = {(uint8_t)result_status(flags, status), DROP_NONE, flags, count};
    Finding *finding = place_finding(findings, index, anchor, &fields);
    if (!finding)
        return SQLITE_NOMEM;
    if (flags == RESULT_ERROR) {
        Value message = value_string(VALUE_TEXT, outcome->message);
        return keep_bytes(&findings->arena, &message, finding->values);
    }
    const Value *values = count ? outcome->values : NULL;
    for (size_t i = 0; i < count; i++)
        TRY(keep_value(&findings->arena, &values[i], &finding->values[i]));
    return SQLITE_OK;
}

int findings_put_none(Findings *findings, size_t index, Entry anchor, Status status, Drop drop) {
    Finding fields = {(uint8_t)status, (int8_t)drop, RESULT_DEFERRED, 0};
    return place_finding(findings, index, anchor, &fields) ? SQLITE_OK : SQLITE_NOMEM;
}

Entry findings_anchor(const Findings *findings, size_t index) {
    ASSERT(!findings->bare);
    const Finding *finding = findings->items[index];
    const uint8_t *start = (const uint8_t *)(finding->values + finding->count);
    Reader header = reader_of((Slice){start, 2 * (size_t)MAX_VARINT});
    Position at = {read_signed(&header), rowids_get(&findings->rowids, index)};
    size_t size = read_varint(&header);
    return (Entry){at, {header.at, size}};
}

Value finding_value(const Finding *finding, int index) {
    if (index >= finding->count)
        return (Value){0};
    const FoundValue *found = &finding->values[index];
    Value value = {.type = found->type};
    memcpy(&value.integer, found->inner, sizeof found->inner);
    if (found->type < VALUE_TEXT)
        return value;
    memcpy(&value.size, value.bytes, sizeof value.size);
    return value_of_bytes(found->type == VALUE_BLOB ? VALUE_BLOB : VALUE_TEXT,
                          (Slice){value.bytes + sizeof value.size, value.size},
                          found->type == FOUND_JSON);
}

void findings_free(Findings *findings) {
    array_free(&findings->rowids.list);
    arena_free(&findings->arena);
    array_free(findings);
}
