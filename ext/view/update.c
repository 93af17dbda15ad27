/*
** Brings views up to date with a stream's log, a chunk at a time.
**
** Whatever its shape, a view does its work in tasks. A task gets ready, runs a pass of the engine
** over some keys, and stores the results. There is one for a chunk of each of the view's streams,
** and one for the deferred results that the clocks have reached.
*/
#include "view/internal.h"

typedef struct {
    int (*start)(ViewPass *work); /* may adjust the pass, and list other rows for it to run on */
    Step step;
    int (*store)(ViewPass *work);
} Task;

typedef struct {
    Task own, other, deferred;
} ViewTasks;

static const ViewTasks ROW_TASKS = {.own = {rows_start, pass_update, rows_store},
                                    .deferred = {rows_start_deferred, pass_compute, store_updates}};

static const ViewTasks JOIN_TASKS = {.own = {join_start_anchors, pass_replay, store_updates},
                                     .other = {join_start_members, pass_update, store_updates},
                                     .deferred = {join_start_deferred, pass_replay, store_updates}};

static const ViewTasks WINDOW_TASKS = {
    .own = {windows_start, pass_update, windows_store},
    .deferred = {windows_start_deferred, pass_compute, windows_store}};

static const ViewTasks *const TASKS_BY_SHAPE[] = {[SHAPE_ROWS] = &ROW_TASKS,
                                                  [SHAPE_JOIN] = &JOIN_TASKS,
                                                  [SHAPE_GRID] = &WINDOW_TASKS,
                                                  [SHAPE_SESSIONS] = &WINDOW_TASKS};

/* For entries whose results another connection has stored. Only the cached strips need them. */
static const Task CATCH_UP_TASK = {.step = pass_absorb};

static const ViewTasks *tasks_of(const ViewWriter *writer) {
    return TASKS_BY_SHAPE[view_question(&writer->view)->shape];
}

/* ---- Running a task -------------------------------------------------------------------------- */

FLATTEN static int queue_results(void *context, const ResultBatch *batch, char **error) {
    ViewWriter *writer = ((ViewPass *)context)->writer;
    if (batch->flags & RESULT_ERROR)
        TRY(view_writer_note_error(writer, (Slice){batch->values->bytes, batch->values->size}));
    return updates_add(&writer->updates, batch, error);
}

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

static void start_view_pass(ViewPass *work) {
    ViewWriter *writer = work->writer;
    const View *view = &writer->view;
    Stream *members = view_members(view);
    Target target = {work, queue_results, .moment = view_defers(view) ? key_moment : NULL};
    ASSERT(writer->compiled);
    work->members =
        stream_input(clocks_of(members, &members->head), view_question(view)->members,
                     members->head.applied, least_member_time(view), members->head.ceiling);
    if (work->chunk && work->chunk->stream == members)
        input_move_to(&work->members.input, work->chunk);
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
    start_view_pass(work);
    if (task->step == pass_update && work->chunk->stream->head.corrections) {
        if (work->chunk->may_repeat)
            TRY(late_count_load(&writer->view, &late, work->error));
        late.count = 0;
        work->pass.late = &late;
    }
    int rc = task->start ? task->start(work) : SQLITE_OK;
    if (rc == SQLITE_OK)
        rc = pass_run(&work->pass, task->step, keyed_def(&writer->view, work->chunk), work->by_key);
    if (rc == SQLITE_OK && late.count)
        rc = late_count_add(&writer->view, late.count, work->chunk->last, work->error);
    work->pass.late = NULL;
    writer->cached_through = work->members.input.through;
    if (pass_end(&work->pass, rc) != SQLITE_OK)
        strips_clear(&writer->strips); /* only some of them have had the chunk */
    else if (task->store)
        rc = task->store(work);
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
    if (!view_defers(view) && !(view->other && life_removes(&view_question(view)->life)))
        return SQLITE_OK;
    for (bool cut_short = true; cut_short;)
        TRY(compute_due(writer, &cut_short, error));
    return SQLITE_OK;
}

/* Empty windows are made last, when the entries have left no others to make. */
static int compute_fill(ViewWriter *writer, char **error) {
    return view_question(&writer->view)->fill ? compute_deferred(writer, error) : SQLITE_OK;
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
    TRY(run_task(&(ViewPass){writer, error, chunk, .keyed = keyed},
                 chunk->stream == writer->view.other ? &tasks->other : &tasks->own));
    chunk->read += writer->engine.rows_read + (size_t)(cache->hits - hits);
    return SQLITE_OK;
}

static int apply_chunk(ViewWriter *writer, Chunk *chunk, char **error) {
    Keyed *keyed;
    TRY(key_chunk(writer, chunk, &keyed));
    if (chunk->stream->def->key_lag && view_has_marks(&writer->view)) {
        TRY(mark_keys_due(&writer->view, chunk, keyed, error));
        TRY(compute_deferred(writer, error));
    }
    return apply_keyed(writer, chunk, keyed, error);
}

static int apply_chunks(Stream *stream, const ViewWriters *writers, Chunk *chunk, char **error) {
    Head *head = &stream->head;
    ASSERT(head->applied <= head->sealed);
    for (size_t i = 0; i < writers->count; i++) {
        TRY(view_writer_refresh_origin(writers->items[i], error));
        TRY(catch_up_strips(writers->items[i], chunk, error));
        TRY(compute_deferred(writers->items[i], error));
    }
    LogRange range = {.after = head->applied, .last = head->sealed, .least_time = INT64_MIN};
    bool has_entries = head->applied < head->sealed;
    chunk->ceiling = head->ceiling;
    while (head->applied < head->sealed) {
        if (writers->count)
            TRY(chunk_take(chunk, stream, &range, error));
        for (size_t i = 0; i < writers->count; i++)
            TRY(apply_chunk(writers->items[i], chunk, error));
        if (writers->count)
            chunk_finish(chunk);
        head->applied = writers->count ? chunk->last : head->sealed;
        head->ceiling = writers->count ? chunk->ceiling : head->greatest;
        stream_touch(stream);
    }
    for (size_t i = 0; i < writers->count && has_entries; i++)
        TRY(compute_fill(writers->items[i], error));
    return SQLITE_OK;
}

int views_update(Stream *stream, const ViewWriters *writers, Chunk *chunk, char **error) {
    int rc = apply_chunks(stream, writers, chunk, error);
    chunk->may_repeat |= rc != SQLITE_OK;
    return rc;
}

static int backfill_chunks(ViewWriter *writer, Chunk *chunk, char **error) {
    const View *view = &writer->view;
    LogRange range = {.last = view->stream->head.applied,
                      .least_time = view->origin.stream.least_time};
    while (range.after < range.last) {
        Keyed *keyed;
        TRY(chunk_take(chunk, view->stream, &range, error));
        TRY(key_chunk(writer, chunk, &keyed));
        TRY(apply_keyed(writer, chunk, keyed, error));
        chunk_finish(chunk);
    }
    TRY(compute_fill(writer, error));
    return sweep(writer, SWEEP_QUIETLY, error);
}

int view_backfill(ViewWriter *writer, char **error) {
    Chunk chunk = {.ceiling = INT64_MIN};
    int rc = backfill_chunks(writer, &chunk, error);
    chunk_free(&chunk);
    return rc;
}
