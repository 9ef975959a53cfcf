"""A real pseudo-terminal, typed at and read as a person would."""

import fcntl
import os
import pty
import struct
import termios

from harness import SANITIZER_REPORT, read_some


class Terminal:
    """Runs a program as the session leader on a new terminal. Use it in a `with`."""

    def __init__(self, stockade, *argv, size=(24, 80), **options):
        self.master, self.slave = pty.openpty()
        os.fchown(self.slave, stockade.user.uid, -1)
        self.resize(*size)
        self.first_settings = self.settings()
        self.screen = ""  # all that was shown
        self._seen = 0
        self.process = stockade.spawn_program(
            *argv,
            preexec_fn=lambda: fcntl.ioctl(self.slave, termios.TIOCSCTTY, 0),
            **dict.fromkeys(("stdin", "stdout", "stderr"), self.slave) | options,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.set_blocking(self.master, False)
        try:
            self.screen += os.fsdecode(os.read(self.master, 65536))
        except BlockingIOError:
            pass
        finally:
            os.close(self.master)
            os.close(self.slave)
        assert not SANITIZER_REPORT.search(self.screen), self.screen

    def type(self, text):
        os.write(self.master, text.encode())

    def expect(self, text):
        """Waits for the text, and returns what came between the last match and it."""
        while (start := self.screen.find(text, self._seen)) < 0:
            try:
                self.screen += os.fsdecode(read_some(self.master))
            except AssertionError:
                raise AssertionError(f"no {text!r} on the screen: {self.screen!r}") from None
        before, self._seen = self.screen[self._seen : start], start + len(text)
        return before

    def resize(self, rows, columns):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def settings(self):
        return termios.tcgetattr(self.slave)

    def is_raw(self):
        return not self.settings()[3] & (termios.ICANON | termios.ISIG)
