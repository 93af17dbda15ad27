/*
** range_refresh, and range_backfill, which ends with one.
**
** Each row of the span gets its latest values and a stamp under which it was in time, and its
** corrections leave the log. The span is first only read, to find which results of each view its
** rows bear on. Only the runs that have such times are rewritten, and only those results rebuilt.
*/
#include "history/internal.h"

typedef struct {
    Rewrite rewrite;
    Bounds span;
    bool changes, has_versions; /* some entry does; and some is a correction */
    int64_t changed;            /* how many results did */
    Versions versions;
    Rows piece; /* of the log */
} Refreshing;

static bool may_have_been_late(const Row *entry) {
    return entry->stamp.clock > entry->at.time || entry->stamp.flushed;
}

/* ---- What the span bears on ------------------------------------------------------------------ */

static int trace_refreshed(Refreshing *refreshing, const Row *entry) {
    const Rewrite *rewrite = &refreshing->rewrite;
    bool changes = entry->kind != KIND_ROW || may_have_been_late(entry);
    TraceKind kind = changes ? TRACE_REFRESHED : TRACE_UNCHANGED;
    refreshing->changes |= changes;
    refreshing->has_versions |= entry->kind != KIND_ROW;
    for (size_t i = 0; i < rewrite->views.count; i++) {
        Rebuild *rebuild = &rewrite->views.items[i];
        bool is_member = view_members(&rebuild->writer->view) == rewrite->stream;
        TRY(trace_entry(rebuild, entry, is_member ? kind : TRACE_ANCHOR));
    }
    return SQLITE_OK;
}

static int trace_run(Refreshing *refreshing, const Run *run) {
    const Rewrite *rewrite = &refreshing->rewrite;
    LogRange range = {run->first_id - 1, run->last_id, rewrite->times.first, TAIL_ROWS, TAIL_BYTES};
    Rows *entries = &refreshing->piece;
    while (range.after < range.last) {
        rows_clear(entries);
        TRY(log_read(&rewrite->stream->log, &range, entries, rewrite->error));
        for (size_t i = 0; i < entries->count; i++)
            if (entries->items[i].at.time <= rewrite->times.last)
                TRY(trace_refreshed(refreshing, &entries->items[i]));
    }
    return SQLITE_OK;
}

static int trace_tombstone(void *context, const Correction *tombstone) {
    Rewrite *rewrite = context;
    return bounds_hold(rewrite->times, tombstone->time)
               ? rewrite_trace_erased(rewrite, tombstone, TRACE_REFRESHED)
               : SQLITE_OK;
}

/* ---- Rewriting the span ---------------------------------------------------------------------- */

static int refresh_entry(Rewrite *rewrite, Row *entry, bool *keep) {
    Head *head = &rewrite->stream->head;
    bool was_late = may_have_been_late(entry);
    Row revision;
    *keep = entry->kind == KIND_ROW;
    if (!*keep)
        return SQLITE_OK;
    TRY(versions_correction(&((Refreshing *)rewrite)->versions, entry->at, head->last_id, &revision,
                            rewrite->error));
    if (!revision.at.id && !was_late)
        return SQLITE_OK;
    if (revision.at.id)
        row_take_record(entry, &revision);
    if (was_late && entry->at.id > head->restamped)
        head->restamped = entry->at.id;
    entry->stamp.clock = entry->stamp.clock < entry->at.time ? entry->stamp.clock : entry->at.time;
    entry->stamp.flushed = 0;
    return rewrite_replace(rewrite, entry, row_record(entry));
}

static int prepare_view(Refreshing *refreshing, Rebuild *rebuild) {
    Rewrite *rewrite = &refreshing->rewrite;
    const View *view = &rebuild->writer->view;
    if (rebuild->restamped.keys.count == 0)
        return SQLITE_OK;
    TRY(traces_measure(rebuild, rewrite->error));
    rebuild->clears_error = refreshing->has_versions;
    if (view_question(view)->life.emit == EMIT_ONCE && refreshing->changes)
        TRY(traces_note_refresh(view, rebuild->extent.times, rewrite->error));
    return refreshing->changes ? rewrite_view(rewrite, rebuild, rebuild_start) : SQLITE_OK;
}

