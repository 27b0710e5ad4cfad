"""The headline, blame, usage and case identity of an Inspect log."""

import pytest

from tests.importers.helpers import get_parse_error, parse_run
from tests.importers.inspect_logs import build_eval_score, build_model_event, build_sample, write_log

THREE_OF_FOUR = [build_sample(index, grade, metadata={"topic": grade}) for index, grade in enumerate("CCCI")]
FLAKY = [build_sample(1, "C"), build_sample(1, "I", 2), build_sample(2, "I"), build_sample(2, "C", 2)]


@pytest.fixture(params=["log.eval", "log.json"])
def log_path(request, tmp_path):
    return tmp_path / request.param


def build_grouped_score(total, mode):
    params = {"metric": {"type": "metric", "name": "accuracy"}, "group_key": "topic", "all": mode}
    values = {"C": 1, "I": 0, "all": total}
    metrics = {
        key: {"name": key, "group": "grouped", "value": value, "params": params} for key, value in values.items()
    }
    return build_eval_score(None, metrics=metrics)


def get_headline(parsed):
    summary = parsed.scored.headline_summary
    return summary.metric, summary.mean, summary.run_level


@pytest.mark.parametrize(
    ("score", "expected"),
    [
        (build_grouped_score(0.5, "groups"), ("match.all", 0.5, True)),
        (build_grouped_score(0.75, "samples"), ("match", 0.75, False)),
        (build_eval_score(None, metrics={"all_right": {"value": 0}}), ("match.all_right", 0, True)),
        (build_eval_score(None, metrics={"solve_rate": {"value": 0.75}}), ("match.solve_rate", 0.75, False)),
        (build_eval_score(0.6), ("match.accuracy", 0.6, True)),
    ],
    ids=["mean of groups", "mean of samples", "custom", "custom mean", "custom accuracy"],
)
def test_headline_is_inspects_own_next_to_the_mean_over_cases(score, expected, log_path):
    parsed = parse_run(write_log(log_path, THREE_OF_FOUR, score))
    assert get_headline(parsed) == expected
    assert (parsed.get_summary("match").pass_rate, parsed.warnings) == (0.75, [])


@pytest.mark.parametrize("samples", [THREE_OF_FOUR, []], ids=["with samples", "summary-only"])
def test_declared_headline_selects_the_statistic(samples, log_path):
    score = build_eval_score(None, metrics={"accuracy": {"value": 0.75}, "f1": {"value": 0.4}})
    parsed = parse_run(write_log(log_path, samples, score, headline={"scorer": "match", "metric": "f1"}))
    assert get_headline(parsed)[:2] == ("match.f1", 0.4)


@pytest.mark.parametrize("has_reductions", [True, False])
def test_reducer_is_the_headline_and_is_per_case_if_the_log_has_reductions(has_reductions, log_path):
    scores = build_eval_score(0.5, reducer="mean"), build_eval_score(1, reducer="pass_at_2")
    reduced = [{"sample_id": 1, "value": 1.0}, {"sample_id": 2, "value": 1.0}]
    reductions = [{"scorer": "match", "reducer": "pass_at_2", "samples": reduced}] if has_reductions else None
    headline = {"scorer": "match", "score": "match", "metric": "accuracy", "reducer": "pass_at_2"}
    parsed = parse_run(write_log(log_path, FLAKY, *scores, headline=headline, reductions=reductions))
    assert get_headline(parsed) == ("match.pass_at_2", 1, not has_reductions)
    assert (parsed.get_summary("match").mean, parsed.warnings) == (0.5, [])


def test_aggregate_with_the_name_of_a_key_does_not_take_its_values(log_path):
    samples = [build_sample(1, {"recall": 1}), build_sample(2, {"recall": 0})]
    parsed = parse_run(write_log(log_path, samples, build_eval_score(None, metrics={"recall": {"value": 0.9}})))
    assert get_headline(parsed) == ("match.recall.overall", 0.9, True)
    assert parsed.get_summary("match.recall").mean == 0.5


