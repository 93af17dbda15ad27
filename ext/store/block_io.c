/*
** Entries on their way out of blocks and into them: a cursor that reads a table by rowid, a writer
** that packs entries into new blocks or rewrites an old one, and a cache for searches by key.
** blocks.c has the SQL beneath.
*/
#include "store/internal.h"

/* ---- The cache ------------------------------------------------------------------------------- */

typedef struct CachedBlock {
    int64_t id;
    Bounds rowids;
    PackedResults results;
} CachedBlock;

void block_cache_clear(BlockCache *cache) {
    if (cache->cursors)
        return;
    array_free(&cache->blocks);
    arena_free(&cache->bytes);
    *cache = (BlockCache){.limit = cache->limit};
}

/* A rollback does not change the count of commits, so nothing that a writer sees is cached. */
static bool sees_only_commits(const Shadow *shadow) {
    return sqlite3_txn_state(shadow->db, shadow->schema) == SQLITE_TXN_READ;
}

/* A cache that is full, and mostly misses, holds the wrong blocks. */
static bool join_cache(const BlockTable *table) {
    const Shadow *shadow = table->shadow;
    BlockCache *cache = table->cache;
    if (!cache || !sees_only_commits(shadow))
        return false;
    int64_t version = sql_data_version(shadow->db, shadow->schema);
    if (version < 0)
        return false;
    if (cache->table != table || cache->version != version || cache->bytes.used > cache->limit ||
        cache->refused > 16 * cache->blocks.count) {
        if (cache->cursors)
            return false;
        block_cache_clear(cache);
        cache->table = table;
        cache->version = version;
    }
    cache->searches++;
    cache->cursors++;
    return true;
}

static void leave_cache(BlockCursor *cursor) {
    if (cursor->caches)
        cursor->table->cache->cursors--;
    cursor->placed = cursor->caches = false;
}

/* How many of the cache's blocks start by this rowid. */
static size_t count_cached(const BlockCache *cache, int64_t id) {
    size_t count = 0;
    SKIP_WHILE(count, cache->blocks.count, cache->blocks.items[count]->id <= id);
    return count;
}

/* The first search after a commit is often the only one, so copying its blocks would not pay. */
static int cache_block(const BlockCursor *cursor) {
    BlockCache *cache = cursor->table->cache;
    Slice bytes = bytes_slice(&cursor->block.entries);
    size_t at = count_cached(cache, cursor->block.id), size = sizeof(CachedBlock) + bytes.size;
    bool is_full = cache->bytes.used + size + sizeof(int64_t) > cache->limit;
    cache->refused += is_full;
    if (is_full || cache->searches == 1 || !sees_only_commits(cursor->table->shadow) ||
        (at > 0 && cache->blocks.items[at - 1]->id == cursor->block.id))
        return SQLITE_OK;
    CachedBlock *block = arena_items(&cache->bytes, 1, size);
    TRY(block ? array_push(&cache->blocks, block) : SQLITE_NOMEM);
    CachedBlock **place = cache->blocks.items + at;
    memmove((void *)(place + 1), (void *)place, (cache->blocks.count - 1 - at) * sizeof(void *));
    *place = block;
    *block = (CachedBlock){cursor->block.id, .rowids = cursor->rowids};
    put_slice((uint8_t *)(block + 1), bytes);
    packed_results_open((Slice){(const uint8_t *)(block + 1), bytes.size}, &block->results);
    return SQLITE_OK;
}

/* Takes in hand the cached block that has this rowid, if there is one. */
static bool take_cached(BlockCursor *cursor, int64_t id) {
    const BlockCache *cache = cursor->table->cache;
    size_t at = count_cached(cache, id);
    const CachedBlock *block = at ? cache->blocks.items[at - 1] : NULL;
    if (!block || block->rowids.last < id)
        return false;
    cursor->block.id = block->id;
    cursor->rowids = block->rowids;
    cursor->results = block->results;
    cursor->span_first = cursor->span.sorted.count = 0;
    return cursor->placed = cursor->packed = true;
}

/* ---- The cursor in a packed block ------------------------------------------------------------ */

static bool has_results(const BlockCursor *cursor) {
    return !cursor->table->packs_rows;
}

