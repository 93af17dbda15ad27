/*
** Reads what a job's strip does not hold from the job's source: to fill a gap with rows, to fold
** it, or to count rows across it.
**
** The source leaves out the rows that fail WHERE. If rows have expired, it gives the few that were
** kept (see pass_neighbours()) in place of all that lies before a line, so the rest of the engine
** need not know that any row is missing.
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
    self->rest.from = position_step((*out)->at, self->rest.backward);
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
    const Plan *plan = &job->program->plan;
    Source *all = input->open(input, job->key);
    if (!plan->where || (input == job->members && !question_filters_members(job->question)))
        return all;
    bool skips = all->skip && !plan->where_is_foreign;
    job->filtered = (FilteredSource){
        {filtered_seek, filtered_next, filtered_pause, skips ? filtered_skip : NULL},
        all,
        .engine = job->engine};
    return &job->filtered.source;
}

/* ---- Starting with the expired rows that were kept ------------------------------------------- */

static int load_kept(KeptSource *self, char **error) {
    const Rows *rows = self->rows;
    self->later->pause(self->later);
    if (self->loaded)
        return SQLITE_OK;
    rows_clear(self->rows);
    TRY(self->kept->load(self->kept, self->key, self->rows, error));
    if (self->finds_line && rows->count)
        self->line = saturate((Wide)rows->items[rows->count - 1].at.time + 1);
    self->loaded = true;
    return SQLITE_OK;
}

/* They are read only when a scan reaches the line, which few do. */
static int enter_kept(KeptSource *self, char **error) {
    TRY(load_kept(self, error));
    self->among_kept = true;
    self->next = 0;
    SKIP_WHILE(self->next, self->rows->count,
               lies_before_start(&self->scan, self->rows->items[self->next].at));
    return SQLITE_OK;
}

static int enter_later(KeptSource *self, char **error) {
    Scan scan = self->scan;
    int64_t line = self->line;
    if (scan.backward)
        scan.until = scan.until > line ? scan.until : line;
    else
        scan.from = position_max(scan.from, start_of(line));
    self->among_kept = false;
    return self->later->seek(self->later, &scan, error);
}

static int kept_seek(Source *source, const Scan *scan, char **error) {
    KeptSource *self = (KeptSource *)source;
    self->scan = *scan;
    if (self->finds_line)
        TRY(load_kept(self, error));
    return scan->from.time < self->line ? enter_kept(self, error) : enter_later(self, error);
}

/* They count as having been there from the start, whatever their rowids. NULL at the end. */
static const Row *next_kept(KeptSource *self) {
    const Scan *scan = &self->scan;
    if (scan->raw || self->next == (scan->backward ? 0 : self->rows->count))
        return NULL;
    const Row *row = &self->rows->items[scan->backward ? --self->next : self->next++];
    return lies_past_end(scan, row->at) ? NULL : row;
}

static int kept_next(Source *source, const Row **row, char **error) {
    KeptSource *self = (KeptSource *)source;
    bool backward = self->scan.backward, stops_early = self->scan.until < self->line;
    if (!self->among_kept) {
        TRY(self->later->next(self->later, row, error));
        if (*row || !backward || !stops_early)
            return SQLITE_OK;
        TRY(enter_kept(self, error));
    }
    if ((*row = next_kept(self)) || backward || stops_early)
        return SQLITE_OK;
    TRY(enter_later(self, error));
    return self->later->next(self->later, row, error);
}

static void kept_pause(Source *source) {
    KeptSource *self = (KeptSource *)source;
    self->later->pause(self->later);
}

static int kept_skip(Source *source, Skip *skip, char **error) {
    KeptSource *self = (KeptSource *)source;
    if (self->scan.backward)
        skip->bound = position_max(skip->bound, start_of(self->line));
    skip->rows = 0;
    return self->among_kept ? SQLITE_OK : self->later->skip(self->later, skip, error);
}

/* Kept rows passed WHERE when they were chosen, and may no longer have its columns. */
void job_open_members(Job *job) {
    Input *members = job->members;
    Kept *kept = members->kept;
    Source *later = job->source = job_open(job, members);
    if (!kept || (members->expiry ? members->least : kept->line) == INT64_MIN)
        return;
    job->kept = (KeptSource){{kept_seek, kept_next, kept_pause, later->skip ? kept_skip : NULL},
                             later,
                             kept,
                             job->key,
                             &job->engine->kept,
                             .line = members->expiry ? INT64_MIN : kept->line,
                             .finds_line = members->expiry};
    job->source = &job->kept.source;
}

