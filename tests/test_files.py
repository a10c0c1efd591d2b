"""`track_file`, with the libraries that people read files through."""

import csv
import gzip
import io
import json
import os
import pickle
import re
import shutil
import tarfile
import threading
import tracemalloc
import zipfile
from contextlib import contextmanager, nullcontext
from http.client import IncompleteRead
from http.server import BaseHTTPRequestHandler, HTTPServer
from random import Random
from urllib.request import ProxyHandler, build_opener

import pytest
from harness import needs_posix, run
from hypothesis import given
from hypothesis import strategies as st

from progressbar_kit import track, track_file

DATA = Random(0).randbytes(3_000_000)


@pytest.fixture
def path(tmp_path):
    (path := tmp_path / "data.bin").write_bytes(DATA)
    return path


@pytest.fixture
def tracked(out):
    return lambda *args, **options: track_file(*args, out=out, **options)


def closings(out):
    return re.findall(r"^(.*(?:Finished|Stopped|Failed).*) in \d+:", out.getvalue(), re.M)


def test_a_path_gives_the_label_and_the_total(path, recorder, out):
    with track_file(path, **recorder.options(out)) as file:
        assert file.read() == DATA and file.name == str(path) and file.mode == "rb"
    assert closings(out) == ["data.bin: Finished 3.00 MB"] and file.closed
    fractions = [snapshot.fraction for snapshot in recorder.snapshots]
    assert 0 < fractions[0] < fractions[1] < fractions[2] == 1  # It moves during one read().


def test_text_is_counted_in_bytes(tmp_path, tracked, out):
    (path := tmp_path / "rows.csv").write_bytes('é,"a\r\nb"\r\n'.encode() * 10)
    with tracked(str(path), "r", encoding="utf-8", newline="", label="rows") as file:
        assert list(csv.reader(file)) == [["é", "a\r\nb"]] * 10
    assert tracked(path, "rt", encoding="ascii", errors="ignore").readline() == ',"a\n'
    assert closings(out)[0] == "rows: Finished 110 B"


def write_tar(file, mode):
    with tarfile.open(fileobj=file, mode=mode) as archive:
        member = tarfile.TarInfo("a")
        member.size = len(DATA)
        archive.addfile(member, io.BytesIO(DATA))


def read_tar(file, mode):
    with tarfile.open(fileobj=file, mode=mode) as archive:
        return b"".join([archive.extractfile(member).read() for member in archive])


def write_zip(file):
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("a", DATA)


def copy(file):
    shutil.copyfileobj(file, target := io.BytesIO())
    return target.getvalue()


