#include "engine/change.h"

#include "base/tuning.h"

/* A change inside a gap only spoils the gap's fold, as a later load reads the source anyway. */
static bool falls_in_gap(Strip *strip, Position at) {
    Gap *gap = strip_gap_at(strip, at);
    if (gap)
        strip_unfold(strip, gap);
    return gap != NULL;
}

/* Puts the new rows among these entries, which are in order of time, into the strip. */
static int add_piece(Job *job, const Sortable *entries, size_t count, size_t *corrections) {
    Strip *strip = job->strip;
    const Question *question = job->engine->question;
    TRY(array_reserve(&job->engine->placed, count));
    Sortable *placed = job->engine->placed.items, *next = placed;
    bool meets_gaps =
        strip_gap_after(strip, start_of(sorted_row(entries)->at.time)) < strip->gaps.count;
    for (const Sortable *entry = entries; entry < entries + count; entry++) {
        const Row *row = sorted_row(entry);
        if (row->kind != KIND_ROW)
            ++*corrections;
        else if (is_member(question, row) && !(meets_gaps && falls_in_gap(strip, row->at)))
            *next++ = *entry;
    }
    TRY(strip_insert(strip, placed, (size_t)(next - placed), job->error));
    return job_worked(job, 2 * count);
}

/* In pieces, as a query on a table may bring millions of rows at once, and can be interrupted. */
static int add_rows(Job *job, size_t *corrections) {
    const Sortables *sorted = &job->engine->sorted;
    *corrections = 0;
    for (size_t start = 0, size; start < sorted->count; start += size) {
        size = sorted->count - start < LONG_TAIL_ROWS ? sorted->count - start : LONG_TAIL_ROWS;
        TRY(add_piece(job, sorted->items + start, size, corrections));
    }
    return SQLITE_OK;
}

static int put_revised(Job *job, const Row *entry) {
    Row row = *entry;
    row.at = row_place(entry);
    return strip_insert(job->strip, &(Sortable){0, &row}, 1, job->error);
}

/* A row that an UPDATE leaves under this key stays a member if it was one, and else stays out. */
static int correct_each(Job *job, const Sortable *entries, size_t count) {
    Strip *strip = job->strip;
    for (size_t i = 0; i < count; i++) {
        const Row *entry = sorted_row(&entries[i]);
        if (entry->kind == KIND_ROW || falls_in_gap(strip, row_place(entry)))
            continue;
        int64_t index = strip_row_at(strip, row_place(entry), strip->count);
        if (index != NO_ROW)
            strip_remove(strip, index);
        bool stays = is_update(entries, i, count);
        i += stays;
        if (stays ? index != NO_ROW
                  : entry->kind == KIND_REVISE && is_member(job->engine->question, entry))
            TRY(put_revised(job, sorted_row(&entries[i])));
    }
    return SQLITE_OK;
}

/* Each correction moves the slots after it, so where there are many, the rows are loaded again. */
static int forget_corrected(Job *job, const Sortable *entries, size_t count) {
    Position from = TOP, to = BOTTOM;
    for (size_t i = 0; i < count; i++) {
        const Row *entry = sorted_row(&entries[i]);
        if (entry->kind == KIND_ROW)
            continue;
        from = position_min(from, row_place(entry));
        to = position_max(to, position_after(row_place(entry)));
    }
    return strip_make_gap(job->strip, from, to, NULL);
}

static int sort_by_place(Sortables *entries) {
    for (size_t i = 0; i < entries->count; i++)
        entries->items[i].key = (uint64_t)row_target(sorted_row(&entries->items[i]));
    TRY(sort_stable(entries->items, entries->count));
    return rows_sort_by_time(entries->items, entries->count);
}

int change_strip(Job *job, const Sortable *entries, size_t count) {
    size_t corrections;
    Sortables *sorted = &job->engine->sorted;
    TRY(array_reserve(sorted, count));
    sorted->count = count;
    TRY(engine_sort_by_time(job->engine, entries, count, sorted->items, job->error));
    TRY(add_rows(job, &corrections));
    job->strip->as_of = sorted_row(&entries[count - 1])->at.id;
    if (corrections == 0)
        return SQLITE_OK;
    TRY(sort_by_place(sorted));
    return corrections <= FEW_CORRECTIONS ? correct_each(job, entries, count)
                                          : forget_corrected(job, entries, count);
}
