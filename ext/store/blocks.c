/*
** All the SQL on a table of blocks: finding a block by rowid, by time or by its marks, and storing
** and deleting one. A block's checksum is verified as it is copied out of SQLite, and no statement
** is left running between calls. A parked block is fetched from the log and stored there, and
** packed results are expanded into entries, so that callers see those blocks as any other.
*/
#include "store/internal.h"

#define BLOCK_TABLE "\"%w\".\"%w_%s\""
#define BLOCK_NAME_OF(table) (table)->shadow->schema, (table)->shadow->name, (table)->suffix
#define BLOCK_AT_OR_BEFORE "id <= ? ORDER BY id DESC"
/* The number is LAST_BLOCK_ID, so a scan of the log meets no parked block and not its head. */
#define BLOCK_AFTER "id > ? AND id <= 0x3fffffffffffffff ORDER BY id"

/* A table's statements, each of which is prepared when it is first needed. */
enum {
    SQL_GET,
    SQL_FIND,
    SQL_AFTER,
    SQL_AS_STORED,
    SQL_FIND_ENTRIES,
    SQL_ENTRIES_AFTER,
    SQL_NEXT_ID,
    SQL_LAST_ID,
    SQL_PUT,
    SQL_UPDATE,
    SQL_ERASE,
    SQL_REACHING_BACK,
    SQL_MARK_DUE,
    SQL_OVERLAPPING,                      /* one for each direction */
    SQL_MARKED = SQL_OVERLAPPING + 2,     /* one for each mark */
    SQL_BY_TIME = SQL_MARKED + MARK_COUNT /* one for each direction, without a hash and with one */
};
_Static_assert(SQL_BY_TIME + 4 == BLOCK_STATEMENTS, "a table has room for all of its statements");

static const char *const MARK_NAMES[MARK_COUNT] = {"due", "ripe", "closing"};

/* Where the columns stand in a SELECT. The parameters that store them are numbered one higher. */
enum { BLOCK_ID, BLOCK_DATA, BLOCK_LEAST, BLOCK_MARKS, BLOCK_GREATEST = BLOCK_MARKS + MARK_COUNT };

static int mark_count(const BlockTable *table) {
    return table->columns == BLOCKS_PLAIN ? 0 : MARK_COUNT;
}

static bool has_greatest(const BlockTable *table) {
    return table->columns == BLOCKS_WINDOWS && !table->old_format;
}

static const char *summary_columns(const BlockTable *table) {
    return table->columns == BLOCKS_PLAIN ? ""
           : table->old_format == 1       ? ", least, due, NULL, NULL"
           : has_greatest(table)          ? ", least, due, ripe, closing, greatest"
                                          : ", least, due, ripe, closing";
}

void blocks_close(BlockTable *table) {
    for (int i = 0; i < BLOCK_STATEMENTS; i++)
        sql_finalize(&table->statements[i]);
    sql_finalize(&table->is_upgraded);
    array_free(&table->last.entries);
    table->knows_last = false;
    table->usual_span = 0;
    if (table->cache && table->cache->table == table)
        table->cache->table = NULL;
}

/*
** Comes before each use of the table's name or statements. An upgrade moves some results
** to another table, and may do so in the middle of a statement that is reading them.
*/
static int locate_table(BlockTable *table, char **error) {
    bool moved = false;
    if (table->old_format)
        TRY(legacy_is_upgraded(table, &moved, error));
    if (moved) {
        blocks_close(table);
        table->suffix = MOVED_RESULTS_SUFFIX;
        table->old_format = 0;
    }
    return SQLITE_OK;
}

int blocks_are_outdated(BlockTable *table, bool *out, char **error) {
    TRY(locate_table(table, error));
    *out = table->old_format;
    return SQLITE_OK;
}

int blocks_generation(const BlockTable *table) {
    return sql_generation(table->statements[SQL_FIND]);
}

int blocks_damaged(const BlockTable *table, int64_t id, char **error) {
    return fail(error, SQLITE_CORRUPT_VTAB, "%s is corrupt: block %lld of %s_%s is damaged",
                table->shadow->name, (sqlite3_int64)id, table->shadow->name, table->suffix);
}

/* ---- Reading --------------------------------------------------------------------------------- */

/* The block's own row is still being read, so the two rows come from one snapshot. */
static int copy_parked(const BlockTable *table, int64_t id, int64_t parked, Block *out,
                       char **error) {
    bool possible = id > 0 && parked > LAST_BLOCK_ID && parked < HEAD_ID;
    if (possible)
        TRY(blocks_find_entries(table->log, parked, out, error));
    bool found = possible && out->id == parked;
    out->id = found ? id : 0;
    out->parked = parked;
    return found ? SQLITE_OK : blocks_damaged(table, id, error);
}

