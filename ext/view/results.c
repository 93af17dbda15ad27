/*
** Finds, changes and checks a view's stored results, for callers that need not know how they lie in
** blocks: those of rows in order of rowid, and windows in runs.
*/
#include "view/internal.h"

static bool has_windows(const View *view) {
    return question_has_windows(view_question(view));
}

/* ---- Finding --------------------------------------------------------------------------------- */

ResultCursor result_cursor(View *view) {
    ResultCursor cursor = {view, .wanted = ALL_PARTS, .blocks = block_cursor(&view->results)};
    results_seek(&cursor, ALL_RESULTS);
    return cursor;
}

void results_seek(ResultCursor *cursor, ResultSearch search) {
    ASSERT(!search.by_key || search.by_time);
    ASSERT(!search.by_time || has_windows(cursor->view));
    cursor->search = search;
    cursor->resume = search.backward ? (Position){search.times.last, search.rowids.last}
                                     : (Position){search.times.first, search.rowids.first};
    cursor->exhausted = false;
    cursor->batch.sorted.count = cursor->next = 0;
    cursor->batch_size = 1;
    cursor_start(&cursor->blocks, search.rowids.first);
}

static int decode_found(const View *view, const Entry *entry, Result *out, char **error) {
    *out = (Result){0};
    return entry->at.id ? view_result(view, entry, out, error) : SQLITE_OK;
}

static int next_in_batch(ResultCursor *cursor, Result *out, char **error) {
    const Sortables *batch = &cursor->batch.sorted;
    if (cursor->next == batch->count)
        TRY(windows_next_batch(cursor, error));
    if (batch->count == 0) {
        *out = (Result){0};
        return SQLITE_OK;
    }
    size_t index = cursor->search.backward ? batch->count - ++cursor->next : cursor->next++;
    if (index + 16 < batch->count) { /* they lie in order of hash */
        const ResultParts *sooner = sorted_parts(&batch->items[index + 8]);
        prefetch(batch->items[index + 16].item, sizeof(ResultParts));
        prefetch(sooner->count ? sooner->outputs : NULL, sooner->count * sizeof(Value));
    }
    *out = result_of_parts(sorted_parts(&batch->items[index]));
    return cursor->lazy ? SQLITE_OK : result_make_whole(cursor->view, out, &cursor->room);
}

int results_next(ResultCursor *cursor, Result *out, char **error) {
    if (has_windows(cursor->view))
        return next_in_batch(cursor, out, error);
    ResultSearch *search = &cursor->search;
    Entry entry;
    do
        TRY(cursor_step(&cursor->blocks, &search->rowids, search->backward, &entry, error));
    while (entry.at.id && !bounds_hold(search->times, entry.at.time));
    return decode_found(cursor->view, &entry, out, error);
}

int results_get(ResultCursor *cursor, int64_t id, Result *out, char **error) {
    if (has_windows(cursor->view)) {
        results_seek(cursor, (ResultSearch){{id, id}, .times = ALL_RESULTS.times});
        return results_next(cursor, out, error);
    }
    Entry entry;
    TRY(cursor_get(&cursor->blocks, id, &entry, error));
    return decode_found(cursor->view, &entry, out, error);
}

int results_find_window(ResultCursor *cursor, Key key, Bounds starts, bool last, Result *out,
                        char **error) {
    const StreamDef *def = view_question(cursor->view)->anchors;
    results_seek(cursor, key_search(key.hash, starts, last));
    do
        TRY(results_next(cursor, out, error));
    while (out->at.id &&
           ((out->flags & RESULT_GONE) || !key_equal_by_value(def, out->shown, key.bytes)));
    return SQLITE_OK;
}

void results_close(ResultCursor *cursor) {
    cursor_free(&cursor->blocks);
    parts_free(&cursor->batch);
    array_free(&cursor->room);
    cursor->next = 0;
}

int results_each_key(View *view, KeyVisitor visit, void *context, char **error) {
    bool outdated;
    TRY(blocks_are_outdated(&view->results, &outdated, error));
    if (has_windows(view) && !outdated)
        return runs_each_key(view, visit, context, error);
    ResultCursor cursor = result_cursor(view);
    Result result;
    int rc = SQLITE_OK;
    while (rc == SQLITE_OK && (rc = results_next(&cursor, &result, error)) == SQLITE_OK &&
           result.at.id)
        rc = visit(context, record_key(view_question(view)->anchors, result.shown).bytes);
    results_close(&cursor);
    return rc;
}

