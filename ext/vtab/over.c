/*
** range_over(source, outputs, options): a result for each row or window of a stream or a table.
**
** A stream's rows are computed a page at a time, so a LIMIT or a condition on the anchor or the key
** saves work. Windows, and the rows of a table or a view, are all computed when first wanted, and
** later calls of xFilter only select among them. But a query that names a stream's keys, and does
** not read the windows' numbers, gets only those keys' windows. A named query (named.c) runs the
** same way.
*/
#include "lookup/lookup.h"
#include "vtab/internal.h"

enum { MORE_VALUE_COUNT = 15 };

/* ---- Selecting rows -------------------------------------------------------------------------- */

typedef struct {
    Query query;
    const StreamDef *def;
    GivenKey key;
    Sortables hashes; /* of the keys asked for */
    Value *record;    /* the key and time of the current row */
    Connection *connection;

    /* The findings in hand are a page of a stream's rows, or else all that there are. */
    bool paged;
    bool lacks_windows; /* it has at most those of some keys */
    Findings numbered;  /* all the windows, if the number of one of those is asked for */
    Replay replay;
    Sortables by_hash; /* unless it is paged, the rows' indexes, once a key is asked for */

    /* What is left to give: of the rows in hand, or of `by_hash`. */
    size_t next, end;
    bool listed;
    bool more_pages;
    Bounds times; /* results outside these are not wanted */
    bool reads_numbers;
} OverSource;

enum { FIRST_PAGE_ROWS = 16 };

static int over_open_stream(OverSource *source, char **error) {
    Query *query = &source->query;
    TRY(replay_open(&source->replay, &query->engine, query->stream, query->other,
                    &source->connection->cache, error));
    source->paged = !question_has_windows(&query->question);
    source->lacks_windows = !source->paged;
    findings_clear(&query->findings, query->outputs.count);
    return SQLITE_OK;
}

static int over_replay_view(View *view, void *context, char **error) {
    OverSource *source = context;
    Query *query = &source->query;
    return view_replay(view, &query->engine, &source->connection->cache, &query->findings, error);
}

static int over_open_table(Query *query, char **error) {
    TableRows *table = &query->table;
    Pinned other;
    bool flush = false;
    TRY(option_boolean(&query->options, OPTION_FLUSH, &flush, error));
    TRY(pinned_open(&other, query->other, error));
    table->head.flushed = flush ? table->head.last_id : 0;
    return table_replay(table, &query->engine, &other, &query->findings, error);
}

/* Call over_source_free() even if this fails. */
static int over_source_open(OverSource *source, FunctionTable *table, sqlite3_value **arguments,
                            char **error) {
    Query *query = &source->query;
    source->connection = table->table.connection;
    TRY(query_open(query, table, arguments, IN_OVER_STREAM, IN_OVER_TABLE, error));
    TRY(named_check(table->named, query, error));
    source->def = query->question.anchors;
    source->key = given_key(source->connection->host.db, source->def);
    source->record = arena_object(&query->arena, sizeof(Value) * (size_t)source->def->shown_count);
    if (!source->record)
        return SQLITE_NOMEM;
    if (query->view.stream)
        return view_read(&query->view, over_replay_view, source, error);
    return query->stream ? over_open_stream(source, error) : over_open_table(query, error);
}

static void over_source_free(void *pointer) {
    OverSource *source = pointer;
    query_free(&source->query);
    given_key_free(&source->key);
    replay_free(&source->replay);
    findings_free(&source->numbered);
    array_free(&source->hashes);
    array_free(&source->by_hash);
    sqlite3_free(source);
}

static size_t row_count(const OverSource *source) {
    return source->query.findings.count;
}

static int64_t rowid_at(const OverSource *source, size_t index) {
    return rowids_get(&source->query.findings.rowids, index);
}

static void select_rows(OverSource *source, size_t first, size_t end) {
    source->next = first;
    source->end = end;
    source->listed = source->more_pages = false;
}

static int compute_all_windows(OverSource *source, char **error) {
    if (!source->lacks_windows)
        return SQLITE_OK;
    source->lacks_windows = false;
    replay_start(&source->replay, 1, FIRST_PAGE_ROWS);
    return replay_next(&source->replay, &source->query.findings, error);
}

