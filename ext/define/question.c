/*
** Builds a Question from a definition's outputs and options, and a ViewDef around one.
**
** The steps depend on each other in this order: the key, the shape (rows, windows or a join), the
** ranges of all the calls (range.c), and the life of a result (life.c). Most of the work is to
** refuse combinations that could never give a result, with a message that says what to set instead.
**
** A view's results are described as a stream, so a view on a view, or *layer*, is parsed as any
** other, and only refuses a few more options.
*/
#include "define/internal.h"

/* ---- Outputs --------------------------------------------------------------------------------- */

/* True if a name follows a whole expression, as SELECT would allow: `max(a) top`. */
static bool has_bare_alias(Tokens item) {
    int last = item.count - 1;
    if (last < 1 || !token_is_name(item, last) ||
        token_among(item, last, "END ISNULL NOTNULL AND OR NOT IS IN LIKE OVER FILTER COLLATE"))
        return false;
    const Token *previous = &item.items[last - 1];
    bool is_keyword = previous->kind == TOKEN_WORD &&
                      sqlite3_keyword_check(previous->text.data, (int)previous->text.size);
    return token_among(item, last - 1, ") END") || (previous->kind != TOKEN_SYMBOL && !is_keyword);
}

static int parse_output(Tokens item, Arena *arena, Output *out, char **error) {
    int as = tokens_find(item, "AS");
    Text text = tokens_text(item);
    out->expression = tokens_slice(item, 0, as);
    if (as == item.count && has_bare_alias(item))
        return fail(error, SQLITE_ERROR, "%.*s: an output's name needs AS; write %.*s AS %.*s",
                    TEXT_ARGS(text), TEXT_ARGS(tokens_text(tokens_slice(item, 0, as - 1))),
                    TEXT_ARGS(item.items[as - 1].text));
    if (as == item.count) {
        out->name = arena_text(arena, text.data, text.size);
        return out->name ? SQLITE_OK : SQLITE_NOMEM;
    }
    if (as == 0 || as != item.count - 2 || !token_is_name(item, as + 1))
        return fail(error, SQLITE_ERROR, "%.*s: an output reads like expression AS name",
                    TEXT_ARGS(text));
    out->name = item.items[as + 1].value.data;
    return SQLITE_OK;
}

static int refuse_duplicate_output(const char *name, char **error) {
    return fail(error, SQLITE_ERROR, "duplicate column name: %s; give the output another with AS",
                name);
}

static Tokens add_condition(Outputs *outputs, Tokens condition) {
    if (condition.count)
        outputs->items[outputs->expression_count++] = (Output){.expression = condition};
    return condition;
}

int outputs_parse(const Tokens *items, int count, const Definition *options, Arena *arena,
                  Outputs *out, char **error) {
    if (count == 0)
        return fail(error, SQLITE_ERROR, "at least one output is required, such as count(*)");
    if (count > MAX_OUTPUTS)
        return fail(error, SQLITE_ERROR, "too many outputs: the limit is %d", MAX_OUTPUTS);
    out->items = arena_object(arena, sizeof(Output) * ((size_t)count + 2));
    if (!out->items)
        return SQLITE_NOMEM;
    out->expression_count = count;
    out->where = add_condition(out, options->options[OPTION_WHERE]);
    out->having = add_condition(out, options->options[OPTION_HAVING]);
    for (out->count = 0; out->count < count; out->count++) {
        Output *output = &out->items[out->count];
        TRY(parse_output(items[out->count], arena, output, error));
        for (const Output *other = out->items; other < output; other++)
            if (sqlite3_stricmp(other->name, output->name) == 0 &&
                !text_same(tokens_text(other->expression), tokens_text(output->expression)))
                return refuse_duplicate_output(output->name, error);
    }
    return SQLITE_OK;
}

/* ---- Windows --------------------------------------------------------------------------------- */

/* Fails if windows are asked for along with something that is only for rows. */
static int refuse_row_options(const Parser *parser) {
    const Definition *options = parser->options;
    const Outputs *outputs = &parser->question->outputs;
    if (option_given(options, OPTION_BOUNDS) && !option_given(options, OPTION_EVERY))
        return refuse_option(parser, OPTION_BOUNDS, "a session always includes both its ends");
    Option bound = range_option_given(options, OPTION_BOUNDS);
    if (bound != OPTION_COUNT)
        return fail(parser->error, SQLITE_ERROR,
                    "%s is for a range around each row; with every or gap the window is the range, "
                    "and size sets its length",
                    option_name(bound));
    if (option_given(options, OPTION_FROM))
        return fail(
            parser->error, SQLITE_ERROR,
            "from cannot be used with every or gap; make the windows in a view on the join");
    for (int i = 0; i < outputs->expression_count; i++)
        if (mentions_anchor(outputs->items[i].expression))
            return fail(parser->error, SQLITE_ERROR,
                        "a window has no anchor; outside an aggregate, write the key's columns, "
                        "window_start and window_end without anchor.");
    return SQLITE_OK;
}