/* ---- Walking a source ------------------------------------------------------------------------ */

/* Starts the source at one end of the interval. Follow with walk_next(), and then pause it. */
static int walk_start(Job *job, Interval interval, bool backward) {
    Scan scan = {.from = backward ? position_before(interval.to) : interval.from,
                 .until = backward ? interval.from.time : interval.to.time,
                 .backward = backward,
                 .first_id = 1,
                 .last_id = job->strip->as_of};
    job->engine->rows_read++;
    return job->source->seek(job->source, &scan, job->error);
}

/* The next row that can be in a range, or NULL once there is none in the interval. */
static int walk_next(Job *job, const Interval *interval, const Row **out) {
    do {
        TRY(job->source->next(job->source, out, job->error));
        job->engine->rows_read++;
        if (*out && !interval_holds(interval, (*out)->at))
            *out = NULL;
    } while (*out && !is_member(job->question, *out));
    return job_worked(job, 1);
}

static int walk_pause(Job *job, int rc) {
    job->source->pause(job->source);
    return rc;
}

/* A walk that may skip along the source's tree, and computes the nodes that are missing. */
typedef struct {
    Aggregator aggregator;
    Partial *node;

    Job *job;
    Interval interval;
    bool backward;
    int64_t rows_left;
    Position last;
    Partial *partial; /* of the rows that it passes, unless it is NULL */
} SourceWalk;

static int open_node(SourceWalk *walk) {
    return walk->node ? SQLITE_OK : partial_new(walk->job->program, &walk->node);
}

static int node_add_row(Aggregator *aggregator, const Row *row, char **error) {
    SourceWalk *walk = (SourceWalk *)aggregator;
    Job *job = walk->job;
    TRY(open_node(walk));
    TRY(job_worked(job, 1));
    bool counts = is_member(job->question, row);
    if (counts && question_filters_members(job->question))
        TRY(program_admits(job->program, row, &counts, error));
    return counts ? partial_add_row(job->program, walk->node, row, error) : SQLITE_OK;
}

static int node_add_partial(Aggregator *aggregator, Slice encoded, char **error) {
    SourceWalk *walk = (SourceWalk *)aggregator;
    TRY(open_node(walk));
    return partial_add_encoded(walk->job->program, walk->node, encoded, error);
}

static int node_finish(Aggregator *aggregator, Bytes *out) {
    SourceWalk *walk = (SourceWalk *)aggregator;
    TRY(open_node(walk));
    int rc = out ? partial_encode(walk->job->program, walk->node, out) : SQLITE_OK;
    partial_clear(walk->job->program, walk->node);
    return rc;
}

/* For sessions, which rows are too late is part of what a node means. */
static uint64_t node_name(const Job *job) {
    uint64_t name = program_partial_name(job->program);
    if (job->question->shape != SHAPE_SESSIONS)
        return name;
    Wide lateness = job->question->gap + job->question->life.cutoff;
    return hash_integer((uint64_t)lateness, hash_integer((uint64_t)(lateness >> 64), name));
}

static int walk_skip(SourceWalk *walk, bool *passed) {
    Job *job = walk->job;
    Skip skip = {.aggregator = &walk->aggregator,
                 .bound = walk->backward ? walk->interval.from : position_before(walk->interval.to),
                 .most_rows = walk->rows_left};
    TRY(job->source->skip(job->source, &skip, job->error));
    *passed = skip.rows > 0;
    if (!*passed)
        return SQLITE_OK;
    /* Only members count. If that leaves none to pass, all were members, and so is the last. */
    walk->rows_left -= partial_encoded_rows(skip.partial);
    walk->last = skip.last;
    return walk->partial
               ? partial_add_encoded(job->program, walk->partial, skip.partial, job->error)
               : SQLITE_OK;
}

static int walk_rows(SourceWalk *walk) {
    Job *job = walk->job;
    TRY(walk_start(job, walk->interval, walk->backward));
    for (int64_t read = 0; walk->rows_left > 0; read++) {
        bool passed = false;
        if (job->source->skip && read >= ROWS_BEFORE_TREE)
            TRY(walk_skip(walk, &passed));
        if (passed)
            continue;
        const Row *row;
        TRY(walk_next(job, &walk->interval, &row));
        if (!row)
            break;
        walk->rows_left--;
        walk->last = row->at;
        if (walk->partial)
            TRY(partial_add_row(job->program, walk->partial, row, job->error));
    }
    return SQLITE_OK;
}