/*
** This, over_source_anchor() and over_source_key() each start a new selection. It may hold more
** rows than match, since SQLite checks the condition again.
*/
static int over_source_all(OverSource *source, char **error) {
    TRY(compute_all_windows(source, error));
    if (source->paged) {
        findings_clear(&source->query.findings, source->query.outputs.count);
        replay_start(&source->replay, 1, FIRST_PAGE_ROWS);
    }
    select_rows(source, 0, row_count(source));
    source->more_pages = source->paged;
    return SQLITE_OK;
}

/* Reads the row's key and time into `record`. */
static void over_source_show(OverSource *source, size_t index) {
    Entry anchor = findings_anchor(&source->query.findings, index);
    record_decode(source->def, anchor.body, anchor.at.time, source->record,
                  source->def->shown_count);
}

/* A join asks for one anchor after another, and then gets ever longer pages. */
static int load_anchor(OverSource *source, int64_t anchor, char **error) {
    Replay *replay = &source->replay;
    bool consecutive = row_count(source) && !replay->hashes && anchor >= rowid_at(source, 0);
    if (consecutive && anchor <= replay->after)
        return SQLITE_OK;
    consecutive &= anchor - replay->after <= (int64_t)row_count(source);
    replay_start(replay, anchor, consecutive ? replay->page_rows : 1);
    if (!consecutive && anchor < replay->last)
        replay->last = anchor;
    return replay_next(replay, &source->query.findings, error);
}

static int over_source_anchor(OverSource *source, sqlite3_value *value, char **error) {
    int64_t anchor = INT64_MIN, last = INT64_MAX;
    TRY(compute_all_windows(source, error));
    select_rows(source, 0, 0);
    TRY(plan_narrow('=', value, &anchor, &last));
    if (anchor > last || (source->paged && anchor < 1))
        return SQLITE_OK;
    if (source->paged)
        TRY(load_anchor(source, anchor, error));
    size_t index = findings_find(&source->query.findings, anchor);
    if (index < row_count(source) && rowid_at(source, index) == anchor)
        select_rows(source, index, index + 1);
    return SQLITE_OK;
}

static size_t find_hash(const Sortables *rows, uint64_t hash, bool past) {
    size_t low = 0;
    SKIP_WHILE(low, rows->count,
               rows->items[low].key < hash || (past && rows->items[low].key == hash));
    return low;
}

static int list_by_hash(OverSource *source, char **error) {
    Sortables *rows = &source->by_hash;
    Engine *engine = &source->query.engine;
    TRY(array_reserve(rows, row_count(source)));
    for (size_t i = 0; i < row_count(source); i++) {
        over_source_show(source, i);
        /* NOLINTNEXTLINE(performance-no-int-to-ptr): the item is an index, and is never followed */
        rows->items[i] = (Sortable){key_hash(source->def, source->record), (const void *)i};
        TRY(engine_worked(engine, 1, error));
    }
    TRY(engine_sort(engine, rows->items, row_count(source), error));
    rows->count = row_count(source);
    return SQLITE_OK;
}

static int select_hash(OverSource *source, uint64_t hash, char **error) {
    if (source->by_hash.count != row_count(source))
        TRY(list_by_hash(source, error));
    select_rows(source, find_hash(&source->by_hash, hash, false),
                find_hash(&source->by_hash, hash, true));
    source->listed = true;
    return SQLITE_OK;
}

/* In a composite key's JSON a blob looks like text, and a REAL may not read back exactly. */
static bool can_hash(const OverSource *source, const Value *given) {
    const StreamDef *def = source->def;
    if (def->key_count == 1)
        return plan_can_hash(&def->columns[0], given);
    for (int i = 0; i < def->key_count; i++) {
        const Value *part = &source->key.values[i];
        if (!value_present(part) ||
            (part->type == VALUE_REAL && !real_is_integer(part->real, &(int64_t){0})) ||
            (part->type == VALUE_TEXT && part->size > 2 && memcmp(part->bytes, "x'", 2) == 0))
            return false;
    }
    return true;
}

typedef struct {
    OverSource *source;
    char **error;
    bool hashed; /* the hashes cover every row that could match */
} WantedKeys;

