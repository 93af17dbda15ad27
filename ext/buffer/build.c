#include "buffer/build.h"

#include "base/tuning.h"
#include "buffer/run_writer.h"

int build_prepare(Buffer *buffer, char **error) {
    const Shadow *shadow = &buffer->log->shadow;
    int64_t synchronous = 1;
    if (buffer->store.file)
        TRY(sql_integer(shadow->db, &synchronous, error, "PRAGMA \"%w\".synchronous",
                        shadow->schema));
    buffer->store.unsynced = synchronous == 0;
    buffer->store.avoid_file = false;
    buffer->store.erasures = buffer->head->erasures;
    buffer->store.is_writer = sqlite3_txn_state(shadow->db, shadow->schema) == SQLITE_TXN_WRITE;
    return SQLITE_OK;
}

FLATTEN static int add_row(RunWriter *writer, uint64_t hash, const Row *row) {
    Entry entry = writer->section == SECTION_ROWS ? row_entry(row) : (Entry){.at = row->at};
    return run_add(writer, hash, &entry);
}

/* `sorted` has room for twice the rows. */
static int write_rows(RunWriter *writer, const StreamDef *def, const Rows *rows, Sortable *sorted) {
    size_t count = 0;
    for (size_t i = 0; i < rows->count; i++) {
        sorted[count].item = &rows->items[i];
        count += section_hash(def, writer->section, &rows->items[i], &sorted[count].key);
    }
    sort_with_room(sorted, count, sorted + count);
    for (size_t start = 0, end = 0; start < count; start = end) {
        uint64_t hash = sorted[start].key;
        while (end < count && sorted[end].key == hash)
            end++;
        TRY(rows_sort_by_time(sorted + start, end - start));
        for (size_t i = start; i < end; i++) {
            rows_prefetch(sorted, i, count);
            TRY(add_row(writer, hash, sorted_row(&sorted[i])));
        }
    }
    return run_end_section(writer);
}

int build_from_rows(Buffer *buffer, RunName name, const Rows *rows, const Collector *collector) {
    RunWriter writer = run_writer(&buffer->store, name, &buffer->batch, collector);
    TRY(array_reserve(&buffer->sorted, 2 * rows->count + 1));
    for (int section = 0; section < buffer_sections(buffer); section++)
        TRY(write_rows(&writer, buffer->log->def, rows, buffer->sorted.items));
    return run_flush(&writer);
}

typedef struct {
    RunReader reader;
    Entry entry;
} Input;

static Spot spot_of(const Input *input) {
    return input->entry.at.id ? (Spot){input->reader.hash, input->entry.at} : LAST_SPOT;
}

/* Copies from the input that is least, for as long as it stays so. */
static int merge_inputs(RunWriter *writer, Input *inputs, size_t count) {
    for (size_t i = 0; i < count; i++)
        TRY(run_next(&inputs[i].reader, &inputs[i].entry));
    for (;;) {
        Input *least = inputs;
        Spot rival = LAST_SPOT;
        for (Input *input = inputs + 1; input < inputs + count; input++) {
            if (spot_less(spot_of(input), spot_of(least))) {
                rival = spot_of(least);
                least = input;
            } else if (spot_less(spot_of(input), rival)) {
                rival = spot_of(input);
            }
        }
        if (least->entry.at.id == 0)
            return run_end_section(writer);
        do {
            TRY(run_add(writer, least->reader.hash, &least->entry));
            TRY(run_next(&least->reader, &least->entry));
        } while (spot_less(spot_of(least), rival));
    }
}

int build_from_runs(Buffer *buffer, RunName name, const RunName *sources, size_t count,
                    const Collector *collector) {
    RunWriter writer = run_writer(&buffer->store, name, &buffer->batch, collector);
    Input *inputs = sqlite3_malloc64(count * sizeof *inputs);
    int rc = inputs ? SQLITE_OK : SQLITE_NOMEM;
    for (int section = 0; rc == SQLITE_OK && section < buffer_sections(buffer); section++) {
        for (size_t i = 0; i < count; i++)
            inputs[i].reader = run_reader(&buffer->store, sources[i], (Section)section);
        rc = merge_inputs(&writer, inputs, count);
        for (size_t i = 0; i < count; i++)
            run_reader_free(&inputs[i].reader);
    }
    sqlite3_free(inputs);
    store_pause(&buffer->store);
    return rc == SQLITE_OK ? run_flush(&writer) : rc;
}

typedef struct {
    Rows rows;
    ARRAY(RunName) pieces;
} Rebuild;

static bool keeps_all_but_pieces(const void *run, const uint8_t *key) {
    static const uint8_t WHOLE[KEY_PIECE - KEY_NAME] = {0};
    return get_big_endian(key + KEY_STREAM) != ((const Run *)run)->name ||
           memcmp(key + KEY_NAME, WHOLE, sizeof WHOLE) == 0;
}

/* A run too long to sort in memory is sorted in pieces, which are then merged. */
static int rebuild_run(Buffer *buffer, const Run *run, Rebuild *rebuild, char **error) {
    Stretch stretch = {run->first_id - 1, run->last_id, INT64_MIN, LONG_TAIL_ROWS + 1,
                       2 * (size_t)LONG_TAIL_BYTES};
    RunName whole = {run->name, 0};
    for (int64_t rows = 0; stretch.after < stretch.last;) {
        rows_clear(&rebuild->rows);
        TRY(log_read(buffer->log, &stretch, &rebuild->rows, error));
        rows += (int64_t)rebuild->rows.count;
        if (stretch.after == stretch.last && rows != run->rows)
            return shadow_damaged(&buffer->log->shadow, "rows are missing from its log", error);
        if (stretch.after == stretch.last && rebuild->pieces.count == 0)
            return build_from_rows(buffer, whole, &rebuild->rows, NULL);
        RunName piece = {run->name, (uint32_t)rebuild->pieces.count + 1};
        TRY(array_push(&rebuild->pieces, piece));
        TRY(build_from_rows(buffer, piece, &rebuild->rows, NULL));
    }
    TRY(build_from_runs(buffer, whole, rebuild->pieces.items, rebuild->pieces.count, NULL));
    return store_write(&buffer->store, (Slice){0}, &(Collector){keeps_all_but_pieces, run});
}

int build_from_log(Buffer *buffer, const Run *run, int *attempts, char **error) {
    enum { FILE_ATTEMPTS = 2, ALL_ATTEMPTS = 4 };
    store_pause(&buffer->store);
    if (*attempts == 0)
        TRY(build_prepare(buffer, error));
    if (*attempts == ALL_ATTEMPTS)
        return fail(error, SQLITE_INTERNAL, "the buffer of %s cannot be rebuilt",
                    buffer->log->shadow.name);
    buffer->store.avoid_file |= ++*attempts > FILE_ATTEMPTS;
    Rebuild rebuild = {0};
    int rc = rebuild_run(buffer, run, &rebuild, error);
    rows_free(&rebuild.rows);
    array_free(&rebuild.pieces);
    buffer_rest(buffer);
    return rc == SQLITE_NOTFOUND ? SQLITE_OK : rc; /* the caller's next read will tell */
}
