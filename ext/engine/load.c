/*
** Reads what a job's strip does not hold from the job's source: to fill a gap with rows, to fold
** it, or to count rows across it.
**
** A source may keep a tree of partial aggregates. A long walk skips along that in place of the
** rows, so a wide range costs about the logarithm of its width.
*/
#include "engine/internal.h"

/* ---- Applying WHERE -------------------------------------------------------------------------- */

static int filtered_seek(Source *source, const Scan *scan, char **error) {
    FilteredSource *self = (FilteredSource *)source;
    self->rest = *scan;
    self->displaced = false;
    return self->all->seek(self->all, scan, error);
}

/* An application's function may read the stream, so for one the source lets go after each row. */
static int next_to_test(FilteredSource *self, const Row **out, char **error) {
    Rows *copy = &self->engine->tested;
    if (self->displaced)
        TRY(self->all->seek(self->all, &self->rest, error));
    TRY(self->all->next(self->all, out, error));
    if (!*out || !self->engine->program->plan.where_is_foreign)
        return SQLITE_OK;
    rows_clear(copy);
    TRY(rows_add(copy, *out));
    *out = copy->items;
    self->all->pause(self->all);
    self->rest.from = (Position){(*out)->at.time, (*out)->at.id + (self->rest.backward ? -1 : 1)};
    self->displaced = true;
    return SQLITE_OK;
}

static int filtered_next(Source *source, const Row **out, char **error) {
    FilteredSource *self = (FilteredSource *)source;
    for (bool admitted = false; !admitted;) {
        TRY(next_to_test(self, out, error));
        if (!*out)
            break;
        TRY(program_admits(self->engine->program, *out, &admitted, error));
        TRY(engine_worked(self->engine, !admitted, error));
    }
    return SQLITE_OK;
}

static void filtered_pause(Source *source) {
    Source *all = ((FilteredSource *)source)->all;
    all->pause(all);
}

/* The nodes leave out the same rows, and have the condition in their name. */
static int filtered_skip(Source *source, Skip *skip, char **error) {
    Source *all = ((FilteredSource *)source)->all;
    return all->skip(all, skip, error);
}

Source *job_open(Job *job, Input *input) {
    const Plan *plan = &job->engine->program->plan;
    Source *all = input->open(input, job->key);
    if (!plan->where ||
        (input == job->pass->members && !question_filters_members(job->engine->question)))
        return all;
    bool skips = all->skip && !plan->where_is_foreign;
    job->filtered = (FilteredSource){
        {filtered_seek, filtered_next, filtered_pause, skips ? filtered_skip : NULL},
        all,
        .engine = job->engine};
    return &job->filtered.source;
}

/* ---- Walking a source ------------------------------------------------------------------------ */

static Position position_before(Position at) {
    return (Position){at.time, at.id - 1};
}

/* Starts the source at one end of the interval. Follow with walk_next(), and then pause it. */
static int walk_start(Job *job, Position from, Position to, bool backward) {
    Scan scan = {.from = backward ? position_before(to) : from,
                 .until = backward ? from.time : to.time,
                 .backward = backward,
                 .first_id = 1,
                 .last_id = job->strip->as_of};
    job->engine->rows_read++;
    return job->source->seek(job->source, &scan, job->error);
}

/* The next row that can be in a range, or NULL once there is none between the positions. */
static int walk_next(Job *job, Position from, Position to, const Row **out) {
    do {
        TRY(job->source->next(job->source, out, job->error));
        job->engine->rows_read++;
        if (*out && (position_less((*out)->at, from) || !position_less((*out)->at, to)))
            *out = NULL;
    } while (*out && !is_member(job->engine->question, *out));
    return job_worked(job, 1);
}

/* Computes the nodes of a source's tree. */
typedef struct {
    Aggregator aggregator;
    Job *job;
    Partial *partial;
} NodeAggregator;

