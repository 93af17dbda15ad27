/*
** Stores the results of rows, which lie in blocks in order of rowid.
**
** The engine gives them key by key, so they are first queued. Three lists are then merged into the
** blocks in one sweep: the results of the new entries, those of older rows, and the corrections
** that move or remove a result.
**
** The newest results are stored as entries, so that a small commit adds to one block, and are
** packed once some thousands of rows have followed them. A big chunk's are packed at once. A packed
** block that a late row revises is left as entries, for the next late row, and is packed again
** later.
*/
#include "view/internal.h"

/*
** True if it may park a block. Sending to a sink would bring it back at once, and what a join takes
** from another stream must lie where range_forget() on that one can erase it.
*/
static inline bool view_parks(const View *view) {
    return view->results.log && view_question(view)->shape == SHAPE_ROWS && !view_has_sink(view) &&
           !view->source;
}

/* ---- Queueing -------------------------------------------------------------------------------- */

/* The `outputs` and `flags` of a Result, in few bytes, as a whole chunk's are held at once. */
typedef struct __attribute__((packed)) Queued {
    uint32_t size;
    uint16_t flags;
    uint16_t is_raw; /* they are aligned Values, all numbers or NULL, to be packed as they are */
    uint8_t outputs[];
} Queued;

static Value *raw_outputs(const Queued *queued) {
    return (void *)queued->outputs;
}

static int clear_queue(Updates *updates) {
    updates->older.count = updates->count = 0;
    arena_clear(&updates->arena);
    TRY(array_reserve(&updates->fresh, updates->entry_count + 1));
    memset((void *)updates->fresh.items, 0, updates->entry_count * sizeof(const Queued *));
    return SQLITE_OK;
}

int updates_start(Updates *updates, View *view, const Row *entries, size_t count, int64_t applied) {
    updates->view = view;
    updates->entries = entries;
    updates->entry_count = count;
    updates->applied = updates->last = applied;
    updates->edits.count = updates->revised = 0;
    updates->packs = count >= PACKING_ROWS && !updates->churns && !view_has_sink(view) &&
                     !view_defers(view) && !(view->other && view_has_marks(view));
    return clear_queue(updates);
}

static bool reaches_result(const Question *question, const Row *entry, int64_t least_time) {
    const LifeDef *life = &question->life;
    if (question->shape == SHAPE_JOIN)
        return least_time == INT64_MIN || entry->at.time - life->retained >= least_time;
    return !is_frozen(life, row_life(life, row_place(entry)), &entry->stamp);
}

int updates_edit(Updates *updates, const Row *entry) {
    return array_push(&updates->edits, (Sortable){(uint64_t)row_target(entry), entry});
}

/* A DELETE takes even a frozen result, whatever key that has stayed under. */
int updates_find_edits(Updates *updates, const Row *logged, size_t count, int64_t least_time) {
    for (size_t i = 0; i < updates->entry_count; i++) {
        const Row *entry = &updates->entries[i];
        if ((entry->kind == KIND_RETRACT || entry->kind == KIND_REVISE) &&
            reaches_result(view_question(updates->view), entry, least_time))
            TRY(updates_edit(updates, entry));
    }
    for (size_t i = 0; i < count; i++)
        if (logged[i].kind == KIND_DELETE)
            TRY(updates_edit(updates, &logged[i]));
    return sort_stable(updates->edits.items, updates->edits.count);
}

const Row *last_with_rowid(const Sortables *rows, int64_t id) {
    const Sortable *items = rows->items;
    size_t end = 0;
    SKIP_WHILE(end, rows->count, items[end].key <= (uint64_t)id);
    return end > 0 && items[end - 1].key == (uint64_t)id ? sorted_row(&items[end - 1]) : NULL;
}

int updates_mark(Updates *updates, int64_t id) {
    return array_push(&updates->older, (Sortable){(uint64_t)id, NULL});
}

static int merge_queue(Updates *updates, bool last_time, char **error);

static bool is_all_numbers(const ResultBatch *batch) {
    for (size_t i = 0; batch->count == 1 && i < batch->width; i++)
        if (value_has_bytes(&batch->values[i]))
            return false;
    return !batch->flags && batch->width > 0;
}

static uint8_t *put_raw(Queued *queued, const ResultBatch *batch, size_t index) {
    Value *out = raw_outputs(queued);
    for (size_t i = 0, width = batch->width; i < width; i++)
        *out++ = batch->values[index * width + i];
    return (uint8_t *)out;
}

