//go:build bench

// Package nexmark has nine queries of the Nexmark benchmark, over an auction
// site's people, auctions and bids. bench/flink has the same generator in Java.
package nexmark

import (
	"strconv"
	"strings"

	"github.com/millrace-streams/millrace/bench/internal/trial"
)

// Times are in Unix milliseconds. Extra pads a person to about 200 bytes, an
// auction to 500 and a bid to 100.
type (
	person struct {
		ID                                    int64
		Name, Email, Card, City, State, Extra string
		Time                                  int64
	}
	auction struct {
		ID, Seller, Category, InitialBid, Reserve int64
		Item, Description, Extra                  string
		Time, Expires                             int64
	}
	bid struct {
		Auction, Bidder, Price int64
		Channel, URL, Extra    string
		Time                   int64
	}
)

// A round of events has one person, then its auctions, then its bids.
const (
	roundEvents   = 50
	roundAuctions = 3
	roundBids     = 46
)

// longestAuction is in milliseconds.
const longestAuction = 32

// Strings come from pools, so that making them is not what is measured.
var (
	states       = [...]string{"AZ", "CA", "ID", "OR", "WA", "WY"}
	names        = pool("name", 8)
	emails       = pool("email", 16)
	cards        = pool("card", 16)
	cities       = pool("city", 6)
	items        = pool("item", 16)
	descriptions = pool("description", 96)
	channels     = pool("channel", 8)
	urls         = pool("url", 28)
	personExtras = pool("extra", 110)
	itemExtras   = pool("extra", 320)
	bidExtras    = pool("extra", 20)
	prices       = logUniform()
)

func pool(word string, length int) (texts [256]string) {
	for i := range texts {
		texts[i] = word + strings.Repeat("-", length-len(word)+i%8) + strconv.Itoa(i)
	}
	return texts
}

// logUniform returns prices from 100 to 100 million.
func logUniform() (prices [4096]int64) {
	price := 100.0
	for i := range prices {
		prices[i] = int64(price)
		price *= 1.003379
	}
	return prices
}

// recent chooses among the last so many of the numbers up to newest.
func recent(random, newest, many int64) int64 {
	return newest - trial.Below(random, min(many, newest+1))
}

// somebody is the hot person three times in four, and otherwise a recent one.
func somebody(random, round int64) int64 {
	return either(random&3, recent(random, round, 1000), round/100*100)
}

// either returns a if choice is 0, and b if it is positive. A branch would be
// mispredicted, at a cost near that of the simplest queries.
func either(choice, a, b int64) int64 { return a ^ (a^b)&(-choice>>63) }

func makePerson(n int64, p *person) {
	event := n * roundEvents
	r := trial.Mix(trial.Seed + event)
	p.ID, p.Time, p.State = n, trial.Time(event), states[trial.Below(r, 6)]
	p.Name, p.Email, p.Card, p.City, p.Extra = names[r&0xff], emails[r&0xff], cards[r>>8&0xff], cities[r>>16&0xff], personExtras[r>>24&0xff]
}

func makeAuction(n int64, a *auction) {
	round := n / roundAuctions
	event := round*roundEvents + 1 + n%roundAuctions
	r := trial.Mix(trial.Seed + event)
	s := trial.Mix(r)
	a.ID, a.Seller, a.Category = n, somebody(r, round), 10+trial.Below(s, 5)
	a.InitialBid = prices[s&0xfff]
	a.Reserve = a.InitialBid + prices[s>>12&0xfff]
	a.Item, a.Description, a.Extra = items[r>>8&0xff], descriptions[r>>16&0xff], itemExtras[r>>24&0xff]
	// It lasts, on average, for as long as it is among the hundred newest.
	a.Time = trial.Time(event)
	a.Expires = a.Time + 1 + s>>24&(longestAuction-1)
}

func makeBid(n int64, b *bid) {
	round := n / roundBids
	event := round*roundEvents + 1 + roundAuctions + n%roundBids
	r := trial.Mix(trial.Seed + event)
	s := trial.Mix(r)
	newest := round*roundAuctions + roundAuctions - 1
	b.Auction = either(s&1, newest/100*100, recent(s, newest, 100))
	b.Bidder, b.Price, b.Time = somebody(r, round), prices[s>>8&0xfff], trial.Time(event)
	b.Channel, b.URL, b.Extra = channels[r>>8&0xff], urls[r>>16&0xff], bidExtras[r>>24&0xff]
}
