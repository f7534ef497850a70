package task

import (
	"encoding/binary"
	"fmt"
)

// A Format is how the packets of one link are written as chunks of bytes.
// docs/formats.md describes them.
type Format struct {
	Link     int
	Label    string // names the link in errors
	Channels []ChannelFormat

	// Unpaired says that one sender has taken the place of several, whose chunks may
	// still be on their way. Their watermarks covered less than its own.
	Unpaired bool
}

// unpairedSender is the number that such a sender has in chunks.
const unpairedSender = 1 << 20

// A ChannelFormat is one channel of a Format. Its ID outlasts edits of the topology.
type ChannelFormat struct {
	ID uint32
	Coder

	// Partials says that it has what a combiner has made of the channel before, whose progress it shares.
	Partials bool
}

const chunkFormat = 2

// The kinds of item in a chunk.
const (
	itemRecord = iota
	itemTombstone
	itemChannel
	itemProgress
	itemKinds
)

// A Packer turns one task's packets into chunks.
type Packer struct {
	*Format

	// Limit is the most bytes in a chunk, unless it has only one record.
	Limit int

	chunk, item []byte
	last        Meta // what the next record's is written relative to
	channel     int
}

// itemSlack is enough for all that can precede a record in a new chunk.
const itemSlack = 64

// maxItem is enough for an update of the largest row, which has its old value too.
const maxItem = 130 << 20

// Pack empties a packet of t into chunks, which emit must copy. A record that
// cannot be encoded, or is over maxItem, goes to the failure policy.
func (k *Packer) Pack(t *Task, p *Packet, emit func(chunk []byte)) {
	k.begin(p)
	for _, r := range p.runs {
		c := &k.Channels[r.channel].Coder
		b, rows := p.take(r)
		for _, i := range rows {
			err := k.encode(c, b, i)
			if err == nil && len(k.chunk)+len(k.item)+itemSlack > k.Limit && k.channel >= 0 {
				emit(k.chunk)
				k.begin(p)
				err = k.encode(c, b, i)
			}
			if err == nil && len(k.item) > maxItem {
				err = fmt.Errorf("it takes %d bytes, and a shuffle carries at most %d (130 MiB); map it to less before the shuffle", len(k.item), maxItem)
			}
			key, value, m := b.Record(i)
			if err != nil {
				m.Detach()
				Report(t, k.Label, err, m, func() (string, string) { return Encode(c.shape.Key.Type, key), Encode(c.shape.Value, value) })
				continue
			}
			k.turnTo(r.channel)
			if k.last = *m; m.Deleted && !c.shape.Table {
				k.put(itemTombstone, k.item)
			} else {
				k.put(itemRecord, k.item)
			}
		}
	}
	for i, progress := range p.progress {
		if k.Channels[i].Partials {
			continue
		}
		if len(k.chunk)+itemSlack > k.Limit {
			emit(k.chunk)
			k.begin(p)
		}
		k.turnTo(i)
		k.item = k.item[:0]
		for _, n := range progress.numbers() {
			k.item = binary.AppendVarint(k.item, n)
		}
		k.put(itemProgress, k.item)
	}
	emit(k.chunk)
	p.Discard()
}

func (k *Packer) begin(p *Packet) {
	from := p.from
	if k.Unpaired {
		from = unpairedSender
	}
	k.chunk, k.last, k.channel = binary.AppendUvarint(append(k.chunk[:0], chunkFormat), uint64(from)), Meta{}, -1
}

func (k *Packer) encode(c *Coder, b *Batch, i int32) (err error) {
	m := &b.Meta[i]
	headers := m.Headers.List()
	item := binary.AppendVarint(k.item[:0], m.Time-k.last.Time)
	item = binary.AppendVarint(item, m.Watermark-k.last.Watermark)
	item = binary.AppendVarint(item, m.Offset-k.last.Offset)
	item = binary.AppendVarint(item, int64(m.Origin)-int64(k.last.Origin))
	if m.Flags != 0 {
		item = binary.AppendVarint(item, -int64(m.Flags))
	}
	item = binary.AppendVarint(item, int64(len(headers)))
	for _, h := range headers {
		item = h.append(item)
	}
	k.item, err = c.append(item, b, i)
	return err
}

func (k *Packer) turnTo(channel int) {
	if channel != k.channel {
		var id [4]byte
		binary.BigEndian.PutUint32(id[:], k.Channels[channel].ID)
		k.put(itemChannel, id[:])
		k.channel = channel
	}
}

func (k *Packer) put(kind int, item []byte) {
	k.chunk = append(binary.AppendUvarint(k.chunk, uint64(len(item)*itemKinds+kind)), item...)
}
