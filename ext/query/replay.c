/* query/replay: pinned, page, window_replay, replay. */
#include "query/internal.h"

static inline size_t findings_bytes(const Findings *findings) {
    return findings->count * findings->size + findings->arena.used;
}

/* ---- Pinned ---------------------------------------------------------------------------------- */

/* A stream as a query first saw it. The query goes on seeing that, even if it feeds the stream. */

int pinned_open(Pinned *pinned, Stream *stream, char **error) {
    Use outer;
    pinned->stream = stream;
    if (!stream)
        return SQLITE_OK;
    TRY(stream_enter_saved(stream, &outer, error));
    pinned->head = stream->head;
    return stream_leave(stream, outer, SQLITE_OK, error);
}

typedef struct {
    const Pinned *members;
    Engine *engine;
    char **error;
} Replaying;

static int replay_key(void *context, Key key, Sortable *anchors, size_t count) {
    const Replaying *replaying = context;
    const Pinned *members = replaying->members;
    Clocks clocks = pinned_clocks(members);
    Stamp now = {0, members->head.sealed, members->head.flushed};
    TRY(clocks_key(&clocks, key.bytes, &now.clock, replaying->error));
    TRY(rows_sort_by_time(anchors, count));
    BufferCursor cursor =
        buffer_cursor(&members->stream->buffer, replaying->engine->question->members, key);
    return engine_replay(replaying->engine, &cursor.source, anchors, count, now,
                         members->head.sealed, replaying->error);
}

int pinned_replay(const Pinned *members, Engine *engine, const Sortables *anchors, char **error) {
    Use outer;
    TRY(stream_enter_saved(members->stream, &outer, error));
    engine->least_time = head_least_time(&members->stream->head);
    int rc = each_key(engine->question->members, anchors, replay_key,
                      &(Replaying){members, engine, error});
    return stream_leave(members->stream, outer, rc, error);
}

/* ---- Page ------------------------------------------------------------------------------------ */

/* Some of a stream's rows, on their way through the engine as the anchors of a query. */

static Entry anchor_at(const Page *page, size_t index) {
    return row_anchor(page->def, &page->rows.items[index]);
}

FLATTEN static int take_result(void *context, Position anchor, const Outcome *outcome,
                               char **error) {
    (void)error;
    Page *page = context;
    size_t index = rows_index(page->rows.items, page->rows.count, anchor.id);
    if (index == page->rows.count)
        return SQLITE_OK;
    return findings_put(page->findings, index, anchor_at(page, index), STATUS_PENDING, outcome);
}

/* Empties the page and the findings, and makes the engine give its results to them. */
static void page_start(Page *page, Findings *findings, Engine *engine) {
    rows_clear(&page->rows);
    findings_clear(findings, engine->program->output_count);
    page->findings = findings;
    page->def = engine->question->anchors;
    engine->taker = (Taker){page, take_result, NULL};
    engine->rows_read = 0;
}

/* Call after adding a row. One that is dropped is not computed. */
static int page_added(Page *page, Drop drop) {
    size_t index = page->rows.count - 1;
    TRY(findings_add(page->findings, page->rows.items[index].at.id));
    if (drop == DROP_NONE)
        return SQLITE_OK;
    return findings_put_none(page->findings, index, anchor_at(page, index), STATUS_PAST_CUTOFF,
                             drop);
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
        if (!findings_at(findings, i)->made)
            TRY(findings_put_none(findings, i, anchor_at(page, i), STATUS_PENDING, DROP_NONE));
        TRY(set_status(findings_at(findings, i), &page->rows.items[i], present, error));
        TRY(engine_worked(engine, 1, error));
    }
    return SQLITE_OK;
}

static void page_free(Page *page) {
    rows_free(&page->rows);
    array_free(&page->by_key);
}

/* ---- Window replay --------------------------------------------------------------------------- */

/* Computes the windows of a stream's retained rows, by settling its log from the start. */

typedef struct {
    Engine *engine;
    Findings *findings;
    char **error;
    Strips strips;
    WindowList list;
    Chunk chunk;
    Keyed keyed;
} WindowReplay;

static int settle_key(void *context, Key key, Sortable *entries, size_t count) {
    WindowReplay *replay = context;
    Engine *engine = replay->engine;
    const Chunk *chunk = &replay->chunk;
    const StreamDef *def = engine->question->rows;
    BufferCursor cursor = buffer_cursor(&chunk->stream->buffer, def, key);
    Job job = job_of(engine, NULL, &cursor.source, replay->error);
    Extent rows = {chunk->after, engine->least_time, chunk->ceiling};
    TRY(window_list_get(&replay->list, def, key, &job.windows));
    TRY(strips_take(&replay->strips, engine->program, key, rows, &job.strip));
    return strips_give_back(&replay->strips, job.strip, engine_update(&job, entries, count));
}

static int replay_log(WindowReplay *replay, const Pinned *own) {
    const Question *question = replay->engine->question;
    LogRange stretch = {.last = own->head.sealed, .least_time = replay->engine->least_time};
    while (stretch.after < stretch.last) {
        Keyed *keyed;
        TRY(chunk_take(&replay->chunk, own->stream, &stretch, replay->error));
        TRY(chunk_keyed(&replay->chunk, question->rows, &replay->keyed, &keyed));
        TRY(each_key(question->rows, &keyed->by_key, settle_key, replay));
        chunk_finish(&replay->chunk);
    }
    Present present = {.question = question, .own = pinned_clocks(own)};
    return window_list_finish(&replay->list, replay->engine, &present, replay->findings,
                              replay->error);
}

