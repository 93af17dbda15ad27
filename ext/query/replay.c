/*
** Computes a query's results for a stream's retained rows, or for a view's shown results, as a view
** on either would have them, with nothing stored.
**
** Rows are taken from the log a page at a time, in rowid order. Each page is gathered by key and
** replayed by the engine over the buffer. Windows depend on all the entries before them, so they
** make one page, which is computed by applying the whole log, or the entries of the keys wanted.
**
** Applying the log reads each row once, where replaying reads it twice. So a query that goes on
** through a stream has the rest of it done that way, if the results fit in the cache's budget.
*/
#include "query/query.h"

enum { MOST_PAGE_ROWS = 8 * PAGE_ROWS };

/* ---- A pinned stream ------------------------------------------------------------------------- */

int pinned_open(Pinned *pinned, Stream *stream, char **error) {
    Use outer;
    pinned->stream = stream;
    if (!stream)
        return SQLITE_OK;
    TRY(stream_enter_saved(stream, &outer, error));
    pinned->head = stream->head;
    return stream_leave(stream, outer, SQLITE_OK, error);
}

int pinned_replay(const Pinned *members, Engine *engine, const Sortables *anchors, Target target,
                  char **error) {
    const StreamDef *def = engine->question->members;
    Use outer;
    TRY(stream_enter_saved(members->stream, &outer, error));
    StreamInput rows = stream_input(pinned_clocks(members), def, members->head.sealed,
                                    head_least_time(&members->stream->head), INT64_MAX);
    rows.deleted_through = members->head.sealed;
    Pass pass = pass_start(engine, &rows.input, target, NULL, error);
    int rc = pass_end(&pass, pass_run(&pass, pass_replay, def, anchors));
    return stream_leave(members->stream, outer, rc, error);
}

/* ---- A page of rows -------------------------------------------------------------------------- */

static Entry anchor_at(const Page *page, size_t index) {
    return row_anchor(page->def, &page->rows.items[index]);
}

/* Only the first finding of an anchor reads its record. */
OUT_OF_LINE static int page_revise(Page *page, const ResultBatch *batch, size_t result) {
    Position at = batch_anchor(batch, result);
    size_t index = findings_find(page->findings, at.id);
    if (index >= page->base || rowids_get(&page->findings->rowids, index) != at.id)
        return SQLITE_OK;
    page->revised++;
    Status status = status_at(page->question, row_life(&page->question->life, at), &page->now);
    return findings_put(page->findings, index, (Entry){0}, status, batch, result);
}

FLATTEN static int page_take(void *context, const ResultBatch *batch, char **error) {
    (void)error;
    Page *page = context;
    for (size_t i = 0; i < batch->count; i++) { /* one key's findings lie scattered */
        size_t index = rows_index(page->rows.items, page->rows.count, batch_anchor(batch, i).id);
        if (index < page->rows.count)
            prefetch(findings_at(page->findings, page->base + index), page->findings->size);
    }
    for (size_t i = 0; i < batch->count; i++) {
        size_t index = rows_index(page->rows.items, page->rows.count, batch_anchor(batch, i).id);
        if (index == page->rows.count)
            TRY(page_revise(page, batch, i));
        else
            TRY(findings_put(page->findings, page->base + index,
                             page->findings->bare ? (Entry){0} : anchor_at(page, index),
                             STATUS_PENDING, batch, i));
    }
    return SQLITE_OK;
}

/* Lists in `by_key` the rows up to this rowid that are not dropped. */
static int page_gather(Page *page, int64_t last_id) {
    Sortables *rows = &page->by_key;
    rows->count = 0;
    for (size_t i = 0; i < page->rows.count && page->rows.items[i].at.id <= last_id; i++)
        if (!findings_at(page->findings, i)->made)
            TRY(array_push(rows, (Sortable){page->rows.items[i].hash, &page->rows.items[i]}));
    return sort_stable(rows->items, rows->count);
}

