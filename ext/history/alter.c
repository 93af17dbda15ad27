/*
** range_alter on a stream: changes its settings, and adds and drops columns.
**
** A Stream has one definition for life. So a change of columns saves the one in hand and opens its
** successor, which takes over its part in the transaction. A rollback undoes the stored definition,
** and that alone decides which of the two is the stream.
**
** A record may end early, so adding a column rewrites nothing. Dropping one takes its value out of
** every record: in the log, among the dropped rows, and among the rows that views keep.
*/
#include "history/internal.h"
#include "query/query.h"
#include "schema/schema.h"
#include "source/source.h"

/* ---- The items of range_alter ---------------------------------------------------------------- */

static bool is_change(Tokens item, const char *verb) {
    return item.count > 1 && token_is(item, 0, verb);
}

int changes_parse(Text text, Place place, Changes *out, char **error) {
    Definition *options = &out->options;
    TRY(definition_parse(text, place, &out->arena, options, error));
    out->added = arena_items(&out->arena, (size_t)options->item_count + 1, sizeof *out->added);
    out->dropped = arena_items(&out->arena, (size_t)options->item_count + 1, sizeof *out->dropped);
    if (!out->added || !out->dropped)
        return SQLITE_NOMEM;
    for (int i = 0; i < options->item_count; i++) {
        Tokens item = options->items[i];
        bool says_column = item.count > 2 && token_is(item, 1, "COLUMN") &&
                           (place == IN_ALTER || is_change(item, "DROP"));
        Tokens rest = tokens_slice(item, 1 + says_column, item.count);
        if (is_change(item, "ADD"))
            out->added[out->added_count++] = rest;
        else if (is_change(item, "DROP"))
            out->dropped[out->dropped_count++] =
                rest.count == 1 ? rest.items[0].value : tokens_text(rest);
        else
            return fail(error, SQLITE_ERROR,
                        "%.*s cannot be changed; expected name = value, or add or drop and %s",
                        TEXT_ARGS(tokens_text(item)), place == IN_ALTER ? "a column" : "an output");
    }
    return SQLITE_OK;
}

bool changes_drop(const Changes *changes, const char *name) {
    for (int i = 0; i < changes->dropped_count; i++)
        if (text_is(changes->dropped[i], name))
            return true;
    return false;
}

/* Without a program, any mention of the name has to count. */
int drop_column_of_view(ViewWriter *writer, const StreamDef *def, Text name, char **error) {
    const Question *question = view_question(&writer->view);
    int column = columns_find(def->columns, def->column_count, name);
    if (column == NO_COLUMN)
        return SQLITE_OK;
    TRY(compile_if_possible(writer, error));
    if (column < def->key_count || (writer->compiled ? program_reads(&writer->program, def, column)
                                                     : outputs_read(&question->outputs, name)))
        return fail(error, SQLITE_ERROR, "%.*s cannot be dropped, as the view %s uses it",
                    TEXT_ARGS(name), writer->view.shadow.name);
    return def == question->members ? kept_drop_column(writer, column, error) : SQLITE_OK;
}

/* ---- Dropping columns ------------------------------------------------------------------------ */

typedef struct {
    Rewrite rewrite;
    Changes changes;
    int columns[MAX_COLUMNS]; /* those that go, from the last in a record to the first */
    int count;
    Bytes room[2];
} Altering;

static int check_droppable(const StreamDef *def, Text name, char **error) {
    int column = columns_find(def->columns, def->column_count, name);
    if (column == NO_COLUMN)
        return fail(error, SQLITE_ERROR, "no such column: %.*s", TEXT_ARGS(name));
    bool is_unique = false;
    for (int i = 0; i < def->unique_count; i++)
        is_unique |= def->unique[i] == column;
    const char *option = column < def->key_count         ? "key"
                         : is_unique                     ? "unique"
                         : column < def->shown_count     ? "time"
                         : def->columns[column].required ? "require"
                                                         : NULL;
    return option ? fail(error, SQLITE_ERROR, "%.*s cannot be dropped, as the option %s names it",
                         TEXT_ARGS(name), option)
                  : SQLITE_OK;
}

/* A definition of the stream without the columns that go. A view's may lack the last few. */
static int without_dropped(Changes *changes, const StreamDef *def, const char **out, char **error) {
    Definition definition;
    int count = 0;
    TRY(definition_parse(stream_def_text(def), IN_STREAM, &changes->arena, &definition, error));
    for (int i = 0; i < definition.item_count; i++)
        if (!changes_drop(changes, definition.items[i].items[0].value.data))
            definition.items[count++] = definition.items[i];
    definition.item_count = count;
    sqlite3_str *text = sqlite3_str_new(NULL);
    definition_write(&definition, text);
    return arena_finish_text(&changes->arena, text, out);
}

