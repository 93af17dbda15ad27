/* Packed columns give back what went in, in few bytes, and survive any damage. */
#include "unit.h"

#include <math.h>
#include <stdio.h>

#include "pack/pack.h"

enum { MOST = 700 };

static int64_t divisors[MOST];
static Arena texts;

typedef Value Maker(uint64_t *seed, size_t index);

static Value text_like(const char *format, int number) {
    char text[400];
    size_t size = (size_t)snprintf(text, sizeof text, format, number);
    return value_string(VALUE_TEXT, (Text){arena_text(&texts, text, size), size});
}

static Value nulls(uint64_t *seed, size_t index) {
    (void)seed, (void)index;
    return (Value){0};
}

static Value any_width(uint64_t *seed, size_t index) {
    return value_integer((int64_t)random_next(seed) >> (index / 128 * 7 + divisors[0] * 9) % 64);
}

static Value jittered_times(uint64_t *seed, size_t index) {
    return value_integer(1709251200000 + (int64_t)index * 10000 + random_below(seed, 50));
}

static Value whole_minutes(uint64_t *seed, size_t index) {
    return value_integer(((int64_t)index * 4 + random_below(seed, 4)) * 60000);
}

static Value outliers(uint64_t *seed, size_t index) {
    static const int64_t EXTREMES[] = {INT64_MIN, INT64_MAX, -1000000};
    return value_integer(index % 50 == 7 ? EXTREMES[random_below(seed, 3)] : random_below(seed, 8));
}

static Value wide_ids(uint64_t *seed, size_t index) {
    (void)index;
    return value_integer((int64_t)hash_integer((uint64_t)random_below(seed, 16), 0));
}

static Value tenths(uint64_t *seed, size_t index) {
    static const double ODD[] = {-0.0, INFINITY, 5e-324, M_PI};
    return value_real(index % 100 == 99 ? ODD[random_below(seed, 4)]
                                        : (random_below(seed, 200) - 50) / 10.0);
}

static Value sums(uint64_t *seed, size_t index) {
    double sum = 0;
    for (int64_t i = 0; i < divisors[index]; i++)
        sum += (200 + random_below(seed, 20)) / 10.0;
    return value_real(sum);
}

static Value means(uint64_t *seed, size_t index) {
    return value_real(sums(seed, index).real / (double)divisors[index]);
}

static Value doubles(uint64_t *seed, size_t index) {
    (void)index;
    return value_real((double)(random_next(seed) >> 11) * 0x1p-53);
}

static Value names(uint64_t *seed, size_t index) {
    (void)index;
    return text_like("sensor/building/%04d", random_below(seed, 30));
}

static Value long_prefixes(uint64_t *seed, size_t index) {
    return text_like("%0300d", index < 100 ? 0 : random_below(seed, 1000));
}

static Value anything(uint64_t *seed, size_t index) {
    static Maker *const MAKERS[] = {nulls, any_width, tenths, means, names, names, long_prefixes};
    Value value = MAKERS[random_below(seed, LENGTH(MAKERS))](seed, index);
    if (value.type == VALUE_TEXT) {
        value.size = random_below(seed, 9) ? value.size : 0;
        value.type = random_below(seed, 3) ? VALUE_TEXT : VALUE_BLOB;
        value.json = value.type == VALUE_TEXT && random_below(seed, 2);
    }
    return value;
}

static const struct {
    Maker *make;
    size_t bits; /* that a value may take, in the longest column */
} KINDS[] = {{nulls, 1},     {any_width, 65}, {jittered_times, 8}, {whole_minutes, 4},
             {outliers, 8},  {wide_ids, 7},   {tenths, 11},        {sums, 13},
             {means, 15},    {doubles, 57},   {names, 7},          {long_prefixes, 250},
             {anything, 400}};

static void check_span(Packed column, const Value *values, size_t first, size_t count) {
    static Value got[MOST];
    Arena arena = {0};
    assert_int_equal(unpack_values(column, first, count, got, &arena), SQLITE_OK);
    for (size_t i = 0; i < count; i++) {
        const Value *want = &values[first + i];
        assert_true(got[i].type == want->type && got[i].json == want->json);
        assert_int_equal(got[i].size, want->size);
        if (value_is_number(want))
            assert_int_equal(got[i].integer, want->integer);
        else if (want->size)
            assert_memory_equal(got[i].bytes, want->bytes, want->size);
    }
    arena_free(&arena);
}

