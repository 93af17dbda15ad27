/* A piece of a stream's log, which is taken in by its views all at once. */
#pragma once

#include "stream/stream.h"

/* Entries under some key, in rowid order and also gathered by key. All zero is empty. */
typedef struct {
    const Row *entries;
    size_t count;
    Sortables by_key;
    Rows rekeyed; /* holds them, if the key is not the stream's */
} Keyed;

/* All zero is empty. */
typedef struct {
    Stream *stream;
    Keyed own;
    bool gathered;       /* `own.by_key` has been filled */
    int64_t after, last; /* the rowids that it spans */
    int64_t ceiling;     /* no earlier row has a greater time */
    Rows logged;         /* holds the entries, unless the tail does */
    bool may_repeat;     /* a settle failed in this transaction, so views may have had some */

    /* Added up by the views, to choose the size of the next. */
    size_t revised; /* results of earlier anchors */
    size_t read;    /* earlier rows, and one for each strip that was taken from the cache */
    size_t size;    /* how many entries are worth taking at once, or 0 */
} Chunk;

size_t chunk_size(const Chunk *chunk);

/* Takes the next entries of a stretch of the stream. */
int chunk_take(Chunk *chunk, Stream *stream, Stretch *stretch, char **error);

/* Call when the views have had it. It raises the ceiling, and chooses the next size. */
void chunk_finish(Chunk *chunk);

/* Its entries under the key of `def`, without those that have a NULL there. They may use `room`. */
int chunk_keyed(Chunk *chunk, const StreamDef *def, Keyed *room, Keyed **out);

/* Gives back the room that an unusually big one needed. */
void chunk_shrink(Chunk *chunk);
void chunk_free(Chunk *chunk);
void keyed_free(Keyed *keyed);

/* Calls `visit` with each key's entries, in rowid order. They have been sorted by hash. */
typedef int (*KeyVisitor)(void *context, Key key, Sortable *entries, size_t count);
int each_key(const StreamDef *def, const Sortables *by_key, KeyVisitor visit, void *context);
