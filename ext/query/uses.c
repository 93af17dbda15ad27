/*
** What a query's expressions do with a column, as far as their tokens tell before they are
** compiled: whether they read it, order it, or compare it in a way that only a number would suit.
*/
#include "query/internal.h"

/* ---- Reading and ordering -------------------------------------------------------------------- */

/* In an expression, neither a string nor the name of a function is a column. */
static bool is_column(Tokens tokens, int index, Text column) {
    return token_is_name(tokens, index) && tokens.items[index].kind != TOKEN_STRING &&
           !token_is(tokens, index + 1, "(") && text_same(tokens.items[index].value, column);
}

/* The words in OVER (before = 1 day) are no columns, though a table may have one called day. */
static bool tokens_read_column(Tokens tokens, Text column) {
    for (int i = 0; i < tokens.count; i++) {
        if (token_is(tokens, i, "OVER") && token_is(tokens, i + 1, "("))
            i += 1 + tokens.items[i + 1].span;
        else if (is_column(tokens, i, column))
            return true;
    }
    return false;
}

bool outputs_read(const Outputs *outputs, Text column) {
    for (int i = 0; i < outputs->expression_count; i++)
        if (tokens_read_column(outputs->items[i].expression, column))
            return true;
    return false;
}

/* Which of a function's arguments count, as bits. The top bit stands for all the later ones. */
typedef struct {
    const char *name;
    uint8_t arguments;
} FunctionArguments;

static const FunctionArguments ORDERING_FUNCTIONS[] = {
    {"min", 0xff}, {"max", 0xff}, {"arg_min", 2}, {"arg_max", 2}, {0}};

/* These give back one of their arguments, and text stays text. */
static const FunctionArguments PASSING_FUNCTIONS[] = {{"coalesce", 0xff},
                                                      {"ifnull", 3},
                                                      {"nullif", 1},
                                                      {"iif", 6},
                                                      {"trim", 1},
                                                      {"ltrim", 1},
                                                      {"rtrim", 1},
                                                      {"replace", 1},
                                                      {"first", 1},
                                                      {"last", 1},
                                                      {"latest", 1},
                                                      {"lag", 1},
                                                      {"lead", 1},
                                                      {"mode", 1},
                                                      {"arg_min", 1},
                                                      {"arg_max", 1},
                                                      {0}};

static bool passes_on(Tokens expression, Text column);

/* True if one of these functions is called at the index, with the column where it counts. */
static bool is_given(const FunctionArguments *functions, Tokens tokens, int index, Text column) {
    while (functions->name && !text_is(tokens.items[index].value, functions->name))
        functions++;
    if (!functions->name || !token_is(tokens, index + 1, "("))
        return false;
    Tokens list = tokens_inside(tokens, index + 1);
    for (unsigned bit = 1; list.count; bit = bit < 0x80 ? bit * 2 : bit)
        if (passes_on(tokens_take_item(&list), column) && (functions->arguments & bit))
            return true;
    return false;
}

/* True if the expression's value can be the column's text. Its depth was limited by tokenize(). */
static bool passes_on(Tokens expression, Text column) {
    int start = token_is(expression, 0, "DISTINCT") || token_is(expression, 0, "ALL");
    if (token_is(expression, start + 1, "."))
        start += 2;
    int end = tokens_find(expression, "COLLATE");
    if (start >= end)
        return false;
    Tokens bare = tokens_slice(expression, start, end);
    if (bare.count == 1)
        return is_column(bare, 0, column);
    if (bare.items[0].span == bare.count - 1)
        return passes_on(tokens_inside(bare, 0), column);
    int after = 2 + bare.items[1].span;
    while (token_is(bare, after, "FILTER") || token_is(bare, after, "OVER"))
        after += 2 + (after + 1 < bare.count ? bare.items[after + 1].span : 0);
    return after == bare.count && is_given(PASSING_FUNCTIONS, bare, 0, column);
}

/* True if min, max, arg_min or arg_max compares the column's values as they are. */
bool outputs_order(const Outputs *outputs, Text column) {
    for (int i = 0; i < outputs->expression_count; i++) {
        Tokens tokens = outputs->items[i].expression;
        for (int index = 0; index < tokens.count; index++)
            if (is_given(ORDERING_FUNCTIONS, tokens, index, column))
                return true;
    }
    return false;
}