def test_missing_samples_are_reported_and_do_not_make_a_run_score(log_path):
    write_log(log_path, THREE_OF_FOUR[:2], results={"completed_samples": 4, "scores": [build_eval_score(0.75)]})
    parsed = parse_run(log_path)
    assert get_headline(parsed) == ("match", 1, False)
    assert "the log contains 2 of the 4 samples" in parsed.warning_text


def test_usage_is_not_the_headline_of_an_unscored_log(log_path):
    assert parse_run(write_log(log_path, [build_sample(1, None)])).scored.headline_summary is None


def test_other_text_is_zero_if_inspect_averaged_it(log_path):
    samples = [build_sample(index, value) for index, value in enumerate(["C", "C", "wrong", ""])]
    summary = parse_run(write_log(log_path, samples, build_eval_score(0.5))).scored.headline_summary
    assert (summary.metric, summary.pass_rate, summary.count) == ("match", 0.5, 4)


@pytest.mark.parametrize("value", [float("inf"), float("-inf"), 1e200, {"tone": float("inf")}])
def test_infinite_score_is_rejected_by_name(value, log_path):
    message = get_parse_error(write_log(log_path, [build_sample(1), build_sample("q2", value)])).message
    assert message.startswith("sample q2, epoch 1: the score 'match")
    assert "is infinite or too large" in message


@pytest.mark.parametrize(("value", "is_lower_better"), [("C", None), (1, True)])
def test_name_gives_the_direction_unless_the_values_are_grades(value, is_lower_better, log_path):
    parsed = parse_run(write_log(log_path, [build_sample(1, scores={"refusal": {"value": value}})]))
    assert parsed.attempts[0].scores[0].lower_is_better is is_lower_better


def test_context_overflow_is_the_agents_failure_and_an_outage_is_not(log_path):
    samples = [
        build_sample(1),
        build_sample(2, None, error={"message": "BadRequestError('prompt is too long')"}),
        build_sample(3, None, error={"message": "RateLimitError('429')"}),
        build_sample(4, scores={"match": {"value": float("nan"), "reason": "grader_failed"}}, limit={"type": "time"}),
        build_sample(5, scores={"match": {"value": float("nan"), "reason": "excluded"}}, limit={"type": "time"}),
    ]
    parsed = parse_run(write_log(log_path, samples, build_eval_score(1)))
    assert parsed.list_blames() == [None, "agent", "infrastructure", "grader", None]
    assert parsed.list_passed() == [True, False, None, None, None]
    assert "0.5000 here and 1.0000 as recorded: Inspect omits 1 sample that ended in the agent's" in parsed.warning_text


@pytest.mark.parametrize("fields", [{"role": "user"}, {"role": "user_agent"}, {"origin": "approval"}])
def test_calls_of_another_party_are_not_the_agents(fields, log_path):
    reply = {"tool_calls": [{"id": "c1", "function": "restart_phone"}]}
    other_call = build_model_event("acme/customer", message=reply, **fields)
    events = [other_call, {"event": "tool", "id": "c1", "function": "restart_phone"}, other_call, build_model_event()]
    parsed = parse_run(write_log(log_path, [build_sample(1, solver_events=events)]))
    assert (parsed.scored.model, parsed.scored.models.drift, parsed.run.judge_model) == ("acme/m-1", False, None)
    assert (parsed.get_summary("tokens").mean, parsed.get_summary("tool_calls").mean) == (110, 0)
    assert "220 of the tokens that Inspect recorded belong to the role" in parsed.warning_text


def test_calls_of_the_agents_own_role_are_counted(log_path):
    events = [build_model_event("acme/m-2", role="planner"), build_model_event()]
    assert parse_run(write_log(log_path, [build_sample(1, solver_events=events)])).get_summary("tokens").mean == 220


