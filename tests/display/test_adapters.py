"""Streams that pass their text on to `logging`."""

import io
import logging
import sys

import pytest


class LogsAtFlush(io.StringIO):
    """The adapter that people write for tqdm. Each flush logs the last write."""

    last = ""

    def write(self, text):
        self.last = text.strip()

    def flush(self):
        logging.getLogger("job").warning(self.last)


class WithADescriptor(LogsAtFlush):
    def fileno(self):
        return sys.__stderr__.fileno()


@pytest.mark.parametrize("kind", [LogsAtFlush, WithADescriptor])
def test_each_line_is_one_record(make_bar, steps, caplog, kind):
    def write_a_log(out):
        with make_bar((2, "epoch"), epoch_length=2, out=out, update_interval=1) as bar:
            for _ in range(4):
                bar.report(loss=0.5)
                steps(bar, 1)
                out.write("mine\n")
                out.flush()
            bar.log(seen=1)

    def without_the_date(lines):
        return [line.partition(" | started")[0] for line in lines]

    write_a_log(plain := io.StringIO())
    write_a_log(kind())
    assert without_the_date(caplog.messages) == without_the_date(plain.getvalue().splitlines())


def test_a_warning_is_one_record(make_bar, monkeypatch, caplog):
    monkeypatch.setattr(sys, "stderr", LogsAtFlush())
    with make_bar() as bar:
        bar.report(long="x" * 2000)
    assert [message.split(": ")[:2] for message in caplog.messages] == [
        ["progressbar_kit", "warning"]
    ]
