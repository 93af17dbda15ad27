/*
** What the files of buffer/ share: first the structures, and then each file's functions.
**
** An *index* is the log's entries under one key. It sorts them into *sections*, and for each run
** each section is stored as one *part*, which is a sorted list of blocks. A *spot* is a place in a
** part: a hash and a position.
*/
#pragma once

#include "buffer/buffer.h"
#include "kv/kv.h"

typedef struct Runs Runs;
typedef struct Index Index;

/* ---- The state of a scan --------------------------------------------------------------------- */

/* Reads one part, a block at a time. Any call may find the part missing. */
typedef struct {
    BlockStore *store;
    PartName name;

    bool loaded;
    Bytes block;
    Spot block_first, block_last; /* what the block covers */
    Reader groups;                /* those not yet passed */
    uint64_t hash; /* the greatest that was looked for in this block, or the one being read */

    ARRAY(Entry) entries; /* of one group */
    bool listed;          /* they are all those of `hash` from `first` to `last` */
    Spot first, last;
    size_t given; /* how many run_next() has given */

    PackedRows packed;
    Rows unpacked;     /* has the bodies of a packed group's entries */
    bool lazy;         /* those are left until run_unpack() is called */
    bool lacks_bodies; /* and that has yet to give them all */
} RunReader;

/* Indexes into an index's tail. */
typedef struct {
    const uint32_t *items;
    size_t count;
} TailMatches;

typedef enum {
    LANE_WAITING, /* it has not found its place, and has no entry to give before `next` */
    LANE_MOVED,   /* it has given the entry at `next`, and not yet looked for another */
    LANE_OPEN,    /* its next entry is at `next` */
    LANE_DONE,
} LaneState;

/* A walk's place in one run, or in the tail. */
typedef struct {
    const Run *run; /* NULL for the tail */
    Run stored;     /* the same, under the name that is read */
    LaneState state;
    Position next;
    size_t gap; /* between the reader's entries, or the tail's matches */
    RunReader reader;

    Position skip_from; /* there is no point in trying to skip before this */
    enum { TREE_UNSOUGHT, TREE_SOUGHT, TREE_MISSING, TREE_BUILT } tree;
} Lane;

/* Goes through the entries with one hash in one section of an index, in the order of a scan. */
typedef struct {
    Index *index;
    Section section;
    ARRAY(Lane) lanes; /* in rowid order, so the tail's is last */

    uint64_t hash;
    bool backward;
    TailMatches tail;
    Lane *leader;   /* is the nearest until it passes the rival */
    Position rival; /* no other lane has an entry before this */
    bool finished;
    bool has_leftovers; /* some lane is read under an earlier name */
} Walk;

/* Rows that borrow their bytes. */
typedef ARRAY(Row) RowViews;

/* What to read. */
typedef struct {
    Key key;
    bool by_hash;            /* every entry with the key's hash, whatever its key */
    bool tail_only;          /* no run has such an entry */
    int64_t deleted_through; /* as in a BufferCursor; buffer_list_deleted() has been called */
} KeySelection;

/* A scan of one key's entries in an index. */
typedef struct Reading {
    Walk rows, corrections;
    KeySelection wanted;
    Scan scan;
    Position end;

    Row row;           /* the last one given, unless that was corrected */
    RowViews versions; /* the corrections of one row */
    Rows copies;       /* a corrected row, or in a raw scan, the corrections with one time */
    Sortables queue;   /* those corrections, in the order of their own rowids */
    size_t given;      /* how many of the queue */
} Reading;

/* ---- The state of a buffer ------------------------------------------------------------------- */

/* The tail's entries in one section, by hash. It is brought up to date only when it is read. */
typedef struct {
    Map buckets;
    Arena arena;
    size_t indexed; /* how many of the tail's rows */
} TailIndex;

