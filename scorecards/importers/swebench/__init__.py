"""SWE-bench's leaderboards, submissions and evaluation reports, and mini-swe-agent's trajectories."""

from scorecards.importers.swebench.details import SweBenchDetailsImporter
from scorecards.importers.swebench.mini_swe_agent import MiniSweAgentImporter
from scorecards.importers.swebench.report import SweBenchReportImporter
from scorecards.importers.swebench.site import SweBenchSiteImporter
from scorecards.importers.swebench.submission import SweBenchSubmissionImporter

__all__ = [
    "MiniSweAgentImporter",
    "SweBenchDetailsImporter",
    "SweBenchReportImporter",
    "SweBenchSiteImporter",
    "SweBenchSubmissionImporter",
]
