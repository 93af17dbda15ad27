/*
** What the worker asks the brokers, apart from its own reading and publishing: facts about topics,
** and the group's offsets. Beside each offset it keeps a partition's Progress, as text.
**
** Most questions go through the inspector, a consumer that never joins the group. Unlike the
** group's member it sees past open transactions, and never waits for one to end.
*/
#include "worker.h"

#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* ---- Clients and their errors ---------------------------------------------------------------- */

/* Both clients get every property, and each would warn of those that are meant for the other. */
static void on_log(const rd_kafka_t *client, int level, const char *facility, const char *text) {
    (void)client, (void)level;
    if (strcmp(facility, "CONFWARN") != 0 || !strstr(text, "will be ignored by this"))
        say("librdkafka: %s", text);
}

static char last_refusal[512];

/* librdkafka has logged these already, and goes on trying. */
static void on_error(rd_kafka_t *client, int code, const char *reason, void *opaque) {
    (void)client, (void)opaque;
    if (code == RD_KAFKA_RESP_ERR__AUTHENTICATION || code == RD_KAFKA_RESP_ERR__SSL)
        snprintf(last_refusal, sizeof last_refusal, "%s", reason);
}

/* Why TLS or SASL last failed, or NULL. */
static const char *client_refusal(rd_kafka_t *client) {
    rd_kafka_poll(client, 0);
    return *last_refusal ? last_refusal : NULL;
}

rd_kafka_t *client_new(rd_kafka_type_t type, rd_kafka_conf_t *conf) {
    char error[512];
    rd_kafka_conf_set_log_cb(conf, on_log);
    rd_kafka_conf_set_error_cb(conf, on_error);
    rd_kafka_t *client = rd_kafka_new(type, conf, error, sizeof error);
    if (!client)
        die("%s", error);
    return client;
}

char *property_get(const rd_kafka_conf_t *conf, const char *name) {
    size_t size = 0;
    if (rd_kafka_conf_get(conf, name, NULL, &size) != RD_KAFKA_CONF_OK || size == 0)
        return NULL;
    char *value = allocated(malloc(size));
    rd_kafka_conf_get(conf, name, value, &size);
    return value;
}

bool property_is(const rd_kafka_conf_t *conf, const char *name, const char *wanted) {
    char *value = property_get(conf, name);
    bool same = strcmp(value ? value : "", wanted) == 0;
    free(value);
    return same;
}

rd_kafka_t *inspector_new(const Options *options, const char *isolation) {
    rd_kafka_conf_t *conf = rd_kafka_conf_dup(options->properties);
    rd_kafka_conf_set(conf, "isolation.level", isolation, NULL, 0);
    /* A fetch that waits for more messages would hold up the next question. */
    rd_kafka_conf_set(conf, "fetch.wait.max.ms", "10", NULL, 0);
    return client_new(RD_KAFKA_CONSUMER, conf);
}

void inspector_free(rd_kafka_t *inspector) {
    rd_kafka_destroy_flags(inspector, RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE);
}

bool error_is_permanent(rd_kafka_resp_err_t code) {
    switch (code) {
    case RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED:
    case RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED:
    case RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED:
    case RD_KAFKA_RESP_ERR_TRANSACTIONAL_ID_AUTHORIZATION_FAILED:
    case RD_KAFKA_RESP_ERR_INVALID_TRANSACTION_TIMEOUT:
    case RD_KAFKA_RESP_ERR_INVALID_SESSION_TIMEOUT:
    case RD_KAFKA_RESP_ERR_INCONSISTENT_GROUP_PROTOCOL:
    case RD_KAFKA_RESP_ERR_INVALID_RECORD:
    case RD_KAFKA_RESP_ERR_OFFSET_METADATA_TOO_LARGE:
    case RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC:
    case RD_KAFKA_RESP_ERR__UNSUPPORTED_FEATURE:
    case RD_KAFKA_RESP_ERR__BAD_COMPRESSION:
    case RD_KAFKA_RESP_ERR__NOT_IMPLEMENTED:
        return true;
    default:
        return false;
    }
}

static void report(rd_kafka_resp_err_t code, const char *action, const char *reason) {
    if (error_is_permanent(code))
        die("cannot %s: %s", action, reason);
    warn("could not %s: %s", action, reason);
}

