/*
** Stores a view's windows, in runs.
**
** A run has the windows of an interval of rowids, in order of their key's hash and their start, cut
** into packed blocks. Its directory lists the blocks. A window is changed where it lies.
**
** New windows go to the newest run, until it has enough of them and time moves on. So it has about
** one window for each key, and a commit that has a row for every key rewrites few blocks. Older
** runs are merged, about four at a time, until a key's windows lie together in useful numbers. Runs
** stay short enough in time, and small enough, for a search by time or by rowid to read them whole.
*/
#include "view/internal.h"

/* ---- Directories and blocks ------------------------------------------------------------------ */

int require_runs(View *view, char **error) {
    bool outdated;
    TRY(blocks_are_outdated(&view->results, &outdated, error));
    return outdated ? shadow_damaged(&view->shadow, "it could not be upgraded", error) : SQLITE_OK;
}

int window_run_decode(const View *view, WindowRun *run, char **error) {
    int64_t id = run->directory.id;
    Reader reader = reader_of(bytes_slice(&run->directory.entries));
    run->fences.count = 0;
    if (id == 0)
        return SQLITE_OK;
    run->last_id = read_count(&reader);
    run->bytes = (size_t)read_count(&reader);
    run->full = read_byte(&reader);
    while (!reader_done(&reader)) {
        Fence fence;
        fence.first.hash = read_fixed(&reader);
        fence.first.at.time = read_signed(&reader);
        fence.first.at.id = read_count(&reader);
        fence.block = FIRST_WINDOW_BLOCK + read_count(&reader);
        TRY(array_push(&run->fences, fence));
    }
    return reader.bad || run->last_id < id || run->fences.count == 0
               ? blocks_damaged(&view->results, id, error)
               : SQLITE_OK;
}

int window_run_find(View *view, int64_t id, WindowRun *run, char **error) {
    TRY(blocks_find(&view->results, id < FIRST_WINDOW_BLOCK ? id : FIRST_WINDOW_BLOCK - 1,
                    &run->directory, error));
    return window_run_decode(view, run, error);
}

void window_run_free(WindowRun *run) {
    array_free(&run->directory.entries);
    array_free(&run->fences);
}

static int encode_directory(const WindowRun *run, const Fences *fences, Bytes *out) {
    out->count = 0;
    uint8_t *at = bytes_room(out, (fences->count + 1) * 4 * MAX_VARINT);
    if (!at)
        return SQLITE_NOMEM;
    at = put_varint(put_varint(at, (uint64_t)run->last_id), run->bytes);
    *at++ = run->full;
    for (size_t i = 0; i < fences->count; i++) {
        const Fence *fence = &fences->items[i];
        at = put_signed(put_fixed(at, fence->first.hash), fence->first.at.time);
        at = put_varint(at, (uint64_t)fence->first.at.id);
        at = put_varint(at, (uint64_t)(fence->block - FIRST_WINDOW_BLOCK));
    }
    bytes_end(out, at);
    return SQLITE_OK;
}

int window_block_open(View *view, int64_t id, Block *block, PackedResults *out, char **error) {
    TRY(blocks_get(&view->results, id, block, error));
    return block->id == id && packed_results_open(bytes_slice(&block->entries), out)
               ? SQLITE_OK
               : blocks_damaged(&view->results, id, error);
}

int window_block_read(View *view, int64_t id, Block *block, PartsList *out, Arena *scratch,
                      char **error) {
    PackedResults packed = {0};
    size_t first = out->sorted.count;
    TRY(window_block_open(view, id, block, &packed, error));
    arena_clear(scratch);
    int rc = unpack_results(&packed, (PartsChoice){0, packed.count, NULL, ALL_PARTS}, out, scratch);
    TRY(unless_damaged(&view->results, id, rc, error));
    for (ResultParts *last = NULL; first < out->sorted.count; first++) {
        ResultParts *window = sorted_parts(&out->sorted.items[first]);
        bool repeats = last && last->key.data == window->key.data;
        window->hash =
            repeats ? last->hash : record_key(view_question(view)->anchors, window->key).hash;
        last = window;
    }
    return SQLITE_OK;
}

