"""Parameter declarations of the workflows that report results by zone."""

from typing import Any

from ..parameters import declare_choice, declare_parameter

MAX_ZONES = 200_000
MIN_MAPPED_PERCENT = 95


def declare_zones() -> Any:
    """Return the settings field of ZONES, the polygons for which results are reported."""
    help_text = "Each polygon gets its own rows. Zones may overlap. The whole area comes last."
    return declare_parameter("polygons", "Zones", help_text, max_feature_count=MAX_ZONES)


def declare_zone_field() -> Any:
    """Return the settings field of the parameter that selects the field with zone names."""
    return declare_parameter(
        "field",
        "Field that names zones",
        "If empty, zones are named by feature id.",
        parent="zones",
    )


def declare_strata(help_text: str) -> Any:
    """Return the settings field of STRATA. `strata.open_strata` reads its loaded value."""
    return declare_parameter(
        "partition",
        "Strata",
        f"A class raster on any grid, or polygons. {help_text}",
        holds_codes=True,
        reads_classes=True,
        max_feature_count=MAX_ZONES,
    )


def declare_strata_field() -> Any:
    """Return the settings field of the parameter that selects the field with stratum names."""
    return declare_parameter(
        "field",
        "Field that names strata",
        "For polygons. Those with the same value form one stratum. If empty, each is a stratum.",
        parent="strata",
    )


def declare_unmapped() -> Any:
    """Return the settings field of UNMAPPED: whether zone totals extrapolate over nodata."""
    help_text = (
        "How to treat the part of a zone or of the study area that is nodata or off the raster. "
        "exclude: totals cover only the mapped part. extrapolate: totals cover the whole zone, "
        "with a wider confidence interval. If empty, a zone gets no total when less than "
        f"{MIN_MAPPED_PERCENT} percent of it is mapped."
    )
    return declare_choice("Unmapped parts of zones", help_text, None, ("exclude", "extrapolate"))
