/* Some anchors with their results, computed for a query and not stored. */
#pragma once

#include "engine/engine.h"
#include "view/present.h"

/* What was found for one anchor. */
typedef struct {
    const Answer *answer; /* or NULL */
    uint8_t status;       /* a Status, where `drop` is DROP_NONE */
    int8_t drop;
} Finding;

/* All zero is empty. A window is a row too, with its anchor's record and a number for a rowid. */
typedef struct {
    Rows rows;               /* in rowid order */
    ARRAY(Finding) findings; /* one for each row */
    Arena arena;
    Sortables by_key;
    int output_count;
} Page;

/* Makes the engine give its results to the page, which has a finding for each of its rows. */
void page_collect(Page *page, Engine *engine);

/* Lists in `by_key` the rows up to this rowid that are not dropped. */
int page_gather(Page *page, int64_t last_id);

/* Sets the statuses of anchors that are rows, once their results have been computed. */
int page_set_statuses(Page *page, const Present *present, Engine *engine, char **error);

/* Call on each step through the findings, whose answers were made key by key and lie scattered. */
static inline void page_prefetch(const Page *page, size_t index) {
    if (index + 8 < page->findings.count)
        prefetch(page->findings.items[index + 8].answer, 32);
}

void page_clear(Page *page);
void page_free(Page *page);
