"""The compositional scenario: sequencing of known absolute abundances (Yuan and Wang, 2023)."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from normbench.errors import InputError
from normbench.io import write_records, write_table
from normbench.scenarios.base import Point, Scenario
from normbench.scenarios.compositional.generator import (
    DatasetGenerator,
    SimulatedDataset,
    require_groups,
)
from normbench.scenarios.compositional.settings import CompositionalSettings, ModelParameters
from normbench.scenarios.compositional.template import (
    Template,
    list_template_files,
    load_template,
    make_synthetic_table,
)


class Compositional(Scenario[CompositionalSettings, SimulatedDataset]):
    """Takes a table as absolute abundances, changes some taxa, and sequences it again."""

    settings_type = CompositionalSettings
    tasks = ("factors", "association", "differential", "ordination")

    def __init__(self, settings: CompositionalSettings, seed: int) -> None:
        super().__init__(settings, seed)
        names = dict.fromkeys(model.template for model in self._iter_models())
        self._sources = {name: settings.get_source(name) for name in names}
        self._templates = {
            name: load_template(source) if source else Template.from_table(make_synthetic_table())
            for name, source in self._sources.items()
        }
        for model in self._iter_models():
            self._check_model(model)
            if model.keep_rows and (source := self._sources[model.template]) and source.where:
                self.revision = 2  # `where` drops the taxa without reads in its samples

    def _iter_models(self) -> Iterator[ModelParameters]:
        return (ModelParameters(**point.parameters) for point in self.settings.list_points())

    def _check_model(self, model: ModelParameters) -> None:
        template = self._templates[model.template]
        if model.n != "all" and model.n > len(template.samples):
            raise InputError(
                f"n: {model.n} samples are requested, but {template.name} has "
                f"{len(template.samples)}. Samples are drawn without replacement."
            )
        if model.effect != "none" and template.spike_counts is not None:
            raise InputError("effect: a template with a `spike_in` has its own truth; use none.")
        generator = DatasetGenerator(template, model, self.seed, 1)
        if generator.effect.continuous and model.split != "random":
            raise InputError(f"split: the effect {model.effect} has no groups to split by depth.")
        require_groups(generator.draw_samples()[1], template.name)

    def list_points(self) -> Sequence[Point]:
        """Each grid point with an effect is followed by its null condition."""
        points = {}
        for point in self.settings.list_points():
            has_effect = point.parameters["effect"] != "none"
            requested = point.parameters["signal"] if has_effect else "off"
            for signal in ("on", "off") if requested == "both" else (requested,):
                labels = {**point.labels, "signal": signal}
                parameters = {**point.parameters, "signal": signal}
                points[tuple(labels.values())] = Point(labels, parameters)
        return list(points.values())

    def make_data(self, point: Point, iteration: int) -> SimulatedDataset:
        model = ModelParameters(**point.parameters)
        generator = DatasetGenerator(self._templates[model.template], model, self.seed, iteration)
        return generator.generate_dataset()

    def list_input_files(self) -> Sequence[Path]:
        sources = filter(None, self._sources.values())
        paths = (path for source in sources for path in list_template_files(source))
        return list(dict.fromkeys(paths))

    def export_data(self, data: SimulatedDataset, directory: Path) -> None:
        write_table(data.table, directory / "counts.tsv")
        columns = {"group": data.group, "y": data.y, "fraction": data.fractions}
        known = {name: values.tolist() for name, values in columns.items() if values is not None}
        samples = zip(data.table.samples, *known.values(), strict=True)
        write_records(("sample", *known), list(samples), directory / "samples.tsv")
        truth = zip(data.table.taxa, data.differential.astype(int).tolist(), strict=True)
        write_records(("taxon", "differential"), list(truth), directory / "truth.tsv")

    def get_notes(self) -> Sequence[str]:
        models = list(self._iter_models())
        applies = {
            "The template is the built-in, synthetic one, not a real population.": (
                None in self._sources.values()
            ),
            "Samples are in the paper's order, group 1 first, which favours a method that "
            "depends on their order, as rsim:variant=authors does.": any(
                model.order == "paper" for model in models
            ),
            "A difference between deep and shallow samples counts as false here, but depth may "
            "be tied to something real, such as a batch or a date.": any(
                model.split != "random" for model in models
            ),
        }
        return [note for note, is_applicable in applies.items() if is_applicable]
