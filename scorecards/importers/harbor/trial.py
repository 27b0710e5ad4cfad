"""Converts a Harbor trial's result.json, trajectories and verifier output to an attempt."""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

from everdict.core.serialization import encode_json
from scorecards.domain.validation import encode_trace
from scorecards.importers.atif.trajectory import MergedTrajectory, find_trajectory_file
from scorecards.importers.base import TraceEvent
from scorecards.importers.controls import Controls, build_controls, list_secrets
from scorecards.importers.harbor.outcome import Outcome, classify_trial
from scorecards.importers.harbor.schema import TrialConfig, TrialResult
from scorecards.importers.harbor.usage import build_trial_usage
from scorecards.importers.harbor.verifier import read_verifier_output
from scorecards.importers.values import BinaryMetricDetector
from scorecards.schemas.ingest import AttemptRequest, Failure, Score

# Shorter values are words and numbers that any text can contain by chance.
_MIN_SECRET_LENGTH = 8
_MAX_MESSAGE_LENGTH = 2000


@dataclass
class RunContext:
    """What the conversion of one trial needs to know about all trials of its run."""

    detector: BinaryMetricDetector
    main_reward: str
    lower_is_better_metrics: set[str]
    input_excludes_cached: bool  # describes the usage that the trials report; their trajectories can differ
    is_job_finished: bool


def build_trial_controls(config: TrialConfig) -> Controls:
    agent, environment = config.agent, config.environment
    settings = {
        "timeout_multiplier": config.agent_timeout_multiplier or config.timeout_multiplier,
        "timeout": agent.override_timeout_sec,
        "max_timeout": agent.max_timeout_sec,
        "verifier_timeout": config.verifier.override_timeout_sec,
        "cpus": environment.override_cpus,
        "memory_mb": environment.override_memory_mb,
        "storage_mb": environment.override_storage_mb,
        "gpus": environment.override_gpus,
        "agent": {name: value for name, value in (agent.kwargs or {}).items() if name != "version"},
        # Only the names of the environment variables, without those that are named like secrets.
        "variables": list(build_controls(dict.fromkeys(agent.env or (), True))),
        "skills": agent.skills,
        "mcp_servers": [server.get("name") for server in agent.mcp_servers or ()],
        "instructions": [*(config.extra_instructions or ()), *(config.extra_instruction_paths or ())],
        "user_model": config.user_agent.model_name if config.user_agent else None,
    }
    return build_controls(settings)


def list_step_directories(trial: TrialResult, trial_directory: Path) -> list[Path]:
    """Return the directory of each step of a multi-step task, or else the trial's own."""
    steps = trial.step_results or ()
    return [trial_directory / "steps" / Path(step.step_name or "").name for step in steps] or [trial_directory]


def read_trajectories(trial: TrialResult, trial_directory: Path) -> list[MergedTrajectory]:
    """Return the trial's trajectory, or one for each session of a multi-step task."""
    paths = map(find_trajectory_file, list_step_directories(trial, trial_directory))
    trajectories = [MergedTrajectory.from_file(path, trial_directory.parent) for path in paths if path]
    if not trial.config.agent.resume_trajectory:
        return trajectories
    distinct = [earlier for earlier, later in pairwise(trajectories) if not later.includes_history(earlier)]
    return distinct + trajectories[-1:]


def build_attempt(
    trial: TrialResult, trial_directory: Path, trajectories: list[MergedTrajectory], context: RunContext
) -> AttemptRequest:
    usage, trace_excludes_cached = build_trial_usage(trial, trajectories, context.input_excludes_cached)
    outcome, secrets = classify_trial(trial, context.is_job_finished), _list_trial_secrets(trial.config)
    scores = _build_scores(trial, outcome, context)
    attempt = AttemptRequest(trial.task_name, scores=scores, usage=usage)
    if outcome.blame:
        attempt.failure = Failure(outcome.blame, _redact_text(outcome.message, secrets)[:_MAX_MESSAGE_LENGTH])
    main_score = next((score for score in scores if score.metric == context.main_reward), None)
    if main_score and _is_imperfect(main_score, context):
        main_score.detail = _describe_verification(trial, trial_directory, secrets) or None
    elif not main_score and attempt.failure and (output := _describe_verification(trial, trial_directory, secrets)):
        attempt.failure.message = f"{attempt.failure.message}\n\n{output}"
    if trajectories:
        events = [event for trajectory in trajectories for event in trajectory.build_events(trace_excludes_cached)]
        attempt.trace = encode_trace(_redact_events(events, secrets) if secrets else events)
    return attempt


def _build_scores(trial: TrialResult, outcome: Outcome, context: RunContext) -> list[Score]:
    rewards = trial.rewards
    # Harbor counts a missing reward as 0. Scoring does that itself for an agent's failure, and never where 0 is best.
    if outcome.is_scored and outcome.blame != "agent":
        for metric in context.detector.metrics:
            if metric not in context.lower_is_better_metrics:
                rewards.setdefault(metric, 0.0)
    return [Score(metric, value, context.detector.infer_passed(metric, value)) for metric, value in rewards.items()]


def _is_imperfect(score: Score, context: RunContext) -> bool:
    return (score.value or 0) > 0 if score.metric in context.lower_is_better_metrics else (score.value or 0) < 1


def _describe_verification(trial: TrialResult, trial_directory: Path, secrets: list[str]) -> str:
    redact = partial(_redact_text, secrets=secrets)
    return "\n\n".join(
        output if directory == trial_directory else f"Step {directory.name}\n{output}"
        for directory in list_step_directories(trial, trial_directory)
        if (output := read_verifier_output(directory, redact))
    )


def _list_trial_secrets(config: TrialConfig) -> list[str]:
    """Return the values to redact, longest first. Errors quote commands, and agents print their environment."""
    sections = (config.agent, config.user_agent, config.environment, config.verifier)
    values = [value for section in sections if section for value in (section.env or {}).values()]
    values += list_secrets(config.agent.kwargs or {})
    secrets = {value for value in values if isinstance(value, str) and len(value) >= _MIN_SECRET_LENGTH}
    return sorted(secrets, key=lambda secret: (-len(secret), secret))


def _redact_text(text: str, secrets: list[str]) -> str:
    for secret in secrets:
        text = text.replace(secret, "[hidden]")
    return text


def _redact_events(events: list[TraceEvent], secrets: list[str]) -> list[TraceEvent]:
    escaped_secrets = [encode_json(secret)[1:-1].decode() for secret in secrets]

    def redact_value(value: Any) -> Any:
        """A structured value that contains a secret is replaced by its redacted JSON text."""
        if isinstance(value, str):
            return _redact_text(value, secrets)
        text = bytes(encode_trace(value)).decode()
        redacted_text = _redact_text(text, escaped_secrets)
        return value if redacted_text == text else redacted_text

    return [
        event | {key: redact_value(event[key]) for key in ("text", "output", "args") if key in event}
        for event in events
    ]
