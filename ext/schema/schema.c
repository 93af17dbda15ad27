/*
** Creates, renames and drops streams and views, and orphans the views of one that is dropped.
**
** A new view is filled from its stream's retained rows inside a Command on that stream. An orphaned
** view keeps its results, and no longer changes. It would look like a live view of any new stream
** with the old one's name, so it reserves that name until it is itself renamed or dropped.
*/
#include "schema/schema.h"
#include "query/query.h"
#include "source/source.h"

int schema_close_views(Connection *connection, const Shadow *changing, char **error) {
    Database *database = database_find(connection, changing->schema);
    if (database && database->busy)
        return fail(error, SQLITE_LOCKED, "%s is in use", changing->name);
    if (database)
        database_close_views(database);
    return SQLITE_OK;
}

/* ---- What a view needs to be kept ------------------------------------------------------------ */

int retention_check(const Stream *stream, const View *view, Wide retention, char **error) {
    const Question *question = view_question(view);
    const TimeScale *scale = &stream->def->scale;
    bool is_other = stream == view->other;
    Wide needed = is_other ? question_other_retention(question) : question_retention(question);
    if (view->source || is_unbounded(retention) || retention >= needed)
        return SQLITE_OK;
    const char *hint = is_unbounded(needed) ? question_retention_advice(question) : "";
    return fail(error, SQLITE_ERROR,
                "the view %s needs retention = %s, or expiry would change its results, but %s's is "
                "%s%s%s",
                view->shadow.name, time_scale_describe(scale, needed).text,
                view->other ? stream_name(stream) : "the stream",
                time_scale_describe(scale, retention).text, *hint ? "; " : "", hint);
}

int keep_check(const View *layer, Wide keep, char **error) {
    const TimeScale *scale = &layer->stream_def->scale;
    Wide needed = question_keep_needed(view_question(layer));
    if (is_unbounded(keep) || keep >= needed)
        return SQLITE_OK;
    if (is_unbounded(needed))
        return fail(error, SQLITE_ERROR,
                    "the view %s needs keep_results = true on %s, as there is no limit to how long "
                    "it may need a result; bound every range in time, and build on no join and on "
                    "no sessions without a size",
                    layer->shadow.name, layer->source->shadow.name);
    return fail(error, SQLITE_ERROR,
                "the view %s needs keep_results = %s on %s, or removal would change its results",
                layer->shadow.name, time_scale_describe(scale, wide_max(needed, 2)).text,
                layer->source->shadow.name);
}

/* ---- Checking a sink ------------------------------------------------------------------------- */

/* The form in which a column of a view holds a time. */
typedef enum {
    SENT_COMPUTED, /* by an expression, which may have converted it for the sink */
    SENT_AS_GIVEN, /* the time column, spelled as each row was */
    SENT_WRITTEN,  /* a bound of a window */
    SENT_IN_STEPS, /* _time or _end */
} SentTime;

/* The column whose value an output passes on unchanged, as `t` and `max(t)` do; or "". */
static const char *column_passed_on(Tokens output) {
    if (output.count == 4 && token_among(output, 0, "min max first last"))
        output = tokens_inside(output, 1);
    return output.count == 1 && token_is_name(output, 0) ? output.items[0].value.data : "";
}

static SentTime sent_time(const View *view, const char *column) {
    const StreamDef *def = view->stream_def;
    for (int i = 0; i < view->def.outputs.count; i++)
        if (sqlite3_stricmp(column, view->def.outputs.items[i].name) == 0) {
            column = column_passed_on(view->def.outputs.items[i].expression);
            break;
        }
    Text name = text_of(column);
    if (text_is(name, "_time") || text_is(name, "_end"))
        return SENT_IN_STEPS;
    if ((view_question(view)->anchors->has_bounds || view_question(view)->rows->has_bounds) &&
        (text_is(name, "window_start") || text_is(name, "window_end")))
        return SENT_WRITTEN;
    return text_is(name, def->columns[def->time].name) ? SENT_AS_GIVEN : SENT_COMPUTED;
}

/* Numbers with no unit are taken to be in the unit of the other stream. */
static bool is_same_instant(const TimeScale *from, int64_t sent, const TimeScale *to,
                            int64_t read) {
    Wide from_step = time_scale_step(from), to_step = time_scale_step(to);
    return !from_step || !to_step || sent * from_step == read * to_step;
}

