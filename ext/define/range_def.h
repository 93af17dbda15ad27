/* The options that say which rows make a range, and when its result shows. */
#pragma once

#include "define/stream_def.h"

typedef enum { EMIT_UPDATES, EMIT_ONCE, EMIT_FINAL } Emit;

typedef struct {
    /* A range is what lies within both limits. A time range has ALL_ROWS on each side. */
    Wide before, after;
    int64_t rows_before, rows_after;
    bool counts_rows;
    bool open_start, open_end;
    bool exclude_anchor;
    int64_t oldest_rows; /* ALL_ROWS if not given */

    Wide delay;
    Wide cutoff; /* no more than the stream's grace */
    Wide keep;   /* UNBOUNDED for keep_results = true, and its negative for false */
    Emit emit;
} RangeDef;

int range_def_parse(const Definition *definition, const StreamDef *stream, RangeDef *out,
                    char **error);

/* The least retention under which expiry changes no result. */
Wide range_def_retention(const RangeDef *range, const StreamDef *stream);
