"""Print what the tests need, from pyproject.toml. With --oldest, at the lowest versions allowed."""

import sys
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
extras = project["optional-dependencies"]
for requirement in [*project["dependencies"], *extras["plot"], *extras["dask"], *extras["test"]]:
    print(requirement.replace(">=", "==") if "--oldest" in sys.argv else requirement)
