/*
** A database's part in SQLite's transactions, and the work that brings its views up to date.
**
** An INSERT only adds an entry to its stream's tail. The entries are applied to the views when one
** of those is read, when enough are waiting, and at the commit. The commit takes the streams that
** have changed, each before those that it feeds. For each it ends the batch, applies the entries
** and sends the changes to the sinks. Only then are deleted rows erased, do rows expire, and do
** long tails become runs.
**
** SQLite tells each table that was written of a savepoint, a rollback or a commit, and whichever is
** told passes it on to every stream that has joined. That includes streams which SQLite does not
** know of: a sink, and the other stream of a join. So each event may come more than once.
*/
#include "database/database.h"

/* ---- Transactions and savepoints ------------------------------------------------------------- */

static Stream *stream_at(const Database *database, size_t index) {
    return &database->members.items[index]->stream;
}

int transaction_begin(Stream *stream, char **error) {
    Member *member = member_of(stream);
    int top_level = -1;
    if (stream_is_joined(stream))
        return SQLITE_OK;
    for (size_t i = 0; i < member->database->members.count; i++) {
        int level = stream_top_level(stream_at(member->database, i));
        top_level = level > top_level ? level : top_level;
    }
    member->zone_checked = false;
    if (stream->def->source)
        source_notes_free(&member->source.notes);
    if (member->views == VIEWS_READY)
        member->views = VIEWS_OPEN;
    return stream_join(stream, top_level, error);
}

int transaction_join(Stream *stream, char **error) {
    TRY(transaction_begin(stream, error));
    return upgrade_stream(stream, error);
}

/* The savepoints of SQL that the stream itself runs say nothing of the table that it follows. */
static void tell_notes(Member *member, bool rolled_back) {
    SourceNotes *notes = &member->source.notes;
    if (member->stream.use != USE_NONE)
        return;
    notes->savepoints++;
    notes->rolled_back |= rolled_back;
    notes->refreshed = notes->moving = false;
    notes->last_copied = 0;
}

int transaction_savepoint(Database *database, int level, char **error) {
    for (size_t i = 0; i < database->members.count; i++)
        if (stream_is_joined(stream_at(database, i))) {
            tell_notes(database->members.items[i], false);
            TRY(stream_savepoint(stream_at(database, i), level, error));
        }
    return SQLITE_OK;
}

void transaction_release(Database *database, int level) {
    for (size_t i = 0; i < database->members.count; i++)
        if (stream_is_joined(stream_at(database, i)))
            stream_release_savepoint(stream_at(database, i), level);
}

static void discard_notes(const Database *database) {
    for (size_t i = 0; i < database->views.count && !database->busy; i++)
        if (database->views.items[i].writer)
            layer_discard(database->views.items[i].writer);
}

void transaction_rollback_to(Database *database, int level) {
    discard_notes(database);
    for (size_t i = 0; i < database->members.count; i++)
        if (stream_is_joined(stream_at(database, i))) {
            tell_notes(database->members.items[i], true);
            stream_rollback_to(stream_at(database, i), level);
        }
}

/* It also gives back the memory that a large transaction took, unless an operation is using it. */
static void end_transaction(Database *database, void (*end)(Stream *)) {
    for (size_t i = 0; i < database->members.count; i++) {
        Member *member = database->members.items[i];
        if (!stream_is_joined(&member->stream))
            continue;
        end(&member->stream);
        if (member->stream.use == USE_NONE)
            source_notes_free(&member->source.notes);
        if (database->busy)
            continue;
        chunk_shrink(&member->chunk);
        for (size_t j = 0; j < member->writers.count; j++)
            view_writer_shrink(member->writers.items[j], 2 * (size_t)LONG_TAIL_BYTES);
        member_note_use(member);
    }
}

void transaction_commit(Database *database) {
    end_transaction(database, stream_commit);
}

void transaction_rollback(Database *database) {
    discard_notes(database);
    end_transaction(database, stream_rollback);
}

/* ---- Applying new entries to the views ------------------------------------------------------- */

