/*
** A view as it is read: the status and the columns of each result, and the marks that say when a
** result next needs attention.
*/
#include "view/internal.h"

/* ---- Clocks ---------------------------------------------------------------------------------- */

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
    return (Moment){{head->clock, head->sealed, head->flushed},
                    other ? other->clock : NO_CLOCK,
                    head->line,
                    saturate(head->flush_clock - present->own.def->key_lag)};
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
    if (!present->other.head)
        return SQLITE_OK;
    out->other_clock = clock_floor(present->other.def, present->other.head);
    /* A layer under another key than its join's must wait for all of those. */
    for (const Question *level = present->question; level->source; level = level->source)
        if (level->rekeyed)
            return SQLITE_OK;
    return clocks_key(&present->other, record, &out->other_clock, error);
}

/* The clock is only the first thing that such a result waits for. */
static int waiting_status(const Present *present, Life life, Slice record, Status *out,
                          char **error) {
    Moment now;
    bool open = false;
    TRY(present_moment(present, record, &now, error));
    if (now.own.clock >= life.closes && life.at.id > now.own.flushed)
        TRY(present->source->holds_open(present, life, record, &now, &open, error));
    life.closes = open ? NEVER : life.closes;
    *out = status_at(present->question, life, &now);
    return SQLITE_OK;
}

/* The usual case, which needs no schedule: the result has been shown, and is never removed. */
static inline bool has_shown(const Present *present, int64_t time, int64_t id) {
    const LifeDef *life = &present->question->life;
    const Head *head = present->own.head;
    return life->emit != EMIT_FINAL && is_unbounded(life->keep) && !present->own.def->key_lag &&
           id <= head->sealed && time + life->delay <= head->clock;
}

