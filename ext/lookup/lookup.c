/*
** Finds the entries that a Request asks for.
**
** By rowid, it walks the table's blocks, within the intervals of rowids that cover any bounds on
** the time. Windows are found in their runs. Anything else is listed by the buffer, a
** batch of matches at a time, and then fetched by rowid.
**
** A view's results outlive their rows, so its times fall into three eras. The buffer has the rows
** of the latest, and an index of the results of those before. The oldest, if any, are scanned.
**
** A layer with a result for each row has the rowids and times of its *root*: the nearest windows
** below it, or else the view of the stream. So its matches are listed as the root's are, and for
** times that the root has let go, it is scanned.
*/
#include "lookup/internal.h"

#include <stdlib.h>

/* ---- Listing the matches of one hash --------------------------------------------------------- */

/* A view's results as the buffer indexes them once their rows have expired. */
typedef struct {
    Results results;
    const StreamDef *def;
    Access access;
} HashedResults;

/* A damaged result has no key to be found by. */
static bool hash_result(const Results *results, const Entry *entry, uint64_t *out) {
    const HashedResults *hashed = (const HashedResults *)results;
    Result result;
    if (!result_decode(entry, &result))
        return false;
    if (hashed->access == BY_UNIQUE)
        return record_unique_hash(hashed->def, result.shown, entry->at.time, out);
    *out = record_key(hashed->def, result.shown).hash;
    return true;
}

static HashedResults hashed_results(const Lookup *lookup, Access access) {
    const View *view = lookup->table->view;
    HashedResults hashed = {
        {lookup->blocks.table, 0, INT64_MIN, access == BY_TIME ? NULL : hash_result},
        lookup->table->def,
        access};
    if (!view || !lookup->stream)
        return hashed;
    const char *view_name = view->shadow.name;
    uint64_t name = hash_string(view_name, view->text_hash);
    name = hash_integer((uint64_t)view->origin.stream.least_time, name);
    hashed.results.name = hash_integer(access, name);
    hashed.results.kept = saturate(lookup->stream->head.clock - view_question(view)->life.keep);
    return hashed;
}

/* For any view but a layer of rows, itself. NULL for a stream. */
static View *root_of(const Lookup *lookup, bool *same_key) {
    View *view = lookup->results.view;
    for (*same_key = true; view && view->source && !question_has_windows(view_question(view));
         view = view->source)
        *same_key &= !view_question(view)->rekeyed;
    return view;
}

/* How the root's results are listed: by time, if a key is sought that it does not have. */
static Access root_access(const Lookup *lookup) {
    bool same_key;
    root_of(lookup, &same_key);
    return lookup->request.access == BY_KEY && !same_key ? BY_TIME : lookup->request.access;
}

/* A frozen result stays under the key that its row had, so any key that a row has had may match. */
static bool keys_move(const Lookup *lookup) {
    const View *root = root_of(lookup, &(bool){false});
    return root && view_question(root)->rekeyed && root_access(lookup) == BY_KEY;
}

/* False for a result that was listed because its row once had the key, but is under another. */
static bool is_under_sought_key(const Lookup *lookup, const Result *result) {
    return (!keys_move(lookup) && root_access(lookup) == lookup->request.access) ||
           table_has_windows(lookup->table) ||
           record_key(lookup->table->def, result->shown).hash == lookup->matches.hash;
}

static int compare_positions_backward(const void *a, const void *b) {
    return compare_positions(b, a);
}

static void sort_distinct_positions(Positions *list, bool backward) {
    size_t kept = 0;
    if (list->count > 1)
        qsort(list->items, list->count, sizeof(Position),
              backward ? compare_positions_backward : compare_positions);
    for (size_t i = 0; i < list->count; i++)
        if (kept == 0 || list->items[i].id != list->items[kept - 1].id)
            list->items[kept++] = list->items[i];
    list->count = kept;
}

static bool batch_is_full(const Matches *matches) {
    return matches->rows.count + matches->positions.count >= matches->batch_size ||
           matches->rows.bytes.used >= TAIL_BYTES;
}