static int set_status(Finding *finding, const Row *row, const Present *present, char **error) {
    const Question *question = present->question;
    Status status;
    finding->status = STATUS_PAST_CUTOFF;
    if (finding->drop != DROP_NONE || is_past_cutoff(question, row))
        return SQLITE_OK;
    TRY(present_status(present, row_life(&question->life, row->at), row_record(row), true, &status,
                       error));
    finding->status = (uint8_t)result_status(finding->flags, status);
    return SQLITE_OK;
}

/* Gives every row its finding and its status, once the results have been computed. */
static FLATTEN int page_finish(Page *page, const Present *present, Engine *engine, char **error) {
    Findings *findings = page->findings;
    for (size_t i = 0; i < page->rows.count; i++) {
        size_t index = page->base + i;
        if (!findings_at(findings, index)->made)
            TRY(findings_put_none(findings, index, anchor_at(page, i), STATUS_PENDING, DROP_NONE));
        TRY(set_status(findings_at(findings, index), &page->rows.items[i], present, error));
        TRY(engine_worked(engine, 1, error));
    }
    return SQLITE_OK;
}

/* ---- Windows --------------------------------------------------------------------------------- */

/* Applies entries in which those of a hash lie together, in any order. */
static int apply_gathered(Replay *replay, Pass *pass) {
    const Rows *entries = &replay->logged;
    Sortables *by_key = &replay->page.by_key;
    Program *program = replay->engine->program;
    TRY(array_reserve(by_key, entries->count));
    by_key->count = 0;
    for (size_t next = 0, first = 0; next < entries->count; first = by_key->count) {
        uint64_t hash = entries->items[next].hash;
        for (; next < entries->count && entries->items[next].hash == hash; next++) {
            const Row *entry = &entries->items[next];
            bool admitted = true;
            if (program->plan.where)
                TRY(program_admits(program, entry, &admitted, pass->error));
            by_key->items[by_key->count] = (Sortable){(uint64_t)entry->at.id, entry};
            by_key->count += admitted && entry->at.time >= pass->members->least;
        }
        TRY(sort_stable(by_key->items + first, by_key->count - first));
    }
    return pass_run(pass, pass_update, replay->engine->question->rows, by_key);
}

/* The log, as it is applied from its start for the keys with some hashes. */
typedef struct {
    Replay *replay;
    Pass *pass;
    bool from_buffer;       /* its runs have each key's rows together, and stand in for the log */
    int64_t after, ceiling; /* how far it has come, and the greatest time up to there */
    Chunk chunk;
    Keyed room, *keyed; /* the chunk's */
} LogReplay;

static void start_entries(LogReplay *log, int64_t last) {
    input_move_to(log->pass->members,
                  &(Chunk){.after = log->after, .last = last, .ceiling = log->ceiling});
}

/* The log's last chunk is wanted again for each share of the hashes. */
static int take_chunk(LogReplay *log, int64_t last) {
    Pass *pass = log->pass;
    Chunk *chunk = &log->chunk;
    LogRange range = {log->after, last, .least_time = pass->members->least};
    if (chunk->after == log->after && chunk->last == last)
        return SQLITE_OK;
    chunk->size = 2 * (size_t)CHUNK_ROWS; /* no commit waits for it, and each key gets more */
    chunk->ceiling = log->ceiling;
    TRY(chunk_take(chunk, log->replay->own.stream, &range, pass->error));
    TRY(chunk_keyed(chunk, pass->engine->question->rows, &log->room, &log->keyed));
    chunk_finish(chunk);
    return keyed_filter(pass->engine->program, &log->room, &log->keyed, pass->error);
}

/* Applies the entries up to a rowid. */
static int apply_logged(LogReplay *log, int64_t last, HashRange hashes) {
    for (; log->after < last; log->after = log->chunk.last) {
        TRY(take_chunk(log, last));
        const Sortables *all = &log->keyed->by_key;
        size_t first = 0, end = 0;
        SKIP_WHILE(first, all->count, sorted_row(&all->items[first])->hash < hashes.first);
        SKIP_WHILE(end, all->count, sorted_row(&all->items[end])->hash <= hashes.last);
        start_entries(log, log->chunk.last);
        if (first < end)
            TRY(pass_run(log->pass, pass_update, log->pass->engine->question->rows,
                         &(Sortables){all->items + first, end - first, 0}));
        log->ceiling = log->chunk.ceiling > log->ceiling ? log->chunk.ceiling : log->ceiling;
    }
    return SQLITE_OK;
}

