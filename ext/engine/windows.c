/*
** Anchors that are windows, whether of a grid or sessions: a key's list of them, which of them a
** flush has closed, and the computing of one.
**
** A flush closes the windows that have a rowid up to its own. An empty window may be made long
** after the clock reached it, so it is given the rowid that it would have had in time. No rowid
** tells a flush from an advance that follows it, so a window that only such an advance has reached
** is `unflushed`, and is compared with the clock at each flush instead.
*/
#include "engine/internal.h"

enum { WINDOW_BOUND_VALUES = 4 };

int window_record(const Question *question, Slice key, int64_t start, int64_t end, Bytes *out) {
    const TimeScale *scale = &question->rows->scale;
    char start_text[TIME_TEXT_BYTES], end_text[TIME_TEXT_BYTES];
    Value bounds[WINDOW_BOUND_VALUES] = {time_scale_write(scale, start, start_text),
                                         time_scale_write(scale, end, end_text),
                                         value_integer(start), value_integer(end)};
    out->count = 0;
    uint8_t *at = bytes_room(out, key.size + WINDOW_BOUND_VALUES * (size_t)(TIME_TEXT_BYTES + 16));
    if (!at)
        return SQLITE_NOMEM;
    bytes_end(out, put_values(put_slice(at, key), bounds, WINDOW_BOUND_VALUES));
    return SQLITE_OK;
}

bool window_record_end(const Question *question, Slice record, int64_t *out) {
    Reader reader = reader_of(record);
    for (int i = 1; i < question->anchors->key_count + WINDOW_BOUND_VALUES; i++)
        skip_value(&reader);
    Value end = read_value(&reader);
    *out = end.type == VALUE_INTEGER ? end.integer : 0;
    return end.type == VALUE_INTEGER && !reader.bad;
}

/* A session holds both its edges. So does a window at whichever edge was cut off by 64 bits. */
Interval window_interval(const Question *question, int64_t start, int64_t end) {
    bool includes_end = question->grid.includes_end;
    bool omits_end = question->shape == SHAPE_GRID && !includes_end && end != INT64_MAX;
    return (Interval){position_at((Wide)start + (includes_end && start != INT64_MIN)),
                      end_of(saturate((Wide)end - omits_end))};
}

/* ---- A key's list ---------------------------------------------------------------------------- */

size_t windows_find(const Windows *windows, int64_t start) {
    size_t low = 0, count = windows->list.count;
    if (count == 0 || window_at(windows, count - 1)->start < start)
        return count;
    SKIP_WHILE(low, count, window_at(windows, low)->start < start);
    return low;
}

void windows_move_gap(Windows *windows, size_t index) {
    Window *items = windows->list.items;
    size_t count = windows->list.count, spare = windows->list.capacity - count;
    size_t front = count - windows->after_gap;
    if (index < front)
        memmove(items + index + spare, items + index, (front - index) * sizeof *items);
    else if (index > front)
        memmove(items + front, items + front + spare, (index - front) * sizeof *items);
    windows->after_gap = count - index;
}

int windows_insert(Windows *windows, size_t index, Window window) {
    if (windows->list.count == windows->list.capacity)
        windows->after_gap = 0; /* there is no room between the two parts */
    TRY(array_reserve(&windows->list, windows->list.count + 1));
    windows_move_gap(windows, index);
    windows->list.items[index] = window;
    windows->list.count++;
    return SQLITE_OK;
}

int windows_remove(Windows *windows, size_t index) {
    if (window_at(windows, index)->id)
        TRY(array_push(&windows->gone, window_at(windows, index)->id));
    windows_move_gap(windows, index + 1);
    windows->list.count--;
    return SQLITE_OK;
}

void windows_free(Windows *windows) {
    array_free(&windows->list);
    array_free(&windows->gone);
}

/* ---- Windows that flushes close -------------------------------------------------------------- */

/* The first flush, up to this rowid, that has at least this rowid and shared clock; or all zero. */
static int find_flush(Job *job, Flush least, int64_t last_id, Flush *out) {
    Input *members = job->pass->members;
    *out = (Flush){members->now.flushed, members->now.clock};
    if (least.id <= last_id && members->find_flush)
        TRY(members->find_flush(members, least, out, job->error));
    if (out->id < least.id || out->id > last_id || out->clock < least.clock)
        *out = (Flush){0};
    return SQLITE_OK;
}

