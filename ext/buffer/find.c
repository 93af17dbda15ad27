/*
** Finds rows without their key: by their unique value, or by their time. It also finds the results
** of rows that have expired.
**
** Retained rows are found in the index of times. Results whose rows have expired are found by
** segment: each is indexed like a run, with the view's blocks standing in for the log. What is
** older still, or is not yet covered by a segment, is found from the times that each of those
** blocks spans.
*/
#include "buffer/internal.h"

#include <stdlib.h>

/* ---- Rows by their unique value -------------------------------------------------------------- */

/*
** The index has only hashes and positions, so each match is checked against the row itself. Most
** values are new, and proving that means searching every run. A connection that has searched enough
** to pay for it builds a Bloom filter of the runs' values, whose size has a limit.
*/

/* Searching the runs once costs about as much as adding this many values to the filter. */
enum { UNIQUE_SEARCH_COST = 256 };

static uint64_t *filter_word(const Filter *filter, uint64_t hash) {
    return &filter->items[(hash >> 32) * filter->count >> 32];
}

static uint64_t filter_bits(uint64_t hash) {
    uint64_t bits = 0;
    for (int i = 0; i < 4; i++, hash >>= 6)
        bits |= (uint64_t)1 << (hash & 63);
    return bits;
}

static void filter_add(void *filter, uint64_t hash, const Entry *entry) {
    (void)entry;
    *filter_word(filter, hash) |= filter_bits(hash);
}

static size_t rows_in_runs(const Manifest *manifest) {
    int64_t rows = 0;
    for (size_t i = 0; i < manifest->count; i++)
        rows += manifest->items[i].rows;
    return (size_t)rows;
}

/* It is dropped, to be built anew, when it has taken more values than it has room for. */
void filter_add_tail(Runs *runs) {
    Filter *filter = &runs->filter;
    filter->values += runs->tail->count;
    if (filter->items && filter->values > 4 * filter->count &&
        (filter->count < FILTER_BYTES / 8 || filter->values > 2 * rows_in_runs(runs->manifest)))
        array_free(filter);
    uint64_t hash;
    for (size_t i = 0; filter->items && i < runs->tail->count; i++)
        if (section_hash(runs->log->def, SECTION_UNIQUE, &runs->tail->items[i], &hash))
            filter_add(filter, hash, NULL);
}

static int filter_add_run(Runs *runs, const Run *run, char **error) {
    Run stored = runs_find_stored(runs, run, index_last_part, &runs->own);
    for (int attempts = 0;; stored = *run) {
        int rc =
            index_visit_part(&runs->own, &stored, SECTION_UNIQUE, filter_add, &runs->filter, error);
        if (rc != SQLITE_NOTFOUND)
            return rc;
        TRY(build_missing(&runs->own, run, &attempts, error));
    }
}

static int filter_build_if_due(Runs *runs, char **error) {
    Filter *filter = &runs->filter;
    size_t rows = rows_in_runs(runs->manifest);
    if (rows == 0 || filter->searches++ < rows / UNIQUE_SEARCH_COST)
        return SQLITE_OK;
    filter->values = rows;
    filter->count = rows < FILTER_BYTES / 16 ? 2 * rows : FILTER_BYTES / 8;
    filter->items = allocate_zeroed(filter->count * sizeof *filter->items);
    int rc = filter->items ? SQLITE_OK : SQLITE_NOMEM;
    for (size_t i = 0; rc == SQLITE_OK && i < runs->manifest->count; i++)
        rc = filter_add_run(runs, &runs->manifest->items[i], error);
    if (rc != SQLITE_OK)
        array_free(filter);
    return rc;
}

int buffer_find_unique(Buffer *buffer, const Value *row_values, int64_t least_time,
                       HasUnique has_unique, void *context, int64_t *id, char **error) {
    Runs *runs = buffer->runs;
    *id = 0;
    if (!unique_present(buffer->log->def, row_values))
        return SQLITE_OK;
    const Filter *filter = &runs->filter;
    uint64_t hash = unique_hash(buffer->log->def, row_values);
    if (!filter->items)
        TRY(filter_build_if_due(runs, error));
    bool in_no_run = filter->items && (~*filter_word(filter, hash) & filter_bits(hash));
    KeySelection wanted = {.key.hash = hash, .by_hash = true, .tail_only = in_no_run};
    Scan scan = {end_of(INT64_MAX), least_time, true, 1, INT64_MAX, true};
    TRY(reading_seek(&runs->unique, &wanted, &scan));
    for (;;) {
        const Row *row;
        bool found = false;
        int rc = reading_next(&runs->unique, &row, error);
        block_store_pause(&runs->store);
        if (rc != SQLITE_OK || !row)
            return rc;
        TRY(has_unique(context, row->at.id, row_values, &found, error));
        if (found) {
            *id = row->at.id;
            return SQLITE_OK;
        }
    }
}

/* ---- Results whose rows have expired --------------------------------------------------------- */