/* The other columns keep their order under any key, so the last goes first there too. */
static int drop_from_view(Altering *altering, ViewWriter *writer, char **error) {
    View *view = &writer->view;
    const Question *question = view_question(view);
    const Stream *stream = altering->rewrite.stream;
    bool is_own = view->stream == stream;
    for (int i = 0; i < altering->count && !view->source; i++)
        TRY(drop_column_of_view(writer, is_own ? question->rows : question->members,
                                text_of(stream->def->columns[altering->columns[i]].name), error));
    Parent *parent = is_own ? &view->origin.stream : &view->origin.other;
    const char *text;
    TRY(without_dropped(&altering->changes, is_own ? view->stream_def : view->other_def, &text,
                        error));
    TRY(bytes_assign(&parent->definition, string_bytes(text)));
    return origin_save(&view->origin, &view->shadow, error);
}

/* A dropped row has a value for every column, and a record has none for an implied time. */
static int remove_values(Altering *altering, bool is_record, Slice *values) {
    const StreamDef *def = altering->rewrite.stream->def;
    for (int i = 0; i < altering->count; i++) {
        int column = altering->columns[i];
        Bytes *room = &altering->room[i % 2];
        TRY(values_remove(*values, is_record ? record_index(def, column) : column, room));
        *values = bytes_slice(room);
    }
    return SQLITE_OK;
}

static int shorten_entry(Rewrite *rewrite, Row *entry, bool *keep) {
    Slice record = row_record(entry);
    *keep = true;
    TRY(remove_values((Altering *)rewrite, true, &record));
    return rewrite_replace(rewrite, entry, record);
}

static int shorten_dropped(void *context, Entry *entry, bool *keep) {
    Altering *altering = context;
    Bytes *body = &altering->room[altering->count % 2];
    Dropped dropped;
    *keep = true;
    if (!dropped_decode(entry, &dropped))
        return SQLITE_CORRUPT_VTAB;
    Slice start = {entry->body.data, entry->body.size - dropped.values.size};
    TRY(remove_values(altering, false, &dropped.values));
    TRY(bytes_assign(body, start));
    TRY(bytes_append(body, dropped.values));
    entry->body = bytes_slice(body);
    return SQLITE_OK;
}

/* No result changes, as no view uses the columns. */
static int drop_columns(Stream *stream, void *argument, char **error) {
    Altering *altering = argument;
    const StreamDef *def = stream->def;
    const ViewWriters *writers = writers_of(stream);
    for (int column = def->column_count; column-- > 0;)
        if (changes_drop(&altering->changes, def->columns[column].name))
            altering->columns[altering->count++] = column;
    TRY(rewrite_start(&altering->rewrite));
    for (size_t i = 0; i < writers->count; i++)
        TRY(drop_from_view(altering, writers->items[i], error));
    TRY(rewrite_log(&altering->rewrite, shorten_entry));
    TRY(blocks_filter(&stream->log.dropped, 1, HEAD_ID, shorten_dropped, altering, error));
    TRY(stream_rewrite_history(stream, error));
    return stream_scrub(stream, error);
}

/* ---- The new definition ---------------------------------------------------------------------- */

static int append_column(Stream *stream, Changes *changes, Tokens item, sqlite3_str *text,
                         char **error) {
    Column column;
    TRY(column_parse(item, &changes->arena, &column, error));
    if (changes_drop(changes, column.name))
        return fail(error, SQLITE_ERROR, "%s cannot be dropped and added in one call", column.name);
    sqlite3_str_appendall(text, ", ");
    if (stream->def->source)
        return source_declare_column(stream_db(stream), &member_of(stream)->source.entry, item,
                                     text, error);
    if (column.not_null)
        return fail(error, SQLITE_ERROR, "%s cannot be NOT NULL, as older rows have NULL there",
                    column.name);
    sqlite3_str_appendf(text, "%.*s", TEXT_ARGS(tokens_text(item)));
    return SQLITE_OK;
}

