/*
** The packed blocks of a log: making them of the tail; taking entries out of any block; and making
** those of a view's results.
**
** The tail is stored row by row, so that a small commit adds to one page. It is packed when it
** becomes a run, or as it comes in bulk. Each block has its own dictionaries, so a row that leaves
** one leaves no trace. Rows that would gain little stay row by row.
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
static int write_blocks(LogPacking *job, const Row *rows, size_t left, size_t most, char **error) {
    BlockTable *table = job->writer->table;
    Block *block = &job->writer->block;
    size_t longest = (size_t)sqlite3_limit(table->shadow->db, SQLITE_LIMIT_LENGTH, -1);
    for (size_t bytes = 0; left > 0;) {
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
static int replace_blocks(BlockTable *table, int64_t first, int64_t last, const Row *rows,
                          size_t count, size_t most, char **error) {
    BlockWriter writer = block_writer(table);
    LogPacking job = {.writer = &writer};
    TRY(blocks_erase(table, first, last, error));
    int rc = write_blocks(&job, rows, count, most, error);
    array_free(&job.rows);
    arena_free(&job.scratch);
    writer_free(&writer);
    return rc;
}

int log_pack(Log *log, const Row *rows, size_t count, int64_t boundary, char **error) {
    return replace_blocks(&log->rows, boundary + 1, LAST_BLOCK_ID, rows, count, PACKED_BLOCK_ROWS,
                          error);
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

static int packed_filter(BlockWriter *writer, EntryFilter filter, void *context, size_t most,
                         char **error) {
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
        rc = replace_blocks(writer->table, id, id, kept.items, kept.count, most, error);
    /* The rows may now be in several blocks, none of which is to be filtered again. */
    if (rc == SQLITE_OK && rows.count)
        writer->old.id = rows.items[rows.count - 1].at.id;
    packed_rows_free(&packed);
    rows_free(&rows);
    rows_free(&kept);
    return rc;
}

/* Rows that were packed are packed again, at most so many to a block. */
static int filter_block(BlockWriter *writer, EntryFilter filter, void *context, size_t most,
                        char **error) {
    if (block_is_packed(writer->table, &writer->old))
        return packed_filter(writer, filter, context, most, error);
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
        rc = filter_block(&writer, filter, context, PACKED_BLOCK_ROWS, error);
    }
    writer_free(&writer);
    return rc;
}

int blocks_filter_one(BlockTable *table, int64_t id, int64_t first, EntryFilter filter,
                      void *context, char **error) {
    BlockWriter writer = block_writer(table);
    int rc = blocks_find(table, id, &writer.old, error);
    if (rc == SQLITE_OK &&
        writer.old.id >= first) /* its neighbours may be next, so they get smaller blocks */
        rc = filter_block(&writer, filter, context, PACKED_BLOCK_ROWS / 4, error);
    writer_free(&writer);
    return rc;
}

/* ---- The results of rows --------------------------------------------------------------------- */

static Marks least_marks(const ResultPacker *packer, size_t first, size_t count) {
    Marks least = NO_MARKS;
    for (size_t i = first; packer->marks.count && i < first + count; i++)
        marks_include(&least, &packer->marks.items[i]);
    return least;
}

static int write_as_entries(ResultPacker *packer, size_t first, size_t count, char **error) {
    BlockWriter *writer = &packer->writer;
    writer->table = packer->table;
    writer_start(writer);
    for (size_t i = first; i < first + count; i++) {
        Result result = result_of_parts(sorted_parts(&packer->waiting.sorted.items[i]));
        Marks marks = least_marks(packer, i, 1);
        TRY(result_show_all(&result, &writer->old.entries));
        TRY(result_put_together(&result, &writer->old.entries));
        TRY(result_write(&result, writer, &marks, packer->limit, error));
    }
    return writer_finish(writer, error);
}

/*
** Writes a block of as many results as fit, and says how many. Each block tells how many will
** nearly fill the next. Results so big that few fit would gain nothing, and are written as entries.
*/
static int write_packed_results(ResultPacker *packer, size_t first, size_t *count, char **error) {
    const Sortable *results = packer->waiting.sorted.items + first;
    Block *block = &packer->writer.block;
    for (size_t left = *count;;) {
        *count = packer->usual < left ? packer->usual : left;
        TRY(pack_results(&block->entries, results, *count, &packer->scratch));
        size_t size = block->entries.count,
               fit = *count * (packer->limit - packer->limit / 32) / size;
        if (size > packer->limit || *count == packer->usual)
            packer->usual = fit < PACKED_LEAST_RESULTS  ? PACKED_LEAST_RESULTS
                            : fit < PACKED_MOST_RESULTS ? fit
                                                        : PACKED_MOST_RESULTS;
        if (size <= packer->limit && *count >= PACKED_LEAST_RESULTS)
            break;
        if (fit < PACKED_LEAST_RESULTS || size <= packer->limit)
            return write_as_entries(packer, first, *count = left, error);
    }
    *block = (Block){sorted_parts(results)->at.id, block->entries, .least = INT64_MAX,
                     .marks = least_marks(packer, first, *count)};
    for (size_t i = 0; i < *count; i++)
        if (sorted_parts(&results[i])->at.time < block->least)
            block->least = sorted_parts(&results[i])->at.time;
    return blocks_put(packer->table, block, NULL, error);
}