static int want_key(void *context, sqlite3_value *value) {
    WantedKeys *keys = context;
    OverSource *source = keys->source;
    Value given;
    bool fits;
    TRY(value_from_sqlite(value, &given));
    TRY(given_key_try(&source->key, value, &fits, keys->error));
    if (!fits || given.type == VALUE_NULL || source->def->key_count == 0)
        return SQLITE_OK;
    keys->hashed &= can_hash(source, &given);
    return array_push(&source->hashes, (Sortable){key_hash(source->def, source->key.values), NULL});
}

/* A window's number is its place among all the windows. SQLite does not say if it will be read. */
static int number_window(OverSource *source, size_t index, int64_t *out, char **error) {
    Findings *all = &source->numbered;
    Entry window = findings_anchor(&source->query.findings, index);
    if (all->count == 0) {
        TRY(connection_descend(source->connection, error));
        replay_start(&source->replay, 1, FIRST_PAGE_ROWS);
        int rc = replay_next(&source->replay, all, error);
        connection_ascend(source->connection);
        TRY(rc);
    }
    size_t place = 0;
    SKIP_WHILE(place, all->count, findings_anchor(all, place).at.time < window.at.time);
    while (place < all->count &&
           !key_equal(source->def, findings_anchor(all, place).body, window.body))
        place++;
    *out = (int64_t)place + 1;
    return SQLITE_OK;
}

/* Once single keys have cost as much as the whole stream would, that is computed instead. */
static int select_own_windows(OverSource *source, bool *done, char **error) {
    Replay *replay = &source->replay;
    if (!source->lacks_windows || source->reads_numbers || replay->gave_up ||
        replay->entries_read > (size_t)replay->own.head.last_id)
        return SQLITE_OK;
    replay_start(replay, 1, FIRST_PAGE_ROWS);
    replay->hashes = &source->hashes;
    replay->times = source->times;
    TRY(replay_next(replay, &source->query.findings, error));
    select_rows(source, 0, row_count(source));
    *done = !replay->gave_up;
    return SQLITE_OK;
}

/* `hashed` says that the source's hashes cover every row that could match. */
static int select_hashes(OverSource *source, bool hashed, char **error) {
    Sortables *hashes = &source->hashes;
    TRY(sort_distinct(hashes));
    bool done = false;
    if (hashed)
        TRY(select_own_windows(source, &done, error));
    if (done)
        return SQLITE_OK;
    TRY(over_source_all(source, error));
    source->replay.times = source->times;
    if (hashed && source->paged)
        source->replay.hashes = hashes;
    else if (hashed && hashes->count == 0)
        select_rows(source, 0, 0);
    else if (hashed && hashes->count == 1)
        return select_hash(source, hashes->items[0].key, error);
    return SQLITE_OK;
}

/* Takes a value for each of the key's columns. */
static int over_source_key_parts(OverSource *source, sqlite3_value **parts, char **error) {
    const StreamDef *def = source->def;
    bool hashed = true;
    for (int i = 0; i < def->key_count; i++) {
        Value *part = &source->record[i];
        TRY(value_from_sqlite(parts[i], part));
        hashed &= value_present(part) && plan_can_hash(&def->columns[i], part) &&
                  (part->type != VALUE_TEXT || def->columns[i].affinity < AFFINITY_NUMERIC);
    }
    source->hashes.count = 0;
    if (hashed)
        TRY(array_push(&source->hashes, (Sortable){key_hash(def, source->record), NULL}));
    return select_hashes(source, hashed, error);
}

/* Takes the key as one value, or a list of such. */
static int over_source_key(OverSource *source, sqlite3_value *value, bool is_list, char **error) {
    WantedKeys keys = {source, error, true};
    source->hashes.count = 0;
    TRY(plan_each(value, is_list, want_key, &keys));
    bool own_collation = false;
    if (is_list) {
        LookupTable table = {.shadow = &(Shadow){.db = source->connection->host.db},
                             .def = source->def};
        TRY(sql_names_own_collation(&table, &own_collation, error));
    }
    return select_hashes(source, keys.hashed && !own_collation, error);
}

