/*
** Keeps blocks in the buffer file, <database>-rangeover, which is an LMDB environment.
**
** LMDB's own lock table is not used. Each short transaction instead locks an empty file,
** <database>-rangeover-lock. So every connection can have an environment of its own, and a reader
** that dies holds nothing.
**
** Either file may be removed, replaced or damaged at any time between transactions. So each one
** starts by asking whether the open files still have their names, and pages.c checks every page
** before LMDB reads it. A damaged file is never repaired: the next write starts a new one.
**
** On Windows an idle connection's open files would keep others from removing them, and LMDB makes
** the file as long as its map. So there each transaction opens the files, and then closes and
** trims them.
**
** Results here are LMDB's: 0, a negative code of its own, or a positive one from the system.
*/
#include "kv/internal.h"

enum { LOCK_PATIENCE_MICROS = 5000000, LMDB_MAP_STEP = 1 << 20 };

typedef enum { FILE_TO_READ, FILE_TO_ADD, FILE_TO_CREATE } FileAccess;

/* ---- The two files --------------------------------------------------------------------------- */

SharedFile *shared_file_new(const char *database, bool read_only) {
    SharedFile *file = sqlite3_malloc64(sizeof *file);
    if (!file)
        return NULL;
    *file = (SharedFile){.database = sqlite3_mprintf("%s", database),
                         .path = sqlite3_mprintf("%s-rangeover", database),
                         .lock_path = sqlite3_mprintf("%s-rangeover-lock", database),
                         .read_only = read_only,
                         .lock = OS_NO_FILE,
                         .data = OS_NO_FILE};
    if (!file->database || !file->path || !file->lock_path) {
        shared_file_free(file);
        return NULL;
    }
    /* At once, in case the database was made private and the file is not needed for a while. */
    if (!read_only && os_is_exposed(file->path, database))
        shared_file_remove(file);
    return file;
}

#if HAS_LMDB

static void end_lmdb_txn(SharedFile *file) {
    if (file->cursor)
        mdb_cursor_close(file->cursor);
    if (file->txn)
        mdb_txn_abort(file->txn);
    file->cursor = NULL;
    file->txn = NULL;
}

static void close_env(SharedFile *file) {
    end_lmdb_txn(file);
    if (file->env)
        mdb_env_close(file->env);
    file->env = NULL;
}

static void close_data_file(SharedFile *file) {
    close_env(file);
    os_unmap(&file->map);
    os_close(&file->data);
    file->damaged = false;
}

/* No one else has the file mapped while a writer holds the lock, and no one will recall damage. */
static void let_go_of_data_file(SharedFile *file) {
    bool damaged = file->damaged;
    size_t size = 0, used = SIZE_MAX;
    if (file->writing && os_size(file->data, &size) && os_map(file->data, size, &file->map) &&
        pages_open(&file->pages, (Slice){file->map.data, size}))
        used = pages_extent(&file->pages);
    close_data_file(file);
    file->damaged = damaged;
    if (file->writing && damaged)
        os_remove(file->path);
    else if (used < size)
        os_shorten(file->path, used);
}

static void unlock_files(SharedFile *file) {
    end_lmdb_txn(file);
    if (OS_PINS_FILES && file->data != OS_NO_FILE)
        let_go_of_data_file(file);
    if (file->lock != OS_NO_FILE)
        os_unlock(file->lock);
    if (OS_PINS_FILES)
        os_close(&file->lock);
    file->writing = false;
}

void shared_file_pause(SharedFile *file) {
    if (file->txn)
        unlock_files(file);
}

void shared_file_close(SharedFile *file) {
    close_data_file(file);
    unlock_files(file); /* Closing would not do, if a forked child has the file open too. */
    os_close(&file->lock);
}

#else

/*
** Without LMDB the file is never opened. A build that has it may have left one, though, and that is
** still removed to erase rows.
*/
static void close_data_file(SharedFile *file) {
    (void)file;
}

void shared_file_pause(SharedFile *file) {
    (void)file;
}

void shared_file_close(SharedFile *file) {
    (void)file;
}

bool shared_file_seek(SharedFile *file, FileItem *item) {
    (void)file, (void)item;
    return false;
}

bool shared_file_write(SharedFile *file, const FileWrite *write) {
    (void)file, (void)write;
    return false;
}

bool shared_file_scrub(SharedFile *file, bool unsynced) {
    (void)file, (void)unsynced;
    return false;
}

#endif

void shared_file_free(SharedFile *file) {
    close_data_file(file);
    os_close(&file->lock);
    sqlite3_free(file->database);
    sqlite3_free(file->path);
    sqlite3_free(file->lock_path);
    sqlite3_free(file);
}