static int parse_grid(const Parser *parser) {
    enum { MOST_FILLED_WINDOWS = 100000 };
    const Definition *options = parser->options;
    Question *question = parser->question;
    Grid *grid = &question->grid;
    for (Option part = OPTION_EVERY; part <= OPTION_ORIGIN; part++)
        if (option_given(options, part) && option_is(options, part, ""))
            return fail(parser->error, SQLITE_ERROR, "option %s has no value", option_name(part));
    GridOptions written = {option_text(options, OPTION_EVERY), option_text(options, OPTION_SIZE),
                           option_text(options, OPTION_ORIGIN), options->hours_elapse};
    int bounds = 0;
    TRY(grid_parse(parser->scale, written, grid, parser->error));
    TRY(option_choice(options, OPTION_BOUNDS, "[) | (]", &bounds, parser->error));
    grid->includes_end = bounds;
    TRY(parser_duration(parser, OPTION_FILL, &question->fill));
    if (question->fill > grid->every.steps * MOST_FILLED_WINDOWS)
        return refuse_option(parser, OPTION_FILL, "must be at most 100,000 times every");
    question->shape = SHAPE_GRID;
    question->neighbours = question->fill > 0;
    question->life.after = grid_longest(grid) - !grid->includes_end;
    return SQLITE_OK;
}

static int parse_sessions(const Parser *parser) {
    Question *question = parser->question;
    if (option_given(parser->options, OPTION_EVERY))
        return fail(parser->error, SQLITE_ERROR,
                    "set either every, for windows at regular times, or gap, for sessions");
    if (option_given(parser->options, OPTION_ORIGIN))
        return refuse_option(parser, OPTION_ORIGIN,
                             "a session starts at its first row; origin goes with every");
    TRY(parser_duration(parser, OPTION_GAP, &question->gap));
    TRY(parser_duration(parser, OPTION_SIZE, &question->size));
    if (is_unbounded(question->gap))
        return refuse_option(parser, OPTION_GAP, "must be finite, or no session would end");
    if (question->size <= question->gap)
        return refuse_option(parser, OPTION_SIZE,
                             "must exceed gap, as it limits how long a session stays open");
    question->shape = SHAPE_SESSIONS;
    question->life.after = is_unbounded(question->size) ? UNBOUNDED : question->size - 1;
    return SQLITE_OK;
}

static int parse_windows(const Parser *parser) {
    const Definition *options = parser->options;
    Question *question = parser->question;
    if (option_given(options, OPTION_FILL) && !option_given(options, OPTION_EVERY))
        return refuse_option(parser, OPTION_FILL, "is for windows that are made by every");
    if (option_given(options, OPTION_EVERY) || option_given(options, OPTION_GAP)) {
        TRY(refuse_row_options(parser));
        TRY(option_given(options, OPTION_GAP) ? parse_sessions(parser) : parse_grid(parser));
        return window_record_define(question->rows, parser->arena, &question->anchors,
                                    parser->error);
    }
    Option stray = option_given(options, OPTION_SIZE) ? OPTION_SIZE : OPTION_ORIGIN;
    if (option_given(options, stray))
        return refuse_option(parser, stray, "is for windows; set every as well");
    return SQLITE_OK;
}

/* ---- Joins ----------------------------------------------------------------------------------- */

/* Text never equals a number, and two collations would disagree about which keys are the same. */
static bool columns_match(const Column *a, const Column *b) {
    bool typed = a->affinity != AFFINITY_BLOB && b->affinity != AFFINITY_BLOB;
    return a->collation == b->collation &&
           (!typed || (a->affinity == AFFINITY_TEXT) == (b->affinity == AFFINITY_TEXT));
}

static bool keys_match(const StreamDef *a, const StreamDef *b) {
    bool match = a->key_count == b->key_count;
    for (int i = 0; match && i < a->key_count; i++)
        match = columns_match(&a->columns[i], &b->columns[i]);
    return match;
}

static void describe_key(sqlite3_str *text, const StreamDef *def) {
    sqlite3_str_appendchar(text, 1, '(');
    for (int i = 0; i < def->key_count; i++) {
        const Column *column = &def->columns[i];
        sqlite3_str_appendf(text, "%s%s%s%s", i ? ", " : "", column->name, *column->type ? " " : "",
                            column->type);
        if (column->collation != COLLATE_BINARY)
            sqlite3_str_appendf(text, " COLLATE %s", collation_name(column->collation));
    }
    sqlite3_str_appendchar(text, 1, ')');
}

