/*
** The tasks of views that have a result for each row: over the rows of the same stream, or as a
** join, over those of another. Their results are queued as Updates, which rows.c stores.
**
** Each side of a join meets the other as far as that has been applied, so the two streams can be
** taken in any order. A chunk of its own stream brings anchors, which are computed once. A chunk of
** the other brings members, which revise the results whose ranges they touch.
*/
#include "view/internal.h"

/* For a pass that has entries of the view's own stream, and with them its corrections. */
static int start_own_updates(ViewPass *work, int64_t least_time) {
    ViewWriter *writer = work->writer;
    const Keyed *keyed = work->keyed, *logged = &work->chunk->own;
    TRY(updates_start(&writer->updates, &writer->view, keyed->entries, keyed->count,
                      work->chunk->after));
    writer->updates.last = work->chunk->last;
    if (!writer->view.stream->head.corrections)
        return SQLITE_OK;
    return updates_find_edits(&writer->updates, logged->entries, logged->count, least_time);
}

/* For a pass that only revises stored results. */
static int start_revisions(ViewPass *work) {
    View *view = &work->writer->view;
    return updates_start(&work->writer->updates, view, NULL, 0, view->stream->head.applied);
}

/* A refreshed row may reach a new one that came past the cutoff, and is to have no result. */
OUT_OF_LINE static int queue_those_in_time(Updates *updates, const ResultBatch *batch,
                                           char **error) {
    for (size_t i = 0; i < batch->count; i++) {
        Position at = batch_anchor(batch, i);
        size_t index = rows_index(updates->entries, updates->entry_count, at.id);
        ResultBatch one = {1, batch->flags, batch->width, batch->values, &at, 0};
        one.values = batch->width ? batch->values + i * batch->width : batch->values;
        if (index == updates->entry_count ||
            !is_past_cutoff(view_question(updates->view), &updates->entries[index]))
            TRY(updates_add(updates, &one, error));
    }
    return SQLITE_OK;
}

FLATTEN int view_pass_queue(void *work, const ResultBatch *batch, char **error) {
    ViewWriter *writer = ((ViewPass *)work)->writer;
    if (batch->flags & RESULT_ERROR)
        TRY(view_writer_note_error(writer, (Slice){batch->values->bytes, batch->values->size}));
    return ((ViewPass *)work)->pass.members->restamped
               ? queue_those_in_time(&writer->updates, batch, error)
               : updates_add(&writer->updates, batch, error);
}

int store_updates(ViewPass *work) {
    Updates *updates = &work->writer->updates;
    if (work->chunk)
        work->chunk->revised += updates->revised;
    TRY(updates_store(updates, work->error));
    return view_writer_count(work->writer, work->chunk, 0, work->error);
}

/* True for a deferred result that can be put off no longer. */
static int deferred_is_ready(const View *view, const Result *result, bool *out, char **error) {
    Present present = view_present(view);
    Life life = view_life(view, result);
    Moment now = present_latest(&present);
    *out = (result->flags & RESULT_DEFERRED) && !can_defer(present.question, life, &now);
    if (!*out)
        return SQLITE_OK;
    TRY(present_moment(&present, result->shown, &now, error));
    *out = !can_defer(present.question, life, &now);
    return SQLITE_OK;
}

/* A join's outputs read their anchor's record, so the whole row is listed, unless it is gone. */
static int list_join_anchor(ViewPass *work, int64_t id) {
    const View *view = &work->writer->view;
    Row row;
    TRY(versions_row(&work->due->versions, id, &row, work->error));
    if (row.at.id == 0)
        return SQLITE_OK;
    return rows_add_rekeyed(&work->rows, view->stream->def, view_question(view)->rows, &row,
                            &(bool){false});
}

static int list_ready_rows(ViewPass *work, const Block *block) {
    const View *view = &work->writer->view;
    EntryReader reader = entries_of(bytes_slice(&block->entries));
    for (Entry entry; read_entry(&reader, &entry);) {
        Result result;
        bool ready;
        TRY(view_result(view, &entry, &result, work->error));
        TRY(deferred_is_ready(view, &result, &ready, work->error));
        if (ready)
            TRY(view_question(view)->shape == SHAPE_JOIN
                    ? list_join_anchor(work, result.at.id)
                    : list_anchor(work, result.at, result.shown));
    }
    if (reader.rest.bad)
        return blocks_damaged(&view->results, block->id, work->error);
    return updates_mark(&work->writer->updates, block->id);
}

/* ---- Rows ------------------------------------------------------------------------------------ */

int rows_start(ViewPass *work) {
    return start_own_updates(work, INT64_MIN);
}

int rows_start_deferred(ViewPass *work) {
    TRY(start_revisions(work));
    return due_blocks_list(work, list_ready_rows);
}

/* True if the row was counted when it came. An UPDATE may since have changed its values. */
static int was_counted(ViewWriter *writer, const Row *original, bool *out, char **error) {
    const Question *question = view_question(&writer->view);
    *out = original->at.id && is_past_cutoff(question, original);
    if (!*out)
        return SQLITE_OK;
    Rows keyed = {0};
    int rc = rows_add_rekeyed(&keyed, writer->view.stream->def, question->rows, original, out);
    if (rc == SQLITE_OK && *out)
        rc = program_admits(&writer->program, keyed.items, out, error);
    program_pause(&writer->program);
    rows_free(&keyed);
    return rc;
}