static int open_partial(NodeAggregator *self) {
    return self->partial ? SQLITE_OK : partial_new(self->job->engine->program, &self->partial);
}

static int node_add_row(Aggregator *aggregator, const Row *row, char **error) {
    NodeAggregator *self = (NodeAggregator *)aggregator;
    Engine *engine = self->job->engine;
    TRY(open_partial(self));
    TRY(job_worked(self->job, 1));
    bool counts = is_member(engine->question, row);
    if (counts && question_filters_members(engine->question))
        TRY(program_admits(engine->program, row, &counts, error));
    return counts ? partial_add_row(engine->program, self->partial, row, error) : SQLITE_OK;
}

static int node_add_partial(Aggregator *aggregator, Slice encoded, char **error) {
    NodeAggregator *self = (NodeAggregator *)aggregator;
    TRY(open_partial(self));
    return partial_add_encoded(self->job->engine->program, self->partial, encoded, error);
}

static int node_finish(Aggregator *aggregator, Bytes *out) {
    NodeAggregator *self = (NodeAggregator *)aggregator;
    const Program *program = self->job->engine->program;
    TRY(open_partial(self));
    int rc = out ? partial_encode(program, self->partial, out) : SQLITE_OK;
    partial_clear(program, self->partial);
    return rc;
}

static NodeAggregator node_aggregator(Job *job) {
    const Question *question = job->engine->question;
    uint64_t name = program_partial_name(job->engine->program);
    if (question->shape ==
        SHAPE_SESSIONS) { /* which rows are too late is part of what a node means */
        Wide lateness = question->gap + question->life.cutoff;
        name = hash_integer((uint64_t)lateness, hash_integer((uint64_t)(lateness >> 64), name));
    }
    return (NodeAggregator){{name, node_add_row, node_add_partial, node_finish}, job, NULL};
}

/* A walk over an interval, which adds what it passes to `partial` if it has one. */
typedef struct {
    Job *job;
    Position from, to;
    bool backward;
    int64_t rows_left;
    Position last;
    Partial *partial;
} SourceWalk;

static int walk_skip(SourceWalk *walk, NodeAggregator *nodes, bool *passed) {
    Job *job = walk->job;
    Skip skip = {.aggregator = &nodes->aggregator,
                 .bound = walk->backward ? walk->from : position_before(walk->to),
                 .most_rows = walk->rows_left};
    TRY(job->source->skip(job->source, &skip, job->error));
    *passed = skip.rows > 0;
    if (!*passed)
        return SQLITE_OK;
    /* Only members count. If that leaves none to pass, all were members, and so is the last. */
    walk->rows_left -= partial_encoded_rows(skip.partial);
    walk->last = skip.last;
    return walk->partial
               ? partial_add_encoded(job->engine->program, walk->partial, skip.partial, job->error)
               : SQLITE_OK;
}

static int walk_rows(SourceWalk *walk, NodeAggregator *nodes) {
    Job *job = walk->job;
    TRY(walk_start(job, walk->from, walk->to, walk->backward));
    for (int64_t read = 0; walk->rows_left > 0; read++) {
        bool passed = false;
        if (job->source->skip && read >= ROWS_BEFORE_TREE)
            TRY(walk_skip(walk, nodes, &passed));
        if (passed)
            continue;
        const Row *row;
        TRY(walk_next(job, walk->from, walk->to, &row));
        if (!row)
            break;
        walk->rows_left--;
        walk->last = row->at;
        if (walk->partial)
            TRY(partial_add_row(job->engine->program, walk->partial, row, job->error));
    }
    return SQLITE_OK;
}

static int run_walk(SourceWalk *walk) {
    NodeAggregator nodes = node_aggregator(walk->job);
    int rc = walk_rows(walk, &nodes);
    walk->job->source->pause(walk->job->source);
    partial_free(nodes.partial);
    return rc;
}

