/*
** Text that is not terminated: comparing, trimming and scanning it, and reading numbers from it.
** Nothing here depends on the locale.
**
** A number is first split into a Decimal. That gives either an exact scaled integer or the nearest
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

Scanner scanner_of(Text text) {
    const char *start = text.size ? text.data : "";
    return (Scanner){start, start + text.size};
}

bool scan_minus(Scanner *in) {
    return !scan_char(in, '+') && scan_char(in, '-');
}

Text scan_all_digits(Scanner *in) {
    const char *start = in->at;
    while (scan_at_digit(in))
        in->at++;
    return (Text){start, (size_t)(in->at - start)};
}

/* ---- Numbers --------------------------------------------------------------------------------- */

/* An e with no digits after it is not taken, as it may start a word. */
static int64_t scan_exponent(Scanner *in) {
    Scanner ahead = *in;
    if (!scan_char(&ahead, 'e'))
        return 0;
    bool negative = scan_minus(&ahead);
    Text digits = scan_all_digits(&ahead);
    int64_t exponent = 0;
    for (size_t i = 0; i < digits.size && exponent < INT32_MAX; i++)
        exponent = exponent * 10 + (digits.data[i] - '0');
    if (digits.size)
        *in = ahead;
    return negative ? -exponent : exponent;
}

bool scan_decimal(Scanner *in, bool comma, Decimal *out) {
    *out = (Decimal){.whole = scan_all_digits(in)};
    if (scan_char(in, '.') || (comma && scan_char(in, ',')))
        out->fraction = scan_all_digits(in);
    out->point = (int64_t)out->whole.size + scan_exponent(in);
    return out->whole.size + out->fraction.size > 0;
}

static int64_t decimal_size(const Decimal *number) {
    return (int64_t)(number->whole.size + number->fraction.size);
}

/* The digits go on as zeros on both sides. */
static int decimal_digit(const Decimal *number, int64_t i) {
    int64_t split = (int64_t)number->whole.size;
    if (i < 0 || i >= decimal_size(number))
        return 0;
    return (i < split ? number->whole.data[i] : number->fraction.data[i - split]) - '0';
}

/* The fraction is worked from its last digit up. If the product is whole then so is every step. */
bool decimal_scale(const Decimal *number, int64_t factor, Wide *out) {
    int64_t size = decimal_size(number), fraction = 0;
    Wide whole = 0;
    bool exact = true;
    for (int64_t i = 0; i < number->point && whole < UNBOUNDED && (i < size || whole); i++)
        whole = whole * 10 + decimal_digit(number, i) * factor;
    for (int64_t i = size - 1; i >= number->point && (i >= 0 || fraction); i--) {
        fraction += decimal_digit(number, i) * factor;
        exact &= fraction % 10 == 0;
        fraction /= 10;
    }
    *out = wide_min(whole + fraction, UNBOUNDED);
    return exact;
}

/* strtod() takes its decimal point from the locale, so it is given digits and an exponent only. */
static double decimal_to_double(const Decimal *number) {
    /* No digit after this many can change how a double rounds, except by being non-zero. */
    enum { DECIDING_DIGITS = 780 };
    char digits[DECIDING_DIGITS + 32];
    int64_t size = decimal_size(number), zeros = 0, used = 0;
    while (zeros + 1 < size && decimal_digit(number, zeros) == 0)
        zeros++;
    for (int64_t i = zeros; i < size; i++) {
        if (used < DECIDING_DIGITS)
            digits[used++] = (char)('0' + decimal_digit(number, i));
        else if (decimal_digit(number, i))
            digits[used - 1] = '1';
    }
    sqlite3_snprintf(32, digits + used, "e%lld", (sqlite3_int64)(number->point - zeros - used));
    return strtod(digits, NULL);
}

typedef struct {
    Decimal size;
    bool negative;
    bool plain; /* no point and no exponent */
} Literal;

static bool split_literal(Text text, Literal *out) {
    Scanner in = scanner_of(text);
    out->negative = scan_minus(&in);
    bool found = scan_decimal(&in, false, &out->size) && scan_done(&in);
    out->plain = out->size.whole.data + out->size.whole.size == in.end;
    return found;
}

static Wide literal_scaled(const Literal *literal, int64_t factor) {
    Wide size;
    bool exact = decimal_scale(&literal->size, factor, &size);
    return literal->negative ? -size - !exact : size;
}

OUT_OF_LINE bool number_parse(Text text, Value *out) {
    Literal literal;
    if (!split_literal(text, &literal))
        return false;
    Wide whole = literal.plain ? literal_scaled(&literal, 1) : UNBOUNDED;
    if (whole == saturate(whole))
        *out = value_integer((int64_t)whole);
    else
        *out = value_real((literal.negative ? -1 : 1) * decimal_to_double(&literal.size));
    return true;
}

bool number_parse_scaled(Text text, int64_t factor, Wide *out) {
    Literal literal;
    if (!split_literal(text, &literal))
        return false;
    *out = literal_scaled(&literal, factor);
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
    Scanner in = scanner_of(text);
    bool comma = false;
    scan_minus(&in);
    while (scan_all_digits(&in).size) {
        if (scan_done(&in))
            return comma;
        if (scan_char(&in, ','))
            comma = true;
        else if (!scan_char(&in, '.') && !scan_char(&in, ' '))
            return false;
    }
    return false;
}

bool number_is_too_long(Text text) {
    Literal literal;
    if (!split_literal(text, &literal) || !literal.plain)
        return false;
    Wide whole = literal_scaled(&literal, 1);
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
