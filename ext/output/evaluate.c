/*
** Computes the outputs for a batch of anchors, over one key's slots.
**
** program_start() slides each range's monoids across the whole batch, and answers the calls that
** cannot raise. If those are all the outputs, nothing more is needed. Otherwise each anchor is
** finished in turn: its ranges are searched for a cell that raised, the other calls are answered,
** and SQLite evaluates what stands around them.
**
** The sliders and trackers belong to the key, in its Summaries, so they carry on from one batch to
** the next.
*/
#include "output/internal.h"

/* ---- Distinct counts in overlapping windows -------------------------------------------------- */

/*
** The windows that are still open all end at a key's last row. Moving one tracker through them
** would cost the longest for each new row. So it stays there, and a tracker of panes answers for
** the rest. Those follow the bags' own trackers in the Summaries.
*/
static size_t paned_count(const Program *program) {
    return program->question->shape == SHAPE_GRID ? program->plan.bags.count : 0;
}

static size_t tracker_count(const Program *program, const Summaries *summaries) {
    return summaries->trackers ? program->plan.bags.count + paned_count(program) : 0;
}

static const Term *tracker_term(const Plan *plan, size_t index) {
    return index < plan->bags.count ? &plan->bags.items[index].term : &PANED_TERM;
}

static int64_t pane_of(const Program *program, Cells cells, int64_t index) {
    const Grid *grid = &program->question->grid;
    const Slot *slot = slot_of(cells_row(cells, index));
    return saturate(grid_start_by(grid, (Wide)slot->at.time - grid->includes_end));
}

static int panes_inserted(Tracker *panes, const Term *term, const Program *program, Cells cells,
                          int64_t index) {
    bool added = false;
    if (index > panes->low && index < panes->high)
        TRY(panes_add(panes, term, cells_row(cells, index), pane_of(program, cells, index),
                      &added));
    if (added)
        panes->high++;
    else
        tracker_spliced(panes, &PANED_TERM, index, 0, 1);
    return SQLITE_OK;
}

static bool panes_can_answer(const Program *program, const Call *call, const Tracker *tracker,
                             Span span) {
    enum { PANED_ROWS = TUNE(128, 1) }; /* fewer are cheap enough to move through */
    Cells cells = program->feed.cells;
    return paned_count(program) && call->builtin && (call->builtin->flags & IS_DISTINCT) &&
           span.high == tracker->high && span.low > tracker->low && span.low < span.high &&
           tracker->high - tracker->low > PANED_ROWS &&
           pane_of(program, cells, span.low - 1) < pane_of(program, cells, span.low);
}

static int answer_from_panes(Program *program, Tracker *panes, const Term *term, Span span,
                             Value *out, char **error) {
    Cells cells = program->feed.cells;
    if (span.low < panes->low || span.low > panes->high) {
        tracker_free(panes, &PANED_TERM);
        panes->low = panes->high = span.low;
    }
    for (; panes->high < span.high; panes->high++) {
        if (panes->high % TRACKER_STEP == 0)
            TRY(sql_poll(program->host->db, &program->poll, error));
        TRY(panes_add(panes, term, cells_row(cells, panes->high),
                      pane_of(program, cells, panes->high), &(bool){false}));
    }
    *out = value_integer(panes_count(panes, pane_of(program, cells, span.low)));
    return SQLITE_OK;
}

/* ---- Summaries ------------------------------------------------------------------------------- */

static void splice_sliders(Summaries *summaries, const Plan *plan, int64_t index, int64_t removed,
                           int64_t added) {
    for (size_t i = 0; summaries->sliders && i < plan->slider_count; i++)
        slider_spliced(&summaries->sliders[i], index, removed, added);
    for (size_t i = 0; summaries->fault_sliders && i < plan->slider_count; i++)
        slider_spliced(&summaries->fault_sliders[i], index, removed, added);
}

int summaries_inserted(Summaries *summaries, const Program *program, Cells cells, int64_t index) {
    const Plan *plan = &program->plan;
    splice_sliders(summaries, plan, index, 0, 1);
    for (size_t i = 0; i < tracker_count(program, summaries); i++) {
        const Term *term = &plan->bags.items[i < plan->bags.count ? i : i - plan->bags.count].term;
        TRY(i < plan->bags.count
                ? tracker_inserted(&summaries->trackers[i], term, cells, index)
                : panes_inserted(&summaries->trackers[i], term, program, cells, index));
    }
    return SQLITE_OK;
}

