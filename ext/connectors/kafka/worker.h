/*
** rangeover-kafka feeds each partition of a Kafka topic into a database of its own, and publishes
** the results exactly once. docs/kafka.md is the user's manual, and this is the maintainer's.
**
** Three rules hold throughout:
**
**   - The group's offset in Kafka is the last word on what has been published. Results and the
**     offset go in one Kafka transaction, which Kafka refuses from a worker that has lost its
**     place in the group.
**   - A database is a function of the messages that it has read. One that disagrees with the group
**     is brought into line by a replay, whose results are discarded.
**   - So a worker may stop at any instant, and an error that it cannot get past ends the process.
**
** The files follow from the bottom up. Each calls only those before it, and main.c comes last.
*/
#pragma once

#include <librdkafka/rdkafka.h>
#include <sqlite3.h>
#include <stdbool.h>
#include <stdint.h>

#define PROGRAM "rangeover-kafka"

/* ---- The command line, as main.c has read it ------------------------------------------------ */

enum { MAX_OUTPUTS = 64 };

/* One --publish. */
typedef struct Output {
    const char *table;
    const char *topic;
    const char *key; /* the column that gives the message's key, or NULL */
} Output;

typedef struct Options {
    const char *topic;
    const char *state;
    const char *schema; /* a path */
    const char *statement;
    const char *idle; /* a statement, or NULL */
    Output outputs[MAX_OUTPUTS];
    int output_count;
    const Output *dead_letters; /* the last of the outputs, or NULL if they are not published */
    const char *metrics;        /* a path, or NULL */
    bool first_start;
    bool has_consumer_protocol; /* group.protocol is the newer one */
    int accepted_partitions;    /* or 0 */
    int idle_ms, commit_ms, report_ms, wait_ms;
    rd_kafka_conf_t *properties; /* for both the consumer and the producer */
    char *brokers, *group;       /* from their flags or from the properties */
    char *identity; /* the group's name, '-' and a number that is the state folder's own */
} Options;

/* ---- process.c: log lines, clocks, signals, files and SQLite -------------------------------- */

__attribute__((format(printf, 1, 2))) void say(const char *format, ...);
__attribute__((format(printf, 1, 2))) void warn(const char *format, ...);
__attribute__((format(printf, 1, 2), noreturn)) void die(const char *format, ...);

/* Returns the pointer, or dies if an allocation failed. */
void *allocated(void *pointer);

/* FNV-1a, to be started from HASH_SEED. Its hashes are stored, so it must stay as it is. */
#define HASH_SEED UINT64_C(14695981039346656037)
uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t size);

/* Milliseconds on a clock that never goes back, and milliseconds since 1970. */
int64_t steady_ms(void);
int64_t wall_ms(void);

void sleep_ms(int duration);

/* From here on SIGTERM and SIGINT ask for a clean stop, which is cut short if it takes too long. */
void catch_signals(void);
bool stop_requested(void);

/* The text of a file without its byte order mark, to free with sqlite3_free(). */
char *read_text_file(const char *path);

/*
** A reader sees the old text or the new, never a part. Returns false, with errno set, on
** failure.
*/
bool replace_file(const char *path, const char *text);

/*
** Creates the folder if need be, and keeps other workers out of it until this process ends.
** Returns a random number that stays with the folder.
*/
uint64_t lock_folder(const char *folder);

/* Text to free with sqlite3_free(). This format, and those below, are sqlite3_mprintf()'s. */
char *text_format(const char *format, ...);

/* These die on failure, naming the database. A connection that they open has rangeover. */
sqlite3 *sql_open(const char *path);
void sql_close(sqlite3 *db);
sqlite3_stmt *sql_prepare(sqlite3 *db, const char *format, ...);
void sql_run(sqlite3 *db, const char *format, ...);
__attribute__((noreturn)) void sql_die(sqlite3 *db);

/* True if there is another row. */
bool sql_step(sqlite3_stmt *statement);

/* The first value of the first row, or 0 if there is none. */
int64_t sql_integer(sqlite3 *db, const char *format, ...);

/* A column as text, which is empty for NULL. */
const char *sql_text(sqlite3_stmt *statement, int column);

/* ---- job.c: the user's schema and statements ------------------------------------------------ */

