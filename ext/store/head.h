/* A stream's state apart from its rows. It is written with every commit that changes the stream. */
#pragma once

#include "base/bytes.h"

/* Stored by number, so new ones go at the end. */
typedef enum {
    DROP_NONE = -1,
    DROP_INVALID,
    DROP_NULL_KEY,
    DROP_NULL_VALUE,
    DROP_DUPLICATE,
    DROP_LATE,
    DROP_EXPIRED,
    DROP_REWOUND,
    DROP_COUNT
} Drop;

const char *drop_name(Drop drop);

typedef struct {
    int64_t last_id; /* the last rowid used */
    int64_t sealed;  /* the last of the last finished batch */
    int64_t flushed; /* the last at the last flush */
    int64_t settled; /* the last that the views have taken in */

    bool has_clock;
    int64_t clock;
    int64_t line;            /* rows before this time have expired */
    int64_t least, greatest; /* of all the times ever accepted */
    int64_t ceiling;         /* no settled row has a greater time */

    int64_t revision; /* drawn anew whenever the manifest or the settings change */
    int64_t erasures; /* changes when rows are forgotten or rewound */

    uint64_t history;    /* the sum of its saved entries' hashes, from a random start; or 0 */
    int64_t accepted;    /* rows */
    int64_t corrections; /* entries of the other kinds */
    int64_t kept_drops;  /* rows in the table of dropped rows */
    int64_t dropped[DROP_COUNT];
} Head;

Head head_empty(void);

int head_encode(const Head *head, Bytes *out);

/* False if the bytes are damaged. */
bool head_decode(Slice bytes, Head *out);

/* The expiry line if some row lies behind it, or else INT64_MIN. */
static inline int64_t head_least_time(const Head *head) {
    return head->least < head->line ? head->line : INT64_MIN;
}

/* How many entries have ever been logged. */
static inline int64_t head_entries(const Head *head) {
    return head->accepted + head->corrections;
}