/* Applies the run that comes next. Whatever the buffer cannot give of it is taken from the log. */
static int apply_run(LogReplay *log, Run run, HashRange hashes) {
    Replay *replay = log->replay;
    start_entries(log, run.last_id);
    while (log->from_buffer && !run.corrections && !hashes.done) {
        int rc = buffer_read_hashes(&replay->own.stream->buffer, &run, &hashes, &replay->logged);
        log->from_buffer = rc != SQLITE_NOTFOUND;
        if (log->from_buffer)
            TRY(rc == SQLITE_OK ? apply_gathered(replay, log->pass) : rc);
    }
    if (!hashes.done)
        TRY(apply_logged(log, run.last_id, hashes));
    log->after = run.last_id;
    log->ceiling = run.greatest > log->ceiling ? run.greatest : log->ceiling;
    return SQLITE_OK;
}

static int apply_share(LogReplay *log, HashRange hashes) {
    const Pinned *own = &log->replay->own;
    const Manifest *runs = &own->stream->buffer.manifest;
    log->after = 0;
    log->ceiling = INT64_MIN;
    for (size_t i = 0;
         log->from_buffer && i < runs->count && runs->items[i].last_id <= own->head.sealed; i++)
        TRY(apply_run(log, runs->items[i], hashes));
    return apply_logged(log, own->head.sealed, hashes);
}

/* How many shares the hashes can be cut into, with no long part of the log read for each. */
static uint64_t count_shares(const Pinned *own) {
    const Manifest *runs = &own->stream->buffer.manifest;
    int64_t rows = 0;
    for (size_t i = 0; i < runs->count; rows += runs->items[i++].rows)
        if (runs->items[i].corrections || runs->items[i].last_id > own->head.sealed)
            return 1;
    int64_t enough = CHUNK_ROWS + (int64_t)runs->count * PACKED_GROUP_ROWS;
    return own->head.sealed - runs->covered > 2 * (int64_t)CHUNK_ROWS
               ? 1
               : (uint64_t)(1 + rows / enough);
}

/* A few keys at a time go through all the runs, so their strips are short-lived and at hand. */
static int apply_whole_log(LogReplay *log) {
    const Pinned *own = &log->replay->own;
    log->from_buffer = stream_def_same_key(log->pass->engine->question->rows, own->stream->def) &&
                       !own->stream->head.deleted_from;
    uint64_t width = UINT64_MAX / count_shares(own);
    for (HashRange hashes = {0};; hashes.first = hashes.last + 1) {
        bool is_last = !log->from_buffer || UINT64_MAX - hashes.first <= width;
        hashes.last = is_last ? UINT64_MAX : hashes.first + width;
        TRY(apply_share(log, hashes));
        if (is_last)
            return SQLITE_OK;
        strips_clear(log->pass->strips);
    }
}

/* Reads a scan's entries into `logged`. It gives up at more than a page may hold. */
static int read_raw(Replay *replay, Source *source, Scan scan, char **error) {
    Rows *entries = &replay->logged;
    const Row *entry = NULL;
    rows_clear(entries);
    int rc = source->seek(source, &scan, error);
    while (rc == SQLITE_OK && (rc = source->next(source, &entry, error)) == SQLITE_OK && entry &&
           entries->count < MOST_PAGE_ROWS && entries->bytes.used < LONG_TAIL_BYTES)
        rc = rows_add(entries, entry);
    source->pause(source);
    replay->gave_up |= entry != NULL;
    replay->entries_read += PACKED_GROUP_ROWS + entries->count;
    return rc;
}

