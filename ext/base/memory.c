/*
** The containers: growable arrays and their sorting, arenas, and a hash table with chaining. All
** allocate through SQLite, so that the host's limits and statistics cover them.
**
** An arena is a list of chunks, the newest first. They double in size up to LARGEST_CHUNK, and a
** bigger allocation gets a chunk of its own.
*/
#include "base/base.h"

/* ---- Arrays and arenas ----------------------------------------------------------------------- */

enum { FIRST_CHUNK = 1 << 10, LARGEST_CHUNK = 64 << 10 };

typedef struct ArenaChunk {
    struct ArenaChunk *next;
    size_t size;
    uint8_t bytes[];
} ArenaChunk;

void *allocate_zeroed(size_t size) {
    void *memory = sqlite3_malloc64(size ? size : 1);
    if (memory)
        memset(memory, 0, size);
    return memory;
}

static char *fill_text(char *room, const char *text, size_t size) {
    if (!room)
        return NULL;
    if (size)
        memcpy(room, text, size);
    room[size] = '\0';
    return room;
}

char *copy_text(const char *text, size_t size) {
    return fill_text(sqlite3_malloc64(size + 1), text, size);
}

int array_grow(void *items, size_t *capacity, size_t wanted, size_t item_size) {
    size_t grown = *capacity + *capacity / 2 + (item_size > 32 ? 1 : 4);
    if (grown < wanted)
        grown = wanted;
    if (grown > SIZE_MAX / item_size)
        return SQLITE_NOMEM;
    void *memory;
    memcpy(&memory, items, sizeof memory);
    memory = sqlite3_realloc64(memory, grown * item_size);
    if (!memory)
        return SQLITE_NOMEM;
    memcpy(items, &memory, sizeof memory);
    *capacity = grown;
    return SQLITE_OK;
}

OUT_OF_LINE static int arena_grow(Arena *arena, size_t size) {
    size_t room = arena->chunks ? arena->chunks->size * 2 : FIRST_CHUNK;
    if (room > LARGEST_CHUNK)
        room = LARGEST_CHUNK;
    if (room <= size)
        room = size + 1;
    ArenaChunk *chunk = sqlite3_malloc64(sizeof *chunk + room);
    if (!chunk)
        return SQLITE_NOMEM;
    *chunk = (ArenaChunk){arena->chunks, room};
    *arena = (Arena){.chunks = chunk, .next = chunk->bytes, .left = room, .used = arena->used};
    return SQLITE_OK;
}

inline uint8_t *arena_room(Arena *arena, size_t size) {
    if (size >= arena->left && arena_grow(arena, size) != SQLITE_OK)
        return NULL;
    return arena->next;
}

void arena_end(Arena *arena, uint8_t *end) {
    size_t size = (size_t)(end - arena->next);
    arena->next = end;
    arena->left -= size;
    arena->used += size;
}

uint8_t *arena_bytes(Arena *arena, size_t size) {
    uint8_t *bytes = arena_room(arena, size);
    if (bytes)
        arena_end(arena, bytes + size);
    return bytes;
}

void arena_rewind(Arena *arena, const uint8_t *allocation, size_t size) {
    size_t offset;
    while ((offset = (uintptr_t)allocation - (uintptr_t)arena->chunks->bytes) >=
           arena->chunks->size) {
        ArenaChunk *chunk = arena->chunks;
        arena->chunks = chunk->next;
        sqlite3_free(chunk);
    }
    arena->next = arena->chunks->bytes + offset;
    arena->left = arena->chunks->size - offset;
    arena->used -= size;
}

void *arena_object(Arena *arena, size_t size) {
    uint8_t *bytes = arena_bytes(arena, size + 7);
    if (!bytes)
        return NULL;
    return memset(bytes + (-(uintptr_t)bytes & 7), 0, size);
}

uint8_t *arena_copy(Arena *arena, const void *bytes, size_t size) {
    uint8_t *copy = arena_bytes(arena, size);
    if (copy && size)
        memcpy(copy, bytes, size);
    return copy;
}

char *arena_text(Arena *arena, const char *text, size_t size) {
    return fill_text((char *)arena_bytes(arena, size + 1), text, size);
}

int arena_finish_text(Arena *arena, sqlite3_str *built, const char **out) {
    int rc = sqlite3_str_errcode(built);
    if (rc == SQLITE_OK) {
        *out = arena_text(arena, sqlite3_str_value(built), (size_t)sqlite3_str_length(built));
        rc = *out ? SQLITE_OK : SQLITE_NOMEM;
    }
    sqlite3_free(sqlite3_str_finish(built));
    return rc;
}

static void free_chunks(ArenaChunk *chunk) {
    for (ArenaChunk *next; chunk; chunk = next) {
        next = chunk->next;
        sqlite3_free(chunk);
    }
}

void arena_clear(Arena *arena) {
    ArenaChunk *kept = arena->chunks;
    if (!kept || kept->size > LARGEST_CHUNK) {
        arena_free(arena);
        return;
    }
    free_chunks(kept->next);
    kept->next = NULL;
    *arena = (Arena){.chunks = kept, .next = kept->bytes, .left = kept->size};
}

void arena_free(Arena *arena) {
    free_chunks(arena->chunks);
    *arena = (Arena){0};
}

/* ---- Hash tables ----------------------------------------------------------------------------- */

/* By the top bits, so that look-ups in order of hash go through the table in order. */
static MapNode **map_slot(const Map *map, uint64_t hash) {
    return &map->slots[hash >> (__builtin_clzll(map->size) + 1)];
}

