package window

import (
	"testing"
	"time"
	_ "time/tzdata"
)

// ordinal numbers the period that a zone's clocks show at an instant, by the calendar alone.
func ordinal(g *Grid, millis int64) int {
	_, east := time.UnixMilli(millis).In(g.Zone).Zone()
	shown := time.UnixMilli(millis + int64(east)*1000 - g.Offset).UTC()
	months := shown.Year()*12 + int(shown.Month()) - 1 - g.StartsOn
	if g.Unit == Week {
		shown = shown.AddDate(0, 0, -(int(shown.Weekday())-g.StartsOn+7)%7)
	}
	return [...]int{Day: shown.Year()*400 + shown.YearDay(), Week: shown.Year()*400 + shown.YearDay(), Month: months, Quarter: months / 3, Year: months / 12}[g.Unit]
}

// These zones have skipped and repeated midnights, also on the first of a month, and a whole day.
func TestPeriodsStartWhenTheClocksFirstShowThem(t *testing.T) {
	for _, name := range []string{"America/Sao_Paulo", "America/Havana", "America/Asuncion", "Pacific/Apia", "America/St_Johns", "Asia/Kathmandu", "UTC"} {
		zone, err := time.LoadLocation(name)
		if err != nil {
			t.Fatal(err)
		}
		for _, g := range []Grid{
			{Unit: Week}, {Unit: Week, StartsOn: int(time.Friday), Offset: -90 * 60000}, {Unit: Month}, {Unit: Month, Offset: 14*day + hour},
			{Unit: Quarter, StartsOn: 10}, {Unit: Year}, {Unit: Year, StartsOn: 9},
		} {
			g.Zone = zone
			from, to := time.Date(1905, 1, 1, 0, 0, 0, 0, time.UTC).UnixMilli(), time.Date(2045, 1, 1, 0, 0, 0, 0, time.UTC).UnixMilli()
			for start, end := g.First(from); start < to; {
				own := ordinal(&g, start)
				for _, at := range []int64{start, start + hour/2, start + hour, (start + end) / 2, end - hour, end - 1} {
					fresh := Grid{Zone: zone, Unit: g.Unit, StartsOn: g.StartsOn, Offset: g.Offset}
					if s, e := fresh.First(at); s != start || e != end || ordinal(&g, at) > own {
						t.Fatalf("%v: %v is put in [%d, %d), and not in [%d, %d)", &g, time.UnixMilli(at).In(zone), s, e, start, end)
					}
				}
				previous := end
				if start, end = g.First(end); start != previous || ordinal(&g, start) <= own {
					t.Fatalf("%v: the period that ends at %v is followed by one from %v", &g, time.UnixMilli(previous).In(zone), time.UnixMilli(start).In(zone))
				}
			}
		}
	}
}
