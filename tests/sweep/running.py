"""Shares the trials out among the clusters. A result counts only once the queue that went through it has run out."""

from collections import deque
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from .clusters import WorkerError

# The most trials that one queue goes through.
CHECKPOINT = 8


def run(clusters, trials, record):
    """Calls `record` with each result. A cluster that cannot be put right drops out, and the others go on."""
    waiting = deque(trials)
    with ThreadPoolExecutor(len(clusters)) as pool:
        turns = [pool.submit(_Turn(cluster, waiting, record).run) for cluster in clusters]
        try:
            return [fault for turn in turns if (fault := turn.result())]
        finally:
            waiting.clear()


class _Turn:
    def __init__(self, cluster, waiting, record):
        self.cluster, self.waiting, self.record = cluster, waiting, record
        # Trials with their results, after which the queued jobs have yet to be seen starting.
        self.unproved = []

    def run(self):
        try:
            while (trial := self._next()) or self.unproved:
                if trial:
                    self._try(trial)
                if self.unproved and (not trial or len(self.unproved) >= CHECKPOINT):
                    self._settle(self.cluster.ask({"order": "checkpoint"}))
        except WorkerError as error:
            self._again()
            return str(error)
        return ""

    def _next(self):
        try:
            return self.waiting.popleft()
        except IndexError:
            return None

    def _try(self, trial):
        try:
            result = trial.concluded(self.cluster.ask(trial.order))
        except WorkerError:
            self.waiting.appendleft(trial)
            raise
        if result["losses"] and self.unproved:
            # An earlier trial may be to blame.
            self.waiting.appendleft(_thorough(trial))
        elif result["losses"] or result["ran_out"] or (result["is_broken"] and result["faults"]):
            self.record(result)
        else:
            self.unproved.append((trial, result))
        self._settle(result)

    def _settle(self, report):
        is_proved = report["ran_out"]
        if report["is_broken"] and not (is_proved or report["losses"] or report["faults"]):
            is_proved = self.cluster.ask({"order": "checkpoint"})["ran_out"]
        if is_proved:
            for _trial, result in self.unproved:
                self.record(result)
            self.unproved = []
        if report["is_broken"]:
            self._again()
            self.cluster.reset()

    def _again(self):
        self.waiting.extendleft(_thorough(trial) for trial, result in self.unproved)
        self.unproved = []


def _thorough(trial):
    """It has the queue run out, so that a loss is its own."""
    return replace(trial, order={**trial.order, "thorough": True})
