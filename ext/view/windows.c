/*
** The tasks of views of windows or sessions.
**
** A pass lends the engine the stored windows that lie near a key's new entries, and notes what the
** engine changed. Nothing is written until all has been read and computed, so that an update which
** fails can be repeated. The exception is a pass with more windows than memory should hold, which
** overlapping or empty ones can bring. It goes in portions, and if it fails after it has stored
** one, that has to be rolled back.
*/
#include "view/internal.h"

typedef struct WindowChange {
    Window window;
    Key key;
    bool gone;
} WindowChange;

static bool has_sessions(const ViewPass *work) {
    return view_question(&work->writer->view)->shape == SHAPE_SESSIONS;
}

/* ---- Lending windows to the engine ----------------------------------------------------------- */

static const ResultParts *stored_window(const ViewPass *work, int64_t id) {
    return sorted_parts(&work->windows.stored.sorted.items[id - 1]);
}

static Windows *start_lending(WindowStore *store, Key key) {
    store->lent.list.count = store->lent.gone.count = 0;
    store->lent.key = key.bytes;
    store->lent.arena = &store->arena;
    return &store->lent;
}

/* It starts later than those lent so far. */
static int lend_window(ViewPass *work, int64_t id, bool changed) {
    const ResultParts *stored = stored_window(work, id);
    return array_push(&work->windows.lent.list,
                      (Window){.start = stored->at.time,
                               .end = stored->end,
                               .touched = stored->touched,
                               .id = id,
                               .flags = stored->flags & RESULT_DEFERRED,
                               .expired = stored->flags & RESULT_EXPIRED,
                               .unflushed = stored->flags & RESULT_UNFLUSHED,
                               .ahead = stored->flags & RESULT_AHEAD,
                               .changed = changed});
}

/*
** The last start of a window that the entry may be held into. Few windows follow one that is
** hardly late, so it is cheaper to read them all than to search for the key's next value.
*/
static int find_held_until(ViewPass *work, const Row *entry, Wide *out) {
    Wide length = view_question(&work->writer->view)->life.after + 1;
    *out = NEVER;
    if (entry->at.time + TUNE(4, 1) * length >= work->pass.members->greatest)
        return SQLITE_OK;
    return pass_held_until(&work->pass, key_of(entry), entry->at.time, out);
}

/* Where the windows that these entries may touch can start, or sessions can lie. */
static int find_near(ViewPass *work, const Sortable *entries, size_t count) {
    const Question *question = view_question(&work->writer->view);
    Intervals *near = &work->windows.near;
    Wide back = has_sessions(work) ? question->gap : question->life.after;
    Wide ahead = has_sessions(work) ? question->gap : question->fill;
    Wide since = NEVER, until = -NEVER; /* any entry between these reaches as far */
    near->start = near->count = 0;
    for (size_t i = 0; i < count; i++) {
        int64_t time = sorted_row(&entries[i])->at.time;
        if (question->holds && (time < since || time >= until)) {
            since = time;
            TRY(find_held_until(work, sorted_row(&entries[i]), &until));
        }
        TRY(intervals_add(near, (Interval){position_at(time - back),
                                           position_at(wide_max(time + ahead, until) + 1)}));
    }
    return SQLITE_OK;
}

/* A key's placeholder follows its last row, or the expiry line if that row is behind it. */
static int find_latest(ViewPass *work, Key key) {
    const View *view = &work->writer->view;
    Position last;
    TRY(pass_find_last_row(&work->pass, key, &last));
    if (last.id == 0 && (view->source || view->stream->purged == INT64_MIN))
        return SQLITE_OK;
    Wide from = last.id ? last.time - view_question(view)->life.after : view->stream->purged;
    return intervals_add(&work->windows.near, (Interval){position_at(from), TOP});
}

/* A row is too late if the next session is closed, however far ahead that is. */
static int probe_near(ViewPass *work, const Sortable *entries, size_t count) {
    Key key = key_of(sorted_row(entries));
    TRY(find_near(work, entries, count));
    if (view_question(&work->writer->view)->fill)
        TRY(find_latest(work, key));
    for (Interval near; intervals_take(&work->windows.near, TOP, &near);) {
        int64_t until = near.to.time - (near.to.id == 0);
        TRY(array_push(&work->windows.probes,
                       (Probe){key.hash, near.from.time, has_sessions(work) ? INT64_MAX : until,
                               key.bytes, until}));
    }
    return SQLITE_OK;
}

