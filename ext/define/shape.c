/*
** Reads the options that say what a question has results for, and how long those live.
**
** These are the life of a result (delay, cutoff, keep_results, emit), windows (every, size, origin,
** bounds, fill, gap) and joins (from). Most of the work is to refuse combinations that could never
** give a result, with a message that says what to set instead.
*/
#include "define/internal.h"

/* ---- The life of a result -------------------------------------------------------------------- */

static int parse_keep(const Definition *definition, const TimeScale *scale, Wide *keep,
                      char **error) {
    Text text = text_trim(option_text(definition, OPTION_KEEP_RESULTS));
    Value number;
    if (text_is(text, "true") || text_is(text, "false")) {
        *keep = text_is(text, "true") ? UNBOUNDED : -UNBOUNDED;
        return SQLITE_OK;
    }
    if (number_parse(text, &number) && number.type == VALUE_INTEGER &&
        (number.integer == 0 || number.integer == 1))
        return option_fail(definition, OPTION_KEEP_RESULTS,
                           "is ambiguous; write true, false or a duration", error);
    return option_duration(definition, OPTION_KEEP_RESULTS, scale, keep, error);
}

const char *life_needs_closing(const LifeDef *life) {
    if (life->emit == EMIT_FINAL)
        return "emit = final";
    return is_unbounded(life->keep) ? NULL : "keep_results";
}

int life_def_parse(const Definition *definition, const TimeScale *scale, Wide grace, LifeDef *life,
                   char **error) {
    int emit = EMIT_UPDATES;
    life->delay = 0;
    life->cutoff = life->keep = UNBOUNDED;
    TRY(option_duration(definition, OPTION_DELAY, scale, &life->delay, error));
    TRY(option_duration(definition, OPTION_CUTOFF, scale, &life->cutoff, error));
    TRY(parse_keep(definition, scale, &life->keep, error));
    TRY(option_choice(definition, OPTION_EMIT, "updates | once | final", &emit, error));
    life->cutoff = wide_min(life->cutoff, grace);
    life->emit = (Emit)emit;
    if (life_needs_closing(life) && is_unbounded(life->cutoff))
        return fail(error, SQLITE_ERROR,
                    "%s needs ranges to close: set a finite cutoff, or grace on the stream%s",
                    life_needs_closing(life),
                    option_given(definition, OPTION_FROM) ? " in from" : "");
    return SQLITE_OK;
}

int life_def_check_end(const Definition *definition, const TimeScale *scale, const LifeDef *life,
                       bool has_over, char **error) {
    const char *needs = life_needs_closing(life);
    Wide own_cutoff = UNBOUNDED;
    TRY(option_duration(definition, OPTION_CUTOFF, scale, &own_cutoff, error));
    if (is_unbounded(life->after) && (needs || !is_unbounded(own_cutoff)))
        return fail(error, SQLITE_ERROR, "%s needs ranges to end: set a finite after%s",
                    needs ? needs : "cutoff",
                    has_over ? " on each, as in lead(x) OVER (after = ...)" : "");
    return SQLITE_OK;
}

/* ---- Windows --------------------------------------------------------------------------------- */

static int refuse_row_options(const Definition *options, const Outputs *outputs, char **error) {
    if (option_given(options, OPTION_BOUNDS) && !option_given(options, OPTION_EVERY))
        return option_fail(options, OPTION_BOUNDS, "a session always includes both its ends",
                           error);
    Definition others = *options;
    others.options[OPTION_BOUNDS].count = 0;
    Option bound = range_option_given(&others);
    if (bound != OPTION_COUNT)
        return fail(error, SQLITE_ERROR,
                    "%s is for a range around each row; with every or gap the window is the range, "
                    "and size sets its length",
                    option_name(bound));
    if (option_given(options, OPTION_FROM))
        return fail(
            error, SQLITE_ERROR,
            "from cannot be used with every or gap; make the windows in a view on the join");
    for (int i = 0; i < outputs->expression_count; i++)
        if (mentions_anchor(outputs->items[i].expression))
            return fail(error, SQLITE_ERROR,
                        "a window has no anchor; outside an aggregate, write the key's columns, "
                        "window_start and window_end without anchor.");
    return SQLITE_OK;
}