static bool has_wanted_rowid(const Request *request, int64_t id) {
    return id >= request->first_id && id <= request->last_id;
}

/* A raw scan gives a row once for each of its entries, so a batch must have all of one time's. */
static int read_source(Lookup *lookup, Source *source, const Scan *scan, bool *more, char **error) {
    Matches *matches = &lookup->matches;
    bool whole = !lookup->table->view && lookup->request.access == BY_KEY;
    TRY(source->seek(source, scan, error));
    for (bool full = false; !full || scan->raw; full = batch_is_full(matches)) {
        const Row *row;
        TRY(source->next(source, &row, error));
        *more = row != NULL;
        if (!row || (full && row->at.time != matches->resume.time))
            break;
        matches->resume = position_step(row->at, scan->backward);
        if (has_wanted_rowid(&lookup->request, row_target(row)))
            TRY(whole ? rows_add(&matches->rows, row)
                      : array_push(&matches->positions, row_place(row)));
    }
    if (scan->raw)
        sort_distinct_positions(&matches->positions, scan->backward);
    return SQLITE_OK;
}

static int read_buffer(Lookup *lookup, Scan scan, bool *more, char **error) {
    Matches *matches = &lookup->matches;
    static const Section SECTIONS[] = {
        [BY_KEY] = SECTION_ROWS, [BY_UNIQUE] = SECTION_UNIQUE, [BY_TIME] = SECTION_TIMES};
    scan.raw = keys_move(lookup) && lookup->stream->head.corrections;
    const View *root = root_of(lookup, &(bool){false});
    Access access = root_access(lookup);
    BufferCursor cursor = buffer_hash_cursor(
        &lookup->stream->buffer, root ? view_question(root)->anchors : lookup->table->def,
        SECTIONS[access], access == BY_TIME ? 0 : matches->hash);
    int rc = read_source(lookup, &cursor.source, &scan, more, error);
    cursor.source.pause(&cursor.source);
    return rc;
}

static int list_root_windows(Lookup *lookup, ResultCursor *cursor, const Scan *scan, bool *more,
                             char **error) {
    Matches *matches = &lookup->matches;
    ResultSearch search = key_search(matches->hash, scan_times(scan), scan->backward);
    search.by_key = root_access(lookup) == BY_KEY;
    results_seek(cursor, search);
    /* A batch has all of one time's, as a search cannot start among them. */
    for (Result window;;) {
        TRY(results_next(cursor, &window, error));
        *more = window.at.id != 0;
        if (!*more || (batch_is_full(matches) && window.at.time != matches->resume.time))
            break;
        matches->resume = window.at;
        if (!(window.flags & RESULT_GONE))
            TRY(array_push(&matches->positions, window.at));
    }
    if (*more)
        matches->resume =
            scan->backward ? end_of(matches->resume.time - 1) : start_of(matches->resume.time + 1);
    return SQLITE_OK;
}

static int read_root(Lookup *lookup, Scan scan, bool *more, char **error) {
    View *root = root_of(lookup, &(bool){false});
    if (!root || !question_has_windows(view_question(root)))
        return read_buffer(lookup, scan, more, error);
    ResultCursor cursor = result_cursor(root);
    cursor.lazy = true;
    cursor.wanted = 0;
    int rc = list_root_windows(lookup, &cursor, &scan, more, error);
    results_close(&cursor);
    return rc;
}

static int read_segments(Lookup *lookup, const Results *results, const Scan *scan, bool *more,
                         char **error) {
    Matches *matches = &lookup->matches;
    Positions *found = &matches->positions;
    TRY(buffer_find_expired(&lookup->stream->buffer, results, matches->hash, scan,
                            matches->batch_size, found, error));
    *more = found->count == matches->batch_size;
    if (*more)
        matches->resume = position_step(found->items[found->count - 1], scan->backward);
    return SQLITE_OK;
}

