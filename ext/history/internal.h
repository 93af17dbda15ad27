/* What the files of history/ share with each other, and with no other folder. */
#pragma once

#include "history/history.h"
#include "view/view.h"

/* ---- Traces ---------------------------------------------------------------------------------- */

/* The keys and times of some entries, which tell the results that they can have had a part in. */

/* All zero is empty. */
typedef struct {
    Map keys; /* under the view's key */
    Arena arena;
    Rows rekeyed;
    int64_t expired_before; /* for a key that traces_add_expired() was given */
} Traces;

/* Adds an entry of the stream whose rows make up the view's ranges. */
int traces_add(Traces *traces, const View *view, const Row *entry);

/* Stands for whatever rows a key of that stream had before this time. */
int traces_add_expired(Traces *traces, const View *view, Key key, int64_t line);

void traces_free(Traces *traces);

/* ---- Scratch --------------------------------------------------------------------------------- */

/*
** A second copy of a view, filled from the retained rows just as a new view is. It is kept in a
** temporary database of its own, has no sink, and removes no result for its age.
*/

/* It must not move. */
typedef struct {
    sqlite3 *db;
    ViewWriter writer; /* shares the definition of the view that it copies */
    Tally tally;
} Scratch;

typedef enum {
    SCRATCH_RESULTS,
    SCRATCH_TALLY, /* it computes no outputs, and so needs none of their functions */
} ScratchPurpose;

/* The view's streams are entered and saved. Call scratch_free() even if this fails. */
int scratch_fill(Scratch *scratch, const ViewWriter *original, ScratchPurpose purpose,
                 char **error);

void scratch_free(Scratch *scratch);

/* ---- Rebuild state --------------------------------------------------------------------------- */

/* A view that is being rebuilt, and what has changed in its past. See rebuild.h. */

typedef struct {
    ViewWriter *writer;
    int64_t past_cutoff; /* the part of the view's tally that its retained rows made up */

    /* The caller says what has changed. */
    Traces removed, restamped;
    bool rewound;   /* a clock has moved back, so any result may have another status */
    int64_t latest; /* no row of the view's own stream is later than this any more */
    bool unquote;   /* the last error may quote a row that has gone */
} Rebuild;

/* ---- Reconcile ------------------------------------------------------------------------------- */

/* Decides, one result at a time, what a view that is being rebuilt should store. */

/*
** `stored` is the view's result for an anchor and `fresh` is the scratch copy's. Either may be
** NULL, and `expired` says that the anchor has too few rows left for `fresh` to count. Sets *keep
** to false if nothing is to be stored, and otherwise fills in *out, which points into the two.
*/
int reconcile_result(Rebuild *rebuild, const Result *stored, const Result *fresh, bool expired,
                     Result *out, bool *keep, char **error);

/* ---- Rebuild --------------------------------------------------------------------------------- */

/*
** Brings a view into line with a log whose past has been rewritten. The view is computed afresh in
** a scratch copy, and only the differences are stored, so its sink gets just those. A result that
** no changed entry can have reached keeps its outputs, which might not come out the same again.
*/

/* For both of these, the view's streams are entered, settled and saved. */

/* Call before the log is changed. Call rebuild_free() even if this fails. */
int rebuild_start(Rebuild *rebuild, ViewWriter *writer, char **error);

/* Call after it. A sink gets the differences with the next sweep. */
int rebuild_finish(Rebuild *rebuild, char **error);

void rebuild_free(Rebuild *rebuild);

/* ---- Rewrite --------------------------------------------------------------------------------- */

/* What forgetting and rewinding share: changing a stream's past, and rebuilding its views. */

/* All zero, apart from `stream` and `error`, is ready to start. */
typedef struct {
    Stream *stream; /* entered for writing, with its views open */
    char **error;
    ARRAY(Rebuild) views;
} Rewrite;

/* Settles the stream and those that it is joined with, and puts all of its entries in runs. */
int rewrite_start(Rewrite *rewrite);

/* Passes each entry of the log through the filter, in rowid order. */
int rewrite_log(Rewrite *rewrite, EntryFilter filter, void *context);

/* Call for each entry that the filter takes out. */
int rewrite_unindex(Rewrite *rewrite, const Row *entry);

/* Rebuilds the views, once each has been told what changed. */
int rewrite_views(Rewrite *rewrite);

void rewrite_free(Rewrite *rewrite);
