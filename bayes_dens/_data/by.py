"""The argument ``by=``, in all its forms, as named columns of keys."""

from collections.abc import Hashable, Iterator

from ..display import listing
from .containers import Container, columns_of, is_a, is_run, open_container, sequence
from .types import Data


def named_keys(by: Data, data: Data) -> dict[Hashable, Container]:
    """The keys in ``by``, by the name of the dimension that each makes."""
    if by is None:
        return {}
    by = list(by) if isinstance(by, Iterator) else by
    columns = None if isinstance(by, list | tuple) else columns_of(by, "by")
    keys = [
        open_container(sequence(key, "Each key of by"), "by")
        for key in (_listed(by, data) if columns is None else columns.values())
    ]
    names = _titles(keys) if columns is None else list(columns)
    if not names or len(set(names)) < len(names):
        raise ValueError(f"by needs keys with distinct names, but has [{listing(names)}].")
    return dict(zip(names, keys, strict=True))


def _listed(by: Data, data: Data) -> list[Data]:
    """One key, several keys, or the names of coordinates of ``data``."""
    coords = data.coords if is_a(data, "xarray", "DataArray") else {}
    if isinstance(by, str):
        if by not in coords:
            raise TypeError(f"by takes the keys themselves, as in by=df[{by!r}], not a name.")
        return [coords[by]]
    if isinstance(by, list | tuple) and by:
        if len(by) <= len(coords) and all(isinstance(key, str) and key in coords for key in by):
            return [coords[key] for key in by]
        return list(by) if is_run(by[0]) else [by]
    if is_a(by, "pandas", "MultiIndex") and None not in by.names:
        return [by.get_level_values(level) for level in range(by.nlevels)]
    plain_table = getattr(by, "ndim", 1) == 2 and not is_a(by, "xarray", "DataArray")
    return list(by.T) if plain_table else [by]


def _titles(keys: list[Container]) -> list[Hashable]:
    defaults = ["group"] if len(keys) == 1 else [f"group_{i}" for i in range(len(keys))]
    return [
        default if key.title is None or key.title == "" else key.title
        for key, default in zip(keys, defaults, strict=True)
    ]
