/* Every key's windows, held in memory while a query settles a stream or a table from its start. */
#pragma once

#include "engine/engine.h"
#include "query/findings.h"
#include "view/present.h"

/* All zero is empty. */
typedef struct {
    Map by_key;
    ARRAY(struct KeyWindows *) keys;
    Arena arena; /* of the keys and the answers */
} WindowList;

int window_list_get(WindowList *list, const StreamDef *def, Key key, Windows **out);

/* Adds them to the findings, which are empty, in order of start and numbered from 1. */
int window_list_finish(const WindowList *list, Engine *engine, const Present *present,
                       Findings *out, char **error);

void window_list_free(WindowList *list);
