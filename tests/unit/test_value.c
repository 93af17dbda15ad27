#include "unit.h"

#include "base/base.h"

#include <math.h>

/* Pairs of these differ in ways that a careless comparison would miss. */
static const char SAMPLES[] =
    "VALUES (NULL), (0), (0.0), (-0.0), (1), (1.0), (1.5), (-1), (-1.5), (9e999), (-9e999),"
    "  (9007199254740992), (9007199254740993), (9007199254740992.0), (9223372036854775807),"
    "  (9223372036854775808.0), (-9223372036854775808), (-9223372036854775808.0),"
    "  (''), (' '), ('1'), ('a'), ('A'), ('a '), ('ab'), ('B'), ('_'), ('é'), ('É'),"
    "  (printf('%.127c', 'x')), (printf('%.128c', 'x')), (printf('%.128c', 'X')),"
    "  (x''), (x'00'), (x'41'), (x'61'), (x'6120'), (x'ff')";

typedef void Check(const Value *a, const Value *b, int order, Collation collation);

/* Calls `check` on every pair of samples, with the order that SQLite gives them. */
static void for_each_pair(Collation collation, Check *check) {
    sqlite3 *db;
    sqlite3_stmt *pairs;
    char *sql = sqlite3_mprintf("WITH s(v) AS (%s), r AS ("
                                "  SELECT v, dense_rank() OVER (ORDER BY v COLLATE %s) AS n FROM s)"
                                "SELECT a.v, b.v, sign(a.n - b.n) FROM r a, r b",
                                SAMPLES, collation_name(collation));
    assert_int_equal(sqlite3_open(":memory:", &db), SQLITE_OK);
    assert_int_equal(sqlite3_prepare_v2(db, sql, -1, &pairs, NULL), SQLITE_OK);
    int count = 0;
    for (; sqlite3_step(pairs) == SQLITE_ROW; count++) {
        Value a;
        Value b;
        assert_int_equal(value_from_sqlite(sqlite3_column_value(pairs, 0), &a), SQLITE_OK);
        assert_int_equal(value_from_sqlite(sqlite3_column_value(pairs, 1), &b), SQLITE_OK);
        check(&a, &b, sqlite3_column_int(pairs, 2), collation);
    }
    assert_int_equal(count, 38 * 38);
    sqlite3_finalize(pairs);
    sqlite3_close(db);
    sqlite3_free(sql);
}

static void check_order(const Value *a, const Value *b, int order, Collation collation) {
    int got = value_compare(a, b, collation);
    bool same_hash = value_hash(a, collation, 1) == value_hash(b, collation, 1);
    if ((got > 0) - (got < 0) != order || (order == 0 && !same_hash))
        fail_msg("%s and %s", value_quote(a).text, value_quote(b).text);
}

static void check_storage(const Value *a, const Value *b, int order, Collation collation) {
    Arena arena = {0};
    Value values[3] = {*a, *b, value_integer(1)};
    Slice stored = values_encode(values, 2, &arena);
    assert_true(stored.size <= value_room(a) + value_room(b));
    assert_true(values_decode(stored, values, 3, PACK_DECIMALS));
    assert_true(values[0].type == a->type && values[1].type == b->type);
    assert_int_equal(values[2].type, VALUE_NULL);
    check_order(&values[0], a, 0, collation);
    check_order(&values[0], &values[1], order, collation);

    size_t first_size = values_encode(a, 1, &arena).size;
    if (first_size > 1)
        assert_false(values_decode((Slice){stored.data, first_size - 1}, values, 1, PACK_DECIMALS));
    arena_free(&arena);
}

TEST(values_order_as_in_sqlite_and_equal_ones_hash_alike) {
    for_each_pair(COLLATE_BINARY, check_order);
    for_each_pair(COLLATE_NOCASE, check_order);
    for_each_pair(COLLATE_RTRIM, check_order);
}

