/*
** Reads one key's rows in range order, or its reverse, in three layers.
**
** A *walk* merges the entries with one hash from the runs and the tail, each of which is a *lane*.
** It opens a run only on reaching its times, and stays with the leading lane until that passes its
** nearest rival.
**
** A *reading* goes through two walks side by side, one of rows and one of corrections, and gives
** each row as its corrections leave it.
**
** A *skip* passes over rows of one run by a node of their tree of partial aggregates, where no
** other lane and no correction comes between them.
*/
#include "buffer/internal.h"

/* ---- Walks ----------------------------------------------------------------------------------- */

/* True if the section has nothing but positions. */
static bool section_is_bare(Section section) {
    return section != SECTION_ROWS && section != SECTION_CORRECTIONS;
}

/* Fills in all but the hash. From a bare section, there is only the position. False if damaged. */
static bool section_decode(Section section, const Entry *entry, Row *out) {
    if (section == SECTION_ROWS)
        return row_decode(entry, out);
    *out = (Row){.at = entry->at};
    if (section_is_bare(section))
        return true;
    Reader reader = reader_of(entry->body);
    Position own = {entry->at.time, read_count(&reader)};
    return row_decode(&(Entry){own, read_rest(&reader)}, out);
}

/* True if the walk meets `a` before `b`. */
static bool walk_precedes(const Walk *walk, Position a, Position b) {
    return walk->backward ? position_less(b, a) : position_less(a, b);
}

/* Lies beyond every entry. */
static Position walk_end(const Walk *walk) {
    return walk->backward ? start_of(INT64_MIN) : end_of(INT64_MAX);
}

static const Row *tail_row(const Walk *walk, size_t match) {
    return &walk->index->tail->items[walk->tail.items[match]];
}

static size_t lane_size(const Walk *walk, const Lane *lane) {
    return lane->run ? lane->reader.entries.count : walk->tail.count;
}

static Position lane_position(const Walk *walk, const Lane *lane, size_t index) {
    return lane->run ? lane->reader.entries.items[index].at : row_place(tail_row(walk, index));
}

static bool at_edge(const Walk *walk, const Lane *lane) {
    return lane->gap == (walk->backward ? 0 : lane_size(walk, lane));
}

/* Finds the lane's place: for a run, in the block that covers it, which may have to be rebuilt. */
OUT_OF_LINE static int enter_lane(Walk *walk, Lane *lane, Position from, char **error) {
    int rc = SQLITE_OK, attempts = 0;
    while (lane->run &&
           (rc = run_find(&lane->reader, (Spot){walk->hash, from})) == SQLITE_NOTFOUND) {
        TRY(build_missing(walk->index, lane->run, &attempts, error));
        lane->stored = *lane->run;
        lane->reader.name = index_part(walk->index, lane->run, walk->section, 0);
    }
    TRY(rc);
    Scan scan = {.from = from, .backward = walk->backward};
    size_t low = 0;
    SKIP_WHILE(low, lane_size(walk, lane),
               lies_before_start(&scan, lane_position(walk, lane, low)));
    lane->gap = low;
    return SQLITE_OK;
}

/* Makes a lane that is not done either open or done. */
static int walk_open(Walk *walk, Lane *lane, char **error) {
    if (lane->state == LANE_WAITING)
        TRY(enter_lane(walk, lane, lane->next, error));
    for (Position from; at_edge(walk, lane);) {
        if (!lane->run || !run_goes_on(&lane->reader, walk->backward, &from)) {
            lane->state = LANE_DONE;
            return SQLITE_OK;
        }
        TRY(enter_lane(walk, lane, from, error));
    }
    lane->state = LANE_OPEN;
    lane->next = lane_position(walk, lane, lane->gap - walk->backward);
    return SQLITE_OK;
}

