import logging
import re
import traceback
from typing import Any

_SECRET_PATH = re.compile(r"/(join|share)/[\w-]+")


class RedactingFormatter(logging.Formatter):
    """Omits secret URL paths and user data from log records."""

    def format(self, record: logging.LogRecord) -> str:
        record.exc_text = None  # otherwise another handler's unredacted traceback is reused
        return _SECRET_PATH.sub(r"/\1/…", super().format(record))

    def formatException(self, ei: Any) -> str:  # noqa: N802
        # Log the frames and the exception type only, because exception messages quote user data.
        return "".join(traceback.format_tb(ei[2])) + str(getattr(ei[0], "__name__", ""))
