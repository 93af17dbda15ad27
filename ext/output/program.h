/* A program is a compiled plan, with the room that it needs to run. */
#pragma once

#include "base/entry.h"
#include "define/question.h"
#include "output/feed.h"
#include "output/plan.h"

/* A row, or an anchor, as a program reads it. */
typedef struct {
    Position at;
    Value cells[];
} Slot;

static inline const Slot *slot_of(const Value *cells) {
    return (const Slot *)((const char *)cells - offsetof(Slot, cells));
}

typedef struct {
    Host *host;
    const Question *question;
    int output_count;
    size_t batch_size; /* the most anchors that can be evaluated at once */
    Plan plan;

    Feed feed;       /* shows the members' cells to the calls' arguments */
    Feed outer_feed; /* shows the anchor's cells, and the answers, to what is around the calls */

    /* The batch being evaluated. Each anchor has an answer for each call. */
    const Span *spans;
    size_t anchor_count;
    uint8_t **states; /* for each range, the states of its monoids for each anchor */
    Value *answers;

    /* A strip's totals say whether its slots hold errors or any bytes. These say it of folds. */
    bool folds_have_faults;
    bool direct; /* the plan is direct, and no fold has held either */

    /* Room to work in. */
    Value *record, *values;
    uint8_t *spare; /* the states of any one range, or of a fold */
    Slot *member;   /* a row on its way into a fold, or an anchor seen as a member */
    Slot *anchor;   /* from program_anchor() */
    Bytes anchor_record, fold_text;
    Arena scratch;
    sqlite3_stmt *poll;
} Program;

/* Finds which of the outputs' names the application has given to a function or a hook. */
int meanings_find(Host *host, const Outputs *outputs, Meanings *out, char **error);

/* Checks and compiles. The question must outlive the program, and neither may move. */
int program_compile(Program *program, Host *host, const Question *question, char **error);

/* Call it also after a failure to compile. It is harmless on a program that is all zero. */
void program_free(Program *program);

/* Resets the statements that are left running between rows. Call it before returning to SQLite. */
void program_pause(Program *program);

/* True if the same rows may not give the same outputs again, as with random() or 'localtime'. */
static inline bool program_varies(const Program *program) {
    return program->plan.varies;
}

/*
** True if two evaluations of the output may differ by more than rounding. Sums taken in another
** order differ in their last digits, and an expression around one can magnify that without limit.
** So can the cancellation in a covariance or a least-squares line. Also true if it varies.
*/
static inline bool program_output_is_unstable(const Program *program, int output) {
    return program->plan.outputs[output].unstable;
}

/*
** True if every call on the range can be answered from folds. If not, it must hold no placeholder.
*/
static inline bool program_folds(const Program *program, int range) {
    return program->plan.ranges[range].folds;
}

/* Checks an expression that uses no row, as it would in an output, and prepares its SELECT. */
int constant_prepare(Host *host, Tokens expression, sqlite3_stmt **out, char **error);
