/* SQLite's API: through the host's table of routines when loaded, directly when linked in. */
#pragma once

#include <sqlite3ext.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

SQLITE_EXTENSION_INIT3

/* For what runs once a row: FLATTEN inlines every call in a function, but for the OUT_OF_LINE. */
#define FLATTEN __attribute__((flatten))
#define OUT_OF_LINE __attribute__((noinline))

/* Has the compiler lay the usual case out in a straight line. */
#define USUALLY(condition) __builtin_expect(!!(condition), 1)
#define RARELY(condition) __builtin_expect(!!(condition), 0)

/*
** States what the code relies on. Only the builds for testing check it, and abort if it is false.
*/
#ifdef RANGEOVER_SMALL
#define ASSERT(condition) ((condition) ? (void)0 : __builtin_trap())
#else
#define ASSERT(condition) ((void)0)
#endif

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
