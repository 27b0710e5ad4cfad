"""Decides which run groups belong to each side of a head-to-head, and pairs the sides' configurations."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from everdict.core.utils import split_version
from leaderboard.domain.pools import find_unusable_reason
from leaderboard.domain.ranking import RowSelection
from leaderboard.domain.summaries import GroupSummary, get_recency_key
from leaderboard.schemas.common import NO_VARIANT
from leaderboard.schemas.versus import Side, VersusParams
from scorecards.domain.model_ids import ModelResolver

type Configuration = tuple[str, bool, str]  # model key, is multi-model, variant

OTHER_SIDE: dict[Side, Side] = {"baseline": "candidate", "candidate": "baseline"}


@dataclass
class Matching:
    pairs: list[tuple[RowSelection, RowSelection]] = field(default_factory=list)  # baseline, candidate
    unmatched: list[tuple[Side, RowSelection, str]] = field(default_factory=list)  # with the reason


def get_configuration(group: GroupSummary) -> Configuration:
    return group.model_key, group.is_multi_model, group.variant


def get_side_models(params: VersusParams) -> dict[Side, str | None]:
    return {
        "baseline": params.baseline_model or params.candidate_model,
        "candidate": params.candidate_model or params.baseline_model,
    }


def assign_sides(groups: Sequence[GroupSummary], params: VersusParams, resolver: ModelResolver) -> dict[int, Side]:
    """Return the side of each selected group, by its id. A group that matches both goes to the side with a version."""
    selectors: dict[Side, tuple[str, str | None]] = {
        "baseline": split_version(params.baseline),
        "candidate": split_version(params.candidate),
    }
    variant = "" if params.variant == NO_VARIANT else params.variant
    sides: dict[int, Side] = {}
    for side, (harness_id, version) in sorted(selectors.items(), key=lambda item: item[1][1] is not None):
        matches = [
            group
            for group in groups
            if group.harness_id == harness_id
            and version in (None, group.harness_version)
            and variant in (None, group.variant)
        ]
        if model := get_side_models(params)[side]:
            stored_keys = {group.model_key for group in matches}
            keys = {resolver.get_key(model)} & stored_keys or resolver.select_keys([model], stored_keys)
            matches = [group for group in matches if group.model_key in keys and not group.is_multi_model]
        sides |= {group.id: side for group in matches}
    return sides


def match_entries(
    entries: Sequence[RowSelection], sides: dict[int, Side], metric: str | None, *, ignore_model: bool
) -> Matching:
    """Pair the sides' entries by model. Where a side has several variants of a model, only equal variants pair."""
    best_entries: dict[tuple[Configuration, Side], RowSelection] = {}
    for entry in sorted(entries, key=lambda entry: _get_preference(entry, metric)):
        best_entries[get_configuration(entry.group), sides[entry.group.id]] = entry
    matching = Matching()
    by_model: defaultdict[object, dict[Side, list[RowSelection]]] = defaultdict(
        lambda: {"baseline": [], "candidate": []}
    )
    for (configuration, side), entry in sorted(best_entries.items()):
        by_model[None if ignore_model else configuration[:2]][side].append(entry)
    for entries_by_side in by_model.values():
        pairs = _pair_variants(entries_by_side["baseline"], entries_by_side["candidate"])
        paired_ids = {entry.group.id for pair in pairs for entry in pair}
        matching.pairs += pairs
        for side, side_entries in entries_by_side.items():
            other_side = OTHER_SIDE[side]
            if entries_by_side[other_side]:
                reason = f"several variants or snapshots match, and the {other_side} has no single counterpart"
            elif other_side in sides.values():
                reason = f"the {other_side} has no run with this model"
            else:
                reason = f"the {other_side} has no run on this dataset"
            matching.unmatched += [(side, entry, reason) for entry in side_entries if entry.group.id not in paired_ids]
    return _exclude_unknown_models(matching)


def _exclude_unknown_models(matching: Matching) -> Matching:
    """Two harnesses with unknown models may have run different ones, so pair them only if nothing else pairs."""
    known = Matching(unmatched=list(matching.unmatched))
    for baseline, candidate in matching.pairs:
        has_one_model = candidate.group.model_key and not candidate.group.is_multi_model
        if has_one_model or baseline.group.harness_id == candidate.group.harness_id:
            known.pairs.append((baseline, candidate))
        else:
            reason = "without one known model, the model cannot be held fixed"
            known.unmatched += [("baseline", baseline, reason), ("candidate", candidate, reason)]
    return known if known.pairs else matching


def _get_preference(entry: RowSelection, metric: str | None) -> tuple[object, ...]:
    is_usable = not find_unusable_reason("baseline", entry.pool, metric)
    return is_usable, not entry.is_partial, get_recency_key(entry.pool.newest_run)


def _pair_variants(
    baselines: Sequence[RowSelection], candidates: Sequence[RowSelection]
) -> list[tuple[RowSelection, RowSelection]]:
    if len(baselines) == len(candidates) == 1:
        return [(baselines[0], candidates[0])]
    pairs = []
    for variant in dict.fromkeys(entry.group.variant for entry in baselines):
        before, after = (
            [entry for entry in side if entry.group.variant == variant] for side in (baselines, candidates)
        )
        if len(before) == len(after) == 1:
            pairs.append((before[0], after[0]))
    return pairs
