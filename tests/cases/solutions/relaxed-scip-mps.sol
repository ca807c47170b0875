solution status: optimal solution found
objective value:                                   15
refused(0)                                        0.5 	(obj:10)
refused(1)                                        0.5 	(obj:20)
takes(0_0)                                        0.5 	(obj:0)
takes(1_0)                                        0.5 	(obj:0)
at(0_0)                                           0.5 	(obj:0)
at(1_0)                                           0.5 	(obj:0)
machines(0_0_2)                                   0.5 	(obj:0)
machines(1_0_2)                                   0.5 	(obj:0)
held(0_1_0_memory)                                  1 	(obj:0)
held(0_1_0_slots)                                 0.5 	(obj:0)
held(1_0_0_memory)                                  1 	(obj:0)
held(1_0_0_slots)                                 0.5 	(obj:0)
