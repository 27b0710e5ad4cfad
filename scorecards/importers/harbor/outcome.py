"""Decides whether a Harbor trial is scored, and who caused its failure."""

from typing import NamedTuple

from scorecards.importers.blame import infer_blame
from scorecards.importers.harbor.schema import ExceptionInfo, TrialResult
from scorecards.schemas.ingest import Blame

# Exception types from Harbor's `error_policy` module. Their messages are not searched, because they can quote the
# agent's output. Other types are left to `infer_blame`.
_AGENT_ERRORS = (
    "NonZeroAgentExitCodeError", "AgentTimeoutError", "ContextWindowExceededError", "ContextLengthExceededError",
    "OutputTokenExceededError", "OutputLengthExceededError", "AgentSafetyRefusalError", "ContentPolicyViolationError",
)  # fmt: skip
_GRADER_ERRORS = (
    "VerifierTimeoutError", "VerifierOutputParseError", "RewardFileNotFoundError", "RewardFileEmptyError",
    "RegradeError",
)  # fmt: skip
_INFRASTRUCTURE_ERRORS = (
    "AddTestsDirError", "DownloadVerifierDirError", "HealthcheckError", "SSHAccessError", "RuntimeRequestError",
    "SandboxLikelyOutOfMemoryError", "MemoryLimitExceededError", "GKEExecStreamClosedError", "GKEPodNotFoundError",
    "ApiError", "APIError", "UnknownApiError", "ApiConnectionClosedError", "ApiResponseStalledError",
    "ApiUsageLimitError", "ApiProviderResourceNotFoundError", "ModelNotFoundError", "NotFoundError",
    "PermissionDeniedError", "Timeout", "CancelledError",
)  # fmt: skip
_BLAME_BY_ERROR: dict[str, Blame] = {
    **dict.fromkeys(_AGENT_ERRORS, "agent"),
    **dict.fromkeys(_GRADER_ERRORS, "grader"),
    **dict.fromkeys(_INFRASTRUCTURE_ERRORS, "infrastructure"),
}


class Outcome(NamedTuple):
    is_scored: bool  # a scored trial counts a missing reward as 0
    blame: Blame | None = None
    message: str = ""


def classify_trial(trial: TrialResult, is_job_finished: bool) -> Outcome:
    exceptions = [step.exception_info for step in trial.steps if step.exception_info]
    is_verified = not trial.config.verifier.disable
    if not exceptions:
        if trial.rewards or not is_verified:
            return Outcome(is_scored=bool(trial.rewards))
        return Outcome(trial.reward_valid is None, "grader", "the verifier gave no reward")

    is_excluded = trial.reward_valid is False and is_verified
    # The exception that invalidates a multi-step trial can follow an earlier step's timeout.
    causes = [exception for exception in exceptions if _get_blame(exception) != "agent" and not trial.rewards]
    exception = (causes or exceptions)[0]
    blame, message = _get_blame(exception), _format_exception(exception)
    was_interrupted = exception.exception_type == "CancelledError" and not is_job_finished
    if not trial.rewards and (was_interrupted or not trial.has_agent_started):
        return Outcome(False, "grader" if blame == "grader" else "infrastructure", message)
    if is_excluded and blame == "agent":
        # Harbor verifies a trial after an error of the agent, and records only the first exception.
        has_verifier_failed = exception.exception_type in _AGENT_ERRORS and trial.verifier_result is None
        if has_verifier_failed:
            return Outcome(False, "grader", f"the verifier gave no reward after {message}")
        blame = "infrastructure"
    return Outcome(not is_excluded, blame, message)


def _get_blame(exception: ExceptionInfo) -> Blame:
    if blame := _BLAME_BY_ERROR.get(exception.exception_type):
        return blame
    return infer_blame(_format_exception(exception).partition("\n")[0])  # later lines quote a command's output


def _format_exception(exception: ExceptionInfo) -> str:
    return f"{exception.exception_type}: {exception.exception_message or ''}"
