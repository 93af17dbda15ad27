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
**
** A replay starts at the latest place that can give the group's results: the database's own offset,
** the group's checkpoint, or the group's first message. If it turns out to differ from the first
** reading, it is tried again from the next of these. When none is left, the worker stops.
*/
#include "worker.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* ---- Is it the same topic, and the same group? ----------------------------------------------- */

static bool take_sample(const rd_kafka_message_t *message, void *sample) {
    *(Sample *)sample = sample_of(message);
    return false;
}

/*
** Finds out if this progress was made on the topic as it now is, and not on an earlier one of its
** name. Retention or compaction may have taken the sample, and then the rest has to suffice.
*/
static bool fits_topic(const Database *database, const Input *input, const Progress *progress,
                       bool *fits) {
    Sample wanted = progress->sample, found = {0};
    *fits = progress->next.offset <= input->span.end &&
            progress->partition_count <= input->survey->partition_count;
    if (!*fits || !wanted.hash || wanted.offset < input->span.first)
        return true;
    rd_kafka_resp_err_t code = topic_scan(input->inspector, database->job->options->topic,
                                          database->partition, wanted.offset, take_sample, &found);
    *fits = found.hash && found.offset == wanted.offset ? found.hash == wanted.hash
                                                        : input->cleanup != CLEANUP_DELETE;
    return succeeded(code, "read a message again");
}

/* Sets *is_foreign if the database is from an earlier topic, which the group has left behind. */
static bool check_topic(const Database *database, const Input *input, const Committed *committed,
                        bool *is_foreign) {
    const Progress *own = &database->progress, *group = &committed->progress;
    bool own_fits = true, group_fits = true;
    if (database->is_initialised && !fits_topic(database, input, own, &own_fits))
        return false;
    bool same_sample = own_fits && database->is_initialised && own->sample.hash &&
                       own->sample.hash == group->sample.hash;
    if (committed->kind == COMMITTED_PROGRESS && !same_sample &&
        !fits_topic(database, input, group, &group_fits))
        return false;
    if (!group_fits || (!own_fits && committed->kind == COMMITTED_NOTHING))
        die("partition %d: %s is not the topic that the group %s has read: it was deleted and made "
            "again, or has lost its last messages. To read it from its start, give every worker a "
            "new --group and an empty --state, and --first-start if the output topics stay",
            database->partition, database->job->options->topic, database->job->options->group);
    *is_foreign = !own_fits;
    return true;
}

/* The count of partitions under which the group read its messages, or 0 if that is not known. */
static int64_t recorded_count(const Progress *own, const Progress *group, const Survey *survey) {
    if (group->next.messages > 0 && group->partition_count)
        return group->partition_count;
    if (own && own->next.messages > 0 && own->partition_count)
        return own->partition_count;
    return survey->recorded_count;
}

static void check_partition_count(const Options *options, int64_t recorded, Survey *survey) {
    int count = survey->partition_count;
    if (recorded == 0 || recorded == count)
        return;
    if (options->accepted_partitions != count)
        die("%s has grown from %" PRId64 " to %d partitions, so keys have moved and their ranges "
            "would be short. For whole ranges, copy its messages by key and in order of time to a "
            "new topic, and start a new group on that. To go on with short ones, give every "
            "worker --accept-partitions %d",
            options->topic, recorded, count, count);
    if (!survey->has_grown)
        warn("%s has grown from %" PRId64 " to %d partitions; a key that moved starts its ranges "
             "afresh",
             options->topic, recorded, count);
    survey->has_grown = true;
}

/* Kafka forgets a group that has long had no members. Starting again would repeat every result. */
static void refuse_lost_offset(const Database *database) {
    const Options *options = database->job->options;
    if (!database->is_initialised || database->published.offset <= database->progress.origin)
        return;
    die("partition %d: the group %s has no offset, but %s has published up to offset %" PRId64
        ". To go on, set the group's offset to that, or to a later one that another worker's "
        "database has%s",
        database->partition, options->group, database->path, database->published.offset,
        database->progress.sample.hash ? ""
                                       : ". But if the topic was made again, start a new group");
}

