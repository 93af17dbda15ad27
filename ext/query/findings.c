#include "query/findings.h"

#include "base/limits.h"
#include "base/tuning.h"
#include "view/view.h"

_Static_assert(MAX_OUTPUTS <= UINT8_MAX, "a finding counts its values in one byte");

void findings_clear(Findings *findings, int output_count) {
    findings->count = findings->rowids.count = findings->rowids.list.count = 0;
    findings->output_count = output_count;
    size_t values = output_count ? (size_t)output_count : 1; /* an error's message needs one */
    findings->size =
        sizeof(Finding) + values * sizeof(FoundValue) + (findings->bare ? 0 : sizeof(uint8_t *));
    findings->shelf_bits = 63 - __builtin_clzll(SHELF_BYTES / findings->size | 1);
    arena_clear(&findings->arena);
}

/* Adds findings that have not been made, up to this count. */
static int extend(Findings *findings, size_t count) {
    ASSERT(findings->size);
    while (findings->count < count) {
        size_t shelf = findings->count >> findings->shelf_bits;
        size_t first = shelf << findings->shelf_bits, next = (shelf + 1) << findings->shelf_bits;
        size_t end = count < next ? count : next;
        if (shelf == findings->shelves.count)
            TRY(array_push(&findings->shelves, (Bytes){0}));
        TRY(array_reserve(&findings->shelves.items[shelf], (end - first) * findings->size));
        memset(findings_at(findings, findings->count), 0, (end - findings->count) * findings->size);
        findings->count = end;
    }
    return SQLITE_OK;
}

int findings_add(Findings *findings, int64_t rowid) {
    TRY(rowids_add(&findings->rowids, rowid));
    return extend(findings, findings->count + 1);
}

int findings_add_all(Findings *findings, Rowids *rowids) {
    TRY(extend(findings, rowids->count));
    array_free(&findings->rowids.list);
    findings->rowids = *rowids;
    *rowids = (Rowids){0};
    return SQLITE_OK;
}

static uint8_t *anchor_address(const Findings *findings, Finding *finding) {
    return (uint8_t *)finding + findings->size - sizeof(uint8_t *);
}

static int keep_anchor(Findings *findings, Finding *finding, Entry anchor) {
    uint8_t *start = arena_room(&findings->arena, 2 * (size_t)MAX_VARINT + anchor.body.size);
    if (!start)
        return SQLITE_NOMEM;
    uint8_t *body = put_varint(put_signed(start, anchor.at.time), anchor.body.size);
    arena_end(&findings->arena, put_slice(body, anchor.body));
    memcpy(anchor_address(findings, finding), (const void *)&start, sizeof start);
    return SQLITE_OK;
}

/*
** NULL if memory ran out. The caller adds the values. The fields are stored one by one, as copying
** a struct that has just been built from bytes makes the processor wait.
*/
static Finding *place_finding(Findings *findings, size_t index, Entry anchor, Status status,
                              Drop drop, uint8_t flags) {
    Finding *finding = findings_at(findings, index);
    if (!findings->bare && !finding->made && keep_anchor(findings, finding, anchor) != SQLITE_OK)
        return NULL;
    finding->made = true;
    finding->status = (uint8_t)status;
    finding->drop = (int8_t)drop;
    finding->flags = flags;
    finding->count = 0;
    return finding;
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
    Finding *finding =
        place_finding(findings, index, anchor, result_status(flags, status), DROP_NONE, flags);
    if (!finding)
        return SQLITE_NOMEM;
    finding->count = count;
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
    return place_finding(findings, index, anchor, status, drop, RESULT_DEFERRED) ? SQLITE_OK
                                                                                 : SQLITE_NOMEM;
}

Entry findings_anchor(const Findings *findings, size_t index) {
    ASSERT(!findings->bare);
    const uint8_t *start;
    memcpy((void *)&start, anchor_address(findings, findings_at(findings, index)), sizeof start);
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
    for (size_t i = 0; i < findings->shelves.count; i++)
        array_free(&findings->shelves.items[i]);
    array_free(&findings->shelves);
    *findings = (Findings){0};
}
