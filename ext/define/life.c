/*
** The life of a result: when it is released, closed and removed, and so how long the rows that it
** is made from must be kept.
**
** A question of a stream sets these with delay, cutoff, keep_results and emit. One of a view's
** results has no say in when its own close: they do when the source's have. Much of the work is to
** refuse options that could never give a result, with a message that says what to set instead.
*/
#include "define/internal.h"

/* ---- When results close ---------------------------------------------------------------------- */

Wide question_last_member(const Question *question, Wide time) {
    if (question->shape == SHAPE_SESSIONS)
        return time + question->gap;
    if (question->shape != SHAPE_GRID || is_unbounded(time))
        return time + question->life.after;
    return grid_end(&question->grid, grid_start_by(&question->grid, time)) - 1 +
           question->grid.includes_end;
}

/* A join has a result for every row that its own stream accepts, however late. */
Wide question_settles_at(const Question *question, Wide time) {
    for (; question->source; question = question->source)
        time = question_last_member(question, time);
    if (is_unbounded(time))
        return UNBOUNDED;
    Wide closed = question->shape == SHAPE_JOIN
                      ? time + question->rows->grace
                      : question_last_member(question, time) + question->life.cutoff;
    Wide start = question->shape == SHAPE_GRID ? grid_start_by(&question->grid, time) : time;
    return wide_min(wide_max(start + question->life.delay, closed + 1), UNBOUNDED);
}

/* ---- Options --------------------------------------------------------------------------------- */

const char *life_needs_closing(const LifeDef *life) {
    if (life->emit == EMIT_FINAL)
        return "emit = final";
    return is_unbounded(life->keep) ? NULL : "keep_results";
}

static int parse_keep(const Parser *parser, Wide *keep) {
    Text text = text_trim(option_text(parser->options, OPTION_KEEP_RESULTS));
    int64_t number;
    if (word_among(text, "true false")) {
        *keep = text_is(text, "true") ? UNBOUNDED : -UNBOUNDED;
        return SQLITE_OK;
    }
    if (whole_number_parse(text, &number) && (number == 0 || number == 1))
        return refuse_option(parser, OPTION_KEEP_RESULTS,
                             "is ambiguous; write true, false or a duration");
    return parser_duration(parser, OPTION_KEEP_RESULTS, keep);
}

/* Fails if the options rely on results closing, and the clock would never close them. */
static int check_closing(const Parser *parser, const LifeDef *life) {
    const char *needs = life_needs_closing(life);
    if (!needs || !is_unbounded(life->cutoff))
        return SQLITE_OK;
    if (parser->question->source)
        return fail(parser->error, SQLITE_ERROR,
                    "%s needs the source's results to close: set a grace on the stream, or a "
                    "cutoff on the view of it, and a finite after on every range",
                    needs);
    return fail(parser->error, SQLITE_ERROR,
                "%s needs ranges to close: set a finite cutoff, or grace on the stream%s", needs,
                parser->question->shape == SHAPE_JOIN ? " in from" : "");
}

static int check_window_life(const Parser *parser, const LifeDef *life) {
    if (life->emit == EMIT_ONCE)
        return fail(parser->error, SQLITE_ERROR,
                    "emit = once is not for windows; emit = final gives each one once, when it "
                    "closes");
    if (!is_unbounded(parser->question->size) && is_unbounded(life->cutoff))
        return fail(parser->error, SQLITE_ERROR,
                    "size needs sessions to close: set a finite cutoff, or grace on the stream");
    return SQLITE_OK;
}

/* `cutoff` is as it was written, before the grace limited it. */
static int check_range_life(const Parser *parser, const LifeDef *life, Wide cutoff) {
    const char *needs = life_needs_closing(life);
    if (parser->question->shape == SHAPE_JOIN && life->emit == EMIT_ONCE)
        return refuse_option(parser, OPTION_EMIT,
                             "with from, the result would depend on which stream's rows came "
                             "first; use emit = final");
    if (is_unbounded(life->after) && (needs || !is_unbounded(cutoff)))
        return fail(parser->error, SQLITE_ERROR, "%s needs ranges to end: set a finite after%s",
                    needs ? needs : "cutoff",
                    parser->question->call_ranges ? " on each, as in lead(x) OVER (after = ...)"
                                                  : "");
    return SQLITE_OK;
}