static int scan_block(Lookup *lookup, const Results *results, const Scan *scan, const Block *block,
                      char **error) {
    Matches *matches = &lookup->matches;
    EntryReader reader = entries_of(bytes_slice(&block->entries));
    for (Entry entry; read_entry(&reader, &entry);) {
        uint64_t hash = 0;
        bool within =
            lies_before_start(scan, entry.at) == scan->backward && !lies_past_end(scan, entry.at);
        if (within && (!results->hash || results->hash(results, &entry, &hash)) &&
            hash == matches->hash)
            TRY(array_push(&matches->positions, entry.at));
    }
    return reader.rest.bad ? blocks_damaged(results->table, block->id, error) : SQLITE_OK;
}

/* Finds, in one batch, all the matches among results that no index covers. */
static int scan_results(Lookup *lookup, const Results *results, const Scan *scan, char **error) {
    Matches *matches = &lookup->matches;
    Block block = {0};
    Sortables ids = {0};
    int64_t latest = scan->backward ? scan->from.time : scan->until;
    int rc = blocks_reaching_back(results->table, latest, &ids, error);
    for (size_t i = 0; rc == SQLITE_OK && i < ids.count; i++) {
        rc = blocks_find(results->table, (int64_t)ids.items[i].key, &block, error);
        if (rc == SQLITE_OK)
            rc = scan_block(lookup, results, scan, &block, error);
    }
    array_free(&block.entries);
    array_free(&ids);
    sort_distinct_positions(&matches->positions, scan->backward);
    return rc;
}

/* From the oldest times to the latest. Expiry moves the edges, even between two batches. */
typedef enum { ERA_SCANNED, ERA_INDEXED, ERA_BUFFERED } SearchEra;

/* Gives the era of the place to resume at, and the times that it spans. */
static int find_era(const Lookup *lookup, const Results *results, SearchEra *era, Bounds *times,
                    char **error) {
    int64_t time = lookup->matches.resume.time;
    Coverage edges = {INT64_MIN, INT64_MIN};
    if (lookup->table->view && lookup->stream)
        TRY(buffer_coverage(&lookup->stream->buffer, results, &edges, error));
    if (table_is_layer(lookup->table) && lookup->stream) {
        const View *root = root_of(lookup, &(bool){false});
        if (question_has_windows(view_question(root)))
            edges.buffered = saturate(wide_max(view_removal_line(root, lookup->stream->head.clock),
                                               lookup->table->view->origin.stream.least_time));
        edges.indexed = edges.buffered;
    }
    *era = !lookup->stream || time < edges.indexed ? ERA_SCANNED
           : time < edges.buffered                 ? ERA_INDEXED
                                                   : ERA_BUFFERED;
    if (*era == ERA_SCANNED)
        *times = (Bounds){INT64_MIN, lookup->stream ? edges.indexed - 1 : INT64_MAX};
    else if (*era == ERA_INDEXED)
        *times = (Bounds){edges.indexed, edges.buffered - 1};
    else
        *times = (Bounds){edges.buffered, INT64_MAX};
    return SQLITE_OK;
}

static int read_batch(Lookup *lookup, char **error) {
    Matches *matches = &lookup->matches;
    const Request *request = &lookup->request;
    HashedResults hashed = hashed_results(lookup, request->access);
    SearchEra era;
    Bounds times;
    TRY(find_era(lookup, &hashed.results, &era, &times, error));
    bool backward = request->backward, more = false;
    bool is_last = backward ? times.first <= request->least : times.last >= request->greatest;
    Scan scan = {
        .from = matches->resume, .backward = backward, .first_id = 1, .last_id = lookup->as_of};
    if (is_last)
        scan.until = backward ? request->least : request->greatest;
    else
        scan.until = backward ? times.first : times.last;
    if (era == ERA_BUFFERED)
        TRY(read_root(lookup, scan, &more, error));
    else if (era == ERA_INDEXED)
        TRY(read_segments(lookup, &hashed.results, &scan, &more, error));
    else
        TRY(scan_results(lookup, &hashed.results, &scan, error));
    matches->exhausted = !more && is_last;
    if (!more && !is_last)
        matches->resume = backward ? end_of(scan.until - 1) : start_of(scan.until + 1);
    return SQLITE_OK;
}

