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
    int idle_ms, commit_ms, report_ms, wait_ms;
    rd_kafka_conf_t *properties; /* for both the consumer and the producer */
    char *brokers, *group;       /* from their flags or from the properties */
} Options;

/* ---- process.c: log lines, clocks, signals, files and SQLite -------------------------------- */

__attribute__((format(printf, 1, 2))) void say(const char *format, ...);
__attribute__((format(printf, 1, 2))) void warn(const char *format, ...);
__attribute__((format(printf, 1, 2), noreturn)) void die(const char *format, ...);

/* Returns the pointer, or dies if an allocation failed. */
void *allocated(void *pointer);

/* Milliseconds on a clock that never goes back, and milliseconds since 1970. */
int64_t steady_ms(void);
int64_t wall_ms(void);

void sleep_ms(int duration);

/* From here on SIGTERM and SIGINT ask for a clean stop, which is cut short if it takes too long. */
void catch_signals(void);
bool stop_requested(void);

/* The text of a file without its byte order mark, to free with sqlite3_free(). */
char *read_text_file(const char *path);

/* Creates the folder if need be, and keeps other workers out of it until this process ends. */
void lock_folder(const char *folder);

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

/* True for an error that trying again cannot mend, such as a missing permission. */
bool error_is_permanent(rd_kafka_resp_err_t code);

/* True if there was no error. Otherwise it dies, or warns that it could not do `action`. */
bool succeeded(rd_kafka_resp_err_t code, const char *action);

/* The same for an error object or NULL, which it frees. */
bool call_succeeded(rd_kafka_error_t *error, const char *action);

/* Dies if no broker answers in time, or if there is no such topic. */
int topic_partition_count(rd_kafka_t *client, const Options *options, const char *topic);

/* Says nothing if the brokers will not tell. */
void topic_warn_if_compacted(rd_kafka_t *client, const char *topic);

enum { MAX_FUTURE_OFFSETS = 100, PROGRESS_TEXT_SIZE = 4096 };

/* A place in a partition. Offsets can have gaps, so the messages before it are counted too. */
typedef struct Place {
    int64_t offset;
    int64_t messages;
} Place;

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
    Place replay_from;   /* no message before this can affect what is published from now on */
    int64_t idle_offset; /* the next offset when --idle last ran */
    int64_t idle_time;   /* and its :now, or 0 if it never has */
    int64_t schema_hash, statement_hash;
    int64_t future[MAX_FUTURE_OFFSETS]; /* the last offsets that failed on max_future */
    int future_count;
} Progress;

Position progress_position(const Progress *progress);
bool position_equal(Position a, Position b);

void progress_add_future(Progress *progress, int64_t offset);
bool progress_was_future(const Progress *progress, int64_t offset);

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

/* ---- database.c: one partition's SQLite file ------------------------------------------------ */

typedef struct Database {
    const Job *job;
    int32_t partition;
    char *path;
    sqlite3 *db;           /* NULL while there is no file */
    bool is_initialised;   /* false for a new or half-made file, for which the rest is not set */
    Progress progress;     /* includes the open transaction */
    Position published;    /* the published tables hold the results that came after this */
    int64_t complete_from; /* results before this offset may have had short ranges */
    Statement statement;   /* these two are prepared on first use */
    Statement idle;
} Database;

/* Dies if the file belongs to another program, group or partition. */
void database_open(Database *database, const Job *job, int32_t partition);

/* Rolls back what has not been committed. */
void database_close(Database *database);

/* Empties the file and applies the schema. */
void database_reset(Database *database, const Progress *progress, int64_t complete_from);

/* Begins a transaction unless one is open. The four functions after these do so too. */
void database_begin(Database *database);
bool database_in_transaction(const Database *database);

/* Runs the statement. If the message is at fault, returns an error to free with sqlite3_free(). */
char *database_apply(Database *database, const rd_kafka_message_t *message);
void database_add_dead_letter(Database *database, const rd_kafka_message_t *message,
                              const char *error);
void database_run_idle(Database *database, int64_t now);

/* Commits the rows with the progress. This is when views fill their sinks. */
void database_commit(Database *database);

/* Empties the published tables, as the group has everything up to the database's position. */
void database_mark_published(Database *database);

/* Moves progress.replay_from past messages whose rows have expired, in the open transaction. */
void database_checkpoint(Database *database);

/* ---- partition.c: a partition, first replaying and then live -------------------------------- */

typedef struct Partition {
    struct Partition *next; /* in the worker's list */
    int32_t id;
    Database database;
    bool is_replaying;
    Committed target;        /* where the replay ends */
    bool at_end;             /* nothing has come since the broker said that there was no more */
    int64_t quiet_since;     /* the last message or run of --idle, by steady_ms() */
    int64_t checkpointed_at; /* the last database_checkpoint(), likewise */
} Partition;

/* True if the group stands at this position of the database's. */
bool group_is_at(const Committed *committed, const Database *database, Position position);

/* `earliest` is the topic's first offset. Dies if a replay would need messages before that. */
Partition *partition_open(const Job *job, int32_t id, const Committed *committed, int64_t earliest);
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

/* True if it is live, and has got further than the group knows. */
bool partition_is_unpublished(const Partition *partition);

/* ---- publish.c: the transactional producer -------------------------------------------------- */

typedef struct Publisher {
    const Options *options;
    char *transactional_id;
    int partition_counts[MAX_OUTPUTS]; /* of each output's topic */
    rd_kafka_t *producer;              /* NULL until started, and after a failure */
    rd_kafka_topic_t *topics[MAX_OUTPUTS];
    bool is_ready;
} Publisher;

/* Asks `consumer` about the output topics, and dies if one is missing. */
void publisher_init(Publisher *publisher, const Options *options, rd_kafka_t *consumer);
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
int64_t publisher_send(Publisher *publisher, const Partition *partitions,
                       const rd_kafka_consumer_group_metadata_t *membership);

/* ---- report.c: figures to watch ------------------------------------------------------------- */

typedef struct Report {
    int64_t read, published, failed; /* since the start */
    int64_t printed_at;              /* by steady_ms() */
    int64_t read_then, failed_then;
} Report;

void report_init(Report *report);

/* Counts a message. `error` is NULL unless it failed; the first of each period is printed. */
void report_message(Report *report, const rd_kafka_message_t *message, const char *error);

void report_if_due(Report *report, const Options *options, rd_kafka_t *consumer,
                   const Partition *partitions);
void report_stop(const Report *report);

/* ---- consume.c: a member of the consumer group ---------------------------------------------- */

/* Works until a signal asks it to stop. */
void worker_run(const Job *job);
