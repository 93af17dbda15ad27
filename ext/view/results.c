/*
** Finds and changes a view's stored results, for callers that need not know how they lie in blocks.
*/
#include "view/internal.h"

/* ---- Finding --------------------------------------------------------------------------------- */

ResultCursor result_cursor(View *view) {
    ResultCursor cursor = {view, .blocks = block_cursor(&view->results)};
    results_seek(&cursor, ALL_RESULTS);
    return cursor;
}

void results_seek(ResultCursor *cursor, ResultSearch search) {
    ASSERT(!search.by_key || search.by_time);
    ASSERT(!search.by_time || question_has_windows(view_question(cursor->view)));
    cursor->search = search;
    cursor->resume = search.backward ? (Position){search.times.last, search.rowids.last}
                                     : start_of(search.times.first);
    cursor_start(&cursor->blocks, search.rowids.first);
}

static int next_entry_by_rowid(ResultCursor *cursor, Entry *out, char **error) {
    const ResultSearch *search = &cursor->search;
    if (!search->backward)
        return cursor_next(&cursor->blocks, search->rowids.last, out, error);
    TRY(cursor_last(&cursor->blocks, cursor->resume.id, out, error));
    if (out->at.id < search->rowids.first)
        out->at.id = 0;
    cursor->resume.id = out->at.id - 1;
    return SQLITE_OK;
}

static int next_entry_by_time(ResultCursor *cursor, Entry *out, char **error) {
    const ResultSearch *search = &cursor->search;
    Block *block = &cursor->blocks.block;
    Position from = cursor->resume;
    from.id += search->backward && from.id < INT64_MAX;
    out->at.id = 0;
    TRY(blocks_by_time(cursor->blocks.table, search->by_key ? &search->hash : NULL, from,
                       search->backward, block, error));
    cursor->resume = (Position){block->least, block->id - search->backward};
    if (block->id == 0 || !bounds_hold(search->times, block->least))
        return SQLITE_OK;
    EntryReader reader = entries_of(bytes_slice(&block->entries));
    return read_entry(&reader, out) ? SQLITE_OK
                                    : blocks_damaged(cursor->blocks.table, block->id, error);
}

static int decode_found(const View *view, const Entry *entry, Result *out, char **error) {
    *out = (Result){0};
    return entry->at.id ? view_result(view, entry, out, error) : SQLITE_OK;
}

int results_next(ResultCursor *cursor, Result *out, char **error) {
    const ResultSearch *search = &cursor->search;
    Entry entry;
    do
        TRY(search->by_time ? next_entry_by_time(cursor, &entry, error)
                            : next_entry_by_rowid(cursor, &entry, error));
    while (entry.at.id && !search_covers(search, entry.at));
    return decode_found(cursor->view, &entry, out, error);
}

int results_get(ResultCursor *cursor, int64_t id, Result *out, char **error) {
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
}

/* ---- Changing -------------------------------------------------------------------------------- */

static int edit_block(View *view, const ResultEdit *edit, BlockWriter *writer, char **error) {
    EntryReader reader = entries_of(bytes_slice(&writer->old.entries));
    writer_start(writer);
    for (Entry entry; read_entry(&reader, &entry);) {
        Result result;
        Marks marks = writer->old.marks;
        bool keep = true;
        TRY(view_result(view, &entry, &result, error));
        if (search_covers(&edit->among, result.at))
            TRY(edit->editor(edit->context, &result, &keep));
        if (keep && view_has_marks(view) && !edit->keeps_marks)
            TRY(view_marks(view, &result, &marks, error));
        if (keep)
            TRY(result_write(&result, writer, &marks, SIZE_MAX, error));
    }
    return reader.rest.bad ? blocks_damaged(writer->table, writer->old.id, error)
                           : writer_finish(writer, error);
}

static int edit_blocks(View *view, const ResultEdit *edit, BlockWriter *writer, char **error) {
    Block *old = &writer->old;
    Bounds rowids = edit->among.rowids;
    TRY(blocks_find(writer->table, rowids.first, old, error));
    if (old->id == 0)
        TRY(blocks_after(writer->table, 0, old, error));
    while (old->id && old->id <= rowids.last) {
        int64_t id = old->id;
        if (old->least <= edit->among.times.last)
            TRY(edit_block(view, edit, writer, error));
        TRY(blocks_after(writer->table, id, old, error));
        if (old->id && old->id <= id)
            return blocks_damaged(writer->table, id, error);
    }
    return SQLITE_OK;
}

int results_edit(View *view, const ResultEdit *edit, char **error) {
    BlockWriter writer = block_writer(&view->results);
    int rc = edit_blocks(view, edit, &writer, error);
    writer_free(&writer);
    return rc;
}

int window_edits_add(WindowEdits *edits, const Result *window, char **error) {
    View *view = edits->view;
    Marks marks = NO_MARKS;
    if (view_has_marks(view))
        TRY(view_marks(view, window, &marks, error));
    BlockWriter writer = block_writer(&view->results);
    writer.old.hash = record_key(view_question(view)->anchors, window->shown).hash;
    writer_start(&writer);
    int rc = result_write(window, &writer, &marks, SIZE_MAX, error);
    if (rc == SQLITE_OK)
        rc = writer_finish(&writer, error);
    writer_free(&writer);
    return rc;
}

int window_edits_store(WindowEdits *edits, char **error) {
    (void)edits, (void)error;
    return SQLITE_OK;
}

void window_edits_free(WindowEdits *edits) {
    edits->view = NULL;
}
