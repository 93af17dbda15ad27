/*
** What the rest of the engine stands on: the rules that give a result its status, the encoding of
** results, sets of intervals, and the polling and sorting that let the host interrupt long work.
*/
#include "engine/internal.h"

/* ---- The life of a result -------------------------------------------------------------------- */

const char *status_name(Status status) {
    static const char *const STATUS_NAMES[STATUS_COUNT] = {
        "pending", "open", "final", "error", "past_cutoff", "expired", "removed", "hidden"};
    return STATUS_NAMES[status];
}

static Life layer_life(const Question *question, Position at, Wide last) {
    return (Life){at, .closes = question_settles_at(question->source, last), .last = last};
}

Life layer_row_life(const Question *question, Position at) {
    return layer_life(question, at, at.time + question->life.after);
}

Life window_life(const Question *question, Position at, int64_t end) {
    if (question->source)
        return layer_life(question, at,
                          question->shape == SHAPE_GRID ? (Wide)end - 1 : end + question->gap);
    Wide over = question->shape == SHAPE_GRID
                    ? (Wide)end + question->grid.includes_end
                    : wide_min(end + question->gap + 1, at.time + question->size);
    return (Life){at, .closes = over + question->life.cutoff};
}

static Wide never_if_unbounded(Wide clock) {
    return is_unbounded(clock) ? NEVER : clock;
}

Schedule schedule_at(const Question *question, Life life, const Moment *now) {
    const LifeDef *def = &question->life;
    bool flushed = is_flushed(life, now);
    Wide released = flushed ? -NEVER : life.at.time + def->delay;
    Wide closed = flushed ? -NEVER : life.closes;
    if (question->shape == SHAPE_JOIN)
        closed = now->other_clock >= life.closes || life.at.time < now->line ? -NEVER : NEVER;
    Wide finished = wide_max(released, closed);
    return (Schedule){
        .shown = never_if_unbounded(def->emit == EMIT_FINAL ? finished : released),
        .frozen = never_if_unbounded(def->emit == EMIT_ONCE ? wide_min(released, closed) : closed),
        .removed = never_if_unbounded(wide_max(finished, life.at.time + def->keep + 1))};
}

Status status_at(const Question *question, Life life, const Moment *now) {
    Schedule schedule = schedule_at(question, life, now);
    int64_t clock = now->own.clock;
    if ((life.at.id > now->own.sealed && !question->source) || clock < schedule.shown)
        return STATUS_PENDING;
    if (clock >= schedule.removed)
        return STATUS_REMOVED;
    return clock >= schedule.frozen ? STATUS_FINAL : STATUS_OPEN;
}

bool can_defer(const Question *question, Life life, const Moment *now) {
    Schedule schedule = schedule_at(question, life, now);
    return now->own.clock < wide_min(schedule.shown, schedule.frozen);
}

Wanted wanted_at(const Question *question, const Moment *now) {
    const LifeDef *def = &question->life;
    bool joins = question->shape == SHAPE_JOIN;
    Wide closed = closed_through(def, joins ? now->other_clock : now->own.clock);
    if (joins)
        closed = wide_max(closed, (Wide)now->line - 1);
    if (def->emit == EMIT_FINAL)
        return (Wanted){closed, joins ? 0 : now->own.flushed};
    return (Wanted){wide_max(closed, now->own.clock - def->delay), now->own.flushed};
}

/* ---- Results --------------------------------------------------------------------------------- */

size_t batch_room(const ResultBatch *batch) {
    return batch->count * values_room(batch->values, batch->width);
}

uint8_t *batch_encode(uint8_t *out, const ResultBatch *batch, size_t index) {
    if (batch->flags)
        return out;
    const Value *values = batch->values + index * batch->width;
    ASSERT(values_room(values, batch->width) * batch->count == batch_room(batch));
    return put_outputs(out, values, batch->width);
}

/* ---- Sets of intervals ----------------------------------------------------------------------- */

/* The first interval that does not end before the position. */
static size_t first_reaching(const Intervals *set, Position at) {
    size_t low = set->start, high = set->count;
    if (low == high || position_less(set->items[high - 1].to, at))
        return high;
    SKIP_WHILE(low, high, position_less(set->items[low].to, at));
    return low;
}