static int64_t count_changes(const Rewrite *rewrite) {
    const ViewWriters *writers = writers_of(rewrite->stream);
    int64_t count = 0;
    for (size_t i = 0; i < writers->count; i++)
        count += i < rewrite->views.count ? rewrite->views.items[i].changed
                                          : writers->items[i]->layer.changed;
    return count;
}

/* Rows of a batch that has not ended would have no results to mend. */
static int refresh_views(Stream *stream, void *argument, char **error) {
    Refreshing *refreshing = argument;
    Rewrite *rewrite = &refreshing->rewrite;
    const Manifest *manifest = &stream->buffer.manifest;
    int64_t erased = 0;
    stream_end_batch(stream);
    TRY(stream_apply(stream, error));
    TRY(stream_erase_deleted(stream, &erased, error));
    refreshing->versions = versions_saved(stream, stream->head.last_id);
    TRY(rewrite_prepare(rewrite));
    rewrite->times = refreshing->span;
    if (rewrite->times.first < stream->head.line)
        rewrite->times.first = stream->head.line;
    for (size_t i = 0; i < manifest->count; i++)
        if (run_has_times(&manifest->items[i], rewrite->times))
            TRY(trace_run(refreshing, &manifest->items[i]));
    TRY(each_tombstone(stream, trace_tombstone, rewrite, error));
    for (size_t i = 0; i < rewrite->views.count; i++)
        TRY(prepare_view(refreshing, &rewrite->views.items[i]));
    if (refreshing->changes)
        TRY(rewrite_log(rewrite, refresh_entry));
    int64_t before = count_changes(rewrite);
    TRY(rewrite_views(rewrite, CAUSE_ROWS));
    refreshing->changed = count_changes(rewrite) - before;
    return stream_scrub_after(stream, erased + refreshing->changed + 1, error);
}

static int refresh_span(Stream *stream, Bounds span, int64_t *changed, char **error) {
    Refreshing refreshing = {.span = span};
    int rc = rewrite_with(stream, &refreshing.rewrite, refresh_views, error);
    *changed = refreshing.changed;
    versions_free(&refreshing.versions);
    rows_free(&refreshing.piece);
    return rc;
}

static int read_span_end(Stream *stream, sqlite3_value *given, Wide *out, char **error) {
    int64_t time;
    if (!given || sqlite3_value_type(given) == SQLITE_NULL)
        return SQLITE_OK;
    TRY(admit_time(stream->def, stream_name(stream), given, &(Value){0}, &time, error));
    *out = time;
    return SQLITE_OK;
}

int stream_refresh(Stream *stream, void *argument, char **error) {
    Refresh *request = argument;
    Wide from = INT64_MIN, to = NEVER;
    TRY(read_span_end(stream, request->from, &from, error));
    TRY(read_span_end(stream, request->to, &to, error));
    if (from > to)
        return fail(error, SQLITE_ERROR, "%s cannot be refreshed from a time to an earlier one",
                    stream_name(stream));
    return from == to ? SQLITE_OK
                      : refresh_span(stream, (Bounds){(int64_t)from, saturate(to - 1)},
                                     &request->changed, error);
}

/* ---- Backfilling ----------------------------------------------------------------------------- */

typedef struct {
    sqlite3_stmt *rows; /* with the stream's columns, in the order declared */
    bool has_row;
    int64_t accepted;
} Backfill;

static int insert_next(Stream *stream, Backfill *backfill, Bounds *times, char **error) {
    sqlite3_value *values[MAX_COLUMNS];
    int64_t before = stream->head.accepted;
    for (int i = 0; i < stream->def->column_count; i++)
        values[i] = sqlite3_column_value(backfill->rows, i);
    TRY(stream_before_write(stream, error));
    stream->candidate.never_late = true;
    int rc = stream_insert(stream, values, CONFLICT_FAIL, &(Inserted){0}, error);
    stream->candidate.never_late = false;
    TRY(rc);
    if (stream->head.accepted > before) {
        backfill->accepted++;
        times->first = saturate(wide_min(times->first, stream->candidate.time));
        times->last = saturate(wide_max(times->last, stream->candidate.time));
    }
    return sql_step(backfill->rows, &backfill->has_row, error);
}

