"""Fits score = intercept + harness + model to the cells of a grid that is mostly empty."""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from scorecards.domain.columns import FloatArray
from scorecards.domain.statistics import compute_t_interval, round_score
from scorecards.schemas.runs import Interval

_RELATIVE_TOLERANCE = 1e-12  # of the largest score: a smaller value is floating-point error


class CellKey(NamedTuple):
    harness: str
    model: str


class Estimate(NamedTuple):
    value: float
    interval: Interval | None


@dataclass
class EffectsFit:
    intercept: float
    harnesses: dict[str, Estimate]
    models: dict[str, Estimate]
    residual: float | None
    residual_degrees_of_freedom: int
    # The coefficients are the intercept, then `harnesses`, then `models`. Multiply by `residual` squared to scale it.
    unscaled_covariance: FloatArray

    def predict_best_cells(self, tested: Collection[CellKey], sign: int, limit: int) -> dict[CellKey, Estimate]:
        """Return the best cells that are not in `tested`, best first, with their prediction intervals."""
        harnesses, models = list(self.harnesses), list(self.models)
        scores = self.intercept + np.add.outer(
            [effect.value for effect in self.harnesses.values()], [effect.value for effect in self.models.values()]
        )
        predictions: dict[CellKey, Estimate] = {}
        for flat_index in np.argsort(-sign * scores, axis=None, stable=True).tolist():
            row, column = divmod(flat_index, len(models))
            if (key := CellKey(harnesses[row], models[column])) in tested:
                continue
            indices = [0, 1 + row, 1 + len(harnesses) + column]
            leverage = self.unscaled_covariance[np.ix_(indices, indices)].sum()
            standard_error = self.residual * math.sqrt(1 + leverage) if self.residual else None
            score = float(scores[row, column])
            interval = compute_t_interval(score, standard_error, self.residual_degrees_of_freedom + 1)
            predictions[key] = Estimate(score, interval)
            if len(predictions) == limit:
                break
        return predictions


def find_largest_connected_set(keys: Collection[CellKey]) -> set[CellKey]:
    """Cells are connected if they share a harness or a model. A tie goes to the alphabetically first cell's set."""
    keys_by_level: defaultdict[tuple[int, str], list[CellKey]] = defaultdict(list)
    for key in keys:
        for level in enumerate(key):
            keys_by_level[level].append(key)
    components = []
    for start in sorted(keys):
        component, pending = set(), [start]
        while pending:
            component.add(key := pending.pop())
            pending += [neighbor for level in enumerate(key) for neighbor in keys_by_level.pop(level, ())]
        components.append(component)  # a cell of an earlier component has no neighbors left
    return max(components, key=len, default=set())


def fit_effects(keys: Sequence[CellKey], case_means: FloatArray, reference: CellKey) -> EffectsFit:
    """`keys` must be connected. `case_means` has shape (cells, cases), with NaN for an unscored case."""
    harnesses, models = (sorted(set(levels)) for levels in zip(*keys, strict=True))
    design = np.hstack(
        [
            np.ones((len(keys), 1)),
            [[key.harness == harness != reference.harness for harness in harnesses] for key in keys],
            [[key.model == model != reference.model for model in models] for key in keys],
        ]
    )
    is_free = design.any(0)  # the references' columns are zero, and so are their coefficients
    covariance = np.zeros((len(is_free), len(is_free)))
    covariance[np.ix_(is_free, is_free)] = np.linalg.inv(design[:, is_free].T @ design[:, is_free])
    weights = covariance @ design.T  # shape (coefficients, cells)

    scores = np.nanmean(case_means, axis=1)
    tolerance = _RELATIVE_TOLERANCE * float(np.abs(scores).max())
    coefficients = weights @ scores
    coefficients[np.abs(coefficients) <= tolerance] = 0
    standard_errors, case_count = _compute_standard_errors(weights, case_means, scores)
    estimates = [
        Estimate(round_score(value), compute_t_interval(value, error if error > tolerance else None, case_count))
        for value, error in zip(coefficients.tolist(), standard_errors.tolist(), strict=True)
    ]
    degrees_of_freedom, residual = len(keys) - int(is_free.sum()), None
    if degrees_of_freedom:
        residual = float(np.linalg.norm(scores - design @ coefficients)) / math.sqrt(degrees_of_freedom)
        residual = residual if residual > tolerance else 0.0
    return EffectsFit(
        intercept=estimates[0].value,
        harnesses=dict(zip(harnesses, estimates[1 : 1 + len(harnesses)], strict=True)),
        models=dict(zip(models, estimates[1 + len(harnesses) :], strict=True)),
        residual=residual,
        residual_degrees_of_freedom=degrees_of_freedom,
        unscaled_covariance=covariance,
    )


def _compute_standard_errors(weights: FloatArray, case_means: FloatArray, scores: FloatArray) -> tuple[FloatArray, int]:
    """Apply the fit to each case, and return each coefficient's standard error over cases, and the case count.

    An unscored case takes its cell's mean, and the cell's other deviations are scaled up to keep its variance.
    """
    is_scored = ~np.isnan(case_means)
    case_count = int(is_scored.any(0).sum())
    deviations = np.where(is_scored, case_means - scores[:, None], 0) * (case_count / is_scored.sum(1, keepdims=True))
    return np.linalg.norm(weights @ deviations, axis=1) / math.sqrt(case_count * max(case_count - 1, 1)), case_count
