/* Changes to the results of rows, on their way into a view's blocks. */
#pragma once

#include "engine/engine.h"
#include "view/view.h"

/* All zero is empty. */
typedef struct {
    View *view;
    const Row *entries; /* the new ones of the view's own stream, under its key, in rowid order */
    size_t entry_count;
    int64_t settled; /* the entries before those end at this rowid */

    ARRAY(const Answer *) fresh; /* for each of the entries: its row's latest answer, or NULL */
    Sortables older;             /* the answers for other rows, by rowid and in the order given */
    Sortables edits;             /* the corrections that reach a result, by their target */
    size_t count;
    size_t revised; /* how many answers were for rows up to `settled`, stored or not */
    Arena arena;
    BlockWriter writer;
} Updates;

/* Forgets whatever was not stored. */
int updates_start(Updates *updates, View *view, const Row *entries, size_t count, int64_t settled);

/*
** Notes the corrections among the entries that move, make or remove a result. `logged` has them
** under the stream's key, where none is left out. A join's results stay as they are where a range
** reaches back before `least_time`.
*/
int updates_find_edits(Updates *updates, const Row *logged, size_t count, int64_t least_time);

/* The last of those for this row, or NULL. */
const Row *updates_last_edit(const Updates *updates, int64_t id);

/* A later answer for an anchor replaces an earlier one. */
int updates_add(Updates *updates, int64_t id, const Outcome *outcome, char **error);
int updates_add_all(Updates *updates, PlainResults results, char **error);

/* Has the block that holds this rowid marked afresh. Call it before adding any answer. */
int updates_mark(Updates *updates, int64_t id);

/*
** Stores them. A new row with no answer gets a deferred result, if the view defers. It is safe to
** store the same ones again after a failure.
*/
int updates_store(Updates *updates, char **error);

void updates_free(Updates *updates);
