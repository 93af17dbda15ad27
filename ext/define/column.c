/*
** A stream's column: how it is declared, and what it does to a value that is put in it.
**
** Types give affinities as in SQLite, but INTEGER and REAL are strict. Text in them must be a
** number, or one of the spellings of NULL, to which the option `nulls` can add.
*/
#include "define/internal.h"

#include <math.h>

/* ---- The option nulls ------------------------------------------------------------------------ */

/* Text is trimmed, and becomes a number if it reads as one. */
static Value plain_form(Value value) {
    if (value.type != VALUE_TEXT)
        return value;
    Text text = text_trim_cell(value_text(&value));
    return number_parse(text, &value) ? value : value_string(VALUE_TEXT, text);
}

/* A string, a word, or a number with any sign. */
static int parse_null_spelling(Tokens item, Arena *arena, Value *out) {
    bool has_sign = item.count == 2 && token_among(item, 0, "+ -");
    if (item.count != 1 + has_sign)
        return SQLITE_ERROR;
    const Token *last = &item.items[has_sign];
    if (last->kind == TOKEN_BLOB || last->kind == TOKEN_SYMBOL)
        return SQLITE_ERROR;
    char *text = (char *)arena_bytes(arena, last->value.size + 1);
    if (!text)
        return SQLITE_NOMEM;
    text[0] = (char)(has_sign ? item.items[0].value.data[0] : ' ');
    memcpy(text + 1, last->value.data, last->value.size);
    *out = plain_form(value_string(VALUE_TEXT, (Text){text, last->value.size + 1}));
    return SQLITE_OK;
}

int nulls_parse(const Definition *definition, Arena *arena, const Nulls **out, char **error) {
    Tokens list = option_list(definition, OPTION_NULLS);
    *out = NULL;
    if (list.count == 0)
        return SQLITE_OK;
    Nulls *nulls = arena_object(arena, sizeof *nulls);
    Value *items = arena_object(arena, sizeof(Value) * (size_t)list.count);
    if (!nulls || !items)
        return SQLITE_NOMEM;
    for (nulls->items = items; list.count; nulls->count++) {
        int rc = parse_null_spelling(tokens_take_item(&list), arena, &items[nulls->count]);
        if (rc == SQLITE_ERROR)
            return option_fail(definition, OPTION_NULLS,
                               "expected strings and numbers, as in ('unavailable', -200)", error);
        TRY(rc);
    }
    *out = nulls;
    return SQLITE_OK;
}

/* Older releases of SQLite may round a literal such as -999.9 to the neighbouring double. */
static bool same_number(const Value *a, const Value *b) {
    if (a->type == VALUE_REAL && b->type == VALUE_REAL)
        return nextafter(a->real, b->real) == b->real;
    return value_compare(a, b, COLLATE_BINARY) == 0;
}

bool nulls_match(const Nulls *nulls, Value value) {
    if (!nulls)
        return false;
    value = plain_form(value);
    for (int i = 0; i < nulls->count; i++) {
        const Value *item = &nulls->items[i];
        if (item->type == VALUE_TEXT
                ? value.type == VALUE_TEXT && text_same(value_text(item), value_text(&value))
                : value_is_number(&value) && same_number(item, &value))
            return true;
    }
    return false;
}

/* ---- The option decimal ---------------------------------------------------------------------- */

int decimal_parse(const Definition *definition, char *out, char **error) {
    *out = '\0';
    if (!option_given(definition, OPTION_DECIMAL))
        return SQLITE_OK;
    Text mark = option_text(definition, OPTION_DECIMAL);
    if (!text_is(mark, ",") && !text_is(mark, "."))
        return option_fail(definition, OPTION_DECIMAL, "expected ',' or '.'", error);
    *out = mark.data[0];
    return SQLITE_OK;
}