/* An index has parts beside each run, and covers the tail in memory. It must not move. */
struct Index {
    Runs *runs;
    uint64_t name;     /* 0 for the stream's own key */
    unsigned sections; /* a bit for each that it has */
    /* Stands in for log_read(), in an index that is built from something else; or NULL. */
    int (*read)(const Index *index, LogRange *range, Rows *out, char **error);

    Index *next;          /* that this connection keeps up */
    const StreamDef *def; /* of its records: the stream's, or `rekeyed` */
    const Rows *tail;     /* the stream's, or `rekeyed_tail` */
    TailIndex tail_indexes[SECTION_COUNT];
    Reading reading;

    StreamDef rekeyed; /* Under a view's key, the entries are encoded anew. */
    Rows rekeyed_tail;
    size_t taken; /* how many rows of the stream's tail that covers */
};

/* A cache of the pages of trees, and those that have yet to be written to the file. */
typedef struct {
    int64_t erasures; /* the stream's, when the unsaved pages were made */
    Map pages;
    Arena arena;
    Bytes fetched;

    Bytes unsaved;        /* a batch for the file */
    int64_t unsaved_rows; /* how many rows went into that */
    bool refused;         /* the file did not take the last batch */
    int64_t rows_read;    /* one by one, for want of a tree, less what trees have cost since */
} TreeStore;

/* A Bloom filter of the unique values in the runs. All zero is empty. */
typedef struct {
    uint64_t *items;
    size_t count;
    size_t values;   /* added so far */
    size_t searches; /* made without it */
} Filter;

/* What a buffer keeps to itself. It must not move. */
struct Runs {
    Log *log;
    const Head *head;
    Manifest *manifest;
    const Rows *tail;
    BlockStore store;
    Sortables leftovers; /* the manifest's, under their times and in range order */

    Index own;        /* on the stream's key. Those on other keys follow it. */
    int column_count; /* of the stream, when the others were opened */
    Reading unique;
    Filter filter;
    TreeStore trees;
    Segments segments;
    bool segments_loaded;

    /* The rows that have been deleted but not erased, as far as a replay has needed them. */
    Map deleted;
    Arena deleted_room;
    int64_t deleted_through;

    /* Room to build runs in. It is kept through a transaction, which saves page faults. */
    Sortables sorted;
    Bytes batch, body, packed;
    Arena scratch;

    sqlite3_stmt *poll;
    size_t unpolled; /* entries worked through since it was last run */

    ARRAY(uint64_t) committed; /* the runs that others may be reading, and a rollback needs */
    bool swept;                /* the runs of streams that are gone have been deleted */
    bool owes_scrub;           /* the file may have rows that were erased with secure_delete on */
    int64_t restore_after;     /* when to look for lost runs again, in microseconds */
};

/* ---- index.c --------------------------------------------------------------------------------- */

/* The hash that a section files the entry under. False if the section leaves the entry out. */
bool section_hash(const StreamDef *def, Section section, const Row *row, uint64_t *out);

/* Puts entries of one section and hash, which are in rowid order, in the section's order. */
int section_sort(Section section, Sortable *rows, size_t count);

static inline bool index_is_rekeyed(const Index *index) {
    return index->def == &index->rekeyed;
}

/* Adds rows of the stream to `out`, in the encoding of an index on another key. */
int index_rekey(const Index *index, const Rows *rows, size_t *taken, Rows *out);

/* Brings `tail` up to date with the stream's. */
int index_catch_up(Index *index);

/* Does that, and finds the tail's entries with this hash, in range order. */
int index_search_tail(Index *index, Section section, uint64_t hash, TailMatches *out);

/* Forgets the stream's tail from this row on. Call it while those rows are still there. */
void index_truncate(Index *index, size_t count);

/* False if the index has no such part for the run. */
bool index_has_part(const Index *index, const Run *run, Section section);

/* `piece` is 0, or numbers one of the pieces from which the part is being rebuilt. */
PartName index_part(const Index *index, const Run *run, Section section, size_t piece);

