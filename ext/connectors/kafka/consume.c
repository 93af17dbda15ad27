/*
** A member of the consumer group: the loop that reads, commits and publishes, and the partitions
** that the group gives and takes. It has one thread, apart from librdkafka's own.
*/
#include "worker.h"

#include <inttypes.h>
#include <string.h>

enum { POLL_MS = 100, RETRY_MS = 200, REJOIN_DELAY_MS = 3000 };
enum { MAX_FENCINGS = 4, FENCING_PERIOD_MS = 30000 };

typedef struct Worker {
    const Job *job;
    rd_kafka_t *consumer, *inspector;
    bool was_assigned; /* the consumer has had an assignment, even if an empty one */
    Publisher publisher;
    Partition *partitions;
    Report report;
    Cleanup cleanup;       /* the input's */
    bool has_static_place; /* it has given itself a group.instance.id, which outlasts the process */
    bool wants_rebalance, has_rebalanced; /* because the topic has grown */
    int64_t rejoin_at; /* when to leave the group and join again if need be, by steady_ms(); or 0 */
    int fencings;      /* how often it has lost that place, each soon after the one before */
    int64_t fenced_at; /* the last time, by steady_ms() */
} Worker;

/* True if it is no use waiting for the brokers: the worker or its consumer is at an end. */
static bool is_ending(const Worker *worker) {
    return stop_requested() || rd_kafka_fatal_error(worker->consumer, NULL, 0);
}

/* ---- The partitions that it holds ------------------------------------------------------------ */

static Partition *find_partition(const Worker *worker, int32_t id) {
    Partition *partition = worker->partitions;
    while (partition && partition->id != id)
        partition = partition->next;
    return partition;
}

/* Closes the partition, if it is open. Its messages are ignored from then on. */
static void drop_partition(Worker *worker, int32_t id) {
    for (Partition **link = &worker->partitions; *link; link = &(*link)->next) {
        Partition *partition = *link;
        if (partition->id == id) {
            *link = partition->next;
            report_collect(&worker->report, partition);
            partition_close(partition);
            return;
        }
    }
}

static void drop_all_partitions(Worker *worker) {
    while (worker->partitions)
        drop_partition(worker, worker->partitions->id);
}

/*
** Drops a partition that has turned out to be another's. The group should be about to say so too.
** If it does not, rejoin_if_due() leaves and joins again, so that no partition is left unread.
*/
static void give_up_partition(Worker *worker, int32_t id) {
    drop_partition(worker, id);
    worker->rejoin_at = steady_ms() + REJOIN_DELAY_MS;
}

static bool open_partition(Worker *worker, const rd_kafka_topic_partition_t *entry, Survey *survey,
                           Retry retry) {
    Input input = {worker->inspector, worker->consumer, survey, .cleanup = worker->cleanup};
    if (!topic_span(worker->inspector, entry->topic, entry->partition, &input.span))
        return false;
    Committed committed = group_read(entry);
    Partition *partition = partition_open(worker->job, entry->partition, &committed, &input, retry);
    if (!partition)
        return false;
    partition->next = worker->partitions;
    worker->partitions = partition;
    return true;
}

/*
** A static member that restarts is given its old partitions with no rebalance. If the topic has
** grown meanwhile, it must cause one, or the new partitions would have no reader.
*/
static bool try_to_open(Worker *worker, const rd_kafka_topic_partition_list_t *list, Retry retry) {
    rd_kafka_topic_partition_list_t *offsets = rd_kafka_topic_partition_list_copy(list);
    Survey survey = {0};
    bool opened = group_fetch(worker->consumer, offsets) &&
                  group_survey(worker->inspector, worker->job->options->topic, &survey);
    for (int i = 0; opened && i < offsets->cnt; i++)
        if (!find_partition(worker, offsets->elems[i].partition))
            opened = open_partition(worker, &offsets->elems[i], &survey, retry);
    rd_kafka_topic_partition_list_destroy(offsets);
    worker->wants_rebalance |= survey.has_grown && !worker->has_rebalanced;
    return opened;
}

/* Sets each entry to where reading must start: at the database's offset, not the group's. */
static void open_partitions(Worker *worker, rd_kafka_topic_partition_list_t *list, Retry retry) {
    while (list->cnt > 0 && !is_ending(worker) && !try_to_open(worker, list, retry))
        sleep_ms(RETRY_MS);
    for (int i = 0; i < list->cnt; i++) {
        const Partition *partition = find_partition(worker, list->elems[i].partition);
        list->elems[i].offset = partition ? partition_offset(partition) : RD_KAFKA_OFFSET_END;
    }
}

