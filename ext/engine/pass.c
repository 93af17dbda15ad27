/*
** The engine's one driver. A pass goes through keys, and takes one step on each. A step is a job:
** it gets the key's source from the Input, its clocks and windows from the Target, and its strip
** from the cache; does the work that the table of shapes names; and gives them back. A few other
** jobs only search a key's rows, for how far they bear or for those that must outlast their expiry.
*/
#include "engine/internal.h"

static const ShapeOps SHAPES[] = {
    [SHAPE_ROWS] = {.update = update_in_groups,
                    .revise = revise_at_once,
                    .compute_listed = rows_compute_listed,
                    .mark = rows_mark,
                    .compute = rows_compute,
                    .frozen_through = rows_frozen_through},
    [SHAPE_JOIN] = {.update = update_in_groups,
                    .compute_listed = join_compute_listed,
                    .outside_anchors = true,
                    .mark = rows_mark,
                    .compute = join_compute,
                    .frozen_through = rows_frozen_through},
    [SHAPE_POINT] = {.compute_listed = point_compute_listed, .outside_anchors = true},
    [SHAPE_GRID] = {.update = update_in_groups,
                    .revise = revise_at_once,
                    .compute_listed = grid_compute_listed,
                    .mark = grid_mark,
                    .compute = grid_compute,
                    .frozen_through = grid_frozen_through},
    [SHAPE_SESSIONS] = {.update = sessions_update,
                        .revise = sessions_revise,
                        .compute_listed = windows_compute_listed},
};

Pass pass_start(Engine *engine, Input *members, Target target, Strips *strips, char **error) {
    engine->least_time = members->least;
    engine->rows_read = engine->pieces.count = engine->stale.start = engine->stale.count = 0;
    return (Pass){
        .engine = engine, .members = members, .target = target, .error = error, .strips = strips};
}

int pass_end(Pass *pass, int rc) {
    program_pause(pass->engine->program);
    if (pass->strip.program)
        strip_free(&pass->strip);
    array_free(&pass->engine->departed.by_key);
    arena_free(&pass->engine->departed.arena);
    pass->engine->departed.listed = false;
    return rc;
}

/* ---- Jobs ------------------------------------------------------------------------------------ */

static Job job_of(Pass *pass, Key key) {
    return (Job){.pass = pass,
                 .shape = &SHAPES[pass->engine->question->shape],
                 .engine = pass->engine,
                 .question = pass->engine->question,
                 .program = pass->engine->program,
                 .members = pass->members,
                 .error = pass->error,
                 .key = key,
                 .wanted = {.through = NEVER},
                 .done = {.clock = NO_CLOCK},
                 .horizon = NO_CLOCK};
}

/* Opens the key's rows, after finding how far they have expired if that differs by key. */
static int open_key(Job *job) {
    Input *members = job->members;
    if (members->expiry) {
        TRY(members->expiry(members, job->key, &members->least, job->error));
        job->engine->least_time = members->least;
    }
    job_open_members(job);
    return SQLITE_OK;
}

static Strip *empty_strip(Pass *pass) {
    if (pass->strip.program)
        strip_clear(&pass->strip);
    else
        pass->strip = strip_of(pass->engine->program);
    return &pass->strip;
}

static int take_strip(Pass *pass, Key key, Strip **out) {
    *out = NULL;
    if (pass->strips)
        TRY(strips_take(pass->strips, pass->engine->program, key, pass->members, out));
    if (*out)
        return SQLITE_OK;
    *out = &pass->strip;
    return pass->resumes ? SQLITE_OK : strip_start(empty_strip(pass), pass->members);
}

static int give_back_strip(Pass *pass, Strip *strip, int rc) {
    if (strip == &pass->strip)
        return rc;
    strip->as_of = pass->members->through;
    return strips_give_back(pass->strips, strip, rc);
}

typedef int (*Work)(Job *job, const Sortable *rows, size_t count);

static int run_job(Pass *pass, Key key, Work work, const Sortable *rows, size_t count) {
    const Target *target = &pass->target;
    Job job = job_of(pass, key);
    Moment now;
    if (target->load)
        TRY(target->load(target->context, key, rows, count, &job.windows));
    if (target->moment) {
        TRY(target->moment(target->context, key, &now, pass->error));
        job.now = &now;
        job.wanted = wanted_at(pass->engine->question, &now);
    }
    TRY(open_key(&job));
    TRY(take_strip(pass, key, &job.strip));
    int rc = work(&job, rows, count);
    if (job.windows)
        windows_move_gap(job.windows, job.windows->list.count);
    TRY(give_back_strip(pass, job.strip, rc == SQLITE_OK ? trim_behind(job.strip) : rc));
    return target->keep ? target->keep(target->context, key) : SQLITE_OK;
}

/* ---- Steps ----------------------------------------------------------------------------------- */

