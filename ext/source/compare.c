/*
** Matches a stream's rows with those of its source by primary key, to copy one or to compare all.
**
** A Comparison lists the rows that the stream lacks, has with other values, or has in surplus. It
** goes through the whole table, or only the keys that follow = deferred has queued. range_resync
** and range_catch_up apply that list in order of time, and range_check reports it. A row that the
** stream dropped, or that has expired, is no difference.
*/
#include "source/internal.h"

/* ---- Copying one row ------------------------------------------------------------------------- */

/*
** Finds the stream's row, or 0, with the primary key in these values, which are in declared order.
** *usable is false if the stream's columns cannot hold the key as it is. One that a column changes,
** as it does the text 'NA' to NULL, could be taken for another.
*/
static int match_primary_key(Stream *stream, sqlite3_value **declared, int64_t *id, bool *usable,
                             char **error) {
    const StreamDef *def = stream->def;
    Value values[MAX_COLUMNS];
    *id = 0;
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
        bool kept = rc == SQLITE_CONSTRAINT && source_table(stream)->keeps_text[column->position];
        *usable = (rc == SQLITE_OK || kept) && value_present(value) &&
                  was_text == (value->type == VALUE_TEXT);
    }
    return *usable ? stream_find_unique(stream, values, id, error) : SQLITE_OK;
}

/* The same for a key that the table may no longer have. */
static int match_key(Stream *stream, const Value *key, int64_t *id, char **error) {
    Value values[MAX_COLUMNS];
    for (int i = 0; i < stream->def->unique_count; i++)
        values[stream->def->unique[i]] = key[i];
    return stream_find_unique(stream, values, id, error);
}

/* A row that the stream cannot take is dropped, and so is any earlier version of it. */
static int copy_values(Stream *stream, sqlite3_value **values, int flags, char **error) {
    int64_t id;
    bool usable, strict = flags & COPY_STRICT;
    TRY(match_primary_key(stream, values, &id, &usable, error));
    if (!usable && strict)
        return fail(error, SQLITE_CONSTRAINT,
                    "%s: the row's primary key is NULL, or not of its column's type",
                    stream_name(stream));
    if (!usable)
        return stream_drop_invalid(stream, values, error);
    stream->candidate.never_late = id || (flags & COPY_MOVED);
    if (id) {
        int rc = stream_update(stream, id, values, CONFLICT_FAIL, error);
        if (strict || !is_bad_row(rc))
            return rc;
        error_clear(error);
        TRY(stream_delete(stream, id, error));
    }
    stream->candidate.is_new = true;
    return stream_insert(stream, values, strict ? CONFLICT_FAIL : CONFLICT_IGNORE, &(Inserted){0},
                         error);
}

int copy_table_row(Stream *stream, const Value *key, sqlite3_stmt *row, int flags, char **error) {
    sqlite3_value *values[MAX_COLUMNS];
    int64_t id;
    source_table(stream)->notes.last_copied = 0;
    if (!row) {
        TRY(match_key(stream, key, &id, error));
        return id ? stream_delete(stream, id, error) : SQLITE_OK;
    }
    for (int i = 0; i < stream->def->column_count; i++)
        values[i] = sqlite3_column_value(row, i);
    int rc = copy_values(stream, values, flags, error);
    stream->candidate.never_late = stream->candidate.is_new = false;
    sqlite3_reset(row);
    return rc;
}

/* ---- Comparing ------------------------------------------------------------------------------- */

/* A row of the table that the stream lacks, or has with other values. */
typedef struct {
    int64_t rowid;
    bool in_stream, moved;
    Value key[];
} Difference;

typedef struct {
    Stream *stream;
    char **error;
    Candidate row; /* of the table, as the stream reads it */
    bool readable; /* it is no bad row, and has been encoded */
    int64_t id;    /* of the stream's row with its primary key, or 0 */
    bool usable;   /* its primary key is one that the stream can have */
    QueueKind queued;
    Versions versions;
    BlockCursor cursor; /* on the dropped rows */

    int flags;
    const void *removed; /* the Key that is to be forgotten, or the time to rewind to */
    int64_t looked_at;
    Sortables passed_over; /* hashes of the primary keys that range_check leaves out */
    Sortables dropped;     /* hashes of the dropped rows' values, and of their primary keys */
    Sortables matched;     /* the rowids of the stream's rows that the table has */
    Sortables differences; /* by time */
    Sortables surplus;     /* the rowids of the others */
    Arena arena;
} Comparison;

typedef int (*TableRowVisitor)(Comparison *comparison, sqlite3_stmt *row);

