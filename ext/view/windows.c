/*
** Moves windows between a view's blocks, which hold one each, and the engine. Nothing is written
** until everything has been read and computed, so that a settle which fails can be repeated.
*/
#include "view/internal.h"

int window_block_result(const View *view, const Block *block, Result *out, char **error) {
    EntryReader reader = entries_of(bytes_slice(&block->entries));
    Entry entry;
    *out = (Result){0};
    if (!read_entry(&reader, &entry) || entry.at.id != block->id || entry.at.time != block->least)
        return blocks_damaged(&view->results, block->id, error);
    return view_result(view, &entry, out, error);
}

void window_store_start(WindowStore *store, Key key) {
    Windows *windows = &store->windows;
    windows->list.count = windows->gone.count = 0;
    windows->key = key.bytes;
    windows->answers = &store->arena;
}

int window_store_add(WindowStore *store, const Block *block, const Result *result) {
    const View *view = &store->writer->view;
    StoredWindow stored = {.block = *block};
    stored.block.entries.items =
        arena_copy(&store->arena, block->entries.items, block->entries.count);
    if (!stored.block.entries.items)
        return SQLITE_NOMEM;
    TRY(window_block_result(view, &stored.block, &stored.result, store->error));
    TRY(array_push(&store->stored, stored));
    Window window = {.start = result->at.time,
                     .touched = result->touched,
                     .id = (int64_t)store->stored.count,
                     .deferred = result->flags & RESULT_DEFERRED,
                     .expired = result->flags & RESULT_EXPIRED};
    window_record_end(view_question(view), result->shown, &window.end);
    return array_push(&store->windows.list, window);
}

/*
** Finds the key's next window from a place, which it moves there. Its rowid is 0 if there is none.
*/
static int find_next(WindowStore *store, Key key, bool backward, Position *at, Result *out) {
    View *view = &store->writer->view;
    for (;;) {
        TRY(blocks_by_time(&view->results, &key.hash, *at, backward, &store->block, store->error));
        *at = (Position){store->block.least, store->block.id};
        if (at->id == 0)
            return SQLITE_OK;
        TRY(window_block_result(view, &store->block, out, store->error));
        if (!(out->flags & RESULT_GONE) &&
            key_equal_by_value(view_question(view)->anchors, out->shown, key.bytes))
            return SQLITE_OK;
    }
}

static int find_near(WindowStore *store, const Sortable *entries, size_t count) {
    const Question *question = view_question(&store->writer->view);
    bool sessions = question->shape == SHAPE_SESSIONS;
    Wide back = sessions ? question->gap : question->life.after, ahead = sessions ? back : 0;
    store->near.start = store->near.count = 0;
    for (size_t i = 0; i < count; i++) {
        int64_t time = sorted_row(&entries[i])->at.time;
        TRY(stale_add(&store->near,
                      (Interval){position_at(time - back), position_at(time + ahead + 1)}));
    }
    return SQLITE_OK;
}

/* A session that starts before an interval may reach into it. */
static int load_earlier(WindowStore *store, Key key, Position from, Position loaded) {
    Result result;
    TRY(find_next(store, key, true, &from, &result));
    return from.id && position_less(loaded, from) ? window_store_add(store, &store->block, &result)
                                                  : SQLITE_OK;
}

int window_store_load(WindowStore *store, Key key, const Sortable *entries, size_t count) {
    window_store_start(store, key);
    TRY(find_near(store, entries, count));
    Position loaded = BOTTOM;
    for (Interval near; stale_take(&store->near, TOP, &near);) {
        if (position_less(loaded, near.from) &&
            view_question(&store->writer->view)->shape == SHAPE_SESSIONS)
            TRY(load_earlier(store, key, near.from, loaded));
        for (loaded = position_max(loaded, near.from); position_less(loaded, near.to);) {
            Result result;
            TRY(find_next(store, key, false, &loaded, &result));
            if (loaded.id == 0)
                return SQLITE_OK;
            TRY(window_store_add(store, &store->block, &result));
        }
    }
    return SQLITE_OK;
}

int window_store_keep(WindowStore *store, Key key) {
    const Windows *windows = &store->windows;
    key.bytes.data = arena_copy(&store->arena, key.bytes.data, key.bytes.size);
    if (!key.bytes.data)
        return SQLITE_NOMEM;
    for (size_t i = 0; i < windows->gone.count; i++)
        TRY(array_push(&store->changes, (WindowChange){{.id = windows->gone.items[i]}, key, true}));
    for (size_t i = 0; i < windows->list.count; i++) {
        const Window *window = &windows->list.items[i];
        if (window->changed)
            TRY(array_push(&store->changes, (WindowChange){*window, key, false}));
        if (window->answer && (window->answer->flags & RESULT_ERROR))
            TRY(view_writer_note_error(store->writer, answer_message(window->answer)));
    }
    return SQLITE_OK;
}

