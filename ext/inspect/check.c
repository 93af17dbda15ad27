/* inspect/check: check, check_view, check. */
#include "inspect/inspect.h"
#include "query/query.h"
#include "source/source.h"

#include <math.h>

/* ---- Check ----------------------------------------------------------------------------------- */

/* Checks a stream's stored state. Damage is SQLITE_CORRUPT_VTAB, with a message that says what. */

static int check_dropped(Stream *stream, BlockCursor *cursor, char **error) {
    cursor_start(cursor, 1);
    for (int64_t count = 0;; count++) {
        Entry entry;
        Dropped dropped;
        TRY(cursor_next(cursor, HEAD_ID, &entry, error));
        if (entry.at.id == 0)
            return count == stream->head.kept_drops
                       ? SQLITE_OK
                       : shadow_damaged(&stream->log.shadow, "dropped rows are missing", error);
        if (!dropped_decode(&entry, &dropped) || entry.at.id > stream->head.last_id ||
            !values_decode(dropped.values, stream->candidate.values,
                           (size_t)stream->def->column_count, PACK_DECIMALS))
            return blocks_damaged(cursor->table, cursor->block.id, error);
    }
}

static int sum_corrections(BlockCursor *cursor, int64_t line, uint64_t *out, char **error) {
    for (Correction correction;; *out += correction_hash(correction)) {
        TRY(log_next_correction(cursor, line, &correction, error));
        if (correction.id == 0)
            return SQLITE_OK;
    }
}

/* Expired corrections leave the index and the log at different times, so they are passed over. */
static int check_corrections(Stream *stream, char **error) {
    const Head *head = &stream->head;
    uint64_t logged = 0, indexed = 0;
    if (head->outdated && head->corrections == 0) /* format 1 has no index */
        return SQLITE_OK;
    BlockCursor cursor = block_cursor(&stream->log.rows);
    int rc = head->corrections ? sum_corrections(&cursor, head->line, &logged, error) : SQLITE_OK;
    cursor_free(&cursor);
    TRY(rc);
    TRY(corrections_sum(&stream->log.corrections, head->line, &indexed, error));
    return logged == indexed
               ? SQLITE_OK
               : shadow_damaged(&stream->log.shadow,
                                "its index of corrections differs from its log", error);
}

/* What is in memory may be older than the damage, so the records are read again. */
static int check_stream_records(Stream *stream, char **error) {
    Manifest manifest = {0};
    int rc = manifest_load(&manifest, &stream->log.shadow, error);
    array_free(&manifest);
    TRY(rc);
    TRY(log_read_head(&stream->log, &(Head){0}, &(int){0}, error));
    return log_read_settings(&stream->log, &(Settings){0}, error);
}

/* The log, the dropped rows and the buffer. The stream is entered, and saved. */
static int check_stream(Stream *stream, void *unused, char **error) {
    (void)unused;
    TRY(check_stream_records(stream, error));
    TRY(buffer_check(&stream->buffer, error));
    TRY(check_corrections(stream, error));
    BlockCursor cursor = block_cursor(&stream->log.dropped);
    int rc = check_dropped(stream, &cursor, error);
    cursor_free(&cursor);
    return rc;
}

/* ---- Check view ------------------------------------------------------------------------------ */

/* Checks a view's stored results against themselves, and against a fresh computation. */

typedef struct {
    View *view;
    char **error;
    Block block;
    BlockCursor results;
    Question question;
    Program program;
    bool compares; /* the outputs can be computed */
    Engine engine;
    Replay replay;
    Findings findings;
    Value *values;
    Versions versions;
    int64_t unmatched; /* stored windows that the replay must give, and has not yet */
} Checker;

/* Marks may be early, which only costs a visit. With a key_lag they depend on the key's clock. */
static int check_marks(Checker *checker, const Result *result, bool *sound) {
    const View *view = checker->view;
    Marks marks;
    if (!view->stream || !view_has_marks(view) || view->other || view->stream_def->key_lag)
        return SQLITE_OK;
    TRY(view_marks(view, result, &marks, checker->error));
    for (int mark = 0; mark < MARK_COUNT; mark++)
        *sound &=
            marks.at[mark] == NEVER || checker->block.marks.at[mark] <= saturate(marks.at[mark]);
    return SQLITE_OK;
}

