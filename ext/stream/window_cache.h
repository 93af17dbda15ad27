/* One view's windows, by key. Those least recently used make room for others. */
#pragma once

#include "base/map.h"
#include "define/record.h"
#include "engine/window.h"

typedef struct CachedWindow {
    MapNode node;
    struct CachedWindow *newer, *older;
    Window window;
    size_t bytes;   /* as last counted */
    uint64_t round; /* in which it was last used */
    size_t key_size;
    uint8_t key[];
} CachedWindow;

/* All zero is empty. */
typedef struct {
    Map windows;
    CachedWindow *newest, *oldest;
    size_t bytes;
    uint64_t round; /* the user counts one for each pass over the keys */
} WindowCache;

CachedWindow *cache_find(const WindowCache *cache, const StreamDef *def, Key key);

/* Adds an empty window. *out is NULL if the cache is full of windows that are in active use. */
int cache_add(WindowCache *cache, Program *program, Key key, CachedWindow **out);

/* Call after using a window. It counts its size, and may evict others. */
void cache_used(WindowCache *cache, CachedWindow *cached);

void cache_clear(WindowCache *cache);
