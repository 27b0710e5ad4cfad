from tests.support.factories import build_attempt, build_llm_call, build_run_payload

CASE_COUNT = 40

# Besides one blob per metric, these runs have four: header, keys, ratings and blames.
_CONSISTENCY_SCRIPT = """
from django.db.models import Count, Sum
from scorecards.models import Attempt, RunGroup, Scorecard

for scorecard in Scorecard.objects.annotate(stored_attempt_count=Count("attempts")):
    assert scorecard.stored_attempt_count == scorecard.attempt_count, scorecard.uuid
    assert (scorecard.status == "succeeded") == (scorecard.group_id is not None), scorecard.uuid
    if scorecard.status != "running":
        assert scorecard.blobs.count() == 4 + len(scorecard.summary), scorecard.uuid
    if scorecard.group_id is not None:
        assert scorecard.model_key == scorecard.group.model_key, scorecard.uuid
for group in RunGroup.objects.annotate(stored_run_count=Count("scorecards")):
    assert group.stored_run_count == group.run_count, group.pk
assert Attempt.objects.count() == Scorecard.objects.aggregate(total=Sum("attempt_count", default=0))["total"]
"""


def assert_database_is_consistent(site):
    """Assert that every run has all of its attempts and blobs, and that every run group counts its runs."""
    site.run_command("shell", "-c", _CONSISTENCY_SCRIPT)


def build_traced_run(run_index, case_count=CASE_COUNT, text="x" * 200, **fields):
    """`run_index` selects one of five harnesses and one of three models, and is stored as the control "index"."""
    trace = [build_llm_call(f"acme/m{run_index % 3}", usd=0.1), {"kind": "message", "text": text}]
    return build_run_payload(
        harness=f"h{run_index % 5}",
        traces=[build_attempt(case_index, case_index % 2 == 0, trace=trace) for case_index in range(case_count)],
        controls={"index": run_index},
        **fields,
    )


def list_all_runs(http):
    page = http.get("scorecards", params={"limit": 200}).json()
    runs = page["results"]
    while page["next"]:
        page = http.get(page["next"]).json()
        runs += page["results"]
    return runs
