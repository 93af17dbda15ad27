#include "query/lookup.h"

#include "base/tuning.h"

static uint64_t current_hash(const Lookup *lookup) {
    return lookup->hashes.items[lookup->done].key;
}

static bool has_windows(const Lookup *lookup) {
    return lookup->view && question_has_windows(view_question(lookup->view));
}

void lookup_start(Lookup *lookup, int64_t last_id, int64_t line) {
    Request *request = &lookup->request;
    lookup->searched = (Searched){lookup->stream,       lookup->def, lookup->view,
                                  lookup->blocks.table, request,     last_id};
    lookup->done = lookup->rowids.count = 0;
    lookup->started = false;
    if (request->last_id > last_id && !has_windows(lookup))
        request->last_id = last_id;
    lookup->narrows = lookup->stream && !has_windows(lookup) &&
                      (request->least > INT64_MIN || request->greatest < INT64_MAX) &&
                      (Wide)request->last_id - request->first_id > LOOKUP_ROWS;
    if (!lookup->view && request->least < line)
        request->least = line;
}

static int list_rowids(Lookup *lookup, char **error) {
    if (lookup->narrows)
        return matches_rowids(&lookup->searched, &lookup->rowids, error);
    return array_push(&lookup->rowids, (Bounds){1, INT64_MAX});
}

/* The interval that is being read, cut down to the request's rowids. */
static Bounds current_rowids(const Lookup *lookup) {
    const Request *request = &lookup->request;
    size_t index = request->backward ? lookup->rowids.count - 1 - lookup->done : lookup->done;
    Bounds rowids = lookup->rowids.items[index];
    return (Bounds){rowids.first > request->first_id ? rowids.first : request->first_id,
                    rowids.last < request->last_id ? rowids.last : request->last_id};
}

static int next_by_rowid(Lookup *lookup, Entry *out, char **error) {
    const Request *request = &lookup->request;
    Bounds rowids = current_rowids(lookup);
    if (rowids.first > rowids.last)
        return SQLITE_OK;
    if (!lookup->started) {
        cursor_start(&lookup->blocks, rowids.first);
        lookup->resume.id = rowids.last;
    }
    do {
        if (!request->backward) {
            TRY(cursor_next(&lookup->blocks, rowids.last, out, error));
            continue;
        }
        TRY(cursor_last(&lookup->blocks, lookup->resume.id, out, error));
        if (out->at.id < rowids.first)
            out->at.id = 0;
        lookup->resume.id = out->at.id - 1;
    } while (out->at.id && (out->at.time < request->least || out->at.time > request->greatest));
    return SQLITE_OK;
}

static int next_match(Lookup *lookup, Entry *out, char **error) {
    if (!lookup->started) {
        matches_start(&lookup->matches, &lookup->searched, current_hash(lookup));
        cursor_start(&lookup->blocks, 0);
    }
    for (int64_t id;;) {
        TRY(matches_next(&lookup->matches, &id, &lookup->whole, error));
        *out = lookup->whole ? row_entry(lookup->whole) : (Entry){0};
        if (id == 0 || lookup->whole)
            return SQLITE_OK;
        TRY(cursor_get(&lookup->blocks, id, out, error));
        if (out->at.id && matches_still_hold(&lookup->matches, out))
            return SQLITE_OK;
    }
}

/* Windows have indexes of their own. One block serves as the room for the match. */
static int next_window(Lookup *lookup, Entry *out, char **error) {
    const Request *request = &lookup->request;
    Block *block = &lookup->blocks.block;
    uint64_t hash = current_hash(lookup);
    if (!lookup->started)
        lookup->resume = request->backward ? end_of(request->greatest) : start_of(request->least);
    cursor_start(&lookup->blocks, 0);
    TRY(blocks_by_time(lookup->blocks.table, request->access == BY_KEY ? &hash : NULL,
                       lookup->resume, request->backward, block, error));
    lookup->resume = (Position){block->least, block->id};
    if (block->id == 0 || block->least < request->least || block->least > request->greatest)
        return SQLITE_OK;
    EntryReader reader = entries_of(bytes_slice(&block->entries));
    return read_entry(&reader, out) ? SQLITE_OK
                                    : blocks_damaged(lookup->blocks.table, block->id, error);
}

int lookup_next(Lookup *lookup, Entry *out, char **error) {
    const Request *request = &lookup->request;
    bool by_rowid = request->access == BY_ROWID;
    lookup->whole = NULL;
    out->at.id = 0;
    if (request->first_id > request->last_id || request->least > request->greatest)
        return SQLITE_OK;
    if (by_rowid && lookup->rowids.count == 0)
        TRY(list_rowids(lookup, error));
    for (; lookup->done < (by_rowid ? lookup->rowids.count : lookup->hashes.count);
         lookup->done++) {
        if (by_rowid)
            TRY(next_by_rowid(lookup, out, error));
        else if (has_windows(lookup))
            TRY(next_window(lookup, out, error));
        else
            TRY(next_match(lookup, out, error));
        lookup->started = out->at.id != 0;
        if (out->at.id)
            break;
    }
    return SQLITE_OK;
}

int lookup_next_row(Lookup *lookup, Row *out, char **error) {
    for (Entry entry;;) {
        TRY(lookup_next(lookup, &entry, error));
        if (entry.at.id == 0 || lookup->whole) {
            *out = entry.at.id ? *lookup->whole : (Row){0};
            return SQLITE_OK;
        }
        if (!row_decode(&entry, out))
            return blocks_damaged(lookup->blocks.table, entry.at.id, error);
        TRY(versions_correct(&lookup->versions, out, error));
        if (out->at.id)
            return SQLITE_OK;
    }
}

void lookup_shrink(Lookup *lookup) {
    matches_free(&lookup->matches);
    if (lookup->blocks.block.entries.capacity > 4 * (size_t)BLOCK_BYTES ||
        lookup->hashes.capacity + lookup->rowids.capacity > LOOKUP_ROWS)
        lookup_free(lookup);
}

void lookup_free(Lookup *lookup) {
    versions_free(&lookup->versions);
    cursor_free(&lookup->blocks);
    matches_free(&lookup->matches);
    array_free(&lookup->rowids);
    array_free(&lookup->hashes);
}
