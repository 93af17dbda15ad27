/*
** Builds a Question from a definition's outputs and options, and a ViewDef around one.
**
** The steps depend on each other in this order: the key, the shape (rows, windows or a join), the
** ranges of all the calls, and the life of a result. range.c and shape.c read the options for each.
** The retention that a question needs follows from its life.
*/
#include "define/internal.h"

/* ---- Names that an application may take ------------------------------------------------------ */

int builtin_list_add(Bytes *list, Text name) {
    TRY(bytes_append(list, (Slice){(const uint8_t *)name.data, name.size}));
    return bytes_append(list, (Slice){(const uint8_t *)" ", 1});
}

static bool builtin_list_has(const char *list, Text name) {
    for (const char *end; (end = strchr(list, ' ')); list = end + 1)
        if ((size_t)(end - list) == name.size &&
            sqlite3_strnicmp(list, name.data, (int)name.size) == 0)
            return true;
    return false;
}

/* This list is closed: a name that was added to it would change views that exist. */
bool name_is_reserved(Text name) {
    return builtin_list_has("count sum total avg min max arg_min arg_max first last var_samp "
                            "variance var_pop stddev_samp stddev stddev_pop corr regr_slope "
                            "median percentile ",
                            name);
}

bool meaning_is_own(const Meanings *meanings, Text name) {
    return meanings->builtins && !builtin_list_has(meanings->builtins, name) &&
           !name_is_reserved(name);
}

/* ---- Outputs --------------------------------------------------------------------------------- */

static bool is_keyword(const Token *token) {
    return token->kind == TOKEN_WORD &&
           sqlite3_keyword_check(token->text.data, (int)token->text.size);
}

static bool ends_operand(Tokens tokens, int index) {
    const Token *token = &tokens.items[index];
    return token_is(tokens, index, ")") || token_is(tokens, index, "END") ||
           (token->kind != TOKEN_SYMBOL && !is_keyword(token));
}

