/*
** What a query has found for some anchors. A table's are all held at once, so each is packed; but
** all have one size, so that they lie in the order in which they are read, whatever the order in
** which they were made, and any value can be read without the others.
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

/* The address of its anchor comes last, unless the findings are bare. */
typedef struct {
    bool made;
    uint8_t status; /* a Status, where `drop` is DROP_NONE */
    int8_t drop;
    uint8_t flags; /* RESULT_ERROR, RESULT_EXPIRED, RESULT_DEFERRED if it was not computed, or 0 */
    uint8_t count;
    FoundValue values[]; /* the outputs; or with RESULT_ERROR, the message */
} Finding;

/* All zero is empty. */
typedef struct {
    ARRAY(Bytes) shelves; /* several, as SQLite limits the size of an allocation */
    int shelf_bits;       /* a full shelf holds 2 to this power */
    size_t count, size;   /* how many findings there are, and the bytes of each */
    Rowids rowids;
    Arena arena; /* of texts, blobs and anchors */
    int output_count;
    bool bare; /* no anchor is kept, as the query will not ask for a key or a time */
} Findings;

/* Call it before adding any, once `bare` is set. */
void findings_clear(Findings *findings, int output_count);

/* Adds one anchor; or takes over the rowids of all, for a list that is empty. */
int findings_add(Findings *findings, int64_t rowid);
int findings_add_all(Findings *findings, Rowids *rowids);

/* The finding of the anchor with this index. It may move when one is added. */
static inline Finding *findings_at(const Findings *findings, size_t index) {
    size_t shelf = index >> findings->shelf_bits, place = index - (shelf << findings->shelf_bits);
    return (Finding *)(findings->shelves.items[shelf].items + place * findings->size);
}

/*
** Makes or replaces an anchor's finding. `anchor` is read only the first time; its body is the part
** of its record that shows. The status is the one that the clocks give it. A NULL outcome is that
** of a range which has expired.
*/
int findings_put(Findings *findings, size_t index, Entry anchor, Status status,
                 const Outcome *outcome);

/* The same, for an anchor that was not computed. */
int findings_put_none(Findings *findings, size_t index, Entry anchor, Status status, Drop drop);

/* The anchor that was given with the first finding, under its rowid. Not for bare findings. */
Entry findings_anchor(const Findings *findings, size_t index);

/* NULL past the last. */
Value finding_value(const Finding *finding, int index);

static inline size_t findings_bytes(const Findings *findings) {
    return findings->count * findings->size + findings->arena.used;
}

void findings_free(Findings *findings);
