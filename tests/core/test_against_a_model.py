"""Random mixes of everything that counts, against plain arithmetic."""

import json
import math
from itertools import pairwise

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from replay import Clock

from progressbar_kit import ProgressBar

SOURCES = st.sampled_from([range, lambda n: list(range(n)), lambda n: (i for i in range(n))])
SIZES = st.integers(1, 7)


class Machine(RuleBasedStateMachine):
    @initialize(
        length=st.sampled_from([None, 10**6, (10**6, "epoch"), (1e9, "second")]),
        epoch_length=st.sampled_from([None, 3, 4.5]),
    )
    def begin(self, length, epoch_length):
        self.clock, self.count, self.stopped = Clock(), 0, False
        self.options = {"total": length, "epoch_length": epoch_length, "clock": self.clock}
        self.bar = self.new_bar()

    def new_bar(self, state=None):
        bar = ProgressBar(mode="off", **self.options)
        if state:
            bar.load_state_dict(json.loads(json.dumps(state, allow_nan=False)))
        return bar.__enter__()

    def run_pass(self, source, size, leave_at):
        seen, items = [], source(size)
        for item in self.bar.track(items, skip_done=False):
            assert self.bar.snapshot().iteration == self.count + item
            assert self.bar.state_dict()["iteration"] == self.count + item + 1
            seen.append(item)
            self.clock.now += 1
            if item == leave_at:
                break
        assert seen == ([] if self.stopped else list(range(min(size, leave_at + 1))))
        left_early = bool(seen) and leave_at < size
        self.count += len(seen) - left_early
        if left_early and hasattr(items, "__len__"):
            self.count += leave_at == size - 1
        elif left_early:  # with no len(), the last item of a given epoch length counts
            ends_an_epoch = self.bar.snapshot().iteration - self.count
            assert ends_an_epoch in ((0, 1) if self.options["epoch_length"] == 3 else (0,))
            self.count += ends_an_epoch

    @rule(n=st.sampled_from([1, 1, 0, 5]), seconds=st.sampled_from([0, 1e-4, 1, 50]))
    def update(self, n, seconds):
        self.clock.now += seconds
        self.bar.update(n)
        self.count += n

    @rule(back=st.integers(0, 9))
    def go_back(self, back):
        self.count = max(0, self.count - back)
        self.bar.update_to(self.count)

    @rule(source=SOURCES, size=SIZES, leave_at=st.integers(0, 9))
    def track(self, source, size, leave_at):
        self.run_pass(source, size, leave_at)

    @rule(source=SOURCES, size=SIZES, epochs=st.integers(1, 3))
    def epochs(self, source, size, epochs):
        # A count from before there were epochs finds its own only once a pass is seen.
        indexes, unplaced = [], self.bar.snapshot().epoch_detail is None
        for index in self.bar.epochs():
            self.run_pass(source, size, size)
            indexes.append(index)
            if len(indexes) == epochs:
                break
        assert len(indexes) == (0 if self.stopped else epochs) == len(set(indexes))
        assert all(later == earlier + 1 for earlier, later in pairwise(indexes[unplaced:]))

    @precondition(lambda self: not self.stopped)
    @rule(source=SOURCES, size=SIZES, at=st.integers(0, 6))
    def be_preempted_in_a_pass(self, source, size, at):
        for item in self.bar.track(source(size), skip_done=False):
            self.clock.now += 1
            if item == at % size:
                state = self.bar.state_dict()
                break
        self.count += item + 1
        self.bar = self.new_bar(state)
        if item < size - 1 and self.options["epoch_length"] is None and not state["epoch"]:
            rest = list(self.bar.track(source(size), skip_done=True))
            if self.options["total"] != (10**6, "epoch"):  # there, updates belong to the epoch too
                assert rest == list(range(item + 1, size))
            self.count += len(rest)

    @rule()
    def save_and_load(self):
        before, self.stopped = self.bar.snapshot(), False
        self.bar = self.new_bar(self.bar.state_dict())
        after = self.bar.snapshot()
        assert (after.iteration, after.elapsed) == (before.iteration, before.elapsed)
        assert (after.epoch or 0) == (before.epoch or 0)

    @rule()
    def stop(self):
        self.bar.stop()
        self.stopped = True

    @invariant()
    def is_true(self):
        now = self.bar.snapshot()
        assert now.iteration == self.count
        assert 0 <= (now.eta or 0) < math.inf and 0 <= (now.fraction or 0) <= 1


TestMachine = pytest.mark.slow(Machine.TestCase)
TestMachine.settings = settings(max_examples=120, stateful_step_count=20)
