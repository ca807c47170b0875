"""The constraints of the flow model, over the VM counts and the number of times that each label is used."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from slaplan.core.arrays import Floats, Ints
from slaplan.formulations.placement.counts import CountColumns, add_count_columns, add_rounding_cuts
from slaplan.formulations.placement.flow.graph import SINK, Graph
from slaplan.formulations.placement.flow.labels import LabelArrays
from slaplan.formulations.placement.flow.network import Network
from slaplan.formulations.solver import LinearModel, ModelBuilder
from slaplan.problems.placement.instance import Instance


@dataclass(frozen=True)
class MasterConstraints:
    """A linear model with one column for each VM count, followed by one for each label."""

    model: LinearModel
    counts: CountColumns
    total_columns: Ints  # (types,) the columns of the number of VMs in the plan
    demand: Floats  # (segment classes,) the right-hand sides of the first rows
    label_class: Ints  # (labels,) the segment class that the label serves, or -1
    equality_rows: Ints
    balance_rows: Ints  # the equality rows that link the counts of consecutive slices
    cuts: LinearModel  # over the count columns

    @property
    def label_offset(self) -> int:
        """The first label column, which is the number of count columns."""
        return len(self.cuts.cost)

    def build_arc_model(self, graph: Graph, lower: Floats, upper: Floats, fixed_label_counts: Ints) -> LinearModel:
        """Return the arc-flow MILP on `graph`, with bounded counts and without what the fixed paths already use."""
        model = self.model
        offset = self.label_offset
        arc_count = len(graph)
        columns = np.append(np.arange(offset), offset + graph.label)
        incidence = (np.append(graph.head, graph.tail), offset + np.tile(np.arange(arc_count), 2))
        signs = np.repeat([1.0, -1.0], arc_count)
        conservation = sparse.coo_array((signs, incidence), shape=(graph.node_count, len(columns))).tocsr()[SINK + 1 :]
        cuts = sparse.hstack([self.cuts.matrix, sparse.csr_array((len(self.cuts.row_lower), arc_count))])
        max_flow = np.append(self.demand, model.upper[self.total_columns].sum())[self.label_class]
        fixed_activity = model.matrix[:, offset:] @ fixed_label_counts
        net_flow = np.zeros(conservation.shape[0])
        return LinearModel.from_matrix(
            sparse.vstack([model.matrix.tocsc()[:, columns], conservation, cuts], format="csr"),
            cost=model.cost[columns],
            lower=np.append(lower, np.zeros(arc_count)),
            upper=np.append(upper, max_flow[graph.label]),
            integer=model.integer[columns],
            row_lower=np.concatenate([model.row_lower - fixed_activity, net_flow, self.cuts.row_lower]),
            row_upper=np.concatenate([model.row_upper - fixed_activity, net_flow, self.cuts.row_upper]),
            offset=float(model.cost[offset:] @ fixed_label_counts),
        )


def build_master_constraints(
    instance: Instance, network: Network, price_factors: Floats | None = None
) -> MasterConstraints:
    """Build the constraints that link the paths of `network`: demand, the initial fleet, budgets and VM counts."""
    labels = network.labels
    type_count = len(instance.types)
    builder = ModelBuilder()
    demand = np.bincount(network.segment_class).astype(float)
    demand_rows = builder.add_rows(demand, demand)
    initial_counts = np.bincount(instance.initial_fleet.type, minlength=type_count)
    max_vms = instance.fits[network.segments.request_index].sum(axis=0) + initial_counts
    slices = _select_counted_slices(instance, labels)
    counts = add_count_columns(builder, instance, slices, max_vms, price_factors)
    running = counts.running
    total_columns = builder.add_columns(np.zeros(type_count), upper=max_vms)
    label_columns = builder.add_columns(labels.cost)

    serves = labels.segment_class >= 0
    builder.add_coefficients(demand_rows[labels.segment_class[serves]], label_columns[serves])
    retains = labels.initial_vm >= 0
    fleet_rows = builder.add_rows(upper=np.ones(len(instance.initial_fleet)))
    builder.add_coefficients(fleet_rows[labels.initial_vm[retains]], label_columns[retains])
    budgets = instance.budgets
    for limit, usage in ((budgets.max_moves, labels.moves), (budgets.max_violations, labels.violations)):
        if limit is not None:
            builder.add_coefficients(builder.add_rows(upper=limit), label_columns, usage)

    # A counted slice's count is that of the previous one, plus the VMs that start, minus those that stop.
    start_index, stop_index = np.searchsorted(slices, [labels.start_instant, labels.stop_instant])
    starts = labels.start_instant >= 0
    stops = (labels.stop_instant >= 0) & (stop_index < len(slices))
    balance_rows = builder.add_rows(np.zeros(running.shape), 0)
    builder.add_coefficients(balance_rows, running, -1)
    builder.add_coefficients(balance_rows[1:], running[:-1])
    builder.add_coefficients(balance_rows[start_index[starts], labels.type[starts]], label_columns[starts])
    builder.add_coefficients(balance_rows[stop_index[stops], labels.type[stops]], label_columns[stops], -1)
    total_rows = builder.add_rows(np.zeros(type_count), 0)
    builder.add_coefficients(total_rows, total_columns, -1)
    builder.add_coefficients(total_rows[labels.type[starts]], label_columns[starts])
    # A peak never exceeds the total, so a branch that raises a peak pays for the launches too.
    has_peak_fee = instance.types.peak_fee > 0
    peak_rows = builder.add_rows(upper=np.zeros(int(has_peak_fee.sum())))
    builder.add_coefficients(peak_rows, counts.peak[has_peak_fee])
    builder.add_coefficients(peak_rows, total_columns[has_peak_fee], -1)

    cuts = ModelBuilder()
    cuts.add_columns(np.zeros(total_columns[-1] + 1))
    for constraint in instance.surrogate_constraints:
        load = instance.timeline.compute_load(constraint.weight)[slices]
        add_rounding_cuts(cuts, running, instance.types.price, constraint.capacity, load)
    return MasterConstraints(
        model=builder.build(),
        counts=counts,
        total_columns=total_columns,
        demand=demand,
        label_class=labels.segment_class,
        equality_rows=np.concatenate([demand_rows, balance_rows.ravel(), total_rows]),
        balance_rows=balance_rows.ravel(),
        cuts=cuts.build(),
    )


def _select_counted_slices(instance: Instance, labels: LabelArrays) -> Ints:
    """Return the ascending slices that need VM counts.

    Without rent the counts only determine the peaks, and a peak is reached just before the first stop after a start.
    """
    slice_count = len(instance.timeline.length)
    if instance.types.price.any() or instance.commitments is not None:
        return np.arange(slice_count)
    stops = np.union1d(labels.stop_instant, [slice_count])
    starts = labels.start_instant[labels.start_instant >= 0]
    return np.unique(stops[np.searchsorted(stops, starts, side="right")]) - 1
