/*
** Preloaded into a worker, this interrupts it once, at an exact point. INTERRUPT is
** "kill", "pause", "hold" or "fail", a space, and then one of:
**
**   before-offsets   SQLite has committed and the results are on their way, but not the offsets
**   before-commit    the offsets are in the transaction too
**   after-commit     Kafka has committed, but the published tables are still full
**
** "hold" stops only the worker's own thread, until SIGUSR1, so its heartbeats go on.
** "fail" makes the call report a timeout, as if the broker's answer had been lost.
**
** Or INTERRUPT is one of these:
**
**   later SECONDS    the wall clock is so much further on
**   stale COUNT      its first assignment has partitions 0 to COUNT - 1, whatever the group's has
*/
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier): it declares RTLD_NEXT. */

#include <dlfcn.h>
#include <librdkafka/rdkafka.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))
#define REAL(function) ((__typeof__(&(function)))dlsym(RTLD_NEXT, #function))

static volatile sig_atomic_t released;

static void release(int number) {
    (void)number;
    released = 1;
}

static rd_kafka_error_t *reach(const char *point, rd_kafka_t *producer) {
    static bool done;
    const char *plan = getenv("INTERRUPT");
    if (done || !plan || !strstr(plan, point))
        return NULL;
    done = true;
    rd_kafka_flush(producer, 60000);
    if (strstr(plan, "fail"))
        return rd_kafka_error_new(RD_KAFKA_RESP_ERR__TIMED_OUT, "interrupted");
    fputs("interrupted\n", stderr);
    if (!strstr(plan, "hold"))
        raise(strstr(plan, "kill") ? SIGKILL : SIGSTOP);
    while (strstr(plan, "hold") && !released)
        usleep(10000);
    return NULL;
}

__attribute__((constructor)) static void catch_release(void) {
    signal(SIGUSR1, release);
}

typedef void Rebalance(rd_kafka_t *, rd_kafka_resp_err_t, rd_kafka_topic_partition_list_t *,
                       void *);
static Rebalance *workers_rebalance;

static void rebalance(rd_kafka_t *consumer, rd_kafka_resp_err_t event,
                      rd_kafka_topic_partition_list_t *list, void *opaque) {
    static bool done;
    const char *plan = getenv("INTERRUPT");
    if (!done && list->cnt > 0 && plan && strncmp(plan, "stale ", 6) == 0) {
        done = true;
        for (int id = 0; id < strtol(plan + 6, NULL, 10); id++)
            if (!rd_kafka_topic_partition_list_find(list, list->elems[0].topic, id))
                rd_kafka_topic_partition_list_add(list, list->elems[0].topic, id);
    }
    workers_rebalance(consumer, event, list, opaque);
}

EXPORTED void rd_kafka_conf_set_rebalance_cb(rd_kafka_conf_t *conf, Rebalance *rebalance_cb) {
    workers_rebalance = rebalance_cb;
    REAL(rd_kafka_conf_set_rebalance_cb)(conf, rebalance);
}

/* Only the program's own calls are answered so, since librdkafka times its waits by this clock. */
EXPORTED int clock_gettime(clockid_t clock_id, struct timespec *tp) {
    int result = (int)syscall(SYS_clock_gettime, clock_id, tp);
    const char *plan = getenv("INTERRUPT");
    Dl_info caller;
    if (clock_id == CLOCK_REALTIME && plan && strncmp(plan, "later ", 6) == 0 &&
        dladdr(__builtin_return_address(0), &caller) && !strstr(caller.dli_fname, ".so"))
        tp->tv_sec += strtol(plan + 6, NULL, 10);
    return result;
}

EXPORTED rd_kafka_error_t *
rd_kafka_send_offsets_to_transaction(rd_kafka_t *rk, const rd_kafka_topic_partition_list_t *offsets,
                                     const rd_kafka_consumer_group_metadata_t *cgmetadata,
                                     int timeout_ms) {
    rd_kafka_error_t *error = reach("before-offsets", rk);
    return error ? error
                 : REAL(rd_kafka_send_offsets_to_transaction)(rk, offsets, cgmetadata, timeout_ms);
}

EXPORTED rd_kafka_error_t *rd_kafka_commit_transaction(rd_kafka_t *rk, int timeout_ms) {
    rd_kafka_error_t *error = reach("before-commit", rk);
    if (!error)
        error = REAL(rd_kafka_commit_transaction)(rk, timeout_ms);
    return error ? error : reach("after-commit", rk);
}
