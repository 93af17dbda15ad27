/* Finds the tail's rows by a hash, in range order. It is brought up to date only when asked. */
#pragma once

#include "base/map.h"
#include "buffer/block_key.h"
#include "define/record.h"

/* The hash that a section files the row under. False if the section leaves the row out. */
bool section_hash(const StreamDef *def, Section section, const Row *row, uint64_t *out);

/* All zero is empty. */
typedef struct {
    Map buckets;
    Arena arena;
    size_t indexed; /* how many of the rows */
} TailIndex;

/* Indexes into the rows. */
typedef struct {
    const uint32_t *items;
    size_t count;
} TailMatches;

int tail_index_find(TailIndex *index, const StreamDef *def, Section section, const Rows *rows,
                    uint64_t hash, TailMatches *out);

void tail_index_free(TailIndex *index);
