/*
** Finds windows in a view's runs, which runs.c describes.
**
** Every search comes down to probes, each for one hash or for all, and an interval of time. Runs
** are found by their bounds on time or by rowid, and blocks by their fences. The windows that match
** are gathered in a list, with only the wanted columns, and are then sorted.
**
** A cursor gathers a batch at a time, and remembers only the position that it has reached. So it
** goes on rightly if runs are merged, or the view is upgraded, between two batches.
*/
#include "view/internal.h"

typedef struct {
    View *view;
    char **error;
    Probe *probes;
    size_t probe_count;
    bool any_hash; /* there is one probe, and it is for all */
    bool by_reach; /* a probe's `from` is to be reached; else it is the least start */
    Bounds rowids;
    PartMask wanted;
    PartsList *found;
    WindowRun run;
    Block block;
    Arena scratch;
} Gathering;

static void gathering_free(Gathering *gathering) {
    window_run_free(&gathering->run);
    array_free(&gathering->block.entries);
    arena_free(&gathering->scratch);
}

/* ---- One block ------------------------------------------------------------------------------- */

/* A block's windows, as far as choosing among them needs. */
typedef struct {
    const StreamDef *def;
    PackedResults packed;
    int64_t *starts, *lengths, *flags, *ids; /* all but the first may be NULL */
    Value *keys;
    uint64_t *hashes; /* 0 until one is needed */
    bool *chosen;
    size_t first, end; /* of those that are chosen */
    size_t passed;     /* those before this have less than the last probe's hash */
} Choosing;

static uint64_t hash_at(Choosing *block, size_t index) {
    const Value *key = &block->keys[index];
    if (block->hashes[index] == 0 && key->type == VALUE_BLOB)
        block->hashes[index] = record_key(block->def, (Slice){key->bytes, key->size}).hash;
    return block->hashes[index];
}

static int unpack_column(Gathering *gathering, Packed column, int64_t **out) {
    if (!(*out = arena_items(&gathering->scratch, column.count, sizeof **out)))
        return SQLITE_NOMEM;
    return unpack_integers(column, 0, column.count, *out) ? SQLITE_OK : SQLITE_CORRUPT_VTAB;
}

static int start_choosing(Gathering *gathering, Choosing *block) {
    Arena *scratch = &gathering->scratch;
    const WindowRun *run = &gathering->run;
    size_t count = block->first = block->packed.count;
    TRY(unpack_column(gathering, block->packed.times, &block->starts));
    if (gathering->by_reach) {
        TRY(unpack_column(gathering, block->packed.lengths, &block->lengths));
        TRY(unpack_column(gathering, block->packed.flags, &block->flags));
    }
    if (gathering->rowids.first > run->directory.id || gathering->rowids.last < run->last_id)
        TRY(unpack_column(gathering, block->packed.ids, &block->ids));
    if (!(block->chosen = arena_object(scratch, count * sizeof(bool))))
        return SQLITE_NOMEM;
    if (gathering->any_hash)
        return SQLITE_OK;
    block->keys = arena_items(scratch, count, sizeof *block->keys);
    block->hashes = arena_object(scratch, count * sizeof *block->hashes);
    if (!block->keys || !block->hashes)
        return SQLITE_NOMEM;
    return unpack_values(block->packed.keys, 0, count, block->keys, scratch);
}

/* Probes come in order of hash, so each search goes on from the last, in strides that double. */
static size_t find_hash(Choosing *block, uint64_t hash) {
    size_t first = block->passed, end = first, count = block->packed.count;
    for (size_t stride = 1; end < count && hash_at(block, end) < hash; stride *= 2) {
        first = end + 1;
        end += stride;
    }
    SKIP_WHILE(first, end < count ? end : count, hash_at(block, first) < hash);
    return block->passed = first;
}

