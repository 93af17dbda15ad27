/*
** The engine turns rows into results, one key at a time, for views, range_over and range_at alike.
** It knows no tables and no LMDB.
**
** A result belongs to an anchor: a row, a row of another stream, a point in time or a window. It is
** the outputs over the anchor's ranges, as they were left by the entries that came before it froze.
** So it depends on one key's entries alone, and can be kept up to date or computed afresh.
**
** All work is done in a Pass, which reads rows from an Input and gives results to a Target:
**
**     Pass pass = pass_start(engine, input, target, strips, error);
**     rc = pass_end(&pass, pass_run(&pass, pass_update, def, entries_by_key));
**
** Caveats:
**
**   - Outputs run SQL. The engine pauses a source before it does, and a Target may run SQL too.
**   - An anchor may get several results in one pass. The last is the right one.
**   - An Input must already hold the entries that a pass is given, as they may be read back.
**   - The engine applies WHERE to what it reads. The entries and anchors that it is given must have
**     passed it already; see program_admits().
**   - After a failure, the Target may have had only some of the results.
*/
#pragma once

#include "output/output.h"
#include "store/store.h"

/* ---- The life of a result -------------------------------------------------------------------- */

/*
** A status is not stored. It follows from the result's anchor and the clocks, so moving a clock
** rewrites nothing.
*/
typedef enum {
    STATUS_PENDING,
    STATUS_OPEN,
    STATUS_FINAL,
    STATUS_ERROR,
    STATUS_PAST_CUTOFF,
    STATUS_EXPIRED,
    STATUS_REMOVED,
    STATUS_HIDDEN, /* by HAVING, while it is open */
    STATUS_COUNT
} Status;

const char *status_name(Status status);

static inline bool status_shows(Status status) {
    return status == STATUS_OPEN || status == STATUS_FINAL || status == STATUS_ERROR;
}

/*
** What a result's status depends on, beside the clocks. A window's position is its start, with the
** rowid of an entry that came while it was open. So a later flush closes it, as it does a row's.
*/
typedef struct {
    Position at;
    Wide closes;    /* the clock at which it is closed */
    bool unflushed; /* a flush closes it only if the clock had reached its time by then */
    Wide last;      /* in a question of a view: no result of the source in it is later */
} Life;

static inline Wide closed_at(const LifeDef *def, int64_t time) {
    return time + def->after + def->cutoff + 1;
}

/* The greatest time of a row whose range this clock has closed. */
static inline Wide closed_through(const LifeDef *def, int64_t clock) {
    return clock - closed_at(def, 0);
}

static inline Life row_life(const LifeDef *def, Position anchor) {
    return (Life){anchor, .closes = closed_at(def, anchor.time)};
}

Life window_life(const Question *question, Position at, int64_t end);

/* The same for a row in a question of a view. Its position needs a rowid, as a window's does. */
Life layer_row_life(const Question *question, Position at);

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

/* The clocks of one key, as they stand when a status is asked for. */
typedef struct {
    Stamp own;
    /* A join's result is closed by the other stream's clock, or when its own row expires. */
    int64_t other_clock, line;
    int64_t flush_clock; /* the clock that all keys shared at the last flush */
} Moment;

static inline bool is_flushed(Life life, const Moment *now) {
    return life.at.id <= now->own.flushed && !(life.unflushed && life.at.time > now->flush_clock);
}

/* The clocks of its own stream at which something happens to a result. Any may be NEVER. */
typedef struct {
    Wide shown, frozen, removed;
} Schedule;

/* A join's result that is still open waits for the other stream, so its own clock never ends it. */
Schedule schedule_at(const Question *question, Life life, const Moment *now);

/* PENDING, OPEN, FINAL or REMOVED. */
Status status_at(const Question *question, Life life, const Moment *now);

/* True while a result is neither shown nor frozen, so that computing it can be deferred. */
bool can_defer(const Question *question, Life life, const Moment *now);

/* The rows whose results cannot be deferred: those up to this time, or up to this rowid. */
typedef struct {
    Wide through;
    int64_t flushed;
} Wanted;

Wanted wanted_at(const Question *question, const Moment *now);

/* ---- Results --------------------------------------------------------------------------------- */

