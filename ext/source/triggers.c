/*
** The triggers that a stream puts on its source. They send notices of primary keys, and nothing
** more: to the stream by an INSERT, or with follow = deferred to an ordinary table, the queue.
**
** SQLite fires the newest trigger first, and any trigger can stop those that follow it. So a key is
** sent both before and after its row changes. A row that REPLACE deletes fires no trigger at all,
** so the BEFORE triggers also probe each unique index for the row that is in the way.
**
** SQLite keeps the names in a trigger up to date, and refuses to drop a column that one reads. So
** the list of the AFTER UPDATE trigger tells what each column is called now, and one more trigger,
** which never fires, reads the columns that are in use.
*/
#include "source/internal.h"

const char *const TRIGGER_NAMES[TRIGGER_COUNT] = {
    "insert", "delete", "update", "before_insert", "before_delete", "before_update", "in_use"};

const char *const NOTICE_NAMES[NOTICE_COUNT] = {"before",   "append", "moving",
                                                "replaced", "old",    "deleted"};

typedef struct {
    Text expression;
    const char *collation;
    const TableColumn *column; /* if it is no more than that; or NULL */
} IndexTerm;

/* A way in which two rows can conflict, other than by the primary key. */
typedef struct {
    const char *name; /* if it was made by CREATE INDEX, and so can be dropped; or NULL */
    ARRAY(IndexTerm) terms;
    Text where;
    Tokens mentions; /* of CREATE INDEX, from its list of terms on */
    Tokens items;    /* those of that list that have yet to be read */
} UniqueIndex;

typedef struct {
    const Stream *stream;
    const char *const *names;
    SourceListing listing;
    ARRAY(UniqueIndex) indexes;
    Tokens statement; /* the CREATE TABLE, if it has generated columns */
    bool key_is_rowid, has_indexes;
    sqlite3_str *sql;
    bool updates; /* the trigger being written is on UPDATE */
} Triggers;

static const char *key_name(const Triggers *triggers, int index) {
    const StreamDef *def = triggers->stream->def;
    return triggers->names[def->columns[def->unique[index]].position];
}

/* Appends the format, which takes `row` and a name, for each column of the key. */
static void append_each_key(const Triggers *triggers, const char *format, const char *row) {
    for (int i = 0; i < triggers->stream->def->unique_count; i++)
        sqlite3_str_appendf(triggers->sql, format, row, key_name(triggers, i));
}

/* ---- Listing the unique indexes -------------------------------------------------------------- */

/* Only the statement that made an index or a table has its expressions. */
static int read_statement(SourceListing *listing, const char *name, Tokens *out) {
    sqlite3_stmt *row = NULL;
    const char *sql = "";
    bool found = false;
    int rc =
        sql_prepare(listing->db, &row, listing->error,
                    "SELECT sql FROM \"%w\".sqlite_master WHERE type <> 'trigger' AND name = %Q",
                    listing->table->schema, name);
    if (rc == SQLITE_OK && (rc = sql_step(row, &found, listing->error)) == SQLITE_OK && found)
        rc = sql_text(row, 0, &sql);
    if (rc == SQLITE_OK && !(sql = arena_text(&listing->arena, sql, strlen(sql))))
        rc = SQLITE_NOMEM;
    sqlite3_finalize(row);
    return rc == SQLITE_OK ? tokenize(text_of(sql), &listing->arena, out, listing->error) : rc;
}

