/* Keeps a stream's views up to date, as a transaction writes to it and reads from them. */
#pragma once

#include "base/tuning.h"
#include "database/database.h"

/* Settles the finished batches of a stream that is entered for writing. */
int upkeep_settle(Stream *stream, char **error);

/* The same, and saves the stream. It has the form that stream_with() runs. */
int upkeep_settle_and_save(Stream *stream, void *unused, char **error);

/* Does that to a stream that is not entered, if it has changed. */
int upkeep_catch_up(Stream *stream, char **error);

int upkeep_make_room(Stream *stream, char **error);

/*
** Call before each row is written to a stream that is entered. It refuses the write if a view
** cannot be compiled, and settles often enough to keep the memory of a long transaction bounded.
*/
static inline int upkeep_before_write(Stream *stream, char **error) {
    const Member *member = member_of(stream);
    bool usual = member->views == VIEWS_READY && stream->buffer.tail.count % UPKEEP_ROWS != 0 &&
                 stream->buffer.tail.bytes.used < LONG_TAIL_BYTES;
    return usual ? SQLITE_OK : upkeep_make_room(stream, error);
}

/* Runs `work` on a view of a stream that is entered, with a join's other stream entered too. */
int upkeep_with_partner(Follower *follower, Stream *stream, int (*work)(Follower *, char **),
                        char **error);

/* The commands of range_advance and range_flush. The first takes the sqlite3_value of a time. */
int upkeep_advance(Stream *stream, void *time, char **error);
int upkeep_flush(Stream *stream, void *unused, char **error);
