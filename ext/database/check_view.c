#include "database/check_view.h"

#include "base/limits.h"
#include "engine/windows.h"
#include "query/replay.h"
#include "stream/versions.h"
#include "view/marks.h"
#include "view/window_store.h"

#include <math.h>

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
        TRY(versions_correction(&checker->versions, result->at, view->stream->head.settled, &last,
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
                 : !view->stream || entry.at.id <= view->stream->head.settled);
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
    values_decode(result->outputs, checker->values, finding->count, view_packing(checker->view));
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
    if (!windows && anchor->at.id > view->stream->head.settled)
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
static int compile(Checker *checker) {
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

static int recompute(Checker *checker) {
    const View *view = checker->view;
    Findings *findings = &checker->findings;
    TRY(compile(checker));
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

static int check_records(const View *view, char **error) {
    Tally tally = {0};
    int rc = tally_load(&tally, &view->shadow, error);
    array_free(&tally.last_error);
    TRY(rc);
    if (view_question(view)->shape != SHAPE_ROWS)
        TRY(progress_load(&(Progress){0}, &view->shadow, error));
    return config_get_id(&view->shadow, &(uint64_t){0}, error);
}

int check_view(View *view, void *unused, char **error) {
    (void)unused;
    Checker checker = {view, error, .results = block_cursor(&view->results)};
    if (view->stream)
        checker.versions = versions_saved(view->stream, view->stream->head.settled);
    checker.values = allocate_zeroed(sizeof(Value) * (size_t)view_column_count(view));
    int rc = checker.values ? check_records(view, error) : SQLITE_NOMEM;
    if (rc == SQLITE_OK)
        rc = check_blocks(&checker);
    if (rc == SQLITE_OK && view->stream)
        rc = recompute(&checker);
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
