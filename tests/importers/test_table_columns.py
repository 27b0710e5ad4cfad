"""The roles of a table's columns: the headline, failures, usage, tags, and the options that assign them."""

import pytest

from scorecards.importers.base import ImportOptions
from scorecards.importers.registry import read_path
from scorecards.importers.table.columns import COLUMN_ROLES
from tests.importers.helpers import get_parse_error, parse_run, to_json_lines, write_file

OPTIONS = {"dataset": "pinch", "harness": "bot"}
ARGUMENTS = ("--dataset", "pinch", "--harness", "bot")


@pytest.fixture
def write_table(tmp_path):
    return lambda content: write_file(tmp_path / "results.csv", content)


@pytest.fixture
def parse_table(write_table):
    return lambda content, **options: parse_run(write_table(content), **OPTIONS, **options)


def read_item(path, **options):
    ((_, item),) = read_path(path, path.name, ImportOptions(**options))
    return item


def test_failed_row_without_a_score_counts_as_zero(api, everdict, write_table):
    rows = [f"p{index},steady,0.75,success\np{index},crashy,0.8,success" for index in range(9)]
    content = "\n".join(["problem,model,score,status", *rows, "p9,steady,0.75,success", "p9,crashy,,failed"])
    everdict("ingest", write_table(content), *ARGUMENTS)
    assert api.get_row_values("model", "score") == [("steady", 0.75), ("crashy", pytest.approx(0.72))]


@pytest.mark.parametrize(
    ("status", "expected_blame", "expected_score"),
    [
        ("max_steps", "agent", 0),
        ("Timed Out", "agent", 0),
        ("rate_limit_error", "infrastructure", None),
        ("judge_error", "grader", None),
        ("skipped", None, None),
        ("pending", None, None),
    ],
)
def test_status_decides_whether_a_row_without_a_score_fails(parse_table, status, expected_blame, expected_score):
    parsed = parse_table(f"case,score,status\na,1,completed\nb,,{status}\n")
    assert (parsed.list_blames()[1], parsed.list_values()[1]["score"]) == (expected_blame, expected_score)


def test_outage_in_the_error_column_is_unscored(parse_table):
    parsed = parse_table("case,passed,error\na,1,\nb,,Error code: 429\nc,,KeyError\n")
    assert parsed.list_passed() == [True, None, False]


def test_verdict_labels_are_read_by_their_words(parse_table):
    parsed = parse_table("case,result\na,✅ PASS\nb,wrong_answer\nc,not resolved\nd,partial\ne,not_run\nf,sql_error\n")
    assert parsed.list_passed() == [True, False, False, False, None, False]


@pytest.mark.parametrize(
    ("content", "expected_headline"),
    [
        ("case,wall_clock_s,tests_pass\na,30,true\n", "tests_pass"),
        ("case,num_turns,answer_length,elegance\na,3,80,4\n", "elegance"),
        ("case,f1,exact_match\na,0.5,0\n", "exact_match"),
        ("case,status,f1\na,success,0.5\n", "f1"),
        ("case,success,error,overall_score\na,true,,0.5\nb,true,,1\nc,false,boom,\n", "overall_score"),
        ("case,success,error,overall_score\na,true,,1\nb,false,,0.5\n", "success"),
        ("case,style,depth,clarity,total\na,1,2,3,6\n", "total"),
        ("case,f1,lines_changed\na,0.5,40\n", "f1"),
        ("case,fact_recall,tone,overall\na,9,6,7\n", "overall"),
        ("case,wallClockS,testsPass,linesChanged\na,30,1,7\n", "testspass"),
    ],
)
def test_headline_is_the_result_and_never_usage(parse_table, content, expected_headline):
    assert parse_table(content).scored.headline == expected_headline


@pytest.mark.parametrize("row", ["a,9,4,7", "a,0.9,0.4,0.7"])
def test_rubric_without_a_total_needs_the_headline_option(write_table, row):
    error = get_parse_error(write_table(f"case,recall,warmth,brevity\n{row}\n"), **OPTIONS)
    assert error.message == "several metrics could be the headline: recall, warmth, brevity; choose one"


def test_slower_version_that_fails_its_tests_is_a_regression(everdict, write_table):
    rows = [f"c{index},1,30,true\nc{index},2,90,false\n" for index in range(10)]
    everdict("ingest", write_table("case,version,wall_clock_s,tests_pass\n" + "".join(rows)), *ARGUMENTS)
    assert "regressed" in everdict("compare", "bot@1", "bot@2", "--dataset", "pinch").stdout.lower()


@pytest.mark.parametrize("title", ["hallucination", "hallucinationRate"])
def test_more_hallucination_is_a_regression(everdict, write_table, title):
    rows = [f"q{index},1,{int(index < 1)}\nq{index},2,{int(index < 10)}\n" for index in range(12)]
    everdict("ingest", write_table(f"case,version,{title}\n" + "".join(rows)), *ARGUMENTS)
    assert "regressed" in everdict("compare", "bot@1", "bot@2", "--dataset", "pinch").stdout.lower()


def test_ambiguous_headline_needs_the_option_which_does_not_change_the_source_id(write_table, parse_table):
    content = "case,Faithfulness,Answer Relevance (%),reason\na,0.5,80,vague\n"
    assert get_parse_error(write_table(content), **OPTIONS).options == ("headline",)
    first, second = (parse_table(content, headline=title) for title in ("faithfulness", "Answer Relevance (%)"))
    assert (second.scored.headline, second.scored.headline_summary.mean) == ("answer_relevance", 0.8)
    assert [score.detail for score in second.attempts[0].scores] == [None, "vague"]
    assert first.run.source_id == second.run.source_id
    assert "which has faithfulness" in get_parse_error(write_table(content), headline="x", **OPTIONS).message


