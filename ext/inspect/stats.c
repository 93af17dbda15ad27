/*
** The figures of range_stats. A stream's come from its head. No status is stored, so a view's are
** counted by reading every result against the clocks; only what has left no result is in its tally.
*/
#include "inspect/inspect.h"
#include "query/query.h"
#include "source/source.h"

static int add_stat(Stats *stats, const char *prefix, const char *name, Value value) {
    char text[32];
    sqlite3_snprintf(sizeof text, text, "%s%s", prefix, name);
    Stat stat = {arena_text(&stats->arena, text, strlen(text)), value};
    TRY(stat.name ? value_keep(&stat.value, &stats->arena) : SQLITE_NOMEM);
    return array_push(stats, stat);
}

static int add_stream_stats(Stream *stream, void *stats, char **error) {
    const Head *head = &stream->head;
    int64_t retained, waiting;
    bool readable;
    TRY(stream_column_is_readable(stream, stream->def->time, &readable, error));
    TRY(retention_count(stream, &retained, error));
    TRY(add_stat(stats, "", "clock",
                 head->has_clock && readable ? value_integer(head->clock) : (Value){0}));
    TRY(add_stat(stats, "", "accepted", value_integer(head->accepted)));
    TRY(add_stat(stats, "", "retained", value_integer(retained)));
    for (int drop = 0; drop < DROP_COUNT; drop++)
        TRY(add_stat(stats, "dropped_", drop_name(drop), value_integer(head->dropped[drop])));
    TRY(source_count_waiting(stream, &waiting, error));
    return add_stat(stats, "", "waiting", value_integer(waiting));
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
static int may_quote(const Stream *stream, bool *allowed, char **error) {
    for (int i = 0; stream && *allowed && i < stream->def->column_count; i++)
        TRY(stream_column_is_readable(stream, i, allowed, error));
    return SQLITE_OK;
}

static int add_counts(View *view, const Tally *tally, Stats *stats, char **error) {
    static const Status LISTED[] = {STATUS_PENDING, STATUS_OPEN, STATUS_FINAL, STATUS_PAST_CUTOFF,
                                    STATUS_ERROR};
    StatusCounts counts = {.statuses[STATUS_PAST_CUTOFF] = tally->past_cutoff};
    TRY(count_anchors(view, &counts, error));
    for (size_t i = 0; i < COUNT_OF(LISTED); i++)
        TRY(add_stat(stats, "", status_name(LISTED[i]), value_integer(counts.statuses[LISTED[i]])));
    LateCount late;
    TRY(late_count_load(view, &late, error));
    TRY(add_stat(stats, "", "late_corrections", value_integer(late.count)));
    Text message = {(const char *)tally->last_error.items, tally->last_error.count};
    bool shown = message.size > 0;
    TRY(may_quote(view->stream, &shown, error));
    TRY(may_quote(view->other, &shown, error));
    const View *source = view->stream ? view->source : NULL;
    for (int i = 0; source && shown && i < view_hidden_column(source, 0); i++)
        TRY(column_is_readable(source->shadow.db, source->shadow.schema, source->shadow.name,
                               view_column_name(source, i), &shown, error));
    TRY(add_stat(stats, "", "last_error", shown ? value_string(VALUE_TEXT, message) : (Value){0}));
    TRY(add_stat(stats, "", "orphaned", value_integer(view->stream == NULL)));
    if (view_question(view)->shape != SHAPE_JOIN)
        return SQLITE_OK;
    TRY(add_stat(stats, "", "range_expired", value_integer(counts.statuses[STATUS_EXPIRED])));
    return add_stat(stats, "", "anchor_expired", value_integer(counts.anchor_expired));
}

static int add_view_stats(View *view, void *stats, char **error) {
    Tally tally = {0};
    int rc = tally_load(&tally, &view->shadow, error);
    if (rc == SQLITE_OK)
        rc = add_counts(view, &tally, stats, error);
    array_free(&tally.last_error);
    return rc;
}

static int collect_stream(Connection *connection, const CatalogEntry *entry, Stats *out,
                          char **error) {
    Stream *stream;
    TRY(stream_open(connection, entry, &stream, error));
    int rc = stream_read(stream, add_stream_stats, out, error);
    stream_release(stream);
    return rc;
}

int stats_collect(Connection *connection, const CatalogEntry *entry, Stats *out, char **error) {
    TRY(source_follow_all(database_find(connection, entry->schema), false, error));
    TRY(entry->kind == TABLE_STREAM
            ? collect_stream(connection, entry, out, error)
            : view_open_and_read(connection, entry, add_view_stats, out, error));
    TRY(add_stat(out, "cache_", "hits", value_integer(connection->cache.hits)));
    return add_stat(out, "cache_", "misses", value_integer(connection->cache.misses));
}

void stats_free(Stats *stats) {
    arena_free(&stats->arena);
    array_free(stats);
}
