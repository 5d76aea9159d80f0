"""Raw dumps, .npy, GeoTIFF and the other formats that GDAL reads."""