int updates_add(Updates *updates, const ResultBatch *batch, char **error) {
    enum { PADDING = 7 };
    size_t raw = updates->packs && is_all_numbers(batch) ? batch->width * sizeof(Value) : 0;
    uint8_t *at = arena_room(&updates->arena,
                             batch->count * (sizeof(Queued) + PADDING + raw) + batch_room(batch));
    if (!at)
        return SQLITE_NOMEM;
    for (size_t i = 0; i < batch->count; i++) {
        int64_t id = batch_anchor(batch, i).id;
        size_t index = rows_index(updates->entries, updates->entry_count, id);
        bool is_raw = raw && index < updates->entry_count;
        Queued *queued = (Queued *)(at + (is_raw ? -(uintptr_t)at & PADDING : 0));
        queued->is_raw = is_raw;
        at = is_raw ? put_raw(queued, batch, i) : batch_encode(queued->outputs, batch, i);
        queued->size = (uint32_t)(at - queued->outputs);
        queued->flags = (uint16_t)batch->flags;
        if (index < updates->entry_count) {
            updates->fresh.items[index] = queued;
            continue;
        }
        updates->revised += id <= updates->applied;
        TRY(array_push(&updates->older, (Sortable){(uint64_t)id, queued}));
    }
    arena_end(&updates->arena, at);
    updates->count += batch->count;
    /* Only big outputs, such as long lists, are worth the extra passes over the blocks. */
    if (updates->arena.used <= RESULT_SPILL_BYTES + TUNE(128, 8) * updates->count)
        return SQLITE_OK;
    TRY(merge_queue(updates, false, error));
    if (updates->view->source) /* its rows came with their results */
        updates->edits.count = 0;
    return clear_queue(updates);
}

/* ---- Merging into the blocks ----------------------------------------------------------------- */

/* Takes the three lists together, in order of rowid. */
typedef struct {
    Updates *updates;
    char **error;
    size_t next_entry, next_older, next_edit;
    int64_t listed_id; /* the next in `older` or `edits` */
    size_t limit;      /* for new blocks */
    bool has_marks, has_sink;
    bool adds_deferred, parks;
    bool packs;   /* the new rows' results are to be packed, */
    bool packing; /* and have been reached */
    ResultPacker packer;
    Bytes outputs;
} QueueMerge;

/* They last until the next call. */
static int queued_outputs(QueueMerge *merge, const Queued *queued, Slice *out) {
    *out = (Slice){queued->outputs, queued->size};
    if (!queued->is_raw)
        return SQLITE_OK;
    const Value *values = raw_outputs(queued);
    size_t count = queued->size / sizeof(Value);
    TRY(array_reserve(&merge->outputs, values_room(values, count)));
    bytes_end(&merge->outputs, put_outputs(merge->outputs.items, values, count));
    *out = bytes_slice(&merge->outputs);
    return SQLITE_OK;
}

/* All that has happened to one anchor. */
typedef struct {
    int64_t id;
    const Row *row; /* its latest entry, if that gives or takes its result */
    const Queued *queued;
} RowChange;

static void find_listed_id(QueueMerge *merge) {
    const Sortables *older = &merge->updates->older, *edits = &merge->updates->edits;
    uint64_t id = merge->next_older < older->count ? older->items[merge->next_older].key : HEAD_ID;
    if (merge->next_edit < edits->count && edits->items[merge->next_edit].key < id)
        id = edits->items[merge->next_edit].key;
    merge->listed_id = (int64_t)id;
}

static int64_t next_entry_id(const QueueMerge *merge) {
    const Updates *updates = merge->updates;
    return merge->next_entry < updates->entry_count ? updates->entries[merge->next_entry].at.id
                                                    : HEAD_ID;
}

static int64_t next_id(const QueueMerge *merge) {
    return next_entry_id(merge) < merge->listed_id ? next_entry_id(merge) : merge->listed_id;
}

static void pass_entries_without_result(QueueMerge *merge) {
    const Updates *updates = merge->updates;
    for (; merge->next_entry < updates->entry_count; merge->next_entry++) {
        const Row *entry = &updates->entries[merge->next_entry];
        if (updates->fresh.items[merge->next_entry] ||
            (merge->adds_deferred && entry->kind == KIND_ROW &&
             !is_past_cutoff(view_question(updates->view), entry)))
            return;
    }
}

