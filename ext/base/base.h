/* The interface of base/. */
#pragma once

#include "base/tuning.h"

#include <sqlite3ext.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* ---- Sqlite ---------------------------------------------------------------------------------- */

/* SQLite's API: through the host's table of routines when loaded, directly when linked in. */

SQLITE_EXTENSION_INIT3

/* For what runs once a row: FLATTEN inlines every call in a function, but for the OUT_OF_LINE. */
#define FLATTEN __attribute__((flatten))
#define OUT_OF_LINE __attribute__((noinline))

/* Has the compiler lay the usual case out in a straight line. */
#define USUALLY(condition) __builtin_expect(!!(condition), 1)
#define RARELY(condition) __builtin_expect(!!(condition), 0)

/*
** States what the code relies on. Only the builds for testing check it, and abort if it is false.
*/
#if defined(RANGEOVER_SMALL) || defined(RANGEOVER_ASSERTS)
#define ASSERT(condition) ((condition) ? (void)0 : __builtin_trap())
#else
#define ASSERT(condition) ((void)0)
#endif

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* ---- Limits ---------------------------------------------------------------------------------- */

/* The documented limits on input. */

enum {
    MAX_ROW_BYTES = 16 << 20, /* also the limit on one result */
    MAX_KEY_BYTES = 64 << 10,
    MAX_DEFINITION_BYTES = 64 << 10,
    MAX_COLUMNS = 500,
    MAX_OUTPUTS = 100,
    MAX_RANGES = 100, /* different ones in one view or query */
    MAX_NESTING = 100,
    MAX_QUERY_DEPTH = 16, /* queries and hooks that reach further queries */
};

#define ROW_TOO_BIG "the row is too big: the limit is 16 MiB"

/* ---- Error ----------------------------------------------------------------------------------- */

/*
** Functions that can fail return an SQLite result code. Those with something to say also take
** `char **error`, which holds NULL or a message from sqlite3_malloc.
*/

/* Returns from the calling function if `call` fails. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        int try_rc = (call);                                                                       \
        if (RARELY(try_rc != SQLITE_OK))                                                           \
            return try_rc;                                                                         \
    } while (0)

/* Replaces the message, which the arguments may mention. */
__attribute__((cold)) void error_set(char **error, const char *format, ...);

/* Sets the message and yields `rc`. */
#define fail(error, rc, ...) (error_set((error), __VA_ARGS__), (rc))

/* Puts "context: " before the message, if there is one, and returns `rc`. */
int error_prefix(char **error, int rc, const char *context);

void error_clear(char **error);

/* True for the errors that come from the machine or the host, not from a value. */
bool error_is_fatal(int rc);

/* ---- Memory ---------------------------------------------------------------------------------- */

/* Allocation, all through SQLite: zeroed objects, growable arrays and arenas. */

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

/* ---- Bytes ----------------------------------------------------------------------------------- */

/* Integers as stored bytes, whatever the machine's byte order. */

enum { MAX_VARINT = 10 };

/* Bytes that belong to someone else. */
typedef struct {
    const uint8_t *data;
    size_t size;
} Slice;

static inline bool slice_equal(Slice a, Slice b) {
    if (a.size != b.size || a.size > 8)
        return a.size == b.size && memcmp(a.data, b.data, a.size) == 0;
    /* Most keys are this short, and comparing them here is cheaper than a call. */
    if (a.size >= 4)
        return !memcmp(a.data, b.data, 4) && !memcmp(a.data + a.size - 4, b.data + a.size - 4, 4);
    return a.size == 0 || (a.data[0] == b.data[0] && a.data[a.size / 2] == b.data[a.size / 2] &&
                           a.data[a.size - 1] == b.data[a.size - 1]);
}

/* The put functions write where there is known to be room, and return the end. */

static inline uint8_t *put_varint(uint8_t *out, uint64_t value) {
    for (; RARELY(value >= 0x80); value >>= 7)
        *out++ = (uint8_t)(value | 0x80);
    *out++ = (uint8_t)value;
    return out;
}

/* Moves the sign to the low bit, so that numbers near zero are small. */
static inline uint64_t zigzag(int64_t value) {
    return ((uint64_t)value << 1) ^ -((uint64_t)value >> 63);
}

static inline int64_t unzigzag(uint64_t value) {
    return (int64_t)((value >> 1) ^ -(value & 1));
}

static inline uint8_t *put_signed(uint8_t *out, int64_t value) {
    return put_varint(out, zigzag(value));
}

