"""Finds the tests that use a passdown process, a screen or a git repository, by static analysis."""

import inspect
import re
from functools import cache
from pathlib import Path
from types import CodeType

from tests.support import Repo, wait_for_worker

TESTS_DIRECTORY = str(Path(__file__).parent)
# `sys.executable`, `ForkServer.start_child` and Textual's `App.run_test`.
INTEGRATION_ATTRIBUTES = {"executable", "start_child", "run_test"}
# Every test has these, and they only prepare the environment.
GLOBAL_FIXTURES = {"home", "fork_server"}
COMMAND_PATTERN = re.compile(r"passdown(-hook)?( |$)")


def is_integration_test(item):
    """Whether the pytest `item`, or a fixture that it requests, reaches integration code."""
    fixtures = [chain[-1] for chain in item._fixtureinfo.name2fixturedefs.values()]
    functions = [fixture.func for fixture in fixtures if fixture.argname not in GLOBAL_FIXTURES]
    return any(map(uses_integration, [item.function, *functions]))


@cache
def uses_integration(function):
    """Search `function` and the test code that it reaches through global names."""
    pending, visited = [function], set()
    while pending:
        value = pending.pop()
        if value is Repo or value is wait_for_worker:
            return True
        if id(value) in visited:
            continue
        visited.add(id(value))
        if inspect.isclass(value) and value.__module__.startswith(f"{__package__}."):
            pending += [*vars(value).values(), *value.__bases__]
        elif inspect.isfunction(value):
            # Hypothesis stores the decorated function in `inner_test`.
            value = getattr(getattr(value, "hypothesis", None), "inner_test", value)
            value = inspect.unwrap(value)
            if value.__code__.co_filename.startswith(TESTS_DIRECTORY):
                names, strings = collect_symbols(value.__code__)
                if names & INTEGRATION_ATTRIBUTES or any(map(COMMAND_PATTERN.match, strings)):
                    return True
                pending += [value.__globals__.get(name) for name in names]
    return False


@cache
def collect_symbols(code):
    """Return the names and the string constants of `code`, including its nested functions."""
    names, strings, constants = set(), set(), [code]
    while constants:
        match constants.pop():
            case CodeType() as nested:
                names.update(nested.co_names)
                constants += nested.co_consts
            case tuple() as elements:
                constants += elements
            case str() as text:
                strings.add(text)
    return names, strings