/*
** Narrows a scan to the entries from the first that lies in a wanted window. The engine reads any
** earlier ones that it needs. A session, or an empty window, owes its place to other rows.
*/
static int narrow_scan(Replay *replay, Source *source, Scan *scan, char **error) {
    const Question *question = replay->engine->question;
    if (question->shape != SHAPE_GRID || question->fill)
        return SQLITE_OK;
    scan->until = saturate(replay->times.last + grid_longest(&question->grid));
    if (replay->times.first <= scan->from.time)
        return SQLITE_OK;
    Scan within = *scan;
    within.from.time = replay->times.first;
    TRY(read_raw(replay, source, within, error));
    scan->first_id = INT64_MAX;
    for (size_t i = 0; i < replay->logged.count; i++)
        scan->first_id = saturate(wide_min(scan->first_id, replay->logged.items[i].at.id));
    return SQLITE_OK;
}

static int apply_hash(Replay *replay, Pass *pass, uint64_t hash) {
    const StreamDef *def = replay->engine->question->rows;
    BufferCursor cursor = buffer_hash_cursor(&replay->own.stream->buffer, def, SECTION_ROWS, hash);
    Scan scan = {start_of(pass->members->least), INT64_MAX, false, 1,
                 replay->own.head.sealed,        true};
    cursor.deleted_through = scan.last_id;
    TRY(narrow_scan(replay, &cursor.source, &scan, pass->error));
    TRY(read_raw(replay, &cursor.source, scan, pass->error));
    if (replay->gave_up)
        return SQLITE_OK;
    pass->members->as_of = scan.first_id - 1;
    pass->members->greatest = INT64_MAX;
    pass->members->through = scan.last_id;
    return apply_gathered(replay, pass);
}

static int apply_hashes(Replay *replay, Pass *pass) {
    for (size_t i = 0; i < replay->hashes->count && !replay->gave_up; i++)
        TRY(apply_hash(replay, pass, replay->hashes->items[i].key));
    return SQLITE_OK;
}

static int fill_with_windows(Replay *replay, Findings *out, char **error) {
    Engine *engine = replay->engine;
    const Pinned *own = &replay->own;
    Present present = {.question = engine->question, .own = pinned_clocks(own)};
    WindowList list = {.def = engine->question->rows, .starts = &replay->times};
    Strips strips = {.cache = replay->cache};
    StreamInput rows =
        stream_input(present.own, list.def, 0, head_least_time(&own->stream->head), INT64_MIN);
    rows.deleted_through = own->head.sealed;
    Pass pass = pass_start(engine, &rows.input, (Target){&list, .load = window_list_lend},
                           replay->hashes ? NULL : &strips, error);
    replay->after = replay->last;
    LogReplay log = {replay, &pass,
                     .chunk = {.ceiling = INT64_MIN, .deleted_through = rows.deleted_through}};
    int rc = replay->hashes ? apply_hashes(replay, &pass) : apply_whole_log(&log);
    rc = pass_end(&pass, rc == SQLITE_OK ? window_list_fill(&list, &pass) : rc);
    if (rc == SQLITE_OK) /* the order in which keys were met depends on how their rows are stored */
        rc = engine_sort(engine, list.keys.items, list.keys.count, error);
    if (rc == SQLITE_OK)
        rc = window_list_finish(&list, engine, &present, out, error);
    strips_clear(&strips);
    window_list_free(&list);
    chunk_free(&log.chunk);
    keyed_free(&log.room);
    return rc;
}

/* ---- Going through the log ------------------------------------------------------------------- */

int replay_open(Replay *replay, Engine *engine, Stream *stream, Stream *other, StripCache *cache,
                char **error) {
    *replay = (Replay){engine, cache,
                       .page = {.question = engine->question, .def = engine->question->anchors}};
    TRY(pinned_open(&replay->own, stream, error));
    return pinned_open(&replay->other, other, error);
}

void replay_start(Replay *replay, int64_t first_id, size_t page_rows) {
    replay->after = first_id > 0 ? first_id - 1 : 0;
    replay->last = replay->own.head.last_id;
    replay->page_rows = page_rows;
    replay->hashes = NULL;
    replay->times = (Bounds){INT64_MIN, INT64_MAX};
    replay->whole = first_id == 1;
    replay->next_found = replay->found.count = 0;
}

