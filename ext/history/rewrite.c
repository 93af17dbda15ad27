/*
** Takes rows back out of a stream's log: those after a time for range_rewind, and those of one key
** for range_forget. range_refresh and range_alter also use the rewriting that these two share.
*/
#include "history/internal.h"
#include "source/source.h"

/* ---- Rewriting a log ------------------------------------------------------------------------- */

int rewrite_with(Stream *stream, Rewrite *rewrite, StreamWork work, char **error) {
    *rewrite = (Rewrite){stream, error, .times = {INT64_MIN, INT64_MAX}};
    int rc = view_writers_with(stream, work, rewrite, error);
    for (size_t i = 0; i < rewrite->views.count; i++) {
        traces_free(&rewrite->views.items[i].removed);
        traces_free(&rewrite->views.items[i].restamped);
        array_free(&rewrite->views.items[i].tally.last_error);
    }
    array_free(&rewrite->views);
    rows_free(&rewrite->replacement);
    return rc;
}

int rewrite_prepare(Rewrite *rewrite) {
    Stream *stream = rewrite->stream;
    char **error = rewrite->error;
    const ViewWriters *writers = writers_of(stream);
    ASSERT(database_of(stream)->busy > 0);
    TRY(stream_apply(stream, error));
    for (size_t i = 0; i < writers->count; i++) {
        Stream *partner = view_writer_partner(writers->items[i], stream);
        if (partner)
            TRY(partner_apply(stream, partner, error));
    }
    TRY(array_reserve(&rewrite->views, writers->count));
    for (size_t i = 0; i < writers->count && !writers->items[i]->view.source; i++)
        rewrite->views.items[rewrite->views.count++] =
            (Rebuild){writers->items[i], .latest = INT64_MAX};
    stream->head.erasures++;
    return stream_make_run(stream, true, error);
}

int rewrite_start(Rewrite *rewrite) {
    TRY(rewrite_prepare(rewrite));
    for (size_t i = 0; i < rewrite->views.count; i++)
        TRY(rewrite_view(rewrite, &rewrite->views.items[i], rebuild_start));
    return SQLITE_OK;
}

int rewrite_replace(Rewrite *rewrite, const Row *fields, Slice record) {
    return rows_encode_entry(&rewrite->replacement, fields, row_target(fields), record);
}

static int unindex_row(const Rewrite *rewrite, int64_t id) {
    return corrections_erase(&rewrite->stream->log.corrections, id, id, INT64_MAX, rewrite->error);
}

static int edit_entry(void *context, Entry *entry, bool *keep) {
    Rewrite *rewrite = context;
    Row row;
    *keep = true;
    if (!bounds_hold(rewrite->times, entry->at.time))
        return SQLITE_OK;
    if (!record_load(rewrite->stream->def, entry, &row))
        return SQLITE_CORRUPT_VTAB;
    rows_clear(&rewrite->replacement);
    TRY(rewrite->editor(rewrite, &row, keep));
    if (rewrite->replacement.count)
        *entry = row_entry(rewrite->replacement.items);
    return *keep || row.kind == KIND_ROW ? SQLITE_OK : unindex_row(rewrite, row_target(&row));
}

/* Runs are counted from the end, since one that is emptied leaves the list. */
int rewrite_log(Rewrite *rewrite, RowEditor editor) {
    Buffer *buffer = &rewrite->stream->buffer;
    rewrite->editor = editor;
    for (size_t left = buffer->manifest.count; left > 0; left--) {
        size_t index = buffer->manifest.count - left;
        if (run_has_times(&buffer->manifest.items[index], rewrite->times))
            TRY(buffer_purge(buffer, index, edit_entry, rewrite, rewrite->error));
    }
    return SQLITE_OK;
}

int rewrite_trace_erased(Rewrite *rewrite, const Correction *tombstone, TraceKind kind) {
    const Stream *stream = rewrite->stream;
    for (size_t i = 0; i < rewrite->views.count && tombstone->time >= stream->head.line; i++)
        if (view_members(&rewrite->views.items[i].writer->view) == stream)
            TRY(trace_erased(&rewrite->views.items[i], tombstone, kind));
    return kind == TRACE_REMOVED ? unindex_row(rewrite, tombstone->id) : SQLITE_OK;
}

int rewrite_view(Rewrite *rewrite, Rebuild *rebuild, int (*work)(Rebuild *, char **)) {
    Stream *partner = view_writer_partner(rebuild->writer, rewrite->stream);
    Use outer;
    if (!partner)
        return work(rebuild, rewrite->error);
    TRY(stream_enter(partner, USE_READ, &outer, rewrite->error));
    return stream_leave(partner, outer, work(rebuild, rewrite->error), rewrite->error);
}

