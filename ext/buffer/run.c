/*
** Reads, writes and builds the parts of runs.
**
** A part is a list of blocks. A block is the first spot that it covers, and then a group of entries
** for each hash; its key has the last spot. Together a part's blocks cover all spots. So a block
** proves by itself what the run does not hold, and a missing block is never taken for an empty one.
**
** Parts are built from the tail by sorting it, from other runs by merging them, or, if they have
** been lost, from the log.
*/
#include "buffer/internal.h"

/* ---- The runs of a stream -------------------------------------------------------------------- */

/* If the host's authorizer refuses or ignores the question, the file is synced to be safe. */
static int read_unsynced(const Shadow *shadow, bool *out, char **error) {
    sqlite3_stmt *statement = NULL;
    bool row = false;
    int rc =
        sql_prepare(shadow->db, &statement, error, "PRAGMA \"%w\".synchronous", shadow->schema);
    if (rc == SQLITE_OK)
        rc = sql_step(statement, &row, error);
    *out = row && sqlite3_column_int64(statement, 0) == 0;
    sqlite3_finalize(statement);
    if (error_is_fatal(rc))
        return rc;
    if (rc != SQLITE_OK)
        error_clear(error);
    return SQLITE_OK;
}

int runs_prepare(Runs *runs, char **error) {
    const Shadow *shadow = &runs->log->shadow;
    BlockStore *store = &runs->store;
    if (block_store_is_writable(store))
        TRY(read_unsynced(shadow, &store->unsynced, error));
    store->avoid_file = false;
    store->erasures = runs->head->erasures;
    store->is_writer = sqlite3_txn_state(shadow->db, shadow->schema) == SQLITE_TXN_WRITE;
    return SQLITE_OK;
}

int runs_poll(Runs *runs, char **error) {
    runs->unpolled = 0;
    return sql_poll(runs->log->shadow.db, &runs->poll, error);
}

void runs_rest(Runs *runs) {
    array_free(&runs->sorted);
    array_free(&runs->batch);
    array_free(&runs->body);
}

void runs_free(Runs *runs) {
    runs_rest(runs);
    sql_finalize(&runs->poll);
    block_store_free(&runs->store);
}

/* ---- Reading a part -------------------------------------------------------------------------- */

static void rewind_groups(RunReader *reader) {
    reader->groups = reader_of(bytes_slice(&reader->block));
    read_slice(&reader->groups, SPOT_BYTES);
    reader->hash = 0;
    reader->listed = false;
}

static bool run_covers(const RunReader *reader, Spot spot) {
    return reader->loaded && !spot_less(spot, reader->first) && !spot_less(reader->last, spot);
}

static int load_block(RunReader *reader, Spot spot, bool in_order) {
    BlockKey from = block_key(reader->store->stream, reader->name, spot), key;
    reader->loaded = false;
    TRY((in_order ? block_store_get : block_store_get_recent)(reader->store, &from, &key,
                                                              &reader->block));
    if (reader->block.count < SPOT_BYTES)
        return SQLITE_NOTFOUND;
    reader->first = get_spot(reader->block.items);
    reader->last = get_spot(key.bytes + KEY_SECTION);
    reader->loaded = true;
    rewind_groups(reader);
    return run_covers(reader, spot) ? SQLITE_OK : SQLITE_NOTFOUND;
}

static int run_unreadable(RunReader *reader) {
    reader->loaded = false;
    return SQLITE_NOTFOUND;
}

/* Keys are often looked for in order, so the search goes on from where the last one ended. */
static Slice find_group(RunReader *reader, uint64_t hash) {
    if (hash < reader->hash)
        rewind_groups(reader);
    reader->hash = hash;
    while (!reader_done(&reader->groups)) {
        Reader ahead = reader->groups;
        uint64_t found = read_fixed(&ahead);
        Slice group = read_sized(&ahead);
        if (found >= hash && !ahead.bad)
            return found == hash ? group : (Slice){0};
        reader->groups = ahead;
    }
    return (Slice){0};
}

int run_find(RunReader *reader, Spot spot) {
    if (!run_covers(reader, spot))
        TRY(load_block(reader, spot, false));
    if (reader->listed && reader->hash == spot.hash)
        return SQLITE_OK;
    EntryReader group = entries_of(find_group(reader, spot.hash));
    reader->listed = false;
    reader->entries.count = 0;
    for (;; reader->entries.count++) {
        TRY(array_reserve(&reader->entries, reader->entries.count + 1));
        if (!read_entry(&group, &reader->entries.items[reader->entries.count]))
            break;
    }
    reader->listed = true;
    return group.rest.bad || reader->groups.bad ? run_unreadable(reader) : SQLITE_OK;
}

int run_next(RunReader *reader, Entry *out) {
    if (!reader->loaded)
        TRY(load_block(reader, FIRST_SPOT, true));
    while (!read_entry(&reader->group, out)) {
        out->at.id = 0;
        if (reader->group.rest.bad || reader->groups.bad)
            return run_unreadable(reader);
        if (!reader_done(&reader->groups)) {
            reader->hash = read_fixed(&reader->groups);
            reader->group = entries_of(read_sized(&reader->groups));
            continue;
        }
        Spot next = reader->last;
        if (next.at.id == INT64_MAX)
            break;
        next.at.id++;
        TRY(load_block(reader, next, true));
        /* A block from another build of the run may start earlier, and repeat entries. */
        if (spot_less(reader->first, next))
            return run_unreadable(reader);
    }
    return SQLITE_OK;
}

