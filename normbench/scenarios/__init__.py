"""Scenarios make data. To add one, write its module and name it here."""

SCENARIOS = {
    "population": "normbench.scenarios.heterogeneity:Population",
    "batch": "normbench.scenarios.heterogeneity:BatchEffect",
    "disease_model": "normbench.scenarios.heterogeneity:DiseaseModel",
    "cohorts": "normbench.scenarios.cohorts:Cohorts",
    "compositional": "normbench.scenarios.compositional:Compositional",
    "implanted": "normbench.scenarios.implanted:Implanted",
}
NUMBERED = {"1": "population", "2": "batch", "3": "disease_model"}
