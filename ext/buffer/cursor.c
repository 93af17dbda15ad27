#include "buffer/cursor.h"

#include "buffer/build.h"

/* True if the scan meets `a` before `b`. */
static bool precedes(const Scan *scan, Position a, Position b) {
    return scan->backward ? position_less(b, a) : position_less(a, b);
}

static Position scan_end(const Scan *scan) {
    return scan->backward ? start_of(scan->until) : end_of(scan->until);
}

/* Takes the block that covers the spot, rebuilding the run if need be. */
static int find_block(BufferCursor *cursor, Lane *lane, Spot spot, char **error) {
    Buffer *buffer = cursor->buffer;
    const Run *run = &buffer->manifest.items[lane - buffer->lanes[cursor->section].items];
    int rc, attempts = 0;
    while ((rc = run_find(&lane->reader, spot)) == SQLITE_NOTFOUND)
        TRY(build_from_log(buffer, run, &attempts, error));
    return rc;
}

static int enter_block(BufferCursor *cursor, Lane *lane, Position from, char **error) {
    TRY(find_block(cursor, lane, (Spot){cursor->key.hash, from}, error));
    Scan scan = {.from = from, .backward = cursor->scan.backward};
    size_t low = 0;
    SKIP_WHILE(low, lane->reader.entries.count,
               lies_before_start(&scan, lane->reader.entries.items[low].at));
    lane->gap = low;
    return SQLITE_OK;
}

/* Finds the lane's next entry, in the next block if this one has no more. */
static int look_ahead(BufferCursor *cursor, Lane *lane, char **error) {
    const RunReader *reader = &lane->reader;
    bool backward = cursor->scan.backward;
    while (lane->gap == (backward ? 0 : reader->entries.count)) {
        Spot edge = backward ? reader->first : reader->last;
        if (edge.hash != cursor->key.hash || edge.at.id == (backward ? INT64_MIN : INT64_MAX)) {
            lane->state = LANE_DONE;
            return SQLITE_OK;
        }
        edge.at.id += backward ? -1 : 1;
        TRY(enter_block(cursor, lane, edge.at, error));
    }
    lane->state = LANE_OPEN;
    lane->next = reader->entries.items[lane->gap - backward].at;
    return SQLITE_OK;
}

/* A lane waits, unread, until the scan reaches the times that its run holds. */
static void reset_lane(const BufferCursor *cursor, Lane *lane, const Run *run) {
    const Scan *scan = &cursor->scan;
    Position least = {run->least, run->first_id}, greatest = {run->greatest, run->last_id};
    bool passed = precedes(scan, scan->backward ? least : greatest, scan->from);
    bool wanted = run->last_id >= scan->first_id && run->first_id <= scan->last_id;
    lane->state = wanted && !passed && !cursor->tail_only ? LANE_WAITING : LANE_DONE;
    lane->next = scan->backward ? greatest : least;
}

static int seek_tail(BufferCursor *cursor) {
    Buffer *buffer = cursor->buffer;
    cursor->tail = (TailMatches){0};
    if (cursor->scan.last_id > buffer->manifest.covered)
        TRY(tail_index_find(&buffer->tail_indexes[cursor->section], buffer->log->def,
                            cursor->section, &buffer->tail, cursor->key.hash, &cursor->tail));
    size_t low = 0;
    SKIP_WHILE(low, cursor->tail.count,
               lies_before_start(&cursor->scan, buffer->tail.items[cursor->tail.items[low]].at));
    cursor->tail_gap = low;
    return SQLITE_OK;
}

static int cursor_seek(Source *source, const Scan *scan, char **error) {
    (void)error;
    BufferCursor *cursor = (BufferCursor *)source;
    Buffer *buffer = cursor->buffer;
    cursor->scan = *scan;
    cursor->leader = NULL;
    for (size_t i = 0; i < buffer->manifest.count; i++) {
        const Run *run = &buffer->manifest.items[i];
        if (i == buffer->lanes[cursor->section].count) {
            RunReader reader = run_reader(&buffer->store, (RunName){run->name, 0}, cursor->section);
            TRY(array_push(&buffer->lanes[cursor->section], (Lane){.reader = reader}));
        }
        reset_lane(cursor, &buffer->lanes[cursor->section].items[i], run);
    }
    return seek_tail(cursor);
}

