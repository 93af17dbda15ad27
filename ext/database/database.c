#include "database/database.h"

static void free_member(Member *member) {
    const StreamDef *def = member->stream.def;
    source_free(&member->source);
    stream_free(&member->stream);
    stream_def_release(def);
    array_free(&member->followers);
    chunk_free(&member->chunk);
    sqlite3_free(member);
}

void database_close_views(Database *database) {
    ASSERT(database->busy == 0);
    for (size_t i = 0; i < database->views.count; i++) {
        if (database->views.items[i].follower)
            follower_free(database->views.items[i].follower);
        sqlite3_free(database->views.items[i].follower);
    }
    database->views.count = 0;
    arena_clear(&database->names);
    database->listed = false;
    size_t kept = 0;
    for (size_t i = 0; i < database->members.count; i++) {
        Member *member = database->members.items[i];
        Stream *stream = &member->stream;
        member->views = VIEWS_UNKNOWN;
        member->followers.count = 0;
        if (member->holders || stream_is_joined(stream) || stream->use != USE_NONE)
            database->members.items[kept++] = member;
        else
            free_member(member);
    }
    database->members.count = kept;
}

void database_release(Database *database) {
    if (--database->references > 0)
        return;
    database_close_views(database);
    for (size_t i = 0; i < database->members.count; i++)
        free_member(database->members.items[i]);
    Database **link = &database->connection->databases;
    while (*link != database)
        link = &(*link)->next;
    *link = database->next;
    sqlite3_finalize(database->watch);
    sqlite3_finalize(database->definitions);
    array_free(&database->members);
    array_free(&database->views);
    array_free(&database->order);
    arena_free(&database->names);
    sqlite3_free(database->schema);
    sqlite3_free(database->path);
    sqlite3_free(database);
}

static const char *path_of(const Connection *connection, const char *schema) {
    const char *path = sqlite3_db_filename(connection->host.db, schema);
    return path ? path : "";
}

/* Another file can be attached under the same name, and a copy has the same streams. */
Database *database_find(const Connection *connection, const char *schema) {
    Database *database = connection->databases;
    while (database && (sqlite3_stricmp(database->schema, schema) != 0 ||
                        strcmp(database->path, path_of(connection, schema)) != 0))
        database = database->next;
    return database;
}

/* Gives a reference. */
static Database *open_database(Connection *connection, const char *schema) {
    Database *database = database_find(connection, schema);
    if (!database && (database = allocate_zeroed(sizeof *database))) {
        *database = (Database){.next = connection->databases,
                               .connection = connection,
                               .schema = sqlite3_mprintf("%s", schema),
                               .path = sqlite3_mprintf("%s", path_of(connection, schema))};
        connection->databases = database;
    }
    if (!database)
        return NULL;
    database->references++;
    if (database->schema && database->path)
        return database;
    database_release(database);
    return NULL;
}

/* If the file was swapped for one with another history, it may have other views as well. */
static void observe(Stream *stream, int64_t intact) {
    Database *database = database_of(stream);
    for (size_t i = 0; i < database->views.count; i++) {
        Follower *follower = database->views.items[i].follower;
        if (!follower || (follower->view.stream != stream && follower->view.other != stream))
            continue;
        if (intact == 0 && follower->cached_through > 0 && stream == view_members(&follower->view))
            database->generation = -1;
        follower_notice(follower, stream, intact);
    }
}

static int add_member(Database *database, const CatalogEntry *entry, Member **out, char **error) {
    Connection *connection = database->connection;
    const StreamDef *def;
    TRY(array_reserve(&database->members, database->members.count + 1));
    TRY(error_prefix(
        error, stream_def_share(&connection->definitions, text_of(entry->arguments), &def, error),
        entry->name));
    Member *member = allocate_zeroed(sizeof *member);
    if (!member) {
        stream_def_release(def);
        return SQLITE_NOMEM;
    }
    int rc = stream_init(&member->stream, &connection->host, entry, def, &connection->cache,
                         &connection->buffer_files);
    member->stream.observer = observe;
    member->database = database;
    if (rc != SQLITE_OK) {
        free_member(member);
        return rc;
    }
    *out = database->members.items[database->members.count++] = member;
    return SQLITE_OK;
}

static bool is_same(const Stream *stream, const CatalogEntry *entry) {
    return stream->id == entry->id &&
           strcmp(stream_def_text(stream->def).data, entry->arguments) == 0 &&
           buffer_is_in_place(&stream->buffer);
}

static int open_member(Database *database, const CatalogEntry *entry, Stream **out, char **error) {
    Member *member = NULL;
    for (size_t i = 0; i < database->members.count && !member; i++)
        member =
            is_same(&database->members.items[i]->stream, entry) ? database->members.items[i] : NULL;
    if (!member)
        TRY(add_member(database, entry, &member, error));
    Stream *stream = &member->stream;
    if (stream->use == USE_NONE)
        TRY(stream_set_name(stream, entry->name));
    stream->freshness.version = -1;
    *out = stream_hold(stream);
    return SQLITE_OK;
}

int stream_open(Connection *connection, const CatalogEntry *entry, Stream **out, char **error) {
    Shadow shadow = catalog_shadow(connection->host.db, entry);
    CatalogEntry identified = *entry;
    *out = NULL;
    TRY(config_check_format(&shadow, &(int){0}, error));
    TRY(config_get_id(&shadow, &identified.id, error));
    Database *database = open_database(connection, entry->schema);
    if (!database)
        return SQLITE_NOMEM;
    Arena arena = {0};
    int rc = catalog_load_definition(shadow.db, &identified, &arena, error);
    if (rc == SQLITE_OK)
        rc = open_member(database, &identified, out, error);
    arena_free(&arena);
    database_release(database);
    return rc;
}

int stream_open_id(Connection *connection, const char *schema, uint64_t id, Stream **out,
                   char **error) {
    Arena arena = {0};
    CatalogEntry entry;
    *out = NULL;
    int rc = catalog_find_stream(connection->host.db, schema, id, &arena, &entry, error);
    if (rc == SQLITE_OK && entry.kind == TABLE_STREAM)
        rc = stream_open(connection, &entry, out, error);
    arena_free(&arena);
    return rc;
}

Stream *stream_hold(Stream *stream) {
    member_of(stream)->holders++;
    database_of(stream)->references++;
    return stream;
}

void stream_release(Stream *stream) {
    if (!stream)
        return;
    member_of(stream)->holders--;
    database_release(database_of(stream));
}
