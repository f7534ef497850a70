// Package wire is the protocol between the instances of an application, and from
// other programs to them: its requests, pages and errors, and its HTTP client.
//
// Package query declares Options, Stamp, Store, Instance and Owner again, so that
// its documentation shows their fields. It converts from these, so the compiler
// keeps each pair alike.
package wire