/* Capitals are looked for a word at a time, in a way that depends on the length. */
TEST(a_capital_in_any_place_hashes_as_its_small_letter) {
    char given[40], folded[sizeof given];
    for (size_t size = 1; size <= sizeof given; size++) {
        for (size_t place = 0; place < size; place++) {
            for (int byte = '!'; byte <= UINT8_MAX; byte++) {
                memset(given, place % 2 ? 0xff : 'z', size);
                memcpy(folded, given, size);
                given[place] = (char)byte;
                folded[place] = (char)(byte >= 'A' && byte <= 'Z' ? byte - 'A' + 'a' : byte);
                assert_int_equal(text_hash_loosely((Text){given, size}, COLLATE_BINARY, 1),
                                 hash_bytes((Slice){(const uint8_t *)folded, size}, 1));
            }
        }
    }
}

TEST(stored_values_come_back_and_cut_ones_are_noticed) {
    for_each_pair(COLLATE_BINARY, check_storage);
}

/* A number is read in one load where 8 bytes are left, and otherwise byte by byte. */
TEST(stored_integers_of_every_width_come_back) {
    for (int bit = 0; bit < 64; bit++) {
        uint64_t power = (uint64_t)1 << bit;
        Value values[] = {value_integer((int64_t)power), value_integer((int64_t)(power - 1)),
                          value_integer((int64_t)-power), value_integer((int64_t)~power)};
        Value back[COUNT_OF(values)];
        uint8_t bytes[COUNT_OF(values) * (1 + MAX_VARINT)];
        size_t size = (size_t)(put_values(bytes, values, COUNT_OF(values)) - bytes);
        assert_true(values_decode((Slice){bytes, size}, back, COUNT_OF(back), PACK_DECIMALS));
        for (size_t i = 0; i < COUNT_OF(values); i++)
            assert_true(back[i].type == VALUE_INTEGER && back[i].integer == values[i].integer);
    }
}

static void expect_same_bits_back(double real) {
    uint8_t bytes[1 + MAX_VARINT];
    Value value = value_real(real);
    Reader reader = reader_of((Slice){bytes, (size_t)(put_value(bytes, &value) - bytes)});
    Value back = read_value(&reader);
    assert_true(back.type == VALUE_REAL && reader_done(&reader));
    assert_memory_equal(&back.real, &real, sizeof real);
}

/* Short decimals have a stored form of their own, which their neighbours must not be given. */
TEST(stored_reals_keep_every_bit) {
    expect_same_bits_back(-0.0);
    uint64_t seed = 1;
    for (int i = 0; i < 20000; i++) {
        double digits = (double)(random_next(&seed) >> i % 64) * (i % 3 ? 1 : -1);
        double decimal = digits / pow(10, random_below(&seed, 9));
        expect_same_bits_back(decimal);
        expect_same_bits_back(nextafter(decimal, INFINITY));
    }
}

TEST(only_whole_reals_in_range_are_integers) {
    int64_t integer = 0;
    assert_true(real_is_integer(-0x1p63, &integer) && integer == INT64_MIN);
    assert_false(real_is_integer(0x1p63, &integer));
    assert_false(real_is_integer(0.5, &integer));
}

static size_t round_trip(const Value *values, size_t count, Packing packing) {
    uint8_t bytes[100];
    Value read[8];
    size_t size = (size_t)(put_packed_values(bytes, values, count, packing) - bytes);
    assert_true(values_decode((Slice){bytes, size}, read, count, packing));
    for (size_t i = 0; i < count; i++)
        assert_true(read[i].type == values[i].type && read[i].integer == values[i].integer);
    return size;
}

TEST(an_average_after_its_sum_and_count_takes_one_byte) {
    Value usual[] = {value_integer(7), value_real(0.5), value_real(0.5 / 7)};
    assert_int_equal(round_trip(usual, 3, PACK_OUTPUTS), 1 + 2 + 1);
    assert_int_equal(round_trip(usual, 3, PACK_DECIMALS), 1 + 2 + 9);
    assert_int_equal(round_trip(usual, 3, PACK_QUICKLY), 1 + 9 + 9);

    Value apart[] = {value_integer(10), value_integer(3), {0}, {0}, value_real(10.0 / 3)};
    assert_int_equal(round_trip(apart, 5, PACK_OUTPUTS), 5);
    apart[4].real = nextafter(apart[4].real, 4);
    assert_int_equal(round_trip(apart, 5, PACK_OUTPUTS), 4 + 9);
}