int parts_sort(Sortable *windows, size_t count, PartsOrder order) {
    for (PartsOrder by = ORDER_BY_ROWID; by <= order; by++) {
        for (size_t i = 0; i < count; i++) {
            const ResultParts *window = sorted_parts(&windows[i]);
            windows[i].key = by == ORDER_BY_ROWID  ? (uint64_t)window->at.id
                             : by == ORDER_BY_TIME ? signed_key(window->at.time)
                                                   : window->hash;
        }
        TRY(sort_stable(windows, count));
    }
    return SQLITE_OK;
}

/* ---- Writing a run --------------------------------------------------------------------------- */

typedef struct {
    View *view;
    bool keeps_marks;
    char **error;
    WindowRun run;
    Bounds times;       /* what its directory is to have */
    Fences fences;      /* the same */
    int64_t last_block; /* the greatest id in use, or 0 until one is needed */
    PartsList stored;   /* the windows of `old` */
    Sortables merged;
    Block old, block;
    Arena scratch;
} WindowWriter;

static void window_writer_free(WindowWriter *writer) {
    window_run_free(&writer->run);
    array_free(&writer->fences);
    parts_free(&writer->stored);
    array_free(&writer->merged);
    array_free(&writer->old.entries);
    array_free(&writer->block.entries);
    arena_free(&writer->scratch);
}

static int mark_block(WindowWriter *writer, const Sortable *windows, size_t count) {
    Marks *least = &writer->block.marks;
    *least = writer->keeps_marks ? writer->old.marks : NO_MARKS;
    for (size_t i = 0; i < count && view_has_marks(writer->view) && !writer->keeps_marks; i++) {
        Result window = result_of_parts(sorted_parts(&windows[i]));
        Marks marks;
        TRY(view_marks(writer->view, &window, &marks, writer->error));
        marks_include(least, &marks);
    }
    return SQLITE_OK;
}

/* `old` is the block that it replaces, or NULL. */
static int write_window_block(WindowWriter *writer, const Sortable *windows, size_t count,
                              const Block *old) {
    BlockTable *table = &writer->view->results;
    Block *block = &writer->block;
    if (!old && writer->last_block == 0) {
        TRY(blocks_last_id(table, &writer->last_block, writer->error));
        writer->last_block = saturate(wide_max(writer->last_block, FIRST_WINDOW_BLOCK));
    }
    if (writer->last_block >= FIRST_WINDOW_BLOCK + (int64_t)COUNT_LIMIT - 1)
        return blocks_damaged(table, writer->last_block, writer->error);
    block->id = old ? old->id : ++writer->last_block;
    block->least = INT64_MAX;
    block->greatest = INT64_MIN;
    TRY(mark_block(writer, windows, count));
    TRY(pack_results(&block->entries, windows, count, &writer->scratch));
    TRY(blocks_put(table, block, old, writer->error));
    return array_push(&writer->fences, (Fence){place_in_run(windows), block->id});
}

/* Cuts windows into blocks of about equal size, with at most `most` of them, or fewer if big. */
static int write_window_blocks(WindowWriter *writer, const Sortable *windows, size_t count,
                               size_t most, const Block *old) {
    size_t bytes = 0, most_bytes = most * WINDOW_BYTES;
    for (size_t i = 0; i < count; i++)
        bytes += parts_size(sorted_parts(&windows[i]));
    size_t blocks = (count + most - 1) / most;
    blocks = bytes / most_bytes < blocks ? blocks : bytes / most_bytes + 1;
    for (blocks = blocks < count ? blocks : count; blocks > 0; blocks--, old = NULL) {
        size_t size = count / blocks;
        TRY(write_window_block(writer, windows, size, old));
        windows += size;
        count -= size;
    }
    return old ? blocks_erase(&writer->view->results, old->id, old->id, writer->error) : SQLITE_OK;
}

static void cover_window(WindowWriter *writer, const ResultParts *window) {
    int64_t reach = window_reach(writer->view, window->at.time, window->end);
    Bounds *times = &writer->times;
    times->first = window->at.time < times->first ? window->at.time : times->first;
    times->last = reach > times->last ? reach : times->last;
}

