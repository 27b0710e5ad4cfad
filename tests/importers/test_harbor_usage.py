"""A Harbor trial's usage is that of the agent under test, counted once, at its seller's price."""

import pytest

from tests.importers.harbor_jobs import build_step, build_trajectory, build_trial, write_job
from tests.importers.helpers import parse_run, write_file


def build_totals(input_tokens, output_tokens, **fields):
    return {"n_input_tokens": input_tokens, "n_cache_tokens": 0, "n_output_tokens": output_tokens} | fields


def parse_usage(directory, trial):
    (usage,) = parse_run(write_job(directory, [trial])).list_usages()
    return usage


def test_each_model_is_priced_at_its_own_rate(tmp_path):
    by_model = {"openai/gpt-5": build_totals(100_000, 10_000), "openai/gpt-5-nano": build_totals(1_900_000, 190_000)}
    agent_result = build_totals(2_000_000, 200_000, model_usage=by_model)
    trial = build_trial("a", agent={"model_name": "openai/gpt-5"}, agent_result=agent_result)
    parsed = parse_run(write_job(tmp_path, [trial]))
    (usage,) = parsed.list_usages()
    assert (usage.tokens, usage.usd) == (2_200_000, pytest.approx(0.396))
    assert [share.usd for share in usage.by_model] == pytest.approx([0.225, 0.171])
    assert (parsed.scored.models.observed, parsed.scored.models.drift) == (list(by_model), False)


@pytest.mark.parametrize(
    ("totals", "expected"), [((1_100_000, 0), (1_100_000, 0.05 + 0.125)), ((100_000, 0), (1_000_000, 0.05))]
)
def test_totals_and_model_usage_that_differ_give_the_larger_count(tmp_path, totals, expected):
    agent_result = build_totals(*totals, model_usage={"gpt-5-nano": build_totals(1_000_000, 0)})
    usage = parse_usage(tmp_path, build_trial("a", agent={"model_name": "openai/gpt-5"}, agent_result=agent_result))
    assert (usage.tokens, usage.usd) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("target_usage", "expected_tokens"),
    [
        ({"inputTokens": 500_000, "outputTokens": 50_000}, 550_000),
        ({"inputTokens": 900, "cachedReadTokens": 400, "outputTokens": 50, "totalTokens": 1350}, 1350),
        ({"inputTokens": 900, "cachedReadTokens": 400, "outputTokens": 50, "totalTokens": 950}, 950),
        ({"input_tokens": 900, "cache_read_input_tokens": 400, "output_tokens": 50}, 1350),
        (None, None),
    ],
)
def test_simulated_user_is_not_counted(tmp_path, target_usage, expected_tokens):
    agent_result = build_totals(1000, 100, cost_usd=0.1, metadata={"acp_target_usage": target_usage})
    trial = build_trial("a", agent_result=agent_result | {"model_usage": {"user-model": build_totals(1000, 100)}})
    trial["config"]["user_agent"] = {"name": "user", "model_name": "user-model"}
    write_file(tmp_path / "a__0000/user-agent/trajectory.json", build_trajectory(build_step(), model="user-model"))
    parsed = parse_run(write_job(tmp_path, [trial]))
    (usage,) = parsed.list_usages()
    assert (usage.tokens, usage.usd, parsed.scored.models.observed) == (expected_tokens, None, [])


@pytest.mark.parametrize("repeats_history", [True, False])
def test_resumed_steps_are_counted_once(tmp_path, repeats_history):
    names = ["one", "two", "three"]
    steps = [build_step(tool_calls=[{"tool_call_id": name, "function_name": "sh"}]) for name in names]
    for index, name in enumerate(names):
        trajectory = build_trajectory(*steps[0 if repeats_history else index : index + 1])
        write_file(tmp_path / "a__0000/steps" / name / "agent/trajectory.json", trajectory)
    step_results = [{"step_name": name} for name in names]
    trial = build_trial("a", agent={"resume_trajectory": True}, agent_result=None, step_results=step_results)
    usage = parse_usage(tmp_path, trial)
    assert (usage.tool_calls, usage.tokens) == (3, 330)


@pytest.mark.parametrize(("reported_input", "expected_usd"), [(100_000, 0.3765), (1000, 0.0045)])
def test_cache_writes_of_the_trace_are_priced_if_the_result_covers_them(tmp_path, reported_input, expected_usd):
    metrics = {"prompt_tokens": 100_000, "completion_tokens": 100, "extra": {"cache_creation_input_tokens": 100_000}}
    trajectory = build_trajectory(build_step(metrics=metrics), model="claude-sonnet-4-5")
    usage = parse_usage(tmp_path, build_trial("a", tokens=(reported_input, 0, 100), trajectory=trajectory))
    assert usage.usd == pytest.approx(expected_usd)


@pytest.mark.parametrize(
    ("agent", "traced_model", "expected_usd"),
    [
        ({"model_name": "openai/gpt-5"}, "gpt-5", 0.225),
        ({"model_name": "openai/gpt-5", "kwargs": {"service_tier": "priority"}}, "gpt-5", 0.45),
        ({"model_name": "groq/openai/gpt-oss-120b"}, "openai/gpt-oss-120b", 0.021),
        ({"model_name": "hosted_vllm/gpt-oss-120b"}, "gpt-oss-120b", None),
    ],
)
def test_cost_is_estimated_at_the_declared_seller_and_tier(tmp_path, agent, traced_model, expected_usd):
    tokens = (100_000, 0, 10_000)
    trajectory = build_trajectory(build_step(tokens=tokens), model=traced_model)
    usage = parse_usage(tmp_path, build_trial("a", agent=agent, tokens=tokens, trajectory=trajectory))
    assert usage.usd == pytest.approx(expected_usd)