/* It adds them all to the findings. The stream is entered. */
static int window_replay(const Pinned *own, Engine *engine, StripCache *cache, Findings *out,
                         char **error) {
    WindowReplay replay = {engine, out, error, .strips.cache = cache, .chunk.ceiling = INT64_MIN};
    engine->least_time = head_least_time(&own->stream->head);
    int rc = replay_log(&replay, own);
    strips_clear(&replay.strips);
    window_list_free(&replay.list);
    chunk_free(&replay.chunk);
    keyed_free(&replay.keyed);
    return rc;
}

/* ---- Replay ---------------------------------------------------------------------------------- */

/* Computes results for a stream's retained rows, a page at a time and in anchor order. */

enum { MOST_PAGE_ROWS = 8 * PAGE_ROWS };

int replay_open(Replay *replay, Engine *engine, Stream *stream, Stream *other, StripCache *cache,
                char **error) {
    *replay = (Replay){.engine = engine, .cache = cache};
    TRY(pinned_open(&replay->own, stream, error));
    return pinned_open(&replay->other, other, error);
}

void replay_start(Replay *replay, int64_t first_id, size_t page_rows) {
    replay->after = first_id > 0 ? first_id - 1 : 0;
    replay->last = replay->own.head.last_id;
    replay->page_rows = page_rows;
    replay->hashes = NULL;
    replay->next_found = replay->found.count = 0;
}

/* A row that an UPDATE has brought under the key counts too, as does one that it has taken away. */
static int read_matches(Replay *replay, Source *source, int64_t last, char **error) {
    const Head *head = &replay->own.head;
    int64_t last_entry =
        replay->engine->question->rekeyed && head->corrections ? head->last_id : last;
    Scan scan = {start_of(replay->own.stream->head.line),
                 INT64_MAX,
                 false,
                 replay->after + 1,
                 last_entry,
                 true};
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

/* The buffer has them by time, so a stretch of rowids is read whole and then sorted. */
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

static bool has_more(const Replay *replay) {
    return replay->after < replay->last || replay->next_found < replay->found.count;
}

static int read_logged(Replay *replay, Versions *versions, char **error) {
    Stream *stream = replay->own.stream;
    rows_clear(&replay->logged);
    if (!replay->hashes) {
        LogRange stretch = {replay->after, replay->last, stream->head.line, replay->page_rows,
                            LONG_TAIL_BYTES};
        TRY(log_read(&stream->log, &stretch, &replay->logged, error));
        replay->after = stretch.after;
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

/* A row with a NULL in the question's key is listed too, with just the columns that show. */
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
    for (int i = 0; i < to->shown_count; i++)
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

static int add_anchor(Replay *replay, const Row *row) {
    Page *page = &replay->page;
    const Question *question = replay->engine->question;
    bool has_key = true;
    TRY(question->rekeyed
            ? rows_add_rekeyed(&page->rows, replay->own.stream->def, question->rows, row, &has_key)
            : rows_add(&page->rows, row));
    if (!has_key)
        TRY(add_keyless(replay, row, &page->rows));
    return page_added(page, has_key ? DROP_NONE : DROP_NULL_KEY);
}

static int take_anchors(Replay *replay, Versions *versions, char **error) {
    while (replay->page.rows.count == 0 && has_more(replay)) {
        TRY(read_logged(replay, versions, error));
        for (size_t i = 0; i < replay->logged.count; i++) {
            Row row = replay->logged.items[i];
            if (row.kind != KIND_ROW)
                continue;
            TRY(take_version(replay, versions, &row, error));
            if (row.at.id)
                TRY(add_anchor(replay, &row));
        }
    }
    return SQLITE_OK;
}

/* A page pays for reading its ranges once, so it grows to match, unless its results are big. */
static void resize(Replay *replay, size_t bytes) {
    size_t enough = replay->engine->rows_read > PAGE_ROWS ? replay->engine->rows_read : PAGE_ROWS;
    if (bytes > 2 * (size_t)RESULT_SPILL_BYTES)
        replay->page_rows -= replay->page_rows / 2;
    else if (replay->page_rows < enough && replay->page_rows < MOST_PAGE_ROWS)
        replay->page_rows *= bytes < RESULT_SPILL_BYTES / 16 ? 4 : 2;
}

static int fill_page(Replay *replay, char **error) {
    Page *page = &replay->page;
    Engine *engine = replay->engine;
    Versions versions = versions_saved(replay->own.stream, replay->own.head.last_id);
    int rc = take_anchors(replay, &versions, error);
    versions_free(&versions);
    TRY(rc);
    TRY(page_gather(page, replay->own.head.sealed));
    TRY(pinned_replay(replay->other.stream ? &replay->other : &replay->own, engine, &page->by_key,
                      error));
    Present present = {engine->question, pinned_clocks(&replay->own),
                       pinned_clocks(&replay->other)};
    resize(replay, findings_bytes(page->findings));
    return page_finish(page, &present, engine, error);
}

static int fill_with_windows(Replay *replay, Findings *out, char **error) {
    if (!has_more(replay))
        return SQLITE_OK;
    replay->after = replay->last;
    return window_replay(&replay->own, replay->engine, replay->cache, out, error);
}

int replay_next(Replay *replay, Findings *out, char **error) {
    Stream *stream = replay->own.stream;
    Use outer;
    page_start(&replay->page, out, replay->engine);
    TRY(stream_enter_saved(stream, &outer, error));
    int rc = question_has_windows(replay->engine->question) ? fill_with_windows(replay, out, error)
                                                            : fill_page(replay, error);
    program_pause(replay->engine->program);
    if (rc != SQLITE_OK)
        findings_clear(out, out->output_count);
    return stream_leave(stream, outer, rc, error);
}

void replay_free(Replay *replay) {
    rows_free(&replay->logged);
    array_free(&replay->found);
    page_free(&replay->page);
}
