/*
** Writes the parts of runs, in the form that run.c describes: from the tail by sorting it, from
** other runs by merging them, or, if they have been lost, from the log. A key's rows are packed
** wherever that makes them smaller. The check of stored parts against the log is at the end.
*/
#include "buffer/internal.h"

/* ---- Writing a part -------------------------------------------------------------------------- */

/* The writing of one index's parts for one run. Blocks are gathered in `batch`. */
typedef struct {
    Runs *runs;
    Bytes *batch;
    const Index *index;
    const Run *run;
    const Collector *collector; /* for the first write, or NULL */
    char **error;

    PartName name;
    bool in_block;
    size_t block, group; /* where the open ones start in the batch; a group has one hash */
    Spot first, last;    /* the open block's first spot, and the last entry's */
} PartBuild;

static PartBuild start_build(const Index *index, const Run *run, char **error) {
    index->runs->batch.count = 0;
    return (PartBuild){index->runs,         &index->runs->batch, index, run, .error = error,
                       .first = FIRST_SPOT, .last = FIRST_SPOT};
}

enum { RUN_BLOCK_HEADER = KEY_BYTES + 8, GROUP_ROOM = 8 + MAX_VARINT + ENTRY_HEADER_ROOM };

static int start_block(PartBuild *build) {
    uint8_t *at = bytes_room(build->batch, RUN_BLOCK_HEADER + SPOT_BYTES);
    if (!at)
        return SQLITE_NOMEM;
    build->block = build->batch->count;
    build->group = 0;
    build->in_block = true;
    bytes_end(build->batch, put_spot(at + RUN_BLOCK_HEADER, build->first));
    return SQLITE_OK;
}

/* Fills in the group's length. One byte was left for it, and room for more made with each entry. */
static void end_group(PartBuild *build) {
    if (!build->group)
        return;
    uint8_t *start = build->batch->items + build->group;
    size_t size = build->batch->count - build->group - 1, width = varint_size(size << 1);
    if (width > 1)
        memmove(start + width, start + 1, size);
    bytes_end(build->batch, put_varint(start, size << 1) + size);
    build->group = 0;
}

/* Stores the finished blocks. Call it after the last part. */
static int store_batch(PartBuild *build) {
    TRY(block_store_write(&build->runs->store, bytes_slice(build->batch), build->collector));
    build->collector = NULL;
    build->batch->count = 0;
    return SQLITE_OK;
}

static int end_block(PartBuild *build, Spot last) {
    end_group(build);
    BlockKey key = block_key(build->runs->store.stream, build->name, last);
    memcpy(build->batch->items + build->block, key.bytes, KEY_BYTES);
    build->in_block = false;
    return batch_end_block(build->batch, build->block);
}

/* The bytes that are left for a group in the open block. */
static size_t room_in_block(const PartBuild *build) {
    size_t used =
        build->batch->count - build->block - RUN_BLOCK_HEADER + GROUP_ROOM + CHECKSUM_BYTES;
    return build->in_block && used < RUN_BLOCK_BYTES ? RUN_BLOCK_BYTES - used : 0;
}

OUT_OF_LINE static int start_next_block(PartBuild *build) {
    if (build->in_block && build->batch->count == build->block + RUN_BLOCK_HEADER + SPOT_BYTES)
        return SQLITE_OK; /* it is still empty */
    if (build->in_block) {
        TRY(end_block(build, build->last));
        build->first = build->last;
        build->first.at.id++;
    }
    if (build->batch->count >= RUN_WRITE_BYTES)
        TRY(store_batch(build));
    return start_block(build);
}