/* After expiry, a replay cannot tell where a key's sessions begin. */
static bool replay_must_give(const View *view, const Result *window) {
    int64_t line = head_least_time(&view->stream->head);
    return !(window->flags & (RESULT_GONE | RESULT_RETIRED | RESULT_EXPIRED)) &&
           window->at.time >= line &&
           (line == INT64_MIN || view_question(view)->shape != SHAPE_SESSIONS);
}

/* The replay leaves out deleted rows and empty windows, so it would not miss their results. */
static int check_anchor_exists(Checker *checker, const Result *result) {
    const View *view = checker->view;
    Row last = {0};
    if (result->flags & RESULT_WINDOW)
        checker->unmatched += replay_must_give(view, result);
    else if (!(result->flags & RESULT_GONE) && result->at.time >= view->stream->head.line)
        TRY(versions_correction(&checker->versions, result->at, view->stream->head.applied, &last,
                                checker->error));
    if (last.kind != KIND_DELETE)
        return SQLITE_OK;
    return fail(checker->error, SQLITE_CORRUPT_VTAB,
                "%s is corrupt: row %lld was deleted, but has a result", view->shadow.name,
                (sqlite3_int64)result->at.id);
}

static int check_block(Checker *checker, int64_t *last_id) {
    const View *view = checker->view;
    const Block *block = &checker->block;
    bool windows = question_has_windows(view_question(view));
    EntryReader reader = entries_of(bytes_slice(&block->entries));
    bool sound = block->id > *last_id;
    for (Entry entry; sound && read_entry(&reader, &entry); *last_id = entry.at.id) {
        Result result;
        TRY(view_result(view, &entry, &result, checker->error));
        sound =
            entry.at.id > *last_id && entry.at.id >= block->id && entry.at.time >= block->least &&
            view_values(view, &result, STATUS_OPEN, view->def.outputs.count, checker->values) &&
            (windows
                 ? entry.at.time == block->least &&
                       record_key(view_question(view)->anchors, result.shown).hash == block->hash
                 : !view->stream || entry.at.id <= view->stream->head.applied);
        TRY(check_marks(checker, &result, &sound));
        if (sound && view->stream)
            TRY(check_anchor_exists(checker, &result));
    }
    return sound && !reader.rest.bad ? SQLITE_OK
                                     : blocks_damaged(&view->results, block->id, checker->error);
}

static int check_blocks(Checker *checker) {
    for (int64_t id = 0, last_id = 0;; id = checker->block.id) {
        TRY(blocks_after(&checker->view->results, id, &checker->block, checker->error));
        if (checker->block.id == 0)
            return SQLITE_OK;
        TRY(check_block(checker, &last_id));
    }
}

/* Sums taken in another order differ in their last digits. */
static bool nearly_equal(const Value *a, const Value *b) {
    if (a->type == VALUE_REAL && b->type == VALUE_REAL && isfinite(a->real - b->real))
        return fabs(a->real - b->real) <= 1e-9 * fmax(1, fabs(a->real));
    return value_compare(a, b, COLLATE_BINARY) == 0;
}

static bool same_outputs(const Checker *checker, const Finding *finding, const Result *result) {
    unsigned outcome = result->flags & RESULT_OUTCOME;
    unsigned by_chance = program_varies(&checker->program) ? RESULT_ERROR : 0;
    if (finding->flags || outcome)
        return (finding->flags | by_chance) == (outcome | by_chance);
    values_decode(result->outputs, checker->values, finding->count, PACK_OUTPUTS);
    for (int i = 0; i < finding->count; i++) {
        Value fresh = finding_value(finding, i);
        if (!program_output_is_unstable(&checker->program, i) &&
            !nearly_equal(&fresh, &checker->values[i]))
            return false;
    }
    return true;
}

/* A window may have been made by a row that spelled its key in another way. */
static bool same_anchor(const Question *question, const Entry *anchor, const Result *result) {
    int64_t end, stored_end;
    if (!question_has_windows(question))
        return slice_equal(result->shown, anchor->body);
    return window_record_end(question, anchor->body, &end) &&
           window_record_end(question, result->shown, &stored_end) && end == stored_end;
}

