"""The file format: netCDF with a kind, a format version and a checksum. Nothing is pickled."""

import datetime
import decimal
import hashlib
import json
import os
import re
import secrets
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from .._data.arguments import file_path
from ..display import python_scalar

#: A reader of format 2 would drop a hierarchy's moderators, and take another default hyperprior.
FORMAT_VERSION = 3

#: Names, labels and options: what JSON holds, and the types in `_TYPES`.
type Header = dict[str, Any]


def write(tree: xr.DataTree, path: str | os.PathLike[str], kind: str, header: Header) -> None:
    """Save ``tree``; a file at ``path`` is replaced only once the new one is whole.

    Variables must be numeric. Names, labels and options go in ``header``, which holds anything
    that JSON does, and also tuples, dates, durations, periods and intervals.
    """
    target = Path(os.path.realpath(file_path(path)))
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to {path}: there is no folder {target.parent}.")
    text = json.dumps(_encode(header))
    if json.dumps(_encode(json.loads(text, object_hook=_decode))) != text:
        raise ValueError("A label would not be read back as it is. Use text, numbers or dates.")
    tree = tree.copy()
    tree.attrs = {"bayes_dens_format": FORMAT_VERSION, "kind": kind, "header": text}
    tree.attrs["checksum"] = _checksum(tree)
    content = tree.to_netcdf(engine="h5netcdf")
    scratch = target.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with scratch.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if target.is_file():
            scratch.chmod(target.stat().st_mode)
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def read(path: str | os.PathLike[str]) -> tuple[xr.DataTree, str, Header]:
    """The tree, kind and header that `write` saved."""
    content = file_path(path).read_bytes()
    try:
        tree = xr.load_datatree(content, engine="h5netcdf")
    except Exception as error:  # HDF5 reports damage with errors of every type
        raise ValueError(f"{path} is damaged, or was not saved by bayes_dens.") from error
    version = tree.attrs.get("bayes_dens_format")
    if not isinstance(version, int | np.integer):
        raise ValueError(f"{path} is a netCDF file, but was not saved by bayes_dens.")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {version}, newer than this release reads "
            f"({FORMAT_VERSION}). Upgrade bayes_dens."
        )
    if tree.attrs.get("checksum") != _checksum(tree):
        raise ValueError(f"{path} is damaged: its contents do not match its checksum.")
    return tree, tree.attrs["kind"], json.loads(tree.attrs["header"], object_hook=_decode)


def _checksum(tree: xr.DataTree) -> str:
    digest = hashlib.sha256(f"{tree.attrs.get('kind')}{tree.attrs.get('header')}".encode())
    for node in sorted(tree.subtree, key=lambda node: node.path):
        for name in sorted(map(str, node.data_vars)):
            values = node[name].to_numpy()
            digest.update(f"{node.path}/{name}{values.shape}".encode())
            digest.update(np.ascontiguousarray(values, values.dtype.newbyteorder("<")).data)
    return digest.hexdigest()


def _moment(moment: datetime.datetime) -> list[str | None]:
    zone = moment.tzinfo  # named by `key` in zoneinfo, and by `zone` in pandas 2's pytz
    return [moment.isoformat(), getattr(zone, "key", None) or getattr(zone, "zone", None)]


def _period(ordinal: int, frequency: str) -> pd.Period:
    return pd.Period(ordinal=ordinal, freq=frequency)


def _timestamp(text: str, zone: str | None) -> pd.Timestamp:
    offset = datetime.datetime.fromisoformat(text).tzinfo  # pandas reads no offset with seconds
    moment = pd.Timestamp(re.sub(r"[+-]\d\d:[\d:]+$", "", text)).tz_localize(offset)
    return moment.tz_convert(zone) if zone else moment


#: Tag, type, its parts as JSON, and the way back. The first type that matches is used.
_TYPES: list[tuple[str, type, Callable[..., object], Callable[..., object]]] = [
    ("tuple", tuple, list, lambda *items: items),
    ("timestamp", datetime.datetime, _moment, _timestamp),
    ("date", datetime.date, lambda d: [d.isoformat()], datetime.date.fromisoformat),
    ("time", datetime.time, lambda t: [t.isoformat()], datetime.time.fromisoformat),
    ("duration", datetime.timedelta, lambda d: [pd.Timedelta(d).isoformat()], pd.Timedelta),
    ("period", pd.Period, lambda p: [p.ordinal, p.freqstr], _period),
    ("interval", pd.Interval, lambda i: [i.left, i.right, i.closed], pd.Interval),
    ("decimal", decimal.Decimal, lambda d: [str(d)], decimal.Decimal),
    ("bytes", bytes, lambda b: [b.hex()], bytes.fromhex),
]


def _encode(value: object) -> object:
    value = python_scalar(value)
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, dict):
        return {key: _encode(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_encode(item) for item in value]
    for tag, kind, parts, _ in _TYPES:
        if isinstance(value, kind):
            return {"__type__": tag, "parts": _encode(parts(value))}
    raise TypeError(f"The label {value!r} cannot be saved. Use text, numbers or dates as labels.")


def _decode(entry: Header) -> object:
    for tag, _, _, build in _TYPES:
        if entry.get("__type__") == tag:
            return build(*entry["parts"])
    return entry
