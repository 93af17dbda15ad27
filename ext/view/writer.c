/* view/writer: chunk, follower. */
#include "view/internal.h"

/* ---- Chunk ----------------------------------------------------------------------------------- */

/* A piece of a stream's log, which is taken in by its views all at once. */

size_t chunk_size(const Chunk *chunk) {
    return chunk->size > CHUNK_ROWS ? chunk->size : CHUNK_ROWS;
}

static void take_from_tail(Chunk *chunk, const Rows *tail, LogRange *stretch) {
    size_t first = rows_find(tail->items, tail->count, stretch->after + 1);
    size_t end = rows_find(tail->items, tail->count, stretch->last + 1);
    const Row *entries = chunk->own.entries = &tail->items[first];
    chunk->own.count = end - first;
    stretch->after = stretch->last;
    if (end - first <= 2 * stretch->max_rows)
        return;
    chunk->own.count = stretch->max_rows + (entries[stretch->max_rows - 1].kind == KIND_RETRACT);
    stretch->after = entries[chunk->own.count - 1].at.id;
}

int chunk_take(Chunk *chunk, Stream *stream, LogRange *stretch, char **error) {
    const Rows *tail = &stream->buffer.tail;
    chunk->stream = stream;
    chunk->after = stretch->after;
    chunk->gathered = false;
    chunk->revised = chunk->read = 0;
    /* A few more may have come since it fell due. Left over, they would be a costly chunk. */
    stretch->max_rows = chunk_size(chunk) + UPKEEP_ROWS;
    stretch->max_bytes = LONG_TAIL_BYTES + 128 * stretch->max_rows;
    if (tail->count && stretch->after >= stream->buffer.manifest.covered &&
        stretch->least_time == INT64_MIN) {
        take_from_tail(chunk, tail, stretch);
    } else {
        rows_clear(&chunk->logged);
        if (stream->use == USE_WRITE)
            TRY(stream_save(stream, error));
        TRY(log_read(&stream->log, stretch, &chunk->logged, error));
        chunk->own.entries = chunk->logged.items;
        chunk->own.count = chunk->logged.count;
    }
    chunk->last = stretch->after;
    return SQLITE_OK;
}

/* Shuffled input, many keys and ranges too wide to cache all get bigger chunks. */
void chunk_finish(Chunk *chunk) {
    enum { MOST_READ = 3 * CHUNK_ROWS };
    chunk->size =
        next_chunk_size(chunk->revised, chunk->read < MOST_READ ? chunk->read : MOST_READ);
    for (size_t i = 0; i < chunk->own.count; i++)
        if (chunk->own.entries[i].at.time > chunk->ceiling)
            chunk->ceiling = chunk->own.entries[i].at.time;
}

int chunk_keyed(Chunk *chunk, const StreamDef *def, Keyed *room, Keyed **out) {
    Keyed *own = &chunk->own;
    if (stream_def_same_key(def, chunk->stream->def)) {
        if (!chunk->gathered)
            TRY(rows_sort_by_hash(own->entries, own->count, &own->by_key));
        chunk->gathered = true;
        *out = own;
        return SQLITE_OK;
    }
    rows_clear(&room->rekeyed);
    for (size_t i = 0; i < own->count; i++)
        TRY(rows_add_rekeyed(&room->rekeyed, chunk->stream->def, def, &own->entries[i],
                             &(bool){false}));
    room->entries = room->rekeyed.items;
    room->count = room->rekeyed.count;
    *out = room;
    return rows_sort_by_hash(room->entries, room->count, &room->by_key);
}

void keyed_free(Keyed *keyed) {
    array_free(&keyed->by_key);
    rows_free(&keyed->rekeyed);
}

void chunk_shrink(Chunk *chunk) {
    chunk->may_repeat = false;
    rows_free(&chunk->logged);
    if (chunk->own.by_key.capacity > 2 * (size_t)LONG_TAIL_ROWS)
        keyed_free(&chunk->own);
    chunk->size = chunk->size < LONG_TAIL_ROWS ? chunk->size : LONG_TAIL_ROWS;
}

