/*
** Sizes that affect speed and memory, never results or the format. RANGEOVER_SMALL shrinks them,
** so that short tests cross every boundary.
*/
#pragma once

#ifdef RANGEOVER_SMALL
#define TUNE(normal, small) (small)
#else
#define TUNE(normal, small) (normal)
#endif

enum {
    /* Blocks in shadow tables. Bulk writes fill a page with each; small commits rewrite the last
    ** block, so they keep it to a quarter of a page. */
    BLOCK_BYTES = TUNE(4000, 200),
    SMALL_BLOCK_BYTES = TUNE(980, 90),
    /* A view that gets no more bytes of results than this at once parks its last block. */
    PARKING_BYTES = TUNE(400, 150),

    /* Packed rows: the most in a block of the log, in a group of a run, and decoded at once. */
    PACKED_BLOCK_ROWS = TUNE(2560, 9),
    PACKED_GROUP_ROWS = TUNE(128, 5),
    PACKED_SPAN_ROWS = TUNE(256, 4),
    /* A packed block of the log aims at no more bytes than this, as a look-up reads them all. */
    PACKED_BLOCK_BYTES = TUNE(16 << 10, 150),
    /* Rows are packed if they have these bytes, and if that leaves at most this percentage. */
    PACKED_LEAST_BYTES = TUNE(160, 16),
    PACKED_PERCENT = TUNE(85, 200),

    /* The results of rows in a packed block; and how many are packed at once, as far behind the
    ** newest. */
    PACKED_LEAST_RESULTS = TUNE(16, 2),
    PACKED_MOST_RESULTS = TUNE(1024, 9),
    PACKING_ROWS = TUNE(4096, 5),
    /* Blocks that were rewritten are packed again each time that they are so many times as old. */
    REPACKING_AGE = TUNE(32, 3),

    /* Windows in a packed block: usually, and where small commits rewrite it. Each may have about
    ** so many bytes in memory before a block gets fewer. */
    BLOCK_WINDOWS = TUNE(256, 6),
    SMALL_BLOCK_WINDOWS = TUNE(48, 5),
    WINDOW_BYTES = TUNE(320, 200),
    /* The least windows in a run before another is started, and the most that it may have. */
    LEAST_RUN_WINDOWS = TUNE(256, 3),
    MOST_RUN_WINDOWS = TUNE(64 << 10, 120),
    MOST_RUN_BYTES = TUNE(12 << 20, 40000),
    /* A run is merged no further once it has this many windows, and this many for each key. */
    FULL_RUN_WINDOWS = TUNE(4096, 30),
    FULL_RUN_DEPTH = TUNE(12, 4),

    /* The tail becomes a run at these sizes: at a commit, or else inside a transaction. */
    TAIL_ROWS = TUNE(4096, 6),
    TAIL_BYTES = TUNE(1 << 20, 4096),
    LONG_TAIL_ROWS = TUNE(65536, 14),
    LONG_TAIL_BYTES = TUNE(8 << 20, 16384),

    /* Runs in the buffer. A block fills one LMDB page. */
    RUN_BLOCK_BYTES = TUNE(4080, 160),
    RECENT_BLOCKS = TUNE(1024, 2),
    RUN_WRITE_BYTES = TUNE(2 << 20, 600),
    MERGE_RUNS = TUNE(8, 3),
    SMALL_MERGE_ROWS = TUNE(384 << 10, 80),
    MAX_RUN_ROWS = TUNE(4 << 20, 400),
    /* The rowids of a run whose keys, or unique values, are sorted and stored together. */
    SORTED_PIECE_ROWS = TUNE(128 << 10, 50),
    /* What the merges after one new run may move of big rows, unless the stream is very long. */
    MERGE_BYTES = TUNE(16 << 20, 8192),
    /* Erased rows that a run may be read without, before it is built again. */
    MOST_LEFTOVERS = TUNE(256, 3),
    /* Entries that the buffer works through between looks for an interrupt. */
    POLL_ROWS = TUNE(512, 16),
    /* How often a writer looks for lost runs, and how many rows it restores in one transaction. */
    RESTORE_MICROS = TUNE(10000, 0),
    RESTORE_ROWS = TUNE(256 << 10, 100),