typedef struct Job {
    const Options *options;
    char *schema; /* the file's text */
    uint32_t schema_hash, statement_hash;
    char **streams; /* their names */
    int stream_count;
    char *why_whole_topic; /* why a replay needs every message, or NULL if retention limits it */
    bool stores_results;   /* a view has no sink, so its old results are in the database alone */
    bool needs_digest;     /* whether a row is dropped can depend on rows that have since expired */
    bool is_unrepeatable;  /* it has --idle, or calls a function such as random() */
} Job;

/* Dies if the job cannot run, and warns of what would make a replay differ. */
void job_load(Job *job, const Options *options);
void job_free(Job *job);

/* Creates the worker's own tables in an empty database, and runs the schema file on it. */
void job_apply_schema(const Job *job, sqlite3 *db);

/* --statement or --idle, prepared. */
typedef struct Statement {
    sqlite3_stmt *prepared;
    int key, value, timestamp, partition, offset, now; /* parameter numbers, or 0 if unused */
} Statement;

/* Each dies, naming its flag, unless `sql` is one statement with no unknown parameter. */
Statement statement_for_messages(sqlite3 *db, const char *sql);
Statement statement_for_idling(sqlite3 *db, const char *sql);
void statement_free(Statement *statement);

void statement_bind_message(const Statement *statement, const rd_kafka_message_t *message);
void statement_bind_idle(const Statement *statement, int32_t partition, int64_t now);

/* Runs it to its end. Returns SQLITE_OK, or a code whose message is on the connection. */
int statement_run(const Statement *statement);

/* ---- offsets.c: topics, and the group's offsets --------------------------------------------- */

/* How long one request may take before it is reported and tried again. */
enum { REQUEST_TIMEOUT_MS = 5000 };

/* Takes over `conf`. */
rd_kafka_t *client_new(rd_kafka_type_t type, rd_kafka_conf_t *conf);

/* A consumer that stays out of the group, with this isolation.level. */
rd_kafka_t *inspector_new(const Options *options, const char *isolation);
void inspector_free(rd_kafka_t *inspector);

/* A value to free(), or NULL if the property is not set or not known to this librdkafka. */
char *property_get(const rd_kafka_conf_t *conf, const char *name);

/* A property that is not set counts as empty. */
bool property_is(const rd_kafka_conf_t *conf, const char *name, const char *wanted);

/* True for an error that trying again cannot mend, such as a missing permission. */
bool error_is_permanent(rd_kafka_resp_err_t code);

/* True if there was no error. Otherwise it dies, or warns that it could not do `action`. */
bool succeeded(rd_kafka_resp_err_t code, const char *action);

/* The same for an error object or NULL, which it frees. */
bool call_succeeded(rd_kafka_error_t *error, const char *action);

/* Returns its count of partitions. Dies if there is no such topic, or no answer in --wait-ms. */
int topic_await(rd_kafka_t *client, const Options *options, const char *topic);

/* Text to free with sqlite3_free(), or NULL if the brokers will not tell. */
char *topic_setting(rd_kafka_t *client, const char *topic, const char *name);

/* The offsets from `first` up to, but not including, `end`. */
typedef struct Span {
    int64_t first, end;
} Span;

/* These, like each function below that asks the brokers, warn and return false for no answer. */
bool topic_count_partitions(rd_kafka_t *client, const char *topic, int *count);
bool topic_span(rd_kafka_t *client, const char *topic, int32_t partition, Span *span);

/* Shows `visit` the messages from an offset on, until it returns false or the partition ends. */
typedef bool Visitor(const rd_kafka_message_t *message, void *context);
rd_kafka_resp_err_t topic_scan(rd_kafka_t *client, const char *topic, int32_t partition,
                               int64_t from, Visitor *visit, void *context);

/*
** One message, by which a topic is told from a later one of the same name. Kafka's own ids for
** topics are hidden by librdkafka before 2.3.
*/
typedef struct Sample {
    int64_t offset;
    int64_t hash; /* 0 if there is no sample */
} Sample;

Sample sample_of(const rd_kafka_message_t *message);

/* The text must fit in a broker's offset.metadata.max.bytes, which is 4096 by default. */
enum { PROGRESS_TEXT_SIZE = 4096, MAX_RUNS = 1024, UNCOUNTED = -1 };

