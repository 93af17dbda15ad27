/*
** Anchors that are sessions, whose bounds follow from their rows.
**
** Each entry may make, extend, merge or split a session. Their order matters only where a session
** closes, so until one could, new rows are taken together and in order of time. A stale session is
** computed only at the end, or once it is closed and an entry is about to land in it. A key's
** closed sessions all come before its open ones.
*/
#include "engine/internal.h"

/* A session that its own batch has changed stays open until the batch ends. */
static bool is_closed(const Question *question, const Window *session, const Stamp *stamp) {
    return session->touched <= stamp->sealed &&
           is_frozen(&question->life, life_of_window(question, session), stamp);
}

/* NULL past either end of the list. */
static Window *session_at(const Windows *windows, size_t index) {
    return index < windows->list.count ? window_at(windows, index) : NULL;
}

/* The index of the first session that ends at this time or later. */
static size_t find_session(const Windows *windows, int64_t time) {
    size_t index = windows_find(windows, time);
    return index - (index > 0 && window_at(windows, index - 1)->end >= time);
}

/*
** After expiry, a session is whole only if a long enough pause is known to precede it. This is
** decided when its start is set, as only then is the session before it sure to be in the list.
*/
static bool may_lack_rows(const Job *job, size_t index, int64_t start) {
    const Window *last = session_at(job->windows, index - 1);
    Wide reach = start - job->question->gap;
    if (job->engine->least_time == INT64_MIN)
        return false;
    return reach <= job->engine->least_time || (last && last->expired && reach <= last->end);
}

static int compute_if_stale(Job *job, Window *session) {
    return session->stale ? window_compute(job, session) : SQLITE_OK;
}

static void touch_session(Window *session, int64_t id) {
    session->touched = id > session->touched ? id : session->touched;
    session->stale = true;
}

static void set_bounds(Job *job, size_t index, int64_t start, int64_t end, int64_t touched) {
    Window *session = window_at(job->windows, index);
    if (start != session->start)
        session->expired = may_lack_rows(job, index, start);
    session->changed |= start != session->start || end != session->end;
    session->start = start;
    session->end = end;
    touch_session(session, touched);
}

static int add_session(Job *job, size_t index, int64_t start, int64_t end, const Row *entry) {
    Window session = {.start = start,
                      .end = end,
                      .touched = entry->at.id,
                      .stale = true,
                      .changed = true,
                      .expired = may_lack_rows(job, index, start)};
    return windows_insert(job->windows, index, session);
}

/* Merges the session at the index into the one before it, under the first rowid that they have. */
static int merge_sessions(Job *job, size_t index, const Row *row) {
    Window *last = window_at(job->windows, index - 1), *next = window_at(job->windows, index);
    int64_t touched = next->touched > row->at.id ? next->touched : row->at.id;
    set_bounds(job, index - 1, last->start, next->end, touched);
    if (last->id == 0) {
        last->id = next->id;
        next->id = 0;
    }
    return windows_remove(job->windows, index);
}

/* The session at the index, if there is one, is the first that does not end before the row. */
static int join_session(Job *job, size_t index, const Row *row) {
    const Question *question = job->question;
    int64_t time = row->at.time;
    const Window *next = session_at(job->windows, index),
                 *last = session_at(job->windows, index - 1);
    bool joins_next = next && next->start <= time + question->gap;
    bool joins_last =
        last && last->end >= time - question->gap && !is_closed(question, last, &row->stamp);
    if (joins_last && joins_next)
        return merge_sessions(job, index, row);
    if (joins_last)
        set_bounds(job, index - 1, last->start, time, row->at.id);
    else if (joins_next)
        set_bounds(job, index, next->start < time ? next->start : time, next->end, row->at.id);
    else
        return add_session(job, index, time, time, row);
    return SQLITE_OK;
}

/* A row has left the session at the index, which may shrink, split or go. */
static int leave_session(Job *job, size_t index, const Row *entry) {
    const Window *session = window_at(job->windows, index);
    int64_t start = session->start, end = session->end;
    Position here = row_place(entry), bottom = start_of(start), top = end_of(end), below, above;
    TRY(step_rows(job, here, -1, bottom, &below));
    TRY(step_rows(job, here, 1, top, &above));
    bool has_below = position_less(bottom, below), has_above = position_less(above, top);
    if (!has_below && !has_above)
        return windows_remove(job->windows, index);
    bool splits = has_below && has_above && above.time - job->question->gap > below.time;
    set_bounds(job, index, has_below ? start : above.time, has_above && !splits ? end : below.time,
               entry->at.id);
    return splits ? add_session(job, index + 1, above.time, end, entry) : SQLITE_OK;
}

/* Where an entry lands among the sessions. */
typedef struct {
    size_t index;
    Window *inside; /* the session that spans its time, or NULL */
    bool behind;    /* it is no later than the end of a closed session */
} Landing;

static Landing landing_of(const Job *job, const Row *entry) {
    size_t index = find_session(job->windows, entry->at.time);
    Window *session = session_at(job->windows, index);
    return (Landing){index, session && session->start <= entry->at.time ? session : NULL,
                     session && is_closed(job->question, session, &entry->stamp)};
}

/* Changes the strip, once the closed sessions that this would alter have their results. */
static int take_entries(Job *job, const Sortable *entries, size_t count) {
    for (size_t i = 0; i < count; i++) {
        Landing landing = landing_of(job, sorted_row(&entries[i]));
        if (landing.behind && landing.inside)
            TRY(compute_if_stale(job, landing.inside));
        TRY(job_worked(job, 1));
    }
    return change_strip(job, entries, count);
}

