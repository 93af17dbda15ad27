#include "view/chunk.h"

#include "base/tuning.h"
#include "engine/settle.h"

size_t chunk_size(const Chunk *chunk) {
    return chunk->size > SETTLE_ROWS ? chunk->size : SETTLE_ROWS;
}

static void take_from_tail(Chunk *chunk, const Rows *tail, Stretch *stretch) {
    size_t first = rows_find(tail->items, tail->count, stretch->after + 1);
    size_t end = rows_find(tail->items, tail->count, stretch->last + 1);
    const Row *entries = chunk->own.entries = &tail->items[first];
    chunk->own.count = end - first;
    stretch->after = stretch->last;
    if (end - first <= 2 * stretch->max_rows)
        return;
    chunk->own.count = stretch->max_rows + (entries[stretch->max_rows - 1].kind == KIND_RETRACT);
    stretch->after = entries[chunk->own.count - 1].at.id;
}

int chunk_take(Chunk *chunk, Stream *stream, Stretch *stretch, char **error) {
    const Rows *tail = &stream->buffer.tail;
    chunk->stream = stream;
    chunk->after = stretch->after;
    chunk->gathered = false;
    chunk->revised = chunk->read = 0;
    /* A few more may have come since it fell due. Left over, they would be a costly chunk. */
    stretch->max_rows = chunk_size(chunk) + UPKEEP_ROWS;
    stretch->max_bytes = LONG_TAIL_BYTES + 128 * stretch->max_rows;
    if (tail->count && stretch->after >= stream->buffer.manifest.covered &&
        stretch->least_time == INT64_MIN) {
        take_from_tail(chunk, tail, stretch);
    } else {
        rows_clear(&chunk->logged);
        if (stream->use == USE_WRITE)
            TRY(stream_save(stream, error));
        TRY(log_read(&stream->log, stretch, &chunk->logged, error));
        chunk->own.entries = chunk->logged.items;
        chunk->own.count = chunk->logged.count;
    }
    chunk->last = stretch->after;
    return SQLITE_OK;
}

/* Shuffled input, many keys and ranges too wide to cache all get bigger chunks. */
void chunk_finish(Chunk *chunk) {
    enum { MOST_READ = 3 * SETTLE_ROWS };
    chunk->size = settle_size(chunk->revised, chunk->read < MOST_READ ? chunk->read : MOST_READ);
    for (size_t i = 0; i < chunk->own.count; i++)
        if (chunk->own.entries[i].at.time > chunk->ceiling)
            chunk->ceiling = chunk->own.entries[i].at.time;
}

int chunk_keyed(Chunk *chunk, const StreamDef *def, Keyed *room, Keyed **out) {
    Keyed *own = &chunk->own;
    if (stream_def_same_key(def, chunk->stream->def)) {
        if (!chunk->gathered)
            TRY(rows_sort_by_hash(own->entries, own->count, &own->by_key));
        chunk->gathered = true;
        *out = own;
        return SQLITE_OK;
    }
    rows_clear(&room->rekeyed);
    for (size_t i = 0; i < own->count; i++)
        TRY(rows_add_rekeyed(&room->rekeyed, chunk->stream->def, def, &own->entries[i],
                             &(bool){false}));
    room->entries = room->rekeyed.items;
    room->count = room->rekeyed.count;
    *out = room;
    return rows_sort_by_hash(room->entries, room->count, &room->by_key);
}

void keyed_free(Keyed *keyed) {
    array_free(&keyed->by_key);
    rows_free(&keyed->rekeyed);
}

void chunk_shrink(Chunk *chunk) {
    chunk->may_repeat = false;
    rows_free(&chunk->logged);
    if (chunk->own.by_key.capacity > 2 * (size_t)LONG_TAIL_ROWS)
        keyed_free(&chunk->own);
    chunk->size = chunk->size < LONG_TAIL_ROWS ? chunk->size : LONG_TAIL_ROWS;
}

void chunk_free(Chunk *chunk) {
    rows_free(&chunk->logged);
    keyed_free(&chunk->own);
}

int each_key(const StreamDef *def, const Sortables *by_key, KeyVisitor visit, void *context) {
    for (size_t start = 0, count; start < by_key->count; start += count) {
        Sortable *entries = by_key->items + start;
        TRY(rows_take_key(def, entries, by_key->count - start, &count));
        TRY(visit(context, key_of(sorted_row(entries)), entries, count));
    }
    return SQLITE_OK;
}