static int make_lanes(Walk *walk) {
    const Manifest *manifest = walk->index->runs->manifest;
    size_t count = 1;
    for (size_t i = 0; i < manifest->count; i++)
        count += index_has_part(walk->index, &manifest->items[i], walk->section);
    TRY(array_reserve(&walk->lanes, count));
    for (size_t i = 0; i < manifest->count; i++) {
        const Run *run = &manifest->items[i];
        if (!index_has_part(walk->index, run, walk->section))
            continue;
        Run stored = runs_find_stored(walk->index->runs, run, index_last_part, walk->index);
        Lane *lane = &walk->lanes.items[walk->lanes.count++];
        *lane = (Lane){run, stored, .reader = index_reader(walk->index, &stored, walk->section)};
        lane->reader.lazy = true;
        walk->has_leftovers |= stored.name != run->name;
    }
    walk->lanes.items[walk->lanes.count++] = (Lane){0};
    return SQLITE_OK;
}

static void start_run_lane(const Walk *walk, Lane *lane, const Scan *scan, bool tail_only) {
    const Run *run = lane->run;
    /* A correction stands at its target's rowid, which may lie in an earlier run. */
    Position least = {run->least, walk->section == SECTION_CORRECTIONS ? 0 : run->first_id};
    Position greatest = {run->greatest, run->last_id};
    Position near = scan->backward ? greatest : least, far = scan->backward ? least : greatest;
    bool wanted = run->last_id >= scan->first_id && run->first_id <= scan->last_id && !tail_only;
    lane->state = wanted && !walk_precedes(walk, far, scan->from) ? LANE_WAITING : LANE_DONE;
    lane->next = walk_precedes(walk, near, scan->from) ? scan->from : near;
    lane->skip_from = scan->from;
    lane->tree = TREE_UNSOUGHT;
}

static int start_tail_lane(Walk *walk, Lane *lane, const Scan *scan) {
    walk->tail = (TailMatches){0};
    if (scan->last_id > walk->index->runs->manifest->covered)
        TRY(index_search_tail(walk->index, walk->section, walk->hash, &walk->tail));
    lane->state = walk->tail.count ? LANE_WAITING : LANE_DONE;
    lane->next = scan->from;
    lane->skip_from = walk_end(walk);
    return SQLITE_OK;
}

/* Starts at `scan->from`, leaving out the runs that have none of the scan's rowids, or all runs. */
static int walk_seek(Walk *walk, uint64_t hash, const Scan *scan, bool tail_only) {
    walk->hash = hash;
    walk->backward = scan->backward;
    walk->leader = NULL;
    walk->finished = true;
    if (walk->lanes.count == 0)
        TRY(make_lanes(walk));
    for (size_t i = 0; i < walk->lanes.count; i++) {
        Lane *lane = &walk->lanes.items[i];
        if (lane->run)
            start_run_lane(walk, lane, scan, tail_only);
        else
            TRY(start_tail_lane(walk, lane, scan));
        walk->finished &= lane->state == LANE_DONE;
    }
    return SQLITE_OK;
}

OUT_OF_LINE static void choose_leader(Walk *walk) {
    walk->leader = NULL;
    walk->rival = walk_end(walk);
    for (size_t i = walk->finished ? 0 : walk->lanes.count; i-- > 0;) {
        Lane *lane = &walk->lanes.items[i], *leader = walk->leader;
        if (lane->state == LANE_DONE || (leader && !walk_precedes(walk, lane->next, walk->rival)))
            continue;
        if (leader && !walk_precedes(walk, lane->next, leader->next)) {
            walk->rival = lane->next;
        } else {
            walk->rival = leader ? leader->next : walk->rival;
            walk->leader = lane;
        }
    }
    walk->finished = !walk->leader;
}

/*
** The lane whose `next` is the nearest, or NULL at the end. It may be waiting. The leader's last
** entry is given up only now, as moving on may replace its block.
*/
static int walk_nearest(Walk *walk, Lane **out, char **error) {
    for (;; choose_leader(walk)) {
        Lane *lane = *out = walk->leader;
        if (lane && lane->state == LANE_MOVED)
            TRY(walk_open(walk, lane, error));
        if (lane ? lane->state != LANE_DONE && !walk_precedes(walk, walk->rival, lane->next)
                 : walk->finished)
            return SQLITE_OK;
    }
}