static int compile_views(Stream *stream, void *unused, char **error) {
    (void)unused;
    Member *member = member_of(stream);
    for (size_t i = 0; i < member->writers.count; i++)
        TRY(view_writer_compile(member->writers.items[i], stream->host, error));
    member->views = VIEWS_READY;
    return SQLITE_OK;
}

/* Enters the other stream of each join from this index on, and then does the work. */
static int with_partners(Stream *stream, size_t index, StreamWork work, void *argument,
                         char **error) {
    Member *member = member_of(stream);
    Stream *partner = NULL;
    while (index < member->writers.count && !partner)
        partner = view_writer_partner(member->writers.items[index++], stream);
    if (!partner)
        return work(stream, argument, error);
    Use outer;
    TRY(transaction_join(partner, error));
    TRY(stream_enter(partner, USE_READ, &outer, error));
    return stream_leave(partner, outer, with_partners(stream, index, work, argument, error), error);
}

static int update_views(Stream *stream, void *unused, char **error) {
    (void)unused;
    return views_update(stream, writers_of(stream), &member_of(stream)->chunk, error);
}

static int update_layers(Stream *stream, void *cause, char **error) {
    return layers_update(writers_of(stream), *(Cause *)cause, error);
}

int stream_update_layers(Stream *stream, Cause cause, char **error) {
    ASSERT(stream->use == USE_WRITE && database_of(stream)->busy);
    return with_partners(stream, 0, update_layers, &cause, error);
}

/* Without new entries, only a view that computes results as a clock reaches them has work to do. */
static bool has_results_to_compute(const Stream *stream) {
    const ViewWriters *writers = writers_of(stream);
    bool has = stream->head.applied < stream->head.sealed;
    for (size_t i = 0; i < writers->count; i++)
        has |= view_defers(&writers->items[i]->view) || writers->items[i]->view.other ||
               writers->items[i]->view.source;
    return has;
}

/* The views are being kept open. */
static int apply_entries(Stream *stream, void *unused, char **error) {
    (void)unused;
    ASSERT(stream->use == USE_WRITE && database_of(stream)->busy);
    if (stream_needs_apply(stream) && has_results_to_compute(stream)) {
        TRY(view_writers_with(stream, compile_views, NULL, error));
        TRY(with_partners(stream, 0, update_views, NULL, error));
    }
    return stream_mark_applied(stream, error);
}

/* The stream is saved first, so that nothing is lost if a hook opens a savepoint. */
int stream_apply(Stream *stream, char **error) {
    TRY(stream_save(stream, error));
    return stream_needs_apply(stream) ? view_writers_with(stream, apply_entries, NULL, error)
                                      : SQLITE_OK;
}

static int apply_entered(Stream *stream, void *unused, char **error) {
    (void)unused;
    return stream_apply(stream, error);
}

int stream_apply_for_reader(Stream *stream, char **error) {
    return stream->use == USE_NONE && stream_needs_apply(stream)
               ? stream_with(stream, USE_WRITE, apply_entered, NULL, error)
               : SQLITE_OK;
}

static int make_run_early(Stream *stream, char **error) {
    Member *member = member_of(stream);
    if (!member->view_cursors)
        TRY(stream_apply(stream, error));
    TRY(stream_make_run(stream, false, error));
    rows_free(&stream->buffer.tail);
    buffer_rest(&stream->buffer);
    if (!member->database->busy)
        member_free_room(member);
    return SQLITE_OK;
}

OUT_OF_LINE static int apply_if_many_wait(Stream *stream, char **error) {
    Member *member = member_of(stream);
    if (member->views != VIEWS_READY)
        TRY(view_writers_with(stream, compile_views, NULL, error));
    member_note_use(member);
    if (member_is_crowded(member))
        return make_run_early(stream, error);
    size_t size = chunk_size(&member->chunk);
    bool many = (size_t)(stream->head.sealed - stream->head.applied) >= size ||
                (stream_tail_is_full(stream) && size <= LONG_TAIL_ROWS);
    /* Not under a view's open cursor, which may be feeding this very statement. */
    return many && !member->view_cursors ? stream_apply(stream, error) : SQLITE_OK;
}

