/*
** The command line, and the properties that it gives librdkafka's consumer and producer.
*/
#include "worker.h"

#include <ctype.h>
#include <getopt.h>
#include <limits.h>
#include <rangeover.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* ---- Properties ------------------------------------------------------------------------------ */

typedef struct Property {
    const char *name, *value;
} Property;

static const Property DEFAULTS[] = {
    {"client.id", PROGRAM},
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

/* The default depends on group.protocol, so it is set last, and only if the user has set none. */
static const char STRATEGY[] = "partition.assignment.strategy";
static bool has_strategy;

static void set(rd_kafka_conf_t *conf, const char *name, const char *value, const char *source) {
    char error[512];
    if (rd_kafka_conf_set(conf, name, value, error, sizeof error) != RD_KAFKA_CONF_OK)
        die("%s: %s", source, error);
}

static rd_kafka_conf_t *properties_new(void) {
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    for (const Property *each = DEFAULTS; each->name; each++)
        set(conf, each->name, each->value, "librdkafka");
    for (const Property *each = FIXED; each->value; each++)
        set(conf, each->name, each->value, "librdkafka");
    return conf;
}

/* Dies on a property that is unknown or not the user's to set. `source` is for the message. */
static void properties_set(rd_kafka_conf_t *conf, const char *name, const char *value,
                           const char *source) {
    /* librdkafka also takes a topic's properties with this prefix. */
    const char *bare = strncmp(name, "topic.", 6) == 0 ? name + 6 : name;
    for (const Property *each = FIXED; each->name; each++)
        if (strcmp(bare, each->name) == 0 && !(each->value && strcmp(value, each->value) == 0))
            die("%s: %s cannot be changed, as publishing exactly once depends on it", source, name);
    set(conf, name, value, source);
    has_strategy |= strcmp(name, STRATEGY) == 0;
}

/*
** A partition that stays with its worker needs no replay. The newer protocol sees to that
** itself.
*/
static void choose_strategy(Options *options) {
    rd_kafka_conf_t *conf = options->properties;
    options->has_consumer_protocol = property_is(conf, "group.protocol", "consumer");
    if (!has_strategy && !options->has_consumer_protocol)
        set(conf, STRATEGY, "cooperative-sticky", "librdkafka");
}

static char *trim(char *text) {
    while (isspace((unsigned char)*text))
        text++;
    for (char *end = text + strlen(text); end > text && isspace((unsigned char)end[-1]);)
        *--end = '\0';
    return text;
}

/* The message leaves the text out, since it may hold a password. */
static void properties_assign(rd_kafka_conf_t *conf, char *assignment, const char *source) {
    char *equals = strchr(assignment, '=');
    if (!equals)
        die("%s: write a property as NAME=VALUE", source);
    *equals = '\0';
    properties_set(conf, trim(assignment), trim(equals + 1), source);
}

static void properties_read_file(rd_kafka_conf_t *conf, const char *path) {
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

/* ---- Flags ----------------------------------------------------------------------------------- */

static const char HELP[] =
    "Usage: " PROGRAM " --brokers HOSTS --group NAME --topic NAME --state FOLDER\n"
    "         --schema FILE --statement SQL [--publish TABLE=TOPIC[:KEY]]... [OPTION]...\n"
    "\n"
    "Feeds each partition of a Kafka topic into a rangeover database of its own, and publishes\n"
    "the results exactly once. Workers of one group share the partitions between them.\n"
    "\n"
    "  --brokers HOSTS      host:port, or several with commas between them\n"
    "  --group NAME         the consumer group\n"
    "  --topic NAME         the topic to read\n"
    "  --state FOLDER       where this worker keeps its databases\n"
    "  --schema FILE        the SQL that makes a new database\n"
    "  --statement SQL      runs for each message, with the parameters :key, :value,\n"
    "                       :timestamp, :partition and :offset\n"
    "  --publish TABLE=TOPIC[:KEY]\n"
    "                       send the table's rows to the topic as JSON, and empty it;\n"
    "                       KEY is the column that gives a message's key\n"
    "  --first-start        the group is new, though its output topics have been used\n"
    "  --accept-partitions N\n"
    "                       go on with a topic that has grown to N partitions, although\n"
    "                       the keys that moved will have short ranges\n"
    "  --idle SQL           runs when a partition is idle, with :now and :partition\n"
    "  --idle-ms N          how long a partition must be idle each time (10000)\n"
    "  --commit-ms N        how often to commit and publish (200)\n"
    "  --report-ms N        how often to print the lag and the rate (10000)\n"
    "  --metrics FILE       with each report, write figures here for Prometheus\n"
    "  --wait-ms N          how long to wait for a broker at the start (15000)\n"
    "  -X, --property NAME=VALUE\n"
    "                       a librdkafka property, such as security.protocol=SASL_SSL\n"
    "  -F, --properties FILE\n"
    "                       a file with one NAME=VALUE on each line\n"
    "  -h, --help           print this\n"
    "  -V, --version        print the version\n"
    "\n"
    ":timestamp and :now are in milliseconds since 1970. SIGTERM stops a worker cleanly.\n";

enum {
    BROKERS = 256,
    GROUP,
    TOPIC,
    STATE,
    SCHEMA,
    STATEMENT,
    PUBLISH,
    FIRST_START,
    ACCEPT_PARTITIONS,
    METRICS,
    IDLE,
    IDLE_MS,
    COMMIT_MS,
    REPORT_MS,
    WAIT_MS
};

static const struct option FLAGS[] = {
    {"brokers", required_argument, NULL, BROKERS},
    {"group", required_argument, NULL, GROUP},
    {"topic", required_argument, NULL, TOPIC},
    {"state", required_argument, NULL, STATE},
    {"schema", required_argument, NULL, SCHEMA},
    {"statement", required_argument, NULL, STATEMENT},
    {"publish", required_argument, NULL, PUBLISH},
    {"first-start", no_argument, NULL, FIRST_START},
    {"accept-partitions", required_argument, NULL, ACCEPT_PARTITIONS},
    {"metrics", required_argument, NULL, METRICS},
    {"idle", required_argument, NULL, IDLE},
    {"idle-ms", required_argument, NULL, IDLE_MS},
    {"commit-ms", required_argument, NULL, COMMIT_MS},
    {"report-ms", required_argument, NULL, REPORT_MS},
    {"wait-ms", required_argument, NULL, WAIT_MS},
    {"property", required_argument, NULL, 'X'},
    {"properties", required_argument, NULL, 'F'},
    {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, 'V'},
    {0},
};

static int read_count(const char *flag, const char *unit, const char *text) {
    char *end;
    long long value = strtoll(text, &end, 10);
    if (*end || value < 1 || value > INT_MAX)
        die("%s takes a whole number of %s, from 1 to %d, not '%s'", flag, unit, INT_MAX, text);
    return (int)value;
}

/* Kafka's own rule. It also makes the name safe as part of a file's, and never a pattern. */
static const char *read_topic(const char *name) {
    static const char LEGAL[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-";
    if (!*name || name[strspn(name, LEGAL)])
        die("'%s' is not a topic's name, which has only letters, digits, '.', '_' and '-'", name);
    return name;
}

static void add_output(Options *options, char *text) {
    char *topic = strchr(text, '=');
    if (!topic)
        die("--publish takes TABLE=TOPIC or TABLE=TOPIC:KEY, not '%s'", text);
    if (options->output_count == MAX_OUTPUTS)
        die("--publish can be given at most %d times", MAX_OUTPUTS);
    *topic++ = '\0';
    char *key = strchr(topic, ':');
    if (key)
        *key++ = '\0';
    options->outputs[options->output_count++] = (Output){text, read_topic(topic), key};
}

static void set_once(const char **option, const char *flag, const char *value) {
    if (*option)
        die("%s can be given only once", flag);
    *option = value;
}

static void read_flag(Options *options, int flag, char *value) {
    switch (flag) {
    case BROKERS:
        properties_set(options->properties, "bootstrap.servers", value, "--brokers");
        break;
    case GROUP:
        properties_set(options->properties, "group.id", value, "--group");
        break;
    case TOPIC:
        set_once(&options->topic, "--topic", read_topic(value));
        break;
    case STATE:
        set_once(&options->state, "--state", value);
        break;
    case SCHEMA:
        set_once(&options->schema, "--schema", value);
        break;
    case STATEMENT:
        set_once(&options->statement, "--statement", value);
        break;
    case PUBLISH:
        add_output(options, value);
        break;
    case FIRST_START:
        options->first_start = true;
        break;
    case ACCEPT_PARTITIONS:
        options->accepted_partitions = read_count("--accept-partitions", "partitions", value);
        break;
    case METRICS:
        set_once(&options->metrics, "--metrics", value);
        break;
    case IDLE:
        set_once(&options->idle, "--idle", value);
        break;
    case IDLE_MS:
        options->idle_ms = read_count("--idle-ms", "milliseconds", value);
        break;
    case COMMIT_MS:
        options->commit_ms = read_count("--commit-ms", "milliseconds", value);
        break;
    case REPORT_MS:
        options->report_ms = read_count("--report-ms", "milliseconds", value);
        break;
    case WAIT_MS:
        options->wait_ms = read_count("--wait-ms", "milliseconds", value);
        break;
    case 'X':
        properties_assign(options->properties, value, "-X");
        break;
    case 'F':
        properties_read_file(options->properties, value);
        break;
    case 'h':
        fputs(HELP, stdout);
        exit(0);
    case 'V':
        printf(PROGRAM " %s (librdkafka %s, SQLite %s)\n", RANGEOVER_VERSION,
               rd_kafka_version_str(), sqlite3_libversion());
        exit(0);
    default:
        die("see --help for the options");
    }
}

static void require(const char *value, const char *flag) {
    if (!value || !*value)
        die("%s is required; see --help", flag);
}

static void check(const Options *options) {
    require(options->brokers, "--brokers");
    require(options->group, "--group");
    require(options->topic, "--topic");
    require(options->state, "--state");
    require(options->schema, "--schema");
    require(options->statement, "--statement");
    if (options->idle_ms && !options->idle)
        die("--idle-ms needs --idle, the statement that advances the clock");
    for (int i = 0; i < options->output_count; i++)
        if (strcmp(options->outputs[i].topic, options->topic) == 0)
            die("--publish cannot send to %s, which is the topic being read", options->topic);
}

/* The dead letters are sent last, since sending the other tables can add to them. */
static void find_dead_letters(Options *options) {
    for (int i = 0; i < options->output_count && !options->dead_letters; i++) {
        Output output = options->outputs[i], *last = &options->outputs[options->output_count - 1];
        if (sqlite3_stricmp(output.table, "kafka_dead_letters") != 0)
            continue;
        options->outputs[i] = *last;
        *last = output;
        options->dead_letters = last;
    }
}

/* Exits after --help or --version, and dies on a mistake. It keeps pointers into `argv`. */
static void options_read(Options *options, int argc, char **argv) {
    *options = (Options){.commit_ms = 200, .report_ms = 10000, .wait_ms = 15000};
    options->properties = properties_new();
    for (int flag; (flag = getopt_long(argc, argv, "X:F:hV", FLAGS, NULL)) != -1;)
        read_flag(options, flag, optarg);
    if (optind < argc)
        die("unexpected argument '%s'; put quotes around SQL, and see --help", argv[optind]);
    options->brokers = property_get(options->properties, "bootstrap.servers");
    options->group = property_get(options->properties, "group.id");
    check(options);
    choose_strategy(options);
    find_dead_letters(options);
    if (!options->idle_ms)
        options->idle_ms = 10000;
}

static void options_free(Options *options) {
    rd_kafka_conf_destroy(options->properties);
    free(options->brokers);
    free(options->group);
    sqlite3_free(options->identity);
}

int main(int argc, char **argv) {
    /* Only this thread uses SQLite, and counting its memory would take a lock on every call. */
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
    Options options;
    options_read(&options, argc, argv);
    Job job;
    job_load(&job, &options);
    /* A member that comes back for another topic must not be handed its old partitions. */
    uint64_t identity =
        hash_bytes(lock_folder(options.state), options.topic, strlen(options.topic));
    options.identity = text_format("%s-%016llx", options.group, (unsigned long long)identity);
    worker_run(&job);
    job_free(&job);
    options_free(&options);
    return 0;
}