int intervals_add(Intervals *set, Interval interval) {
    if (!position_less(interval.from, interval.to))
        return SQLITE_OK;
    if (set->start == set->count)
        set->start = set->count = 0;
    TRY(array_reserve(set, set->count + 1));
    Interval *items = set->items;
    size_t first = first_reaching(set, interval.from), end = first;
    for (; end < set->count && !position_less(interval.to, items[end].from); end++) {
        interval.from = position_min(interval.from, items[end].from);
        interval.to = position_max(interval.to, items[end].to);
    }
    if (end != first + 1 && end < set->count)
        memmove(items + first + 1, items + end, (set->count - end) * sizeof *items);
    set->count = set->count + 1 - (end - first);
    items[first] = interval;
    return SQLITE_OK;
}

bool intervals_take(Intervals *set, Position before, Interval *out) {
    if (set->start == set->count || !position_less(set->items[set->start].from, before))
        return false;
    Interval *first = &set->items[set->start];
    *out = *first;
    if (position_less(before, first->to))
        out->to = first->from = before;
    else
        set->start++;
    return true;
}

/* ---- Work that can be interrupted ------------------------------------------------------------ */

/* A long step counts as several, so that a progress handler keeps pace with the work. */
OUT_OF_LINE int engine_poll(Engine *engine, char **error) {
    for (; engine->work >= ENGINE_POLL_ROWS; engine->work -= ENGINE_POLL_ROWS)
        TRY(sql_poll(engine->program->host->db, &engine->poll, error));
    return SQLITE_OK;
}

/* Sorts each half, and then merges the two. The scratch has room for the first. */
static int sort_halves(Engine *engine, Sortable *items, size_t count, Sortable *scratch,
                       char **error) {
    size_t half = count / 2;
    if (count <= SORT_ROWS)
        return engine_sort(engine, items, count, error);
    TRY(sort_halves(engine, items, half, scratch, error));
    TRY(sort_halves(engine, items + half, count - half, scratch, error));
    if (items[half - 1].key <= items[half].key)
        return SQLITE_OK;
    memcpy(scratch, items, half * sizeof *items);
    for (size_t left = 0, right = half, next = 0; left < half; next++) {
        bool takes_right = right < count && items[right].key < scratch[left].key;
        items[next] = takes_right ? items[right++] : scratch[left++];
        TRY(engine_worked(engine, 1, error));
    }
    return SQLITE_OK;
}

int engine_sort(Engine *engine, Sortable *items, size_t count, char **error) {
    if (count <= SORT_ROWS) {
        TRY(sort_stable(items, count));
        return engine_worked(engine, count, error);
    }
    Sortable *scratch = sqlite3_malloc64(count / 2 * sizeof *items);
    int rc = scratch ? sort_halves(engine, items, count, scratch, error) : SQLITE_NOMEM;
    sqlite3_free(scratch);
    return rc;
}

int engine_sort_by_time(Engine *engine, const Sortable *rows, size_t count, Sortable *out,
                        char **error) {
    bool in_order = true;
    uint64_t last = 0;
    for (size_t i = 0; i < count;) {
        size_t size = count - i < ENGINE_POLL_ROWS ? count - i : ENGINE_POLL_ROWS;
        for (size_t end = i + size; i < end; last = out[i++].key) {
            out[i] = (Sortable){signed_key(sorted_row(&rows[i])->at.time), rows[i].item};
            in_order &= last <= out[i].key;
        }
        TRY(engine_worked(engine, size, error));
    }
    return in_order ? SQLITE_OK : engine_sort(engine, out, count, error);
}

void engine_free(Engine *engine) {
    array_free(&engine->sorted);
    array_free(&engine->placed);
    rows_free(&engine->loaded);
    rows_free(&engine->anchors);
    rows_free(&engine->kept);
    arena_free(&engine->held_bytes);
    rows_free(&engine->tested);
    array_free(&engine->spans);
    array_free(&engine->pieces);
    array_free(&engine->record);
    array_free(&engine->stale);
    sql_finalize(&engine->poll);
}
