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

/* True if the token is one of these words, which have spaces between them. */
static bool token_in(Token token, const char *words) {
    for (Token word; (word = token_next(&words)).text;)
        if (same_text(token, word))
            return true;
    return false;
}

/* 1 for a token that opens brackets, -1 for one that closes them, and otherwise 0. */
static int nesting(Token token) {
    return token.quote ? 0 : token_is(token, "(") - token_is(token, ")");
}

/* The text after the first opening bracket, where its list of items starts. */
static const char *first_item(const char *sql) {
    for (Token token; (token = token_next(&sql)).text && nesting(token) <= 0;)
        continue;
    return sql;
}

/* Moves *item to the next item of its list. After the last, it stops behind the closing bracket. */
static bool next_item(const char **item) {
    int depth = 0;
    for (Token token; depth >= 0 && (token = token_next(item)).text; depth += nesting(token))
        if (depth == 0 && !token.quote && token_is(token, ","))
            return true;
    return false;
}

/* The option that an item sets. Its text is NULL for any other item, such as `a = b AS same`. */
static Token option_name(const char *item) {
    const char *end = item;
    next_item(&end);
    Token name = token_next(&item);
    bool is_option = token_is(token_next(&item), "=");
    for (Token token; is_option && item < end && (token = token_next(&item)).text;)
        is_option = token.quote || !token_is(token, "AS");
    return is_option ? name : (Token){0};
}

