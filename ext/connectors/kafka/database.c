#include "database.h"

#include "log.h"
#include "sql.h"

#include <string.h>
#include <unistd.h>

enum { DEAD_LETTER_BYTES = 64 * 1024 };

/* Commits need not reach the disk at once: if power fails, Kafka still has their messages. */
static void connect_file(Database *database) {
    database->db = sql_open(database->path);
    sql_run(database->db, "PRAGMA synchronous = NORMAL");
}

static void disconnect_file(Database *database) {
    statement_free(&database->statement);
    statement_free(&database->idle);
    sql_close(database->db);
}

void database_create_own_tables(sqlite3 *db) {
    sql_run(db, "CREATE TABLE kafka_progress(group_id TEXT, topic TEXT, partition INTEGER,"
                "  next_offset INTEGER, published_offset INTEGER, published_idle_time INTEGER,"
                "  whole_from INTEGER, state TEXT);"
                "CREATE TABLE kafka_marks(stream TEXT PRIMARY KEY, last_rowid INTEGER,"
                "  next_offset INTEGER, messages INTEGER);"
                "CREATE TABLE kafka_dead_letters(offset INTEGER PRIMARY KEY, partition INTEGER,"
                "  timestamp INTEGER, key BLOB, value BLOB, error TEXT)");
}

static void check_owner(const Database *database, sqlite3_stmt *row) {
    const Options *options = database->job->options;
    const char *group = sql_text(row, 0), *topic = sql_text(row, 1);
    int partition = sqlite3_column_int(row, 2);
    if (strcmp(group, options->group) != 0 || strcmp(topic, options->topic) != 0 ||
        partition != database->partition)
        die("%s belongs to the group %s, for partition %d of %s; use another state folder",
            database->path, group, partition, topic);
}

static void read_progress(Database *database) {
    sqlite3_stmt *row =
        sql_prepare(database->db, "SELECT group_id, topic, partition, next_offset, state,"
                                  "  published_offset, published_idle_time, whole_from "
                                  "FROM kafka_progress");
    if (sql_step(row)) {
        check_owner(database, row);
        database->is_made =
            progress_parse(&database->progress, sqlite3_column_int64(row, 3), sql_text(row, 4));
        database->published.offset = sqlite3_column_int64(row, 5);
        database->published.idle_time = sqlite3_column_int64(row, 6);
        database->whole_from = sqlite3_column_int64(row, 7);
    }
    sqlite3_finalize(row);
}

void database_open(Database *database, const Job *job, int32_t partition) {
    *database = (Database){.job = job, .partition = partition};
    database->path =
        text_format("%s/%s-%d.db", job->options->state, job->options->topic, partition);
    /* A missing file stays missing until it is made, so a copy can be restored in its place. */
    if (access(database->path, F_OK) != 0)
        return;
    connect_file(database);
    if (sql_integer(database->db, "SELECT 1 FROM sqlite_schema WHERE name = 'kafka_progress'"))
        read_progress(database);
    else if (sql_integer(database->db,
                         "SELECT 1 FROM sqlite_schema WHERE name NOT GLOB '_litestream_*'"))
        die("%s was not made by " PROGRAM "; move it, or use another state folder", database->path);
    /* A restored copy may be in another mode. */
    sql_run(database->db, "PRAGMA journal_mode = WAL");
}

void database_close(Database *database) {
    disconnect_file(database);
    sqlite3_free(database->path);
}

/* A running Litestream keeps two tables in the file, and does not make them again by itself. */
static char *litestream_schema(sqlite3 *db) {
    sqlite3_stmt *row = sql_prepare(db, "SELECT group_concat(sql, ';') FROM sqlite_schema "
                                        "WHERE name GLOB '_litestream_*'");
    char *schema = text_format("%s", sql_step(row) ? sql_text(row, 0) : "");
    sqlite3_finalize(row);
    return schema;
}

/* In place, so that readers and Litestream can keep the file open. */
static void empty_file(Database *database) {
    char *kept = litestream_schema(database->db);
    sqlite3_db_config(database->db, SQLITE_DBCONFIG_RESET_DATABASE, 1, NULL);
    sql_run(database->db, "VACUUM");
    sqlite3_db_config(database->db, SQLITE_DBCONFIG_RESET_DATABASE, 0, NULL);
    sql_run(database->db, "%s", kept);
    sqlite3_free(kept);
    disconnect_file(database);
    char *buffer = text_format("%s-rangeover", database->path);
    unlink(buffer);
    sqlite3_free(buffer);
}

