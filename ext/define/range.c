/*
** Reads which rows around an anchor make up a range. Three spellings give the same RangeDef:
**
** - options, such as `before = 1 hour`, in a definition or inside OVER (...);
** - SQL's own frame, such as OVER (ROWS 9 PRECEDING);
** - a call of lag or lead, whose range is the one row that it reads.
**
** A question has the range of its options and those of all its calls, each once.
*/
#include "define/internal.h"

/* ---- Options --------------------------------------------------------------------------------- */

static RangeDef range_of_times(Wide before, Wide after) {
    return (RangeDef){before, after, ALL_ROWS, ALL_ROWS, .oldest_rows = ALL_ROWS};
}

/* A count range with no caps in time. */
static RangeDef range_of_rows(int64_t before, int64_t after) {
    return (RangeDef){.before = before > 0 ? UNBOUNDED : 0,
                      .after = after > 0 ? UNBOUNDED : 0,
                      .rows_before = before,
                      .rows_after = after,
                      .counts_rows = true,
                      .oldest_rows = ALL_ROWS};
}

Option range_option_given(const Definition *definition, Option except) {
    for (Option option = OPTION_BEFORE; option <= OPTION_OLDEST_ROWS; option++)
        if (option != except && option_given(definition, option))
            return option;
    return OPTION_COUNT;
}

/* The `other` bound would have to be `least` for the range to start no later than it ends. */
static int refuse_empty(const Parser *parser, Option negative, Option other, Quoted least) {
    return fail(parser->error, SQLITE_ERROR,
                "%s = %.*s: the range is empty; this negative bound needs %s = %s or more",
                option_name(negative), TEXT_ARGS(tokens_text(parser->options->options[negative])),
                option_name(other), least.text);
}

/* Sets *problem if the text is wrong. */
static int read_lookback(const Parser *parser, Text text, RangeDef *range, const char **problem) {
    Lookback *lookback = arena_object(parser->arena, sizeof *lookback);
    if (!lookback)
        return SQLITE_NOMEM;
    *problem = lookback_parse(parser->scale, text, lookback);
    range->lookback = lookback;
    range->before = *problem ? 0 : grid_longest(&lookback->grid);
    return SQLITE_OK;
}

/* Reads `before` or `after`, if it is given. */
static int parse_reach(const Parser *parser, Option option, RangeDef *range) {
    Text text = option_text(parser->options, option);
    const char *problem = NULL;
    if (option == OPTION_AFTER || !option_given(parser->options, option) ||
        !lookback_is_written(text))
        return parser_duration(parser, option,
                               option == OPTION_AFTER ? &range->after : &range->before);
    TRY(read_lookback(parser, text, range, &problem));
    return problem ? refuse_option(parser, option, problem) : SQLITE_OK;
}

/* On a count range, a side's time is a cap on its rows. */
static int parse_cap(const Parser *parser, Option time, RangeDef *range) {
    bool back = time == OPTION_BEFORE;
    if ((back ? range->rows_before : range->rows_after) <= 0 && option_given(parser->options, time))
        return fail(parser->error, SQLITE_ERROR,
                    "%s caps a count range only on a side with rows; set %s", option_name(time),
                    option_name(back ? OPTION_ROWS_BEFORE : OPTION_ROWS_AFTER));
    TRY(parse_reach(parser, time, range));
    if ((back ? range->before : range->after) < 0)
        return refuse_option(parser, time,
                             "a cap must not be negative; shift a count range by its rows");
    return SQLITE_OK;
}

static int parse_count_range(const Parser *parser, RangeDef *range) {
    if (option_given(parser->options, OPTION_BOUNDS))
        return fail(parser->error, SQLITE_ERROR,
                    "bounds applies to a time range, not a count range");
    int64_t before = 0, after = 0;
    TRY(option_rows(parser->options, OPTION_ROWS_BEFORE, &before, parser->error));
    TRY(option_rows(parser->options, OPTION_ROWS_AFTER, &after, parser->error));
    if (before + after < 0) {
        Value least = value_integer(before < after ? -before : -after);
        return refuse_empty(parser, before < after ? OPTION_ROWS_BEFORE : OPTION_ROWS_AFTER,
                            before < after ? OPTION_ROWS_AFTER : OPTION_ROWS_BEFORE,
                            value_quote(&least));
    }
    *range = range_of_rows(before, after);
    TRY(parse_cap(parser, OPTION_BEFORE, range));
    return parse_cap(parser, OPTION_AFTER, range);
}