/* ---- Changing -------------------------------------------------------------------------------- */

typedef struct {
    View *view;
    const ResultEdit *edit;
    char **error;
    BlockWriter writer; /* for the results of rows, as is the next; the rest is for windows */
    ResultPacker packer;
    int64_t due; /* only those whose MARK_DUE is reached by this clock, unless it is the last */
    PartsList windows;
    WindowEdits edits;
    Bytes room;
    Arena scratch;
} Editing;

static int edit_result(Editing *editing, Result *result, bool *keep) {
    const ResultEdit *edit = editing->edit;
    Result old = *result;
    TRY(edit->editor(edit->context, result, keep));
    return edit->is_sweep ? SQLITE_OK
                          : result_note(editing->view, &old, *keep ? result : NULL, editing->error);
}

/* A packed block that is due will soon be so again, and is left as small blocks of entries. */
static int edit_row_results(Editing *editing, bool is_due) {
    const View *view = editing->view;
    const ResultEdit *edit = editing->edit;
    BlockWriter *writer = &editing->writer;
    char **error = editing->error;
    EntryReader reader = entries_of(bytes_slice(&writer->old.entries));
    size_t limit = is_due && writer->old.was_packed ? SMALL_BLOCK_BYTES : SIZE_MAX;
    writer_start(writer);
    for (Entry entry; read_entry(&reader, &entry);) {
        Result result;
        Marks marks = writer->old.marks;
        bool keep = true;
        TRY(view_result(view, &entry, &result, error));
        if (search_covers(&edit->among, result.at))
            TRY(edit_result(editing, &result, &keep));
        if (keep && view_has_marks(view) && !edit->keeps_marks)
            TRY(view_marks(view, &result, &marks, error));
        if (keep)
            TRY(result_write(&result, writer, &marks, limit, error));
    }
    if (reader.rest.bad)
        return blocks_damaged(writer->table, writer->old.id, error);
    return is_due ? writer_finish(writer, error)
                  : packer_finish_rewrite(&editing->packer, writer, error);
}

static int edit_all_row_results(Editing *editing) {
    BlockTable *table = editing->writer.table;
    Block *old = &editing->writer.old;
    const ResultSearch *among = &editing->edit->among;
    TRY(blocks_find(table, among->rowids.first, old, editing->error));
    if (old->id == 0)
        TRY(blocks_after(table, 0, old, editing->error));
    while (old->id && old->id <= among->rowids.last) {
        int64_t next; /* this one may become several, none of which is to be edited again */
        TRY(blocks_next_id(table, old->id, &next, editing->error));
        if (old->least <= among->times.last)
            TRY(edit_row_results(editing, false));
        TRY(blocks_get(table, next, old, editing->error));
    }
    return SQLITE_OK;
}

static int edit_window(Editing *editing, const ResultParts *parts) {
    const View *view = editing->view;
    Result window = result_of_parts(parts);
    Marks marks = {{AT_ONCE}};
    bool keep = true;
    if (editing->due < INT64_MAX)
        TRY(view_marks(view, &window, &marks, editing->error));
    if (marks.at[MARK_DUE] > editing->due)
        return SQLITE_OK;
    TRY(result_make_whole(view, &window, &editing->room));
    TRY(edit_result(editing, &window, &keep));
    return keep ? window_edits_replace(&editing->edits, parts, &window, window_end(view, &window),
                                       editing->error)
                : window_edits_remove(&editing->edits, parts);
}

static int edit_all_windows(Editing *editing, ResultCursor *cursor) {
    ResultSearch among = editing->edit->among;
    results_seek(cursor, (ResultSearch){among.rowids, among.times,
                                        .by_time = among.times.first > INT64_MIN});
    cursor->lazy = true;
    for (Result window;;) {
        TRY(results_next(cursor, &window, editing->error));
        if (window.at.id)
            TRY(edit_window(editing, window.parts));
        if (cursor->next == cursor->batch.sorted.count)
            TRY(window_edits_store(&editing->edits, editing->error));
        if (window.at.id == 0)
            return SQLITE_OK;
    }
}

