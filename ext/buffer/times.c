/*
** Finds rows and results by their time, for reads that do not name a key or that reach back past
** the expiry line.
**
** Retained rows are found in the index of times. Results whose rows have expired are found by
** segment: each is indexed like a run, with the view's blocks standing in for the log. What is
** older still, or is not yet covered by a segment, is found from the times that each of those
** blocks spans.
*/
#include "buffer/internal.h"

#include <stdlib.h>

/* ---- Results whose rows have expired --------------------------------------------------------- */

int buffer_coverage(Buffer *buffer, const Results *results, Coverage *out, char **error) {
    BufferState *state = buffer->state;
    int64_t line = head_least_time(buffer->head);
    *out = (Coverage){line, line};
    TRY(state_load_segments(state, error));
    if (line == INT64_MIN ||
        !segments_are_current(&state->segments, &buffer->manifest, buffer->head))
        return SQLITE_OK;
    out->buffered = segments_line(&state->segments);
    out->indexed = results->kept < out->buffered ? results->kept : out->buffered;
    return SQLITE_OK;
}

/*
** A search of one segment. Results leave a segment as they age, and an index that was made after
** that is no good to an older snapshot or a restored copy. So an index is named by the time from
** which it is complete, and if that is not the segment's start, a note in another part says what it
** is.
*/
typedef struct {
    LogReader log;
    Runs *runs;
    const Results *results;
    const Run *segment;
    int64_t complete;
    char **error;
} SegmentSearch;

static int read_segment_results(LogReader *log, LogRange *range, Rows *out, char **error) {
    const SegmentSearch *search = (SegmentSearch *)log;
    const Results *results = search->results;
    BlockCursor cursor = block_cursor(results->table);
    cursor_start(&cursor, range->after + 1);
    int rc = SQLITE_OK;
    while (rc == SQLITE_OK && range->after < range->last && out->count < range->max_rows) {
        Entry entry;
        rc = cursor_next(&cursor, range->last, &entry, error);
        range->after = entry.at.id ? entry.at.id : range->last;
        if (rc != SQLITE_OK || !entry.at.id)
            break;
        Row row = {.at = entry.at};
        if (entry.at.time >= search->complete && entry.at.time <= search->segment->greatest &&
            (!results->hash || results->hash(results, &entry, &row.hash)))
            rc = array_push(out, row);
    }
    cursor_free(&cursor);
    return rc;
}

static Index segment_index(const SegmentSearch *search) {
    return (Index){.name = hash_integer((uint64_t)search->complete, search->results->name) | 1,
                   .sections = 1 << SECTION_RESULTS};
}

static PartName note_part(const SegmentSearch *search) {
    return index_part(&(Index){.name = search->results->name | 1}, search->segment, SECTION_TIMES,
                      0);
}

/* Makes do with an index that was made earlier, when the segment was no less complete than now. */
static int read_note(SegmentSearch *search) {
    RunReader reader = run_reader(&search->runs->store, note_part(search));
    Entry note;
    int rc = run_next(&reader, &note);
    if (rc == SQLITE_OK && note.at.id && note.at.time < search->complete)
        search->complete = note.at.time;
    run_reader_free(&reader);
    return rc == SQLITE_NOTFOUND ? SQLITE_OK : rc;
}

static int write_note(const SegmentSearch *search) {
    RunWriter writer = run_writer(&search->runs->store, &search->runs->batch, NULL);
    run_start_part(&writer, note_part(search));
    TRY(run_add(&writer, 0, &(Entry){.at = {search->complete, 1}}));
    TRY(run_end_part(&writer));
    int rc = run_store_blocks(&writer);
    return rc == SQLITE_NOTFOUND ? SQLITE_OK : rc;
}

/* Moves `scan->from` past what it has listed, so that it can go on after a rebuild. */
static int list_block(const RunReader *reader, Scan *scan, size_t most, Positions *out) {
    size_t count = reader->entries.count, gap = 0;
    SKIP_WHILE(gap, count, lies_before_start(scan, reader->entries.items[gap].at));
    while (gap != (scan->backward ? 0 : count) && out->count < most) {
        Position at = reader->entries.items[scan->backward ? --gap : gap++].at;
        if (scan->backward ? at.time < scan->until : at.time > scan->until)
            break;
        TRY(array_push(out, at));
        scan->from = (Position){at.time, at.id + (scan->backward ? -1 : 1)};
    }
    return SQLITE_OK;
}

