/* Runs a fuzz target on the files named, so that the tests can replay them without libFuzzer. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "fuzz.h"

static void replay(const char *path) {
    struct stat status;
    FILE *file = fopen(path, "rb");
    if (!file || fstat(fileno(file), &status) != 0)
        die("cannot open the input");
    size_t size = (size_t)status.st_size;
    uint8_t *data = malloc(size ? size : 1);
    if (!data || fread(data, 1, size, file) != size)
        die("cannot read the input");
    fclose(file);
    LLVMFuzzerTestOneInput(data, size);
    free(data);
}

int main(int argc, char **argv) {
    LLVMFuzzerInitialize(&argc, &argv);
    for (int i = 1; i < argc; i++) {
        snprintf(must_context, sizeof must_context, "%s", argv[i]);
        replay(argv[i]);
    }
    printf("%8d inputs replayed by %s\n", argc - 1, argv[0]);
    return 0;
}
