/*
** Decides, one result at a time, what a view that is being rebuilt should store.
**
** It compares the stored result with a fresh one from a scratch copy of the view. The fresh one
** wins only if the traces show that a changed entry can have reached it. Any other result keeps its
** outputs, since those might not come out the same again, and its sink hears nothing.
*/
#include "history/internal.h"

#include <math.h>

/* ---- Traces ---------------------------------------------------------------------------------- */

/* Which results a set of traces is for: one key's, those of all keys with one hash, or all. */
typedef enum { MATCH_KEY, MATCH_HASH, MATCH_ALL, MATCH_COUNT } Match;

typedef struct {
    MapNode node;
    Slice key;
    Match match;
    Sortables times;
    bool sorted, has_expired;

    /* A refresh has every time in `span` for a trace, and knows which anchors those reach. */
    bool has_span, changes, only_anchors;
    Bounds span, reached;
} KeyTraces;

static KeyTraces *find_key_traces(const Traces *traces, const View *view, Key key, Match match) {
    KeyTraces *found = map_first(&traces->keys, match == MATCH_ALL ? 0 : key.hash);
    while (found &&
           (found->match != match || (match == MATCH_KEY && !key_equal(view_question(view)->members,
                                                                       found->key, key.bytes))))
        found = map_next(&found->node);
    return found;
}

static int find_or_add_traces(Traces *traces, const View *view, Key key, Match match,
                              KeyTraces **out) {
    if ((*out = find_key_traces(traces, view, key, match)))
        return SQLITE_OK;
    KeyTraces *added = arena_object(&traces->arena, sizeof *added + key.bytes.size);
    if (!added)
        return SQLITE_NOMEM;
    put_slice((uint8_t *)(added + 1), key.bytes);
    *added =
        (KeyTraces){{NULL, key.hash}, {(uint8_t *)(added + 1), key.bytes.size}, .match = match};
    *out = added;
    return map_add(&traces->keys, &added->node);
}

static int add_trace(Traces *traces, const View *view, Key key, Match match, int64_t time) {
    KeyTraces *found;
    TRY(find_or_add_traces(traces, view, key, match, &found));
    found->sorted = false;
    return array_push(&found->times, (Sortable){signed_key(time), NULL});
}

/* Puts the entry under the view's key. It becomes NULL if that has a NULL. */
static int rekey_trace(Traces *traces, const View *view, const Row **entry) {
    const StreamDef *from = view_members(view)->def, *to = view_question(view)->members;
    bool has_key;
    if (stream_def_same_key(from, to))
        return SQLITE_OK;
    rows_clear(&traces->rekeyed);
    TRY(rows_add_rekeyed(&traces->rekeyed, from, to, *entry, &has_key));
    *entry = has_key ? traces->rekeyed.items : NULL;
    return SQLITE_OK;
}

int traces_add(Traces *traces, const View *view, const Row *entry) {
    TRY(rekey_trace(traces, view, &entry));
    return entry ? add_trace(traces, view, key_of(entry), MATCH_KEY, entry->at.time) : SQLITE_OK;
}

/* What the hash of an erased row's own key tells of its key in the view. */
static Match match_erased(const View *view, uint64_t hash, Key *out) {
    const StreamDef *def = view_question(view)->members;
    bool is_own = stream_def_same_key(view_members(view)->def, def);
    *out = (Key){.hash = is_own ? hash : 0};
    return is_own || def->key_count == 0 ? MATCH_HASH : MATCH_ALL;
}

int traces_add_erased(Traces *traces, const View *view, uint64_t hash, int64_t time) {
    Key key;
    Match match = match_erased(view, hash, &key);
    return add_trace(traces, view, key, match, time);
}

static Bounds bounds_join(Bounds a, Bounds b) {
    return (Bounds){a.first < b.first ? a.first : b.first, a.last > b.last ? a.last : b.last};
}

static void extend_span(KeyTraces *key, Bounds times, bool changes) {
    key->span = key->reached = key->has_span ? bounds_join(key->span, times) : times;
    key->has_span = true;
    key->changes |= changes;
}

int traces_span(Traces *traces, const View *view, const Row *entry, bool changes) {
    KeyTraces *key;
    TRY(rekey_trace(traces, view, &entry));
    if (!entry)
        return SQLITE_OK;
    TRY(find_or_add_traces(traces, view, key_of(entry), MATCH_KEY, &key));
    extend_span(key, (Bounds){entry->at.time, entry->at.time}, changes);
    return SQLITE_OK;
}

