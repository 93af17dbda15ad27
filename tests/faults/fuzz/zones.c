/*
** The input is a zone's file. If it is accepted, local times must lead back to the moments that
** they came from, and a day's window must hold the time that it was found by.
*/
#include "fuzz.h"
#include "time/internal.h"

static void check_time(const Zone *zone, const Grid *days, int64_t time) {
    Occurrences found = zone_occurrences(zone, (Wide)time + zone_offset(zone, time));
    if (found.count == 0 || found.first > time || found.last < time)
        die("the local time at %lld does not lead back", (long long)time);
    Wide start = grid_start_by(days, time), end = grid_end(days, start);
    if (start > time || end <= time || grid_first_ending_after(days, time) != start ||
        end - start > grid_longest(days))
        die("the wrong day for %lld", (long long)time);
}

static void check_zone(const Zone *zone) {
    static const int64_t TIMES[] = {INT64_MIN, -1, 0, 1711846800, 4102444800, INT64_MAX};
    TimeScale seconds = {.kind = SCALE_INTEGER, .unit = 1000000000, .zone = zone};
    Grid days;
    char *error = NULL;
    if (grid_parse(&seconds, (GridOptions){.every = text_of("1 day")}, &days, &error) != SQLITE_OK)
        die("%s", error);
    for (size_t i = 0; i < COUNT_OF(TIMES); i++)
        check_time(zone, &days, TIMES[i]);
    for (size_t i = 0; i < zone->eras->change_count; i++) {
        check_time(zone, &days, saturate((Wide)zone->eras->changes[i].at - 1));
        check_time(zone, &days, zone->eras->changes[i].at);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    /* The extension reaches SQLite's allocator only once it has been loaded. */
    static sqlite3 *db;
    if (!db)
        db = fuzz_open();
    Arena arena = {0};
    ZoneEra era;
    if (zone_era_decode((Slice){data, size}, &arena, &era) == SQLITE_OK)
        check_zone(&(Zone){.eras = &era, .era_count = 1});
    arena_free(&arena);
    return 0;
}
