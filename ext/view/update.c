/*
** Brings views up to date with a stream's log, a chunk at a time.
**
** Whatever its shape, a view does its work in tasks. A task gets ready, runs a pass of the engine
** over some keys, and stores the results. There is one for a chunk of each of the view's streams,
** and one for the deferred results that the clocks have reached. A layer has the
** notes of its source's changes in place of a chunk.
*/
#include "view/internal.h"

typedef struct {
    int (*start)(ViewPass *work); /* may adjust the pass, and list other rows for it to run on */
    Step step;
    int (*store)(ViewPass *work);
    int (*run)(ViewPass *work, Step step); /* in place of one pass_run() over all the keys */
} Task;

typedef struct {
    Task own, other, deferred;
} ViewTasks;

static const ViewTasks ROW_TASKS = {
    .own = {rows_start, pass_update, .store = rows_store},
    .deferred = {rows_start_deferred, pass_compute, .store = store_updates}};

static const ViewTasks JOIN_TASKS = {
    .own = {join_start_anchors, pass_replay, .store = store_updates},
    .other = {join_start_members, pass_update, .store = store_updates},
    .deferred = {join_start_deferred, pass_replay, .store = store_updates}};

static const ViewTasks WINDOW_TASKS = {
    .own = {windows_start, pass_update, windows_store, windows_run},
    .deferred = {windows_start_deferred, pass_compute, .store = windows_store}};

static const ViewTasks *const TASKS_BY_SHAPE[] = {[SHAPE_ROWS] = &ROW_TASKS,
                                                  [SHAPE_JOIN] = &JOIN_TASKS,
                                                  [SHAPE_GRID] = &WINDOW_TASKS,
                                                  [SHAPE_SESSIONS] = &WINDOW_TASKS};

static const ViewTasks ROW_LAYER_TASKS = {
    .own = {layer_rows_start, pass_revise, .store = layer_rows_store},
    .deferred = {rows_start_deferred, pass_compute, .store = store_updates}};

static const ViewTasks WINDOW_LAYER_TASKS = {
    .own = {windows_start, pass_revise, windows_store, windows_run},
    .deferred = {windows_start_deferred, pass_compute, .store = windows_store}};

/* For entries whose results another connection has stored. Only the cached strips need them. */
static const Task CATCH_UP_TASK = {.step = pass_absorb};

static const ViewTasks *tasks_of(const ViewWriter *writer) {
    const Question *question = view_question(&writer->view);
    if (question->source)
        return question_has_windows(question) ? &WINDOW_LAYER_TASKS : &ROW_LAYER_TASKS;
    return TASKS_BY_SHAPE[question->shape];
}

/* ---- Running a task -------------------------------------------------------------------------- */

static int key_moment(void *context, Key key, Moment *out, char **error) {
    Present present = view_present(&((ViewPass *)context)->writer->view);
    return present_moment(&present, key.bytes, out, error);
}

/* Retention protects the ranges of open results, but a join's anchor may come after any time. */
static int64_t least_member_time(const View *view) {
    if (!view->other)
        return view->origin.stream.least_time;
    return saturate(wide_max(view->origin.other.least_time, view->other->purged));
}

/* The engine defers nothing here, as it cannot tell when a layer's result shows. */
static void start_layer_pass(ViewPass *work) {
    ViewWriter *writer = work->writer;
    ViewInput *input = &writer->layer.input;
    work->by_key = work->due ? &work->listed : &input->by_key;
    work->pass = pass_start(&writer->engine, &input->input, (Target){work, .take = view_pass_queue},
                            &writer->strips, work->error);
}