OUT_OF_LINE static int turn_page(OverSource *source, char **error) {
    TRY(connection_descend(source->connection, error));
    int rc = replay_next(&source->replay, &source->query.findings, error);
    connection_ascend(source->connection);
    source->next = 0;
    source->end = row_count(source);
    source->more_pages = source->end > 0;
    return rc;
}

/* Sets the index of the next row, or SIZE_MAX at the end. */
static int over_source_next(OverSource *source, size_t *index, char **error) {
    if (source->next == source->end && source->more_pages)
        TRY(turn_page(source, error));
    if (source->next == source->end)
        *index = SIZE_MAX;
    else if (source->listed)
        *index = (size_t)source->by_hash.items[source->next++].item;
    else
        *index = source->next++;
    return SQLITE_OK;
}

/* ---- The module ------------------------------------------------------------------------------ */

enum {
    OVER_ANCHOR,
    OVER_KEY,
    OVER_TIME,
    OVER_VALUE,
    OVER_STATUS,
    OVER_JSON,
    OVER_ARGUMENTS,
    OVER_VALUE2 = OVER_ARGUMENTS + DEFINING_ARGUMENTS
};
enum { OVER_END = OVER_VALUE2 + MORE_VALUE_COUNT };

/*
** The function's plans in idxNum. PLAN_NUMBERED says that it reads the anchor. With a key, idxStr
** has the operator of each bound on the time, and their values follow the key's.
*/
enum { PLAN_ANCHOR = 4, PLAN_KEY = 8, PLAN_KEY_LIST = 16, PLAN_NUMBERED = 32 };

static const Signature OVER_SIGNATURE = {
    "range_over(source, outputs, options)",
    "anchor INTEGER, key, time, value, status TEXT, json, "
    "_source HIDDEN, _outputs HIDDEN, _options HIDDEN, " MORE_VALUES ", _end INTEGER HIDDEN",
    OVER_ARGUMENTS, DEFINING_ARGUMENTS};

typedef struct {
    FunctionCursor function;
    size_t index; /* among the rows that the source has in hand */
    const Finding *finding;
} OverCursor;

static OverSource *source_of(const sqlite3_vtab_cursor *cursor) {
    return ((const FunctionCursor *)cursor)->work;
}

static int over_connect(sqlite3 *db, void *connection, int argc, const char *const *argv,
                        sqlite3_vtab **out, char **error) {
    return named_or_function_connect(db, connection, &OVER_SIGNATURE, false, argc, argv, out,
                                     error);
}

/* Passes the value of an equality on this column to xFilter. Returns its index, or -1. */
static int use_equality(sqlite3_index_info *info, int column) {
    for (int i = 0; i < info->nConstraint; i++) {
        const struct sqlite3_index_constraint *constraint = &info->aConstraint[i];
        if (constraint->usable && constraint->iColumn == column &&
            constraint->op == SQLITE_INDEX_CONSTRAINT_EQ &&
            sqlite3_stricmp(sqlite3_vtab_collation(info, i), "BINARY") == 0) {
            info->aConstraintUsage[i].argvIndex = DEFINING_ARGUMENTS + 1;
            return i;
        }
    }
    return -1;
}

static int choose_plan(sqlite3_index_info *info) {
    if (use_equality(info, OVER_ANCHOR) >= 0)
        return PLAN_ANCHOR;
    int key = use_equality(info, OVER_KEY);
    return key < 0 ? 0 : sqlite3_vtab_in(info, key, 1) ? PLAN_KEY_LIST : PLAN_KEY;
}

static int use_time_bounds(sqlite3_index_info *info) {
    char *operators = info->idxStr = allocate_zeroed((size_t)info->nConstraint + 1);
    info->needToFreeIdxStr = true;
    for (int i = 0, count = 0; operators && i < info->nConstraint; i++) {
        const struct sqlite3_index_constraint *constraint = &info->aConstraint[i];
        if (!constraint->usable || constraint->iColumn != OVER_TIME || sqlite3_vtab_in(info, i, -1))
            continue;
        operators[count] = plan_operator(constraint->op);
        if (operators[count])
            info->aConstraintUsage[i].argvIndex = DEFINING_ARGUMENTS + 1 + ++count;
    }
    return operators ? SQLITE_OK : SQLITE_NOMEM;
}

