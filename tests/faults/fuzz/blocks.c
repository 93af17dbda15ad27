/*
** The input is a list of edits to the shadow tables of a small database, which is then read and
** written. Wrong rows and errors are both fine; a crash, a leak or a hang is not.
**
** The linker replaces checksum_strip() with one that accepts anything. That is the same as sealing
** each edited block again, as the author of a database file could, and it lets the edits reach the
** decoders.
**
** An edit is a byte that picks a cell, one that picks the kind of edit, two for an offset, one for
** a length, and then that many bytes.
*/
#define SQLITE_CORE /* this is a program, which calls SQLite directly */

#include <string.h>

#include "base/base.h"
#include "fuzz.h"

enum { MAX_CELLS = 256, MAX_EDITS = 8 };
enum { OVERWRITE, INSERT, REMOVE, ADD, COPY_CELL, DELETE_ROW, MOVE_ROW, EDIT_KINDS };

static const char DATABASE[] =
    "PRAGMA page_size = 512;"
    "CREATE TABLE sink(op, anchor, n);"
    "CREATE VIRTUAL TABLE s USING range_stream(k TEXT, t INTEGER, x REAL, id, key = k, time = t,"
    "  unique = id, grace = 8, key_lag = 2, retention = 30, batch = transaction);"
    "CREATE VIRTUAL TABLE v USING range_view(s, count(*) AS n, avg(x), last(id), before = 6,"
    "  after = 2, keep_results = 12, sink = sink);"
    "CREATE VIRTUAL TABLE w USING range_view(s, median(x), sum(id), rows_before = 2, before = 9,"
    "  delay = 3, emit = once);"
    "CREATE VIRTUAL TABLE o USING range_stream(k TEXT, window_start INTEGER, n, key = k,"
    "  time = window_start);"
    "CREATE VIRTUAL TABLE g USING range_view(s, count(*) AS n, every = 8, size = 16, cutoff = 2,"
    "  emit = final, sink = o);"
    "CREATE VIRTUAL TABLE p USING range_view(s, count(*) AS n, gap = 3, size = 9,"
    "  keep_results = 12, sink = sink);"
    "CREATE VIRTUAL TABLE j USING range_view(s, from = o, last(n) AS n, before = 9, delay = 2,"
    "  sink = sink);"
    "CREATE VIRTUAL TABLE r USING range_view(o, sum(n), key = (), before = 9);"
    "CREATE TEMP VIEW series AS WITH RECURSIVE ns(n) AS"
    "  (SELECT 1 UNION ALL SELECT n + 1 FROM ns LIMIT 40)"
    "  SELECT n, iif(n % 11, n % 3, NULL), n - n % 5 * 3 * (n % 4 = 0), n / 4.0,"
    "  iif(n % 7, n, 'id' || n) FROM ns;"
    "CREATE TEMP TABLE input(n, k, t, x, id); INSERT INTO input SELECT * FROM series;"
    "INSERT INTO s SELECT k, t, x, id FROM input WHERE n <= 20; SELECT range_flush('s');"
    "INSERT INTO s SELECT k, t, x, id FROM input WHERE n > 20 AND n < 38;"
    "UPDATE s SET x = -x WHERE t % 6 = 0; DELETE FROM s WHERE t % 14 = 5;"
    "SELECT range_advance('s', 39);"
    "INSERT INTO s SELECT k, t, x, id FROM input WHERE n >= 38;";

