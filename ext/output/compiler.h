/* Shared by the parts that build a program: translate.c, call.c and program.c. */
#pragma once

#include "output/functions.h"
#include "output/program.h"

typedef struct {
    Program *program;
    Functions functions;
    sqlite3_str *feed_columns; /* their definitions */
    ARRAY(const char *) feed_names;
    char **error;
} Compiler;

/* Where an expression stands. */
typedef enum {
    SCOPE_OUTPUT,   /* outside any aggregate: columns are the anchor's */
    SCOPE_CELL,     /* computed once for each row */
    SCOPE_RANGE,    /* computed for each row of each range */
    SCOPE_CONSTANT, /* no columns */
} Scope;

/* Writes the expression as SQL over the feed, refusing what an output may not do. */
int translate(Compiler *compiler, Tokens tokens, Scope scope, sqlite3_str *sql);

/* Moves the text into the program's arena, and frees `sql`. Passes on a failure in `rc`. */
int compiler_keep(Compiler *compiler, sqlite3_str *sql, int rc, const char **out);

/* Prepares the SELECT of an expression that uses no row. */
int compiler_constant(Compiler *compiler, Tokens expression, sqlite3_stmt **out);

/* The column that this token names, or NO_COLUMN. */
int compiler_column(const Compiler *compiler, const Token *token);

/* True if `anchor.` starts at the index. */
bool is_anchor_prefix(Tokens tokens, int index);

/* Finds or adds a cell like this one. */
int compiler_cell(Compiler *compiler, Cell cell, int *index);

/* A function call as written. */
typedef struct {
    Tokens whole;
    Text name;
    bool distinct, ordered;
    Tokens args; /* empty for (*) */
    int arg_count;
    Tokens filter; /* the condition, if there is one */
} CallSyntax;

/* Reads the call whose name is at the index. */
int call_parse(Tokens tokens, int index, CallSyntax *out, char **error);

/* Checks that the call is allowed, and says whether it is of an aggregate. */
int call_check(Compiler *compiler, const CallSyntax *syntax, bool *aggregate);

/* Finds or adds an aggregate call. */
int call_add(Compiler *compiler, const CallSyntax *syntax, int *index);

bool tokens_equal(Tokens a, Tokens b);