/* A row that an UPDATE has brought under the key counts too, as does one that it has taken away. */
static int read_matches(Replay *replay, Source *source, int64_t last, char **error) {
    const Head *head = &replay->own.head;
    int64_t last_entry =
        replay->engine->question->rekeyed && head->corrections ? head->last_id : last;
    int64_t least = saturate(wide_max(replay->own.stream->head.line, replay->times.first));
    Scan scan = {start_of(least), replay->times.last, false, replay->after + 1, last_entry, true};
    TRY(source->seek(source, &scan, error));
    for (;;) {
        const Row *entry;
        TRY(source->next(source, &entry, error));
        if (!entry)
            return SQLITE_OK;
        if (row_target(entry) > replay->after && row_target(entry) <= last)
            TRY(array_push(&replay->found, (Sortable){(uint64_t)row_target(entry), NULL}));
    }
}

/* The buffer has them by time, so an interval of rowids is read whole and then sorted. */
static int find_matches(Replay *replay, char **error) {
    int64_t last = saturate(wide_min(replay->last, replay->after + MOST_PAGE_ROWS));
    replay->next_found = replay->found.count = 0;
    for (size_t i = 0; i < replay->hashes->count; i++) {
        BufferCursor cursor =
            buffer_hash_cursor(&replay->own.stream->buffer, replay->engine->question->rows,
                               SECTION_ROWS, replay->hashes->items[i].key);
        int rc = read_matches(replay, &cursor.source, last, error);
        cursor.source.pause(&cursor.source);
        TRY(rc);
    }
    replay->after = last;
    return sort_distinct(&replay->found);
}

static bool has_more_rows(const Replay *replay) {
    return replay->after < replay->last || replay->next_found < replay->found.count;
}

static int read_logged(Replay *replay, Versions *versions, char **error) {
    Stream *stream = replay->own.stream;
    rows_clear(&replay->logged);
    if (!replay->hashes) {
        LogRange range = {replay->after, replay->last, stream->head.line, replay->page_rows,
                          LONG_TAIL_BYTES};
        TRY(log_read(&stream->log, &range, &replay->logged, error));
        replay->after = range.after;
        return SQLITE_OK;
    }
    if (replay->next_found == replay->found.count)
        TRY(find_matches(replay, error));
    while (replay->logged.count < replay->page_rows && replay->next_found < replay->found.count) {
        Row row;
        TRY(versions_entry(versions, (int64_t)replay->found.items[replay->next_found++].key, &row,
                           error));
        if (row.at.id && row.at.time >= stream->head.line)
            TRY(rows_add(&replay->logged, &row));
    }
    return SQLITE_OK;
}

/*
** Gives the row the record that its result has: a result that froze stays under the key that its
** row had then, and a batch shows only once it ends. Its rowid becomes 0 if it is deleted.
*/
static int take_version(const Replay *replay, Versions *versions, Row *row, char **error) {
    const Question *question = replay->engine->question;
    Life life = row_life(&question->life, row->at);
    Row correction;
    for (int64_t last = replay->own.head.sealed;; last = correction.at.id - 1) {
        TRY(versions_correction(versions, row->at, last, &correction, error));
        if (correction.kind == KIND_DELETE)
            row->at.id = 0;
        if (correction.kind != KIND_REVISE)
            return SQLITE_OK;
        if (question->shape == SHAPE_JOIN || !is_frozen(&question->life, life, &correction.stamp)) {
            row_take_record(row, &correction);
            return SQLITE_OK;
        }
    }
}