int pass_absorb(Pass *pass, Key key, Sortable *entries, size_t count) {
    Strip *strip = strips_take_cached(pass->strips, pass->engine->question->members, key);
    if (!strip)
        return SQLITE_OK;
    Job job = job_of(pass, key);
    job.strip = strip;
    return give_back_strip(pass, strip, change_strip(&job, entries, count));
}

/* A join's members usually come before the anchors that will look back at them. */
static bool may_reach_anchors(const Pass *pass, const Sortable *entries, size_t count) {
    Wide reach = pass->anchors->greatest + pass->engine->question->life.after;
    for (size_t i = 0; i < count && pass->anchors->as_of; i++)
        if (sorted_row(&entries[i])->at.time <= reach)
            return true;
    return false;
}

int pass_update(Pass *pass, Key key, Sortable *entries, size_t count) {
    /* An update that is repeated after a failure may bring entries that are no longer new. */
    for (; count && sorted_row(entries)->at.id <= pass->members->as_of; count--)
        entries++;
    if (count == 0)
        return SQLITE_OK;
    if (pass->anchors && !may_reach_anchors(pass, entries, count))
        return pass_absorb(pass, key, entries, count);
    return run_job(pass, key, SHAPES[pass->engine->question->shape].update, entries, count);
}

int pass_revise(Pass *pass, Key key, Sortable *changes, size_t count) {
    return run_job(pass, key, SHAPES[pass->engine->question->shape].revise, changes, count);
}

static int compute_all(Job *job, const Sortable *anchors, size_t count) {
    job->listed = anchors;
    job->listed_count = count;
    return job->shape->compute_listed(job, (Interval){BOTTOM, TOP});
}

int pass_compute(Pass *pass, Key key, Sortable *anchors, size_t count) {
    TRY(rows_sort_by_time(anchors, count));
    return run_job(pass, key, compute_all, anchors, count);
}

static int fill_all(Job *job, const Sortable *none, size_t count) {
    (void)none, (void)count;
    return fill_to_present(job, &(size_t){SIZE_MAX});
}

int pass_fill(Pass *pass, Key key) {
    return pass->engine->question->fill ? run_job(pass, key, fill_all, NULL, 0) : SQLITE_OK;
}

/* Moves the frozen anchors to the front, and lists them for the job. All stay in range order. */
static int list_frozen(Job *job, Sortable *anchors, size_t count) {
    Input *members = job->members;
    Stamp now = job_stamp(job, members->now);
    /* A key's own clock can be costly to find, so it is asked for only if it may matter. */
    if (sorted_row(anchors)->at.time <= rows_frozen_through(job->question, now.clock)) {
        int64_t clock = now.clock;
        if (members->clock)
            TRY(members->clock(members, job->key, &clock, job->error));
        now.clock = clock < now.clock ? clock : now.clock;
    } else if (now.flushed == 0) {
        return SQLITE_OK;
    }
    job->listed = anchors;
    for (size_t i = 0; i < count; i++) {
        anchors[i].key = !job_freezes(job, sorted_row(&anchors[i])->at, now);
        job->listed_count += !anchors[i].key;
    }
    return sort_stable(anchors, count);
}

int pass_replay(Pass *pass, Key key, Sortable *anchors, size_t count) {
    Job job = job_of(pass, key);
    TRY(rows_sort_by_time(anchors, count));
    TRY(list_frozen(&job, anchors, count));
    size_t frozen = job.listed_count;
    if (frozen) {
        job_open_members(&job);
        job.strip = empty_strip(pass);
        TRY(replay_frozen(&job));
    }
    return frozen < count ? run_job(pass, key, compute_all, anchors + frozen, count - frozen)
                          : SQLITE_OK;
}

int pass_compute_empty(Pass *pass, const Row *point, bool has_time) {
    Job job = job_of(pass, key_of(point));
    ResultBatch result;
    job.strip = empty_strip(pass);
    TRY(evaluate_span(&job, &(Span){.skipped = NO_ROW}, &(Frame){0}, point->at, row_record(point),
                      has_time, &result));
    result.anchors = &point->at;
    return pass->target.take(pass->target.context, &result, pass->error);
}

int pass_run(Pass *pass, Step step, const StreamDef *def, const Sortables *by_key) {
    for (size_t start = 0, count; start < by_key->count; start += count) {
        Sortable *rows = by_key->items + start;
        TRY(rows_take_key(def, rows, by_key->count - start, &count));
        if (engine_takes(pass->engine, sorted_row(rows)->hash))
            TRY(step(pass, key_of(sorted_row(rows)), rows, count));
    }
    return SQLITE_OK;
}

/* ---- Searches -------------------------------------------------------------------------------- */

/* For work that only searches the key's rows, and leaves its cached strip alone. */
static int start_search(Pass *pass, Key key, Job *out) {
    *out = job_of(pass, key);
    TRY(open_key(out));
    out->strip = empty_strip(pass);
    return strip_start(out->strip, pass->members);
}

int pass_find_last_row(Pass *pass, Key key, Position *out) {
    Job job;
    TRY(start_search(pass, key, &job));
    return step_rows(&job, TOP, -1, BOTTOM, out);
}

