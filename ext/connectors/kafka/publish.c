/*
** The transactional producer. It sends the rows of the published tables as JSON, and the offsets
** that they came from, in one Kafka transaction.
**
** A broker refuses a batch that is larger than its topic's max.message.bytes. So batches are kept
** within that, and a row that cannot fit is moved to the dead letters. The limit may be hidden from
** the worker, be lowered while it runs, or apply to compressed bytes. Then a refusal fails the
** transaction, and the next attempt has smaller batches or sets the row aside.
*/
#include "worker.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* ---- Rows as JSON ---------------------------------------------------------------------------- */

/* Reads a published table's rows as messages, in the order in which they were inserted. */
typedef struct Outbox {
    char *primary_key; /* the columns that identify a row, with commas between them */
    sqlite3_stmt *rows;
    sqlite3_str *json; /* the current row */
    const void *key;   /* the current row's, or NULL */
    size_t key_size;
} Outbox;

/* The columns of an outbox's query. Each member has two: its value, and the JSON to nest if any. */
enum { KEY_COLUMN, IDENTITY_COLUMN, FIRST_MEMBER };

/* Gives the columns that identify a row, and appends an expression for their values as SQL. */
static char *select_identity(sqlite3 *db, const char *table, sqlite3_str *sql) {
    sqlite3_stmt *names = sql_prepare(
        db,
        "SELECT group_concat(name), group_concat('quote(' || name || ')', ' || '','' || ') FROM ("
        "  SELECT printf('\"%%w\"', name) AS name FROM pragma_table_info(%Q)"
        "  WHERE pk AND (SELECT wr FROM pragma_table_list(%Q)))",
        table, table);
    bool has_rowid = !sql_step(names) || !*sql_text(names, 0);
    sqlite3_str_appendall(sql, has_rowid ? "_rowid_" : sql_text(names, 1));
    char *columns = text_format("%s", has_rowid ? "_rowid_" : sql_text(names, 0));
    sqlite3_finalize(names);
    return columns;
}

static void outbox_open(Outbox *outbox, sqlite3 *db, const Output *output) {
    sqlite3_str *sql = sqlite3_str_new(db);
    sqlite3_str_appendf(sql, output->key ? "SELECT \"%w\", " : "SELECT NULL, ", output->key);
    *outbox = (Outbox){select_identity(db, output->table, sql), .json = sqlite3_str_new(NULL)};
    sqlite3_stmt *columns =
        sql_prepare(db, "SELECT name, type LIKE 'JSON' FROM pragma_table_xinfo(%Q)", output->table);
    while (sql_step(columns)) {
        const char *name = sql_text(columns, 0);
        sqlite3_str_appendf(sql, ", \"%w\" AS \"%w\", ", name, name);
        sqlite3_str_appendf(
            sql,
            sqlite3_column_int(columns, 1)
                ? "iif(typeof(\"%w\") = 'text' AND json_valid(\"%w\"), json(\"%w\"), NULL)"
                : "NULL",
            name, name, name);
    }
    sqlite3_finalize(columns);
    outbox->rows = sql_prepare(db, "%z FROM \"%w\" NOT INDEXED", allocated(sqlite3_str_finish(sql)),
                               output->table);
}

/* By RFC 3629, which rules out overlong forms, surrogates and anything past U+10FFFF. */
static bool is_utf8(const unsigned char *text, int size) {
    static const uint32_t LEAST[] = {0, 0x80, 0x800, 0x10000};
    for (int i = 0; i < size;) {
        uint32_t point = text[i++];
        if (point < 0x80)
            continue;
        int more = (point >= 0xC0) + (point >= 0xE0) + (point >= 0xF0);
        if (more == 0 || point >= 0xF8 || more > size - i)
            return false;
        point &= 0x3FU >> more;
        for (int end = i + more; i < end; i++) {
            if ((text[i] & 0xC0) != 0x80)
                return false;
            point = point << 6 | (text[i] & 0x3FU);
        }
        if (point < LEAST[more] || point > 0x10FFFF || (point >= 0xD800 && point < 0xE000))
            return false;
    }
    return true;
}

static void append_blob(sqlite3_str *json, const unsigned char *bytes, int size) {
    static const char DIGITS[] = "0123456789abcdef";
    sqlite3_str_appendall(json, "\"x'");
    for (int i = 0; i < size; i++)
        sqlite3_str_append(json, (char[]){DIGITS[bytes[i] >> 4], DIGITS[bytes[i] & 15]}, 2);
    sqlite3_str_appendall(json, "'\"");
}

static void append_escape(sqlite3_str *json, unsigned char c) {
    static const char PLAIN[] = "\"\\\b\f\n\r\t", ESCAPED[] = "\"\\bfnrt";
    const char *found = c ? strchr(PLAIN, c) : NULL;
    if (found)
        sqlite3_str_appendf(json, "\\%c", ESCAPED[found - PLAIN]);
    else
        sqlite3_str_appendf(json, "\\u%04x", c);
}

