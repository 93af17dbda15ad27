/* database/commit: transaction, upkeep, chain, commit, open_view. */
#include "database/internal.h"

/* ---- Transaction ----------------------------------------------------------------------------- */

/*
** A database's part in SQLite's transactions. SQLite tells each table that was written to, and
** whichever is told passes it on to every stream that has joined. That includes those which SQLite
** does not know of: a stream that is a sink, and the other stream of a join. So any of these may be
** called more than once.
*/

/* The stream at this index if it has joined, and else NULL. */
static Stream *joined_at(const Database *database, size_t index) {
    Stream *stream = &database->members.items[index]->stream;
    return stream_is_joined(stream) ? stream : NULL;
}

int transaction_begin(Stream *stream, char **error) {
    Member *member = member_of(stream);
    int top_level = -1;
    if (stream_is_joined(stream))
        return SQLITE_OK;
    for (size_t i = 0; i < member->database->members.count; i++) {
        const Stream *other = joined_at(member->database, i);
        if (other && other->part.top_level > top_level)
            top_level = other->part.top_level;
    }
    if (member->views == VIEWS_READY)
        member->views = VIEWS_OPEN;
    return stream_join(stream, top_level, error);
}

int transaction_join(Stream *stream, char **error) {
    TRY(transaction_begin(stream, error));
    return upgrade_stream(stream, error);
}

int transaction_savepoint(Database *database, int level, char **error) {
    for (size_t i = 0; i < database->members.count; i++)
        if (joined_at(database, i))
            TRY(stream_savepoint(joined_at(database, i), level, error));
    return SQLITE_OK;
}

static void commit_tell(Database *database, void (*event)(Stream *, int), int level) {
    for (size_t i = 0; i < database->members.count; i++)
        if (joined_at(database, i))
            event(joined_at(database, i), level);
}

void transaction_release(Database *database, int level) {
    commit_tell(database, stream_release_savepoint, level);
}

void transaction_rollback_to(Database *database, int level) {
    commit_tell(database, stream_rollback_to, level);
}

static void commit_finish(Database *database, void (*end)(Stream *)) {
    for (size_t i = 0; i < database->members.count; i++) {
        Member *member = database->members.items[i];
        if (!joined_at(database, i))
            continue;
        end(&member->stream);
        if (database->busy)
            continue;
        chunk_shrink(&member->chunk);
        for (size_t j = 0; j < member->writers.count; j++)
            view_writer_shrink(member->writers.items[j]);
    }
}

void transaction_commit(Database *database) {
    commit_finish(database, stream_commit);
}

void transaction_rollback(Database *database) {
    commit_finish(database, stream_rollback);
}

/* With SELECT, unlike VALUES, SQLite opens a savepoint and undoes a failure. */
int transaction_command(Stream *stream, Command command, char **error) {
    const Shadow *shadow = &stream->log.shadow;
    Member *member = member_of(stream);
    const Command *outer = member->command;
    member->command = &command;
    int rc = sql_exec(shadow->db, error, "INSERT INTO \"%w\".\"%w\"(_time) SELECT NULL",
                      shadow->schema, shadow->name);
    member->command = outer;
    return rc;
}

/* ---- Upkeep ---------------------------------------------------------------------------------- */

/* Keeps a stream's views up to date, as a transaction writes to it and reads from them. */

/* Enters the other stream of each join from this index on, and then settles. */
static int apply_with_partners(Stream *stream, size_t index, char **error) {
    Member *member = member_of(stream);
    Stream *partner = NULL;
    while (index < member->writers.count && !partner)
        partner = view_writer_partner(member->writers.items[index++], stream);
    if (!partner)
        return views_update(stream, &member->writers, &member->chunk, error);
    Use outer;
    TRY(transaction_join(partner, error));
    TRY(stream_enter(partner, USE_READ, &outer, error));
    return stream_leave(partner, outer, apply_with_partners(stream, index, error), error);
}

