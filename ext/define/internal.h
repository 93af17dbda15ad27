/* What the files of define/ share with each other, and with no other folder. */
#pragma once

#include "define/define.h"

/* ---- option.c -------------------------------------------------------------------------------- */

/* Does what definition_parse() does, for tokens, which `out` then points at. */
int definition_sort(Tokens list, Place place, Arena *arena, Definition *out, char **error);

/* The value without any quotes. */
Text option_text(const Definition *definition, Option option);

/* `choices` reads like "file | memory". These all leave *out alone if the option is not given. */
int option_choice(const Definition *definition, Option option, const char *choices, int *out,
                  char **error);
int option_rows(const Definition *definition, Option option, int64_t *out, char **error);
int option_duration(const Definition *definition, Option option, const TimeScale *scale, Wide *out,
                    char **error);

/* These two also take negative amounts, as a range's bounds may be. */
int option_signed_rows(const Definition *definition, Option option, int64_t *out, char **error);
int option_signed_duration(const Definition *definition, Option option, const TimeScale *scale,
                           Wide *out, char **error);

/* ---- stream_def.c ---------------------------------------------------------------------------- */

/*
** The same columns in the stored order of another key, which is written `a`, `(a, b)` or `()`. The
** result lives in the arena and needs no freeing. It shares names and other texts with `def`.
*/
int stream_def_rekey(const StreamDef *def, Tokens key, Arena *arena, StreamDef *out, char **error);

/* ---- shape.c --------------------------------------------------------------------------------- */

/* Reads delay, cutoff, keep_results and emit, and leaves `before` and `after` alone. */
int life_def_parse(const Definition *definition, const TimeScale *scale, Wide grace, LifeDef *life,
                   char **error);

/*
** Fails if the options rely on results closing, and with this `after` they never would. `has_over`
** says that some calls have ranges of their own.
*/
int life_def_check_end(const Definition *definition, const TimeScale *scale, const LifeDef *life,
                       bool has_over, char **error);

/* Fails if windows are asked for along with something that they refuse, or only half asked for. */
int window_options_check(const Definition *options, const Outputs *outputs, char **error);

int window_grid_parse(const Definition *options, const TimeScale *scale, Grid *out, Wide *fill,
                      char **error);

/* Leaves *size alone if it is not given. */
int window_sessions_parse(const Definition *options, const TimeScale *scale, Wide *gap, Wide *size,
                          char **error);

/* Defines the columns of a window of these rows, so that it is stored and shown like a row. */
int window_record_define(const StreamDef *rows, Arena *arena, const StreamDef **out, char **error);

/* Fails unless the life suits windows. `session_size` is UNBOUNDED if there is none. */
int window_life_check(const LifeDef *life, Wide session_size, char **error);

/*
** Fails unless `rows` can be anchors for ranges in `other`, the stream that the option `from`
** names. That is NULL if there is no such stream.
*/
int join_def_check(const Definition *options, const StreamDef *rows, const StreamDef *other,
                   char **error);

/* ---- layer.c --------------------------------------------------------------------------------- */

/* Fails if a question of a view has an option that only one of a stream can. */
int layer_options_check(const Definition *options, char **error);

/* Reads the life of such a question, once it has its shape and its ranges. */
int layer_life_parse(Question *question, const Definition *options, char **error);

/* ---- range.c --------------------------------------------------------------------------------- */

static inline RangeDef range_of_times(Wide before, Wide after) {
    return (RangeDef){before, after, ALL_ROWS, ALL_ROWS, .oldest_rows = ALL_ROWS};
}

/* The first of a range's options that the definition gives, or OPTION_COUNT. */
Option range_option_given(const Definition *definition);

int range_def_parse(const Definition *definition, const TimeScale *scale, Arena *arena,
                    RangeDef *out, char **error);

bool range_def_equal(const RangeDef *a, const RangeDef *b);

/*
** Reads the call's OVER clause, in either spelling. PARTITION BY and ORDER BY may only repeat the
** key and the time of the question.
*/
int over_clause_parse(const CallSyntax *call, const Question *question, Arena *arena, RangeDef *out,
                      char **error);

/* The range that holds just the row that a call of lag or lead reads. */
int neighbour_range_parse(const CallSyntax *call, const Question *question, Arena *arena,
                          RangeDef *out, char **error);