/* A window keeps the spelling of the key that it was made with. */
static int window_revise(WindowStore *store, const WindowChange *change, Result *result) {
    ViewWriter *writer = store->writer;
    const Question *question = view_question(&writer->view);
    const Window *window = &change->window;
    bool has_sink = view_has_sink(&writer->view);
    if (change->gone) {
        result_revise(result, has_sink, result->shown, (Slice){0}, RESULT_GONE);
        return SQLITE_OK;
    }
    Slice key = window->id ? record_key(question->anchors, result->shown).bytes : change->key.bytes;
    TRY(window_record(question, key, window->start, window->end, &writer->engine.record));
    result->at.time = window->start;
    result->touched = window->touched;
    result_revise(result, has_sink, bytes_slice(&writer->engine.record),
                  window->answer ? answer_outputs(window->answer) : (Slice){0},
                  window->answer ? window->answer->flags : RESULT_DEFERRED);
    return SQLITE_OK;
}

typedef struct {
    WindowChange *change;
    Result result;
    Marks marks;
} Pending;

static int prepare_write(WindowStore *store, Pending *pending, Progress *progress) {
    const View *view = &store->writer->view;
    int64_t index = pending->change->window.id - 1;
    Result *result = &pending->result;
    *result = index >= 0
                  ? store->stored.items[index].result
                  : (Result){.at.id = ++progress->last_window,
                             .flags = RESULT_WINDOW | (view_has_sink(view) ? RESULT_UNSENT : 0)};
    TRY(window_revise(store, pending->change, result));
    result->shown.data = arena_copy(&store->arena, result->shown.data, result->shown.size);
    if (!result->shown.data)
        return SQLITE_NOMEM;
    pending->marks = NO_MARKS;
    return view_has_marks(view) ? view_marks(view, result, &pending->marks, store->error)
                                : SQLITE_OK;
}

static int window_write_window(WindowStore *store, BlockWriter *blocks, const Pending *pending) {
    const Result *result = &pending->result;
    int64_t index = pending->change->window.id - 1;
    blocks->old = index >= 0 ? store->stored.items[index].block : (Block){0};
    blocks->old.hash = pending->change->key.hash;
    writer_start(blocks);
    if (!(result->flags & RESULT_GONE) || (result->flags & RESULT_REVISED))
        TRY(result_write(result, blocks, &pending->marks, SIZE_MAX, store->error));
    return writer_finish(blocks, store->error);
}

/* Sessions cannot take an entry twice, so they note how far they have come with every write. */
static int write_all(WindowStore *store, Pending *pending, BlockWriter *blocks, int64_t applied) {
    ViewWriter *writer = store->writer;
    Progress progress = writer->progress;
    for (size_t i = 0; i < store->changes.count; i++) {
        pending[i].change = &store->changes.items[i];
        TRY(prepare_write(store, &pending[i], &progress));
    }
    for (size_t i = 0; i < store->changes.count; i++)
        TRY(window_write_window(store, blocks, &pending[i]));
    bool saves =
        progress.last_window != writer->progress.last_window ||
        (view_question(&writer->view)->shape == SHAPE_SESSIONS && applied > progress.applied);
    progress.applied = applied > progress.applied ? applied : progress.applied;
    return saves ? view_writer_save_progress(writer, progress, store->error) : SQLITE_OK;
}

int window_store_write(WindowStore *store, int64_t applied) {
    if (store->changes.count == 0)
        return SQLITE_OK;
    Pending *pending = sqlite3_malloc64(store->changes.count * sizeof *pending);
    BlockWriter blocks = block_writer(&store->writer->view.results);
    int rc = pending ? write_all(store, pending, &blocks, applied) : SQLITE_NOMEM;
    stream_end_writes(store->writer->view.stream, rc);
    blocks.old = (Block){0}; /* its bytes are the arena's */
    writer_free(&blocks);
    sqlite3_free(pending);
    return rc;
}

void window_store_free(WindowStore *store) {
    windows_free(&store->windows);
    array_free(&store->stored);
    array_free(&store->changes);
    arena_free(&store->arena);
    array_free(&store->near);
    array_free(&store->block.entries);
}