int buffer_coverage(Buffer *buffer, const Results *results, Coverage *out, char **error) {
    Runs *runs = buffer->runs;
    int64_t line = head_least_time(buffer->head);
    *out = (Coverage){line, line};
    TRY(runs_load_segments(runs, error));
    if (line == INT64_MIN ||
        !segments_are_current(&runs->segments, &buffer->manifest, buffer->head))
        return SQLITE_OK;
    out->buffered = segments_line(&runs->segments);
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
    Index index;
    const Results *results;
    const Run *segment;
    int64_t complete;
} SegmentSearch;

static int read_segment_results(const Index *index, LogRange *range, Rows *out, char **error) {
    const SegmentSearch *search = (const SegmentSearch *)index;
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

static void set_complete(SegmentSearch *search, int64_t time) {
    search->complete = time;
    search->index.name = hash_integer((uint64_t)time, search->results->name) | 1;
}

static RunReader note_reader(const SegmentSearch *search) {
    Index notes = {search->index.runs, .name = search->results->name | 1};
    return index_reader(&notes, search->segment, SECTION_TIMES);
}

/* Makes do with an index that was made earlier, when the segment was no less complete than now. */
static int read_note(SegmentSearch *search) {
    RunReader reader = note_reader(search);
    Entry note;
    int rc = run_next(&reader, &note);
    if (rc == SQLITE_OK && note.at.id && note.at.time < search->complete)
        set_complete(search, note.at.time);
    run_reader_free(&reader);
    return unless_lost(rc);
}

/* Moves `scan->from` past what it has listed, so that it can go on after a rebuild. */
static int list_part(RunReader *reader, uint64_t hash, Scan *scan, size_t most, Positions *out) {
    do {
        TRY(run_find(reader, (Spot){hash, scan->from}));
        size_t count = reader->entries.count, gap = 0;
        SKIP_WHILE(gap, count, lies_before_start(scan, reader->entries.items[gap].at));
        while (gap != (scan->backward ? 0 : count) && out->count < most) {
            Position at = reader->entries.items[scan->backward ? --gap : gap++].at;
            if (lies_past_end(scan, at))
                return SQLITE_OK;
            TRY(array_push(out, at));
            scan->from = position_step(at, scan->backward);
        }
    } while (out->count < most && run_goes_on(reader, scan->backward, &scan->from) &&
             !lies_past_end(scan, scan->from));
    return SQLITE_OK;
}

/*
** A view that was made after the segment has no results in it. It must not store an empty index,
** which an older view of the same name would take for its own.
*/
static int reaches_segment(const SegmentSearch *search, bool *out, char **error) {
    Block first = {0};
    int rc =
        blocks_by_time(search->results->table, NULL, start_of(INT64_MIN), false, &first, error);
    *out = first.id && first.least <= search->segment->greatest;
    array_free(&first.entries);
    return rc;
}

static int search_segment(SegmentSearch *search, uint64_t hash, Scan scan, size_t most,
                          Positions *out, char **error) {
    const Run *segment = search->segment;
    bool has_aged = search->results->kept > segment->least, reaches;
    int64_t complete = has_aged ? search->results->kept : segment->least;
    set_complete(search, complete);
    if (has_aged)
        TRY(read_note(search));
    for (int attempts = 0;;) {
        RunReader reader = index_reader(&search->index, segment, SECTION_RESULTS);
        int rc = list_part(&reader, hash, &scan, most, out);
        run_reader_free(&reader);
        if (rc != SQLITE_NOTFOUND)
            return rc;
        TRY(reaches_segment(search, &reaches, error));
        if (!reaches)
            return SQLITE_OK;
        set_complete(search, complete);
        TRY(build_missing(&search->index, segment, &attempts, error));
        if (has_aged)
            TRY(unless_lost(build_from_list(search->index.runs, note_reader(search).name, complete,
                                            &(Listed){.id = 1}, 1)));
    }
}

int buffer_find_expired(Buffer *buffer, const Results *results, uint64_t hash, const Scan *scan,
                        size_t most, Positions *out, char **error) {
    Runs *runs = buffer->runs;
    const Segments *segments = &runs->segments;
    int64_t least = scan->backward ? scan->until : scan->from.time;
    int64_t greatest = scan->backward ? scan->from.time : scan->until;
    SegmentSearch search = {{runs, .sections = 1 << SECTION_RESULTS, .read = read_segment_results},
                            .results = results};
    int rc = SQLITE_OK;
    for (size_t i = 0; rc == SQLITE_OK && i < segments->count && out->count < most; i++) {
        const Run *segment = &segments->items[scan->backward ? segments->count - 1 - i : i];
        if (segment->greatest < least || segment->least > greatest ||
            segment->first_id > segment->last_id)
            continue;
        search.segment = segment;
        rc = search_segment(&search, hash, *scan, most, out, error);
    }
    block_store_pause(&runs->store);
    return rc;
}

/* ---- From times to rowids -------------------------------------------------------------------- */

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
        TRY(runs_count_work(buffer->runs, finder->error));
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
            TRY(runs_count_work(finder->buffer->runs, finder->error));
            scan.from = position_step(at, false);
        }
    } while (found->count == TAIL_ROWS);
    return SQLITE_OK;
}

static int add_segments(TimeFinder *finder, const Results *results, Bounds times) {
    const Segments *segments = &finder->buffer->runs->segments;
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
    block_store_pause(&buffer->runs->store);
    sort_intervals(&finder);
    return rc;
}
