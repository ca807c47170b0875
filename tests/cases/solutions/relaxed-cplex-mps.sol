<?xml version = "1.0" encoding="UTF-8" standalone="yes"?>
<CPLEXSolution version="1.2">
 <header
   problemName="m.mps"
   objectiveValue="15"
   solutionTypeValue="1"
   solutionTypeString="basic"
   solutionStatusValue="1"
   solutionStatusString="optimal"
   solutionMethodString="dual"
   primalFeasible="1"
   dualFeasible="1"
   simplexIterations="0"
   writeLevel="1"/>
 <quality
   epRHS="9.9999999999999995e-07"
   epOpt="9.9999999999999995e-07"
   maxPrimalInfeas="0"
   maxDualInfeas="0"
   maxPrimalResidual="0"
   maxDualResidual="0"
   maxX="1"
   maxPi="20"
   maxSlack="6"
   maxRedCost="20"
   kappa="36.75"/>
 <linearConstraints>
  <constraint name="c_e_one_outcome(0)_" index="0" status="LL" slack="0" dual="20"/>
  <constraint name="c_e_one_outcome(1)_" index="1" status="LL" slack="0" dual="20"/>
  <constraint name="c_e_one_site(0)_" index="2" status="LL" slack="0" dual="0"/>
  <constraint name="c_e_one_site(1)_" index="3" status="LL" slack="0" dual="0"/>
  <constraint name="c_e_machines_granted(0_1)_" index="4" status="LL" slack="0" dual="10"/>
  <constraint name="c_e_machines_granted(0_2)_" index="5" status="LL" slack="0" dual="20"/>
  <constraint name="c_e_machines_granted(1_1)_" index="6" status="LL" slack="0" dual="-0"/>
  <constraint name="c_e_machines_granted(1_2)_" index="7" status="LL" slack="0" dual="20"/>
  <constraint name="c_u_eligible_nodes(0_0_offer)_" index="8" status="BS" slack="0" dual="0"/>
  <constraint name="c_u_eligible_nodes(0_0_site)_" index="9" status="BS" slack="0" dual="0"/>
  <constraint name="c_u_eligible_nodes(1_0_offer)_" index="10" status="BS" slack="0" dual="0"/>
  <constraint name="c_u_eligible_nodes(1_0_site)_" index="11" status="BS" slack="0" dual="0"/>
  <constraint name="c_u_wait(0)_" index="12" status="BS" slack="0" dual="0"/>
  <constraint name="c_u_wait(1)_" index="13" status="BS" slack="0" dual="0"/>
  <constraint name="c_u_late_only_if_waiting(0)_" index="14" status="BS" slack="0" dual="0"/>
  <constraint name="c_u_late_only_if_waiting(1)_" index="15" status="BS" slack="0" dual="0"/>
  <constraint name="c_u_late_only_if_served(0)_" index="16" status="BS" slack="0.5" dual="0"/>
  <constraint name="c_u_late_only_if_served(1)_" index="17" status="BS" slack="0.5" dual="0"/>
  <constraint name="c_l_order(0_1_after)_" index="18" status="BS" slack="0" dual="-0"/>
  <constraint name="c_u_order(0_1_over)_" index="19" status="BS" slack="0" dual="0"/>
  <constraint name="c_l_order(1_0_after)_" index="20" status="LL" slack="0" dual="20"/>
  <constraint name="c_u_order(1_0_over)_" index="21" status="LL" slack="0" dual="-20"/>
  <constraint name="c_u_holding(0_1_0_memory)_" index="22" status="LL" slack="0" dual="-0"/>
  <constraint name="c_u_holding(0_1_0_slots)_" index="23" status="BS" slack="0" dual="0"/>
  <constraint name="c_u_holding(1_0_0_memory)_" index="24" status="LL" slack="0" dual="-0"/>
  <constraint name="c_u_holding(1_0_0_slots)_" index="25" status="LL" slack="0" dual="-20"/>
  <constraint name="c_u_node_capacity(0_0_memory)_" index="26" status="BS" slack="6" dual="0"/>
  <constraint name="c_u_node_capacity(0_0_slots)_" index="27" status="LL" slack="0" dual="-20"/>
  <constraint name="c_u_node_capacity(1_0_memory)_" index="28" status="BS" slack="6" dual="0"/>
  <constraint name="c_u_node_capacity(1_0_slots)_" index="29" status="LL" slack="0" dual="0"/>
 </linearConstraints>
 <variables>
  <variable name="refused(0)" index="0" status="UL" value="0.5" reducedCost="-10"/>
  <variable name="refused(1)" index="1" status="BS" value="0.5" reducedCost="0"/>
  <variable name="late(0)" index="2" status="LL" value="0" reducedCost="10"/>
  <variable name="late(1)" index="3" status="LL" value="0" reducedCost="20"/>
  <variable name="start(0)" index="4" status="LL" value="0" reducedCost="0"/>
  <variable name="start(1)" index="5" status="LL" value="0" reducedCost="0"/>
  <variable name="takes(0_0)" index="6" status="BS" value="0.5" reducedCost="0"/>
  <variable name="takes(0_1)" index="7" status="BS" value="0" reducedCost="0"/>
  <variable name="takes(1_0)" index="8" status="BS" value="0.5" reducedCost="0"/>
  <variable name="takes(1_1)" index="9" status="BS" value="0" reducedCost="0"/>
  <variable name="at(0_0)" index="10" status="BS" value="0.5" reducedCost="0"/>
  <variable name="at(1_0)" index="11" status="BS" value="0.5" reducedCost="0"/>
  <variable name="machines(0_0_1)" index="12" status="LL" value="0" reducedCost="10"/>
  <variable name="machines(0_0_2)" index="13" status="BS" value="0.5" reducedCost="0"/>
  <variable name="machines(1_0_1)" index="14" status="LL" value="0" reducedCost="20"/>
  <variable name="machines(1_0_2)" index="15" status="BS" value="0.5" reducedCost="0"/>
  <variable name="after(0_1)" index="16" status="LL" value="0" reducedCost="0"/>
  <variable name="after(1_0)" index="17" status="BS" value="0" reducedCost="0"/>
  <variable name="over(0_1)" index="18" status="LL" value="0" reducedCost="0"/>
  <variable name="over(1_0)" index="19" status="BS" value="0" reducedCost="0"/>
  <variable name="held(0_1_0_memory)" index="20" status="BS" value="1" reducedCost="0"/>
  <variable name="held(0_1_0_slots)" index="21" status="BS" value="0.5" reducedCost="0"/>
  <variable name="held(1_0_0_memory)" index="22" status="BS" value="1" reducedCost="0"/>
  <variable name="held(1_0_0_slots)" index="23" status="BS" value="0.5" reducedCost="0"/>
 </variables>
</CPLEXSolution>