/* Call finish_comparison() even if this fails. */
static int start_comparison(Comparison *out, Stream *stream, int flags, char **error) {
    *out = (Comparison){stream, error, .versions = versions_entered(stream, stream->head.last_id),
                        .cursor = block_cursor(&stream->log.dropped), .flags = flags};
    TRY(candidate_init(&out->row, stream->def));
    out->row.table = stream_name(stream);
    out->row.keeps_text = source_table(stream)->keeps_text;
    return SQLITE_OK;
}

static int finish_comparison(Comparison *comparison, int rc) {
    candidate_free(&comparison->row);
    versions_free(&comparison->versions);
    cursor_free(&comparison->cursor);
    array_free(&comparison->passed_over);
    array_free(&comparison->dropped);
    array_free(&comparison->matched);
    array_free(&comparison->differences);
    array_free(&comparison->surplus);
    arena_free(&comparison->arena);
    return rc;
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
    /* Reading stops at a value that is too big, but the key and the primary key are needed. */
    for (int i = 0; rc == SQLITE_TOOBIG && i < stream->def->shown_count; i++) {
        const Column *column = &stream->def->columns[i];
        int read = column_convert(column, values[column->position], &comparison->row.values[i],
                                  comparison->error);
        TRY(is_bad_row(read) ? SQLITE_OK : read);
    }
    error_clear(comparison->error);
    return SQLITE_OK;
}

static int each_table_row(Comparison *comparison, TableRowVisitor visit) {
    sqlite3_stmt *rows = NULL;
    bool more;
    int rc = source_select(comparison->stream, SOURCE_ALL, &rows, comparison->error);
    while (rc == SQLITE_OK && (rc = sql_step(rows, &more, comparison->error)) == SQLITE_OK && more)
        if ((rc = read_table_row(comparison, rows)) == SQLITE_OK)
            rc = visit(comparison, rows);
    sqlite3_finalize(rows);
    return rc;
}

/* A column that the table no longer has is left out. */
static uint64_t hash_values(const Stream *stream, const Value *values) {
    const StreamDef *def = stream->def;
    uint64_t hash = 1;
    for (int i = 0; i < def->column_count; i++)
        if (value_present(&values[i]) && !source_table(stream)->lacks[def->columns[i].position])
            hash = value_hash(&values[i], COLLATE_BINARY, hash + (uint64_t)i);
    return hash;
}

static int read_dropped(Comparison *comparison) {
    BlockCursor *cursor = &comparison->cursor;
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
        TRY(array_push(&comparison->dropped,
                       (Sortable){hash_values(comparison->stream, values), NULL}));
        TRY(array_push(&comparison->dropped, (Sortable){unique_hash(def, values), NULL}));
    }
}

static bool has_lost_drops(const Head *head) {
    int64_t total = 0;
    for (int reason = 0; reason < DROP_COUNT; reason++)
        total += head->dropped[reason];
    return total > head->kept_drops + head->erased_drops;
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
    if (comparison->queued >= QUEUED_WRITTEN)
        *out = false;
    else if (fit)
        *out = !(comparison->flags & COMPARE_RETRIES) &&
               sorted_has(&comparison->dropped, hash_values(stream, row->values));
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
    /* The values of a column that the table has dropped stay until range_resync. */
    const Stream *stream = comparison->stream;
    Value values[MAX_COLUMNS];
    if (!*out && source_table(stream)->lacks_any && !(comparison->flags & COMPARE_RETRIES))
        *out = comparison->readable &&
               record_decode(stream->def, row_record(&own), own.at.time, values,
                             stream->def->column_count) &&
               hash_values(stream, values) == hash_values(stream, row->values);
    return SQLITE_OK;
}