/* A place in a partition, with the counts by which a replay is checked on reaching it. */
typedef struct Place {
    int64_t offset;
    int64_t messages; /* before it; offsets can have gaps */
    int64_t refusals; /* those of them that were past max_future, or UNCOUNTED */
} Place;

/* The rows that the streams retained at an offset. */
typedef struct Digest {
    int64_t offset;
    int64_t oldest; /* their least _time */
    int64_t hash;   /* 0 if there is no digest */
} Digest;

/* A point in a partition's output: results come from messages, and from runs of --idle. */
typedef struct Position {
    int64_t offset;
    int64_t idle_time;
} Position;

/*
** How far a partition has got, and what a replay needs to get there again. The same text is kept
** in the database and beside the group's offset in Kafka.
*/
typedef struct Progress {
    Place next;          /* the next message to read */
    int64_t origin;      /* the offset at which the group began */
    Place replay_from;   /* the rows of every message before this have expired */
    Digest digest;       /* taken when that became so, if the job needs one */
    Place checkpoint;    /* the next replay_from */
    int64_t idle_offset; /* the next offset when --idle last ran */
    int64_t idle_time;   /* and its :now, or 0 if it never has */
    int64_t schema_hash, statement_hash;
    Sample sample;           /* the last message read */
    int64_t partition_count; /* the topic's, or 0 if it is not known */
    int64_t was_set_by_hand; /* 1 if another tool has ever set the group's offset */
    Span refused[MAX_RUNS];  /* the latest runs of messages that were past max_future */
    int run_count;
} Progress;

Position progress_position(const Progress *progress);
bool position_equal(Position a, Position b);

/* Offsets must be added in order. */
void progress_add_refusal(Progress *progress, int64_t offset);

/* The text has everything but next.offset. Parsing returns false for text from anyone else. */
void progress_print(const Progress *progress, char text[PROGRESS_TEXT_SIZE]);
bool progress_parse(Progress *progress, int64_t offset, const char *text);

/* What the group has committed for one partition. */
typedef struct Committed {
    enum {
        COMMITTED_NOTHING,
        COMMITTED_OFFSET, /* by another tool, so only progress.next.offset is known */
        COMMITTED_PROGRESS,
    } kind;
    Progress progress;
} Committed;

/*
** Fills in the list's offsets. Kafka holds back the answer while a transaction has one pending, so
** an offset that this returns cannot be overtaken by a worker that had the partition before.
*/
bool group_fetch(rd_kafka_t *consumer, rd_kafka_topic_partition_list_t *list);

/* Reads one entry of such a list. */
Committed group_read(const rd_kafka_topic_partition_t *entry);

/* Adds an entry for a transaction to commit. */
void group_write(rd_kafka_topic_partition_list_t *list, const char *topic, int32_t partition,
                 const Progress *progress);

/* The topic and the group as a whole, when some partitions are about to be opened. */
typedef struct Survey {
    int partition_count;
    int64_t recorded_count; /* the greatest under which the group has read a message, or 0 */
    bool may_start;         /* a partition with no offset is new to the group, and not forgotten */
    bool has_grown;         /* a partition that was opened had known a smaller count */
} Survey;

bool group_survey(rd_kafka_t *client, const char *topic, Survey *survey);

/* A member's partitions as the broker sees them, in a list to destroy; or NULL for no answer. */
rd_kafka_topic_partition_list_t *group_assignment(rd_kafka_t *inspector, const char *group,
                                                  const char *member);

/*
** A receipt is a header that says where a published row came from: "GROUP TOPIC PARTITION OFFSET",
** with the offset that its transaction committed. The prefix is the first two, for sqlite3_free().
*/
#define RECEIPT_HEADER "rangeover"
char *receipt_prefix(const Options *options);

typedef enum OutputHistory {
    OUTPUT_UNUSED, /* no output topic has ever had a committed message */
    OUTPUT_USED,   /* one has, or may have, from whoever */
    OUTPUT_OURS,   /* one of the last messages has this group's receipt */
} OutputHistory;

bool output_history(const Options *options, OutputHistory *history);

/* Shows `visit` those of a partition's dead letters that are in their topic, if they have one. */
bool output_scan_dead_letters(const Options *options, int32_t partition, Visitor *visit,
                              void *context);