/*
** The results of some anchors, as values. They last only until the engine goes on. In a batch of
** more than one, every value is a number or NULL, and there are no flags.
*/
typedef struct {
    size_t count;
    unsigned flags;      /* RESULT_ERROR, RESULT_EXPIRED, RESULT_DEFERRED, RESULT_UNMET or none */
    size_t width;        /* the values of each: its outputs; an error's message; or else none */
    const Value *values; /* of one result after another */
    const Position *anchors;
    size_t stride; /* the bytes from one anchor to the next */
} ResultBatch;

static inline Position batch_anchor(const ResultBatch *batch, size_t index) {
    return *(const Position *)((const char *)batch->anchors + index * batch->stride);
}

/* Writes one result's values in the form of Result.outputs, and returns their end. */
uint8_t *batch_encode(uint8_t *out, const ResultBatch *batch, size_t index);

/* Enough bytes to encode all of them. */
size_t batch_room(const ResultBatch *batch);

/* ---- Windows --------------------------------------------------------------------------------- */

/* Windows come, go and merge, so the engine keeps their results in a list that the Target lends. */
typedef struct {
    int64_t start, end;
    int64_t touched; /* the rowid in its Life */
    int64_t id;      /* for the Target; 0 in a window that the engine has made */
    Slice outputs;   /* as in a Result; but an error has its message here */
    unsigned flags;  /* as in a ResultBatch */
    bool stale;      /* its rows have changed since it was computed */
    bool expired;    /* some of its rows may have expired */
    bool unfinished; /* as RESULT_UNFINISHED */
    bool changed;    /* the engine has changed what should be stored */
    bool unflushed;  /* as in its Life */
    bool ahead; /* it is the placeholder for the empty windows that the clock has yet to reach */
} Window;

/*
** One key's windows: at least all those near the entries that the engine is given. With `fill` that
** includes those up to so long after an entry, and all those that hold or follow the last row.
*/
typedef struct {
    ARRAY(Window) list;  /* in order of start */
    size_t after_gap;    /* in a step the list is a gap buffer, with so many after the gap */
    ARRAY(int64_t) gone; /* the ids of those that were emptied or merged away */
    Slice key;
    Arena *arena;     /* for their outputs */
    bool uncompared;  /* those are only decoded, so equal ones need not be equal bytes */
    int64_t too_late; /* how many rows came too late for one */
    int64_t counted;  /* entries up to this rowid are left out of that count */
} Windows;

static inline Life life_of_window(const Question *question, const Window *window) {
    Life life = window_life(question, (Position){window->start, window->touched}, window->end);
    life.unflushed = window->unflushed;
    return life;
}

/* Writes a window's record as an anchor: the key, then window_start, window_end, _time and _end. */
int window_record(const Question *question, Slice key, int64_t start, int64_t end, Bytes *out);

/* The end in such a record. False if it is damaged. */
bool window_record_end(const Question *question, Slice record, int64_t *out);

void windows_free(Windows *windows);

/* ---- Intervals ------------------------------------------------------------------------------- */

#define BOTTOM (start_of(INT64_MIN))
#define TOP (end_of(INT64_MAX))

static inline Position position_max(Position a, Position b) {
    return position_less(a, b) ? b : a;
}

/* The position before all rows from this time on. */
static inline Position position_at(Wide time) {
    return time > INT64_MAX ? TOP : start_of(saturate(time));
}

/* From one position up to, but not including, another. */
typedef struct {
    Position from, to;
} Interval;

/* From the start of the first time that a window holds to the end of the last. */
Interval window_interval(const Question *question, int64_t start, int64_t end);

/* A set of positions, as intervals that are in order and apart. All zero is empty. */
typedef struct {
    Interval *items;
    size_t count, capacity;
    size_t start; /* those before this index have been taken */
} Intervals;

/* An empty interval adds nothing. */
int intervals_add(Intervals *set, Interval interval);

/* Takes the first interval, or the part of it before this position. False if there is none. */
bool intervals_take(Intervals *set, Position before, Interval *out);

/* ---- Strips and their cache ------------------------------------------------------------------ */

/* The slots at which a range last began and ended. The next search starts from there. */
typedef struct {
    int64_t low, high;
} Edges;

/* What memory holds of one key's rows. Only the engine looks inside; strip.c describes it. */
typedef struct {
    Program *program;
    int64_t as_of; /* it shows the rows as they were once the entry with this rowid was made */

    Bytes slots;
    size_t slot_size;
    int64_t count;
    ARRAY(struct Gap) gaps; /* in order */
    int folded;             /* how many of them have a partial aggregate */
    Summaries summaries;
    struct LastValue *last_values; /* one for each of the plan's holds, or NULL */

    Edges first_edges, *more_edges; /* for the first range, and for the others */
    int64_t anchor;                 /* the slot of the last anchor, where the next is looked for */
    int64_t read_ahead;             /* grows while loads follow one another */
} Strip;

