/* What the files of engine/ share with each other, and with no other folder. */
#pragma once

#include "engine/engine.h"

static inline Position position_min(Position a, Position b) {
    return position_less(a, b) ? a : b;
}

static inline bool interval_holds(const Interval *interval, Position at) {
    return !position_less(at, interval->from) && position_less(at, interval->to);
}

/* No row before this time is read. */
static inline int64_t input_floor(const Input *input) {
    return input->kept ? INT64_MIN : input->least;
}

/* ---- engine.c -------------------------------------------------------------------------------- */

/* The greatest time of a row, from an earlier batch, whose result this clock has frozen. */
static inline Wide rows_frozen_through(const Question *question, int64_t clock) {
    Wide closed = closed_through(&question->life, clock);
    return question->life.emit == EMIT_ONCE ? wide_max(closed, clock - question->life.delay)
                                            : closed;
}

/* False for a row that is in no range, wherever it lies: one too late for any session. */
static inline bool is_member(const Question *question, const Row *row) {
    return question->shape != SHAPE_SESSIONS ||
           row->at.time + question->gap + question->life.cutoff >= row->stamp.clock;
}

/* ---- strip.c --------------------------------------------------------------------------------- */

/* An interval of a strip whose rows are not loaded. */
typedef struct Gap {
    Position from, to;
    Partial *partial; /* of its rows, which are at least one; or NULL */
    /* These two are as strip_rank_gaps() last left them. */
    int64_t index;  /* of the placeholder */
    int64_t hidden; /* how many more rows than slots there are, up to and including this one */
} Gap;

/* The held value that was last searched for. All zero is none. */
typedef struct LastValue {
    bool known;
    Held held;     /* it owns its bytes, and is NULL if no earlier row has a value */
    int64_t until; /* no row after that one and before this time has a value */
} LastValue;

static inline bool last_value_precedes(const LastValue *last, Wide time) {
    return last->known && (last->held.value.type == VALUE_NULL || last->held.time < time);
}

static inline void last_value_clear(LastValue *last) {
    if (value_has_bytes(&last->held.value))
        value_release(&last->held.value);
    *last = (LastValue){0};
}

static inline Strip strip_of(Program *program) {
    return (Strip){.program = program, .slot_size = slot_size(program)};
}

/* Starts an empty strip on the input's rows, which are all in one gap. */
int strip_start(Strip *strip, const Input *rows);

/* Both leave it empty and ready to be started, with or without its room. */
void strip_clear(Strip *strip);
void strip_free(Strip *strip);

static inline Slot *strip_slot(const Strip *strip, int64_t index) {
    return (Slot *)(strip->slots.items + (size_t)index * strip->slot_size);
}

static inline Position strip_at(const Strip *strip, int64_t index) {
    return strip_slot(strip, index)->at;
}

static inline Cells strip_cells(const Strip *strip) {
    const Value *first = strip->count ? strip_slot(strip, 0)->cells : NULL;
    return (Cells){first, strip->slot_size / sizeof(Value)};
}

static inline Edges *strip_edges(Strip *strip, int range) {
    return range ? &strip->more_edges[range - 1] : &strip->first_edges;
}

/* What strip_find() does when its hint is off by more than one. */
int64_t strip_search(const Strip *strip, Position at, int64_t hint);

/* The index of the first slot at or after the position. It costs the log of the hint's error. */
static inline int64_t strip_find(const Strip *strip, Position at, int64_t hint) {
    for (int64_t i = hint; i <= hint + 1 && i <= strip->count; i++)
        if (i == strip->count || !position_less(strip_at(strip, i), at))
            return i == 0 || position_less(strip_at(strip, i - 1), at)
                       ? i
                       : strip_search(strip, at, hint);
    return strip_search(strip, at, hint);
}

/* The index among the gaps of the first that ends after the position. */
static inline size_t strip_gap_after(const Strip *strip, Position at) {
    size_t low = 0, count = strip->gaps.count;
    if (count == 0 || !position_less(at, strip->gaps.items[count - 1].to))
        return count;
    SKIP_WHILE(low, count, !position_less(at, strip->gaps.items[low].to));
    return low;
}

/* The gap that holds the position, or NULL. */
Gap *strip_gap_at(const Strip *strip, Position at);

/* The index of the loaded row at this position, or NO_ROW. */
int64_t strip_row_at(const Strip *strip, Position at, int64_t hint);

/* After any of the rest fails, the strip can only be cleared or freed. */

