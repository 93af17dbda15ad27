/*
** Keeps a stream's rows the same as those of its source, matched by primary key.
**
** A trigger brings one key up to date. A Comparison goes through the whole table, and lists the
** rows that the stream lacks, has with other values, or has in surplus. range_resync applies that
** list, and range_check reports it. A row that the stream dropped, or that has expired, is no
** difference.
*/
#include "source/internal.h"

/* ---- One row --------------------------------------------------------------------------------- */

static int fail_unless_sound(Stream *stream, int failure, char **error) {
    SourceTable *source = &member_of(stream)->source;
    TRY(source_refresh(source, stream, error));
    return source->sound ? SQLITE_OK : failure;
}

int source_require_sound(Stream *stream, char **error) {
    return stream && stream->def->source ? fail_unless_sound(stream, SQLITE_ERROR, error)
                                         : SQLITE_OK;
}

int source_check_sound(Stream *stream, char **error) {
    return fail_unless_sound(stream, SQLITE_CORRUPT_VTAB, error);
}

/* A key that a column changes, as it does the text 'NA' to NULL, could be taken for another. */
static int convert_key(const StreamDef *def, sqlite3_value **declared, Value *values, bool *usable,
                       char **error) {
    *usable = true;
    for (int i = 0; *usable && i < def->unique_count; i++) {
        const Column *column = &def->columns[def->unique[i]];
        sqlite3_value *given = declared[column->position];
        Value *value = &values[def->unique[i]];
        bool was_text = sqlite3_value_type(given) == SQLITE_TEXT;
        int rc = column_convert(column, given, value, error);
        if (!is_bad_row(rc))
            TRY(rc);
        error_clear(error);
        *usable =
            rc == SQLITE_OK && value_present(value) && was_text == (value->type == VALUE_TEXT);
    }
    return SQLITE_OK;
}

/*
** Finds the stream's row, or 0, with the primary key in these values, which are in declared order.
** *usable is false if the stream's columns cannot hold the key as it is, as with a NULL.
*/
static int match_primary_key(Stream *stream, sqlite3_value **declared, int64_t *id, bool *usable,
                             char **error) {
    Value values[MAX_COLUMNS];
    *id = 0;
    TRY(convert_key(stream->def, declared, values, usable, error));
    return *usable ? stream_find_unique(stream, values, id, error) : SQLITE_OK;
}

static int refuse_key(Stream *stream, sqlite3_value **values, bool strict, char **error) {
    if (!strict)
        return stream_drop_invalid(stream, values, error);
    return fail(error, SQLITE_CONSTRAINT,
                "%s: the row's primary key is NULL, or not of its column's type",
                stream_name(stream));
}

static int copy_values(Stream *stream, sqlite3_value **values, bool strict, char **error) {
    int64_t id;
    bool usable;
    TRY(match_primary_key(stream, values, &id, &usable, error));
    if (!usable)
        return refuse_key(stream, values, strict, error);
    if (id) {
        int rc = stream_update(stream, id, values, CONFLICT_FAIL, error);
        if (strict || !is_bad_row(rc))
            return rc;
        error_clear(error);
        TRY(stream_delete(stream, id, error));
    }
    return stream_insert_new(stream, values, strict ? CONFLICT_FAIL : CONFLICT_IGNORE, error);
}

/*
** Reads the table's row with this key, as for source_find(), and gives the stream that row. With
** `strict`, a bad row fails with SQLITE_CONSTRAINT and changes nothing; otherwise it is dropped.
** Returns SQLITE_NOTFOUND if there is no such row. The stream is entered for writing.
*/
static int copy_table_row(Stream *stream, const Value *key, int64_t rowid, bool strict,
                          char **error) {
    sqlite3_value *values[MAX_COLUMNS];
    sqlite3_stmt *row;
    TRY(source_find(&member_of(stream)->source, stream, key, rowid, &row, error));
    if (!row)
        return SQLITE_NOTFOUND;
    for (int i = 0; i < stream->def->column_count; i++)
        values[i] = sqlite3_column_value(row, i);
    int rc = copy_values(stream, values, strict, error);
    sqlite3_reset(row);
    return rc;
}

