/*
** What SQLite and rangeover need of a system, for WebAssembly. It takes the place of base/os.c.
**
** There are no files: databases are in memory, and the time zones are compiled in. The clocks and
** randomness come from rangeover.mjs.
*/
#include "base/base.h"

#include <rangeover.h>
#include <time.h>

#ifdef __wasm__
#define FROM_JAVASCRIPT(name) __attribute__((import_module("host"), import_name(name)))
#else
#define FROM_JAVASCRIPT(name)
#endif

FROM_JAVASCRIPT("wallMillis") double host_wall_millis(void);
FROM_JAVASCRIPT("steadyMillis") double host_steady_millis(void);
FROM_JAVASCRIPT("localOffset") int host_local_offset(double seconds);
FROM_JAVASCRIPT("fillRandom") void host_fill_random(char *out, int size);

/* ---- For SQLite ------------------------------------------------------------------------------ */

static int refuse_file(sqlite3_vfs *vfs, const char *name, sqlite3_file *file, int flags,
                       int *out_flags) {
    (void)vfs, (void)name, (void)flags, (void)out_flags;
    file->pMethods = NULL;
    return SQLITE_CANTOPEN;
}

static int refuse_path(sqlite3_vfs *vfs, const char *name, int size, char *out) {
    (void)vfs, (void)name, (void)size, (void)out;
    return SQLITE_CANTOPEN;
}

static int fill_random(sqlite3_vfs *vfs, int size, char *out) {
    (void)vfs;
    host_fill_random(out, size);
    return size;
}

/* With one thread, there is never anyone to wait for. */
static int skip_sleep(sqlite3_vfs *vfs, int micros) {
    (void)vfs;
    return micros;
}

static int read_julian_millis(sqlite3_vfs *vfs, sqlite3_int64 *out) {
    (void)vfs;
    *out = (sqlite3_int64)host_wall_millis() + 210866760000000;
    return SQLITE_OK;
}

/* Stands for localtime_r(), which knows only UTC here. */
struct tm *host_localtime(const time_t *time, struct tm *out) {
    time_t local = *time + host_local_offset((double)*time);
    return gmtime_r(&local, out);
}

int sqlite3_os_init(void) {
    static sqlite3_vfs vfs = {.iVersion = 2,
                              .szOsFile = sizeof(sqlite3_file),
                              .mxPathname = 512,
                              .zName = "none",
                              .xOpen = refuse_file,
                              .xFullPathname = refuse_path,
                              .xRandomness = fill_random,
                              .xSleep = skip_sleep,
                              .xCurrentTimeInt64 = read_julian_millis};
    TRY(sqlite3_vfs_register(&vfs, true));
    return sqlite3_auto_extension((void (*)(void))sqlite3_rangeover_init);
}

int sqlite3_os_end(void) {
    return SQLITE_OK;
}

/* ---- Clocks and threads ---------------------------------------------------------------------- */

int64_t os_wall_nanos(void) {
    return (int64_t)host_wall_millis() * 1000000;
}

int64_t os_steady_micros(void) {
    return (int64_t)(host_steady_millis() * 1000);
}

void os_yield(void) {
}

/* ---- Time zones ------------------------------------------------------------------------------ */

/* Written by tools/web.py. The paths end with NULL, and a folder has no bytes. */
extern const char *const ZONE_PATHS[], *const ZONE_BYTES[];
extern const unsigned ZONE_SIZES[];

static int find_zone(const char *path) {
    for (int i = 0; ZONE_PATHS[i]; i++)
        if (sqlite3_stricmp(ZONE_PATHS[i], path) == 0)
            return i;
    return -1;
}

const char *os_zone_folder(void) {
    return ZONE_PATHS[0];
}

OsKind os_kind(const char *path) {
    int found = find_zone(path);
    return found < 0 ? OS_NOTHING : ZONE_BYTES[found] ? OS_OTHER : OS_FOLDER;
}

/* find_zone() takes any case. */
void os_match_case(char *path, size_t start) {
    (void)path, (void)start;
}

int os_read_file(const char *path, size_t limit, Bytes *out, char **error) {
    int found = find_zone(path);
    if (found < 0 || !ZONE_BYTES[found])
        return fail(error, SQLITE_ERROR, "cannot read %s", path);
    size_t size = ZONE_SIZES[found] < limit ? ZONE_SIZES[found] : limit;
    return bytes_assign(out, (Slice){(const uint8_t *)ZONE_BYTES[found], size});
}

/* ---- Files beside a database, of which there are none ---------------------------------------- */

bool os_is_exposed(const char *path, const char *database) {
    (void)path, (void)database;
    return false;
}

bool os_remove(const char *path) {
    (void)path;
    return true;
}

void os_close(OsFile *file) {
    (void)file;
}

void os_sync_removal(const char *path) {
    (void)path;
}

/* ---- For the compiler ------------------------------------------------------------------------ */

/* Debian builds its 128-bit arithmetic with a stack protector, which its wasi-libc lacks. */
#ifdef __wasm__
__attribute__((weak)) uintptr_t __stack_chk_guard = 0xff0a0000;

__attribute__((weak)) void __stack_chk_fail(void) {
    __builtin_trap();
}
#endif
