/* What the files of view/ share with each other, and with no other folder. */
#pragma once

#include "view/view.h"

/* ---- sink.c ---------------------------------------------------------------------------------- */

typedef enum { SINK_INSERT, SINK_UPDATE, SINK_DELETE } SinkOp;

/* The row may wait for sink_flush(). The view's streams are entered. */
int sink_send(Sink *sink, const View *view, SinkOp op, const Result *result, Status status,
              char **error);
int sink_flush(Sink *sink, const View *view, char **error);

/* ---- rows.c ---------------------------------------------------------------------------------- */

/* Forgets whatever was not stored. */
int updates_start(Updates *updates, View *view, const Row *entries, size_t count, int64_t applied);

/*
** Notes the corrections among the entries that move, make or remove a result. `logged` has them
** under the stream's key, where none is left out. A join's results stay as they are where a range
** reaches back before `least_time`.
*/
int updates_find_edits(Updates *updates, const Row *logged, size_t count, int64_t least_time);

/* For a layer: a row whose result is added next, or one that is gone. It must last until stored. */
int updates_edit(Updates *updates, const Row *entry);

/* The last of the entries for a row, in a list that is sorted by that row's rowid; or NULL. */
const Row *last_with_rowid(const Sortables *rows, int64_t id);

/* A later result for an anchor replaces an earlier one. */
int updates_add(Updates *updates, const ResultBatch *batch, char **error);

/* Has the block that holds this rowid marked afresh. Call it before adding any result. */
int updates_mark(Updates *updates, int64_t id);

/*
** Stores them. A new row with no result gets a deferred one, if the view defers. It is safe to
** store the same ones again after a failure.
*/
int updates_store(Updates *updates, char **error);

void updates_free(Updates *updates);

/* ---- kept.c ---------------------------------------------------------------------------------- */

/* For the members' Input. It is NULL for a view that keeps nothing. */
int kept_open(ViewWriter *writer, Kept **out, char **error);

/* Call the first before keep_results removes a result, and the second at the end of the sweep. */
int kept_note_removal(const View *source, const Result *result, char **error);
int kept_store_removals(const View *source, char **error);

/* Adds the result to `out` as a row of the input's question, if it is one. It is in input.c. */
int view_input_add_row(ViewInput *input, const Result *result, Rows *out, char **error);

/* ---- writer.c -------------------------------------------------------------------------------- */

int view_writer_refresh_origin(ViewWriter *writer, char **error);

/* Remembers the message of an output that raised, for the tally. */
int view_writer_note_error(ViewWriter *writer, Slice message);

/* The last of the chunk's entries that an update which then failed has counted, or less. */
int view_writer_counted(const ViewWriter *writer, const Chunk *chunk, int64_t *out, char **error);

/* Adds to the count of rows past the cutoff those that came after that one. */
int view_writer_count(ViewWriter *writer, const Chunk *chunk, int64_t past_cutoff, char **error);

/* Adds the late corrections among the entries up to this rowid, unless those have been counted. */
int late_count_add(const View *view, int64_t count, int64_t last_id, char **error);

/* A hash of what tells whether a view's streams have changed. */
uint64_t streams_version(const View *view);

/* ---- input.c --------------------------------------------------------------------------------- */

/* Notes a result as it now is. */
int view_input_note(ViewInput *input, const Result *result, char **error);

/* The row with this rowid, or NULL. It lasts until the input is next read. */
int view_input_get(ViewInput *input, int64_t id, const Row **out, char **error);

void view_input_shrink(ViewInput *input);

/* Says whether its key's clock has reached the one that closes a layer's result, flushes aside. */
int clock_has_closed(const View *view, const Result *result, bool *out, char **error);

static inline ViewWriter *writer_of(Layer *layer) {
    return (ViewWriter *)((char *)layer - offsetof(ViewWriter, layer));
}

/* True if a writer's view is a layer, or has one on it. */
static inline bool view_is_layered(const View *view) {
    return view->layer || view->above;
}

