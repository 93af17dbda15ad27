/*
** range_refresh, and range_backfill, which ends with one.
**
** Each row of the span gets its latest values and a stamp under which it was in time, and its
** corrections leave the log. The span is first only read, to find which results of each view its
** rows bear on. Only the runs that have such times are rewritten, and only those results rebuilt.
*/
#include "database/database.h"
#include "history/internal.h"

typedef struct {
    Rewrite rewrite;
    Bounds times;
    bool changes, has_versions; /* some entry does; and some is a correction */
    Versions versions;
    Rows room;
    Extent *extents; /* one for each view */
} Refreshing;

static bool may_have_been_late(const Row *entry) {
    return entry->stamp.clock > entry->at.time || entry->stamp.flushed;
}

static bool run_overlaps_span(const Refreshing *refreshing, const Run *run) {
    return run->least <= refreshing->times.last && run->greatest >= refreshing->times.first;
}

/* ---- What the span bears on ------------------------------------------------------------------ */

static int trace_entry(Refreshing *refreshing, const Row *entry) {
    const Rewrite *rewrite = &refreshing->rewrite;
    bool changes = entry->kind != KIND_ROW || may_have_been_late(entry);
    refreshing->changes |= changes;
    refreshing->has_versions |= entry->kind != KIND_ROW;
    for (size_t i = 0; i < rewrite->views.count; i++) {
        Rebuild *rebuild = &rewrite->views.items[i];
        const View *view = &rebuild->writer->view;
        TRY(view_members(view) == rewrite->stream
                ? traces_span(&rebuild->restamped, view, entry, changes)
                : traces_span_anchors(&rebuild->restamped, view,
                                      (Bounds){entry->at.time, entry->at.time}));
    }
    return SQLITE_OK;
}

static int trace_run(Refreshing *refreshing, const Run *run) {
    LogRange range = {run->first_id - 1, run->last_id, refreshing->times.first, TAIL_ROWS,
                      TAIL_BYTES};
    Rows *entries = &refreshing->room;
    while (range.after < range.last) {
        rows_clear(entries);
        TRY(log_read(&refreshing->rewrite.stream->log, &range, entries, refreshing->rewrite.error));
        for (size_t i = 0; i < entries->count; i++)
            if (entries->items[i].at.time <= refreshing->times.last)
                TRY(trace_entry(refreshing, &entries->items[i]));
    }
    return SQLITE_OK;
}

static int trace_tombstone(void *context, const Correction *tombstone) {
    const Refreshing *refreshing = context;
    const Rewrite *rewrite = &refreshing->rewrite;
    for (size_t i = 0; i < rewrite->views.count; i++) {
        Rebuild *rebuild = &rewrite->views.items[i];
        const View *view = &rebuild->writer->view;
        if (view_members(view) == rewrite->stream &&
            bounds_hold(refreshing->times, tombstone->time))
            TRY(traces_span_erased(&rebuild->restamped, view, tombstone));
    }
    return SQLITE_OK;
}

typedef struct {
    View *view;
    StreamInput rows;
    Pass pass;
    ResultCursor stored;
    Bytes key;
} Reaching;

/* An erased row has left only a hash, so its key is taken from a row that remains, if any does. */
static int find_key(Reaching *reaching, uint64_t hash, Key *out) {
    BufferCursor cursor = buffer_hash_cursor(&view_members(reaching->view)->buffer,
                                             reaching->rows.def, SECTION_ROWS, hash);
    Scan scan = {TOP, INT64_MIN, true, 1, INT64_MAX, true};
    const Row *row = NULL;
    reaching->key.count = 0;
    int rc = cursor.source.seek(&cursor.source, &scan, reaching->pass.error);
    if (rc == SQLITE_OK)
        rc = cursor.source.next(&cursor.source, &row, reaching->pass.error);
    if (rc == SQLITE_OK && row)
        rc = bytes_assign(&reaching->key, row_key(row));
    cursor.source.pause(&cursor.source);
    *out = (Key){hash, bytes_slice(&reaching->key)};
    return rc;
}

/* Takes in the last stored session that starts by a time, if it comes within a pause of that. */
static int cover_session(Reaching *reaching, uint64_t hash, int64_t time, Bounds *times) {
    Wide gap = view_question(reaching->view)->gap;
    Result session;
    results_seek(&reaching->stored, key_search(hash, (Bounds){INT64_MIN, time}, true));
    do
        TRY(results_next(&reaching->stored, &session, reaching->pass.error));
    while (session.flags & RESULT_GONE);
    int64_t end = session.at.id ? window_end(reaching->view, &session) : INT64_MIN;
    if (session.at.id && end + gap >= times->first)
        *times = (Bounds){saturate(wide_min(times->first, session.at.time)),
                          saturate(wide_max(times->last, end))};
    return SQLITE_OK;
}

