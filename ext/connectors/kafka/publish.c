/*
** The transactional producer. It sends the rows of the published tables as JSON, and the offsets
** that they came from, in one Kafka transaction.
*/
#include "worker.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* ---- Rows as JSON ---------------------------------------------------------------------------- */

/* Reads a published table's rows as messages, in the order in which they were inserted. */
typedef struct Outbox {
    sqlite3_stmt *rows;
    sqlite3_str *json; /* the current row */
    const void *key;   /* the current row's, or NULL */
    size_t key_size;
} Outbox;

/*
** Selects the key, and then each column under its name in JSON. Text and blobs come as JSON too.
** Numbers come as they are, since SQLite's JSON would round a REAL to 15 digits.
*/
static char *query_of(sqlite3 *db, const Output *output) {
    sqlite3_str *sql = sqlite3_str_new(db);
    sqlite3_str_appendf(sql, output->key ? "SELECT \"%w\"" : "SELECT NULL", output->key);
    sqlite3_stmt *columns = sql_prepare(
        db, "SELECT name, json_quote(name), type LIKE 'JSON' FROM pragma_table_xinfo(%Q)",
        output->table);
    while (sql_step(columns)) {
        const char *name = sql_text(columns, 0);
        sqlite3_str_appendf(sql, ", CASE typeof(\"%w\") WHEN 'text' THEN ", name);
        if (sqlite3_column_int(columns, 2))
            sqlite3_str_appendf(sql, "iif(json_valid(\"%w\"), json(\"%w\"), json_quote(\"%w\"))",
                                name, name, name);
        else
            sqlite3_str_appendf(sql, "json_quote(\"%w\")", name);
        sqlite3_str_appendf(sql,
                            " WHEN 'blob' THEN json_quote(lower(quote(\"%w\"))) ELSE \"%w\" END "
                            "AS \"%w\"",
                            name, name, sql_text(columns, 1));
    }
    sqlite3_finalize(columns);
    sqlite3_str_appendf(sql, " FROM \"%w\" NOT INDEXED", output->table);
    return allocated(sqlite3_str_finish(sql));
}

static void outbox_open(Outbox *outbox, sqlite3 *db, const Output *output) {
    char *query = query_of(db, output);
    *outbox = (Outbox){.rows = sql_prepare(db, "%s", query), .json = sqlite3_str_new(NULL)};
    sqlite3_free(query);
}

/* With digits enough to read back as the same number, and never looking like an integer. */
static void append_real(sqlite3_str *json, double real) {
    if (isinf(real)) {
        sqlite3_str_appendall(json, real < 0 ? "-9.0e+999" : "9.0e+999");
        return;
    }
    char digits[32];
    snprintf(digits, sizeof digits, "%.15g", real);
    if (strtod(digits, NULL) != real)
        snprintf(digits, sizeof digits, "%.17g", real);
    sqlite3_str_appendall(json, digits);
    if (!strpbrk(digits, ".e"))
        sqlite3_str_appendall(json, ".0");
}

static void append_member(sqlite3_str *json, sqlite3_stmt *row, int column) {
    int type = sqlite3_column_type(row, column);
    sqlite3_str_appendall(json, allocated((void *)sqlite3_column_name(row, column)));
    sqlite3_str_appendchar(json, 1, ':');
    if (type == SQLITE_FLOAT)
        append_real(json, sqlite3_column_double(row, column));
    else
        sqlite3_str_appendall(json, type == SQLITE_NULL ? "null" : sql_text(row, column));
}

static bool outbox_next(Outbox *outbox) {
    if (!sql_step(outbox->rows))
        return false;
    bool has_key = sqlite3_column_type(outbox->rows, 0) != SQLITE_NULL;
    outbox->key = has_key ? sql_text(outbox->rows, 0) : NULL;
    outbox->key_size = (size_t)sqlite3_column_bytes(outbox->rows, 0);
    sqlite3_str_reset(outbox->json);
    for (int column = 1; column < sqlite3_column_count(outbox->rows); column++) {
        sqlite3_str_appendchar(outbox->json, 1, column == 1 ? '{' : ',');
        append_member(outbox->json, outbox->rows, column);
    }
    sqlite3_str_appendchar(outbox->json, 1, '}');
    if (sqlite3_str_errcode(outbox->json) != SQLITE_OK)
        die("cannot write a row as JSON: %s", sqlite3_errstr(sqlite3_str_errcode(outbox->json)));
    return true;
}

static void outbox_close(Outbox *outbox) {
    sqlite3_finalize(outbox->rows);
    sqlite3_free(sqlite3_str_finish(outbox->json));
}

/* ---- Transactions ---------------------------------------------------------------------------- */

/* As a timeout, this means whatever is left of transaction.timeout.ms. */
enum { REST_OF_TRANSACTION = -1 };

/* Old owners are fenced by the group's generation, so the id need only be this process's own. */
void publisher_init(Publisher *publisher, const Options *options, rd_kafka_t *consumer) {
    unsigned long long random;
    sqlite3_randomness(sizeof random, &random);
    *publisher = (Publisher){.options = options};
    publisher->transactional_id = text_format("%s-%016llx", options->group, random);
    for (int i = 0; i < options->output_count; i++)
        publisher->partition_counts[i] =
            topic_partition_count(consumer, options, options->outputs[i].topic);
}

