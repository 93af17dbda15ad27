/*
** Reads which rows around an anchor make up a range. Three spellings give the same RangeDef:
**
** - options, such as `before = 1 hour`, in a definition or inside OVER (...);
** - SQL's own frame, such as OVER (ROWS 9 PRECEDING);
** - a call of lag or lead, whose range is the one row that it reads.
*/
#include "define/internal.h"

/* ---- Options --------------------------------------------------------------------------------- */

/* A count range with no caps in time. */
static RangeDef range_of_rows(int64_t before, int64_t after) {
    return (RangeDef){.before = before > 0 ? UNBOUNDED : 0,
                      .after = after > 0 ? UNBOUNDED : 0,
                      .rows_before = before,
                      .rows_after = after,
                      .counts_rows = true,
                      .oldest_rows = ALL_ROWS};
}

Option range_option_given(const Definition *definition) {
    static const Option RANGE_OPTIONS[] = {OPTION_BEFORE,     OPTION_AFTER,  OPTION_ROWS_BEFORE,
                                           OPTION_ROWS_AFTER, OPTION_BOUNDS, OPTION_EXCLUDE_ANCHOR,
                                           OPTION_OLDEST_ROWS};
    for (size_t i = 0; i < COUNT_OF(RANGE_OPTIONS); i++)
        if (option_given(definition, RANGE_OPTIONS[i]))
            return RANGE_OPTIONS[i];
    return OPTION_COUNT;
}

/* The `other` bound would have to be `least` for the range to start no later than it ends. */
static int refuse_empty(const Definition *definition, Option negative, Option other,
                        const char *least, char **error) {
    char problem[sizeof(Quoted) + 80];
    sqlite3_snprintf(sizeof problem, problem,
                     "the range is empty; this negative bound needs %s = %s or more",
                     option_name(other), least);
    return option_fail(definition, negative, problem, error);
}

static int check_rows(const Definition *definition, int64_t before, int64_t after, char **error) {
    if (before + after >= 0)
        return SQLITE_OK;
    Value least = value_integer(before < after ? -before : -after);
    return refuse_empty(definition, before < after ? OPTION_ROWS_BEFORE : OPTION_ROWS_AFTER,
                        before < after ? OPTION_ROWS_AFTER : OPTION_ROWS_BEFORE,
                        value_quote(&least).text, error);
}

static int check_times(const Definition *definition, const TimeScale *scale, Wide before,
                       Wide after, char **error) {
    Option lesser = before < after ? OPTION_BEFORE : OPTION_AFTER;
    Wide shift = -wide_min(before, after);
    if (is_unbounded(shift))
        return option_fail(definition, lesser, "a negative bound must be finite", error);
    if (before + after >= 0)
        return SQLITE_OK;
    return refuse_empty(definition, lesser, before < after ? OPTION_AFTER : OPTION_BEFORE,
                        time_scale_describe(scale, shift).text, error);
}

/* Sets *problem if the text is wrong. */
static int read_lookback(const TimeScale *scale, Text text, Arena *arena, RangeDef *range,
                         const char **problem) {
    Lookback *lookback = arena_object(arena, sizeof *lookback);
    if (!lookback)
        return SQLITE_NOMEM;
    *problem = lookback_parse(scale, text, lookback);
    range->lookback = lookback;
    range->before = *problem ? 0 : grid_longest(&lookback->grid);
    return SQLITE_OK;
}

/* Reads `before` or `after`, if it is given. */
static int parse_reach(const Definition *definition, Option option, const TimeScale *scale,
                       Arena *arena, RangeDef *range, char **error) {
    const char *problem = NULL;
    if (option == OPTION_AFTER)
        return option_signed_duration(definition, option, scale, &range->after, error);
    if (!option_given(definition, option) || !lookback_is_written(option_text(definition, option)))
        return option_signed_duration(definition, option, scale, &range->before, error);
    TRY(read_lookback(scale, option_text(definition, option), arena, range, &problem));
    return problem ? option_fail(definition, option, problem, error) : SQLITE_OK;
}

/* On a count range, a side's time is a cap on its rows. */
static int parse_cap(const Definition *definition, Option time, const TimeScale *scale,
                     Arena *arena, RangeDef *range, char **error) {
    bool back = time == OPTION_BEFORE;
    if ((back ? range->rows_before : range->rows_after) <= 0 && option_given(definition, time))
        return fail(error, SQLITE_ERROR, "%s caps a count range only on a side with rows; set %s",
                    option_name(time), option_name(back ? OPTION_ROWS_BEFORE : OPTION_ROWS_AFTER));
    TRY(parse_reach(definition, time, scale, arena, range, error));
    if ((back ? range->before : range->after) < 0)
        return option_fail(definition, time,
                           "a cap must not be negative; shift a count range by its rows", error);
    return SQLITE_OK;
}

