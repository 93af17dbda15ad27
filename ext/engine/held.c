/*
** Held values: finds the last value before a range, and how far on a change may be held.
**
** Both are a search from some time for the nearest row that has a value. It goes through the
** strip's slots, and where those end, through the source. Nothing is loaded, so no slot moves.
** The row just before a range nearly always has one. For calls whose values are rare, a strip
** remembers the last that it found, and how far on there is known to be no other.
*/
#include "engine/internal.h"

static const Hold *hold_at(const Job *job, size_t index) {
    return &job->program->plan.holds.items[index];
}

static size_t hold_count(const Job *job) {
    return job->program->plan.holds.count;
}

/* ---- Searching ------------------------------------------------------------------------------- */

typedef struct {
    Job *job;
    const Hold *hold;
    Interval rest; /* where it has yet to look */
    bool backward;
    const Slot *anchor; /* for a scan's hold */
    bool needs_row;     /* it must set `row`, and so can use no partial aggregate */
    Held found;         /* its bytes last until the next batch */
    const Row *row;     /* that has it, until rows are next read */
} Search;

static bool search_goes_on(const Search *search) {
    return search->found.value.type == VALUE_NULL &&
           position_less(search->rest.from, search->rest.to);
}

static void search_pass(Search *search, Position row) {
    if (search->backward)
        search->rest.to = row;
    else
        search->rest.from = position_after(row);
}

/* The rows are copied out first, as a value may take the application's functions to compute. */
static int search_rows(Search *search, size_t count) {
    Engine *engine = search->job->engine;
    const Rows *rows = &engine->loaded;
    TRY(walk_read(search->job, search->rest, search->backward, count));
    for (size_t i = 0; i < rows->count && search_goes_on(search); i++) {
        search->row = &rows->items[i];
        search_pass(search, search->row->at);
        TRY(program_row_held(engine->program, search->hold, search->row, search->anchor,
                             &engine->held_bytes, &search->found, search->job->error));
    }
    if (rows->count < count)
        search->rest.to = search->rest.from;
    return SQLITE_OK;
}

/* Going forward this finds the last value among the rows and not the first, which will do. */
static int search_partial(Search *search, size_t count) {
    Job *job = search->job;
    Interval piece = search->rest;
    Partial *partial;
    Position last = piece.from;
    int64_t left = (int64_t)count;
    TRY(walk_count(job, piece, search->backward, &left, &last));
    if (left > 0) {
        search->rest.to = search->rest.from;
    } else {
        search_pass(search, last);
        piece = search->backward ? (Interval){last, piece.to}
                                 : (Interval){piece.from, search->rest.from};
    }
    TRY(walk_fold(job, piece, &partial));
    if (partial)
        search->found = partial_held(partial, search->hold);
    int rc = value_keep(&search->found.value, &job->engine->held_bytes);
    partial_free(partial);
    return rc;
}

/* It takes ever more rows at once, and then partial aggregates in their place if it may. */
static int search_source(Search *search) {
    const Job *job = search->job;
    bool folds = job->source->skip && !search->needs_row &&
                 program_uses_partials(job->program, search->hold->range);
    for (size_t count = 1; search_goes_on(search); count *= folds || count < PARTIAL_ROWS ? 4 : 1)
        TRY(folds && count > PARTIAL_ROWS ? search_partial(search, count)
                                          : search_rows(search, count));
    return SQLITE_OK;
}

static int search_strip(Search *search) {
    Job *job = search->job;
    const Strip *strip = job->strip;
    Position start = search->backward ? search->rest.to : search->rest.from;
    if (!search->backward && strip_gap_at(strip, start))
        return search_source(search);
    int64_t index = strip_find(strip, start, strip->anchor) - search->backward;
    for (; index >= 0 && index < strip->count && search_goes_on(search);
         index += search->backward ? -1 : 1) {
        const Slot *slot = strip_slot(strip, index);
        if (row_is_placeholder(slot->cells))
            return search_source(search);
        if (!interval_holds(&search->rest, slot->at))
            break;
        search->found = slot_held(slot, search->hold);
        search_pass(search, slot->at);
        TRY(job_worked(job, 1));
    }
    return SQLITE_OK;
}

