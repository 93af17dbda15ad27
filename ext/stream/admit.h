/* The checks on a new row that need nothing but its values and the definition. */
#pragma once

#include "define/record.h"
#include "store/head.h"

/* A row on its way in. */
typedef struct {
    const StreamDef *def;
    const char *table; /* for messages */
    bool skips_blanks; /* the caller passes over blank rows, so none is blamed on one */
    Packing packing;
    Value *values; /* in the order of the definition's `columns` */
    bool has_null;
    int64_t time;
    Bytes record;
    size_t key_size;
} Candidate;

int candidate_init(Candidate *candidate, const StreamDef *def);
void candidate_free(Candidate *candidate);

/*
** Takes the values, given in the order declared, and reads the time. A bad row fails with
** SQLITE_CONSTRAINT, and still has all its values.
*/
int candidate_read(Candidate *candidate, sqlite3_value **declared, bool is_first, char **error);

/* DROP_NULL_KEY, DROP_NULL_VALUE or DROP_NONE. Sets the column at fault. */
Drop candidate_nulls(const Candidate *candidate, int *column);

static inline int candidate_encode(Candidate *candidate, char **error) {
    return record_encode(candidate->def, candidate->values, candidate->packing, &candidate->record,
                         &candidate->key_size, error);
}

/* Once it is encoded. */
static inline Key candidate_key(const Candidate *candidate) {
    return (Key){key_hash(candidate->def, candidate->values),
                 {candidate->record.items, candidate->key_size}};
}

/* Puts "table.column: " before the message. */
int column_blame(const char *table, const Column *column, int rc, char **error);

/* Reads a value that a function was given as a time, as the time column would. */
int admit_time(const StreamDef *def, const char *table, sqlite3_value *source, Value *value,
               int64_t *time, char **error);