static int over_best_index(sqlite3_vtab *table, sqlite3_index_info *info) {
    if (((FunctionTable *)table)->named)
        return named_best_index(((FunctionTable *)table)->named, info);
    TRY(function_best_index(table, info));
    if (info->idxNum & LACKS_ARGUMENTS)
        return SQLITE_OK;
    info->idxNum = choose_plan(info);
    info->estimatedRows = info->idxNum == PLAN_ANCHOR ? 1 : info->idxNum ? 1000 : 1000000;
    info->estimatedCost = 1000 + 2 * (double)info->estimatedRows;
    if (info->idxNum <= PLAN_ANCHOR &&
        !(info->colUsed & (1 << OVER_KEY | 1 << OVER_TIME | 1 << OVER_END)))
        info->idxNum |= PLAN_BARE;
    if (info->idxNum & (PLAN_KEY | PLAN_KEY_LIST))
        TRY(use_time_bounds(info));
    if (info->colUsed & 1 << OVER_ANCHOR)
        info->idxNum |= PLAN_NUMBERED;
    info->orderByConsumed =
        info->nOrderBy == 1 && info->aOrderBy[0].iColumn == OVER_ANCHOR && !info->aOrderBy[0].desc;
    return SQLITE_OK;
}

static int over_open(sqlite3_vtab *table, sqlite3_vtab_cursor **out) {
    return function_open(table, sizeof(OverCursor), out);
}

static int64_t current_anchor(const OverCursor *cursor) {
    return rowids_get(&source_of(&cursor->function.base)->query.findings.rowids, cursor->index);
}

static int true_anchor(OverCursor *cursor, int64_t *out) {
    OverSource *source = source_of(&cursor->function.base);
    *out = current_anchor(cursor);
    return source->lacks_windows ? number_window(source, cursor->index, out, cursor_error(cursor))
                                 : SQLITE_OK;
}

OUT_OF_LINE static int raise_error(OverCursor *cursor) {
    int64_t anchor;
    TRY(true_anchor(cursor, &anchor));
    Value message = finding_value(cursor->finding, 0);
    return fail(cursor_error(cursor), SQLITE_ERROR, "anchor %lld: %.*s", (sqlite3_int64)anchor,
                TEXT_ARGS(value_text(&message)));
}

/* A named query has only the results that a view would show. */
OUT_OF_LINE static bool is_wanted_by_name(const OverSource *source, size_t index) {
    const Findings *findings = &source->query.findings;
    const Finding *finding = findings_at(findings, index);
    if (finding->drop != DROP_NONE || !status_shows(finding->status))
        return false;
    int64_t time = findings->bare ? source->times.first : findings_anchor(findings, index).at.time;
    return time >= source->times.first && time <= source->times.last;
}

FLATTEN static int over_next(sqlite3_vtab_cursor *base) {
    OverCursor *cursor = (OverCursor *)base;
    OverSource *source = source_of(base);
    do {
        TRY(over_source_next(source, &cursor->index, cursor_error(cursor)));
        if (cursor->index == SIZE_MAX)
            return SQLITE_OK;
        cursor->finding = findings_at(&source->query.findings, cursor->index);
    } while (!finding_is_listed(cursor->finding) ||
             (function_table(base)->named && !is_wanted_by_name(source, cursor->index)));
    return cursor->finding->status == STATUS_ERROR ? raise_error(cursor) : SQLITE_OK;
}

static int open_source(FunctionCursor *cursor, bool bare, const Narrowing *wanted,
                       sqlite3_value **argv, char **error) {
    int narrowings = cursor->work ? source_of(&cursor->base)->query.narrowings : 0;
    function_drop_work(cursor);
    OverSource *source = cursor->work = allocate_zeroed(sizeof *source);
    cursor->free_work = over_source_free;
    if (!source)
        return SQLITE_NOMEM;
    source->query = (Query){.wanted = wanted, .narrowings = narrowings, .findings.bare = bare};
    return over_source_open(source, function_table(cursor), argv, error);
}

static Bounds bounds_within(Bounds a, Bounds b) {
    return (Bounds){a.first > b.first ? a.first : b.first, a.last < b.last ? a.last : b.last};
}

