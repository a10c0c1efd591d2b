"""What people who come from tqdm type."""

import itertools
import operator

import numpy as np
import pytest

from progressbar_kit import ProgressBar, track


class Hinted:
    def __init__(self, hint):
        self.items, self.__length_hint__ = iter("abcd"), hint

    def __iter__(self):
        return self

    def __next__(self):
        return next(self.items)

    def __length_hint__(self):
        return self.__length_hint__()


def pairs():
    return zip(*[iter(range(8))] * 2, strict=True)


def half_used():
    items = enumerate("abcdef")
    next(items), next(items)
    return items


LENGTHS = {
    "enumerate": (lambda: enumerate([1, 2, 3, 4], 10), 4),
    "zip": (lambda: zip("abcdef", range(4), np.ones(5), strict=False), 4),
    "map": (lambda: map(operator.add, range(4), range(9)), 4),
    "reversed": (lambda: reversed([1, 2, 3, 4]), 4),
    "nested": (lambda: enumerate(zip(itertools.count(), map(str, {1, 2, 3, 4}), strict=False)), 4),
    "an endless repeat": (lambda: map(pow, range(4), itertools.repeat(2)), 4),
    "a counted repeat": (lambda: map(pow, range(9), itertools.repeat(2, 4)), 4),
    "half used": (half_used, 4),
    "a hint": (lambda: Hinted(lambda: 4), 4),
    "a broken hint": (lambda: Hinted(lambda: 1 / 0), None),
    "one iterator twice": (pairs, None),
    "a generator beside a list": (lambda: zip((c for c in "abcd"), range(9), strict=False), None),
    "filter": (lambda: filter(None, range(5)), None),
}


@pytest.mark.parametrize(("source", "total"), LENGTHS.values(), ids=LENGTHS)
@pytest.mark.parametrize("own_bar", [True, False])
def test_the_length_is_found_without_using_anything_up(make_bar, source, total, own_bar):
    items = track(source(), mode="off") if own_bar else make_bar().track(source())
    assert not hasattr(items, "__len__")
    seen = [(item, items.bar.total) for item in items]
    assert seen == [(item, total) for item in source()] and len(seen) == 4


def test_label_and_total_can_be_set_on_the_wrapper(out):
    items = track("abc", out=out)
    for _ in items:
        items.label, items.total = "x", 9
        assert (items.label, items.total, items.bar.snapshot().training_length[0]) == ("x", 9, 9)
    assert [items.bar.total for _ in items] == [9] * 3
    assert [line[:13] for line in out.getvalue().splitlines()] == ["x: Finished 3"] * 2
    with pytest.raises(TypeError, match="label must be"):
        items.label = 3


def test_the_iterables_own_attributes_are_still_read():
    class Dataset(dict):
        label, total, n = "its own", 7, 3

    items = track(source := Dataset())
    assert (items.label, items.total, items.n, items.update) == ("its own", 7, 3, source.update)


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("set_postfix", "report"),
        ("set_description", "label"),
        ("n", "snapshot"),
        ("write", "print"),
        ("reset", "update_to"),
    ],
)
@pytest.mark.parametrize("make", [ProgressBar, lambda: track([])])
def test_tqdms_attributes_name_ours(make, name, advice):
    with pytest.raises(AttributeError, match=f"'{name}'.*{advice}"):
        getattr(make(), name)


def test_update_on_the_wrapper_names_the_bars():
    with pytest.raises(AttributeError, match=r"\.bar\.update\(n\)"):
        track([]).update()
    with pytest.raises(AttributeError, match="'list' object has no attribute 'other'"):
        track([]).other()


@pytest.mark.parametrize("make", [ProgressBar, lambda: track([])])
def test_setting_n_names_update_to(make):
    with pytest.raises(AttributeError, match="update_to"):
        make().n = 5


def test_a_subclass_may_use_tqdms_names():
    class Mine(ProgressBar):
        def __init__(self):
            super().__init__()
            self.write = print

    assert Mine().write is print


@pytest.mark.parametrize(("typed", "meant"), [("lable", "label"), ("minimise", "minimize")])
def test_a_misspelt_option_gets_a_suggestion(typed, meant):
    for make in (ProgressBar, lambda **options: track([], **options)):
        with pytest.raises(TypeError, match=f"'{typed}'; did you mean '{meant}'"):
            make(**{typed: "x"})


def test_a_source_that_ends_short_of_its_total_has_finished(out):
    list(track(iter("abc"), total=5, out=out))
    assert out.getvalue().startswith("Finished 3")
