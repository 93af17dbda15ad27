/*
** A partition that this worker holds. Its database is first brought into line with the group, by a
** replay if need be, and then takes new messages.
**
** A commit goes to SQLite, then to Kafka, and then the published tables are emptied. A worker can
** die between any two of these, and others can have had the partition since. So the group is:
**
**   at the database's published position   the published tables hold what is still to be sent;
**   past the database's position           the messages between are replayed, results discarded;
**   anywhere else                          the database is made again, and replayed likewise.
*/
#include "worker.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* ---- Comparing the database with the group --------------------------------------------------- */

bool group_is_at(const Committed *committed, const Database *database, Position position) {
    switch (committed->kind) {
    case COMMITTED_NOTHING:
        return position_equal(position, (Position){database->progress.origin, 0});
    case COMMITTED_OFFSET:
        return position.offset == committed->progress.next.offset;
    default:
        return position_equal(position, progress_position(&committed->progress));
    }
}

/* Returns why the database is of no use, or NULL if it can go on from where it is. */
static const char *why_unusable(const Database *database, const Committed *committed,
                                int64_t earliest) {
    const Progress *own = &database->progress, *group = &committed->progress;
    if (!database->is_initialised)
        return "there is no database";
    if (own->schema_hash != database->job->schema_hash)
        return "the database was made from another schema";
    if (own->next.offset < earliest)
        return "the database is behind the topic's first message";
    if (committed->kind == COMMITTED_PROGRESS && own->origin != group->origin)
        return "the database began at another offset than the group";
    if (committed->kind != COMMITTED_NOTHING && group->next.offset < database->complete_from)
        return "the database began too late for the group's offset";
    if (group_is_at(committed, database, database->published))
        return NULL;
    if (committed->kind == COMMITTED_NOTHING || own->next.offset > group->next.offset ||
        (committed->kind == COMMITTED_PROGRESS && own->idle_time > group->idle_time))
        return "the database is ahead of the group";
    return NULL;
}

/* Kafka forgets a group that has long had no members. Starting again would repeat every result. */
static void refuse_lost_offset(const Database *database, const Committed *committed) {
    if (committed->kind == COMMITTED_NOTHING && database->is_initialised &&
        database->published.offset > database->progress.origin)
        die("partition %d: the group %s has no offset, but %s has published up to offset %" PRId64
            "; set the group's offset to that to go on, or delete the file to publish everything "
            "again",
            database->partition, database->job->options->group, database->path,
            database->published.offset);
}

static void warn_of_changes(const Database *database, const Committed *committed) {
    if (committed->kind != COMMITTED_PROGRESS)
        return;
    if (committed->progress.schema_hash != database->job->schema_hash ||
        committed->progress.statement_hash != database->job->statement_hash)
        warn("partition %d: the schema or the statement has changed since the group's last "
             "commit, so a replay may differ",
             database->partition);
}

/* From the group's first message if the topic has it, which gives the very same database. */
static Place replay_start(const Database *database, const Committed *committed, int64_t earliest,
                          const char *reason) {
    const Job *job = database->job;
    const Progress *group = &committed->progress;
    Place origin = {group->origin, 0};
    if (earliest <= origin.offset)
        return origin;
    bool same_schema = group->schema_hash == job->schema_hash;
    Place needed = same_schema && !job->why_whole_topic ? group->replay_from : origin;
    if (earliest > needed.offset)
        die("partition %d: %s, and the topic does not reach back far enough to rebuild it: %s "
            "starts at offset %" PRId64 ", but a replay must start at %" PRId64 "%s%s. Restore a "
            "copy as %s, or start a new group",
            database->partition, reason, job->options->topic, earliest, needed.offset,
            job->why_whole_topic ? ", since " : "",
            job->why_whole_topic ? job->why_whole_topic : "", database->path);
    return needed;
}

static void reset_database(Database *database, int64_t origin, Place start, int64_t complete_from) {
    Progress progress = {.next = start, .origin = origin, .replay_from = start};
    progress.schema_hash = database->job->schema_hash;
    progress.statement_hash = database->job->statement_hash;
    database_reset(database, &progress, complete_from);
}

/*
** `earliest` is the first offset that the topic still has. Returns true if the database has to
** replay up to the group's offset, and dies if the topic does not reach back far enough for that.
*/
static bool resume(Database *database, const Committed *committed, int64_t earliest) {
    const Progress *group = &committed->progress;
    refuse_lost_offset(database, committed);
    warn_of_changes(database, committed);
    const char *reason = why_unusable(database, committed, earliest);
    if (!reason) {
        database->progress.statement_hash = database->job->statement_hash;
        return !group_is_at(committed, database, database->published);
    }
    if (committed->kind == COMMITTED_NOTHING) {
        reset_database(database, earliest, (Place){earliest, 0}, 0);
        return false;
    }
    Place start = replay_start(database, committed, earliest, reason);
    say("partition %d: rebuilding, as %s", database->partition, reason);
    reset_database(database, group->origin, start,
                   start.offset > group->origin ? group->next.offset : 0);
    return true;
}

/* ---- Replaying and reading ------------------------------------------------------------------- */

enum { CHECKPOINT_INTERVAL_MS = 1000 };

int64_t partition_offset(const Partition *partition) {
    return partition->database.progress.next.offset;
}

