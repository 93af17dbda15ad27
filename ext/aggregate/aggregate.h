/*
** The built-in aggregates, and the structures that slide any incremental aggregate along a key's
** rows.
**
** An incremental aggregate has one of two shapes:
**
** - A *monoid* summarises consecutive rows in a state of fixed size, and merges the states of two
**   neighbouring stretches. Nothing is ever subtracted, so a value that has left the range leaves
**   no trace. A Slider gives its state for any interval.
** - A *bag* holds the range's values themselves, for the answers that no such state can give. A
**   Tracker keeps it filled.
**
** Rows are seen here only as Cells, by their index. States may point at the bytes of those cells,
** and sliders and trackers remember indexes, so both must be told of every change to the rows
** before they are next used.
**
** States of built-in monoids are stored in the buffer. Raise PARTIAL_VERSION if one changes in
** layout or in meaning.
*/
#pragma once

#include "base/base.h"

enum { PARTIAL_VERSION = 2 };

/* ---- Rows, as aggregates see them ------------------------------------------------------------ */

enum { MAX_ARGS = 16, NO_CELL = -1 };

/* The values that aggregates read, for consecutive rows. */
typedef struct {
    const Value *first;
    size_t stride;
} Cells;

static inline const Value *cells_row(Cells cells, int64_t index) {
    return cells.first + (size_t)index * cells.stride;
}

/*
** A placeholder stands for rows that are not in memory. Its first cell is a VALUE_PARTIAL, whose
** bytes are the states of the monoids over those rows, or NULL if it adds nothing. Its other cells
** are NULL. So every row needs at least one cell.
*/
static inline bool row_is_placeholder(const Value *row) {
    return row->type == VALUE_PARTIAL;
}

/* Some consecutive rows, perhaps without one of them. */
typedef struct {
    int64_t low, high;
    int64_t skipped; /* NO_ROW, or an index from `low` up to `high` */
    int64_t rows;    /* how many it holds, with those behind placeholders, less the skipped one */
} Span;

enum { NO_ROW = -1 };

/* A span with no skipped row and no placeholder. */
static inline Span span_between(int64_t low, int64_t high) {
    return (Span){low, high, NO_ROW, high - low};
}

/* ---- Monoids and bags ------------------------------------------------------------------------ */

/*
** A slider's request for the states of some spans. Each span is a suffix whose state is known,
** followed by a prefix that grows from one span to the next. A term finds its own state at its
** offset, and the states of a list are `stride` bytes apart.
*/
typedef struct {
    Cells cells;
    const Span *spans;
    size_t count, stride;
    const uint8_t *suffixes; /* the n-th starts n rows before `start` */
    uint8_t *prefix;         /* it ends at `end` */
    int64_t start, end;
    uint8_t *out; /* a state for each span */
} Slide;

typedef struct Term Term;

/* Made by DEFINE_MONOID. A state is all zero for no rows, and may point at its rows' bytes. */
typedef struct {
    size_t size; /* 0 if each term has its own */
    int values;  /* how many Values lead the state; nothing else in it may point anywhere */

    /* Adds the rows from `low` up to, but not including, `high`. */
    void (*add)(const Term *term, void *state, Cells cells, int64_t low, int64_t high);

    void (*merge)(const Term *term, void *state, const void *later);

    /* Writes `count` more states after this one, `stride` bytes apart. Each covers the rows of the
    ** last and `step` more before them; the first of those steps ends at the row `end`. */
    void (*extend)(const Term *term, uint8_t *state, size_t stride, Cells cells, int64_t end,
                   int64_t step, int64_t count);

    /* Writes the state of each of the slide's spans. */
    void (*slide)(const Term *term, const Slide *slide);
} Monoid;

/* A bag is all zero when empty. It is given no NULLs. */
typedef struct {
    size_t size;
    int (*add)(const Term *term, void *bag, const Value *value);
    void (*remove)(const Term *term, void *bag, const Value *value);
    void (*clear)(void *bag);

    /* Starts to fetch what adding or removing the value will read. It may be NULL. */
    void (*prefetch)(const Term *term, const void *bag, const Value *value);

    /* The memory that it holds. NULL if that is a few words for each value. */
    size_t (*bytes)(const void *bag);
} BagType;

