/*
** Chains, in which a view of one stream has another stream as its sink. This file puts the streams
** of a database in the order in which results flow through them, and checks a new link. commit.c
** sends the results.
*/
#include "database/internal.h"

/* ---- The order of streams -------------------------------------------------------------------- */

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

int chain_order_changed(Database *database, char **error) {
    ASSERT(database->busy);
    start_order(database);
    for (size_t i = database->members.count; i-- > 0;) {
        Stream *stream = &database->members.items[i]->stream;
        bool exists = false;
        if (stream_needs_commit(stream))
            TRY(stream_confirm(stream, &exists, error));
        if (exists)
            TRY(add_to_order(stream, error));
    }
    return SQLITE_OK;
}

bool chain_is_awaited(const ViewWriter *writer) {
    return writer->sink.stream && member_of(writer->sink.stream)->awaited;
}

void chain_await(Stream *stream) {
    Database *database = database_of(stream);
    member_of(stream)->awaited = true;
    for (size_t i = 0; i < database->order.count; i++) {
        Member *member = database->order.items[i];
        for (size_t j = 0; j < member->writers.count; j++)
            member->awaited |= chain_is_awaited(member->writers.items[j]);
    }
}

/* ---- Checking a new link --------------------------------------------------------------------- */

/* The form in which a column of a view holds a time. */
typedef enum {
    SENT_COMPUTED, /* by an expression, which may have converted it for the sink */
    SENT_AS_GIVEN, /* the time column, spelled as each row was */
    SENT_WRITTEN,  /* a bound of a window */
    SENT_IN_STEPS, /* _time or _end */
} SentTime;

/* The column whose value an output passes on unchanged, as `t` and `max(t)` do; or "". */
static const char *column_passed_on(Tokens output) {
    static const char *const PICKERS[] = {"min", "max", "first", "last"};
    for (size_t i = 0; i < COUNT_OF(PICKERS); i++)
        if (output.count == 4 && token_is(output, 0, PICKERS[i]))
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

int chain_check_link(const ViewWriter *writer, char **error) {
    Stream *sink = writer->sink.stream;
    start_order(database_of(sink));
    TRY(add_to_order(sink, error));
    for (int i = 0; i < sink->def->column_count; i++)
        if (!view_fills(&writer->view, sink->def->columns[i].name))
            return fail(error, SQLITE_ERROR,
                        "%s.%s matches no column of the view; to leave it empty, add NULL AS %s",
                        stream_name(sink), sink->def->columns[i].name, sink->def->columns[i].name);
    return check_sink_time(&writer->view, sink, error);
}