static void start_view_pass(ViewPass *work) {
    ViewWriter *writer = work->writer;
    const View *view = &writer->view;
    Stream *members = view_members(view);
    Target target = {work, view_pass_queue, .moment = view_defers(view) ? key_moment : NULL};
    ASSERT(writer->compiled);
    work->members =
        stream_input(clocks_of(members, &members->head), view_question(view)->members,
                     members->head.applied, least_member_time(view), members->head.ceiling);
    if (work->chunk && work->chunk->stream == members) {
        input_move_to(&work->members.input, work->chunk);
        work->members.deleted_through = work->chunk->deleted_through;
    } else if (view->other) { /* its anchors are computed by a replay */
        work->members.deleted_through = members->head.applied;
    }
    if (writer->extent && !view->other)
        work->members.latest = writer->extent->latest;
    work->by_key = work->chunk ? &work->keyed->by_key : &work->listed;
    work->pass =
        pass_start(&writer->engine, &work->members.input, target, &writer->strips, work->error);
}

/* The definition under which a view groups the entries of a chunk, or with none, its anchors. */
static const StreamDef *keyed_def(const View *view, const Chunk *chunk) {
    const Question *question = view_question(view);
    return chunk && chunk->stream == view->other ? question->members : question->rows;
}

static int run_task(ViewPass *work, const Task *task) {
    ViewWriter *writer = work->writer;
    LateCount late = {0};
    if (writer->view.source)
        start_layer_pass(work);
    else
        start_view_pass(work);
    TRY(kept_open(writer, &work->pass.members->kept, work->error));
    if (task->step == pass_update && work->chunk->stream->head.corrections) {
        if (work->chunk->may_repeat)
            TRY(late_count_load(&writer->view, &late, work->error));
        late.count = 0;
        work->pass.late = &late;
    }
    int rc = task->start ? task->start(work) : SQLITE_OK;
    if (rc == SQLITE_OK)
        rc = task->run ? task->run(work, task->step)
                       : pass_run(&work->pass, task->step, keyed_def(&writer->view, work->chunk),
                                  work->by_key);
    if (rc == SQLITE_OK && late.count)
        rc = late_count_add(&writer->view, late.count, work->chunk->last, work->error);
    work->pass.late = NULL;
    writer->cached_through = work->members.input.through;
    if (pass_end(&work->pass, rc) != SQLITE_OK)
        strips_clear(&writer->strips); /* only some of them have had the chunk */
    else if (task->store)
        rc = task->store(work);
    if (rc != SQLITE_OK && work->stored_some)
        stream_tear(writer->view.stream);
    array_free(&work->listed);
    rows_free(&work->rows);
    if (work->pass.target.load)
        window_store_free(&work->windows);
    return rc;
}

/* A pass holds its windows in memory, so one that would make too many leaves the rest due. */
static int compute_due(ViewWriter *writer, bool *cut_short, char **error) {
    DueBlocks due;
    int rc = due_blocks_find(&due, &writer->view, error);
    *cut_short = false;
    while (rc == SQLITE_OK && due.next < due.ids.count) {
        due.fill_room = 4 * (size_t)CHUNK_ROWS;
        rc = run_task(&(ViewPass){writer, error, .due = &due}, &tasks_of(writer)->deferred);
        *cut_short |= due.fill_room == 0;
    }
    due_blocks_free(&due);
    return rc;
}

/*
** They are computed over the entries that have been applied, so this comes before applying more.
** Those then revise the results as they would any others.
*/
static int compute_deferred(ViewWriter *writer, char **error) {
    View *view = &writer->view;
    /* A join's blocks are also taken when they close, as only then can their removal be marked. */
    const Question *question = view_question(view);
    if (!view_defers(view) && !(question->shape == SHAPE_JOIN && life_removes(&question->life)))
        return SQLITE_OK;
    for (bool cut_short = true; cut_short;)
        TRY(compute_due(writer, &cut_short, error));
    return SQLITE_OK;
}

/* Empty windows are made last, when the entries have left no others to make. */
static int compute_fill(ViewWriter *writer, char **error) {
    return view_question(&writer->view)->fill ? compute_deferred(writer, error) : SQLITE_OK;
}

/* ---- Layers ---------------------------------------------------------------------------------- */

