/*
** The streams and views of one database file, as a connection holds them together: finding them,
** keeping the views up to date with the streams, and committing them all as one.
**
** - A Stream is shared by all that use it, and is kept by holds. Each Stream is the start of a
**   Member, and each Member belongs to a Database.
** - A stream keeps no list of its views. They are found in sqlite_schema and matched by the
**   stream's random id, so a rename or a restored dump leaves nothing out of date.
** - A ViewWriter is freed when the schema changes. Use one only inside view_writers_with().
** - Every write is inside a statement, so that SQLite undoes it if it fails. A function that writes
**   runs as a Command.
*/
#pragma once

#include "lookup/lookup.h"

/* For work that may be refused, as for a missing function. Any other result is passed on. */
static inline int ignore_refusal(int rc, char **error) {
    if (rc != SQLITE_ERROR)
        return rc;
    error_clear(error);
    return SQLITE_OK;
}

/* ---- The connection -------------------------------------------------------------------------- */

typedef struct Database Database;

typedef struct {
    Host host;
    int references; /* From modules and functions. */
    Database *databases;
    SharedDefs definitions;
    BufferFiles buffer_files;
    StripCache cache;
    BlockCache blocks;
    size_t held;           /* The sum of its streams' `bytes`. */
    int64_t uses;          /* Of any of them. */
    struct Member *latest; /* The one last used, or NULL. */
    Database *adoptee;     /* The one that an INSERT on the keeper table is to hand over. */
    int depth; /* How many of our queries are running, one inside another through SQL. */
    struct Spares *spares; /* For vtab/, while a query reads its source. */
    int orphanings;        /* How often it has dropped a view that others stood on. */
} Connection;

/* Sets range_cache_size, and frees what no longer fits. */
void connection_set_budget(Connection *connection, size_t bytes);

/* It starts with one reference. */
Connection *connection_new(sqlite3 *db);

/* Takes a void pointer, to serve as SQLite's destructor. */
void connection_release(void *pointer);

/* Bounds the recursion that a view over range_over of itself would cause. */
int connection_descend(Connection *connection, char **error);

static inline void connection_ascend(Connection *connection) {
    connection->depth--;
}

/* ---- A database and its streams -------------------------------------------------------------- */

/* A write that a function asks for. */
typedef struct {
    StreamWork run;
    void *argument;
} Command;

/* How much is known of the views that a stream feeds. */
typedef enum {
    VIEWS_UNKNOWN,
    VIEWS_OPEN,  /* They are listed in `writers`, */
    VIEWS_READY, /* and this transaction has seen them compile. */
} ViewsState;

/* The primary key of a row of a followed table that may change unannounced. */
typedef struct {
    const Value *key;
    int64_t rowid;         /* It is needed only if the key has a NULL. */
    uint64_t before, seen; /* The row's hash when it was noted, and when last looked at. */
    int64_t savepoints;    /* How many there had been when it was noted. */
    bool moved;            /* An UPDATE is to give a row this key. */
    bool outlasts;         /* It was copied after a later savepoint, so a rollback may undo that. */
} SourceNote;

/* What a transaction has noted, for source/follow.c. All zero is empty. */
typedef struct {
    SourceNote *items;
    size_t count, capacity;
    size_t settled, looked; /* Those before these are finished, and have been looked at. */
    Arena keys;
    ARRAY(size_t) frames; /* The first note of each write that has not been seen to end. */
    bool nests;           /* One of those may still be in progress when another begins. */

    bool appending; /* Rows may be added after `last_rowid`. */
    int64_t last_rowid, appending_since;

    bool lost;       /* Rows may have changed that no note names. */
    bool unfinished; /* The table was compared with the stream for that, but under a write. */
    bool compared;

    bool moving;          /* The last notice was the old key of an UPDATE. */
    uint64_t last_copied; /* The hash of the row that was last copied, or 0. */

    /* These tell of SQLite's events. */
    int64_t savepoints;
    bool rolled_back;
    bool refreshed; /* The table has been looked over since the last. */
} SourceNotes;

/* The table that a stream follows, for source/. All zero has not been looked at. */
typedef struct {
    sqlite3_stmt *watch; /* What is below holds until SQLite has to prepare this again. */
    int generation;
    bool sound;  /* The table has the triggers and the columns, and no write has been missed. */
    bool marked; /* Its names have been stored. */
    Arena arena;
    CatalogEntry entry;

    /* For each of the stream's columns, in the order declared. */
    const char **names;
    bool lacks[MAX_COLUMNS], lacks_any;
    bool keeps_text[MAX_COLUMNS];

    bool has_before;     /* The stream has BEFORE triggers, which release 0.2 did not make. */
    bool new_indexes;    /* The table's unique indexes have changed since those were made. */
    bool replaces;       /* It may have a constraint with ON CONFLICT REPLACE. */
    bool other_triggers; /* The schema has triggers that are not the stream's, */
    bool other_before;   /* and some run before a write to the table. */

    sqlite3_stmt *by_key, *by_rowid, *appended;
    SourceNotes notes;
} SourceTable;