bool succeeded(rd_kafka_resp_err_t code, const char *action) {
    if (code)
        report(code, action, rd_kafka_err2str(code));
    return !code;
}

bool call_succeeded(rd_kafka_error_t *error, const char *action) {
    if (!error)
        return true;
    report(rd_kafka_error_code(error), action, rd_kafka_error_string(error));
    rd_kafka_error_destroy(error);
    return false;
}

/* ---- Topics ---------------------------------------------------------------------------------- */

/* Returns the error, or else sets *count. */
static rd_kafka_resp_err_t ask_for_count(rd_kafka_t *client, const char *name, int timeout_ms,
                                         int *count) {
    rd_kafka_topic_t *topic = rd_kafka_topic_new(client, name, NULL);
    if (!topic)
        die("topic %s: %s", name, rd_kafka_err2str(rd_kafka_last_error()));
    const rd_kafka_metadata_t *metadata;
    rd_kafka_resp_err_t code = rd_kafka_metadata(client, 0, topic, &metadata, timeout_ms);
    rd_kafka_topic_destroy(topic);
    if (code)
        return code;
    code = metadata->topic_cnt ? metadata->topics->err : RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART;
    *count = code ? 0 : metadata->topics->partition_cnt;
    rd_kafka_metadata_destroy(metadata);
    return code;
}

bool topic_count_partitions(rd_kafka_t *client, const char *topic, int *count) {
    return succeeded(ask_for_count(client, topic, REQUEST_TIMEOUT_MS, count),
                     "count the topic's partitions");
}

int topic_await(rd_kafka_t *client, const Options *options, const char *topic) {
    int64_t deadline = steady_ms() + options->wait_ms;
    for (int64_t left = options->wait_ms;; sleep_ms(100)) {
        int count = 0;
        rd_kafka_resp_err_t code = ask_for_count(client, topic, (int)left, &count);
        if (count > 0)
            return count;
        if (code == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART)
            die("there is no topic named %s at %s; create it first", topic, options->brokers);
        if (error_is_permanent(code) || code == RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION)
            die("topic %s: %s", topic, rd_kafka_err2str(code));
        if ((left = deadline - steady_ms()) > 0)
            continue;
        const char *refusal = client_refusal(client);
        if (refusal)
            die("cannot connect: %s", refusal);
        die("no answer from a broker at %s in %d ms (%s); check the address, and the "
            "properties for TLS and SASL",
            options->brokers, options->wait_ms, rd_kafka_err2str(code));
    }
}

static char *find_setting(const rd_kafka_DescribeConfigs_result_t *result, const char *name) {
    size_t count;
    const rd_kafka_ConfigResource_t **topics =
        rd_kafka_DescribeConfigs_result_resources(result, &count);
    if (count == 0)
        return NULL;
    const rd_kafka_ConfigEntry_t **entries = rd_kafka_ConfigResource_configs(topics[0], &count);
    for (size_t i = 0; i < count; i++)
        if (strcmp(rd_kafka_ConfigEntry_name(entries[i]), name) == 0)
            return text_format("%s", rd_kafka_ConfigEntry_value(entries[i]));
    return NULL;
}

char *topic_setting(rd_kafka_t *client, const char *topic, const char *name) {
    rd_kafka_queue_t *queue = rd_kafka_queue_new(client);
    rd_kafka_ConfigResource_t *resource =
        rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, topic);
    rd_kafka_DescribeConfigs(client, &resource, 1, NULL, queue);
    rd_kafka_event_t *event = rd_kafka_queue_poll(queue, REQUEST_TIMEOUT_MS);
    char *value = event && !rd_kafka_event_error(event)
                      ? find_setting(rd_kafka_event_DescribeConfigs_result(event), name)
                      : NULL;
    rd_kafka_event_destroy(event);
    rd_kafka_ConfigResource_destroy(resource);
    rd_kafka_queue_destroy(queue);
    return value;
}

bool topic_span(rd_kafka_t *client, const char *topic, int32_t partition, Span *span) {
    return succeeded(rd_kafka_query_watermark_offsets(client, topic, partition, &span->first,
                                                      &span->end, REQUEST_TIMEOUT_MS),
                     "find where a partition starts and ends");
}

