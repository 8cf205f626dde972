"""Holding every call in the package to the shapes in its jaxtyping annotations.

NumPy and JAX arrays pass for each other, as they do in the package. Fields are left out, since a
pytree's gain axes under `vmap`.
"""

import functools
import inspect
import types
import typing

import jax
import jaxtyping
import numpy as np
from jaxtyping import AbstractArray, Shaped, install_import_hook, jaxtyped


def _is_array(annotation):
    return isinstance(annotation, type) and issubclass(annotation, AbstractArray)


@functools.cache
def _shapes(annotation):
    if typing.get_origin(annotation) in (typing.Union, types.UnionType):
        return tuple({shape for own in typing.get_args(annotation) for shape in _shapes(own)})
    return (Shaped[typing.Any, annotation.dim_str],) if _is_array(annotation) else ()


def _check(name, value, annotation):
    if typing.get_origin(annotation) is tuple and isinstance(value, tuple):
        parts = typing.get_args(annotation)
        parts = parts[:1] * len(value) if ... in parts else parts
        for item, own in zip(value, parts, strict=True):
            _check(name, item, own)
    elif (
        isinstance(value, np.ndarray | jax.Array)
        and _shapes(annotation)
        and not isinstance(value, _shapes(annotation))
    ):
        raise TypeError(f"{name} has the shape {value.shape}, not {annotation}")


def shapes_only(function):
    signature, annotations = inspect.signature(function), function.__annotations__

    @functools.wraps(function)
    def checked(*arguments, **options):
        for name, value in signature.bind(*arguments, **options).arguments.items():
            _check(name, value, annotations.get(name))
        result = function(*arguments, **options)
        _check("the result", result, annotations.get("return"))
        return result

    return checked


def _names_a_shape(annotation):
    return _is_array(annotation) or any(map(_names_a_shape, typing.get_args(annotation)))


def _where_needed(*, typechecker):
    """The hook decorates an inner function anew at every call, which makes `load` twenty times slower."""

    def decorate(own):
        needed = inspect.isfunction(own) and any(map(_names_a_shape, own.__annotations__.values()))
        return jaxtyped(own, typechecker=typechecker) if needed else own

    return decorate


jaxtyping.jaxtyped = _where_needed
install_import_hook("jfacecascade", "shape_checks.shapes_only")
