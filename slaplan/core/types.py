"""Type aliases for data whose structure is validated at run time."""

from typing import Any, TypeAlias

SettingValues: TypeAlias = dict[str, Any]
"""Scenario keys, method options or keyword arguments by name, as TOML or a caller supplies them."""

JsonObject: TypeAlias = dict[str, Any]
"""A JSON object, such as the content of `result.json`."""
