/*
** Sorts the items of a definition into its options and the rest, and reads the options' values.
**
** OPTION_TABLE lists every option with the places in which it is allowed. A value stays as tokens
** until its user asks for it as a choice, a number of rows, a duration or a table's name.
*/
#include "define/internal.h"

/* Sets of places, with a bit for each Place. */
enum {
    FOR_STREAM = 1 << IN_STREAM,
    FOR_INPUT = FOR_STREAM | 1 << IN_OVER_TABLE | 1 << IN_AT_TABLE,
    FOR_SETTING = FOR_STREAM | 1 << IN_ALTER,
    FOR_VIEW = 1 << IN_VIEW,
    FOR_RANGE = FOR_VIEW | 1 << IN_OVER_STREAM | 1 << IN_OVER_TABLE | 1 << IN_AT_TABLE,
    FOR_AT = 1 << IN_AT | 1 << IN_AT_TABLE,
    FOR_CALL = 1 << IN_OVER_CLAUSE,
    FOR_BOUND = FOR_RANGE | FOR_AT | FOR_CALL,
};

static const struct {
    const char *name;
    int places;
} OPTION_TABLE[OPTION_COUNT] = {
    [OPTION_TIME] = {"time", FOR_INPUT},
    [OPTION_KEY] = {"key", FOR_INPUT | FOR_RANGE | FOR_AT},
    [OPTION_UNIT] = {"unit", FOR_INPUT},
    [OPTION_TIME_FORMAT] = {"time_format", FOR_INPUT},
    [OPTION_TIME_ZONE] = {"time_zone", 1 << IN_ALTER | FOR_INPUT},
    [OPTION_REPEATED_HOUR] = {"repeated_hour", FOR_INPUT},
    [OPTION_NULLS] = {"nulls", FOR_INPUT},
    [OPTION_DECIMAL] = {"decimal", FOR_INPUT},
    [OPTION_GRACE] = {"grace", FOR_INPUT},
    [OPTION_KEY_LAG] = {"key_lag", FOR_INPUT},
    [OPTION_REQUIRE] = {"require", FOR_INPUT},
    [OPTION_BATCH] = {"batch", FOR_STREAM},
    [OPTION_UNIQUE] = {"unique", FOR_STREAM},
    [OPTION_BUFFER] = {"buffer", FOR_STREAM},
    [OPTION_SOURCE] = {"source", FOR_STREAM},
    [OPTION_FOLLOW] = {"follow", FOR_STREAM},
    [OPTION_RETENTION] = {"retention", FOR_SETTING},
    [OPTION_MAX_FUTURE] = {"max_future", FOR_SETTING},
    [OPTION_ON_DROP] = {"on_drop", FOR_SETTING},
    [OPTION_KEEP_DROPPED] = {"keep_dropped", FOR_SETTING},
    [OPTION_BEFORE] = {"before", FOR_BOUND},
    [OPTION_AFTER] = {"after", FOR_BOUND},
    [OPTION_ROWS_BEFORE] = {"rows_before", FOR_BOUND},
    [OPTION_ROWS_AFTER] = {"rows_after", FOR_BOUND},
    [OPTION_BOUNDS] = {"bounds", FOR_BOUND},
    [OPTION_EXCLUDE_ANCHOR] = {"exclude_anchor", FOR_RANGE | FOR_CALL},
    [OPTION_OLDEST_ROWS] = {"oldest_rows", FOR_RANGE | FOR_CALL},
    [OPTION_EVERY] = {"every", FOR_RANGE},
    [OPTION_SIZE] = {"size", FOR_RANGE},
    [OPTION_ORIGIN] = {"origin", FOR_RANGE},
    [OPTION_FILL] = {"fill", FOR_RANGE},
    [OPTION_GAP] = {"gap", FOR_RANGE},
    [OPTION_FROM] = {"from", FOR_RANGE},
    [OPTION_DELAY] = {"delay", FOR_RANGE},
    [OPTION_CUTOFF] = {"cutoff", FOR_RANGE},
    [OPTION_KEEP_RESULTS] = {"keep_results", 1 << IN_ALTER_VIEW | FOR_RANGE},
    [OPTION_EMIT] = {"emit", FOR_RANGE},
    [OPTION_SINK] = {"sink", 1 << IN_ALTER_VIEW | FOR_VIEW},
    [OPTION_SINK_ORDER] = {"sink_order", FOR_VIEW},
    [OPTION_FLUSH] = {"flush", 1 << IN_OVER_TABLE},
    [OPTION_WHERE] = {"WHERE", FOR_RANGE | FOR_AT},
    [OPTION_HAVING] = {"HAVING", FOR_RANGE | FOR_AT},
};