void summaries_removing(Summaries *summaries, const Program *program, Cells cells, int64_t index) {
    const Plan *plan = &program->plan;
    splice_sliders(summaries, plan, index, 1, 0);
    for (size_t i = 0; i < tracker_count(program, summaries); i++)
        if (i < plan->bags.count)
            tracker_removing(&summaries->trackers[i], tracker_term(plan, i), cells, index);
        else
            tracker_spliced(&summaries->trackers[i], &PANED_TERM, index, 1, 0);
}

void summaries_spliced(Summaries *summaries, const Program *program, int64_t index, int64_t removed,
                       int64_t added) {
    const Plan *plan = &program->plan;
    if (removed == 0 && added == 0)
        return;
    splice_sliders(summaries, plan, index, removed, added);
    for (size_t i = 0; i < tracker_count(program, summaries); i++)
        tracker_spliced(&summaries->trackers[i], tracker_term(plan, i), index, removed, added);
}

static size_t sliders_bytes(const Slider *sliders, const Plan *plan) {
    size_t bytes = 0;
    for (size_t i = 0; sliders && i < plan->slider_count; i++)
        bytes += sizeof(Slider) + slider_bytes(&sliders[i]);
    return bytes;
}

size_t summaries_bytes(const Summaries *summaries, const Program *program) {
    const Plan *plan = &program->plan;
    size_t bytes = summaries->totals.bytes + sliders_bytes(summaries->sliders, plan) +
                   sliders_bytes(summaries->fault_sliders, plan);
    for (size_t i = 0; i < tracker_count(program, summaries); i++)
        bytes += tracker_bytes(&summaries->trackers[i], tracker_term(plan, i));
    return bytes;
}

static void sliders_free(Slider *sliders, const Plan *plan) {
    for (size_t i = 0; sliders && i < plan->slider_count; i++)
        slider_free(&sliders[i]);
    sqlite3_free(sliders);
}

void summaries_clear(Summaries *summaries, const Program *program) {
    const Plan *plan = &program->plan;
    for (size_t i = 0; summaries->sliders && i < plan->slider_count; i++)
        summaries->sliders[i].placed = false;
    sliders_free(summaries->fault_sliders, plan);
    for (size_t i = 0; i < tracker_count(program, summaries); i++)
        tracker_free(&summaries->trackers[i], tracker_term(plan, i));
    sqlite3_free(summaries->trackers);
    *summaries = (Summaries){.sliders = summaries->sliders};
}

void summaries_free(Summaries *summaries, const Program *program) {
    summaries_clear(summaries, program);
    sliders_free(summaries->sliders, &program->plan);
    summaries->sliders = NULL;
}

/* ---- The batch ------------------------------------------------------------------------------- */

/* A range without its anchor is two intervals, and each has its own slider. */
static int summarise_around(Program *program, Slider *sliders, const Layout *layout, Span span,
                            uint8_t *out) {
    Cells cells = program->feed.cells;
    Span before = span_between(span.low, span.skipped);
    Span after = span_between(span.skipped + 1, span.high);
    TRY(slider_summarise(&sliders[0], layout, cells, &before, 1, out));
    TRY(slider_summarise(&sliders[1], layout, cells, &after, 1, program->spare));
    layout_merge(layout, out, program->spare);
    return SQLITE_OK;
}

static int summarise_spans(Program *program, Slider *sliders, const Layout *layout,
                           const Span *spans, size_t count, uint8_t *out) {
    for (size_t start = 0, end = 0; start < count; start = ++end) {
        while (end < count && spans[end].skipped == NO_ROW)
            end++;
        TRY(slider_summarise(&sliders[0], layout, program->feed.cells, spans + start, end - start,
                             out + start * layout->size));
        if (end < count)
            TRY(summarise_around(program, sliders, layout, spans[end], out + end * layout->size));
    }
    return SQLITE_OK;
}

