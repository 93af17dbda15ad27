/* SQLite's API: through the host's table of routines when loaded, directly when linked in. */
#pragma once

#include <sqlite3ext.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

SQLITE_EXTENSION_INIT3

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
