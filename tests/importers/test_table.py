import pytest

from everdict.core.limits import LIMITS
from scorecards.schemas.ingest import Failure
from tests.importers.helpers import (
    get_only_run,
    get_parse_error,
    list_attempts,
    parse_run,
    parse_runs,
    to_json_lines,
    write_file,
)
from tests.importers.tables import CLEAN_CSV, EQUIVALENT_FILES
from tests.support.factories import get_metric_summary

OPTIONS = {"dataset": "pinch", "harness": "bot"}
ARGUMENTS = ("--dataset", "pinch", "--harness", "bot")


@pytest.fixture
def write_table(tmp_path):
    return lambda content: write_file(tmp_path / "results.csv", content)


@pytest.fixture
def parse_table(write_table):
    return lambda content: parse_run(write_table(content), **OPTIONS)


def test_table_is_stored_as_a_run_and_empty_cells_are_unscored(api, everdict, write_table):
    assert everdict("ingest", write_table(CLEAN_CSV), *ARGUMENTS).stderr == ""
    run = get_only_run(api)
    first, _, last = list_attempts(api, run)
    assert first["values"] == {"passed": 1, "score": 0.57, "usd": 1.25, "tokens": 1200, "seconds": 90}
    assert set(last["values"].values()) == {None}
    assert (run["headline"], get_metric_summary(run, "passed")["passRate"]) == ("passed", 0.5)
    assert run["createdAt"] == "2026-01-31T00:00:00Z"


@pytest.mark.parametrize("name", EQUIVALENT_FILES)
def test_equivalent_file_is_the_same_run(api, everdict, write_table, name):
    everdict("ingest", write_table(CLEAN_CSV), *ARGUMENTS)
    result = everdict("ingest", write_table(EQUIVALENT_FILES[name]), *ARGUMENTS)
    assert result.stdout.endswith("1 unchanged\n"), result


def test_rejected_table_exits_with_1_and_stores_nothing(api, everdict, write_table):
    result = everdict("ingest", write_table("case,score\na,1\nb,inf\n"), *ARGUMENTS)
    assert result.exit_code == 1
    assert "line 3, column 'score': 'inf' is not a number" in result.stderr
    assert api.list_runs() == []


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (
            "case;score\na;1.234\n",
            "line 2, column 'score': '1.234' has an ambiguous separator; write 1234 for an integer",
        ),
        ('case,score\na,"1,234"\n', "'1,234' has an ambiguous separator; write 1234 for an integer, or 1,2340 for a"),
        ("case,score,date\na,1,01/02/2024\n", "line 2, column 'date': '01/02/2024' could have the day or the month"),
        ("case,score,date\na,1,45322\n", "'45322' is not a date"),
        ("case,score\na,0,5\n", "line 2 has 3 cells, but the header has 2"),
        ("case,passed,score\na,true,1\nb,fa", "line 3 has 2 cells, but the header has 3; it may be truncated"),
        ('case,score\na,1\n"b,1\nc,0\n', "line 3: a quotation mark is unclosed"),
        ('case,note,score\na,"two\nlines",1\nb,,#DIV/0!\n', "line 4, column 'score': '#DIV/0!' is not a number"),
        ("case,score\na,inf\n", "'inf' is not a number"),
        ("case,score\na,1e999\n", "'1e999' is too large"),
        ("case,score\na,50%\nb,75\n", "line 3, column 'score': '75' has no % sign in a column of percentages"),
        ("case,passed\na,yes\nb,mostly\n", "line 3, column 'passed': 'mostly' is neither a pass nor a fail"),
        ("case,score,cost\na,1,€2\n", "'€2' has the unit '€', but must be an amount in US dollars"),
        ("case,score,cost (EUR)\na,1,2\n", "has the unit 'eur'"),
        ("case,score,tokens\na,1,-5\n", "'-5' is not an integer of zero or more"),
        ("case,trial,score\na,1,1\na,1,0\n", "lines 2 and 3 are both case 'a', trial 1"),
        ("case,model,score\na,gpt-5,1\nb,,0\n", "line 3, column 'model': '' omits the model"),
        ("case,score\na,1\n,0\n", "line 3, column 'case': '' is not a case id"),
        ("case,score,Score\na,1,0\n", "two columns are named 'score'"),
        ("model,score\ngpt-5,1\n", "no column contains the case ids"),
        ("case,score\n", "no rows below its header"),
        ("case,rating\na,great\nb,superb\n", "'superb' is not one of broken, scuffed"),
        ("case,metric,value,cost\na,x,1,2\na,y,1,3\n", "line 3, column 'cost': '3' differs from line 2"),
        ("case,metric,value\na,x,1\na,y,high\n", "line 3, column 'value': 'high' is not a number"),
        ("case,score\na,1\ncafé,0\n".encode("cp1252"), 'line 3 is not UTF-8 text; save the file as "CSV UTF-8"'),
        ("case\tscore\na\t1\n".encode("utf-16"), "line 1 is not UTF-8 text"),
        ('{"case":"a","score":1}\n{"case":"b","sc', "line 2: not valid JSON"),
    ],
)
def test_ambiguous_or_invalid_table_is_rejected_with_line_and_value(write_table, content, reason):
    assert reason in get_parse_error(write_table(content), **OPTIONS).message