/* Takes the result of reading a time. One that is refused is no error here, but is not the same. */
static int unless_refused(int rc, bool *same, char **error) {
    if (rc != SQLITE_CONSTRAINT)
        return rc;
    error_clear(error);
    *same = false;
    return SQLITE_OK;
}

/* Gives the sink a value that stands for this time, just as an INSERT would. */
static int try_value(const TimeScale *from, int64_t time, Value value, const Stream *sink,
                     bool *same, char **error) {
    sqlite3_stmt *echo = NULL;
    int64_t read = 0;
    TRY(sql_prepare(stream_db(sink), &echo, error, "SELECT ?1"));
    int rc = value_bind(echo, 1, &value);
    if (rc == SQLITE_OK)
        rc = sql_step(echo, &(bool){false}, error);
    if (rc == SQLITE_OK)
        rc = admit_time(sink->def, stream_name(sink), sqlite3_column_value(echo, 0), &(Value){0},
                        &read, error);
    sqlite3_finalize(echo);
    *same = is_same_instant(from, time, &sink->def->scale, read);
    return unless_refused(rc, same, error);
}

/* A stream with no time_format reads a year, month and day in that order by itself. */
static bool reads_format(const TimeScale *to, const char *format) {
    if (!format || !to->format)
        return !to->format && (!format || strncmp(format, "%Y-%m-%d", 8) == 0);
    return strcmp(format, to->format) == 0;
}

/* Text that goes on as it was given may name no zone, so both must put it in the same one. */
static int try_local_text(TimeScale from, TimeScale to, const char *text, bool *same,
                          char **error) {
    Value value = value_string(VALUE_TEXT, text_of(text));
    int64_t sent = 0, read = 0;
    *same = reads_format(&to, from.format) &&
            (!from.unit || (from.unit == to.unit && from.days == to.days)) &&
            (from.repeated_hour == REPEATED_ERROR || from.repeated_hour == to.repeated_hour);
    from.format = to.format = NULL;
    int rc = time_scale_read(&from, &value, &sent, error);
    if (rc == SQLITE_OK)
        rc = time_scale_read(&to, &value, &read, error);
    *same &= is_same_instant(&from, sent, &to, read);
    return unless_refused(rc, same, error);
}

/* Tries a day in January and one in July, since two zones may agree for half of the year. */
static int check_sink_time(const View *view, const Stream *sink, char **error) {
    static const struct {
        const char *text;
        int64_t seconds;
    } DAYS[] = {{"2024-01-15 00:00:00", 1705276800}, {"2024-07-15 00:00:00", 1721001600}};
    const TimeScale *from = &view->stream_def->scale;
    const char *column = sink->def->columns[sink->def->time].name;
    SentTime form = sent_time(view, column);
    int64_t step = time_scale_step(from);
    bool same = true;
    for (size_t i = 0; i < COUNT_OF(DAYS) && same && form != SENT_COMPUTED; i++) {
        char room[TIME_TEXT_BYTES];
        int64_t time = step ? DAYS[i].seconds * 1000000000 / step : 0;
        Value value =
            form == SENT_IN_STEPS ? value_integer(time) : time_scale_write(from, time, room);
        TRY(form == SENT_AS_GIVEN && from->kind == SCALE_CALENDAR
                ? try_local_text(*from, sink->def->scale, DAYS[i].text, &same, error)
                : try_value(from, time, value, sink, &same, error));
    }
    return same ? SQLITE_OK
                : fail(error, SQLITE_ERROR,
                       "%s.%s would misread the times of %s; give it the type, unit, time_zone, "
                       "time_format and repeated_hour that they are sent in",
                       stream_name(sink), column, stream_name(view->stream));
}

static bool view_fills(const View *view, const char *column) {
    bool found = sqlite3_stricmp(column, "op") == 0 || sqlite3_stricmp(column, "anchor") == 0;
    for (int i = 0; i < view_column_count(view); i++)
        found |= sqlite3_stricmp(column, view_column_name(view, i)) == 0;
    return found;
}

/* Refuses a sink that is a stream, if that makes a cycle or would misread the results. */
static int check_stream_sink(const View *view, Stream *sink, char **error) {
    TRY(chain_refuse_cycle(sink, error));
    for (int i = 0; i < sink->def->column_count; i++) {
        const char *column = sink->def->columns[i].name;
        if (!view_fills(view, column))
            return fail(error, SQLITE_ERROR,
                        "%s.%s matches no column of the view; to leave it empty, add NULL AS %s",
                        stream_name(sink), column, column);
    }
    return check_sink_time(view, sink, error);
}

