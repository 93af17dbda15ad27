#include "base/map.h"

static void link_node(Map *map, MapNode *node) {
    MapNode **slot = map_slot(map, node->hash);
    node->next = *slot;
    *slot = node;
}

static int grow(Map *map) {
    Map grown = {.size = map->size ? map->size * 2 : 16, .count = map->count};
    grown.slots = allocate_zeroed(grown.size * sizeof(MapNode *));
    if (!grown.slots)
        return SQLITE_NOMEM;
    for (size_t i = 0; i < map->size; i++) {
        for (MapNode *node = map->slots[i], *next; node; node = next) {
            next = node->next;
            link_node(&grown, node);
        }
    }
    sqlite3_free(map->slots);
    *map = grown;
    return SQLITE_OK;
}

/* A small table is kept sparser, as a collision costs a mispredicted branch at each look-up. */
int map_add(Map *map, MapNode *node) {
    if (map->count * (map->size < 2048 ? 8 : 2) >= map->size)
        TRY(grow(map));
    link_node(map, node);
    map->count++;
    return SQLITE_OK;
}

void map_remove(Map *map, MapNode *node) {
    MapNode **link = map_slot(map, node->hash);
    while (*link != node)
        link = &(*link)->next;
    *link = node->next;
    map->count--;
}

void map_free(Map *map, void (*release)(void *object)) {
    for (size_t i = 0; release && i < map->size; i++) {
        for (MapNode *node = map->slots[i], *next; node; node = next) {
            next = node->next;
            release(node);
        }
    }
    sqlite3_free(map->slots);
    *map = (Map){0};
}
