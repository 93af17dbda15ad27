/*
** range_over(source, outputs, options): a result for each row or window of a stream or a table.
**
** A stream's rows are computed a page at a time, so a LIMIT or a condition on the anchor or the key
** saves work. Windows, and the rows of a table or a view, are all computed when first wanted, and
** later calls of xFilter only select among them. But a query that names a stream's keys, and does
** not read the windows' numbers, gets only those keys' windows. A named query runs the same way.
*/
#include "vtab/vtab.h"

/* ---- Selecting rows -------------------------------------------------------------------------- */

typedef struct {
    Query query;
    const StreamDef *def;
    Sortables hashes; /* of the keys asked for */
    Value *record;    /* the key and time of the current row */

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

static int over_replay_view(View *view, void *context, char **error) {
    Query *query = context;
    return view_replay(view, &query->engine, &query->connection->cache, &query->findings, error);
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

/* Call once its query is open. */
static int over_source_open(OverSource *source, bool bare, char **error) {
    Query *query = &source->query;
    query->findings.bare = bare;
    source->def = query->question.anchors;
    source->record = arena_object(&query->arena, sizeof(Value) * (size_t)source->def->shown_count);
    if (!source->record)
        return SQLITE_NOMEM;
    if (query->view.stream)
        return view_read(&query->view, over_replay_view, query, error);
    if (!query->stream)
        return over_open_table(query, error);
    source->paged = !question_has_windows(&query->question);
    source->lacks_windows = !source->paged;
    findings_clear(&query->findings, query->outputs.count);
    return replay_open(&source->replay, &query->engine, query->stream, query->other,
                       &query->connection->cache, error);
}

static void over_source_free(void *pointer) {
    OverSource *source = pointer;
    query_free(&source->query);
    replay_free(&source->replay);
    findings_free(&source->numbered);
    array_free(&source->hashes);
    array_free(&source->by_hash);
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
    const Sortables *rows = &source->by_hash;
    if (rows->count != row_count(source))
        TRY(list_by_hash(source, error));
    size_t first = 0, end = 0;
    SKIP_WHILE(first, rows->count, rows->items[first].key < hash);
    SKIP_WHILE(end, rows->count, rows->items[end].key <= hash);
    select_rows(source, first, end);
    source->listed = true;
    return SQLITE_OK;
}

/* In a composite key's JSON a blob looks like text, and a REAL may not read back exactly. */
static bool can_hash(const OverSource *source, const Value *given) {
    const StreamDef *def = source->def;
    if (def->key_count == 1)
        return plan_can_hash(&def->columns[0], given);
    for (int i = 0; i < def->key_count; i++) {
        const Value *part = &source->query.key.values[i];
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
    TRY(given_key_try(&source->query.key, value, &fits, keys->error));
    if (!fits || given.type == VALUE_NULL || source->def->key_count == 0)
        return SQLITE_OK;
    keys->hashed &= can_hash(source, &given);
    return array_push(&source->hashes,
                      (Sortable){key_hash(source->def, source->query.key.values), NULL});
}

/* Takes a value for each of the key's columns. */
static int want_key_parts(WantedKeys *keys, sqlite3_value **parts) {
    OverSource *source = keys->source;
    const StreamDef *def = source->def;
    for (int i = 0; i < def->key_count; i++) {
        Value *part = &source->record[i];
        TRY(value_from_sqlite(parts[i], part));
        keys->hashed &= value_present(part) && plan_can_hash(&def->columns[i], part) &&
                        (part->type != VALUE_TEXT || def->columns[i].affinity < AFFINITY_NUMERIC);
    }
    return array_push(&source->hashes, (Sortable){key_hash(def, source->record), NULL});
}

/* `hashes` covers every row that is wanted. */
static int select_hashes(OverSource *source, char **error) {
    Replay *replay = &source->replay;
    const Sortables *hashes = &source->hashes;
    /* Once single keys' windows have cost as much as all would, all are computed instead. */
    if (source->lacks_windows && !source->reads_numbers && !replay->gave_up &&
        replay->entries_read <= (size_t)replay->own.head.last_id) {
        replay_start(replay, 1, FIRST_PAGE_ROWS);
        replay->hashes = hashes;
        replay->times = source->times;
        TRY(replay_next(replay, &source->query.findings, error));
        select_rows(source, 0, row_count(source));
        if (!replay->gave_up)
            return SQLITE_OK;
    }
    TRY(over_source_all(source, error));
    replay->times = source->times;
    if (source->paged)
        replay->hashes = hashes;
    else if (hashes->count == 0)
        select_rows(source, 0, 0);
    else if (hashes->count == 1)
        return select_hash(source, hashes->items[0].key, error);
    return SQLITE_OK;
}

static int over_source_key(OverSource *source, const Selection *selection, char **error) {
    const Named *named = source->query.named;
    WantedKeys keys = {source, error, true};
    bool own_collation = false;
    source->hashes.count = 0;
    TRY(named && named->key_count > 1
            ? want_key_parts(&keys, selection->key)
            : plan_each(*selection->key, selection->is_list, want_key, &keys));
    if (selection->is_list) {
        LookupTable table = {.shadow = &(Shadow){.db = source->query.connection->host.db},
                             .def = source->def};
        TRY(sql_names_own_collation(&table, &own_collation, error));
    }
    TRY(sort_distinct(&source->hashes));
    return keys.hashed && !own_collation ? select_hashes(source, error)
                                         : over_source_all(source, error);
}

/* For what is computed after xFilter has returned, and so is not yet counted as a nested query. */
static int replay_later(OverSource *source, Findings *out, char **error) {
    TRY(connection_descend(source->query.connection, error));
    int rc = replay_next(&source->replay, out, error);
    connection_ascend(source->query.connection);
    return rc;
}

OUT_OF_LINE static int turn_page(OverSource *source, char **error) {
    int rc = replay_later(source, &source->query.findings, error);
    select_rows(source, 0, row_count(source));
    source->more_pages = source->end > 0;
    return rc;
}

/* Sets the index of the next row, or PAST_LAST_ROW at the end. */
static int over_source_next(OverSource *source, size_t *index, char **error) {
    if (source->next == source->end && source->more_pages)
        TRY(turn_page(source, error));
    if (source->next == source->end)
        *index = PAST_LAST_ROW;
    else if (source->listed)
        *index = (size_t)source->by_hash.items[source->next++].item;
    else
        *index = source->next++;
    return SQLITE_OK;
}

/* The row's anchor. That of a window is its place among all the windows, which this may compute. */
static int find_anchor(OverSource *source, size_t index, int64_t *out, char **error) {
    *out = rowid_at(source, index);
    if (!source->lacks_windows)
        return SQLITE_OK;
    Findings *all = &source->numbered;
    Entry window = findings_anchor(&source->query.findings, index);
    if (all->count == 0) {
        replay_start(&source->replay, 1, FIRST_PAGE_ROWS);
        TRY(replay_later(source, all, error));
    }
    size_t place = 0;
    SKIP_WHILE(place, all->count, findings_anchor(all, place).at.time < window.at.time);
    while (place < all->count &&
           !key_equal(source->def, findings_anchor(all, place).body, window.body))
        place++;
    *out = (int64_t)place + 1;
    return SQLITE_OK;
}

/* ---- The module ------------------------------------------------------------------------------ */

static const Signature OVER_SIGNATURE = {
    "range_over(source, outputs, options)",
    "anchor INTEGER, key, time, value, status TEXT, json, "
    "_source HIDDEN, _outputs HIDDEN, _options HIDDEN, " MORE_VALUES ", _end INTEGER HIDDEN",
    OVER_ARGUMENTS,
    DEFINING_ARGUMENTS,
    DEFINING_ARGUMENTS,
    sizeof(OverSource),
    .free_work = over_source_free};

static int over_connect(sqlite3 *db, void *connection, int argc, const char *const *argv,
                        sqlite3_vtab **out, char **error) {
    return query_connect(db, connection, &OVER_SIGNATURE, argc, argv, out, error);
}

OUT_OF_LINE static int raise_error(FunctionCursor *cursor) {
    int64_t anchor;
    TRY(find_anchor(cursor->work, cursor->index, &anchor, cursor_error(cursor)));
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
    return bounds_hold(source->times, time);
}

FLATTEN static int over_next(sqlite3_vtab_cursor *base) {
    FunctionCursor *cursor = (FunctionCursor *)base;
    OverSource *source = cursor->work;
    do {
        TRY(over_source_next(source, &cursor->index, cursor_error(cursor)));
        if (cursor->index == PAST_LAST_ROW)
            return SQLITE_OK;
        cursor->finding = findings_at(&source->query.findings, cursor->index);
    } while (!finding_is_listed(cursor->finding) ||
             (function_table(base)->named && !is_wanted_by_name(source, cursor->index)));
    return cursor->finding->status == STATUS_ERROR ? raise_error(cursor) : SQLITE_OK;
}

static int start_over(FunctionCursor *cursor, int plan, const Selection *selection, char **error) {
    bool bare = plan & PLAN_BARE;
    Bounds integer_times = {saturate(wide_max(selection->times.first, selection->numbers.first)),
                            saturate(wide_min(selection->times.last, selection->numbers.last))};
    Narrowing wanted = {selection->is_list ? NULL : selection->key, selection->is_constant,
                        integer_times};
    const Query *last = cursor->work;
    /* One that is bare was handed over by a cursor that read fewer columns. */
    if (!last || last->narrowed || (!bare && last->findings.bare)) {
        TRY(query_start(cursor, &wanted, error));
        TRY(over_source_open(cursor->work, bare, error));
    }
    OverSource *source = cursor->work;
    bool is_integer = source->query.question.rows->scale.kind == SCALE_INTEGER;
    source->times = is_integer ? integer_times : selection->times;
    source->reads_numbers = plan & PLAN_NUMBERED;
    if (selection->anchor)
        return over_source_anchor(source, selection->anchor, error);
    return selection->key ? over_source_key(source, selection, error)
                          : over_source_all(source, error);
}

static int over_filter(sqlite3_vtab_cursor *base, int plan, const char *roles, int argc,
                       sqlite3_value **argv) {
    (void)argc;
    FunctionCursor *cursor = (FunctionCursor *)base;
    Connection *connection = function_table(cursor)->table.connection;
    Selection selection;
    TRY(function_filter(cursor, plan, argv));
    TRY(over_read_selection(function_table(cursor), roles, argv, &selection, cursor_error(cursor)));
    TRY(connection_descend(connection, cursor_error(cursor)));
    int rc = start_over(cursor, plan, &selection, cursor_error(cursor));
    connection_ascend(connection);
    if (rc != SQLITE_OK)
        function_drop_work(cursor);
    return rc == SQLITE_OK ? over_next(base) : rc;
}

static int result_split_time(const StreamDef *def, const Value *record, sqlite3_context *context) {
    Bytes room = {0};
    Value time;
    int rc = time_cells_join(record[def->time], record[def->clock], &room, &time);
    value_result(context, &time);
    array_free(&room);
    return rc;
}

/* A key of several columns is a JSON array. */
static int result_key(const StreamDef *def, const Value *record, sqlite3_context *context) {
    if (def->key_count == 1)
        value_result(context, record);
    if (def->key_count <= 1)
        return SQLITE_OK;
    sqlite3_str *json = sqlite3_str_new(sqlite3_context_db_handle(context));
    for (int i = 0; i < def->key_count; i++) {
        sqlite3_str_appendchar(json, 1, i ? ',' : '[');
        json_append(json, &record[i]);
    }
    sqlite3_str_appendchar(json, 1, ']');
    return json_result(context, json);
}

OUT_OF_LINE static int result_shown(OverSource *source, size_t index, sqlite3_context *context,
                                    int column) {
    const StreamDef *def = source->def;
    over_source_show(source, index);
    if (column == OVER_KEY)
        return result_key(def, source->record, context);
    if (column == OVER_TIME && def->split_time)
        return result_split_time(def, source->record, context);
    if (column == OVER_TIME || def->has_bounds)
        value_result(context,
                     &source->record[column == OVER_TIME ? def->time : def->shown_count - 1]);
    return SQLITE_OK;
}

OUT_OF_LINE static int result_other(const FunctionCursor *cursor, sqlite3_context *context,
                                    int column) {
    OverSource *source = cursor->work;
    const Finding *finding = cursor->finding;
    if (column == OVER_JSON)
        return query_result_json(&source->query, finding, context);
    if (column == OVER_KEY || column == OVER_TIME || column == OVER_END)
        return result_shown(source, cursor->index, context, column);
    if (column == OVER_ANCHOR)
        sqlite3_result_int64(context, rowid_at(source, cursor->index));
    else if (!function_argument(cursor, context, column))
        sqlite3_result_text(context,
                            finding->drop == DROP_NONE ? status_name(finding->status)
                                                       : drop_name(finding->drop),
                            -1, SQLITE_STATIC);
    return SQLITE_OK;
}

OUT_OF_LINE static int result_named(const FunctionCursor *cursor, const Named *named,
                                    sqlite3_context *context, int column) {
    OverSource *source = cursor->work;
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
    const FunctionCursor *cursor = (FunctionCursor *)base;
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
    FunctionCursor *cursor = (FunctionCursor *)base;
    OverSource *source = cursor->work;
    const Named *named = function_table(base)->named;
    if (!named) {
        int64_t anchor;
        TRY(find_anchor(cursor->work, cursor->index, &anchor, cursor_error(cursor)));
        return function_rowid(base, anchor, out);
    }
    *out = rowid_at(source, cursor->index);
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
    FUNCTION_METHODS,
    .xCreate = over_connect,
    .xConnect = over_connect,
    .xBestIndex = over_best_index,
    .xDestroy = function_disconnect,
    .xFilter = over_filter,
    .xNext = over_next,
    .xColumn = over_column,
    .xRowid = over_rowid,
};
