#include "properties.h"

#include "log.h"
#include "process.h"
#include "sql.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

typedef struct Property {
    const char *name, *value;
} Property;

static const Property DEFAULTS[] = {
    {"client.id", PROGRAM},
    /* A partition that stays with its worker needs no replay. */
    {"partition.assignment.strategy", "cooperative-sticky"},
    /* A dead worker's transaction then ends before its session does, and delays no successor. */
    {"transaction.timeout.ms", "30000"},
    /* A key goes to the partition that Java's clients would choose. */
    {"partitioner", "murmur2_random"},
    /* A commit sends what waits, so this delays nothing. A short wait makes librdkafka spin. */
    {"linger.ms", "100"},
    /* A full queue stops fetching for a second, so it must hold more than a second's work. */
    {"queued.min.messages", "500000"},
    {0},
};

/* Those with no value are set where the producer is made, or follow from that. */
static const Property FIXED[] = {
    {"enable.auto.commit", "false"},        {"enable.auto.offset.store", "false"},
    {"isolation.level", "read_committed"},  {"auto.offset.reset", "error"},
    {"enable.partition.eof", "true"},       {"allow.auto.create.topics", "false"},
    {"delivery.report.only.error", "true"}, {"transactional.id", NULL},
    {"enable.idempotence", NULL},           {0},
};

static void set(rd_kafka_conf_t *conf, const char *name, const char *value, const char *source) {
    char error[512];
    if (rd_kafka_conf_set(conf, name, value, error, sizeof error) != RD_KAFKA_CONF_OK)
        die("%s: %s", source, error);
}

rd_kafka_conf_t *properties_new(void) {
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    for (const Property *each = DEFAULTS; each->name; each++)
        set(conf, each->name, each->value, "librdkafka");
    for (const Property *each = FIXED; each->value; each++)
        set(conf, each->name, each->value, "librdkafka");
    return conf;
}

void properties_set(rd_kafka_conf_t *conf, const char *name, const char *value,
                    const char *source) {
    /* librdkafka also takes a topic's properties with this prefix. */
    const char *bare = strncmp(name, "topic.", 6) == 0 ? name + 6 : name;
    for (const Property *each = FIXED; each->name; each++)
        if (strcmp(bare, each->name) == 0 && !(each->value && strcmp(value, each->value) == 0))
            die("%s: %s cannot be changed, as publishing exactly once depends on it", source, name);
    set(conf, name, value, source);
}

static char *trim(char *text) {
    while (isspace((unsigned char)*text))
        text++;
    for (char *end = text + strlen(text); end > text && isspace((unsigned char)end[-1]);)
        *--end = '\0';
    return text;
}

/* The message leaves the text out, since it may hold a password. */
void properties_assign(rd_kafka_conf_t *conf, char *assignment, const char *source) {
    char *equals = strchr(assignment, '=');
    if (!equals)
        die("%s: write a property as NAME=VALUE", source);
    *equals = '\0';
    properties_set(conf, trim(assignment), trim(equals + 1), source);
}

void properties_read_file(rd_kafka_conf_t *conf, const char *path) {
    char *text = read_text_file(path), *rest = text;
    for (int number = 1; rest; number++) {
        char *line = trim(strsep(&rest, "\n"));
        if (!*line || *line == '#')
            continue;
        char *source = text_format("%s, line %d", path, number);
        properties_assign(conf, line, source);
        sqlite3_free(source);
    }
    sqlite3_free(text);
}

char *properties_get(const rd_kafka_conf_t *conf, const char *name) {
    size_t size = 0;
    if (rd_kafka_conf_get(conf, name, NULL, &size) != RD_KAFKA_CONF_OK || size == 0)
        return NULL;
    char *value = allocated(malloc(size));
    rd_kafka_conf_get(conf, name, value, &size);
    return value;
}
