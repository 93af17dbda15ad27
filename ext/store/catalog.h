/*
** Finds streams, views and other tables in sqlite_schema, which holds the only copy of their names.
** So a rename, a rollback or a restored dump leaves no list of ours out of date.
*/
#pragma once

#include "store/shadow.h"

typedef enum {
    TABLE_NONE,
    TABLE_ORDINARY, /* a table or an SQL view */
    TABLE_STREAM,
    TABLE_VIEW,
    TABLE_FOREIGN, /* another module's virtual table */
} TableKind;

/* The strings are in the arena that was given. */
typedef struct {
    TableKind kind;
    const char *schema, *name;
    const char *arguments; /* of a stream or a view */
    bool redefined;        /* they are a stream's stored definition, not those in sqlite_schema */
    bool has_rowid, is_sql_view;
    uint64_t id; /* set by catalog_list() */
} CatalogEntry;

/* The entry's shadow tables, under names that are borrowed from it. */
static inline Shadow catalog_shadow(sqlite3 *db, const CatalogEntry *entry) {
    return (Shadow){db, (char *)entry->schema, (char *)entry->name};
}

typedef ARRAY(CatalogEntry) CatalogEntries;

/* Looks in one schema, or if that is NULL, in each as SQL does. The kind may be TABLE_NONE. */
int catalog_find(sqlite3 *db, const char *schema, const char *name, Arena *arena, CatalogEntry *out,
                 char **error);

/* The streams or the views of a schema, apart from those whose id cannot be read. */
int catalog_list(sqlite3 *db, const char *schema, TableKind kind, Arena *arena, CatalogEntries *out,
                 char **error);

/* The stream with this id. The kind may be TABLE_NONE. */
int catalog_find_stream(sqlite3 *db, const char *schema, uint64_t id, Arena *arena,
                        CatalogEntry *out, char **error);

/*
** A stream that has a source or added columns stores its whole definition. This puts that in place
** of the entry's arguments, if there is one.
*/
int catalog_load_definition(sqlite3 *db, CatalogEntry *stream, Arena *arena, char **error);
int catalog_store_definition(const Shadow *stream, const char *definition, char **error);

/* True if a stream's arguments have the option `source`. */
bool catalog_has_source(const CatalogEntry *stream);

/* Says whether the name is that of a shadow table, of ours or of another module. */
int catalog_is_shadow(sqlite3 *db, const char *schema, const char *name, bool *out, char **error);