/* The application's own triggers may have changed the row since, or given its key to another. */
static int follow_key(Stream *stream, sqlite3_value **values, bool strict, char **error) {
    const StreamDef *def = stream->def;
    sqlite3_value *mark = values[def->column_count];
    Value key[MAX_COLUMNS];
    for (int i = 0; i < def->unique_count; i++) {
        TRY(value_from_sqlite(values[def->columns[def->unique[i]].position], &key[i]));
        if (!value_present(&key[i]) && sqlite3_value_type(mark) != SQLITE_INTEGER)
            return SQLITE_OK;
    }
    int rc = copy_table_row(stream, key, sqlite3_value_int64(mark), strict, error);
    if (rc != SQLITE_NOTFOUND)
        return rc;
    int64_t id;
    TRY(match_primary_key(stream, values, &id, &(bool){false}, error));
    return id ? stream_delete(stream, id, error) : SQLITE_OK;
}

/*
** A migration's writes go through even if the stream cannot follow them, and reading it then fails
** until it is resynced. SQLITE_CONSTRAINT under OR FAIL would leave the bad row in the table.
*/
int source_on_trigger(Stream *stream, sqlite3_value **values, char **error) {
    SourceTable *source = &member_of(stream)->source;
    int clause = sqlite3_vtab_on_conflict(stream_db(stream));
    TRY(stream_before_write(stream, error));
    TRY(source_refresh(source, stream, error));
    if (!source->sound)
        error_clear(error);
    if (!source->sound || !source->marked)
        TRY(source_mark(stream, &source->entry, !source->sound, error));
    source->marked = true;
    if (!source->sound)
        return SQLITE_OK;
    bool strict = stream->settings.refuse_drops && clause != SQLITE_IGNORE;
    int rc = follow_key(stream, values, strict, error);
    return rc == SQLITE_CONSTRAINT && clause == SQLITE_FAIL ? SQLITE_MISMATCH : rc;
}

/* ---- The whole table ------------------------------------------------------------------------- */

/* A row of the table that the stream lacks, or has with other values. */
typedef struct {
    int64_t rowid;
    bool in_stream;
    Value key[];
} Difference;

typedef struct {
    Stream *stream;
    char **error;
    Candidate row; /* of the table, as the stream reads it */
    bool readable; /* it is no bad row, and has been encoded */
    int64_t id;    /* of the stream's row with its primary key, or 0 */
    bool usable;   /* its primary key is one that the stream can have */
    Versions versions;

    Sortables dropped;     /* hashes of the dropped rows' values, and of their primary keys */
    bool retries;          /* a dropped row that would be taken now counts as a difference */
    Sortables matched;     /* the rowids of the stream's rows that the table has */
    Sortables differences; /* by time */
    Sortables surplus;     /* the rowids of the others */
    Arena arena;
} Comparison;

typedef int (*TableRowVisitor)(Comparison *comparison, sqlite3_stmt *row, const void *argument);

static Comparison comparison_of(Stream *stream, char **error) {
    return (Comparison){stream, error, .versions = versions_entered(stream, stream->head.last_id)};
}

static int finish_comparison(Comparison *comparison, int rc) {
    candidate_free(&comparison->row);
    versions_free(&comparison->versions);
    array_free(&comparison->dropped);
    array_free(&comparison->matched);
    array_free(&comparison->differences);
    array_free(&comparison->surplus);
    arena_free(&comparison->arena);
    return rc;
}

