"""Logs in the formats of Codex CLI and Claude Code. Each has one tool call, 2,000 input and 100 output tokens."""

THREAD_ID = "0190aaaa-0000-7000-8000-000000000001"
CLAUDE_MODEL = "claude-sonnet-4-5-20250929"


def build_codex_usage(call_count):
    return {
        "input_tokens": 1000 * call_count,
        "cached_input_tokens": 400 * call_count,
        "cache_write_input_tokens": 0,
        "output_tokens": 50 * call_count,
        "reasoning_output_tokens": 10 * call_count,
    }


def build_rollout_record(record_type, **payload):
    return {"timestamp": "2026-03-01T10:00:00Z", "type": record_type, "payload": payload}


def build_token_count(call_count):
    info = {"total_token_usage": build_codex_usage(call_count), "last_token_usage": build_codex_usage(1)}
    return build_rollout_record("event_msg", type="token_count", info=info)


def build_claude_message(message_id, block, output_tokens=1):
    usage = {"input_tokens": 600, "cache_read_input_tokens": 400, "output_tokens": output_tokens}
    message = {"id": message_id, "model": CLAUDE_MODEL, "content": [block], "usage": usage}
    return {"type": "assistant", "message": message, "session_id": "s"}


_COMMAND = {"id": "item_1", "type": "command_execution", "command": "ls"}
CODEX_EXEC = [
    {"type": "thread.started", "thread_id": THREAD_ID},
    {"type": "item.completed", "item": {"id": "item_0", "type": "error", "message": "old", "severity": "warning"}},
    {"type": "item.started", "item": _COMMAND | {"status": "in_progress"}},
    {"type": "item.completed", "item": _COMMAND | {"status": "failed", "aggregated_output": "denied"}},
    {"type": "item.completed", "item": {"id": "item_2", "type": "agent_message", "text": "done"}},
    {"type": "turn.completed", "usage": build_codex_usage(2)},
]
CODEX_ROLLOUT = [
    build_rollout_record("session_meta", id=THREAD_ID, cli_version="0.182.0"),
    build_rollout_record("turn_context", model="gpt-5"),
    build_rollout_record("response_item", type="function_call", call_id="c", name="sh", arguments='{"cmd": "ls"}'),
    build_rollout_record("token_usage_record", response_id="1", model="gpt-5", usage=build_codex_usage(1)),
    build_rollout_record("event_msg", type="item_completed", item={"id": "c", "status": "failed"}),
    build_rollout_record("response_item", type="function_call_output", call_id="c", output="denied"),
    build_token_count(1),
    build_token_count(1),
    build_rollout_record("response_item", type="message", role="assistant", content=[{"text": "done"}]),
    build_rollout_record("token_usage_record", response_id="2", model="gpt-5", usage=build_codex_usage(1)),
    build_token_count(2),
]
_TOOL_RESULT = {"type": "tool_result", "tool_use_id": "c", "content": [{"text": "denied"}], "is_error": True}
_TOTALS = {"inputTokens": 1200, "cacheReadInputTokens": 800, "outputTokens": 100, "costUSD": 0.25}
CLAUDE_STREAM = [
    {"type": "system", "subtype": "init", "session_id": "s", "model": CLAUDE_MODEL, "claude_code_version": "2.1.361"},
    build_claude_message("1", {"type": "text", "text": "Listing."}),
    build_claude_message("1", {"type": "tool_use", "id": "c", "name": "Bash", "input": {"command": "ls"}}),
    {"type": "user", "message": {"content": [_TOOL_RESULT]}, "session_id": "s"},
    build_claude_message("2", {"type": "text", "text": "done"}),
    {
        "type": "result",
        "session_id": "s",
        "result": "done",
        "total_cost_usd": 0.25,
        "modelUsage": {CLAUDE_MODEL: _TOTALS},
    },
]
CLAUDE_TRANSCRIPT = [
    {"type": "queue-operation", "sessionId": "s", "content": "x" * 70_000},
    *(
        {"type": record["type"], "message": record["message"], "sessionId": "s", "parentUuid": None}
        for record in (
            CLAUDE_STREAM[1],
            build_claude_message("1", CLAUDE_STREAM[2]["message"]["content"][0], output_tokens=50),
            CLAUDE_STREAM[3],
            build_claude_message("2", {"type": "text", "text": "done"}, output_tokens=50),
        )
    ),
]
