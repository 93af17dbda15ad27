/*
** A view stores a question's results, and keeps them up to date with its streams.
**
** A View is all that a reader needs: the definition and the blocks of results. A result's status is
** not stored, but is worked out from the streams' clocks, which a Present gives. A ViewWriter adds
** what it takes to change results: the compiled program, its cached strips and the sink.
**
** New entries reach a view in three stages:
**
**   1. views_update() takes them from the log a Chunk at a time, and has the engine compute the
**      results that they add or change. A result that is not shown yet may be stored as deferred.
**   2. Each block of results is marked with the clocks at which it next needs attention. Once a
**      deferred result is reached, the next views_update() computes it.
**   3. sweep() visits the blocks that are due, sends changes to the sink, and removes the results
**      that `keep_results` lets go, and the final ones that HAVING hides.
**
** A *layer* is a view whose rows are the shown results of another view, its *source*. It has the
** streams of the view at the bottom, a join's other one too, but takes nothing from their logs. In
** place of stage 1, each change to a source's result is noted, and layers_update() follows them up.
**
** Caveats:
**
**   - Whatever takes a ViewWriter needs the view's streams to be entered.
**   - Outputs and sinks run SQL, which may read those streams and their views.
**   - An update that failed may have stored some results. It is safe to repeat. But if
**     layers were left with notes, the transaction can only be rolled back.
*/
#pragma once

#include "stream/stream.h"

/* ---- Clocks ---------------------------------------------------------------------------------- */

/* One stream's clocks, as of a head. */
typedef struct {
    const StreamDef *def;
    const Head *head;
    Stream *stream;        /* or NULL for a table that is read as a stream, */
    KeyClocks *table_keys; /* which then has these */
} Clocks;

static inline Clocks clocks_of(Stream *stream, const Head *head) {
    return (Clocks){stream->def, head, stream, NULL};
}

/* The clock of the key that starts the record. It enters the stream if it has to. */
int clocks_key(const Clocks *clocks, Slice record, int64_t *out, char **error);

/* The clocks from which the statuses of a question's results are read. */
typedef struct {
    const Question *question;
    Clocks own, other;   /* the second is for a join */
    struct View *source; /* for a question of a view */
} Present;

/* The moment of the key that starts the record. */
int present_moment(const Present *present, Slice record, Moment *out, char **error);

/* A moment that no key is behind, or that none is ahead of. Neither needs a look at any key. */
Moment present_earliest(const Present *present);
Moment present_latest(const Present *present);

/* Unless `exact` is set, a result that shows may be called OPEN though it is FINAL. */
int present_status(const Present *present, Life life, Slice record, bool exact, Status *out,
                   char **error);

/* ---- A stored view --------------------------------------------------------------------------- */

/* What a view may have removed under the values that keep_results had before it was altered. */
typedef struct {
    int64_t before; /* final results before this time; INT64_MIN if it has removed none so */
    int64_t clock;  /* the last under such a value, */
    int64_t keep;   /* and the least of those */
} FormerKeep;

/* It must not move. */
typedef struct View {
    Shadow shadow;
    const char *arguments;
    ViewDef def;
    uint64_t text_hash; /* of its arguments */
    Origin origin;
    FormerKeep former;
    const StreamDef *stream_def, *other_def; /* as the streams were when the view was made */
    BlockTable results;
    Stream *stream, *other; /* set by whoever opens the view; NULL once a stream is gone */

    struct View *source; /* a layer's own copy of it, for reading; or NULL */
    int attached_at;     /* for whoever opens the view */
    /*
    ** For a source. Says whether sessions or a join keep open a result that the clock has
    ** closed.
    */
    int (*holds_open)(const Present *present, Life life, Slice record, const Moment *now, bool *out,
                      char **error);

    /* Only in a writer's view: its own part if it is a layer, and the first of those on it. */
    struct Layer *layer, *above;
} View;

/* Parses the arguments as far as view_def_parse() does. Call view_free() even if this fails. */
int view_init(View *view, sqlite3 *db, const CatalogEntry *entry, char **error);