typedef struct CachedStrip CachedStrip;

typedef struct {
    CachedStrip *newest, *oldest;
} StripList;

/* One budget for all the strips that a connection keeps. All zero, apart from that, is empty. */
typedef struct {
    size_t budget;   /* for all of the connection's caches */
    size_t reserved; /* of that, what the keys' clocks hold */
    size_t bytes, count;
    StripList loose, folded; /* those that folding might make smaller, and those it has */
    int64_t hits, misses;
} StripCache;

/*
** The strips of one program, kept from one pass to the next. Each must be given every entry of its
** key, by pass_update() or pass_absorb(). All zero, apart from `cache`, is empty.
*/
typedef struct {
    StripCache *cache;
    Map by_key;
} Strips;

/* Drops those that may show an entry after this rowid. Their rowids must rise with each use. */
void strips_undo(Strips *strips, int64_t last_id);

void strips_clear(Strips *strips);

/* Gets under the budget. */
void strip_cache_shrink(StripCache *cache);

/* ---- The engine ------------------------------------------------------------------------------ */

/*
** Rows that are gone, but that moved their keys' clocks when they came. To bound the list, it is
** only for the keys whose hashes agree with `hash` in the bits of `mask`. All zero is unlisted.
*/
typedef struct {
    bool listed;
    uint64_t hash, mask;
    Sortables by_key; /* the Position of each, under its key_exact_hash() */
    Arena arena;
} Departed;

typedef struct {
    const Question *question;
    Program *program;

    bool verifies; /* a result whose held value may have expired counts as expired itself */

    /* If `shares` is not 0, keys are dealt into so many shares, and passes take only this one. */
    uint64_t shares, share;

    /* Of the latest pass. */
    int64_t least_time; /* rows before this time had expired; INT64_MIN if none had */
    size_t rows_read;   /* from its Input */

    /* Room to work in. */
    Sortables sorted, placed;
    Rows loaded, anchors, tested, kept;
    Arena held_bytes; /* of a batch's held values */
    ARRAY(Span) spans;
    ARRAY(LookbackPiece) pieces; /* for each range, the last that this pass has used */
    Bytes record;
    Intervals stale;    /* the anchors whose results are out of date */
    size_t work;        /* rows handled since the host was last asked whether to stop */
    sqlite3_stmt *poll; /* asks it */

    Departed departed; /* listed when a pass first needs them, which is seldom */
} Engine;

static inline Engine engine_of(Program *program) {
    return (Engine){.question = program->question, .program = program, .least_time = INT64_MIN};
}

static inline bool engine_takes(const Engine *engine, uint64_t hash) {
    return engine->shares == 0 || hash % engine->shares == engine->share;
}

/* Frees its room. It can be used again. */
void engine_free(Engine *engine);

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

/* ---- Passes ---------------------------------------------------------------------------------- */

/* The expired rows that a question still needs. Embed it as the first member of a struct. */
typedef struct Kept Kept;
struct Kept {
    /*
    ** They stand for all the rows before this time, and the Input has the rest. An Input with an
    ** `expiry` has no one line: each key's follows its last kept row.
    */
    int64_t line;
    bool whole; /* no row had expired before any were kept */
    /* Adds a key's, in range order. */
    int (*load)(Kept *kept, Key key, Rows *out, char **error);
};

/* Where a pass reads rows from. Embed it as the first member of a struct. */
typedef struct Input Input;
struct Input {
    /* One key's entries. The source lasts until the next call. */
    Source *(*open)(Input *input, Key key);

    int64_t as_of;    /* the rows are as the entry with this rowid left them */
    int64_t least;    /* those before this time have expired, or INT64_MIN */
    int64_t greatest; /* none has a greater time */
    int64_t through;  /* the last of the new entries that the pass is given; or `as_of` */

    bool restamped; /* the log may have been refreshed, so that stamps go back */

    /* The present stamp, which tells pass_replay() which anchors are frozen. */
    Stamp now;
    /* A key's own clock, which counts where it is behind `now`. NULL if none is. */
    int (*clock)(Input *input, Key key, int64_t *out, char **error);

    Kept *kept; /* or NULL, and then no row before `least` is read */

