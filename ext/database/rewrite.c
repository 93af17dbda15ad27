#include "database/rewrite.h"

#include "database/followers.h"
#include "database/transaction.h"
#include "database/upkeep.h"
#include "stream/use.h"

static int settle_partner(Stream *stream, Stream *partner, char **error) {
    stream->use = USE_READ; /* the join needs it, to settle the other */
    int rc = transaction_join(partner, error);
    if (rc == SQLITE_OK)
        rc = stream_with(partner, USE_WRITE, upkeep_settle_and_save, NULL, error);
    stream->use = USE_WRITE;
    return rc;
}

int rewrite_start(Rewrite *rewrite) {
    Stream *stream = rewrite->stream;
    char **error = rewrite->error;
    const Followers *followers = &member_of(stream)->followers;
    TRY(upkeep_settle_and_save(stream, NULL, error));
    for (size_t i = 0; i < followers->count; i++) {
        Stream *partner = follower_partner(followers->items[i], stream);
        if (partner)
            TRY(settle_partner(stream, partner, error));
    }
    TRY(array_reserve(&rewrite->views, followers->count));
    for (size_t i = 0; i < followers->count; i++)
        TRY(rebuild_start(&rewrite->views.items[rewrite->views.count++], followers->items[i],
                          error));
    stream->head.erasures++;
    return stream_make_run(stream, true, error);
}

/* A run that is emptied leaves the list. */
int rewrite_log(Rewrite *rewrite, EntryFilter filter, void *context) {
    Buffer *buffer = &rewrite->stream->buffer;
    for (size_t left = buffer->manifest.count; left > 0; left--)
        TRY(buffer_purge(buffer, buffer->manifest.count - left, filter, context, rewrite->error));
    return SQLITE_OK;
}

int rewrite_unindex(Rewrite *rewrite, const Row *entry) {
    int64_t id = row_target(entry);
    return entry->kind == KIND_ROW
               ? SQLITE_OK
               : fixes_erase(&rewrite->stream->log.fixes, id, id, INT64_MAX, rewrite->error);
}

static int finish(Stream *partner, void *rebuild, char **error) {
    (void)partner;
    return rebuild_finish(rebuild, error);
}

int rewrite_views(Rewrite *rewrite) {
    TRY(stream_rewrite_history(rewrite->stream, rewrite->error));
    for (size_t i = 0; i < rewrite->views.count; i++) {
        Rebuild *rebuild = &rewrite->views.items[i];
        Stream *partner = follower_partner(rebuild->follower, rewrite->stream);
        TRY(partner ? stream_with(partner, USE_READ, finish, rebuild, rewrite->error)
                    : rebuild_finish(rebuild, rewrite->error));
    }
    return SQLITE_OK;
}

void rewrite_free(Rewrite *rewrite) {
    for (size_t i = 0; i < rewrite->views.count; i++)
        rebuild_free(&rewrite->views.items[i]);
    array_free(&rewrite->views);
}
