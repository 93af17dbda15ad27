/* A view's checked definition. range_over and range_at have one too, without names of tables. */
#pragma once

#include "define/range_def.h"

typedef struct {
    const char *name;
    Tokens expression;
} Output;

typedef struct {
    Output *items;
    int count;
} Outputs;

/* Reads items of the form `expression [AS name]`. */
int outputs_parse(const Tokens *items, int count, Arena *arena, Outputs *out, char **error);

/* A table's name as a definition gives it. */
typedef struct {
    const char *schema; /* or NULL */
    const char *name;
} TableName;

/* False unless the tokens are `name` or `schema.name`. */
bool table_name_parse(Tokens tokens, TableName *out);

typedef struct {
    Arena arena;
    Definition definition;
    TableName stream; /* as it was called when the view was made */
    TableName sink;   /* the name is NULL if there is none */
    Outputs outputs;
    RangeDef range;
} ViewDef;

/* Reads the arguments of range_view, as far as the stream's name. Follow with view_def_free(). */
int view_def_parse(Text text, ViewDef *out, char **error);

/* Reads the rest, which depends on the stream. */
int view_def_resolve(ViewDef *view, const StreamDef *stream, char **error);

void view_def_free(ViewDef *view);
