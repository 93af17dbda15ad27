/*
** The C API for hooks: aggregates that the application registers on a connection.
**
** A mergeable hook becomes a monoid. A range hook reads its rows through a cursor, which is in
** scan.c. Hooks are kept on the connection's Host, the latest first, and last until it closes.
*/
#include "output/internal.h"

#include <stdatomic.h>

/* ---- Calling hooks --------------------------------------------------------------------------- */

_Static_assert(MAX_ARGS == RANGEOVER_MAX_ARGS, "a term holds all of a hook's arguments");

const Hook *hook_find(const Hook *hooks, Text name, int arg_count) {
    for (const Hook *hook = hooks; hook; hook = hook->next)
        if (text_is(name, hook->name) &&
            (hook->arg_count < 0 || arg_count < 0 || hook->arg_count == arg_count))
            return hook;
    return NULL;
}

static rangeover_value export_value(const Value *value) {
    switch (value->type) {
    case VALUE_INTEGER:
        return (rangeover_value){
            .type = SQLITE_INTEGER, .integer = value->integer, .real = (double)value->integer};
    case VALUE_REAL:
        return (rangeover_value){.type = SQLITE_FLOAT, .real = value->real};
    case VALUE_TEXT:
    case VALUE_BLOB:
        return (rangeover_value){.type = value->type == VALUE_TEXT ? SQLITE_TEXT : SQLITE_BLOB,
                                 .size = (int)value->size,
                                 .bytes = value->bytes};
    default:
        return (rangeover_value){.type = SQLITE_NULL};
    }
}

void hook_export(const Value *values, int count, rangeover_value *out) {
    for (int i = 0; i < count; i++)
        out[i] = export_value(&values[i]);
}

static void hook_add(const Term *term, void *state, const Value *row) {
    const Hook *hook = term->context;
    rangeover_value args[MAX_ARGS];
    for (int i = 0; i < term->arg_count; i++)
        args[i] = export_value(term_arg(term, row, i));
    hook->mergeable.add(hook->user_data, state, term->arg_count, args);
}

static void hook_merge(const Term *term, void *state, const void *later) {
    const Hook *hook = term->context;
    hook->mergeable.merge(hook->user_data, state, later);
}

DEFINE_MONOID(HOOK_MONOID, 0, hook_add, hook_merge);

static void set_hook_result(rangeover_result *result, Value value) {
    if (!result || hook_has_failed(result))
        return;
    result->rc = value_keep(&value, result->arena);
    result->value = result->rc == SQLITE_OK ? value : (Value){0};
}

void rangeover_result_int64(rangeover_result *result, sqlite3_int64 value) {
    set_hook_result(result, value_integer(value));
}

void rangeover_result_double(rangeover_result *result, double value) {
    set_hook_result(result, value_real(value));
}

void rangeover_result_error(rangeover_result *result, const char *message) {
    set_hook_result(result,
                    value_string(VALUE_ERROR, text_of(message ? message : "the hook failed")));
}

void rangeover_result_nomem(rangeover_result *result) {
    if (result)
        result->rc = SQLITE_NOMEM;
}

void rangeover_result_value(rangeover_result *result, const rangeover_value *value) {
    int type = value ? value->type : SQLITE_NULL;
    bool string = type == SQLITE_TEXT || type == SQLITE_BLOB;
    if (type == SQLITE_NULL)
        set_hook_result(result, (Value){0});
    else if (type == SQLITE_INTEGER)
        rangeover_result_int64(result, value->integer);
    else if (type == SQLITE_FLOAT)
        rangeover_result_double(result, value->real);
    else if (string && (value->size == 0 || (value->size > 0 && value->bytes)))
        set_hook_result(result, value_string(type == SQLITE_TEXT ? VALUE_TEXT : VALUE_BLOB,
                                             (Text){value->bytes, (size_t)value->size}));
    else
        rangeover_result_error(result, "the hook's result is not a valid value");
}

