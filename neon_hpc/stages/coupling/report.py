"""What a report shows of a coupling: how much of the library's error its model leaves."""

from collections.abc import Iterator

from neon_hpc.reports.parts import Part, Table
from neon_hpc.reports.reading import StageResults
from neon_hpc.stages.design.report import table_of_means

_SHOWN = ("patches", "library_error", "model_error", "library_error_near_axis", "model_error_near_axis")


def parts(results: StageResults) -> Iterator[Part]:
    """Show a fit's errors at each wavelength. Of a round's patches, show only how many there are."""
    data = results.small()
    if "design" in data.dims:
        yield Table.of("Patches", [{"designs": len(results.done), "of each": results.data.sizes["patch"]}])
        return
    caption = "The power of the error on held-out patches, in shares of the library's light"
    yield table_of_means(caption, [data[name] for name in ("wavelength", *_SHOWN)], "wavelength")
