/*
** A view's shown results as the rows of a question, and how a change to one reaches the views on
** it.
**
** The results are read where they are stored, and each is encoded as a row of the question's
** definition, with its own time and rowid. Whatever changes one leaves a note with every layer
** above: that the old row is gone, and what the new one is. Notes are held only in memory, and are
** applied before the operation that made them ends.
*/
#include "view/internal.h"

#include <stdlib.h>

/* ---- Results as rows ------------------------------------------------------------------------- */

/* Adds an entry that puts the result's row in its place, or takes it away; unless it has no key. */
static int add_source_row(ViewInput *input, const Result *result, bool present, Rows *out,
                          char **error) {
    const Question *source = view_question(input->view);
    const StreamDef *def = input->question->rows;
    int shown = source->anchors->shown_count;
    Value *declared = input->values, *stored = declared + def->column_count;
    if (!record_decode(source->anchors, result->shown, result->at.time, declared, shown) ||
        !values_decode(result->outputs, declared + shown, (size_t)(def->column_count - shown),
                       PACK_OUTPUTS))
        return blocks_damaged(&input->view->results, result->at.id, error);
    for (int i = 0; i < def->column_count; i++) {
        stored[i] = declared[def->columns[i].position];
        if (i < def->key_count && !value_present(&stored[i]))
            return SQLITE_OK;
    }
    size_t key_size;
    TRY(record_encode(def, stored, PACK_QUICKLY, &input->record, &key_size, error));
    /* Every entry has room for a target, so that a WHERE can still turn it into a removal. */
    Row fields = {result->at, key_hash(def, stored), .key_size = (uint32_t)key_size,
                  .kind = KIND_DELETE, .stamp = {.clock = NO_CLOCK, .sealed = result->at.id - 1}};
    TRY(rows_encode_entry(out, &fields, result->at.id, bytes_slice(&input->record)));
    out->items[out->count - 1].kind = present ? KIND_ROW : KIND_DELETE;
    return SQLITE_OK;
}

/* One that keep_results is about to remove still counts, since removal changes nothing above. */
static int is_source_row(const ViewInput *input, const Result *result, bool *out, char **error) {
    Present present = view_present(input->view);
    Status status;
    TRY(present_status(&present, view_life(input->view, result), result->shown, false, &status,
                       error));
    *out =
        status_shows(result_status(result->flags, status == STATUS_REMOVED ? STATUS_OPEN : status));
    return SQLITE_OK;
}

/* No result of the view is earlier than this. */
static Wide first_result_time(const View *view) {
    const Question *question = view_question(view);
    Wide time = view->source ? first_result_time(view->source) : view->stream->head.least;
    return question->shape == SHAPE_GRID
               ? grid_first_ending_after(&question->grid, time - question->grid.includes_end)
               : time;
}

int64_t view_removal_line(const View *view, int64_t clock) {
    const Question *question = view_question(view);
    const FormerKeep *former = &view->former;
    if (!view_has_removed(view))
        return INT64_MIN;
    Wide reach = question->shape == SHAPE_SESSIONS ? question->gap : question->life.after;
    Wide closes = reach + question->life.cutoff;
    Wide line = wide_max(
        clock - wide_max(question->life.keep, closes),
        wide_min(former->before, wide_min(clock, former->clock) - wide_max(former->keep, closes)));
    return line > first_result_time(view) ? saturate(line) : INT64_MIN;
}

static int removal_clock(const ViewInput *input, Key key, int64_t *out, char **error) {
    Stream *stream = input->view->stream;
    return clocks_search(&stream->buffer, input->removed_by ? input->removed_by : &stream->head,
                         key, out, error);
}

static int key_removal_line(Input *base, Key key, int64_t *out, char **error) {
    ViewInput *input = (ViewInput *)base;
    int64_t clock = NO_CLOCK;
    if (view_has_removed(input->view))
        TRY(removal_clock(input, key, &clock, error));
    *out = saturate(wide_max(view_removal_line(input->view, clock), input->floor));
    return SQLITE_OK;
}

/* ---- One key's rows -------------------------------------------------------------------------- */

static ViewInput *input_of(Source *source) {
    return (ViewInput *)((char *)source - offsetof(ViewInput, source));
}