/* A row with a NULL in the question's key is listed too. */
static int add_keyless(const Replay *replay, const Row *row, Rows *out) {
    const StreamDef *from = replay->own.stream->def, *to = replay->engine->question->rows;
    Value *values =
        allocate_zeroed(sizeof(Value) * (size_t)(from->column_count + to->column_count));
    if (!values)
        return SQLITE_NOMEM;
    Value *rekeyed = values + from->column_count;
    Bytes record = {0};
    size_t key_size;
    char *unused = NULL;
    record_decode(from, row_record(row), row->at.time, values, from->column_count);
    for (int i = 0; i < to->column_count; i++)
        rekeyed[i] =
            values[columns_find(from->columns, from->column_count, text_of(to->columns[i].name))];
    int rc = record_encode(to, rekeyed, PACK_DECIMALS, &record, &key_size, &unused);
    Row fields = {.at = row->at, .stamp = row->stamp, .key_size = (uint32_t)key_size};
    if (rc == SQLITE_OK)
        rc = rows_encode(out, &fields, bytes_slice(&record));
    array_free(&record);
    sqlite3_free(values);
    sqlite3_free(unused);
    return rc;
}

/* A row that is dropped gets its finding now, and is not computed. */
static int add_anchor(Replay *replay, const Row *row, char **error) {
    Page *page = &replay->page;
    const Question *question = replay->engine->question;
    size_t index = page->rows.count;
    bool has_key = true, admitted;
    TRY(question->rekeyed
            ? rows_add_rekeyed(&page->rows, replay->own.stream->def, question->rows, row, &has_key)
            : rows_add(&page->rows, row));
    if (!has_key)
        TRY(add_keyless(replay, row, &page->rows));
    TRY(program_admits(replay->engine->program, &page->rows.items[index], &admitted, error));
    TRY(findings_add(page->findings, row->at.id));
    if (admitted && has_key)
        return SQLITE_OK;
    return findings_put_none(page->findings, index, anchor_at(page, index), STATUS_PAST_CUTOFF,
                             admitted ? DROP_NULL_KEY : DROP_BY_WHERE);
}

static int take_anchors(Replay *replay, Versions *versions, char **error) {
    while (replay->page.rows.count == 0 && has_more_rows(replay)) {
        TRY(read_logged(replay, versions, error));
        for (size_t i = 0; i < replay->logged.count; i++) {
            Row row = replay->logged.items[i];
            if (row.kind != KIND_ROW)
                continue;
            TRY(take_version(replay, versions, &row, error));
            if (row.at.id)
                TRY(add_anchor(replay, &row, error));
        }
    }
    return SQLITE_OK;
}

/* A page pays for reading its ranges once, so it grows to match, as far as the budget allows. */
static void resize_page(Replay *replay, size_t bytes) {
    enum { BYTES_FOR_ANCHOR = 256 }; /* as it is read, listed and computed */
    size_t most = replay->cache->budget / BYTES_FOR_ANCHOR;
    most = most < PAGE_ROWS ? PAGE_ROWS : most < MOST_PAGE_ROWS ? most : MOST_PAGE_ROWS;
    size_t enough = replay->engine->rows_read > PAGE_ROWS ? replay->engine->rows_read : PAGE_ROWS;
    if (bytes > 2 * (size_t)RESULT_SPILL_BYTES)
        replay->page_rows -= replay->page_rows / 2;
    else if (replay->page_rows < enough)
        replay->page_rows *= bytes < RESULT_SPILL_BYTES / 16 ? 4 : 2;
    replay->page_rows = replay->page_rows < most ? replay->page_rows : most;
}

static int fill_page(Replay *replay, char **error) {
    Page *page = &replay->page;
    Engine *engine = replay->engine;
    Versions versions = versions_saved(replay->own.stream, replay->own.head.last_id);
    int rc = take_anchors(replay, &versions, error);
    program_pause(engine->program);
    versions_free(&versions);
    TRY(rc);
    TRY(page_gather(page, replay->own.head.sealed));
    TRY(pinned_replay(replay->other.stream ? &replay->other : &replay->own, engine, &page->by_key,
                      (Target){page, .take = page_take}, error));
    Present present = {engine->question, pinned_clocks(&replay->own),
                       .other = pinned_clocks(&replay->other)};
    resize_page(replay, page->findings->count * page->findings->size + page->findings->arena.used);
    return page_finish(page, &present, engine, error);
}