static int start_over(FunctionCursor *cursor, int plan, const Selection *selection,
                      sqlite3_value **argv, char **error) {
    const Named *named = function_table(cursor)->named;
    bool bare = plan & PLAN_BARE;
    Bounds integer_times = bounds_within(selection->times, selection->numbers);
    Narrowing wanted = {selection->is_list ? NULL : selection->key, selection->is_constant,
                        integer_times};
    OverSource *source = cursor->work;
    /* A source that is bare was handed over by a cursor that read fewer columns. */
    if (!source || source->query.narrowed || (!bare && source->query.findings.bare))
        TRY(open_source(cursor, bare, named ? &wanted : NULL, argv, error));
    source = cursor->work;
    bool is_integer = source->query.question.rows->scale.kind == SCALE_INTEGER;
    source->times = is_integer ? integer_times : selection->times;
    source->reads_numbers = !named && plan & PLAN_NUMBERED;
    if (selection->anchor)
        return over_source_anchor(source, selection->anchor, error);
    if (selection->key && named && named->key_count > 1)
        return over_source_key_parts(source, selection->key, error);
    if (selection->key)
        return over_source_key(source, *selection->key, selection->is_list, error);
    return over_source_all(source, error);
}

/* The column has no affinity, so only numbers bound it. */
static int read_time_bounds(const char *operators, sqlite3_value **values, Bounds *out) {
    for (int i = 0; operators && operators[i]; i++)
        if (sqlite3_value_type(values[i]) == SQLITE_INTEGER ||
            sqlite3_value_type(values[i]) == SQLITE_FLOAT)
            TRY(plan_narrow(operators[i], values[i], &out->first, &out->last));
    return SQLITE_OK;
}

static Selection read_function_plan(int plan, sqlite3_value **argv) {
    Selection selection = SELECT_ALL;
    selection.anchor = plan & PLAN_ANCHOR ? argv[DEFINING_ARGUMENTS] : NULL;
    selection.key = plan & (PLAN_KEY | PLAN_KEY_LIST) ? &argv[DEFINING_ARGUMENTS] : NULL;
    selection.is_list = plan & PLAN_KEY_LIST;
    return selection;
}

static int over_filter(sqlite3_vtab_cursor *base, int plan, const char *roles, int argc,
                       sqlite3_value **argv) {
    (void)argc;
    FunctionCursor *cursor = (FunctionCursor *)base;
    Connection *connection = function_table(cursor)->table.connection;
    const Named *named = function_table(cursor)->named;
    Selection selection = read_function_plan(plan, argv);
    TRY(function_filter(cursor, plan, argv, named ? 0 : DEFINING_ARGUMENTS));
    if (named)
        TRY(named_read_plan(named, roles, argv, &selection, cursor_error(cursor)));
    else if (selection.key)
        TRY(read_time_bounds(roles, selection.key + 1, &selection.numbers));
    TRY(connection_descend(connection, cursor_error(cursor)));
    int rc = start_over(cursor, plan, &selection, argv, cursor_error(cursor));
    connection_ascend(connection);
    if (rc != SQLITE_OK)
        function_drop_work(cursor);
    return rc == SQLITE_OK ? over_next(base) : rc;
}

static int over_eof(sqlite3_vtab_cursor *cursor) {
    return ((OverCursor *)cursor)->index == SIZE_MAX;
}

static int result_split_time(const OverSource *source, sqlite3_context *context) {
    Bytes room = {0};
    Value time;
    int rc = time_cells_join(source->record[source->def->time], source->record[source->def->clock],
                             &room, &time);
    value_result(context, &time);
    array_free(&room);
    return rc;
}

OUT_OF_LINE static int result_shown(OverSource *source, size_t index, sqlite3_context *context,
                                    int column) {
    const StreamDef *def = source->def;
    over_source_show(source, index);
    if (column == OVER_END) {
        if (def->has_bounds)
            value_result(context, &source->record[def->shown_count - 1]);
        return SQLITE_OK;
    }
    if (column == OVER_TIME && def->split_time)
        return result_split_time(source, context);
    if (column == OVER_TIME || def->key_count == 1)
        value_result(context, &source->record[column == OVER_TIME ? def->time : 0]);
    if (column == OVER_TIME || def->key_count <= 1)
        return SQLITE_OK;
    sqlite3_str *json = sqlite3_str_new(sqlite3_context_db_handle(context));
    for (int i = 0; i < def->key_count; i++) {
        sqlite3_str_appendchar(json, 1, i ? ',' : '[');
        json_append(json, &source->record[i]);
    }
    sqlite3_str_appendchar(json, 1, ']');
    return json_result(context, json);
}

