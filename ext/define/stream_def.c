/*
** Builds a StreamDef from the arguments of range_stream, or from the columns of a table.
**
** The columns are put in stored order: the key, the time, the unique columns, and the rest. So a
** key is a prefix of its record, and so is the part that a view keeps. A view with another key gets
** a copy of the definition in another order. The options then give the time scale and the settings.
**
** A window is stored and shown like a row, and a view's results can be asked about like a stream's
** rows, so those are described by a StreamDef too.
**
** A connection parses each definition once, and shares it by reference count.
*/
#include "define/internal.h"

/* ---- The stored order of columns ------------------------------------------------------------- */

int columns_find(const Column *columns, int count, Text name) {
    for (int i = 0; i < count; i++)
        if (text_is(name, columns[i].name))
            return i;
    return NO_COLUMN;
}

static int allot_columns(StreamDef *def, int count, Arena *arena) {
    def->column_count = 0;
    def->columns = arena_object(arena, sizeof(Column) * (size_t)count);
    def->declared = arena_object(arena, sizeof(int) * (size_t)count);
    return def->columns && def->declared ? SQLITE_OK : SQLITE_NOMEM;
}

static void append_declared(StreamDef *def, Column column) {
    column.position = def->declared[def->column_count] = def->column_count;
    def->columns[def->column_count++] = column;
}

/* Gives a column its place in the record, if it has none yet, and returns that place. */
static int place_column(StreamDef *def, const Column *column) {
    int *place = &def->declared[column->position];
    if (*place == NO_COLUMN) {
        *place = def->column_count++;
        def->columns[*place] = *column;
    }
    return *place;
}

static int implied_column(const StreamDef *def) {
    bool implied = def->scale.kind == SCALE_INTEGER && def->time >= def->key_count;
    return implied && !def->has_bounds ? def->time : NO_COLUMN;
}

/* Gives `def` new lists of its columns, in the stored order for the key with these indexes. */
static int order_columns(StreamDef *def, const int *key, int key_count, Arena *arena) {
    const StreamDef old = *def;
    TRY(allot_columns(def, old.column_count, arena));
    def->unique = arena_object(arena, sizeof(int) * (size_t)old.unique_count);
    if (!def->unique)
        return SQLITE_NOMEM;
    for (int i = 0; i < old.column_count; i++)
        def->declared[i] = NO_COLUMN;
    for (def->key_count = 0; def->key_count < key_count; def->key_count++)
        place_column(def, &old.columns[key[def->key_count]]);
    def->time = place_column(def, &old.columns[old.time]);
    if (old.split_time)
        def->clock = place_column(def, &old.columns[old.clock]);
    for (int i = 0; i < old.unique_count; i++)
        def->unique[i] = place_column(def, &old.columns[old.unique[i]]);
    for (int i = 0; old.has_bounds && i < old.shown_count; i++)
        if (i >= old.key_count || text_is(text_of(old.columns[i].name), "window_end"))
            place_column(def, &old.columns[i]);
    def->shown_count = def->column_count;
    for (int i = 0; i < old.column_count; i++)
        place_column(def, &old.columns[old.declared[i]]);
    ASSERT(def->column_count == old.column_count);
    def->implied = implied_column(def);
    return SQLITE_OK;
}

static int find_named_column(const StreamDef *def, const Definition *definition, Option option,
                             Tokens name, int *out, char **error) {
    if (name.count != 1 || !token_is_name(name, 0))
        return option_fail(definition, option, "expected the name of a column", error);
    *out = columns_find(def->columns, def->column_count, name.items[0].value);
    if (*out == NO_COLUMN)
        return fail(error, SQLITE_ERROR, "%s: no such column: %s", option_name(option),
                    name.items[0].value.data);
    return SQLITE_OK;
}

/* Finds the columns that an option lists. None may be repeated, so `out` needs room only for all.
 */
static int find_listed_columns(const StreamDef *def, const Definition *definition, Option option,
                               int *out, int *count, char **error) {
    *count = 0;
    for (Tokens list = option_list(definition, option); list.count;) {
        int column = NO_COLUMN;
        TRY(find_named_column(def, definition, option, tokens_take_item(&list), &column, error));
        for (int i = 0; i < *count; i++)
            if (out[i] == column)
                return option_fail(definition, option, "a column is repeated", error);
        out[(*count)++] = column;
    }
    return SQLITE_OK;
}