static Search search_before(Job *job, const Hold *hold, Wide first, Wide end) {
    Position from = position_at(wide_max(first, input_floor(job->members)));
    return (Search){job, hold, {from, position_at(end)}, .backward = true};
}

/* The last value before this time, by way of the one that the strip remembers. */
static int find_held(Job *job, size_t index, Wide time, Held *out) {
    Strip *strip = job->strip;
    if (!strip->last_values)
        strip->last_values = allocate_zeroed(hold_count(job) * sizeof(LastValue));
    if (!strip->last_values)
        return SQLITE_NOMEM;
    LastValue *last = &strip->last_values[index];
    bool helps = last_value_precedes(last, time);
    Search search = search_before(job, hold_at(job, index), helps ? last->until : INT64_MIN, time);
    TRY(search_strip(&search));
    if (!helps || search.found.value.type != VALUE_NULL) {
        last_value_clear(last);
        if (value_has_bytes(&search.found.value))
            TRY(value_own(&search.found.value));
        *last = (LastValue){true, search.found, INT64_MIN};
    }
    last->until = saturate(wide_max(last->until, time));
    *out = last->held;
    return value_keep(&out->value, &job->engine->held_bytes);
}

/* ---- The frames of a batch ------------------------------------------------------------------- */

int held_fill(Job *job, size_t hold, size_t index, const Span *span, Wide first, Frame bounds) {
    Frame *frame = &program_frames(job->program, (int)hold)[index];
    if (index == 0 && hold == 0 && job->engine->held_bytes.used)
        arena_clear(&job->engine->held_bytes);
    *frame = bounds;
    if (hold_at(job, hold)->scan >= 0) {
        frame->held.time = saturate(first); /* for held_scan() */
        return SQLITE_OK;
    }
    if (span->low > 0)
        frame->held = slot_held(strip_slot(job->strip, span->low - 1), hold_at(job, hold));
    if (frame->held.value.type == VALUE_NULL && first > INT64_MIN)
        TRY(find_held(job, hold, first, &frame->held));
    if (frame->held.time < hold_at(job, hold)->floor)
        frame->held.value = (Value){0};
    return SQLITE_OK;
}

int held_scan(Job *job, size_t index, const Slot *anchor) {
    for (size_t i = 0; i < hold_count(job) && job->source; i++) {
        const Hold *hold = hold_at(job, i);
        Frame *frame = &program_frames(job->program, (int)i)[index];
        if (hold->scan < 0)
            continue;
        Search search = search_before(job, hold, frame->start - hold->limit, frame->held.time);
        search.anchor = anchor;
        TRY(search_source(&search));
        frame->held = search.found;
    }
    return SQLITE_OK;
}

bool held_may_have_expired(const Job *job, size_t index) {
    for (size_t i = 0; i < hold_count(job) && job->engine->least_time != INT64_MIN; i++) {
        const Frame *frame = &program_frames(job->program, (int)i)[index];
        if (frame->held.value.type == VALUE_NULL &&
            frame->start - hold_at(job, i)->limit < job->engine->least_time)
            return true;
    }
    return false;
}

/* ---- The values on either side of a time ----------------------------------------------------- */

int held_next(Job *job, const Hold *hold, int64_t time, Wide *out) {
    Search search = {job, hold, .rest = {position_at((Wide)time + 1), TOP}};
    if (hold->scan < 0)
        TRY(search_strip(&search));
    *out = search.found.value.type == VALUE_NULL ? NEVER : search.found.time;
    return SQLITE_OK;
}

int held_last(Job *job, const Hold *hold, int64_t before, int64_t *time, const Row **row) {
    Search search = search_before(job, hold, INT64_MIN, before);
    search.needs_row = row;
    if (hold->scan < 0)
        TRY(search_source(&search));
    bool found = search.found.value.type != VALUE_NULL;
    *time = found ? search.found.time : INT64_MIN;
    if (row)
        *row = found ? search.row : NULL;
    return SQLITE_OK;
}
