/*
** Tells from its cells whether a table's column of text holds numbers, as after a CSV import.
**
** A column is numeric if its first SAMPLE_VALUES values are all numbers. Those also suggest whether
** it is INTEGER or REAL, and what its commas mean. Reading then refuses any cell that belies the
** suggestion, and the query starts again with every cell looked at. So a table is read once as a
** rule, and its types are nonetheless those of the whole column.
**
** A column that stays text, though it has numbers in it, may not be ordered or compared as text.
** Nothing is compiled until the types are known, so such uses are found in the outputs' tokens.
*/
#include "query/query.h"

/* ---- Outputs that read or order a column ----------------------------------------------------- */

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
    {"min", 0xff}, {"max", 0xff}, {"arg_min", 2}, {"arg_max", 2}, {NULL, 0}};

/* These give back one of their arguments, and text stays text. */
static const FunctionArguments PASSING_FUNCTIONS[] = {
    {"coalesce", 0xff}, {"ifnull", 3},  {"nullif", 1},  {"iif", 6},     {"trim", 1},   {"ltrim", 1},
    {"rtrim", 1},       {"replace", 1}, {"first", 1},   {"last", 1},    {"latest", 1}, {"lag", 1},
    {"lead", 1},        {"mode", 1},    {"arg_min", 1}, {"arg_max", 1}, {NULL, 0},
};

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

bool outputs_order(const Outputs *outputs, Text column) {
    for (int i = 0; i < outputs->expression_count; i++) {
        Tokens tokens = outputs->items[i].expression;
        for (int index = 0; index < tokens.count; index++)
            if (is_given(ORDERING_FUNCTIONS, tokens, index, column))
                return true;
    }
    return false;
}

/* ---- Outputs that compare a column ----------------------------------------------------------- */

