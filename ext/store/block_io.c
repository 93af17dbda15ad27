/*
** Entries on their way out of blocks and into them: a cursor that reads a table by rowid, a writer
** that packs entries into new blocks or rewrites an old one, and the encoding of a view's result,
** which the writer packs without a copy. blocks.c has the SQL beneath.
*/
#include "store/internal.h"

/* ---- The cursor in a packed block of a log --------------------------------------------------- */

static int packed_open(BlockCursor *cursor, char **error) {
    cursor->next_row = 0;
    TRY(unless_damaged(cursor->table, cursor->block.id, open_packed(&cursor->block, &cursor->rows),
                       error));
    cursor->packed = true;
    return SQLITE_OK;
}

static int packed_seek(BlockCursor *cursor, int64_t id, char **error) {
    const PackedRows *rows = &cursor->rows;
    const int64_t *ids = rows->fields[ROW_ID];
    if (rows->count == 0 || id < ids[0] || id > ids[rows->count - 1])
        return unless_damaged(cursor->table, cursor->block.id,
                              packed_rows_find(rows, id, &cursor->next_row), error);
    size_t index = 0;
    SKIP_WHILE(index, rows->count, ids[index] < id);
    cursor->next_row = rows->first + index;
    return SQLITE_OK;
}

/* A look-up decodes one row. The span grows while each lies near the last, in either direction. */
OUT_OF_LINE static int move_span(BlockCursor *cursor) {
    PackedRows *rows = &cursor->rows;
    size_t row = cursor->next_row, size = 4 * rows->count;
    bool backward = row < rows->first;
    if (size == 0 || (backward ? rows->first - row : row - rows->first) > size + 16)
        size = 1;
    size = size < PACKED_SPAN_ROWS ? size : PACKED_SPAN_ROWS;
    size_t first = !backward ? row : row < size ? 0 : row + 1 - size;
    return packed_rows_seek(rows, first, size < rows->total - first ? size : rows->total - first);
}

static int take_packed_row(BlockCursor *cursor, Entry *out) {
    PackedRows *rows = &cursor->rows;
    if (cursor->next_row - rows->first >= rows->count)
        TRY(move_span(cursor));
    size_t index = cursor->next_row++ - rows->first;
    if (packed_row_at(rows, index).id < cursor->block.id)
        return SQLITE_CORRUPT_VTAB;
    if (cursor->lazy) {
        *out = (Entry){packed_row_at(rows, index), {0}};
        return SQLITE_OK;
    }
    rows_clear(&cursor->given);
    TRY(packed_rows_copy(rows, index, 1, &cursor->given));
    *out = row_entry(cursor->given.items);
    return SQLITE_OK;
}

static int packed_take(BlockCursor *cursor, Entry *out, char **error) {
    out->at.id = 0;
    if (cursor->next_row == cursor->rows.total)
        return SQLITE_OK;
    return unless_damaged(cursor->table, cursor->block.id, take_packed_row(cursor, out), error);
}

/* ---- The cursor ------------------------------------------------------------------------------ */

void cursor_start(BlockCursor *cursor, int64_t id) {
    cursor->placed = false;
    cursor->passed = id > 0 ? id - 1 : 0;
}

static bool block_is_done(const BlockCursor *cursor) {
    return cursor->packed ? cursor->next_row == cursor->rows.total
                          : reader_done(&cursor->entries.rest);
}

static int rewind_block(BlockCursor *cursor, int64_t id, char **error) {
    if (cursor->packed)
        return packed_seek(cursor, id, error);
    cursor->entries = entries_of(bytes_slice(&cursor->block.entries));
    skip_entries(&cursor->entries, id);
    return SQLITE_OK;
}

/* Takes in hand the block that `fetch` finds. */
static int take_block(BlockCursor *cursor, int (*fetch)(BlockTable *, int64_t, Block *, char **),
                      int64_t id, char **error) {
    cursor->placed = cursor->packed = false;
    TRY(fetch(cursor->table, id, &cursor->block, error));
    return block_is_packed(cursor->table, &cursor->block) ? packed_open(cursor, error) : SQLITE_OK;
}