/* NULL if the stored result, which is NULL if there is none, is what the replay gave. */
static const char *find_fault(const Checker *checker, const Entry *anchor, const Finding *finding,
                              const Result *result) {
    const Question *question = &checker->question;
    bool exists = finding->drop == DROP_NONE && finding->status != STATUS_PAST_CUTOFF;
    bool lost = finding->flags & (RESULT_DEFERRED | RESULT_EXPIRED);
    /* Once its range has expired, a join's result no longer follows its anchor's key. */
    if (finding->status == STATUS_REMOVED || (lost && question->shape != SHAPE_ROWS) ||
        (question->shape == SHAPE_JOIN && checker->engine.least_time != INT64_MIN &&
         anchor->at.time - question->life.before < checker->engine.least_time))
        return NULL;
    if (exists != (result != NULL))
        return exists ? "is missing" : "should not exist";
    if (!result)
        return NULL;
    if (result->at.time != anchor->at.time || !same_anchor(question, anchor, result))
        return "is another row's";
    if ((result->flags & RESULT_DEFERRED) && finding->status == STATUS_PENDING)
        return NULL;
    return lost || !checker->compares || same_outputs(checker, finding, result)
               ? NULL
               : "differs from what its range gives";
}

static int find_row_result(Checker *checker, const Entry *anchor, Result *out, bool *found) {
    Entry entry;
    TRY(cursor_get(&checker->results, anchor->at.id, &entry, checker->error));
    *found = entry.at.id && result_decode(&entry, out) && !(out->flags & RESULT_GONE);
    return SQLITE_OK;
}

static int find_window_result(Checker *checker, const Entry *anchor, Result *out, bool *found) {
    View *view = checker->view;
    Key key = record_key(checker->question.anchors, anchor->body);
    *found = false;
    for (Position at = start_of(anchor->at.time); !*found; at.id = checker->block.id) {
        TRY(blocks_by_time(&view->results, &key.hash, at, false, &checker->block, checker->error));
        if (checker->block.id == 0 || checker->block.least != at.time)
            return SQLITE_OK;
        TRY(window_block_result(view, &checker->block, out, checker->error));
        *found = !(out->flags & RESULT_GONE) &&
                 key_equal_by_value(checker->question.anchors, out->shown, key.bytes);
    }
    return SQLITE_OK;
}

static int check_anchor(Checker *checker, const Entry *anchor, const Finding *finding) {
    const View *view = checker->view;
    bool windows = question_has_windows(&checker->question), found = false;
    Result result;
    if (!windows && anchor->at.id > view->stream->head.applied)
        return SQLITE_OK;
    TRY(windows ? find_window_result(checker, anchor, &result, &found)
                : find_row_result(checker, anchor, &result, &found));
    checker->unmatched -= windows && found && replay_must_give(view, &result);
    const char *fault = find_fault(checker, anchor, finding, found ? &result : NULL);
    if (!fault)
        return SQLITE_OK;
    return fail(checker->error, SQLITE_CORRUPT_VTAB, "%s is corrupt: the result for %s %lld %s",
                view->shadow.name, windows ? "the window at" : "row",
                (sqlite3_int64)(windows ? anchor->at.time : anchor->at.id), fault);
}

/* Without the functions that the outputs need, it can still see which results should exist. */
static int inspect_compile(Checker *checker) {
    Host *host = checker->view->stream->host;
    checker->question = *view_question(checker->view);
    host_renew_feeds(host);
    int rc = program_compile(&checker->program, host, &checker->question, checker->error);
    checker->compares = rc == SQLITE_OK;
    if (rc != SQLITE_ERROR)
        return rc;
    error_clear(checker->error);
    program_free(&checker->program);
    checker->question.outputs.count = 0;
    return program_compile(&checker->program, host, &checker->question, checker->error);
}

