/* kv/lmdb: guard, file_store. */
#include "kv/internal.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

/* ---- Guard ----------------------------------------------------------------------------------- */

/*
** Guards the buffer file, which LMDB maps and trusts.
**
** The lock file beside it serves two ends. It is locked with flock() around each short LMDB
** transaction, which lets every connection have an LMDB environment of its own. And it holds the
** buffer file's fingerprint as of the last write, so a file that was truncated, overwritten,
** swapped or left half written is known for what it is before LMDB reads a byte of it.
*/

#ifdef __APPLE__
#define st_mtim st_mtimespec
#endif

enum { SAFE_OPEN = O_NOFOLLOW | O_CLOEXEC | O_NONBLOCK, PATIENCE_MICROS = 5000000 };

int guard_init(Guard *guard, const char *database) {
    *guard = (Guard){.database = sqlite3_mprintf("%s", database),
                     .path = sqlite3_mprintf("%s-rangeover", database),
                     .lock_path = sqlite3_mprintf("%s-rangeover-lock", database),
                     .lock = -1};
    return guard->database && guard->path && guard->lock_path ? SQLITE_OK : SQLITE_NOMEM;
}

/* Closes the lock file, so that the next lock finds whatever has its name by then. */
static void guard_close(Guard *guard) {
    if (guard->lock >= 0)
        close(guard->lock);
    guard->lock = -1;
    guard->seen = (Fingerprint){0};
}

void guard_free(Guard *guard) {
    guard_close(guard);
    sqlite3_free(guard->database);
    sqlite3_free(guard->path);
    sqlite3_free(guard->lock_path);
    *guard = (Guard){.lock = -1};
}

/* What the database's permissions come to for a file that may have another group. */
static mode_t guard_mode(const struct stat *database, const struct stat *file) {
    mode_t mode = (database->st_mode & 0666) | 0600;
    if (file->st_gid == database->st_gid)
        return mode;
    mode_t everyone = mode & mode >> 3 & 06;
    return 0600 | everyone << 3 | everyone;
}

/*
** True if the file is no more open to others than the database is. The database is only ever given
** to stat(): closing a descriptor would drop SQLite's locks.
*/
static bool guard_permits(const Guard *guard, const struct stat *file) {
    struct stat database;
    if (stat(guard->database, &database) != 0 || !S_ISREG(file->st_mode) || file->st_nlink != 1)
        return false;
    bool owner_may_write = file->st_uid == database.st_uid || file->st_uid == geteuid() ||
                           file->st_uid == 0 || (guard_mode(&database, file) & S_IWGRP);
    return owner_may_write && (file->st_mode & 0777 & ~guard_mode(&database, file)) == 0;
}

/* Returns a descriptor, or -1. */
static int create_like_database(const Guard *guard, const char *path, struct stat *file) {
    struct stat database;
    if (stat(guard->database, &database) != 0)
        return -1;
    int descriptor = open(path, O_RDWR | O_CREAT | O_EXCL | SAFE_OPEN, 0600);
    if (descriptor < 0)
        return -1;
    /* Only root can give a file away, and only a member can give it to a group. */
    bool same_group = fchown(descriptor, database.st_uid, database.st_gid) == 0 ||
                      fchown(descriptor, (uid_t)-1, database.st_gid) == 0;
    (void)same_group; /* the mode allows for either outcome */
    if (fstat(descriptor, file) != 0) {
        close(descriptor);
        return -1;
    }
    fchmod(descriptor, guard_mode(&database, file));
    return descriptor;
}

static bool open_existing_lock(Guard *guard) {
    struct stat file;
    guard->lock = open(guard->lock_path, O_RDWR | SAFE_OPEN);
    if (guard->lock < 0 && errno != ENOENT)
        guard->lock = open(guard->lock_path, O_RDONLY | SAFE_OPEN);
    if (guard->lock >= 0 && (fstat(guard->lock, &file) != 0 || !guard_permits(guard, &file)))
        guard_close(guard);
    return guard->lock >= 0;
}

/* Opens the lock file, which must be closed. False if it cannot be had. */
static bool guard_open(Guard *guard, bool create) {
    struct stat file;
    /* Twice, as another process may make the file between our look and our own attempt. */
    for (int attempt = 0; attempt < 3; attempt++) {
        if (open_existing_lock(guard) || !create)
            break;
        if (attempt == 1)
            unlink(guard->lock_path);
        guard->lock = create_like_database(guard, guard->lock_path, &file);
        if (guard->lock >= 0)
            break;
    }
    return guard->lock >= 0;
}

