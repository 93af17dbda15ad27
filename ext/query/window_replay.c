#include "query/window_replay.h"

#include "buffer/cursor.h"
#include "engine/settle.h"
#include "query/window_list.h"
#include "view/chunk.h"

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
    return strips_give_back(&replay->strips, job.strip, engine_settle(&job, entries, count));
}

static int settle_log(WindowReplay *replay, const Pinned *own) {
    const Question *question = replay->engine->question;
    Stretch stretch = {.last = own->head.sealed, .least_time = replay->engine->least_time};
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

int window_replay(const Pinned *own, Engine *engine, StripCache *cache, Findings *out,
                  char **error) {
    WindowReplay replay = {engine, out, error, .strips.cache = cache, .chunk.ceiling = INT64_MIN};
    engine->least_time = head_least_time(&own->stream->head);
    int rc = settle_log(&replay, own);
    strips_clear(&replay.strips);
    window_list_free(&replay.list);
    chunk_free(&replay.chunk);
    keyed_free(&replay.keyed);
    return rc;
}
