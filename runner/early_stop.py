"""Decides when a run can stop, by requesting the gate's forecast as the run progresses."""

from collections.abc import Callable, Sequence

from leaderboard.domain.forecast import PREFIX_STEP
from leaderboard.schemas.forecast import ForecastResponse
from runner.attempts import Task
from runner.recording import Recorder, get_task_key


class ForecastMonitor:
    """`tasks` are in the schedule's order, which starts with the `required_count` cases that must pass."""

    def __init__(
        self,
        recorder: Recorder,
        tasks: Sequence[Task],
        required_count: int,
        get_forecast: Callable[[], ForecastResponse],
    ) -> None:
        self.forecast: ForecastResponse | None = None
        self._recorder, self._required_count, self._get_forecast = recorder, required_count, get_forecast
        self._keys = [get_task_key(task) for task in tasks]
        self._prefix_length, self._checkpoint = 0, (0, 0)

    def is_decided(self) -> bool:
        """Request a forecast only when it can have changed."""
        while self._prefix_length < len(self._keys) and self._keys[self._prefix_length] in self._recorder.outcomes:
            self._prefix_length += 1
        checkpoint = (self._prefix_length // PREFIX_STEP, min(self._prefix_length, self._required_count))
        if checkpoint != self._checkpoint and (self.forecast is None or self.forecast.can_stop_early):
            self._checkpoint, self.forecast = checkpoint, self._get_forecast()
        return self.forecast is not None and self.forecast.stop