void chunk_free(Chunk *chunk) {
    rows_free(&chunk->logged);
    keyed_free(&chunk->own);
}

int each_key(const StreamDef *def, const Sortables *by_key, KeyVisitor visit, void *context) {
    for (size_t start = 0, count; start < by_key->count; start += count) {
        Sortable *entries = by_key->items + start;
        TRY(rows_take_key(def, entries, by_key->count - start, &count));
        TRY(visit(context, key_of(sorted_row(entries)), entries, count));
    }
    return SQLITE_OK;
}

/* ---- Follower -------------------------------------------------------------------------------- */

/* A view as a writer holds it: compiled, with its cached strips and its sink. */

int view_writer_compile(ViewWriter *writer, Host *host, char **error) {
    if (writer->compiled)
        return SQLITE_OK;
    host_renew_feeds(host);
    int rc = program_compile(&writer->program, host, view_question(&writer->view), error);
    if (rc != SQLITE_OK) {
        program_free(&writer->program);
        return error_prefix(error, rc, writer->view.shadow.name);
    }
    writer->engine = engine_of(&writer->program);
    writer->compiled = true;
    return SQLITE_OK;
}

void view_writer_notice(ViewWriter *writer, const Stream *stream, int64_t intact) {
    writer->view.results.knows_last = writer->knows_progress = false;
    writer->doubts_origin |= intact == 0;
    if (stream != view_members(&writer->view) || intact >= writer->cached_through)
        return;
    if (intact == 0)
        strips_clear(&writer->strips);
    else
        strips_undo(&writer->strips, intact);
    writer->cached_through = intact;
}

static void free_room(ViewWriter *writer) {
    engine_free(&writer->engine);
    updates_free(&writer->updates);
    keyed_free(&writer->keyed);
}

void view_writer_shrink(ViewWriter *writer) {
    size_t most = 2 * (size_t)LONG_TAIL_ROWS;
    if (writer->updates.fresh.capacity > most || writer->updates.older.capacity > most ||
        writer->engine.sorted.capacity > most || writer->engine.loaded.capacity > most)
        free_room(writer);
}

void view_writer_free(ViewWriter *writer) {
    strips_clear(&writer->strips);
    free_room(writer);
    program_free(&writer->program);
    array_free(&writer->last_error);
    sink_free(&writer->sink);
    view_free(&writer->view);
}

int view_writer_refresh_origin(ViewWriter *writer, char **error) {
    View *view = &writer->view;
    if (!writer->doubts_origin)
        return SQLITE_OK;
    Origin origin = {0};
    int rc = origin_load(&origin, &view->shadow, error);
    if (rc == SQLITE_OK)
        view->origin.stream.least_time = origin.stream.least_time;
    writer->doubts_origin = rc != SQLITE_OK;
    origin_free(&origin);
    return rc;
}

int view_writer_load_progress(ViewWriter *writer, char **error) {
    if (!writer->knows_progress)
        TRY(progress_load(&writer->progress, &writer->view.shadow, error));
    writer->knows_progress = true;
    return SQLITE_OK;
}

int view_writer_save_progress(ViewWriter *writer, Progress progress, char **error) {
    TRY(progress_save(&progress, &writer->view.shadow, error));
    writer->progress = progress;
    return SQLITE_OK;
}

int view_writer_note_error(ViewWriter *writer, Slice message) {
    writer->raised = true;
    return bytes_assign(&writer->last_error, message);
}

int view_writer_counted(const ViewWriter *writer, const Chunk *chunk, int64_t *out, char **error) {
    Tally tally = {0};
    int rc = chunk->may_repeat ? tally_load(&tally, &writer->view.shadow, error) : SQLITE_OK;
    *out = tally.counted;
    array_free(&tally.last_error);
    return rc;
}

