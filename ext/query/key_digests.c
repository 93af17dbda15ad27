#include "query/key_digests.h"

#include "base/tuning.h"

typedef struct {
    KeyDigests *digests;
    const ArraySource *rows;
    Digester *digester;
    char **error;
} Tree;

static Slice *node_at(const Tree *tree, size_t start, size_t size) {
    size_t index = start / size;
    for (size_t lower = DIGEST_ROWS; lower < size; lower *= DIGEST_FANOUT)
        index += tree->rows->count / lower;
    return &tree->digests->nodes[index];
}

/* A digester makes one digest at a time, so all the children are made before the first is added. */
static int make_node(const Tree *tree, size_t start, size_t size) {
    Digester *digester = tree->digester;
    Bytes *room = &tree->digests->room;
    Slice *node = node_at(tree, start, size);
    size_t step = size == DIGEST_ROWS ? 1 : size / DIGEST_FANOUT;
    if (node->data)
        return SQLITE_OK;
    for (size_t i = start; step > 1 && i < start + size; i += step)
        TRY(make_node(tree, i, step));
    for (size_t i = start; i < start + size; i += step)
        TRY(step == 1 ? digester->add_row(digester, sorted_row(&tree->rows->rows[i]), tree->error)
                      : digester->add_digest(digester, *node_at(tree, i, step), tree->error));
    room->count = 0;
    TRY(digester->finish(digester, room));
    *node = (Slice){arena_copy(&tree->digests->arena, room->items, room->count), room->count};
    return node->data ? SQLITE_OK : SQLITE_NOMEM;
}

/* The position of the farthest of the scan's next rows. */
static Position far_end(const ArraySource *rows, size_t size) {
    return sorted_row(&rows->rows[rows->scan.backward ? rows->at - size : rows->at + size - 1])->at;
}

static bool can_skip(const ArraySource *rows, const Skip *skip, size_t size) {
    bool backward = rows->scan.backward;
    if (rows->at % size != 0 || size > (backward ? rows->at : rows->count - rows->at) ||
        (int64_t)size > skip->most_rows)
        return false;
    return backward ? !position_less(far_end(rows, size), skip->bound)
                    : !position_less(skip->bound, far_end(rows, size));
}

int key_digests_skip(KeyDigests *digests, ArraySource *rows, Skip *skip, char **error) {
    Tree tree = {digests, rows, skip->digester, error};
    size_t size = DIGEST_ROWS;
    if (!can_skip(rows, skip, size))
        return SQLITE_OK;
    while (can_skip(rows, skip, size * DIGEST_FANOUT))
        size *= DIGEST_FANOUT;
    if (!digests->nodes)
        digests->nodes = allocate_zeroed(2 * (rows->count / DIGEST_ROWS) * sizeof(Slice));
    size_t start = rows->scan.backward ? rows->at - size : rows->at;
    TRY(digests->nodes ? make_node(&tree, start, size) : SQLITE_NOMEM);
    skip->rows = (int64_t)size;
    skip->last = far_end(rows, size);
    skip->digest = *node_at(&tree, start, size);
    rows->at = rows->scan.backward ? start : start + size;
    return SQLITE_OK;
}

void key_digests_free(KeyDigests *digests) {
    sqlite3_free(digests->nodes);
    arena_free(&digests->arena);
    array_free(&digests->room);
    digests->nodes = NULL;
}
