#include "query/window_list.h"

#include "base/limits.h"
#include "engine/windows.h"

typedef struct KeyWindows {
    MapNode node;
    Windows windows;
} KeyWindows;

int window_list_get(WindowList *list, const StreamDef *def, Key key, Windows **out) {
    KeyWindows *found = map_first(&list->by_key, key.hash);
    while (found && !key_equal(def, found->windows.key, key.bytes))
        found = map_next(&found->node);
    if (!found) {
        found = arena_object(&list->arena, sizeof *found);
        key.bytes.data = arena_copy(&list->arena, key.bytes.data, key.bytes.size);
        if (!found || !key.bytes.data)
            return SQLITE_NOMEM;
        *found = (KeyWindows){{NULL, key.hash}, {.key = key.bytes, .answers = &list->arena}};
        TRY(array_push(&list->keys, found));
        TRY(map_add(&list->by_key, &found->node));
    }
    *out = &found->windows;
    return SQLITE_OK;
}

/* While they are sorted, a window's `id` is the index of its key. */
static int sort_windows(const WindowList *list, Engine *engine, Sortables *out, char **error) {
    for (size_t key = 0; key < list->keys.count; key++) {
        const Windows *windows = &list->keys.items[key]->windows;
        for (size_t i = 0; i < windows->list.count; i++) {
            Window *window = &windows->list.items[i];
            window->id = (int64_t)key;
            TRY(array_push(out, (Sortable){signed_key(window->start), window}));
        }
    }
    return engine_sort(engine, out->items, out->count, error);
}

static int add_window(Slice key, const Window *window, const Present *present, Findings *findings,
                      Bytes *record, char **error) {
    const Question *question = present->question;
    const Answer *answer = window->answer;
    Value values[MAX_OUTPUTS];
    Slice message = answer_message(answer);
    Outcome outcome = {answer->flags ? NULL : values, {(const char *)message.data, message.size}};
    Status status;
    values_decode(answer_outputs(answer), values, (size_t)findings->output_count, PACK_OUTPUTS);
    TRY(window_record(question, key, window->start, window->end, record));
    TRY(present_status(present, life_of_window(question, window), key, true, &status, error));
    TRY(findings_add(findings, (int64_t)findings->count + 1));
    return findings_put(findings, findings->count - 1,
                        (Entry){start_of(window->start), bytes_slice(record)}, status,
                        answer->flags & RESULT_EXPIRED ? NULL : &outcome);
}

int window_list_finish(const WindowList *list, Engine *engine, const Present *present,
                       Findings *out, char **error) {
    Sortables sorted = {0};
    Bytes record = {0};
    int rc = sort_windows(list, engine, &sorted, error);
    for (size_t i = 0; i < sorted.count && rc == SQLITE_OK; i++) {
        const Window *window = sorted.items[i].item;
        Slice key = list->keys.items[window->id]->windows.key;
        rc = add_window(key, window, present, out, &record, error);
        rc = rc == SQLITE_OK ? engine_worked(engine, 1, error) : rc;
    }
    array_free(&sorted);
    array_free(&record);
    return rc;
}

void window_list_free(WindowList *list) {
    for (size_t i = 0; i < list->keys.count; i++)
        windows_free(&list->keys.items[i]->windows);
    array_free(&list->keys);
    map_free(&list->by_key, NULL);
    arena_free(&list->arena);
}
