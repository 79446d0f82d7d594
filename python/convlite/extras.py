"""Optional dependencies."""

import importlib
from typing import Any

from .errors import Error


def import_extra(module: str, extra: str) -> Any:
    """Imports `module`, or says which extra installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise Error(f'this needs {module}: pip install "convlite[{extra}]" ({error})') from error
