"""What `watch_ranks` costs rank 0, against a real store on loopback with simulated ranks."""

import time
from statistics import median

from torch.distributed import TCPStore

from progressbar_kit._processes.rank_blame import Report
from progressbar_kit._processes.rank_store import Connection
from progressbar_kit._processes.rank_watcher import Judge, publish, seconds_between_reports


def print_table():
    print(f"\n{'Ranks':8}{'every, s':>10}{'verdict, ms':>14}{'reports, ms':>18}{'% of a core':>14}")
    for world in (8, 128, 1024):
        server = TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False)
        others, judge = Connection(server, ""), Judge(Connection(server, ""), world)
        verdicts, reports = [], []
        for beat in range(9):
            began = time.process_time()  # of all threads, so the server's is included
            for rank in range(world):
                busy = {"data": 0.93 if rank == 5 else 0.04, "forward": 0.02, "other": 0.01}
                part = {"rank": rank, "epoch": 0, "not_finite": []}
                part |= {"sums": {"loss": [31.4, 100.0]}, "tallies": {"tokens": [8e6, 4e4]}}
                publish(others, rank, Report(beat, beat, "backward", 0.9, 200, busy), part)
            others.store.multi_get(["rank 0"])
            reported = time.process_time()
            judge.look()
            verdicts.append(time.process_time() - reported)
            reports.append(reported - began)
        assert judge.slow[0] == 5
        period, verdict, rest = seconds_between_reports(world), median(verdicts), median(reports)
        share = (verdict + rest) / period * 100
        print(f"{world:<8}{period:10.1f}{verdict * 1e3:14.2f}{rest * 1e3:18.2f}{share:14.2f}")
