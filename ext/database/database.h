/* The interface of database/. */
#pragma once

#include "view/view.h"

/* ---- Connection ------------------------------------------------------------------------------ */

/* What rangeover keeps for one SQLite connection. */

typedef struct Database Database;

typedef struct {
    Host host;
    int references; /* from modules and functions */
    Database *databases;
    SharedDefs definitions;
    BufferFiles buffer_files;
    StripCache cache;
    Database *adoptee; /* on its way to the keeper */
    int depth;         /* of our own operations, one inside another through SQL */
} Connection;

/* It starts with one reference. */
Connection *connection_new(sqlite3 *db);
/* Takes a void pointer, to serve as SQLite's destructor. */
void connection_release(void *pointer);

/* Bounds the recursion that a view over range_over of itself would cause. */
int connection_descend(Connection *connection, char **error);

static inline void connection_ascend(Connection *connection) {
    connection->depth--;
}

/* ---- Source table ---------------------------------------------------------------------------- */

/* A stream's source as one connection holds it, for source/. All zero has not been looked at. */
typedef struct {
    sqlite3_stmt *watch; /* what is below holds until SQLite has to prepare this again */
    int generation;
    bool sound;  /* the table has the triggers and the columns, and no write has been missed */
    bool marked; /* its name has been stored */
    Arena arena;
    CatalogEntry entry;
    sqlite3_stmt *by_key, *by_rowid;
} SourceTable;

/* ---- Database -------------------------------------------------------------------------------- */

/*
** One database file's streams and views, as a connection holds them. It lasts while any table,
** cursor or function holds one of its streams.
*/

/* A write that a function asks for. It runs inside an INSERT, and so inside a transaction. */
typedef struct {
    int (*run)(Stream *stream, void *argument, char **error);
    void *argument;
} Command;

/* How much is known of the views that a stream feeds. */
typedef enum {
    VIEWS_UNKNOWN,
    VIEWS_OPEN,  /* they are listed in `followers` */
    VIEWS_READY, /* and this transaction has seen them compile */
} ViewsState;

/* A stream, with what the database keeps about it. */
typedef struct {
    Stream stream;
    Database *database;
    int holders;
    int view_cursors;
    const Command *command; /* for its next INSERT to run */

    ViewsState views;
    bool being_dropped;  /* a view that is too damaged to open is then left out of `writers` */
    ViewWriters writers; /* the views that have it as either of their streams */
    Chunk chunk;
    SourceTable source; /* if its definition has one */
    int visit;          /* used while the streams are put in order */
} Member;

/* A view in the schema. It is opened only when one of its streams is written. */
typedef struct {
    CatalogEntry entry;
    uint64_t other_id; /* the other stream of a join, or else `entry.id` again */
    ViewWriter *writer;
} ListedView;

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
    sqlite3_stmt *definitions; /* these two are only for an image in memory */
    uint64_t fingerprint;

    int busy;              /* operations in progress that are using the views */
    ARRAY(Member *) order; /* room for a commit's streams */
};

static inline Member *member_of(const Stream *stream) {
    return (Member *)stream;
}

static inline Database *database_of(const Stream *stream) {
    return member_of(stream)->database;
}

/* Gives a hold on the stream in this catalog entry. */
int stream_open(Connection *connection, const CatalogEntry *entry, Stream **out, char **error);

Stream *stream_hold(Stream *stream);
/* Harmless on NULL. */
void stream_release(Stream *stream);

void database_release(Database *database);

/* Closes the views, and the streams that nothing holds. They are opened again when needed. */
void database_close_views(Database *database);

/* The database with this name, if the connection has it open. */
Database *database_find(const Connection *connection, const char *schema);

/* ---- Followers ------------------------------------------------------------------------------- */

/*
** Finds the views that a stream feeds. No list of them is stored: they are found in sqlite_schema
** and matched by their streams' ids, so a rename or a restored dump leaves nothing out of date.
*/

/* Runs `work` with the stream's views refreshed and open, and keeps them so until it returns. */
int view_writers_with(Stream *stream, int (*work)(Stream *, void *, char **), void *argument,
                      char **error);

/* A join's stream that is not this one, or NULL. */
static inline Stream *view_writer_partner(const ViewWriter *writer, const Stream *stream) {
    return writer->view.stream == stream ? writer->view.other : writer->view.stream;
}

/* ---- Transaction ----------------------------------------------------------------------------- */

/*
** A database's part in SQLite's transactions. SQLite tells each table that was written to, and
** whichever is told passes it on to every stream that has joined. That includes those which SQLite
** does not know of: a stream that is a sink, and the other stream of a join. So any of these may be
** called more than once.
*/

/* Makes the stream part of the transaction, and writes nothing. Call with the write lock held. */
int transaction_begin(Stream *stream, char **error);

/* Call before writing to the stream or its views. It also upgrades those of an older format. */
int transaction_join(Stream *stream, char **error);

