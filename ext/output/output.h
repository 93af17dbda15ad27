/*
** Compiles a question's outputs into a program, and evaluates them for anchors.
**
** Each row is reduced once to a *slot* of *cells*: the columns and the argument expressions that
** the outputs need. Each aggregate call is answered from the cells of the rows in its range.
** Whatever stands around the calls is left to SQLite. Rows that are not in memory can be stood in
** for by a *partial aggregate*.
**
** A program also has the question's WHERE, which program_admits() asks of a row, and its HAVING.
**
** - A program belongs to one connection, and must not move. Evaluating it may run the application's
**   functions and hooks, which may re-enter the library.
** - An expression that raises is no failure: it spoils the results whose ranges hold its row, and
**   those carry its message.
** - Statements are left running between rows. Call program_pause() before returning to SQLite.
**
** Other folders need little of "Inside a program", but hold a Program by value.
*/
#pragma once

#include "aggregate/aggregate.h"
#include "define/define.h"

#include <rangeover.h>

/* ---- A connection's hooks -------------------------------------------------------------------- */

/* An aggregate that the application registered through the C API. */
typedef struct Hook {
    struct Hook *next;
    int arg_count, flags;
    void *user_data;
    void (*destroy)(void *user_data);
    /* One or the other has its callbacks set. */
    rangeover_range_aggregate range;
    rangeover_mergeable_aggregate mergeable;
    char name[];
} Hook;

/* What outputs need from one connection. */
typedef struct Host {
    struct Host *next; /* among the process's connections that have rangeover */
    sqlite3 *db;
    Hook *hooks;
    int hook_count;
    TimeCollation *collations;
    bool has_merge;        /* the SQL function MERGE_FUNCTION is still ours */
    ARRAY(uint64_t) feeds; /* the shapes of feed that are registered */
    uint64_t feed_series;  /* which goes into their names */
} Host;

/* Lets the C API find the host from its connection, until it is closed. */
void host_open(Host *host, sqlite3 *db);
void host_close(Host *host);

Host *host_find(sqlite3 *db);

/*
** After sqlite3_deserialize(), SQLite crashes when it prepares a statement on an eponymous table
** that it had connected before. Call this before compiling a stored view, which then uses none.
*/
void host_renew_feeds(Host *host);

/* ---- Inside a program ------------------------------------------------------------------------ */

typedef enum { FROM_ROW, FROM_ANCHOR, FROM_CALL, FROM_OUTPUT } FeedSource;

/* One of a feed's columns: where it comes from, and how it is declared. */
typedef struct {
    FeedSource from;
    int index;
    const char *name;
    const Column *like;
    const TimeCollation *collation; /* or NULL, for that of `like` */
} FeedColumn;

/* Shows cells to SQLite as the rows of a virtual table. */
typedef struct {
    ARRAY(FeedColumn) columns;
    char table[32];

    /* What a statement reads. Set them before stepping it. */
    const Value *anchor, *calls, *outputs;
    Cells cells;
    Span span;

    /*
    ** With `single` set, the table has that one row, and then whichever row is set before the next
    ** step. So a statement can be stepped once for each row, which is much cheaper than a rerun.
    */
    const Value *single;
    bool ready;

    int64_t at; /* the index of the row last shown from the span */
} Feed;

typedef struct {
    int column;                /* NO_COLUMN if it is computed */
    Tokens expression, filter; /* what is computed, and for which rows */
    const char *sql;           /* the same for SQLite */
    const char *numeric_for;   /* a call that needs a number here, or NULL */
    bool kept;                 /* false if it is only needed to compute others */
    bool foreign;              /* another connection, or another day, might compute it otherwise */
    sqlite3_stmt *alone;       /* computes just this cell, to tell which of several raised */
} Cell;

/* The cells that one kind of record is reduced to. */
typedef struct {
    Cell *items;
    size_t count, capacity;
    const StreamDef *def;
    int first_read, columns_read; /* they need a record from the one column up to the other */
    bool mixed;                   /* they are not just those columns, in order */
} CellList;

typedef enum {
    CALL_ROWS,   /* count(*), which the range's span answers */
    CALL_MONOID, /* from a slider */
    CALL_BAG,    /* from a tracker */
    CALL_SCAN,   /* either of those two with arguments that depend on the anchor */
    CALL_RANGE,  /* a range aggregate */
    CALL_SQL,    /* any other aggregate, which SQLite runs */
} CallKind;

