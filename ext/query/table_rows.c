#include "query/table_rows.h"

#include "query/table_reader.h"
#include "stream/gate.h"

KeyRows *table_rows_find(const TableRows *table, Key key) {
    if (table->by_key.size) /* so that its lines of cache are fetched together */
        prefetch(*map_slot(&table->by_key, key.hash), sizeof(KeyRows) + 8);
    KeyRows *found = map_first(&table->by_key, key.hash);
    while (found && !key_equal(&table->shape->def, found->key, key.bytes))
        found = map_next(&found->node);
    return found;
}

/* The key's bytes follow it, as the two are read together. */
OUT_OF_LINE static int add_key(TableRows *table, Key key, KeyRows **out) {
    *out = arena_object(&table->arena, sizeof **out + key.bytes.size);
    if (!*out)
        return SQLITE_NOMEM;
    uint8_t *bytes = (uint8_t *)(*out + 1);
    put_slice(bytes, key.bytes);
    (*out)->key = (Slice){bytes, key.bytes.size};
    (*out)->node.hash = key.hash;
    TRY(array_push(&table->keys, *out));
    return map_add(&table->by_key, &(*out)->node);
}

FLATTEN static int add_row(void *context, const Candidate *candidate, int64_t anchor,
                           char **error) {
    TableRows *table = context;
    Gate gate = {&table->head, &table->clocks, NULL};
    Verdict verdict;
    TRY(gate_judge(gate, candidate, &verdict, error));
    TRY(rowids_add(&table->rowids, anchor));
    KeyRows *key = verdict.drop == DROP_NONE ? table_rows_find(table, verdict.key)
                                             : &table->dropped[verdict.drop];
    if (!key)
        TRY(add_key(table, verdict.key, &key));
    Row row = gate_stamp(gate, candidate, &verdict);
    TRY(key_rows_add(key, &row, bytes_slice(&candidate->record)));
    gate_count(gate, candidate, &verdict);
    head_end_batch(&table->head);
    return SQLITE_OK;
}

int table_rows_load(TableRows *table, const TableShape *shape, char **error) {
    *table = (TableRows){.shape = shape, .head = head_empty()};
    return table_read(shape, add_row, table, error);
}

void table_rows_free(TableRows *table) {
    for (size_t i = 0; i < table->keys.count; i++)
        key_rows_free(table->keys.items[i]);
    for (int drop = 0; drop < DROP_COUNT; drop++)
        key_rows_free(&table->dropped[drop]);
    array_free(&table->keys);
    map_free(&table->by_key, NULL);
    arena_free(&table->arena);
    clocks_free(&table->clocks);
    array_free(&table->rowids.list);
}
