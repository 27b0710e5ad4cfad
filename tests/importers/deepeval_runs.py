"""Builders of small DeepEval test runs."""


def build_case(name, score=1.0, metric="Answer Relevancy", success=None, **fields):
    success = score >= 0.5 if success is None else success
    result = {"name": metric, "score": score, "threshold": 0.5, "success": success, "evaluationModel": "judge"}
    return {"name": name, "input": f"About {name}?", "success": success, "metricsData": [result]} | fields


def build_evaluation(*cases, **fields):
    passed_count = sum(case["success"] for case in cases)
    return {"testCases": list(cases), "testPassed": passed_count, "testFailed": len(cases) - passed_count} | fields


def build_trace():
    times = {"startTime": "2026-03-04T05:06:07Z", "endTime": "2026-03-04T05:06:09Z"}
    call = {"model": "gpt-5", "inputTokenCount": 1000, "outputTokenCount": 100, "parentUuid": "root"}
    tool = {"name": "search", "output": {"hits": 1}, "metricsData": [{"name": "Tool Use", "score": 0.25}]}
    return times | {"llmSpans": [times | call], "toolSpans": [times | tool]}
