/* A hash table of objects that the caller owns. Several may share a hash. */
#pragma once

#include "base/memory.h"

/* The first member of each object. */
typedef struct MapNode {
    struct MapNode *next;
    uint64_t hash;
} MapNode;

/* All zero is empty. */
typedef struct {
    MapNode **slots;
    size_t size, count;
} Map;

/* By the top bits, so that look-ups in order of hash go through the table in order. */
static inline MapNode **map_slot(const Map *map, uint64_t hash) {
    return &map->slots[hash >> (__builtin_clzll(map->size) + 1)];
}

static inline void *map_match(MapNode *node, uint64_t hash) {
    while (node && node->hash != hash)
        node = node->next;
    return node;
}

/* An object with this hash, or NULL; then the others. */
static inline void *map_first(const Map *map, uint64_t hash) {
    return map->size ? map_match(*map_slot(map, hash), hash) : NULL;
}

static inline void *map_next(const MapNode *node) {
    return map_match(node->next, node->hash);
}

int map_add(Map *map, MapNode *node);
void map_remove(Map *map, MapNode *node);

/* Empties the table, handing each object to `release` unless that is NULL. */
void map_free(Map *map, void (*release)(void *object));