/* Adds a term to the last index. */
static int take_term(void *context, sqlite3_stmt *row) {
    enum { NAME = 2, COLLATION = 4, IS_KEY };
    Triggers *triggers = context;
    UniqueIndex *index = &triggers->indexes.items[triggers->indexes.count - 1];
    Arena *arena = &triggers->listing.arena;
    const char *name, *collation, *expression;
    if (!sqlite3_column_int(row, IS_KEY))
        return SQLITE_OK;
    TRY(sql_text(row, NAME, &name));
    TRY(sql_text(row, COLLATION, &collation));
    IndexTerm term = {.collation = arena_text(arena, collation, strlen(collation))};
    Tokens item = index->items.count ? tokens_take_item(&index->items) : (Tokens){0};
    if (sqlite3_column_type(row, NAME) == SQLITE_NULL) {
        item.count -=
            token_is(item, item.count - 1, "ASC") || token_is(item, item.count - 1, "DESC");
        term.expression = tokens_text(item);
    } else {
        sqlite3_str *quoted = sqlite3_str_new(NULL);
        sqlite3_str_appendf(quoted, "\"%w\"", name);
        TRY(arena_finish_text(arena, quoted, &expression));
        term.expression = text_of(expression);
        term.column = listing_find(&triggers->listing, name);
    }
    return term.collation ? array_push(&index->terms, term) : SQLITE_NOMEM;
}

static int take_unique_index(void *context, sqlite3_stmt *row) {
    enum { NAME = 1, UNIQUE, ORIGIN };
    Triggers *triggers = context;
    SourceListing *listing = &triggers->listing;
    UniqueIndex index = {.where = text_of("1")};
    const char *name, *origin;
    TRY(sql_text(row, NAME, &name));
    TRY(sql_text(row, ORIGIN, &origin));
    if (!sqlite3_column_int(row, UNIQUE) || strcmp(origin, "pk") == 0)
        return SQLITE_OK;
    if (strcmp(origin, "c") == 0) {
        Tokens all;
        int open = 0;
        if (!(index.name = arena_text(&listing->arena, name, strlen(name))))
            return SQLITE_NOMEM;
        TRY(read_statement(listing, name, &all));
        while (open < all.count - 1 && !token_is(all, open, "("))
            open++;
        int where = open + all.items[open].span + 1;
        index.items = tokens_inside(all, open);
        index.mentions = tokens_slice(all, open, all.count);
        if (token_is(all, where, "WHERE"))
            index.where = tokens_text(tokens_slice(all, where + 1, all.count));
    }
    TRY(array_push(&triggers->indexes, index));
    return each_pragma_row(listing, "index_xinfo", name, take_term, triggers);
}

/* Where the rowid is not the primary key, it is one more unique value. */
static int list_unique_indexes(Triggers *triggers) {
    SourceListing *listing = &triggers->listing;
    TRY(each_pragma_row(listing, "index_list", listing->table->name, take_unique_index, triggers));
    triggers->has_indexes = triggers->indexes.count > 0;
    triggers->key_is_rowid = listing->table->has_rowid && !listing->has_key_index;
    for (size_t i = 0; i < listing->columns.count && !triggers->statement.count; i++)
        if (listing->columns.items[i].generated)
            TRY(read_statement(listing, listing->table->name, &triggers->statement));
    if (!listing->table->has_rowid || triggers->key_is_rowid)
        return SQLITE_OK;
    TRY(array_push(&triggers->indexes, (UniqueIndex){.where = text_of("1")}));
    return array_push(&triggers->indexes.items[triggers->indexes.count - 1].terms,
                      (IndexTerm){text_of("_rowid_"), "BINARY", NULL});
}

/* ---- Notices --------------------------------------------------------------------------------- */

/* Writes an INSERT as far as the values of the key. `rowid` is an expression. */
static void start_notice(const Triggers *triggers, Notice notice, const char *rowid) {
    const StreamDef *def = triggers->stream->def;
    const char *stream = stream_name(triggers->stream);
    if (def->deferred) {
        QueueKind how = notice == NOTICE_NEW      ? QUEUED_WRITTEN
                        : notice == NOTICE_MOVING ? QUEUED_MOVED
                        : notice == NOTICE_APPEND ? QUEUED_APPEND
                                                  : QUEUED_MAYBE;
        sqlite3_str_appendf(triggers->sql, " INSERT INTO \"%w" QUEUE_SUFFIX "\" SELECT %d, %s",
                            stream, how, rowid);
        return;
    }
    sqlite3_str_appendf(triggers->sql, " INSERT INTO \"%w\"(_time", stream);
    for (int i = 0; i < def->unique_count; i++)
        sqlite3_str_appendf(triggers->sql, ", \"%w\"", def->columns[def->unique[i]].name);
    if (notice == NOTICE_NEW)
        sqlite3_str_appendf(triggers->sql, ") SELECT %s", rowid);
    else
        sqlite3_str_appendf(triggers->sql, ") SELECT %Q", NOTICE_NAMES[notice]);
}

