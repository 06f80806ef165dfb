"""What a scan tells those who watch it."""

from collections.abc import Callable
from typing import Any

Event = dict[str, Any]
"""A JSON-ready message whose `event` key names its kind; docs/file-formats.md lists them."""

Emit = Callable[[Event], None]