int rewrite_views(Rewrite *rewrite, Cause cause) {
    TRY(stream_rewrite_history(rewrite->stream, rewrite->error));
    for (size_t i = 0; i < rewrite->views.count; i++)
        TRY(rewrite_view(rewrite, &rewrite->views.items[i], rebuild_finish));
    return stream_update_layers(rewrite->stream, cause, rewrite->error);
}

/* ---- Rewinding ------------------------------------------------------------------------------- */

/*
** The log is rewritten as if each row later than the time had only advanced the clock to it. Those
** rows move to the dropped ones, and later entries get the stamps that they would then have had.
*/

typedef struct {
    Rewrite rewrite;
    Rewind *request;
    int64_t time;
    KeyClocks clocks; /* of the keys, as the entries that stay have moved them so far */
    Sortables erased; /* with a key_lag: a hash of the key and time of each erased row that stays */
} Rewinding;

static uint64_t erased_hash(uint64_t key, int64_t time) {
    return hash_integer((uint64_t)time, key);
}

/* A result that froze with an erased row in it may open again, and must then be without it. */
static int rewind_tombstone(void *context, const Correction *tombstone) {
    Rewinding *rewinding = context;
    Wide lag = rewinding->rewrite.stream->def->key_lag;
    bool goes = tombstone->time > rewinding->time;
    if (lag && !goes)
        TRY(array_push(&rewinding->erased,
                       (Sortable){erased_hash(tombstone->hash, tombstone->time), NULL}));
    return goes || tombstone->clock > rewinding->time - lag
               ? rewrite_trace_erased(&rewinding->rewrite, tombstone,
                                      goes ? TRACE_REMOVED : TRACE_RESTAMPED)
               : SQLITE_OK;
}

/* A row is listed with its latest values, and not at all if it was deleted. */
static int move_to_dropped(Rewinding *rewinding, const Row *entry) {
    Stream *stream = rewinding->rewrite.stream;
    char **error = rewinding->rewrite.error;
    int64_t id = row_target(entry);
    rewinding->request->moved += (entry->kind == KIND_ROW) - (entry->kind == KIND_DELETE);
    if (stream->settings.keep_dropped == 0 || entry->kind == KIND_RETRACT)
        return SQLITE_OK;
    if (entry->kind == KIND_DELETE)
        return blocks_erase(&stream->log.dropped, id, id, error);
    Value *values = stream->candidate.values;
    int count = stream->def->column_count;
    if (!record_decode(stream->def, row_record(entry), entry->at.time, values, count))
        return SQLITE_CORRUPT_VTAB;
    Arena arena = {0};
    Dropped dropped = {id, DROP_REWOUND, true, rewinding->time,
                       values_encode(values, (size_t)count, &arena)};
    int rc = dropped.values.data ? log_add_dropped(&stream->log, &dropped, error) : SQLITE_NOMEM;
    arena_free(&arena);
    return rc;
}

/* The most that the entry's key's clock can have been, had the stream's stopped at the time. */
static int latest_clock(Rewinding *rewinding, const Row *entry, int64_t *out) {
    const Stream *stream = rewinding->rewrite.stream;
    Head then = {
        .clock = rewinding->time, .sealed = entry->stamp.sealed, .line = stream->head.line};
    *out = clock_floor(stream->def, &then);
    if (!stream->def->key_lag || (entry->stamp.clock <= *out && entry->at.time <= *out))
        return SQLITE_OK;
    KeyClock *clock;
    TRY(clocks_load(&rewinding->clocks, stream->def, NULL, key_of(entry), &clock,
                    rewinding->rewrite.error));
    if (sorted_has(&rewinding->erased, erased_hash(entry->hash, entry->stamp.clock)) &&
        entry->stamp.clock > clock->sealed_time)
        clock->sealed_time = entry->stamp.clock;
    *out = key_clock_read(clock, stream->def, &then);
    key_clock_note(clock, &then, entry->at.time);
    return SQLITE_OK;
}

static int trace_rewound(Rewrite *rewrite, const Row *entry, TraceKind kind) {
    const Stream *stream = rewrite->stream;
    for (size_t i = 0; i < rewrite->views.count; i++) {
        Rebuild *rebuild = &rewrite->views.items[i];
        rebuild->clears_error |= kind == TRACE_REMOVED;
        if (view_members(&rebuild->writer->view) == stream && entry->at.id <= stream->head.applied)
            TRY(trace_entry(rebuild, entry, kind));
    }
    return SQLITE_OK;
}

