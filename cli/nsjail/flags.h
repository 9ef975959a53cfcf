// Parses nsjail's command line, without side effects.
#pragma once

#include "jail/base/buffer.h"
#include "jail/base/error.h"
#include "jail/base/memory.h"

typedef enum {
    // These set the config field named by `target`, or else by the flag itself.
    FLAG_TRUE,
    FLAG_FALSE,
    FLAG_TEXT,
    FLAG_NUMBER,
    FLAG_RLIMIT,
    // `target` is config text, with "%s" for the quoted value if the flag takes one.
    FLAG_SUGAR,
    FLAG_SUGAR_TEXT,
    // Each of the rest has code of its own.
    FLAG_HELP,
    FLAG_CONFIG,
    FLAG_MODE,
    FLAG_PORT,
    FLAG_MOUNT,
    FLAG_ID_MAP,
    FLAG_CHROOT,
    FLAG_ROOT_RW,
    FLAG_NO_PROC,
    FLAG_PROC_PATH,
    FLAG_PROC_RW,
    FLAG_MOUNT_API,
} FlagKind;

typedef struct {
    char name[28];
    char letter;
    FlagKind kind;
    char target[60];
} Flag;

typedef struct {
    const Flag *flag;
    const char *value; // NULL if it takes none
} GivenFlag;

typedef struct {
    GivenFlag *given; // in order
    size_t given_count;
    Strings command;
    bool help;
} Flags;

// As GNU getopt_long() has it: flags may follow the command's words up to a "--", and a long flag
// may be cut short.
int flags_parse(Arena *arena, char *const *words, Flags *flags, Error *err) MUST_CHECK;

// The config field that a flag sets alone, if it is of such a kind.
const char *flag_field(const Flag *flag);
// Appends a list of the flags that `wanted` accepts.
void flags_list(Buffer *out, bool (*wanted)(const Flag *flag));
