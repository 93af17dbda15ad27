/*
** The first byte is a count of values, and the rest a packed column. Whatever values can be read
** from it must be read alike one by one, and must come back exactly when they are packed again.
** The input is also read as packed rows, which must be sound or refused.
*/
#include "fuzz.h"
#include "pack/pack.h"

enum { MOST = 256 };

static void expect_same(const Value *a, const Value *b) {
    if (a->type != b->type || a->json != b->json || value_compare(a, b, COLLATE_BINARY) != 0 ||
        (a->type == VALUE_REAL && real_bits(a->real) != real_bits(b->real)))
        die("a value has changed");
}

static void expect_column(Packed column, const Value *values, Arena *arena) {
    for (size_t i = 0; i < column.count; i++) {
        Value one;
        if (unpack_values(column, i, 1, &one, arena) != SQLITE_OK)
            die("a value cannot be read alone");
        expect_same(&one, &values[i]);
    }
}

static void read_as_rows(Slice bytes) {
    PackedRows packed = {0};
    Rows rows = {0};
    if (packed_rows_open(&packed, bytes) == SQLITE_OK &&
        packed_rows_seek(&packed, 0, packed.total < MOST ? packed.total : MOST) == SQLITE_OK)
        if (packed_rows_copy(&packed, 0, packed.count, &rows) == SQLITE_OK)
            packed_rows_copy_quickly(&packed, 0, packed.count, &rows);
    for (size_t i = 0; i < rows.count; i++)
        if (!values_decode(row_record(&rows.items[i]), &(Value){0}, 1, PACK_DECIMALS))
            die("a record cannot be read");
    packed_rows_free(&packed);
    rows_free(&rows);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size == 0)
        return 0;
    read_as_rows((Slice){data, size});
    Packed column = {{data + 1, size - 1}, (size_t)data[0] + 1};
    Value values[MOST];
    int64_t divisors[MOST];
    Arena arena = {0};
    Bytes again = {0};
    if (unpack_values(column, 0, column.count, values, &arena) == SQLITE_OK) {
        expect_column(column, values, &arena);
        for (size_t i = 0; i < column.count; i++)
            divisors[i] = (int64_t)data[i % size] - 128;
        if (pack_values(&again, values, column.count, divisors, &arena) != SQLITE_OK)
            die("the values cannot be packed");
        Reader reader = reader_of(bytes_slice(&again));
        expect_column(read_packed(&reader, column.count), values, &arena);
    }
    array_free(&again);
    arena_free(&arena);
    return 0;
}
