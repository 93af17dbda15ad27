#include "output/host.h"

#include "aggregate/builtin.h"
#include "base/sql.h"
#include "define/meanings.h"

#include <sched.h>
#include <stdatomic.h>

enum { MAX_STATE_BYTES = 65536 };

/*
** SQLite 3.40 has no way to attach data to a connection, so the process keeps a list. The lock is
** held for a few instructions, and needs no library and no set-up.
*/
static Host *hosts;
static atomic_flag hosts_locked = ATOMIC_FLAG_INIT;

static void lock_hosts(void) {
    while (atomic_flag_test_and_set_explicit(&hosts_locked, memory_order_acquire))
        sched_yield();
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
        sqlite3_free(hook->name);
        sqlite3_free(hook);
    }
    array_free(&host->feeds);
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

/* An application may still take the name of a built-in that came after the first release. */
static bool is_reserved(Text name) {
    return builtin_named(name) && !meaning_bit(name);
}

static int add_hook(sqlite3 *db, const char *name, const Hook *fields) {
    Host *host = host_find(db);
    if (!host || !name || !*name || is_reserved(text_of(name)) || fields->arg_count < -1 ||
        fields->arg_count > RANGEOVER_MAX_ARGS ||
        (fields->flags & ~(SQLITE_INNOCUOUS | SQLITE_DIRECTONLY)))
        return SQLITE_MISUSE;
    Hook *hook = sqlite3_malloc64(sizeof *hook);
    char *copy = copy_text(name, strlen(name));
    if (!hook || !copy) {
        sqlite3_free(hook);
        sqlite3_free(copy);
        return SQLITE_NOMEM;
    }
    *hook = *fields;
    hook->name = copy;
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
        aggregate->state_size > MAX_STATE_BYTES)
        return SQLITE_MISUSE;
    Hook hook = {.arg_count = aggregate->arg_count,
                 .flags = aggregate->flags,
                 .user_data = aggregate->user_data,
                 .destroy = aggregate->destroy,
                 .mergeable = *aggregate};
    return add_hook(db, aggregate->name, &hook);
}