/*
** Opens a partition afresh, which checks it against the topic and the group, and reads from
** there.
*/
static void reopen_partition(Worker *worker, int32_t id, Retry retry) {
    rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new(1);
    rd_kafka_topic_partition_list_add(list, worker->job->options->topic, id);
    drop_partition(worker, id);
    open_partitions(worker, list, retry);
    if (!call_succeeded(rd_kafka_seek_partitions(worker->consumer, list, REQUEST_TIMEOUT_MS),
                        "seek") ||
        !succeeded(list->elems[0].err, "seek"))
        give_up_partition(worker, id);
    rd_kafka_topic_partition_list_destroy(list);
}

/* Starts again each replay that has differed from the first reading. */
static void retry_replays(Worker *worker) {
    for (Partition *each = worker->partitions, *next; each; each = next) {
        next = each->next;
        if (each->retry.reason)
            reopen_partition(worker, each->id, each->retry);
    }
}

/* ---- Committing ------------------------------------------------------------------------------ */

static rd_kafka_topic_partition_list_t *list_unpublished(const Worker *worker) {
    rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new(8);
    for (const Partition *each = worker->partitions; each; each = each->next)
        if (partition_is_unpublished(each))
            rd_kafka_topic_partition_list_add(list, worker->job->options->topic, each->id);
    return list;
}

static void compare(Worker *worker, const rd_kafka_topic_partition_t *entry) {
    Partition *partition = find_partition(worker, entry->partition);
    const Database *database = &partition->database;
    Committed committed = group_read(entry);
    if (group_is_at(&committed, database, database->published))
        return;
    if (group_is_at(&committed, database, progress_position(&database->progress))) {
        partition_mark_published(partition);
        return;
    }
    warn("partition %d: another worker has moved the group's offset", entry->partition);
    give_up_partition(worker, entry->partition);
}

/* Afterwards, each partition's unsent results follow on exactly from what the group has. */
static bool compare_with_group(Worker *worker) {
    rd_kafka_topic_partition_list_t *list = list_unpublished(worker);
    bool fetched = group_fetch(worker->consumer, list);
    for (int i = 0; fetched && i < list->cnt; i++)
        compare(worker, &list->elems[i]);
    rd_kafka_topic_partition_list_destroy(list);
    return fetched;
}

/*
** Producers may learn of new partitions minutes before the consumer does, and keys move between the
** old partitions too. So the count is asked for after messages are read, and before they count.
*/
static bool compare_with_topic(Worker *worker) {
    int count;
    if (!topic_count_partitions(worker->inspector, worker->job->options->topic, &count))
        return false;
    for (Partition *each = worker->partitions, *next; each; each = next) {
        next = each->next;
        if (count > each->database.progress.partition_count)
            reopen_partition(worker, each->id, (Retry){0});
    }
    return true;
}

/*
** Under the consumer protocol Kafka checks a transaction's epoch, but not whose partitions it has.
** And librdkafka can hand over an assignment that is already out of date, and then take the new
** epoch. So the broker is asked. A partition that it confirms cannot move without a further epoch.
*/
static bool compare_with_assignment(Worker *worker) {
    const Options *options = worker->job->options;
    if (!options->has_consumer_protocol)
        return true;
    char *member = rd_kafka_memberid(worker->consumer);
    rd_kafka_topic_partition_list_t *list =
        group_assignment(worker->inspector, options->group, member ? member : "");
    rd_kafka_mem_free(worker->consumer, member);
    if (!list)
        return false;
    for (Partition *each = worker->partitions; each; each = each->next)
        each->is_withheld = !rd_kafka_topic_partition_list_find(list, options->topic, each->id);
    rd_kafka_topic_partition_list_destroy(list);
    return true;
}

static bool any_unpublished(const Worker *worker) {
    for (const Partition *each = worker->partitions; each; each = each->next)
        if (partition_is_unpublished(each))
            return true;
    return false;
}

static bool send_unpublished(Worker *worker, const rd_kafka_consumer_group_metadata_t *membership) {
    int64_t rows = publisher_send(&worker->publisher, worker->partitions, membership);
    if (rows < 0)
        return false;
    worker->report.published += rows;
    for (Partition *each = worker->partitions; each; each = each->next)
        if (partition_is_unpublished(each))
            partition_mark_published(each);
    return true;
}

