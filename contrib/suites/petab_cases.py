"""The log-likelihood at the nominal values, against the solutions of PEtab's test suite.

python contrib/suites/petab_cases.py FOLDER

FOLDER holds the SBML cases of github.com/PEtab-dev/petab_test_suite, such as 0001/_0001.yaml.
"""

import sys
from pathlib import Path

import numpy as np
import yaml
from dolq_plugins.casadi import Casadi

from dolq_engine.petab.likelihood import Likelihood
from dolq_engine.petab.reading import read_problem

for path in sorted(Path(sys.argv[1]).glob("*/*_solution.yaml")):
    problem = read_problem(path.with_stem(path.stem.removesuffix("_solution")))
    likelihood = Likelihood(problem, Casadi())
    nominal = likelihood.scaled(np.array([p.nominal for p in problem.parameters]))
    found = -likelihood.at(nominal, 1e-10, profile=False).loss
    print(f"{path.parent.name}: off by {abs(found - yaml.safe_load(path.read_text())['llh']):.0e}")