static int parse_count_range(const Definition *definition, const TimeScale *scale, Arena *arena,
                             RangeDef *range, char **error) {
    if (option_given(definition, OPTION_BOUNDS))
        return fail(error, SQLITE_ERROR, "bounds applies to a time range, not a count range");
    int64_t before = 0, after = 0;
    TRY(option_signed_rows(definition, OPTION_ROWS_BEFORE, &before, error));
    TRY(option_signed_rows(definition, OPTION_ROWS_AFTER, &after, error));
    TRY(check_rows(definition, before, after, error));
    *range = range_of_rows(before, after);
    TRY(parse_cap(definition, OPTION_BEFORE, scale, arena, range, error));
    return parse_cap(definition, OPTION_AFTER, scale, arena, range, error);
}

static int parse_time_range(const Definition *definition, const TimeScale *scale, Arena *arena,
                            RangeDef *range, char **error) {
    if (!option_given(definition, OPTION_BEFORE) && !option_given(definition, OPTION_AFTER))
        return fail(error, SQLITE_ERROR,
                    "the range needs a bound: set before, after, rows_before or rows_after");
    int bounds = 0;
    TRY(option_choice(definition, OPTION_BOUNDS, "[] | (] | [) | ()", &bounds, error));
    *range = range_of_times(0, 0);
    range->open_start = bounds & 1;
    range->open_end = bounds & 2;
    TRY(parse_reach(definition, OPTION_BEFORE, scale, arena, range, error));
    TRY(parse_reach(definition, OPTION_AFTER, scale, arena, range, error));
    return check_times(definition, scale, range->before, range->after, error);
}

int range_def_parse(const Definition *definition, const TimeScale *scale, Arena *arena,
                    RangeDef *out, char **error) {
    bool counts_rows =
        option_given(definition, OPTION_ROWS_BEFORE) || option_given(definition, OPTION_ROWS_AFTER);
    TRY(counts_rows ? parse_count_range(definition, scale, arena, out, error)
                    : parse_time_range(definition, scale, arena, out, error));
    TRY(option_boolean(definition, OPTION_EXCLUDE_ANCHOR, &out->exclude_anchor, error));
    TRY(option_rows(definition, OPTION_OLDEST_ROWS, &out->oldest_rows, error));
    if (out->oldest_rows == 0)
        return option_fail(definition, OPTION_OLDEST_ROWS, "must be at least 1", error);
    return SQLITE_OK;
}

/* Those that reach equally far are of one length. */
static bool same_lookback(const Lookback *a, const Lookback *b) {
    return a && b ? a->to_date == b->to_date : a == b;
}

bool range_def_equal(const RangeDef *a, const RangeDef *b) {
    return a->before == b->before && a->after == b->after && a->rows_before == b->rows_before &&
           a->rows_after == b->rows_after && a->counts_rows == b->counts_rows &&
           a->open_start == b->open_start && a->open_end == b->open_end &&
           a->exclude_anchor == b->exclude_anchor && a->oldest_rows == b->oldest_rows &&
           same_lookback(a->lookback, b->lookback);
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
    for (; end < tokens->count; end += 1 + tokens->items[end].span) {
        bool ends = token_is(*tokens, end, "ORDER") || token_is(*tokens, end, "RANGE") ||
                    token_is(*tokens, end, "ROWS") || token_is(*tokens, end, "GROUPS");
        if (ends && end > 0 && !token_is(*tokens, end - 1, ","))
            break;
    }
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
    Tokens whole, rest;
    bool counts_rows;
    const Question *question;
    Arena *arena;
    char **error;
    RangeDef *months; /* takes the bound being read if it is in months; NULL if it may not be */
} FrameReader;

static int refuse_frame(const FrameReader *reader, const char *problem) {
    return fail(reader->error, SQLITE_ERROR, "%.*s: %s", TEXT_ARGS(tokens_text(reader->whole)),
                problem);
}

static int refuse_syntax(const FrameReader *reader) {
    return refuse_frame(reader,
                        "a frame reads like RANGE BETWEEN 1 hour PRECEDING AND CURRENT ROW, or "
                        "ROWS 9 PRECEDING");
}

static int read_rows(const FrameReader *reader, Tokens amount, Wide *out) {
    Value rows;
    if (!number_parse(tokens_text(amount), &rows) || rows.type != VALUE_INTEGER || rows.integer < 0)
        return refuse_frame(reader,
                            "ROWS takes whole numbers that are not negative; RANGE takes times");
    *out = wide_min(rows.integer, ALL_ROWS);
    return SQLITE_OK;
}

