/*
** Cuts SQL text into tokens, finds the function calls among them, and says which mean a built-in.
**
** The rules are SQLite's, except that a number takes the letters after it, so that 10m is one
** token. Each "(" records how far away its ")" is. That is all the tree there is: the rest of the
** library steps over parentheses, and leaves the grammar of expressions to SQLite.
*/
#include "define/define.h"

static bool is_word_start(char c) {
    return (lower(c) >= 'a' && lower(c) <= 'z') || c == '_' || (c & 0x80);
}

static bool is_word_part(char c) {
    return is_word_start(c) || is_digit(c) || c == '$';
}

static char char_at(Text text, size_t index) {
    return (char)(index < text.size ? text.data[index] : '\0');
}

static bool starts_with(Text text, size_t index, const char *prefix) {
    size_t size = strlen(prefix);
    return text.size - index >= size && memcmp(text.data + index, prefix, size) == 0;
}

static size_t index_after(Text text, size_t index, const char *end) {
    for (; index < text.size; index++)
        if (starts_with(text, index, end))
            return index + strlen(end);
    return text.size;
}

static Text skip_blanks(Text text) {
    size_t index = 0;
    while (index < text.size) {
        if (is_space(text.data[index]))
            index++;
        else if (starts_with(text, index, "\xEF\xBB\xBF"))
            index += 3;
        else if (starts_with(text, index, "--"))
            index = index_after(text, index + 2, "\n");
        else if (starts_with(text, index, "/*"))
            index = index_after(text, index + 2, "*/");
        else
            break;
    }
    return (Text){text.data + index, text.size - index};
}

/* 0 if the quote at `start` is never closed. */
static size_t quoted_size(Text text, size_t start) {
    char close = (char)(text.data[start] == '[' ? ']' : text.data[start]);
    for (size_t i = start + 1; i < text.size; i++) {
        if (text.data[i] != close)
            continue;
        if (close == ']' || char_at(text, i + 1) != close)
            return i + 1;
        i++;
    }
    return 0;
}

static size_t number_size(Text text) {
    bool hex = lower(char_at(text, 1)) == 'x';
    size_t size = 1;
    for (;; size++) {
        char c = char_at(text, size);
        bool sign = (c == '+' || c == '-') && !hex && lower(text.data[size - 1]) == 'e';
        if (!is_word_part(c) && c != '.' && !sign)
            return size;
    }
}

static size_t symbol_size(Text text) {
    static const char *const LONG[] = {"->>", "->", "<=", ">=", "<>", "!=", "==", "||", "<<", ">>"};
    for (size_t i = 0; i < COUNT_OF(LONG); i++)
        if (starts_with(text, 0, LONG[i]))
            return strlen(LONG[i]);
    return 1;
}

static size_t token_size(Text text, TokenKind *kind) {
    char first = text.data[0];
    if (first == '\'' || first == '"' || first == '`' || first == '[') {
        *kind = first == '\'' ? TOKEN_STRING : TOKEN_QUOTED;
        return quoted_size(text, 0);
    }
    if (lower(first) == 'x' && char_at(text, 1) == '\'') {
        *kind = TOKEN_BLOB;
        return quoted_size(text, 1);
    }
    if (is_digit(first) || (first == '.' && is_digit(char_at(text, 1)))) {
        *kind = TOKEN_NUMBER;
        return number_size(text);
    }
    *kind = is_word_start(first) ? TOKEN_WORD : TOKEN_SYMBOL;
    if (*kind == TOKEN_SYMBOL)
        return symbol_size(text);
    size_t size = 1;
    while (is_word_part(char_at(text, size)))
        size++;
    return size;
}

bool token_scan(Text *text, TokenKind *kind, Text *token) {
    *text = skip_blanks(*text);
    size_t size = text->size ? token_size(*text, kind) : 0;
    *token = (Text){text->data, size};
    *text = (Text){text->data + size, text->size - size};
    return size > 0;
}

