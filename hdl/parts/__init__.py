"""Building blocks that know nothing of spectra: pipelines, multipliers, memories."""
