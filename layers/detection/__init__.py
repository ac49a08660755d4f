"""The layers of object detectors: SSD and Faster R-CNN."""
