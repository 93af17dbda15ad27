/* Finds a row by its value in the unique column. */
#pragma once

#include "buffer/buffer.h"

/* The rowid of a row from this time on that has the value, or 0. */
int unique_find(Buffer *buffer, const Value *value, int64_t least_time, int64_t *id, char **error);

/* Call when the tail has become a run, before it is cleared. */
void filter_add_tail(Buffer *buffer);

void filter_free(Filter *filter);
