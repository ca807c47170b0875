Model status
Optimal

# Primal solution values
Feasible
Objective 10
Objective_bound 10
MIP_rel_gap 0
# Columns -7 sparse
refused(0) 1 0
takes(1_0) 1 8
at(1_0) 1 11
machines(1_0_2) 1 15
held(0_1_0_memory) 2 20
held(1_0_0_memory) 2 22
held(1_0_0_slots) 1 23
