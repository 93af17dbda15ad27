/*
** Traces: the keys and times of the entries that were removed or changed, and the results of a view
** that those can have reached.
**
** A rebuild leaves every other result as it is. range_check uses the traces of deleted rows to tell
** which frozen results a replay cannot give.
*/
#include "history/internal.h"

/* ---- Adding traces --------------------------------------------------------------------------- */

/* Which results a set of traces is for: one key's, those of all keys with one hash, or all. */
typedef enum { MATCH_KEY, MATCH_HASH, MATCH_ALL, MATCH_COUNT } Match;

typedef struct {
    MapNode node;
    Slice key;
    Match match;
    Sortables times;
    bool sorted;
    bool has_expired; /* it also stands for whatever rows the key had before this time: */
    int64_t expired_before;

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

static Bounds bounds_join(Bounds a, Bounds b) {
    return (Bounds){a.first < b.first ? a.first : b.first, a.last > b.last ? a.last : b.last};
}

static int add_trace(Traces *traces, const View *view, Key key, Match match, int64_t time,
                     TraceKind kind) {
    KeyTraces *found;
    TRY(find_or_add_traces(traces, view, key, match, &found));
    if (kind == TRACE_REMOVED || kind == TRACE_RESTAMPED) {
        found->sorted = false;
        return array_push(&found->times, (Sortable){signed_key(time), NULL});
    }
    Bounds times = {time, time};
    found->span = found->reached = found->has_span ? bounds_join(found->span, times) : times;
    found->has_span = true;
    found->changes |= kind == TRACE_REFRESHED;
    found->only_anchors |= kind == TRACE_ANCHOR;
    return SQLITE_OK;
}

/* The hash of an erased row's own key tells its key in the view only if those are the same. */
static int add_tombstone(Traces *traces, const View *view, const Correction *tombstone,
                         TraceKind kind) {
    const StreamDef *def = view_question(view)->members;
    bool is_own = stream_def_same_key(view_members(view)->def, def);
    return add_trace(traces, view, (Key){.hash = is_own ? tombstone->hash : 0},
                     is_own || def->key_count == 0 ? MATCH_HASH : MATCH_ALL, tombstone->time, kind);
}

static Traces *traces_of(Rebuild *rebuild, TraceKind kind) {
    return kind == TRACE_REMOVED ? &rebuild->removed : &rebuild->restamped;
}

/* An entry that has a NULL in the view's key is in no range. */
int trace_entry(Rebuild *rebuild, const Row *entry, TraceKind kind) {
    Traces *traces = traces_of(rebuild, kind);
    const View *view = &rebuild->writer->view;
    const StreamDef *from = view_members(view)->def, *to = view_question(view)->members;
    bool has_key = true;
    if (kind == TRACE_ANCHOR)
        return add_trace(traces, view, (Key){0}, MATCH_ALL, entry->at.time, kind);
    if (!stream_def_same_key(from, to)) {
        rows_clear(&traces->rekeyed);
        TRY(rows_add_rekeyed(&traces->rekeyed, from, to, entry, &has_key));
        entry = traces->rekeyed.items;
    }
    return has_key ? add_trace(traces, view, key_of(entry), MATCH_KEY, entry->at.time, kind)
                   : SQLITE_OK;
}

int trace_erased(Rebuild *rebuild, const Correction *tombstone, TraceKind kind) {
    return add_tombstone(traces_of(rebuild, kind), &rebuild->writer->view, tombstone, kind);
}

int trace_expired(Rebuild *rebuild, Key key, int64_t line) {
    KeyTraces *found;
    TRY(find_or_add_traces(&rebuild->removed, &rebuild->writer->view, key, MATCH_KEY, &found));
    found->has_expired = true;
    found->expired_before = line;
    return SQLITE_OK;
}

static void free_key_traces(void *key) {
    array_free(&((KeyTraces *)key)->times);
}

void traces_free(Traces *traces) {
    map_free(&traces->keys, free_key_traces);
    arena_free(&traces->arena);
    rows_free(&traces->rekeyed);
}

/* ---- The results that they reach ------------------------------------------------------------- */

/* Both bounds are inclusive. */
static bool has_between(const KeyTraces *key, Wide from, Wide to) {
    const Sortable *times = key->times.items;
    size_t index = 0;
    SKIP_WHILE(index, key->times.count, times[index].key < signed_key(saturate(from)));
    return (index < key->times.count && times[index].key <= signed_key(saturate(to))) ||
           (key->has_expired && from < key->expired_before) ||
           (key->has_span && from <= key->span.last && to >= key->span.first);
}

static bool reaches_row(const KeyTraces *key, const Question *question, int64_t time) {
    if (question->holds && has_between(key, INT64_MIN, time + question->life.after))
        return true;
    for (const RangeDef *range = question->ranges; range < question->ranges + question->range_count;
         range++)
        if (has_between(key, range_start(range, time) + range->open_start,
                        time + range->after - range->open_end))
            return true;
    return false;
}

static bool reaches_window(const KeyTraces *key, const Question *question, const Result *window) {
    int64_t time = window->at.time, end;
    window_record_end(question, window->shown, &end);
    Interval held = window_interval(question, time, end);
    Wide first = question->fill ? time - question->fill : held.from.time;
    return has_between(key, question->holds ? INT64_MIN : first, held.to.time);
}

/* An UPDATE that is taken to have come in time also changes its row's own result. */
static bool span_reaches(const KeyTraces *key, const Question *question, const Result *result) {
    int64_t time = result->at.time;
    if (!bounds_hold(key->reached, time))
        return false;
    if (question_has_windows(question))
        return question->shape == SHAPE_SESSIONS || reaches_window(key, question, result);
    return key->only_anchors || (question->shape == SHAPE_ROWS && bounds_hold(key->span, time)) ||
           reaches_row(key, question, time);
}

/* With `anywhere`, it is enough that a trace has the result's key. */
static int any_trace_reaches(Traces *traces, const View *view, const Result *result, bool anywhere,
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
            *out = span_reaches(key, question, result);
            continue;
        }
        if (!key->sorted)
            TRY(sort_distinct(&key->times));
        key->sorted = true;
        *out = anywhere ||
               (question_has_windows(question) ? reaches_window(key, question, result)
                                               : reaches_row(key, question, result->at.time));
    }
    return SQLITE_OK;
}

