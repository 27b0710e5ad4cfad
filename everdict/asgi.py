"""The ASGI application: Django, plus the MCP endpoint."""

import os
import sys

from django.core.wsgi import get_wsgi_application

lazy from everdict.server.dispatcher import Dispatcher  # it imports models, so Django must be set up first

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "everdict.settings")

# A request releases the GIL for each row that it reads, and then waits this long for each busy thread (default: 5 ms).
sys.setswitchinterval(0.0001)

_django_application = get_wsgi_application()
application = Dispatcher(_django_application)