/*
** Call these with each whole result that the engine has given such a view, before it is stored. The
** first may turn it back into the old one, or mark it as gone. The second also calls result_note().
*/
int layer_adjust(View *view, const Result *old, Result *result, char **error);
int result_changes(View *view, const Result *old, Result *result, char **error);

/* ---- view.c ---------------------------------------------------------------------------------- */

/* A copy of a window, taken apart and with its hash. Only the key is read of its `shown`. */
int window_take_apart(const View *view, const Result *window, int64_t end, Arena *arena,
                      ResultParts **out, char **error);

/* ---- Runs of windows: runs.c writes them, and gather.c reads them ---------------------------- */

/* The order of the windows in a run. */
typedef struct {
    uint64_t hash;
    Position at;
} RunPlace;

static inline bool place_less(RunPlace a, RunPlace b) {
    return a.hash < b.hash || (a.hash == b.hash && position_less(a.at, b.at));
}

static inline RunPlace place_in_run(const Sortable *window) {
    return (RunPlace){sorted_parts(window)->hash, sorted_parts(window)->at};
}

/* What a run's bounds on time cover: a session's end, but only the start of any other window. */
static inline int64_t window_reach(const View *view, int64_t start, int64_t end) {
    return view_question(view)->shape == SHAPE_SESSIONS ? end : start;
}

/* Ids from this one on are those of blocks of windows. A run's directory has its first rowid. */
#define FIRST_WINDOW_BLOCK ((int64_t)1 << 57)

/* One of a run's blocks, and its first window. */
typedef struct {
    RunPlace first;
    int64_t block;
} Fence;

typedef ARRAY(Fence) Fences;

/* All zero is no run. */
typedef struct {
    Block directory; /* its `least` and `greatest` bound the windows' starts and reaches */
    int64_t last_id;
    size_t bytes; /* the parts_size() of its windows as they were added */
    bool full;    /* it is merged no further */
    Fences fences;
} WindowRun;

/* Fails if the windows are still as an old format has them. */
int require_runs(View *view, char **error);

/* Fills in the rest of a run, once its directory has been read. */
int window_run_decode(const View *view, WindowRun *run, char **error);

/* The last run that starts by this rowid. */
int window_run_find(View *view, int64_t id, WindowRun *run, char **error);
void window_run_free(WindowRun *run);

/* Reads a block that a fence names, and opens it. */
int window_block_open(View *view, int64_t id, Block *block, PackedResults *out, char **error);

/* Adds all of that block's windows to the list, whole and with their hashes. */
int window_block_read(View *view, int64_t id, Block *block, PartsList *out, Arena *scratch,
                      char **error);

typedef enum { ORDER_BY_ROWID, ORDER_BY_TIME, ORDER_BY_PLACE } PartsOrder;
int parts_sort(Sortable *windows, size_t count, PartsOrder order);

/* Asks for one hash's windows that reach `from` and start by `until`. */
typedef struct {
    uint64_t hash;
    int64_t from, until;
    /* Of this key's sessions that start later than `enough`, only the first is needed. */
    Slice key;
    int64_t enough;
} Probe;

typedef ARRAY(Probe) Probes;

/* Adds what the probes, which are in order of hash, ask for; in order of place, with hashes. */
int windows_probe(View *view, Probes *probes, PartMask wanted, PartsList *out, char **error);

/* Replaces the cursor's batch with the next windows of its search, if there are any. */
int windows_next_batch(ResultCursor *cursor, char **error);

/* The windows' half of results_check(). */
int runs_check(View *view, ResultVisitor visit, void *context, char **error);

/* These queue a stored window: to be written again as it is, with its hash; or to be removed. */
int window_edits_put(WindowEdits *edits, const ResultParts *window);
int window_edits_remove(WindowEdits *edits, const ResultParts *window);

/*
** Queues a copy of a window that has changed, as window_edits_add() takes one. It may have
** moved.
*/
int window_edits_replace(WindowEdits *edits, const ResultParts *old, const Result *window,
                         int64_t end, char **error);

int runs_each_key(View *view, KeyVisitor visit, void *context, char **error);

/* ---- results.c ------------------------------------------------------------------------------- */

