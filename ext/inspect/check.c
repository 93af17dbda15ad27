/*
** range_check, and SQLite's integrity check. A stream is checked against its own records and its
** buffer. A view is checked twice: each block against the columns beside it, and then each result
** against a replay of the stream.
**
** Only damage may give SQLITE_CORRUPT_VTAB. So an output is compared only as closely as two sound
** computations of it must agree, even on different versions of SQLite.
*/
#include "history/history.h"
#include "inspect/inspect.h"
#include "query/query.h"
#include "source/source.h"

#include <math.h>

/* ---- A stream -------------------------------------------------------------------------------- */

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
static int check_stream(Stream *stream, void *unused, char **error) {
    (void)unused;
    Log *log = &stream->log;
    Manifest manifest = {0};
    int64_t strays;
    int rc = manifest_load(&manifest, &log->shadow, error);
    manifest_free(&manifest);
    TRY(rc);
    TRY(config_check(&log->shadow, error));
    TRY(log_read_head(log, &(Head){0}, &(int){0}, error));
    TRY(log_read_settings(log, &(Settings){0}, error));
    TRY(buffer_check(&stream->buffer, error));
    TRY(check_corrections(stream, error));
    TRY(catalog_count_strays(&log->shadow, &strays, error));
    if (strays)
        return shadow_damaged(&log->shadow, "its log has a parked block that belongs to no view",
                              error);
    BlockCursor cursor = block_cursor(&log->dropped);
    rc = check_dropped(stream, &cursor, error);
    cursor_free(&cursor);
    return rc;
}

/* ---- A view's blocks ------------------------------------------------------------------------- */

typedef struct {
    View *view;
    char **error;
    ResultCursor results;
    Question question;
    Program program;
    bool compares; /* the outputs can be computed */
    Engine engine;
    Replay replay;
    Findings findings;
    Value *values;
    Versions versions;
    uint64_t results_stored;
    Traces deleted;
    int64_t unmatched; /* stored windows, or results of a layer, that the replay has yet to give */
    double *slack;     /* for each member cell, once find_slack() has been needed */
} Checker;

/* Marks may be early, which only costs a visit. With a key_lag they depend on the key's clock. */
static int check_marks(Checker *checker, const Result *result, const Marks *stored, bool *sound) {
    const View *view = checker->view;
    Marks marks;
    if (!view->stream || !view_has_marks(view) || view->other || view->stream_def->key_lag)
        return SQLITE_OK;
    TRY(view_marks(view, result, &marks, checker->error));
    for (int mark = 0; mark < MARK_COUNT; mark++)
        *sound &= marks.at[mark] == NEVER || stored->at[mark] <= saturate(marks.at[mark]);
    return SQLITE_OK;
}

/* After expiry, a replay cannot tell where a key's sessions begin, or what its rows were owed. */
static bool replay_must_give(const View *view, const Result *result) {
    const Head *head = &view->stream->head;
    Wide line = view->source ? wide_max(view_removal_line(view->source, head->clock),
                                        view->origin.stream.least_time)
                             : head_least_time(head);
    return !(result->flags & (RESULT_GONE | RESULT_RETIRED | RESULT_EXPIRED | RESULT_AHEAD)) &&
           saturate(result->at.time - view_question(view)->fill) >= line &&
           (line == INT64_MIN || view_question(view)->shape != SHAPE_SESSIONS);
}

/* A replay leaves out deleted rows and empty windows, so their results are looked for here. */
static int check_anchor_exists(Checker *checker, const Result *result) {
    const View *view = checker->view;
    Row last = {0};
    bool excused;
    TRY(traces_excuse(&checker->deleted, view, result, true, &excused, checker->error));
    if ((result->flags & RESULT_WINDOW) || view->source)
        checker->unmatched += replay_must_give(view, result) && !excused;
    else if (!(result->flags & RESULT_GONE) && result->at.time >= view->stream->head.line)
        TRY(versions_correction(&checker->versions, result->at, view->stream->head.applied, &last,
                                checker->error));
    if (last.kind != KIND_DELETE)
        return SQLITE_OK;
    return fail(checker->error, SQLITE_CORRUPT_VTAB,
                "%s is corrupt: row %lld was deleted, but has a result", view->shadow.name,
                (sqlite3_int64)result->at.id);
}

static int check_result(void *context, const Result *result, const Marks *marks, bool *sound) {
    Checker *checker = context;
    const View *view = checker->view;
    *sound = view_values(view, result, STATUS_OPEN, view->def.outputs.count, checker->values) &&
             (question_has_windows(view_question(view)) || !view->stream || view->source ||
              result->at.id <= view->stream->head.applied);
    checker->results_stored++;
    TRY(check_marks(checker, result, marks, sound));
    return *sound && view->stream ? check_anchor_exists(checker, result) : SQLITE_OK;
}

