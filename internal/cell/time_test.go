package cell

import (
	"strconv"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"
)

// A parser that has learned a day must read each cell as a new one does.
func TestADayChangesNoTime(t *testing.T) {
	zone, err := time.LoadLocation("Australia/Lord_Howe") // Its clocks changed on 7 April 2024.
	if err != nil {
		t.Fatal(err)
	}
	o := Options{Zone: zone}
	for _, model := range []string{
		"1968-02-29T23:59:50Z", "2024-01-31T09:30:00.123456789-05:30", "2024-01-31 09:30:00.25", "2024-04-07 00:10:00", "2024-01-31 02:30:00 AM",
	} {
		for i := range len(model) {
			for _, c := range "01269:-.TZ P" {
				cell, parse := model[:i]+string(c)+model[i+1:], timeParser(o)
				if _, err := parse(model); err != nil {
					t.Fatal(err)
				}
				got, err := parse(cell)
				want, wantErr := timeParser(o)(cell)
				if (err == nil) != (wantErr == nil) || err == nil && got.String() != want.String() {
					t.Errorf("%s: got %v, %v; want %v, %v", cell, got, err, want, wantErr)
				}
			}
		}
	}
}

func TestADayAgreesWithPackageTime(t *testing.T) {
	const model = "1968-02-29T23:59:50Z"
	var day Day
	day.Learn(model, time.Date(1968, 2, 29, 23, 59, 50, 0, time.UTC))
	for i := clockAt; i < len(model); i++ {
		for _, c := range "0123456789:-TZ /" {
			cell := model[:i] + string(c) + model[i+1:]
			want, err := time.Parse(time.RFC3339, cell)
			var got time.Time
			if ok := day.Parse(cell, &got); ok != (err == nil) || got != want {
				t.Errorf("%s: got %v, %v; want %v, %v", cell, got, ok, want, err)
			}
		}
	}
}

func TestDigitsEndAtAnyOtherByte(t *testing.T) {
	const digits = "9081726354091827364"
	for count := range len(digits) + 1 {
		want, _ := strconv.ParseUint(digits[:count], 10, 64)
		for c := range 256 {
			for padding := 0; padding < 9 && (c < '0' || c > '9'); padding += 4 {
				text := "7" + digits[:count] + string([]byte{byte(c)}) + strings.Repeat("1", padding)
				if n, end := Digits(text, 1); n != want || end != 1+count {
					t.Fatalf("%q: got %d, %d", text, n, end)
				}
			}
		}
	}
}