static int copy_entries(const BlockTable *table, sqlite3_stmt *row, bool expands, Block *out,
                        char **error) {
    int64_t id = sqlite3_column_int64(row, BLOCK_ID);
    if (table->log && sqlite3_column_type(row, BLOCK_DATA) == SQLITE_INTEGER)
        return copy_parked(table, id, sqlite3_column_int64(row, BLOCK_DATA), out, error);
    Slice entries;
    TRY(sql_blob(row, BLOCK_DATA, &entries));
    if (id <= 0 || !checksum_strip(&entries, (uint64_t)id))
        return blocks_damaged(table, id, error);
    out->was_packed = expands && packs_results(table) && entries.size && entries.data[0] == 0;
    int rc = out->was_packed          ? results_expand(entries, out)
             : table->old_format == 1 ? legacy_translate_block(entries, &out->entries)
                                      : bytes_assign(&out->entries, entries);
    TRY(unless_damaged(table, id, rc, error));
    out->id = id;
    return SQLITE_OK;
}

static void copy_summaries(const BlockTable *table, sqlite3_stmt *row, Block *out) {
    out->least =
        table->columns == BLOCKS_PLAIN ? INT64_MIN : sqlite3_column_int64(row, BLOCK_LEAST);
    if (has_greatest(table)) {
        bool has_times = sqlite3_column_type(row, BLOCK_GREATEST) != SQLITE_NULL;
        out->least = has_times ? out->least : INT64_MAX;
        out->greatest = has_times ? sqlite3_column_int64(row, BLOCK_GREATEST) : INT64_MIN;
    }
    out->marks = NO_MARKS;
    for (int mark = 0; mark < mark_count(table); mark++)
        if (sqlite3_column_type(row, BLOCK_MARKS + mark) != SQLITE_NULL)
            out->marks.at[mark] = sqlite3_column_int64(row, BLOCK_MARKS + mark);
}

static int step_from(const BlockTable *table, sqlite3_stmt *statement, int64_t id, bool *row,
                     char **error) {
    sqlite3_bind_int64(statement, 1, id);
    return shadow_error(table->shadow, sql_step(statement, row, error), error);
}

static int fetch_block(BlockTable *table, int which, const char *condition, int64_t id, Block *out,
                       char **error) {
    bool row, with_summaries = which != SQL_FIND_ENTRIES && which != SQL_ENTRIES_AFTER;
    out->id = out->parked = 0;
    out->was_packed = false;
    out->entries.count = 0;
    out->last = (Position){0};
    TRY(locate_table(table, error));
    TRY(shadow_prepare(table->shadow, &table->statements[which], error,
                       "SELECT id, data%s FROM " BLOCK_TABLE " WHERE %s",
                       with_summaries ? summary_columns(table) : "", BLOCK_NAME_OF(table),
                       condition));
    sqlite3_stmt *statement = table->statements[which];
    TRY(step_from(table, statement, id, &row, error));
    int rc =
        row ? copy_entries(table, statement, with_summaries && which != SQL_AS_STORED, out, error)
            : SQLITE_OK;
    if (out->id && with_summaries)
        copy_summaries(table, statement, out);
    sqlite3_reset(statement);
    return rc;
}

int blocks_get(BlockTable *table, int64_t id, Block *out, char **error) {
    return fetch_block(table, SQL_GET, "id = ?", id, out, error);
}

int blocks_find(BlockTable *table, int64_t id, Block *out, char **error) {
    return fetch_block(table, SQL_FIND, BLOCK_AT_OR_BEFORE, id, out, error);
}

int blocks_find_entries(BlockTable *table, int64_t id, Block *out, char **error) {
    return fetch_block(table, SQL_FIND_ENTRIES, BLOCK_AT_OR_BEFORE, id, out, error);
}

/* A damaged index must not lead a search round in a circle. */
static int require_moved(const BlockTable *table, Position from, Position found, bool backward,
                         char **error) {
    bool moved = backward ? position_less(found, from) : position_less(from, found);
    return found.id == 0 || moved ? SQLITE_OK : blocks_damaged(table, found.id, error);
}

