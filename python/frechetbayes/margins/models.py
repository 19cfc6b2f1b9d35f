"""From what a user passes as a margin to its model."""

from typing import Any

from .known import as_margin
from .protocol import Known, MarginModel
from .unknown import Unknown


def margin_model(margin: Any, name: str) -> MarginModel:
    """None is unknown, a prior is its own model, and any other law is known."""
    if margin is None:
        return Unknown()
    return margin.as_model() if hasattr(margin, "as_model") else Known(as_margin(margin, name))