def test_sample_without_events_excludes_other_parties_and_prices_each_model(log_path):
    models = ("openai/gpt-4o", "openai/gpt-4o-mini", "openai/gpt-4")
    model_usage = {model: {"input_tokens": 10**6, "total_tokens": 10**6} for model in models}
    spec = {"model": models[0], "model_roles": {"user": {"model": models[2]}}}
    (usage,) = parse_run(
        write_log(log_path, [build_sample(1, events=[], model_usage=model_usage)], spec=spec)
    ).list_usages()
    assert (usage.tokens, usage.usd) == (2 * 10**6, pytest.approx(2.5 + 0.15))


def test_cache_writes_are_estimated_at_their_own_price(log_path):
    usage = {"input_tokens": 10, "output_tokens": 100, "input_tokens_cache_write": 100_000, "total_tokens": 100_110}
    events = [build_model_event("anthropic/claude-sonnet-4-5", usage)]
    parsed = parse_run(write_log(log_path, [build_sample(1, solver_events=events)]))
    assert parsed.get_summary("usd").mean == pytest.approx(0.37653)


@pytest.mark.parametrize(
    ("model", "spec", "expected_usd"),
    [
        ("openai/gpt-5", {}, 1.25),
        ("openai/gpt-5", {"model_base_url": "http://localhost:4000"}, 1.25),
        ("openai/gpt-5", {"model_args": {"service_tier": "priority"}}, 2.5),
        ("openai/deepseek-r1", {"model_base_url": "http://localhost:1234/v1"}, None),
        ("openai-api/lmstudio/deepseek-r1", {}, None),
        ("vllm/deepseek-r1", {}, None),
    ],
)
def test_price_depends_on_the_seller_and_service_tier(model, spec, expected_usd, log_path):
    event = build_model_event(model, {"input_tokens": 10**6, "total_tokens": 10**6})
    event["output"]["model"] = model.rpartition("/")[2].upper()  # the response does not name the seller
    write_log(log_path, [build_sample(1, solver_events=[event])], spec={"model": model} | spec)
    assert parse_run(log_path).list_usages()[0].usd == pytest.approx(expected_usd)


def test_positional_ids_have_a_digest_of_their_question(log_path):
    def parse_digests(*samples):
        return [attempt.input_digest for attempt in parse_run(write_log(log_path, samples)).attempts]

    first, second = parse_digests(build_sample(1, input="a?", choices=["x", "y"]), build_sample(2, input="b?"))
    messages = [{"role": "system", "content": "Be brief"}, {"role": "user", "id": "m7", "content": "b?"}]
    shuffled = parse_digests(build_sample(1, input=messages), build_sample(2, input="a?", choices=["y", "x"]))
    assert first != second
    assert shuffled == [second, first]
    assert parse_digests(build_sample("q1", input="a?")) == [None]


def test_failed_case_shows_the_expected_answer(log_path):
    choice = {"choice": {"value": "I", "answer": "A", "explanation": "ANSWER: A"}}
    samples = [
        build_sample(1, "I", target=["4", "four"]),
        build_sample(2, scores=choice, target="B", choices=["Lyon", "Paris"]),
        build_sample(3, "C", target="4"),
    ]
    details = [attempt.scores[0].detail for attempt in parse_run(write_log(log_path, samples)).attempts]
    assert details == ["Expected: 4, four\ncompared", "Expected: B (Paris)\nAnswer: A (Lyon)\nANSWER: A", "compared"]


def test_sample_metadata_that_groups_cases_becomes_tags(log_path):
    samples = [
        build_sample(index, metadata={"level": index // 2, "source_id": f"s{index}", "steps": [1]})
        for index in range(4)
    ]
    tags = [attempt.tags for attempt in parse_run(write_log(log_path, samples)).attempts]
    assert tags == [{"level": "0"}, {"level": "0"}, {"level": "1"}, {"level": "1"}]
