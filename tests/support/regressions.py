"""Two runs between which a tool started to fail."""

from tests.support.factories import build_attempt, build_run_payload

REPOSITORIES = ("django", "flask", "sympy", "pytest")
CASE_IDS = [f"{repository}-{number}" for repository in REPOSITORIES for number in range(10, 25)]
BROKEN_IDS = [case_id for case_id in CASE_IDS if case_id.startswith("sympy")][:12]
DECODE_ERROR = "UnicodeDecodeError: 'utf-8' codec can't decode byte 0xe9 in position {}"


def build_step(name, args="", output="", ok=True, call_id="call"):
    return [
        {"kind": "tool_call", "id": call_id, "name": name, "args": args},
        {"kind": "tool_result", "id": call_id, "ok": ok, "output": output},
    ]


def build_traced_run(version, broken_ids=(), error=DECODE_ERROR, step_count=2, output="text"):
    """Every case passes, except `broken_ids`, in which the call after `step_count` steps fails with `error`."""
    attempts = []
    for index, case_id in enumerate(CASE_IDS):
        passed = case_id not in broken_ids
        traceback = f'Traceback (most recent call last):\n  File "/repo/{case_id}.py"\n{error.format(index)}'
        trace = [
            *(event for step in range(step_count) for event in build_step("bash", f"cat {step}", output)),
            *build_step("bash", "ls missing", f"ls: /repo/{case_id}: No such file or directory", ok=False),
            *build_step("apply_patch", "fix.patch", "applied" if passed else traceback, ok=passed),
        ]
        score = {"metric": "ok", "pass": passed, "detail": f"Expected: 42\nAnswer: {42 if passed else 'none'}"}
        attempts.append(build_attempt(case_id, scores=[score], trace=trace))
    return build_run_payload(version=version, traces=attempts)


def ingest_regression(api, **options):
    """Return the parameters that compare the two runs."""
    runs = build_traced_run("1"), build_traced_run("2", BROKEN_IDS, **options)
    return {side: api.ingest(run)["id"] for side, run in zip(("baseline", "candidate"), runs, strict=True)}