void source_notes_free(SourceNotes *notes);

/* A stream, with what the database keeps about it. */
typedef struct Member {
    Stream stream;
    Database *database;
    int holders;
    int row_cursors;        /* How many are open on it. */
    int view_cursors;       /* How many are open on its views. */
    const Command *command; /* For its next INSERT to run. */
    SourceTable source;

    bool zone_checked; /* by upgrade_stream(), in this transaction */

    ViewsState views;
    ViewWriters writers; /* The views that have it as either of their streams. */
    bool being_dropped;  /* A view that is too damaged to open is then left out of `writers`. */
    Chunk chunk;

    size_t bytes; /* Of its buffer and its room to work in, when they were last counted. */
    int64_t used; /* The connection's `uses` at its last. */
    bool was_unloaded;

    int place;    /* 1 + its index in the database's `order`, or 0 if it is not there. */
    bool awaited; /* It is about to be advanced or flushed, or it feeds a stream that is. */
} Member;

/* A view in the schema. It is opened only when one of its streams is written. */
typedef struct {
    CatalogEntry entry;
    uint64_t other_id; /* The other stream of a join, or else `entry.id` again. */
    ViewWriter *writer;
} ListedView;

/* It lasts while any table, cursor or function holds one of its streams. */
struct Database {
    Database *next;
    Connection *connection;
    char *schema, *path;
    int references;
    ARRAY(Member *) members;

    /* The list of views holds while SQLite need not prepare `watch` again, and no hook is added. */
    ARRAY(ListedView) views;
    Arena names;
    bool listed;
    sqlite3_stmt *watch;
    int generation, hook_count;
    sqlite3_stmt *definitions; /* These two are only for an image in memory. */
    uint64_t fingerprint;

    int busy;              /* How many operations in progress are keeping the views open. */
    ARRAY(Member *) order; /* The streams of a commit, each after those that it feeds. */
    bool delivering;       /* `order` is in use outside a commit. */
};

static inline Member *member_of(const Stream *stream) {
    return (Member *)stream;
}

static inline Database *database_of(const Stream *stream) {
    return member_of(stream)->database;
}

static inline ViewWriters *writers_of(const Stream *stream) {
    return &member_of(stream)->writers;
}

/* Gives a hold on the stream in this catalog entry. */
int stream_open(Connection *connection, const CatalogEntry *entry, Stream **out, char **error);
Stream *stream_hold(Stream *stream);

/* Harmless on NULL. */
void stream_release(Stream *stream);

/* The database with this name, if the connection has it open. */
Database *database_find(const Connection *connection, const char *schema);

/* Closes the views, and the streams that nothing holds. They are opened again when needed. */
void database_close_views(Database *database);

void database_release(Database *database);

/* Counts what the stream holds in memory, and unloads others if all of them hold too much. */
void member_note_use(Member *member);

/* True if it should make its tail a run now, to leave room for the others. */
bool member_is_crowded(const Member *member);

/* Frees its room to work in, and its views'. No operation may be keeping those open. */
void member_free_room(Member *member);

/* ---- A stream's views ------------------------------------------------------------------------ */

typedef int (*ViewVisitor)(const Shadow *view, const CatalogEntry *entry, void *argument,
                           char **error);

/* Visits a schema's views, or given a stream's id, those that it feeds. Damage is passed over. */
int each_view(sqlite3 *db, const char *schema, const uint64_t *stream, ViewVisitor visit,
              void *argument, char **error);

/* Closes the views if the schema, a function or a setting has changed since they were listed. */
int view_writers_refresh(Database *database, char **error);

/* Fills in the member's `writers`. They hold until the next refresh. */
int view_writers_open(Stream *stream, char **error);

/* Takes both of those steps, does the work, and keeps the views open until it returns. */
int view_writers_with(Stream *stream, StreamWork work, void *argument, char **error);

/* Within that, finds the one with this name, or fails. */
int view_writers_find(const Stream *stream, const char *name, ViewWriter **out, char **error);

/* ---- Finding a table by the name that a function was given ----------------------------------- */

/*
** A call that is stored in an attached file finds only that file's tables. A function that takes a
** name must be listed in names.c.
*/

/* Takes the text as a table's name, or failing that as `schema.name`. It must exist. */
int name_find(sqlite3 *db, sqlite3_value *name, Arena *arena, CatalogEntry *out, char **error);

/* It must be a stream or a view of one. */
int name_find_ours(sqlite3 *db, sqlite3_value *name, Arena *arena, CatalogEntry *out, char **error);

/* It must be a stream. */
int name_open_stream(Connection *connection, sqlite3_value *name, Stream **out, char **error);

/* While this stays the same, so does the table that any name means. */
uintptr_t callers_mark(sqlite3 *db);

/* ---- Reading a view -------------------------------------------------------------------------- */

typedef int (*ViewWork)(View *view, void *argument, char **error);

/* Reads the definition. Call view_close() even if this fails. */
int view_open(View *view, Connection *connection, const CatalogEntry *entry, char **error);

