"""The forms of the experiment page."""

from typing import Any

from django import forms

from everdict.core.limits import LIMITS
from everdict.web.forms import UnprefixedFormSet
from leaderboard.schemas.common import NO_VARIANT
from leaderboard.schemas.experiments import MAX_ARMS, MIN_ARMS

_ARM_COUNT_MESSAGE = f"An experiment needs {MIN_ARMS} to {MAX_ARMS} arms."


class ControlsField(forms.Field):
    """A dict edited as text, with `name = value` or `name` on each line. A name alone has the value None."""

    def prepare_value(self, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return "\n".join(f"{name} = {expected}" if expected else name for name, expected in value.items())

    def to_python(self, value: str | None) -> dict[str, str | None]:
        controls = {}
        for line in (value or "").splitlines():
            if line.strip():
                name, _, expected = line.partition("=")
                controls[name.strip()] = expected.strip() or None
        return controls


class VariantField(forms.CharField):
    """Blank text is None, which matches any variant. NO_VARIANT is "", which matches the runs without one."""

    def bound_data(self, data: Any, initial: Any) -> Any:
        return data or None

    def prepare_value(self, value: Any) -> Any:
        return NO_VARIANT if value == "" else value

    def to_python(self, value: Any) -> str | None:
        text = super().to_python(value)
        return "" if text == NO_VARIANT else text or None


class ExperimentForm(forms.Form):
    """The fields have the wire names of `ExperimentRequest`, so that its validation errors map to them."""

    name = forms.CharField(
        max_length=LIMITS.name_length, widget=forms.TextInput({"placeholder": "The question that it answers"})
    )
    dataset = forms.CharField(widget=forms.TextInput({"list": "datasets"}))
    datasetVersion = forms.CharField(  # noqa: N815
        label="Dataset version", required=False, widget=forms.TextInput({"placeholder": "Leaderboard default"})
    )
    metric = forms.CharField(required=False, widget=forms.TextInput({"placeholder": "Leaderboard default"}))
    controls = ControlsField(
        label="Hold constant",
        required=False,
        initial={"orchestrator": None},
        widget=forms.Textarea({"rows": 3}),
        help_text=(
            "One per line: <code>judgeModel</code>, or a run's control such as <code>timeout = 3600</code>. "
            "A name without a value requires only that all runs agree."
        ),
    )


class ArmForm(forms.Form):
    harness = forms.CharField(
        widget=forms.TextInput({"placeholder": "Harness", "aria-label": "Harness", "list": "harnesses"})
    )
    version = forms.CharField(
        required=False,
        empty_value=None,
        widget=forms.TextInput({"placeholder": "Version", "aria-label": "Harness version"}),
    )
    variant = VariantField(
        required=False, widget=forms.TextInput({"placeholder": "Variant", "aria-label": "Variant", "list": "variants"})
    )
    model = forms.CharField(
        required=False,
        empty_value=None,
        widget=forms.TextInput({"placeholder": "Model", "aria-label": "Model", "list": "models"}),
    )


class BaseArmFormSet(UnprefixedFormSet):
    default_error_messages = {"too_few_forms": _ARM_COUNT_MESSAGE, "too_many_forms": _ARM_COUNT_MESSAGE}

    @property
    def visible_forms(self) -> list[forms.Form]:
        """The filled forms, then one blank form, or as many as it takes to reach MIN_ARMS."""
        blank_count = max(MIN_ARMS - self.initial_form_count(), 1)
        return [*self.initial_forms, *[self.empty_form] * blank_count]


ArmFormSet = forms.formset_factory(
    ArmForm, BaseArmFormSet, extra=0, min_num=MIN_ARMS, max_num=MAX_ARMS, validate_min=True, validate_max=True
)
