package millrace.conformance;

import java.io.Serializable;
import java.util.List;

/** Mirrors the type of that name in Go, which explains the fields. */
record Scenario(List<Step> steps, long within, int skip, String skipStep, long delay, List<Event> events) {
    record Step(String name, int contiguity, int where, int until, String above, int sumBelow, int times, int upTo, boolean orMore,
            boolean optional, boolean greedy, boolean consecutive, boolean combinations) implements Serializable {}

    record Event(String key, long time, int kinds, int value) {}

    static final int NEXT = 1, FOLLOWED_BY_ANY = 2, NOT_FOLLOWED_BY = 3, NOT_NEXT = 4;
    static final int SKIP_TO_NEXT = 1, SKIP_PAST_LAST = 2, SKIP_TO_FIRST = 3, SKIP_TO_LAST = 4;
}