static size_t packed_total(const BlockCursor *cursor) {
    return has_results(cursor) ? cursor->results.count : cursor->rows.total;
}

static int open_results(BlockCursor *cursor) {
    PackedResults *results = &cursor->results;
    if (!packed_results_open(bytes_slice(&cursor->block.entries), results) ||
        !unpack_integers(results->ids, 0, 1, &cursor->rowids.first) ||
        !unpack_integers(results->ids, results->count - 1, 1, &cursor->rowids.last))
        return SQLITE_CORRUPT_VTAB;
    return cursor->caches ? cache_block(cursor) : SQLITE_OK;
}

/* Most blocks have a result for every rowid from their first to their last. */
static int find_result(const BlockCursor *cursor, int64_t id, size_t *out) {
    Bounds rowids = cursor->rowids;
    size_t count = cursor->results.count;
    if (id <= rowids.first || id > rowids.last)
        *out = id <= rowids.first ? 0 : count;
    else if ((uint64_t)rowids.last - (uint64_t)rowids.first == count - 1)
        *out = (size_t)(id - rowids.first);
    else
        return unpack_find(cursor->results.ids, id, out);
    return SQLITE_OK;
}

static int packed_open(BlockCursor *cursor, char **error) {
    int rc =
        has_results(cursor) ? open_results(cursor) : open_packed(&cursor->block, &cursor->rows);
    cursor->next_row = cursor->span_first = cursor->span.sorted.count = 0;
    cursor->packed = rc == SQLITE_OK;
    return unless_damaged(cursor->table, cursor->block.id, rc, error);
}

static int64_t id_in_span(const BlockCursor *cursor, size_t index) {
    return has_results(cursor) ? sorted_parts(&cursor->span.sorted.items[index])->at.id
                               : cursor->rows.fields[ROW_ID][index];
}

static int packed_seek(BlockCursor *cursor, int64_t id, char **error) {
    bool results = has_results(cursor);
    size_t count = results ? cursor->span.sorted.count : cursor->rows.count, index = 0;
    Packed row_ids = {cursor->rows.packed[ROW_ID], cursor->rows.total};
    if (count == 0 || id < id_in_span(cursor, 0) || id > id_in_span(cursor, count - 1))
        return unless_damaged(cursor->table, cursor->block.id,
                              results ? find_result(cursor, id, &cursor->next_row)
                                      : unpack_find(row_ids, id, &cursor->next_row),
                              error);
    SKIP_WHILE(index, count, id_in_span(cursor, index) < id);
    cursor->next_row = cursor->span_first + index;
    return SQLITE_OK;
}

/*
** A look-up decodes one row. The span grows while each lies near the last, in either direction.
** `count` is how many it has now.
*/
OUT_OF_LINE static int move_span(BlockCursor *cursor, size_t count) {
    size_t row = cursor->next_row, first = cursor->span_first, size = 4 * count;
    bool backward = row < first;
    if (size == 0 || (backward ? first - row : row - first) > size + 16)
        size = 1;
    /* Each span of a log decodes the block's dictionaries again, so those grow without limit. */
    if (size < PACKED_SPAN_ROWS ? cursor->scans : has_results(cursor))
        size = PACKED_SPAN_ROWS;
    first = cursor->span_first = !backward ? row : row < size ? 0 : row + 1 - size;
    size = size < packed_total(cursor) - first ? size : packed_total(cursor) - first;
    if (!has_results(cursor))
        return packed_rows_seek(&cursor->rows, first, size);
    parts_clear(&cursor->span);
    arena_clear(&cursor->scratch);
    PartsChoice choice = {first, size, NULL, cursor->lazy ? cursor->wanted : ALL_PARTS};
    int rc = unpack_results(&cursor->results, choice, &cursor->span, &cursor->scratch);
    cursor->span.sorted.count *= rc == SQLITE_OK;
    return rc;
}

