/* Records what is written to a database's files, and shows what a power cut might leave of it. */
#pragma once

#include <stdint.h>

/* A number below the limit. The same seed gives the same numbers on every platform. */
long random_below(uint64_t *seed, long limit);

/* Takes the files that DATABASE has now to be safe on the disk, and records what follows. */
void disk_start(void);

/* Stops recording, and returns the number of events. It checks that it has missed none. */
long disk_stop(void);

/* Makes the files what they were after the first `end` events. */
void disk_restore(long end);

/* The same, but what had not been synced by then may be lost, torn or written out of order. */
void disk_cut_power(long end, uint64_t *seed);