int view_adopt_sink(ViewWriter *writer, char **error) {
    const View *view = &writer->view;
    const char *schema = view->def.sink.schema;
    if (schema && sqlite3_stricmp(schema, view->shadow.schema) != 0)
        return fail(error, SQLITE_ERROR, "the sink must be in the same database as the view");
    TRY(error_prefix(error, source_check_sink(view->stream, view->def.sink.name, error), "sink"));
    int rc = sink_open(&writer->sink, view, error);
    sink_pause(&writer->sink);
    if (rc != SQLITE_OK || !writer->sink.stream)
        return rc;
    TRY(error_prefix(error, check_stream_sink(view, writer->sink.stream, error), "sink"));
    return transaction_join(writer->sink.stream, error);
}

/* ---- Creating a view ------------------------------------------------------------------------- */

static int refuse_stream_name(sqlite3 *db, TableName name, const char *role, Arena *arena,
                              char **error) {
    CatalogEntry found;
    TRY(catalog_find(db, name.schema, name.name, arena, &found, error));
    if (found.kind == TABLE_NONE)
        return fail(error, SQLITE_ERROR, "%sno such stream: %s", role, name.name);
    if (found.kind == TABLE_VIEW && !*role)
        return fail(error, SQLITE_ERROR, "a view must be in the same database as its source, %s.%s",
                    found.schema, found.name);
    if (found.kind != TABLE_STREAM)
        return fail(error, SQLITE_ERROR, "%s%s is not a stream%s", role, name.name,
                    *role ? "" : "; range_over() can read it");
    return fail(error, SQLITE_ERROR, "%sa view must be in the same database as its stream, %s.%s",
                role, found.schema, found.name);
}

int stream_open_named(Connection *connection, const char *schema, TableName name, const char *role,
                      Stream **out, char **error) {
    Arena arena = {0};
    CatalogEntry entry;
    int rc = catalog_find(connection->host.db, schema, name.name, &arena, &entry, error);
    bool elsewhere = name.schema && sqlite3_stricmp(name.schema, schema) != 0;
    if (rc == SQLITE_OK)
        rc = entry.kind == TABLE_STREAM && !elsewhere
                 ? stream_open(connection, &entry, out, error)
                 : refuse_stream_name(connection->host.db, name, role, &arena, error);
    arena_free(&arena);
    return rc;
}

int describe_parent(const Stream *stream, Parent *parent) {
    parent->id = stream->id;
    return bytes_assign(&parent->definition, text_bytes(stream_def_text(stream->def)));
}

static int define_on_streams(View *view, Connection *connection, const CatalogEntry *entry,
                             char **error) {
    Stream *own;
    TRY(stream_open_named(connection, entry->schema, view->def.stream, "", &own, error));
    view_set_streams(view, own, NULL);
    TRY(describe_parent(view->stream, &view->origin.stream));
    if (view->def.other.name) {
        TRY(stream_open_named(connection, entry->schema, view->def.other, "from: ", &view->other,
                              error));
        TRY(describe_parent(view->other, &view->origin.other));
    }
    return SQLITE_OK;
}

/* The holds that the source takes on its streams pass to the layer. */
static int define_on_view(View *view, Connection *connection, const CatalogEntry *source,
                          char **error) {
    TRY(view_stand_on(view, source, &connection->definitions, error));
    TRY(view_attach(view->source, connection, error));
    view_set_streams(view, view->source->stream, view->source->other);
    return view->stream
               ? SQLITE_OK
               : fail(error, SQLITE_ERROR,
                      "%s is orphaned, and no longer changes; range_over() can read it as a table",
                      source->name);
}