static int set_value(Token *token, Arena *arena) {
    char *value = arena_text(arena, token->text.data, token->text.size);
    if (!value)
        return SQLITE_NOMEM;
    size_t size = token->text.size;
    if (token->kind == TOKEN_STRING || token->kind == TOKEN_QUOTED) {
        char quote = value[size - 1];
        size = 0;
        for (size_t i = 1; i + 1 < token->text.size; i += 1 + (token->text.data[i] == quote))
            value[size++] = token->text.data[i];
        value[size] = '\0';
    }
    token->value = (Text){value, size};
    return SQLITE_OK;
}

static int match_parentheses(Token *items, int count, char **error) {
    Tokens tokens = {items, count};
    int open[MAX_NESTING], depth = 0;
    for (int i = 0; i < count; i++) {
        if (token_is(tokens, i, "(")) {
            if (depth == MAX_NESTING)
                return fail(error, SQLITE_ERROR, "too deep: the limit is %d levels of nesting",
                            MAX_NESTING);
            open[depth++] = i;
        } else if (token_is(tokens, i, ")")) {
            if (depth == 0)
                return fail(error, SQLITE_ERROR, "a ) has no ( before it");
            depth--;
            items[open[depth]].span = i - open[depth];
        }
    }
    return depth ? fail(error, SQLITE_ERROR, "a ( is never closed") : SQLITE_OK;
}

int tokenize(Text text, Arena *arena, Tokens *out, char **error) {
    if (text.size > MAX_DEFINITION_BYTES)
        return fail(error, SQLITE_TOOBIG, "the definition is too long: the limit is 64 KiB");
    if (memchr(text.data, '\0', text.size))
        return fail(error, SQLITE_ERROR, "the definition has a NUL character");
    int count = 0;
    Token token = {0};
    Text rest = text;
    while (token_scan(&rest, &token.kind, &token.text))
        count++;
    if (rest.size)
        return fail(error, SQLITE_ERROR, "a quote is never closed: %.*s",
                    rest.size < 40 ? (int)rest.size : 40, rest.data);
    Token *items = arena_object(arena, sizeof(Token) * ((size_t)count + 1));
    if (!items)
        return SQLITE_NOMEM;
    for (Token *item = items; token_scan(&text, &item->kind, &item->text); item++)
        TRY(set_value(item, arena));
    *out = (Tokens){items, count};
    return match_parentheses(items, count, error);
}

bool token_is(Tokens tokens, int index, const char *word) {
    return index >= 0 && index < tokens.count && text_is(tokens.items[index].text, word);
}

bool word_among(Text word, const char *list) {
    for (size_t size; *list; list += size + (list[size] == ' ')) {
        size = strcspn(list, " ");
        if (text_same(word, (Text){list, size}))
            return true;
    }
    return false;
}

bool token_among(Tokens tokens, int index, const char *list) {
    return index >= 0 && index < tokens.count && word_among(tokens.items[index].text, list);
}

bool token_is_name(Tokens tokens, int index) {
    return index >= 0 && index < tokens.count && tokens.items[index].kind <= TOKEN_STRING;
}

int tokens_find(Tokens tokens, const char *word) {
    for (int i = 0; i < tokens.count; i += 1 + tokens.items[i].span)
        if (token_is(tokens, i, word))
            return i;
    return tokens.count;
}

Tokens tokens_take_item(Tokens *list) {
    int comma = tokens_find(*list, ",");
    Tokens item = tokens_slice(*list, 0, comma);
    *list = tokens_slice(*list, comma + (comma < list->count), list->count);
    return item;
}

Text tokens_text(Tokens tokens) {
    if (tokens.count == 0)
        return text_of("");
    Text first = tokens.items[0].text, last = tokens.items[tokens.count - 1].text;
    return (Text){first.data, (size_t)(last.data - first.data) + last.size};
}

/* ---- Function calls -------------------------------------------------------------------------- */

