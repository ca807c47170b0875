"""The steps of the engine, which share covering rows, prices and the state of the searches."""

import math

import numpy as np

from slaplan.core.arrays import Ints
from slaplan.core.budget import Budget
from slaplan.formulations.placement.packing.count_relaxation import solve_count_relaxation
from slaplan.formulations.placement.packing.integer_program import propose_fleet, solve_count_program
from slaplan.heuristics.placement.packing import subset_sum
from slaplan.heuristics.placement.packing.construction import construct_bins, downgrade_bins
from slaplan.heuristics.placement.packing.fleet_search import FleetSearch
from slaplan.methods.placement.packing.column_generation import ColumnGeneration
from slaplan.methods.placement.packing.diving import run_dive
from slaplan.methods.placement.packing.proof import separate_fleets, solve_by_enumeration
from slaplan.methods.placement.packing.subproblems import select_offerings
from slaplan.problems.placement.packing.bins import Bins
from slaplan.problems.placement.packing.bounds import CoveringRows, build_covering_rows
from slaplan.problems.placement.packing.incumbent import Incumbent
from slaplan.problems.placement.packing.prices import Prices, compute_prices, compute_uniform_prices

# The work limits at an effort of 1.
SUBSET_SUM_STEPS = 15_000
QUICK_PRICE_ELEMENTS = 300_000
PRICE_ELEMENTS = 3e7
QUICK_CONSTRUCTION_ELEMENTS = 3e6
CONSTRUCTION_ELEMENTS = 3e7
CONSTRUCTION_ELEMENTS_PER_ITEM = 1000
QUICK_SEARCH_STEPS = 240
SEARCH_STEPS = 1000
BACKTRACK_LIMIT = 4
BENDERS_ROUNDS = 20
ENUMERATED_BINS = 10_000
NODE_LIMIT = 200

MAX_MASTER_CLASSES = 1500
MAX_CLASSES_PER_BIN = 12  # With more, column generation converges only if there are few classes.
FEW_CLASSES = 60
MAX_EXACT_ROOT_CLASSES = 300  # With more, the first dive does not wait for the last improvements of the master.
ROOT_TOLERANCE = 1e-3  # relative
MAX_SEARCH_ITEMS = 30_000
MAX_COUNT_PROGRAM_ENTRIES = 100_000
INITIAL_MARGIN = 0.01  # of a proposed fleet's capacity over the demand
MIN_MARGIN = 1e-4
MARGIN_GROWTH = 1.7  # after a fleet that the search cannot fill; the margin is halved otherwise
TYPE_MARGIN = 0.01  # of the fleet that selects the types of a construction
MIN_TYPE_WEIGHT = 0.3
FREE_BIN_FACTOR = 0.5  # of a free bin's price, in a second construction
TYPE_FRACTION = 0.1  # of the construction's time
PROPOSAL_FRACTION = 0.4  # of a step's time


