#include "view/present.h"

#include "stream/use.h"

OUT_OF_LINE int clocks_key(const Clocks *clocks, Slice record, int64_t *out, char **error) {
    Stream *stream = clocks->stream;
    if (!stream || !clocks->def->key_lag)
        return clocks_read(clocks->table_keys, clocks->def, NULL, clocks->head, record, out, error);
    Use outer = stream->use;
    if (outer == USE_NONE)
        TRY(stream_enter(stream, USE_READ, &outer, error));
    int rc = clocks_read(&stream->clocks, stream->def, &stream->buffer, clocks->head, record, out,
                         error);
    return outer == USE_NONE ? stream_leave(stream, outer, rc, error) : rc;
}

Moment present_latest(const Present *present) {
    const Head *head = present->own.head, *other = present->other.head;
    return (Moment){
        {head->clock, head->sealed, head->flushed}, other ? other->clock : NO_CLOCK, head->line};
}

Moment present_earliest(const Present *present) {
    Moment moment = present_latest(present);
    moment.own.clock = clock_floor(present->own.def, present->own.head);
    if (present->other.head)
        moment.other_clock = clock_floor(present->other.def, present->other.head);
    return moment;
}

OUT_OF_LINE int present_moment(const Present *present, Slice record, Moment *out, char **error) {
    *out = present_latest(present);
    TRY(clocks_key(&present->own, record, &out->own.clock, error));
    return present->other.head ? clocks_key(&present->other, record, &out->other_clock, error)
                               : SQLITE_OK;
}

/* Finding a key's own clock is costly, so it is done only where the status depends on it. */
int present_status(const Present *present, Life life, Slice record, bool exact, Status *out,
                   char **error) {
    const Question *question = present->question;
    const Head *head = present->own.head;
    if (!exact && shows_at_once(question) && is_unbounded(question->life.keep) &&
        !present->own.def->key_lag && life.at.id <= head->sealed && life.at.time <= head->clock) {
        *out = STATUS_OPEN;
        return SQLITE_OK;
    }
    Moment moment = present_latest(present);
    Status latest = *out = status_at(question, life, &moment);
    if (!present->own.def->key_lag && !(present->other.head && present->other.def->key_lag))
        return SQLITE_OK;
    moment = present_earliest(present);
    /* A key's clock is at least the time of any row of it that has not expired. */
    if (life.at.time >= moment.line && life.at.time > moment.own.clock)
        moment.own.clock = life.at.time;
    *out = status_at(question, life, &moment);
    if (*out == latest || (!exact && status_shows(*out) && status_shows(latest)))
        return SQLITE_OK;
    TRY(present_moment(present, record, &moment, error));
    *out = status_at(question, life, &moment);
    return SQLITE_OK;
}
