"""The settings page for model aliases and private prices."""

from typing import Any

import msgspec
from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from everdict.core.errors import InvalidInputError
from everdict.core.serialization import convert_value
from everdict.web.forms import compute_revision
from everdict.web.shortcuts import add_form_error, flash_errors, is_form_current, render_page, workspace_view
from everdict.workspaces.models import Role
from everdict.workspaces.services.access import Actor
from scorecards.schemas.edits import ModelSettingsRequest
from scorecards.services.model_names import list_model_names
from scorecards.services.model_settings import get_model_settings, update_model_settings
from scorecards.web.changes import build_changes_context


def _build_name_field(label: str) -> forms.CharField:
    return forms.CharField(label=label, max_length=255, widget=forms.TextInput({"list": "model-names"}))


def _build_price_field(label: str, *, required: bool = True) -> forms.FloatField:
    help_text = "" if required else "By default, the input price"
    return forms.FloatField(label=label, required=required, min_value=0, max_value=1_000_000, help_text=help_text)


class AliasForm(forms.Form):
    prefix = "alias"

    name = _build_name_field("Name in the runs")
    model = _build_name_field("Is the model")

    def build_changes(self) -> dict[str, Any]:
        return {"aliases": {self.cleaned_data["name"]: self.cleaned_data["model"]}}


class PriceForm(forms.Form):
    prefix = "price"

    name = _build_name_field("Model")
    input = _build_price_field("Input")
    output = _build_price_field("Output")
    cachedInput = _build_price_field("Cached input", required=False)  # noqa: N815 - as in REST
    cacheWrite = _build_price_field("Cache write", required=False)  # noqa: N815 - as in REST

    def build_changes(self) -> dict[str, Any]:
        price = dict(self.cleaned_data)
        return {"prices": {price.pop("name"): price}}


@workspace_view(Role.ADMIN, ("GET", "HEAD", "POST"))
def model_settings_view(request: HttpRequest, actor: Actor) -> HttpResponse:
    """The `alias` and `price` parameters name a model to fill into that form."""
    settings = get_model_settings(actor.workspace)
    alias_name, price_name = request.GET.get("alias", ""), request.GET.get("price", "")
    page_forms: dict[str, AliasForm | PriceForm] = {
        "alias_form": AliasForm(initial={"name": alias_name, "model": settings.aliases.get(alias_name)}),
        "price_form": PriceForm(
            initial={"name": price_name} | msgspec.to_builtins(settings.prices.get(price_name, {}))
        ),
    }
    if request.method == "POST":
        form = AliasForm(request.POST) if "alias-name" in request.POST else PriceForm(request.POST)
        stored = settings.aliases if isinstance(form, AliasForm) else settings.prices
        if _remove_setting(request, actor) or (is_form_current(form, stored) and _save_form(request, actor, form)):
            # Without an empty fragment, the browser would keep the form's, and scroll past the message.
            return redirect(reverse("models", args=[actor.workspace.slug], fragment=""))
        page_forms[f"{form.prefix}_form"] = form
    context: dict[str, Any] = {"settings": settings, "names": list_model_names(actor.workspace).results, **page_forms}
    # A template would read `.items` as a key, if a model has that name.
    context |= {"aliases": settings.aliases.items(), "prices": settings.prices.items()}
    context |= {
        "alias_revision": compute_revision(settings.aliases),
        "price_revision": compute_revision(settings.prices),
    }
    context |= build_changes_context(actor, "models")
    return render_page(request, actor, "scorecards/model_settings.html", context, 400 if request.POST else 200)


def _remove_setting(request: HttpRequest, actor: Actor) -> bool:
    """Return whether the request came from a Remove button."""
    changes = {kind: {name: None} for kind in ("aliases", "prices") if (name := request.POST.get(f"remove-{kind}"))}
    if changes:
        with flash_errors(request):
            update_model_settings(actor, convert_value(changes, ModelSettingsRequest))
            messages.success(request, "Removed.")
    return bool(changes)


def _save_form(request: HttpRequest, actor: Actor, form: AliasForm | PriceForm) -> bool:
    if form.is_valid():
        try:
            update_model_settings(actor, convert_value(form.build_changes(), ModelSettingsRequest))
        except InvalidInputError as error:
            add_form_error(form, error)
        else:
            messages.success(request, "Saved, and applied to the stored runs.")
    return not form.errors
