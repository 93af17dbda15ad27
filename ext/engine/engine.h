/* The interface of engine/. */
#pragma once

#include "output/output.h"
#include "store/store.h"

/* ---- Answer ---------------------------------------------------------------------------------- */

/* An outcome that has been computed, in the form in which it is stored and outlives its program. */

typedef struct __attribute__((packed)) {
    uint32_t size;
    uint8_t flags;   /* RESULT_ERROR, RESULT_EXPIRED or neither */
    uint8_t bytes[]; /* the outputs; or with RESULT_ERROR, the message */
} Answer;

/* Here and below, a NULL outcome is that of a range which has expired. */
static inline uint8_t outcome_flags(const Outcome *outcome) {
    return !outcome ? RESULT_EXPIRED : outcome->values ? 0 : RESULT_ERROR;
}

/* In the arena, or NULL if memory ran out. */
const Answer *answer_make(const Outcome *outcome, int output_count, Packing packing, Arena *arena);

/* The most bytes that an answer takes if none of its outputs is a text or a blob. */
static inline size_t plain_answer_room(size_t output_count) {
    return sizeof(Answer) + output_count * value_room(&(Value){0});
}

/* Writes one where there is known to be room, and returns its end. */
uint8_t *put_answer(uint8_t *out, const Outcome *outcome, int output_count, Packing packing);

static inline Slice answer_outputs(const Answer *answer) {
    return (Slice){answer->bytes, answer->flags ? 0 : answer->size};
}

static inline Slice answer_message(const Answer *answer) {
    return (Slice){answer->bytes, answer->flags & RESULT_ERROR ? answer->size : 0};
}

/* ---- Life ------------------------------------------------------------------------------------ */

/*
** The life of a result: when it is released, closed and removed. Its status follows from its
** anchor and the clocks, so moving a clock rewrites nothing.
*/

typedef enum {
    STATUS_PENDING,
    STATUS_OPEN,
    STATUS_FINAL,
    STATUS_ERROR,
    STATUS_PAST_CUTOFF,
    STATUS_EXPIRED,
    STATUS_REMOVED,
    STATUS_COUNT
} Status;

const char *status_name(Status status);

static inline bool status_shows(Status status) {
    return status == STATUS_OPEN || status == STATUS_FINAL || status == STATUS_ERROR;
}

/*
** What a result's life depends on. A window's position is its start, with the rowid of an entry
** that came while it was open. So a later flush closes it, just as it closes a row's result.
*/
typedef struct {
    Position at;
    Wide closes; /* the clock at which it is closed */
} Life;

static inline Wide closed_at(const LifeDef *def, int64_t time) {
    return time + def->after + def->cutoff + 1;
}

static inline Life row_life(const LifeDef *def, Position anchor) {
    return (Life){anchor, closed_at(def, anchor.time)};
}

Life window_life(const Question *question, Position at, int64_t end);

/* True for a row whose own range was closed before it came. */
static inline bool is_past_cutoff(const Question *question, const Row *row) {
    return question->shape == SHAPE_ROWS &&
           row->stamp.clock >= closed_at(&question->life, row->at.time);
}

/* True if a row's result shows as soon as its batch ends. */
static inline bool shows_at_once(const Question *question) {
    return question->shape == SHAPE_ROWS && question->life.delay == 0 &&
           question->life.emit != EMIT_FINAL;
}

/* True once no entry that arrives under this stamp can change the result. */
static inline bool is_frozen(const LifeDef *def, Life life, const Stamp *stamp) {
    return life.at.id <= stamp->flushed || stamp->clock >= life.closes ||
           (def->emit == EMIT_ONCE && life.at.id <= stamp->sealed &&
            stamp->clock >= life.at.time + def->delay);
}

/* The greatest time of a row whose range this clock has closed. */
static inline Wide closed_through(const LifeDef *def, int64_t clock) {
    return clock - closed_at(def, 0);
}

/* The clocks of one key, as they stand when a status is asked for. */
typedef struct {
    Stamp own;
    /* A join's result is closed by the other stream's clock, or when its own row expires. */
    int64_t other_clock, line;
} Moment;

/* The clocks of its own stream at which something happens to a result. Any may be NEVER. */
typedef struct {
    Wide shown, frozen, removed;
} Schedule;

