/*
** The figures of range_stats. A stream's come from its head. No status is stored, so a view's are
** counted by reading every result against the clocks; only what has left no result is in its tally.
*/
#include "inspect/inspect.h"
#include "query/query.h"
#include "source/source.h"

static void add_stat(Stats *stats, const char *prefix, const char *name, Value value) {
    ASSERT(stats->count < COUNT_OF(stats->items));
    Stat *stat = &stats->items[stats->count++];
    sqlite3_snprintf(sizeof stat->name, stat->name, "%s%s", prefix, name);
    stat->value = value;
}

static void add_count(Stats *stats, const char *name, int64_t count) {
    add_stat(stats, "", name, value_integer(count));
}

static int add_stream_stats(Stream *stream, void *stats, char **error) {
    const Head *head = &stream->head;
    int64_t retained, waiting;
    bool readable;
    TRY(stream_column_is_readable(stream, stream->def->time, &readable, error));
    TRY(retention_count(stream, &retained, error));
    TRY(source_count_waiting(stream, &waiting, error));
    add_stat(stats, "", "clock",
             head->has_clock && readable ? value_integer(head->clock) : (Value){0});
    add_count(stats, "accepted", head->accepted);
    add_count(stats, "retained", retained);
    for (int drop = 0; drop < DROP_COUNT; drop++)
        add_stat(stats, "dropped_", drop_name(drop), value_integer(head->dropped[drop]));
    add_count(stats, "waiting", waiting);
    return SQLITE_OK;
}

typedef struct {
    int64_t statuses[STATUS_COUNT];
    int64_t anchor_expired; /* a join's results that were made final by their own row's expiry */
} StatusCounts;

static int count_expired_anchor(const View *view, const Present *present, const Result *result,
                                StatusCounts *counts, char **error) {
    int64_t clock;
    if (!present || view_question(view)->shape != SHAPE_JOIN ||
        result->at.time >= present->own.head->line)
        return SQLITE_OK;
    TRY(clocks_key(&present->other, result->shown, &clock, error));
    counts->anchor_expired += clock < view_life(view, result).closes;
    return SQLITE_OK;
}

static int count_results(View *view, ResultCursor *cursor, StatusCounts *counts, char **error) {
    Present attached = view->stream ? view_present(view) : (Present){0};
    const Present *present = view->stream ? &attached : NULL;
    for (;;) {
        Result result;
        Status status;
        TRY(results_next(cursor, &result, error));
        if (result.at.id == 0)
            return SQLITE_OK;
        TRY(view_status(view, present, &result, true, &status, error));
        counts->statuses[status] += !(result.flags & RESULT_AHEAD);
        if (status_shows(status))
            TRY(count_expired_anchor(view, present, &result, counts, error));
    }
}

/* The rows of a batch that has not ended have no results yet. */
static int count_waiting(const View *view, BlockCursor *cursor, StatusCounts *counts,
                         char **error) {
    cursor_start(cursor, view->stream->head.applied + 1);
    for (;;) {
        Row row;
        TRY(log_next(cursor, &row, error));
        if (row.at.id == 0)
            return SQLITE_OK;
        bool late = is_past_cutoff(view_question(view), &row);
        counts->statuses[late ? STATUS_PAST_CUTOFF : STATUS_PENDING] += row.kind == KIND_ROW;
    }
}

static int count_anchors(View *view, StatusCounts *counts, char **error) {
    ResultCursor results = result_cursor(view);
    int rc = count_results(view, &results, counts, error);
    results_close(&results);
    if (rc != SQLITE_OK || !view->stream || view->source ||
        question_has_windows(view_question(view)))
        return rc;
    BlockCursor cursor = block_cursor(&view->stream->log.rows);
    rc = count_waiting(view, &cursor, counts, error);
    cursor_free(&cursor);
    return rc;
}

/* An error may quote any of a row's values, so the authorizer must allow them all. */
static int may_quote(const View *view, bool *allowed, char **error) {
    const Stream *streams[] = {view->stream, view->other};
    for (size_t s = 0; s < COUNT_OF(streams); s++)
        for (int i = 0; streams[s] && *allowed && i < streams[s]->def->column_count; i++)
            TRY(stream_column_is_readable(streams[s], i, allowed, error));
    const View *source = view->stream ? view->source : NULL;
    for (int i = 0; source && *allowed && i < view_hidden_column(source, 0); i++)
        TRY(column_is_readable(source->shadow.db, source->shadow.schema, source->shadow.name,
                               view_column_name(source, i), allowed, error));
    return SQLITE_OK;
}

static int add_view_stats(View *view, void *context, char **error) {
    static const Status LISTED[] = {STATUS_PENDING, STATUS_OPEN, STATUS_FINAL, STATUS_PAST_CUTOFF,
                                    STATUS_ERROR};
    Stats *stats = context;
    TRY(tally_load(&stats->tally, &view->shadow, error));
    StatusCounts counts = {.statuses[STATUS_PAST_CUTOFF] = stats->tally.past_cutoff};
    Value message = value_of_bytes(VALUE_TEXT, bytes_slice(&stats->tally.last_error), false);
    bool shown = message.size > 0;
    LateCount late;
    TRY(count_anchors(view, &counts, error));
    TRY(late_count_load(view, &late, error));
    TRY(may_quote(view, &shown, error));
    for (size_t i = 0; i < COUNT_OF(LISTED); i++)
        add_count(stats, status_name(LISTED[i]), counts.statuses[LISTED[i]]);
    add_count(stats, "late_corrections", late.count);
    add_stat(stats, "", "last_error", shown ? message : (Value){0});
    add_count(stats, "orphaned", view->stream == NULL);
    if (view_question(view)->shape == SHAPE_JOIN) {
        add_count(stats, "range_expired", counts.statuses[STATUS_EXPIRED]);
        add_count(stats, "anchor_expired", counts.anchor_expired);
    }
    return SQLITE_OK;
}

int stats_collect(Connection *connection, sqlite3_value *name, Stats *out, char **error) {
    CatalogEntry entry;
    Stream *stream = NULL;
    TRY(name_find_ours(connection->host.db, name, &out->arena, &entry, error));
    TRY(source_follow_all(database_find(connection, entry.schema), false, error));
    if (entry.kind == TABLE_STREAM)
        TRY(stream_open(connection, &entry, &stream, error));
    int rc = stream ? stream_read(stream, add_stream_stats, out, error)
                    : view_open_and_read(connection, &entry, add_view_stats, out, error);
    stream_release(stream);
    add_count(out, "cache_hits", connection->cache.hits);
    add_count(out, "cache_misses", connection->cache.misses);
    return rc;
}

void stats_free(void *stats) {
    arena_free(&((Stats *)stats)->arena);
    array_free(&((Stats *)stats)->tally.last_error);
}