static void start_run(WindowWriter *writer) {
    WindowRun *run = &writer->run;
    run->directory.entries.count = run->fences.count = run->bytes = 0;
    run->directory.id = run->last_id = 0;
    run->full = false;
}

/* A run with no windows left is deleted. */
static int write_directory(WindowWriter *writer, int64_t id) {
    const Block *old = &writer->run.directory;
    Block *block = &writer->block;
    if (writer->fences.count == 0)
        return blocks_erase(&writer->view->results, id, id, writer->error);
    *block = (Block){id, block->entries, .least = writer->times.first,
                     .greatest = writer->times.last, .marks = NO_MARKS};
    TRY(encode_directory(&writer->run, &writer->fences, &block->entries));
    return blocks_put(&writer->view->results, block, old->id == id ? old : NULL, writer->error);
}

/* Writes windows, in order of place, as a new run under this id. */
static int write_whole_run(WindowWriter *writer, int64_t id, const Sortable *windows,
                           size_t count) {
    WindowRun *run = &writer->run;
    size_t keys = 0;
    start_run(writer);
    writer->fences.count = 0;
    writer->times = (Bounds){INT64_MAX, INT64_MIN};
    for (size_t i = 0; i < count; i++) {
        const ResultParts *window = sorted_parts(&windows[i]);
        cover_window(writer, window);
        run->last_id = window->at.id > run->last_id ? window->at.id : run->last_id;
        run->bytes += parts_size(window);
        keys += i == 0 || window->hash != sorted_parts(&windows[i - 1])->hash;
    }
    run->full = count >= FULL_RUN_WINDOWS && count >= FULL_RUN_DEPTH * keys;
    TRY(write_window_blocks(writer, windows, count, BLOCK_WINDOWS, NULL));
    return write_directory(writer, id);
}

/* ---- Changing a run -------------------------------------------------------------------------- */

/* An edit is a window, with these beside its own flags. */
enum { EDIT_ADDS = 1 << 29, EDIT_REMOVES = 1 << 30 };

static int merge_edits(WindowWriter *writer, const Sortable *edits, size_t count) {
    const Sortable *stored = writer->stored.sorted.items;
    Sortables *merged = &writer->merged;
    size_t next = 0, end = writer->stored.sorted.count;
    merged->count = 0;
    TRY(array_reserve(merged, end + count));
    for (size_t i = 0; i < count; i++) {
        ResultParts *edit = sorted_parts(&edits[i]);
        if (i + 1 < count && !place_less(place_in_run(&edits[i]), place_in_run(&edits[i + 1])))
            continue; /* the last edit of a window is the one that counts */
        while (next < end && place_less(place_in_run(&stored[next]), place_in_run(&edits[i])))
            merged->items[merged->count++] = stored[next++];
        next += next < end && !place_less(place_in_run(&edits[i]), place_in_run(&stored[next]));
        if (edit->flags & EDIT_REMOVES)
            continue;
        if (edit->flags & EDIT_ADDS) {
            writer->run.bytes += parts_size(edit);
            writer->run.last_id = saturate(wide_max(writer->run.last_id, edit->at.id));
        }
        edit->flags &= ~(uint32_t)EDIT_ADDS;
        cover_window(writer, edit);
        merged->items[merged->count++] = edits[i];
    }
    while (next < end)
        merged->items[merged->count++] = stored[next++];
    return SQLITE_OK;
}

/*
** A block of a young run that gets few changes at a time is cut small, as it will get more and each
** rewrites all of it. Any other has some room to grow.
*/
static int edit_window_block(WindowWriter *writer, int64_t id, const Sortable *edits,
                             size_t count) {
    const WindowRun *run = &writer->run;
    bool is_young = !run->full && run->last_id - run->directory.id < FULL_RUN_WINDOWS;
    parts_clear(&writer->stored);
    TRY(window_block_read(writer->view, id, &writer->old, &writer->stored, &writer->scratch,
                          writer->error));
    TRY(merge_edits(writer, edits, count));
    return write_window_blocks(writer, writer->merged.items, writer->merged.count,
                               is_young && 4 * count < SMALL_BLOCK_WINDOWS ? SMALL_BLOCK_WINDOWS
                                                                           : BLOCK_WINDOWS * 3 / 2,
                               &writer->old);
}

