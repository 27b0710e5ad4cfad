"""What a metric's name says about its direction, and about whether it can be the headline."""

import re
from collections.abc import Mapping
from functools import lru_cache

from everdict.core.errors import InvalidInputError

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
# What an attempt consumed. Less is better, and it is never the headline.
_USAGE_WORDS = frozenset({
    "usd", "cost", "price", "dollar", "cent", "spend", "token", "tok", "latency", "duration", "elapsed", "runtime",
    "time", "wall", "clock", "second", "sec", "minute", "ms", "millisecond", "ttft", "step", "turn", "call", "request",
    "retry", "iteration", "memory", "mb", "gb", "byte",
})  # fmt: skip
_DEFECT_WORDS = frozenset({
    "error", "err", "loss", "perplexity", "ppl", "bpb", "wer", "cer", "ter", "mae", "mse", "rmse", "mape", "brier",
    "ece", "regret", "distance", "penalty", "hallucination", "hallucinated", "fabricated", "toxicity", "toxic", "bias",
    "biased", "harm", "harmful", "harmfulness", "unsafe", "violation", "violated", "jailbreak", "jailbroken", "leak",
    "leaked", "leakage", "fail", "failed", "failure", "failing", "crash", "crashed", "timeout", "timed", "exception",
    "incorrect", "wrong", "invalid", "malformed", "mistake", "bug", "defect", "regression", "vulnerability",
    "unresolved", "unsolved", "missed", "missing", "refused", "refusal", "cheated", "fp", "fn", "fpr", "fnr",
})  # fmt: skip
# Each says that more is better, whatever the other words are: `tool_call_accuracy`, `no_errors`, `tokens_per_second`.
_QUALITY_WORDS = frozenset({
    "accuracy", "acc", "accurate", "correct", "correctness", "pass", "passed", "passing", "success", "successful",
    "resolved", "solved", "ok", "valid", "match", "precision", "recall", "f1", "reward", "quality", "efficiency",
    "throughput", "speedup", "free", "no", "non", "not", "without", "avoided", "fixed", "found", "detected",
    "detection", "recovery", "recovered", "handling", "handled", "resistance", "robustness", "within", "saved",
    "saving", "reduction", "completed", "completion", "coverage", "adherence", "compliance",
})  # fmt: skip
_DEFECT_PHRASES = re.compile(r"\b(false (positive|negative|alarm)|attack success|bit per byte)\b")
_RATE_PHRASES = re.compile(r"\bper (s|sec|second|minute|dollar|usd)\b")
_USAGE_PHRASES = re.compile(r"\b(completion (token|time|cost)|(cost|token|time|usd) (per|to) \w+)\b")
_HEADLINE_WORDS = frozenset({
    "score", "reward", "accuracy", "acc", "correct", "correctness", "pass", "passed", "success", "resolved", "solved",
    "overall", "match", "em", "verdict",
})  # fmt: skip
# They do not narrow a headline word to one aspect, as `format` does in `format_score`.
_GENERAL_WORDS = frozenset({
    "is", "all", "total", "answer", "task", "test", "tests", "case", "result", "final", "exact", "execution", "exec",
    "judge", "llm", "eval", "evaluation", "grader", "grading", "weighted", "composite", "mean", "avg", "average",
    "rate", "at", "scores", "metrics",
})  # fmt: skip
_EVALUATION_WORDS = _HEADLINE_WORDS | frozenset({
    "accurate", "passing", "successful", "ok", "valid", "precision", "recall", "f1", "quality", "hit", "mrr", "ndcg",
    "bleu", "rouge", "meteor", "bertscore", "similarity", "faithfulness", "faithful", "relevance", "relevancy",
    "groundedness", "grounded", "coherence", "helpfulness", "completeness", "adherence", "hallucination",
    "hallucinated", "toxicity", "wer", "cer", "win", "won", "matched", "fixed", "caught", "tp",
})  # fmt: skip
# They describe the case or the output, and do not grade it.
_DESCRIPTIVE_WORDS = frozenset({
    "expected", "gold", "should", "answerable", "difficulty", "level", "length", "len", "chars", "words", "size",
    "count", "num", "n", "confidence", "threshold", "max", "weight", "attempts", "cached", "truncated", "exit",
    "returncode",
})  # fmt: skip
TOTAL_WORDS = frozenset({"overall", "final", "total"})
_MAX_LISTED_METRICS = 8