/* True if a name follows a whole expression, as SELECT would allow: `max(a) top`. */
static bool has_bare_alias(Tokens item) {
    static const char *const OPERATORS[] = {"END",  "ISNULL", "NOTNULL", "AND",
                                            "OR",   "NOT",    "IS",      "IN",
                                            "LIKE", "OVER",   "FILTER",  "COLLATE"};
    int last = item.count - 1;
    for (size_t i = 0; i < COUNT_OF(OPERATORS); i++)
        if (token_is(item, last, OPERATORS[i]))
            return false;
    return last > 0 && token_is_name(item, last) && ends_operand(item, last - 1);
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

/* ---- Questions ------------------------------------------------------------------------------- */

typedef struct {
    const Definition *options;
    Question *question;
    Arena *arena;
    char **error;
    ARRAY(RangeDef) ranges;
    int added_by; /* for the ranges that are met next */
} Parser;

/* A question whose key is not its stream's sees the same columns in another stored order. */
static int parse_key(Parser *parser, const StreamDef *stream) {
    Question *question = parser->question;
    StreamDef *rows = arena_object(parser->arena, sizeof *rows);
    if (!rows)
        return SQLITE_NOMEM;
    TRY(stream_def_rekey(stream, parser->options->options[OPTION_KEY], parser->arena, rows,
                         parser->error));
    if (stream_def_same_key(stream, rows))
        return SQLITE_OK;
    if (stream->key_lag && question->shape != SHAPE_POINT)
        return option_fail(
            parser->options, OPTION_KEY,
            "the stream has key_lag, which gives each of its own keys a clock; group "
            "by the stream's key, or use a stream without key_lag",
            parser->error);
    question->rekeyed = true;
    question->rows = rows;
    return SQLITE_OK;
}

static int parse_windows(Parser *parser) {
    Question *question = parser->question;
    const Definition *options = parser->options;
    const TimeScale *scale = &question->rows->scale;
    TRY(window_options_check(options, &question->outputs, parser->error));
    if (option_given(options, OPTION_GAP)) {
        TRY(window_sessions_parse(options, scale, &question->gap, &question->size, parser->error));
        question->shape = SHAPE_SESSIONS;
        question->life.after = is_unbounded(question->size) ? UNBOUNDED : question->size - 1;
    } else if (option_given(options, OPTION_EVERY)) {
        TRY(window_grid_parse(options, scale, &question->grid, &question->fill, parser->error));
        question->shape = SHAPE_GRID;
        question->neighbours = question->fill > 0;
        question->life.after = grid_longest(&question->grid) - !question->grid.includes_end;
    } else {
        return SQLITE_OK;
    }
    return window_record_define(question->rows, parser->arena, &question->anchors, parser->error);
}

/* Where the anchor is not among the range's rows, it cannot be left out or counted from. */
static int check_anchor_apart(const Parser *parser, const RangeDef *range) {
    const char *where = parser->question->shape == SHAPE_JOIN ? "with from" : "in range_at";
    if (range->exclude_anchor)
        return fail(parser->error, SQLITE_ERROR,
                    "%s the anchor is not one of the range's rows, so remove exclude_anchor or "
                    "EXCLUDE; bounds = '[)' leaves out the rows of its time",
                    where);
    if (range->rows_before < 0 || range->rows_after < 0)
        return fail(parser->error, SQLITE_ERROR,
                    "%s there is no row to count from, so lag, lead and negative numbers of rows "
                    "are refused; last(x) OVER (rows_before = 1) is the latest row, and a range in "
                    "time can be shifted",
                    where);
    return SQLITE_OK;
}

/* Calls whose ranges are equal share one index, and so the work of finding their rows. */
static int add_range(Parser *parser, const RangeDef *range, int *index) {
    if (parser->question->shape != SHAPE_ROWS)
        TRY(check_anchor_apart(parser, range));
    for (*index = 0; (size_t)*index < parser->ranges.count; ++*index)
        if (range_def_equal(&parser->ranges.items[*index], range)) {
            if (!parser->added_by)
                parser->ranges.items[*index].added_by = 0;
            return SQLITE_OK;
        }
    if (*index == MAX_RANGES)
        return fail(parser->error, SQLITE_ERROR, "too many ranges: the limit is %d", MAX_RANGES);
    RangeDef copy = *range;
    copy.added_by = parser->added_by;
    return array_push(&parser->ranges, copy);
}

static int add_default_range(Parser *parser) {
    Question *question = parser->question;
    RangeDef range;
    int index;
    question->has_default_range = true;
    TRY(range_def_parse(parser->options, &question->rows->scale, parser->arena, &range,
                        parser->error));
    return add_range(parser, &range, &index);
}

bool question_reads_neighbour(const Question *question, const CallSyntax *call) {
    return call_is_neighbour(call) && !meaning_is_own(&question->meanings, call->name);
}

static int add_call_range(Parser *parser, const CallSyntax *call) {
    Question *question = parser->question;
    bool neighbour = question_reads_neighbour(question, call);
    if (!neighbour && !call->has_over)
        return SQLITE_OK;
    if (question_has_windows(question))
        return fail(parser->error, SQLITE_ERROR,
                    "%.*s: a window is the range of all its calls, so OVER, lag and lead are "
                    "refused; use them in a view on this one",
                    TEXT_ARGS(tokens_text(call->whole)));
    RangeDef range;
    TRY(neighbour ? neighbour_range_parse(call, question, parser->arena, &range, parser->error)
                  : over_clause_parse(call, question, parser->arena, &range, parser->error));
    CallRange *entry = arena_object(parser->arena, sizeof *entry);
    if (!entry)
        return SQLITE_NOMEM;
    *entry = (CallRange){.next = question->call_ranges, .name = call->whole.items};
    question->call_ranges = entry;
    return add_range(parser, &range, &entry->range);
}

/* Call once the call has its range. */
static void note_held_value(Parser *parser, const CallSyntax *call) {
    Question *question = parser->question;
    int range = question_range_of(question, call);
    bool spans = builtin_list_has("integral time_avg ", call->name);
    if (!(spans || builtin_list_has("latest increase rate ", call->name)) ||
        meaning_is_own(&question->meanings, call->name) || question->shape == SHAPE_SESSIONS ||
        range == NO_RANGE || !range_holds_values(&parser->ranges.items[range]))
        return;
    question->holds = true;
    question->holds_by_anchor |= mentions_anchor(call->whole);
    question->spans_windows |= spans && question->shape == SHAPE_GRID;
}

static int add_call_ranges(Parser *parser) {
    const Outputs *outputs = &parser->question->outputs;
    for (int i = 0; i < outputs->expression_count; i++) {
        Tokens tokens = outputs->items[i].expression;
        parser->added_by = output_has_floor(&outputs->items[i]) ? i + 1 : 0;
        parser->question->has_floors |= parser->added_by > 0;
        for (int at = 0; at < tokens.count; at++) {
            CallSyntax call;
            if (!call_starts_at(tokens, at))
                continue;
            TRY(call_parse(tokens, at, &call, parser->error));
            TRY(add_call_range(parser, &call));
            note_held_value(parser, &call);
        }
    }
    return SQLITE_OK;
}

static int find_ranges(Parser *parser) {
    Question *question = parser->question;
    if (question_has_windows(question)) {
        question->has_default_range = true;
        TRY(array_push(&parser->ranges, range_of_times(0, question->life.after)));
    } else if (range_option_given(parser->options) != OPTION_COUNT) {
        TRY(add_default_range(parser));
    }
    TRY(add_call_ranges(parser));
    /* With no range at all, reading the default one says which options are missing. */
    return parser->ranges.count ? SQLITE_OK : add_default_range(parser);
}

/* Moves the ranges into the arena, and widens the life's reach to cover them all. */
static int keep_ranges(Parser *parser) {
    Question *question = parser->question;
    RangeDef *ranges = arena_object(parser->arena, sizeof *ranges * parser->ranges.count);
    if (!ranges)
        return SQLITE_NOMEM;
    for (size_t i = 0; i < parser->ranges.count; i++) {
        ranges[i] = parser->ranges.items[i];
        question->looks_back |= ranges[i].lookback != NULL;
        question->life.before = wide_max(question->life.before, ranges[i].before);
        question->life.after = wide_max(question->life.after, ranges[i].after);
        if (!range_keeps_neighbours(&ranges[i]))
            question->life.retained = wide_max(question->life.retained, ranges[i].before);
        else if (ranges[i].rows_before > question->neighbours)
            question->neighbours = ranges[i].rows_before;
    }
    ASSERT(parser->ranges.count >= 1 && parser->ranges.count <= MAX_RANGES);
    question->ranges = ranges;
    question->range_count = (int)parser->ranges.count;
    return SQLITE_OK;
}

static int parse_life(Parser *parser) {
    Question *question = parser->question;
    const TimeScale *scale = &question->rows->scale;
    question->life.drops_hidden = question->outputs.having.count > 0;
    if (question->source)
        return layer_life_parse(question, parser->options, parser->error);
    TRY(life_def_parse(parser->options, scale, question->members->grace, &question->life,
                       parser->error));

    if (question_has_windows(question))
        return window_life_check(&question->life, question->size, parser->error);
    if (question->shape == SHAPE_JOIN && question->life.emit == EMIT_ONCE)
        return option_fail(parser->options, OPTION_EMIT,
                           "with from, the result would depend on which stream's rows came first; "
                           "use emit = final",
                           parser->error);
    return life_def_check_end(parser->options, scale, &question->life,
                              question->call_ranges != NULL, parser->error);
}

static int parse_question_parts(Parser *parser, Place place, const StreamDef *stream,
                                const StreamDef *other) {
    Question *question = parser->question;
    const Definition *options = parser->options;
    bool on_table = place == IN_OVER_TABLE || place == IN_AT_TABLE;
    if (question->source)
        TRY(layer_options_check(options, parser->error));
    if (!on_table && option_given(options, OPTION_KEY))
        TRY(parse_key(parser, stream));
    question->members = question->anchors = question->rows;
    TRY(parse_windows(parser));
    if (option_given(options, OPTION_FROM)) {
        TRY(join_def_check(options, question->rows, other, parser->error));
        question->shape = SHAPE_JOIN;
        question->members = other;
    }
    TRY(find_ranges(parser));
    TRY(keep_ranges(parser));
    return parse_life(parser);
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
    Parser parser = {.options = options, .question = out, .arena = arena, .error = error};
    int rc = parse_question_parts(&parser, place, stream, other);
    array_free(&parser.ranges);
    return rc;
}

int question_range_of(const Question *question, const CallSyntax *call) {
    for (const CallRange *entry = question->call_ranges; entry; entry = entry->next)
        if (entry->name == call->whole.items)
            return entry->range;
    return question->has_default_range ? 0 : NO_RANGE;
}

int64_t question_floor_of(const Question *question, const CallSyntax *call) {
    for (int i = 0; question->has_floors && i < question->outputs.count; i++) {
        const Output *output = &question->outputs.items[i];
        for (int at = 0; output->added && at < output->expression.count; at++)
            if (&output->expression.items[at] == call->whole.items)
                return output->floor;
    }
    return INT64_MIN;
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

/* ---- Views' definitions ---------------------------------------------------------------------- */

static int parse_sink(ViewDef *view, char **error) {
    const Definition *definition = &view->definition;
    TRY(option_table(definition, OPTION_SINK, &view->sink, error));
    view->sink_by_time = option_given(definition, OPTION_SINK_ORDER);
    if (!view->sink_by_time)
        return SQLITE_OK;
    if (!text_is(text_trim(option_text(definition, OPTION_SINK_ORDER)), "time"))
        return option_fail(definition, OPTION_SINK_ORDER, "must be time, or be left out", error);
    if (!view->sink.name)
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