static int need_sliders(const Plan *plan, Slider **sliders) {
    if (!*sliders)
        *sliders = allocate_zeroed(plan->slider_count * sizeof(Slider));
    return *sliders ? SQLITE_OK : SQLITE_NOMEM;
}

/* A key whose ranges are all short gets no sliders, so that more such keys fit in the cache. */
static int summarise_range(Program *program, Summaries *summaries, int index) {
    const RangePlan *range = &program->plan.ranges[index];
    const Span *spans = spans_of(program, index);
    Slider untouched[2];
    for (size_t i = 0; i < program->anchor_count && !summaries->sliders; i++)
        if (!span_is_short(&spans[i]))
            TRY(need_sliders(&program->plan, &summaries->sliders));
    return summarise_spans(program,
                           summaries->sliders ? summaries->sliders + range->slider : untouched,
                           &range->monoids, spans, program->anchor_count, program->states[index]);
}

static void answer_batch(Program *program, const Call *call, Value *out) {
    size_t count = program->anchor_count, stride = program->plan.calls.count;
    if (call->kind == CALL_ROWS) {
        for (const Span *span = spans_of(program, call->range); count--; span++, out += stride)
            *out = value_integer(span->rows);
        return;
    }
    Finishing batch = {.state = program->states[call->range] + call->term.offset,
                       .stride = program->plan.ranges[call->range].monoids.size,
                       .count = count,
                       .out = out,
                       .out_stride = stride,
                       .parameter = call->parameter};
    if (call_holds_values(call)) {
        for (size_t i = 0; i < count; i++, out += stride) {
            *out = run_finish_held(program, call, batch.state + i * batch.stride, i);
            program->direct &= !value_has_bytes(out); /* a held value is in no slot's totals */
        }
    } else if (call->builtin->finish_all) {
        call->builtin->finish_all(&batch);
    } else {
        finish_each(call->builtin->finish, batch);
    }
}

int program_start(Program *program, Summaries *summaries, Cells cells, const Span *spans,
                  size_t count) {
    const Plan *plan = &program->plan;
    ASSERT(count <= program->batch_size);
    program->feed.cells = cells;
    program->spans = spans;
    program->anchor_count = count;
    for (int i = 0; i < plan->range_count; i++)
        if (plan->ranges[i].monoids.count)
            TRY(summarise_range(program, summaries, i));
    for (size_t i = 0; i < plan->calls.count; i++)
        if (call_is_batched(&plan->calls.items[i]))
            answer_batch(program, &plan->calls.items[i], &program->answers[i]);
    return SQLITE_OK;
}

/* ---- One anchor ------------------------------------------------------------------------------ */

static int answer_from_bag(Program *program, Summaries *summaries, const Call *call, size_t index,
                           Value *out, char **error) {
    enum { ANCHORS_AHEAD = 3 };
    const Span *spans = spans_of(program, call->range), span = spans[index];
    Cells cells = program->feed.cells;
    if (!summaries->trackers)
        summaries->trackers =
            allocate_zeroed((program->plan.bags.count + paned_count(program)) * sizeof(Tracker));
    if (!summaries->trackers)
        return SQLITE_NOMEM;
    Tracker *tracker = &summaries->trackers[call->tracker];
    if (panes_can_answer(program, call, tracker, span)) {
        Tracker *panes = tracker + program->plan.bags.count;
        if (panes->high <= span.high)
            return answer_from_panes(program, panes, &call->term, span, out, error);
    }
    TRY(tracker_move(tracker, &call->term, cells, span.low, span.high));
    while (!tracker_is_at(tracker, span.low, span.high)) {
        TRY(sql_poll(program->host->db, &program->poll, error));
        TRY(tracker_move(tracker, &call->term, cells, span.low, span.high));
    }
    if (index + ANCHORS_AHEAD < program->anchor_count)
        tracker_prefetch(tracker, &call->term, cells, &spans[index + ANCHORS_AHEAD]);
    if (span.skipped == NO_ROW)
        return run_finish(program, call, tracker->bag, call->parameter, out);
    tracker_remove(tracker, &call->term, cells_row(cells, span.skipped));
    TRY(run_finish(program, call, tracker->bag, call->parameter, out));
    return tracker_add(tracker, &call->term, cells_row(cells, span.skipped));
}