/* ---- database.c: one partition's SQLite file ------------------------------------------------ */

typedef struct Database {
    const Job *job;
    int32_t partition;
    char *path;
    sqlite3 *db;             /* NULL while there is no file */
    bool is_initialised;     /* false for a new or half-made file, for which the rest is not set */
    Progress progress;       /* includes the open transaction */
    Position published;      /* the published tables hold the results that came after this */
    Sample published_sample; /* the last message before that */
    int64_t complete_from;   /* results before this offset may have had short ranges */
    Statement statement;     /* these two are prepared on first use */
    Statement idle;
} Database;

/* Dies if the file belongs to another program, group or partition. */
void database_open(Database *database, const Job *job, int32_t partition);

/* Rolls back what has not been committed. */
void database_close(Database *database);

/* Empties the file and applies the schema. */
void database_reset(Database *database, const Progress *progress, int64_t complete_from);

/* Begins a transaction unless one is open. So do the functions below that write. */
void database_begin(Database *database);
bool database_in_transaction(const Database *database);

/* Runs the statement. If the message is at fault, returns an error to free with sqlite3_free(). */
char *database_apply(Database *database, const rd_kafka_message_t *message);
void database_add_dead_letter(Database *database, const rd_kafka_message_t *message,
                              const char *error);
void database_run_idle(Database *database, int64_t now);

/* Adds a dead letter for a row that is too large to publish. */
void database_add_oversized(Database *database, const void *key, size_t key_size, const char *json,
                            const char *error);

/* Cuts short each dead letter that might not fit in a message of `room` bytes. */
void database_fit_dead_letters(Database *database, int64_t room);

/* Commits the rows with the progress. This is when views fill their sinks. */
void database_commit(Database *database);

/* Empties the published tables, as the group has everything up to the database's position. */
void database_mark_published(Database *database);

/* Puts the pending checkpoint at the database's offset. */
void database_make_checkpoint(Database *database);

/* If that checkpoint's rows have expired, moves progress.replay_from there and makes another. */
void database_checkpoint(Database *database);

/* Reads every retained row. */
Digest database_digest(const Database *database);

/* What did not become a row or a published result. */
typedef struct Losses {
    int64_t failed;  /* dead letters */
    int64_t late;    /* rows that were dropped as late */
    int64_t dropped; /* rows that were dropped for any reason */
} Losses;

/* The streams' counts. It leaves `failed` at 0. */
Losses database_drops(const Database *database);

/* ---- partition.c: a partition, first replaying and then live -------------------------------- */

/* Why a database must be made again although it seems usable. With no reason, it need not be. */
typedef struct Retry {
    const char *reason;
    bool doubts_checkpoint; /* so the replay should start at the group's first message */
} Retry;

/* The messages that a replay must refuse, in order of `first`. Runs may overlap. */
typedef struct Refused {
    Span *runs;
    size_t count, capacity;
    size_t passed; /* how many end before the replay's offset */
} Refused;

typedef struct Partition {
    struct Partition *next; /* in the worker's list */
    int32_t id;
    Database database;

    bool is_replaying;
    Committed target;   /* where the replay ends */
    int64_t earliest;   /* the topic's first offset when the partition was opened */
    bool is_compacted;  /* the topic is */
    bool is_rebuilding; /* the replay began with an empty database */
    bool awaits_digest; /* it has yet to reach the target's digest, and must match it */
    Refused refused;
    Retry retry; /* once this is set, the partition does nothing until it is opened again */

    bool is_withheld;    /* from this commit, as the broker does not count it as this worker's */
    bool has_new_notes;  /* the group's progress is out of date, even if its offset is not */
    bool at_end;         /* nothing has come since the broker said that there was no more */
    int64_t quiet_since; /* the last message or run of --idle, by steady_ms() */
    int64_t checkpointed_at; /* the last database_checkpoint(), likewise */
    int64_t dead_letters;    /* since it was opened, apart from a replay's */
    Losses reported;         /* the totals at the last partition_new_losses() */
} Partition;

/* A topic's cleanup.policy. Only compaction takes messages from the middle of a partition. */
typedef enum Cleanup { CLEANUP_UNKNOWN, CLEANUP_DELETE, CLEANUP_COMPACT } Cleanup;

