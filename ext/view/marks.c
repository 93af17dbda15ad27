#include "view/marks.h"

#include "engine/windows.h"

Wide window_forgotten_at(const View *view, const Result *result) {
    const Question *question = view_question(view);
    int64_t end;
    window_record_end(question, result->shown, &end);
    return end + question->life.cutoff +
           (question->shape == SHAPE_SESSIONS ? question->gap + 1 : 0);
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
    else if (!deferred && (result->flags & (RESULT_UNSENT | RESULT_EXPIRED)) == RESULT_UNSENT)
        marks.at[MARK_DUE] = reachable(schedule.shown);
    else if (!deferred && removes)
        marks.at[MARK_DUE] = reachable(schedule.removed);
    if (deferred)
        marks.at[MARK_RIPE] = reachable(wide_min(schedule.shown, schedule.frozen));
    if (question->shape == SHAPE_JOIN && schedule.frozen == NEVER &&
        (deferred || removes || question->life.emit == EMIT_FINAL))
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
    if (view->other && lies_between(life.closes, now.other_clock, latest.other_clock))
        TRY(clocks_key(&present.other, result->shown, &now.other_clock, error));
    *out = marks_at(view, result, life, &now);
    for (int mark = MARK_DUE; mark <= MARK_RIPE; mark++) {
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
    const Question *question = view_question(view);
    bool windows = question_has_windows(question);
    bool by_key = windows && view->stream_def->key_lag && view_has_marks(view);
    Indexes indexes;
    sqlite3_snprintf(sizeof indexes.text, indexes.text, "%s%s%s%s%s",
                     view_sweeps(view) ? ", UNIQUE(due, id)" : "",
                     view_defers(view) ? ", UNIQUE(ripe, id)" : "",
                     view->other_def && view_has_marks(view) ? ", UNIQUE(closing, id)" : "",
                     windows ? ", UNIQUE(hash, least, id)" : "",
                     by_key ? ", UNIQUE(hash, due, id), UNIQUE(hash, ripe, id)" : "");
    return indexes;
}