/*
** Decides whether a partition with no offset may be read from its start. The group is asked again
** after the output has been read, since another worker may have made its first commit meanwhile.
*/
static bool check_first_start(const Database *database, const Input *input) {
    const Options *options = database->job->options;
    OutputHistory history;
    Survey again = {0};
    refuse_lost_offset(database);
    if (input->survey->may_start || options->output_count == 0)
        return true;
    if (!output_history(options, &history))
        return false;
    bool may_start = history == OUTPUT_UNUSED || (history == OUTPUT_USED && options->first_start);
    if (!may_start && !group_survey(input->member, options->topic, &again))
        return false;
    input->survey->may_start = may_start || again.may_start;
    if (input->survey->may_start)
        return true;
    if (history == OUTPUT_OURS)
        die("partition %d: the group %s has no offset, but the output shows that it has published. "
            "To go on, set each partition's offset to the greatest that the output's '%s' headers "
            "give it. To publish everything again, or if %s was made again, use a new --group with "
            "--first-start",
            database->partition, options->group, RECEIPT_HEADER, options->topic);
    die("partition %d: the group %s has no offset, but its output topics have been written to, so "
        "it may have published before. If it is new, give --first-start. If Kafka has forgotten "
        "it, set its offsets to where it stopped",
        database->partition, options->group);
}

/* ---- Where to start -------------------------------------------------------------------------- */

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

static bool is_same_job(const Job *job, const Progress *progress) {
    return progress->schema_hash == job->schema_hash &&
           progress->statement_hash == job->statement_hash;
}

/* The latest place at which a replay can start. */
static Place latest_start(const Job *job, const Progress *group) {
    bool has_checkpoint = group->schema_hash == job->schema_hash && !job->why_whole_topic;
    return has_checkpoint ? group->replay_from : (Place){.offset = group->origin};
}

/*
** Where a replay into a new database should start. The checkpoint is only a last resort if the
** replay could not be checked, or if it would leave out results that are kept nowhere else.
*/
static Place best_start(const Job *job, const Progress *group, int64_t earliest, bool is_doubted) {
    bool prefers_origin = is_doubted || job->stores_results || !is_same_job(job, group) ||
                          (job->needs_digest && !group->digest.hash);
    return prefers_origin && earliest <= group->origin ? (Place){.offset = group->origin}
                                                       : latest_start(job, group);
}

/* Returns why the database is of no use, or NULL if it can go on from where it is. */
static const char *why_unusable(const Database *database, const Committed *committed,
                                int64_t earliest) {
    const Job *job = database->job;
    const Progress *own = &database->progress, *group = &committed->progress;
    if (!database->is_initialised)
        return "there is no database";
    if (own->schema_hash != job->schema_hash)
        return "the database was made from another schema";
    if (own->next.offset < earliest)
        return "the database is behind the topic's first message";
    if (committed->kind == COMMITTED_PROGRESS && own->origin != group->origin)
        return "the database began at another offset than the group";
    if (committed->kind != COMMITTED_NOTHING && group->next.offset < database->complete_from)
        return "the database began too late for the group's offset";
    if (job->needs_digest && own->next.offset < database->complete_from)
        return "the database's last replay was cut short";
    if (group_is_at(committed, database, database->published))
        return NULL;
    if (committed->kind == COMMITTED_NOTHING || own->next.offset > group->next.offset ||
        (committed->kind == COMMITTED_PROGRESS && own->idle_time > group->idle_time))
        return "the database is ahead of the group";
    return NULL;
}

static void reset_database(Database *database, int64_t origin, Place start, int64_t complete_from) {
    Progress progress = {.next = start, .origin = origin, .replay_from = start};
    progress.schema_hash = database->job->schema_hash;
    database_reset(database, &progress, complete_from);
}

static void rebuild(Partition *partition, const char *reason, bool is_doubted) {
    Database *database = &partition->database;
    const Job *job = database->job;
    const Progress *group = &partition->target.progress;
    Place start = best_start(job, group, partition->earliest, is_doubted);
    if (partition->earliest > start.offset)
        die("partition %d: %s, and the topic does not reach back far enough to rebuild it: %s "
            "starts at offset %" PRId64 ", but a replay must start at %" PRId64 "%s%s. Restore a "
            "copy as %s, or start a new group",
            partition->id, reason, job->options->topic, partition->earliest, start.offset,
            job->why_whole_topic ? ", since " : "",
            job->why_whole_topic ? job->why_whole_topic : "", database->path);
    say("partition %d: rebuilding, as %s", partition->id, reason);
    bool is_short = start.offset > group->origin;
    reset_database(database, group->origin, start, is_short ? group->next.offset : 0);
    partition->is_rebuilding = true;
    partition->awaits_digest = is_short && job->needs_digest;
}

