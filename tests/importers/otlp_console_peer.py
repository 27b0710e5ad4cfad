"""Prints two cases with the OpenTelemetry SDK's console exporter, among other output."""

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

provider = TracerProvider(resource=Resource({"service.name": "bot", "everdict.dataset": "pinch"}))
provider.add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter()))
tracer = provider.get_tracer("peer")
call = {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 100, "gen_ai.usage.output_tokens": 10}
for case_id, passed in (("a", True), ("b", False)):
    print("Running", case_id, flush=True)
    with tracer.start_as_current_span("case", attributes={"everdict.case_id": case_id, "everdict.score.ok": passed}):
        tracer.start_span("chat", attributes=call).end()