static int held_until(Job *job, int64_t time, Wide *out) {
    *out = time;
    for (size_t i = 0; i < job->program->plan.holds.count; i++) {
        Wide next;
        TRY(held_next(job, &job->program->plan.holds.items[i], time, &next));
        *out = wide_max(*out, next);
    }
    return SQLITE_OK;
}

int pass_held_until(Pass *pass, Key key, int64_t time, Wide *out) {
    Job job;
    TRY(start_search(pass, key, &job));
    return held_until(&job, time, out);
}

/* The time of the key's next row, or NEVER. */
static int next_row_time(Job *job, int64_t time, Wide *out) {
    Position after;
    TRY(step_rows(job, position_at((Wide)time + 1), 1, TOP, &after));
    *out = position_less(after, TOP) ? after.time : NEVER;
    return SQLITE_OK;
}

/*
** Moves a time on until it has passed so many rows, or values, that no frozen result can lack.
** Those count at whose time every entry is a new row that came in time for all results.
*/
static int skip_sure_rows(Job *job, int (*next)(Job *, int64_t, Wide *), int64_t rows, Wide *time) {
    for (bool sure; rows > 0; rows -= sure) {
        TRY(next(job, (int64_t)*time, time));
        if (*time == NEVER)
            break;
        RowScan cursor = row_scan_at_time(job, (int64_t)*time);
        for (sure = true; sure && row_scan_next(&cursor);)
            sure = cursor.row->kind == KIND_ROW && cursor.row->stamp.clock <= *time;
        TRY(row_scan_end(&cursor));
        TRY(job_worked(job, 16));
    }
    return SQLITE_OK;
}

static int skip_to_pause(Job *job, bool backward, int64_t *time) {
    Wide gap = job->question->gap;
    for (;;) {
        Position here = position_at((Wide)*time + !backward), farthest;
        Position edge = position_at(backward ? *time - gap : *time + gap + 1);
        TRY(step_rows(job, edge, backward ? 1 : -1, here, &farthest));
        if (!position_less(backward ? farthest : here, backward ? here : farthest))
            return SQLITE_OK;
        *time = farthest.time;
        TRY(job_worked(job, 16));
    }
}

static int find_reach(Job *job, Bounds *times) {
    const Question *question = job->question;
    if (question->shape == SHAPE_SESSIONS) {
        TRY(skip_to_pause(job, true, &times->first));
        return skip_to_pause(job, false, &times->last);
    }
    Wide held = times->last;
    if (question->holds)
        TRY(skip_sure_rows(job, held_until, 1, &held));
    Wide last = wide_max(held, times->last + question->fill);
    for (int i = 0; i < question->range_count && question->shape != SHAPE_GRID; i++) {
        const RangeDef *range = &question->ranges[i];
        Wide until = times->last;
        if (range_keeps_neighbours(range))
            TRY(skip_sure_rows(job, next_row_time, range->rows_before + 1, &until));
        else
            until = range_last_anchor(range, saturate(held));
        last = wide_max(last, until);
    }
    Position row = TOP;
    if (last >= INT64_MAX && !job->shape->outside_anchors)
        TRY(step_rows(job, TOP, -1, BOTTOM, &row));
    last = wide_min(last, wide_max(row.time, times->last) + question->fill);
    *times = (Bounds){saturate(times->first - question->life.after - 1), saturate(last)};
    return SQLITE_OK;
}

int pass_reach(Pass *pass, Key key, Bounds *times) {
    Job job;
    TRY(start_search(pass, key, &job));
    return find_reach(&job, times);
}

/* Adds the row in range order, unless the list has it. */
static int add_in_order(Rows *rows, const Row *row) {
    size_t index = 0;
    SKIP_WHILE(index, rows->count, position_less(rows->items[index].at, row->at));
    if (index < rows->count && rows->items[index].at.id == row->at.id)
        return SQLITE_OK;
    TRY(rows_add(rows, row));
    Row copy = rows->items[rows->count - 1];
    memmove(rows->items + index + 1, rows->items + index, (rows->count - 1 - index) * sizeof copy);
    rows->items[index] = copy;
    return SQLITE_OK;
}

/* Those are its last few, for lag, count ranges and fill, and the last with each held value. */
int pass_neighbours(Pass *pass, Key key, int64_t line, Rows *out) {
    const Rows *last = &pass->engine->loaded;
    Job job;
    TRY(start_search(pass, key, &job));
    TRY(walk_read(&job, (Interval){BOTTOM, start_of(line)}, true,
                  (size_t)job.question->neighbours));
    for (size_t i = last->count; i-- > 0;)
        TRY(rows_add(out, &last->items[i]));
    for (size_t i = 0; i < job.program->plan.holds.count; i++) {
        const Row *row;
        TRY(held_last(&job, &job.program->plan.holds.items[i], line, &(int64_t){0}, &row));
        if (row)
            TRY(add_in_order(out, row));
    }
    arena_clear(&pass->engine->held_bytes);
    return SQLITE_OK;
}
