package main

import (
	"reflect"
	"testing"
)

func TestJSONNamesAreTheColumnNames(t *testing.T) {
	for _, row := range []reflect.Type{
		reflect.TypeFor[Flight](), reflect.TypeFor[Weather](), reflect.TypeFor[HourlyRow](), reflect.TypeFor[CarrierRow](),
	} {
		for _, f := range reflect.VisibleFields(row) {
			if column := f.Tag.Get("csv"); !f.Anonymous && (column == "" || f.Tag.Get("json") != column) {
				t.Errorf("%v.%s is tagged %s", row, f.Name, f.Tag)
			}
		}
	}
}