/* Opens the source of a new layer, and takes the origin's streams from it. */
int view_stand_on(View *view, const CatalogEntry *entry, SharedDefs *defs, char **error);

/* Reads the rest of the definition, once `origin` has been loaded or filled in. */
int view_resolve(View *view, SharedDefs *defs, char **error);

/* All the steps, for a view that exists. */
int view_load(View *view, sqlite3 *db, const CatalogEntry *entry, SharedDefs *defs, char **error);

/* Stores a definition that range_alter has changed, which then replaces the one in the schema. */
int view_save_definition(const View *view, char **error);

/* Brings up to date what a layer's origin has of the views below it. */
int view_note_source(View *view);

void view_free(View *view);

static inline void view_set_streams(View *view, Stream *own, Stream *other) {
    for (; view; view = view->source) {
        view->stream = own;
        view->other = other;
        view->results.log = own ? &own->log.rows : NULL;
    }
}

/* 1 for a view of a stream. */
static inline int view_level(const View *view) {
    return view->source ? 1 + view_level(view->source) : 1;
}

static inline const Question *view_question(const View *view) {
    return &view->def.question;
}

/* The stream whose rows make up its ranges. */
static inline Stream *view_members(const View *view) {
    return view->other ? view->other : view->stream;
}

static inline bool view_has_sink(const View *view) {
    return view->def.sink.name != NULL;
}

/* True if it puts off computing the results that are not shown, or finishing those of windows. */
static inline bool view_defers(const View *view) {
    const LifeDef *life = &view_question(view)->life;
    return view_question(view)->spans_windows || life->delay > 0 || life->emit == EMIT_FINAL ||
           view_question(view)->fill;
}

/* True if it keeps some rows when they expire. */
static inline bool view_keeps_rows(const View *view) {
    return view_question(view)->holds || view_question(view)->neighbours > 0;
}

/* True if they are this stream's. A layer's are its source's results. */
static inline bool view_keeps_rows_of(const View *view, const Stream *stream) {
    return view_keeps_rows(view) && !view->source && view_members(view) == stream;
}

/* True if the clock alone can give it results to send or to remove. */
static inline bool view_sweeps(const View *view) {
    return view_has_sink(view) || life_removes(&view_question(view)->life);
}

/* True if keep_results, now or before it was altered, may have removed some of its results. */
static inline bool view_has_removed(const View *view) {
    return !is_unbounded(view_question(view)->life.keep) || view->former.before != INT64_MIN;
}

static inline bool view_has_progress(const View *view) {
    return view_question(view)->shape != SHAPE_ROWS || view->source;
}

static inline bool view_has_marks(const View *view) {
    return view_sweeps(view) || view_defers(view);
}

/* Its streams' clocks as they stand. */
static inline Present view_present(const View *view) {
    return (Present){view_question(view), clocks_of(view->stream, &view->stream->head),
                     view->other ? clocks_of(view->other, &view->other->head) : (Clocks){0},
                     view->source};
}

/* ---- Reading results ------------------------------------------------------------------------- */

/* Decodes one of its entries, or fails as damage. */
int view_result(const View *view, const Entry *entry, Result *out, char **error);

/* Gives a result all its bytes, which last until `room` is next used. It may be whole already. */
int result_make_whole(const View *view, Result *result, Bytes *room);

int64_t window_end(const View *view, const Result *window);

/* What a result shows, given the status that the clocks give its anchor. */
static inline Status result_status(unsigned flags, Status anchor) {
    if (anchor == STATUS_REMOVED || (flags & (RESULT_GONE | RESULT_RETIRED)))
        return STATUS_REMOVED;
    if (flags & (RESULT_EXPIRED | RESULT_DEFERRED))
        return flags & RESULT_EXPIRED ? STATUS_EXPIRED : STATUS_PENDING;
    if (anchor != STATUS_PENDING && (flags & RESULT_UNMET))
        return anchor == STATUS_FINAL ? STATUS_REMOVED : STATUS_HIDDEN;
    return anchor != STATUS_PENDING && (flags & RESULT_ERROR) ? STATUS_ERROR : anchor;
}