OUT_OF_LINE static void take_listed(QueueMerge *merge, RowChange *change) {
    const Sortables *older = &merge->updates->older, *edits = &merge->updates->edits;
    uint64_t id = (uint64_t)change->id;
    if (merge->next_older + 16 < older->count)
        prefetch(older->items[merge->next_older + 16].item, 32);
    for (; merge->next_older < older->count && older->items[merge->next_older].key == id;
         merge->next_older++)
        if (older->items[merge->next_older].item)
            change->queued = older->items[merge->next_older].item;
    for (; merge->next_edit < edits->count && edits->items[merge->next_edit].key == id;
         merge->next_edit++)
        change->row = sorted_row(&edits->items[merge->next_edit]);
    find_listed_id(merge);
}

static RowChange take_change(QueueMerge *merge) {
    const Updates *updates = merge->updates;
    RowChange change = {.id = next_id(merge)};
    if (next_entry_id(merge) == change.id) {
        change.row = &updates->entries[merge->next_entry];
        change.queued = updates->fresh.items[merge->next_entry++];
        pass_entries_without_result(merge);
    }
    if (merge->listed_id == change.id)
        take_listed(merge, &change);
    return change;
}

static int write_result(QueueMerge *merge, const Result *result, size_t limit) {
    Updates *updates = merge->updates;
    Marks marks;
    /* A block of deferred results grows as they are computed, and is rewritten each time. */
    if ((result->flags & RESULT_DEFERRED) && limit > SMALL_BLOCK_BYTES)
        limit = SMALL_BLOCK_BYTES;
    if (merge->has_marks)
        TRY(view_marks(updates->view, result, &marks, merge->error));
    if (merge->packing)
        return packer_add(&merge->packer, result, merge->has_marks ? &marks : NULL, merge->error);
    return result_write(result, &updates->writer, merge->has_marks ? &marks : NULL, limit,
                        merge->error);
}

static Slice shown_by(const QueueMerge *merge, const Row *row) {
    return row_shown(view_question(merge->updates->view)->anchors, row);
}

/* An UPDATE reaches a join's result even when that is final, but not one that has been removed. */
OUT_OF_LINE static int was_removed(QueueMerge *merge, const Result *result, bool *out) {
    const View *view = merge->updates->view;
    Present present = view_present(view);
    Status status = STATUS_OPEN;
    if (view->other && result->at.id <= merge->updates->applied)
        TRY(view_status(view, &present, result, true, &status, merge->error));
    *out = status == STATUS_REMOVED;
    return SQLITE_OK;
}

/* An anchor that has only a queued result has had its stored one removed, and gets no other. */
OUT_OF_LINE static int write_new(QueueMerge *merge, RowChange change, size_t limit) {
    if (!change.row || row_removes(change.row))
        return SQLITE_OK;
    Result result = {.at = {change.row->at.time, change.id},
                     .flags = (merge->has_sink ? RESULT_UNSENT : 0) |
                              (change.queued ? change.queued->flags : RESULT_DEFERRED),
                     .shown = shown_by(merge, change.row)};
    if (change.queued)
        TRY(queued_outputs(merge, change.queued, &result.outputs));
    bool removed = false;
    if (change.row->kind != KIND_ROW)
        TRY(was_removed(merge, &result, &removed));
    if (!removed && view_is_layered(merge->updates->view))
        TRY(result_changes(merge->updates->view, NULL, &result, merge->error));
    return removed || (result.flags & RESULT_GONE) ? SQLITE_OK
                                                   : write_result(merge, &result, limit);
}

static int pack_raw(QueueMerge *merge, const Result *result, const Row *row, const Queued *queued) {
    ResultPacker *packer = &merge->packer;
    ResultParts *parts;
    Marks marks;
    if (merge->has_marks)
        TRY(view_marks(merge->updates->view, result, &marks, merge->error));
    TRY(result_parts(result, row->key_size, raw_outputs(queued), queued->size / sizeof(Value),
                     &packer->waiting.arena, &parts));
    return packer_add_parts(packer, parts, merge->has_marks ? &marks : NULL, merge->error);
}

