/* SQLite's allocator, failing on demand. */
#include <stddef.h>

#include "fault.h"
#include "must.h"

static sqlite3_mem_methods real;

static void *failing_malloc(int size) {
    return fault_strikes(FAULT_MALLOC) ? NULL : real.xMalloc(size);
}

static void *failing_realloc(void *memory, int size) {
    return fault_strikes(FAULT_MALLOC) ? NULL : real.xRealloc(memory, size);
}

void failing_malloc_install(void) {
    sqlite3_config(SQLITE_CONFIG_GETMALLOC, &real);
    sqlite3_mem_methods failing = real;
    failing.xMalloc = failing_malloc;
    failing.xRealloc = failing_realloc;
    if (sqlite3_config(SQLITE_CONFIG_MALLOC, &failing) != SQLITE_OK)
        die("cannot replace the allocator");
    /* Lookaside would serve small allocations without asking, and leaks are found by counting. */
    sqlite3_config(SQLITE_CONFIG_LOOKASIDE, 0, 0);
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 1);
}