int view_define(View *view, Connection *connection, const CatalogEntry *entry, char **error) {
    Meanings meanings;
    CatalogEntry source;
    TRY(view_init(view, connection->host.db, entry, error));
    TableName name = view->def.stream;
    TRY(catalog_find(connection->host.db, entry->schema, name.name, &view->def.arena, &source,
                     error));
    if (source.kind == TABLE_VIEW && sqlite3_stricmp(name.name, entry->name) == 0)
        return fail(error, SQLITE_ERROR, "no such stream or view: %s", name.name);
    bool on_view = source.kind == TABLE_VIEW &&
                   (!name.schema || sqlite3_stricmp(name.schema, entry->schema) == 0);
    TRY(on_view ? define_on_view(view, connection, &source, error)
                : define_on_streams(view, connection, entry, error));
    TRY(meanings_find(&connection->host, &view->def.outputs, &view->def.arena, &meanings, error));
    view->origin.format = view->origin.made_in = FORMAT_VERSION;
    TRY(bytes_assign(&view->origin.builtins, string_bytes(meanings.builtins)));
    return view_resolve(view, &connection->definitions, error);
}

int view_check_outputs(ViewWriter *writer, char **error) {
    const View *view = &writer->view;
    TRY(view_writer_compile(writer, view->stream->host, error));
    TRY(source_check_outputs(view->stream, view_question(view), error));
    TRY(source_check_outputs(view->other, view_question(view), error));
    return view->source
               ? program_check_source(&writer->program, view->source, true, error)
               : program_check_access(&writer->program, view->stream, view->other, true, error);
}

static int fill_new_view(Stream *stream, void *name, char **error) {
    ViewWriter *writer;
    TRY(view_writers_find(stream, name, &writer, error));
    writer->view.def.question.stored = false;
    if (view_has_sink(&writer->view))
        TRY(view_adopt_sink(writer, error));
    TRY(view_check_outputs(writer, error));
    return view_writer_with_partner(writer, stream, view_backfill, error);
}

/* The other views are updated first, while the new one has no shadow tables and is not listed. */
static int prepare_parent(Stream *stream, void *argument, char **error) {
    View *view = argument;
    Parent *parent = stream == view->other ? &view->origin.other : &view->origin.stream;
    TRY(retention_check(stream, view, stream->settings.retention, error));
    TRY(stream_revise(stream, error)); /* so that the head notes which SQLite fills the view */
    TRY(stream_apply(stream, error));
    parent->least_time = view->source ? INT64_MIN : head_least_time(&stream->head);
    return SQLITE_OK;
}

/* If the other stream of a join may have had entries past the cutoff, assume that it just has. */
static Progress first_progress(const View *view) {
    const Stream *other = view->other;
    if (view->source)
        return layer_first_progress(view);
    bool on_time = !other || (other->head.corrections == 0 &&
                              view_question(view)->life.cutoff >= other->def->grace);
    return (Progress){.late_clock = on_time ? NO_CLOCK : other->head.clock};
}

static int create_view_tables(Stream *stream, void *argument, char **error) {
    View *view = argument;
    Connection *connection = database_of(stream)->connection;
    TRY(schema_close_views(connection, &view->shadow, error));
    TRY(source_look_over(view, error));
    TRY(prepare_parent(stream, view, error));
    if (view->other)
        TRY(partner_write(stream, view->other, prepare_parent, view, error));
    if (view->source) {
        TRY(keep_check(view, view_question(view->source)->life.keep, error));
        TRY(view_give_identity(&view->source->shadow, &view->origin.source, error));
    }
    Progress progress = first_progress(view);
    TRY(shadow_create(&view->shadow, SHADOW_VIEW, view_indexes(view).text, error));
    TRY(origin_save(&view->origin, &view->shadow, error));
    TRY(tally_save(&(Tally){0}, &view->shadow, error));
    if (view_has_progress(view))
        TRY(progress_save(&progress, &view->shadow, error));
    TRY(schema_close_views(connection, &view->shadow, error));
    int rc = view_writers_with(stream, fill_new_view, view->shadow.name, error);
    if (rc == SQLITE_OK)
        rc = source_guard_columns(view, error);
    if (rc != SQLITE_OK) /* the new view is about to be rolled back */
        database_close_views(database_of(stream));
    return rc;
}

int view_create(View *view, char **error) {
    return transaction_command(view->stream, (Command){create_view_tables, view}, error);
}

/* ---- Orphaning ------------------------------------------------------------------------------- */

/* A view's record of the names that it reserves, each followed by a zero byte. */
#define RESERVED_RECORD "reserved"

