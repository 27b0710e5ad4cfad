"""Where a table's rows and case ids are, and which columns divide it into runs."""

import json

import pytest

from tests.importers.helpers import get_parse_error, parse_path, parse_run, parse_runs, to_json_lines, write_file

OPTIONS = {"dataset": "pinch", "harness": "bot"}
ROWS = [{"id": "a", "passed": True}, {"id": "b", "passed": False}]
PASSING_ROWS = [{"id": "a", "passed": True}, {"id": "b", "passed": True}]
CHECKS = [{"name": "format", "passed": True}, {"name": "length", "passed": True}]


@pytest.fixture
def write_table(tmp_path):
    return lambda content: write_file(
        tmp_path / "results.json", content if isinstance(content, str) else json.dumps(content, indent=1)
    )


def list_results(parsed):
    return list(zip((attempt.case_id for attempt in parsed.attempts), parsed.list_passed(), strict=True))


def list_run_scores(path):
    runs = parse_runs(path, **OPTIONS)
    return [(run.run.harness.model, run.run.harness.variant, run.scored.headline_summary.mean) for run in runs]


ONE_RUN_DOCUMENTS = {
    "list in an object": {"passed": 1, "pass_rate": 0.5, "results": ROWS},
    "list with another key": {"name": "nightly", "passed": False, "briefs": ROWS},
    "deep list": {"report": {"evaluation": {"cases": ROWS}}},
    "one line": json.dumps({"results": ROWS}),
    "list beside summaries": {"by_category": [{"name": "x", "passed": 1}], "failures": ROWS[1:], "outputs": ROWS},
    "lists of passes and failures": {"passed": ROWS[:1], "failed": ROWS[1:]},
    "lists of ids": {"passed": ["a"], "failed": ["b"]},
    "lists by category": {"sums": ROWS[:1], "prose": ROWS[1:]},
    "named suites": {"suites": [{"name": "sums", "cases": ROWS[:1]}, {"name": "prose", "cases": ROWS[1:]}]},
    "map of rows": {"a": {"resolved": True, "cost": 1}, "b": {"resolved": False, "cost": 2}},
    "map in an object": {"seed": 1, "results": {"a": {"passed": True}, "b": {"passed": False}}},
    "map of nested rows": {"a": {"result": {"passed": True}}, "b": {"result": {"passed": False}}},
    "map of verdicts": {"results": {"a": True, "b": False}},
    "nested verdict": [{"task": {"id": row["id"]}, "result": {"passed": row["passed"]}} for row in ROWS],
    "rows with checks": [row | {"results": CHECKS} for row in ROWS],
    "header and summary lines": to_json_lines([{"type": "start"}, *ROWS, {"type": "end", "passed": 1}]),
    "case title eval": to_json_lines({"eval": row["id"], "trial": 1, "pass": row["passed"]} for row in ROWS),
    "unique id": "ticket_id,topic,passed\na,x,1\nb,x,0\n",
    "unique text": "answer,puzzle,split,verdict\n4,a,test,pass\n5,b,test,fail\n",
    "unique input": "response,prompt,passed\nx,a,true\ny,b,false\n",
    "questions of one task": "task,question,passed\nsums,a,1\nsums,b,0\n",
    "named scores": {
        "results": [{"input": row["id"], "scores": [{"name": "ok", "score": row["passed"]}]} for row in ROWS]
    },
    "verdict under another title": "id,judge\na,CORRECT\nb,INCORRECT\n",
    "verdict under any title": {"eval": [{"id": "a", "base": "pass"}, {"id": "b", "base": "fail"}]},
    "expected answer titled correct": "id,correct,is_correct\na,B,true\nb,C,false\n",
    "answer titled result": "id,result,match\na,42,true\nb,yes,false\n",
    "suites of one dataset": "suite,case,passed\nsums,a,1\nprose,b,0\n",
}


@pytest.mark.parametrize("name", ONE_RUN_DOCUMENTS)
def test_rows_and_case_ids_are_found_in_a_directory_search(write_table, name):
    parsed = parse_run(write_table(ONE_RUN_DOCUMENTS[name]).parent, **OPTIONS)
    assert list_results(parsed) == [("a", True), ("b", False)]


