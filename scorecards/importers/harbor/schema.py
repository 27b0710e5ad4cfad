"""The fields of a Harbor trial's result.json that Everdict reads."""

from datetime import datetime
from typing import Any

from msgspec import Struct, field

from scorecards.importers.atif.schema import Metrics
from scorecards.importers.values import compute_duration, sum_known
from scorecards.schemas.ingest import Amount, ScoreValue, TokenCount


class AgentConfig(Struct):
    name: str | None = None
    import_path: str | None = None
    model_name: str | None = None
    override_timeout_sec: float | None = None
    max_timeout_sec: float | None = None
    resume_trajectory: bool = False
    skills: list[Any] | None = None
    mcp_servers: list[dict[str, Any]] | None = None
    kwargs: dict[str, Any] | None = None
    env: dict[str, Any] | None = None


class EnvironmentConfig(Struct):
    override_cpus: float | None = None
    override_memory_mb: float | None = None
    override_storage_mb: float | None = None
    override_gpus: float | None = None
    env: dict[str, Any] | None = None


class VerifierConfig(Struct):
    disable: bool = False
    override_timeout_sec: float | None = None
    env: dict[str, Any] | None = None


class TaskConfig(Struct):
    git_commit_id: str | None = None
    ref: str | None = None


class TrialConfig(Struct):
    job_id: str | None = None
    task: TaskConfig = field(default_factory=TaskConfig)
    agent: AgentConfig = field(default_factory=AgentConfig)
    user_agent: AgentConfig | None = None
    environment: EnvironmentConfig = field(default_factory=EnvironmentConfig)
    verifier: VerifierConfig = field(default_factory=VerifierConfig)
    timeout_multiplier: float = 1
    agent_timeout_multiplier: float | None = None
    extra_instructions: list[str] | None = None
    extra_instruction_paths: list[str] | None = None


class ModelInfo(Struct):
    name: str
    provider: str | None = None


class AgentInfo(Struct):
    name: str
    version: str | None = None
    model_info: ModelInfo | None = None


class TokenTotals(Struct):
    n_input_tokens: TokenCount | None = None
    n_cache_tokens: TokenCount | None = None
    n_output_tokens: TokenCount | None = None
    cost_usd: Amount | None = None

    def to_metrics(self) -> Metrics:
        return Metrics(self.n_input_tokens, self.n_cache_tokens, self.n_output_tokens, self.cost_usd)


class AgentMetadata(Struct):
    acp_target_usage: dict[str, Any] | None = None


class AgentResult(TokenTotals):
    """In a trial with a simulated user, only `metadata.acp_target_usage` describes the agent under test."""

    model_usage: dict[str, TokenTotals] | None = None
    metadata: AgentMetadata | None = None


class VerifierResult(Struct):
    rewards: dict[str, ScoreValue | None] | None = None
    reward: ScoreValue | None = None  # early versions had a single reward


class ExceptionInfo(Struct):
    exception_type: str
    exception_message: str | None = None


class TimingInfo(Struct):
    started_at: datetime | None = None
    finished_at: datetime | None = None


class StepResult(Struct, kw_only=True):
    """The result of one step of a multi-step task. The trial of a single-step task has these fields itself."""

    step_name: str | None = None
    agent_result: AgentResult | None = None
    verifier_result: VerifierResult | None = None
    exception_info: ExceptionInfo | None = None
    agent_execution: TimingInfo | None = None


class TrialResult(StepResult, kw_only=True):
    task_name: str
    trial_name: str
    agent_info: AgentInfo
    id: str | None = None
    source: str | None = None  # the dataset's name
    task_checksum: str | None = None
    config: TrialConfig = field(default_factory=TrialConfig)
    started_at: datetime | None = None
    # False if Harbor leaves the trial out of its metrics. Versions without this field count every trial.
    reward_valid: bool | None = None
    step_results: list[StepResult] | None = None

    @property
    def steps(self) -> list[StepResult]:
        """The trial itself, then each step of a multi-step task."""
        return [self, *(self.step_results or ())]

    @property
    def rewards(self) -> dict[str, float]:
        if self.verifier_result is None or self.reward_valid is False:
            return {}
        rewards = self.verifier_result.rewards or {"reward": self.verifier_result.reward}
        return {name: value for name, value in rewards.items() if value is not None}

    @property
    def model(self) -> str | None:
        info = self.agent_info.model_info
        reported_model = "/".join(filter(None, (info.provider, info.name))) if info else None
        return self.config.agent.model_name or reported_model

    @property
    def has_agent_started(self) -> bool:
        return any(step.agent_execution and step.agent_execution.started_at for step in self.steps)

    def list_agent_results(self) -> list[AgentResult]:
        """Return the trial's own result if it has one, otherwise those of its steps."""
        if self.agent_result:
            return [self.agent_result]
        return [step.agent_result for step in self.steps if step.agent_result]

    def compute_agent_seconds(self) -> float | None:
        """Return the trial's own execution time if it has one, otherwise the sum over its steps."""
        if self.agent_execution:
            return compute_duration(self.agent_execution.started_at, self.agent_execution.finished_at)
        timings = [step.agent_execution for step in self.steps if step.agent_execution]
        return sum_known(compute_duration(timing.started_at, timing.finished_at) for timing in timings)