/* Entries may share a spot, and then they share a block. */
static int write_part_entry(PartBuild *build, uint64_t hash, const Entry *entry) {
    ASSERT(!build->in_block || !spot_less((Spot){hash, entry->at}, build->last));
    if (!build->in_block || (entry->body.size >= room_in_block(build) &&
                             spot_less(build->last, (Spot){hash, entry->at})))
        TRY(start_next_block(build));
    if (hash != build->last.hash)
        end_group(build);
    uint8_t *at = bytes_room(build->batch, GROUP_ROOM + entry->body.size);
    if (!at)
        return SQLITE_NOMEM;
    if (!build->group) {
        at = put_fixed(at, hash);
        build->group = (size_t)(at++ - build->batch->items);
        build->last = (Spot){hash, {0}};
    }
    at = put_entry_header(at, build->last.at, entry->at, entry->body.size);
    bytes_end(build->batch, put_slice(at, entry->body));
    build->last.at = entry->at;
    return SQLITE_OK;
}

/* Adds packed rows, of which this is the last. There must be room for them. */
static int write_packed_group(PartBuild *build, Spot last, Slice packed) {
    end_group(build);
    uint8_t *at = bytes_room(build->batch, GROUP_ROOM + packed.size);
    if (!at)
        return SQLITE_NOMEM;
    at = put_varint(put_fixed(at, last.hash), packed.size << 1 | 1);
    at = put_varint(put_signed(at, last.at.time), (uint64_t)last.at.id);
    bytes_end(build->batch, put_slice(at, packed));
    build->last = last;
    return SQLITE_OK;
}

static int end_part(PartBuild *build) {
    if (!build->in_block)
        TRY(start_block(build));
    build->first = build->last = FIRST_SPOT; /* for the next part */
    return end_block(build, LAST_SPOT);
}

int build_from_list(Runs *runs, PartName part, int64_t first, const Listed *items, size_t count) {
    PartBuild build = start_build(&runs->own, NULL, NULL);
    build.name = part;
    for (size_t i = 0; i < count; i++)
        TRY(write_part_entry(&build, 0,
                             &(Entry){{first + (int64_t)i, items[i].id}, items[i].values}));
    TRY(end_part(&build));
    return store_batch(&build);
}

/* ---- Building from rows in memory ------------------------------------------------------------ */

/* A correction stands at its target's position, so its own rowid goes before its body. */
static int section_encode(Section section, const Row *row, Bytes *room, Entry *out) {
    if (section != SECTION_CORRECTIONS) {
        *out = section == SECTION_ROWS ? row_entry(row) : (Entry){.at = row->at};
        return SQLITE_OK;
    }
    room->count = 0;
    uint8_t *at = bytes_room(room, MAX_VARINT + (size_t)row->size);
    if (!at)
        return SQLITE_NOMEM;
    bytes_end(room, put_slice(put_varint(at, (uint64_t)row->at.id), row_entry(row).body));
    *out = (Entry){row_place(row), bytes_slice(room)};
    return SQLITE_OK;
}

/* A young run is small, is read the most, and will soon be merged, so packing it would not pay. */
static bool packs_section(const PartBuild *build, Section section) {
    return section == SECTION_ROWS && build->run->rows > 2 * (int64_t)TAIL_ROWS;
}

/* False if the run needs no part for this section. */
static bool start_part(PartBuild *build, Section section, size_t piece) {
    build->name = index_part(build->index, build->run, section, piece);
    return index_has_part(build->index, build->run, section);
}