/* Only a stream with new entries, or with results that a clock may ripen, needs its functions. */
static bool needs_programs(const Stream *stream) {
    const ViewWriters *writers = &member_of(stream)->writers;
    bool needs = stream->head.applied < stream->head.sealed;
    for (size_t i = 0; i < writers->count; i++)
        needs |= view_defers(&writers->items[i]->view) || writers->items[i]->view.other;
    return needs;
}

static int apply_log(Stream *stream, void *unused, char **error) {
    (void)unused;
    if (needs_programs(stream)) {
        TRY(view_writers_prepare(stream, error));
        TRY(apply_with_partners(stream, 0, error));
    }
    stream->part.phase = PHASE_APPLIED;
    return SQLITE_OK;
}

int upkeep_apply(Stream *stream, char **error) {
    ASSERT(stream->use == USE_WRITE && stream_is_joined(stream));
    return stream->part.phase == PHASE_CHANGED ? view_writers_with(stream, apply_log, NULL, error)
                                               : SQLITE_OK;
}

/* Saved first, so that nothing is lost if a hook opens a savepoint. */
int upkeep_apply_and_save(Stream *stream, void *unused, char **error) {
    (void)unused;
    TRY(stream_save(stream, error));
    TRY(upkeep_apply(stream, error));
    return stream_save(stream, error);
}

int upkeep_catch_up(Stream *stream, char **error) {
    if (stream->use != USE_NONE || stream->part.phase != PHASE_CHANGED)
        return SQLITE_OK;
    return stream_with(stream, USE_WRITE, upkeep_apply_and_save, NULL, error);
}

int upkeep_make_room(Stream *stream, char **error) {
    Member *member = member_of(stream);
    if (member->views != VIEWS_READY)
        TRY(view_writers_prepare(stream, error));
    size_t size = chunk_size(&member->chunk);
    bool ready = (size_t)(stream->head.sealed - stream->head.applied) >= size ||
                 (stream_tail_is_full(stream) && size <= LONG_TAIL_ROWS);
    /* Not under an open cursor, which may be feeding this very statement. */
    if (!ready || member->view_cursors)
        return SQLITE_OK;
    TRY(stream_save(stream, error));
    return upkeep_apply(stream, error);
}

int upkeep_with_partner(ViewWriter *writer, Stream *stream, int (*work)(ViewWriter *, char **),
                        char **error) {
    Stream *partner = view_writer_partner(writer, stream);
    Use outer;
    if (!partner)
        return work(writer, error);
    TRY(stream_enter(partner, USE_READ, &outer, error));
    return stream_leave(partner, outer, work(writer, error), error);
}

int upkeep_advance(Stream *stream, void *time, char **error) {
    return stream_advance(stream, time, error);
}

static int commit_flush(Stream *stream, void *unused, char **error) {
    (void)unused;
    const ViewWriters *writers = &member_of(stream)->writers;
    stream_flush(stream);
    for (size_t i = 0; i < writers->count; i++) {
        View *view = &writers->items[i]->view;
        if (view->stream == stream && view_has_marks(view))
            TRY(blocks_mark_all_due(&view->results, error));
    }
    return SQLITE_OK;
}

int upkeep_flush(Stream *stream, void *unused, char **error) {
    return view_writers_with(stream, commit_flush, unused, error);
}

/* ---- Chain ----------------------------------------------------------------------------------- */

/* The order of a database's streams, where a view of one has another as its sink. */

enum { UNVISITED = 0, VISITING = -1 };

void chain_start(Database *database) {
    database->order.count = 0;
    for (size_t i = 0; i < database->members.count; i++)
        database->members.items[i]->visit = UNVISITED;
}

