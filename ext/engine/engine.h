/*
** The engine turns one key's rows into results, for views, range_over and range_at alike. It knows
** no tables and no LMDB: it reads rows from a Source and hands results to a callback.
**
** A result is the outputs over its anchor's ranges, as the entries that arrived before it froze
** left them. An anchor is a row of the key, a row of another stream, a point in time or a window.
**
** Start at settle.h to keep results up to date, and at replay.h to compute them afresh.
*/
#pragma once

#include "base/tuning.h"
#include "engine/answer.h"
#include "engine/life.h"
#include "engine/stale.h"
#include "engine/strip.h"

/* Takes a result; NULL for an anchor whose range has expired. A later one replaces it. */
typedef int (*TakeResult)(void *context, Position anchor, const Outcome *outcome, char **error);

/* The results of consecutive rows of a strip, where every output is a number or NULL. */
typedef struct {
    const Strip *strip;
    int64_t first;
    size_t count, output_count;
    const Value *outputs;
} PlainResults;

/* Where results go. */
typedef struct {
    void *context;
    TakeResult take;
    int (*take_all)(void *context, PlainResults results, char **error); /* or NULL */
} Taker;

typedef struct {
    const Question *question;
    Program *program;
    /* Rows before this time have expired and are not read. INT64_MIN if none has. */
    int64_t least_time;

    Taker taker;

    size_t rows_read; /* from sources, so far */

    /* Room to work in. */
    Sortables sorted, placed;
    Rows loaded, anchors;
    ARRAY(Span) spans;
    Bytes record;
    Stale stale;
    size_t work;        /* rows handled since the host was last asked whether to stop */
    sqlite3_stmt *poll; /* asks it */
} Engine;

static inline Engine engine_of(Program *program) {
    return (Engine){.question = program->question, .program = program, .least_time = INT64_MIN};
}

/* Frees its room. It can be used again. */
void engine_free(Engine *engine);

/* A window of one key. It is stale while its rows have changed since it was last computed. */
typedef struct {
    int64_t start, end;
    int64_t touched;      /* the rowid in its Life */
    int64_t id;           /* for the caller; 0 in a window that the engine has made */
    const Answer *answer; /* the latest that the engine gave, or NULL */
    bool stale, deferred, expired;
    bool changed; /* the engine has changed what should be stored */
} Window;

/* One key's windows: at least all those near the entries that the engine is given. */
typedef struct {
    ARRAY(Window) list;  /* in order of start */
    size_t parked;       /* see window_at(); 0 outside the engine */
    ARRAY(int64_t) gone; /* the ids of those that were emptied or merged away */
    Slice key;
    Arena *answers;
    const Moment *now; /* with it, windows are deferred if they can be */
    int64_t too_late;  /* how many rows came too late for one */
    int64_t counted;   /* entries up to this rowid are left out of that count */
} Windows;

/* Some work on one key. After a failure, its strip can only be cleared or freed. */
typedef struct {
    Engine *engine;
    Strip *strip;
    Source *source; /* of the key's entries in the stream whose rows make up the ranges */
    char **error;
    Wanted wanted;

    /* The anchors are the strip's own rows, unless one of these three gives them. */
    const Sortable *listed; /* in range order */
    size_t listed_count;
    Source *other;   /* the key's rows in a join's own stream */
    Scan other_scan; /* the times and the rowid that bound them */
    Windows *windows;

    Stamp done;    /* every anchor that this freezes has had its last result */
    bool unfolded; /* a load has cut into a folded gap */
} Job;

static inline Job job_of(Engine *engine, Strip *strip, Source *source, char **error) {
    return (Job){.engine = engine,
                 .strip = strip,
                 .source = source,
                 .error = error,
                 .wanted = WANT_ALL,
                 .done = {.clock = NO_CLOCK}};
}

int engine_poll(Engine *engine, char **error);

/* Counts some rows' worth of work. Every so often, it fails if the host has asked to stop. */
static inline int engine_worked(Engine *engine, size_t rows, char **error) {
    engine->work += rows;
    return engine->work < ENGINE_POLL_ROWS ? SQLITE_OK : engine_poll(engine, error);
}

/* As sort_stable(), but a long sort can be interrupted. */
int engine_sort(Engine *engine, Sortable *items, size_t count, char **error);

/* The same for rows_sort_by_time(). `out` may be `rows`. */
int engine_sort_by_time(Engine *engine, const Sortable *rows, size_t count, Sortable *out,
                        char **error);

static inline int job_worked(Job *job, size_t rows) {
    return engine_worked(job->engine, rows, job->error);
}

/* A row that was too late for a session is in no session, wherever it lies. */
static inline bool is_member(const Question *question, const Row *row) {
    return question->shape != SHAPE_SESSIONS ||
           row->at.time + question->gap + question->life.cutoff >= row->stamp.clock;
}
