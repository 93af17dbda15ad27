/*
** Writes to the buffer's files, failing on demand. They do not go through SQLite, so this file
** defines the C library's functions, and the dynamic linker sends LMDB's calls here.
*/
#define _GNU_SOURCE /* NOLINT: for RTLD_NEXT */
#include <dlfcn.h>
#include <errno.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "fault.h"

#define EXPORTED __attribute__((visibility("default")))
#define REAL(function) ((__typeof__(&(function)))dlsym(RTLD_NEXT, #function))

static const char *files[2];

void failing_buffer_install(const char *data_file, const char *lock_file) {
    files[0] = data_file;
    files[1] = lock_file;
}

static bool is_file(int descriptor, const char *path) {
    struct stat opened;
    struct stat named;
    return path && fstat(descriptor, &opened) == 0 && stat(path, &named) == 0 &&
           opened.st_dev == named.st_dev && opened.st_ino == named.st_ino;
}

static bool fails(int descriptor) {
    if (!is_file(descriptor, files[0]) && !is_file(descriptor, files[1]))
        return false;
    errno = ENOSPC;
    return fault_strikes(FAULT_CRASH) || fault_strikes(FAULT_BUFFER);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the library's are reserved */
EXPORTED ssize_t pwrite(int descriptor, const void *data, size_t size, off_t offset) {
    return fails(descriptor) ? -1 : REAL(pwrite)(descriptor, data, size, offset);
}

EXPORTED ssize_t writev(int descriptor, const struct iovec *parts, int count) {
    return fails(descriptor) ? -1 : REAL(writev)(descriptor, parts, count);
}

EXPORTED int fdatasync(int descriptor) {
    return fails(descriptor) ? -1 : REAL(fdatasync)(descriptor);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