static int answer_call(Program *program, Summaries *summaries, const Call *call, size_t index,
                       Value *out, char **error) {
    if (call->kind == CALL_MONOID) {
        size_t size = program->plan.ranges[call->range].monoids.size;
        uint8_t *state = program->states[call->range] + index * size + call->term.offset;
        return run_finish(program, call, state, 0, out);
    }
    if (call->kind == CALL_BAG)
        return answer_from_bag(program, summaries, call, index, out, error);
    return scan_call(program, call, index, out, error);
}

/* Looks in each range for a cell that raised, among those that the range's own calls read. */
static int find_raised_cell(Program *program, Summaries *summaries, size_t index, Value *raised) {
    const Plan *plan = &program->plan;
    TRY(need_sliders(plan, &summaries->fault_sliders));
    for (int i = 0; i < plan->range_count && raised->type != VALUE_ERROR; i++) {
        const RangePlan *range = &plan->ranges[i];
        if (range->faults.count)
            TRY(summarise_spans(program, summaries->fault_sliders + range->slider, &range->faults,
                                spans_of(program, i) + index, 1, (uint8_t *)raised));
    }
    return SQLITE_OK;
}

static int answer_other_calls(Program *program, Summaries *summaries, size_t index, Value *answers,
                              Value *raised, char **error) {
    const Plan *plan = &program->plan;
    if (summaries->totals.faults || program->partials_have_faults)
        TRY(find_raised_cell(program, summaries, index, raised));
    for (size_t i = 0; i < plan->calls.count && raised->type != VALUE_ERROR; i++) {
        if (!call_is_batched(&plan->calls.items[i]))
            TRY(answer_call(program, summaries, &plan->calls.items[i], index, &answers[i], error));
        if (answers[i].type == VALUE_ERROR)
            *raised = answers[i];
    }
    return SQLITE_OK;
}

/* It sees the anchor, the calls' answers, and the outputs that have been collected so far. */
static int evaluate_alone(Program *program, Expression *alone, Value *out, Value *raised,
                          char **error) {
    TRY(run_expression(program, alone, program->feed.anchor, raised, error));
    *out = (Value){0};
    return raised->type == VALUE_ERROR ? SQLITE_OK : run_column(alone->statement, 0, out);
}

static int collect_outputs(Program *program, const Value *answers, Value *raised, char **error) {
    const Plan *plan = &program->plan;
    size_t bytes = 0;
    for (int i = 0, column = 0; i < program->output_count && raised->type != VALUE_ERROR; i++) {
        Value *value = &program->values[i];
        if (plan->outputs[i].call >= 0)
            *value = answers[plan->outputs[i].call];
        else if (plan->outputs[i].alone)
            TRY(evaluate_alone(program, plan->outputs[i].alone, value, raised, error));
        else
            TRY(run_column(plan->outer->statement, column++, value));
        bytes += value->size;
    }
    if (bytes > MAX_ROW_BYTES)
        return raise_value(program, raised, "the result is too big: the limit is 16 MiB");
    return SQLITE_OK;
}

int program_finish(Program *program, Summaries *summaries, size_t index, const Slot *anchor,
                   bool *raises, char **error) {
    const Plan *plan = &program->plan;
    ASSERT(index < program->anchor_count);
    Value raised = {0}, *answers = program->answers + index * plan->calls.count;
    if (program->scratch.used)
        arena_clear(&program->scratch);
    program->feed.anchor = anchor->cells;
    program->feed.calls = answers;
    TRY(answer_other_calls(program, summaries, index, answers, &raised, error));
    if (plan->outer->statement && raised.type != VALUE_ERROR)
        TRY(run_expression(program, plan->outer, anchor->cells, &raised, error));
    if (raised.type != VALUE_ERROR)
        TRY(collect_outputs(program, answers, &raised, error));
    Value met = value_integer(1);
    if (plan->having.alone && raised.type != VALUE_ERROR)
        TRY(evaluate_alone(program, plan->having.alone, &met, &raised, error));
    *raises = raised.type == VALUE_ERROR;
    program->hidden = !*raises && !met.integer;
    if (*raises)
        program->values[0] = value_string(VALUE_TEXT, value_text(&raised));
    return SQLITE_OK;
}
