/*
** Reads what formats 1 and 2 store in their own way, and gives it in the present form, so that the
** rest of the library knows one format. Nothing here writes; database/upgrade.c does that.
*/
#include "store/internal.h"

/* ---- The head -------------------------------------------------------------------------------- */

/*
** Version 0.1 kept no history, so one is made up from the head's bytes. It stays the same while
** they do, unless the file may have been replaced by another with the same head: a restore changes
** the schema's generation, and nothing shows that an image in memory was swapped.
*/
uint64_t legacy_history(const Log *log, int generation) {
    uint64_t seed = (uint64_t)generation;
    if (sql_is_image(log->shadow.db, log->shadow.schema))
        sqlite3_randomness(sizeof seed, &seed);
    return hash_bytes(bytes_slice(&log->head.entries), seed);
}

/* ---- A view's traits ------------------------------------------------------------------------- */

/* Format 2 has a bit for each of these, from the lowest, which is set if it meant no built-in. */
static const char *const FORMAT_2_BUILTINS[] = {
    "lag",        "lead",      "ewma",           "ema",      "time_avg", "increase", "rate",
    "covar_samp", "covar_pop", "regr_intercept", "skewness", "kurtosis", "mode",     "top_k",
};

int legacy_builtins(uint64_t taken, Bytes *out) {
    out->count = 0;
    for (size_t i = 0; i < COUNT_OF(FORMAT_2_BUILTINS); i++)
        if (!(taken >> i & 1))
            TRY(builtin_list_add(out, text_of(FORMAT_2_BUILTINS[i])));
    return SQLITE_OK;
}

/* ---- The results of format 1 ----------------------------------------------------------------- */

int legacy_is_upgraded(BlockTable *table, bool *out, char **error) {
    TRY(shadow_prepare(table->shadow, &table->is_upgraded, error,
                       "SELECT 1 FROM \"%w\".\"%w_config\" WHERE name = 'format' AND value > %d",
                       table->shadow->schema, table->shadow->name, table->old_format));
    TRY(shadow_error(table->shadow, sql_step(table->is_upgraded, out, error), error));
    sqlite3_reset(table->is_upgraded);
    return SQLITE_OK;
}

/* Format 1 gives longer text the tags that outputs now use for short numbers. */
static int translate_result(const Entry *entry, Bytes *body) {
    Reader outputs = reader_of(entry->body);
    uint64_t shown_size = read_varint(&outputs);
    if (shown_size & 1) /* no flag that outlasts a commit of format 1 adds a field */
        read_varint(&outputs);
    read_slice(&outputs, shown_size >> 1);
    TRY(bytes_assign(body, (Slice){entry->body.data, (size_t)(outputs.at - entry->body.data)}));
    while (!reader_done(&outputs)) {
        Value value = read_value(&outputs);
        uint8_t *at = bytes_room(body, value_room(&value));
        if (!at)
            return SQLITE_NOMEM;
        bytes_end(body, put_packed_values(at, &value, 1, PACK_OUTPUTS));
    }
    return outputs.bad ? SQLITE_CORRUPT_VTAB : SQLITE_OK;
}

static int translate_entries(Slice entries, Bytes *body, Bytes *out) {
    EntryReader reader = entries_of(entries);
    Position last = {0};
    for (Entry entry; read_entry(&reader, &entry); last = entry.at) {
        TRY(translate_result(&entry, body));
        uint8_t *at = bytes_room(out, ENTRY_HEADER_ROOM + body->count);
        if (!at)
            return SQLITE_NOMEM;
        at = put_entry_header(at, last, entry.at, body->count);
        bytes_end(out, put_slice(at, bytes_slice(body)));
    }
    return reader.rest.bad ? SQLITE_CORRUPT_VTAB : SQLITE_OK;
}

int legacy_translate_block(Slice entries, Bytes *out) {
    Bytes body = {0};
    out->count = 0;
    int rc = translate_entries(entries, &body, out);
    array_free(&body);
    return rc;
}