static void choose_windows(const Gathering *gathering, Choosing *block, Probe *probe) {
    size_t first = 0, end = block->packed.count;
    if (!gathering->any_hash) {
        first = find_hash(block, probe->hash);
        size_t last = first + (first < end && hash_at(block, first) == probe->hash);
        if (last > first && last < end && hash_at(block, last) == probe->hash)
            SKIP_WHILE(last, end, hash_at(block, last) == probe->hash);
        end = last;
    }
    for (size_t i = first; i < end; i++) {
        int64_t start = block->starts[i];
        if (start > probe->until ||
            (Wide)start + (block->lengths ? block->lengths[i] : 0) < probe->from ||
            (block->ids && !bounds_hold(gathering->rowids, block->ids[i])))
            continue;
        block->chosen[i] = true;
        block->first = i < block->first ? i : block->first;
        block->end = i < block->end ? block->end : i + 1;
        if (block->hashes)
            block->hashes[i] = probe->hash;
        if (block->flags && start > probe->enough && !(block->flags[i] & RESULT_GONE) &&
            key_equal(block->def, probe->key, (Slice){block->keys[i].bytes, block->keys[i].size}))
            probe->until = start;
    }
}

static int gather_chosen(Gathering *gathering, Choosing *block, Probe *probes, size_t count) {
    const Sortables *found = &gathering->found->sorted;
    size_t next = found->count;
    TRY(start_choosing(gathering, block));
    for (size_t i = 0; i < count; i++)
        choose_windows(gathering, block, &probes[i]);
    if (block->first >= block->end)
        return SQLITE_OK;
    PartsChoice choice = {block->first, block->end - block->first, block->chosen,
                          gathering->wanted};
    TRY(unpack_results(&block->packed, choice, gathering->found, &gathering->scratch));
    for (size_t i = block->first; block->hashes && i < block->end; i++)
        if (block->chosen[i])
            sorted_parts(&found->items[next++])->hash = block->hashes[i];
    return SQLITE_OK;
}

static bool wants_whole_run(const Gathering *gathering) {
    const WindowRun *run = &gathering->run;
    return gathering->any_hash && gathering->probes->from <= run->directory.least &&
           gathering->probes->until >= run->directory.greatest &&
           gathering->rowids.first <= run->directory.id && gathering->rowids.last >= run->last_id;
}

static int gather_block(Gathering *gathering, int64_t id, Probe *probes, size_t count) {
    View *view = gathering->view;
    Choosing block = {.def = view_question(view)->anchors};
    TRY(window_block_open(view, id, &gathering->block, &block.packed, gathering->error));
    arena_clear(&gathering->scratch);
    PartsChoice all = {0, block.packed.count, NULL, gathering->wanted};
    int rc = wants_whole_run(gathering)
                 ? unpack_results(&block.packed, all, gathering->found, &gathering->scratch)
                 : gather_chosen(gathering, &block, probes, count);
    return unless_damaged(&view->results, id, rc, gathering->error);
}

/* ---- Runs ------------------------------------------------------------------------------------ */

/* `next` is the first place after the block. */
static bool block_may_match(const Gathering *gathering, RunPlace first, RunPlace next,
                            const Probe *probe) {
    const Block *directory = &gathering->run.directory;
    uint64_t hash = gathering->any_hash ? first.hash : probe->hash;
    if (probe->from > directory->greatest || probe->until < directory->least)
        return false;
    if (gathering->any_hash && first.hash != next.hash)
        return true;
    return !place_less((RunPlace){hash, end_of(probe->until)}, first) &&
           (gathering->by_reach || place_less((RunPlace){hash, start_of(probe->from)}, next));
}

