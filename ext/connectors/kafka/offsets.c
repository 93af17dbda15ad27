/*
** What the worker asks the brokers, apart from reading and publishing: facts about topics, and the
** group's offsets. Beside each offset it keeps a partition's Progress, as text.
*/
#include "worker.h"

#include <inttypes.h>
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
    case RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE:
    case RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE:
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

int topic_partition_count(rd_kafka_t *client, const Options *options, const char *topic) {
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

static bool says_compacted(const rd_kafka_DescribeConfigs_result_t *result) {
    size_t count;
    const rd_kafka_ConfigResource_t **topics =
        rd_kafka_DescribeConfigs_result_resources(result, &count);
    if (count == 0)
        return false;
    const rd_kafka_ConfigEntry_t **entries = rd_kafka_ConfigResource_configs(topics[0], &count);
    for (size_t i = 0; i < count; i++) {
        const char *value = rd_kafka_ConfigEntry_value(entries[i]);
        if (strcmp(rd_kafka_ConfigEntry_name(entries[i]), "cleanup.policy") == 0)
            return value && strstr(value, "compact");
    }
    return false;
}

void topic_warn_if_compacted(rd_kafka_t *client, const char *topic) {
    rd_kafka_queue_t *queue = rd_kafka_queue_new(client);
    rd_kafka_ConfigResource_t *resource =
        rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, topic);
    rd_kafka_DescribeConfigs(client, &resource, 1, NULL, queue);
    rd_kafka_event_t *event = rd_kafka_queue_poll(queue, REQUEST_TIMEOUT_MS);
    if (event && !rd_kafka_event_error(event) &&
        says_compacted(rd_kafka_event_DescribeConfigs_result(event)))
        warn("%s is compacted, so a replay may miss messages, and will then stop the worker",
             topic);
    rd_kafka_event_destroy(event);
    rd_kafka_ConfigResource_destroy(resource);
    rd_kafka_queue_destroy(queue);
}

/* ---- Progress -------------------------------------------------------------------------------- */

/* The text is this and then numbers, each after a space: the version, the fields, and `future`. */
static const char TAG[] = "rangeover";
enum { VERSION = 1, FIELD_COUNT = 8 };

#define FIELDS(progress)                                                                           \
    {                                                                                              \
        &(progress)->next.messages, &(progress)->origin, &(progress)->replay_from.offset,          \
            &(progress)->replay_from.messages, &(progress)->idle_offset, &(progress)->idle_time,   \
            &(progress)->schema_hash, &(progress)->statement_hash                                  \
    }

Position progress_position(const Progress *progress) {
    return (Position){progress->next.offset, progress->idle_time};
}

bool position_equal(Position a, Position b) {
    return a.offset == b.offset && a.idle_time == b.idle_time;
}

void progress_add_future(Progress *progress, int64_t offset) {
    if (progress->future_count == MAX_FUTURE_OFFSETS)
        memmove(progress->future, progress->future + 1,
                sizeof *progress->future * (size_t)--progress->future_count);
    progress->future[progress->future_count++] = offset;
}

bool progress_was_future(const Progress *progress, int64_t offset) {
    for (int i = 0; i < progress->future_count; i++)
        if (progress->future[i] == offset)
            return true;
    return false;
}

void progress_print(const Progress *progress, char text[PROGRESS_TEXT_SIZE]) {
    const int64_t *fields[FIELD_COUNT] = FIELDS(progress);
    const char *end = text + PROGRESS_TEXT_SIZE;
    text += snprintf(text, PROGRESS_TEXT_SIZE, "%s %d", TAG, VERSION);
    for (int i = 0; i < FIELD_COUNT; i++)
        text += snprintf(text, (size_t)(end - text), " %" PRId64, *fields[i]);
    for (int i = 0; i < progress->future_count; i++)
        text += snprintf(text, (size_t)(end - text), " %" PRId64, progress->future[i]);
}

static bool read_number(const char **text, int64_t *number) {
    const char *start = *text;
    char *end;
    *number = strtoll(start, &end, 10);
    *text = end;
    return end != start;
}

bool progress_parse(Progress *progress, int64_t offset, const char *text) {
    Progress parsed = {.next.offset = offset};
    int64_t *fields[FIELD_COUNT] = FIELDS(&parsed), number;
    *progress = parsed;
    if (strncmp(text, TAG, strlen(TAG)) != 0)
        return false;
    text += strlen(TAG);
    if (!read_number(&text, &number))
        return false;
    if (number > VERSION)
        die("a later version of " PROGRAM " has worked for this group; upgrade this worker");
    for (int i = 0; i < FIELD_COUNT; i++)
        if (!read_number(&text, fields[i]))
            return false;
    while (read_number(&text, &number))
        progress_add_future(&parsed, number);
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