/* ---- Comparing outputs ----------------------------------------------------------------------- */

/* The bounds of docs/aggregates.md: on a result, and on the magnitudes of the terms of a sum. */
#define RESULT_TOLERANCE 1e-9
#define TERM_TOLERANCE 1e-13

static const Call *whole_call(const Program *program, int output) {
    int call = program->plan.outputs[output].call;
    return call < 0 ? NULL : &program->plan.calls.items[call];
}

/*
** True if SQLite has a part in the output's value. Its versions differ in how they round, add up,
** turn numbers into text and read JSON, and a connection's limits decide what raises.
*/
static bool depends_on_sqlite(const Program *program, int output) {
    const Call *call = whole_call(program, output);
    const Cell *cells = program->plan.members.items;
    if (call && call->kind == CALL_ROWS)
        return false;
    if (!call || (call->kind != CALL_MONOID && call->kind != CALL_BAG) ||
        call->term.filter != NO_CELL || !call->builtin || call->builtin->write)
        return true;
    for (int i = 0; i < call->term.arg_count; i++)
        if (cells[call->term.args[i]].sql)
            return true;
    return false;
}

static bool may_raise_elsewhere(const Program *program) {
    for (int i = 0; i < program->output_count; i++)
        if (depends_on_sqlite(program, i))
            return true;
    return program->plan.having.alone != NULL;
}

/* A result is no older than its anchor's row, or than the entry that touched its window. */
static bool is_from_this_sqlite(const View *view, const Result *result) {
    int64_t id = result->flags & RESULT_WINDOW ? result->touched : result->at.id;
    return id >= view->stream->head.same_sqlite_from &&
           (!view->other || view->other->head.same_sqlite_from == 0);
}

/* True if HAVING may have been decided otherwise when a result was stored, with no damage. */
static bool doubts_having(const Checker *checker) {
    const View *view = checker->view;
    return checker->question.outputs.having.count &&
           (!checker->compares || checker->program.plan.having.unstable ||
            view->stream->head.same_sqlite_from || view_members(view)->head.same_sqlite_from);
}

static int add_slack(Checker *checker, const Row *row, Slot *slot) {
    Program *program = &checker->program;
    SlotTotals totals = {0};
    TRY(slot_fill(program, slot, row, &totals, checker->error));
    for (size_t i = 0; i < program->plan.members.count; i++) {
        const Value *cell = &slot->cells[i];
        if (value_is_number(cell) && isfinite(value_double(cell)))
            checker->slack[i] += TERM_TOLERANCE * fabs(value_double(cell));
    }
    slot_release(program, slot, &totals);
    return SQLITE_OK;
}

static int add_slack_of_log(Checker *checker, Slot *slot) {
    Stream *members = view_members(checker->view);
    BlockCursor cursor = block_cursor(&members->log.rows);
    Rows rekeyed = {0};
    int rc = SQLITE_OK;
    for (Row row; rc == SQLITE_OK && (rc = log_next(&cursor, &row, checker->error)) == SQLITE_OK &&
                  row.at.id;
         rows_clear(&rekeyed)) {
        rc = rows_add_rekeyed(&rekeyed, members->def, checker->question.members, &row,
                              &(bool){false});
        if (rc == SQLITE_OK && rekeyed.count)
            rc = add_slack(checker, rekeyed.items, slot);
    }
    rows_free(&rekeyed);
    cursor_free(&cursor);
    return rc;
}

static int add_slack_of_source(Checker *checker, Slot *slot) {
    View *source = checker->view->source;
    ResultCursor cursor = result_cursor(source);
    ViewInput input;
    int rc = view_input_open(&input, source, &checker->question, result_finder_new(source));
    for (bool more = true; more && rc == SQLITE_OK; view_input_clear(&input)) {
        rc = view_input_note_next(&input, &cursor, &more, checker->error);
        for (size_t i = 0; i < input.notes.count && rc == SQLITE_OK; i++)
            rc = add_slack(checker, &input.notes.items[i], slot);
    }
    view_input_free(&input);
    results_close(&cursor);
    return rc;
}