/* The time is one column, or a date in one and a time of day in another. */
static int find_time_columns(StreamDef *def, const Definition *definition, char **error) {
    Tokens list = option_list(definition, OPTION_TIME), first = tokens_take_item(&list);
    TRY(find_named_column(def, definition, OPTION_TIME, first, &def->time, error));
    if (list.count == 0)
        return SQLITE_OK;
    def->split_time = true;
    TRY(find_named_column(def, definition, OPTION_TIME, list, &def->clock, error));
    if (def->clock == def->time)
        return option_fail(definition, OPTION_TIME, "a column is repeated", error);
    return SQLITE_OK;
}

/* Reads the options that name columns, which are still in their declared order. */
static int place_columns(StreamDef *def, const Definition *definition, char **error) {
    if (!option_given(definition, OPTION_TIME))
        return fail(error, SQLITE_ERROR, "the option time = column is required");
    int key[MAX_COLUMNS], key_count, column = 0;
    def->unique = arena_object(&def->arena, sizeof(int) * (size_t)def->column_count);
    if (!def->unique)
        return SQLITE_NOMEM;
    TRY(find_listed_columns(def, definition, OPTION_KEY, key, &key_count, error));
    TRY(find_time_columns(def, definition, error));
    TRY(find_listed_columns(def, definition, OPTION_UNIQUE, def->unique, &def->unique_count,
                            error));
    for (Tokens list = option_list(definition, OPTION_REQUIRE); list.count;) {
        Tokens name = tokens_take_item(&list);
        TRY(find_named_column(def, definition, OPTION_REQUIRE, name, &column, error));
        def->columns[column].required = def->requires = true;
    }
    return order_columns(def, key, key_count, &def->arena);
}

int stream_def_rekey(const StreamDef *def, Tokens key, Arena *arena, StreamDef *out, char **error) {
    Definition definition = {.options[OPTION_KEY] = key};
    int columns[MAX_COLUMNS], count;
    TRY(find_listed_columns(def, &definition, OPTION_KEY, columns, &count, error));
    *out = *def;
    out->arena = (Arena){0};
    return order_columns(out, columns, count, arena);
}

int stream_def_rekey_like(const StreamDef *def, const StreamDef *keyed, Arena *arena,
                          StreamDef *out) {
    int columns[MAX_COLUMNS];
    for (int i = 0; i < keyed->key_count; i++) {
        if (keyed->columns[i].position >= def->column_count)
            return SQLITE_SCHEMA;
        columns[i] = def->declared[keyed->columns[i].position];
    }
    *out = *def;
    out->arena = (Arena){0};
    return order_columns(out, columns, keyed->key_count, arena);
}

bool stream_def_same_key(const StreamDef *a, const StreamDef *b) {
    if (a->key_count != b->key_count)
        return false;
    for (int i = 0; i < a->key_count; i++)
        if (a->columns[i].position != b->columns[i].position)
            return false;
    return true;
}

/* ---- Options --------------------------------------------------------------------------------- */

static int parse_format(const Definition *definition, Arena *arena, TimeScale *scale,
                        char **error) {
    if (scale->kind != SCALE_CALENDAR)
        return option_fail(definition, OPTION_TIME_FORMAT,
                           "the time column holds numbers; declare it TEXT", error);
    Text format = option_text(definition, OPTION_TIME_FORMAT);
    scale->format = arena_text(arena, format.data, format.size);
    if (!scale->format)
        return SQLITE_NOMEM;
    const char *problem = time_format_check(scale->format);
    return problem ? option_fail(definition, OPTION_TIME_FORMAT, problem, error) : SQLITE_OK;
}

static int parse_zone(const Definition *definition, Arena *arena, TimeScale *scale, char **error) {
    if (!time_scale_step(scale))
        return option_fail(definition, OPTION_TIME_ZONE,
                           "the time column holds plain numbers; set unit", error);
    Text name = text_trim(option_text(definition, OPTION_TIME_ZONE));
    /* A stored definition gets only the name here, and the rules from stream_def_share(). */
    if (definition->stored) {
        Zone *zone = arena_object(arena, sizeof *zone);
        scale->zone = zone;
        if (zone)
            zone->name = arena_text(arena, name.data, name.size);
        return zone && zone->name ? SQLITE_OK : SQLITE_NOMEM;
    }
    int rc = zone_load(name, arena, &scale->zone, error);
    if (rc != SQLITE_ERROR)
        return rc;
    return *error ? option_fail(definition, OPTION_TIME_ZONE, *error, error) : SQLITE_NOMEM;
}