static int refuse_keys(const Parser *parser, const StreamDef *other) {
    sqlite3_str *text = sqlite3_str_new(NULL);
    const char *problem;
    sqlite3_str_appendall(text, "its key ");
    describe_key(text, other);
    sqlite3_str_appendall(text, " does not match the anchors' key ");
    describe_key(text, parser->question->rows);
    sqlite3_str_appendall(text, "; set key to as many columns, in the same order, with like types "
                                "and the same collations");
    TRY(arena_finish_text(parser->arena, text, &problem));
    return refuse_option(parser, OPTION_FROM, problem);
}

/* `other` is the stream that the option `from` names, or NULL if there is no such stream. */
static int parse_join(const Parser *parser, const StreamDef *other) {
    const StreamDef *rows = parser->question->rows;
    if (!other)
        return refuse_option(parser, OPTION_FROM, "expected a stream of the same database");
    if (!keys_match(rows, other))
        return refuse_keys(parser, other);
    /* Without a unit, an INTEGER time steps by 1 and a REAL one by a fraction. */
    int64_t step = time_scale_step(&rows->scale);
    if (step != time_scale_step(&other->scale) || (!step && rows->scale.kind != other->scale.kind))
        return fail(parser->error, SQLITE_ERROR,
                    "from = %.*s: its time column %s has a _time step of %s, but the anchors' %s "
                    "has one of %s; give both time columns the same type and unit",
                    TEXT_ARGS(tokens_text(parser->options->options[OPTION_FROM])),
                    other->columns[other->time].name, time_scale_describe(&other->scale, 1).text,
                    rows->columns[rows->time].name, time_scale_describe(&rows->scale, 1).text);
    parser->question->shape = SHAPE_JOIN;
    parser->question->members = other;
    return SQLITE_OK;
}

/* ---- Questions of a view's results ----------------------------------------------------------- */

/* Fails on the options that only a question of a stream can have. */
static int check_layer_options(const Parser *parser) {
    const Definition *options = parser->options;
    bool sessions = option_given(options, OPTION_GAP);
    if (option_given(options, OPTION_DELAY))
        return refuse_option(parser, OPTION_DELAY,
                             "a view on a view shows what its source does; set delay on the view "
                             "of the stream, or emit = final here");
    if (option_given(options, OPTION_CUTOFF))
        return refuse_option(
            parser, OPTION_CUTOFF,
            "a view on a view closes with its source; set cutoff on the view of the stream");
    if (option_given(options, OPTION_FROM))
        return refuse_option(
            parser, OPTION_FROM,
            "only streams can be joined; give the source a stream as its sink, and join that");
    if (option_is(options, OPTION_EMIT, "once"))
        return refuse_option(
            parser, OPTION_EMIT,
            "a view on a view follows every change of its source; use emit = final");
    if (sessions && option_given(options, OPTION_SIZE))
        return refuse_option(parser, OPTION_SIZE,
                             "where it cuts a session depends on the order of arrival, which a "
                             "view's results lack; leave it out");
    if ((sessions || option_given(options, OPTION_EVERY)) && option_given(options, OPTION_BOUNDS))
        return refuse_option(
            parser, OPTION_BOUNDS,
            "a window takes its source's results by their start; set bounds on the "
            "view of the stream");
    return SQLITE_OK;
}

static int refuse_unnested(const Parser *parser, const Grid *inner) {
    Wide week = (Wide)7 * 86400 * time_scale_second(parser->scale);
    const char *windows = inner->every.months                      ? "months"
                          : week && inner->every.steps % week == 0 ? "weeks"
                                                                   : "windows";
    return fail(parser->error, SQLITE_ERROR,
                "every = %.*s: the source's %s do not nest in these windows, as some lie across "
                "an edge; make every and size multiples of theirs, with the same origin, or build "
                "on a view of shorter windows",
                TEXT_ARGS(option_text(parser->options, OPTION_EVERY)), windows);
}

/* Call once the question has its key and its shape. */
static int fit_to_source(const Parser *parser, const Question *source) {
    Question *question = parser->question;
    if (question->shape == SHAPE_GRID && question_tumbles(source) && !question->stored &&
        !grid_nests(&source->grid, &question->grid))
        return refuse_unnested(parser, &source->grid);
    for (int i = 0; question->rekeyed && i < question->rows->key_count; i++)
        if (question->rows->columns[i].name[0] == '_')
            return refuse_option(parser, OPTION_KEY, "write window_start or window_end");
    question->waits =
        source->waits || source->shape == SHAPE_SESSIONS || source->shape == SHAPE_JOIN;
    return SQLITE_OK;
}

/* ---- Questions ------------------------------------------------------------------------------- */

