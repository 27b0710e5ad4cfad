"""Merges an ATIF trajectory with its continuations and subagents into one trace and its usage."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path, PurePosixPath

from msgspec import UNSET

from everdict.core.errors import prefix_errors
from everdict.core.limits import LIMITS
from scorecards.importers.atif.schema import ContentPart, Metrics, Step, Trajectory, sum_metrics
from scorecards.importers.atif.version_2 import is_version_2, read_version_2
from scorecards.importers.base import (
    Diagnostic,
    TraceEvent,
    build_llm_call_event,
    build_message_event,
    build_tool_call_event,
    build_tool_result_event,
)
from scorecards.importers.source import Source, read_json_file
from scorecards.importers.values import compute_duration

TRAJECTORY_FILES = ("trajectory.json", "trajectory.atif.jsonl")  # in Harbor's order of preference
CACHED_TOKENS_WARNING = Diagnostic("the cached tokens exceed the input tokens, so they were added to the input")
# Where Harbor, or an agent that saves it as an artifact, writes the trajectory inside a trial's directory.
_TRAJECTORY_DIRECTORIES = ("agent", "artifacts", "artifacts/logs/artifacts", "artifacts/logs/agent")


@dataclass
class Turn:
    """A step, with the values that depend on the trajectory that contains it."""

    step: Step
    model: str | None
    is_llm_call: bool
    subagent_name: str | None


@dataclass
class MergedTrajectory:
    """Every step of one agent and its subagents on one case."""

    base_directory: Path  # error messages give paths relative to it
    segments: list[Trajectory] = field(default_factory=list)  # the main trajectory, then its continuations
    turns: list[Turn] = field(default_factory=list)
    paths: set[Path] = field(default_factory=set)
    missing_files: list[str] = field(default_factory=list)

    @classmethod
    def from_file(cls, path: Path, base_directory: Path) -> MergedTrajectory:
        merged = cls(base_directory)
        source = Source(path)
        if is_version_2(source):
            with prefix_errors(path.relative_to(base_directory)):
                merged.segments = read_version_2(source)
            merged.paths.add(path)
            for segment in merged.segments:
                merged._add_steps(segment, path, depth=0)
        else:
            merged._add_file(path, depth=0)
        return merged

    def _add_file(self, path: Path | None, depth: int) -> None:
        """Add a file and its continuations. `depth` is 0 for the main agent, and higher for subagents."""
        while path and path not in self.paths:
            self.paths.add(path)
            trajectory = read_json_file(path, Trajectory, relative_to=self.base_directory)
            if depth == 0:
                self.segments.append(trajectory)
            self._add_steps(trajectory, path, depth)
            path = self._resolve_reference(trajectory.continued_trajectory_ref, path)

    def _add_steps(self, trajectory: Trajectory, path: Path, depth: int) -> None:
        LIMITS.enforce_limit("json_depth", depth, "the nesting of subagents")
        pending_subagents = {
            subagent.trajectory_id or index: subagent
            for index, subagent in enumerate(trajectory.subagent_trajectories or ())
        }
        has_metrics = any(step.metrics for step in trajectory.steps)
        subagent_name = trajectory.agent.name if depth > 0 else None
        for step in trajectory.steps:
            if step.is_copied_context:
                continue
            model = step.model_name or trajectory.agent.model_name
            self.turns.append(Turn(step, model, _is_llm_call(step, has_metrics), subagent_name))
            for result in step.results:
                for reference in result.subagent_trajectory_ref or ():
                    if subagent := pending_subagents.pop(reference.trajectory_id or "", None):
                        self._add_steps(subagent, path, depth + 1)
                    else:
                        self._add_file(self._resolve_reference(reference.trajectory_path, path), depth + 1)
        for subagent in pending_subagents.values():
            self._add_steps(subagent, path, depth + 1)

    def _resolve_reference(self, reference: str | None, referrer: Path) -> Path | None:
        """Return the referenced file, or record it as missing.

        `reference` is untrusted, so the result is always in or below the directory of `referrer`.
        """
        if not reference:
            return None
        target = PurePosixPath(reference.replace("\\", "/"))
        # Files that were collected into one directory keep their references, but gain a common name prefix.
        candidates = [referrer.name.rpartition("trajectory")[0] + target.name, target.name]
        if not target.is_absolute() and ".." not in target.parts and ":" not in reference and target.parent.parts:
            candidates.insert(0, str(target))
        for name in candidates:
            if ":" not in name and (referrer.parent / name).is_file():
                return referrer.parent / name
        self.missing_files.append(target.name)
        return None

    def list_call_metrics(self) -> list[Metrics]:
        return [turn.step.metrics for turn in self.turns if turn.is_llm_call and turn.step.metrics]

    def compute_totals(self) -> Metrics:
        """Return the recorded totals, or the sums over the steps if those are larger."""
        final_metrics: list[Metrics] = [segment.final_metrics for segment in self.segments if segment.final_metrics]
        main_agent_sum = sum_metrics(
            [turn.step.metrics for turn in self.turns if turn.step.metrics and not turn.subagent_name]
        )
        if final_metrics and (final_metrics[-1].prompt_tokens or 0) >= (main_agent_sum.prompt_tokens or 0):
            final_metrics = final_metrics[-1:]  # the last continuation's totals are cumulative
        recorded, step_sum = sum_metrics(final_metrics), sum_metrics(self.list_call_metrics())
        larger = step_sum if (step_sum.prompt_tokens or 0) > (recorded.prompt_tokens or 0) else recorded
        return Metrics(
            larger.prompt_tokens,
            step_sum.cached_tokens if larger.cached_tokens is None else larger.cached_tokens,
            step_sum.completion_tokens if larger.completion_tokens is None else larger.completion_tokens,
            max(recorded.cost_usd, step_sum.cost_usd or 0) if recorded.cost_usd else None,
        )

    def has_input_excluding_cached(self) -> bool:
        """Return whether any model call has more cached tokens than prompt tokens."""
        return any(
            metrics.prompt_tokens is not None and metrics.cached_token_excess > 0
            for metrics in self.list_call_metrics()
        )

    def includes_history(self, earlier: MergedTrajectory) -> bool:
        """Return whether this trajectory resumed the session of `earlier`, and repeats its steps."""
        own_turns, earlier_turns = self._list_turn_keys(), earlier._list_turn_keys()
        return own_turns[: len(earlier_turns)] == earlier_turns

    def _list_turn_keys(self) -> list[tuple[object, ...]]:
        # Without results and metrics, which a resumed session can add to the last step of its history.
        steps = (turn.step for turn in self.turns if not turn.subagent_name)
        return [(step.source, step.message, step.tool_calls) for step in steps]

    def list_timestamps(self) -> list[datetime]:
        return [timestamp for turn in self.turns if (timestamp := turn.step.parse_timestamp())]

    def build_events(self, input_excludes_cached: bool) -> Iterator[TraceEvent]:
        start, time_ms = None, 0
        for turn in self.turns:
            timestamp = turn.step.parse_timestamp()
            start = start or timestamp
            time_ms = max(time_ms, round((compute_duration(start, timestamp) or 0) * 1000))
            for event in _build_turn_events(turn, time_ms, input_excludes_cached):
                if turn.subagent_name:
                    event["subagent"] = turn.subagent_name
                yield event


def find_trajectory_file(trial_directory: Path) -> Path | None:
    candidates = (
        trial_directory / directory / name for directory in _TRAJECTORY_DIRECTORIES for name in TRAJECTORY_FILES
    )
    return next(filter(Path.is_file, candidates), None)


def build_missing_files_warning(missing_files: list[str]) -> Diagnostic:
    return Diagnostic(f"{len(missing_files)} of the referenced trajectories are missing, such as {missing_files[0]}")


def _is_llm_call(step: Step, trajectory_has_metrics: bool) -> bool:
    if step.source != "agent" or step.llm_call_count == 0:
        return False
    # Some agents write a tool's result as an agent step, which then has no model or usage.
    return bool(step.metrics or step.model_name or step.llm_call_count or not trajectory_has_metrics)


def _build_turn_events(turn: Turn, time_ms: int, input_excludes_cached: bool) -> Iterator[TraceEvent]:
    step = turn.step
    if turn.is_llm_call:
        usage = (step.metrics or Metrics()).to_usage(input_excludes_cached)
        yield build_llm_call_event(time_ms, model=turn.model, cost=usage, provider=step.provider)
    if step.reasoning_content:
        yield build_message_event(time_ms, "reasoning", step.reasoning_content)
    results = [result for result in step.results if result.content is not None]
    text = _extract_text(step.message)
    if text and all(_extract_text(result.content) != text for result in results):
        yield build_message_event(time_ms, "assistant" if step.source == "agent" else step.source, text)
    for call in step.tool_calls or ():
        yield build_tool_call_event(time_ms, call.tool_call_id, call.function_name, call.arguments)
    for result in results:
        ok = False if result.errored else UNSET
        yield build_tool_result_event(time_ms, result.source_call_id, _extract_text(result.content), ok=ok)


def _extract_text(content: str | list[ContentPart] | None) -> str:
    if isinstance(content, list):
        return "\n".join(f"[{part.type}]" if part.text is None else part.text for part in content)
    return content or ""