/* The open lane with the next entry, or NULL if there is none up to `limit`. */
static FLATTEN int walk_peek(Walk *walk, Position limit, Lane **out, char **error) {
    for (;;) {
        TRY(walk_nearest(walk, out, error));
        if (*out && walk_precedes(walk, limit, (*out)->next))
            *out = NULL;
        if (!*out || (*out)->state == LANE_OPEN)
            return SQLITE_OK;
        TRY(walk_open(walk, *out, error));
    }
}

static int read_lane(const Walk *walk, Lane *lane, size_t index, Row *out, char **error) {
    int rc = lane->reader.lacks_bodies ? run_unpack(&lane->reader, index) : SQLITE_OK;
    if (rc == SQLITE_NOMEM)
        return rc;
    if (!lane->run) {
        const Row *row = tail_row(walk, index);
        *out = section_is_bare(walk->section) ? (Row){.at = row->at} : *row;
    } else if (rc != SQLITE_OK ||
               !section_decode(walk->section, &lane->reader.entries.items[index], out)) {
        return runs_damaged(walk->index->runs, "a row cannot be read", error);
    }
    out->hash = walk->hash;
    return SQLITE_OK;
}

/* Takes the entry of an open lane. Its bytes last until the lane next looks for an entry. */
static FLATTEN int walk_take(Walk *walk, Lane *lane, Row *out, char **error) {
    ASSERT(lane->state == LANE_OPEN);
    lane->state = LANE_MOVED;
    return read_lane(walk, lane, walk->backward ? --lane->gap : lane->gap++, out, error);
}

/* Entries at one position always share a block, so none of their bytes is given up here. */
static int take_equal(Walk *walk, Lane *lane, RowViews *out, char **error) {
    size_t start = lane->gap;
    while (!at_edge(walk, lane) &&
           !walk_precedes(walk, lane->next, lane_position(walk, lane, lane->gap - walk->backward)))
        lane->gap = walk->backward ? lane->gap - 1 : lane->gap + 1;
    lane->state = LANE_MOVED;
    size_t first = walk->backward ? lane->gap : start, end = walk->backward ? start : lane->gap;
    TRY(array_reserve(out, out->count + end - first));
    for (size_t i = first; i < end; i++)
        TRY(read_lane(walk, lane, i, &out->items[out->count++], error));
    return SQLITE_OK;
}

/* Takes every entry at the position that walk_peek() found, in the order of their own rowids. */
static int walk_take_all(Walk *walk, Position at, RowViews *out, char **error) {
    out->count = 0;
    if (walk_precedes(walk, at, walk->rival))
        return take_equal(walk, walk->leader, out, error);
    for (size_t i = 0; i < walk->lanes.count; i++) {
        Lane *lane = &walk->lanes.items[i];
        if (lane->state == LANE_DONE || walk_precedes(walk, at, lane->next))
            continue;
        TRY(walk_open(walk, lane, error));
        if (lane->state == LANE_OPEN && !walk_precedes(walk, at, lane->next))
            TRY(take_equal(walk, lane, out, error));
    }
    return SQLITE_OK;
}

/* Call before the list of runs changes. The walk can be used again after a seek. */
static void walk_close(Walk *walk) {
    for (size_t i = 0; i < walk->lanes.count; i++)
        run_reader_free(&walk->lanes.items[i].reader);
    array_free(&walk->lanes);
    walk->has_leftovers = false;
    walk->leader = NULL;
    walk->finished = true;
}

/* ---- Readings -------------------------------------------------------------------------------- */

Reading reading_of(Index *index, Section section) {
    Walk rows = {.index = index, .section = section, .finished = true};
    Walk corrections = rows;
    corrections.section = SECTION_CORRECTIONS;
    return (Reading){.rows = rows, .corrections = corrections};
}

