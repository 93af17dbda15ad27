/*
** A simulated disk. This file defines the C library's functions that change files, so the dynamic
** linker sends both SQLite's calls and LMDB's here, to be recorded and then made.
**
** A sync of a file makes its contents and its name safe, and a sync of the folder makes all names
** safe. Of the rest, each file has had its writes up to some moment written back. Later ones may be
** dropped, sector by sector, and applied in any order, and a file that was removed may come back.
*/
#define _GNU_SOURCE /* NOLINT: for RTLD_NEXT */
#include "disk.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "image.h"
#include "must.h"

static const char *const FILES[] = {DATABASE, DATABASE "-journal", DATABASE "-wal",
                                    DATABASE "-rangeover"};
enum { FILE_COUNT = sizeof FILES / sizeof *FILES, FOLDER = FILE_COUNT, UNKNOWN = -1 };
enum { SECTOR = 512, MOST_EVENTS = 100000, MOST_BYTES = 16 << 20 };

typedef enum { WRITE, TRUNCATE, SYNC, REMOVE } EventKind;

typedef struct {
    EventKind kind;
    int file;
    long offset, size;
    char *bytes;
} Event;

typedef struct {
    long size; /* or -1 if there is no file */
    char bytes[MOST_BYTES];
} Contents;

static Event events[MOST_EVENTS];
static long event_count;
static bool recording;

long random_below(uint64_t *seed, long limit) {
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (long)((*seed >> 33) % (uint64_t)limit);
}

/* ---- Recording ------------------------------------------------------------------------------- */

static int identify(const struct stat *file) {
    struct stat named;
    for (int i = 0; i < FILE_COUNT; i++)
        if (stat(FILES[i], &named) == 0 && named.st_dev == file->st_dev &&
            named.st_ino == file->st_ino)
            return i;
    return S_ISDIR(file->st_mode) ? FOLDER : UNKNOWN;
}

static int file_of(int descriptor) {
    struct stat file;
    return recording && fstat(descriptor, &file) == 0 ? identify(&file) : UNKNOWN;
}

static void record(EventKind kind, int file, long offset, const void *bytes, size_t size) {
    if (file == UNKNOWN)
        return;
    char *copy = malloc(size + 1);
    if (!copy || event_count == MOST_EVENTS || offset + (long)size > MOST_BYTES)
        die("the simulated disk is full");
    events[event_count++] = (Event){kind, file, offset, (long)size, memcpy(copy, bytes, size)};
}

#define EXPORTED __attribute__((visibility("default")))
#define REAL(function) ((__typeof__(&(function)))dlsym(RTLD_NEXT, #function))

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the library's are reserved */
EXPORTED ssize_t pwrite(int descriptor, const void *data, size_t size, off_t offset) {
    record(WRITE, file_of(descriptor), offset, data, size);
    return REAL(pwrite)(descriptor, data, size, offset);
}

EXPORTED ssize_t writev(int descriptor, const struct iovec *parts, int count) {
    long offset = lseek(descriptor, 0, SEEK_CUR);
    for (int i = 0, file = file_of(descriptor); i < count; offset += (long)parts[i++].iov_len)
        record(WRITE, file, offset, parts[i].iov_base, parts[i].iov_len);
    return REAL(writev)(descriptor, parts, count);
}

EXPORTED int ftruncate(int descriptor, off_t size) {
    record(TRUNCATE, file_of(descriptor), size, "", 0);
    return REAL(ftruncate)(descriptor, size);
}

#ifdef __GLIBC__
EXPORTED ssize_t pwrite64(int descriptor, const void *data, size_t size, off64_t offset) {
    return pwrite(descriptor, data, size, offset);
}

EXPORTED int ftruncate64(int descriptor, off64_t size) {
    return ftruncate(descriptor, size);
}
#endif

EXPORTED int fsync(int descriptor) {
    record(SYNC, file_of(descriptor), 0, "", 0);
    return 0;
}

EXPORTED int fdatasync(int descriptor) {
    return fsync(descriptor);
}

