"""Runs mini-swe-agent on a mock model, then SWE-bench's report function, in the working directory."""

import json
from pathlib import Path

import litellm
from minisweagent.agents.default import DefaultAgent
from minisweagent.environments.local import LocalEnvironment
from minisweagent.models.litellm_model import LitellmModel
from swebench.harness.reporting import make_run_report

SUBMIT = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"
# The command of each reply. None is a reply without one: a format error, or a summary if one was requested.
COMMANDS_BY_INSTANCE = {
    "acme__tool-1": [None, f"{SUBMIT}; echo patch"],
    "acme__tool-2": [SUBMIT],
    "acme__site-3": ["echo hello", None, f"{SUBMIT}; echo patch"],
    "acme__site-4": [f"{SUBMIT}; echo malformed"],
}
RESOLVED_BY_INSTANCE = {"acme__tool-1": True, "acme__site-3": False}


class MockModel(LitellmModel):
    def __init__(self, commands, context_window):
        super().__init__(model_name="openai/gpt-5", context_window=context_window)
        self.commands = iter(commands)

    def _query(self, messages, **kwargs):
        message = {"role": "assistant", "content": "Working."}
        if command := next(self.commands):
            function = {"name": "bash", "arguments": json.dumps({"command": command})}
            message["tool_calls"] = [{"id": "call", "type": "function", "function": function}]
        usage = {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100}
        return litellm.ModelResponse(model="gpt-5", choices=[{"message": message}], usage=usage)


predictions, call_count, compaction_count = {}, 0, 0
for instance_id, commands in COMMANDS_BY_INSTANCE.items():
    model = MockModel(commands, context_window=1000 if instance_id == "acme__site-3" else 100_000)
    agent = DefaultAgent(model, LocalEnvironment(), system_template="Help.", instance_template="{{task}}")
    patch = agent.run("Fix it.")["submission"]
    agent.save(Path(instance_id, f"{instance_id}.traj.json"), {"instance_id": instance_id})
    call_count += agent.n_calls
    compaction_count += agent.context.n_compactions
    predictions[instance_id] = {"instance_id": instance_id, "model_name_or_path": "gpt-5", "model_patch": patch}

# Testing a patch needs Docker, so these files stand for that step.
for instance_id in (*RESOLVED_BY_INSTANCE, "acme__site-4"):
    log_directory = Path("logs/run_evaluation/r1/gpt-5", instance_id)
    log_directory.mkdir(parents=True)
    if instance_id in RESOLVED_BY_INSTANCE:
        report = {instance_id: {"resolved": RESOLVED_BY_INSTANCE[instance_id]}}
        (log_directory / "report.json").write_text(json.dumps(report))
    else:
        (log_directory / "run_instance.log").write_text(">>>>> Patch Apply Failed:\n")

predictions["acme__other-5"] = {"instance_id": "acme__other-5", "model_name_or_path": "gpt-5", "model_patch": "x"}
make_run_report(predictions, [{"instance_id": instance_id} for instance_id in COMMANDS_BY_INSTANCE], "r1")
print(json.dumps({"calls": call_count, "compactions": compaction_count}))