/* A join's result that is still open waits for the other stream, so its own clock never ends it. */
Schedule schedule_at(const Question *question, Life life, const Moment *now);

/* PENDING, OPEN, FINAL or REMOVED. */
Status status_at(const Question *question, Life life, const Moment *now);

/* True while a result is neither shown nor frozen, so that computing it can be put off. */
bool can_defer(const Question *question, Life life, const Moment *now);

/* The rows whose results cannot be put off: those up to this time, or up to this rowid. */
typedef struct {
    Wide through;
    int64_t flushed;
} Wanted;

#define WANT_ALL ((Wanted){NEVER, 0})

Wanted wanted_at(const Question *question, const Moment *now);

/* ---- Stale ----------------------------------------------------------------------------------- */

/* The anchors whose results are out of date, as intervals of positions. */

/* From one position up to, but not including, another. */
typedef struct {
    Position from, to;
} Interval;

/* In order, and apart. Those before `start` have been taken. All zero is empty. */
typedef struct {
    Interval *items;
    size_t count, capacity;
    size_t start;
} Stale;

/* An empty interval adds nothing. */
int stale_add(Stale *stale, Interval interval);

/* Takes the first interval, or the part of it before this position. False if there is none. */
bool stale_take(Stale *stale, Position before, Interval *out);

/* ---- Strip ----------------------------------------------------------------------------------- */

/*
** A strip is what is held in memory of one key's rows: an array of slots in range order.
**
** A stretch of rows that is not loaded is a gap, and has one slot as its placeholder. A gap is
** folded if it has the partial aggregates of its rows, which lets a range reach across it. So a
** wide range needs only the rows at its two edges. Any rows may be turned into a gap at any time,
** because they can be read again from the key's source.
**
** An interval here runs from one position up to, but not including, another.
*/

#define BOTTOM (start_of(INT64_MIN))
#define TOP (end_of(INT64_MAX))

static inline Position position_max(Position a, Position b) {
    return position_less(a, b) ? b : a;
}

/* The position before all rows from this time on. */
static inline Position position_at(Wide time) {
    return time > INT64_MAX ? TOP : start_of(saturate(time));
}

typedef struct {
    Position from, to;
    Partial *fold; /* or NULL; it holds at least one row */
    /* These two are as strip_count_folds() last left them. */
    int64_t index;  /* of the placeholder */
    int64_t hidden; /* how many more rows than slots there are, up to and including this one */
} Gap;

/* The slots at which a range last began and ended. The next search starts from there. */
typedef struct {
    int64_t low, high;
} Edges;

typedef struct {
    Program *program;
    int64_t as_of; /* it shows the rows as they were once the entry with this rowid was made */

    Bytes slots;
    size_t slot_size;
    int64_t count;
    ARRAY(Gap) gaps; /* in order */
    int folded;      /* how many of them are */
    Summaries summaries;

    Edges first_edges, *more_edges; /* for the first range, and for the others */
    int64_t anchor;                 /* the slot of the last anchor, in the same way */
    int64_t read_ahead;             /* grows while loads follow one another */
} Strip;

static inline Strip strip_of(Program *program) {
    return (Strip){.program = program, .slot_size = slot_size(program)};
}

/* Starts an empty strip whose rows, which lie between these two times, are all in one gap. */
int strip_start(Strip *strip, int64_t as_of, int64_t least, int64_t greatest);

static inline Slot *strip_slot(const Strip *strip, int64_t index) {
    return (Slot *)(strip->slots.items + (size_t)index * strip->slot_size);
}

static inline Position strip_at(const Strip *strip, int64_t index) {
    return strip_slot(strip, index)->at;
}

/* After any of these fails, the strip can only be cleared or freed. */

/* Both leave it empty and ready for use, with or without its room. */
void strip_clear(Strip *strip);
void strip_free(Strip *strip);

/* ---- Engine ---------------------------------------------------------------------------------- */

/*
** The engine turns one key's rows into results, for views, range_over and range_at alike. It knows
** no tables and no LMDB: it reads rows from a Source and hands results to a callback.
**
** A result is the outputs over its anchor's ranges, as the entries that arrived before it froze
** left them. An anchor is a row of the key, a row of another stream, a point in time or a window.
**
** Start at settle.h to keep results up to date, and at replay.h to compute them afresh.
*/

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

/* ---- Strip cache ----------------------------------------------------------------------------- */

