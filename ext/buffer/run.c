/*
** Reads the parts of runs, which build.c writes, and knows which of their rows are to be passed
** over because they have been deleted or erased.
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
    if (rc == SQLITE_OK || error_is_fatal(rc))
        return rc;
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

/* ---- Leftovers ------------------------------------------------------------------------------- */

static Position leftover_at(const Runs *runs, size_t index) {
    return ((const Leftover *)runs->leftovers.items[index].item)->at;
}

int runs_sort_leftovers(Runs *runs) {
    const Leftover *all = runs->manifest->leftovers.items;
    Sortables *sorted = &runs->leftovers;
    for (sorted->count = 0; sorted->count < runs->manifest->leftovers.count; all++)
        TRY(array_push(sorted, (Sortable){(uint64_t)all->at.id, all}));
    TRY(sort_distinct(sorted));
    for (size_t i = 0; i < sorted->count; i++)
        sorted->items[i].key = signed_key(leftover_at(runs, i).time);
    return sort_stable(sorted->items, sorted->count);
}

OUT_OF_LINE bool runs_have_leftover(const Runs *runs, Position first, Position last) {
    size_t index = 0;
    SKIP_WHILE(index, runs->leftovers.count, position_less(leftover_at(runs, index), first));
    return index < runs->leftovers.count && !position_less(last, leftover_at(runs, index));
}

/* A part's blocks are written in order, so the last stands for them all. */
static bool is_stored(Runs *runs, PartName part) {
    BlockKey key = block_key(runs->store.stream, part, LAST_SPOT);
    return block_store_has(&runs->store, &key);
}

/* The oldest name is the likeliest, after the present one. */
OUT_OF_LINE Run runs_find_stored(Runs *runs, const Run *run, PartNamer namer, const void *context) {
    Run earlier = *run;
    for (size_t i = 0; i < runs->manifest->leftovers.count; i++) {
        const Leftover *leftover = &runs->manifest->leftovers.items[i];
        if (leftover->run != run->first_id || leftover->name == earlier.name)
            continue;
        if (earlier.name == run->name && is_stored(runs, namer(context, run)))
            break;
        earlier.name = leftover->name;
        if (is_stored(runs, namer(context, &earlier)))
            return earlier;
    }
    return *run;
}

/* ---- Rows that are deleted but still logged -------------------------------------------------- */

typedef struct {
    MapNode node;
    int64_t id, entry; /* the row's rowid, and that of its DELETE */
} DeletedRow;

static int keep_deletes(const Row *entries, size_t count, Rows *out) {
    for (size_t i = 0; i < count; i++)
        if (entries[i].kind == KIND_DELETE)
            TRY(rows_add(out, &entries[i]));
    return SQLITE_OK;
}

int buffer_read_deletes(Buffer *buffer, LogRange *range, Rows *out, char **error) {
    const Manifest *manifest = &buffer->manifest;
    const Rows *tail = &buffer->tail;
    size_t next = 0;
    while (next < manifest->count &&
           (manifest->items[next].last_id <= range->after || !manifest->items[next].corrections))
        next++;
    if (next == manifest->count || manifest->items[next].first_id > range->last) {
        size_t first = rows_find(tail->items, tail->count, range->after + 1);
        size_t end = rows_find(tail->items, tail->count, range->last + 1);
        range->after = range->last;
        return first < end ? keep_deletes(tail->items + first, end - first, out) : SQLITE_OK;
    }
    const Run *run = &manifest->items[next];
    LogRange piece = {saturate(wide_max(range->after, run->first_id - 1)),
                      saturate(wide_min(range->last, run->last_id)), INT64_MIN, TAIL_ROWS,
                      TAIL_BYTES};
    Rows entries = {0};
    int rc = log_read(buffer->log, &piece, &entries, error);
    if (rc == SQLITE_OK)
        rc = keep_deletes(entries.items, entries.count, out);
    rows_free(&entries);
    range->after = piece.after;
    return rc;
}

static int add_deleted(Runs *runs, const Row *entry) {
    int64_t id = row_target(entry);
    DeletedRow *row = arena_object(&runs->deleted_room, sizeof *row);
    if (!row)
        return SQLITE_NOMEM;
    *row = (DeletedRow){{NULL, hash_integer((uint64_t)id, 0)}, id, entry->at.id};
    return map_add(&runs->deleted, &row->node);
}