/* All the keys' windows are read at once. Only a sink and layers have a use for what they were. */
static int read_near(ViewPass *work, const Sortables *by_key) {
    View *view = &work->writer->view;
    for (size_t start = 0, count; start < by_key->count; start += count) {
        Sortable *entries = by_key->items + start;
        TRY(rows_take_key(view_question(view)->rows, entries, by_key->count - start, &count));
        TRY(probe_near(work, entries, count));
    }
    return windows_probe(view, &work->windows.probes,
                         view_has_sink(view) || view_is_layered(view) ? ALL_PARTS : PART_KEY_BIT,
                         &work->windows.stored, work->error);
}

static int lend_near(void *context, Key key, const Sortable *entries, size_t count, Windows **out) {
    (void)entries, (void)count;
    ViewPass *work = context;
    const StreamDef *def = view_question(&work->writer->view)->anchors;
    const Sortables *stored = &work->windows.stored.sorted;
    size_t *passed = &work->windows.passed;
    *out = start_lending(&work->windows, key);
    ASSERT(*passed == 0 || stored->items[*passed - 1].key < key.hash);
    while (*passed < stored->count && stored->items[*passed].key < key.hash)
        ++*passed;
    for (size_t i = *passed; i < stored->count && stored->items[i].key == key.hash; i++) {
        const ResultParts *window = sorted_parts(&stored->items[i]);
        if (!(window->flags & RESULT_GONE) && key_equal(def, window->key, key.bytes))
            TRY(lend_window(work, (int64_t)i + 1, false));
    }
    return SQLITE_OK;
}

/*
** A deferred window that is due is listed as an anchor whose rowid is the window's id. The block is
** written even if it has none, to get new marks.
*/
static int list_deferred_windows(ViewPass *work, const Block *block) {
    View *view = &work->writer->view;
    WindowStore *store = &work->windows;
    Present present = view_present(view);
    size_t id = store->stored.sorted.count + 1;
    TRY(window_block_read(view, block->id, &store->block, &store->stored, &store->scratch,
                          work->error));
    TRY(window_edits_put(&store->edits, stored_window(work, (int64_t)id)));
    for (; id <= store->stored.sorted.count; id++) {
        Result window = result_of_parts(stored_window(work, (int64_t)id));
        Marks marks = NO_MARKS;
        if (window.flags & (RESULT_DEFERRED | RESULT_UNFINISHED))
            TRY(view_marks(view, &window, &marks, work->error));
        if (marks.at[MARK_READY] <= present_earliest(&present).own.clock)
            TRY(list_anchor(work, (Position){window.at.time, (int64_t)id}, window.shown));
    }
    return SQLITE_OK;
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
    work->windows.lent.uncompared =
        !view_has_sink(&writer->view) && !view_is_layered(&writer->view);
    work->windows.edits = (WindowEdits){&writer->view, .keeps_blocks = work->due};
    TRY(view_writer_load_progress(writer, work->error));
    if (writer->view.source || writer->progress.applied <= members->as_of)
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
    const Head *head = &work->writer->view.stream->head;
    if (head->applied == head->sealed || work->writer->view.source)
        work->pass.fill_room = &work->due->fill_room;
    return due_blocks_list(work, list_deferred_windows);
}

/* ---- Storing what changed -------------------------------------------------------------------- */

/* What a sink has had is kept, and is compared with the whole of what the window now shows. */
static int revise_window(ViewPass *work, const WindowChange *change, Slice key, Result *result) {
    const View *view = &work->writer->view;
    const Window *window = &change->window;
    Bytes *record = &work->writer->engine.record;
    Slice shown = result->shown;
    bool compares = view_has_sink(view) && !(result->flags & RESULT_UNSENT);
    if (compares || view_is_layered(view)) {
        TRY(window_record(view_question(view), key, window->start, window->end, record));
        shown = change->gone ? result->shown : bytes_slice(record);
    }
    if (!change->gone) {
        result->at.time = window->start;
        result->touched = window->touched;
    }
    unsigned outcome = change->gone ? RESULT_GONE : window->flags;
    result_revise(result, compares, shown, outcome ? (Slice){0} : window->outputs, outcome);
    result->flags |= window->unfinished ? RESULT_UNFINISHED : 0;
    result->flags |=
        (window->unflushed ? RESULT_UNFLUSHED : 0) | (window->ahead ? RESULT_AHEAD : 0);
    return SQLITE_OK;
}