/* Polls, so that a process that was stopped with the lock in hand cannot stop all the others. */
static int wait_for_lock(SharedFile *file, bool writing) {
    int rc = os_try_lock(file->lock, writing);
    int64_t deadline = rc == SQLITE_BUSY ? os_steady_micros() + LOCK_PATIENCE_MICROS : 0;
    for (int pause = 20; rc == SQLITE_BUSY && os_steady_micros() < deadline;) {
        pause = pause < 1000 ? pause * 2 : pause;
        os_sleep(pause);
        rc = os_try_lock(file->lock, writing);
    }
    file->writing = writing && rc == SQLITE_OK;
    return rc;
}

static bool remove_files(SharedFile *file) {
    close_data_file(file);
    bool gone = os_remove(file->path);
    shared_file_close(file);
    os_remove(file->lock_path);
    os_sync_removal(file->path); /* or a loss of power could bring erased rows back */
    return gone;
}

bool shared_file_remove(SharedFile *file) {
    shared_file_close(file);
    if (HAS_LMDB && OS_PINS_FILES) {
        file->lock = os_open(file->lock_path, file->database, &file->checked_lock);
        if (file->lock != OS_NO_FILE)
            wait_for_lock(file, true);
    }
    return remove_files(file);
}

#if HAS_LMDB

/* It tries again, as another process may make the file between our look and our own attempt. */
static bool open_lock_file(SharedFile *file, bool create) {
    for (int attempt = 0; attempt < 3 && file->lock == OS_NO_FILE; attempt++) {
        file->lock = os_open(file->lock_path, file->database, &file->checked_lock);
        if (file->lock != OS_NO_FILE || !create)
            break;
        if (attempt == 1)
            os_remove(file->lock_path);
        /* Someone may be using the buffer file still, under the lock file that has gone. */
        if (os_remove(file->path))
            file->lock = os_create(file->lock_path, file->database);
    }
    return file->lock != OS_NO_FILE;
}

static bool lock_files(SharedFile *file, bool writing) {
    int rc = wait_for_lock(file, writing);
    if (rc == SQLITE_BUSY && writing)
        remove_files(file); /* The holder keeps the old files to itself. */
    return rc == SQLITE_OK;
}

/* True if the open files are still the ones that others would find. Gives the buffer's size. */
static bool are_files_current(const SharedFile *file, bool writing, size_t *size) {
    return file->data != OS_NO_FILE && os_size(file->lock, size) && os_size(file->data, size) &&
           (!writing || os_is_as_private(file->data, file->database));
}

/* ---- Starting a transaction ------------------------------------------------------------------ */

/* LMDB would print and abort. */
static void on_lmdb_assertion(MDB_env *env, const char *message) {
    (void)message;
    longjmp(((SharedFile *)mdb_env_get_userctx(env))->escape, 1);
}

/* Runs `work`, and turns a failed assertion in LMDB into an error. */
static int run_shielded(SharedFile *file, int (*work)(SharedFile *, void *), void *context) {
    if (setjmp(file->escape))
        return MDB_CORRUPTED;
    return work(file, context);
}

static bool reserve_map(SharedFile *file, size_t size) {
    if (size <= file->env_map_size)
        return true;
    file->env_map_size = (size + size / 4) / LMDB_MAP_STEP * LMDB_MAP_STEP + LMDB_MAP_STEP;
    return mdb_env_set_mapsize(file->env, file->env_map_size) == 0;
}

/* LMDB opens the file by name, so this makes sure that it got the one that is checked. */
static bool open_env(SharedFile *file, bool writing, size_t size) {
    close_env(file);
    if (mdb_env_create(&file->env) != 0)
        return false;
    mdb_env_set_userctx(file->env, file);
    mdb_env_set_assert(file->env, on_lmdb_assertion);
    file->env_map_size = 0;
    unsigned flags = MDB_NOSUBDIR | MDB_NOLOCK | MDB_NOMETASYNC | (writing ? 0 : MDB_RDONLY);
    mdb_filehandle_t opened;
    MDB_stat status;
    if (reserve_map(file, size) && mdb_env_open(file->env, file->path, flags, 0600) == 0 &&
        mdb_env_get_fd(file->env, &opened) == 0 && os_adopt((OsFile)opened, file->data) &&
        mdb_env_stat(file->env, &status) == 0) {
        file->env_page_size = status.ms_psize;
        return true;
    }
    close_env(file);
    return false;
}

static bool is_env_fit(const SharedFile *file, bool writing) {
    unsigned flags;
    return file->env && file->env_page_size == file->pages.page_size &&
           mdb_env_get_flags(file->env, &flags) == 0 && !(writing && (flags & MDB_RDONLY));
}

