/*
** Lists a stream's keys, or its unique values, in SQL's order.
**
** Runs are sorted by hash, so this needs parts of their own, which are made from the log when they
** are first read. A part has the sorted values of one *piece* of a run, small enough to sort in
** memory. An entry has its number in that order for its time, so a value is found by bisection.
**
** A listing is a batch: each piece, and the tail, gives it the first few values after the last
** batch, and it keeps the first few of those.
*/
#include "buffer/internal.h"

#include <stdlib.h>

/* ---- Listings in memory ---------------------------------------------------------------------- */

static int listed_column_count(const Listing *listing) {
    return listing->unique ? listing->def->unique_count : listing->def->key_count;
}

static int listed_column(const Listing *listing, int index) {
    return listing->unique ? listing->def->unique[index] : index;
}

static Collation listed_collation(const Listing *listing, int index) {
    return listing->def->columns[listed_column(listing, index)].collation;
}

/* In the order in which they are wanted. */
static int compare_listed(const void *first, const void *second) {
    const Listed *a = first, *b = second;
    const Listing *listing = a->listing;
    Reader left = reader_of(a->values), right = reader_of(b->values);
    int order = 0;
    for (int i = 0; order == 0 && i < listed_column_count(listing); i++) {
        Value x = read_value(&left), y = read_value(&right);
        order = value_compare(&x, &y, listed_collation(listing, i));
    }
    order = order ? (order > 0) - (order < 0) : (a->id > b->id) - (a->id < b->id);
    return listing->descending ? -order : order;
}

static Value first_value(Slice values) {
    Reader reader = reader_of(values);
    return read_value(&reader);
}

/* Negative if the value lies below the range, and positive if above. */
static int place_in_range(const ValueRange *range, const Value *value, Collation collation) {
    if (value_compare(value, &range->least, collation) < 0)
        return -1;
    return value_present(&range->greatest) && value_compare(value, &range->greatest, collation) > 0;
}

static bool is_listable(const Listing *listing, const Listed *item) {
    Value value = first_value(item->values);
    bool in_range = false;
    for (int i = 0; i < listing->range_count; i++)
        in_range |= place_in_range(&listing->ranges[i], &value, listed_collation(listing, 0)) == 0;
    return in_range &&
           (value.type != VALUE_TEXT ||
            !place_in_range(&listing->caseless, &value, COLLATE_NOCASE)) &&
           (!listing->after.id || compare_listed(item, &listing->after) > 0);
}

typedef struct {
    MapNode node;
    Slice values;
} SeenKey;

/* `id` is a row's, or for a key, 1. A key has many rows, and is judged only for the first. */
static int add_listed(Listing *listing, Slice values, int64_t id) {
    uint64_t hash = listing->unique ? 0 : hash_bytes(values, 0);
    for (SeenKey *seen = map_first(&listing->seen, hash); seen; seen = map_next(&seen->node))
        if (slice_equal(seen->values, values))
            return SQLITE_OK;
    bool listable = is_listable(listing, &(Listed){listing, values, id});
    if (!listable && listing->unique)
        return SQLITE_OK;
    if (!(values.data = arena_copy(&listing->arena, values.data, values.size)))
        return SQLITE_NOMEM;
    if (!listing->unique) {
        SeenKey *seen = arena_object(&listing->arena, sizeof *seen);
        if (!seen)
            return SQLITE_NOMEM;
        *seen = (SeenKey){{.hash = hash}, values};
        TRY(map_add(&listing->seen, &seen->node));
    }
    return listable ? array_push(&listing->items, (Listed){listing, values, id}) : SQLITE_OK;
}

int listing_add(Listing *listing, const StreamDef *from, Slice record, Position at) {
    Bytes *room = &listing->room;
    room->count = 0;
    for (int i = 0; i < listed_column_count(listing); i++) {
        int column = listed_column(listing, i), position = listing->def->columns[column].position;
        Value value = {0};
        if (from != listing->def)
            column = position < from->column_count ? from->declared[position] : NO_COLUMN;
        if (column != NO_COLUMN &&
            !record_decode_from(from, record, at.time, &value, column, column + 1))
            return SQLITE_CORRUPT_VTAB;
        if (!listing->unique && !value_present(&value))
            return SQLITE_OK;
        uint8_t *end = bytes_room(room, value_room(&value));
        if (!end)
            return SQLITE_NOMEM;
        bytes_end(room, put_value(end, &value));
    }
    return add_listed(listing, bytes_slice(room), listing->unique ? at.id : 1);
}