const char *option_name(Option option) {
    return OPTION_TABLE[option].name;
}

static int refuse_unknown(Text name, Place place, char **error) {
    const char *nearest = NULL;
    size_t best = name.size <= 4 ? 2 : 3;
    for (int option = 0; option < OPTION_COUNT; option++) {
        size_t distance = text_distance(name, text_of(OPTION_TABLE[option].name));
        if (distance < best && (OPTION_TABLE[option].places & 1 << place)) {
            nearest = OPTION_TABLE[option].name;
            best = distance;
        }
    }
    if (nearest)
        return fail(error, SQLITE_ERROR, "unknown option %s; did you mean %s?", name.data, nearest);
    if (place == IN_VIEW || place == IN_OUTPUTS)
        return fail(error, SQLITE_ERROR, "unknown option %s; if it starts an output, add AS name",
                    name.data);
    return fail(error, SQLITE_ERROR, "unknown option %s", name.data);
}

static int refuse_misplaced(Option option, Place place, char **error) {
    static const char *const WHY[] = {
        [IN_STREAM] = "is not an option of a stream",
        [IN_ALTER] = "cannot be changed; only retention, max_future, on_drop and keep_dropped can",
        [IN_ALTER_VIEW] = "cannot be changed; only a view's outputs, keep_results and sink can",
        [IN_VIEW] = "is not an option of a view",
        [IN_OVER_STREAM] = "is not an option of range_over on a stream",
        [IN_OVER_TABLE] = "is not an option of range_over",
        [IN_AT] = "is not an option of range_at, which takes only the bounds of the range",
        [IN_AT_TABLE] = "is not an option of range_at",
        [IN_OUTPUTS] = "is an option; put it in the argument after the outputs",
        [IN_OVER_CLAUSE] = "is not an option of OVER, which takes only those of a range",
    };
    const char *hint = "";
    if (place == IN_STREAM && (OPTION_TABLE[option].places & FOR_VIEW))
        hint = "; set it on a view";
    if ((place == IN_VIEW || place == IN_OVER_STREAM) && (OPTION_TABLE[option].places & FOR_STREAM))
        hint = "; set it on the stream";
    if (place == IN_OVER_CLAUSE && (OPTION_TABLE[option].places & FOR_VIEW))
        hint = "; set it outside OVER, for all the outputs";
    return fail(error, SQLITE_ERROR, "%s %s%s", OPTION_TABLE[option].name, WHY[place], hint);
}

/* Its value starts at the token with the index `value`. */
static int add_option(Definition *definition, Tokens item, int value, Place place, char **error) {
    Text name = item.items[0].value;
    int option = 0;
    while (option < OPTION_COUNT && !text_is(name, OPTION_TABLE[option].name))
        option++;
    if (option == OPTION_COUNT)
        return refuse_unknown(name, place, error);
    if (!(OPTION_TABLE[option].places & 1 << place))
        return refuse_misplaced(option, place, error);
    if (option_given(definition, option))
        return fail(error, SQLITE_ERROR, "option %s is repeated", OPTION_TABLE[option].name);
    if (item.count == value)
        return fail(error, SQLITE_ERROR, "option %s has no value", OPTION_TABLE[option].name);
    definition->options[option] = tokens_slice(item, value, item.count);
    return SQLITE_OK;
}

int definition_parse(Text text, Place place, Arena *arena, Definition *out, char **error) {
    *out = (Definition){0};
    Tokens list;
    text.data = arena_text(arena, text.data, text.size);
    if (!text.data)
        return SQLITE_NOMEM;
    TRY(tokenize(text, arena, &list, error));
    return definition_sort(list, place, arena, out, error);
}

int definition_sort(Tokens list, Place place, Arena *arena, Definition *out, char **error) {
    *out = (Definition){0};
    out->items = arena_object(arena, sizeof(Tokens) * ((size_t)list.count / 2 + 1));
    if (!out->items)
        return SQLITE_NOMEM;
    while (list.count) {
        Tokens item = tokens_take_item(&list);
        /* A stream may have a column named `where`, and `x = 1 AS is_one` is an output. */
        if (place != IN_STREAM && token_among(item, 0, "WHERE HAVING"))
            TRY(add_option(out, item, 1, place, error));
        else if (starts_with_option(item) && tokens_find(item, "AS") == item.count)
            TRY(add_option(out, item, 2, place, error));
        else if (item.count)
            out->items[out->item_count++] = item;
    }
    return SQLITE_OK;
}