/* Readies the locked file, of this size, for a transaction. */
static bool prepare_file(SharedFile *file, bool writing, size_t size) {
    if (file->damaged || !os_map(file->data, size, &file->map))
        return false;
    file->damaged = !pages_open(&file->pages, (Slice){file->map.data, size});
    if (file->damaged)
        return false;
    /* On Windows a smaller map would shorten the file, which a killed writer may have left long. */
    if (!OS_PINS_FILES || size < pages_extent(&file->pages))
        size = pages_extent(&file->pages);
    return is_env_fit(file, writing) ? reserve_map(file, size) : open_env(file, writing, size);
}

/* Puts a new buffer file in the place of any other. */
static bool replace_file(SharedFile *file) {
    size_t size;
    close_data_file(file);
    os_remove(file->path);
    file->data = os_create(file->path, file->database);
    return file->data != OS_NO_FILE && open_env(file, true, LMDB_MAP_STEP) &&
           are_files_current(file, true, &size) && prepare_file(file, true, size);
}

/* Locks the files that have the names now, and readies them. It holds no lock if it fails. */
static bool enter_file(SharedFile *file, FileAccess access) {
    bool writing = access != FILE_TO_READ;
    ASSERT(!file->txn && !(writing && file->read_only));
    size_t size = 0;
    bool found = file->data != OS_NO_FILE && lock_files(file, writing) &&
                 are_files_current(file, writing, &size);
    if (!found) {
        shared_file_close(file);
        if (!open_lock_file(file, access == FILE_TO_CREATE) || !lock_files(file, writing))
            return false;
        file->data = os_open(file->path, file->database, &file->checked_data);
        found = are_files_current(file, writing, &size);
    }
    if ((found && prepare_file(file, writing, size)) ||
        (access == FILE_TO_CREATE && replace_file(file)))
        return true;
    close_env(file);
    unlock_files(file);
    return false;
}

static int begin_lmdb_txn(SharedFile *file, unsigned flags) {
    MDB_dbi table;
    ASSERT(!file->txn && !file->damaged && file->env_page_size == file->pages.page_size);
    TRY(mdb_txn_begin(file->env, NULL, flags, &file->txn));
    TRY(mdb_dbi_open(file->txn, NULL, 0, &table));
    return mdb_cursor_open(file->txn, table, &file->cursor);
}

/* Any of LMDB's own codes points to damage, but for those that are about room. */
static void abandon_lmdb_txn(SharedFile *file, int rc) {
    file->damaged |= rc < 0 && rc != MDB_MAP_FULL && rc != MDB_MAP_RESIZED && rc != MDB_TXN_FULL;
    close_env(file);
    unlock_files(file);
}

/* ---- Reading --------------------------------------------------------------------------------- */

static int seek_cursor(SharedFile *file, FileItem *item) {
    MDB_val key = {item->key.size, (void *)item->key.data}, value;
    TRY(mdb_cursor_get(file->cursor, &key, &value, MDB_SET_RANGE));
    *item = (FileItem){{key.mv_data, key.mv_size}, {value.mv_data, value.mv_size}};
    return 0;
}

static int seek_to_read(SharedFile *file, void *context) {
    FileItem *item = context;
    if (!file->txn)
        TRY(begin_lmdb_txn(file, MDB_RDONLY));
    return pages_check_read(&file->pages, item->key) ? seek_cursor(file, item) : MDB_CORRUPTED;
}

bool shared_file_seek(SharedFile *file, FileItem *item) {
    if (file->damaged)
        shared_file_pause(file);
    if (!file->txn && !enter_file(file, FILE_TO_READ))
        return false;
    int rc = run_shielded(file, seek_to_read, item);
    if (rc != 0 && rc != MDB_NOTFOUND)
        abandon_lmdb_txn(file, rc);
    return rc == 0;
}

/* ---- Writing --------------------------------------------------------------------------------- */

enum { STALE_SNAPSHOT = SQLITE_BUSY_SNAPSHOT };

static int seek_to_write(SharedFile *file, FileItem *item) {
    TRY(write_check_step(&file->check, item->key, WRITE_SEEK));
    return seek_cursor(file, item);
}

static int put_in_file(SharedFile *file, Slice key, Slice value) {
    MDB_val pair[2] = {{key.size, (void *)key.data}, {value.size, (void *)value.data}};
    TRY(write_check_step(&file->check, key, WRITE_PUT));
    return mdb_cursor_put(file->cursor, &pair[0], &pair[1], 0);
}

