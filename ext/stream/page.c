#include "stream/page.h"

#include "stream/updates.h"

/* Rowids are usually consecutive, and then need no search. */
static size_t index_of(const Rows *rows, int64_t id) {
    size_t guess = (size_t)(id - rows->items[0].at.id);
    if (guess < rows->count && rows->items[guess].at.id == id)
        return guess;
    return rows_find(rows->items, rows->count, id);
}

int page_take_result(void *context, Position anchor, const Outcome *outcome, char **error) {
    (void)error;
    Page *page = context;
    size_t index = index_of(&page->rows, anchor.id);
    if (index == page->rows.count || page->rows.items[index].at.id != anchor.id)
        return SQLITE_OK;
    Answer *answer = &page->answers.items[index];
    answer->expired = !outcome;
    answer->raised = outcome && !outcome->values;
    Slice bytes =
        answer->raised
            ? (Slice){arena_copy(&page->arena, outcome->message.data, outcome->message.size),
                      outcome->message.size}
            : outputs_encode(outcome, page->output_count, &page->arena);
    answer->bytes = bytes.data;
    answer->size = (uint32_t)bytes.size;
    return bytes.data ? SQLITE_OK : SQLITE_NOMEM;
}

void page_set_status(Page *page, size_t index, const RangeDef *range, Status anchor) {
    Answer *answer = &page->answers.items[index];
    Result result = {.flags = (answer->raised ? RESULT_ERROR : 0) |
                              (answer->expired ? RESULT_EXPIRED : 0)};
    answer->status = is_past_cutoff(range, &page->rows.items[index])
                         ? STATUS_PAST_CUTOFF
                         : result_status(&result, anchor);
}

void page_clear(Page *page) {
    rows_clear(&page->rows);
    arena_clear(&page->arena);
    page->answers.count = 0;
}

void page_free(Page *page) {
    rows_free(&page->rows);
    arena_free(&page->arena);
    array_free(&page->answers);
    array_free(&page->by_key);
}
