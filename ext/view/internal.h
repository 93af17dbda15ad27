/* What the files of view/ share with each other, and with no other folder. */
#pragma once

#include "view/view.h"

/* ---- Sink ------------------------------------------------------------------------------------ */

typedef enum { SINK_INSERT, SINK_UPDATE, SINK_DELETE } SinkOp;

/* The row may wait for sink_flush(). The view's streams are entered. */
int sink_send(Sink *sink, const View *view, SinkOp op, const Result *result, Status status,
              char **error);
int sink_flush(Sink *sink, const View *view, char **error);

/* ---- Updates --------------------------------------------------------------------------------- */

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

/* A later answer for an anchor replaces an earlier one. */
int updates_add(Updates *updates, int64_t id, const Outcome *outcome, char **error);
int updates_add_all(Updates *updates, PlainResults results, char **error);

/* Has the block that holds this rowid marked afresh. Call it before adding any answer. */
int updates_mark(Updates *updates, int64_t id);

/*
** Stores them. A new row with no answer gets a deferred result, if the view defers. It is safe to
** store the same ones again after a failure.
*/
int updates_store(Updates *updates, char **error);

void updates_free(Updates *updates);

/* ---- Follower -------------------------------------------------------------------------------- */

int view_writer_refresh_origin(ViewWriter *writer, char **error);

/* Remembers the message of an output that raised, for the tally. */
int view_writer_note_error(ViewWriter *writer, Slice message);

/* The last of the chunk's entries that a settle which then failed has counted, or less. */
int view_writer_counted(const ViewWriter *writer, const Chunk *chunk, int64_t *out, char **error);

/* Adds to the count of rows past the cutoff those that came after that one. */
int view_writer_count(ViewWriter *writer, const Chunk *chunk, int64_t past_cutoff, char **error);

/* A follower's engine at work on the members' rows as of some entry. */
typedef struct {
    ViewWriter *writer;
    char **error;
    int64_t as_of, ceiling; /* no row up to that entry has a greater time */
    int64_t through;        /* the last entry that its jobs may apply */
} Pass;

/* The answers go to `follower->updates`. Follow with pass_end(), which returns `rc`. */
void pass_start(Pass *pass, ViewWriter *writer, const Chunk *members_chunk, char **error);
int pass_end(Pass *pass, int rc);

/* After a settle that failed, windows may be ahead of their stream. This moves the shift there. */
void pass_follow_windows(Pass *pass);

/* A job for one key, with the key's strip. It must not move. */
typedef struct {
    Job job;
    BufferCursor cursor;
    Moment now; /* set only if the view defers */
} KeyJob;

/* Unless this fails, follow with pass_end_job(), which returns `rc`. */
int pass_start_job(Pass *pass, Key key, KeyJob *out);
int pass_end_job(Pass *pass, KeyJob *job, int rc);

/* Adds a key's entries to its strip, if it has one, and computes nothing. Takes a Shift. */
int pass_absorb(void *context, Key key, Sortable *entries, size_t count);

/* ---- Window store ---------------------------------------------------------------------------- */

typedef struct {
    Block block; /* its entries are in the arena */
    Result result;
} StoredWindow;

typedef struct {
    Window window;
    Key key;
    bool gone;
} WindowChange;

/* All zero, apart from `follower` and `error`, is empty. */
typedef struct {
    ViewWriter *writer;
    char **error;
    Windows windows;            /* of the key in hand; a window's id is 1 + its index in `stored` */
    ARRAY(StoredWindow) stored; /* of every key */
    ARRAY(WindowChange) changes;
    Arena arena;
    Stale near;
    Block block;
} WindowStore;

/* Starts on a key, with none of its windows. */
void window_store_start(WindowStore *store, Key key);

/* Adds the window in this block, which starts later than those in hand. */
int window_store_add(WindowStore *store, const Block *block, const Result *result);

/* Starts on a key, with the windows that these entries may touch and their neighbours. */
int window_store_load(WindowStore *store, Key key, const Sortable *entries, size_t count);

/* Notes what the engine has changed in the key's windows. */
int window_store_keep(WindowStore *store, Key key);

/* Writes those changes. The windows have then had the entries up to `applied`. */
int window_store_write(WindowStore *store, int64_t applied);

void window_store_free(WindowStore *store);

/* ---- Apply rows ------------------------------------------------------------------------------ */

/* Gives a chunk to a view that has a result for each row, over rows of the same stream. */

int apply_rows(ViewWriter *writer, Chunk *chunk, const Keyed *keyed, char **error);

/* ---- Apply windows --------------------------------------------------------------------------- */

/* Gives a chunk to a view of windows or sessions. */

int apply_windows(ViewWriter *writer, Chunk *chunk, const Keyed *keyed, char **error);

/* ---- Apply join ------------------------------------------------------------------------------ */

/*
** Gives a chunk of either of its streams to a join. Each side meets the other as far as that has
** been settled, so the two can be taken in any order.
*/

/* A chunk of the view's own stream: anchors that have come, changed or gone. */
int apply_anchors(ViewWriter *writer, Chunk *chunk, const Keyed *keyed, char **error);

/* A chunk of the other stream, which revises the results whose ranges it touches. */
int apply_members(ViewWriter *writer, Chunk *chunk, const Keyed *keyed, char **error);

/* Computes the anchors of one key, given in order of time. It uses up their order. */
int join_compute(Pass *pass, Key key, Sortable *anchors, size_t count);

/* ---- Ripen ----------------------------------------------------------------------------------- */

/* Computes the deferred results that the clocks have reached. */

/*
** They are computed over the entries that have been settled, so call it before applying more. Those
** then revise the results as they would any others.
*/
int compute_deferred(ViewWriter *writer, char **error);

/* ---- Expedite -------------------------------------------------------------------------------- */

/*
** Marked blocks are found by the clock that all keys share. With a key_lag, a key's own rows move
** its clock ahead of that, so the results that it passes have their marks brought forward.
*/

/* Call before the view takes in the chunk, which may be of either of its streams. */
int mark_keys_due(ViewWriter *writer, const Chunk *chunk, const Keyed *keyed, char **error);