static int add_session_rows(Job *job, const Sortable *entries, size_t count) {
    const Sortables *by_time = &job->engine->sorted;
    TRY(take_entries(job, entries, count));
    for (size_t i = 0; i < count; i++) {
        rows_prefetch(by_time->items, i, count);
        const Row *row = sorted_row(&by_time->items[i]);
        Landing landing = landing_of(job, row);
        bool in_time = is_member(job->question, row);
        if (in_time && !landing.behind) {
            TRY(join_session(job, landing.index, row));
        } else if (!landing.behind && landing.inside && row->kind == KIND_REVISE &&
                   question_filters_members(job->question)) {
            /* A late UPDATE has made WHERE true of a row inside an open session. The row counts if
            ** it first came in time, which only the source knows, so it is loaded from there. */
            touch_session(landing.inside, row->at.id);
            TRY(strip_make_gap(job->strip, row_place(row), position_after(row_place(row)), NULL));
        } else {
            job->windows->too_late += row->at.id > job->windows->counted;
        }
        TRY(job_worked(job, 1));
    }
    return SQLITE_OK;
}

/* `count` is 2 for an UPDATE that leaves its row under this key, and otherwise 1. */
static int correct_session(Job *job, const Sortable *entries, size_t count) {
    const Row *entry = sorted_row(entries);
    TRY(take_entries(job, entries, count));
    Landing landing = landing_of(job, entry);
    if (landing.behind || !landing.inside) {
        if (job_counts(job, entry))
            job->pass->late->count++;
        return SQLITE_OK;
    }
    if (count == 1)
        return leave_session(job, landing.index, entry);
    touch_session(landing.inside, entry->at.id);
    return SQLITE_OK;
}

/* The first clock that could close a session which a row at this time, or a later one, meets. */
static Wide first_closing(const Job *job, int64_t time) {
    const Question *question = job->question;
    size_t index = find_session(job->windows, saturate(time - question->gap));
    const Window *near = session_at(job->windows, index);
    Wide alone = window_life(question, start_of(time), time).closes;
    return near ? wide_min(alone, life_of_window(question, near).closes) : alone;
}

/* How many entries, from the first, are new rows that give the same sessions in any order. */
static int find_session_group(Job *job, const Sortable *entries, size_t count, size_t *size) {
    int64_t flushed = sorted_row(entries)->stamp.flushed;
    Wide least = NEVER, closing = NEVER;
    for (*size = 0; *size < count; ++*size) {
        const Row *row = sorted_row(&entries[*size]);
        if (row->at.time < least && is_member(job->question, row)) {
            least = row->at.time;
            closing = first_closing(job, row->at.time);
        }
        if (row->kind != KIND_ROW || row->stamp.flushed != flushed || row->stamp.clock >= closing)
            break;
        TRY(job_worked(job, 1));
    }
    return SQLITE_OK;
}

static int compute_stale_sessions(Job *job) {
    for (size_t i = 0; i < job->windows->list.count; i++)
        TRY(compute_if_stale(job, window_at(job->windows, i)));
    return SQLITE_OK;
}

int sessions_update(Job *job, const Sortable *entries, size_t count) {
    for (size_t i = 0, size; i < count; i += size) {
        TRY(find_session_group(job, entries + i, count - i, &size));
        if (size == 0)
            size = 1 + is_update(entries, i, count);
        TRY(row_removes(sorted_row(&entries[i])) ? correct_session(job, entries + i, size)
                                                 : add_session_rows(job, entries + i, size));
    }
    return compute_stale_sessions(job);
}

/* A session that HAVING hid may have been dropped. This remakes it from its rows on one side. */
static int recover_session(Job *job, Position from, bool backward) {
    Wide gap = job->question->gap;
    for (Row row = {from, .stamp.clock = NO_CLOCK};;) {
        Position cap = position_at(backward ? row.at.time - gap : row.at.time + gap + 1), next;
        TRY(step_rows(job, backward ? row.at : position_after(row.at), backward ? -1 : 1, cap,
                      &next));
        if (next.id == cap.id && next.time == cap.time)
            return SQLITE_OK;
        row.at = (Position){next.time, next.id - !backward};
        Landing landing = landing_of(job, &row);
        if (landing.inside && row.at.time != from.time)
            return SQLITE_OK;
        TRY(join_session(job, landing.index, &row));
        from = row.at;
    }
}

/* Rows that stand are joined first, so any pause that is then too long has a removed row in it. */
int sessions_revise(Job *job, const Sortable *changes, size_t count) {
    const Sortables *sorted = &job->engine->sorted;
    TRY(revise_strip(job, changes, count));
    for (size_t i = 0; i < sorted->count && job->question->life.drops_hidden; i++) {
        const Row *row = sorted_row(&sorted->items[i]);
        if (landing_of(job, row).inside)
            continue;
        TRY(recover_session(job, row->at, true));
        TRY(recover_session(job, row->at, false));
    }
    for (int leaving = 0; leaving < 2; leaving++) {
        for (size_t i = 0; i < sorted->count; i++) {
            const Row *row = sorted_row(&sorted->items[i]);
            if (row_removes(row) != leaving)
                continue;
            Landing landing = landing_of(job, row);
            if (!leaving)
                TRY(join_session(job, landing.index, row));
            else if (landing.inside)
                TRY(leave_session(job, landing.index, row));
        }
    }
    return compute_stale_sessions(job);
}
