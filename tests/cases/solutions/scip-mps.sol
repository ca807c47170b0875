solution status: optimal solution found
objective value:                                   10
refused(0)                                          1 	(obj:10)
takes(1_0)                                          1 	(obj:0)
at(1_0)                                             1 	(obj:0)
machines(1_0_2)                                     1 	(obj:0)
held(0_1_0_memory)                                  2 	(obj:0)
held(1_0_0_memory)                                  2 	(obj:0)
held(1_0_0_slots)                                   1 	(obj:0)