static int gather_run(Gathering *gathering) {
    const Fences *fences = &gathering->run.fences;
    Probe *probes = gathering->probes;
    size_t count = gathering->probe_count;
    for (size_t i = 0, first = 0; i < fences->count; i++) {
        RunPlace place = fences->items[i].first;
        RunPlace next =
            i + 1 < fences->count ? fences->items[i + 1].first : (RunPlace){UINT64_MAX, TOP};
        while (!gathering->any_hash && first < count && probes[first].hash < place.hash)
            first++;
        bool wanted = false;
        size_t end = first;
        for (; end < count && (gathering->any_hash || probes[end].hash <= next.hash); end++)
            wanted = wanted || block_may_match(gathering, place, next, &probes[end]);
        if (wanted)
            TRY(gather_block(gathering, fences->items[i].block, probes + first, end - first));
    }
    return SQLITE_OK;
}

/* Moves to the next run, in order of greatest time and id, that overlaps some times. */
static int next_run(Gathering *gathering, Bounds times, bool backward, Position *at) {
    Block *directory = &gathering->run.directory;
    TRY(blocks_overlapping(&gathering->view->results, times.first, times.last, *at, backward,
                           directory, gathering->error));
    *at = (Position){directory->greatest, directory->id};
    return window_run_decode(gathering->view, &gathering->run, gathering->error);
}

static int gather_for_probes(Gathering *gathering) {
    Bounds times = {INT64_MAX, INT64_MIN};
    for (size_t i = 0; i < gathering->probe_count; i++) {
        const Probe *probe = &gathering->probes[i];
        times.first = probe->from < times.first ? probe->from : times.first;
        times.last = probe->until > times.last ? probe->until : times.last;
    }
    for (Position at = start_of(times.first);;) {
        TRY(next_run(gathering, times, false, &at));
        if (at.id == 0)
            return SQLITE_OK;
        TRY(gather_run(gathering));
    }
}

int windows_probe(View *view, Probes *probes, PartMask wanted, PartsList *out, char **error) {
    TRY(require_runs(view, error));
    Gathering gathering = {view,
                           error,
                           probes->items,
                           probes->count,
                           .by_reach = view_question(view)->shape == SHAPE_SESSIONS,
                           .rowids = {1, INT64_MAX},
                           .wanted = wanted,
                           .found = out};
    int rc = probes->count ? gather_for_probes(&gathering) : SQLITE_OK;
    gathering_free(&gathering);
    return rc == SQLITE_OK ? parts_sort(out->sorted.items, out->sorted.count, ORDER_BY_PLACE) : rc;
}

/* ---- A cursor's batches ---------------------------------------------------------------------- */

/* True if a cursor meets `a` before `b`. */
static bool meets_first(const ResultCursor *cursor, Position a, Position b) {
    return cursor->search.backward ? position_less(b, a) : position_less(a, b);
}

/* The cursor goes on after this position, which is the last of its batch. */
static void resume_after(ResultCursor *cursor, Position last) {
    const ResultSearch *search = &cursor->search;
    bool backward = search->backward, wraps = last.id == (backward ? 0 : INT64_MAX);
    Bounds bounds = search->by_time ? search->times : search->rowids;
    int64_t reached = search->by_time ? last.time : last.id;
    cursor->exhausted = (wraps || !search->by_time) &&
                        (backward ? reached <= bounds.first : reached >= bounds.last);
    if (!wraps)
        cursor->resume = position_step(last, backward);
    else if (!cursor->exhausted)
        cursor->resume = backward ? end_of(last.time - 1) : start_of(last.time + 1);
}

/* A batch is the rest of one run. */
static int gather_by_rowid(ResultCursor *cursor, Gathering *gathering) {
    WindowRun *run = &gathering->run;
    bool backward = cursor->search.backward;
    int64_t id = cursor->resume.id;
    *(backward ? &gathering->rowids.last : &gathering->rowids.first) = id;
    TRY(window_run_find(cursor->view, id, run, gathering->error));
    if (!backward && id < gathering->rowids.last && (run->directory.id == 0 || run->last_id < id)) {
        TRY(blocks_next_id(&cursor->view->results, id, &id, gathering->error));
        if (id < FIRST_WINDOW_BLOCK)
            TRY(window_run_find(cursor->view, id, run, gathering->error));
    }
    cursor->exhausted = run->directory.id == 0 || run->directory.id > gathering->rowids.last ||
                        run->last_id < gathering->rowids.first;
    if (cursor->exhausted)
        return SQLITE_OK;
    TRY(gather_run(gathering));
    resume_after(cursor, (Position){0, backward ? run->directory.id : run->last_id});
    return parts_sort(cursor->batch.sorted.items, cursor->batch.sorted.count, ORDER_BY_ROWID);
}