/* Reading stops at a value that is too big, but the row's key and primary key are still needed. */
static int read_shown(Comparison *comparison, sqlite3_value **values) {
    const StreamDef *def = comparison->stream->def;
    for (int i = 0; i < def->shown_count; i++) {
        const Column *column = &def->columns[i];
        int rc = column_convert(column, values[column->position], &comparison->row.values[i],
                                comparison->error);
        if (!is_bad_row(rc))
            TRY(rc);
    }
    return SQLITE_OK;
}

static int read_table_row(Comparison *comparison, sqlite3_stmt *row) {
    Stream *stream = comparison->stream;
    sqlite3_value *values[MAX_COLUMNS];
    for (int i = 0; i < stream->def->column_count; i++) {
        values[i] = sqlite3_column_value(row, i);
        comparison->row.values[i] = (Value){0};
    }
    TRY(match_primary_key(stream, values, &comparison->id, &comparison->usable, comparison->error));
    int rc = candidate_read(&comparison->row, values, false, comparison->error);
    if (rc == SQLITE_OK)
        rc = candidate_encode(&comparison->row, comparison->error);
    comparison->readable = rc == SQLITE_OK;
    if (!is_bad_row(rc))
        return rc;
    if (rc == SQLITE_TOOBIG)
        TRY(read_shown(comparison, values));
    error_clear(comparison->error);
    return SQLITE_OK;
}

static int each_table_row(Comparison *comparison, TableRowVisitor visit, const void *argument) {
    Stream *stream = comparison->stream;
    sqlite3_stmt *rows = NULL;
    bool more;
    TRY(candidate_init(&comparison->row, stream->def));
    comparison->row.table = stream_name(stream);
    int rc = source_scan(&member_of(stream)->source, stream, &rows, comparison->error);
    while (rc == SQLITE_OK && (rc = sql_step(rows, &more, comparison->error)) == SQLITE_OK && more)
        if ((rc = read_table_row(comparison, rows)) == SQLITE_OK)
            rc = visit(comparison, rows, argument);
    sqlite3_finalize(rows);
    return rc;
}

static uint64_t hash_values(const StreamDef *def, const Value *values) {
    uint64_t hash = 1;
    for (int i = 0; i < def->column_count; i++)
        if (value_present(&values[i]))
            hash = value_hash(&values[i], COLLATE_BINARY, hash + (uint64_t)i);
    return hash;
}

static bool sorted_has(const Sortables *sorted, uint64_t number) {
    size_t index = 0;
    SKIP_WHILE(index, sorted->count, sorted->items[index].key < number);
    return index < sorted->count && sorted->items[index].key == number;
}

static int list_dropped(Comparison *comparison, BlockCursor *cursor) {
    const StreamDef *def = comparison->stream->def;
    Value values[MAX_COLUMNS];
    for (cursor_start(cursor, 1);;) {
        Entry entry;
        Dropped dropped;
        TRY(cursor_next(cursor, HEAD_ID, &entry, comparison->error));
        if (entry.at.id == 0)
            return sort_distinct(&comparison->dropped);
        if (!dropped_decode(&entry, &dropped) ||
            !values_decode(dropped.values, values, (size_t)def->column_count, PACK_DECIMALS))
            return blocks_damaged(cursor->table, entry.at.id, comparison->error);
        TRY(array_push(&comparison->dropped, (Sortable){hash_values(def, values), NULL}));
        TRY(array_push(&comparison->dropped, (Sortable){unique_hash(def, values), NULL}));
    }
}

static bool has_lost_drops(const Head *head) {
    int64_t total = 0;
    for (int reason = 0; reason < DROP_COUNT; reason++)
        total += head->dropped[reason];
    return total > head->kept_drops;
}

static int would_be_taken(Comparison *comparison, bool *out) {
    Stream *stream = comparison->stream;
    const Candidate *row = &comparison->row;
    Verdict verdict;
    *out = false;
    if (!comparison->readable || !comparison->usable)
        return SQLITE_OK;
    TRY(gate_judge(stream_gate(stream), row, &verdict, comparison->error));
    *out = verdict.drop == DROP_NONE &&
           stream_check_future(stream, row->time, &row->values[stream->def->time],
                               comparison->error) == SQLITE_OK;
    error_clear(comparison->error);
    return SQLITE_OK;
}

