/*
** Checks the log against the manifest, and the buffer against the log.
**
** Each run's entries are read from the log, and their hashes are added up for each section. The
** stored part must come to the same sum, whatever its order.
*/
#include "buffer/internal.h"

typedef struct {
    Run run;
    uint64_t sums[SECTION_COUNT];
} RunSums;

static uint64_t hash_entry(uint64_t hash, const Entry *entry) {
    hash = hash_integer((uint64_t)entry->at.id, hash_integer((uint64_t)entry->at.time, hash));
    return hash_bytes(entry->body, hash);
}

static int sum_logged_row(BufferState *state, const Run *run, const Row *row, RunSums *out) {
    const Index *index = &state->own.index;
    run_count_row(&out->run, row);
    for (Section section = 0; section < SECTION_COUNT; section++) {
        uint64_t hash;
        Entry stored;
        if (!index_has_part(index, run, section) || !section_hash(index->def, section, row, &hash))
            continue;
        TRY(section_encode(section, row, &state->runs.body, &stored));
        out->sums[section] += hash_entry(hash, &stored);
    }
    return SQLITE_OK;
}

static int sum_logged_run(BufferState *state, BlockCursor *cursor, const Run *run, RunSums *out,
                          char **error) {
    const StreamDef *def = state->runs.log->def;
    Value values[MAX_COLUMNS];
    *out = (RunSums){.run = run_of(run->first_id, run->last_id)};
    cursor_start(cursor, run->first_id);
    for (;;) {
        Entry entry;
        Row row;
        TRY(cursor_next(cursor, run->last_id, &entry, error));
        if (entry.at.id == 0)
            return SQLITE_OK;
        if (!record_load(def, &entry, &row) || row.stamp.sealed < row.stamp.flushed ||
            !record_decode(def, row_record(&row), row.at.time, values, def->column_count))
            return blocks_damaged(cursor->table, cursor->block.id, error);
        TRY(sum_logged_row(state, run, &row, out));
    }
}

static void add_to_checksum(void *sum, uint64_t hash, const Entry *entry) {
    *(uint64_t *)sum += hash_entry(hash, entry);
}

/* A run that the buffer lacks is no fault: it will be built from the log. */
static int check_run(BufferState *state, BlockCursor *cursor, const Run *run, char **error) {
    const Index *index = &state->own.index;
    RunSums logged;
    TRY(sum_logged_run(state, cursor, run, &logged, error));
    if (logged.run.rows != run->rows || logged.run.corrections != run->corrections ||
        logged.run.least < run->least || logged.run.greatest > run->greatest)
        return fail(error, SQLITE_CORRUPT_VTAB,
                    "%s is corrupt: its log has %lld rows from %lld to %lld, which are not the "
                    "%lld that were written",
                    state->runs.log->shadow.name, (sqlite3_int64)logged.run.rows,
                    (sqlite3_int64)run->first_id, (sqlite3_int64)run->last_id,
                    (sqlite3_int64)run->rows);
    for (Section section = 0; run->name && section < SECTION_COUNT; section++) {
        if (!index_has_part(index, run, section))
            continue;
        uint64_t buffered = 0;
        int rc = runs_visit_part(&state->runs, index_part(index, run, section, 0), add_to_checksum,
                                 &buffered, error);
        if (rc == SQLITE_OK && buffered != logged.sums[section])
            return runs_damaged(&state->runs, "its buffer differs from its log", error);
        if (rc != SQLITE_NOTFOUND)
            TRY(rc);
    }
    return SQLITE_OK;
}

/* Also the rowids between the runs, which must be empty. */
static int check_runs(Buffer *buffer, BlockCursor *cursor, char **error) {
    Run tail = run_of(buffer->manifest.covered + 1, HEAD_ID);
    for (size_t i = 0; i < buffer->tail.count; i++)
        run_count_row(&tail, &buffer->tail.items[i]);
    int64_t checked = 0;
    for (size_t i = 0; i <= buffer->manifest.count; i++) {
        const Run *run = i < buffer->manifest.count ? &buffer->manifest.items[i] : &tail;
        Run gap = run_of(checked + 1, run->first_id - 1);
        TRY(check_run(buffer->state, cursor, &gap, error));
        TRY(check_run(buffer->state, cursor, run, error));
        checked = run->last_id;
    }
    return SQLITE_OK;
}

int buffer_check(Buffer *buffer, char **error) {
    BlockCursor cursor = block_cursor(&buffer->log->rows);
    int rc = check_runs(buffer, &cursor, error);
    cursor_free(&cursor);
    return rc;
}
