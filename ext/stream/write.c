/*
** What changes a stream: INSERT, UPDATE and DELETE, the moves of its clock, and expiry. A write is
** checked whole before anything changes, because SQLite opens no savepoint for a statement that
** writes one row.
**
** A row that is accepted becomes an entry in the tail, in memory. One that is dropped goes to the
** table of dropped rows. A DELETE is one more entry, and an UPDATE is two, which retract the old
** values and give the new ones. The commit erases a deleted row, once the views have seen it go.
**
** The clock moves at the end of a batch, or by an advance, and draws the expiry line after it. Rows
** behind the line count as gone at once, and their space is freed later, a run at a time.
*/
#include "stream/stream.h"

/* ---- The stream's clock ---------------------------------------------------------------------- */

/* The wall clock in the stream's steps. It is read again only if that could pass `enough`. */
static int64_t wall_time(Stream *stream, Wide enough) {
    if (enough > stream->wall) {
        int64_t step = time_scale_step(&stream->def->scale);
        stream->wall = step ? os_wall_nanos() / step : INT64_MAX;
    }
    return stream->wall;
}

/* A row from the future moves the clock, but must not make the others expire. */
OUT_OF_LINE void stream_move_line(Stream *stream) {
    Head *head = &stream->head;
    Wide now = head->clock;
    if (!is_unbounded(stream->settings.max_future))
        now = wide_min(now, wall_time(stream, now));
    head->line = saturate(wide_max(head->line, now - stream->settings.retention));
}

void stream_end_batch(Stream *stream) {
    if (stream->head.sealed == stream->head.last_id)
        return;
    head_end_batch(&stream->head);
    if (!is_unbounded(stream->settings.retention))
        stream_move_line(stream);
    stream_touch(stream);
}

/* A local time on a stream with no zone is read as UTC, so east of Greenwich it is hours ahead. */
OUT_OF_LINE static int check_far_future(Stream *stream, int64_t time, const Value *given,
                                        char **error) {
    enum { DAY = 86400 };
    const StreamDef *def = stream->def;
    Wide limit = stream->settings.max_future;
    if (stream->settings.allows_local && time_scale_guesses_zone(&def->scale, given))
        limit = (Wide)DAY * time_scale_second(&def->scale);
    if (time - limit <= stream->wall)
        return SQLITE_OK;
    return fail(error, SQLITE_CONSTRAINT,
                "%s.%s: %s is further ahead of the wall clock than max_future = %s",
                stream_name(stream), def->columns[def->time].name, value_quote(given).text,
                time_scale_describe(&def->scale, limit).text);
}

int stream_check_future(Stream *stream, int64_t time, const Value *given, char **error) {
    Wide earliest_wall = time - stream->settings.max_future;
    return earliest_wall <= wall_time(stream, earliest_wall)
               ? SQLITE_OK
               : check_far_future(stream, time, given, error);
}

int stream_advance(Stream *stream, sqlite3_value *given, char **error) {
    Head *head = &stream->head;
    Value value;
    int64_t time;
    TRY(admit_time(stream->def, stream_name(stream), given, &value, &time, error));
    TRY(stream_check_future(stream, time, &value, error));
    stream_end_batch(stream);
    head->has_clock = true;
    head->clock = time > head->clock ? time : head->clock;
    stream_move_line(stream);
    stream_touch(stream);
    return SQLITE_OK;
}

int stream_flush(Stream *stream, char **error) {
    Head *head = &stream->head;
    stream_end_batch(stream);
    if (head->flushed && (head->flushed != head->last_id || head->flush_clock != head->clock))
        TRY(log_add_flush(&stream->log, (Flush){head->flushed, head->flush_clock}, error));
    head->flushed = head->last_id;
    head->flush_clock = head->clock;
    stream_touch(stream);
    return SQLITE_OK;
}

/* ---- Adding entries -------------------------------------------------------------------------- */

/* Each of these uses up rowids, and ends no batch. */

/* Adds the stream's candidate, which has been accepted. */
static int append_row(Stream *stream, const Verdict *verdict) {
    ASSERT(verdict->drop == DROP_NONE);
    const Candidate *candidate = &stream->candidate;
    Row row = gate_stamp(stream_gate(stream), candidate, verdict);
    TRY(rows_encode(&stream->buffer.tail, &row, bytes_slice(&candidate->record)));
    gate_count(stream_gate(stream), candidate, verdict);
    stream_touch(stream);
    return SQLITE_OK;
}

