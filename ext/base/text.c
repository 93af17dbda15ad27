/*
** Text that is not terminated: comparing and trimming it, and reading numbers from it. Nothing here
** depends on the locale.
**
** A number is first split into a Literal. That gives either an exact scaled integer or the nearest
** double.
*/
#include "base/base.h"

#include <stdlib.h>

/* ---- Text ------------------------------------------------------------------------------------ */

Text text_of(const char *string) {
    return (Text){string, strlen(string)};
}

bool is_space(char c) {
    return c == ' ' || (c >= '\t' && c <= '\r');
}

char lower(char c) {
    return (char)(c >= 'A' && c <= 'Z' ? c + ('a' - 'A') : c);
}

bool text_same(Text a, Text b) {
    if (a.size != b.size)
        return false;
    for (size_t i = 0; i < a.size; i++)
        if (lower(a.data[i]) != lower(b.data[i]))
            return false;
    return true;
}

bool text_is(Text text, const char *word) {
    return text_same(text, text_of(word));
}

Text text_trim(Text text) {
    while (text.size && is_space(text.data[0]))
        text = (Text){text.data + 1, text.size - 1};
    while (text.size && is_space(text.data[text.size - 1]))
        text.size--;
    return text;
}

static Text without_mark(Text text, const char *mark) {
    size_t size = strlen(mark);
    if (text.size >= size && memcmp(text.data, mark, size) == 0)
        text = (Text){text.data + size, text.size - size};
    if (text.size >= size && memcmp(text.data + text.size - size, mark, size) == 0)
        text.size -= size;
    return text;
}

Text text_trim_cell(Text text) {
    for (;;) {
        text = text_trim(text);
        if (text.size == 0 || ((text.data[0] | text.data[text.size - 1]) & 0x80) == 0)
            return text;
        Text inner = without_mark(without_mark(text, "\xEF\xBB\xBF"), "\xC2\xA0");
        if (inner.size == text.size)
            return text;
        text = inner;
    }
}

static size_t cheaper(size_t a, size_t b) {
    return a < b ? a : b;
}

size_t text_distance(Text a, Text b) {
    enum { LONGEST = 31 };
    if (a.size > LONGEST || b.size > LONGEST)
        return SIZE_MAX;
    size_t cost[LONGEST + 1][LONGEST + 1];
    for (size_t i = 0; i <= a.size; i++) {
        for (size_t j = 0; j <= b.size; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            char x = lower(a.data[i - 1]), y = lower(b.data[j - 1]);
            cost[i][j] =
                cheaper(cheaper(cost[i - 1][j], cost[i][j - 1]) + 1, cost[i - 1][j - 1] + (x != y));
            if (i > 1 && j > 1 && x == lower(b.data[j - 2]) && y == lower(a.data[i - 2]))
                cost[i][j] = cheaper(cost[i][j], cost[i - 2][j - 2] + 1);
        }
    }
    return cost[a.size][b.size];
}

/* ---- Numbers --------------------------------------------------------------------------------- */

/* No digit after this many can change how a double rounds, except by being non-zero. */
enum { DECIDING_DIGITS = 780, LARGEST_EXPONENT = 100000000 };

typedef struct {
    bool negative;
    bool plain; /* no point and no exponent */
    Text whole, fraction;
    int64_t exponent;
} Literal;

static bool take_char(Text *text, char c) {
    if (text->size == 0 || lower(text->data[0]) != c)
        return false;
    *text = (Text){text->data + 1, text->size - 1};
    return true;
}

static Text take_digits(Text *text) {
    Text digits = {text->data, 0};
    while (digits.size < text->size && is_digit(text->data[digits.size]))
        digits.size++;
    *text = (Text){text->data + digits.size, text->size - digits.size};
    return digits;
}

static bool take_sign(Text *text) {
    return !take_char(text, '+') && take_char(text, '-');
}

static bool take_exponent(Text *text, int64_t *out) {
    bool negative = take_sign(text);
    Text digits = take_digits(text);
    for (size_t i = 0; i < digits.size && *out < LARGEST_EXPONENT; i++)
        *out = *out * 10 + (digits.data[i] - '0');
    if (negative)
        *out = -*out;
    return digits.size > 0;
}

static bool split_literal(Text text, Literal *out) {
    if (text.size == 0)
        return false;
    *out = (Literal){.negative = take_sign(&text)};
    out->whole = take_digits(&text);
    out->plain = text.size == 0;
    if (take_char(&text, '.'))
        out->fraction = take_digits(&text);
    if (out->whole.size + out->fraction.size == 0)
        return false;
    return (!take_char(&text, 'e') || take_exponent(&text, &out->exponent)) && text.size == 0;
}

static char digit_at(const Literal *literal, size_t i) {
    size_t split = literal->whole.size;
    return (char)(i < split ? literal->whole.data[i] : literal->fraction.data[i - split]);
}

