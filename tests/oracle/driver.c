// oracle_driver MESSAGE pack|print FILE...: merges the files, and writes the message to stdout.
// Exits with 1 if a text is refused. A sanitizer does too, so the error starts with "refused: ".
#include "jail/config/text/text.h"

#include "oracle.pb-c.h"
#include "stockade.pb-c.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

static int merge_file(TextDocument *document, const char *path, Error *err) {
    AUTO_BUFFER Buffer file = {0};
    if (buffer_read_file(&file, AT_FDCWD, path, TEXT_MAX_SIZE) < 0)
        return fail_errno(err, "cannot read %s", path);
    // No NUL follows the copy, so that a sanitizer sees any read past its end.
    char *text = memcpy(arena_alloc(document->arena, file.length), buffer_text(&file), file.length);
    TextSource *source = arena_alloc(document->arena, sizeof *source);
    *source = (TextSource){.name = path, .text = text, .length = file.length};
    return text_merge(document, source, err) < 0 ? fail_context(err, "refused") : 0;
}

static void pack(Buffer *out, const ProtobufCMessage *message) {
    char *room = buffer_reserve(out, protobuf_c_message_get_packed_size(message));
    buffer_set_length(out, protobuf_c_message_pack(message, (uint8_t *)room));
}

int main(int argc, char **argv) {
    if (argc < 3)
        return 2;
    AUTO_ARENA Arena arena = {0};
    bool config = strcmp(argv[1], stockade__config__descriptor.name) == 0;
    TextDocument document = text_document(&arena, config ? &stockade__config__descriptor
                                                         : &oracle__everything__descriptor);
    for (int i = 3; i < argc; i++) {
        Error err;
        if (merge_file(&document, argv[i], &err) < 0) {
            (void)fprintf(stderr, "%s\n", err.text);
            return 1;
        }
    }
    AUTO_BUFFER Buffer out = {0};
    (strcmp(argv[2], "print") == 0 ? text_print : pack)(&out, document.message);
    return fwrite(buffer_text(&out), 1, out.length, stdout) == out.length ? 0 : 2;
}