ANTHROPIC_USAGE = {
    "input_tokens": 10, "cache_read_input_tokens": 100_000, "cache_creation_input_tokens": 20_000, "output_tokens": 100,
}  # fmt: skip
ROW = {"case": "a", "passed": True, "model": "claude-sonnet-4-5"}


@pytest.mark.parametrize(
    "fields",
    [
        {"usage": ANTHROPIC_USAGE},
        {"response": {"usage": ANTHROPIC_USAGE}, "judge": {"usage": {"input_tokens": 7, "output_tokens": 7}}},
        ANTHROPIC_USAGE | {"total_tokens": 110},
        {"input_tokens": 10, "cache_read_tokens": 100_000, "cache_write_tokens": 20_000, "output_tokens": 100},
    ],
)
def test_cache_tokens_are_counted_once_and_priced(parse_table, fields):
    (values,) = parse_table(to_json_lines([ROW | fields])).list_values()
    assert values == {"passed": 1, "tokens": 120_110, "usd": pytest.approx(0.10653)}


@pytest.mark.parametrize(("cache_fields", "expected_tokens"), [({}, 110), ({"cacheRead": 900}, None)])
def test_input_and_output_of_a_usage_object_are_tokens(parse_table, cache_fields, expected_tokens):
    row = ROW | {"token_usage": {"input": 100, "output": 10, "cost": 0.5} | cache_fields}
    (values,) = parse_table(to_json_lines([row])).list_values()
    assert (values.get("tokens"), values["usd"]) == (expected_tokens, 0.5)


def test_cached_tokens_inside_the_input_are_not_added(parse_table):
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "prompt_tokens_details": {"cached_tokens": 60}}
    (stored,) = parse_table(to_json_lines([ROW | {"usage": usage}])).list_usages()
    assert (stored.input_tokens, stored.cached_input_tokens, stored.output_tokens) == (100, 60, 10)


def test_text_columns_with_few_values_are_tags_and_not_part_of_the_source_id(parse_table):
    rows = ["a,1,sums,x,no", "b,0,sums,y,no", "c,1,prose,z,maybe", "d,1,prose,w,maybe"]
    parsed = parse_table("\n".join(["case,passed,Topic,owner,model_answer", *rows]))
    assert [attempt.tags for attempt in parsed.attempts] == [{"topic": "sums"}] * 2 + [{"topic": "prose"}] * 2
    assert parsed.run.source_id == parse_table("case,passed\na,1\nb,0\nc,1\nd,1\n").run.source_id


def test_column_option_assigns_any_role(api, everdict, write_table):
    row = {"nr": 7, "engine": "o3", "out": {"good": 1}, "spent": 2, "took_ms": 500, "score": 9, "year": 3, "tier": 1}
    roles = "case=nr model=Engine passed=out.good usd=spent seconds=took_ms ignored=score metric=year tag=tier"
    arguments = [argument for role in roles.split() for argument in ("--column", role)]
    result = everdict("ingest", write_table(to_json_lines([row])), *ARGUMENTS, *arguments)
    assert result.exit_code == 0, result
    (run,) = api.list_runs()
    means = {summary["metric"]: summary["mean"] for summary in run["summary"]}
    assert (run["harness"]["model"], run["headline"]) == ("o3", "out.good")
    assert means == {"out.good": 1, "year": 3, "usd": 2, "seconds": 0.5}


def test_assigned_score_is_the_headline(parse_table):
    assert parse_table("case,passed,stars\na,1,4\n", columns=[("score", "stars")]).scored.headline == "stars"


@pytest.mark.parametrize(
    ("columns", "expected_message"),
    [
        ([("scor", "x")], "'scor' is not a column role; did you mean score?"),
        ([("score", "y")], "no column is named 'y'; the columns are case, passed, x"),
        ([("case", "x"), ("case", "passed")], "the role case is assigned to 2 columns"),
        ([("usd", "x"), ("tag", "x")], "column 'x' is assigned both usd and tag"),
    ],
)
def test_invalid_column_option_is_rejected(write_table, columns, expected_message):
    error = get_parse_error(write_table("case,passed,x\na,1,2\n"), columns=columns, **OPTIONS)
    assert (expected_message in error.message, error.options) == (True, ("columns",))


@pytest.mark.parametrize("content", ["nr,stars\n1,4\n", "case,passed\na,mostly\n"])
def test_error_that_a_role_could_fix_lists_the_columns(write_table, content):
    assert read_item(write_table(content)).data["columns"] == content.splitlines()[0].split(",")


@pytest.mark.parametrize(
    ("content", "expected_roles"),
    [
        (
            "id,name,result,status,f1,Cost (USD),notes\n1,a,pass,done,0.5,2,x\n",
            ["case", "ignored", "passed", "status", "metric", "usd", "ignored"],
        ),
        ("case,metric,value\na,accuracy,1\na,bleu,0.5\n", ["case", "metric_name", "value"]),
        ("puzzle,wall_ms,f1,hallucination\na,5,0.5,1\nb,7,1,0\n", ["case", "seconds", "metric", "metric"]),
    ],
)
def test_reported_roles_give_the_same_run_as_options(write_table, content, expected_roles):
    parsed = read_item(path := write_table(content))
    assert list(parsed.column_roles.values()) == expected_roles
    assert set(expected_roles) <= COLUMN_ROLES.keys()
    assigned = read_item(path, columns=[(role, title) for title, role in parsed.column_roles.items()])
    assert (assigned.run, assigned.column_roles) == (parsed.run, parsed.column_roles)