/* Leaves the database at the place from which it must read, and says if that is a replay. */
static bool choose_start(Partition *partition, Retry retry) {
    Database *database = &partition->database;
    const Committed *committed = &partition->target;
    const char *reason =
        retry.reason ? retry.reason : why_unusable(database, committed, partition->earliest);
    if (committed->kind == COMMITTED_PROGRESS && !is_same_job(database->job, &committed->progress))
        warn("partition %d: the schema or the statement has changed since the group's last "
             "commit, so a replay may differ",
             partition->id);
    if (!reason)
        return !group_is_at(committed, database, database->published);
    if (committed->kind == COMMITTED_NOTHING) {
        reset_database(database, partition->earliest, (Place){.offset = partition->earliest}, 0);
        return false;
    }
    rebuild(partition, reason, retry.doubts_checkpoint);
    return true;
}

/* ---- Messages that were past max_future ------------------------------------------------------ */

/*
** max_future goes by the wall clock, so a replay would accept such a message once its time has
** come. It must be told which they were. The group's progress lists the latest, and any others are
** in the dead letters' topic if there is one. Their count shows in the end if some were missed.
*/

static const char REFUSAL[] = "max_future"; /* in the library's error */

static void add_refused(Partition *partition, Span run) {
    Refused *refused = &partition->refused;
    if (refused->count == refused->capacity) {
        refused->capacity = refused->capacity * 2 + MAX_RUNS;
        refused->runs = allocated(realloc(refused->runs, sizeof run * refused->capacity));
    }
    refused->runs[refused->count++] = run;
}

static bool add_if_refused(const rd_kafka_message_t *letter, void *context) {
    Partition *partition = context;
    sqlite3_stmt *offset = sql_prepare(
        partition->database.db, "SELECT ?1 ->> 'offset' WHERE instr(?1 ->> 'error', %Q)", REFUSAL);
    sqlite3_bind_text(offset, 1, letter->payload, (int)letter->len, SQLITE_STATIC);
    if (sql_step(offset)) {
        int64_t first = sqlite3_column_int64(offset, 0);
        add_refused(partition, (Span){first, first + 1});
    }
    sqlite3_finalize(offset);
    return !stop_requested();
}

static int compare_runs(const void *a, const void *b) {
    int64_t left = ((const Span *)a)->first, right = ((const Span *)b)->first;
    return (left > right) - (left < right);
}

static bool load_refused(Partition *partition) {
    const Progress *group = &partition->target.progress;
    Place start = partition->database.progress.next;
    int64_t listed = 0;
    for (int i = 0; i < group->run_count; i++) {
        Span run = group->refused[i];
        if (run.end <= start.offset)
            continue;
        listed += run.end - (run.first > start.offset ? run.first : start.offset);
        add_refused(partition, run);
    }
    if (group->next.refusals != UNCOUNTED && listed >= group->next.refusals - start.refusals)
        return true;
    const Options *options = partition->database.job->options;
    bool answered = output_scan_dead_letters(options, partition->id, add_if_refused, partition);
    if (partition->refused.count > 0)
        qsort(partition->refused.runs, partition->refused.count, sizeof(Span), compare_runs);
    return answered && !stop_requested();
}

/* Offsets must be asked for in order. */
static bool was_refused(Refused *refused, int64_t offset) {
    while (refused->passed < refused->count && refused->runs[refused->passed].end <= offset)
        refused->passed++;
    return refused->passed < refused->count && refused->runs[refused->passed].first <= offset;
}

/* ---- Replaying ------------------------------------------------------------------------------- */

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

/*
** Compares a short replay's rows with those that the group had at the same offset. A difference
** proves little if the job cannot be repeated anyway, or if the replay lacks the oldest rows:
** expiry never passes the wall clock, so it may go further now than it did then.
*/
static void check_digest(Partition *partition) {
    static const char REASON[] =
        "a row that came after the checkpoint was dropped because of one before it";
    const Job *job = partition->database.job;
    const Progress *group = &partition->target.progress;
    Digest own = database_digest(&partition->database);
    partition->awaits_digest = false;
    if (own.hash == group->digest.hash)
        return;
    if (partition->earliest <= group->origin)
        partition->retry = (Retry){"a replay from the checkpoint gave other rows", true};
    else if (group->digest.hash && own.oldest <= group->digest.oldest && !job->is_unrepeatable &&
             is_same_job(job, group))
        die("partition %d: %s, and the topic no longer reaches back to offset %" PRId64
            ". Restore a copy as %s, or start a new group",
            partition->id, REASON, group->origin, partition->database.path);
    else
        warn("partition %d: the replay cannot be checked, and differs if %s", partition->id,
             REASON);
}