/* Without the group's last run of --idle, the results that it released would be sent again. */
static void repeat_idle(Partition *partition, int64_t offset) {
    Database *database = &partition->database;
    const Progress *target = &partition->target.progress;
    if (database->progress.idle_time >= target->idle_time || offset < target->idle_offset)
        return;
    if (database->job->options->idle)
        database_run_idle(database, target->idle_time);
    else if (target->idle_offset == target->next.offset)
        die("partition %d: a replay must repeat the group's last run of --idle, but this worker "
            "has no --idle",
            partition->id);
    else
        warn("partition %d: the group has run --idle, but this worker has none, so the replay may "
             "differ",
             partition->id);
    database_begin(database);
    database->progress.idle_offset = target->idle_offset;
    database->progress.idle_time = target->idle_time;
}

/* Checks that the replay saw what the group did, and takes over what only the group knew. */
static void adopt_target(Partition *partition) {
    Progress *own = &partition->database.progress;
    const Progress *target = &partition->target.progress;
    if (own->next.messages != target->next.messages)
        die("partition %d: the replay found %" PRId64 " messages before offset %" PRId64
            ", but the group read %" PRId64 ", so the topic was compacted or replaced. Restore a "
            "copy as %s, or start a new group",
            partition->id, own->next.messages, target->next.offset, target->next.messages,
            partition->database.path);
    if (target->schema_hash == own->schema_hash &&
        target->replay_from.offset > own->replay_from.offset)
        own->replay_from = target->replay_from;
    own->future_count = target->future_count;
    memcpy(own->future, target->future, sizeof own->future);
}

/* Ends the replay if there is no message to take before the group's offset. */
static void replay_up_to(Partition *partition, int64_t offset) {
    Database *database = &partition->database;
    int64_t target = partition->target.progress.next.offset;
    repeat_idle(partition, offset);
    if (offset < target)
        return;
    database->progress.next.offset = target;
    if (partition->target.kind == COMMITTED_PROGRESS)
        adopt_target(partition);
    database_begin(database);
    partition_commit(partition);
    partition->is_replaying = false;
    say("partition %d: caught up at offset %" PRId64, partition->id, target);
}

Partition *partition_open(const Job *job, int32_t id, const Committed *committed,
                          int64_t earliest) {
    Partition *partition = allocated(malloc(sizeof *partition));
    *partition = (Partition){.id = id, .target = *committed, .quiet_since = steady_ms()};
    database_open(&partition->database, job, id);
    partition->is_replaying = resume(&partition->database, committed, earliest);
    if (partition->is_replaying) {
        say("partition %d: replaying from offset %" PRId64 " to %" PRId64, id,
            partition_offset(partition), committed->progress.next.offset);
        replay_up_to(partition, partition_offset(partition));
    } else {
        say("partition %d: reading from offset %" PRId64, id, partition_offset(partition));
    }
    return partition;
}

void partition_close(Partition *partition) {
    database_close(&partition->database);
    free(partition);
}

static void replay_message(Partition *partition, const rd_kafka_message_t *message) {
    Database *database = &partition->database;
    if (progress_was_future(&partition->target.progress, message->offset)) {
        database_add_dead_letter(database, message, "it was past max_future when first read");
        return;
    }
    char *error = database_apply(database, message);
    if (error)
        database_add_dead_letter(database, message, error);
    sqlite3_free(error);
}

static char *apply_message(Database *database, const rd_kafka_message_t *message) {
    char *error = database_apply(database, message);
    if (!error)
        return NULL;
    database_add_dead_letter(database, message, error);
    if (strstr(error, "max_future"))
        progress_add_future(&database->progress, message->offset);
    return error;
}

char *partition_take(Partition *partition, const rd_kafka_message_t *message) {
    Place *next = &partition->database.progress.next;
    char *error = NULL;
    if (message->offset < next->offset)
        return NULL;
    if (partition->is_replaying)
        replay_up_to(partition, message->offset);
    if (partition->is_replaying)
        replay_message(partition, message);
    else
        error = apply_message(&partition->database, message);
    *next = (Place){message->offset + 1, next->messages + 1};
    partition->at_end = false;
    if (partition->is_replaying)
        replay_up_to(partition, next->offset);
    return error;
}

/* Transaction markers use up offsets. Passing them lets the group's lag fall to 0. */
void partition_reach_end(Partition *partition, int64_t offset) {
    if (!partition->at_end)
        partition->quiet_since = steady_ms();
    partition->at_end = true;
    if (partition->is_replaying)
        replay_up_to(partition, offset);
    if (partition->is_replaying || offset <= partition_offset(partition))
        return;
    database_begin(&partition->database);
    partition->database.progress.next.offset = offset;
}

void partition_run_idle(Partition *partition, int64_t now) {
    Progress *progress = &partition->database.progress;
    partition->quiet_since = steady_ms();
    /* This worker's wall clock may be behind that of the one before. */
    if (now <= progress->idle_time)
        return;
    database_run_idle(&partition->database, now);
    progress->idle_offset = progress->next.offset;
    progress->idle_time = now;
}

void partition_commit(Partition *partition) {
    Database *database = &partition->database;
    if (!database_in_transaction(database))
        return;
    if (steady_ms() - partition->checkpointed_at >= CHECKPOINT_INTERVAL_MS) {
        database_checkpoint(database);
        partition->checkpointed_at = steady_ms();
    }
    database_commit(database);
    if (partition->is_replaying)
        database_mark_published(database);
}

bool partition_is_unpublished(const Partition *partition) {
    const Database *database = &partition->database;
    return !partition->is_replaying &&
           !position_equal(progress_position(&database->progress), database->published);
}