/* The row of kafka_progress comes last, so a file without one is half made. */
void database_remake(Database *database, const Progress *progress, int64_t whole_from) {
    const Options *options = database->job->options;
    if (database->db)
        empty_file(database);
    connect_file(database);
    sql_run(database->db, "PRAGMA journal_mode = WAL");
    database_create_own_tables(database->db);
    job_apply_schema(database->job, database->db);
    /* A PRAGMA in the schema must not make this connection unlike the file's later ones. */
    disconnect_file(database);
    connect_file(database);
    sql_run(database->db, "PRAGMA journal_mode = WAL");

    database->is_made = true;
    database->progress = *progress;
    database->published = progress_position(progress);
    database->whole_from = whole_from;
    database_begin(database);
    sql_run(database->db,
            "INSERT INTO kafka_progress(group_id, topic, partition, whole_from) "
            "VALUES (%Q, %Q, %d, %lld)",
            options->group, options->topic, database->partition, (long long)whole_from);
    database_commit(database);
}

bool database_in_transaction(const Database *database) {
    return !sqlite3_get_autocommit(database->db);
}

void database_begin(Database *database) {
    if (!database_in_transaction(database))
        sql_run(database->db, "BEGIN IMMEDIATE");
}

/* Any other error, such as a full disk, would not happen again in a replay. */
static bool blames_message(int rc) {
    return rc == SQLITE_ERROR || rc == SQLITE_CONSTRAINT || rc == SQLITE_MISMATCH ||
           rc == SQLITE_TOOBIG;
}

char *database_apply(Database *database, const rd_kafka_message_t *message) {
    if (!database->statement.prepared)
        database->statement =
            statement_for_messages(database->db, database->job->options->statement);
    database_begin(database);
    statement_bind_message(&database->statement, message);
    int rc = statement_run(&database->statement);
    if (rc == SQLITE_OK)
        return NULL;
    if (!blames_message(rc) || !database_in_transaction(database))
        sql_die(database->db);
    return text_format("%s", sqlite3_errmsg(database->db));
}

/* A dead letter must be small enough to publish, whatever the size of its message. */
static int kept_size(size_t size) {
    return size < DEAD_LETTER_BYTES ? (int)size : DEAD_LETTER_BYTES;
}

void database_add_dead_letter(Database *database, const rd_kafka_message_t *message,
                              const char *error) {
    database_begin(database);
    sqlite3_stmt *insert = sql_prepare(
        database->db,
        "INSERT OR REPLACE INTO kafka_dead_letters VALUES (?, ?, nullif(?, -1), ?, ?, ?)");
    sqlite3_bind_int64(insert, 1, message->offset);
    sqlite3_bind_int(insert, 2, message->partition);
    sqlite3_bind_int64(insert, 3, rd_kafka_message_timestamp(message, NULL));
    sqlite3_bind_blob(insert, 4, message->key, kept_size(message->key_len), SQLITE_STATIC);
    sqlite3_bind_blob(insert, 5, message->payload, kept_size(message->len), SQLITE_STATIC);
    sqlite3_bind_text(insert, 6, error, kept_size(strlen(error)), SQLITE_STATIC);
    sql_step(insert);
    sqlite3_finalize(insert);
}

void database_run_idle(Database *database, int64_t now) {
    if (!database->idle.prepared)
        database->idle = statement_for_idling(database->db, database->job->options->idle);
    database_begin(database);
    statement_bind_idle(&database->idle, database->partition, now);
    if (statement_run(&database->idle) != SQLITE_OK)
        die("%s: --idle: %s", database->path, sqlite3_errmsg(database->db));
}

void database_commit(Database *database) {
    char state[PROGRESS_TEXT_SIZE];
    progress_print(&database->progress, state);
    database_begin(database);
    sql_run(database->db,
            "UPDATE kafka_progress SET next_offset = %lld, state = %Q,"
            "  published_offset = %lld, published_idle_time = %lld;"
            "COMMIT",
            (long long)database->progress.next.offset, state, (long long)database->published.offset,
            (long long)database->published.idle_time);
}

void database_mark_published(Database *database) {
    const Options *options = database->job->options;
    database_begin(database);
    for (int i = 0; i < options->output_count; i++)
        sql_run(database->db, "DELETE FROM \"%w\"", options->outputs[i].table);
    database->published = progress_position(&database->progress);
    database_commit(database);
}
