"""The contract between satellite and ground: models, the integer encoder, packets and cubes."""