/*
** The membership is read before the offsets. Another worker can move them after that only in a
** later generation of the group, and then Kafka refuses this transaction.
*/
static bool publish(Worker *worker) {
    rd_kafka_consumer_group_metadata_t *membership =
        allocated(rd_kafka_consumer_group_metadata(worker->consumer));
    bool done = publisher_start(&worker->publisher) && compare_with_topic(worker) &&
                compare_with_assignment(worker) && compare_with_group(worker) &&
                (!any_unpublished(worker) || send_unpublished(worker, membership));
    rd_kafka_consumer_group_metadata_destroy(membership);
    return done;
}

/* No message is taken meanwhile, or the published tables would mix sent and unsent results. */
static void await_outcome(Worker *worker) {
    while (!is_ending(worker)) {
        if (publisher_start(&worker->publisher) && compare_with_group(worker))
            return;
        sleep_ms(RETRY_MS);
    }
    drop_all_partitions(worker);
}

/*
** Commits every partition to SQLite, and then publishes all their results in one transaction. If
** Kafka fails, this waits until it is known what became of the transaction, or until the worker is
** asked to stop. Results that were not sent stay in their tables for the next commit.
*/
static void commit(Worker *worker) {
    for (Partition *each = worker->partitions; each; each = each->next) {
        partition_commit(each);
        each->is_withheld = false;
    }
    if (any_unpublished(worker) && !publish(worker))
        await_outcome(worker);
}

/* ---- Rebalancing ----------------------------------------------------------------------------- */

static void join_group(Worker *worker) {
    const Options *options = worker->job->options;
    rd_kafka_topic_partition_list_t *topics = rd_kafka_topic_partition_list_new(1);
    rd_kafka_topic_partition_list_add(topics, options->topic, RD_KAFKA_PARTITION_UA);
    rd_kafka_resp_err_t code = rd_kafka_subscribe(worker->consumer, topics);
    if (code)
        die("cannot join the group %s: %s", options->group, rd_kafka_err2str(code));
    rd_kafka_topic_partition_list_destroy(topics);
}

static bool is_cooperative(rd_kafka_t *consumer) {
    return strcmp(rd_kafka_rebalance_protocol(consumer), "COOPERATIVE") == 0;
}

static void assign(Worker *worker, rd_kafka_topic_partition_list_t *list) {
    worker->was_assigned = true;
    open_partitions(worker, list, (Retry){0});
    bool assigned =
        is_cooperative(worker->consumer)
            ? call_succeeded(rd_kafka_incremental_assign(worker->consumer, list), "take partitions")
            : succeeded(rd_kafka_assign(worker->consumer, list), "take partitions");
    if (!assigned && !is_ending(worker))
        die("the group gave this worker partitions that it cannot read");
}

static void revoke(Worker *worker, const rd_kafka_topic_partition_list_t *list) {
    bool lost = rd_kafka_assignment_lost(worker->consumer);
    if (!lost)
        commit(worker);
    for (int i = 0; i < list->cnt; i++) {
        drop_partition(worker, list->elems[i].partition);
        say("partition %d: %s", list->elems[i].partition, lost ? "lost" : "handed back");
    }
    if (is_cooperative(worker->consumer))
        call_succeeded(rd_kafka_incremental_unassign(worker->consumer, list), "release partitions");
    else
        succeeded(rd_kafka_assign(worker->consumer, NULL), "release partitions");
}

/* librdkafka's callback, whose `opaque` is the worker. */
static void rebalance(rd_kafka_t *consumer, rd_kafka_resp_err_t event,
                      rd_kafka_topic_partition_list_t *list, void *opaque) {
    (void)consumer;
    if (event == RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS)
        assign(opaque, list);
    else
        revoke(opaque, list);
}

static bool has_unread_partition(const Worker *worker) {
    rd_kafka_topic_partition_list_t *list;
    if (rd_kafka_assignment(worker->consumer, &list))
        return true;
    bool found = false;
    for (int i = 0; i < list->cnt; i++)
        found |= !find_partition(worker, list->elems[i].partition);
    rd_kafka_topic_partition_list_destroy(list);
    return found;
}

