/* Some of a stream's rows, on their way through the engine as the anchors of a query. */
#pragma once

#include "engine/engine.h"
#include "query/findings.h"
#include "view/present.h"

/* All zero is empty. */
typedef struct {
    Rows rows;          /* in rowid order */
    Findings *findings; /* has a place for each */
    const StreamDef *def;
    Sortables by_key;
} Page;

/* Empties the page and the findings, and makes the engine give its results to them. */
void page_start(Page *page, Findings *findings, Engine *engine);

/* Call after adding a row. One that is dropped is not computed. */
int page_added(Page *page, Drop drop);

/* Lists in `by_key` the rows up to this rowid that are not dropped. */
int page_gather(Page *page, int64_t last_id);

/* Gives every row its finding and its status, once the results have been computed. */
int page_finish(Page *page, const Present *present, Engine *engine, char **error);

void page_free(Page *page);
