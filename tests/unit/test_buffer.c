#include "logged_stream.h"

#include <sys/stat.h>

static Expected expected[MOST_ENTRIES];

static void check_scan(LoggedStream *s, int by, int text, bool by_hash, const Scan *scan) {
    const StreamDef *def = &s->defs[by];
    uint8_t room[16];
    Key key = key_with(def, text, room);
    BufferCursor cursor = by_hash ? buffer_hash_cursor(&s->buffer, def, SECTION_ROWS, key.hash)
                                  : buffer_cursor(&s->buffer, def, key);
    unsigned keys = by_hash && text != 3 ? 1 << 1 | 1 << 2 | 1 << 4 : 1U << text;
    size_t count = logged_expect(s, by, keys, scan, expected);
    const Row *row;
    CHECK(cursor.source.seek(&cursor.source, scan, &message));
    for (size_t i = 0; i < count; i++) {
        CHECK(cursor.source.next(&cursor.source, &row, &message));
        assert_row(def, row, &expected[i]);
    }
    CHECK(cursor.source.next(&cursor.source, &row, &message));
    assert_null(row);
    cursor.source.pause(&cursor.source);
}

static void check_random_scan(LoggedStream *s, uint64_t *seed, int times) {
    Scan scan = random_scan(s, seed, times);
    scan.raw = random_below(seed, 3) == 0;
    if (scan.raw && random_below(seed, 2))
        scan.first_id = 1 + random_below(seed, (int)s->head.last_id + 1);
    int by = random_below(seed, 2), text = 1 + random_below(seed, 3);
    check_scan(s, by, text, random_below(seed, 4) == 0, &scan);
}

static int is_any(void *context, int64_t id, const Value *values, bool *out, char **error) {
    (void)context, (void)id, (void)values, (void)error;
    *out = true;
    return SQLITE_OK;
}

static int is_live(void *context, int64_t id, const Value *values, bool *live, char **error) {
    (void)values, (void)error;
    LoggedStream *s = context;
    *live = logged_is_live(logged_latest(s, id, s->head.last_id));
    Scan scan = {start_of(s->entries[id].time), s->entries[id].time, false, 1, INT64_MAX, false};
    check_scan(s, BY_KEY, s->entries[id].keys[BY_KEY], false, &scan);
    return SQLITE_OK;
}

/* Adds a row unless a live one has its unique value, as a stream would. */
static void insert(LoggedStream *s, uint64_t *seed, int64_t time) {
    Logged entry = {.time = time, .unique = random_below(seed, 400), .x = random_below(seed, 1000)};
    entry.keys[BY_KEY] = 1 + random_below(seed, 4);
    entry.keys[BY_GROUP] = random_below(seed, 4);
    int64_t holder = 0, found;
    for (int64_t id = 1; id <= s->head.last_id; id++)
        if (s->entries[id].unique == entry.unique)
            holder = logged_is_live(&s->entries[id]) ? s->entries[id].target : 0;
    Value values[5];
    logged_values(&entry, values);
    CHECK(buffer_find_unique(&s->buffer, values, INT64_MIN, is_live, s, &found, &message));
    assert_int_equal(found, holder);
    if (!found)
        logged_add(s, entry);
}

static void undo_some(LoggedStream *s, uint64_t *seed) {
    int64_t unsaved = (int64_t)(s->buffer.tail.count - s->saved);
    int64_t last = s->head.last_id - random_below(seed, (int)(unsaved < 5 ? unsaved : 5) + 1);
    last -= s->entries[last].kind == KIND_RETRACT;
    buffer_truncate(&s->buffer, last);
    s->head.last_id = s->head.accepted = last;
}