@pytest.mark.parametrize(
    ("content", "expected_values"),
    [
        ("case,score\na,1.234\n", [1.234]),
        ("case;score\na;1.234\nb;0,5\n", [1234, 0.5]),
        ("case;score\na;1,234\nb;0,5\n", [1.234, 0.5]),
        ("case;score;cost\na;1.234;0.5\n", [1.234]),
        ("case;score\na;1.234,5\nb;1\u202f234,5\nc;1'234.5\nd;−2e-1\ne;１２\n", [1234.5, 1234.5, 1234.5, -0.2, 12]),
        ("task,score\na,3/5\nb,4.5 / 5\n", [0.6, 0.9]),
        ("case,score (%)\na,57\nb,5%\n", [0.57, 0.05]),
        ('{"id":1,"score":1.234}\n', [1.234]),
    ],
)
def test_number_format_is_inferred_from_the_table(parse_table, content, expected_values):
    assert [values["score"] for values in parse_table(content).list_values()] == expected_values


def test_label_columns_split_a_table_into_runs(api, everdict, write_table):
    content = """\
benchmark,agent,version,model,temperature,task_id,epoch,resolved,dataset_size
pinch@1,codex,1.10,gpt-5,0,a,1,1,2
pinch@1,codex,1.10,gpt-5,0,a,2,0,2
pinch@1,codex,1.10,gpt-5,0.0,b,1,1,2
pinch@1,codex,1.10,gpt-5,0.7,a,1,1,2
pinch@1,goose@3,,o3,,a,1,0,2
pinch@1,goose@3,,o3,,b,1,1,2
"""
    assert everdict("ingest", write_table(content)).stderr == ""
    rows = api.get_leaderboard()["rows"]
    assert [(*row["harness"].values(), row["model"], row["score"], row["partial"]) for row in rows] == [
        ("codex", "1.10", "temperature=0", "gpt-5", 0.75, False),
        ("goose", "3", None, "o3", 0.5, False),
        ("codex", "1.10", "temperature=0.7", "gpt-5", 1, True),
    ]


def test_names_are_normalized_for_case_whitespace_and_accents(write_table):
    path = write_table("case,agent,passed\ncafé au lait,codex,1\ncafe\u0301\xa0au lait,Codex,0\ntea,codex,1\n")
    parsed = parse_run(path, dataset="pinch")
    assert (parsed.run.harness.id, parsed.scored.cases, parsed.scored.headline_summary.pass_rate) == ("codex", 2, 0.75)


def test_each_dataset_has_only_its_own_metrics(write_table):
    path = write_table("dataset,case,metric,value\nsums,a,accuracy,1\nprose,a,bleu,0.3\nprose,a,case,2\n")
    runs = [parsed.scored for parsed in parse_runs(path, harness="bot")]
    metrics = {run.dataset.id: [summary.metric for summary in run.summary] for run in runs}
    assert metrics == {"sums": ["accuracy"], "prose": ["bleu", "case"]}


def test_repeated_cases_without_trial_column_are_reported(parse_table):
    parsed = parse_table("case,style,passed\na,terse,1\na,wordy,0\n")
    assert "the repeated rows of 1 case are read as trials" in parsed.warning_text