/* The new rows that came past the cutoff, less the deleted ones that had. */
static int count_chunk_past_cutoff(ViewWriter *writer, const Chunk *chunk, const Keyed *keyed,
                                   int64_t counted, int64_t *out, char **error) {
    const View *view = &writer->view;
    const Question *question = view_question(view);
    *out = 0;
    if (question->life.cutoff >= view->stream->def->grace)
        return SQLITE_OK;
    for (size_t i = 0; i < keyed->count; i++) {
        const Row *entry = &keyed->entries[i];
        *out +=
            entry->kind == KIND_ROW && entry->at.id > counted && is_past_cutoff(question, entry);
    }
    Versions versions = versions_entered(view->stream, view->stream->head.last_id);
    int rc = SQLITE_OK;
    for (size_t i = 0; i < chunk->own.count && view->stream->head.corrections && rc == SQLITE_OK;
         i++) {
        const Row *entry = &chunk->own.entries[i];
        Row original = {0};
        bool was = false;
        if (entry->kind != KIND_DELETE || entry->at.id <= counted ||
            !is_past_cutoff(question, entry))
            continue;
        rc = versions_entry(&versions, row_target(entry), &original, error);
        if (rc == SQLITE_OK)
            rc = was_counted(writer, &original, &was, error);
        *out -= was;
    }
    versions_free(&versions);
    return rc;
}

int rows_store(ViewPass *work) {
    ViewWriter *writer = work->writer;
    const Chunk *chunk = work->chunk;
    int64_t counted, past_cutoff;
    TRY(store_updates(work));
    TRY(view_writer_counted(writer, chunk, &counted, work->error));
    TRY(count_chunk_past_cutoff(writer, chunk, work->keyed, counted, &past_cutoff, work->error));
    TRY(view_writer_count(writer, chunk, past_cutoff, work->error));
    /*
    ** Results that no sink needs are removed as they come, to keep a long transaction small. But
    ** one that is hidden, though final by now, may yet be revised by the next chunk.
    */
    bool sweeps = !view_has_sink(&writer->view) && !writer->view.above &&
                  !view_question(&writer->view)->life.drops_hidden &&
                  chunk->own.count >= CHUNK_ROWS;
    return sweeps ? sweep(writer, SWEEP_SEND, work->error) : SQLITE_OK;
}

/* ---- Joins ----------------------------------------------------------------------------------- */

/*
** An anchor needs a replay only if it closed before some entry came that lies in its ranges. So it
** counts as frozen only if the clock of the last such late entry had closed it.
*/
static int replay_only_if_late(ViewPass *work) {
    TRY(view_writer_load_progress(work->writer, work->error));
    work->members.input.now.clock = work->writer->progress.late_clock;
    return SQLITE_OK;
}

/* Keeps the clock that replay_only_if_late() needs. */
static int note_late_entries(ViewWriter *writer, const Keyed *keyed, char **error) {
    Wide cutoff = view_question(&writer->view)->life.cutoff;
    int64_t clock = NO_CLOCK;
    for (size_t i = 0; i < keyed->count && !is_unbounded(cutoff); i++) {
        const Row *entry = &keyed->entries[i];
        if (entry->stamp.clock > clock && entry->at.time + cutoff < entry->stamp.clock)
            clock = entry->stamp.clock;
    }
    if (clock == NO_CLOCK)
        return SQLITE_OK;
    TRY(view_writer_load_progress(writer, error));
    Progress progress = writer->progress;
    progress.late_clock = clock;
    return clock > writer->progress.late_clock ? view_writer_save_progress(writer, progress, error)
                                               : SQLITE_OK;
}

/* A row is computed once, by the last of its entries that reaches its result. */
static int list_new_anchors(ViewPass *work) {
    const Updates *updates = &work->writer->updates;
    const Sortables *entries = &work->keyed->by_key;
    TRY(array_reserve(&work->rows, updates->edits.count));
    for (size_t i = 0; i < entries->count; i++) {
        const Row *entry = sorted_row(&entries->items[i]);
        const Row *edit = last_with_rowid(&updates->edits, row_target(entry));
        if (row_removes(entry) || edit != (entry->kind == KIND_ROW ? NULL : entry))
            continue;
        if (edit) { /* an updated row is an anchor under its own rowid */
            Row *row = &work->rows.items[work->rows.count++];
            *row = *entry;
            row->at = row_place(entry);
            entry = row;
        }
        TRY(array_push(&work->listed, (Sortable){entry->hash, entry}));
    }
    work->by_key = &work->listed;
    return SQLITE_OK;
}

int join_start_anchors(ViewPass *work) {
    TRY(replay_only_if_late(work));
    TRY(start_own_updates(work, work->members.input.least));
    return list_new_anchors(work);
}

int join_start_members(ViewPass *work) {
    const View *view = &work->writer->view;
    Stream *own = view->stream;
    work->anchors = stream_input(clocks_of(own, &own->head), view_question(view)->rows,
                                 own->head.applied, own->purged, own->head.ceiling);
    work->pass.anchors = &work->anchors.input;
    TRY(note_late_entries(work->writer, work->keyed, work->error));
    return start_revisions(work);
}

int join_start_deferred(ViewPass *work) {
    TRY(replay_only_if_late(work));
    return rows_start_deferred(work);
}