/* Says how the finished replay is unlike the first reading, in text for sqlite3_free(), or NULL. */
static char *find_difference(const Partition *partition) {
    const Progress *own = &partition->database.progress, *group = &partition->target.progress;
    if (partition->target.kind == COMMITTED_OFFSET)
        return partition->is_compacted && own->next.messages != own->next.offset - own->origin
                   ? text_format(
                         "the topic is compacted and has gaps before offset %lld, and setting "
                         "the group's offset erased the count of its messages. Restore a copy",
                         (long long)own->next.offset)
                   : NULL;
    if (own->next.messages != group->next.messages)
        return text_format("the replay found %lld messages before offset %lld, but the group read "
                           "%lld, so the topic was compacted or replaced. Restore a copy",
                           (long long)own->next.messages, (long long)own->next.offset,
                           (long long)group->next.messages);
    if (own->next.refusals != group->next.refusals && group->next.refusals != UNCOUNTED &&
        is_same_job(partition->database.job, group))
        return text_format("the replay found %lld messages past max_future, but the group found "
                           "%lld. Either this machine's clock is behind, or they were too many to "
                           "remember without publishing kafka_dead_letters. Restore a copy",
                           (long long)own->next.refusals, (long long)group->next.refusals);
    return NULL;
}

/* Takes over what only the group knew. */
static void adopt_target(Partition *partition) {
    Progress *own = &partition->database.progress;
    const Progress *group = &partition->target.progress;
    if (group->schema_hash == own->schema_hash &&
        group->replay_from.offset >= own->replay_from.offset) {
        own->replay_from = group->replay_from;
        own->digest = group->digest;
    }
    if (!own->sample.hash)
        own->sample = group->sample;
    if (!is_same_job(partition->database.job, group))
        return;
    own->next.refusals = group->next.refusals;
    own->run_count = group->run_count;
    memcpy(own->refused, group->refused, sizeof own->refused);
}

static void finish_replay(Partition *partition) {
    Database *database = &partition->database;
    database->progress.next.offset = partition->target.progress.next.offset;
    char *difference = find_difference(partition);
    if (difference && partition->is_rebuilding)
        die("partition %d: %s as %s, or start a new group", partition->id, difference,
            database->path);
    if (difference) {
        sqlite3_free(difference);
        partition->retry.reason = "the database has not read what the group did";
        return;
    }
    if (partition->target.kind == COMMITTED_PROGRESS)
        adopt_target(partition);
    database_begin(database);
    partition_commit(partition);
    partition->is_replaying = false;
    partition->reported = database_drops(&partition->database);
    say("partition %d: caught up at offset %" PRId64, partition->id, partition_offset(partition));
}

/* Were each replay to put its checkpoint later, frequent replays would keep it from expiring. */
static void repeat_checkpoint(Partition *partition, int64_t offset) {
    Database *database = &partition->database;
    int64_t wanted = partition->target.progress.checkpoint.offset;
    if (wanted > 0 && database->progress.next.offset <= wanted && offset >= wanted)
        database_make_checkpoint(database);
}

/* Does what is due before the message at `offset`, given that there is none left before it. */
static void replay_up_to(Partition *partition, int64_t offset) {
    const Progress *group = &partition->target.progress;
    if (!partition->is_replaying || partition->retry.reason)
        return;
    repeat_idle(partition, offset);
    repeat_checkpoint(partition, offset);
    if (partition->awaits_digest && offset >= group->digest.offset)
        check_digest(partition);
    if (!partition->retry.reason && offset >= group->next.offset)
        finish_replay(partition);
}

/* ---- Opening and reading --------------------------------------------------------------------- */

enum { CHECKPOINT_INTERVAL_MS = 1000 };

/* Records what this worker knows better than the database, and will tell the group. */
static void update_notes(Partition *partition, const Survey *survey) {
    const Committed *committed = &partition->target;
    Progress *own = &partition->database.progress;
    database_begin(&partition->database);
    own->statement_hash = partition->database.job->statement_hash;
    own->partition_count = survey->partition_count;
    own->was_set_by_hand =
        committed->kind == COMMITTED_OFFSET || committed->progress.was_set_by_hand;
}

