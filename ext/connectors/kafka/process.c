/*
** What the rest of the worker stands on: log lines, clocks, signals, files, and calls to SQLite.
**
** A worker may stop at any instant without losing or repeating a result. So nothing here returns an
** error: one that the worker cannot get past is printed, and ends the process.
*/
#include "worker.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <rangeover.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

/* ---- Log lines ------------------------------------------------------------------------------- */

/* A line is written in one call, as librdkafka's threads write lines too. */
static void write_line(const char *level, const char *format, va_list arguments) {
    char line[2048], date[32];
    int64_t now = wall_ms();
    strftime(date, sizeof date, "%Y-%m-%dT%H:%M:%S",
             gmtime_r(&(time_t){now / 1000}, &(struct tm){0}));
    vsnprintf(line, sizeof line, format, arguments);
    fprintf(stderr, "%s.%03dZ " PROGRAM ": %s%s\n", date, (int)(now % 1000), level, line);
}

void say(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    write_line("", format, arguments);
    va_end(arguments);
}

void warn(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    write_line("warning: ", format, arguments);
    va_end(arguments);
}

void die(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    write_line("error: ", format, arguments);
    va_end(arguments);
    /* exit() would run the libraries' destructors while librdkafka's threads still use them. */
    _exit(1);
}

void *allocated(void *pointer) {
    if (!pointer)
        die("out of memory");
    return pointer;
}

uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t size) {
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ ((const unsigned char *)bytes)[i]) * 1099511628211U;
    return hash;
}

/* ---- Clocks, signals and files --------------------------------------------------------------- */

enum { STOP_LIMIT_MS = 20000, STOP_POLL_MS = 200 };

static atomic_bool stopping;

static int64_t read_clock(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

int64_t steady_ms(void) {
    return read_clock(CLOCK_MONOTONIC);
}

int64_t wall_ms(void) {
    return read_clock(CLOCK_REALTIME);
}

void sleep_ms(int duration) {
    struct timespec left = {duration / 1000, duration % 1000 * 1000000L};
    while (nanosleep(&left, &left) != 0 && errno == EINTR)
        continue;
}

static void request_stop(int number) {
    (void)number;
    stopping = true;
}

/* A thread of its own, since the main one may be waiting for a broker that never answers. */
static void *limit_stop(void *unused) {
    (void)unused;
    while (!stopping)
        sleep_ms(STOP_POLL_MS);
    sleep_ms(STOP_LIMIT_MS);
    die("a clean stop took too long; nothing is lost");
}

void catch_signals(void) {
    struct sigaction action = {.sa_handler = request_stop, .sa_flags = SA_RESTART};
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGINT, &action, NULL);
    signal(SIGPIPE, SIG_IGN);
    pthread_t watchdog;
    int code = pthread_create(&watchdog, NULL, limit_stop, NULL);
    if (code)
        die("cannot start a thread: %s", strerror(code));
    pthread_detach(watchdog);
}

bool stop_requested(void) {
    return stopping;
}

char *read_text_file(const char *path) {
    FILE *file = fopen(path, "rb");
    if (!file)
        die("cannot read %s: %s", path, strerror(errno));
    sqlite3_str *text = sqlite3_str_new(NULL);
    char block[4096];
    for (size_t size; (size = fread(block, 1, sizeof block, file)) > 0;) {
        if (memchr(block, 0, size))
            die("%s is not UTF-8 text; if it is UTF-16, save it as UTF-8", path);
        sqlite3_str_append(text, block, (int)size);
    }
    if (ferror(file) || sqlite3_str_errcode(text) != SQLITE_OK)
        die("cannot read %s: %s", path, strerror(errno));
    fclose(file);
    char *whole = sqlite3_str_finish(text);
    const char *start = whole ? whole : "";
    char *result = text_format("%s", strncmp(start, "\xEF\xBB\xBF", 3) == 0 ? start + 3 : start);
    sqlite3_free(whole);
    return result;
}

bool replace_file(const char *path, const char *text) {
    char *draft = text_format("%s.tmp", path);
    FILE *file = fopen(draft, "w");
    bool written = file && fputs(text, file) >= 0;
    written = file && fclose(file) == 0 && written && rename(draft, path) == 0;
    int code = errno;
    sqlite3_free(draft);
    errno = code;
    return written;
}

