package kafka

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A producer writes an instance's transactions, one at a time.
type producer struct {
	ctx context.Context
	cfg *Config
	id  string

	topics map[string]topicInfo

	client *kgo.Client

	// eager writes outputs and shuffles. It is client, unless AtLeastOnce is set.
	eager *kgo.Client

	implicit bool // the brokers add the group to a transaction unasked
	noted    bool // the open transaction has a record of the ledger

	mu     sync.Mutex
	failed error
}

// transactionalID is the same at each start from one state directory, so that a
// restart aborts at once what the last run left open.
func transactionalID(application, instance string) string {
	return application + "-millrace-" + instance
}

// newProducer sets one up within ctx, that writes until life ends.
func newProducer(ctx, life context.Context, c *cluster, id string, topics map[string]topicInfo) (_ *producer, err error) {
	p := &producer{ctx: life, cfg: c.cfg, id: id, topics: topics}
	if p.implicit, err = c.addsImplicitly(ctx); err != nil {
		return nil, err
	}
	defaults := []kgo.Opt{
		kgo.MaxBufferedRecords(c.cfg.buffers() * 4096), kgo.MaxBufferedBytes(max(16<<20, 2*c.cfg.MaxRecordBytes, largestRecord(topics))),
		kgo.ProducerLinger(min(c.cfg.CommitEvery, 100*time.Millisecond)),
	}
	required := []kgo.Opt{
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.RequiredAcks(kgo.AllISRAcks()),
		kgo.ProducerBatchMaxBytesFn(func(topic string) int32 { return int32(topics[topic].maxRecord() + batchOverhead) }),
	}
	version := int16(4) // which also keeps the client to the older protocol
	if p.implicit {
		version = 5
	}
	p.client, err = c.cfg.newClient(defaults, append(required,
		kgo.TransactionalID(id), kgo.TransactionTimeout(c.cfg.TransactionTimeout), upTo(map[kmsg.Key]int16{kmsg.TxnOffsetCommit: version}))...)
	if err != nil {
		return nil, err
	}
	if p.eager = p.client; c.cfg.AtLeastOnce {
		p.eager, err = c.cfg.newClient(append(defaults, kgo.ProducerLinger(5*time.Millisecond)), required...)
	}
	if err == nil {
		_, _, err = p.client.ProducerID(ctx)
		err = c.cfg.explain("start transactions as "+id, err)
	}
	if err == nil {
		err = p.begin()
	}
	if err != nil {
		p.close()
		return nil, err
	}
	return p, nil
}

func largestRecord(topics map[string]topicInfo) (bytes int) {
	for _, t := range topics {
		bytes = max(bytes, t.maxRecord()+batchOverhead)
	}
	return bytes
}

// addsImplicitly reports whether the cluster has version 2 of the transaction protocol.
func (c *cluster) addsImplicitly(ctx context.Context) (bool, error) {
	req := kmsg.NewPtrApiVersionsRequest()
	req.ClientSoftwareName, req.ClientSoftwareVersion = "millrace", "1"
	resp, err := req.RequestWith(ctx, c.client)
	if err != nil {
		return false, c.cfg.explain("ask for the brokers' features", err)
	}
	for _, f := range resp.FinalizedFeatures {
		if f.Name == "transaction.version" {
			return f.MaxVersionLevel >= 2, nil
		}
	}
	return false, nil
}

func (p *producer) close() {
	if p.client.Close(); p.eager != nil && p.eager != p.client {
		p.eager.Close()
	}
}

func (p *producer) begin() error {
	p.noted = false
	return p.cfg.explain("begin a transaction", p.client.BeginTransaction())
}

// acknowledge is the promise of every record. The client would commit a
// transaction that had lost one, so each is checked.
func (p *producer) acknowledge(r *kgo.Record, err error) {
	if err == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	// One failure fails the records behind it too, and says the most.
	if p.failed == nil || isPassing(p.failed) && hopeless(err) {
		p.failed = p.cfg.explain("write to topic "+r.Topic, err)
	}
}

func (p *producer) stock(client *kgo.Client) stock {
	return stock{client: client, acknowledge: p.acknowledge}
}

