#include "buffer/build.h"

#include "buffer/run_reader.h"
#include "buffer/run_writer.h"

/* The writing of one index's parts for one run. */
typedef struct {
    Runs *runs;
    const Index *index;
    const Run *run;
    RunWriter writer;
    char **error;
} Build;

static Build start_build(Runs *runs, const Index *index, const Run *run, const Collector *collector,
                         char **error) {
    return (Build){runs, index, run, run_writer(&runs->store, &runs->batch, collector), error};
}

/* False if the run needs no part for this section. */
static bool start_part(Build *build, Section section, size_t piece) {
    run_start_part(&build->writer, index_part(build->index, build->run, section, piece));
    return index_has_part(build->index, build->run, section);
}

FLATTEN static int add_row(Build *build, Section section, uint64_t hash, const Row *row) {
    Entry entry;
    TRY(section_encode(section, row, &build->runs->body, &entry));
    TRY(run_add(&build->writer, hash, &entry));
    return runs_count_work(build->runs, build->error);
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

static int write_section(Build *build, Section section, const Rows *rows) {
    Sortable *sorted = build->runs->sorted.items;
    size_t count = list_section(build->index->def, section, rows, sorted);
    sort_with_room(sorted, count, sorted + count);
    if (section == SECTION_CORRECTIONS || !is_in_time_order(rows))
        TRY(sort_within_hashes(section, sorted, count));
    for (size_t i = 0; i < count; i++) {
        rows_prefetch(sorted, i, count);
        TRY(add_row(build, section, sorted[i].key, sorted_row(&sorted[i])));
    }
    return run_end_part(&build->writer);
}

/* The rows are in rowid order, and in the index's encoding. */
static int write_rows(Build *build, const Rows *rows, size_t piece) {
    TRY(array_reserve(&build->runs->sorted, 2 * rows->count + 1));
    for (Section section = 0; section < SECTION_COUNT; section++)
        if (start_part(build, section, piece))
            TRY(write_section(build, section, rows));
    return run_flush(&build->writer);
}

int build_from_tail(Runs *runs, Index *index, const Run *run, const Collector *collector,
                    char **error) {
    TRY(index_catch_up(index));
    Build build = start_build(runs, index, run, collector, error);
    return write_rows(&build, index->tail, 0);
}

typedef struct {
    RunReader reader;
    Entry entry;
} Input;

static Spot spot_of(const Input *input) {
    return input->entry.at.id ? (Spot){input->reader.hash, input->entry.at} : LAST_SPOT;
}

/*
** Copies from the input that is least, for as long as it stays so. The earlier input wins a tie,
** which keeps the corrections of one row in the order of their rowids.
*/
static int merge_inputs(Build *build, Input *inputs, size_t count) {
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
            return run_end_part(&build->writer);
        do {
            TRY(run_add(&build->writer, least->reader.hash, &least->entry));
            TRY(run_next(&least->reader, &least->entry));
            TRY(runs_count_work(build->runs, build->error));
        } while (spot_less(spot_of(least), rival));
    }
}

/*
** Merges the parts of `count` other runs, or with no `sources`, so many pieces of the run itself.
*/
static int merge_parts(Build *build, const Run *sources, size_t count) {
    BlockStore *store = &build->runs->store;
    Input *inputs = sqlite3_malloc64(count * sizeof *inputs);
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
        rc = merge_inputs(build, inputs, used);
        for (size_t i = 0; i < used; i++)
            run_reader_free(&inputs[i].reader);
    }
    sqlite3_free(inputs);
    block_store_pause(store);
    return rc == SQLITE_OK ? run_flush(&build->writer) : rc;
}

int build_from_runs(Runs *runs, const Index *index, const Run *run, const Run *sources,
                    size_t count, char **error) {
    Build build = start_build(runs, index, run, NULL, error);
    return merge_parts(&build, sources, count);
}

typedef struct {
    Build build;
    Feed *feed;
    Rows logged, rekeyed;
    size_t pieces;
} Rebuild;

static bool keeps_all_but_pieces(void *context, uint64_t stream, PartName part) {
    (void)stream;
    const Rebuild *rebuild = context;
    const Build *build = &rebuild->build;
    if (part.owner != part_owner(build->run->name, PART_INDEX))
        return true;
    for (size_t piece = 1; piece <= rebuild->pieces; piece++)
        for (Section section = 0; section < SECTION_COUNT; section++)
            if (index_part(build->index, build->run, section, piece).name == part.name)
                return false;
    return true;
}

static int write_logged(Rebuild *rebuild) {
    const Index *index = rebuild->build.index;
    if (!index_is_rekeyed(index))
        return write_rows(&rebuild->build, &rebuild->logged, rebuild->pieces);
    rows_clear(&rebuild->rekeyed);
    TRY(index_rekey(index, &rebuild->logged, &(size_t){0}, &rebuild->rekeyed));
    return write_rows(&rebuild->build, &rebuild->rekeyed, rebuild->pieces);
}

/* A run too long to sort in memory is sorted in pieces, which are then merged. */
static int rebuild_run(Rebuild *rebuild, Runs *runs, const Run *run, char **error) {
    Feed *feed = rebuild->feed;
    Stretch stretch = {run->first_id - 1, run->last_id, INT64_MIN, LONG_TAIL_ROWS + 1,
                       2 * (size_t)LONG_TAIL_BYTES};
    for (int64_t rows = 0; stretch.after < stretch.last;) {
        rows_clear(&rebuild->logged);
        TRY(feed ? feed->read(feed, &stretch, &rebuild->logged, error)
                 : log_read(runs->log, &stretch, &rebuild->logged, error));
        rows += (int64_t)rebuild->logged.count;
        if (!feed && stretch.after == stretch.last && rows != run->rows)
            return runs_damaged(runs, "rows are missing from its log", error);
        rebuild->pieces += rebuild->pieces > 0 || stretch.after < stretch.last;
        TRY(write_logged(rebuild));
    }
    if (rebuild->pieces == 0)
        return SQLITE_OK;
    TRY(merge_parts(&rebuild->build, NULL, rebuild->pieces));
    Collector collector = {keeps_all_but_pieces, rebuild, false};
    return block_store_write(&runs->store, (Slice){0}, &collector);
}

static int build_from_feed(Runs *runs, const Index *index, const Run *run, Feed *feed,
                           char **error) {
    Rebuild rebuild = {.build = start_build(runs, index, run, NULL, error), .feed = feed};
    block_store_pause(&runs->store);
    int rc = rebuild_run(&rebuild, runs, run, error);
    rows_free(&rebuild.logged);
    rows_free(&rebuild.rekeyed);
    runs_rest(runs);
    return rc;
}

int build_from_log(Runs *runs, const Index *index, const Run *run, char **error) {
    return build_from_feed(runs, index, run, NULL, error);
}

int build_missing(Runs *runs, const Index *index, const Run *run, Feed *feed, int *attempts,
                  char **error) {
    enum { FILE_ATTEMPTS = 2, ALL_ATTEMPTS = 4 };
    block_store_pause(&runs->store);
    if (*attempts == 0)
        TRY(runs_prepare(runs, error));
    if (*attempts == ALL_ATTEMPTS)
        return fail(error, SQLITE_INTERNAL, "the buffer of %s cannot be rebuilt",
                    runs->log->shadow.name);
    bool read_only = !block_store_is_writable(&runs->store);
    runs->store.avoid_file |= ++*attempts > FILE_ATTEMPTS || read_only;
    int rc = build_from_feed(runs, index, run, feed, error);
    return rc == SQLITE_NOTFOUND ? SQLITE_OK : rc; /* the caller's next read will tell */
}
