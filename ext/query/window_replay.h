/* Computes the windows of a stream's retained rows, by settling its log from the start. */
#pragma once

#include "engine/strip_cache.h"
#include "query/findings.h"
#include "query/pinned.h"

/* It adds them all to the findings. The stream is entered. */
int window_replay(const Pinned *own, Engine *engine, StripCache *cache, Findings *out,
                  char **error);
