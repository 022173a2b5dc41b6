"""Tasks score normalized data. To add one, write its module and name it here."""

TASKS = {
    "prediction": "normbench.tasks.prediction:Prediction",
    "factors": "normbench.tasks.factors:FactorsTask",
    "association": "normbench.tasks.association:AssociationTask",
    "differential": "normbench.tasks.differential:DifferentialTask",
    "ordination": "normbench.tasks.ordination:OrdinationTask",
}
