/*
** Questions that are asked of a view's results: a view on a view, or *layer*, and the functions.
**
** The source's results are described as a stream, so that such a question is parsed and compiled as
** any other. It has no say in when its results close: they do when the source's have. So this file
** also works that time out, and how long the source must keep its results until then.
*/
#include "define/internal.h"

/* ---- Results as rows ------------------------------------------------------------------------- */

int results_define(const Question *source, Arena *arena, const StreamDef **out, char **error) {
    const StreamDef *anchors = source->anchors;
    int shown = anchors->shown_count, count = shown + source->outputs.count;
    if (count > MAX_COLUMNS)
        return fail(error, SQLITE_ERROR, "too many columns: the limit is %d", MAX_COLUMNS);
    StreamDef *def = arena_object(arena, sizeof *def);
    if (!def)
        return SQLITE_NOMEM;
    *def = *anchors;
    def->arena = (Arena){0};
    def->columns = arena_object(arena, sizeof(Column) * (size_t)count);
    def->declared = arena_object(arena, sizeof(int) * (size_t)count);
    if (!def->columns || !def->declared)
        return SQLITE_NOMEM;
    for (int i = 0; i < count; i++) {
        def->columns[i] = i < shown ? anchors->columns[i]
                                    : (Column){source->outputs.items[i - shown].name, .type = ""};
        def->columns[i].position = def->declared[i] = i;
    }
    def->column_count = count;

    def->results_of = source;
    *out = def;
    return SQLITE_OK;
}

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

static bool is_tumbling(const Question *question) {
    const Grid *grid = &question->grid;
    return question->shape == SHAPE_GRID && grid->every.steps == grid->size.steps &&
           grid->every.months == grid->size.months;
}

/*
** The most by which the clock can pass a time before the results up to it have settled. `nested`
** says that the time is the last step of a window above, and so of any tumbling window here.
*/
static Wide longest_wait(const Question *question, bool nested) {
    const LifeDef *life = &question->life;
    bool at_end = nested && is_tumbling(question);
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

/* ---- What such a question may not have ------------------------------------------------------- */

int layer_options_check(const Definition *options, char **error) {
    static const struct {
        Option option;
        const char *problem;
    } REFUSED[] = {
        {OPTION_DELAY, "a view on a view shows what its source does; set delay on the view of the "
                       "stream, or emit = final here"},
        {OPTION_CUTOFF, "a view on a view closes with its source; set cutoff on the view of the "
                        "stream"},

        {OPTION_FROM, "only streams can be joined; give the source a stream as its sink, and join "
                      "that"}};
    for (size_t i = 0; i < COUNT_OF(REFUSED); i++)
        if (option_given(options, REFUSED[i].option))
            return option_fail(options, REFUSED[i].option, REFUSED[i].problem, error);
    if (text_is(text_trim(option_text(options, OPTION_EMIT)), "once"))
        return option_fail(options, OPTION_EMIT,
                           "a view on a view follows every change of its source; use emit = final",
                           error);
    bool sessions = option_given(options, OPTION_GAP);
    if (sessions && option_given(options, OPTION_SIZE))
        return option_fail(options, OPTION_SIZE,
                           "where it cuts a session depends on the order of arrival, which a "
                           "view's results lack; leave it out",
                           error);
    if ((sessions || option_given(options, OPTION_EVERY)) && option_given(options, OPTION_BOUNDS))
        return option_fail(options, OPTION_BOUNDS,
                           "a window takes its source's results by their start; set bounds on the "
                           "view of the stream",
                           error);
    return SQLITE_OK;
}

static int refuse_unnested(const Question *question, const Definition *options, char **error) {
    const Grid *inner = &question->source->grid;
    const TimeScale *scale = &question->rows->scale;
    Wide week = (Wide)7 * 86400 * time_scale_second(scale);
    const char *windows = inner->every.months                      ? "months"
                          : week && inner->every.steps % week == 0 ? "weeks"
                                                                   : "windows";
    return fail(
        error, SQLITE_ERROR,
        "every = %.*s: the source's %s do not nest in these windows, as some lie across an "
        "edge; make every and size multiples of theirs, with the same origin, or build on a "
        "view of shorter windows",
        TEXT_ARGS(option_text(options, OPTION_EVERY)), windows);
}

int layer_life_parse(Question *question, const Definition *options, char **error) {
    const Question *source = question->source;
    if (question->shape == SHAPE_GRID && is_tumbling(source) && !options->stored &&
        !grid_nests(&source->grid, &question->grid))
        return refuse_unnested(question, options, error);
    question->waits =
        source->waits || source->shape == SHAPE_SESSIONS || source->shape == SHAPE_JOIN;
    for (int i = 0; question->rekeyed && i < question->rows->key_count; i++)
        if (question->rows->columns[i].name[0] == '_')
            return option_fail(options, OPTION_KEY, "write window_start or window_end", error);
    bool closes = !is_unbounded(question_settles_at(source, 0));
    int rc = life_def_parse(options, &question->rows->scale, closes ? 0 : UNBOUNDED,
                            &question->life, error);
    if (rc != SQLITE_ERROR || closes || !life_needs_closing(&question->life))
        return rc == SQLITE_OK && !question_has_windows(question)
                   ? life_def_check_end(options, &question->rows->scale, &question->life,
                                        question->call_ranges != NULL, error)
                   : rc;
    return fail(error, rc,
                "%s needs the source's results to close: set a grace on the stream, or a cutoff on "
                "the view of it, and a finite after on every range",
                life_needs_closing(&question->life));
}
