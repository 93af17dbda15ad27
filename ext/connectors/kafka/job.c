/*
** The job: the user's schema and statements. They are tried on a database in memory before any
** broker is asked for anything, and read for whatever would make a replay differ from the first
** reading. That reading goes by the tokens of SQL that SQLite has already accepted.
*/
#include "worker.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* ---- Tokens of SQL --------------------------------------------------------------------------- */

/* A name, a number, the inside of a quoted text, or one other character. */
typedef struct Token {
    const char *text; /* NULL at the end of the SQL */
    int size;
    char quote; /* the character that opened it, or 0 */
} Token;

static const char *skip_blanks(const char *at) {
    for (;;) {
        if (isspace((unsigned char)*at)) {
            at++;
        } else if (at[0] == '-' && at[1] == '-') {
            at += strcspn(at, "\n");
        } else if (at[0] == '/' && at[1] == '*') {
            const char *end = strstr(at + 2, "*/");
            at = end ? end + 2 : at + strlen(at);
        } else {
            return at;
        }
    }
}

static bool is_name_character(char c) {
    return isalnum((unsigned char)c) || c == '_' || (unsigned char)c >= 0x80;
}

static Token read_quoted(const char **sql) {
    const char *start = *sql, *end = start + 1;
    int close = *start == '[' ? ']' : *start;
    while (*end && (*end != close || end[1] == close))
        end += *end == close ? 2 : 1;
    *sql = *end ? end + 1 : end;
    return (Token){start + 1, (int)(end - start - 1), *start};
}

/* Reads a token and moves *sql past it. */
static Token token_next(const char **sql) {
    const char *start = *sql = skip_blanks(*sql);
    if (!*start)
        return (Token){0};
    if (strchr("'\"`[", *start))
        return read_quoted(sql);
    do
        ++*sql;
    while (is_name_character(*start) && is_name_character(**sql));
    return (Token){start, (int)(*sql - start), 0};
}

static bool same_text(Token a, Token b) {
    return a.text && a.size == b.size && sqlite3_strnicmp(a.text, b.text, a.size) == 0;
}

static bool token_is(Token token, const char *text) {
    return same_text(token, (Token){text, (int)strlen(text), 0});
}

static bool starts_with(const char *sql, const char *phrase) {
    for (Token wanted; (wanted = token_next(&phrase)).text;) {
        Token found = token_next(&sql);
        if (!same_text(found, wanted) || (found.quote == '\'') != (wanted.quote == '\''))
            return false;
    }
    return true;
}

/* True if the phrase's tokens come in a row. A string matches only a string. */
static bool sql_contains(const char *sql, const char *phrase) {
    do {
        if (starts_with(sql, phrase))
            return true;
    } while (token_next(&sql).text);
    return false;
}

/* The first token of the value in `option = value`. Its text is NULL if there is none. */
static Token sql_option(const char *sql, const char *option) {
    int depth = 0;
    for (Token token; (token = token_next(&sql)).text;) {
        if (token.quote)
            continue;
        depth += token_is(token, "(") - token_is(token, ")");
        const char *item = sql;
        if (depth == 1 && (token_is(token, "(") || token_is(token, ",")) &&
            token_is(token_next(&item), option) && token_is(token_next(&item), "="))
            return token_next(&item);
    }
    return (Token){0};
}

/* FNV-1a, which spacing and comments do not change. It is stored, so it must stay as it is. */
static uint32_t sql_hash(const char *sql) {
    uint32_t hash = 2166136261U;
    for (Token token; (token = token_next(&sql)).text;) {
        for (int i = 0; i < token.size; i++)
            hash = (hash ^ (unsigned char)token.text[i]) * 16777619U;
        hash = (hash ^ (unsigned char)token.quote) * 16777619U;
    }
    return hash;
}

#define EACH_DEFINITION "SELECT name, sql, type FROM sqlite_schema WHERE sql NOT NULL"

static bool names_stream(const Job *job, Token name) {
    for (int i = 0; i < job->stream_count; i++)
        if (token_is(name, job->streams[i]))
            return true;
    return false;
}

static bool names_output(const Job *job, Token name) {
    for (int i = 0; i < job->options->output_count; i++)
        if (token_is(name, job->options->outputs[i].table))
            return true;
    return false;
}

static bool is_view(const char *sql) {
    return sql_contains(sql, "USING range_view");
}

/* ---- The user's statements ------------------------------------------------------------------- */

