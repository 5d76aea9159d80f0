"""From the input port to framed lines, each stripe in a slot."""
