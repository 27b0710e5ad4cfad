"""Converts one sample of an Inspect log to an attempt."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from string import ascii_uppercase
from typing import Any

from msgspec import Struct, structs

from everdict.core.errors import prefix_errors
from scorecards.domain.validation import encode_trace
from scorecards.importers.blame import infer_blame
from scorecards.importers.controls import compute_fingerprint
from scorecards.importers.inspect_ai.events import (
    ChatMessage,
    ErrorInfo,
    InspectEvent,
    ModelOutput,
    ModelUsage,
    Transcript,
)
from scorecards.importers.inspect_ai.models import LogModels
from scorecards.importers.inspect_ai.scores import GRADE_VALUES, parse_score_value, split_score_value
from scorecards.importers.inspect_ai.transcript import ExcludedUsage, TraceBuilder
from scorecards.importers.usage import sum_usages
from scorecards.schemas.ingest import Amount, AttemptRequest, Failure, ModelTotals, PositiveCount, Score, Usage

_GRADER_FAILURE_REASONS = ("grader_failed", "scoring_failed")
_MAX_ANSWER_LENGTH = 2000


class SampleScore(Struct):
    value: Any = None
    answer: Any = None
    explanation: str | None = None
    reason: Any = None


class SampleLimit(Struct):
    type: str


class EvalSample(Struct):
    id: str | int
    epoch: PositiveCount = 1
    input: str | list[ChatMessage] = ""
    choices: list[str] | None = None
    target: Any = None
    metadata: dict[str, Any] | None = None
    messages: list[ChatMessage] = []
    output: ModelOutput | None = None
    scores: dict[str, SampleScore] | None = None
    events: list[InspectEvent] = []
    attachments: dict[str, str] = {}
    model_usage: dict[str, ModelUsage] = {}
    total_time: Amount | None = None
    error: ErrorInfo | None = None
    limit: SampleLimit | None = None
    invalidation: Any = None
    # Early versions wrote these instead of `scores`, `events` and `attachments`.
    score: SampleScore | None = None
    transcript: Transcript | None = None


@dataclass
class AttemptBuilder:
    """Converts the samples of one log, and collects what they show about the run."""

    models: LogModels
    dataset_size: int | None
    default_scorer: str  # names the single score of an early log
    averaged_metrics: set[str]
    excluded_usage: ExcludedUsage = field(default_factory=ExcludedUsage)
    graded_metrics: set[str] = field(default_factory=set)  # those with Inspect's grades, where 1 means correct

    def build_attempt(self, sample: EvalSample) -> AttemptRequest:
        transcript = sample.transcript or Transcript(sample.events, sample.attachments)
        trace = TraceBuilder(transcript, sample.messages, self.models, self.excluded_usage).build_trace()
        usage = Usage() if trace.has_model_events else _sum_model_usage(sample, self.models)
        if sample.total_time is not None:  # it includes scoring, so prefer the solvers' own time
            usage.seconds = sample.total_time if trace.solver_seconds is None else trace.solver_seconds
        attempt = AttemptRequest(sample.id, sample.epoch - 1, scores=[], usage=usage)
        if trace.events:
            attempt.trace = encode_trace(trace.events)
        # Inspect numbers the samples that have no id, and does so after the task has shuffled them.
        if isinstance(sample.id, int) and 1 <= sample.id <= (self.dataset_size or sample.id):
            attempt.input_digest = _compute_input_digest(sample, transcript)
        if not sample.invalidation:
            with prefix_errors(f"sample {sample.id}, epoch {sample.epoch}"):
                attempt.scores = list(self._build_scores(sample, transcript))
        attempt.failure = _find_failure(sample, has_scorer_error=trace.has_scorer_error)
        return attempt

    def _build_scores(self, sample: EvalSample, transcript: Transcript) -> Iterator[Score]:
        scores_by_scorer = sample.scores or ({self.default_scorer: sample.score} if sample.score else {})
        for scorer, score in scores_by_scorer.items():
            for index, (metric, raw_value) in enumerate(split_score_value(scorer, score.value).items()):
                if isinstance(raw_value, str) and raw_value in GRADE_VALUES:
                    self.graded_metrics.add(metric)
                value = parse_score_value(metric, raw_value, is_averaged=metric in self.averaged_metrics)
                lines = _describe_answers(sample, score, transcript) if value is not None and value < 1 else []
                lines.append(transcript.extract_text(score.explanation))
                detail = "\n".join(filter(None, lines)) if index == 0 else None
                yield Score(metric, value, grader_id=scorer, detail=detail or None)


def _find_failure(sample: EvalSample, *, has_scorer_error: bool) -> Failure | None:
    if sample.invalidation:
        return Failure("infrastructure", "the sample was marked invalid")
    if sample.error:
        message = sample.error.message
        return Failure("grader" if has_scorer_error else infer_blame(message, default="infrastructure"), message)
    scores = sample.scores or {}
    for scorer, score in scores.items():
        if score.reason in _GRADER_FAILURE_REASONS:
            return Failure("grader", f"{scorer}: {score.reason}")
    if not sample.limit or not (scores or sample.score) or any(score.reason == "excluded" for score in scores.values()):
        return None
    if sample.limit.type == "operator":
        return Failure("infrastructure", "the operator stopped the sample")
    return Failure("agent", f"it reached its {sample.limit.type} limit")


def _describe_answers(sample: EvalSample, score: SampleScore, transcript: Transcript) -> list[str]:
    choices_by_letter = dict(zip(ascii_uppercase, sample.choices or (), strict=False))

    def format_answer(answer: Any) -> str:
        text = transcript.extract_text(answer)[:_MAX_ANSWER_LENGTH]
        return f"{text} ({choices_by_letter[text]})" if text in choices_by_letter else text

    targets = sample.target if isinstance(sample.target, list) else [sample.target]
    expected, answer = ", ".join(filter(None, map(format_answer, targets))), format_answer(score.answer)
    if not expected:
        return []
    return [f"Expected: {expected}", f"Answer: {answer}" if answer and answer != score.explanation else ""]


def _compute_input_digest(sample: EvalSample, transcript: Transcript) -> str | None:
    """The system prompt and the order of the choices can vary without making it another question."""
    if isinstance(sample.input, str):
        texts = [transcript.extract_text(sample.input)]
    else:
        texts = [transcript.extract_text(message.content) for message in sample.input if message.role != "system"]
    if not any(texts):
        return None
    return compute_fingerprint([texts, sorted(sample.choices) if sample.choices else sample.target])


def _sum_model_usage(sample: EvalSample, models: LogModels) -> Usage:
    """Return the usage of a sample that has no model events."""
    usages_by_model = {
        model: usage.to_usage()
        for model, usage in sample.model_usage.items()
        if model == models.model or model not in models.other_party_models
    }
    reply_count = sum(message.role == "assistant" for message in sample.messages)
    if not usages_by_model and reply_count == 1 and sample.output and sample.output.usage:
        usages_by_model = {models.model or "": sample.output.usage.to_usage()}
    if not usages_by_model:
        return Usage()
    if usages_by_model.keys() <= {models.model, ""}:
        usage = sum_usages(usages_by_model.values())
        usage.provider = models.find_seller(models.model or "")
    else:
        usage = Usage(by_model=[_build_totals(model, item, models) for model, item in usages_by_model.items()])
    usage.service_tier = models.service_tier
    return usage


def _build_totals(model: str, usage: Usage, models: LogModels) -> ModelTotals:
    counts = {name: value for name, value in structs.asdict(usage).items() if value is not None}
    return ModelTotals(**counts, model=model, provider=models.find_seller(model))