static int list_part(const SegmentSearch *search, uint64_t hash, Scan *scan, size_t most,
                     Positions *out) {
    Index index = segment_index(search);
    RunReader reader =
        run_reader(&search->runs->store, index_part(&index, search->segment, SECTION_RESULTS, 0));
    int rc;
    while ((rc = run_find(&reader, (Spot){hash, scan->from})) == SQLITE_OK &&
           (rc = list_block(&reader, scan, most, out)) == SQLITE_OK && out->count < most) {
        Spot edge = scan->backward ? reader.first : reader.last;
        if (edge.hash != hash || edge.at.id == (scan->backward ? INT64_MIN : INT64_MAX) ||
            (scan->backward ? edge.at.time < scan->until : edge.at.time > scan->until))
            break;
        scan->from = (Position){edge.at.time, edge.at.id + (scan->backward ? -1 : 1)};
    }
    run_reader_free(&reader);
    return rc;
}

/*
** A view that was made after the segment has no results in it. It must not store an empty index,
** which an older view of the same name would take for its own.
*/
static int reaches_segment(const SegmentSearch *search, bool *out) {
    Block first = {0};
    int rc = blocks_by_time(search->results->table, NULL, start_of(INT64_MIN), false, &first,
                            search->error);
    *out = first.id && first.least <= search->segment->greatest;
    array_free(&first.entries);
    return rc;
}

static int search_segment(SegmentSearch *search, uint64_t hash, Scan scan, size_t most,
                          Positions *out) {
    int64_t complete = search->complete;
    bool has_aged = complete > search->segment->least;
    if (has_aged)
        TRY(read_note(search));
    int rc, attempts = 0;
    while ((rc = list_part(search, hash, &scan, most, out)) == SQLITE_NOTFOUND) {
        bool reaches;
        TRY(reaches_segment(search, &reaches));
        if (!reaches)
            return SQLITE_OK;
        search->complete = complete;
        Index index = segment_index(search);
        TRY(build_missing(search->runs, &index, search->segment, &search->log, &attempts,
                          search->error));
        if (has_aged)
            TRY(write_note(search));
    }
    return rc;
}

int buffer_find_expired(Buffer *buffer, const Results *results, uint64_t hash, const Scan *scan,
                        size_t most, Positions *out, char **error) {
    BufferState *state = buffer->state;
    const Segments *segments = &state->segments;
    int64_t least = scan->backward ? scan->until : scan->from.time;
    int64_t greatest = scan->backward ? scan->from.time : scan->until;
    int rc = SQLITE_OK;
    for (size_t i = 0; rc == SQLITE_OK && i < segments->count && out->count < most; i++) {
        const Run *segment = &segments->items[scan->backward ? segments->count - 1 - i : i];
        if (segment->greatest < least || segment->least > greatest ||
            segment->first_id > segment->last_id)
            continue;
        int64_t complete = results->kept > segment->least ? results->kept : segment->least;
        SegmentSearch search = {
            {read_segment_results}, &state->runs, results, segment, complete, error};
        rc = search_segment(&search, hash, *scan, most, out);
    }
    block_store_pause(&state->runs.store);
    return rc;
}

/* ---- From times to rowids -------------------------------------------------------------------- */

/* A scan by rowid can then leave out the rest. */

/* Rowids this close are joined into one interval, which keeps the list short. */
enum { NEAR_ROWIDS = TUNE(64, 2), MOST_INTERVALS = TUNE(65536, 8) };

typedef struct {
    Buffer *buffer;
    BoundsList *out;
    int64_t near;
    char **error;
} TimeFinder;

static bool join_if_near(const TimeFinder *finder, Bounds *into, Bounds more) {
    if (more.first > into->last + finder->near || more.last < into->first - finder->near)
        return false;
    into->first = more.first < into->first ? more.first : into->first;
    into->last = more.last > into->last ? more.last : into->last;
    return true;
}

static int compare_intervals(const void *a, const void *b) {
    int64_t x = ((const Bounds *)a)->first, y = ((const Bounds *)b)->first;
    return (x > y) - (x < y);
}

static void sort_intervals(TimeFinder *finder) {
    BoundsList *list = finder->out;
    if (list->count < 2)
        return;
    qsort(list->items, list->count, sizeof *list->items, compare_intervals);
    size_t kept = 1;
    for (size_t i = 1; i < list->count; i++)
        if (!join_if_near(finder, &list->items[kept - 1], list->items[i]))
            list->items[kept++] = list->items[i];
    list->count = kept;
}

/* Scattered rowids make the intervals coarser, rather than the list longer without end. */
static int add_rowids(TimeFinder *finder, int64_t first, int64_t last) {
    BoundsList *list = finder->out;
    Bounds more = {first, last};
    if (first > last || (list->count && join_if_near(finder, &list->items[list->count - 1], more)))
        return SQLITE_OK;
    if (list->count == MOST_INTERVALS)
        for (sort_intervals(finder); list->count > MOST_INTERVALS / 2; sort_intervals(finder))
            finder->near *= 2;
    return array_push(list, more);
}

static bool run_overlaps(const Run *run, Bounds times) {
    return run->least <= times.last && run->greatest >= times.first;
}