static void clear_batch(Matches *matches) {
    rows_clear(&matches->rows);
    matches->positions.count = matches->next = 0;
}

/* Batches start small, for the sake of LIMIT 1. */
static int refill_matches(Lookup *lookup, char **error) {
    Matches *matches = &lookup->matches;
    Stream *stream = lookup->stream;
    size_t size = 8 * (matches->rows.count + matches->positions.count);
    matches->batch_size = size == 0 ? 1 : size < LOOKUP_ROWS ? size : LOOKUP_ROWS;
    clear_batch(matches);
    if (!stream)
        return read_batch(lookup, error);
    Use outer;
    TRY(stream_enter_saved(stream, &outer, error));
    return stream_leave(stream, outer, read_batch(lookup, error), error);
}

static void matches_start(Lookup *lookup, uint64_t hash) {
    const Request *request = &lookup->request;
    Matches *matches = &lookup->matches;
    matches->hash = hash;
    matches->resume = request->backward ? end_of(request->greatest) : start_of(request->least);
    matches->exhausted = false;
    clear_batch(matches);
}

/*
** Gives the next rowid, or 0 at the end. There may be no such entry in the table. If the whole row
** is at hand, as it now is, it is given too, and lasts until the next call.
*/
static int matches_next(Lookup *lookup, int64_t *id, const Row **whole, char **error) {
    Matches *matches = &lookup->matches;
    for (*id = 0, *whole = NULL; !has_wanted_rowid(&lookup->request, *id);) {
        if (matches->next < matches->rows.count) {
            *whole = &matches->rows.items[matches->next++];
            *id = (*whole)->at.id;
        } else if (matches->next < matches->positions.count) {
            *id = matches->positions.items[matches->next++].id;
        } else if (matches->exhausted) {
            *id = 0;
            break;
        } else {
            TRY(refill_matches(lookup, error));
        }
    }
    return SQLITE_OK;
}

static void matches_free(Matches *matches) {
    rows_free(&matches->rows);
    array_free(&matches->positions);
}

/* Intervals of rowids, in order, that cover the request's times. There must be a stream. */
static int matches_rowids(const Lookup *lookup, BoundsList *out, char **error) {
    Use outer;
    TRY(stream_enter_saved(lookup->stream, &outer, error));
    HashedResults hashed = hashed_results(lookup, BY_TIME);
    Bounds times = {lookup->request.least, lookup->request.greatest};
    int rc = buffer_find_times(&lookup->stream->buffer,
                               lookup->table->view ? &hashed.results : NULL, times, out, error);
    return stream_leave(lookup->stream, outer, rc, error);
}

/* ---- Walking through the entries ------------------------------------------------------------- */

static uint64_t current_hash(const Lookup *lookup) {
    return lookup->hashes.items[lookup->done].key;
}

void lookup_start(Lookup *lookup, int64_t last_id, int64_t line) {
    Request *request = &lookup->request;
    if (request->lists || keys_move(lookup))
        lookup->results.wanted |= PART_KEY_BIT;
    lookup->blocks.wanted = lookup->results.wanted;
    lookup->as_of = last_id;
    lookup->rowids.count = 0;
    lookup->done = request->lists ? lookup->hashes.count : 0;
    lookup->started = false;
    bool follows_log = !table_has_windows(lookup->table) && !table_is_layer(lookup->table);
    if (request->last_id > last_id && follows_log)
        request->last_id = last_id;
    lookup->narrows = lookup->stream && follows_log &&
                      (request->least > INT64_MIN || request->greatest < INT64_MAX) &&
                      (Wide)request->last_id - request->first_id > LOOKUP_ROWS;
    if (!lookup->table->view && request->least < line)
        request->least = line;
}

OUT_OF_LINE static int list_rowids(Lookup *lookup, char **error) {
    if (lookup->narrows)
        return matches_rowids(lookup, &lookup->rowids, error);
    return array_push(&lookup->rowids, (Bounds){1, INT64_MAX});
}

