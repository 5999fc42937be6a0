from pathlib import Path

import libsbml
import pytest


@pytest.fixture(autouse=True)
def lab(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "200")


@pytest.fixture
def sbml():
    """Write model.xml. A reaction is (used, made, rate), and `more` may change the model."""

    def write(species, parameters, reactions=(), rules=(), starts=(), sizes=None, more=None):
        document = libsbml.SBMLDocument(3, 1)
        model = document.createModel()

        def add(kind, formula=None, to=model, **values):
            part = getattr(to, f"create{kind}")()
            for key, value in values.items():
                getattr(part, f"set{key}")(value)
            if formula:
                part.setMath(libsbml.parseL3Formula(formula))
            return part

        for name, size in (sizes or {"cell": 1}).items():
            add("Compartment", Id=name, Size=size, Constant=True)
        for name, given in species.items():
            own = given if isinstance(given, dict) else {"InitialConcentration": given}
            flags = dict.fromkeys(("HasOnlySubstanceUnits", "BoundaryCondition", "Constant"), False)
            add("Species", **{"Id": name, "Compartment": "cell", **flags, **own})
        for name, value in parameters.items():
            add("Parameter", Id=name, Value=value, Constant=False)
        for number, (used, made, rate) in enumerate(reactions):
            reaction = add("Reaction", Id=f"r{number}", Reversible=False, Fast=False)
            for kind, names in (("Reactant", used), ("Product", made)):
                for name in dict.fromkeys(names.split()):
                    count = names.split().count(name)
                    add(kind, to=reaction, Species=name, Stoichiometry=count, Constant=True)
            add("KineticLaw", rate, reaction)
        for name, formula in dict(rules).items():
            kind = "RateRule" if name.endswith("'") else "AssignmentRule"
            add(kind, formula, Variable=name.rstrip("'"))
        for name, formula in dict(starts).items():
            add("InitialAssignment", formula, Symbol=name)
        if more:
            more(add, model)
        Path("model.xml").write_text(libsbml.writeSBMLToString(document))
        return "model.xml"

    return write