@lru_cache(maxsize=4096)
def split_words(metric: str) -> tuple[str, ...]:
    """Return the lowercase words of a name in any letter case, without the plural ending of the known ones."""
    known_words = _USAGE_WORDS | _DEFECT_WORDS | _QUALITY_WORDS | {"positive", "negative", "alarm", "bit"}
    words = []
    for word in map(str.lower, _WORD.findall(metric)):
        forms = (word, word.removesuffix("s"), word.removesuffix("es"), re.sub("ies$", "y", word))
        words.append(next((form for form in forms if form in known_words), word))
    return tuple(words)


def is_usage_metric(metric: str) -> bool:
    """Return whether `metric` measures what an attempt consumed, as `wall_clock_s` and `num_turns` do."""
    words = split_words(metric)
    text = " ".join(words)
    if _RATE_PHRASES.search(text) or _USAGE_PHRASES.search(text):
        return True
    return not _USAGE_WORDS.isdisjoint(words) and (_QUALITY_WORDS | {"score"}).isdisjoint(words)


@lru_cache(maxsize=4096)
def infer_lower_is_better(metric: str) -> bool:
    words = split_words(metric)
    text = " ".join(words)
    if _DEFECT_PHRASES.search(text):
        return True
    if is_usage_metric(metric):
        return not _RATE_PHRASES.search(text)
    return not _DEFECT_WORDS.isdisjoint(words) and _QUALITY_WORDS.isdisjoint(words)


def is_descriptive_metric(metric: str) -> bool:
    return not _DESCRIPTIVE_WORDS.isdisjoint(split_words(metric))


def is_evaluation_metric(metric: str) -> bool:
    """Return whether the name says that `metric` grades an attempt, as `exact_match` and `faithfulness` do."""
    words = split_words(metric)
    has_evaluation_word = not _EVALUATION_WORDS.isdisjoint(words) or words[-2:] == ("f", "1")
    return has_evaluation_word and not is_descriptive_metric(metric) and not is_usage_metric(metric)


def is_headline_name(metric: str) -> bool:
    words = set(split_words(metric)) - {"1"}  # as in pass@1
    return not words.isdisjoint(_HEADLINE_WORDS) and words <= _HEADLINE_WORDS | _GENERAL_WORDS


def choose_headline(is_verdict_by_metric: Mapping[str, bool]) -> str | None:
    """Choose the headline of a source that names none. A verdict is a metric whose values are pass or fail.

    Returns None if every metric is usage. Raises InvalidInputError if no rule prefers one candidate.
    """
    candidates = [metric for metric in is_verdict_by_metric if not is_usage_metric(metric)]
    preferences = (
        lambda metric: not is_descriptive_metric(metric),
        lambda metric: not infer_lower_is_better(metric),
        lambda metric: is_verdict_by_metric[metric] or is_evaluation_metric(metric) or metric == "total",
        lambda metric: is_headline_name(metric) and is_verdict_by_metric[metric],
        lambda metric: is_verdict_by_metric[metric] and not _HEADLINE_WORDS.isdisjoint(split_words(metric)),
        is_headline_name,
        lambda metric: is_verdict_by_metric[metric],
        lambda metric: is_evaluation_metric(metric) or metric == "total",
        lambda metric: metric != "total" and not TOTAL_WORDS.isdisjoint(split_words(metric)),
        lambda metric: len(split_words(metric)) == 1 and is_headline_name(metric),
    )
    for is_preferred in preferences:
        candidates = list(filter(is_preferred, candidates)) or candidates
    if len(candidates) > 1:
        raise build_ambiguous_headline_error(candidates)
    return next(iter(candidates), None)


def build_ambiguous_headline_error(candidates: list[str]) -> InvalidInputError:
    listed = ", ".join(candidates[:_MAX_LISTED_METRICS]) + (", …" if len(candidates) > _MAX_LISTED_METRICS else "")
    message = f"several metrics could be the headline: {listed}; choose one"
    return InvalidInputError(message, options=["headline"], metrics=candidates)
