from importlib import import_module

from django.apps import AppConfig
from django.urls import register_converter
from django.urls.converters import SlugConverter


class WorkspacesConfig(AppConfig):
    name = "everdict.workspaces"

    def ready(self) -> None:
        # Not a `lazy import`: Django inspects every name in this module before models can be loaded.
        from everdict.workspaces.models import RESERVED_SLUGS

        class WorkspaceConverter(SlugConverter):
            regex = f"(?!(?:{'|'.join(sorted(RESERVED_SLUGS))})/){SlugConverter.regex}"

        register_converter(WorkspaceConverter, "workspace")
        import_module("everdict.workspaces.signals")
