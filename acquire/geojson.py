"""Polygons with classes, in the GeoJSON that QuPath imports and exports.

Coordinates are full-resolution pixels of the image, x right and y down from its top-left corner.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import shapely
from shapely.errors import ShapelyError
from shapely.geometry import MultiPolygon, Polygon, mapping, shape

from .errors import InputError
from .files import read_json, write_json


@dataclass(frozen=True)
class Annotation:
    outline: Polygon | MultiPolygon
    label: str | None = None
    """QuPath's classification."""
    name: str | None = None
    colour: tuple[int, int, int] | None = None
    measurements: Mapping[str, float] = field(default_factory=dict)


def read_annotations(path: Path | str) -> list[Annotation]:
    """Reads a feature collection, a list of features, or one. Points and lines are left out."""
    data = read_json(Path(path))
    features = data.get("features", [data]) if isinstance(data, dict) else data
    if not isinstance(features, list):
        raise InputError(f"{path}: not GeoJSON; export the objects from QuPath as GeoJSON")
    annotations = []
    for number, feature in enumerate(features, 1):
        try:
            annotations.append(_annotation(feature))
        except (AttributeError, LookupError, TypeError, ValueError, ShapelyError) as error:
            raise InputError(f"{path}: object {number} is not valid GeoJSON: {error}") from None
    return [each for each in annotations if not each.outline.is_empty]


def _annotation(feature: dict[str, Any]) -> Annotation:
    properties = feature.get("properties") or {}
    kind: Any = properties.get("classification") or {}
    kind = {"name": kind} if isinstance(kind, str) else kind
    label = kind.get("name") or ": ".join(kind.get("names", ()))
    measurements = properties.get("measurements") or {}
    if isinstance(measurements, list):  # before QuPath 0.4
        measurements = {each["name"]: each["value"] for each in measurements}
    colour: Any = tuple(kind["color"][:3]) if "color" in kind else None
    return Annotation(
        _area_of(shape(feature)),
        label.strip() or None,
        properties.get("name"),
        colour,
        {name: float(value) for name, value in measurements.items() if value is not None},
    )


def _area_of(geometry: shapely.Geometry) -> Polygon | MultiPolygon:
    """A freehand outline may cross itself, which `make_valid` mends."""
    if not (abs(shapely.get_coordinates(geometry)) < 1e9).all():
        raise ValueError("a coordinate is not a pixel position")
    parts = shapely.get_parts(shapely.get_parts(shapely.make_valid(geometry)))
    polygons = [part for part in parts if isinstance(part, Polygon)]
    return polygons[0] if len(polygons) == 1 else MultiPolygon(polygons)


def write_annotations(path: Path | str, annotations: Iterable[Annotation], **about: Any) -> None:
    """`about` goes beside the features, where QuPath ignores it: `simulated=True`, for one."""
    features = [_feature(each) for each in annotations]
    collection = {"type": "FeatureCollection", "format_version": 1, **about, "features": features}
    write_json(Path(path), collection)


def _feature(annotation: Annotation) -> dict[str, Any]:
    colour = {"color": annotation.colour} if annotation.colour else {}
    properties = {
        "objectType": "annotation",
        "name": annotation.name,
        "classification": annotation.label and {"name": annotation.label, **colour},
        "measurements": dict(annotation.measurements),
    }
    return {
        "type": "Feature",
        "geometry": mapping(annotation.outline),
        "properties": {key: value for key, value in properties.items() if value},
    }
