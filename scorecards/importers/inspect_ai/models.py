"""Which of a log's model calls are the agent's, and who sold them."""

import re
from dataclasses import dataclass

from scorecards.importers.sellers import find_seller

# Any other role is another party, such as a simulated user or an attacker.
_AGENT_ROLE = re.compile(
    r"(.*[_ -])?((sub_?)?agent|assistant|solver|target|policy|planner|executor|worker|summarizer|compaction)([_ -].*)?",
    re.IGNORECASE,
)
_OTHER_PARTY_ROLE = re.compile(r"user|customer|simulat|attack|red_?team|judge|grader", re.IGNORECASE)
_OTHER_PARTY_ORIGINS = ("environment", "approval", "review", "sentinel", "setup")
_COMPATIBLE_APIS = ("openai-api", "openai-api-completions")  # the next segment names the service


def is_agent_role(role: str) -> bool:
    return bool(_AGENT_ROLE.fullmatch(role)) and not _OTHER_PARTY_ROLE.search(role)


def find_other_party(role: object, origin: object) -> str | None:
    """Return the role or origin of a call that the agent did not make."""
    if isinstance(role, str) and role and origin != "compaction":
        return None if is_agent_role(role) else role
    return str(origin) if origin in _OTHER_PARTY_ORIGINS else None


@dataclass(frozen=True)
class LogModels:
    """`base_url` and `service_tier` apply to `model`, the model under test."""

    model: str | None
    base_url: str | None
    service_tier: str | None
    other_party_models: frozenset[str]  # the models of the judge and of other parties, which can include `model`

    def find_seller(self, model: str) -> str | None:
        provider, _, name = model.partition("/")
        if provider in _COMPATIBLE_APIS:
            provider, _, name = name.partition("/")
        return find_seller(provider, name, self.base_url if model == self.model else None)

    def find_service_tier(self, model: str) -> str | None:
        return self.service_tier if model == self.model else None