Life view_life(const View *view, const Result *result);

/* What a result shows, as for present_status(). `present` is NULL if a stream is gone. */
int view_status(const View *view, const Present *present, const Result *result, bool exact,
                Status *out, char **error);

/* Its columns are those that show of an anchor's record, the outputs, and then these. */
enum { VIEW_TIME, VIEW_STATUS, VIEW_LOCAL, VIEW_END };

static inline int view_anchor_columns(const View *view) {
    return visible_columns(view_question(view)->anchors);
}

/* The number of a hidden column. */
static inline int view_hidden_column(const View *view, int which) {
    return view_anchor_columns(view) + view->def.outputs.count + which;
}

static inline int view_column_count(const View *view) {
    return view_hidden_column(view, VIEW_END) + view_question(view)->anchors->has_bounds;
}

const char *view_column_name(const View *view, int column);

/*
** Fills in a value for each of the view's columns, but only for so many of its outputs, and not
** for _local, which is slow to write. False if the result is damaged.
*/
bool view_values(const View *view, const Result *result, Status status, int output_count,
                 Value *values);

/* What view_value() keeps while it reads one result. Clear `decoded` for the next. */
typedef struct {
    bool decoded;
    char text[TIME_TEXT_BYTES];
    Value outputs[MAX_OUTPUTS];
} ValueRoom;

/*
** One column of a result, but not its status. If it is not whole, it must show all that it
** should.
*/
bool view_value(const View *view, const Result *result, int column, ValueRoom *room, Value *out);

/* What that needs of a result's parts, given the columns that are used as in SQLite's colUsed. */
PartMask view_parts_used(const View *view, uint64_t columns);

/* ---- Finding and changing stored results ----------------------------------------------------- */

/*
** The results of rows lie in order of rowid, and BlockCursor and BlockWriter also serve for them.
** Windows can be reached only through what follows. All of it gives every stored result, whatever
** its flags and its status.
*/

/* Which results, and in what order. Rows' results are found by time or key through a Lookup. */
typedef struct {
    Bounds rowids, times;
    bool backward;
    bool by_time; /* for windows: in order of start and then of rowid, not of rowid alone */
    bool by_key;  /* with `by_time`: only those whose key has this hash */
    uint64_t hash;
} ResultSearch;

#define ALL_RESULTS ((ResultSearch){{1, INT64_MAX}, .times = {INT64_MIN, INT64_MAX}})

static inline ResultSearch key_search(uint64_t hash, Bounds starts, bool backward) {
    return (ResultSearch){{1, INT64_MAX}, starts, backward, true, true, hash};
}

static inline Bounds scan_times(const Scan *scan) {
    return scan->backward ? (Bounds){scan->until, scan->from.time}
                          : (Bounds){scan->from.time, scan->until};
}

static inline bool bounds_hold(Bounds bounds, int64_t value) {
    return value >= bounds.first && value <= bounds.last;
}

static inline bool search_covers(const ResultSearch *search, Position at) {
    return bounds_hold(search->rowids, at.id) && bounds_hold(search->times, at.time);
}

/* It holds no statement open. If the view is written, it may go on with what it has read. */
typedef struct {
    View *view;
    /* A `lazy` cursor may give results that are not whole, with only the `wanted` parts. */
    bool lazy;
    PartMask wanted;

    ResultSearch search;
    Position resume; /* the first that no batch has covered */
    bool exhausted;
    PartsList batch;
    size_t next, batch_size;
    BlockCursor blocks;
    Bytes room;
} ResultCursor;

/* It stands before ALL_RESULTS. Follow with results_close(). */
ResultCursor result_cursor(View *view);
void results_seek(ResultCursor *cursor, ResultSearch search);
void results_close(ResultCursor *cursor);

/* These give a result that lasts until the cursor next moves. It is all zero if there is none. */

