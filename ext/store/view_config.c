/*
** The records in a view's config table: its origin, which is fixed when it is made; its tally and
** its progress, which commits change; and the note that it has lost a stream. Most are some signed
** varints followed by text.
*/
#include "store/internal.h"

static int view_config_damaged(const Shadow *shadow, char **error) {
    return shadow_damaged(shadow, "its configuration is damaged", error);
}

static int load_item(const Shadow *shadow, const char *item, int64_t *numbers, size_t count,
                     Bytes *text, char **error) {
    TRY(config_get(shadow, item, text, error));
    Reader reader = reader_of(bytes_slice(text));
    for (size_t i = 0; i < count; i++)
        numbers[i] = read_signed(&reader);
    Slice rest = read_rest(&reader);
    if (reader.bad)
        return view_config_damaged(shadow, error);
    memmove(text->items, rest.data, rest.size);
    text->count = rest.size;
    return SQLITE_OK;
}

static int save_item(const Shadow *shadow, const char *item, const int64_t *numbers, size_t count,
                     const Bytes *text, char **error) {
    Bytes bytes = {0};
    uint8_t *at = bytes_room(&bytes, count * MAX_VARINT + text->count);
    if (!at)
        return SQLITE_NOMEM;
    for (size_t i = 0; i < count; i++)
        at = put_signed(at, numbers[i]);
    bytes_end(&bytes, put_slice(at, bytes_slice(text)));
    int rc = config_put(shadow, item, bytes_slice(&bytes), error);
    array_free(&bytes);
    return rc;
}

int view_is_layer(const Shadow *shadow, bool *out, char **error) {
    return config_has(shadow, "source", out, error);
}

static int load_source_record(Origin *origin, const Shadow *shadow, char **error) {
    bool is_layer;
    TRY(view_is_layer(shadow, &is_layer, error));
    return is_layer
               ? load_item(shadow, "source", (int64_t *)&origin->source, 1, &origin->below, error)
               : SQLITE_OK;
}

int origin_load(Origin *origin, const Shadow *shadow, char **error) {
    int64_t numbers[3];
    TRY(config_check_format(shadow, &origin->format, error));
    TRY(load_item(shadow, "stream", numbers, 2, &origin->stream.definition, error));
    origin->stream.id = (uint64_t)numbers[0];
    origin->stream.least_time = numbers[1];
    origin->made_in = origin->format;
    if (origin->format == 1)
        return SQLITE_OK;
    TRY(load_item(shadow, "traits", numbers, 3, &origin->other.definition, error));
    origin->other.id = (uint64_t)numbers[1];
    origin->other.least_time = numbers[2];
    if (origin->format == 2)
        return legacy_builtins((uint64_t)numbers[0], &origin->builtins);
    origin->made_in = (int)numbers[0];
    TRY(load_source_record(origin, shadow, error));
    return config_get(shadow, "builtins", &origin->builtins, error);
}

int origin_save(const Origin *origin, const Shadow *shadow, char **error) {
    const Parent *stream = &origin->stream, *other = &origin->other;
    TRY(config_put_id(shadow, stream->id, error));
    TRY(save_item(shadow, "stream", (int64_t[]){(int64_t)stream->id, stream->least_time}, 2,
                  &stream->definition, error));
    TRY(config_put(shadow, "builtins", bytes_slice(&origin->builtins), error));
    if (origin->source)
        TRY(save_item(shadow, "source", (const int64_t *)&origin->source, 1, &origin->below,
                      error));
    return save_item(shadow, "traits",
                     (int64_t[]){origin->made_in, (int64_t)other->id, other->least_time}, 3,
                     &other->definition, error);
}

void origin_free(Origin *origin) {
    array_free(&origin->stream.definition);
    array_free(&origin->other.definition);
    array_free(&origin->builtins);
    array_free(&origin->below);
}

BlockTable origin_results(const Origin *origin, const Shadow *shadow, bool has_windows) {
    bool moves = origin->made_in == 1 || (origin->made_in == 2 && has_windows);
    bool moved = moves && origin->format == FORMAT_VERSION;
    BlockTable table = block_table(shadow, moved ? MOVED_RESULTS_SUFFIX : "results",
                                   has_windows ? BLOCKS_WINDOWS : BLOCKS_MARKED);
    table.old_format = moves && !moved ? origin->format : 0;
    return table;
}

int view_load_identity(const Shadow *shadow, uint64_t *out, char **error) {
    Bytes rest = {0};
    bool has_one;
    *out = 0;
    TRY(config_has(shadow, "identity", &has_one, error));
    int rc = has_one ? load_item(shadow, "identity", (int64_t *)out, 1, &rest, error) : SQLITE_OK;
    array_free(&rest);
    return rc;
}

int view_give_identity(const Shadow *shadow, uint64_t *out, char **error) {
    TRY(view_load_identity(shadow, out, error));
    if (*out)
        return SQLITE_OK;
    sqlite3_randomness(sizeof *out, out);
    *out |= 1;
    return save_item(shadow, "identity", (const int64_t *)out, 1, &(Bytes){0}, error);
}

int view_mark_orphaned(const Shadow *shadow, char **error) {
    return config_put(shadow, "orphaned", (Slice){0}, error);
}

int view_is_orphaned(const Shadow *shadow, bool *out, char **error) {
    return config_has(shadow, "orphaned", out, error);
}

int tally_load(Tally *tally, const Shadow *shadow, char **error) {
    int64_t numbers[2];
    TRY(load_item(shadow, "tally", numbers, 2, &tally->last_error, error));
    if ((uint64_t)(numbers[0] | numbers[1]) >= COUNT_LIMIT)
        return shadow_damaged(shadow, "its counts are damaged", error);
    tally->past_cutoff = numbers[0];
    tally->counted = numbers[1];
    return SQLITE_OK;
}

int tally_save(const Tally *tally, const Shadow *shadow, char **error) {
    int64_t numbers[] = {tally->past_cutoff, tally->counted};
    return save_item(shadow, "tally", numbers, 2, &tally->last_error, error);
}

int progress_load(Progress *progress, const Shadow *shadow, char **error) {
    int64_t numbers[3];
    Bytes rest = {0};
    int rc = load_item(shadow, "progress", numbers, 3, &rest, error);
    array_free(&rest);
    TRY(rc);
    *progress = (Progress){numbers[0], numbers[1], numbers[2]};
    return (uint64_t)(numbers[0] | numbers[1]) < COUNT_LIMIT ? SQLITE_OK
                                                             : view_config_damaged(shadow, error);
}

int progress_save(const Progress *progress, const Shadow *shadow, char **error) {
    int64_t numbers[] = {progress->last_window, progress->applied, progress->late_clock};
    return save_item(shadow, "progress", numbers, 3, &(Bytes){0}, error);
}