/* Finding a key's own clock is costly, so it is done only where the status depends on it. */
OUT_OF_LINE static int scheduled_status(const Present *present, Life life, Slice record, bool exact,
                                        Status *out, char **error) {
    const Question *question = present->question;
    if (question->waits && (exact || life_needs_closing(&question->life)))
        return waiting_status(present, life, record, out, error);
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

int present_status(const Present *present, Life life, Slice record, bool exact, Status *out,
                   char **error) {
    const Question *question = present->question;
    const Head *head = present->own.head;
    if (question->shape != SHAPE_ROWS || question->source ||
        !has_shown(present, life.at.time, life.at.id))
        return scheduled_status(present, life, record, exact, out, error);
    Stamp now = {head->clock, head->sealed, head->flushed};
    *out = is_frozen(&question->life, life, &now) ? STATUS_FINAL : STATUS_OPEN;
    return SQLITE_OK;
}

/* ---- Reading results ------------------------------------------------------------------------- */

int view_result(const View *view, const Entry *entry, Result *out, char **error) {
    const Question *question = view_question(view);
    int64_t end;
    if (result_decode(entry, out) &&
        (!question_has_windows(question) ||
         (out->flags & RESULT_WINDOW && window_record_end(question, out->shown, &end))))
        return SQLITE_OK;
    return blocks_damaged(&view->results, entry->at.id, error);
}

int result_make_whole(const View *view, Result *result, Bytes *room) {
    const Question *question = view_question(view);
    const ResultParts *parts = result->parts;
    if (!parts)
        return SQLITE_OK;
    TRY(question_has_windows(question)
            ? window_record(question, parts->key, parts->at.time, parts->end, room)
            : result_show_all(result, room));
    return result_put_together(result, room);
}

int window_take_apart(const View *view, const Result *window, int64_t end, Arena *arena,
                      ResultParts **out, char **error) {
    Key key = record_key(view_question(view)->anchors, window->shown);
    Result keyed = *window;
    keyed.shown = key.bytes;
    int rc = result_take_apart(&keyed, key.bytes.size, arena, out);
    TRY(unless_damaged(&view->results, window->at.id, rc, error));
    (*out)->end = end;
    (*out)->hash = key.hash;
    return SQLITE_OK;
}

/* The marks of a whole block are worked out whenever it is rewritten, so those blocks are small. */
ResultPacker view_packer(View *view) {
    size_t longest = (size_t)sqlite3_limit(view->shadow.db, SQLITE_LIMIT_LENGTH, -1);
    bool is_small = view_has_marks(view) || longest < 2 * (size_t)BLOCK_BYTES;
    return (ResultPacker){&view->results, view_question(view)->anchors->key_count,
                          .limit = is_small ? SMALL_BLOCK_BYTES : BLOCK_BYTES};
}

int64_t window_end(const View *view, const Result *window) {
    int64_t end;
    if (window->parts)
        return window->parts->end;
    window_record_end(view_question(view), window->shown, &end);
    return end;
}

Life view_life(const View *view, const Result *result) {
    const Question *question = view_question(view);
    if (!question_has_windows(question) && question->source)
        return layer_row_life(
            question,
            (Position){result->at.time, result->flags & RESULT_REOPENED ? result->touched : 1});
    if (!question_has_windows(question))
        return row_life(&question->life, result->at);
    Life life = window_life(question, (Position){result->at.time, result->touched},
                            window_end(view, result));
    life.unflushed = result->flags & RESULT_UNFLUSHED;
    return life;
}

int view_status(const View *view, const Present *present, const Result *result, bool exact,
                Status *out, char **error) {
    Status anchor = result->flags & RESULT_LEFT_OPEN    ? STATUS_OPEN
                    : result->flags & RESULT_LEFT_FINAL ? STATUS_FINAL
                                                        : STATUS_PENDING;
    int64_t id = result->flags & RESULT_WINDOW ? result->touched : result->at.id;
    if (present && !exact && has_shown(present, result->at.time, id))
        anchor = STATUS_OPEN;
    else if (present)
        TRY(present_status(present, view_life(view, result), result->shown, exact, &anchor, error));
    *out = result_status(result->flags, anchor);
    return SQLITE_OK;
}

const char *view_column_name(const View *view, int column) {
    static const char *const HIDDEN_NAMES[] = {"_time", "_status", "_local", "_end"};
    int output = column - view_anchor_columns(view), hidden = output - view->def.outputs.count;
    if (output < 0)
        return view_question(view)->anchors->columns[column].name;
    return hidden < 0 ? view->def.outputs.items[output].name : HIDDEN_NAMES[hidden];
}

bool view_values(const View *view, const Result *result, Status status, int output_count,
                 Value *values) {
    const Question *question = view_question(view);
    const StreamDef *def = question->anchors;
    Value *outputs = values + view_anchor_columns(view),
          *hidden = outputs + view->def.outputs.count;
    Value time = value_integer(result->at.time);
    if (!record_decode(def, result->shown, result->at.time, values, def->shown_count))
        return false;
    if (def->has_bounds) { /* its record ends with these two */
        time = outputs[0];
        hidden[VIEW_END] = outputs[1];
    }
    hidden[VIEW_TIME] = time;
    hidden[VIEW_STATUS] = value_string(VALUE_TEXT, text_of(status_name(status)));
    return values_decode(result->outputs, outputs, (size_t)output_count, PACK_OUTPUTS);
}

bool view_value(const View *view, const Result *result, int column, ValueRoom *room, Value *out) {
    const Question *question = view_question(view);
    const ResultParts *parts = result->parts;
    int output = column - view_anchor_columns(view), hidden = output - view->def.outputs.count;
    int bound = column - question->anchors->key_count;
    if (hidden == VIEW_END && !question_has_windows(question)) {
        int last = question->anchors->shown_count - 1;
        return record_decode_from(question->anchors, result->shown, result->at.time, out, last,
                                  last + 1);
    }
    if (hidden == VIEW_LOCAL) {
        *out = time_scale_local(&question->rows->scale, result->at.time, room->text);
    } else if (hidden >= 0) {
        *out = value_integer(hidden == VIEW_END ? window_end(view, result) : result->at.time);
    } else if (output >= 0 && parts) {
        *out = (uint32_t)output < parts->count ? parts->outputs[output] : (Value){0};
    } else if (output >= 0) {
        room->decoded =
            room->decoded || values_decode(result->outputs, room->outputs,
                                           (size_t)view->def.outputs.count, PACK_OUTPUTS);
        *out = room->outputs[output];
        return room->decoded;
    } else if (parts && bound >= 0 && question_has_windows(question)) {
        *out = time_scale_write(&question->rows->scale,
                                bound == WINDOW_END ? parts->end : result->at.time, room->text);
    } else {
        return record_decode_from(question->anchors, result->shown, result->at.time, out, column,
                                  column + 1);
    }
    return true;
}

/* With a key_lag, a result's status depends on its key. */
PartMask view_parts_used(const View *view, uint64_t columns) {
    const StreamDef *def = view_question(view)->anchors;
    bool lags = view->stream_def->key_lag || (view->other_def && view->other_def->key_lag);
    /* A layer's status, or the _end of its row, may need all that shows. */
    PartMask used = view->source ? PART_KEY_BIT | PART_EXTRAS_BIT : lags ? PART_KEY_BIT : 0;
    for (int column = 0; column < view_hidden_column(view, 0); column++) {
        int output = column - view_anchor_columns(view);
        if (!(columns >> (column < 63 ? column : 63) & 1))
            continue;
        if (output >= 0)
            used |= output_bit((size_t)output);
        else if (column < def->key_count)
            used |= PART_KEY_BIT;
        else if (column != def->implied && !question_has_windows(view_question(view)))
            used |= PART_KEY_BIT | PART_EXTRAS_BIT;
    }
    return used;
}

/* ---- Marks ----------------------------------------------------------------------------------- */

Wide window_forgotten_at(const View *view, const Result *result) {
    const Question *question = view_question(view);
    if (question->source)
        return view_life(view, result).closes;
    return window_end(view, result) + question->life.cutoff +
           (question->shape == SHAPE_SESSIONS ? question->gap + 1 : question->grid.includes_end);
}

/* A flush can bring forward what no clock would reach, so only NEVER leaves a block unmarked. */
static Wide reachable(Wide clock) {
    return wide_min(clock, INT64_MAX);
}

static Marks marks_at(const View *view, const Result *result, Life life, const Moment *now) {
    const Question *question = view_question(view);
    Schedule schedule = schedule_at(question, life, now);
    bool removes = !is_unbounded(question->life.keep), deferred = result->flags & RESULT_DEFERRED;
    Marks marks = NO_MARKS;
    if (result->flags & (RESULT_REVISED | RESULT_HIDDEN))
        marks.at[MARK_DUE] = AT_ONCE;
    else if (result->flags & RESULT_UNMET)
        marks.at[MARK_DUE] = reachable(wide_max(schedule.shown, schedule.frozen));
    else if (!deferred && (result->flags & (RESULT_UNSENT | RESULT_EXPIRED)) == RESULT_UNSENT)
        marks.at[MARK_DUE] = reachable(schedule.shown);
    else if (!deferred && removes)
        marks.at[MARK_DUE] = reachable(schedule.removed);
    if (result->flags & RESULT_AHEAD)
        marks.at[MARK_READY] = life.at.time;
    else if (deferred)
        marks.at[MARK_READY] = reachable(wide_min(schedule.shown, schedule.frozen));
    else if (result->flags & RESULT_UNFINISHED)
        marks.at[MARK_READY] = wide_min(window_end(view, result), schedule.frozen);
    if (question->shape == SHAPE_JOIN && schedule.frozen == NEVER &&
        (deferred || life_removes(&question->life) || question->life.emit == EMIT_FINAL))
        marks.at[MARK_CLOSING] = life.at.time;
    return marks;
}

static bool lies_between(Wide clock, int64_t earliest, int64_t latest) {
    return clock > earliest && clock <= latest;
}

/* Marks are looked up by the clock that all keys share, which a key's own may be ahead of. */
OUT_OF_LINE static int marks_by_clocks(const View *view, const Result *result, Marks *out,
                                       char **error) {
    if (result->flags & RESULT_RETIRED) {
        *out = NO_MARKS;
        out->at[MARK_DUE] = reachable(window_forgotten_at(view, result));
        return SQLITE_OK;
    }
    Present present = view_present(view);
    Life life = view_life(view, result);
    Moment now = present_earliest(&present), latest = present_latest(&present);
    if (present.question->shape == SHAPE_JOIN &&
        lies_between(life.closes, now.other_clock, latest.other_clock))
        TRY(clocks_key(&present.other, result->shown, &now.other_clock, error));
    *out = marks_at(view, result, life, &now);
    for (int mark = MARK_DUE; mark <= MARK_READY; mark++) {
        int64_t clock;
        if (!lies_between(out->at[mark], now.own.clock, latest.own.clock))
            continue;
        TRY(clocks_key(&present.own, result->shown, &clock, error));
        if (clock >= out->at[mark])
            out->at[mark] = AT_ONCE;
    }
    return SQLITE_OK;
}

/* A row's result that shows at once needs no clock to be sent, nor after that if it is kept. */
int view_marks(const View *view, const Result *result, Marks *out, char **error) {
    const Question *question = view_question(view);
    bool unsent = result->flags == RESULT_UNSENT;
    if (!shows_at_once(question) ||
        !(unsent || (result->flags == 0 && is_unbounded(question->life.keep))))
        return marks_by_clocks(view, result, out, error);
    *out = NO_MARKS;
    out->at[MARK_DUE] = unsent ? AT_ONCE : NEVER;
    return SQLITE_OK;
}

Indexes view_indexes(const View *view) {
    Indexes indexes;
    sqlite3_snprintf(sizeof indexes.text, indexes.text, "%s%s%s%s",
                     question_has_windows(view_question(view))
                         ? ", greatest INTEGER, UNIQUE(greatest, id, least)"
                         : ", UNIQUE(least, id)",
                     view_sweeps(view) ? ", UNIQUE(due, id)" : "",
                     view_defers(view) ? ", UNIQUE(ripe, id)" : "",
                     view->other_def && view_has_marks(view) ? ", UNIQUE(closing, id)" : "");
    return indexes;
}
