/* Reads a key that a function was given: a value, or for a composite key a JSON array. */
#pragma once

#include "define/record.h"

typedef struct {
    sqlite3 *db;
    const StreamDef *def;
    sqlite3_stmt *split; /* takes a JSON array apart */
    Value *values;       /* one for each column; all but the key's are NULL */
    Arena arena;
    Bytes record;
} GivenKey;

static inline GivenKey given_key(sqlite3 *db, const StreamDef *def) {
    return (GivenKey){.db = db, .def = def};
}

/* Fills in `values`. *fits is false if a composite key is not an array of the right length. */
int given_key_try(GivenKey *key, sqlite3_value *source, bool *fits, char **error);

/* The same, but refuses that. *possible is false if no row can have the key, as with a NULL. */
int given_key_read(GivenKey *key, sqlite3_value *source, bool *possible, char **error);

/* Encodes `values` as `record`, and gives the key in it. */
int given_key_encode(GivenKey *key, Key *out, char **error);

void given_key_free(GivenKey *key);
