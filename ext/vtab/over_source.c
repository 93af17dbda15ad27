#include "vtab/over_source.h"

#include "vtab/plan.h"

enum { FIRST_PAGE_ROWS = 16 };

static int open_stream(OverSource *source, char **error) {
    Query *query = &source->query;
    TRY(replay_open(&source->replay, &query->engine, query->stream, query->other,
                    &source->connection->cache, error));
    source->paged = !question_has_windows(&query->question);
    replay_start(&source->replay, 1, FIRST_PAGE_ROWS);
    return source->paged ? SQLITE_OK : replay_next(&source->replay, &query->findings, error);
}

static int open_table(Query *query, char **error) {
    TableRows *table = &query->table;
    Pinned other;
    bool flush = false;
    TRY(option_boolean(&query->options, OPTION_FLUSH, &flush, error));
    TRY(pinned_open(&other, query->other, error));
    table->head.flushed = flush ? table->head.last_id : 0;
    return table_replay(table, &query->engine, &other, &query->findings, error);
}

int over_source_open(OverSource *source, FunctionTable *table, sqlite3_value **arguments,
                     char **error) {
    Query *query = &source->query;
    source->connection = table->table.connection;
    TRY(query_open(query, table, arguments, IN_OVER_STREAM, IN_OVER_TABLE, error));
    source->def = query->question.anchors;
    source->key = given_key(source->connection->host.db, source->def);
    source->record = arena_object(&query->arena, sizeof(Value) * (size_t)source->def->shown_count);
    if (!source->record)
        return SQLITE_NOMEM;
    return query->stream ? open_stream(source, error) : open_table(query, error);
}

void over_source_free(void *pointer) {
    OverSource *source = pointer;
    query_free(&source->query);
    given_key_free(&source->key);
    replay_free(&source->replay);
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

void over_source_all(OverSource *source) {
    if (source->paged) {
        findings_clear(&source->query.findings, source->query.outputs.count);
        replay_start(&source->replay, 1, FIRST_PAGE_ROWS);
    }
    select_rows(source, 0, row_count(source));
    source->more_pages = source->paged;
}

void over_source_show(OverSource *source, size_t index) {
    Entry anchor = findings_anchor(&source->query.findings, index);
    record_decode(source->def, anchor.body, anchor.at.time, source->record,
                  source->def->shown_count);
}

static size_t find_anchor(const OverSource *source, int64_t anchor) {
    size_t low = 0;
    SKIP_WHILE(low, row_count(source), rowid_at(source, low) < anchor);
    return low;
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

int over_source_anchor(OverSource *source, sqlite3_value *value, char **error) {
    int64_t anchor = INT64_MIN, last = INT64_MAX;
    select_rows(source, 0, 0);
    TRY(plan_narrow('=', value, &anchor, &last));
    if (anchor > last || (source->paged && anchor < 1))
        return SQLITE_OK;
    if (source->paged)
        TRY(load_anchor(source, anchor, error));
    size_t index = find_anchor(source, anchor);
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
} Keys;

static int add_key(void *context, sqlite3_value *value) {
    Keys *keys = context;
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

int over_source_key(OverSource *source, sqlite3_value *value, bool is_list, char **error) {
    Keys keys = {source, error, true};
    Sortables *hashes = &source->hashes;
    hashes->count = 0;
    TRY(plan_each(value, is_list, add_key, &keys));
    TRY(sort_distinct(hashes));
    over_source_all(source);
    if (keys.hashed && source->paged)
        source->replay.hashes = hashes;
    else if (keys.hashed && hashes->count == 0)
        select_rows(source, 0, 0);
    else if (keys.hashed && hashes->count == 1)
        return select_hash(source, hashes->items[0].key, error);
    return SQLITE_OK;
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

int over_source_next(OverSource *source, size_t *index, char **error) {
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
