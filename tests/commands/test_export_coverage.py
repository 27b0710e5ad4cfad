"""Every table and column is either in an export, or listed here with the reason that it is not.

When this fails for a new model or column, export it and extend the round-trip test in test_export.py, or exclude it.
"""

from django.apps import apps

EXCLUDED_MODELS = {
    # Accounts, keys and shared links.
    "account.EmailAddress", "account.EmailConfirmation", "admin.LogEntry", "auth.Group", "auth.Permission",
    "leaderboard.Share", "sessions.Session", "workspaces.Key", "workspaces.Link", "workspaces.Member",
    "workspaces.User", "workspaces.FormSubmission", "leaderboard.SuiteShare",
    # Derived from the code, or from the runs.
    "contenttypes.ContentType", "scorecards.GroupMetric", "scorecards.RunGroup",
}  # fmt: skip

# A restore reproduces these values, either from the file or by scoring the run again.
EXPORTED_COLUMNS = {
    "workspaces.Workspace": "name",
    "leaderboard.Experiment": "uuid name dataset dataset_version metric arms controls created_at",
    "leaderboard.Suite": "uuid name datasets created_at",
    "scorecards.Dataset": "name pinned_version reported_directions admin_directions excluded_cases",
    "scorecards.Roster": "version cases size digest by_admin",
    "scorecards.Scorecard": """
        uuid staged force_replace status error created_at received_at source_id origin digest dataset dataset_version
        dataset_size harness_id harness_version variant is_multi_model judge_model orchestrator controls declared_model
        models model_key case_count off_roster_case_count attempt_count summary_only headline summary usage_by_model
        attempt_keys_hash reported_directions roster_digest scored_roster_digest importer_version failure_counts
        metadata note hidden edits usage_models stopped_early
    """,
    "scorecards.Attempt": "case_id trial record trace",
    "scorecards.Change": "uuid object_type object_id path old new author created_at",
    "scorecards.ModelSettings": "settings",
    "scorecards.RunBlob": "name",
    "scorecards.IdempotencyKey": "key digest scorecard_uuid",
}
EXCLUDED_COLUMNS = {
    "workspaces.Workspace.slug": "the user chooses the workspace to restore into",
    "scorecards.Scorecard.needs_rescoring": "a restore scores every run under the current settings",
    "scorecards.Scorecard.repricing": "a restore prices every run under the current settings",
    "scorecards.Dataset.needs_rescoring": "a restore scores every run under the current rules",
    "scorecards.Scorecard.lower_is_better_metrics": "the rules at the time of scoring, which a restore repeats",
    "scorecards.Scorecard.owner": "it refers to an account or a key",
    "scorecards.RunBlob.data": "an encoding of the run's exported header and attempts",
}


def test_every_column_is_exported_or_excluded():
    columns = {
        f"{model._meta.label}.{field.name}"
        for model in apps.get_models()
        if model._meta.label not in EXCLUDED_MODELS
        for field in model._meta.concrete_fields
        if not (field.primary_key or field.is_relation)
    }
    exported = {f"{label}.{name}" for label, names in EXPORTED_COLUMNS.items() for name in names.split()}
    assert columns == exported | EXCLUDED_COLUMNS.keys()
    assert {model._meta.label for model in apps.get_models()} == EXCLUDED_MODELS | EXPORTED_COLUMNS.keys()