/* Lowers *out, or sets it if it is 0, to the first of the key's deleted rows that had the time. */
static int find_departed(Job *job, int64_t time, int64_t last_id, int64_t *out) {
    Input *members = job->pass->members;
    Departed *departed = &job->engine->departed;
    Sortables *rows = &departed->by_key;
    if (!departed->listed) {
        rows->count = 0;
        TRY(members->list_departed(members, departed, job->error));
        TRY(sort_stable(rows->items, rows->count));
        departed->listed = true;
    }
    uint64_t hash = key_exact_hash(job->engine->question->members, job->key.bytes);
    size_t i = 0;
    SKIP_WHILE(i, rows->count, rows->items[i].key < hash);
    for (; i < rows->count && rows->items[i].key == hash; i++) {
        const Position *row = rows->items[i].item;
        if (row->time >= time && row->id <= last_id && (*out == 0 || row->id < *out))
            *out = row->id;
    }
    return SQLITE_OK;
}

/*
** Finds an entry, up to a rowid, that took the key's own clock to a time: the first to have come if
** `first` is set, or else any. It gives 0 if there is none. Entries that are in no range count too.
*/
static int find_reaching(Job *job, int64_t time, int64_t last_id, bool first, int64_t *out) {
    Input *members = job->pass->members;
    *out = 0;
    if (!job->engine->question->members->key_lag)
        return SQLITE_OK;
    Source *source = members->open(members, job->key);
    Scan scan = {start_of(time), INT64_MAX, false, 1, last_id, true};
    const Row *entry;
    int rc = source->seek(source, &scan, job->error);
    while (rc == SQLITE_OK && (first || *out == 0) &&
           (rc = source->next(source, &entry, job->error)) == SQLITE_OK && entry)
        *out = *out && *out < entry->at.id ? *out : entry->at.id;
    source->pause(source);
    TRY(rc);
    return members->list_departed && (first || *out == 0) ? find_departed(job, time, last_id, out)
                                                          : SQLITE_OK;
}

int window_is_flushed(Job *job, const Window *window, int64_t flushed, bool *out) {
    Flush flush = {.id = window->touched <= flushed};
    if (window->unflushed)
        TRY(find_flush(job, (Flush){window->touched, window->start}, flushed, &flush));
    *out = flush.id != 0;
    return SQLITE_OK;
}

int job_clock(Job *job, int64_t *out) {
    Input *members = job->pass->members;
    *out = job->now ? job->now->own.clock : members->now.clock;
    return !job->now && members->clock ? members->clock(members, job->key, out, job->error)
                                       : SQLITE_OK;
}

int window_is_over(Job *job, const Window *window, bool *out) {
    int64_t flushed = job->pass->members->now.flushed, reaching = 1, clock;
    Flush flush;
    TRY(find_flush(job, (Flush){window->touched, INT64_MIN}, flushed, &flush));
    if (flush.id && flush.clock < window->start)
        TRY(find_reaching(job, window->start, flush.id, false, &reaching));
    if (!reaching)
        TRY(find_flush(job, (Flush){window->touched, window->start}, flushed, &flush));
    clock = flush.clock;
    reaching = 0;
    if (!flush.id)
        TRY(job_clock(job, &clock));
    else if (clock < window->end)
        TRY(find_reaching(job, window->end, flush.id, false, &reaching));
    *out = clock >= window->end || reaching;
    return SQLITE_OK;
}

int window_choose_rowid(Job *job, Window *window, int64_t since, int64_t latest, int64_t flushed) {
    Flush flush;
    int64_t reaching = 0;
    TRY(find_flush(job, (Flush){since, window->start}, flushed, &flush));
    if (since <= flushed)
        TRY(find_reaching(job, window->start, flush.id ? flush.id : flushed, true, &reaching));
    window->touched = reaching ? reaching : flush.id ? flush.id : latest;
    window->unflushed = !reaching && !flush.id && latest <= flushed;
    return SQLITE_OK;
}

