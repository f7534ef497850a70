// Package shop holds the messages that the tests of package protobuf use.
package shop

//go:generate protoc --go_out=. --go_opt=paths=source_relative money.proto order.proto
