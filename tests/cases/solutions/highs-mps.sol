Model status
Optimal

# Primal solution values
Feasible
Objective 10
Objective_bound 10
MIP_rel_gap 0
# Columns 24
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
# Rows 30
c_e_one_outcome(0)_ 1
c_e_one_outcome(1)_ 1
c_e_one_site(0)_ 1
c_e_one_site(1)_ 1
c_e_machines_granted(0_1)_ 0
c_e_machines_granted(0_2)_ 0
c_e_machines_granted(1_1)_ 0
c_e_machines_granted(1_2)_ 0
c_u_eligible_nodes(0_0_offer)_ 0
c_u_eligible_nodes(0_0_site)_ 0
c_u_eligible_nodes(1_0_offer)_ 0
c_u_eligible_nodes(1_0_site)_ 0
c_u_wait(0)_ 0
c_u_wait(1)_ 0
c_u_late_only_if_waiting(0)_ 0
c_u_late_only_if_waiting(1)_ 0
c_u_late_only_if_served(0)_ 1
c_u_late_only_if_served(1)_ 0
c_l_order(0_1_after)_ 0
c_u_order(0_1_over)_ 0
c_l_order(1_0_after)_ 0
c_u_order(1_0_over)_ 0
c_u_holding(0_1_0_memory)_ -2
c_u_holding(0_1_0_slots)_ 0
c_u_holding(1_0_0_memory)_ 0
c_u_holding(1_0_0_slots)_ 0
c_u_node_capacity(0_0_memory)_ 2
c_u_node_capacity(0_0_slots)_ 1
c_u_node_capacity(1_0_memory)_ 4
c_u_node_capacity(1_0_slots)_ 1

# Dual solution values
None

# Basis
HiGHS_basis_file v2
None
