"""A terminal, with a real interactive shell on it."""

import fcntl
import os
import select
import shlex
import struct
import termios

from machine import eventually


class Screen:
    def __init__(self, box):
        self.master, slave = os.openpty()
        self.text = ""
        self.resize(24, 80)
        box.env.update(PS1="outer> ", C=shlex.join(box.boxed()))
        box.start(["bash", "--norc", "--noediting", "-i"], stdin=slave, stdout=slave, stderr=slave,
                  preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY))
        os.close(slave)
        self.shows("outer> ")
        self.modes = termios.tcgetattr(self.master)

    def type(self, keys):
        os.write(self.master, keys.encode())

    def resize(self, rows, columns):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def shows(self, wanted):
        """Waits for the text, and returns what came before it."""
        def arrived():
            while wanted not in self.text and select.select([self.master], [], [], 0)[0]:
                self.text += os.read(self.master, 65536).decode(errors="replace")
            return wanted in self.text
        try:
            eventually(arrived, f"the terminal shows {wanted!r}")
        except AssertionError as timeout:
            raise AssertionError(f"{timeout}; it shows {self.text!r}") from None
        before, self.text = self.text.split(wanted, 1)
        return before

    def enter(self, line):
        self.type(line + "\n")
        self.shows(line + "\r\n")

    def back_at_the_prompt(self, status=0):
        before = self.shows("outer> ")
        assert termios.tcgetattr(self.master) == self.modes
        self.enter("echo $?")
        assert self.shows("outer> ") == f"{status}\r\n"
        return before