/* The bytes in the separator of thousands that starts the text: a mark, a quote or a space. */
static size_t separator_size(Text text, char decimal) {
    const char *const SEPARATORS[] = {
        decimal == ',' ? "." : ",", " ", "'", "\xc2\xa0", "\xe2\x80\xaf", "\xe2\x80\x99"};
    for (size_t i = 0; i < COUNT_OF(SEPARATORS); i++) {
        size_t size = strlen(SEPARATORS[i]);
        if (text.size >= size && memcmp(text.data, SEPARATORS[i], size) == 0)
            return size;
    }
    return 0;
}

static size_t copy_digits(Text *text, char **out) {
    size_t count = 0;
    for (; count < text->size && is_digit(text->data[count]); count++)
        *(*out)++ = text->data[count];
    *text = (Text){text->data + count, text->size - count};
    return count;
}

bool number_parse_marked(Text text, char decimal, Value *out) {
    char plain[128], *end = plain;
    if (text.size == 0 || text.size > sizeof plain)
        return decimal == '.' && number_parse(text, out);
    if (text.data[0] == '-' || text.data[0] == '+') {
        *end++ = text.data[0];
        text = (Text){text.data + 1, text.size - 1};
    }
    const char *first = end;
    size_t lead = copy_digits(&text, &end);
    for (size_t gap; (gap = separator_size(text, decimal));) {
        text = (Text){text.data + gap, text.size - gap};
        if (lead == 0 || lead > 3 || *first == '0' || copy_digits(&text, &end) != 3)
            return false;
    }
    for (size_t i = 0; i < text.size; i++)
        *end++ = (char)(text.data[i] == decimal ? '.' : text.data[i] == '.' ? ',' : text.data[i]);
    return number_parse((Text){plain, (size_t)(end - plain)}, out);
}

/* ---- Declarations ---------------------------------------------------------------------------- */

static bool type_contains(const char *type, const char *part) {
    size_t size = strlen(part);
    for (; *type; type++)
        if (sqlite3_strnicmp(type, part, (int)size) == 0)
            return true;
    return false;
}

Affinity affinity_of(const char *type) {
    if (type_contains(type, "INT"))
        return AFFINITY_INTEGER;
    if (type_contains(type, "CHAR") || type_contains(type, "CLOB") || type_contains(type, "TEXT"))
        return AFFINITY_TEXT;
    if (type_contains(type, "BLOB") || !*type)
        return AFFINITY_BLOB;
    if (type_contains(type, "REAL") || type_contains(type, "FLOA") || type_contains(type, "DOUB"))
        return AFFINITY_REAL;
    return AFFINITY_NUMERIC;
}

static bool starts_constraint(Tokens item, int index) {
    return token_among(item, index,
                       "CONSTRAINT PRIMARY FOREIGN NOT NULL UNIQUE CHECK DEFAULT COLLATE AS "
                       "REFERENCES GENERATED HIDDEN ON DEFERRABLE AUTOINCREMENT");
}

static int refuse_constraint(Tokens rest, char **error) {
    const char *hint = token_among(rest, 0, "UNIQUE PRIMARY")
                           ? "; to drop repeated values, set unique = column"
                           : "; a column may have only a type, NOT NULL and COLLATE NOCASE";
    return fail(error, SQLITE_ERROR, "%.*s is not supported%s", TEXT_ARGS(tokens_text(rest)), hint);
}

/* Takes words, then any size in parentheses, such as DECIMAL(10, 2). */
static int parse_type(Tokens *rest, Arena *arena, Column *column) {
    sqlite3_str *type = sqlite3_str_new(NULL);
    int end = 0;
    for (; token_is_name(*rest, end) && !starts_constraint(*rest, end); end++)
        sqlite3_str_appendf(type, "%s%s", end ? " " : "", rest->items[end].value.data);
    if (end > 0 && token_is(*rest, end, "(")) {
        for (int last = end + rest->items[end].span; end <= last; end++)
            sqlite3_str_appendall(type, rest->items[end].value.data);
    }
    *rest = tokens_slice(*rest, end, rest->count);
    TRY(arena_finish_text(arena, type, &column->type));
    column->affinity = affinity_of(column->type);
    return SQLITE_OK;
}