void definition_write(const Definition *definition, sqlite3_str *out) {
    for (int i = 0; i < definition->item_count; i++)
        sqlite3_str_appendf(out, "%s%.*s", i ? ", " : "",
                            TEXT_ARGS(tokens_text(definition->items[i])));
    for (Option option = 0; option < OPTION_COUNT; option++)
        if (option_given(definition, option))
            sqlite3_str_appendf(out, option < OPTION_WHERE ? ", %s = %.*s" : ", %s %.*s",
                                option_name(option),
                                TEXT_ARGS(tokens_text(definition->options[option])));
}

Text option_text(const Definition *definition, Option option) {
    Tokens value = definition->options[option];
    return value.count == 1 ? value.items[0].value : tokens_text(value);
}

bool option_is(const Definition *definition, Option option, const char *word) {
    return text_is(text_trim(option_text(definition, option)), word);
}

Tokens option_list(const Definition *definition, Option option) {
    Tokens value = definition->options[option];
    bool may_be_empty = option == OPTION_KEY || option == OPTION_NULLS;
    bool enclosed = value.count > 2 - may_be_empty && value.items[0].span == value.count - 1;
    return enclosed ? tokens_inside(value, 0) : value;
}

int option_fail(const Definition *definition, Option option, const char *problem, char **error) {
    return fail(error, SQLITE_ERROR, "%s = %.*s: %s", OPTION_TABLE[option].name,
                TEXT_ARGS(tokens_text(definition->options[option])), problem);
}

int option_choice(const Definition *definition, Option option, const char *choices, int *out,
                  char **error) {
    if (!option_given(definition, option))
        return SQLITE_OK;
    Text given = text_trim(option_text(definition, option));
    const char *rest = choices;
    for (int index = 0; *rest; index++) {
        size_t size = strcspn(rest, "|");
        if (text_same(given, text_trim((Text){rest, size}))) {
            *out = index;
            return SQLITE_OK;
        }
        rest += size + (rest[size] == '|');
    }
    char problem[64];
    sqlite3_snprintf(sizeof problem, problem, "must be one of %s", choices);
    return option_fail(definition, option, problem, error);
}

int option_boolean(const Definition *definition, Option option, bool *out, char **error) {
    int choice = *out;
    TRY(option_choice(definition, option, "false | true", &choice, error));
    *out = choice;
    return SQLITE_OK;
}

bool whole_number_parse(Text text, int64_t *out) {
    Value number;
    if (!number_parse(text, &number) || number.type != VALUE_INTEGER)
        return false;
    *out = number.integer;
    return true;
}

/* A negative bound shifts a range away from its anchor. */
static bool may_be_negative(Option option) {
    return option >= OPTION_BEFORE && option <= OPTION_ROWS_AFTER;
}

int option_rows(const Definition *definition, Option option, int64_t *out, char **error) {
    if (!option_given(definition, option))
        return SQLITE_OK;
    int64_t rows = ALL_ROWS;
    if (!option_is(definition, option, "unbounded") &&
        !whole_number_parse(text_trim(option_text(definition, option)), &rows))
        return option_fail(definition, option, "must be a whole number or unbounded", error);
    if (rows <= -ALL_ROWS)
        return option_fail(definition, option, "is too far below 0", error);
    if (rows < 0 && !may_be_negative(option))
        return option_fail(definition, option, "must not be negative", error);
    *out = rows < ALL_ROWS ? rows : ALL_ROWS;
    return SQLITE_OK;
}

int option_duration(const Definition *definition, Option option, const TimeScale *scale, Wide *out,
                    char **error) {
    if (!option_given(definition, option))
        return SQLITE_OK;
    Text text = option_text(definition, option);
    const char *problem = may_be_negative(option) ? time_scale_signed_duration(scale, text, out)
                                                  : time_scale_duration(scale, text, out);
    if (!problem && !definition->stored)
        problem = duration_check_new(text);
    return problem ? option_fail(definition, option, problem, error) : SQLITE_OK;
}

bool table_name_parse(Tokens tokens, TableName *out) {
    bool qualified = tokens.count == 3 && token_is(tokens, 1, ".") && token_is_name(tokens, 2);
    if (!token_is_name(tokens, 0) || (tokens.count != 1 && !qualified))
        return false;
    out->schema = qualified ? tokens.items[0].value.data : NULL;
    out->name = tokens.items[tokens.count - 1].value.data;
    return true;
}

int option_table(const Definition *definition, Option option, TableName *out, char **error) {
    if (option_given(definition, option) && !table_name_parse(definition->options[option], out))
        return option_fail(definition, option, "expected the name of a table", error);
    return SQLITE_OK;
}
