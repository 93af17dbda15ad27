#include "store/block_cursor.h"

#include "base/tuning.h"

void cursor_start(BlockCursor *cursor, int64_t id) {
    cursor->placed = false;
    cursor->passed = id > 0 ? id - 1 : 0;
}

static void rewind_to(BlockCursor *cursor, int64_t id) {
    cursor->entries = entries_of(bytes_slice(&cursor->block.entries));
    skip_entries(&cursor->entries, id);
}

static int place(BlockCursor *cursor, int64_t id, char **error) {
    cursor->placed = false;
    TRY(blocks_find_entries(cursor->table, id < LAST_BLOCK_ID ? id : LAST_BLOCK_ID, &cursor->block,
                            error));
    cursor->placed = true;
    return SQLITE_OK;
}

/* Places the cursor only if the block that it finds is the right one. */
static int guess_place(BlockCursor *cursor, int64_t id, char **error) {
    int rc =
        blocks_entries_after(cursor->table, id - cursor->table->usual_span, &cursor->block, error);
    if (rc == SQLITE_CORRUPT_VTAB) { /* the damage may be in another block than the one wanted */
        error_clear(error);
        return SQLITE_OK;
    }
    TRY(rc);
    if (cursor->block.id == 0 || cursor->block.id > id)
        return SQLITE_OK;
    rewind_to(cursor, id);
    cursor->placed = !reader_done(&cursor->entries.rest);
    return SQLITE_OK;
}

/* How many rowids the block in hand covers; or 0 if it is small enough to share its page. */
static int64_t span_of_block(const BlockCursor *cursor) {
    if (cursor->block.entries.count <= BLOCK_BYTES / 2)
        return 0;
    EntryReader rest = cursor->entries;
    skip_entries(&rest, HEAD_ID);
    return rest.last.id < cursor->block.id ? 0 : rest.last.id - cursor->block.id + 1;
}

/*
** To find the last block at or before a rowid, SQLite reads the page after it and then steps back.
** Blocks that fill a page mostly cover much the same number of rowids, so the first block after a
** rowid that much earlier is nearly always the same one, and takes one page to find.
*/
static int seek(BlockCursor *cursor, int64_t id, char **error) {
    cursor->placed = false;
    if (cursor->table->usual_span)
        TRY(guess_place(cursor, id, error));
    if (cursor->placed)
        return SQLITE_OK;
    TRY(place(cursor, id, error));
    rewind_to(cursor, id);
    cursor->table->usual_span = span_of_block(cursor);
    return SQLITE_OK;
}

/* Reads the next entry of the block in hand. */
static int take(BlockCursor *cursor, Entry *out, char **error) {
    if (read_entry(&cursor->entries, out) && out->at.id >= cursor->block.id)
        return SQLITE_OK;
    bool damaged = cursor->entries.rest.bad || out->at.id;
    out->at.id = 0;
    return damaged ? blocks_damaged(cursor->table, cursor->block.id, error) : SQLITE_OK;
}

int cursor_next(BlockCursor *cursor, int64_t last, Entry *out, char **error) {
    out->at.id = 0;
    if (cursor->passed >= last)
        return SQLITE_OK;
    if (!cursor->placed)
        TRY(seek(cursor, cursor->passed + 1, error));
    while (reader_done(&cursor->entries.rest)) {
        int64_t id = cursor->block.id;
        cursor->placed = false;
        TRY(blocks_entries_after(cursor->table, id, &cursor->block, error));
        if (cursor->block.id == 0)
            return SQLITE_OK;
        if (cursor->block.id <= id)
            return blocks_damaged(cursor->table, id, error);
        cursor->placed = true;
        rewind_to(cursor, cursor->passed + 1);
    }
    TRY(take(cursor, out, error));
    if (out->at.id <= cursor->passed)
        return blocks_damaged(cursor->table, cursor->block.id, error);
    cursor->passed = out->at.id;
    if (out->at.id > last)
        out->at.id = 0;
    return SQLITE_OK;
}

int cursor_get(BlockCursor *cursor, int64_t id, Entry *out, char **error) {
    out->at.id = 0;
    bool near = cursor->placed && cursor->block.id && cursor->block.id <= id;
    if (near && cursor->entries.last.id < id)
        skip_entries(&cursor->entries, id);
    else if (near)
        rewind_to(cursor, id);
    if (!near || reader_done(&cursor->entries.rest))
        TRY(seek(cursor, id, error));
    TRY(take(cursor, out, error));
    if (out->at.id != id)
        out->at.id = 0;
    return SQLITE_OK;
}

int cursor_last(BlockCursor *cursor, int64_t id, Entry *out, char **error) {
    out->at.id = 0;
    for (; id > 0 && out->at.id == 0; id = cursor->block.id - 1) {
        if (!cursor->placed || cursor->block.id > id)
            TRY(place(cursor, id, error));
        if (cursor->block.id > id)
            return blocks_damaged(cursor->table, id, error);
        for (rewind_to(cursor, 0);;) {
            Entry entry = {0};
            TRY(take(cursor, &entry, error));
            if (entry.at.id == 0 || entry.at.id > id)
                break;
            *out = entry;
        }
    }
    return SQLITE_OK;
}

void cursor_free(BlockCursor *cursor) {
    array_free(&cursor->block.entries);
    cursor->placed = false;
}