/* What a column is compared as: its own name, or that of an output which passes it on. */
typedef struct {
    Text name;
    const Inference *inference;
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
static bool is_numeric_operand(Tokens operand, const Inference *inference) {
    for (int i = 0; i < operand.count; i++) {
        const Token *token = &operand.items[i];
        int column = is_column(operand, i, token->value)
                         ? columns_find(inference->columns, inference->column_count, token->value)
                         : NO_COLUMN;
        if (token->kind == TOKEN_NUMBER ||
            (column != NO_COLUMN && inference->columns[column].affinity >= AFFINITY_NUMERIC))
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
    return joint == JOINT_EQUAL ? is_numeric_operand(other, compared->inference)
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

/* True if the outputs may compare the column in a way that suits only numbers. */
static bool outputs_compare(const Inference *inference, Text column) {
    const Outputs *outputs = inference->outputs;
    Compared compared = {column, inference};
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

/* ---- Kinds of cell --------------------------------------------------------------------------- */

enum { SAMPLE_VALUES = 100 };

typedef enum {
    CELL_MISSING,
    CELL_NUMBER,
    CELL_COMMA,     /* 1,5 */
    CELL_GROUPED,   /* 1 500 or 1.500.000 */
    CELL_PADDED,    /* 007 */
    CELL_LONG,      /* a whole number beyond 64 bits */
    CELL_DECORATED, /* 1.48% */
    CELL_TEXT,
    CELL_KINDS
} CellKind;

/* What a column's cells would be if its decimal mark were a point, or a comma. */
enum { READING_POINT, READING_COMMA, READING_COUNT };
static const char READING_MARKS[READING_COUNT] = {[READING_POINT] = '.', [READING_COMMA] = ','};

static bool is_zero_padded(Text text) {
    size_t sign = text.data[0] == '-' || text.data[0] == '+';
    return text.size > sign + 1 && text.data[sign] == '0' && is_digit(text.data[sign + 1]);
}

static CellKind classify_cell(const Nulls *nulls, const Value *cell) {
    if (cell->type == VALUE_NULL || nulls_match(nulls, *cell))
        return CELL_MISSING;
    if (cell->type != VALUE_TEXT)
        return value_is_number(cell) ? CELL_NUMBER : CELL_TEXT;
    Text text = text_trim_cell(value_text(cell));
    Value number;
    if (number_is_missing(text))
        return CELL_MISSING;
    if (number_parse(text, &number))
        return is_zero_padded(text)       ? CELL_PADDED
               : number_is_too_long(text) ? CELL_LONG
                                          : CELL_NUMBER;
    if (number_parse_marked(text, '.', &number) || number_parse_marked(text, ',', &number))
        return memchr(text.data, ',', text.size) ? CELL_COMMA : CELL_GROUPED;
    return number_has_comma(text)      ? CELL_COMMA
           : number_is_decorated(text) ? CELL_DECORATED
                                       : CELL_TEXT;
}

/* ---- Looking at the cells -------------------------------------------------------------------- */

typedef struct {
    Quoted misfit; /* the first cell that would be no number, or empty */
    bool has_fractions;
    TimeHint hint; /* the one that all its numbers share */
} MarkReading;

/* A column to look at, and what its cells were. */
typedef struct Sample {
    Column *column;
    int source; /* its place in the rows */
    bool is_time;
    bool is_declared; /* a numeric time column, which is looked at only for its hint */

    int64_t values;
    bool has_text, has_groups;
    Quoted comma; /* the first number with a comma, or empty */
    MarkReading readings[READING_COUNT];
} Sample;

int inference_add(Inference *inference, Column *column, int source, bool is_time) {
    return array_push(
        &inference->samples,
        (Sample){column, source, is_time, .is_declared = column->affinity >= AFFINITY_INTEGER});
}

/* A time of 3.0 is whole, since its type decides how long a step is, and no arithmetic. */
static void note_readings(Sample *sample, const Value *cell) {
    for (int i = 0; i < READING_COUNT; i++) {
        MarkReading *reading = &sample->readings[i];
        Value number = *cell;
        if (cell->type == VALUE_TEXT &&
            !number_parse_marked(text_trim_cell(value_text(cell)), READING_MARKS[i], &number)) {
            reading->misfit = reading->misfit.text[0] ? reading->misfit : value_quote(cell);
            continue;
        }
        reading->has_fractions |= number.type == VALUE_REAL &&
                                  !(sample->is_time && real_is_integer(number.real, &(int64_t){0}));
        TimeHint hint = time_hint_of(value_double(&number));
        reading->hint = sample->values == 0 || hint == reading->hint ? hint : HINT_NONE;
    }
}

/* Past the first values, only a long whole number makes a column text. Other text is a bad row. */
static void sample_cell(Sample *sample, const Nulls *nulls, const Value *cell) {
    CellKind kind = classify_cell(sample->is_time ? NULL : nulls, cell);
    bool is_early = sample->values < SAMPLE_VALUES;
    if (kind == CELL_MISSING)
        return;
    sample->has_text = is_early ? kind >= CELL_PADDED : kind == CELL_LONG && !sample->is_time;
    sample->has_groups |= is_early && kind == CELL_GROUPED;
    if (kind == CELL_COMMA && !sample->comma.text[0])
        sample->comma = value_quote(cell);
    if (kind <= CELL_PADDED)
        note_readings(sample, cell);
    sample->values++;
}

static bool fits(const Sample *sample, int reading) {
    return !sample->readings[reading].misfit.text[0];
}

/* True while its commas can be read either way. */
static bool is_undecided(const Inference *inference, const Sample *sample) {
    return !inference->decimal && sample->comma.text[0] && fits(sample, READING_POINT) &&
           fits(sample, READING_COMMA);
}

static bool wants_more(const Inference *inference, const Sample *sample) {
    return !sample->has_text &&
           (sample->values < SAMPLE_VALUES || (inference->in_full && !sample->is_declared) ||
            is_undecided(inference, sample));
}

static int sample_rows(Inference *inference, char **error) {
    for (bool row = true, wanted = true; wanted;) {
        TRY(sql_step(inference->rows, &row, error));
        wanted = false;
        for (size_t i = 0; row && i < inference->samples.count; i++) {
            Sample *sample = &inference->samples.items[i];
            Value cell;
            if (!wants_more(inference, sample))
                continue;
            TRY(value_from_sqlite(sqlite3_column_value(inference->rows, sample->source), &cell));
            sample_cell(sample, inference->nulls, &cell);
            wanted = true;
        }
    }
    return sqlite3_reset(inference->rows);
}

/* ---- Giving a column its type ---------------------------------------------------------------- */

static int refuse_commas(const Inference *inference, const Sample *sample, char **error) {
    const char *table = inference->table->name, *column = sample->column->name;
    if (fits(sample, READING_POINT))
        return fail(error, SQLITE_ERROR,
                    "%s.%s: cannot tell a decimal comma from thousands in %s; set decimal = ',' or "
                    "decimal = '.'",
                    table, column, sample->comma.text);
    return fail(error, SQLITE_ERROR,
                "%s.%s: no decimal mark suits every cell, as %s has no decimal point and %s no "
                "decimal comma; declare the column TEXT if it is text",
                table, column, sample->readings[READING_POINT].misfit.text,
                sample->readings[READING_COMMA].misfit.text);
}

static int conclude(const Inference *inference, Sample *sample, char **error) {
    Column *column = sample->column;
    bool has_commas = sample->comma.text[0], by_commas = has_commas && !inference->decimal;
    sample->has_text |= sample->has_groups && !has_commas && !inference->decimal;
    if (sample->has_text)
        return SQLITE_OK;
    if (by_commas && fits(sample, READING_POINT) == fits(sample, READING_COMMA))
        return refuse_commas(inference, sample, error);
    int chosen = by_commas ? fits(sample, READING_COMMA) : inference->decimal == ',';
    if (sample->is_time)
        column->time_hint =
            sample->values || sample->is_declared ? sample->readings[chosen].hint : HINT_NO_TIMES;
    if (sample->is_declared || column->time_hint == HINT_NO_TIMES)
        return SQLITE_OK;
    column->type = "NUMERIC";
    column->affinity = sample->readings[chosen].has_fractions ? AFFINITY_REAL : AFFINITY_INTEGER;
    column->decimal = (char)(by_commas ? READING_MARKS[chosen] : '\0');
    column->inferred = !sample->is_time;
    return SQLITE_OK;
}

/* ---- Numbers that would be taken as text ----------------------------------------------------- */

typedef struct {
    int64_t of_kind[CELL_KINDS];
    size_t width;       /* of the last cell */
    bool uneven;        /* the cells differ in width */
    bool beyond_digits; /* some cell is more than digits */
    CellKind worst;
    Quoted example; /* the first cell of that kind */
} CellCounts;

static bool is_all_digits(Text text) {
    size_t digits = 0;
    while (digits < text.size && is_digit(text.data[digits]))
        digits++;
    return digits == text.size;
}

static void count_cell(CellCounts *counts, const Nulls *nulls, const Value *cell) {
    CellKind kind = classify_cell(nulls, cell);
    if (kind == CELL_MISSING)
        return;
    counts->beyond_digits |= cell->type != VALUE_TEXT || !is_all_digits(value_text(cell));
    counts->uneven |= counts->worst != CELL_MISSING && cell->size != counts->width;
    counts->width = cell->size;
    counts->of_kind[kind]++;
    if (kind > counts->worst) {
        counts->worst = kind;
        counts->example = value_quote(cell);
    }
}

static bool is_mostly_numbers(const CellCounts *counts) {
    int64_t numeric = 0;
    for (int kind = CELL_NUMBER; kind < CELL_TEXT; kind++)
        numeric += counts->of_kind[kind];
    return numeric > counts->of_kind[CELL_TEXT];
}

/* Digits with leading zeros are codes, and long ids of one width sort the same either way. */
static bool misleads(const CellCounts *counts, bool is_ordered) {
    const int64_t *of = counts->of_kind;
    int64_t numbers = of[CELL_NUMBER] + of[CELL_COMMA] + of[CELL_GROUPED];
    int64_t codes = of[CELL_PADDED] + of[CELL_LONG];
    if (!counts->beyond_digits)
        return is_ordered && counts->worst == CELL_LONG && counts->uneven;
    return (numbers && !codes) || is_mostly_numbers(counts);
}

static int refuse_as_text(const Inference *inference, const Column *column,
                          const CellCounts *counts, bool is_ordered, char **error) {
    const char *why = counts->worst == CELL_PADDED ? "has a leading zero"
                      : counts->worst == CELL_LONG ? "is a whole number beyond 64 bits"
                                                   : "is not a number";
    const char *remedy = counts->worst == CELL_TEXT        ? ""
                         : counts->worst == CELL_GROUPED   ? "set decimal, "
                         : counts->worst == CELL_DECORATED ? "take the number out in the output, "
                                                           : "declare the column REAL, ";
    return fail(
        error, SQLITE_ERROR,
        "%s.%s %s but would be %s as text, because %s %s; %slist cells that stand for NULL in "
        "nulls = (...), or declare the column TEXT to %s it so",
        inference->table->name, column->name,
        is_mostly_numbers(counts) ? "is mostly numbers" : "has numbers",
        is_ordered ? "ordered" : "compared", counts->example.text, why, remedy,
        is_ordered ? "order" : "compare");
}

static int check_text(const Inference *inference, const Sample *sample, char **error) {
    Text name = text_of(sample->column->name);
    bool is_ordered = outputs_order(inference->outputs, name);
    if (!is_ordered && !outputs_compare(inference, name))
        return SQLITE_OK;
    CellCounts counts = {0};
    for (;;) {
        bool row;
        Value cell;
        TRY(sql_step(inference->rows, &row, error));
        if (!row)
            break;
        TRY(value_from_sqlite(sqlite3_column_value(inference->rows, sample->source), &cell));
        count_cell(&counts, inference->nulls, &cell);
    }
    return misleads(&counts, is_ordered)
               ? refuse_as_text(inference, sample->column, &counts, is_ordered, error)
               : SQLITE_OK;
}

int inference_run(Inference *inference, bool *guesses, char **error) {
    if (inference->samples.count == 0)
        return SQLITE_OK;
    TRY(sample_rows(inference, error));
    for (size_t i = 0; i < inference->samples.count; i++) {
        Sample *sample = &inference->samples.items[i];
        TRY(conclude(inference, sample, error));
        *guesses |= !inference->in_full && !sample->has_text && !sample->is_declared &&
                    sample->values >= SAMPLE_VALUES;
    }
    for (size_t i = 0; i < inference->samples.count; i++) {
        const Sample *sample = &inference->samples.items[i];
        if (sample->has_text && !sample->is_time)
            TRY(check_text(inference, sample, error));
    }
    return SQLITE_OK;
}
