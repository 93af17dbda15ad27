/* SQL values: comparison, hashing, stored form, and passage to and from SQLite. */
#pragma once

#include "base/bytes.h"
#include "base/text.h"

/* In SQL's sort order. */
typedef enum {
    VALUE_FOLD = -2,  /* no SQL value: a cell that stands for many rows; see aggregate.h */
    VALUE_ERROR = -1, /* an expression that raised; the bytes are its message */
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
