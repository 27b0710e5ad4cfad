from argparse import ArgumentParser
from typing import Any

from everdict.core.errors import FieldError
from everdict.core.serialization import convert_value
from scorecards.management.corrections import CorrectionCommand
from scorecards.presenters import format_prices
from scorecards.schemas.edits import ModelPrice, ModelSettingsRequest, ModelSettingsResponse
from scorecards.schemas.model_names import ModelNameListResponse
from scorecards.services.model_names import list_model_names
from scorecards.services.model_settings import get_model_settings, update_model_settings

_PRICE_FORMAT = "NAME=INPUT,OUTPUT[,CACHED[,CACHE_WRITE]]"
_PRICE_FIELDS = ("input", "output", "cachedInput", "cacheWrite")
_PRICE_HEADINGS = ("input", "output", "cached input", "cache write")


class Command(CorrectionCommand):
    help = "List or change the workspace's model aliases and private prices. A change applies to the stored runs."

    def add_arguments(self, parser: ArgumentParser) -> None:
        for option, metavar, help_text in (
            ("--alias", "NAME=MODEL", "count NAME as MODEL"),
            ("--price", _PRICE_FORMAT, "US dollars per million tokens"),
            ("--remove-alias", "NAME", "remove an alias"),
            ("--remove-price", "NAME", "remove a private price"),
        ):
            parser.add_argument(option, metavar=metavar, action="append", default=[], help=f"{help_text}; repeatable")
        parser.add_argument("--names", action="store_true", help="print the runs' model names, unpriced ones first")
        super().add_arguments(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        changes = {
            "aliases": dict.fromkeys(options["remove_alias"]) | dict(map(_parse_alias, options["alias"])),
            "prices": dict.fromkeys(options["remove_price"]) | dict(map(_parse_price, options["price"])),
        }
        request = convert_value(changes, ModelSettingsRequest)
        self.connect_backend(options)
        settings = self.execute_request(
            "GET", "models", None, lambda actor: get_model_settings(actor.workspace), ModelSettingsResponse
        )
        for option, stored_names in (("remove_alias", settings.aliases), ("remove_price", settings.prices)):
            if unknown_names := set(options[option]).difference(stored_names):
                raise FieldError(option, f"{min(unknown_names)!r} is not set; `everdict models` lists the names")
        if request.aliases or request.prices:
            settings = self.execute_request(
                "PATCH", "models", request, lambda actor: update_model_settings(actor, request), ModelSettingsResponse
            )
        if options["names"]:
            self.print_names(as_json=options["json"])
        elif options["json"]:
            self.print_json(settings)
        else:
            self.print_settings(settings)

    def print_settings(self, settings: ModelSettingsResponse) -> None:
        if settings.aliases:
            self.print_table(("alias", "model"), list(settings.aliases.items()), left_aligned_columns=(0, 1))
        else:
            self.stdout.write("No aliases.")
        self.stdout.write("")
        if rows := [(name, *format_prices(price)) for name, price in settings.prices.items()]:
            self.print_table(("price per million tokens", *_PRICE_HEADINGS), rows, left_aligned_columns=(0,))
        else:
            self.stdout.write("No private prices. `everdict models --names` shows which models have no price.")

    def print_names(self, *, as_json: bool) -> None:
        names = self.execute_request(
            "GET", "models/names", None, lambda actor: list_model_names(actor.workspace), ModelNameListResponse
        )
        if as_json:
            self.print_json(names)
            return
        rows = [
            (item.name, item.model, item.price_source or "none", f"{item.runs:,}", *format_prices(item.price))
            for item in names.results
        ]
        self.print_table(("name", "model", "price", "runs", *_PRICE_HEADINGS), rows, left_aligned_columns=range(3))


def _parse_alias(text: str) -> tuple[str, str]:
    name, _, model = (part.strip() for part in text.partition("="))
    if not (name and model):
        raise FieldError("alias", f"invalid value {text!r}; write NAME=MODEL")
    return name, model


def _parse_price(text: str) -> tuple[str, ModelPrice]:
    name, _, amounts_text = text.rpartition("=")
    amounts = [amount.strip() or None for amount in amounts_text.split(",")]
    if not (name.strip() and 2 <= len(amounts) <= len(_PRICE_FIELDS)):
        raise FieldError("price", f"invalid value {text!r}; write {_PRICE_FORMAT}")
    return name.strip(), convert_value(dict(zip(_PRICE_FIELDS, amounts, strict=False)), ModelPrice, strict=False)