static int inspect_recompute(Checker *checker) {
    const View *view = checker->view;
    Findings *findings = &checker->findings;
    TRY(inspect_compile(checker));
    checker->engine = engine_of(&checker->program);
    TRY(replay_open(&checker->replay, &checker->engine, view->stream, view->other,
                    &database_of(view->stream)->connection->cache, checker->error));
    replay_start(&checker->replay, 1, 16);
    do {
        TRY(replay_next(&checker->replay, findings, checker->error));
        for (size_t i = 0; i < findings->count; i++) {
            Entry anchor = findings_anchor(findings, i);
            TRY(check_anchor(checker, &anchor, findings_at(findings, i)));
        }
    } while (findings->count);
    return checker->unmatched > 0
               ? shadow_damaged(&view->shadow, "it has a window that no row made", checker->error)
               : SQLITE_OK;
}

static int check_view_records(const View *view, char **error) {
    Tally tally = {0};
    int rc = tally_load(&tally, &view->shadow, error);
    array_free(&tally.last_error);
    TRY(rc);
    if (view_question(view)->shape != SHAPE_ROWS)
        TRY(progress_load(&(Progress){0}, &view->shadow, error));
    return config_get_id(&view->shadow, &(uint64_t){0}, error);
}

/* For view_read(). Damage is SQLITE_CORRUPT_VTAB, with a message that says what is wrong. */
static int check_view(View *view, void *unused, char **error) {
    (void)unused;
    Checker checker = {view, error, .results = block_cursor(&view->results)};
    if (view->stream)
        checker.versions = versions_saved(view->stream, view->stream->head.applied);
    checker.values = allocate_zeroed(sizeof(Value) * (size_t)view_column_count(view));
    int rc = checker.values ? check_view_records(view, error) : SQLITE_NOMEM;
    if (rc == SQLITE_OK)
        rc = check_blocks(&checker);
    if (rc == SQLITE_OK && view->stream)
        rc = inspect_recompute(&checker);
    array_free(&checker.block.entries);
    cursor_free(&checker.results);
    versions_free(&checker.versions);
    findings_free(&checker.findings);
    replay_free(&checker.replay);
    engine_free(&checker.engine);
    program_free(&checker.program);
    sqlite3_free(checker.values);
    return rc;
}

/* ---- Check ----------------------------------------------------------------------------------- */

/* range_check. Damage is SQLITE_CORRUPT_VTAB, with a message that says what is wrong. */

static int check_views(Stream *stream, char **error) {
    CatalogEntries views = {0};
    Arena arena = {0};
    int rc = catalog_list(stream_db(stream), stream->log.shadow.schema, TABLE_VIEW, &arena, &views,
                          error);
    for (size_t i = 0; i < views.count && rc == SQLITE_OK; i++)
        if (views.items[i].id == stream->id)
            rc = check_table(database_of(stream)->connection, &views.items[i], false, error);
    array_free(&views);
    arena_free(&arena);
    return rc;
}

static int check_source(Stream *stream, char **error) {
    Use outer;
    if (!stream->def->source)
        return SQLITE_OK;
    int rc = source_require_sound(stream, error);
    TRY(rc == SQLITE_ERROR ? SQLITE_CORRUPT_VTAB : rc);
    TRY(stream_enter_saved(stream, &outer, error));
    return stream_leave(stream, outer, source_check_rows(stream, error), error);
}

static int open_and_check_stream(Connection *connection, const CatalogEntry *entry, bool views,
                                 char **error) {
    Stream *stream;
    TRY(stream_open(connection, entry, &stream, error));
    int rc = stream_read(stream, check_stream, NULL, error);
    if (rc == SQLITE_OK && views)
        rc = check_views(stream, error);
    if (rc == SQLITE_OK && views)
        rc = check_source(stream, error);
    stream_release(stream);
    return rc;
}

int check_table(Connection *connection, const CatalogEntry *entry, bool views, char **error) {
    sqlite3_stmt *snapshot = NULL; /* while it has a row, the check sees one state of the file */
    bool row;
    TRY(connection_descend(connection, error));
    int rc = sql_prepare(connection->host.db, &snapshot, error,
                         "SELECT 1 FROM \"%w\".sqlite_master", entry->schema);
    if (rc == SQLITE_OK)
        rc = sql_step(snapshot, &row, error);
    if (rc == SQLITE_OK)
        rc = entry->kind == TABLE_VIEW
                 ? view_open_and_read(connection, entry, check_view, NULL, error)
                 : open_and_check_stream(connection, entry, views, error);
    sqlite3_finalize(snapshot);
    connection_ascend(connection);
    return rc;
}