static rd_kafka_resp_err_t visit_messages(rd_kafka_t *client, Visitor *visit, void *context) {
    for (;;) {
        rd_kafka_message_t *message = rd_kafka_consumer_poll(client, REQUEST_TIMEOUT_MS);
        if (!message)
            return RD_KAFKA_RESP_ERR__TIMED_OUT;
        rd_kafka_resp_err_t code = message->err;
        bool goes_on = !code && visit(message, context);
        rd_kafka_message_destroy(message);
        if (!goes_on)
            return code == RD_KAFKA_RESP_ERR__PARTITION_EOF ? RD_KAFKA_RESP_ERR_NO_ERROR : code;
    }
}

rd_kafka_resp_err_t topic_scan(rd_kafka_t *client, const char *topic, int32_t partition,
                               int64_t from, Visitor *visit, void *context) {
    rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new(1);
    rd_kafka_topic_partition_list_add(list, topic, partition)->offset = from;
    rd_kafka_error_t *error = rd_kafka_incremental_assign(client, list);
    rd_kafka_resp_err_t code =
        error ? rd_kafka_error_code(error) : visit_messages(client, visit, context);
    rd_kafka_error_destroy(error);
    rd_kafka_error_destroy(rd_kafka_incremental_unassign(client, list));
    rd_kafka_topic_partition_list_destroy(list);
    return code;
}

/* The start of a key or a value is enough, together with its size and the message's timestamp. */
static uint64_t hash_field(uint64_t hash, const void *bytes, size_t size) {
    return hash_bytes(hash + size, bytes, size < 32 ? size : 32);
}

Sample sample_of(const rd_kafka_message_t *message) {
    uint64_t hash = HASH_SEED ^ (uint64_t)rd_kafka_message_timestamp(message, NULL);
    hash = hash_field(hash, message->key, message->key_len);
    hash = hash_field(hash, message->payload, message->len);
    return (Sample){message->offset, (int64_t)(hash | 1)};
}

/* ---- Progress -------------------------------------------------------------------------------- */

/*
** The text is the tag and then numbers, each after a space: the version, the fields, and the runs
** of refused offsets. A run is its distance from the end of the one before, with ":" and its length
** unless that is 1. Version 1 has the first eight fields, and then up to 100 refused offsets.
*/
static const char TAG[] = "rangeover";
enum { VERSION = 2, VERSION_1_FIELDS = 8, VERSION_1_REFUSALS = 100 };

#define AT(field) offsetof(Progress, field)
static const size_t FIELDS[] = {
    AT(next.messages),       AT(origin),
    AT(replay_from.offset),  AT(replay_from.messages),
    AT(idle_offset),         AT(idle_time),
    AT(schema_hash),         AT(statement_hash),
    AT(next.refusals),       AT(replay_from.refusals),
    AT(checkpoint.offset),   AT(checkpoint.messages),
    AT(checkpoint.refusals), AT(digest.offset),
    AT(digest.oldest),       AT(digest.hash),
    AT(sample.offset),       AT(sample.hash),
    AT(partition_count),     AT(was_set_by_hand),
};
enum { FIELD_COUNT = sizeof FIELDS / sizeof *FIELDS };

/* The most that a number takes with its separator, and what that leaves for the runs. */
enum { NUMBER_SIZE = 21, RUNS_SIZE = PROGRESS_TEXT_SIZE - (FIELD_COUNT + 4) * NUMBER_SIZE };

Position progress_position(const Progress *progress) {
    return (Position){progress->next.offset, progress->idle_time};
}

bool position_equal(Position a, Position b) {
    return a.offset == b.offset && a.idle_time == b.idle_time;
}

static void add_run(Progress *progress, Span run) {
    Span *runs = progress->refused;
    if (progress->run_count > 0 && runs[progress->run_count - 1].end == run.first) {
        runs[progress->run_count - 1].end = run.end;
        return;
    }
    if (progress->run_count == MAX_RUNS)
        memmove(runs, runs + 1, sizeof *runs * (size_t)--progress->run_count);
    runs[progress->run_count++] = run;
}

