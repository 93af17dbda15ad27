/* A view as it is stored: its definition and its results. */
#pragma once

#include "define/shared_def.h"
#include "define/view_def.h"
#include "store/result.h"
#include "store/view_config.h"
#include "view/present.h"

/* It must not move. */
typedef struct {
    Shadow shadow;
    ViewDef def;
    uint64_t text_hash; /* of its arguments */
    Origin origin;
    const StreamDef *stream_def, *other_def; /* as the streams were when the view was made */
    BlockTable results;
    Stream *stream, *other; /* set by whoever opens the view; NULL once a stream is gone */
} View;

/* Parses the arguments as far as view_def_parse() does. Call view_free() even if this fails. */
int view_init(View *view, sqlite3 *db, const CatalogEntry *entry, char **error);

/* Reads the rest of the definition, once `origin` has been loaded or filled in. */
int view_resolve(View *view, SharedDefs *defs, char **error);

/* All the steps, for a view that exists. */
int view_load(View *view, sqlite3 *db, const CatalogEntry *entry, SharedDefs *defs, char **error);

void view_free(View *view);

static inline void view_set_streams(View *view, Stream *own, Stream *other) {
    view->stream = own;
    view->other = other;
    view->results.log = own ? &own->log.rows : NULL;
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

/* True if it puts off computing the results that are not shown. Format 1 has no way to. */
static inline bool view_defers(const View *view) {
    const LifeDef *life = &view_question(view)->life;
    return view->origin.format > 1 && (life->delay > 0 || life->emit == EMIT_FINAL);
}

static inline Packing view_packing(const View *view) {
    return view->origin.format > 1 ? PACK_OUTPUTS : PACK_DECIMALS;
}

/* True if the clock alone can give it results to send or to remove. */
static inline bool view_sweeps(const View *view) {
    return view_has_sink(view) || !is_unbounded(view_question(view)->life.keep);
}

static inline bool view_has_marks(const View *view) {
    return view_sweeps(view) || view_defers(view);
}

/*
** True if it may park a block. Sending to a sink would bring it back at once, and what a join takes
** from another stream must lie where range_forget() on that one can erase it.
*/
static inline bool view_parks(const View *view) {
    return view->results.log && view_question(view)->shape == SHAPE_ROWS && !view_has_sink(view) &&
           view->origin.format > 1 && view->stream->format > 1;
}

/* Its streams' clocks as they stand. */
static inline Present view_present(const View *view) {
    return (Present){view_question(view), clocks_of(view->stream, &view->stream->head),
                     view->other ? clocks_of(view->other, &view->other->head) : (Clocks){0}};
}

/* Decodes one of its entries, or fails as damage. */
int view_result(const View *view, const Entry *entry, Result *out, char **error);

/* What a result shows, given the status that the clocks give its anchor. */
static inline Status result_status(unsigned flags, Status anchor) {
    if (anchor == STATUS_REMOVED || (flags & (RESULT_GONE | RESULT_RETIRED)))
        return STATUS_REMOVED;
    if (flags & (RESULT_EXPIRED | RESULT_DEFERRED))
        return flags & RESULT_EXPIRED ? STATUS_EXPIRED : STATUS_PENDING;
    return anchor != STATUS_PENDING && (flags & RESULT_ERROR) ? STATUS_ERROR : anchor;
}

Life view_life(const View *view, const Result *result);

/* What a result shows, as for present_status(). `present` is NULL if a stream is gone. */
int view_status(const View *view, const Present *present, const Result *result, bool exact,
                Status *out, char **error);

/* Its columns are those that show of an anchor's record, the outputs, and then these. */
enum { VIEW_TIME, VIEW_STATUS, VIEW_END };

static inline int view_anchor_columns(const View *view) {
    const Question *question = view_question(view);
    return question->anchors->shown_count - 2 * question_has_windows(question);
}

/* The number of a hidden column. */
static inline int view_hidden_column(const View *view, int which) {
    return view_anchor_columns(view) + view->def.outputs.count + which;
}

static inline int view_column_count(const View *view) {
    return view_hidden_column(view, VIEW_END) + question_has_windows(view_question(view));
}

const char *view_column_name(const View *view, int column);

/*
** Fills in a value for each of the view's columns, but only for so many of its outputs. False if
** the result is damaged.
*/
bool view_values(const View *view, const Result *result, Status status, int output_count,
                 Value *values);
