#include "image.h"

#include <stdio.h>
#include <unistd.h>

#include "must.h"

Image make_image(const Suite *suite) {
    Image image = {.suite = suite};
    sqlite3 *db = must_open(":memory:");
    must_run(db, "PRAGMA page_size = 1024");
    suite->create(db);
    image.bytes = sqlite3_serialize(db, "main", &image.size, 0);
    must_close(db);
    return image;
}

void remove_database(void) {
    static const char *const files[] = {
        DATABASE,        DATABASE "-journal",   DATABASE "-wal",
        DATABASE "-shm", DATABASE "-rangeover", DATABASE "-rangeover-lock"};
    for (size_t i = 0; i < sizeof files / sizeof *files; i++)
        unlink(files[i]);
}

void restore_image(const Image *image, bool wal) {
    remove_database();
    /* The two bytes of SQLite's header that choose the journal mode. */
    image->bytes[18] = image->bytes[19] = wal ? 2 : 1;
    FILE *file = fopen(DATABASE, "wb");
    if (!file || fwrite(image->bytes, (size_t)image->size, 1, file) != 1 || fclose(file) != 0)
        die("cannot write " DATABASE);
}

int check_afterwards(const Suite *suite, sqlite3 *db) {
    int rows = suite->verify(db);
    must_run(db, suite->more);
    must_close(db);
    db = must_open(DATABASE);
    if (suite->verify(db) != rows + MORE_ROWS)
        die("a new connection sees other rows");
    if (!must_integer(db, "SELECT min(range_check(name) = 'ok') FROM sqlite_master WHERE sql GLOB "
                          "'CREATE VIRTUAL*' AND name <> 'mixed'"))
        die("range_check objects");
    must_close(db);
    return rows;
}