/* Takes a hold on its streams, unless it has them. It gets neither if one has been dropped. */
int view_attach(View *view, Connection *connection, char **error);

/* Runs `read` on an attached view that is up to date, with its streams entered. */
int view_read(View *view, ViewWork read, void *argument, char **error);

/* The same, for a view that has been read so in this statement, and need not be updated again. */
int view_read_again(View *view, ViewWork read, void *argument, char **error);

/* Counts a reader of the view in or out. Its streams put off updating their views meanwhile. */
void view_count_reader(const View *view, int change);

void view_close(View *view);

/* All of the above, for a view that is read once. */
int view_open_and_read(Connection *connection, const CatalogEntry *entry, ViewWork read,
                       void *argument, char **error);

/* ---- Writing --------------------------------------------------------------------------------- */

/* Makes the stream part of the transaction, and writes nothing. Call with the write lock held. */
int transaction_begin(Stream *stream, char **error);

/* Call before writing to the stream or its views. It also upgrades those of an older format. */
int transaction_join(Stream *stream, char **error);

/* The upgrade of a stream that has joined, and that of only the views of one that is entered. */
int upgrade_stream(Stream *stream, char **error);
int upgrade_views(Stream *stream, char **error);

/* An entered stream takes the system's rules for its zone, for times after its rows and windows. */
int upgrade_zone(Stream *stream, char **error);

/*
** Call before each row is written to a stream that is entered. It refuses the write if a view
** cannot be compiled, and applies entries often enough to bound the memory of a long transaction.
*/
int stream_before_write(Stream *stream, char **error);

/* Saves a stream that is entered for writing, and applies its finished batches to its views. */
int stream_apply(Stream *stream, char **error);

/* The same for one that is not entered. It leaves alone one that is, or is up to date. */
int stream_apply_for_reader(Stream *stream, char **error);

/*
** Call after editing results of its views, which are open and up to date. It is entered for
** writing.
*/
int stream_update_layers(Stream *stream, Cause cause, char **error);

/* A join's stream that is not this one, or NULL. */
static inline Stream *view_writer_partner(const ViewWriter *writer, const Stream *stream) {
    return writer->view.stream == stream ? writer->view.other : writer->view.stream;
}

/* Runs `work` on a view of a stream that is entered, with a join's other stream entered too. */
int view_writer_with_partner(ViewWriter *writer, Stream *stream, int (*work)(ViewWriter *, char **),
                             char **error);

/*
** For a stream that is entered for writing: has the other stream of a join take part in the
** transaction, and enters that for writing too, to do some work or only to apply its entries.
*/
int partner_write(Stream *stream, Stream *partner, StreamWork work, void *argument, char **error);
int partner_apply(Stream *stream, Stream *partner, char **error);

/* Fails if the sinks that this stream feeds lead back to it. The views are being kept open. */
int chain_refuse_cycle(Stream *stream, char **error);

/* ---- Erasing --------------------------------------------------------------------------------- */

/* The stream is entered for writing, and its views are open. */

/*
** Erases the rows that have been deleted, if the views have had every entry. A caller that will
** call stream_scrub_after() itself gives `unscrubbed`, and their number is added to that.
*/
int stream_erase_deleted(Stream *stream, int64_t *unscrubbed, char **error);

/* Call for each row that is erased from the list of dropped rows. */
void stream_count_erased_drop(Stream *stream);

/* With secure_delete on, wipes stray copies of what has gone from both files. */
int stream_scrub(Stream *stream, char **error);

/* The same for so many erased rows, as far as that need not cost the whole stream. */
int stream_scrub_after(Stream *stream, int64_t erased, char **error);

/* ---- Commands -------------------------------------------------------------------------------- */

/* Runs an INSERT on the stream, whose xUpdate finds the command and gives it to command_run(). */
int transaction_command(Stream *stream, Command command, char **error);

/* The stream has joined the transaction. It is entered for writing while the command runs. */
int command_run(const Command *command, Stream *stream, char **error);

/*
** The commands of range_advance, which takes the sqlite3_value of a time, and of range_flush.
** Before either runs, the streams that feed this one send it what they hold.
*/
int command_advance(Stream *stream, void *time, char **error);
int command_flush(Stream *stream, void *unused, char **error);

/* ---- Savepoints and the commit --------------------------------------------------------------- */

/* Any of a database's tables passes these on, for all of its streams. Each may come repeatedly. */
int transaction_savepoint(Database *database, int level, char **error);
void transaction_release(Database *database, int level);
void transaction_rollback_to(Database *database, int level);

/* The work of a commit, for xSync. SQLite may ask again after SQLITE_BUSY, or roll back. */
int commit_database(Database *database, char **error);

/* These end the transaction, and run no SQL. */
void transaction_commit(Database *database);
void transaction_rollback(Database *database);

/* Gives the views of a stream that is being dropped what a commit would. It is entered. */
int commit_stream(Stream *stream, char **error);

/* Sends one view's changes to its sink. The view is up to date, and its streams are entered. */
int commit_send(ViewWriter *writer, char **error);
