/* The database that every run of a suite starts from, and the check that every run ends with. */
#pragma once

#include <stdbool.h>

#include "scenarios.h"

#define DATABASE "sweep.db"

typedef struct Image {
    const Suite *suite;
    unsigned char *bytes; /* from sqlite3_malloc() */
    sqlite3_int64 size;
} Image;

Image make_image(const Suite *suite);

/* Removes DATABASE and every file that goes with it, from the current folder. */
void remove_database(void);

/* Puts the image in their place. */
void restore_image(const Image *image, bool wal);

/*
** The connection must be right and go on working, and a new one must agree with it. Closes it, and
** returns how many rows it had.
*/
int check_afterwards(const Suite *suite, sqlite3 *db);
