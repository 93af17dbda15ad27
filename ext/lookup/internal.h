/* What the files of lookup/ share with each other, and with no other folder. */
#pragma once

#include "lookup/lookup.h"

static inline bool table_has_windows(const LookupTable *table) {
    return table->view && question_has_windows(view_question(table->view));
}

static inline bool table_is_layer(const LookupTable *table) {
    return table->view && table->view->source;
}

/* Says whether the running SQL has `(a, b) IN (SELECT ...)` on a key or unique column. */
int sql_has_row_in(LookupTable *table, bool *out, char **error);

/* ---- A plan, as plan.c writes it and request.c reads it -------------------------------------- */

/* What an argument constrains. The role of a window's end is that of its start in upper case. */
enum {
    ROLE_NONE = 0,
    ROLE_ROWID = 'r',
    ROLE_KEY = 'k',
    ROLE_UNIQUE = 'u',
    ROLE_FIRST = 'f',    /* a bound on the first column of what is listed in order */
    ROLE_CASELESS = 'c', /* the same by NOCASE, on a column with another collation */
    ROLE_STEPS = 's',    /* the hidden _time */
    ROLE_INTEGER = 'i',  /* an INTEGER time column */
    ROLE_TEXT = 't',     /* a text time column */
    ROLE_END = 'A' - 'a',
    ROLE_LITERAL = 'A' - 'a', /* added to ROLE_FIRST or ROLE_CASELESS */
};

/* What a key or a unique column may equal, other than an expression. */
enum { OPERATOR_LIST = ',', OPERATOR_LITERAL = '#' };

enum {
    PLAN_ACCESS = 3,
    PLAN_BACKWARD = 4,
    PLAN_LISTS = 8,
    PLAN_DESCENDING = 16,
    PLAN_ORDERED = 32
};

/* The columns of the key, or of the unique value. */
static inline int count_listed(const StreamDef *def, Access access) {
    return access == BY_KEY ? def->key_count : def->unique_count;
}

static inline int column_listed(const StreamDef *def, Access access, int index) {
    return access == BY_KEY ? index : def->unique[index];
}

/* ---- order.c --------------------------------------------------------------------------------- */

/* Starts to read a plan that lists the keys, or the unique values. */
void order_reset(Lookup *lookup, bool unique, bool descending);

/* Takes a bound on their first column. A constant has no affinity; a caseless one is by NOCASE. */
int order_bound(Lookup *lookup, char op, bool is_caseless, bool is_constant, Value value);

/* Lists the first batch, or turns the request into a scan. */
int order_start(Lookup *lookup, char **error);

/* The next, or NULL. It lasts until the next call. */
int order_next(Lookup *lookup, const Listed **out, char **error);