int results_next(ResultCursor *cursor, Result *out, char **error);

/* The one with this rowid. This and the next end any search. */
int results_get(ResultCursor *cursor, int64_t id, Result *out, char **error);

/* The key's first or last window with a start in the bounds, apart from any that is gone. */
int results_find_window(ResultCursor *cursor, Key key, Bounds starts, bool last, Result *out,
                        char **error);

/* Visits each key that has a result, at least once and in no order. */
typedef int (*KeyVisitor)(void *context, Slice key);
int results_each_key(View *view, KeyVisitor visit, void *context, char **error);

/* Checks how the results are stored, and has each one checked, given the marks of its block. */
typedef int (*ResultVisitor)(void *context, const Result *result, const Marks *marks, bool *sound);
int results_check(View *view, ResultVisitor visit, void *context, char **error);

/*
** May remove a result, or change all of it but its position and a window's key. New bytes must last
** until the next call. It must not write to the view.
*/
typedef int (*ResultEditor)(void *context, Result *result, bool *keep);

typedef struct {
    ResultSearch among; /* only its rowids and times count */
    ResultEditor editor;
    void *context;
    bool keeps_marks; /* nothing becomes due sooner, so the view's streams need not be entered */
    bool is_sweep;    /* it changes nothing for the layers above */
} ResultEdit;

/* Passes results through the editor, in no certain order, and stores what it leaves. */
int results_edit(View *view, const ResultEdit *edit, char **error);

/* One for the results of its rows. */
ResultPacker view_packer(View *view);

/* Windows on their way into a view. All zero, apart from `view`, is empty. */
typedef struct {
    View *view;
    bool keeps_marks;  /* as in a ResultEdit */
    bool keeps_blocks; /* no block may be merged away, as the caller has a list of them */
    PartsList waiting;
    size_t added;
} WindowEdits;

/*
** Takes a copy of a new window, whose rowid is the next after the view's `last_window`. Only the
** key is read of its `shown`.
*/
int window_edits_add(WindowEdits *edits, const Result *window, int64_t end, char **error);

/* Stores those that still wait. The view's streams are entered for both. */
int window_edits_store(WindowEdits *edits, char **error);
void window_edits_free(WindowEdits *edits);

/* ---- Marks ----------------------------------------------------------------------------------- */

/* When a stored result next needs attention. The streams are entered. */
int view_marks(const View *view, const Result *result, Marks *out, char **error);

/* The clock from which no row can make this window again, so that nothing of it need be kept. */
Wide window_forgotten_at(const View *view, const Result *result);

/* The indexes by which its blocks are found, as shadow_create() takes them. */
typedef struct {
    char text[200];
} Indexes;

Indexes view_indexes(const View *view);

/* ---- A stream as the engine reads it --------------------------------------------------------- */

/* Entries under some key, in rowid order and also gathered by key. All zero is empty. */
typedef struct {
    const Row *entries;
    size_t count;
    Sortables by_key;
    Rows rekeyed; /* holds them, if the key is not the stream's */
} Keyed;

/* A piece of a stream's log, which its views take in all at once. All zero is empty. */
typedef struct {
    Stream *stream;
    Keyed own;
    bool gathered;           /* `own.by_key` has been filled */
    int64_t after, last;     /* the rowids that it spans */
    int64_t ceiling;         /* no earlier row has a greater time */
    Rows logged;             /* holds the entries, unless the tail does */
    bool may_repeat;         /* an update failed in this transaction, so views may have had some */
    const int64_t *latest;   /* if not NULL, entries after this time are left out */
    int64_t deleted_through; /* for a replay: rows that were deleted by this rowid are left out */

    /* Added up by the views, to choose the size of the next. */
    size_t revised; /* results of earlier anchors */
    size_t read;    /* earlier rows, and one for each strip that was taken from the cache */
    size_t size;    /* how many entries are worth taking at once, or 0 */
} Chunk;

size_t chunk_size(const Chunk *chunk);