void run_reader_free(RunReader *reader) {
    array_free(&reader->block);
    array_free(&reader->entries);
    reader->loaded = false;
}

int runs_visit_part(Runs *runs, PartName part, PartVisitor visit, void *context, char **error) {
    RunReader reader = run_reader(&runs->store, part);
    Entry entry;
    int rc;
    while ((rc = run_next(&reader, &entry)) == SQLITE_OK && entry.at.id &&
           (rc = runs_count_work(runs, error)) == SQLITE_OK)
        visit(context, reader.hash, &entry);
    run_reader_free(&reader);
    block_store_pause(&runs->store);
    return rc;
}

/* ---- Writing a part -------------------------------------------------------------------------- */

enum { RUN_BLOCK_HEADER = KEY_BYTES + 8, GROUP_ROOM = 8 + MAX_VARINT + ENTRY_HEADER_ROOM };

static int start_block(RunWriter *writer) {
    uint8_t *at = bytes_room(writer->batch, RUN_BLOCK_HEADER + SPOT_BYTES);
    if (!at)
        return SQLITE_NOMEM;
    writer->block = writer->batch->count;
    writer->group = 0;
    writer->in_block = true;
    bytes_end(writer->batch, put_spot(at + RUN_BLOCK_HEADER, writer->first));
    return SQLITE_OK;
}

/* Fills in the group's length. One byte was left for it, and room for more made with each entry. */
static void end_group(RunWriter *writer) {
    if (!writer->group)
        return;
    uint8_t *start = writer->batch->items + writer->group;
    size_t size = writer->batch->count - writer->group - 1, width = varint_size(size);
    if (width > 1)
        memmove(start + width, start + 1, size);
    bytes_end(writer->batch, put_varint(start, size) + size);
    writer->group = 0;
}

int run_store_blocks(RunWriter *writer) {
    TRY(block_store_write(writer->store, bytes_slice(writer->batch), writer->collector));
    writer->collector = NULL;
    writer->batch->count = 0;
    return SQLITE_OK;
}

static int end_block(RunWriter *writer, Spot last) {
    end_group(writer);
    BlockKey key = block_key(writer->store->stream, writer->name, last);
    memcpy(writer->batch->items + writer->block, key.bytes, KEY_BYTES);
    writer->in_block = false;
    return batch_end_block(writer->batch, writer->block);
}

static bool run_block_is_full(const RunWriter *writer, Slice body) {
    size_t size = writer->batch->count - writer->block - RUN_BLOCK_HEADER;
    return size + GROUP_ROOM + body.size + CHECKSUM_BYTES > RUN_BLOCK_BYTES;
}

OUT_OF_LINE static int next_block(RunWriter *writer) {
    if (writer->in_block) {
        TRY(end_block(writer, writer->last));
        writer->first = writer->last;
        writer->first.at.id++;
    }
    if (writer->batch->count >= RUN_WRITE_BYTES)
        TRY(run_store_blocks(writer));
    return start_block(writer);
}

int run_add(RunWriter *writer, uint64_t hash, const Entry *entry) {
    ASSERT(!writer->in_block || !spot_less((Spot){hash, entry->at}, writer->last));
    if (!writer->in_block || (run_block_is_full(writer, entry->body) &&
                              spot_less(writer->last, (Spot){hash, entry->at})))
        TRY(next_block(writer));
    if (hash != writer->last.hash)
        end_group(writer);
    uint8_t *at = bytes_room(writer->batch, GROUP_ROOM + entry->body.size);
    if (!at)
        return SQLITE_NOMEM;
    if (!writer->group) {
        at = put_fixed(at, hash);
        writer->group = (size_t)(at++ - writer->batch->items);
        writer->last = (Spot){hash, {0}};
    }
    at = put_entry_header(at, writer->last.at, entry->at, entry->body.size);
    bytes_end(writer->batch, put_slice(at, entry->body));
    writer->last.at = entry->at;
    return SQLITE_OK;
}

int run_end_part(RunWriter *writer) {
    if (!writer->in_block)
        TRY(start_block(writer));
    return end_block(writer, LAST_SPOT);
}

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
    for (size_t i = 0; i < count; i++) {
        rows_prefetch(sorted, i, count);
        TRY(write_row(build, section, sorted[i].key, sorted_row(&sorted[i])));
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

static Spot spot_of(const RunInput *input) {
    return input->entry.at.id ? (Spot){input->reader.hash, input->entry.at} : LAST_SPOT;
}

/*
** Copies from the input that is least, for as long as it stays so. The earlier input wins a tie,
** which keeps the corrections of one row in the order of their rowids.
*/
static int merge_inputs(PartBuild *build, RunInput *inputs, size_t count) {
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
            return run_end_part(&build->writer);
        do {
            TRY(run_add(&build->writer, least->reader.hash, &least->entry));
            TRY(run_next(&least->reader, &least->entry));
            TRY(runs_count_work(build->runs, build->error));
        } while (spot_less(spot_of(least), rival));
    }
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
        rc = merge_inputs(build, inputs, used);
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

int build_missing(Runs *runs, const Index *index, const Run *run, LogReader *log, int *attempts,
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
    int rc = build_from_reader(runs, index, run, log, error);
    return rc == SQLITE_NOTFOUND ? SQLITE_OK : rc; /* the caller's next read will tell */
}
