/*
** Where a query's results wait to be read.
**
** Findings hold the values of a ResultBatch for longer. A table's are all held at once, so each is
** packed. But all have one size, so that they lie in the order in which they are read, whatever the
** order in which they were made, and any value can be read without decoding the others.
**
** Windows may change until the last row has been seen, so they wait in a WindowList first.
*/
#include "query/query.h"

/* ---- Findings -------------------------------------------------------------------------------- */

enum { FOUND_JSON = VALUE_BLOB + 1 };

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

int findings_extend(Findings *findings, size_t count) {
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
    return findings_extend(findings, findings->count + 1);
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
                              Drop drop, uint16_t flags) {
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
                 const ResultBatch *batch, size_t result) {
    size_t count = batch->width;
    const Value *values = count ? batch->values + result * count : NULL;
    Finding *finding = place_finding(findings, index, anchor, result_status(batch->flags, status),
                                     DROP_NONE, (uint16_t)batch->flags);
    if (!finding)
        return SQLITE_NOMEM;
    finding->count = (uint8_t)count;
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

size_t findings_find(const Findings *findings, int64_t rowid) {
    size_t low = 0;
    SKIP_WHILE(low, findings->count, rowids_get(&findings->rowids, low) < rowid);
    return low;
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

/* ---- Windows --------------------------------------------------------------------------------- */

typedef struct KeyWindows {
    MapNode node;
    Windows windows;
} KeyWindows;

int window_list_lend(void *context, Key key, const Sortable *entries, size_t count, Windows **out) {
    (void)entries, (void)count;
    WindowList *list = context;
    KeyWindows *found = map_first(&list->by_key, key.hash);
    while (found && !key_equal(list->def, found->windows.key, key.bytes))
        found = map_next(&found->node);
    if (!found) {
        found = arena_object(&list->arena, sizeof *found);
        key.bytes.data = arena_copy(&list->arena, key.bytes.data, key.bytes.size);
        if (!found || !key.bytes.data)
            return SQLITE_NOMEM;
        *found = (KeyWindows){{NULL, key.hash}, {.key = key.bytes, .arena = &list->arena}};
        TRY(array_push(&list->keys, (Sortable){key.hash, found}));
        TRY(map_add(&list->by_key, &found->node));
    }
    *out = &found->windows;
    return SQLITE_OK;
}

int window_list_fill(const WindowList *list, Pass *pass) {
    pass->members->as_of = pass->members->through;
    pass->members->greatest = INT64_MAX;
    for (size_t i = 0; i < list->keys.count; i++) {
        const KeyWindows *key = list->keys.items[i].item;
        TRY(pass_fill(pass, (Key){key->node.hash, key->windows.key}));
    }
    return SQLITE_OK;
}

static KeyWindows *listed_key(const WindowList *list, size_t index) {
    return (KeyWindows *)list->keys.items[index].item;
}

/* While they are sorted, a window's `id` is the index of its key. */
static int sort_windows(const WindowList *list, Engine *engine, Sortables *out, char **error) {
    for (size_t key = 0; key < list->keys.count; key++) {
        const Windows *windows = &listed_key(list, key)->windows;
        for (size_t i = 0; i < windows->list.count; i++) {
            Window *window = &windows->list.items[i];
            window->id = (int64_t)key;
            if (!window->ahead && (!list->starts || bounds_hold(*list->starts, window->start)))
                TRY(array_push(out, (Sortable){signed_key(window->start), window}));
        }
    }
    return engine_sort(engine, out->items, out->count, error);
}

static int add_window(const WindowList *list, Slice key, const Window *window,
                      const Present *present, Findings *findings, Bytes *record, char **error) {
    const Question *question = present->question;
    Value values[MAX_OUTPUTS];
    ResultBatch result = {.count = 1, .flags = window->flags, .values = values};
    Status status;
    if (window->flags & RESULT_ERROR) {
        values[result.width++] = value_of_bytes(VALUE_TEXT, window->outputs, false);
    } else if (!window->flags) {
        result.width = (size_t)findings->output_count;
        values_decode(window->outputs, values, result.width, PACK_OUTPUTS);
    }
    TRY(window_record(question, key, window->start, window->end, record));
    Life life = life_of_window(question, window);
    if (list->source) {
        life.at.id = 1;
        TRY(view_input_touch(list->source, key, &life, error));
    }
    TRY(present_status(present, life, key, true, &status, error));
    TRY(findings_add(findings, (int64_t)findings->count + 1));
    return findings_put(findings, findings->count - 1,
                        (Entry){start_of(window->start), bytes_slice(record)}, status, &result, 0);
}

int window_list_finish(const WindowList *list, Engine *engine, const Present *present,
                       Findings *out, char **error) {
    Sortables sorted = {0};
    Bytes record = {0};
    int rc = sort_windows(list, engine, &sorted, error);
    for (size_t i = 0; i < sorted.count && rc == SQLITE_OK; i++) {
        const Window *window = sorted.items[i].item;
        Slice key = listed_key(list, (size_t)window->id)->windows.key;
        rc = add_window(list, key, window, present, out, &record, error);
        rc = rc == SQLITE_OK ? engine_worked(engine, 1, error) : rc;
    }
    array_free(&sorted);
    array_free(&record);
    return rc;
}

void window_list_free(WindowList *list) {
    for (size_t i = 0; i < list->keys.count; i++)
        windows_free(&listed_key(list, i)->windows);
    array_free(&list->keys);
    map_free(&list->by_key, NULL);
    arena_free(&list->arena);
}
