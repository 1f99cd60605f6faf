"""How far a run is, and how fast it goes."""

import time
from collections import deque
from typing import Any

from neon_hpc.runtime.work import Work

WINDOW_SECONDS = 30.0
WINDOW_SAMPLES = 10  # kept however old, for cases that take longer than the window


class Progress:
    def __init__(self, total: int, work: Work) -> None:
        self.total, self.work = total, work
        self._samples = deque([(time.monotonic(), work.cases_left)])

    def snapshot(self) -> dict[str, Any]:
        now, left = time.monotonic(), self.work.cases_left
        if left != self._samples[-1][1]:
            self._samples.append((now, left))
        while len(self._samples) > WINDOW_SAMPLES and now - self._samples[1][0] > WINDOW_SECONDS:
            self._samples.popleft()
        then, left_then = self._samples[0]
        rate = (left_then - left) / max(now - then, 1e-9)
        return {
            "total": self.total,
            "finished": self.total - left,
            "new_failures": self.work.failed,
            "rate": rate,
            "seconds_left": left / rate if rate > 0 else None,
        }
