/*
** The figures that a worker gives while it runs: a line in its log, and the file of --metrics.
**
** The line has totals since the worker started, in which a replay's failures and drops do not
** count a second time. The file has each partition that the worker holds, in Prometheus' text
** format. Its counts of rows are the database's own, so they start again when that is rebuilt.
*/
#include "worker.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

/* By the end that the last fetch saw, which costs no request. */
static int64_t lag_of(const Report *report, const Partition *partition) {
    int64_t earliest, end;
    if (rd_kafka_get_watermark_offsets(report->consumer, report->options->topic, partition->id,
                                       &earliest, &end))
        return 0;
    return end > partition_offset(partition) ? end - partition_offset(partition) : 0;
}

/* ---- Metrics --------------------------------------------------------------------------------- */

typedef enum Metric {
    LAG,
    REPLAYING,
    DEAD_LETTERS,
    CLOCK,
    CLOCK_SECONDS,
    ACCEPTED,
    RETAINED,
    DROPPED,
    METRIC_COUNT
} Metric;

static const struct {
    const char *name, *type, *help;
} FAMILIES[METRIC_COUNT] = {
    [LAG] = {"lag", "gauge", "Offsets still to read."},
    [REPLAYING] = {"replaying", "gauge", "1 while the database catches up with the group."},
    [DEAD_LETTERS] = {"dead_letters_total", "counter", "Messages and results set aside."},
    [CLOCK] = {"clock", "gauge", "The stream's clock, in _time steps."},
    [CLOCK_SECONDS] = {"clock_seconds", "gauge", "The stream's clock, in seconds since 1970."},
    [ACCEPTED] = {"rows_total", "counter", "Rows that the stream has accepted."},
    [RETAINED] = {"rows_retained", "gauge", "Rows that the stream still holds."},
    [DROPPED] = {"dropped_total", "counter", "Rows that the stream has dropped."},
};

/* The format wants all of a metric's lines together, so each has a text of its own at first. */
typedef struct Page {
    const Options *options;
    sqlite3_str *lines[METRIC_COUNT];
} Page;

static void append_label(sqlite3_str *text, const char *name, const char *value) {
    if (!value)
        return;
    sqlite3_str_appendf(text, ",%s=\"", name);
    for (; *value; value++) {
        if (strchr("\\\"\n", *value))
            sqlite3_str_appendchar(text, 1, '\\');
        sqlite3_str_append(text, *value == '\n' ? "n" : value, 1);
    }
    sqlite3_str_appendchar(text, 1, '"');
}

/* `stream` and `reason` may be NULL. */
static void add(Page *page, Metric metric, const Partition *partition, const char *stream,
                const char *reason, int64_t value) {
    sqlite3_str *text = page->lines[metric];
    sqlite3_str_appendf(text, "rangeover_%s{partition=\"%d\"", FAMILIES[metric].name,
                        partition->id);
    append_label(text, "group", page->options->group);
    append_label(text, "topic", page->options->topic);
    append_label(text, "stream", stream);
    append_label(text, "reason", reason);
    sqlite3_str_appendf(text, "} %lld\n", (long long)value);
}

/* Returns 0 if the stream's times are numbers with no unit, for which range_time() fails. */
static int64_t steps_per_second(sqlite3 *db, const char *stream) {
    sqlite3_stmt *row = sql_prepare(db, "SELECT range_time('1970-01-01T00:00:01Z', %Q)", stream);
    int64_t steps = sqlite3_step(row) == SQLITE_ROW ? sqlite3_column_int64(row, 0) : 0;
    sqlite3_finalize(row);
    return steps;
}

static void add_stream(Page *page, const Partition *partition, const char *stream) {
    static const char DROPPED_FOR[] = "dropped_";
    sqlite3 *db = partition->database.db;
    int64_t steps = steps_per_second(db, stream);
    sqlite3_stmt *row =
        sql_prepare(db, "SELECT name, value FROM range_stats(%Q) WHERE value NOT NULL", stream);
    while (sql_step(row)) {
        const char *name = sql_text(row, 0);
        int64_t value = sqlite3_column_int64(row, 1);
        if (strcmp(name, "accepted") == 0)
            add(page, ACCEPTED, partition, stream, NULL, value);
        if (strcmp(name, "retained") == 0)
            add(page, RETAINED, partition, stream, NULL, value);
        if (strncmp(name, DROPPED_FOR, strlen(DROPPED_FOR)) == 0)
            add(page, DROPPED, partition, stream, name + strlen(DROPPED_FOR), value);
        if (strcmp(name, "clock") == 0)
            add(page, CLOCK, partition, stream, NULL, value);
        if (strcmp(name, "clock") == 0 && steps > 0)
            add(page, CLOCK_SECONDS, partition, stream, NULL, value / steps);
    }
    sqlite3_finalize(row);
}

