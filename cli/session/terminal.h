// The caller's side of a terminal. The jail gets a pty of its own and never the caller's.
#pragma once

#include "jail/base/buffer.h"
#include "jail/base/loop.h"
#include "jail/wire/protocol.h"

#include <sys/ioctl.h>
#include <termios.h>

typedef struct {
    int fd;     // the caller's terminal
    int master; // the jail's pty, or -1
    bool takes_input;
    // The command has both keyboard and screen, so keys go through raw and its pty acts on them.
    // Otherwise, as in `stockade run ls | less`, the caller's terminal keeps its modes.
    bool interactive;
    bool in_pipeline, echoed; // at the start
    struct termios modes;     // for the jail's pty
    struct winsize size;

    bool is_raw;
    struct termios saved;
    bool suspend_key_seen;
    Watch watch;
    Buffer pending;
} Terminal;

void terminal_open(Terminal *terminal, int fd, bool takes_input, bool interactive);
// Starts to carry keys to `master`, which it takes over.
void terminal_start(Terminal *terminal, Loop *loop, int master);
void terminal_resize(Terminal *terminal);
// Takes the terminal again after a stop, if this process is in the foreground.
void terminal_resume(Terminal *terminal);
void terminal_restore(Terminal *terminal);
void terminal_close(Terminal *terminal, Loop *loop);

Stockade__TerminalSize terminal_size_message(const struct winsize *size);
