/*
** The packed blocks of a log: making them of the tail; and taking entries out of any block.
**
** The tail is stored row by row, so that a small commit adds to one page. It is packed when it
** becomes a run. Each block has its own dictionaries, so a row that leaves one leaves no trace.
** Rows that would gain little stay row by row.
*/
#include "store/internal.h"

/* ---- Writing --------------------------------------------------------------------------------- */

typedef struct {
    BlockWriter *writer;
    Sortables rows;
    Arena scratch;
} LogPacking;

/* Leaves the packed block in the writer. `count` may shrink, and *bytes is their size unpacked. */
static int pack_block(LogPacking *job, const Row *rows, size_t *count, size_t *bytes) {
    Bytes *block = &job->writer->block.entries;
    TRY(array_reserve(&job->rows, *count));
    size_t taken = 0;
    for (*bytes = 0; taken < *count && *bytes < 16 * (size_t)PACKED_BLOCK_BYTES; taken++) {
        job->rows.items[taken].item = &rows[taken];
        *bytes += rows[taken].size + 2;
    }
    *count = taken;
    block->count = 0;
    TRY(array_push(block, 0));
    bool is_worth_trying = taken > 1 && *bytes >= PACKED_LEAST_BYTES;
    return is_worth_trying ? pack_rows(block, job->rows.items, taken, &job->scratch) : SQLITE_OK;
}

static int write_unpacked(BlockWriter *writer, const Row *rows, size_t count, char **error) {
    writer->old.id = 0;
    writer_start(writer);
    for (size_t i = 0; i < count; i++)
        TRY(writer_add(writer, row_entry(&rows[i]), NULL, BLOCK_BYTES, error));
    return writer_finish(writer, error);
}

/* The rows are shared out evenly, among more blocks once one has proved too big. */
static int write_blocks(LogPacking *job, const Row *rows, size_t left, char **error) {
    BlockTable *table = job->writer->table;
    Block *block = &job->writer->block;
    size_t longest = (size_t)sqlite3_limit(table->shadow->db, SQLITE_LIMIT_LENGTH, -1);
    for (size_t most = PACKED_BLOCK_ROWS, bytes = 0; left > 0;) {
        size_t blocks = (left + most - 1) / most, count = (left + blocks - 1) / blocks;
        TRY(unless_damaged(table, rows->at.id, pack_block(job, rows, &count, &bytes), error));
        size_t size = block->entries.count;
        if (size == 1 || 100 * size > PACKED_PERCENT * bytes || 2 * size > longest) {
            TRY(write_unpacked(job->writer, rows, count, error));
        } else if (size > 2 * (size_t)PACKED_BLOCK_BYTES) {
            most = 1 + (count - 1) * PACKED_BLOCK_BYTES / size;
            continue;
        } else {
            block->id = rows->at.id;
            block->parked = 0;
            TRY(blocks_put(table, block, NULL, error));
        }
        rows += count;
        left -= count;
    }
    return SQLITE_OK;
}

/* Puts the rows in the place of the blocks with ids in this interval. */
static int replace_blocks(BlockTable *table, int64_t first, int64_t last, const Rows *rows,
                          char **error) {
    BlockWriter writer = block_writer(table);
    LogPacking job = {.writer = &writer};
    TRY(blocks_erase(table, first, last, error));
    int rc = write_blocks(&job, rows->items, rows->count, error);
    array_free(&job.rows);
    arena_free(&job.scratch);
    writer_free(&writer);
    return rc;
}

int log_pack(Log *log, const Rows *tail, int64_t boundary, char **error) {
    return replace_blocks(&log->rows, boundary + 1, LAST_BLOCK_ID, tail, error);
}

/* ---- Taking entries out ---------------------------------------------------------------------- */

/* Leaves in `kept` what the filter does, and says whether that is any different. */
static int filter_rows(const Rows *rows, EntryFilter filter, void *context, Rows *kept,
                       bool *changed) {
    for (size_t i = 0; i < rows->count; i++) {
        Entry entry = row_entry(&rows->items[i]);
        Row row;
        bool keep;
        TRY(filter(context, &entry, &keep));
        *changed |= !keep || entry.body.data != rows->items[i].body;
        if (keep)
            TRY(row_decode(&entry, &row) ? rows_add(kept, &row) : SQLITE_CORRUPT_VTAB);
    }
    return SQLITE_OK;
}

static int packed_filter(BlockWriter *writer, EntryFilter filter, void *context, char **error) {
    int64_t id = writer->old.id;
    PackedRows packed = {0};
    Rows rows = {0}, kept = {0};
    bool changed = false;
    int rc = open_packed(&writer->old, &packed);
    if (rc == SQLITE_OK)
        rc = packed_rows_seek(&packed, 0, packed.total);
    if (rc == SQLITE_OK)
        rc = packed_rows_copy(&packed, 0, packed.total, &rows);
    for (size_t i = 0; rc == SQLITE_OK && i < rows.count; i++)
        if (rows.items[i].at.id <= (i ? rows.items[i - 1].at.id : id - 1))
            rc = SQLITE_CORRUPT_VTAB;
    if (rc == SQLITE_OK)
        rc = filter_rows(&rows, filter, context, &kept, &changed);
    rc = unless_damaged(writer->table, id, rc, error);
    if (rc == SQLITE_OK && changed)
        rc = replace_blocks(writer->table, id, id, &kept, error);
    /* The rows may now be in several blocks, none of which is to be filtered again. */
    if (rc == SQLITE_OK)
        writer->old.id = rows.items[rows.count - 1].at.id;
    packed_rows_free(&packed);
    rows_free(&rows);
    rows_free(&kept);
    return rc;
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
        rc = block_is_packed(table, &writer.old) ? packed_filter(&writer, filter, context, error)
                                                 : filter_block(&writer, filter, context, error);
    }
    writer_free(&writer);
    return rc;
}
