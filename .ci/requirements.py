"""Print what setup.cfg requires with an extra, one requirement on each line: python .ci/requirements.py all"""

import configparser
import sys
from pathlib import Path

config = configparser.ConfigParser()
config.read(Path(__file__).resolve().parents[1] / "setup.cfg")
print(config["options"]["install_requires"], config["options.extras_require"][sys.argv[1]])