int chain_add(Stream *stream, char **error) {
    Member *member = member_of(stream);
    if (member->visit == VISITING)
        return fail(error, SQLITE_ERROR, "sinks feed %s back into itself, which makes a cycle",
                    stream_name(stream));
    if (member->visit != UNVISITED)
        return SQLITE_OK;
    member->visit = VISITING;
    TRY(view_writers_open(stream, error));
    for (size_t i = 0; i < member->writers.count; i++)
        if (member->writers.items[i]->sink.stream)
            TRY(chain_add(member->writers.items[i]->sink.stream, error));
    TRY(array_push(&member->database->order, member));
    member->visit = (int)member->database->order.count;
    return SQLITE_OK;
}

/* ---- Commit ---------------------------------------------------------------------------------- */

/* The work of a commit, which SQLite asks for in xSync. It may ask again after SQLITE_BUSY. */

static bool has_changed(const Stream *stream) {
    return stream->part.phase > PHASE_JOINED || (stream_is_joined(stream) && stream->part.torn);
}

int commit_send(ViewWriter *writer, char **error) {
    if (writer->sink.stream)
        TRY(transaction_join(writer->sink.stream, error));
    TRY(sweep(writer, SWEEP_SEND, error));
    writer->unswept = false;
    return SQLITE_OK;
}

static int apply_for_commit(Stream *stream, char **error) {
    const ViewWriters *writers = &member_of(stream)->writers;
    if (!has_changed(stream))
        return SQLITE_OK;
    stream_end_batch(stream);
    TRY(upkeep_apply(stream, error));
    for (size_t i = 0; i < writers->count; i++)
        writers->items[i]->unswept = view_sweeps(&writers->items[i]->view);
    return stream_save(stream, error);
}

/* A join is swept with the later of its streams, so that its sink gets each change once. */
static int apply_and_send(Stream *stream, void *unused, char **error) {
    (void)unused;
    const Member *member = member_of(stream);
    TRY(apply_for_commit(stream, error));
    for (size_t i = 0; i < member->writers.count; i++) {
        ViewWriter *writer = member->writers.items[i];
        const Member *partner = member_of(view_writer_partner(writer, stream));
        if (writer->unswept && !(partner && partner->visit > 0 && partner->visit < member->visit))
            TRY(upkeep_with_partner(writer, stream, commit_send, error));
    }
    return SQLITE_OK;
}

static int put_away(Stream *stream, void *unused, char **error) {
    (void)unused;
    const Rows *tail = &stream->buffer.tail;
    TRY(retention_expire(stream, error));
    if (tail->count >= TAIL_ROWS || tail->bytes.used >= TAIL_BYTES)
        TRY(stream_make_run(stream, false, error));
    stream->part.phase = PHASE_JOINED;
    return SQLITE_OK;
}

/* A rollback to a savepoint may have undone the stream's CREATE, and a DROP may have removed it. */
static int add_if_it_exists(Stream *stream, char **error) {
    bool exists = true;
    if (stream->freshness.trust != TRUST_LOADED || stream->part.unheard)
        TRY(stream_exists(stream, &exists, error));
    if (exists)
        return chain_add(stream, error);
    stream->freshness.trust = TRUST_NONE;
    stream->part.phase = PHASE_JOINED;
    return SQLITE_OK;
}

static int commit_in_order(Database *database, char **error) {
    chain_start(database);
    for (size_t i = database->members.count; i-- > 0;)
        if (has_changed(&database->members.items[i]->stream))
            TRY(add_if_it_exists(&database->members.items[i]->stream, error));
    for (size_t i = database->order.count; i-- > 0;)
        TRY(stream_with(&database->order.items[i]->stream, USE_WRITE, apply_and_send, NULL, error));
    for (size_t i = database->order.count; i-- > 0;)
        if (has_changed(&database->order.items[i]->stream))
            TRY(stream_with(&database->order.items[i]->stream, USE_WRITE, put_away, NULL, error));
    return SQLITE_OK;
}