/*
** The lock file holds a random number. Its inode is mixed in so that a copy of the folder, made to
** give another worker a head start, is not taken for the same worker.
*/
static uint64_t read_identity(int lock, const char *folder) {
    uint64_t number;
    struct stat status;
    if (pread(lock, &number, sizeof number, 0) != sizeof number) {
        sqlite3_randomness(sizeof number, &number);
        if (pwrite(lock, &number, sizeof number, 0) != sizeof number)
            die("cannot write in the state folder %s: %s", folder, strerror(errno));
    }
    return fstat(lock, &status) == 0 ? number ^ status.st_ino : number;
}

uint64_t lock_folder(const char *folder) {
    if (mkdir(folder, 0777) != 0 && errno != EEXIST)
        die("cannot create the state folder %s: %s", folder, strerror(errno));
    char *path = text_format("%s/worker.lock", folder);
    int lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    sqlite3_free(path);
    if (lock < 0)
        die("cannot write in the state folder %s: %s", folder, strerror(errno));
    if (flock(lock, LOCK_EX | LOCK_NB) == 0)
        return read_identity(lock, folder);
    if (errno == EWOULDBLOCK)
        die("another worker is using the state folder %s; give each its own", folder);
    die("cannot lock the state folder %s: %s", folder, strerror(errno));
}

/* ---- SQLite ---------------------------------------------------------------------------------- */

enum { BUSY_TIMEOUT_MS = 60000 };

char *text_format(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = sqlite3_vmprintf(format, arguments);
    va_end(arguments);
    return allocated(text);
}

sqlite3 *sql_open(const char *path) {
    sqlite3 *db;
    char *error = NULL;
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
    if (sqlite3_open_v2(path, &db, flags, NULL) != SQLITE_OK)
        die("%s: %s", path, sqlite3_errmsg(db));
    sqlite3_busy_timeout(db, BUSY_TIMEOUT_MS);
    if (sqlite3_rangeover_init(db, &error, NULL) != SQLITE_OK)
        die("%s: %s", path, error ? error : sqlite3_errmsg(db));
    return db;
}

void sql_close(sqlite3 *db) {
    if (sqlite3_close(db) != SQLITE_OK)
        sql_die(db);
}

void sql_die(sqlite3 *db) {
    const char *path = sqlite3_db_filename(db, "main");
    int code = sqlite3_errcode(db);
    bool damaged = code == SQLITE_CORRUPT || code == SQLITE_NOTADB;
    die("%s: %s%s", path && *path ? path : "the schema", sqlite3_errmsg(db),
        damaged ? "; restore a copy, or delete the file to have it rebuilt" : "");
}

static sqlite3_stmt *prepare_formatted(sqlite3 *db, const char *format, va_list arguments) {
    char *sql = allocated(sqlite3_vmprintf(format, arguments));
    sqlite3_stmt *statement;
    if (sqlite3_prepare_v2(db, sql, -1, &statement, NULL) != SQLITE_OK)
        sql_die(db);
    sqlite3_free(sql);
    return statement;
}

sqlite3_stmt *sql_prepare(sqlite3 *db, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    sqlite3_stmt *statement = prepare_formatted(db, format, arguments);
    va_end(arguments);
    return statement;
}

void sql_run(sqlite3 *db, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *sql = allocated(sqlite3_vmprintf(format, arguments));
    va_end(arguments);
    if (sqlite3_exec(db, sql, NULL, NULL, NULL) != SQLITE_OK)
        sql_die(db);
    sqlite3_free(sql);
}

bool sql_step(sqlite3_stmt *statement) {
    int rc = sqlite3_step(statement);
    if (rc != SQLITE_ROW && rc != SQLITE_DONE)
        sql_die(sqlite3_db_handle(statement));
    return rc == SQLITE_ROW;
}

int64_t sql_integer(sqlite3 *db, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    sqlite3_stmt *statement = prepare_formatted(db, format, arguments);
    va_end(arguments);
    int64_t value = sql_step(statement) ? sqlite3_column_int64(statement, 0) : 0;
    sqlite3_finalize(statement);
    return value;
}

const char *sql_text(sqlite3_stmt *statement, int column) {
    if (sqlite3_column_type(statement, column) == SQLITE_NULL)
        return "";
    return allocated((void *)sqlite3_column_text(statement, column));
}