/* A window keeps the spelling of the key that it was made with. */
static int queue_change(ViewPass *work, const WindowChange *change, Progress *progress) {
    WindowEdits *edits = &work->windows.edits;
    View *view = edits->view;
    const Window *window = &change->window;
    if (window->id == 0) {
        unsigned flags = RESULT_WINDOW | (view_has_sink(view) ? RESULT_UNSENT : 0);
        Result result = {.at.id = progress->last_window + 1, flags, change->key.bytes};
        TRY(revise_window(work, change, change->key.bytes, &result));
        TRY(layer_adjust(view, NULL, &result, work->error));
        if (result.flags & RESULT_GONE)
            return SQLITE_OK;
        progress->last_window++;
        return window_edits_add(edits, &result, window->end, work->error);
    }
    const ResultParts *old = stored_window(work, window->id);
    Result was = result_of_parts(old);
    if (view_is_layered(view) || (view_has_sink(view) && !(was.flags & RESULT_UNSENT)))
        TRY(result_make_whole(view, &was, &work->windows.block.entries));
    Result result = was;
    int64_t end = change->gone ? old->end : window->end;
    TRY(revise_window(work, change, old->key, &result));
    if (view_is_layered(view)) {
        TRY(result_changes(view, &was, &result, work->error));
        end = window_end(view, &result);
    }
    if ((result.flags & (RESULT_GONE | RESULT_REVISED)) == RESULT_GONE)
        return window_edits_remove(edits, old);
    return window_edits_replace(edits, old, &result, end, work->error);
}

/* Sessions cannot take an entry twice, so they note how far they have come with every write. */
static int write_changes(ViewPass *work) {
    ViewWriter *writer = work->writer;
    WindowStore *store = &work->windows;
    Progress progress = writer->progress;
    TRY(array_reserve(&store->edits.waiting.sorted, store->changes.count));
    for (size_t i = 0; i < store->changes.count; i++)
        TRY(queue_change(work, &store->changes.items[i], &progress));
    TRY(window_edits_store(&store->edits, work->error));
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
    if (work->windows.changes.count == 0 && !work->due)
        return SQLITE_OK;
    return stream_end_writes(view->stream, write_changes(work));
}

/* ---- A pass in portions ---------------------------------------------------------------------- */

static size_t most_windows(const ViewPass *work) {
    enum { BYTES_FOR_WINDOW = 512 }; /* as it is read, changed and written */
    size_t most = work->writer->strips.cache->budget / BYTES_FOR_WINDOW;
    return most > CHUNK_ROWS ? most : CHUNK_ROWS;
}

static int store_early(ViewPass *work) {
    WindowStore *store = &work->windows;
    if (store->changes.count == 0)
        return SQLITE_OK;
    work->stored_some = true;
    TRY(write_changes(work));
    store->changes.count = 0;
    arena_clear(&store->arena);
    window_edits_free(&store->edits);
    store->edits = (WindowEdits){.view = &work->writer->view};
    return work->after_portion ? work->after_portion(&work->writer->view, work->error) : SQLITE_OK;
}

/* The empty windows that keys were owed before their entries came are in no estimate. */
static int note_and_store_if_many(void *context, Key key) {
    ViewPass *work = context;
    TRY(note_window_changes(work, key));
    return work->windows.changes.count > 2 * most_windows(work) ? store_early(work) : SQLITE_OK;
}

/* What the portion before has changed is stored first. */
static int run_portion(ViewPass *work, Step step, Sortable *entries, size_t count) {
    Sortables by_key = {entries, count, count};
    if (count == 0)
        return SQLITE_OK;
    TRY(store_early(work));
    parts_free(&work->windows.stored);
    work->windows.probes.count = work->windows.passed = 0;
    TRY(read_near(work, &by_key));
    TRY(array_reserve(&work->windows.changes, work->windows.probes.count));
    return pass_run(&work->pass, step, view_question(&work->writer->view)->rows, &by_key);
}

