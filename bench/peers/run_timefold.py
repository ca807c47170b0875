"""Run Timefold, with the model in `TimefoldPacking.java`, on the instance in standard input.

See `placement_peers.py`. The time excludes compiling the model and starting the JVM.
"""

import json
import math
import os
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

# A type without a quota gets this many times the VMs that the total size needs in its scarcest dimension.
SPARE_VM_FACTOR = 2


def list_vm_types(instance: dict, item_classes: list[int]) -> list[int]:
    """Return the type of each VM that the solver may use."""
    totals = [sum(column) for column in zip(*(instance["sizes"][index] for index in item_classes), strict=True)]
    vm_types = []
    for index, (capacity, quota) in enumerate(zip(instance["capacities"], instance["quotas"], strict=True)):
        min_count = max(total / limit for total, limit in zip(totals, capacity, strict=True))
        vm_types += [index] * (quota or min(math.ceil(SPARE_VM_FACTOR * min_count), len(item_classes)))
    return vm_types


def main() -> None:
    instance = json.load(sys.stdin)
    item_classes = [index for index, count in enumerate(instance["counts"]) for _ in range(count)]
    vm_types = list_vm_types(instance, item_classes)
    numbers = [round(instance["time_limit"] * 1000), len(instance["sizes"][0]), len(vm_types), len(item_classes)]
    for index in vm_types:
        numbers += [instance["prices"][index], *instance["capacities"][index]]
    for index in item_classes:
        numbers += [instance["groups"][index], *instance["sizes"][index]]
    jars = Path(sysconfig.get_path("purelib"), "timefold").rglob("*.jar")
    with tempfile.TemporaryDirectory() as directory:
        class_path = os.pathsep.join([directory, *(str(jar) for jar in jars if "logback" not in jar.name)])
        source = Path(__file__).with_name("TimefoldPacking.java")
        subprocess.run(["javac", "-proc:none", "-cp", class_path, "-d", directory, source], check=True)
        command = ["java", "-cp", class_path, "TimefoldPacking"]
        output = subprocess.check_output(command, input=" ".join(map(str, numbers)), text=True)
    milliseconds, *vm_indices = map(int, output.split())
    bins = {}
    for item_class, vm_index in zip(item_classes, vm_indices, strict=True):
        if vm_index >= 0:
            bins.setdefault(vm_index, [vm_types[vm_index], []])[1].append(item_class)
    print(json.dumps({"bins": list(bins.values()), "bound": None, "seconds": milliseconds / 1000}))


if __name__ == "__main__":
    main()
