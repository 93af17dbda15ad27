/*
** Keeps a stream's rows the same as those of its source: as the triggers' notices come in, and, at
** the end of this file, when it is attached to the table or catches up with it.
**
** The notice that ends a write brings its key up to date. But another trigger may read a view
** before that notice comes, or stop it from coming, and none comes for a row that is replaced. So
** the keys that are sent before a write are kept as *notes*, each with a hash of its row. To *look*
** at a note is to read the row again, and copy it if it has changed.
**
** Writes nest, through triggers and cascades, so the notes form a stack of frames, one for each
** write that has begun. A write that is ignored or stopped leaves its frame behind. The notes are
** looked at when their write ends, when the next begins, and before a read. They are let go once no
** write can be in progress, and at the latest by the commit.
*/
#include "source/internal.h"

/* ---- Notes ----------------------------------------------------------------------------------- */

/* Finds a row as source_find() does. *hash is 0 only if there is none. */
static int find_and_hash(const Stream *stream, const Value *key, int64_t rowid, sqlite3_stmt **row,
                         uint64_t *hash, char **error) {
    *hash = 0;
    TRY(source_find(stream, key, rowid, row, error));
    for (int i = 0; *row && i < stream->def->column_count; i++) {
        Value value;
        if (value_from_sqlite(sqlite3_column_value(*row, i), &value) != SQLITE_OK) {
            sqlite3_reset(*row);
            return SQLITE_NOMEM;
        }
        *hash = hash_integer(value_hash(&value, COLLATE_BINARY, *hash), (uint64_t)value.type) | 1;
    }
    return SQLITE_OK;
}

/* Copying a row twice running would do no harm, except to list it twice if it is dropped. */
static int copy_once(Stream *stream, const Value *key, sqlite3_stmt *row, uint64_t hash, int flags,
                     char **error) {
    SourceNotes *notes = &source_table(stream)->notes;
    if (hash && hash == notes->last_copied && !(flags & COPY_STRICT))
        return sqlite3_reset(row);
    TRY(copy_table_row(stream, key, row, flags, error));
    notes->last_copied = hash;
    return SQLITE_OK;
}

static int keep_note(Stream *stream, SourceNote note) {
    SourceNotes *notes = &source_table(stream)->notes;
    size_t count = (size_t)stream->def->unique_count;
    Value *key = arena_object(&notes->keys, sizeof(Value) * count);
    if (!key)
        return SQLITE_NOMEM;
    for (size_t i = 0; i < count; i++) {
        key[i] = note.key[i];
        TRY(value_keep(&key[i], &notes->keys));
    }
    note.key = key;
    note.seen = note.before;
    return array_push(notes, note);
}

static int note_key(Stream *stream, const Value *key, bool moved, char **error) {
    SourceNote note = {key, .savepoints = source_table(stream)->notes.savepoints, .moved = moved};
    sqlite3_stmt *row;
    if (!is_whole_key(stream, key))
        return SQLITE_OK;
    TRY(find_and_hash(stream, key, 0, &row, &note.before, error));
    sqlite3_reset(row);
    return keep_note(stream, note);
}

static int look_at_notes(Stream *stream, size_t first, size_t end, char **error) {
    SourceNotes *notes = &source_table(stream)->notes;
    for (size_t i = first; i < end && i < notes->count; i++) {
        SourceNote *note = &notes->items[i];
        sqlite3_stmt *row;
        uint64_t hash;
        TRY(stream_before_write(stream, error));
        TRY(find_and_hash(stream, note->key, note->rowid, &row, &hash, error));
        if (hash == note->seen) {
            sqlite3_reset(row);
            continue;
        }
        note->outlasts |= note->savepoints != notes->savepoints;
        TRY(copy_once(stream, note->key, row, hash, note->moved ? COPY_MOVED : 0, error));
        note->seen = hash;
    }
    return SQLITE_OK;
}