void progress_add_refusal(Progress *progress, int64_t offset) {
    add_run(progress, (Span){offset, offset + 1});
    progress->next.refusals += progress->next.refusals != UNCOUNTED;
}

static int print_run(char *text, size_t size, Span run, int64_t previous_end) {
    int64_t distance = run.first - previous_end, length = run.end - run.first;
    return length == 1 ? snprintf(text, size, " %" PRId64, distance)
                       : snprintf(text, size, " %" PRId64 ":%" PRId64, distance, length);
}

/* The newest runs are the ones to keep, as a replay is the most likely to need them. */
static int first_run_to_print(const Progress *progress) {
    const Span *runs = progress->refused;
    int first = progress->run_count - 1;
    for (int size = 0; first > 0; first--)
        if ((size += print_run(NULL, 0, runs[first], runs[first - 1].end)) > RUNS_SIZE)
            return first + 1;
    return 0;
}

void progress_print(const Progress *progress, char text[PROGRESS_TEXT_SIZE]) {
    const char *end = text + PROGRESS_TEXT_SIZE;
    text += snprintf(text, PROGRESS_TEXT_SIZE, "%s %d", TAG, VERSION);
    for (int i = 0; i < FIELD_COUNT; i++)
        text += snprintf(text, (size_t)(end - text), " %" PRId64,
                         *(const int64_t *)((const char *)progress + FIELDS[i]));
    int64_t previous_end = 0;
    for (int i = first_run_to_print(progress); i < progress->run_count; i++) {
        text += print_run(text, (size_t)(end - text), progress->refused[i], previous_end);
        previous_end = progress->refused[i].end;
    }
}

static bool read_number(const char **text, int64_t *number) {
    const char *start = *text;
    char *end;
    *number = strtoll(start, &end, 10);
    *text = end;
    return end != start;
}

static void read_runs(Progress *progress, const char *text) {
    for (int64_t distance, end = 0; read_number(&text, &distance);) {
        int64_t first = end + distance, length = 1;
        if (*text == ':') {
            text++;
            read_number(&text, &length);
        }
        end = first + length;
        add_run(progress, (Span){first, end});
    }
}

/* A full list may have lost its oldest offsets, and version 1 did not count them. */
static void read_version_1_refusals(Progress *progress, const char *text) {
    for (int64_t offset; read_number(&text, &offset);) {
        progress_add_refusal(progress, offset);
        progress->replay_from.refusals += offset < progress->replay_from.offset;
    }
    if (progress->next.refusals == VERSION_1_REFUSALS)
        progress->next.refusals = progress->replay_from.refusals = UNCOUNTED;
}

bool progress_parse(Progress *progress, int64_t offset, const char *text) {
    Progress parsed = {.next.offset = offset};
    int64_t version;
    *progress = parsed;
    if (strncmp(text, TAG, strlen(TAG)) != 0)
        return false;
    text += strlen(TAG);
    if (!read_number(&text, &version))
        return false;
    if (version > VERSION)
        die("a later version of " PROGRAM " has worked for this group; upgrade this worker");
    for (int i = 0; i < (version == 1 ? VERSION_1_FIELDS : FIELD_COUNT); i++)
        if (!read_number(&text, (int64_t *)((char *)&parsed + FIELDS[i])))
            return false;
    if (version == 1)
        read_version_1_refusals(&parsed, text);
    else
        read_runs(&parsed, text);
    *progress = parsed;
    return true;
}

/* ---- The group's offsets --------------------------------------------------------------------- */

bool group_fetch(rd_kafka_t *consumer, rd_kafka_topic_partition_list_t *list) {
    if (list->cnt == 0)
        return true;
    rd_kafka_resp_err_t code = rd_kafka_committed(consumer, list, REQUEST_TIMEOUT_MS);
    for (int i = 0; !code && i < list->cnt; i++)
        code = list->elems[i].err;
    return succeeded(code, "read the group's offsets");
}