/*
** Sorts the batch, and keeps what lies from the cursor's position to the limit, but at most so
** many.
*/
static int trim_batch(ResultCursor *cursor, size_t most, Position *limit) {
    Sortables *batch = &cursor->batch.sorted;
    bool backward = cursor->search.backward;
    size_t kept = 0;
    for (size_t i = 0; i < batch->count; i++) {
        Position at = sorted_parts(&batch->items[i])->at;
        batch->items[kept] = batch->items[i];
        kept += !meets_first(cursor, at, cursor->resume) && !meets_first(cursor, *limit, at);
    }
    TRY(parts_sort(batch->items, batch->count = kept, ORDER_BY_TIME));
    if (kept <= most)
        return SQLITE_OK;
    if (backward)
        memmove(batch->items, batch->items + kept - most, most * sizeof *batch->items);
    batch->count = most;
    *limit = sorted_parts(&batch->items[backward ? 0 : most - 1])->at;
    return SQLITE_OK;
}

/*
** Runs may overlap in time. Once a batch has enough windows, its limit is drawn in to the end of
** the run in hand, and only the runs that reach within that are still read. Batches start small,
** for the sake of LIMIT 1.
*/
static int gather_by_time(ResultCursor *cursor, Gathering *gathering) {
    const ResultSearch *search = &cursor->search;
    const WindowRun *run = &gathering->run;
    const Sortables *batch = &cursor->batch.sorted;
    bool backward = search->backward;
    Position limit = backward ? start_of(search->times.first) : end_of(search->times.last);
    for (Position at = backward ? TOP : start_of(cursor->resume.time);;) {
        Probe *probe = gathering->probes;
        probe->from = backward ? limit.time : cursor->resume.time;
        probe->until = backward ? cursor->resume.time : limit.time;
        TRY(next_run(gathering, (Bounds){probe->from, probe->until}, backward, &at));
        if (at.id == 0)
            break;
        Position low = {run->directory.least, at.id}, high = {at.time, run->last_id};
        if (meets_first(cursor, backward ? low : high, cursor->resume) ||
            meets_first(cursor, limit, backward ? high : low))
            continue;
        TRY(gather_run(gathering));
        Position far = backward ? start_of(low.time) : end_of(high.time);
        if (batch->count >= cursor->batch_size && meets_first(cursor, far, limit))
            limit = far;
        if (batch->count > MOST_RUN_WINDOWS)
            TRY(trim_batch(cursor, MOST_RUN_WINDOWS / 2, &limit));
    }
    TRY(trim_batch(cursor, SIZE_MAX, &limit));
    resume_after(cursor, limit);
    if (cursor->batch_size < LOOKUP_ROWS)
        cursor->batch_size *= 64;
    return SQLITE_OK;
}