int stream_trim_dropped(Stream *stream, char **error) {
    int64_t excess = stream->head.kept_drops - stream->settings.keep_dropped;
    if (excess <= 0)
        return SQLITE_OK;
    TRY(log_trim_dropped(&stream->log, excess, error));
    stream->head.kept_drops -= excess;
    return SQLITE_OK;
}

/* Records these values, which are in stored order, as dropped. */
static OUT_OF_LINE int append_dropped(Stream *stream, const Value *values, Drop reason,
                                      int64_t clock, char **error) {
    Head *head = &stream->head;
    Dropped dropped = {head->last_id + 1, reason, head->has_clock, clock, {0}};
    if (stream->settings.keep_dropped > 0) {
        Arena arena = {0};
        dropped.values = values_encode(values, (size_t)stream->def->column_count, &arena);
        int rc =
            dropped.values.data ? log_add_dropped(&stream->log, &dropped, error) : SQLITE_NOMEM;
        arena_free(&arena);
        TRY(rc);
        head->kept_drops++;
    }
    head->dropped[reason]++;
    head->last_id++;
    stream_touch(stream);
    return stream_trim_dropped(stream, error);
}

/*
** Deletes a retained row, or revises it to the candidate's record. The entries are added all or
** none, and the index of corrections names the last. `row` is a copy, as the tail may move.
*/
static int append_correction(Stream *stream, Row row, EntryKind kind, char **error) {
    bool revises = kind == KIND_REVISE;
    const Candidate *candidate = &stream->candidate;
    Head *head = &stream->head;
    Rows *tail = &stream->buffer.tail;
    size_t first = tail->count;
    Row entry = {.at = {row.at.time, head->last_id + 1},
                 .stamp = {0, head->sealed, head->flushed},
                 .hash = row.hash,
                 .key_size = row.key_size,
                 .kind = revises ? KIND_RETRACT : KIND_DELETE};
    TRY(clocks_read(&stream->clocks, stream->def, &stream->buffer, head, row_record(&row),
                    &entry.stamp.clock, error));
    int rc = rows_encode_entry(tail, &entry, row.at.id, row_record(&row));
    entry.at.id += revises;
    entry.kind = KIND_REVISE;
    if (rc == SQLITE_OK && revises)
        rc = rows_encode_entry(tail, &entry, row.at.id, bytes_slice(&candidate->record));
    if (rc == SQLITE_OK)
        rc = corrections_add(&stream->log.corrections,
                             (Correction){row.at.id, entry.at.id, .time = row.at.time}, error);
    if (rc != SQLITE_OK) {
        tail->count = first;
        return rc;
    }
    if (!revises && !head->deleted_from)
        head->deleted_from = entry.at.id;
    head->corrections += 1 + revises;
    head->last_id = entry.at.id;
    stream_touch(stream);
    return SQLITE_OK;
}

/* ---- INSERT, UPDATE and DELETE --------------------------------------------------------------- */

bool stream_tail_is_full(const Stream *stream) {
    const Rows *tail = &stream->buffer.tail;
    return tail->count >= LONG_TAIL_ROWS || tail->bytes.used >= LONG_TAIL_BYTES;
}

static int make_run_if_full(Stream *stream, char **error) {
    return stream_tail_is_full(stream) ? stream_make_run(stream, false, error) : SQLITE_OK;
}

/* With batch = row, each write is a batch of its own. */
static int end_write(Stream *stream, int rc) {
    if (!stream->def->batched)
        stream_end_batch(stream);
    return rc;
}

/* For a write, which sees every entry. It needs no versions_free(). */
static Versions versions_kept(Stream *stream, CursorUse purpose) {
    Versions versions = versions_entered(stream, stream->head.last_id);
    versions.kept = stream->kept[purpose];
    return versions;
}

/*
** Says whether a rowid is that of a retained row with this unique value, which no revision changes.
** The index has only hashes, so the value itself is read from the tail or the log.
*/
static int is_row_with(Stream *stream, int64_t id, bool indexed, const Value *values, bool *out,
                       char **error) {
    Versions versions = versions_kept(stream, KEPT_FOR_SEARCH);
    Row row;
    TRY(versions_entry(&versions, id, &row, error));
    if (row.at.id == 0 && indexed)
        return shadow_damaged(&stream->log.shadow, "rows are missing from its log", error);
    *out = row.at.id && row.kind == KIND_ROW && row.at.time >= stream->head.line &&
           record_has_unique(stream->def, row_record(&row), row.at.time, values);
    if (*out)
        TRY(versions_correct(&versions, &row, error));
    *out &= row.at.id != 0;
    return SQLITE_OK;
}