/* The stream rightly lacks a row that has expired or was dropped, which it may have forgotten. */
static int is_rightly_absent(Comparison *comparison, bool *out) {
    const Stream *stream = comparison->stream;
    const Candidate *row = &comparison->row;
    bool fit;
    TRY(would_be_taken(comparison, &fit));
    if (fit)
        *out = !comparison->retries &&
               sorted_has(&comparison->dropped, hash_values(stream->def, row->values));
    else
        *out = (comparison->readable && row->time < stream->head.line) ||
               has_lost_drops(&stream->head) ||
               sorted_has(&comparison->dropped, unique_hash(stream->def, row->values));
    return SQLITE_OK;
}

static int has_same_values(Comparison *comparison, bool *out) {
    const Candidate *row = &comparison->row;
    Row own;
    TRY(array_push(&comparison->matched, (Sortable){(uint64_t)comparison->id, NULL}));
    TRY(versions_row(&comparison->versions, comparison->id, &own, comparison->error));
    *out = comparison->readable && own.at.time == row->time &&
           record_same(row_record(&own), bytes_slice(&row->record));
    return SQLITE_OK;
}

static int compare_row(Comparison *comparison, sqlite3_stmt *row, const void *unused) {
    (void)unused;
    const StreamDef *def = comparison->stream->def;
    bool agrees;
    TRY(comparison->id ? has_same_values(comparison, &agrees)
                       : is_rightly_absent(comparison, &agrees));
    if (agrees)
        return SQLITE_OK;
    Difference *difference = arena_object(
        &comparison->arena, sizeof *difference + sizeof(Value) * (size_t)def->unique_count);
    if (!difference)
        return SQLITE_NOMEM;
    difference->rowid = sqlite3_column_int64(row, def->column_count);
    difference->in_stream = comparison->id != 0;
    for (int i = 0; i < def->unique_count; i++) {
        TRY(value_from_sqlite(sqlite3_column_value(row, def->columns[def->unique[i]].position),
                              &difference->key[i]));
        TRY(value_keep(&difference->key[i], &comparison->arena));
    }
    int64_t time = comparison->readable ? comparison->row.time : INT64_MIN;
    return array_push(&comparison->differences, (Sortable){signed_key(time), difference});
}

static int find_surplus(Comparison *comparison, BlockCursor *cursor) {
    const Stream *stream = comparison->stream;
    TRY(sort_distinct(&comparison->matched));
    for (cursor_start(cursor, 1);;) {
        Entry entry;
        Row row;
        TRY(cursor_next(cursor, stream->head.last_id, &entry, comparison->error));
        if (entry.at.id == 0)
            return SQLITE_OK;
        if (entry.at.time < stream->head.line ||
            sorted_has(&comparison->matched, (uint64_t)entry.at.id))
            continue;
        if (!record_load(stream->def, &entry, &row))
            return blocks_damaged(cursor->table, entry.at.id, comparison->error);
        TRY(versions_correct(&comparison->versions, &row, comparison->error));
        if (row.at.id)
            TRY(array_push(&comparison->surplus, (Sortable){(uint64_t)row.at.id, NULL}));
    }
}

static int compare_with_table(Comparison *comparison) {
    Log *log = &comparison->stream->log;
    BlockCursor dropped = block_cursor(&log->dropped), rows = block_cursor(&log->rows);
    int rc = list_dropped(comparison, &dropped);
    if (rc == SQLITE_OK)
        rc = each_table_row(comparison, compare_row, NULL);
    if (rc == SQLITE_OK)
        rc = find_surplus(comparison, &rows);
    cursor_free(&dropped);
    cursor_free(&rows);
    return rc;
}