/* OR IGNORE would not do, as the conflict clause of the application's statement overrides it. */
static void end_notice(const Triggers *triggers) {
    if (triggers->stream->def->deferred) {
        for (int i = 0; i < triggers->stream->def->unique_count; i++)
            sqlite3_str_appendf(triggers->sql, "%skey%d", i ? ", " : " ON CONFLICT(", i);
        sqlite3_str_appendall(triggers->sql, ") DO UPDATE SET kind = max(kind, excluded.kind), "
                                             "place = min(place, excluded.place)");
    }
    sqlite3_str_appendchar(triggers->sql, 1, ';');
}

/* Sends the key of `row`, which is old or new, if the condition holds. */
static void append_notice(const Triggers *triggers, Notice notice, const char *row,
                          const char *condition) {
    bool has_rowid = notice == NOTICE_NEW && triggers->listing.table->has_rowid;
    start_notice(triggers, notice, has_rowid ? "new._rowid_" : "0");
    append_each_key(triggers, ", %s.\"%w\"", row);
    sqlite3_str_appendf(triggers->sql, " WHERE %s", condition);
    if (triggers->stream->def->deferred && notice != NOTICE_NEW)
        append_each_key(triggers, " AND %s.\"%w\" NOT NULL", row);
    end_notice(triggers);
}

static int append_if_key_changes(Triggers *triggers, Notice notice, const char *row) {
    sqlite3_str *text = sqlite3_str_new(NULL);
    const char *condition;
    for (int i = 0; i < triggers->stream->def->unique_count; i++)
        sqlite3_str_appendf(text, "%sold.\"%w\" IS NOT new.\"%w\" COLLATE BINARY", i ? " OR " : "(",
                            key_name(triggers, i), key_name(triggers, i));
    sqlite3_str_appendchar(text, 1, ')');
    TRY(arena_finish_text(&triggers->listing.arena, text, &condition));
    append_notice(triggers, notice, row, condition);
    return SQLITE_OK;
}

/* Queues the table's last rowid, since any row that SQLite numbers from now on comes after it. */
static void append_last_rowid(const Triggers *triggers, const char *condition) {
    start_notice(triggers, NOTICE_APPEND, "coalesce(");
    sqlite3_str_appendf(triggers->sql, "(SELECT max(_rowid_) FROM \"%w\"), 0), 'append' WHERE %s",
                        triggers->listing.table->name, condition);
    end_notice(triggers);
}

/* ---- Probing the unique indexes -------------------------------------------------------------- */

static bool tokens_name(Tokens tokens, const char *name) {
    for (int i = 0; i < tokens.count; i++)
        if (token_is_name(tokens, i) && text_is(tokens.items[i].value, name))
            return true;
    return false;
}

static bool index_reads(const UniqueIndex *index, const TableColumn *column) {
    bool reads = tokens_name(index->mentions, column->column.name);
    for (size_t i = 0; i < index->terms.count; i++)
        reads |= index->terms.items[i].column == column;
    return reads;
}

static bool feeds_generated(Tokens statement, const char *name) {
    for (int i = 0; i < statement.count; i++)
        if (token_is(statement, i, "AS") && token_is(statement, i + 1, "(") &&
            tokens_name(tokens_inside(statement, i + 1), name))
            return true;
    return false;
}