int stream_before_write(Stream *stream, char **error) {
    const Rows *tail = &stream->buffer.tail;
    bool usual = member_of(stream)->views == VIEWS_READY && tail->count % UPKEEP_ROWS != 0 &&
                 tail->bytes.used < LONG_TAIL_BYTES;
    return usual ? SQLITE_OK : apply_if_many_wait(stream, error);
}

int view_writer_with_partner(ViewWriter *writer, Stream *stream, int (*work)(ViewWriter *, char **),
                             char **error) {
    Stream *partner = view_writer_partner(writer, stream);
    Use outer;
    if (!partner)
        return work(writer, error);
    TRY(stream_enter(partner, USE_READ, &outer, error));
    return stream_leave(partner, outer, work(writer, error), error);
}

int partner_write(Stream *stream, Stream *partner, StreamWork work, void *argument, char **error) {
    stream->use = USE_READ; /* a join between the two needs it, to update the other's views */
    int rc = transaction_join(partner, error);
    if (rc == SQLITE_OK)
        rc = stream_with(partner, USE_WRITE, work, argument, error);
    stream->use = USE_WRITE;
    return rc;
}

int partner_apply(Stream *stream, Stream *partner, char **error) {
    return partner_write(stream, partner, apply_entered, NULL, error);
}

/* ---- Reading a view, once it is up to date --------------------------------------------------- */

static int read_with_other(View *view, ViewWork read, void *argument, char **error) {
    Use outer;
    if (!view->other)
        return read(view, argument, error);
    TRY(stream_enter_saved(view->other, &outer, error));
    return stream_leave(view->other, outer, read(view, argument, error), error);
}

int view_read_again(View *view, ViewWork read, void *argument, char **error) {
    Use outer;
    TRY(stream_enter_saved(view->stream, &outer, error));
    return stream_leave(view->stream, outer, read_with_other(view, read, argument, error), error);
}

void view_count_reader(const View *view, int change) {
    if (view->stream)
        member_of(view->stream)->view_cursors += change;
    if (view->other)
        member_of(view->other)->view_cursors += change;
}

int view_read(View *view, ViewWork read, void *argument, char **error) {
    if (!view->stream)
        return read(view, argument, error);
    if (view->other)
        TRY(stream_apply_for_reader(view->other, error));
    TRY(stream_apply_for_reader(view->stream, error));
    return view_read_again(view, read, argument, error);
}

int view_open_and_read(Connection *connection, const CatalogEntry *entry, ViewWork read,
                       void *argument, char **error) {
    View view;
    int rc = view_open(&view, connection, entry, error);
    if (rc == SQLITE_OK)
        rc = view_attach(&view, connection, error);
    if (rc == SQLITE_OK)
        rc = view_read(&view, read, argument, error);
    view_close(&view);
    return rc;
}

/* ---- The order in which results flow, where a sink is another stream ------------------------- */

enum { CHAIN_UNVISITED = 0, CHAIN_VISITING = -1 };

static void start_order(Database *database) {
    database->order.count = 0;
    for (size_t i = 0; i < database->members.count; i++) {
        database->members.items[i]->place = CHAIN_UNVISITED;
        database->members.items[i]->awaited = false;
    }
}

/* Adds the stream to the order, after all those that it feeds. */
static int add_to_order(Stream *stream, char **error) {
    Member *member = member_of(stream);
    if (member->place == CHAIN_VISITING)
        return fail(error, SQLITE_ERROR, "sinks feed %s back into itself, which makes a cycle",
                    stream_name(stream));
    if (member->place != CHAIN_UNVISITED)
        return SQLITE_OK;
    member->place = CHAIN_VISITING;
    TRY(view_writers_open(stream, error));
    for (size_t i = 0; i < member->writers.count; i++)
        if (member->writers.items[i]->sink.stream)
            TRY(add_to_order(member->writers.items[i]->sink.stream, error));
    TRY(array_push(&member->database->order, member));
    member->place = (int)member->database->order.count;
    return SQLITE_OK;
}

int chain_refuse_cycle(Stream *stream, char **error) {
    start_order(database_of(stream));
    return add_to_order(stream, error);
}