/* True if the results will fit, each row has one under its own key, and all share one clock. */
static bool can_apply_rest(const Replay *replay, const Findings *findings) {
    enum { SHARE_GIVEN = 64 }; /* a query that stops sooner would have waited for too much */
    const Head *head = &replay->own.head;
    const Question *question = replay->engine->question;
    return replay->whole && !replay->hashes && replay->last == head->sealed &&
           replay->after * SHARE_GIVEN > replay->last && question->shape == SHAPE_ROWS &&
           !question->rekeyed && !question->outputs.where.count && !head->corrections &&
           !head->restamped && !question->rows->key_lag &&
           replay->last * (Wide)(findings->size + (findings->bare ? 0 : SMALL_ENTRY_BYTES)) <=
               replay->cache->budget;
}

/* The rows that have been given already are applied too, as later ranges may hold them. */
static int apply_rest(Replay *replay, Pass *pass, const Present *present) {
    Page *page = &replay->page;
    Chunk chunk = {.ceiling = INT64_MIN};
    LogRange range = {0, replay->last, pass->members->least, 0, LONG_TAIL_BYTES};
    while (range.after < range.last) {
        chunk.after = range.after;
        range.last = range.after < replay->after ? replay->after : replay->last;
        range.max_rows = CHUNK_ROWS + chunk_size(&chunk);
        rows_clear(&page->rows);
        /* A check compares the bytes of the anchors with those that are stored. */
        TRY((replay->engine->verifies ? log_read : log_read_quickly)(
            &replay->own.stream->log, &range, &page->rows, pass->error));
        chunk.last = range.after;
        range.last = replay->last;
        TRY(rows_sort_by_hash(page->rows.items, page->rows.count, &page->by_key));
        chunk.own = (Keyed){.entries = page->rows.items, .count = page->rows.count};
        page->rows.count = chunk.last > replay->after ? page->rows.count : 0;
        page->base = page->findings->count;
        page->revised = replay->engine->rows_read = 0;
        for (size_t i = 0; i < page->rows.count; i++)
            TRY(rowids_add(&page->findings->rowids, page->rows.items[i].at.id));
        TRY(findings_extend(page->findings, page->base + page->rows.count));
        input_move_to(pass->members, &chunk);
        TRY(pass_run(pass, pass_update, page->def, &page->by_key));
        TRY(page_finish(page, present, replay->engine, pass->error));
        chunk.revised = page->revised < PAGE_ROWS ? page->revised : PAGE_ROWS;
        chunk.read = replay->engine->rows_read;
        chunk_finish(&chunk);
    }
    return SQLITE_OK;
}

static int fill_with_rest(Replay *replay, char **error) {
    const Pinned *own = &replay->own;
    Present present = {.question = replay->engine->question, .own = pinned_clocks(own)};
    Strips strips = {.cache = replay->cache};
    StreamInput rows = stream_input(present.own, present.question->rows, 0,
                                    head_least_time(&own->stream->head), INT64_MIN);
    Target target = {&replay->page, .take = page_take};
    replay->page.now = present_latest(&present);
    Pass pass = pass_start(replay->engine, &rows.input, target, &strips, error);
    int rc = pass_end(&pass, apply_rest(replay, &pass, &present));
    strips_clear(&strips);
    replay->after = replay->last;
    return rc;
}

int replay_next(Replay *replay, Findings *out, char **error) {
    Stream *stream = replay->own.stream;
    Use outer;
    rows_clear(&replay->page.rows);
    findings_clear(out, replay->engine->program->output_count);
    replay->page.findings = out;
    replay->page.base = 0;
    TRY(stream_enter_saved(stream, &outer, error));
    int rc = SQLITE_OK;
    if (has_more_rows(replay))
        rc = question_has_windows(replay->engine->question) ? fill_with_windows(replay, out, error)
             : can_apply_rest(replay, out)                  ? fill_with_rest(replay, error)
                                                            : fill_page(replay, error);
    if (rc != SQLITE_OK)
        findings_clear(out, out->output_count);
    return stream_leave(stream, outer, rc, error);
}

void replay_free(Replay *replay) {
    rows_free(&replay->logged);
    array_free(&replay->found);
    rows_free(&replay->page.rows);
    array_free(&replay->page.by_key);
}

