/*
** Digests of a table's rows of one key, made as they are needed, so that a wide range at any point
** costs the log of its width. A node of level 0 covers DIGEST_ROWS rows, and any other covers
** DIGEST_FANOUT nodes. Each starts at a multiple of its own size.
*/
#pragma once

#include "base/row.h"

/* All zero is empty. It serves one digester. */
typedef struct {
    Slice *nodes; /* of one level after another; `data` is NULL until a node is made */
    Arena arena;
    Bytes room;
} KeyDigests;

/* Does the work of Source.skip for a source whose scan takes every one of its rows. */
int key_digests_skip(KeyDigests *digests, ArraySource *rows, Skip *skip, char **error);

void key_digests_free(KeyDigests *digests);
