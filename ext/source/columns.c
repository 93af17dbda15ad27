/*
** Takes a stream's columns and its unique value from the table that is its source.
**
** The table's columns are listed through pragmas. A new stream's definition is then written out in
** full and stored, so that it can be parsed later whatever has become of the table.
*/
#include "query/query.h"
#include "source/internal.h"

/* ---- Listing a table ------------------------------------------------------------------------- */

TableColumn *listing_find(const SourceListing *listing, const char *name) {
    for (size_t i = 0; i < listing->columns.count; i++)
        if (sqlite3_stricmp(listing->columns.items[i].column.name, name) == 0)
            return &listing->columns.items[i];
    return NULL;
}

static int take_column(void *context, sqlite3_stmt *row) {
    enum { NAME = 1, NOT_NULL = 3, DEFAULT, KEY_PLACE, HIDDEN };
    SourceListing *listing = context;
    TableColumn found = {.key_place = sqlite3_column_int(row, KEY_PLACE),
                         .generated = sqlite3_column_int(row, HIDDEN) != 0};
    const char *name, *fallback;
    TRY(sql_text(row, NAME, &name));
    TRY(sql_text(row, DEFAULT, &fallback));
    fallback = *fallback && sqlite3_column_int(row, NOT_NULL) ? fallback : "NULL";
    found.null_becomes = arena_text(&listing->arena, fallback, strlen(fallback));
    found.column.name = arena_text(&listing->arena, name, strlen(name));
    if (!found.column.name || !found.null_becomes)
        return SQLITE_NOMEM;
    int rc =
        table_column_describe(listing->db, listing->table, name, &found.column, listing->error);
    if (rc != SQLITE_AUTH) /* a denied column is refused later, if the stream follows it */
        TRY(rc);
    error_clear(listing->error);
    if (found.column.collation == COLLATE_RTRIM)
        found.column.collation = COLLATE_BINARY;
    listing->key_count += found.key_place > 0;
    return array_push(&listing->columns, found);
}

/* The primary key may compare a column in another way than the column itself does. */
static int take_key_collation(void *context, sqlite3_stmt *row) {
    enum { NAME = 2, COLLATION = 4, IS_KEY };
    SourceListing *listing = context;
    const char *name, *collation;
    TRY(sql_text(row, NAME, &name));
    TRY(sql_text(row, COLLATION, &collation));
    TableColumn *found = sqlite3_column_int(row, IS_KEY) ? listing_find(listing, name) : NULL;
    if (!found || (collation_find(text_of(collation), &found->column.collation) &&
                   found->column.collation != COLLATE_RTRIM))
        return SQLITE_OK;
    return fail(listing->error, SQLITE_ERROR,
                "source: the primary key of %s has COLLATE %s, but a stream has only NOCASE",
                listing->table->name, collation);
}

int each_pragma_row(SourceListing *listing, const char *pragma, const char *name,
                    PragmaVisitor visit, void *context) {
    sqlite3_stmt *rows = NULL;
    bool row;
    int rc = sql_prepare(listing->db, &rows, listing->error, "PRAGMA \"%w\".%s(%Q)",
                         listing->table->schema, pragma, name);
    while (rc == SQLITE_OK && (rc = sql_step(rows, &row, listing->error)) == SQLITE_OK && row)
        rc = visit(context, rows);
    sqlite3_finalize(rows);
    return rc;
}

static int take_index(void *context, sqlite3_stmt *row) {
    enum { NAME = 1, ORIGIN = 3 };
    SourceListing *listing = context;
    const char *name, *origin;
    TRY(sql_text(row, NAME, &name));
    TRY(sql_text(row, ORIGIN, &origin));
    if (strcmp(origin, "pk") != 0)
        return SQLITE_OK;
    listing->has_key_index = true;
    return each_pragma_row(listing, "index_xinfo", name, take_key_collation, listing);
}

