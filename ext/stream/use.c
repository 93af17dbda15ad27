/*
** Whatever is in memory is saved at every savepoint. So a rollback has nothing to undo itself:
** SQLite rolls the shadow tables back, and the stream reads them again when it is next entered.
*/
#include "stream/use.h"

#include "stream/refresh.h"

static int refuse_rolled_back(const Stream *stream, char **error) {
    return fail(error, SQLITE_ABORT_ROLLBACK, "%s was rolled back while in use",
                stream_name(stream));
}

/* True between the rows of a transaction, when there is nothing to refuse or to read again. */
static bool is_ready(const Stream *stream) {
    return stream->use == USE_NONE && stream->freshness.trust == TRUST_LOADED &&
           stream_is_joined(stream) && !stream->part.torn;
}

/* For a stream that is not ready: refuses, lets a read nest in a read, or reads the state again. */
OUT_OF_LINE static int get_ready(Stream *stream, Use use, char **error) {
    Use outer = stream->use;
    if (outer == USE_WRITE || (outer == USE_READ && use == USE_WRITE))
        return fail(error, SQLITE_LOCKED,
                    "%s cannot be %s from inside one of its own outputs or sinks",
                    stream_name(stream), use == USE_WRITE ? "written" : "read");
    if (stream->part.torn && stream_is_joined(stream))
        return fail(error, SQLITE_ABORT_ROLLBACK,
                    "%s was interrupted while it was being written; roll the transaction back",
                    stream_name(stream));
    if (outer != USE_NONE)
        return stream->freshness.trust == TRUST_LOADED ? SQLITE_OK
                                                       : refuse_rolled_back(stream, error);
    stream->use = USE_WRITE;
    return stream_leave(stream, USE_NONE, stream_refresh(stream, error), error);
}

int stream_enter(Stream *stream, Use use, Use *outer, char **error) {
    *outer = stream->use;
    if (!is_ready(stream))
        TRY(get_ready(stream, use, error));
    stream->use = use;
    return SQLITE_OK;
}

int stream_leave(Stream *stream, Use outer, int rc, char **error) {
    ASSERT(stream->use != USE_NONE);
    stream->use = outer;
    if (outer == USE_NONE)
        stream->part.nested_level = -1;
    if (rc != SQLITE_OK || stream->freshness.trust == TRUST_LOADED)
        return rc;
    /* The operation went on after the rollback, so what it left in memory matches nothing. */
    stream->freshness.trust = TRUST_NONE;
    return refuse_rolled_back(stream, error);
}

int stream_with(Stream *stream, Use use, int (*run)(Stream *, void *, char **), void *argument,
                char **error) {
    Use outer;
    TRY(stream_enter(stream, use, &outer, error));
    return stream_leave(stream, outer, run(stream, argument, error), error);
}

static int save(Stream *stream, void *unused, char **error) {
    (void)unused;
    return stream_save(stream, error);
}

static bool has_unsaved(const Stream *stream) {
    return stream_is_joined(stream) && stream->freshness.trust == TRUST_LOADED &&
           stream->head_unsaved;
}

int stream_enter_saved(Stream *stream, Use *outer, char **error) {
    if (stream->use == USE_NONE && has_unsaved(stream))
        TRY(stream_with(stream, USE_WRITE, save, NULL, error));
    return stream_enter(stream, USE_READ, outer, error);
}

int stream_read(Stream *stream, int (*run)(Stream *, void *, char **), void *argument,
                char **error) {
    Use outer;
    TRY(stream_enter_saved(stream, &outer, error));
    return stream_leave(stream, outer, run(stream, argument, error), error);
}

static int join(Stream *stream, void *top_level, char **error) {
    TRY(buffer_begin(&stream->buffer, error));
    stream->part = (Part){PHASE_JOINED, *(int *)top_level, .nested_level = -1};
    stream->freshness.version = -1;
    return SQLITE_OK;
}

int stream_join(Stream *stream, int top_level, char **error) {
    return stream_is_joined(stream) ? SQLITE_OK
                                    : stream_with(stream, USE_WRITE, join, &top_level, error);
}

/* Finds out, if SQLite may not have said, whether a rollback has undone the stream's CREATE. */
static int confirm(Stream *stream, char **error) {
    bool exists = true;
    if (stream->part.unheard && stream->use == USE_NONE)
        TRY(stream_exists(stream, &exists, error));
    if (!exists) {
        stream->freshness.trust = TRUST_NONE;
        stream->part.phase = PHASE_JOINED;
    }
    return SQLITE_OK;
}

static bool is_nested(const Part *part, int level) {
    return part->nested_level >= 0 && level >= part->nested_level;
}

int stream_savepoint(Stream *stream, int level, char **error) {
    TRY(confirm(stream, error));
    stream->part.unheard = false;
    if (stream->use == USE_NONE && has_unsaved(stream))
        TRY(stream_with(stream, USE_WRITE, save, NULL, error));
    if (stream->use != USE_NONE && !is_nested(&stream->part, level))
        stream->part.nested_level = level;
    stream->part.top_level = level;
    return SQLITE_OK;
}

void stream_release_savepoint(Stream *stream, int level) {
    if (stream->part.top_level >= level)
        stream->part.top_level = level - 1;
    if (stream->part.nested_level >= level)
        stream->part.nested_level = -1;
}

/* An operation that is cut short may leave anything in memory half done. */
static void distrust(Stream *stream) {
    if (stream->freshness.trust == TRUST_LOADED)
        stream->freshness.trust = stream->use == USE_NONE ? TRUST_UNDONE : TRUST_NONE;
}

void stream_rollback_to(Stream *stream, int level) {
    Part *part = &stream->part;
    /* SQLite may name a savepoint that failed to open. The entries in memory are older than it. */
    if (level > part->top_level)
        return;
    part->top_level = level;
    /* A statement that a hook ran has failed. The stream has not changed since that one began. */
    if (is_nested(part, level))
        return;
    distrust(stream);
    part->phase = PHASE_CHANGED; /* it may have undone a settle, or a commit that met SQLITE_BUSY */
}

void stream_commit(Stream *stream) {
    stream_note_version(stream);
    buffer_rest(&stream->buffer);
    stream->part.phase = PHASE_OUTSIDE;
}

void stream_rollback(Stream *stream) {
    distrust(stream);
    buffer_rest(&stream->buffer);
    stream->part.phase = PHASE_OUTSIDE;
}