static int rewind_entry(Rewrite *rewrite, Row *entry, bool *keep) {
    Rewinding *rewinding = (Rewinding *)rewrite;
    int64_t clock;
    *keep = entry->at.time <= rewinding->time;
    if (!*keep) {
        TRY(move_to_dropped(rewinding, entry));
        return trace_rewound(rewrite, entry, TRACE_REMOVED);
    }
    TRY(latest_clock(rewinding, entry, &clock));
    if (entry->stamp.clock <= clock)
        return SQLITE_OK;
    entry->stamp.clock = clock;
    TRY(rewrite_replace(rewrite, entry, row_record(entry)));
    return trace_rewound(rewrite, entry, TRACE_RESTAMPED);
}

static void lower_to(int64_t *value, int64_t most) {
    *value = *value < most ? *value : most;
}

static int rewind_flushes(const Log *log, int64_t time, char **error) {
    for (Flush flush = {0};;) {
        TRY(log_find_flush(log, (Flush){flush.id, time + 1}, &flush, error));
        if (flush.id == 0)
            return SQLITE_OK;
        TRY(log_erase_flushes(log, flush, flush, error));
        TRY(log_add_flush(log, (Flush){flush.id, time}, error));
    }
}

static int rewind_head(Stream *stream, int64_t time, int64_t moved, char **error) {
    Head *head = &stream->head;
    TRY(rewind_flushes(&stream->log, time, error));
    if (head->erased_clock > time)
        TRY(log_erase_clocks(&stream->log, NULL, time, error));
    lower_to(&head->erased_clock, time);
    lower_to(&head->flush_clock, time);
    lower_to(&head->clock, time);
    lower_to(&head->greatest, time);
    lower_to(&head->ceiling, time);
    head->accepted -= moved;
    head->dropped[DROP_REWOUND] += moved;
    head->kept_drops += stream->settings.keep_dropped ? moved : 0;
    stream_touch(stream);
    TRY(stream_trim_dropped(stream, error));
    return buffer_recount(&stream->buffer, error);
}

/*
** Retention keeps the ranges of open results whole only while the clock moves forward. If results
** that reach behind the expiry line may open again, the view must stop reading there.
*/
static int guard_expired(View *view, char **error) {
    const Head *head = &view->stream->head;
    int64_t line = head_least_time(head);
    Wide needed = question_retention(view_question(view));
    if (line == INT64_MIN || head->clock - needed >= line)
        return SQLITE_OK;
    view->origin.stream.least_time = line;
    return origin_save(&view->origin, &view->shadow, error);
}

static int rewind_late_clock(ViewWriter *writer, int64_t time, char **error) {
    TRY(view_writer_load_progress(writer, error));
    Progress progress = writer->progress;
    lower_to(&progress.late_clock, time);
    return view_writer_save_progress(writer, progress, error);
}

static int describe_rewind(Rewinding *rewinding, Rebuild *rebuild) {
    const Stream *stream = rewinding->rewrite.stream;
    View *view = &rebuild->writer->view;
    rebuild->rewound = true;
    if (view->other == stream)
        return rewind_late_clock(rebuild->writer, rewinding->time, rewinding->rewrite.error);
    rebuild->latest = rewinding->time;
    return view->other ? SQLITE_OK : guard_expired(view, rewinding->rewrite.error);
}

static int refuse_behind_line(const Stream *stream, const Value *given, char **error) {
    char text[TIME_TEXT_BYTES];
    Value line = time_scale_write(&stream->def->scale, stream->head.line, text);
    return fail(error, SQLITE_ERROR, "%s cannot be rewound to %s, before its expiry line at %s",
                stream_name(stream), value_quote(given).text, value_quote(&line).text);
}

static int rewind_all(Stream *stream, void *argument, char **error) {
    Rewinding *rewinding = argument;
    Rewrite *rewrite = &rewinding->rewrite;
    Value given;
    TRY(admit_time(stream->def, stream_name(stream), rewinding->request->time, &given,
                   &rewinding->time, error));
    if (rewinding->time < stream->head.line)
        return refuse_behind_line(stream, &given, error);
    if (stream->head.clock <= rewinding->time && stream->head.greatest <= rewinding->time)
        return SQLITE_OK;
    TRY(source_refuse_rewind(stream, rewinding->time, error));
    TRY(rewrite_start(rewrite));
    TRY(each_tombstone(stream, rewind_tombstone, rewinding, error));
    TRY(sort_distinct(&rewinding->erased));
    TRY(rewrite_log(rewrite, rewind_entry));
    TRY(rewind_head(stream, rewinding->time, rewinding->request->moved, error));
    for (size_t i = 0; i < rewrite->views.count; i++)
        TRY(describe_rewind(rewinding, &rewrite->views.items[i]));
    return rewrite_views(rewrite, CAUSE_REWIND);
}