static void rejoin_if_due(Worker *worker) {
    bool is_due = worker->rejoin_at && steady_ms() >= worker->rejoin_at;
    if (is_due)
        worker->rejoin_at = 0;
    if (!worker->wants_rebalance && !(is_due && has_unread_partition(worker)))
        return;
    worker->has_rebalanced |= worker->wants_rebalance;
    worker->wants_rebalance = false;
    say("joining the group again");
    rd_kafka_unsubscribe(worker->consumer);
    join_group(worker);
}

/* ---- The loop -------------------------------------------------------------------------------- */

/* Opening the partition again names the cause, if that is a topic that was made again. */
__attribute__((noreturn)) static void die_of_lost_offset(Worker *worker, int32_t id,
                                                         const char *detail) {
    int64_t offset = partition_offset(find_partition(worker, id));
    rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new(1);
    rd_kafka_topic_partition_list_add(list, worker->job->options->topic, id);
    drop_partition(worker, id);
    open_partitions(worker, list, (Retry){0});
    die("partition %d: the topic no longer has offset %" PRId64 ", which is the next to read, so "
        "ranges would be short (%s)",
        id, offset, detail);
}

static void handle_error(Worker *worker, const rd_kafka_message_t *event) {
    if (event->err == RD_KAFKA_RESP_ERR__FATAL)
        return; /* replace_failed_consumer() sees to it. */
    if (event->err == RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET &&
        find_partition(worker, event->partition))
        die_of_lost_offset(worker, event->partition, rd_kafka_message_errstr(event));
    if (error_is_permanent(event->err))
        die("cannot read %s: %s", worker->job->options->topic, rd_kafka_message_errstr(event));
    warn("%s", rd_kafka_message_errstr(event));
}

static void handle(Worker *worker, const rd_kafka_message_t *message) {
    Partition *partition = find_partition(worker, message->partition);
    if (message->err && message->err != RD_KAFKA_RESP_ERR__PARTITION_EOF) {
        handle_error(worker, message);
    } else if (partition && message->err) {
        partition_reach_end(partition, message->offset);
    } else if (partition) {
        char *error = partition_take(partition, message);
        report_message(&worker->report, message, error);
        sqlite3_free(error);
    }
}

static void consume_for(Worker *worker, int duration_ms) {
    int64_t deadline = steady_ms() + duration_ms;
    for (int64_t left = duration_ms; left > 0 && !is_ending(worker);
         left = deadline - steady_ms()) {
        rd_kafka_message_t *message =
            rd_kafka_consumer_poll(worker->consumer, left < POLL_MS ? (int)left : POLL_MS);
        if (!message)
            continue;
        handle(worker, message);
        rd_kafka_message_destroy(message);
    }
}

/*
** A partition that only seems quiet must keep its clock. Its broker may be out of reach, or its
** messages may wait behind a producer's open transaction, which only the inspector sees past.
*/
static bool is_drained(const Worker *worker, const Partition *partition) {
    Span span;
    return topic_span(worker->inspector, worker->job->options->topic, partition->id, &span) &&
           span.end <= partition_offset(partition);
}

static void advance_idle_partitions(Worker *worker) {
    for (Partition *each = worker->partitions; each; each = each->next) {
        if (each->is_replaying || !each->at_end ||
            steady_ms() - each->quiet_since < worker->job->options->idle_ms)
            continue;
        int64_t now = wall_ms();
        if (is_drained(worker, each))
            partition_run_idle(each, now);
        else
            each->quiet_since = steady_ms();
    }
}

static Cleanup read_cleanup(rd_kafka_t *inspector, const char *topic) {
    char *policy = topic_setting(inspector, topic, "cleanup.policy");
    if (!policy)
        return CLEANUP_UNKNOWN;
    Cleanup cleanup = strstr(policy, "compact") ? CLEANUP_COMPACT : CLEANUP_DELETE;
    sqlite3_free(policy);
    if (cleanup == CLEANUP_COMPACT)
        warn("%s is compacted, so a replay may miss messages, and will then stop the worker",
             topic);
    return cleanup;
}

