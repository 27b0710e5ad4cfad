"""The masker that every read of stored text uses."""

from dataclasses import replace

from django.conf import settings

from everdict.core.limits import LIMITS
from everdict.core.masking import Masker

# The key is read on first use, because reading it can create a file in the data directory.
MASKER = Masker(lambda: str(settings.SECRET_KEY).encode(), LIMITS.name_length)
REVEALING_MASKER = replace(MASKER, is_enabled=False)
