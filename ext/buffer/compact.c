/*
** Changes the list of runs: makes one of the tail, merges runs of like size, and takes entries out.
**
** Runs never change, so each of these lists a run with a new name. The old parts stay in the file
** until a later write finds that neither the manifest nor a rollback needs them.
**
** The segments, by which the results of expired rows are found, are extended here too, since they
** must be brought up to date before those rows leave the runs.
*/
#include "buffer/internal.h"

/* ---- Making and merging runs ----------------------------------------------------------------- */

/* Once a connection, this also deletes what a restore or a rollback of CREATE left behind. */
static int write_tail(Runs *runs, const Run *run, char **error) {
    TRY(runs_prepare(runs, error));
    const Shadow *shadow = &runs->log->shadow;
    CatalogEntries streams = {0};
    Arena arena = {0};
    Survivors survivors = {runs, run, .streams = runs->swept ? NULL : &streams};
    Collector collector = {part_survives, &survivors, !runs->swept};
    int rc = runs->swept
                 ? SQLITE_OK
                 : catalog_list(shadow->db, shadow->schema, TABLE_STREAM, &arena, &streams, error);
    if (rc == SQLITE_OK)
        rc = build_from_tail(&runs->own, run, &collector, error);
    runs->swept |= rc == SQLITE_OK;
    array_free(&streams);
    arena_free(&arena);
    for (Index *index = runs_indexes(runs)->next; index && rc == SQLITE_OK; index = index->next)
        rc = build_from_tail(index, run, NULL, error);
    return unless_lost(rc);
}

static int save_manifest(Buffer *buffer, char **error) {
    TRY(runs_sort_leftovers(buffer->runs));
    return manifest_save(&buffer->manifest, &buffer->log->shadow, error);
}

static Run describe_merge(const Run *runs) {
    Run merged = run_of(runs[0].first_id, runs[MERGE_RUNS - 1].last_id);
    for (const Run *run = runs; run < runs + MERGE_RUNS; run++) {
        merged.name = hash_integer(run->name, merged.name);
        merged.rows += run->rows;
        merged.corrections += run->corrections;
        merged.bytes += run->bytes;
        merged.least = run->least < merged.least ? run->least : merged.least;
        merged.greatest = run->greatest > merged.greatest ? run->greatest : merged.greatest;
    }
    return merged;
}

/* In a very long stream, bigger merges are the lesser evil to having ever more runs. */
static int64_t merge_byte_limit(const Manifest *manifest) {
    enum { SHARE = 32 };
    int64_t share = 0;
    for (size_t i = 0; i < manifest->count; i++)
        share += manifest->items[i].bytes / SHARE;
    return share > MERGE_BYTES ? share : MERGE_BYTES;
}

/*
** The smallest series of runs whose oldest is not much bigger than their average, or NULL.
** Big runs are left alone until there are many: they cost the most to merge, and most reads
** skip them.
*/
static const Run *choose_merge(const Manifest *manifest, int64_t byte_limit) {
    const Run *best = NULL;
    int64_t limit = manifest->count > 3 * (size_t)MERGE_RUNS ? MAX_RUN_ROWS : SMALL_MERGE_ROWS;
    for (size_t first = 0; first + MERGE_RUNS <= manifest->count; first++) {
        const Run *runs = &manifest->items[first];
        int64_t rows = 0, bytes = 0;
        for (int i = 0; i < MERGE_RUNS; i++) {
            rows += runs[i].rows;
            bytes += runs[i].bytes;
        }
        if (rows <= limit && bytes - rows * SMALL_ENTRY_BYTES <= byte_limit &&
            runs[0].rows * MERGE_RUNS * 3 <= rows * 4) {
            best = runs;
            limit = rows - 1;
        }
    }
    return best;
}

static int merge_runs(Runs *runs, char **error) {
    Manifest *manifest = runs->manifest;
    int64_t byte_limit = merge_byte_limit(manifest);
    for (const Run *first; (first = choose_merge(manifest, byte_limit));) {
        Run merged = describe_merge(first);
        int64_t excess = merged.bytes - merged.rows * SMALL_ENTRY_BYTES;
        byte_limit -= excess > 0 ? excess : 0;
        for (Index *index = runs_indexes(runs); index; index = index->next)
            TRY(unless_lost(build_from_runs(index, &merged, first, MERGE_RUNS, error)));
        manifest_replace(manifest, (size_t)(first - manifest->items), MERGE_RUNS, merged);
    }
    return SQLITE_OK;
}

/*
** Moves the segments up to the expiry line. That has to wait while an entry has not been applied to
** the views, since it may yet get a result behind the line. If entries go meanwhile, the segments
** are no longer current.
*/
static int extend_segments(Runs *runs, bool afresh, bool *extended, char **error) {
    *extended =
        head_least_time(runs->head) != INT64_MIN && runs->head->applied == runs->head->last_id;
    if (!*extended)
        return SQLITE_OK;
    TRY(runs_load_segments(runs, error));
    afresh |= !segments_are_current(&runs->segments, runs->manifest, runs->head);
    return segments_extend(&runs->segments, afresh, runs->manifest, runs->tail, runs->head);
}

