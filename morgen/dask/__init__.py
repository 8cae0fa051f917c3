"""The fits of a generated module, on Dask arrays. Dask schedules, and the module solves."""

from morgen.extras import require

require("dask", "morgen.dask")

from morgen.dask.maps import Maps, fit_many  # noqa: E402
from morgen.dask.rows import fit  # noqa: E402

__all__ = ["Maps", "fit", "fit_many"]
