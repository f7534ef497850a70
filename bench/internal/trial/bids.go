package trial

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
)

// noise is a mebibyte and a bit of random letters, digits and punctuation.
var noise = sync.OnceValue(func() string {
	const alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"
	var text strings.Builder
	text.Grow(1<<20 + 256)
	for i := range int64(1<<20 + 256) {
		text.WriteByte(alphabet[Mix(i)&63])
	}
	return text.String()
})

// Noise returns up to 256 characters that hardly compress.
func Noise(random int64, length int) string { return noise()[random&(1<<20-1):][:length] }

// BidBytes is the length of a Bid in JSON.
const BidBytes = 250

// A Bid is a record of the workloads that decode JSON.
type Bid struct {
	Auction int64  `json:"auction"`
	Bidder  int64  `json:"bidder"`
	Price   int64  `json:"price"`
	Channel string `json:"channel"`
	URL     string `json:"url"`
	Time    int64  `json:"time"`
	Extra   string `json:"extra"`
}

// Bidding returns the auction and the bidder of the nth bid. There are Keys of each.
func (job *Job) Bidding(n int64) (auction, bidder int64) {
	random := Mix(Seed + n)
	return Below(random, job.Keys), Below(Mix(random), job.Keys)
}

// AppendBid appends the nth bid in JSON.
func (job *Job) AppendBid(b []byte, n, at int64) []byte {
	auction, bidder := job.Bidding(n)
	random, end := Mix(n), len(b)+BidBytes-len(`"}`)
	b = fmt.Appendf(b, `{"auction":%d,"bidder":%d,"price":%d,"channel":"channel-%d","url":"https://example.com/%s/item.htm?query=1","time":%d,"extra":"`,
		auction, bidder, 100+Below(random, 1_000_000), random&0xff, Noise(random>>8, 16), at)
	return append(append(b, Noise(random, end-len(b))...), `"}`...)
}

// WriteBids writes a job's bids to two JSON Lines files, which take them in turn.
func WriteBids(job Job) error {
	for first := range int64(2) {
		f, err := os.Create(filepath.Join(job.Files, fmt.Sprintf("bids-%d.jsonl", first)))
		if err != nil {
			return err
		}
		w := bufio.NewWriterSize(f, 1<<20)
		for n := first; n < job.Records; n += 2 {
			_, _ = w.Write(append(job.AppendBid(w.AvailableBuffer(), n, Time(n)), '\n')) // Flush has the error.
		}
		if err := errors.Join(w.Flush(), f.Close()); err != nil {
			return err
		}
	}
	return nil
}
