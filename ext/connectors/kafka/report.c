/*
** The figures that a worker prints while it runs.
*/
#include "worker.h"

#include <inttypes.h>

#define TOTALS "read=%" PRId64 " published=%" PRId64 " failed=%" PRId64

void report_init(Report *report) {
    *report = (Report){.printed_at = steady_ms()};
}

void report_message(Report *report, const rd_kafka_message_t *message, const char *error) {
    report->read++;
    if (error && report->failed++ == report->failed_then)
        warn("partition %d: offset %" PRId64 " went to kafka_dead_letters: %s", message->partition,
             message->offset, error);
}

/* By the end that the last fetch saw, which costs no request. */
static int64_t lag_of(const Partition *partition, rd_kafka_t *consumer, const char *topic) {
    int64_t earliest, end;
    if (rd_kafka_get_watermark_offsets(consumer, topic, partition->id, &earliest, &end))
        return 0;
    return end > partition_offset(partition) ? end - partition_offset(partition) : 0;
}

void report_if_due(Report *report, const Options *options, rd_kafka_t *consumer,
                   const Partition *partitions) {
    int64_t elapsed = steady_ms() - report->printed_at, lag = 0;
    if (elapsed < options->report_ms)
        return;
    int count = 0, replaying = 0;
    for (const Partition *each = partitions; each; each = each->next) {
        count++;
        replaying += each->is_replaying;
        lag += lag_of(each, consumer, options->topic);
    }
    say("partitions=%d replaying=%d lag=%" PRId64 " rate=%" PRId64 "/s " TOTALS, count, replaying,
        lag, (report->read - report->read_then) * 1000 / elapsed, report->read, report->published,
        report->failed);
    report->printed_at += elapsed;
    report->read_then = report->read;
    report->failed_then = report->failed;
}

void report_stop(const Report *report) {
    say("stopped: " TOTALS, report->read, report->published, report->failed);
}