static int row_has_unique(void *stream, int64_t id, const Value *values, bool *out, char **error) {
    return is_row_with(stream, id, true, values, out, error);
}

/*
** A statement that changes many rows mostly takes them in the order in which they came, so the row
** after the last is tried first. With no block in hand, a wrong guess would cost too much.
*/
OUT_OF_LINE int stream_find_unique(Stream *stream, const Value *values, int64_t *id, char **error) {
    bool is_next = false;
    *id = 0;
    if (!unique_present(stream->def, values))
        return SQLITE_OK;
    if (stream->last_found && stream->kept[KEPT_FOR_SEARCH][0].placed)
        TRY(is_row_with(stream, stream->last_found + 1, false, values, &is_next, error));
    if (!is_next)
        TRY(buffer_find_unique(&stream->buffer, values, stream->head.line, row_has_unique, stream,
                               id, error));
    *id = stream->last_found = is_next ? stream->last_found + 1 : *id;
    return SQLITE_OK;
}

/* The statement stays on its row, whose value the candidate may point into, until it is reset. */
OUT_OF_LINE static int read_with_default(Stream *stream, sqlite3_value **values, char **error) {
    const Column *column = &stream->def->columns[stream->def->time];
    sqlite3_value *with_default[MAX_COLUMNS];
    bool row;
    if (!stream->default_time)
        TRY(constant_prepare(stream->host, column->fallback, &stream->default_time, error));
    TRY(sql_step(stream->default_time, &row, error));
    memcpy(with_default, values, sizeof(sqlite3_value *) * (size_t)stream->def->column_count);
    with_default[column->position] = sqlite3_column_value(stream->default_time, 0);
    return candidate_read(&stream->candidate, with_default, stream->head.last_id == 0, error);
}

/* The position of the first row that a raw scan meets, or of its newest. Its rowid is 0 if none. */
static int find_logged_row(Source *rows, Scan scan, bool newest, Position *out, char **error) {
    *out = (Position){NO_CLOCK, 0};
    TRY(rows->seek(rows, &scan, error));
    for (const Row *row; newest || out->id == 0;) {
        TRY(rows->next(rows, &row, error));
        if (!row)
            break;
        if (row->kind == KIND_ROW && row->at.id > out->id)
            *out = row->at;
    }
    return SQLITE_OK;
}

/* The key's previous row is searched for only where its latest one leaves the choice open. */
static int infer_from_rows(Candidate *candidate, Source *rows, int64_t last_id, char **error) {
    const Repeat *repeat = &candidate->repeat;
    int64_t stretch_end = repeat->change + (repeat->later - repeat->earlier) - 1;
    Scan backward = {TOP, INT64_MIN, true, 1, last_id, true};
    Scan second_hour = {start_of(repeat->change), stretch_end, false, 1, last_id, true};
    Position previous, went_back = {0};
    TRY(find_logged_row(rows, backward, false, &previous, error));
    if (previous.time >= repeat->change)
        TRY(find_logged_row(rows, second_hour, false, &went_back, error));
    backward.first_id = previous.id;
    if (previous.time >= repeat->earlier && !went_back.id)
        TRY(find_logged_row(rows, backward, true, &previous, error));
    candidate_infer_time(candidate, previous.time, went_back.id != 0);
    return SQLITE_OK;
}

OUT_OF_LINE static int infer_repeated_time(Stream *stream, char **error) {
    Candidate *candidate = &stream->candidate;
    Key key = {key_hash(stream->def, candidate->values),
               {candidate->record.items, candidate->key_size}};
    BufferCursor cursor = buffer_cursor(&stream->buffer, stream->def, key);
    int rc = infer_from_rows(candidate, &cursor.source, stream->head.last_id, error);
    cursor.source.pause(&cursor.source);
    return rc;
}

