/*
** The tasks of a layer: a view whose rows are the shown results of another.
**
** A layer has no log and no stamps. It is a function of what its source shows, so none of its
** results is ever frozen, and being final is only a status. input.c collects notes of the source's
** changes. The engine puts those rows into the key's cached strip, or takes them out, and computes
** what they reach. So a change costs about the same whatever the length of the window above.
**
** Results also show without changing, as a clock moves. Most are deferred until then, and are noted
** when they are computed. Those that froze before their delay was over are looked for by time.
*/
#include "view/internal.h"

int view_input_note_next(ViewInput *input, ResultCursor *cursor, bool *more, char **error) {
    Input *rows = &input->input;
    for (size_t count = 0; count < CHUNK_ROWS; count++) {
        Result result;
        TRY(results_next(cursor, &result, error));
        if (!(*more = result.at.id != 0))
            break;
        TRY(view_input_note(input, &result, error));
        rows->through = result.at.id > rows->through ? result.at.id : rows->through;
    }
    return SQLITE_OK;
}

/* ---- Results of rows ------------------------------------------------------------------------- */

/* A result that HAVING hid may not be stored, so if it shows now, its row has to be read again. */
static int read_anchor(ViewPass *work, int64_t id, const Row **out) {
    ViewInput *input = &work->writer->layer.input;
    Arena *arena = &work->rows.bytes;
    TRY(view_input_get(input, id, out, work->error));
    if (!*out)
        return SQLITE_OK;
    Row *copy = arena_object(arena, sizeof *copy);
    if (!copy)
        return SQLITE_NOMEM;
    *copy = **out;
    *out = copy;
    return (copy->body = arena_copy(arena, copy->body, copy->size)) ? SQLITE_OK : SQLITE_NOMEM;
}

/* Only a result that comes with its row is stored if there was none before. */
static int take_layer_results(void *context, const ResultBatch *batch, char **error) {
    ViewPass *work = context;
    ViewWriter *writer = work->writer;
    bool may_be_missing = view_question(&writer->view)->outputs.having.count &&
                          !(batch->flags & ~(unsigned)RESULT_ERROR);
    for (size_t i = 0; i < batch->count; i++) {
        int64_t id = batch_anchor(batch, i).id;
        const Row *row = work->due ? NULL : last_with_rowid(&work->listed, id);
        if (!row && may_be_missing)
            TRY(read_anchor(work, id, &row));
        if (row)
            TRY(updates_edit(&writer->updates, row));
    }
    return view_pass_queue(work, batch, error);
}

int layer_rows_start(ViewPass *work) {
    ViewWriter *writer = work->writer;
    const Rows *notes = &writer->layer.input.notes;
    work->pass.target.take = take_layer_results;
    for (size_t i = 0; i < notes->count; i++)
        TRY(array_push(&work->listed,
                       (Sortable){(uint64_t)notes->items[i].at.id, &notes->items[i]}));
    TRY(sort_stable(work->listed.items, work->listed.count));
    int64_t stored;
    TRY(blocks_last_id(&writer->view.results, &stored, work->error));
    TRY(updates_start(&writer->updates, &writer->view, NULL, 0, stored));
    writer->updates.last = (int64_t)work->listed.items[notes->count - 1].key;
    return SQLITE_OK;
}

int layer_rows_store(ViewPass *work) {
    for (size_t i = 0; i < work->listed.count; i++) {
        const Row *note = sorted_row(&work->listed.items[i]);
        if (row_removes(note) && note == last_with_rowid(&work->listed, note->at.id))
            TRY(updates_edit(&work->writer->updates, note));
    }
    return store_updates(work);
}

/* ---- Results that the end of a delay shows --------------------------------------------------- */

/* True if the source may have results that have been computed, but are not shown yet. */
static bool source_holds_back(const View *view) {
    const Question *source = view_question(view->source);
    return source->life.delay > (source->shape == SHAPE_JOIN ? 0 : source->life.cutoff);
}

/* Its key's own clock may have shown it earlier, and keep_results may have removed it since. */
static int note_unless_seen(ViewWriter *writer, const Result *result, char **error) {
    ViewInput *input = &writer->layer.input;
    const Question *source = view_question(input->view);
    int64_t clock = NO_CLOCK;
    if (writer->view.stream_def->key_lag)
        TRY(clocks_search(&writer->view.stream->buffer, &writer->layer.seen,
                          record_key(source->anchors, result->shown), &clock, error));
    return clock != NO_CLOCK && clock >= result->at.time + source->life.delay
               ? SQLITE_OK
               : view_input_note(input, result, error);
}

/* Notes the results, of one key or of all, whose delay ends as a clock goes from `from` to `to`. */
static int note_released(ViewWriter *writer, const Key *key, Wide from, Wide to, char **error) {
    ViewInput *input = &writer->layer.input;
    Wide delay = view_question(input->view)->life.delay;
    if (from >= to)
        return SQLITE_OK;
    ResultSearch search = key_search(
        key ? key->hash : 0, (Bounds){saturate(from - delay + 1), saturate(to - delay)}, false);
    search.by_key = key != NULL;
    TRY(input->finder->seek(input->finder, search));
    for (Result result;;) {
        TRY(input->finder->next(input->finder, &result, error));
        if (result.at.id == 0)
            return SQLITE_OK;
        TRY(note_unless_seen(writer, &result, error));
    }
}