    /*
    ** The first flush with at least this rowid and clock, or else the last. Its clock is the one
    ** that all keys shared. NULL if the only flush is the one in `now`, and at that clock.
    */
    int (*find_flush)(Input *input, Flush least, Flush *out, char **error);

    /* Sets the mask, and adds those deleted rows in any order. NULL if there can be none. */
    int (*list_departed)(Input *input, Departed *out, char **error);

    /* Gives `least` for one key. NULL if it is the same for all. */
    int (*expiry)(Input *input, Key key, int64_t *out, char **error);
};

/* Where a pass puts results. */
typedef struct {
    void *context;

    /* Takes the results of rows and points. */
    int (*take)(void *context, const ResultBatch *batch, char **error);

    /* Lends a key's windows for a step with these rows. `keep`, unless NULL, follows the step. */
    int (*load)(void *context, Key key, const Sortable *rows, size_t count, Windows **out);
    int (*keep)(void *context, Key key);

    /* A key's clocks, by which results are deferred if they can be. NULL to defer none. */
    int (*moment)(void *context, Key key, Moment *out, char **error);
} Target;

typedef struct {
    int64_t count;
    int64_t counted; /* entries up to this rowid have been counted already, and are left out */
} LateCount;

typedef struct {
    Engine *engine;
    Input *members; /* the rows that make up the ranges */
    Input *anchors; /* to update a join: the rows of its own stream */
    Target target;
    char **error;

    Strips *strips; /* or NULL */
    Strip strip;    /* for a key that gets none of those; each step starts it afresh, */
    bool resumes;   /* unless this says that it goes on with the key of the last step */

    /* If asked to, pass_update() counts the corrections that met a frozen result. */
    LateCount *late;

    /* If set, pass_compute() also does as pass_fill(), and counts the new windows off from this. */
    size_t *fill_room;
} Pass;

Pass pass_start(Engine *engine, Input *members, Target target, Strips *strips, char **error);

/* A step does a pass's work on one key. It uses up the order and the sort keys of `rows`. */
typedef int (*Step)(Pass *pass, Key key, Sortable *rows, size_t count);

/* Applies new entries, given in rowid order, and gives the results that they add or change. */
int pass_update(Pass *pass, Key key, Sortable *entries, size_t count);

/*
** The same for rows that have no history, as a view's results have none. Each change is a row that
** now stands at its position, or a KIND_DELETE where none does; the last for a position counts. No
** result is frozen.
*/
int pass_revise(Pass *pass, Key key, Sortable *changes, size_t count);

/* Applies new entries to the key's strip, if one is cached, and computes nothing. */
int pass_absorb(Pass *pass, Key key, Sortable *entries, size_t count);

/*
** Computes these anchors over the rows as they are. Those of one time are in rowid order. For
** windows, the Target lends one window for each anchor.
*/
int pass_compute(Pass *pass, Key key, Sortable *anchors, size_t count);

/* The same, but an anchor that is frozen gets the result that it had when it froze. */
int pass_replay(Pass *pass, Key key, Sortable *anchors, size_t count);

/* Makes the empty windows that the key's clock has reached. The key has had all its entries. */
int pass_fill(Pass *pass, Key key);

/* The position of the key's last row before the new entries, or BOTTOM. */
int pass_find_last_row(Pass *pass, Key key, Position *out);

/* Takes the step for each key of `def` among the rows, which are sorted by hash. */
int pass_run(Pass *pass, Step step, const StreamDef *def, const Sortables *by_key);

/* Computes a point whose ranges are empty, as it has no time, or a key that no row has. */
int pass_compute_empty(Pass *pass, const Row *point, bool has_time);

/* The last start of a window that a change at this time may be held into; or NEVER. */
int pass_held_until(Pass *pass, Key key, int64_t time, Wide *out);

/*
** Widens the times of some of a key's rows to those of the anchors that they may bear on, frozen
** ones too. For sessions, it ends at pauses.
*/
int pass_reach(Pass *pass, Key key, Bounds *times);

/* Adds, in range order, the key's rows before the line that results after it may need. */
int pass_neighbours(Pass *pass, Key key, int64_t line, Rows *out);

/* Call it after any steps, whether or not they failed. Returns `rc`. */
int pass_end(Pass *pass, int rc);

/*
** How many entries are worth a pass, given how many older results the last one revised, and how
** many older rows it read. More at once pay those costs less often.
*/
static inline size_t next_chunk_size(size_t revised, size_t read) {
    return 6 * revised > 4 * read ? 6 * revised : 4 * read;
}
