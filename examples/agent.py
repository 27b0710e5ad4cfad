"""A small agent for `everdict run`. It answers the questions of cases.jsonl with a calculator, and needs no model.

With --broken, its calculator drops the fraction of a quotient, which is a regression for the gate to find.
"""

import json
import operator
import os
import re
import sys
from pathlib import Path

OPERATIONS = {"plus": operator.add, "minus": operator.sub, "times": operator.mul, "divided by": operator.truediv}


def write_trace(question: str, arguments: dict[str, object], answer: str) -> None:
    """Write the steps in ATIF, which `everdict run` stores with the attempt."""
    calls = [{"tool_call_id": "1", "function_name": "calculator", "arguments": arguments}] if arguments else []
    results = [{"source_call_id": "1", "content": answer}] if arguments else []
    steps: list[dict[str, object]] = [
        {"source": "user", "message": question},
        {"source": "agent", "llm_call_count": 0, "tool_calls": calls, "observation": {"results": results}},
        {"source": "agent", "llm_call_count": 0, "message": answer},
    ]
    trajectory = {
        "schema_version": "ATIF-v1.7",
        "agent": {"name": "calculator", "version": "1"},
        "steps": [{"step_id": number, **step} for number, step in enumerate(steps, 1)],
    }
    if path := os.environ.get("EVERDICT_TRACE_FILE"):
        Path(path).write_text(json.dumps(trajectory))


def main() -> None:
    operations = OPERATIONS | ({"divided by": operator.floordiv} if "--broken" in sys.argv else {})
    question, answer = sys.stdin.read(), "I do not know."
    arguments: dict[str, object] = {}
    if match := re.fullmatch(rf"What is (\d+) ({'|'.join(operations)}) (\d+)\?", question.strip()):
        left, operation, right = int(match[1]), match[2], int(match[3])
        arguments = {"left": left, "operation": operation, "right": right}
        answer = f"{operations[operation](left, right):g}"
    write_trace(question, arguments, answer)
    print(answer)


if __name__ == "__main__":
    main()