static inline size_t varint_size(uint64_t value) {
    return value < 0x80 ? 1 : (size_t)(70 - __builtin_clzll(value)) / 7;
}

static inline uint64_t little_endian(uint64_t value) {
#if __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
    return __builtin_bswap64(value);
#else
    return value;
#endif
}

static inline uint8_t *put_fixed(uint8_t *out, uint64_t value) {
    value = little_endian(value);
    memcpy(out, &value, 8);
    return out + 8;
}

static inline uint8_t *put_slice(uint8_t *out, Slice slice) {
    size_t size = slice.size;
    /* Most are a few bytes, for which two moves that overlap are much cheaper than a call. */
    if (RARELY(size > 32)) {
        memcpy(out, slice.data, size);
    } else if (size >= 16) {
        memcpy(out, slice.data, 16);
        memcpy(out + size - 16, slice.data + size - 16, 16);
    } else if (size >= 8) {
        memcpy(out, slice.data, 8);
        memcpy(out + size - 8, slice.data + size - 8, 8);
    } else if (size >= 4) {
        memcpy(out, slice.data, 4);
        memcpy(out + size - 4, slice.data + size - 4, 4);
    } else if (size > 0) {
        out[0] = slice.data[0];
        out[size / 2] = slice.data[size / 2];
        out[size - 1] = slice.data[size - 1];
    }
    return out + size;
}

static inline uint64_t get_fixed(const uint8_t *in) {
    uint64_t value;
    memcpy(&value, in, 8);
    return little_endian(value);
}

static inline uint64_t get_four(const uint8_t *in) {
    return in[0] | (uint64_t)in[1] << 8 | (uint64_t)in[2] << 16 | (uint64_t)in[3] << 24;
}

/* Reads bytes that may be damaged. Reading past the end yields zeros and sets `bad`. */
typedef struct {
    const uint8_t *at, *end;
    bool bad;
} Reader;

static inline Reader reader_of(Slice slice) {
    return (Reader){slice.data, slice.size ? slice.data + slice.size : slice.data, false};
}

static inline bool reader_done(const Reader *reader) {
    return reader->at == reader->end;
}

static inline void reader_fail(Reader *reader) {
    reader->bad = true;
    reader->at = reader->end;
}

static inline uint8_t read_byte(Reader *reader) {
    if (USUALLY(!reader_done(reader)))
        return *reader->at++;
    reader_fail(reader);
    return 0;
}

