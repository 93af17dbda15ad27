/* What the files of history/ share with each other, and with no other folder. */
#pragma once

#include "database/database.h"
#include "history/history.h"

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

/*
** The view's streams are entered and saved. An `extent`, which must outlast the copy, has only that
** part filled. Call scratch_free() even if this fails.
*/
int scratch_fill(Scratch *scratch, ViewWriter *original, ScratchPurpose purpose,
                 const Extent *extent, char **error);
void scratch_free(Scratch *scratch);

/* ---- Rebuilding a view ----------------------------------------------------------------------- */

/* A view that is being rebuilt, and what has changed in its past. */
typedef struct {
    ViewWriter *writer;
    Tally tally;
    int64_t past_cutoff; /* the part of the tally's count that the retained rows made up */

    /* The caller says what has changed. */
    Traces removed;
    Traces restamped; /* and expired ones that were removed: neither withdraws an expired result */
    bool rewound;     /* a clock has moved back, so any result may have another status */
    int64_t latest;   /* no row of the view's own stream is later than this any more */
    bool is_refresh;
    Extent extent;     /* of the results that a refresh reaches, */
    int64_t changed;   /* and how many of those that show it has changed */
    bool clears_error; /* the view's last error may quote a row that has gone */
} Rebuild;

/* For both of these, the view's streams are entered and saved, and the view is up to date. */

/* Call before the log is changed, unless no entry will be. */
int rebuild_start(Rebuild *rebuild, char **error);

/* Call after it. A sink gets the differences with the next sweep. */
int rebuild_finish(Rebuild *rebuild, char **error);

/* ---- Traces ---------------------------------------------------------------------------------- */

/* What has become of an entry. The last three are for a refresh, which keeps only spans of time. */
typedef enum {
    TRACE_REMOVED,
    TRACE_RESTAMPED,
    TRACE_REFRESHED,
    TRACE_UNCHANGED, /* its results are revised only if they differ by more than rounding */
    TRACE_ANCHOR,    /* it is of a join's own stream, so only its own result is reached */
} TraceKind;

/* These add an entry, an erased row, and whatever rows a key had before a time. */
int trace_entry(Rebuild *rebuild, const Row *entry, TraceKind kind);
int trace_erased(Rebuild *rebuild, const Correction *tombstone, TraceKind kind);
int trace_expired(Rebuild *rebuild, Key key, int64_t line);

/* For a refresh, once it has added all its entries: finds the rebuild's `extent`. */
int traces_measure(Rebuild *rebuild, char **error);

/* Says whether some trace lies in the result's window or ranges, or may be held into them. */
int traces_reach(Traces *traces, const View *view, const Result *result, bool *out);

/* Says whether any of the rebuild's traces may have changed the result. */
int traces_may_change(Rebuild *rebuild, const Result *result, bool *out);

/* True if a refresh found every row of the result's key as it should be. */
bool traces_are_unchanged(const Rebuild *rebuild, const Result *result);

/* Notes in a view with emit = once that its released results have stayed through a refresh. */
int traces_note_refresh(const View *view, Bounds times, char **error);

/* ---- Rewriting a log ------------------------------------------------------------------------- */

typedef struct Rewrite Rewrite;

/* Keeps an entry unless it clears *keep. It may give the entry to rewrite_replace(). */
typedef int (*RowEditor)(Rewrite *rewrite, Row *entry, bool *keep);

/* The first member of each command's own state. */
struct Rewrite {
    Stream *stream; /* entered for writing, with its views open */
    char **error;
    ARRAY(Rebuild) views; /* those of the stream itself; the layers on them follow */
    Bounds times;         /* of the entries that may change; at first, all */
    RowEditor editor;
    Rows replacement;
};

/* Sets up the rewrite, does the work with that as its argument, and frees it. */
int rewrite_with(Stream *stream, Rewrite *rewrite, StreamWork work, char **error);

/* Updates the views of the stream and its partners in joins, and puts all its entries in runs. */
int rewrite_prepare(Rewrite *rewrite);

/* The same, followed by rebuild_start() for each view. */
int rewrite_start(Rewrite *rewrite);

/* Does some work on one of its views, with the other stream of a join entered. */
int rewrite_view(Rewrite *rewrite, Rebuild *rebuild, int (*work)(Rebuild *, char **));

static inline bool run_has_times(const Run *run, Bounds times) {
    return run->least <= times.last && run->greatest >= times.first;
}

/* Passes the entries through the editor in rowid order, and unindexes corrections that go. */
int rewrite_log(Rewrite *rewrite, RowEditor editor);

/* Has the entry that is being edited written again, with these fields and this record. */
int rewrite_replace(Rewrite *rewrite, const Row *fields, Slice record);

/* Tells the views of an erased row. With TRACE_REMOVED, its tombstone goes too. */
int rewrite_trace_erased(Rewrite *rewrite, const Correction *tombstone, TraceKind kind);

/* Rebuilds the views, once each has been told what changed. */
int rewrite_views(Rewrite *rewrite, Cause cause);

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
static inline int compile_if_possible(ViewWriter *writer, char **error) {
    return ignore_refusal(view_writer_compile(writer, writer->view.stream->host, error), error);
}

/*
** Fails if the view uses this column of `def`, which is its rows or its members. Otherwise it takes
** the column out of the rows that the view keeps.
*/
int drop_column_of_view(ViewWriter *writer, const StreamDef *def, Text name, char **error);