int view_writer_count(ViewWriter *writer, const Chunk *chunk, int64_t past_cutoff, char **error) {
    if (!writer->raised && past_cutoff == 0)
        return SQLITE_OK;
    Tally tally = {0};
    int rc = tally_load(&tally, &writer->view.shadow, error);
    if (past_cutoff && chunk->last > tally.counted) {
        tally.past_cutoff = saturate(wide_max(0, tally.past_cutoff + past_cutoff));
        tally.counted = chunk->last;
    }
    if (rc == SQLITE_OK && writer->raised)
        rc = bytes_assign(&tally.last_error, bytes_slice(&writer->last_error));
    if (rc == SQLITE_OK)
        rc = tally_save(&tally, &writer->view.shadow, error);
    array_free(&tally.last_error);
    writer->raised = false;
    return rc;
}

FLATTEN static int writer_take_result(void *context, Position anchor, const Outcome *outcome,
                                      char **error) {
    Pass *pass = context;
    if (outcome && !outcome->values)
        TRY(view_writer_note_error(
            pass->writer, (Slice){(const uint8_t *)outcome->message.data, outcome->message.size}));
    return updates_add(&pass->writer->updates, anchor.id, outcome, error);
}

FLATTEN static int writer_take_results(void *context, PlainResults results, char **error) {
    return updates_add_all(&((Pass *)context)->writer->updates, results, error);
}

/* Retention protects the ranges of open results, but a join's anchor may come after any time. */
static int64_t least_time(const View *view) {
    if (!view->other)
        return view->origin.stream.least_time;
    return saturate(wide_max(view->origin.other.least_time, view->other->purged));
}

void pass_start(Pass *pass, ViewWriter *writer, const Chunk *members_chunk, char **error) {
    const Head *head = &view_members(&writer->view)->head;
    *pass = members_chunk ? (Pass){writer, error, members_chunk->after, members_chunk->ceiling,
                                   members_chunk->last}
                          : (Pass){writer, error, head->applied, head->ceiling, head->applied};
    Engine *engine = &writer->engine;
    engine->least_time = least_time(&writer->view);
    engine->taker = (Taker){pass, writer_take_result, writer_take_results};
    engine->rows_read = 0;
}

void pass_follow_windows(Pass *pass) {
    ViewWriter *writer = pass->writer;
    if (writer->progress.applied <= pass->as_of)
        return;
    strips_clear(&writer->strips);
    pass->as_of = writer->progress.applied;
    pass->ceiling = writer->view.stream->head.greatest;
}

int pass_end(Pass *pass, int rc) {
    ViewWriter *writer = pass->writer;
    program_pause(&writer->program);
    writer->cached_through = pass->through;
    if (rc != SQLITE_OK)
        strips_clear(&writer->strips);
    return rc;
}

int pass_start_job(Pass *pass, Key key, KeyJob *out) {
    ViewWriter *writer = pass->writer;
    const View *view = &writer->view;
    const Question *question = view_question(view);
    out->cursor = buffer_cursor(&view_members(view)->buffer, question->members, key);
    out->job = job_of(&writer->engine, NULL, &out->cursor.source, pass->error);
    if (view_defers(view)) {
        Present present = view_present(view);
        TRY(present_moment(&present, key.bytes, &out->now, pass->error));
        out->job.wanted = wanted_at(question, &out->now);
    }
    Extent rows = {pass->as_of, writer->engine.least_time, pass->ceiling};
    return strips_take(&writer->strips, &writer->program, key, rows, &out->job.strip);
}

int pass_end_job(Pass *pass, KeyJob *job, int rc) {
    job->job.strip->as_of = pass->through;
    return strips_give_back(&pass->writer->strips, job->job.strip, rc);
}

int pass_absorb(void *context, Key key, Sortable *entries, size_t count) {
    Pass *pass = context;
    ViewWriter *writer = pass->writer;
    Strip *strip = strips_take_cached(&writer->strips, writer->engine.question->members, key);
    if (!strip)
        return SQLITE_OK;
    KeyJob job = {.job = job_of(&writer->engine, strip, NULL, pass->error)};
    return pass_end_job(pass, &job, change_strip(&job.job, entries, count));
}