@pytest.mark.parametrize(
    "document",
    [
        {"a": [{"passed": True}, {"passed": False}], "b": [{"passed": False}, {"passed": False}]},
        {"results": {"a": [True, False], "b": [False, False]}},
        [{"id": "a", "trials": [{"pass": True}, {"pass": False}]}, {"id": "b", "trials": [{"pass": False}] * 2}],
        [ROWS, [{"id": "a", "passed": False}, {"id": "b", "passed": False}]],
    ],
    ids=["map of rows", "map of verdicts", "list of cases", "list of lists"],
)
def test_trials_are_read_from_nested_lists(write_table, document):
    parsed = parse_run(write_table(document), **OPTIONS)
    assert list_results(parsed) == [("a", True), ("a", False), ("b", False), ("b", False)]


def test_fields_around_the_rows_describe_the_run(write_table):
    fields = {"version": 2, "benchmark": "pinch@3", "timestamp": "20260131_093000", "cost": 9, "accuracy": 0.5}
    config = {"agent": "codex", "model": "gpt-5", "temperature": 0.2}
    parsed = parse_run(write_table(fields | {"config": config, "results": ROWS}))
    run = parsed.run
    assert (run.dataset.id, run.dataset.version, run.harness.id, run.harness.model) == ("pinch", "3", "codex", "gpt-5")
    assert (run.controls, run.created_at.isoformat()) == ({"temperature": "0.2"}, "2026-01-31T09:30:00+00:00")
    assert parsed.list_values() == [{"passed": 1}, {"passed": 0}]


TWO_VARIANTS = [(None, "plain", 0.5), (None, "rag", 1)]
TWO_MODELS = [("gpt-5", None, 0.5), ("o3", None, 1)]
TWO_RUNS = [(None, None, 0.5), (None, None, 1)]


@pytest.mark.parametrize(
    ("document", "expected_runs"),
    [
        (to_json_lines([{"model": "gpt-5", "cases": ROWS}, {"model": "o3", "cases": PASSING_ROWS}]), TWO_MODELS),
        (to_json_lines([{"id": "r1", "results": ROWS}, {"id": "r2", "results": PASSING_ROWS}]), TWO_RUNS),
        (to_json_lines([{"mode": "plain", "items": ROWS}, {"mode": "rag", "items": PASSING_ROWS}]), TWO_VARIANTS),
        ({"gpt-5": ROWS, "o3": PASSING_ROWS}, TWO_MODELS),
        ({"plain": {"accuracy": 0.5, "results": ROWS}, "rag": {"accuracy": 1, "results": PASSING_ROWS}}, TWO_VARIANTS),
        ("case,method,passed\na,plain,1\nb,plain,0\na,rag,1\nb,rag,1\n", TWO_VARIANTS),
        ("case,flavor,passed\na,plain,1\nb,plain,0\na,rag,1\nb,rag,1\n", TWO_VARIANTS),
        ("case,date,passed\na,2026-01-01,1\nb,2026-01-01,0\na,2026-01-02,1\nb,2026-01-02,1\n", TWO_RUNS),
        ("name,task,passed\ngpt-5,a,1\ngpt-5,b,0\no3,a,1\no3,b,1\n", TWO_MODELS),
        ("case,top_k,passed\na,1,1\nb,1,0\na,5,1\nb,5,1\n", [(None, "top_k=1", 0.5), (None, "top_k=5", 1)]),
        (
            "case,use_rag,passed\na,false,1\nb,false,0\na,true,1\nb,true,1\n",
            [(None, "use_rag=false", 0.5), (None, "use_rag=true", 1)],
        ),
        ("case,compiles,passed\na,false,1\nb,false,0\na,true,1\nb,true,1\n", [(None, None, 0.75)]),
        ("run_id,case,passed\nx,a,1\ny,b,0\nz,c,0\nw,d,1\n", [(None, None, 0.5)]),
        (to_json_lines([ROWS[0] | {"model": "o3"}, {"id": "b", "error": "boom"}]), [("o3", None, 0.5)]),
    ],
)
def test_rows_are_divided_into_runs(write_table, document, expected_runs):
    assert list_run_scores(write_table(document)) == expected_runs


def test_row_number_is_not_the_case_if_the_runs_share_another_column(write_table):
    runs = parse_runs(write_table("id,task,model,passed\n1,a,x,1\n2,b,x,0\n3,a,y,1\n4,b,y,0\n"), **OPTIONS)
    assert [list_results(parsed) for parsed in runs] == [[("a", True), ("b", False)]] * 2


