Columns
    Index Status        Lower        Upper       Primal         Dual  Name
        0     FX          0.5          0.5          0.5           10  refused(0)
        1     LB          0.5            1          0.5           20  refused(1)
        2     LB            0            1            0           10  late(0)
        3     LB            0            1            0           20  late(1)
        4     FX            0            0            0            0  start(0)
        5     FX            0            0            0            0  start(1)
        6     BS            0            1          0.5            0  takes(0_0)
        7     BS            0            1           -0            0  takes(0_1)
        8     BS            0            1          0.5            0  takes(1_0)
        9     BS            0            1           -0            0  takes(1_1)
       10     BS            0            1          0.5            0  at(0_0)
       11     BS            0            1          0.5            0  at(1_0)
       12     LB            0            1            0           10  machines(0_0_1)
       13     BS            0            1          0.5            0  machines(0_0_2)
       14     LB            0            1            0           20  machines(1_0_1)
       15     BS            0            1          0.5            0  machines(1_0_2)
       16     LB            0            1            0            0  after(0_1)
       17     LB            0            1            0            0  after(1_0)
       18     LB            0            1            0            0  over(0_1)
       19     LB            0            1            0            0  over(1_0)
       20     BS            0            2            1            0  held(0_1_0_memory)
       21     BS            0            1          0.5            0  held(0_1_0_slots)
       22     UB            0            2            2            0  held(1_0_0_memory)
       23     BS            0            1          0.5            0  held(1_0_0_slots)
Rows
    Index Status        Lower        Upper       Primal         Dual  Name
        0     FX            1            1            1           -0  c_e_one_outcome(0)_
        1     FX            1            1            1           -0  c_e_one_outcome(1)_
        2     FX            1            1            1           -0  c_e_one_site(0)_
        3     FX            1            1            1           -0  c_e_one_site(1)_
        4     FX            0            0            0          -10  c_e_machines_granted(0_1)_
        5     FX            0            0            0           -0  c_e_machines_granted(0_2)_
        6     FX            0            0            0          -20  c_e_machines_granted(1_1)_
        7     FX            0            0            0           -0  c_e_machines_granted(1_2)_
        8     BS         -inf            0            0           -0  c_u_eligible_nodes(0_0_offer)_
        9     BS         -inf            0            0           -0  c_u_eligible_nodes(0_0_site)_
       10     BS         -inf            0            0           -0  c_u_eligible_nodes(1_0_offer)_
       11     BS         -inf            0            0           -0  c_u_eligible_nodes(1_0_site)_
       12     BS         -inf            0            0           -0  c_u_wait(0)_
       13     BS         -inf            0            0           -0  c_u_wait(1)_
       14     BS         -inf            0            0           -0  c_u_late_only_if_waiting(0)_
       15     BS         -inf            0            0           -0  c_u_late_only_if_waiting(1)_
       16     BS         -inf            1          0.5           -0  c_u_late_only_if_served(0)_
       17     BS         -inf            1          0.5           -0  c_u_late_only_if_served(1)_
       18     BS            0          inf            0           -0  c_l_order(0_1_after)_
       19     BS         -inf            0            0           -0  c_u_order(0_1_over)_
       20     BS            0          inf            0           -0  c_l_order(1_0_after)_
       21     BS         -inf            0            0           -0  c_u_order(1_0_over)_
       22     UB         -inf            0            0           -0  c_u_holding(0_1_0_memory)_
       23     UB         -inf            0            0           -0  c_u_holding(0_1_0_slots)_
       24     BS         -inf            0           -1           -0  c_u_holding(1_0_0_memory)_
       25     BS         -inf            0            0           -0  c_u_holding(1_0_0_slots)_
       26     BS         -inf            8            3           -0  c_u_node_capacity(0_0_memory)_
       27     UB         -inf            1            1           -0  c_u_node_capacity(0_0_slots)_
       28     BS         -inf            8            2           -0  c_u_node_capacity(1_0_memory)_
       29     BS         -inf            1            1           -0  c_u_node_capacity(1_0_slots)_

Model status: Optimal

Objective value: 15
