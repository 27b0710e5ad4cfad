import pytest

from tests.support.factories import build_attempt, build_run_payload
from tests.web.test_pages import BASE_URL


@pytest.fixture
def list_rows(api, sign_in):
    """Return a function that lists the page's rows for a query, as (rank, harness)."""
    for harness, passed_count, usd in (("Zed", 3, 2), ("mid", 2, None), ("alpha", 1, 1)):
        usage = {"usage": {"usd": usd}} if usd else {}
        attempts = [build_attempt(index, index < passed_count, **usage) for index in range(3)]
        api.ingest(build_run_payload(harness=harness, traces=attempts))

    viewer = sign_in("viewer")

    def list_page_rows(query):
        response = viewer.get(f"{BASE_URL}leaderboard?{query}")
        return [(int(row["rank"]), row["harness_id"]) for row in response.context["table"].rows]

    return list_page_rows


@pytest.mark.parametrize(
    ("query", "expected_ranks"),
    [
        ("", [1, 2, 3]),
        ("sort=harness", [3, 2, 1]),
        ("sort=score", [3, 2, 1]),
        ("sort=usd", [3, 1, 2]),
        ("sort=-usd", [1, 3, 2]),
        ("sort=-cases", [1, 2, 3]),
    ],
)
def test_sort_keeps_ranks_and_puts_unknown_values_last(list_rows, query, expected_ranks):
    assert [rank for rank, _ in list_rows(query)] == expected_ranks


@pytest.mark.parametrize(("query", "expected_rows"), [("ALP+pha", [(3, "alpha")]), ("alpha+zed", [])])
def test_search_requires_every_word_and_keeps_ranks(list_rows, query, expected_rows):
    assert list_rows(f"search={query}") == expected_rows