static int parse_repeated_hour(const Definition *definition, TimeScale *scale, char **error) {
    int choice = REPEATED_ERROR;
    TRY(option_choice(definition, OPTION_REPEATED_HOUR, "error | earlier | later | infer", &choice,
                      error));
    scale->repeated_hour = (RepeatedHour)choice;
    if (option_given(definition, OPTION_REPEATED_HOUR) && !scale->zone)
        return option_fail(definition, OPTION_REPEATED_HOUR, "needs a time_zone", error);
    return SQLITE_OK;
}

static int parse_unit(const Definition *definition, TimeScale *scale, char **error) {
    static const struct {
        int64_t nanos;
        DayUnit days;
    } UNITS[] = {{1000000000, DAYS_NONE}, {1000000, DAYS_NONE},   {1000, DAYS_NONE},
                 {1, DAYS_NONE},          {1000000, DAYS_JULIAN}, {1000000, DAYS_EXCEL}};

    /* An empty table's times could be of any kind. With a unit, both numbers and text are read. */
    int unit = scale->hint == HINT_NO_TIMES ? 0 : -1;
    TRY(option_choice(definition, OPTION_UNIT, "s | ms | us | ns | julian | excel", &unit, error));
    if (unit >= 0) {
        scale->unit = UNITS[unit].nanos;
        scale->days = UNITS[unit].days;
    }
    return SQLITE_OK;
}

static int parse_scale(const Definition *definition, StreamDef *def, char **error) {
    const Column *time = &def->columns[def->time];
    Arena *arena = &def->arena;
    TimeScale *scale = &def->scale;
    scale->hint = time->time_hint;
    TRY(parse_unit(definition, scale, error));
    if (def->split_time || time->affinity < AFFINITY_INTEGER)
        scale->kind = SCALE_CALENDAR;
    else
        scale->kind = time->affinity == AFFINITY_REAL || scale->days ? SCALE_REAL : SCALE_INTEGER;
    if (option_given(definition, OPTION_TIME_FORMAT))
        TRY(parse_format(definition, arena, scale, error));
    if (option_given(definition, OPTION_TIME_ZONE))
        TRY(parse_zone(definition, arena, scale, error));
    return parse_repeated_hour(definition, scale, error);
}

/* Neither the key nor the time has spellings of NULL. */
static int apply_spellings(const Definition *definition, StreamDef *def, char **error) {
    const Nulls *nulls;
    char decimal;
    TRY(nulls_parse(definition, &def->arena, &nulls, error));
    TRY(decimal_parse(definition, &decimal, error));
    for (int i = 0; i < def->column_count; i++) {
        Column *column = &def->columns[i];
        if (column->affinity < AFFINITY_NUMERIC)
            continue;
        if (i >= def->key_count && i != def->time && !(def->split_time && i == def->clock))
            column->nulls = nulls;
        if (decimal)
            column->decimal = decimal;
    }
    return SQLITE_OK;
}

int settings_parse(const Definition *definition, const TimeScale *scale, Settings *settings,
                   char **error) {
    int on_drop = settings->refuse_drops;
    TRY(option_duration(definition, OPTION_RETENTION, scale, &settings->retention, error));
    TRY(option_duration(definition, OPTION_MAX_FUTURE, scale, &settings->max_future, error));
    TRY(option_choice(definition, OPTION_ON_DROP, "record | error", &on_drop, error));
    settings->refuse_drops = on_drop;
    settings->allows_local &= !option_given(definition, OPTION_MAX_FUTURE);
    return option_rows(definition, OPTION_KEEP_DROPPED, &settings->keep_dropped, error);
}

static int parse_buffer_choice(const Definition *definition, BufferChoice *out, char **error) {
    int choice = BUFFER_BY_DEFAULT;
    TRY(option_choice(definition, OPTION_BUFFER, "file | memory", &choice, error));
    *out = (BufferChoice)choice;
    return SQLITE_OK;
}

/* Under a finite grace, one row from further ahead would make all that follow it late. */
static Settings default_settings(const StreamDef *def) {
    enum { MINUTE = 60, DAY = 86400 };
    Wide second = time_scale_second(&def->scale);
    bool strict = second && !is_unbounded(def->grace);
    return (Settings){.retention = UNBOUNDED,
                      .max_future = strict   ? second * 10 * MINUTE
                                    : second ? second * DAY
                                             : UNBOUNDED,
                      .allows_local = strict,
                      .keep_dropped = 10000};
}

