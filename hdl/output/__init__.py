"""From a stripe's data, pilots and notes to packets."""
