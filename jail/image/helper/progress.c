// Draws "NAME [=====>    ] 12.3/45.6 MB, 7.8 MB/s", cut so that it never wraps.
#include "jail/image/helper/progress.h"

#include "jail/base/buffer.h"
#include "jail/base/fd.h"
#include "jail/base/loop.h"

#include <sys/ioctl.h>
#include <unistd.h>

#define ERASE_REST "\033[K"

enum { USUAL_COLUMNS = 80, BAR_COLUMNS = 20 };

// A job in the background must not write over what its shell shows.
static void show(const char *text, size_t length) {
    pid_t foreground = tcgetpgrp(STDERR_FILENO);
    if (foreground <= 0 || foreground == getpgrp())
        (void)!fd_write_all(STDERR_FILENO, text, length);
}

void progress_draw(Progress *progress, uint64_t done, uint64_t total) {
    if (!progress->started)
        progress->started = clock_ms();
    done = done < total ? done : total;
    uint64_t filled = total ? done * BAR_COLUMNS / total : 0;
    uint64_t elapsed = clock_ms() - progress->started;
    AUTO_BUFFER Buffer line = {0};
    buffer_printf(&line, "\r%.24s [", progress->name);
    for (uint64_t i = 0; i < BAR_COLUMNS; i++)
        buffer_add_text(&line, i < filled ? "=" : i == filled ? ">" : " ");
    buffer_printf(&line, "] %.1f/%.1f MB", (double)done / 1e6, (double)total / 1e6);
    if (elapsed >= 1000)
        buffer_printf(&line, ", %.1f MB/s", (double)done / 1e3 / (double)elapsed);
    struct winsize size;
    size_t columns =
        ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col : USUAL_COLUMNS;
    if (line.length > columns) // the \r takes no column, so the last one stays free
        buffer_set_length(&line, columns);
    buffer_add_text(&line, ERASE_REST);
    show(line.data, line.length);
}

void progress_erase(const Progress *progress) {
    if (progress->started)
        show("\r" ERASE_REST, sizeof ERASE_REST);
}