static const char *const USES[] = {
    "SELECT rowid, * FROM s",
    "SELECT * FROM s WHERE k = '1' ORDER BY _time DESC",
    "SELECT * FROM s WHERE id = 30",
    "SELECT rowid, *, _status FROM v",
    "SELECT *, _status FROM w WHERE k = '2' ORDER BY _time",
    "SELECT * FROM w WHERE rowid = 25",
    "SELECT * FROM range_over('s', 'sum(x)', 'before = 4, cutoff = 1')",
    "SELECT *, _status FROM g WHERE k = '1' ORDER BY _time",
    "SELECT *, _status, _end FROM p",
    "SELECT *, _status FROM j",
    "SELECT * FROM r ORDER BY _time",
    "SELECT * FROM range_over('s', 'sum(x)', 'gap = 2, size = 9')",
    "SELECT * FROM range_dropped('s')",
    "SELECT * FROM range_stats('s') UNION ALL SELECT * FROM range_stats('v')",
    "SELECT range_check('s'), range_check('v'), range_check('w')",
    "SELECT range_check('g'), range_check('p'), range_check('j')",
    "INSERT INTO s VALUES ('1', 35, 1, 30), ('1', 36, 1, 50), (NULL, 1, 1, 1), ('2', 41, 2, 51)",
    "INSERT INTO s VALUES ('0', 42, 1, 52), ('0', 43, 1, 53), ('1', 44, 1, 54), ('2', 60, 2, 55)",
    "UPDATE s SET x = 7 WHERE t > 30",
    "DELETE FROM s WHERE t % 5 = 0",
    "INSERT INTO o VALUES ('1', 38, 1)",
    "SELECT range_flush('s')",
    "SELECT range_forget('s', '0')",
};

static const char *const COLUMNS[][3] = {
    {"s_log", "id", "data"},       {"s_dropped", "id", "data"},   {"s_config", "name", "value"},
    {"v_results", "id", "data"},   {"w_results", "id", "data"},   {"v_config", "name", "value"},
    {"w_config", "name", "value"}, {"g_results", "id", "data"},   {"g_config", "name", "value"},
    {"p_results", "id", "data"},   {"p_config", "name", "value"}, {"j_results", "id", "data"},
    {"j_config", "name", "value"}, {"o_log", "id", "data"},       {"r_results", "id", "data"},
};

/* A blob in a shadow table, by the SQL that finds it. */
typedef struct {
    const char *table, *key, *column;
    char key_value[40];
} Cell;

static Cell cells[MAX_CELLS];
static int cell_count;
static unsigned char *image;
static sqlite3_int64 image_size;

bool accept_any_checksum(Slice *bytes, uint64_t seed) __asm__("__wrap_checksum_strip");

bool accept_any_checksum(Slice *bytes, uint64_t seed) {
    (void)seed;
    if (bytes->size < CHECKSUM_BYTES)
        return false;
    bytes->size -= CHECKSUM_BYTES;
    return true;
}

static void list_cells(sqlite3 *db, const char *table, const char *key, const char *column) {
    char sql[200];
    sqlite3_snprintf(sizeof sql, sql, "SELECT quote(%s) FROM %s WHERE typeof(%s) = 'blob'", key,
                     table, column);
    sqlite3_stmt *select = must_prepare(db, sql);
    while (must_step(select) && cell_count < MAX_CELLS) {
        Cell *cell = &cells[cell_count++];
        *cell = (Cell){table, key, column, ""};
        sqlite3_snprintf(sizeof cell->key_value, cell->key_value, "%s",
                         sqlite3_column_text(select, 0));
    }
    sqlite3_finalize(select);
}

static void make_image(void) {
    sqlite3 *db = fuzz_open();
    must_run(db, DATABASE);
    for (size_t i = 0; i < COUNT_OF(COLUMNS); i++)
        list_cells(db, COLUMNS[i][0], COLUMNS[i][1], COLUMNS[i][2]);
    image = sqlite3_serialize(db, "main", &image_size, 0);
    must_close(db);
    /* A made-up size may then ask for what it likes, and must be told that there is no memory. */
    sqlite3_hard_heap_limit64(256 << 20);
}

static sqlite3 *open_image(void) {
    sqlite3 *db = fuzz_open();
    unsigned char *copy = sqlite3_malloc64((sqlite3_uint64)image_size);
    if (!copy)
        die("out of memory");
    memcpy(copy, image, (size_t)image_size);
    if (sqlite3_deserialize(db, "main", copy, image_size, image_size,
                            SQLITE_DESERIALIZE_FREEONCLOSE | SQLITE_DESERIALIZE_RESIZEABLE))
        die("cannot open the image");
    return db;
}