static int place_cursor(BlockCursor *cursor, int64_t id, char **error) {
    TRY(take_block(cursor, blocks_find_entries, id < LAST_BLOCK_ID ? id : LAST_BLOCK_ID, error));
    cursor->placed = true;
    return SQLITE_OK;
}

/* Places the cursor only if the guess is right. Damage may be in a block that is not wanted. */
static int guess_place(BlockCursor *cursor, int64_t id, char **error) {
    int rc = take_block(cursor, blocks_entries_after, id - cursor->table->usual_span, error);
    if (rc != SQLITE_OK)
        return ignore_damage(rc, error);
    if (cursor->block.id == 0 || cursor->block.id > id)
        return SQLITE_OK;
    TRY(rewind_block(cursor, id, error));
    cursor->placed = !block_is_done(cursor);
    return SQLITE_OK;
}

/* How many rowids the block in hand covers; or 0 unless it fills about one page. */
static int64_t span_of_block(const BlockCursor *cursor) {
    if (cursor->packed || cursor->block.entries.count <= BLOCK_BYTES / 2)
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
static int seek_entry(BlockCursor *cursor, int64_t id, char **error) {
    cursor->placed = false;
    if (cursor->table->usual_span)
        TRY(guess_place(cursor, id, error));
    if (cursor->placed)
        return SQLITE_OK;
    TRY(place_cursor(cursor, id, error));
    TRY(rewind_block(cursor, id, error));
    cursor->table->usual_span = span_of_block(cursor);
    return SQLITE_OK;
}

/* Reads the next entry of the block in hand. */
static int take_entry(BlockCursor *cursor, Entry *out, char **error) {
    if (cursor->packed)
        return packed_take(cursor, out, error);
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
        TRY(seek_entry(cursor, cursor->passed + 1, error));
    while (block_is_done(cursor)) {
        int64_t id = cursor->block.id;
        TRY(take_block(cursor, blocks_entries_after, id, error));
        if (cursor->block.id == 0)
            return SQLITE_OK;
        if (cursor->block.id <= id)
            return blocks_damaged(cursor->table, id, error);
        cursor->placed = true;
        TRY(rewind_block(cursor, cursor->passed + 1, error));
    }
    TRY(take_entry(cursor, out, error));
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
    if (near && !cursor->packed && cursor->entries.last.id < id)
        skip_entries(&cursor->entries, id);
    else if (near)
        TRY(rewind_block(cursor, id, error));
    if (!near || block_is_done(cursor))
        TRY(seek_entry(cursor, id, error));
    TRY(take_entry(cursor, out, error));
    if (out->at.id != id)
        out->at.id = 0;
    return SQLITE_OK;
}

int cursor_last(BlockCursor *cursor, int64_t id, Entry *out, char **error) {
    out->at.id = 0;
    for (; id > 0 && out->at.id == 0; id = cursor->block.id - 1) {
        if (!cursor->placed || cursor->block.id > id)
            TRY(place_cursor(cursor, id, error));
        if (cursor->block.id > id)
            return blocks_damaged(cursor->table, id, error);
        TRY(rewind_block(cursor, !cursor->packed ? 0 : id < HEAD_ID ? id + 1 : id, error));
        if (cursor->packed && cursor->next_row > 0) {
            cursor->next_row--;
            return take_entry(cursor, out, error);
        }
        while (!cursor->packed) {
            Entry entry = {0};
            TRY(take_entry(cursor, &entry, error));
            if (entry.at.id == 0 || entry.at.id > id)
                break;
            *out = entry;
        }
    }
    return SQLITE_OK;
}

void cursor_free(BlockCursor *cursor) {
    array_free(&cursor->block.entries);
    packed_rows_free(&cursor->rows);
    rows_free(&cursor->given);
    cursor->placed = cursor->packed = false;
}

/* ---- The writer ------------------------------------------------------------------------------ */

static void begin_block(BlockWriter *writer, int64_t id) {
    Block *block = &writer->block;
    block->id = id;
    block->parked = 0;
    block->entries.count = 0;
    block->least = INT64_MAX;
    block->marks = NO_MARKS;
    block->last = (Position){0};
}

void writer_start(BlockWriter *writer) {
    begin_block(writer, writer->old.id);
}

int writer_keep_before(BlockWriter *writer, int64_t id, EntryReader *rest) {
    Block *block = &writer->block;
    const Block *old = &writer->old;
    const uint8_t *start = rest->rest.at;
    /* A small commit adds to the block that the one before it wrote, whose end is known. */
    if (old->last.id && old->last.id < id) {
        read_rest(&rest->rest);
        rest->last = old->last;
    }
    skip_entries(rest, id);
    if (rest->rest.at == start)
        return SQLITE_OK;
    block->last = rest->last;
    block->least = old->least < block->least ? old->least : block->least; /* perhaps too low */
    return bytes_append(&block->entries, (Slice){start, (size_t)(rest->rest.at - start)});
}

/* Each entry is stored as a step from the one before, so that one must be the same too. */
bool writer_can_keep(const BlockWriter *writer, const EntryReader *rest) {
    const Block *block = &writer->block;
    size_t size = block->entries.count + (size_t)(rest->rest.end - rest->rest.at);
    return block->id == writer->old.id && block->last.id == rest->last.id &&
           block->last.time == rest->last.time && size <= writer_rewrite_limit();
}

/* The row's id is drawn at random, so that the views of one stream need not know of each other. */
void writer_park(BlockWriter *writer) {
    Block *block = &writer->block;
    if (block->entries.count > SMALL_BLOCK_BYTES + ENTRY_HEADER_ROOM)
        return;
    block->parked = block->id == writer->old.id ? writer->old.parked : 0;
    if (block->parked)
        return;
    uint64_t random;
    sqlite3_randomness(sizeof random, &random);
    block->parked = LAST_BLOCK_ID + 1 + (int64_t)(random >> 3);
}

OUT_OF_LINE int writer_finish(BlockWriter *writer, char **error) {
    Block *block = &writer->block;
    if (block->entries.count == 0)
        return block->id ? blocks_remove(writer->table, &writer->old, error) : SQLITE_OK;
    for (Wide *mark = block->marks.at; mark < block->marks.at + MARK_COUNT; mark++)
        *mark = *mark == NEVER ? NEVER : saturate(*mark);
    return blocks_put(writer->table, block, block->id == writer->old.id ? &writer->old : NULL,
                      error);
}

/* Adds an entry whose body, of this size, the caller then writes at *body. */
static int writer_reserve(BlockWriter *writer, Position at, size_t size, const Marks *marks,
                          size_t limit, uint8_t **body, char **error) {
    Block *block = &writer->block;
    ASSERT(at.id > block->last.id && at.id >= block->id);
    if (block->entries.count + size > limit && block->entries.count) {
        TRY(writer_finish(writer, error));
        begin_block(writer, 0);
    }
    uint8_t *header = bytes_room(&block->entries, ENTRY_HEADER_ROOM + size);
    if (!header)
        return SQLITE_NOMEM;
    if (block->id == 0)
        block->id = at.id;
    block->least = at.time < block->least ? at.time : block->least;
    for (int mark = 0; marks && mark < MARK_COUNT; mark++)
        block->marks.at[mark] = wide_min(block->marks.at[mark], marks->at[mark]);
    *body = put_entry_header(header, block->last, at, size);
    bytes_end(&block->entries, *body + size);
    block->last = at;
    return SQLITE_OK;
}

int writer_add(BlockWriter *writer, Entry entry, const Marks *marks, size_t limit, char **error) {
    uint8_t *body;
    TRY(writer_reserve(writer, entry.at, entry.body.size, marks, limit, &body, error));
    put_slice(body, entry.body);
    return SQLITE_OK;
}

size_t writer_limit(size_t bytes) {
    return bytes > 4 * (size_t)BLOCK_BYTES ? BLOCK_BYTES : SMALL_BLOCK_BYTES;
}

size_t writer_rewrite_limit(void) {
    return BLOCK_BYTES + BLOCK_BYTES / 2;
}

void writer_free(BlockWriter *writer) {
    array_free(&writer->old.entries);
    array_free(&writer->block.entries);
}

/* ---- Results --------------------------------------------------------------------------------- */

bool result_decode(const Entry *entry, Result *out) {
    Reader reader = reader_of(entry->body);
    uint64_t size = read_varint(&reader);
    out->at = entry->at;
    out->parts = NULL;
    out->flags = size & 1 ? (unsigned)read_varint(&reader) : 0;
    out->shown = read_slice(&reader, size >> 1);
    out->touched = out->flags & RESULT_WINDOW ? read_count(&reader) : 0;
    out->sent = out->flags & RESULT_REVISED ? read_sized(&reader) : (Slice){0};
    out->sent_shown = out->flags & RESULT_MOVED ? read_sized(&reader) : (Slice){0};
    out->outputs = read_rest(&reader);
    return !reader.bad;
}

static size_t sized_size(Slice slice) {
    return varint_size(slice.size) + slice.size;
}

static uint8_t *put_sized(uint8_t *out, Slice slice) {
    return put_slice(put_varint(out, slice.size), slice);
}

static size_t flagged_fields_size(const Result *result) {
    return varint_size(result->flags) +
           (result->flags & RESULT_WINDOW ? varint_size((uint64_t)result->touched) : 0) +
           (result->flags & RESULT_REVISED ? sized_size(result->sent) : 0) +
           (result->flags & RESULT_MOVED ? sized_size(result->sent_shown) : 0);
}

int result_write(const Result *result, BlockWriter *writer, const Marks *marks, size_t limit,
                 char **error) {
    unsigned flags = result->flags;
    uint64_t header = result->shown.size << 1 | (flags != 0);
    size_t size = varint_size(header) + result->shown.size + result->outputs.size +
                  (flags ? flagged_fields_size(result) : 0);
    uint8_t *at;
    TRY(writer_reserve(writer, result->at, size, marks, limit, &at, error));
    at = put_varint(at, header);
    at = put_slice(flags ? put_varint(at, flags) : at, result->shown);
    if (flags & RESULT_WINDOW)
        at = put_varint(at, (uint64_t)result->touched);
    if (flags & RESULT_REVISED)
        at = put_sized(at, result->sent);
    if (flags & RESULT_MOVED)
        at = put_sized(at, result->sent_shown);
    put_slice(at, result->outputs);
    return SQLITE_OK;
}

Result result_as_sent(const Result *result) {
    Result sent = *result;
    sent.outputs = result->flags & RESULT_REVISED ? result->sent : result->outputs;
    sent.shown = result->flags & RESULT_MOVED ? result->sent_shown : result->shown;
    return sent;
}

void result_revise(Result *result, bool has_sink, Slice shown, Slice outputs, unsigned outcome) {
    unsigned changes = 0;
    if (has_sink && !(result->flags & RESULT_UNSENT)) {
        Result sent = result_as_sent(result);
        result->sent = sent.outputs;
        result->sent_shown = sent.shown;
        if (!slice_equal(sent.shown, shown))
            changes = RESULT_MOVED | RESULT_REVISED;
        else if (!slice_equal(sent.outputs, outputs) || (outcome & ~(unsigned)RESULT_ERROR))
            changes = RESULT_REVISED;
    }
    result->flags =
        (result->flags & (RESULT_UNSENT | RESULT_WINDOW | RESULT_HIDDEN)) | outcome | changes;
    result->shown = shown;
    result->outputs = outputs;
}