/*
** Formats 1 and 2 give each window a block of its own, which is found by its id or by SQL
** indexes.
*/
static int gather_outdated(ResultCursor *cursor, Block *block, char **error) {
    const ResultSearch *search = &cursor->search;
    View *view = cursor->view;
    Position from = cursor->resume;
    from.id += search->backward ? from.id < INT64_MAX : -(from.id > 0);
    if (search->by_time)
        TRY(blocks_by_time(&view->results, search->by_key ? &search->hash : NULL, from,
                           search->backward, block, error));
    else
        TRY(search->backward ? blocks_find(&view->results, cursor->resume.id, block, error)
                             : blocks_after(&view->results, from.id, block, error));
    Position at = {block->least, block->id};
    cursor->exhausted = at.id == 0 || !(search->by_time ? bounds_hold(search->times, at.time)
                                                        : bounds_hold(search->rowids, at.id));
    if (cursor->exhausted)
        return SQLITE_OK;
    EntryReader reader = entries_of(bytes_slice(&block->entries));
    Entry entry;
    Result window;
    ResultParts *parts;
    if (!read_entry(&reader, &entry) || entry.at.id != at.id || entry.at.time != at.time)
        return blocks_damaged(&view->results, at.id, error);
    TRY(view_result(view, &entry, &window, error));
    resume_after(cursor, at);
    if (!search_covers(search, at))
        return SQLITE_OK;
    TRY(window_take_apart(view, &window, window_end(view, &window), &cursor->batch.arena, &parts,
                          error));
    return array_push(&cursor->batch.sorted, (Sortable){0, parts});
}

static int gather_batch(ResultCursor *cursor, Gathering *gathering) {
    while (cursor->batch.sorted.count == 0 && !cursor->exhausted) {
        bool outdated;
        parts_clear(&cursor->batch);
        TRY(blocks_are_outdated(&cursor->view->results, &outdated, gathering->error));
        TRY(outdated                 ? gather_outdated(cursor, &gathering->block, gathering->error)
            : cursor->search.by_time ? gather_by_time(cursor, gathering)
                                     : gather_by_rowid(cursor, gathering));
    }
    return SQLITE_OK;
}

int windows_next_batch(ResultCursor *cursor, char **error) {
    const ResultSearch *search = &cursor->search;
    Probe probe = {search->hash, search->times.first, .until = search->times.last};
    Gathering gathering = {cursor->view,
                           error,
                           &probe,
                           1,
                           .any_hash = !search->by_key,
                           .rowids = search->rowids,
                           .wanted = cursor->wanted,
                           .found = &cursor->batch};
    cursor->batch.sorted.count = cursor->next = 0;
    int rc = gather_batch(cursor, &gathering);
    gathering_free(&gathering);
    if (rc != SQLITE_OK)
        cursor->batch.sorted.count = 0;
    return rc;
}

/* ---- Keys ------------------------------------------------------------------------------------ */

static int visit_block_keys(Gathering *gathering, int64_t id, KeyVisitor visit, void *context) {
    PackedResults packed;
    TRY(window_block_open(gathering->view, id, &gathering->block, &packed, gathering->error));
    arena_clear(&gathering->scratch);
    Value *keys = arena_items(&gathering->scratch, packed.count, sizeof *keys);
    int rc = keys ? unpack_values(packed.keys, 0, packed.count, keys, &gathering->scratch)
                  : SQLITE_NOMEM;
    for (size_t i = 0; rc == SQLITE_OK && i < packed.count; i++) {
        if (keys[i].type != VALUE_BLOB)
            rc = SQLITE_CORRUPT_VTAB;
        else if (i == 0 || keys[i].bytes != keys[i - 1].bytes || keys[i].size != keys[i - 1].size)
            TRY(visit(context, (Slice){keys[i].bytes, keys[i].size}));
    }
    return unless_damaged(&gathering->view->results, id, rc, gathering->error);
}

static int visit_run_keys(Gathering *gathering, KeyVisitor visit, void *context) {
    const WindowRun *run = &gathering->run;
    for (int64_t id = INT64_MAX; id > 0; id = run->directory.id - 1) {
        TRY(window_run_find(gathering->view, id, &gathering->run, gathering->error));
        for (size_t i = 0; i < run->fences.count; i++)
            TRY(visit_block_keys(gathering, run->fences.items[i].block, visit, context));
    }
    return SQLITE_OK;
}

int runs_each_key(View *view, KeyVisitor visit, void *context, char **error) {
    Gathering gathering = {view, .error = error};
    int rc = visit_run_keys(&gathering, visit, context);
    gathering_free(&gathering);
    return rc;
}
