/*
** What a connection holds of each database file: its streams, shared by all that use them, and its
** views, opened for writing or for reading.
**
** Nothing here is stored. A stream is known by its id and its definition, and its views are listed
** from sqlite_schema. The list, and the writers opened from it, are thrown away whenever SQLite has
** had to prepare a statement again, as that is how a change of schema shows.
*/
#include "database/database.h"

/* ---- The connection -------------------------------------------------------------------------- */

void connection_set_budget(Connection *connection, size_t bytes) {
    connection->cache.budget = bytes;
    connection->blocks.limit = bytes / 8;
    strip_cache_shrink(&connection->cache);
    block_cache_clear(&connection->blocks);
}

Connection *connection_new(sqlite3 *db) {
    Connection *connection = allocate_zeroed(sizeof *connection);
    if (connection) {
        host_open(&connection->host, db);
        connection->references = 1;
        connection_set_budget(connection, CACHE_BYTES);
    }
    return connection;
}

void connection_release(void *pointer) {
    Connection *connection = pointer;
    if (--connection->references > 0)
        return;
    host_close(&connection->host);
    block_cache_clear(&connection->blocks);
    stored_zones_free(connection->definitions.zones);
    sqlite3_free(connection);
}

int connection_descend(Connection *connection, char **error) {
    if (connection->depth == MAX_QUERY_DEPTH)
        return fail(error, SQLITE_ERROR, "range queries are nested too deep: the limit is %d",
                    MAX_QUERY_DEPTH);
    connection->depth++;
    return SQLITE_OK;
}

/* ---- Databases and their streams ------------------------------------------------------------- */

void source_notes_free(SourceNotes *notes) {
    arena_free(&notes->keys);
    array_free(&notes->frames);
    sqlite3_free(notes->items);
    *notes = (SourceNotes){0};
}

static void free_member(Member *member) {
    const StreamDef *def = member->stream.def;
    Connection *connection = member->database->connection;
    connection->held -= member->bytes;
    if (connection->latest == member)
        connection->latest = NULL;
    source_notes_free(&member->source.notes);
    sqlite3_finalize(member->source.appended);
    sqlite3_finalize(member->source.watch);
    sqlite3_finalize(member->source.by_key);
    sqlite3_finalize(member->source.by_rowid);
    arena_free(&member->source.arena);
    stream_free(&member->stream);
    stream_def_release(def);
    array_free(&member->writers);
    chunk_free(&member->chunk);
    sqlite3_free(member);
}