Committed group_read(const rd_kafka_topic_partition_t *entry) {
    Committed committed = {.kind = COMMITTED_NOTHING};
    if (entry->offset < 0)
        return committed;
    char text[PROGRESS_TEXT_SIZE] = "";
    if (entry->metadata)
        snprintf(text, sizeof text, "%.*s", (int)entry->metadata_size, (char *)entry->metadata);
    bool is_ours = progress_parse(&committed.progress, entry->offset, text);
    committed.kind = is_ours ? COMMITTED_PROGRESS : COMMITTED_OFFSET;
    return committed;
}

void group_write(rd_kafka_topic_partition_list_t *list, const char *topic, int32_t partition,
                 const Progress *progress) {
    rd_kafka_topic_partition_t *entry = rd_kafka_topic_partition_list_add(list, topic, partition);
    entry->offset = progress->next.offset;
    /* The list frees the metadata. */
    entry->metadata = allocated(rd_kafka_mem_malloc(NULL, PROGRESS_TEXT_SIZE));
    progress_print(progress, entry->metadata);
    entry->metadata_size = strlen(entry->metadata);
}

bool group_survey(rd_kafka_t *client, const char *topic, Survey *survey) {
    *survey = (Survey){0};
    if (!topic_count_partitions(client, topic, &survey->partition_count))
        return false;
    rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new(8);
    rd_kafka_topic_partition_list_add_range(list, topic, 0, survey->partition_count - 1);
    bool fetched = group_fetch(client, list);
    for (int i = 0; fetched && i < list->cnt; i++) {
        Committed committed = group_read(&list->elems[i]);
        const Progress *progress = &committed.progress;
        if (progress->next.messages > 0 && progress->partition_count > survey->recorded_count)
            survey->recorded_count = progress->partition_count;
        survey->may_start |= committed.kind == COMMITTED_PROGRESS && !progress->was_set_by_hand;
    }
    rd_kafka_topic_partition_list_destroy(list);
    return fetched;
}

#if RD_KAFKA_VERSION >= 0x02000000
static rd_kafka_topic_partition_list_t *copy_assignment(rd_kafka_event_t *event,
                                                        const char *member) {
    size_t count;
    const rd_kafka_ConsumerGroupDescription_t **groups =
        rd_kafka_DescribeConsumerGroups_result_groups(
            rd_kafka_event_DescribeConsumerGroups_result(event), &count);
    const rd_kafka_error_t *error =
        count ? rd_kafka_ConsumerGroupDescription_error(groups[0]) : NULL;
    if (count == 0 || !succeeded(rd_kafka_error_code(error), "describe the group"))
        return NULL;
    for (size_t i = 0; i < rd_kafka_ConsumerGroupDescription_member_count(groups[0]); i++) {
        const rd_kafka_MemberDescription_t *each =
            rd_kafka_ConsumerGroupDescription_member(groups[0], i);
        if (strcmp(rd_kafka_MemberDescription_consumer_id(each), member) == 0)
            return rd_kafka_topic_partition_list_copy(
                rd_kafka_MemberAssignment_partitions(rd_kafka_MemberDescription_assignment(each)));
    }
    return rd_kafka_topic_partition_list_new(0);
}

rd_kafka_topic_partition_list_t *group_assignment(rd_kafka_t *inspector, const char *group,
                                                  const char *member) {
    rd_kafka_queue_t *queue = rd_kafka_queue_new(inspector);
    rd_kafka_DescribeConsumerGroups(inspector, &group, 1, NULL, queue);
    rd_kafka_event_t *event = rd_kafka_queue_poll(queue, REQUEST_TIMEOUT_MS);
    rd_kafka_resp_err_t code = event ? rd_kafka_event_error(event) : RD_KAFKA_RESP_ERR__TIMED_OUT;
    rd_kafka_topic_partition_list_t *list =
        succeeded(code, "describe the group") ? copy_assignment(event, member) : NULL;
    rd_kafka_event_destroy(event);
    rd_kafka_queue_destroy(queue);
    return list;
}
#else
rd_kafka_topic_partition_list_t *group_assignment(rd_kafka_t *inspector, const char *group,
                                                  const char *member) {
    (void)inspector, (void)group, (void)member;
    die("group.protocol = consumer needs a worker that was built with librdkafka 2.0 or later");
}
#endif

/* ---- What the output shows ------------------------------------------------------------------- */

/* How many messages at the end of each output partition are searched for this group's receipt. */
enum { TAIL_MESSAGES = 1000 };

