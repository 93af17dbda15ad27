#include "query/page.h"

#include "view/view.h"

FLATTEN static int take_result(void *context, Position anchor, const Outcome *outcome,
                               char **error) {
    (void)error;
    Page *page = context;
    size_t index = rows_index(page->rows.items, page->rows.count, anchor.id);
    if (index == page->rows.count)
        return SQLITE_OK;
    page->findings.items[index].answer =
        answer_make(outcome, page->output_count, PACK_QUICKLY, &page->arena);
    return page->findings.items[index].answer ? SQLITE_OK : SQLITE_NOMEM;
}

void page_collect(Page *page, Engine *engine) {
    page->output_count = engine->program->output_count;
    engine->emit = take_result;
    engine->context = page;
    engine->rows_read = 0;
}

int page_gather(Page *page, int64_t last_id) {
    Sortables *rows = &page->by_key;
    rows->count = 0;
    for (size_t i = 0; i < page->rows.count && page->rows.items[i].at.id <= last_id; i++)
        if (page->findings.items[i].drop == DROP_NONE)
            TRY(array_push(rows, (Sortable){page->rows.items[i].hash, &page->rows.items[i]}));
    return sort_stable(rows->items, rows->count);
}

FLATTEN int page_set_statuses(Page *page, const Present *present, Engine *engine, char **error) {
    const Question *question = present->question;
    for (size_t i = 0; i < page->rows.count; i++) {
        const Row *row = &page->rows.items[i];
        Finding *finding = &page->findings.items[i];
        Status status = STATUS_PAST_CUTOFF;
        page_prefetch(page, i);
        if (finding->drop == DROP_NONE && !is_past_cutoff(question, row)) {
            TRY(present_status(present, row_life(&question->life, row->at), row_record(row), true,
                               &status, error));
            status =
                result_status(finding->answer ? finding->answer->flags : RESULT_DEFERRED, status);
        }
        finding->status = (uint8_t)status;
        TRY(engine_worked(engine, 1, error));
    }
    return SQLITE_OK;
}

void page_clear(Page *page) {
    rows_clear(&page->rows);
    arena_clear(&page->arena);
    page->findings.count = 0;
}

void page_free(Page *page) {
    rows_free(&page->rows);
    arena_free(&page->arena);
    array_free(&page->findings);
    array_free(&page->by_key);
}
