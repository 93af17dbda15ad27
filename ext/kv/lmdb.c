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

int file_store_init(FileStore *store, const char *database, bool read_only) {
    *store = (FileStore){.database = sqlite3_mprintf("%s", database),
                         .path = sqlite3_mprintf("%s-rangeover", database),
                         .lock_path = sqlite3_mprintf("%s-rangeover-lock", database),
                         .read_only = read_only,
                         .lock = OS_NO_FILE,
                         .data = OS_NO_FILE};
    if (!store->database || !store->path || !store->lock_path)
        return SQLITE_NOMEM;
    /* At once, in case the database was made private and the file is not needed for a while. */
    if (!read_only && os_is_exposed(store->path, database))
        file_store_remove(store);
    return SQLITE_OK;
}

#if HAS_LMDB

static void end_lmdb_txn(FileStore *store) {
    if (store->cursor)
        mdb_cursor_close(store->cursor);
    if (store->txn)
        mdb_txn_abort(store->txn);
    store->cursor = NULL;
    store->txn = NULL;
}

static void close_env(FileStore *store) {
    end_lmdb_txn(store);
    if (store->env)
        mdb_env_close(store->env);
    store->env = NULL;
}

static void close_data_file(FileStore *store) {
    close_env(store);
    os_unmap(&store->map);
    os_close(&store->data);
    store->damaged = false;
}

/* No one else has the file mapped while a writer holds the lock, and no one will recall damage. */
static void let_go_of_data_file(FileStore *store) {
    bool damaged = store->damaged;
    size_t size = 0, used = SIZE_MAX;
    if (store->writing && os_size(store->data, &size) && os_map(store->data, size, &store->map) &&
        pages_open(&store->pages, (Slice){store->map.data, size}))
        used = pages_extent(&store->pages);
    close_data_file(store);
    store->damaged = damaged;
    if (store->writing && damaged)
        os_remove(store->path);
    else if (used < size)
        os_shorten(store->path, used);
}

static void unlock_files(FileStore *store) {
    end_lmdb_txn(store);
    if (OS_PINS_FILES && store->data != OS_NO_FILE)
        let_go_of_data_file(store);
    if (store->lock != OS_NO_FILE)
        os_unlock(store->lock);
    if (OS_PINS_FILES)
        os_close(&store->lock);
    store->writing = false;
}

void file_store_pause(FileStore *store) {
    if (store->txn)
        unlock_files(store);
}

void file_store_close(FileStore *store) {
    close_data_file(store);
    unlock_files(store); /* Closing would not do, if a forked child has the file open too. */
    os_close(&store->lock);
}

#else

/*
** Without LMDB the file is never opened. A build that has it may have left one, though, and that is
** still removed to erase rows.
*/
static void close_data_file(FileStore *store) {
    (void)store;
}

void file_store_pause(FileStore *store) {
    (void)store;
}

void file_store_close(FileStore *store) {
    (void)store;
}

bool file_store_seek(FileStore *store, Slice from, Slice *key, Slice *value) {
    (void)store, (void)from, (void)key, (void)value;
    return false;
}

bool file_store_write(FileStore *store, const FileWrite *write) {
    (void)store, (void)write;
    return false;
}

bool file_store_scrub(FileStore *store, bool unsynced) {
    (void)store, (void)unsynced;
    return false;
}

#endif

void file_store_free(FileStore *store) {
    close_data_file(store);
    os_close(&store->lock);
    sqlite3_free(store->database);
    sqlite3_free(store->path);
    sqlite3_free(store->lock_path);
}

/* Polls, so that a process that was stopped with the lock in hand cannot stop all the others. */
static int wait_for_lock(FileStore *store, bool writing) {
    int rc = os_try_lock(store->lock, writing);
    int64_t deadline = rc == SQLITE_BUSY ? os_steady_micros() + LOCK_PATIENCE_MICROS : 0;
    for (int pause = 20; rc == SQLITE_BUSY && os_steady_micros() < deadline;) {
        pause = pause < 1000 ? pause * 2 : pause;
        os_sleep(pause);
        rc = os_try_lock(store->lock, writing);
    }
    store->writing = writing && rc == SQLITE_OK;
    return rc;
}