int reading_seek(Reading *reading, const KeySelection *wanted, const Scan *scan) {
    ASSERT(scan->raw || scan->first_id <= 1);
    reading->wanted = *wanted;
    reading->scan = *scan;
    reading->end = scan->backward ? start_of(scan->until) : end_of(scan->until);
    reading->queue.count = reading->given = 0;
    TRY(walk_seek(&reading->rows, wanted->key.hash, scan, wanted->tail_only));
    if (section_is_bare(reading->rows.section))
        return SQLITE_OK;
    /* A raw scan goes by the corrections' own rowids, which may be on either side of a target's. */
    Scan whole = *scan;
    if (scan->raw)
        whole.from = scan->backward ? end_of(scan->from.time) : start_of(scan->from.time);
    return walk_seek(&reading->corrections, wanted->key.hash, &whole, wanted->tail_only);
}

static bool reading_same_key(const Reading *reading, Slice a, Slice b) {
    return key_equal(reading->rows.index->def, a, b);
}

static bool is_hidden(const Reading *reading, const Row *row) {
    int64_t through = reading->wanted.deleted_through;
    return ((reading->rows.has_leftovers || reading->corrections.has_leftovers) &&
            runs_have_leftover(reading->rows.index->runs, row_place(row), row_place(row))) ||
           (through && runs_have_deleted(reading->rows.index->runs, row_target(row), through));
}

static bool is_wanted(const Reading *reading, const Row *row) {
    return row->at.id >= reading->scan.first_id && row->at.id <= reading->scan.last_id &&
           (reading->wanted.by_hash ||
            reading_same_key(reading, row_key(row), reading->wanted.key.bytes)) &&
           !is_hidden(reading, row);
}

/* Takes the corrections of the row at this position, and keeps those that the scan wants. */
static int take_versions(Reading *reading, Position at, char **error) {
    RowViews *versions = &reading->versions;
    TRY(walk_take_all(&reading->corrections, at, versions, error));
    size_t kept = 0;
    for (size_t i = 0; i < versions->count; i++)
        if (is_wanted(reading, &versions->items[i]))
            versions->items[kept++] = versions->items[i];
    versions->count = kept;
    return SQLITE_OK;
}

/* The entry that brought the row under its key, given that the last version is a revision. */
static const Row *find_arrival(const Reading *reading, const Row *inserted) {
    const Row *versions = reading->versions.items;
    for (size_t end = reading->versions.count; end > 0; end -= 2) {
        const Row *revision = &versions[end - 1];
        if (end == 1 || revision[-1].at.id != revision->at.id - 1 ||
            !reading_same_key(reading, row_key(revision - 1), row_key(revision)))
            return revision;
    }
    return inserted;
}

/* Gives the row at this position as its corrections leave it. `lane` has it, or is NULL. */
static int correct_row(Reading *reading, Position at, Lane *lane, const Row **out, char **error) {
    if (lane)
        TRY(walk_take(&reading->rows, lane, &reading->row, error));
    const Row *inserted = lane && is_wanted(reading, &reading->row) ? &reading->row : NULL;
    TRY(take_versions(reading, at, error));
    *out = reading->versions.count ? NULL : inserted;
    if (reading->versions.count == 0)
        return SQLITE_OK;
    const Row *latest = &reading->versions.items[reading->versions.count - 1];
    /* There is no arrival if the row has expired, and its corrections have yet to follow. */
    const Row *arrival = row_removes(latest) ? NULL : find_arrival(reading, inserted);
    if (!arrival)
        return SQLITE_OK;
    Row fields = {
        .at = at, .stamp = arrival->stamp, .hash = latest->hash, .key_size = latest->key_size};
    rows_clear(&reading->copies);
    TRY(rows_encode(&reading->copies, &fields, row_record(latest)));
    *out = reading->copies.items;
    return SQLITE_OK;
}