    /* Trees of partial aggregates: the rows in a leaf, and the children of any other node. */
    TREE_LEAF_ROWS = TUNE(128, 3),
    TREE_FANOUT = TUNE(16, 3),
    /* A key with fewer rows than this in a run has no tree there. */
    TREE_LEAST_ROWS = TUNE(32, 2),
    /* Pages of trees held in memory: beside the file, and where there is no file to keep them. */
    TREE_CACHE_BYTES = TUNE(2 << 20, 2000),
    TREE_MEMORY_BYTES = TUNE(16 << 20, 100000),
    /* Rows in new trees that are worth a write to the file: after a transaction, or within. */
    TREE_REST_ROWS = TUNE(32 << 10, 10),
    TREE_PAUSE_ROWS = TUNE(512 << 10, 100),

    /* Rows applied at once, unless the last update showed that more at once is cheaper. */
    CHUNK_ROWS = TUNE(16384, 5),
    UPKEEP_ROWS = TUNE(256, 1), /* how often a long transaction checks whether that many wait */
    RESULT_SPILL_BYTES = TUNE(8 << 20, 64),

    /* Rows held for a sink, and rows in one of its statements. */
    SINK_WAITING_ROWS = TUNE(256, 4),
    SINK_BATCH_ROWS = TUNE(32, 2),

    /* Groups of late rows placed in a strip before it is cut down to what they needed. */
    TRIM_GROUPS = TUNE(256, 3),
    /* Corrections that are made in a strip one by one. For more, their rows are loaded again. */
    FEW_CORRECTIONS = TUNE(16, 3),
    /* A strip up to this long may grow to twice what it needs before it is cut down. */
    TRIM_ROWS = TUNE(2048, 2),
    /* Rows kept at the edge of a wide range, in one partial, and read before a tree is tried. */
    EDGE_ROWS = TUNE(96, 2),
    PARTIAL_ROWS = TUNE(256, 3),
    ROWS_BEFORE_TREE = TUNE(256, 1),
    /* Unwanted rows that are cheaper to read than to seek past. */
    SKIP_ROWS = TUNE(32, 1),
    /* Rows between the partial aggregates that a slider keeps. */
    SLIDER_STEP = TUNE(32, 3),
    /* Ranges that are summarised at once, unless their states would take more than these bytes. */
    BATCH_RANGES = TUNE(64, 4),
    BATCH_BYTES = TUNE(16 << 10, 1024),
    /* Ranges this short are added up row by row. */
    SHORT_SPAN_ROWS = TUNE(12, 1),
    /* Rows that a bag takes in, or lets go, between looks for an interrupt. */
    TRACKER_STEP = TUNE(1024, 5),
    /* Numbers in one piece of a sorted bag. */
    BAG_CHUNK = TUNE(128, 4),
    /* In a table of distinct values with fewer slots, fetching ahead saves less than it costs. */
    PREFETCHED_TALLIES = TUNE(256, 8),

    /* Anchors that range_over computes at once, and matches that a look-up fetches at once. */
    PAGE_ROWS = TUNE(32768, 7),
    LOOKUP_ROWS = TUNE(512, 3),
    /* The most bytes of a query's results in one allocation. */
    SHELF_BYTES = TUNE(32 << 20, 200),
    /* A table's rows of one key: the bytes in a pack, and how many are applied at once. */
    PACK_BYTES = TUNE(64 << 10, 100),
    PIECE_ROWS = TUNE(1024, 5),
    /* Rows that the engine sorts, or works through, between looks for an interrupt. */
    SORT_ROWS = TUNE(16384, 6),
    ENGINE_POLL_ROWS = TUNE(2048, 32),
    /* Columns in the statement that looks for an interrupt. */
    POLL_COLUMNS = TUNE(64, 1),

    /* What a connection's caches may hold by default, and each stream's filter of unique values. */
    CACHE_BYTES = TUNE(64 << 20, 12000),
    FILTER_BYTES = TUNE(8 << 20, 64),
};