/* Adds rows that are in range order and in no gap. */
int strip_insert(Strip *strip, const Sortable *rows, size_t count, char **error);
void strip_remove(Strip *strip, int64_t index);

/* Forgets what it knew of held values from this time on, where its rows have changed. */
void strip_forget_held(Strip *strip, int64_t time);

/*
** Puts rows in the place of a gap, with the first of these gaps before them and the others after.
** An empty gap is left out. It takes over their partial aggregates, even if it fails.
*/
int strip_fill(Strip *strip, size_t gap, const Rows *rows, const Gap around[3], char **error);

/* Turns the interval into a gap, which takes in those that it meets. It takes over `partial`. */
int strip_make_gap(Strip *strip, Position from, Position to, Partial *partial);

/* True if a change here falls in a gap, where it only spoils the gap's partial aggregate. */
bool strip_touch_gap(Strip *strip, Position at);

/* Ranks count the rows in folded gaps too. Call strip_rank_gaps() first, after any change. */
void strip_rank_gaps(Strip *strip);
int64_t strip_rank(const Strip *strip, int64_t index);
/* The first slot whose rank is at least this, or the count. */
int64_t strip_index_of_rank(const Strip *strip, int64_t rank);

/* Drops the rows that lie well before what the next anchors in order will need. */
int trim_behind(Strip *strip);

/* Drops the rows that lie far ahead of the last ranges, which late rows would have to move. */
int trim_ahead(Strip *strip);

/* Folds the rows that lie well away from the edges of the last ranges, where the calls allow it. */
int trim_by_folding(Strip *strip);

/*
** The key's strip, which is started if it is new; or NULL if the cache has no room for one. It
** cannot be evicted until it is given back.
*/
int strips_take(Strips *strips, Program *program, Key key, const Input *rows, Strip **out);

/* The same, but it neither makes a strip nor changes one. */
Strip *strips_take_cached(Strips *strips, const StreamDef *def, Key key);

/* Gives back a strip that was taken. It is dropped unless `rc`, which is returned, is SQLITE_OK. */
int strips_give_back(Strips *strips, Strip *strip, int rc);

/* ---- Jobs and shapes ------------------------------------------------------------------------- */

typedef struct ShapeOps ShapeOps;

/* Gives those of a source's entries for which WHERE is true. */
typedef struct {
    Source source;
    Source *all;
    Engine *engine;
    Scan rest;      /* where to seek again, */
    bool displaced; /* if this says that SQL may have used `all` since the last row */
} FilteredSource;

/* One key's kept rows, followed by its others. */
typedef struct {
    Source source;
    Source *later;
    Kept *kept;
    Key key;
    Rows *rows;
    int64_t line;
    bool finds_line; /* from the rows */
    Scan scan;
    bool loaded, among_kept;
    size_t next; /* the place between two of `rows` where it stands */
} KeptSource;

/* One step of a pass, on one key. */
typedef struct {
    const Pass *pass;
    const ShapeOps *shape;
    /* These are the pass's and its engine's own, close at hand. */
    Engine *engine;
    const Question *question;
    Program *program;
    Input *members;
    char **error;

    Key key;
    Strip *strip;
    Source *source;          /* of the key's entries among the members */
    Windows *windows;        /* the key's, if the shape has them */
    FilteredSource filtered; /* of the members, or else of a join's anchors */
    KeptSource kept;

    const Moment *now; /* the key's clocks, if results may be deferred */
    Wanted wanted;
    const Sortable *listed; /* if set, the only anchors to compute, in range order */
    size_t listed_count;

    Stamp done;      /* every anchor that this freezes has had its last result */
    int64_t horizon; /* for `fill`: the key's clock has reached this */
    bool unfolded;   /* a load has cut into a folded gap */
} Job;

static inline int job_worked(Job *job, size_t rows) {
    return engine_worked(job->engine, rows, job->error);
}

/* Goes through the rows of a scan. A failure ends them, and row_scan_end() returns it. */
typedef struct {
    Source *source;
    char **error;
    int rc;
    const Row *row;
} RowScan;

static inline RowScan row_scan_start(Job *job, Source *source, Scan scan) {
    return (RowScan){source, job->error, .rc = source->seek(source, &scan, job->error)};
}

/* For all the key's entries with this time, as they were logged. */
static inline RowScan row_scan_at_time(Job *job, int64_t time) {
    Scan scan = {start_of(time), time, false, 1, job->members->as_of, true};
    return row_scan_start(job, job->source, scan);
}