int window_options_check(const Definition *options, const Outputs *outputs, char **error) {
    if (option_given(options, OPTION_FILL) && !option_given(options, OPTION_EVERY))
        return option_fail(options, OPTION_FILL, "is for windows that are made by every", error);
    if (option_given(options, OPTION_EVERY) || option_given(options, OPTION_GAP))
        return refuse_row_options(options, outputs, error);
    Option stray = option_given(options, OPTION_SIZE) ? OPTION_SIZE : OPTION_ORIGIN;
    if (option_given(options, stray))
        return option_fail(options, stray, "is for windows; set every as well", error);
    return SQLITE_OK;
}

int window_grid_parse(const Definition *options, const TimeScale *scale, Grid *out, Wide *fill,
                      char **error) {
    enum { MOST_FILLED_WINDOWS = 100000 };
    static const Option PARTS[] = {OPTION_EVERY, OPTION_SIZE, OPTION_ORIGIN};
    for (size_t i = 0; i < COUNT_OF(PARTS); i++)
        if (option_given(options, PARTS[i]) && !text_trim(option_text(options, PARTS[i])).size)
            return fail(error, SQLITE_ERROR, "option %s has no value", option_name(PARTS[i]));
    GridOptions written = {option_text(options, OPTION_EVERY), option_text(options, OPTION_SIZE),
                           option_text(options, OPTION_ORIGIN), options->hours_elapse};
    int bounds = 0;
    TRY(grid_parse(scale, written, out, error));
    TRY(option_choice(options, OPTION_BOUNDS, "[) | (]", &bounds, error));
    out->includes_end = bounds;
    TRY(option_duration(options, OPTION_FILL, scale, fill, error));
    if (*fill > out->every.steps * MOST_FILLED_WINDOWS)
        return option_fail(options, OPTION_FILL, "must be at most 100,000 times every", error);
    return SQLITE_OK;
}

int window_sessions_parse(const Definition *options, const TimeScale *scale, Wide *gap, Wide *size,
                          char **error) {
    if (option_given(options, OPTION_EVERY))
        return fail(error, SQLITE_ERROR,
                    "set either every, for windows at regular times, or gap, for sessions");
    if (option_given(options, OPTION_ORIGIN))
        return option_fail(options, OPTION_ORIGIN,
                           "a session starts at its first row; origin goes with every", error);
    TRY(option_duration(options, OPTION_GAP, scale, gap, error));
    TRY(option_duration(options, OPTION_SIZE, scale, size, error));
    if (is_unbounded(*gap))
        return option_fail(options, OPTION_GAP, "must be finite, or no session would end", error);
    if (*size <= *gap)
        return option_fail(options, OPTION_SIZE,
                           "must exceed gap, as it limits how long a session stays open", error);
    return SQLITE_OK;
}

static Column window_column(const char *name, ScaleKind kind) {
    const char *type = kind == SCALE_INTEGER ? "INTEGER" : kind == SCALE_REAL ? "REAL" : "TEXT";
    return (Column){.name = name, .type = type, .affinity = affinity_of(type)};
}