/* Under a key that is not the source's, all the results of those times have to be looked at. */
static int seek_source_rows(Source *source, const Scan *scan, char **error) {
    (void)error;
    ViewInput *input = input_of(source);
    ASSERT(!scan->raw);
    input->scan = *scan;
    ResultSearch search = key_search(input->key.hash, scan_times(scan), scan->backward);
    search.by_key = !input->question->rekeyed;
    search.rowids.last = scan->last_id;
    return input->finder->seek(input->finder, search);
}

/* Gives the finder's next result that is a row of the question. */
static int find_source_row(ViewInput *input, const Scan *scan, const Row **out, char **error) {
    for (*out = NULL, rows_clear(&input->found); input->found.count == 0;) {
        Result result;
        bool shown = false;
        TRY(input->finder->next(input->finder, &result, error));
        if (result.at.id == 0)
            return SQLITE_OK;
        if (!scan || lies_before_start(scan, result.at) == scan->backward)
            TRY(is_source_row(input, &result, &shown, error));
        if (shown)
            TRY(add_source_row(input, &result, true, &input->found, error));
    }
    *out = input->found.items;
    return SQLITE_OK;
}

static int next_source_row(Source *source, const Row **out, char **error) {
    ViewInput *input = input_of(source);
    do
        TRY(find_source_row(input, &input->scan, out, error));
    while (*out && !key_equal(input->question->rows, row_key(*out), input->key.bytes));
    return SQLITE_OK;
}

static void pause_source_rows(Source *source) {
    (void)source;
}

static int source_key_clock(Input *base, Key key, int64_t *out, char **error) {
    Present present = view_present(((ViewInput *)base)->view);
    return clocks_key(&present.own, key.bytes, out, error);
}

static Source *open_source_key(Input *base, Key key) {
    ViewInput *input = (ViewInput *)base;
    input->key = key;
    return &input->source;
}

int view_input_get(ViewInput *input, int64_t id, const Row **out, char **error) {
    ResultSearch search = ALL_RESULTS;
    search.rowids = (Bounds){id, id};
    TRY(input->finder->seek(input->finder, search));
    return find_source_row(input, NULL, out, error);
}

int view_input_open(ViewInput *input, View *view, const Question *question, ResultFinder *finder) {
    *input = (ViewInput){
        .input = {.open = open_source_key,
                  .least = INT64_MIN,
                  .now.sealed = 1,
                  .clock = source_key_clock,
                  .expiry = key_removal_line},
        .source = {.seek = seek_source_rows, .next = next_source_row, .pause = pause_source_rows},
        .view = view,
        .question = question,
        .finder = finder,
        .floor = INT64_MIN,
        .values = allocate_zeroed(2 * sizeof(Value) * (size_t)question->rows->column_count)};
    view_input_start(input, true);
    return finder && input->values ? SQLITE_OK : SQLITE_NOMEM;
}

void view_input_start(ViewInput *input, bool whole) {
    input->input.as_of = input->input.through = whole ? INT64_MAX - 1 : 0;
    input->input.greatest = whole ? INT64_MAX : INT64_MIN;
}

void view_input_free(ViewInput *input) {
    if (input->finder)
        input->finder->free(input->finder);
    view_input_shrink(input);
    rows_free(&input->found);
    array_free(&input->record);
    sqlite3_free(input->values);
    *input = (ViewInput){0};
}

/* ---- Notes ----------------------------------------------------------------------------------- */

OUT_OF_LINE static int add_note(ViewInput *input, const Result *result, bool present,
                                char **error) {
    size_t count = input->notes.count;
    Present clocks = view_present(input->view);
    Moment now = present_latest(&clocks);
    if (!(result->flags & RESULT_AHEAD))
        TRY(add_source_row(input, result, present, &input->notes, error));
    if (input->notes.count == count || now.own.flushed == 0 ||
        (!input->reopens && is_flushed(view_life(input->view, result), &now)))
        return SQLITE_OK;
    Position place = {(int64_t)input->notes.items[count].hash, result->at.time};
    return array_push(&input->unflushed, place);
}

OUT_OF_LINE int view_input_note(ViewInput *input, const Result *result, char **error) {
    bool shown;
    TRY(is_source_row(input, result, &shown, error));
    return add_note(input, result, shown, error);
}