static void play(uint64_t seed) {
    bool in_file = seed % 2;
    int times = seed % 3 ? 200 : 4, run_every = seed % 5 ? 12 : 150;
    LoggedStream *s = logged_new(in_file);
    for (int step = 0; step < 700; step++) {
        int choice = random_below(&seed, 100), last = (int)s->head.last_id;
        if (choice < 40)
            insert(s, &seed, choice < 8 ? random_below(&seed, times) : step * times / 700);
        else if (choice < 65)
            logged_correct(s, random_below(&seed, choice < 45 && last > 4 ? 4 : last + 1), &seed);
        else if (choice < 70)
            undo_some(s, &seed);
        else if (choice == 70 && in_file)
            logged_reconnect(s, SQLITE_OPEN_READWRITE);
        else if (choice == 71)
            CHECK(buffer_wipe(&s->buffer, &message));
        else
            check_random_scan(s, &seed, times);
        if (random_below(&seed, run_every) == 0)
            logged_make_run(s, random_below(&seed, 10) == 0);
    }
    logged_save(s);
    CHECK(buffer_check(&s->buffer, &message));
    logged_free(s);
}

TEST(scans_agree_with_playing_the_log) {
    for (uint64_t seed = 0; seed < 45; seed++)
        play(seed);
}

TEST(undone_rows_give_back_their_memory) {
    LoggedStream *s = logged_new(false);
    Scan all = {start_of(INT64_MIN), INT64_MAX, false, 1, INT64_MAX, false};
    int64_t early = 0, found;
    for (int round = 0; round < 20000; round++) {
        Logged entry = {.time = round % 7, .unique = round, .keys = {1, 1}};
        Value values[5];
        logged_values(&entry, values);
        logged_add(s, entry);
        CHECK(buffer_find_unique(&s->buffer, values, 0, is_any, NULL, &found, &message));
        assert_int_equal(found, s->head.last_id);
        check_scan(s, BY_GROUP, 1, false, &all);
        if (round >= 8)
            buffer_truncate(&s->buffer, s->head.accepted = s->head.last_id = 8);
        early = round == 8 ? sqlite3_memory_used() : early;
    }
    assert_in_range(sqlite3_memory_used(), 0, early + 200000);
    logged_free(s);
}

static void fill(LoggedStream *s, int rows) {
    for (int i = 0; i < rows; i++) {
        logged_add(s, (Logged){.time = i, .unique = i, .keys = {1, 1 + i % 3}});
        if (i % 10 == 9)
            logged_make_run(s, false);
    }
}

static int refuse_log(void *context, int action, const char *table, const char *column,
                      const char *schema, const char *trigger) {
    (void)context, (void)column, (void)schema, (void)trigger;
    return action == SQLITE_READ && strcmp(table, "s_log") == 0 ? SQLITE_DENY : SQLITE_OK;
}

/* Fails unless all of both indexes is in the file. */
static void read_without_the_log(LoggedStream *s) {
    Scan all = {start_of(INT64_MIN), INT64_MAX, false, 1, INT64_MAX, false};
    logged_reconnect(s, SQLITE_OPEN_READONLY);
    sqlite3_set_authorizer(s->db, refuse_log, NULL);
    check_scan(s, BY_KEY, 1, false, &all);
    check_scan(s, BY_GROUP, 2, false, &all);
}

static void use_other_key(LoggedStream *s) {
    check_scan(s, BY_GROUP, 2, false, &(Scan){start_of(0), 0, false, 1, INT64_MAX, false});
}

TEST(an_index_in_use_is_kept_up_through_merges) {
    LoggedStream *s = logged_new(true);
    use_other_key(s);
    fill(s, 500);
    read_without_the_log(s);
    logged_free(s);
}

TEST(a_writer_restores_lost_runs_a_few_at_a_time) {
    LoggedStream *s = logged_new(true);
    use_other_key(s);
    fill(s, 500);
    buffer_remove_files(&s->log.shadow);
    for (int transaction = 0; transaction <= 500 / 100; transaction++)
        CHECK(buffer_begin(&s->buffer, &message));
    read_without_the_log(s);
    logged_free(s);
}

static off_t file_size(const LoggedStream *s) {
    char path[80];
    struct stat file;
    snprintf(path, sizeof path, "%s-rangeover", s->path);
    assert_int_equal(stat(path, &file), 0);
    return file.st_size;
}

