/* SQL text cut into tokens, by SQLite's rules except that 10m is one token. */
#pragma once

#include "base/memory.h"
#include "base/text.h"

typedef enum {
    TOKEN_WORD,
    TOKEN_QUOTED, /* "name", `name` or [name] */
    TOKEN_STRING,
    TOKEN_BLOB,
    TOKEN_NUMBER, /* a digit, and any letters that follow it */
    TOKEN_SYMBOL,
} TokenKind;

typedef struct {
    TokenKind kind;
    int span;   /* for "(", how many tokens later its ")" comes; else 0 */
    Text text;  /* as written */
    Text value; /* without quotes; terminated */
} Token;

/* Consecutive tokens, with balanced parentheses. */
typedef struct {
    const Token *items;
    int count;
} Tokens;

/* The tokens live in the arena, and point into `text`. */
int tokenize(Text text, Arena *arena, Tokens *out, char **error);

/* The next token of `text`, which is moved past it. False at the end or at an unclosed quote. */
bool token_scan(Text *text, TokenKind *kind, Text *token);

static inline Tokens tokens_slice(Tokens tokens, int start, int end) {
    return (Tokens){tokens.items + start, end - start};
}

/* What the "(" at this index encloses. */
static inline Tokens tokens_inside(Tokens tokens, int open) {
    return tokens_slice(tokens, open + 1, open + tokens.items[open].span);
}

/* True if there is a token at the index, and it is this keyword or symbol. */
bool token_is(Tokens tokens, int index, const char *word);

/* True if there is a token at the index, and it is a word or is in quotes of any kind. */
bool token_is_name(Tokens tokens, int index);

/* The index of the first such keyword or symbol outside parentheses, or the count. */
int tokens_find(Tokens tokens, const char *word);

/* Takes the tokens up to the next comma outside parentheses, and that comma. */
Tokens tokens_take_item(Tokens *list);

/* The text from the first token to the last, as written. */
Text tokens_text(Tokens tokens);
