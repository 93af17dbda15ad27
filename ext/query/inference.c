#include "query/inference.h"

#include "base/number.h"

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
static CellKind classify(const Nulls *nulls, Value *cell) {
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
    CellKind kind = classify(sample->is_time ? NULL : nulls, &cell);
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
} Tally;

static bool is_all_digits(Text text) {
    size_t digits = 0;
    while (digits < text.size && is_digit(text.data[digits]))
        digits++;
    return digits == text.size;
}

static void tally_cell(Tally *tally, const Nulls *nulls, const Value *cell) {
    Value copy = *cell;
    CellKind kind = classify(nulls, &copy);
    if (kind == CELL_MISSING)
        return;
    if (kind > tally->worst) {
        tally->worst = kind;
        tally->example = value_quote(cell);
    }
    tally->beyond_digits |= cell->type != VALUE_TEXT || !is_all_digits(value_text(cell));
    tally->uneven |= tally->numeric && cell->size != tally->width;
    tally->width = cell->size;
    if (kind == CELL_TEXT)
        tally->other++;
    else
        tally->numeric++;
}

/* Digits with leading zeros are codes, and long ids of one width sort the same either way. */
static bool misleads(const Tally *tally) {
    return tally->numeric > tally->other &&
           (tally->beyond_digits || (tally->worst == CELL_LONG && tally->uneven));
}

static int refuse_order(const Inference *inference, const Column *column, const Tally *tally,
                        char **error) {
    const char *why = tally->worst == CELL_PADDED ? "has a leading zero"
                      : tally->worst == CELL_LONG ? "is a whole number beyond 64 bits"
                                                  : "is not a number";
    const char *remedy = tally->worst == CELL_TEXT        ? ""
                         : tally->worst == CELL_DECORATED ? "take the number out in the output, "
                                                          : "declare the column REAL, ";
    return fail(error, SQLITE_ERROR,
                "%s.%s is mostly numbers but would be ordered as text, because %s %s; %slist cells "
                "that stand for NULL in nulls = (...), or declare the column TEXT to order it so",
                inference->table->name, column->name, tally->example.text, why, remedy);
}

static int check_order(const Inference *inference, const Sample *sample, char **error) {
    Tally tally = {0};
    for (;;) {
        bool row;
        Value cell;
        TRY(sql_step(inference->rows, &row, error));
        if (!row)
            break;
        TRY(value_from_sqlite(sqlite3_column_value(inference->rows, sample->source), &cell));
        tally_cell(&tally, inference->nulls, &cell);
    }
    return misleads(&tally) ? refuse_order(inference, sample->column, &tally, error) : SQLITE_OK;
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
        else if (sample->is_ordered)
            TRY(check_order(inference, sample, error));
    }
    return SQLITE_OK;
}