static int save_segments(Runs *runs, char **error) {
    segments_count(&runs->segments, runs->manifest, runs->head);
    return segments_save(&runs->segments, &runs->log->shadow, error);
}

int buffer_make_run(Buffer *buffer, bool lazily, char **error) {
    Runs *runs = buffer->runs;
    Manifest *manifest = &buffer->manifest;
    if (buffer->tail.count == 0)
        return SQLITE_OK;
    ASSERT(buffer->tail.items[0].at.id > manifest->covered);
    bool renewed = false;
    TRY(runs_load_segments(runs, error));
    if (!segments_are_current(&runs->segments, manifest, buffer->head))
        TRY(extend_segments(runs, true, &renewed, error));
    if (renewed)
        TRY(save_segments(runs, error));
    Run run = run_of_tail(buffer, buffer->head->last_id);
    run.name = hash_integer(buffer->head->history, (uint64_t)run.first_id);
    if (!lazily)
        TRY(write_tail(runs, &run, error));
    runs_close_readings(runs);
    TRY(array_push(manifest, run));
    manifest->covered = run.last_id;
    manifest->accepted = head_entries(buffer->head);
    filter_add_tail(runs);
    buffer_clear_tail(buffer);
    if (!lazily)
        TRY(merge_runs(runs, error));
    return save_manifest(buffer, error);
}

/* ---- Taking entries out ---------------------------------------------------------------------- */

typedef struct {
    EntryFilter filter;
    void *context;
    Run left;
    uint64_t removed; /* a hash of the rowids, and of any new bodies */
    int64_t latest;   /* of the times removed */
} Purge;

static int purge_entry(void *context, Entry *entry, bool *keep) {
    Purge *purge = context;
    const uint8_t *body = entry->body.data;
    Row row;
    TRY(purge->filter(purge->context, entry, keep));
    if (!*keep) {
        purge->removed = hash_integer((uint64_t)entry->at.id, purge->removed);
        purge->latest = entry->at.time > purge->latest ? entry->at.time : purge->latest;
        return SQLITE_OK;
    }
    if (!row_decode(entry, &row))
        return SQLITE_CORRUPT_VTAB;
    run_count_row(&purge->left, &row);
    if (entry->body.data != body)
        purge->removed =
            hash_bytes(entry->body, hash_integer((uint64_t)entry->at.id, purge->removed));
    return SQLITE_OK;
}

/* `latest` is the greatest time that goes. If that has not expired, the past is being rewritten. */
static int replace_run(Buffer *buffer, size_t index, Run run, int64_t latest, char **error) {
    bool extended;
    TRY(extend_segments(buffer->runs, latest >= buffer->head->line, &extended, error));
    runs_close_readings(buffer->runs);
    manifest_replace(&buffer->manifest, index, 1, run);
    if (extended)
        TRY(save_segments(buffer->runs, error));
    return save_manifest(buffer, error);
}

/* What is left gets a new name, and is built when it is first read. */
int buffer_purge(Buffer *buffer, size_t index, EntryFilter filter, void *context, char **error) {
    ASSERT(index < buffer->manifest.count);
    Run run = buffer->manifest.items[index];
    Purge purge = {filter, context, run_of(run.first_id, run.last_id), run.name, INT64_MIN};
    TRY(blocks_filter(&buffer->log->rows, run.first_id, run.last_id, purge_entry, &purge, error));
    purge.left.name = purge.removed;
    return replace_run(buffer, index, purge.left, purge.latest, error);
}

int buffer_drop_run(Buffer *buffer, size_t index, char **error) {
    ASSERT(index < buffer->manifest.count);
    Run run = buffer->manifest.items[index];
    TRY(blocks_erase(&buffer->log->rows, run.first_id, run.last_id, error));
    return replace_run(buffer, index, run_of(0, 0), run.greatest, error);
}

int buffer_recount(Buffer *buffer, char **error) {
    buffer->manifest.accepted = head_entries(buffer->head) - (int64_t)buffer->tail.count;
    return save_manifest(buffer, error);
}

/* ---- Erasing rows ---------------------------------------------------------------------------- */

typedef struct {
    Buffer *buffer;
    const Sortable *next, *end; /* the rowids that are still to be met */
    RowVisitor visit;
    void *context;

    Run *run;         /* that they are being taken from, or NULL for the tail */
    uint64_t name;    /* which it had before */
    size_t leftovers; /* how many it has */
} Erasure;