static int note_appended_row(Stream *stream, sqlite3_stmt *row, int64_t after) {
    SourceNotes *notes = &source_table(stream)->notes;
    Value key[MAX_COLUMNS];
    notes->last_rowid = sqlite3_column_int64(row, stream->def->column_count);
    TRY(source_row_key(stream, row, key));
    if (notes->last_rowid <= after)
        return SQLITE_OK;
    return keep_note(stream,
                     (SourceNote){key, notes->last_rowid, .savepoints = notes->appending_since});
}

/* A row that SQLite numbers comes after the last. This notes those, and finds the last again. */
static int note_appended(Stream *stream, char **error) {
    SourceTable *source = source_table(stream);
    int64_t after = source->notes.last_rowid;
    bool row;
    if (!source->notes.appending)
        return SQLITE_OK;
    TRY(source_select(stream, SOURCE_APPENDED, &source->appended, error));
    int rc = sqlite3_bind_int64(source->appended, 1, after);
    source->notes.last_rowid = 0;
    while (rc == SQLITE_OK && (rc = sql_step(source->appended, &row, error)) == SQLITE_OK && row)
        rc = note_appended_row(stream, source->appended, after);
    sqlite3_reset(source->appended);
    if (rc != SQLITE_OK)
        source->notes.last_rowid = after;
    return rc;
}

/* Lets go of the notes from an index on, but for those that a ROLLBACK TO could make due again. */
static void release_notes(SourceNotes *notes, size_t first) {
    notes->settled = first < notes->settled ? first : notes->settled;
    size_t kept = first;
    for (size_t i = first; i < notes->count; i++)
        if (notes->items[i].outlasts)
            notes->items[kept++] = notes->items[i];
    if (notes->settled == first)
        notes->settled = kept;
    notes->count = kept;
    notes->looked = notes->looked < kept ? notes->looked : kept;
    notes->frames.count = 0;
    notes->nests = notes->appending = false;
    if (kept == 0)
        arena_clear(&notes->keys);
}

/* Looks at the notes that are new; or if no write can be in progress, at all and for good. */
static int look_at_open_notes(Stream *stream, bool settles, char **error) {
    SourceNotes *notes = &source_table(stream)->notes;
    TRY(note_appended(stream, error));
    TRY(look_at_notes(stream, settles ? notes->settled : notes->looked, notes->count, error));
    if (settles)
        release_notes(notes, notes->settled);
    notes->looked = notes->count;
    return SQLITE_OK;
}

/* A rollback undoes what was copied after its savepoint, though the row may have changed before. */
static void notice_rollback(SourceNotes *notes) {
    if (!notes->rolled_back)
        return;
    for (size_t i = 0; i < notes->count; i++)
        notes->items[i].seen = notes->items[i].before;
    notes->settled = notes->looked = 0;
    notes->lost |= notes->compared;
    notes->rolled_back = false;
}

/* ---- Notices --------------------------------------------------------------------------------- */

/* Every write of a statement comes after the same savepoint, so the first one's look serves all. */
static int refresh_for_write(Stream *stream, char **error) {
    SourceTable *source = source_table(stream);
    notice_rollback(&source->notes);
    if (source->notes.refreshed && source->sound)
        return SQLITE_OK;
    TRY(source_refresh(stream, error));
    if (!source->sound)
        error_clear(error);
    if (!source->sound || !source->marked)
        TRY(source_mark(stream, !source->sound, error));
    source->marked = source->notes.refreshed = true;
    return SQLITE_OK;
}

/*
** Only a BEFORE trigger, or the deletion of a replaced row, can start one write before another has
** changed its row. And with no other triggers at all, the notice that ends a write is sure to come.
*/
static int begin_write(Stream *stream, const Value *key, bool appends, bool replaces,
                       char **error) {
    SourceTable *source = source_table(stream);
    SourceNotes *notes = &source->notes;
    TRY(look_at_open_notes(stream, !notes->nests, error));
    notes->nests |= replaces || source->other_before;
    notes->lost |= replaces && source->new_indexes;
    TRY(array_push(&notes->frames, notes->count));
    if (!source->other_triggers)
        return SQLITE_OK;
    if (appends && !notes->appending &&
        (!is_whole_key(stream, key) || (key->type == VALUE_INTEGER && key->integer == -1))) {
        notes->appending = true;
        notes->appending_since = notes->savepoints;
        notes->last_rowid = INT64_MAX;
        TRY(note_appended(stream, error));
    }
    /* After the greatest rowid there is, SQLite picks them at random. */
    notes->lost |= notes->appending && notes->last_rowid == INT64_MAX;
    return note_key(stream, key, false, error);
}

