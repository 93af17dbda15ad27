/*
** The primitives that every other folder uses: errors, memory, bytes, text, values, SQL and the
** system.
**
** - A function that can fail returns an SQLite result code. One with something to say also takes
**   `char **error`, which holds NULL or a message from sqlite3_malloc.
** - All memory comes from SQLite. A container that is all zero is empty.
** - A Slice, a Text and a Value borrow their bytes.
** - Stored bytes may be damaged, so they are read through a Reader, which never passes their end.
*/
#pragma once

#include "base/tuning.h"

#include <sqlite3ext.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* SQLite's API: through the host's table of routines when loaded, directly when linked in. */
SQLITE_EXTENSION_INIT3

/* For what runs once a row: FLATTEN inlines every call in a function, but for the OUT_OF_LINE. */
#define FLATTEN __attribute__((flatten))
#define OUT_OF_LINE __attribute__((noinline))

/* States what the code relies on. Only the builds for testing check it, and abort if it fails. */
#if defined(RANGEOVER_SMALL) || defined(RANGEOVER_ASSERTS)
#define ASSERT(condition) ((condition) ? (void)0 : __builtin_trap())
#else
#define ASSERT(condition) ((void)0)
#endif

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* The documented limits on input. */
enum {
    MAX_ROW_BYTES = 16 << 20, /* also the limit on one result */
    MAX_KEY_BYTES = 64 << 10,
    MAX_DEFINITION_BYTES = 64 << 10,
    MAX_COLUMNS = 500,
    MAX_OUTPUTS = 100,
    MAX_LEVELS = 32,  /* of views on one stream, one on another */
    MAX_RANGES = 100, /* different ones in one view or query */
    MAX_NESTING = 100,
    MAX_QUERY_DEPTH = 16, /* queries and hooks that reach further queries */
};

#define ROW_TOO_BIG "the row is too big: the limit is 16 MiB"

/* ---- Errors ---------------------------------------------------------------------------------- */

/* Returns from the calling function if `call` fails. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        int try_rc = (call);                                                                       \
        if (try_rc != SQLITE_OK)                                                                   \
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

void *allocate_zeroed(size_t size);

/* A terminated copy of `size` bytes. */
char *copy_text(const char *text, size_t size);

/* A growable array. */
#define ARRAY(type)                                                                                \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count, capacity;                                                                    \
    }

/* `items` is the address of the array's pointer. */
OUT_OF_LINE int array_grow(void *items, size_t *capacity, size_t wanted, size_t item_size);