static int apply_notes(ViewWriter *writer, char **error) {
    ViewInput *input = &writer->layer.input;
    if (input->notes.count == 0)
        return SQLITE_OK;
    TRY(view_writer_compile(writer, writer->view.stream->host, error));
    int rc = view_input_gather(input, &writer->program, error);
    program_pause(&writer->program);
    TRY(rc);
    TRY(run_task(&(ViewPass){writer, .error = error}, &tasks_of(writer)->own));
    view_input_clear(input);
    input->unflushed.count = 0;
    return SQLITE_OK;
}

/* For notes that would be too many to keep until the end of a chunk. */
static int apply_notes_above(const View *view, char **error) {
    for (Layer *layer = view->above; layer; layer = layer->next) {
        ViewWriter *writer = writer_of(layer);
        TRY(apply_notes(writer, error));
        TRY(apply_notes_above(&writer->view, error));
    }
    return SQLITE_OK;
}

/* Takes each of the source's results as a change. */
static int apply_whole_source(ViewWriter *writer, char **error) {
    ViewInput *input = &writer->layer.input;
    ResultCursor cursor = result_cursor(input->view);
    int rc = SQLITE_OK;
    for (bool more = true; more && rc == SQLITE_OK;) {
        rc = view_input_note_next(input, &cursor, &more, error);
        if (rc == SQLITE_OK)
            rc = apply_notes(writer, error);
    }
    results_close(&cursor);
    return rc;
}

/* A key that a join's other stream forgets loses its own clock, so results may be open again. */
static bool may_have_reopened(const View *view, Cause cause) {
    while (view->source)
        view = view->source;
    return cause == CAUSE_REWIND ||
           (cause == CAUSE_FORGET && view->other && view->other_def->key_lag);
}

static int update_layer(ViewWriter *writer, Cause cause, char **error) {
    writer->layer.cause = cause;
    TRY(layer_begin(writer, error));
    TRY(cause == CAUSE_REWIND ? layer_rewind(writer, error) : layer_note_clock(writer, error));
    TRY(apply_notes(writer, error));
    if (cause == CAUSE_FORGET) /* the notes have told of all that was erased */
        writer->layer.cause = CAUSE_ROWS;
    if (may_have_reopened(&writer->view, cause))
        TRY(apply_whole_source(writer, error));
    if (view_defers(&writer->view))
        TRY(view_writer_compile(writer, writer->view.stream->host, error));
    TRY(compute_deferred(writer, error));
    writer->layer.input.reopens = false;
    writer->layer.version = streams_version(&writer->view);
    return layer_save_clocks(writer, error);
}

int layers_update(const ViewWriters *writers, Cause cause, char **error) {
    for (size_t i = 0; i < writers->count; i++)
        if (writers->items[i]->view.source)
            TRY(update_layer(writers->items[i], cause, error));
    return SQLITE_OK;
}

static int backfill_layer(ViewWriter *writer, char **error) {
    ViewInput *input = &writer->layer.input;
    TRY(layer_begin(writer, error));
    view_input_start(input, false);
    int rc = apply_whole_source(writer, error);
    view_input_start(input, true);
    return rc == SQLITE_OK ? sweep(writer, SWEEP_QUIETLY, error) : rc;
}

/* A layer has use for a chunk only as it moves the clocks of keys. */
static int pass_chunk_to_layer(ViewWriter *writer, Chunk *chunk, char **error) {
    Keyed *keyed;
    if (!chunk->stream->def->key_lag || chunk->stream != writer->view.stream)
        return SQLITE_OK;
    TRY(chunk_keyed(chunk, chunk->stream->def, &writer->keyed, &keyed));
    if (view_has_marks(&writer->view))
        TRY(mark_keys_due(&writer->view, chunk, keyed, error));
    TRY(compute_fill(writer, error));
    return layer_note_key_clocks(writer, keyed, error);
}

/* ---- Going through the log ------------------------------------------------------------------- */