/* Fills in `order` with the streams that have changed, and all those that they feed. */
static int order_changed(Database *database, char **error) {
    ASSERT(database->busy);
    start_order(database);
    for (size_t i = database->members.count; i-- > 0;) {
        Stream *stream = stream_at(database, i);
        bool exists = false;
        if (stream_needs_commit(stream))
            TRY(stream_confirm(stream, &exists, error));
        if (exists)
            TRY(add_to_order(stream, error));
    }
    return SQLITE_OK;
}

static bool sink_is_awaited(const ViewWriter *writer) {
    return writer->sink.stream && member_of(writer->sink.stream)->awaited;
}

/* Marks the stream as `awaited`, and those in that order which feed it, directly or not. */
static void await_feeders(Stream *stream) {
    Database *database = database_of(stream);
    member_of(stream)->awaited = true;
    for (size_t i = 0; i < database->order.count; i++) {
        Member *member = database->order.items[i];
        for (size_t j = 0; j < member->writers.count; j++)
            member->awaited |= sink_is_awaited(member->writers.items[j]);
    }
}

/* ---- The commit ------------------------------------------------------------------------------ */

/* Why changes are being sent to sinks. */
typedef enum {
    SEND_FOR_COMMIT,
    SEND_FOR_CHAIN, /* Only the streams that are awaited get theirs. Tables wait for the commit. */
    SEND_FOR_DROP,  /* One stream is about to go, so its joins cannot wait for their other one. */
} SendReason;

int commit_send(ViewWriter *writer, char **error) {
    if (writer->sink.stream)
        TRY(transaction_join(writer->sink.stream, error));
    TRY(sweep(writer, SWEEP_SEND, error));
    writer->unswept = false;
    return SQLITE_OK;
}

/* A join waits for the later of its streams, so that its sink gets each change once. */
static bool is_time_to_send(const ViewWriter *writer, const Stream *stream, SendReason reason) {
    const Stream *partner = view_writer_partner(writer, stream);
    if (reason == SEND_FOR_DROP)
        return writer->unswept || (partner && stream_needs_commit(partner));
    int place = partner ? member_of(partner)->place : 0;
    return writer->unswept && !(place > 0 && place < member_of(stream)->place) &&
           (reason == SEND_FOR_COMMIT || sink_is_awaited(writer));
}

static int apply_and_send(Stream *stream, SendReason reason, char **error) {
    const ViewWriters *writers = writers_of(stream);
    if (stream_needs_commit(stream)) {
        stream_end_batch(stream);
        TRY(apply_entries(stream, NULL, error));
        for (size_t i = 0; i < writers->count; i++)
            writers->items[i]->unswept = view_sweeps(&writers->items[i]->view);
    }
    for (size_t i = 0; i < writers->count; i++)
        if (is_time_to_send(writers->items[i], stream, reason))
            TRY(view_writer_with_partner(writers->items[i], stream, commit_send, error));
    return SQLITE_OK;
}

/* Takes every stream that has changed; or, given `last`, only those that feed that one. */
static int commit_in_order(Database *database, Stream *last, char **error) {
    SendReason reason = last ? SEND_FOR_CHAIN : SEND_FOR_COMMIT;
    TRY(order_changed(database, error));
    if (last)
        await_feeders(last);
    for (size_t i = database->order.count; i-- > 0;) {
        Stream *stream = &database->order.items[i]->stream;
        Use outer;
        if (last && (stream == last || !member_of(stream)->awaited))
            continue;
        TRY(stream_enter(stream, USE_WRITE, &outer, error));
        TRY(stream_leave(stream, outer, apply_and_send(stream, reason, error), error));
    }
    return SQLITE_OK;
}

static int expire_and_make_run(Stream *stream, void *unused, char **error) {
    (void)unused;
    const Rows *tail = &stream->buffer.tail;
    const ViewWriters *writers = writers_of(stream);
    TRY(stream_erase_deleted(stream, NULL, error));
    bool expires = retention_is_due(stream);
    for (size_t i = 0; expires && i < writers->count; i++)
        if (view_keeps_rows_of(&writers->items[i]->view, stream))
            TRY(kept_advance(writers->items[i], error));
    TRY(retention_expire(stream, error));
    if (tail->count >= TAIL_ROWS || tail->bytes.used >= TAIL_BYTES)
        TRY(stream_make_run(stream, false, error));
    return stream_mark_finished(stream, error);
}