FLATTEN static int write_row(PartBuild *build, Section section, uint64_t hash, const Row *row) {
    Entry entry;
    TRY(section_encode(section, row, &build->runs->body, &entry));
    TRY(write_part_entry(build, hash, &entry));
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
        if (size > room_in_block(build) && room_in_block(build) < RUN_BLOCK_BYTES / 4)
            TRY(start_next_block(build));
        if (size > room_in_block(build)) {
            *count = 1 + (*count - 1) * room_in_block(build) / (size + size / 8);
            continue;
        }
        TRY(write_packed_group(build, (Spot){hash, sorted_row(&rows[*count - 1])->at},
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
    return end_part(build);
}

/* The rows are in rowid order, and in the index's encoding. */
static int write_rows(PartBuild *build, const Rows *rows, size_t piece) {
    TRY(array_reserve(&build->runs->sorted, 2 * rows->count + 1));
    for (Section section = 0; section < SECTION_COUNT; section++)
        if (start_part(build, section, piece))
            TRY(write_section(build, section, rows));
    return store_batch(build);
}

Run run_of_tail(const Buffer *buffer, int64_t last_id) {
    Run run = run_of(buffer->manifest.covered + 1, last_id);
    for (size_t i = 0; i < buffer->tail.count; i++)
        run_count_row(&run, &buffer->tail.items[i]);
    return run;
}

int build_from_tail(Index *index, const Run *run, const Collector *collector, char **error) {
    TRY(index_catch_up(index));
    PartBuild build = start_build(index, run, error);
    build.collector = collector;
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
                        : write_part_entry(build, least->reader.hash, &least->entry));
            TRY(run_next(&least->reader, &least->entry));
            TRY(runs_count_work(build->runs, build->error));
        } while (spot_less(spot_of(least), rival));
    }
    if (waiting)
        TRY(write_waiting(build, waiting, 0));
    return end_part(build);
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
                inputs[used++].reader = (RunReader){store, .name = part};
        }
        WaitingRows waiting = {0};
        rc = merge_inputs(build, inputs, used, packs_section(build, section) ? &waiting : NULL);
        rows_free(&waiting.rows);
        for (size_t i = 0; i < used; i++)
            run_reader_free(&inputs[i].reader);
    }
    sqlite3_free(inputs);
    block_store_pause(store);
    return rc == SQLITE_OK ? store_batch(build) : rc;
}

int build_from_runs(const Index *index, const Run *run, const Run *sources, size_t count,
                    char **error) {
    PartBuild build = start_build(index, run, error);
    return merge_parts(&build, sources, count);
}

/* ---- Rebuilding from the log ----------------------------------------------------------------- */

