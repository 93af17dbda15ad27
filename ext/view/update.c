/* Brings views up to date with a stream's log, a chunk at a time. All their streams are entered. */
#include "view/internal.h"

static int key_chunk(ViewWriter *writer, Chunk *chunk, Keyed **out) {
    const Question *question = view_question(&writer->view);
    const StreamDef *def =
        chunk->stream == writer->view.stream ? question->rows : question->members;
    return chunk_keyed(chunk, def, &writer->keyed, out);
}

static int view_apply(ViewWriter *writer, Chunk *chunk, const Keyed *keyed, char **error) {
    const View *view = &writer->view;
    const StripCache *cache = writer->strips.cache;
    int64_t hits = cache->hits;
    if (view->other)
        TRY(chunk->stream == view->other ? apply_members(writer, chunk, keyed, error)
                                         : apply_anchors(writer, chunk, keyed, error));
    else if (question_has_windows(view_question(view)))
        TRY(apply_windows(writer, chunk, keyed, error));
    else
        TRY(apply_rows(writer, chunk, keyed, error));
    chunk->read += writer->engine.rows_read + (size_t)(cache->hits - hits);
    /* Results that no sink needs are removed as they come, to keep a long transaction small. */
    bool sweeps = view_question(view)->shape == SHAPE_ROWS && !view_has_sink(view) &&
                  chunk->own.count >= CHUNK_ROWS;
    return sweeps ? sweep(writer, SWEEP_SEND, error) : SQLITE_OK;
}

static int absorb(ViewWriter *writer, Chunk *chunk, LogRange *stretch, char **error) {
    Pass pass;
    Keyed *keyed;
    TRY(chunk_take(chunk, view_members(&writer->view), stretch, error));
    TRY(key_chunk(writer, chunk, &keyed));
    pass_start(&pass, writer, chunk, error);
    return pass_end(
        &pass, each_key(view_question(&writer->view)->members, &keyed->by_key, pass_absorb, &pass));
}

/* Keeps the strips in step with what other connections have settled, unless that is too much. */
static int catch_up(ViewWriter *writer, Chunk *chunk, char **error) {
    int64_t applied = view_members(&writer->view)->head.applied;
    LogRange stretch = {.after = writer->cached_through, .last = applied, INT64_MIN};
    if (stretch.after > applied || applied - stretch.after > LONG_TAIL_ROWS)
        strips_clear(&writer->strips);
    while (writer->strips.by_key.count && stretch.after < applied)
        TRY(absorb(writer, chunk, &stretch, error));
    writer->cached_through = applied;
    return SQLITE_OK;
}

static int apply_chunk(ViewWriter *writer, Chunk *chunk, char **error) {
    Keyed *keyed;
    TRY(key_chunk(writer, chunk, &keyed));
    if (chunk->stream->def->key_lag && view_has_marks(&writer->view)) {
        TRY(mark_keys_due(writer, chunk, keyed, error));
        TRY(compute_deferred(writer, error));
    }
    return view_apply(writer, chunk, keyed, error);
}

static int apply_chunks(Stream *stream, const ViewWriters *writers, Chunk *chunk, char **error) {
    Head *head = &stream->head;
    for (size_t i = 0; i < writers->count; i++) {
        TRY(view_writer_refresh_origin(writers->items[i], error));
        TRY(catch_up(writers->items[i], chunk, error));
        TRY(compute_deferred(writers->items[i], error));
    }
    LogRange stretch = {.after = head->applied, .last = head->sealed, .least_time = INT64_MIN};
    chunk->ceiling = head->ceiling;
    while (head->applied < head->sealed) {
        if (writers->count)
            TRY(chunk_take(chunk, stream, &stretch, error));
        for (size_t i = 0; i < writers->count; i++)
            TRY(apply_chunk(writers->items[i], chunk, error));
        if (writers->count)
            chunk_finish(chunk);
        head->applied = writers->count ? chunk->last : head->sealed;
        head->ceiling = writers->count ? chunk->ceiling : head->greatest;
        stream_touch(stream);
    }
    return SQLITE_OK;
}

int views_update(Stream *stream, const ViewWriters *writers, Chunk *chunk, char **error) {
    int rc = apply_chunks(stream, writers, chunk, error);
    chunk->may_repeat |= rc != SQLITE_OK;
    return rc;
}

static int backfill(ViewWriter *writer, Chunk *chunk, char **error) {
    const View *view = &writer->view;
    LogRange stretch = {.last = view->stream->head.applied,
                        .least_time = view->origin.stream.least_time};
    while (stretch.after < stretch.last) {
        Keyed *keyed;
        TRY(chunk_take(chunk, view->stream, &stretch, error));
        TRY(key_chunk(writer, chunk, &keyed));
        TRY(view_apply(writer, chunk, keyed, error));
        chunk_finish(chunk);
    }
    return sweep(writer, SWEEP_QUIETLY, error);
}

int view_backfill(ViewWriter *writer, char **error) {
    Chunk chunk = {.ceiling = INT64_MIN};
    int rc = backfill(writer, &chunk, error);
    chunk_free(&chunk);
    return rc;
}
