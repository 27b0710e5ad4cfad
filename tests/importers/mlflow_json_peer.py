"""Writes two MLflow traces with `Trace.to_json()`, one on each line of traces.jsonl."""

from pathlib import Path

import mlflow

mlflow.set_tracking_uri("sqlite:///mlflow.db")
mlflow.set_experiment("pinch")
lines = []
for case_id, passed in (("a", True), ("b", False)):
    with mlflow.start_span("agent", span_type="AGENT") as root:
        mlflow.update_current_trace(tags={"everdict.case_id": case_id})
        with mlflow.start_span("chat", span_type="CHAT_MODEL") as span:
            span.set_attribute("mlflow.chat.tokenUsage", {"input_tokens": 100, "output_tokens": 10})
    mlflow.flush_trace_async_logging()
    mlflow.log_feedback(trace_id=root.trace_id, name="ok", value=passed)
    lines.append(mlflow.get_trace(root.trace_id).to_json())
Path("traces.jsonl").write_text("\n".join(lines))