/* The interval that is being read, cut down to the request's rowids. */
static Bounds current_rowids(const Lookup *lookup) {
    const Request *request = &lookup->request;
    size_t index = request->backward ? lookup->rowids.count - 1 - lookup->done : lookup->done;
    Bounds rowids = lookup->rowids.items[index];
    return (Bounds){rowids.first > request->first_id ? rowids.first : request->first_id,
                    rowids.last < request->last_id ? rowids.last : request->last_id};
}

static int next_by_rowid(Lookup *lookup, Entry *out, char **error) {
    const Request *request = &lookup->request;
    if (!lookup->started) {
        lookup->unread = current_rowids(lookup);
        if (lookup->unread.first > lookup->unread.last)
            return SQLITE_OK;
        cursor_start(&lookup->blocks, lookup->unread.first);
    }
    do
        TRY(cursor_step(&lookup->blocks, &lookup->unread, request->backward, out, error));
    while (out->at.id && (out->at.time < request->least || out->at.time > request->greatest));
    return SQLITE_OK;
}

OUT_OF_LINE static int next_match(Lookup *lookup, Entry *out, char **error) {
    if (!lookup->started) {
        matches_start(lookup, current_hash(lookup));
        if (lookup->request.access == BY_KEY)
            cursor_start_search(&lookup->blocks);
        else
            cursor_start(&lookup->blocks, 0);
    }
    for (int64_t id;;) {
        TRY(matches_next(lookup, &id, &lookup->whole, error));
        *out = lookup->whole ? row_entry(lookup->whole) : (Entry){0};
        if (id == 0 || lookup->whole)
            return SQLITE_OK;
        TRY(cursor_get(&lookup->blocks, id, out, error));
        if (out->at.id)
            return SQLITE_OK;
    }
}

OUT_OF_LINE static int next_by_unique_value(Lookup *lookup, Entry *out, char **error) {
    const Request *request = &lookup->request;
    if (!lookup->started)
        cursor_start(&lookup->blocks, 0);
    lookup->started = true;
    do {
        const Listed *listed;
        TRY(order_next(lookup, &listed, error));
        out->at.id = 0;
        if (!listed)
            break;
        if (has_wanted_rowid(request, listed->id))
            TRY(cursor_get(&lookup->blocks, listed->id, out, error));
    } while (!out->at.id || out->at.time < request->least || out->at.time > request->greatest);
    return SQLITE_OK;
}

/* Once the last hash is done with, a listed key takes its place. */
static int take_next_key(Lookup *lookup, char **error) {
    if (!lookup->request.lists || lookup->done < lookup->hashes.count)
        return SQLITE_OK;
    const Listed *listed;
    TRY(order_next(lookup, &listed, error));
    if (!listed)
        return SQLITE_OK;
    lookup->key = listed->values;
    lookup->hashes.items[lookup->done = 0].key = record_key(lookup->table->def, lookup->key).hash;
    return SQLITE_OK;
}

/* Keys that share a hash each have their own turn. `record` starts with the entry's key. */
static bool is_out_of_turn(const Lookup *lookup, Slice record) {
    return lookup->request.lists && lookup->request.access == BY_KEY &&
           !key_equal(lookup->table->def, lookup->key, record);
}

static bool starts_next(Lookup *lookup) {
    const Request *request = &lookup->request;
    for (size_t i = 0; i < lookup->numbers.count; i++)
        lookup->numbers.items[i].unread = true;
    return request->first_id <= request->last_id && request->least <= request->greatest;
}

static int lookup_next(Lookup *lookup, Entry *out, char **error) {
    bool by_rowid = lookup->request.access == BY_ROWID;
    lookup->whole = NULL;
    out->at.id = 0;
    if (!starts_next(lookup))
        return SQLITE_OK;
    if (lookup->request.lists && lookup->request.access == BY_UNIQUE)
        return next_by_unique_value(lookup, out, error);
    if (by_rowid && lookup->rowids.count == 0)
        TRY(list_rowids(lookup, error));
    for (;; lookup->done++) {
        TRY(take_next_key(lookup, error));
        if (lookup->done == (by_rowid ? lookup->rowids.count : lookup->hashes.count))
            return SQLITE_OK;
        TRY(by_rowid ? next_by_rowid(lookup, out, error) : next_match(lookup, out, error));
        if ((lookup->started = out->at.id != 0))
            return SQLITE_OK;
    }
}

