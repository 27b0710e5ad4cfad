"""Groups promptfoo's results into columns, one per provider and prompt, and gives each column a distinct variant."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from everdict.core.utils import to_text
from scorecards.domain.model_ids import ModelResolver
from scorecards.importers.controls import Controls, compute_fingerprint
from scorecards.importers.promptfoo.case_ids import truncate_text
from scorecards.importers.promptfoo.providers import (
    ProviderKey,
    extract_settings,
    find_model,
    get_provider_key,
    group_configured_providers,
    parse_model_id,
    redact_provider_id,
)
from scorecards.importers.promptfoo.schema import EvalConfig, EvalResult, EvalSummary, Prompt, Provider


class ColumnKey(NamedTuple):
    """The values and their order are hashed into the run's source id."""

    prompt_index: int  # -1 if unknown
    provider_id: str
    provider_label: str
    prompt_label: str


class CaseResult(NamedTuple):
    case_id: str | None
    result: EvalResult


@dataclass(eq=False)
class Column:
    """One provider with one prompt, as in promptfoo's own results table."""

    key: ColumnKey
    provider: Provider
    prompt: Prompt
    settings: Controls
    results: list[CaseResult]
    model: str | None

    @property
    def is_model_provider(self) -> bool:
        """Whether the provider calls a model directly, and is not a program, a URL or an agent."""
        return parse_model_id(self.provider.id) is not None

    @property
    def fingerprint(self) -> str:
        return compute_fingerprint(list(self.key))


def build_columns(
    summary: EvalSummary, case_ids: list[str | None], config: EvalConfig, resolver: ModelResolver
) -> list[Column]:
    results_by_key: defaultdict[ColumnKey, list[CaseResult]] = defaultdict(list)
    for case_id, result in zip(case_ids, summary.results, strict=True):
        provider = _get_result_provider(result)
        prompt_index = -1 if result.prompt_idx is None else result.prompt_idx
        key = ColumnKey(prompt_index, provider.id, provider.label or "", result.prompt.display_label)
        results_by_key[key].append(CaseResult(case_id, result))

    columns = []
    configured_providers = group_configured_providers(config)
    occurrence_counts: Counter[tuple[ProviderKey, str]] = Counter()
    column_counts = Counter(key.prompt_index for key in results_by_key)
    for key, results in sorted(results_by_key.items()):
        first_result = results[0].result
        provider = _get_result_provider(first_result)
        # A provider can be configured several times. Its columns for one prompt are in the order of the config.
        provider_key = get_provider_key(provider)
        occurrence_index = occurrence_counts[provider_key, key.prompt_label]
        occurrence_counts[provider_key, key.prompt_label] += 1
        if occurrence_index < len(configured_providers.get(provider_key, ())):
            provider = configured_providers[provider_key][occurrence_index]
        prompt = Prompt(label=key.prompt_label, config=first_result.prompt.config)
        if template := _find_template(summary, key):
            prompt.raw = template.raw
            # A test that overrides the provider has the same prompt index, and the recorded counts then cover both.
            prompt.metrics = template.metrics if column_counts[key.prompt_index] == 1 else None
        settings = extract_settings((provider.config or {}) | (prompt.config or {}))
        columns.append(Column(key, provider, prompt, settings, results, find_model(provider, resolver)))
    return columns


def _get_result_provider(result: EvalResult) -> Provider:
    return result.provider if isinstance(result.provider, Provider) else Provider(result.provider or "")


def _find_template(summary: EvalSummary, key: ColumnKey) -> Prompt | None:
    if not 0 <= key.prompt_index < len(summary.prompts):
        return None
    template = summary.prompts[key.prompt_index]
    return template if template.display_label == key.prompt_label else None


def build_variants(columns: list[Column], resolver: ModelResolver) -> dict[Column, str | None]:
    """Name each column by its provider and prompt, and add labels until no two would share a leaderboard row."""
    labels = {column: _list_base_labels(column) for column in columns}
    for build_labels in (_label_by_settings, _label_by_provider, _label_by_template, _label_by_position):
        columns_by_row: defaultdict[tuple[str, ...], list[Column]] = defaultdict(list)
        for column in columns:
            columns_by_row[resolver.get_key(column.model), *labels[column]].append(column)
        for row_columns in columns_by_row.values():
            new_labels = build_labels(row_columns)
            if len(set(new_labels)) == 1:
                continue
            for column, label in zip(row_columns, new_labels, strict=True):
                if label:
                    labels[column].append(truncate_text(label))
    return {column: truncate_text(" · ".join(labels[column]), 255) or None for column in columns}


def _list_base_labels(column: Column) -> list[str]:
    provider = column.provider
    provider_name = provider.label or ("" if column.is_model_provider else redact_provider_id(provider.id))
    provider_label = "" if provider_name == column.model else truncate_text(provider_name)
    effort = next((str(value) for name, value in column.settings.items() if name.endswith("effort")), "")
    prompt_label = truncate_text(column.key.prompt_label)
    if prompt_label != column.key.prompt_label:
        prompt_label += f" #{compute_fingerprint(column.key.prompt_label)}"
    return [label for label in (provider_label, effort, prompt_label) if label]


def _label_by_settings(columns: list[Column]) -> list[str]:
    return [
        ", ".join(
            f"{name}={to_text(value)}"
            for name, value in column.settings.items()
            if any(other.settings.get(name) != value for other in columns)
        )
        for column in columns
    ]


def _label_by_provider(columns: list[Column]) -> list[str]:
    return [redact_provider_id(column.provider.id) for column in columns]


def _label_by_template(columns: list[Column]) -> list[str]:
    return [f"#{compute_fingerprint(column.prompt.raw)}" for column in columns]


def _label_by_position(columns: list[Column]) -> list[str]:
    return [f"column {column.key.prompt_index + 1} #{column.fingerprint}" for column in columns]