static int parse_time_range(const Parser *parser, RangeDef *range) {
    const Definition *options = parser->options;
    if (!option_given(options, OPTION_BEFORE) && !option_given(options, OPTION_AFTER))
        return fail(parser->error, SQLITE_ERROR,
                    "the range needs a bound: set before, after, rows_before or rows_after");
    int bounds = 0;
    TRY(option_choice(options, OPTION_BOUNDS, "[] | (] | [) | ()", &bounds, parser->error));
    *range = range_of_times(0, 0);
    range->open_start = bounds & 1;
    range->open_end = bounds & 2;
    TRY(parse_reach(parser, OPTION_BEFORE, range));
    TRY(parse_reach(parser, OPTION_AFTER, range));
    Option lesser = range->before < range->after ? OPTION_BEFORE : OPTION_AFTER;
    Wide shift = -wide_min(range->before, range->after);
    if (is_unbounded(shift))
        return refuse_option(parser, lesser, "a negative bound must be finite");
    if (range->before + range->after < 0)
        return refuse_empty(parser, lesser, lesser == OPTION_BEFORE ? OPTION_AFTER : OPTION_BEFORE,
                            time_scale_describe(parser->scale, shift));
    return SQLITE_OK;
}

static int parse_range_options(const Parser *parser, RangeDef *out) {
    const Definition *options = parser->options;
    bool counts_rows =
        option_given(options, OPTION_ROWS_BEFORE) || option_given(options, OPTION_ROWS_AFTER);
    TRY(counts_rows ? parse_count_range(parser, out) : parse_time_range(parser, out));
    TRY(option_boolean(options, OPTION_EXCLUDE_ANCHOR, &out->exclude_anchor, parser->error));
    TRY(option_rows(options, OPTION_OLDEST_ROWS, &out->oldest_rows, parser->error));
    if (out->oldest_rows == 0)
        return refuse_option(parser, OPTION_OLDEST_ROWS, "must be at least 1");
    return SQLITE_OK;
}

Wide range_start(const RangeDef *range, int64_t anchor) {
    if (!range->lookback)
        return anchor - range->before;
    LookbackPiece piece = lookback_piece(range->lookback, anchor);
    return piece_start(&piece, anchor);
}

Wide range_last_anchor(const RangeDef *range, int64_t time) {
    bool to_date = range->lookback && range->lookback->to_date;
    return to_date ? grid_start_after(&range->lookback->grid, time) - 1 : time + range->before;
}

/* ---- SQL frames ------------------------------------------------------------------------------ */

/* If the tokens start with these one or two words, moves past them. */
static bool take_words(Tokens *tokens, const char *first, const char *second) {
    if (!token_is(*tokens, 0, first) || (second && !token_is(*tokens, 1, second)))
        return false;
    *tokens = tokens_slice(*tokens, second ? 2 : 1, tokens->count);
    return true;
}

/* Takes the list after a BY. The keywords that end it are names where an item starts. */
static Tokens take_list(Tokens *tokens) {
    int end = 0;
    for (; end < tokens->count; end += 1 + tokens->items[end].span)
        if (token_among(*tokens, end, "ORDER RANGE ROWS GROUPS") && end > 0 &&
            !token_is(*tokens, end - 1, ","))
            break;
    Tokens list = tokens_slice(*tokens, 0, end);
    *tokens = tokens_slice(*tokens, end, tokens->count);
    return list;
}

static bool is_named(Tokens item, const char *name) {
    return item.count == 1 && token_is_name(item, 0) && text_is(item.items[0].value, name);
}

static bool list_has(Tokens list, const char *name) {
    while (list.count)
        if (is_named(tokens_take_item(&list), name))
            return true;
    return false;
}

static bool repeats_key(Tokens list, const StreamDef *rows) {
    for (int i = 0; i < rows->key_count; i++)
        if (!list_has(list, rows->columns[i].name))
            return false;
    for (int i = 0; i < rows->key_count; i++)
        tokens_take_item(&list);
    return rows->key_count > 0 && list.count == 0;
}