/*
** Where great terms cancel, what is left depends on the order in which they were added. This bounds
** that error for any range, from the magnitudes of all the terms that there are.
*/
static int find_slack(Checker *checker) {
    Slot *slot = allocate_zeroed(slot_size(&checker->program));
    checker->slack = allocate_zeroed(sizeof(double) * checker->program.plan.members.count);
    int rc = !slot || !checker->slack ? SQLITE_NOMEM
             : checker->view->source  ? add_slack_of_source(checker, slot)
                                      : add_slack_of_log(checker, slot);
    program_pause(&checker->program);
    sqlite3_free(slot);
    return rc;
}

static int compare_output(Checker *checker, int output, Value fresh, const Value *stored,
                          bool *same) {
    if (fresh.type != VALUE_REAL || stored->type != VALUE_REAL || fresh.real == stored->real) {
        *same = value_compare(&fresh, stored, COLLATE_BINARY) == 0;
        return SQLITE_OK;
    }
    const Call *call = whole_call(&checker->program, output);
    double apart = fabs(fresh.real - stored->real);
    *same = isfinite(apart) && apart <= RESULT_TOLERANCE * fmax(1, fabs(fresh.real));
    if (*same || !call || call->kind != CALL_MONOID || !(call->numeric_for || call->hook) ||
        call->term.arg_count == 0)
        return SQLITE_OK;
    if (!checker->slack)
        TRY(find_slack(checker));
    *same = apart <= 2 * checker->slack[call->term.args[0]];
    return SQLITE_OK;
}

/* A view of an older format may still have results from when no value was held. */
static bool may_be_outdated(const Checker *checker, int output) {
    const Plan *plan = &checker->program.plan;
    const Call *whole = whole_call(&checker->program, output);
    for (size_t i = 0; i < plan->calls.count && checker->view->origin.made_in < 3; i++) {
        const Call *call = &plan->calls.items[i];
        if (call_holds_values(call) && (!whole || whole == call))
            return true;
    }
    return false;
}

/*
** An output that was added after rows expired may be NULL for a range that has since been dropped.
** And it has one floor, though with a key_lag a source removes each key's results at another time.
*/
static bool lacked_rows(const View *view, int output, const Value *stored) {
    return output_has_floor(&view->def.outputs.items[output]) &&
           (!value_present(stored) || (view->source && view->stream_def->key_lag));
}

static int compare_outputs(Checker *checker, const Finding *finding, const Result *result,
                           bool *same) {
    const Program *program = &checker->program;
    unsigned outcome = result->flags & RESULT_OUTCOME;
    if (finding->flags || outcome) {
        bool was_held = checker->question.holds && checker->view->origin.made_in < 3;
        /* An output that raised as it was added left the others as they were. */
        bool was_added =
            !outcome && checker->question.outputs.items[program->output_count - 1].added;
        unsigned ignored =
            (was_held || was_added || may_raise_elsewhere(program) ? RESULT_ERROR : 0) |
            (doubts_having(checker) ? RESULT_UNMET : 0);
        *same = (finding->flags | ignored) == (outcome | ignored);
        return SQLITE_OK;
    }
    bool same_sqlite = is_from_this_sqlite(checker->view, result);
    values_decode(result->outputs, checker->values, finding->count, PACK_OUTPUTS);
    *same = true;
    for (int i = 0; *same && i < finding->count; i++)
        if (!program_output_is_unstable(program, i) && !may_be_outdated(checker, i) &&
            !lacked_rows(checker->view, i, &checker->values[i]) &&
            (same_sqlite || !depends_on_sqlite(program, i)))
            TRY(compare_output(checker, i, finding_value(finding, i), &checker->values[i], same));
    return SQLITE_OK;
}

/* ---- A view against a replay ----------------------------------------------------------------- */

/* A window may have been made by a row that spelled its key in another way. */
static bool same_anchor(const Question *question, const Entry *anchor, const Result *result) {
    int64_t end, stored_end;
    if (!question_has_windows(question))
        return slice_equal(result->shown, anchor->body);
    return window_record_end(question, anchor->body, &end) &&
           window_record_end(question, result->shown, &stored_end) && end == stored_end;
}

/*
** A layer stores nothing for a range that its source has partly removed. And a replay cannot tell
** which of its results a change has opened since a flush, so which are deferred or were removed.
*/
static bool is_unknown_to_replay(const View *view, const Entry *anchor, const Finding *finding,
                                 const Result *result) {
    const LifeDef *life = &view_question(view)->life;
    int64_t floor = view->origin.stream.least_time;
    if ((finding->flags & RESULT_EXPIRED) ||
        (floor != INT64_MIN && anchor->at.time - life->before < floor))
        return true;
    bool may_be_removed = !is_unbounded(life->keep) || (finding->flags & RESULT_UNMET);
    return view->stream->head.flushed &&
           (result ? result->flags & (RESULT_DEFERRED | RESULT_RETIRED) : may_be_removed);
}

