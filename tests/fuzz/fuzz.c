#include "tests/fuzz/fuzz.h"

#include "jail/base/fd.h"
#include "jail/base/utf8.h"
#include "jail/config/text/text.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length) {
    AUTO_ARENA Arena arena = {0};
    fuzz(&arena, (Input){(const char *)data, length});
    return 0;
}

void fuzz_fail(const char *file, int line, const char *condition) {
    fprintf(stderr, "%s:%d: this does not hold: %s\n", file, line, condition);
    abort();
}

static Input take(Input *input, size_t length) {
    Input part = {input->data, length};
    *input = (Input){input->data + length, input->length - length};
    return part;
}

char take_byte(Input *input) {
    if (!input->length)
        return '\0';
    return take(input, 1).data[0];
}

Input take_field(Input *input) {
    const char *end = memchr(input->data, 0x1f, input->length);
    Input field = take(input, end ? (size_t)(end - input->data) : input->length);
    take_byte(input);
    return field;
}

char *take_text(Arena *arena, Input *input) {
    Input field = take_field(input);
    return arena_strndup(arena, field.data, strnlen(field.data, field.length));
}

bool succeeded(int status, Error *err) {
    if (status >= 0)
        return true;
    REQUIRE(err->code && err->text[0] && memchr(err->text, '\0', sizeof err->text));
    *err = (Error){0};
    return false;
}

int memory_file(Input content) {
    int file = memfd_create("input", MFD_CLOEXEC);
    REQUIRE(file >= 0 && fd_write_all(file, content.data, content.length) == 0);
    REQUIRE(lseek(file, 0, SEEK_SET) == 0);
    return file;
}

void check_printing(Arena *arena, const ProtobufCMessage *message) {
    Error err;
    AUTO_BUFFER Buffer text = {0}, again = {0};
    text_print(&text, message);
    REQUIRE(utf8_valid(buffer_text(&text), text.length));
    TextDocument copy = text_document(arena, message->descriptor);
    TextSource source = {"printed", "/", buffer_text(&text), text.length, false};
    REQUIRE(text_merge(&copy, &source, &err) == 0);
    text_print(&again, copy.message);
    REQUIRE(strcmp(buffer_text(&text), buffer_text(&again)) == 0);
    REQUIRE(protobuf_c_message_get_packed_size(message) ==
            protobuf_c_message_get_packed_size(copy.message));
}
