/* Text that is not terminated, read without regard to the locale. */
#pragma once

#include "base/sqlite.h"

typedef struct {
    const char *data;
    size_t size;
} Text;

/* The arguments for "%.*s". */
#define TEXT_ARGS(text) (int)(text).size, (text).data

static inline Text text_of(const char *string) {
    return (Text){string, strlen(string)};
}

static inline bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

static inline bool is_space(char c) {
    return c == ' ' || (c >= '\t' && c <= '\r');
}

static inline char lower(char c) {
    return (char)(c >= 'A' && c <= 'Z' ? c + ('a' - 'A') : c);
}

/* Equality that ignores the case of ASCII letters, as SQL names do. */
bool text_same(Text a, Text b);

static inline bool text_is(Text text, const char *word) {
    return text_same(text, text_of(word));
}

/* Without the ASCII white space around it. */
Text text_trim(Text text);

/* Also without the byte-order marks and no-break spaces that spreadsheets leave around a cell. */
Text text_trim_cell(Text text);

/* How many letters must be added, removed, changed or swapped to make one the other. */
size_t text_distance(Text a, Text b);