OUT_OF_LINE static int result_other(const OverCursor *cursor, sqlite3_context *context,
                                    int column) {
    OverSource *source = source_of(&cursor->function.base);
    const Finding *finding = cursor->finding;
    if (column == OVER_JSON)
        return query_result_json(&source->query, finding, context);
    if (column == OVER_KEY || column == OVER_TIME || column == OVER_END)
        return result_shown(source, cursor->index, context, column);
    if (column == OVER_ANCHOR)
        sqlite3_result_int64(context, current_anchor(cursor));
    else if (!function_argument(&cursor->function, context, column))
        sqlite3_result_text(context,
                            finding->drop == DROP_NONE ? status_name(finding->status)
                                                       : drop_name(finding->drop),
                            -1, SQLITE_STATIC);
    return SQLITE_OK;
}

OUT_OF_LINE static int result_named(const OverCursor *cursor, const Named *named,
                                    sqlite3_context *context, int column) {
    OverSource *source = source_of(&cursor->function.base);
    int output = column - named->anchor_columns, hidden = output - named->output_count;
    if (output >= 0 && hidden < 0) {
        query_result(cursor->finding, context, output);
        return SQLITE_OK;
    }
    if (hidden == VIEW_STATUS || hidden == VIEW_END)
        return result_other(cursor, context, hidden == VIEW_END ? OVER_END : OVER_STATUS);
    char text[TIME_TEXT_BYTES];
    int64_t time = findings_anchor(&source->query.findings, cursor->index).at.time;
    Value value = value_integer(time);
    if (hidden == VIEW_LOCAL) {
        value = time_scale_local(&source->query.question.rows->scale, time, text);
    } else if (output < 0) {
        over_source_show(source, cursor->index);
        value = source->record[column];
    }
    value_result(context, &value);
    return SQLITE_OK;
}

FLATTEN static int over_column(sqlite3_vtab_cursor *base, sqlite3_context *context, int column) {
    const OverCursor *cursor = (OverCursor *)base;
    if (function_table(base)->named)
        return result_named(cursor, function_table(base)->named, context, column);
    if (column != OVER_VALUE && (column < OVER_VALUE2 || column >= OVER_END))
        return result_other(cursor, context, column);
    query_result(cursor->finding, context, column == OVER_VALUE ? 0 : column - OVER_VALUE2 + 1);
    return SQLITE_OK;
}

/*
** For an OR, SQLite runs several plans and skips any rowid that it has seen. A result's number
** depends on what else was computed, so one with no rowid of its source's gets a hash instead.
*/
static int over_rowid(sqlite3_vtab_cursor *base, sqlite3_int64 *out) {
    OverCursor *cursor = (OverCursor *)base;
    OverSource *source = source_of(base);
    const Named *named = function_table(base)->named;
    if (!named) {
        int64_t anchor;
        TRY(true_anchor(cursor, &anchor));
        return function_rowid(base, anchor, out);
    }
    *out = current_anchor(cursor);
    if (named->has_rowids || (!named->has_windows && !source->query.narrowed))
        return SQLITE_OK;
    over_source_show(source, cursor->index);
    int64_t place =
        named->has_windows ? findings_anchor(&source->query.findings, cursor->index).at.time : *out;
    *out =
        (sqlite3_int64)(hash_integer((uint64_t)place, key_hash(source->def, source->record)) >> 1);
    return SQLITE_OK;
}

const sqlite3_module OVER_MODULE = {
    .xCreate = over_connect,
    .xConnect = over_connect,
    .xBestIndex = over_best_index,
    .xDisconnect = function_disconnect,
    .xDestroy = function_disconnect,
    .xOpen = over_open,
    .xClose = function_close,
    .xFilter = over_filter,
    .xNext = over_next,
    .xEof = over_eof,
    .xColumn = over_column,
    .xRowid = over_rowid,
};