void listing_sort(Listing *listing) {
    Listed *items = listing->items.items;
    size_t kept = 0;
    if (listing->items.count > 1)
        qsort(items, listing->items.count, sizeof *items, compare_listed);
    for (size_t i = 0; i < listing->items.count && kept < listing->most; i++)
        if (kept == 0 || compare_listed(&items[kept - 1], &items[i]) != 0)
            items[kept++] = items[i];
    listing->items.count = kept;
}

int listing_advance(Listing *listing, size_t most) {
    if (listing->items.count) {
        const Listed *last = &listing->items.items[listing->items.count - 1];
        TRY(bytes_assign(&listing->after_values, last->values));
        listing->after = (Listed){listing, bytes_slice(&listing->after_values), last->id};
    }
    listing->items.count = 0;
    listing->most = most;
    map_free(&listing->seen, NULL);
    arena_clear(&listing->arena);
    return SQLITE_OK;
}

void listing_release(Listing *listing) {
    map_free(&listing->seen, NULL);
    arena_free(&listing->arena);
    array_free(&listing->items);
    array_free(&listing->room);
    array_free(&listing->after_values);
    listing->after.id = 0;
}

/* ---- The sorted parts ------------------------------------------------------------------------ */

typedef struct {
    Runs *runs;
    Listing *listing;
    const Run *run;
    Bounds rowids;
    RunReader reader;
    char **error;
} SortedPiece;

/* A PartNamer. */
static PartName piece_part(const void *context, const Run *run) {
    const SortedPiece *piece = context;
    const Listing *listing = piece->listing;
    uint64_t name = hash_integer((uint64_t)piece->rowids.last,
                                 (uint64_t)piece->rowids.first << 1 | listing->unique);
    for (int i = 0; i < listed_column_count(listing); i++) {
        const Column *column = &listing->def->columns[listed_column(listing, i)];
        name = hash_integer((uint64_t)column->position << 8 | column->collation, name);
    }
    return (PartName){hash_integer(run->name, name), part_owner(run->name, PART_INDEX), 0};
}

/* A correction may bring its row under another of a view's keys, but keeps its unique value. */
static int list_entry(Runs *runs, Listing *listing, const Row *row, char **error) {
    int rc = SQLITE_OK;
    if (!listing->unique || row->kind == KIND_ROW)
        rc = listing_add(listing, runs->log->def, row_record(row), row->at);
    TRY(rc == SQLITE_CORRUPT_VTAB ? runs_damaged(runs, "a row cannot be read", error) : rc);
    return runs_count_work(runs, error);
}

static int build_piece(const SortedPiece *piece) {
    Runs *runs = piece->runs;
    const Listing *wanted = piece->listing;
    Listing all = {wanted->def, wanted->unique, .range_count = 1, .most = SIZE_MAX};
    BlockCursor cursor = block_cursor(&runs->log->rows);
    Row row;
    int rc = SQLITE_OK;
    cursor_start(&cursor, piece->rowids.first);
    while (rc == SQLITE_OK && (rc = log_next(&cursor, &row, piece->error)) == SQLITE_OK &&
           row.at.id && row.at.id <= piece->rowids.last)
        rc = list_entry(runs, &all, &row, piece->error);
    if (rc == SQLITE_OK) {
        listing_sort(&all);
        rc = build_from_list(runs, piece->reader.name, 0, all.items.items, all.items.count);
    }
    cursor_free(&cursor);
    listing_release(&all);
    runs_rest(runs);
    return unless_lost(rc);
}

