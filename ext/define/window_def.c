#include "define/window_def.h"

#include "define/call_syntax.h"
#include "define/range_def.h"

static int refuse_others(const Definition *options, const Outputs *outputs, char **error) {
    Option bound = range_option_given(options);
    if (bound != OPTION_COUNT)
        return fail(error, SQLITE_ERROR,
                    "%s is for a range around each row; with every or gap the window is the range, "
                    "and size sets its length",
                    option_name(bound));
    if (option_given(options, OPTION_FROM))
        return fail(error, SQLITE_ERROR,
                    "from cannot be used with every or gap; make the windows on a stream that is "
                    "the join's sink");
    for (int i = 0; i < outputs->count; i++)
        if (mentions_anchor(outputs->items[i].expression))
            return fail(error, SQLITE_ERROR,
                        "a window has no anchor; outside an aggregate, write the key's columns, "
                        "window_start and window_end without anchor.");
    return SQLITE_OK;
}

int window_options_check(const Definition *options, const Outputs *outputs, char **error) {
    if (option_given(options, OPTION_EVERY) || option_given(options, OPTION_GAP))
        return refuse_others(options, outputs, error);
    Option stray = option_given(options, OPTION_SIZE) ? OPTION_SIZE : OPTION_ORIGIN;
    if (option_given(options, stray))
        return option_fail(options, stray, "is for windows; set every as well", error);
    return SQLITE_OK;
}

int window_grid_parse(const Definition *options, const TimeScale *scale, Grid *out, char **error) {
    static const Option PARTS[] = {OPTION_EVERY, OPTION_SIZE, OPTION_ORIGIN};
    for (size_t i = 0; i < COUNT_OF(PARTS); i++)
        if (option_given(options, PARTS[i]) && !text_trim(option_text(options, PARTS[i])).size)
            return fail(error, SQLITE_ERROR, "option %s has no value", option_name(PARTS[i]));
    return grid_parse(scale, option_text(options, OPTION_EVERY), option_text(options, OPTION_SIZE),
                      option_text(options, OPTION_ORIGIN), out, error);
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

static int fill_columns(const StreamDef *rows, StreamDef *def, char **error) {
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
                       .key_lag = rows->key_lag};
    def->scale.format = NULL;
    *out = def;
    return def->columns && def->declared ? fill_columns(rows, def, error) : SQLITE_NOMEM;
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
