"""Playing a recording at the pace at which it was taken, for an autopilot that expects a live camera."""

import time

from navmatch.core.clock import now_s

MAX_LATE_S = 0.1  # a live camera would have replaced an older frame by now


class Pacer:
    """Ties a recording's clock to the computer's at the first frame."""

    def __init__(self) -> None:
        self.skipped = 0
        self._start_s: float | None = None

    def wait_for(self, time_s: float) -> float | None:
        """Sleep until the frame is due, and give that moment by `now_s`. None for a frame that is overdue."""
        if self._start_s is None:
            self._start_s = now_s() - time_s
        due_s = self._start_s + time_s
        wait_s = due_s - now_s()
        if wait_s < -MAX_LATE_S:
            self.skipped += 1
            return None
        time.sleep(max(0.0, wait_s))
        return due_s
