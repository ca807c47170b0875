"""The providers' refunds in the compact MILP: each period's violations times the mean payback of its serving VMs."""

import numpy as np
import pandas as pd
import pyomo.core as pyo

from slaplan.core.arrays import Floats
from slaplan.formulations.scaling.matrix_model import Affine, MatrixModel
from slaplan.formulations.scaling.periods import list_payback_bits
from slaplan.problems.scaling.cluster import Cluster


def add_refunds(
    builder: MatrixModel, cluster: Cluster, serving: Affine, violations: Affine, operations: Floats
) -> Affine:
    """Return the total refund for (periods × types) `serving` VMs, with (periods,) `violations` and `operations`."""
    max_payback = float(cluster.payback.max(where=cluster.count > 0, initial=0.0))
    if not max_payback:
        return Affine.from_constant(np.zeros(1))
    # If no VM serves, every operation is a violation, and none is refunded.
    vm_count = serving.sum_runs(len(cluster.names))
    is_served = builder.add_indicators("is_served", vm_count, float(cluster.count.sum()))
    refundable = violations + (is_served - 1.0) * operations
    if not list_payback_bits(cluster):
        return refundable.sum_entries() * max_payback
    refundable_share = refundable * (1 / np.where(operations > 0, operations, 1.0))
    return (_add_mean_paybacks(builder, cluster, serving, refundable_share) * operations).sum_entries()


def _add_mean_paybacks(builder: MatrixModel, cluster: Cluster, serving: Affine, violation_share: Affine) -> Affine:
    """Return the (periods,) product of `violation_share` and the mean payback of the serving VMs.

    The share is divided equally among the VMs. Its product with the number of VMs that have one payback is linearised
    exactly, by the binary expansion of that number and McCormick's inequalities for each bit.
    """
    bits = pd.DataFrame(list_payback_bits(cluster), columns=["payback", "vms"])
    builder.model.bits = bits
    paybacks, bit_group = np.unique(bits["payback"], return_inverse=True)
    period_count = len(violation_share)
    shape = (period_count, len(bits))
    bit_vms = np.tile(bits["vms"], period_count)
    first_groups = np.arange(period_count)[:, None] * len(paybacks)
    type_group = paybacks.searchsorted(cluster.payback).clip(max=len(paybacks) - 1)  # any, for a type with count 0
    group_vms = serving.sum_by_group((first_groups + type_group).ravel(), period_count * len(paybacks))
    bit_groups = (first_groups + bit_group).ravel()

    def encode_bits(values: Floats) -> Floats:
        return np.rint(group_vms.compute_values(values))[bit_groups] // bit_vms % 2

    def encode_shares(values: Floats) -> Floats:
        vm_count = group_vms.sum_runs(len(paybacks)).compute_values(values)
        return (violation_share.compute_values(values) / vm_count.clip(1)).clip(0, 1)

    def encode_products(values: Floats) -> Floats:
        return bit.compute_values(values) * share.compute_values(values)

    bit = builder.add_variables("bit", shape, pyo.Binary, None, encode_bits)
    share_per_vm = builder.add_variables("share_per_vm", (period_count,), pyo.UnitInterval, None, encode_shares)
    share = share_per_vm.repeat_entries(len(bits))
    product = builder.add_variables("bit_share", shape, pyo.UnitInterval, None, encode_products)
    expansion = (bit * bit_vms).sum_by_group(bit_groups, len(group_vms))
    builder.add_equations("binary_expansion", (period_count, len(paybacks)), expansion - group_vms)
    builder.add_inequalities("bit_share_if_unset", shape, product - bit)
    builder.add_inequalities("bit_share_ceiling", shape, product - share)
    builder.add_inequalities("bit_share_floor", shape, share + bit - product - 1.0)
    builder.add_equations("share_total", (period_count,), (product * bit_vms).sum_runs(len(bits)) - violation_share)
    return (product * (bit_vms * np.tile(bits["payback"], period_count))).sum_runs(len(bits))