/* The usual case by itself, for speed: new rows that have been computed, and nothing else. */
FLATTEN static int write_computed(QueueMerge *merge, int64_t before, size_t limit) {
    Updates *updates = merge->updates;
    const StreamDef *def = view_question(updates->view)->anchors;
    const Queued *const *fresh = updates->fresh.items;
    size_t next = merge->next_entry, count = updates->entry_count;
    bool plain = !merge->has_marks && !merge->packing;
    for (const Row *rows = updates->entries; next < count && rows[next].at.id < before; next++) {
        const Row *row = &rows[next];
        const Queued *queued = fresh[next];
        if (!queued || row->kind != KIND_ROW || updates->view->above)
            break;
        /* They were made key by key, so lie scattered. */
        const char *ahead = next + 16 < count ? (const char *)fresh[next + 16] : NULL;
        prefetch(ahead, 32);
        if (ahead && queued->is_raw && queued->size > 32)
            prefetch(ahead + 32, queued->size - 32 + sizeof(Queued));
        Result result = {row->at, 0, row_shown(def, row),
                         .outputs = {queued->outputs, queued->size}};
        if (queued->is_raw && merge->packing)
            TRY(pack_raw(merge, &result, row, queued));
        else if (plain && !queued->flags && !queued->is_raw)
            TRY(result_write(&result, &updates->writer, NULL, limit, merge->error));
        else
            TRY(write_new(merge, (RowChange){row->at.id, row, queued}, limit));
    }
    merge->next_entry = next;
    pass_entries_without_result(merge);
    return SQLITE_OK;
}

static int write_new_before(QueueMerge *merge, int64_t id, size_t limit) {
    while (next_id(merge) < id) {
        TRY(write_computed(merge, id < merge->listed_id ? id : merge->listed_id, limit));
        if (next_id(merge) < id)
            TRY(write_new(merge, take_change(merge), limit));
    }
    return SQLITE_OK;
}

static int apply_change(QueueMerge *merge, RowChange change, Result *result) {
    if (change.row && row_removes(change.row)) {
        result_revise(result, merge->has_sink, result->shown, (Slice){0}, RESULT_GONE);
        return SQLITE_OK;
    }
    if (change.row) /* in a layer on sessions, its time may have moved */
        result->at.time = change.row->at.time;
    Slice shown = change.row ? shown_by(merge, change.row) : result->shown,
          outputs = result->outputs;
    if (change.queued)
        TRY(queued_outputs(merge, change.queued, &outputs));
    if (change.queued || change.row)
        result_revise(result, merge->has_sink, shown, outputs,
                      change.queued ? change.queued->flags : result->flags & RESULT_OUTCOME);
    return SQLITE_OK;
}

static int write_old(QueueMerge *merge, const Entry *entry) {
    Updates *updates = merge->updates;
    size_t limit = updates->writer.old.was_packed ? merge->packer.limit : writer_rewrite_limit();
    TRY(write_new_before(merge, entry->at.id, limit));
    bool changes = next_id(merge) == entry->at.id;
    if (!changes && !merge->has_marks)
        return writer_add(&updates->writer, *entry, NULL, limit, merge->error);
    Result result;
    TRY(view_result(updates->view, entry, &result, merge->error));
    Result old = result;
    if (changes)
        TRY(apply_change(merge, take_change(merge), &result));
    if (changes && view_is_layered(updates->view))
        TRY(result_changes(updates->view, &old, &result, merge->error));
    bool stays =
        !(result.flags & RESULT_GONE) || (merge->has_sink && !(result.flags & RESULT_UNSENT));
    return stays ? write_result(merge, &result, limit) : SQLITE_OK;
}

/* Reads the block for the next change, and says at which rowid the following one starts. */
static int read_next_block(QueueMerge *merge, int64_t *end) {
    BlockWriter *writer = &merge->updates->writer;
    *end = HEAD_ID;
    if (next_id(merge) > merge->updates->applied) {
        TRY(blocks_last(writer->table, &writer->old, merge->error));
        if (writer->old.was_packed && writer->old.last.id < next_id(merge))
            writer->old =
                (Block){.entries = {writer->old.entries.items, 0, writer->old.entries.capacity}};
        if (writer->old.id <= next_id(merge))
            return SQLITE_OK;
    }
    TRY(blocks_find(writer->table, next_id(merge), &writer->old, merge->error));
    return blocks_next_id(writer->table, next_id(merge), end, merge->error);
}

