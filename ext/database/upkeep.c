#include "database/upkeep.h"

#include "database/followers.h"
#include "database/transaction.h"
#include "stream/clock.h"
#include "stream/use.h"
#include "stream/write.h"

/* Enters the other stream of each join from this index on, and then settles. */
static int settle_with_partners(Stream *stream, size_t index, char **error) {
    Member *member = member_of(stream);
    Stream *partner = NULL;
    while (index < member->followers.count && !partner)
        partner = follower_partner(member->followers.items[index++], stream);
    if (!partner)
        return views_settle(stream, &member->followers, &member->chunk, error);
    Use outer;
    TRY(transaction_join(partner, error));
    TRY(stream_enter(partner, USE_READ, &outer, error));
    return stream_leave(partner, outer, settle_with_partners(stream, index, error), error);
}

/* Only a stream with new entries, or with results that a clock may ripen, needs its functions. */
static bool needs_programs(const Stream *stream) {
    const Followers *followers = &member_of(stream)->followers;
    bool needs = stream->head.settled < stream->head.sealed;
    for (size_t i = 0; i < followers->count; i++)
        needs |= view_defers(&followers->items[i]->view) || followers->items[i]->view.other;
    return needs;
}

static int settle(Stream *stream, void *unused, char **error) {
    (void)unused;
    if (needs_programs(stream)) {
        TRY(followers_prepare(stream, error));
        TRY(settle_with_partners(stream, 0, error));
    }
    stream->part.phase = PHASE_SETTLED;
    return SQLITE_OK;
}

int upkeep_settle(Stream *stream, char **error) {
    ASSERT(stream->use == USE_WRITE && stream_is_joined(stream));
    return stream->part.phase == PHASE_CHANGED ? followers_with(stream, settle, NULL, error)
                                               : SQLITE_OK;
}

/* Saved first, so that nothing is lost if a hook opens a savepoint. */
int upkeep_settle_and_save(Stream *stream, void *unused, char **error) {
    (void)unused;
    TRY(stream_save(stream, error));
    TRY(upkeep_settle(stream, error));
    return stream_save(stream, error);
}

int upkeep_catch_up(Stream *stream, char **error) {
    if (stream->use != USE_NONE || stream->part.phase != PHASE_CHANGED)
        return SQLITE_OK;
    return stream_with(stream, USE_WRITE, upkeep_settle_and_save, NULL, error);
}

int upkeep_make_room(Stream *stream, char **error) {
    Member *member = member_of(stream);
    if (member->views != VIEWS_READY)
        TRY(followers_prepare(stream, error));
    size_t size = chunk_size(&member->chunk);
    bool ripe = (size_t)(stream->head.sealed - stream->head.settled) >= size ||
                (stream_tail_is_full(stream) && size <= LONG_TAIL_ROWS);
    /* Not under an open cursor, which may be feeding this very statement. */
    if (!ripe || member->view_cursors)
        return SQLITE_OK;
    TRY(stream_save(stream, error));
    return upkeep_settle(stream, error);
}

int upkeep_with_partner(Follower *follower, Stream *stream, int (*work)(Follower *, char **),
                        char **error) {
    Stream *partner = follower_partner(follower, stream);
    Use outer;
    if (!partner)
        return work(follower, error);
    TRY(stream_enter(partner, USE_READ, &outer, error));
    return stream_leave(partner, outer, work(follower, error), error);
}

int upkeep_advance(Stream *stream, void *time, char **error) {
    return stream_advance(stream, time, error);
}

static int flush(Stream *stream, void *unused, char **error) {
    (void)unused;
    const Followers *followers = &member_of(stream)->followers;
    stream_flush(stream);
    for (size_t i = 0; i < followers->count; i++) {
        View *view = &followers->items[i]->view;
        if (view->stream == stream && view_has_marks(view))
            TRY(blocks_expedite_all(&view->results, error));
    }
    return SQLITE_OK;
}

int upkeep_flush(Stream *stream, void *unused, char **error) {
    return followers_with(stream, flush, unused, error);
}