/*
** Many blocks may have one time, and SQLite would pass over them one by one for a comparison of
** (least, id). So the blocks that have the place's own time are looked for separately.
*/
int blocks_by_time(BlockTable *table, const uint64_t *old_hash, Position from, bool backward,
                   Block *out, char **error) {
    int which = SQL_BY_TIME + backward + 2 * (old_hash != NULL);
    sqlite3_stmt **statement = &table->statements[which];
    const char *key = old_hash ? "hash = ?3 AND " : "", *beyond = backward ? "<" : ">";
    const char *order = backward ? " DESC" : "";
    TRY(locate_table(table, error));
    TRY(shadow_prepare(
        table->shadow, statement, error,
        "SELECT id, data%s FROM " BLOCK_TABLE " WHERE id = coalesce("
        "(SELECT id FROM " BLOCK_TABLE " WHERE %sleast = ?2 AND id %s ?1 ORDER BY id%s), "
        "(SELECT id FROM " BLOCK_TABLE " WHERE %sleast %s ?2 ORDER BY least%s, id%s))",
        summary_columns(table), BLOCK_NAME_OF(table), BLOCK_NAME_OF(table), key, beyond, order,
        BLOCK_NAME_OF(table), key, beyond, order, order));
    sqlite3_bind_int64(*statement, 2, from.time);
    if (old_hash)
        sqlite3_bind_int64(*statement, 3, (int64_t)*old_hash);
    TRY(fetch_block(table, which, NULL, from.id, out, error));
    return require_moved(table, from, (Position){out->least, out->id}, backward, error);
}

int blocks_overlapping(BlockTable *table, int64_t least, int64_t greatest, Position from,
                       bool backward, Block *out, char **error) {
    sqlite3_stmt **statement = &table->statements[SQL_OVERLAPPING + backward];
    TRY(shadow_prepare(table->shadow, statement, error,
                       "SELECT id, data%s FROM " BLOCK_TABLE " WHERE least <= ?3 AND %s",
                       summary_columns(table), BLOCK_NAME_OF(table),
                       backward ? "greatest BETWEEN ?4 AND ?2 AND (greatest < ?2 OR id < ?1) "
                                  "ORDER BY greatest DESC, id DESC"
                                : "greatest >= max(?2, ?4) AND (greatest > ?2 OR id > ?1) "
                                  "ORDER BY greatest, id"));
    sqlite3_bind_int64(*statement, 2, from.time);
    sqlite3_bind_int64(*statement, 3, greatest);
    sqlite3_bind_int64(*statement, 4, least);
    TRY(fetch_block(table, SQL_OVERLAPPING + backward, NULL, from.id, out, error));
    return require_moved(table, from, (Position){out->greatest, out->id}, backward, error);
}

static int assign_block(Block *to, const Block *from) {
    Bytes room = to->entries;
    *to = *from;
    to->entries = room;
    return bytes_assign(&to->entries, bytes_slice(&from->entries));
}

int blocks_last(BlockTable *table, Block *out, char **error) {
    if (!table->knows_last)
        TRY(blocks_find(table, LAST_BLOCK_ID, &table->last, error));
    table->knows_last = true;
    return assign_block(out, &table->last);
}

int blocks_after(BlockTable *table, int64_t id, Block *out, char **error) {
    return fetch_block(table, SQL_AFTER, BLOCK_AFTER, id, out, error);
}

int blocks_after_as_stored(BlockTable *table, int64_t id, Block *out, char **error) {
    return fetch_block(table, SQL_AS_STORED, BLOCK_AFTER, id, out, error);
}

int blocks_entries_after(BlockTable *table, int64_t id, Block *out, char **error) {
    return fetch_block(table, SQL_ENTRIES_AFTER, BLOCK_AFTER, id, out, error);
}

int blocks_next_id(BlockTable *table, int64_t id, int64_t *out, char **error) {
    bool row;
    TRY(locate_table(table, error));
    TRY(shadow_prepare(table->shadow, &table->statements[SQL_NEXT_ID], error,
                       "SELECT id FROM " BLOCK_TABLE " WHERE " BLOCK_AFTER, BLOCK_NAME_OF(table)));
    TRY(step_from(table, table->statements[SQL_NEXT_ID], id, &row, error));
    *out = row ? sqlite3_column_int64(table->statements[SQL_NEXT_ID], 0) : HEAD_ID;
    sqlite3_reset(table->statements[SQL_NEXT_ID]);
    return *out > id ? SQLITE_OK : blocks_damaged(table, *out, error);
}

int blocks_last_id(BlockTable *table, int64_t *out, char **error) {
    bool row;
    sqlite3_stmt **statement = &table->statements[SQL_LAST_ID];
    TRY(shadow_prepare(table->shadow, statement, error,
                       "SELECT id FROM " BLOCK_TABLE " WHERE " BLOCK_AT_OR_BEFORE,
                       BLOCK_NAME_OF(table)));
    TRY(step_from(table, *statement, HEAD_ID, &row, error));
    *out = row ? sqlite3_column_int64(*statement, 0) : 0;
    sqlite3_reset(*statement);
    return SQLITE_OK;
}