/* Returns how many tokens the constraint has, or 0 if it is not supported. */
static int parse_constraint(Tokens rest, Column *column) {
    if (token_is(rest, 0, "NULL"))
        return 1;
    if (token_is(rest, 0, "NOT") && token_is(rest, 1, "NULL")) {
        column->not_null = true;
        return 2;
    }
    if (token_is(rest, 0, "COLLATE") && token_is_name(rest, 1)) {
        bool known = collation_find(rest.items[1].value, &column->collation);
        return known && column->collation != COLLATE_RTRIM ? 2 : 0;
    }
    int value = 1 + token_among(rest, 1, "+ -");
    if (token_is(rest, 0, "DEFAULT") && value < rest.count) {
        column->fallback = tokens_slice(rest, 1, value + 1 + rest.items[value].span);
        return 1 + column->fallback.count;
    }
    return 0;
}

int column_parse(Tokens item, Arena *arena, Column *out, char **error) {
    if (starts_constraint(item, 0) && !token_among(item, 0, "HIDDEN GENERATED"))
        return refuse_constraint(item, error);
    Tokens rest = tokens_slice(item, 1, item.count);
    if (!token_is_name(item, 0) || (rest.count && !token_is_name(rest, 0)))
        return fail(error, SQLITE_ERROR, "%.*s is neither a column nor name = value",
                    TEXT_ARGS(tokens_text(item)));
    *out = (Column){.name = item.items[0].value.data};
    TRY(parse_type(&rest, arena, out));
    if (type_contains(out->type, "HIDDEN"))
        return fail(error, SQLITE_ERROR, "%s: HIDDEN is not supported", out->name);
    while (rest.count) {
        int used = parse_constraint(rest, out);
        if (used == 0 && token_is(rest, 0, "="))
            return fail(error, SQLITE_ERROR, "a comma is missing in %.*s",
                        TEXT_ARGS(tokens_text(item)));
        if (used == 0)
            return error_prefix(error, refuse_constraint(rest, error), out->name);
        rest = tokens_slice(rest, used, rest.count);
    }
    return SQLITE_OK;
}

int column_check_name(const char *name, char **error) {
    if (name[0] == '_')
        return fail(error, SQLITE_ERROR, "the column name %s must not start with _", name);
    if (word_among(text_of(name), "op anchor"))
        return fail(error, SQLITE_ERROR, "the column name %s is reserved for sinks", name);
    return SQLITE_OK;
}

void column_declare(sqlite3_str *sql, const char *name, const Column *column) {
    sqlite3_str_appendf(sql, "\"%w\"", name);
    if (column->type[0])
        sqlite3_str_appendf(sql, " \"%w\"", column->type);
    if (column->collation != COLLATE_BINARY)
        sqlite3_str_appendf(sql, " COLLATE %s", collation_name(column->collation));
}

/* ---- Converting values ----------------------------------------------------------------------- */

static int refuse_text(const Column *column, const Value *value, Text text, char **error) {
    const char *hint = number_hint(text);
    if (column->decimal && (*hint || number_parse(text, &(Value){0})))
        hint = column->decimal == ',' ? " like 1.234,5, as decimal = ',' asks"
                                      : " like 1,234.5, as decimal = '.' asks";
    if (!*hint && column->inferred)
        hint = "; list cells that stand for NULL in nulls = (...), or declare the column TEXT";
    return fail(error, SQLITE_CONSTRAINT, "%s is not a number%s", value_quote(value).text, hint);
}

/* Text that is a number only by other marks than the column's is never kept as it is. */
static int convert_text(const Column *column, sqlite3_value *source, Value *value, char **error) {
    enum { MOST_SAFE_DIGITS = 18 };
    bool strict = column->affinity >= AFFINITY_INTEGER;
    Text whole = value_text(value), bare = text_trim(whole);
    Text text = strict ? text_trim_cell(bare) : bare;
    Value number;
    bool plain = number_parse(text, &number);
    if (plain && column->inferred && text.size > MOST_SAFE_DIGITS && number_is_too_long(text))
        return fail(error, SQLITE_CONSTRAINT, "%s is a whole number beyond 64 bits",
                    value_quote(value).text);
    if (plain && (column->decimal != ',' || !memchr(text.data, '.', text.size))) {
        /* Round as SQLite does, so that the value equals the same digits in a literal. */
        bool ask_sqlite = number.type == VALUE_REAL && text.data == bare.data;
        *value = ask_sqlite ? value_real(sqlite3_value_double(source)) : number;
    } else if (column->decimal && number_parse_marked(text, column->decimal, &number)) {
        *value = number;
    } else if (strict && number_is_missing(text)) {
        *value = (Value){0};
    } else if (strict || plain) {
        return refuse_text(column, value, text, error);
    }
    return SQLITE_OK;
}