/* ---- Registering them ------------------------------------------------------------------------ */

enum { MAX_HOOK_STATE_BYTES = 65536 };

/*
** SQLite 3.40 has no way to attach data to a connection, so the process keeps a list. The lock is
** held for a few instructions, and needs no library and no set-up.
*/
static Host *hosts;
static atomic_flag hosts_locked = ATOMIC_FLAG_INIT;

static void lock_hosts(void) {
    while (atomic_flag_test_and_set_explicit(&hosts_locked, memory_order_acquire))
        os_yield();
}

static void unlock_hosts(void) {
    atomic_flag_clear_explicit(&hosts_locked, memory_order_release);
}

void host_open(Host *host, sqlite3 *db) {
    lock_hosts();
    *host = (Host){.next = hosts, .db = db};
    hosts = host;
    unlock_hosts();
}

void host_close(Host *host) {
    lock_hosts();
    Host **link = &hosts;
    while (*link != host)
        link = &(*link)->next;
    *link = host->next;
    unlock_hosts();
    for (Hook *hook = host->hooks, *next; hook; hook = next) {
        next = hook->next;
        if (hook->destroy)
            hook->destroy(hook->user_data);
        sqlite3_free(hook);
    }
    array_free(&host->feeds);
    time_collations_free(host->collations);
}

void host_renew_feeds(Host *host) {
    if (!sql_is_image(host->db, "main"))
        return;
    host->feed_series++;
    host->feeds.count = 0;
}

Host *host_find(sqlite3 *db) {
    lock_hosts();
    Host *host = hosts;
    while (host && host->db != db)
        host = host->next;
    unlock_hosts();
    return host;
}

static int add_hook(sqlite3 *db, const char *name, const Hook *fields) {
    Host *host = host_find(db);
    if (!host || !name || !*name || name_is_reserved(text_of(name)) || fields->arg_count < -1 ||
        fields->arg_count > RANGEOVER_MAX_ARGS ||
        (fields->flags & ~(SQLITE_INNOCUOUS | SQLITE_DIRECTONLY)))
        return SQLITE_MISUSE;
    Hook *hook = sqlite3_malloc64(sizeof *hook + strlen(name) + 1);
    if (!hook)
        return SQLITE_NOMEM;
    *hook = *fields;
    memcpy(hook->name, name, strlen(name) + 1);
    sqlite3_mutex_enter(sqlite3_db_mutex(db));
    hook->next = host->hooks;
    host->hooks = hook;
    host->hook_count++;
    sqlite3_mutex_leave(sqlite3_db_mutex(db));
    return SQLITE_OK;
}

int rangeover_create_range_aggregate(sqlite3 *db, const rangeover_range_aggregate *aggregate) {
    if (!aggregate || aggregate->version != RANGEOVER_STRUCT_VERSION || !aggregate->compute)
        return SQLITE_MISUSE;
    Hook hook = {.arg_count = aggregate->arg_count,
                 .flags = aggregate->flags,
                 .user_data = aggregate->user_data,
                 .destroy = aggregate->destroy,
                 .range = *aggregate};
    return add_hook(db, aggregate->name, &hook);
}

int rangeover_create_mergeable_aggregate(sqlite3 *db,
                                         const rangeover_mergeable_aggregate *aggregate) {
    if (!aggregate || aggregate->version != RANGEOVER_STRUCT_VERSION || !aggregate->add ||
        !aggregate->merge || !aggregate->result || aggregate->state_size == 0 ||
        aggregate->state_size > MAX_HOOK_STATE_BYTES)
        return SQLITE_MISUSE;
    Hook hook = {.arg_count = aggregate->arg_count,
                 .flags = aggregate->flags,
                 .user_data = aggregate->user_data,
                 .destroy = aggregate->destroy,
                 .mergeable = *aggregate};
    return add_hook(db, aggregate->name, &hook);
}