/* ---- Writing --------------------------------------------------------------------------------- */

static int run_with_block(sqlite3_stmt *statement, Block *block, char **error) {
    sqlite3_bind_int64(statement, 1, block->id);
    if (block->parked) {
        sqlite3_bind_int64(statement, 2, block->parked);
        return sql_run(statement, error);
    }
    TRY(checksum_append(&block->entries, 0, (uint64_t)block->id));
    int rc = sqlite3_bind_blob64(statement, 2, block->entries.items, block->entries.count,
                                 SQLITE_STATIC);
    if (rc == SQLITE_OK)
        rc = sql_run(statement, error);
    sqlite3_bind_null(statement, 2);
    block->entries.count -= CHECKSUM_BYTES;
    return rc;
}

static bool same_summaries(const BlockTable *table, const Block *a, const Block *b) {
    for (int mark = 0; mark < mark_count(table); mark++)
        if (a->marks.at[mark] != b->marks.at[mark])
            return false;
    return table->columns == BLOCKS_PLAIN ||
           (a->least == b->least && (!has_greatest(table) || a->greatest == b->greatest));
}

static void bind_summaries(const BlockTable *table, sqlite3_stmt *statement, const Block *block) {
    sqlite3_clear_bindings(statement);
    if (table->columns == BLOCKS_PLAIN)
        return;
    bool has_times = !has_greatest(table) || block->least <= block->greatest;
    if (has_times)
        sqlite3_bind_int64(statement, 1 + BLOCK_LEAST, block->least);
    if (has_times && has_greatest(table))
        sqlite3_bind_int64(statement, 1 + BLOCK_GREATEST, block->greatest);
    for (int mark = 0; mark < MARK_COUNT; mark++)
        if (block->marks.at[mark] != NEVER)
            sqlite3_bind_int64(statement, 1 + BLOCK_MARKS + mark, (int64_t)block->marks.at[mark]);
}

static bool same_data(const Block *a, const Block *b) {
    return a->parked == b->parked &&
           (a->parked || slice_equal(bytes_slice(&a->entries), bytes_slice(&b->entries)));
}

static int write_block_row(BlockTable *table, Block *block, const Block *old, char **error) {
    static const char *const MORE_PARAMETERS[] = {"", ", ?, ?, ?, ?", ", ?, ?, ?, ?, ?"};
    /* Leaving the summaries alone leaves the pages of their indexes out of the commit. */
    if (old && same_summaries(table, old, block)) {
        if (same_data(old, block))
            return SQLITE_OK;
        TRY(shadow_prepare(table->shadow, &table->statements[SQL_UPDATE], error,
                           "UPDATE " BLOCK_TABLE " SET data = ?2 WHERE id = ?1",
                           BLOCK_NAME_OF(table)));
        return run_with_block(table->statements[SQL_UPDATE], block, error);
    }
    TRY(shadow_prepare(table->shadow, &table->statements[SQL_PUT], error,
                       "REPLACE INTO " BLOCK_TABLE "(id, data%s) VALUES (?, ?%s)",
                       BLOCK_NAME_OF(table), summary_columns(table),
                       MORE_PARAMETERS[table->columns]));
    bind_summaries(table, table->statements[SQL_PUT], block);
    return run_with_block(table->statements[SQL_PUT], block, error);
}

static int park_block(BlockTable *log, Block *block, const Block *old, char **error) {
    Block row = {.id = block->parked, .entries = block->entries};
    bool replaces = old && old->parked == block->parked;
    int rc = write_block_row(log, &row, replaces ? &(Block){.entries = old->entries} : NULL, error);
    block->entries = row.entries; /* the checksum may have moved them */
    return rc;
}

static int erase_parked_row(BlockTable *table, const Block *old, char **error) {
    return old->parked ? blocks_erase(table->log, old->parked, old->parked, error) : SQLITE_OK;
}

/* In this order, a failure never leaves a row that points at nothing. */
static int write_block(BlockTable *table, Block *block, const Block *old, char **error) {
    if (block->parked)
        TRY(park_block(table->log, block, old, error));
    TRY(write_block_row(table, block, old, error));
    return old && old->parked != block->parked ? erase_parked_row(table, old, error) : SQLITE_OK;
}

