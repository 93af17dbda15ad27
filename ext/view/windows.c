/*
** The tasks of views of windows or sessions. Each window has a block to itself, which is found by
** its key's hash and its start.
**
** A pass lends the engine the stored windows that lie near a key's new entries, and notes what the
** engine changed. Nothing is written until all has been read and computed, so that an update which
** fails can be repeated.
*/
#include "view/internal.h"

typedef struct StoredWindow {
    Block block; /* its entries are in the arena */
    Result result;
} StoredWindow;

typedef struct WindowChange {
    Window window;
    Key key;
    bool gone;
    Result result; /* as it is to be written */
    Marks marks;
} WindowChange;

int window_block_result(const View *view, const Block *block, Result *out, char **error) {
    EntryReader reader = entries_of(bytes_slice(&block->entries));
    Entry entry;
    *out = (Result){0};
    if (!read_entry(&reader, &entry) || entry.at.id != block->id || entry.at.time != block->least)
        return blocks_damaged(&view->results, block->id, error);
    return view_result(view, &entry, out, error);
}

static bool has_sessions(const ViewPass *work) {
    return view_question(&work->writer->view)->shape == SHAPE_SESSIONS;
}

/* ---- Lending windows to the engine ----------------------------------------------------------- */

/* Keeps a copy of the block, as the last of `stored`. */
static int hold_window(ViewPass *work, const Block *block) {
    WindowStore *store = &work->windows;
    StoredWindow stored = {.block = *block};
    stored.block.entries.items =
        arena_copy(&store->arena, block->entries.items, block->entries.count);
    if (!stored.block.entries.items)
        return SQLITE_NOMEM;
    TRY(window_block_result(&work->writer->view, &stored.block, &stored.result, work->error));
    return array_push(&store->stored, stored);
}

static Windows *start_lending(WindowStore *store, Key key) {
    store->lent.list.count = store->lent.gone.count = 0;
    store->lent.key = key.bytes;
    store->lent.arena = &store->arena;
    return &store->lent;
}

/* It starts later than those lent so far. */
static int lend_window(ViewPass *work, int64_t id, bool changed) {
    const Result *result = &work->windows.stored.items[id - 1].result;
    Window window = {.start = result->at.time,
                     .touched = result->touched,
                     .id = id,
                     .flags = result->flags & RESULT_DEFERRED,
                     .expired = result->flags & RESULT_EXPIRED,
                     .changed = changed};
    window_record_end(view_question(&work->writer->view), result->shown, &window.end);
    return array_push(&work->windows.lent.list, window);
}

static int lend_block(ViewPass *work) {
    TRY(hold_window(work, &work->windows.block));
    return lend_window(work, (int64_t)work->windows.stored.count, false);
}

/* Reads the block of the key's next window from a place, and moves there; or to rowid 0. */
static int find_next_window(ViewPass *work, Key key, bool backward, Position *at) {
    View *view = &work->writer->view;
    Block *block = &work->windows.block;
    for (Result result;;) {
        TRY(blocks_by_time(&view->results, &key.hash, *at, backward, block, work->error));
        *at = (Position){block->least, block->id};
        if (at->id == 0)
            return SQLITE_OK;
        TRY(window_block_result(view, block, &result, work->error));
        if (!(result.flags & RESULT_GONE) &&
            key_equal_by_value(view_question(view)->anchors, result.shown, key.bytes))
            return SQLITE_OK;
    }
}

/* Where the windows that these entries may touch can start. */
static int find_near(ViewPass *work, const Sortable *entries, size_t count) {
    const Question *question = view_question(&work->writer->view);
    Intervals *near = &work->windows.near;
    Wide back = has_sessions(work) ? question->gap : question->life.after;
    Wide ahead = has_sessions(work) ? question->gap : 0;
    near->start = near->count = 0;
    for (size_t i = 0; i < count; i++) {
        int64_t time = sorted_row(&entries[i])->at.time;
        TRY(intervals_add(near,
                          (Interval){position_at(time - back), position_at(time + ahead + 1)}));
    }
    return SQLITE_OK;
}