/* Text that is not UTF-8, such as a binary key, is written as a blob, so that no byte is lost. */
static void append_text(sqlite3_str *json, const char *text, int size) {
    const unsigned char *bytes = (const unsigned char *)text;
    if (!is_utf8(bytes, size)) {
        append_blob(json, bytes, size);
        return;
    }
    int written = 0;
    sqlite3_str_append(json, "\"", 1);
    for (int i = 0; i < size; i++) {
        if (bytes[i] >= 0x20 && bytes[i] != '"' && bytes[i] != '\\')
            continue;
        sqlite3_str_append(json, text + written, i - written);
        append_escape(json, bytes[i]);
        written = i + 1;
    }
    sqlite3_str_append(json, text + written, size - written);
    sqlite3_str_append(json, "\"", 1);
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
    const char *name = allocated((void *)sqlite3_column_name(row, column));
    append_text(json, name, (int)strlen(name));
    sqlite3_str_append(json, ":", 1);
    int type = sqlite3_column_type(row, column);
    if (type == SQLITE_FLOAT) {
        append_real(json, sqlite3_column_double(row, column));
        return;
    }
    const char *text = type == SQLITE_NULL ? "null" : sql_text(row, column);
    int size = sqlite3_column_bytes(row, column);
    const char *nested = type == SQLITE_TEXT ? sql_text(row, column + 1) : "";
    if (type == SQLITE_BLOB)
        append_blob(json, (const unsigned char *)text, size);
    else if (type != SQLITE_TEXT)
        sqlite3_str_appendall(json, text);
    else if (*nested && is_utf8((const unsigned char *)text, size))
        sqlite3_str_appendall(json, nested);
    else
        append_text(json, text, size);
}

static bool outbox_next(Outbox *outbox) {
    if (!sql_step(outbox->rows))
        return false;
    bool has_key = sqlite3_column_type(outbox->rows, KEY_COLUMN) != SQLITE_NULL;
    outbox->key = has_key ? sql_text(outbox->rows, KEY_COLUMN) : NULL;
    outbox->key_size = (size_t)sqlite3_column_bytes(outbox->rows, KEY_COLUMN);
    sqlite3_str_reset(outbox->json);
    for (int column = FIRST_MEMBER; column < sqlite3_column_count(outbox->rows); column += 2) {
        sqlite3_str_appendchar(outbox->json, 1, column == FIRST_MEMBER ? '{' : ',');
        append_member(outbox->json, outbox->rows, column);
    }
    sqlite3_str_appendchar(outbox->json, 1, '}');
    if (sqlite3_str_errcode(outbox->json) != SQLITE_OK)
        die("cannot write a row as JSON: %s", sqlite3_errstr(sqlite3_str_errcode(outbox->json)));
    return true;
}

static void outbox_close(Outbox *outbox) {
    sqlite3_finalize(outbox->rows);
    sqlite3_free(outbox->primary_key);
    sqlite3_free(sqlite3_str_finish(outbox->json));
}

/* ---- Sizes ----------------------------------------------------------------------------------- */

/* The most that a batch and one message add to the key and the value, by Kafka's format. */
enum { BATCH_OVERHEAD = 61 + 36 };

/* The same for a receipt, beyond its prefix: the header's name, two lengths and two numbers. */
enum { RECEIPT_OVERHEAD = sizeof RECEIPT_HEADER + 10 + 32 };