OUT_OF_LINE int blocks_put(BlockTable *table, Block *block, const Block *old, char **error) {
    TRY(locate_table(table, error));
    ASSERT(!table->old_format && block->id > 0);
    ASSERT(!block->parked || (table->log && block->parked > LAST_BLOCK_ID));
    int rc = write_block(table, block, old, error);
    bool is_last = table->knows_last && block->id >= table->last.id && block->id != HEAD_ID;
    if (is_last)
        table->knows_last = false;
    if (is_last && rc == SQLITE_OK && block->entries.count <= SMALL_BLOCK_BYTES &&
        !(packs_results(table) && block_is_packed(table, block))) {
        TRY(assign_block(&table->last, block));
        table->knows_last = true;
    }
    return rc;
}

int blocks_remove(BlockTable *table, const Block *old, char **error) {
    TRY(blocks_erase(table, old->id, old->id, error));
    return erase_parked_row(table, old, error);
}

int blocks_erase(BlockTable *table, int64_t first, int64_t last, char **error) {
    TRY(locate_table(table, error));
    table->knows_last &= last < table->last.id || first > LAST_BLOCK_ID;
    TRY(shadow_prepare(table->shadow, &table->statements[SQL_ERASE], error,
                       "DELETE FROM " BLOCK_TABLE " WHERE id BETWEEN ? AND ?",
                       BLOCK_NAME_OF(table)));
    sqlite3_bind_int64(table->statements[SQL_ERASE], 1, first);
    sqlite3_bind_int64(table->statements[SQL_ERASE], 2, last);
    return sql_run(table->statements[SQL_ERASE], error);
}

/* ---- Marks ----------------------------------------------------------------------------------- */

static int list_ids(BlockTable *table, sqlite3_stmt *statement, int64_t bound, Sortables *out,
                    char **error) {
    bool row;
    int rc = step_from(table, statement, bound, &row, error);
    while (rc == SQLITE_OK && row) {
        rc = array_push(out, (Sortable){(uint64_t)sqlite3_column_int64(statement, 0), NULL});
        if (rc == SQLITE_OK)
            rc = sql_step(statement, &row, error);
    }
    sqlite3_reset(statement);
    return rc == SQLITE_OK ? sort_distinct(out) : rc;
}

int blocks_marked(BlockTable *table, Mark mark, int64_t reached, Sortables *out, char **error) {
    sqlite3_stmt **statement = &table->statements[SQL_MARKED + mark];
    TRY(locate_table(table, error));
    TRY(shadow_prepare(table->shadow, statement, error,
                       "SELECT id FROM " BLOCK_TABLE " WHERE %s <= ?", BLOCK_NAME_OF(table),
                       MARK_NAMES[mark]));
    return list_ids(table, *statement, reached, out, error);
}

int blocks_reaching_back(BlockTable *table, int64_t time, Sortables *out, char **error) {
    TRY(locate_table(table, error));
    TRY(shadow_prepare(table->shadow, &table->statements[SQL_REACHING_BACK], error,
                       "SELECT id FROM " BLOCK_TABLE " WHERE least <= ?", BLOCK_NAME_OF(table)));
    return list_ids(table, table->statements[SQL_REACHING_BACK], time, out, error);
}

static int run_mark_due(BlockTable *table, sqlite3_stmt *statement, char **error) {
    table->knows_last = false;
    sqlite3_bind_int64(statement, 1, (int64_t)AT_ONCE);
    return sql_run(statement, error);
}

/* min() leaves a NULL as it is. */
int blocks_mark_due(BlockTable *table, int64_t id, char **error) {
    sqlite3_stmt **statement = &table->statements[SQL_MARK_DUE];
    TRY(locate_table(table, error));
    TRY(shadow_prepare(table->shadow, statement, error,
                       "UPDATE " BLOCK_TABLE " SET due = min(due, ?1), ripe = min(ripe, ?1), "
                       "closing = min(closing, ?1) "
                       "WHERE id = (SELECT max(id) FROM " BLOCK_TABLE " WHERE id <= ?2)",
                       BLOCK_NAME_OF(table), BLOCK_NAME_OF(table)));
    sqlite3_bind_int64(*statement, 2, id);
    return run_mark_due(table, *statement, error);
}

int blocks_mark_all_due(BlockTable *table, char **error) {
    sqlite3_int64 now = (int64_t)AT_ONCE;
    TRY(locate_table(table, error));
    table->knows_last = false;
    for (int mark = 0; mark < mark_count(table) && mark != MARK_CLOSING; mark++) {
        int rc = sql_exec(table->shadow->db, error,
                          "UPDATE " BLOCK_TABLE " SET %s = %lld WHERE %s > %lld",
                          BLOCK_NAME_OF(table), MARK_NAMES[mark], now, MARK_NAMES[mark], now);
        TRY(shadow_error(table->shadow, rc, error));
    }
    return SQLITE_OK;
}
