c Problem:    leases
c Rows:       30
c Columns:    24
c Non-zeros:  86
c Status:     OPTIMAL
c Objective:  cost = 15 (MINimum)
c
s bas 30 24 f f 15
i 1 s 1 0
i 2 s 1 0
i 3 s 1 0
i 4 s 1 0
i 5 s 0 0
i 6 s 0 0
i 7 s 0 0
i 8 s 0 0
i 9 b 0 0
i 10 b 0 0
i 11 b 0 0
i 12 b 0 0
i 13 b 0 0
i 14 b 0 0
i 15 b 0 0
i 16 b 0 0
i 17 b 0.5 0
i 18 b 0.5 0
i 19 l 0 -0
i 20 u 0 0
i 21 l 0 -0
i 22 u 0 0
i 23 u 0 0
i 24 u 0 0
i 25 u 0 0
i 26 u 0 0
i 27 b 2 0
i 28 b 1 0
i 29 b 2 0
i 30 b 1 0
j 1 s 0.5 10
j 2 l 0.5 20
j 3 l 0 10
j 4 l 0 20
j 5 s 0 0
j 6 s 0 0
j 7 b 0.5 0
j 8 l 0 10
j 9 b 0.5 0
j 10 l 0 20
j 11 b 0.5 0
j 12 b 0.5 0
j 13 b 0 0
j 14 b 0.5 0
j 15 b 0 0
j 16 b 0.5 0
j 17 b 0 0
j 18 b 0 0
j 19 b 0 0
j 20 b 0 0
j 21 b 1 0
j 22 b 0.5 0
j 23 b 1 0
j 24 b 0.5 0
e o f