int traces_span_erased(Traces *traces, const View *view, const Correction *tombstone) {
    Key key;
    KeyTraces *found;
    Match match = match_erased(view, tombstone->hash, &key);
    TRY(find_or_add_traces(traces, view, key, match, &found));
    extend_span(found, (Bounds){tombstone->time, tombstone->time}, true);
    return SQLITE_OK;
}

int traces_span_anchors(Traces *traces, const View *view, Bounds times) {
    KeyTraces *all;
    TRY(find_or_add_traces(traces, view, (Key){0}, MATCH_ALL, &all));
    extend_span(all, times, false);
    all->only_anchors = true;
    return SQLITE_OK;
}

int traces_widen(Traces *traces, SpanVisitor visit, void *context, Bounds *all) {
    *all = (Bounds){INT64_MAX, INT64_MIN};
    for (size_t slot = 0; slot < traces->keys.size; slot++)
        for (MapNode *node = traces->keys.slots[slot]; node; node = node->next) {
            KeyTraces *key = (KeyTraces *)node;
            if (!key->only_anchors)
                TRY(visit(context, key->match == MATCH_ALL ? NULL : &node->hash,
                          key->match == MATCH_KEY ? &(Key){node->hash, key->key} : NULL,
                          &key->reached));
            *all = bounds_join(*all, key->reached);
        }
    return SQLITE_OK;
}

int traces_add_expired(Traces *traces, const View *view, Key key, int64_t line) {
    KeyTraces *found;
    TRY(find_or_add_traces(traces, view, key, MATCH_KEY, &found));
    found->has_expired = true;
    traces->expired_before = line;
    return SQLITE_OK;
}

/* Both bounds are inclusive. */
static bool has_between(const Traces *traces, const KeyTraces *key, Wide from, Wide to) {
    const Sortable *times = key->times.items;
    size_t index = 0;
    SKIP_WHILE(index, key->times.count, times[index].key < signed_key(saturate(from)));
    return (index < key->times.count && times[index].key <= signed_key(saturate(to))) ||
           (key->has_expired && from < traces->expired_before) ||
           (key->has_span && from <= key->span.last && to >= key->span.first);
}

static bool reaches_row(const Traces *traces, const KeyTraces *key, const Question *question,
                        int64_t time) {
    if (question->holds && has_between(traces, key, INT64_MIN, time + question->life.after))
        return true;
    for (const RangeDef *range = question->ranges; range < question->ranges + question->range_count;
         range++)
        if (has_between(traces, key, range_start(range, time) + range->open_start,
                        time + range->after - range->open_end))
            return true;
    return false;
}

static bool reaches_window(const Traces *traces, const KeyTraces *key, const Question *question,
                           const Result *window) {
    int64_t time = window->at.time, end;
    window_record_end(question, window->shown, &end);
    Interval held = window_interval(question, time, end);
    Wide first = question->fill ? time - question->fill : held.from.time;
    return has_between(traces, key, question->holds ? INT64_MIN : first, held.to.time);
}

/* An UPDATE that is taken to have come in time also changes its row's own result. */
static bool span_reaches(const Traces *traces, const KeyTraces *key, const Question *question,
                         const Result *result) {
    int64_t time = result->at.time;
    if (!bounds_hold(key->reached, time))
        return false;
    if (question_has_windows(question))
        return question->shape == SHAPE_SESSIONS || reaches_window(traces, key, question, result);
    return key->only_anchors || (question->shape == SHAPE_ROWS && bounds_hold(key->span, time)) ||
           reaches_row(traces, key, question, time);
}

/*
** Says whether some trace lies in the result's window or ranges, or may be held into them. With
** `anywhere`, it is enough that one has its key.
*/
static int traces_reach(Traces *traces, const View *view, const Result *result, bool anywhere,
                        bool *out) {
    const Question *question = view_question(view);
    *out = false;
    if (traces->keys.count == 0)
        return SQLITE_OK;
    Key own = record_key(question->anchors, result->shown);
    for (Match match = 0; match < MATCH_COUNT && !*out; match++) {
        KeyTraces *key = find_key_traces(traces, view, own, match);
        if (!key)
            continue;
        if (key->has_span) {
            *out = span_reaches(traces, key, question, result);
            continue;
        }
        if (!key->sorted)
            TRY(sort_distinct(&key->times));
        key->sorted = true;
        *out = anywhere || (question_has_windows(question)
                                ? reaches_window(traces, key, question, result)
                                : reaches_row(traces, key, question, result->at.time));
    }
    return SQLITE_OK;
}

