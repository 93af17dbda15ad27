#include "output/evaluate.h"

#include "base/limits.h"
#include "output/run.h"

/* Leaves the summary in program->state. */
static int summarise(Program *program, Slider *sliders, const Layout *layout, Cells cells,
                     Span span) {
    if (span.skipped == NO_ROW)
        return slider_summarise(&sliders[0], layout, cells, span.low, span.high, program->state);
    TRY(slider_summarise(&sliders[0], layout, cells, span.low, span.skipped, program->state));
    if (span.skipped + 1 == span.high)
        return SQLITE_OK;
    TRY(slider_summarise(&sliders[1], layout, cells, span.skipped + 1, span.high, program->spare));
    layout_merge(layout, program->state, program->spare);
    return SQLITE_OK;
}

static int answer_from_bag(Program *program, Summaries *summaries, const Call *call, Value *out) {
    Cells cells = program->feed.cells;
    Span span = program->feed.span;
    if (!summaries->trackers)
        summaries->trackers = allocate_zeroed(program->bags.count * sizeof(Tracker));
    if (!summaries->trackers)
        return SQLITE_NOMEM;
    Tracker *tracker = &summaries->trackers[call->tracker];
    TRY(tracker_move(tracker, &call->term, cells, span.low, span.high));
    if (span.skipped == NO_ROW)
        return run_finish(program, call, tracker->bag, call->percent, out);
    tracker_remove(tracker, &call->term, cells_row(cells, span.skipped));
    TRY(run_finish(program, call, tracker->bag, call->percent, out));
    return tracker_add(tracker, &call->term, cells_row(cells, span.skipped));
}

static int answer(Program *program, Summaries *summaries, const Call *call, Value *out,
                  char **error) {
    const Span *span = &program->feed.span;
    switch (call->kind) {
    case CALL_ROWS:
        *out = value_integer(span->high - span->low - (span->skipped != NO_ROW));
        return SQLITE_OK;
    case CALL_MONOID:
        return run_finish(program, call, program->state + call->term.offset, 0, out);
    case CALL_BAG:
        return answer_from_bag(program, summaries, call, out);
    default:
        return scan_call(program, call, out, error);
    }
}

static int answer_calls(Program *program, Summaries *summaries, Value *raised, char **error) {
    const Feed *feed = &program->feed;
    if (summaries->totals.faults) {
        TRY(summarise(program, summaries->fault_sliders, &program->faults, feed->cells,
                      feed->span));
        memcpy(raised, program->state, sizeof *raised);
    }
    if (program->monoids.count && raised->type != VALUE_ERROR)
        TRY(summarise(program, summaries->sliders, &program->monoids, feed->cells, feed->span));
    for (size_t i = 0; i < program->calls.count && raised->type != VALUE_ERROR; i++) {
        Value *value = &program->call_values[i];
        TRY(answer(program, summaries, &program->calls.items[i], value, error));
        if (value->type == VALUE_ERROR)
            *raised = *value;
    }
    return SQLITE_OK;
}

static int collect_outputs(Program *program, Value *raised) {
    size_t bytes = 0;
    for (int i = 0, column = 0; i < program->output_count; i++) {
        Value *value = &program->values[i];
        if (program->output_calls[i] >= 0)
            *value = program->call_values[program->output_calls[i]];
        else
            TRY(run_column(program->outer, column++, value));
        bytes += value->size;
    }
    if (bytes > MAX_ROW_BYTES)
        return raise_value(program, raised, "the result is too big: the limit is 16 MiB");
    return SQLITE_OK;
}

int program_evaluate(Program *program, Summaries *summaries, Cells cells, Span span,
                     const Slot *anchor, Outcome *out, char **error) {
    Value raised = {0};
    if (program->scratch.used)
        arena_clear(&program->scratch);
    program->feed.cells = cells;
    program->feed.span = span;
    program->feed.anchor = anchor->cells;
    TRY(answer_calls(program, summaries, &raised, error));
    if (program->outer && raised.type != VALUE_ERROR)
        TRY(run_single(program, program->outer, anchor->cells, &raised, error));
    if (raised.type != VALUE_ERROR)
        TRY(collect_outputs(program, &raised));
    *out = raised.type == VALUE_ERROR ? (Outcome){NULL, value_text(&raised)}
                                      : (Outcome){.values = program->values};
    return SQLITE_OK;
}

void program_rest(Program *program) {
    sqlite3_reset(program->inputs);
    sqlite3_reset(program->outer);
}

int summaries_inserted(Summaries *summaries, const Program *program, Cells cells, int64_t index) {
    for (int side = 0; side < 2; side++) {
        slider_inserted(&summaries->sliders[side], index);
        slider_inserted(&summaries->fault_sliders[side], index);
    }
    for (size_t i = 0; summaries->trackers && i < program->bags.count; i++)
        TRY(tracker_inserted(&summaries->trackers[i], &program->bags.items[i], cells, index));
    return SQLITE_OK;
}

void summaries_shifted(Summaries *summaries, const Program *program, int64_t by) {
    for (int side = 0; side < 2; side++) {
        slider_shifted(&summaries->sliders[side], by);
        slider_shifted(&summaries->fault_sliders[side], by);
    }
    for (size_t i = 0; summaries->trackers && i < program->bags.count; i++)
        tracker_shifted(&summaries->trackers[i], &program->bags.items[i], by);
}

size_t summaries_bytes(const Summaries *summaries, const Program *program) {
    size_t bytes = summaries->totals.bytes;
    for (int side = 0; side < 2; side++)
        bytes +=
            slider_bytes(&summaries->sliders[side]) + slider_bytes(&summaries->fault_sliders[side]);
    for (size_t i = 0; summaries->trackers && i < program->bags.count; i++)
        bytes += tracker_bytes(&summaries->trackers[i]);
    return bytes;
}

void summaries_free(Summaries *summaries, const Program *program) {
    for (int side = 0; side < 2; side++) {
        slider_free(&summaries->sliders[side]);
        slider_free(&summaries->fault_sliders[side]);
    }
    for (size_t i = 0; summaries->trackers && i < program->bags.count; i++)
        tracker_free(&summaries->trackers[i], &program->bags.items[i]);
    sqlite3_free(summaries->trackers);
    *summaries = (Summaries){0};
}