static Wide literal_scaled(const Literal *literal, int scale) {
    int64_t count = (int64_t)(literal->whole.size + literal->fraction.size);
    int64_t kept = (int64_t)literal->whole.size + literal->exponent + scale;
    Wide value = 0;
    bool cut = false;
    for (int64_t i = 0; i < count; i++) {
        int digit = digit_at(literal, (size_t)i) - '0';
        if (i < kept)
            value = wide_min(value * 10 + digit, UNBOUNDED);
        else if (digit)
            cut = true;
    }
    for (int64_t i = count; i < kept && value && value < UNBOUNDED; i++)
        value = wide_min(value * 10, UNBOUNDED);
    return literal->negative ? -value - cut : value;
}

/* strtod() takes its decimal point from the locale, so it is given digits and an exponent only. */
static double literal_to_double(const Literal *literal) {
    char digits[DECIDING_DIGITS + 32];
    size_t count = literal->whole.size + literal->fraction.size, zeros = 0, used = 0;
    while (zeros + 1 < count && digit_at(literal, zeros) == '0')
        zeros++;
    for (size_t i = zeros; i < count; i++) {
        if (used < DECIDING_DIGITS)
            digits[used++] = digit_at(literal, i);
        else if (digit_at(literal, i) != '0')
            digits[used - 1] = '1';
    }
    int64_t exponent = literal->exponent + (int64_t)literal->whole.size - (int64_t)(zeros + used);
    sqlite3_snprintf(32, digits + used, "e%lld", (sqlite3_int64)exponent);
    double value = strtod(digits, NULL);
    return literal->negative ? -value : value;
}

OUT_OF_LINE bool number_parse(Text text, Value *out) {
    Literal literal;
    if (!split_literal(text, &literal))
        return false;
    Wide whole = literal.plain ? literal_scaled(&literal, 0) : UNBOUNDED;
    if (whole == saturate(whole))
        *out = value_integer((int64_t)whole);
    else
        *out = value_real(literal_to_double(&literal));
    return true;
}

bool number_parse_scaled(Text text, int scale, Wide *out) {
    Literal literal;
    if (!split_literal(text, &literal))
        return false;
    *out = literal_scaled(&literal, scale);
    return true;
}

bool number_is_missing(Text text) {
    static const char *const SPELLINGS[] = {"", "NA", "N/A", "null", "NaN", "\\N"};
    for (size_t i = 0; i < COUNT_OF(SPELLINGS); i++)
        if (text_is(text, SPELLINGS[i]))
            return true;
    return false;
}

bool number_has_comma(Text text) {
    bool comma = false;
    take_sign(&text);
    while (take_digits(&text).size) {
        if (text.size == 0)
            return comma;
        if (take_char(&text, ','))
            comma = true;
        else if (!take_char(&text, '.') && !take_char(&text, ' '))
            return false;
    }
    return false;
}

bool number_is_too_long(Text text) {
    Literal literal;
    if (!split_literal(text, &literal) || !literal.plain)
        return false;
    Wide whole = literal_scaled(&literal, 0);
    return whole != saturate(whole);
}

/* Bytes beyond ASCII pass, for the sake of currency signs, the degree sign and the true minus. */
static bool is_decoration(char c) {
    return (unsigned char)c >= 0x80 || (c && strchr("$%+-<>~=() ", c));
}

/* Letters that touch the digits are more often part of a code, such as seat 12A, than a unit. */
static bool is_unit(Text word, bool touches) {
    static const char *const TOUCHING[] = {"k",  "m",  "b",  "t",  "bn", "mn", "ms", "s",
                                           "kb", "mb", "gb", "kg", "km", "kw", "kwh"};
    for (size_t i = 0; touches && i < COUNT_OF(TOUCHING); i++)
        if (text_is(word, TOUCHING[i]))
            return true;
    for (size_t i = 0; i < word.size; i++)
        if (is_digit(word.data[i]))
            return false;
    return word.size == 0 || (!touches && word.size <= 4);
}

bool number_is_decorated(Text text) {
    enum { LONGEST_PREFIX = 5, LONGEST_SUFFIX = 8 };
    size_t start = 0;
    while (start < text.size && is_decoration(text.data[start]))
        start++;
    size_t end = start;
    while (end < text.size &&
           (is_digit(text.data[end]) || text.data[end] == '.' || text.data[end] == ','))
        end++;
    size_t word = end;
    while (word < text.size && is_decoration(text.data[word]))
        word++;
    Text digits = {text.data + start, end - start};
    return start <= LONGEST_PREFIX && text.size - end <= LONGEST_SUFFIX &&
           (split_literal(digits, &(Literal){0}) || number_has_comma(digits)) &&
           is_unit((Text){text.data + word, text.size - word}, word == end);
}

const char *number_hint(Text text) {
    if (!number_has_comma(text))
        return "";
    return "; it has a decimal comma or a thousands separator: set decimal = ',' or '.' to say "
           "which";
}