def test_runs_that_share_a_leaderboard_row_are_reported(write_table):
    first, _ = parse_runs(write_table("run,case,passed\nold,a,1\nnew,a,0\n"), **OPTIONS)
    assert "2 of the table's runs share a leaderboard row" in first.warning_text


def test_other_columns_are_metrics_if_they_contain_numbers_or_booleans(parse_table):
    header = "case,status,Pass@1,compiles,answer,user_id,topic,latency_ms,f1,score\n"
    parsed = parse_table(header + "a,ok,1,yes,42,7,sums,250,0.5,3\nb,ok,0,no,43,8,sums,500,oops,4\n")
    assert parsed.list_values()[0] == {"score": 3, "pass@1": 1, "compiles": 1, "seconds": 0.25}
    assert parsed.run.headline == "score"
    assert "a column was omitted: line 3, column 'f1': 'oops' is not a number" in parsed.warning_text


def test_long_form_gives_one_attempt_per_case_and_trial(parse_table):
    parsed = parse_table(
        "case,metric,value,pass,seconds\na,Tests,0.9,yes,5\na,cost,2,,5\na,tests,0.1,no,7\nb,tests,,yes,\n"
    )
    assert [(attempt.case_id, attempt.trial) for attempt in parsed.attempts] == [("a", 0), ("a", 1), ("b", 0)]
    assert parsed.list_passed() == [True, False, True]
    assert parsed.list_values() == [
        {"tests": 0.9, "usd": 2, "seconds": 5},
        {"tests": 0.1, "usd": None, "seconds": 7},
        {"tests": 1, "usd": None, "seconds": None},
    ]


def test_error_fails_its_row_unless_blame_is_not_the_agent(parse_table):
    parsed = parse_table(
        "case,result,error,blame,rating\na,PASS,none,,Great\nb,timeout,,,\nc,,no disk,infrastructure,\n"
    )
    assert parsed.list_passed() == [True, False, None]
    assert [(attempt.failure, attempt.rating) for attempt in parsed.attempts] == [
        (None, "great"),
        (Failure("agent", "timeout"), None),
        (Failure("infrastructure", "no disk"), None),
    ]


def test_errors_counted_as_failed_are_reported(parse_table):
    assert "counted as failed: 1 row with an error" in parse_table("case,passed,error\na,1,\nb,,boom\n").warning_text


def test_cost_of_zero_in_every_row_is_unknown(api, everdict, write_table):
    path = write_table("case,model,passed,cost\na,local,1,0\nb,local,1,0\na,hosted,1,0\nb,hosted,0,3\n")
    everdict("ingest", path, *ARGUMENTS)
    assert api.get_row_values("model", "usd") == [("local", None), ("hosted", 1.5)]


@pytest.mark.parametrize(
    "content",
    [
        "case,metric,value\n" + "".join(f"c{index},m{index},1\n" for index in range(90)),
        to_json_lines({"case": index, f"m{index}": 1} for index in range(90)),
    ],
    ids=["long form", "JSON Lines"],
)
def test_sparse_table_over_the_cell_limit_is_rejected(write_table, monkeypatch, content):
    monkeypatch.setattr(LIMITS, "attempts", 100)
    error = get_parse_error(write_table(content), **OPTIONS)
    assert "the table's size, at 50 cells per attempt, exceeds" in error.message


def test_case_named_sum_is_not_a_totals_row(parse_table):
    parsed = parse_table("case,passed\naverage,1\nsum,true\n")
    assert [attempt.case_id for attempt in parsed.attempts] == ["average", "sum"]


@pytest.mark.parametrize(
    "content",
    [
        "task_id,prompt\n1,Add two numbers\n",
        "id,name,age\n1,Ada,36\n",
        '{"instance_id":"a","model_patch":"diff"}\n' * 2,
        '{"id":0,"gradingResult":null,"score":1.0}\n' * 2,
    ],
)
def test_file_without_results_is_not_detected_as_a_table(write_table, content):
    path = write_table(content)
    assert get_parse_error(path, **OPTIONS).message.startswith(("is a table with the", "is not in a supported format"))
    assert get_parse_error(path.parent, **OPTIONS).message == "contains no results in a supported format"
