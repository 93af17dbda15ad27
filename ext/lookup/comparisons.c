/*
** Finds the two comparisons that SQLite hides from a virtual table, by reading the SQL that is
** running, and the views and triggers that it may reach.
**
** In `k IN (SELECT x COLLATE name ...)`, sqlite3_vtab_collation() gives the collation of k. A key's
** hash covers SQLite's own collations, but with the application's the look-up must be a scan.
**
** `(k, t) IN (SELECT ...)` reaches xBestIndex looking exactly like `k = ? AND t = ?`. See
** lookup_give() for what goes wrong then.
**
** The answer is kept until other SQL runs, or a statement on the table is prepared.
*/
#include "lookup/internal.h"

enum { FOUND_OWN_COLLATION = 1, FOUND_ROW_IN = 2 };

/* ---- One text -------------------------------------------------------------------------------- */

/* The next token without its quotes, which is empty at the end. */
static Text next_word(Text *rest) {
    TokenKind kind;
    Text token;
    if (!token_scan(rest, &kind, &token))
        return (Text){0};
    bool quoted = (kind == TOKEN_QUOTED || kind == TOKEN_STRING) && token.size > 2;
    return quoted ? (Text){token.data + 1, token.size - 2} : token;
}

/* A name with a quote in it is not written as it is spelled, so any text may have it. */
static bool sql_mentions(const char *sql, const char *name) {
    Text rest = text_of(sql);
    for (Text word; (word = next_word(&rest)).size;)
        if (text_is(word, name))
            return true;
    return strpbrk(name, "\"'`") != NULL;
}

static bool is_hashed_column(const StreamDef *def, Text name) {
    int column = columns_find(def->columns, def->shown_count, name);
    return column != NO_COLUMN && column != def->time;
}

/* `rest` follows IN. A list of values has no affinity, so SQLite checks that one rightly. */
static bool is_subquery_or_table(Text rest) {
    if (!text_is(next_word(&rest), "("))
        return true;
    Text first = next_word(&rest);
    return text_is(first, "SELECT") || text_is(first, "WITH");
}

/* `rest` follows a "(". True if that opens a row value with a hashed column, and IN follows. */
static bool opens_row_in(const StreamDef *def, Text rest) {
    bool is_row = false, has_column = false;
    for (int depth = 1; depth > 0;) {
        Text word = next_word(&rest);
        if (word.size == 0)
            return false;
        depth += text_is(word, "(") - text_is(word, ")");
        is_row |= depth == 1 && text_is(word, ",");
        has_column |= depth == 1 && is_hashed_column(def, word);
    }
    return is_row && has_column && text_is(next_word(&rest), "IN") && is_subquery_or_table(rest);
}

static int comparisons_in(const StreamDef *def, const char *sql) {
    int found = 0;
    Text rest = text_of(sql);
    for (Text word; (word = next_word(&rest)).size;) {
        if (text_is(word, "COLLATE") && !collation_find(next_word(&rest), &(Collation){0}))
            found |= FOUND_OWN_COLLATION;
        if (text_is(word, "(") && opens_row_in(def, rest))
            found |= FOUND_ROW_IN;
    }
    return found;
}

/* ---- All the SQL that may be running --------------------------------------------------------- */

typedef struct {
    const char *name; /* of a view, or of the table that a trigger is on; NULL once it is reached */
    const char *sql;
    bool is_trigger;
} Reachable;

typedef struct {
    Arena arena;
    ARRAY(Reachable) stored;
    ARRAY(const char *) reached;
    bool writing; /* so any trigger may fire */
} SqlSearch;

static int add_stored_sql(SqlSearch *search, sqlite3_stmt *listing, char **error) {
    for (bool row;;) {
        TRY(sql_step(listing, &row, error));
        if (!row)
            return SQLITE_OK;
        const char *name, *sql;
        TRY(sql_text(listing, 0, &name));
        TRY(sql_text(listing, 1, &sql));
        Reachable item = {arena_text(&search->arena, name, strlen(name)),
                          arena_text(&search->arena, sql, strlen(sql)),
                          sqlite3_column_int(listing, 2)};
        TRY(item.name && item.sql ? array_push(&search->stored, item) : SQLITE_NOMEM);
    }
}

static int list_stored_sql(SqlSearch *search, sqlite3 *db, const char *schema, char **error) {
    if (sqlite3_db_readonly(db, schema) < 0) /* reading TEMP would open it */
        return SQLITE_OK;
    sqlite3_stmt *listing = NULL;
    int rc = sql_prepare(db, &listing, error,
                         "SELECT tbl_name, sql, type = 'trigger' FROM \"%w\".sqlite_master "
                         "WHERE type IN ('view', 'trigger')",
                         schema);
    if (rc == SQLITE_OK)
        rc = add_stored_sql(search, listing, error);
    sqlite3_finalize(listing);
    return rc;
}

/* Only SQL that is stored in the table's own database, or in TEMP, can name the table. */
static int search_reachable(SqlSearch *search, LookupTable *table, char **error) {
    const Shadow *shadow = table->shadow;
    const char *schema;
    for (int i = 0; (schema = sqlite3_db_name(shadow->db, i)); i++)
        if (!shadow->schema || sqlite3_stricmp(schema, shadow->schema) == 0 ||
            strcmp(schema, "temp") == 0)
            TRY(list_stored_sql(search, shadow->db, schema, error));
    table->comparisons = 0;
    for (size_t i = 0; i < search->reached.count; i++) {
        const char *sql = search->reached.items[i];
        table->comparisons |= comparisons_in(table->def, sql);
        for (size_t j = 0; j < search->stored.count; j++) {
            Reachable *item = &search->stored.items[j];
            if (!item->name ||
                !(item->is_trigger ? search->writing : sql_mentions(sql, item->name)))
                continue;
            item->name = NULL;
            TRY(array_push(&search->reached, item->sql));
        }
    }
    return SQLITE_OK;
}

static int search_running(SqlSearch *search, LookupTable *table, char **error) {
    sqlite3 *db = table->shadow->db;
    uint64_t hash = 1;
    for (sqlite3_stmt *statement = NULL; (statement = sqlite3_next_stmt(db, statement));) {
        const char *sql = sqlite3_stmt_busy(statement) ? sqlite3_sql(statement) : NULL;
        if (!sql)
            continue;
        TRY(array_push(&search->reached, sql));
        search->writing |= !sqlite3_stmt_readonly(statement);
        hash = hash_string(sql, hash);
    }
    if (hash == table->sql_hash)
        return SQLITE_OK;
    table->sql_hash = 0;
    TRY(search_reachable(search, table, error));
    table->sql_hash = hash;
    return SQLITE_OK;
}

static int sql_has_comparison(LookupTable *table, int kind, bool *out, char **error) {
    SqlSearch search = {0};
    int rc = search_running(&search, table, error);
    arena_free(&search.arena);
    array_free(&search.stored);
    array_free(&search.reached);
    *out = table->comparisons & kind;
    return rc;
}

int sql_names_own_collation(LookupTable *table, bool *out, char **error) {
    return sql_has_comparison(table, FOUND_OWN_COLLATION, out, error);
}

int sql_has_row_in(LookupTable *table, bool *out, char **error) {
    return sql_has_comparison(table, FOUND_ROW_IN, out, error);
}