static bool remove_files(FileStore *store) {
    close_data_file(store);
    bool gone = os_remove(store->path);
    file_store_close(store);
    os_remove(store->lock_path);
    os_sync_removal(store->path); /* or a loss of power could bring erased rows back */
    return gone;
}

bool file_store_remove(FileStore *store) {
    file_store_close(store);
    if (HAS_LMDB && OS_PINS_FILES) {
        store->lock = os_open(store->lock_path, store->database, &store->checked_lock);
        if (store->lock != OS_NO_FILE)
            wait_for_lock(store, true);
    }
    return remove_files(store);
}

#if HAS_LMDB

/* It tries again, as another process may make the file between our look and our own attempt. */
static bool open_lock_file(FileStore *store, bool create) {
    for (int attempt = 0; attempt < 3 && store->lock == OS_NO_FILE; attempt++) {
        store->lock = os_open(store->lock_path, store->database, &store->checked_lock);
        if (store->lock != OS_NO_FILE || !create)
            break;
        if (attempt == 1)
            os_remove(store->lock_path);
        /* Someone may be using the buffer file still, under the lock file that has gone. */
        if (os_remove(store->path))
            store->lock = os_create(store->lock_path, store->database);
    }
    return store->lock != OS_NO_FILE;
}

static bool lock_files(FileStore *store, bool writing) {
    int rc = wait_for_lock(store, writing);
    if (rc == SQLITE_BUSY && writing)
        remove_files(store); /* The holder keeps the old files to itself. */
    return rc == SQLITE_OK;
}

/* True if the open files are still the ones that others would find. Gives the buffer's size. */
static bool are_files_current(const FileStore *store, bool writing, size_t *size) {
    return store->data != OS_NO_FILE && os_size(store->lock, size) && os_size(store->data, size) &&
           (!writing || os_is_as_private(store->data, store->database));
}

/* ---- Starting a transaction ------------------------------------------------------------------ */

/* LMDB would print and abort. */
static void on_lmdb_assertion(MDB_env *env, const char *message) {
    (void)message;
    longjmp(((FileStore *)mdb_env_get_userctx(env))->escape, 1);
}

/* Runs `work`, and turns a failed assertion in LMDB into an error. */
static int run_shielded(FileStore *store, int (*work)(FileStore *, void *), void *context) {
    if (setjmp(store->escape))
        return MDB_CORRUPTED;
    return work(store, context);
}

static bool reserve_map(FileStore *store, size_t size) {
    if (size <= store->env_map_size)
        return true;
    store->env_map_size = (size + size / 4) / LMDB_MAP_STEP * LMDB_MAP_STEP + LMDB_MAP_STEP;
    return mdb_env_set_mapsize(store->env, store->env_map_size) == 0;
}

/* LMDB opens the file by name, so this makes sure that it got the one that is checked. */
static bool open_env(FileStore *store, bool writing, size_t size) {
    close_env(store);
    if (mdb_env_create(&store->env) != 0)
        return false;
    mdb_env_set_userctx(store->env, store);
    mdb_env_set_assert(store->env, on_lmdb_assertion);
    store->env_map_size = 0;
    unsigned flags = MDB_NOSUBDIR | MDB_NOLOCK | MDB_NOMETASYNC | (writing ? 0 : MDB_RDONLY);
    mdb_filehandle_t opened;
    MDB_stat status;
    if (reserve_map(store, size) && mdb_env_open(store->env, store->path, flags, 0600) == 0 &&
        mdb_env_get_fd(store->env, &opened) == 0 && os_adopt((OsFile)opened, store->data) &&
        mdb_env_stat(store->env, &status) == 0) {
        store->env_page_size = status.ms_psize;
        return true;
    }
    close_env(store);
    return false;
}

static bool is_env_fit(const FileStore *store, bool writing) {
    unsigned flags;
    return store->env && store->env_page_size == store->pages.page_size &&
           mdb_env_get_flags(store->env, &flags) == 0 && !(writing && (flags & MDB_RDONLY));
}

/* Readies the locked file, of this size, for a transaction. */
static bool prepare_file(FileStore *store, bool writing, size_t size) {
    if (store->damaged || !os_map(store->data, size, &store->map))
        return false;
    store->damaged = !pages_open(&store->pages, (Slice){store->map.data, size});
    if (store->damaged)
        return false;
    /* On Windows a smaller map would shorten the file, which a killed writer may have left long. */
    if (!OS_PINS_FILES || size < pages_extent(&store->pages))
        size = pages_extent(&store->pages);
    return is_env_fit(store, writing) ? reserve_map(store, size) : open_env(store, writing, size);
}

