"""The Amaranth core, its delivery folder and its synthesis."""
