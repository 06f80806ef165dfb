"""A camera, a shutter and a filter wheel, as Python devices for pymmcore-plus."""
