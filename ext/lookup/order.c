/*
** Look-ups in order of the key or the unique value, and within bounds on its first column.
**
** The values are listed a batch at a time, by the buffer or else from a view's own results. Each
** key is then looked up by its hash, and each unique value's row by its rowid.
**
** SQLite does not say by what affinity it will compare. So bounds are widened to take in all that
** might match under any: text that reads as a number, and the blobs that LIKE and GLOB may match.
*/
#include "lookup/internal.h"

/* ---- Bounds ---------------------------------------------------------------------------------- */

void order_reset(Lookup *lookup, bool unique, bool descending) {
    const View *view = lookup->table->view;
    Listing *listing = &lookup->listing;
    listing_release(listing);
    arena_clear(&lookup->bounds);
    *listing = (Listing){.def = table_has_windows(lookup->table) ? view_question(view)->rows
                                                                 : lookup->table->def,
                         .unique = unique,
                         .descending = descending,
                         .range_count = 1};
    lookup->next_listed = 0;
}

static const Column *ordered_column(const Listing *listing) {
    return &listing->def->columns[listing->unique ? listing->def->unique[0] : 0];
}

static void narrow_range(ValueRange *range, bool is_upper, const Value *value,
                         Collation collation) {
    Value *bound = is_upper ? &range->greatest : &range->least;
    int order = value_compare(value, bound, collation);
    if (!value_present(bound) || (is_upper ? order < 0 : order > 0))
        *bound = *value;
}

/* Beside a numeric column, text that reads as a number is one, and so is less than any text. */
int order_bound(Lookup *lookup, char op, bool is_caseless, bool is_constant, Value value) {
    Listing *listing = &lookup->listing;
    const Column *column = ordered_column(listing);
    ValueRange *range = is_caseless ? &listing->caseless : &listing->ranges[0];
    Collation collation = is_caseless ? COLLATE_NOCASE : column->collation;
    if (!value_present(&value) || (is_caseless && value.type != VALUE_TEXT) ||
        (column->affinity == AFFINITY_TEXT && value_is_number(&value)))
        return SQLITE_OK;
    TRY(value_keep(&value, &lookup->bounds));
    if (op != '<' && op != '(')
        narrow_range(range, false, &value, collation);
    if (op != '=' && !is_constant && column->affinity < AFFINITY_NUMERIC &&
        value.type == VALUE_TEXT && (value.size == 0 || value.bytes[0] <= '9'))
        value = value_string(VALUE_TEXT, text_of(":"));
    if (op != '>' && op != ')')
        narrow_range(range, true, &value, collation);
    return SQLITE_OK;
}

/* An upper bound does not hold for the types that sort after its own, if those may be converted. */
static void add_later_types(Listing *listing) {
    const Column *column = ordered_column(listing);
    const ValueRange *range = &listing->ranges[0];
    bool takes_text = value_is_number(&range->greatest) && column->affinity < AFFINITY_NUMERIC;
    if (!takes_text && range->greatest.type != VALUE_TEXT)
        return;
    listing->ranges[1] =
        (ValueRange){.least = value_string(takes_text ? VALUE_TEXT : VALUE_BLOB, text_of(""))};
    listing->range_count = 2;
}

/* ---- Listing --------------------------------------------------------------------------------- */

/* Results outlive their rows, and a frozen one may outlive the key that a corrected row had. */
static bool buffer_has_all(const Lookup *lookup) {
    const View *view = lookup->table->view;
    const Stream *stream = lookup->stream;
    if (!view || !stream || view->source)
        return !view;
    bool keeps_old_keys = table_has_windows(lookup->table) || view_question(view)->rekeyed;
    return head_least_time(&stream->head) == INT64_MIN &&
           !(keeps_old_keys && stream->head.corrections);
}

static int list_key(void *context, Slice key) {
    Listing *listing = context;
    return listing_add(listing, listing->def, key, start_of(0));
}

static int list_row_results(Lookup *lookup, char **error) {
    ResultSearch search = ALL_RESULTS;
    search.times = (Bounds){lookup->request.least, lookup->request.greatest};
    results_seek(&lookup->results, search);
    for (Result result;;) {
        TRY(results_next(&lookup->results, &result, error));
        if (result.at.id == 0)
            return SQLITE_OK;
        TRY(listing_add(&lookup->listing, lookup->listing.def, result.shown, result.at));
    }
}

/* A scan is too costly to repeat, so this lists all that is left. */
static int list_results(Lookup *lookup, char **error) {
    Listing *listing = &lookup->listing;
    listing->most = SIZE_MAX;
    int rc = table_has_windows(lookup->table)
                 ? results_each_key(lookup->results.view, list_key, listing, error)
                 : list_row_results(lookup, error);
    listing_sort(listing);
    return rc == SQLITE_CORRUPT_VTAB && !*error
               ? shadow_damaged(lookup->table->shadow, "a result cannot be read", error)
               : rc;
}

/* A window's start says too little of its rows' times to choose among the runs. */
static int list_entered(Lookup *lookup, char **error) {
    Bounds times = {lookup->request.least, lookup->request.greatest};
    if (table_has_windows(lookup->table))
        times = (Bounds){INT64_MIN, INT64_MAX};
    return buffer_has_all(lookup)
               ? buffer_list(&lookup->stream->buffer, &lookup->listing, times, error)
               : list_results(lookup, error);
}

static int list_batch(Lookup *lookup, size_t most, char **error) {
    Stream *stream = lookup->stream;
    TRY(listing_advance(&lookup->listing, most));
    lookup->next_listed = 0;
    if (!stream)
        return list_results(lookup, error);
    Use outer;
    TRY(stream_enter_saved(stream, &outer, error));
    return stream_leave(stream, outer, list_entered(lookup, error), error);
}

/* Where no order was promised, a scan is quicker than looking up more than a few of the values. */
int order_start(Lookup *lookup, char **error) {
    enum { ROWS_FOR_LOOKUP = 128, MOST_LOOKUPS = 64 * LOOKUP_ROWS };
    Request *request = &lookup->request;
    Listing *listing = &lookup->listing;
    add_later_types(listing);
    if (request->is_ordered)
        return list_batch(lookup, LOOKUP_ROWS / 32 + 1, error);
    Wide rows = lookup->stream ? lookup->stream->head.last_id : 0;
    size_t most = (size_t)wide_max(LOOKUP_ROWS, wide_min(rows / ROWS_FOR_LOOKUP, MOST_LOOKUPS));
    bool is_bounded = value_present(&listing->ranges[0].least) ||
                      value_present(&listing->ranges[0].greatest) ||
                      value_present(&listing->caseless.least);
    if (is_bounded && (buffer_has_all(lookup) || table_has_windows(lookup->table))) {
        TRY(list_batch(lookup, most, error));
        if (listing->items.count < most)
            return SQLITE_OK;
    }
    request->lists = false;
    request->access = table_has_windows(lookup->table) &&
                              (request->least > INT64_MIN || request->greatest < INT64_MAX)
                          ? BY_TIME
                          : BY_ROWID;
    return SQLITE_OK;
}

OUT_OF_LINE int order_next(Lookup *lookup, const Listed **out, char **error) {
    Listing *listing = &lookup->listing;
    if (lookup->next_listed == listing->most)
        TRY(list_batch(lookup,
                       listing->most < 8 * (size_t)LOOKUP_ROWS ? 8 * listing->most : listing->most,
                       error));
    *out = lookup->next_listed < listing->items.count ? &listing->items.items[lookup->next_listed++]
                                                      : NULL;
    return SQLITE_OK;
}
