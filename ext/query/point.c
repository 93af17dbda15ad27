#include "query/point.h"

#include "buffer/cursor.h"
#include "engine/anchors.h"
#include "engine/settle.h"
#include "stream/use.h"

/* Points in no order would leave a strip in ever more pieces. */
static bool is_worth_keeping(const Strip *strip) {
    enum { MOST_GAPS = 48 };
    return strip->gaps.count <= MOST_GAPS;
}

static int compute(Points *points, Source *source, int64_t last_id, const Row *anchor,
                   char **error) {
    Engine *engine = points->engine;
    Job job = job_of(engine, NULL, source, error);
    Extent rows = {last_id, engine->least_time, INT64_MAX};
    TRY(strips_take(&points->strips, engine->program, key_of(anchor), rows, &job.strip));
    int rc = SQLITE_OK;
    if (!is_worth_keeping(job.strip)) {
        strip_clear(job.strip);
        rc = strip_start(job.strip, rows.as_of, rows.least, rows.greatest);
    }
    job.listed = &(Sortable){0, anchor};
    job.listed_count = 1;
    return strips_give_back(&points->strips, job.strip,
                            rc == SQLITE_OK ? engine_compute(&job) : rc);
}

static int compute_in_stream(Points *points, const Row *anchor, char **error) {
    Stream *stream = points->pinned.stream;
    Use outer;
    TRY(stream_enter(stream, USE_READ, &outer, error));
    points->engine->least_time = head_least_time(&stream->head);
    BufferCursor cursor =
        buffer_cursor(&stream->buffer, points->engine->question->members, key_of(anchor));
    int rc = compute(points, &cursor.source, points->pinned.head.last_id, anchor, error);
    return stream_leave(stream, outer, rc, error);
}

static int compute_empty(Points *points, const Row *anchor, bool has_time, char **error) {
    Strip strip = strip_of(points->engine->program);
    Job job = job_of(points->engine, &strip, NULL, error);
    int rc = anchors_compute_empty(&job, anchor, has_time);
    strip_free(&strip);
    return rc;
}

static int compute_in_table(Points *points, const Row *anchor, char **error) {
    KeyRows *key = table_rows_find(points->table, key_of(anchor));
    if (!key)
        return compute_empty(points, anchor, true, error);
    KeySource source = key_source(key, points->engine);
    return compute(points, &source.source, points->table->head.last_id, anchor, error);
}

int points_compute(Points *points, const Row *anchor, bool has_time, bool possible, char **error) {
    int rc;
    if (!possible) {
        rc = compute_empty(points, anchor, has_time, error);
    } else if (points->pinned.stream) {
        rc = compute_in_stream(points, anchor, error);
    } else {
        rc = compute_in_table(points, anchor, error);
    }
    program_pause(points->engine->program);
    return rc;
}

void points_free(Points *points) {
    strips_clear(&points->strips);
}