static int64_t count_differences(const Comparison *comparison) {
    return (int64_t)(comparison->differences.count + comparison->surplus.count);
}

static int reconcile_rows(Comparison *comparison, bool keeps_rows) {
    Stream *stream = comparison->stream;
    char **error = comparison->error;
    TRY(stream_save(stream, error));
    TRY(compare_with_table(comparison));
    for (size_t i = 0; i < comparison->surplus.count; i++) {
        TRY(stream_before_write(stream, error));
        TRY(stream_delete(stream, (int64_t)comparison->surplus.items[i].key, error));
    }
    TRY(sort_stable(comparison->differences.items, comparison->differences.count));
    for (size_t i = 0; i < comparison->differences.count; i++) {
        const Difference *difference = comparison->differences.items[i].item;
        bool strict = stream->settings.refuse_drops || (keeps_rows && difference->in_stream);
        TRY(stream_before_write(stream, error));
        int rc = copy_table_row(stream, difference->key, difference->rowid, strict, error);
        if (rc != SQLITE_NOTFOUND)
            TRY(rc);
    }
    return SQLITE_OK;
}

int source_reconcile(Stream *stream, bool keeps_rows, int64_t *count, char **error) {
    Comparison comparison = comparison_of(stream, error);
    comparison.retries = true;
    int rc = reconcile_rows(&comparison, keeps_rows);
    *count = count_differences(&comparison);
    return finish_comparison(&comparison, rc);
}

int source_check_rows(Stream *stream, char **error) {
    Comparison comparison = comparison_of(stream, error);
    int rc = compare_with_table(&comparison);
    long long count = count_differences(&comparison);
    if (rc == SQLITE_OK && count)
        rc = fail(error, SQLITE_CORRUPT_VTAB,
                  "%s differs from its source %s in %lld row%s, after changes that fired no "
                  "trigger; run range_resync(%Q)",
                  stream_name(stream), member_of(stream)->source.entry.name, count,
                  count == 1 ? "" : "s", stream_name(stream));
    return finish_comparison(&comparison, rc);
}

/* ---- Rows that the table would bring back ---------------------------------------------------- */

static int refuse_remaining(const Comparison *comparison, const char *which) {
    return fail(comparison->error, SQLITE_ERROR,
                "%s's source %s still has rows %s; delete or change them there first",
                stream_name(comparison->stream), member_of(comparison->stream)->source.entry.name,
                which);
}

static int refuse_table_key(Comparison *comparison, sqlite3_stmt *row, const void *key) {
    (void)row;
    const StreamDef *def = comparison->stream->def;
    Reader reader = reader_of(((const Key *)key)->bytes);
    for (int i = 0; i < def->key_count; i++) {
        Value value = read_value(&reader);
        if (value_compare(&value, &comparison->row.values[i], def->columns[i].collation) != 0)
            return SQLITE_OK;
    }
    return refuse_remaining(comparison, "with that key");
}

static int refuse_later(Comparison *comparison, sqlite3_stmt *row, const void *time) {
    (void)row;
    Row own = {0};
    if (comparison->id)
        TRY(versions_row(&comparison->versions, comparison->id, &own, comparison->error));
    return own.at.id && own.at.time > *(const int64_t *)time
               ? refuse_remaining(comparison, "later than that time")
               : SQLITE_OK;
}

static int refuse_any(Stream *stream, TableRowVisitor refuse, const void *argument, char **error) {
    if (!stream->def->source)
        return SQLITE_OK;
    TRY(source_require_sound(stream, error));
    Comparison comparison = comparison_of(stream, error);
    return finish_comparison(&comparison, each_table_row(&comparison, refuse, argument));
}

int source_refuse_forget(Stream *stream, Key key, char **error) {
    return refuse_any(stream, refuse_table_key, &key, error);
}

int source_refuse_rewind(Stream *stream, int64_t time, char **error) {
    return refuse_any(stream, refuse_later, &time, error);
}