static ResultSearch window_search(const Lookup *lookup) {
    const Request *request = &lookup->request;
    return (ResultSearch){.rowids = {request->first_id, request->last_id},
                          .times = {request->least, request->greatest},
                          .backward = request->backward,
                          .by_time = request->access != BY_ROWID,
                          .by_key = request->access == BY_KEY,
                          .hash = current_hash(lookup)};
}

static int next_window(Lookup *lookup, Result *out, char **error) {
    for (bool any = starts_next(lookup); any; lookup->done++) {
        TRY(take_next_key(lookup, error));
        if (lookup->done == lookup->hashes.count)
            break;
        if (!lookup->started)
            results_seek(&lookup->results, window_search(lookup));
        TRY(results_next(&lookup->results, out, error));
        lookup->started = out->at.id != 0;
        if (out->at.id)
            break;
    }
    return SQLITE_OK;
}

static int next_result(Lookup *lookup, Result *out, char **error) {
    Entry entry;
    out->at.id = 0;
    if (table_has_windows(lookup->table))
        return next_window(lookup, out, error);
    TRY(lookup_next(lookup, &entry, error));
    if (entry.at.id == 0 || entry.body.data)
        return entry.at.id ? view_result(lookup->table->view, &entry, out, error) : SQLITE_OK;
    *out = result_of_parts(cursor_parts(&lookup->blocks));
    return out->parts->extras ? result_show_all(out, &lookup->blocks.room) : SQLITE_OK;
}

int lookup_next_result(Lookup *lookup, Result *out, char **error) {
    do
        TRY(next_result(lookup, out, error));
    while (out->at.id && (is_out_of_turn(lookup, out->shown) || !is_under_sought_key(lookup, out)));
    return SQLITE_OK;
}

FLATTEN int lookup_next_row(Lookup *lookup, Row *out, char **error) {
    ASSERT(lookup->stream && !lookup->table->view);
    const BlockCursor *blocks = &lookup->blocks;
    for (Entry entry;;) {
        TRY(lookup_next(lookup, &entry, error));
        if (lookup->whole && is_out_of_turn(lookup, row_key(lookup->whole)))
            continue;
        if (entry.at.id == 0 || lookup->whole) {
            *out = entry.at.id ? *lookup->whole : (Row){0};
            return SQLITE_OK;
        }
        if (!entry.body.data)
            *out = (Row){.at = {entry.at.time, entry.at.id},
                         .kind = packed_row_kind(&blocks->rows, cursor_row_index(blocks))};
        else if (!row_decode(&entry, out))
            return blocks_damaged(blocks->table, entry.at.id, error);
        if (lookup->versions.any || out->kind != KIND_ROW)
            TRY(versions_correct(&lookup->versions, out, error));
        if (out->at.id)
            return SQLITE_OK;
    }
}

int lookup_packed_value(Lookup *lookup, int column, Value *out, char **error) {
    BlockCursor *blocks = &lookup->blocks;
    size_t index = cursor_row_index(blocks);
    int implied = lookup->table->def->implied;
    if (column == implied) {
        *out = value_integer(packed_row_at(&blocks->rows, index).time);
        return SQLITE_OK;
    }
    size_t place = (size_t)column - (implied != NO_COLUMN && column > implied);
    int rc = packed_row_value(&blocks->rows, index, place, out);
    return unless_damaged(blocks->table, blocks->block.id, rc, error);
}

/* True for text such as '01', which equals the number 1 only where a numeric affinity applies. */
static bool equals_only_as_number(const Value *value, const Value *number) {
    Value read;
    return value->type == VALUE_TEXT && number_parse(text_trim(value_text(value)), &read) &&
           value_compare(&read, number, COLLATE_BINARY) == 0 &&
           !text_is(value_text(value), value_quote(number).text);
}

