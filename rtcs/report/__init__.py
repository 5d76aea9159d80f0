"""The HTML page that shows what compression did to a scene."""
