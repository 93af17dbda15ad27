/*
** A member of the consumer group: the loop that reads, commits and publishes, and the partitions
** that the group gives and takes. It has one thread, apart from librdkafka's own.
*/
#include "worker.h"

#include <inttypes.h>
#include <string.h>

enum { POLL_MS = 100, RETRY_MS = 200, REJOIN_DELAY_MS = 3000 };

typedef struct Worker {
    const Job *job;
    rd_kafka_t *consumer;
    Publisher publisher;
    Partition *partitions;
    Report report;
    int64_t rejoin_at; /* when to leave the group and join again, by steady_ms(); or 0 */
} Worker;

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
            partition_close(partition);
            return;
        }
    }
}

/*
** Drops a partition that has turned out to be another's. The group should be about to say so too.
** If it does not, rejoin_if_due() leaves and joins again, so that no partition is left unread.
*/
static void give_up_partition(Worker *worker, int32_t id) {
    drop_partition(worker, id);
    worker->rejoin_at = steady_ms() + REJOIN_DELAY_MS;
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
    Database *database = &find_partition(worker, entry->partition)->database;
    Committed committed = group_read(entry);
    if (group_is_at(&committed, database, database->published))
        return;
    if (group_is_at(&committed, database, progress_position(&database->progress))) {
        database_mark_published(database);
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
            database_mark_published(&each->database);
    return true;
}

/*
** The membership is read before the offsets. Another worker can move them after that only in a
** later generation of the group, and then Kafka refuses this transaction.
*/
static bool publish(Worker *worker) {
    rd_kafka_consumer_group_metadata_t *membership =
        allocated(rd_kafka_consumer_group_metadata(worker->consumer));
    bool done = publisher_start(&worker->publisher) && compare_with_group(worker) &&
                (!any_unpublished(worker) || send_unpublished(worker, membership));
    rd_kafka_consumer_group_metadata_destroy(membership);
    return done;
}

/* No message is taken meanwhile, or the published tables would mix sent and unsent results. */
static void await_outcome(Worker *worker) {
    while (!stop_requested()) {
        if (publisher_start(&worker->publisher) && compare_with_group(worker))
            return;
        sleep_ms(RETRY_MS);
    }
    while (worker->partitions)
        drop_partition(worker, worker->partitions->id);
}

/*
** Commits every partition to SQLite, and then publishes all their results in one transaction. If
** Kafka fails, this waits until it is known what became of the transaction, or until the worker is
** asked to stop. Results that were not sent stay in their tables for the next commit.
*/
static void commit(Worker *worker) {
    for (Partition *each = worker->partitions; each; each = each->next)
        partition_commit(each);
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

static bool open_partition(Worker *worker, const rd_kafka_topic_partition_t *entry) {
    int64_t earliest, end;
    if (!succeeded(rd_kafka_query_watermark_offsets(worker->consumer, entry->topic,
                                                    entry->partition, &earliest, &end,
                                                    REQUEST_TIMEOUT_MS),
                   "find where the topic starts"))
        return false;
    Committed committed = group_read(entry);
    Partition *partition = partition_open(worker->job, entry->partition, &committed, earliest);
    partition->next = worker->partitions;
    worker->partitions = partition;
    return true;
}

static bool open_partitions(Worker *worker, const rd_kafka_topic_partition_list_t *list) {
    rd_kafka_topic_partition_list_t *offsets = rd_kafka_topic_partition_list_copy(list);
    bool opened = group_fetch(worker->consumer, offsets);
    for (int i = 0; opened && i < offsets->cnt; i++)
        if (!find_partition(worker, offsets->elems[i].partition))
            opened = open_partition(worker, &offsets->elems[i]);
    rd_kafka_topic_partition_list_destroy(offsets);
    return opened;
}

static bool is_cooperative(rd_kafka_t *consumer) {
    return strcmp(rd_kafka_rebalance_protocol(consumer), "COOPERATIVE") == 0;
}

/* Reading starts at each database's own offset, which need not be the group's. */
static void assign(Worker *worker, rd_kafka_topic_partition_list_t *list) {
    while (!stop_requested() && !open_partitions(worker, list))
        sleep_ms(RETRY_MS);
    for (int i = 0; i < list->cnt; i++) {
        const Partition *partition = find_partition(worker, list->elems[i].partition);
        list->elems[i].offset = partition ? partition_offset(partition) : RD_KAFKA_OFFSET_END;
    }
    bool assigned =
        is_cooperative(worker->consumer)
            ? call_succeeded(rd_kafka_incremental_assign(worker->consumer, list), "take partitions")
            : succeeded(rd_kafka_assign(worker->consumer, list), "take partitions");
    if (!assigned && !stop_requested())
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
    if (!worker->rejoin_at || steady_ms() < worker->rejoin_at)
        return;
    worker->rejoin_at = 0;
    if (!has_unread_partition(worker))
        return;
    say("joining the group again");
    rd_kafka_unsubscribe(worker->consumer);
    join_group(worker);
}

/* ---- The loop -------------------------------------------------------------------------------- */

static void handle_error(Worker *worker, const rd_kafka_message_t *event) {
    const Partition *partition = find_partition(worker, event->partition);
    char reason[512];
    if (rd_kafka_fatal_error(worker->consumer, reason, sizeof reason))
        die("%s", reason);
    if (event->err == RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET && partition)
        die("partition %d: the topic no longer has offset %" PRId64 ", which is the next to read, "
            "so ranges would be short (%s)",
            partition->id, partition_offset(partition), rd_kafka_message_errstr(event));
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
    for (int64_t left = duration_ms; left > 0 && !stop_requested(); left = deadline - steady_ms()) {
        rd_kafka_message_t *message =
            rd_kafka_consumer_poll(worker->consumer, left < POLL_MS ? (int)left : POLL_MS);
        if (!message)
            continue;
        handle(worker, message);
        rd_kafka_message_destroy(message);
    }
}

/* A partition that only seems quiet, because its broker is out of reach, must keep its clock. */
static bool is_drained(const Worker *worker, const Partition *partition) {
    int64_t earliest, end;
    return !rd_kafka_query_watermark_offsets(worker->consumer, worker->job->options->topic,
                                             partition->id, &earliest, &end, REQUEST_TIMEOUT_MS) &&
           end <= partition_offset(partition);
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

static void start(Worker *worker) {
    const Options *options = worker->job->options;
    rd_kafka_conf_t *conf = rd_kafka_conf_dup(options->properties);
    rd_kafka_conf_set_opaque(conf, worker);
    rd_kafka_conf_set_rebalance_cb(conf, rebalance);
    worker->consumer = client_new(RD_KAFKA_CONSUMER, conf);
    topic_partition_count(worker->consumer, options, options->topic);
    topic_warn_if_compacted(worker->consumer, options->topic);
    publisher_init(&worker->publisher, options, worker->consumer);
    rd_kafka_poll_set_consumer(worker->consumer);
    catch_signals();
    while (!stop_requested() && !publisher_start(&worker->publisher))
        sleep_ms(POLL_MS);
    report_init(&worker->report);
    join_group(worker);
}

/* Closing the consumer revokes the partitions, which publishes what they have. */
static void stop(Worker *worker) {
    rd_kafka_consumer_close(worker->consumer);
    while (worker->partitions)
        drop_partition(worker, worker->partitions->id);
    publisher_free(&worker->publisher);
    rd_kafka_destroy(worker->consumer);
    report_stop(&worker->report);
}

void worker_run(const Job *job) {
    const Options *options = job->options;
    Worker worker = {.job = job};
    start(&worker);
    while (!stop_requested()) {
        consume_for(&worker, options->commit_ms);
        if (options->idle)
            advance_idle_partitions(&worker);
        commit(&worker);
        rejoin_if_due(&worker);
        report_if_due(&worker.report, options, worker.consumer, worker.partitions);
    }
    stop(&worker);
}
