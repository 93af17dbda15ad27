#include "view/apply_rows.h"

#include "engine/settle.h"
#include "stream/versions.h"

typedef struct {
    Shift shift;
    const Sortable *end; /* of all the keys' entries */
} Settling;

static int settle_key(void *context, Key key, Sortable *entries, size_t count) {
    enum { NEAR = 2, FAR = 6 }; /* entries ahead; with many keys, each has only one or two */
    Shift *shift = &((Settling *)context)->shift;
    const Sortable *next = entries + count;
    if (((Settling *)context)->end - next > FAR) {
        strips_prefetch(&shift->follower->strips, next[FAR].key, next[NEAR].key);
        prefetch(&sorted_row(&next[FAR])->stamp, sizeof(Stamp));
    }
    KeyJob job;
    TRY(shift_start_job(shift, key, &job));
    return shift_end_job(shift, &job, engine_settle(&job.job, entries, count));
}

/* True if the row was counted when it came. An UPDATE may since have changed its key. */
static int was_counted(const View *view, const Row *original, bool *out) {
    const Question *question = view_question(view);
    *out = original->at.id && is_past_cutoff(question, original);
    if (!*out || !question->rekeyed)
        return SQLITE_OK;
    Rows unused = {0};
    int rc = rows_add_rekeyed(&unused, view->stream->def, question->rows, original, out);
    rows_free(&unused);
    return rc;
}

/* The new rows that came past the cutoff, less the deleted ones that had. */
static int count_past_cutoff(const View *view, const Chunk *chunk, const Keyed *keyed,
                             int64_t counted, int64_t *out, char **error) {
    const Question *question = view_question(view);
    *out = 0;
    if (question->life.cutoff >= view->stream->def->grace)
        return SQLITE_OK;
    for (size_t i = 0; i < keyed->count; i++) {
        const Row *entry = &keyed->entries[i];
        *out +=
            entry->kind == KIND_ROW && entry->at.id > counted && is_past_cutoff(question, entry);
    }
    Versions versions = versions_entered(view->stream, view->stream->head.last_id);
    int rc = SQLITE_OK;
    for (size_t i = 0; i < chunk->own.count && view->stream->head.corrections && rc == SQLITE_OK;
         i++) {
        const Row *entry = &chunk->own.entries[i];
        Row original = {0};
        bool was = false;
        if (entry->kind != KIND_DELETE || entry->at.id <= counted ||
            !is_past_cutoff(question, entry))
            continue;
        rc = versions_entry(&versions, row_target(entry), &original, error);
        if (rc == SQLITE_OK)
            rc = was_counted(view, &original, &was);
        *out -= was;
    }
    versions_free(&versions);
    return rc;
}

int apply_rows(Follower *follower, Chunk *chunk, const Keyed *keyed, char **error) {
    View *view = &follower->view;
    Updates *updates = &follower->updates;
    Settling settling = {.end = keyed->count ? keyed->by_key.items + keyed->count : NULL};
    Shift *shift = &settling.shift;
    int64_t counted, past_cutoff;
    TRY(updates_start(updates, view, keyed->entries, keyed->count, chunk->after));
    if (view->stream->head.corrections)
        TRY(updates_find_edits(updates, chunk->own.entries, chunk->own.count, INT64_MIN));
    shift_start(shift, follower, chunk, error);
    TRY(shift_end(shift,
                  each_key(view_question(view)->rows, &keyed->by_key, settle_key, &settling)));
    chunk->revised += updates->revised;
    TRY(updates_store(updates, error));
    TRY(follower_counted(follower, chunk, &counted, error));
    TRY(count_past_cutoff(view, chunk, keyed, counted, &past_cutoff, error));
    return follower_count(follower, chunk, past_cutoff, error);
}
