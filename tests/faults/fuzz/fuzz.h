/* What the fuzz targets share. Each works on a new database in memory. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "../harness/must.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A connection on which no SQL function can be asked for a huge value. */
sqlite3 *fuzz_open(void);

/* Copies the input and cuts it at its first newline. Free the result with sqlite3_free(). */
char *fuzz_split(const uint8_t *data, size_t size, const char **rest);

/*
** Formats one statement as sqlite3_mprintf() does, reads all its rows and returns its code. Text
** after that statement is ignored, so an input cannot run SQL of its own.
*/
int fuzz_try(sqlite3 *db, const char *format, ...);

/* Whether it succeeded. A refusal is fine, but bad input is no excuse for corruption or misuse. */
bool fuzz_accepted(sqlite3 *db, int rc);
