"""Run groups are updated incrementally, and must always equal groups that are built from scratch."""

import random

from scorecards.models import Scorecard
from tests.support.factories import build_run_payload


def list_leaderboards_without_ids(api):
    leaderboards = [
        api.get_leaderboard(window=window, metric=metric, systems="include")
        for window in ("latest", "best", "mean")
        for metric in ("ok", "usd")
    ]
    for leaderboard in leaderboards:
        for row in leaderboard["rows"]:
            del row["scorecardId"]
            row.pop("scorecardIds", None)
    return leaderboards


def test_leaderboard_after_random_writes_and_deletes_matches_fresh_ingest(api, other_api):
    rng = random.Random(7)
    run_ids, payloads = {}, {}  # by source id
    for step in range(150):
        source_id = f"s{rng.randrange(40)}"
        if source_id in run_ids and rng.random() < 0.5:
            assert api.request("DELETE", f"scorecards/{run_ids.pop(source_id)}").status_code == 204
            del payloads[source_id]
            continue
        payloads[source_id] = build_run_payload(
            [rng.random() < 0.5 for _ in range(rng.choice([3, 9, 10, 10]))],
            rng.choice("ab"),
            model=rng.choice(["m", None]),
            usage=rng.choice([None, {"usd": rng.random()}]),
            judgeModel=rng.choice(["j", None]),
            sourceId=source_id,
            createdAt=f"2026-01-{rng.randint(1, 28):02}T00:{step // 60:02}:{step % 60:02}Z",
        )
        run_ids[source_id] = api.post("scorecards/ingest", payloads[source_id], replace=True).json()["id"]
    Scorecard.objects.update(models=None)
    api.post("scorecards/backfill-models")

    for payload in payloads.values():
        other_api.ingest(payload)
    assert len(payloads) > 20
    assert list_leaderboards_without_ids(api) == list_leaderboards_without_ids(other_api)
