/*
** A stream as the engine reads it. New entries come in chunks, from the tail in memory or from the
** log, and are gathered by key. Earlier rows come from the buffer, through a StreamInput.
*/
#include "view/internal.h"

size_t chunk_size(const Chunk *chunk) {
    return chunk->size > CHUNK_ROWS ? chunk->size : CHUNK_ROWS;
}

static void take_from_tail(Chunk *chunk, const Rows *tail, LogRange *range) {
    size_t first = rows_find(tail->items, tail->count, range->after + 1);
    size_t end = rows_find(tail->items, tail->count, range->last + 1);
    const Row *entries = chunk->own.entries = &tail->items[first];
    chunk->own.count = end - first;
    range->after = range->last;
    if (end - first <= 2 * range->max_rows)
        return;
    chunk->own.count = range->max_rows + (entries[range->max_rows - 1].kind == KIND_RETRACT);
    range->after = entries[chunk->own.count - 1].at.id;
}

static size_t keep_until(Rows *entries, int64_t latest) {
    size_t kept = 0;
    for (size_t i = 0; i < entries->count; i++)
        if (entries->items[i].at.time <= latest)
            entries->items[kept++] = entries->items[i];
    return kept;
}

int chunk_take(Chunk *chunk, Stream *stream, LogRange *range, char **error) {
    const Rows *tail = &stream->buffer.tail;
    bool hides = chunk->deleted_through && stream->head.deleted_from;
    chunk->stream = stream;
    chunk->after = range->after;
    chunk->gathered = false;
    chunk->revised = chunk->read = 0;
    /* A few more may have come since it fell due. Left over, they would be a costly chunk. */
    range->max_rows = chunk_size(chunk) + UPKEEP_ROWS;
    range->max_bytes = LONG_TAIL_BYTES + 128 * range->max_rows;
    if (tail->count && range->after >= stream->buffer.manifest.covered &&
        range->least_time == INT64_MIN && !hides && !chunk->latest) {
        take_from_tail(chunk, tail, range);
    } else {
        rows_clear(&chunk->logged);
        if (stream->use == USE_WRITE)
            TRY(stream_save(stream, error));
        TRY(log_read(&stream->log, range, &chunk->logged, error));
        if (hides)
            TRY(buffer_hide_deleted(&stream->buffer, chunk->deleted_through, &chunk->logged,
                                    error));
        chunk->own.entries = chunk->logged.items;
        chunk->own.count =
            chunk->latest ? keep_until(&chunk->logged, *chunk->latest) : chunk->logged.count;
    }
    chunk->last = range->after;
    return SQLITE_OK;
}

