#include "unit.h"

#include "base/base.h"

static Reader reader_between(const uint8_t *start, const uint8_t *end) {
    return reader_of((Slice){start, (size_t)(end - start)});
}

TEST(stored_integers_have_fixed_bytes) {
    uint8_t bytes[32];
    uint8_t *end = put_fixed(put_signed(put_signed(put_varint(bytes, 300), -1), 64), 0x0102);
    assert_int_equal(end - bytes, 13);
    assert_memory_equal(bytes, "\xac\x02\x01\x80\x01\x02\x01\0\0\0\0\0\0", 13);
}

TEST(integers_of_every_width_come_back) {
    for (int bit = 0; bit < 64; bit++) {
        for (uint64_t less = 0; less < 2; less++) {
            uint64_t value = ((uint64_t)1 << bit) - less;
            uint8_t bytes[3 * MAX_VARINT];
            assert_int_equal(put_varint(bytes, value) - bytes, varint_size(value));
            uint8_t *end = put_signed(put_varint(bytes, value), (int64_t)value);
            Reader reader = reader_between(bytes, put_signed(end, (int64_t)~value));
            assert_int_equal(read_varint(&reader), value);
            assert_int_equal(read_signed(&reader), value);
            assert_int_equal(read_signed(&reader), ~value);
            assert_true(reader_done(&reader) && !reader.bad);
        }
    }
}

TEST(short_or_endless_input_marks_the_reader) {
    uint8_t bytes[MAX_VARINT + 1];
    memset(bytes, 0xff, sizeof bytes);
    for (size_t size = 0; size <= sizeof bytes; size++) {
        Reader reader = reader_of((Slice){bytes, size});
        assert_int_equal(read_varint(&reader), 0);
        assert_true(reader.bad && reader_done(&reader));
    }
    Reader reader = reader_of((Slice){bytes, 7});
    assert_true(read_fixed(&reader) == 0 && reader.bad);
    reader = reader_between(bytes, put_varint(bytes, UINT64_MAX));
    assert_true(read_sized(&reader).size == 0 && reader.bad);
    reader = reader_between(bytes, put_varint(bytes, INT64_MAX));
    assert_true(read_count(&reader) == 0 && reader.bad);
}

static EntryReader entries_between(const uint8_t *start, const uint8_t *end) {
    return (EntryReader){.rest = reader_between(start, end)};
}

static uint8_t *put_entry(uint8_t *start, Position *last, Position at, size_t body_size) {
    uint8_t *body = put_entry_header(start, *last, at, body_size);
    memset(body, (int)at.id, body_size);
    *last = at;
    return body + body_size;
}

TEST(entries_come_back_at_every_length) {
    for (size_t size = 1; size < 300; size++) {
        uint8_t bytes[300 + ENTRY_HEADER_ROOM];
        uint8_t *end = put_entry(bytes, &(Position){0}, (Position){INT64_MIN, 7}, size);
        Entry entry = {0};
        EntryReader reader = entries_between(bytes, end);
        assert_true(read_entry(&reader, &entry) && reader_done(&reader.rest));
        assert_true(entry.at.time == INT64_MIN && entry.at.id == 7 && entry.body.size == size);
        assert_true(entry.body.data == end - size && end[-1] == 7 && *(end - size) == 7);
        reader = entries_between(bytes, end - 1);
        assert_true(!read_entry(&reader, &entry) && reader.rest.bad);
    }
}

TEST(entries_step_any_distance_either_way) {
    const Position places[] = {{0, 1},         {INT64_MAX, 2}, {INT64_MIN, COUNT_LIMIT - 1},
                               {INT64_MAX, 1}, {-1, 300},      {-1, 299}};
    uint8_t bytes[COUNT_OF(places) * ENTRY_HEADER_ROOM], *end = bytes;
    Position last = {0};
    for (size_t i = 0; i < COUNT_OF(places); i++)
        end = put_entry(end, &last, places[i], 0);
    EntryReader reader = entries_between(bytes, end);
    Entry entry;
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        assert_true(read_entry(&reader, &entry));
        assert_memory_equal(&entry.at, &places[i], sizeof entry.at);
    }
    assert_true(!read_entry(&reader, &entry) && !reader.rest.bad);
}

TEST(a_step_to_an_impossible_rowid_is_damage) {
    const int64_t ids[] = {0, -1, COUNT_LIMIT, INT64_MIN};
    for (size_t i = 0; i < COUNT_OF(ids); i++) {
        uint8_t bytes[ENTRY_HEADER_ROOM];
        uint8_t *end = put_entry(bytes, &(Position){0}, (Position){0, ids[i]}, 0);
        EntryReader reader = entries_between(bytes, end);
        assert_true(!read_entry(&reader, &(Entry){0}) && reader.rest.bad);
    }
}

TEST(skipping_stops_at_the_first_rowid_not_less) {
    uint8_t bytes[256];
    uint8_t *end = bytes;
    Position last = {0};
    for (int64_t id = 2; id <= 10; id += 2)
        end = put_entry(end, &last, (Position){-id, id}, 3);
    for (int64_t id = 1; id <= 11; id++) {
        EntryReader reader = entries_between(bytes, end);
        Entry entry = {0};
        skip_entries(&reader, id);
        assert_int_equal(read_entry(&reader, &entry), id <= 10);
        assert_int_equal(entry.at.id, id <= 10 ? id + id % 2 : 0);
        assert_int_equal(entry.at.time, -entry.at.id);
    }
}

TEST(a_checksum_notices_any_bit_and_the_wrong_place) {
    Bytes bytes = {0};
    assert_int_equal(bytes_append(&bytes, (Slice){(const uint8_t *)"some rows", 9}), SQLITE_OK);
    assert_int_equal(checksum_append(&bytes, 0, 42), SQLITE_OK);
    for (size_t bit = 0; bit < bytes.count * 8; bit++) {
        bytes.items[bit / 8] ^= 1 << bit % 8;
        assert_false(checksum_strip(&(Slice){bytes.items, bytes.count}, 42));
        bytes.items[bit / 8] ^= 1 << bit % 8;
    }
    assert_false(checksum_strip(&(Slice){bytes.items, bytes.count}, 43));
    assert_false(checksum_strip(&(Slice){bytes.items, CHECKSUM_BYTES - 1}, 42));
    Slice slice = bytes_slice(&bytes);
    assert_true(checksum_strip(&slice, 42) && slice.size == 9);
    array_free(&bytes);
}

/* Stored files depend on it, whichever xxHash the library was built with. */
TEST(the_hash_is_xxh3) {
    assert_int_equal(hash_bytes((Slice){NULL, 0}, 0), UINT64_C(0x2d06800538d394c2));
    assert_int_equal(hash_bytes((Slice){(const uint8_t *)"abc", 3}, 0),
                     UINT64_C(0x78af5f94892f3950));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stored_integers_have_fixed_bytes),
        cmocka_unit_test(integers_of_every_width_come_back),
        cmocka_unit_test(short_or_endless_input_marks_the_reader),
        cmocka_unit_test(entries_come_back_at_every_length),
        cmocka_unit_test(entries_step_any_distance_either_way),
        cmocka_unit_test(a_step_to_an_impossible_rowid_is_damage),
        cmocka_unit_test(skipping_stops_at_the_first_rowid_not_less),
        cmocka_unit_test(a_checksum_notices_any_bit_and_the_wrong_place),
        cmocka_unit_test(the_hash_is_xxh3),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
