#include "query/table_rows.h"

#include "base/tuning.h"
#include "query/table_reader.h"
#include "stream/gate.h"

KeyRows *table_rows_find(const TableRows *table, Key key) {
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

/*
** With many keys, a lone row would wait for memory three times: for its slot in the map, for its
** key, and for the end of the key's pack. So rows are dealt out together, and their waits overlap.
*/
OUT_OF_LINE FLATTEN static int deal_waiting(TableRows *table) {
    const Row *rows = table->waiting.items;
    size_t count = table->waiting.count;
    KeyRows *keys[DEAL_ROWS];
    for (size_t i = 0; table->by_key.size && i < count; i++)
        prefetch_all(*map_slot(&table->by_key, rows[i].hash), sizeof(KeyRows) + 8);
    for (size_t i = 0; i < count; i++) {
        keys[i] = table_rows_find(table, key_of(&rows[i]));
        if (!keys[i])
            TRY(add_key(table, key_of(&rows[i]), &keys[i]));
        prefetch(keys[i]->next, 1);
    }
    for (size_t i = 0; i < count; i++)
        TRY(key_rows_add(keys[i], &rows[i], row_record(&rows[i])));
    rows_clear(&table->waiting);
    return SQLITE_OK;
}

/* A waiting row has only the fields that key_rows_add() reads, and its record for a body. */
static int add_waiting(TableRows *table, const Row *fields, Slice record) {
    Rows *waiting = &table->waiting;
    TRY(array_reserve(waiting, DEAL_ROWS));
    uint8_t *body = arena_bytes(&waiting->bytes, record.size);
    if (!body)
        return SQLITE_NOMEM;
    put_slice(body, record);
    if (table->by_key.size)
        prefetch(map_slot(&table->by_key, fields->hash), 1);
    waiting->items[waiting->count++] = (Row){.at = fields->at,
                                             .hash = fields->hash,
                                             .body = body,
                                             .size = (uint32_t)record.size,
                                             .key_size = fields->key_size,
                                             .stamp.clock = fields->stamp.clock};
    return waiting->count < DEAL_ROWS ? SQLITE_OK : deal_waiting(table);
}

FLATTEN static int add_row(void *context, const Candidate *candidate, int64_t anchor,
                           char **error) {
    TableRows *table = context;
    Gate gate = {&table->head, &table->clocks, NULL};
    Verdict verdict;
    TRY(gate_judge(gate, candidate, &verdict, error));
    TRY(rowids_add(&table->rowids, anchor));
    Row row = gate_stamp(gate, candidate, &verdict);
    Slice record = bytes_slice(&candidate->record);
    TRY(verdict.drop == DROP_NONE ? add_waiting(table, &row, record)
                                  : key_rows_add(&table->dropped[verdict.drop], &row, record));
    gate_count(gate, candidate, &verdict);
    head_end_batch(&table->head);
    return SQLITE_OK;
}

int table_rows_load(TableRows *table, const TableShape *shape, char **error) {
    *table = (TableRows){.shape = shape, .head = head_empty()};
    int rc = table_read(shape, add_row, table, error);
    if (rc == SQLITE_OK)
        rc = deal_waiting(table);
    rows_free(&table->waiting);
    return rc;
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