/* Takes the next entries of a range of the log. */
int chunk_take(Chunk *chunk, Stream *stream, LogRange *range, char **error);

/* Call when the views have had it. It raises the ceiling, and chooses the next size. */
void chunk_finish(Chunk *chunk);

/* Its entries under the key of `def`, without those that have a NULL there. They may use `room`. */
int chunk_keyed(Chunk *chunk, const StreamDef *def, Keyed *room, Keyed **out);

/* Narrows *keyed to the entries that WHERE admits, as if the others had a NULL in their key. */
int keyed_filter(Program *program, Keyed *room, Keyed **keyed, char **error);

/* Gives back the room that an unusually big one needed. */
void chunk_shrink(Chunk *chunk);
void chunk_free(Chunk *chunk);
void keyed_free(Keyed *keyed);

/* The rows in a stream's buffer, under the key of a definition. The stream is entered. */
typedef struct {
    Input input;
    Clocks clocks;
    BufferCursor cursor;
    int64_t deleted_through; /* as in a Chunk */
    int64_t latest;          /* rows after this time are hidden */
    Flush sought, found; /* the last search for a flush, which answers all that lie between them */
} StreamInput;

/* The last three are as in Input. */
StreamInput stream_input(Clocks clocks, const StreamDef *def, int64_t as_of, int64_t least,
                         int64_t greatest);

/* Has it show the rows from before the chunk, for a pass that is given the chunk's entries. */
void input_move_to(Input *input, const Chunk *chunk);

/* ---- A view as the engine reads it ----------------------------------------------------------- */

/*
** Finds a view's results of any shape by key and time. lookup/ makes one, with
** result_finder_new().
*/
typedef struct ResultFinder ResultFinder;
struct ResultFinder {
    int (*seek)(ResultFinder *finder, ResultSearch search);
    int (*next)(ResultFinder *finder, Result *out, char **error);
    void (*free)(ResultFinder *finder);
};

/* A view's shown results as the rows of a question. Its streams are entered for any use. */
typedef struct {
    Input input;
    Source source;
    View *view;
    const Question *question;
    ResultFinder *finder;
    const Head *removed_by; /* the view has removed results by these clocks; NULL for the present */
    int64_t floor;          /* and any before this time */

    /* The changes that the engine is to be given. */
    Rows notes;
    Sortables by_key;
    Positions unflushed; /* the key's hash and the time of those that came after the last flush */
    bool reopens;        /* all do, as they come from the other stream of a join */

    /* Room to work in. */
    Key key;
    Scan scan;
    Rows found;
    Value *values;
    Bytes record;
} ViewInput;

/* Takes over the finder, which may be NULL for lack of memory. Follow with view_input_free(). */
int view_input_open(ViewInput *input, View *view, const Question *question, ResultFinder *finder);
void view_input_free(ViewInput *input);

/* Has it show all the results, as it does at first; or only those that have been noted so far. */
void view_input_start(ViewInput *input, bool whole);

/* Notes the next chunk of a cursor's results, which come in order of rowid. */
int view_input_note_next(ViewInput *input, ResultCursor *cursor, bool *more, char **error);

/* Notes that a row is gone, which it may have been from the source for long. */
int view_input_note_gone(ViewInput *input, const Row *row);

/* The first fills in `by_key`, for pass_revise(). The second drops the notes after that. */
int view_input_gather(ViewInput *input, Program *program, char **error);
void view_input_clear(ViewInput *input);

/*
** In the Life of such a question's result, only the rowid's order with flushes matters, so it is at
** first 1. This puts it just after the last flush, if the result has changed or begun since that.
*/
int view_input_touch(const ViewInput *input, Slice record, Life *life, char **error);

/* Under this clock, the view may have removed results before this time; or INT64_MIN. */
int64_t view_removal_line(const View *view, int64_t clock);

/*
** Tells the layers on a writer's view of a change to a whole result. Either may be NULL. The view's
** own updates, results_edit() and window_edits_add() do so themselves.
*/
int result_note(const View *view, const Result *old, const Result *result, char **error);