void database_close_views(Database *database) {
    ASSERT(database->busy == 0);
    for (size_t i = 0; i < database->views.count; i++) {
        if (database->views.items[i].writer)
            view_writer_free(database->views.items[i].writer);
        sqlite3_free(database->views.items[i].writer);
    }
    database->views.count = 0;
    arena_clear(&database->names);
    database->listed = false;
    size_t kept = 0;
    for (size_t i = 0; i < database->members.count; i++) {
        Member *member = database->members.items[i];
        Stream *stream = &member->stream;
        member->views = VIEWS_UNKNOWN;
        member->writers.count = 0;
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

/* Takes a reference to it. NULL if memory ran out. */
static Database *open_database(Connection *connection, const char *schema) {
    Database *database = database_find(connection, schema);
    if (!database) {
        const char *path = path_of(connection, schema);
        size_t schema_size = strlen(schema) + 1, path_size = strlen(path) + 1;
        if (!(database = allocate_zeroed(sizeof *database + schema_size + path_size)))
            return NULL;
        database->schema = memcpy(database + 1, schema, schema_size);
        database->path = memcpy(database->schema + schema_size, path, path_size);
        database->connection = connection;
        database->next = connection->databases;
        connection->databases = database;
    }
    database->references++;
    return database;
}

/*
** Tells the stream's writers that it has been read again. If the file was swapped for one with
** another history, it may have other views as well.
*/
static void notice_reload(Stream *stream, int64_t intact) {
    Database *database = database_of(stream);
    for (size_t i = 0; i < database->views.count; i++) {
        ViewWriter *writer = database->views.items[i].writer;
        if (!writer || (writer->view.stream != stream && writer->view.other != stream))
            continue;
        if (intact == 0 && writer->cached_through > 0 && stream == view_members(&writer->view))
            database->generation = -1;
        view_writer_notice(writer, stream, intact);
    }
    member_note_use(member_of(stream));
}

static int add_member(Database *database, const CatalogEntry *entry, Member **out, char **error) {
    Connection *connection = database->connection;
    const StreamDef *def;
    TRY(array_reserve(&database->members, database->members.count + 1));
    Shadow shadow = catalog_shadow(connection->host.db, entry);
    int rc = catalog_share_definition(&connection->definitions, &shadow, entry->id,
                                      text_of(entry->arguments), &def, error);
    TRY(error_prefix(error, rc, entry->name));
    Member *member = allocate_zeroed(sizeof *member);
    if (!member) {
        stream_def_release(def);
        return SQLITE_NOMEM;
    }
    rc = stream_init(&member->stream, &connection->host, entry, def, &connection->cache,
                     &connection->buffer_files);
    member->stream.observer = notice_reload;
    member->database = database;
    if (rc != SQLITE_OK) {
        free_member(member);
        return rc;
    }
    *out = database->members.items[database->members.count++] = member;
    return SQLITE_OK;
}

static bool is_stream_of(const Stream *stream, const CatalogEntry *entry) {
    return stream->id == entry->id &&
           strcmp(stream_def_text(stream->def).data, entry->arguments) == 0 &&
           buffer_is_in_place(&stream->buffer);
}

static int open_member(Database *database, const CatalogEntry *entry, Stream **out, char **error) {
    Member *member = NULL;
    for (size_t i = 0; i < database->members.count && !member; i++)
        if (is_stream_of(&database->members.items[i]->stream, entry))
            member = database->members.items[i];
    if (!member)
        TRY(add_member(database, entry, &member, error));
    Stream *stream = &member->stream;
    if (stream->use == USE_NONE)
        TRY(stream_set_name(stream, entry->name));
    stream_recheck(stream);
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

/* Gives a hold on one of a view's streams. */
static int open_parent(Connection *connection, const View *view, uint64_t id, Stream **out,
                       char **error) {
    Arena arena = {0};
    CatalogEntry entry;
    *out = NULL;
    int rc =
        catalog_find_stream(connection->host.db, view->shadow.schema, id, &arena, &entry, error);
    if (rc == SQLITE_OK)
        rc = entry.kind == TABLE_STREAM
                 ? stream_open(connection, &entry, out, error)
                 : shadow_damaged(&view->shadow, "its stream is missing or damaged", error);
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

/* ---- The memory of many streams -------------------------------------------------------------- */

/*
** Each stream has a tail, caches of its buffer and room to work in. Beside the one in use, they
** share what the strips and the keys' clocks leave of the budget, and the least recently used are
** unloaded to fit. One that is then used again, or finds no room as the others are in a transaction
** too, keeps its tail short. So streams that take turns come to fit, and are not loaded for each
** turn.
*/
static size_t room_for_streams(const Connection *connection) {
    const StripCache *cache = &connection->cache;
    Wide left = (Wide)cache->budget - (Wide)cache->bytes - (Wide)cache->reserved;
    return (size_t)wide_max(wide_max(left, (Wide)cache->budget / 4), 4 * (Wide)TAIL_BYTES);
}

static void count_member(Member *member) {
    Connection *connection = member->database->connection;
    connection->held -= member->bytes;
    member->bytes =
        buffer_bytes(&member->stream.buffer) + member->chunk.own.by_key.capacity * sizeof(Sortable);
    for (size_t i = 0; i < member->writers.count; i++)
        member->bytes += view_writer_bytes(member->writers.items[i]);
    connection->held += member->bytes;
}

void member_free_room(Member *member) {
    chunk_free(&member->chunk);
    for (size_t i = 0; i < member->writers.count; i++)
        view_writer_shrink(member->writers.items[i], 0);
    count_member(member);
}

static Member *least_recently_used(const Connection *connection) {
    Member *oldest = NULL;
    for (const Database *database = connection->databases; database; database = database->next)
        for (size_t i = 0; i < database->members.count && !database->busy; i++) {
            Member *member = database->members.items[i];
            const Stream *stream = &member->stream;
            if (member != connection->latest && !stream->buffer.unloaded &&
                stream->use == USE_NONE && !stream_is_joined(stream) &&
                (!oldest || member->used < oldest->used))
                oldest = member;
        }
    return oldest;
}

/* Reading may have added to the last one's caches since it was counted. */
void member_note_use(Member *member) {
    Connection *connection = member->database->connection;
    if (connection->latest && connection->latest != member)
        count_member(connection->latest);
    connection->latest = member;
    member->used = ++connection->uses;
    count_member(member);
    for (Member *oldest; connection->held - member->bytes > room_for_streams(connection) &&
                         (oldest = least_recently_used(connection));) {
        stream_unload(&oldest->stream);
        member_free_room(oldest);
        oldest->was_unloaded = true;
    }
}

bool member_is_crowded(const Member *member) {
    const Connection *connection = member->database->connection;
    const Rows *tail = &member->stream.buffer.tail;
    size_t room = room_for_streams(connection), streams = member->database->members.count;
    return connection->held - member->bytes > (member->was_unloaded ? room / 2 : room) &&
           tail->count >= UPKEEP_ROWS &&
           tail->count * sizeof(Row) + tail->bytes.used > room / 2 / streams;
}

/* ---- The views that a stream feeds ----------------------------------------------------------- */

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
int view_writers_refresh(Database *database, char **error) {
    const Host *host = &database->connection->host;
    if (database->busy)
        return SQLITE_OK;
    TRY(sql_prepare(host->db, &database->watch, error, "SELECT 1 FROM \"%w\".sqlite_master WHERE 0",
                    database->schema));
    TRY(sql_run(database->watch, error));
    int generation = sql_generation(database->watch);
    uint64_t fingerprint;
    TRY(take_fingerprint(database, &fingerprint, error));
    for (const StoredZone *zone = database->connection->definitions.zones; zone; zone = zone->next)
        fingerprint += (uint64_t)zone->replacements; /* which may allow longer windows */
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

/* The ids of a view's streams. They are the same unless it is a join, or stands on one. */
static int load_stream_ids(const Shadow *view, uint64_t *own, uint64_t *other, char **error) {
    Origin origin = {0};
    int rc = origin_load(&origin, view, error);
    if (rc == SQLITE_OK) {
        *own = origin.stream.id;
        *other = origin.other.definition.count ? origin.other.id : *own;
    }
    origin_free(&origin);
    return rc;
}

int each_view(sqlite3 *db, const char *schema, const uint64_t *stream, ViewVisitor visit,
              void *argument, char **error) {
    CatalogEntries views = {0};
    Arena arena = {0};
    int rc = catalog_list(db, schema, TABLE_VIEW, &arena, &views, error);
    for (size_t i = 0; i < views.count && rc == SQLITE_OK; i++) {
        Shadow view = catalog_shadow(db, &views.items[i]);
        uint64_t own = 0, other = 0;
        if (stream)
            rc = load_stream_ids(&view, &own, &other, error);
        if (rc == SQLITE_OK && (!stream || own == *stream || other == *stream))
            rc = visit(&view, &views.items[i], argument, error);
        rc = ignore_damage(rc, error);
    }
    array_free(&views);
    arena_free(&arena);
    return rc;
}

/*
** A join that has lost one stream is no longer kept up by the other, nor a layer with no source. A
** view that cannot be read is left to fail when its own stream is written.
*/
static int add_view(Database *database, const CatalogEntry *entry, char **error) {
    ListedView view = {*entry, .other_id = entry->id};
    Shadow shadow = catalog_shadow(database->connection->host.db, entry);
    bool is_layer = false, orphaned = false;
    TRY(ignore_damage(view_is_layer(&shadow, &is_layer, error), error));
    if (is_layer || sqlite3_strlike("%from%=%", entry->arguments, 0) == 0)
        TRY(ignore_damage(load_stream_ids(&shadow, &(uint64_t){0}, &view.other_id, error), error));
    if (view.other_id != entry->id || is_layer)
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
    const CatalogEntry *dropping = database->connection->definitions.dropping;
    if (rc == SQLITE_OK && dropping && sqlite3_stricmp(dropping->schema, database->schema) == 0)
        rc = add_view(database, dropping, error);
    array_free(&entries);
    database->listed = rc == SQLITE_OK;
    return rc;
}

/* A writer takes no hold on a stream: the database keeps its streams while its views are open. */
static int find_parent(Stream *known, const View *view, uint64_t id, Stream **out, char **error) {
    *out = known;
    if (known->id == id)
        return SQLITE_OK;
    TRY(open_parent(database_of(known)->connection, view, id, out, error));
    stream_release(*out);
    return SQLITE_OK;
}

static int find_sink(Stream *known, ViewWriter *writer, char **error) {
    Database *database = database_of(known);
    CatalogEntry entry;
    TRY(catalog_find(stream_db(known), database->schema, writer->view.def.sink.name,
                     &database->names, &entry, error));
    if (entry.kind != TABLE_STREAM)
        return SQLITE_OK;
    TRY(stream_open(database->connection, &entry, &writer->sink.stream, error));
    stream_release(writer->sink.stream);
    return SQLITE_OK;
}

static int load_view_writer(Stream *stream, const ListedView *listed, ViewWriter *writer,
                            char **error) {
    Connection *connection = database_of(stream)->connection;
    View *view = &writer->view;
    writer->strips.cache = &connection->cache;
    int rc = view_load(view, stream_db(stream), &listed->entry, &connection->definitions, error);
    TRY(rc == SQLITE_ERROR && view->shadow.name ? error_prefix(error, rc, listed->entry.name) : rc);
    Stream *own, *other = NULL;
    TRY(find_parent(stream, view, listed->entry.id, &own, error));
    if (view->other_def)
        TRY(find_parent(stream, view, view->origin.other.id, &other, error));
    view_set_streams(view, own, other);
    if (view->source)
        TRY(view_input_open(&writer->layer.input, view->source, view_question(view),
                            result_finder_new(view->source)));
    return view_has_sink(view) ? find_sink(stream, writer, error) : SQLITE_OK;
}

static int open_view_writer(Stream *stream, ListedView *listed, char **error) {
    if (listed->writer)
        return SQLITE_OK;
    ViewWriter *writer = allocate_zeroed(sizeof *writer);
    if (!writer)
        return SQLITE_NOMEM;
    int rc = load_view_writer(stream, listed, writer, error);
    if (rc == SQLITE_OK) {
        listed->writer = writer;
        return SQLITE_OK;
    }
    view_writer_free(writer);
    sqlite3_free(writer);
    return rc;
}

/* Keeps the writers in order of level, and otherwise in that of the schema. */
static int add_writer(ViewWriters *writers, ViewWriter *writer) {
    TRY(array_push(writers, writer));
    size_t place = writers->count - 1;
    for (; place > 0 && view_level(&writers->items[place - 1]->view) > view_level(&writer->view);
         place--)
        writers->items[place] = writers->items[place - 1];
    writers->items[place] = writer;
    return SQLITE_OK;
}

/* A layer could be opened, so its source could too. */
static void link_layers(const ViewWriters *writers) {
    for (size_t i = 0; i < writers->count; i++) {
        const View *source = writers->items[i]->view.source;
        for (size_t j = 0; source && j < i; j++)
            if (sqlite3_stricmp(writers->items[j]->view.shadow.name, source->shadow.name) == 0)
                layer_link(writers->items[i], writers->items[j]);
    }
}

int view_writers_open(Stream *stream, char **error) {
    Member *member = member_of(stream);
    Database *database = member->database;
    if (member->views != VIEWS_UNKNOWN)
        return SQLITE_OK;
    if (!database->listed)
        TRY(list_views(database, error));
    member->writers.count = 0;
    for (size_t i = 0; i < database->views.count; i++) {
        ListedView *listed = &database->views.items[i];
        if (listed->entry.id != stream->id && listed->other_id != stream->id)
            continue;
        int rc = open_view_writer(stream, listed, error);
        if (rc == SQLITE_CORRUPT_VTAB && member->being_dropped)
            error_clear(error);
        else
            TRY(rc == SQLITE_OK ? add_writer(&member->writers, listed->writer) : rc);
    }
    link_layers(&member->writers);
    member->views = VIEWS_OPEN;
    return SQLITE_OK;
}

int view_writers_with(Stream *stream, StreamWork work, void *argument, char **error) {
    Database *database = database_of(stream);
    TRY(view_writers_refresh(database, error));
    TRY(view_writers_open(stream, error));
    database->busy++;
    int rc = work(stream, argument, error);
    database->busy--;
    return rc;
}

int view_writers_find(const Stream *stream, const char *name, ViewWriter **out, char **error) {
    const ViewWriters *writers = writers_of(stream);
    for (size_t i = 0; i < writers->count; i++) {
        *out = writers->items[i];
        if (sqlite3_stricmp((*out)->view.shadow.name, name) == 0)
            return SQLITE_OK;
    }
    return fail(error, SQLITE_ERROR, "the view %s cannot be found", name);
}

/* ---- Opening a view to read it --------------------------------------------------------------- */

int view_open(View *view, Connection *connection, const CatalogEntry *entry, char **error) {
    return view_load(view, connection->host.db, entry, &connection->definitions, error);
}

static void detach_view(View *view) {
    stream_release(view->stream);
    stream_release(view->other);
    view_set_streams(view, NULL, NULL);
}

static bool is_attached(const View *view, const Connection *connection) {
    return view->stream && (!view->source || view->attached_at == connection->orphanings) &&
           !stream_may_be_gone(view->stream) && !(view->other && stream_may_be_gone(view->other));
}

int view_attach(View *view, Connection *connection, char **error) {
    if (is_attached(view, connection))
        return SQLITE_OK;
    view->attached_at = connection->orphanings;
    Stream *own = NULL, *other = NULL;
    bool orphaned;
    int rc = view_is_orphaned(&view->shadow, &orphaned, error);
    if (rc == SQLITE_OK && !orphaned)
        rc = open_parent(connection, view, view->origin.stream.id, &own, error);
    if (rc == SQLITE_OK && !orphaned && view->other_def)
        rc = open_parent(connection, view, view->origin.other.id, &other, error);
    detach_view(view);
    view_set_streams(view, own, other);
    if (rc != SQLITE_OK)
        detach_view(view);
    return rc;
}

void view_close(View *view) {
    detach_view(view);
    view_free(view);
}