/* Some consecutive entries of one key. */
typedef struct {
    Bounds times;
    size_t count;
} Stretch;

#define NO_STRETCH ((Stretch){{INT64_MAX, INT64_MIN}, 0})

static void stretch_add(Stretch *stretch, int64_t time) {
    stretch->times.first = time < stretch->times.first ? time : stretch->times.first;
    stretch->times.last = time > stretch->times.last ? time : stretch->times.last;
    stretch->count++;
}

/* About the most windows that the entries can lie in, or be owed. */
static Wide count_windows(const ViewPass *work, Stretch stretch) {
    const View *view = &work->writer->view;
    const Question *question = view_question(view);
    Wide passed = wide_max((Wide)view->stream->head.clock - stretch.times.first, 0);
    Wide every = question->grid.every.steps;
    Wide each = (question->life.after + wide_min(question->fill, passed)) / every + 1;
    return wide_min(each * (Wide)stretch.count,
                    each + ((Wide)stretch.times.last - stretch.times.first) / every);
}

/*
** Takes one key's entries as if they had come in several chunks. One of those ends only where the
** key reaches new times, as shuffled entries would have the same windows computed over and over.
*/
static int run_key_in_stretches(ViewPass *work, Step step, Sortable *entries, size_t count) {
    Input *members = work->pass.members, whole = *members;
    Stretch seen = NO_STRETCH, next = NO_STRETCH;
    for (size_t i = 0; i < count; i++) {
        const Row *entry = sorted_row(&entries[i]);
        if (next.count && entry->kind != KIND_REVISE && entry->at.id > whole.as_of &&
            !bounds_hold(seen.times, entry->at.time) &&
            count_windows(work, next) > (Wide)most_windows(work)) {
            members->through = entry->at.id - 1;
            TRY(run_portion(work, step, entries + i - next.count, next.count));
            members->as_of = members->through;
            members->greatest = saturate(wide_max(whole.greatest, seen.times.last));
            next = NO_STRETCH;
        }
        stretch_add(&seen, entry->at.time);
        stretch_add(&next, entry->at.time);
    }
    members->through = whole.through;
    TRY(run_portion(work, step, entries + count - next.count, next.count));
    members->as_of = whole.as_of;
    members->greatest = whole.greatest;
    return SQLITE_OK;
}

static int run_in_portions(ViewPass *work, Step step) {
    const View *view = &work->writer->view;
    Sortable *first = work->by_key->items, *end = first + work->by_key->count;
    Wide most = (Wide)most_windows(work), total = 0;
    size_t count;
    work->pass.target.keep = note_and_store_if_many;
    for (Sortable *entries = first; entries < end; entries += count) {
        Stretch stretch = NO_STRETCH;
        TRY(rows_take_key(view_question(view)->rows, entries, (size_t)(end - entries), &count));
        for (size_t i = 0; i < count; i++)
            stretch_add(&stretch, sorted_row(&entries[i])->at.time);
        Wide windows = count_windows(work, stretch);
        if (total + windows > most) {
            TRY(run_portion(work, step, first, (size_t)(entries - first)));
            first = entries;
            total = 0;
        }
        total += windows;
        if (windows > most && !view->source) {
            TRY(run_key_in_stretches(work, step, entries, count));
            first = entries + count;
        }
    }
    return run_portion(work, step, first, (size_t)(end - first));
}

/* Where each entry has one window, the size of a chunk bounds them. */
int windows_run(ViewPass *work, Step step) {
    const Question *question = view_question(&work->writer->view);
    const Grid *grid = &question->grid;
    if (work->by_key->count && !has_sessions(work) &&
        (question->fill || grid->size.steps > grid->every.steps))
        return run_in_portions(work, step);
    return run_portion(work, step, work->by_key->items, work->by_key->count);
}

void window_store_free(WindowStore *store) {
    windows_free(&store->lent);
    parts_free(&store->stored);
    array_free(&store->changes);
    window_edits_free(&store->edits);
    arena_free(&store->arena);
    arena_free(&store->scratch);
    array_free(&store->near);
    array_free(&store->probes);
    array_free(&store->block.entries);
}