/* Makes room for `wanted` items in all. Yields a result code. */
#define array_reserve(array, wanted)                                                               \
    ((size_t)(wanted) <= (array)->capacity                                                         \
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

/* Memory that never moves and is freed all at once. */
typedef struct {
    struct ArenaChunk *chunks;
    uint8_t *next;
    size_t left;
    size_t used; /* bytes handed out */
} Arena;

/* Where to put up to `size` unaligned bytes, or NULL. Follow with arena_end(). */
uint8_t *arena_room(Arena *arena, size_t size);
void arena_end(Arena *arena, uint8_t *end);

/* Unaligned bytes, or NULL. */
uint8_t *arena_bytes(Arena *arena, size_t size);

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

/* ---- Hash tables ----------------------------------------------------------------------------- */

/* The first member of each object in a Map. */
typedef struct MapNode {
    struct MapNode *next;
    uint64_t hash;
} MapNode;

/* Holds objects that the caller owns. Several may share a hash. */
typedef struct {
    MapNode **slots;
    size_t size, count;
} Map;

/* An object with this hash, or NULL; then the others. */
void *map_first(const Map *map, uint64_t hash);
void *map_next(const MapNode *node);

int map_add(Map *map, MapNode *node);
void map_remove(Map *map, MapNode *node);

/* Empties the table, handing each object to `release` unless that is NULL. */
void map_free(Map *map, void (*release)(void *object));

/* ---- Bytes ----------------------------------------------------------------------------------- */

enum { MAX_VARINT = 10 };

/* Bytes that belong to someone else. */
typedef struct {
    const uint8_t *data;
    size_t size;
} Slice;

bool slice_equal(Slice a, Slice b);

/* As memcmp() has it, with a prefix before all that is longer. */
int slice_compare(Slice a, Slice b);

/* These write where there is known to be room, and return the end. */
uint8_t *put_varint(uint8_t *out, uint64_t value);
uint8_t *put_signed(uint8_t *out, int64_t value);
uint8_t *put_fixed(uint8_t *out, uint64_t value);
uint8_t *put_slice(uint8_t *out, Slice slice);

/* Moves the sign to the low bit, so that numbers near zero are small. */
uint64_t zigzag(int64_t value);
int64_t unzigzag(uint64_t value);

size_t varint_size(uint64_t value);

/* Little-endian numbers of eight bytes and of four. */
uint64_t get_fixed(const uint8_t *in);
uint64_t get_four(const uint8_t *in);

/* Reads bytes that may be damaged. Reading past the end yields zeros and sets `bad`. */
typedef struct {
    const uint8_t *at, *end;
    bool bad;
} Reader;

Reader reader_of(Slice slice);

static inline bool reader_done(const Reader *reader) {
    return reader->at == reader->end;
}

void reader_fail(Reader *reader);
uint8_t read_byte(Reader *reader);
uint64_t read_varint(Reader *reader);
int64_t read_signed(Reader *reader);

/* A rowid or a count is small enough that adding a few cannot overflow. */
#define COUNT_LIMIT ((uint64_t)1 << 56)

int64_t read_count(Reader *reader);
Slice read_slice(Reader *reader, uint64_t size);

/* Bytes that follow their own length. */
Slice read_sized(Reader *reader);

Slice read_rest(Reader *reader);
uint64_t read_fixed(Reader *reader);

/* A growable string of bytes. */
typedef ARRAY(uint8_t) Bytes;

static inline Slice bytes_slice(const Bytes *bytes) {
    return (Slice){bytes->items, bytes->count};
}

/* Where to put up to `size` more bytes, or NULL. Follow with bytes_end(). */
uint8_t *bytes_room(Bytes *bytes, size_t size);
void bytes_end(Bytes *bytes, const uint8_t *end);

int bytes_append(Bytes *bytes, Slice slice);
int bytes_assign(Bytes *bytes, Slice slice);

/* ---- Hashes and checksums: XXH3, whose output is fixed for good ------------------------------ */

enum { CHECKSUM_BYTES = 8 };

uint64_t hash_bytes(Slice bytes, uint64_t seed);
uint64_t hash_string(const char *string, uint64_t seed);
uint64_t hash_integer(uint64_t value, uint64_t seed);

/* Appends the checksum of the bytes from `start` on. The seed ties them to their place. */
int checksum_append(Bytes *bytes, size_t start, uint64_t seed);

/* Takes the checksum off the end, and says whether it was right. */
bool checksum_strip(Slice *bytes, uint64_t seed);

/* ---- Text ------------------------------------------------------------------------------------ */

/* Characters that belong to someone else, and need not be terminated. */
typedef struct {
    const char *data;
    size_t size;
} Text;

/* The arguments for "%.*s". */
#define TEXT_ARGS(text) (int)(text).size, (text).data

Text text_of(const char *string);

static inline Slice text_bytes(Text text) {
    return (Slice){(const uint8_t *)text.data, text.size};
}

/* The terminating zero is left out. */
static inline Slice string_bytes(const char *string) {
    return (Slice){(const uint8_t *)string, strlen(string)};
}

static inline bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

bool is_space(char c);

static inline char lower(char c) {
    return (char)(c >= 'A' && c <= 'Z' ? c + ('a' - 'A') : c);
}

/* Equality that ignores the case of ASCII letters, as SQL names do. */
bool text_same(Text a, Text b);
bool text_is(Text text, const char *word);

/* Without the ASCII white space around it. */
Text text_trim(Text text);

/* Also without the byte-order marks and no-break spaces that spreadsheets leave around a cell. */
Text text_trim_cell(Text text);

/* How many letters must be added, removed, changed or swapped to make one the other. */
size_t text_distance(Text a, Text b);

/* A position in a Text. A function that finds no match leaves the position alone. */
typedef struct {
    const char *at, *end;
} Scanner;

Scanner scanner_of(Text text);

static inline bool scan_done(const Scanner *in) {
    return in->at == in->end;
}

/* The next byte with ASCII letters in lower case, or -1 at the end. */
static inline int scan_peek(const Scanner *in) {
    return scan_done(in) ? -1 : (unsigned char)lower(*in->at);
}

static inline bool scan_at_digit(const Scanner *in) {
    return !scan_done(in) && is_digit(*in->at);
}

/* Takes one character, given in lower case. */
static inline bool scan_char(Scanner *in, int c) {
    if (scan_peek(in) != c)
        return false;
    in->at++;
    return true;
}

/* Takes a plus or a minus, and says whether it was a minus. */
bool scan_minus(Scanner *in);

/* Takes a run of digits, which may be empty. */
Text scan_all_digits(Scanner *in);

/* ---- Values ---------------------------------------------------------------------------------- */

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

Value value_string(ValueType type, Text text);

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

Text value_text(const Value *value);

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

/* Negative, zero or positive, as ORDER BY has it. */
int value_compare(const Value *a, const Value *b, Collation collation);

/* Values that compare equal hash alike. */
uint64_t value_hash(const Value *value, Collation collation, uint64_t seed);

/* Texts hash alike if they are equal under this collation, or but for case and trailing spaces. */
uint64_t text_hash_loosely(Text text, Collation collation, uint64_t seed);

/* Gives the value its own copy of its bytes: in the arena, or to free with value_release(). */
int value_keep(Value *value, Arena *arena);
int value_own(Value *value);
void value_release(Value *value);

/* At least the size of the stored form. */
size_t value_room(const Value *value);
size_t values_room(const Value *values, size_t count);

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

/* A result's outputs, without the NULLs at the end, so that equal outputs are equal bytes. */
uint8_t *put_outputs(uint8_t *out, const Value *values, size_t count);

/* Reads as many as there are, but at most *count, and sets that. */
bool outputs_decode(Slice bytes, Value *values, size_t *count);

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

/* ---- Entries --------------------------------------------------------------------------------- */

/* A place in range order, which is by time and then by rowid. */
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

/* The unit of everything stored. The log, the buffer and the results are all blocks of entries. */
typedef struct {
    Position at;
    Slice body;
} Entry;

enum { ENTRY_HEADER_ROOM = 3 * MAX_VARINT };

/* Returns where the body goes. */
uint8_t *put_entry_header(uint8_t *out, Position last, Position at, size_t size);

typedef struct {
    Reader rest;
    Position last; /* of the entry last read */
} EntryReader;

EntryReader entries_of(Slice bytes);

/* False at the end, or if the bytes are damaged, which leaves `rest` bad. */
bool read_entry(EntryReader *entries, Entry *out);

/* Moves to the first entry with at least this rowid, among entries in rowid order. */
void skip_entries(EntryReader *entries, int64_t id);

/* ---- Sorting --------------------------------------------------------------------------------- */

typedef struct {
    uint64_t key;
    const void *item;
} Sortable;

typedef ARRAY(Sortable) Sortables;

/* A key that orders signed integers. */
static inline uint64_t signed_key(int64_t value) {
    return (uint64_t)value ^ ((uint64_t)1 << 63);
}

/* Sorts by key, in linear time for the usual inputs. */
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

bool sorted_has(const Sortables *sorted, uint64_t key);

/* For qsort(). */
int compare_positions(const void *a, const void *b);

/* ---- Times and durations that neither wrap nor round ----------------------------------------- */

/* Holds any sum of a few 64-bit times and durations exactly. sqlite3_malloc aligns only to 8. */
#ifdef __SIZEOF_INT128__
__extension__ typedef __int128 Wide __attribute__((aligned(8)));
#elif __BITINT_MAXWIDTH__ >= 128
__extension__ typedef _BitInt(128) Wide;
#else
#error "a 32-bit build of rangeover needs _BitInt(128), as in Clang 16 or later"
#endif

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
Wide floor_divide(Wide value, Wide divisor);

/* ---- Numbers written as text ----------------------------------------------------------------- */

/* Reads all of the text as a decimal literal: INTEGER if it has no point or exponent and fits. */
bool number_parse(Text text, Value *out);

/* The same literal times a factor, rounded down and exact. It saturates at UNBOUNDED. */
bool number_parse_scaled(Text text, int64_t factor, Wide *out);

/* A literal with no sign, as it was written. */
typedef struct {
    Text whole, fraction;
    int64_t point; /* how many digits stand before the point, once the exponent has moved it */
} Decimal;

/* False if there is no digit. A comma may stand for the point only if `comma` is set. */
bool scan_decimal(Scanner *in, bool comma, Decimal *out);

/* Multiplies as number_parse_scaled() does. False if the product had to be rounded. */
bool decimal_scale(const Decimal *number, int64_t factor, Wide *out);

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

/* ---- JSON ------------------------------------------------------------------------------------ */

/* JSON has no blobs, so one is written as the string "x'00ff'". */
void json_append(sqlite3_str *out, const Value *value);

/* Writes a member of an object, after a comma unless it is the first. */
void json_append_member(sqlite3_str *out, size_t index, const char *name, const Value *value);

/* Makes the text a function's or a column's result, and frees it. */
int json_result(sqlite3_context *context, sqlite3_str *json);

/* ---- SQL on the host's connection ------------------------------------------------------------ */

/* Formats are sqlite3_mprintf's: quote with %w and %Q. */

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

/* The pager's count of commits, or -1 for an image. A rollback does not change it. */
int64_t sql_data_version(sqlite3 *db, const char *schema);

/*
** Fails if the host has asked to stop. SQLite looks for an interrupt, and calls the progress
** handler, only while a statement runs. So this runs one, which the caller keeps and must finalize.
*/
int sql_poll(sqlite3 *db, sqlite3_stmt **statement, char **error);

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

/* If the path names nothing, gives its parts from `start` on the case of those that exist. */
void os_match_case(char *path, size_t start);

/* Replaces `out` with the file's first `limit` bytes. */
int os_read_file(const char *path, size_t limit, Bytes *out, char **error);

/*
** The rest is for the files that are kept beside a database. Such a file must be *as private* as
** the database: a plain file with one name, which nobody can read or write who cannot do so to it.
*/
typedef intptr_t OsFile;
enum { OS_NO_FILE = -1 };

/* Windows can neither remove nor shorten a file while any process has it mapped. */
#ifdef _WIN32
enum { OS_PINS_FILES = true };
#else
enum { OS_PINS_FILES = false };
#endif

/*
** Opens an as private file, to lock or map it; or makes one, if the name is free. Windows opens a
** file for each use, and notes in *checked the last that it found private. That starts at 0.
*/
OsFile os_open(const char *path, const char *database, uint64_t *checked);
OsFile os_create(const char *path, const char *database);
void os_close(OsFile *file);

/* Takes on a file that a library has opened by name. False if it is not the expected one. */
bool os_adopt(OsFile opened, OsFile expected);

bool os_is_as_private(OsFile file, const char *database);

/* True if something has this name, and is not as private as the database. */
bool os_is_exposed(const char *path, const char *database);

/* False if a plain file of this name is still there. */
bool os_remove(const char *path);

/* Makes the removal of this file outlast a loss of power, as far as the system allows. */
void os_sync_removal(const char *path);

/* False if the file has been removed, or is too big to map. */
bool os_size(OsFile file, size_t *out);

/* Overwrites part of a file that is open for writing. */
bool os_write(OsFile file, size_t offset, Slice bytes);

/* Cuts a file down to this size, if the system lets it. */
void os_shorten(const char *path, size_t size);

/* The lock belongs to the OsFile, not to the process. SQLITE_BUSY if another is in the way. */
int os_try_lock(OsFile file, bool exclusive);
void os_unlock(OsFile file);

/* Makes `map`, which starts empty, show at least the file's first `size` bytes. It may move. */
bool os_map(OsFile file, size_t size, Slice *map);
void os_unmap(Slice *map);