static sqlite3_stmt *prepare(sqlite3 *db, const char *sql, const char *flag) {
    sqlite3_stmt *prepared;
    const char *rest;
    if (sqlite3_prepare_v3(db, sql, -1, SQLITE_PREPARE_PERSISTENT, &prepared, &rest) != SQLITE_OK)
        die("%s: %s", flag, sqlite3_errmsg(db));
    Token after;
    while (token_is(after = token_next(&rest), ";"))
        continue;
    if (!prepared || after.text)
        die("%s must be one SQL statement; to do more, insert into an SQL view with a trigger",
            flag);
    return prepared;
}

/* Finds :name, and counts it. */
static int parameter(sqlite3_stmt *prepared, const char *name, int *found) {
    int number = sqlite3_bind_parameter_index(prepared, name);
    *found += number > 0;
    return number;
}

Statement statement_for_messages(sqlite3 *db, const char *sql) {
    Statement statement = {.prepared = prepare(db, sql, "--statement")};
    int found = 0;
    statement.key = parameter(statement.prepared, ":key", &found);
    statement.value = parameter(statement.prepared, ":value", &found);
    statement.timestamp = parameter(statement.prepared, ":timestamp", &found);
    statement.partition = parameter(statement.prepared, ":partition", &found);
    statement.offset = parameter(statement.prepared, ":offset", &found);
    if (found != sqlite3_bind_parameter_count(statement.prepared))
        die("--statement can use only the parameters :key, :value, :timestamp, :partition and "
            ":offset");
    if (sqlite3_stmt_readonly(statement.prepared))
        die("--statement writes nothing; it should be an INSERT");
    return statement;
}

Statement statement_for_idling(sqlite3 *db, const char *sql) {
    Statement statement = {.prepared = prepare(db, sql, "--idle")};
    int found = 0;
    statement.now = parameter(statement.prepared, ":now", &found);
    statement.partition = parameter(statement.prepared, ":partition", &found);
    if (found != sqlite3_bind_parameter_count(statement.prepared))
        die("--idle can use only the parameters :now and :partition");
    return statement;
}

void statement_free(Statement *statement) {
    sqlite3_finalize(statement->prepared);
    *statement = (Statement){0};
}

static void bind_integer(const Statement *statement, int number, int64_t value) {
    if (number)
        sqlite3_bind_int64(statement->prepared, number, value);
}

/* As text, since SQLite's JSON functions refuse a blob or take it for their binary format. */
static void bind_bytes(const Statement *statement, int number, const void *bytes, size_t size) {
    if (number)
        sqlite3_bind_text(statement->prepared, number, bytes, (int)size, SQLITE_TRANSIENT);
}

void statement_bind_message(const Statement *statement, const rd_kafka_message_t *message) {
    bind_bytes(statement, statement->key, message->key, message->key_len);
    bind_bytes(statement, statement->value, message->payload, message->len);
    bind_integer(statement, statement->partition, message->partition);
    bind_integer(statement, statement->offset, message->offset);
    if (!statement->timestamp)
        return;
    int64_t timestamp = rd_kafka_message_timestamp(message, NULL);
    if (timestamp == -1)
        sqlite3_bind_null(statement->prepared, statement->timestamp);
    else
        bind_integer(statement, statement->timestamp, timestamp);
}

void statement_bind_idle(const Statement *statement, int32_t partition, int64_t now) {
    bind_integer(statement, statement->partition, partition);
    bind_integer(statement, statement->now, now);
}

int statement_run(const Statement *statement) {
    while (sqlite3_step(statement->prepared) == SQLITE_ROW)
        continue;
    return sqlite3_reset(statement->prepared);
}

/* ---- What makes a replay differ ------------------------------------------------------------- */

static void audit_sql(const char *name, const char *sql) {
    static const char *const UNREPEATABLE[] = {
        "random()",        "randomblob(",
        "'now'",           "'localtime'",
        "'utc'",           "current_timestamp",
        "current_date",    "current_time",
        "date()",          "time()",
        "datetime()",      "julianday()",
        "unixepoch()",     "changes()",
        "total_changes()", "last_insert_rowid()",
    };
    if (sql_contains(sql, "OR ROLLBACK") || sql_contains(sql, "CONFLICT ROLLBACK") ||
        sql_contains(sql, "RAISE(ROLLBACK"))
        die("%s: ROLLBACK would undo other messages along with the one that fails; use ABORT",
            name);
    for (size_t i = 0; i < sizeof UNREPEATABLE / sizeof *UNREPEATABLE; i++)
        if (sql_contains(sql, UNREPEATABLE[i]))
            warn("%s uses %s, so a replay may differ", name, UNREPEATABLE[i]);
}

