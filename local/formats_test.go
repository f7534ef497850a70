package local

import (
	"errors"
	"io"
	"slices"
	"testing"
)

// The partitions and positions in this file are as version 1 of the manifest has
// them. Every later release must go on from them, so they never change.

func expectRest(t *testing.T, source Source[string], partition, position, value string, offset int64) {
	t.Helper()
	if names, err := source.Partitions(t.Context()); err != nil || !slices.Equal(names, []string{partition}) {
		t.Fatalf("the partitions are %q, %v; want %q", names, err, partition)
	}
	r, err := source.Open(t.Context(), partition, position)
	if err != nil {
		t.Fatal(err)
	}
	rows := make([]Row[string], 2)
	if n, err := r.Read(t.Context(), rows); n != 1 || !errors.Is(err, io.EOF) || rows[0].Value != value || rows[0].Offset != offset {
		t.Errorf("read %+v, %v; want only %q at offset %d", rows[:n], err, value, offset)
	}
	if err := r.Close(); err != nil {
		t.Error(err)
	}
}

func TestSeqPositionOfVersion1(t *testing.T) {
	expectRest(t, SliceSource(append(make([]string, 12), "next")), "0", "12", "next", 12)
}

func TestInboxPositionOfVersion1(t *testing.T) {
	inbox := new(Inbox[string])
	inbox.claim("in", nil)
	if _, err := inbox.Send(t.Context(), "next"); err != nil {
		t.Fatal(err)
	}
	inbox.End()
	expectRest(t, inbox, "inbox", "5000000012", "next", 5_000_000_012)
}

func TestInboxPositionWithSendersOfVersion1(t *testing.T) {
	const position = `{"inbox":1,"read":12,"senders":{"till 7":5}}`
	if p, err := parseInboxPosition(position); err != nil || p.Read != 12 || p.Senders["till 7"] != 5 || p.String() != position {
		t.Errorf("got %+v, %v", p, err)
	}
}
