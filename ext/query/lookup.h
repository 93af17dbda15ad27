/*
** Finds the entries of a stream or a view that a query may want: by rowid in the table's own
** blocks, or through the buffer. It may find more than was asked for, so SQLite checks each row.
*/
#pragma once

#include "query/matches.h"
#include "stream/versions.h"

typedef struct {
    /* Set these once. */
    Stream *stream; /* NULL for a view whose stream is gone */
    const StreamDef *def;
    BlockCursor blocks;
    const View *view;  /* whose results outlive their rows, and so the buffer; NULL for a stream */
    Versions versions; /* for a stream */

    /* Set these for each start. */
    Request request;
    Sortables hashes; /* each is looked up in turn */

    Searched searched;
    bool narrows; /* the request's times are to be turned into rowids */
    bool started; /* the search for the current hash, or in the current interval */
    size_t done;  /* how many of the hashes or intervals */
    BoundsList rowids;
    Matches matches;
    Position resume;  /* among windows, or backward by rowid */
    const Row *whole; /* the last match, if the buffer gave all of it */
} Lookup;

/* It sees the rows up to `last_id`, and `line` is the stream's expiry line. */
void lookup_start(Lookup *lookup, int64_t last_id, int64_t line);

/* For a view. The entry lasts until the next call. Its rowid is 0 at the end. */
int lookup_next(Lookup *lookup, Entry *out, char **error);

/* The same for a stream, whose row it gives as it now is. */
int lookup_next_row(Lookup *lookup, Row *out, char **error);

/* Gives back all but the little room that the next look-up will need again. */
void lookup_shrink(Lookup *lookup);

void lookup_free(Lookup *lookup);
