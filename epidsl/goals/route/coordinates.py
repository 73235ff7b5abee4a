"""Reads the sites' positions, and refuses a latitude and a longitude that have changed places."""

from __future__ import annotations

import re
import unicodedata

import numpy as np

from epidsl.common.arrays import Array
from epidsl.common.diagnostics import Code, fault
from epidsl.data import Table
from epidsl.goals import columns
from epidsl.language.ir.expressions import Column, Expr
from epidsl.language.ir.printing import label
from epidsl.language.ir.route import LatLon, Plane, Position

_FURTHEST = 1e100

# A name is split into lower-case words without accents. Short names must be a whole word; long ones may be part of one.
_NAMES = {
    "latitude": r"\b(gps|geo|dec|cent|intpt)?(lat|lats|latd|latdeg)\b|\b(north|northing|nord|norte|bredd|enlem|lintang|vi do)\b"
    r"|latt?itud|breite|breedte|bredde|szerokosc|sirka|leveys|szelesseg|широт|πλατος|纬度|緯度|北纬|北緯|위도|عرض|अक्षांश",
    "longitude": r"\b(gps|geo|dec|cent|intpt)?(lon|lons|long|lng|lond|londeg)\b|\b(east|easting|ost|langd|boylam|bujur|kinh do)\b"
    r"|longt?itud|\blae?nge\b|lae?ngengrad|lengte|lengde|længde|długosc|dlugosc|delka|pituus|hosszusag|долгот|довгот|μηκος"
    r"|经度|經度|経度|东经|東經|東経|경도|طول|देशांतर",
}
_MAP_AXES = {"latitude": r"\by(coord)?\b", "longitude": r"\bx(coord)?\b"}


def coordinates(table: Table, position: Position) -> tuple[Array, Array]:
    """Each site's x and y, or its longitude and latitude."""
    if isinstance(position, LatLon):
        _require_in_order(table, position)
        return columns.numbers(table, position.lon, -180, 360), columns.numbers(table, position.lat, -90, 90)
    assert isinstance(position, Plane)
    axes = position.x, position.y
    if all(isinstance(axis, Column) and re.match("lat|lon|lng", axis.name, re.IGNORECASE) for axis in axes):
        message = "these look like degrees, and a degree east is shorter than a degree north, so distances are distorted"
        table.warn(message, position.place, "use `latlon(..)`, with the latitude first")
    x, y = (columns.numbers(table, axis, -_FURTHEST, _FURTHEST) for axis in axes)
    return x, y


def _require_in_order(table: Table, position: LatLon) -> None:
    lat, lon = label(position.lat), label(position.lon)
    first, second = np.abs(table.numbers(position.lat)), np.abs(table.numbers(position.lon))
    if isinstance(position.lat, Column) and position.lat == position.lon:
        raise fault(Code.BAD_VALUE, f"`{lat}` is given as both the latitude and the longitude", position.place)
    named = _named(position.lat, _NAMES), _named(position.lon, _NAMES)
    hint = f"write `latlon({lon}, {lat})`, or `rename` the columns if their names mislead"
    if named[0] == "longitude":
        reason = f"`{lat}` is named as a longitude"
    elif named[1] == "latitude":
        reason = f"`{lon}` is named as a latitude"
    elif (first > 90).any() and (second <= 90).all() and not (first > 360).any():
        reason = f"a latitude is from -90 to 90, which `{lat}` is not and `{lon}` is"
        hint = f"if they have changed places, write `latlon({lon}, {lat})`"
    elif not any(named) and (_named(position.lat, _MAP_AXES), _named(position.lon, _MAP_AXES)) == ("longitude", "latitude"):
        if (first > 90).any() or (second > 90).any():
            return  # The values settle it, or are not degrees at all.
        reason = f"on a map `{lat}` is the longitude"
    else:
        return
    raise fault(Code.BAD_VALUE, f"`latlon` takes the latitude first, but {reason}", position.place, hint)


def _named(expr: Expr, patterns: dict[str, str]) -> str | None:
    """The axis that an expression's columns are named after, if it is only one."""
    names = " ".join(column.name for column in expr.walk(Column))
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|[_\d]", " ", names).casefold()
    words = unicodedata.normalize("NFC", re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", spaced))).replace("đ", "d")
    found = [axis for axis, pattern in patterns.items() if re.search(pattern.casefold(), words)]
    return found[0] if len(found) == 1 else None
