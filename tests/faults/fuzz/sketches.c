/*
** The input is a blob, cut in two at its first byte's offset. Whatever is a sketch must have an
** estimate, must merge alike in either order, and must leave no trace when it is taken out again.
*/
#include "aggregate/aggregate.h"
#include "fuzz.h"

static Value merged(const Builtin *merge, void *bag, Arena *arena) {
    Value out;
    if (merge->write(bag, 0, arena, &out) != SQLITE_OK)
        die("the union cannot be written");
    bool counts = !sketch_estimate(&out, NULL, &(Value){0});
    bool ranks = !sketch_estimate(&out, &(double){100}, &(Value){0});
    if (out.type == VALUE_BLOB && counts == ranks)
        die("the union is no sketch");
    return out;
}

static void expect_same(Value a, Value b) {
    if (a.type != b.type || !slice_equal((Slice){a.bytes, a.size}, (Slice){b.bytes, b.size}))
        die("two unions of the same sketches differ");
}

static void add(const Builtin *merge, void *bag, const Value *sketch) {
    if (merge->bag->add(NULL, bag, sketch) != SQLITE_OK)
        die("a sketch cannot be added");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size == 0 || data[0] >= size)
        return 0;
    Value a = value_of_bytes(VALUE_BLOB, (Slice){data + 1, data[0]}, false);
    Value b = value_of_bytes(VALUE_BLOB, (Slice){data + 1 + data[0], size - 1 - data[0]}, false);
    const Builtin *merge = builtin_named(text_of(MERGE_FUNCTION));
    Arena arena = {0};
    void *forward = arena_object(&arena, merge->bag->size);
    void *backward = arena_object(&arena, merge->bag->size);
    sketch_estimate(&b, NULL, &(Value){0});
    sketch_estimate(&b, &(double){data[0] % 101}, &(Value){0});
    add(merge, forward, &a);
    Value alone = merged(merge, forward, &arena);
    add(merge, forward, &b);
    add(merge, backward, &b);
    add(merge, backward, &a);
    expect_same(merged(merge, forward, &arena), merged(merge, backward, &arena));
    merge->bag->remove(NULL, backward, &b);
    expect_same(merged(merge, backward, &arena), alone);
    merge->bag->clear(forward);
    merge->bag->clear(backward);
    arena_free(&arena);
    return 0;
}