static int change_definition(Stream *stream, Changes *changes, const char **out, char **error) {
    for (int i = 0; i < changes->dropped_count; i++)
        TRY(check_droppable(stream->def, changes->dropped[i], error));
    TRY(without_dropped(changes, stream->def, out, error));
    sqlite3_str *text = sqlite3_str_new(NULL);
    sqlite3_str_appendall(text, *out);
    int rc = SQLITE_OK;
    for (int i = 0; i < changes->added_count && rc == SQLITE_OK; i++)
        rc = append_column(stream, changes, changes->added[i], text, error);
    int finished = arena_finish_text(&changes->arena, text, out);
    TRY(rc == SQLITE_OK ? finished : rc);
    const StreamDef *trial;
    rc = catalog_share_definition(&database_of(stream)->connection->definitions,
                                  &stream->log.shadow, stream->id, text_of(*out), &trial, error);
    stream_def_release(trial);
    return rc;
}

static int take_over(Stream *successor, void *unused, char **error) {
    (void)unused;
    stream_touch(successor);
    return successor->def->source ? source_attach(successor, true, &(int64_t){0}, error)
                                  : SQLITE_OK;
}

static int hand_over(Stream *stream, const char *definition, char **error) {
    Connection *connection = database_of(stream)->connection;
    const Shadow *shadow = &stream->log.shadow;
    Stream *successor;
    TRY(schema_close_views(connection, shadow, error));
    TRY(stream_save(stream, error));
    TRY(catalog_store_definition(shadow, definition, error));
    TRY(shadow_force_reconnect(shadow, error));
    CatalogEntry entry = {TABLE_STREAM, shadow->schema, shadow->name, definition, .id = stream->id};
    TRY(stream_open(connection, &entry, &successor, error));
    int rc = stream_mark_finished(stream, error);
    if (rc == SQLITE_OK)
        rc = transaction_join(successor, error);
    if (rc == SQLITE_OK)
        rc = stream_with(successor, USE_WRITE, take_over, NULL, error);
    stream_release(successor);
    return rc;
}

/* A cursor would read the shorter records by the definition that it was opened with. */
static int change_columns(Stream *stream, Altering *altering, char **error) {
    Database *database = database_of(stream);
    const char *definition;
    TRY(source_require_sound(stream, error));
    int rc = change_definition(stream, &altering->changes, &definition, error);
    if (rc == SQLITE_OK && altering->changes.dropped_count) {
        TRY(refuse_if_read(stream, stream_name(stream), true, error));
        database_close_views(database); /* so that their origins are read afresh */
        rc = rewrite_with(stream, &altering->rewrite, drop_columns, error);
        database_close_views(database); /* their origins have changed, even after a failure */
    }
    return rc == SQLITE_OK ? hand_over(stream, definition, error)
                           : error_prefix(error, rc, stream_name(stream));
}

/* ---- Settings -------------------------------------------------------------------------------- */

static int change_settings(Stream *stream, void *argument, char **error) {
    const Settings *settings = argument;
    const ViewWriters *writers = writers_of(stream);
    for (size_t i = 0; i < writers->count; i++)
        TRY(retention_check(stream, &writers->items[i]->view, settings->retention, error));
    stream->settings = *settings;
    stream_move_line(stream);
    TRY(stream_trim_dropped(stream, error));
    TRY(stream_revise(stream, error));
    return log_write_settings(&stream->log, settings, error);
}

static int renew_zone(Stream *stream, const Definition *changes, char **error) {
    Tokens value = changes->options[OPTION_TIME_ZONE];
    const StoredZone *zone = stream->def->zone;
    Text name = text_trim(value.count == 1 ? value.items[0].value : tokens_text(value));
    if (!zone || !text_is(name, zone->name))
        return option_fail(
            changes, OPTION_TIME_ZONE,
            "a stream's zone cannot be changed; name its own, to take the system's rules for it",
            error);
    return upgrade_zone(stream, error);
}

static int apply_changes(Stream *stream, void *argument, char **error) {
    Altering *altering = argument;
    const Definition *options = &altering->changes.options;
    Settings settings = stream->settings;
    TRY(settings_parse(options, &stream->def->scale, &settings, error));
    if (option_given(options, OPTION_TIME_ZONE))
        TRY(renew_zone(stream, options, error));
    TRY(view_writers_with(stream, change_settings, &settings, error));
    return options->item_count ? change_columns(stream, altering, error) : SQLITE_OK;
}

int alter_stream(Stream *stream, Text changes, char **error) {
    Altering altering = {0};
    int rc = changes_parse(changes, IN_ALTER, &altering.changes, error);
    if (rc == SQLITE_OK)
        rc = transaction_command(stream, (Command){apply_changes, &altering}, error);
    /* It has a successor now, so whatever still holds it must find that out. */
    if (rc == SQLITE_OK && altering.changes.options.item_count)
        stream_invalidate(stream);
    array_free(&altering.room[0]);
    array_free(&altering.room[1]);
    arena_free(&altering.changes.arena);
    return rc;
}