static void drop_producer(Publisher *publisher) {
    if (!publisher->producer)
        return;
    rd_kafka_purge(publisher->producer, RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_INFLIGHT);
    rd_kafka_poll(publisher->producer, 0);
    for (int i = 0; i < publisher->options->output_count; i++)
        rd_kafka_topic_destroy(publisher->topics[i]);
    rd_kafka_destroy(publisher->producer);
    publisher->producer = NULL;
    publisher->is_ready = false;
}

void publisher_free(Publisher *publisher) {
    drop_producer(publisher);
    sqlite3_free(publisher->transactional_id);
}

static void refuse_if_permanent(rd_kafka_resp_err_t code, const rd_kafka_topic_t *topic,
                                size_t size) {
    if (error_is_permanent(code))
        die("cannot publish a message of %zu bytes to %s: %s", size, rd_kafka_topic_name(topic),
            rd_kafka_err2str(code));
}

/* Any other failure to deliver makes the commit fail. */
static void on_delivery(rd_kafka_t *producer, const rd_kafka_message_t *message, void *opaque) {
    (void)producer, (void)opaque;
    refuse_if_permanent(message->err, message->rkt, message->len);
}

static void make_producer(Publisher *publisher) {
    const Options *options = publisher->options;
    rd_kafka_conf_t *conf = rd_kafka_conf_dup(options->properties);
    rd_kafka_conf_set(conf, "transactional.id", publisher->transactional_id, NULL, 0);
    rd_kafka_conf_set_dr_msg_cb(conf, on_delivery);
    publisher->producer = client_new(RD_KAFKA_PRODUCER, conf);
    for (int i = 0; i < options->output_count; i++)
        publisher->topics[i] =
            allocated(rd_kafka_topic_new(publisher->producer, options->outputs[i].topic, NULL));
}

bool publisher_start(Publisher *publisher) {
    if (publisher->is_ready)
        return true;
    if (!publisher->producer)
        make_producer(publisher);
    rd_kafka_error_t *error = rd_kafka_init_transactions(publisher->producer, REQUEST_TIMEOUT_MS);
    if (error && !rd_kafka_error_is_retriable(error))
        drop_producer(publisher);
    publisher->is_ready = call_succeeded(error, "start a transactional producer");
    return publisher->is_ready;
}

static bool send_row(Publisher *publisher, rd_kafka_topic_t *topic, int32_t partition,
                     const Outbox *row) {
    size_t size = (size_t)sqlite3_str_length(row->json);
    while (rd_kafka_produce(topic, partition, RD_KAFKA_MSG_F_COPY, sqlite3_str_value(row->json),
                            size, row->key, row->key_size, NULL) != 0) {
        rd_kafka_resp_err_t code = rd_kafka_last_error();
        refuse_if_permanent(code, topic, size);
        if (code != RD_KAFKA_RESP_ERR__QUEUE_FULL)
            return succeeded(code, "publish");
        rd_kafka_poll(publisher->producer, 10);
    }
    return true;
}

/* With no key, the rows of one input partition go to one output partition, to stay in order. */
static bool send_table(Publisher *publisher, const Partition *partition, int index, int64_t *rows) {
    int32_t unkeyed = partition->id % publisher->partition_counts[index];
    bool sent = true;
    Outbox outbox;
    outbox_open(&outbox, partition->database.db, &publisher->options->outputs[index]);
    for (; sent && outbox_next(&outbox); ++*rows)
        sent = send_row(publisher, publisher->topics[index],
                        outbox.key ? RD_KAFKA_PARTITION_UA : unkeyed, &outbox);
    outbox_close(&outbox);
    return sent;
}

static bool send_results(Publisher *publisher, const Partition *partitions, int64_t *rows) {
    for (const Partition *each = partitions; each; each = each->next)
        for (int i = 0; partition_is_unpublished(each) && i < publisher->options->output_count; i++)
            if (!send_table(publisher, each, i, rows))
                return false;
    return true;
}

static bool send_offsets(Publisher *publisher, const Partition *partitions,
                         const rd_kafka_consumer_group_metadata_t *membership) {
    rd_kafka_topic_partition_list_t *offsets = rd_kafka_topic_partition_list_new(8);
    for (const Partition *each = partitions; each; each = each->next)
        if (partition_is_unpublished(each))
            group_write(offsets, publisher->options->topic, each->id, &each->database.progress);
    rd_kafka_error_t *error = rd_kafka_send_offsets_to_transaction(publisher->producer, offsets,
                                                                   membership, REST_OF_TRANSACTION);
    rd_kafka_topic_partition_list_destroy(offsets);
    return call_succeeded(error, "commit the offsets");
}

/* Every failure is met in one way, with a new producer, whose start ends the old transaction. */
int64_t publisher_send(Publisher *publisher, const Partition *partitions,
                       const rd_kafka_consumer_group_metadata_t *membership) {
    rd_kafka_t *producer = publisher->producer;
    int64_t rows = 0;
    if (call_succeeded(rd_kafka_begin_transaction(producer), "begin a transaction") &&
        send_results(publisher, partitions, &rows) &&
        send_offsets(publisher, partitions, membership) &&
        call_succeeded(rd_kafka_commit_transaction(producer, REST_OF_TRANSACTION),
                       "commit a transaction"))
        return rows;
    drop_producer(publisher);
    return -1;
}