/*
** Under the classic protocol, a rebalance stalls every partition until a dead member's session has
** ended. A static member that restarts takes its own place instead. The consumer protocol has no
** such stall, and would refuse a static member until that session had ended.
*/
static void make_consumer(Worker *worker) {
    const Options *options = worker->job->options;
    rd_kafka_conf_t *conf = rd_kafka_conf_dup(options->properties);
    worker->has_static_place =
        property_is(conf, "group.instance.id", "") && !options->has_consumer_protocol;
    if (worker->has_static_place) {
        const char *instance = strrchr(options->identity, '-') + 1;
        rd_kafka_conf_set(conf, "group.instance.id", instance, NULL, 0);
        say("joining the group as %s", instance);
    }
    rd_kafka_conf_set_opaque(conf, worker);
    rd_kafka_conf_set_rebalance_cb(conf, rebalance);
    worker->consumer = client_new(RD_KAFKA_CONSUMER, conf);
    rd_kafka_poll_set_consumer(worker->consumer);
}

/*
** The consumer must have failed or been closed. librdkafka 2.0 aborts on destroying one that has
** joined but has had no assignment, so that one is left as it is.
*/
static void free_consumer(Worker *worker) {
    if (worker->was_assigned)
        rd_kafka_destroy_flags(worker->consumer, RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE);
    worker->was_assigned = false;
}

/*
** A static member can be fenced by a request of its own that is repeated after an outage, and
** librdkafka takes that as fatal. So a new consumer takes the place again. If that keeps happening,
** two workers are taking it from each other.
*/
static void replace_failed_consumer(Worker *worker) {
    char reason[512];
    rd_kafka_resp_err_t code = rd_kafka_fatal_error(worker->consumer, reason, sizeof reason);
    if (!code)
        return;
    if (code != RD_KAFKA_RESP_ERR_FENCED_INSTANCE_ID || !worker->has_static_place)
        die("%s", reason);
    worker->fencings =
        steady_ms() - worker->fenced_at < FENCING_PERIOD_MS ? worker->fencings + 1 : 1;
    worker->fenced_at = steady_ms();
    if (worker->fencings == MAX_FENCINGS)
        die("another worker has this one's identity, so its disk is a clone; delete %s/worker.lock",
            worker->job->options->state);
    warn("this worker has lost its place in the group");
    drop_all_partitions(worker);
    free_consumer(worker);
    make_consumer(worker);
    worker->report.consumer = worker->consumer;
    join_group(worker);
}

static void start(Worker *worker) {
    const Options *options = worker->job->options;
    worker->inspector = inspector_new(options, "read_uncommitted");
    topic_await(worker->inspector, options, options->topic);
    worker->cleanup = read_cleanup(worker->inspector, options->topic);
    publisher_init(&worker->publisher, options, worker->inspector);
    make_consumer(worker);
    report_init(&worker->report, options, worker->consumer);
    catch_signals();
    while (!stop_requested() && !publisher_start(&worker->publisher))
        sleep_ms(POLL_MS);
    join_group(worker);
}

static bool is_member(rd_kafka_t *consumer) {
    char *id = rd_kafka_memberid(consumer);
    bool has_id = id && *id;
    rd_kafka_mem_free(consumer, id);
    return has_id;
}

/*
** A static member that merely closes keeps its partitions from the others until its session
** ends.
*/
static void leave_group(Worker *worker) {
    rd_kafka_unsubscribe(worker->consumer);
    int64_t deadline = steady_ms() + REQUEST_TIMEOUT_MS;
    while (is_member(worker->consumer) && steady_ms() < deadline) {
        rd_kafka_message_t *message = rd_kafka_consumer_poll(worker->consumer, 10);
        if (message)
            rd_kafka_message_destroy(message);
    }
}

/* Leaving or closing revokes the partitions, which publishes what they have. */
static void stop(Worker *worker) {
    if (worker->has_static_place)
        leave_group(worker);
    rd_kafka_consumer_close(worker->consumer);
    drop_all_partitions(worker);
    report_stop(&worker->report);
    publisher_free(&worker->publisher);
    free_consumer(worker);
    inspector_free(worker->inspector);
}

void worker_run(const Job *job) {
    const Options *options = job->options;
    Worker worker = {.job = job};
    start(&worker);
    while (!stop_requested()) {
        consume_for(&worker, options->commit_ms);
        replace_failed_consumer(&worker);
        if (options->idle)
            advance_idle_partitions(&worker);
        commit(&worker);
        retry_replays(&worker);
        rejoin_if_due(&worker);
        /* Its errors have been logged, and would pile up. */
        rd_kafka_poll(worker.inspector, 0);
        report_if_due(&worker.report, worker.partitions);
    }
    stop(&worker);
}
