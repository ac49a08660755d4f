"""The layers of object detectors: SSD, RefineDet, Faster R-CNN and R-FCN."""
