"""Lines for records that tests write themselves."""

import json
import time


def encoded(lines):
    return "".join(json.dumps(line) + "\n" for line in lines).encode()


def json_line(event="progress", ago=0, elapsed=10, done=10, total=100, **more):
    """A line as ``mode="json"`` writes it."""
    ending = {"outcome": "finished"} if event == "end" else {}
    return {
        **{"event": event, "time": time.time() - ago, "label": None, "iteration": done},
        **{"epoch": None, "fraction": done / total, "elapsed": elapsed, "speed": 1.0, "eta": 90},
        **{"metrics": {}, "tallies": {}, "stages": {}, **ending, **more},
    }


def record_line(event="progress", run="a", **more):
    """A line with only the keys that every release has written."""
    return json_line(event, **{"run": run, "bar": 0, "length": [100, "iteration"], **more})


def bar_line(event="progress", run="a", **more):
    """A line of a job's main process. Its label is the name of its run."""
    whose = {"nested": False, "pid": 10, "ppid": 1, "worker": False, "launched": False}
    return record_line(event, run, **{"label": run, **whose, **more})


def job_line(event, job="one", ago=0, **more):
    return {"event": f"job_{event}", "time": time.time() - ago, "job": job, **more}


def under_run(*lines, job="one", ago=0, **end):
    """The lines of a job under `run`, which has ended if `end` says how."""
    inside = [{**line, "launched": True} if "run" in line else line for line in lines]
    ending = [job_line("end", job, ago, **{"signals": {}, **end})] if end else []
    return [job_line("start", job, ago), *inside, *ending]
