package main

func Example() {
	main()
	// Output:
	// Summing A=1, D=5, A=20, A=300 by key, then committing.
	// without the cache:
	//   A is 1, was none
	//   D is 5, was none
	//   A is 21, was 1
	//   A is 321, was 21
	// with the cache:
	//   D is 5, was none
	//   A is 321, was none
}