static int parse_behaviour(const Definition *definition, StreamDef *def, char **error) {
    int batch = 0, follow = 0;
    def->grace = UNBOUNDED;
    TRY(option_duration(definition, OPTION_GRACE, &def->scale, &def->grace, error));
    TRY(option_duration(definition, OPTION_KEY_LAG, &def->scale, &def->key_lag, error));
    TRY(option_choice(definition, OPTION_BATCH, "row | transaction", &batch, error));
    TRY(parse_buffer_choice(definition, &def->buffer, error));
    if (option_given(definition, OPTION_SOURCE))
        def->source = definition->options[OPTION_SOURCE].items[0].value.data;
    TRY(option_choice(definition, OPTION_FOLLOW, "immediate | deferred", &follow, error));
    if (option_given(definition, OPTION_FOLLOW) && !def->source)
        return option_fail(definition, OPTION_FOLLOW, "needs a source", error);
    def->deferred = follow;
    def->batched = batch;
    def->settings = default_settings(def);
    return settings_parse(definition, &def->scale, &def->settings, error);
}

static int check_defaults(const StreamDef *def, char **error) {
    for (int i = 0; i < def->column_count; i++)
        if (def->columns[i].fallback.count && (i != def->time || def->split_time))
            return fail(error, SQLITE_ERROR, "%s: DEFAULT is supported only on the time column%s",
                        def->columns[i].name, def->split_time ? ", if there is just one" : "");
    return SQLITE_OK;
}

static int apply_options(StreamDef *def, const Definition *definition, char **error) {
    TRY(place_columns(def, definition, error));
    TRY(check_defaults(def, error));
    TRY(parse_scale(definition, def, error));
    def->implied = implied_column(def);
    TRY(apply_spellings(definition, def, error));
    return parse_behaviour(definition, def, error);
}

static int reserve_columns(StreamDef *def, int count, Arena *arena, char **error) {
    if (count > MAX_COLUMNS)
        return fail(error, SQLITE_ERROR, "too many columns: the limit is %d", MAX_COLUMNS);
    return allot_columns(def, count, arena);
}

int stream_def_build(StreamDef *def, const Definition *definition, const Column *columns, int count,
                     char **error) {
    TRY(reserve_columns(def, count, &def->arena, error));
    for (int i = 0; i < count; i++)
        append_declared(def, columns[i]);
    return apply_options(def, definition, error);
}

int stream_def_parse_buffer(Text text, Arena *arena, BufferChoice *out, char **error) {
    Definition definition;
    TRY(definition_parse(text, IN_STREAM, arena, &definition, error));
    return parse_buffer_choice(&definition, out, error);
}

static int parse_stream_def(Text text, bool stored, StreamDef *out, char **error) {
    *out = (StreamDef){0};
    Definition definition;
    TRY(definition_parse(text, IN_STREAM, &out->arena, &definition, error));
    definition.stored = stored;
    TRY(reserve_columns(out, definition.item_count, &out->arena, error));
    for (int i = 0; i < definition.item_count; i++) {
        Column column;
        TRY(column_parse(definition.items[i], &out->arena, &column, error));
        TRY(column_check_name(column.name, error));
        if (columns_find(out->columns, i, text_of(column.name)) != NO_COLUMN)
            return fail(error, SQLITE_ERROR, "duplicate column name: %s", column.name);
        append_declared(out, column);
    }
    return apply_options(out, &definition, error);
}

int stream_def_parse(Text text, StreamDef *out, char **error) {
    return parse_stream_def(text, false, out, error);
}

void stream_def_free(StreamDef *def) {
    arena_free(&def->arena);
    *def = (StreamDef){0};
}

/* ---- Windows and results as rows ------------------------------------------------------------- */

static Column window_column(const char *name, ScaleKind kind) {
    const char *type = kind == SCALE_INTEGER ? "INTEGER" : kind == SCALE_REAL ? "REAL" : "TEXT";
    return (Column){.name = name, .type = type, .affinity = affinity_of(type)};
}