/* A stored session may span what is now a pause, if it had rows that have been erased. */
static int widen_to_sessions(Reaching *reaching, Key key, Bounds *times) {
    Wide gap = view_question(reaching->view)->gap;
    for (Bounds last = {INT64_MAX, INT64_MIN};
         last.first != times->first || last.last != times->last;) {
        last = *times;
        TRY(pass_reach(&reaching->pass, key, times));
        TRY(cover_session(reaching, key.hash, saturate((Wide)times->first - 1), times));
        TRY(cover_session(reaching, key.hash, saturate(times->last + gap), times));
    }
    return SQLITE_OK;
}

/* For traces_widen(). With no hash it may be any key, so only the definition sets limits. */
static int widen_to_anchors(void *context, const uint64_t *hash, const Key *key, Bounds *times) {
    Reaching *reaching = context;
    const Question *question = view_question(reaching->view);
    bool has_sessions = question->shape == SHAPE_SESSIONS;
    Key found;
    if (!hash) {
        Wide before = question->holds ? UNBOUNDED : question->life.before + question->fill;
        *times = has_sessions ? (Bounds){INT64_MIN, INT64_MAX}
                              : (Bounds){saturate(times->first - question->life.after - 1),
                                         saturate(times->last + before)};
        return SQLITE_OK;
    }
    if (!key)
        TRY(find_key(reaching, *hash, &found));
    return has_sessions ? widen_to_sessions(reaching, key ? *key : found, times)
                        : pass_reach(&reaching->pass, key ? *key : found, times);
}

static int measure_extent(Rebuild *rebuild, Extent *out, char **error) {
    ViewWriter *writer = rebuild->writer;
    View *view = &writer->view;
    const Question *question = view_question(view);
    Stream *members = view_members(view);
    const Head *head = &members->head;
    TRY(view_writer_compile(writer, members->host, error));
    Reaching reaching = {view,
                         stream_input(clocks_of(members, head), question->members, head->applied,
                                      head_least_time(head), INT64_MAX),
                         .stored = result_cursor(view)};
    reaching.pass = pass_start(&writer->engine, &reaching.rows.input, (Target){0}, NULL, error);
    int rc = traces_widen(&rebuild->restamped, widen_to_anchors, &reaching, &out->times);
    results_close(&reaching.stored);
    array_free(&reaching.key);
    Wide ahead = view->other                         ? 0
                 : question->shape == SHAPE_SESSIONS ? question->gap
                                                     : question->life.after + 1;
    /* Which empty windows a flush closed depends on the key's later rows, which moved its clock. */
    out->latest = head->flushed && members->def->key_lag && question->shape == SHAPE_GRID
                      ? INT64_MAX
                      : saturate(out->times.last + ahead);
    rebuild->extent = out;
    return pass_end(&reaching.pass, rc);
}

/* ---- Rewriting the span ---------------------------------------------------------------------- */

static int refresh_entry(void *context, Entry *entry, bool *keep) {
    Refreshing *refreshing = context;
    Stream *stream = refreshing->rewrite.stream;
    Row row, revision;
    *keep = !bounds_hold(refreshing->times, entry->at.time);
    if (*keep)
        return SQLITE_OK;
    if (!row_decode(entry, &row))
        return SQLITE_CORRUPT_VTAB;
    *keep = row.kind == KIND_ROW;
    if (!*keep)
        return rewrite_unindex(&refreshing->rewrite, &row);
    TRY(versions_correction(&refreshing->versions, row.at, stream->head.last_id, &revision,
                            refreshing->rewrite.error));
    if (!revision.at.id && !may_have_been_late(&row))
        return SQLITE_OK;
    if (revision.at.id)
        row_take_record(&row, &revision);
    if (may_have_been_late(&row) && row.at.id > stream->head.restamped)
        stream->head.restamped = row.at.id;
    row.stamp.clock = row.stamp.clock < row.at.time ? row.stamp.clock : row.at.time;
    row.stamp.flushed = 0;
    rows_clear(&refreshing->room);
    TRY(rows_encode(&refreshing->room, &row, row_record(&row)));
    *entry = row_entry(refreshing->room.items);
    return SQLITE_OK;
}

/* Runs are counted from the end, since one that had only corrections leaves the list. */
static int rewrite_span(Refreshing *refreshing) {
    Buffer *buffer = &refreshing->rewrite.stream->buffer;
    for (size_t left = buffer->manifest.count; left > 0; left--) {
        size_t index = buffer->manifest.count - left;
        if (run_overlaps_span(refreshing, &buffer->manifest.items[index]))
            TRY(buffer_purge(buffer, index, refresh_entry, refreshing, refreshing->rewrite.error));
    }
    return SQLITE_OK;
}

static int prepare_view(Refreshing *refreshing, size_t index) {
    Rewrite *rewrite = &refreshing->rewrite;
    Rebuild *rebuild = &rewrite->views.items[index];
    const View *view = &rebuild->writer->view;
    if (rebuild->restamped.keys.count == 0)
        return SQLITE_OK;
    TRY(measure_extent(rebuild, &refreshing->extents[index], rewrite->error));
    rebuild->clears_error = refreshing->has_versions;
    if (view_question(view)->life.emit == EMIT_ONCE && refreshing->changes)
        TRY(traces_note_refresh(view, rebuild->extent->times, rewrite->error));
    return refreshing->changes ? rewrite_view(rewrite, rebuild, rebuild_start) : SQLITE_OK;
}