FORMATS = {
    "copyfileobj": (lambda f: f.write(DATA), copy),
    "json": (lambda f: f.write(f'"{DATA.hex()}"'.encode()), lambda f: bytes.fromhex(json.load(f))),
    "gzip": (lambda f: f.write(gzip.compress(DATA, 1)), lambda f: gzip.GzipFile(fileobj=f).read()),
    "pickle": (lambda f: pickle.dump(DATA, f), pickle.load),
    "tar": (lambda f: write_tar(f, "w"), lambda f: read_tar(f, "r")),
    "tar stream": (lambda f: write_tar(f, "w"), lambda f: read_tar(f, "r|")),
    "tar.gz": (lambda f: write_tar(f, "w:gz"), lambda f: read_tar(f, "r")),
    "zip": (write_zip, lambda f: zipfile.ZipFile(f).read("a")),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", FORMATS)
def test_libraries_read_through_it(tmp_path, tracked, out, name):
    write, read = FORMATS[name]
    with open(path := tmp_path / "a", "wb") as file:
        write(file)
    with tracked(path) as file:
        assert read(file) == DATA
    assert closings(out) == [f"a: Finished {path.stat().st_size / 1e6:.2f} MB"]


@pytest.mark.parametrize("mode", ["rb", "r"])
def test_pandas(tmp_path, tracked, out, mode):
    pandas = pytest.importorskip("pandas")
    (path := tmp_path / "a.csv").write_bytes(b"x,y\n" + b"1,2\n" * 499_999)
    with tracked(path, mode) as file:
        assert pandas.read_csv(file).y.sum() == 999_998
    assert closings(out) == ["a.csv: Finished 2.00 MB"]


def test_a_tar_that_is_listed_before_it_is_read(tracked, out):
    write_tar(packed := io.BytesIO(), "w")
    packed.seek(0)
    with tracked(packed) as file, tarfile.open(fileobj=file) as archive:
        assert archive.extractfile(archive.getmembers()[0]).read() == DATA
    assert closings(out) == [f"Finished {len(packed.getvalue()) / 1e6:.2f} MB"]


@pytest.mark.slow
def test_torch_load(tmp_path, tracked, out):
    torch = pytest.importorskip("torch")
    torch.save(torch.ones(250_000), path := tmp_path / "a.pt")
    with tracked(path) as file:
        assert torch.load(file).sum() == 250_000
    assert closings(out) == ["a.pt: Finished 1.00 MB"]


def test_a_tiff(tmp_path, tracked, out):
    image = pytest.importorskip("PIL.Image")
    image.frombytes("L", (1000, 1000), DATA).save(path := tmp_path / "a.tif")
    with tracked(path) as file:
        assert image.open(file).tobytes() == DATA[:1_000_000]
    assert closings(out) == ["a.tif: Finished 1.00 MB"]


@pytest.mark.parametrize("mode", ["r", "r|", "r|*"])
def test_a_tar_has_finished_however_it_is_padded(tracked, out, mode):
    for blocks in range(25):
        with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
            (member := tarfile.TarInfo("a")).size = 512 * blocks
            archive.addfile(member, io.BytesIO(DATA))
        with tracked(io.BytesIO(packed.getvalue())) as file:
            assert read_tar(file, mode) == DATA[: 512 * blocks]
    assert closings(out) == ["Finished 10.2 kB"] * 18 + ["Finished 20.5 kB"] * 7


@pytest.mark.parametrize(
    ("members", "closing"), [("cab", "Finished 3.00 MB"), ("aaaa", "Stopped at 1.00 MB")]
)
def test_a_zip_has_finished_only_if_every_member_was_read(tracked, out, members, closing):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name in "abc":
            archive.writestr(name, DATA[:1_000_000])
    with tracked(io.BytesIO(packed.getvalue())) as file, zipfile.ZipFile(file) as archive:
        assert {archive.read(name) for name in members} == {DATA[:1_000_000]}
    assert closings(out) == [closing]


@pytest.mark.parametrize("mode", ["rb", "r"])
@pytest.mark.parametrize(("lines", "size"), [(10, "100 B"), (100_000, "1.00 MB")])
@pytest.mark.parametrize("first_pass", [list, lambda file: file.read(1_000_000)])
@pytest.mark.parametrize("share", [0, 0.1])
def test_a_file_that_was_read_whole_has_finished_wherever_it_is_left(
    tracked, out, mode, lines, size, first_pass, share
):
    with tracked(io.BytesIO(b"123456789\n" * lines), mode) as file:
        first_pass(file)
        file.seek(0)
        file.read(int(10 * lines * share))
    assert closings(out) == [f"Finished {size}"]


@pytest.mark.parametrize("size", [100, 10_240, 1_000_000])
def test_a_reader_that_leaves_near_the_end_has_stopped(tracked, out, size):
    with tracked(io.BytesIO(DATA[:size])) as file:
        file.read(size - 1)
    assert closings(out)[0].startswith("Stopped at")


def test_a_source_of_unknown_size_that_is_rewound(tracked, out):
    with tracked(gzip.GzipFile(fileobj=io.BytesIO(gzip.compress(bytes(5000))))) as file:
        file.read()
        file.seek(0)
    assert closings(out) == ["Finished 5.00 kB"]


def test_bytes_in_memory_are_not_copied(tracked):
    tracemalloc.start()
    with tracked(io.BytesIO(DATA), disable=True):
        peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(DATA) / 2


@needs_posix
def test_a_forked_child_that_closes_it_leaves_the_parents_file_alone(tmp_path, path):
    source = """
        from progressbar_kit import track_file
        with open("data.bin", "rb", 0) as mine, track_file(mine) as file:
            first = file.read(10)
            if not os.fork():
                file.close()
                os._exit(0)
            os.wait()
            assert first + file.read() == open("data.bin", "rb").read()
    """
    assert "progressbar_kit" not in run(tmp_path, source).stderr


def test_the_count_follows_seek(path, recorder, out):
    with track_file(path, **recorder.options(out)) as file:
        file.seek(2_000_000)
        assert recorder.snapshots[-1].iteration == 2_000_000
        file.seek(1_000_000)
        assert file.read(5) == DATA[1_000_000:1_000_005]
    assert closings(out) == ["data.bin: Stopped at 1.00 MB"]


SIZES = st.integers(0, 20_000)


@pytest.mark.slow
@given(st.lists(st.tuples(st.sampled_from(["read", "readline", "seek"]), SIZES), max_size=12))
def test_it_reads_as_the_file_itself_does(calls):
    plain, source = io.BytesIO(DATA[:30_720]), io.BytesIO(DATA[:30_720])
    with track_file(source, out=io.StringIO()) as file:
        for name, size in calls:
            assert getattr(file, name)(size) == getattr(plain, name)(size)
            assert file.tell() == plain.tell()
    assert source.read() == plain.read()  # It is left open, where the reader has come to.


def test_an_open_file_starts_where_it_is(path, recorder, out):
    with open(path, "rb") as source:
        source.read(1_500_000)
        with track_file(source, **recorder.options(out)) as file:
            assert file.read() == DATA[1_500_000:]
        assert not source.closed
    assert recorder.snapshots[0].fraction > 0.5 and closings(out) == ["data.bin: Finished 3.00 MB"]


@needs_posix
def test_it_closes_what_it_opened_even_after_a_wrong_option(path, tracked):
    before = os.listdir("/dev/fd")
    tracked(path).close()
    for wrong in ({"encoding": "none such"}, {"leave": "banana"}):
        with pytest.raises((LookupError, TypeError)):
            tracked(path, "r", **wrong)
    assert os.listdir("/dev/fd") == before


def test_a_pipe_gives_what_it_has_and_may_end_short(tracked, out):
    reader, writer = os.pipe()
    with open(reader, "rb") as source, tracked(source, total=99) as file:
        os.write(writer, b"first\n")
        assert file.readline() == b"first\n" and not file.seekable()
        os.close(writer)
        assert file.read() == b""
    assert closings(out) == ["Finished 6 B"]


@contextmanager
def download(sent):
    """The response of a server that promises all of DATA."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Length", str(len(DATA)))
            self.end_headers()
            self.wfile.write(sent)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        with build_opener(ProxyHandler({})).open(url) as response:
            yield response


def test_a_download_that_breaks_off_fails_as_it_does_without_a_bar(tracked, out):
    for wrap in (nullcontext, tracked):
        raises = pytest.raises(IncompleteRead)
        with download(DATA[:500]) as response, raises as raised, wrap(response) as file:
            file.read()
        assert (raised.value.partial, raised.value.expected) == (DATA[:500], len(DATA) - 500)
        with download(DATA[:500]) as response, wrap(response) as file:
            assert copy(file) == DATA[:500]
    assert closings(out) == ["Failed (IncompleteRead) at 500 B", "Stopped at 500 B"]


def test_an_http_response(recorder, out):
    with download(DATA) as response, track_file(response, **recorder.options(out)) as file:
        assert copy(file) == DATA
    assert recorder.snapshots[0].training_length == (len(DATA), "iteration")
    assert closings(out) == ["Finished 3.00 MB"]


def test_a_member_of_a_streamed_archive(tracked, out):
    write_tar(packed := io.BytesIO(), "w")
    packed.seek(0)
    with tarfile.open(fileobj=packed, mode="r|") as archive:
        assert tracked(archive.extractfile(archive.next()), label="a").read() == DATA
    assert closings(out) == ["a: Finished 3.00 MB"]


def test_a_compressed_source_is_not_read_to_find_its_size(recorder, out):
    source = gzip.GzipFile(fileobj=io.BytesIO(gzip.compress(DATA, 1)))
    with track_file(source, **recorder.options(out)) as file:
        assert source.fileobj.tell() == 0 and file.read() == DATA
    assert recorder.snapshots[0].training_length is None


@pytest.mark.parametrize("mode", ["rb", "r"])
def test_failures(path, tracked, out, mode):
    class Broken:
        def read(self, size):
            raise ConnectionError

    with pytest.raises(KeyError), tracked(path, mode):
        raise KeyError
    file = tracked(Broken(), mode)
    with pytest.raises(ConnectionError):
        file.read()
    file.close()
    file = tracked(path, mode)
    with pytest.raises(IndexError):
        try:
            raise IndexError
        finally:
            file.close()
    assert closings(out) == [
        "data.bin: Failed (KeyError) at 0 B",
        "Failed (ConnectionError) at 0 B",
        "data.bin: Failed (IndexError) at 0 B",
    ]


def test_a_disabled_bar_shows_nothing(path, tracked, out):
    with tracked(path, disable=True) as file:
        assert file.read() == DATA
    assert out.getvalue() == ""


def test_a_file_that_is_let_go_closes_its_bar(path, tracked, out):
    assert tracked(path).read() == DATA
    assert closings(out) == ["data.bin: Finished 3.00 MB"]


def test_only_a_file_in_use_has_bars_nested_in_it(tracked, out):
    left_open = tracked(io.BytesIO(b"1"), leave=False)
    left_open.read(1)
    for _ in tracked(io.BytesIO(b"1\n2\n"), "r"):
        list(track([1], "inner", out=out))
    assert closings(out) == ["Finished 4 B"]
    left_open.close()


def test_a_file_that_has_been_read_has_no_bars_nested_in_it(tracked, out):
    with tracked(io.BytesIO(pickle.dumps([1, 2])), leave=False) as file:
        list(track(pickle.load(file), "train", out=out))
    assert closings(out) == ["train: Finished 2 iter"]


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"file": 3}, TypeError, "a path, or a binary file"),
        ({"file": io.StringIO()}, TypeError, "binary file"),
        ({"file": io.BufferedWriter(io.BytesIO())}, ValueError, "open for reading"),
        ({"file": "none such"}, FileNotFoundError, "none such"),
        ({"mode": "wb"}, ValueError, "mode must be one of"),
        ({"mode": "off"}, ValueError, "set PROGRESSBAR_KIT_MODE"),
        ({"encoding": "utf-8"}, ValueError, 'need mode="r"'),
        ({"lable": "x"}, TypeError, "lable"),
    ],
)
def test_wrong_arguments(arguments, error, words, capsys):
    with pytest.raises(error, match=words):
        track_file(**{"file": io.BytesIO(), **arguments})
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize("archive", ["zip", "npz"])
def test_a_seek_is_no_part_of_the_speed(tmp_path, clock, out, archive):
    class Slow(io.BytesIO):
        def read1(self, size):
            clock.now += len(data := super().read1(size)) / 1e6
            return data

    numpy = pytest.importorskip("numpy")
    numpy.savez(tmp_path / "a.npz", **{name: numpy.zeros(250_000) for name in "abc"})
    with track_file(Slow((tmp_path / "a.npz").read_bytes()), out=out, clock=clock) as file:
        zipfile.ZipFile(file).testzip() if archive == "zip" else dict(numpy.load(file))
    assert "Finished 6.00 MB" in out.getvalue() and "(1.00 MB/sec)" in out.getvalue()


@pytest.mark.parametrize("mode", ["r", "rb"])
def test_an_error_in_parsing_a_file_that_was_read_whole_is_a_failure(out, mode):
    with pytest.raises(ValueError), track_file(io.BytesIO(b"text"), mode, out=out) as file:
        int(file.read())
    assert out.getvalue().startswith("Failed (ValueError)")
