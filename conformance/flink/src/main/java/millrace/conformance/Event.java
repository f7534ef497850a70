package millrace.conformance;

import org.apache.flink.api.common.typeinfo.TypeInformation;

/** A record of any stream. One with no value is a tombstone. Flink serializes it by its public fields. */
public final class Event {
    static final TypeInformation<Event> TYPE = TypeInformation.of(Event.class);

    public String key;
    public Long value;

    public Event() {}

    Event(String key, Long value) {
        this.key = key;
        this.value = value;
    }
}