bool call_starts_at(Tokens tokens, int index) {
    bool is_clause = token_among(tokens, index, "FILTER OVER") && token_is(tokens, index - 1, ")");
    return token_is_name(tokens, index) && tokens.items[index].kind != TOKEN_STRING &&
           token_is(tokens, index + 1, "(") && !is_clause;
}

static void parse_arguments(Tokens args, CallSyntax *call) {
    call->distinct = token_is(args, 0, "DISTINCT");
    if (call->distinct || token_is(args, 0, "ALL") || (args.count == 1 && token_is(args, 0, "*")))
        args = tokens_slice(args, 1, args.count);
    call->ordered = tokens_find(args, "ORDER") < args.count;
    call->args = tokens_slice(args, 0, tokens_find(args, "ORDER"));
    for (Tokens list = call->args; list.count; tokens_take_item(&list))
        call->arg_count++;
    call->arg_count += token_is(call->args, call->args.count - 1, ",");
}

/* If `keyword (...)` stands at *index, gives what it encloses and moves past it. */
static bool take_clause(Tokens tokens, int *index, const char *keyword, Tokens *inside) {
    if (!token_is(tokens, *index, keyword) || !token_is(tokens, *index + 1, "("))
        return false;
    *inside = tokens_inside(tokens, *index + 1);
    *index += inside->count + 3;
    return true;
}

int call_parse(Tokens tokens, int index, CallSyntax *out, char **error) {
    *out = (CallSyntax){.name = tokens.items[index].value};
    parse_arguments(tokens_inside(tokens, index + 1), out);
    int end = index + 2 + tokens.items[index + 1].span;
    Tokens filter;
    if (take_clause(tokens, &end, "FILTER", &filter)) {
        if (!token_is(filter, 0, "WHERE") || filter.count == 1)
            return fail(error, SQLITE_ERROR, "a filter reads like FILTER (WHERE condition)");
        out->filter = tokens_slice(filter, 1, filter.count);
    }
    out->has_over = take_clause(tokens, &end, "OVER", &out->over);
    if (!out->has_over && token_is(tokens, end, "OVER"))
        return fail(
            error, SQLITE_ERROR,
            "OVER takes no named window; write the range out, as in OVER (before = 1 hour)");
    if (out->has_over && token_is(tokens, end, "FILTER"))
        return fail(error, SQLITE_ERROR, "FILTER goes before OVER");
    out->whole = tokens_slice(tokens, index, end);
    return SQLITE_OK;
}

Tokens call_argument(const CallSyntax *call, int index) {
    Tokens list = call->args, item = tokens_take_item(&list);
    while (index-- > 0)
        item = tokens_take_item(&list);
    return item;
}

Text call_text(const CallSyntax *call) {
    return tokens_text(tokens_slice(call->whole, 0, call->whole.items[1].span + 2));
}

bool is_anchor_prefix(Tokens tokens, int index) {
    return token_is_name(tokens, index) && text_is(tokens.items[index].value, "anchor") &&
           token_is(tokens, index + 1, ".");
}

bool mentions_anchor(Tokens tokens) {
    for (int i = 0; i < tokens.count; i++)
        if (is_anchor_prefix(tokens, i))
            return true;
    return false;
}

/* ---- Names that an application may take ------------------------------------------------------ */

int builtin_list_add(Bytes *list, Text name) {
    TRY(bytes_append(list, text_bytes(name)));
    return bytes_append(list, string_bytes(" "));
}

/* This list is closed: a name that was added to it would change views that exist. */
bool name_is_reserved(Text name) {
    return word_among(name, "count sum total avg min max arg_min arg_max first last var_samp "
                            "variance var_pop stddev_samp stddev stddev_pop corr regr_slope "
                            "median percentile");
}

bool meaning_is_own(const Meanings *meanings, Text name) {
    return meanings->builtins && !word_among(name, meanings->builtins) && !name_is_reserved(name);
}
