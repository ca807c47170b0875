// A Timefold model of vector packing with priced VMs and anti-affinity: first-fit decreasing, and then the default
// local search with change, swap and pillar moves. run_timefold.py writes its input and reads its output.

import ai.timefold.solver.core.api.domain.entity.PlanningEntity;
import ai.timefold.solver.core.api.domain.lookup.PlanningId;
import ai.timefold.solver.core.api.domain.solution.*;
import ai.timefold.solver.core.api.domain.valuerange.ValueRangeProvider;
import ai.timefold.solver.core.api.domain.variable.PlanningVariable;
import ai.timefold.solver.core.api.score.buildin.hardsoftlong.HardSoftLongScore;
import ai.timefold.solver.core.api.score.stream.*;
import ai.timefold.solver.core.api.solver.*;
import ai.timefold.solver.core.config.constructionheuristic.*;
import ai.timefold.solver.core.config.heuristic.selector.move.composite.UnionMoveSelectorConfig;
import ai.timefold.solver.core.config.heuristic.selector.move.generic.*;
import ai.timefold.solver.core.config.localsearch.LocalSearchPhaseConfig;
import ai.timefold.solver.core.config.solver.*;
import java.time.Duration;
import java.util.*;

public class TimefoldPacking {
    static int dimensionCount;
    static boolean hasGroups;

    public static class Vm {
        @PlanningId public Integer index;
        long price;
        long[] capacity;
    }

    @PlanningEntity(difficultyComparatorClass = VolumeComparator.class)
    public static class Item {
        @PlanningId public Integer index;
        @PlanningVariable public Vm vm;
        long group; // -1 for none
        long[] size;
    }

    public static class VolumeComparator implements Comparator<Item> {
        static double computeVolume(Item item) {
            return Arrays.stream(item.size).asDoubleStream().reduce(1, (product, size) -> product * Math.max(size, 1));
        }

        public int compare(Item first, Item second) {
            int order = Double.compare(computeVolume(first), computeVolume(second));
            return order != 0 ? order : first.index - second.index;
        }
    }

    @PlanningSolution
    public static class Packing {
        @ProblemFactCollectionProperty @ValueRangeProvider public List<Vm> vms = new ArrayList<>();
        @PlanningEntityCollectionProperty public List<Item> items = new ArrayList<>();
        @PlanningScore public HardSoftLongScore score;
    }

    public static class Constraints implements ConstraintProvider {
        public Constraint[] defineConstraints(ConstraintFactory factory) {
            List<Constraint> constraints = new ArrayList<>();
            for (int index = 0; index < dimensionCount; index++) {
                int dimension = index;
                constraints.add(factory.forEach(Item.class)
                    .groupBy(item -> item.vm, ConstraintCollectors.sumLong(item -> item.size[dimension]))
                    .filter((vm, load) -> load > vm.capacity[dimension])
                    .penalizeLong(HardSoftLongScore.ONE_HARD, (vm, load) -> load - vm.capacity[dimension])
                    .asConstraint("capacity " + dimension));
            }
            if (hasGroups) {
                constraints.add(factory.forEach(Item.class)
                    .filter(item -> item.group >= 0)
                    .groupBy(item -> item.vm, item -> item.group, ConstraintCollectors.count())
                    .filter((vm, group, count) -> count > 1)
                    .penalizeLong(HardSoftLongScore.ONE_HARD, (vm, group, count) -> (count - 1) * vm.capacity[0])
                    .asConstraint("anti-affinity"));
            }
            constraints.add(factory.forEach(Item.class)
                .groupBy(item -> item.vm)
                .penalizeLong(HardSoftLongScore.ONE_SOFT, vm -> vm.price)
                .asConstraint("cost"));
            return constraints.toArray(new Constraint[0]);
        }
    }

    static long[] readVector(Scanner input) {
        long[] vector = new long[dimensionCount];
        Arrays.setAll(vector, dimension -> input.nextLong());
        return vector;
    }

    static Packing readPacking(Scanner input) {
        dimensionCount = input.nextInt();
        int vmCount = input.nextInt();
        int itemCount = input.nextInt();
        Packing packing = new Packing();
        for (int index = 0; index < vmCount; index++) {
            Vm vm = new Vm();
            vm.index = index;
            vm.price = input.nextLong();
            vm.capacity = readVector(input);
            packing.vms.add(vm);
        }
        for (int index = 0; index < itemCount; index++) {
            Item item = new Item();
            item.index = index;
            item.group = input.nextLong();
            item.size = readVector(input);
            hasGroups |= item.group >= 0;
            packing.items.add(item);
        }
        return packing;
    }

    public static void main(String[] arguments) {
        Scanner input = new Scanner(System.in);
        Duration timeLimit = Duration.ofMillis(input.nextLong());
        Packing packing = readPacking(input);
        UnionMoveSelectorConfig moves = new UnionMoveSelectorConfig().withMoveSelectors(
            new ChangeMoveSelectorConfig(), new SwapMoveSelectorConfig(),
            new PillarChangeMoveSelectorConfig(), new PillarSwapMoveSelectorConfig());
        SolverConfig config = new SolverConfig()
            .withEnvironmentMode(EnvironmentMode.NO_ASSERT)
            .withSolutionClass(Packing.class)
            .withEntityClasses(Item.class)
            .withConstraintProviderClass(Constraints.class)
            .withPhases(
                new ConstructionHeuristicPhaseConfig()
                    .withConstructionHeuristicType(ConstructionHeuristicType.FIRST_FIT_DECREASING),
                new LocalSearchPhaseConfig().withMoveSelectorConfig(moves))
            .withTerminationSpentLimit(timeLimit);
        Solver<Packing> solver = SolverFactory.<Packing>create(config).buildSolver();
        long startNanoseconds = System.nanoTime();
        Packing best = solver.solve(packing);
        System.out.println((System.nanoTime() - startNanoseconds) / 1_000_000);
        for (Item item : best.items) {
            System.out.println(item.vm == null ? -1 : item.vm.index);
        }
    }
}
