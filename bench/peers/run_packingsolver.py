"""Run PackingSolver, with its default parameters, on the instance in standard input. See `placement_peers.py`."""

import json
import sys
import time

import packingsolver.onedimensional as packingsolver


def main() -> None:
    instance = json.load(sys.stdin)
    start_time = time.perf_counter()
    has_one_type = len(instance["prices"]) == 1
    objectives = packingsolver.Objective
    builder = packingsolver.InstanceBuilder()
    builder.set_objective(objectives.BinPacking if has_one_type else objectives.VariableSizedBinPacking)
    for size, count in zip(instance["sizes"], instance["counts"], strict=True):
        builder.add_item_type(size[0], copies=count)
    for capacity, price, quota in zip(instance["capacities"], instance["prices"], instance["quotas"], strict=True):
        bin_type = builder.add_bin_type(capacity[0], cost=price, copies=quota or sum(instance["counts"]))
        for dimension in range(1, len(capacity)):
            resource = builder.add_bin_type_resource(bin_type, capacity[dimension])
            for item_type, size in enumerate(instance["sizes"]):
                builder.add_resource_consumption(bin_type, resource, item_type, [size[dimension]])
    parameters = packingsolver.OptimizeParameters()
    parameters.time_limit = instance["time_limit"]
    parameters.verbosity_level = 0
    output = packingsolver.optimize(builder.build(), parameters)
    seconds = time.perf_counter() - start_time
    bins = []
    for index in range(output.solution.number_of_different_bins()):
        pattern = output.solution.bin(index)
        bins += [[pattern.bin_type_id, [item.item_type_id for item in pattern.items]]] * pattern.copies
    bound = (
        output.bin_packing_bound * instance["prices"][0] if has_one_type else output.variable_sized_bin_packing_bound
    )
    print(json.dumps({"bins": bins, "bound": bound, "seconds": seconds}))


if __name__ == "__main__":
    main()
