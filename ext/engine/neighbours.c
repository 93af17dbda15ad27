/*
** The expired rows that later results still need: a key's last few, for lag, count ranges and fill,
** and the last that has each held value.
**
** Before rows expire, pass_neighbours() picks those out, and whoever runs the engine stores them.
** From then on a key's source gives them in place of all that lies before a line, so the rest of
** the engine need not know that any row is missing.
*/
#include "engine/internal.h"

/* ---- A source that starts with them ---------------------------------------------------------- */

static int load_kept(KeptSource *self, char **error) {
    const Rows *rows = self->rows;
    self->later->pause(self->later);
    if (self->loaded)
        return SQLITE_OK;
    rows_clear(self->rows);
    TRY(self->kept->load(self->kept, self->key, self->rows, error));
    if (self->finds_line && rows->count)
        self->line = saturate((Wide)rows->items[rows->count - 1].at.time + 1);
    self->loaded = true;
    return SQLITE_OK;
}

/* They are read only when a scan reaches the line, which few do. */
static int enter_kept(KeptSource *self, char **error) {
    TRY(load_kept(self, error));
    self->among_kept = true;
    self->next = 0;
    SKIP_WHILE(self->next, self->rows->count,
               lies_before_start(&self->scan, self->rows->items[self->next].at));
    return SQLITE_OK;
}

static int enter_later(KeptSource *self, char **error) {
    Scan scan = self->scan;
    int64_t line = self->line;
    if (scan.backward)
        scan.until = scan.until > line ? scan.until : line;
    else
        scan.from = position_max(scan.from, start_of(line));
    self->among_kept = false;
    return self->later->seek(self->later, &scan, error);
}

static int kept_seek(Source *source, const Scan *scan, char **error) {
    KeptSource *self = (KeptSource *)source;
    self->scan = *scan;
    if (self->finds_line)
        TRY(load_kept(self, error));
    return scan->from.time < self->line ? enter_kept(self, error) : enter_later(self, error);
}

/* They count as having been there from the start, whatever their rowids. NULL at the end. */
static const Row *next_kept(KeptSource *self) {
    const Scan *scan = &self->scan;
    if (scan->raw || self->next == (scan->backward ? 0 : self->rows->count))
        return NULL;
    const Row *row = &self->rows->items[scan->backward ? --self->next : self->next++];
    return (scan->backward ? row->at.time >= scan->until : row->at.time <= scan->until) ? row
                                                                                        : NULL;
}

static int kept_next(Source *source, const Row **row, char **error) {
    KeptSource *self = (KeptSource *)source;
    bool backward = self->scan.backward, stops_early = self->scan.until < self->line;
    if (!self->among_kept) {
        TRY(self->later->next(self->later, row, error));
        if (*row || !backward || !stops_early)
            return SQLITE_OK;
        TRY(enter_kept(self, error));
    }
    if ((*row = next_kept(self)) || backward || stops_early)
        return SQLITE_OK;
    TRY(enter_later(self, error));
    return self->later->next(self->later, row, error);
}

static void kept_pause(Source *source) {
    KeptSource *self = (KeptSource *)source;
    self->later->pause(self->later);
}

static int kept_skip(Source *source, Skip *skip, char **error) {
    KeptSource *self = (KeptSource *)source;
    if (self->scan.backward)
        skip->bound = position_max(skip->bound, start_of(self->line));
    skip->rows = 0;
    return self->among_kept ? SQLITE_OK : self->later->skip(self->later, skip, error);
}

/* Kept rows passed WHERE when they were chosen, and may no longer have its columns. */
void job_open_members(Job *job) {
    const Input *members = job->pass->members;
    Kept *kept = members->kept;
    Source *later = job->source = job_open(job, job->pass->members);
    if (!kept || (members->expiry ? members->least : kept->line) == INT64_MIN)
        return;
    job->kept = (KeptSource){{kept_seek, kept_next, kept_pause, later->skip ? kept_skip : NULL},
                             later,
                             kept,
                             job->key,
                             &job->engine->kept,
                             .line = members->expiry ? INT64_MIN : kept->line,
                             .finds_line = members->expiry};
    job->source = &job->kept.source;
}

/* ---- Choosing them --------------------------------------------------------------------------- */

/* Adds the row in range order, unless the list has it. */
static int add_in_order(Rows *rows, const Row *row) {
    size_t index = 0;
    SKIP_WHILE(index, rows->count, position_less(rows->items[index].at, row->at));
    if (index < rows->count && rows->items[index].at.id == row->at.id)
        return SQLITE_OK;
    TRY(rows_add(rows, row));
    Row copy = rows->items[rows->count - 1];
    memmove(rows->items + index + 1, rows->items + index, (rows->count - 1 - index) * sizeof copy);
    rows->items[index] = copy;
    return SQLITE_OK;
}

int choose_neighbours(Job *job, int64_t line, Rows *out) {
    const Engine *engine = job->engine;
    const Plan *plan = &engine->program->plan;
    TRY(walk_read(job, (Interval){BOTTOM, start_of(line)}, true,
                  (size_t)engine->question->neighbours));
    for (size_t i = engine->loaded.count; i-- > 0;)
        TRY(rows_add(out, &engine->loaded.items[i]));
    for (size_t i = 0; i < plan->holds.count; i++) {
        const Row *row;
        TRY(held_row(job, &plan->holds.items[i], line, &row));
        if (row)
            TRY(add_in_order(out, row));
    }
    arena_clear(&job->engine->held_bytes);
    return SQLITE_OK;
}
