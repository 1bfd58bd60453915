"""Serves moto on loopback: serve_moto.py PORT"""

import functools
import sys
import threading
from collections.abc import Callable, Iterable
from typing import Any

import moto.backends
import moto.core.responses
from moto.ec2.models.core import TaggedEC2Resource
from moto.moto_server.werkzeug_app import (
    DomainDispatcherApplication,
    create_backend_app,
)
from werkzeug.serving import run_simple


def get_tags(resource: Any) -> list[dict[str, str]]:
    """moto's own searches every tag that was ever made, for each thing in each list."""
    tags = resource.ec2_backend.tags.get(resource.id, {})
    return [
        {"resource_id": resource.id, "key": key, "value": value}
        for key, value in tags.items()
    ]


TaggedEC2Resource.get_tags = get_tags

# moto works these two out anew for each call, which is half the cost of a small one.
MODULES = list(moto.backends.list_of_moto_modules())
moto.backends.list_of_moto_modules = lambda: MODULES
moto.core.responses.method_names_from_class = functools.cache(
    moto.core.responses.method_names_from_class
)

MOTO = DomainDispatcherApplication(create_backend_app)
TURN = threading.Lock()


def answer(request: dict[str, Any], respond: Callable[..., Any]) -> Iterable[bytes]:
    """moto ignores a ClientToken. If a list could overtake a launch that has timed out, the repeat would double it."""
    with TURN:
        return MOTO(request, respond)


run_simple("127.0.0.1", int(sys.argv[1]), answer, threaded=True)