static int64_t count_changes(const Rewrite *rewrite) {
    const ViewWriters *writers = &member_of(rewrite->stream)->writers;
    int64_t count = 0;
    for (size_t i = 0; i < writers->count; i++)
        count += i < rewrite->views.count ? rewrite->views.items[i].changed
                                          : writers->items[i]->layer.changed;
    return count;
}

static int refresh_views(Refreshing *refreshing, int64_t *changed) {
    Rewrite *rewrite = &refreshing->rewrite;
    Stream *stream = rewrite->stream;
    const Manifest *manifest = &stream->buffer.manifest;
    if (refreshing->times.first < stream->head.line)
        refreshing->times.first = stream->head.line;
    for (size_t i = 0; i < manifest->count; i++)
        if (run_overlaps_span(refreshing, &manifest->items[i]))
            TRY(trace_run(refreshing, &manifest->items[i]));
    TRY(each_tombstone(stream, trace_tombstone, refreshing, rewrite->error));
    if (!(refreshing->extents = allocate_zeroed(sizeof(Extent) * (rewrite->views.count + 1))))
        return SQLITE_NOMEM;
    for (size_t i = 0; i < rewrite->views.count; i++)
        TRY(prepare_view(refreshing, i));
    if (refreshing->changes)
        TRY(rewrite_span(refreshing));
    *changed = -count_changes(rewrite);
    TRY(rewrite_views(rewrite, CAUSE_ROWS));
    *changed += count_changes(rewrite);
    return stream_scrub_after(stream, *changed + 1, rewrite->error);
}

/* The views are open. Rows of a batch that has not ended would have no results to mend. */
static int refresh_span(Stream *stream, Bounds times, int64_t *changed, char **error) {
    Refreshing refreshing = {{stream, .error = error}, .times = times};
    stream_end_batch(stream);
    TRY(stream_apply(stream, error));
    TRY(stream_erase_deleted(stream, error));
    refreshing.versions = versions_saved(stream, stream->head.last_id);
    int rc = rewrite_prepare(&refreshing.rewrite);
    if (rc == SQLITE_OK)
        rc = refresh_views(&refreshing, changed);
    rewrite_free(&refreshing.rewrite);
    versions_free(&refreshing.versions);
    rows_free(&refreshing.room);
    sqlite3_free(refreshing.extents);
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

static int refresh_as_asked(Stream *stream, void *argument, char **error) {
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

int stream_refresh(Stream *stream, void *request, char **error) {
    return view_writers_with(stream, refresh_as_asked, request, error);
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
                                 sqlite3_str *sql, char **error) {
    const StreamDef *def = stream->def;
    const char *names[MAX_COLUMNS] = {0};
    for (int i = 0; i < def->column_count; i++) {
        const Column *column = &def->columns[i];
        if (table_gives(all, column->name))
            names[column->position] = column->name;
        else if (i < def->key_count || i == def->time || (def->split_time && i == def->clock))
            return fail(error, SQLITE_ERROR, "%s has no column %s, which %s needs", table->name,
                        column->name, stream_name(stream));
    }
    for (int i = 0; i < def->column_count; i++) {
        sqlite3_str_appendall(sql, i ? ", " : "SELECT ");
        sqlite3_str_appendf(sql, names[i] ? "t.\"%w\"" : "NULL", names[i]);
    }
    return SQLITE_OK;
}

/* A blank time has no place in the order. What becomes of its row is for the stream to say. */
static int add_order(const Stream *stream, sqlite3_str *sql) {
    const StreamDef *def = stream->def;
    const char *time = def->columns[def->time].name;
    sqlite3_str_appendf(sql, " ORDER BY CASE WHEN trim(t.\"%w\") <> '' THEN range_time(t.\"%w\"",
                        time, time);
    if (def->split_time)
        sqlite3_str_appendf(sql, " || ' ' || t.\"%w\"", def->columns[def->clock].name);
    sqlite3_str_appendf(sql, ", '%q.%q') END", stream->log.shadow.schema, stream_name(stream));
    return sqlite3_str_errcode(sql);
}

static int select_history(const Stream *stream, const CatalogEntry *table, sqlite3_stmt **out,
                          char **error) {
    sqlite3 *db = stream_db(stream);
    sqlite3_stmt *all = NULL;
    TRY(sql_prepare(db, &all, error, "SELECT * FROM \"%w\".\"%w\"", table->schema, table->name));
    sqlite3_str *sql = sqlite3_str_new(db);
    int rc = match_columns_by_name(stream, table, all, sql, error);
    sqlite3_finalize(all);
    sqlite3_str_appendf(sql, " FROM \"%w\".\"%w\" AS t", table->schema, table->name);
    if (rc == SQLITE_OK)
        rc = add_order(stream, sql);
    if (rc == SQLITE_OK)
        return sql_prepare_built(db, out, sql, error);
    sqlite3_free(sqlite3_str_finish(sql));
    return rc;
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
