/*
** Reads and writes the parts of runs.
**
** A part is a list of blocks. A block is the first spot that it covers, and then groups of entries
** with one hash; its key has the last spot. Together a part's blocks cover all spots. So a block
** proves by itself what the run does not hold, and a missing block is never taken for an empty one.
** A key's rows are packed, in groups that are short enough to decode for the sake of one row.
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
    array_free(&runs->packed);
    arena_free(&runs->scratch);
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

static bool spot_within(Spot spot, Spot first, Spot last) {
    return !spot_less(spot, first) && !spot_less(last, spot);
}

static bool run_covers(const RunReader *reader, Spot spot) {
    return reader->loaded && spot_within(spot, reader->block_first, reader->block_last);
}

static int load_block(RunReader *reader, Spot spot, bool in_order) {
    BlockKey from = block_key(reader->store->stream, reader->name, spot), key;
    reader->loaded = false;
    TRY((in_order ? block_store_get : block_store_get_recent)(reader->store, &from, &key,
                                                              &reader->block));
    if (reader->block.count < SPOT_BYTES)
        return SQLITE_NOTFOUND;
    reader->block_first = get_spot(reader->block.items);
    reader->block_last = get_spot(key.bytes + KEY_SECTION);
    reader->loaded = true;
    rewind_groups(reader);
    return run_covers(reader, spot) ? SQLITE_OK : SQLITE_NOTFOUND;
}

static int run_unreadable(RunReader *reader) {
    reader->loaded = false;
    return SQLITE_NOTFOUND;
}

/* A group's size has a low bit that says whether it is packed. If so, its last position is first.
 */
typedef struct {
    uint64_t hash;
    bool packed;
    Position last;
    Slice bytes;
} RunGroup;

static RunGroup read_group(Reader *groups) {
    RunGroup group = {.hash = read_fixed(groups)};
    uint64_t size = read_varint(groups);
    if ((group.packed = size & 1)) {
        group.last.time = read_signed(groups);
        group.last.id = read_count(groups);
    }
    group.bytes = read_slice(groups, size >> 1);
    return group;
}

OUT_OF_LINE static int list_packed(RunReader *reader, const RunGroup *group) {
    PackedRows *packed = &reader->packed;
    rows_clear(&reader->unpacked);
    TRY(packed_rows_open(packed, group->bytes));
    TRY(packed_rows_seek(packed, 0, packed->total));
    TRY(packed_rows_copy(packed, 0, packed->total, &reader->unpacked));
    TRY(array_reserve(&reader->entries, packed->total));
    for (size_t i = 0; i < packed->total; i++)
        reader->entries.items[i] = row_entry(&reader->unpacked.items[i]);
    reader->entries.count = packed->total;
    return SQLITE_OK;
}

/* Lists the group's entries, and sets its last position if that was not known. */
static int list_group(RunReader *reader, RunGroup *group) {
    reader->entries.count = reader->given = 0;
    if (group->packed) {
        int rc = list_packed(reader, group);
        return rc == SQLITE_CORRUPT_VTAB ? run_unreadable(reader) : rc;
    }
    for (EntryReader entries = entries_of(group->bytes);; reader->entries.count++) {
        TRY(array_reserve(&reader->entries, reader->entries.count + 1));
        if (read_entry(&entries, &reader->entries.items[reader->entries.count]))
            continue;
        group->last = entries.last;
        return entries.rest.bad ? run_unreadable(reader) : SQLITE_OK;
    }
}

/* An index of unique values has hundreds of groups to a block, each unpacked and a few bytes long.
 */
static void pass_short_groups(Reader *groups, uint64_t hash) {
    enum { HEADER = 9, LONGEST = 63, LONG_OR_PACKED = 0x81 };
    const uint8_t *at = groups->at;
    while (groups->end - at >= HEADER + LONGEST && !(at[HEADER - 1] & LONG_OR_PACKED) &&
           get_fixed(at) < hash)
        at += HEADER + (at[HEADER - 1] >> 1);
    groups->at = at;
}

/* Keys are often looked for in order, so the search goes on from where the last one ended. */
static void pass_groups(RunReader *reader, uint64_t hash) {
    if (hash < reader->hash)
        rewind_groups(reader);
    reader->hash = hash;
    pass_short_groups(&reader->groups, hash);
    for (Reader ahead = reader->groups; !reader_done(&ahead); reader->groups = ahead)
        if (read_group(&ahead).hash >= hash)
            return;
}

static bool has_group(const Reader *groups, uint64_t hash) {
    return groups->end - groups->at >= 8 && get_fixed(groups->at) == hash;
}

/* Each group stands for the spots up to its last, and a hash's last group for the rest as well. */
int run_find(RunReader *reader, Spot spot) {
    if (!run_covers(reader, spot))
        TRY(load_block(reader, spot, false));
    if (reader->listed && reader->hash == spot.hash &&
        spot_within(spot, reader->first, reader->last))
        return SQLITE_OK;
    pass_groups(reader, spot.hash);
    reader->listed = false;
    reader->entries.count = 0;
    reader->first = reader->block_first;
    reader->last = reader->block_last;
    Reader rest = reader->groups;
    while (has_group(&rest, spot.hash)) {
        RunGroup group = read_group(&rest);
        bool is_last = !has_group(&rest, spot.hash);
        if (!group.packed || is_last || !position_less(group.last, spot.at))
            TRY(list_group(reader, &group));
        if (is_last)
            break;
        Spot end = {spot.hash, group.last};
        if (!spot_less(end, spot)) {
            reader->last = end;
            break;
        }
        reader->first = (Spot){spot.hash, {end.at.time, end.at.id + 1}};
    }
    reader->listed = true;
    return rest.bad || reader->groups.bad ? run_unreadable(reader) : SQLITE_OK;
}

