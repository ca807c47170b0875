"""Parsing of values from the command line and of relative changes such as `+10%`."""

import re
import tomllib

NUMBER_PATTERN = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
_STRING_OR_COMMENT = r'''"""(?:\\.|[^\\])*?"{3,5}|\'\'\'.*?'{3,5}|"(?:\\.|[^"\\\n])*"|'[^'\n]*'|#[^\n]*'''
_SIGNED_VALUE = re.compile(rf"{_STRING_OR_COMMENT}|=[ \t]*([+-]{NUMBER_PATTERN})(?=[ \t]*(?:[,}}#\r\n]|$))", re.DOTALL)


def parse_literal(text: str) -> object:
    """Parse `text` as a TOML value, or return it as a string if it is not one."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except (ValueError, RecursionError):
        return text.strip()


def parse_override(text: str) -> object:
    """Parse an override as `parse_literal` does, but keep a signed number as text, which marks an increment."""
    value = parse_literal(text)
    return value if isinstance(value, str) else parse_literal(quote_signed_numbers(f"={text}").removeprefix("="))


def parse_override_list(text: str) -> list[object] | None:
    """Parse comma-separated overrides, or return None if they are not the items of a TOML array.

    Beside unsigned numbers, a negative number is a value like them: `-1,0,1` does not mix a decrement with two values.
    """
    values = parse_literal(f"[{text}]")
    if not isinstance(values, list):
        return None
    parts = [part.strip() for part in text.removesuffix(",").split(",")]
    if len(parts) != len(values):  # an item holds commas
        return list(tomllib.loads(quote_signed_numbers(f"values = [{text}]"))["values"])
    has_unsigned = any(re.fullmatch(NUMBER_PATTERN, part) for part in parts)
    return [parse_literal(part) if has_unsigned and part.startswith("-") else parse_override(part) for part in parts]


def quote_signed_numbers(toml_text: str) -> str:
    """Return TOML text in which values such as `+0.05` are strings, because a parser would drop their sign."""
    return _SIGNED_VALUE.sub(lambda match: f'= "{match[1]}"' if match[1] else match[0], toml_text)


def parse_factor(value: object) -> float | None:
    """Return the factor of a value such as `x1.3`, `+30%` or `-10%`, or None for any other value."""
    text = str(value).strip()
    if factor_match := re.fullmatch(rf"[x×*]\s*({NUMBER_PATTERN})", text):
        return float(factor_match[1])
    if percent_match := re.fullmatch(rf"([+-]{NUMBER_PATTERN})\s*%", text):
        return (100 + float(percent_match[1])) / 100
    return None


def parse_increment(value: object) -> float | None:
    """Return what text such as `+0.05`, `-0.05` or `+-0.05` adds, or None for any other value, numbers included."""
    match = re.fullmatch(rf"(\+-|[+-])\s*({NUMBER_PATTERN})", value.strip()) if isinstance(value, str) else None
    return None if match is None else float(match[1][-1] + match[2])


def apply_relative_change(number: float, value: object) -> float | None:
    """Return a scenario key's `number` after a factor or an increment, or None if `value` is neither.

    A plain negative number is a value, so that an invalid one such as `step_seconds=-5` is reported.
    """
    if not isinstance(value, str):
        return None
    if (factor := parse_factor(value)) is not None:
        return float(f"{number * factor:.15g}")  # so that 400 + 10% is whole
    if value.lstrip().startswith("+") and (increment := parse_increment(value)) is not None:
        return float(f"{number + increment:.15g}")
    return None


def parse_percentage(value: object) -> float | None:
    """Return the fraction that unsigned text such as `20%` stands for, or None for any other value."""
    match = re.fullmatch(rf"({NUMBER_PATTERN})\s*%", value.strip()) if isinstance(value, str) else None
    return None if match is None else float(f"{float(match[1]) / 100:.15g}")
