"""Declares key bindings, and lists those of every screen."""

from collections.abc import Iterable, Mapping
from functools import cache
from importlib import import_module
lazy from difflib import get_close_matches
lazy from pkgutil import walk_packages

from textual.binding import Binding
from textual.dom import DOMNode
from textual.keys import format_key

_KEY_DISPLAY_NAMES = {"enter": "enter", "escape": "esc", "pageup": "pgup", "pagedown": "pgdn"}


def bind_key(
    binding_id: str, keys: str, label: str, tip: str, *, show: bool = False, priority: bool = False
) -> Binding:
    """Create a binding with the help text `tip`. The id "start.done" calls `action_done`."""
    action = binding_id.rpartition(".")[2]
    return Binding(keys, action, label, show, None, priority, tip, binding_id)


def format_key_name(name: str) -> str:
    """Return the display name of a Textual key, such as "?" for "question_mark"."""
    *modifiers, last = name.strip().split("+") if name.strip() != "+" else ["+"]
    return "+".join([*modifiers, _KEY_DISPLAY_NAMES.get(last) or format_key(last)])


@cache
def get_bindings(node_class: type[DOMNode]) -> list[Binding]:
    """Return the bindings that `node_class` and its bases created with `bind_key`."""
    bindings = (b for cls in node_class.__mro__ for b in vars(cls).get("BINDINGS", ()))
    by_id: dict[str, Binding] = {}
    for binding in bindings:
        if isinstance(binding, Binding) and binding.id and binding.tooltip:
            by_id.setdefault(binding.id, binding)
    return list(by_id.values())


def get_all_bindings() -> list[Binding]:
    """Return one binding per id for the whole app. This imports every screen and widget."""
    modules = [import_module("passdown_tui.app")]
    for package in map(import_module, ("passdown_tui.screens", "passdown_tui.widgets")):
        submodules = walk_packages(package.__path__, f"{package.__name__}.")
        modules += [import_module(module.name) for module in submodules]
    classes = (
        member
        for module in modules
        for member in vars(module).values()
        if isinstance(member, type) and issubclass(member, DOMNode)
        if member.__module__ == module.__name__  # A lazy import appears only once it is used.
    )
    return list({b.id: b for cls in classes for b in get_bindings(cls)}.values())


def validate_key_ids(overrides: Mapping[str, str], known: Iterable[Binding]) -> list[str]:
    """Return an error message for each id in `overrides` that no binding in `known` has."""
    ids = [binding.id or "" for binding in known]
    messages = []
    for name in overrides:
        if name not in ids:
            matches = get_close_matches(name, ids, 1)
            hint = f"Did you mean {matches[0]}?" if matches else "Help shows each key's id."
            messages.append(f"There is no key with the id {name}. {hint}")
    return messages