/* OR IGNORE hides which rows max_future refused, and `source` drops them in the same way. */
static void audit_stream(const Job *job, const char *name, const char *sql) {
    if (token_is(sql_option(sql, "batch"), "transaction"))
        die("%s: with batch = transaction, which rows are late depends on when commits fall, so a "
            "replay would differ; use batch = row",
            name);
    bool drops_bad_rows = sql_contains(job->options->statement, "OR IGNORE") ||
                          sql_contains(job->schema, "OR IGNORE") || sql_option(sql, "source").text;
    if (drops_bad_rows && !token_is(sql_option(sql, "max_future"), "unbounded"))
        warn("%s drops rows past max_future without failing the message, so a later replay may "
             "accept them; use a plain INSERT into the stream, or set max_future = unbounded",
             name);
}

static void audit_view(const Job *job, const char *name, const char *sql) {
    Token sink = sql_option(sql, "sink");
    if (names_stream(job, sink))
        warn("%s feeds the stream %.*s in an order that depends on when commits fall, so a replay "
             "may differ unless that stream's grace and cutoffs allow for results out of order",
             name, sink.size, sink.text);
}

/* Refuses what would make any replay differ, and warns of what might make one differ. */
static void audit_repeatability(const Job *job, sqlite3 *db) {
    sqlite3_stmt *each = sql_prepare(db, EACH_DEFINITION);
    while (sql_step(each)) {
        const char *name = sql_text(each, 0), *sql = sql_text(each, 1);
        audit_sql(name, sql);
        if (sql_contains(sql, "USING range_stream"))
            audit_stream(job, name, sql);
        else if (is_view(sql))
            audit_view(job, name, sql);
    }
    sqlite3_finalize(each);
    audit_sql("--statement", job->options->statement);
    if (!job->options->idle)
        return;
    audit_sql("--idle", job->options->idle);
    warn("a replay repeats only the last run of --idle, so it may accept rows that an earlier run "
         "made late");
}

/* ---- What remembers a message after its rows have expired ----------------------------------- */

static bool sink_has(sqlite3 *db, Token sink, const char *column) {
    return sql_integer(db, "SELECT 1 FROM pragma_table_info('%.*q') WHERE name LIKE %Q", sink.size,
                       sink.text, column);
}

static const char *view_state(const Job *job, sqlite3 *db, const char *sql) {
    Token sink = sql_option(sql, "sink"), keep = sql_option(sql, "keep_results");
    if (!sink.text)
        return NULL;
    if (!names_output(job, sink))
        return "has a sink that is not published";
    if (sql_option(sql, "gap").text)
        return "has sessions";
    if (sql_option(sql, "from").text)
        return "joins two streams";
    if (sink_has(db, sink, "anchor") || sql_contains(sql, "rowid"))
        return "publishes rowids";
    if (keep.text && !token_is(keep, "true") && !token_is(keep, "false") &&
        sink_has(db, sink, "op"))
        return "publishes deletes when keep_results has passed";
    return NULL;
}

static const char *definition_state(const Job *job, sqlite3 *db, const char *type,
                                    const char *sql) {
    if (strcmp(type, "trigger") == 0)
        return "is a trigger";
    return is_view(sql) ? view_state(job, db, sql) : NULL;
}

/* A statement that only adds to streams and published tables, and reads neither, keeps no state. */
static char *statement_state(const Job *job, sqlite3 *db, const char *flag, const char *sql) {
    bool only_inserts = !sql_contains(sql, "UPDATE") && !sql_contains(sql, "DELETE") &&
                        !sql_contains(sql, "range_at") && !sql_contains(sql, "range_over");
    Token previous = {0};
    for (Token token; only_inserts && (token = token_next(&sql)).text; previous = token) {
        if (token_is(previous, "INTO"))
            only_inserts = names_stream(job, token) || names_output(job, token);
        else if (token.quote != '\'')
            only_inserts = !sql_integer(db,
                                        "SELECT 1 FROM sqlite_schema WHERE rootpage = 0 AND "
                                        "name = '%.*q' COLLATE NOCASE",
                                        token.size, token.text);
    }
    return only_inserts ? NULL : text_format("%s does more than insert into streams", flag);
}

/* Why a message can affect what is published after its rows have expired, or NULL. */
static char *find_lasting_state(const Job *job, sqlite3 *db) {
    char *reason = NULL;
    sqlite3_stmt *each = sql_prepare(db, EACH_DEFINITION);
    while (!reason && sql_step(each)) {
        const char *state = definition_state(job, db, sql_text(each, 2), sql_text(each, 1));
        if (state)
            reason = text_format("%s %s", sql_text(each, 0), state);
    }
    sqlite3_finalize(each);
    if (!reason && job->options->idle)
        reason = statement_state(job, db, "--idle", job->options->idle);
    return reason ? reason : statement_state(job, db, "--statement", job->options->statement);
}