/* Reads and encodes the candidate. Follow with end_reading(). */
static int read_candidate(Stream *stream, sqlite3_value **values, char **error) {
    Candidate *candidate = &stream->candidate;
    const Column *time = &stream->def->columns[stream->def->time];
    candidate->table = stream_name(stream);
    TRY(time->fallback.count && column_reads_null(time, values[time->position])
            ? read_with_default(stream, values, error)
            : candidate_read(candidate, values, stream->head.last_id == 0, error));
    TRY(error_prefix(error, candidate_encode(candidate, error), stream_name(stream)));
    return candidate->repeats ? infer_repeated_time(stream, error) : SQLITE_OK;
}

static int end_reading(Stream *stream, int rc) {
    if (stream->default_time)
        sqlite3_reset(stream->default_time);
    return rc;
}

static int check_candidate_time(Stream *stream, char **error) {
    const Candidate *candidate = &stream->candidate;
    return stream_check_future(stream, candidate->time, candidate_given_time(candidate), error);
}

OUT_OF_LINE static int refuse_drop(const Stream *stream, const Verdict *verdict,
                                   const char *because, char **error) {
    static const char *const WHY[DROP_COUNT] = {
        [DROP_NULL_KEY] = "cannot be a key",
        [DROP_NULL_VALUE] = "is not allowed by require",
        [DROP_DUPLICATE] = "is in the stream already",
        [DROP_LATE] = "is further behind the clock than grace",
        [DROP_EXPIRED] = "is further behind the clock than retention",
    };
    return fail(error, SQLITE_CONSTRAINT, "%s.%s: %s %s (%s, %s)", stream_name(stream),
                stream->def->columns[verdict->column].name,
                value_quote(&stream->candidate.values[verdict->column]).text, WHY[verdict->drop],
                drop_name(verdict->drop), because);
}

/* `original` is a row that has the candidate's unique value and is going to stay, or 0. */
static int judge_candidate(Stream *stream, int64_t original, Verdict *verdict, char **error) {
    TRY(gate_judge(stream_gate(stream), &stream->candidate, verdict, error));
    if (original && verdict->drop != DROP_NULL_KEY && verdict->drop != DROP_NULL_VALUE) {
        verdict->drop = DROP_DUPLICATE;
        verdict->column = stream->def->unique[0];
    }
    return SQLITE_OK;
}

static int delete_row(Stream *stream, int64_t id, char **error) {
    Versions versions = versions_kept(stream, KEPT_FOR_CHANGE);
    Row row;
    TRY(versions_row(&versions, id, &row, error));
    return row.at.id && row.at.time >= stream->head.line
               ? append_correction(stream, row, KIND_DELETE, error)
               : SQLITE_OK;
}

/* The candidate has another key, time or unique value, so it takes the row's place as a new one. */
static int move_row(Stream *stream, const Row *row, Conflict conflict, int64_t *id, char **error) {
    Verdict verdict;
    int64_t other;
    TRY(check_candidate_time(stream, error));
    TRY(stream_find_unique(stream, stream->candidate.values, &other, error));
    other = other == row->at.id ? 0 : other;
    TRY(judge_candidate(stream, conflict == CONFLICT_REPLACE ? 0 : other, &verdict, error));
    if (verdict.drop != DROP_NONE)
        return refuse_drop(stream, &verdict, "in an update", error);
    /* With `batch = row`, each of these writes is a batch, so a session may close between them. */
    TRY(end_write(stream, append_correction(stream, *row, KIND_DELETE, error)));
    TRY(end_write(stream, delete_row(stream, other, error)));
    /* Deleting may have read other keys' clocks, and so have dropped this one's from memory. */
    TRY(judge_candidate(stream, 0, &verdict, error));
    *id = stream->head.last_id + 1;
    return append_row(stream, &verdict);
}

/* True if a row of a followed table differs in what views show only by how its time is written. */
static bool is_respelled(const Candidate *candidate, const Row *row) {
    const StreamDef *def = candidate->def;
    Value old[MAX_COLUMNS];
    bool same =
        def->source && record_decode(def, row_record(row), row->at.time, old, def->shown_count);
    for (int i = 0; same && i < def->shown_count; i++) {
        bool is_time =
            i >= def->key_count && (i == def->time || (def->split_time && i == def->clock));
        same = is_time || (old[i].type == candidate->values[i].type &&
                           value_compare(&old[i], &candidate->values[i], COLLATE_BINARY) == 0);
    }
    return same;
}