/* Its bytes are empty at the end of the part. */
static int take_group(RunReader *reader, RunGroup *out) {
    *out = (RunGroup){0};
    while (reader_done(&reader->groups)) {
        Spot next = reader->block_last;
        if (next.at.id == INT64_MAX)
            return SQLITE_OK;
        next.at.id++;
        TRY(load_block(reader, next, true));
        /* A block from another build of the run may start earlier, and repeat entries. */
        if (spot_less(reader->block_first, next))
            return run_unreadable(reader);
    }
    *out = read_group(&reader->groups);
    reader->hash = out->hash;
    return out->bytes.size ? SQLITE_OK : run_unreadable(reader);
}

/* It lists nothing at the end of the part. */
static int list_next_group(RunReader *reader) {
    RunGroup group;
    reader->entries.count = reader->given = 0;
    if (!reader->loaded)
        TRY(load_block(reader, FIRST_SPOT, true));
    TRY(take_group(reader, &group));
    return group.bytes.size ? list_group(reader, &group) : SQLITE_OK;
}

int run_next(RunReader *reader, Entry *out) {
    if (reader->given == reader->entries.count)
        TRY(list_next_group(reader));
    *out = reader->entries.count ? reader->entries.items[reader->given++] : (Entry){0};
    return SQLITE_OK;
}

void run_reader_free(RunReader *reader) {
    array_free(&reader->block);
    array_free(&reader->entries);
    packed_rows_free(&reader->packed);
    rows_free(&reader->unpacked);
    reader->loaded = false;
    reader->given = 0;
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

/* ---- Reading a run key by key ---------------------------------------------------------------- */

static int add_group_rows(RunReader *reader, RunGroup *group, Rows *out) {
    PackedRows *packed = &reader->packed;
    if (group->packed) {
        TRY(packed_rows_open(packed, group->bytes));
        TRY(packed_rows_seek(packed, 0, packed->total));
        return packed_rows_copy_quickly(packed, 0, packed->total, out);
    }
    TRY(list_group(reader, group));
    for (size_t i = 0; i < reader->entries.count; i++) {
        Row row = {0};
        TRY(row_decode(&reader->entries.items[i], &row) ? rows_add(out, &row) : SQLITE_NOTFOUND);
    }
    return SQLITE_OK;
}

static int read_hashes(RunReader *reader, HashRange *range, Rows *out) {
    TRY(load_block(reader, (Spot){range->first, FIRST_SPOT.at}, true));
    pass_groups(reader, range->first);
    for (RunGroup group;;) {
        size_t first = out->count;
        TRY(take_group(reader, &group));
        range->done = group.bytes.size == 0;
        if (range->done)
            return SQLITE_OK;
        if (first >= PIECE_ROWS && group.hash > out->items[first - 1].hash) {
            range->first = group.hash;
            return SQLITE_OK;
        }
        if (first > LONG_TAIL_ROWS || out->bytes.used > LONG_TAIL_BYTES)
            return SQLITE_NOTFOUND;
        TRY(add_group_rows(reader, &group, out));
        for (; first < out->count; first++)
            out->items[first].hash = group.hash;
    }
}

int buffer_read_hashes(Buffer *buffer, const Run *run, HashRange *range, Rows *out) {
    BlockStore *store = &buffer->state->runs.store;
    RunReader reader =
        run_reader(store, index_part(&buffer->state->own.index, run, SECTION_ROWS, 0));
    rows_clear(out);
    int rc = read_hashes(&reader, range, out);
    run_reader_free(&reader);
    block_store_pause(store);
    return rc == SQLITE_CORRUPT_VTAB ? SQLITE_NOTFOUND : rc;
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
    size_t size = writer->batch->count - writer->group - 1, width = varint_size(size << 1);
    if (width > 1)
        memmove(start + width, start + 1, size);
    bytes_end(writer->batch, put_varint(start, size << 1) + size);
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

size_t run_room(const RunWriter *writer) {
    size_t used =
        writer->batch->count - writer->block - RUN_BLOCK_HEADER + GROUP_ROOM + CHECKSUM_BYTES;
    return writer->in_block && used < RUN_BLOCK_BYTES ? RUN_BLOCK_BYTES - used : 0;
}

OUT_OF_LINE int run_next_block(RunWriter *writer) {
    if (writer->in_block && writer->batch->count == writer->block + RUN_BLOCK_HEADER + SPOT_BYTES)
        return SQLITE_OK; /* it is still empty */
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
    if (!writer->in_block ||
        (entry->body.size >= run_room(writer) && spot_less(writer->last, (Spot){hash, entry->at})))
        TRY(run_next_block(writer));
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

int run_add_packed(RunWriter *writer, Spot last, Slice packed) {
    end_group(writer);
    uint8_t *at = bytes_room(writer->batch, GROUP_ROOM + packed.size);
    if (!at)
        return SQLITE_NOMEM;
    at = put_varint(put_fixed(at, last.hash), packed.size << 1 | 1);
    at = put_varint(put_signed(at, last.at.time), (uint64_t)last.at.id);
    bytes_end(writer->batch, put_slice(at, packed));
    writer->last = last;
    return SQLITE_OK;
}

int run_end_part(RunWriter *writer) {
    if (!writer->in_block)
        TRY(start_block(writer));
    return end_block(writer, LAST_SPOT);
}