/* edited(blob, kind, offset, patch) */
static void edited(sqlite3_context *context, int count, sqlite3_value **arguments) {
    (void)count;
    const uint8_t *old = sqlite3_value_blob(arguments[0]);
    const uint8_t *patch = sqlite3_value_blob(arguments[3]);
    int size = sqlite3_value_bytes(arguments[0]);
    int length = sqlite3_value_bytes(arguments[3]);
    int kind = sqlite3_value_int(arguments[1]);
    int offset = sqlite3_value_int(arguments[2]) % (size + 1);
    int covered = length < size - offset ? length : size - offset;
    sqlite3_str *out = sqlite3_str_new(NULL);
    for (int i = 0; i < offset; i++)
        sqlite3_str_appendchar(out, 1, (char)old[i]);
    for (int i = 0; i < length && kind != REMOVE; i++)
        sqlite3_str_appendchar(
            out, 1, (char)(patch[i] + (kind == ADD && i < covered ? old[offset + i] : 0)));
    for (int i = offset + (kind == INSERT ? 0 : covered); i < size; i++)
        sqlite3_str_appendchar(out, 1, (char)old[i]);
    size = sqlite3_str_length(out);
    sqlite3_result_blob(context, sqlite3_str_finish(out), size, sqlite3_free);
}

/* The SQL expression for a cell's new bytes. */
static char *new_bytes(const Cell *cell, int kind, int offset, Slice patch) {
    const Cell *other = &cells[offset % cell_count];
    if (kind == COPY_CELL)
        return sqlite3_mprintf("(SELECT %s FROM %s WHERE %s = %s)", other->column, other->table,
                               other->key, other->key_value);
    sqlite3_str *sql = sqlite3_str_new(NULL);
    sqlite3_str_appendf(sql, "edited(%s, %d, %d, x'", cell->column, kind, offset);
    for (size_t i = 0; i < patch.size; i++)
        sqlite3_str_appendf(sql, "%02x", patch.data[i]);
    sqlite3_str_appendall(sql, "')");
    return sqlite3_str_finish(sql);
}

static void apply_edit(sqlite3 *db, Reader *input) {
    const Cell *cell = &cells[read_byte(input) % cell_count];
    int kind = read_byte(input) % EDIT_KINDS;
    int offset = read_byte(input) << 8;
    offset |= read_byte(input);
    Slice patch = read_slice(input, read_byte(input) % 32);
    if (kind == DELETE_ROW)
        fuzz_try(db, "DELETE FROM %s WHERE %s = %s", cell->table, cell->key, cell->key_value);
    else if (kind == MOVE_ROW)
        fuzz_try(db, "UPDATE %s SET %s = %s + (%d << %d) WHERE %s = %s", cell->table, cell->key,
                 cell->key, (offset & 255) - 128, offset >> 10, cell->key, cell->key_value);
    else
        fuzz_try(db, "UPDATE %s SET %s = %z WHERE %s = %s", cell->table, cell->column,
                 new_bytes(cell, kind, offset, patch), cell->key, cell->key_value);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!image)
        make_image();
    sqlite3 *db = open_image();
    sqlite3_create_function(db, "edited", 4, SQLITE_UTF8, NULL, edited, NULL, NULL);
    Reader input = reader_of((Slice){data, size});
    for (int i = 0; i < MAX_EDITS && !reader_done(&input); i++)
        apply_edit(db, &input);
    for (size_t i = 0; i < COUNT_OF(USES); i++) {
        int rc = fuzz_try(db, "%s", USES[i]);
        if (rc == SQLITE_MISUSE || (rc != SQLITE_OK && size == 0))
            die("%s, in %s", sqlite3_errmsg(db), USES[i]);
    }
    must_close(db);
    return 0;
}