/* Other databases write INTERVAL '1 hour', INTERVAL 1 HOUR or INTERVAL '1' HOUR. */
static int read_duration(const FrameReader *reader, Tokens amount, Wide *out) {
    take_words(&amount, "INTERVAL", NULL);
    if (amount.count == 0)
        return refuse_syntax(reader);
    bool quoted = amount.items[0].kind == TOKEN_STRING;
    Text unquoted = tokens_text(tokens_slice(amount, quoted, amount.count));
    char *text =
        sqlite3_mprintf("%s %.*s", quoted ? amount.items[0].value.data : "", TEXT_ARGS(unquoted));
    if (!text)
        return SQLITE_NOMEM;
    const TimeScale *scale = &reader->question->rows->scale;
    const char *problem = NULL;
    int rc = SQLITE_OK;
    if (reader->months && lookback_is_written(text_of(text))) {
        rc = read_lookback(scale, text_of(text), reader->arena, reader->months, &problem);
        *out = reader->months->before;
    } else {
        problem = time_scale_duration(scale, text_of(text), out);
    }
    if (!problem && !reader->question->stored)
        problem = duration_check_new(text_of(text));
    sqlite3_free(text);
    TRY(rc);
    if (problem)
        return fail(reader->error, SQLITE_ERROR, "%.*s in a RANGE frame: %s",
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
    reader->months = end == preceding ? months : NULL;
    if (amount.count == 1 && token_is(amount, 0, "UNBOUNDED"))
        *out = reader->counts_rows ? ALL_ROWS : UNBOUNDED;
    else
        TRY(reader->counts_rows ? read_rows(reader, amount, out)
                                : read_duration(reader, amount, out));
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
static int parse_frame(Tokens frame, const Question *question, Arena *arena, RangeDef *out,
                       char **error) {
    FrameReader reader = {frame, frame, token_is(frame, 0, "ROWS"), question, arena, error, NULL};
    if (frame.count == 0)
        return fail(error, SQLITE_ERROR,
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

bool call_is_neighbour(const CallSyntax *call) {
    return text_is(call->name, "lag") || text_is(call->name, "lead");
}

static bool has_options(Tokens over) {
    return token_is_name(over, 0) && token_is(over, 1, "=");
}

static int parse_options(Tokens over, bool stored, Arena *arena, Definition *out, char **error) {
    TRY(definition_sort(over, IN_OVER_CLAUSE, arena, out, error));
    out->stored = stored;
    if (out->item_count)
        return fail(error, SQLITE_ERROR, "%.*s is not an option of OVER; expected name = value",
                    TEXT_ARGS(tokens_text(out->items[0])));
    return SQLITE_OK;
}

int over_clause_parse(const CallSyntax *call, const Question *question, Arena *arena, RangeDef *out,
                      char **error) {
    const StreamDef *rows = question->rows;
    Tokens over = call->over;
    if (!has_options(over)) {
        TRY(skip_ordering(&over, rows, error));
        return parse_frame(over, question, arena, out, error);
    }
    Definition options;
    TRY(parse_options(over, question->stored, arena, &options, error));
    return range_def_parse(&options, &rows->scale, arena, out, error);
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
    Value rows = value_integer(1);
    if (call->arg_count == 2 &&
        !(number_parse(tokens_text(call_argument(call, 1)), &rows) && rows.type == VALUE_INTEGER))
        return fail(error, SQLITE_ERROR,
                    "%.*s: the number of rows must be written as a whole number",
                    TEXT_ARGS(call_text(call)));
    if (rows.integer < 0)
        return fail(error, SQLITE_ERROR, "%.*s: the number of rows must not be negative; use %s()",
                    TEXT_ARGS(call_text(call)), text_is(call->name, "lag") ? "lead" : "lag");
    *out = rows.integer < ALL_ROWS / 2 ? rows.integer : ALL_ROWS / 2;
    return SQLITE_OK;
}

static int refuse_more_than_cap(const CallSyntax *call, Option cap, char **error) {
    return fail(
        error, SQLITE_ERROR,
        "%s() reads one row, so its OVER can only cap how far that is: OVER (%s = duration)",
        call->name.data, option_name(cap));
}

static int parse_call_cap(const CallSyntax *call, Option cap, const Question *question,
                          Arena *arena, RangeDef *out, char **error) {
    const StreamDef *rows = question->rows;
    Tokens over = call->over;
    if (!has_options(over)) {
        TRY(skip_ordering(&over, rows, error));
        return over.count ? refuse_more_than_cap(call, cap, error) : SQLITE_OK;
    }
    Definition options;
    TRY(parse_options(over, question->stored, arena, &options, error));
    TRY(parse_reach(&options, cap, &rows->scale, arena, out, error));
    if (out->before < 0 || out->after < 0)
        return option_fail(&options, cap, "must not be negative", error);
    options.options[cap].count = 0;
    return range_option_given(&options) == OPTION_COUNT ? SQLITE_OK
                                                        : refuse_more_than_cap(call, cap, error);
}

int neighbour_range_parse(const CallSyntax *call, const Question *question, Arena *arena,
                          RangeDef *out, char **error) {
    bool back = text_is(call->name, "lag");
    int64_t distance = 0;
    RangeDef cap = range_of_times(UNBOUNDED, UNBOUNDED);
    TRY(parse_distance(call, &distance, error));
    TRY(parse_call_cap(call, back ? OPTION_BEFORE : OPTION_AFTER, question, arena, &cap, error));
    *out = back ? range_of_rows(distance, -distance) : range_of_rows(-distance, distance);
    out->before = wide_min(out->before, cap.before);
    out->after = wide_min(out->after, cap.after);
    out->lookback = distance ? cap.lookback : NULL;
    return SQLITE_OK;
}