/* True if a refresh found every row of the result's key as it should be. */
static bool traces_are_unchanged(const Traces *traces, const View *view, const Result *result) {
    Key own = record_key(view_question(view)->anchors, result->shown);
    bool unchanged = true;
    for (Match match = 0; match < MATCH_COUNT; match++) {
        const KeyTraces *key = find_key_traces(traces, view, own, match);
        unchanged &= !key || !key->changes;
    }
    return unchanged;
}

/* One session's end decides which rows the next one gets, so a change may reach any of its key. */
static int traces_bear_on(Traces *traces, const View *view, const Result *result, bool *out) {
    return traces_reach(traces, view, result, view_question(view)->shape == SHAPE_SESSIONS, out);
}

static void free_key_traces(void *key) {
    array_free(&((KeyTraces *)key)->times);
}

void traces_free(Traces *traces) {
    map_free(&traces->keys, free_key_traces);
    arena_free(&traces->arena);
    rows_free(&traces->rekeyed);
}

/* ---- The traces of deleted rows -------------------------------------------------------------- */

typedef struct {
    Traces *traces;
    const View *view;
} TraceLoad;

static int load_tombstone(void *context, const Correction *tombstone) {
    const TraceLoad *load = context;
    return traces_add_erased(load->traces, load->view, tombstone->hash, tombstone->time);
}

#define REFRESH_RECORD "refreshed"

static int load_refresh(Traces *traces, const View *view, char **error) {
    Bytes record = {0};
    bool stored;
    TRY(config_has(&view->shadow, REFRESH_RECORD, &stored, error));
    int rc = stored ? config_get(&view->shadow, REFRESH_RECORD, &record, error) : SQLITE_OK;
    Reader reader = reader_of(bytes_slice(&record));
    traces->refreshed_by = read_count(&reader);
    traces->refreshed.first = read_signed(&reader);
    traces->refreshed.last = read_signed(&reader);
    array_free(&record);
    return rc;
}

int traces_note_refresh(const View *view, Bounds times, char **error) {
    Traces earlier = {0};
    uint8_t record[3 * MAX_VARINT];
    TRY(load_refresh(&earlier, view, error));
    times = earlier.refreshed_by ? bounds_join(times, earlier.refreshed) : times;
    uint8_t *end = put_varint(record, (uint64_t)view->stream->head.last_id);
    end = put_signed(put_signed(end, times.first), times.last);
    return config_put(&view->shadow, REFRESH_RECORD, (Slice){record, (size_t)(end - record)},
                      error);
}

int traces_load(Traces *traces, const View *view, char **error) {
    TRY(load_refresh(traces, view, error));
    return each_deleted_row(view_members(view), load_tombstone, &(TraceLoad){traces, view}, error);
}

/* A session that is closed, or full, may have kept rows out of an open one. */
static bool sessions_may_end(const View *view) {
    const LifeDef *life = &view_question(view)->life;
    return !is_unbounded(life->cutoff) || !is_unbounded(life->after) || view->stream->head.flushed;
}

int traces_excuse(Traces *traces, const View *view, const Result *result, bool is_stored, bool *out,
                  char **error) {
    const Question *question = view_question(view);
    Present present = view_present(view);
    Moment now;
    TRY(traces_bear_on(traces, view, result, out));
    *out |=
        result->at.id <= traces->refreshed_by && bounds_hold(traces->refreshed, result->at.time);
    if (!*out || (question->shape == SHAPE_SESSIONS && sessions_may_end(view)))
        return SQLITE_OK;
    if (!is_stored) {
        *out = life_removes(&question->life);
        return SQLITE_OK;
    }
    Life life = view_life(view, result);
    TRY(present_moment(&present, result->shown, &now, error));
    *out =
        view->other ? now.other_clock >= life.closes : is_frozen(&question->life, life, &now.own);
    return SQLITE_OK;
}

/* ---- The scratch copy ------------------------------------------------------------------------ */