/* The frame on top may be one that a nested write left behind, which only puts off letting go. */
static int end_write_of_row(Stream *stream, char **error) {
    SourceNotes *notes = &source_table(stream)->notes;
    if (notes->frames.count == 0)
        return SQLITE_OK;
    size_t first = notes->frames.items[--notes->frames.count];
    TRY(note_appended(stream, error));
    TRY(look_at_notes(stream, first, notes->count, error));
    if (notes->frames.count == 0)
        release_notes(notes, first);
    return SQLITE_OK;
}

/* The application's own triggers may have changed the row since, or given its key to another. */
static int follow_key(Stream *stream, const Value *key, int64_t rowid, int flags, char **error) {
    const SourceNotes *notes = &source_table(stream)->notes;
    sqlite3_stmt *row;
    uint64_t hash = 0;
    TRY(stream_before_write(stream, error));
    TRY(notes->count || notes->appending || notes->last_copied
            ? find_and_hash(stream, key, rowid, &row, &hash, error)
            : source_find(stream, key, rowid, &row, error));
    return copy_once(stream, key, row, hash, flags, error);
}

static int take_notice(Stream *stream, Notice notice, const Value *key, int64_t rowid, int clause,
                       char **error) {
    SourceTable *source = source_table(stream);
    int flags = stream->settings.refuse_drops && clause != SQLITE_IGNORE ? COPY_STRICT : 0;
    flags |= source->notes.moving && notice == NOTICE_NEW ? COPY_MOVED : 0;
    source->notes.moving = notice == NOTICE_OLD && source->has_before;
    if (notice == NOTICE_BEFORE || notice == NOTICE_APPEND)
        return begin_write(stream, key, notice == NOTICE_APPEND,
                           clause == SQLITE_REPLACE || source->replaces, error);
    if (notice == NOTICE_REPLACED || (notice == NOTICE_MOVING && source->other_triggers))
        return note_key(stream, key, notice == NOTICE_MOVING, error);
    if (notice == NOTICE_MOVING)
        return SQLITE_OK;
    if (notice == NOTICE_NEW || is_whole_key(stream, key))
        TRY(follow_key(stream, key, rowid, flags, error));
    return notice == NOTICE_OLD ? SQLITE_OK : end_write_of_row(stream, error);
}

static Notice notice_of(sqlite3_value *mark) {
    const char *name =
        sqlite3_value_type(mark) == SQLITE_TEXT ? (const char *)sqlite3_value_text(mark) : NULL;
    Notice notice = name ? 0 : NOTICE_NEW;
    while (notice < NOTICE_NEW && strcmp(name, NOTICE_NAMES[notice]) != 0)
        notice++;
    return notice;
}

/*
** A migration's writes go through even if the stream cannot follow them, and reading it then fails
** until it is resynced. SQLITE_CONSTRAINT under OR FAIL would leave the bad row in the table.
*/
int source_on_trigger(Stream *stream, sqlite3_value **values, sqlite3_int64 *probes, char **error) {
    const StreamDef *def = stream->def;
    const SourceTable *source = source_table(stream);
    int clause = sqlite3_vtab_on_conflict(stream_db(stream));
    Value key[MAX_COLUMNS];
    sqlite3_value *mark = values[def->column_count];
    TRY(refresh_for_write(stream, error));
    *probes =
        source->sound && !source->new_indexes && (clause == SQLITE_REPLACE || source->replaces);
    if (!source->sound)
        return SQLITE_OK;
    ASSERT(def->unique_count > 0);
    for (int i = 0; i < def->unique_count; i++)
        TRY(value_from_sqlite(values[def->columns[def->unique[i]].position], &key[i]));
    Notice notice = notice_of(mark);
    int rc = take_notice(stream, notice, key, notice == NOTICE_NEW ? sqlite3_value_int64(mark) : 0,
                         clause, error);
    return rc == SQLITE_CONSTRAINT && clause == SQLITE_FAIL ? SQLITE_MISMATCH : rc;
}

