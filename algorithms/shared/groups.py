"""The toolbox groups, as (id, title). The icon of a group is icons/<id>.svg."""

from .text import tr

# The toolbox sorts groups by title, so the numbers keep them in the order of a typical analysis.
PREPARE = ("prepare", tr("1. Prepare imagery"))
DESCRIBE = ("describe", tr("2. Describe texture and pattern"))
PLAN = ("plan", tr("3. Plan field work"))
MAP = ("map", tr("4. Map from plots and training samples"))
REPORT = ("report", tr("5. Report totals, change and sites"))
