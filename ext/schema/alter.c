/* schema/alter: add_column, alter. */
#include "schema/internal.h"
#include "source/source.h"

/* ---- Add column ------------------------------------------------------------------------------ */

/*
** Adds columns to a stream. A Stream has one definition for life, so this saves the one in hand and
** opens its successor, which takes over its part in the transaction. A rollback undoes the stored
** definition, and that alone decides which of the two is the stream.
*/

/* True for an item of range_alter such as `add country TEXT`. */
static bool is_addition(Tokens item) {
    return item.count > 1 && token_is(item, 0, "ADD");
}

static int append_column(Stream *stream, Tokens item, Arena *arena, sqlite3_str *text,
                         char **error) {
    Column column;
    item = tokens_slice(item, 1 + (item.count > 2 && token_is(item, 1, "COLUMN")), item.count);
    TRY(column_parse(item, arena, &column, error));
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

static int alter_extend(Stream *stream, const Tokens *items, int count, Arena *arena,
                        const char **out, char **error) {
    sqlite3_str *text = sqlite3_str_new(NULL);
    int rc = SQLITE_OK;
    sqlite3_str_appendall(text, stream_def_text(stream->def).data);
    for (int i = 0; i < count && rc == SQLITE_OK; i++)
        rc = append_column(stream, items[i], arena, text, error);
    int finished = arena_finish_text(arena, text, out);
    TRY(rc == SQLITE_OK ? finished : rc);
    StreamDef trial;
    rc = stream_def_parse(text_of(*out), &trial, error);
    stream_def_free(&trial);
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
    stream->part.phase = PHASE_JOINED;
    int rc = transaction_join(successor, error);
    if (rc == SQLITE_OK)
        rc = stream_with(successor, USE_WRITE, take_over, NULL, error);
    stream_release(successor);
    return rc;
}

/* The items are all additions. The stream is entered for writing. */
static int add_columns(Stream *stream, const Tokens *items, int count, char **error) {
    Arena arena = {0};
    const char *definition;
    TRY(source_require_sound(stream, error));
    int rc = alter_extend(stream, items, count, &arena, &definition, error);
    rc = rc == SQLITE_OK ? hand_over(stream, definition, error)
                         : error_prefix(error, rc, stream_name(stream));
    arena_free(&arena);
    return rc;
}

/* ---- Alter ----------------------------------------------------------------------------------- */

/* Changes a stream's settings and columns, and keeps its retention long enough for its views. */

int retention_check(const Stream *stream, const View *view, Wide retention, char **error) {
    const Question *question = view_question(view);
    const TimeScale *scale = &stream->def->scale;
    bool is_other = stream == view->other;
    Wide needed = is_other ? question_other_retention(question) : question_retention(question);
    if (is_unbounded(retention) || retention >= needed)
        return SQLITE_OK;
    const char *hint = is_unbounded(needed) ? question_retention_advice(question) : "";
    return fail(error, SQLITE_ERROR,
                "the view %s needs retention = %s, or expiry would change its results, but %s's is "
                "%s%s%s",
                view->shadow.name, time_scale_describe(scale, needed).text,
                view->other ? stream_name(stream) : "the stream",
                time_scale_describe(scale, retention).text, *hint ? "; " : "", hint);
}

static int change_settings(Stream *stream, void *argument, char **error) {
    const Settings *settings = argument;
    const ViewWriters *writers = &member_of(stream)->writers;
    for (size_t i = 0; i < writers->count; i++)
        TRY(retention_check(stream, &writers->items[i]->view, settings->retention, error));
    stream->settings = *settings;
    stream_move_line(stream);
    TRY(stream_trim_dropped(stream, error));
    TRY(stream_revise(stream, error));
    return log_write_settings(&stream->log, settings, error);
}

static int alter_alter(Stream *stream, void *argument, char **error) {
    const Definition *changes = argument;
    Settings settings = stream->settings;
    TRY(settings_parse(changes, &stream->def->scale, &settings, error));
    TRY(view_writers_with(stream, change_settings, &settings, error));
    return changes->item_count ? add_columns(stream, changes->items, changes->item_count, error)
                               : SQLITE_OK;
}

static int parse_changes(Text text, Arena *arena, Definition *out, char **error) {
    TRY(definition_parse(text, IN_ALTER, arena, out, error));
    for (int i = 0; i < out->item_count; i++)
        if (!is_addition(out->items[i]))
            return fail(error, SQLITE_ERROR,
                        "%.*s cannot be changed; expected name = value, or add and a column",
                        TEXT_ARGS(tokens_text(out->items[i])));
    return SQLITE_OK;
}

int alter_stream(Stream *stream, Text changes, char **error) {
    Definition definition;
    Arena arena = {0};
    int rc = parse_changes(changes, &arena, &definition, error);
    if (rc == SQLITE_OK)
        rc = transaction_command(stream, (Command){alter_alter, &definition}, error);
    /* It has a successor now, so whatever still holds it must find that out. */
    if (rc == SQLITE_OK && definition.item_count)
        stream->freshness.trust = TRUST_NONE;
    arena_free(&arena);
    return rc;
}
