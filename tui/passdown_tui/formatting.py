"""Formats dates, paths and labels for the screens and commands."""

import re
from datetime import date, datetime
from pathlib import Path

lazy from passdown.model import ItemKind

KIND_LABELS: dict[ItemKind, str] = {
    "follow_ups": "follow-up",
    "decisions": "decision",
    "questions": "question",
    "insights": "insight",
}
CHECKBOXES = {"suggested": "[?]", "open": "[ ]", "done": "[x]", "dropped": "[-]", "deferred": "[>]"}


def format_day_label(day: date, now: float) -> str:
    """Format `day` relative to the timestamp `now`, such as "Today" or "Fri 15 May"."""
    today = date.fromtimestamp(now)
    relative = {-1: "Yesterday", 0: "Today", 1: "Tomorrow"}.get((day - today).days)
    year = f" {day.year}" if day.year != today.year else ""
    return relative or f"{day:%a} {day.day} {day:%b}{year}"


def format_timestamp(timestamp: float, now: float) -> str:
    """Format `timestamp` relative to `now`, such as "Today 14:32"."""
    local_time = datetime.fromtimestamp(timestamp)
    return f"{format_day_label(local_time.date(), now)} {local_time:%H:%M}"


def format_due_date(until: str, now: float) -> str:
    """Format a deferred item's ISO date `until`. Return any other text unchanged."""
    try:
        return format_day_label(date.fromisoformat(until), now)
    except ValueError:
        return until or "no date"


def shorten_path(path: Path | str) -> str:
    """Return `path` with the home directory replaced by "~"."""
    path = Path(path)
    return str("~" / path.relative_to(Path.home()) if path.is_relative_to(Path.home()) else path)


def shorten_home_paths(text: str) -> str:
    """Replace the home directory with "~" in every path in `text`."""
    return re.sub(rf"(?<!\S){re.escape(str(Path.home()))}/", "~/", text)


def join_labels(*parts: object) -> str:
    """Join the truthy `parts` with " · "."""
    return " · ".join(str(part) for part in parts if part)