/* Leaves fewer than fill a block, unless it is to write all. */
OUT_OF_LINE static int write_held(ResultPacker *packer, bool all, char **error) {
    Sortables *waiting = &packer->waiting.sorted;
    size_t done = 0, left = waiting->count;
    for (size_t count; left > 0 && (all || left >= packer->usual); done += count, left -= count) {
        count = left;
        TRY(write_packed_results(packer, done, &count, error));
    }
    memmove(waiting->items, waiting->items + done, left * sizeof *waiting->items);
    if (packer->marks.count)
        memmove(packer->marks.items, packer->marks.items + done, left * sizeof(Marks));
    packer->marks.count = packer->marks.count ? left : 0;
    if ((waiting->count = left) == 0)
        parts_clear(&packer->waiting);
    return SQLITE_OK;
}

static int hold_parts(ResultPacker *packer, const ResultParts *parts, const Marks *marks) {
    if (packer->usual == 0)
        packer->usual = PACKED_LEAST_RESULTS + packer->limit / 16;
    TRY(array_push(&packer->waiting.sorted, (Sortable){0, parts}));
    return marks ? array_push(&packer->marks, *marks) : SQLITE_OK;
}

/* The arena is freed only when nothing waits, so now and then a block is left part empty. */
static int write_if_enough(ResultPacker *packer, char **error) {
    bool is_big = packer->waiting.arena.used > TAIL_BYTES;
    return is_big || packer->waiting.sorted.count >= packer->usual
               ? write_held(packer, is_big, error)
               : SQLITE_OK;
}

static int hold_result(ResultPacker *packer, const Result *result, const Marks *marks) {
    Reader key = reader_of(result->shown);
    ResultParts *parts;
    for (int i = 0; i < packer->key_count; i++)
        skip_value(&key);
    size_t key_size = result->shown.size - read_rest(&key).size;
    TRY(result_take_apart(result, key_size, &packer->waiting.arena, &parts));
    return hold_parts(packer, parts, marks);
}

OUT_OF_LINE int packer_add(ResultPacker *packer, const Result *result, const Marks *marks,
                           char **error) {
    TRY(unless_damaged(packer->table, result->at.id, hold_result(packer, result, marks), error));
    return write_if_enough(packer, error);
}

int packer_add_parts(ResultPacker *packer, const ResultParts *parts, const Marks *marks,
                     char **error) {
    TRY(hold_parts(packer, parts, marks));
    return write_if_enough(packer, error);
}

int packer_finish(ResultPacker *packer, char **error) {
    return packer->waiting.sorted.count ? write_held(packer, true, error) : SQLITE_OK;
}

/* Takes all of a block's results, with its marks; or if one is damaged, none. */
static int hold_block(ResultPacker *packer, const Block *block) {
    EntryReader reader = entries_of(bytes_slice(&block->entries));
    size_t held = packer->waiting.sorted.count;
    int64_t last = block->id - 1;
    int rc = SQLITE_OK;
    for (Entry entry; rc == SQLITE_OK && read_entry(&reader, &entry); last = entry.at.id) {
        Result result;
        rc = entry.at.id > last && result_decode(&entry, &result)
                 ? hold_result(packer, &result, &block->marks)
                 : SQLITE_CORRUPT_VTAB;
    }
    rc = rc == SQLITE_OK && reader.rest.bad ? SQLITE_CORRUPT_VTAB : rc;
    if (rc != SQLITE_OK)
        packer->waiting.sorted.count = packer->marks.count = held;
    return rc;
}

static bool is_worth_packing(const BlockTable *table, const Block *block) {
    const Wide *marks = block->marks.at;
    EntryReader reader = entries_of(bytes_slice(&block->entries));
    Entry first;
    return !block_is_packed(table, block) && !block->parked && marks[MARK_DUE] != AT_ONCE &&
           marks[MARK_READY] == NEVER && marks[MARK_CLOSING] == NEVER &&
           read_entry(&reader, &first) && first.body.size < BLOCK_BYTES / PACKED_LEAST_RESULTS;
}

/* A block that is damaged stays as it is, and ends the work. */
static int pack_each_block(ResultPacker *packer, int64_t id, int64_t last, Block *block,
                           char **error) {
    for (;; id = block->id) {
        int rc = blocks_after_as_stored(packer->table, id, block, error);
        if (rc != SQLITE_OK || block->id <= id || block->id > last)
            return ignore_damage(rc, error);
        if (!is_worth_packing(packer->table, block)) {
            TRY(packer_finish(packer, error));
            continue;
        }
        if ((rc = hold_block(packer, block)) != SQLITE_OK)
            return ignore_damage(rc, error);
        TRY(blocks_remove(packer->table, block, error));
        TRY(write_if_enough(packer, error));
    }
}

int packer_pack_blocks(ResultPacker *packer, int64_t first, int64_t last, char **error) {
    Block block = {0};
    int rc = pack_each_block(packer, first > 0 ? first - 1 : 0, last, &block, error);
    array_free(&block.entries);
    return rc == SQLITE_OK ? packer_finish(packer, error) : rc;
}

int packer_finish_rewrite(ResultPacker *packer, BlockWriter *writer, char **error) {
    const Block *block = &writer->block, *old = &writer->old;
    if (!old->was_packed || block->id != old->id ||
        (slice_equal(bytes_slice(&block->entries), bytes_slice(&old->entries)) &&
         memcmp(&block->marks, &old->marks, sizeof old->marks) == 0))
        return writer_finish(writer, error);
    TRY(unless_damaged(packer->table, old->id, hold_block(packer, block), error));
    TRY(blocks_remove(packer->table, old, error));
    packer->usual = PACKED_MOST_RESULTS;
    return packer_finish(packer, error);
}

void packer_free(ResultPacker *packer) {
    parts_free(&packer->waiting);
    array_free(&packer->marks);
    writer_free(&packer->writer);
    arena_free(&packer->scratch);
}
