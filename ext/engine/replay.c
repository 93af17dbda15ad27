/* Results with nothing stored: the rows around some anchors are read, and settled again. */
#include "engine/engine.h"
#include "engine/gather.h"

typedef struct {
    Rows rows;          /* latest first */
    Sortables by_time;  /* all of them */
    Sortables arrivals; /* from the first anchor on, in rowid order */
    Window window;
} Replay;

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
    TRY(gather_top(plan, sorted_row(&engine->sorted.items[count - 1])->at, &plan->scan.from,
                   error));
    TRY(gather(plan, engine->sorted.items, count, &replay->rows, error));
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
    Gather plan = gather_ranges(source, engine->range, engine->least_time, last_id);
    plan.cautious = true;
    int rc = replay_anchors(engine, &replay, &plan, anchors, count, error);
    source->pause(source);
    window_free(&replay.window);
    array_free(&replay.arrivals);
    array_free(&replay.by_time);
    rows_free(&replay.rows);
    return rc;
}