/* ---- Before a read, and the commit ----------------------------------------------------------- */

typedef enum { UNDER_A_WRITE, BETWEEN_WRITES, AT_COMMIT } Occasion;

/* Where rows may have changed that no note names, only the whole table can tell. */
static int compare_if_lost(Stream *stream, Occasion occasion, char **error) {
    SourceTable *source = source_table(stream);
    SourceNotes *notes = &source->notes;
    if (notes->lost || (notes->unfinished && occasion != UNDER_A_WRITE)) {
        notes->compared = true;
        TRY(source_reconcile(stream, 0, &(int64_t){0}, error));
        notes->lost = false;
        notes->unfinished = occasion == UNDER_A_WRITE;
    }
    if (occasion != AT_COMMIT || !notes->compared || !source->new_indexes)
        return SQLITE_OK;
    return source_make_triggers(stream, &source->entry, source->names, error);
}

/* Under a write, only the innermost frames can have changed since they were last looked at. */
static int follow_notes(Stream *stream, void *argument, char **error) {
    enum { RECENT = 16 };
    Occasion occasion = *(Occasion *)argument;
    SourceTable *source = source_table(stream);
    SourceNotes *notes = &source->notes;
    notes->refreshed = false;
    TRY(refresh_for_write(stream, error));
    notes->refreshed = false;
    if (!source->sound) {
        release_notes(notes, notes->settled);
        return SQLITE_OK;
    }
    if (occasion == UNDER_A_WRITE) {
        size_t top =
            notes->frames.count ? notes->frames.items[notes->frames.count - 1] : notes->count;
        size_t recent =
            notes->count > notes->settled + RECENT ? notes->count - RECENT : notes->settled;
        notes->looked = recent < notes->looked ? recent : notes->looked;
        TRY(look_at_notes(stream, top, top + RECENT < notes->looked ? top + RECENT : notes->looked,
                          error));
    }
    TRY(look_at_open_notes(stream, occasion != UNDER_A_WRITE, error));
    return compare_if_lost(stream, occasion, error);
}

static bool is_writing(sqlite3 *db) {
    for (sqlite3_stmt *each = NULL; (each = sqlite3_next_stmt(db, each));)
        if (sqlite3_stmt_busy(each) && !sqlite3_stmt_readonly(each))
            return true;
    return false;
}

static int follow_stream(Stream *stream, bool commits, char **error) {
    SourceNotes *notes = &source_table(stream)->notes;
    bool exists;
    notice_rollback(notes);
    bool has_notes =
        stream->use == USE_NONE && stream_is_joined(stream) &&
        (notes->count > notes->settled || notes->appending || notes->lost || notes->unfinished);
    if (!has_notes && !(commits && notes->compared))
        return SQLITE_OK;
    TRY(stream_confirm(stream, &exists, error));
    Occasion occasion = commits                         ? AT_COMMIT
                        : is_writing(stream_db(stream)) ? UNDER_A_WRITE
                                                        : BETWEEN_WRITES;
    return exists ? stream_with(stream, USE_WRITE, follow_notes, &occasion, error) : SQLITE_OK;
}

int source_follow_notes(Stream *stream, char **error) {
    return stream && stream->def->source ? follow_stream(stream, false, error) : SQLITE_OK;
}

int source_follow_all(Database *database, bool commits, char **error) {
    for (size_t i = 0; database && i < database->members.count; i++) {
        Stream *stream = &database->members.items[i]->stream;
        if (!stream->def->source || !stream_is_joined(stream))
            continue;
        TRY(follow_stream(stream, commits, error));
        /* Closing the views may have taken idle streams off the list. */
        while (i >= database->members.count || &database->members.items[i]->stream != stream)
            i--;
    }
    return SQLITE_OK;
}

/* Passes a stream that has no source. If `failure` is SQLITE_OK, there is no message either. */
static int fail_unless_sound(Stream *stream, int failure, char **error) {
    if (!stream || !stream->def->source)
        return SQLITE_OK;
    TRY(follow_stream(stream, false, error));
    TRY(source_refresh(stream, error));
    if (failure == SQLITE_OK)
        error_clear(error);
    return source_table(stream)->sound ? SQLITE_OK : failure;
}