static int insert_and_refresh(Stream *stream, void *argument, char **error) {
    Backfill *backfill = argument;
    Bounds times = {INT64_MAX, INT64_MIN};
    while (backfill->has_row)
        TRY(insert_next(stream, backfill, &times, error));
    return backfill->accepted ? refresh_span(stream, times, &(int64_t){0}, error) : SQLITE_OK;
}

static int command_backfill(Stream *stream, void *backfill, char **error) {
    return view_writers_with(stream, insert_and_refresh, backfill, error);
}

static bool table_gives(sqlite3_stmt *all, const char *name) {
    for (int i = 0; i < sqlite3_column_count(all); i++) {
        const char *own = sqlite3_column_name(all, i);
        if (own && sqlite3_stricmp(own, name) == 0)
            return true;
    }
    return false;
}

/* A column that the table lacks is NULL, unless it is part of the key or the time. */
static int match_columns_by_name(const Stream *stream, const CatalogEntry *table, sqlite3_stmt *all,
                                 const char **names, char **error) {
    const StreamDef *def = stream->def;
    for (int i = 0; i < def->column_count; i++) {
        const Column *column = &def->columns[i];
        if (table_gives(all, column->name))
            names[column->position] = column->name;
        else if (i < def->key_count || i == def->time || (def->split_time && i == def->clock))
            return fail(error, SQLITE_ERROR, "%s has no column %s, which %s needs", table->name,
                        column->name, stream_name(stream));
    }
    return SQLITE_OK;
}

/* A blank time has no place in the order. What becomes of its row is for the stream to say. */
static int select_history(const Stream *stream, const CatalogEntry *table, sqlite3_stmt **out,
                          char **error) {
    const StreamDef *def = stream->def;
    const char *names[MAX_COLUMNS] = {0}, *time = def->columns[def->time].name;
    sqlite3 *db = stream_db(stream);
    sqlite3_stmt *all = NULL;
    TRY(sql_prepare(db, &all, error, "SELECT * FROM \"%w\".\"%w\"", table->schema, table->name));
    int rc = match_columns_by_name(stream, table, all, names, error);
    sqlite3_finalize(all);
    TRY(rc);
    sqlite3_str *sql = sqlite3_str_new(db);
    for (int i = 0; i < def->column_count; i++) {
        sqlite3_str_appendall(sql, i ? ", " : "SELECT ");
        sqlite3_str_appendf(sql, names[i] ? "t.\"%w\"" : "NULL", names[i]);
    }
    sqlite3_str_appendf(sql, " FROM \"%w\".\"%w\" AS t", table->schema, table->name);
    sqlite3_str_appendf(sql, " ORDER BY CASE WHEN trim(t.\"%w\") <> '' THEN range_time(t.\"%w\"",
                        time, time);
    if (def->split_time)
        sqlite3_str_appendf(sql, " || ' ' || t.\"%w\"", def->columns[def->clock].name);
    sqlite3_str_appendf(sql, ", '%q.%q') END", stream->log.shadow.schema, stream_name(stream));
    return sql_prepare_built(db, out, sql, error);
}

/* The first step reads and sorts every row, so the table may be a view that reads the stream. */
int stream_backfill(Stream *stream, const CatalogEntry *table, int64_t *accepted, char **error) {
    Backfill backfill = {0};
    if (stream->def->source)
        return fail(error, SQLITE_ERROR, "%s has a source, so write to that table, %s, instead",
                    stream_name(stream), stream->def->source);
    int rc = select_history(stream, table, &backfill.rows, error);
    if (rc == SQLITE_OK)
        rc = sql_step(backfill.rows, &backfill.has_row, error);
    if (rc == SQLITE_OK)
        rc = transaction_command(stream, (Command){command_backfill, &backfill}, error);
    sqlite3_finalize(backfill.rows);
    *accepted = backfill.accepted;
    return rc;
}