/* ---- Loading --------------------------------------------------------------------------------- */

static void create_own_tables(sqlite3 *db) {
    sql_run(db, "CREATE TABLE kafka_progress(group_id TEXT, topic TEXT, partition INTEGER,"
                "  next_offset INTEGER, published_offset INTEGER, published_idle_time INTEGER,"
                "  whole_from INTEGER, state TEXT);"
                "CREATE TABLE kafka_marks(stream TEXT PRIMARY KEY, last_rowid INTEGER,"
                "  next_offset INTEGER, messages INTEGER);"
                "CREATE TABLE kafka_dead_letters(offset INTEGER PRIMARY KEY, partition INTEGER,"
                "  timestamp INTEGER, key BLOB, value BLOB, error TEXT)");
}

static void check_output(sqlite3 *db, const Output *output) {
    if (!sql_integer(db,
                     "SELECT 1 FROM pragma_table_list(%Q) WHERE schema = 'main' AND type = 'table'"
                     "  AND name NOT IN ('kafka_progress', 'kafka_marks', 'sqlite_schema')",
                     output->table))
        die("--publish: the schema has no ordinary table named %s; give the view a sink, and "
            "publish that",
            output->table);
    if (output->key &&
        !sql_integer(db, "SELECT 1 FROM pragma_table_xinfo(%Q) WHERE name = %Q COLLATE NOCASE",
                     output->table, output->key))
        die("--publish: %s has no column named %s", output->table, output->key);
}

static int line_of(const char *text, const char *statement) {
    Token first = token_next(&statement);
    int line = 1;
    for (; *text && text != first.text; text++)
        line += *text == '\n';
    return line;
}

static int run_first_statement(sqlite3 *db, const char **sql) {
    sqlite3_stmt *statement;
    int rc = sqlite3_prepare_v2(db, *sql, -1, &statement, sql);
    if (rc != SQLITE_OK || !statement)
        return rc;
    while (sqlite3_step(statement) == SQLITE_ROW)
        continue;
    return sqlite3_finalize(statement);
}

void job_apply_schema(const Job *job, sqlite3 *db) {
    const char *path = job->options->schema;
    create_own_tables(db);
    for (const char *rest = job->schema; *rest;) {
        const char *start = rest, *peek = rest;
        if (token_is(token_next(&peek), "."))
            die("%s, line %d: the shell's dot commands are not SQL, and rangeover needs no .load",
                path, line_of(job->schema, start));
        if (run_first_statement(db, &rest) != SQLITE_OK)
            die("%s, line %d: %s", path, line_of(job->schema, start), sqlite3_errmsg(db));
    }
    if (!sqlite3_get_autocommit(db))
        die("%s: BEGIN has no COMMIT", path);
}

static void list_streams(Job *job, sqlite3 *db) {
    sqlite3_stmt *tables = sql_prepare(db, "SELECT name, sql FROM sqlite_schema");
    while (sql_step(tables)) {
        if (!sql_contains(sql_text(tables, 1), "USING range_stream"))
            continue;
        size_t size = sizeof(char *) * (size_t)(job->stream_count + 1);
        job->streams = allocated(realloc(job->streams, size));
        job->streams[job->stream_count++] = text_format("%s", sql_text(tables, 0));
    }
    sqlite3_finalize(tables);
}

static void try_statements(const Options *options, sqlite3 *db) {
    Statement statement = statement_for_messages(db, options->statement);
    statement_free(&statement);
    if (!options->idle)
        return;
    statement = statement_for_idling(db, options->idle);
    statement_bind_idle(&statement, 0, wall_ms());
    if (statement_run(&statement) != SQLITE_OK)
        die("--idle: %s", sqlite3_errmsg(db));
    statement_free(&statement);
}

void job_load(Job *job, const Options *options) {
    *job = (Job){.options = options, .schema = read_text_file(options->schema)};
    job->schema_hash = sql_hash(job->schema);
    job->statement_hash = sql_hash(options->statement);

    sqlite3 *db = sql_open(":memory:");
    job_apply_schema(job, db);
    list_streams(job, db);
    for (int i = 0; i < options->output_count; i++)
        check_output(db, &options->outputs[i]);
    try_statements(options, db);
    audit_repeatability(job, db);
    job->why_whole_topic = find_lasting_state(job, db);
    sql_close(db);
}

void job_free(Job *job) {
    for (int i = 0; i < job->stream_count; i++)
        sqlite3_free(job->streams[i]);
    free(job->streams);
    sqlite3_free(job->schema);
    sqlite3_free(job->why_whole_topic);
}