/* Polls, so that a process that was stopped with the lock in hand cannot stop all the others. */
static bool take_lock(int descriptor, int kind) {
    for (long waited = 0, pause = 20; flock(descriptor, kind | LOCK_NB) != 0; waited += pause) {
        if ((errno != EWOULDBLOCK && errno != EINTR) || waited > PATIENCE_MICROS)
            return false;
        pause = pause < 1000 ? pause * 2 : pause;
        nanosleep(&(struct timespec){0, pause * 1000}, NULL);
    }
    return true;
}

/* Locks the open lock file. False if that takes too long, which closes it. */
static bool guard_lock(Guard *guard, bool writing) {
    if (take_lock(guard->lock, writing ? LOCK_EX : LOCK_SH))
        return true;
    if (writing && errno == EWOULDBLOCK)
        guard_remove(guard); /* the holder keeps the old files to itself */
    guard_close(guard);
    return false;
}

static void guard_unlock(Guard *guard) {
    flock(guard->lock, LOCK_UN);
}

static Fingerprint fingerprint(const struct stat *file) {
    return (Fingerprint){(uint64_t)file->st_ino, (uint64_t)file->st_size,
                         (uint64_t)file->st_mtim.tv_sec, (uint64_t)file->st_mtim.tv_nsec};
}

/* True if the file is as the last writer left it. */
static bool guard_is_unchanged(Guard *guard, const struct stat *file) {
    Fingerprint now = fingerprint(file), recorded;
    if (memcmp(&now, &guard->seen, sizeof now) == 0)
        return true;
    bool whole = pread(guard->lock, &recorded, sizeof recorded, 0) == (ssize_t)sizeof recorded;
    guard->seen = whole ? recorded : (Fingerprint){0};
    return memcmp(&now, &guard->seen, sizeof now) == 0;
}

/* Puts an empty buffer file in the place of any other. */
static bool guard_replace(const Guard *guard, struct stat *file) {
    unlink(guard->path);
    int descriptor = create_like_database(guard, guard->path, file);
    return descriptor >= 0 && close(descriptor) == 0;
}

/* Records the file's fingerprint after a write. */
static bool guard_record(Guard *guard, int descriptor) {
    /* Backdated, so that a stranger's write changes it even within the same tick of the clock. */
    struct timespec times[2] = {{.tv_nsec = UTIME_OMIT}};
    clock_gettime(CLOCK_REALTIME, &times[1]);
    times[1].tv_sec -= 2;
    futimens(descriptor, times);
    struct stat file;
    if (fstat(descriptor, &file) != 0)
        return false;
    Fingerprint now = fingerprint(&file);
    guard->seen = now;
    return pwrite(guard->lock, &now, sizeof now, 0) == (ssize_t)sizeof now;
}

bool guard_remove(Guard *guard) {
    struct stat file;
    guard_close(guard);
    unlink(guard->path);
    unlink(guard->lock_path);
    return lstat(guard->path, &file) != 0 || !S_ISREG(file.st_mode);
}

/* ---- File store ------------------------------------------------------------------------------ */

/* Blocks in the LMDB file. It is a cache: any call may fail, and then says so and no more. */

enum { MAP_STEP = 1 << 20 };

typedef enum { ACCESS_READ, ACCESS_ADD, ACCESS_CREATE } FileAccess;

int file_store_init(FileStore *store, const char *database, bool read_only) {
    *store = (FileStore){.read_only = read_only};
    TRY(guard_init(&store->guard, database));
    /* At once, in case the database was made private and the file is not needed for a while. */
    struct stat file;
    if (!read_only && lstat(store->guard.path, &file) == 0 && !guard_permits(&store->guard, &file))
        guard_remove(&store->guard);
    return SQLITE_OK;
}

static void end_transaction(FileStore *store) {
    if (store->cursor)
        mdb_cursor_close(store->cursor);
    if (store->txn)
        mdb_txn_abort(store->txn);
    store->cursor = NULL;
    store->txn = NULL;
}

static void close_env(FileStore *store) {
    end_transaction(store);
    if (store->env)
        mdb_env_close(store->env);
    store->env = NULL;
}

void file_store_close(FileStore *store) {
    close_env(store);
    if (store->guard.lock >= 0)
        guard_unlock(&store->guard); /* a forked child may share the descriptor */
    guard_close(&store->guard);
}

void file_store_free(FileStore *store) {
    close_env(store);
    guard_free(&store->guard);
}

/* LMDB would print and abort. */
static void on_assertion(MDB_env *env, const char *message) {
    (void)message;
    longjmp(((FileStore *)mdb_env_get_userctx(env))->escape, 1);
}