static int fill_window_columns(const StreamDef *rows, StreamDef *def, char **error) {
    Column *own = def->columns + rows->key_count;
    memcpy(def->columns, rows->columns, sizeof(Column) * (size_t)rows->key_count);
    own[WINDOW_START] = window_column("window_start", rows->scale.kind);
    own[WINDOW_END] = window_column("window_end", rows->scale.kind);
    own[WINDOW_START_TIME] = window_column("_time", SCALE_INTEGER);
    own[WINDOW_END_TIME] = window_column("_end", SCALE_INTEGER);
    for (int i = 0; i < def->column_count; i++) {
        def->columns[i].position = def->declared[i] = i;
        if (columns_find(def->columns, i, text_of(def->columns[i].name)) != NO_COLUMN)
            return fail(error, SQLITE_ERROR,
                        "the key cannot have a column named %s, as windows have their own; set "
                        "another key",
                        def->columns[i].name);
    }
    return SQLITE_OK;
}

int window_record_define(const StreamDef *rows, Arena *arena, const StreamDef **out, char **error) {
    int count = rows->key_count + WINDOW_COLUMN_COUNT;
    StreamDef *def = arena_object(arena, sizeof *def);
    if (!def)
        return SQLITE_NOMEM;
    *def = (StreamDef){.columns = arena_object(arena, sizeof(Column) * (size_t)count),
                       .declared = arena_object(arena, sizeof(int) * (size_t)count),
                       .column_count = count,
                       .key_count = rows->key_count,
                       .shown_count = count,
                       .time = rows->key_count + WINDOW_START,
                       .implied = NO_COLUMN,
                       .scale = rows->scale,
                       .grace = rows->grace,
                       .key_lag = rows->key_lag,
                       .has_bounds = true};
    def->scale.format = NULL;
    *out = def;
    return def->columns && def->declared ? fill_window_columns(rows, def, error) : SQLITE_NOMEM;
}

int window_life_check(const LifeDef *life, Wide session_size, char **error) {
    if (life->emit == EMIT_ONCE)
        return fail(error, SQLITE_ERROR,
                    "emit = once is not for windows; emit = final gives each one once, when it "
                    "closes");
    if (!is_unbounded(session_size) && is_unbounded(life->cutoff))
        return fail(error, SQLITE_ERROR,
                    "size needs sessions to close: set a finite cutoff, or grace on the stream");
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

static int refuse_keys(const Definition *options, const StreamDef *rows, const StreamDef *other,
                       char **error) {
    sqlite3_str *text = sqlite3_str_new(NULL);
    sqlite3_str_appendall(text, "its key ");
    describe_key(text, other);
    sqlite3_str_appendall(text, " does not match the anchors' key ");
    describe_key(text, rows);
    sqlite3_str_appendall(text, "; set key to as many columns, in the same order, with like types "
                                "and the same collations");
    char *problem = sqlite3_str_finish(text);
    int rc = problem ? option_fail(options, OPTION_FROM, problem, error) : SQLITE_NOMEM;
    sqlite3_free(problem);
    return rc;
}

/* Without a unit, an INTEGER time steps by 1 and a REAL one by a fraction. */
static bool steps_match(const TimeScale *a, const TimeScale *b) {
    int64_t step = time_scale_step(a);
    return step == time_scale_step(b) && (step || a->kind == b->kind);
}

static int refuse_steps(const Definition *options, const StreamDef *rows, const StreamDef *other,
                        char **error) {
    return fail(error, SQLITE_ERROR,
                "from = %.*s: its time column %s has a _time step of %s, but the anchors' %s has "
                "one of %s; give both time columns the same type and unit",
                TEXT_ARGS(tokens_text(options->options[OPTION_FROM])),
                other->columns[other->time].name, time_scale_describe(&other->scale, 1).text,
                rows->columns[rows->time].name, time_scale_describe(&rows->scale, 1).text);
}

int join_def_check(const Definition *options, const StreamDef *rows, const StreamDef *other,
                   char **error) {
    if (!other)
        return option_fail(options, OPTION_FROM, "expected a stream of the same database", error);
    if (!keys_match(rows, other))
        return refuse_keys(options, rows, other, error);
    return steps_match(&rows->scale, &other->scale) ? SQLITE_OK
                                                    : refuse_steps(options, rows, other, error);
}
