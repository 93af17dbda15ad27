/*
** Keeps a stream's copy of its zone's rules, in the config record `zone`.
**
** A connection holds one StoredZone for the stream, which the stream reads again with its settings.
** A view gets a copy of the record when it is orphaned. Formats 1 and 2 have no such record, so
** until its first write such a stream goes by the system's rules.
*/
#include "store/internal.h"

#define ZONE_RECORD "zone"

/* A copy of a database has the same ids, yet may go on to take other rules. */
int catalog_share_definition(SharedDefs *defs, const Shadow *shadow, uint64_t id, Text arguments,
                             const StreamDef **out, char **error) {
    const char *place = sqlite3_db_filename(shadow->db, shadow->schema);
    if (!place || !*place || sql_is_image(shadow->db, shadow->schema))
        place = shadow->schema;
    uint64_t owner = hash_bytes((Slice){(const uint8_t *)place, strlen(place)}, id);
    return stream_def_share(defs, arguments, owner, out, error);
}

int stored_zone_take_system(StoredZone *zone, int64_t from, char **error) {
    Bytes record = {0};
    int rc = zone_record(&zone->zone, from, &record, error);
    if (rc == SQLITE_OK)
        rc = stored_zone_set(zone, bytes_slice(&record));
    array_free(&record);
    if (rc != SQLITE_ERROR)
        return rc;
    return *error ? fail(error, rc, "time_zone = %s: %s", zone->name, *error) : SQLITE_NOMEM;
}

/*
** A missing file counts as damage, which is what lets the table be opened in order to be dropped.
*/
static int load_system_zone(const Shadow *shadow, StoredZone *zone, char **error) {
    int rc = zone->zone.record.size ? SQLITE_OK : stored_zone_take_system(zone, INT64_MIN, error);
    return rc == SQLITE_ERROR ? error_prefix(error, SQLITE_CORRUPT_VTAB, shadow->name) : rc;
}

int config_load_zone(const Shadow *shadow, StoredZone *zone, char **error) {
    enum { FIRST_FORMAT_WITH_ZONES = 3 };
    int format;
    if (!zone)
        return SQLITE_OK;
    TRY(config_check_format(shadow, &format, error));
    if (format < FIRST_FORMAT_WITH_ZONES)
        return load_system_zone(shadow, zone, error);
    Bytes record = {0};
    int rc = config_get(shadow, ZONE_RECORD, &record, error);
    if (rc == SQLITE_OK && (rc = stored_zone_set(zone, bytes_slice(&record))) == SQLITE_ERROR)
        rc = shadow_damaged(shadow, "its zone record is damaged", error);
    array_free(&record);
    return rc;
}

int config_load_view_zone(const Shadow *view, uint64_t id, StoredZone *zone, char **error) {
    if (!zone || zone->zone.record.size)
        return SQLITE_OK;
    Arena arena = {0};
    CatalogEntry stream;
    int rc = catalog_find_stream(view->db, view->schema, id, &arena, &stream, error);
    Shadow holder = stream.kind == TABLE_STREAM ? catalog_shadow(view->db, &stream) : *view;
    if (rc == SQLITE_OK)
        rc = config_load_zone(&holder, zone, error);
    arena_free(&arena);
    return rc;
}

int config_save_zone(const Shadow *shadow, const StoredZone *zone, char **error) {
    ASSERT(!zone || zone->zone.record.size);
    return zone ? config_put(shadow, ZONE_RECORD, zone->zone.record, error) : SQLITE_OK;
}