/* ---- A view as the source -------------------------------------------------------------------- */

/*
** The source is read once, in order of rowid, and each chunk is given to the engine as changes,
** just as when a layer is filled. So all the results are computed before the first is read.
*/
typedef struct {
    ViewInput input;
    ResultCursor cursor;
    Strips strips;
    Pass pass;
    Present present;
    Findings *findings;
    WindowList windows;
} ViewReplay;

static int take_view_rows(void *context, const ResultBatch *batch, char **error) {
    (void)error;
    Findings *findings = context;
    for (size_t i = 0; i < batch->count; i++) {
        size_t index = findings_find(findings, batch_anchor(batch, i).id);
        ASSERT(index < findings->count);
        TRY(findings_put(findings, index, (Entry){0}, STATUS_OPEN, batch, i));
    }
    return SQLITE_OK;
}

static int list_noted_anchors(ViewReplay *replay) {
    const Rows *notes = &replay->input.notes;
    Findings *findings = replay->findings;
    for (const Row *row = notes->items; row < notes->items + notes->count; row++) {
        if (row_removes(row) || !engine_takes(replay->pass.engine, row->hash))
            continue;
        TRY(findings_add(findings, row->at.id));
        TRY(findings_put(findings, findings->count - 1,
                         row_anchor(replay->present.question->anchors, row), STATUS_OPEN,
                         &(ResultBatch){.count = 1, .flags = RESULT_EXPIRED}, 0));
    }
    return SQLITE_OK;
}

static int apply_view_rows(ViewReplay *replay, char **error) {
    ViewInput *input = &replay->input;
    for (bool more = true; more; view_input_clear(input)) {
        TRY(view_input_note_next(input, &replay->cursor, &more, error));
        TRY(view_input_gather(input, replay->pass.engine->program, error));
        if (!question_has_windows(input->question))
            TRY(list_noted_anchors(replay));
        TRY(pass_run(&replay->pass, pass_revise, input->question->rows, &input->by_key));
    }
    return SQLITE_OK;
}

static int set_row_statuses(ViewReplay *replay, char **error) {
    Findings *findings = replay->findings;
    for (size_t i = 0; i < findings->count; i++) {
        Finding *finding = findings_at(findings, i);
        Entry anchor = findings_anchor(findings, i);
        Life life = layer_row_life(replay->present.question, (Position){anchor.at.time, 1});
        Status status;
        TRY(view_input_touch(&replay->input, anchor.body, &life, error));
        TRY(present_status(&replay->present, life, anchor.body, true, &status, error));
        finding->status = (uint8_t)result_status(finding->flags, status);
    }
    return SQLITE_OK;
}

static int compute_on_view(ViewReplay *replay, Engine *engine, char **error) {
    bool windows = question_has_windows(engine->question);
    Target target = windows ? (Target){&replay->windows, .load = window_list_lend}
                            : (Target){replay->findings, .take = take_view_rows};
    view_input_start(&replay->input, false);
    replay->pass = pass_start(engine, &replay->input.input, target, &replay->strips, error);
    TRY(pass_end(&replay->pass, apply_view_rows(replay, error)));
    return windows ? window_list_finish(&replay->windows, engine, &replay->present,
                                        replay->findings, error)
                   : set_row_statuses(replay, error);
}

int view_replay(View *source, Engine *engine, StripCache *cache, Findings *out, char **error) {
    ViewReplay replay = {.cursor = result_cursor(source),
                         .strips.cache = cache,
                         .present = view_present(source),
                         .findings = out,
                         .windows = {.def = engine->question->rows, .source = &replay.input}};
    replay.present.question = engine->question;
    replay.present.source = source;
    out->bare = false; /* a status depends on its anchor */
    findings_clear(out, engine->program->output_count);
    int rc = view_input_open(&replay.input, source, engine->question, result_finder_new(source));
    if (rc == SQLITE_OK)
        rc = compute_on_view(&replay, engine, error);
    strips_clear(&replay.strips);
    window_list_free(&replay.windows);
    results_close(&replay.cursor);
    view_input_free(&replay.input);
    return rc;
}