static bool create_env(FileStore *store, size_t size, unsigned flags) {
    store->map_size = size / MAP_STEP * MAP_STEP + 2 * (size_t)MAP_STEP;
    if (mdb_env_create(&store->env) != 0)
        return false;
    mdb_env_set_userctx(store->env, store);
    mdb_env_set_assert(store->env, on_assertion);
    flags |= MDB_NOSUBDIR | MDB_NOLOCK | MDB_NOMETASYNC;
    if (mdb_env_set_mapsize(store->env, store->map_size) == 0 &&
        mdb_env_open(store->env, store->guard.path, flags, 0600) == 0)
        return true;
    close_env(store);
    return false;
}

/* LMDB opens the file by name, so this checks that it got the one that was looked at. */
static bool open_env(FileStore *store, const struct stat *file, bool writing) {
    size_t size = (size_t)file->st_size;
    if (!create_env(store, size, writing ? 0 : MDB_RDONLY))
        return false;
    struct stat opened;
    mdb_env_get_fd(store->env, &store->descriptor);
    fcntl(store->descriptor, F_SETFD, FD_CLOEXEC);
    return fstat(store->descriptor, &opened) == 0 && opened.st_ino == file->st_ino;
}

static bool is_writable(const FileStore *store) {
    unsigned flags = MDB_RDONLY;
    mdb_env_get_flags(store->env, &flags);
    return !(flags & MDB_RDONLY);
}

static bool reserve_map(FileStore *store, size_t size) {
    if (size <= store->map_size)
        return true;
    store->map_size = (size + size / 4) / MAP_STEP * MAP_STEP + MAP_STEP;
    return mdb_env_set_mapsize(store->env, store->map_size) == 0;
}

/* Locks and checks the file that is open already. */
static bool resume(FileStore *store, FileAccess access, struct stat *file) {
    bool writing = access != ACCESS_READ;
    return store->env && (!writing || is_writable(store)) && guard_lock(&store->guard, writing) &&
           fstat(store->descriptor, file) == 0 && file->st_nlink > 0 &&
           guard_is_unchanged(&store->guard, file) &&
           (!writing || guard_permits(&store->guard, file));
}

/* Locks and opens whatever has the name now. ACCESS_CREATE replaces a file that is no use. */
static bool reopen(FileStore *store, FileAccess access, struct stat *file) {
    Guard *guard = &store->guard;
    bool writing = access != ACCESS_READ;
    file_store_close(store);
    if (!guard_open(guard, access == ACCESS_CREATE) || !guard_lock(guard, writing))
        return false;
    if (!store->damaged && lstat(guard->path, file) == 0 && guard_permits(guard, file) &&
        guard_is_unchanged(guard, file) && open_env(store, file, writing))
        return true;
    close_env(store);
    if (access != ACCESS_CREATE || !guard_replace(guard, file))
        return false;
    store->damaged = false;
    return open_env(store, file, true);
}

static bool enter(FileStore *store, FileAccess access, size_t *size) {
    struct stat file;
    if (((!store->damaged && resume(store, access, &file)) || reopen(store, access, &file)) &&
        reserve_map(store, (size_t)file.st_size)) {
        *size = (size_t)file.st_size;
        return true;
    }
    file_store_close(store);
    return false;
}

static int begin(FileStore *store, unsigned flags) {
    MDB_dbi table;
    int rc = mdb_txn_begin(store->env, NULL, flags, &store->txn);
    if (rc == 0)
        rc = mdb_dbi_open(store->txn, NULL, 0, &table);
    return rc == 0 ? mdb_cursor_open(store->txn, table, &store->cursor) : rc;
}

/* LMDB's own codes are negative; these are the ones that do not point to damage. */
static void file_give_up(FileStore *store, int rc) {
    store->damaged |= rc < 0 && rc != MDB_MAP_FULL && rc != MDB_MAP_RESIZED && rc != MDB_TXN_FULL;
    file_store_close(store);
}

void file_store_pause(FileStore *store) {
    if (!store->txn)
        return;
    end_transaction(store);
    guard_unlock(&store->guard);
}

/* Runs `work`, and turns a failed assertion in LMDB into an error. */
static int shielded(FileStore *store, int (*work)(FileStore *, void *), void *context) {
    if (setjmp(store->escape))
        return MDB_CORRUPTED;
    return work(store, context);
}

static int file_seek(FileStore *store, void *context) {
    MDB_val *pair = context;
    int rc = store->txn ? 0 : begin(store, MDB_RDONLY);
    return rc == 0 ? mdb_cursor_get(store->cursor, &pair[0], &pair[1], MDB_SET_RANGE) : rc;
}

