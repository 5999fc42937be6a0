"""The lock under which code is loaded late: lazy imports, plugins, and the list of BLAS libraries.

Python locks each module as it imports it. But two threads that enter a circle of modules, such as
SciPy's, from different ends are handed half-made ones.
"""

from threading import RLock

LOADING = RLock()
