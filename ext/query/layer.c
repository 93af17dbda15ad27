/*
** Computes a query's results over the shown results of a view, as a layer on it would have them.
**
** The source is read once, in order of rowid, and each chunk is given to the engine as changes,
** just as when a layer is filled. So all the results are computed before the first is read.
*/
#include "query/internal.h"

typedef struct {
    ViewInput input;
    ResultCursor cursor;
    Strips strips;
    Pass pass;
    Present present;
    Findings *findings;
    WindowList windows;
} ViewReplay;

static int take_view_rows(void *context, const ResultBatch *batch, char **error) {
    (void)error;
    Findings *findings = ((ViewReplay *)context)->findings;
    for (size_t i = 0; i < batch->count; i++) {
        size_t index = findings_find(findings, batch_anchor(batch, i).id);
        ASSERT(index < findings->count);
        TRY(findings_put(findings, index, (Entry){0}, STATUS_OPEN, batch, i));
    }
    return SQLITE_OK;
}

static int list_noted_anchors(ViewReplay *replay) {
    const Rows *notes = &replay->input.notes;
    Findings *findings = replay->findings;
    for (const Row *row = notes->items; row < notes->items + notes->count; row++) {
        if (row_removes(row) || !engine_takes(replay->pass.engine, row->hash))
            continue;
        TRY(findings_add(findings, row->at.id));
        TRY(findings_put(findings, findings->count - 1,
                         row_anchor(replay->present.question->anchors, row), STATUS_OPEN,
                         &(ResultBatch){.count = 1, .flags = RESULT_EXPIRED}, 0));
    }
    return SQLITE_OK;
}

static int apply_view_rows(ViewReplay *replay, char **error) {
    ViewInput *input = &replay->input;
    for (bool more = true; more; view_input_clear(input)) {
        TRY(view_input_note_next(input, &replay->cursor, &more, error));
        TRY(view_input_gather(input, replay->pass.engine->program, error));
        if (!question_has_windows(input->question))
            TRY(list_noted_anchors(replay));
        TRY(pass_run(&replay->pass, pass_revise, input->question->rows, &input->by_key));
    }
    return SQLITE_OK;
}

static int set_row_statuses(ViewReplay *replay, char **error) {
    Findings *findings = replay->findings;
    for (size_t i = 0; i < findings->count; i++) {
        Finding *finding = findings_at(findings, i);
        Entry anchor = findings_anchor(findings, i);
        Life life = layer_row_life(replay->present.question, (Position){anchor.at.time, 1});
        Status status;
        TRY(view_input_touch(&replay->input, anchor.body, &life, error));
        TRY(present_status(&replay->present, life, anchor.body, true, &status, error));
        finding->status = (uint8_t)result_status(finding->flags, status);
    }
    return SQLITE_OK;
}

static int compute_on_view(ViewReplay *replay, Engine *engine, char **error) {
    bool windows = question_has_windows(engine->question);
    Target target =
        windows ? window_list_target(&replay->windows) : (Target){replay, .take = take_view_rows};
    view_input_start(&replay->input, false);
    replay->pass = pass_start(engine, &replay->input.input, target, &replay->strips, error);
    TRY(pass_end(&replay->pass, apply_view_rows(replay, error)));
    return windows ? window_list_finish(&replay->windows, engine, &replay->present,
                                        replay->findings, error)
                   : set_row_statuses(replay, error);
}

int view_replay(View *source, Engine *engine, StripCache *cache, Findings *out, char **error) {
    ViewReplay replay = {.cursor = result_cursor(source),
                         .strips.cache = cache,
                         .present = view_present(source),
                         .findings = out,
                         .windows = {.def = engine->question->rows, .source = &replay.input}};
    replay.present.question = engine->question;
    replay.present.source = source;
    out->bare = false; /* a status depends on its anchor */
    findings_clear(out, engine->program->output_count);
    int rc = view_input_open(&replay.input, source, engine->question, result_finder_new(source));
    if (rc == SQLITE_OK)
        rc = compute_on_view(&replay, engine, error);
    strips_clear(&replay.strips);
    window_list_free(&replay.windows);
    results_close(&replay.cursor);
    view_input_free(&replay.input);
    return rc;
}
