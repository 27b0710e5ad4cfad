"""Trial numbering, shared by the server, the importers and the client."""


class TrialAllocator:
    """Gives an attempt without a trial number the lowest number that its case has not used."""

    def __init__(self) -> None:
        self._used: set[tuple[str, int]] = set()
        self._next_trials: dict[str, int] = {}

    def reserve_trial(self, case_id: str, trial: int) -> bool:
        """Mark an explicit trial number as used. Return False if it already was."""
        is_free = (case_id, trial) not in self._used
        self._used.add((case_id, trial))
        return is_free

    def allocate_trial(self, case_id: str) -> int:
        trial = self._next_trials.get(case_id, 0)
        while (case_id, trial) in self._used:
            trial += 1
        self._used.add((case_id, trial))
        self._next_trials[case_id] = trial + 1
        return trial
