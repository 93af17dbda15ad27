/*
** Tells from its cells whether a table's column of text holds numbers, as after a CSV import.
**
** A column is numeric if its first SAMPLE_VALUES values are all numbers. Two checks keep that from
** giving a wrong result silently. A whole number that is too long for 64 bits, in any row, keeps
** its column as text. And a column that stays text, though most of it is numbers, may not be
** ordered by min, max or their kin.
*/
#include "query/internal.h"

/* ---- What the outputs do with a column ------------------------------------------------------- */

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
    for (int i = 0; i < outputs->count; i++)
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
static const FunctionArguments PASSING_FUNCTIONS[] = {
    {"coalesce", 0xff}, {"ifnull", 3}, {"nullif", 1},  {"iif", 6}, {"trim", 1},
    {"ltrim", 1},       {"rtrim", 1},  {"replace", 1}, {0}};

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
    return bare.items[1].span == bare.count - 2 && is_given(PASSING_FUNCTIONS, bare, 0, column);
}

/* True if min, max, arg_min or arg_max compares the column's values as they are. */
bool outputs_order(const Outputs *outputs, Text column) {
    for (int i = 0; i < outputs->count; i++) {
        Tokens tokens = outputs->items[i].expression;
        for (int index = 0; index < tokens.count; index++)
            if (is_given(ORDERING_FUNCTIONS, tokens, index, column))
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
    CELL_PADDED,    /* 007 */
    CELL_LONG,      /* a whole number beyond 64 bits */
    CELL_DECORATED, /* 1.48% */
    CELL_TEXT,
} CellKind;

static bool is_zero_padded(Text text) {
    size_t sign = text.data[0] == '-' || text.data[0] == '+';
    return text.size > sign + 1 && text.data[sign] == '0' && is_digit(text.data[sign + 1]);
}

/* A CELL_NUMBER is left in *cell as a number. */
static CellKind classify_cell(const Nulls *nulls, Value *cell) {
    if (cell->type == VALUE_NULL || nulls_match(nulls, *cell))
        return CELL_MISSING;
    if (cell->type != VALUE_TEXT)
        return value_is_number(cell) ? CELL_NUMBER : CELL_TEXT;
    Text text = text_trim_cell(value_text(cell));
    Value number;
    if (number_is_missing(text))
        return CELL_MISSING;
    if (number_has_comma(text))
        return CELL_COMMA;
    if (!number_parse(text, &number))
        return number_is_decorated(text) ? CELL_DECORATED : CELL_TEXT;
    if (is_zero_padded(text))
        return CELL_PADDED;
    if (number_is_too_long(text))
        return CELL_LONG;
    *cell = number;
    return CELL_NUMBER;
}

/* ---- The first cells ------------------------------------------------------------------------ */

/* 1,5 counts as a number here, so that the query fails and says why rather than compare text. */
static void sample_cell(Sample *sample, const Nulls *nulls, Value cell) {
    CellKind kind = classify_cell(sample->is_time ? NULL : nulls, &cell);
    if (kind == CELL_MISSING)
        return;
    sample->has_text = kind != CELL_NUMBER && kind != CELL_COMMA;
    sample->has_fractions |= cell.type == VALUE_REAL && !real_is_integer(cell.real, &(int64_t){0});
    TimeHint hint = value_is_number(&cell) ? time_hint_of(value_double(&cell)) : HINT_NONE;
    sample->hint = sample->numbers == 0 || hint == sample->hint ? hint : HINT_NONE;
    sample->numbers++;
}

static int sample_rows(Inference *inference, char **error) {
    for (bool row = true, wanted = true; wanted;) {
        TRY(sql_step(inference->rows, &row, error));
        wanted = false;
        for (size_t i = 0; row && i < inference->samples.count; i++) {
            Sample *sample = &inference->samples.items[i];
            Value cell;
            if (sample->has_text || sample->numbers == SAMPLE_VALUES)
                continue;
            TRY(value_from_sqlite(sqlite3_column_value(inference->rows, sample->source), &cell));
            sample_cell(sample, inference->nulls, cell);
            wanted = true;
        }
    }
    return sqlite3_reset(inference->rows);
}

/* ---- Long whole numbers, in any row --------------------------------------------------------- */

/* With fewer numbers than a sample takes, every cell has been seen already. */
static bool needs_search(const Sample *sample) {
    return !sample->has_text && !sample->is_time && sample->numbers == SAMPLE_VALUES;
}

/* SQLite passes over the short cells far faster than they could be fetched. */
static int prepare_search(const Inference *inference, sqlite3_stmt **out, char **error) {
    sqlite3 *db = sqlite3_db_handle(inference->rows);
    sqlite3_str *sql = sqlite3_str_new(db);
    for (size_t i = 0; i < inference->samples.count; i++)
        sqlite3_str_appendf(sql, "%s\"%w\"", i ? ", " : "SELECT ",
                            inference->samples.items[i].source_name);
    sqlite3_str_appendf(sql, " FROM \"%w\".\"%w\" WHERE 0", inference->table->schema,
                        inference->table->name);
    for (size_t i = 0; i < inference->samples.count; i++) {
        const char *name = inference->samples.items[i].source_name;
        if (needs_search(&inference->samples.items[i]))
            sqlite3_str_appendf(sql,
                                " OR typeof(\"%w\") = 'text' AND length(\"%w\") > 18 AND "
                                "instr(\"%w\", '.') = 0",
                                name, name, name);
    }
    return sql_prepare_built(db, out, sql, error);
}

static int search_cells(Inference *inference, sqlite3_stmt *search, char **error) {
    for (;;) {
        bool row;
        TRY(sql_step(search, &row, error));
        if (!row)
            return SQLITE_OK;
        for (size_t i = 0; i < inference->samples.count; i++) {
            Sample *sample = &inference->samples.items[i];
            Value cell;
            TRY(value_from_sqlite(sqlite3_column_value(search, (int)i), &cell));
            if (needs_search(sample) && cell.type == VALUE_TEXT &&
                !nulls_match(inference->nulls, cell))
                sample->has_text = number_is_too_long(text_trim_cell(value_text(&cell)));
        }
    }
}

/*
** As REAL values, ids that differ only in their last digits would silently become one. Few tables
** have any, so the search waits until a column has refused a cell.
*/
static int find_long_numbers(Inference *inference, bool *guesses, char **error) {
    bool needed = false;
    for (size_t i = 0; i < inference->samples.count; i++)
        needed |= needs_search(&inference->samples.items[i]);
    *guesses = needed && !inference->in_full;
    if (!needed || *guesses)
        return SQLITE_OK;
    sqlite3_stmt *search = NULL;
    int rc = prepare_search(inference, &search, error);
    if (rc == SQLITE_OK)
        rc = search_cells(inference, search, error);
    sqlite3_finalize(search);
    return rc;
}

/* ---- Numbers that would be ordered as text -------------------------------------------------- */

typedef struct {
    int64_t numeric, other; /* cells that are numbers of any sort, and those that are not */
    size_t width;           /* of the last cell */
    bool uneven;            /* the cells differ in width */
    bool beyond_digits;     /* some cell is more than digits */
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
    Value copy = *cell;
    CellKind kind = classify_cell(nulls, &copy);
    if (kind == CELL_MISSING)
        return;
    if (kind > counts->worst) {
        counts->worst = kind;
        counts->example = value_quote(cell);
    }
    counts->beyond_digits |= cell->type != VALUE_TEXT || !is_all_digits(value_text(cell));
    counts->uneven |= counts->numeric && cell->size != counts->width;
    counts->width = cell->size;
    if (kind == CELL_TEXT)
        counts->other++;
    else
        counts->numeric++;
}

/* Digits with leading zeros are codes, and long ids of one width sort the same either way. */
static bool misleads(const CellCounts *counts) {
    return counts->numeric > counts->other &&
           (counts->beyond_digits || (counts->worst == CELL_LONG && counts->uneven));
}

static int refuse_order(const Inference *inference, const Column *column, const CellCounts *counts,
                        char **error) {
    const char *why = counts->worst == CELL_PADDED ? "has a leading zero"
                      : counts->worst == CELL_LONG ? "is a whole number beyond 64 bits"
                                                   : "is not a number";
    const char *remedy = counts->worst == CELL_TEXT        ? ""
                         : counts->worst == CELL_DECORATED ? "take the number out in the output, "
                                                           : "declare the column REAL, ";
    return fail(error, SQLITE_ERROR,
                "%s.%s is mostly numbers but would be ordered as text, because %s %s; %slist cells "
                "that stand for NULL in nulls = (...), or declare the column TEXT to order it so",
                inference->table->name, column->name, counts->example.text, why, remedy);
}

static int check_order(const Inference *inference, const Sample *sample, char **error) {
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
    return misleads(&counts) ? refuse_order(inference, sample->column, &counts, error) : SQLITE_OK;
}

static void make_numeric(Column *column, Affinity affinity) {
    column->type = "NUMERIC";
    column->affinity = affinity;
}

static void conclude_time(const Sample *sample) {
    sample->column->time_hint = sample->hint;
    if (sample->is_declared || sample->has_text)
        return;
    if (sample->numbers == 0)
        sample->column->time_hint = HINT_NO_TIMES;
    else
        make_numeric(sample->column, sample->has_fractions ? AFFINITY_REAL : AFFINITY_INTEGER);
}

int inference_run(Inference *inference, bool *guesses, char **error) {
    if (inference->samples.count == 0)
        return SQLITE_OK;
    TRY(sample_rows(inference, error));
    TRY(find_long_numbers(inference, guesses, error));
    for (size_t i = 0; i < inference->samples.count; i++) {
        const Sample *sample = &inference->samples.items[i];
        if (sample->is_time)
            conclude_time(sample);
        else if (!sample->has_text)
            make_numeric(sample->column, AFFINITY_INFERRED);
        else if (outputs_order(inference->outputs, text_of(sample->column->name)))
            TRY(check_order(inference, sample, error));
    }
    return SQLITE_OK;
}