/* A session that starts before an interval may reach into it. */
static int lend_earlier(ViewPass *work, Key key, Position from, Position lent) {
    TRY(find_next_window(work, key, true, &from));
    return from.id && position_less(lent, from) ? lend_block(work) : SQLITE_OK;
}

static int lend_near(void *context, Key key, const Sortable *entries, size_t count, Windows **out) {
    ViewPass *work = context;
    *out = start_lending(&work->windows, key);
    TRY(find_near(work, entries, count));
    Position lent = BOTTOM;
    for (Interval near; intervals_take(&work->windows.near, TOP, &near);) {
        if (position_less(lent, near.from) && has_sessions(work))
            TRY(lend_earlier(work, key, near.from, lent));
        for (lent = position_max(lent, near.from); position_less(lent, near.to);) {
            TRY(find_next_window(work, key, false, &lent));
            if (lent.id == 0)
                return SQLITE_OK;
            TRY(lend_block(work));
        }
    }
    return SQLITE_OK;
}

/* A deferred window is listed as an anchor whose rowid is the window's id. */
static int list_deferred_window(ViewPass *work, const Block *block) {
    const WindowStore *store = &work->windows;
    TRY(hold_window(work, block));
    const Result *result = &store->stored.items[store->stored.count - 1].result;
    Position at = {result->at.time, (int64_t)store->stored.count};
    return result->flags & RESULT_DEFERRED ? list_anchor(work, at, result->shown) : SQLITE_OK;
}

/* One that is not ready after all stays deferred, but counts as changed to get new marks. */
static int lend_listed(void *context, Key key, const Sortable *anchors, size_t count,
                       Windows **out) {
    ViewPass *work = context;
    *out = start_lending(&work->windows, key);
    for (size_t i = 0; i < count; i++)
        TRY(lend_window(work, sorted_row(&anchors[i])->at.id, true));
    return SQLITE_OK;
}

static int note_window_changes(void *context, Key key) {
    ViewPass *work = context;
    WindowStore *store = &work->windows;
    const Windows *lent = &store->lent;
    key.bytes.data = arena_copy(&store->arena, key.bytes.data, key.bytes.size);
    if (!key.bytes.data)
        return SQLITE_NOMEM;
    for (size_t i = 0; i < lent->gone.count; i++)
        TRY(array_push(&store->changes,
                       (WindowChange){{.id = lent->gone.items[i]}, key, .gone = true}));
    for (size_t i = 0; i < lent->list.count; i++) {
        const Window *window = &lent->list.items[i];
        if (window->changed)
            TRY(array_push(&store->changes, (WindowChange){*window, key, .gone = false}));
        if (window->flags & RESULT_ERROR)
            TRY(view_writer_note_error(work->writer, window->outputs));
    }
    return SQLITE_OK;
}

/* After an update that failed, the windows may be ahead of their stream. The pass starts there. */
static int start_from_progress(ViewPass *work) {
    ViewWriter *writer = work->writer;
    Input *members = &work->members.input;
    work->pass.target.keep = note_window_changes;
    TRY(view_writer_load_progress(writer, work->error));
    if (writer->progress.applied <= members->as_of)
        return SQLITE_OK;
    strips_clear(&writer->strips);
    members->as_of = writer->progress.applied;
    members->greatest = writer->view.stream->head.greatest;
    return SQLITE_OK;
}

int windows_start(ViewPass *work) {
    work->pass.target.load = lend_near;
    TRY(start_from_progress(work));
    return view_writer_counted(work->writer, work->chunk, &work->windows.lent.counted, work->error);
}

int windows_start_deferred(ViewPass *work) {
    work->pass.target.load = lend_listed;
    TRY(start_from_progress(work));
    work->members.input.through = work->members.input.as_of;
    return due_blocks_list(work, list_deferred_window);
}

