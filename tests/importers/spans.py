"""Builders of small OTLP and MLflow documents. The usage, chat, tool and agent builders return span attributes."""

import json

START_TIME = 1_772_600_767  # 2026-03-04T05:06:07Z


def to_any_value(value):
    if isinstance(value, bool):
        return {"boolValue": value}
    if isinstance(value, int):
        return {"intValue": str(value)}
    if isinstance(value, list):
        return {"arrayValue": {"values": [to_any_value(item) for item in value]}}
    if isinstance(value, dict):
        return {"kvlistValue": {"values": to_key_values(value)}}
    return {"doubleValue" if isinstance(value, float) else "stringValue": value}


def to_key_values(attributes):
    return [{"key": key, "value": to_any_value(value)} for key, value in attributes.items()]


def build_span(
    span_id, parent_id=None, attributes=None, *, trace_id=1, start_second=0, seconds=1, error=None, events=()
):
    return {
        "traceId": f"{trace_id:032x}",
        "spanId": f"{span_id:016x}",
        "parentSpanId": f"{parent_id:016x}" if parent_id else "",
        "name": f"span {span_id}",
        "startTimeUnixNano": str((START_TIME + start_second) * 10**9),
        "endTimeUnixNano": str((START_TIME + start_second + seconds) * 10**9),
        "attributes": to_key_values(attributes or {}),
        "events": [{"name": name, "attributes": to_key_values(fields)} for name, fields in events],
        "status": {"code": 2, "message": error} if error else {},
    }


def build_usage(input_tokens, output_tokens):
    return {"gen_ai.usage.input_tokens": input_tokens, "gen_ai.usage.output_tokens": output_tokens}


def build_chat(input_tokens=None, output_tokens=None, model="gpt-4o"):
    usage = {} if input_tokens is None else build_usage(input_tokens, output_tokens)
    return {"gen_ai.operation.name": "chat", "gen_ai.request.model": model} | usage


def build_tool(name="search"):
    return {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name}


def build_agent(case_id="a", passed=True):
    return {"gen_ai.operation.name": "invoke_agent", "everdict.case_id": case_id, "everdict.score.ok": passed}


def build_trace(trace_id, case_id, passed=True, model="gpt-4o"):
    return [
        build_span(1, None, build_agent(case_id, passed), trace_id=trace_id, seconds=5),
        build_span(2, 1, build_chat(100, 10, model), trace_id=trace_id),
    ]


def build_document(spans, resource=None):
    values = {"service.name": "bot", "service.version": "2", "everdict.dataset": "pinch@1"} | (resource or {})
    return {"resourceSpans": [{"resource": {"attributes": to_key_values(values)}, "scopeSpans": [{"spans": spans}]}]}


def build_mlflow_spans():
    """Return spans as MLflow 2 writes them, with every attribute as JSON text."""

    def build_flat_span(span_id, parent_id, **attributes):
        values = {f"mlflow.{name}": value for name, value in attributes.items()} | {"mlflow.traceRequestId": "x"}
        return {
            "name": f"span {span_id}",
            "context": {"trace_id": "0x1f", "span_id": f"0x{span_id}"},
            "parent_id": parent_id and f"0x{parent_id}",
            "start_time": START_TIME * 10**9,
            "end_time": (START_TIME + 3) * 10**9,
            "status_code": "OK",
            "attributes": {name: json.dumps(value) for name, value in values.items()},
        }

    usage = {"chat.tokenUsage": {"input_tokens": 30, "output_tokens": 4}}
    request = {"model": "gpt-4o", "messages": [{"role": "user", "content": "hi"}]}
    reply = {"model": "gpt-4o-2024-08-06", "choices": [{"message": {"role": "assistant", "content": "hello"}}]}
    call = build_flat_span(2, 1, spanType="CHAT_MODEL", spanInputs=request, spanOutputs=reply, **usage)
    return {"spans": [call, build_flat_span(1, None, spanType="AGENT")]}


def build_mlflow_trace(case_id, feedback="yes", state="OK"):
    """Return a trace as `Trace.to_json()` writes it."""
    assessments = [{"assessment_name": "correct", "feedback": {"value": feedback}}]
    info = {"trace_id": f"tr-{case_id}", "state": state, "tags": {"everdict.case_id": case_id}}
    return {"info": info | {"assessments": assessments}, "data": build_mlflow_spans()}


def build_console_output():
    """Return a passed and a failed case, as the Python SDK's console exporter prints them."""
    spans = [
        {
            "name": "case",
            "context": {"trace_id": f"0x{trace_id}", "span_id": "0x1"},
            "start_time": "2026-03-04T05:06:07.000000Z",
            "attributes": build_agent(case_id, passed) | build_chat(100, 10),
            "resource": {"attributes": {"service.name": "bot"}},
        }
        for trace_id, case_id, passed in ((1, "a", True), (2, "b", False))
    ]
    return "".join(f"{json.dumps(span, indent=4)}\n" for span in spans)
