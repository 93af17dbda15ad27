#include "store/block_writer.h"

#include "base/tuning.h"

static void start_block(BlockWriter *writer, int64_t id) {
    Block *block = &writer->block;
    block->id = id;
    block->parked = 0;
    block->entries.count = 0;
    block->least = INT64_MAX;
    block->marks = NO_MARKS;
    block->last = (Position){0};
}

void writer_start(BlockWriter *writer) {
    start_block(writer, writer->old.id);
    writer->block.hash = writer->old.hash;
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

/* At random, so that the views of one stream need know nothing of each other. */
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

int writer_reserve(BlockWriter *writer, Position at, size_t size, const Marks *marks, size_t limit,
                   uint8_t **body, char **error) {
    Block *block = &writer->block;
    if (block->entries.count + size > limit && block->entries.count) {
        TRY(writer_finish(writer, error));
        start_block(writer, 0);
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

static int filter_block(BlockWriter *writer, EntryFilter filter, void *context, char **error) {
    EntryReader reader = entries_of(bytes_slice(&writer->old.entries));
    writer_start(writer);
    for (Entry entry; read_entry(&reader, &entry);) {
        bool keep;
        int rc = filter(context, &entry, &keep);
        if (rc == SQLITE_CORRUPT_VTAB)
            reader_fail(&reader.rest);
        else if (rc != SQLITE_OK)
            return rc;
        else if (keep)
            TRY(writer_add(writer, entry, &writer->old.marks, SIZE_MAX, error));
    }
    return reader.rest.bad ? blocks_damaged(writer->table, writer->old.id, error)
                           : writer_finish(writer, error);
}

int blocks_filter(BlockTable *table, int64_t first, int64_t last, EntryFilter filter, void *context,
                  char **error) {
    BlockWriter writer = block_writer(table);
    int rc = SQLITE_OK;
    for (int64_t id = first - 1; rc == SQLITE_OK; id = writer.old.id) {
        rc = blocks_after(table, id, &writer.old, error);
        if (rc != SQLITE_OK || writer.old.id <= id || writer.old.id > last)
            break;
        rc = filter_block(&writer, filter, context, error);
    }
    writer_free(&writer);
    return rc;
}
