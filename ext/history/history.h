/*
** The commands that change a stream's past, such as range_rewind, range_forget and range_refresh.
**
** Everything else only appends to the log. These filter it in place. Since results follow from the
** entries and their stamps alone, each view is then computed afresh in a scratch copy, and only the
** differences are stored, so that its sink gets just those.
**
** A result whose range has partly expired cannot be computed again. It stays as it is, unless a
** removed row may have been part of it, and then it is withdrawn.
**
** Each runs as a Command, so it is atomic. Its cost grows with the whole stream.
*/
#pragma once

#include "view/view.h"

typedef struct {
    sqlite3_value *time;
    int64_t moved; /* set to how many rows were later than that */
} Rewind;

/* Undoes what a wrong clock has done to a stream and its views. The argument is a Rewind. */
int stream_rewind(Stream *stream, void *request, char **error);

typedef struct {
    Key key;
    int64_t removed; /* set to how many retained rows it had */
} Forget;

/* Erases one key from a stream and its views. The argument is a Forget. */
int stream_forget(Stream *stream, void *request, char **error);

typedef struct {
    sqlite3_value *from, *to; /* NULL, or an SQL NULL, sets no bound */
    int64_t changed;          /* set to how many results did */
} Refresh;

/* Takes the rows of a span of time to have come in time. The argument is a Refresh. */
int stream_refresh(Stream *stream, void *argument, char **error);

/* Inserts a table's rows whatever the grace, and refreshes their span. It is no Command itself. */
int stream_backfill(Stream *stream, const CatalogEntry *table, int64_t *accepted, char **error);

/* ---- What a replay cannot know --------------------------------------------------------------- */

/*
** The keys and times of entries that were removed or changed. They tell which results may differ
** now. All zero is empty.
*/
typedef struct {
    Map keys; /* under the view's key */
    Arena arena;
    Rows rekeyed;

    Bounds refreshed;     /* with emit = once: these times were, */
    int64_t refreshed_by; /* after results up to this rowid may have been released; or 0 */
} Traces;

/* Adds the deleted rows of the stream that makes up the view's ranges. Its streams are entered. */
int traces_load(Traces *traces, const View *view, char **error);

/*
** Says whether a result may rightly differ from a replay, because it froze with such a row in it.
** Unless it `is_stored`, only its anchor counts, and the question is whether it may be missing.
*/
int traces_excuse(Traces *traces, const View *view, const Result *result, bool is_stored, bool *out,
                  char **error);

void traces_free(Traces *traces);

/* ---- range_alter ----------------------------------------------------------------------------- */

/* Each runs a Command of its own. The stream is not entered. */
int alter_stream(Stream *stream, Text changes, char **error);
int alter_view(View *view, Text changes, char **error);

/*
** Gives a result whose rows have expired new outputs. `columns` has a value for each of the view's,
** or is NULL to delete it.
*/
int view_amend(View *view, int64_t id, sqlite3_value **columns, char **error);