/* The column has nothing after its last byte. */
static Packed make_column(Maker *make, uint64_t *seed, Value *values, size_t count) {
    Bytes bytes = {0};
    for (size_t i = 0; i < count; i++) {
        divisors[i] = 6 + random_below(seed, 2);
        values[i] = make(seed, i);
    }
    assert_int_equal(pack_values(&bytes, values, count, divisors, &texts), SQLITE_OK);
    Reader reader = reader_of(bytes_slice(&bytes));
    Packed column = read_packed(&reader, count);
    assert_true(reader_done(&reader) && !reader.bad);
    column.bytes.data =
        (const uint8_t *)unterminated((const char *)column.bytes.data, column.bytes.size);
    array_free(&bytes);
    return column;
}

TEST(every_span_comes_back_exactly_from_few_bytes) {
    static const size_t COUNTS[] = {1, 2, 3, 17, 127, 128, 129, 257, MOST};
    static Value values[MOST];
    uint64_t seed = 1;
    for (size_t round = 0; round < 10 * LENGTH(KINDS) * LENGTH(COUNTS); round++) {
        size_t kind = round % LENGTH(KINDS), count = COUNTS[round / LENGTH(KINDS) % LENGTH(COUNTS)];
        Packed column = make_column(KINDS[kind].make, &seed, values, count);
        if (count == MOST && column.bytes.size * 8 > KINDS[kind].bits * count)
            fail_msg("kind %zu takes %zu bytes", kind, column.bytes.size);
        check_span(column, values, 0, count);
        for (int i = 0; i < 6; i++) {
            size_t first = (size_t)random_below(&seed, (int)count);
            check_span(column, values, first,
                       i % 2 ? 1 : 1 + (size_t)random_below(&seed, (int)(count - first)));
        }
        free((void *)column.bytes.data);
        arena_free(&texts);
    }
}

TEST(a_progression_of_any_length_takes_a_few_bytes) {
    static int64_t integers[MAX_PACKED];
    for (size_t i = 0; i < MAX_PACKED; i++)
        integers[i] = (int64_t)((uint64_t)INT64_MAX - 9 + 3 * i);
    Bytes bytes = {0};
    assert_int_equal(pack_integers(&bytes, integers, MAX_PACKED), SQLITE_OK);
    assert_true(bytes.count <= 13);
    Reader reader = reader_of(bytes_slice(&bytes));
    int64_t last;
    assert_true(unpack_integers(read_packed(&reader, MAX_PACKED), MAX_PACKED - 1, 1, &last));
    assert_int_equal(last, integers[MAX_PACKED - 1]);
    array_free(&bytes);
}

TEST(damage_is_an_error_or_other_values) {
    static Value values[MOST];
    uint64_t seed = 2;
    int errors = 0;
    for (size_t round = 0; round < 300 * LENGTH(KINDS); round++) {
        size_t count = 1 + (size_t)random_below(&seed, 200);
        Packed column = make_column(KINDS[round % LENGTH(KINDS)].make, &seed, values, count);
        int reach = round % 2 && column.bytes.size > 12 ? 12 : (int)column.bytes.size;
        ((uint8_t *)column.bytes.data)[random_below(&seed, reach)] = (uint8_t)random_next(&seed);
        int rc = unpack_values(column, 0, count, values, &texts);
        assert_true(rc == SQLITE_OK || rc == SQLITE_CORRUPT_VTAB);
        for (size_t i = 0; rc == SQLITE_OK && i < count; i++)
            value_hash(&values[i], COLLATE_BINARY, 0);
        errors += rc != SQLITE_OK;
        free((void *)column.bytes.data);
        arena_free(&texts);
    }
    assert_true(errors > 300);
}

