"""Writes logs with the real inspect-ai and its mock model: `python inspect_peer.py DIRECTORY eval|json`.

Prints the value of each task's headline metric as JSON.
"""

import json
import sys

from inspect_ai import Epochs, Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.log import HeadlineMetric
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import Score, accuracy, frequency, grouped, match, mean, metric, model_graded_qa, scorer
from inspect_ai.solver import generate, solver, use_tools
from inspect_ai.tool import tool


@tool
def add():
    async def execute(x: int):
        """Double a number.

        Args:
            x: The number.
        """
        return str(x + x) * 200  # long enough to be stored as an attachment

    return execute


@scorer(metrics={"short": [mean()], "tone": [mean()]})
def shape():
    async def score(state, target):
        return Score(value={"short": "C", "tone": 0.25})

    return score


@solver
def raise_error():
    async def solve(state, generate):
        raise RuntimeError("no sandbox")

    return solve


@solver
def talk_to_customer():
    async def solve(state, generate):
        for _ in range(2):
            await get_model(role="user").generate("Ask a question.")
        return await generate(state)

    return solve


@metric
def all_right():
    return lambda scores: float(all(score.value == 1 for score in scores))


def build_lookup_task(name, values_by_case, metrics, **options):
    """Return a task whose scorer looks up the value of each case and epoch in `values_by_case`."""

    @scorer(metrics=metrics)
    def lookup():
        async def score(state, target):
            return Score(value=values_by_case[state.sample_id][state.epoch - 1])

        return score

    samples = [Sample("?", id=case_id, metadata={"topic": case_id[0]}) for case_id in values_by_case]
    return Task(samples, scorer=lookup(), name=name, **options)


def get_headline_value(results):
    headline = results.headline
    key = (headline.scorer, headline.score, headline.reducer)
    score = next(score for score in results.scores if (score.scorer, score.name, score.reducer) == key)
    return score.metrics[headline.metric].value


def add_usage(output):
    output.usage = ModelUsage(input_tokens=100, output_tokens=10, total_tokens=110)
    return output


def generate_answer(messages, *_):
    if messages[-1].role == "tool":
        return add_usage(ModelOutput.from_content("mockllm", "4"))
    return add_usage(ModelOutput.for_tool_call("mockllm", "add", {"x": 2}))


def generate_grade(*_):
    return add_usage(ModelOutput.from_content("mockllm", "GRADE: C"))


model, judge = (
    get_model("mockllm/model", custom_outputs=generate_answer),
    get_model("mockllm/judge", custom_outputs=generate_grade),
)
dataset = [Sample("2 + 2?", target=target) for target in "4454"]
sums = Task(
    dataset, solver=[use_tools(add()), generate()], scorer=[match(), model_graded_qa(model=judge), shape()], name="sums"
)
eval_options = {"model": model, "log_dir": sys.argv[1], "log_format": sys.argv[2], "display": "none"}
logs = eval(sums, epochs=2, limit=3, **eval_options)
uneven = {"a1": "C", "a2": "C", "a3": "C", "b1": "I"}
flaky = {"a1": "CII", "a2": "ICC", "b1": "III"}
tasks = [
    build_lookup_task("by-group", uneven, [grouped(accuracy(), "topic", all="groups")]),
    build_lookup_task("by-sample", uneven, [grouped(accuracy(), "topic")]),
    build_lookup_task("custom", uneven, [all_right()]),
    build_lookup_task("other-text", {"a": ["C"], "b": ["C"], "c": ["wrong"], "d": [""]}, [accuracy()]),
    build_lookup_task("categories", {"a": ["cat"], "b": ["cat"], "c": ["dog"]}, [frequency()]),
    build_lookup_task("max", flaky, [accuracy()], epochs=Epochs(3, "max")),
    build_lookup_task(
        "pass-at-2",
        flaky,
        [accuracy()],
        epochs=Epochs(3, ["mean", "pass_at_2"]),
        headline_metric=HeadlineMetric(reducer="pass_at_2"),
    ),
    Task(
        [Sample("2 + 2?", target="4")],
        solver=talk_to_customer(),
        scorer=match(),
        name="roles",
        model_roles={"user": judge},
    ),
]
logs += eval(tasks, **eval_options)
print(json.dumps({log.eval.task: get_headline_value(log.results) for log in logs}))
eval(Task([Sample("2 + 2?")], solver=raise_error(), name="broken"), **eval_options)