/* SQLite computes a generated column of `new` only from the columns that the trigger reads. */
static void append_columns_read(const Triggers *triggers, const UniqueIndex *index, bool as_nulls) {
    sqlite3_str *sql = triggers->sql;
    const SourceListing *listing = &triggers->listing;
    bool generated = false;
    sqlite3_str_appendall(sql, as_nulls                    ? "(SELECT NULL"
                               : listing->table->has_rowid ? "(SELECT new._rowid_ AS _rowid_"
                                                           : "(SELECT 0");
    for (size_t i = 0; i < listing->columns.count; i++)
        generated |=
            listing->columns.items[i].generated && index_reads(index, &listing->columns.items[i]);
    for (size_t i = 0; i < listing->columns.count; i++) {
        const TableColumn *column = &listing->columns.items[i];
        const char *name = column->column.name;
        if (!index_reads(index, column) &&
            !(generated && feeds_generated(triggers->statement, name)))
            continue;
        if (as_nulls)
            sqlite3_str_appendf(sql, ", NULL AS \"%w\"", name);
        else
            sqlite3_str_appendf(sql, ", coalesce(new.\"%w\", %s\n) AS \"%w\"", name,
                                column->null_becomes, name);
    }
    sqlite3_str_appendchar(sql, 1, ')');
}

/*
** Selects one column of the key of the row that `new` conflicts with. Without the index that would
** scan the table. So the stream says whether to probe, through the rowid of the notice before, and
** a deferred trigger looks whether the index is still there.
*/
static void append_probe(const Triggers *triggers, const UniqueIndex *index, int key) {
    sqlite3_str *sql = triggers->sql;
    if (!triggers->stream->def->deferred)
        sqlite3_str_appendall(sql, "CASE WHEN last_insert_rowid()");
    else if (index->name)
        sqlite3_str_appendf(sql, "CASE WHEN EXISTS (SELECT 1 FROM sqlite_master WHERE name = %Q)",
                            index->name);
    else
        sqlite3_str_appendall(sql, "CASE WHEN 1");
    sqlite3_str_appendf(sql, " THEN (SELECT \"%w\" FROM \"%w\" WHERE (%.*s)",
                        key_name(triggers, key), triggers->listing.table->name,
                        TEXT_ARGS(index->where));
    for (size_t i = 0; i < index->terms.count; i++) {
        const IndexTerm *term = &index->terms.items[i];
        sqlite3_str_appendf(sql, " AND (%.*s) COLLATE \"%w\" = (SELECT %.*s FROM ",
                            TEXT_ARGS(term->expression), term->collation,
                            TEXT_ARGS(term->expression));
        append_columns_read(triggers, index, false);
        sqlite3_str_appendchar(sql, 1, ')');
    }
    sqlite3_str_appendf(sql, ") END AS key%d", key);
}

/*
** A name in a probe means the table's column while there is one, and otherwise a NULL of the
** subquery that is called `new`. So the index and its columns can be dropped.
*/
static void append_replaced(const Triggers *triggers, const UniqueIndex *index) {
    sqlite3_str *sql = triggers->sql;
    int count = triggers->stream->def->unique_count;
    start_notice(triggers, NOTICE_REPLACED, "0");
    for (int i = 0; i < count; i++) {
        sqlite3_str_appendall(sql, i ? ", " : ", * FROM (SELECT ");
        append_probe(triggers, index, i);
    }
    sqlite3_str_appendall(sql, " FROM ");
    append_columns_read(triggers, index, true);
    sqlite3_str_appendall(sql, " AS new) WHERE key0 NOT NULL");
    for (int i = 0; triggers->updates && i < count; i++)
        sqlite3_str_appendf(sql, "%skey%d IS NOT old.\"%w\"%s", i ? " OR " : " AND (", i,
                            key_name(triggers, i), i == count - 1 ? ")" : "");
    end_notice(triggers);
}

/* ---- The triggers ---------------------------------------------------------------------------- */

