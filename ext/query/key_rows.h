/* The rows that a table has for one key, packed in memory in the order in which they came. */
#pragma once

#include "base/map.h"
#include "engine/engine.h"

/* All zero has no rows. */
typedef struct {
    MapNode node;
    struct Pack *first, *last;
    struct Unpacked *unpacked;
    uint8_t *next, *end; /* the room that is left in the last pack */
    Position latest;     /* of the last row */
    size_t count;
    size_t behind; /* how many have an earlier time than the row before them */
    Slice key;     /* as its first row has it; for the owner to set */
} KeyRows;

/* Adds a row that is a batch by itself, with the position, clock and key size in `fields`. */
int key_rows_add(KeyRows *key, const Row *fields, Slice record);

/* Gives all of the rows in range order. They last as long as the key's. */
int key_rows_sort(KeyRows *key, Engine *engine, const Sortable **out, char **error);

/* Call a little before the rows are read, as each key's lie apart from the others'. */
void key_rows_prefetch(const KeyRows *key);

void key_rows_free(KeyRows *key);

/* Reads the rows in the order in which they came. */
typedef struct {
    const struct Pack *next_pack;
    Reader rest;
    Position last;
    uint64_t hash;
    size_t left;
} KeyReader;

/* It starts as if at the zero byte that ends a pack. */
static inline KeyReader key_reader(const KeyRows *key) {
    return (KeyReader){.next_pack = key->first,
                       .rest = reader_of((Slice){(const uint8_t *)"", 1}),
                       .hash = key->node.hash,
                       .left = key->count};
}

/*
** Replaces `rows` by the next ones, at most so many, and lists them with their rowids for keys.
** Their bytes stay the key's.
*/
int key_read(KeyReader *reader, size_t most, Engine *engine, Rows *rows, Sortables *list,
             char **error);

/* A source of the rows, which sorts them only if it is used. */
typedef struct {
    Source source;
    KeyRows *key;
    Engine *engine;
    ArraySource sorted;
} KeySource;

KeySource key_source(KeyRows *key, Engine *engine);
