"""Containers that behave as those of netCDF4, astropy and pint do, without those libraries."""

import numpy as np


class NetCDF:
    """A variable in a file. It gives a masked array, whose mask `np.asarray` drops."""

    units = "K"

    def __init__(self, values):
        self.values, self.shape, self.ndim = values, values.shape, values.ndim

    def __array__(self, dtype=None, copy=None):
        return self.values


class Astropy(np.ndarray):
    def __new__(cls, values):
        return np.asarray(values).view(cls)

    def to_value(self, unit):
        return np.asarray(self)


class Pint:
    def __init__(self, values):
        self.values, self.shape, self.ndim = values, np.shape(values), np.ndim(values)

    @property
    def magnitude(self):
        return self.values

    def __array__(self, dtype=None, copy=None):
        return np.asarray(self.values, dtype)