/* Reads everything that updating the view might. */
static int read_whole_view(ViewWriter *writer, char **error) {
    View *view = &writer->view;
    ResultCursor cursor = result_cursor(view);
    Tally tally = {0};
    Result result;
    int rc = tally_load(&tally, &view->shadow, error);
    if (rc == SQLITE_OK && view_has_progress(view))
        rc = progress_load(&(Progress){0}, &view->shadow, error);
    while (rc == SQLITE_OK && (rc = results_next(&cursor, &result, error)) == SQLITE_OK &&
           result.at.id)
        continue;
    array_free(&tally.last_error);
    results_close(&cursor);
    return rc;
}

/* A stream's views are updated together, so a damaged one would keep new rows from them all. */
static int leave_out_damaged(Stream *stream, char **error) {
    ViewWriters *writers = writers_of(stream);
    size_t kept = 0;
    for (size_t i = 0; i < writers->count; i++) {
        ViewWriter *writer = writers->items[i];
        const Stream *partner = view_writer_partner(writer, stream);
        bool has_work = stream_is_joined(stream) || (partner && stream_is_joined(partner));
        int rc =
            has_work ? view_writer_with_partner(writer, stream, read_whole_view, error) : SQLITE_OK;
        if (rc == SQLITE_OK)
            writers->items[kept++] = writer;
        TRY(ignore_damage(rc, error));
    }
    writers->count = kept;
    return SQLITE_OK;
}

static int orphan_view(ViewWriter *writer, char **error) {
    TRY(config_save_zone(&writer->view.shadow, writer->view.stream_def->zone, error));
    TRY(kept_erase(&writer->view.shadow, error));
    return sweep(writer, SWEEP_ORPHAN, error);
}

/* A damaged view is not marked as orphaned, and so goes on reading as damaged. */
static int orphan_each_view(Stream *stream, void *unused, char **error) {
    (void)unused;
    const ViewWriters *writers = writers_of(stream);
    if (stream->head.outdated)
        TRY(upgrade_views(stream, error));
    TRY(leave_out_damaged(stream, error));
    TRY(commit_stream(stream, error));
    for (size_t i = 0; i < writers->count; i++)
        TRY(ignore_damage(view_writer_with_partner(writers->items[i], stream, orphan_view, error),
                          error));
    return SQLITE_OK;
}

/* A join must first have its other stream's new rows. */
static int finish_views(Stream *stream, void *unused, char **error) {
    (void)unused;
    const ViewWriters *writers = writers_of(stream);
    for (size_t i = 0; i < writers->count; i++) {
        Stream *partner = view_writer_partner(writers->items[i], stream);
        if (partner)
            TRY(ignore_damage(stream_apply_for_reader(partner, error), error));
    }
    return stream_with(stream, USE_WRITE, orphan_each_view, NULL, error);
}

/* As view_writers_with(), but passes over views too damaged to open, and then closes them all. */
static int with_sound_views(Stream *stream, StreamWork work, void *argument, char **error) {
    member_of(stream)->being_dropped = true;
    int rc = view_writers_with(stream, work, argument, error);
    member_of(stream)->being_dropped = false;
    database_close_views(database_of(stream));
    return rc;
}

bool view_stands_on(const View *view, const char *name) {
    return view->source && (sqlite3_stricmp(view->source->shadow.name, name) == 0 ||
                            view_stands_on(view->source, name));
}

static int send_and_orphan(ViewWriter *writer, char **error) {
    if (view_has_sink(&writer->view) && stream_is_joined(writer->view.stream))
        TRY(commit_send(writer, error));
    TRY(config_put(&writer->view.shadow, RESERVED_RECORD, (Slice){0}, error));
    return orphan_view(writer, error);
}

/* From the top down, since a layer's statuses may depend on the results below it. */
static int orphan_each_layer(Stream *stream, void *name, char **error) {
    const ViewWriters *writers = writers_of(stream);
    for (size_t i = writers->count; i-- > 0;)
        if (view_stands_on(&writers->items[i]->view, name))
            TRY(ignore_damage(
                view_writer_with_partner(writers->items[i], stream, send_and_orphan, error),
                error));
    return SQLITE_OK;
}

static int finish_layers(Stream *stream, void *argument, char **error) {
    View *view = argument;
    if (view->other)
        TRY(stream_apply_for_reader(view->other, error));
    TRY(stream_apply_for_reader(stream, error));
    return stream_with(stream, USE_WRITE, orphan_each_layer, view->shadow.name, error);
}

