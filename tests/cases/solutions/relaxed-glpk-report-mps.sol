Problem:    leases
Rows:       30
Columns:    24
Non-zeros:  86
Status:     OPTIMAL
Objective:  cost = 15 (MINimum)

   No.   Row name   St   Activity     Lower bound   Upper bound    Marginal
------ ------------ -- ------------- ------------- ------------- -------------
     1 c_e_one_outcome(0)_
                    NS             1             1             =         < eps
     2 c_e_one_outcome(1)_
                    NS             1             1             =         < eps
     3 c_e_one_site(0)_
                    NS             1             1             =         < eps
     4 c_e_one_site(1)_
                    NS             1             1             =         < eps
     5 c_e_machines_granted(0_1)_
                    NS             0             0             =         < eps
     6 c_e_machines_granted(0_2)_
                    NS             0             0             =         < eps
     7 c_e_machines_granted(1_1)_
                    NS             0             0             =         < eps
     8 c_e_machines_granted(1_2)_
                    NS             0             0             =         < eps
     9 c_u_eligible_nodes(0_0_offer)_
                    B              0                           0 
    10 c_u_eligible_nodes(0_0_site)_
                    B              0                           0 
    11 c_u_eligible_nodes(1_0_offer)_
                    B              0                           0 
    12 c_u_eligible_nodes(1_0_site)_
                    B              0                           0 
    13 c_u_wait(0)_ B              0                           0 
    14 c_u_wait(1)_ B              0                           0 
    15 c_u_late_only_if_waiting(0)_
                    B              0                           0 
    16 c_u_late_only_if_waiting(1)_
                    B              0                           0 
    17 c_u_late_only_if_served(0)_
                    B            0.5                           1 
    18 c_u_late_only_if_served(1)_
                    B            0.5                           1 
    19 c_l_order(0_1_after)_
                    NL             0             0                       < eps
    20 c_u_order(0_1_over)_
                    NU             0                           0         < eps
    21 c_l_order(1_0_after)_
                    NL             0             0                       < eps
    22 c_u_order(1_0_over)_
                    NU             0                           0         < eps
    23 c_u_holding(0_1_0_memory)_
                    NU             0                           0         < eps
    24 c_u_holding(0_1_0_slots)_
                    NU             0                           0         < eps
    25 c_u_holding(1_0_0_memory)_
                    NU             0                           0         < eps
    26 c_u_holding(1_0_0_slots)_
                    NU             0                           0         < eps
    27 c_u_node_capacity(0_0_memory)_
                    B              2                           8 
    28 c_u_node_capacity(0_0_slots)_
                    B              1                           1 
    29 c_u_node_capacity(1_0_memory)_
                    B              2                           8 
    30 c_u_node_capacity(1_0_slots)_
                    B              1                           1 

   No. Column name  St   Activity     Lower bound   Upper bound    Marginal
------ ------------ -- ------------- ------------- ------------- -------------
     1 refused(0)   NS           0.5           0.5             =            10 
     2 refused(1)   NL           0.5           0.5             1            20 
     3 late(0)      NL             0             0             1            10 
     4 late(1)      NL             0             0             1            20 
     5 start(0)     NS             0             0             =         < eps
     6 start(1)     NS             0             0             =         < eps
     7 takes(0_0)   B            0.5             0             1 
     8 takes(0_1)   NL             0             0             1            10 
     9 takes(1_0)   B            0.5             0             1 
    10 takes(1_1)   NL             0             0             1            20 
    11 at(0_0)      B            0.5             0             1 
    12 at(1_0)      B            0.5             0             1 
    13 machines(0_0_1)
                    B              0             0             1 
    14 machines(0_0_2)
                    B            0.5             0             1 
    15 machines(1_0_1)
                    B              0             0             1 
    16 machines(1_0_2)
                    B            0.5             0             1 
    17 after(0_1)   B              0             0             1 
    18 after(1_0)   B              0             0             1 
    19 over(0_1)    B              0             0             1 
    20 over(1_0)    B              0             0             1 
    21 held(0_1_0_memory)
                    B              1             0             2 
    22 held(0_1_0_slots)
                    B            0.5             0             1 
    23 held(1_0_0_memory)
                    B              1             0             2 
    24 held(1_0_0_slots)
                    B            0.5             0             1 

Karush-Kuhn-Tucker optimality conditions:

KKT.PE: max.abs.err = 0.00e+00 on row 0
        max.rel.err = 0.00e+00 on row 0
        High quality

KKT.PB: max.abs.err = 0.00e+00 on row 0
        max.rel.err = 0.00e+00 on row 0
        High quality

KKT.DE: max.abs.err = 0.00e+00 on column 0
        max.rel.err = 0.00e+00 on column 0
        High quality

KKT.DB: max.abs.err = 0.00e+00 on row 0
        max.rel.err = 0.00e+00 on row 0
        High quality

End of output