/* A correction makes its row a leftover only if the row's own entry is in an earlier run. */
static int leave_run(Erasure *erasure, const Row *entry) {
    Run *run = erasure->run;
    run->rows--;
    run->corrections -= entry->kind != KIND_ROW;
    run->name = hash_integer((uint64_t)entry->at.id, run->name);
    if ((entry->kind != KIND_ROW && row_target(entry) >= run->first_id) ||
        erasure->leftovers++ >= MOST_LEFTOVERS)
        return SQLITE_OK;
    return array_push(&erasure->buffer->manifest.leftovers,
                      (Leftover){run->first_id, erasure->name, row_place(entry)});
}

static int erase_entry(void *context, Entry *entry, bool *keep) {
    Erasure *erasure = context;
    Row row;
    while (erasure->next < erasure->end && erasure->next->key < (uint64_t)entry->at.id)
        erasure->next++;
    *keep = erasure->next == erasure->end || erasure->next->key != (uint64_t)entry->at.id;
    if (*keep)
        return SQLITE_OK;
    if (!record_load(erasure->buffer->log->def, entry, &row))
        return SQLITE_CORRUPT_VTAB;
    TRY(erasure->visit(erasure->context, &row));
    return erasure->run ? leave_run(erasure, &row) : SQLITE_OK;
}

/* An entry may have expired, and its block with it. */
static int erase_from_log(Erasure *erasure, int64_t first_id, int64_t last_id, char **error) {
    BlockTable *log = &erasure->buffer->log->rows;
    while (erasure->next < erasure->end && erasure->next->key <= (uint64_t)last_id) {
        int64_t id = (int64_t)erasure->next->key;
        if (id >= first_id)
            TRY(blocks_filter_one(log, id, first_id, erase_entry, erasure, error));
        erasure->next += erasure->next < erasure->end && erasure->next->key <= (uint64_t)id;
    }
    return SQLITE_OK;
}

/* With too many leftovers it is better built again, which it is when it is next read. */
static int erase_from_run(Erasure *erasure, size_t index, char **error) {
    Manifest *manifest = &erasure->buffer->manifest;
    Run *run = erasure->run = &manifest->items[index];
    erasure->name = run->name;
    erasure->leftovers = 0;
    for (size_t i = 0; i < manifest->leftovers.count; i++)
        erasure->leftovers += manifest->leftovers.items[i].run == run->first_id;
    TRY(erase_from_log(erasure, run->first_id, run->last_id, error));
    if (erasure->leftovers > MOST_LEFTOVERS || run->rows == 0)
        manifest_replace(manifest, index, 1, *run);
    return SQLITE_OK;
}

/* The entries after the first that goes are set aside, and put back. */
static int erase_from_tail(Buffer *buffer, const Sortable *next, const Sortable *end, Rows *aside) {
    Rows *tail = &buffer->tail;
    int64_t first = (int64_t)next->key;
    for (size_t i = rows_find(tail->items, tail->count, first); i < tail->count; i++) {
        uint64_t id = (uint64_t)tail->items[i].at.id;
        while (next < end && next->key < id)
            next++;
        if (next == end || next->key != id)
            TRY(rows_add(aside, &tail->items[i]));
    }
    buffer_truncate(buffer, first - 1);
    for (size_t i = 0; i < aside->count; i++)
        TRY(rows_add(tail, &aside->items[i]));
    return SQLITE_OK;
}

static int erase_everywhere(Erasure *erasure, char **error) {
    Buffer *buffer = erasure->buffer;
    const Manifest *manifest = &buffer->manifest;
    for (size_t left = manifest->count; left > 0; left--)
        TRY(erase_from_run(erasure, manifest->count - left, error));
    while (erasure->next < erasure->end && erasure->next->key <= (uint64_t)manifest->covered)
        erasure->next++;
    if (erasure->next == erasure->end)
        return SQLITE_OK;
    Rows aside = {0};
    int rc = erase_from_tail(buffer, erasure->next, erasure->end, &aside);
    rows_free(&aside);
    erasure->run = NULL;
    return rc == SQLITE_OK ? erase_from_log(erasure, manifest->covered + 1, LAST_BLOCK_ID, error)
                           : rc;
}

/* The segments list the results of expired rows, and an erased row has none, so they still hold. */
int buffer_erase(Buffer *buffer, Head *head, const Sortables *ids, RowVisitor visit, void *context,
                 char **error) {
    Runs *runs = buffer->runs;
    Erasure erasure = {buffer, ids->items, ids->items + ids->count, visit, .context = context};
    TRY(runs_load_segments(runs, error));
    bool had_segments =
        runs->segments.count && segments_are_current(&runs->segments, &buffer->manifest, head);
    head->erasures++;
    runs_close_readings(runs);
    runs_forget_deleted(runs);
    TRY(erase_everywhere(&erasure, error));
    TRY(buffer_recount(buffer, error));
    return had_segments ? save_segments(runs, error) : SQLITE_OK;
}
