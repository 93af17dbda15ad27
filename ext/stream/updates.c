#include "stream/updates.h"

#include "base/tuning.h"

/* In the arena, each update is this header and then its outputs. */
typedef struct __attribute__((packed)) {
    uint32_t size;
    uint8_t flags;
} Update;

/* How many of the outputs are stored: without the NULLs at the end, equal outputs are equal bytes.
 */
static size_t stored_count(const Outcome *outcome, int count) {
    size_t stored = outcome && outcome->values ? (size_t)count : 0;
    while (stored && !value_present(&outcome->values[stored - 1]))
        stored--;
    return stored;
}

Slice outputs_encode(const Outcome *outcome, int count, Arena *arena) {
    size_t stored = stored_count(outcome, count);
    return values_encode(stored ? outcome->values : NULL, stored, 0, arena);
}

int updates_add(Updates *updates, int64_t id, const Outcome *outcome, char **error) {
    size_t stored = stored_count(outcome, updates->view->def.outputs.count);
    Slice bytes =
        values_encode(stored ? outcome->values : NULL, stored, sizeof(Update), &updates->arena);
    if (!bytes.data)
        return SQLITE_NOMEM;
    *(Update *)bytes.data =
        (Update){(uint32_t)(bytes.size - sizeof(Update)), !outcome          ? RESULT_EXPIRED
                                                          : outcome->values ? 0
                                                                            : RESULT_ERROR};
    TRY(array_push(&updates->list, (Sortable){(uint64_t)id, bytes.data}));
    /* Only big outputs, such as long lists, are worth the extra passes over the blocks. */
    bool too_big = updates->arena.used > RESULT_SPILL_BYTES + TUNE(128, 8) * updates->list.count;
    return too_big ? updates_store(updates, error) : SQLITE_OK;
}

typedef struct {
    Updates *updates;
    char **error;
    size_t next;     /* in the list */
    size_t next_row; /* at or before the next new anchor's */
    size_t limit;    /* for new blocks */
    bool timed;
} Merge;

static int64_t next_id(const Merge *merge) {
    const Sortables *list = &merge->updates->list;
    return merge->next < list->count ? (int64_t)list->items[merge->next].key : HEAD_ID;
}

static Wide due_of(const Merge *merge, const Result *result) {
    const Updates *updates = merge->updates;
    if (!merge->timed)
        return NEVER_DUE;
    /* A key's own clock may be ahead of the one that finds due blocks. */
    return updates->stream->key_lag ? DUE_NOW : view_due(updates->view, result, updates->flushed);
}

/* A result that the sink has had keeps those outputs, so that it can tell a change from none. */
static void revise(Result *result, const Update *update) {
    Slice outputs = {(const uint8_t *)(update + 1), update->size};
    uint8_t sent = result->flags & RESULT_SENT;
    if (sent && !(result->flags & RESULT_REVISED))
        result->sent = result->outputs;
    bool revised = sent && !slice_equal(result->sent, outputs);
    result->flags = update->flags | sent | (revised ? RESULT_REVISED : 0);
    result->outputs = outputs;
}

static const Update *take_update(Merge *merge) {
    const Sortables *list = &merge->updates->list;
    int64_t id = next_id(merge);
    if (merge->next + 8 < list->count) /* they were made key by key, so they lie scattered */
        __builtin_prefetch(list->items[merge->next + 8].item);
    while (next_id(merge) == id)
        merge->next++;
    return list->items[merge->next - 1].item;
}

static int write_result(Merge *merge, const Result *result, size_t limit) {
    Updates *updates = merge->updates;
    TRY(result_encode(result, &updates->entry));
    return writer_add(&updates->writer, bytes_slice(&updates->entry), result->at,
                      due_of(merge, result), limit, merge->error);
}

static const Row *find_row(Merge *merge, int64_t id) {
    const Updates *updates = merge->updates;
    const Row *rows = updates->rows;
    size_t at = merge->next_row;
    if (at < updates->row_count && rows[at].at.id != id)
        at += rows_find(rows + at, updates->row_count - at, id);
    bool found = at < updates->row_count && rows[at].at.id == id;
    merge->next_row = at + found;
    return found ? &rows[at] : NULL;
}

/* An old anchor with no result has had it removed, and gets no new one. */
static int write_new(Merge *merge, int64_t before, size_t limit) {
    while (next_id(merge) < before) {
        const Row *row = find_row(merge, next_id(merge));
        const Update *update = take_update(merge);
        if (!row)
            continue;
        Result result = {.at = row->at,
                         .shown = record_shown(merge->updates->stream, row_record(row))};
        revise(&result, update);
        TRY(write_result(merge, &result, limit));
    }
    return SQLITE_OK;
}

static int write_old(Merge *merge, const Entry *entry) {
    Updates *updates = merge->updates;
    size_t limit = writer_rewrite_limit();
    TRY(write_new(merge, entry->at.id, limit));
    bool changes = next_id(merge) == entry->at.id;
    Result result = {0};
    if ((changes || merge->timed) && !result_decode(entry, &result))
        return blocks_damaged(&updates->view->results, entry->at.id, merge->error);
    if (!changes)
        return writer_add(&updates->writer, entry->whole, entry->at, due_of(merge, &result), limit,
                          merge->error);
    revise(&result, take_update(merge));
    return write_result(merge, &result, limit);
}

/* Reads the block for the next update, and says at which rowid the following one starts. */
static int read_block(Merge *merge, int64_t *end) {
    BlockWriter *writer = &merge->updates->writer;
    *end = HEAD_ID;
    if (next_id(merge) > merge->updates->settled) {
        TRY(blocks_last(writer->table, &writer->old, merge->error));
        if (writer->old.id <= next_id(merge))
            return SQLITE_OK;
    }
    TRY(blocks_find(writer->table, next_id(merge), &writer->old, merge->error));
    return blocks_next_id(writer->table, next_id(merge), end, merge->error);
}

static int merge_block(Merge *merge) {
    BlockWriter *writer = &merge->updates->writer;
    int64_t end;
    TRY(read_block(merge, &end));
    writer_start(writer);
    Reader reader = reader_of(bytes_slice(&writer->old.entries));
    if (!merge->timed)
        TRY(writer_keep_before(writer, next_id(merge), &reader));
    for (Entry entry; read_entry(&reader, &entry);)
        TRY(write_old(merge, &entry));
    if (reader.bad)
        return blocks_damaged(writer->table, writer->old.id, merge->error);
    TRY(write_new(merge, end, merge->limit));
    return writer_finish(writer, merge->error);
}

int updates_store(Updates *updates, char **error) {
    Merge merge = {.updates = updates, .error = error, .timed = view_is_timed(updates->view)};
    merge.limit = writer_limit(updates->arena.used);
    updates->writer.table = &updates->view->results;
    int rc = sort_stable(updates->list.items, updates->list.count);
    while (rc == SQLITE_OK && merge.next < updates->list.count)
        rc = merge_block(&merge);
    updates_clear(updates);
    return rc;
}

void updates_clear(Updates *updates) {
    updates->list.count = 0;
    arena_clear(&updates->arena);
}

void updates_free(Updates *updates) {
    array_free(&updates->list);
    arena_free(&updates->arena);
    array_free(&updates->entry);
    writer_free(&updates->writer);
}
