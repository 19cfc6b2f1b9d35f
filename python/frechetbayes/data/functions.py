"""A user's functions, checked and made to work on arrays."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from .._types import Array
from .coding import NUMBERS, Coding
from .numbers import floats

#: A function that takes one point at a time is called at most so often for one question.
MAX_SINGLE_CALLS = 30_000_000

#: So many of the first calls are repeated on a few of their points.
_REPEATED_CALLS = 3


class _Unusable:
    """An argument that fails whatever is done with it, so that only a constant gets by."""

    def _fail(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("the argument was used")

    __array__ = __bool__ = __eq__ = __ne__ = _fail


def _is_constant(function: Callable[..., Any], arguments: int) -> bool:
    try:
        function(*[_Unusable()] * arguments)
    except Exception:
        return False
    return True


def _mixes_points(name: str) -> ValueError:
    return ValueError(
        f"{name} gives a point a value that depends on the other points in the call; it gets "
        "many points at once, so reduce only across the variables, as in np.maximum(x, y) or "
        "np.mean([x, y], axis=0), and work out any constant beforehand"
    )


class _Checked:
    """A function of one array for each variable, which gives one float for each point."""

    def __init__(
        self, function: Callable[..., Any], name: str, event: bool, codings: Sequence[Coding]
    ) -> None:
        self._function, self._name, self._event, self._codings = function, name, event, codings
        self._calls = self._single_calls = 0

    def __call__(self, *columns: Array) -> Array:
        count = len(columns[0])
        if count < 8 or self._calls >= _REPEATED_CALLS:
            return self._values(columns)
        self._calls += 1
        rows = np.unique(np.arange(128) * 0.618034 % 1 * count // 1).astype(int)
        few = [column[rows] for column in columns]
        values = self._values(columns)
        self._require_elementwise(few, values[rows])
        return values

    def _require_elementwise(self, columns: list[Array], expected: Array) -> None:
        """Refuse a function whose values change when it is given the points in other groups."""
        slack = 1e-6 * np.median(np.abs(expected[np.isfinite(expected)].tolist() or [0.0]))
        for column in columns[:4]:
            order = np.argsort(column.reshape(len(column), -1)[:, 0])
            for rows in [*np.array_split(order, 3), order[[len(order) // 4] * 3]]:
                again = self._values([each[rows] for each in columns])
                if not np.isclose(again, expected[rows], 1e-4, slack, equal_nan=True).all():
                    raise _mixes_points(self._name)

    def _values(self, columns: Sequence[Array]) -> Array:
        count, name = len(columns[0]), self._name
        codings = self._codings or [NUMBERS] * len(columns)
        arguments = [c.argument(codes) for c, codes in zip(codings, columns, strict=True)]
        # Far in a tail a sound function may overflow; the caller looks at what it returns.
        with np.errstate(all="ignore"):
            try:
                values = np.asarray(self._function(*arguments))
            except (TypeError, ValueError) as error:
                raise type(error)(
                    f"{name} failed on arrays ({error}); it must take one array for each variable, "
                    "and must be vectorised, with &, | and np.maximum in place of and, or and max"
                ) from error
            if values.shape == () and count > 1 and not _is_constant(self._function, len(columns)):
                values = self._one_by_one(arguments, values)
        if values.dtype.kind not in "fiub" or values.shape not in ((count,), ()):
            raise TypeError(
                f"{name} must return one real number for each point, "
                f"not {values.dtype} of shape {values.shape} for {count} points"
            )
        if self._event and values.dtype != bool and not np.isin(values, (0, 1)).all():
            raise TypeError(f"{name} must return true or false; use expect for other functions")
        return np.broadcast_to(values, count).astype(float)

    def _one_by_one(self, arguments: list[Any], reduced: Array) -> Array:
        """The values of a function that reduces its arguments, as ``np.max([x, y])`` does."""
        self._single_calls += len(arguments[0])
        if self._single_calls > MAX_SINGLE_CALLS:
            raise ValueError(
                f"{self._name} takes one point at a time, and more than {MAX_SINGLE_CALLS:,} are "
                "needed; give its reduction an axis, as in np.max([x, y], axis=0)"
            )
        values = np.array(list(map(self._function, *arguments)))
        labelled = any(coding.labels for coding in self._codings)
        if values.dtype.kind == "f" and not values.any() and reduced and not labelled:
            # The spread of a sample, such as np.var(x), is 0 for any single point, however far.
            far = ([sign * (1e9 + 0 * a[0]) for a in arguments] for sign in (1, -1))
            if not any(self._function(*point) for point in far):
                raise _mixes_points(self._name)
        return values


def checked_function(
    function: Any, name: str, *, event: bool = False, codings: Sequence[Coding] = ()
) -> Callable[..., Array]:
    """A user's function of the variables, made to return one float for each point.

    The result takes one array for each variable, with the points on its first axis. ``event``
    says that the values must be true or false. ``codings`` turn codes into the user's labels.
    """
    if not callable(function):
        raise TypeError(
            f"{name} must be a function of the variables, not {type(function).__name__}"
        )
    return _Checked(function, name, event, codings)


def on_arrays(function: Any, name: str) -> Callable[[Array], Array]:
    """``function`` from flat arrays to floats; one that needs a number is called for each."""
    if not callable(function):
        raise TypeError(f"{name} must be a function of one variable, not {type(function).__name__}")

    def evaluate(points: Array) -> Array:
        try:
            values = floats(function(points.copy()), name)
        except (TypeError, ValueError):
            values = np.empty(0)
        if values.shape != points.shape:
            values = floats([function(point) for point in points.tolist()], name)
        if values.shape != points.shape:
            raise TypeError(f"{name} must return one number a point, not shape {values.shape[1:]}")
        return values

    checked = _Checked(evaluate, name, False, ())
    return lambda points: checked(points.ravel()).reshape(points.shape)