static void append_names(const Triggers *triggers) {
    const SourceListing *listing = &triggers->listing;
    bool has_generated = false;
    sqlite3_str_appendall(triggers->sql, " OF rowid, oid, _rowid_");
    for (int position = 0; position < triggers->stream->def->column_count; position++) {
        const TableColumn *found = listing_find(listing, triggers->names[position]);
        has_generated |= found && found->generated;
        sqlite3_str_appendf(triggers->sql, ", \"%w\"", triggers->names[position]);
    }
    for (size_t i = 0; has_generated && i < listing->columns.count; i++)
        sqlite3_str_appendf(triggers->sql, ", \"%w\"", listing->columns.items[i].column.name);
}

static void append_before_insert(const Triggers *triggers) {
    bool deferred = triggers->stream->def->deferred;
    if (!triggers->listing.table->has_rowid || (deferred && !triggers->key_is_rowid)) {
        append_notice(triggers, NOTICE_BEFORE, "new", "1");
        return;
    }
    append_notice(triggers, NOTICE_BEFORE, "new", "new._rowid_ <> -1");
    if (deferred)
        append_last_rowid(triggers, "new._rowid_ = -1");
    else
        append_notice(triggers, NOTICE_APPEND, "new", "new._rowid_ = -1");
}

static int append_body(Triggers *triggers, Trigger trigger) {
    bool deferred = triggers->stream->def->deferred;
    if (trigger == TRIGGER_UPDATE && !deferred)
        TRY(append_if_key_changes(triggers, NOTICE_OLD, "old"));
    if (trigger == TRIGGER_INSERT || trigger == TRIGGER_UPDATE)
        append_notice(triggers, NOTICE_NEW, "new", "1");
    if (trigger == TRIGGER_DELETE && deferred && triggers->key_is_rowid)
        append_last_rowid(triggers, "1");
    else if (trigger == TRIGGER_DELETE)
        append_notice(triggers, NOTICE_DELETED, "old", "1");
    if (trigger == TRIGGER_BEFORE_INSERT)
        append_before_insert(triggers);
    if (trigger == TRIGGER_BEFORE_DELETE || trigger == TRIGGER_BEFORE_UPDATE)
        append_notice(triggers, NOTICE_BEFORE, "old", "1");
    if (trigger == TRIGGER_BEFORE_UPDATE)
        TRY(append_if_key_changes(triggers, NOTICE_MOVING, "new"));
    if (trigger == TRIGGER_BEFORE_INSERT || trigger == TRIGGER_BEFORE_UPDATE)
        for (size_t i = 0; i < triggers->indexes.count; i++)
            append_replaced(triggers, &triggers->indexes.items[i]);
    return SQLITE_OK;
}

/* Runs the statement, and frees its text. */
static int run_built(sqlite3 *db, sqlite3_str *sql, int rc, char **error) {
    if (rc == SQLITE_OK && (rc = sqlite3_str_errcode(sql)) == SQLITE_OK)
        rc = sql_exec(db, error, "%s", sqlite3_str_value(sql));
    sqlite3_free(sqlite3_str_finish(sql));
    return rc;
}

static sqlite3_str *start_trigger(const Shadow *stream, Trigger trigger) {
    sqlite3_str *sql = sqlite3_str_new(stream->db);
    sqlite3_str_appendf(sql, "CREATE TRIGGER \"%w\".\"%w_range_%s\" ", stream->schema, stream->name,
                        TRIGGER_NAMES[trigger]);
    return sql;
}