/* The host's connection could not drop a table while the statement that called us is running. */
static int scratch_open_database(Scratch *scratch, sqlite3 *host, char **error) {
    int64_t temp_store;
    TRY(sql_integer(host, &temp_store, error, "PRAGMA temp_store"));
    int rc =
        sqlite3_open_v2(":memory:", &scratch->db,
                        SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX, NULL);
    if (rc != SQLITE_OK)
        return rc == SQLITE_NOMEM ? rc : sql_error(scratch->db, rc, error);
    TRY(sql_exec(scratch->db, error, "PRAGMA temp_store = %d", (int)temp_store));
    return sql_exec(scratch->db, error, "BEGIN");
}

static void copy_view(View *copy, const View *view, sqlite3 *db, ScratchPurpose purpose) {
    *copy = *view;
    copy->shadow = (Shadow){db, (char *)"temp", view->shadow.name};
    copy->results = block_table(&copy->shadow, "results", view->results.columns);
    copy->def.sink.name = NULL;
    copy->above = copy->layer = NULL;
    copy->former.before = INT64_MIN;
    copy->def.question.expires_whole = true;
    copy->def.question.has_floors &= purpose != SCRATCH_AS_NEW;
    copy->def.question.life.keep = UNBOUNDED;
    copy->def.question.life.drops_hidden = false;
    if (purpose == SCRATCH_TALLY)
        copy->def.outputs.count = copy->def.question.outputs.count = 0;
    if (view->source) { /* a layer cannot tell which results a flush has closed, so defers none */
        copy->def.question.life.emit = EMIT_UPDATES;
        return;
    }
    copy->origin.stream.least_time = head_least_time(&view->stream->head);
    if (view->other)
        copy->origin.other.least_time = head_least_time(&view->other->head);
}

static int create_scratch_tables(View *copy, const View *view, char **error) {
    Progress progress = {0};
    if (view->source)
        progress = layer_first_progress(view);
    else if (view->other)
        TRY(progress_load(&progress, &view->shadow, error));
    TRY(shadow_create(&copy->shadow, SHADOW_VIEW, view_indexes(copy).text, error));
    TRY(tally_save(&(Tally){0}, &copy->shadow, error));
    return progress_save(&progress, &copy->shadow, error);
}

int scratch_fill_part(Scratch *scratch, ViewWriter *original, ScratchPurpose purpose,
                      const Extent *extent, char **error) {
    const View *view = &original->view;
    ViewWriter *writer = &scratch->writer;
    *scratch = (Scratch){.writer = {.strips.cache = original->strips.cache, .extent = extent}};
    if (purpose == SCRATCH_RESULTS && view_keeps_rows(view)) { /* the copy starts at the line */
        TRY(kept_advance(original, error));
        writer->kept_by = &original->kept;
    }
    TRY(scratch_open_database(scratch, view->shadow.db, error));
    copy_view(&writer->view, view, scratch->db, purpose);
    TRY(create_scratch_tables(&writer->view, view, error));
    if (view->source) {
        writer->view.layer = &writer->layer;
        TRY(view_input_open(&writer->layer.input, view->source, view_question(&writer->view),
                            result_finder_new(view->source)));
    }
    TRY(view_writer_compile(writer, view->stream->host, error));
    TRY(view_backfill(writer, error));
    return tally_load(&scratch->tally, &writer->view.shadow, error);
}

int scratch_fill(Scratch *scratch, ViewWriter *original, ScratchPurpose purpose, char **error) {
    return scratch_fill_part(scratch, original, purpose, NULL, error);
}

void scratch_free(Scratch *scratch) {
    ViewWriter *writer = &scratch->writer;
    strips_clear(&writer->strips); /* while the question that they refer to is still there */
    blocks_close(&writer->view.results);
    writer->view = (View){0}; /* the rest of it is the original's */
    view_writer_free(writer);
    array_free(&scratch->tally.last_error);
    sqlite3_close(scratch->db);
}

/* ---- Reconciling one result ------------------------------------------------------------------ */

/* What the clocks say, whatever the result's flags do. */
static int anchor_status(const View *view, const Result *result, Status *out, char **error) {
    Present present = view_present(view);
    return present_status(&present, view_life(view, result), result->shown, true, out, error);
}

