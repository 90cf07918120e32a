"""The units of a declared law. Each arm of the treatment is a world in which it is set."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cached_property

from simstudy.expressions import DISTRIBUTIONS, Draw, Expression, normal_quantile
from simstudy.interfaces import FloatArray, InputError, under
from simstudy_plugins.causal.potential_outcomes import Arm, PotentialOutcomes
from simstudy_plugins.generators.parametric.arms import Arms, codes
from simstudy_plugins.generators.parametric.declaration import Declaration
from simstudy_plugins.generators.parametric.draws import (
    chance_of,
    conditional_mean,
    has_mean,
    has_survival,
)
from simstudy_plugins.generators.parametric.hidden_causes import HiddenCauses
from simstudy_plugins.generators.parametric.worlds import Setting, World
from simstudy_plugins.numerics.noise import Noise, PopulationNoise


class DeclaredOutcomes(PotentialOutcomes):
    """The units of a declared law.

    Attributes:
        declaration: The law.
        arms: The treatment's values. None stands for a dose: arm 0 is then the dose that was
            drawn, and arm 1 is one unit more.
        labels: Those of each variable whose values are stored as their positions among them.
        factual: The world in which nothing is set.
        earlier: Units on the same noise under other `per_replicate` values, if there are any.
            What those values do not affect is taken from them.
    """

    def __init__(
        self,
        declaration: Declaration,
        arms: Arms | None,
        labels: Mapping[str, tuple[float, ...]],
        noise: Noise,
        fixed: Mapping[str, FloatArray],
        earlier: DeclaredOutcomes | None = None,
    ) -> None:
        self.declaration = declaration
        self.arms = arms
        self.labels = labels
        self.factual = World(declaration, noise, fixed)
        self._worlds_by_arm: dict[int, World] = {}
        self.earlier = earlier
        if earlier is not None:
            self.factual.inherit(earlier.factual)

        # What the treatment does not affect is drawn first, and once for all the arms.
        names = [name for name in declaration.variables if name not in declaration.affected]
        if earlier is not None and self.arms is not None and declaration.affected:
            # The noise has its order by now, so a treatment that nothing reads need not be drawn.
            names.remove(self._treatment_name)
        if declaration.cluster:
            cluster_level = [name for name in names if declaration.is_cluster_level(name)]
            self.factual.draw_clusters(declaration.cluster, cluster_level)
        elif noise.is_population and declaration.keep and not declaration.is_selected:
            self.weights = self.factual.screened(declaration.keep).astype(float)
        self.factual.complete(names)

        self.noise = noise if noise.is_population else self.factual.members.noise
        if declaration.cluster and noise.is_population:
            # One member stands for them all, and is weighted by their number.
            self.cluster_size = self.factual.by_cluster[declaration.size_name]

    # The worlds.

    @cached_property
    def worlds(self) -> Mapping[str, World]:
        """That of each of the law's interventions, by name."""
        worlds: dict[str, World] = {}
        for name, rules in self.declaration.interventions.items():
            worlds[name] = self.factual.intervened(rules, worlds)
        return worlds

    def take_all_noise(self) -> None:
        """Compute every world, since a rule may hold a draw of its own."""
        super().take_all_noise()
        _ = self.weights
        for world in self.worlds.values():
            world.values()

    @cached_property
    def weights(self) -> FloatArray | None:
        """The cluster's size, and 0 for a unit that is not kept with the treatment that it got."""
        if self.declaration.keep is None:
            return self.cluster_size
        is_kept = self.factual.is_kept(self.declaration.keep).astype(float)
        return is_kept if self.cluster_size is None else is_kept * self.cluster_size

    def _assigning(self, arm: Arm) -> dict[str, Setting]:
        """The intervention that puts the units in an arm, or each in its own."""
        name = self._treatment_name
        if arm is self.treatment:
            return {}
        if self.arms is not None:
            return {name: self.arms.value(arm)}
        return {name: Expression(f"{Expression.of_column(name).text} + {arm}")}

    def _world_of_arm(self, arm: int) -> World:
        if arm not in self._worlds_by_arm:
            self._worlds_by_arm[arm] = self.factual.intervened(self._assigning(arm))
            if self.earlier is not None:
                self._worlds_by_arm[arm].inherit(self.earlier._world_of_arm(arm))
        return self._worlds_by_arm[arm]

    # The treatment.

    @property
    def _treatment_name(self) -> str:
        return self.declaration.roles["treatment"]

    def _coded(self, treatment: FloatArray) -> FloatArray:
        return treatment if self.arms is None else self.arms.coded(treatment)

    @cached_property
    def treatment(self) -> FloatArray:
        """The treatment that its expression drew: the number of an arm, or else the dose."""
        return self._coded(self.factual[self._treatment_name])

    @cached_property
    def propensity(self) -> FloatArray:
        """The mean of the treatment's expression, given all that comes before it."""
        return self._coded(self.factual.mean_of(self._treatment_name))

    def chance_of_arm(self, arm: int) -> FloatArray:
        """P(A = arm), given all that comes before the treatment."""
        if self.arms is None or len(self.arms) == 2:
            return super().chance_of_arm(arm)
        return self.factual.chance_of(self._treatment_name, self.arms.values[arm])

    def _propensity_given(self, values: Mapping[str, FloatArray]) -> FloatArray:
        """The treatment's mean given these values, or where it has no formula, its value."""
        name = self._treatment_name
        expression = self.declaration.variables[name]
        if not has_mean(expression.tree):
            return self._coded(values[name])
        with under("variables", name):
            mean = conditional_mean(expression, values, is_extreme=self.noise.is_extreme)
        return self._coded(mean)

    def given_covariates(self, of_propensity: Callable[[FloatArray], FloatArray]) -> FloatArray:
        """Its mean over those causes of the treatment that are not covariates."""
        hidden_causes = HiddenCauses.of(self.declaration)
        if not hidden_causes.redrawn:
            return of_propensity(self.propensity)
        assert isinstance(self.noise, PopulationNoise)
        return hidden_causes.average(
            lambda values: of_propensity(self._propensity_given(values)),
            self.factual.values_so_far(),
            self.noise,
        )

    def covariate_chance_of_arm(self, arm: int) -> FloatArray:
        """Its chance, averaged over those causes of the treatment that are not covariates."""
        chance, hidden_causes = self.chance_of_arm(arm), HiddenCauses.of(self.declaration)
        if not hidden_causes.redrawn:
            return chance
        assert isinstance(self.noise, PopulationNoise) and self.arms is not None
        draw, value = self.declaration.variables[self._treatment_name], self.arms.values[arm]
        return hidden_causes.average(
            lambda values: chance_of(draw, value, values, within_cluster=None),
            self.factual.values_so_far(),
            self.noise,
        )

    def cluster_size_under(self, arm: int) -> FloatArray | None:
        """The size that each point's cluster would have in an arm."""
        cluster = self.declaration.cluster
        if cluster is None or not self.declaration.sizes_follow_treatment:
            return self.cluster_size
        return self._world_of_arm(arm).cluster_sizes(cluster)

    # All the variables.

    @cached_property
    def observed(self) -> Mapping[str, FloatArray]:
        """Every variable, constant and per-replicate value by name, with no intervention."""
        values = self._stored(self.factual.values())
        if self.declaration.treatment:
            values[self._treatment_name] = self.treatment
        return values

    def _stored(self, values: dict[str, FloatArray]) -> dict[str, FloatArray]:
        """The variables as a block stores them, with each category's position for its value."""
        categories = [name for name in self.labels if name != self.declaration.treatment]
        return values | {name: codes(values[name], self.labels[name]) for name in categories}

    def variables(self, treatment: FloatArray, outcome: FloatArray) -> Mapping[str, FloatArray]:
        """Every variable, with those that follow from these two computed anew."""
        world = self.factual.intervened(self._assigning(treatment) | {self._outcome_name: outcome})
        return self._stored(world.values()) | {self._treatment_name: treatment}

    def baseline(self, name: str) -> FloatArray:
        """A variable that the treatment does not affect. Any other name is a `KeyError`."""
        if name == self.declaration.treatment or name in self.declaration.affected:
            raise KeyError(name)
        return self.factual[name]

    # The outcome.

    @property
    def _outcome_name(self) -> str:
        return self.declaration.roles["outcome"]

    def outcome(self, arm: Arm) -> FloatArray:
        """The outcome in the world where the treatment is `arm`."""
        if isinstance(arm, int):
            return self._world_of_arm(arm)[self._outcome_name]
        return self.factual.intervened(self._assigning(arm)).values()[self._outcome_name]

    def mean(self, arm: int) -> FloatArray:
        """The mean given any mediators too. Where it has no formula, the outcome stands in."""
        return self._world_of_arm(arm).mean_of(self._outcome_name)

    def survival(self, arm: int, time: float) -> FloatArray:
        """Given any mediators too, where the outcome is one draw with a survival function."""
        name = self._outcome_name
        if not has_survival(self.declaration.variables[name].tree):
            return super().survival(arm, time)
        return self._world_of_arm(arm).chance_above(name, time)

    def observed_mean(self) -> FloatArray:
        """The outcome's mean given all before it, or else the outcome, with no intervention."""
        self.factual.complete(self.declaration.variables)
        return self.factual.mean_of(self._outcome_name)

    def outcome_scores(self) -> tuple[FloatArray, FloatArray]:
        """The normal score of the outcome's one draw, which both arms share."""
        name = self._outcome_name
        nodes = self.declaration.variables[name].tree.walk()
        draws = [node for node in nodes if isinstance(node, Draw)]
        if len(draws) != 1 or self.declaration.is_cluster_level(name):
            raise InputError("the outcome must hold exactly one draw for each individual")
        kind = DISTRIBUTIONS[draws[0].distribution].noise
        score = self.noise.standard(kind, ("variables", name, draws[0]))
        if kind == "uniform":
            score = normal_quantile(score)
        return score, score
