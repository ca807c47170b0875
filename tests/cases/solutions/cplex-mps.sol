<?xml version = "1.0" encoding="UTF-8" standalone="yes"?>
<CPLEXSolution version="1.2">
 <header
   problemName="m.mps"
   solutionName="incumbent"
   solutionIndex="-1"
   objectiveValue="10"
   solutionTypeValue="3"
   solutionTypeString="primal"
   solutionStatusValue="101"
   solutionStatusString="integer optimal solution"
   solutionMethodString="mip"
   primalFeasible="1"
   dualFeasible="1"
   MIPNodes="0"
   MIPIterations="0"
   writeLevel="1"/>
 <quality
   epInt="1.0000000000000001e-05"
   epRHS="9.9999999999999995e-07"
   maxIntInfeas="0"
   maxPrimalInfeas="0"
   maxX="2"
   maxSlack="6"/>
 <linearConstraints>
  <constraint name="c_e_one_outcome(0)_" index="0" slack="0"/>
  <constraint name="c_e_one_outcome(1)_" index="1" slack="0"/>
  <constraint name="c_e_one_site(0)_" index="2" slack="0"/>
  <constraint name="c_e_one_site(1)_" index="3" slack="0"/>
  <constraint name="c_e_machines_granted(0_1)_" index="4" slack="0"/>
  <constraint name="c_e_machines_granted(0_2)_" index="5" slack="0"/>
  <constraint name="c_e_machines_granted(1_1)_" index="6" slack="0"/>
  <constraint name="c_e_machines_granted(1_2)_" index="7" slack="0"/>
  <constraint name="c_u_eligible_nodes(0_0_offer)_" index="8" slack="0"/>
  <constraint name="c_u_eligible_nodes(0_0_site)_" index="9" slack="0"/>
  <constraint name="c_u_eligible_nodes(1_0_offer)_" index="10" slack="0"/>
  <constraint name="c_u_eligible_nodes(1_0_site)_" index="11" slack="0"/>
  <constraint name="c_u_wait(0)_" index="12" slack="0"/>
  <constraint name="c_u_wait(1)_" index="13" slack="0"/>
  <constraint name="c_u_late_only_if_waiting(0)_" index="14" slack="0"/>
  <constraint name="c_u_late_only_if_waiting(1)_" index="15" slack="0"/>
  <constraint name="c_u_late_only_if_served(0)_" index="16" slack="0"/>
  <constraint name="c_u_late_only_if_served(1)_" index="17" slack="1"/>
  <constraint name="c_l_order(0_1_after)_" index="18" slack="0"/>
  <constraint name="c_u_order(0_1_over)_" index="19" slack="0"/>
  <constraint name="c_l_order(1_0_after)_" index="20" slack="0"/>
  <constraint name="c_u_order(1_0_over)_" index="21" slack="0"/>
  <constraint name="c_u_holding(0_1_0_memory)_" index="22" slack="0"/>
  <constraint name="c_u_holding(0_1_0_slots)_" index="23" slack="0"/>
  <constraint name="c_u_holding(1_0_0_memory)_" index="24" slack="0"/>
  <constraint name="c_u_holding(1_0_0_slots)_" index="25" slack="0"/>
  <constraint name="c_u_node_capacity(0_0_memory)_" index="26" slack="6"/>
  <constraint name="c_u_node_capacity(0_0_slots)_" index="27" slack="0"/>
  <constraint name="c_u_node_capacity(1_0_memory)_" index="28" slack="6"/>
  <constraint name="c_u_node_capacity(1_0_slots)_" index="29" slack="0"/>
 </linearConstraints>
 <variables>
  <variable name="refused(0)" index="0" value="1"/>
  <variable name="refused(1)" index="1" value="0"/>
  <variable name="late(0)" index="2" value="0"/>
  <variable name="late(1)" index="3" value="0"/>
  <variable name="start(0)" index="4" value="0"/>
  <variable name="start(1)" index="5" value="0"/>
  <variable name="takes(0_0)" index="6" value="0"/>
  <variable name="takes(0_1)" index="7" value="0"/>
  <variable name="takes(1_0)" index="8" value="1"/>
  <variable name="takes(1_1)" index="9" value="0"/>
  <variable name="at(0_0)" index="10" value="0"/>
  <variable name="at(1_0)" index="11" value="1"/>
  <variable name="machines(0_0_1)" index="12" value="0"/>
  <variable name="machines(0_0_2)" index="13" value="0"/>
  <variable name="machines(1_0_1)" index="14" value="0"/>
  <variable name="machines(1_0_2)" index="15" value="1"/>
  <variable name="after(0_1)" index="16" value="0"/>
  <variable name="after(1_0)" index="17" value="0"/>
  <variable name="over(0_1)" index="18" value="0"/>
  <variable name="over(1_0)" index="19" value="0"/>
  <variable name="held(0_1_0_memory)" index="20" value="0"/>
  <variable name="held(0_1_0_slots)" index="21" value="0"/>
  <variable name="held(1_0_0_memory)" index="22" value="2"/>
  <variable name="held(1_0_0_slots)" index="23" value="1"/>
 </variables>
</CPLEXSolution>
