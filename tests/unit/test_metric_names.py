import pytest

from everdict.core.errors import InvalidInputError
from scorecards.importers.metric_names import choose_headline, infer_lower_is_better, is_usage_metric


@pytest.mark.parametrize(
    "metric",
    [
        "hallucination", "hallucinationRate", "Toxicity", "num_errors", "false_positives", "attack_success_rate", "WER",
        "perplexity", "wall_clock_s", "retries", "cost_per_success", "completion_tokens", "bits_per_byte",
    ],
)  # fmt: skip
def test_lower_is_better_for_defects_and_usage(metric):
    assert infer_lower_is_better(metric)


@pytest.mark.parametrize(
    "metric",
    [
        "accuracy", "no_errors", "hallucination_free", "tool_call_accuracy", "tokens_per_second", "bugs_fixed",
        "error_recovery", "terror", "elegance",
    ],
)  # fmt: skip
def test_higher_is_better_otherwise(metric):
    assert not infer_lower_is_better(metric)


@pytest.mark.parametrize(
    ("metric", "expected"),
    [("num_turns", True), ("tokensPerSecond", True), ("tool_call_accuracy", False), ("latency_score", False)],
)
def test_usage_is_recognized_by_its_words(metric, expected):
    assert is_usage_metric(metric) is expected


@pytest.mark.parametrize(
    ("is_verdict_by_metric", "expected_headline"),
    [
        ({"wall_clock_s": False, "tests_green": True}, "tests_green"),
        ({"judge_score": False, "unit_tests_passed": True}, "unit_tests_passed"),
        ({"lines_changed": False, "builds": True}, "builds"),
        ({"hallucinated": True, "f1": False}, "f1"),
        ({"answerable": True, "f1": False}, "f1"),
        ({"confidence_score": False, "hallucination": False}, "hallucination"),
        ({"format_score": False, "overall_score": False}, "overall_score"),
        ({"format_ok": True, "answer_correct": True}, "answer_correct"),
        ({"steps": False, "latency": False}, None),
    ],
)
def test_headline_does_not_depend_on_order(is_verdict_by_metric, expected_headline):
    assert choose_headline(is_verdict_by_metric) == expected_headline
    assert choose_headline(dict(reversed(is_verdict_by_metric.items()))) == expected_headline


@pytest.mark.parametrize("metrics", [["bleu", "rouge"], ["retrieval_score", "faithfulness"]])
def test_equal_candidates_need_the_headline_option(metrics):
    with pytest.raises(InvalidInputError) as error:
        choose_headline(dict.fromkeys(metrics, False))
    assert error.value.data == {"options": ["headline"], "metrics": metrics}