static inline bool row_scan_next(RowScan *cursor) {
    if (cursor->rc == SQLITE_OK)
        cursor->rc = cursor->source->next(cursor->source, &cursor->row, cursor->error);
    return cursor->rc == SQLITE_OK && cursor->row;
}

static inline int row_scan_end(RowScan *cursor) {
    cursor->source->pause(cursor->source);
    return cursor->rc;
}

/* What differs from one shape of question to another. The table of them is in pass.c. */
struct ShapeOps {
    /* Applies entries, in rowid order, to the strip, and computes what they change. */
    int (*update)(Job *job, const Sortable *entries, size_t count);

    /* The same for the changes of pass_revise(). */
    int (*revise)(Job *job, const Sortable *changes, size_t count);

    /* Computes those of `job->listed` that lie in the interval. */
    int (*compute_listed)(Job *job, Interval interval);

    /* The anchors do not come from the members' stream, whose flushes thus freeze none. */
    bool outside_anchors;

    /* The rest serve update_in_groups(). */

    /*
    ** Adds to `engine->stale` the anchors that these entries reach, once change_strip() has had
    ** them. No anchor up to the time `frozen` can have changed, unless it is one of the entries.
    */
    int (*mark)(Job *job, const Sortable *entries, size_t count, Wide frozen);

    /* Computes the anchors in the interval that are wanted, and not frozen by `job->done`. */
    int (*compute)(Job *job, Interval interval);

    /* The greatest time of an anchor, from an earlier batch, that this clock has frozen. */
    Wide (*frozen_through)(const Question *question, int64_t clock);
};

/* What a stamp of the members' stream means for the job's anchors. */
static inline Stamp job_stamp(const Job *job, Stamp stamp) {
    return job->shape->outside_anchors ? (Stamp){.clock = stamp.clock} : stamp;
}

static inline bool job_freezes(const Job *job, Position anchor, Stamp stamp) {
    const LifeDef *life = &job->question->life;
    stamp = job_stamp(job, stamp);
    return is_frozen(life, row_life(life, anchor), &stamp);
}

/* No anchor from here on is wanted yet. */
static inline Position job_wanted_end(const Job *job) {
    return job->wanted.flushed <= job->done.flushed ? position_at(job->wanted.through + 1) : TOP;
}

/* A replay computes each anchor just once, unless a refreshed entry may reach it after that. */
static inline bool job_marks_holders(const Job *job) {
    return !job->listed || job->members->restamped;
}

/* True for a correction that is to be counted if it is late. An UPDATE counts by its first half. */
static inline bool job_counts(const Job *job, const Row *entry) {
    return job->pass->late && row_removes(entry) && entry->at.id > job->pass->late->counted;
}

/* ---- load.c ---------------------------------------------------------------------------------- */

/* The job's key in the pass's members or anchors, without the rows that WHERE leaves out. */
Source *job_open(Job *job, Input *input);

/* Sets the job's source: its key among the members, after any rows that were kept. */
void job_open_members(Job *job);

/* These three go by the source alone. This one copies rows from one end to `engine->loaded`. */
int walk_read(Job *job, Interval interval, bool backward, size_t most);

/* The partial aggregate of the interval's rows, or NULL if it has none. */
int walk_fold(Job *job, Interval interval, Partial **out);

/*
** Passes up to *rows rows from one end of the interval, and subtracts those that it passed. *last
** is set to the position of the farthest, if there was any.
*/
int walk_count(Job *job, Interval interval, bool backward, int64_t *rows, Position *last);

int load_gaps(Job *job, Position from, Position rows_to, Position to);

/*
** Makes the interval fit to be part of a range: its rows before `rows_to` are loaded, the rest are
** loaded or folded, and no gap lies across either end. This moves slots, so indexes go stale. It
** may leave the rest of a folded gap unfolded, and then sets `job->unfolded`.
*/
static inline int load_interval(Job *job, Position from, Position rows_to, Position to) {
    const Strip *strip = job->strip;
    return strip_gap_after(strip, from) < strip->gaps.count ? load_gaps(job, from, rows_to, to)
                                                            : SQLITE_OK;
}

/*
** The position that lies this many rows on from another, or back if `rows` is negative. It goes no
** further than `cap`, which is also the answer if the rows run out. Nothing is loaded.
*/
int step_rows(Job *job, Position from, int64_t rows, Position cap, Position *out);

/* ---- change.c -------------------------------------------------------------------------------- */

