/*
** Brings a stream up to date with this release and this system. It raises one of format 1 or 2, and
** all its views, to the present format, and takes later rules for its time zone. The first write
** does this before it changes anything, in the same transaction, so a rollback undoes both.
**
** That write may come from a trigger, deep in a running statement. SQLite refuses DROP TABLE there,
** and ALTER TABLE frees parts of the schema that the statement still points to. So the only change
** of schema here is CREATE TABLE.
**
** To store something more at the first write, add a step to upgrade_records() or upgrade_view().
*/
#include "database/database.h"

#include <stdlib.h>

/* ---- Results that move ----------------------------------------------------------------------- */

/* Format 1 computed every result at once. Those that are now put off are no longer revised. */
static int defer_if_unwanted(const View *view, Result *result, char **error) {
    if (!view_defers(view) || (result->flags & RESULT_EXPIRED))
        return SQLITE_OK;
    Present present = view_present(view);
    Moment now;
    TRY(present_moment(&present, result->shown, &now, error));
    Wanted wanted = wanted_at(view_question(view), &now);
    if (result->at.time > wanted.through && result->at.id > wanted.flushed)
        result_revise(result, view_has_sink(view), result->shown, (Slice){0}, RESULT_DEFERRED);
    return SQLITE_OK;
}

/* The results of a view, on their way to a table of the present format. */
typedef struct {
    View *view;
    View moved; /* the same, but for its table */
    BlockWriter writer;
    WindowEdits windows;
    char **error;
} Move;

static int move_block(Move *move, int64_t id) {
    View *view = move->view;
    BlockWriter *writer = &move->writer;
    char **error = move->error;
    TRY(blocks_find(&view->results, id, &writer->old, error));
    writer->old.id = 0; /* it is not the row that the writer replaces */
    writer_start(writer);
    EntryReader reader = entries_of(bytes_slice(&writer->old.entries));
    for (Entry entry; read_entry(&reader, &entry);) {
        Result result;
        Marks marks = NO_MARKS;
        TRY(view_result(view, &entry, &result, error));
        if (question_has_windows(view_question(view)))
            return window_edits_add(&move->windows, &result, window_end(view, &result), error);
        TRY(defer_if_unwanted(view, &result, error));
        if (view_has_marks(view))
            TRY(view_marks(view, &result, &marks, error));
        TRY(result_write(&result, writer, &marks, SIZE_MAX, error));
    }
    return writer_finish(writer, error);
}

/* A damaged block leaves an empty row in its place, which still reads as damaged. */
static int move_blocks(Move *move) {
    const Shadow *shadow = &move->view->shadow;
    bool windows = question_has_windows(view_question(move->view));
    char **error = move->error;
    for (int64_t id = 0;;) {
        TRY(blocks_next_id(&move->view->results, id, &id, error));
        if (id == HEAD_ID)
            return window_edits_store(&move->windows, error);
        int rc = move_block(move, id);
        if (rc != SQLITE_CORRUPT_VTAB) {
            TRY(rc);
            continue;
        }
        error_clear(error);
        TRY(window_edits_store(&move->windows, error));
        TRY(sql_exec(shadow->db, error,
                     "REPLACE INTO \"%w\".\"%w_" MOVED_RESULTS_SUFFIX "\"(id, least, %s) "
                     "SELECT id, least, %s FROM \"%w\".\"%w_results\" WHERE id = %lld",
                     shadow->schema, shadow->name, windows ? "greatest" : "due",
                     windows ? "least" : "due", shadow->schema, shadow->name, (sqlite3_int64)id));
    }
}

/* Their table lacks columns and cannot be altered, so they move to a new one. */
static int move_results(View *view, char **error) {
    Move move = {view, *view, block_writer(&move.moved.results), {.view = &move.moved}, error};
    move.moved.results = block_table(&view->shadow, MOVED_RESULTS_SUFFIX, view->results.columns);
    TRY(shadow_create_results(&view->shadow, MOVED_RESULTS_SUFFIX, view_indexes(view).text, error));
    int rc = move_blocks(&move);
    writer_free(&move.writer);
    window_edits_free(&move.windows);
    blocks_close(&move.moved.results);
    TRY(rc);
    return sql_exec(view->shadow.db, error, "DELETE FROM \"%w\".\"%w_results\"",
                    view->shadow.schema, view->shadow.name);
}

/* ---- Views ----------------------------------------------------------------------------------- */

static int upgrade_view(Stream *stream, View *view, char **error) {
    if (view->results.old_format) { /* which no join has */
        view_set_streams(view, stream, NULL);
        TRY(move_results(view, error));
    }
    TRY(origin_save(&view->origin, &view->shadow, error));
    return config_put_format(&view->shadow, error);
}

static int upgrade_view_if_outdated(const Shadow *shadow, const CatalogEntry *entry, void *stream,
                                    char **error) {
    int format;
    View view;
    TRY(config_check_format(shadow, &format, error));
    if (format == FORMAT_VERSION)
        return SQLITE_OK;
    int rc = view_open(&view, database_of(stream)->connection, entry, error);
    if (rc == SQLITE_OK)
        rc = upgrade_view(stream, &view, error);
    view_free(&view);
    return rc;
}

/* A view that is too damaged to open stays as it is, and fails when it is used. */
int upgrade_views(Stream *stream, char **error) {
    ASSERT(stream->use == USE_WRITE);
    return each_view(stream_db(stream), stream->log.shadow.schema, &stream->id,
                     upgrade_view_if_outdated, stream, error);
}

/* ---- The stream ------------------------------------------------------------------------------ */

typedef ARRAY(Correction) CorrectionList;