/* The first token of an option's value, in the SQL's first brackets. Its text is NULL if absent. */
static Token sql_option(const char *sql, const char *option) {
    const char *item = first_item(sql);
    while (!token_is(option_name(item), option))
        if (!next_item(&item))
            return (Token){0};
    token_next(&item);
    token_next(&item);
    return token_next(&item);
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

static bool is_stream(const char *sql) {
    return sql_contains(sql, "USING range_stream");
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

static void audit_sql(Job *job, const char *name, const char *sql) {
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
    for (size_t i = 0; i < sizeof UNREPEATABLE / sizeof *UNREPEATABLE; i++) {
        if (!sql_contains(sql, UNREPEATABLE[i]))
            continue;
        warn("%s uses %s, so a replay may differ", name, UNREPEATABLE[i]);
        job->is_unrepeatable = true;
    }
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
static void audit_repeatability(Job *job, sqlite3 *db) {
    sqlite3_stmt *each = sql_prepare(db, EACH_DEFINITION);
    while (sql_step(each)) {
        const char *name = sql_text(each, 0), *sql = sql_text(each, 1);
        audit_sql(job, name, sql);
        if (is_stream(sql))
            audit_stream(job, name, sql);
        else if (is_view(sql))
            audit_view(job, name, sql);
    }
    sqlite3_finalize(each);
    audit_sql(job, "--statement", job->options->statement);
    if (!job->options->idle)
        return;
    audit_sql(job, "--idle", job->options->idle);
    job->is_unrepeatable = true;
    warn("a replay repeats only the last run of --idle, so it may accept rows that an earlier run "
         "made late");
}

/* ---- What remembers a message after its rows have expired ------------------------------------ */

/*
** A replay can skip the messages whose rows have expired only if nothing else remembers them. The
** lists here name what is known to remember nothing, so that an option or an aggregate that the
** library gains later makes a replay longer, and never wrong. Each *_state() function says what
** may be remembered, in text to free with sqlite3_free(), or returns NULL.
*/

static const char STATELESS_STREAM_OPTIONS[] =
    "time key unit time_format time_zone repeated_hour decimal nulls grace key_lag batch retention "
    "require unique max_future on_drop keep_dropped buffer";

static const char STATELESS_VIEW_OPTIONS[] =
    "before after bounds rows_before rows_after exclude_anchor oldest_rows every size origin key "
    "delay cutoff emit keep_results sink sink_order";

/* These read only the rows of their range. Others, such as increase(), hold a value from before. */
static const char STATELESS_AGGREGATES[] =
    "count sum total avg min max first last arg_min arg_max mode top_k median percentile var_samp "
    "variance stddev_samp stddev var_pop stddev_pop skewness kurtosis covar_samp covar_pop corr "
    "regr_slope regr_intercept ewma ema lead group_concat string_agg json_group_array "
    "json_group_object distinct_sketch quantile_sketch range_merge";

static char *option_state(const char *sql, const char *stateless) {
    const char *item = first_item(sql);
    do {
        Token name = option_name(item);
        if (name.text && !token_in(name, stateless))
            return text_format("has the option %.*s", name.size, name.text);
    } while (next_item(&item));
    return NULL;
}

/* With a cap in time, a count range's rows are retained. Without one, they outlive expiry. */
static bool has_cap(const char *brackets) {
    Token before = sql_option(brackets, "before");
    return before.text && !token_is(before, "unbounded");
}

/* `brackets` follows the name of a call. */
static bool is_capped_call(const char *brackets) {
    const char *rest = first_item(brackets);
    while (next_item(&rest))
        continue;
    return starts_with(rest, "OVER (") && has_cap(rest);
}

static bool is_stateless_call(sqlite3 *db, Token name, const char *brackets) {
    if (token_is(name, "lag"))
        return is_capped_call(brackets);
    return token_in(name, STATELESS_AGGREGATES) || token_is(name, "range_view") ||
           sqlite3_keyword_check(name.text, name.size) ||
           sql_integer(
               db, "SELECT 1 FROM pragma_function_list WHERE type = 's' AND name = lower('%.*q')",
               name.size, name.text);
}

/* Looks at every pair of brackets from the module's name on, since OVER gives a call a range. */
static char *range_state(sqlite3 *db, const char *sql) {
    for (Token token; (token = token_next(&sql)).text;) {
        bool opens = starts_with(sql, "(");
        if ((opens && sql_option(sql, "rows_before").text && !has_cap(sql)) ||
            (token_is(token, "ROWS") && sql_contains(sql, "PRECEDING")))
            return text_format("counts rows back with no cap in time");
        if (opens && (token.quote || is_name_character(*token.text)) &&
            !is_stateless_call(db, token, sql))
            return text_format("calls %.*s(), which may use rows that have expired", token.size,
                               token.text);
    }
    return NULL;
}

static bool sink_has(sqlite3 *db, Token sink, const char *column) {
    return sql_integer(db, "SELECT 1 FROM pragma_table_info('%.*q') WHERE name LIKE %Q", sink.size,
                       sink.text, column);
}

/* A delete repeats a result's last values, which may be older than the retained rows can give. */
static bool deletes_old_results(const Job *job, const char *sql) {
    Token keep = sql_option(sql, "keep_results");
    return (keep.text && !token_in(keep, "true false")) ||
           sql_contains(job->options->statement, "REPLACE INTO");
}

/* A view with no sink affects what is published only through a view that stands on it. */
static char *view_state(const Job *job, sqlite3 *db, const char *sql) {
    const char *item = first_item(sql);
    Token sink = sql_option(sql, "sink"), source = token_next(&item);
    if (!sink.text)
        return NULL;
    if (!names_output(job, sink))
        return text_format("has a sink that is not published");
    if (!names_stream(job, source))
        return text_format("stands on the view %.*s", source.size, source.text);
    if (sink_has(db, sink, "anchor") || sql_contains(sql, "rowid") ||
        sql_contains(sql, "_rowid_") || sql_contains(sql, "oid"))
        return text_format("publishes rowids");
    if (sink_has(db, sink, "op") && deletes_old_results(job, sql))
        return text_format("publishes deletes of old results");
    char *state = option_state(sql, STATELESS_VIEW_OPTIONS);
    return state ? state : range_state(db, sql);
}

static char *definition_state(const Job *job, sqlite3 *db, const char *type, const char *sql) {
    if (strcmp(type, "trigger") == 0)
        return text_format("is a trigger");
    if (is_view(sql))
        return view_state(job, db, sql);
    if (!is_stream(sql))
        return sql_contains(sql, "AUTOINCREMENT") ? text_format("has AUTOINCREMENT") : NULL;
    if (token_is(sql_option(sql, "repeated_hour"), "infer"))
        return text_format("infers the repeated hour from earlier rows");
    return option_state(sql, STATELESS_STREAM_OPTIONS);
}

/*
** A statement keeps no state if it only adds to streams and published tables, reads no virtual
** table or SQL view, and calls none of rangeover's functions but these.
*/
static char *statement_state(const Job *job, sqlite3 *db, const char *flag, const char *sql,
                             const char *functions) {
    bool only_inserts = !sql_contains(sql, "UPDATE") && !sql_contains(sql, "DELETE");
    Token previous = {0};
    for (Token token; only_inserts && (token = token_next(&sql)).text; previous = token) {
        if (token_is(previous, "INTO"))
            only_inserts = names_stream(job, token) || names_output(job, token);
        else if (sqlite3_strnicmp(token.text, "range_", 6) == 0 && starts_with(sql, "("))
            only_inserts = token_in(token, functions);
        else if (token.quote != '\'')
            only_inserts = !sql_integer(db,
                                        "SELECT 1 FROM sqlite_schema WHERE rootpage = 0 AND "
                                        "name = '%.*q' COLLATE NOCASE",
                                        token.size, token.text);
    }
    return only_inserts ? NULL : text_format("%s does more than insert into streams", flag);
}

/* Sets the job's fields that say where a replay can start. */
static void plan_replays(Job *job, sqlite3 *db) {
    const Options *options = job->options;
    char *why = NULL;
    sqlite3_stmt *each = sql_prepare(db, EACH_DEFINITION);
    while (!why && sql_step(each)) {
        const char *sql = sql_text(each, 1);
        char *state = definition_state(job, db, sql_text(each, 2), sql);
        if (state)
            why = text_format("%s %z", sql_text(each, 0), state);
        job->stores_results |= is_view(sql) && !sql_option(sql, "sink").text;
        job->needs_digest |= is_stream(sql) && (sql_option(sql, "unique").text ||
                                                token_is(sql_option(sql, "on_drop"), "error"));
    }
    sqlite3_finalize(each);
    if (!why && options->idle)
        why = statement_state(job, db, "--idle", options->idle,
                              "range_time range_advance range_flush");
    if (!why)
        why = statement_state(job, db, "--statement", options->statement, "range_time");
    job->why_whole_topic = why;
    if (why && sql_contains(job->schema, "retention ="))
        say("despite the retention, a replay needs the whole topic, since %s", why);
}

/* ---- Loading --------------------------------------------------------------------------------- */

static void create_own_tables(sqlite3 *db) {
    sql_run(db, "CREATE TABLE kafka_progress(group_id TEXT, topic TEXT, partition INTEGER,"
                "  next_offset INTEGER, published_offset INTEGER, published_idle_time INTEGER,"
                "  whole_from INTEGER, state TEXT);"
                "CREATE TABLE kafka_marks(stream TEXT PRIMARY KEY, last_rowid INTEGER);"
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
        if (!is_stream(sql_text(tables, 1)))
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
    plan_replays(job, db);
    sql_close(db);
}

void job_free(Job *job) {
    for (int i = 0; i < job->stream_count; i++)
        sqlite3_free(job->streams[i]);
    free(job->streams);
    sqlite3_free(job->schema);
    sqlite3_free(job->why_whole_topic);
}