/* Queues the wanted corrections that have this time, which is that of the next one. */
static int queue_corrections(Reading *reading, int64_t time, char **error) {
    Walk *walk = &reading->corrections;
    Rows *copies = &reading->copies;
    rows_clear(copies);
    for (;;) {
        Lane *lane;
        TRY(walk_peek(walk, walk->backward ? start_of(time) : end_of(time), &lane, error));
        if (!lane)
            break;
        TRY(take_versions(reading, lane->next, error));
        for (size_t i = 0; i < reading->versions.count; i++)
            if (!walk_precedes(walk, reading->versions.items[i].at, reading->scan.from))
                TRY(rows_add(copies, &reading->versions.items[i]));
    }
    reading->queue.count = reading->given = 0;
    for (const Row *row = copies->items; reading->queue.count < copies->count; row++) {
        uint64_t id = (uint64_t)row->at.id;
        TRY(array_push(&reading->queue, (Sortable){walk->backward ? ~id : id, row}));
    }
    return sort_stable(reading->queue.items, reading->queue.count);
}

/* Gives the next correction of a raw scan, if it lies before the limit. */
static int next_raw(Reading *reading, Position limit, const Row **out, char **error) {
    Walk *walk = &reading->corrections;
    while (reading->given == reading->queue.count) {
        Lane *lane;
        TRY(walk_peek(walk, walk->backward ? start_of(limit.time) : end_of(limit.time), &lane,
                      error));
        if (!lane)
            return SQLITE_OK;
        TRY(queue_corrections(reading, lane->next.time, error));
    }
    const Row *row = sorted_row(&reading->queue.items[reading->given]);
    if (walk_precedes(walk, row->at, limit)) {
        reading->given++;
        *out = row;
    }
    return SQLITE_OK;
}

/* Deals with a correction that comes no later than the next row, and says whether there was one. */
OUT_OF_LINE static int take_correction(Reading *reading, Lane *next_row, const Row **out,
                                       bool *taken, char **error) {
    Position limit = next_row ? next_row->next : reading->end;
    if (reading->scan.raw) {
        TRY(next_raw(reading, limit, out, error));
        *taken = *out != NULL;
        return SQLITE_OK;
    }
    Lane *lane;
    TRY(walk_peek(&reading->corrections, limit, &lane, error));
    *taken = lane != NULL;
    if (!lane)
        return SQLITE_OK;
    bool same_row = !walk_precedes(&reading->corrections, lane->next, limit);
    return correct_row(reading, lane->next, same_row ? next_row : NULL, out, error);
}

int reading_next(Reading *reading, const Row **out, char **error) {
    for (*out = NULL; !*out;) {
        Lane *lane;
        bool taken = false;
        TRY(walk_peek(&reading->rows, reading->end, &lane, error));
        if (!reading->corrections.finished || reading->given < reading->queue.count)
            TRY(take_correction(reading, lane, out, &taken, error));
        if (!taken && !lane)
            break;
        if (!taken) {
            TRY(walk_take(&reading->rows, lane, &reading->row, error));
            *out = is_wanted(reading, &reading->row) ? &reading->row : NULL;
        }
        if (!*out)
            TRY(runs_count_work(reading->rows.index->runs, error));
    }
    return SQLITE_OK;
}

void reading_close(Reading *reading) {
    walk_close(&reading->rows);
    walk_close(&reading->corrections);
    array_free(&reading->versions);
    rows_free(&reading->copies);
    array_free(&reading->queue);
    reading->given = 0;
}

/* ---- Skips ----------------------------------------------------------------------------------- */

/*
** A tree is made once the rows that it would save reading come to one in so many of its run's. That
** is soon if it will be kept, and otherwise only when it nearly pays for itself.
*/
enum { LASTING_PAYBACK = 64, PASSING_PAYBACK = 2 };

