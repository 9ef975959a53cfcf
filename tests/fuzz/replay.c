// Runs a fuzz target over the files on the command line, in builds without libFuzzer.
#include "tests/fuzz/fuzz.h"

#include "jail/base/buffer.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

int main(int argc, char **argv) {
    REQUIRE(argc > 1);
    for (int i = 1; i < argc; i++) {
        fprintf(stderr, "%s\n", argv[i]);
        AUTO_BUFFER Buffer file = {0};
        REQUIRE(buffer_read_file(&file, AT_FDCWD, argv[i], 1 << 20) == 0 && file.length);
        // Without spare room, so that ASan sees a read past the end.
        AUTO_FREE uint8_t *exact = xrealloc(NULL, file.length);
        LLVMFuzzerTestOneInput(memcpy(exact, file.data, file.length), file.length);
    }
    return 0;
}