/* What is known of the topic, and whom to ask for more, when a partition is opened. */
typedef struct Input {
    rd_kafka_t *inspector, *member;
    Survey *survey; /* which opening a partition adds to */
    Span span;      /* the partition's offsets */
    Cleanup cleanup;
} Input;

/* True if the group stands at this position of the database's. */
bool group_is_at(const Committed *committed, const Database *database, Position position);

/*
** Returns NULL if the brokers did not answer. Dies if going on could publish a result that is wrong
** or repeated: the topic is another, has grown or lacks messages, or the group has been forgotten.
*/
Partition *partition_open(const Job *job, int32_t id, const Committed *committed,
                          const Input *input, Retry retry);
void partition_close(Partition *partition);

/* The next offset to read. */
int64_t partition_offset(const Partition *partition);

/* Takes a message. If that fails outside a replay, returns the error for sqlite3_free(). */
char *partition_take(Partition *partition, const rd_kafka_message_t *message);

/* Notes that the partition has no message from the last one taken up to `offset`, its end. */
void partition_reach_end(Partition *partition, int64_t offset);

void partition_run_idle(Partition *partition, int64_t now);

/* Commits to SQLite. During a replay it also discards the results. */
void partition_commit(Partition *partition);

/* True if it is live and not withheld, and has got further than the group knows. */
bool partition_is_unpublished(const Partition *partition);
void partition_mark_published(Partition *partition);

/* The losses since the last call, leaving out a replay's. */
Losses partition_new_losses(Partition *partition);

/* ---- publish.c: the transactional producer -------------------------------------------------- */

/* An output's topic. Sizes are of a message's key and value together. */
typedef struct Destination {
    const Output *output;
    rd_kafka_topic_t *topic; /* the producer's handle */
    int partition_count;
    int64_t room;         /* the greatest size that is not known to be too large */
    bool has_fresh_limit; /* that was worked out during this transaction */
    int64_t refused_size; /* the least that was refused since the last commit, or INT64_MAX */
    bool was_refused;     /* a batch or a message was too large in this transaction */
} Destination;

typedef struct Publisher {
    const Options *options;
    rd_kafka_t *inspector;
    rd_kafka_t *producer; /* NULL until started, and after a failure */
    bool is_ready;
    Destination destinations[MAX_OUTPUTS];
    char *receipt_prefix;
    int64_t batch_size, producer_batch_size; /* for the next producer, and of this one */
    bool batch_was_refused;                  /* in this transaction */
} Publisher;

/* Asks about the output topics, and dies if one is missing. */
void publisher_init(Publisher *publisher, const Options *options, rd_kafka_t *inspector);
void publisher_free(Publisher *publisher);

/*
** Makes one attempt to get ready, unless it is ready. After a failed send, success here means that
** the transaction has been committed or aborted for good; the group's offsets tell which.
*/
bool publisher_start(Publisher *publisher);

/*
** Sends the results and the progress of each unpublished partition, in one transaction. Kafka
** refuses it if `membership` is out of date. Returns the number of rows, or -1 on a failure.
*/
int64_t publisher_send(Publisher *publisher, Partition *partitions,
                       const rd_kafka_consumer_group_metadata_t *membership);

/* ---- report.c: figures to watch ------------------------------------------------------------- */

typedef struct Report {
    const Options *options;
    rd_kafka_t *consumer;
    int64_t read, published; /* since the start */
    Losses losses;           /* likewise, as far as they have been collected */
    int64_t printed_at;      /* by steady_ms() */
    int64_t read_then;
    bool has_warned; /* of a dead letter, since then */
} Report;

/* Dies if the file of --metrics cannot be written. */
void report_init(Report *report, const Options *options, rd_kafka_t *consumer);

/* Counts a message. `error` is NULL unless it failed; the first of each period is printed. */
void report_message(Report *report, const rd_kafka_message_t *message, const char *error);

/* Adds a partition's losses to the totals, which must be done before it is closed. */
void report_collect(Report *report, Partition *partition);

void report_if_due(Report *report, Partition *partitions);
void report_stop(const Report *report);

/* ---- consume.c: a member of the consumer group ---------------------------------------------- */

/* Works until a signal asks it to stop. */
void worker_run(const Job *job);
