Problem:    m
Rows:       31
Columns:    24 (24 integer, 20 binary)
Non-zeros:  92
Status:     INTEGER OPTIMAL
Objective:  cost = 10 (MINimum)

   No.   Row name        Activity     Lower bound   Upper bound
------ ------------    ------------- ------------- -------------
     1 cost                       10                             
     2 c_e_one_outcome(0)_
                                   1             1             = 
     3 c_e_one_outcome(1)_
                                   1             1             = 
     4 c_e_one_site(0)_
                                   1             1             = 
     5 c_e_one_site(1)_
                                   1             1             = 
     6 c_e_machines_granted(0_1)_
                                   0             0             = 
     7 c_e_machines_granted(0_2)_
                                   0             0             = 
     8 c_e_machines_granted(1_1)_
                                   0             0             = 
     9 c_e_machines_granted(1_2)_
                                   0             0             = 
    10 c_u_eligible_nodes(0_0_offer)_
                                   0                           0 
    11 c_u_eligible_nodes(0_0_site)_
                                   0                           0 
    12 c_u_eligible_nodes(1_0_offer)_
                                   0                           0 
    13 c_u_eligible_nodes(1_0_site)_
                                   0                           0 
    14 c_u_wait(0)_                0                           0 
    15 c_u_wait(1)_                0                           0 
    16 c_u_late_only_if_waiting(0)_
                                   0                           0 
    17 c_u_late_only_if_waiting(1)_
                                   0                           0 
    18 c_u_late_only_if_served(0)_
                                   1                           1 
    19 c_u_late_only_if_served(1)_
                                   0                           1 
    20 c_l_order(0_1_after)_
                                   0             0               
    21 c_u_order(0_1_over)_
                                   0                           0 
    22 c_l_order(1_0_after)_
                                   0             0               
    23 c_u_order(1_0_over)_
                                   0                           0 
    24 c_u_holding(0_1_0_memory)_
                                  -2                           0 
    25 c_u_holding(0_1_0_slots)_
                                   0                           0 
    26 c_u_holding(1_0_0_memory)_
                                   0                           0 
    27 c_u_holding(1_0_0_slots)_
                                   0                           0 
    28 c_u_node_capacity(0_0_memory)_
                                   2                           8 
    29 c_u_node_capacity(0_0_slots)_
                                   1                           1 
    30 c_u_node_capacity(1_0_memory)_
                                   4                           8 
    31 c_u_node_capacity(1_0_slots)_
                                   1                           1 

   No. Column name       Activity     Lower bound   Upper bound
------ ------------    ------------- ------------- -------------
     1 refused(0)   *              1             0             1 
     2 refused(1)   *              0             0             1 
     3 late(0)      *              0             0             1 
     4 late(1)      *              0             0             1 
     5 start(0)     *              0             0             = 
     6 start(1)     *              0             0             = 
     7 takes(0_0)   *              0             0             1 
     8 takes(0_1)   *              0             0             1 
     9 takes(1_0)   *              1             0             1 
    10 takes(1_1)   *              0             0             1 
    11 at(0_0)      *              0             0             1 
    12 at(1_0)      *              1             0             1 
    13 machines(0_0_1)
                    *              0             0             1 
    14 machines(0_0_2)
                    *              0             0             1 
    15 machines(1_0_1)
                    *              0             0             1 
    16 machines(1_0_2)
                    *              1             0             1 
    17 after(0_1)   *              0             0             1 
    18 after(1_0)   *              0             0             1 
    19 over(0_1)    *              0             0             1 
    20 over(1_0)    *              0             0             1 
    21 held(0_1_0_memory)
                    *              2             0             2 
    22 held(0_1_0_slots)
                    *              0             0             1 
    23 held(1_0_0_memory)
                    *              2             0             2 
    24 held(1_0_0_slots)
                    *              1             0             1 

Integer feasibility conditions:

KKT.PE: max.abs.err = 0.00e+00 on row 0
        max.rel.err = 0.00e+00 on row 0
        High quality

KKT.PB: max.abs.err = 0.00e+00 on row 0
        max.rel.err = 0.00e+00 on row 0
        High quality

End of output