/* One try to skip in the lane that is nearest. */
typedef struct {
    Reading *reading;
    Walk *walk;
    Lane *lane;
    Skip *skip;
    Position bound;
    RunTree tree;
    char **error;
} SkipAttempt;

static Position near_end(const Walk *walk, const TreeNode *node) {
    return walk->backward ? node->last : node->first;
}

static Position far_end(const Walk *walk, const TreeNode *node) {
    return walk->backward ? node->first : node->last;
}

/* Says whether the other lanes and the corrections have nothing up to this position. */
static int is_alone_until(SkipAttempt *attempt, Position last, bool *alone) {
    Walk *walk = attempt->walk;
    size_t count = walk_precedes(walk, last, walk->rival) ? 0 : walk->lanes.count;
    *alone = false;
    for (Lane *other = walk->lanes.items; count > 0; other++, count--) {
        if (other == attempt->lane || other->state == LANE_DONE ||
            walk_precedes(walk, last, other->next))
            continue;
        TRY(walk_open(walk, other, attempt->error));
        if (other->state == LANE_OPEN && !walk_precedes(walk, last, other->next))
            return SQLITE_OK;
    }
    Lane *correction;
    TRY(walk_peek(&attempt->reading->corrections, last, &correction, attempt->error));
    *alone = !correction;
    return SQLITE_OK;
}

/* The node starts with the lane's next row. */
static int take_if_allowed(SkipAttempt *attempt, const TreeNode *node) {
    Skip *skip = attempt->skip;
    Position last = far_end(attempt->walk, node);
    bool allowed = node->rows <= skip->most_rows &&
                   node->last_id <= attempt->reading->scan.last_id &&
                   !walk_precedes(attempt->walk, attempt->bound, last) &&
                   !(attempt->lane->stored.name != attempt->lane->run->name &&
                     runs_have_leftover(attempt->walk->index->runs, node->first, node->last));
    if (allowed)
        TRY(is_alone_until(attempt, last, &allowed));
    if (!allowed)
        return SQLITE_OK;
    skip->rows = node->rows;
    skip->last = last;
    skip->partial = node->partial;
    attempt->lane->state = LANE_WAITING;
    attempt->lane->next = position_step(last, attempt->walk->backward);
    return SQLITE_OK;
}

/* The index of the nearest node that has rows still to come, or the count if none has. */
static size_t find_node(const SkipAttempt *attempt, const TreePage *page) {
    Position next = attempt->lane->next;
    size_t low = 0;
    if (!attempt->walk->backward) {
        SKIP_WHILE(low, page->count, position_less(tree_page_node(page, low).last, next));
        return low;
    }
    SKIP_WHILE(low, page->count, !position_less(next, tree_page_node(page, low).first));
    return low ? low - 1 : page->count;
}

/*
** Goes down from the root to the biggest node that can be taken. If there is none, it has learnt
** where the lane's next row is, or that there is none, or how far rows must be read one by one.
*/
static int descend_tree(SkipAttempt *attempt) {
    const Walk *walk = attempt->walk;
    Lane *lane = attempt->lane;
    TreePage page;
    TRY(run_tree_root(&attempt->tree, &page));
    if (page.count == 0) {
        lane->skip_from = walk_end(walk);
        return SQLITE_OK;
    }
    for (;;) {
        size_t index = find_node(attempt, &page);
        if (index == page.count) {
            lane->state = LANE_DONE;
            return SQLITE_OK;
        }
        TreeNode node = tree_page_node(&page, index);
        if (walk_precedes(walk, lane->next, near_end(walk, &node))) {
            lane->state = LANE_WAITING;
            lane->next = near_end(walk, &node);
            if (!walk_precedes(walk, lane->next, walk->rival))
                return SQLITE_OK;
        }
        if (!walk_precedes(walk, near_end(walk, &node), lane->next))
            TRY(take_if_allowed(attempt, &node));
        if (attempt->skip->rows)
            return SQLITE_OK;
        if (page.level == 0) {
            lane->skip_from = position_step(far_end(walk, &node), walk->backward);
            return SQLITE_OK;
        }
        TRY(run_tree_descend(&attempt->tree, &page, index));
    }
}

