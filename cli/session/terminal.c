#include "cli/session/terminal.h"

#include "jail/base/fd.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

// Poll for being in the foreground, because a shell sends no signal when it moves a running job
// there.
enum { FOREGROUND_CHECK_MS = 200, CHUNK = 4096 };

static bool in_foreground(const Terminal *terminal) {
    pid_t group = tcgetpgrp(terminal->fd);
    return group <= 0 || group == getpgrp();
}

void terminal_open(Terminal *terminal, int fd, bool takes_input, bool interactive) {
    *terminal =
        (Terminal){.fd = fd, .master = -1, .takes_input = takes_input, .interactive = interactive};
    (void)tcgetattr(fd, &terminal->modes);
    (void)ioctl(fd, TIOCGWINSZ, &terminal->size);
    terminal->echoed = terminal->modes.c_lflag & ECHO;
    // In the background, we see the modes of the shell's line editor.
    if (!in_foreground(terminal)) {
        terminal->modes.c_iflag |= ICRNL;
        terminal->modes.c_lflag |= ICANON | ECHO;
    }
    struct stat output;
    terminal->in_pipeline = fstat(STDOUT_FILENO, &output) == 0 && S_ISFIFO(output.st_mode);
    if (!interactive) { // the caller's terminal already does output processing and echo
        terminal->modes.c_oflag &= ~(tcflag_t)OPOST;
        terminal->modes.c_lflag &= ~(tcflag_t)(ECHO | ECHONL);
    }
}

// Whether we should read the terminal. Not in the background, nor while another program in the
// pipeline is using it: a pager turns off line editing, and a password prompt the echo. But a fully
// raw terminal (no ISIG) is a caller's way to send us bytes.
static bool has_keyboard(const Terminal *terminal) {
    struct termios now;
    if (!in_foreground(terminal))
        return false;
    if (!terminal->in_pipeline || tcgetattr(terminal->fd, &now) < 0 || !(now.c_lflag & ISIG))
        return true;
    return (now.c_lflag & ICANON) && ((now.c_lflag & ECHO) || !terminal->echoed);
}

static void rearm(Terminal *terminal) {
    terminal->watch.fd = terminal->pending.length ? terminal->master : terminal->fd;
    terminal->watch.events = terminal->pending.length ? POLLOUT : POLLIN;
}

void terminal_resume(Terminal *terminal) {
    if (terminal->master < 0 || !terminal->takes_input)
        return;
    if (!has_keyboard(terminal)) {
        terminal->watch.events = 0;
        terminal->watch.deadline = clock_ms() + FOREGROUND_CHECK_MS;
        return;
    }
    if (terminal->interactive &&
        (terminal->is_raw || tcgetattr(terminal->fd, &terminal->saved) == 0)) {
        struct termios raw = terminal->saved;
        cfmakeraw(&raw);
        terminal->is_raw = tcsetattr(terminal->fd, TCSANOW, &raw) == 0;
    }
    terminal_resize(terminal);
    rearm(terminal);
}

// Returns false once the caller's terminal is gone.
static bool read_keys(Terminal *terminal, short revents) {
    Buffer *keys = &terminal->pending;
    ssize_t got = read(terminal->fd, buffer_reserve(keys, CHUNK), CHUNK);
    if (got > 0) {
        buffer_set_length(keys, (size_t)got);
        terminal->suspend_key_seen = memchr(keys->data, terminal->modes.c_cc[VSUSP], keys->length);
        return true;
    }
    if (got < 0 && (errno == EAGAIN || !in_foreground(terminal)))
        return true;
    buffer_add_byte(keys, (char)terminal->modes.c_cc[VEOF]);
    return got == 0 && !(revents & POLLHUP);
}

static void on_ready(void *owner, short revents) {
    Terminal *terminal = owner;
    Buffer *keys = &terminal->pending;
    if (!revents || !has_keyboard(terminal)) {
        terminal_resume(terminal);
        return;
    }
    if (!keys->length)
        terminal->takes_input = read_keys(terminal, revents);
    ssize_t written = write(terminal->master, keys->data, keys->length);
    if (written >= 0 || errno != EAGAIN || (revents & POLLHUP))
        buffer_consume(keys, written < 0 ? keys->length : (size_t)written);
    rearm(terminal);
    if (!terminal->takes_input)
        terminal->watch.events = 0;
}

void terminal_start(Terminal *terminal, Loop *loop, int master) {
    terminal->master = master;
    terminal->watch = (Watch){.fd = -1, .ready = on_ready, .owner = terminal};
    loop_add(loop, &terminal->watch);
    terminal_resume(terminal);
}

void terminal_resize(Terminal *terminal) {
    if (terminal->master >= 0 && ioctl(terminal->fd, TIOCGWINSZ, &terminal->size) == 0)
        (void)ioctl(terminal->master, TIOCSWINSZ, &terminal->size);
}

void terminal_restore(Terminal *terminal) {
    if (terminal->is_raw && in_foreground(terminal))
        (void)tcsetattr(terminal->fd, TCSANOW, &terminal->saved);
    terminal->is_raw = false;
}

void terminal_close(Terminal *terminal, Loop *loop) {
    terminal_restore(terminal);
    loop_remove(loop, &terminal->watch);
    fd_close(&terminal->master);
    buffer_free(&terminal->pending);
}

Stockade__TerminalSize terminal_size_message(const struct winsize *size) {
    Stockade__TerminalSize message = STOCKADE__TERMINAL_SIZE__INIT;
    PROTO_SET(&message, rows, size->ws_row);
    PROTO_SET(&message, columns, size->ws_col);
    PROTO_SET(&message, width_pixels, size->ws_xpixel);
    PROTO_SET(&message, height_pixels, size->ws_ypixel);
    return message;
}