static int compare_corrections(const void *first, const void *second) {
    const Correction *a = first, *b = second;
    int64_t difference = a->id != b->id ? a->id - b->id : a->entry - b->entry;
    return (difference > 0) - (difference < 0);
}

/* The old index has no checksums, so the new one is made from the log. */
static int list_corrections(Stream *stream, CorrectionList *out, char **error) {
    BlockCursor cursor = block_cursor(&stream->log.rows);
    Correction found;
    int rc;
    while ((rc = log_next_correction(&cursor, stream->head.line, &found, error)) == SQLITE_OK &&
           found.id && (rc = array_push(out, found)) == SQLITE_OK)
        continue;
    cursor_free(&cursor);
    if (out->count)
        qsort(out->items, out->count, sizeof *out->items, compare_corrections);
    return rc;
}

static int upgrade_records(Stream *stream, CorrectionList *corrections, char **error) {
    const Shadow *shadow = &stream->log.shadow;
    int format;
    if (stream->head.corrections)
        TRY(list_corrections(stream, corrections, error));
    TRY(upgrade_views(stream, error));
    TRY(config_check_format(shadow, &format, error));
    if (format == 1)
        TRY(shadow_create_corrections(shadow, error));
    TRY(config_put_format(shadow, error));
    TRY(config_save_zone(shadow, stream->def->zone, error));
    return corrections_replace(&stream->log.corrections, corrections->items, corrections->count,
                               error);
}

/*
** The head is written last. An earlier release reads it before each use of the stream, fails to
** decode it, and so looks at the format again, even on a connection that was already open.
*/
static int upgrade_if_outdated(Stream *stream, void *unused, char **error) {
    (void)unused;
    if (!stream->head.outdated)
        return SQLITE_OK;
    ASSERT(!stream_needs_commit(stream));
    CorrectionList corrections = {0};
    int rc = upgrade_records(stream, &corrections, error);
    array_free(&corrections);
    TRY(stream_end_writes(stream, rc));
    stream->head.outdated = false;
    TRY(stream_rewrite_history(stream, error));
    /* This may be in the middle of a commit, for a join's other stream, so it leaves no work. */
    return stream_mark_finished(stream, error);
}

/* ---- The time zone --------------------------------------------------------------------------- */

/* How long a connection that keeps writing goes without looking for a later zone database. */
enum { ZONE_CHECK_MICROS = 60 * 1000 * 1000 };

/*
** A view's origin is read again at each connect, so the rules around that must stay too. With
** `fill`, windows go on to the first that starts after the clock.
*/
static Wide last_edge(const Question *question, const Head *head) {
    enum { MARGIN_SECONDS = 2 * 86400 };
    const Grid *grid = &question->grid;
    Wide last = grid->origin + (Wide)MARGIN_SECONDS * grid->steps_per_second;
    if (question->fill && head->has_clock)
        last = wide_max(
            last, grid_end(grid, grid_start_after(grid, wide_max(head->clock, head->greatest))));
    if (head->least > head->greatest)
        return last;
    return wide_max(last, grid_end(grid, grid_start_by(grid, head->greatest)));
}

/*
** New rules apply only after every row and window that exists. So no row's text comes to mean
** another time, no window's edge moves, and nothing has to be computed again.
*/
static int64_t first_unused_second(const Stream *stream) {
    const ViewWriters *writers = writers_of(stream);
    const Head *head = &stream->head;
    Wide last = head->least > head->greatest ? -UNBOUNDED : head->greatest;
    for (size_t i = 0; i < writers->count; i++) {
        const Question *question = view_question(&writers->items[i]->view);
        if (question->shape == SHAPE_GRID)
            last = wide_max(last, last_edge(question, head));
    }
    return saturate(floor_divide(last, time_scale_second(&stream->def->scale)) + 1);
}

/* The new revision comes first, so that after any failure the stream reads its rules again. */
static int replace_rules(Stream *stream, void *unused, char **error) {
    (void)unused;
    StoredZone *zone = stream->def->zone;
    TRY(stream_revise(stream, error));
    TRY(stored_zone_take_system(zone, first_unused_second(stream), error));
    return stream_end_writes(stream, config_save_zone(&stream->log.shadow, zone, error));
}

int upgrade_zone(Stream *stream, char **error) {
    ASSERT(stream->use == USE_WRITE && stream->def->zone);
    return view_writers_with(stream, replace_rules, NULL, error);
}

static int upgrade_zone_if_outdated(Stream *stream, void *unused, char **error) {
    (void)unused;
    StoredZone *zone = stream->def->zone;
    bool outdated;
    int64_t now = os_steady_micros();
    if (now < zone->check_after)
        return SQLITE_OK;
    TRY(zone_is_outdated(&zone->zone, &outdated));
    if (outdated) /* a refusal means that the later database has no sound file for the zone */
        TRY(ignore_refusal(upgrade_zone(stream, error), error));
    zone->check_after = now + ZONE_CHECK_MICROS;
    return SQLITE_OK;
}

/* ---- Before a write -------------------------------------------------------------------------- */

int upgrade_stream(Stream *stream, char **error) {
    ASSERT(stream_is_joined(stream));
    if (stream->use != USE_NONE)
        return SQLITE_OK;
    if (!stream_is_writable(stream))
        TRY(stream_with(stream, USE_WRITE, upgrade_if_outdated, NULL, error));
    if (!stream->def->zone || member_of(stream)->zone_checked)
        return SQLITE_OK;
    TRY(stream_with(stream, USE_WRITE, upgrade_zone_if_outdated, NULL, error));
    member_of(stream)->zone_checked = true;
    return SQLITE_OK;
}