/* SQLite has checked these already, before the sinks were written. */
static int check_deferred_keys(sqlite3 *db, char **error) {
    int broken = 0, unused;
    TRY(sqlite3_db_status(db, SQLITE_DBSTATUS_DEFERRED_FKS, &broken, &unused, 0));
    return broken ? fail(error, SQLITE_CONSTRAINT_FOREIGNKEY,
                         "FOREIGN KEY constraint failed for a row that was sent to a sink")
                  : SQLITE_OK;
}

static bool has_changes(const Database *database, const Stream *except) {
    bool has = false;
    for (size_t i = 0; i < database->members.count; i++)
        has |= stream_at(database, i) != except && stream_needs_commit(stream_at(database, i));
    return has;
}

int commit_database(Database *database, char **error) {
    if (!has_changes(database, NULL))
        return SQLITE_OK;
    int rc = view_writers_refresh(database, error);
    database->busy++;
    if (rc == SQLITE_OK)
        rc = commit_in_order(database, NULL, error);
    for (size_t i = database->order.count; rc == SQLITE_OK && i-- > 0;) {
        Stream *stream = &database->order.items[i]->stream;
        if (stream_needs_commit(stream))
            rc = stream_with(stream, USE_WRITE, expire_and_make_run, NULL, error);
    }
    database->busy--;
    /* SQLITE_BUSY would leave the transaction open with a sink half sent to. */
    TRY((rc & 0xff) == SQLITE_BUSY ? SQLITE_ABORT : rc);
    return check_deferred_keys(database->connection->host.db, error);
}

int commit_stream(Stream *stream, char **error) {
    return apply_and_send(stream, SEND_FOR_DROP, error);
}

/* ---- Commands -------------------------------------------------------------------------------- */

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

int command_advance(Stream *stream, void *time, char **error) {
    return stream_advance(stream, time, error);
}

static int flush_and_mark_due(Stream *stream, void *unused, char **error) {
    (void)unused;
    const ViewWriters *writers = writers_of(stream);
    bool again = stream->head.flushed == stream->head.last_id;
    TRY(stream_flush(stream, error));
    for (size_t i = 0; i < writers->count; i++) {
        View *view = &writers->items[i]->view;
        if (view->stream == stream && view->source && again)
            TRY(layer_flush_again(view, error));
        if (view->stream == stream && view_has_marks(view))
            TRY(blocks_mark_all_due(&view->results, error));
    }
    return SQLITE_OK;
}

int command_flush(Stream *stream, void *unused, char **error) {
    return view_writers_with(stream, flush_and_mark_due, unused, error);
}

/* The results that are on their way to a stream would be late if its clock moved first. */
static int deliver_to(Stream *stream, void *unused, char **error) {
    (void)unused;
    Database *database = database_of(stream);
    if (database->delivering)
        return fail(error, SQLITE_LOCKED, "%s cannot be advanced or flushed from inside an output",
                    stream_name(stream));
    database->delivering = true;
    int rc = commit_in_order(database, stream, error);
    database->delivering = false;
    return rc;
}

/* What the other stream of a join has waiting would open the layers on it again after a flush. */
static int apply_under_layers(Stream *stream, void *unused, char **error) {
    (void)unused;
    const ViewWriters *writers = writers_of(stream);
    for (size_t i = 0; i < writers->count; i++)
        if (writers->items[i]->view.source && writers->items[i]->view.other)
            TRY(stream_apply_for_reader(writers->items[i]->view.other, error));
    return SQLITE_OK;
}

int command_run(const Command *command, Stream *stream, char **error) {
    bool moves_clock = command->run == command_advance || command->run == command_flush;
    if (moves_clock && has_changes(database_of(stream), stream))
        TRY(view_writers_with(stream, deliver_to, NULL, error));
    if (command->run == command_flush)
        TRY(view_writers_with(stream, apply_under_layers, NULL, error));
    return stream_with(stream, USE_WRITE, command->run, command->argument, error);
}