/* A question whose key is not its stream's sees the same columns in another stored order. */
static int parse_key(const Parser *parser, const StreamDef *stream) {
    Question *question = parser->question;
    StreamDef *rows = arena_object(parser->arena, sizeof *rows);
    if (!rows)
        return SQLITE_NOMEM;
    TRY(stream_def_rekey(stream, parser->options->options[OPTION_KEY], parser->arena, rows,
                         parser->error));
    if (stream_def_same_key(stream, rows))
        return SQLITE_OK;
    if (stream->key_lag && question->shape != SHAPE_POINT)
        return refuse_option(parser, OPTION_KEY,
                             "the stream has key_lag, which gives each of its own keys a clock; "
                             "group by the stream's key, or use a stream without key_lag");
    question->rekeyed = true;
    question->rows = rows;
    return SQLITE_OK;
}

int question_parse(const Definition *options, Place place, Outputs outputs, const StreamDef *stream,
                   const StreamDef *other, const Meanings *meanings, Arena *arena, Question *out,
                   char **error) {
    *out = (Question){.shape = place == IN_AT || place == IN_AT_TABLE ? SHAPE_POINT : SHAPE_ROWS,
                      .outputs = outputs,
                      .meanings = meanings ? *meanings : (Meanings){0},
                      .stored = options->stored,
                      .life.after = options->least_after,
                      .size = UNBOUNDED,
                      .rows = stream,
                      .source = stream->results_of};
    Parser parser = {options, out, &stream->scale, arena, error};
    if (out->source)
        TRY(check_layer_options(&parser));
    if (place != IN_OVER_TABLE && place != IN_AT_TABLE && option_given(options, OPTION_KEY))
        TRY(parse_key(&parser, stream));
    out->members = out->anchors = out->rows;
    TRY(parse_windows(&parser));
    if (option_given(options, OPTION_FROM))
        TRY(parse_join(&parser, other));
    TRY(ranges_parse(&parser));
    if (out->source)
        TRY(fit_to_source(&parser, out->source));
    return life_parse(&parser);
}

/* ---- Views' definitions ---------------------------------------------------------------------- */

static int parse_sink(ViewDef *view, char **error) {
    const Definition *definition = &view->definition;
    TRY(option_table(definition, OPTION_SINK, &view->sink, error));
    view->sink_by_time = option_given(definition, OPTION_SINK_ORDER);
    if (view->sink_by_time && !option_is(definition, OPTION_SINK_ORDER, "time"))
        return option_fail(definition, OPTION_SINK_ORDER, "must be time, or be left out", error);
    if (view->sink_by_time && !view->sink.name)
        return option_fail(definition, OPTION_SINK_ORDER, "there is no sink; set sink = table",
                           error);
    return SQLITE_OK;
}

int view_def_parse(Text text, ViewDef *out, char **error) {
    *out = (ViewDef){0};
    Definition *definition = &out->definition;
    TRY(definition_parse(text, IN_VIEW, &out->arena, definition, error));
    if (definition->item_count == 0 || !table_name_parse(definition->items[0], &out->stream))
        return fail(error, SQLITE_ERROR,
                    "the first argument of range_view must name a stream or a view");
    TRY(parse_sink(out, error));
    TRY(option_table(definition, OPTION_FROM, &out->other, error));
    if (out->other.name && sqlite3_stricmp(out->other.name, out->stream.name) == 0)
        return option_fail(definition, OPTION_FROM,
                           "must name another stream; for ranges of the view's own, leave it out",
                           error);
    return outputs_parse(definition->items + 1, definition->item_count - 1, definition, &out->arena,
                         &out->outputs, error);
}

static int check_names(const Outputs *outputs, const StreamDef *anchors, char **error) {
    for (int i = 0; i < outputs->count; i++) {
        const char *name = outputs->items[i].name;
        int rc = column_check_name(name, error);
        if (rc != SQLITE_OK)
            return *error ? fail(error, rc, "%s; give the output another with AS", *error) : rc;
        bool taken =
            columns_find(anchors->columns, anchors->shown_count, text_of(name)) != NO_COLUMN;
        for (int j = 0; j < i && !taken; j++)
            taken = sqlite3_stricmp(outputs->items[j].name, name) == 0;
        if (taken)
            return refuse_duplicate_output(name, error);
    }
    return SQLITE_OK;
}

int view_def_resolve(ViewDef *view, const StreamDef *stream, const StreamDef *other,
                     const Meanings *meanings, char **error) {
    Question *question = &view->question;
    TRY(question_parse(&view->definition, IN_VIEW, view->outputs, stream, other, meanings,
                       &view->arena, question, error));
    view->sink_by_time |= question_has_windows(question);
    return check_names(&view->outputs, question->anchors, error);
}

void view_def_free(ViewDef *view) {
    arena_free(&view->arena);
    *view = (ViewDef){0};
}