/* Entries of every kind, with ragged records and times in a few spellings, some of them wrong. */
static void make_rows(uint64_t *seed, size_t count, bool corrects, Rows *out) {
    static const char *const SPELLINGS[] = {"2024-03-01T00:00:%02d.000Z", "01.03.2024 01:00:%02d",
                                            "2024-03-01", "%d is no time at all"};
    int usual = random_below(seed, LENGTH(SPELLINGS)), odds = 1 + random_below(seed, 40);
    Row row = {.at = {1709251200000, 10}};
    for (size_t i = 0; i < count; i++) {
        bool odd = random_below(seed, odds) == 0;
        row.stamp = (Stamp){odd ? NO_CLOCK : row.at.time, row.at.id - (odd ? 3 : 0), odd ? 2 : 0};
        row.at = (Position){odd ? (int64_t)random_next(seed) : 1709251200000 + 1000 * ((int)i % 60),
                            row.at.id + 1 + odd};
        row.at.time = i ? row.at.time : 1709251200000;
        row.kind = odd && corrects ? (unsigned)random_below(seed, 4) : KIND_ROW;
        Value values[] = {names(seed, i), text_like(SPELLINGS[odd ? 3 : usual], (int)i % 60),
                          tenths(seed, i), anything(seed, i)};
        row.key_size = (uint32_t)values_encode(values, 1, &texts).size;
        Slice record = values_encode(values, odd ? 1 + (size_t)random_below(seed, 4) : 4, &texts);
        assert_int_equal(rows_encode_entry(out, &row, 1 + random_below(seed, 9), record),
                         SQLITE_OK);
    }
}

static int copy_span(Slice bytes, size_t first, bool quickly, Rows *out) {
    PackedRows packed = {0};
    int rc = packed_rows_open(&packed, bytes);
    if (rc == SQLITE_OK && first < packed.total)
        rc = packed_rows_seek(&packed, first, packed.total - first);
    if (rc == SQLITE_OK && packed.count)
        rc = (quickly ? packed_rows_copy_quickly : packed_rows_copy)(&packed, 0, packed.count, out);
    packed_rows_free(&packed);
    return rc;
}

static void expect_same_row(const Row *got, const Row *want) {
    Value values[4];
    assert_true(values_decode(row_record(got), values, LENGTH(values), PACK_QUICKLY));
    Slice again = values_encode(values, LENGTH(values), &texts);
    assert_true(values_decode(row_record(want), values, LENGTH(values), PACK_DECIMALS));
    assert_true(slice_equal(again, values_encode(values, LENGTH(values), &texts)));
    assert_true(slice_equal(row_key(got), row_key(want)));
    assert_memory_equal(&got->at, &want->at, sizeof got->at);
    assert_memory_equal(&got->stamp, &want->stamp, sizeof got->stamp);
    assert_true(got->kind == want->kind && row_target(got) == row_target(want));
}

TEST(rows_come_back_byte_for_byte_unless_damaged) {
    static Sortable listed[MOST];
    uint64_t seed = 3;
    for (int round = 0; round < 200; round++) {
        size_t count = 1 + (size_t)random_below(&seed, 200);
        size_t first = (size_t)random_below(&seed, (int)count);
        Rows rows = {0}, got = {0};
        Bytes bytes = {0};
        make_rows(&seed, count, round % 2, &rows);
        for (size_t i = 0; i < count; i++)
            listed[i].item = &rows.items[i];
        assert_int_equal(pack_rows(&bytes, listed, count, &texts), SQLITE_OK);
        uint8_t *exact = (uint8_t *)unterminated((const char *)bytes.items, bytes.count);
        assert_int_equal(copy_span((Slice){exact, bytes.count}, first, false, &got), SQLITE_OK);
        assert_int_equal(got.count, count - first);
        for (size_t i = 0; i < got.count; i++) {
            Entry a = row_entry(&got.items[i]), b = row_entry(&rows.items[first + i]);
            assert_true(a.at.time == b.at.time && a.at.id == b.at.id &&
                        slice_equal(a.body, b.body));
        }
        rows_clear(&got);
        assert_int_equal(copy_span((Slice){exact, bytes.count}, first, true, &got), SQLITE_OK);
        assert_int_equal(got.count, count - first);
        for (size_t i = 0; i < got.count; i++)
            expect_same_row(&got.items[i], &rows.items[first + i]);
        for (int i = 0; i < 10; i++) {
            exact[random_below(&seed, (int)bytes.count)] = (uint8_t)random_next(&seed);
            int rc = copy_span((Slice){exact, bytes.count}, first, i % 2, &got);
            assert_true(rc == SQLITE_OK || rc == SQLITE_CORRUPT_VTAB);
        }
        free(exact);
        array_free(&bytes);
        rows_free(&rows);
        rows_free(&got);
        arena_free(&texts);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_span_comes_back_exactly_from_few_bytes),
        cmocka_unit_test(a_progression_of_any_length_takes_a_few_bytes),
        cmocka_unit_test(damage_is_an_error_or_other_values),
        cmocka_unit_test(rows_come_back_byte_for_byte_unless_damaged),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
