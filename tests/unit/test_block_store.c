/*
** The block store on a real file, with trees deeper than the tests in SQL reach. A sound file must
** never be taken for a damaged one, which would only show as slowness; and no damage may crash.
*/
#include "unit.h"

#include "kv/kv.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum { STREAM = 7, PARTS = 40, PAGE = 4096, MOST_BYTES = 3 * PAGE };

typedef struct {
    char folder[64], database[80], file[100];
    SharedFile *files;
    BlockStore store;
    int blocks[PARTS]; /* how many each part has */
    uint64_t seed;
} Fixture;

static void open_store(Fixture *f) {
    assert_int_equal(block_store_init(&f->store, &f->files, STREAM, f->database, false), SQLITE_OK);
    f->store.unsynced = f->store.is_writer = true;
}

static void start(Fixture *f, uint64_t seed) {
    *f = (Fixture){.folder = "/tmp/rangeover-XXXXXX", .seed = seed};
    assert_non_null(mkdtemp(f->folder));
    snprintf(f->database, sizeof f->database, "%s/db", f->folder);
    snprintf(f->file, sizeof f->file, "%s-rangeover", f->database);
    close(creat(f->database, 0600));
    open_store(f);
}

static void finish(Fixture *f) {
    block_store_free(&f->store);
    block_store_remove_files(f->database);
    unlink(f->database);
    assert_int_equal(rmdir(f->folder), 0);
}

static BlockKey key_of(int part, int block) {
    return block_key(STREAM, (PartName){(uint64_t)part, 0, 0}, (Spot){(uint64_t)block, {0, 0}});
}

/* Most are small enough for a leaf, and many so big that it holds only two or three. */
static size_t fill_block(int part, int block, uint8_t *out) {
    uint64_t seed = (uint64_t)part << 32 | (uint64_t)block;
    size_t size = (size_t)random_below(&seed, part % 4 == 0 ? 40 : block % 5 ? 1950 : MOST_BYTES);
    memset(out, (int)random_next(&seed), size);
    return size;
}

static bool is_wanted(void *context, uint64_t stream, PartName part) {
    return stream == STREAM && part.name < PARTS && ((Fixture *)context)->blocks[part.name] > 0;
}

/* Drops some parts, and adds blocks to one, overwriting its last few. */
static int write_some(Fixture *f, int drops) {
    while (drops-- > 0)
        f->blocks[random_below(&f->seed, PARTS)] = 0;
    Fixture before = *f;
    int part = random_below(&f->seed, PARTS), block = f->blocks[part] - f->blocks[part] % 4;
    f->blocks[part] += 1 + random_below(&f->seed, 300);
    Bytes batch = {0};
    for (; block < f->blocks[part]; block++) {
        size_t at = batch.count;
        assert_int_equal(array_reserve(&batch, at + KEY_BYTES + 8 + MOST_BYTES), SQLITE_OK);
        memcpy(batch.items + at, key_of(part, block).bytes, KEY_BYTES);
        batch.count += KEY_BYTES + 8 + fill_block(part, block, batch.items + at + KEY_BYTES + 8);
        assert_int_equal(batch_end_block(&batch, at), SQLITE_OK);
    }
    int rc = block_store_write(&f->store, bytes_slice(&batch), &(Collector){is_wanted, &before, 0});
    array_free(&batch);
    return rc;
}

/* Whatever is found must be right. Returns how many of the sampled blocks are missing. */
static int read_some(Fixture *f, int stride) {
    int missing = 0;
    Bytes found = {0};
    uint8_t expected[MOST_BYTES];
    for (int part = 0; part < PARTS; part++)
        for (int block = random_below(&f->seed, stride); block < f->blocks[part]; block += stride) {
            BlockKey key = key_of(part, block);
            if (block_store_get_exact(&f->store, &key, &found) != SQLITE_OK) {
                missing++;
                continue;
            }
            assert_int_equal(found.count, fill_block(part, block, expected));
            assert_memory_equal(found.items, expected, found.count);
        }
    block_store_pause(&f->store);
    array_free(&found);
    return missing;
}

TEST(a_sound_file_is_kept_as_it_grows_and_shrinks) {
    Fixture f;
    start(&f, 1);
    for (int round = 0; round < 300; round++) {
        assert_int_equal(write_some(&f, round % 150 < 110 ? round % 8 == 0 : 6), SQLITE_OK);
        assert_int_equal(read_some(&f, 97), 0);
    }
    assert_int_equal(read_some(&f, 1), 0);
    finish(&f);
}

/* Changes a header, an offset or a node's header in a page that is not part of a value. */
static void damage_a_page(Fixture *f, int file, const uint8_t *image, size_t size) {
    const uint8_t *page;
    uint16_t fields[8];
    do {
        size_t pages = random_below(&f->seed, 20) ? size / PAGE : 2;
        page = image + PAGE * (size_t)random_below(&f->seed, (int)pages);
        memcpy(fields, page, sizeof fields);
    } while (fields[0] != (page - image) / PAGE);
    size_t at = (size_t)random_below(&f->seed, page < image + 2 * PAGE ? 152 : 24);
    if (fields[5] <= 2 && random_below(&f->seed, 2)) {
        uint16_t node;
        memcpy(&node, page + 16 + 2 * random_below(&f->seed, (fields[6] - 16) / 2), sizeof node);
        at = node + (size_t)random_below(&f->seed, random_below(&f->seed, 2) ? 8 : 64);
    }
    uint8_t byte = page[at % PAGE] ^ (uint8_t)(1 << random_below(&f->seed, 8));
    assert_int_equal(pwrite(file, &byte, 1, page - image + (off_t)(at % PAGE)), 1);
}

/* The damage comes while the store is open, and has already written and read the file. */
TEST(no_damage_to_the_tree_crashes_or_gives_a_wrong_block) {
    const char *rounds = getenv("RANGEOVER_DAMAGED_TREES");
    Fixture f;
    start(&f, 2);
    for (int round = 0; round < 30; round++)
        assert_int_equal(write_some(&f, round % 3 == 0), SQLITE_OK);
    Bytes image = {0};
    assert_int_equal(os_read_file(f.file, SIZE_MAX, &image, &(char *){0}), SQLITE_OK);
    Fixture sound = f;
    int noticed = 0;
    for (long round = rounds ? strtol(rounds, NULL, 10) : 60; round > 0; round--) {
        int file = open(f.file, O_WRONLY);
        assert_int_equal(pwrite(file, image.items, image.count, 0), image.count);
        assert_int_equal(ftruncate(file, (off_t)image.count), 0);
        memcpy(f.blocks, sound.blocks, sizeof f.blocks);
        for (int i = 1 << random_below(&f.seed, 5); i > 0; i--)
            damage_a_page(&f, file, image.items, image.count);
        close(file);
        if (round % 3 == 0)
            read_some(&f, 3);
        for (int i = 0; i < 3; i++)
            assert_int_equal(write_some(&f, 12), SQLITE_OK);
        noticed += read_some(&f, 3) > 0;
        assert_int_equal(write_some(&f, 0), SQLITE_OK);
    }
    assert_true(noticed > 0);
    array_free(&image);
    finish(&f);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sound_file_is_kept_as_it_grows_and_shrinks),
        cmocka_unit_test(no_damage_to_the_tree_crashes_or_gives_a_wrong_block),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