/* Puts a new buffer file in the place of any other. */
static bool replace_file(FileStore *store) {
    size_t size;
    close_data_file(store);
    os_remove(store->path);
    store->data = os_create(store->path, store->database);
    return store->data != OS_NO_FILE && open_env(store, true, LMDB_MAP_STEP) &&
           are_files_current(store, true, &size) && prepare_file(store, true, size);
}

/* Locks the files that have the names now, and readies them. It holds no lock if it fails. */
static bool enter_file(FileStore *store, FileAccess access) {
    bool writing = access != FILE_TO_READ;
    ASSERT(!store->txn && !(writing && store->read_only));
    size_t size = 0;
    bool found = store->data != OS_NO_FILE && lock_files(store, writing) &&
                 are_files_current(store, writing, &size);
    if (!found) {
        file_store_close(store);
        if (!open_lock_file(store, access == FILE_TO_CREATE) || !lock_files(store, writing))
            return false;
        store->data = os_open(store->path, store->database, &store->checked_data);
        found = are_files_current(store, writing, &size);
    }
    if ((found && prepare_file(store, writing, size)) ||
        (access == FILE_TO_CREATE && replace_file(store)))
        return true;
    close_env(store);
    unlock_files(store);
    return false;
}

static int begin_lmdb_txn(FileStore *store, unsigned flags) {
    MDB_dbi table;
    ASSERT(!store->txn && !store->damaged && store->env_page_size == store->pages.page_size);
    TRY(mdb_txn_begin(store->env, NULL, flags, &store->txn));
    TRY(mdb_dbi_open(store->txn, NULL, 0, &table));
    return mdb_cursor_open(store->txn, table, &store->cursor);
}

/* Any of LMDB's own codes points to damage, but for those that are about room. */
static void abandon_lmdb_txn(FileStore *store, int rc) {
    store->damaged |= rc < 0 && rc != MDB_MAP_FULL && rc != MDB_MAP_RESIZED && rc != MDB_TXN_FULL;
    close_env(store);
    unlock_files(store);
}

static MDB_val lmdb_value(Slice bytes) {
    return (MDB_val){bytes.size, (void *)bytes.data};
}

static Slice lmdb_slice(MDB_val value) {
    return (Slice){value.mv_data, value.mv_size};
}

/* ---- Reading --------------------------------------------------------------------------------- */

static int seek_to_read(FileStore *store, void *context) {
    MDB_val *key = context, *value = key + 1;
    if (!store->txn)
        TRY(begin_lmdb_txn(store, MDB_RDONLY));
    if (!pages_check_read(&store->pages, lmdb_slice(*key)))
        return MDB_CORRUPTED;
    return mdb_cursor_get(store->cursor, key, value, MDB_SET_RANGE);
}

bool file_store_seek(FileStore *store, Slice from, Slice *key, Slice *value) {
    if (store->damaged)
        file_store_pause(store);
    if (!store->txn && !enter_file(store, FILE_TO_READ))
        return false;
    MDB_val pair[2] = {lmdb_value(from)};
    int rc = run_shielded(store, seek_to_read, pair);
    if (rc != 0 && rc != MDB_NOTFOUND)
        abandon_lmdb_txn(store, rc);
    *key = lmdb_slice(pair[0]);
    *value = lmdb_slice(pair[1]);
    return rc == 0;
}

/* ---- Writing --------------------------------------------------------------------------------- */

enum { STALE_SNAPSHOT = SQLITE_BUSY_SNAPSHOT };

static int seek_to_write(FileStore *store, Slice from, Slice *key, Slice *value) {
    MDB_val pair[2] = {lmdb_value(from)};
    TRY(write_check_step(&store->check, from, WRITE_SEEK));
    TRY(mdb_cursor_get(store->cursor, &pair[0], &pair[1], MDB_SET_RANGE));
    *key = lmdb_slice(pair[0]);
    *value = lmdb_slice(pair[1]);
    return 0;
}