int stream_rewind(Stream *stream, void *request, char **error) {
    Rewinding rewinding = {.request = request};
    int rc = rewrite_with(stream, &rewinding.rewrite, rewind_all, error);
    clocks_free(&rewinding.clocks);
    array_free(&rewinding.erased);
    return rc;
}

/* ---- Forgetting a key ------------------------------------------------------------------------ */

/*
** The key's entries leave the log and the list of dropped rows, and its own results are taken out
** without a word to the sinks. Other results that its rows had a part in, under another key or in a
** join, are then computed afresh. With secure_delete on, stray copies are scrubbed from both files.
*/

typedef struct {
    Rewrite rewrite;
    Forget *request;
    bool found;        /* an entry of any kind */
    bool needs_ids;    /* some view's results can be told only by their rowids */
    bool owes_deletes; /* some had gone already, and their sinks have yet to be told */
    Sortables ids;     /* of the key's rows */
    const View *view;  /* whose results are being erased */
    size_t keeper;     /* the index among the stream's writers of the one whose kept rows are */
    Rows rekeyed;
} Forgetting;

/* How many columns of the stream a result shows. */
static int shown_count(const View *view) {
    const Question *question = view_question(view);
    return question_has_windows(question) ? question->anchors->key_count
                                          : question->anchors->shown_count;
}

/*
** True if the stream's key is among the first `count` columns of an anchor. In a layer a column of
** that name might be an output of its source.
*/
static bool holds_stream_key(const View *view, int count) {
    const StreamDef *def = view->stream->def, *anchors = view_question(view)->anchors;
    for (int i = 0; i < def->key_count; i++)
        if (columns_find(anchors->columns, count, text_of(def->columns[i].name)) == NO_COLUMN)
            return false;
    return !view->source || holds_stream_key(view->source, shown_count(view->source));
}

/* False if its rowids are those of windows. */
static bool has_stream_rowids(const View *view) {
    return !question_has_windows(view_question(view)) &&
           (!view->source || has_stream_rowids(view->source));
}

static bool needs_ids(const View *view, const Stream *stream) {
    return view->stream == stream && has_stream_rowids(view) &&
           !holds_stream_key(view, shown_count(view));
}

/* True if one key's rows can have a part in results that are not that key's own. */
static bool mixes_keys(const View *view, const Stream *stream) {
    return view->other ? view->other == stream
                       : !holds_stream_key(view, view_question(view)->anchors->key_count);
}

static bool has_key(Forgetting *forgetting, Slice record) {
    bool same =
        key_equal_by_value(forgetting->rewrite.stream->def, record, forgetting->request->key.bytes);
    forgetting->found |= same;
    return same;
}

static int note_id(Forgetting *forgetting, int64_t id) {
    return forgetting->needs_ids ? array_push(&forgetting->ids, (Sortable){(uint64_t)id, NULL})
                                 : SQLITE_OK;
}

/* An expired row may or may not still be in the log, so it must not change others' results. */
static int forget_entry(Rewrite *rewrite, Row *entry, bool *keep) {
    Forgetting *forgetting = (Forgetting *)rewrite;
    const Stream *stream = rewrite->stream;
    *keep = !has_key(forgetting, row_key(entry));
    if (*keep)
        return SQLITE_OK;
    TRY(note_id(forgetting, row_target(entry)));
    if (entry->at.time < stream->head.line)
        return SQLITE_OK;
    forgetting->request->removed += (entry->kind == KIND_ROW) - (entry->kind == KIND_DELETE);
    entry->hash = forgetting->request->key.hash;
    for (size_t i = 0; i < rewrite->views.count && entry->at.id <= stream->head.applied; i++)
        if (mixes_keys(&rewrite->views.items[i].writer->view, stream))
            TRY(trace_entry(&rewrite->views.items[i], entry, TRACE_REMOVED));
    return SQLITE_OK;
}