/* ---- Storing what changed -------------------------------------------------------------------- */

/* A window keeps the spelling of the key that it was made with. */
static int revise_window(ViewPass *work, WindowChange *change) {
    const View *view = &work->writer->view;
    const Question *question = view_question(view);
    const Window *window = &change->window;
    Result *result = &change->result;
    Bytes *record = &work->writer->engine.record;
    if (change->gone) {
        result_revise(result, view_has_sink(view), result->shown, (Slice){0}, RESULT_GONE);
        return SQLITE_OK;
    }
    Slice key = window->id ? record_key(question->anchors, result->shown).bytes : change->key.bytes;
    TRY(window_record(question, key, window->start, window->end, record));
    Slice shown = {arena_copy(&work->windows.arena, record->items, record->count), record->count};
    if (!shown.data)
        return SQLITE_NOMEM;
    result->at.time = window->start;
    result->touched = window->touched;
    result_revise(result, view_has_sink(view), shown, window->flags ? (Slice){0} : window->outputs,
                  window->flags);
    return SQLITE_OK;
}

static int prepare_change(ViewPass *work, WindowChange *change, Progress *progress) {
    const View *view = &work->writer->view;
    unsigned flags = RESULT_WINDOW | (view_has_sink(view) ? RESULT_UNSENT : 0);
    change->result = change->window.id ? work->windows.stored.items[change->window.id - 1].result
                                       : (Result){.at.id = ++progress->last_window, .flags = flags};
    TRY(revise_window(work, change));
    change->marks = NO_MARKS;
    return view_has_marks(view) ? view_marks(view, &change->result, &change->marks, work->error)
                                : SQLITE_OK;
}

static int write_change(ViewPass *work, const WindowChange *change, BlockWriter *blocks) {
    const Result *result = &change->result;
    int64_t id = change->window.id;
    blocks->old = id ? work->windows.stored.items[id - 1].block : (Block){0};
    blocks->old.hash = change->key.hash;
    writer_start(blocks);
    if (!(result->flags & RESULT_GONE) || (result->flags & RESULT_REVISED))
        TRY(result_write(result, blocks, &change->marks, SIZE_MAX, work->error));
    return writer_finish(blocks, work->error);
}

/* Sessions cannot take an entry twice, so they note how far they have come with every write. */
static int write_changes(ViewPass *work, BlockWriter *blocks) {
    ViewWriter *writer = work->writer;
    WindowStore *store = &work->windows;
    Progress progress = writer->progress;
    for (size_t i = 0; i < store->changes.count; i++)
        TRY(prepare_change(work, &store->changes.items[i], &progress));
    for (size_t i = 0; i < store->changes.count; i++)
        TRY(write_change(work, &store->changes.items[i], blocks));
    bool advances = work->chunk && work->chunk->last > progress.applied;
    if (advances)
        progress.applied = work->chunk->last;
    bool saves =
        progress.last_window != writer->progress.last_window || (advances && has_sessions(work));
    return saves ? view_writer_save_progress(writer, progress, work->error) : SQLITE_OK;
}

int windows_store(ViewPass *work) {
    View *view = &work->writer->view;
    TRY(view_writer_count(work->writer, work->chunk, work->windows.lent.too_late, work->error));
    if (work->windows.changes.count == 0)
        return SQLITE_OK;
    BlockWriter blocks = block_writer(&view->results);
    int rc = write_changes(work, &blocks);
    stream_end_writes(view->stream, rc);
    blocks.old = (Block){0}; /* its bytes are the arena's */
    writer_free(&blocks);
    return rc;
}

void window_store_free(WindowStore *store) {
    windows_free(&store->lent);
    array_free(&store->stored);
    array_free(&store->changes);
    arena_free(&store->arena);
    array_free(&store->near);
    array_free(&store->block.entries);
}
