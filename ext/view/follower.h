/* A view as a writer holds it: compiled, with its cached strips and its sink. */
#pragma once

#include "buffer/cursor.h"
#include "engine/engine.h"
#include "engine/strip_cache.h"
#include "view/chunk.h"
#include "view/sink.h"
#include "view/updates.h"

/* All zero, apart from `view` and `strips.cache`, is ready to be compiled. It must not move. */
typedef struct {
    View view;
    Sink sink;
    bool unswept; /* one of its streams has been committed to since its last sweep */

    bool compiled;
    Program program;
    Engine engine;
    Strips strips;
    int64_t cached_through; /* the strips have had the members' entries up to this rowid */

    Progress progress; /* a copy, for windows and joins */
    bool knows_progress;
    bool doubts_origin; /* a rewind, or its rollback, may have moved the origin's `least_time` */
    Bytes last_error;   /* raised since the tally was last saved */
    bool raised;

    /* Room to work in. */
    Updates updates;
    Keyed keyed;
} Follower;

/* Does nothing if it is compiled. */
int follower_compile(Follower *follower, Host *host, char **error);

/* One of its streams was read again, and is as it was up to the entry `intact`. */
void follower_notice(Follower *follower, const Stream *stream, int64_t intact);

/* Gives back the room that an unusually big chunk needed. */
void follower_shrink(Follower *follower);
void follower_free(Follower *follower);

int follower_refresh_origin(Follower *follower, char **error);
int follower_load_progress(Follower *follower, char **error);
int follower_save_progress(Follower *follower, Progress progress, char **error);

/* Remembers the message of an output that raised, for the tally. */
int follower_note_error(Follower *follower, Slice message);

/* The last of the chunk's entries that a settle which then failed has counted, or less. */
int follower_counted(const Follower *follower, const Chunk *chunk, int64_t *out, char **error);

/* Adds to the count of rows past the cutoff those that came after that one. */
int follower_count(Follower *follower, const Chunk *chunk, int64_t past_cutoff, char **error);

/* A follower's engine at work on the members' rows as of some entry. */
typedef struct {
    Follower *follower;
    char **error;
    int64_t as_of, ceiling; /* no row up to that entry has a greater time */
    int64_t through;        /* the last entry that its jobs may apply */
} Shift;

/* The answers go to `follower->updates`. Follow with shift_end(), which returns `rc`. */
void shift_start(Shift *shift, Follower *follower, const Chunk *members_chunk, char **error);
int shift_end(Shift *shift, int rc);

/* After a settle that failed, windows may be ahead of their stream. This moves the shift there. */
void shift_follow_windows(Shift *shift);

/* A job for one key, with the key's strip. It must not move. */
typedef struct {
    Job job;
    BufferCursor cursor;
    Moment now; /* set only if the view defers */
} KeyJob;

/* Unless this fails, follow with shift_end_job(), which returns `rc`. */
int shift_start_job(Shift *shift, Key key, KeyJob *out);
int shift_end_job(Shift *shift, KeyJob *job, int rc);

/* Adds a key's entries to its strip, if it has one, and computes nothing. Takes a Shift. */
int shift_absorb(void *context, Key key, Sortable *entries, size_t count);