static int list_table_columns(SourceListing *listing) {
    const char *name = listing->table->name;
    bool is_shadow;
    TRY(catalog_is_shadow(listing->db, listing->table->schema, name, &is_shadow, listing->error));
    if (listing->table->kind != TABLE_ORDINARY || is_shadow ||
        sqlite3_strnicmp(name, "sqlite_", 7) == 0)
        return fail(listing->error, SQLITE_ERROR, "source: %s is not an ordinary table", name);
    TRY(each_pragma_row(listing, "table_xinfo", name, take_column, listing));
    if (listing->key_count == 0)
        return fail(listing->error, SQLITE_ERROR, "source: %s must be a table with a primary key",
                    name);
    return each_pragma_row(listing, "index_list", name, take_index, listing);
}

int listing_finish(SourceListing *listing, int rc) {
    array_free(&listing->columns);
    arena_free(&listing->arena);
    return rc;
}

/* ---- Defining a stream ----------------------------------------------------------------------- */

static int refuse_missing(const SourceListing *listing, const char *name) {
    return fail(listing->error, SQLITE_ERROR, "source: %s has no column %s", listing->table->name,
                name);
}

/* The stream must tell keys apart just as the table does, so a key's type is always the table's. */
static int declare_listed(SourceListing *listing, Tokens item, sqlite3_str *out) {
    Column listed;
    TRY(column_parse(item, &listing->arena, &listed, listing->error));
    TableColumn *found = listing_find(listing, listed.name);
    if (!found)
        return refuse_missing(listing, listed.name);
    if (listed.fallback.count)
        return fail(listing->error, SQLITE_ERROR, "%s: with a source, put the DEFAULT on the table",
                    listed.name);
    if (found->key_place && listed.type[0] && listed.affinity != found->column.affinity)
        return fail(listing->error, SQLITE_ERROR,
                    "%s is in the primary key of %s, so it must keep the table's type", listed.name,
                    listing->table->name);
    Column column = listed.type[0] ? listed : found->column;
    bool collates = !found->key_place && listed.collation != COLLATE_BINARY;
    column.collation = collates ? listed.collation : found->column.collation;
    found->taken = true;
    if (listed.type[0]) {
        sqlite3_str_appendf(out, "%.*s", TEXT_ARGS(tokens_text(item)));
        if (column.collation != listed.collation)
            sqlite3_str_appendf(out, " COLLATE %s", collation_name(column.collation));
        return SQLITE_OK;
    }
    column_declare(out, listed.name, &column);
    sqlite3_str_appendall(out, listed.not_null ? " NOT NULL" : "");
    return SQLITE_OK;
}

int source_declare_column(sqlite3 *db, const CatalogEntry *table, Tokens item, sqlite3_str *out,
                          char **error) {
    SourceListing listing = {db, table, error, .key_count = 0};
    int rc = list_table_columns(&listing);
    return listing_finish(&listing, rc == SQLITE_OK ? declare_listed(&listing, item, out) : rc);
}

static bool is_allowed_name(const char *name) {
    char *ignored = NULL;
    int rc = column_check_name(name, &ignored);
    sqlite3_free(ignored);
    return rc == SQLITE_OK;
}

static int declare_columns(SourceListing *listing, const Definition *definition, sqlite3_str *out) {
    for (int i = 0; i < definition->item_count; i++) {
        TRY(declare_listed(listing, definition->items[i], out));
        sqlite3_str_appendall(out, ", ");
    }
    for (size_t i = 0; i < listing->columns.count; i++) {
        const TableColumn *found = &listing->columns.items[i];
        bool wanted = definition->item_count == 0 && is_allowed_name(found->column.name);
        if (found->taken || !(wanted || found->key_place))
            continue;
        column_declare(out, found->column.name, &found->column);
        sqlite3_str_appendall(out, ", ");
    }
    return SQLITE_OK;
}

static void declare_unique(const SourceListing *listing, sqlite3_str *out) {
    for (int place = 1; place <= listing->key_count; place++)
        for (size_t i = 0; i < listing->columns.count; i++)
            if (listing->columns.items[i].key_place == place)
                sqlite3_str_appendf(out, "%s\"%w\"", place == 1 ? ", unique = (" : ", ",
                                    listing->columns.items[i].column.name);
    sqlite3_str_appendchar(out, 1, ')');
}

