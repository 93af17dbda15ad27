#include "engine/engine.h"

#include "base/sql.h"

/* A long step counts as several, so that a progress handler keeps pace with the work. */
OUT_OF_LINE int engine_poll(Engine *engine, char **error) {
    for (; engine->work >= ENGINE_POLL_ROWS; engine->work -= ENGINE_POLL_ROWS)
        TRY(sql_poll(engine->program->host->db, &engine->poll, error));
    return SQLITE_OK;
}

/* Sorts each half, and then merges the two. The scratch has room for the first. */
static int sort_halves(Engine *engine, Sortable *items, size_t count, Sortable *scratch,
                       char **error) {
    size_t half = count / 2;
    if (count <= SORT_ROWS)
        return engine_sort(engine, items, count, error);
    TRY(sort_halves(engine, items, half, scratch, error));
    TRY(sort_halves(engine, items + half, count - half, scratch, error));
    if (items[half - 1].key <= items[half].key)
        return SQLITE_OK;
    memcpy(scratch, items, half * sizeof *items);
    for (size_t left = 0, right = half, next = 0; left < half; next++) {
        bool takes_right = right < count && items[right].key < scratch[left].key;
        items[next] = takes_right ? items[right++] : scratch[left++];
        TRY(engine_worked(engine, 1, error));
    }
    return SQLITE_OK;
}

int engine_sort(Engine *engine, Sortable *items, size_t count, char **error) {
    if (count <= SORT_ROWS) {
        TRY(sort_stable(items, count));
        return engine_worked(engine, count, error);
    }
    Sortable *scratch = sqlite3_malloc64(count / 2 * sizeof *items);
    int rc = scratch ? sort_halves(engine, items, count, scratch, error) : SQLITE_NOMEM;
    sqlite3_free(scratch);
    return rc;
}

int engine_sort_by_time(Engine *engine, const Sortable *rows, size_t count, Sortable *out,
                        char **error) {
    bool in_order = true;
    uint64_t last = 0;
    for (size_t i = 0; i < count;) {
        size_t size = count - i < ENGINE_POLL_ROWS ? count - i : ENGINE_POLL_ROWS;
        for (size_t end = i + size; i < end; last = out[i++].key) {
            out[i] = (Sortable){signed_key(sorted_row(&rows[i])->at.time), rows[i].item};
            in_order &= last <= out[i].key;
        }
        TRY(engine_worked(engine, size, error));
    }
    return in_order ? SQLITE_OK : engine_sort(engine, out, count, error);
}

void engine_free(Engine *engine) {
    array_free(&engine->sorted);
    array_free(&engine->placed);
    rows_free(&engine->loaded);
    rows_free(&engine->anchors);
    array_free(&engine->spans);
    array_free(&engine->record);
    array_free(&engine->stale);
    sql_finalize(&engine->poll);
}
