"""The solvers by name. Needs no library."""

from typing import Literal

Method = Literal["fast", "field", "paper"]
STEPS = {"field": 200, "paper": 2000}  # of those that descend, unless the user says otherwise
