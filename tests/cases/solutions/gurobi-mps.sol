# Solution for model leases
# Objective value = 10
refused(0) 1
refused(1) 0
late(0) 0
late(1) 0
start(0) 0
start(1) 0
takes(0_0) 0
takes(0_1) 0
takes(1_0) 1
takes(1_1) 0
at(0_0) 0
at(1_0) 1
machines(0_0_1) 0
machines(0_0_2) 0
machines(1_0_1) 0
machines(1_0_2) 1
after(0_1) 0
after(1_0) 0
over(0_1) 0
over(1_0) 0
held(0_1_0_memory) 2
held(0_1_0_slots) 0
held(1_0_0_memory) 2
held(1_0_0_slots) 1