static bool repeats_time(Tokens list, const StreamDef *rows) {
    list.count -= token_is(list, list.count - 1, "ASC");
    return is_named(list, rows->columns[rows->time].name) || is_named(list, "_time");
}

/* Moves past PARTITION BY and ORDER BY, and fails unless they repeat the key and the time. */
static int skip_ordering(Tokens *over, const StreamDef *rows, char **error) {
    if (take_words(over, "PARTITION", "BY")) {
        Tokens list = take_list(over);
        if (!repeats_key(list, rows))
            return fail(
                error, SQLITE_ERROR,
                "PARTITION BY %.*s: it can only repeat the key, which all the ranges share; "
                "to group by other columns, set the option key = (%.*s)",
                TEXT_ARGS(tokens_text(list)), TEXT_ARGS(tokens_text(list)));
    }
    if (take_words(over, "ORDER", "BY")) {
        Tokens list = take_list(over);
        if (!repeats_time(list, rows))
            return fail(error, SQLITE_ERROR,
                        "ORDER BY %.*s: a range is always in order of time; write ORDER BY %s, or "
                        "leave it out",
                        TEXT_ARGS(tokens_text(list)), rows->columns[rows->time].name);
    }
    return SQLITE_OK;
}

typedef struct {
    const Parser *parser;
    Tokens whole, rest;
    bool counts_rows;
} FrameReader;

static int refuse_frame(const FrameReader *reader, const char *problem) {
    return fail(reader->parser->error, SQLITE_ERROR, "%.*s: %s",
                TEXT_ARGS(tokens_text(reader->whole)), problem);
}

static int refuse_syntax(const FrameReader *reader) {
    return refuse_frame(reader,
                        "a frame reads like RANGE BETWEEN 1 hour PRECEDING AND CURRENT ROW, or "
                        "ROWS 9 PRECEDING");
}

/*
** Other databases write INTERVAL '1 hour', INTERVAL 1 HOUR or INTERVAL '1' HOUR. An amount that
** goes by the calendar is put in `months`, and is not allowed if that is NULL.
*/
static int read_duration(const FrameReader *reader, Tokens amount, RangeDef *months, Wide *out) {
    const Parser *parser = reader->parser;
    take_words(&amount, "INTERVAL", NULL);
    if (amount.count == 0)
        return refuse_syntax(reader);
    bool quoted = amount.items[0].kind == TOKEN_STRING;
    sqlite3_str *built = sqlite3_str_new(NULL);
    sqlite3_str_appendf(built, "%s %.*s", quoted ? amount.items[0].value.data : "",
                        TEXT_ARGS(tokens_text(tokens_slice(amount, quoted, amount.count))));
    const char *text, *problem = NULL;
    TRY(arena_finish_text(parser->arena, built, &text));
    if (months && lookback_is_written(text_of(text))) {
        TRY(read_lookback(parser, text_of(text), months, &problem));
        *out = months->before;
    } else {
        problem = time_scale_duration(parser->scale, text_of(text), out);
    }
    if (!problem && !parser->question->stored)
        problem = duration_check_new(text_of(text));
    if (problem)
        return fail(parser->error, SQLITE_ERROR, "%.*s in a RANGE frame: %s",
                    TEXT_ARGS(tokens_text(amount)), problem);
    return SQLITE_OK;
}

/* Reads one end of the frame as a distance from the anchor, which is negative if it precedes. */
static int read_bound(FrameReader *reader, RangeDef *months, Wide *out) {
    Tokens rest = reader->rest;
    *out = 0;
    if (take_words(&reader->rest, "CURRENT", "ROW"))
        return SQLITE_OK;
    int preceding = tokens_find(rest, "PRECEDING"), following = tokens_find(rest, "FOLLOWING");
    int end = preceding < following ? preceding : following;
    if (end == 0 || end == rest.count)
        return refuse_syntax(reader);
    Tokens amount = tokens_slice(rest, 0, end);
    reader->rest = tokens_slice(rest, end + 1, rest.count);
    int64_t rows;
    if (amount.count == 1 && token_is(amount, 0, "UNBOUNDED"))
        *out = reader->counts_rows ? ALL_ROWS : UNBOUNDED;
    else if (!reader->counts_rows)
        TRY(read_duration(reader, amount, end == preceding ? months : NULL, out));
    else if (whole_number_parse(tokens_text(amount), &rows) && rows >= 0)
        *out = wide_min(rows, ALL_ROWS);
    else
        return refuse_frame(reader,
                            "ROWS takes whole numbers that are not negative; RANGE takes times");
    *out = end == preceding ? -*out : *out;
    return SQLITE_OK;
}