OUT_OF_LINE int buffer_list_deleted(Buffer *buffer, int64_t through, char **error) {
    Runs *runs = buffer->runs;
    LogRange range = {saturate(wide_max(runs->deleted_through, runs->head->deleted_from - 1)),
                      .last = saturate(wide_min(through, runs->head->last_id))};
    Rows deletes = {0};
    int rc = SQLITE_OK;
    for (; rc == SQLITE_OK && range.after < range.last; rows_clear(&deletes)) {
        block_store_pause(&runs->store);
        rc = buffer_read_deletes(buffer, &range, &deletes, error);
        for (size_t i = 0; rc == SQLITE_OK && i < deletes.count; i++)
            rc = add_deleted(runs, &deletes.items[i]);
        if (rc == SQLITE_OK)
            runs->deleted_through = range.after;
    }
    rows_free(&deletes);
    return rc;
}

OUT_OF_LINE bool runs_have_deleted(const Runs *runs, int64_t id, int64_t through) {
    const DeletedRow *row = map_first(&runs->deleted, hash_integer((uint64_t)id, 0));
    while (row && row->id != id)
        row = map_next(&row->node);
    return row && row->entry <= through;
}

int buffer_hide_deleted(Buffer *buffer, int64_t through, Rows *entries, char **error) {
    size_t kept = 0;
    TRY(buffer_list_deleted(buffer, through, error));
    for (size_t i = 0; i < entries->count; i++)
        if (!runs_have_deleted(buffer->runs, row_target(&entries->items[i]), through))
            entries->items[kept++] = entries->items[i];
    entries->count = kept;
    return SQLITE_OK;
}

void runs_forget_deleted(Runs *runs) {
    map_free(&runs->deleted, NULL);
    arena_free(&runs->deleted_room);
    runs->deleted_through = 0;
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

/* The low bit of a group's size says whether it is packed. If so, its last position is first. */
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

/* A look-up wants one row of a group, and whoever wants a second is likely to want them all. */
OUT_OF_LINE int run_unpack(RunReader *reader, size_t index) {
    Rows *rows = &reader->unpacked;
    bool all = rows->count || !reader->lazy;
    size_t first = all ? 0 : index, count = all ? reader->packed.total : 1, had = rows->count;
    TRY(packed_rows_copy(&reader->packed, first, count, rows));
    for (size_t i = 0; i < count; i++)
        reader->entries.items[first + i] = row_entry(&rows->items[had + i]);
    reader->lacks_bodies = !all;
    return SQLITE_OK;
}

OUT_OF_LINE static int list_packed(RunReader *reader, const RunGroup *group) {
    PackedRows *packed = &reader->packed;
    rows_clear(&reader->unpacked);
    TRY(packed_rows_open(packed, group->bytes));
    TRY(packed_rows_seek(packed, 0, packed->total));
    TRY(array_reserve(&reader->entries, packed->total));
    for (size_t i = 0; reader->lazy && i < packed->total; i++)
        reader->entries.items[i].at = packed_row_at(packed, i);
    reader->lacks_bodies = true;
    TRY(reader->lazy ? SQLITE_OK : run_unpack(reader, 0));
    reader->entries.count = packed->total;
    return SQLITE_OK;
}

/* Lists the group's entries, and sets its last position if that was not known. */
static int list_group(RunReader *reader, RunGroup *group) {
    reader->entries.count = reader->given = 0;
    reader->lacks_bodies = false;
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

/* An index of unique values has hundreds of groups to a block, each unpacked and very short. */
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
        reader->first = (Spot){spot.hash, position_after(end.at)};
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

int index_visit_part(const Index *index, const Run *run, Section section, PartVisitor visit,
                     void *context, char **error) {
    RunReader reader = index_reader(index, run, section);
    Entry entry;
    int rc;
    while ((rc = run_next(&reader, &entry)) == SQLITE_OK && entry.at.id &&
           (rc = runs_count_work(index->runs, error)) == SQLITE_OK)
        visit(context, reader.hash, &entry);
    run_reader_free(&reader);
    block_store_pause(reader.store);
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
        range->done = group.bytes.size == 0 || group.hash > range->last;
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
    RunReader reader = index_reader(&buffer->runs->own, run, SECTION_ROWS);
    rows_clear(out);
    int rc = read_hashes(&reader, range, out);
    run_reader_free(&reader);
    block_store_pause(reader.store);
    return rc == SQLITE_CORRUPT_VTAB ? SQLITE_NOTFOUND : rc;
}
