/*
** Builds the parts of runs: from the tail by sorting it, from other runs by merging them, or, if
** they have been lost, from the log. A key's rows are packed wherever that makes them smaller.
*/
#include "buffer/internal.h"

/* ---- Building from rows in memory ------------------------------------------------------------ */

/* The writing of one index's parts for one run. */
typedef struct {
    Runs *runs;
    const Index *index;
    const Run *run;
    RunWriter writer;
    char **error;
} PartBuild;

static PartBuild start_build(Runs *runs, const Index *index, const Run *run,
                             const Collector *collector, char **error) {
    return (PartBuild){runs, index, run, run_writer(&runs->store, &runs->batch, collector), error};
}

/* A young run is small, is read the most, and will soon be merged, so packing it would not pay. */
static bool packs_section(const PartBuild *build, Section section) {
    return section == SECTION_ROWS && build->run->rows > 2 * (int64_t)TAIL_ROWS;
}

/* False if the run needs no part for this section. */
static bool start_part(PartBuild *build, Section section, size_t piece) {
    run_start_part(&build->writer, index_part(build->index, build->run, section, piece));
    return index_has_part(build->index, build->run, section);
}

FLATTEN static int write_row(PartBuild *build, Section section, uint64_t hash, const Row *row) {
    Entry entry;
    TRY(section_encode(section, row, &build->runs->body, &entry));
    TRY(run_add(&build->writer, hash, &entry));
    return runs_count_work(build->runs, build->error);
}

/* How many rows to try to pack: a group's worth, in a few blocks' bytes. */
static size_t measure_group(const Sortable *rows, size_t count, size_t *bytes) {
    size_t taken = 0;
    for (*bytes = 0;
         taken < count && taken < PACKED_GROUP_ROWS && *bytes < 8 * (size_t)RUN_BLOCK_BYTES;)
        *bytes += sorted_row(&rows[taken++])->size + 2;
    return taken;
}

/*
** Writes the first few of one hash's rows as a packed group, or else one by one, and says how many.
** A group that is too big for a well-filled block starts the next, and any other is cut to fit.
*/
static int write_group(PartBuild *build, uint64_t hash, const Sortable *rows, size_t *count) {
    Runs *runs = build->runs;
    RunWriter *writer = &build->writer;
    for (size_t bytes;;) {
        *count = measure_group(rows, *count, &bytes);
        if (*count == 1 || bytes < PACKED_LEAST_BYTES)
            break;
        runs->packed.count = 0;
        int rc = pack_rows(&runs->packed, rows, *count, &runs->scratch);
        TRY(rc == SQLITE_CORRUPT_VTAB ? runs_damaged(runs, "a row cannot be read", build->error)
                                      : rc);
        size_t size = runs->packed.count;
        if (100 * size > PACKED_PERCENT * bytes)
            break;
        if (size > run_room(writer) && run_room(writer) < RUN_BLOCK_BYTES / 4)
            TRY(run_next_block(writer));
        if (size > run_room(writer)) {
            *count = 1 + (*count - 1) * run_room(writer) / (size + size / 8);
            continue;
        }
        TRY(run_add_packed(writer, (Spot){hash, sorted_row(&rows[*count - 1])->at},
                           bytes_slice(&runs->packed)));
        runs->unpolled += *count;
        return runs_count_work(runs, build->error);
    }
    for (size_t i = 0; i < *count; i++)
        TRY(write_row(build, SECTION_ROWS, hash, sorted_row(&rows[i])));
    return SQLITE_OK;
}

/* Lists the section's entries under their hashes, and says how many there are. */
static size_t list_section(const StreamDef *def, Section section, const Rows *rows,
                           Sortable *restrict out) {
    Sortable *next = out;
    for (size_t i = 0; i < rows->count; i++) {
        next->item = &rows->items[i];
        next += section_hash(def, section, &rows->items[i], &next->key);
    }
    return (size_t)(next - out);
}

static bool is_in_time_order(const Rows *rows) {
    for (size_t i = 1; i < rows->count; i++)
        if (rows->items[i].at.time < rows->items[i - 1].at.time)
            return false;
    return true;
}

/* Puts the entries of each hash in the section's order. That overwrites their keys for a while. */
static int sort_within_hashes(Section section, Sortable *sorted, size_t count) {
    for (size_t start = 0, end = 0; start < count;) {
        uint64_t hash = sorted[start].key;
        while (end < count && sorted[end].key == hash)
            end++;
        TRY(section_sort(section, sorted + start, end - start));
        while (start < end)
            sorted[start++].key = hash;
    }
    return SQLITE_OK;
}