/* A frozen result may still have a row of the key that was deleted long ago. */
static int forget_tombstone(void *context, const Correction *tombstone) {
    Forgetting *forgetting = context;
    if (tombstone->hash != forgetting->request->key.hash)
        return SQLITE_OK;
    forgetting->found = true;
    TRY(note_id(forgetting, tombstone->id));
    return rewrite_trace_erased(&forgetting->rewrite, tombstone, TRACE_REMOVED);
}

static int filter_dropped(void *context, Entry *entry, bool *keep) {
    Forgetting *forgetting = context;
    Dropped dropped;
    if (!dropped_decode(entry, &dropped))
        return SQLITE_CORRUPT_VTAB;
    *keep = !has_key(forgetting, dropped.values);
    if (!*keep)
        stream_count_erased_drop(forgetting->rewrite.stream);
    return SQLITE_OK;
}

/* For a record that is not under the stream's key, but has that among its first `count` columns. */
static int shows_key(const Forgetting *forgetting, const StreamDef *columns, int count, Entry entry,
                     bool *out) {
    const View *view = forgetting->view;
    const StreamDef *def = forgetting->rewrite.stream->def;
    Value shown[MAX_COLUMNS];
    if (!record_decode(columns, entry.body, entry.at.time, shown, count))
        return blocks_damaged(&view->results, entry.at.id, forgetting->rewrite.error);
    Reader key = reader_of(forgetting->request->key.bytes);
    *out = true;
    for (int i = 0; i < def->key_count && *out; i++) {
        Value value = read_value(&key);
        int column = columns_find(columns->columns, count, text_of(def->columns[i].name));
        *out = value_compare(&value, &shown[column], def->columns[i].collation) == 0;
    }
    return SQLITE_OK;
}

/* A result found by its key also gives away the rowid of a row that may have left the log. */
static int filter_by_key(void *context, Result *result, bool *keep) {
    Forgetting *forgetting = context;
    const Question *question = view_question(forgetting->view);
    bool is_own = false;
    if (question->rekeyed || question->source)
        TRY(shows_key(forgetting, question->anchors, shown_count(forgetting->view),
                      (Entry){result->at, result->shown}, &is_own));
    else
        is_own = has_key(forgetting, result->shown);
    forgetting->found |= is_own;
    *keep = !is_own || (result->flags & RESULT_GONE);
    forgetting->owes_deletes |= is_own && *keep;
    return is_own && has_stream_rowids(forgetting->view) ? note_id(forgetting, result->at.id)
                                                         : SQLITE_OK;
}

static int filter_by_id(void *context, Result *result, bool *keep) {
    const Forgetting *forgetting = context;
    *keep = !sorted_has(&forgetting->ids, (uint64_t)result->at.id) || (result->flags & RESULT_GONE);
    return SQLITE_OK;
}

static int filter_results(Forgetting *forgetting, View *view, ResultEditor filter) {
    forgetting->view = view;
    return results_edit(view, &(ResultEdit){ALL_RESULTS, filter, forgetting, .keeps_marks = true},
                        forgetting->rewrite.error);
}

static int erase_own_results(Forgetting *forgetting) {
    const Rewrite *rewrite = &forgetting->rewrite;
    const ViewWriters *writers = writers_of(rewrite->stream);
    for (size_t i = 0; i < writers->count; i++) {
        View *view = &writers->items[i]->view;
        if (view->stream == rewrite->stream && holds_stream_key(view, shown_count(view)))
            TRY(filter_results(forgetting, view, filter_by_key));
    }
    TRY(sort_distinct(&forgetting->ids));
    for (size_t i = 0; i < writers->count; i++) {
        View *view = &writers->items[i]->view;
        if (needs_ids(view, rewrite->stream))
            TRY(filter_results(forgetting, view, filter_by_id));
    }
    /* That brought back every parked block. Any that is left was a damaged view's, now dropped. */
    return blocks_erase(&rewrite->stream->log.rows, LAST_BLOCK_ID + 1, HEAD_ID - 1, rewrite->error);
}