def test_long_questions_with_the_same_start_are_different_cases(write_table):
    parsed = parse_run(write_table(f"question,passed\n{'x' * 300}a,1\n{'x' * 300}b,0\n"), **OPTIONS)
    assert (parsed.scored.cases, parsed.scored.headline_summary.pass_rate) == (2, 0.5)


def test_different_lists_of_rows_need_an_option(write_table):
    path = write_table({"retrieval": [{"id": "a", "recall": 0.25}], "generation": ROWS})
    assert "several lists could be the rows: retrieval, generation" in get_parse_error(path, **OPTIONS).message
    assert parse_run(path, columns=[("rows", "retrieval")], **OPTIONS).list_values() == [{"recall": 0.25}]


UNRELATED_FILES = {
    "package.json": {"name": "app", "version": "1.0.0", "private": True, "scripts": {"test": "jest"}},
    "package-lock.json": {"packages": {"a1": {"resolved": "https://example.com/a", "dev": True}}},
    "tsconfig.json": '{\n  // strict mode\n  "strict": true\n}\n',
    "settings.json": '// settings\n{"strict": true}\n',
    "features.json": {"features": {"v1": {"enabled": True}, "v2": {"enabled": False}}},
    "questions.json": {"questions": [{"id": 1, "question": "2+2?", "answer": 4, "difficulty": 1}]},
    "quiz.json": [{"question": "2+2?", "choices": [{"text": "4", "correct": True}, {"text": "5", "correct": False}]}],
    "by_model.json": {"results": {"gpt-5": {"accuracy": 0.5}, "o3": {"accuracy": 0.7}}},
    "by_repository.json": {"django": {"resolved": 10, "total": 20}, "flask": {"resolved": 1, "total": 2}},
    "metrics.json": {"results": {"recall@1": 0.5, "recall@5": 0.7}},
    "failures.json": {"pass_rate": 0.5, "failures": ROWS[1:]},
    "one_case.json": {"task_id": "a", "passed": False, "results": CHECKS},
    "summary.csv": "model,accuracy\ngpt-5,0.5\no3,0.7\n",
    "methods.csv": "ranker,n,mean_f1\nbm25,50,0.5\ndense,50,0.7\n",
    "people.csv": "id,name,age\n1,Ada,36\n",
}


@pytest.mark.parametrize("name", UNRELATED_FILES)
def test_directory_search_skips_a_file_without_per_case_results(write_table, tmp_path, name):
    content = UNRELATED_FILES[name]
    write_file(tmp_path / name, content if isinstance(content, str) else json.dumps(content, indent=1))
    write_table(ROWS)
    runs, errors = parse_path(tmp_path, **OPTIONS)
    assert (len(runs), errors) == (1, [])


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (f"// nightly, 2 cases\n{json.dumps(ROWS)}\n", "line 1 is a comment, and the JSON starts at line 2"),
        (f"\n# nightly\n{to_json_lines(ROWS)}", "line 2 is a comment, and the JSON starts at line 3"),
        (f"```json\n{json.dumps(ROWS, indent=1)}\n```\n", "line 1 is a Markdown fence"),
        (f"Results:\n```\n{json.dumps(ROWS)}\n```\n", "line 1 is text, and the JSON starts at line 3"),
        (f"{to_json_lines(ROWS)}# end\n", "line 3: not valid JSON"),
        ('{\n"results": []\n}\n```\n', "at line 4"),
        ("case,passed\na,1\nb,o3,1\nc,o3,0\nd,o3,1\n", "line 3 has 3 cells, but the header has 2; the columns change"),
        ("case,passed\na,1\nb,c,1\nd,0\ne,1\n", "line 3 has 3 cells, but the header has 2; quote any cell"),
        ("case,rep,passed\na,1,1\na,1,0\n", "assign 'rep' the role ignored to read every row as a trial"),
        ({"hello": 1, "world": []}, "it is a JSON object with the keys hello, world"),
        ([1, 2], "it is text that is neither JSON nor a table"),
        ("<html></html>", "it is XML or HTML"),
        ("id,name,age\n1,Ada,36\n", "the columns id, name, age, but no column contains a result"),
    ],
)
def test_rejection_names_the_line_or_the_content(write_table, content, expected_message):
    assert expected_message in get_parse_error(write_table(content), **OPTIONS).message