typedef struct {
    CallKind kind;
    int range;
    Tokens tokens;
    bool varies;             /* the same rows may give another answer the next time */
    const char *numeric_for; /* its text, if it takes only numbers */
    const char *ordered_for; /* or if only its last argument must be one, to be ordered */
    const Builtin *builtin;
    const Hook *hook; /* NULL for a built-in */
    Term term;
    size_t tracker;             /* for CALL_BAG */
    int hold;                   /* its place among the plan's holds, or NO_HOLD */
    double parameter;           /* of a built-in */
    const char *select, *where; /* for the last three kinds, the parts of `rows` */
    sqlite3_stmt *rows;
    sqlite3_stmt *anchor; /* the arguments of a range aggregate, on the anchor */
} Call;

/* The call's text, if this argument must be a number; or else NULL. */
static inline const char *call_numeric_for(const Call *call, int argument) {
    return call->ordered_for && argument == call->term.arg_count - 1 ? call->ordered_for
                                                                     : call->numeric_for;
}

static inline bool call_holds_values(const Call *call) {
    return call->builtin && call->builtin->finish_held;
}

/* The indexes of some cells, in ascending order. */
typedef ARRAY(int) CellSet;

/* What the calls on one range have in common. */
typedef struct {
    Layout monoids;
    CellSet fallible;   /* the cells that they read, and that may raise */
    Layout faults;      /* one term that finds the first of those that did; or none */
    size_t slider;      /* its place among a key's sliders; a range without its anchor has two */
    bool uses_partials; /* see program_uses_partials() */
} RangePlan;

typedef struct {
    Term term;
    int range;
} BagPlan;

/* The held value that some calls on one range share. */
typedef struct {
    Term term; /* of LATEST_MONOID */
    int range;
    int scan;      /* the CALL_SCAN that alone can tell a value, given the anchor; or -1 */
    Wide limit;    /* the longest that any of the calls holds it */
    int64_t floor; /* the rows that were kept before this time were not chosen for it */
} Hold;

enum { NO_HOLD = -1 };

/* A statement on one anchor or row. Each has its own feed, as names mean other things in each. */
typedef struct Expression {
    struct Expression *next;
    Feed feed;
    const char *sql;
    sqlite3_stmt *statement;
} Expression;

typedef struct {
    int call;          /* the call that is the whole output, or -1 */
    Expression *alone; /* if it uses earlier outputs */
    bool unstable;     /* see program_output_is_unstable() */
} OutputPlan;

/* Nothing here changes once it is compiled. */
typedef struct {
    Arena arena;

    CellList members;  /* of the rows in ranges; there is at least one cell */
    CellList anchors;  /* of the anchors, unless those are members themselves */
    int *anchor_cells; /* for range aggregates: each member cell's namesake there, or NO_CELL */

    ARRAY(Call) calls;
    RangePlan *ranges;
    int range_count;
    size_t slider_count;
    ARRAY(BagPlan) bags;
    ARRAY(Hold) holds;
    double second; /* how many _time steps make one */

    Layout partial;     /* the terms of all the ranges that use partials */
    ARRAY(size_t) kept; /* the offsets of the Values in their states */
    uint64_t partial_name;

    OutputPlan *outputs;
    Expression *expressions; /* all that there are */
    Expression *outer;       /* the outputs that are neither a call nor alone, if any */
    OutputPlan having;       /* `alone` is NULL if there is none */
    Expression *where;       /* or NULL */
    CellList tested;         /* the cells that WHERE reads */
    bool where_is_foreign;   /* as for a cell. It may re-enter the library. */

    sqlite3_stmt *inputs;             /* the computed cells */
    ARRAY(sqlite3_stmt *) statements; /* all that there are */
} Plan;

/* ---- Compiling ------------------------------------------------------------------------------- */

/* A row, or an anchor, as a program reads it. */
typedef struct {
    Position at;
    Value cells[];
} Slot;