static bool resume(Partition *partition, const Input *input, Retry retry) {
    Database *database = &partition->database;
    const Committed *committed = &partition->target;
    bool is_foreign;
    if (!check_topic(database, input, committed, &is_foreign))
        return false;
    if (is_foreign)
        retry.reason = "the database is from an earlier topic of this name";
    const Progress *own = database->is_initialised && !is_foreign ? &database->progress : NULL;
    check_partition_count(database->job->options,
                          recorded_count(own, &committed->progress, input->survey), input->survey);
    if (own && own->partition_count && own->partition_count < input->survey->partition_count)
        input->survey->has_grown = true;
    if (committed->kind == COMMITTED_NOTHING && !check_first_start(database, input))
        return false;
    partition->is_replaying = choose_start(partition, retry);
    update_notes(partition, input->survey);
    return !partition->is_replaying || load_refused(partition);
}

Partition *partition_open(const Job *job, int32_t id, const Committed *committed,
                          const Input *input, Retry retry) {
    Partition *partition = allocated(calloc(1, sizeof *partition));
    partition->id = id;
    partition->target = *committed;
    partition->earliest = input->span.first;
    partition->is_compacted = input->cleanup == CLEANUP_COMPACT;
    partition->quiet_since = steady_ms();
    database_open(&partition->database, job, id);
    if (!resume(partition, input, retry)) {
        partition_close(partition);
        return NULL;
    }
    partition->has_new_notes =
        committed->kind != COMMITTED_NOTHING &&
        committed->progress.partition_count != input->survey->partition_count;
    partition->reported = database_drops(&partition->database);
    if (partition->is_replaying)
        say("partition %d: replaying from offset %" PRId64 " to %" PRId64, id,
            partition_offset(partition), committed->progress.next.offset);
    else
        say("partition %d: reading from offset %" PRId64, id, partition_offset(partition));
    replay_up_to(partition, partition_offset(partition));
    return partition;
}

void partition_close(Partition *partition) {
    database_close(&partition->database);
    free(partition->refused.runs);
    free(partition);
}

static char *apply_message(Partition *partition, const rd_kafka_message_t *message) {
    Database *database = &partition->database;
    char *error = partition->is_replaying && was_refused(&partition->refused, message->offset)
                      ? text_format("it was past %s when first read", REFUSAL)
                      : database_apply(database, message);
    if (!error)
        return NULL;
    database_add_dead_letter(database, message, error);
    if (strstr(error, REFUSAL))
        progress_add_refusal(&database->progress, message->offset);
    if (partition->is_replaying) {
        sqlite3_free(error);
        return NULL;
    }
    partition->dead_letters++;
    return error;
}

char *partition_take(Partition *partition, const rd_kafka_message_t *message) {
    Progress *progress = &partition->database.progress;
    if (message->offset < progress->next.offset)
        return NULL;
    replay_up_to(partition, message->offset);
    if (partition->retry.reason)
        return NULL;
    char *error = apply_message(partition, message);
    progress->next.offset = message->offset + 1;
    progress->next.messages++;
    progress->sample = sample_of(message);
    partition->at_end = false;
    replay_up_to(partition, progress->next.offset);
    return error;
}

/* Transaction markers use up offsets. Passing them lets the group's lag fall to 0. */
void partition_reach_end(Partition *partition, int64_t offset) {
    if (!partition->at_end)
        partition->quiet_since = steady_ms();
    partition->at_end = true;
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
    if (!database_in_transaction(database) || partition->retry.reason)
        return;
    /* Until its digest has been checked, a short replay may hold other rows than the group did. */
    if (!partition->awaits_digest &&
        steady_ms() - partition->checkpointed_at >= CHECKPOINT_INTERVAL_MS) {
        database_checkpoint(database);
        partition->checkpointed_at = steady_ms();
    }
    database_commit(database);
    if (partition->is_replaying)
        database_mark_published(database);
}

bool partition_is_unpublished(const Partition *partition) {
    const Database *database = &partition->database;
    return !partition->is_replaying && !partition->is_withheld &&
           (partition->has_new_notes ||
            !position_equal(progress_position(&database->progress), database->published));
}

void partition_mark_published(Partition *partition) {
    database_mark_published(&partition->database);
    partition->has_new_notes = false;
}

Losses partition_new_losses(Partition *partition) {
    if (partition->is_replaying)
        return (Losses){0};
    Losses before = partition->reported, now = database_drops(&partition->database);
    now.failed = partition->dead_letters;
    partition->reported = now;
    return (Losses){now.failed - before.failed, now.late - before.late,
                    now.dropped - before.dropped};
}