/* Under `decimal`, a number is matched as the column reads it, so 1.000 is not 1. */
static bool is_listed_null(const Column *column, const Value *value) {
    Value number;
    if (!column->nulls || !column->decimal || value->type != VALUE_TEXT)
        return nulls_match(column->nulls, *value);
    Text text = text_trim_cell(value_text(value));
    if (!number_parse_marked(text, column->decimal, &number))
        return nulls_match(column->nulls, *value);
    return nulls_match(column->nulls, number) ||
           (!number_parse(text, &number) && nulls_match(column->nulls, *value));
}

OUT_OF_LINE static int convert_any(const Column *column, sqlite3_value *source, Value *out,
                                   char **error) {
    /* Before the bytes are asked for, which would make SQLite fill in a zeroblob. */
    if (sqlite3_value_type(source) == SQLITE_BLOB && sqlite3_value_bytes(source) > MAX_ROW_BYTES)
        return fail(error, SQLITE_TOOBIG, ROW_TOO_BIG);
    TRY(value_from_sqlite(source, out));
    out->json = false;
    if (column->affinity == AFFINITY_TEXT && value_is_number(out)) {
        const char *text = (const char *)sqlite3_value_text(source);
        *out = value_string(VALUE_TEXT, text_of(text ? text : ""));
        return text ? SQLITE_OK : SQLITE_NOMEM;
    }
    if (column->affinity < AFFINITY_NUMERIC)
        return SQLITE_OK;
    if (is_listed_null(column, out))
        *out = (Value){0};
    if (out->type == VALUE_TEXT)
        TRY(convert_text(column, source, out, error));
    if (column->inferred && column->affinity == AFFINITY_INTEGER && out->type == VALUE_REAL)
        return fail(error, SQLITE_CONSTRAINT, "%s has a fraction", value_quote(out).text);
    int64_t whole;
    if (column->affinity == AFFINITY_REAL && out->type == VALUE_INTEGER)
        *out = value_real((double)out->integer);
    else if (column->affinity < AFFINITY_REAL && out->type == VALUE_REAL &&
             real_is_integer(out->real, &whole) && whole != INT64_MIN)
        *out = value_integer(whole);
    return SQLITE_OK;
}

int column_convert(const Column *column, sqlite3_value *source, Value *out, char **error) {
    /* Most values have the column's type already. */
    int type = sqlite3_value_type(source);
    Affinity affinity = column->affinity;
    if (type == SQLITE_TEXT && affinity <= AFFINITY_TEXT)
        return value_from_sqlite_string(source, VALUE_TEXT, out);
    if (column->nulls)
        return convert_any(column, source, out, error);
    if (type == SQLITE_INTEGER && affinity != AFFINITY_TEXT && affinity != AFFINITY_REAL)
        *out = value_integer(sqlite3_value_int64(source));
    else if (type == SQLITE_FLOAT && affinity == AFFINITY_REAL)
        *out = value_real(sqlite3_value_double(source));
    else
        return convert_any(column, source, out, error);
    return SQLITE_OK;
}

OUT_OF_LINE bool column_reads_null(const Column *column, sqlite3_value *source) {
    int type = sqlite3_value_type(source);
    Value value;
    return type == SQLITE_NULL || (type == SQLITE_TEXT && column->affinity >= AFFINITY_INTEGER &&
                                   value_from_sqlite(source, &value) == SQLITE_OK &&
                                   number_is_missing(text_trim_cell(value_text(&value))));
}