/* A PartNamer for an Index. Its parts are written in order, so the last stands for them all. */
PartName index_last_part(const void *index, const Run *run);

/* ---- run.c ----------------------------------------------------------------------------------- */

/* Call before writing. It gives the file another chance, if the last write went to memory. */
int runs_prepare(Runs *runs, char **error);

/* Frees the room in which runs were built. */
void runs_rest(Runs *runs);

OUT_OF_LINE int runs_poll(Runs *runs, char **error);

/* Call for each entry of a long job. It fails if the host has interrupted the statement. */
static inline int runs_count_work(Runs *runs, char **error) {
    return ++runs->unpolled < POLL_ROWS ? SQLITE_OK : runs_poll(runs, error);
}

/* Fails with SQLITE_CORRUPT_VTAB. */
static inline int runs_damaged(const Runs *runs, const char *what, char **error) {
    return shadow_damaged(&runs->log->shadow, what, error);
}

/* A part that could not be stored is rebuilt when it is next needed. */
static inline int unless_lost(int rc) {
    return rc == SQLITE_NOTFOUND ? SQLITE_OK : rc;
}

/* Call when the manifest has changed. */
int runs_sort_leftovers(Runs *runs);

/* True if a leftover lies from one position to the other. */
bool runs_have_leftover(const Runs *runs, Position first, Position last);

/* The run under a name that the store has a part for, given how to name that; or else as it is. */
typedef PartName (*PartNamer)(const void *context, const Run *run);
Run runs_find_stored(Runs *runs, const Run *run, PartNamer namer, const void *context);

/* These bring `deleted` up to a rowid, look in it for a row deleted by then, and empty it. */
int buffer_list_deleted(Buffer *buffer, int64_t through, char **error);
bool runs_have_deleted(const Runs *runs, int64_t id, int64_t through);
void runs_forget_deleted(Runs *runs);

static inline RunReader index_reader(const Index *index, const Run *run, Section section) {
    return (RunReader){&index->runs->store, .name = index_part(index, run, section, 0)};
}

/* Lists in `entries` those with the spot's hash, from `first` to `last` around the spot. */
int run_find(RunReader *reader, Spot spot);

/* After run_find(), gives the position from which to find more of the hash. False at its end. */
static inline bool run_goes_on(const RunReader *reader, bool backward, Position *next) {
    Spot edge = backward ? reader->first : reader->last;
    if (edge.hash != reader->hash || edge.at.id == (backward ? INT64_MIN : INT64_MAX))
        return false;
    *next = position_step(edge.at, backward);
    return true;
}

/* Gives one of `entries` its body, while the reader `lacks_bodies`. */
int run_unpack(RunReader *reader, size_t index);

/* Every entry in order, from a fresh reader; its hash is `reader->hash`. The last has rowid 0. */
int run_next(RunReader *reader, Entry *out);

void run_reader_free(RunReader *reader);

/* Calls `visit` with every entry of a part, and its hash. SQLITE_NOTFOUND if it is missing. */
typedef void (*PartVisitor)(void *context, uint64_t hash, const Entry *entry);
int index_visit_part(const Index *index, const Run *run, Section section, PartVisitor visit,
                     void *context, char **error);

/* ---- build.c --------------------------------------------------------------------------------- */

/* Describes the tail as a run that has no name yet. */
Run run_of_tail(const Buffer *buffer, int64_t last_id);

/*
** These write an index's parts for a run. Call runs_prepare() first. They return SQLITE_NOTFOUND if
** the store could not take or give a block.
*/
int build_from_tail(Index *index, const Run *run, const Collector *collector, char **error);
int build_from_runs(const Index *index, const Run *run, const Run *sources, size_t count,
                    char **error);
int build_from_log(const Index *index, const Run *run, char **error);