/*
** For `(k, t) IN (SELECT a, b ...)`, SQLite checks each row with a read of k that serves nothing
** else. It compares that with the value that it gave to xFilter, but forgets the affinity of a, and
** so drops the TEXT '01' where a is the INTEGER 1. That first read is therefore answered with the
** number itself. An expression's value would have been made text, so a number came from a column.
*/
int lookup_give(Lookup *lookup, int column, const Value *value, sqlite3_context *context,
                char **error) {
    for (size_t i = 0; i < lookup->numbers.count; i++) {
        SoughtNumber *sought = &lookup->numbers.items[i];
        if (sought->column != column || !sought->unread)
            continue;
        bool in_row_value = false;
        sought->unread = false;
        if (equals_only_as_number(value, &sought->number))
            TRY(sql_has_row_in(lookup->table, &in_row_value, error));
        value = in_row_value ? &sought->number : value;
    }
    value_result(context, value);
    return SQLITE_OK;
}

void lookup_shrink(Lookup *lookup) {
    listing_release(&lookup->listing);
    matches_free(&lookup->matches);
    results_close(&lookup->results);
    cursor_start(&lookup->blocks, 0); /* which lets go of the cache */
    if (lookup->blocks.block.entries.capacity > 4 * (size_t)BLOCK_BYTES ||
        lookup->hashes.capacity + lookup->rowids.capacity > LOOKUP_ROWS)
        lookup_free(lookup);
}

void lookup_free(Lookup *lookup) {
    versions_free(&lookup->versions);
    cursor_free(&lookup->blocks);
    results_close(&lookup->results);
    matches_free(&lookup->matches);
    array_free(&lookup->rowids);
    array_free(&lookup->hashes);
    array_free(&lookup->numbers);
    listing_release(&lookup->listing);
    arena_free(&lookup->bounds);
}

/* ---- Finding a view's results for the engine ------------------------------------------------- */

typedef struct {
    ResultFinder finder;
    LookupTable table;
    Lookup lookup;
} LookupFinder;

static int finder_seek(ResultFinder *finder, ResultSearch search) {
    Lookup *lookup = &((LookupFinder *)finder)->lookup;
    lookup->stream = lookup->results.view->stream;
    lookup->request = (Request){.access = search.by_key    ? BY_KEY
                                          : search.by_time ? BY_TIME
                                                           : BY_ROWID,
                                .backward = search.backward,
                                .first_id = search.rowids.first,
                                .last_id = search.rowids.last,
                                .least = search.times.first,
                                .greatest = search.times.last};
    lookup->hashes.count = 0;
    lookup_start(lookup, lookup->stream->head.applied, INT64_MIN);
    return array_push(&lookup->hashes, (Sortable){search.by_key ? search.hash : 0, NULL});
}

/* The stream may be entered for writing, which would keep the look-up out. */
static int finder_next(ResultFinder *finder, Result *out, char **error) {
    Lookup *lookup = &((LookupFinder *)finder)->lookup;
    Use use = lookup->stream->use;
    lookup->stream->use = USE_READ;
    int rc = lookup_next_result(lookup, out, error);
    lookup->stream->use = use;
    return rc == SQLITE_OK && out->at.id
               ? result_make_whole(lookup->results.view, out, &lookup->results.room)
               : rc;
}

static void finder_free(ResultFinder *finder) {
    lookup_free(&((LookupFinder *)finder)->lookup);
    sqlite3_free(finder);
}

ResultFinder *result_finder_new(View *view) {
    LookupFinder *self = sqlite3_malloc64(sizeof *self);
    if (!self)
        return NULL;
    *self = (LookupFinder){
        {finder_seek, finder_next, finder_free},
        {&view->shadow, view_question(view)->anchors, .view = view},
        {&self->table, .blocks = block_cursor(&view->results), .results = result_cursor(view)}};
    return &self->finder;
}