int life_parse(const Parser *parser) {
    Question *question = parser->question;
    LifeDef *life = &question->life;
    Wide cutoff = UNBOUNDED, grace = question->members->grace;
    if (question->source)
        grace = is_unbounded(question_settles_at(question->source, 0)) ? UNBOUNDED : 0;
    int emit = EMIT_UPDATES;
    life->keep = UNBOUNDED;
    TRY(parser_duration(parser, OPTION_DELAY, &life->delay));
    TRY(parser_duration(parser, OPTION_CUTOFF, &cutoff));
    TRY(parse_keep(parser, &life->keep));
    TRY(option_choice(parser->options, OPTION_EMIT, "updates | once | final", &emit,
                      parser->error));
    life->cutoff = wide_min(cutoff, grace);
    life->emit = (Emit)emit;
    life->drops_hidden = question->outputs.having.count > 0;
    TRY(check_closing(parser, life));
    return question_has_windows(question) ? check_window_life(parser, life)
                                          : check_range_life(parser, life, cutoff);
}

/* ---- How long rows must be kept -------------------------------------------------------------- */

/*
** How far before a result's time it needs every row, given that the last expired ones are kept. If
** a held value depends on the anchor, there is no telling which to keep.
*/
static Wide question_looks_back(const Question *question) {
    return question->holds_by_anchor ? UNBOUNDED : question->life.retained;
}

Wide question_retention(const Question *question) {
    const LifeDef *life = &question->life;
    const StreamDef *stream = question->rows;
    if (question->shape == SHAPE_JOIN)
        return wide_min(stream->key_lag + life->delay, UNBOUNDED);
    bool omits_end = question_has_windows(question) && !question->grid.includes_end;
    Wide lateness = life->after + omits_end + life->cutoff;
    if (life->emit == EMIT_ONCE)
        lateness = wide_min(stream->grace, lateness);
    return wide_min(stream->key_lag + question_looks_back(question) +
                        wide_max(life->delay, lateness),
                    UNBOUNDED);
}

Wide question_other_retention(const Question *question) {
    const LifeDef *life = &question->life;
    return wide_min(question->members->key_lag + question_looks_back(question) + life->after +
                        life->cutoff,
                    UNBOUNDED);
}

const char *question_retention_advice(const Question *question) {
    const LifeDef *life = &question->life;
    if (question->shape == SHAPE_SESSIONS && is_unbounded(question->size))
        return "limit how long a session stays open with size = duration, and set a grace or a "
               "cutoff";
    if (question->holds_by_anchor)
        return "a held value that depends on the anchor may be any row's, so leave out anchor";
    if (is_unbounded(life->retained))
        return "bound every range in time with before = duration, and set a grace or a cutoff";
    if (is_unbounded(life->after) && life->emit != EMIT_ONCE)
        return "bound every range in time with after = duration, and set a grace or a cutoff";
    if (is_unbounded(life->delay) ||
        is_unbounded(question->rows->key_lag + question->members->key_lag))
        return "set a finite delay and key_lag";
    return "bound the range in time, and set a grace or a cutoff";
}

/*
** The most by which the clock can pass a time before the results up to it have settled. `nested`
** says that the time is the last step of a window above, and so of any tumbling window here.
*/
static Wide longest_wait(const Question *question, bool nested) {
    const LifeDef *life = &question->life;
    bool at_end = nested && question_tumbles(question);
    Wide reach = at_end ? question->grid.includes_end : life->after;
    if (question->source)
        return reach + longest_wait(question->source, question->shape == SHAPE_GRID);
    if (question->shape == SHAPE_JOIN)
        return UNBOUNDED;
    Wide since_start =
        at_end && question->grid.kind == GRID_ELAPSED ? question->grid.size.steps - 1 : 0;
    return wide_max(life->delay - since_start, reach + 1 + life->cutoff);
}

Wide question_keep_needed(const Question *question) {
    return wide_min(question_looks_back(question) + longest_wait(question, false), UNBOUNDED);
}
