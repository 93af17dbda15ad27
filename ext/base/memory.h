/* Allocation, all through SQLite: zeroed objects, growable arrays and arenas. */
#pragma once

#include "base/error.h"

void *allocate_zeroed(size_t size);

/* A terminated copy of `size` bytes. */
char *copy_text(const char *text, size_t size);

/* A growable array. All zero is empty. */
#define ARRAY(type)                                                                                \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count, capacity;                                                                    \
    }

/* `items` is the address of the array's pointer. */
OUT_OF_LINE int array_grow(void *items, size_t *capacity, size_t wanted, size_t item_size);

/* Makes room for `wanted` items in all. Yields a result code. */
#define array_reserve(array, wanted)                                                               \
    (USUALLY((size_t)(wanted) <= (array)->capacity)                                                \
         ? SQLITE_OK                                                                               \
         : array_grow((void *)&(array)->items, &(array)->capacity, (wanted),                       \
                      sizeof(__typeof__(*(array)->items))))

/* Appends an item. Yields a result code. */
#define array_push(array, ...)                                                                     \
    (array_reserve((array), (array)->count + 1) != SQLITE_OK                                       \
         ? SQLITE_NOMEM                                                                            \
         : ((array)->items[(array)->count] = __VA_ARGS__, (array)->count++, SQLITE_OK))

#define array_free(array)                                                                          \
    (sqlite3_free((void *)(array)->items), memset((array), 0, sizeof *(array)))

/* Starts to fetch a few bytes, which may lie across two cache lines. NULL is ignored. */
static inline void prefetch(const void *start, size_t size) {
    if (!start)
        return;
    __builtin_prefetch(start);
    __builtin_prefetch((const char *)start + size - 1);
    __asm__ volatile(""); /* or GCC drops every call to a function that does nothing but this */
}

/* The same for any number of bytes. */
static inline void prefetch_all(const void *start, size_t size) {
    enum { LINE = 64 };
    for (size_t offset = LINE; start && offset < size; offset += LINE)
        __builtin_prefetch((const char *)start + offset);
    prefetch(start, size);
}

/* Memory that never moves and is freed all at once. All zero is empty. */
typedef struct {
    struct ArenaChunk *chunks;
    uint8_t *next;
    size_t left;
    size_t used; /* bytes handed out */
} Arena;

OUT_OF_LINE int arena_grow(Arena *arena, size_t size);

/* Where to put up to `size` unaligned bytes, or NULL. Follow with arena_end(). */
static inline uint8_t *arena_room(Arena *arena, size_t size) {
    if (RARELY(size >= arena->left) && arena_grow(arena, size) != SQLITE_OK)
        return NULL;
    return arena->next;
}

static inline void arena_end(Arena *arena, uint8_t *end) {
    size_t size = (size_t)(end - arena->next);
    arena->next = end;
    arena->left -= size;
    arena->used += size;
}

/* Unaligned bytes, or NULL. */
static inline uint8_t *arena_bytes(Arena *arena, size_t size) {
    uint8_t *bytes = arena_room(arena, size);
    if (bytes)
        arena_end(arena, bytes + size);
    return bytes;
}

/* Gives back an allocation and all later ones, which come to `size` bytes. */
void arena_rewind(Arena *arena, const uint8_t *allocation, size_t size);

/* Zeroed memory aligned to 8 bytes, or NULL. */
void *arena_object(Arena *arena, size_t size);

uint8_t *arena_copy(Arena *arena, const void *bytes, size_t size);

/* A terminated copy. */
char *arena_text(Arena *arena, const char *text, size_t size);

/* Moves what was built into the arena, and frees the builder. */
int arena_finish_text(Arena *arena, sqlite3_str *built, const char **out);

/* Forgets the contents but keeps a chunk for the next use. */
void arena_clear(Arena *arena);

void arena_free(Arena *arena);