static int merge_into_block(QueueMerge *merge, int64_t end) {
    BlockWriter *writer = &merge->updates->writer;
    writer_start(writer);
    EntryReader reader = entries_of(bytes_slice(&writer->old.entries));
    for (Entry entry;;) {
        if (!merge->has_marks && !writer->old.was_packed && writer_can_keep(writer, &reader))
            TRY(writer_keep_before(writer, next_id(merge), &reader));
        if (!read_entry(&reader, &entry))
            break;
        TRY(write_old(merge, &entry));
    }
    if (reader.rest.bad)
        return blocks_damaged(writer->table, writer->old.id, merge->error);
    if (merge->packs && end == HEAD_ID) {
        TRY(writer_finish(writer, merge->error));
        merge->packing = true;
        TRY(write_new_before(merge, end, merge->limit));
        return packer_finish(&merge->packer, merge->error);
    }
    TRY(write_new_before(merge, end, merge->limit));
    if (merge->parks && end == HEAD_ID)
        writer_park(writer);
    return writer_finish(writer, merge->error);
}

/*
** A late row revises results in many small blocks, at two statements each, but in few big ones.
** Marks are worked out from all of a block's results whenever it grows, so those blocks stay small.
*/
static size_t new_block_limit(const View *view, size_t bytes) {
    return bytes > SMALL_BLOCK_BYTES && !view_has_marks(view) ? BLOCK_BYTES : writer_limit(bytes);
}

static int merge_into_blocks(QueueMerge *merge) {
    Updates *updates = merge->updates;
    updates->writer.table = &updates->view->results;
    TRY(sort_stable(updates->older.items, updates->older.count));
    TRY(sort_stable(updates->edits.items, updates->edits.count));
    pass_entries_without_result(merge);
    find_listed_id(merge);
    while (next_id(merge) != HEAD_ID) {
        int64_t end;
        TRY(read_next_block(merge, &end));
        TRY(stream_end_writes(updates->view->stream, merge_into_block(merge, end)));
    }
    return SQLITE_OK;
}

/*
** Rowids are taken PACKING_ROWS at a time. Those are packed once as many have followed, and again
** at ever greater ages, so that nothing need be remembered of which have since been rewritten.
*/
static int pack_older_results(QueueMerge *merge) {
    const Updates *updates = merge->updates;
    int64_t from = updates->applied / PACKING_ROWS;
    int64_t to = updates->last / PACKING_ROWS;
    for (int64_t age = 1; from < to && age < to; age *= REPACKING_AGE) {
        int64_t last = (to - age) * PACKING_ROWS - 1;
        if (merge->packs && last > updates->applied)
            last = updates->applied;
        if (updates->churns && updates->older.count && last >= (int64_t)updates->older.items->key)
            continue; /* the next chunk is likely to revise them too */
        TRY(packer_pack_blocks(&merge->packer, (from - age) * PACKING_ROWS, last, merge->error));
        if (merge->packs) /* a bulk load has enough to do */
            break;
    }
    return SQLITE_OK;
}

OUT_OF_LINE static int merge_queue(Updates *updates, bool last_time, char **error) {
    View *view = updates->view;
    size_t bytes = updates->arena.used + 8 * updates->entry_count;
    if (updates->entry_count)
        updates->churns =
            4 * updates->revised > updates->entry_count && updates->revised > PACKING_ROWS;
    QueueMerge merge = {.updates = updates,
                        .error = error,
                        .limit = new_block_limit(view, bytes),
                        .has_marks = view_has_marks(view),
                        .has_sink = view_has_sink(view),
                        .adds_deferred = last_time && view_defers(view),
                        .parks = bytes <= PARKING_BYTES && view_parks(view),
                        .packs = last_time && updates->packs && !updates->churns,
                        .packer = view_packer(view)};
    merge.packer.usual = updates->usual_packed;
    int rc = merge_into_blocks(&merge);
    if (rc == SQLITE_OK && last_time)
        rc = stream_end_writes(view->stream, pack_older_results(&merge));
    updates->usual_packed = merge.packer.usual;
    packer_free(&merge.packer);
    array_free(&merge.outputs);
    return rc;
}

int updates_store(Updates *updates, char **error) {
    int rc = merge_queue(updates, true, error);
    arena_clear(&updates->arena);
    return rc;
}

void updates_free(Updates *updates) {
    array_free(&updates->fresh);
    array_free(&updates->older);
    array_free(&updates->edits);
    arena_free(&updates->arena);
    writer_free(&updates->writer);
}
