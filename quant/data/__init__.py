"""From sample cubes to training crops and their statistics."""
