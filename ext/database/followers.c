#include "database/followers.h"

#include "base/hash.h"

/* An image may be swapped for one with other views and the same count of schema changes. */
static int take_fingerprint(Database *database, uint64_t *out, char **error) {
    sqlite3 *db = database->connection->host.db;
    bool row;
    Slice text;
    *out = 0;
    if (!sql_is_image(db, database->schema))
        return SQLITE_OK;
    TRY(sql_prepare(db, &database->definitions, error,
                    "SELECT group_concat(sql) FROM \"%w\".sqlite_master WHERE rootpage = 0",
                    database->schema));
    TRY(sql_step(database->definitions, &row, error));
    int rc = sql_blob(database->definitions, 0, &text);
    *out = rc == SQLITE_OK ? hash_bytes(text, 0) : 0;
    sqlite3_reset(database->definitions);
    return rc;
}

/* Replacing a function, or changing trusted_schema, also makes SQLite prepare a statement again. */
int followers_refresh(Database *database, char **error) {
    const Host *host = &database->connection->host;
    if (database->busy)
        return SQLITE_OK;
    TRY(sql_prepare(host->db, &database->watch, error, "SELECT 1 FROM \"%w\".sqlite_master WHERE 0",
                    database->schema));
    TRY(sql_run(database->watch, error));
    int generation = sql_generation(database->watch);
    uint64_t fingerprint;
    TRY(take_fingerprint(database, &fingerprint, error));
    if (generation != database->generation || host->hook_count != database->hook_count ||
        fingerprint != database->fingerprint) {
        database_close_views(database);
        for (size_t i = 0; i < database->members.count; i++)
            if (database->members.items[i]->stream.use == USE_NONE)
                sql_finalize(&database->members.items[i]->stream.default_time);
    }
    database->generation = generation;
    database->fingerprint = fingerprint;
    database->hook_count = host->hook_count;
    return SQLITE_OK;
}

/* A view that cannot be read is left to fail when its own stream is written. */
static int find_other_id(sqlite3 *db, ListedView *view, char **error) {
    Shadow shadow = catalog_shadow(db, &view->entry);
    Origin origin = {0};
    view->other_id = view->entry.id;
    if (sqlite3_strlike("%from%=%", view->entry.arguments, 0) != 0)
        return SQLITE_OK;
    int rc = origin_load(&origin, &shadow, error);
    if (rc == SQLITE_OK && origin.other.definition.count)
        view->other_id = origin.other.id;
    origin_free(&origin);
    if (rc != SQLITE_CORRUPT_VTAB)
        return rc;
    error_clear(error);
    return SQLITE_OK;
}

/* A join that has lost one stream is no longer kept up by the other. */
static int add_view(Database *database, const CatalogEntry *entry, char **error) {
    sqlite3 *db = database->connection->host.db;
    ListedView view = {.entry = *entry};
    Shadow shadow = catalog_shadow(db, entry);
    bool orphaned = false;
    TRY(find_other_id(db, &view, error));
    if (view.other_id != entry->id)
        TRY(view_is_orphaned(&shadow, &orphaned, error));
    return orphaned ? SQLITE_OK : array_push(&database->views, view);
}

static int list_views(Database *database, char **error) {
    CatalogEntries entries = {0};
    database->views.count = 0;
    int rc = catalog_list(database->connection->host.db, database->schema, TABLE_VIEW,
                          &database->names, &entries, error);
    for (size_t i = 0; i < entries.count && rc == SQLITE_OK; i++)
        rc = add_view(database, &entries.items[i], error);
    array_free(&entries);
    database->listed = rc == SQLITE_OK;
    return rc;
}

/* A follower takes no hold on a stream: the database keeps its streams while its views are open. */
static int find_parent(Stream *known, const View *view, uint64_t id, Stream **out, char **error) {
    *out = known;
    if (known->id == id)
        return SQLITE_OK;
    TRY(stream_open_id(database_of(known)->connection, view->shadow.schema, id, out, error));
    stream_release(*out);
    return *out ? SQLITE_OK
                : shadow_damaged(&view->shadow, "its stream is missing or damaged", error);
}

static int find_sink(Stream *known, Follower *follower, char **error) {
    Database *database = database_of(known);
    CatalogEntry entry;
    TRY(catalog_find(stream_db(known), database->schema, follower->view.def.sink.name,
                     &database->names, &entry, error));
    if (entry.kind != TABLE_STREAM)
        return SQLITE_OK;
    TRY(stream_open(database->connection, &entry, &follower->sink.stream, error));
    stream_release(follower->sink.stream);
    return SQLITE_OK;
}

static int load_follower(Stream *stream, const ListedView *listed, Follower *follower,
                         char **error) {
    Connection *connection = database_of(stream)->connection;
    View *view = &follower->view;
    follower->strips.cache = &connection->cache;
    int rc = view_load(view, stream_db(stream), &listed->entry, &connection->definitions, error);
    TRY(rc == SQLITE_ERROR && view->shadow.name ? error_prefix(error, rc, listed->entry.name) : rc);
    Stream *own, *other = NULL;
    TRY(find_parent(stream, view, listed->entry.id, &own, error));
    if (view->other_def)
        TRY(find_parent(stream, view, view->origin.other.id, &other, error));
    view_set_streams(view, own, other);
    return view_has_sink(view) ? find_sink(stream, follower, error) : SQLITE_OK;
}

static int open_follower(Stream *stream, ListedView *listed, char **error) {
    if (listed->follower)
        return SQLITE_OK;
    Follower *follower = allocate_zeroed(sizeof *follower);
    if (!follower)
        return SQLITE_NOMEM;
    int rc = load_follower(stream, listed, follower, error);
    if (rc == SQLITE_OK) {
        listed->follower = follower;
        return SQLITE_OK;
    }
    follower_free(follower);
    sqlite3_free(follower);
    return rc;
}

int followers_open(Stream *stream, char **error) {
    Member *member = member_of(stream);
    Database *database = member->database;
    if (member->views != VIEWS_UNKNOWN)
        return SQLITE_OK;
    if (!database->listed)
        TRY(list_views(database, error));
    member->followers.count = 0;
    for (size_t i = 0; i < database->views.count; i++) {
        ListedView *listed = &database->views.items[i];
        if (listed->entry.id != stream->id && listed->other_id != stream->id)
            continue;
        TRY(open_follower(stream, listed, error));
        TRY(array_push(&member->followers, listed->follower));
    }
    member->views = VIEWS_OPEN;
    return SQLITE_OK;
}

int followers_with(Stream *stream, int (*work)(Stream *, void *, char **), void *argument,
                   char **error) {
    Database *database = database_of(stream);
    TRY(followers_refresh(database, error));
    TRY(followers_open(stream, error));
    database->busy++;
    int rc = work(stream, argument, error);
    database->busy--;
    return rc;
}

static int compile_all(Stream *stream, void *unused, char **error) {
    (void)unused;
    Member *member = member_of(stream);
    for (size_t i = 0; i < member->followers.count; i++)
        TRY(follower_compile(member->followers.items[i], stream->host, error));
    member->views = VIEWS_READY;
    return SQLITE_OK;
}

int followers_prepare(Stream *stream, char **error) {
    return followers_with(stream, compile_all, NULL, error);
}
