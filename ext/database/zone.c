/*
** Brings a stream's copy of its zone's rules up to date with the system's.
**
** New rules apply only after every row and window that exists. So no row's text comes to mean
** another time, no window's edge moves, and nothing has to be computed again.
*/
#include "database/internal.h"

/* How long a connection that keeps writing goes without looking for a later zone database. */
enum { ZONE_CHECK_MICROS = 60 * 1000 * 1000 };

/*
** A view's origin is read again at each connect, so the rules around that must stay too. With
** `fill`, windows go on to the first that starts after the clock.
*/
static Wide last_edge(const Question *question, const Head *head) {
    enum { MARGIN_SECONDS = 2 * 86400 };
    const Grid *grid = &question->grid;
    Wide last = grid->origin + (Wide)MARGIN_SECONDS * grid->steps_per_second;
    if (question->fill && head->has_clock)
        last = wide_max(
            last, grid_end(grid, grid_start_after(grid, wide_max(head->clock, head->greatest))));
    if (head->least > head->greatest)
        return last;
    return wide_max(last, grid_end(grid, grid_start_by(grid, head->greatest)));
}

static int64_t first_unused_second(const Stream *stream) {
    const ViewWriters *writers = &member_of(stream)->writers;
    const Head *head = &stream->head;
    Wide last = head->least > head->greatest ? -UNBOUNDED : head->greatest;
    for (size_t i = 0; i < writers->count; i++) {
        const Question *question = view_question(&writers->items[i]->view);
        if (question->shape == SHAPE_GRID)
            last = wide_max(last, last_edge(question, head));
    }
    return saturate(floor_divide(last, time_scale_second(&stream->def->scale)) + 1);
}

/* The new revision comes first, so that after any failure the stream reads its rules again. */
static int replace_rules(Stream *stream, void *unused, char **error) {
    (void)unused;
    StoredZone *zone = stream->def->zone;
    TRY(stream_revise(stream, error));
    TRY(stored_zone_take_system(zone, first_unused_second(stream), error));
    return stream_end_writes(stream, config_save_zone(&stream->log.shadow, zone, error));
}

int zone_update(Stream *stream, char **error) {
    ASSERT(stream->use == USE_WRITE && stream->def->zone);
    return view_writers_with(stream, replace_rules, NULL, error);
}

static int update_if_outdated(Stream *stream, void *unused, char **error) {
    (void)unused;
    StoredZone *zone = stream->def->zone;
    bool outdated;
    int64_t now = os_steady_micros();
    if (now < zone->check_after)
        return SQLITE_OK;
    TRY(zone_is_outdated(&zone->zone, &outdated));
    int rc = outdated ? zone_update(stream, error) : SQLITE_OK;
    if (rc != SQLITE_ERROR) /* which means that the later database has no sound file for the zone */
        TRY(rc);
    error_clear(error);
    zone->check_after = now + ZONE_CHECK_MICROS;
    return SQLITE_OK;
}

int zone_keep_current(Stream *stream, char **error) {
    Member *member = member_of(stream);
    if (!stream->def->zone || member->zone_checked || stream->use != USE_NONE)
        return SQLITE_OK;
    TRY(stream_with(stream, USE_WRITE, update_if_outdated, NULL, error));
    member->zone_checked = true;
    return SQLITE_OK;
}
