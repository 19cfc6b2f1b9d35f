"""How the header of each earlier format version becomes that of the next."""

from collections.abc import Callable
from typing import Any

Header = dict[str, Any]


def _states(header: Header, tag: str) -> list[dict[str, Any]]:
    return [node["state"] for node in header["nodes"] if node.get("class") == tag]


def _from_1(header: Header) -> None:
    """Version 2 records the variables' names, and the constants of the smooth prior's basis."""
    for state in _states(header, "record"):
        state["names"] = {"tuple": ["", ""]}
    for state in _states(header, "smooth-resolution"):
        state.update(zoom=1.5, swell=0.0, band={"float": "inf"}, corners=0)


#: Entry i rewrites, in place, the header of a version i + 1 file as that of the next version.
#: A change to what any class stores adds one, and so raises the version.
MIGRATIONS: list[Callable[[Header], None]] = [_from_1]