int traces_reach(Traces *traces, const View *view, const Result *result, bool *out) {
    return any_trace_reaches(traces, view, result, false, out);
}

bool traces_are_unchanged(const Rebuild *rebuild, const Result *result) {
    const View *view = &rebuild->writer->view;
    Key own = record_key(view_question(view)->anchors, result->shown);
    bool unchanged = true;
    for (Match match = 0; match < MATCH_COUNT; match++) {
        const KeyTraces *key = find_key_traces(&rebuild->restamped, view, own, match);
        unchanged &= !key || !key->changes;
    }
    return unchanged;
}

/* One session's end decides which rows the next one gets, so a change may reach any of its key. */
static int traces_bear_on(Traces *traces, const View *view, const Result *result, bool *out) {
    return any_trace_reaches(traces, view, result, view_question(view)->shape == SHAPE_SESSIONS,
                             out);
}

int traces_may_change(Rebuild *rebuild, const Result *result, bool *out) {
    const View *view = &rebuild->writer->view;
    TRY(traces_bear_on(&rebuild->removed, view, result, out));
    return *out ? SQLITE_OK : traces_bear_on(&rebuild->restamped, view, result, out);
}

/* ---- The extent of a refresh ----------------------------------------------------------------- */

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
                                             reaching->rows.cursor.keyed, SECTION_ROWS, hash);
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

/* Finds the anchors that a span reaches. For one of all keys, only the definition sets limits. */
static int widen_to_anchors(Reaching *reaching, KeyTraces *traces) {
    const Question *question = view_question(reaching->view);
    bool has_sessions = question->shape == SHAPE_SESSIONS;
    Bounds *times = &traces->reached;
    Key key = {traces->node.hash, traces->key};
    if (traces->match == MATCH_ALL) {
        Wide before = question->holds ? UNBOUNDED : question->life.before + question->fill;
        *times = has_sessions ? (Bounds){INT64_MIN, INT64_MAX}
                              : (Bounds){saturate(times->first - question->life.after - 1),
                                         saturate(times->last + before)};
        return SQLITE_OK;
    }
    if (traces->match == MATCH_HASH)
        TRY(find_key(reaching, key.hash, &key));
    return has_sessions ? widen_to_sessions(reaching, key, times)
                        : pass_reach(&reaching->pass, key, times);
}

static int widen_all(Reaching *reaching, const Map *keys, Bounds *all) {
    *all = (Bounds){INT64_MAX, INT64_MIN};
    for (size_t slot = 0; slot < keys->size; slot++)
        for (MapNode *node = keys->slots[slot]; node; node = node->next) {
            KeyTraces *key = (KeyTraces *)node;
            if (!key->only_anchors)
                TRY(widen_to_anchors(reaching, key));
            *all = bounds_join(*all, key->reached);
        }
    return SQLITE_OK;
}

int traces_measure(Rebuild *rebuild, char **error) {
    Extent *out = &rebuild->extent;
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
    int rc = widen_all(&reaching, &rebuild->restamped.keys, &out->times);
    results_close(&reaching.stored);
    array_free(&reaching.key);
    Wide ahead = view->other                         ? 0
                 : question->shape == SHAPE_SESSIONS ? question->gap
                                                     : question->life.after + 1;
    /* Which empty windows a flush closed depends on the key's later rows, which moved its clock. */
    out->latest = head->flushed && members->def->key_lag && question->shape == SHAPE_GRID
                      ? INT64_MAX
                      : saturate(out->times.last + ahead);
    rebuild->is_refresh = true;
    return pass_end(&reaching.pass, rc);
}

/* ---- The traces of deleted rows -------------------------------------------------------------- */

typedef struct {
    Traces *traces;
    const View *view;
} TraceLoad;

static int load_tombstone(void *context, const Correction *tombstone) {
    const TraceLoad *load = context;
    return add_tombstone(load->traces, load->view, tombstone, TRACE_REMOVED);
}

#define REFRESH_RECORD "refreshed"

static int load_refresh(Traces *traces, const View *view, char **error) {
    Bytes record = {0};
    int rc = config_get_if_any(&view->shadow, REFRESH_RECORD, &record, error);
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