bool file_store_get(FileStore *store, const BlockKey *from, BlockKey *key, Slice *block) {
    size_t size;
    if (!store->txn && !enter(store, ACCESS_READ, &size))
        return false;
    MDB_val pair[2] = {{KEY_BYTES, (void *)from->bytes}};
    int rc = shielded(store, file_seek, pair);
    if (rc == 0 && pair[1].mv_size > store->guard.seen.size)
        rc = MDB_CORRUPTED;
    if (rc != 0 && rc != MDB_NOTFOUND)
        file_give_up(store, rc);
    if (rc != 0 || pair[0].mv_size != KEY_BYTES)
        return false;
    memcpy(key->bytes, pair[0].mv_data, KEY_BYTES);
    *block = (Slice){pair[1].mv_data, pair[1].mv_size};
    return true;
}

static int note_erasures(MDB_cursor *cursor, const FileWrite *write) {
    uint8_t stream[KEY_STREAM], count[8];
    put_big_endian(stream, write->stream);
    put_fixed(count, (uint64_t)write->erasures);
    MDB_val key = {sizeof stream, stream}, value;
    int rc = mdb_cursor_get(cursor, &key, &value, MDB_SET);
    if (rc != 0 && rc != MDB_NOTFOUND)
        return rc;
    int64_t noted = rc == 0 && value.mv_size == 8 ? (int64_t)get_fixed(value.mv_data) : 0;
    if (noted > write->erasures && !write->is_writer)
        return EPERM;
    value = (MDB_val){sizeof count, count};
    return noted == write->erasures ? 0 : mdb_cursor_put(cursor, &key, &value, 0);
}

/* Visits only the first block of each part that stays. */
static int collect_garbage(MDB_cursor *cursor, const Collector *collector, uint64_t stream) {
    uint8_t from[KEY_OWNER + 1] = {0};
    put_big_endian(from, collector->all_streams ? 0 : stream);
    for (size_t size = KEY_STREAM;;) {
        MDB_val key = {size, from}, value;
        int rc = mdb_cursor_get(cursor, &key, &value, MDB_SET_RANGE);
        if (rc == 0 && key.mv_size != KEY_BYTES && key.mv_size != KEY_STREAM)
            rc = MDB_CORRUPTED;
        if (rc != 0)
            return rc == MDB_NOTFOUND ? 0 : rc;
        size_t shared = key.mv_size == KEY_BYTES ? KEY_OWNER : KEY_STREAM;
        if (memcmp(key.mv_data, from, size < key.mv_size ? size : key.mv_size) < 0)
            return MDB_CORRUPTED;
        memcpy(from, key.mv_data, shared);
        if (!collector->all_streams && get_big_endian(from) != stream)
            return 0;
        bool stays = shared == KEY_STREAM || collector_keeps(collector, from);
        from[shared] = stays && shared == KEY_OWNER ? UINT8_MAX : 0;
        size = shared + 1;
        if (!stays && (rc = mdb_cursor_del(cursor, 0)) != 0)
            return rc;
    }
}

static int file_apply(FileStore *store, void *context) {
    const FileWrite *write = context;
    int rc = begin(store, 0);
    if (rc == 0)
        rc = note_erasures(store->cursor, write);
    if (rc == 0 && write->collector)
        rc = collect_garbage(store->cursor, write->collector, write->stream);
    Reader batch = reader_of(write->batch);
    for (Slice key, block; rc == 0 && read_keyed_block(&batch, &key, &block);)
        rc = mdb_cursor_put(store->cursor, &(MDB_val){key.size, (void *)key.data},
                            &(MDB_val){block.size, (void *)block.data}, 0);
    if (rc != 0)
        return rc;
    MDB_txn *txn = store->txn;
    store->txn = NULL; /* committing frees both, even if it fails */
    store->cursor = NULL;
    return mdb_txn_commit(txn);
}

static int write_once(FileStore *store, const FileWrite *write) {
    size_t size;
    if (!enter(store, write->may_create ? ACCESS_CREATE : ACCESS_ADD, &size))
        return EACCES;
    mdb_env_set_flags(store->env, MDB_NOSYNC, write->unsynced);
    int rc = MDB_MAP_FULL;
    size += 2 * write->batch.size + MAP_STEP;
    for (; rc == MDB_MAP_FULL; size = store->map_size * 2) {
        rc = reserve_map(store, size) ? shielded(store, file_apply, (void *)write) : ENOMEM;
        end_transaction(store);
    }
    /* A transaction that failed for lack of room has left the file sound. */
    if (rc >= 0 && !guard_record(&store->guard, store->descriptor))
        rc = EIO;
    if (rc == 0)
        guard_unlock(&store->guard);
    else
        file_give_up(store, rc);
    return rc;
}

bool file_store_write(FileStore *store, const FileWrite *write) {
    file_store_pause(store);
    if (store->read_only)
        return false;
    int rc = write_once(store, write);
    return (store->damaged && rc < 0 ? write_once(store, write) : rc) == 0;
}

bool file_store_remove(FileStore *store) {
    file_store_close(store);
    return guard_remove(&store->guard);
}
