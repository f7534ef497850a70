package millrace.conformance;

import java.time.Duration;
import org.apache.flink.cep.nfa.aftermatch.AfterMatchSkipStrategy;
import org.apache.flink.cep.pattern.Pattern;
import org.apache.flink.cep.pattern.conditions.IterativeCondition;

/** Builds a scenario's pattern. The records are the indexes of its events. */
final class Patterns {
    private Patterns() {}

    static Pattern<Integer, Integer> of(int run) {
        var scenario = Peer.scenario(run);
        Pattern<Integer, Integer> pattern = null;
        for (var step : scenario.steps()) {
            pattern = pattern == null ? Pattern.begin(step.name(), skip(scenario)) : switch (step.contiguity()) {
                case Scenario.NEXT -> pattern.next(step.name());
                case Scenario.FOLLOWED_BY_ANY -> pattern.followedByAny(step.name());
                case Scenario.NOT_FOLLOWED_BY -> pattern.notFollowedBy(step.name());
                case Scenario.NOT_NEXT -> pattern.notNext(step.name());
                default -> pattern.followedBy(step.name());
            };
            pattern.where(new Condition(run, step.where(), step));
            quantify(pattern, step);
            if (step.until() != 0) {
                pattern.until(new Condition(run, step.until(), null));
            }
        }
        return scenario.within() > 0 ? pattern.within(Duration.ofMillis(scenario.within())) : pattern;
    }

    private static void quantify(Pattern<Integer, Integer> pattern, Scenario.Step step) {
        int least = Math.max(step.times(), 1);
        if (step.orMore()) {
            pattern.timesOrMore(least);
        } else if (least > 1 || step.upTo() > 0) {
            pattern.times(least, Math.max(least, step.upTo()));
        }
        if (step.optional()) {
            pattern.optional();
        }
        if (step.greedy()) {
            pattern.greedy();
        }
        if (step.consecutive()) {
            pattern.consecutive();
        }
        if (step.combinations()) {
            pattern.allowCombinations();
        }
    }

    private static AfterMatchSkipStrategy skip(Scenario scenario) {
        return switch (scenario.skip()) {
            case Scenario.SKIP_TO_NEXT -> AfterMatchSkipStrategy.skipToNext();
            case Scenario.SKIP_PAST_LAST -> AfterMatchSkipStrategy.skipPastLastEvent();
            case Scenario.SKIP_TO_FIRST -> AfterMatchSkipStrategy.skipToFirst(scenario.skipStep());
            case Scenario.SKIP_TO_LAST -> AfterMatchSkipStrategy.skipToLast(scenario.skipStep());
            default -> AfterMatchSkipStrategy.noSkip();
        };
    }

    /** Holds for an event that is of one of some kinds, and meets the other conditions of a step, if there is one. */
    private static final class Condition extends IterativeCondition<Integer> {
        private final int run, kinds;
        private final Scenario.Step step;

        Condition(int run, int kinds, Scenario.Step step) {
            this.run = run;
            this.kinds = kinds;
            this.step = step;
        }

        @Override
        public boolean filter(Integer index, Context<Integer> earlier) throws Exception {
            var events = Peer.scenario(run).events();
            var event = events.get(index);
            boolean ofKind = (event.kinds() & kinds) != 0;
            if (!ofKind || step == null) {
                return ofKind;
            }
            int last = -1, sum = event.value();
            if (step.above() != null) {
                for (int i : earlier.getEventsForPattern(step.above())) {
                    last = events.get(i).value();
                }
            }
            if (step.sumBelow() > 0) {
                for (int i : earlier.getEventsForPattern(step.name())) {
                    sum += events.get(i).value();
                }
            }
            return event.value() > last && (step.sumBelow() == 0 || sum < step.sumBelow());
        }
    }
}