int walk_fold(Job *job, Position from, Position to, Partial **out) {
    SourceWalk walk = {.job = job, .from = from, .to = to, .rows_left = ALL_ROWS};
    *out = NULL;
    TRY(partial_new(job->engine->program, &walk.partial));
    int rc = run_walk(&walk);
    if (rc == SQLITE_OK && partial_rows(walk.partial) > 0)
        *out = walk.partial;
    else
        partial_free(walk.partial);
    return rc;
}

int walk_count(Job *job, Position from, Position to, bool backward, int64_t *rows, Position *last) {
    SourceWalk walk = {job, from, to, backward, *rows, *last, NULL};
    TRY(run_walk(&walk));
    *rows = walk.rows_left;
    *last = walk.last;
    return SQLITE_OK;
}

static int copy_rows(Job *job, Interval interval, bool backward, size_t most) {
    Rows *rows = &job->engine->loaded;
    TRY(walk_start(job, interval.from, interval.to, backward));
    for (const Row *row; rows->count < most;) {
        TRY(walk_next(job, interval.from, interval.to, &row));
        if (!row)
            break;
        TRY(rows_add(rows, row));
    }
    return SQLITE_OK;
}

int walk_read(Job *job, Interval interval, bool backward, size_t most) {
    rows_clear(&job->engine->loaded);
    int rc = most ? copy_rows(job, interval, backward, most) : SQLITE_OK;
    job->source->pause(job->source);
    return rc;
}

/* ---- Filling gaps ---------------------------------------------------------------------------- */

/* One gap, and what is asked of it. */
typedef struct {
    Gap gap;
    Position from, rows_to, to;
    Position reached; /* the rows before this have been read */
} Loading;

/* Loads that follow one another read further ahead each time, to spare seeks. */
static int64_t read_ahead(Strip *strip, bool follows) {
    int64_t rows = follows ? 2 * strip->read_ahead : 0;
    rows = rows < SKIP_ROWS ? SKIP_ROWS : rows;
    return strip->read_ahead = rows < PARTIAL_ROWS ? rows : PARTIAL_ROWS;
}

/* Reads the rows that must be loaded, and then some more, which the next ranges will want. */
static int read_gap(Job *job, Loading *loading) {
    Rows *rows = &job->engine->loaded;
    int64_t ahead = read_ahead(job->strip, !position_less(loading->gap.from, loading->from));
    rows_clear(rows);
    TRY(walk_start(job, loading->from, loading->gap.to, false));
    for (int64_t edge = EDGE_ROWS;;) {
        const Row *row;
        TRY(walk_next(job, loading->from, loading->gap.to, &row));
        loading->reached = row ? row->at : loading->gap.to;
        if (!row)
            return SQLITE_OK;
        int64_t *allowance = position_less(row->at, loading->to) ? &edge : &ahead;
        if (!position_less(row->at, loading->rows_to) && (*allowance)-- == 0)
            return SQLITE_OK;
        TRY(rows_add(rows, row));
    }
}

static int load_gap(Job *job, size_t index, Position from, Position rows_to, Position to) {
    Gap gap = job->strip->gaps.items[index];
    Loading loading = {gap, position_max(from, gap.from), rows_to, position_min(to, gap.to), from};
    /* A small folded gap is cheaper to load whole than to make again in parts. */
    if (gap.partial && partial_rows(gap.partial) <= 2 * (int64_t)PARTIAL_ROWS)
        loading = (Loading){gap, gap.from, gap.to, gap.to, from};
    else
        job->unfolded |= gap.partial != NULL;
    int rc = read_gap(job, &loading);
    job->source->pause(job->source);
    TRY(rc);

    const Rows *rows = &job->engine->loaded;
    Filling filling = {
        .before = {.from = gap.from, .to = loading.from},
        .after[1] = {.from = position_max(loading.reached, loading.to), .to = gap.to},
        .rows = rows->items,
        .count = rows->count};
    Partial *middle = NULL;
    if (position_less(loading.reached, loading.to))
        TRY(walk_fold(job, loading.reached, loading.to, &middle));
    if (middle)
        filling.after[0] = (Gap){.from = loading.reached, .to = loading.to, .partial = middle};
    return strip_fill(job->strip, index, &filling, job->error);
}

