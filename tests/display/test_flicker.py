"""After any one write to the terminal, the block is on the screen."""

import logging
import socket

import pyte
import pytest
from harness import needs_posix

pytestmark = needs_posix


@pytest.fixture
def watched(tick, monkeypatch):
    """A stream that passes for a terminal, and a function that gives the screen after each write.

    A pty may join writes or split them, so this is a socket, which keeps each as one datagram.
    """
    reader, writer = socket.socketpair(type=socket.SOCK_DGRAM)
    reader.setblocking(False)
    monkeypatch.setattr("os.isatty", lambda descriptor: descriptor == writer.fileno())
    screen = pyte.Screen(80, 24)
    screen.set_mode(pyte.modes.LNM)
    emulator = pyte.ByteStream(screen)

    def screens():
        shown = []
        while True:
            try:
                emulator.feed(reader.recv(65536))
            except BlockingIOError:
                return shown
            shown.append([row.rstrip() for row in screen.display if row.strip()])

    with reader, writer, open(writer.fileno(), "w", 1, "utf-8", closefd=False) as out:
        yield out, screens


def log_to(out, message):
    logger = logging.Logger("job")
    logger.addHandler(logging.StreamHandler(out))
    logger.warning(message)


WAYS = {
    "a log line": (lambda bar, out: bar.log(seen=1), "seen"),
    "an epoch's line": (lambda bar, out: (bar.report(seen=1), bar.update(9), bar.update()), "seen"),
    "a notice": (lambda bar, out: bar.report(seen=float("nan")), "seen is nan"),
    "print": (lambda bar, out: print("seen", 1, "學", file=out), "seen 1 學"),
    "a long print": (lambda bar, out: print("seen" * 30, file=out), "seen" * 10),
    "colours": (lambda bar, out: print("\x1b[31mseen\x1b[m", file=out), "seen"),
    "half a line": (lambda bar, out: print("seen", end="", file=out, flush=True), "seen"),
    "a return": (lambda bar, out: print("seen", end="\r", file=out), "seen"),
    "logging": (lambda bar, out: log_to(out, "seen"), "seen"),
}


@pytest.mark.parametrize(("write", "expected"), WAYS.values(), ids=WAYS)
def test_the_block_stays(watched, make_bar, tick, write, expected):
    out, screens = watched
    with make_bar((3, "epoch"), epoch_length=10, out=out, mode="live") as bar:
        bar.update()
        tick(1)
        screens()
        write(bar, out)
        shown = screens()
    assert shown and all("ETA" in "".join(rows) for rows in shown)
    assert expected in shown[-1][0].replace("學 ", "學")


def test_text_that_cannot_be_encoded_raises_as_without_a_bar(watched, make_bar, tick):
    out, screens = watched
    with make_bar(10, out=out, mode="live"):
        tick(1)
        with pytest.raises(UnicodeEncodeError) as raised:
            out.write("a\udc80\n")
        assert out.write("seen\n") == 5
        assert screens()[-1][0] == "seen"
    assert (raised.value.object, raised.value.start) == ("a\udc80\n", 1)