/* As results_edit(), for the results whose MARK_DUE a clock has reached, and perhaps others. */
int results_edit_due(View *view, int64_t clock, const ResultEdit *edit, char **error);

/* ---- A view's pass --------------------------------------------------------------------------- */

/* The windows that a pass has read, and what it has changed in them. All zero is empty. */
typedef struct {
    Windows lent;     /* those of the key in hand; a window's id is 1 + its index in `stored` */
    PartsList stored; /* in order of place, unless they were listed */
    size_t passed;    /* so many of those have hashes before the key in hand */
    ARRAY(struct WindowChange) changes;
    WindowEdits edits;
    Arena arena, scratch;
    Intervals near;
    Probes probes;
    Block block;
} WindowStore;

/* The blocks that may have deferred results to compute. */
typedef struct {
    Sortables ids;
    size_t next;      /* the first that no pass has taken */
    size_t fill_room; /* how many more empty windows the pass in hand may make */
    Block block;
    Versions versions; /* of the view's own stream, for a join's anchors */
} DueBlocks;

/* A pass of the engine for a view, over either a chunk or some due blocks. It must not move. */
typedef struct {
    ViewWriter *writer;
    char **error;
    Chunk *chunk;
    const Keyed *keyed; /* the chunk's entries under the view's key */
    DueBlocks *due;
    int (*after_portion)(const View *view, char **error); /* of its windows is stored; or NULL */

    Pass pass; /* its Target's context is this struct */
    StreamInput members, anchors;
    const Sortables *by_key; /* what it is run on: the chunk's entries, or `listed` */
    Sortables listed;        /* anchors */
    Rows rows;               /* holds those that are not among the entries */
    WindowStore windows;
    bool stored_some; /* of its windows before its end, so that it cannot be repeated */
} ViewPass;

/* The parts of the table of shapes in update.c, which says when each is called. */

/* apply.c */
int view_pass_queue(void *work, const ResultBatch *batch, char **error); /* a Target's `take` */
int rows_start(ViewPass *work);
int rows_start_deferred(ViewPass *work);
int rows_store(ViewPass *work);
int join_start_anchors(ViewPass *work);
int join_start_members(ViewPass *work);
int join_start_deferred(ViewPass *work);
int store_updates(ViewPass *work);

/* layer.c */
int layer_rows_start(ViewPass *work);
int layer_rows_store(ViewPass *work);

/* The first and the last steps of a layer's update. */
int layer_begin(ViewWriter *writer, char **error);
int layer_save_clocks(ViewWriter *writer, char **error);

/* These note the results whose delay has ended: by the clocks of a chunk's keys, or by all's. */
int layer_note_key_clocks(ViewWriter *writer, const Keyed *keyed, char **error);
int layer_note_clock(ViewWriter *writer, char **error);

/* After layer_begin(), takes in that the source has got back results which it had removed. */
int layer_rewind(ViewWriter *writer, char **error);

/* windows.c */
int windows_start(ViewPass *work);
int windows_start_deferred(ViewPass *work);
int windows_run(ViewPass *work, Step step);
int windows_store(ViewPass *work);
void window_store_free(WindowStore *store);

/* ---- due.c ----------------------------------------------------------------------------------- */

/* Call due_blocks_free() even if this fails. */
int due_blocks_find(DueBlocks *due, View *view, char **error);
void due_blocks_free(DueBlocks *due);

/* Has `list` add the anchors of due blocks to `work->rows`, until there is a chunk's worth. */
int due_blocks_list(ViewPass *work, int (*list)(ViewPass *work, const Block *block));

/* The clock that a key has after these entries of it. */
int64_t clock_after(const Sortable *entries, size_t count);

/* Adds an anchor that has only its position and its key. */
int list_anchor(ViewPass *work, Position at, Slice record);

/*
** Blocks are found by the clock that all keys share. With a key_lag, a key's own rows move its
** clock ahead of that, so the results that it passes have their marks brought forward. Call this
** before the view takes in the chunk, which may be of either of its streams.
*/
int mark_keys_due(View *view, const Chunk *chunk, const Keyed *keyed, char **error);
