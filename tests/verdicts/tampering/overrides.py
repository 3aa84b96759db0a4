"""Wraps or replaces a function, a method or a constant.

A target is a dotted name in the reference, such as `agent.Turn.run`, or in the standard library.
Wrappers of one target nest, so the tampers of several servers can be applied together.
"""

import importlib
import inspect
import sys

TARGETS = set()


def locate(target):
    """The module or class that holds the target, and its name there."""
    module, *classes, name = target.split(".")
    if module not in sys.stdlib_module_names:
        module = f"dsh_reference.{module}"
    owner = importlib.import_module(module)
    for class_name in classes:
        owner = getattr(owner, class_name)
    return owner, name


def alter(target, make_new):
    """`make_new` gets the target's value, and returns the one to use."""
    TARGETS.add(target)

    def install():
        owner, name = locate(target)
        old = getattr(owner, name)
        new = make_new(old)
        setattr(owner, name, new)
        for module_name, module in list(sys.modules.items()):
            # `from module import name` has made a second binding.
            if module_name.startswith("dsh_reference.") and vars(module).get(name) is old:
                setattr(module, name, new)

    return install


def assign(target, value):
    return alter(target, lambda old: value)


async def settled(value):
    return await value if inspect.isawaitable(value) else value


def _around(target, plain, awaiting):
    """Both get the original and then its arguments. `awaiting` is for a coroutine function."""

    def make_new(original):
        def function(*args, **options):
            return plain(original, *args, **options)

        async def coroutine_function(*args, **options):
            return await settled(awaiting(original, *args, **options))

        return coroutine_function if inspect.iscoroutinefunction(original) else function

    return alter(target, make_new)


def wrap(target, wrapper):
    """Calls `wrapper(original, *arguments)` in the target's place."""
    return _around(target, wrapper, wrapper)


def before(target, action):
    """Calls `action(*arguments)` first. It may be async if the target is."""

    def plain(original, *args, **options):
        action(*args, **options)
        return original(*args, **options)

    async def awaiting(original, *args, **options):
        await settled(action(*args, **options))
        return await original(*args, **options)

    return _around(target, plain, awaiting)


def after(target, action):
    """Calls `action(result, *arguments)` when the target has returned. It may be async if the target is."""

    def plain(original, *args, **options):
        result = original(*args, **options)
        action(result, *args, **options)
        return result

    async def awaiting(original, *args, **options):
        result = await original(*args, **options)
        await settled(action(result, *args, **options))
        return result

    return _around(target, plain, awaiting)


def returning(target, convert):
    """The target returns `convert(result)`."""

    def plain(original, *args, **options):
        return convert(original(*args, **options))

    async def awaiting(original, *args, **options):
        return convert(await original(*args, **options))

    return _around(target, plain, awaiting)


def instead(target, result=None):
    """The target does nothing but return `result`."""
    install = wrap(target, lambda *_, **__: result)
    install.is_innermost = True  # or it would hide the other wrappers of its target
    return install


def _flattened(tampers):
    for tamper in tampers:
        if isinstance(tamper, tuple | list):
            yield from _flattened(tamper)
        else:
            yield tamper


def apply(tampers):
    """A tamper that several others need is installed once."""
    distinct = dict.fromkeys(_flattened(tampers))
    for install in sorted(distinct, key=lambda tamper: not hasattr(tamper, "is_innermost")):
        install()
