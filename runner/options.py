"""The options of `everdict run` that describe the run."""

import math
import re
from argparse import ArgumentParser, ArgumentTypeError
from typing import Any

from everdict.core.errors import InvalidInputError
from everdict.core.serialization import convert_value
from everdict.core.utils import split_version, to_text
from runner.attempts import HarnessCommand
from runner.recording import Shard
from scorecards.schemas.ingest import DERIVED_METRICS, DatasetSpec, HarnessSpec, RunHeader
from scorecards.schemas.runs import HarnessRef, RunResponse

DEFAULT_METRIC = "correct"
DEFAULT_TIMEOUT_SECONDS = 600


def _parse_positive_integer(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise ArgumentTypeError(f"must be a positive integer, not {text!r}")
    return int(text)


def _parse_positive_number(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise ArgumentTypeError(f"must be a positive number, not {text!r}")


def _parse_shard(text: str) -> Shard:
    if not (match := re.fullmatch(r"(\d+)/(\d+)", text)) or not 1 <= int(match[1]) <= int(match[2]):
        raise ArgumentTypeError(f"must be I/N with I from 1 to N, such as 1/3, not {text!r}")
    return Shard(int(match[1]), int(match[2]))


def add_run_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("cases_file", metavar="CASES", help="JSON Lines of {id, input, expected, check, files, tags}")
    add("command", nargs="+", metavar="COMMAND", help="follows --; {id}, {input} and {model} are substituted")
    add("--dataset", metavar="ID[@VERSION]", help="required, except with --resume")
    add("--harness", metavar="ID[@VERSION]", help="required, except with --resume")
    add("--model", help="the declared model")
    add("--variant", help="a label that gives this configuration its own row")
    add("--metric", help=f"the name of the score (default: {DEFAULT_METRIC})")
    add("--cases", metavar="FILE", help="run and gate only these case ids, one per line")
    add("--jobs", type=_parse_positive_integer, default=1, metavar="N", help="attempts at a time (default: 1)")
    add("--trials", type=_parse_positive_integer, default=1, metavar="N", help="attempts of each case (default: 1)")
    timeout_help = f"for each attempt, and for its check (default: {DEFAULT_TIMEOUT_SECONDS})"
    add("--timeout", type=_parse_positive_number, metavar="SECONDS", help=timeout_help)
    add("--max-usd", type=_parse_positive_number, metavar="USD", help="start no attempt once the run has cost this")
    identity = parser.add_mutually_exclusive_group().add_argument
    identity("--resume", metavar="ID", help="continue this run")
    identity("--source-id", help="continue the run with this source id, or start it")
    add("--shard", type=_parse_shard, default=Shard(), metavar="I/N", help="run every Nth case, from the Ith")
    add("--baseline", metavar="SELECTOR", help="gate the run against this harness[@version] or scorecard id")
    add("--early-stop", action="store_true", help="stop once the gate's result is almost certain")
    add("--seed", type=int, help="of the case order with --early-stop")


def validate_options(options: dict[str, Any]) -> None:
    is_sharded = options["shard"].total > 1
    problems = {
        "--dataset and --harness are required": not (options["resume"] or (options["dataset"] and options["harness"])),
        "--shard requires the same --source-id in every shard": (
            is_sharded and not (options["source_id"] or options["resume"])
        ),
        "--early-stop requires --baseline": options["early_stop"] and not options["baseline"],
        "--early-stop cannot be used with --shard; use --jobs": options["early_stop"] and is_sharded,
        "--markdown requires --baseline": options["markdown"] and not options["baseline"],
        f"--metric must not be {', '.join(DERIVED_METRICS)}": options["metric"] in DERIVED_METRICS,
    }
    for message, applies in problems.items():
        if applies:
            raise InvalidInputError(message)


def build_header(options: dict[str, Any], case_count: int, provenance: dict[str, Any]) -> RunHeader:
    return RunHeader(
        DatasetSpec(*split_version(options["dataset"]), size=case_count),
        HarnessSpec(*split_version(options["harness"]), model=options["model"], variant=options["variant"]),
        controls={"timeout": options["timeout"] or float(DEFAULT_TIMEOUT_SECONDS)},
        headline=options["metric"] or DEFAULT_METRIC,
        source_id=options["source_id"],
        **provenance,
    )


def build_command(options: dict[str, Any], run: RunResponse | None = None) -> HarnessCommand:
    """The options that are not given have the values of `run`, the run to resume."""
    model, metric, timeout = (run.harness.model, run.headline, run.controls.get("timeout")) if run else (None,) * 3
    return HarnessCommand(
        options["command"],
        model=options["model"] or model,
        metric=options["metric"] or metric or DEFAULT_METRIC,
        timeout=options["timeout"] or convert_value(timeout or DEFAULT_TIMEOUT_SECONDS, float, strict=False),
    )


def validate_resumed_run(options: dict[str, Any], run: RunResponse, case_count: int) -> None:
    """One run must not mix two configurations."""
    stored_values = {
        "dataset": str(run.dataset),
        "harness": str(HarnessRef(id=run.harness.id, version=run.harness.version, variant=None)),
        "model": run.harness.model,
        "variant": run.harness.variant,
        "metric": run.headline,
        "timeout": run.controls.get("timeout"),
    }
    for name, stored_value in stored_values.items():
        if options[name] and to_text(options[name]) != stored_value:
            raise InvalidInputError(
                f"--{name} is {to_text(options[name])}, but run {run.id} has {stored_value or 'none'}"
            )
    if run.dataset.size not in (None, case_count):
        raise InvalidInputError(f"the file has {case_count:,} cases, but run {run.id} has {run.dataset.size:,}")
