package main

func Example() {
	main()
	// Output:
	// p3: 250000 cents to the jeweller at 12:02, not confirmed
	// p4: 70000 cents to the casino at 12:03, not confirmed
}