/* A guess at how many rows of the run, of any key, lie between the lane and the bound. */
static double rows_ahead(const SkipAttempt *attempt) {
    const Run *run = attempt->lane->run;
    int64_t from = attempt->lane->next.time, to = attempt->bound.time;
    to = to < run->least ? run->least : to > run->greatest ? run->greatest : to;
    Wide ahead = from < to ? (Wide)to - from : (Wide)from - to;
    double rows =
        (double)run->rows * (double)(ahead + 1) / (double)((Wide)run->greatest - run->least + 1);
    return rows < (double)attempt->skip->most_rows ? rows : (double)attempt->skip->most_rows;
}

/* The lane is open, and has no tree. This makes one, or says when to think about it again. */
static int consider_tree(SkipAttempt *attempt) {
    const Walk *walk = attempt->walk;
    Lane *lane = attempt->lane;
    const RunReader *reader = &lane->reader;
    TreeStore *store = &walk->index->runs->trees;
    size_t count = reader->entries.count;
    bool all_here = reader->first.hash != walk->hash && reader->last.hash != walk->hash;
    if (all_here && count < TREE_LEAST_ROWS) {
        lane->skip_from = walk_end(walk);
        return SQLITE_OK;
    }
    int64_t price =
        lane->run->rows / (trees_last(walk->index->runs) ? LASTING_PAYBACK : PASSING_PAYBACK);
    if ((double)store->rows_read + rows_ahead(attempt) < (double)price) {
        store->rows_read += (int64_t)count;
        lane->skip_from =
            position_step(reader->entries.items[walk->backward ? 0 : count - 1].at, walk->backward);
        return SQLITE_OK;
    }
    store->rows_read -= price < store->rows_read ? price : store->rows_read;
    lane->tree = TREE_BUILT;
    return unless_lost(run_tree_build(&attempt->tree, attempt->error));
}

/* Each call skips, or moves the lane or its `skip_from` on, or comes a step nearer to a tree. */
OUT_OF_LINE static int try_lane(Reading *reading, Lane *lane, Skip *skip, char **error) {
    Walk *walk = &reading->rows;
    Position bound = walk_precedes(walk, skip->bound, reading->end) ? skip->bound : reading->end;
    RunTree tree = run_tree(walk->index, &lane->stored, reading->wanted.key, skip->aggregator);
    SkipAttempt attempt = {reading, walk, lane, skip, bound, tree, error};
    if (lane->tree == TREE_UNSOUGHT) {
        lane->tree = TREE_SOUGHT;
        trees_trim(walk->index->runs);
    }
    if (lane->tree == TREE_MISSING)
        return lane->state == LANE_OPEN ? consider_tree(&attempt) : walk_open(walk, lane, error);
    int rc = descend_tree(&attempt);
    if (rc != SQLITE_NOTFOUND)
        return rc;
    /* A tree is made at most once in a scan. */
    if (lane->tree == TREE_BUILT)
        lane->skip_from = walk_end(walk);
    else
        lane->tree = TREE_MISSING;
    return SQLITE_OK;
}

int reading_skip(Reading *reading, Skip *skip, char **error) {
    Walk *walk = &reading->rows;
    for (skip->rows = 0; skip->rows == 0 && !reading->scan.raw;) {
        Lane *lane;
        TRY(walk_nearest(walk, &lane, error));
        if (!lane || walk_precedes(walk, skip->bound, lane->next) ||
            walk_precedes(walk, reading->end, lane->next))
            break;
        if (lane->run && !walk_precedes(walk, lane->next, lane->skip_from))
            TRY(try_lane(reading, lane, skip, error));
        else if (lane->state == LANE_OPEN)
            break;
        else
            TRY(walk_open(walk, lane, error));
    }
    return SQLITE_OK;
}
