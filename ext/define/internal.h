/* What the files of define/ share with each other, and with no other folder. */
#pragma once

#include "define/define.h"

/* ---- Option ---------------------------------------------------------------------------------- */

/* The same for tokens, which `out` then points at. */
int definition_sort(Tokens list, Place place, Arena *arena, Definition *out, char **error);

/* The value without any quotes. */
Text option_text(const Definition *definition, Option option);

/* The same two, for a range's bounds, which may be negative. */
int option_signed_rows(const Definition *definition, Option option, int64_t *out, char **error);
int option_signed_duration(const Definition *definition, Option option, const TimeScale *scale,
                           Wide *out, char **error);

/* ---- Stream def ------------------------------------------------------------------------------ */

/*
** The same columns in the stored order of another key, which is written `a`, `(a, b)` or `()`. The
** result lives in the arena and needs no freeing. It shares names and other texts with `def`.
*/
int stream_def_rekey(const StreamDef *def, Tokens key, Arena *arena, StreamDef *out, char **error);

/* ---- Life def -------------------------------------------------------------------------------- */

/* Reads the options, and leaves `before` and `after` alone. */
int life_def_parse(const Definition *definition, const TimeScale *scale, Wide grace, LifeDef *life,
                   char **error);

/*
** Fails if the options rely on results closing, and with this `after` they never would. `has_over`
** says that some calls have ranges of their own.
*/
int life_def_check_end(const Definition *definition, const TimeScale *scale, const LifeDef *life,
                       bool has_over, char **error);

/* ---- Outputs --------------------------------------------------------------------------------- */

/* Fails because an output has a name that another column has. */
int outputs_refuse_duplicate(const char *name, char **error);

/* ---- Range def ------------------------------------------------------------------------------- */

static inline RangeDef range_of_times(Wide before, Wide after) {
    return (RangeDef){before, after, ALL_ROWS, ALL_ROWS, .oldest_rows = ALL_ROWS};
}

/* The first of a range's options that the definition gives, or OPTION_COUNT. */
Option range_option_given(const Definition *definition);

int range_def_parse(const Definition *definition, const TimeScale *scale, RangeDef *out,
                    char **error);

bool range_def_equal(const RangeDef *a, const RangeDef *b);

/* ---- Window def ------------------------------------------------------------------------------ */

/* Fails if windows are asked for along with something that they refuse, or only half asked for. */
int window_options_check(const Definition *options, const Outputs *outputs, char **error);

int window_grid_parse(const Definition *options, const TimeScale *scale, Grid *out, char **error);

/* Leaves *size alone if it is not given. */
int window_sessions_parse(const Definition *options, const TimeScale *scale, Wide *gap, Wide *size,
                          char **error);

/*
** Describes a window of these rows like a row of a stream, so it can be stored and shown like one.
*/
int window_record_define(const StreamDef *rows, Arena *arena, const StreamDef **out, char **error);

/* Fails unless the life suits windows. `session_size` is UNBOUNDED if there is none. */
int window_life_check(const LifeDef *life, Wide session_size, char **error);

/* ---- Input ----------------------------------------------------------------------------------- */

/* The options that say how a stream reads its input. */

/*
** Reads unit, time_format, time_zone and repeated_hour. What the scale points at is in the arena.
*/
int input_parse_scale(const Definition *definition, const Column *time, Arena *arena,
                      TimeScale *scale, char **error);

/* Gives `nulls` to the numeric ones among the columns after the key, but for the one at `time`. */
int input_apply_nulls(const Definition *definition, Arena *arena, Column *columns, int count,
                      int time, char **error);

/* ---- Over clause ----------------------------------------------------------------------------- */

/* The range that a call has of its own: from its OVER clause, or because it is lag or lead. */

/* True if the call is named lag or lead. */
bool call_is_neighbour(const CallSyntax *call);

/*
** Reads the call's OVER clause, in either spelling. PARTITION BY and ORDER BY may only repeat the
** key and the time of `rows`.
*/
int over_clause_parse(const CallSyntax *call, const StreamDef *rows, Arena *arena, RangeDef *out,
                      char **error);

/* The range that holds just the row that a call of lag or lead reads. */
int neighbour_range_parse(const CallSyntax *call, const StreamDef *rows, Arena *arena,
                          RangeDef *out, char **error);

/* ---- Join def -------------------------------------------------------------------------------- */

/* Whether the rows of one stream can be anchors for ranges in another. */

/* `other` is the stream that the option `from` names, or NULL if there is none. */
int join_def_check(const Definition *options, const StreamDef *rows, const StreamDef *other,
                   char **error);
