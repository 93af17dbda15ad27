/* What the files of lookup/ share with each other, and with no other folder. */
#pragma once

#include "lookup/lookup.h"

static inline bool table_has_windows(const LookupTable *table) {
    return table->view && question_has_windows(view_question(table->view));
}

/* Says whether the running SQL has `(a, b) IN (SELECT ...)` on a key or unique column. */
int sql_has_row_in(LookupTable *table, bool *out, char **error);
