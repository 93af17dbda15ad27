#include "view/follower.h"

#include "base/tuning.h"
#include "engine/change.h"

int follower_compile(Follower *follower, Host *host, char **error) {
    if (follower->compiled)
        return SQLITE_OK;
    host_renew_feeds(host);
    int rc = program_compile(&follower->program, host, view_question(&follower->view), error);
    if (rc != SQLITE_OK) {
        program_free(&follower->program);
        return error_prefix(error, rc, follower->view.shadow.name);
    }
    follower->engine = engine_of(&follower->program);
    follower->compiled = true;
    return SQLITE_OK;
}

void follower_notice(Follower *follower, const Stream *stream, int64_t intact) {
    follower->view.results.knows_last = follower->knows_progress = false;
    follower->doubts_origin |= intact == 0;
    if (stream != view_members(&follower->view) || intact >= follower->cached_through)
        return;
    if (intact == 0)
        strips_clear(&follower->strips);
    else
        strips_undo(&follower->strips, intact);
    follower->cached_through = intact;
}

static void free_room(Follower *follower) {
    engine_free(&follower->engine);
    updates_free(&follower->updates);
    keyed_free(&follower->keyed);
}

void follower_shrink(Follower *follower) {
    size_t most = 2 * (size_t)LONG_TAIL_ROWS;
    if (follower->updates.fresh.capacity > most || follower->updates.older.capacity > most ||
        follower->engine.sorted.capacity > most || follower->engine.loaded.capacity > most)
        free_room(follower);
}

void follower_free(Follower *follower) {
    strips_clear(&follower->strips);
    free_room(follower);
    program_free(&follower->program);
    array_free(&follower->last_error);
    sink_free(&follower->sink);
    view_free(&follower->view);
}

int follower_refresh_origin(Follower *follower, char **error) {
    View *view = &follower->view;
    if (!follower->doubts_origin)
        return SQLITE_OK;
    Origin origin = {0};
    int rc = origin_load(&origin, &view->shadow, error);
    if (rc == SQLITE_OK)
        view->origin.stream.least_time = origin.stream.least_time;
    follower->doubts_origin = rc != SQLITE_OK;
    origin_free(&origin);
    return rc;
}

int follower_load_progress(Follower *follower, char **error) {
    if (!follower->knows_progress)
        TRY(progress_load(&follower->progress, &follower->view.shadow, error));
    follower->knows_progress = true;
    return SQLITE_OK;
}

int follower_save_progress(Follower *follower, Progress progress, char **error) {
    TRY(progress_save(&progress, &follower->view.shadow, error));
    follower->progress = progress;
    return SQLITE_OK;
}

int follower_note_error(Follower *follower, Slice message) {
    follower->raised = true;
    return bytes_assign(&follower->last_error, message);
}

int follower_counted(const Follower *follower, const Chunk *chunk, int64_t *out, char **error) {
    Tally tally = {0};
    int rc = chunk->may_repeat ? tally_load(&tally, &follower->view.shadow, error) : SQLITE_OK;
    *out = tally.counted;
    array_free(&tally.last_error);
    return rc;
}

int follower_count(Follower *follower, const Chunk *chunk, int64_t past_cutoff, char **error) {
    if (!follower->raised && past_cutoff == 0)
        return SQLITE_OK;
    Tally tally = {0};
    int rc = tally_load(&tally, &follower->view.shadow, error);
    if (past_cutoff && chunk->last > tally.counted) {
        tally.past_cutoff = saturate(wide_max(0, tally.past_cutoff + past_cutoff));
        tally.counted = chunk->last;
    }
    if (rc == SQLITE_OK && follower->raised)
        rc = bytes_assign(&tally.last_error, bytes_slice(&follower->last_error));
    if (rc == SQLITE_OK)
        rc = tally_save(&tally, &follower->view.shadow, error);
    array_free(&tally.last_error);
    follower->raised = false;
    return rc;
}

FLATTEN static int take_result(void *context, Position anchor, const Outcome *outcome,
                               char **error) {
    Shift *shift = context;
    if (outcome && !outcome->values)
        TRY(follower_note_error(shift->follower, (Slice){(const uint8_t *)outcome->message.data,
                                                         outcome->message.size}));
    return updates_add(&shift->follower->updates, anchor.id, outcome, error);
}

FLATTEN static int take_results(void *context, PlainResults results, char **error) {
    return updates_add_all(&((Shift *)context)->follower->updates, results, error);
}

/* Retention protects the ranges of open results, but a join's anchor may come after any time. */
static int64_t least_time(const View *view) {
    if (!view->other)
        return view->origin.stream.least_time;
    return saturate(wide_max(view->origin.other.least_time, view->other->purged));
}

void shift_start(Shift *shift, Follower *follower, const Chunk *members_chunk, char **error) {
    const Head *head = &view_members(&follower->view)->head;
    *shift = members_chunk ? (Shift){follower, error, members_chunk->after, members_chunk->ceiling,
                                     members_chunk->last}
                           : (Shift){follower, error, head->settled, head->ceiling, head->settled};
    Engine *engine = &follower->engine;
    engine->least_time = least_time(&follower->view);
    engine->taker = (Taker){shift, take_result, take_results};
    engine->rows_read = 0;
}

void shift_follow_windows(Shift *shift) {
    Follower *follower = shift->follower;
    if (follower->progress.applied <= shift->as_of)
        return;
    strips_clear(&follower->strips);
    shift->as_of = follower->progress.applied;
    shift->ceiling = follower->view.stream->head.greatest;
}

int shift_end(Shift *shift, int rc) {
    Follower *follower = shift->follower;
    program_pause(&follower->program);
    follower->cached_through = shift->through;
    if (rc != SQLITE_OK)
        strips_clear(&follower->strips);
    return rc;
}

int shift_start_job(Shift *shift, Key key, KeyJob *out) {
    Follower *follower = shift->follower;
    const View *view = &follower->view;
    const Question *question = view_question(view);
    out->cursor = buffer_cursor(&view_members(view)->buffer, question->members, key);
    out->job = job_of(&follower->engine, NULL, &out->cursor.source, shift->error);
    if (view_defers(view)) {
        Present present = view_present(view);
        TRY(present_moment(&present, key.bytes, &out->now, shift->error));
        out->job.wanted = wanted_at(question, &out->now);
    }
    Extent rows = {shift->as_of, follower->engine.least_time, shift->ceiling};
    return strips_take(&follower->strips, &follower->program, key, rows, &out->job.strip);
}

int shift_end_job(Shift *shift, KeyJob *job, int rc) {
    job->job.strip->as_of = shift->through;
    return strips_give_back(&shift->follower->strips, job->job.strip, rc);
}

int shift_absorb(void *context, Key key, Sortable *entries, size_t count) {
    Shift *shift = context;
    Follower *follower = shift->follower;
    Strip *strip = strips_take_cached(&follower->strips, follower->engine.question->members, key);
    if (!strip)
        return SQLITE_OK;
    KeyJob job = {.job = job_of(&follower->engine, strip, NULL, shift->error)};
    return shift_end_job(shift, &job, change_strip(&job.job, entries, count));
}