static void *map_match(MapNode *node, uint64_t hash) {
    while (node && node->hash != hash)
        node = node->next;
    return node;
}

void *map_first(const Map *map, uint64_t hash) {
    return map->size ? map_match(*map_slot(map, hash), hash) : NULL;
}

void *map_next(const MapNode *node) {
    return map_match(node->next, node->hash);
}

static void link_node(Map *map, MapNode *node) {
    MapNode **slot = map_slot(map, node->hash);
    node->next = *slot;
    *slot = node;
}

static int map_grow(Map *map) {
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
        TRY(map_grow(map));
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

/* ---- Sorting --------------------------------------------------------------------------------- */

/*
** A stable sort by a 64-bit key. Items that are few or nearly in order are sorted by insertion.
** Others are dealt into buckets by where their key lies between the least and the greatest, and
** each bucket is sorted in turn. Every level narrows the keys by at least four bits.
*/
enum { FEW_TO_SORT = 24, MOST_BUCKET_BITS = 11 };

/*
** Sorts items that are few or nearly in order, as rows that are a little late leave them. Otherwise
** it soon gives up, and returns false. Equal items stay in their order either way.
*/
static bool insertion_sort(Sortable *items, size_t count) {
    size_t moves = 0,
           allowance = count <= FEW_TO_SORT ? FEW_TO_SORT * FEW_TO_SORT : 2 * FEW_TO_SORT;
    for (size_t i = 1; i < count; i++) {
        if (items[i - 1].key <= items[i].key)
            continue;
        if (moves > allowance + 2 * i)
            return false;
        Sortable item = items[i];
        size_t j = i;
        for (; j > 0 && items[j - 1].key > item.key; j--)
            items[j] = items[j - 1];
        items[j] = item;
        moves += i - j;
    }
    return true;
}

static int bit_length(uint64_t value) {
    return value ? 64 - __builtin_clzll(value) : 0;
}

typedef struct {
    uint64_t least;
    int shift;
    size_t count;
} Buckets;

static Buckets plan_buckets(const Sortable *items, size_t count) {
    uint64_t least = UINT64_MAX, greatest = 0;
    for (size_t i = 0; i < count; i++) {
        least = items[i].key < least ? items[i].key : least;
        greatest = items[i].key > greatest ? items[i].key : greatest;
    }
    int bits = bit_length(count) < MOST_BUCKET_BITS ? bit_length(count) : MOST_BUCKET_BITS;
    int spread = bit_length(greatest - least);
    int shift = spread > bits ? spread - bits : 0;
    return (Buckets){least, shift, (size_t)((greatest - least) >> shift) + 1};
}

static size_t bucket_of(const Buckets *buckets, const Sortable *item) {
    return (size_t)((item->key - buckets->least) >> buckets->shift);
}

/* Not inlined, so that the recursion does not hold a table of counts at every level. */
OUT_OF_LINE static void deal_into_buckets(const Buckets *buckets, Sortable *items, size_t count,
                                          Sortable *scratch) {
    enum { AHEAD = 4 };
    uint32_t starts[(1 << MOST_BUCKET_BITS) + 1];
    memset(starts, 0, (buckets->count + 1) * sizeof starts[0]);
    for (size_t i = 0; i < count; i++)
        starts[bucket_of(buckets, &items[i]) + 1]++;
    for (size_t b = 1; b < buckets->count; b++)
        starts[b] += starts[b - 1];
    for (size_t i = 0; i < count; i++) {
        size_t place = starts[bucket_of(buckets, &items[i])]++;
        scratch[place] = items[i];
        if (place + AHEAD < count) /* the processor cannot follow so many buckets by itself */
            prefetch(&scratch[place + AHEAD], 1);
    }
    memcpy(items, scratch, count * sizeof *items);
}

void sort_with_room(Sortable *items, size_t count, Sortable *scratch) {
    if (insertion_sort(items, count))
        return;
    Buckets buckets = plan_buckets(items, count);
    deal_into_buckets(&buckets, items, count, scratch);
    for (size_t start = 0, end = 0; buckets.shift > 0 && start < count; start = end) {
        size_t bucket = bucket_of(&buckets, &items[start]);
        for (end = start + 1; end < count && bucket_of(&buckets, &items[end]) == bucket;)
            end++;
        sort_with_room(items + start, end - start, scratch);
    }
}

int sort_stable(Sortable *items, size_t count) {
    if (insertion_sort(items, count))
        return SQLITE_OK;
    Sortable *scratch = sqlite3_malloc64(count * sizeof *items);
    if (!scratch)
        return SQLITE_NOMEM;
    sort_with_room(items, count, scratch);
    sqlite3_free(scratch);
    return SQLITE_OK;
}

int sort_distinct(Sortables *list) {
    TRY(sort_stable(list->items, list->count));
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++)
        if (kept == 0 || list->items[i].key != list->items[kept - 1].key)
            list->items[kept++] = list->items[i];
    list->count = kept;
    return SQLITE_OK;
}

bool sorted_has(const Sortables *sorted, uint64_t key) {
    size_t index = 0;
    SKIP_WHILE(index, sorted->count, sorted->items[index].key < key);
    return index < sorted->count && sorted->items[index].key == key;
}

int compare_positions(const void *a, const void *b) {
    Position x = *(const Position *)a, y = *(const Position *)b;
    return position_less(y, x) - position_less(x, y);
}
