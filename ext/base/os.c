/*
** Every call to the operating system that the library makes, apart from those inside SQLite and
** LMDB. This is the version for POSIX. A port, such as os_windows.c, implements the "Operating
** system" part of base.h, and needs its shared files only if it has a buffer file.
*/
#include "base/base.h"

#ifndef _WIN32

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

/* ---- Clocks and threads ---------------------------------------------------------------------- */

static int64_t read_clock_nanos(clockid_t clock) {
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

int64_t os_wall_nanos(void) {
    return read_clock_nanos(CLOCK_REALTIME);
}

int64_t os_steady_micros(void) {
    return read_clock_nanos(CLOCK_MONOTONIC) / 1000;
}

void os_sleep(int micros) {
    nanosleep(&(struct timespec){micros / 1000000, micros % 1000000 * 1000L}, NULL);
}

void os_yield(void) {
    sched_yield();
}

/* ---- The system's own files ------------------------------------------------------------------ */

/* O_NONBLOCK, or opening a named pipe would wait for ever. */
enum { OPEN_QUIETLY = O_CLOEXEC | O_NONBLOCK };

const char *os_zone_folder(void) {
    const char *folder = getenv("TZDIR");
    return folder && *folder ? folder : "/usr/share/zoneinfo";
}

OsKind os_kind(const char *path) {
    struct stat status;
    if (stat(path, &status) != 0)
        return errno == ENOENT || errno == ENOTDIR ? OS_NOTHING : OS_OTHER;
    return S_ISDIR(status.st_mode) ? OS_FOLDER : OS_OTHER;
}

/* Gives the part of the path from `start` to `end` the letter case of the entry that it matches. */
static void match_case_of_entry(char *path, size_t start, size_t end) {
    path[start - 1] = '\0';
    DIR *folder = opendir(path);
    path[start - 1] = '/';
    if (!folder)
        return;
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (text_is((Text){path + start, end - start}, entry->d_name))
            memcpy(path + start, entry->d_name, end - start);
    closedir(folder);
}

void os_match_case(char *path, size_t start) {
    if (os_kind(path) != OS_NOTHING)
        return;
    for (size_t size = strlen(path), end; start < size; start = end + 1) {
        end = start + strcspn(path + start, "/");
        match_case_of_entry(path, start, end);
    }
}

static int refuse_unreadable(const char *path, char **error) {
    return fail(error, SQLITE_ERROR, "cannot read %s: %s", path, strerror(errno));
}

static int read_open_file(int file, const char *path, size_t limit, Bytes *out, char **error) {
    struct stat status;
    if (fstat(file, &status) != 0)
        return refuse_unreadable(path, error);
    size_t size = (uint64_t)status.st_size < limit ? (size_t)status.st_size : limit;
    TRY(array_reserve(out, size + 1));
    ssize_t got = read(file, out->items, size);
    if (got < 0)
        return refuse_unreadable(path, error);
    out->count = (size_t)got;
    return SQLITE_OK;
}

int os_read_file(const char *path, size_t limit, Bytes *out, char **error) {
    int file = open(path, O_RDONLY | OPEN_QUIETLY);
    if (file < 0)
        return refuse_unreadable(path, error);
    int rc = read_open_file(file, path, limit, out, error);
    close(file);
    return rc;
}

/* ---- Files beside a database ----------------------------------------------------------------- */

/* The database is only ever given to stat(), since closing a descriptor drops SQLite's locks. */

/* What the database's permissions come to for a file that may have another group. */
static mode_t allowed_mode(const struct stat *database, const struct stat *file) {
    mode_t mode = (database->st_mode & 0666) | 0600;
    if (file->st_gid == database->st_gid)
        return mode;
    mode_t everyone = mode & mode >> 3 & 06;
    return 0600 | everyone << 3 | everyone;
}

static bool status_is_as_private(const struct stat *file, const char *database_path) {
    struct stat database;
    if (stat(database_path, &database) != 0 || !S_ISREG(file->st_mode) || file->st_nlink != 1)
        return false;
    mode_t allowed = allowed_mode(&database, file);
    bool owner_may_write = file->st_uid == database.st_uid || file->st_uid == geteuid() ||
                           file->st_uid == 0 || (allowed & S_IWGRP);
    return owner_may_write && (file->st_mode & 0777 & ~allowed) == 0;
}

bool os_is_exposed(const char *path, const char *database) {
    struct stat status;
    return lstat(path, &status) == 0 && !status_is_as_private(&status, database);
}

bool os_is_as_private(OsFile file, const char *database) {
    struct stat status;
    return fstat((int)file, &status) == 0 && status_is_as_private(&status, database);
}

OsFile os_open(const char *path, const char *database, uint64_t *checked) {
    (void)checked;
    int file = open(path, O_RDONLY | O_NOFOLLOW | OPEN_QUIETLY);
    if (file < 0 || os_is_as_private(file, database))
        return file;
    close(file);
    return OS_NO_FILE;
}

OsFile os_create(const char *path, const char *database_path) {
    struct stat database, status;
    if (stat(database_path, &database) != 0)
        return OS_NO_FILE;
    int file = open(path, O_RDWR | O_CREAT | O_EXCL | O_NOFOLLOW | OPEN_QUIETLY, 0600);
    if (file < 0)
        return OS_NO_FILE;
    /* Only root can give a file away, and only a member can give it to a group. */
    bool same_group = fchown(file, database.st_uid, database.st_gid) == 0 ||
                      fchown(file, (uid_t)-1, database.st_gid) == 0;
    (void)same_group; /* The mode allows for either outcome. */
    if (fstat(file, &status) == 0)
        fchmod(file, allowed_mode(&database, &status));
    return file;
}

void os_close(OsFile *file) {
    if (*file != OS_NO_FILE)
        close((int)*file);
    *file = OS_NO_FILE;
}

bool os_remove(const char *path) {
    struct stat status;
    return unlink(path) == 0 || lstat(path, &status) != 0 || !S_ISREG(status.st_mode);
}

void os_sync_removal(const char *path) {
    const char *slash = strrchr(path, '/');
    char *name = slash ? copy_text(path, (size_t)(slash - path) + 1) : NULL;
    int folder = name ? open(name, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    sqlite3_free(name);
    if (folder < 0)
        return;
    fsync(folder);
    close(folder);
}

bool os_size(OsFile file, size_t *out) {
    struct stat status;
    if (fstat((int)file, &status) != 0 || status.st_nlink == 0)
        return false;
    *out = (size_t)status.st_size;
    return (uint64_t)status.st_size <= SIZE_MAX / 4;
}

bool os_write(OsFile file, size_t offset, Slice bytes) {
    return pwrite((int)file, bytes.data, bytes.size, (off_t)offset) == (ssize_t)bytes.size;
}

void os_shorten(const char *path, size_t size) {
    bool done = truncate(path, (off_t)size) == 0;
    (void)done;
}

bool os_adopt(OsFile opened, OsFile expected) {
    struct stat a, b;
    fcntl((int)opened, F_SETFD, FD_CLOEXEC);
    return fstat((int)opened, &a) == 0 && fstat((int)expected, &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

int os_try_lock(OsFile file, bool exclusive) {
    if (flock((int)file, (exclusive ? LOCK_EX : LOCK_SH) | LOCK_NB) == 0)
        return SQLITE_OK;
    return errno == EWOULDBLOCK || errno == EINTR ? SQLITE_BUSY : SQLITE_IOERR_LOCK;
}

void os_unlock(OsFile file) {
    flock((int)file, LOCK_UN);
}

bool os_map(OsFile file, size_t size, Slice *map) {
    if (size <= map->size)
        return true;
    os_unmap(map);
    /* A map may reach past the end, so a growing file is seldom mapped again. With 32 bits there
    ** are fewer addresses to spare. */
    size += sizeof size > 4 ? size : size / 8;
    void *start = mmap(NULL, size, PROT_READ, MAP_SHARED, (int)file, 0);
    if (start != MAP_FAILED)
        *map = (Slice){start, size};
    return start != MAP_FAILED;
}

void os_unmap(Slice *map) {
    if (map->size)
        munmap((void *)map->data, map->size);
    *map = (Slice){0};
}

#endif
