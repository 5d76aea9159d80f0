"""What pilot spectra give: a correction for a drifted sensor, and an estimate of the error."""
