// stockade-image: the part of stockade that needs HTTP, TLS, tar and decompression. stockade runs
// it and reads one line of JSON: the verb's answer, or {"error": TEXT} with status 1.
#include "jail/base/utf8.h"
#include "jail/image/helper/verbs.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

static const struct {
    const char *name;
    int (*run)(int argc, char **argv, json_t *answer, Error *err);
} VERBS[] = {
    {"fetch", fetch_verb},
    {"unpack", unpack_verb},
};

static int run(int argc, char **argv, json_t *answer, Error *err) {
    if (argc == 2 && !strcmp(argv[1], "--version"))
        return json_object_set_new(answer, "version", json_string(STOCKADE_VERSION));
    for (size_t i = 0; argc > 1 && i < COUNT(VERBS); i++)
        if (!strcmp(argv[1], VERBS[i].name))
            return VERBS[i].run(argc - 2, argv + 2, answer, err);
    return fail(err, EINVAL, "this program is run by stockade; see `stockade image --help`");
}

// Control characters, and those that hide text or change its direction.
static bool steers_terminal(uint32_t value) {
    return value < ' ' || (value >= 0x7f && value < 0xa0) || (value >= 0x200b && value <= 0x200f) ||
           (value >= 0x2028 && value <= 0x202e) || (value >= 0x2066 && value <= 0x2069);
}

// An error may quote a registry or an image, and ends up on a terminal.
static json_t *printable(const char *text) {
    AUTO_BUFFER Buffer out = {0};
    for (size_t left = strlen(text); left;) {
        size_t size = utf8_sequence(text, left);
        if (size && !steers_terminal(utf8_value(text, size)))
            buffer_add(&out, text, size);
        else
            buffer_add_byte(&out, '?');
        size += !size;
        text += size;
        left -= size;
    }
    return json_string(buffer_text(&out));
}

int main(int argc, char **argv) {
    // A closed connection and a file size limit become errors of the write.
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN);
    Error err = {0};
    json_auto_t *answer = json_object();
    bool failed = run(argc, argv, answer, &err) < 0;
    if (failed) {
        json_object_clear(answer);
        json_object_set_new(answer, "error", printable(err.text));
    }
    return json_dumpf(answer, stdout, 0) < 0 || puts("") < 0 || fflush(stdout) != 0 || failed;
}