/* A result that would have been removed by now is not sent again. A window may leave a marker. */
static int adopt_fresh(const View *view, const Result *fresh, Result *out, bool *keep,
                       char **error) {
    Present present = view_present(view);
    Status status;
    TRY(anchor_status(view, fresh, &status, error));
    *out = *fresh;
    if (result_status(fresh->flags, status) != STATUS_REMOVED) {
        out->flags |= view_has_sink(view) ? RESULT_UNSENT : 0;
        return SQLITE_OK;
    }
    *keep = (fresh->flags & RESULT_WINDOW) &&
            present_earliest(&present).own.clock < window_forgotten_at(view, fresh);
    out->flags = RESULT_WINDOW | RESULT_RETIRED | (fresh->flags & RESULT_EXPIRED);
    out->outputs = (Slice){0};
    return SQLITE_OK;
}

/* Marks the result as gone. True if it must still be stored, until its sink has been told. */
static bool take_away(const View *view, Result *result) {
    if (result->flags & RESULT_RETIRED)
        return false;
    result_revise(result, view_has_sink(view), result->shown, (Slice){0}, RESULT_GONE);
    return result->flags & RESULT_REVISED;
}

/* A result that has expired cannot be computed again. It stays unless it may hold a removed row. */
static int keep_or_withdraw(Rebuild *rebuild, const Result *fresh, Result *result, bool *keep) {
    const View *view = &rebuild->writer->view;
    Shape shape = view_question(view)->shape;
    bool tainted, anchor_expired = result->at.time < view->stream->head.line;
    TRY(traces_reach(&rebuild->removed, view, result, false, &tainted));
    if (shape == SHAPE_JOIN && anchor_expired && rebuild->rewound)
        return SQLITE_OK;
    bool moved = shape == SHAPE_ROWS && fresh && !slice_equal(fresh->shown, result->shown);
    if (!(tainted || moved) || (result->flags & (RESULT_GONE | RESULT_RETIRED)))
        return SQLITE_OK;
    if (shape == SHAPE_SESSIONS || (shape == SHAPE_GRID && !fresh))
        *keep = take_away(view, result);
    else
        result_revise(result, view_has_sink(view), moved ? fresh->shown : result->shown, (Slice){0},
                      RESULT_EXPIRED);
    return SQLITE_OK;
}

static int may_differ(Rebuild *rebuild, const Result *result, bool *out) {
    const View *view = &rebuild->writer->view;
    TRY(traces_bear_on(&rebuild->removed, view, result, out));
    return *out ? SQLITE_OK : traces_bear_on(&rebuild->restamped, view, result, out);
}

/* The same rows may be added up in another order. */
static bool differ_by_rounding(Slice stored, Slice fresh) {
    Value was[MAX_OUTPUTS], now[MAX_OUTPUTS];
    size_t count = MAX_OUTPUTS, fresh_count = MAX_OUTPUTS;
    bool near = outputs_decode(stored, was, &count) && outputs_decode(fresh, now, &fresh_count) &&
                count == fresh_count;
    for (size_t i = 0; near && i < count; i++)
        near =
            was[i].type == now[i].type &&
            (value_compare(&was[i], &now[i], COLLATE_BINARY) == 0 ||
             (was[i].type == VALUE_REAL && fabs(was[i].real - now[i].real) <
                                               1e-11 * fmin(fabs(was[i].real), fabs(now[i].real))));
    return near;
}

static int revise_if_reached(Rebuild *rebuild, const Result *fresh, Result *result) {
    const View *view = &rebuild->writer->view;
    bool differs = ((result->flags | fresh->flags) & (RESULT_DEFERRED | RESULT_GONE)) ||
                   ((result->flags ^ fresh->flags) & RESULT_UNFINISHED) ||
                   !slice_equal(result->shown, fresh->shown);
    bool is_as_it_was = rebuild->extent && !((result->flags | fresh->flags) & RESULT_OUTCOME) &&
                        traces_are_unchanged(&rebuild->restamped, view, fresh) &&
                        differ_by_rounding(result->outputs, fresh->outputs);
    if (!differs && !is_as_it_was)
        TRY(may_differ(rebuild, fresh, &differs));
    if (differs)
        result_revise(result, view_has_sink(view), fresh->shown, fresh->outputs,
                      fresh->flags & RESULT_OUTCOME);
    result->flags |= fresh->flags & RESULT_UNFINISHED;
    result->touched = fresh->touched;
    result->flags = (result->flags & ~(unsigned)RESULT_FILL) | (fresh->flags & RESULT_FILL);
    return SQLITE_OK;
}