int view_input_note_gone(ViewInput *input, const Row *row) {
    Row fields = *row;
    fields.kind = KIND_DELETE;
    return rows_encode_entry(&input->notes, &fields, row->at.id, row_record(row));
}

int view_input_add_row(ViewInput *input, const Result *result, Rows *out, char **error) {
    bool shown;
    TRY(is_source_row(input, result, &shown, error));
    return shown ? add_source_row(input, result, true, out, error) : SQLITE_OK;
}

int view_input_gather(ViewInput *input, Program *program, char **error) {
    for (size_t i = 0; i < input->notes.count; i++) {
        Row *row = &input->notes.items[i];
        bool admitted = row->kind == KIND_ROW;
        if (admitted)
            TRY(program_admits(program, row, &admitted, error));
        row->kind = admitted ? KIND_ROW : KIND_DELETE;
    }
    if (input->unflushed.count > 1)
        qsort(input->unflushed.items, input->unflushed.count, sizeof(Position), compare_positions);
    return rows_sort_by_hash(input->notes.items, input->notes.count, &input->by_key);
}

void view_input_clear(ViewInput *input) {
    Input *rows = &input->input;
    for (size_t i = 0; i < input->notes.count; i++)
        if (input->notes.items[i].at.time > rows->greatest)
            rows->greatest = input->notes.items[i].at.time;
    rows->as_of = rows->through;
    rows_clear(&input->notes);
}

void view_input_shrink(ViewInput *input) {
    rows_free(&input->notes);
    array_free(&input->by_key);
    array_free(&input->unflushed);
}

static bool has_unflushed(const Positions *places, uint64_t hash, Wide first, Wide last) {
    Position from = {(int64_t)hash, saturate(first)};
    size_t index = 0;
    SKIP_WHILE(index, places->count, position_less(places->items[index], from));
    return index < places->count && places->items[index].time == from.time &&
           places->items[index].id <= last;
}

int view_input_touch(const ViewInput *input, Slice record, Life *life, char **error) {
    const Question *question = input->question;
    Stream *stream = input->view->stream;
    Head flush = {
        .clock = stream->head.flush_clock, .sealed = stream->head.flushed, .line = INT64_MIN};
    if (flush.sealed == 0)
        return SQLITE_OK;
    Key key = record_key(question->anchors, record);
    int64_t reached = INT64_MAX;
    if (question->fill)
        TRY(clocks_search(&stream->buffer, &flush, key, &reached, error));
    if (life->at.time > reached || has_unflushed(&input->unflushed, key.hash,
                                                 life->at.time - question->life.before, life->last))
        life->at.id = flush.sealed + 1;
    return SQLITE_OK;
}

static bool has_same_contents(const Result *a, const Result *b) {
    return a->at.time == b->at.time &&
           !((a->flags ^ b->flags) & (RESULT_OUTCOME | RESULT_RETIRED)) &&
           slice_equal(a->outputs, b->outputs) && slice_equal(a->shown, b->shown);
}

int result_note(const View *view, const Result *old, const Result *result, char **error) {
    if (!view->above)
        return SQLITE_OK;
    if (old && result && old->touched == result->touched && has_same_contents(old, result))
        return SQLITE_OK;
    for (Layer *layer = view->above; layer; layer = layer->next) {
        ViewInput *input = &layer->input;
        bool in_place = old && result && !(result->flags & RESULT_AHEAD) &&
                        !input->question->rekeyed && old->at.time == result->at.time &&
                        slice_equal(old->shown, result->shown);
        if (old && !in_place)
            TRY(add_note(input, old, false, error));
        if (result)
            TRY(view_input_note(input, result, error));
    }
    return SQLITE_OK;
}

/* ---- What a layer stores of the engine's results --------------------------------------------- */

static void withdraw(const View *view, Result *result, unsigned outcome) {
    result_revise(result, view_has_sink(view), result->shown, (Slice){0}, outcome);
}

/* True if the source has removed some of the results that were in its ranges. */
static int has_lost_rows(View *view, const Result *result, bool *out, char **error) {
    int64_t line = INT64_MIN;
    if ((result->flags & RESULT_GONE) && (result->flags & RESULT_WINDOW))
        TRY(key_removal_line(&view->layer->input.input,
                             record_key(view_question(view)->anchors, result->shown), &line,
                             error));
    *out = (result->flags & RESULT_EXPIRED) || result->at.time < line;
    return SQLITE_OK;
}

