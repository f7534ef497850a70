// Package route takes a query to the partitions that can answer it.
//
// A [Reader] makes the requests, and sends them to its application's [Backend].
// Inside the application that is a [Router], which reads local partitions, forwards
// to other instances and merges their pages. In another program it is a [Remote].
package route