class SearchSteps:
    """The bounds, constructions and local searches. Creating it proves the bound from the covering rows."""

    def __init__(self, incumbent: Incumbent, random: np.random.Generator) -> None:
        problem = incumbent.problem
        self.incumbent = incumbent
        self.problem = problem
        self.random = random
        self.effort = 1  # the factor of the work limits
        self.rows = build_covering_rows(problem)
        relaxation = solve_count_relaxation(problem, self.rows)
        incumbent.prove(relaxation.bound if problem.fits.any(axis=0).all() else math.inf)
        self._offering_cost = problem.cost + relaxation.quota_price @ problem.quota_usage
        self._prices: Prices | None = None
        self._constructed = Bins.concatenate([])  # It may lack items, or have too many types.
        self._search: FleetSearch | None = None
        self._margin = INITIAL_MARGIN

    @property
    def best_bins(self) -> Bins:
        """The incumbent's bins, or those of the last construction."""
        return self.incumbent.bins or self._constructed

    @property
    def prices(self) -> Prices:
        """The prices of the continuous relaxation."""
        return self._prices or self._update_prices(QUICK_PRICE_ELEMENTS)

    @property
    def has_small_bins(self) -> bool:
        """Whether a bin holds few enough classes for column generation."""
        class_count = self.problem.class_count
        has_short_columns = (self.best_bins.copy_index == 0).sum() <= MAX_CLASSES_PER_BIN * len(self.best_bins)
        return bool(class_count <= FEW_CLASSES or (class_count <= MAX_MASTER_CLASSES and has_short_columns))

    @property
    def is_huge(self) -> bool:
        """Whether the item count is too high for a search of the whole problem."""
        return self.problem.item_count > MAX_SEARCH_ITEMS

    @property
    def has_count_program(self) -> bool:
        """Whether there are several offerings, and the integer program over their counts is small enough."""
        return self.problem.offering_count > 1 and self.rows.supply.size <= MAX_COUNT_PROGRAM_ENTRIES

    def search_subset_sums(self, budget: Budget) -> None:
        """Run the heuristics for classical bin packing."""
        subset_sum.pack_by_subset_sum(self.incumbent, SUBSET_SUM_STEPS * self.effort, budget.seed, budget)

    def construct_quickly(self, budget: Budget) -> None:
        """Construct the first solution. Under a type limit, the count program selects the types."""
        has_one_dimension = self.problem.size.shape[1] == 1  # The smallest batches then fill bins well.
        element_count = QUICK_CONSTRUCTION_ELEMENTS / (10 if has_one_dimension else 1)
        fleet = None
        if self.problem.type_limit:
            fleet = propose_fleet(self.incumbent, self.rows, TYPE_MARGIN, budget.allocate_fraction(TYPE_FRACTION))
        self._construct_solution(fleet, element_count, budget)
        is_free = self.problem.cost == 0
        if is_free.any() and not is_free.all() and not self.incumbent.is_solved:
            # At the quotas' prices, a free bin ties with the best paid one, although it is wasted if it stays empty.
            factor = np.where(is_free, FREE_BIN_FACTOR, 1.0)
            prices = Prices(self.prices.offering_cost * factor, self.prices.share * factor[:, None], self.prices.value)
            bins = construct_bins(self.problem, prices, element_count, self.random, budget)
            self.incumbent.offer(downgrade_bins(self.problem, bins))

    def refine_prices(self) -> None:
        """Raise the bound of the continuous relaxation."""
        self._update_prices(PRICE_ELEMENTS)

    def construct_with_refined_prices(self, budget: Budget) -> None:
        """Raise the bound of the continuous relaxation, and construct a solution at its prices."""
        self.refine_prices()
        element_count = max(CONSTRUCTION_ELEMENTS, CONSTRUCTION_ELEMENTS_PER_ITEM * self.problem.item_count)
        self._construct_solution(None, element_count, budget)

    def bound_counts(self, budget: Budget) -> None:
        """Raise the bound with whole numbers of bins and the type limit."""
        if self.has_count_program:
            solve_count_program(self.incumbent, self.rows, NODE_LIMIT, budget)

    def search_fleets_briefly(self, budget: Budget) -> None:
        """Run the local search while it succeeds at once."""
        if search := self._get_search():
            search.run_steps(QUICK_SEARCH_STEPS, budget)

    def search_fleets(self, budget: Budget) -> None:
        """Continue the local search."""
        if search := self._get_search():
            search.run_steps(SEARCH_STEPS * self.effort, budget)

    def fill_proposed_fleet(self, budget: Budget) -> None:
        """Pack the cheapest fleet that has a margin over the covering rows. The margin shrinks while that succeeds."""
        if search := self._get_search():
            fleet = propose_fleet(self.incumbent, self.rows, self._margin, budget.allocate_fraction(PROPOSAL_FRACTION))
            is_too_tight = fleet is not None and not search.try_fleet(fleet, budget)
            self._margin = self._margin * MARGIN_GROWTH if is_too_tight else self._margin / 2
            if self._margin < MIN_MARGIN:
                self._margin = INITIAL_MARGIN * self.random.uniform(1, 2)

    def try_other_types(self, budget: Budget) -> None:
        """Search on the types that a construction without the type limit uses most, with random weights."""
        problem = self.problem
        bins = construct_bins(problem, self.prices, QUICK_CONSTRUCTION_ELEMENTS, self.random, budget)
        weight = self.random.uniform(MIN_TYPE_WEIGHT, 1, problem.offering_count)
        fleet = np.rint(weight * np.bincount(bins.offering, minlength=problem.offering_count)).astype(np.int64)
        offerings = select_offerings(problem, fleet)
        restricted = Incumbent(
            problem.take_offerings(offerings), lambda bins: self.incumbent.offer(bins.map_offerings(offerings))
        )
        steps = SearchSteps(restricted, self.random)
        if not restricted.is_solved and restricted.bound <= self.incumbent.target_cost:
            steps.construct_with_refined_prices(budget)
            steps.search_fleets(budget)
            steps.fill_proposed_fleet(budget)
            steps.search_fleets(budget)

    def _update_prices(self, element_count: float) -> Prices:
        problem = self.problem
        candidates = [compute_prices(problem, self._offering_cost, element_count)]
        if len(problem.quota_limit):
            # The quotas' prices suit one price for each dimension, which the ascent approaches only slowly.
            dimension_count = problem.size.shape[1]
            rows = CoveringRows(self.rows.supply[:dimension_count], self.rows.demand[:dimension_count])
            unit_price = solve_count_relaxation(problem, rows).row_price
            candidates.append(compute_uniform_prices(problem, self._offering_cost, unit_price))
        self._prices = max(candidates, key=lambda prices: float(prices.value @ problem.count))
        self.rows = self.rows.append_row(self._offering_cost, float(self._prices.value @ problem.count))
        self.incumbent.prove(solve_count_relaxation(problem, self.rows).bound)
        return self._prices

    def _construct_solution(self, fleet: Ints | None, element_count: float, budget: Budget) -> None:
        """Construct a solution. Under a type limit, the types are those of `fleet` or of a quick attempt."""
        problem = self.problem
        if fleet is None:
            attempt_elements = QUICK_CONSTRUCTION_ELEMENTS if problem.type_limit else element_count
            bins = construct_bins(problem, self.prices, attempt_elements, self.random, budget)
            self._constructed = downgrade_bins(problem, bins)
            self.incumbent.offer(self._constructed)
            if not problem.type_limit:
                return
            fleet = np.bincount(self._constructed.offering, minlength=problem.offering_count)
        offerings = select_offerings(problem, fleet)
        restricted = problem.take_offerings(offerings)
        if restricted.fits.any(axis=0).all():
            prices = compute_prices(restricted, self._offering_cost[offerings], QUICK_CONSTRUCTION_ELEMENTS)
            bins = construct_bins(restricted, prices, element_count, self.random, budget)
            self._constructed = downgrade_bins(restricted, bins).map_offerings(offerings)
            self.incumbent.offer(self._constructed)

    def _get_search(self) -> FleetSearch | None:
        if self._search is None and not self.is_huge:
            self._search = FleetSearch(self.incumbent, self.rows, self.best_bins, self.random)
        return self._search


