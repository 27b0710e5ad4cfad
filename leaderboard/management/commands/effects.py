from argparse import ArgumentParser
from typing import Any

from everdict.core.formatting import format_quantity, sanitize_line
from everdict.core.params import parse_params
from everdict.management.base import QueryCommand, add_query_arguments
from leaderboard.presenters.effects import EffectsView, build_effects_view, describe_excluded_pairs
from leaderboard.schemas.effects import EffectsParams, EffectsResponse
from leaderboard.services.effects import get_effects


class Command(QueryCommand):
    help = "Estimate how much the harness and the model each move a dataset's score."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_query_arguments(parser, EffectsParams, exclude=("systems",))
        super().add_arguments(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        params = parse_params(EffectsParams, options)
        self.connect_backend(options)
        effects = self.execute_query("scorecards/effects", get_effects, params, EffectsResponse)
        if options["json"]:
            self.print_json(effects)
            return
        if effects.empty_reason:
            self.stdout.write(sanitize_line(f"No effects for {effects.dataset}. {effects.empty_reason}"))
        else:
            direction = " · lower is better" if effects.lower_is_better else ""
            title = f"{effects.dataset}@{effects.dataset_version} · {effects.metric}{direction}"
            self.stdout.write(sanitize_line(title))
            self.print_effects(build_effects_view(effects))
        if excluded_pairs := describe_excluded_pairs(effects):
            self.stdout.write(excluded_pairs)
        for run_count, noun, suffix in (
            (effects.excluded.systems, "multi-model run", ""),
            (effects.excluded.hidden, "hidden run", ""),
            (effects.excluded.other_versions, "run", " on other versions (--dataset-version all)"),
            (effects.excluded.hidden, "hidden run", ""),
            (effects.excluded_cases, "case", ""),
        ):
            if run_count:
                self.stdout.write(f"Excluded: {format_quantity(run_count, noun)}{suffix}")

    def print_effects(self, view: EffectsView) -> None:
        self.stdout.write(sanitize_line(f"{view.headline} {view.summary}") + "\n\n")
        for heading, rows in view.rows.items():
            cells = [[row.label, row.value_text, row.interval_text, *row.columns, row.detail] for row in rows]
            headings = [heading.lower(), "effect", "95% interval", "cells", ""]
            self.print_table(headings, cells, left_aligned_columns=(0, 4))
            self.stdout.write("")
        for headings, pairs in (
            (["untested harness", "model", "predicted", "95% prediction interval"], view.untested),
            (["unconnected harness", "model", "score"], view.unconnected),
        ):
            if pairs:
                self.print_table(headings, pairs, left_aligned_columns=(0, 1))
                self.stdout.write("")
        self.stdout.write("\n".join(map(sanitize_line, view.notes)))
