"""The records that this app adds to an export."""

from datetime import datetime
from typing import Annotated
from uuid import UUID

from msgspec import Meta

from everdict.core.serialization import Label, Name, RequestSchema
from leaderboard.schemas.experiments import MAX_ARMS, MIN_ARMS, ArmSpec
from leaderboard.schemas.suites import SuiteEntries


class ExperimentRecord(RequestSchema):
    id: UUID
    created_at: datetime
    name: Name
    dataset: Name
    dataset_version: Label
    metric: Label
    arms: Annotated[list[ArmSpec], Meta(min_length=MIN_ARMS, max_length=MAX_ARMS)]
    controls: dict[Name, Label | None]


class SuiteRecord(RequestSchema):
    id: UUID
    created_at: datetime
    name: Name
    datasets: SuiteEntries