/* Returns false, with errno set, if the file cannot be written. */
static bool write_metrics(const Report *report, const Partition *partitions) {
    if (!report->options->metrics)
        return true;
    Page page = {.options = report->options};
    for (int i = 0; i < METRIC_COUNT; i++)
        page.lines[i] = sqlite3_str_new(NULL);
    for (const Partition *each = partitions; each; each = each->next) {
        add(&page, LAG, each, NULL, NULL, lag_of(report, each));
        add(&page, REPLAYING, each, NULL, NULL, each->is_replaying);
        add(&page, DEAD_LETTERS, each, NULL, NULL, each->dead_letters);
        for (int i = 0; i < each->database.job->stream_count; i++)
            add_stream(&page, each, each->database.job->streams[i]);
    }
    sqlite3_str *whole = sqlite3_str_new(NULL);
    for (int i = 0; i < METRIC_COUNT; i++)
        sqlite3_str_appendf(whole, "# HELP rangeover_%s %s\n# TYPE rangeover_%s %s\n%z",
                            FAMILIES[i].name, FAMILIES[i].help, FAMILIES[i].name, FAMILIES[i].type,
                            sqlite3_str_finish(page.lines[i]));
    char *text = allocated(sqlite3_str_finish(whole));
    bool written = replace_file(report->options->metrics, text);
    sqlite3_free(text);
    return written;
}

/* ---- The log --------------------------------------------------------------------------------- */

#define TOTALS                                                                                     \
    "read=%" PRId64 " published=%" PRId64 " failed=%" PRId64 " late=%" PRId64 " dropped=%" PRId64

void report_init(Report *report, const Options *options, rd_kafka_t *consumer) {
    *report = (Report){.options = options, .consumer = consumer, .printed_at = steady_ms()};
    if (!write_metrics(report, NULL))
        die("--metrics: cannot write %s: %s", options->metrics, strerror(errno));
}

void report_message(Report *report, const rd_kafka_message_t *message, const char *error) {
    report->read++;
    if (!error || report->has_warned)
        return;
    warn("partition %d: offset %" PRId64 " went to kafka_dead_letters: %s", message->partition,
         message->offset, error);
    report->has_warned = true;
}

void report_collect(Report *report, Partition *partition) {
    Losses losses = partition_new_losses(partition);
    report->losses.failed += losses.failed;
    report->losses.late += losses.late;
    report->losses.dropped += losses.dropped;
}

/* A full disk under the metrics is no reason to stop publishing. */
static void update_metrics(const Report *report, const Partition *partitions) {
    if (!write_metrics(report, partitions))
        warn("could not write %s: %s", report->options->metrics, strerror(errno));
}

void report_if_due(Report *report, Partition *partitions) {
    int64_t elapsed = steady_ms() - report->printed_at, lag = 0;
    if (elapsed < report->options->report_ms)
        return;
    int count = 0, replaying = 0;
    for (Partition *each = partitions; each; each = each->next) {
        count++;
        replaying += each->is_replaying;
        lag += lag_of(report, each);
        report_collect(report, each);
    }
    update_metrics(report, partitions);
    say("partitions=%d replaying=%d lag=%" PRId64 " rate=%" PRId64 "/s " TOTALS, count, replaying,
        lag, (report->read - report->read_then) * 1000 / elapsed, report->read, report->published,
        report->losses.failed, report->losses.late, report->losses.dropped);
    report->printed_at += elapsed;
    report->read_then = report->read;
    report->has_warned = false;
}

void report_stop(const Report *report) {
    update_metrics(report, NULL);
    say("stopped: " TOTALS, report->read, report->published, report->losses.failed,
        report->losses.late, report->losses.dropped);
}