char *receipt_prefix(const Options *options) {
    return text_format("%s %s ", options->group, options->topic);
}

static bool has_receipt(const rd_kafka_message_t *message, const char *prefix) {
    rd_kafka_headers_t *headers;
    const void *value;
    size_t size;
    return !rd_kafka_message_headers(message, &headers) &&
           !rd_kafka_header_get_last(headers, RECEIPT_HEADER, &value, &size) &&
           size >= strlen(prefix) && memcmp(value, prefix, strlen(prefix)) == 0;
}

/* A reading of output topics. It goes by committed messages only. */
typedef struct Search {
    rd_kafka_t *reader;
    char *prefix; /* of the receipts that are looked for */
    OutputHistory history;
    Visitor *visit; /* for each message with such a receipt */
    void *context;
} Search;

static bool note_first_message(const rd_kafka_message_t *message, void *context) {
    (void)message;
    ((Search *)context)->history = OUTPUT_USED;
    return false;
}

static bool note_receipt(const rd_kafka_message_t *message, void *context) {
    Search *search = context;
    if (has_receipt(message, search->prefix))
        search->history = OUTPUT_OURS;
    return search->history != OUTPUT_OURS;
}

static bool is_denied(rd_kafka_resp_err_t code) {
    return code == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED;
}

/* A partition that holds only aborted messages, as after a crash in the first commit, is unused. */
static bool search_history(Search *search, const char *topic, int32_t partition, Span span) {
    rd_kafka_resp_err_t code = RD_KAFKA_RESP_ERR_NO_ERROR;
    bool is_empty = span.end <= span.first;
    if (search->history == OUTPUT_UNUSED && span.first > 0)
        search->history = OUTPUT_USED;
    if (search->history == OUTPUT_UNUSED && !is_empty)
        code = topic_scan(search->reader, topic, partition, span.first, note_first_message, search);
    int64_t tail = span.end - span.first > TAIL_MESSAGES ? span.end - TAIL_MESSAGES : span.first;
    if (!code && search->history == OUTPUT_USED && !is_empty)
        code = topic_scan(search->reader, topic, partition, tail, note_receipt, search);
    if (is_denied(code))
        search->history = OUTPUT_USED;
    return is_denied(code) || succeeded(code, "read an output topic");
}

static bool visit_if_ours(const rd_kafka_message_t *message, void *context) {
    const Search *search = context;
    return !has_receipt(message, search->prefix) || search->visit(message, search->context);
}

static bool search_messages(Search *search, const char *topic, int32_t partition, Span span) {
    if (span.end <= span.first)
        return true;
    rd_kafka_resp_err_t code =
        topic_scan(search->reader, topic, partition, span.first, visit_if_ours, search);
    return is_denied(code) || succeeded(code, "read an output topic");
}

static bool search_topic(Search *search, const char *topic,
                         bool (*search_partition)(Search *, const char *, int32_t, Span)) {
    int count = 0;
    bool answered = topic_count_partitions(search->reader, topic, &count);
    for (int i = 0; answered && i < count; i++) {
        Span span;
        answered =
            topic_span(search->reader, topic, i, &span) && search_partition(search, topic, i, span);
    }
    return answered;
}

bool output_history(const Options *options, OutputHistory *history) {
    Search search = {inspector_new(options, "read_committed"), receipt_prefix(options),
                     .history = OUTPUT_UNUSED};
    bool answered = true;
    for (int i = 0; answered && i < options->output_count; i++)
        answered = search_topic(&search, options->outputs[i].topic, search_history);
    *history = search.history;
    inspector_free(search.reader);
    sqlite3_free(search.prefix);
    return answered;
}

bool output_scan_dead_letters(const Options *options, int32_t partition, Visitor *visit,
                              void *context) {
    if (!options->dead_letters)
        return true;
    Search search = {inspector_new(options, "read_committed"),
                     text_format("%z%d ", receipt_prefix(options), partition), .visit = visit,
                     .context = context};
    bool answered = search_topic(&search, options->dead_letters->topic, search_messages);
    inspector_free(search.reader);
    sqlite3_free(search.prefix);
    return answered;
}