/* Setting any column may replace a row, through an index that is there now or is made later. */
static int create_trigger(Triggers *triggers, Trigger trigger, char **error) {
    const Stream *stream = triggers->stream;
    bool before = trigger >= TRIGGER_BEFORE_INSERT;
    Trigger event = before ? trigger - TRIGGER_BEFORE_INSERT : trigger;
    triggers->updates = event == TRIGGER_UPDATE;
    triggers->sql = start_trigger(&stream->log.shadow, trigger);
    sqlite3_str_appendf(triggers->sql, "%s %s", before ? "BEFORE" : "AFTER", TRIGGER_NAMES[event]);
    if (triggers->updates && (!before || (stream->def->deferred && !triggers->has_indexes)))
        append_names(triggers);
    sqlite3_str_appendf(triggers->sql, " ON \"%w\" BEGIN", triggers->listing.table->name);
    int rc = append_body(triggers, trigger);
    sqlite3_str_appendall(triggers->sql, " END");
    return run_built(stream_db(stream), triggers->sql, rc, error);
}

int triggers_make_queue(const Stream *stream, char **error) {
    const StreamDef *def = stream->def;
    sqlite3_str *sql = sqlite3_str_new(stream_db(stream));
    sqlite3_str_appendf(sql, "CREATE TABLE IF NOT EXISTS " QUEUE "(kind INTEGER, place INTEGER",
                        QUEUE_OF(stream));
    for (int i = 0; i < def->unique_count; i++)
        sqlite3_str_appendf(sql, ", key%d COLLATE %s", i,
                            collation_name(def->columns[def->unique[i]].collation));
    for (int i = 0; i < def->unique_count; i++)
        sqlite3_str_appendf(sql, "%skey%d", i ? ", " : ", UNIQUE(", i);
    sqlite3_str_appendall(sql, "))");
    return run_built(stream_db(stream), sql, SQLITE_OK, error);
}

static int drop_trigger(const Shadow *stream, Trigger trigger, char **error) {
    return sql_exec(stream->db, error, "DROP TRIGGER IF EXISTS \"%w\".\"%w_range_%s\"",
                    stream->schema, stream->name, TRIGGER_NAMES[trigger]);
}

int triggers_drop(const Shadow *stream, char **error) {
    for (Trigger trigger = 0; trigger < TRIGGER_COUNT; trigger++)
        TRY(drop_trigger(stream, trigger, error));
    return SQLITE_OK;
}

int triggers_guard(const Stream *stream, const CatalogEntry *table, const char *const *names,
                   const bool *used, char **error) {
    TRY(drop_trigger(&stream->log.shadow, TRIGGER_IN_USE, error));
    sqlite3_str *sql = start_trigger(&stream->log.shadow, TRIGGER_IN_USE);
    sqlite3_str_appendf(sql, "BEFORE UPDATE OF _range_never ON \"%w\" BEGIN SELECT 0", table->name);
    for (int position = 0; position < stream->def->column_count; position++)
        if (used[position])
            sqlite3_str_appendf(sql, ", old.\"%w\"", names[position]);
    sqlite3_str_appendall(sql, "; END");
    return run_built(stream_db(stream), sql, SQLITE_OK, error);
}

static int create_triggers(Triggers *triggers, const bool *used, char **error) {
    const Stream *stream = triggers->stream;
    SourceListing *listing = &triggers->listing;
    TRY(listing_check(listing, stream->def, triggers->names, used));
    TRY(list_unique_indexes(triggers));
    TRY(triggers_drop(&stream->log.shadow, error));
    if (stream->def->deferred)
        TRY(triggers_make_queue(stream, error));
    for (Trigger trigger = 0; trigger < TRIGGER_IN_USE; trigger++)
        TRY(create_trigger(triggers, trigger, error));
    return triggers_guard(stream, listing->table, triggers->names, used, error);
}

int triggers_create(const Stream *stream, const CatalogEntry *table, const char *const *names,
                    const bool *used, char **error) {
    Triggers triggers = {stream, names,
                         .listing = {stream_db(stream), table, error, .key_count = 0}};
    int rc = create_triggers(&triggers, used, error);
    for (size_t i = 0; i < triggers.indexes.count; i++)
        array_free(&triggers.indexes.items[i].terms);
    array_free(&triggers.indexes);
    return listing_finish(&triggers.listing, rc);
}