/*
** Says what is wrong with the stored result, which is NULL if there is none, apart from its
** outputs. Sets *comparable if those should equal the replay's.
*/
static const char *find_fault(const Checker *checker, const Entry *anchor, const Finding *finding,
                              const Result *result, bool *comparable) {
    const Question *question = &checker->question;
    bool exists = finding->drop == DROP_NONE && finding->status != STATUS_PAST_CUTOFF;
    bool lost = finding->flags & (RESULT_DEFERRED | RESULT_EXPIRED);
    if (question->source && is_unknown_to_replay(checker->view, anchor, finding, result))
        return NULL;
    bool removed = finding->status == STATUS_REMOVED, kept = is_unbounded(question->life.keep);
    if ((!result || (result->flags & RESULT_RETIRED)) &&
        anchor->at.time < checker->view->former.before)
        return NULL;
    /* A final result that HAVING hides is removed, but a stored one must not show. */
    if (question->life.drops_hidden && (!result || (result->flags & RESULT_RETIRED)) &&
        (removed || lost || doubts_having(checker)))
        return NULL;
    /* A row that has expired may have made an empty window, which a flush then closed. */
    lost |= question->fill && checker->view->stream->head.flushed &&
            saturate(anchor->at.time - question->fill) < checker->engine.least_time;
    /* Once its range has expired, a join's result no longer follows its anchor's key. */
    if ((removed && !kept) || (lost && question->shape != SHAPE_ROWS) ||
        (question->shape == SHAPE_JOIN && checker->engine.least_time != INT64_MIN &&
         anchor->at.time - question->life.before < checker->engine.least_time))
        return NULL;
    if (exists != (result != NULL))
        return exists ? "is missing" : "should not exist";
    if (!result)
        return NULL;
    if (result->at.time != anchor->at.time || !same_anchor(question, anchor, result))
        return "is another row's";
    *comparable = checker->compares && !lost &&
                  !((result->flags & RESULT_DEFERRED) && finding->status == STATUS_PENDING);
    return NULL;
}

static int check_anchor(Checker *checker, const Entry *anchor, const Finding *finding) {
    const View *view = checker->view;
    bool windows = question_has_windows(&checker->question);
    Result result;
    if (windows)
        TRY(results_find_window(
            &checker->results, record_key(checker->question.anchors, anchor->body),
            (Bounds){anchor->at.time, anchor->at.time}, false, &result, checker->error));
    else if (view->source || anchor->at.id <= view->stream->head.applied)
        TRY(results_get(&checker->results, anchor->at.id, &result, checker->error));
    else
        return SQLITE_OK;
    bool found = result.at.id && !(result.flags & RESULT_GONE), excused;
    TRY(traces_excuse(&checker->deleted, view,
                      found ? &result : &(Result){anchor->at, .shown = anchor->body}, found,
                      &excused, checker->error));
    if (excused)
        return SQLITE_OK;
    checker->unmatched -= (windows || view->source) && found && replay_must_give(view, &result);
    bool comparable = false, same = true;
    const char *fault = find_fault(checker, anchor, finding, found ? &result : NULL, &comparable);
    if (comparable)
        TRY(compare_outputs(checker, finding, &result, &same));
    if (!same)
        fault = "differs from what its range gives";
    if (!fault)
        return SQLITE_OK;
    return fail(checker->error, SQLITE_CORRUPT_VTAB, "%s is corrupt: the result for %s %lld %s",
                view->shadow.name, windows ? "the window at" : "row",
                (sqlite3_int64)(windows ? anchor->at.time : anchor->at.id), fault);
}