/* The steps of that upgrade: all of it, and only the views of a stream that is entered. */
int upgrade_stream(Stream *stream, char **error);
int upgrade_views(Stream *stream, char **error);

int transaction_savepoint(Database *database, int level, char **error);
void transaction_release(Database *database, int level);
void transaction_rollback_to(Database *database, int level);

/* These end the transaction, and run no SQL. commit.h does the work that comes before. */
void transaction_commit(Database *database);
void transaction_rollback(Database *database);

/* Runs a command inside an INSERT on the stream, so it is atomic and part of a transaction. */
int transaction_command(Stream *stream, Command command, char **error);

/* ---- Upkeep ---------------------------------------------------------------------------------- */

/* Keeps a stream's views up to date, as a transaction writes to it and reads from them. */

/* Settles the finished batches of a stream that is entered for writing. */
int upkeep_apply(Stream *stream, char **error);

/* The same, and saves the stream. It has the form that stream_with() runs. */
int upkeep_apply_and_save(Stream *stream, void *unused, char **error);

/* Does that to a stream that is not entered, if it has changed. */
int upkeep_catch_up(Stream *stream, char **error);

int upkeep_make_room(Stream *stream, char **error);

/*
** Call before each row is written to a stream that is entered. It refuses the write if a view
** cannot be compiled, and settles often enough to keep the memory of a long transaction bounded.
*/
static inline int upkeep_before_write(Stream *stream, char **error) {
    const Member *member = member_of(stream);
    bool usual = member->views == VIEWS_READY && stream->buffer.tail.count % UPKEEP_ROWS != 0 &&
                 stream->buffer.tail.bytes.used < LONG_TAIL_BYTES;
    return usual ? SQLITE_OK : upkeep_make_room(stream, error);
}

/* Runs `work` on a view of a stream that is entered, with a join's other stream entered too. */
int upkeep_with_partner(ViewWriter *writer, Stream *stream, int (*work)(ViewWriter *, char **),
                        char **error);

/* The commands of range_advance and range_flush. The first takes the sqlite3_value of a time. */
int upkeep_advance(Stream *stream, void *time, char **error);
int upkeep_flush(Stream *stream, void *unused, char **error);

/* ---- Chain ----------------------------------------------------------------------------------- */

/* The order of a database's streams, where a view of one has another as its sink. */

/* The views must be kept open while the order is in use. */

/*
** Puts these streams, and all that they feed, in `database->order`: each after those that it feeds.
** Afterwards each one's `visit` is 1 + its index there, and any other stream's is 0.
*/
void chain_start(Database *database);
int chain_add(Stream *stream, char **error);

/* ---- Commit ---------------------------------------------------------------------------------- */

/* The work of a commit, which SQLite asks for in xSync. It may ask again after SQLITE_BUSY. */

/*
** Takes the streams that have changed in the order of their chains. For each it ends the batch,
** settles the views and sends to their sinks. Then it expires rows and makes runs.
*/
int commit_database(Database *database, char **error);

/* The same for one stream that is about to be dropped, and is entered with its views open. */
int commit_stream(Stream *stream, char **error);

/* Sends one view's changes to its sink. The view is up to date, and its streams are entered. */
int commit_send(ViewWriter *writer, char **error);

/* ---- Open view ------------------------------------------------------------------------------- */

/* A view opened for reading. Unlike a follower, it holds its streams. */

/* Reads the definition. Call view_close() even if this fails. */
int view_open(View *view, Connection *connection, const CatalogEntry *entry, char **error);

/* Finds its streams, unless it has them. It is left with neither if one has been dropped. */
int view_attach(View *view, Connection *connection, char **error);

void view_close(View *view);

/* Runs `read` on an attached view that is up to date, with its streams entered. */
int view_read(View *view, int (*read)(View *, void *, char **), void *argument, char **error);

/* All of the above, for a view that is read once. */
int view_open_and_read(Connection *connection, const CatalogEntry *entry,
                       int (*read)(View *, void *, char **), void *argument, char **error);

/* ---- Names ----------------------------------------------------------------------------------- */

/*
** Finds what a function's argument names. A call that is stored in an attached file finds only
** that file's tables. A function that takes a name must be listed in names.c.
*/

/* Takes the text as a table's name, or failing that as `schema.name`. It must exist. */
int name_find(sqlite3 *db, sqlite3_value *name, Arena *arena, CatalogEntry *out, char **error);

/* It must be a stream or a view of one. */
int name_find_ours(sqlite3 *db, sqlite3_value *name, Arena *arena, CatalogEntry *out, char **error);

/* It must be a stream. */
int name_open_stream(Connection *connection, sqlite3_value *name, Stream **out, char **error);

/* While this stays the same, so does the table that any name means. */
uintptr_t callers_mark(sqlite3 *db);
