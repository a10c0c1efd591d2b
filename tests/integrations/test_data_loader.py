"""A DataLoader's workers show their bars under the training loop's."""

import pytest

pytest.importorskip("torch")


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_workers_bar_is_a_row(pty, method):
    source = f"""
        import warnings
        from torch.utils.data import DataLoader, IterableDataset
        warnings.simplefilter("ignore")
        class Shards(IterableDataset):
            def __iter__(self):
                for item in track(range(3), "decoding"):
                    hold("seen")
                    yield item
        if __name__ == "__main__":
            loader = DataLoader(Shards(), num_workers=1, multiprocessing_context="{method}")
            list(track(loader, "train"))
    """
    terminal = pty(source)
    terminal.wait_for(r"train.*\n +decoding.*0/3")
    terminal.release("seen")
    (line,) = terminal.finish()
    assert "Finished 3" in line