int window_record_define(const StreamDef *rows, Arena *arena, const StreamDef **out, char **error) {
    const Column own[] = {[WINDOW_START] = window_column("window_start", rows->scale.kind),
                          [WINDOW_END] = window_column("window_end", rows->scale.kind),
                          [WINDOW_START_TIME] = window_column("_time", SCALE_INTEGER),
                          [WINDOW_END_TIME] = window_column("_end", SCALE_INTEGER)};
    StreamDef *def = arena_object(arena, sizeof *def);
    if (!def)
        return SQLITE_NOMEM;
    *def = (StreamDef){.key_count = rows->key_count,
                       .shown_count = rows->key_count + WINDOW_COLUMN_COUNT,
                       .time = rows->key_count + WINDOW_START,
                       .implied = NO_COLUMN,
                       .scale = rows->scale,
                       .grace = rows->grace,
                       .key_lag = rows->key_lag,
                       .has_bounds = true};
    def->scale.format = NULL;
    TRY(allot_columns(def, def->shown_count, arena));
    for (int i = 0; i < def->shown_count; i++) {
        Column column = i < rows->key_count ? rows->columns[i] : own[i - rows->key_count];
        if (columns_find(def->columns, i, text_of(column.name)) != NO_COLUMN)
            return fail(error, SQLITE_ERROR,
                        "the key cannot have a column named %s, as windows have their own; set "
                        "another key",
                        column.name);
        append_declared(def, column);
    }
    *out = def;
    return SQLITE_OK;
}

int results_define(const Question *source, Arena *arena, const StreamDef **out, char **error) {
    const StreamDef *anchors = source->anchors;
    StreamDef *def = arena_object(arena, sizeof *def);
    if (!def)
        return SQLITE_NOMEM;
    *def = *anchors;
    def->arena = (Arena){0};
    def->results_of = source;
    TRY(reserve_columns(def, anchors->shown_count + source->outputs.count, arena, error));
    for (int i = 0; i < anchors->shown_count; i++)
        append_declared(def, anchors->columns[i]);
    for (int i = 0; i < source->outputs.count; i++)
        append_declared(def, (Column){source->outputs.items[i].name, .type = ""});
    *out = def;
    return SQLITE_OK;
}

/* ---- Sharing definitions --------------------------------------------------------------------- */

typedef struct SharedDef {
    StreamDef def; /* first, so that a pointer to it is a pointer to this */
    SharedDefs *owner;
    struct SharedDef *next;
    int references;
    size_t size;
    char text[];
} SharedDef;

Text stream_def_text(const StreamDef *def) {
    const SharedDef *shared = (const SharedDef *)def;
    return (Text){shared->text, shared->size};
}

static int add_shared(SharedDefs *defs, Text arguments, uint64_t owner, const StreamDef **out,
                      char **error) {
    SharedDef *shared = allocate_zeroed(sizeof *shared + arguments.size + 1);
    if (!shared)
        return SQLITE_NOMEM;
    *shared =
        (SharedDef){.owner = defs, .next = defs->first, .references = 1, .size = arguments.size};
    defs->first = shared;
    put_slice((uint8_t *)shared->text, text_bytes(arguments));
    StreamDef *def = &shared->def;
    int rc = parse_stream_def(arguments, true, def, error);
    if (rc == SQLITE_OK && def->scale.zone)
        rc = stored_zone_open(&defs->zones, owner, def->scale.zone->name, &def->zone);
    if (rc != SQLITE_OK) {
        stream_def_release(def);
        return rc;
    }
    if (def->zone)
        def->scale.zone = &def->zone->zone;
    *out = def;
    return SQLITE_OK;
}

int stream_def_share(SharedDefs *defs, Text arguments, uint64_t owner, const StreamDef **out,
                     char **error) {
    *out = NULL;
    for (SharedDef *shared = defs->first; shared; shared = shared->next) {
        const Zone *zone = shared->def.scale.zone;
        if (shared->size == arguments.size && (!zone || zone->owner == owner) &&
            (shared->size == 0 || memcmp(shared->text, arguments.data, arguments.size) == 0)) {
            shared->references++;
            *out = &shared->def;
            return SQLITE_OK;
        }
    }
    return add_shared(defs, arguments, owner, out, error);
}

void stream_def_release(const StreamDef *def) {
    SharedDef *shared = (SharedDef *)def;
    if (!shared || --shared->references > 0)
        return;
    SharedDef **link = &shared->owner->first;
    while (*link != shared)
        link = &(*link)->next;
    *link = shared->next;
    stream_def_free(&shared->def);
    sqlite3_free(shared);
}