/* ---- Computing a window ---------------------------------------------------------------------- */

static int find_span(Job *job, Interval interval, Span *out) {
    Strip *strip = job->strip;
    Edges *edges = strip_edges(strip, 0);
    bool folds = program_uses_partials(job->engine->program, 0);
    TRY(load_interval(job, interval.from, folds ? interval.from : interval.to, interval.to));
    if (strip->folded)
        strip_rank_gaps(strip);
    strip->anchor = edges->low = strip_find(strip, interval.from, edges->low);
    edges->high = strip_find(strip, interval.to, edges->high);
    *out = (Span){.low = edges->low,
                  .high = edges->high,
                  .skipped = NO_ROW,
                  .rows = strip_rank(strip, edges->high) - strip_rank(strip, edges->low)};
    return SQLITE_OK;
}

/* Until the key's clock reaches a window's end, its span ends at its last row. */
static int find_frame(Job *job, Window *window, Frame *out) {
    bool over = true, flushed = false;
    if (job->engine->question->spans_windows)
        TRY(window_is_over(job, window, &over));
    if (!over)
        TRY(window_is_flushed(job, window, job->pass->members->now.flushed, &flushed));
    window->unfinished = !over && !flushed;
    *out = (Frame){.start = window->start, .end = window->end, .has_end = over, .is_window = true};
    return SQLITE_OK;
}

/* Text has other tags among outputs, so only numbers can be written quickly. */
static uint8_t *put_window_outputs(uint8_t *out, const ResultBatch *result, bool quickly) {
    if (result->flags & RESULT_ERROR)
        return put_slice(out, (Slice){result->values->bytes, result->values->size});
    for (size_t i = 0; i < result->width; i++)
        quickly &= !value_has_bytes(&result->values[i]);
    return quickly && !result->flags
               ? put_packed_values(out, result->values, result->width, PACK_QUICKLY)
               : batch_encode(out, result, 0);
}

static int evaluate_window(Job *job, Window *window) {
    Engine *engine = job->engine;
    Arena *arena = job->windows->arena;
    ResultBatch result;
    Span span;
    Frame frame;
    TRY(find_frame(job, window, &frame));
    TRY(find_span(job, window_interval(engine->question, window->start, window->end), &span));
    if (engine->program->plan.anchors.count)
        TRY(window_record(engine->question, job->windows->key, window->start, window->end,
                          &engine->record));
    TRY(evaluate_span(job, span, &frame, start_of(window->start), bytes_slice(&engine->record),
                      true, &result));
    uint8_t *start = arena_room(arena, batch_room(&result) + 1);
    if (!start)
        return SQLITE_NOMEM;
    uint8_t *end = put_window_outputs(start, &result, job->windows->uncompared);
    arena_end(arena, end);
    window->outputs = (Slice){start, (size_t)(end - start)};
    window->flags = result.flags;
    return SQLITE_OK;
}

int window_compute(Job *job, Window *window) {
    const Question *question = job->engine->question;
    window->expired |= window->start < job->engine->least_time; /* if a rewind opened it again */
    bool defers = job->now && !window->expired &&
                  can_defer(question, life_of_window(question, window), job->now);
    window->changed |= !defers || window->flags != RESULT_DEFERRED;
    window->stale = window->unfinished = false;
    window->outputs = (Slice){0};
    window->flags = defers ? RESULT_DEFERRED : window->expired ? RESULT_EXPIRED : 0;
    if (!window->flags)
        TRY(evaluate_window(job, window));
    return defers ? SQLITE_OK : job_worked(job, 7);
}

/* Keys that are equal may be spelt differently, and each window has its anchor's spelling. */
int windows_compute_listed(Job *job, Interval interval) {
    (void)interval;
    ASSERT(job->windows->list.count == job->listed_count);
    for (size_t i = 0; i < job->listed_count; i++) {
        job->windows->key = row_key(sorted_row(&job->listed[i]));
        if (!window_at(job->windows, i)->ahead)
            TRY(window_compute(job, window_at(job->windows, i)));
    }
    return SQLITE_OK;
}