/* ---- Comparing ------------------------------------------------------------------------------- */

/* What a column is compared as: its own name, or that of an output which passes it on. */
typedef struct {
    Text name;
    const Column *columns; /* all those that the query uses */
    int count;
} Compared;

typedef enum { JOINT_NONE, JOINT_OTHER, JOINT_ORDER, JOINT_EQUAL, JOINT_NOT, JOINT_CASE } Joint;

static bool token_is_any(Tokens tokens, int index, const char *const *words) {
    while (*words && !token_is(tokens, index, *words))
        words++;
    return *words != NULL;
}

/* What the token does, if it stands between two operands that bind more tightly than it. */
static Joint joint_at(Tokens tokens, int index, Joint previous) {
    static const char *const ORDER[] = {"<", "<=", ">", ">=", "BETWEEN", NULL};
    static const char *const EQUAL[] = {"=", "==", "!=", "<>", "IS", "IN", NULL};
    static const char *const OTHER[] = {",",   "AND",   "OR",   "WHEN", "THEN", "ELSE",
                                        "END", "WHERE", "LIKE", "GLOB", "AS",   NULL};
    if (token_is_any(tokens, index, EQUAL) ||
        (previous == JOINT_CASE && token_is(tokens, index, "WHEN")))
        return JOINT_EQUAL;
    return token_is_any(tokens, index, ORDER)   ? JOINT_ORDER
           : token_is_any(tokens, index, OTHER) ? JOINT_OTHER
           : token_is(tokens, index, "NOT")     ? JOINT_NOT
           : token_is(tokens, index, "CASE")    ? JOINT_CASE
                                                : JOINT_NONE;
}

/* True if it has a number or a numeric column, other than as a function's argument. */
static bool is_numeric_operand(Tokens operand, const Compared *compared) {
    for (int i = 0; i < operand.count; i++) {
        const Token *token = &operand.items[i];
        int column = is_column(operand, i, token->value)
                         ? columns_find(compared->columns, compared->count, token->value)
                         : NO_COLUMN;
        if (token->kind == TOKEN_NUMBER ||
            (column != NO_COLUMN && compared->columns[column].affinity >= AFFINITY_NUMERIC))
            return true;
        i += i > 0 && token_is_name(operand, i - 1) ? token->span : 0;
    }
    return false;
}

/* Only a string says that an order is meant to be that of text. */
static bool needs_number(Joint joint, Tokens one, Tokens other, const Compared *compared) {
    if ((joint != JOINT_ORDER && joint != JOINT_EQUAL) || !other.count ||
        !passes_on(one, compared->name))
        return false;
    return joint == JOINT_EQUAL ? is_numeric_operand(other, compared)
                                : other.items[0].kind != TOKEN_STRING;
}

static bool tokens_compare(Tokens tokens, const Compared *compared) {
    Tokens left = tokens_slice(tokens, 0, 0);
    Joint joint = JOINT_OTHER;
    for (int start = 0, i = 0; i <= tokens.count; i++) {
        Joint next = i < tokens.count ? joint_at(tokens, i, joint) : JOINT_OTHER;
        if (next == JOINT_NONE) {
            if (tokens.items[i].span && tokens_compare(tokens_inside(tokens, i), compared))
                return true;
            i += tokens.items[i].span;
            continue;
        }
        Tokens right = tokens_slice(tokens, start, i);
        start = i + 1;
        if (needs_number(joint, left, right, compared) ||
            needs_number(joint, right, left, compared))
            return true;
        /* Neither x NOT IN nor x IS NOT parts x from what it is compared with. */
        if (right.count || next != JOINT_NOT)
            joint = next;
        left = right.count || joint == JOINT_OTHER || joint == JOINT_CASE ? right : left;
    }
    return false;
}

bool outputs_compare(const Outputs *outputs, const Column *columns, int count, Text column) {
    Compared compared = {column, columns, count};
    for (int alias = -1; alias < outputs->count; alias++) {
        if (alias >= 0 && !passes_on(outputs->items[alias].expression, column))
            continue;
        compared.name = alias < 0 ? column : text_of(outputs->items[alias].name);
        for (int i = 0; i < outputs->expression_count; i++)
            if (tokens_compare(outputs->items[i].expression, &compared))
                return true;
    }
    return false;
}