/* The row keeps its rowid only if its key, its time and its unique value stay the same. */
static int revise_row(Stream *stream, const Row *row, Conflict conflict, int64_t *id,
                      char **error) {
    Candidate *candidate = &stream->candidate;
    Slice old = row_record(row), new = bytes_slice(&candidate->record);
    const Repeat *repeat = &candidate->repeat;
    if (candidate->repeats && (row->at.time == repeat->earlier || row->at.time == repeat->later))
        candidate->time = row->at.time;
    if (candidate->time != row->at.time ||
        (!slice_equal(record_shown(stream->def, old), record_shown(stream->def, new)) &&
         !is_respelled(candidate, row)))
        return move_row(stream, row, conflict, id, error);
    Verdict verdict = {0};
    verdict.drop = candidate_nulls(candidate, &verdict.column);
    if (verdict.drop != DROP_NONE)
        return refuse_drop(stream, &verdict, "in an update", error);
    return record_same(old, new) ? SQLITE_OK : append_correction(stream, *row, KIND_REVISE, error);
}

/* Gives the row the candidate's values. *id follows the row, if it gets another rowid. */
OUT_OF_LINE static int update_row(Stream *stream, int64_t *id, Conflict conflict, char **error) {
    Versions versions = versions_kept(stream, KEPT_FOR_CHANGE);
    Row row;
    TRY(versions_row(&versions, *id, &row, error));
    return row.at.id && row.at.time >= stream->head.line
               ? revise_row(stream, &row, conflict, id, error)
               : SQLITE_OK;
}

/* A row that was too big may not have been read whole. What is big in it is recorded as NULL. */
static int keep_small_values(Stream *stream, sqlite3_value **values) {
    enum { MOST_BYTES = MAX_ROW_BYTES / MAX_COLUMNS };
    for (int position = 0; position < stream->def->column_count; position++) {
        Value *value = &stream->candidate.values[stream->def->declared[position]];
        int type = sqlite3_value_type(values[position]);
        *value = (Value){0};
        if ((type != SQLITE_TEXT && type != SQLITE_BLOB) ||
            sqlite3_value_bytes(values[position]) <= MOST_BYTES)
            TRY(value_from_sqlite(values[position], value));
    }
    return SQLITE_OK;
}

/* Records the candidate as invalid. `rc` is how reading it failed. */
OUT_OF_LINE static int drop_bad_row(Stream *stream, sqlite3_value **values, int rc, Inserted *out,
                                    char **error) {
    size_t size = 0;
    for (int i = 0; rc != SQLITE_TOOBIG && i < stream->def->column_count; i++)
        size += stream->candidate.values[i].size;
    error_clear(error);
    if (rc == SQLITE_TOOBIG || size > MAX_ROW_BYTES)
        TRY(keep_small_values(stream, values));
    out->ignored = true;
    return append_dropped(stream, stream->candidate.values, DROP_INVALID, stream->head.clock,
                          error);
}

static int insert_row(Stream *stream, sqlite3_value **values, Conflict conflict, Inserted *out,
                      char **error) {
    int rc = read_candidate(stream, values, error);
    if (rc == SQLITE_OK)
        rc = check_candidate_time(stream, error);
    if (rc == SQLITE_CONSTRAINT && stream->candidate.blank) {
        error_clear(error);
        *out = (Inserted){.ignored = conflict == CONFLICT_IGNORE};
        return SQLITE_OK;
    }
    if (is_bad_row(rc) && conflict == CONFLICT_IGNORE)
        return drop_bad_row(stream, values, rc, out, error);
    TRY(rc);
    int64_t original = 0;
    if (stream->def->unique_count && !stream->candidate.is_new)
        TRY(stream_find_unique(stream, stream->candidate.values, &original, error));
    if (original && conflict == CONFLICT_REPLACE) {
        out->rowid = original;
        return update_row(stream, &out->rowid, conflict, error);
    }
    Verdict verdict;
    TRY(judge_candidate(stream, original, &verdict, error));
    if (verdict.drop == DROP_NONE)
        return append_row(stream, &verdict);
    if (stream->settings.refuse_drops && conflict != CONFLICT_IGNORE)
        return refuse_drop(stream, &verdict, "with on_drop = error", error);
    out->ignored = stream->settings.refuse_drops;
    out->rowid = verdict.drop == DROP_DUPLICATE ? original : out->rowid;
    return append_dropped(stream, stream->candidate.values, verdict.drop,
                          verdict.drop == DROP_LATE ? verdict.clock : stream->head.clock, error);
}