typedef struct {
    PartBuild build;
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

/* A run too long to sort in memory is sorted in pieces, which are then merged. */
static int rebuild_run(RunRebuild *rebuild, const Index *index, const Run *run, char **error) {
    Rows *logged = &rebuild->logged, *own = index_is_rekeyed(index) ? &rebuild->rekeyed : logged;
    LogRange range = {run->first_id - 1, run->last_id, INT64_MIN, LONG_TAIL_ROWS + 1,
                      2 * (size_t)LONG_TAIL_BYTES};
    for (int64_t rows = 0; range.after < range.last;) {
        rows_clear(logged);
        rows_clear(own);
        TRY(index->read ? index->read(index, &range, logged, error)
                        : log_read(index->runs->log, &range, logged, error));
        rows += (int64_t)logged->count;
        if (!index->read && range.after == range.last && rows != run->rows)
            return runs_damaged(index->runs, "rows are missing from its log", error);
        rebuild->pieces += rebuild->pieces > 0 || range.after < range.last;
        if (own != logged)
            TRY(index_rekey(index, logged, &(size_t){0}, own));
        TRY(write_rows(&rebuild->build, own, rebuild->pieces));
    }
    if (rebuild->pieces == 0)
        return SQLITE_OK;
    TRY(merge_parts(&rebuild->build, NULL, rebuild->pieces));
    Collector collector = {keeps_all_but_pieces, rebuild, false};
    return block_store_write(&index->runs->store, (Slice){0}, &collector);
}

int build_from_log(const Index *index, const Run *run, char **error) {
    RunRebuild rebuild = {.build = start_build(index, run, error)};
    block_store_pause(&index->runs->store);
    int rc = rebuild_run(&rebuild, index, run, error);
    rows_free(&rebuild.logged);
    rows_free(&rebuild.rekeyed);
    runs_rest(index->runs);
    return rc;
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

int build_missing(const Index *index, const Run *run, int *attempts, char **error) {
    TRY(runs_prepare_rebuild(index->runs, attempts, error));
    return unless_lost(build_from_log(index, run, error));
}

/* ---- Checking against the log ---------------------------------------------------------------- */

/*
** Each run's entries are read from the log, and their hashes are added up for each section. The
** stored part must come to the same sum, whatever its order.
*/
static void add_to_sum(void *sum, uint64_t hash, const Entry *entry) {
    hash = hash_integer((uint64_t)entry->at.id, hash_integer((uint64_t)entry->at.time, hash));
    *(uint64_t *)sum += hash_bytes(entry->body, hash);
}

/* Also counts the entries in `logged`. */
static int sum_logged(Runs *runs, BlockCursor *cursor, const Run *run, Run *logged, uint64_t *sums,
                      char **error) {
    const StreamDef *def = runs->log->def;
    Value values[MAX_COLUMNS];
    for (cursor_start(cursor, run->first_id);;) {
        Entry entry;
        Row row;
        TRY(cursor_next(cursor, run->last_id, &entry, error));
        if (entry.at.id == 0)
            return SQLITE_OK;
        if (!record_load(def, &entry, &row) || row.stamp.sealed < row.stamp.flushed ||
            !record_decode(def, row_record(&row), row.at.time, values, def->column_count))
            return blocks_damaged(cursor->table, cursor->block.id, error);
        run_count_row(logged, &row);
        for (Section section = 0; section < SECTION_COUNT; section++) {
            uint64_t hash;
            if (index_has_part(&runs->own, run, section) &&
                section_hash(def, section, &row, &hash)) {
                TRY(section_encode(section, &row, &runs->body, &entry));
                add_to_sum(&sums[section], hash, &entry);
            }
        }
    }
}

/* A run that the buffer lacks is no fault: it will be built from the log. */
static int check_run(Runs *runs, BlockCursor *cursor, const Run *run, char **error) {
    Run logged = run_of(run->first_id, run->last_id);
    uint64_t sums[SECTION_COUNT] = {0};
    TRY(sum_logged(runs, cursor, run, &logged, sums, error));
    if (logged.rows != run->rows || logged.corrections != run->corrections ||
        logged.least < run->least || logged.greatest > run->greatest)
        return fail(error, SQLITE_CORRUPT_VTAB,
                    "%s is corrupt: its log has %lld rows from %lld to %lld, which are not the "
                    "%lld that were written",
                    runs->log->shadow.name, (sqlite3_int64)logged.rows,
                    (sqlite3_int64)run->first_id, (sqlite3_int64)run->last_id,
                    (sqlite3_int64)run->rows);
    for (Section section = 0; run->name && section < SECTION_COUNT; section++) {
        if (!index_has_part(&runs->own, run, section))
            continue;
        uint64_t buffered = 0;
        int rc = index_visit_part(&runs->own, run, section, add_to_sum, &buffered, error);
        if (rc == SQLITE_OK && buffered != sums[section])
            return runs_damaged(runs, "its buffer differs from its log", error);
        TRY(unless_lost(rc));
    }
    return SQLITE_OK;
}

/* The rowids between the runs are checked too, as runs that must be empty. */
int buffer_check(Buffer *buffer, char **error) {
    const Manifest *manifest = &buffer->manifest;
    Run tail = run_of_tail(buffer, HEAD_ID);
    BlockCursor cursor = block_cursor(&buffer->log->rows);
    int rc = SQLITE_OK;
    for (size_t i = 0; i <= manifest->count && rc == SQLITE_OK; i++) {
        const Run *run = i < manifest->count ? &manifest->items[i] : &tail;
        Run gap = run_of(i ? manifest->items[i - 1].last_id + 1 : 1, run->first_id - 1);
        if ((rc = check_run(buffer->runs, &cursor, &gap, error)) == SQLITE_OK)
            rc = check_run(buffer->runs, &cursor, run, error);
    }
    cursor_free(&cursor);
    return rc;
}