/* The view has left sqlite_schema, but is listed once more, to pass on its last changes. */
static int orphan_layers(Connection *connection, View *view, char **error) {
    uint64_t identity;
    TRY(view_load_identity(&view->shadow, &identity, error));
    if (identity)
        TRY(view_attach(view, connection, error));
    if (!identity || !view->stream)
        return SQLITE_OK;
    CatalogEntry entry = {TABLE_VIEW, view->shadow.schema, view->shadow.name, view->arguments,
                          .id = view->stream->id};
    connection->definitions.dropping = &entry;
    connection->orphanings++;
    int rc = with_sound_views(view->stream, finish_layers, view, error);
    connection->definitions.dropping = NULL;
    return rc;
}

/* ---- Reserved names -------------------------------------------------------------------------- */

static int append_name(Bytes *names, const char *name) {
    return name ? bytes_append(names, (Slice){(const uint8_t *)name, strlen(name) + 1}) : SQLITE_OK;
}

static int reserve_name(const Shadow *view, const CatalogEntry *entry, void *name, char **error) {
    (void)entry;
    Bytes names = {0};
    /* A join may have the name of its other stream there. */
    int rc = config_get_if_any(view, RESERVED_RECORD, &names, error);
    if (rc == SQLITE_OK)
        rc = append_name(&names, name);
    if (rc == SQLITE_OK)
        rc = config_put(view, RESERVED_RECORD, bytes_slice(&names), error);
    array_free(&names);
    return rc;
}

static int reserve_in_views(const Shadow *stream, char **error) {
    uint64_t id;
    TRY(config_get_id(stream, &id, error));
    return each_view(stream->db, stream->schema, &id, reserve_name, stream->name, error);
}

/* A view that an earlier release orphaned has no record, and reserves the names that it uses. */
static int load_reserved(const Shadow *view, const CatalogEntry *entry, Bytes *names,
                         char **error) {
    bool has_record, orphaned;
    TRY(config_has(view, RESERVED_RECORD, &has_record, error));
    if (has_record)
        return config_get(view, RESERVED_RECORD, names, error);
    TRY(view_is_orphaned(view, &orphaned, error));
    if (!orphaned)
        return SQLITE_OK;
    ViewDef def;
    int rc = view_def_parse(text_of(entry->arguments), &def, error);
    if (rc == SQLITE_OK)
        rc = append_name(names, def.stream.name);
    if (rc == SQLITE_OK)
        rc = append_name(names, def.other.name);
    view_def_free(&def);
    return rc;
}

static int refuse_if_reserved(const Shadow *view, const CatalogEntry *entry, void *name,
                              char **error) {
    Bytes names = {0};
    int rc = load_reserved(view, entry, &names, error);
    for (size_t start = 0, end = 0; rc == SQLITE_OK && end < names.count; end++) {
        if (names.items[end])
            continue;
        if (sqlite3_stricmp((const char *)names.items + start, name) == 0)
            rc = fail(error, SQLITE_ERROR,
                      "%s is a view of the stream %s that was dropped, and would not follow a new "
                      "one; drop or rename the view first",
                      view->name, (const char *)name);
        start = end + 1;
    }
    array_free(&names);
    return rc;
}

static int release_names(const Shadow *view, char **error) {
    bool has_record, orphaned;
    TRY(config_has(view, RESERVED_RECORD, &has_record, error));
    TRY(view_is_orphaned(view, &orphaned, error));
    return has_record || orphaned ? config_put(view, RESERVED_RECORD, (Slice){0}, error)
                                  : SQLITE_OK;
}

/* ---- Creating a stream ----------------------------------------------------------------------- */

/* A DEFAULT is evaluated once here, so that one that can never work is refused at once. */
static int check_default(Connection *connection, const char *name, const StreamDef *def,
                         char **error) {
    const Column *column = &def->columns[def->time];
    sqlite3_stmt *statement = NULL;
    bool row = false;
    if (column->fallback.count == 0)
        return SQLITE_OK;
    int rc = constant_prepare(&connection->host, column->fallback, &statement, error);
    if (rc == SQLITE_OK)
        rc = sql_step(statement, &row, error);
    if (row && sqlite3_column_type(statement, 0) != SQLITE_NULL)
        rc = admit_time(def, name, sqlite3_column_value(statement, 0), &(Value){0}, &(int64_t){0},
                        error);
    sqlite3_finalize(statement);
    return error_prefix(error, rc == SQLITE_CONSTRAINT ? SQLITE_ERROR : rc, "DEFAULT");
}

