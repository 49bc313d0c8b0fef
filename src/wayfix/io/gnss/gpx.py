"""Tracks for mapping programs: GPX in and out, and GeoJSON out."""

from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import orjson
import polars as pl

from wayfix.core.drives import Fixes
from wayfix.core.text import decoded
from wayfix.errors import InputError, reading
from wayfix.io.results import FORMAT_VERSION
from wayfix.typedefs import Array

_DECIMALS = 9
"""Of a degree: a tenth of a millimetre, which is finer than any fix."""
_DATED = datetime(1, 1, 1, tzinfo=UTC).timestamp(), datetime(9999, 12, 31, tzinfo=UTC).timestamp()
"""Seconds since 1970 between which a year has the four digits that GPX gives it."""


def read_gpx(path: Path, data: bytes, skipped: Counter[str]) -> Fixes:
    """The timed points of all tracks, in UTC seconds since 1970."""
    import gpxpy

    with reading(path, gpxpy.gpx.GPXException, ValueError):
        document = gpxpy.parse(decoded(data, path).lstrip())
    rows = []
    for point in document.walk(only_points=True):
        if point.type_of_gpx_fix == "none":
            skipped["no fix"] += 1
        elif point.time is None:
            skipped["no time"] += 1
        else:
            t = point.time.replace(tzinfo=point.time.tzinfo or UTC).timestamp()
            rows.append((t, point.latitude, point.longitude, point.horizontal_dilution, point.elevation))
    if not rows:
        raise InputError(f"{path}: no track point has a time and a fix; give a recorded track, not a planned route")
    times, lat, lon, hdop, alt = np.array(rows, float).T
    return Fixes(times, lat, lon, hdop=hdop, alt=alt, source=str(path))


def write_gpx(path: Path, t: Array, places: Array, stretches: list[slice]) -> None:
    """A segment for each stretch of `places`: longitude, latitude and perhaps height. Times count from 1970."""
    lon, lat, *heights = places.T
    micros = np.rint(t.clip(*_DATED) * 1e6).astype(np.int64)
    # GPX takes plain decimals only, and Polars writes small floats with an exponent unless it is given a precision.
    points = pl.DataFrame({"lat": lat, "lon": (lon + 180) % 360 - 180, "t": pl.Series(micros).cast(pl.Datetime("us"))})
    cells: list[pl.Expr | str] = [pl.lit('<trkpt lat="'), "lat", pl.lit('" lon="'), "lon", pl.lit('">')]
    for alt in heights:
        cells += [pl.lit("<ele>"), pl.lit(pl.Series(alt)).round(3), pl.lit("</ele>")]
    cells += [pl.lit("<time>"), "t", pl.lit("Z</time></trkpt>")]
    points = points.select(**{f"cell{i}": cell for i, cell in enumerate(cells)})
    with path.open("wb") as stream:
        stream.write(
            b'<?xml version="1.0" encoding="UTF-8"?>\n<gpx version="1.1" xmlns="http://www.topografix.com/GPX/1/1"'
        )
        stream.write(f' creator="wayfix, format {FORMAT_VERSION}">\n<trk>\n'.encode())
        for rows in stretches:
            text = points[rows].write_csv(
                include_header=False, separator="|", quote_style="never", float_precision=_DECIMALS
            )
            stream.write(b"<trkseg>\n" + text.encode().replace(b"|", b"") + b"</trkseg>\n")
        stream.write(b"</trk>\n</gpx>\n")


def write_geojson(path: Path, t: Array, places: Array, stretches: list[slice]) -> None:
    """A line for each stretch of rows, cut at the date line as RFC 7946 asks. A lone row is a point."""
    places, features = np.ascontiguousarray(places.round(_DECIMALS)), []
    for rows in stretches:
        cuts = np.flatnonzero(np.abs(np.diff(places[rows, 0])) > 180) + 1
        for times, line in zip(np.split(t[rows], cuts), np.split(places[rows], cuts), strict=True):
            kind, coordinates = ("LineString", line) if len(line) > 1 else ("Point", line[0])
            geometry = {"type": kind, "coordinates": coordinates}
            features.append(
                {"type": "Feature", "properties": {"start": times[0], "end": times[-1]}, "geometry": geometry}
            )
    content = {"type": "FeatureCollection", "format_version": FORMAT_VERSION, "features": features}
    path.write_bytes(orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE))