/* Sessions grow with most commits, so their bound is given room, and is seldom written. */
static void widen_reach(WindowWriter *writer) {
    Bounds *times = &writer->times;
    if (view_question(writer->view)->shape == SHAPE_SESSIONS &&
        times->last > writer->run.directory.greatest)
        times->last = saturate(times->last + ((Wide)times->last - times->first) / 4);
}

/* The edits are in order of place. */
static int edit_run(WindowWriter *writer, const Sortable *edits, size_t count) {
    const WindowRun *run = &writer->run;
    const Fence *fences = run->fences.items;
    writer->fences.count = 0;
    writer->times = (Bounds){run->directory.least, run->directory.greatest};
    for (size_t i = 0, first = 0, end = 0; i < run->fences.count; i++, first = end) {
        while (end < count && (i + 1 == run->fences.count ||
                               place_less(place_in_run(&edits[end]), fences[i + 1].first)))
            end++;
        TRY(end > first ? edit_window_block(writer, fences[i].block, edits + first, end - first)
                        : array_push(&writer->fences, fences[i]));
    }
    widen_reach(writer);
    return write_directory(writer, run->directory.id);
}

/* Says whether the run takes the next edits too, as new windows whose rowids follow its own. */
static bool takes_windows(const WindowWriter *writer, const Sortable *added, size_t count) {
    const WindowRun *run = &writer->run;
    if (!(sorted_parts(added)->flags & EDIT_ADDS) || sorted_parts(added)->at.id != run->last_id + 1)
        return false;
    size_t span = (size_t)(run->last_id - run->directory.id) + 1;
    bool moves_on = false;
    for (size_t i = 0; i < count; i++)
        moves_on |= sorted_parts(&added[i])->at.time > run->directory.greatest;
    moves_on |= view_question(writer->view)->shape == SHAPE_SESSIONS;
    return run->directory.id && !run->full && span + count <= MOST_RUN_WINDOWS &&
           run->bytes < MOST_RUN_BYTES && (span < LEAST_RUN_WINDOWS || !moves_on);
}

/* Applies the first edits, those of one run, and says how many. They are in order of rowid. */
static int edit_next_run(WindowWriter *writer, Sortable *edits, size_t count, size_t *taken) {
    const WindowRun *run = &writer->run;
    int64_t id = sorted_parts(edits)->at.id;
    bool adds = sorted_parts(edits)->flags & EDIT_ADDS;
    int rc = window_run_find(writer->view, id, &writer->run, writer->error);
    if (rc == SQLITE_CORRUPT_VTAB && adds) /* new windows can do without the run before them */
        start_run(writer);
    TRY(adds ? ignore_damage(rc, writer->error) : rc);
    size_t end = 0;
    SKIP_WHILE(end, count, run->directory.id && (int64_t)edits[end].key <= run->last_id);
    if (end < count && takes_windows(writer, edits + end, count - end))
        end = count;
    if (end == 0 && !adds)
        return blocks_damaged(&writer->view->results, id, writer->error);
    *taken = end ? end : count;
    TRY(parts_sort(edits, *taken, ORDER_BY_PLACE));
    if (end)
        return edit_run(writer, edits, end);
    for (size_t i = 0; i < count; i++)
        sorted_parts(&edits[i])->flags &= ~(uint32_t)EDIT_ADDS;
    return write_whole_run(writer, id, edits, count);
}

/* ---- Merging runs ---------------------------------------------------------------------------- */

/*
** Of the runs before the newest, finds the most that are worth merging: the first of them must be
** no more than about a quarter of the whole. So each window is merged only a few times.
*/
static int choose_runs(WindowWriter *writer, Bounds *out) {
    const WindowRun *run = &writer->run;
    size_t bytes = 0;
    TRY(window_run_find(writer->view, INT64_MAX, &writer->run, writer->error));
    *out = (Bounds){run->directory.id, run->directory.id - 1};
    for (int64_t next = run->directory.id; next > 0; next = run->directory.id) {
        TRY(window_run_find(writer->view, next - 1, &writer->run, writer->error));
        int64_t total = out->last - run->directory.id + 1;
        if (run->directory.id == 0 || run->directory.id >= next || run->full ||
            total > MOST_RUN_WINDOWS || (bytes += run->bytes) > MOST_RUN_BYTES)
            break;
        if (2 * total >= 7 * (next - run->directory.id))
            out->first = run->directory.id;
    }
    return SQLITE_OK;
}