/* True if so much of the time from `least` to `greatest` is wanted that an index would not pay. */
static bool is_mostly_wanted(int64_t least, int64_t greatest, Bounds times) {
    Wide wanted = wide_min(greatest, times.last) - wide_max(least, times.first) + 1;
    return 4 * wanted > 3 * ((Wide)greatest - least + 1);
}

static int add_indexed_rows(TimeFinder *finder, Bounds rowids, Bounds times) {
    Buffer *buffer = finder->buffer;
    BufferCursor cursor = buffer_hash_cursor(buffer, buffer->log->def, SECTION_TIMES, 0);
    Scan scan = {start_of(times.first), times.last, false, rowids.first, rowids.last, true};
    TRY(cursor.source.seek(&cursor.source, &scan, finder->error));
    for (;;) {
        const Row *row;
        TRY(cursor.source.next(&cursor.source, &row, finder->error));
        if (!row)
            return SQLITE_OK;
        TRY(add_rowids(finder, row->at.id, row->at.id));
        TRY(runs_count_work(&buffer->state->runs, finder->error));
    }
}

static int add_buffered(TimeFinder *finder, Bounds times) {
    const Manifest *manifest = &finder->buffer->manifest;
    for (size_t i = 0; i < manifest->count; i++) {
        const Run *run = &manifest->items[i];
        if (!run_overlaps(run, times))
            continue;
        TRY(is_mostly_wanted(run->least, run->greatest, times)
                ? add_rowids(finder, run->first_id, run->last_id)
                : add_indexed_rows(finder, (Bounds){run->first_id, run->last_id}, times));
    }
    return add_indexed_rows(finder, (Bounds){manifest->covered + 1, INT64_MAX}, times);
}

static int add_indexed_results(TimeFinder *finder, const Results *results, Bounds times,
                               Positions *found) {
    Scan scan = {.from = start_of(times.first), .until = times.last};
    do {
        found->count = 0;
        TRY(buffer_find_expired(finder->buffer, results, 0, &scan, TAIL_ROWS, found,
                                finder->error));
        for (size_t i = 0; i < found->count; i++) {
            Position at = found->items[i];
            TRY(add_rowids(finder, at.id, at.id));
            TRY(runs_count_work(&finder->buffer->state->runs, finder->error));
            scan.from = (Position){at.time, at.id + 1};
        }
    } while (found->count == TAIL_ROWS);
    return SQLITE_OK;
}

static int add_segments(TimeFinder *finder, const Results *results, Bounds times) {
    const Segments *segments = &finder->buffer->state->segments;
    Positions found = {0};
    int rc = SQLITE_OK;
    for (size_t i = 0; rc == SQLITE_OK && i < segments->count; i++) {
        const Run *segment = &segments->items[i];
        if (!run_overlaps(segment, times))
            continue;
        Bounds within = {saturate(wide_max(segment->least, times.first)),
                         saturate(wide_min(segment->greatest, times.last))};
        int64_t least = saturate(wide_max(segment->least, finder->buffer->head->least));
        rc = is_mostly_wanted(least, segment->greatest, times)
                 ? add_rowids(finder, segment->first_id, segment->last_id)
                 : add_indexed_results(finder, results, within, &found);
    }
    array_free(&found);
    return rc;
}

/* The blocks that reach back to this time. Where one ends is known from where the next starts. */
static int add_blocks(TimeFinder *finder, BlockTable *table, int64_t time) {
    Sortables ids = {0};
    int rc = blocks_reaching_back(table, time, &ids, finder->error);
    for (size_t i = 0; rc == SQLITE_OK && i < ids.count; i++) {
        int64_t id = (int64_t)ids.items[i].key, next;
        rc = blocks_next_id(table, id, &next, finder->error);
        if (rc == SQLITE_OK)
            rc = add_rowids(finder, id, next == HEAD_ID ? finder->buffer->head->last_id : next - 1);
    }
    array_free(&ids);
    return rc;
}

static int add_all_times(TimeFinder *finder, const Results *results, Bounds times) {
    Coverage coverage = {INT64_MIN, INT64_MIN};
    if (results)
        TRY(buffer_coverage(finder->buffer, results, &coverage, finder->error));
    if (times.first < coverage.indexed) {
        TRY(add_blocks(finder, results->table,
                       saturate(wide_min(times.last, coverage.indexed - 1))));
        times.first = coverage.indexed;
    }
    if (times.first <= times.last && times.first < coverage.buffered) {
        TRY(add_segments(finder, results, times));
        times.first = coverage.buffered;
    }
    return times.first <= times.last ? add_buffered(finder, times) : SQLITE_OK;
}

int buffer_find_times(Buffer *buffer, const Results *results, Bounds times, BoundsList *out,
                      char **error) {
    TimeFinder finder = {.buffer = buffer, .out = out, .near = NEAR_ROWIDS, .error = error};
    out->count = 0;
    int rc = add_all_times(&finder, results, times);
    block_store_pause(&buffer->state->runs.store);
    sort_intervals(&finder);
    return rc;
}