FLATTEN int stream_insert(Stream *stream, sqlite3_value **values, Conflict conflict, Inserted *out,
                          char **error) {
    TRY(make_run_if_full(stream, error));
    *out = (Inserted){.rowid = stream->head.last_id + 1};
    int rc = insert_row(stream, values, conflict, out, error);
    return end_write(stream, end_reading(stream, rc));
}

int stream_drop_invalid(Stream *stream, sqlite3_value **values, char **error) {
    int rc = read_candidate(stream, values, error);
    if (rc == SQLITE_OK || is_bad_row(rc))
        rc = drop_bad_row(stream, values, rc, &(Inserted){0}, error);
    return end_write(stream, end_reading(stream, rc));
}

int stream_update(Stream *stream, int64_t id, sqlite3_value **values, Conflict conflict,
                  char **error) {
    TRY(make_run_if_full(stream, error));
    int rc = read_candidate(stream, values, error);
    if (rc == SQLITE_OK)
        rc = update_row(stream, &id, conflict, error);
    return end_write(stream, end_reading(stream, rc));
}

int stream_delete(Stream *stream, int64_t id, char **error) {
    TRY(make_run_if_full(stream, error));
    return end_write(stream, delete_row(stream, id, error));
}

/* ---- Expiry ---------------------------------------------------------------------------------- */

static int is_retained(void *head, Entry *entry, bool *keep) {
    *keep = entry->at.time >= ((const Head *)head)->line;
    return SQLITE_OK;
}

/* A run is rewritten when half of its span of time has expired, so each row is moved few times. */
static bool is_half_expired(const Run *run, int64_t line) {
    return 2 * (Wide)line > (Wide)run->least + run->greatest;
}

bool retention_is_due(const Stream *stream) {
    const Manifest *manifest = &stream->buffer.manifest;
    for (size_t i = 0; i < manifest->count; i++)
        if (is_half_expired(&manifest->items[i], stream->head.line))
            return true;
    return false;
}

int retention_expire(Stream *stream, char **error) {
    Buffer *buffer = &stream->buffer;
    int64_t line = stream->head.line;
    ASSERT(stream->head.applied == stream->head.last_id);
    stream->purged = head_least_time(&stream->head);
    for (size_t i = buffer->manifest.count; i-- > 0;) {
        const Run *run = &buffer->manifest.items[i];
        if (!is_half_expired(run, line))
            continue;
        TRY(stream_revise(stream, error));
        if (stream->head.corrections) /* a tombstone may lie between two runs */
            TRY(corrections_erase(&stream->log.corrections, i ? run[-1].last_id + 1 : 1,
                                  run->last_id, line - 1, error));
        if (stream->head.flushed && i == 0) /* those that came before every entry */
            TRY(log_erase_flushes(&stream->log, (Flush){0, INT64_MIN},
                                  (Flush){run->first_id, INT64_MIN}, error));
        TRY(run->greatest < line ? buffer_drop_run(buffer, i, error)
                                 : buffer_purge(buffer, i, is_retained, &stream->head, error));
    }
    return SQLITE_OK;
}

static int count_run(BlockCursor *cursor, const Run *run, int64_t line, int64_t *count,
                     char **error) {
    for (cursor_start(cursor, run->first_id);;) {
        Entry entry;
        TRY(cursor_next(cursor, run->last_id, &entry, error));
        if (entry.at.id == 0)
            return SQLITE_OK;
        *count += entry.at.time >= line;
    }
}

int retention_count(Stream *stream, int64_t *out, char **error) {
    const Buffer *buffer = &stream->buffer;
    int64_t line = stream->head.line;
    BlockCursor cursor = block_cursor(&stream->log.rows);
    int rc = SQLITE_OK;
    *out = 0;
    for (size_t i = 0; i < buffer->manifest.count && rc == SQLITE_OK; i++) {
        const Run *run = &buffer->manifest.items[i];
        if (run->least >= line)
            *out += run->rows;
        else if (run->greatest >= line)
            rc = count_run(&cursor, run, line, out, error);
    }
    cursor_free(&cursor);
    for (size_t i = 0; i < buffer->tail.count; i++)
        *out += buffer->tail.items[i].at.time >= line;
    /* An UPDATE is two entries that are no rows. A DELETE is one, and takes a row away. */
    int64_t corrections = 0;
    if (rc == SQLITE_OK && stream->head.corrections)
        rc = corrections_count(&stream->log.corrections, line, &corrections, error);
    *out -= 2 * corrections;
    return rc;
}