/* A plan, with the room that it needs to run. */
typedef struct {
    Host *host;
    const Question *question;
    int output_count;
    size_t batch_size; /* the most anchors that can be evaluated at once */
    Plan plan;

    Feed feed; /* shows the members' cells to the calls' arguments */

    /* The batch being evaluated. Each anchor has an answer for each call. */
    const Span *spans;
    size_t anchor_count;
    uint8_t **states; /* for each range, the states of its monoids for each anchor */
    Value *answers;
    Frame *frames; /* see program_frames() */

    bool hidden; /* HAVING was not true for the anchor that was last finished */

    /* A key's totals say whether its slots hold errors. This says it of partials. */
    bool partials_have_faults;

    /* The outputs are the calls, in order, each is answered in a batch, and none has had bytes. */
    bool direct;

    /* Room to work in. */
    Value *record, *values;
    uint8_t *spare; /* the states of any one range, or of a partial */
    Slot *member;   /* a row on its way into a partial, or an anchor seen as a member */
    Slot *anchor;   /* from program_anchor() */
    Slot *tested;   /* the row that WHERE is asked of */
    char row_local[TIME_TEXT_BYTES], anchor_local[TIME_TEXT_BYTES]; /* the text of _local */
    Bytes anchor_record, partial_text;
    Arena scratch;
    sqlite3_stmt *poll;
} Program;

/* Finds which of the outputs' calls mean a built-in. The list is in the arena. */
int meanings_find(Host *host, const Outputs *outputs, Arena *arena, Meanings *out, char **error);

/* Checks and compiles. The question must outlive the program, and neither may move. */
int program_compile(Program *program, Host *host, const Question *question, char **error);

/* Call it also after a failure to compile. It is harmless on a program that is all zero. */
void program_free(Program *program);

/* Resets the statements that are left running between rows. Call it before returning to SQLite. */
void program_pause(Program *program);

/*
** True if two evaluations of the output may differ by more than rounding. Sums taken in another
** order differ in their last digits, and an expression around one can magnify that without limit.
** So can the cancellation in a covariance or a least-squares line. It is also true if the same
** rows may give another value the next time, as with random() or 'localtime'.
*/
static inline bool program_output_is_unstable(const Program *program, int output) {
    return program->plan.outputs[output].unstable;
}

/* True if partial aggregates can answer every call on the range. If not, it needs all its rows. */
static inline bool program_uses_partials(const Program *program, int range) {
    return program->plan.ranges[range].uses_partials;
}

/* Checks an expression that uses no row, as it would in an output, and prepares its SELECT. */
int constant_prepare(Host *host, Tokens expression, sqlite3_stmt **out, char **error);

/* ---- Slots ----------------------------------------------------------------------------------- */

static inline size_t slot_size(const Program *program) {
    return sizeof(Slot) + program->plan.members.count * sizeof(Value);
}

/* What the slots of one key hold, beyond their own size. */
typedef struct {
    size_t bytes;
    bool faults; /* some cell may be an error */
} SlotTotals;

/* The slot owns its bytes. After a failure it owns nothing. A rowid of 0 reads as NULL. */
int slot_fill(Program *program, Slot *slot, const Row *row, SlotTotals *totals, char **error);

void slot_release(const Program *program, Slot *slot, SlotTotals *totals);

/*
** Makes the slot of an anchor that is not one of the ranges' rows, from a record of the question's
** `anchors`. The slot lasts until the next call. A rowid of 0 reads as NULL, and so does the time
** if `has_time` is false.
*/
int program_anchor(Program *program, Position at, Slice record, bool has_time, const Slot **out,
                   char **error);

/*
** Says whether WHERE is true of an entry's record, which is one of the question's `rows`. It is if
** there is no WHERE, and is not if that raises.
*/
int program_admits(Program *program, const Row *row, bool *out, char **error);

/* ---- Summaries ------------------------------------------------------------------------------- */

/* What is remembered of one key's slots between anchors. Each array is made when first needed. */
typedef struct {
    Slider *sliders, *fault_sliders; /* plan.slider_count of each */
    Tracker *trackers;               /* one for each of the plan's bags */
    SlotTotals totals;
} Summaries;

/*
** Summaries point at the bytes of slots and partials, so they must hear of every change to the
** slots before they are next used.
*/

/* A row now stands at this index, and the slots from there on have moved up by one. */
int summaries_inserted(Summaries *summaries, const Program *program, Cells cells, int64_t index);

/* The row at this index is about to be released, and the slots after it to move down by one. */
void summaries_removing(Summaries *summaries, const Program *program, Cells cells, int64_t index);

