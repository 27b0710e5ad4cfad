import secrets
import uuid

from django.db import models
from django.urls import reverse

from everdict.workspaces.models import Workspace
from scorecards.models import Dataset


class Experiment(models.Model):
    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="experiments")
    uuid = models.UUIDField(default=uuid.uuid4, editable=False)
    name = models.TextField()
    dataset = models.TextField()
    dataset_version = models.TextField()
    metric = models.TextField(blank=True)
    arms = models.JSONField()
    controls = models.JSONField(default=dict, blank=True)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        # Per workspace, so that an export can be restored beside its source.
        constraints = [models.UniqueConstraint(fields=["uuid", "workspace"], name="one_experiment")]

    def __str__(self) -> str:
        return self.name


class Suite(models.Model):
    """A named list of datasets. `datasets` holds `SuiteEntry` structs, which refer to a dataset by name."""

    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="suites")
    uuid = models.UUIDField(default=uuid.uuid4, editable=False)
    name = models.TextField()
    datasets = models.JSONField()
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["uuid", "workspace"], name="unique_suite_id"),
            models.UniqueConstraint(fields=["workspace", "name"], name="unique_suite_name"),
        ]

    def __str__(self) -> str:
        return self.name


def generate_share_secret() -> str:
    return secrets.token_urlsafe(24)


class Share(models.Model):
    """One dataset's leaderboard and metrics, readable by anyone who has the URL. It is deleted with the dataset."""

    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="shares")
    dataset = models.OneToOneField(Dataset, models.CASCADE, related_name="share")
    secret = models.CharField(max_length=64, default=generate_share_secret, unique=True, editable=False)
    created_at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return self.dataset.name

    def get_absolute_url(self) -> str:
        return reverse("shared-leaderboard", args=[self.secret])


class SuiteShare(models.Model):
    """One suite's overview, readable by anyone who has the URL.

    Members can edit the suite, so only `datasets`, which an admin previewed, are public.
    """

    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="suite_shares")
    suite = models.OneToOneField(Suite, models.CASCADE, related_name="share")
    datasets = models.ManyToManyField(Dataset, related_name="suite_shares")
    secret = models.CharField(max_length=64, default=generate_share_secret, unique=True, editable=False)
    created_at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return self.suite.name

    def get_absolute_url(self) -> str:
        return reverse("shared-overview", args=[self.secret])