static inline uint64_t read_varint(Reader *reader) {
    if (USUALLY(!reader_done(reader) && *reader->at < 0x80))
        return *reader->at++;
    uint64_t value = 0;
    for (int shift = 0; shift < 64 && !reader_done(reader); shift += 7) {
        uint8_t byte = *reader->at++;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    reader_fail(reader);
    return 0;
}

static inline int64_t read_signed(Reader *reader) {
    return unzigzag(read_varint(reader));
}

/* A rowid or a count is small enough that adding a few cannot overflow. */
#define COUNT_LIMIT ((uint64_t)1 << 56)

static inline int64_t read_count(Reader *reader) {
    uint64_t value = read_varint(reader);
    if (value < COUNT_LIMIT)
        return (int64_t)value;
    reader_fail(reader);
    return 0;
}

static inline Slice read_slice(Reader *reader, uint64_t size) {
    if (RARELY(size > (uint64_t)(reader->end - reader->at))) {
        reader_fail(reader);
        size = 0;
    }
    Slice slice = {reader->at, size};
    if (size)
        reader->at += size;
    return slice;
}

/* Bytes that follow their own length. */
static inline Slice read_sized(Reader *reader) {
    return read_slice(reader, read_varint(reader));
}

static inline Slice read_rest(Reader *reader) {
    return read_slice(reader, (uint64_t)(reader->end - reader->at));
}

static inline uint64_t read_fixed(Reader *reader) {
    Slice slice = read_slice(reader, 8);
    return slice.size ? get_fixed(slice.data) : 0;
}

/* A growable string of bytes. */
typedef ARRAY(uint8_t) Bytes;

static inline Slice bytes_slice(const Bytes *bytes) {
    return (Slice){bytes->items, bytes->count};
}

/* Where to put up to `size` more bytes, or NULL. Follow with bytes_end(). */
static inline uint8_t *bytes_room(Bytes *bytes, size_t size) {
    if (array_reserve(bytes, bytes->count + size + 1) != SQLITE_OK)
        return NULL;
    return bytes->items + bytes->count;
}

static inline void bytes_end(Bytes *bytes, const uint8_t *end) {
    bytes->count = (size_t)(end - bytes->items);
}

static inline int bytes_append(Bytes *bytes, Slice slice) {
    uint8_t *out = bytes_room(bytes, slice.size);
    if (!out)
        return SQLITE_NOMEM;
    bytes_end(bytes, put_slice(out, slice));
    return SQLITE_OK;
}

static inline int bytes_assign(Bytes *bytes, Slice slice) {
    bytes->count = 0;
    return bytes_append(bytes, slice);
}

/* ---- Text ------------------------------------------------------------------------------------ */

/* Text that is not terminated, read without regard to the locale. */

typedef struct {
    const char *data;
    size_t size;
} Text;

/* The arguments for "%.*s". */
#define TEXT_ARGS(text) (int)(text).size, (text).data

static inline Text text_of(const char *string) {
    return (Text){string, strlen(string)};
}

static inline bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

static inline bool is_space(char c) {
    return c == ' ' || (c >= '\t' && c <= '\r');
}

static inline char lower(char c) {
    return (char)(c >= 'A' && c <= 'Z' ? c + ('a' - 'A') : c);
}

/* Equality that ignores the case of ASCII letters, as SQL names do. */
bool text_same(Text a, Text b);

static inline bool text_is(Text text, const char *word) {
    return text_same(text, text_of(word));
}

/* Without the ASCII white space around it. */
Text text_trim(Text text);

/* Also without the byte-order marks and no-break spaces that spreadsheets leave around a cell. */
Text text_trim_cell(Text text);

/* How many letters must be added, removed, changed or swapped to make one the other. */
size_t text_distance(Text a, Text b);

/* ---- Value ----------------------------------------------------------------------------------- */

/* SQL values: comparison, hashing, stored form, and passage to and from SQLite. */

/* In SQL's sort order. */
typedef enum {
    VALUE_PARTIAL = -2, /* no SQL value: a cell that stands for many rows; see aggregate.h */
    VALUE_ERROR = -1,   /* an expression that raised; the bytes are its message */
    VALUE_NULL = 0,
    VALUE_INTEGER,
    VALUE_REAL,
    VALUE_TEXT,
    VALUE_BLOB,
} ValueType;

/* All zero is NULL. A value does not own its bytes. */
typedef struct {
    int16_t type;
    bool json;     /* text that SQLite marked as JSON */
    uint32_t size; /* 0 unless it has bytes */
    union {
        int64_t integer;
        double real;
        const uint8_t *bytes;
    };
} Value;

typedef enum { COLLATE_BINARY, COLLATE_NOCASE, COLLATE_RTRIM } Collation;

const char *collation_name(Collation collation);

/* False if the name is none of SQLite's own. */
bool collation_find(Text name, Collation *out);

static inline Value value_integer(int64_t integer) {
    return (Value){.type = VALUE_INTEGER, .integer = integer};
}

/* NaN is NULL, as everywhere in SQLite. */
static inline Value value_real(double real) {
    return (Value){.type = real == real ? VALUE_REAL : VALUE_NULL, .real = real};
}

static inline Value value_string(ValueType type, Text text) {
    return (Value){
        .type = (int16_t)type, .size = (uint32_t)text.size, .bytes = (const uint8_t *)text.data};
}

static inline Value value_of_bytes(ValueType type, Slice bytes, bool json) {
    return (Value){
        .type = (int16_t)type, .json = json, .size = (uint32_t)bytes.size, .bytes = bytes.data};
}

static inline bool value_present(const Value *value) {
    return value->type > VALUE_NULL;
}

static inline bool value_is_number(const Value *value) {
    return value->type == VALUE_INTEGER || value->type == VALUE_REAL;
}

static inline bool value_has_bytes(const Value *value) {
    return value->type >= VALUE_TEXT || value->type == VALUE_ERROR;
}

static inline Text value_text(const Value *value) {
    return (Text){(const char *)value->bytes, value->size};
}

static inline double value_double(const Value *number) {
    return number->type == VALUE_REAL ? number->real : (double)number->integer;
}

static inline uint64_t real_bits(double real) {
    uint64_t bits;
    memcpy(&bits, &real, sizeof bits);
    return bits;
}

/* True if the REAL equals a 64-bit integer, which is then stored. */
bool real_is_integer(double real, int64_t *out);

__attribute__((pure)) int value_compare_any(const Value *a, const Value *b, Collation collation);

/* Negative, zero or positive, as ORDER BY has it. */
static inline int value_compare(const Value *a, const Value *b, Collation collation) {
    if (a->type == VALUE_REAL && b->type == VALUE_REAL)
        return (a->real > b->real) - (a->real < b->real);
    return value_compare_any(a, b, collation);
}

/* Values that compare equal hash alike. */
uint64_t value_hash(const Value *value, Collation collation, uint64_t seed);

/* Texts hash alike if they are equal under this collation, or but for case and trailing spaces. */
uint64_t text_hash_loosely(Text text, Collation collation, uint64_t seed);

/* Gives the value its own copy of its bytes: in the arena, or to free with value_release(). */
int value_keep(Value *value, Arena *arena);
int value_own(Value *value);
void value_release(Value *value);

/* At least the size of the stored form. */
static inline size_t value_room(const Value *value) {
    return 1 + MAX_VARINT + (size_t)value->size;
}

static inline size_t values_room(const Value *values, size_t count) {
    size_t room = 0;
    for (size_t i = 0; i < count; i++)
        room += value_room(&values[i]);
    return room;
}

/* Which short forms a number may take. */
typedef enum {
    PACK_QUICKLY,  /* none for a REAL, in what is held only in memory */
    PACK_DECIMALS, /* a few decimal digits */
    PACK_OUTPUTS,  /* also quotients and short numbers, which only values_decode() can read */
} Packing;

uint8_t *put_packed_values(uint8_t *out, const Value *values, size_t count, Packing packing);

/* These pack decimals. */
uint8_t *put_value(uint8_t *out, const Value *value);
uint8_t *put_values(uint8_t *out, const Value *values, size_t count);

Value read_value(Reader *reader);
void skip_value(Reader *reader);

/* False, with the reader left anywhere, unless the next value is a number and is not cut off. */
bool read_if_number(Reader *reader, Value *out);

/* The stored form of some values. `data` is NULL if memory ran out. */
Slice values_encode(const Value *values, size_t count, Arena *arena);

/*
** Takes the packing that they were put with. Values past the end are NULL, which lets a later
** release add columns. False if they are damaged.
*/
bool values_decode(Slice bytes, Value *values, size_t count, Packing packing);

/* The bytes last as long as `source` stays as it is. The second reads it as text or as a blob. */
int value_from_sqlite(sqlite3_value *source, Value *out);
int value_from_sqlite_string(sqlite3_value *source, ValueType type, Value *out);

int value_bind(sqlite3_stmt *statement, int index, const Value *value);
void value_result(sqlite3_context *context, const Value *value);

/* Writes a value for a message: as an SQL literal, shortened if it is long. */
typedef struct {
    char text[256];
} Quoted;
Quoted value_quote(const Value *value);

/* ---- Entry ----------------------------------------------------------------------------------- */

/*
** An entry is the unit of everything stored: a rowid, a time and a body. The log, the buffer and
** the results are all blocks of entries.
*/

/* A place in range order. */
typedef struct {
    int64_t time, id;
} Position;

/* No row has either rowid, so these lie before and after every row with that time. */
static inline Position start_of(int64_t time) {
    return (Position){time, 0};
}

static inline Position end_of(int64_t time) {
    return (Position){time, INT64_MAX};
}

static inline bool position_less(Position a, Position b) {
    return a.time < b.time || (a.time == b.time && a.id < b.id);
}

typedef struct {
    Position at;
    Slice body;
} Entry;

/*
** An entry's header gives its position as a step from the entry before, or for the first, from
** zero. The low bit of the body's size says that the rowid is not simply the next.
*/
enum { ENTRY_HEADER_ROOM = 3 * MAX_VARINT };

/* Returns where the body goes. */
static inline uint8_t *put_entry_header(uint8_t *out, Position last, Position at, size_t size) {
    bool jumps = at.id != last.id + 1;
    out = put_varint(out, (uint64_t)size << 1 | jumps);
    if (jumps)
        out = put_signed(out, at.id - last.id);
    return put_signed(out, (int64_t)((uint64_t)at.time - (uint64_t)last.time));
}

typedef struct {
    Reader rest;
    Position last; /* of the entry last read */
} EntryReader;

static inline EntryReader entries_of(Slice bytes) {
    return (EntryReader){.rest = reader_of(bytes)};
}

/* False at the end, or if the bytes are damaged, which leaves `rest` bad. */
static inline bool read_entry(EntryReader *entries, Entry *out) {
    Reader *rest = &entries->rest;
    if (reader_done(rest))
        return false;
    uint64_t header = read_varint(rest);
    uint64_t id = (uint64_t)entries->last.id + (header & 1 ? (uint64_t)read_signed(rest) : 1);
    uint64_t time = (uint64_t)entries->last.time + (uint64_t)read_signed(rest);
    out->at = entries->last = (Position){(int64_t)time, (int64_t)id};
    out->body = read_slice(rest, header >> 1);
    if (id == 0 || id >= COUNT_LIMIT)
        reader_fail(rest);
    return !rest->bad;
}

/* Moves to the first entry with at least this rowid, among entries in rowid order. */
static inline void skip_entries(EntryReader *entries, int64_t id) {
    EntryReader here = *entries, ahead = here;
    for (Entry entry; read_entry(&ahead, &entry) && entry.at.id < id;)
        here = ahead;
    *entries = here;
}

/* ---- Sort ------------------------------------------------------------------------------------ */

/* A stable sort by an integer, in linear time for the usual inputs. */

typedef struct {
    uint64_t key;
    const void *item;
} Sortable;

typedef ARRAY(Sortable) Sortables;

/* A key that orders signed integers. */
static inline uint64_t signed_key(int64_t value) {
    return (uint64_t)value ^ ((uint64_t)1 << 63);
}

int sort_stable(Sortable *items, size_t count);

/* The same, given room for as many items again. */
void sort_with_room(Sortable *items, size_t count, Sortable *scratch);

/*
** Binary search. `passes` is an expression of the variable `index`, true for the indexes up to some
** point. This moves `index` up from where it is to that point, or to `end`.
*/
#define SKIP_WHILE(index, end, passes)                                                             \
    for (__typeof__(index) low_ = (index), high_ = (end);                                          \
         ((index) = low_ + (high_ - low_) / 2) < high_;)                                           \
    (passes) ? (void)(low_ = (index) + 1) : (void)(high_ = (index))

/* Sorts, and keeps the first item with each key. */
int sort_distinct(Sortables *list);

/* ---- Row ------------------------------------------------------------------------------------- */

/* An accepted row, and the cursor through which the engine reads one key's rows. */

/* The clock before any row. It releases and closes nothing, so it needs no special case. */
#define NO_CLOCK INT64_MIN

/* The state that a row arrived under, or the state now. None of it ever moves back. */
typedef struct {
    int64_t clock;   /* the key's */
    int64_t sealed;  /* the last rowid of the last finished batch */
    int64_t flushed; /* the last rowid at the last flush */
} Stamp;

/*
** What an entry of the log does. A correction uses up a rowid of its own, has the time of the row
** that it corrects, and names that row as its target. An UPDATE is two entries with consecutive
** rowids in one batch, so that each entry has one record and belongs under one key in any index.
*/
typedef enum {
    KIND_ROW,     /* a new row */
    KIND_DELETE,  /* the target goes; the record is the one that it had */
    KIND_RETRACT, /* the first half of an UPDATE; the record is the one that the target had */
    KIND_REVISE,  /* the second half; the record is the target's new one */
} EntryKind;

/* A decoded view of an entry of the log, whose body is the same in the log and in the buffer. */
typedef struct {
    Position at;
    uint64_t hash; /* of the key */
    const uint8_t *body;
    uint32_t size : 26;
    uint32_t record_start : 6;
    uint32_t key_size : 30; /* a view's own key may be as big as a row */
    uint32_t kind : 2;      /* an EntryKind */
    Stamp stamp;            /* last, as most passes over rows do not read it */
} Row;

/* The row's values, key first. */
static inline Slice row_record(const Row *row) {
    return (Slice){row->body + row->record_start, row->size - row->record_start};
}

static inline Slice row_key(const Row *row) {
    return (Slice){row->body + row->record_start, row->key_size};
}

/* The rest of the record. */
static inline Slice row_after_key(const Row *row) {
    size_t start = (size_t)row->record_start + row->key_size;
    return (Slice){row->body + start, row->size - start};
}

/* The rowid of the row that the entry adds or corrects. */
static inline int64_t row_target(const Row *row) {
    return row->kind == KIND_ROW ? row->at.id
                                 : (int64_t)get_fixed(row->body + row->record_start - 8);
}

/* Where that row stands in range order. */
static inline Position row_place(const Row *row) {
    return (Position){row->at.time, row_target(row)};
}

/* True if the entry takes its target's record away. */
static inline bool row_removes(const Row *row) {
    return row->kind == KIND_DELETE || row->kind == KIND_RETRACT;
}

static inline Entry row_entry(const Row *row) {
    return (Entry){row->at, {row->body, row->size}};
}

/* Fills in all but the hash. False if the entry is damaged. */
bool row_decode(const Entry *entry, Row *out);

/* Rows that own their bytes. All zero is empty. */
typedef struct {
    Row *items;
    size_t count, capacity;
    Arena bytes;
} Rows;

/* Adds a copy of a row. */
int rows_add(Rows *rows, const Row *row);

/* Adds a new row, with the position, stamp, hash and key size in `fields`. */
int rows_encode(Rows *rows, const Row *fields, Slice record);
/* The same for an entry of any kind, which is also in `fields`. A new row ignores the target. */
int rows_encode_entry(Rows *rows, const Row *fields, int64_t target, Slice record);

/*
** The same in two steps, for a record that is written in place. The first returns where up to
** `room` bytes of it go, or NULL if memory ran out. The second is told where it ended.
*/
uint8_t *rows_start_entry(Rows *rows, const Row *fields, int64_t target, size_t room);
void rows_end_entry(Rows *rows, uint8_t *end);

/* The index of the first row with at least this rowid, among rows in rowid order. */
size_t rows_find(const Row *rows, size_t count, int64_t id);

/* The index of the row with this rowid, or `count` if there is none. */
size_t rows_index(const Row *rows, size_t count, int64_t id);

/* Keeps only the first `count` rows, and gives back the others' bytes. */
void rows_truncate(Rows *rows, size_t count);

void rows_clear(Rows *rows);
void rows_free(Rows *rows);

/* A Sortable whose item is a Row. */
static inline const Row *sorted_row(const Sortable *sortable) {
    return sortable->item;
}

/* Call on each step through sorted rows, which lie scattered, to have the next few on their way. */
static inline void rows_prefetch(const Sortable *rows, size_t index, size_t count) {
    if (index + 32 >= count)
        return;
    prefetch(rows[index + 32].item, offsetof(Row, stamp));
    prefetch(sorted_row(&rows[index + 16])->body, 16);
}

/* Orders rows by time; those with equal times stay as they were. */
int rows_sort_by_time(Sortable *rows, size_t count);

/* Lists the rows by the hash of their key, and in rowid order within a hash. */
int rows_sort_by_hash(const Row *rows, size_t count, Sortables *out);

/*
** Which rows a cursor yields. All bounds are inclusive.
**
** A scan gives the rows as they stood once the entry `last_id` was made. A deleted row is left out.
** An updated one is of KIND_ROW, and has its own rowid and its latest record. Its stamp is that of
** the entry that brought it under this key: its insert, or the last UPDATE that moved it here.
**
** A `raw` scan gives every entry from `first_id` to `last_id` as it was logged, corrections too, in
** order of time and then of the entry's own rowid. Only a raw scan may have a `first_id` above 1.
*/
typedef struct {
    Position from;
    int64_t until; /* the time at which to stop */
    bool backward;
    int64_t first_id, last_id;
    bool raw;
} Scan;

/* True for the rows, in range order, before the gap where the scan starts. */
static inline bool lies_before_start(const Scan *scan, Position at) {
    return scan->backward ? !position_less(scan->from, at) : position_less(at, scan->from);
}

/*
** Makes digests, which are partial aggregates of consecutive rows in bytes that only their maker
** can read. A source may keep them, so that a wide range does not have to be read row by row.
*/
typedef struct Aggregator Aggregator;
struct Aggregator {
    uint64_t name; /* two digesters with one name make the same digest of the same rows */
    /* These add to the digest being made, in range order. Neither re-enters the source. */
    int (*add_row)(Aggregator *aggregator, const Row *row, char **error);
    int (*add_partial)(Aggregator *aggregator, Slice digest, char **error);
    /* Appends the digest to `out`, unless that is NULL, and starts an empty one. */
    int (*finish)(Aggregator *aggregator, Bytes *out);
};

/* Rows that a scan may pass over in one step, and then those that it did pass over. */
typedef struct {
    Aggregator *aggregator;
    Position bound;    /* no row may lie beyond this, in the direction of the scan */
    int64_t most_rows; /* nor may there be more than this */

    int64_t rows;  /* 0 if there was no digest for the next rows */
    Position last; /* the farthest of them, in the direction of the scan */
    Slice partial; /* valid until the source is next used */
} Skip;

/* A cursor over one key's rows, in range order or its reverse. */
typedef struct Source Source;
struct Source {
    int (*seek)(Source *source, const Scan *scan, char **error);
    /* Sets *row, to NULL at the end. It is valid until the next call. */
    int (*next)(Source *source, const Row **row, char **error);
    /* Lets go of any lock. Called before running anything that might take long or re-enter. */
    void (*pause)(Source *source);
    /*
    ** Passes over the next rows of a scan that is not raw, if it has or can make a digest of them.
    ** It is cheap to call before every row. NULL in a source that keeps no digests.
    */
    int (*skip)(Source *source, Skip *skip, char **error);
};

/* A source over rows in memory that are in range order. */
typedef struct {
    Source source;
    const Sortable *rows;
    size_t count;
    size_t at; /* the gap between rows where the cursor stands */
    Scan scan;
} ArraySource;

ArraySource array_source(const Sortable *rows, size_t count);

/* ---- Wide ------------------------------------------------------------------------------------ */

/* Arithmetic on times and durations that can neither wrap nor round. */

/* Holds any sum of a few 64-bit times and durations exactly. sqlite3_malloc aligns only to 8. */
__extension__ typedef __int128 Wide __attribute__((aligned(8)));

/* A duration with no end: still far beyond any time after a few finite ones are subtracted. */
#define UNBOUNDED ((Wide)1 << 100)

/* A clock that is never reached, however many durations are subtracted from it. */
#define NEVER (UNBOUNDED << 20)

static inline int is_unbounded(Wide duration) {
    return duration >= UNBOUNDED / 2;
}

static inline Wide wide_min(Wide a, Wide b) {
    return a < b ? a : b;
}

static inline Wide wide_max(Wide a, Wide b) {
    return a > b ? a : b;
}

/* The nearest 64-bit integer. */
static inline int64_t saturate(Wide value) {
    return (int64_t)wide_max(INT64_MIN, wide_min(INT64_MAX, value));
}

/* Rounds down. The divisor is positive. Dividing in 64 bits is several times faster. */
static inline Wide floor_divide(Wide value, Wide divisor) {
    if (value == (int64_t)value && divisor == (int64_t)divisor)
        return (int64_t)value / (int64_t)divisor - ((int64_t)value % (int64_t)divisor < 0);
    return value / divisor - (value % divisor < 0);
}

/* ---- Sql ------------------------------------------------------------------------------------- */

/* Running SQL on the host's connection. Formats are sqlite3_mprintf's: quote with %w and %Q. */

/* Takes the connection's message for a failed call, and returns `rc`. */
int sql_error(sqlite3 *db, int rc, char **error);

/* Does nothing if *statement is prepared already, so that a kept one is made on first use. */
int sql_prepare(sqlite3 *db, sqlite3_stmt **statement, char **error, const char *format, ...);

/* Prepares the text, and frees it. */
int sql_prepare_built(sqlite3 *db, sqlite3_stmt **statement, sqlite3_str *sql, char **error);

/* Steps. Unless that gave a row, the statement is reset. */
int sql_step(sqlite3_stmt *statement, bool *row, char **error);

/* Runs a statement that gives no rows, and leaves last_insert_rowid() as it was. */
int sql_run(sqlite3_stmt *statement, char **error);

/* Prepares, runs and finalizes one statement. */
int sql_exec(sqlite3 *db, char **error, const char *format, ...);

/* The first column of the first row, or 0 if there is none. */
int sql_integer(sqlite3 *db, int64_t *out, char **error, const char *format, ...);

/* Columns, valid until the statement moves. NULL reads as empty. */
int sql_text(sqlite3_stmt *statement, int column, const char **out);
int sql_blob(sqlite3_stmt *statement, int column, Slice *out);

void sql_finalize(sqlite3_stmt **statement);

/* How often a change of schema or settings has made SQLite prepare the statement again. */
int sql_generation(sqlite3_stmt *statement);

/* True for an image in memory, which sqlite3_deserialize() replaces with no sign of a change. */
bool sql_is_image(sqlite3 *db, const char *schema);

/*
** Fails if the host has asked to stop. SQLite looks for an interrupt, and calls the progress
** handler, only while a statement runs. So this runs one, which the caller keeps and must finalize.
*/
int sql_poll(sqlite3 *db, sqlite3_stmt **statement, char **error);

/* ---- Map ------------------------------------------------------------------------------------- */

/* A hash table of objects that the caller owns. Several may share a hash. */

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

/* ---- Number ---------------------------------------------------------------------------------- */

/* Numbers written as text. */

/* Reads all of the text as a decimal literal: INTEGER if it has no point or exponent and fits. */
bool number_parse(Text text, Value *out);

/* The same literal times 10^scale, rounded down and exact. It saturates at UNBOUNDED. */
bool number_parse_scaled(Text text, int scale, Wide *out);

/* True for the ways that files write a missing number: nothing, NA, N/A, null, NaN and \N. */
bool number_is_missing(Text text);

/* True for 1,5 or 1.234,50 or 1,234: a number in some places, but which one depends on where. */
bool number_has_comma(Text text);

/* True for a whole number, written out in digits, that does not fit in 64 bits. */
bool number_is_too_long(Text text);

/* True for a number that is dressed up for people: 1.48%, $12, 73.4K, 21 °C, (5.00) or <0.5. */
bool number_is_decorated(Text text);

/* What to add to "is not a number" about this text: a hint, or "". */
const char *number_hint(Text text);

/* ---- Json ------------------------------------------------------------------------------------ */

/* Values written as JSON. */

/* JSON has no blobs, so one is written as the string "x'00ff'". */
void json_append(sqlite3_str *out, const Value *value);

/* Writes a member of an object, after a comma unless it is the first. */
void json_append_member(sqlite3_str *out, size_t index, const char *name, const Value *value);

/* Makes the text a function's or a column's result, and frees it. */
int json_result(sqlite3_context *context, sqlite3_str *json);

/* ---- Hash ------------------------------------------------------------------------------------ */

/* Hashes and checksums: XXH3, whose output is fixed for good. */

enum { CHECKSUM_BYTES = 8 };

uint64_t hash_bytes(Slice bytes, uint64_t seed);
uint64_t hash_integer(uint64_t value, uint64_t seed);

/* Appends the checksum of the bytes from `start` on. The seed ties them to their place. */
int checksum_append(Bytes *bytes, size_t start, uint64_t seed);

/* Takes the checksum off the end, and says whether it was right. */
bool checksum_strip(Slice *bytes, uint64_t seed);

/* ---- Operating system ------------------------------------------------------------------------ */

/* All that the library asks of the system. Paths are UTF-8. */

/* The time since 1970, and a time that never goes back. */
int64_t os_wall_nanos(void);
int64_t os_steady_micros(void);

void os_sleep(int micros);
void os_yield(void);

/* Where the time zone database should be: TZDIR, or else the system's usual place. */
const char *os_zone_folder(void);

typedef enum { OS_NOTHING, OS_FOLDER, OS_OTHER } OsKind;
OsKind os_kind(const char *path);

/* If the path names nothing, gives its parts from `start` on the letter case of those that exist.
 */
void os_match_case(char *path, size_t start);

/* Replaces `out` with the file's first `limit` bytes. */
int os_read_file(const char *path, size_t limit, Bytes *out, char **error);

/*
** The rest is for the files that are kept beside a database. Such a file must be *as private* as
** the database: a plain file with one name, which nobody can read or write who cannot do so to it.
*/
typedef intptr_t OsFile;
enum { OS_NO_FILE = -1 };

/* Opens an as private file, to lock or map it; or makes one, if the name is free. */
OsFile os_open(const char *path, const char *database);
OsFile os_create(const char *path, const char *database);
void os_close(OsFile *file);

/* Takes on a file that a library has opened by name. False if it is not the expected one. */
bool os_adopt(OsFile opened, OsFile expected);

bool os_is_as_private(OsFile file, const char *database);

/* True if something has this name, and is not as private as the database. */
bool os_is_exposed(const char *path, const char *database);

/* False if a plain file of this name is still there. */
bool os_remove(const char *path);

/* False if the file has been removed, or is too big to map. */
bool os_size(OsFile file, size_t *out);

/* The lock belongs to the OsFile, not to the process. SQLITE_BUSY if another is in the way. */
int os_try_lock(OsFile file, bool exclusive);
void os_unlock(OsFile file);

/* Makes `map`, which starts empty, show at least the file's first `size` bytes. It may move. */
bool os_map(OsFile file, size_t size, Slice *map);
void os_unmap(Slice *map);
