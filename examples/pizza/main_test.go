package main

func Example() {
	main()
	// Output:
	// A pizza costs 8 from 12:00 and 10 from 12:04. The order of 12:03 arrives last.
	// versioned:
	//   12:01 Anna pays 16
	//   12:05 Ben pays 10
	//   12:03 Casandra pays 24
	// unversioned:
	//   12:01 Anna pays 16
	//   12:05 Ben pays 10
	//   12:03 Casandra pays 30
	//
	// Anna votes for pizza, then for sandwich. An older vote for icecream arrives last.
	// versioned:
	//   12:03 pizza has 1
	//   12:04 pizza has 0
	//   12:04 sandwich has 1
	// unversioned:
	//   12:03 pizza has 1
	//   12:04 pizza has 0
	//   12:04 sandwich has 1
	//   12:04 sandwich has 0
	//   12:03 icecream has 1
}