int source_require_sound(Stream *stream, char **error) {
    return fail_unless_sound(stream, SQLITE_ERROR, error);
}

int source_check_sound(Stream *stream, char **error) {
    return fail_unless_sound(stream, SQLITE_CORRUPT_VTAB, error);
}

/* ---- Keeping sources and sinks apart --------------------------------------------------------- */

/*
** A sink is written during the commit, when SQLite lets no trigger write to a stream. So neither a
** source nor the stream that follows it can be a sink.
*/

static int refuse_sink(const Stream *stream, const CatalogEntry *table, const char *sink,
                       char **error) {
    if (sqlite3_stricmp(sink, stream_name(stream)) == 0)
        return fail(error, SQLITE_ERROR, "%s has a source, so it cannot be a sink", sink);
    if (table->kind != TABLE_NONE && sqlite3_stricmp(sink, table->name) == 0)
        return fail(error, SQLITE_ERROR,
                    "%s cannot be both a sink and the source of %s; to feed a stream, name the "
                    "stream as the sink",
                    sink, stream_name(stream));
    return SQLITE_OK;
}

/* A view that cannot be read, or whose stream is gone, sends nothing. */
static int check_sink_of_view(const Stream *stream, const CatalogEntry *table, CatalogEntry *view,
                              Arena *arena, char **error) {
    Shadow shadow = catalog_shadow(stream_db(stream), view);
    ViewDef def;
    bool orphaned = true;
    TRY(ignore_damage(catalog_load_definition(shadow.db, view, arena, error), error));
    int rc = view_def_parse(text_of(view->arguments), &def, error);
    if (rc == SQLITE_OK && def.sink.name)
        rc = view_is_orphaned(&shadow, &orphaned, error);
    if (rc == SQLITE_ERROR) {
        error_clear(error);
        rc = SQLITE_OK;
    } else if (rc == SQLITE_OK && !orphaned) {
        rc = refuse_sink(stream, table, def.sink.name, error);
    }
    view_def_free(&def);
    return rc;
}

/* A stream that cannot be opened is left to fail when it is used. */
static int check_sink_against(Connection *connection, const CatalogEntry *entry, const char *sink,
                              Arena *arena, char **error) {
    Stream *stream;
    CatalogEntry table;
    int rc = stream_open(connection, entry, &stream, error);
    if (rc == SQLITE_ERROR || rc == SQLITE_CORRUPT_VTAB) {
        error_clear(error);
        return SQLITE_OK;
    }
    if (rc == SQLITE_OK && stream->def->source &&
        (rc = source_locate(stream, arena, &table, error)) == SQLITE_OK)
        rc = refuse_sink(stream, &table, sink, error);
    stream_release(stream);
    return rc;
}

int source_check_sink(Stream *stream, const char *sink, char **error) {
    Database *database = database_of(stream);
    CatalogEntries streams = {0};
    Arena arena = {0};
    int rc =
        catalog_list(stream_db(stream), database->schema, TABLE_STREAM, &arena, &streams, error);
    for (size_t i = 0; i < streams.count && rc == SQLITE_OK; i++)
        if (catalog_has_source(&streams.items[i]))
            rc = check_sink_against(database->connection, &streams.items[i], sink, &arena, error);
    array_free(&streams);
    arena_free(&arena);
    return rc;
}

/* ---- Attaching and catching up --------------------------------------------------------------- */

static int tie_to_table(Stream *stream, Arena *arena, char **error) {
    CatalogEntry table;
    const char **names;
    TRY(source_locate(stream, arena, &table, error));
    if (table.kind == TABLE_NONE)
        return fail(error, SQLITE_ERROR, "source: no such table: %s", stream->def->source);
    CatalogEntries views = {0};
    int rc = catalog_list(stream_db(stream), table.schema, TABLE_VIEW, arena, &views, error);
    for (size_t i = 0; i < views.count && rc == SQLITE_OK; i++)
        rc = check_sink_of_view(stream, &table, &views.items[i], arena, error);
    array_free(&views);
    TRY(rc);
    TRY(source_find_names(stream, &table, arena, &names, error));
    return source_make_triggers(stream, &table, names, error);
}

