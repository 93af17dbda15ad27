#include "query/page.h"

#include "view/view.h"

static Entry anchor_at(const Page *page, size_t index) {
    return row_anchor(page->def, &page->rows.items[index]);
}

FLATTEN static int take_result(void *context, Position anchor, const Outcome *outcome,
                               char **error) {
    (void)error;
    Page *page = context;
    size_t index = rows_index(page->rows.items, page->rows.count, anchor.id);
    if (index == page->rows.count)
        return SQLITE_OK;
    return findings_put(page->findings, index, anchor_at(page, index), STATUS_PENDING, outcome);
}

void page_start(Page *page, Findings *findings, Engine *engine) {
    rows_clear(&page->rows);
    findings_clear(findings, engine->program->output_count);
    page->findings = findings;
    page->def = engine->question->anchors;
    engine->taker = (Taker){page, take_result, NULL};
    engine->rows_read = 0;
}

int page_added(Page *page, Drop drop) {
    size_t index = page->rows.count - 1;
    TRY(findings_add(page->findings, page->rows.items[index].at.id));
    if (drop == DROP_NONE)
        return SQLITE_OK;
    return findings_put_none(page->findings, index, anchor_at(page, index), STATUS_PAST_CUTOFF,
                             drop);
}

int page_gather(Page *page, int64_t last_id) {
    Sortables *rows = &page->by_key;
    rows->count = 0;
    for (size_t i = 0; i < page->rows.count && page->rows.items[i].at.id <= last_id; i++)
        if (!findings_at(page->findings, i)->made)
            TRY(array_push(rows, (Sortable){page->rows.items[i].hash, &page->rows.items[i]}));
    return sort_stable(rows->items, rows->count);
}

static int set_status(Finding *finding, const Row *row, const Present *present, char **error) {
    const Question *question = present->question;
    Status status;
    finding->status = STATUS_PAST_CUTOFF;
    if (finding->drop != DROP_NONE || is_past_cutoff(question, row))
        return SQLITE_OK;
    TRY(present_status(present, row_life(&question->life, row->at), row_record(row), true, &status,
                       error));
    finding->status = (uint8_t)result_status(finding->flags, status);
    return SQLITE_OK;
}

FLATTEN int page_finish(Page *page, const Present *present, Engine *engine, char **error) {
    Findings *findings = page->findings;
    for (size_t i = 0; i < page->rows.count; i++) {
        if (!findings_at(findings, i)->made)
            TRY(findings_put_none(findings, i, anchor_at(page, i), STATUS_PENDING, DROP_NONE));
        TRY(set_status(findings_at(findings, i), &page->rows.items[i], present, error));
        TRY(engine_worked(engine, 1, error));
    }
    return SQLITE_OK;
}

void page_free(Page *page) {
    rows_free(&page->rows);
    array_free(&page->by_key);
}