int layer_note_key_clocks(ViewWriter *writer, const Keyed *keyed, char **error) {
    const Sortables *by_key = &keyed->by_key;
    if (!source_holds_back(&writer->view))
        return SQLITE_OK;
    for (size_t start = 0, count; start < by_key->count; start += count) {
        Sortable *entries = by_key->items + start;
        TRY(rows_take_key(writer->view.stream->def, entries, by_key->count - start, &count));
        Key key = key_of(sorted_row(entries));
        TRY(note_released(writer, &key, sorted_row(entries)->stamp.clock,
                          clock_after(entries, count), error));
    }
    return SQLITE_OK;
}

int layer_note_clock(ViewWriter *writer, char **error) {
    const Stream *stream = writer->view.stream;
    const Head *seen = &writer->layer.seen, *head = &stream->head;
    if (!source_holds_back(&writer->view))
        return SQLITE_OK;
    bool flushed = head->flushed > 0 && head->flushed >= seen->sealed;
    return note_released(writer, NULL, clock_floor(stream->def, seen),
                         flushed ? NEVER : clock_floor(stream->def, head), error);
}

/* ---- The clocks of the last update ----------------------------------------------------------- */

static bool needs_last_clocks(const View *view) {
    return source_holds_back(view) || !is_unbounded(view_question(view)->life.keep) ||
           view_has_removed(view->source);
}

/* A sweep always follows an update, so the source has removed nothing by any later clock. */
int layer_begin(ViewWriter *writer, char **error) {
    Layer *layer = &writer->layer;
    TRY(view_writer_refresh_origin(writer, error));
    if (needs_last_clocks(&writer->view))
        TRY(view_writer_load_progress(writer, error));
    layer->seen = (Head){.clock = writer->progress.late_clock,
                         .sealed = writer->progress.applied,
                         .line = INT64_MIN};
    layer->input.removed_by = &layer->seen;
    layer->input.floor = writer->view.origin.stream.least_time;
    return SQLITE_OK;
}

int layer_save_clocks(ViewWriter *writer, char **error) {
    const Head *head = &writer->view.stream->head;
    Progress progress = writer->progress;
    if (!needs_last_clocks(&writer->view) || head->applied < head->sealed ||
        (progress.late_clock == head->clock && progress.applied == head->sealed))
        return SQLITE_OK;
    progress.late_clock = head->clock;
    progress.applied = head->sealed;
    return view_writer_save_progress(writer, progress, error);
}

/* From this time on, a rewind gives back all that the view had removed. */
static Wide restored_from(const ViewWriter *writer) {
    const View *view = &writer->view;
    int64_t line = head_least_time(&view->stream->head);
    if (view->source)
        line = saturate(wide_max(view->origin.stream.least_time,
                                 view_removal_line(view->source, view->stream->head.clock)));
    return line == INT64_MIN ? line : line + view_question(view)->life.before;
}

static int is_still_removed(void *line, const Row *row, bool *keep) {
    *keep = row->at.time < *(const int64_t *)line;
    return SQLITE_OK;
}

/*
** A row that never was stands for whatever a window held. One that the source has is noted
** anyway.
*/
static int note_if_reopened(ViewWriter *writer, const Result *result, char **error) {
    ViewInput *input = &writer->layer.input;
    bool closed, is_window = result->flags & RESULT_WINDOW;
    const Row *anchor = NULL;
    TRY(clock_has_closed(&writer->view, result, &closed, error));
    if (!closed && !is_window)
        TRY(view_input_get(input, result->at.id, &anchor, error));
    if (closed || anchor)
        return SQLITE_OK;
    Key key = record_key(input->question->anchors, result->shown);
    Position at = {result->at.time, is_window ? (int64_t)COUNT_LIMIT : result->at.id};
    return view_input_note_gone(input, &(Row){at, key.hash, key.bytes.data,
                                              .size = (uint32_t)key.bytes.size,
                                              .key_size = (uint32_t)key.bytes.size,
                                              .stamp = {.clock = NO_CLOCK, .sealed = at.id - 1}});
}

/* The source cannot tell of results that a rewind has undone, if it had removed them already. */
static int note_reopened(ViewWriter *writer, char **error) {
    ResultCursor cursor = result_cursor(&writer->view);
    Result result;
    int rc = SQLITE_OK;
    while (rc == SQLITE_OK && (rc = results_next(&cursor, &result, error)) == SQLITE_OK &&
           result.at.id)
        rc = note_if_reopened(writer, &result, error);
    results_close(&cursor);
    return rc;
}

int layer_rewind(ViewWriter *writer, char **error) {
    View *view = &writer->view;
    Wide lost = wide_min(view_removal_line(view->source, writer->layer.seen.clock),
                         restored_from(writer->layer.below));
    if (lost > view->origin.stream.least_time) {
        view->origin.stream.least_time = saturate(lost);
        TRY(origin_save(&view->origin, &view->shadow, error));
    }
    TRY(kept_filter(writer, is_still_removed, &view->origin.stream.least_time, error));
    if (view_has_removed(view->source))
        TRY(note_reopened(writer, error));
    TRY(layer_save_clocks(writer, error));
    return layer_begin(writer, error);
}

/* ---- Flushes --------------------------------------------------------------------------------- */

static int close_reopened(void *flushed, Result *result, bool *keep) {
    (void)keep;
    if (result->touched > *(int64_t *)flushed)
        result->touched = *(int64_t *)flushed;
    return SQLITE_OK;
}

/* Only a join, or empty windows, can change a layer without a new entry in its stream. */
int layer_flush_again(View *view, char **error) {
    bool may_have_changed = view->other;
    for (const View *level = view; level; level = level->source)
        may_have_changed |= view_question(level)->fill != 0;
    ResultEdit edit = {ALL_RESULTS, close_reopened, &view->stream->head.flushed,
                       .keeps_marks = true, .is_sweep = true};
    return may_have_changed ? results_edit(view, &edit, error) : SQLITE_OK;
}