static int spell_out_definition(SourceListing *listing, const Definition *definition,
                                sqlite3_str *out) {
    TRY(list_table_columns(listing));
    TRY(declare_columns(listing, definition, out));
    sqlite3_str_appendf(out, "source = \"%w\"", listing->table->name);
    for (Option option = 0; option < OPTION_COUNT; option++)
        if (option != OPTION_SOURCE && option_given(definition, option))
            sqlite3_str_appendf(out, ", %s = %.*s", option_name(option),
                                TEXT_ARGS(tokens_text(definition->options[option])));
    if (!option_given(definition, OPTION_UNIQUE))
        declare_unique(listing, out);
    return SQLITE_OK;
}

static int find_table(sqlite3 *db, const char *schema, const Definition *definition, Arena *arena,
                      CatalogEntry *out, char **error) {
    TableName name = {0};
    TRY(option_table(definition, OPTION_SOURCE, &name, error));
    bool here = !name.schema || sqlite3_stricmp(name.schema, schema) == 0;
    TRY(catalog_find(db, here ? schema : name.schema, name.name, arena, out, error));
    if (here && out->kind != TABLE_NONE)
        return SQLITE_OK;
    TRY(catalog_find(db, name.schema, name.name, arena, out, error));
    if (out->kind == TABLE_NONE)
        return fail(error, SQLITE_ERROR, "source: no such table: %s", name.name);
    return fail(error, SQLITE_ERROR,
                "source: a stream must be in the same database as its table, %s.%s", out->schema,
                out->name);
}

int source_define(sqlite3 *db, CatalogEntry *stream, Arena *arena, char **error) {
    Definition definition;
    CatalogEntry table;
    TRY(definition_parse(text_of(stream->arguments), IN_STREAM, arena, &definition, error));
    if (!option_given(&definition, OPTION_SOURCE))
        return SQLITE_OK;
    TRY(find_table(db, stream->schema, &definition, arena, &table, error));
    SourceListing listing = {db, &table, error, .key_count = 0};
    sqlite3_str *text = sqlite3_str_new(NULL);
    int rc = listing_finish(&listing, spell_out_definition(&listing, &definition, text));
    int finished = arena_finish_text(arena, text, &stream->arguments);
    return rc == SQLITE_OK ? finished : rc;
}

/* A type that was taken from the table is stored in quotes. Release 0.2 quoted every type. */
static int note_typed(const Stream *stream, Text text, bool stored, Arena *arena, bool *untyped,
                      char **error) {
    const StreamDef *def = stream->def;
    Definition definition;
    TRY(definition_parse(text, IN_STREAM, arena, &definition, error));
    for (int i = 0; i < definition.item_count; i++) {
        Column listed;
        TRY(column_parse(definition.items[i], arena, &listed, error));
        int index = columns_find(def->columns, def->column_count, text_of(listed.name));
        if (index != NO_COLUMN && listed.type[0] &&
            !(stored && definition.items[i].items[1].kind == TOKEN_QUOTED))
            untyped[def->columns[index].position] = false;
    }
    return SQLITE_OK;
}

int source_find_untyped(const Stream *stream, Arena *arena, bool *out, char **error) {
    const StreamDef *def = stream->def;
    CatalogEntry entry;
    for (int position = 0; position < def->column_count; position++)
        out[position] = def->declared[position] != def->time;
    TRY(catalog_find(stream_db(stream), stream->log.shadow.schema, stream_name(stream), arena,
                     &entry, error));
    if (entry.kind == TABLE_STREAM)
        TRY(note_typed(stream, text_of(entry.arguments), false, arena, out, error));
    return note_typed(stream, stream_def_text(def), true, arena, out, error);
}

int listing_check(SourceListing *listing, const StreamDef *def, const char *const *names,
                  const bool *used) {
    TRY(list_table_columns(listing));
    for (int position = 0; position < def->column_count; position++)
        if (used[position] && !listing_find(listing, names[position]))
            return refuse_missing(listing, names[position]);
    bool same = listing->key_count == def->unique_count;
    for (int i = 0; same && i < def->unique_count; i++) {
        const Column *own = &def->columns[def->unique[i]];
        const TableColumn *found = listing_find(listing, names[own->position]);
        same = found->key_place && found->column.affinity == own->affinity &&
               found->column.collation == own->collation;
    }
    if (same)
        return SQLITE_OK;
    return fail(listing->error, SQLITE_ERROR,
                "source: the stream's unique columns must be the primary key of %s, with its types",
                listing->table->name);
}