/* The results of other keys that held the row are computed again. */
static int filter_kept(void *context, const Row *row, bool *keep) {
    Forgetting *forgetting = context;
    Stream *stream = forgetting->rewrite.stream;
    ViewWriter *writer = member_of(stream)->writers.items[forgetting->keeper];
    const View *view = forgetting->view = &writer->view;
    const StreamDef *def = view_question(view)->members;
    bool is_own = false;
    TRY(shows_key(forgetting, def, def->column_count, (Entry){row->at, row_record(row)}, &is_own));
    forgetting->found |= is_own;
    *keep = !is_own;
    if (!is_own || !mixes_keys(view, stream))
        return SQLITE_OK;
    if (view->source)
        return view_input_note_gone(&writer->layer.input, row);
    rows_clear(&forgetting->rekeyed);
    TRY(rows_add_rekeyed(&forgetting->rekeyed, def, stream->def, row, &is_own));
    return trace_entry(&forgetting->rewrite.views.items[forgetting->keeper],
                       forgetting->rekeyed.items, TRACE_RESTAMPED);
}

/* Call before the log is changed, so that every expired row that some result holds is met here. */
static int erase_kept_rows(Forgetting *forgetting) {
    Stream *stream = forgetting->rewrite.stream;
    const ViewWriters *writers = writers_of(stream);
    for (forgetting->keeper = 0; forgetting->keeper < writers->count; forgetting->keeper++) {
        ViewWriter *writer = writers->items[forgetting->keeper];
        const View *view = &writer->view, *source = view->source;
        if (view_keeps_rows_of(view, stream))
            TRY(kept_advance(writer, forgetting->rewrite.error));
        else if (!source || view->stream != stream ||
                 !holds_stream_key(source, shown_count(source)))
            continue;
        TRY(kept_filter(writer, filter_kept, forgetting, forgetting->rewrite.error));
    }
    return SQLITE_OK;
}

/* A join's results have the key of the rows that they came from, even if those have expired. */
static int describe_erasure(const Forgetting *forgetting, Rebuild *rebuild) {
    const Stream *stream = forgetting->rewrite.stream;
    const View *view = &rebuild->writer->view;
    int64_t line = head_least_time(&stream->head);
    bool joins_expired = view->other == stream && line != INT64_MIN;
    rebuild->clears_error = forgetting->found || joins_expired;
    return joins_expired ? trace_expired(rebuild, forgetting->request->key, line) : SQLITE_OK;
}

/* A result that was revised or deleted keeps its old contents until its sink has been told. */
static int tell_sinks(const Forgetting *forgetting, Stream *stream, char **error) {
    const ViewWriters *writers = writers_of(stream);
    bool secure;
    TRY(shadow_deletes_securely(&stream->log.shadow, &secure, error));
    for (size_t i = 0; secure && i < writers->count; i++) {
        const View *view = &writers->items[i]->view;
        if (view_has_sink(view) && (forgetting->owes_deletes || view->other || view->source ||
                                    view_question(view)->rekeyed))
            TRY(view_writer_with_partner(writers->items[i], stream, commit_send, error));
    }
    return SQLITE_OK;
}

static int erase_key(Stream *stream, void *argument, char **error) {
    Forgetting *forgetting = argument;
    Rewrite *rewrite = &forgetting->rewrite;
    TRY(rewrite_start(rewrite));
    const ViewWriters *writers = writers_of(stream);
    for (size_t i = 0; i < writers->count; i++)
        forgetting->needs_ids |= needs_ids(&writers->items[i]->view, stream);
    TRY(erase_kept_rows(forgetting));
    TRY(each_tombstone(stream, forget_tombstone, forgetting, error));
    TRY(rewrite_log(rewrite, forget_entry));
    TRY(clocks_forget(&stream->buffer, forgetting->request->key, error));
    TRY(blocks_filter(&stream->log.dropped, 1, HEAD_ID, filter_dropped, forgetting, error));
    TRY(erase_own_results(forgetting));
    for (size_t i = 0; i < rewrite->views.count; i++)
        TRY(describe_erasure(forgetting, &rewrite->views.items[i]));
    /* A layer's last error may quote one of the key's results. Its tally has nothing else. */
    for (size_t i = 0; i < writers->count && forgetting->found; i++)
        if (writers->items[i]->view.source)
            TRY(tally_save(&(Tally){0}, &writers->items[i]->view.shadow, error));
    TRY(rewrite_views(rewrite, CAUSE_FORGET));
    /* Even if nothing was found: the key's rows may have expired, and left stray copies behind. */
    TRY(tell_sinks(forgetting, stream, error));
    return stream_scrub(stream, error);
}

int stream_forget(Stream *stream, void *request, char **error) {
    Forgetting forgetting = {.request = request};
    TRY(source_refuse_forget(stream, forgetting.request->key, error));
    int rc = rewrite_with(stream, &forgetting.rewrite, erase_key, error);
    array_free(&forgetting.ids);
    rows_free(&forgetting.rekeyed);
    return rc;
}
