/*
** Packs sorted entries into a run's blocks.
**
** Each block states the interval of spots that it covers, and together they cover all spots. So a
** block proves by itself what the run does not hold, and a missing block is never an empty one.
*/
#pragma once

#include "buffer/store.h"

typedef struct {
    Store *store;
    RunName name;
    const Collector *collector; /* for the first write, or NULL */
    Section section;
    Bytes *batch; /* borrowed */
    bool in_block;
    size_t block, group; /* where the open ones start in the batch; a group is one hash's entries */
    Spot first, last;    /* the open block's first spot, and the last entry's */
} RunWriter;

static inline RunWriter run_writer(Store *store, RunName name, Bytes *batch,
                                   const Collector *collector) {
    batch->count = 0;
    return (RunWriter){
        .store = store, .name = name, .collector = collector, .batch = batch, .first = FIRST_SPOT};
}

int run_add(RunWriter *writer, uint64_t hash, const Entry *entry);

/* Ends the section, and starts the next. */
int run_end_section(RunWriter *writer);

/* Stores the finished blocks. Call it after the last section. */
int run_flush(RunWriter *writer);
