// Package upgrade tests that an edit of a topology is right or refused. Its tests
// run a random topology on half of its input, edit it, run the rest, and compare
// every written table with a batch model of the edited topology on all the input.
package upgrade
