/* Computes results for a stream's retained rows, a page at a time and in anchor order. */
#pragma once

#include "engine/strip_cache.h"
#include "query/page.h"
#include "query/pinned.h"

/* All zero is empty. */
typedef struct {
    Engine *engine;
    StripCache *cache;
    Pinned own, other;

    int64_t after, last;     /* the rowids that are left */
    const Sortables *hashes; /* of the only keys wanted, or NULL */
    size_t page_rows;
    Rows logged; /* the next entries, under the stream's own key */
    Page page;

    /* With `hashes`, the rowids of the next rows. */
    Sortables found;
    size_t next_found;
} Replay;

/* `other` is the other stream of a join, or NULL. */
int replay_open(Replay *replay, Engine *engine, Stream *stream, Stream *other, StripCache *cache,
                char **error);

/* Starts at this rowid, with a page of this many rows. Later pages grow. Windows make one page. */
void replay_start(Replay *replay, int64_t first_id, size_t page_rows);

/* Replaces the findings by those of the next page. There are none at the end. */
int replay_next(Replay *replay, Findings *out, char **error);

void replay_free(Replay *replay);
