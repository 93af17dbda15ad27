/*
** The engine's one driver. A pass goes through keys, and takes one step on each. A step is a job:
** it gets the key's source from the Input, its clocks and windows from the Target, and its strip
** from the cache; does the work that the table of shapes names; and gives them back.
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
                    .mark = join_mark,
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
                 .engine = pass->engine,
                 .shape = &SHAPES[pass->engine->question->shape],
                 .error = pass->error,
                 .key = key,
                 .wanted = {.through = NEVER},
                 .done = {.clock = NO_CLOCK},
                 .horizon = NO_CLOCK};
}

static int find_least_time(Pass *pass, Key key) {
    Input *members = pass->members;
    if (!members->expiry)
        return SQLITE_OK;
    TRY(members->expiry(members, key, &members->least, pass->error));
    pass->engine->least_time = members->least;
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
    if (pass->strips)
        return strips_take(pass->strips, pass->engine->program, key, pass->members, out);
    *out = &pass->strip;
    return pass->resumes ? SQLITE_OK : strip_start(empty_strip(pass), pass->members);
}

static int give_back_strip(Pass *pass, Strip *strip, int rc) {
    if (!pass->strips)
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
    TRY(find_least_time(pass, key));
    job_open_members(&job);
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
    Input *members = job->pass->members;
    Stamp now = job_stamp(job, members->now);
    /* A key's own clock can be costly to find, so it is asked for only if it may matter. */
    if (sorted_row(anchors)->at.time <= rows_frozen_through(job->engine->question, now.clock)) {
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
    TRY(evaluate_span(&job, (Span){.skipped = NO_ROW}, &(Frame){0}, point->at, row_record(point),
                      has_time, &result));
    result.anchors = &point->at;
    return pass->target.take(pass->target.context, &result, pass->error);
}

/* For work that only searches the key's rows, and leaves its cached strip alone. */
static int start_search(Pass *pass, Key key, Job *out) {
    *out = job_of(pass, key);
    TRY(find_least_time(pass, key));
    job_open_members(out);
    out->strip = empty_strip(pass);
    return strip_start(out->strip, pass->members);
}

int pass_find_last_row(Pass *pass, Key key, Position *out) {
    Job job;
    TRY(start_search(pass, key, &job));
    return step_rows(&job, TOP, -1, BOTTOM, out);
}

int pass_held_until(Pass *pass, Key key, int64_t time, Wide *out) {
    Job job;
    TRY(start_search(pass, key, &job));
    return held_until(&job, time, out);
}

int pass_reach(Pass *pass, Key key, Bounds *times) {
    Job job;
    TRY(start_search(pass, key, &job));
    return find_reach(&job, times);
}

int pass_neighbours(Pass *pass, Key key, int64_t line, Rows *out) {
    Job job;
    TRY(start_search(pass, key, &job));
    return choose_neighbours(&job, line, out);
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
