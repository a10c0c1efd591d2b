import pytest

from progressbar_kit import Renderer, track


class Loader:
    def __init__(self, clock, start, each):
        self.clock, self.start, self.each = clock, start, each

    def __iter__(self):
        self.clock.now += self.start
        return (self.wait() for _ in range(10))

    def wait(self):
        self.clock.now += self.each


def test_the_time_line_is_in_the_block_the_log_and_the_summary(make_bar, clock, out):
    with make_bar() as bar:
        for _ in bar.track(Loader(clock, start=9, each=5)):
            for name, seconds in (("backward", 1.4), ("forward", 2.2)):
                with bar.stage(name):
                    clock.now += seconds
            clock.now += 0.5
    line = "time: data 59% | forward 22% | backward 14% | other 5%"
    assert bar.snapshot().stages == pytest.approx({"data": 59, "forward": 22, "backward": 14})
    assert Renderer().render(bar.snapshot(), 80)[-1] == line
    *_, logged, closing = out.getvalue().splitlines()
    assert "| time: data" in logged and closing.endswith(line)


def test_nesting_exceptions_and_open_stages(make_bar, clock):
    bar = make_bar()
    with pytest.raises(KeyError), bar.stage("step"):
        clock.now += 1
        list(bar.track(Loader(clock, 0, 1)))
        with bar.stage("inner"):
            clock.now += 2
            assert bar.snapshot().stages["inner"] == 2
            raise KeyError
    clock.now += 100
    assert bar.snapshot().stages == {"step": 1, "data": 10, "inner": 2}


def test_stages_left_out_of_order(make_bar, clock):
    bar = make_bar()
    first, second = bar.stage("first"), bar.stage("second")
    for action in (first.__enter__, second.__enter__, first.__exit__, second.__exit__):
        action()
        clock.now += 1
    assert bar.snapshot().stages == {"first": 1, "second": 2}


@pytest.mark.parametrize(("wait", "shown"), [(0.24, False), (0.26, True)])
def test_data_wait_shows_itself_past_a_fifth(make_bar, clock, out, wait, shown):
    with make_bar() as bar:
        for _ in bar.track(Loader(clock, 0, wait)):
            clock.now += 1
    assert ("time: data" in out.getvalue()) == shown


def test_top_level_track_is_untimed(clock, out):
    list(track(Loader(clock, 1, 1), clock=clock, out=out))
    assert "Finished 10" in out.getvalue() and "time:" not in out.getvalue()