/*
** The `removed` slots at this index were replaced by `added` others; either number may be 0. A
** placeholder whose partial has changed counts as replaced by itself.
*/
void summaries_spliced(Summaries *summaries, const Program *program, int64_t index, int64_t removed,
                       int64_t added);

size_t summaries_bytes(const Summaries *summaries, const Program *program);

/* Forgets them all, but keeps the sliders' room. */
void summaries_clear(Summaries *summaries, const Program *program);
void summaries_free(Summaries *summaries, const Program *program);

/* ---- Held values ----------------------------------------------------------------------------- */

/* A hold's frame for each anchor of a batch. Fill them in before program_start(). */
static inline Frame *program_frames(const Program *program, int hold) {
    return program->frames + (size_t)hold * program->batch_size;
}

/* The value that a slot has for a hold that is no scan's. It is NULL in a placeholder. */
static inline Held slot_held(const Slot *slot, const Hold *hold) {
    const Value *value = term_arg(&hold->term, slot->cells, 0);
    return (Held){value->type == VALUE_PARTIAL ? (Value){0} : *value, slot->at.time};
}

/* The same for a row, and for any hold. A scan's needs the anchor. The bytes go in the arena. */
int program_row_held(Program *program, const Hold *hold, const Row *row, const Slot *anchor,
                     Arena *arena, Held *out, char **error);

/* ---- Evaluating ------------------------------------------------------------------------------ */

/*
** Starts on `count` anchors, at most program->batch_size. spans[range * count + i] is that range of
** the i-th anchor. The spans and the slots must not change until the last anchor is finished.
*/
int program_start(Program *program, Summaries *summaries, Cells cells, const Span *spans,
                  size_t count);

/*
** The outputs of all of those anchors, one after the other; or NULL if each needs program_finish().
** If no cell or partial has bytes, every output is a number or NULL: none has raised or is too big.
*/
static inline const Value *program_outputs(const Program *program, const Summaries *summaries) {
    return program->direct && !summaries->totals.bytes ? program->answers : NULL;
}

/*
** Computes the outputs for one of those anchors. For SHAPE_ROWS the anchor is its row's slot, and
** for the other shapes it comes from program_anchor(). They are in `program->values` until the
** program is next used. If one of them raised, the first value there is its message instead.
*/
int program_finish(Program *program, Summaries *summaries, size_t index, const Slot *anchor,
                   bool *raises, char **error);

/* ---- Partial aggregates ---------------------------------------------------------------------- */

/*
** A Partial stands for some consecutive rows, so that those need not be in memory. It serves every
** range for which program_uses_partials() is true, and has its own copy of any text that it keeps.
**
** Rows are added in range order: each addition lies after all that it has. After a failure it can
** only be cleared or freed.
*/

typedef struct Partial Partial;

/* Makes a partial of no rows. It must be used only with this program. */
int partial_new(const Program *program, Partial **out);

/* Harmless on NULL. */
void partial_free(Partial *partial);

void partial_clear(const Program *program, Partial *partial);

int64_t partial_rows(const Partial *partial);
size_t partial_bytes(const Partial *partial);

/* Adds rows and placeholders alike, from `low` up to `high`. None may be its own placeholder. */
int partial_add_slots(Program *program, Partial *partial, Cells cells, int64_t low, int64_t high);

int partial_add_row(Program *program, Partial *partial, const Row *row, char **error);

/* Appends it as bytes that hold no pointer, but that only this kind of machine can read. */
int partial_encode(const Program *program, const Partial *partial, Bytes *out);

/*
** Fails with SQLITE_CORRUPT_VTAB, and leaves the partial as it was, if the bytes are damaged or
** come from a program with another program_partial_name().
*/
int partial_add_encoded(Program *program, Partial *partial, Slice encoded, char **error);

/* How many rows an encoded partial stands for. */
int64_t partial_encoded_rows(Slice encoded);

/* The last value among its rows, for a hold on a range that uses partials. */
Held partial_held(const Partial *partial, const Hold *hold);

/* Equal only for programs whose partials mean the same, whatever their ranges' widths. */
static inline uint64_t program_partial_name(const Program *program) {
    return program->plan.partial_name;
}

/*
** Makes a slot the placeholder for rows that are not in memory. Monoids merge the partial there,
** which must outlive the slot; with NULL they add nothing. The slot owns nothing, and may be
** released.
*/
void slot_make_gap(const Program *program, Slot *slot, Position at, const Partial *partial);