/* A monoid or a bag applied to some of a row's cells. Calls that can share a term do. */
struct Term {
    const Monoid *monoid;
    const BagType *bag;
    const void *context;   /* what else the monoid needs, such as its hook */
    size_t offset, size;   /* of a monoid's state, among the others */
    size_t partial_offset; /* of the same state among a placeholder's */
    double parameter;      /* a constant argument that the states depend on, such as a half-life */
    int filter;            /* a cell that is NULL in the rows to pass over, or NO_CELL */
    int arg_count;
    int args[MAX_ARGS];
    Collation collation;
};

static inline const Value *term_arg(const Term *term, const Value *row, int index) {
    return &row[term->args[index]];
}

static inline bool term_takes(const Term *term, const Value *row) {
    return term->filter == NO_CELL || value_present(&row[term->filter]);
}

/*
** Makes a monoid from two functions, which are compiled into its loops:
**
**     void add_row(const Term *term, void *state, const Value *row);
**     void merge(const Term *term, void *state, const void *later);
**
** A state that keeps some of its rows' values must start with them, and says how many there are.
*/
#define DEFINE_MONOID(name, state_size, add_row, merge)                                            \
    DEFINE_MONOID_WITH_VALUES(name, state_size, 0, add_row, merge)

#define DEFINE_MONOID_WITH_VALUES(name, state_size, values, add_row, merge)                        \
    static inline size_t name##_size(const Term *term) {                                           \
        return (state_size) != 0 ? (state_size) : term->size;                                      \
    }                                                                                              \
    static inline void name##_row(const Term *term, void *restrict state, const Value *row) {      \
        if (!row_is_placeholder(row)) {                                                            \
            if (term_takes(term, row))                                                             \
                add_row(term, state, row);                                                         \
        } else if (row->bytes) {                                                                   \
            merge(term, state, row->bytes + term->partial_offset);                                 \
        }                                                                                          \
    }                                                                                              \
    static inline FLATTEN void name##_add(const Term *term, void *restrict state, Cells cells,     \
                                          int64_t low, int64_t high) {                             \
        for (int64_t i = low; i < high; i++)                                                       \
            name##_row(term, state, cells_row(cells, i));                                          \
    }                                                                                              \
    static inline FLATTEN void name##_steps(const Term *restrict term, uint8_t *restrict state,    \
                                            size_t stride, Cells cells, int64_t end, int64_t step, \
                                            int64_t count) {                                       \
        for (; count > 0; count--, end -= step, state += stride) {                                 \
            memset(state + stride, 0, name##_size(term));                                          \
            name##_add(term, state + stride, cells, end - step, end);                              \
            merge(term, state + stride, state);                                                    \
        }                                                                                          \
    }                                                                                              \
    static FLATTEN void name##_extend(const Term *term, uint8_t *state, size_t stride,             \
                                      Cells cells, int64_t end, int64_t step, int64_t count) {     \
        if (step == 1) /* the compiler can then leave out a loop */                                \
            name##_steps(term, state, stride, cells, end, 1, count);                               \
        else                                                                                       \
            name##_steps(term, state, stride, cells, end, step, count);                            \
    }                                                                                              \
    static FLATTEN void name##_slide(const Term *restrict term, const Slide *given) {              \
        Slide slide = *given;                                                                      \
        uint8_t *restrict prefix = slide.prefix + term->offset;                                    \
        uint8_t *restrict out = slide.out + term->offset;                                          \
        const uint8_t *suffixes = slide.suffixes + term->offset;                                   \
        for (const Span *span = slide.spans; slide.count--; span++, out += slide.stride) {         \
            if (span->high == slide.end + 1) /* no loop for one row */                             \
                name##_add(term, prefix, slide.cells, slide.end, slide.end + 1);                   \
            else                                                                                   \
                name##_add(term, prefix, slide.cells, slide.end, span->high);                      \
            slide.end = span->high;                                                                \
            memcpy(out, suffixes + (size_t)(slide.start - span->low) * slide.stride,               \
                   name##_size(term));                                                             \
            merge(term, out, prefix);                                                              \
        }                                                                                          \
    }                                                                                              \
    const Monoid name = {state_size, values, name##_add, merge, name##_extend, name##_slide}

/* ---- Held values ----------------------------------------------------------------------------- */

/*
** For some built-ins a value holds until the next, so their answers also depend on the last value
** before the range, and on where the range starts and ends. States know nothing of that. It is
** applied when they are finished.
*/

/* A value and its row's time. An error counts as a value, since it stands for an unknown one. */
typedef struct {
    Value value; /* NULL if there is none */
    int64_t time;
} Held;

/* Its state is the last Held. Its arguments are any value and the row's _time. */
extern const Monoid LATEST_MONOID;

/* What surrounds one range. All zero has no held value, and ends at its last row. */
typedef struct {
    Held held;
    int64_t start, end;
    bool has_end;   /* if not, its span ends at its last row */
    bool is_window; /* which, unlike a range, steps from the held value to one at its very start */
} Frame;

/* ---- The built-ins --------------------------------------------------------------------------- */

/* Gives the answer from a state or a bag. `parameter` is the call's, such as a percentage. */
typedef Value (*Finish)(void *state, double parameter);

/* The states of one term for a batch of anchors, and where their answers go. */
typedef struct {
    uint8_t *state;
    size_t stride, count;
    Value *out;
    size_t out_stride;
    double parameter;
} Finishing;

/* Given a known function, the compiler puts it into the loop, which saves a call for each state. */
static inline void finish_each(Finish finish, Finishing batch) {
    for (; batch.count--; batch.state += batch.stride, batch.out += batch.out_stride)
        *batch.out = finish(batch.state, batch.parameter);
}

/* As Finish, for an answer whose bytes go in the arena. A bag's own may not last long enough. */
typedef int (*Write)(void *bag, double parameter, Arena *arena, Value *out);

/* As Finish, where values hold. `second` is how many _time steps make one. */
typedef Value (*FinishHeld)(const Term *term, void *state, const Frame *frame, double second);

/* A built-in's flags. */
enum {
    TAKES_NUMBERS = 1,  /* text that reads as a number is converted, and anything else raises */
    COMPARES = 2,       /* by the collation of the last argument that is read from rows */
    IS_DISTINCT = 4,    /* written with DISTINCT */
    READS_TIME = 8,     /* its term has the row's _time as one more argument */
    SHAPES_STATES = 16, /* its states depend on the parameter, and not just its answer */
    CANCELS = 32,       /* an answer near 0 carries the rounding of far greater terms */
};

/*
** A number that is the same for the whole range. Those from PARAMETER_PERCENT on are written as the
** last argument.
*/
typedef enum {
    NO_PARAMETER,
    PARAMETER_PERCENT,
    PARAMETER_K,
    PARAMETER_SPAN,      /* from 1 to LONGEST_SPAN */
    PARAMETER_HALF_LIFE, /* in whole _time steps, from 1 to MOST_STEPS */
    PARAMETER_HOLD,      /* the longest that a value holds, in the same way; 0 for no limit */
} Parameter;

#define LONGEST_SPAN 1e15
#define MOST_STEPS 0x1p62

typedef struct {
    const char *name;
    int arg_count;
    int flags;
    Parameter parameter;
    const Monoid *monoid;
    const BagType *bag;
    Finish finish;
    void (*finish_all)(const Finishing *); /* the same for a batch; only the commonest have it */
    Write write;                           /* for a bag, in place of `finish` */
    FinishHeld finish_held;                /* in place of `finish`, if its values hold */
} Builtin;

/* How many of its arguments are read from each row. */
static inline int builtin_row_args(const Builtin *builtin) {
    return builtin->arg_count - (builtin->parameter >= PARAMETER_PERCENT);
}

const Builtin *builtin_find(Text name, int arg_count, bool distinct);

/* Any built-in with this name, or NULL. */
const Builtin *builtin_named(Text name);

/* The aggregate that merges sketches, which is also one of SQL's. */
#define MERGE_FUNCTION "range_merge"

/* A sketch's distinct count, or a percentile if one is given. Returns what is wrong, or NULL. */
const char *sketch_estimate(const Value *sketch, const double *percent, Value *out);

/* ---- Sliders --------------------------------------------------------------------------------- */

/* A slider summarises any interval of rows, in constant amortised time while those advance. */

/* Monoid terms whose states lie side by side. */
typedef struct {
    Term *items;
    size_t count, capacity;
    size_t size; /* of all the states */
} Layout;

/* Adds a term whose state has this size. */
int layout_add(Layout *layout, Term term, size_t size);

/* These do to every term what the monoids' `add` and `merge` do to one. */
void layout_add_rows(const Layout *layout, uint8_t *state, Cells cells, int64_t low, int64_t high);
void layout_merge(const Layout *layout, uint8_t *state, const uint8_t *later);

/* States that grow from the pivot by one step, or one row, at a time. */
typedef struct {
    Bytes states;
    int64_t count; /* how many are valid */
} StateList;

/* All zero is a slider with no pivot. slider.c explains the fields. */
typedef struct {
    bool placed;
    int64_t pivot;
    StateList prefixes, suffixes; /* the n-th covers n steps */
    Bytes running;                /* the prefix last used */
    int64_t running_rows;         /* its length, or -1 */
    StateList detail;             /* the n-th covers `detail_steps` steps and n rows */
    int64_t detail_steps;
} Slider;

/* A short span is added up row by row, and leaves the slider alone. */
static inline bool span_is_short(const Span *span) {
    return span->high - span->low <= SHORT_SPAN_ROWS;
}

/* Writes the states of each span, one after the other. It does not leave out a skipped row. */
int slider_summarise(Slider *slider, const Layout *layout, Cells cells, const Span *spans,
                     size_t count, uint8_t *out);

/*
** The `removed` rows at this index were replaced by `added` others; either number may be 0. Every
** state that does not reach across that place is kept.
*/
void slider_spliced(Slider *slider, int64_t index, int64_t removed, int64_t added);

size_t slider_bytes(const Slider *slider);
void slider_free(Slider *slider);

/* ---- Trackers -------------------------------------------------------------------------------- */

/* Keeps a bag filled with an interval of a key's rows, by adding and removing at the ends. */

/* All zero is empty. After a failure the tracker can only be freed. */
typedef struct {
    void *bag;
    int64_t low, high;
} Tracker;

/* Moves each end by at most TRACKER_STEP rows. Call it until the tracker is at the interval. */
int tracker_move(Tracker *tracker, const Term *term, Cells cells, int64_t low, int64_t high);

static inline bool tracker_is_at(const Tracker *tracker, int64_t low, int64_t high) {
    return tracker->low == low && tracker->high == high;
}

/* Call a few moves before the one to this span, which is taken to move each end on by a row. */
void tracker_prefetch(const Tracker *tracker, const Term *term, Cells cells, const Span *span);

/* Puts in, or takes out, one row's value. The interval does not change. */
int tracker_add(Tracker *tracker, const Term *term, const Value *row);
void tracker_remove(Tracker *tracker, const Term *term, const Value *row);

/* A row now stands at this index, and the rows from there on have moved up by one. */
int tracker_inserted(Tracker *tracker, const Term *term, Cells cells, int64_t index);

/* The row at this index is about to go, and the rows after it to move down by one. */
void tracker_removing(Tracker *tracker, const Term *term, Cells cells, int64_t index);

/* As for a slider. If the place lies within the interval, the bag is emptied. */
void tracker_spliced(Tracker *tracker, const Term *term, int64_t index, int64_t removed,
                     int64_t added);

/* An estimate. */
size_t tracker_bytes(const Tracker *tracker, const Term *term);

void tracker_free(Tracker *tracker, const Term *term);

/*
** A tracker of panes counts the distinct values from any pane to the end of its interval, by
** keeping each under the last pane that has it. A pane is the rows from one window's start to the
** next, and is named by that start. Nothing can be taken out. Give PANED_TERM to splice, measure or
** free one.
*/
extern const Term PANED_TERM;

/* The interval does not change. *added is false if the pane is new, and not the last. */
int panes_add(Tracker *tracker, const Term *term, const Value *row, int64_t pane, bool *added);
int64_t panes_count(Tracker *tracker, int64_t pane);