/* The same for one part, of values under the hash 0. Their times count up from `first`. */
int build_from_list(Runs *runs, PartName part, int64_t first, const Listed *items, size_t count);

/*
** Call before building a part that was found missing. *attempts starts at 0 and counts the calls
** for one read: later ones build in memory, where no one else can delete it, and the last gives up.
*/
int runs_prepare_rebuild(Runs *runs, int *attempts, char **error);

/* Does that, and builds the parts from the log. The caller's next read tells if they were kept. */
int build_missing(const Index *index, const Run *run, int *attempts, char **error);

/* ---- tree.c ---------------------------------------------------------------------------------- */

/* True if pages that are made now will outlast the connection, or as long as the runs do. */
bool trees_last(const Runs *runs);

/* Writes the new pages to the file, if they took at least this many rows to make. Runs no SQL. */
void trees_save(Runs *runs, int64_t least_rows);

/* Empties the cache if it is too big, and gives up saving pages that may know of erased rows. */
void trees_trim(Runs *runs);

/* Forgets every page that is not in the file. */
void trees_clear(Runs *runs);

/* The tree of partial aggregates over one key's rows in one run. */
typedef struct {
    const Index *index;
    const Run *run;
    Key key;
    Aggregator *aggregator;

    PartName part;
    uint64_t key_names[2];
} RunTree;

RunTree run_tree(const Index *index, const Run *run, Key key, Aggregator *aggregator);

typedef struct {
    Position first, last;
    int64_t rows;
    int64_t last_id; /* the greatest of its rowids */
    Slice partial;
} TreeNode;

typedef struct {
    Slice bytes;
    int level;
    size_t count;  /* of nodes. A root page with none says that there can be no tree. */
    int64_t start; /* the number of its first node among those of its level */
} TreePage;

/* These return SQLITE_NOTFOUND if the page is not there. The second replaces it with a child. */
int run_tree_root(const RunTree *tree, TreePage *out);
int run_tree_descend(const RunTree *tree, TreePage *page, size_t index);

TreeNode tree_page_node(const TreePage *page, size_t index);

/* Makes every page. It returns SQLITE_NOTFOUND if the run is missing. */
int run_tree_build(const RunTree *tree, char **error);

/* ---- cursor.c -------------------------------------------------------------------------------- */

/* The section is any but that of the corrections. */
Reading reading_of(Index *index, Section section);

/* These do as a Source's functions do. */
int reading_seek(Reading *reading, const KeySelection *wanted, const Scan *scan);
int reading_next(Reading *reading, const Row **out, char **error);
int reading_skip(Reading *reading, Skip *skip, char **error);

/* Call before the list of runs changes. It frees everything, and the reading can be used again. */
void reading_close(Reading *reading);

/* ---- buffer.c -------------------------------------------------------------------------------- */

/* The first of the indexes that this connection keeps up. */
Index *runs_indexes(Runs *runs);

/* Most uses of a buffer do not need the segments, so they are read only when one does. */
int runs_load_segments(Runs *runs, char **error);

/* Call before the list of runs changes. */
void runs_close_readings(Runs *runs);

/* Empties the tail, and what the indexes have of it. */
void buffer_clear_tail(Buffer *buffer);

/*
** What stays when garbage is collected: the listed runs and segments, these too, and all that was
** derived from them. Only a writer may collect in the file.
*/
typedef struct {
    const Runs *runs;
    const Run *newest;             /* if not NULL, this run and those that a rollback needs */
    const CatalogEntries *streams; /* all in the database, or NULL to spare every other's parts */
    bool scrubs;                   /* the parts that have leftovers go too */
} Survivors;

/* The `keeps` of a Collector whose context is a Survivors. */
bool part_survives(void *context, uint64_t stream, PartName part);

/* ---- find.c ---------------------------------------------------------------------------------- */

/* Call when the tail has become a run, before it is cleared. */
void filter_add_tail(Runs *runs);
