#include "unit.h"

#include "define/define.h"

typedef struct {
    Arena arena;
    Tokens tokens;
    char *copy, *error;
} Scanned;

static Scanned scan(const char *text) {
    Scanned s = {.copy = unterminated(text, strlen(text))};
    int rc = tokenize((Text){s.copy, strlen(text)}, &s.arena, &s.tokens, &s.error);
    assert_int_equal(rc == SQLITE_OK, s.error == NULL);
    return s;
}

static void release(Scanned *s) {
    arena_free(&s->arena);
    sqlite3_free(s->error);
    free(s->copy);
}

/* `expected` has each token's kind, as a letter, and its value. */
static void expect(const char *text, const char *expected) {
    static const char letters[] = {
        [TOKEN_WORD] = 'w', [TOKEN_QUOTED] = 'q', [TOKEN_STRING] = 's',
        [TOKEN_BLOB] = 'b', [TOKEN_NUMBER] = 'n', [TOKEN_SYMBOL] = 'y',
    };
    Scanned s = scan(text);
    sqlite3_str *got = sqlite3_str_new(NULL);
    for (int i = 0; i < s.tokens.count; i++) {
        const Token *token = &s.tokens.items[i];
        sqlite3_str_appendf(got, "%s%c:%s", i ? " " : "", letters[token->kind], token->value.data);
    }
    assert_string_equal(s.tokens.count ? sqlite3_str_value(got) : "", expected);
    sqlite3_free(sqlite3_str_finish(got));
    release(&s);
}

static void refuse(const char *text, const char *phrase) {
    Scanned s = scan(text);
    if (!s.error || !strstr(s.error, phrase))
        fail_msg("%.40s: %s", text, s.error ? s.error : "passed");
    release(&s);
}

TEST(words_numbers_and_symbols) {
    expect("größe_1$>=10m", "w:größe_1$ y:>= n:10m");
    expect("1.5e-3-.5+0x1e+2", "n:1.5e-3 y:- n:.5 y:+ n:0x1e y:+ n:2");
    expect("a.b->>c||x'0f'<>x", "w:a y:. w:b y:->> w:c y:|| b:x'0f' y:<> w:x");
}

TEST(quotes_come_off) {
    expect("'it''s' \"a\"\"b\" `c``d` [e \"f] ''", "s:it's q:a\"b q:c`d q:e \"f s:");
    expect("'--(,'", "s:--(,");
}

TEST(comments_are_blanks) {
    expect("a -- b, '\n c /* ( */ d /* open", "w:a w:c w:d");
    expect(" --", "");
}

TEST(lists_split_outside_parentheses) {
    Scanned s = scan("f(a, (b AS c)) as  d , e");
    Tokens first = tokens_take_item(&s.tokens);
    assert_true(text_is(tokens_text(first), "f(a, (b AS c)) as  d"));
    assert_true(text_is(tokens_text(tokens_inside(first, 1)), "a, (b AS c)"));
    assert_int_equal(tokens_find(first, "AS"), first.count - 2);
    assert_int_equal(tokens_find(first, ","), first.count);
    assert_true(text_is(tokens_text(tokens_take_item(&s.tokens)), "e"));
    assert_int_equal(s.tokens.count, 0);
    release(&s);
}

TEST(a_quoted_word_is_a_name_and_no_keyword) {
    Scanned s = scan("\"as\" 1");
    assert_true(token_is_name(s.tokens, 0) && !token_is(s.tokens, 0, "AS"));
    assert_false(token_is_name(s.tokens, 1) || token_is_name(s.tokens, 2));
    release(&s);
}

TEST(unbalanced_text_is_refused) {
    refuse("a 'b''", "quote is never closed");
    refuse("x'", "quote is never closed");
    refuse("[a", "quote is never closed");
    refuse("f((a)", "never closed");
    refuse(")(", "has no (");
}

TEST(limits_are_exact) {
    char *text = sqlite3_mprintf("%.101c%.101c", '(', ')');
    refuse(text, "100 levels");
    text[201] = '\0';
    Scanned s = scan(text + 1);
    assert_true(!s.error && s.tokens.count == 200);
    release(&s);
    sqlite3_free(text);

    text = sqlite3_mprintf("%.65537c", ' ');
    refuse(text, "64 KiB");
    text[65536] = '\0';
    expect(text, "");
    sqlite3_free(text);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(words_numbers_and_symbols),
        cmocka_unit_test(quotes_come_off),
        cmocka_unit_test(comments_are_blanks),
        cmocka_unit_test(lists_split_outside_parentheses),
        cmocka_unit_test(a_quoted_word_is_a_name_and_no_keyword),
        cmocka_unit_test(unbalanced_text_is_refused),
        cmocka_unit_test(limits_are_exact),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
