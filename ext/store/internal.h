/* What the files of store/ share with each other, and with no other folder. */
#pragma once

#include "store/store.h"

/* ---- shadow.c -------------------------------------------------------------------------------- */

/* The name is one that no program is likely to have used before format 2 added the table. */
#define CORRECTIONS_SUFFIX "rangefix"

/* The two config records that are only hints. */
#define SEGMENTS_RECORD "bands"
#define RUN_SIZES_RECORD "run_sizes"

int shadow_has_table(const Shadow *shadow, const char *suffix, bool *out, char **error);

/* Takes the result of SQL on shadow tables. A missing table or column becomes damage. */
int shadow_error(const Shadow *shadow, int rc, char **error);

/* Prepares SQL on shadow tables, unless the statement is prepared already. */
#define shadow_prepare(shadow, statement, error, ...)                                              \
    (*(statement)                                                                                  \
         ? SQLITE_OK                                                                               \
         : shadow_error((shadow), sql_prepare((shadow)->db, (statement), (error), __VA_ARGS__),    \
                        (error)))

int config_put_id(const Shadow *shadow, uint64_t id, char **error);

/* ---- blocks.c -------------------------------------------------------------------------------- */

/* How often SQLite has prepared blocks_find() again, as it does after any change of schema. */
int blocks_generation(const BlockTable *table);

/*
** As blocks_find() and blocks_after(), but quicker, as they read only the id and the data, which
** may be packed results.
*/
int blocks_find_entries(BlockTable *table, int64_t id, Block *out, char **error);
int blocks_entries_after(BlockTable *table, int64_t id, Block *out, char **error);

/* As blocks_after(), but packed results are left so. */
int blocks_after_as_stored(BlockTable *table, int64_t id, Block *out, char **error);

/* Deletes a block that was read. */
int blocks_remove(BlockTable *table, const Block *old, char **error);

/* ---- Packed blocks --------------------------------------------------------------------------- */

static inline bool packs_results(const BlockTable *table) {
    return table->columns == BLOCKS_MARKED && !table->old_format;
}

/* A packed block starts with a byte that cannot start an entry of a log, or a result's. */
static inline bool block_is_packed(const BlockTable *table, const Block *block) {
    return (table->packs_rows || packs_results(table)) && block->id && block->entries.count &&
           block->entries.items[0] == 0;
}

static inline int open_packed(const Block *block, PackedRows *rows) {
    return packed_rows_open(rows, (Slice){block->entries.items + 1, block->entries.count - 1});
}

/* ---- result.c -------------------------------------------------------------------------------- */

/* The body of a result's entry. */
size_t result_size(const Result *result);
uint8_t *result_put(uint8_t *at, const Result *result);

/* Appends the entry of a row's result, which follows the one at `last`. */
int parts_append_entry(const ResultParts *parts, Position last, Bytes *room, Bytes *out);

/* Fills an empty block with the entries of a packed one. Damage has no message. */
int results_expand(Slice packed, Block *out);

/* ---- corrections.c --------------------------------------------------------------------------- */

/* These write the block in memory if it has changed, and let go of it without writing. */
int corrections_save(Corrections *index, char **error);
void corrections_forget(Corrections *index);

/* Finalizes its statements. It can be used again. */
void corrections_close(Corrections *index);

/* ---- legacy.c -------------------------------------------------------------------------------- */

/* A history for the head that the log has just read, if that has none. */
uint64_t legacy_history(const Log *log, int generation);

/* Turns format 2's bits, for the names that the application had taken, into a list of the rest. */
int legacy_builtins(uint64_t taken, Bytes *out);

/* Says whether the view of a table of an old format has been upgraded since it was opened. */
int legacy_is_upgraded(BlockTable *table, bool *out, char **error);

/*
** Gives the entries of a table of format 1 in the present form, or fails with
** SQLITE_CORRUPT_VTAB.
*/
int legacy_translate_block(Slice entries, Bytes *out);