/* ---- Sinks ----------------------------------------------------------------------------------- */

/* How a sink's columns match the view's. All zero until the sink has been looked at. */
typedef struct {
    char *statement;    /* its text, up to the rows */
    ARRAY(int) columns; /* for each parameter: a column of the view; or op, anchor or NULL */
    int output_count;   /* it takes no output after so many */
    bool takes_deletes, takes_status;
    bool takes_changes; /* it is a table with op or anchor */
} SinkPlan;

/* The table or stream that gets a view's changes. All zero until it has been looked at. */
typedef struct {
    Stream *stream; /* set by whoever opens the view, if the sink is one; it must be joined */
    SinkPlan plan;
    Value *values; /* room for a row of the view */

    /* Rows wait here, as one statement for many costs much less than one for each. */
    ARRAY(Value) waiting;
    Sortables order; /* the time of each, if they are to be sent in that order */
    Arena bytes;
    sqlite3_stmt *one, *many;
} Sink;

/* Checks the sink, and prepares to send to it. */
int sink_open(Sink *sink, const View *view, char **error);

/* True if an open sink has a column for this one of the view's. */
bool sink_takes(const Sink *sink, int column);

/* Call after sending: a kept statement whose trigger reads a view would block sqlite3_close(). */
void sink_pause(Sink *sink);
void sink_free(Sink *sink);

/* ---- Writing --------------------------------------------------------------------------------- */

/* Changes to the results of rows, on their way into the blocks. Only rows.c looks inside. */
typedef struct {
    View *view;
    const Row *entries; /* the new ones of the view's own stream, under its key, in rowid order */
    size_t entry_count;
    int64_t applied,
        last; /* the entries before those end at the first rowid, and they by the second */

    ARRAY(const struct Queued *) fresh; /* for each entry: its row's latest result, or NULL */
    Sortables older; /* the results of other rows, by rowid and in the order given */
    Sortables edits; /* the corrections that reach a result, by their target */
    size_t count;
    size_t revised; /* how many results were for rows up to `applied`, stored or not */
    bool churns;    /* the last chunk revised so many that the next is not worth packing */
    bool packs;     /* the new rows' results go straight into packed blocks */
    Arena arena;
    BlockWriter writer;
    size_t usual_packed; /* for the next ResultPacker */
} Updates;

/* Why sources have changed. It decides what becomes of a result that cannot be computed again. */
typedef enum {
    CAUSE_ROWS,   /* it stays as it is */
    CAUSE_FORGET, /* it is withdrawn */
    CAUSE_REWIND, /* it is withdrawn if it is open again; and any status may have changed */
} Cause;

/* What the writer of a layer has beside the rest. */
typedef struct Layer {
    ViewInput input;
    struct ViewWriter *below; /* the source's */
    struct Layer *next;       /* on the same source */
    Cause cause;
    Head seen;        /* the stream's clocks at its last update */
    uint64_t version; /* of the streams, for which its strips hold */
    int64_t changed;  /* counts the changes to what it shows */
} Layer;

/* What a view keeps of expired rows. It is for kept.c to use. */
typedef struct {
    Kept rows;
    bool knows_line;
    struct ViewWriter *writer;
    sqlite3_stmt *select, *replace, *remove;
    Rows stored;  /* of the record last read */
    Bytes record; /* the next to be written */
    Rows removed; /* for a layer: the results that its source is removing */
} KeptRows;

/* The part of a view that a copy of it is filled for. Its other results are missing or wrong. */
typedef struct {
    Bounds times;   /* of the anchors */
    int64_t latest; /* no later row of the view's own stream bears on them */
} Extent;