int schema_create_stream(Connection *connection, const char *schema, const char *name, uint64_t id,
                         const StreamDef *def, char **error) {
    TRY(each_view(connection->host.db, schema, NULL, refuse_if_reserved, (void *)name, error));
    if (def->zone)
        TRY(stored_zone_take_system(def->zone, INT64_MIN, error));
    TRY(check_default(connection, name, def, error));
    Log log;
    int rc = log_init(&log, connection->host.db, schema, name, def);
    if (rc == SQLITE_OK)
        rc = log_create(&log, id, error);
    if (rc == SQLITE_OK && def->source)
        rc = catalog_store_definition(&log.shadow, stream_def_text(def).data, error);
    log_free(&log);
    return rc;
}

static int load_from_source(Stream *stream, void *unused, char **error) {
    (void)unused;
    TRY(source_attach(stream, false, &(int64_t){0}, error));
    return stream_save(stream, error);
}

/* If this fails, SQLite forgets the table, and so never tells it how the transaction ended. */
int schema_start_stream(Stream *stream, char **error) {
    TRY(transaction_join(stream, error));
    int rc = stream->def->source ? stream_with(stream, USE_WRITE, load_from_source, NULL, error)
                                 : SQLITE_OK;
    if (rc == SQLITE_OK)
        stream_mark_created(stream);
    else
        stream_rollback(stream);
    return rc;
}

/* ---- Renaming and dropping ------------------------------------------------------------------- */

static int close_views_of(Stream *stream, char **error) {
    if (stream->use != USE_NONE)
        return fail(error, SQLITE_LOCKED, "%s is in use", stream_name(stream));
    return schema_close_views(database_of(stream)->connection, &stream->log.shadow, error);
}

int schema_rename_stream(Stream *stream, const char *name, char **error) {
    TRY(each_view(stream_db(stream), stream->log.shadow.schema, NULL, refuse_if_reserved,
                  (void *)name, error));
    TRY(close_views_of(stream, error));
    TRY(stream_save(stream, error));
    stream_close_log(stream);
    if (stream->def->source)
        return source_rename_stream(stream, name, error);
    return shadow_rename(&stream->log.shadow, SHADOW_STREAM, name, error);
}

static int remove_files_after_last(const Shadow *shadow, char **error) {
    CatalogEntries streams = {0};
    Arena arena = {0};
    int rc = catalog_list(shadow->db, shadow->schema, TABLE_STREAM, &arena, &streams, error);
    if (rc == SQLITE_OK && streams.count == 0)
        buffer_remove_files(shadow);
    array_free(&streams);
    arena_free(&arena);
    return rc;
}

int schema_drop_stream(const Shadow *shadow, Stream *stream, char **error) {
    if (stream) {
        TRY(close_views_of(stream, error));
        int rc = with_sound_views(stream, finish_views, NULL, error);
        stream_invalidate(stream);
        TRY(ignore_damage(rc, error));
    }
    TRY(ignore_damage(reserve_in_views(shadow, error), error));
    TRY(shadow_drop(shadow, SHADOW_STREAM, error));
    TRY(remove_files_after_last(shadow, error));
    return stream ? buffer_remove_runs(&stream->buffer, error) : SQLITE_OK;
}

int schema_rename_view(Connection *connection, View *view, const char *name, char **error) {
    TRY(schema_close_views(connection, &view->shadow, error));
    blocks_close(&view->results);
    TRY(ignore_damage(release_names(&view->shadow, error), error));
    return shadow_rename(&view->shadow, SHADOW_VIEW, name, error);
}

/* A view can be dropped whatever has become of its stream, and of the stream's other views. */
static int unless_unreadable(int rc, char **error) {
    return ignore_damage(ignore_refusal(rc, error), error);
}

int schema_drop_view(Connection *connection, View *view, bool is_sound, char **error) {
    const Shadow *shadow = &view->shadow;
    TRY(schema_close_views(connection, shadow, error));
    if (is_sound) {
        TRY(ignore_damage(orphan_layers(connection, view, error), error));
        TRY(unless_unreadable(view_attach(view, connection, error), error));
    }
    TRY(catalog_erase_strays(shadow->db, shadow->schema, error));
    TRY(shadow_drop(shadow, SHADOW_VIEW, error));
    return unless_unreadable(source_guard_columns(view, error), error);
}