static int compare_row(Comparison *comparison, sqlite3_stmt *row) {
    const StreamDef *def = comparison->stream->def;
    bool agrees;
    TRY(comparison->id ? has_same_values(comparison, &agrees)
                       : is_rightly_absent(comparison, &agrees));
    if (agrees || sorted_has(&comparison->passed_over, unique_hash(def, comparison->row.values)))
        return SQLITE_OK;
    Difference *difference = arena_object(
        &comparison->arena, sizeof *difference + sizeof(Value) * (size_t)def->unique_count);
    if (!difference)
        return SQLITE_NOMEM;
    difference->rowid = sqlite3_column_int64(row, def->column_count);
    difference->in_stream = comparison->id != 0;
    difference->moved = comparison->queued == QUEUED_MOVED;
    TRY(source_row_key(comparison->stream, row, difference->key));
    for (int i = 0; i < def->unique_count; i++)
        TRY(value_keep(&difference->key[i], &comparison->arena));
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

/* ---- The queue ------------------------------------------------------------------------------- */

typedef int (*QueueVisitor)(Comparison *comparison, const Value *key, int64_t place);

/*
** The keys in the queue, and those of the rows that were appended without the AFTER trigger being
** reached. An INSERT that gives -1 as the rowid looks like one that gives none. After the greatest
** rowid there is, SQLite picks them at random.
*/
static int each_queued_key(Comparison *comparison, QueueVisitor visit) {
    enum { KIND, PLACE, FIRST_KEY };
    Value key[MAX_COLUMNS];
    const Stream *stream = comparison->stream;
    const CatalogEntry *table = &source_table(stream)->entry;
    sqlite3_stmt *rows = NULL;
    bool more;
    sqlite3_str *sql = sqlite3_str_new(stream_db(stream));
    sqlite3_str_appendf(sql, "SELECT * FROM " QUEUE " WHERE kind <> %d", QUEUE_OF(stream),
                        QUEUED_APPEND);
    if (table->has_rowid && stream->def->unique_count == 1)
        sqlite3_str_appendf(
            sql,
            " UNION ALL SELECT %d, 0, t._rowid_ FROM " QUEUE " AS q CROSS JOIN \"%w\".\"%w\" AS t "
            "WHERE q.key0 = 'append' AND q.kind = %d AND (t._rowid_ = -1 OR t._rowid_ > "
            "iif(q.place < %lld, q.place, 0)) AND +t._rowid_ NOT IN (SELECT key0 FROM " QUEUE ")",
            QUEUED_MAYBE, QUEUE_OF(stream), table->schema, table->name, QUEUED_APPEND,
            (sqlite3_int64)INT64_MAX, QUEUE_OF(stream));
    int rc = sql_prepare_built(stream_db(stream), &rows, sql, comparison->error);
    while (rc == SQLITE_OK && (rc = sql_step(rows, &more, comparison->error)) == SQLITE_OK &&
           more) {
        for (int i = 0; rc == SQLITE_OK && i < stream->def->unique_count; i++)
            rc = value_from_sqlite(sqlite3_column_value(rows, FIRST_KEY + i), &key[i]);
        comparison->queued = (QueueKind)sqlite3_column_int(rows, KIND);
        if (rc == SQLITE_OK)
            rc = visit(comparison, key, sqlite3_column_int64(rows, PLACE));
    }
    comparison->queued = QUEUED_MAYBE;
    sqlite3_finalize(rows);
    return rc;
}

static int compare_queued(Comparison *comparison, const Value *key, int64_t place) {
    sqlite3_stmt *row;
    int64_t id;
    if (comparison->looked_at++ == 0)
        TRY(read_dropped(comparison));
    TRY(source_find(comparison->stream, key, place, &row, comparison->error));
    if (!row) {
        TRY(match_key(comparison->stream, key, &id, comparison->error));
        return id ? array_push(&comparison->surplus, (Sortable){(uint64_t)id, NULL}) : SQLITE_OK;
    }
    int rc = read_table_row(comparison, row);
    if (rc == SQLITE_OK)
        rc = compare_row(comparison, row);
    sqlite3_reset(row);
    return rc;
}

/* Neither the table's row with a queued key, nor the stream's, is a difference yet. */
static int pass_over_queued(Comparison *comparison, const Value *key, int64_t place) {
    (void)place;
    const StreamDef *def = comparison->stream->def;
    Value values[MAX_COLUMNS];
    int64_t id;
    for (int i = 0; i < def->unique_count; i++)
        values[def->unique[i]] = key[i];
    TRY(match_key(comparison->stream, key, &id, comparison->error));
    TRY(array_push(&comparison->matched, (Sortable){(uint64_t)id, NULL}));
    return array_push(&comparison->passed_over, (Sortable){unique_hash(def, values), NULL});
}

int source_count_waiting(Stream *stream, int64_t *out, char **error) {
    *out = 0;
    if (!stream->def->deferred)
        return SQLITE_OK;
    return sql_integer(stream_db(stream), out, error,
                       "SELECT count(*) FROM " QUEUE " WHERE kind <> %d", QUEUE_OF(stream),
                       QUEUED_APPEND);
}

/* ---- Applying and reporting the differences -------------------------------------------------- */

static int compare_with_table(Comparison *comparison) {
    if (comparison->flags & COMPARE_QUEUED)
        return each_queued_key(comparison, compare_queued);
    TRY(read_dropped(comparison));
    TRY(each_table_row(comparison, compare_row));
    BlockCursor rows = block_cursor(&comparison->stream->log.rows);
    int rc = find_surplus(comparison, &rows);
    cursor_free(&rows);
    return rc;
}

static int apply_difference(Comparison *comparison, const Difference *difference) {
    Stream *stream = comparison->stream;
    bool strict = ((comparison->flags & COMPARE_STRICT) && stream->settings.refuse_drops) ||
                  ((comparison->flags & COMPARE_KEEPS) && difference->in_stream);
    sqlite3_stmt *row;
    TRY(stream_before_write(stream, comparison->error));
    TRY(source_find(stream, difference->key, difference->rowid, &row, comparison->error));
    return copy_table_row(stream, difference->key, row,
                          (strict ? COPY_STRICT : 0) | (difference->moved ? COPY_MOVED : 0),
                          comparison->error);
}

static int reconcile_rows(Comparison *comparison, Stream *stream, int flags, char **error) {
    TRY(start_comparison(comparison, stream, flags, error));
    TRY(stream_save(stream, error));
    TRY(compare_with_table(comparison));
    for (size_t i = 0; i < comparison->surplus.count; i++) {
        TRY(stream_before_write(stream, error));
        TRY(stream_delete(stream, (int64_t)comparison->surplus.items[i].key, error));
    }
    TRY(sort_stable(comparison->differences.items, comparison->differences.count));
    for (size_t i = 0; i < comparison->differences.count; i++)
        TRY(apply_difference(comparison, comparison->differences.items[i].item));
    if (!(flags & COMPARE_QUEUED))
        return SQLITE_OK;
    return sql_exec(stream_db(stream), error, "DELETE FROM " QUEUE " WHERE 1", QUEUE_OF(stream));
}

int source_reconcile(Stream *stream, int flags, int64_t *count, char **error) {
    Comparison comparison;
    int rc = reconcile_rows(&comparison, stream, flags, error);
    *count += flags & COMPARE_QUEUED
                  ? comparison.looked_at
                  : (int64_t)(comparison.differences.count + comparison.surplus.count);
    return finish_comparison(&comparison, rc);
}

/* Under follow = deferred, an index that the triggers do not know may have replaced rows. */
static int report_differences(Comparison *comparison, Stream *stream, char **error) {
    bool may_have_surplus = false;
    TRY(start_comparison(comparison, stream, 0, error));
    if (stream->def->deferred) {
        TRY(source_schema_changed(stream, false, &may_have_surplus, error));
        TRY(each_queued_key(comparison, pass_over_queued));
        TRY(sort_distinct(&comparison->passed_over));
    }
    TRY(compare_with_table(comparison));
    size_t count =
        comparison->differences.count + (may_have_surplus ? 0 : comparison->surplus.count);
    if (count == 0)
        return SQLITE_OK;
    return fail(error, SQLITE_CORRUPT_VTAB,
                "%s differs from its source %s in %lld row%s; run range_resync(%Q)",
                stream_name(stream), source_table(stream)->entry.name, (long long)count,
                count == 1 ? "" : "s", stream_name(stream));
}

int source_check_rows(Stream *stream, char **error) {
    Comparison comparison;
    return finish_comparison(&comparison, report_differences(&comparison, stream, error));
}

/* ---- Rows that the table would bring back ---------------------------------------------------- */

static int refuse_remaining(const Comparison *comparison, const char *which) {
    return fail(comparison->error, SQLITE_ERROR,
                "%s's source %s still has rows %s; delete or change them there first",
                stream_name(comparison->stream), source_table(comparison->stream)->entry.name,
                which);
}

static int refuse_table_key(Comparison *comparison, sqlite3_stmt *row) {
    (void)row;
    const StreamDef *def = comparison->stream->def;
    Reader reader = reader_of(((const Key *)comparison->removed)->bytes);
    for (int i = 0; i < def->key_count; i++) {
        Value value = read_value(&reader);
        if (value_compare(&value, &comparison->row.values[i], def->columns[i].collation) != 0)
            return SQLITE_OK;
    }
    return refuse_remaining(comparison, "with that key");
}

static int refuse_later(Comparison *comparison, sqlite3_stmt *row) {
    (void)row;
    Row own = {0};
    if (comparison->id)
        TRY(versions_row(&comparison->versions, comparison->id, &own, comparison->error));
    return own.at.id && own.at.time > *(const int64_t *)comparison->removed
               ? refuse_remaining(comparison, "later than that time")
               : SQLITE_OK;
}

static int refuse_any(Stream *stream, TableRowVisitor refuse, const void *removed, char **error) {
    if (!stream->def->source)
        return SQLITE_OK;
    TRY(source_refresh(stream, error));
    if (!source_table(stream)->sound)
        return SQLITE_ERROR;
    Comparison comparison;
    int rc = start_comparison(&comparison, stream, 0, error);
    comparison.removed = removed;
    return finish_comparison(&comparison,
                             rc == SQLITE_OK ? each_table_row(&comparison, refuse) : rc);
}

int source_refuse_forget(Stream *stream, Key key, char **error) {
    return refuse_any(stream, refuse_table_key, &key, error);
}

int source_refuse_rewind(Stream *stream, int64_t time, char **error) {
    return refuse_any(stream, refuse_later, &time, error);
}