static int take_packed_result(BlockCursor *cursor, Entry *out) {
    if (cursor->next_row - cursor->span_first >= cursor->span.sorted.count)
        TRY(move_span(cursor, cursor->span.sorted.count));
    cursor->next_row++;
    const ResultParts *parts = cursor_parts(cursor);
    if (parts->at.id < cursor->block.id)
        return SQLITE_CORRUPT_VTAB;
    if (cursor->lazy) {
        *out = (Entry){parts->at, {0}};
        return SQLITE_OK;
    }
    cursor->entry.count = 0;
    TRY(parts_append_entry(parts, (Position){0}, &cursor->room, &cursor->entry));
    EntryReader reader = entries_of(bytes_slice(&cursor->entry));
    return read_entry(&reader, out) ? SQLITE_OK : SQLITE_CORRUPT_VTAB;
}

static int take_packed_row(BlockCursor *cursor, Entry *out) {
    PackedRows *rows = &cursor->rows;
    if (cursor->next_row - rows->first >= rows->count)
        TRY(move_span(cursor, rows->count));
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
    if (cursor->next_row == packed_total(cursor))
        return SQLITE_OK;
    int rc = has_results(cursor) ? take_packed_result(cursor, out) : take_packed_row(cursor, out);
    return unless_damaged(cursor->table, cursor->block.id, rc, error);
}

/* ---- The cursor ------------------------------------------------------------------------------ */

void cursor_start(BlockCursor *cursor, int64_t id) {
    leave_cache(cursor);
    cursor->scans = false;
    cursor->passed = id > 0 ? id - 1 : 0;
}

void cursor_start_search(BlockCursor *cursor) {
    cursor_start(cursor, 0);
    cursor->caches = join_cache(cursor->table);
}

static bool block_is_done(const BlockCursor *cursor) {
    return cursor->packed ? cursor->next_row == packed_total(cursor)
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
    if (cursor->block.entries.count <= BLOCK_BYTES / 2)
        return 0;
    if (cursor->packed)
        return has_results(cursor) ? (int64_t)cursor->results.count : 0;
    EntryReader rest = cursor->entries;
    skip_entries(&rest, HEAD_ID);
    return rest.last.id < cursor->block.id ? 0 : rest.last.id - cursor->block.id + 1;
}

/*
** To find the last block at or before a rowid, SQLite reads the page after it and then steps back.
** Blocks that fill a page mostly cover much the same number of rowids, so the first block after a
** rowid that much earlier is nearly always the same one, and takes one page to find.
*/
OUT_OF_LINE static int seek_entry(BlockCursor *cursor, int64_t id, char **error) {
    if (cursor->caches && take_cached(cursor, id))
        return packed_seek(cursor, id, error);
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
        cursor->scans = last - cursor->passed > PACKED_SPAN_ROWS;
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

OUT_OF_LINE int cursor_last(BlockCursor *cursor, int64_t id, Entry *out, char **error) {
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

int cursor_step(BlockCursor *cursor, Bounds *rowids, bool backward, Entry *out, char **error) {
    if (!backward)
        return cursor_next(cursor, rowids->last, out, error);
    TRY(cursor_last(cursor, rowids->last, out, error));
    if (out->at.id < rowids->first)
        out->at.id = 0;
    rowids->last = out->at.id - 1;
    return SQLITE_OK;
}

void cursor_free(BlockCursor *cursor) {
    array_free(&cursor->block.entries);
    packed_rows_free(&cursor->rows);
    rows_free(&cursor->given);
    parts_free(&cursor->span);
    arena_free(&cursor->scratch);
    array_free(&cursor->room);
    array_free(&cursor->entry);
    leave_cache(cursor);
    cursor->packed = false;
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
    return blocks_put(writer->table, block, block->id == writer->old.id ? &writer->old : NULL,
                      error);
}

/* Adds an entry whose body, of this size, the caller then writes at *body. */
static int writer_reserve(BlockWriter *writer, Position at, size_t size, const Marks *marks,
                          size_t limit, uint8_t **body, char **error) {
    Block *block = &writer->block;
    if (at.id <= block->last.id || at.id < block->id) { /* copied from a damaged block */
        blocks_damaged(writer->table, writer->old.id, error);
        return SQLITE_CORRUPT_VTAB;
    }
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
    if (marks)
        marks_include(&block->marks, marks);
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

int result_write(const Result *result, BlockWriter *writer, const Marks *marks, size_t limit,
                 char **error) {
    uint8_t *body;
    TRY(writer_reserve(writer, result->at, result_size(result), marks, limit, &body, error));
    result_put(body, result);
    return SQLITE_OK;
}