/*
** Applies entries, in rowid order, to the job's strip. It leaves them in `engine->sorted`, in their
** rows' range order and with their times for keys.
*/
int change_strip(Job *job, const Sortable *entries, size_t count);

/* The same for the changes of pass_revise(), of which it leaves only those that count. */
int revise_strip(Job *job, const Sortable *changes, size_t count);

/* True if the entry at this index and the next are the halves of one UPDATE, under one key. */
static inline bool is_update(const Sortable *entries, size_t index, size_t count) {
    const Row *entry = sorted_row(&entries[index]);
    return entry->kind == KIND_RETRACT && index + 1 < count &&
           sorted_row(&entries[index + 1])->at.id == entry->at.id + 1;
}

/* For rows and joins. */
int rows_mark(Job *job, const Sortable *entries, size_t count, Wide frozen);

/* Marks the anchors within the bounds whose range has the time of one of the entries. */
int mark_by_time(Job *job, const RangeDef *range, Interval bounds);

/* ---- held.c ---------------------------------------------------------------------------------- */

/*
** Fills in a hold's frame for the anchor with this index in a batch. Its span's rows start at the
** time `first`, which is one step after the frame's start if that is open. Call it in order.
*/
int held_fill(Job *job, size_t hold, size_t index, const Span *span, Wide first, Frame bounds);

/* Completes the frames of an anchor, for the calls whose held value depends on the anchor. */
int held_scan(Job *job, size_t index, const Slot *anchor);

/* True if one of them has no held value, but might have had one among the expired rows. */
bool held_may_have_expired(const Job *job, size_t index);

/* A time by which the hold's next value after this time has come; or NEVER. */
int held_next(Job *job, const Hold *hold, int64_t time, Wide *out);

/*
** The time of a hold's last value before a time, or INT64_MIN. Unless `row` is NULL, it is set to
** the row that has the value, or to NULL.
*/
int held_last(Job *job, const Hold *hold, int64_t before, int64_t *time, const Row **row);

/* ---- anchors.c ------------------------------------------------------------------------------- */

int rows_compute(Job *job, Interval interval);
int rows_compute_listed(Job *job, Interval interval);
int join_compute(Job *job, Interval interval);
int join_compute_listed(Job *job, Interval interval);
int point_compute_listed(Job *job, Interval interval);

/* Computes one anchor that is no row of the strip, over this span for each of its ranges. */
int evaluate_span(Job *job, Span *span, const Frame *bounds, Position at, Slice record,
                  bool has_time, ResultBatch *out);

/* ---- windows.c and sessions.c ---------------------------------------------------------------- */

/*
** While windows come and go, the list's spare room stays where the last one did, as in a gap
** buffer. Otherwise each row that is out of order would move all later windows.
*/
static inline Window *window_at(const Windows *windows, size_t index) {
    size_t spare = windows->list.capacity - windows->list.count;
    bool before_gap = index + windows->after_gap < windows->list.count;
    return &windows->list.items[before_gap ? index : index + spare];
}

/* Moves the spare room to before this index. At the count, the list is a plain array again. */
void windows_move_gap(Windows *windows, size_t index);

/* The index of the first window that starts at this time or later. */
size_t windows_find(const Windows *windows, int64_t start);

int windows_insert(Windows *windows, size_t index, Window window);
int windows_remove(Windows *windows, size_t index);

/* Gives a window its result, unless that can be deferred. */
int window_compute(Job *job, Window *window);

int windows_compute_listed(Job *job, Interval interval);
int sessions_update(Job *job, const Sortable *entries, size_t count);
int sessions_revise(Job *job, const Sortable *changes, size_t count);
int grid_mark(Job *job, const Sortable *entries, size_t count, Wide frozen);
int grid_compute(Job *job, Interval interval);
Wide grid_frozen_through(const Question *question, int64_t clock);
int grid_compute_listed(Job *job, Interval interval);

/* Makes the empty windows that the key's clock had reached when this entry came. */
int fill_before(Job *job, const Row *entry);

/* For changes that have no stamps: takes the key's present clock for its horizon. */
int fill_from_clock(Job *job);

/* Makes those that its present clock has reached, up to *room, and subtracts them from that. */
int fill_to_present(Job *job, size_t *room);

/* ---- update.c -------------------------------------------------------------------------------- */

int update_in_groups(Job *job, const Sortable *entries, size_t count);
int revise_at_once(Job *job, const Sortable *changes, size_t count);

/* Computes the job's listed anchors, which are all frozen, as they were when they froze. */
int replay_frozen(Job *job);
