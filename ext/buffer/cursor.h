/* Reads the buffer by key and time, merging the tail and the runs. */
#pragma once

#include "buffer/buffer.h"

/* The cursors of one buffer share its lanes, so a seek by one ends the scan of any other. */
typedef struct {
    Source source;
    Buffer *buffer;
    Section section;
    Key key;
    bool by_hash;   /* give every row with the key's hash, whatever its key */
    bool tail_only; /* no run has such a row */

    Scan scan;
    TailMatches tail;
    size_t tail_gap;
    Lane *leader;   /* gave the last row, and goes on until it passes the rival */
    Position rival; /* the nearest that any other has */
    Row row;
} BufferCursor;

/* The rows of one key. */
BufferCursor buffer_cursor(Buffer *buffer, Key key);

/* The rows with this hash. From SECTION_UNIQUE they may have no more than their position. */
BufferCursor buffer_hash_cursor(Buffer *buffer, Section section, uint64_t hash);
