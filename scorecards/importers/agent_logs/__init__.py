"""The JSON Lines logs of Codex CLI and Claude Code."""

from scorecards.importers.agent_logs.importer import AgentLogImporter

__all__ = ["AgentLogImporter"]