/*
** A sink must give back a result that is no longer shown. A stream can only be added to, so it is
** not told of a change to one that it has had.
*/
static int prepare_for_sink(const ViewWriter *writer, Result *result, char **error) {
    Status status;
    if (!view_has_sink(&writer->view) || (result->flags & (RESULT_UNSENT | RESULT_RETIRED)))
        return SQLITE_OK;
    TRY(anchor_status(&writer->view, result, &status, error));
    if (status == STATUS_PENDING)
        result->flags |= RESULT_HIDDEN;
    else if (writer->sink.stream && !(result->flags & RESULT_OUTCOME & ~RESULT_ERROR))
        result->flags &= ~(unsigned)(RESULT_REVISED | RESULT_MOVED);
    return SQLITE_OK;
}

/* A refresh leaves alone what it cannot compute again, and what emit = once has released. */
static int outlasts_refresh(const View *view, const Result *stored, bool expired, bool *out,
                            char **error) {
    Status status = STATUS_PENDING;
    if (view_question(view)->life.emit == EMIT_ONCE && !(stored->flags & RESULT_DEFERRED))
        TRY(anchor_status(view, stored, &status, error));
    *out = expired || status != STATUS_PENDING;
    return SQLITE_OK;
}

/* Sets *result to NULL unless it shows. */
static int only_if_shown(const View *view, const Result **result, char **error) {
    Status status = STATUS_PENDING;
    if (*result)
        TRY(anchor_status(view, *result, &status, error));
    if (*result && !status_shows(result_status((*result)->flags, status)))
        *result = NULL;
    return SQLITE_OK;
}

static int count_change(Rebuild *rebuild, const Result *old, const Result *result, char **error) {
    TRY(only_if_shown(&rebuild->writer->view, &old, error));
    TRY(only_if_shown(&rebuild->writer->view, &result, error));
    rebuild->changed += old && result ? ((old->flags ^ result->flags) & RESULT_OUTCOME) ||
                                            !slice_equal(old->shown, result->shown) ||
                                            !slice_equal(old->outputs, result->outputs)
                                      : old != result;
    return SQLITE_OK;
}

/* One that HAVING hid for good is not stored. It may have frozen with a row that is now erased. */
static int stays_hidden(const View *view, const Result *stored, const Result *fresh, bool *out,
                        char **error) {
    const LifeDef *life = &view_question(view)->life;
    Status status = STATUS_OPEN;
    if (fresh && (!stored || (stored->flags & RESULT_RETIRED)) && life->drops_hidden &&
        is_unbounded(life->keep) && view_members(view)->head.corrections)
        TRY(anchor_status(view, fresh, &status, error));
    *out = status == STATUS_FINAL;
    return SQLITE_OK;
}

static int choose_result(Rebuild *rebuild, const Result *stored, const Result *fresh, bool expired,
                         Result *out, bool *keep, char **error) {
    const View *view = &rebuild->writer->view;
    bool is_hidden = false;
    if (rebuild->rewound)
        TRY(stays_hidden(view, stored, fresh, &is_hidden, error));
    bool is_reached = rebuild->rewound && !is_hidden;
    if (!is_reached)
        TRY(may_differ(rebuild, stored ? stored : fresh, &is_reached));
    if (!is_reached && stored && fresh)
        TRY(may_differ(rebuild, fresh, &is_reached));
    bool stays = false;
    if (is_reached && stored && rebuild->extent)
        TRY(outlasts_refresh(view, stored, expired, &stays, error));
    is_reached &= !stays;
    *keep = is_reached || stored;
    if (!is_reached) { /* it may have frozen with a row that has since been erased */
        *out = stored ? *stored : *fresh;
        return SQLITE_OK;
    }
    if (!stored || (fresh && !expired && (stored->flags & RESULT_RETIRED)))
        return adopt_fresh(view, fresh, out, keep, error);
    *out = *stored;
    if (expired)
        TRY(keep_or_withdraw(rebuild, fresh, out, keep));
    else if (fresh)
        TRY(revise_if_reached(rebuild, fresh, out));
    else
        *keep = take_away(view, out);
    return *keep ? prepare_for_sink(rebuild->writer, out, error) : SQLITE_OK;
}

int reconcile_result(Rebuild *rebuild, const Result *stored, const Result *fresh, bool expired,
                     Result *out, bool *keep, char **error) {
    TRY(choose_result(rebuild, stored, fresh, expired, out, keep, error));
    return rebuild->extent ? count_change(rebuild, stored, *keep ? out : NULL, error) : SQLITE_OK;
}
