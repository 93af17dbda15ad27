/* What outputs need from one connection: its hooks, and the feeds that it has registered. */
#pragma once

#include "base/sqlite.h"

#include "output/hook.h"

typedef struct Host {
    struct Host *next; /* among the process's connections that have rangeover */
    sqlite3 *db;
    Hook *hooks;
    int hook_count;
    ARRAY(uint64_t) feeds; /* the shapes of feed that are registered */
    uint64_t feed_series;  /* which goes into their names */
} Host;

/* Lets the C API find the host from its connection, until it is closed. */
void host_open(Host *host, sqlite3 *db);
void host_close(Host *host);

Host *host_find(sqlite3 *db);

/*
** After sqlite3_deserialize(), SQLite crashes when it prepares a statement on an eponymous table
** that it had connected before. Call this before compiling a stored view, which then uses none.
*/
void host_renew_feeds(Host *host);