static int read_bounds(FrameReader *reader, RangeDef *out) {
    Wide start = 0, end = 0, limit = reader->counts_rows ? ALL_ROWS : UNBOUNDED / 2;
    bool between = take_words(&reader->rest, "BETWEEN", NULL);
    RangeDef months = {0};
    TRY(read_bound(reader, &months, &start));
    if (between)
        TRY(take_words(&reader->rest, "AND", NULL) ? read_bound(reader, NULL, &end)
                                                   : refuse_syntax(reader));
    if (start > end || start >= limit || end <= -limit)
        return refuse_frame(reader,
                            "the range is empty; write BETWEEN its earlier end AND its later one");
    *out = reader->counts_rows ? range_of_rows((int64_t)-start, (int64_t)end)
                               : range_of_times(-start, end);
    out->lookback = months.lookback;
    return SQLITE_OK;
}

static int read_exclusion(FrameReader *reader, RangeDef *out) {
    if (!take_words(&reader->rest, "EXCLUDE", NULL) || take_words(&reader->rest, "NO", "OTHERS"))
        return SQLITE_OK;
    out->exclude_anchor = take_words(&reader->rest, "CURRENT", "ROW");
    if (!out->exclude_anchor)
        return refuse_frame(reader,
                            "only CURRENT ROW can be excluded; to leave out every row of the "
                            "anchor's time, write OVER (before = duration, bounds = '[)')");
    return SQLITE_OK;
}

/* Reads what follows PARTITION BY and ORDER BY. */
static int parse_frame(const Parser *parser, Tokens frame, RangeDef *out) {
    FrameReader reader = {parser, frame, frame, token_is(frame, 0, "ROWS")};
    if (frame.count == 0)
        return fail(parser->error, SQLITE_ERROR,
                    "OVER needs a range, such as OVER (before = 1 hour), OVER (ROWS 9 PRECEDING) "
                    "or OVER (RANGE UNBOUNDED PRECEDING)");
    if (token_is(frame, 0, "GROUPS"))
        return refuse_frame(&reader,
                            "GROUPS is not supported; write RANGE for a span of time, or ROWS "
                            "for a number of rows");
    if (!take_words(&reader.rest, "ROWS", NULL) && !take_words(&reader.rest, "RANGE", NULL))
        return refuse_frame(&reader,
                            "OVER takes either options, as in OVER (before = 1 hour), or a "
                            "RANGE or ROWS frame, as in OVER (ROWS 9 PRECEDING)");
    TRY(read_bounds(&reader, out));
    TRY(read_exclusion(&reader, out));
    return reader.rest.count ? refuse_syntax(&reader) : SQLITE_OK;
}

/* ---- A call's own range ---------------------------------------------------------------------- */

bool question_reads_neighbour(const Question *question, const CallSyntax *call) {
    return name_is_neighbour(call->name) && !meaning_is_own(&question->meanings, call->name);
}

static int parse_distance(const CallSyntax *call, int64_t *out, char **error) {
    const char *name = call->name.data;
    if (call->distinct || call->ordered || call->filter.count)
        return fail(error, SQLITE_ERROR,
                    "%s() takes no DISTINCT, ORDER BY or FILTER; first() and last() take FILTER",
                    name);
    if (call->arg_count == 3)
        return fail(error, SQLITE_ERROR, "%s() takes no default; write coalesce(%s(x, n), default)",
                    name, name);
    if (call->arg_count != 1 && call->arg_count != 2)
        return fail(error, SQLITE_ERROR, "wrong number of arguments to function %s()", name);
    int64_t rows = 1;
    if (call->arg_count == 2 && !whole_number_parse(tokens_text(call_argument(call, 1)), &rows))
        return fail(error, SQLITE_ERROR,
                    "%.*s: the number of rows must be written as a whole number",
                    TEXT_ARGS(call_text(call)));
    if (rows < 0)
        return fail(error, SQLITE_ERROR, "%.*s: the number of rows must not be negative; use %s()",
                    TEXT_ARGS(call_text(call)), text_is(call->name, "lag") ? "lead" : "lag");
    *out = rows < ALL_ROWS / 2 ? rows : ALL_ROWS / 2;
    return SQLITE_OK;
}