OUT_OF_LINE int load_gaps(Job *job, Position from, Position rows_to, Position to) {
    const Strip *strip = job->strip;
    size_t index = strip_gap_after(strip, from);
    while (index < strip->gaps.count && position_less(strip->gaps.items[index].from, to)) {
        const Gap *gap = &strip->gaps.items[index];
        if (gap->partial && !position_less(gap->from, rows_to) && !position_less(to, gap->to)) {
            index++;
            continue;
        }
        Position end = gap->to;
        TRY(load_gap(job, index, from, rows_to, to));
        index = strip_gap_after(strip, end);
    }
    return SQLITE_OK;
}

/* ---- Counting rows --------------------------------------------------------------------------- */

/* Counts the rows of a gap that lie between two positions, from one end. */
static int count_gap(Job *job, const Gap *gap, Position from, Position to, bool backward,
                     int64_t *rows, Position *last) {
    if (gap->partial && partial_rows(gap->partial) < *rows && !position_less(gap->from, from) &&
        !position_less(to, gap->to)) {
        *rows -= partial_rows(gap->partial);
        return SQLITE_OK;
    }
    return walk_count(job, position_max(from, gap->from), position_min(to, gap->to), backward, rows,
                      last);
}

static int step_back(Job *job, Position from, int64_t rows, Position cap, Position *out) {
    const Strip *strip = job->strip;
    size_t below = strip_gap_after(strip, from);
    below += below < strip->gaps.count && position_less(strip->gaps.items[below].from, from);
    for (int64_t index = strip_find(strip, from, strip->anchor);; below--) {
        const Gap *gap = below ? &strip->gaps.items[below - 1] : NULL;
        int64_t placeholder = gap ? strip_find(strip, gap->from, gap->index) : -1;
        if (index - placeholder > rows) {
            *out = position_max(cap, strip_at(strip, index - rows));
            return SQLITE_OK;
        }
        rows -= index - placeholder - 1;
        if (!gap || !position_less(cap, gap->to))
            return SQLITE_OK;
        Position last = cap;
        TRY(count_gap(job, gap, cap, from, true, &rows, &last));
        if (rows == 0) {
            *out = last;
            return SQLITE_OK;
        }
        index = placeholder;
    }
}

static int step_on(Job *job, Position from, int64_t rows, Position cap, Position *out) {
    const Strip *strip = job->strip;
    size_t next = strip_gap_after(strip, from);
    for (int64_t index = strip_find(strip, from, strip->anchor);; next++) {
        const Gap *gap = next < strip->gaps.count ? &strip->gaps.items[next] : NULL;
        int64_t placeholder = gap ? strip_find(strip, gap->from, gap->index) : strip->count;
        if (placeholder - index >= rows) {
            *out = position_min(cap, position_after(strip_at(strip, index + rows - 1)));
            return SQLITE_OK;
        }
        rows -= placeholder > index ? placeholder - index : 0;
        if (!gap || !position_less(gap->from, cap))
            return SQLITE_OK;
        Position last = cap;
        TRY(count_gap(job, gap, from, cap, false, &rows, &last));
        if (rows == 0) {
            *out = position_after(last);
            return SQLITE_OK;
        }
        index = placeholder + 1;
    }
}

int step_rows(Job *job, Position from, int64_t rows, Position cap, Position *out) {
    *out = rows == 0 ? from : cap;
    if (rows < 0 && rows > -ALL_ROWS && position_less(cap, from))
        return step_back(job, from, -rows, cap, out);
    if (rows > 0 && rows < ALL_ROWS && position_less(from, cap))
        return step_on(job, from, rows, cap, out);
    return SQLITE_OK;
}
