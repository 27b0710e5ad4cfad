"""Builders of small promptfoo outputs."""


def build_result(
    question="2+2",
    success=True,
    *,
    provider="openai:gpt-4o",
    prompt="Answer {{q}}",
    prompt_index=0,
    test_index=0,
    **fields,
):
    return {
        "provider": provider if isinstance(provider, dict) else {"id": provider, "label": ""},
        "prompt": {"raw": prompt.replace("{{q}}", question), "label": prompt},
        "promptIdx": prompt_index,
        "testIdx": test_index,
        "vars": {"q": question},
        "testCase": {"vars": {"q": question}, "assert": [{"type": "contains", "value": "4"}]},
        "response": {"output": "4", "tokenUsage": {"total": 12, "prompt": 10, "completion": 2}},
        "success": success,
        "score": int(success),
        "failureReason": 0 if success else 1,
        "error": None if success else "Expected output to contain 4",
        "gradingResult": {"pass": success, "reason": "Looks right" if success else "Expected output to contain 4"},
        "namedScores": {},
        "latencyMs": 1500,
        "cost": 0.002,
    } | fields


def build_output(results, eval_id="eval-1", prompts=(), **config):
    return {
        "evalId": eval_id,
        "results": {"version": 3, "timestamp": "2026-03-04T05:06:07Z", "prompts": list(prompts), "results": results},
        "config": {"description": "sums"} | config,
        "metadata": {"promptfooVersion": "0.121.0"},
    }
