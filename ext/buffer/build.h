/* Writes runs: from rows in memory, from other runs, or from the log. */
#pragma once

#include "buffer/buffer.h"

/* Call before writing. It gives the file another chance, if the last write went to memory. */
int build_prepare(Buffer *buffer, char **error);

/* The rows are in rowid order. */
int build_from_rows(Buffer *buffer, RunName name, const Rows *rows, const Collector *collector);

int build_from_runs(Buffer *buffer, RunName name, const RunName *sources, size_t count,
                    const Collector *collector);

/*
** Rebuilds a run that was found missing. *attempts starts at 0 and counts the calls for one read:
** later ones build in memory, where no one else can delete the run, and the last gives up.
*/
int build_from_log(Buffer *buffer, const Run *run, int *attempts, char **error);