/*
** Shuffled input, many keys and ranges too wide to cache all get bigger chunks. But an updated
** row's own result is revised whatever their size.
*/
void chunk_finish(Chunk *chunk) {
    enum { MOST_READ = 3 * CHUNK_ROWS };
    size_t revised = chunk->revised;
    for (size_t i = 0; i < chunk->own.count; i++) {
        const Row *entry = &chunk->own.entries[i];
        revised -= revised > 0 && entry->kind == KIND_REVISE;
        if (entry->at.time > chunk->ceiling)
            chunk->ceiling = entry->at.time;
    }
    chunk->size = next_chunk_size(revised, chunk->read < MOST_READ ? chunk->read : MOST_READ);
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

/* The entries stay where they are up to the first that is left out, so often none is copied. */
static int copy_admitted(Program *program, const Keyed *from, Rows *out, size_t *kept,
                         char **error) {
    for (size_t i = 0; i < from->count; i++) {
        bool admitted;
        TRY(program_admits(program, &from->entries[i], &admitted, error));
        if (!admitted && *kept == i && from->entries != out->items) {
            TRY(array_reserve(out, from->count));
            memcpy(out->items, from->entries, i * sizeof(Row));
        }
        if (admitted && *kept < i)
            out->items[*kept] = from->entries[i];
        *kept += admitted;
    }
    return SQLITE_OK;
}

int keyed_filter(Program *program, Keyed *room, Keyed **keyed, char **error) {
    size_t kept = 0;
    if (!program->plan.where)
        return SQLITE_OK;
    int rc = copy_admitted(program, *keyed, &room->rekeyed, &kept, error);
    program_pause(program);
    if (rc != SQLITE_OK || kept == (*keyed)->count)
        return rc;
    room->entries = room->rekeyed.items;
    room->count = kept;
    *keyed = room;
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

static Source *open_stream_key(Input *input, Key key) {
    StreamInput *self = (StreamInput *)input;
    self->cursor.key = key;
    self->cursor.reading = NULL;
    self->cursor.deleted_through = self->deleted_through;
    self->cursor.latest = self->latest;
    return &self->cursor.source;
}

static int stream_key_clock(Input *input, Key key, int64_t *out, char **error) {
    return clocks_key(&((StreamInput *)input)->clocks, key.bytes, out, error);
}

static int stream_find_flush(Input *input, Flush least, Flush *out, char **error) {
    StreamInput *self = (StreamInput *)input;
    const Head *head = self->clocks.head;
    Wide lag = self->clocks.def->key_lag;
    if (least.clock != INT64_MIN)
        least.clock = saturate(least.clock + lag);
    *out = (Flush){head->flushed, head->flush_clock};
    if (least.id <= out->id && least.clock <= out->clock) {
        if (least.id < self->sought.id || least.id > self->found.id ||
            least.clock < self->sought.clock || least.clock > self->found.clock) {
            Flush earlier;
            TRY(log_find_flush(&self->clocks.stream->log, least, &earlier, error));
            self->sought = least;
            self->found = earlier.id && earlier.id <= out->id ? earlier : *out;
        }
        *out = self->found;
    }
    out->clock = saturate(out->clock - lag);
    return SQLITE_OK;
}

typedef struct {
    Departed *out;
    int64_t latest;
} DepartedListing;

static int add_departed(void *context, const Correction *tombstone) {
    const DepartedListing *listing = context;
    if (tombstone->time > listing->latest ||
        ((tombstone->hash ^ listing->out->hash) & listing->out->mask))
        return SQLITE_OK;
    Position *row = arena_object(&listing->out->arena, sizeof *row);
    if (!row)
        return SQLITE_NOMEM;
    *row = (Position){tombstone->time, tombstone->id};
    return array_push(&listing->out->by_key, (Sortable){tombstone->exact_hash, row});
}

/* A pass takes its keys in order of hash, so it has each share of them listed once. */
static int stream_list_departed(Input *input, Departed *out, char **error) {
    enum { BUDGET_FOR_ROW = 256 };
    const StreamInput *self = (StreamInput *)input;
    size_t most = self->clocks.stream->clocks.cache->budget / BUDGET_FOR_ROW + CHUNK_ROWS;
    out->mask = ~(UINT64_MAX >> bits_in((uint64_t)self->clocks.head->corrections / most));
    return each_deleted_row(self->clocks.stream, add_departed,
                            &(DepartedListing){out, self->latest}, error);
}

StreamInput stream_input(Clocks clocks, const StreamDef *def, int64_t as_of, int64_t least,
                         int64_t greatest) {
    const Head *head = clocks.head;
    return (StreamInput){.input = {.open = open_stream_key,
                                   .as_of = as_of,
                                   .least = least,
                                   .greatest = greatest,
                                   .through = as_of,
                                   .restamped = head->restamped > 0,
                                   .now = {head->clock, head->sealed, head->flushed},
                                   .clock = stream_key_clock,
                                   .find_flush = stream_find_flush,
                                   .list_departed = stream_list_departed},
                         .clocks = clocks,
                         .cursor = buffer_cursor(&clocks.stream->buffer, def, (Key){0}),
                         .latest = INT64_MAX};
}

void input_move_to(Input *input, const Chunk *chunk) {
    input->as_of = chunk->after;
    input->greatest = chunk->ceiling;
    input->through = chunk->last;
    if (chunk->stream)
        input->restamped = chunk->stream->head.restamped > chunk->after;
}
