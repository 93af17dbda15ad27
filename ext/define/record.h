/* A row's values as stored under a stream's definition, and the equality of its keys. */
#pragma once

#include "base/row.h"
#include "define/stream_def.h"

/*
** Text that reads as a whole number hashes as that number, so one probe finds every row that SQL's
** = could match, whichever side's affinity it applies. Case and trailing spaces do not count
** either, as SQLite does not say when the subquery of an IN compares by NOCASE or RTRIM.
*/
uint64_t column_hash(const Column *column, const Value *value, uint64_t seed);

/* Each column's hash is the next one's seed. */
uint64_t key_hash(const StreamDef *def, const Value *values);

/* These take a row's values in stored order, of which they read no more than the shown ones. */

/* False if the stream has no unique columns, or the row has NULL in one. */
static inline bool unique_present(const StreamDef *def, const Value *values) {
    for (int i = 0; i < def->unique_count; i++)
        if (!value_present(&values[def->unique[i]]))
            return false;
    return def->unique_count > 0;
}

uint64_t unique_hash(const StreamDef *def, const Value *values);
bool unique_equal(const StreamDef *def, const Value *a, const Value *b);

bool key_equal_by_value(const StreamDef *def, Slice a, Slice b);

/* Compares stored keys as SQL's = does. */
static inline bool key_equal(const StreamDef *def, Slice a, Slice b) {
    return slice_equal(a, b) || key_equal_by_value(def, a, b);
}

/* A key to look for. */
typedef struct {
    uint64_t hash;
    Slice bytes;
} Key;

static inline Key key_of(const Row *row) {
    return (Key){row->hash, row_key(row)};
}

/* The column whose value follows the key in a record. */
static inline int record_first_after_key(const StreamDef *def) {
    return def->key_count + (def->implied != NO_COLUMN);
}

/* Replaces the contents of `out` with the record. The limits on sizes are checked first. */
int record_encode(const StreamDef *def, const Value *values, Packing packing, Bytes *out,
                  size_t *key_size, char **error);

/* Gives the columns from `first` up to `end` of a record, or of the part that a view keeps. */
bool record_decode_from(const StreamDef *def, Slice record, int64_t time, Value *values, int first,
                        int end);

static inline bool record_decode(const StreamDef *def, Slice record, int64_t time, Value *values,
                                 int count) {
    return record_decode_from(def, record, time, values, 0, count);
}

/* True if a record has the values of a newer one, which may have more columns if they are NULL. */
bool record_same(Slice older, Slice newer);

/* The part of a record that a view keeps. */
Slice record_shown(const StreamDef *def, Slice record);

static inline Slice row_shown(const StreamDef *def, const Row *row) {
    bool only_key = def->shown_count == record_first_after_key(def);
    return only_key ? row_key(row) : record_shown(def, row_record(row));
}

static inline Entry row_anchor(const StreamDef *def, const Row *row) {
    return (Entry){row->at, row_shown(def, row)};
}

/* The key that starts a record, with its hash. */
Key record_key(const StreamDef *def, Slice record);

/* Decodes a stored row and hashes its key. False if it is damaged. */
bool record_load(const StreamDef *def, const Entry *entry, Row *out);

/* The hash of the record's unique value. False if it has none. */
bool record_unique_hash(const StreamDef *def, Slice record, int64_t time, uint64_t *out);

/* True if the record has the same unique value as this row. */
bool record_has_unique(const StreamDef *def, Slice record, int64_t time, const Value *values);

/*
** Adds an entry of any kind, encoded for another key of its stream, unless that key has a NULL.
** Either definition may lack columns that were added later.
*/
int rows_add_rekeyed(Rows *out, const StreamDef *from, const StreamDef *to, const Row *row,
                     bool *added);

/*
** Given rows that are sorted by hash, moves those with the first one's key to the front, in the
** order that they had, and says how many there are.
*/
int rows_take_key(const StreamDef *def, Sortable *rows, size_t count, size_t *taken);
