// Command sarama writes the lines of its input to a topic with Sarama's defaults,
// for the tests of package kafka. It is a module of its own, so that Millrace does
// not depend on Sarama.
//
// It takes its lines and flags as "kcat -P -K:" does. A line is key:value, or a value
// with no key.
package main

import (
	"bufio"
	"errors"
	"flag"
	"log"
	"os"
	"strings"

	"github.com/IBM/sarama"
)

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() (err error) {
	brokers, topic := flag.String("b", "", "the brokers"), flag.String("t", "", "the topic")
	tombstones := flag.Bool("Z", false, "send an empty value as null")
	var headers []sarama.RecordHeader
	flag.Func("H", "add a header name=value, or a name with a null value", func(text string) error {
		name, value, ok := strings.Cut(text, "=")
		header := sarama.RecordHeader{Key: []byte(name)}
		if ok {
			header.Value = []byte(value)
		}
		headers = append(headers, header)
		return nil
	})
	flag.Parse()

	cfg := sarama.NewConfig()
	cfg.Producer.Return.Successes = true
	producer, err := sarama.NewSyncProducer(strings.Split(*brokers, ","), cfg)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, producer.Close()) }()
	lines := bufio.NewScanner(os.Stdin)
	for lines.Scan() {
		message, value := &sarama.ProducerMessage{Topic: *topic, Headers: headers}, lines.Text()
		if key, rest, ok := strings.Cut(value, ":"); ok {
			message.Key, value = sarama.StringEncoder(key), rest
		}
		if value != "" || !*tombstones {
			message.Value = sarama.StringEncoder(value)
		}
		if _, _, err := producer.SendMessage(message); err != nil {
			return err
		}
	}
	return lines.Err()
}