// note writes a record of the ledger. Every transaction has one: the client does
// not end one in which it has produced nothing.
func (p *producer) note(at place, key string, value []byte) {
	p.noted = true
	head := &kgo.Record{Topic: at.topic, Key: []byte(key), Value: value}
	if limit := p.topics[at.topic].maxRecord(); len(key)+len(value) > limit {
		_, header := splitValue(digestOf(head.Key), value, limit, func(key, part []byte) {
			p.client.Produce(p.ctx, &kgo.Record{Topic: at.topic, Key: key, Value: part, Headers: partHeaders}, p.acknowledge)
		})
		head.Value, head.Headers = []byte{}, []kgo.RecordHeader{header}
	}
	p.client.Produce(p.ctx, head, p.acknowledge)
}

// buffered counts the records that await their acknowledgement.
func (p *producer) buffered() int64 {
	return p.client.BufferedProduceRecords() + p.eager.BufferedProduceRecords()
}

// flush returns once every record so far has been acknowledged.
func (p *producer) flush(ctx context.Context) error {
	err := errors.Join(p.eager.Flush(ctx), p.client.Flush(ctx))
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.failed != nil {
		return p.failed
	}
	return p.cfg.explain("write a transaction", err)
}

// errOutdated says that the group has moved on to another generation.
var errOutdated = errors.New("the group is rebalancing")

// addOffsets puts the group's offsets in the transaction. The broker takes them
// only from a member of the present generation, which fences a former owner.
func (p *producer) addOffsets(ctx context.Context, as *assignment, marks map[place]mark) error {
	id, epoch, err := p.client.ProducerID(ctx)
	if err != nil {
		return p.cfg.explain("commit", err)
	}
	req := kmsg.NewPtrTxnOffsetCommitRequest()
	req.TransactionalID, req.Group, req.ProducerID, req.ProducerEpoch = p.id, p.cfg.Application, id, epoch
	req.Generation, req.MemberID = as.generation, as.member
	topics := map[string]int{}
	for at, m := range marks {
		if _, ok := topics[at.topic]; !ok {
			topics[at.topic], req.Topics = len(req.Topics), append(req.Topics, kmsg.TxnOffsetCommitRequestTopic{Topic: at.topic})
		}
		t := &req.Topics[topics[at.topic]]
		t.Partitions = append(t.Partitions, kmsg.TxnOffsetCommitRequestTopicPartition{Partition: at.partition, Offset: m.offset, LeaderEpoch: -1, Metadata: &m.token})
	}
	for pause := 2 * time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		switch err := p.sendOffsets(ctx, req); {
		case errors.Is(err, kerr.IllegalGeneration) || errors.Is(err, kerr.RebalanceInProgress):
			return errOutdated
		case errors.Is(err, kerr.UnknownMemberID):
			return errLost
		case !kerr.IsRetriable(err) && !errors.Is(err, kerr.ConcurrentTransactions) || !sleep(ctx, pause):
			return p.cfg.explain("commit the group's offsets", err)
		}
	}
}

func (p *producer) sendOffsets(ctx context.Context, req *kmsg.TxnOffsetCommitRequest) error {
	if !p.implicit {
		add := kmsg.NewPtrAddOffsetsToTxnRequest()
		add.TransactionalID, add.Group, add.ProducerID, add.ProducerEpoch = p.id, req.Group, req.ProducerID, req.ProducerEpoch
		resp, err := add.RequestWith(ctx, p.client)
		if err != nil {
			return err
		}
		if err := kerr.ErrorForCode(resp.ErrorCode); err != nil {
			return err
		}
	}
	resp, err := req.RequestWith(ctx, p.client)
	if err != nil {
		return err
	}
	for _, t := range resp.Topics {
		for _, partition := range t.Partitions {
			if err := kerr.ErrorForCode(partition.ErrorCode); err != nil {
				return fmt.Errorf("topic %s: %w", t.Topic, err)
			}
		}
	}
	return nil
}

// end commits, and opens the next transaction. After an error the outcome is
// unknown, and only the committed offsets can tell.
func (p *producer) end(ctx context.Context) error {
	if err := p.client.EndTransaction(ctx, kgo.TryCommit); err != nil {
		return p.cfg.explain("commit a transaction", err)
	}
	return p.begin()
}
