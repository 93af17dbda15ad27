/* What the files of history/ share with each other, and with no other folder. */
#pragma once

#include "database/database.h"
#include "history/history.h"

/* ---- Traces ---------------------------------------------------------------------------------- */

/* Adds an entry of the stream whose rows make up the view's ranges. */
int traces_add(Traces *traces, const View *view, const Row *entry);

/* Stands for whatever rows a key of that stream had before this time. */
int traces_add_expired(Traces *traces, const View *view, Key key, int64_t line);

/* Adds a row of that stream of which only the hash of its own key is known. */
int traces_add_erased(Traces *traces, const View *view, uint64_t hash, int64_t time);

/*
** For a refresh, which keeps only the first and last time of each key. The rows between may be
** unchanged, and then their results are revised only if they differ by more than rounding.
*/
int traces_span(Traces *traces, const View *view, const Row *entry, bool changes);
int traces_span_erased(Traces *traces, const View *view, const Correction *tombstone);

/* The same for all keys, and for only the results of the rows themselves. */
int traces_span_anchors(Traces *traces, const View *view, Bounds times);

/* Has the visitor widen each key's times to those of the anchors that it reaches. */
typedef int (*SpanVisitor)(void *context, const uint64_t *hash, const Key *key, Bounds *times);
int traces_widen(Traces *traces, SpanVisitor visit, void *context, Bounds *all);

/* Notes in a view with emit = once that its released results have stayed through a refresh. */
int traces_note_refresh(const View *view, Bounds times, char **error);

/* ---- The scratch copy ------------------------------------------------------------------------ */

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
    SCRATCH_AS_NEW, /* it lacks the expired rows that the view keeps; only this suits a layer */
    SCRATCH_TALLY,  /* it computes no outputs, and so needs none of their functions */
} ScratchPurpose;

/* The view's streams are entered and saved. Call scratch_free() even if this fails. */
int scratch_fill(Scratch *scratch, ViewWriter *original, ScratchPurpose purpose, char **error);

/* The same for only a part of the view, unless `extent` is NULL. That must outlast the copy. */
int scratch_fill_part(Scratch *scratch, ViewWriter *original, ScratchPurpose purpose,
                      const Extent *extent, char **error);

void scratch_free(Scratch *scratch);

/* ---- Rebuilding a view ----------------------------------------------------------------------- */

/* A view that is being rebuilt, and what has changed in its past. */
typedef struct {
    ViewWriter *writer;
    int64_t past_cutoff; /* the part of the view's tally that its retained rows made up */

    /* The caller says what has changed. */
    Traces removed;
    Traces restamped; /* and expired ones that were removed: neither withdraws an expired result */
    bool rewound;     /* a clock has moved back, so any result may have another status */
    int64_t latest;   /* no row of the view's own stream is later than this any more */
    const Extent *extent; /* for a refresh: no result outside it is reached */
    int64_t changed;      /* and how many of those that show have changed */
    bool clears_error;    /* the view's last error may quote a row that has gone */
} Rebuild;

/*
** `stored` is the view's result for an anchor and `fresh` is the scratch copy's. Either may be
** NULL, and `expired` says that the anchor has too few rows left for `fresh` to count. Sets *keep
** to false if nothing is to be stored, and otherwise fills in *out, which points into the two.
*/
int reconcile_result(Rebuild *rebuild, const Result *stored, const Result *fresh, bool expired,
                     Result *out, bool *keep, char **error);

/* For both of these, the view's streams are entered and saved, and the view is up to date. */

/* Call before the log is changed, unless no entry will be. */
int rebuild_start(Rebuild *rebuild, char **error);

/* Call after it. A sink gets the differences with the next sweep. */
int rebuild_finish(Rebuild *rebuild, char **error);

void rebuild_free(Rebuild *rebuild);

/* ---- Rewriting a log ------------------------------------------------------------------------- */

/* All zero, apart from `stream` and `error`, is ready to start. */
typedef struct {
    Stream *stream; /* entered for writing, with its views open */
    char **error;
    ARRAY(Rebuild) views; /* those of the stream itself; the layers on them follow */
} Rewrite;

/*
** Updates the views of the stream and of its partners in joins, and puts all its entries in runs.
*/
int rewrite_start(Rewrite *rewrite);

/* The same, but leaves rebuild_start() to the caller. */
int rewrite_prepare(Rewrite *rewrite);

/* Does some work on one of its views, with the other stream of a join entered. */
int rewrite_view(Rewrite *rewrite, Rebuild *rebuild, int (*work)(Rebuild *, char **));

/* The part of that for one partner of a stream that is entered for writing. */
int rewrite_update_partner(Stream *stream, Stream *partner, char **error);

/* Passes each entry of the log through the filter, in rowid order. */
int rewrite_log(Rewrite *rewrite, EntryFilter filter, void *context);

/* Call for each entry that the filter takes out, to keep the index of corrections in step. */
int rewrite_unindex(Rewrite *rewrite, const Row *entry);

/*
** Tells the views of an erased row. With `removed`, nothing of it is to stay in them or the
** index.
*/
int rewrite_trace_erased(Rewrite *rewrite, const Correction *tombstone, bool removed);

/* Rebuilds the views, once each has been told what changed. */
int rewrite_views(Rewrite *rewrite, Cause cause);

/* With secure_delete on, wipes stray copies of what has gone from both files. */
int rewrite_scrub(Rewrite *rewrite);

void rewrite_free(Rewrite *rewrite);

/* ---- Editing a view's results ---------------------------------------------------------------- */

/* Runs a command on the stream of a view that is attached, unless it has none. */
int view_command(const View *view, Command command, char **error);

/* Within that, does the work on its writer, which is up to date and has its streams entered. */
typedef int (*WriterWork)(ViewWriter *writer, void *argument, char **error);
int view_edit(const View *view, WriterWork work, void *argument, char **error);

/* Fails while one of the stream's views is being read, or with `rows_too`, the stream itself. */
int refuse_if_read(const Stream *stream, const char *name, bool rows_too, char **error);

/* How a view's stored results differ from its definition. */
typedef struct {
    int remaining;         /* how many of their outputs stay. Any after those are new. */
    int from[MAX_OUTPUTS]; /* where each of those stood */
    bool drops, had_sink;
} Reshape;

/* Rewrites them all, with new marks. Neither the sink nor the layers above see a change. */
int results_reshape(ViewWriter *writer, const Reshape *reshape, char **error);

/* ---- range_alter ----------------------------------------------------------------------------- */

/* Its argument. All zero is ready to be parsed into; free the arena. */
typedef struct {
    Arena arena;
    Definition options;
    Tokens *added; /* without the word `add` */
    Text *dropped; /* names */
    int added_count, dropped_count;
} Changes;

int changes_parse(Text text, Place place, Changes *out, char **error);
bool changes_drop(const Changes *changes, const char *name);

/* A view whose function is missing can still be altered. It is then left not `compiled`. */
int compile_if_possible(ViewWriter *writer, char **error);

/*
** Fails if the view uses this column of `def`, which is its rows or its members. Otherwise it takes
** the column out of the rows that the view keeps.
*/
int drop_column_of_view(ViewWriter *writer, const StreamDef *def, Text name, char **error);