static int key_chunk(ViewWriter *writer, Chunk *chunk, Keyed **out) {
    return chunk_keyed(chunk, keyed_def(&writer->view, chunk), &writer->keyed, out);
}

/* WHERE is about the rows of the view's own stream. */
static int filter_chunk(ViewWriter *writer, const Chunk *chunk, Keyed **keyed, char **error) {
    return chunk->stream == writer->view.other
               ? SQLITE_OK
               : keyed_filter(&writer->program, &writer->keyed, keyed, error);
}

/* Keeps the strips in step with what other connections have applied, unless that is too much. */
static int catch_up_strips(ViewWriter *writer, Chunk *chunk, char **error) {
    Stream *members = view_members(&writer->view);
    LogRange range = {.after = writer->cached_through, .last = members->head.applied, INT64_MIN};
    if (range.after > range.last || range.last - range.after > LONG_TAIL_ROWS)
        strips_clear(&writer->strips);
    for (Keyed *keyed; writer->strips.by_key.count && range.after < range.last;) {
        TRY(chunk_take(chunk, members, &range, error));
        TRY(key_chunk(writer, chunk, &keyed));
        TRY(filter_chunk(writer, chunk, &keyed, error));
        TRY(run_task(&(ViewPass){writer, error, chunk, .keyed = keyed}, &CATCH_UP_TASK));
    }
    writer->cached_through = range.last;
    return SQLITE_OK;
}

static int apply_keyed(ViewWriter *writer, Chunk *chunk, Keyed *keyed, char **error) {
    const ViewTasks *tasks = tasks_of(writer);
    const StripCache *cache = writer->strips.cache;
    int64_t hits = cache->hits;
    TRY(filter_chunk(writer, chunk, &keyed, error));
    /* With a key_lag, a layer must have had the chunk's clocks before its notes. */
    ViewPass work = {writer, error, chunk, keyed,
                     .after_portion = chunk->stream->def->key_lag ? NULL : apply_notes_above};
    TRY(run_task(&work, chunk->stream == writer->view.other ? &tasks->other : &tasks->own));
    chunk->read += writer->engine.rows_read + (size_t)(cache->hits - hits);
    return SQLITE_OK;
}

static int apply_chunk(ViewWriter *writer, Chunk *chunk, char **error) {
    Keyed *keyed;
    if (writer->view.source)
        return pass_chunk_to_layer(writer, chunk, error);
    TRY(key_chunk(writer, chunk, &keyed));
    if (chunk->stream->def->key_lag && view_has_marks(&writer->view)) {
        TRY(mark_keys_due(&writer->view, chunk, keyed, error));
        TRY(compute_deferred(writer, error));
    }
    return apply_keyed(writer, chunk, keyed, error);
}

/* A layer's empty windows are made before it takes any note, so that its placeholders come last. */
static int begin_update(ViewWriter *writer, const Stream *stream, Chunk *chunk, char **error) {
    const View *source = writer->view.source;
    if (source) {
        writer->layer.cause = CAUSE_ROWS;
        writer->layer.input.reopens = stream == source->other && !source->source;
        TRY(layer_begin(writer, error));
        return compute_fill(writer, error);
    }
    TRY(view_writer_refresh_origin(writer, error));
    TRY(catch_up_strips(writer, chunk, error));
    return compute_deferred(writer, error);
}

/* However many entries would be worth taking next, they must fit in the budget. */
static void finish_chunk(Chunk *chunk, const StripCache *cache) {
    enum { BYTES_FOR_ENTRY = 192 }; /* with its result, and their places in lists */
    size_t most = cache->budget / BYTES_FOR_ENTRY;
    chunk_finish(chunk);
    chunk->size = chunk->size < most ? chunk->size : most;
}

