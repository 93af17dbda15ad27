/*
** range_rewind, and the rewriting of a log that it shares with range_forget.
**
** A rewind rewrites the log as if each row later than the time had only advanced the clock to it.
** Those rows move to the dropped ones, and later entries get the stamps that they would then have
** had.
*/
#include "database/database.h"
#include "history/internal.h"
#include "source/source.h"

/* ---- Rewriting a log ------------------------------------------------------------------------- */

int rewrite_update_partner(Stream *stream, Stream *partner, char **error) {
    stream->use = USE_READ; /* the join needs it, to update the other's views */
    int rc = transaction_join(partner, error);
    if (rc == SQLITE_OK)
        rc = stream_enter_and_apply(partner, error);
    stream->use = USE_WRITE;
    return rc;
}

int rewrite_prepare(Rewrite *rewrite) {
    Stream *stream = rewrite->stream;
    char **error = rewrite->error;
    const ViewWriters *writers = &member_of(stream)->writers;
    ASSERT(database_of(stream)->busy > 0);
    TRY(stream_apply(stream, error));
    for (size_t i = 0; i < writers->count; i++) {
        Stream *partner = view_writer_partner(writers->items[i], stream);
        if (partner)
            TRY(rewrite_update_partner(stream, partner, error));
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

/* Runs are counted from the end, since one that is emptied leaves the list. */
int rewrite_log(Rewrite *rewrite, EntryFilter filter, void *context) {
    Buffer *buffer = &rewrite->stream->buffer;
    for (size_t left = buffer->manifest.count; left > 0; left--)
        TRY(buffer_purge(buffer, buffer->manifest.count - left, filter, context, rewrite->error));
    return SQLITE_OK;
}

int rewrite_unindex(Rewrite *rewrite, const Row *entry) {
    int64_t id = row_target(entry);
    return entry->kind == KIND_ROW ? SQLITE_OK
                                   : corrections_erase(&rewrite->stream->log.corrections, id, id,
                                                       INT64_MAX, rewrite->error);
}

int rewrite_trace_erased(Rewrite *rewrite, const Correction *tombstone, bool removed) {
    for (size_t i = 0; i < rewrite->views.count; i++) {
        Rebuild *rebuild = &rewrite->views.items[i];
        const View *view = &rebuild->writer->view;
        if (view_members(view) == rewrite->stream && tombstone->time >= rewrite->stream->head.line)
            TRY(traces_add_erased(removed ? &rebuild->removed : &rebuild->restamped, view,
                                  tombstone->hash, tombstone->time));
    }
    return removed ? corrections_erase(&rewrite->stream->log.corrections, tombstone->id,
                                       tombstone->id, INT64_MAX, rewrite->error)
                   : SQLITE_OK;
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

int rewrite_scrub(Rewrite *rewrite) {
    bool is_secure;
    TRY(stream_scrub_tables(rewrite->stream, &is_secure, rewrite->error));
    return is_secure ? buffer_wipe(&rewrite->stream->buffer, rewrite->error) : SQLITE_OK;
}

void rewrite_free(Rewrite *rewrite) {
    for (size_t i = 0; i < rewrite->views.count; i++)
        rebuild_free(&rewrite->views.items[i]);
    array_free(&rewrite->views);
}

/* ---- Rewinding ------------------------------------------------------------------------------- */

typedef struct {
    Rewrite rewrite;
    Rewind *request;
    int64_t time;
    KeyClocks clocks; /* of the keys, as the entries that stay have moved them so far */
    Rows restamped;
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
               ? rewrite_trace_erased(&rewinding->rewrite, tombstone, goes)
               : SQLITE_OK;
}

static bool was_stamped_by_erased(const Rewinding *rewinding, const Row *entry) {
    const Sortables *erased = &rewinding->erased;
    uint64_t hash = erased_hash(entry->hash, entry->stamp.clock);
    size_t index = 0;
    SKIP_WHILE(index, erased->count, erased->items[index].key < hash);
    return index < erased->count && erased->items[index].key == hash;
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
    if (was_stamped_by_erased(rewinding, entry) && entry->stamp.clock > clock->sealed_time)
        clock->sealed_time = entry->stamp.clock;
    *out = key_clock_read(clock, stream->def, &then);
    key_clock_note(clock, &then, entry->at.time);
    return SQLITE_OK;
}

static int trace_rewound(Rewinding *rewinding, const Row *entry, bool removed) {
    const Stream *stream = rewinding->rewrite.stream;
    for (size_t i = 0; i < rewinding->rewrite.views.count; i++) {
        Rebuild *rebuild = &rewinding->rewrite.views.items[i];
        const View *view = &rebuild->writer->view;
        rebuild->clears_error |= removed;
        if (view_members(view) == stream && entry->at.id <= stream->head.applied)
            TRY(traces_add(removed ? &rebuild->removed : &rebuild->restamped, view, entry));
    }
    return SQLITE_OK;
}

static int filter_entry(void *context, Entry *entry, bool *keep) {
    Rewinding *rewinding = context;
    Row row;
    int64_t clock;
    if (!record_load(rewinding->rewrite.stream->def, entry, &row))
        return SQLITE_CORRUPT_VTAB;
    *keep = row.at.time <= rewinding->time;
    if (!*keep) {
        TRY(move_to_dropped(rewinding, &row));
        TRY(rewrite_unindex(&rewinding->rewrite, &row));
        return trace_rewound(rewinding, &row, true);
    }
    TRY(latest_clock(rewinding, &row, &clock));
    if (row.stamp.clock <= clock)
        return SQLITE_OK;
    row.stamp.clock = clock;
    rows_clear(&rewinding->restamped);
    TRY(rows_encode_entry(&rewinding->restamped, &row, row_target(&row), row_record(&row)));
    *entry = row_entry(rewinding->restamped.items);
    return trace_rewound(rewinding, &row, false);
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

static int read_time(Rewinding *rewinding) {
    const Stream *stream = rewinding->rewrite.stream;
    char **error = rewinding->rewrite.error;
    Value value;
    TRY(admit_time(stream->def, stream_name(stream), rewinding->request->time, &value,
                   &rewinding->time, error));
    if (rewinding->time >= stream->head.line)
        return SQLITE_OK;
    char text[TIME_TEXT_BYTES];
    Value line = time_scale_write(&stream->def->scale, stream->head.line, text);
    return fail(error, SQLITE_ERROR, "%s cannot be rewound to %s, before its expiry line at %s",
                stream_name(stream), value_quote(&value).text, value_quote(&line).text);
}

static int rewind_all(Stream *stream, void *argument, char **error) {
    Rewinding *rewinding = argument;
    Rewrite *rewrite = &rewinding->rewrite;
    TRY(read_time(rewinding));
    if (stream->head.clock <= rewinding->time && stream->head.greatest <= rewinding->time)
        return SQLITE_OK;
    TRY(source_refuse_rewind(stream, rewinding->time, error));
    TRY(rewrite_start(rewrite));
    TRY(each_tombstone(stream, rewind_tombstone, rewinding, error));
    TRY(sort_distinct(&rewinding->erased));
    TRY(rewrite_log(rewrite, filter_entry, rewinding));
    TRY(rewind_head(stream, rewinding->time, rewinding->request->moved, error));
    for (size_t i = 0; i < rewrite->views.count; i++)
        TRY(describe_rewind(rewinding, &rewrite->views.items[i]));
    return rewrite_views(rewrite, CAUSE_REWIND);
}

int stream_rewind(Stream *stream, void *request, char **error) {
    Rewinding rewinding = {.rewrite = {.stream = stream, .error = error}, .request = request};
    int rc = view_writers_with(stream, rewind_all, &rewinding, error);
    rewrite_free(&rewinding.rewrite);
    clocks_free(&rewinding.clocks);
    rows_free(&rewinding.restamped);
    array_free(&rewinding.erased);
    return rc;
}