int source_attach(Stream *stream, bool keeps_rows, int64_t *count, char **error) {
    Arena arena = {0};
    int rc = tie_to_table(stream, &arena, error);
    int flags = COMPARE_RETRIES | COMPARE_STRICT | (keeps_rows ? COMPARE_KEEPS : 0);
    arena_free(&arena);
    TRY(error_prefix(error, rc, stream_name(stream)));
    TRY(source_require_sound(stream, error));
    if (!stream->def->deferred)
        return source_reconcile(stream, flags, count, error);
    TRY(source_reconcile(stream, flags | COMPARE_QUEUED, count, error));
    TRY(source_schema_changed(stream, true, &(bool){0}, error));
    return source_reconcile(stream, flags, count, error);
}

int source_resync(Stream *stream, void *count, char **error) {
    if (!stream->def->source)
        return fail(error, SQLITE_ERROR, "%s has no source to resync with", stream_name(stream));
    return source_attach(stream, false, count, error);
}

/*
** Nothing of ours sees what another program does to the schema. It may have replaced rows through
** an index that the triggers do not know, and dropped that again. So after any change of schema the
** whole table is compared.
*/
int source_catch_up(Stream *stream, void *count, char **error) {
    SourceTable *source = source_table(stream);
    bool changed;
    if (!stream->def->source)
        return fail(error, SQLITE_ERROR, "%s has no source to catch up with", stream_name(stream));
    TRY(source_require_sound(stream, error));
    if (!stream->def->deferred)
        return SQLITE_OK;
    TRY(source_reconcile(stream, COMPARE_QUEUED | COMPARE_STRICT, count, error));
    TRY(source_schema_changed(stream, false, &changed, error));
    if (!changed)
        return SQLITE_OK;
    TRY(source_reconcile(stream, COMPARE_STRICT, count, error));
    TRY(source->new_indexes ? source_make_triggers(stream, &source->entry, source->names, error)
                            : source_mark(stream, false, error));
    return source_schema_changed(stream, true, &changed, error);
}

int source_look_over(const View *view, char **error) {
    TRY(fail_unless_sound(view->stream, SQLITE_OK, error));
    return fail_unless_sound(view->other, SQLITE_OK, error);
}

static int guard_columns_of(Stream *stream, char **error) {
    bool used[MAX_COLUMNS];
    TRY(fail_unless_sound(stream, SQLITE_OK, error));
    const SourceTable *source = stream ? source_table(stream) : NULL;
    if (!source || !source->sound || !source->has_before)
        return SQLITE_OK;
    TRY(source_find_used(stream, used, error));
    return triggers_guard(stream, &source->entry, source->names, used, error);
}

int source_guard_columns(const View *view, char **error) {
    TRY(guard_columns_of(view->stream, error));
    return guard_columns_of(view->other, error);
}

int source_detach(const Shadow *stream, char **error) {
    TRY(triggers_drop(stream, error));
    return sql_exec(stream->db, error, "DROP TABLE IF EXISTS " QUEUE, stream->schema, stream->name);
}

/* The triggers are named after the stream, so they are made again, if it was sound. */
int source_rename_stream(Stream *stream, const char *name, char **error) {
    const SourceTable *source = source_table(stream);
    TRY(fail_unless_sound(stream, SQLITE_OK, error));
    bool sound = source->sound;
    TRY(triggers_drop(&stream->log.shadow, error));
    if (stream->def->deferred) {
        TRY(triggers_make_queue(stream, error));
        TRY(sql_exec(stream_db(stream), error,
                     "ALTER TABLE " QUEUE " RENAME TO \"%w" QUEUE_SUFFIX "\"", QUEUE_OF(stream),
                     name));
    }
    TRY(shadow_rename(&stream->log.shadow, SHADOW_STREAM, name, error));
    return sound ? source_make_triggers(stream, &source->entry, source->names, error) : SQLITE_OK;
}