/* Reads their windows into `stored`, and lists their blocks. It stops at more than they claimed. */
static int read_runs(WindowWriter *writer, Bounds rowids, Sortables *blocks) {
    const WindowRun *run = &writer->run;
    parts_clear(&writer->stored);
    for (int64_t id = rowids.last; id >= rowids.first; id = run->directory.id - 1) {
        TRY(window_run_find(writer->view, id, &writer->run, writer->error));
        if (run->directory.id < rowids.first || run->directory.id > id)
            return blocks_damaged(&writer->view->results, id, writer->error);
        for (size_t i = 0; i < run->fences.count; i++) {
            int64_t block = run->fences.items[i].block;
            if (writer->stored.arena.used > 4 * (size_t)MOST_RUN_BYTES)
                return SQLITE_CORRUPT_VTAB;
            TRY(window_block_read(writer->view, block, &writer->old, &writer->stored,
                                  &writer->scratch, writer->error));
            TRY(array_push(blocks, (Sortable){(uint64_t)block, NULL}));
        }
    }
    return SQLITE_OK;
}

/* Runs that are damaged, or whose windows have grown too big, stay as they are. */
static int merge_window_runs(WindowWriter *writer, Sortables *blocks) {
    BlockTable *table = &writer->view->results;
    Sortables *windows = &writer->stored.sorted;
    Bounds rowids;
    int rc = choose_runs(writer, &rowids);
    if (rc == SQLITE_OK)
        rc = read_runs(writer, rowids, blocks);
    if (rc != SQLITE_OK || blocks->count == 0)
        return ignore_damage(rc, writer->error);
    TRY(parts_sort(windows->items, windows->count, ORDER_BY_PLACE));
    for (size_t i = 0; i < blocks->count; i++)
        TRY(blocks_erase(table, (int64_t)blocks->items[i].key, (int64_t)blocks->items[i].key,
                         writer->error));
    TRY(blocks_erase(table, rowids.first, rowids.last, writer->error));
    return write_whole_run(writer, rowids.first, windows->items, windows->count);
}

/* ---- Edits ----------------------------------------------------------------------------------- */

static int queue_edit(WindowEdits *edits, ResultParts *edit) {
    return array_push(&edits->waiting.sorted, (Sortable){(uint64_t)edit->at.id, edit});
}

int window_edits_put(WindowEdits *edits, const ResultParts *window) {
    return queue_edit(edits, (ResultParts *)window);
}

int window_edits_remove(WindowEdits *edits, const ResultParts *window) {
    ResultParts *edit = arena_object(&edits->waiting.arena, sizeof *edit);
    if (!edit)
        return SQLITE_NOMEM;
    Key key = record_key(view_question(edits->view)->anchors, window->key);
    *edit = (ResultParts){window->at, .hash = key.hash, .flags = EDIT_REMOVES};
    return queue_edit(edits, edit);
}

int window_edits_replace(WindowEdits *edits, const ResultParts *old, const Result *window,
                         int64_t end, char **error) {
    ResultParts *edit;
    TRY(window_take_apart(edits->view, window, end, &edits->waiting.arena, &edit, error));
    if (edit->at.time != old->at.time)
        TRY(window_edits_remove(edits, old));
    return queue_edit(edits, edit);
}

/* So many are stored at once as make half of the biggest run, which can then be merged again. */
int window_edits_add(WindowEdits *edits, const Result *window, int64_t end, char **error) {
    ResultParts *edit;
    TRY(window_take_apart(edits->view, window, end, &edits->waiting.arena, &edit, error));
    TRY(result_note(edits->view, NULL, window, error));
    edit->flags |= EDIT_ADDS;
    TRY(queue_edit(edits, edit));
    bool enough =
        ++edits->added >= MOST_RUN_WINDOWS / 2 || edits->waiting.arena.used > MOST_RUN_BYTES;
    return enough ? window_edits_store(edits, error) : SQLITE_OK;
}