/* The range that holds just the row that lag or lead reads. The options are those of its OVER. */
static int parse_neighbour(const Parser *parser, const CallSyntax *call, int64_t distance,
                           bool has_frame, RangeDef *out) {
    bool back = text_is(call->name, "lag");
    Option side = back ? OPTION_BEFORE : OPTION_AFTER;
    RangeDef cap = range_of_times(UNBOUNDED, UNBOUNDED);
    TRY(parse_reach(parser, side, &cap));
    if (cap.before < 0 || cap.after < 0)
        return refuse_option(parser, side, "must not be negative");
    if (has_frame || range_option_given(parser->options, side) != OPTION_COUNT)
        return fail(parser->error, SQLITE_ERROR,
                    "%s() reads one row, so its OVER can only cap how far that is: "
                    "OVER (%s = duration)",
                    call->name.data, option_name(side));
    *out = back ? range_of_rows(distance, -distance) : range_of_rows(-distance, distance);
    out->before = wide_min(out->before, cap.before);
    out->after = wide_min(out->after, cap.after);
    out->lookback = distance ? cap.lookback : NULL;
    return SQLITE_OK;
}

/* For a call of lag or lead, or one that has OVER. */
static int parse_call_range(Parser parser, const CallSyntax *call, RangeDef *out) {
    bool neighbour = question_reads_neighbour(parser.question, call);
    bool has_options = starts_with_option(call->over);
    Tokens frame = call->over;
    Definition options = {0};
    int64_t distance = 0;
    if (neighbour)
        TRY(parse_distance(call, &distance, parser.error));
    TRY(has_options
            ? definition_sort(call->over, IN_OVER_CLAUSE, parser.arena, &options, parser.error)
            : skip_ordering(&frame, parser.question->rows, parser.error));
    if (options.item_count)
        return fail(parser.error, SQLITE_ERROR,
                    "%.*s is not an option of OVER; expected name = value",
                    TEXT_ARGS(tokens_text(options.items[0])));
    options.stored = parser.question->stored;
    parser.options = &options;
    if (neighbour)
        return parse_neighbour(&parser, call, distance, !has_options && frame.count, out);
    return has_options ? parse_range_options(&parser, out) : parse_frame(&parser, frame, out);
}

/* ---- All of a question's ranges -------------------------------------------------------------- */

/* The different ranges that have been met so far. */
typedef struct {
    RangeDef items[MAX_RANGES];
    int count;
    int added_by; /* for the ranges that are met next */
} RangeSet;

/* Those that reach equally far are of one length. */
static bool same_lookback(const Lookback *a, const Lookback *b) {
    return a && b ? a->to_date == b->to_date : a == b;
}

