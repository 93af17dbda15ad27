/*
** Finds a row by its unique value.
**
** The index has only hashes and positions, so each match is checked against the row itself. Most
** values are new, and proving that means searching every run. A connection that has searched enough
** to pay for it builds a Bloom filter of the runs' values, whose size has a limit.
*/
#include "buffer/internal.h"

/* ---- The filter ------------------------------------------------------------------------------ */

/* Searching the runs once costs about as much as adding this many values to the filter. */
enum { UNIQUE_SEARCH_COST = 256 };

static uint64_t *filter_word(const Filter *filter, uint64_t hash) {
    return &filter->words[(hash >> 32) * filter->size >> 32];
}

static uint64_t filter_bits(uint64_t hash) {
    uint64_t bits = 0;
    for (int i = 0; i < 4; i++, hash >>= 6)
        bits |= (uint64_t)1 << (hash & 63);
    return bits;
}

static void filter_add(void *filter, uint64_t hash, const Entry *entry) {
    (void)entry;
    *filter_word(filter, hash) |= filter_bits(hash);
}

void filter_free(Filter *filter) {
    sqlite3_free(filter->words);
    *filter = (Filter){0};
}

static size_t rows_in_runs(const Manifest *manifest) {
    int64_t rows = 0;
    for (size_t i = 0; i < manifest->count; i++)
        rows += manifest->items[i].rows;
    return (size_t)rows;
}

/* It is dropped, to be built anew, when it has taken more values than it has room for. */
void filter_add_tail(Filter *filter, const Runs *runs) {
    filter->values += runs->tail->count;
    if (filter->words && filter->values > 4 * filter->size &&
        (filter->size < FILTER_BYTES / 8 || filter->values > 2 * rows_in_runs(runs->manifest)))
        filter_free(filter);
    uint64_t hash;
    for (size_t i = 0; filter->words && i < runs->tail->count; i++)
        if (section_hash(runs->log->def, SECTION_UNIQUE, &runs->tail->items[i], &hash))
            filter_add(filter, hash, NULL);
}

static int filter_add_runs(Filter *filter, Runs *runs, const Index *index, char **error) {
    for (size_t i = 0; i < runs->manifest->count; i++) {
        const Run *run = &runs->manifest->items[i];
        Run stored = runs_find_stored(runs, run, index_last_part, index);
        PartName part = index_part(index, &stored, SECTION_UNIQUE, 0);
        int rc, attempts = 0;
        while ((rc = runs_visit_part(runs, part, filter_add, filter, error)) == SQLITE_NOTFOUND) {
            TRY(build_missing(runs, index, run, NULL, &attempts, error));
            part = index_part(index, run, SECTION_UNIQUE, 0);
        }
        TRY(rc);
    }
    return SQLITE_OK;
}

static int filter_build_if_due(Filter *filter, Runs *runs, const Index *index, char **error) {
    size_t rows = rows_in_runs(runs->manifest);
    if (rows == 0 || filter->searches++ < rows / UNIQUE_SEARCH_COST)
        return SQLITE_OK;
    filter->values = rows;
    filter->size = rows < FILTER_BYTES / 16 ? 2 * rows : FILTER_BYTES / 8;
    filter->words = allocate_zeroed(filter->size * sizeof *filter->words);
    int rc = filter->words ? filter_add_runs(filter, runs, index, error) : SQLITE_NOMEM;
    if (rc != SQLITE_OK)
        filter_free(filter);
    return rc;
}

/* Says whether a run may hold a unique value with this hash. `index` is the stream's own. */
static int filter_test(Filter *filter, Runs *runs, const Index *index, uint64_t hash,
                       bool *possible, char **error) {
    if (!filter->words)
        TRY(filter_build_if_due(filter, runs, index, error));
    *possible = !filter->words || (~*filter_word(filter, hash) & filter_bits(hash)) == 0;
    return SQLITE_OK;
}

/* ---- The search ------------------------------------------------------------------------------ */

static int seek_unique(BufferState *state, uint64_t hash, int64_t least_time, char **error) {
    bool in_runs;
    TRY(filter_test(&state->filter, &state->runs, &state->own.index, hash, &in_runs, error));
    KeySelection wanted = {.key.hash = hash, .by_hash = true, .tail_only = !in_runs};
    Scan scan = {end_of(INT64_MAX), least_time, true, 1, INT64_MAX, true};
    return reading_seek(&state->unique, &wanted, &scan);
}

int buffer_find_unique(Buffer *buffer, const Value *row_values, int64_t least_time,
                       HasUnique has_unique, void *context, int64_t *id, char **error) {
    BufferState *state = buffer->state;
    *id = 0;
    if (!unique_present(buffer->log->def, row_values))
        return SQLITE_OK;
    TRY(seek_unique(state, unique_hash(buffer->log->def, row_values), least_time, error));
    for (;;) {
        const Row *row;
        bool found = false;
        int rc = reading_next(&state->unique, &row, error);
        block_store_pause(&state->runs.store);
        if (rc != SQLITE_OK || !row)
            return rc;
        TRY(has_unique(context, row->at.id, row_values, &found, error));
        if (found) {
            *id = row->at.id;
            return SQLITE_OK;
        }
    }
}
