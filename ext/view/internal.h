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

/* The last of those for this row, or NULL. */
const Row *updates_last_edit(const Updates *updates, int64_t id);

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

/* ---- A view's pass --------------------------------------------------------------------------- */

/* The windows that a pass has read, and what it has changed in them. All zero is empty. */
typedef struct {
    Windows lent; /* those of the key in hand; a window's id is 1 + its index in `stored` */
    ARRAY(struct StoredWindow) stored;
    ARRAY(struct WindowChange) changes;
    Arena arena;
    Intervals near;
    Block block;
} WindowStore;

/* The blocks that may have deferred results to compute. */
typedef struct {
    Sortables ids;
    size_t next; /* the first that no pass has taken */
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

    Pass pass; /* its Target's context is this struct */
    StreamInput members, anchors;
    const Sortables *by_key; /* what it is run on: the chunk's entries, or `listed` */
    Sortables listed;        /* anchors */
    Rows rows;               /* holds those that are not among the entries */
    WindowStore windows;
} ViewPass;

/* The parts of the table of shapes in update.c, which says when each is called. */

/* apply.c */
int rows_start(ViewPass *work);
int rows_start_deferred(ViewPass *work);
int rows_store(ViewPass *work);
int join_start_anchors(ViewPass *work);
int join_start_members(ViewPass *work);
int join_start_deferred(ViewPass *work);
int store_updates(ViewPass *work);

/* windows.c */
int windows_start(ViewPass *work);
int windows_start_deferred(ViewPass *work);
int windows_store(ViewPass *work);
void window_store_free(WindowStore *store);

/* ---- due.c ----------------------------------------------------------------------------------- */

/* Call due_blocks_free() even if this fails. */
int due_blocks_find(DueBlocks *due, View *view, char **error);
void due_blocks_free(DueBlocks *due);

/* Has `list` add the anchors of due blocks to `work->rows`, until there is a chunk's worth. */
int due_blocks_list(ViewPass *work, int (*list)(ViewPass *work, const Block *block));

/* Adds an anchor that has only its position and its key. */
int list_anchor(ViewPass *work, Position at, Slice record);

/*
** Blocks are found by the clock that all keys share. With a key_lag, a key's own rows move its
** clock ahead of that, so the results that it passes have their marks brought forward. Call this
** before the view takes in the chunk, which may be of either of its streams.
*/
int mark_keys_due(View *view, const Chunk *chunk, const Keyed *keyed, char **error);