static const Row *peek_tail(const BufferCursor *cursor) {
    bool backward = cursor->scan.backward;
    if (cursor->tail_gap == (backward ? 0 : cursor->tail.count))
        return NULL;
    const Row *row = &cursor->buffer->tail.items[cursor->tail.items[cursor->tail_gap - backward]];
    return precedes(&cursor->scan, row->at, scan_end(&cursor->scan)) ? row : NULL;
}

/* Sets the leader to the lane that comes next, or to NULL if the tail or the end does. */
static void choose_leader(BufferCursor *cursor) {
    const Row *tail = peek_tail(cursor);
    Position best = tail ? tail->at : scan_end(&cursor->scan);
    cursor->leader = NULL;
    cursor->rival = best;
    for (size_t i = cursor->buffer->manifest.count; i-- > 0;) {
        Lane *lane = &cursor->buffer->lanes[cursor->section].items[i];
        if (lane->state == LANE_DONE || !precedes(&cursor->scan, lane->next, cursor->rival))
            continue;
        bool leads = precedes(&cursor->scan, lane->next, best);
        cursor->rival = leads ? best : lane->next;
        if (leads) {
            best = lane->next;
            cursor->leader = lane;
        }
    }
}

/* The leader's last entry is given up only now, as moving on may replace its block. */
static int find_leader(BufferCursor *cursor, char **error) {
    for (Lane *lane = cursor->leader;; lane = cursor->leader) {
        if (lane) {
            if (lane->state == LANE_WAITING)
                TRY(enter_block(cursor, lane, cursor->scan.from, error));
            TRY(look_ahead(cursor, lane, error));
            if (lane->state == LANE_OPEN && precedes(&cursor->scan, lane->next, cursor->rival))
                return SQLITE_OK;
        }
        choose_leader(cursor);
        if (!cursor->leader || cursor->leader->state == LANE_OPEN)
            return SQLITE_OK;
    }
}

static int take_next(BufferCursor *cursor, const Row **out, char **error) {
    bool backward = cursor->scan.backward;
    TRY(find_leader(cursor, error));
    Lane *lane = cursor->leader;
    if (!lane) {
        *out = peek_tail(cursor);
        if (*out)
            cursor->tail_gap = backward ? cursor->tail_gap - 1 : cursor->tail_gap + 1;
        return SQLITE_OK;
    }
    const Entry *entry = &lane->reader.entries.items[backward ? --lane->gap : lane->gap++];
    *out = &cursor->row;
    cursor->row.at = entry->at;
    cursor->row.hash = cursor->key.hash;
    if (cursor->section == SECTION_ROWS && !row_decode(entry, &cursor->row))
        return shadow_damaged(&cursor->buffer->log->shadow, "a row cannot be read", error);
    return SQLITE_OK;
}

static int cursor_next_row(Source *source, const Row **out, char **error) {
    BufferCursor *cursor = (BufferCursor *)source;
    for (;;) {
        TRY(take_next(cursor, out, error));
        const Row *row = *out;
        if (!row || (row->at.id >= cursor->scan.first_id && row->at.id <= cursor->scan.last_id &&
                     (cursor->by_hash ||
                      key_equal(cursor->buffer->log->def, row_key(row), cursor->key.bytes))))
            return SQLITE_OK;
    }
}

static void cursor_pause(Source *source) {
    store_pause(&((BufferCursor *)source)->buffer->store);
}

BufferCursor buffer_cursor(Buffer *buffer, Key key) {
    return (BufferCursor){
        .source = {cursor_seek, cursor_next_row, cursor_pause}, .buffer = buffer, .key = key};
}

BufferCursor buffer_hash_cursor(Buffer *buffer, Section section, uint64_t hash) {
    BufferCursor cursor = buffer_cursor(buffer, (Key){.hash = hash});
    cursor.section = section;
    cursor.by_hash = true;
    return cursor;
}
