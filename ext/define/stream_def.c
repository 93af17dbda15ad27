/*
** Builds a StreamDef from the arguments of range_stream, or from the columns of a table.
**
** The columns are put in stored order: the key, the time, the unique columns, and the rest. So a
** key is a prefix of its record, and so is the part that a view keeps. A view with another key gets
** a copy of the definition in another order. The options then give the time scale and the settings.
**
** A connection parses each definition once, and shares it by reference count.
*/
#include "define/internal.h"

/* ---- The stored order of columns ------------------------------------------------------------- */

/* Columns on their way from the declared order into the stored one. */
typedef struct {
    StreamDef *def;
    const Definition *definition;
    Arena *arena;
    const Column *columns;
    int count;
} Placing;

int columns_find(const Column *columns, int count, Text name) {
    for (int i = 0; i < count; i++)
        if (text_is(name, columns[i].name))
            return i;
    return NO_COLUMN;
}

/* Gives a declared column its place in the record, if it has none yet, and returns that place. */
static int place_column(Placing *placing, int position) {
    StreamDef *def = placing->def;
    if (def->declared[position] == NO_COLUMN) {
        def->declared[position] = def->column_count;
        def->columns[def->column_count] = placing->columns[position];
        def->columns[def->column_count++].position = position;
    }
    return def->declared[position];
}

static int place_named(Placing *placing, Option option, Tokens name, int *out, char **error) {
    if (name.count != 1 || !token_is_name(name, 0))
        return option_fail(placing->definition, option, "expected the name of a column", error);
    int position = columns_find(placing->columns, placing->count, name.items[0].value);
    if (position == NO_COLUMN)
        return fail(error, SQLITE_ERROR, "%s: no such column: %s", option_name(option),
                    name.items[0].value.data);
    *out = place_column(placing, position);
    return SQLITE_OK;
}

/* The names in `a`, `(a, b)` or `()`. */
static Tokens name_list(const Placing *placing, Option option) {
    Tokens value = placing->definition->options[option];
    bool enclosed = value.count > 1 && value.items[0].span == value.count - 1;
    return enclosed && (value.count > 2 || option == OPTION_KEY) ? tokens_inside(value, 0) : value;
}

static int place_key(Placing *placing, char **error) {
    for (Tokens list = name_list(placing, OPTION_KEY); list.count;) {
        int column = NO_COLUMN;
        TRY(place_named(placing, OPTION_KEY, tokens_take_item(&list), &column, error));
        if (column != placing->def->key_count++)
            return option_fail(placing->definition, OPTION_KEY, "a column is repeated", error);
    }
    return SQLITE_OK;
}

static int mark_required(Placing *placing, char **error) {
    for (Tokens list = name_list(placing, OPTION_REQUIRE); list.count;) {
        int column = NO_COLUMN;
        TRY(place_named(placing, OPTION_REQUIRE, tokens_take_item(&list), &column, error));
        placing->def->columns[column].required = placing->def->requires = true;
    }
    return SQLITE_OK;
}

/* The time is one column, or a date in one and a time of day in another. */
static int place_time(Placing *placing, char **error) {
    StreamDef *def = placing->def;
    Tokens list = name_list(placing, OPTION_TIME);
    TRY(place_named(placing, OPTION_TIME, tokens_take_item(&list), &def->time, error));
    if (list.count == 0)
        return SQLITE_OK;
    def->split_time = true;
    TRY(place_named(placing, OPTION_TIME, list, &def->clock, error));
    return def->clock == def->time
               ? option_fail(placing->definition, OPTION_TIME, "a column is repeated", error)
               : SQLITE_OK;
}

static int place_unique(Placing *placing, char **error) {
    StreamDef *def = placing->def;
    for (Tokens list = name_list(placing, OPTION_UNIQUE); list.count;) {
        int column = NO_COLUMN;
        TRY(place_named(placing, OPTION_UNIQUE, tokens_take_item(&list), &column, error));
        for (int i = 0; i < def->unique_count; i++)
            if (def->unique[i] == column)
                return option_fail(placing->definition, OPTION_UNIQUE, "a column is repeated",
                                   error);
        def->unique[def->unique_count++] = column;
    }
    return SQLITE_OK;
}

/* The columns placed so far are the ones that views show. */
static void place_rest(Placing *placing) {
    placing->def->shown_count = placing->def->column_count;
    for (int position = 0; position < placing->count; position++)
        place_column(placing, position);
    ASSERT(placing->def->column_count == placing->count);
}

static int start_placing(Placing *placing) {
    StreamDef *def = placing->def;
    size_t count = (size_t)placing->count;
    def->columns = arena_object(placing->arena, sizeof(Column) * count);
    def->declared = arena_object(placing->arena, sizeof(int) * count);
    def->unique = arena_object(placing->arena, sizeof(int) * count);
    if (!def->columns || !def->declared || !def->unique)
        return SQLITE_NOMEM;
    def->column_count = def->key_count = def->unique_count = 0;
    for (size_t i = 0; i < count; i++)
        def->declared[i] = NO_COLUMN;
    return SQLITE_OK;
}

static int place_columns(Placing *placing, char **error) {
    if (!option_given(placing->definition, OPTION_TIME))
        return fail(error, SQLITE_ERROR, "the option time = column is required");
    TRY(start_placing(placing));
    TRY(place_key(placing, error));
    TRY(place_time(placing, error));
    TRY(place_unique(placing, error));
    place_rest(placing);
    return mark_required(placing, error);
}

static int implied_column(const StreamDef *def) {
    return def->scale.kind == SCALE_INTEGER && def->time >= def->key_count ? def->time : NO_COLUMN;
}

