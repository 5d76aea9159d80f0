"""The functions of the Python API, which the verbs call too."""
