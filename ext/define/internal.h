/* What the files of define/ share with each other, and with no other folder. */
#pragma once

#include "define/define.h"

/* ---- option.c -------------------------------------------------------------------------------- */

/* Does what definition_parse() does, for tokens, which `out` then points at. */
int definition_sort(Tokens list, Place place, Arena *arena, Definition *out, char **error);

static inline bool starts_with_option(Tokens tokens) {
    return token_is_name(tokens, 0) && token_is(tokens, 1, "=");
}

/* The value without any quotes. */
Text option_text(const Definition *definition, Option option);

/* True if the value is this word, but for case, quotes and white space. */
bool option_is(const Definition *definition, Option option, const char *word);

/* The items of a value that is written `a` or `(a, b)`. A key or `nulls` may also be `()`. */
Tokens option_list(const Definition *definition, Option option);

/* `choices` reads like "file | memory". These all leave *out alone if the option is not given. */
int option_choice(const Definition *definition, Option option, const char *choices, int *out,
                  char **error);
int option_rows(const Definition *definition, Option option, int64_t *out, char **error);
int option_duration(const Definition *definition, Option option, const TimeScale *scale, Wide *out,
                    char **error);

bool whole_number_parse(Text text, int64_t *out);

/* ---- stream_def.c ---------------------------------------------------------------------------- */

/*
** The same columns in the stored order of another key, which is written `a`, `(a, b)` or `()`. The
** result lives in the arena and needs no freeing. It shares names and other texts with `def`.
*/
int stream_def_rekey(const StreamDef *def, Tokens key, Arena *arena, StreamDef *out, char **error);

/* Defines the columns of a window of these rows, so that it is stored and shown like a row. */
int window_record_define(const StreamDef *rows, Arena *arena, const StreamDef **out, char **error);

/* ---- Parsing a question ---------------------------------------------------------------------- */

typedef struct {
    const Definition *options;
    Question *question;
    const TimeScale *scale;
    Arena *arena;
    char **error;
} Parser;

static inline int refuse_option(const Parser *parser, Option option, const char *problem) {
    return option_fail(parser->options, option, problem, parser->error);
}

static inline int parser_duration(const Parser *parser, Option option, Wide *out) {
    return option_duration(parser->options, option, parser->scale, out, parser->error);
}

static inline bool question_tumbles(const Question *question) {
    const Grid *grid = &question->grid;
    return question->shape == SHAPE_GRID && grid->every.steps == grid->size.steps &&
           grid->every.months == grid->size.months;
}

/* The first of a range's options that is given, apart from `except`; or OPTION_COUNT. */
Option range_option_given(const Definition *definition, Option except);

/* Finds the ranges of a question that has its shape, and then reads the life of its results. */
int ranges_parse(const Parser *parser);
int life_parse(const Parser *parser);