EXPORTED int unlink(const char *path) {
    struct stat file;
    if (recording && stat(path, &file) == 0)
        record(REMOVE, identify(&file), 0, "", 0);
    return REAL(unlink)(path);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

static void load(const char *path, Contents *out) {
    FILE *file = fopen(path, "rb");
    out->size = file ? (long)fread(out->bytes, 1, MOST_BYTES, file) : -1;
    if (file)
        fclose(file);
}

void disk_start(void) {
    static Contents contents;
    while (event_count > 0)
        free(events[--event_count].bytes);
    for (int file = 0; file < FILE_COUNT; file++) {
        load(FILES[file], &contents);
        if (contents.size < 0)
            continue;
        record(WRITE, file, 0, contents.bytes, (size_t)contents.size);
        record(SYNC, file, 0, "", 0);
    }
    recording = true;
}

/* ---- Playing back ---------------------------------------------------------------------------- */

static void extend(Contents *contents, long size) {
    long old = contents->size < 0 ? 0 : contents->size;
    if (size > old)
        memset(contents->bytes + old, 0, (size_t)(size - old));
    contents->size = size > old ? size : old;
}

/* With a seed, about one sector in eight is left out. */
static void apply(const Event *event, Contents *contents, uint64_t *tearing) {
    if (event->kind == REMOVE)
        contents->size = -1;
    if (event->kind == TRUNCATE || event->kind == WRITE)
        extend(contents, event->offset + event->size);
    if (event->kind == TRUNCATE)
        contents->size = event->offset;
    for (long done = 0, size; done < event->size; done += size) {
        size = SECTOR - (event->offset + done) % SECTOR;
        size = size < event->size - done ? size : event->size - done;
        if (!tearing || random_below(tearing, 8))
            memcpy(contents->bytes + event->offset + done, event->bytes + done, (size_t)size);
    }
}

static void play(int file, long end, Contents *out) {
    out->size = -1;
    for (long i = 0; i < end; i++)
        if (events[i].file == file)
            apply(&events[i], out, NULL);
}

/* Goes back from the cut to one of the removals that may not have reached the disk, or to none. */
static long undo_removals(int file, long end, uint64_t *seed) {
    for (long i = end; i-- > 0;) {
        if (events[i].kind == SYNC && (events[i].file == file || events[i].file == FOLDER))
            break;
        if (events[i].kind == REMOVE && events[i].file == file && random_below(seed, 3) == 0)
            end = i;
    }
    return end;
}

static void play_with_losses(int file, long end, uint64_t *seed, Contents *out) {
    static const Event *unsynced[MOST_EVENTS];
    long count = 0, most = 1L << random_below(seed, 10), safe = undo_removals(file, end, seed);
    for (; safe > 0 && count < most; safe--) {
        const Event *event = &events[safe - 1];
        if (event->file == file && (event->kind == SYNC || event->kind == REMOVE))
            break;
        if (event->file == file)
            unsynced[count++] = event;
    }
    play(file, safe, out);
    long percent_kept = 25 * random_below(seed, 5);
    bool shuffled = random_below(seed, 2), torn = random_below(seed, 2);
    while (count > 0) {
        long pick = shuffled ? random_below(seed, count) : count - 1;
        if (random_below(seed, 100) < percent_kept)
            apply(unsynced[pick], out, torn ? seed : NULL);
        unsynced[pick] = unsynced[--count];
    }
}

static void store(const char *path, const Contents *contents) {
    if (contents->size < 0)
        return;
    FILE *file = fopen(path, "wb");
    size_t size = (size_t)contents->size;
    if (!file || fwrite(contents->bytes, 1, size, file) != size || fclose(file) != 0)
        die("cannot write %s", path);
}

long disk_stop(void) {
    static Contents real, played;
    recording = false;
    for (int file = 0; file < FILE_COUNT; file++) {
        load(FILES[file], &real);
        play(file, event_count, &played);
        if ((real.size > 0 || played.size > 0) &&
            (real.size != played.size || memcmp(real.bytes, played.bytes, (size_t)real.size) != 0))
            die("a change to %s was not recorded", FILES[file]);
    }
    return event_count;
}

/* Half the time SQLite's files lose nothing, as without syncs it would seldom survive. */
void disk_cut_power(long end, uint64_t *seed) {
    static Contents contents;
    bool only_buffer = seed && random_below(seed, 2);
    remove_database();
    for (int file = 0; file < FILE_COUNT; file++) {
        if (!seed || (only_buffer && file < FILE_COUNT - 1))
            play(file, end, &contents);
        else
            play_with_losses(file, end, seed, &contents);
        store(FILES[file], &contents);
    }
    /* Without its lock file, the buffer would not be read at all. */
    contents.size = 0;
    if (!seed || random_below(seed, 16))
        store(DATABASE "-rangeover-lock", &contents);
}

void disk_restore(long end) {
    disk_cut_power(end, NULL);
}
