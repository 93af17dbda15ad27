/* What the files of engine/ share with each other, and with no other folder. */
#pragma once

#include "engine/engine.h"

/* ---- Life ------------------------------------------------------------------------------------ */

/* The greatest time of a row, from an earlier batch, whose result this clock has frozen. */
static inline Wide frozen_through(const LifeDef *def, int64_t clock) {
    Wide closed = closed_through(def, clock);
    return def->emit == EMIT_ONCE ? wide_max(closed, clock - def->delay) : closed;
}

/* ---- Strip ----------------------------------------------------------------------------------- */

static inline Position position_after(Position at) {
    return (Position){at.time, at.id + 1};
}

static inline Position position_min(Position a, Position b) {
    return position_less(a, b) ? a : b;
}

static inline Cells strip_cells(const Strip *strip) {
    const Value *first = strip->count ? strip_slot(strip, 0)->cells : NULL;
    return (Cells){first, strip->slot_size / sizeof(Value)};
}

static inline Edges *strip_edges(Strip *strip, int range) {
    return range ? &strip->more_edges[range - 1] : &strip->first_edges;
}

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

/* Adds rows that are in range order and in no gap. */
int strip_insert(Strip *strip, const Sortable *rows, size_t count, char **error);
void strip_remove(Strip *strip, int64_t index);

/* What takes the place of a gap: a gap, rows, and then two gaps. An empty gap is left out. */
typedef struct {
    Gap before, after[2];
    const Row *rows;
    size_t count;
} Filling;

/* Takes over the folds, even if it fails. */
int strip_fill(Strip *strip, size_t gap, Filling *filling, char **error);

/* Turns the interval into a gap, which takes in those that it meets. It takes over the fold. */
int strip_make_gap(Strip *strip, Position from, Position to, Partial *fold);

void strip_unfold(Strip *strip, Gap *gap);

/* Ranks count the rows in folds too. Call strip_count_folds() first, after any change. */
void strip_count_folds(Strip *strip);
int64_t strip_rank(const Strip *strip, int64_t index);
/* The first slot whose rank is at least this, or the count. */
int64_t strip_index_of_rank(const Strip *strip, int64_t rank);

size_t strip_bytes(const Strip *strip);
/* Gives back room that is no longer needed. If that fails, the room just stays. */
void strip_shrink(Strip *strip, size_t spare_slots);

/* ---- Engine ---------------------------------------------------------------------------------- */

static inline int job_worked(Job *job, size_t rows) {
    return engine_worked(job->engine, rows, job->error);
}

/* A row that was too late for a session is in no session, wherever it lies. */
static inline bool is_member(const Question *question, const Row *row) {
    return question->shape != SHAPE_SESSIONS ||
           row->at.time + question->gap + question->life.cutoff >= row->stamp.clock;
}

/* ---- Tidy ------------------------------------------------------------------------------------ */

/* Keeps a strip small. What it gives up is loaded again if it turns out to be needed. */

/* Drops the rows that lie well before what the next anchors in order will need. */
int tidy_behind(Strip *strip);

/* Drops the rows that lie far ahead of the last ranges, which late rows would have to move. */
int tidy_ahead(Strip *strip);

/* Folds the rows that lie well away from the edges of the last ranges, where the calls allow it. */
int tidy_fold(Strip *strip);

/* ---- Load ------------------------------------------------------------------------------------ */

/* Brings rows from a job's source into its strip, and counts rows across both. */

int load_gaps(Job *job, Position from, Position rows_to, Position to);

/*
** Makes the interval fit to be part of a range: its rows before `rows_to` are loaded, the rest are
** loaded or folded, and no gap lies across either end. This moves slots, so indexes go stale. It
** may leave the rest of a folded gap unfolded, and then sets `job->unfolded`.
*/
static inline int load(Job *job, Position from, Position rows_to, Position to) {
    const Strip *strip = job->strip;
    return strip_gap_after(strip, from) < strip->gaps.count ? load_gaps(job, from, rows_to, to)
                                                            : SQLITE_OK;
}

/*
** The position that lies this many rows on from another, or back if `rows` is negative. It goes no
** further than `cap`, which is also the answer if the rows run out. Nothing is loaded.
*/
int step(Job *job, Position from, int64_t rows, Position cap, Position *out);

/* ---- Span ------------------------------------------------------------------------------------ */

/* Finds the ranges of anchors in a strip, as spans of its slots. */

/* These write the spans as program_start() takes them. What they need has been loaded. */

/* ---- Anchors --------------------------------------------------------------------------------- */

/* Those of the job's anchors in the interval that are wanted, and not frozen by `job->done`. */
int anchors_compute(Job *job, Interval interval);

/* The engine's room for the spans of a batch. */
int anchors_room(Engine *engine, Span **out);

/* ---- Change ---------------------------------------------------------------------------------- */

/* True if the entry at this index and the next are the halves of one UPDATE, under one key. */
static inline bool is_update(const Sortable *entries, size_t index, size_t count) {
    const Row *entry = sorted_row(&entries[index]);
    return entry->kind == KIND_RETRACT && index + 1 < count &&
           sorted_row(&entries[index + 1])->at.id == entry->at.id + 1;
}

/* ---- Mark ------------------------------------------------------------------------------------ */

/* Works out which anchors a group of new entries has made stale. */

/*
** Adds to `engine->stale`. The entries are in `engine->sorted`, and have been applied to the strip.
** No anchor up to the time `frozen` can have changed, unless it is one of the entries itself.
*/
int mark_stale(Job *job, Wide frozen);

/* ---- Windows --------------------------------------------------------------------------------- */

/*
** While windows come and go, the list's spare room stays where the last one did, and those after it
** are parked at the far end. Otherwise each row that is out of order would move all later windows.
*/
static inline Window *window_at(const Windows *windows, size_t index) {
    size_t spare = windows->list.capacity - windows->list.count;
    return &windows->list
                .items[index + windows->parked < windows->list.count ? index : index + spare];
}

/* Makes the list a plain array again. */
void windows_unpark(Windows *windows);

/* The index of the first window that starts at this time or later. */
size_t windows_find(const Windows *windows, int64_t start);

int windows_insert(Windows *windows, size_t index, Window window);
int windows_remove(Windows *windows, size_t index);

/* Gives a stale window its answer, unless that can be deferred. */
int window_compute(Job *job, Window *window);

/* Brings the grid's windows that start in the interval up to date, making and removing them. */
int grid_compute(Job *job, Interval interval);

/* The greatest start of a window that this clock has closed. */
Wide grid_closed_through(const Question *question, int64_t clock);

/* Counts the rows among the entries that came after one of their windows had closed. */
int grid_count_late(Job *job, const Sortable *entries, size_t count);

/* ---- Sessions -------------------------------------------------------------------------------- */

/* Anchors that are sessions, whose bounds follow from their rows. */

/* Applies entries, in rowid order, to the job's strip and sessions, and computes what changed. */
int sessions_settle(Job *job, const Sortable *entries, size_t count);