static int64_t least(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static int64_t integer_property(const Options *options, const char *name) {
    char *text = allocated(property_get(options->properties, name));
    int64_t value = strtoll(text, NULL, 10);
    free(text);
    return value;
}

/* Asks for the topic's limit. If the brokers will not tell, refusals have to. */
static void read_limit(Publisher *publisher, Destination *to) {
    const Options *options = publisher->options;
    char *text = topic_setting(publisher->inspector, to->output->topic, "max.message.bytes");
    int64_t topic_limit = text && *text ? strtoll(text, NULL, 10) : INT64_MAX;
    sqlite3_free(text);
    publisher->batch_size = least(publisher->batch_size, topic_limit);
    int64_t limit = integer_property(options, "message.max.bytes");
    /* Whether a row fits once it is compressed is something that only the broker can say. */
    if (property_is(options->properties, "compression.codec", "none"))
        limit = least(limit, topic_limit);
    to->room =
        limit - BATCH_OVERHEAD - RECEIPT_OVERHEAD - (int64_t)strlen(publisher->receipt_prefix);
    to->has_fresh_limit = true;
}

/* The limit may have been raised, so it is read again before a transaction sets any row aside. */
static bool fits(Publisher *publisher, Destination *to, int64_t size) {
    if (size > to->room && !to->has_fresh_limit)
        read_limit(publisher, to);
    return size <= to->room && size < to->refused_size;
}

/* A message that is no smaller than a batch was sent alone, so the refusal is of that message. */
static void note_refusal(Publisher *publisher, Destination *to, int64_t size) {
    to->was_refused = true;
    if (size >= publisher->producer_batch_size)
        to->refused_size = least(to->refused_size, size);
    else
        publisher->batch_was_refused = true;
}

static void learn_from_refusals(Publisher *publisher) {
    int64_t batch_size = publisher->producer_batch_size;
    for (int i = 0; i < publisher->options->output_count; i++) {
        Destination *to = &publisher->destinations[i];
        if (to->was_refused)
            read_limit(publisher, to);
        to->was_refused = false;
    }
    if (publisher->batch_was_refused && publisher->batch_size == batch_size)
        publisher->batch_size = (batch_size + 1) / 2;
    publisher->batch_was_refused = false;
}

/* Commits nothing: the caller does, so that the row is in one table or the other after a crash. */
static void set_aside(Partition *partition, const Destination *to, const Outbox *row,
                      int64_t size) {
    Database *database = &partition->database;
    const Output *output = to->output;
    if (output == database->job->options->dead_letters)
        die("%s cannot take a dead letter of %" PRId64 " bytes; raise its max.message.bytes",
            output->topic, size);
    char *error = text_format("a row of %s, of %lld bytes, is too large for the topic %s",
                              output->table, (long long)size, output->topic);
    database_add_oversized(database, row->key, row->key_size, sqlite3_str_value(row->json), error);
    sql_run(database->db, "DELETE FROM \"%w\" WHERE (%s) = (%s)", output->table, row->primary_key,
            sql_text(row->rows, IDENTITY_COLUMN));
    warn("partition %d: %s, and went to kafka_dead_letters", partition->id, error);
    partition->dead_letters++;
    sqlite3_free(error);
}

/* ---- Transactions ---------------------------------------------------------------------------- */

/* As a timeout, this means whatever is left of transaction.timeout.ms. */
enum { REST_OF_TRANSACTION = -1 };

void publisher_init(Publisher *publisher, const Options *options, rd_kafka_t *inspector) {
    *publisher = (Publisher){.options = options, .inspector = inspector};
    publisher->receipt_prefix = receipt_prefix(options);
    publisher->batch_size = integer_property(options, "batch.size");
    for (int i = 0; i < options->output_count; i++) {
        Destination *to = &publisher->destinations[i];
        *to = (Destination){.output = &options->outputs[i], .refused_size = INT64_MAX};
        to->partition_count = topic_await(inspector, options, to->output->topic);
        read_limit(publisher, to);
    }
}

static void drop_producer(Publisher *publisher) {
    if (!publisher->producer)
        return;
    rd_kafka_purge(publisher->producer, RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_INFLIGHT);
    rd_kafka_poll(publisher->producer, 0);
    for (int i = 0; i < publisher->options->output_count; i++)
        rd_kafka_topic_destroy(publisher->destinations[i].topic);
    rd_kafka_destroy(publisher->producer);
    publisher->producer = NULL;
    publisher->is_ready = false;
}

void publisher_free(Publisher *publisher) {
    drop_producer(publisher);
    sqlite3_free(publisher->receipt_prefix);
}

static void die_if_permanent(rd_kafka_resp_err_t code, const Destination *to) {
    if (error_is_permanent(code))
        die("cannot publish to %s: %s", to->output->topic, rd_kafka_err2str(code));
}

/* Any failure to deliver also makes the commit fail. */
static void on_delivery(rd_kafka_t *producer, const rd_kafka_message_t *message, void *publisher) {
    (void)producer;
    Destination *to = message->_private;
    die_if_permanent(message->err, to);
    if (message->err == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE ||
        message->err == RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE)
        note_refusal(publisher, to, (int64_t)(message->len + message->key_len));
}

/*
** Other workers are fenced by the group's generation. The transactional id is the state folder's
** so that a worker that restarts ends the transaction which it left open, and no one waits for it.
*/
static void make_producer(Publisher *publisher) {
    const Options *options = publisher->options;
    char batch_size[32];
    snprintf(batch_size, sizeof batch_size, "%" PRId64, publisher->batch_size);
    rd_kafka_conf_t *conf = rd_kafka_conf_dup(options->properties);
    rd_kafka_conf_set(conf, "transactional.id", options->identity, NULL, 0);
    rd_kafka_conf_set(conf, "batch.size", batch_size, NULL, 0);
    rd_kafka_conf_set_opaque(conf, publisher);
    rd_kafka_conf_set_dr_msg_cb(conf, on_delivery);
    publisher->producer = client_new(RD_KAFKA_PRODUCER, conf);
    publisher->producer_batch_size = publisher->batch_size;
    for (int i = 0; i < options->output_count; i++)
        publisher->destinations[i].topic =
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

/* With no key, the rows of one input partition go to one output partition, to stay in order. */
static bool send_row(Publisher *publisher, Destination *to, const Partition *partition,
                     const Outbox *row, const char *receipt) {
    int32_t target = row->key ? RD_KAFKA_PARTITION_UA : partition->id % to->partition_count;
    rd_kafka_vu_t fields[] = {
        {RD_KAFKA_VTYPE_RKT, .u.rkt = to->topic},
        {RD_KAFKA_VTYPE_PARTITION, .u.i32 = target},
        {RD_KAFKA_VTYPE_MSGFLAGS, .u.i = RD_KAFKA_MSG_F_COPY},
        {RD_KAFKA_VTYPE_OPAQUE, .u.ptr = to},
        {RD_KAFKA_VTYPE_KEY, .u.mem = {(void *)row->key, row->key_size}},
        {RD_KAFKA_VTYPE_VALUE,
         .u.mem = {sqlite3_str_value(row->json), (size_t)sqlite3_str_length(row->json)}},
        {RD_KAFKA_VTYPE_HEADER, .u.header = {RECEIPT_HEADER, receipt, -1}},
    };
    size_t count = sizeof fields / sizeof *fields - !receipt;
    for (rd_kafka_error_t *error;
         (error = rd_kafka_produceva(publisher->producer, fields, count));) {
        die_if_permanent(rd_kafka_error_code(error), to);
        if (rd_kafka_error_code(error) != RD_KAFKA_RESP_ERR__QUEUE_FULL)
            return call_succeeded(error, "publish");
        rd_kafka_error_destroy(error);
        rd_kafka_poll(publisher->producer, 10);
    }
    return true;
}

/*
** Every dead letter has a receipt. As a header is costly, of other rows only two have: the last,
** for a reader of the topic's end, and the first that is sent, in case the last is set aside.
*/
static bool send_table(Publisher *publisher, Destination *to, Partition *partition, int64_t *rows) {
    Database *database = &partition->database;
    bool is_letters = to->output == publisher->options->dead_letters, sent = true;
    int64_t left = sql_integer(database->db, "SELECT count(*) FROM \"%w\"", to->output->table);
    if (left == 0)
        return true;
    if (is_letters)
        database_fit_dead_letters(database, least(to->room, to->refused_size - 1));
    char *receipt = text_format("%s%d %lld", publisher->receipt_prefix, partition->id,
                                (long long)partition_offset(partition));
    int64_t rows_before = *rows;
    Outbox outbox;
    outbox_open(&outbox, database->db, to->output);
    while (sent && outbox_next(&outbox)) {
        int64_t size = sqlite3_str_length(outbox.json) + (int64_t)outbox.key_size;
        bool is_last = --left == 0;
        if (!fits(publisher, to, size)) {
            set_aside(partition, to, &outbox, size);
            continue;
        }
        bool has_receipt = *rows == rows_before || is_last || is_letters;
        sent = send_row(publisher, to, partition, &outbox, has_receipt ? receipt : NULL);
        ++*rows;
    }
    outbox_close(&outbox);
    sqlite3_free(receipt);
    if (database_in_transaction(database))
        database_commit(database);
    return sent;
}

static bool send_results(Publisher *publisher, Partition *partitions, int64_t *rows) {
    for (int i = 0; i < publisher->options->output_count; i++)
        publisher->destinations[i].has_fresh_limit = false;
    for (Partition *each = partitions; each; each = each->next)
        for (int i = 0; partition_is_unpublished(each) && i < publisher->options->output_count; i++)
            if (!send_table(publisher, &publisher->destinations[i], each, rows))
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
int64_t publisher_send(Publisher *publisher, Partition *partitions,
                       const rd_kafka_consumer_group_metadata_t *membership) {
    rd_kafka_t *producer = publisher->producer;
    int64_t rows = 0;
    bool committed = call_succeeded(rd_kafka_begin_transaction(producer), "begin a transaction") &&
                     send_results(publisher, partitions, &rows) &&
                     send_offsets(publisher, partitions, membership) &&
                     call_succeeded(rd_kafka_commit_transaction(producer, REST_OF_TRANSACTION),
                                    "commit a transaction");
    if (!committed) {
        drop_producer(publisher);
        learn_from_refusals(publisher);
        return -1;
    }
    /* A later row of that size may compress better. */
    for (int i = 0; i < publisher->options->output_count; i++)
        publisher->destinations[i].refused_size = INT64_MAX;
    return rows;
}
