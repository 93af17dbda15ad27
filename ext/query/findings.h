/*
** What a query has found for some anchors. A table's are all held at once, so each is packed; but
** its values have a fixed size, so that any one of them can be read without the others.
*/
#pragma once

#include "engine/answer.h"
#include "engine/life.h"
#include "query/rowids.h"
#include "store/head.h"

typedef struct __attribute__((packed)) {
    int8_t type;      /* a ValueType, or FOUND_JSON */
    uint8_t inner[8]; /* the number; or the address of a size in four bytes, and then the bytes */
} FoundValue;

enum { FOUND_JSON = VALUE_BLOB + 1 };

/* Its anchor follows its values. */
typedef struct {
    uint8_t status; /* a Status, where `drop` is DROP_NONE */
    int8_t drop;
    uint8_t flags; /* RESULT_ERROR, RESULT_EXPIRED, RESULT_DEFERRED if it was not computed, or 0 */
    uint8_t count;
    FoundValue values[]; /* the outputs; or with RESULT_ERROR, the message */
} Finding;

/* All zero is empty. */
typedef struct {
    Finding **items; /* in order of anchor; NULL for one that has no finding yet */
    size_t count, capacity;
    Rowids rowids;
    Arena arena;
    int output_count;
    bool bare; /* no anchor is kept, as the query will not ask for a key or a time */
} Findings;

void findings_clear(Findings *findings, int output_count);

/* Adds one anchor; or takes over the rowids of all, for a list that is empty. */
int findings_add(Findings *findings, int64_t rowid);
int findings_add_all(Findings *findings, Rowids *rowids);

/*
** Replaces an anchor's finding. The body of `anchor` is the part of its record that shows, and the
** status is the one that the clocks give it. A NULL outcome is that of a range which has expired.
*/
int findings_put(Findings *findings, size_t index, Entry anchor, Status status,
                 const Outcome *outcome);

/* The same, for an anchor that was not computed. */
int findings_put_none(Findings *findings, size_t index, Entry anchor, Status status, Drop drop);

/* The anchor that was given with the finding, under its rowid. Not for bare findings. */
Entry findings_anchor(const Findings *findings, size_t index);

/* NULL past the last. */
Value finding_value(const Finding *finding, int index);

/*
** Call on each step through the findings, which were made key by key and lie scattered. They are
** fetched in bursts, as a processor can look up several pages at once but waits for a lone one.
*/
static inline void findings_prefetch(const Findings *findings, size_t index) {
    enum { BURST = 32, AHEAD = 8 };
    if (index % BURST == 0 && index + AHEAD + BURST <= findings->count)
        for (size_t i = 0; i < BURST; i++)
            prefetch(findings->items[index + AHEAD + i], 48);
}

void findings_free(Findings *findings);