static int put_in_file(FileStore *store, Slice key, Slice value) {
    MDB_val pair[2] = {lmdb_value(key), lmdb_value(value)};
    TRY(write_check_step(&store->check, key, WRITE_PUT));
    return mdb_cursor_put(store->cursor, &pair[0], &pair[1], 0);
}

/* The count is kept under the stream's id alone. */
static int note_erasures(FileStore *store, const FileWrite *write) {
    uint8_t stream[KEY_STREAM], count[8];
    put_big_endian(stream, write->stream);
    put_fixed(count, (uint64_t)write->erasures);
    Slice wanted = {stream, sizeof stream}, key, value;
    int rc = seek_to_write(store, wanted, &key, &value);
    if (rc != 0 && rc != MDB_NOTFOUND)
        return rc;
    bool found = rc == 0 && slice_equal(key, wanted) && value.size == sizeof count;
    int64_t noted = found ? (int64_t)get_fixed(value.data) : 0;
    if (noted > write->erasures && !write->is_writer) /* it may still delete */
        return write->batch.size ? STALE_SNAPSHOT : 0;
    return noted == write->erasures ? 0 : put_in_file(store, wanted, (Slice){count, sizeof count});
}

/* Deletes each block of the parts that go, and visits only the first block of those that stay. */
static int collect_garbage(FileStore *store, const Collector *collector, uint64_t stream) {
    uint8_t from[KEY_OWNER + 1] = {0};
    put_big_endian(from, collector->all_streams ? 0 : stream);
    for (size_t size = KEY_STREAM;;) {
        Slice key, value;
        int rc = seek_to_write(store, (Slice){from, size}, &key, &value);
        if (rc != 0)
            return rc == MDB_NOTFOUND ? 0 : rc;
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
        TRY(write_check_step(&store->check, key, WRITE_DELETE));
        TRY(mdb_cursor_del(store->cursor, 0));
    }
}

static int commit_to_file(FileStore *store, void *context) {
    const FileWrite *write = context;
    TRY(write_check_start(&store->check, &store->pages));
    TRY(begin_lmdb_txn(store, 0));
    TRY(note_erasures(store, write));
    if (write->collector)
        TRY(collect_garbage(store, write->collector, write->stream));
    Reader batch = reader_of(write->batch);
    for (Slice key, block; read_keyed_block(&batch, &key, &block);)
        TRY(put_in_file(store, key, block));
    MDB_txn *txn = store->txn;
    store->txn = NULL; /* Committing frees both, even if it fails. */
    store->cursor = NULL;
    return mdb_txn_commit(txn);
}

static int write_file_once(FileStore *store, const FileWrite *write) {
    if (!enter_file(store, write->may_create ? FILE_TO_CREATE : FILE_TO_ADD))
        return SQLITE_CANTOPEN;
    mdb_env_set_flags(store->env, MDB_NOSYNC, write->unsynced);
    int rc = MDB_MAP_FULL;
    size_t size = pages_extent(&store->pages) + 2 * write->batch.size + LMDB_MAP_STEP;
    for (; rc == MDB_MAP_FULL; size = store->env_map_size * 2) {
        rc = reserve_map(store, size) ? run_shielded(store, commit_to_file, (void *)write)
                                      : SQLITE_NOMEM;
        end_lmdb_txn(store);
        write_check_free(&store->check);
    }
    if (rc == 0)
        unlock_files(store);
    else
        abandon_lmdb_txn(store, rc);
    return rc;
}

bool file_store_write(FileStore *store, const FileWrite *write) {
    file_store_pause(store);
    if (store->read_only)
        return false;
    int rc = write_file_once(store, write);
    return (rc < 0 && store->damaged ? write_file_once(store, write) : rc) == 0;
}

/* No one reads while the lock is held, so no page that the last transaction freed is in use. */
bool file_store_scrub(FileStore *store, bool unsynced) {
    mdb_filehandle_t file;
    size_t size;
    if (!enter_file(store, FILE_TO_ADD))
        return false;
    /* What lies beyond the map is what LMDB has just added on Windows, which is blank. */
    bool done =
        mdb_env_get_fd(store->env, &file) == 0 && os_size(store->data, &size) &&
        pages_scrub(&store->pages, (OsFile)file, size < store->map.size ? size : store->map.size) &&
        (unsynced || mdb_env_sync(store->env, true) == 0);
    unlock_files(store);
    return done;
}

#endif