TEST(an_index_goes_with_its_run) {
    LoggedStream *s = logged_new(true);
    use_other_key(s);
    off_t early = 0;
    for (int round = 0; round < 250; round++) {
        fill(s, 20);
        while (s->buffer.manifest.count)
            CHECK(buffer_drop_run(&s->buffer, 0, &message));
        early = round == 20 ? file_size(s) : early;
    }
    assert_in_range(file_size(s), 0, early * 3 / 2);
    logged_free(s);
}

static int stop(void *context) {
    (void)context;
    return 1;
}

TEST(a_build_notices_a_progress_handler) {
    LoggedStream *s = logged_new(false);
    for (int i = 0; i < 2000; i++)
        logged_add(s, (Logged){.time = i, .unique = i, .keys = {1, 1}});
    logged_save(s);
    sqlite3_progress_handler(s->db, 100, stop, NULL);
    assert_int_equal(buffer_make_run(&s->buffer, false, &message), SQLITE_INTERRUPT);
    assert_int_equal(s->buffer.manifest.count, 0);
    error_clear(&message);
    logged_free(s);
}

static void expect_rekeyed(const char *stream, const char *key, const char *order) {
    StreamDef def, keyed;
    Arena arena = {0};
    CHECK(stream_def_parse(text_of(stream), &def, &message));
    rekey(&def, key, &arena, &keyed);
    Value values[5], got[5];
    for (int i = 0; i < def.column_count; i++)
        values[i] = value_integer(1000 * (int64_t)def.columns[i].name[0]);
    Bytes record = {0};
    Rows rows = {0}, out = {0};
    size_t key_size;
    bool added;
    CHECK(record_encode(&def, values, PACK_DECIMALS, &record, &key_size, &message));
    Row row = {.at = {(int64_t)'t' * 1000, 9}, .stamp = {5, 6, 2}, .kind = KIND_REVISE};
    row.key_size = (uint32_t)key_size;
    CHECK(rows_encode_entry(&rows, &row, 4, bytes_slice(&record)));
    CHECK(rows_add_rekeyed(&out, &def, &keyed, rows.items, &added));
    Entry entry = row_entry(out.items);
    if (!added || !record_load(&keyed, &entry, &row))
        fail_msg("%s cannot be read back", key);
    assert_int_equal(row.hash, out.items->hash);
    assert_true(row.kind == KIND_REVISE && row_target(&row) == 4 && row.stamp.sealed == 6);
    assert_true(record_decode(&keyed, row_record(&row), row.at.time, got, keyed.column_count));
    for (int i = 0; i < keyed.column_count; i++) {
        assert_int_equal(got[i].integer, 1000 * order[i]);
        assert_int_equal(keyed.declared[keyed.columns[i].position], i);
    }
    assert_int_equal(unique_hash(&keyed, got), unique_hash(&def, values));
    array_free(&record);
    rows_free(&rows);
    rows_free(&out);
    arena_free(&arena);
    stream_def_free(&def);
}

TEST(a_rekeyed_record_has_key_time_and_unique_first) {
    const char *stream = "a, b, t INTEGER, c, d, key = c, time = t, unique = (d, b)";
    expect_rekeyed(stream, "a", "atdbc");
    expect_rekeyed(stream, "()", "tdbac");
    expect_rekeyed(stream, "(b, t)", "btdac");
    expect_rekeyed("a, t INTEGER, b, key = (t, b), time = t", "a", "atb");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(scans_agree_with_playing_the_log),
        cmocka_unit_test(undone_rows_give_back_their_memory),
        cmocka_unit_test(an_index_in_use_is_kept_up_through_merges),
        cmocka_unit_test(a_writer_restores_lost_runs_a_few_at_a_time),
        cmocka_unit_test(an_index_goes_with_its_run),
        cmocka_unit_test(a_build_notices_a_progress_handler),
        cmocka_unit_test(a_rekeyed_record_has_key_time_and_unique_first),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