/* Starts `out` as a copy of the definition in which no column has a place yet. */
static int start_rekeying(const StreamDef *def, Arena *arena, StreamDef *out, Placing *placing) {
    Column *columns = arena_object(arena, sizeof(Column) * (size_t)def->column_count);
    if (!columns)
        return SQLITE_NOMEM;
    for (int position = 0; position < def->column_count; position++)
        columns[position] = def->columns[def->declared[position]];
    *out = *def;
    out->arena = (Arena){0};
    *placing = (Placing){out, NULL, arena, columns, def->column_count};
    return start_placing(placing);
}

static void finish_rekeying(const StreamDef *def, Placing *placing) {
    StreamDef *out = placing->def;
    out->time = place_column(placing, def->columns[def->time].position);
    if (def->split_time)
        out->clock = place_column(placing, def->columns[def->clock].position);
    for (int i = 0; i < def->unique_count; i++)
        out->unique[i] = place_column(placing, def->columns[def->unique[i]].position);
    out->unique_count = def->unique_count;
    for (int i = 0; i < def->shown_count && def->has_bounds; i++)
        if (i >= def->key_count || text_is(text_of(def->columns[i].name), "window_end"))
            place_column(placing, def->columns[i].position);
    out->implied = def->has_bounds ? NO_COLUMN : implied_column(out);
    place_rest(placing);
}

int stream_def_rekey(const StreamDef *def, Tokens key, Arena *arena, StreamDef *out, char **error) {
    Definition definition = {.options[OPTION_KEY] = key};
    Placing placing;
    TRY(start_rekeying(def, arena, out, &placing));
    placing.definition = &definition;
    TRY(place_key(&placing, error));
    finish_rekeying(def, &placing);
    return SQLITE_OK;
}

int stream_def_rekey_like(const StreamDef *def, const StreamDef *keyed, Arena *arena,
                          StreamDef *out) {
    Placing placing;
    TRY(start_rekeying(def, arena, out, &placing));
    for (; out->key_count < keyed->key_count; out->key_count++) {
        int position = keyed->columns[out->key_count].position;
        if (position >= def->column_count)
            return SQLITE_SCHEMA;
        place_column(&placing, position);
    }
    finish_rekeying(def, &placing);
    return SQLITE_OK;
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

/* A stored definition gets a zone with only a name, which stream_def_share() replaces. */
static int name_zone(Text name, Arena *arena, const Zone **out) {
    Zone *zone = arena_object(arena, sizeof *zone);
    *out = zone;
    return zone && (zone->name = arena_text(arena, name.data, name.size)) ? SQLITE_OK
                                                                          : SQLITE_NOMEM;
}

static int parse_zone(const Definition *definition, Arena *arena, TimeScale *scale, char **error) {
    if (!time_scale_step(scale))
        return option_fail(definition, OPTION_TIME_ZONE,
                           "the time column holds plain numbers; set unit", error);
    Text name = text_trim(option_text(definition, OPTION_TIME_ZONE));
    if (definition->stored)
        return name_zone(name, arena, &scale->zone);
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

static int refuse_width(char **error) {
    return fail(error, SQLITE_ERROR, "too many columns: the limit is %d", MAX_COLUMNS);
}

int stream_def_build(StreamDef *def, const Definition *definition, const Column *columns, int count,
                     char **error) {
    if (count > MAX_COLUMNS)
        return refuse_width(error);
    Placing placing = {def, definition, &def->arena, columns, count};
    TRY(place_columns(&placing, error));
    TRY(check_defaults(def, error));
    TRY(parse_scale(definition, def, error));
    def->implied = implied_column(def);
    TRY(apply_spellings(definition, def, error));
    return parse_behaviour(definition, def, error);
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
    int count = definition.item_count;
    if (count > MAX_COLUMNS)
        return refuse_width(error);
    Column *columns = arena_object(&out->arena, sizeof(Column) * (size_t)count);
    if (!columns)
        return SQLITE_NOMEM;
    for (int i = 0; i < count; i++) {
        TRY(column_parse(definition.items[i], &out->arena, &columns[i], error));
        TRY(column_check_name(columns[i].name, error));
        if (columns_find(columns, i, text_of(columns[i].name)) != NO_COLUMN)
            return fail(error, SQLITE_ERROR, "duplicate column name: %s", columns[i].name);
    }
    return stream_def_build(out, &definition, columns, count, error);
}

int stream_def_parse(Text text, StreamDef *out, char **error) {
    return parse_stream_def(text, false, out, error);
}

void stream_def_free(StreamDef *def) {
    arena_free(&def->arena);
    *def = (StreamDef){0};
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

static int share_zone(SharedDefs *defs, uint64_t owner, StreamDef *def) {
    TRY(stored_zone_open(&defs->zones, owner, def->scale.zone->name, &def->zone));
    def->scale.zone = &def->zone->zone;
    return SQLITE_OK;
}

static int add_shared(SharedDefs *defs, Text arguments, uint64_t owner, const StreamDef **out,
                      char **error) {
    SharedDef *shared = allocate_zeroed(sizeof *shared + arguments.size + 1);
    if (!shared)
        return SQLITE_NOMEM;
    *shared =
        (SharedDef){.owner = defs, .next = defs->first, .references = 1, .size = arguments.size};
    defs->first = shared;
    put_slice((uint8_t *)shared->text, (Slice){(const uint8_t *)arguments.data, arguments.size});
    int rc = parse_stream_def(stream_def_text(&shared->def), true, &shared->def, error);
    if (rc == SQLITE_OK && shared->def.scale.zone)
        rc = share_zone(defs, owner, &shared->def);
    if (rc == SQLITE_OK)
        *out = &shared->def;
    else
        stream_def_release(&shared->def);
    return rc;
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
