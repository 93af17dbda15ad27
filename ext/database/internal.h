/* What the files of database/ share with each other, and with no other folder. */
#pragma once

#include "database/database.h"

/* Closes the views if the schema, a function or a setting has changed since they were listed. */
int view_writers_refresh(Database *database, char **error);

/* Fills in the member's `writers`. They hold until the next refresh. */
int view_writers_open(Stream *stream, char **error);

/* Refreshes, opens and compiles them, under the connection's functions as they are now. */
int view_writers_compile(Stream *stream, char **error);

/* Counts what the stream holds in memory, and unloads others if all of them hold too much. */
void member_note_use(Member *member);

/* True if it should make its tail a run now, to leave room for the others. */
bool member_is_crowded(const Member *member);

/* Frees its room to work in, and its views'. No operation may be keeping those open. */
void member_free_room(Member *member);

/* Fills in `order` with the streams that have changed, and all those that they feed. */
int chain_order_changed(Database *database, char **error);

/* Marks the stream as `awaited`, and those in that order which feed it, directly or not. */
void chain_await(Stream *stream);

/* True if the view's sink is one of those. */
bool chain_is_awaited(const ViewWriter *writer);