/* All zero, apart from `view` and `strips.cache`, is ready to be compiled. It must not move. */
typedef struct ViewWriter {
    View view;
    Sink sink;
    Layer layer;  /* whoever opens a layer opens its input, and calls layer_link() */
    bool unswept; /* one of its streams has been committed to since its last sweep */

    bool compiled;
    Program program;
    Engine engine;
    Strips strips;
    int64_t cached_through; /* the strips have had the members' entries up to this rowid */

    Progress progress; /* a copy, for windows and joins */
    bool knows_progress;
    bool doubts_origin; /* a rewind, or its rollback, may have moved the origin's `least_time` */
    Bytes last_error;   /* raised since the tally was last saved */
    bool raised;

    KeptRows kept;
    KeptRows *kept_by;    /* for a copy of a view, the original's; else NULL */
    const Extent *extent; /* for a copy of only part of one; else NULL */

    /* Room to work in. */
    Updates updates;
    Keyed keyed;
} ViewWriter;

/* Does nothing if it is compiled. */
int view_writer_compile(ViewWriter *writer, Host *host, char **error);

/* One of its streams was read again, and is as it was up to the entry `intact`. */
void view_writer_notice(ViewWriter *writer, const Stream *stream, int64_t intact);

/* About the bytes of its room to work in. */
size_t view_writer_bytes(const ViewWriter *writer);

/* Gives that back, if it is more than so many. */
void view_writer_shrink(ViewWriter *writer, size_t most);
void view_writer_free(ViewWriter *writer);

int view_writer_load_progress(ViewWriter *writer, char **error);
int view_writer_save_progress(ViewWriter *writer, Progress progress, char **error);

/* How many corrections have met a frozen result of the view. */
int late_count_load(const View *view, LateCount *out, char **error);

/* A new layer has seen the clocks as they stand. */
static inline Progress layer_first_progress(const View *view) {
    return (Progress){.applied = view->stream->head.sealed, .late_clock = view->stream->head.clock};
}

/* Has a layer hear of the changes that another writer makes. It does nothing the second time. */
void layer_link(ViewWriter *layer, ViewWriter *source);

/* For a flush with the same rowid as the last, which would not close what has opened since that. */
int layer_flush_again(View *view, char **error);

/* Drops the notes that an operation which failed has left. */
void layer_discard(ViewWriter *writer);

/* Each source comes before the layers on it. */
typedef ARRAY(ViewWriter *) ViewWriters;

/*
** Gives the stream's views, which are compiled, the entries of all finished batches. `chunk` is
** room to work in. It is safe to repeat after a failure.
*/
int views_update(Stream *stream, const ViewWriters *writers, Chunk *chunk, char **error);

/* Brings the layers among them into line with their sources, after results have been edited. */
int layers_update(const ViewWriters *writers, Cause cause, char **error);

/* Gives a new view the entries that the others have had. */
int view_backfill(ViewWriter *writer, char **error);

typedef enum {
    SWEEP_SEND,    /* with a sink, this belongs to the commit */
    SWEEP_QUIETLY, /* for a view just filled, whose results count as sent without being sent */
    SWEEP_ORPHAN,  /* writes each result's status into it, as a stream is about to go */
} SweepPurpose;

/* Sends and removes the results that the clock has reached. The view is up to date. */
int sweep(ViewWriter *writer, SweepPurpose purpose, char **error);

/* ---- Expired rows that a view keeps ---------------------------------------------------------- */

/*
** Keeps what the view needs of its members' rows before their expiry line. Call it before any of
** those leave the log. That stream is entered and saved, and the view is up to date.
*/
int kept_advance(ViewWriter *writer, char **error);

/* A row is under the view's key, and has the stream's key too. Its other columns may be NULL. */
typedef int (*KeptFilter)(void *context, const Row *row, bool *keep);

int kept_filter(ViewWriter *writer, KeptFilter filter, void *context, char **error);
int kept_erase(const Shadow *view, char **error);

/* Takes a column of the view's members out of them. */
int kept_drop_column(ViewWriter *writer, int column, char **error);

/* For a view that starts to need neighbours when rows have expired: it has kept none of those. */
int kept_lacks_neighbours(ViewWriter *writer, char **error);

/* Fails if they are damaged. */
int kept_check(const View *view, char **error);
