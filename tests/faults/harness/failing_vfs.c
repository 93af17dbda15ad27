/* The default VFS, failing on demand. Its files are used as they are, with some methods swapped. */
#include <stddef.h>

#include "fault.h"
#include "must.h"

typedef struct Methods {
    sqlite3_io_methods failing; /* first, so that a file's methods lead to `real` */
    const sqlite3_io_methods *real;
} Methods;

static sqlite3_vfs *real_vfs;

static const sqlite3_io_methods *real(sqlite3_file *file) {
    return ((const Methods *)file->pMethods)->real;
}

static bool write_fails(void) {
    return fault_strikes(FAULT_CRASH) || fault_strikes(FAULT_WRITE);
}

static int failing_read(sqlite3_file *file, void *data, int size, sqlite3_int64 offset) {
    if (fault_strikes(FAULT_READ))
        return SQLITE_IOERR_READ;
    return real(file)->xRead(file, data, size, offset);
}

static int failing_write(sqlite3_file *file, const void *data, int size, sqlite3_int64 offset) {
    if (fault_strikes(FAULT_FULL))
        return SQLITE_FULL;
    return write_fails() ? SQLITE_IOERR_WRITE : real(file)->xWrite(file, data, size, offset);
}

static int failing_truncate(sqlite3_file *file, sqlite3_int64 size) {
    return write_fails() ? SQLITE_IOERR_TRUNCATE : real(file)->xTruncate(file, size);
}

static int failing_sync(sqlite3_file *file, int flags) {
    return write_fails() ? SQLITE_IOERR_FSYNC : real(file)->xSync(file, flags);
}

/* A VFS has one set of methods for each way of locking, so only a few. */
static const sqlite3_io_methods *failing_methods(const sqlite3_io_methods *original) {
    static Methods known[4];
    for (size_t i = 0; i < sizeof known / sizeof *known; i++) {
        if (!known[i].real) {
            known[i] = (Methods){*original, original};
            known[i].failing.xRead = failing_read;
            known[i].failing.xWrite = failing_write;
            known[i].failing.xTruncate = failing_truncate;
            known[i].failing.xSync = failing_sync;
        }
        if (known[i].real == original)
            return &known[i].failing;
    }
    die("too many kinds of file");
}

static int failing_open(sqlite3_vfs *vfs, const char *name, sqlite3_file *file, int flags,
                        int *opened_flags) {
    (void)vfs;
    int rc = real_vfs->xOpen(real_vfs, name, file, flags, opened_flags);
    if (file->pMethods)
        file->pMethods = failing_methods(file->pMethods);
    return rc;
}

static int failing_delete(sqlite3_vfs *vfs, const char *name, int sync) {
    (void)vfs;
    return write_fails() ? SQLITE_IOERR_DELETE : real_vfs->xDelete(real_vfs, name, sync);
}

/* It keeps the real one's name, since streams behind an unknown VFS have no buffer file. */
void failing_vfs_install(void) {
    static sqlite3_vfs vfs;
    real_vfs = sqlite3_vfs_find(NULL);
    vfs = *real_vfs;
    vfs.xOpen = failing_open;
    vfs.xDelete = failing_delete;
    if (sqlite3_vfs_register(&vfs, 1) != SQLITE_OK)
        die("cannot register the VFS");
}