static int write_section(PartBuild *build, Section section, const Rows *rows) {
    Sortable *sorted = build->runs->sorted.items;
    size_t count = list_section(build->index->def, section, rows, sorted);
    sort_with_room(sorted, count, sorted + count);
    if (section == SECTION_CORRECTIONS || !is_in_time_order(rows))
        TRY(sort_within_hashes(section, sorted, count));
    for (size_t i = 0, end = 0, taken; i < count; i += taken) {
        for (; end < count && end < i + PACKED_GROUP_ROWS && sorted[end].key == sorted[i].key;
             end++) {
            rows_prefetch(sorted, end, count);
            prefetch(&sorted_row(&sorted[end])->stamp, sizeof(Stamp));
        }
        taken = packs_section(build, section) ? end - i : 1;
        TRY(taken > 1 ? write_group(build, sorted[i].key, sorted + i, &taken)
                      : write_row(build, section, sorted[i].key, sorted_row(&sorted[i])));
    }
    return run_end_part(&build->writer);
}

/* The rows are in rowid order, and in the index's encoding. */
static int write_rows(PartBuild *build, const Rows *rows, size_t piece) {
    TRY(array_reserve(&build->runs->sorted, 2 * rows->count + 1));
    for (Section section = 0; section < SECTION_COUNT; section++)
        if (start_part(build, section, piece))
            TRY(write_section(build, section, rows));
    return run_store_blocks(&build->writer);
}

int build_from_tail(Runs *runs, Index *index, const Run *run, const Collector *collector,
                    char **error) {
    TRY(index_catch_up(index));
    PartBuild build = start_build(runs, index, run, collector, error);
    return write_rows(&build, index->tail, 0);
}

/* ---- Merging --------------------------------------------------------------------------------- */

typedef struct {
    RunReader reader;
    Entry entry;
} RunInput;

/* Copies of one hash's rows, which wait to fill a group. */
typedef struct {
    uint64_t hash;
    Rows rows;
    size_t written;
} WaitingRows;

static Spot spot_of(const RunInput *input) {
    return input->entry.at.id ? (Spot){input->reader.hash, input->entry.at} : LAST_SPOT;
}

/* Writes the rows that wait, until there are at most this many. Only then are their bytes freed. */
static int write_waiting(PartBuild *build, WaitingRows *waiting, size_t most) {
    Sortable sorted[PACKED_GROUP_ROWS];
    for (size_t count; (count = waiting->rows.count - waiting->written) > most;) {
        for (size_t i = 0; i < count; i++)
            sorted[i].item = &waiting->rows.items[waiting->written + i];
        TRY(write_group(build, waiting->hash, sorted, &count));
        waiting->written += count;
    }
    if (waiting->written == waiting->rows.count) {
        rows_clear(&waiting->rows);
        waiting->written = 0;
    }
    return SQLITE_OK;
}

static int merge_row(PartBuild *build, WaitingRows *waiting, uint64_t hash, const Entry *entry) {
    Row row;
    if (!row_decode(entry, &row))
        return SQLITE_NOTFOUND;
    if (hash != waiting->hash || waiting->rows.bytes.used > 16 * (size_t)RUN_BLOCK_BYTES)
        TRY(write_waiting(build, waiting, 0));
    else if (waiting->rows.count - waiting->written == PACKED_GROUP_ROWS)
        TRY(write_waiting(build, waiting, PACKED_GROUP_ROWS - 1));
    waiting->hash = hash;
    return rows_add(&waiting->rows, &row);
}

/*
** Copies from the input that is least, for as long as it stays so. The earlier input wins a tie,
** which keeps the corrections of one row in the order of their rowids. Only rows are `waiting`.
*/
static int merge_inputs(PartBuild *build, RunInput *inputs, size_t count, WaitingRows *waiting) {
    for (size_t i = 0; i < count; i++)
        TRY(run_next(&inputs[i].reader, &inputs[i].entry));
    for (;;) {
        RunInput *least = inputs;
        Spot rival = LAST_SPOT;
        for (RunInput *input = inputs + 1; input < inputs + count; input++) {
            if (spot_less(spot_of(input), spot_of(least))) {
                rival = spot_of(least);
                least = input;
            } else if (spot_less(spot_of(input), rival)) {
                rival = spot_of(input);
            }
        }
        if (least->entry.at.id == 0)
            break;
        do {
            TRY(waiting ? merge_row(build, waiting, least->reader.hash, &least->entry)
                        : run_add(&build->writer, least->reader.hash, &least->entry));
            TRY(run_next(&least->reader, &least->entry));
            TRY(runs_count_work(build->runs, build->error));
        } while (spot_less(spot_of(least), rival));
    }
    if (waiting)
        TRY(write_waiting(build, waiting, 0));
    return run_end_part(&build->writer);
}

