/* Results with nothing stored: the rows around some anchors are read, and settled again. */
#include "engine/engine.h"
#include "engine/gather.h"

typedef struct {
    Rows rows;          /* latest first */
    Sortables by_time;  /* all of them */
    Sortables arrivals; /* from the first anchor on, in rowid order */
    Window window;
} Replay;

static int gather_ranges(Engine *engine, Gather *plan, const Sortable *anchors, size_t count,
                         Rows *out, char **error) {
    const RangeDef *range = engine->range;
    plan->back = (Reach){range->before, range->rows_before};
    plan->ahead = (Reach){range->after, range->rows_after};
    plan->scan.until = engine->least_time;
    plan->scan.backward = true;
    int rc = gather_top(plan, sorted_row(&anchors[count - 1])->at, &plan->scan.from, error);
    plan->source->pause(plan->source);
    return rc == SQLITE_OK ? gather(plan, anchors, count, out, error) : rc;
}

static int order_rows(Replay *replay, int64_t first_id) {
    for (size_t i = replay->rows.count; i-- > 0;) {
        const Row *row = &replay->rows.items[i];
        TRY(array_push(&replay->by_time, (Sortable){0, row}));
        if (row->at.id >= first_id)
            TRY(array_push(&replay->arrivals, (Sortable){(uint64_t)row->at.id, row}));
    }
    return sort_stable(replay->arrivals.items, replay->arrivals.count);
}

static int replay_anchors(Engine *engine, Replay *replay, Gather *plan, const Sortable *anchors,
                          size_t count, char **error) {
    int64_t first = sorted_row(&anchors[0])->at.id, last = sorted_row(&anchors[count - 1])->at.id;
    plan->surely_seen = first;
    TRY(engine_sort(engine, anchors, count));
    TRY(gather_ranges(engine, plan, engine->sorted.items, count, &replay->rows, error));
    TRY(order_rows(replay, first));
    ArraySource source = array_source(replay->by_time.items, replay->by_time.count);
    Arrivals arrivals = {.rows = replay->arrivals.items,
                         .count = replay->arrivals.count,
                         .source = &source.source,
                         .settled = first - 1,
                         .ceiling = INT64_MAX,
                         .first_wanted = first,
                         .last_wanted = last};
    return engine_settle(engine, &replay->window, &arrivals, error);
}

int engine_replay(Engine *engine, Source *source, const Sortable *anchors, size_t count,
                  int64_t last_id, char **error) {
    Replay replay = {.window = window_of(engine->program)};
    Gather plan = {.source = source, .scan = {.first_id = 1, .last_id = last_id}, .cautious = true};
    int rc = replay_anchors(engine, &replay, &plan, anchors, count, error);
    window_free(&replay.window);
    array_free(&replay.arrivals);
    array_free(&replay.by_time);
    rows_free(&replay.rows);
    return rc;
}

static int load_around(Engine *engine, Window *window, Source *source, const Point *point,
                       char **error) {
    Gather plan = {.source = source, .scan = {.first_id = 1, .last_id = point->last_id}};
    Row anchor = {.at = end_of(point->time)};
    rows_clear(&engine->gathered);
    TRY(gather_ranges(engine, &plan, &(Sortable){0, &anchor}, 1, &engine->gathered, error));
    return window_prepend(window, engine->gathered.items, engine->gathered.count, error);
}

static int evaluate_around(Engine *engine, Window *window, Source *source, const Point *point,
                           const Slot *anchor, char **error) {
    const RangeDef *range = engine->range;
    if (source)
        TRY(load_around(engine, window, source, point, error));
    Span span = window_span(window, range, point->time);
    int64_t split = window_find(window, end_of(point->time), window->count);
    if (span.low < split - range->rows_before)
        span.low = split - range->rows_before;
    if (span.high > split + range->rows_after)
        span.high = split + range->rows_after;
    if (source && engine_lacks_rows(engine, point->time, split - span.low))
        return engine->emit(engine->context, anchor->at, NULL, error);
    Outcome outcome;
    TRY(window_evaluate(window, span, anchor, &outcome, error));
    return engine->emit(engine->context, anchor->at, &outcome, error);
}

int engine_probe(Engine *engine, Source *source, const Point *point, char **error) {
    Program *program = engine->program;
    Window window = window_of(program);
    SlotTotals totals = {0};
    Slot *anchor = sqlite3_malloc64(slot_size(program));
    int rc = anchor
                 ? slot_fill(program, anchor, start_of(point->time), point->record, &totals, error)
                 : SQLITE_NOMEM;
    if (rc == SQLITE_OK) {
        if (!point->has_time)
            slot_clear_time(program, anchor);
        rc = evaluate_around(engine, &window, source, point, anchor, error);
        slot_release(program, anchor, &totals);
    }
    sqlite3_free(anchor);
    window_free(&window);
    return rc;
}
