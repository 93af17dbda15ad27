/* What was found for each of a table's rows. They are all held at once, so each is packed. */
#pragma once

#include "query/page.h"

/* All zero is empty. */
typedef struct {
    ARRAY(const Answer *) answers; /* each is followed by the rest of its finding, and its anchor */
    Arena arena;
    int output_count;
} TableFindings;

/* Makes room for so many rows, of which none has a finding yet. */
int findings_start(TableFindings *findings, size_t count, int output_count);

/*
** Replaces the finding of the row that `anchor` numbers, whose body is the part of its record that
** shows. `outcome` may be NULL.
*/
int findings_put(TableFindings *findings, Entry anchor, Drop drop, Status status,
                 const Outcome *outcome);

static inline Finding findings_get(const TableFindings *findings, size_t index) {
    const Answer *answer = findings->answers.items[index];
    return (Finding){answer, answer->bytes[answer->size], (int8_t)answer->bytes[answer->size + 1]};
}

/* The anchor that was given with the finding. */
Entry findings_anchor(const TableFindings *findings, size_t index);

/* Call on each step through the findings, which were made key by key and lie scattered. */
static inline void findings_prefetch(const TableFindings *findings, size_t index) {
    if (index + 24 < findings->answers.count)
        prefetch(findings->answers.items[index + 24], 56);
}

void findings_free(TableFindings *findings);