/* The count is kept under the stream's id alone. */
static int note_erasures(SharedFile *file, const FileWrite *write) {
    uint8_t stream[KEY_STREAM], count[8];
    put_big_endian(stream, write->stream);
    put_fixed(count, (uint64_t)write->erasures);
    Slice wanted = {stream, sizeof stream};
    FileItem item = {.key = wanted};
    int rc = seek_to_write(file, &item);
    if (rc != 0 && rc != MDB_NOTFOUND)
        return rc;
    bool found = rc == 0 && slice_equal(item.key, wanted) && item.value.size == sizeof count;
    int64_t noted = found ? (int64_t)get_fixed(item.value.data) : 0;
    if (noted > write->erasures && !write->is_writer) /* it may still delete */
        return write->batch.size ? STALE_SNAPSHOT : 0;
    return noted == write->erasures ? 0 : put_in_file(file, wanted, (Slice){count, sizeof count});
}

/* Deletes each block of the parts that go, and visits only the first block of those that stay. */
static int collect_garbage(SharedFile *file, const Collector *collector, uint64_t stream) {
    uint8_t from[KEY_OWNER + 1] = {0};
    put_big_endian(from, collector->all_streams ? 0 : stream);
    for (size_t size = KEY_STREAM;;) {
        FileItem item = {.key = {from, size}};
        int rc = seek_to_write(file, &item);
        if (rc != 0)
            return rc == MDB_NOTFOUND ? 0 : rc;
        Slice key = item.key;
        bool is_block = key.size == KEY_BYTES;
        if (is_block ? key.data[KEY_OWNER] == UINT8_MAX : key.size != KEY_STREAM)
            return MDB_CORRUPTED;
        if (!collector->all_streams && get_big_endian(key.data) != stream)
            return 0;
        size_t prefix = is_block ? KEY_OWNER : KEY_STREAM;
        bool stays = !is_block || collector_keeps(collector, key.data);
        memcpy(from, key.data, prefix);
        from[prefix] = stays && is_block ? UINT8_MAX : 0;
        size = prefix + 1;
        if (stays)
            continue;
        TRY(write_check_step(&file->check, key, WRITE_DELETE));
        TRY(mdb_cursor_del(file->cursor, 0));
    }
}

static int commit_to_file(SharedFile *file, void *context) {
    const FileWrite *write = context;
    TRY(write_check_start(&file->check, &file->pages));
    TRY(begin_lmdb_txn(file, 0));
    TRY(note_erasures(file, write));
    if (write->collector)
        TRY(collect_garbage(file, write->collector, write->stream));
    Reader batch = reader_of(write->batch);
    for (Slice key, block; read_keyed_block(&batch, &key, &block);)
        TRY(put_in_file(file, key, block));
    MDB_txn *txn = file->txn;
    file->txn = NULL; /* Committing frees both, even if it fails. */
    file->cursor = NULL;
    return mdb_txn_commit(txn);
}

static int write_file_once(SharedFile *file, const FileWrite *write) {
    if (!enter_file(file, write->may_create ? FILE_TO_CREATE : FILE_TO_ADD))
        return SQLITE_CANTOPEN;
    mdb_env_set_flags(file->env, MDB_NOSYNC, write->unsynced);
    int rc = MDB_MAP_FULL;
    size_t size = pages_extent(&file->pages) + 2 * write->batch.size + LMDB_MAP_STEP;
    for (; rc == MDB_MAP_FULL; size = file->env_map_size * 2) {
        rc = reserve_map(file, size) ? run_shielded(file, commit_to_file, (void *)write)
                                     : SQLITE_NOMEM;
        end_lmdb_txn(file);
        write_check_free(&file->check);
    }
    if (rc == 0)
        unlock_files(file);
    else
        abandon_lmdb_txn(file, rc);
    return rc;
}

bool shared_file_write(SharedFile *file, const FileWrite *write) {
    shared_file_pause(file);
    if (file->read_only)
        return false;
    int rc = write_file_once(file, write);
    return (rc < 0 && file->damaged ? write_file_once(file, write) : rc) == 0;
}

/* No one reads while the lock is held, so no page that the last transaction freed is in use. */
bool shared_file_scrub(SharedFile *file, bool unsynced) {
    mdb_filehandle_t opened;
    size_t size;
    if (!enter_file(file, FILE_TO_ADD))
        return false;
    /* What lies beyond the map is what LMDB has just added on Windows, which is blank. */
    bool done =
        mdb_env_get_fd(file->env, &opened) == 0 && os_size(file->data, &size) &&
        pages_scrub(&file->pages, (OsFile)opened, size < file->map.size ? size : file->map.size) &&
        (unsynced || mdb_env_sync(file->env, true) == 0);
    unlock_files(file);
    return done;
}

#endif
