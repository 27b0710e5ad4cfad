"""Reads the per-case results of published runs from the directory that `SAMPLE_RESULTS` names."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from scorecards.domain.columns import FloatArray
from scorecards.importers.base import ImportOptions, ParsedRun
from scorecards.importers.registry import read_path

# Its flags sum to 10.2%, and its published score is 52.8%.
_INCONSISTENT_RUN = "20250720_mini-v0.0.0-claude-3-7-sonnet-20250219"


@dataclass(frozen=True)
class PublishedRuns:
    case_ids: list[str]
    configurations: list[str]  # equal for repeated runs
    scores: FloatArray  # 0 or 1, shape (runs, cases)
    costs: FloatArray  # in dollars, NaN if unknown


def read_swebench_runs(samples: Path) -> PublishedRuns:
    directory = samples / "swebench"
    paths = [*directory.glob("experiments/evaluation/verified/*"), *directory.glob("extracted/bash-only/*")]
    return _read_runs({path: path.name for path in sorted(paths) if path.name != _INCONSISTENT_RUN})


def read_terminal_bench_runs(samples: Path) -> PublishedRuns:
    return _read_runs({path: path.parent.name for path in sorted(samples.glob("harbor/wolfbench/*/*/"))})


def _read_runs(configurations: dict[Path, str]) -> PublishedRuns:
    """A case without a pass flag counts as failed, as it does in the published scores."""
    runs = [_read_attempts(path) for path in configurations]
    case_ids = sorted({case_id for run in runs for case_id in run})
    values = np.array([[run.get(case_id, (0, np.nan)) for case_id in case_ids] for run in runs], float)
    return PublishedRuns(case_ids, list(configurations.values()), values[..., 0], values[..., 1])


def _read_attempts(path: Path) -> dict[str, Sequence[float | None]]:
    """Return each case's pass flag and cost."""
    for _, item in read_path(path, path.name, ImportOptions()):
        if isinstance(item, ParsedRun):
            return {
                str(attempt.case_id): (
                    bool(attempt.scores and attempt.scores[0].passed),
                    attempt.usage.usd if attempt.usage else None,
                )
                for attempt in item.attempts
            }
    raise ValueError(f"{path} contains no run")
