from django import forms
from django.contrib.auth.forms import UserCreationForm

from everdict.workspaces.models import Role, User


class AccountForm(UserCreationForm):  # type: ignore[type-arg]
    class Meta(UserCreationForm.Meta):
        model = User
        help_texts = {"username": ""}


class WorkspaceForm(forms.Form):
    name = forms.CharField(max_length=255, required=False)
    slug = forms.CharField(label="URL slug", max_length=50, help_text="Lowercase letters, digits and hyphens.")


class RoleForm(forms.Form):
    role = forms.ChoiceField(choices=Role)


class APIKeyForm(RoleForm):
    name = forms.CharField(max_length=255, required=False)


class ResetLinkForm(forms.Form):
    username = forms.CharField(widget=forms.TextInput({"list": "usernames", "autocomplete": "off"}))
