#include "query/table_rows.h"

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

/* Call before the row is counted. The list is begun at the first rowid that is not the next. */
static int note_rowid(TableRows *table, int64_t rowid) {
    size_t index = (size_t)table->head.last_id;
    if (index == 0)
        table->first_rowid = rowid;
    if (table->rowids.count == 0 && (uint64_t)rowid - (uint64_t)table->first_rowid == index)
        return SQLITE_OK;
    while (table->rowids.count < index)
        TRY(array_push(&table->rowids, table->first_rowid + (int64_t)table->rowids.count));
    return array_push(&table->rowids, rowid);
}

static int add_row(TableRows *table, const TableReader *reader, char **error) {
    const Candidate *candidate = &reader->candidate;
    Gate gate = {&table->head, &table->clocks, NULL};
    Verdict verdict;
    TRY(gate_judge(gate, candidate, &verdict, error));
    TRY(note_rowid(table, reader->anchor));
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

FLATTEN static int add_rows(TableRows *table, TableReader *reader, char **error) {
    for (;;) {
        bool row;
        TRY(table_reader_next(reader, &row, error));
        if (!row)
            return SQLITE_OK;
        TRY(add_row(table, reader, error));
    }
}

int table_rows_load(TableRows *table, const TableShape *shape, char **error) {
    TableReader reader;
    *table = (TableRows){.shape = shape, .head = head_empty()};
    int rc = table_reader_open(&reader, shape);
    if (rc == SQLITE_OK)
        rc = add_rows(table, &reader, error);
    table_reader_close(&reader);
    return rc;
}

void table_rows_release(TableRows *table) {
    for (size_t i = 0; i < table->keys.count; i++)
        key_rows_free(table->keys.items[i]);
    for (int drop = 0; drop < DROP_COUNT; drop++)
        key_rows_free(&table->dropped[drop]);
    array_free(&table->keys);
    map_free(&table->by_key, NULL);
    arena_free(&table->arena);
    clocks_free(&table->clocks);
}

void table_rows_free(TableRows *table) {
    table_rows_release(table);
    array_free(&table->rowids);
}
