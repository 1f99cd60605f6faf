"""Tables, pictures and files for people, from a store. This toolkit knows no kind of stage.

A kind of stage shows itself on the report's page through one function, which its package offers under the kind's name
in the entry points "neon_hpc.reports":

    from neon_hpc.reports import Picture, Table, panels

    def parts(results):
        data = results.small()
        figure, axes = panels(1, 1)
        axes[0, 0].plot(data.width, data.loss)
        yield Picture.of("Loss by width", figure)
        yield Table.of("Summary", [{"cases": len(results.done), "least loss": float(data.loss.min())}])

It is given the stage's `StageResults`, and is called only if some case is done. A kind that offers no such function is
shown as a sweep is. Likewise, "neon_hpc.comparisons" may offer a function that takes the stage's xarray dataset and
gives a `Comparison`. Neither function should import torch or Ray, so that a report stays quick.
"""

import lazy_loader

# The names are listed in __init__.pyi, and load on first use: a run needs neither matplotlib nor xarray.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
