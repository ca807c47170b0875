Columns
    Index Status        Lower        Upper       Primal         Dual  Type        Name
        0                   0            1            1               Integer     refused(0)
        1                   0            1            0               Integer     refused(1)
        2                   0            1           -0               Integer     late(0)
        3                   0            1           -0               Integer     late(1)
        4                   0            0           -0               Integer     start(0)
        5                   0            0           -0               Integer     start(1)
        6                   0            1            0               Integer     takes(0_0)
        7                   0            1            0               Integer     takes(0_1)
        8                   0            1            1               Integer     takes(1_0)
        9                   0            1            0               Integer     takes(1_1)
       10                   0            1            0               Integer     at(0_0)
       11                   0            1            1               Integer     at(1_0)
       12                   0            1           -0               Integer     machines(0_0_1)
       13                   0            1            0               Integer     machines(0_0_2)
       14                   0            1           -0               Integer     machines(1_0_1)
       15                   0            1            1               Integer     machines(1_0_2)
       16                   0            1           -0               Integer     after(0_1)
       17                   0            1           -0               Integer     after(1_0)
       18                   0            1           -0               Integer     over(0_1)
       19                   0            1           -0               Integer     over(1_0)
       20                   0            2            2               Integer     held(0_1_0_memory)
       21                   0            1            0               Integer     held(0_1_0_slots)
       22                   0            2            2               Integer     held(1_0_0_memory)
       23                   0            1            1               Integer     held(1_0_0_slots)
Rows
    Index Status        Lower        Upper       Primal         Dual  Name
        0                   1            1            1               c_e_one_outcome(0)_
        1                   1            1            1               c_e_one_outcome(1)_
        2                   1            1            1               c_e_one_site(0)_
        3                   1            1            1               c_e_one_site(1)_
        4                   0            0            0               c_e_machines_granted(0_1)_
        5                   0            0            0               c_e_machines_granted(0_2)_
        6                   0            0            0               c_e_machines_granted(1_1)_
        7                   0            0            0               c_e_machines_granted(1_2)_
        8                -inf            0            0               c_u_eligible_nodes(0_0_offer)_
        9                -inf            0            0               c_u_eligible_nodes(0_0_site)_
       10                -inf            0            0               c_u_eligible_nodes(1_0_offer)_
       11                -inf            0            0               c_u_eligible_nodes(1_0_site)_
       12                -inf            0            0               c_u_wait(0)_
       13                -inf            0            0               c_u_wait(1)_
       14                -inf            0            0               c_u_late_only_if_waiting(0)_
       15                -inf            0            0               c_u_late_only_if_waiting(1)_
       16                -inf            1            1               c_u_late_only_if_served(0)_
       17                -inf            1            0               c_u_late_only_if_served(1)_
       18                   0          inf            0               c_l_order(0_1_after)_
       19                -inf            0            0               c_u_order(0_1_over)_
       20                   0          inf            0               c_l_order(1_0_after)_
       21                -inf            0            0               c_u_order(1_0_over)_
       22                -inf            0           -2               c_u_holding(0_1_0_memory)_
       23                -inf            0            0               c_u_holding(0_1_0_slots)_
       24                -inf            0            0               c_u_holding(1_0_0_memory)_
       25                -inf            0            0               c_u_holding(1_0_0_slots)_
       26                -inf            8            2               c_u_node_capacity(0_0_memory)_
       27                -inf            1            1               c_u_node_capacity(0_0_slots)_
       28                -inf            8            4               c_u_node_capacity(1_0_memory)_
       29                -inf            1            1               c_u_node_capacity(1_0_slots)_

Model status: Optimal

Objective value: 10
Objective bound: 10
MIP rel gap: 0%