static int apply_chunks(Stream *stream, const ViewWriters *writers, Chunk *chunk, char **error) {
    Head *head = &stream->head;
    ASSERT(head->applied <= head->sealed);
    for (size_t i = 0; i < writers->count; i++)
        TRY(begin_update(writers->items[i], stream, chunk, error));
    LogRange range = {.after = head->applied, .last = head->sealed, .least_time = INT64_MIN};
    bool has_entries = head->applied < head->sealed;
    chunk->ceiling = head->ceiling;
    while (head->applied < head->sealed) {
        if (writers->count)
            TRY(chunk_take(chunk, stream, &range, error));
        for (size_t i = 0; i < writers->count; i++)
            TRY(apply_chunk(writers->items[i], chunk, error));
        if (writers->count)
            finish_chunk(chunk, writers->items[0]->strips.cache);
        head->applied = writers->count ? chunk->last : head->sealed;
        head->ceiling = writers->count ? chunk->ceiling : head->greatest;
        stream_touch(stream);
        for (size_t i = 0; i < writers->count && head->applied < head->sealed; i++)
            TRY(apply_notes(writers->items[i], error));
    }
    for (size_t i = 0; i < writers->count && has_entries; i++)
        if (!writers->items[i]->view.source)
            TRY(compute_fill(writers->items[i], error));
    return layers_update(writers, CAUSE_ROWS, error);
}

/* Notes cannot be made again, as the changes that they tell of have been stored. */
int views_update(Stream *stream, const ViewWriters *writers, Chunk *chunk, char **error) {
    int rc = apply_chunks(stream, writers, chunk, error);
    chunk->may_repeat |= rc != SQLITE_OK;
    for (size_t i = 0; i < writers->count && rc != SQLITE_OK; i++)
        if (writers->items[i]->layer.input.notes.count)
            stream_tear(stream);
    return rc;
}

/*
** Narrows a range of the log to the next run that an extent needs, or to the tail. Those before the
** first that has one of its anchors are left out: the engine reads what it needs of them.
*/
static void narrow_to_extent(const Stream *stream, const Extent *extent, LogRange *range) {
    const Manifest *manifest = &stream->buffer.manifest;
    int64_t least = range->after ? INT64_MIN : extent->times.first;
    for (const Run *run = manifest->items; run < manifest->items + manifest->count; run++)
        if (run->last_id > range->after && run->greatest >= least && run->least <= extent->latest) {
            range->after = saturate(wide_max(range->after, run->first_id - 1));
            range->last = saturate(wide_min(run->last_id, stream->head.applied));
            return;
        }
    range->after = saturate(wide_max(range->after, manifest->covered));
    range->last = stream->head.applied;
}

static int backfill_chunks(ViewWriter *writer, Chunk *chunk, char **error) {
    const View *view = &writer->view;
    LogRange range = {.last = view->stream->head.applied,
                      .least_time = view->origin.stream.least_time};
    TRY(kept_open(writer, &(Kept *){NULL}, error)); /* it keeps rows from now on */
    if (writer->extent) {
        chunk->latest = &writer->extent->latest;
        chunk->ceiling = saturate(wide_min(view->stream->head.ceiling, *chunk->latest));
    }
    for (Keyed *keyed;;) {
        if (writer->extent)
            narrow_to_extent(view->stream, writer->extent, &range);
        if (range.after >= range.last)
            break;
        TRY(chunk_take(chunk, view->stream, &range, error));
        TRY(key_chunk(writer, chunk, &keyed));
        TRY(apply_keyed(writer, chunk, keyed, error));
        finish_chunk(chunk, writer->strips.cache);
    }
    TRY(compute_fill(writer, error));
    return sweep(writer, SWEEP_QUIETLY, error);
}

int view_backfill(ViewWriter *writer, char **error) {
    if (writer->view.source)
        return backfill_layer(writer, error);
    Chunk chunk = {.ceiling = INT64_MIN, .deleted_through = writer->view.stream->head.applied};
    int rc = backfill_chunks(writer, &chunk, error);
    chunk_free(&chunk);
    return rc;
}