/* True if the view had let a result of this anchor go by its last update. */
static int was_let_go(View *view, const Result *result, bool *out, char **error) {
    const Question *question = view_question(view);
    Moment then = {0};
    *out = false;
    if (is_unbounded(question->life.keep) || question->waits)
        return SQLITE_OK;
    TRY(removal_clock(&view->layer->input, record_key(question->anchors, result->shown),
                      &then.own.clock, error));
    *out = status_at(question, view_life(view, result), &then) == STATUS_REMOVED;
    return SQLITE_OK;
}

int clock_has_closed(const View *view, const Result *result, bool *out, char **error) {
    Present present = view_present(view);
    int64_t clock;
    TRY(clocks_key(&present.own, result->shown, &clock, error));
    *out = clock >= view_life(view, result).closes;
    return SQLITE_OK;
}

/* It cannot be computed again, so it stays; unless it may hold what was erased, or has reopened. */
static int keep_if_sound(View *view, const Result *old, Result *result, char **error) {
    bool is_sound = old && view->layer->cause != CAUSE_FORGET;
    if (old && view->layer->cause == CAUSE_REWIND)
        TRY(clock_has_closed(view, old, &is_sound, error));
    if (is_sound)
        *result = *old;
    else
        withdraw(view, result, RESULT_GONE);
    return SQLITE_OK;
}

static int set_touched(View *view, const Result *old, Result *result, char **error) {
    Life life = view_life(view, result);
    life.at.id = old ? view_life(view, old).at.id : 1;
    if (!(result->flags & RESULT_AHEAD))
        TRY(view_input_touch(&view->layer->input, result->shown, &life, error));
    if (!(result->flags & RESULT_WINDOW) && life.at.id > 1)
        result->flags |= RESULT_REOPENED;
    if (result->flags & (RESULT_WINDOW | RESULT_REOPENED))
        result->touched = life.at.id;
    return SQLITE_OK;
}

/* One that does not show yet is stored as deferred, so that the layers above hear when it does. */
OUT_OF_LINE static int adjust_for_layer(View *view, const Result *old, Result *result,
                                        char **error) {
    Present present = view_present(view);
    bool lost, let_go = false;
    Status status = STATUS_OPEN;
    TRY(has_lost_rows(view, result, &lost, error));
    if (lost || (old && (old->flags & RESULT_RETIRED) && view->layer->cause != CAUSE_REWIND))
        return keep_if_sound(view, old, result, error);
    if (result->flags & RESULT_GONE)
        return SQLITE_OK;
    if (old && (old->flags & RESULT_RETIRED) && view_has_sink(view))
        result->flags =
            (result->flags & ~(unsigned)(RESULT_REVISED | RESULT_MOVED)) | RESULT_UNSENT;
    TRY(set_touched(view, old, result, error));
    if (result->flags & RESULT_AHEAD)
        return SQLITE_OK;
    if (!old)
        TRY(was_let_go(view, result, &let_go, error));
    if (view_question(view)->life.emit == EMIT_FINAL)
        TRY(present_status(&present, view_life(view, result), result->shown, false, &status,
                           error));
    if (let_go || status == STATUS_PENDING)
        withdraw(view, result, let_go ? RESULT_GONE : RESULT_DEFERRED);
    return SQLITE_OK;
}

int layer_adjust(View *view, const Result *old, Result *result, char **error) {
    if (!view->layer)
        return SQLITE_OK;
    TRY(adjust_for_layer(view, old, result, error));
    bool showed = old && status_shows(result_status(old->flags, STATUS_OPEN));
    bool shows = status_shows(result_status(result->flags, STATUS_OPEN));
    view->layer->changed += showed && shows ? !has_same_contents(old, result) : showed != shows;
    return SQLITE_OK;
}

int result_changes(View *view, const Result *old, Result *result, char **error) {
    TRY(layer_adjust(view, old, result, error));
    /* It may have been let go by keep_results, which changes nothing above. */
    if (!old && (result->flags & RESULT_GONE) && view->layer && view->layer->cause == CAUSE_ROWS)
        return SQLITE_OK;
    return result_note(view, old, result, error);
}
