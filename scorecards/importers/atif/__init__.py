"""Trajectories in Harbor's Agent Trajectory Interchange Format (ATIF)."""

from scorecards.importers.atif.importer import AtifImporter

__all__ = ["AtifImporter"]