/*
** Strips kept from one use to the next, under one budget for a whole connection. When that is
** spent, wide strips are folded first, and only then are those least recently used dropped.
*/

typedef struct CachedStrip CachedStrip;

typedef struct {
    CachedStrip *newest, *oldest;
} StripList;

/* All zero, apart from `budget`, is empty. */
typedef struct {
    size_t budget;   /* for all of the connection's caches */
    size_t reserved; /* of that, what the keys' clocks hold */
    size_t bytes, count;
    StripList loose, folded;
    int64_t hits, misses;
} StripCache;

/* The strips of one program, by key. All zero, apart from `cache`, is empty. */
typedef struct {
    StripCache *cache;
    Map by_key;
    Strip spare; /* for a key that gets none of its own */
} Strips;

/* The rows that a strip is to show: up to the entry `as_of`, and all between the two times. */
typedef struct {
    int64_t as_of, least, greatest;
} Extent;

/* The key's strip, which is started if it is new. It cannot be evicted until it is given back. */
int strips_take(Strips *strips, Program *program, Key key, Extent rows, Strip **out);

/* The same, but NULL if the key has none. It is left as it was. */
Strip *strips_take_cached(Strips *strips, const StreamDef *def, Key key);

/*
** Call on each step through keys in order of hash, to have the next strips on their way. The first
** is for a key some way ahead, and the second for one that is nearer.
*/
void strips_prefetch(const Strips *strips, uint64_t far_hash, uint64_t near_hash);

/* Gives back a strip that was taken. It is dropped unless `rc`, which is returned, is SQLITE_OK. */
int strips_give_back(Strips *strips, Strip *strip, int rc);

/* Drops those that may show an entry after this rowid. Their rowids must rise with each use. */
void strips_undo(Strips *strips, int64_t last_id);

void strips_clear(Strips *strips);

/* Gets under the budget. */
void strip_cache_shrink(StripCache *cache);

/* ---- Anchors --------------------------------------------------------------------------------- */

/* Computes the results of anchors that are rows or points, over the job's strip as it stands. */

/*
** The result of an anchor with no time, or with a key that no row can have: its ranges are empty.
*/
int anchors_compute_empty(Job *job, const Row *anchor, bool has_time);

/* ---- Change ---------------------------------------------------------------------------------- */

/* Applies new entries to a job's strip. */

/*
** The entries are in rowid order. It leaves them in `engine->sorted`, in their rows' range order
** and with their times for keys.
*/
int change_strip(Job *job, const Sortable *entries, size_t count);

/* ---- Windows --------------------------------------------------------------------------------- */

/* Anchors that are windows: what all kinds share, and those that lie on a grid. */

static inline Life life_of_window(const Question *question, const Window *window) {
    return window_life(question, (Position){window->start, window->touched}, window->end);
}

/* Writes the anchor's record: the key, then window_start, window_end, _time and _end. */
int window_record(const Question *question, Slice key, int64_t start, int64_t end, Bytes *out);

/* The end in such a record. False if it is damaged. */
bool window_record_end(const Question *question, Slice record, int64_t *out);

void windows_free(Windows *windows);

/* ---- Settle ---------------------------------------------------------------------------------- */

/* Keeps one key's results up to date as entries arrive. */

/*
** Applies new entries, given in rowid order, and gives the results that they add or change. The
** strip has been started, and shows every earlier entry of the key.
*/
int engine_update(Job *job, const Sortable *entries, size_t count);

/* Computes the job's listed anchors or stale windows, over the strip as it stands. */
int engine_compute(Job *job);

/*
** How many entries are worth settling at once, given how many older results the last ones revised,
** and how many older rows they read. More at once pay those costs less often.
*/
static inline size_t next_chunk_size(size_t revised, size_t read) {
    return 6 * revised > 4 * read ? 6 * revised : 4 * read;
}

/* ---- Replay ---------------------------------------------------------------------------------- */

/* Computes the results of rows that may have frozen long ago, with nothing stored. */

/*
** Gives the results of these anchors of one key, in range order, from the source's entries up to
** `last_id`. `now` is that stream's stamp for the key. It uses up the order of `anchors`.
*/
int engine_replay(Engine *engine, Source *source, Sortable *anchors, size_t count, Stamp now,
                  int64_t last_id, char **error);
