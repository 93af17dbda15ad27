/*
** One partition's SQLite file. It holds the user's schema, and three tables of the worker's:
**
**   kafka_progress      one row: whose file this is, how far it has read, and how far published
**   kafka_marks         each stream's last rowid at the pending checkpoint
**   kafka_dead_letters  the messages that failed, and results that were too large to publish
**
** The progress is committed in the same transaction as the rows that it counts.
*/
#include "worker.h"

#include <string.h>
#include <unistd.h>

/*
** The most of a message that its letter keeps, and the most that a letter's names and numbers
** take.
*/
enum { DEAD_LETTER_BYTES = 64 * 1024, DEAD_LETTER_FRAME_BYTES = 160 };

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
        database->is_initialised =
            progress_parse(&database->progress, sqlite3_column_int64(row, 3), sql_text(row, 4));
        database->published.offset = sqlite3_column_int64(row, 5);
        database->published.idle_time = sqlite3_column_int64(row, 6);
        database->complete_from = sqlite3_column_int64(row, 7);
        database->published_sample = database->progress.sample;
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
void database_reset(Database *database, const Progress *progress, int64_t complete_from) {
    const Options *options = database->job->options;
    if (database->db)
        empty_file(database);
    connect_file(database);
    sql_run(database->db, "PRAGMA journal_mode = WAL");
    job_apply_schema(database->job, database->db);
    /* A PRAGMA in the schema must not make this connection unlike the file's later ones. */
    disconnect_file(database);
    connect_file(database);
    sql_run(database->db, "PRAGMA journal_mode = WAL");

    database->is_initialised = true;
    database->progress = *progress;
    database->published = progress_position(progress);
    database->published_sample = progress->sample;
    database->complete_from = complete_from;
    database_begin(database);
    sql_run(database->db,
            "INSERT INTO kafka_progress(group_id, topic, partition, whole_from) "
            "VALUES (%Q, %Q, %d, %lld)",
            options->group, options->topic, database->partition, (long long)complete_from);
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

/* The whole of a message is still in its topic. */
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

/* A result has no offset, so its letter takes a negative number, which no message has. */
void database_add_oversized(Database *database, const void *key, size_t key_size, const char *json,
                            const char *error) {
    database_begin(database);
    sqlite3_stmt *insert = sql_prepare(database->db,
                                       "INSERT INTO kafka_dead_letters SELECT "
                                       "min(coalesce(min(offset), 0), 0) - 1, %d, NULL, ?, ?, %Q "
                                       "FROM kafka_dead_letters",
                                       database->partition, error);
    sqlite3_bind_blob(insert, 1, key, (int)key_size, SQLITE_STATIC);
    sqlite3_bind_blob(insert, 2, json, (int)strlen(json), SQLITE_STATIC);
    sql_step(insert);
    sqlite3_finalize(insert);
}

/* In JSON a blob takes 2 bytes for 1, and text up to 6. Either may be the message's key as well. */
void database_fit_dead_letters(Database *database, int64_t room) {
    long long left = room > DEAD_LETTER_FRAME_BYTES ? room - DEAD_LETTER_FRAME_BYTES : 0;
    database_begin(database);
    sql_run(
        database->db,
        "UPDATE kafka_dead_letters SET key = substr(key, 1, %lld), value = substr(value, 1, %lld),"
        "  error = substr(error, 1, %lld) "
        "WHERE 3 * (coalesce(length(key), 0) + coalesce(length(value), 0)) + 10 * length(error) > "
        "%lld",
        left / 30, left / 6, left / 25, left);
}

void database_run_idle(Database *database, int64_t now) {
    if (!database->idle.prepared)
        database->idle = statement_for_idling(database->db, database->job->options->idle);
    database_begin(database);
    statement_bind_idle(&database->idle, database->partition, now);
    if (statement_run(&database->idle) != SQLITE_OK)
        die("%s: --idle: %s", database->path, sqlite3_errmsg(database->db));
}

/*
** The sample that is stored is of a published message if there is one. A topic can be made again
** under a running worker, which then reads some of the new messages but can publish none of them.
*/
void database_commit(Database *database) {
    char state[PROGRESS_TEXT_SIZE];
    Progress stored = database->progress;
    if (database->published_sample.hash)
        stored.sample = database->published_sample;
    progress_print(&stored, state);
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
    database->published_sample = database->progress.sample;
    database_commit(database);
}

Losses database_drops(const Database *database) {
    Losses drops = {0};
    for (int i = 0; i < database->job->stream_count; i++) {
        sqlite3_stmt *row = sql_prepare(
            database->db,
            "SELECT name = 'dropped_late', value FROM range_stats(%Q) WHERE name GLOB 'dropped_*'",
            database->job->streams[i]);
        while (sql_step(row)) {
            drops.late += sqlite3_column_int(row, 0) ? sqlite3_column_int64(row, 1) : 0;
            drops.dropped += sqlite3_column_int64(row, 1);
        }
        sqlite3_finalize(row);
    }
    return drops;
}

/* ---- Checkpoints ----------------------------------------------------------------------------- */

/*
** A checkpoint is an offset, with each stream's last rowid at that moment. Once all those rows have
** expired, the messages before the offset are no longer needed, and a new checkpoint is made. So a
** replay covers between one and two retentions.
**
** One thing can outlast the rows: a later row that was dropped because of them, as a duplicate for
** instance. A replay that starts at the checkpoint would accept it. So for such a job the retained
** rows are hashed when the old ones have gone, and a replay must arrive at the same hash.
*/

static bool checkpointed_rows_remain(const Database *database) {
    for (int i = 0; i < database->job->stream_count; i++) {
        const char *stream = database->job->streams[i];
        if (sql_integer(database->db,
                        "SELECT (SELECT rowid FROM \"%w\" ORDER BY rowid LIMIT 1) <= last_rowid "
                        "FROM kafka_marks WHERE stream = %Q",
                        stream, stream))
            return true;
    }
    return false;
}

void database_make_checkpoint(Database *database) {
    database_begin(database);
    database->progress.checkpoint = database->progress.next;
    for (int i = 0; i < database->job->stream_count; i++) {
        const char *stream = database->job->streams[i];
        sql_run(database->db,
                "INSERT OR REPLACE INTO kafka_marks(stream, last_rowid) "
                "SELECT %Q, coalesce(max(rowid), 0) FROM \"%w\"",
                stream, stream);
    }
}

static uint64_t hash_column(uint64_t hash, sqlite3_stmt *row, int column) {
    int type = sqlite3_column_type(row, column);
    hash += (uint64_t)type;
    if (type == SQLITE_INTEGER)
        return hash_bytes(hash, &(int64_t){sqlite3_column_int64(row, column)}, sizeof(int64_t));
    if (type == SQLITE_FLOAT)
        return hash_bytes(hash, &(double){sqlite3_column_double(row, column)}, sizeof(double));
    const void *bytes = sqlite3_column_blob(row, column);
    return hash_bytes(hash, bytes, (size_t)sqlite3_column_bytes(row, column));
}

Digest database_digest(const Database *database) {
    uint64_t hash = HASH_SEED;
    int64_t oldest = INT64_MAX;
    for (int i = 0; i < database->job->stream_count; i++) {
        sqlite3_stmt *row = sql_prepare(database->db, "SELECT _time, * FROM \"%w\" ORDER BY rowid",
                                        database->job->streams[i]);
        while (sql_step(row)) {
            int64_t time = sqlite3_column_int64(row, 0);
            oldest = time < oldest ? time : oldest;
            for (int column = 1; column < sqlite3_column_count(row); column++)
                hash = hash_column(hash, row, column);
        }
        sqlite3_finalize(row);
    }
    return (Digest){database->progress.next.offset, oldest, (int64_t)(hash | 1)};
}

void database_checkpoint(Database *database) {
    Progress *progress = &database->progress;
    if (database->job->why_whole_topic || checkpointed_rows_remain(database))
        return;
    if (progress->checkpoint.offset > progress->replay_from.offset) {
        progress->replay_from = progress->checkpoint;
        progress->digest = database->job->needs_digest ? database_digest(database) : (Digest){0};
    }
    database_make_checkpoint(database);
}
