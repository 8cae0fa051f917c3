"""The one place that decides whether a fit has converged, and words the reason."""
