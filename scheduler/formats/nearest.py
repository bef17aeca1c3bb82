"""The word that was probably meant."""

from __future__ import annotations

from collections.abc import Iterable


def nearest(word: str, choices: Iterable[str], least_likeness: float = 0.7) -> str | None:
    import difflib

    by_lower = {choice.lower(): choice for choice in choices}
    matches = difflib.get_close_matches(word[:100].lower(), by_lower, n=1, cutoff=least_likeness)
    return by_lower[matches[0]] if matches else None


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A clause to append to a message; empty when nothing is near."""
    match = nearest(word, choices)
    return f"; did you mean {match}?" if match else ""