/* Each block is written, to get new marks. A sink must have all its changes in order of rowid. */
static int edit_window_blocks(Editing *editing, const Sortables *ids) {
    View *view = editing->view;
    Sortables *windows = &editing->windows.sorted;
    for (size_t next = 0; next < ids->count; parts_clear(&editing->windows)) {
        do {
            size_t first = windows->count;
            TRY(window_block_read(view, (int64_t)ids->items[next++].key, &editing->writer.old,
                                  &editing->windows, &editing->scratch, editing->error));
            TRY(window_edits_put(&editing->edits, sorted_parts(&windows->items[first])));
        } while (next < ids->count &&
                 (view_has_sink(view) || editing->windows.arena.used < MOST_RUN_BYTES));
        TRY(parts_sort(windows->items, windows->count, ORDER_BY_ROWID));
        for (size_t i = 0; i < windows->count; i++)
            TRY(edit_window(editing, sorted_parts(&windows->items[i])));
        TRY(window_edits_store(&editing->edits, editing->error));
    }
    return SQLITE_OK;
}

static int edit_due_blocks(Editing *editing, Sortables *ids) {
    BlockWriter *writer = &editing->writer;
    TRY(blocks_marked(writer->table, MARK_DUE, editing->due, ids, editing->error));
    if (has_windows(editing->view))
        return edit_window_blocks(editing, ids);
    for (size_t i = 0; i < ids->count; i++) {
        TRY(blocks_find(writer->table, (int64_t)ids->items[i].key, &writer->old, editing->error));
        TRY(edit_row_results(editing, true));
    }
    return SQLITE_OK;
}

static Editing editing_of(View *view, const ResultEdit *edit, int64_t due, char **error) {
    return (Editing){view,
                     edit,
                     error,
                     block_writer(&view->results),
                     view_packer(view),
                     due,
                     .edits = {view, .keeps_marks = edit->keeps_marks}};
}

static void editing_free(Editing *editing) {
    writer_free(&editing->writer);
    packer_free(&editing->packer);
    parts_free(&editing->windows);
    window_edits_free(&editing->edits);
    array_free(&editing->room);
    arena_free(&editing->scratch);
}

int results_edit(View *view, const ResultEdit *edit, char **error) {
    Editing editing = editing_of(view, edit, INT64_MAX, error);
    ResultCursor cursor = result_cursor(view);
    int rc =
        has_windows(view) ? edit_all_windows(&editing, &cursor) : edit_all_row_results(&editing);
    results_close(&cursor);
    editing_free(&editing);
    return rc;
}

int results_edit_due(View *view, int64_t clock, const ResultEdit *edit, char **error) {
    Editing editing = editing_of(view, edit, clock, error);
    Sortables ids = {0};
    int rc = edit_due_blocks(&editing, &ids);
    array_free(&ids);
    editing_free(&editing);
    return rc;
}

/* ---- Checking -------------------------------------------------------------------------------- */

static int check_result_block(View *view, const Block *block, int64_t *last_id, ResultVisitor visit,
                              void *context, char **error) {
    EntryReader reader = entries_of(bytes_slice(&block->entries));
    bool sound = block->id > *last_id;
    for (Entry entry; sound && read_entry(&reader, &entry); *last_id = entry.at.id) {
        Result result;
        TRY(view_result(view, &entry, &result, error));
        sound = entry.at.id > *last_id && entry.at.id >= block->id && entry.at.time >= block->least;
        if (sound)
            TRY(visit(context, &result, &block->marks, &sound));
    }
    return sound && !reader.rest.bad ? SQLITE_OK : blocks_damaged(&view->results, block->id, error);
}

int results_check(View *view, ResultVisitor visit, void *context, char **error) {
    bool outdated;
    TRY(blocks_are_outdated(&view->results, &outdated, error));
    if (has_windows(view) && !outdated)
        return runs_check(view, visit, context, error);
    Block block = {0};
    int rc = SQLITE_OK;
    for (int64_t last_id = 0; rc == SQLITE_OK;) {
        rc = blocks_after(&view->results, block.id, &block, error);
        if (rc != SQLITE_OK || block.id == 0)
            break;
        rc = check_result_block(view, &block, &last_id, visit, context, error);
    }
    array_free(&block.entries);
    return rc;
}