class ColumnSteps:
    """The steps that use the master program."""

    def __init__(self, steps: SearchSteps) -> None:
        self._steps = steps
        self._generation = ColumnGeneration(steps.incumbent, steps.best_bins, steps.prices, steps.random)
        self._fleet: Ints | None = None  # the cheapest numbers of bins that the master does not refute

    def solve_root(self, budget: Budget) -> None:
        """Solve the linear program."""
        self._generation.effort = self._steps.effort
        is_large = self._steps.problem.class_count > MAX_EXACT_ROOT_CLASSES
        self._generation.solve_root(ROOT_TOLERANCE if is_large else 1e-9, budget)

    def dive_freely(self, budget: Budget) -> None:
        """Dive with any numbers of bins."""
        run_dive(self._generation, None, BACKTRACK_LIMIT * self._steps.effort, self._steps.random, budget)

    def select_fleet(self, budget: Budget) -> None:
        """Raise the bound with whole numbers of bins of each offering."""
        steps = self._steps
        if steps.has_count_program:
            round_limit = BENDERS_ROUNDS * steps.effort
            steps.rows, self._fleet = separate_fleets(self._generation, steps.rows, round_limit, budget)

    def dive_on_fleet(self, budget: Budget) -> None:
        """Dive with the numbers of bins from `select_fleet`."""
        if self._fleet is not None:
            run_dive(self._generation, self._fleet, BACKTRACK_LIMIT * self._steps.effort, self._steps.random, budget)

    def enumerate_bins(self, budget: Budget) -> None:
        """Solve the integer program over the bins whose reduced costs are within the gap."""
        steps = self._steps
        if self._generation.can_enumerate and 0 < steps.incumbent.cost < math.inf:
            self._generation.solve_root(0.0, budget)
            limits = (ENUMERATED_BINS * steps.effort, NODE_LIMIT * steps.effort**3)
            solve_by_enumeration(self._generation, steps.rows, *limits, budget)