static int run_walk(SourceWalk *walk) {
    walk->aggregator =
        (Aggregator){node_name(walk->job), node_add_row, node_add_partial, node_finish};
    int rc = walk_pause(walk->job, walk_rows(walk));
    partial_free(walk->node);
    return rc;
}

int walk_fold(Job *job, Interval interval, Partial **out) {
    SourceWalk walk = {.job = job, .interval = interval, .rows_left = ALL_ROWS};
    *out = NULL;
    TRY(partial_new(job->program, &walk.partial));
    int rc = run_walk(&walk);
    if (rc == SQLITE_OK && partial_rows(walk.partial) > 0)
        *out = walk.partial;
    else
        partial_free(walk.partial);
    return rc;
}

int walk_count(Job *job, Interval interval, bool backward, int64_t *rows, Position *last) {
    SourceWalk walk = {.job = job, interval, backward, *rows, *last, NULL};
    TRY(run_walk(&walk));
    *rows = walk.rows_left;
    *last = walk.last;
    return SQLITE_OK;
}

static int copy_rows(Job *job, Interval interval, bool backward, size_t most) {
    Rows *rows = &job->engine->loaded;
    TRY(walk_start(job, interval, backward));
    for (const Row *row; rows->count < most;) {
        TRY(walk_next(job, &interval, &row));
        if (!row)
            break;
        TRY(rows_add(rows, row));
    }
    return SQLITE_OK;
}

int walk_read(Job *job, Interval interval, bool backward, size_t most) {
    rows_clear(&job->engine->loaded);
    return walk_pause(job, most ? copy_rows(job, interval, backward, most) : SQLITE_OK);
}

/* ---- Filling gaps ---------------------------------------------------------------------------- */

/* Loads that follow one another read further ahead each time, to spare seeks. */
static int64_t read_ahead(Strip *strip, bool follows) {
    int64_t rows = follows ? 2 * strip->read_ahead : 0;
    rows = rows < SKIP_ROWS ? SKIP_ROWS : rows;
    return strip->read_ahead = rows < PARTIAL_ROWS ? rows : PARTIAL_ROWS;
}

/*
** Reads the rows of a part of the gap as far as `rows_to`, and then some more, which the next
** ranges will want. *reached is where it stopped.
*/
static int read_gap(Job *job, const Gap *gap, Interval part, Position rows_to, Position *reached) {
    Interval rest = {part.from, gap->to};
    int64_t ahead = read_ahead(job->strip, !position_less(gap->from, part.from));
    rows_clear(&job->engine->loaded);
    TRY(walk_start(job, rest, false));
    for (int64_t edge = EDGE_ROWS;;) {
        const Row *row;
        TRY(walk_next(job, &rest, &row));
        *reached = row ? row->at : rest.to;
        if (!row)
            return SQLITE_OK;
        int64_t *allowance = position_less(row->at, part.to) ? &edge : &ahead;
        if (!position_less(row->at, rows_to) && (*allowance)-- == 0)
            return SQLITE_OK;
        TRY(rows_add(&job->engine->loaded, row));
    }
}

static int load_gap(Job *job, size_t index, Position from, Position rows_to, Position to) {
    Gap gap = job->strip->gaps.items[index];
    /* A small folded gap is cheaper to load whole than to make again in parts. */
    bool whole = gap.partial && partial_rows(gap.partial) <= 2 * (int64_t)PARTIAL_ROWS;
    from = whole ? gap.from : position_max(from, gap.from);
    to = whole ? gap.to : position_min(to, gap.to);
    job->unfolded |= gap.partial && !whole;
    Position reached = from;
    TRY(walk_pause(job, read_gap(job, &gap, (Interval){from, to}, whole ? to : rows_to, &reached)));
    Partial *middle = NULL;
    if (position_less(reached, to))
        TRY(walk_fold(job, (Interval){reached, to}, &middle));
    Gap around[] = {{.from = gap.from, .to = from},
                    {.from = reached, .to = middle ? to : reached, .partial = middle},
                    {.from = position_max(reached, to), .to = gap.to}};
    return strip_fill(job->strip, index, &job->engine->loaded, around, job->error);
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
    Interval part = {position_max(from, gap->from), position_min(to, gap->to)};
    return walk_count(job, part, backward, rows, last);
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