/* Merges the parts of `count` other runs, or with no `sources`, that many pieces of this one. */
static int merge_parts(PartBuild *build, const Run *sources, size_t count) {
    BlockStore *store = &build->runs->store;
    RunInput *inputs = sqlite3_malloc64(count * sizeof *inputs);
    int rc = inputs ? SQLITE_OK : SQLITE_NOMEM;
    for (Section section = 0; rc == SQLITE_OK && section < SECTION_COUNT; section++) {
        if (!start_part(build, section, 0))
            continue;
        size_t used = 0;
        for (size_t i = 0; i < count; i++) {
            const Run *run = sources ? &sources[i] : build->run;
            PartName part = index_part(build->index, run, section, sources ? 0 : i + 1);
            if (index_has_part(build->index, run, section))
                inputs[used++].reader = run_reader(store, part);
        }
        WaitingRows waiting = {0};
        rc = merge_inputs(build, inputs, used, packs_section(build, section) ? &waiting : NULL);
        rows_free(&waiting.rows);
        for (size_t i = 0; i < used; i++)
            run_reader_free(&inputs[i].reader);
    }
    sqlite3_free(inputs);
    block_store_pause(store);
    return rc == SQLITE_OK ? run_store_blocks(&build->writer) : rc;
}

int build_from_runs(Runs *runs, const Index *index, const Run *run, const Run *sources,
                    size_t count, char **error) {
    PartBuild build = start_build(runs, index, run, NULL, error);
    return merge_parts(&build, sources, count);
}

/* ---- Rebuilding from the log ----------------------------------------------------------------- */

typedef struct {
    PartBuild build;
    LogReader *log; /* or NULL for the stream's own */
    Rows logged, rekeyed;
    size_t pieces;
} RunRebuild;

static bool keeps_all_but_pieces(void *context, uint64_t stream, PartName part) {
    (void)stream;
    const RunRebuild *rebuild = context;
    const PartBuild *build = &rebuild->build;
    if (part.owner != part_owner(build->run->name, PART_INDEX))
        return true;
    for (size_t piece = 1; piece <= rebuild->pieces; piece++)
        for (Section section = 0; section < SECTION_COUNT; section++)
            if (index_part(build->index, build->run, section, piece).name == part.name)
                return false;
    return true;
}

static int write_logged(RunRebuild *rebuild) {
    const Index *index = rebuild->build.index;
    if (!index_is_rekeyed(index))
        return write_rows(&rebuild->build, &rebuild->logged, rebuild->pieces);
    rows_clear(&rebuild->rekeyed);
    TRY(index_rekey(index, &rebuild->logged, &(size_t){0}, &rebuild->rekeyed));
    return write_rows(&rebuild->build, &rebuild->rekeyed, rebuild->pieces);
}

/* A run too long to sort in memory is sorted in pieces, which are then merged. */
static int rebuild_run(RunRebuild *rebuild, Runs *runs, const Run *run, char **error) {
    LogReader *log = rebuild->log;
    LogRange range = {run->first_id - 1, run->last_id, INT64_MIN, LONG_TAIL_ROWS + 1,
                      2 * (size_t)LONG_TAIL_BYTES};
    for (int64_t rows = 0; range.after < range.last;) {
        rows_clear(&rebuild->logged);
        TRY(log ? log->read(log, &range, &rebuild->logged, error)
                : log_read(runs->log, &range, &rebuild->logged, error));
        rows += (int64_t)rebuild->logged.count;
        if (!log && range.after == range.last && rows != run->rows)
            return runs_damaged(runs, "rows are missing from its log", error);
        rebuild->pieces += rebuild->pieces > 0 || range.after < range.last;
        TRY(write_logged(rebuild));
    }
    if (rebuild->pieces == 0)
        return SQLITE_OK;
    TRY(merge_parts(&rebuild->build, NULL, rebuild->pieces));
    Collector collector = {keeps_all_but_pieces, rebuild, false};
    return block_store_write(&runs->store, (Slice){0}, &collector);
}

static int build_from_reader(Runs *runs, const Index *index, const Run *run, LogReader *log,
                             char **error) {
    RunRebuild rebuild = {.build = start_build(runs, index, run, NULL, error), .log = log};
    block_store_pause(&runs->store);
    int rc = rebuild_run(&rebuild, runs, run, error);
    rows_free(&rebuild.logged);
    rows_free(&rebuild.rekeyed);
    runs_rest(runs);
    return rc;
}

int build_from_log(Runs *runs, const Index *index, const Run *run, char **error) {
    return build_from_reader(runs, index, run, NULL, error);
}

int runs_prepare_rebuild(Runs *runs, int *attempts, char **error) {
    enum { FILE_ATTEMPTS = 2, ALL_ATTEMPTS = 4 };
    block_store_pause(&runs->store);
    if (*attempts == 0)
        TRY(runs_prepare(runs, error));
    if (*attempts == ALL_ATTEMPTS)
        return fail(error, SQLITE_INTERNAL, "the buffer of %s cannot be rebuilt",
                    runs->log->shadow.name);
    bool read_only = !block_store_is_writable(&runs->store);
    runs->store.avoid_file |= ++*attempts > FILE_ATTEMPTS || read_only;
    return SQLITE_OK;
}

int build_missing(Runs *runs, const Index *index, const Run *run, LogReader *log, int *attempts,
                  char **error) {
    TRY(runs_prepare_rebuild(runs, attempts, error));
    int rc = build_from_reader(runs, index, run, log, error);
    return rc == SQLITE_NOTFOUND ? SQLITE_OK : rc; /* the caller's next read will tell */
}