int commit_database(Database *database, char **error) {
    bool changed = false;
    for (size_t i = 0; i < database->members.count; i++)
        changed |= has_changed(&database->members.items[i]->stream);
    if (!changed)
        return SQLITE_OK;
    int rc = view_writers_refresh(database, error);
    database->busy++;
    if (rc == SQLITE_OK)
        rc = commit_in_order(database, error);
    database->busy--;
    /* SQLITE_BUSY would leave the transaction open with a sink half sent to. */
    return (rc & 0xff) == SQLITE_BUSY ? SQLITE_ABORT : rc;
}

int commit_stream(Stream *stream, char **error) {
    const ViewWriters *writers = &member_of(stream)->writers;
    TRY(apply_for_commit(stream, error));
    for (size_t i = 0; i < writers->count; i++) {
        ViewWriter *writer = writers->items[i];
        const Stream *partner = view_writer_partner(writer, stream);
        if (writer->unswept || (partner && has_changed(partner)))
            TRY(upkeep_with_partner(writer, stream, commit_send, error));
    }
    return SQLITE_OK;
}

/* ---- Open view ------------------------------------------------------------------------------- */

/* A view opened for reading. Unlike a follower, it holds its streams. */

int view_open(View *view, Connection *connection, const CatalogEntry *entry, char **error) {
    return view_load(view, connection->host.db, entry, &connection->definitions, error);
}

static void detach(View *view) {
    stream_release(view->stream);
    stream_release(view->other);
    view_set_streams(view, NULL, NULL);
}

/* A stream that is not trusted may have been dropped. */
static bool is_attached(const View *view) {
    return view->stream && view->stream->freshness.trust != TRUST_NONE &&
           (!view->other || view->other->freshness.trust != TRUST_NONE);
}

static int find_streams(View *view, Connection *connection, Stream **own, Stream **other,
                        char **error) {
    const char *schema = view->shadow.schema;
    bool orphaned;
    TRY(view_is_orphaned(&view->shadow, &orphaned, error));
    if (orphaned)
        return SQLITE_OK;
    TRY(stream_open_id(connection, schema, view->origin.stream.id, own, error));
    if (view->other_def)
        TRY(stream_open_id(connection, schema, view->origin.other.id, other, error));
    if (!*own || (view->other_def && !*other))
        return shadow_damaged(&view->shadow, "its stream is missing or damaged", error);
    return SQLITE_OK;
}

int view_attach(View *view, Connection *connection, char **error) {
    if (is_attached(view))
        return SQLITE_OK;
    Stream *own = NULL, *other = NULL;
    int rc = find_streams(view, connection, &own, &other, error);
    detach(view);
    view_set_streams(view, own, other);
    if (rc != SQLITE_OK)
        detach(view);
    return rc;
}

void view_close(View *view) {
    detach(view);
    view_free(view);
}

static int read_with_other(View *view, int (*read)(View *, void *, char **), void *argument,
                           char **error) {
    Use outer;
    if (!view->other)
        return read(view, argument, error);
    TRY(stream_enter_saved(view->other, &outer, error));
    return stream_leave(view->other, outer, read(view, argument, error), error);
}

int view_read(View *view, int (*read)(View *, void *, char **), void *argument, char **error) {
    Use outer;
    if (!view->stream)
        return read(view, argument, error);
    if (view->other)
        TRY(upkeep_catch_up(view->other, error));
    TRY(upkeep_catch_up(view->stream, error));
    TRY(stream_enter_saved(view->stream, &outer, error));
    return stream_leave(view->stream, outer, read_with_other(view, read, argument, error), error);
}

int view_open_and_read(Connection *connection, const CatalogEntry *entry,
                       int (*read)(View *, void *, char **), void *argument, char **error) {
    View view;
    int rc = view_open(&view, connection, entry, error);
    if (rc == SQLITE_OK)
        rc = view_attach(&view, connection, error);
    if (rc == SQLITE_OK)
        rc = view_read(&view, read, argument, error);
    view_close(&view);
    return rc;
}