static bool range_def_equal(const RangeDef *a, const RangeDef *b) {
    return a->before == b->before && a->after == b->after && a->rows_before == b->rows_before &&
           a->rows_after == b->rows_after && a->counts_rows == b->counts_rows &&
           a->open_start == b->open_start && a->open_end == b->open_end &&
           a->exclude_anchor == b->exclude_anchor && a->oldest_rows == b->oldest_rows &&
           same_lookback(a->lookback, b->lookback);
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
static int add_range(const Parser *parser, RangeSet *set, RangeDef range, int *index) {
    if (parser->question->shape != SHAPE_ROWS)
        TRY(check_anchor_apart(parser, &range));
    for (*index = 0; *index < set->count; ++*index)
        if (range_def_equal(&set->items[*index], &range)) {
            if (!set->added_by)
                set->items[*index].added_by = 0;
            return SQLITE_OK;
        }
    if (set->count == MAX_RANGES)
        return fail(parser->error, SQLITE_ERROR, "too many ranges: the limit is %d", MAX_RANGES);
    range.added_by = set->added_by;
    set->items[set->count++] = range;
    return SQLITE_OK;
}

static int add_default_range(const Parser *parser, RangeSet *set) {
    RangeDef range = range_of_times(0, parser->question->life.after);
    parser->question->has_default_range = true;
    if (!question_has_windows(parser->question))
        TRY(parse_range_options(parser, &range));
    return add_range(parser, set, range, &(int){0});
}

static int add_call_range(const Parser *parser, RangeSet *set, const CallSyntax *call) {
    Question *question = parser->question;
    if (question_has_windows(question))
        return fail(parser->error, SQLITE_ERROR,
                    "%.*s: a window is the range of all its calls, so OVER, lag and lead are "
                    "refused; use them in a view on this one",
                    TEXT_ARGS(tokens_text(call->whole)));
    RangeDef range;
    TRY(parse_call_range(*parser, call, &range));
    CallRange *entry = arena_object(parser->arena, sizeof *entry);
    if (!entry)
        return SQLITE_NOMEM;
    *entry = (CallRange){.next = question->call_ranges, .name = call->whole.items};
    question->call_ranges = entry;
    return add_range(parser, set, range, &entry->range);
}

int question_range_of(const Question *question, const CallSyntax *call) {
    for (const CallRange *entry = question->call_ranges; entry; entry = entry->next)
        if (entry->name == call->whole.items)
            return entry->range;
    return question->has_default_range ? 0 : NO_RANGE;
}

/* Call once the call has its range. */
static void note_held_value(Question *question, const RangeSet *set, const CallSyntax *call) {
    int range = question_range_of(question, call);
    bool spans = word_among(call->name, "integral time_avg");
    if (!(spans || word_among(call->name, "latest increase rate")) ||
        meaning_is_own(&question->meanings, call->name) || question->shape == SHAPE_SESSIONS ||
        range == NO_RANGE || !range_holds_values(&set->items[range]))
        return;
    question->holds = true;
    question->holds_by_anchor |= mentions_anchor(call->whole);
    question->spans_windows |= spans && question->shape == SHAPE_GRID;
}

static int add_call_ranges(const Parser *parser, RangeSet *set, Tokens expression) {
    for (int at = 0; at < expression.count; at++) {
        CallSyntax call;
        if (!call_starts_at(expression, at))
            continue;
        TRY(call_parse(expression, at, &call, parser->error));
        if (call.has_over || question_reads_neighbour(parser->question, &call))
            TRY(add_call_range(parser, set, &call));
        note_held_value(parser->question, set, &call);
    }
    return SQLITE_OK;
}

/* Moves the ranges into the arena, and widens the life's reach to cover them all. */
static int keep_ranges(Question *question, const RangeSet *set, Arena *arena) {
    RangeDef *ranges = arena_object(arena, sizeof *ranges * (size_t)set->count);
    if (!ranges)
        return SQLITE_NOMEM;
    for (int i = 0; i < set->count; i++) {
        ranges[i] = set->items[i];
        question->looks_back |= ranges[i].lookback != NULL;
        question->life.before = wide_max(question->life.before, ranges[i].before);
        question->life.after = wide_max(question->life.after, ranges[i].after);
        if (!range_keeps_neighbours(&ranges[i]))
            question->life.retained = wide_max(question->life.retained, ranges[i].before);
        else if (ranges[i].rows_before > question->neighbours)
            question->neighbours = ranges[i].rows_before;
    }
    ASSERT(set->count >= 1 && set->count <= MAX_RANGES);
    question->ranges = ranges;
    question->range_count = set->count;
    return SQLITE_OK;
}

int ranges_parse(const Parser *parser) {
    Question *question = parser->question;
    RangeSet set = {0};
    if (question_has_windows(question) ||
        range_option_given(parser->options, OPTION_COUNT) != OPTION_COUNT)
        TRY(add_default_range(parser, &set));
    for (int i = 0; i < question->outputs.expression_count; i++) {
        set.added_by = output_has_floor(&question->outputs.items[i]) ? i + 1 : 0;
        question->has_floors |= set.added_by > 0;
        TRY(add_call_ranges(parser, &set, question->outputs.items[i].expression));
    }
    if (set.count == 0) /* reading the default range says which options are missing */
        TRY(add_default_range(parser, &set));
    return keep_ranges(question, &set, parser->arena);
}