static int store_edits(WindowEdits *edits, WindowWriter *writer, Sortables *blocks) {
    Sortables *waiting = &edits->waiting.sorted;
    bool starts_run = false;
    TRY(require_runs(writer->view, writer->error));
    TRY(sort_stable(waiting->items, waiting->count));
    for (size_t done = 0, taken = 0; done < waiting->count; done += taken) {
        TRY(edit_next_run(writer, waiting->items + done, waiting->count - done, &taken));
        starts_run |= writer->run.directory.id == 0;
    }
    return starts_run && !edits->keeps_blocks ? merge_window_runs(writer, blocks) : SQLITE_OK;
}

int window_edits_store(WindowEdits *edits, char **error) {
    if (edits->waiting.sorted.count == 0)
        return SQLITE_OK;
    WindowWriter writer = {edits->view, edits->keeps_marks, .error = error};
    Sortables blocks = {0};
    int rc = store_edits(edits, &writer, &blocks);
    window_writer_free(&writer);
    array_free(&blocks);
    parts_clear(&edits->waiting);
    edits->added = 0;
    return rc;
}

void window_edits_free(WindowEdits *edits) {
    parts_free(&edits->waiting);
}

/* ---- Checking -------------------------------------------------------------------------------- */

static bool lies_in_run(const View *view, const WindowRun *run, const ResultParts *window) {
    return window->at.id >= run->directory.id && window->at.id <= run->last_id &&
           window->at.time >= run->directory.least && (window->flags & RESULT_WINDOW) &&
           window_reach(view, window->at.time, window->end) <= run->directory.greatest;
}

static int check_window_block(WindowWriter *reader, const Fence *fence, RunPlace *last,
                              ResultVisitor visit, void *context) {
    View *view = reader->view;
    const Sortables *windows = &reader->stored.sorted;
    parts_clear(&reader->stored);
    TRY(window_block_read(view, fence->block, &reader->old, &reader->stored, &reader->scratch,
                          reader->error));
    bool sound = !place_less(fence->first, place_in_run(windows->items)) &&
                 !place_less(place_in_run(windows->items), fence->first);
    for (size_t i = 0; sound && i < windows->count; *last = place_in_run(&windows->items[i++])) {
        const ResultParts *parts = sorted_parts(&windows->items[i]);
        Result window = result_of_parts(parts);
        sound = place_less(*last, place_in_run(&windows->items[i])) &&
                lies_in_run(view, &reader->run, parts);
        TRY(result_make_whole(view, &window, &reader->block.entries));
        if (sound)
            TRY(visit(context, &window, &reader->old.marks, &sound));
    }
    return sound ? SQLITE_OK : blocks_damaged(&view->results, fence->block, reader->error);
}

static int check_window_runs(WindowWriter *reader, ResultVisitor visit, void *context) {
    BlockTable *table = &reader->view->results;
    const WindowRun *run = &reader->run;
    int64_t id = 0, unlisted = 0;
    for (;;) {
        TRY(blocks_next_id(table, id, &id, reader->error));
        if (id >= FIRST_WINDOW_BLOCK)
            break;
        if (id <= run->last_id)
            return blocks_damaged(table, id, reader->error);
        TRY(window_run_find(reader->view, id, &reader->run, reader->error));
        RunPlace last = {0, BOTTOM};
        for (size_t i = 0; i < run->fences.count; i++, unlisted--)
            TRY(check_window_block(reader, &run->fences.items[i], &last, visit, context));
    }
    for (; id != HEAD_ID; unlisted++)
        TRY(blocks_next_id(table, id, &id, reader->error));
    return unlisted ? shadow_damaged(table->shadow, "it has windows in no run", reader->error)
                    : SQLITE_OK;
}

int runs_check(View *view, ResultVisitor visit, void *context, char **error) {
    WindowWriter reader = {view, .error = error};
    int rc = check_window_runs(&reader, visit, context);
    window_writer_free(&reader);
    return rc;
}
