/*
** A view as a writer holds it: compiled, and with copies of the records that it stores beside its
** results. The copies and the cached strips are dropped when a stream turns out to have changed.
*/
#include "view/internal.h"

int view_writer_compile(ViewWriter *writer, Host *host, char **error) {
    if (writer->compiled)
        return SQLITE_OK;
    host_renew_feeds(host);
    int rc = program_compile(&writer->program, host, view_question(&writer->view), error);
    if (rc != SQLITE_OK) {
        program_free(&writer->program);
        return error_prefix(error, rc, writer->view.shadow.name);
    }
    writer->engine = engine_of(&writer->program);
    writer->compiled = true;
    return SQLITE_OK;
}

void layer_link(ViewWriter *layer, ViewWriter *source) {
    if (layer->layer.below)
        return;
    layer->view.layer = &layer->layer;
    layer->layer.below = source;
    layer->layer.next = source->view.above;
    source->view.above = &layer->layer;
}

void layer_discard(ViewWriter *writer) {
    if (writer->layer.input.notes.count)
        view_input_shrink(&writer->layer.input);
}

static uint64_t add_version(const Stream *stream, uint64_t hash) {
    const Head *head = &stream->head;
    int64_t parts[] = {head->applied, head->clock, head->flushed, head->revision};
    return hash_bytes((Slice){(const uint8_t *)parts, sizeof parts}, hash);
}

uint64_t streams_version(const View *view) {
    return add_version(view->stream, view->other ? add_version(view->other, 0) : 0);
}

/* No log says what has changed in a source, so a layer's strips cannot be brought up to date. */
void view_writer_notice(ViewWriter *writer, const Stream *stream, int64_t intact) {
    writer->view.results.knows_last = writer->knows_progress = writer->kept.knows_line = false;
    writer->doubts_origin |= intact == 0;
    rows_clear(&writer->kept.removed); /* left by a sweep that failed */
    if (writer->view.source &&
        (intact == 0 || writer->layer.version != streams_version(&writer->view)))
        strips_clear(&writer->strips);
    if (writer->view.source || stream != view_members(&writer->view) ||
        intact >= writer->cached_through)
        return;
    if (intact == 0)
        strips_clear(&writer->strips);
    else
        strips_undo(&writer->strips, intact);
    writer->cached_through = intact;
}

static void kept_free(KeptRows *kept) {
    sql_finalize(&kept->select);
    sql_finalize(&kept->replace);
    sql_finalize(&kept->remove);
    rows_free(&kept->stored);
    rows_free(&kept->removed);
    array_free(&kept->record);
}

static void free_room(ViewWriter *writer) {
    engine_free(&writer->engine);
    updates_free(&writer->updates);
    keyed_free(&writer->keyed);
    kept_free(&writer->kept);
    view_input_shrink(&writer->layer.input);
}

/* Each list stands for the others that grow with it, and for the bytes that it points at. */
size_t view_writer_bytes(const ViewWriter *writer) {
    enum { LISTED_BYTES = 48, COPIED_BYTES = 96 };
    size_t listed = writer->updates.fresh.capacity + writer->updates.older.capacity +
                    writer->engine.sorted.capacity;
    size_t copied = writer->engine.loaded.capacity + writer->keyed.rekeyed.capacity +
                    writer->layer.input.notes.capacity;
    return listed * LISTED_BYTES + copied * COPIED_BYTES;
}

void view_writer_shrink(ViewWriter *writer, size_t most) {
    if (view_writer_bytes(writer) > most)
        free_room(writer);
}

void view_writer_free(ViewWriter *writer) {
    strips_clear(&writer->strips);
    free_room(writer);
    program_free(&writer->program);
    array_free(&writer->last_error);
    sink_free(&writer->sink);
    view_input_free(&writer->layer.input);
    view_free(&writer->view);
}

int view_writer_refresh_origin(ViewWriter *writer, char **error) {
    View *view = &writer->view;
    if (!writer->doubts_origin)
        return SQLITE_OK;
    Origin origin = {0};
    int rc = origin_load(&origin, &view->shadow, error);
    if (rc == SQLITE_OK)
        view->origin.stream.least_time = origin.stream.least_time;
    writer->doubts_origin = rc != SQLITE_OK;
    origin_free(&origin);
    return rc;
}

int view_writer_load_progress(ViewWriter *writer, char **error) {
    if (!writer->knows_progress)
        TRY(progress_load(&writer->progress, &writer->view.shadow, error));
    writer->knows_progress = true;
    return SQLITE_OK;
}

int view_writer_save_progress(ViewWriter *writer, Progress progress, char **error) {
    TRY(progress_save(&progress, &writer->view.shadow, error));
    writer->progress = progress;
    return SQLITE_OK;
}

int view_writer_note_error(ViewWriter *writer, Slice message) {
    writer->raised = true;
    return bytes_assign(&writer->last_error, message);
}

int view_writer_counted(const ViewWriter *writer, const Chunk *chunk, int64_t *out, char **error) {
    Tally tally = {0};
    int rc =
        chunk && chunk->may_repeat ? tally_load(&tally, &writer->view.shadow, error) : SQLITE_OK;
    *out = tally.counted;
    array_free(&tally.last_error);
    return rc;
}

int view_writer_count(ViewWriter *writer, const Chunk *chunk, int64_t past_cutoff, char **error) {
    if (!writer->raised && past_cutoff == 0)
        return SQLITE_OK;
    Tally tally = {0};
    int rc = tally_load(&tally, &writer->view.shadow, error);
    if (past_cutoff && chunk->last > tally.counted) {
        tally.past_cutoff = saturate(wide_max(0, tally.past_cutoff + past_cutoff));
        tally.counted = chunk->last;
    }
    if (rc == SQLITE_OK && writer->raised)
        rc = bytes_assign(&tally.last_error, bytes_slice(&writer->last_error));
    if (rc == SQLITE_OK)
        rc = tally_save(&tally, &writer->view.shadow, error);
    array_free(&tally.last_error);
    writer->raised = false;
    return rc;
}

/* The record is written at the first late correction, so most views have none. */
#define LATE_RECORD "late_corrections"

int late_count_load(const View *view, LateCount *out, char **error) {
    Bytes record = {0};
    *out = (LateCount){0};
    int rc = config_get_if_any(&view->shadow, LATE_RECORD, &record, error);
    Reader reader = reader_of(bytes_slice(&record));
    out->count = read_count(&reader);
    out->counted = read_count(&reader);
    array_free(&record);
    return rc;
}

int late_count_add(const View *view, int64_t count, int64_t last_id, char **error) {
    LateCount stored;
    TRY(late_count_load(view, &stored, error));
    if (last_id <= stored.counted)
        return SQLITE_OK;
    uint8_t record[2 * MAX_VARINT];
    uint8_t *end =
        put_varint(put_varint(record, (uint64_t)(stored.count + count)), (uint64_t)last_id);
    return config_put(&view->shadow, LATE_RECORD, (Slice){record, (size_t)(end - record)}, error);
}
