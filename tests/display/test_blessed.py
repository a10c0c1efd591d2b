"""blessed is imported late, in the display's thread, and the job is none the worse for it."""

import pytest
from harness import run

pytestmark = pytest.mark.interpreter

# The import takes longer than the job would wait for a stalled stream.
SLOW_IMPORT = """
    import threading
    importers = []
    def watch(event, arguments):
        if event == "import" and arguments[0] == "blessed.terminal":
            importers.append(threading.current_thread().name)
            time.sleep({seconds})
    sys.addaudithook(watch)
"""


@pytest.mark.parametrize("kind", ["xterm-256color", "tmux-256color", "vt100"])
def test_the_displays_thread_imports_it_and_the_first_item_does_not_wait(pty, kind):
    source = """
        for _ in track("a"):
            print("ready" if hasattr(sys.modules.get("blessed"), "Terminal") else "first item")
            open("import", "w").close()
            hold()
        print(*importers)
    """
    held_import = SLOW_IMPORT.replace("time.sleep({seconds})", "hold('import')")
    terminal = pty([held_import, source], env={"TERM": kind})
    terminal.wait_for("0%")
    first, _, importers = terminal.finish()
    assert (first, importers) == ("first item", "progressbar_kit")


@pytest.mark.parametrize("mode", ["auto", "plain", "json"])
def test_a_log_does_not_import_it(tmp_path, mode):
    source = f"list(track('ab', '学習', mode='{mode}', update_interval=1))"
    run(tmp_path, source, "assert 'blessed' not in sys.modules")


def test_a_terminal_without_colour_does_not_import_it(pty):
    source = "list(track('ab', update_interval=1)); print('blessed' in sys.modules)"
    closing, is_imported = pty(source, env={"NO_COLOR": "1"}).finish()
    assert "Finished 2" in closing and is_imported == "False"


def test_a_slow_import_keeps_the_lines_in_order(pty):
    source = """
        bar = ProgressBar()
        bar.log(seen=1)
        print("after")
    """
    *_, logged, after, closing = pty([SLOW_IMPORT.format(seconds=1.2), source]).finish()
    assert "1" in logged and after == "after" and "Finished" in closing


def test_a_slow_import_does_not_cost_a_short_script_its_closing_line(pty):
    (line,) = pty([SLOW_IMPORT.format(seconds=2.2), "ProgressBar().update()"]).finish()
    assert "Finished 1" in line


@pytest.mark.parametrize("imports", ["warnings", "warnings, logging"])
def test_a_fork_during_the_import(pty, imports):
    source = f"""
        import {imports}
        warnings.simplefilter("ignore", DeprecationWarning)
        with ProgressBar():
            while not importers:
                time.sleep(0.01)
            if os.fork() == 0:
                import blessed
                print("child", blessed.Terminal.__name__)
                os._exit(0)
            os.wait()
    """
    assert pty([SLOW_IMPORT.format(seconds=1.2), source]).finish()[:-1] == ["child Terminal"]


def test_a_child_forked_before_the_import_still_erases_the_block(pty):
    terminal = pty("""
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        with ProgressBar(5):
            if os.fork() == 0:
                hold()
                print("a\\nb\\nc")
                os._exit(0)
            os.wait()
    """)
    terminal.wait_for("0%")
    assert terminal.finish()[:-1] == ["a", "b", "c"]


def test_lines_are_written_even_if_it_cannot_be_imported(pty):
    text = "\n".join(pty("sys.modules['blessed'] = None; list(track('abc'))").finish())
    assert "Finished 3" in text and text.count("cannot show progress") == 1