/* The value with this number, whose `id` is 0 if there is none. It lasts until the next call. */
static int piece_value(SortedPiece *piece, int64_t number, Listed *out) {
    const RunReader *reader = &piece->reader;
    *out = (Listed){.listing = piece->listing};
    if (number < 0)
        return SQLITE_OK;
    TRY(run_find(&piece->reader, (Spot){0, start_of(number)}));
    uint64_t index =
        reader->entries.count ? (uint64_t)number - (uint64_t)reader->entries.items[0].at.time : 0;
    if (index < reader->entries.count) {
        out->values = reader->entries.items[index].body;
        out->id = reader->entries.items[index].at.id;
    }
    return SQLITE_OK;
}

/* Negative for the values before those that are wanted, and positive for those after. */
static int place_listed(const Listing *listing, const ValueRange *range, const Listed *item) {
    Value value = first_value(item->values);
    int place = place_in_range(range, &value, listed_collation(listing, 0));
    if (listing->after.id && compare_listed(item, &listing->after) <= 0)
        return -1;
    return listing->descending ? -place : place;
}

static int list_range(SortedPiece *piece, const ValueRange *range) {
    Listing *listing = piece->listing;
    bool descending = listing->descending, is_full = listing->items.count >= listing->most;
    Listed item, limit = is_full ? listing->items.items[listing->most - 1] : (Listed){0};
    int64_t low = 0;
    for (int64_t high = piece->rowids.last - piece->rowids.first + 1; low < high;) {
        int64_t middle = low + (high - low) / 2;
        TRY(piece_value(piece, middle, &item));
        if (item.id && (place_listed(listing, range, &item) < 0) != descending)
            low = middle + 1;
        else
            high = middle;
    }
    size_t start = listing->items.count;
    for (low -= descending; listing->items.count - start < listing->most;
         low += descending ? -1 : 1) {
        TRY(piece_value(piece, low, &item));
        if (!item.id || place_listed(listing, range, &item) > 0 ||
            (is_full && compare_listed(&item, &limit) >= 0))
            break;
        TRY(add_listed(listing, item.values, item.id));
        TRY(runs_count_work(piece->runs, piece->error));
    }
    if (listing->items.count > start)
        listing_sort(listing);
    return SQLITE_OK;
}

static int list_piece(SortedPiece *piece) {
    for (int i = 0, attempts = 0; i < piece->listing->range_count;) {
        int rc = list_range(piece, &piece->listing->ranges[i]);
        if (rc != SQLITE_NOTFOUND) {
            TRY(rc);
            i++;
            continue;
        }
        listing_sort(piece->listing);
        TRY(runs_prepare_rebuild(piece->runs, &attempts, piece->error));
        run_reader_free(&piece->reader);
        piece->reader.name = piece_part(piece, piece->run);
        TRY(build_piece(piece));
    }
    return SQLITE_OK;
}

static int list_run(Runs *runs, Listing *listing, const Run *run, char **error) {
    int rc = SQLITE_OK;
    for (int64_t first = run->first_id; rc == SQLITE_OK && first <= run->last_id;
         first += SORTED_PIECE_ROWS) {
        Bounds rowids = {first, saturate(wide_min(run->last_id, first + SORTED_PIECE_ROWS - 1))};
        SortedPiece piece = {runs, listing, run, rowids, .error = error};
        Run stored = runs_find_stored(runs, run, piece_part, &piece);
        piece.reader = (RunReader){&runs->store, .name = piece_part(&piece, &stored)};
        rc = list_piece(&piece);
        run_reader_free(&piece.reader);
    }
    block_store_pause(&runs->store);
    return rc;
}

/* Starts with the runs that have the first values if those grow with time, to cut off the rest. */
int buffer_list(Buffer *buffer, Listing *listing, Bounds times, char **error) {
    const Manifest *manifest = &buffer->manifest;
    Runs *runs = buffer->runs;
    for (size_t i = 0; i < buffer->tail.count; i++)
        TRY(list_entry(runs, listing, &buffer->tail.items[i], error));
    listing_sort(listing);
    for (size_t i = 0; i < manifest->count; i++) {
        const Run *run = &manifest->items[listing->descending ? manifest->count - 1 - i : i];
        if (run->least <= times.last && run->greatest >= times.first)
            TRY(list_run(runs, listing, run, error));
    }
    return SQLITE_OK;
}