TEST(an_output_that_is_a_short_number_keeps_four_bits_in_its_tag) {
    static const struct {
        int64_t number;
        size_t size;
    } cases[] = {{64, 2},      {4095, 2},          {4096, 3},    {(1 << 20) - 1, 3},
                 {1 << 20, 4}, {(1 << 28) - 1, 4}, {1 << 28, 5}, {-1, 2},
                 {-129, 3}};
    for (size_t i = 0; i < LENGTH(cases); i++) {
        Value pair[] = {value_integer(cases[i].number), value_real((double)cases[i].number / 100)};
        assert_int_equal(round_trip(pair, 2, PACK_OUTPUTS), 2 * cases[i].size);
    }
    for (int64_t number = -300; number < 5000; number++)
        round_trip((Value[]){value_integer(number), value_real((double)number / 100)}, 2,
                   PACK_OUTPUTS);
    assert_int_equal(round_trip((Value[]){value_real(-0.0)}, 1, PACK_OUTPUTS), 9);
    Value cut;
    assert_false(values_decode((Slice){(const uint8_t[]){176, 1}, 2}, &cut, 1, PACK_OUTPUTS));
}

TEST(an_output_of_text_is_never_taken_for_a_short_number) {
    static const char letters[130] = "abcdefghijklmnopqrstuvwxyz0123456789";
    for (size_t size = 0; size <= sizeof letters; size++) {
        for (Packing packing = PACK_DECIMALS; packing <= PACK_OUTPUTS; packing++) {
            uint8_t bytes[sizeof letters + 3];
            Value text = value_string(VALUE_TEXT, (Text){letters, size}), read;
            size_t stored = (size_t)(put_packed_values(bytes, &text, 1, packing) - bytes);
            assert_int_equal(stored == size + 1, size < (packing == PACK_OUTPUTS ? 32 : 128));
            assert_true(values_decode((Slice){bytes, stored}, &read, 1, packing));
            assert_int_equal(value_compare(&text, &read, COLLATE_BINARY), 0);
        }
    }
}

TEST(a_quotient_with_no_numbers_to_divide_is_damage) {
    /* It is first; it divides by 0; it divides by NULL; and it reaches back too far. */
    static const uint8_t damaged[][3] = {{8, 0, 0}, {65, 64, 12}, {65, 0, 12}, {65, 66, 16}};
    Value read[3];
    for (size_t i = 0; i < LENGTH(damaged); i++)
        assert_false(values_decode((Slice){damaged[i], 3}, read, 3, PACK_OUTPUTS));
    assert_true(values_decode((Slice){(const uint8_t[]){65, 66, 12}, 3}, read, 3, PACK_OUTPUTS));
    assert_true(read[2].real == 0.5);
}

TEST(messages_quote_values_as_sql_does) {
    Value text = value_string(VALUE_TEXT, text_of("it's"));
    Value number = value_integer(-5);
    assert_string_equal(value_quote(&text).text, "'it''s'");
    assert_string_equal(value_quote(&number).text, "-5");
    assert_string_equal(value_quote(&(Value){0}).text, "NULL");

    char quotes[1000];
    memset(quotes, '\'', sizeof quotes);
    text = value_string(VALUE_TEXT, (Text){quotes, sizeof quotes});
    assert_non_null(strstr(value_quote(&text).text, "..."));

    memset(quotes, 'a', 99);
    memcpy(quotes + 99, "\xc3\xa9", 3); /* the cut would fall inside this character */
    assert_non_null(strstr(value_quote(&text).text, "a...'"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_order_as_in_sqlite_and_equal_ones_hash_alike),
        cmocka_unit_test(a_capital_in_any_place_hashes_as_its_small_letter),
        cmocka_unit_test(stored_values_come_back_and_cut_ones_are_noticed),
        cmocka_unit_test(stored_integers_of_every_width_come_back),
        cmocka_unit_test(stored_reals_keep_every_bit),
        cmocka_unit_test(an_average_after_its_sum_and_count_takes_one_byte),
        cmocka_unit_test(an_output_that_is_a_short_number_keeps_four_bits_in_its_tag),
        cmocka_unit_test(an_output_of_text_is_never_taken_for_a_short_number),
        cmocka_unit_test(a_quotient_with_no_numbers_to_divide_is_damage),
        cmocka_unit_test(only_whole_reals_in_range_are_integers),
        cmocka_unit_test(messages_quote_values_as_sql_does),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
