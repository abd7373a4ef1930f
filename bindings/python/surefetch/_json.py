"""Values on their way to and from the core."""

import json
import os
from datetime import date, timedelta
from decimal import Decimal
from typing import Any


def _plain(value: object) -> object:
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, Decimal):
        return str(value)
    if hasattr(value, "items"):
        return dict(value.items())
    raise TypeError(f"a {type(value).__name__} cannot be used here; give text, a number, a list or a dict")


def _with_amounts(members: dict[str, Any]) -> dict[str, Any]:
    if len(members) == 2 and "usd" in members and "credits" in members:
        try:
            return {unit: amount if amount is None else Decimal(amount) for unit, amount in members.items()}
        except (ArithmeticError, TypeError, ValueError):
            # A row of the user's may have such members too.
            return members
    return members


to_json = json.JSONEncoder(default=_plain).encode
from_json = json.JSONDecoder(object_hook=_with_amounts).decode