/* If the outputs do not compile here, a replay without them still shows which results exist. */
static int compile_for_check(Checker *checker) {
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

static int check_findings(Checker *checker) {
    const Findings *findings = &checker->findings;
    for (size_t i = 0; i < findings->count; i++) {
        Entry anchor = findings_anchor(findings, i);
        TRY(check_anchor(checker, &anchor, findings_at(findings, i)));
    }
    return SQLITE_OK;
}

static int check_share(Checker *checker, StripCache *cache) {
    const View *view = checker->view;
    if (view->source) {
        TRY(view_replay(view->source, &checker->engine, cache, &checker->findings, checker->error));
        return check_findings(checker);
    }
    replay_start(&checker->replay, 1, 16);
    do {
        TRY(replay_next(&checker->replay, &checker->findings, checker->error));
        TRY(check_findings(checker));
    } while (checker->findings.count);
    return SQLITE_OK;
}

/* A replay holds all the windows, or a layer's results, so it takes the keys a share at a time. */
static int check_against_replay(Checker *checker) {
    enum { BYTES_FOR_RESULT = 256, MOST_SHARES = TUNE(64, 3) }; /* each share reads every row */
    const View *view = checker->view;
    StripCache *cache = &database_of(view->stream)->connection->cache;
    Engine *engine = &checker->engine;
    int rc = compile_for_check(checker);
    if (rc == SQLITE_ERROR && checker->question.outputs.where.count) {
        error_clear(checker->error);
        return SQLITE_OK; /* no replay can do without WHERE */
    }
    TRY(rc);
    *engine = engine_of(&checker->program);
    engine->verifies = true;
    Wide most = wide_max(cache->budget / BYTES_FOR_RESULT, PAGE_ROWS);
    if (view->source || question_has_windows(&checker->question))
        engine->shares =
            (uint64_t)wide_min(checker->results_stored / (uint64_t)most + 1, MOST_SHARES);
    if (!view->source)
        TRY(replay_open(&checker->replay, engine, view->stream, view->other, cache,
                        checker->error));
    do
        TRY(check_share(checker, cache));
    while (++engine->share < engine->shares);
    if (checker->unmatched <= 0)
        return SQLITE_OK;
    return shadow_damaged(&view->shadow,
                          view->source ? "it has a result that its source does not give"
                                       : "it has a window that no row made",
                          checker->error);
}

static int check_view_records(const View *view, char **error) {
    Tally tally = {0};
    int rc = tally_load(&tally, &view->shadow, error);
    array_free(&tally.last_error);
    TRY(rc);
    if (view_has_progress(view))
        TRY(progress_load(&(Progress){0}, &view->shadow, error));
    TRY(kept_check(view, error));
    TRY(config_check(&view->shadow, error));
    return config_get_id(&view->shadow, &(uint64_t){0}, error);
}

/* For view_read(). */
static int check_view(View *view, void *unused, char **error) {
    (void)unused;
    Checker checker = {view, error, .results = result_cursor(view)};
    if (view->stream)
        checker.versions = versions_saved(view->stream, view->stream->head.applied);
    checker.values = allocate_zeroed(sizeof(Value) * (size_t)view_column_count(view));
    int rc = checker.values ? check_view_records(view, error) : SQLITE_NOMEM;
    if (rc == SQLITE_OK && view->stream && !view->source)
        rc = traces_load(&checker.deleted, view, error);
    if (rc == SQLITE_OK)
        rc = results_check(view, check_result, &checker, error);
    if (rc == SQLITE_OK && view->stream)
        rc = check_against_replay(&checker);
    results_close(&checker.results);
    versions_free(&checker.versions);
    traces_free(&checker.deleted);
    findings_free(&checker.findings);
    replay_free(&checker.replay);
    engine_free(&checker.engine);
    program_free(&checker.program);
    sqlite3_free(checker.values);
    sqlite3_free(checker.slack);
    return rc;
}

/* ---- A stream with its views and its source -------------------------------------------------- */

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
    TRY(source_check_sound(stream, error));
    TRY(stream_enter_saved(stream, &outer, error));
    return stream_leave(stream, outer, source_check_rows(stream, error), error);
}

static int check_opened_stream(Stream *stream, bool views, char **error) {
    TRY(source_follow_notes(stream, error));
    TRY(stream_read(stream, check_stream, NULL, error));
    if (views)
        TRY(check_views(stream, error));
    return views && stream->def->source ? check_source(stream, error) : SQLITE_OK;
}

int check_table(Connection *connection, const CatalogEntry *entry, bool views, char **error) {
    sqlite3_stmt *snapshot = NULL; /* while it has a row, the check sees one state of the file */
    Stream *stream = NULL;
    bool row;
    TRY(connection_descend(connection, error));
    int rc = sql_prepare(connection->host.db, &snapshot, error,
                         "SELECT 1 FROM \"%w\".sqlite_master", entry->schema);
    if (rc == SQLITE_OK)
        rc = sql_step(snapshot, &row, error);
    if (rc == SQLITE_OK && entry->kind != TABLE_VIEW)
        rc = stream_open(connection, entry, &stream, error);
    if (rc == SQLITE_OK)
        rc = stream ? check_opened_stream(stream, views, error)
                    : view_open_and_read(connection, entry, check_view, NULL, error);
    stream_release(stream);
    sqlite3_finalize(snapshot);
    connection_ascend(connection);
    return rc;
}
